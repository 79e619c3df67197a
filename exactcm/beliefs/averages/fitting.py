"""Rounds on a `scatter` of nodes, which suit beliefs that spread over three to six hidden states."""

from __future__ import annotations

import math

import numpy as np

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import DOUBLES
from exactcm.beliefs.averages.automaton import Automaton
from exactcm.beliefs.averages.balance import Balance
from exactcm.beliefs.averages.equivalents import most_targets, reversal
from exactcm.beliefs.averages.information import OutOfReach
from exactcm.beliefs.averages.knowledge import Knowledge
from exactcm.beliefs.averages.merging import Merging
from exactcm.beliefs.averages.questions import EXCESS, RATE, TRANSIENT, Question
from exactcm.beliefs.averages.scatter import MOST_ALLOWED, Scatter
from exactcm.beliefs.averages.sums import Sums

QUESTIONS = RATE, EXCESS, TRANSIENT
_MOST_STATES = 40
#: Of the error of one step: that of the first round, and the least that doubles can show.
_FIRST_ERROR, _LEAST_ERROR = 1e-7, 1e-13
#: The threshold for merging nodes, and the allowance for a cell's rest, in the first round.
_FIRST_SETTINGS = 2e-14, 3e-10
#: The first round is coarser if a trial cloud has more beliefs than this.
_FIRST_COUNT = 1_500
_LONGEST_LEAP = 1e-6
#: For each order, the powers of the two settings with which their parts of the error fall.
_POWERS = {6: np.array([0.6, 0.78]), 8: np.array([0.65, 0.85])}
_SECONDS_A_BELIEF = 3.5e-8


class Fitting:
    """Rounds of fitting for one question. Each is planned anew, from the errors of the one before."""

    #: The least, the usual and the greatest power of 1/width with which the work grows.
    growth = (0.25, 0.38, 0.6)
    difficulty, width_at = staticmethod(Merging.difficulty), staticmethod(Merging.width_at)

    def __init__(self, knowledge: Knowledge, question: Question) -> None:
        self._knowledge, self._question = knowledge, question
        self._settings, self._order = np.array(_FIRST_SETTINGS), 0
        #: What the last round reached, and the parts of the error of one step in it.
        self._width, self._parts = math.inf, np.zeros(2)

    @staticmethod
    def slowness(width: float) -> float:
        return 1

    def attempt(
        self, aim: float, goal: float, allowed: float, clock: budget.Clock
    ) -> tuple[float, float]:
        """One round, for about the width `aim`. It gives the width reached, and its cost in seconds."""
        question, seconds = self._question, 0.0
        if self._knowledge.model.size > _MOST_STATES or question not in QUESTIONS:
            raise OutOfReach
        if self._order:
            aim = max(aim, self._width * _LONGEST_LEAP)
            error = self._aimed(aim)
        else:
            self._knowledge, count, seconds = _simpler_direction(self._knowledge, clock)
            coarseness = min(max(count / _FIRST_COUNT, 1) ** 4, 1e3)
            self._settings *= coarseness
            error, aim = _FIRST_ERROR * coarseness**0.6, max(goal, 1e-6)
        sums = Sums(self._knowledge, question, aim, clock)
        sums.tolerance = error / 5
        # The way from π counts once, and the stationary measure once for each step to the horizon.
        automaton = self._planned(1 / (sums.horizon + 2) if sums.horizon else error, clock)
        scatter = Scatter(self._knowledge.rounded(DOUBLES), automaton, self._settings[1] / 2, clock)
        balance = Balance(self._knowledge, scatter, DOUBLES, clock)
        sums.run(balance, clock)
        self._width, self._parts = sums.width, scatter.parts + 1e-30
        self._parts *= max(sums.remainder / sums.importance, 1e-30) / self._parts.sum()
        return sums.width, seconds + _seconds(automaton, scatter, balance)

    def _aimed(self, aim: float) -> float:
        """Choose the settings for that width. It gives the error that one step may then have."""
        # Rounds scatter about their aims, and a near miss costs a whole round more.
        error = max(self._parts.sum() * min(aim / self._width / 2.6, 0.4), _LEAST_ERROR)
        if self._parts.sum() < 2 * error:
            raise OutOfReach
        # The cells always shrink, since those that are full take no more nodes.
        shrink = np.minimum(error / 2 / self._parts, [1, 2 * error / self._parts.sum()])
        self._settings *= shrink ** (1 / _POWERS[self._order])
        return float(error)

    def _planned(self, restarts: float, clock: budget.Clock) -> Automaton:
        threshold, allowance = self._settings.tolist()
        model = self._knowledge.rounded(DOUBLES)
        # The higher order suffers more from light beliefs that lie far out, so it must save cells to pay.
        orders = [self._order] if self._order else _POWERS
        plans = [Automaton(model, restarts, allowance / 20, order, clock) for order in orders]
        for plan in plans:
            plan.grow(allowance)
        automaton = min(plans, key=lambda plan: plan.targets.shape[1] * plan.order)
        automaton.work, self._order = sum(plan.work for plan in plans), automaton.order
        automaton.settle(threshold)
        return automaton


def _simpler_direction(knowledge: Knowledge, clock: budget.Clock) -> tuple[Knowledge, int, float]:
    """The model or its reversal, whichever has the smaller cloud, with that cloud's size and the cost."""
    backward = reversal(knowledge.model)
    both = [knowledge] if backward is None else [knowledge, knowledge.through(backward)]
    usable = [one for one in both if most_targets(one.model) <= MOST_ALLOWED]
    if not usable:
        raise OutOfReach
    clouds = [Automaton(one.rounded(DOUBLES), 1e-9, 1e-15, max(_POWERS), clock) for one in usable]
    for cloud in clouds:
        for threshold in [1e-10] * 12 + [1e-13] * 4:
            cloud.step(threshold)
    count, place = min((len(cloud.cells), place) for place, cloud in enumerate(clouds))
    return usable[place], count, _SECONDS_A_BELIEF * sum(cloud.work for cloud in clouds)


def _seconds(automaton: Automaton, scatter: Scatter, balance: Balance) -> float:
    """An estimate of a round's cost that does not depend on the machine."""
    cells, nodes = automaton.targets.shape[1], len(scatter.masses)
    fit = _SECONDS_A_BELIEF * automaton.work + 1.5e-10 * scatter.products + 8e-5 * cells
    step = 5e-10 * scatter.stored + 4e-8 * nodes + 5e-7 * cells
    return fit + balance.quick_steps * step + (balance.fine_steps + 1) * 1.5e-6 * nodes
