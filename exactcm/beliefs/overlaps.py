"""Bounds on H[path | S]: what the causal state leaves unknown of the path that led to it.

Read the path from now backwards, in *stages*. A stage starts at a node, and takes steps until the product of
their matrices is one-to-one. The belief at its start and the stage then determine the belief at its end. So
H[path | S] is the sum of H[stage | the belief at its start] over all stages, and each node poses one problem.

The paths that begin with some steps put that belief in a cone. Cones are split by earlier steps, for as long as
their stage is unfinished, or they may meet a cone of another stage.

- Two cones that end at one node, and have proportional matrices, hold the same beliefs in the same shares. They
  become one, and which of them held is lost. These merges are checked exactly, and give the lower bound.
- A cone that is too light to be worth splitting is given up. Whoever is told its kind when it holds, and the
  rest of the path if its stage is unfinished, lacks only what the merges lost. That gives the upper bound.

Cones of one *kind* belong to the same stages, in the same shares. An unfinished cone has a kind of its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.beliefs.cones import PRIME, Cones, Tables, is_one_to_one, ranges
from exactcm.beliefs.filtering import Indices
from exactcm.beliefs.paths import END, NOW
from exactcm.quantities.floats.rounding import Floats, Mask
from exactcm.quantities.proved.float_sums import EPSILON, LN2, logarithm
from exactcm.quantities.terms import Interval

#: A cone with a positive entry below this is given up, so that nothing underflows.
_SMALLEST = 1e-100
_MOST_STEPS = 2_000
_MOST_NUMBERS = 30_000_000
#: What a step costs besides its cones, and what an exact product does, in numbers handled.
_WORK_A_STEP, _WORK_AN_EXACT_NUMBER = 30_000, 30
#: Covers the rounding of the error bounds themselves.
_MARGIN = 1.001


class TooManyCones(Exception):
    """The cones at this threshold would not fit in memory, or take more work than was allowed."""


class Overlaps:
    """The problems of all nodes, with cones given up below one threshold."""

    def __init__(self, tables: Tables, threshold: float, most_work: float, clock: budget.Clock):
        self.tables, self.threshold = tables, threshold
        self._most_work, self._clock = most_work, clock
        nodes, size = tables.weights.shape
        #: The summed matrices of the finished stages, by the nodes at which they end and start.
        self.stages = np.zeros((nodes, nodes, size, size))
        #: For each start: the mean belief of each merge, times the entropy that it lost.
        self.lost = np.zeros((nodes, size))
        #: What the rounding of `lost` is relative to, and the relative error of any sum here.
        self.merged, self.accuracy = 0.0, 0.0
        #: At least the entropy of what must be told about the cones that were given up.
        self.told = 0.0
        self.work = 0
        # In a minimal model the causal state shows its support, so the first step is no problem.
        starts = np.arange(nodes) > (NOW if tables.is_minimal else END)
        if tables.is_minimal:
            steps = tables.firsts[NOW] + np.arange(tables.counts[NOW])
            np.add.at(self.stages[:, NOW], tables.earlier[steps], tables.matrices[steps])
        for width in np.unique(tables.sizes[starts]).tolist():
            _Splitting(self, np.flatnonzero(starts & (tables.sizes == width)), width).run()

    def spend(self, work: int) -> None:
        """Count that many numbers as handled."""
        self._clock.check()
        self.work += work
        if self.work > self._most_work:
            raise TooManyCones

    def bounds(self) -> Interval:
        """Proved bounds on H[path | S], in bits."""
        lost, error = self._lost_in_all() if self.merged else (0.0, 0.0)
        low, high = mpq(lost) - mpq(_MARGIN * error), mpq(lost) + mpq(_MARGIN * (error + self.told))
        return max(low, mpq(0)) / LN2[1], high / LN2[0]

    def _lost_in_all(self) -> tuple[float, float]:
        """The losses of all stages, and the error of that sum.

        How often stages start at each live state solves a linear system. A residual at one of them changes the
        sum by no more than the entropy of the rest of the path from there.
        """
        tables, cells = self.tables, self.lost.size
        self.stages[END] = 0
        onward, first = self.stages.transpose(0, 2, 1, 3).reshape(cells, cells), 0 * self.lost
        first[NOW] = tables.total
        starts = np.linalg.solve(np.eye(cells) - onward, first.ravel())
        starts = np.fmin(np.fmax(starts, 0), tables.later.ravel())
        accuracy, images = self.accuracy + (cells + 4) * EPSILON, first.ravel() + onward @ starts
        residuals = np.abs(images - starts) + accuracy * images
        error = residuals @ tables.rests.ravel() + 10 * accuracy * self.merged
        return float(self.lost.ravel() @ starts), float(error)


class _Splitting:
    """The problems of the nodes with one number of live states."""

    def __init__(self, whole: Overlaps, starts: Indices, width: int) -> None:
        self._whole, self._tables, self._width = whole, whole.tables, width
        tables, numbers = whole.tables, np.arange(len(starts))
        #: The relative error of an entry of a cone, and of a share of a mixed kind.
        self._error, self._drift = 4 * tables.size * EPSILON, 0.0
        matrix = np.tile(np.eye(tables.size, width), (len(starts), 1, 1))
        odds = tables.odds(starts, starts, matrix, self._error)
        self._cones = Cones(starts, starts, matrix, odds, numbers, numbers, numbers >= 0)
        #: Multiples of the matrices of the unfinished cones, in their order, modulo the prime.
        self._residues = matrix.astype(np.int64)
        #: The first number of each generation of cones, with their parents and their last steps.
        self._generations: list[tuple[int, Indices, Indices]] = []
        self._count = len(starts)
        self._mixtures = _Mixtures()
        #: The kind, the start and the weight of each cone that was given up.
        self._given_up: list[tuple[Indices, Indices, Floats]] = []

    def run(self) -> None:
        whole = self._whole
        for step in range(_MOST_STEPS):
            cones = self._cones
            whole.spend(_WORK_A_STEP + cones.matrix.size + 4 * cones.odds.size)
            may_meet, is_outer = cones.meetings()
            is_needed = may_meet | cones.is_unfinished
            is_due = (is_outer & (cones.node != END)) | cones.is_unfinished
            if step + 1 == _MOST_STEPS or (not is_due.any() and is_needed.all()):
                self._give_up(cones.at(is_needed), np.inf)
                break
            due = cones.at(is_due)
            is_kept = self._give_up(due, whole.threshold)
            self._residues = self._residues[is_kept[due.is_unfinished]]
            self._cones = cones.at(is_needed & ~is_due).joined(self._split(due.at(is_kept)))
            self._merge()
        kinds, starts, weights = map(np.concatenate, zip(*self._given_up, strict=True))
        _, first, places = np.unique(kinds, return_index=True, return_inverse=True)
        weights = np.bincount(places, weights)
        visits = (self._tables.weights * self._tables.later).sum(axis=1)[starts[first]]
        # The 1 pays for saying when no such cone holds.
        whole.told += float(weights @ (1 - logarithm(weights / visits)))
        sums = (self._count + 100) * EPSILON
        whole.accuracy = max(whole.accuracy, _MARGIN * (self._error + self._drift + sums))

    def _give_up(self, cones: Cones, threshold: float) -> Mask:
        """Account for the cones that are too light, and say which are not."""
        tables = self._tables
        later = np.einsum("nij,nj->ni", cones.matrix, tables.later[cones.start, : self._width])
        weights = np.einsum("ni,ni->n", later, tables.weights[cones.node])
        rests = np.einsum("ni,ni->n", later, tables.rests[cones.node]) * cones.is_unfinished
        is_light = weights + rests / 5 < threshold
        if (is_tiny := (cones.matrix < _SMALLEST) & (cones.matrix > 0)).any():
            is_light |= is_tiny.any(axis=(1, 2))
        self._given_up.append((cones.kind[is_light], cones.start[is_light], weights[is_light]))
        self._whole.told += float(rests[is_light].sum())
        return ~is_light

    def _split(self, cones: Cones) -> Cones:
        """The cones after one more step."""
        tables, counts = self._tables, self._tables.counts[cones.node]
        numbers_held = (counts.sum() + len(self._cones.node)) * (tables.size**2 + 8)
        if max(numbers_held, self._count) > _MOST_NUMBERS:
            raise TooManyCones
        parents, steps = ranges(tables.firsts[cones.node], counts)
        start, node = cones.start[parents], tables.earlier[steps]
        matrix = tables.matrices.take(steps, axis=0) @ cones.matrix.take(parents, axis=0)
        self._error += _MARGIN * (tables.size + 3) * EPSILON
        self._generations.append((self._count, cones.number[parents], steps))
        numbers = self._count + np.arange(len(steps))
        self._count += len(steps)
        kind, is_unfinished = cones.kind[parents], cones.is_unfinished[parents]
        if len(new := np.flatnonzero(is_unfinished)):
            kind[new] = numbers[new]
            residues = self._residues[(cones.is_unfinished.cumsum() - 1)[parents[new]]]
            residues = tables.residues[steps[new]] @ residues % PRIME
            ends = is_one_to_one(residues, tables.sizes[node[new]]) | (node[new] == END)
            self._residues, new = residues[~ends], new[ends]
            is_unfinished[new] = False
            np.add.at(self._whole.stages[..., : self._width], (node[new], start[new]), matrix[new])
            self._whole.spend(3 * residues.size)
        self._whole.spend(2 * matrix.size)
        odds = tables.odds(start, node, matrix, self._error)
        return Cones(start, node, matrix, odds, kind, numbers, is_unfinished)

    def _exactly(self, numbers: Indices) -> tuple[Indices, Any]:
        """Those rising numbers with their ancestors', and exact multiples of the matrices of all these cones."""
        needed = []
        for first, parents, steps in reversed(self._generations):
            if len(own := numbers[np.searchsorted(numbers, first) :]):
                needed.append((own, parents[own - first], steps[own - first]))
                numbers = np.union1d(numbers[: -len(own)], parents[own - first])
        known = np.concatenate([numbers, *(own for own, _, _ in reversed(needed))])
        matrices = np.empty((len(known), self._tables.size, self._width), object)
        matrices[: len(numbers)] = np.eye(self._tables.size, self._width, dtype=int)
        for own, parents, steps in reversed(needed):
            self._whole.spend(
                _WORK_AN_EXACT_NUMBER * len(own) * matrices[0].size + _WORK_A_STEP // 10
            )
            earlier = matrices[np.searchsorted(known, parents)]
            matrices[np.searchsorted(known, own)] = self._tables.whole[steps] @ earlier
        return known, matrices

    def _equal_cones(self) -> tuple[Indices, Indices]:
        """The cones that have an equal, group by group, and the number of each one's group."""
        cones = self._cones
        flat = cones.matrix.reshape(-1, self._tables.size * self._width)
        ends = (cones.start * len(self._tables.sizes) + cones.node) * 2 + cones.is_unfinished
        keys = flat @ np.sin(np.arange(flat.shape[1]) ** 2 + 1) / (flat @ np.ones(flat.shape[1]))
        keys += ends * 0.618 % 1
        order = keys.argsort()
        [close] = (np.diff(keys[order]) < self._error).nonzero()
        close = close[ends[order[close]] == ends[order[close + 1]]]
        if not len(members := order[np.union1d(close, close + 1)]):
            return members, members
        known, matrices = self._exactly(np.sort(cones.number[members]))
        exact = matrices[np.searchsorted(known, cones.number[members])].reshape(len(members), -1)
        exact //= np.gcd.reduce(exact, axis=1)[:, None]
        numbers: dict[tuple[int, ...], int] = {}
        pairs = zip(ends[members].tolist(), exact.tolist(), strict=True)
        groups = np.array([numbers.setdefault((end, *row), len(numbers)) for end, row in pairs])
        order = groups.argsort()
        order = order[np.bincount(groups)[groups[order]] > 1]
        return members[order], np.unique(groups[order], return_inverse=True)[1]

    def _merge(self) -> None:
        """Let the first of each group of equal cones stand for them all."""
        members, groups = self._equal_cones()
        if not len(members):
            return
        cones, whole, tables = self._cones, self._whole, self._tables
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        kept, matrices, kinds = members[firsts], cones.matrix[members], cones.kind[members]
        cones.matrix[kept] = sums = np.add.reduceat(matrices, firsts)
        self._error += _MARGIN * np.bincount(groups).max() * EPSILON
        is_mixed = np.minimum.reduceat(kinds, firsts) < np.maximum.reduceat(kinds, firsts)
        if is_mixed.any():
            self._drift += 4 * self._error + 2 * tables.size**2 * EPSILON
            shares = matrices.sum(axis=(1, 2)) / sums.sum(axis=(1, 2))[groups]
            chosen, mixed = is_mixed[groups], kept[is_mixed]
            places = (is_mixed.cumsum() - 1)[groups[chosen]]
            new, entropies, lost = self._mixtures.mixed(places, kinds[chosen], shares[chosen])
            rows = np.einsum("ni,nij->nj", tables.weights[cones.node[mixed]], cones.matrix[mixed])
            np.add.at(whole.lost[:, : self._width], cones.start[mixed], rows * lost[:, None])
            weights = (rows * tables.later[cones.start[mixed], : self._width]).sum(axis=1)
            whole.merged += float(weights @ (1 + entropies))
            # The stages that continue an unfinished cone start with nothing lost.
            cones.kind[mixed] = np.where(cones.is_unfinished[mixed], cones.kind[mixed], new)
        is_kept = np.ones(len(cones.node), dtype=bool)
        is_kept[members], is_kept[kept] = False, True
        self._cones, self._residues = (
            cones.at(is_kept),
            self._residues[is_kept[cones.is_unfinished]],
        )


