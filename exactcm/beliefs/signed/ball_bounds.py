"""Bounds on hμ and E, for beliefs that stay in a ball.

Give the belief at radius r the entropy S = H((1 + r)/2) of a qubit's state. Let g be the entropy of the next
symbol, and f be g plus the mean change of S in one step. Both have the stationary mean hμ. But g is
concave, and f is convex, as no positive map that keeps the trace raises Holevo's quantity (Müller-Hermes and
Reeb, "Monotonicity of the Quantum Relative Entropy Under Positive Maps"). So follow a cloud of beliefs, and
merge near ones. That only forgets, so at any step the cloud's means of f and g enclose hμ.

Up to step L, the sums of those means bound H(L) - S_0 + S_L from below, and H(L) from above, where S_L is
the mean of S. By Holevo's bound, E lies between H(L) - L hμ and that plus S_L.

Rounding: neither a step nor a merger increases the sum of max(|mass|, |point|) over the differences from
the exact cloud. So that distance only adds up, and Fannes's inequality turns it into one of entropies.
"""

from __future__ import annotations

import math

import numpy as np

from exactcm import budget
from exactcm.quantities.floats.rounding import UNIT, Floats

_MOST_STEPS, _MOST_ENTRIES = 2_000, 3_000_000


def _entropy(values: Floats, distance: float) -> tuple[float, float]:
    """The sum of -x log2 x, and its error if the values are that far from the true ones in all."""
    positive = values[values > 0]
    result = -float(positive @ np.log2(positive))
    return result, distance * math.log2(values.size / distance) + UNIT * (values.size + 16) * (
        abs(result) + 1
    )


def _entropies(rows: Floats, distance: float) -> tuple[float, float, float]:
    """The entropy of the masses, that of the qubits' eigenvalues, and a bound on the error of each."""
    masses, radii = rows[:, 0], np.sqrt(np.einsum("ij,ij->i", rows[:, 1:], rows[:, 1:]))
    whole, error = _entropy(np.concatenate([masses + radii, masses - radii]) / 2, distance)
    return _entropy(masses, distance)[0], whole, error


def _merged(rows: Floats, cells: int) -> tuple[Floats, int]:
    """The sums over the cells of a grid, and the most rows in one."""
    with np.errstate(all="ignore"):
        places = np.nan_to_num(rows[:, 1:] / rows[:, :1]).clip(-1, 1)
    keys = np.rint(places * cells) @ (2.0 * cells + 1) ** np.arange(places.shape[1])
    _, cell, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(cell, column) for column in rows.T], axis=1), int(counts.max())


class BallCloud:
    """Beliefs with their weights. `cells` is the number of cells to the ball's radius, and may be raised."""

    def __init__(self, start: Floats, stacked: Floats, cells: int) -> None:
        self.cells, self._rows, self._stacked = cells, start, stacked
        self._distance = self._step_error = 4 * (start.shape[1] + 2) ** 3 * UNIT
        #: For each step: bounds on the means of f from below and g from above, the mean of S, and its error.
        self._means: list[tuple[float, float, float, float]] = []

    def settle(self, clock: budget.Clock) -> bool:
        """Take steps until more would gain nothing, or time runs out. False if the cloud is too large."""
        size, means = self._rows.shape[1], self._means
        for step in range(_MOST_STEPS):
            if len(self._rows) * self._stacked.shape[1] > _MOST_ENTRIES:
                return False
            masses, whole, error = _entropies(self._rows, self._distance)
            following = (self._rows @ self._stacked).reshape(-1, size)
            self._distance += self._step_error
            next_masses, next_whole, next_error = _entropies(following, self._distance)
            error += next_error
            low, high = next_whole - whole - error, next_masses - masses + error
            means.append((low, high, whole - masses, 2 * error))
            self._rows, count = _merged(following, self.cells)
            self._distance += 2 * count * size * UNIT
            # The gap is the fall of S in a step, which merging undoes in the end.
            if clock.remaining <= 0 or (
                step > 4 and means[-2][2] - means[-1][2] < (high - low) / 10
            ):
                break
        return True

    def rate(self) -> tuple[float, float]:
        """Bounds on hμ."""
        return max(x[0] for x in self._means), min(x[1] for x in self._means)

    def excess(self, low: float, high: float) -> tuple[float, float]:
        """Bounds on E, from bounds on hμ."""
        lower, upper, mixedness, errors = np.array(self._means).T
        below, above = (np.cumsum(np.append(0, x[:-1])) for x in (lower - high, upper - low))
        least = (below + mixedness[0] - errors[0] - mixedness - errors).max()
        slack = 8 * len(errors) ** 2 * UNIT * (1 + high)
        return float(least - slack), float((above + mixedness + errors).min() + slack)
