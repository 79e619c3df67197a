"""Measures on a mesh that nearly solve ν - ν P = source, with a proved bound on the defect.

The solution is found in doubles, and refined against residuals in a finer arithmetic. Only the residual
and the error of one step enter the bound, and it holds for every information function. So
this serves any average whose sum over all later steps is one, up to a linear function.

If the model has symmetries, a node stands for the mean of its mirror images. That mean commutes with P, and
keeps h and π. An information function of a permuted belief is another one, so each bound on a step holds
for the means too. Only m must be averaged, and the nodes need cover just one of the mirror images.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.beliefs.averages.arithmetic import (
    DOUBLES,
    MARGIN,
    TOTAL_ROUNDINGS,
    Arithmetic,
    Numbers,
    doubles,
    total,
)
from exactcm.beliefs.averages.information import OutOfReach, RoundedModel, size_of
from exactcm.beliefs.averages.knowledge import Knowledge
from exactcm.beliefs.averages.krylov import approximate_solution
from exactcm.caching import cached
from exactcm.quantities.floats.rounding import Floats

#: A residual of this many times epsilon is still small beside the rounding of one step.
ROUNDING_OF_A_STEP = 1e3
#: Up to this share of the nodes are worth stepping apart from the others.
SPARSE = 0.75
_MOST_REFINEMENTS = 30
#: Against the tolerance, the rounding that is allowed for stepping the light nodes in doubles.
_LIGHT_SHARE = 3


class Stepped(NamedTuple):
    """A measure after a step.

    Take an information function, plus any linear one, that rises with v and is at most C |v|. Its sum over
    these weights is within remainder + C rounding of its sum over the true images.
    """

    weights: Numbers
    remainder: float
    rounding: float


class Stepper(Protocol):
    """One step of the measures on some nodes."""

    @property
    def roundings(self) -> Floats:
        """For each node, about the rounding that a unit weight causes."""

    def flow(self, weights: Numbers) -> Numbers:
        """The weights after the step, with no word on errors."""

    def step(self, weights: Numbers) -> Stepped: ...


class Nodes(Protocol):
    """Beliefs, of which the first is π."""

    masses: Floats
    #: A measure of mass one, from which the search for the stationary one starts.
    guess: Floats
    #: The size that each weight is expected to have, relative to the others.
    scales: Floats

    def nodes_of(self, model: RoundedModel) -> Numbers:
        """The nodes in the model's arithmetic. All are exact but π, which is as accurate as an image."""

    def transfer(self, model: RoundedModel, clock: budget.Clock, is_gap: bool = False) -> Stepper:
        """The step over all symbols, or else over a gap."""


class Solution(NamedTuple):
    """Weights ν on the nodes. The defect bounds (ν - ν P - source)(F), for every information function F."""

    weights: Numbers
    defect: float
    #: The part of the defect that is neither rounding nor residual.
    remainder: float
    #: Bounds on its mass with no signs, and on the distance of m(ν) from the multiple of π that was asked for.
    size: float
    drift: float


