"""The supremum of terms over pieces of a box, by branch and bound.

The cell with the highest bound is always worked on next. It shrinks to a face if the terms are monotone on
it, or by Newton's method if it can only hold a maximum inside. Otherwise it loses the margins
on which a Taylor model is too low, and is split if much is left.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice, product
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.errors import Undecided
from exactcm.quantities.optima import cells, ranges
from exactcm.quantities.optima.cell_jets import bits_for, raised
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.optima.landscapes import HalvingClock, Landscape
from exactcm.quantities.optima.scopes import Scope, Slice, lifted
from exactcm.quantities.proved.enclosure import narrowing_limit
from exactcm.quantities.terms import Interval, Terms, UncertifiedAtom

_SPARE_BITS = 12
#: A side that has shrunk to this share of its length need not be split.
_SHRUNK = mpq(2, 3)
_UNWRITABLE = "a certificate cannot hold an optimum; use an end of its interval()"


class BoxPiece(NamedTuple):
    """Terms on some nested slices of the box, where they stand for the generic points and their limits."""

    terms: Terms
    scope: Scope
    slices: tuple[Slice, ...] = ()
    #: Whether the edges that cut through its box are pieces too.
    has_rim: bool = False


def with_rim(piece: BoxPiece) -> list[BoxPiece]:
    """A finite sum is continuous up to a slanted edge. As a piece of its own, that edge narrows quickly."""
    terms, scope, slices, _ = piece
    if len(ranges.finite_part(terms).atoms) < len(terms.atoms) or not scope.is_regular:
        return [piece]
    rim = []
    for part in (x for edge in scope.cutting for x in scope.slices([edge])):
        move = Substitution.of(scope.field, {part.name: part.value})
        try:
            inner = Scope(
                move.target, scope.box, [*map(move, scope.constraints), *scope.limits_on(move)]
            )
            on_edge = BoxPiece(terms.substituted(move), inner, (*slices, part))
        except ZeroDivisionError:
            return [piece]
        rim += [] if inner.is_empty else with_rim(on_edge)
    return [piece._replace(has_rim=True), *rim]


class Climb:
    """`best` is a lower bound on the supremum, which the point `place` of a piece reaches."""

    def __init__(self, pieces: tuple[BoxPiece, ...]) -> None:
        self.pieces, self._lands = pieces, [Landscape(x.terms, x.scope) for x in pieces]
        self.best: mpq = -math.inf
        self.place: tuple[int, Cell] | None = None
        self._order, self._bits = count(), 0
        #: The negative of a bound, a key that puts new cells first, the piece, and the cell.
        self._heap: list[tuple[mpq, int, int, Cell]] = []
        self._look_around()
        for k, piece in enumerate(pieces):
            self._push(k, piece.scope.whole, math.inf)

    def __reduce__(self) -> tuple[Any, ...]:
        """Balls do not pickle, so the search starts again."""
        return Climb, (self.pieces,)

    @property
    def bounds(self) -> Interval:
        return self.best, max(self.best, -self._heap[0][0]) if self._heap else self.best

    def _push(self, k: int, cell: Cell, ceiling: mpq) -> None:
        land = self._lands[k]
        if not land.scope.is_outside(cell):
            axes = cells.free_axes(cell)
            # What Newton's method leaves gets a series of its own only if the old one is too rough.
            if jets := land.fine.get(cell) if axes else None:
                top = ranges.ends_of(jets.ball(land.value))[1]
            else:
                top = -land.least(cell, land.value, -1, -self.best, 0 if axes else self._bits)
            if (top := min(ceiling, top)) > self.best and axes:
                if jets := jets or land.smooth_jets(cell):
                    low = ranges.ends_of(jets.at_middle(land.value))[0]
                    self._offer(k, cells.middle(cell), low)
                elif peak := land.peak(cell):
                    self._offer(k, *peak)
            if top > self.best:
                heapq.heappush(self._heap, (-top, -next(self._order), k, cell))

    def _offer(self, k: int, point: Cell, low: mpq | None = None, bits: int = 0) -> None:
        land = self._lands[k]
        scope = land.scope
        if scope.is_inside(point) if scope.is_regular else scope.is_clear(point):
            if low is None:
                low = land.least(point, land.value, 1, math.inf if bits else -math.inf, bits)
            if low > self.best:
                self.best, self.place = low, (k, point)

    def _look_around(self) -> None:
        """Simple points, at which a bound is often reached exactly."""
        for k, land in enumerate(self._lands):
            # A series is dear at a point. On a line, the peak of a model soon does as well.
            most = int(len(land.value) != 1) if land.rest.atoms else None
            for point in islice(land.scope.simple_points(), most):
                self._offer(k, point)

    def narrow(self, width: mpq, limit: str, most_steps: float = math.inf) -> bool:
        """Whether the bounds came that close. Raises Undecided if nothing bounds the terms somewhere."""
        clock = HalvingClock("narrowing an optimum", limit)
        # FLINT's lock also keeps other threads out of the heap. A second lock could deadlock with it.
        with balls.precision(64), budget.lowered(seconds=getattr(budget.current(), limit)):
            self._bits = max(self._bits, bits_for(width) + _SPARE_BITS)
            for step in count():
                if not self._heap or (gap := -self._heap[0][0] - self.best) <= width:
                    return True
                if step >= most_steps:
                    break
                clock.check(gap)
                entry = heapq.heappop(self._heap)
                try:
                    for cell in self._parts(entry[2], entry[3], -entry[0], width):
                        self._push(entry[2], cell, -entry[0])
                except BaseException:
                    heapq.heappush(self._heap, entry)
                    raise
        return False

    def _parts(self, k: int, cell: Cell, top: mpq, width: mpq) -> list[Cell]:
        """Cells that hold any point of this one at which the supremum may be."""
        land, axes = self._lands[k], cells.free_axes(cell)
        scope = land.scope
        if not axes:
            self._offer(k, cell, bits=self._bits)
            if -land.least(cell, land.value, -1, math.inf, self._bits) - self.best > width:
                raise Undecided(
                    f"the quantity cannot be bounded closely at {scope.described(cell)}"
                )
            return [cell]
        if not (jets := land.smooth_jets(cell)) and (point := land.promising(cell, 1, self.best)):
            # Bounds are often tight at a corner. Inside, the peak of a model does as well at no cost.
            is_corner = all(x in side for (x, _), side in zip(point, cell, strict=True))
            if is_corner or not land.peak(cell):
                self._offer(k, point)
        if top == math.inf:
            land.require_hope(cell)
        is_closed = scope.is_inside(cell) or self.pieces[k].has_rim
        if is_closed and (faces := self._uphill(k, cell)) is not None:
            return faces
        if jets and scope.has_room(cell, cell):
            ends = ((j, end) for j in axes for end in (0, 1) if cell[j][end] == scope.whole[j][end])
            faces = [cells.face(cell, j, end) for j, end in ends]
            if (near := jets.critical_part()) is None:
                return faces
            if 2 * scope.share(near.cell) < scope.share(cell):
                land.fine[near.cell] = near
                return [self._pinned(land, near.cell), *faces]
        if (part := land.part_above(cell, self.best)) is None:
            return []
        shares, axis = scope.shares(part), land.axis_to_split(cell)
        if shares[axis] < _SHRUNK * scope.shares(cell)[axis]:
            return [land.foreseen(cell, part)]
        return cells.halves(part, axis, cells.cut(part[axis]))

    def _uphill(self, k: int, cell: Cell) -> list[Cell] | None:
        """If the terms are monotone along an axis, the higher face, unless they go on rising past it."""
        land = self._lands[k]
        for axis, sign in product(cells.free_axes(cell), (1, -1)):
            slope, end = raised(land.value, axis), int(sign > 0)
            if land.least(cell, slope, sign) < 0:
                continue
            face, jets = cells.face(cell, axis, end), land.smooth_jets(cell)
            is_inner = face[axis][0] != land.scope.whole[axis][end]
            if (
                is_inner
                and jets
                and sign * jets.ball(slope) > 0
                and land.scope.has_room(face, cell)
            ):
                return []
            if land.least(face, land.value, -1, -math.inf) > -math.inf:
                return [face]
        return None

    @staticmethod
    def _pinned(land: Landscape, part: Cell) -> Cell:
        """Newton's method has shown that there is at most one critical point. It may be a simple fraction."""
        point = tuple((cells.simplest(*side),) * 2 for side in part)
        slopes = (raised(land.value, axis) for axis in cells.free_axes(part))
        return (
            point if not land.rest.atoms and all(land.is_zero(point, x) for x in slopes) else part
        )

    def highest_cell(self) -> tuple[BoxPiece, Cell]:
        return self.pieces[self._heap[0][2]], self._heap[0][3]

    def is_bounded(self, piece: BoxPiece, cell: Cell) -> bool:
        """Whether the terms of a piece are seen to have an upper bound on the cell."""
        land = next(x for x in self._lands if x.scope is piece.scope)
        return bool(land.least(cell, land.value, -1, -math.inf) > -math.inf)

    def candidates(self, level: mpq) -> Iterator[dict[str, sympy.Expr]]:
        """Simple points of the box at which the bounds let the terms reach that level."""
        spots = [(k, x) for k, land in enumerate(self._lands) for x in land.scope.simple_points()]
        if self.place:
            k, point = self.place
            sides = list(zip(point, self.pieces[k].scope.whole, strict=True))
            for share in (0, mpq(1, 256), mpq(1, 16), 1):
                near = (
                    (max(a, x - (b - a) * share), min(b, x + (b - a) * share))
                    for (x, _), (a, b) in sides
                )
                spots.insert(0, (k, tuple((cells.simplest(*side),) * 2 for side in near)))
        for k, point in dict.fromkeys(spots):
            land = self._lands[k]
            if (
                land.scope.is_inside(point)
                and level <= -land.least(point, land.value, -1, -level) < math.inf
            ):
                yield lifted(land.scope.values(point), self.pieces[k].slices)

    def _left(self) -> list[tuple[int, Cell]]:
        return list(dict.fromkeys((k, cell) for top, _, k, cell in self._heap if -top > self.best))

    def is_isolated(self) -> bool:
        """Whether Newton's method has hold of all that is left. Halving alone gains digits slowly."""
        return all(x in self._lands[k].fine or not cells.free_axes(x) for k, x in self._left())

    def exact(self) -> Terms | None:
        """The supremum, if it is known to be the value at `place`."""
        if not (left := self._left()):
            return Terms(QQ, constant=self.best)
        if not self.place or any(cells.free_axes(cell) for _, cell in left):
            return None
        first, *others = (
            self._lands[k].on(cell, self._lands[k].value) for k, cell in (self.place, *left)
        )
        is_one_value = first and all(
            x and x.field is first.field and (x - first).collected().vanishes() for x in others
        )
        return first if is_one_value else None

    def point(self) -> dict[str, sympy.Expr]:
        """Where `best` is reached. A coordinate is a float unless the search has come to rest on it."""
        assert self.place
        (k, point), is_exact = self.place, self.exact() is not None
        piece, left = self.pieces[k], [cell for j, cell in self._left() if j == k]
        values = [
            rational(x)
            if is_exact or any(cell[j] == (x, x) for cell in left)
            else sympy.Float(rational(x), 15)
            for j, (x, _) in enumerate(point)
        ]
        return lifted(dict(zip(piece.scope.field.names, values, strict=True)), piece.slices)


