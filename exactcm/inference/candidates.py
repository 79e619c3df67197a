"""Fitting a guessed machine to counted words, and scoring it.

Given where each state goes on each symbol, the probabilities are the observed frequencies. The
score is Schwarz's Bayesian information criterion, and the fit is a binomial test of every word.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from exactcm import budget
from exactcm.algebra import graphs
from exactcm.inference.counting import Ints
from exactcm.inference.topologies import graph_of
from exactcm.inference.tree import Tree, totals
from exactcm.quantities.floats.rounding import Floats

#: In place of a state: a history leaves several states open, or the machine cannot emit it.
_OPEN, _LOST = -1, -2
_MOST_RECOUNTS = 6
_MOST_MAGNIFIED = 1e7


class Misfit(NamedTuple):
    """The word whose last symbol is predicted worst, and a corrected bound on its p-value."""

    node: int
    predicted: float
    p_value: float


class Candidate(NamedTuple):
    """A unifilar machine, with its counts, its score and its worst prediction."""

    #: The next state for each state and symbol, or -1.
    moves: Ints
    #: How often each state was seen to emit each symbol, after a history that determines the state.
    counts: Floats
    #: For each node of the tree, the state that its word determines, or a negative number.
    state: Ints
    #: Schwarz's criterion, in nats. Less is better.
    cost: float
    misfit: Misfit

    @property
    def size(self) -> int:
        return len(self.moves)

    @property
    def probabilities(self) -> Floats:
        return self.counts / self.counts.sum(axis=1, keepdims=True)


def _balance(moves: Ints, probabilities: Floats) -> Floats:
    size = len(moves)
    system = np.zeros((*probabilities.shape[:-2], size, size))
    for symbol, targets in enumerate(moves.T):
        system[..., targets, np.arange(size)] += probabilities[..., symbol]
    # Adding the sum of the weights to each balance equation makes the system regular.
    return system + 1 - np.eye(size)


def _slowly_mixing(moves: Ints, probabilities: Floats) -> Floats:
    """Stationary weights by eliminating states, which never subtracts. Logarithms never underflow."""
    size, add, clock = len(moves), np.logaddexp, budget.Clock("the weights of the states")
    logs, weights = np.full((size, size, len(probabilities)), -np.inf), [0 * probabilities[:, 0, 0]]
    for i, x in np.argwhere(moves >= 0):
        edge = i, moves[i, x]
        logs[edge] = add(logs[edge], np.log(np.maximum(probabilities[:, i, x], 1e-300)))
    for k in range(size - 1, 0, -1):
        clock.check()
        sources, targets = (np.flatnonzero(x > -np.inf) for x in (logs[:k, k, 0], logs[k, :k, 0]))
        logs[sources, k] -= add.reduce(logs[k, targets])
        pairs = np.ix_(sources, targets)
        logs[pairs] = add(logs[pairs], logs[sources, k, None] + logs[k, targets])
    for k in range(1, size):
        weights.append(add.reduce(logs[:k, k] + weights))
    return np.exp(weights - add.reduce(weights)).T


def stationary(moves: Ints, probabilities: Floats) -> Floats:
    """The stationary distribution of an irreducible machine, for each case along the leading axes."""
    # The solution for a right side with no pattern shows how far rounding is magnified.
    sides = np.column_stack([np.ones(len(moves)), np.sin(np.arange(len(moves)) ** 2 + 1)])
    try:
        solved = np.linalg.solve(_balance(moves, probabilities), sides)
    except np.linalg.LinAlgError:
        solved = np.full((*probabilities.shape[:-1], 2), np.inf)
    weights, is_spoilt = solved[..., 0], ~(abs(solved).max(axis=(-2, -1)) < _MOST_MAGNIFIED)
    if is_spoilt.any():
        weights[is_spoilt] = _slowly_mixing(moves, probabilities[is_spoilt])
    return np.maximum(weights, 1e-300)


def _mixing_time(moves: Ints, probabilities: Floats) -> float:
    """About Kemeny's constant: the sum of 1 / (1 - x) over the eigenvalues x other than 1."""
    return -float(np.trace(np.linalg.inv(_balance(moves, probabilities))))


def x_log_x(values: Floats) -> Floats:
    return values * np.log(np.maximum(values, 1e-300))


def _follow(
    tree: Tree, moves: Ints, probabilities: Floats, start: Floats, certainty: float = 1
) -> tuple[Ints, Floats]:
    """For each word: the state after it, and the probability of its last symbol given the rest.

    A state counts as known once it is the only one possible, or more likely than `certainty`.
    """
    size = len(moves)
    state, predicted = np.full(tree.size, _OPEN if size > 1 else 0), np.ones(tree.size)
    beliefs, row = start[None], np.zeros(tree.size, dtype=np.int64)
    for nodes in tree.levels():
        before, symbols = state[tree.parent[nodes]], tree.symbol[nodes]
        after = moves[np.maximum(before, 0), symbols]
        state[nodes] = np.where(after < 0, _LOST, after)
        predicted[nodes] = probabilities[np.maximum(before, 0), symbols]
        if len(unsure := nodes[before == _OPEN]):
            symbols = tree.symbol[unsure]
            flow = beliefs[row[tree.parent[unsure]]] * probabilities.T[symbols]
            cells = np.arange(len(unsure))[:, None] * size + np.maximum(moves.T[symbols], 0)
            beliefs = totals(cells.ravel(), flow.ravel(), flow.size).reshape(flow.shape)
            predicted[unsure], possible = flow.sum(axis=1), np.count_nonzero(beliefs, axis=1)
            beliefs /= np.maximum(predicted[unsure], 1e-300)[:, None]
            known = possible == 1 if certainty == 1 else beliefs.max(axis=1) > certainty
            unknown = np.where(possible, _OPEN, _LOST)
            state[unsure] = np.where(known, beliefs.argmax(axis=1), unknown)
            row[unsure] = np.arange(len(unsure))
        if len(lost := nodes[before == _LOST]):
            # After something impossible, the observer forgets the oldest symbols.
            shorter = tree.suffix[lost]
            state[lost] = np.where(state[shorter] < 0, _LOST, state[shorter])
            predicted[lost] = predicted[shorter]
    return state, predicted


