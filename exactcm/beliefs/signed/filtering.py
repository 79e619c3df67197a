"""Beliefs and samples of a generalised model, in floats.

Signed sums can cancel, and later symbols can magnify what was lost. So each sequence is followed twice, the
second time with errors put in that exceed those of rounding. One on which the two part is followed again in
longer numbers, and if need be exactly.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import gmpy2
import numpy as np

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.beliefs.filtering import Indices, logarithms
from exactcm.errors import TooLarge
from exactcm.models.signed import QuasiModel, checked, in_floats
from exactcm.quantities.floats.rounding import Floats

_TOLERANCE = 1e-10
_FLOAT_BITS, _LONG_BITS = 53, 320
#: An error of this size stands for what underflow may have lost.
_UNDERFLOW = 1e-280
#: Up to this length, exact numbers cost no more than long ones.
_SHORT = 200
_BATCH_ENTRIES = 2**21
_STAGE = "following sequences"


class _Walk:
    """Sequences of shape (count, L) to follow. With `draws`, which are uniform, they are chosen on the way."""

    def __init__(
        self, model: QuasiModel, start: Vector, symbols: Indices, keep: bool, draws: Floats | None
    ) -> None:
        self._model, self._start, self._symbols, self._draws = model, start, symbols, draws
        count, length = symbols.shape
        self.beliefs, self.logs = (
            np.empty((count, (length + 1) * keep, model.size)),
            np.empty(count),
        )
        if keep:
            self.beliefs[:, 0] = in_floats([start], model.size)
        lost = np.arange(count)
        size = max(_BATCH_ENTRIES // (model.size * max(model.size, len(model.alphabet))), 1)
        for bits in (_FLOAT_BITS, _LONG_BITS)[: 1 + (length > _SHORT)]:
            with suppress(TooLarge), np.errstate(all="ignore"), gmpy2.context(precision=bits):
                parts = budget.timed(np.split(lost, range(size, len(lost), size)), _STAGE)
                lost = np.concatenate([x[self._twice(x, bits)] if len(x) else x for x in parts])
        for k in budget.timed(lost.tolist(), _STAGE):
            self.logs[k] = self._exactly(k)

    def _array(self, rows: Matrix, bits: int) -> Any:
        size = self._model.size
        if bits == _FLOAT_BITS:
            return in_floats(rows, size)
        table = sparse.to_table(rows, size, self._model.field.zero)
        return np.array([[gmpy2.mpfr(balls.enclosing(x, 2 * bits)[0]) for x in y] for y in table])

    def _twice(self, chosen: Indices, bits: int) -> Any:
        """Follow these sequences, and say of each whether the two results part."""
        model, symbols, is_kept = self._model, self._symbols, self.beliefs.shape[1]
        first, final = self._array([self._start, model.ends[1]], bits)
        matrices = np.array([self._array(matrix, bits) for matrix in model.matrices])
        columns = [sparse.apply(matrix, model.ends[1]) for matrix in model.matrices]
        emitting, sizes = self._array(columns, bits).T, np.abs(matrices)
        noise = np.random.default_rng(0).normal(size=(61, model.size)) * 2.0 ** (5 - bits)
        floor = _UNDERFLOW * (bits == _FLOAT_BITS)
        pair = np.tile([first, first + first * noise[-1]], (len(chosen), 1, 1))
        length, is_lost = symbols.shape[1], np.zeros(len(chosen), dtype=bool)
        chances, clock = np.empty((length, len(chosen), 2)), budget.Clock(_STAGE)
        for step in range(length):
            clock.check(step, length)
            if step > _SHORT:
                clock.check_pace(step, length)
            if self._draws is not None:
                laws = (pair @ emitting).astype(float)
                is_lost |= ~(np.abs(laws[:, :1] - np.abs(laws)).max(axis=(1, 2)) < _TOLERANCE)
                totals = laws[:, 0, :-1].cumsum(axis=1)
                symbols[chosen, step] = (totals <= self._draws[step, chosen, None]).sum(axis=1)
            emitted = symbols[chosen, step]
            errors = np.abs(pair[:, 1:]) @ sizes[emitted] * noise[step % len(noise)] + floor
            pair = pair @ matrices[emitted]
            pair[:, 1:] += errors
            chances[step] = masses = pair @ final
            pair /= masses[..., None]
            if is_kept:
                self.beliefs[chosen, step + 1] = row = pair[:, 0].astype(float)
                gaps = np.abs(row - pair[:, 1].astype(float)).max(axis=1)
                is_lost |= ~(gaps <= _TOLERANCE * np.abs(row).max(axis=1))
        plain, noisy = chances[..., 0], chances[..., 1]
        self.logs[chosen] = np.log2(plain).sum(axis=0)
        return is_lost | ~(np.abs(plain - noisy) < _TOLERANCE * plain).all(axis=0)

    def _exactly(self, k: int) -> float:
        """log2 of the probability of sequence k."""
        model, word, out = self._model, self._symbols[k], self.beliefs[k]
        clock, row, mass = (
            budget.Clock("following a sequence exactly"),
            self._start,
            model.field.one,
        )
        out[1:] = np.nan
        for step in range(len(word)):
            clock.check(step, len(word))
            options = [word[step]] if self._draws is None else range(len(model.matrices))
            images, masses = [sparse.times(row, model.matrices[x]) for x in options], []
            for x, image in zip(options, images, strict=True):
                masses.append(sparse.dot(image, model.ends[1], model.field.zero))
                if masses[-1] < 0:
                    checked(model, (*word[:step].tolist(), int(x)), masses[-1], self._start)
            place = 0
            if self._draws is not None:
                totals = np.cumsum([float(x / mass) for x in masses])
                word[step] = place = int((totals <= self._draws[step, k] * totals[-1]).sum())
            if not (mass := masses[place]):
                return -np.inf
            row = images[place]
            if len(out):
                out[step + 1] = in_floats([sparse.scale(row, 1 / mass)], model.size)
        return float(logarithms({0: mass}, 1)[0])


def follow(model: QuasiModel, start: Vector, symbols: Indices, keep: bool) -> tuple[Floats, Floats]:
    """For symbols of shape (sequences, L): the beliefs if they are to be kept, and log2 of each probability."""
    count, length = symbols.shape
    numbers = (length + 1) * count * (model.size if keep else 1)
    budget.require("length", numbers // 100, "so many beliefs")
    walk = _Walk(model, start, symbols, keep, None)
    return walk.beliefs, walk.logs


def sample(model: QuasiModel, count: int, length: int, generator: np.random.Generator) -> Indices:
    """Each symbol is drawn with the probabilities that the belief gives."""
    budget.require("length", max(count * length // 10, count, length), "so long a sample")
    symbols = np.empty((count, length), dtype=np.intp)
    _Walk(model, model.ends[0], symbols, False, generator.random((length, count)))
    return symbols
