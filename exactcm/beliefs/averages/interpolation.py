"""Rounds of interpolation, which converges exponentially where beliefs have few dimensions."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import DOUBLES, Arithmetic
from exactcm.beliefs.averages.balance import ROUNDING_OF_A_STEP, Balance
from exactcm.beliefs.averages.cells import Boxes
from exactcm.beliefs.averages.information import OutOfReach, RoundedModel
from exactcm.beliefs.averages.knowledge import Knowledge
from exactcm.beliefs.averages.mesh import Mesh
from exactcm.beliefs.averages.questions import BOUND_INFORMATION, Question
from exactcm.beliefs.averages.sums import Sums
from exactcm.quantities.floats.rounding import Floats

_MOST_STATES = 40
_FIRST_AIM = 1e-3
_MOST_PLANS = 4
#: By the number of sides of a box, the least share of its last width at which a round may aim.
_LONGEST_LEAP = {0: 0.0, 1: 0.0, 2: 1e-9}
_LARGE_MESH = 15_000
_REHEARSED_STEPS = 3


class Interpolation:
    """Rounds of interpolation for one question. Each plans its mesh from the weights of the one before."""

    def __init__(self, knowledge: Knowledge, question: Question) -> None:
        self._knowledge, self._question = knowledge, question
        #: The least, the usual and the greatest power of the number of digits with which the work grows.
        self.growth = (3.0, 3.0, 14.0)
        #: Beliefs, with the weights by which their errors count.
        self._sample: tuple[Floats, Floats] | None = None
        #: The remainder over the error that each side was allowed, and what the rest came to over its aim.
        self._remainder_ratio, self._residual_ratio = 10.0, 1.0
        #: The narrowest width so far, and the cost per node and the dimension of the last mesh.
        self._width, self._seconds_a_node, self._dimension = math.inf, 0.0, 0

    @staticmethod
    def difficulty(width: float) -> float:
        return math.log(math.log(max(1e4 / width, 1.01)))

    @staticmethod
    def slowness(width: float) -> float:
        """About what the arithmetic for that width adds to the cost, as a factor."""
        return 1 if width > 1e-16 else 5

    @staticmethod
    def width_at(difficulty: float) -> float:
        return 1e4 * math.exp(-math.exp(min(difficulty, 6.0)))

    def attempt(
        self, aim: float, goal: float, allowed: float, clock: budget.Clock
    ) -> tuple[float, float]:
        """One round, for about the width `aim`. It gives the width reached, and its cost in seconds."""
        if self._knowledge.model.size > _MOST_STATES:
            raise OutOfReach
        if self._sample is not None:
            # A sample shows where a finer mesh is needed only so far ahead.
            aim = max(aim, self._width * _LONGEST_LEAP.get(self._dimension, 1e-3))
            return self._round(*self._mesh(aim, allowed, clock), clock)
        # The first mesh has no plan, and serves only to give a sample.
        width, spent = self._round(*self._mesh(_FIRST_AIM, math.inf, clock), clock)
        if width <= goal or spent > allowed:
            return width, spent
        width, cost = self._round(*self._mesh(_FIRST_AIM, allowed, clock), clock)
        return width, cost + spent

    def _mesh(self, aim: float, allowed: float, clock: budget.Clock) -> tuple[Mesh, float]:
        """A mesh, and the width that it aims for. That is wider than asked if it would cost too much."""
        model, gaps = self._knowledge.rounded(DOUBLES), self._question == BOUND_INFORMATION
        if self._sample is None:
            return Mesh(model, Boxes(), gaps, math.inf, clock), aim
        for _ in range(_MOST_PLANS):
            with suppress(OutOfReach):
                boxes = Boxes.planned(*self._sample, self._allowance(aim), clock)
                mesh = Mesh(model, boxes, gaps, allowed / self._seconds_a_node, clock)
                if mesh.dimension > 2 and len(mesh.masses) > _LARGE_MESH:
                    sample = _with_images(self._sample, boxes, mesh, model)
                    boxes = Boxes.planned(*sample, self._allowance(aim), clock)
                    mesh = Mesh(model, boxes, gaps, 2 * allowed / self._seconds_a_node, clock)
                return mesh, aim
            aim = math.sqrt(aim * max(self._width, 10 * aim))
        raise OutOfReach

    def _allowance(self, aim: float) -> float:
        return aim / 4 / self._remainder_ratio

    def _round(self, mesh: Mesh, aim: float, clock: budget.Clock) -> tuple[float, float]:
        knowledge, question, allowance = self._knowledge, self._question, self._allowance(aim)
        model, gaps = knowledge.rounded(DOUBLES), question == BOUND_INFORMATION
        plan = Sums(knowledge, question, min(aim, _FIRST_AIM) / self._residual_ratio, clock)
        power = 1.0 + 2 * mesh.dimension
        self.growth = (min(power, 6.0) - 1, min(power, 8.0), 14.0)
        arithmetic = Arithmetic.within(plan.tolerance / ROUNDING_OF_A_STEP)
        with arithmetic.active():
            balance = Balance(knowledge, mesh, arithmetic, clock)
            plan.run(balance, clock)
        if self._sample:
            self._remainder_ratio = min(max(plan.remainder / allowance, 1), 4.0 * len(mesh.grids))
            self._remainder_ratio *= 1.5
            self._residual_ratio *= min(max((plan.width - 2 * plan.remainder) / aim * 2, 1), 1e6)
        matrices = [*model.matrices, *[model.chain] * gaps]
        loads = [plan.load] * model.symbols + [plan.gap_load] * gaps
        images, _ = model.folded(np.hstack([m @ mesh.nodes for m in matrices]))
        self._sample = images, np.concatenate(loads)
        self._width, seconds = min(self._width, plan.width), _seconds(mesh, balance)
        self._seconds_a_node, self._dimension = seconds / len(mesh.masses), mesh.dimension
        return plan.width, seconds


def _with_images(
    sample: tuple[Floats, Floats], boxes: Boxes, mesh: Mesh, model: RoundedModel
) -> tuple[Floats, Floats]:
    """The sample, and the images of a mesh that was planned from it.

    With many sides, a sample from a coarser mesh misses places that the finer one reaches. Each box's
    weight is shared evenly between its nodes, which shows those places without a solve.
    """
    beliefs, weights = sample
    masses, shares = weights * beliefs.sum(axis=0), np.zeros(len(mesh.masses))
    for box, columns in boxes.located(beliefs):
        if box in mesh.grids:
            nodes = mesh.grids[box][0]
            shares[nodes] = masses[columns].sum() / mesh.masses[nodes].sum()
    images = [model.folded(matrix @ mesh.nodes)[0] for matrix in model.matrices]
    # Boxes that the sample missed get their weights from those that lead to them.
    chances = np.array([*(image.sum(axis=0) for image in images), mesh.masses])
    for _ in range(_REHEARSED_STEPS):
        for box, (sources, symbols) in mesh.arrivals.items():
            nodes = mesh.grids[box][0]
            arriving = shares[sources] @ chances[symbols, sources] / mesh.masses[nodes].sum()
            shares[nodes] = max(shares[nodes.start], arriving / 3)
    return np.hstack([beliefs, *images]), np.concatenate([weights, *[shares / 8] * model.symbols])


def _seconds(mesh: Mesh, balance: Balance) -> float:
    """An estimate of a round's cost that does not depend on the machine."""
    step = 1e-10 * mesh.products + 1e-9 * mesh.stored + 4e-6 * len(mesh.grids)
    return (balance.quick_steps + 40) * step + balance.fine_steps * 4e-10 * mesh.products * (
        balance.arithmetic.slowness * (balance.arithmetic != DOUBLES)
    )
