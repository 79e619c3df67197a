"""Beliefs along given sequences, in floats, for whole batches at once: the forward algorithm.

Beliefs are normalised at every step, so a long sequence does not underflow. One entry of a belief still
may, and can matter later, so a sequence in which one gets tiny is followed again in logarithms. Arrays have
time first and the sequences last.
"""

from __future__ import annotations

import math

import gmpy2
import numpy as np

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Vector
from exactcm.caching import cached
from exactcm.models.model import Model
from exactcm.quantities.floats.rounding import Floats, Indices, Mask

#: An entry that is above `_TINY`, times a probability above `_SMALLEST_ENTRY`, is a normal float.
_TINY, _SMALLEST_ENTRY = 1e-200, 1e-100
_FLOATS_AT_ONCE = 1 << 16
#: Dense matrices are used while they have at most this many entries for each edge of one symbol.
_MOST_WASTE = 400
_NARROW_BATCH = 256


def _log2(value: Scalar) -> float:
    return float(gmpy2.log2(balls.enclosing(value, 64)[0]))


def logarithms(row: Vector, size: int) -> Floats:
    """log2 of each exact entry, however small."""
    result = np.full(size, -np.inf)
    result[list(row)] = list(map(_log2, row.values()))
    return result


class Filter:
    """A numeric model, prepared to follow sequences of positions in its alphabet."""

    def __init__(self, model: Model) -> None:
        self._model, self._size, self._symbols = model, model.size, len(model.alphabet)
        self._degree = max(len(column) for matrix in model.transposes for column in matrix)
        entries = self._symbols * self._size**2
        is_dense = entries <= min(_MOST_WASTE * self._size * self._degree, budget.current().length)
        self._in_floats = is_dense and min(float(p) for *_, p in model.edges()) > _SMALLEST_ENTRY

    def follow(self, symbols: Indices, start: Vector, keep: bool) -> tuple[Floats, Floats]:
        """For symbols of shape (L, sequences): the beliefs if they are to be kept, and log2 of each probability.

        The beliefs have shape (L + 1, states, sequences). They are NaN once a sequence is impossible.
        """
        (length, count), size = symbols.shape, self._size
        budget.require(
            "length", (length + 1) * count * (size if keep else 1) // 100, "so many beliefs"
        )
        state = np.repeat(logarithms(start, size)[:, None], count, axis=1)
        beliefs = np.empty(((length + 1) * keep, size, count))
        beliefs[:1] = np.exp2(state)
        # A few long sequences are cut into pieces, which then make a wide batch.
        pieces = math.isqrt(length) if 0 < count * size * size < _NARROW_BATCH < length else 0
        done = pieces * (length // pieces) if pieces else 0
        with np.errstate(all="ignore"):
            if pieces:
                state = self._in_pieces(
                    symbols[:done].reshape(pieces, -1, count),
                    state,
                    beliefs[1 : done + 1] if keep else None,
                )
            state = self._advanced(symbols[done:], state, beliefs[done + 1 :] if keep else None)
            return beliefs, np.logaddexp2.reduce(state, axis=0) - np.logaddexp2.reduce(
                logarithms(start, size)
            )

    def after(self, beliefs: Floats, symbols: Indices) -> Floats:
        """log2 of one belief for each sequence, from log2 of those before the symbols."""
        with np.errstate(all="ignore"):
            state = self._advanced(symbols, np.array(beliefs), None)
            return state - np.logaddexp2.reduce(state, axis=0)

    def _in_pieces(self, symbols: Indices, state: Floats, out: Floats | None) -> Floats:
        """Each piece is followed from every hidden state. Joined up, those give the belief at its start."""
        (pieces, length, count), size = symbols.shape, self._size
        side_by_side = symbols.transpose(1, 0, 2).reshape(length, -1)
        units = np.repeat(np.log2(np.eye(size)), pieces * count, axis=1)
        ends = self._advanced(np.tile(side_by_side, size), units, None).reshape(
            size, size, pieces, count
        )
        starts = np.empty((size, pieces, count))
        whole = np.zeros(count)
        for k in range(pieces):
            whole += (mass := np.logaddexp2.reduce(state, axis=0))
            starts[:, k] = state = np.fmax(state - mass, -np.inf)
            state = np.logaddexp2.reduce(ends[:, :, k] + state, axis=1)
        if out is not None:
            inner = np.empty((length, size, pieces * count))
            self._advanced(side_by_side, starts.reshape(size, -1), inner)
            out[:] = (
                inner.reshape(length, size, pieces, count).transpose(2, 0, 1, 3).reshape(out.shape)
            )
        return state + whole

    def _advanced(self, symbols: Indices, state: Floats, out: Floats | None) -> Floats:
        """log2 of the unnormalised beliefs after the symbols, from those before them."""
        clock, result = budget.Clock("following sequences"), np.empty_like(state)
        width = max(
            1,
            _FLOATS_AT_ONCE // (self._size * (self._symbols if self._in_floats else self._degree)),
        )
        for first in range(0, state.shape[1], width):
            part = np.s_[..., first : first + width]
            columns = np.arange(state.shape[1])[part]
            if self._in_floats:
                result[part], is_tiny = self._plain(
                    symbols[part], state[part], None if out is None else out[part], clock
                )
                columns = columns[is_tiny]
            if len(columns):
                result[:, columns] = self._logarithmic(
                    symbols[:, columns], state[:, columns], out, columns, clock
                )
        return np.fmax(result, -np.inf)

    @cached
    def _stacked(self) -> Floats:
        """Times a belief, it gives each entry of the next one, and their sum, for every symbol."""
        stacked = np.zeros((self._size + 1, self._symbols, self._size))
        for i, j, x, p in self._model.edges():
            stacked[j, x, i] = p
        stacked[-1] = stacked[:-1].sum(axis=0)
        return stacked.reshape(-1, self._size)

    def _plain(
        self, symbols: Indices, state: Floats, out: Floats | None, clock: budget.Clock
    ) -> tuple[Floats, Mask]:
        """`_advanced` in plain floats. It also marks the sequences in which an entry got too small to trust."""
        (size, count), stacked = state.shape, self._stacked
        whole = np.logaddexp2.reduce(state, axis=0)
        belief = np.exp2(state - whole)
        is_tiny = ((belief < _TINY) & (state > -np.inf)).any(axis=0)
        steps = max(1, _FLOATS_AT_ONCE // state.size)
        options, chosen = np.empty((len(stacked), count)), np.empty((steps, size + 1, count))
        by_entry, scratch = options.reshape(size + 1, -1), np.empty((steps, size, count))
        for first in range(0, len(symbols), steps):
            clock.check(first, len(symbols))
            places = symbols[first : first + steps] * count + np.arange(count)
            block = scratch[: len(places)] if out is None else out[first : first + steps]
            for place, picked, target in zip(places, chosen, block, strict=False):
                np.dot(stacked, belief, out=options)
                by_entry.take(place, axis=1, out=picked, mode="clip")
                belief = np.divide(picked[:-1], picked[-1], out=target)
            whole += np.log2(chosen[: len(places), -1]).sum(axis=0)
            if not block.min() >= _TINY:
                is_tiny |= ((block < _TINY) & (block > 0)).any(axis=(0, 1))
        return np.log2(belief) + whole, np.asarray(is_tiny)

    @cached
    def _entering(self) -> tuple[Indices, Indices, Floats]:
        """For each symbol: the states that it enters, the sources of its edges to each, and log2 of those.

        Short lists are filled up with edges of probability zero, to a state beyond the last.
        """
        columns = [
            [pair for pair in enumerate(matrix) if pair[1]] for matrix in self._model.transposes
        ]
        shape = self._degree, max(map(len, columns)), self._symbols
        budget.require("length", math.prod(shape) // 10, "the table of a model's edges")
        targets = np.full(shape[1:], self._size)
        sources, logs = np.zeros(shape, dtype=np.intp), np.full(shape, -np.inf)
        for x, entered in enumerate(columns):
            for place, (j, column) in enumerate(entered):
                targets[place, x] = j
                for k, (i, p) in enumerate(column.items()):
                    sources[k, place, x], logs[k, place, x] = i, _log2(p)
        return targets, sources, logs

    def _logarithmic(
        self,
        symbols: Indices,
        state: Floats,
        out: Floats | None,
        columns: Indices,
        clock: budget.Clock,
    ) -> Floats:
        """`_advanced` in logarithms, which is slower and cannot underflow. It fills those columns of `out`."""
        (targets, sources, logs), own = self._entering, np.arange(len(columns))
        state, whole = np.vstack([state, state[:1]]), np.zeros(len(columns))
        for step, x in enumerate(symbols):
            clock.check(step, len(symbols))
            entered = np.logaddexp2.reduce(state[sources[..., x], own] + logs[..., x], axis=0)
            whole += (mass := np.logaddexp2.reduce(entered, axis=0))
            state[:] = np.where(mass > -np.inf, -np.inf, np.nan)
            state[targets[:, x], own] = entered - mass
            if out is not None:
                out[step][:, columns] = np.exp2(state[:-1])
        return state[:-1] + whole
