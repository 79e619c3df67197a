"""Rates that are bounded through what the last few symbols say about the next.

After any history that ends in a word, the belief is a mixture of those that the word leaves from each
hidden state. So the probability of the next symbol lies between the least and the greatest of theirs.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import sympy
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.caching import cached
from exactcm.errors import LimitExceeded, NoExactForm
from exactcm.machines.process import Process
from exactcm.measures.bounded import ModelMeasure, model_key
from exactcm.models.model import Model
from exactcm.models.words import Word
from exactcm.quantities.proved.enclosure import narrowing_limit
from exactcm.quantities.terms import Interval, UncertifiedAtom

#: Words, of which each long history ends in just one. Each has a row for each hidden state before it, with the
#: probability of the word and then each outcome.
Windows = dict[Word, Matrix]

#: Towards the limit on states, a word counts this many times.
_COST = 10
_LONGEST = 400
#: The search ends once so many rounds have each failed to take a hundredth off the width.
_IDLE_ROUNDS = 6


def forecasts(model: Model, windows: Windows) -> dict[Word, dict[int, tuple[Scalar, Scalar]]]:
    """After each word, the least and the greatest probability of each symbol that can follow."""
    symbols, zero = range(len(model.alphabet)), model.field.zero
    found, clock = {}, budget.Clock("narrowing a rate")
    for word, matrix in windows.items():
        clock.check()
        rows = [(row, model.mass(row)) for row in matrix if row]
        chances = ([row.get(x, zero) / mass for row, mass in rows] for x in symbols)
        found[word] = {x: (min(p), max(p)) for x, p in enumerate(chances) if any(p)}
    return found


def _windows(model: Model, outcomes: list[Vector], clock: budget.Clock) -> Iterator[Windows]:
    """With ever longer words. A word that leaves no doubt about the belief is not lengthened."""
    squares: dict[Word, Matrix] = {(): sparse.identity(model.size, model.field.one)}

    def square(word: Word) -> Matrix:
        """Its whole matrix, which is needed only where all states forecast the next outcome alike."""
        for k in reversed(range(len(word))):
            if word[k:] not in squares:
                clock.check()
                squares[word[k:]] = sparse.product(model.matrices[word[k]], squares[word[k + 1 :]])
        return squares[word]

    settled: Windows = {}
    level: Windows = {(): sparse.transpose(outcomes, model.size)}
    due = 1
    for length in range(_LONGEST):
        found, doubtful = settled | level, Windows()
        for word, matrix in level.items():
            clock.check()
            is_sure = sparse.has_rank_one(matrix) and sparse.has_rank_one(square(word))
            (settled if is_sure else doubtful)[word] = matrix
        count = len(settled) + len(doubtful) * len(model.matrices)
        is_last = not doubtful or _COST * count > budget.current().states or length + 1 == _LONGEST
        if len(found) >= due or is_last or length & (length - 1) == 0:
            due = 2 * len(found)
            yield found
        if is_last:
            return
        level = {}
        for word, matrix in doubtful.items():
            clock.check()
            products = enumerate(sparse.product(step, matrix) for step in model.matrices)
            level |= {(x, *word): longer for x, longer in products if any(longer)}


class WindowMeasure(UncertifiedAtom, ModelMeasure):  # type: ignore[misc]
    """A rate that the last few symbols of `predictor` bound. `detail` tells it from others of its kind."""

    unwritable = "a certificate cannot hold a rate that is known only by bounds; < and > compare it"

    def __init__(self, process: Any, predictor: Process, detail: str) -> None:
        self.process, self._predictor, self._detail = process, predictor, detail

    @cached
    def _key(self) -> tuple[str, tuple[sympy.Symbol, ...]]:
        sides = getattr(self.process, "sides", [self.process])
        return model_key(self.process.field, [x.model for x in sides], self._detail)

    def _ceiling(self) -> arb:
        """A number above the rate, in nats, that needs no work."""
        return arb(len(self._predictor.alphabet)).log()

    def _outcomes(self) -> list[Vector]:
        """For each outcome that is forecast, its probability from each hidden state. They sum to one."""
        return self._predictor.core.emitting

    @abstractmethod
    def _between(self, windows: Windows, width: mpq) -> tuple[arb, arb]:
        """A number below the rate and one above it, in nats, each to within the width. Either may be NaN."""

    def bounds(self, width: mpq) -> Interval:
        with balls.precision(64):
            low, high, idle = mpq(0), balls.endpoints(self._ceiling() / arb.const_log2())[1], 0
        clock = budget.Clock("narrowing a rate", narrowing_limit())
        try:
            for windows in _windows(self._predictor.core, self._outcomes(), clock):
                before = high - low
                with (
                    budget.lowered(seconds=max(clock.remaining, 0.01)),
                    balls.precision(64 + width.denominator.bit_length()),
                ):
                    below, above = (
                        x / arb.const_log2() for x in self._between(windows, width / 64)
                    )
                low = max(low, balls.endpoints(below)[0]) if below.is_finite() else low
                high = min(high, balls.endpoints(above)[1]) if above.is_finite() else high
                idle = idle + 1 if high - low >= before * 99 / 100 and len(windows) > 8 else 0
                if high - low <= width or idle == _IDLE_ROUNDS:
                    break
        except LimitExceeded:
            pass  # The bounds so far are proved.
        return low, high

    @classmethod
    def floats(cls, field: Any, outputs: Any) -> None:
        return None

    def jet(self, box: Any) -> Any:
        raise NoExactForm("no bound on the derivatives of a rate with no formula is known")
