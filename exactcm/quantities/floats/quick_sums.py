"""Sums of n^j f ln f along a short run without cycles, as part of a listing.

Runs of two states mostly go to `pair_sums`. For the others, all octaves of a slab of points advance together,
and zero entries cost nothing. Every array has the points on its last axis.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from exactcm.algebra import graphs
from exactcm.algebra.fields import Field
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.quantities.floats import pair_sums
from exactcm.quantities.floats.listings import CodeLine, CodeListing
from exactcm.quantities.floats.octave_rules import (
    COARSE,
    FINE,
    LONGEST,
    RULE_ERROR,
    TAIL,
    Spacing,
    octave_rules,
    slowest_rests,
)
from exactcm.quantities.floats.rounding import FIRST_ORDER, LIBRARY, UNIT, Floats, Mask
from exactcm.quantities.floats.series_errors import sizes_of
from exactcm.quantities.floats.slabs import FLOOR, SortedPoints, aligned, cut

#: Larger matrices are quicker as whole arrays.
LARGEST_ORDER = 8
#: Where the estimate of the error is more than this, the finer rule is taken.
_ROUGH = 2e-11
_FLOATS_TO_A_SLAB = 480_000
#: The calls for one more slab cost as much as this many terms.
_TERMS_TO_A_CALL = 8_000
#: With a larger buffer, numpy copies the rows of a slab before it multiplies them.
_BUFFER = 16
#: If some points need the rules on octaves anyway, `pair_sums` pays only for at least this many.
_FEWEST_PAIRED = 2_000
#: A slab is weighted in this many parts, each too small for BLAS to start threads of its own.
_PARTS = 4


class QuickSums:
    """The sums for each column, up to its own degree."""

    def __init__(
        self, row: Vector, matrix: Matrix, columns: Sequence[Vector], degrees: Sequence[int]
    ) -> None:
        self._order, self._degrees = len(matrix), degrees
        self._row, self._columns = row, columns
        self._rests = {i: entries[i] for i, entries in enumerate(matrix) if i in entries}
        self._jumps = {(i, j): x for i, own in enumerate(matrix) for j, x in own.items() if i != j}
        self._exact: list[dict[Any, Any]] = [self._rests, self._jumps, row, *columns]
        reached = ((i, j) for i, own in enumerate(matrix) for j in graphs.reachable(matrix, own))
        states = range(self._order)
        #: The entries of the powers of the matrix, each with its place in a ladder. The diagonal is first.
        self._places = places = {
            key: k for k, key in enumerate(dict.fromkeys([*((i, i) for i in states), *reached]))
        }
        self._moves = [(i, j, k) for (i, j), k in places.items() if i != j]
        self._detours = [
            (places[i, j], a, b)
            for i, middle, a in self._moves
            for source, j, b in self._moves
            if source == middle
        ]
        self._is_pair = pair_sums.suits(self._order, max(degrees))
        if self._is_pair:
            pair_sums.pair_rule(LONGEST)
        slowest_rests(COARSE, self._order, max(degrees))
        for degree in degrees:
            octave_rules(COARSE, degree)

    def __call__(self, like: Floats, *entries: Any) -> list[list[Floats]]:
        """For each column, the sums up to its degree, their sizes for one more, and the estimate of the error.

        The entries are those of the rests, the jumps, the row and the columns. Each is like `like`, or a float.
        """
        count, (rests, jumps, row, *columns) = len(like), self._vectors(entries)

        def mend(where: Mask, spacing: Spacing) -> None:
            hard = [x if isinstance(x, float) else x[where] for x in entries]
            better, estimates[:, where] = self._summed(int(where.sum()), hard, spacing)
            for own, new in zip(sums, better, strict=True):
                own[:, where] = new

        with np.errstate(all="ignore"):
            np.setbufsize(_BUFFER)
            pair, served = None, 0
            if self._is_pair:
                stays = np.empty((2, count))
                stays[0], stays[1] = rests.get(0, FLOOR), rests.get(1, FLOOR)
                pair = pair_sums.PairSums(np.log(stays, stays), jumps, row, columns)
                served = int(np.count_nonzero(pair.serves))
            if not pair or served < min(count, _FEWEST_PAIRED):
                sums, estimates = self._summed(count, entries, COARSE)
            else:
                sums = pair.summed(self._degrees, LONGEST)
                estimates = np.zeros((len(sums), count if served < count else 1))
                if served < count:
                    mend(~pair.serves, COARSE)
            if served < count and (rough := _largest(estimates) > _ROUGH).any():
                mend(rough, FINE)
            mass = reduce(add, row.values())
            return [
                [*own[:-1], *sizes_of(own, mass * _largest(column.values())), estimate]
                for own, column, estimate in zip(sums, columns, estimates, strict=True)
            ]

    def _vectors(self, entries: Iterable[Any]) -> list[dict[Any, Any]]:
        values = iter(entries)
        return [{key: next(values) for key in x} for x in self._exact]

    def _summed(
        self, count: int, given: Sequence[Any], spacing: Spacing
    ) -> tuple[list[Floats], Floats]:
        """For each column, the sums up to one past its degree, and the estimate. Slow points are NaN."""
        rest = np.broadcast_to(_largest(given[: len(self._rests)]), count)
        points = SortedPoints(rest, slowest_rests(spacing, self._order, max(self._degrees)))
        if not points.width:
            lost = [np.full((degree + 2, count), np.nan) for degree in self._degrees]
            return lost, np.full((len(lost), count), np.nan)
        rests, jumps, row, *columns = self._vectors(map(points.sorted, given))
        lengths = [spacing.length(k + 1) for k in range(spacing.octaves)]
        most = _FLOATS_TO_A_SLAB // (self._order + 2)
        slabs = [(k + 1, slab) for k, slab in points.slabs(lengths, most, _TERMS_TO_A_CALL)]
        # Points that go along with others need as many rungs as those.
        widths = [0] * (spacing.bits + slabs[0][0])
        for octaves, slab in slabs:
            widths[: spacing.bits + octaves] = [slab.stop] * (spacing.bits + octaves)
        ladder = self._ladder({(i, i): x for i, x in rests.items()} | jumps, widths)
        rules = [octave_rules(spacing, degree) for degree in self._degrees]
        sums = [aligned(len(own[0]), points.width) for own in rules]
        space = aligned(_FLOATS_TO_A_SLAB)
        for octaves, slab in slabs:
            table = self._table(cut(row, slab), ladder[..., slab], spacing, octaves, space)
            for column, own, out in zip(columns, rules, sums, strict=True):
                terms = _terms(table, cut(column, slab))
                np.matmul(own[octaves], _in_parts(terms), _in_parts(out[:, slab]))
        parts = [(out[: k + 2], out[k + 2 :]) for out, k in zip(sums, self._degrees, strict=True)]
        estimates = np.sqrt([np.einsum("kp,kp->p", nulls, nulls) for _, nulls in parts])
        return [points.restored(own) for own, _ in parts], points.restored(estimates)

    def _ladder(self, given: dict[tuple[int, int], Any], active: list[int]) -> Floats:
        """M^(2^k), of shape (k, entries, points). Each is filled for its number of `active` points."""
        order = self._order
        ladder = aligned(len(active), len(self._places), active[0])
        for key, entry in zip(self._places, ladder[0], strict=True):
            entry[:] = given.get(key, FLOOR * (key[0] == key[1]))
        for level, count in enumerate(active[1:]):
            old, new = ladder[level : level + 2, :, :count]
            np.add(np.square(old[:order], new[:order]), FLOOR, new[:order])
            for i, j, k in self._moves:
                np.multiply(np.add(old[i], old[j], new[k]), old[k], new[k])
            for k, a, b in self._detours:
                new[k] += old[a] * old[b]
        return ladder

    def _table(
        self, row: dict[int, Any], ladder: Floats, spacing: Spacing, octaves: int, space: Floats
    ) -> Floats:
        """row M^n, of shape (states, nodes, points), with two more states as scratch."""
        (bits, count, _), order, points = spacing, self._order, ladder.shape[-1]
        shape = (order + 2, spacing.length(octaves), points)
        table, ladder = space[: math.prod(shape)].reshape(shape), ladder.swapaxes(0, 1)
        early = table[:, : 1 << bits]
        late = table[:, 1 << bits :].reshape(order + 2, count, octaves, points)
        for j in range(order):
            early[j, 0] = row.get(j, FLOOR)
        self._advance(early[:, :1], ladder[:, bits : bits + octaves], late[:, 0])
        for level in range(bits):
            done = 1 << level
            self._advance(early[:, :done], ladder[:, level, None], early[:, done : 2 * done])
            powers, new = ladder[:, None, level : level + octaves], late[:, done : 2 * done]
            self._advance(late[:, : new.shape[1]], powers, new)
        return table

    def _advance(self, old: Floats, power: Floats, new: Floats) -> None:
        order, scratch = self._order, new[-1]
        np.multiply(old[:order], power[:order], new[:order])
        for i, j, k in self._moves:
            total = new[j]
            total += np.multiply(old[i], power[k], scratch)

    def listed(self, listing: CodeListing, field: Field) -> list[list[CodeLine]]:
        """For each column and each j, the sum of n^j f ln f."""
        entries = [
            listing.element(field, x).value for vector in self._exact for x in vector.values()
        ]
        found = listing.value(f"{listing.named(self)}(x0, {', '.join(entries)})")
        listing.footprint = max(listing.footprint, 16 * len(self._places) + 32 * len(self._columns))

        def errors(values: Iterable[Any]) -> str:
            return f"[{', '.join(listing.relative_error(field, x) for x in values)}]"

        def sizes(vector: Vector) -> str:
            return f"[{', '.join(listing.element(field, x).size for x in vector.values())}]"

        rests = [listing.element(field, x) for x in self._rests.values()]
        known = ", ".join(f"({x.error}, {listing.extent(x.value).least})" for x in rests)
        entered = f"{errors(self._row.values())}, {errors(self._jumps.values())}, [{known}]"
        path = listing.bound(f"{listing.named(_path_errors)}({self._order}, {entered})")
        bound, result = listing.named(_error), []
        for k, (degree, column) in enumerate(zip(self._degrees, self._columns, strict=True)):
            rows = [listing.value(f"{found}[{k}][{i}]") for i in range(2 * degree + 4)]
            ends = f"{errors(column.values())}, {sizes(self._row)}, {sizes(column)}"
            *most, estimate = (listing.extent(x).most for x in rows[degree + 1 :])
            lines = []
            for j in range(degree + 1):
                # No rule is in doubt below n = 3, so each lower power of n has at most a third of the error.
                own = f"{most[j]}, {most[j + 1]}, {estimate} / {3 ** (degree - j)}"
                error = listing.bound(f"{bound}({j}, {self._is_pair}, {path}, {ends}, {own})")
                lines.append(CodeLine(rows[j], most[j], error))
            result.append(lines)
        return result


def _terms(table: Floats, column: dict[int, Any]) -> Floats:
    """f ln f, in the table's scratch."""
    f: Any = None
    total, terms = table[-2:]
    for i, x in column.items():
        is_one = isinstance(x, float) and x == 1
        part = table[i] if is_one else np.multiply(table[i], x, total if f is None else terms)
        f = part if f is None else np.add(f, part, total)
    np.multiply(np.log(f, terms), f, terms)
    return terms