class _Mixtures:
    """The kinds that mix several stages. They are numbered -1, -2 and so on, and any other kind is one stage."""

    def __init__(self) -> None:
        # The place 0 serves for the other kinds.
        self._counts, self._entropies = np.ones(1, dtype=np.int64), np.zeros(1)
        self._stages, self._shares = np.zeros(1, dtype=np.int64), np.ones(1)

    def mixed(
        self, groups: Indices, kinds: Indices, shares: Floats
    ) -> tuple[Indices, Floats, Floats]:
        """For each group: a new kind, the entropy of its stage, and by how much the mixing raised that."""
        places = np.maximum(-kinds, 0)
        firsts = self._counts.cumsum() - self._counts
        if self._counts[places].sum() + len(self._stages) > _MOST_NUMBERS:
            raise TooManyCones
        owners, entries = ranges(firsts[places], self._counts[places])
        stages = np.where(entries > 0, self._stages[entries], kinds[owners])
        pairs, alike = np.unique(groups[owners] << 32 | stages, return_inverse=True)
        sums: Any = np.bincount(alike, shares[owners] * self._shares[entries])
        entropies: Any = np.bincount(pairs >> 32, -sums * logarithm(sums))
        lost = entropies - np.bincount(groups, shares * self._entropies[places])
        new = -len(self._counts) - np.arange(len(entropies))
        self._counts = np.concatenate([self._counts, np.bincount(pairs >> 32)])
        self._entropies = np.concatenate([self._entropies, entropies])
        self._stages = np.concatenate([self._stages, pairs & 2**32 - 1])
        self._shares = np.concatenate([self._shares, sums])
        return new, entropies, lost
