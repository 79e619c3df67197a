"""Fitting a guessed machine to counted words, and scoring it.

Given where each state goes on each symbol, the probabilities are the observed frequencies. The
score is Schwarz's Bayesian information criterion, and the fit is a binomial test of every word.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from exactcm.algebra import graphs
from exactcm.inference.counting import Ints
from exactcm.inference.likelihoods import binomial_evidence
from exactcm.inference.topologies import graph_of
from exactcm.inference.tree import Tree, totals
from exactcm.inference.weights import mixing_time, stationary
from exactcm.quantities.floats.rounding import Floats

#: In place of a state: a history leaves several states open, or the machine cannot emit it.
_OPEN, _LOST = -1, -2
_MOST_RECOUNTS = 6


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
        state == _OPEN, max(1, mixing_time(moves, probabilities) - 2 * len(moves)), 1
    )
    misfit = _misfit(tree, predicted, (state == _OPEN) * (len(moves) / counts.sum()), clumping)
    return Candidate(moves, counts, state, float(cost), misfit)
