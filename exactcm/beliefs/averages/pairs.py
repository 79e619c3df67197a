"""What the future leaves unknown of the state of an ε-machine, when it is one of two. Entropies are in nats.

Each symbol moves the two states, and shifts their log-odds. The future tells them apart, unless they first move
to one state. If their weights are then x and y, it leaves f = (x + y) ln(x + y) - x ln x - y ln y unknown. That is

    f(x, y) = the integral over all ω of K(ω) sqrt(x y) (x/y)^(iω),    K(ω) = 1/((1/2 + 2 ω^2) cosh(π ω)).

So the sum over all words is, at each frequency ω, a linear system on pairs of states. Its solution z is 1 for a
state with itself, and at most 1 in size. The integral is taken at the multiples of 2π/P, up to a last one.

By Poisson's formula, that spacing adds f(x λ^m, y/λ^m) for each whole m but 0, where λ = e^(P/2). f is concave and
rises, and the words exclude each other. So for a belief of mass one they add at most f(λ^m, 1/λ^m) each.
"""

from __future__ import annotations

import math

import numpy as np
from flint import arb
from numpy.typing import NDArray

from exactcm.algebra import balls
from exactcm.beliefs.averages.arithmetic import MARGIN, TOTAL_ROUNDINGS, total
from exactcm.beliefs.averages.information import RoundedModel
from exactcm.quantities.floats.rounding import UNIT, Floats
from exactcm.quantities.proved.float_sums import logarithm

Complexes = NDArray[np.complexfloating]

_SHORTEST_PERIOD = 20


def _turns(logarithms: Floats, period: int) -> Complexes:
    """e^(2πi t/P). No library promises a bound, so this is a series for a quarter of the angle."""
    turns = logarithms / period
    quarter = (turns - np.rint(turns)) * (0.5j * math.pi)
    series = np.ones_like(quarter)
    for k in range(18, 0, -1):
        series = 1 + series * quarter / k
    series *= series
    return series * series


def _turn_error(logarithms: Floats) -> float:
    """The error of such a turn, and of a product with it, if t comes from two logarithms of those sizes."""
    return UNIT * (150 + 12 * float(np.abs(logarithms).max()))


class Pairs:
    """The systems of a unifilar model, solved for about that error in a belief of mass one."""

    def __init__(self, model: RoundedModel, goal: float) -> None:
        digits = -math.log(min(goal, 1e-3))
        self._period = period = max(2 * math.ceil(digits + 5), _SHORTEST_PERIOD)
        count = math.ceil(digits * period / (2 * math.pi**2))
        with balls.precision(64):
            step, pi = 2 * arb.pi() / period, arb.pi()
            kernel = [
                step / ((0.25 + (k * step) ** 2) * (pi * k * step).cosh()) for k in range(count)
            ]
            # With both signs of the frequency. Each further one adds at most half its weight.
            self._weights = np.array([float(kernel[0]) / 2, *map(float, kernel[1:])])
            cut = step * (-pi * count * step).exp() / (count * step) ** 2 / (1 - (-pi * step).exp())
            spacing = 2.01 * (period + 2) * (-arb(period) / 2).exp()
        self._solutions, errors = self._solved(model, count)
        #: For a belief of mass one. It is infinite if the systems are not shown to have one solution.
        self.error = MARGIN * (float(cut + spacing) + self._weights @ errors / 2)

    def _solved(self, model: RoundedModel, count: int) -> tuple[Complexes, Floats]:
        """z for each frequency and each two states, and a bound on its error at each frequency."""
        size, chances, targets = model.size, model.emissions, model.matrices.argmax(axis=1)
        logarithms = logarithm(np.where(chances > 0, chances, 1))
        first, second = np.nonzero(~np.eye(size, dtype=bool))
        sizes = np.sqrt(chances[:, first]) * np.sqrt(chances[:, second])
        turns = _turns(logarithms[:, first] - logarithms[:, second], self._period)
        moves = np.cumprod([sizes, *[turns] * (count - 1)], axis=0)
        # The real part of z plus its imaginary part obeys a real system, as swapping two states conjugates z.
        rows, places = np.arange(len(first)), np.full((size, size), len(first))
        places[first, second] = rows
        systems = np.zeros((count, len(rows), len(rows) + 1))
        systems[:, rows, rows] = 1
        for x, (a, b) in enumerate(zip(targets[:, first], targets[:, second], strict=True)):
            systems[:, rows, places[a, b]] -= moves[:, x].real
            systems[:, rows, places[b, a]] -= moves[:, x].imag
        sums, waits = np.ones((count, size, size)), np.zeros((size, size))
        try:
            sums[:, first, second] = np.linalg.solve(systems[..., :-1], -systems[..., -1:])[..., 0]
            waits[first, second] = np.abs(np.linalg.solve(systems[0, :, :-1], np.ones(len(rows))))
        except np.linalg.LinAlgError:
            return sums + 0j, np.full(count, np.inf)
        solutions = sums * np.complex128(0.5 + 0.5j) + sums.transpose(0, 2, 1) * (0.5 - 0.5j)
        onward = np.s_[..., targets[:, first], targets[:, second]]
        images = (moves * solutions[onward]).sum(axis=1)
        rounding = (model.symbols + 20) * UNIT
        residuals = np.abs(images - solutions[:, first, second]).max(axis=1)
        residuals += (rounding + np.arange(count) * _turn_error(logarithms)) * np.abs(
            solutions
        ).max()
        # If a step lowers every wait by `gain` or more, residuals add up to at most wait/gain times their size.
        gain = (waits[first, second] - (sizes * waits[onward]).sum(axis=0) * (1 + rounding)).min()
        return solutions, residuals * waits.max() / gain if gain > 0.5 else np.full(count, np.inf)

    def unknown(self, beliefs: Floats) -> tuple[float, float]:
        """The sum over beliefs that allow exactly two states, and a bound on its error."""
        states = np.nonzero(beliefs.T)[1].reshape(-1, 2).T
        weights = beliefs[states, np.arange(beliefs.shape[1])]
        logarithms, places = logarithm(weights), states[0] * len(beliefs) + states[1]
        turns, sums = _turns(logarithms[0] - logarithms[1], self._period), 0j
        terms = self._weights[:, None] * self._solutions.reshape(len(self._weights), -1)
        for term in terms[::-1]:
            sums = sums * turns + term.take(places)
        largest = np.abs(terms).max(axis=1)
        rounding = largest @ (np.arange(len(terms)) * _turn_error(logarithms))
        rounding += largest.sum() * (TOTAL_ROUNDINGS + 20) * UNIT
        value = float(total(np.real(sums) * np.sqrt(weights[0]) * np.sqrt(weights[1])))
        return value, MARGIN * float(weights.sum()) * (self.error + rounding)
