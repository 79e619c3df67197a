"""One way in to every average over beliefs. It picks a method, and narrows the bounds round by round.

Each method's last two rounds say how its cost grows. The one that expects to reach the goal sooner goes
next, and any other gets a small share of the work, in case that forecast is wrong. Costs are counted and
not timed, so the choice is the same on any machine until the time runs short.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.beliefs.averages.arithmetic import UNDERFLOW
from exactcm.beliefs.averages.equivalents import looking_ahead
from exactcm.beliefs.averages.fitting import QUESTIONS, Fitting
from exactcm.beliefs.averages.information import OutOfReach
from exactcm.beliefs.averages.interpolation import Interpolation
from exactcm.beliefs.averages.knowledge import Knowledge
from exactcm.beliefs.averages.merging import Merging
from exactcm.beliefs.averages.questions import EXCESS, RATE, TRANSIENT, Average, Question
from exactcm.errors import LimitExceeded
from exactcm.models.model import Model
from exactcm.quantities.terms import Interval

Method = Fitting | Interpolation | Merging

_WHAT = "narrowing an enclosure"
#: The forecast for a method that has not been tried, and the cost below which a round is as good as free.
_UNTRIED_SECONDS, _FREE_SECONDS = 0.25, 0.02
#: By how much a round may cost more than the one before, and a last round.
_GROWTH, _LAST_GROWTH = 6.0, 30.0
#: A method that can see a round's cost coming lets it pass the forecast by this factor at most.
_OVERRUN = 5.0
_RUNNER_UP_SHARE = 0.1
_MOST_STALLS = 3
#: A goal that is expected to take over half of the time that is left gets up to this long.
_HOPELESS_SECONDS = 2.0
#: About the cost of the largest round that fits in memory. A larger one counts as many times its cost.
_MOST_SECONDS: dict[type[Method], float] = {Fitting: 18.0}
_OUT_OF_MEMORY = 1e6
_NARROWEST = 1e10 * UNDERFLOW
#: Fitting works in doubles, which do not reach a narrower goal.
_FINEST_FIT = 5e-13
_LONGEST_RUN = 100_000


class Averages:
    """The enclosures of one irreducible model with no parameters. The best ones are kept."""

    def __init__(self, model: Model, methods: Sequence[type[Method]] = ()) -> None:
        self._methods = methods
        self._knowledge = Knowledge(looking_ahead(model))
        self._lock = threading.RLock()

    def bounds(self, question: Question, width: mpq, limit: str = "seconds") -> Interval:
        """Bounds in bits, as close to that width as the named limit allows. The upper one may be infinite."""
        goal = max(0.69 * float(min(width, 10**6)), _NARROWEST)
        with self._lock:
            if self._knowledge.width(question) > goal:
                with suppress(LimitExceeded, OutOfReach), np.errstate(all="ignore"):
                    try:
                        self._answer(question, goal, budget.Clock(_WHAT, limit))
                    except _TooSlow:
                        raise budget.out_of_time(limit, _WHAT) from None
            return _in_bits(*self._knowledge.bounds(question))

    def _answer(self, question: Question, goal: float, clock: budget.Clock) -> None:
        knowledge = self._knowledge
        budget.require("hidden_states", knowledge.model.size, "bounding a measure")
        if question.is_of_blocks:
            for part, share in self._parts(question, goal, clock):
                try:
                    if knowledge.width(question) > goal:
                        self._narrow(part, max(goal * share, _NARROWEST), clock)
                except _TooSlow:
                    # A block that was only looked ahead to may be left.
                    if part.length <= question.length + 1:
                        raise
        elif question != TRANSIENT or knowledge.seek_forgetting(clock):
            self._narrow(question, goal, clock)

    def _parts(
        self, question: Question, goal: float, clock: budget.Clock
    ) -> Iterator[tuple[Question, float]]:
        """The numbers from which a measure of blocks follows, each with its share of the width."""
        average, length = question
        forgetting = self._knowledge.seek_forgetting(clock)
        is_long = length > _LONGEST_RUN or bool(forgetting and forgetting.after(length) < goal / 4)
        if is_long and average is Average.GAIN:
            yield RATE, 0.7
        elif average is (Average.BLOCK if is_long else Average.PARTIAL_EXCESS):
            yield RATE, 0.35 / min(length + 1, 10**100)
        if is_long:
            yield EXCESS, 0.35
        if length <= _LONGEST_RUN:
            # A round gives all shorter blocks too. If some are known, a curve is being drawn, so look ahead.
            length += average is Average.GAIN
            if 0 < self._knowledge.longest_block < length:
                yield Question(Average.BLOCK, length + length // 2), 0.4
            yield from ((Question(Average.BLOCK, length), share) for share in (0.4, 0.04))

    def _narrow(self, question: Question, goal: float, clock: budget.Clock) -> None:
        knowledge = self._knowledge
        methods = (
            (self._methods, ()) if self._methods else _methods_for(knowledge.model, question, goal)
        )
        # Merging is nearly always best on a unifilar model, since so many of its beliefs are equal.
        untried = _UNTRIED_SECONDS * (8 if knowledge.model.is_unifilar else 1)
        contenders, waiting = (
            [_Contender(m(knowledge, question), untried) for m in ms] for ms in methods
        )
        started, was_slow = time.thread_time(), False
        while contenders and knowledge.width(question) > goal:
            clock.check()
            leader = min(contenders, key=lambda c: c.forecast(goal))
            if is_hopeless := leader.forecast(goal) * leader.pace > clock.remaining / 2:
                chosen = min(contenders, key=lambda c: c.width)
                next_cost = 2 * _GROWTH * chosen.last_cost
                if time.thread_time() - started + next_cost > _HOPELESS_SECONDS:
                    raise _TooSlow
            else:
                chosen = _next_after(leader, min(contenders, key=lambda c: c.spent), goal)
            try:
                chosen.advance(goal, clock, may_finish=chosen is leader and not is_hopeless)
            except OutOfReach as error:
                contenders.remove(chosen)
                if waiting and chosen.spent < _HOPELESS_SECONDS:
                    contenders.append(waiting.pop())
                was_slow |= isinstance(error, _TooSlow)
        if was_slow and not contenders:
            raise _TooSlow


def _methods_for(
    model: Model, question: Question, goal: float
) -> tuple[Sequence[type[Method]], Sequence[type[Method]]]:
    """Methods in the order in which they are first tried, and any that wait until one soon drops out."""
    is_smooth = model.size <= 3 and not model.is_unifilar
    usual = (Interpolation, Merging) if is_smooth else (Merging, Interpolation)
    if question not in QUESTIONS or model.size <= 2:
        return usual, ()
    if goal < _FINEST_FIT:
        return usual, (Fitting,)
    return (
        ((Interpolation, Fitting, Merging), ())
        if is_smooth
        else ((Merging, Fitting), (Interpolation,))
    )


class _TooSlow(OutOfReach):
    """The time that is left would not pay for a round that helps."""


class _Contender:
    """One method in the race for a goal. It forecasts its next round from the widths and costs of its last."""

    def __init__(self, method: Method, untried: float) -> None:
        """`untried` is the cost in seconds that is forecast before any round."""
        self._method, self._untried, self._stalls = method, untried, 0
        #: The difficulty that each round reached, and what it would have cost in doubles.
        self._rounds: list[tuple[float, float]] = []
        self.spent, self.last_cost, self.width = 0.0, 0.0, math.inf
        #: The seconds that this machine takes for each counted one.
        self.pace = 1.0

    def forecast(self, goal: float) -> float:
        """The cost of a round that reaches the goal."""
        if len(self._rounds) < 2 and self.spent < _FREE_SECONDS:
            return 0.0 if self._rounds else self._untried
        difficulty, cost = self._rounds[-1]
        distance = max(self._method.difficulty(goal) - difficulty, 0)
        cost *= self._method.slowness(goal) * math.exp(min(self._slope() * distance, 200))
        return (
            cost
            if cost < _MOST_SECONDS.get(type(self._method), math.inf)
            else cost * _OUT_OF_MEMORY
        )

    def advance(self, goal: float, clock: budget.Clock, may_finish: bool) -> None:
        """One more round. Raises OutOfReach if this method has no more to give."""
        aim = self._aim(goal, clock, may_finish) if self._rounds else 1.0
        expected = self.forecast(aim) if len(self._rounds) > 1 else _GROWTH * self.spent
        allowed = min(
            max(_OVERRUN * expected, _UNTRIED_SECONDS / 2), 2 * clock.remaining / self.pace
        )
        started = time.thread_time()
        width, cost = self._method.attempt(aim, goal, allowed, clock)
        cost = max(cost, 1e-6)
        self.spent, self.width = self.spent + cost, width
        if cost > 5 * _FREE_SECONDS:
            self.pace = (time.thread_time() - started) / cost
        difficulty = self._method.difficulty(min(max(width, UNDERFLOW), 1e100))
        if self._rounds and difficulty < self._rounds[-1][0] + 0.01 and cost > _FREE_SECONDS / 20:
            self._stalls += 1
        self.last_cost = cost
        self._rounds.append((difficulty, cost / self._method.slowness(width)))
        if self._stalls >= _MOST_STALLS or len(self._rounds) > 40:
            raise OutOfReach

    def _slope(self) -> float:
        """How fast the logarithm of the cost rises with the difficulty, from the last rounds."""
        least, usual, most = self._method.growth
        if len(self._rounds) < 2:
            return usual
        latest, cost = self._rounds[-1]
        # A round that only repeated the one before says nothing about growth.
        earlier = [r for r in self._rounds[:-1] if r[1] < cost / 1.5] or self._rounds[:-1]
        before, cheaper = earlier[-1]
        return min(max(math.log(cost / cheaper) / max(latest - before, 1e-3), least), most)

    def _aim(self, goal: float, clock: budget.Clock, may_finish: bool) -> float:
        """The width that the next round should try for: the goal, or a step towards it that can be afforded."""
        difficulty, cost = self._rounds[-1][0], self.last_cost
        affordable = 0.8 * clock.remaining / self.pace
        if affordable < 1.2 * cost:
            raise _TooSlow
        base = max(cost, _FREE_SECONDS / _GROWTH) if len(self._rounds) > 1 else 2 * cost
        forecast = self.forecast(goal) if len(self._rounds) > 1 else math.inf
        if may_finish and forecast <= min(
            max(_LAST_GROWTH * base, _UNTRIED_SECONDS), affordable / 0.8
        ):
            return goal
        # The round before the last is kept small, since it serves only to aim that one.
        allowed = min(_GROWTH * base, affordable, max(forecast / 10, 2 * cost))
        reach = difficulty + math.log(allowed / cost) / self._slope()
        # A round that would stop just short of the goal only delays it.
        is_close = self._slope() * (self._method.difficulty(goal) - reach) < 1
        if may_finish and is_close and len(self._rounds) == 1 and 3 * allowed < affordable:
            return goal
        return max(self._method.width_at(reach), goal)


def _next_after(leader: _Contender, neglected: _Contender, goal: float) -> _Contender:
    """Who goes next: the method that has had the least work if it is cheap and may yet win, else the leader."""
    total = leader.spent + leader.forecast(goal)
    at_stake = min(total, 6 * leader.spent + _UNTRIED_SECONDS)
    next_cost = (2 * neglected.spent or 5 * _FREE_SECONDS) + _FREE_SECONDS
    is_beaten = neglected.spent > 2 * _FREE_SECONDS and neglected.forecast(goal) > 100 * total
    return leader if is_beaten or next_cost > _RUNNER_UP_SHARE * at_stake else neglected


def _in_bits(low: mpq, high: mpq) -> Interval:
    """Bounds in nats, as bounds in bits."""
    with balls.precision(640):
        least, most = balls.endpoints(1 / arb.const_log2())
    if high == math.inf:
        return low * least, high
    # Short fractions, rounded outwards by a small share of the width.
    places = 1 << (int(1 / (high - low)).bit_length() + 16 if high > low else 0)
    return mpq(low * least * places // 1, places), mpq(-(-high * most * places // 1), places)