def _in_parts(rows: Floats) -> Floats:
    return rows.reshape(len(rows), _PARTS, -1).swapaxes(0, 1)


def _largest(values: Iterable[Any]) -> Any:
    return reduce(np.maximum, list(values) or [0.0])


def _path_errors(
    order: int, row: list[Any], jumps: list[Any], rests: list[tuple[Any, Any]]
) -> tuple[Any, Any, Any]:
    """The relative error of a term is at most a + b ln(F / f) + c n, with F, J and Z as in `series_errors`.

    Dividing each jump by ten, and taking the tenth root of each rest, gives mean Z <= 1.12 ln(F / f) + 2.6 J.
    `rests` has the absolute error d and the least value x of each. A rest brings a relative error of at most
    2 d if it is above a half, and otherwise its part of Z times d / |x ln x|. Squaring adds a rounding for
    each step of a path, and a sum for each jump at each level.
    """
    smallest = ((error, np.minimum(least, 0.25)) for error, least in rests)
    per_z = _largest(error / (-x * np.log(x)) for error, x in smallest)
    fixed = _largest(row) + (order - 1) * (_largest(jumps) + 2.6 * per_z)
    # There are at most 15 levels, 6 products with a row or a column, and 200 nodes.
    fixed += (15 * order**2 + 6 * order + 200) * UNIT + LIBRARY + RULE_ERROR
    return fixed, 1.12 * per_z, 2 * _largest(error for error, _ in rests) + UNIT


