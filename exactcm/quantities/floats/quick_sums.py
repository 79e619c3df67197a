"""Sums of n^j f ln f along a short run without cycles, as part of a listing.

Points are sorted by the octaves that they need, and are taken in slabs that stay in the cache. All octaves
of a slab advance together, and zero entries cost nothing. Every array has the points on its last axis.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from exactcm.algebra import graphs
from exactcm.algebra.fields import Field
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.quantities.floats.listings import Line, Listing
from exactcm.quantities.floats.octave_rules import CHECKS, COARSE, FINE, LONGEST, TAIL, Spacing, octave_rules, slowest_rests
from exactcm.quantities.floats.rounding import FIRST_ORDER, LIBRARY, TINY, UNIT, Floats

#: Larger matrices are quicker as whole arrays.
LARGEST_ORDER = 8
#: Where the estimate of the error is more than this, the finer rule is taken.
_ROUGH = 1e-11
_TERMS_TO_A_SLAB = 100_000
#: The floats in a line of the cache. Arrays that start on one are twice as quick to write.
_LINE = 8


def _aligned(*shape: int) -> Floats:
    space = np.empty(math.prod(shape) + _LINE)
    return space[-space.ctypes.data // 8 % _LINE :][: math.prod(shape)].reshape(shape)


def _combine(pairs: Sequence[tuple[Floats, Floats]], out: Floats, scratch: Floats) -> None:
    """Set `out` to the sum of the products."""
    if not pairs:
        out[...] = 0
        return
    np.multiply(*pairs[0], out)
    for a, b in pairs[1:]:
        out += np.multiply(a, b, scratch)


class QuickSums:
    """The sums for each column, up to its own degree."""

    def __init__(self, row: Vector, matrix: Matrix, columns: Sequence[Vector], degrees: Sequence[int]) -> None:
        self._order, self._degrees = len(matrix), degrees
        self._row, self._columns = row, columns
        self._matrix = {(i, j): x for i, entries in enumerate(matrix) for j, x in entries.items()}
        #: The entries of the powers of the matrix, each with its place in a ladder.
        reached = ((i, j) for i, own in enumerate(matrix) for j in graphs.reachable(matrix, own))
        self._places = places = {key: k for k, key in enumerate(dict.fromkeys([*self._matrix, *reached]))}
        states = range(self._order)
        self._into = [[(i, places[i, j]) for i in states if (i, j) in places] for j in states]
        self._squares = [[(places[i, k], b) for k, b in self._into[j] if (i, k) in places] for i, j in places]
        self._ones = [[i for i, x in column.items() if x == 1] for column in columns]
        slowest_rests(COARSE, self._order, max(degrees))
        for degree in degrees:
            octave_rules(COARSE, degree)

    def __call__(self, like: Floats, *entries: Any) -> list[Floats]:
        """From the entries of the matrix, the row and the columns, the results of `_finished` for each column."""
        given = [np.broadcast_to(x, like.shape) if np.ndim(x) == 0 else x for x in entries]
        found = self._summed(given, COARSE)
        estimates = (x for own, k in zip(found, self._degrees, strict=True) for x in own[-k - 1 :])
        if (rough := _largest(estimates) > _ROUGH).any():
            for own, better in zip(found, self._summed([x[rough] for x in given], FINE), strict=True):
                own[:, rough] = better
        return found

    def _summed(self, given: list[Floats], spacing: Spacing) -> list[Floats]:
        """Points that last too long are NaN."""
        rest = _largest(x for x, (i, j) in zip(given, self._matrix, strict=False) if i == j)
        limits = slowest_rests(spacing, self._order, max(self._degrees))
        spare = (rest <= limits[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        counts = np.bincount(spare, minlength=len(limits) + 1)
        order = np.argsort(spare, kind="stable")[counts[0] :]
        back = np.full(len(rest), -1)
        back[order] = np.arange(len(order))
        # For each octave, how many points reach it, in whole lines of the cache.
        active = (-(-counts[1:].cumsum()[::-1] // _LINE) * _LINE).tolist()
        order = np.resize(order, active[0])
        sums = [np.empty((len(octave_rules(spacing, k)[0]) + 1, active[0] + _LINE)) for k in self._degrees]
        if active[0]:
            entries = (x.take(order) for x in given)
            ladder = self._ladder(entries, [active[0]] * spacing.bits + active)
            vectors = [{i: next(entries) for i in vector} for vector in (self._row, *self._columns)]
            space = _aligned((self._order + 2) * _TERMS_TO_A_SLAB)
            for octaves, (stop, start) in enumerate(pairwise([*active, 0]), 1):
                width = _TERMS_TO_A_SLAB // ((1 << spacing.bits) + spacing.count * octaves) // _LINE * _LINE
                for first in range(start, stop, width):
                    slab = slice(first, min(first + width, stop))
                    row, *columns = ({i: x[slab] for i, x in vector.items()} for vector in vectors)
                    table = self._table(row, ladder[..., slab], spacing, octaves, space)
                    for own, column, ones, degree in zip(sums, columns, self._ones, self._degrees, strict=True):
                        _weighted(table, column, ones, octave_rules(spacing, degree)[octaves], own[:, slab])
        for own in sums:
            own[:, active[0] :] = np.nan
        return [_finished(own, k).take(back, axis=1) for own, k in zip(sums, self._degrees, strict=True)]

    def _ladder(self, entries: Iterator[Floats], active: list[int]) -> Floats:
        """M^(2^k), of shape (entries, k, points). Each is filled for its number of `active` points."""
        active = [x for x in active if x]
        ladder = _aligned(len(self._places), len(active), active[0])
        scratch = _aligned(active[0])
        for k, entry in enumerate(ladder[:, 0]):
            entry[:] = next(entries) if k < len(self._matrix) else 0
        for level, count in enumerate(active[1:]):
            old = list(ladder[:, level, :count])
            for out, pairs in zip(ladder[:, level + 1, :count], self._squares, strict=True):
                _combine([(old[a], old[b]) for a, b in pairs], out, scratch[:count])
        return ladder

    def _table(self, row: dict[int, Floats], ladder: Floats, spacing: Spacing, octaves: int, space: Floats) -> Floats:
        """row M^n, of shape (states, nodes, points), with two more states as scratch."""
        bits, count, _ = spacing
        first, points = 1 << bits, ladder.shape[-1]
        shape = (self._order + 2, first + count * octaves, points)
        table = space[: math.prod(shape)].reshape(shape)
        early, late = table[:, :first], table[:, first:].reshape(len(table), count, octaves, points)
        starts = ladder[:, bits : bits + octaves]
        for j, sources in enumerate(self._into):
            early[j, 0] = row.get(j, 0)
            _combine([(row[i], starts[k]) for i, k in sources if i in row], late[j, 0], late[-1, 0])
        for level in range(bits):
            for block, power in ((early, ladder[:, level]), (late, ladder[:, level : level + octaves])):
                new = block[:, 1 << level : 2 << level]
                old, scratch = block[:, : new.shape[1]], new[-1]
                for j, sources in enumerate(self._into):
                    _combine([(old[i], power[k]) for i, k in sources], new[j], scratch)
        return table

    def listed(self, listing: Listing, field: Field) -> list[list[Line]]:
        """For each column and each j, the sum of n^j f ln f."""
        vectors = (self._matrix, self._row, *self._columns)
        entries = [listing.element(field, x).value for vector in vectors for x in vector.values()]
        found = listing.value(f"{listing.named(self)}(x0, {', '.join(entries)})")
        listing.footprint = max(listing.footprint, 16 * len(self._places) + 32 * len(self._columns))

        def errors(values: Iterable[Any]) -> str:
            return f"[{', '.join(listing.relative_error(field, x) for x in values)}]"

        def sizes(vector: Vector) -> str:
            return f"[{', '.join(listing.element(field, x).size for x in vector.values())}]"

        rests = [listing.element(field, x) for (i, j), x in self._matrix.items() if i == j]
        known = ", ".join(f"({x.error}, {listing.extent(x.value).least})" for x in rests)
        jumps = errors(x for (i, j), x in self._matrix.items() if i != j)
        path = listing.bound(
            f"{listing.named(_path_errors)}({self._order}, {errors(self._row.values())}, {jumps}, [{known}])"
        )
        bound, result = listing.named(_error), []
        for k, (degree, column) in enumerate(zip(self._degrees, self._columns, strict=True)):
            rows = [listing.value(f"{found}[{k}][{i}]") for i in range(3 * degree + 4)]
            ends = f"{errors(column.values())}, {sizes(self._row)}, {sizes(column)}"
            lines = []
            for j in range(degree + 1):
                most = [listing.extent(rows[degree + 1 + j + i]).most for i in (0, 1, degree + 2)]
                error = listing.bound(f"{bound}({j}, {path}, {ends}, {', '.join(most)})")
                lines.append(Line(rows[j], most[0], error))
            result.append(lines)
        return result


def _weighted(table: Floats, column: dict[int, Floats], ones: list[int], rules: Floats, out: Floats) -> None:
    """Write the sums of f ln f by each rule, and then the largest f. TINY keeps f from zero."""
    f, terms = table[-2], table[-1]
    total: Any = TINY
    for i, x in column.items():
        total = np.add(table[i] if i in ones else np.multiply(table[i], x, terms), total, f)
    np.maximum.reduce(f, out=out[-1])
    np.log(f, terms)
    terms *= f
    np.matmul(rules, terms, out[:-1])


def _finished(sums: Floats, degree: int) -> Floats:
    """For j up to the degree, the sums. Then their sizes, for one more j. Then the estimates of their errors.

    A size is at least the sum of n^j f (|ln f| + 1). It is infinite if some f reaches 1.
    """
    result = np.empty((3 * degree + 4, sums.shape[1]))
    result[: degree + 1] = sums[: degree + 1]
    scale = -1 - 1 / np.abs(np.log(np.minimum(sums[-1], 1)))
    np.multiply(sums[: degree + 2], scale, result[degree + 1 : 2 * degree + 3])
    nulls = sums[degree + 2 : -1].reshape(degree + 1, CHECKS, -1)
    np.sqrt(np.einsum("jkp,jkp->jp", nulls, nulls), result[-degree - 1 :])
    return result


def _largest(values: Iterable[Any]) -> Any:
    return reduce(np.maximum, list(values) or [0.0])


def _path_errors(order: int, row: list[Any], jumps: list[Any], rests: list[tuple[Any, Any]]) -> tuple[Any, Any, Any]:
    """The relative error of a term is at most a + b ln(F / f) + c n, with F and Z as in `series_errors`.

    `rests` has the absolute error d and the least value x of each. A rest brings a relative error of at most
    2 d if it is above a half, and otherwise its part of Z times d / |x ln x|. Squaring adds a rounding for
    each step of a path, and a sum for each jump at each level.
    """
    smallest = ((error, np.minimum(least, 0.25)) for error, least in rests)
    per_z = _largest(error / (-x * np.log(x)) for error, x in smallest)
    fixed = _largest(row) + (order - 1) * (_largest(jumps) + 1.4 * per_z)
    # There are at most 15 levels, 6 products with a row, and 200 nodes.
    fixed += (15 * order**2 + 6 * order + 200) * UNIT + LIBRARY
    return fixed, 2 * per_z, 2 * _largest(error for error, _ in rests) + UNIT


def _error(j: int, path: tuple[Any, Any, Any], column_errors: list[Any], row: list[Any], column: list[Any], *found: Any) -> Any:
    """Of the sum of n^j f ln f."""
    (fixed, per_depth, per_step), (size, next_size, estimate) = path, found
    fixed, ceiling = fixed + _largest(column_errors), sum(row) * _largest(column)
    # ln(F / f) is at most `depth`, except in terms so small that they sum to `faint`.
    depth = math.log(2 * LONGEST ** (j + 1)) + 6
    faint = math.exp(-6) * depth * (depth + 2) * (1 + ceiling) ** 2
    error = (fixed + per_depth * depth) * size + per_depth * faint + per_step * next_size
    error += estimate + TAIL * (ceiling + ceiling**2 + 1e-20)
    return np.where(fixed + 1500 * per_depth + LONGEST * per_step < FIRST_ORDER, error, np.inf)
