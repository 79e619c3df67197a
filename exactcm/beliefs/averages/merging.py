"""Bounds from clouds of merged beliefs. They need no contraction, and suit sparse and unifilar models.

A cloud's entropy for any stretch of symbols is too high by at most its losses so far (see `clouds`).
One cloud starts from π, and the true entropies of its next symbol fall to hμ. Another starts from a
known hidden state, and its entropies rise to hμ, or equal it if the model is unifilar. These are the bounds
of Birch, "Approximations for the Entropy for Functions of Markov Chains". The mean entropies of the
hidden state differ by D(L) = I[S_0 : S_L | the L symbols between], which bounds what lies beyond L symbols:

- E is H(L) - L hμ, plus at most D(L).
- The transient information is the sum over l < L of H(L) - H(l) - (L - l) hμ, plus at most L D(L) and
  the sum of D(l) from L on.
- bμ = μ*(G after a gap) - μ*(G). With L symbols, a gap and L more, it is the entropy of those last L, less
  L hμ, to within D(L): a longer past lowers it by at most that, and a longer future raises it.

E of a small ε-machine needs far fewer beliefs, since those that allow only two states are solved for (see `pairs`).
"""

from __future__ import annotations

import math

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import DOUBLES, MARGIN, Arithmetic
from exactcm.beliefs.averages.clouds import Cloud
from exactcm.beliefs.averages.information import OutOfReach
from exactcm.beliefs.averages.knowledge import Knowledge, around
from exactcm.beliefs.averages.pairs import Pairs
from exactcm.beliefs.averages.questions import (
    BOUND_INFORMATION,
    EXCESS,
    RATE,
    TRANSIENT,
    Question,
)
from exactcm.quantities.floats.rounding import Floats

_FIRST_THRESHOLD = 1e-5
_FIRST_MOST_STEPS = 100
_SECONDS_A_NUMBER, _SECONDS_A_STEP = 2e-8, 1e-4
_LONGEST_LEAP = 1e-6
#: Pairs of states are solved for in doubles, by dense systems. Their error may take this share of the width.
_MOST_STATES_FOR_PAIRS, _NARROWEST_FOR_PAIRS, _SHARE_OF_PAIRS = 16, 2e-11, 0.1
_PAIRS_AT_ONCE = 8_000
#: A cloud of no more beliefs costs the same with any cells.
_FEW_BELIEFS = 300


class Merging:
    """Rounds of merging for one question, each with finer cells."""

    #: The least, the usual and the greatest power of 1/width with which the work grows.
    growth = (0.25, 1.0, 4.0)

    def __init__(self, knowledge: Knowledge, question: Question) -> None:
        self._knowledge, self._question = knowledge, question
        self._threshold, self._most_steps = _FIRST_THRESHOLD, _FIRST_MOST_STEPS
        #: The power of the threshold with which the width falls.
        self._power = 0.7
        self._last: _Round | _RoundWithPairs | None = None
        self._pairs: Pairs | None = None

    @staticmethod
    def difficulty(width: float) -> float:
        return -math.log(width)

    @staticmethod
    def slowness(width: float) -> float:
        """About what the arithmetic for that width adds to the cost, as a factor."""
        return Arithmetic.within(width / 1e3).slowness

    @staticmethod
    def width_at(difficulty: float) -> float:
        return math.exp(-difficulty)

    def attempt(
        self, aim: float, goal: float, allowed: float, clock: budget.Clock
    ) -> tuple[float, float]:
        """One round, for about the width `aim`. It gives the width reached, and its cost in seconds."""
        last, arithmetic, threshold = self._last, DOUBLES, self._threshold
        if self._question == TRANSIENT:
            self._knowledge.seek_forgetting(clock)
        if last is None:
            self._pairs = self._solved_pairs(goal)
        else:
            shrink = min(0.7 * aim / last.width, 0.5) if last.width < math.inf else 0.01
            shrink = max(shrink, _LONGEST_LEAP)
            self._threshold = max(threshold * shrink ** (1 / self._power), 1e-190)
            self._most_steps *= 2 if last.is_settled else 8
            arithmetic = Arithmetic.within(last.epsilon_for(shrink))
        kept = [RATE] * (self._question != RATE)
        try:
            with arithmetic.active(), self._knowledge.apart(kept) as knowledge:
                latest = (
                    _RoundWithPairs(knowledge, self._pairs, self._threshold)
                    if self._pairs
                    else _Round(knowledge, arithmetic, self._threshold)
                )
                latest.run(self._question, goal, self._most_steps, clock)
        except OutOfReach:
            if last is None or not aim < last.width / 10 < math.inf:
                raise
            # The clouds did not fit, but those of a shorter leap may.
            self._threshold = threshold
            return self.attempt(math.sqrt(aim * last.width), goal, allowed, clock)
        if last is not None and last.is_settled and 0 < latest.width < last.width < math.inf:
            power = math.log(latest.width / last.width) / min(
                math.log(self._threshold / threshold), -0.1
            )
            self._power = min(max(power, 0.3), 1.0)
        self._last = latest
        if isinstance(latest, _RoundWithPairs) and latest.rounding > goal / 2:
            self._pairs = None
        # Steps count only where their number is what keeps the bounds wide.
        steps = 0 if latest.is_settled or latest.width <= goal else self._most_steps
        seconds = latest.work * arithmetic.slowness * _SECONDS_A_NUMBER
        return latest.width, seconds + steps * _SECONDS_A_STEP

    def _solved_pairs(self, goal: float) -> Pairs | None:
        model = self._knowledge.model
        is_small = model.is_unifilar and 2 < model.size <= _MOST_STATES_FOR_PAIRS
        if self._question != EXCESS or not is_small or goal < _NARROWEST_FOR_PAIRS:
            return None
        pairs = Pairs(self._knowledge.rounded(DOUBLES), _SHARE_OF_PAIRS * goal)
        return pairs if pairs.error <= _SHARE_OF_PAIRS * goal else None


