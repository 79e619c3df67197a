"""The cells into which a box of parameters is cut, and their faces and points."""

from __future__ import annotations

from gmpy2 import mpq

from exactcm import budget
from exactcm.quantities.terms import Interval

#: The two ends of each parameter. On a face of a cell, some are equal.
Cell = tuple[Interval, ...]


def free_axes(cell: Cell) -> list[int]:
    return [axis for axis, (a, b) in enumerate(cell) if a != b]


def with_side(cell: Cell, axis: int, low: mpq, high: mpq) -> Cell:
    return (*cell[:axis], (low, high), *cell[axis + 1 :])


def face(cell: Cell, axis: int, end: int) -> Cell:
    return with_side(cell, axis, cell[axis][end], cell[axis][end])


def halves(cell: Cell, axis: int, at: mpq) -> list[Cell]:
    return [with_side(cell, axis, cell[axis][0], at), with_side(cell, axis, at, cell[axis][1])]


def middle(cell: Cell) -> Cell:
    return tuple(((a + b) / 2,) * 2 for a, b in cell)


def simplest(low: mpq, high: mpq) -> mpq:
    """The fraction with the least denominator in an interval, by its continued fraction."""
    if low <= 0 <= high:
        return mpq(0)
    a, b, c, d = 1, 0, 0, 1
    clock = budget.Clock("looking for a simple fraction")
    while (whole := -(-low // 1)) > high:
        clock.check()
        low, high = 1 / (high - whole + 1), 1 / (low - whole + 1)
        a, b, c, d = a * (whole - 1) + b, a, c * (whole - 1) + d, c
    return mpq(a * whole + b, c * whole + d)


def cut(side: Interval) -> mpq:
    """Where to split. Simple fractions come first, so any fraction at which a bound is tight is met."""
    margin = (side[1] - side[0]) / 3
    return simplest(side[0] + margin, side[1] - margin)