def _error(
    j: int,
    is_pair: bool,
    path: tuple[Any, Any, Any],
    column_errors: list[Any],
    row: list[Any],
    column: list[Any],
    *found: Any,
) -> Any:
    """Of the sum of n^j f ln f."""
    (fixed, per_depth, per_step), (size, next_size, estimate) = path, found
    fixed, ceiling = fixed + _largest(column_errors), sum(row) * _largest(column)
    if is_pair:
        fixed, per_depth = (
            fixed + pair_sums.rule_error(j, ceiling, LONGEST),
            per_depth + 1.12 * pair_sums.ERROR_PER_Z,
        )
    # ln(F / f) is at most `depth`, except in terms so small that they sum to `faint`.
    depth = math.log(2 * LONGEST ** (j + 1)) + 6
    faint = math.exp(-6) * depth * (depth + 2) * (1 + ceiling) ** 2
    error = (fixed + per_depth * depth) * size + per_depth * faint + per_step * next_size
    error += estimate + TAIL * (ceiling + ceiling**2 + 1e-20)
    # Each squaring doubles what the floors have added, and the slope of f ln f there is about 100.
    error += 1e5 * FLOOR * LONGEST ** (j + 2) * (1 + ceiling + _largest(column))
    return np.where(fixed + 1500 * per_depth + LONGEST * per_step < FIRST_ORDER, error, np.inf)