class _RoundWithPairs:
    """E of an ε-machine, which is G(π), at one threshold. A belief leaves the cloud once it allows two states.

    By fact 3 of `information`, each step adds the entropy of the next symbol, less what it would be if the state
    were known. G of a belief that has left is H, less what stays unknown. For the others it is between 0 and H.
    """

    def __init__(self, knowledge: Knowledge, pairs: Pairs, threshold: float) -> None:
        self._knowledge, self._pairs, self._threshold = knowledge, pairs, threshold
        self._model = model = knowledge.rounded(DOUBLES)
        self._cloud = Cloud(model, model.stationary[:, None], threshold)
        #: The pairs that have left, and are not yet in the sum.
        self._waiting: list[Floats] = []
        self._sum, self.rounding = mpq(0), 0.0
        self.width, self.work, self.is_settled = math.inf, 0, False

    def run(self, question: Question, goal: float, most_steps: int, clock: budget.Clock) -> None:
        """Take steps until the goal is met, or more of them would not help."""
        cloud, model = self._cloud, self._model
        known = model.entropies(np.eye(model.size), clock, of_symbols=True)
        for steps in range(1, most_steps + 1):
            is_few = cloud.beliefs.shape[1] <= _FEW_BELIEFS
            cloud.threshold = min(self._threshold, goal / 1e4) if is_few else self._threshold
            self._add(known @ cloud.beliefs, cloud.beliefs, -1)
            cloud.step(clock, self._sifted)
            if sum(part.shape[1] for part in self._waiting) > _PAIRS_AT_ONCE:
                self._add_pairs(clock)
            if not cloud.beliefs.size:
                rest, self.is_settled = 0.0, True
            elif steps % 4 == 0 or steps == most_steps:
                entropy, error = cloud.mean_entropy(clock, of_symbols=False)
                rest = float(entropy) + error
                self.is_settled = entropy <= max(goal / 4, cloud.loss / 8 + 2 * cloud.last_loss)
            if self.is_settled:
                break
        self._add_pairs(clock)
        self.rounding += cloud.roundings[-1]
        middle = self._sum + cloud.blocks[-1]
        self._knowledge.learn(
            EXCESS, around(middle, cloud.loss + self.rounding, rest + self.rounding)
        )
        self.width, self.work = self._knowledge.width(question), self.work + cloud.work
        cloud.beliefs = np.empty((0, 0))

    def epsilon_for(self, shrink: float) -> float:
        return DOUBLES.epsilon

    def _sifted(self, beliefs: Floats) -> Floats:
        states = np.count_nonzero(beliefs, axis=0)
        self._waiting.append(beliefs[:, states == 2])
        return beliefs[:, states > 2]

    def _add(self, entropies: Floats, beliefs: Floats, sign: int) -> None:
        """Twice the usual error allows for the products with the entropies of known states."""
        value, error = self._model.mean(entropies, None, 2 * MARGIN * float(beliefs.sum()))
        self._sum += sign * value
        self.rounding += error + MARGIN * self._cloud.error * (abs(float(value)) + error)

    def _add_pairs(self, clock: budget.Clock) -> None:
        waiting, self._waiting = np.hstack([self._cloud.beliefs[:, :0], *self._waiting]), []
        for start in range(0, waiting.shape[1], _PAIRS_AT_ONCE):
            beliefs = waiting[:, start : start + _PAIRS_AT_ONCE]
            # G is at most H, so the error in H from that of the beliefs covers G's.
            self._add(self._model.entropies(beliefs, clock, of_symbols=False), beliefs, 1)
            unknown, error = self._pairs.unknown(beliefs)
            self._sum -= mpq(unknown)
            self.rounding += error
        self.work += 2 * waiting.size