@dataclass(frozen=True, eq=False)
class Supremum(UncertifiedAtom):
    """The supremum over some pieces. Narrowing it goes on with the search, which may be slow on a ridge."""

    climb: Climb
    kind = "supremum"
    unwritable = _UNWRITABLE
    narrows_freely = False
    is_searched = True

    def substituted(self, move: Substitution) -> Terms:
        return Terms(move.target, {self: move.target.one})

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        import hashlib  # it is slow to import

        text = repr(
            [(x.terms.formula(), x.scope.whole, x.scope.constraints) for x in self.climb.pieces]
        )
        name = f"supremum_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        return to_sympy(field, coefficient, sympy.Symbol(name))

    def depends_on(self, field: Field, name: str) -> bool:
        return False

    def jet(self, box: Any) -> Any:
        low, high = self.bounds(mpq(1, 2 ** (box.bits if self.narrows_freely else _SPARE_BITS)))
        return box.series([balls.ball(low).union(balls.ball(high))])

    def bounds(self, width: mpq) -> Interval:
        with suppress(Undecided):
            self.climb.narrow(width, narrowing_limit())
        return self.climb.bounds


class IsolatedSupremum(Supremum):
    """One on which Newton's method has taken hold, so that further digits are cheap."""

    narrows_freely = True

    def bounds(self, width: mpq) -> Interval:
        self.climb.narrow(width, "seconds")
        return self.climb.bounds
