"""How fast the paths of a weighted graph grow: Perron roots, and cycles of greatest geometric mean.

For a non-negative matrix M and any positive vector v, the Perron root lies between the least and the
greatest of (M v)_i / v_i. So v may be found by any means, and only those ratios need be proved.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from math import prod
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx

from exactcm import budget
from exactcm.algebra import balls, graphs
from exactcm.algebra.elimination import geometric_sums
from exactcm.algebra.fields import Scalar
from exactcm.errors import NoExactForm

#: Source, target and a positive weight. Two states may have several.
Arcs = Sequence[tuple[int, int, Any]]

_MOST_SWEEPS = 3_000
#: The most vertices in a dense solve. A larger graph must mix quickly, or stay sparse in elimination.
MOST_SOLVED = 400
#: Up to this size, a dense solve is cheaper than sweeps.
_SMALL = 64


def order_of(arcs: Arcs) -> int:
    """The number of vertices."""
    return 1 + max((max(i, j) for i, j, _ in arcs), default=-1)


def cyclic_parts(arcs: Arcs) -> list[Arcs]:
    """Each strong component that holds a cycle, numbered afresh. That of vertex 0 comes last."""
    graph: list[list[int]] = [[] for _ in range(order_of(arcs))]
    for i, j, _ in arcs:
        graph[i].append(j)
    components = sorted(graphs.strong_components(graph), reverse=True)
    place = {i: (k, n) for k, members in enumerate(components) for n, i in enumerate(members)}
    parts: list[Any] = [[] for _ in components]
    for i, j, w in arcs:
        if place[i][0] == place[j][0]:
            parts[place[i][0]].append((place[i][1], place[j][1], w))
    return list(filter(None, parts))


def log_radius(logs: Arcs, is_greatest: bool = False, goal: Any = 0) -> arb:
    """ln of the Perron root, from balls around ln of the weights of a strong graph.

    The ball is narrowed to a radius of `goal`, or as far as the precision allows. With `is_greatest`,
    the best path stands for the sum of all, and the ball is what floats can reach.
    """
    logs = sorted(logs, key=lambda arc: arc[0])
    graph, weights = _Graph(logs), np.array([float(w) for *_, w in logs])
    if is_greatest:
        rough, can_sweep = graph.best_scales(weights), False
    else:
        rough, can_sweep = graph.settled(np.logaddexp, lambda x: weights + x)
    scales, best = list(map(arb, rough.tolist())), arb("nan")
    for _ in range(200 + ctx.prec):
        graph.clock.check()
        steps = [(i, j, (w + scales[j] - scales[i]).exp()) for i, j, w in logs]
        sums = [arb(0)] * graph.size
        for i, _, w in steps:
            sums[i] = sums[i].max(w) if is_greatest else sums[i] + w
        low, high = min(x.lower() for x in sums), max(x.upper() for x in sums)
        found = low.log().union(high.log())
        if best.is_finite() and not found.rad() < best.rad():
            break
        best = found
        if is_greatest or best.rad() <= goal or high - low <= 16 * max(x.rad() for x in sums):
            break
        can_sweep = can_sweep and graph.size > _SMALL
        changes = _swept_changes(graph, steps, sums, high - low) if can_sweep else []
        can_sweep = bool(changes)
        if not (changes := changes or _solved_changes(steps, high)):
            break
        scales = [(s + x).mid() for s, x in zip(scales, changes, strict=True)]
    return best


def _swept_changes(graph: _Graph, steps: Arcs, sums: list[arb], gap: arb) -> list[arb]:
    """A step of Newton's method, which floats solve in units of the gap. Empty if they do not settle."""
    shares = np.array([float(w / sums[i]) for i, _, w in steps])
    errors = np.array([float((x - sums[0]) / gap) for x in sums])[graph.sources]
    changes, has_settled = graph.settled(np.add, lambda x: shares * (errors + x))
    unit = gap / sums[0]
    return [unit * x for x in changes.tolist()] if has_settled else []


def _solved_changes(steps: Arcs, high: arb) -> list[arb]:
    """A step of inverse iteration, with a shift that stays above the root. Empty if it fails."""
    size, shift = order_of(steps), high * (1 + arb(2) ** (8 - ctx.prec))
    columns: list[dict[int, arb]] = [{} for _ in range(size)]
    for i, j, w in steps:
        columns[j][i] = columns[j].get(i, 0) + w / shift
    try:
        field: Any = _Midpoints
        [solved] = geometric_sums(field, columns, [dict.fromkeys(range(size), arb(1))])
    except NoExactForm:
        return []
    values = [solved.get(i, arb(0)).mid() for i in range(size)]
    return [(x / values[0]).log() for x in values] if all(x > 0 for x in values) else []


