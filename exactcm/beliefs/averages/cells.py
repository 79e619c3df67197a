"""Boxes that cover the beliefs, each with a grid of nodes. This only plans: no proof rests on it.

A belief is described by the states that it allows, the likeliest of them, and the ratios of the others
to that one. The ratios lie in a unit cube, which a tree of cuts divides into boxes. On a side from a to b,
interpolation gains a factor (sqrt b - sqrt a)/(sqrt b + sqrt a) with each node. So boxes are cut where a
sample of weighted beliefs shows that they would need too many nodes, and trimmed where it is absent.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exactcm import budget
from exactcm.beliefs.averages.information import OutOfReach
from exactcm.quantities.floats.rounding import Floats, Indices

#: The lower and upper end of each side.
Sides = tuple[tuple[float, float], ...]

MOST_ORDER = 100
_MOST_DIMENSIONS = 5
_MOST_BOXES = 30_000
_DEEPEST = 200
_SMALLEST_TOP = 1e-170
#: A box with no sample is planned as if it held this many of its neighbour's points.
_UNSEEN_POINTS = 2
#: Any box is planned as if this share of its neighbour's weight came over.
_LEAKING_SHARE = 1e-4


@dataclass(eq=False)
class Box:
    """The beliefs on `states` whose ratios to the first of them lie within `sides`."""

    states: tuple[int, ...]
    sides: Sides
    orders: tuple[int, ...]

    def axes(self) -> list[Floats]:
        """Chebyshev's nodes on each side, all positive. They reach its ends unless one is near zero."""
        axes = []
        for (low, high), order in zip(self.sides, self.orders, strict=True):
            nodes = np.cos(np.arange(0.5, order) * (math.pi / order))
            stretch = nodes[0] if high < 8 * low else 1
            axes.append((low + high) / 2 - nodes * ((high - low) / 2 / stretch))
        return axes


class _Cut(NamedTuple):
    axis: int
    at: float
    below: _Cut | Box
    above: _Cut | Box


def _charts(beliefs: Floats) -> Iterator[tuple[tuple[int, ...], Indices, Floats]]:
    """For each kind of belief: its states with the likeliest first, the columns, and their ratios."""
    size = len(beliefs)
    keys = (size << np.arange(size)) @ (beliefs > 0) + beliefs.argmax(axis=0)
    order = np.argsort(keys, kind="stable")
    for columns in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        allowed, first = divmod(int(keys[columns[0]]), size)
        others = [i for i in range(size) if allowed >> i & 1 and i != first]
        if len(others) > _MOST_DIMENSIONS:
            raise OutOfReach
        if allowed:
            ratios = beliefs[others].take(columns, axis=1) / beliefs[first, columns]
            yield (first, *others), columns, ratios


class Boxes:
    """A box for every belief."""

    def __init__(self) -> None:
        self._trees: dict[tuple[int, ...], _Cut | Box] = {}

    @classmethod
    def planned(
        cls, sample: Floats, weights: Floats, allowance: float, clock: budget.Clock
    ) -> Boxes:
        """Boxes in which each side gives that sample about the allowed error."""
        boxes, planner = cls(), _Planner(allowance, clock)
        weights = weights * sample.max(axis=0)
        for states, columns, ratios in _charts(sample):
            whole = ((0.0, 1.0),) * len(ratios)
            boxes._trees[states] = planner.tree(states, whole, ratios, weights[columns], 0.0, 0)
        return boxes

    def located(self, beliefs: Floats) -> Iterator[tuple[Box, Indices]]:
        """Each box that holds some of the columns, with their places. Columns of zeros are left out."""
        for states, columns, ratios in _charts(beliefs):
            if states not in self._trees:
                sides = len(ratios)
                orders = ((6, 6, 5, 3, 3, 2)[sides],) * sides
                self._trees[states] = Box(states, ((0.0, 1.0),) * sides, orders)
            stack = [(self._trees[states], np.arange(len(columns)))]
            while stack:
                tree, places = stack.pop()
                if isinstance(tree, Box):
                    yield tree, columns[places]
                    continue
                is_below = ratios[tree.axis].take(places) < tree.at
                parts = (tree.below, places[is_below]), (tree.above, places[~is_below])
                stack += [part for part in parts if len(part[1])]


