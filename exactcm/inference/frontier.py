"""How much of the future can be predicted with a given amount of memory.

Prescience is the mutual information of an effective state with the whole future, which equals that
with the reverse causal state. The exact frontier searches the partitions of the causal states by
dynamic programming. The numeric one follows Tishby, Pereira and Bialek, "The Information Bottleneck
Method".
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.beliefs.orbits import Orbit, Point, States
from exactcm.inference.likelihoods import x_log_x
from exactcm.machines.bidirectional import Bidirectional
from exactcm.machines.joint import Joint
from exactcm.machines.process import Process
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.floats.rounding import Floats
from exactcm.quantities.terms import Terms

#: The groups of a partition. Bit i of a group says whether it holds causal state i.
Groups = tuple[int, ...]

#: Far above the error of the floats that pick out partitions for exact comparison.
SLACK = 1e-9
_TAIL = 1e-14
_BINS_PER_DOUBLING = 16
_TRADE_OFFS = 1 + np.geomspace(3000, 0.01, 90)
_MOST_ITERATIONS = 400


class Scored(NamedTuple):
    complexity: float
    prescience: float
    groups: Groups


def members(group: int) -> list[int]:
    """The causal states in a group."""
    return [i for i in range(group.bit_length()) if group >> i & 1]


def _merged(process: Process, groups: Groups) -> list[Point]:
    points, result = process.memo(Bidirectional.of).forward.states.points, []
    for group in groups:
        chosen = [points[i] for i in members(group)]
        weight = sum(point.weight for point in chosen)
        result.append(Point(weight, sparse.combine((p.weight / weight, p.belief) for p in chosen)))
    return result


def complexity(process: Process, groups: Groups) -> Terms:
    """H[R], where R is the group of the causal state."""
    return entropy(process.field, (point.weight for point in _merged(process, groups)))


def prescience(process: Process, groups: Groups) -> Terms:
    """I[R; future], where R is the group of the causal state."""
    joint = process.memo(Bidirectional.of).joint
    coarse = Joint(joint.model, States(_merged(process, groups), []), joint.backward)
    return coarse.mutual_information().collected()


def dense(rows: sparse.Matrix, width: int) -> Floats:
    """Sparse exact rows as an array of floats."""
    result = np.zeros((len(rows), width))
    for i, row in enumerate(rows):
        result[i, list(row)] = list(map(float, row.values()))
    return result


def _binned(orbit: Orbit, widen: bool) -> Iterator[Floats]:
    """The members of a family until its tail is negligible. Far ones may share ever wider bins."""
    size, clock = orbit.model.size, budget.Clock("listing a family's members")
    [row], suffix = dense([orbit.row], size), dense(orbit.model.word_matrix(orbit.suffix), size)
    step, inside, done = dense(orbit.step, size), np.eye(size), 0
    while (row @ inside).sum() > _TAIL * 1e-3 or not done:
        clock.check()
        budget.require("hidden_states", done, "the members of a family")
        yield row @ inside @ suffix
        row, done = row @ step, done + 1
        if widen and done > _BINS_PER_DOUBLING and done % _BINS_PER_DOUBLING == 0:
            inside, step = inside + inside @ step, step @ step


def joint_table(process: Process, widen: bool) -> Floats:
    """The joint probabilities of forward and reverse causal states, as floats.

    With `widen`, far members of a family share bins, which can only lower a prescience.
    """
    joint = process.memo(Bidirectional.of).joint
    size, sides = joint.model.size, []
    for states in (joint.forward, joint.backward):
        budget.require("hidden_states", len(states.points), "a table of forward and reverse states")
        singles = dense([sparse.scale(p.belief, p.weight) for p in states.points], size)
        sides.append(np.vstack([singles, *(r for o in states.orbits for r in _binned(o, widen))]))
    [weights] = dense([joint.model.stationary], size)
    return np.maximum(sides[0] / np.maximum(weights, 1e-300) @ sides[1].T, 0)


def _bits(weights: Floats) -> float:
    return float(-x_log_x(weights).sum() / math.log(2))


def _information(table: Floats) -> float:
    return max(0.0, _bits(table.sum(axis=1)) + _bits(table.sum(axis=0)) - _bits(table))


def _contenders(scored: list[Scored]) -> list[Scored]:
    """The partitions that no clearly simpler one clearly outpredicts. Near ties are kept."""
    scored = sorted(scored)
    costs, gains = np.array([item[:2] for item in scored]).T
    records = np.concatenate(([-np.inf], np.maximum.accumulate(gains)))
    cheaper = records[np.searchsorted(costs, costs - SLACK)]
    return [item for item, best in zip(scored, cheaper, strict=True) if item[1] > best - SLACK]


def _kind(process: Process, group: int) -> Hashable:
    """A key that two groups share only if they add exactly the same complexity and prescience."""
    joint = process.memo(Bidirectional.of).joint
    if joint.backward.orbits:
        return group
    [point], zero = _merged(process, (group,)), process.field.zero
    column = joint.column(point.belief)
    ratios = ((sparse.dot(belief, column, zero), w) for w, belief in joint.backward.points)
    return point.weight, frozenset(sparse.add({r: w} for r, w in ratios if r).items())


def best_partitions(process: Process) -> list[Scored]:
    """The partitions that may be on the frontier, by rising complexity, with one of each kind.

    Both measures add over groups, so a best partition is one group and a best partition of the rest.
    """
    table = joint_table(process, widen=False)
    kinds: dict[Hashable, int] = {}
    kind = {}
    clock, everything = budget.Clock("comparing partitions"), (1 << len(table)) - 1
    future, scores = np.log2(np.maximum(table.sum(axis=0), 1e-300)), {}
    for group in range(1, everything + 1):
        clock.check()
        kind[group] = kinds.setdefault(_kind(process, group), group)
        row = table[members(group)].sum(axis=0)
        cost = _bits(row.sum())
        scores[group] = cost, cost - _bits(row) - float(row @ future)
    best = {0: [Scored(0.0, 0.0, ())]}
    for states in [*range(2, everything, 2), everything]:
        first, found = states & -states, []
        others = rest = states ^ first
        while True:
            clock.check(states, everything)
            (cost, gain), group = scores[first | others], first | others
            found += [Scored(cost + c, gain + g, (group, *p)) for c, g, p in best[states ^ group]]
            if not others:
                break
            others = (others - 1) & rest
        distinct: dict[Groups, Scored] = {}
        for item in _contenders(found):
            distinct.setdefault(tuple(sorted(map(kind.__getitem__, item.groups))), item)
        best[states] = list(distinct.values())
    return best[everything]


def _without_twins(encoder: Floats, laws: Floats) -> Floats:
    """Merge clusters that predict alike, which loses nothing and speeds up what follows."""
    _, twin = np.unique(np.round(laws, 5), axis=0, return_inverse=True)
    return encoder @ np.eye(twin.max() + 1)[twin.ravel()]


def bottleneck(table: Floats) -> list[tuple[float, float]]:
    """I[R; forward state] and I[R; reverse state] of soft clusterings R, with both rising.

    Blahut and Arimoto's iteration starts from the causal states, and follows them as the price of
    complexity rises. It finds local optima, so each point is achieved but may not be the best.
    """
    table = table[table.sum(axis=1) > 0]
    weights, clock = table.sum(axis=1), budget.Clock("the information bottleneck")
    futures, encoder = table / weights[:, None], np.eye(len(table))
    points = [(_bits(weights), _information(table))]
    for done, beta in enumerate(_TRADE_OFFS):
        for _ in range(_MOST_ITERATIONS):
            clock.check(done, len(_TRADE_OFFS))
            encoder = encoder[:, weights @ encoder > _TAIL]
            shares = weights @ encoder
            laws = encoder.T @ table / shares[:, None]
            score = np.log(shares) + beta * futures @ np.log(np.maximum(laws, 1e-300)).T
            # The floor keeps the slow arithmetic of subnormal numbers away.
            updated = np.exp(np.maximum(score - score.max(axis=1, keepdims=True), -200))
            previous, encoder = encoder, updated / updated.sum(axis=1, keepdims=True)
            if weights @ abs(encoder - previous).sum(axis=1) < 1e-6:
                break
        points.append((_information(encoder * weights[:, None]), _information(encoder.T @ table)))
        encoder = _without_twins(encoder, laws)
    rising = [(0.0, 0.0)]
    for point in sorted(points):
        if point[0] > rising[-1][0] + 1e-4 and point[1] > rising[-1][1] + 1e-9:
            rising.append(point)
    return rising
