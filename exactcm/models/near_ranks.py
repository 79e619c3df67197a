"""A quick proof, in floats, that a model is far from the coincidences that near_relations.py seeks.

Every matrix here is made of sums of products of entries, so it keeps their relative errors. Singular
values that are larger than those errors can move them show its rank.
"""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from exactcm.models.near_lumping import RoughRow

_MARGIN, _SHAKES = 4, 4
#: Below this, products of entries could underflow.
_TINY = 1e-30


def _rank(matrix: np.ndarray, error: float) -> int:
    """The least rank that it may have, if each entry is known to this relative error."""
    for axis in (0, 1):
        matrix = matrix / np.maximum(matrix.max(axis=axis, keepdims=True), 1e-300)
    values = np.linalg.svd(matrix, compute_uv=False)
    return int((values > _MARGIN * (error + 1e-14) * np.linalg.norm(matrix)).sum())


def _spans_all(start: np.ndarray, matrices: np.ndarray, error: float) -> bool:
    """Whether the images of a vector under short words span the whole space."""
    levels = [start[None]]
    while sum(map(len, levels)) < 4 * len(start) and len(levels) < 9:
        levels.append((levels[-1] @ matrices).reshape(-1, len(start)))
    return _rank(np.concatenate(levels), error * len(levels)) == len(start)


def stationary_weights(moves: np.ndarray) -> Any:
    """The stationary weights of a stack of chains, scaled so that the first state has weight 1.

    The elimination is that of Grassmann, Taksar and Heyman, which never subtracts.
    """
    moves, weights = moves.copy(), 0 * moves[:, 0] + 1
    for k in range(moves.shape[1] - 1, 0, -1):
        moves[:, :k, k] /= moves[:, k, :k].sum(axis=1)[:, None]
        moves[:, :k, :k] += moves[:, :k, [k]] * moves[:, [k], :k]
    for k in range(1, moves.shape[1]):
        weights[:, k] = (weights[:, :k] * moves[:, :k, k]).sum(axis=1)
    return weights


def weight_drifts(rows: list[RoughRow]) -> np.ndarray:
    """How the logarithms of an irreducible model's stationary weights move, in a few shakes of its entries."""
    moves, draw = np.zeros((1 + _SHAKES, len(rows), len(rows))), np.random.default_rng(0).uniform
    for i, row in enumerate(rows):
        for (j, _), entry in row.items():
            moves[:, i, j] += (value := float(entry.value))
            moves[1:, i, j] += min(entry.error, value / 2) * draw(-1, 1, _SHAKES)
    with np.errstate(all="ignore"):
        weights = stationary_weights(moves)
        return np.nan_to_num(np.log(weights[1:] / weights[0]), posinf=0, neginf=0)


def _may_be_one_belief(first: np.ndarray, second: np.ndarray, error: float) -> bool:
    """Whether rounding may be all that tells two rows apart. It cannot if each is a single state."""
    return int(np.count_nonzero(first)) > 1 and _rank(np.array([first, second]), error) == 1


def _never_returns(matrix: np.ndarray, resets: list[np.ndarray], error: float) -> bool:
    """Whether repeating a symbol whose matrix has full rank surely gives infinitely many beliefs.

    A positive matrix contracts beliefs and keeps them apart. With a positive diagonal there are no
    cycles, so it is enough that it moves one of the beliefs that a single symbol resets to.
    """
    moves = (_rank(np.array([x, x @ matrix]), 2 * error) == 2 for x in resets)
    return bool(matrix.all() or (matrix.diagonal().all() and any(moves)))


def ruled_out(rows: list[RoughRow]) -> tuple[bool, bool]:
    """Whether an irreducible model surely has no linear relations, and surely no finite machine."""
    size, symbols = len(rows), {x: None for row in rows for _, x in row}
    place = {x: k for k, x in enumerate(symbols)}
    matrices, error = np.zeros((len(place), size, size)), 0.0
    for i, row in enumerate(rows):
        for (j, x), entry in row.items():
            matrices[place[x], i, j] = value = float(entry.value)
            if value < _TINY:
                return False, False
            error = max(error, entry.error / value)
    with np.errstate(all="ignore"):
        weights = stationary_weights(matrices.sum(axis=0)[None])[0]
    if not 1e-50 < weights.min() <= weights.max() < 1e50:
        return False, False
    ranks = [_rank(matrix, error) for matrix in matrices]
    # Random entries show the rank that the zeros alone allow.
    generic = np.random.default_rng(0).uniform(1, 2, (size, size)) * (matrices > 0)
    is_plain = (
        ranks == np.linalg.matrix_rank(generic).tolist()
        and _spans_all(np.ones(size), matrices.swapaxes(1, 2), error)
        and _spans_all(weights, matrices, size * error)
    )
    resets = [x.sum(axis=0) for rank, x in zip(ranks, matrices, strict=True) if rank == 1]
    is_plain &= not any(_may_be_one_belief(a, b, error) for a, b in combinations(resets, 2))
    if min(ranks) == size and matrices.all(axis=(1, 2)).any():
        # No word loses information, and a positive one mixes all states, so only independent symbols have a machine.
        pairs = weights @ matrices @ matrices.sum(axis=2).T
        return is_plain, is_plain or _rank(pairs, 4 * size * error) > 1
    full = (x for rank, x in zip(ranks, matrices, strict=True) if rank == size)
    return is_plain, is_plain and any(_never_returns(x, resets, error) for x in full)
