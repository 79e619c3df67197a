"""How fast the paths of a weighted graph grow: Perron roots, and cycles of greatest geometric mean.

For a non-negative matrix M and any positive vector v, the Perron root lies between the least and the
greatest of (M v)_i / v_i. So v may be found by any means, and only those ratios need be proved.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx

from exactcm import budget
from exactcm.algebra import graphs
from exactcm.algebra.fields import Scalar

#: Source, target and a positive weight. Two states may have several.
Arcs = Sequence[tuple[int, int, Any]]

_MOST_SWEEPS = 3_000
#: A larger graph gets only the digits that floats can reach.
MOST_SOLVED = 400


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


def log_radius(logs: Arcs, is_greatest: bool = False) -> arb:
    """ln of the Perron root, from balls around ln of the weights of a strong graph.

    With `is_greatest`, the best path stands for the sum of all. The ball is as narrow as the precision
    allows, except for that case and for large graphs, which get what floats can reach.
    """
    size, clock = order_of(logs), budget.Clock("finding a Perron root")
    scales = list(map(arb, _rough_scales(logs, is_greatest).tolist()))
    best = arb("nan")
    for _ in range(60 + ctx.prec):
        clock.check()
        steps = [(i, j, (w + scales[j] - scales[i]).exp()) for i, j, w in logs]
        sums = [arb(0)] * size
        for i, _, w in steps:
            sums[i] = sums[i].max(w) if is_greatest else sums[i] + w
        low, high = min(x.lower() for x in sums), max(x.upper() for x in sums)
        found = low.log().union(high.log())
        if best.is_finite() and not found.rad() < best.rad():
            break
        best = found
        if is_greatest or size > MOST_SOLVED or high - low <= 16 * max(x.rad() for x in sums):
            break
        budget.require("seconds", size**3 * (1 + ctx.prec / 128) ** 1.5 / 2e8, "a Perron vector")
        # Inverse iteration, with a shift that stays above the root.
        shifted = arb_mat(size, size)
        for i in range(size):
            shifted[i, i] = 1 + arb(2) ** (8 - ctx.prec)
        for i, j, w in steps:
            shifted[i, j] -= w / high
        solved = shifted.mid().solve(arb_mat(size, 1, [1] * size), True, "approx").entries()
        if not all(x.mid() > 0 for x in solved):
            break
        scales = [
            (s + (x.mid() / solved[0].mid()).log()).mid()
            for s, x in zip(scales, solved, strict=True)
        ]
    return best


def _rough_scales(logs: Arcs, is_greatest: bool) -> Any:
    """ln of the Perron vector, in floats. Half steps settle also where the graph has a period."""
    listing = sorted((i, j, float(w)) for i, j, w in logs)
    sources, targets, weights = map(np.array, zip(*listing, strict=True))
    starts = np.flatnonzero(np.diff(sources, prepend=-1))
    scales, join = np.zeros(len(starts)), np.maximum if is_greatest else np.logaddexp
    clock = budget.Clock("finding a Perron root")
    for _ in range(_MOST_SWEEPS):
        clock.check()
        change = join.reduceat(weights + scales[targets], starts) - scales
        if np.ptp(change) < 4e-15 * (1 + np.abs(scales).max() + np.abs(change).max()):
            break
        scales += (change - change[0]) / 2
    return scales


def best_cycle(arcs: Arcs) -> list[Scalar]:
    """The weights along a cycle of greatest geometric mean. They are numbers that compare exactly."""
    cycle = [min(w for *_, w in arcs) / 2]
    while better := _gaining_cycle(arcs, len(cycle), prod(cycle)):
        cycle = better
    return cycle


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
