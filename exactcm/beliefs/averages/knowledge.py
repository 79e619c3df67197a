"""The bounds that have been proved for one model, and what follows from them for blocks of any length.

E(L) = H(L) - L hμ rises to E, and hμ(L) = H(L + 1) - H(L) falls to hμ. Each is within D(L) of its limit,
where D is the bound of `forgetting`. See Crutchfield and Feldman, "Regularities Unseen, Randomness
Observed: Levels of Entropy Convergence".
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gmpy2 import mpq

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import (
    DOUBLES,
    MARGIN,
    UNDERFLOW,
    Arithmetic,
    logarithm_above,
)
from exactcm.beliefs.averages.forgetting import Forgetting, forgetting
from exactcm.beliefs.averages.information import RoundedModel
from exactcm.beliefs.averages.questions import (
    BOUND_INFORMATION,
    EXCESS,
    RATE,
    TRANSIENT,
    Average,
    Question,
)
from exactcm.models.model import Model
from exactcm.quantities.terms import Interval


def around(middle: mpq, below: float, above: float) -> Interval:
    """Bounds from a value and the most by which the truth can be less, and more."""
    return middle - mpq(MARGIN * below + UNDERFLOW), middle + mpq(MARGIN * above + UNDERFLOW)


class Knowledge:
    """Enclosures in nats, which only ever narrow. The transient information starts with no upper end."""

    def __init__(self, model: Model) -> None:
        self.model = model
        #: None until it is asked for, and if no rate is found.
        self.forgetting: Forgetting | None = None
        self._has_sought_forgetting = False
        self._rounded: dict[Arithmetic, RoundedModel] = {}
        zero, symbols = mpq(0), mpq(logarithm_above(len(model.alphabet)))
        self._best: dict[Question, Interval] = {
            RATE: (zero, symbols),
            EXCESS: (zero, mpq(logarithm_above(model.size))),
            TRANSIENT: (zero, math.inf),
            BOUND_INFORMATION: (zero, symbols),
        }
        self._blocks: list[Interval] = [(zero, zero)]
        self._latest = 0

    @contextmanager
    def apart(self, kept: Iterable[Question]) -> Iterator[Knowledge]:
        """A blank record for one round, which starts with only the `kept` bounds.

        Its widths then show what that round alone achieves. On leaving, its bounds are added to this record.
        """
        blank = Knowledge(self.model)
        blank._rounded, blank.forgetting = self._rounded, self.forgetting
        blank._best |= {question: self._best[question] for question in kept}
        try:
            yield blank
        finally:
            for question, bounds in blank._best.items():
                self.learn(question, bounds)
            for length, bounds in enumerate(blank._blocks[1:], 1):
                self.learn_block(length, bounds)

    def through(self, model: Model) -> Knowledge:
        """The same bounds, to be narrowed on another model whose blocks have the same entropies."""
        other = Knowledge(model)
        other._best, other._blocks = self._best, self._blocks
        return other

    @property
    def longest_block(self) -> int:
        return len(self._blocks) - 1

    def rounded(self, arithmetic: Arithmetic) -> RoundedModel:
        if arithmetic not in self._rounded:
            with arithmetic.active():
                self._rounded[arithmetic] = RoundedModel(self.model, arithmetic)
        return self._rounded[arithmetic]

    def seek_forgetting(self, clock: budget.Clock) -> Forgetting | None:
        if not self._has_sought_forgetting:
            self.forgetting = forgetting(self.rounded(DOUBLES), clock)
            self._has_sought_forgetting = True
        return self.forgetting

    def learn(self, question: Question, bounds: Interval) -> None:
        """Narrow the bounds on a question by new proved ones."""
        self._best[question] = _common(self._best.get(question, bounds), bounds)

    def learn_block(self, length: int, bounds: Interval) -> None:
        """Bounds on H(length). Lengths come in order."""
        if length == len(self._blocks):
            self._blocks.append(bounds)
        self._blocks[length], self._latest = _common(self._blocks[length], bounds), length

    def bounds(self, question: Question) -> Interval:
        """The best proved bounds so far, in nats."""
        if question.is_of_blocks:
            # The longest block may be from a rougher round than the latest one.
            for known in (self.longest_block, self._latest):
                self.learn(question, self._from_block(question, known))
        return self._best[question]

    def width(self, question: Question) -> float:
        low, high = self.bounds(question)
        return math.inf if high == math.inf else float(min(high - low, 10**300))

    def _from_block(self, question: Question, known: int) -> Interval:
        """What follows from the limits, and from blocks up to the known length."""
        length, (slowest, fastest), excess = question.length, self._best[RATE], self._best[EXCESS]
        doubt = mpq(self.forgetting.after(length)) if self.forgetting else excess[1]
        if question.average is Average.GAIN:
            limit = slowest, fastest + doubt
            if not (known := min(known, length + 1)):
                return limit
            before, after = self._blocks[known - 1 : known + 1]
            low = after[0] - before[1] if known > length else slowest
            return _common(limit, (low, after[1] - before[0]))
        known = min(known, length)
        low, high = self._blocks[known]
        # H(L) and E(L) differ by L hμ.
        rates = length if question.average is Average.BLOCK else 0
        limit = max(excess[0] - doubt, 0) + rates * slowest, excess[1] + rates * fastest
        more = rates - known
        ends = sorted([more * slowest, more * fastest])
        return _common(limit, (low + ends[0], high + ends[1] if known == length else limit[1]))


def _common(first: Interval, second: Interval) -> Interval:
    low, high = max(first[0], second[0]), min(first[1], second[1])
    assert low <= high, "two proved enclosures of one number do not meet"
    return low, high
