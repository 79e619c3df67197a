"""Each measure as a sum over weighted nodes, whichever way the step between those nodes was made.

The notation and the facts are those of `information`. By fact 3, any measure ν satisfies

    (ν - ν P)(G) = ν(h) - m(ν).c.                                                        (*)

- Take μ nearly stationary, with m(μ) near π. Then (*) gives hμ = π.c as μ(h), to within the defect.
- Take ν - ν P near some source of no mass. Then (*) gives the source's sum of G as ν(h). E is that sum
  for π less μ*, and bμ for μ* after a gap, less μ*.
- The transient information is the sum over l of (π - μ*)(P^l G). That is ν(G), for the ν of E.

These last need μ in place of μ*. For an information function F, P^l F is the difference of two others,
plus a linear function with coefficients between 0 and ln n. So each step moves μ(F) by at most twice the
defect, plus 2 ln n times the drift of m(μ). After L steps, the part that is not linear is at most D(L),
which `forgetting` bounds. The entropies of blocks come from stepping π itself.

Pollicott and Vytnova also find a solution by any means and prove only its residual, for Lyapunov exponents.
"""

from __future__ import annotations

import math

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import Numbers, doubles
from exactcm.beliefs.averages.balance import Balance, Solution
from exactcm.beliefs.averages.information import OutOfReach, size_of
from exactcm.beliefs.averages.knowledge import Knowledge, around
from exactcm.beliefs.averages.questions import (
    BOUND_INFORMATION,
    EXCESS,
    RATE,
    TRANSIENT,
    Question,
)
from exactcm.quantities.floats.rounding import Floats


class Sums:
    """The sums for one question on one mesh."""

    def __init__(
        self, knowledge: Knowledge, question: Question, aim: float, clock: budget.Clock
    ) -> None:
        forgetting = None if question == RATE else knowledge.seek_forgetting(clock)
        self._knowledge, self._question, self._forgetting = knowledge, question, forgetting
        self.horizon = forgetting.horizon(aim / 100) if forgetting else 0
        if forgetting and question == TRANSIENT:
            self.horizon = forgetting.horizon(aim / 100 / self.horizon)
        if question.is_of_blocks:
            self.importance = float(question.length**2)
        elif question != RATE and not forgetting:
            raise OutOfReach
        else:
            # By how much the defect of the stationary measure is multiplied.
            self.importance = 1.0 + 2 * self.horizon
            self.importance *= {TRANSIENT: self.horizon, BOUND_INFORMATION: 2}.get(question, 1)
        self.tolerance = aim / 40 / self.importance
        #: For each node, by how much the errors of its images count, over a symbol and over a gap.
        self.load: Floats = np.zeros(1)
        self.gap_load: Floats = np.zeros(1)
        self.remainder, self.width = 0.0, math.inf

    def run(self, balance: Balance, clock: budget.Clock) -> None:
        """Solve on the mesh, record the bounds in the knowledge, and set `width`."""
        self._balance, self._model, question = balance, balance.model, self._question
        if question.is_of_blocks:
            self._curve()
            return
        stationary = self._solved(balance.start() * 0, 1, self.importance)
        self.width = 2 * self._learn(RATE, *self._sum_of_source(stationary))
        if question == BOUND_INFORMATION:
            self._bound_information(stationary, clock)
        elif question != RATE:
            self._excess(stationary)

    def _solved(self, source: Numbers, mass: int, importance: float) -> Solution:
        """A solution whose defect will be multiplied by about that much."""
        tolerance = self.tolerance * max(self.importance / importance, 1)
        solution = self._balance.solved(source, mass, tolerance)
        self.load = self.load + importance * np.abs(doubles(solution.weights))
        self.remainder += importance * solution.remainder
        return solution

    def _sum_of_source(self, solution: Solution) -> tuple[mpq, float]:
        """ν(h), and the error with which it solves (*)."""
        value, error = self._balance.mean_entropy(solution.weights)
        greatest = self._model.log_size + self._model.log_symbols
        return value, error + solution.defect + greatest * solution.drift

    def _learn(self, question: Question, value: mpq, radius: float) -> float:
        if not math.isfinite(radius):
            raise OutOfReach
        self._knowledge.learn(question, around(value, radius, radius))
        return radius

    def _unsettled(self, solution: Solution, drift: float) -> float:
        """A bound on the sum over l < L of the defect's sums of P^l F. `drift` is the size of m(source)."""
        moved = self._model.log_size * (2 * solution.drift + drift)
        return self.horizon * (2 * solution.defect + moved)

    def _remembered(self, solution: Solution) -> float:
        """A bound on |ν(P^L F) - k μ*(F)| at the horizon L, where k is the mass that ν should have."""
        assert self._forgetting is not None
        doubt = self._forgetting.after(self.horizon)
        return (solution.size + 1) * doubt + self._model.log_size * solution.drift

    def _excess(self, stationary: Solution) -> None:
        is_transient = self._question == TRANSIENT
        source = self._balance.start() - stationary.weights
        visits = self._solved(source, 0, 1.0 + 2 * self.horizon * is_transient)
        value, radius = self._sum_of_source(visits)
        distance = self._unsettled(stationary, 0) + self._remembered(stationary)
        self.width = 2 * self._learn(EXCESS, value, radius + distance)
        if is_transient:
            assert self._forgetting is not None
            value, radius = self._sum_of_source(self._solved(visits.weights, 0, 1.0))
            radius += self._unsettled(visits, stationary.drift) + self._remembered(visits)
            radius += self.horizon * distance + self._forgetting.summed_from(self.horizon)
            self.width = 2 * self._learn(TRANSIENT, value, radius)

    def _bound_information(self, stationary: Solution, clock: budget.Clock) -> None:
        model = self._model
        later = self._balance.mesh.transfer(model, clock, is_gap=True).step(stationary.weights)
        self.gap_load = np.abs(doubles(stationary.weights))
        self.remainder += later.remainder
        value, radius = self._sum_of_source(self._solved(later.weights - stationary.weights, 0, 1))
        # G after a gap is an information function too, plus a linear one.
        distance = self._unsettled(stationary, 0) + self._remembered(stationary)
        radius += 2 * distance + later.remainder
        radius += model.log_size * (later.rounding + stationary.drift)
        self.width = 2 * self._learn(BOUND_INFORMATION, value, radius)

    def _curve(self) -> None:
        """H(L), for each L up to the question's."""
        balance, weights = self._balance, self._balance.start()
        block, error, rounding = mpq(0), 0.0, 0.0
        for length in range(1, self._question.length + 1):
            value, evaluation = balance.mean_entropy(weights)
            block, error = block + value, error + evaluation
            radius = error + rounding * length * self._model.log_symbols
            self._knowledge.learn_block(length, around(block, radius, radius))
            self.load = self.load + np.abs(doubles(weights))
            weights, remainder, rounded = balance.transfer.step(weights)
            if not size_of(weights, balance.mesh.masses) < 1e6:
                raise OutOfReach
            error, rounding = error + remainder, rounding + rounded
            self.remainder += remainder
            balance.fine_steps += 1
            balance.quick_steps += 1
        self.width = 2 * radius
