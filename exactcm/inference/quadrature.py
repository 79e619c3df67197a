"""The evidence as an integral over a candidate's probabilities, where the starts are too many to list.

Given the probabilities, the sequences are independent, so each sums over its own starts. An axis u is
the chance of one edge, given that it or an earlier edge of its state is taken. Along it, the integrand
is a positive sum of u^a (1 - u)^b with a + b <= N. On the Bernstein ellipse of parameter e^t, each is at
most (N + 1) cosh(t)^N times its integral. So Gauss's rule with n nodes has a relative error below about
N^1.5 exp(-2 n^2 / N), however the terms are weighted.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce

import numpy as np
from flint import arb

from exactcm import budget
from exactcm.algebra import balls
from exactcm.errors import TooLarge
from exactcm.inference.starts import EdgeCounts, Starts
from exactcm.quantities.floats.rounding import Floats

#: Errors below e to the minus this are lost in the rounding of floats.
_NEGLIGIBLE = 30
_MOST_AXES = 6
_PRUNINGS = 3


@lru_cache(maxsize=64)
def _rule(count: int) -> Floats:
    """The logarithms of u, of 1 - u and of the weight, at Gauss's nodes in (0, 1)."""
    with balls.precision(96):
        roots = (arb.legendre_p_root(count, k, weight=True) for k in range(count))
        return np.log([[float(y / 2) for y in (1 + x, 1 - x, w)] for x, w in roots]).T


def _node_count(degree: int) -> int:
    """Rounded up to three bits, so that rules are shared."""
    count = 2 + math.ceil(math.sqrt(degree * (_NEGLIGIBLE + 1.5 * math.log(degree + 1)) / 2))
    return count + -count % (1 << max(count.bit_length() - 3, 0))


def _log_sum(logs: Floats) -> Floats:
    """Along the first axis."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


class StartsGrid:
    """The nodes that matter. For each axis, `_tables` has each term's logarithm at each of them."""

    def __init__(self, starts: Starts, degrees: list[int]) -> None:
        self._counts = np.array([way for ways, _ in starts for way in ways])
        self._numbers = np.log([number for ways, _ in starts for number in ways.values()])
        ends = np.cumsum([len(ways) for ways, _ in starts])
        self._terms = [slice(a, b) for a, b in zip([0, *ends], ends, strict=False)]
        self._times = [times for _, times in starts]
        self._tables: list[Floats] = []
        self._weights: list[Floats] = []
        for own in np.split(self._counts, np.cumsum(degrees)[:-1], axis=1):
            for j in range(1, own.shape[1]):
                a, b = own[:, j, None], own[:, :j].sum(axis=1, keepdims=True)
                most = np.maximum.reduceat(a + b, [x.start for x in self._terms])
                count = _node_count(int(np.dot(self._times, most[:, 0])) + j)
                budget.require("length", count * len(a), "the integral for the evidence")
                hit, miss, weight = _rule(count)
                self._tables.append(a * hit + b * miss)
                # The uniform prior has the density j (1 - u)^(j - 1).
                self._weights.append(weight + math.log(j) + (j - 1) * miss)
        self._prune()
        self.size = math.prod(map(len, self._weights))
        #: How many terms are evaluated, over all nodes.
        self.work = self.size * len(self._counts)

    @staticmethod
    def of(starts: Starts, degrees: list[int]) -> StartsGrid | None:
        """For states with so many edges. None if the grid would pass the limit `length`."""
        if sum(degrees) - len(degrees) > _MOST_AXES:
            return None
        try:
            grid = StartsGrid(starts, degrees)
        except TooLarge:
            return None
        return grid if grid.size + grid.work / 50 <= budget.current().length else None

    def _likelihood(self, tables: Sequence[Floats]) -> Floats:
        """Its logarithm, on the product of the tables' nodes."""
        clock, result = budget.Clock("the integral for the evidence"), np.zeros(())
        for terms, times in zip(self._terms, self._times, strict=True):
            clock.check()
            logs = self._numbers[terms]
            for table in tables:
                logs = logs[..., None] + np.expand_dims(table[terms], tuple(range(1, logs.ndim)))
            result = result + times * _log_sum(logs)
        return result

    def _bounds(self, tables: list[Floats], axis: int) -> Floats:
        """At each node of an axis, at least what all points of the grid that share it add."""
        others = sum(x.max(axis=1, keepdims=True) for k, x in enumerate(tables) if k != axis)
        return self._likelihood([tables[axis] + others]) + self._weights[axis]

    def _prune(self) -> None:
        """Drop the nodes that add far less than one good point does."""
        point, floor = list(self._tables), -float(_NEGLIGIBLE)
        for axis, weights in enumerate(self._weights):
            best = self._bounds(point, axis).argmax()
            point[axis], floor = point[axis][:, [best]], floor + weights[best]
        floor += self._likelihood(point).item()
        for axis in [*range(len(point))] * _PRUNINGS:
            kept = self._bounds(self._tables, axis) > floor
            self._tables[axis] = self._tables[axis][:, kept]
            self._weights[axis] = self._weights[axis][kept]

    def _integrand(self) -> Floats:
        return (self._likelihood(self._tables) + reduce(np.add.outer, self._weights)).ravel()

    def log_integral(self) -> float:
        """The natural logarithm of the evidence, if each start had the weight 1."""
        return float(_log_sum(self._integrand()))

    def peak_way(self) -> EdgeCounts:
        """From each sequence's likeliest start, at the likeliest point of the grid."""
        nodes = np.unravel_index(self._integrand().argmax(), tuple(map(len, self._weights)))
        logs = sum((x[:, k] for x, k in zip(self._tables, nodes, strict=True)), self._numbers)
        taken = [terms.start + logs[terms].argmax() for terms in self._terms]
        return tuple(np.dot(self._times, self._counts[taken]).tolist())

    def drawn_ways(self, number: int, generator: np.random.Generator) -> Iterator[EdgeCounts]:
        """From the posterior: a point of the grid, and then each sequence's start."""
        logs, shape = self._integrand(), tuple(map(len, self._weights))
        points = generator.choice(len(logs), number, p=np.exp(logs - _log_sum(logs)))
        nodes, ways = np.unravel_index(points, shape), np.zeros((number, 1), dtype=np.int64)
        for terms, times in zip(self._terms, self._times, strict=True):
            parts = (table[terms][:, k] for table, k in zip(self._tables, nodes, strict=True))
            logs = sum(parts, self._numbers[terms, None])
            shares = np.exp(logs - logs.max(axis=0))
            taken = generator.multinomial(times, (shares / shares.sum(axis=0)).T)
            ways = ways + taken @ self._counts[terms]
        return map(tuple, ways.tolist())
