"""Bounds on terms and on their derivatives over a cell, from jets at its middle and over all of it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from math import perm, prod

from flint import arb, arb_mat
from gmpy2 import mpq

from exactcm.algebra import balls
from exactcm.quantities.calculus.jets import Orders, taylor
from exactcm.quantities.optima import cells, ranges
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.optima.scopes import as_balls
from exactcm.quantities.terms import Interval, Terms

#: The order of the remainder, by the number of parameters that move.
_ORDERS = (0, 6, 4, 3)
_SPARE_BITS = 24
_NARROW = mpq(1, 2**20)
#: Newton's method goes on while a step shrinks each side this many times.
_GAIN = 4


def raised(orders: Orders, axis: int) -> Orders:
    return (*orders[:axis], orders[axis] + 1, *orders[axis + 1 :])


def bits_for(width: mpq) -> int:
    return max(width.denominator.bit_length() - width.numerator.bit_length(), 0)


class CellJets:
    """Terms over a cell: their Taylor polynomial at its middle, and the next coefficients over all of it."""

    def __init__(self, terms: Terms, cell: Cell, bits: int, may_centre: bool) -> None:
        self._cell, self._bits, self._axes = cell, bits + _SPARE_BITS, cells.free_axes(cell)
        names, order = [terms.field.names[k] for k in self._axes], _ORDERS[len(self._axes)]
        # In a narrow cell the higher orders add nothing that Newton's method could use.
        order = min(order, 2) if all(b - a < _NARROW for a, b in cell) else order
        self._order = order
        with balls.precision(self._bits):
            self._whole = taylor(terms, as_balls(terms.field, cell), order, names, bits)
            self.is_smooth = may_centre and all(x.is_finite() for x in self._whole.values())
            self._centred = self._whole
            if self.is_smooth and names:
                point = as_balls(terms.field, cells.middle(cell))
                self._centred = self._whole | taylor(terms, point, order - 1, names, bits)
                radii = [balls.ball((cell[k][1] - cell[k][0]) / 2) for k in self._axes]
                self._moves = {x: _move(radii, x) for x in self._whole}
        self._found: dict[Orders, arb] = {}

    def _own(self, orders: Orders) -> Orders | None:
        own = tuple(orders[k] for k in self._axes)
        return own if sum(own) == sum(orders) and own in self._whole else None

    def ball(self, orders: Orders) -> arb:
        """That derivative over the cell. It is not finite if it is along an axis that does not move."""
        if (own := self._own(orders)) is None:
            return arb("nan")
        if own not in self._found:
            with balls.precision(self._bits):
                value = self._whole[own] * prod(map(perm, own))
                if self._centred is not self._whole:
                    value = value.intersection(self._expanded(own, self._moves))
            self._found[own] = value
        return self._found[own]

    def _expanded(self, own: Orders, moves: dict[Orders, arb]) -> arb:
        return sum(
            (self._centred[x] * moves[y] * c for x, y, c in _shifts(own, self._order)), arb(0)
        )

    def at_middle(self, orders: Orders) -> arb:
        """The value or a slope there, if the model is smooth."""
        return self._centred[tuple(orders[k] for k in self._axes)]

    def newton_step(self) -> arb:
        """In one parameter, how far the middle is above any zero in the cell."""
        with balls.precision(self._bits):
            return self.at_middle((0,)) / self.ball((1,))

    def _hessian(self, count: int) -> arb_mat:
        zero, axes = (0,) * len(self._cell), self._axes[:count]
        return arb_mat([[self.ball(raised(raised(zero, i), j)) for j in axes] for i in axes])

    def is_convex(self) -> bool:
        """By Sylvester's criterion. Along one axis a slope does as well."""
        sizes = range(1, len(self._axes) + 1)
        with balls.precision(self._bits):
            return (
                len(sizes) > 1 and self.is_smooth and all(self._hessian(k).det() > 0 for k in sizes)
            )

    def critical_part(self) -> Cell | None:
        """The part of the cell that can hold a zero of the gradient, by Newton's method.

        Steps after the first use the same Taylor series, for as long as they gain much.
        """
        zero = (0,) * len(self._cell)
        units = [raised(zero, k) for k in self._axes]
        with balls.precision(self._bits):
            cell = self._cell
            part = self._stepped(cell, self._hessian(len(units)), map(self.at_middle, units))
            while part and all(self._has_gained(cell[k], part[k]) for k in self._axes):
                cell = part
                part = self._stepped(cell, *self._derivatives(cell))
        return part

    def _has_gained(self, old: Interval, new: Interval) -> bool:
        """A zero that is exactly at the middle would gain for ever, so the precision sets an end."""
        return bool(mpq(1, 2**self._bits) < _GAIN * (new[1] - new[0]) < old[1] - old[0])

    def _derivatives(self, part: Cell) -> tuple[arb_mat, list[arb]]:
        """The Hessian over a part of the cell, and the gradient at the middle of that part."""

        def moves(cell: Cell) -> dict[Orders, arb]:
            sides = [[x - sum(self._cell[k]) / 2 for x in cell[k]] for k in self._axes]
            offsets = [balls.ball(a).union(balls.ball(b)) for a, b in sides]
            return {
                x: prod(
                    (y for y, k in zip(offsets, x, strict=True) for _ in range(k)), start=arb(1)
                )
                for x in self._whole
            }

        over, at, axes = moves(part), moves(cells.middle(part)), range(len(self._axes))
        units = [raised((0,) * len(axes), k) for k in axes]
        hessian = arb_mat([[self._expanded(raised(x, k), over) for k in axes] for x in units])
        return hessian, [self._expanded(x, at) for x in units]

    def _stepped(self, cell: Cell, hessian: arb_mat, gradient: Iterable[arb]) -> Cell | None:
        steps = hessian.solve(arb_mat([[x] for x in gradient]), nonstop=True)
        for axis, step in zip(self._axes, steps.entries(), strict=True):
            (a, b), (least, most) = cell[axis], ranges.ends_of(step)
            low, high = max(a, (a + b) / 2 - most), min(b, (a + b) / 2 - least)
            if low > high:
                return None
            cell = cells.with_side(cell, axis, low, high)
        return cell


def _move(radii: list[arb], powers: Orders) -> arb:
    size = prod((r**k for r, k in zip(radii, powers, strict=True)), start=arb(1))
    if any(k % 2 for k in powers):
        return balls.within(size)
    return size.union(0) if any(powers) else size


@cache
def _shifts(orders: Orders, highest: int) -> list[tuple[Orders, Orders, int]]:
    """Each monomial, with what is left of it and its factor after that derivative."""
    found: list[Orders] = [(0,) * len(orders)]
    for x in found:
        longer = (raised(x, k) for k in range(len(x)) if sum(x) < highest)
        found += [y for y in longer if y not in found]
    return [
        (x, tuple(a - b for a, b in zip(x, orders, strict=True)), factor)
        for x in found
        if (factor := prod(map(perm, x, orders)))
    ]