class _Round:
    """The two clouds at one threshold."""

    def __init__(self, knowledge: Knowledge, arithmetic: Arithmetic, threshold: float) -> None:
        self._knowledge, self._arithmetic = knowledge, arithmetic
        model = knowledge.rounded(arithmetic)
        self._upper = Cloud(model, model.stationary[:, None], threshold)
        self._lower = Cloud(model, np.diag(model.stationary), threshold)
        self._is_unifilar = knowledge.model.is_unifilar
        #: The step at which the clouds first agreed on the next symbol, as well as they can.
        self._agreed: int | None = None
        self._has_forgotten = False
        self.width, self.work, self.is_settled = math.inf, 0, False

    def run(self, question: Question, goal: float, most_steps: int, clock: budget.Clock) -> None:
        """Take steps until the goal is met, or more of them would not help."""
        knowledge, upper = self._knowledge, self._upper
        # bμ costs a second run, so E tells when the first is long enough.
        watched, enough = (EXCESS, goal / 3) if question == BOUND_INFORMATION else (question, goal)
        if self._is_unifilar:
            value, error = self._lower.mean_entropy(clock, of_symbols=True)
            knowledge.learn(RATE, around(value, error, error))
        next_look = 1
        for steps in range(1, most_steps + 1):
            self._step(steps, clock)
            is_whole = question.is_of_blocks and steps >= question.length
            if question != RATE and (steps in (next_look, most_steps) or is_whole):
                self._look_beyond(steps, clock)
                next_look = steps + 2 + steps // 10
            has_rate = self._is_unifilar or steps >= 1.5 * (self._agreed or math.inf) + 1
            self.is_settled = is_whole or (has_rate and (question == RATE or self._has_forgotten))
            if self.is_settled or knowledge.width(watched) <= enough:
                break
        if question != RATE:
            doubt = self._look_beyond(steps, clock)
            if question == BOUND_INFORMATION:
                self._bound_information(steps, doubt, clock)
        self.width = knowledge.width(question)
        self.work += upper.work + self._lower.work
        # Only the record is needed from here on.
        upper.beliefs = self._lower.beliefs = np.empty((0, 0))

    def epsilon_for(self, shrink: float) -> float:
        """How finely to round, if all errors are to shrink by that factor."""
        rounding = self._upper.roundings[-1]
        share = shrink * (rounding + self._upper.loss + self._lower.loss) / rounding / 4
        return self._arithmetic.epsilon * (share if self.is_settled else max(share, 1))

    def _step(self, steps: int, clock: budget.Clock) -> None:
        upper, lower, knowledge = self._upper, self._lower, self._knowledge
        loss = upper.loss
        upper.step(clock)
        rounding = upper.roundings[-1]
        knowledge.learn_block(steps, around(upper.blocks[-1], loss + rounding, rounding))
        if self._is_unifilar:
            return
        loss = lower.loss
        lower.step(clock)
        # Over a stretch of symbols, the losses are shared out.
        low = max(
            around(lower.blocks[-1] - lower.blocks[k], loss + lower.roundings[-1], 0)[0]
            / (steps - k)
            for k in {steps // 2, 2 * steps // 3, 5 * steps // 6, steps - 1}
        )
        gain = upper.blocks[-1] - upper.blocks[-2]
        rounding = 1.01 * (upper.roundings[-1] - upper.roundings[-2])
        knowledge.learn(RATE, (low, around(gain, 0, rounding)[1]))
        gap = float(gain - lower.blocks[-1] + lower.blocks[-2])
        if self._agreed is None and gap <= upper.last_loss + lower.last_loss + 2 * rounding:
            self._agreed = steps

    def _look_beyond(self, steps: int, clock: budget.Clock) -> float:
        """Bound E and the transient information. It gives the bound on D."""
        upper, lower, knowledge = self._upper, self._lower, self._knowledge
        difference, rounding = upper.mean_entropy(clock, of_symbols=False)
        if not self._is_unifilar:
            known, error = lower.mean_entropy(clock, of_symbols=False)
            difference, rounding = difference - known, rounding + error + lower.loss
        noise = upper.loss + upper.roundings[-1] + rounding
        self._has_forgotten = difference <= noise / 8 + 2 * upper.last_loss
        doubt = max(float(difference), 0) + rounding
        slowest, fastest = knowledge.bounds(RATE)
        block, error = upper.blocks[-1], upper.roundings[-1]
        low, high = around(block, upper.loss + error, error + doubt)
        knowledge.learn(EXCESS, (low - steps * fastest, high - steps * slowest))
        if (forgetting := knowledge.forgetting) is not None:
            horizon = max(forgetting.horizon(doubt), steps)
            tail = horizon * doubt + forgetting.summed_from(horizon)
            stretches = steps * block - sum(upper.blocks[:-1], mpq(0))
            low, high = around(stretches, steps * (upper.loss + error), steps * error + tail)
            rates = steps * (steps + 1) // 2
            knowledge.learn(TRANSIENT, (low - rates * fastest, high - rates * slowest))
        return doubt

    def _bound_information(self, steps: int, doubt: float, clock: budget.Clock) -> None:
        later = self._upper.after_a_gap(clock)
        for _ in range(steps):
            later.step(clock)
        self.work += later.work
        slowest, fastest = self._knowledge.bounds(RATE)
        error = later.roundings[-1] + doubt
        low, high = around(later.blocks[-1], later.loss + error, error)
        self._knowledge.learn(BOUND_INFORMATION, (low - steps * fastest, high - steps * slowest))
