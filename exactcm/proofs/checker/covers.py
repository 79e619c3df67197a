"""Verifying a cover: a list of steps, which shows cell by cell that some terms are not negative."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.errors import need
from exactcm.quantities.calculus.jets import Orders
from exactcm.quantities.optima import cells
from exactcm.quantities.optima.cell_jets import raised
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.optima.landscapes import Landscape

#: A name, and for a split or a slope its axis and a number.
CoverStep = Sequence[Any]
CLOSING = ("outside", "bound", "zero", "convex")
_POINT_BITS = (0, 128, 512)


class Goal(NamedTuple):
    """The sign times that derivative is not negative on the cell."""

    cell: Cell
    orders: Orders
    sign: int = 1


def closes(land: Landscape, goal: Goal, step: str) -> bool:
    cell, orders, sign = goal
    if step == "outside":
        return land.scope.is_outside(cell)
    if step == "zero":
        return land.is_zero(cell, orders)
    if step == "bound":
        precisions = _POINT_BITS[: 1 if cells.free_axes(cell) or any(orders) else None]
        for bits in precisions:
            if land.least(cell, orders, sign, bits=bits) >= 0:
                return True
            if len(precisions) > 1 and land.is_zero(cell, orders):
                break
        return False
    # A convex function lies above its tangent plane, which at some corner is zero.
    if any(orders) or land.rest.atoms or not ((jets := land.jets(cell)) and jets.is_convex()):
        return False
    flat = [orders, *(raised(orders, axis) for axis in cells.free_axes(cell))]
    corners = (tuple((x, x) for x in corner) for corner in product(*cell))
    return any(all(land.is_zero(corner, x) for x in flat) for corner in corners)


def subgoals(land: Landscape, goal: Goal, step: CoverStep) -> list[Goal]:
    """What is left to show after a split, or after a step from a face along an axis."""
    (cell, orders, sign), (name, axis, place) = goal, step
    need(axis in cells.free_axes(cell), "each step is along a side of its cell")
    if name == "split":
        # A pole could hide between two halves that both have the right slope.
        need(
            cell[axis][0] < place < cell[axis][1] and not any(orders),
            "each split is inside its cell",
        )
        return [goal._replace(cell=half) for half in cells.halves(cell, axis, place)]
    need(place in (0, 1) and land.scope.is_inside(cell), "slopes are taken where all is valid")
    start = goal._replace(cell=cells.face(cell, axis, int(place)))
    return [start, Goal(cell, raised(orders, axis), -sign if place else sign)]


def check_cover(land: Landscape, steps: list[CoverStep]) -> None:
    goals, clock = [Goal(land.scope.whole, land.value)], budget.Clock("checking a cover")
    for step in steps:
        clock.check()
        need(goals, "the cover has no step to spare")
        goal = goals.pop()
        if step[0] in CLOSING:
            need(closes(land, goal, step[0]), f"the step {step[0]!r} holds on each of its cells")
        else:
            goals += subgoals(land, goal, step)[::-1]
            budget.require("block", sum(goals[-1].orders), "a derivative in a cover")
    need(not goals, "the cells cover the box")
