"""Causal states from counts, by splitting and merging whole edges.

The histories that take one edge of a candidate machine are pooled. Edges whose futures cannot be told
apart lead to one state of the next candidate, whose transient states are then dropped. The search
starts from one state. Unlike CSSR (Shalizi and Klinkner, "Blind Construction of Optimal Nonlinear
Recursive Predictors for Discrete Sequences") it tests pools, not single histories, and it compares
futures of several symbols.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from exactcm import budget
from exactcm.inference.candidates import Candidate, fitted, x_log_x
from exactcm.inference.counting import Ints
from exactcm.inference.tree import Floats, Tree, totals

MOST_STATES = 512
_MOST_POOLED = 4_000
_MOST_EDGES = 8_192
_PATIENCE = 8
_MOST_UNROLLINGS = 4


class Search(NamedTuple):
    best: Candidate
    #: The data asked for more states than are allowed.
    overflowed: bool


def _log_likelihood(futures: Floats) -> Floats:
    hits, trials = futures[..., 0, :], futures[..., 1, :]
    return x_log_x(hits) + x_log_x(trials - hits) - x_log_x(trials)


def _g_statistics(one: Floats, others: Floats, theirs: Floats) -> Floats:
    """For each of the others and each probe. `theirs` is their log-likelihood."""
    return 2 * (_log_likelihood(one) + theirs - _log_likelihood(one + others))


def _critical(tree: Tree, pools: int, significance: float) -> Floats:
    """Bonferroni's correction over pairs of pools and over probes. Common probes get more of it."""
    ranks = np.maximum(np.arange(1, len(tree.probes) + 1), len(tree.alphabet))
    levels = significance / max(1, pools * (pools - 1) // 2) / ranks / (1 / ranks).sum()
    return np.array([NormalDist().inv_cdf(level / 2) ** 2 for level in levels])


def entrances(tree: Tree, candidate: Candidate) -> Ints:
    """The histories that determine a state while their suffixes do not. No two share a position."""
    known = candidate.state >= 0
    return np.flatnonzero(known & (~known[tree.suffix] | (tree.length == 0)))


def _pooled(tree: Tree, nodes: Ints, pools: Ints, count: int) -> Floats:
    if len(nodes) > _MOST_POOLED:
        common = np.sort(np.argsort(-tree.count[nodes], kind="stable")[:_MOST_POOLED])
        nodes, pools = nodes[common], pools[common]
    result = np.zeros((count, 2, len(tree.probes)))
    np.add.at(result, pools, tree.futures(nodes))
    return result


def _edge_futures(tree: Tree, candidate: Candidate, edge: Ints) -> Floats:
    entered = np.zeros(tree.size, dtype=bool)
    entered[entrances(tree, candidate)] = True
    nodes = np.flatnonzero(entered[tree.parent[1:]]) + 1
    edges = edge[candidate.state[tree.parent[nodes]], tree.symbol[nodes]]
    return _pooled(tree, nodes[edges >= 0], edges[edges >= 0], int(edge.max()) + 1)


def _groups(
    futures: Floats, targets: Ints, critical: Floats, clock: budget.Clock
) -> tuple[Ints, bool]:
    """Each edge, the best observed first, joins the closest group that it does not differ from."""
    sums = np.zeros((min(len(futures), MOST_STATES), *futures.shape[1:]))
    likelihoods = np.zeros((len(sums), futures.shape[2]))
    group, size, overflowed = np.zeros(len(futures), dtype=np.int64), 0, False
    usual: dict[int, int] = {}
    for edge in np.argsort(-futures[:, 1, 0], kind="stable"):
        clock.check()
        g = _g_statistics(futures[edge], sums[:size], likelihoods[:size])
        alike = (g < critical).all(axis=1)
        distance = g.sum(axis=1)
        if targets[edge] in usual:
            # An edge leaves its companions only on evidence.
            distance[usual[targets[edge]]] -= critical[0]
        if alike.any() or size == MOST_STATES:
            overflowed |= not alike.any()
            chosen = int(np.where(alike | ~alike.any(), distance, np.inf).argmin())
        else:
            chosen, size = size, size + 1
        group[edge] = chosen
        usual.setdefault(targets[edge], chosen)
        sums[chosen] += futures[edge]
        likelihoods[chosen] = _log_likelihood(sums[chosen])
    return group, overflowed


def _numbered_edges(candidate: Candidate) -> Ints:
    present = candidate.moves >= 0
    return np.where(present, np.cumsum(present).reshape(present.shape) - 1, -1)


def _quotient(tree: Tree, candidate: Candidate, group: Ints) -> Candidate | None:
    """One state for each group of edges. It moves on as the target of its commonest edge did."""
    present = candidate.moves >= 0
    targets, weights = candidate.moves[present], candidate.counts[present]
    onward = np.append(group, -1)[_numbered_edges(candidate)]
    moves = np.full((group.max() + 1, present.shape[1]), -1)
    for edge in np.argsort(weights, kind="stable"):
        row = onward[targets[edge]]
        moves[group[edge], row >= 0] = row[row >= 0]
    return fitted(tree, moves, totals(group, weights))


def search(tree: Tree, significance: float) -> Search:
    """The cheapest candidate that passes the test of fit, or else the cheapest of all."""

    def rank(candidate: Candidate) -> tuple[bool, float]:
        return candidate.misfit.p_value < significance, candidate.cost

    clock = budget.Clock("searching for causal states")
    best = current = fitted(tree, np.zeros((1, len(tree.alphabet)), dtype=np.int64), np.ones(1))
    assert best is not None
    seen: set[tuple[int, float]] = set()
    idle, unrollings, overflowed = 0, 0, False
    while current is not None and not overflowed and idle < _PATIENCE + tree.history:
        clock.check()
        edges = int(np.count_nonzero(current.moves >= 0))
        if edges > _MOST_EDGES:
            overflowed = rank(best)[0]
            break
        if (mark := (current.size, round(current.cost, 6))) not in seen:
            seen.add(mark)
            futures = _edge_futures(tree, current, _numbered_edges(current))
            targets = current.moves[current.moves >= 0]
            critical = _critical(tree, edges, significance)
            group, overflowed = _groups(futures, targets, critical, clock)
            current = _quotient(tree, current, group)
        elif rank(best)[0] and unrollings < _MOST_UNROLLINGS:
            # Stuck, yet the fit is bad: what matters lies further back than one edge.
            current, unrollings = best, unrollings + 1
            for _ in range(unrollings):
                if current and (edges := int(np.count_nonzero(current.moves >= 0))) <= MOST_STATES:
                    current = _quotient(tree, current, np.arange(edges))
        else:
            break
        idle += 1
        if current is not None and rank(current) < rank(best):
            best, idle = current, 0
    return Search(best, overflowed)


def closest_states(tree: Tree, candidate: Candidate, significance: float) -> tuple[float, int, int]:
    """The two states that are hardest to tell apart, after their evidence over what a test needs."""
    nodes = entrances(tree, candidate)
    futures = _pooled(tree, nodes, candidate.state[nodes], candidate.size)
    likelihoods, critical = _log_likelihood(futures), _critical(tree, candidate.size, significance)
    margins = (
        (_g_statistics(futures[state], futures[:state], likelihoods[:state]) / critical).max(axis=1)
        for state in range(1, candidate.size)
    )
    return min(
        ((float(m.min()), int(m.argmin()), len(m)) for m in margins), default=(float("inf"), 0, 0)
    )