class Balance:
    """A solver on one mesh. Its methods belong inside `with arithmetic.active()`."""

    def __init__(
        self, knowledge: Knowledge, mesh: Nodes, arithmetic: Arithmetic, clock: budget.Clock
    ) -> None:
        self.mesh, self.arithmetic, self._clock = mesh, arithmetic, clock
        self.model = knowledge.rounded(arithmetic)
        self.nodes = mesh.nodes_of(self.model)
        self._knowledge = knowledge
        self._transfers: dict[Arithmetic, Stepper] = {}
        #: How many steps have been taken in doubles, and in the finer arithmetic.
        self.quick_steps = self.fine_steps = 0

    @property
    def transfer(self) -> Stepper:
        return self._transfer_in(self.arithmetic)

    def _transfer_in(self, arithmetic: Arithmetic) -> Stepper:
        if arithmetic not in self._transfers:
            model = self._knowledge.rounded(arithmetic)
            self._transfers[arithmetic] = self.mesh.transfer(model, self._clock)
        return self._transfers[arithmetic]

    def start(self) -> Numbers:
        """The measure that is π alone."""
        return self.arithmetic.from_doubles(np.eye(1, len(self.mesh.masses))[0])

    def mean_entropy(self, weights: Numbers) -> tuple[mpq, float]:
        """The sum of h under a measure, and a bound on its error."""
        # Twice the mass covers the rounding of π itself.
        return self.model.mean(self._entropies, weights, 2 * size_of(weights, self.mesh.masses))

    def solved(self, source: Numbers, mass: int, tolerance: float) -> Solution:
        """A solution of that mass, whose residual is about the tolerance. The source has no mass."""
        arithmetic, masses = self.arithmetic, self.mesh.masses
        weights, residual = source * 0, source
        remainder, rounding, before = 0.0, 0.0, np.inf
        for _ in range(_MOST_REFINEMENTS):
            missing = float(mass - total(weights * self._masses))
            target = doubles(residual) + missing * self.mesh.guess
            size = size_of(target, masses)
            if size <= tolerance or size > before / 4:
                break
            share, scales = max(tolerance / size / 8, 1e-14), self.mesh.scales
            part = approximate_solution(self._balance, target / scales, share) * scales
            if not (part_size := size_of(part, masses)) < 1e100:
                raise OutOfReach
            fine, flow = arithmetic.from_doubles(part), np.zeros_like(source)
            for own, portion in self._portions(part, part_size, tolerance).items():
                stepped = self._transfer_in(own).step(own.from_doubles(portion))
                flow += arithmetic.from_coarser(stepped.weights)
                remainder, rounding = remainder + stepped.remainder, rounding + stepped.rounding
                self.fine_steps += own == arithmetic
            weights, residual, before = weights + fine, residual + (flow - fine), size
            added = sum(size_of(x, masses) for x in (weights, residual, flow, part))
            rounding += 3 * arithmetic.epsilon * added
        # One more rounding is allowed for in the source.
        rounding += size_of(residual, masses) + arithmetic.epsilon * size_of(source, masses)
        size = size_of(weights, masses)
        defect = MARGIN * (remainder + self.model.log_size * rounding)
        return Solution(weights, defect, remainder, size, self._drift(weights, mass, size))

    def _portions(self, weights: Floats, size: float, tolerance: float) -> dict[Arithmetic, Floats]:
        """Measures that add up to this one, each with the fastest arithmetic that is enough for its step."""
        enough = Arithmetic.within(tolerance / ROUNDING_OF_A_STEP / (size + 1e-300))
        if enough.bits > self.arithmetic.bits or enough.dtype is object:
            enough = self.arithmetic
        if enough != DOUBLES:
            # Most nodes have so little weight that doubles will do for them.
            errors = np.abs(weights) * self._transfer_in(DOUBLES).roundings
            order = errors.argsort()
            allowed = _LIGHT_SHARE * tolerance / max(self.model.log_size, 1)
            heavy = weights.copy()
            heavy[order[errors[order].cumsum() <= allowed]] = 0
            if np.count_nonzero(heavy) <= SPARSE * len(heavy):
                return {enough: heavy, DOUBLES: weights - heavy}
        return {enough: weights}

    @cached
    def _entropies(self) -> Numbers:
        return self.model.entropies(self.nodes, self._clock, of_symbols=True)

    @cached
    def _masses(self) -> Numbers:
        return self.nodes.sum(axis=0)

    def _balance(self, scaled: Floats) -> Floats:
        """ν - ν P, plus the mass of ν times the guess, which makes the solution unique."""
        self.quick_steps += 1
        weights = scaled * self.mesh.scales
        result = weights - self._transfer_in(DOUBLES).flow(weights)
        result += (weights @ self.mesh.masses) * self.mesh.guess
        return result / self.mesh.scales

    def _drift(self, weights: Numbers, mass: int, size: float) -> float:
        """An upper bound on the distance of m(ν) from `mass` times π, with mirror images averaged."""
        own = [total(row * weights) for row in self.nodes]
        orbits = self._knowledge.rounded(DOUBLES).symmetries.T.tolist()
        sums = (sum(own[i] for i in orbit) / len(orbit) for orbit in orbits)
        # Irrational shares are enclosed, since exact sums of them can be slow, and their signs unknown.
        stationary, bits = self._knowledge.model.stationary, self.arithmetic.bits + 64
        distance = sum(
            max(abs(x - mass * end) for end in balls.enclosing(stationary[i], bits))
            for i, x in enumerate(sums)
        )
        return MARGIN * (float(distance) + (TOTAL_ROUNDINGS + 3) * self.arithmetic.epsilon * size)
