"""Sums of n^j f ln f along a short run without cycles, from a few terms in each octave of n.

Such an f is a sum of decaying exponentials in n, and so, very nearly, is f ln f. One rule serves for all
of these at once, so it needs half the terms of the rules in `rules`, which each cover one block.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from exactcm.algebra.fields import Field
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.quantities.floats.listings import FLOOR, Line, Listing
from exactcm.quantities.floats.rounding import FIRST_ORDER, LIBRARY, TINY, UNIT, Floats

#: Plain squaring rounds too much for longer runs, and larger matrices are quicker as arrays.
_OCTAVES, LARGEST_ORDER = 12, 8
#: The terms in an octave: at first, and where the estimate is more than this part of the sum.
_COARSE, _FINE, _ROUGH = 7, 14, 2e-12
#: For each of those, how far from the real axis the rates of the exponentials may turn.
_ANGLES = {_COARSE: 0.3, _FINE: 0.9}
#: The error of a rule was seen to reach the norm of its null rules. This is the margin on that.
_MARGIN = 16
_LONGEST = _COARSE << _OCTAVES
#: Terms are taken this many at a time, so that they stay in the cache.
_SLAB = 40_000

_Entries = dict[tuple[int, int], Any]


class OctaveRule(NamedTuple):
    nodes: Floats
    #: All are positive.
    weights: Floats
    #: Rules that give zero wherever the weights are sure to be right.
    nulls: Floats


@cache
def octave_rule(count: int) -> OctaveRule:
    """Weights nearest to the trapezoidal ones, that sum exp(-s n) for every s in a sector."""
    octaves = (_LONGEST // count).bit_length() - 1
    nodes = np.concatenate([np.arange(count), *(np.arange(count, 2 * count) << k for k in range(octaves))])
    nodes, first = np.append(nodes, _LONGEST).astype(float), count // 2
    weights = np.gradient(nodes)
    rates = np.geomspace(40 / _LONGEST, 40 / first, 3 * len(nodes))
    rates = np.append(rates, rates * np.exp(1j * _ANGLES[count]))
    table = np.exp(-np.outer(rates, nodes[first:])) * weights[first:] * -np.expm1(-rates)[:, None]
    missing = np.exp(-rates * first) - table.sum(axis=1)
    left, sizes, right = np.linalg.svd(np.vstack([table.real, table.imag]), full_matrices=False)
    nulls = np.pad(right[sizes < 1e-13] * weights[first:], ((0, 0), (first, 0)))
    kept = sizes > 3e-15
    shares = np.append(missing.real, missing.imag) @ left[:, kept] / sizes[kept]
    weights[first:] *= 1 + shares @ right[kept]
    return OctaveRule(nodes, weights, nulls)


@cache
def _stacked(count: int, degree: int) -> Floats:
    """The weights for each power of n up to one past the degree, then the null rules for each up to it."""
    nodes, weights, nulls = octave_rule(count)
    powers = nodes ** np.arange(degree + 2)[:, None]
    return np.vstack([weights * powers, *(nulls * power for power in powers[:-1])])


def _combine(pairs: Sequence[tuple[Floats, Any]], out: Floats) -> None:
    """Set `out` to the sum of the products."""
    if not pairs:
        out[...] = 0
    for place, (x, factor) in enumerate(pairs):
        if place:
            out += x * factor
        else:
            np.multiply(x, factor, out)


def _squared(matrix: _Entries) -> _Entries:
    result: _Entries = {}
    for (i, k), a in matrix.items():
        for (middle, j), b in matrix.items():
            if middle == k:
                result[i, j] = result[i, j] + a * b if (i, j) in result else a * b
    return result


def _rows(row: Iterable[Any], matrix: _Entries, count: int, active: list[int]) -> Floats:
    """row M^n, of shape (states, nodes, points). An octave is filled for its number of `active` points."""
    row = list(row)
    table = np.empty((len(row), (len(active) + 1) * count + 1, active[0]))
    for state, value in zip(table, row, strict=True):
        state[0] = value
    ladder, start = [matrix], 0
    for octave, points in enumerate(active):
        block = table[:, start : (octave + 2) * count + 1, :points]
        ladder = [{key: x[:points] for key, x in rung.items()} for rung in ladder[bool(octave) :]]
        for rung in range((block.shape[1] - 1).bit_length()):
            if rung == len(ladder):
                ladder.append(_squared(ladder[-1]))
            new = block[:, 1 << rung : 2 << rung]
            old, sources = block[:, : new.shape[1]], defaultdict(list)
            for (i, j), x in ladder[rung].items():
                sources[j].append((old[i], x))
            for j, out in enumerate(new):
                _combine(sources[j], out)
        start = (octave + 2) * count
    return table


class QuickSums:
    """The sums for each column, up to its own degree."""

    def __init__(self, row: Vector, matrix: Matrix, columns: Sequence[Vector], degrees: Sequence[int]) -> None:
        self._order, self._degrees = len(matrix), degrees
        self._row, self._columns = row, columns
        self._matrix = {(i, j): x for i, entries in enumerate(matrix) for j, x in entries.items()}
        #: For each column: where its sums of n^j f ln f, its sums of n^j f, and its other errors begin.
        self._starts = np.cumsum([0, *(3 * degree + 5 for degree in degrees)]).tolist()
        for degree in degrees:
            _stacked(_COARSE, degree)

    def __call__(self, like: Floats, *entries: Any) -> Floats:
        """From the entries of the row, the matrix and the columns, with one row for each result."""
        given = np.empty((len(entries), len(like)))
        for row, entry in zip(given, entries, strict=True):
            row[:] = entry
        found = self._summed(given, _COARSE)
        rough = np.zeros(len(like), dtype=bool)
        for start, degree in zip(self._starts, self._degrees, strict=False):
            sums, masses, errors = (found[start + k * (degree + 2) :][: degree + 1] for k in range(3))
            rough |= (errors > _ROUGH * (masses - sums)).any(axis=0)
        if rough.any():
            found[:, rough] = self._summed(given[:, rough], _FINE)
        return found

    def _summed(self, given: Floats, count: int) -> Floats:
        """Points are sorted by how long they last, so that those of each octave lie together."""
        rests = [k for k, (i, j) in enumerate(self._matrix, len(self._row)) if i == j]
        # A run is followed for this many times its longest rest.
        span = 36 + 3 * self._order
        needed = -span / (count * np.log(given[rests].max(axis=0, initial=TINY))) + 1
        ends = np.frexp(needed)[1].astype(np.uint8)
        ends[~((needed >= 1) & (needed < _LONGEST // count))] = 0
        order = np.argsort(~ends, kind="stable")
        # For each octave, the number of points that reach it.
        active = np.bincount(ends)[:0:-1].cumsum()[::-1].tolist()
        found = np.empty((self._starts[-1], len(order)))
        found[:, active[0] if active else 0 :] = np.nan
        if active:
            entries = iter(given.take(order[: active[0]], axis=1))
            row, matrix, *columns = (
                {key: next(entries) for key in keys} for keys in (self._row, self._matrix, *self._columns)
            )
            table = _rows((row.get(i, 0) for i in range(self._order)), matrix, count, active)
            for octave, (stop, first) in enumerate(zip(active, [*active[1:], 0], strict=True)):
                nodes = (octave + 2) * count
                end, width = count << octave + 1, _SLAB // nodes
                for start in range(first, stop, width):
                    slab = slice(start, min(start + width, stop))
                    self._fill(found[:, slab], table[:, : nodes + 1, slab], columns, slab, count, end, self._order * (end / span + 1))
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return found.take(back, axis=1)

    def _fill(self, found: Floats, rows: Floats, columns: list[dict[int, Floats]], slab: slice, count: int, end: int, lifetime: float) -> None:
        nodes = rows.shape[1] - 1
        f, terms = np.empty((2, nodes, rows.shape[2]))
        left = rows[:, -1].sum(axis=0)
        for start, degree, column in zip(self._starts, self._degrees, columns, strict=False):
            weights, moments = _stacked(count, degree)[:, :nodes], degree + 2
            entries = [(rows[i, :-1], x[slab]) for i, x in column.items()]
            _combine(entries, f)
            f += TINY
            np.log(f, terms)
            terms *= f
            sums = weights @ terms
            found[start : start + moments] = sums[:moments]
            found[start + moments : start + 2 * moments] = weights[:moments] @ f
            nulls = sums[moments:].reshape(degree + 1, -1, len(left))
            errors = found[start + 2 * moments :][: degree + 1]
            np.sqrt(np.einsum("jkp,jkp->jp", nulls, nulls), errors)
            errors *= _MARGIN
            tail = left * sum(x for _, x in entries)
            for j, error in enumerate(errors):
                error += tail * (710 * (lifetime + 1) * (end + (j + 1) * (lifetime + 1)) ** j)

    def listed(self, listing: Listing, field: Field) -> list[list[Line]]:
        """For each column and each j, the sum of n^j f ln f."""
        vectors = (self._row, self._matrix, *self._columns)
        entries = [listing.element(field, x).value for vector in vectors for x in vector.values()]
        found = listing.value(f"{listing.named(self)}(x0, {', '.join(entries)})")
        listing.footprint = max(listing.footprint, 96 * self._order)

        def worst(values: Iterable[Any]) -> str:
            return f"[{', '.join(listing.relative_error(field, x) for x in values)}]"

        def sizes(vector: Vector) -> str:
            return " + ".join(listing.element(field, x).size for x in vector.values())

        rests = [listing.element(field, x) for (i, j), x in self._matrix.items() if i == j]
        known = ", ".join(f"({x.error}, {listing.extent(x.value).least})" for x in rests)
        jumps = worst(x for (i, j), x in self._matrix.items() if i != j)
        path = listing.bound(
            f"{listing.named(_path_errors)}({self._order}, {worst(self._row.values())}, {jumps}, [{known}])"
        )
        bound, result = listing.named(_error), []
        for start, degree, column in zip(self._starts, self._degrees, self._columns, strict=False):
            own = f"{worst(column.values())}, ({sizes(self._row)}) * ({sizes(column)})"
            lines = []
            for j in range(degree + 1):
                places = [start + k * (degree + 2) + j + step for k, step in ((0, 0), (0, 1), (1, 0), (1, 1), (2, 0))]
                most = [listing.extent(listing.value(f"{found}[{k}]")).most for k in places]
                error = listing.bound(f"{bound}({j}, {path}, {own}, {', '.join(most)})")
                lines.append(Line(listing.value(f"{found}[{places[0]}]"), most[0], error))
            result.append(lines)
        return result


def _largest(values: Iterable[Any]) -> Any:
    return reduce(np.maximum, values, 0.0)


def _path_errors(order: int, row: list[Any], jumps: list[Any], rests: list[tuple[Any, Any]]) -> tuple[Any, Any, Any]:
    """The relative error of a term is at most a + b ln(F / f) + c n, with F and Z as in `series_errors`.

    `rests` has the absolute error d and the least value x of each. A rest brings a relative error of at most
    e d if it is above 1 / e, and otherwise its part of Z times d / |x ln x|. Squaring adds a rounding for
    each step of a path, and a sum for each jump at each level.
    """
    smallest = ((error, np.minimum(least, 1 / math.e)) for error, least in rests)
    per_z = _largest(error / (-x * np.log(x)) for error, x in smallest)
    fixed = _largest(row) + (order - 1) * (_largest(jumps) + 1.4 * per_z)
    # There are at most 16 levels, 4 products of a row to an octave, and 200 nodes.
    fixed += (16 * order**2 + (4 * _OCTAVES + 1) * order + 200) * UNIT + LIBRARY
    return fixed, 2 * per_z, math.e * _largest(error for error, _ in rests) + UNIT


def _error(j: int, path: tuple[Any, Any, Any], column: list[Any], ceiling: Any, *found: Any) -> Any:
    """Of the sum of n^j f ln f, where f is at most the `ceiling`."""
    fixed, per_depth, per_step = path
    fixed = fixed + _largest(column)
    total, next_total, mass, next_mass, others = found
    height = 1 + 2 * np.log(np.maximum(ceiling, 1))
    # ln(F / f) is at most `depth`, except in terms so small that they sum to `faint`.
    depth = math.log(2 * _LONGEST ** (j + 1)) + 6
    faint = math.exp(-6) * depth * (depth + 2) * (1 + ceiling) ** 2
    error = (fixed + per_depth * depth) * (total + height * mass) + per_depth * faint
    error += per_step * (next_total + height * next_mass) + others + FLOOR * (1 + ceiling)
    return np.where(fixed + 1500 * per_depth + _LONGEST * per_step < FIRST_ORDER, error, np.inf)
