"""Bounds on terms and on their derivatives over a cell, from jets at its middle and over all of it."""

from __future__ import annotations

from copy import copy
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
        self.cell, self._bits, self._axes = cell, bits + _SPARE_BITS, cells.free_axes(cell)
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
                self._centre(self._whole | taylor(terms, point, order - 1, names, bits))
        self._found: dict[Orders, arb] = {}

    def _centre(self, coefficients: dict[Orders, arb]) -> None:
        """Those of the highest order hold all over the cell, and the others at its middle."""
        radii = [balls.ball((self.cell[k][1] - self.cell[k][0]) / 2) for k in self._axes]
        self._centred, self._moves = coefficients, {x: _move(radii, x) for x in self._whole}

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
        zero, axes = (0,) * len(self.cell), self._axes[:count]
        return arb_mat([[self.ball(raised(raised(zero, i), j)) for j in axes] for i in axes])

    def is_convex(self) -> bool:
        """By Sylvester's criterion. Along one axis a slope does as well."""
        sizes = range(1, len(self._axes) + 1)
        with balls.precision(self._bits):
            return (
                len(sizes) > 1 and self.is_smooth and all(self._hessian(k).det() > 0 for k in sizes)
            )

    def narrowed(self, part: Cell) -> CellJets:
        """The same smooth series, moved to a part of the cell. It costs far less than a new one."""
        new, middles = copy(self), zip(cells.middle(part), cells.middle(self.cell), strict=True)
        shift = [a - b for (a, _), (b, _) in middles]
        with balls.precision(self._bits):
            moves = {
                x: balls.ball(prod(shift[k] ** j for k, j in zip(self._axes, x, strict=True)))
                for x in self._whole
            }
            new.cell, new._found = part, {}
            new._centre({x: self._expanded(x, moves) / prod(map(perm, x)) for x in self._whole})
        return new

    def critical_part(self) -> CellJets | None:
        """The jets of the part that can hold a zero of the gradient, by Newton's method.

        Steps go on with the same series, for as long as they gain much.
        """
        jets = self
        while part := jets._stepped():
            if part == jets.cell:
                return jets
            old, jets = jets.cell, self.narrowed(part)
            if not all(self._has_gained(old[k], part[k]) for k in self._axes):
                return jets
        return None

    def _has_gained(self, old: Interval, new: Interval) -> bool:
        """A zero that is exactly at the middle would gain for ever, so the precision sets an end."""
        return bool(mpq(1, 2**self._bits) < _GAIN * (new[1] - new[0]) < old[1] - old[0])

    def _stepped(self) -> Cell | None:
        cell, zero = self.cell, (0,) * len(self.cell)
        gradient = [[self.at_middle(raised(zero, k))] for k in self._axes]
        with balls.precision(self._bits):
            steps = self._hessian(len(gradient)).solve(arb_mat(gradient), nonstop=True)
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
