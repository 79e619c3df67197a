"""Beliefs and samples of a generalised model, in floats.

Signed sums can cancel, and later symbols can magnify what was lost. So each sequence is followed twice, the
second time with small errors put in. One on which the two part is followed again exactly.
"""

from __future__ import annotations

import numpy as np

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.filtering import Indices, logarithms
from exactcm.models.signed import QuasiModel, checked, in_floats
from exactcm.quantities.floats.rounding import Floats

_NOISE, _TOLERANCE = 4e-15, 1e-10


def _arrays(model: QuasiModel, start: Vector, count: int) -> tuple[Floats, Floats, Floats]:
    first, final = in_floats([start, model.ends[1]], model.size)
    return (
        np.tile(first, (count, 1)),
        np.array([in_floats(m, model.size) for m in model.matrices]),
        final,
    )


def _exactly(model: QuasiModel, start: Vector, word: Indices, out: Floats) -> float:
    """log2 of the word's probability. `out` gets the beliefs, if it has rows."""
    clock, row, mass = budget.Clock("following a sequence exactly"), start, model.field.one
    out[1:] = np.nan
    for step, x in enumerate(word.tolist(), 1):
        clock.check(step, len(word))
        row = sparse.times(row, model.matrices[x])
        if (mass := sparse.dot(row, model.ends[1], model.field.zero)) <= 0:
            checked(model, tuple(word[:step].tolist()), mass)
            return -np.inf
        if len(out):
            out[step] = in_floats([sparse.scale(row, 1 / mass)], model.size)
    return float(logarithms({0: mass}, 1)[0])


def follow(model: QuasiModel, start: Vector, symbols: Indices, keep: bool) -> tuple[Floats, Floats]:
    """For symbols of shape (sequences, L): the beliefs if they are to be kept, and log2 of each probability."""
    (count, length), size = symbols.shape, model.size
    budget.require("length", (length + 1) * count * (size if keep else 1) // 100, "so many beliefs")
    first, matrices, final = _arrays(model, start, count)
    beliefs, chances = np.empty((count, (length + 1) * keep, size)), np.empty((length, count, 2))
    beliefs[:, :1] = first[:, None]
    pair, is_lost = np.stack([first, first], axis=1), np.zeros(count, dtype=bool)
    noise = _NOISE * np.random.default_rng(0).normal(size=(61, *matrices.shape))
    twins = np.stack(np.broadcast_arrays(matrices, matrices * (1 + noise)), axis=2)
    clock = budget.Clock("following sequences", None)
    with np.errstate(all="ignore"):
        for step in range(length):
            clock.check(step, length)
            pair = np.einsum("cki,ckij->ckj", pair, twins[step % len(twins)][symbols[:, step]])
            chances[step] = pair @ final
            pair /= chances[step, ..., None]
            if keep:
                beliefs[:, step + 1] = pair[:, 0]
                gaps = np.abs(pair[:, 0] - pair[:, 1]).max(axis=1)
                is_lost |= ~(gaps <= _TOLERANCE * np.abs(pair[:, 0]).max(axis=1))
        is_lost |= ~(np.abs(chances[..., 0] - chances[..., 1]) < _TOLERANCE * chances[..., 0]).all(
            axis=0
        )
        logs = np.log2(chances[..., 0]).sum(axis=0)
    for k in np.flatnonzero(is_lost):
        logs[k] = _exactly(model, start, symbols[k], beliefs[k])
    return beliefs, logs


def sample(model: QuasiModel, count: int, length: int, generator: np.random.Generator) -> Indices:
    """Each symbol is drawn with the probabilities that the belief gives."""
    budget.require("length", count * length // 10, "so long a sample")
    rows, matrices, final = _arrays(model, model.ends[0], count)
    emitting, draws = (matrices @ final).T, generator.random((length, count, 1))
    symbols, clock = np.empty((count, length), dtype=np.intp), budget.Clock("sampling", None)
    for step in range(length if count else 0):
        clock.check(step, length)
        chances = rows @ emitting
        if not chances.min() > -1e-9:
            k, x = np.unravel_index(chances.argmin(), chances.shape)
            _exactly(model, model.ends[0], np.append(symbols[k, :step], x), np.empty(0))
            exact = np.empty((step + 1, model.size))
            _exactly(model, model.ends[0], symbols[k, :step], exact)
            rows[k] = exact[-1]
            chances = rows @ emitting
        totals = np.where(chances > 1e-14, chances, 0).cumsum(axis=1)
        symbols[:, step] = chosen = (totals <= draws[step] * totals[:, -1:]).sum(axis=1)
        rows = np.einsum("ci,cij->cj", rows, matrices[chosen])
        rows /= (rows @ final)[:, None]
    return symbols
