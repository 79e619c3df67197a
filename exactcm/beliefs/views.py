"""What the causal state shows of an earlier belief, to someone who knows the steps since.

If those steps have the product M, it shows b M up to scale. That depends only on the span of the columns of M. A
*view* is a node with such a span, and most are whole: they show b itself. By the chain rule, H[path | S] is the sum
of H[the next step back | what the view shows], over all views that the path passes. So each view poses one problem,
which counts with its `columns`: those that take a row at its node to the probability of being seen through it.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from flint import fmpz_mat

from exactcm.beliefs.cones import SMALLEST, Tables
from exactcm.beliefs.paths import END, NOW
from exactcm.quantities.floats.rounding import UNIT, Floats, Indices

_WORK_A_VIEW, _WORK_A_VISIT, _WORK_A_SWEEP = 20_000, 1_500, 1_500
_LARGEST_DENSE = 400
_SWEEPS = 8


class View(NamedTuple):
    """A node, and the span of columns through which a belief there is seen, in three bases."""

    node: int
    #: Every whole column in the span is a whole combination of these, so no prime divides all their minors.
    lattice: Any
    #: It has no negative entry, and its columns are far from parallel.
    positive: Any
    #: The same in floats, with 1 as the greatest entry of each column.
    basis: Floats
    fits_floats: bool


def _lattice(matrix: Any) -> Any:
    """The whole columns in the span of a matrix's columns, as a basis in Hermite's form. It is a key for the span."""
    table = fmpz_mat(matrix.T.tolist())
    echelon, _, rank = table.rref()
    rows = fmpz_mat(echelon.tolist()[:rank])
    common = fmpz_mat(rows.transpose().hnf().tolist()[:rank]).transpose()
    basis = common.solve(rows).numer_denom()[0].hnf()
    return np.array([[int(x) for x in row] for row in basis.tolist()], object).T


def _spread(matrix: Any, rank: int) -> Any:
    """A basis of the columns, each less as much of the others as leaves it non-negative."""
    pivots = fmpz_mat(matrix.tolist()).rref()[0].tolist()[:rank]
    columns = [matrix[:, next(j for j, x in enumerate(row) if x)] for row in pivots]
    for i, j in permutations(range(rank), 2):
        a, b = columns[i], columns[j]
        places = np.flatnonzero(b).tolist()
        k = places[0]
        for place in places:
            k = place if a[place] * b[k] < a[k] * b[place] else k
        a = a * b[k] - b * a[k]
        columns[i] = a // np.gcd.reduce(a)
    return np.array(columns, object).T


class Views:
    """The views that have been met, numbered in that order. The first is that of now."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.found: list[View] = []
        self._numbers: dict[Hashable, int] = {}
        self._earlier: dict[tuple[int, int], int] = {}
        self._number(NOW, np.eye(tables.size, tables.sizes[NOW], dtype=object))

    def _number(self, node: int, matrix: Any) -> int:
        lattice = _lattice(matrix)
        key = node, *lattice.ravel().tolist()
        if key not in self._numbers:
            rank = lattice.shape[1]
            positive = lattice if rank == self.tables.sizes[node] else _spread(matrix, rank)
            basis = (positive / positive.max(axis=0)).astype(float)
            fits_floats = basis[positive > 0].min() > SMALLEST
            self.found.append(View(node, lattice, positive, basis, fits_floats))
            self._numbers[key] = len(self.found) - 1
        return self._numbers[key]

    def earlier(self, view: int, step: int, spend: Callable[[int], None]) -> int:
        """The view after one more step back."""
        if (view, step) not in self._earlier:
            spend(_WORK_A_VIEW)
            matrix = self.tables.whole[step] @ self.found[view].positive
            self._earlier[view, step] = self._number(int(self.tables.earlier[step]), matrix)
        return self._earlier[view, step]


