"""Averages over beliefs, by simulation. Nothing here is proved.

Independent sequences run from time -L to L. A warm observer has seen all symbols, and a cold one only those
from time 0 on. The relative entropy between their predictions of symbol k has the mean hμ(k) - hμ, and the
other measures are sums of those. L is doubled until a window that long forgets the hidden state at its start:
what it remembers, I[S_0 : S_L | symbols], bounds the bias of hμ and half that of E.

Rare states and edges are drawn more often than their due, and each sequence is weighted to make up for it.
Otherwise a measure that rests on them would come out wrong, with a standard error that does not show it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.beliefs.averages.questions import Average, Question
from exactcm.beliefs.filtering import Filter, logarithms
from exactcm.errors import Undecided
from exactcm.models.model import Model, assemble
from exactcm.models.sampling import Sampler
from exactcm.quantities.floats.rounding import Floats, Indices

#: The bits that a window may remember, times its length.
_NEGLIGIBLE = 1e-5
#: The share of the standard error that the bias may reach, unless the memory is as small as a rounding.
_TOLERATED_BIAS, _ROUNDING = 0.2, 1e-14
#: The share of the sequences whose start is drawn evenly, and about that of those with such an edge.
_EVEN = mpq(1, 4)
_SHORTEST, _LONGEST = 8, 8192
_FEWEST, _MOST = 400, 20_000
#: Steps times sequences times hidden states. It is counted, so that a seed means the same on any machine.
_WORK = 10_000_000
_FLOATS_AT_ONCE = 1 << 20


def _log2(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log2(values)


def _divergence(first: Floats, second: Floats) -> Floats:
    """The relative entropy of each pair of columns, from log2 of their entries."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(ratio := first - second), np.exp2(first) * ratio, 0).sum(axis=0)