class _Planner:
    def __init__(self, allowance: float, clock: budget.Clock) -> None:
        self._allowance, self._clock, self._count = allowance, clock, 0
        digits = max(-math.log10(allowance), 4)
        #: The most nodes to a box, by its number of sides.
        self._most = [1, min(6 + digits, MOST_ORDER), max(1.6 * digits**2, 170), 1200, 2000, 2000]

    def tree(
        self,
        states: tuple[int, ...],
        sides: Sides,
        ratios: Floats,
        weights: Floats,
        unseen: float,
        depth: int,
    ) -> _Cut | Box:
        """`unseen` is the weight that the sample may have missed here."""
        self._clock.check()
        self._count += 1
        if self._count > _MOST_BOXES:
            raise OutOfReach
        count, weight = len(weights), float(weights.sum())
        orders = [self._order(side, weight + unseen) for side in sides]
        is_small = math.prod(orders) <= self._most[len(sides)]
        if not count or depth > _DEEPEST or max(orders, default=2) == 2:
            return self._box(states, sides, orders)
        if (cut := _trim(sides, ratios, orders)) is not None:
            unseen_next = unseen
        elif is_small:
            return self._box(states, sides, orders)
        else:
            axis = max(range(len(sides)), key=orders.__getitem__)
            low, high = sides[axis]
            cut, unseen_next = (axis, max(math.sqrt(low * high), high / 6)), unseen / 4
        axis, at = cut
        is_below, halves = ratios[axis] < at, []
        for side, kept in ((sides[axis][0], at), is_below), ((at, sides[axis][1]), ~is_below):
            narrower = (*sides[:axis], side, *sides[axis + 1 :])
            missed = unseen_next + (0 if kept.any() else _UNSEEN_POINTS * weight / count)
            missed += _LEAKING_SHARE * weight
            halves.append(
                self.tree(states, narrower, ratios[:, kept], weights[kept], missed, depth + 1)
            )
        return _Cut(axis, at, *halves)

    def _order(self, side: tuple[float, float], weight: float) -> int:
        """About the least k for which 2 weight top rate^k / k^2 is allowed."""
        need = math.log(max(2 * weight * side[1] / self._allowance, 1.0))
        gain = max(-math.log(_rate(*side)), 1e-9)
        plain = min(need / gain, math.exp(min(need / 2, 50)))
        order = min((need - 2 * math.log(max(plain / 1.4, 1))) / gain + 0.5, plain)
        if order < 1:
            order = min(plain, 1 / gain)
        return max(math.ceil(order), 2)

    def _box(self, states: tuple[int, ...], sides: Sides, orders: list[int]) -> Box:
        orders = [min(order, MOST_ORDER) for order in orders]
        while math.prod(orders) > self._most[len(sides)]:
            orders[orders.index(max(orders))] = int(0.9 * max(orders))
        return Box(states, sides, tuple(orders))


def _rate(low: float, high: float) -> float:
    return (high - low) / (math.sqrt(high) + math.sqrt(low)) ** 2


def _trim(sides: Sides, ratios: Floats, orders: list[int]) -> tuple[int, float] | None:
    """A cut that takes a wide margin with no sample off one side."""
    if (count := ratios.shape[1]) < 2 << len(sides):
        return None
    padding = 0.03 + 0.5 / count ** (1 / len(sides))
    extremes = zip(sides, ratios.min(axis=1).tolist(), ratios.max(axis=1).tolist(), strict=True)
    for axis, ((low, high), least, most) in enumerate(extremes):
        if orders[axis] == 2:
            continue
        spread = (most / max(least, most / 100)) ** padding * (1 + 1e-5)
        least, most = least / spread, max(most * spread, _SMALLEST_TOP)
        bottom, top = max(least, low), min(most, high)
        if top <= bottom or (_rate(bottom, top) > 0.6 * _rate(low, high) and top > high / 3):
            continue
        cuts = [(_rate(bottom, high), bottom), (_rate(low, top) * (top / high) ** 0.1, top)]
        at = min(cuts)[1]
        if low * (1 + 1e-6) < at < high * (1 - 1e-6):
            return axis, at
    return None
