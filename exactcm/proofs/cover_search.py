"""Searching for a cover that shows terms not to be negative. The cell with the lowest bound goes first."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from itertools import count, islice, product
from math import inf
from typing import Any

from gmpy2 import mpq

from exactcm.errors import OutOfTime, Undecided
from exactcm.proofs.checker.covers import CLOSING, CoverStep, Goal, closes, subgoals
from exactcm.quantities.optima import cells
from exactcm.quantities.optima.cell_jets import bits_for
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.optima.landscapes import HalvingClock, Landscape

_HIGHEST_ORDER = 4
_GENERIC, _HALVINGS = (mpq(3, 7), mpq(7, 11), mpq(4, 13)), (2, 5, 10, 20, 50)
_SMALLEST = mpq(1, 2**70)


def _direct(land: Landscape, goal: Goal) -> list[CoverStep] | None:
    """Steps with no split. Where the goal is tight on a face, a slope divides out the factor that vanishes."""
    if name := next((name for name in CLOSING if closes(land, goal, name)), None):
        return [(name,)]
    if sum(goal.orders) < _HIGHEST_ORDER and land.scope.is_inside(goal.cell):
        for step in product(["slope"], cells.free_axes(goal.cell), (0, 1)):
            start, slope = subgoals(land, goal, step)
            if land.is_zero(start.cell, start.orders):
                if rest := _direct(land, slope):
                    return [step, ("zero",), *rest]
            elif (
                any(goal.orders) and closes(land, slope, "bound") and (rest := _direct(land, start))
            ):
                return [step, *rest, ("bound",)]
    return None


def _negative_near(land: Landscape, point: Cell, share: mpq) -> Iterator[Cell]:
    """The point if the terms are negative there. It may be special, so then one beside it too."""
    scope, bits = land.scope, 2 * bits_for(share) + 24
    if scope.is_inside(point) and land.sign(point, land.value, bits) < 0:
        yield point
        inner = [a + (b - a) * x for (a, b), x in zip(scope.whole, _GENERIC, strict=False)]
        moves = (
            [(x + (y - x) / 2**k,) * 2 for (x, _), y in zip(point, inner, strict=True)]
            for k in _HALVINGS
        )
        spots = (
            x for x in map(tuple, moves) if scope.is_clear(x) and land.sign(x, land.value, bits) < 0
        )
        yield from islice(spots, 1)


def find_cover(land: Landscape, suspect: Callable[[Cell], None]) -> list[CoverStep]:
    """`suspect` is given each valid point at which the terms are seen to be negative, and may raise."""
    scope, order, clock = land.scope, count(), HalvingClock("proving an inequality")
    heap: list[tuple[mpq, int, Goal, list[Any]]] = []

    def opened(goal: Goal) -> list[Any]:
        """Its steps, or a list that will be filled with a step and the lists of its subgoals."""
        if not (steps := _direct(land, goal) or []):
            heapq.heappush(heap, (land.least(goal.cell, goal.orders), -next(order), goal, steps))
        return steps

    pending: list[Any] = [opened(Goal(scope.whole, land.value))]
    flat: list[CoverStep] = []
    while heap:
        low, _, goal, steps = heapq.heappop(heap)
        cell = goal.cell
        point = land.promising(cell, -1, mpq(0))
        for spot in () if point is None else _negative_near(land, point, scope.share(cell)):
            suspect(spot)
        where = f" near {scope.described(cell)}" * bool(cell)
        try:
            clock.check(-low)
        except OutOfTime as error:
            gap = f"; the larger side less the smaller is at least {float(low):.3g}" * (low > -inf)
            raise OutOfTime(f"it is still open{where}{gap}: {error}") from None
        if low == -inf:
            land.require_hope(cell)
        if not cell or scope.share(cell) < _SMALLEST:
            raise Undecided(
                f"the sides are too close{where} to be told apart, and no theorem or vanishing factor was found"
            )
        step: CoverStep = ("split", axis := land.axis_to_split(cell), cells.cut(cell[axis]))
        for slope in product(["slope"], cells.free_axes(cell) * scope.is_inside(cell), (0, 1)):
            start, rising = subgoals(land, goal, slope)
            if closes(land, rising, "bound") and land.least(start.cell, land.value) > -inf:
                step = slope
                break
        steps += [step, *map(opened, subgoals(land, goal, step))]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item[::-1]
        else:
            flat.append(item)
    return flat