class _Graph:
    """A strong graph whose arcs are in order of source, and the searches for its scales in floats."""

    def __init__(self, arcs: Arcs) -> None:
        self.sources, self.targets = (np.array([arc[k] for arc in arcs]) for k in (0, 1))
        self.starts = np.flatnonzero(np.diff(self.sources, prepend=-1))
        self.size, self.clock = len(self.starts), budget.Clock("finding a Perron root")

    def settled(self, join: Any, along: Callable[[Any], Any]) -> tuple[Any, bool]:
        """Scales that a step moves all alike, and whether they were reached.

        A step joins what comes along each vertex's arcs. Half steps settle also where there is a period.
        """
        scales = np.zeros(self.size)
        for _ in range(_MOST_SWEEPS):
            self.clock.check()
            change = join.reduceat(along(scales[self.targets]), self.starts) - scales
            if np.ptp(change) < 4e-15 * (1 + np.abs(scales).max() + np.abs(change).max()):
                return scales, True
            scales += (change - change[0]) / 2
        return scales, False

    def best_scales(self, weights: Any) -> Any:
        """Scales under which each vertex's best arc weighs alike, by Howard's policy iteration."""
        ends = np.append(self.starts[1:], len(weights)) - 1
        chosen = np.lexsort((weights, self.sources))[ends]
        for _ in range(_MOST_SWEEPS):
            self.clock.check()
            means, scales = _policy_values(self.targets[chosen], weights[chosen])
            slack = 1e-14 * (1 + np.abs(weights).max() + np.abs(scales).max())
            reached, gains = means[self.targets], weights + scales[self.targets]
            best = np.lexsort((gains, reached, self.sources))[ends]
            if not (is_better := reached[best] > means + slack).any():
                best = np.lexsort((gains, self.sources))[ends]
                is_better = gains[best] > gains[chosen] + slack
            if not is_better.any():
                break
            chosen = np.where(is_better, best, chosen)
        return scales


def _policy_values(targets: Any, weights: Any) -> tuple[Any, Any]:
    """With one arc from each vertex: the mean of the cycle that it meets, and its excess on the way."""
    own, doublings = np.arange(len(targets)), range(len(targets).bit_length())
    least, ahead = own, targets
    for _ in doublings:
        least, ahead = np.minimum(least, least[ahead]), ahead[ahead]
    roots = least[ahead]
    ahead, totals = np.where(roots == own, own, targets), np.array([weights, np.ones(len(own))])
    totals[:, roots] = 0
    for _ in doublings:
        totals, ahead = totals + totals[:, ahead], ahead[ahead]
    means = ((weights + totals[0, targets]) / (1 + totals[1, targets]))[roots]
    return means, totals[0] - means * totals[1]


class _Midpoints:
    """What elimination needs of a field. Only the midpoints of its balls count."""

    zero, one, dense_handover = arb(0), arb(1), 0.3

    @staticmethod
    def solve(rows: Any, right: Any) -> Any:
        if len(rows) > MOST_SOLVED:
            raise NoExactForm("the graph does not stay sparse")
        seconds = len(rows) ** 3 * (1 + ctx.prec / 128) ** 1.5 / 2e8
        budget.require("seconds", seconds, "a Perron vector")
        return arb_mat(rows).mid().solve(arb_mat(right).mid(), True, "approx").tolist()


def best_cycle(arcs: Arcs) -> list[Scalar]:
    """The weights along a cycle of greatest geometric mean, in a strong graph. They compare exactly."""
    parts = cyclic_parts(_contenders(arcs))
    one_each = {arc[0]: arc for arc in parts[0]}.values()
    cycle = [w for *_, w in cyclic_parts(list(one_each))[0]]
    if sum(map(len, parts)) > len(cycle):
        for part in parts:
            while better := _gaining_cycle(part, len(cycle), prod(cycle)):
                cycle = better
    return cycle


def _contenders(arcs: Arcs) -> Arcs:
    """Without the arcs that floats prove to be on no best cycle.

    Scales change no cycle's mean. The best mean is at least the worst of the vertices' best arcs, and
    on a simple cycle the other arcs can make up only so much.
    """
    arcs = sorted(arcs, key=lambda arc: arc[0])
    with balls.precision(80):
        logs = [balls.ball(w).log() for *_, w in arcs]
    graph, weights = _Graph(arcs), np.array(list(map(float, logs)))
    scales = graph.best_scales(weights)
    scaled = weights + scales[graph.targets] - scales[graph.sources]
    error = 1e-14 * (1 + np.abs(weights).max() + np.abs(scales).max())
    error += 2 * max(float(x.rad()) for x in logs)
    low = np.maximum.reduceat(scaled, graph.starts).min()
    is_out = scaled < low - graph.size * (scaled.max() - low + 4 * error)
    return list(compress(arcs, ~is_out))


def _gaining_cycle(arcs: Arcs, length: int, product: Scalar) -> list[Scalar] | None:
    """One whose geometric mean passes that root of the product, by Bellman and Ford's method."""
    gains = [w**length / product for *_, w in arcs]
    values, chosen = [1] * order_of(arcs), dict[int, tuple[int, Scalar]]()
    clock, has_changed = budget.Clock("finding the likeliest cycle"), True
    while has_changed:
        has_changed = False
        for (i, j, w), gain in zip(arcs, gains, strict=True):
            clock.check()
            if (value := gain * values[j]) > values[i]:
                values[i], chosen[i], has_changed = value, (j, w), True
        if cycles := cyclic_parts([(i, j, w) for i, (j, w) in chosen.items()]):
            return [w for *_, w in cycles[0]]
    return None


def simple_cycles(arcs: Arcs) -> Iterator[list[Scalar]]:
    """The weights along each cycle that meets no vertex twice."""
    moves = {i: [(j, w) for k, j, w in arcs if k == i] for i in range(order_of(arcs))}
    stack, steps = [([i], list[Scalar]()) for i in moves], 0
    while stack:
        steps += 1
        budget.require("states", 20 * steps, "listing the cycles of a model with parameters")
        path, weights = stack.pop()
        for j, w in moves[path[-1]]:
            if j == path[0]:
                yield [*weights, w]
            elif j > path[0] and j not in path:
                stack.append(([*path, j], [*weights, w]))
