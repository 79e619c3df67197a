"""Bounds on H[path | S]: what the causal state leaves unknown of the path that led to it.

Each view asks for the entropy of the next step back, given what it shows. The paths that begin with some steps put
that in a cone, and earlier steps split the cone. Cones at one node with proportional matrices hold the same beliefs
in the same shares, so they are one cone, and a path is a random walk on a graph of cones. Where walks from different
first steps come to one cone, the first step is lost. That gives the lower bound.

For the upper one, follow two walks from different first steps, by splitting the larger cone, until their cones are
equal, or are apart in the reals or modulo a prime power, or one is too light and is *given up*. Whoever is told the
first step of the walks that come to such a cone lacks only what the lower bound counts. For take two other cones
that were never split, and share a belief. Two walks reach them only by meeting first, after which they could
change places. So the first steps have the same shares in both, and the belief tells no less than the cone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import MARGIN
from exactcm.beliefs.cone_graph import ConeGraph, TooManyCones
from exactcm.beliefs.primes import Prime
from exactcm.beliefs.views import Views, Visits
from exactcm.quantities.floats.rounding import UNIT, Floats, Indices
from exactcm.quantities.proved.float_sums import LN2, logarithm
from exactcm.quantities.terms import Interval

_MOST_PAIRS, _PAIRS_AT_ONCE = 50_000_000, 500_000
_MOST_PASSES, _MOST_MOVES = 4, 20_000
#: What a round of splitting costs besides its cones, and a move of all walks, in numbers handled.
_WORK_A_ROUND, _WORK_A_MOVE = 25_000, 6_000
#: Walks are dropped below this share of the threshold.
_NEGLIGIBLE = 1e-3


class Work:
    """Counts the numbers handled, so that a round ends alike on any machine."""

    def __init__(self, most: float, clock: budget.Clock) -> None:
        self.done, self._most, self._clock = 0, most, clock

    def spend(self, work: int) -> None:
        self._clock.check()
        self.done += work
        if self.done > self._most:
            raise TooManyCones


def unknown_of_path(
    views: Views, primes: Sequence[Prime], threshold: float, spend: Callable[[int], None]
) -> tuple[Interval, bool]:
    """Proved bounds on H[path | S] in bits, and whether anything below the threshold was given up."""
    visits = Visits(views, threshold, spend)
    widths = np.array([view.lattice.shape[1] for view in visits.views])
    # In a minimal model the causal state shows its support, so the first step is no problem.
    widths[0] *= not views.tables.is_minimal
    widths *= views.tables.counts[[view.node for view in visits.views]] > 1
    low, high, told = 0.0, 0.0, visits.told
    for width in np.unique(widths[widths > 0]).tolist():
        graph = ConeGraph(views.tables, visits, np.flatnonzero(widths == width), primes, spend)
        least, most, more = _Problems(graph, threshold, spend).solve()
        low, high, told = low + least, high + most, told + more
    return (mpq(low) / LN2[1], (mpq(high) + mpq(MARGIN * told)) / LN2[0]), told > 0


class _Problems:
    """Bounds the entropy of the next step back, summed over the views of one cone graph.

    A pair of cones is packed into one integer, 32 bits for each.
    """

    def __init__(self, graph: ConeGraph, threshold: float, spend: Callable[[int], None]) -> None:
        self._graph, self._threshold, self._spend = graph, threshold, spend
        self._roots = np.arange(graph.count)
        graph.split(self._roots)
        self._kinds = int(graph.tables.counts.max())
        #: Sorted runs of the pairs that have been seen, each over twice as long as the next.
        self._seen: list[Indices] = []

    def solve(self) -> tuple[float, float, float]:
        """In nats: lower and upper bounds on what equal cones hide, and an upper bound for the cones given up."""
        graph = self._graph
        larger, smaller = self._followed(*self._new(*graph.children(self._roots)))
        for _ in range(_MOST_PASSES if graph.has_merges else 0):
            # A cone's weight grows as more walks are found to reach it.
            graph.weight[: graph.count] = np.fmax(graph.weight[: graph.count], self._walked()[0])
            given_up = np.flatnonzero(graph.is_given_up[: graph.count])
            if not graph.is_worth(given_up, 2 * self._threshold).any():
                break
            graph.is_given_up[:] = False
            larger, smaller = self._followed(larger, smaller)
        if not (len(larger) or graph.has_merges):
            return 0.0, 0.0, 0.0
        return self._bounds()

    def _meeting(self, parents: Indices, others: Indices) -> Indices:
        """The pairs of a parent's child and the other cone that may meet.

        With many symbols nearly all are apart, and would not fit in memory at once.
        """
        found, count, length = [parents[:0]], 0, _PAIRS_AT_ONCE // self._kinds + 1
        for start in range(0, len(parents), length):
            places, children = self._graph.children(parents[start : start + length])
            first, second = self._graph.meeting(children, others[start + places])
            self._spend(12 * len(first))
            if (count := count + len(first)) > _MOST_PAIRS:
                raise TooManyCones
            found.append(np.minimum(first, second) << 32 | np.maximum(first, second))
        return np.concatenate(found)

    def _new(self, parents: Indices, others: Indices) -> tuple[Indices, Indices]:
        """Those of these pairs that have not been seen, each with its larger cone first."""
        pairs = np.sort(self._meeting(parents, others))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        for run in self._seen:
            pairs = pairs[run.take(run.searchsorted(pairs), mode="clip") != pairs]
        if len(run := pairs):
            while self._seen and len(self._seen[-1]) <= 2 * len(run):
                run = np.sort(np.concatenate([self._seen.pop(), run]))
            self._seen.append(run)
        if sum(map(len, self._seen)) > _MOST_PAIRS:
            raise TooManyCones
        return self._graph.ordered(pairs >> 32, pairs & 2**32 - 1)

    def _followed(self, larger: Indices, smaller: Indices) -> tuple[Indices, Indices]:
        """Split the larger cones for as long as that is worth it, and return the pairs that are left.

        Each of those has a cone that is given up.
        """
        graph, left = self._graph, [(larger[:0], smaller[:0])]
        while len(larger):
            self._spend(_WORK_A_ROUND)
            is_due = graph.is_worth(larger, self._threshold)
            lighter = smaller[~is_due]
            is_lighter = graph.weight[lighter] < graph.weight[larger[~is_due]] / 8
            graph.is_given_up[np.where(is_lighter, lighter, larger[~is_due])] = True
            is_due &= ~(graph.is_given_up[larger] | graph.is_given_up[smaller])
            left.append((larger[~is_due], smaller[~is_due]))
            larger, smaller = larger[is_due], smaller[is_due]
            graph.split(np.unique(larger[graph.first[larger] < 0]))
            larger, smaller = self._new(larger, smaller)
        larger, smaller = map(np.concatenate, zip(*left, strict=True))
        return larger, smaller

    def _walked(self) -> tuple[Floats, Any, Any, float]:
        """The weight that passes each cone, the walks that end and that are dropped, and their relative error.

        Walks are given by their cone and first step in one number, with their chances.
        """
        graph, kinds = self._graph, self._kinds
        is_end = (graph.first[: graph.count] < 0) | graph.is_given_up[: graph.count]
        owners, edges = graph.edges(self._roots)
        walks = graph.target[edges] * kinds + edges - graph.first[owners]
        chances, error = graph.chance[edges], 3 * graph.error
        passed, ended, dropped = np.zeros(graph.count), [], []
        for move in range(_MOST_MOVES + 1):
            self._spend(_WORK_A_MOVE + 12 * len(walks))
            cones = walks // kinds
            weights = chances * graph.worth[cones, 1]
            np.add.at(passed, cones, weights)
            ends = is_end[cones]
            goes_on = ~ends & (weights > _NEGLIGIBLE * self._threshold) & (move < _MOST_MOVES)
            ended.append((walks[ends], chances[ends]))
            dropped.append((walks[~ends & ~goes_on], chances[~ends & ~goes_on]))
            if not goes_on.any():
                break
            places, edges = graph.edges(cones[goes_on])
            walks = graph.target[edges] * kinds + walks[goes_on][places] % kinds
            walks, chances, most = _summed(walks, chances[goes_on][places] * graph.chance[edges])
            error += 3 * graph.error + (most + 1) * UNIT
        totals = (_summed(*map(np.concatenate, zip(*x, strict=True)))[:2] for x in (ended, dropped))
        return passed, next(totals), next(totals), error + (move + 1) * UNIT

    def _bounds(self) -> tuple[float, float, float]:
        graph = self._graph
        _, (walks, chances), dropped, error = self._walked()
        is_told = graph.is_given_up[walks // self._kinds]
        told = self._told(walks[is_told], chances[is_told]) + self._told(*dropped)
        _, places, counts = np.unique(walks // self._kinds, return_inverse=True, return_counts=True)
        shares = chances / np.bincount(places, chances)[places]
        is_mixed = (counts[places] > 1) & (shares > 0)
        weights = chances[is_mixed, None] * graph.worth[walks[is_mixed] // self._kinds]
        least, most = -logarithm(shares[is_mixed]) @ weights
        error += 3 * graph.error + (len(weights) + self._kinds + 50) * UNIT
        error *= 4 * MARGIN * (most + weights[:, 1].sum())
        return max(least - error, 0), most + error, told

    def _told(self, walks: Indices, chances: Floats) -> float:
        """An upper bound on the entropy of a message that gives the first step of these walks, and of no others."""
        graph = self._graph
        cones, kinds = np.divmod(walks, self._kinds)
        steps = graph.view[cones] * self._kinds + kinds
        steps, weights, _ = _summed(steps, chances * graph.worth[cones, 1])
        # This rises with the weight up to that of the view. The last term stands for underflow.
        totals = graph.worth[steps // self._kinds, 1]
        weights = np.fmin(weights + 1e-200, totals)
        return float(weights @ (1 - logarithm(weights / totals)))


def _summed(keys: Indices, values: Floats) -> tuple[Indices, Any, int]:
    """The different keys, the sum of the values of each, and the most terms in a sum."""
    keys, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return keys, np.bincount(places, values), int(counts.max(initial=0))