class Visits:
    """The views that are reached by steps above a threshold, and how much each counts."""

    def __init__(self, views: Views, threshold: float, spend: Callable[[int], None]) -> None:
        self._tables, self._threshold, self._spend = views.tables, threshold, spend
        self.views: list[View] = []
        links, left = self._explore(views)
        #: Bounds on the columns of each view.
        self.low, self.high = self._columns(*np.array(links, np.intp).reshape(-1, 3).T)
        sources, steps = np.array(left, np.intp).reshape(-1, 2).T
        rests = self._tables.rests[self._tables.earlier[steps]]
        #: At least the entropy of the rest of the path after the other steps, in nats.
        self.told = float(
            np.einsum("ni,nij,nj->", rests, self._tables.matrices[steps], self.high[sources])
        )

    def _explore(self, views: Views) -> tuple[list[Any], list[Any]]:
        """The steps between views, heaviest first, and the steps that are left."""
        tables, places = self._tables, dict[int, int]()
        links, left = [], []
        #: Rough columns, which only guide the search.
        guesses, queue = {0: tables.total}, [(0.0, 0)]
        while queue:
            if (number := heapq.heappop(queue)[1]) in places:
                continue
            self._spend(_WORK_A_VISIT)
            places[number], view = len(places), views.found[number]
            self.views.append(view)
            is_whole = view.lattice.shape[1] == tables.sizes[view.node]
            column = tables.later[view.node] if is_whole else guesses[number]
            for step in tables.steps(view.node):
                if (node := tables.earlier[step]) == END:
                    continue
                image = tables.matrices[step] @ column
                weight = (tables.weights[node] + tables.rests[node] / 5) @ image
                to = views.earlier(number, step, self._spend) if weight >= self._threshold else None
                if to is None or not views.found[to].fits_floats:
                    left.append((places[number], step))
                    continue
                links.append((places[number], step, to))
                guesses[to] = guesses.get(to, 0) + image
                heapq.heappush(queue, (-weight, to))
        return [(source, step, places[to]) for source, step, to in links], left

    def _columns(self, sources: Indices, steps: Indices, targets: Indices) -> tuple[Floats, Floats]:
        """Lower and upper bounds on the columns of all views.

        The columns solve c = first + A c, where A has no negative entry and its powers tend to 0. So a guess
        that this map raises lies below them, and one that it lowers lies above.
        """
        tables, size = self._tables, self._tables.size
        cells = len(self.views) * size
        links, i, j = tables.matrices[steps].nonzero()
        rows, columns = targets[links] * size + i, sources[links] * size + j
        entries = tables.matrices[steps[links], i, j]
        nodes = [view.node for view in self.views]
        is_live = (tables.weights[nodes] > 0).ravel()
        first = np.zeros(cells)
        first[:size] = tables.total

        def carried(values: Floats) -> Any:
            self._spend(_WORK_A_SWEEP + len(entries))
            return np.bincount(rows, entries * values[columns], cells)

        def solved(start: Floats, is_enough: Callable[[Floats, Floats], Any]) -> Any:
            if cells <= _LARGEST_DENSE:
                matrix = np.eye(cells)
                np.subtract.at(matrix, (rows, columns), entries)
                values = np.full(cells, np.nan)
                with suppress(np.linalg.LinAlgError):
                    values = np.maximum(np.linalg.solve(matrix, start), 0) * is_live
                for _ in range(_SWEEPS):  # this mends the small entries
                    values = start + carried(values)
                return values
            values, change = start, start
            while not is_enough(values, change).all():
                change = carried(change)
                values = values + change
            return values

        accuracy = min(max(self._threshold / 100, 100 * UNIT), 1e-4)
        guess = solved(first, lambda values, change: change <= accuracy * values)
        rounding = (np.bincount(rows, minlength=1).max() + 8) * UNIT
        misfit = np.abs(first + carried(guess) - guess) + 4 * rounding * guess
        slack = 4 * solved(misfit, lambda _, change: change <= misfit / 4)
        low, high = np.fmax(guess - slack, 0), guess + slack
        if not (low <= (first + carried(low)) * (1 - rounding)).all():
            low = first * (1 - rounding)
        if not (high >= (first + carried(high)) * (1 + rounding)).all():
            high = tables.later[nodes].ravel()
        # This covers underflow.
        high[size:] += 2 * SMALLEST * is_live[size:]
        return low.reshape(-1, size), high.reshape(-1, size)