def likely_states(tree: Tree, candidate: Candidate, certainty: float) -> Ints:
    """Like `candidate.state`, but shorter histories count if they leave little doubt."""
    moves, probabilities = candidate.moves, candidate.probabilities
    return _follow(tree, moves, probabilities, stationary(moves, probabilities), certainty)[0]


def _recurrent(moves: Ints, mass: Floats) -> Ints:
    """The closed class that holds most data, numbered anew."""
    classes = graphs.closed_classes(graph_of(moves.tolist()))
    members = max(classes, key=lambda states: mass[states].sum())
    number = np.full(len(moves) + 1, -1)
    number[members] = np.arange(len(members))
    return number[moves[members]]


def best_likelihood(hits: Floats, trials: Floats) -> Floats:
    """The binomial log-likelihood at the observed frequency."""
    return x_log_x(hits) + x_log_x(trials - hits) - x_log_x(trials)


def binomial_evidence(hits: Floats, trials: Floats, p: Floats) -> Floats:
    """Minus the logarithm of Chernoff's bound on the chance of a count so far to that side."""
    p = np.clip(p, 1e-300, 1 - 1e-16)
    return best_likelihood(hits, trials) - (hits * np.log(p) + (trials - hits) * np.log1p(-p))


def _misfit(tree: Tree, predicted: Floats, variance: Floats, clumping: Floats) -> Misfit:
    """A binomial test of each word, by Chernoff's bound. Each length gets a share of the level.

    `variance` allows for the error of predictions that rest on other data than the word's own, and
    `clumping` for trials that depend on each other.
    """
    hits, trials = tree.count[1:].astype(float), tree.followed[tree.parent[1:]]
    evidence = binomial_evidence(hits, trials, predicted[1:])
    evidence /= (1 + trials * variance[tree.parent[1:]]) * clumping[tree.parent[1:]]
    evidence -= np.log(2 * (tree.history + 1) * np.bincount(tree.length)[tree.length[1:]])
    worst = int(evidence.argmax())
    return Misfit(worst + 1, float(predicted[worst + 1]), math.exp(-max(evidence[worst], 0)))


def fitted(tree: Tree, moves: Ints, mass: Floats) -> Candidate | None:
    """The candidate with these moves, cut down to the recurrent states and the edges that occur.

    `mass` is roughly how much of the data each state holds. The result is None if the counted
    histories do not determine the states.
    """
    for attempt in range(_MOST_RECOUNTS + len(moves)):
        moves = _recurrent(moves, mass)
        present = moves >= 0
        state, _ = _follow(tree, moves, present.astype(float), np.ones(len(moves)))
        before = state[tree.parent[1:]]
        known = np.flatnonzero(before >= 0)
        cells = before[known] * moves.shape[1] + tree.symbol[known + 1]
        counts = totals(cells, tree.weight[known + 1], moves.size).reshape(moves.shape)
        mass, revised = counts.sum(axis=1), np.where(counts > 0, moves, -1)
        if attempt < _MOST_RECOUNTS:
            # An edge that the data need goes, for now, where its symbol most often leads.
            for symbol in np.flatnonzero(((counts > 0) & ~present).any(axis=0)):
                usual = totals(moves[:, symbol] + 1, counts[:, symbol], len(moves) + 1)[1:]
                revised[(counts[:, symbol] > 0) & ~present[:, symbol], symbol] = usual.argmax()
        revised[np.isin(revised, np.flatnonzero(mass == 0))] = -1
        if np.array_equal(revised, moves):
            break
        moves = revised
    else:
        return None
    counts *= present
    if not counts.any(axis=1).all():
        return None
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    _, predicted = _follow(tree, moves, probabilities, stationary(moves, probabilities))
    surprise = -tree.weight[1:] @ np.log(np.maximum(predicted[1:], tree.total**-2.0))
    # Each edge costs its target, and each free probability half the logarithm of the data.
    edges = int(present.sum())
    cost = surprise + (edges - len(moves)) * math.log(tree.total) / 2 + edges * math.log(len(moves))
    # After a word that leaves the state open, outcomes come in clumps as long as the machine's memory.
    clumping = np.where(
        state == _OPEN, max(1, _mixing_time(moves, probabilities) - 2 * len(moves)), 1
    )
    misfit = _misfit(tree, predicted, (state == _OPEN) * (len(moves) / counts.sum()), clumping)
    return Candidate(moves, counts, state, float(cost), misfit)
