"""The stationary weights of a unifilar machine, in floats, and how long it takes to reach them."""

from __future__ import annotations

import numpy as np

from exactcm import budget
from exactcm.inference.counting import Ints
from exactcm.quantities.floats.rounding import Floats

_MOST_MAGNIFIED = 1e7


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


def mixing_time(moves: Ints, probabilities: Floats) -> float:
    """About Kemeny's constant: the sum of 1 / (1 - x) over the eigenvalues x other than 1."""
    return -float(np.trace(np.linalg.inv(_balance(moves, probabilities))))