def _mean(values: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted mean, and its standard error."""
    shares = weights / weights.sum()
    mean = values[0] + shares @ (values - values[0])
    return float(mean), float(np.linalg.norm(shares * (values - mean)))


class _Draws:
    """Weighted sequences of one length."""

    def __init__(self, model: Model, length: int, generator: np.random.Generator) -> None:
        self._length, self._generator = length, generator
        edges, even = list(model.edges()), _EVEN / length
        degrees = Counter(source for source, *_ in edges)
        rows: list[dict[tuple[int, int], mpq]] = [{} for _ in model.states]
        for i, j, x, p in edges:
            rows[i][j, x] = (1 - even) * p + even / degrees[i]
        starts = {i: (1 - _EVEN) * p + _EVEN / model.size for i, p in model.stationary.items()}
        tilted = assemble(model.field, model.states, model.alphabet, rows)
        self._sampler = Sampler(tilted, starts)
        chances = {(i, j, x): p for i, j, x, p in edges}
        self._of_edges = np.array([float(chances[i, j, x] / q) for i, j, x, q in tilted.edges()])
        self._of_starts = np.array([float(model.stationary[i] / starts[i]) for i in sorted(starts)])

    def __call__(self, count: int) -> tuple[Indices, Indices, Floats]:
        """The first hidden states, the symbols with time first, and the weights."""
        paths = self._sampler.paths(count, self._length, self._generator).T
        starts = self._sampler.targets[paths[0]].astype(np.intp)
        weights = self._of_starts[starts] * self._of_edges[paths[1:]].prod(axis=0)
        return starts, self._sampler.symbols[paths[1:]].astype(np.intp), weights


class Simulation:
    """An irreducible model with no parameters."""

    def __init__(self, model: Model, generator: np.random.Generator) -> None:
        budget.require("hidden_states", model.size, "a simulation of beliefs")
        self._generator, self._size = generator, model.size
        self._model, self._filter = model, Filter(model)
        self._stationary = logarithms(model.stationary, model.size)[:, None]
        self._chain = np.zeros((model.size, model.size))
        self._emitting = np.zeros((len(model.alphabet), model.size))
        for source, target, symbol, p in model.edges():
            self._chain[target, source] += float(p)
            self._emitting[symbol, source] += float(p)
        self._clock = budget.Clock("a simulation")

    def average(self, question: Question) -> tuple[float, float]:
        """The mean over sequences, and its standard error."""
        length, has_forgotten = _SHORTEST, False
        while length <= 2 * _LONGEST:
            remembered = self._remembered(length)
            # A window is used if one of half its length forgets, for the sequences that the trial missed.
            if has_forgotten and self._is_unbiased(question, length, remembered):
                return self._averaged(question, length, self._count(length))
            has_forgotten = has_forgotten or remembered * length < _NEGLIGIBLE
            length *= 2
        raise Undecided(
            f"a simulation would be biased: after {_LONGEST:,} symbols, beliefs still depend on "
            "the hidden state at the start"
        )

    def _count(self, length: int) -> int:
        return min(max(_WORK // (length * self._size), _FEWEST), _MOST)

    def _remembered(self, length: int) -> float:
        """What the hidden state at the start of a window says of that at its end, given the symbols."""
        starts, symbols, weights = _Draws(self._model, length, self._generator)(_FEWEST)
        told = _log2(1.0 * (np.arange(self._size)[:, None] == starts))
        ends = (self._after(belief, symbols) for belief in (told, self._stationary))
        return _mean(_divergence(*ends), weights)[0]

    def _is_unbiased(self, question: Question, length: int, remembered: float) -> bool:
        """Whether the bias is small beside the standard error that a trial foretells."""
        if remembered < _ROUNDING:
            return True
        error = (
            self._averaged(question, length, _FEWEST)[1] * (_FEWEST / self._count(length)) ** 0.5
        )
        levers = {Average.TRANSIENT: 2 * length, Average.BLOCK: 2 + question.length}
        return remembered * levers.get(question.average, 2) < _TOLERATED_BIAS * error

    def _averaged(self, question: Question, length: int, count: int) -> tuple[float, float]:
        draws, values, weights = _Draws(self._model, 2 * length, self._generator), [], []
        batches = math.ceil(count * max(length, self._size, len(self._emitting)) / _FLOATS_AT_ONCE)
        for _ in range(batches):
            _, symbols, own = draws(-(-count // batches))
            values.append(self._values(question, symbols))
            weights.append(own)
        return _mean(np.concatenate(values), np.concatenate(weights))

    def _after(self, beliefs: Floats, symbols: Indices) -> Floats:
        self._clock.check()
        return self._filter.after(np.broadcast_to(beliefs, (self._size, symbols.shape[1])), symbols)

    def _predictions(self, beliefs: Floats, symbols: Indices) -> Iterator[Floats]:
        """log2 of the probability of each symbol, before each step."""
        for step in range(len(symbols)):
            yield _log2(self._emitting @ np.exp2(beliefs))
            beliefs = self._after(beliefs, symbols[step : step + 1])

    def _values(self, question: Question, symbols: Indices) -> Floats:
        """For each sequence of 2L symbols, a value whose mean is the measure."""
        length, count = len(symbols) // 2, symbols.shape[1]
        before = self._after(self._stationary, symbols[: length - 1])
        warm, future = self._after(before, symbols[length - 1 : length]), symbols[length:]
        cold = self._stationary
        if question.average is Average.BOUND_INFORMATION:
            # This observer misses one symbol, and not the whole past.
            cold = _log2(self._chain @ np.exp2(before))
        rate, gaps = np.zeros(count), np.empty((length, count))
        pairs = zip(self._predictions(warm, future), self._predictions(cold, future), strict=True)
        for gap, (better, worse) in zip(gaps, pairs, strict=True):
            rate -= _divergence(better, np.zeros(1)) / length
            gap[:] = _divergence(better, worse)
        block = question.length
        return {
            Average.RATE: rate,
            Average.EXCESS: gaps.sum(axis=0),
            Average.BOUND_INFORMATION: gaps.sum(axis=0),
            Average.TRANSIENT: np.arange(1, length + 1) @ gaps,
            Average.PARTIAL_EXCESS: gaps[:block].sum(axis=0),
            Average.BLOCK: float(block) * rate + gaps[:block].sum(axis=0),
            Average.GAIN: rate + gaps[block : block + 1].sum(axis=0),
        }[question.average]
