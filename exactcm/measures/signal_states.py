"""The overlaps of the q-machine's signal states, and the entropy of their mixture, in floats and in balls.

The overlaps solve G_ij = sum_x sqrt(p(x|i) p(x|j)) G_(i x, j x), with G_ii = 1. For the pairs i < j that is
g = Z g + b, where Z is not negative, and its spectral radius is below 1 since no two states predict alike. A rough
solution is checked afterwards: if t > 0 and t - Z t >= 1, its error is at most t times its largest residual.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import count, pairwise
from typing import Any

import numpy as np
from flint import arb, arb_mat

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.fields import Scalar
from exactcm.caching import cached
from exactcm.quantities.floats.rounding import SLACK, UNIT, Floats
from exactcm.quantities.proved.spectra import float_spectral_entropy, require_time, spectral_entropy

#: Where a symbol takes a state, if not to a listed one.
NOWHERE, UNLISTED = -1, -2
#: Where it takes a pair, if not to a listed one. These index rows after those of the pairs.
_APART, _UNKNOWN, _MERGED = -1, -2, -3

_WHAT = "solving for the overlaps of signal states"
_TABLE = "the overlaps of so many pairs of states, for each symbol,"
_FEW_PAIRS = 200
#: The size of a dense solve in balls that takes about that long.
_PAIRS_IN_A_SECOND = 150
_PATIENT_SWEEPS = 300
#: So that balls are always finer than floats.
_GUARD_BITS = 56
#: Far more than underflow can take from a product of square roots.
_UNDERFLOW = 1e-140


class SignalStates:
    """States with weights, and for each a map from symbols to a target and a probability.

    Only the first states, which have weights, are in the mixture. The others sharpen its overlaps.
    Arrays over pairs have the shape (pairs, columns, points), and hold floats or balls.
    """

    def __init__(
        self,
        weights: Sequence[Scalar],
        moves: Sequence[dict[int, tuple[int, Scalar]]],
        length: int | None,
    ) -> None:
        symbols = sorted({x for row in moves for x in row})
        table = [[row.get(x, (NOWHERE, 0)) for row in moves] for x in symbols]
        self.weights, self.chances = weights, [[p for _, p in row] for row in table]
        onward, size = np.array([[j for j, _ in row] for row in table]), len(moves)
        self._is_whole = UNLISTED not in onward
        meets = _may_merge(onward, length) if self._is_whole else np.ones((size, size), dtype=bool)
        self.first, self.second = np.nonzero(np.triu(meets, 1))
        self.count = len(self.first)
        budget.require("length", self.count * len(symbols) / 4, _TABLE)
        numbers = np.full((size + 2, size + 2), _APART)
        numbers[self.first, self.second] = numbers[self.second, self.first] = range(self.count)
        numbers[range(size), range(size)] = _MERGED
        numbers[UNLISTED, :-1] = numbers[:-1, UNLISTED] = _UNKNOWN
        self._targets = numbers[onward[:, self.first], onward[:, self.second]]
        #: None also if the overlaps stop changing by that length.
        self.length = length
        if length and self._ends_within(length) and (meets == _may_merge(onward, length + 1)).all():
            self.length = None

    def _ends_within(self, length: int) -> bool:
        alive, clock = np.arange(self.count + 3) < self.count, budget.Clock(_WHAT)
        for _ in range(length if self._is_whole else 0):
            clock.check()
            if ((later := alive[self._targets].any(axis=0)) == alive[:-3]).all():
                break
            alive[:-3] = later
        return not alive.any()

    def means(self, is_merging: bool) -> tuple[tuple[Scalar, Scalar], ...]:
        """For the first pair, the probabilities of the symbols that merge it, or else that keep it."""
        rows = np.flatnonzero(self._targets[:, 0] == (_MERGED if is_merging else 0))
        return tuple(
            (self.chances[x][self.first[0]], self.chances[x][self.second[0]]) for x in rows
        )

    @property
    def footprint(self) -> int:
        dense = self.count**2 * (self.count <= budget.current().hidden_states)
        return 2 * dense + (8 + 4 * len(self.chances)) * len(self.chances[0]) ** 2

    def _amplitudes(self, roots: Any) -> Any:
        return (roots[:, self.first] * roots[:, self.second])[:, :, None]

    def _step(self, amplitudes: Any, values: Any) -> Any:
        """Z times the values."""
        padded = np.concatenate([values, np.zeros((3, *values.shape[1:]), values.dtype)])
        by_symbol = budget.timed(zip(amplitudes, self._targets, strict=True), _WHAT)
        return sum(a * padded[targets] for a, targets in by_symbol)

    def _sources(self, amplitudes: Any) -> Any:
        """b. If there are unlisted states, two columns take their overlaps as 0 and as 1."""
        masks = [self._targets == _MERGED, self._targets <= _UNKNOWN][: 2 - self._is_whole]
        return np.where(
            np.stack(masks, axis=-1)[..., None], amplitudes, 0 * amplitudes[:1, :1]
        ).sum(0)

    def _lowered(self, amplitudes: Any, diagonal: int = 1) -> Any:
        """That multiple of I, less Z, with the points first."""
        rows, shape = np.arange(self.count), (amplitudes.shape[-1], self.count, self.count + 3)
        matrix = np.zeros(shape, amplitudes.dtype)
        matrix[:, rows, rows] = diagonal
        for a, targets in zip(amplitudes, self._targets, strict=True):
            matrix[:, rows, targets] -= a[:, 0].T
        return matrix[..., :-3]

    @cached
    def _rows(self) -> list[slice]:
        """The pairs of each state, from the last. So one sweep follows a run to its end."""
        ends = np.unique(np.searchsorted(self.first, range(len(self.chances[0]) + 1)))
        return [slice(a, b) for a, b in pairwise(ends)][::-1]

    def _roughly(self, amplitudes: Floats, sources: Floats) -> Floats:
        """(I - Z)^-1 times the sources, by Gauss and Seidel's sweeps, or densely if that is quicker."""
        values, clock = np.zeros((self.count + 3, *sources.shape[1:])), budget.Clock(_WHAT)
        for sweep in count() if self.count > _FEW_PAIRS else ():
            before = values.copy()
            for row in self._rows:
                clock.check()
                reached = amplitudes[:, row] * values[self._targets[:, row]]
                values[row] = sources[row] + reached.sum(axis=0)
            if not (np.abs(values - before) > 8 * UNIT * np.abs(values).max(axis=0)).any():
                return values[:-3]
            if sweep > _PATIENT_SWEEPS and self.count <= budget.current().hidden_states:
                break
        # The shift keeps one point that rounding has made singular from spoiling the others.
        matrix = np.nan_to_num(self._lowered(amplitudes)) + 5e-16 * np.eye(self.count)
        with suppress(np.linalg.LinAlgError):
            return np.linalg.solve(matrix, sources.transpose(2, 0, 1)).transpose(1, 2, 0)
        return sources * np.nan

    def _solved(self, amplitudes: Floats, accuracy: Any) -> tuple[Floats, Floats, Floats]:
        """Rough overlaps, a bound on their residuals, and t, which is infinite where it is not proved."""
        sources = self._sources(amplitudes)
        sources = np.concatenate([sources, np.ones_like(sources[:, :1])], axis=1)
        values = np.maximum(self._roughly(amplitudes, sources), 0)
        image = self._step(amplitudes, values) + sources
        residuals = (np.abs(image - values) + accuracy * image).max(axis=0) + _UNDERFLOW
        times = np.where(residuals[-1] < 0.5, values[:, -1:] / (1 - residuals[-1]), np.inf)
        return values[:, :-1], residuals[:-1], SLACK * times

    def _stepped(self, amplitudes: Any, goal: Any) -> tuple[Any, Any, int]:
        """The overlaps at the length, or once later steps can add only the goal; what they can add; the steps."""
        sources, clock = self._sources(amplitudes), budget.Clock(_WHAT)
        values, left = 0 * sources, 0 * sources[:, :1] + 1
        for step in range(self.length or 0):
            clock.check()
            if not (left > goal).any():
                return values, left, step
            if step > _PATIENT_SWEEPS and self.count <= _FEW_PAIRS:
                return self._doubled(amplitudes, goal)
            values, left = self._step(amplitudes, values) + sources, self._step(amplitudes, left)
        return values, 0 * left, self.length or 0

    def _doubled(self, amplitudes: Any, goal: Any) -> tuple[Any, Any, int]:
        """As `_stepped`, by squaring Z. Its rounding is at most that of the steps that it reports."""
        block, length = self._sources(amplitudes).transpose(2, 0, 1), self.length or 0
        # Z itself, as 1 - (1 - Z) would lose a small entry.
        power, clock = -self._lowered(amplitudes, 0), budget.Clock(_WHAT)
        values, steps = 0 * block, length
        for k in range(length.bit_length()):
            clock.check()
            if not ((left := power.sum(axis=2, keepdims=True)) > goal).any():
                values, steps = block, 1 << k
                break
            if length >> k & 1:
                values = _product(power, values) + block
            block, power = _product(power, block) + block, _product(power, power)
        else:
            left = 0 * left
        steps = min(steps, 1 << 80) * (self.count + 2)
        return values.transpose(1, 2, 0), left.transpose(1, 2, 0), steps

    def _mixture(self, overlaps: Any, diagonal: int, roots: Any, states: Any = None) -> Any:
        """sqrt(pi_i pi_j) G_ij, with the points first. `states` may leave out those that overlap no other."""
        states = np.arange(len(roots)) if states is None else states
        size, kept, roots = len(states), self.second < len(roots), roots[states]
        matrix = np.zeros((size, *roots.shape), roots.dtype)
        matrix[range(size), range(size)] = diagonal
        i, j = np.searchsorted(states, [self.first[kept], self.second[kept]])
        matrix[i, j] = matrix[j, i] = overlaps[kept]
        return (matrix * (roots[:, None] * roots[None, :])).transpose(2, 0, 1)

    def in_floats(self, weights: Floats, chances: Floats, error: Any) -> tuple[Floats, Floats]:
        """The entropy in bits and its error, from numbers with that relative error. Points come last."""
        require_time(len(weights))
        amplitudes = self._amplitudes(np.sqrt(chances))
        accuracy = error + (len(chances) + 6) * UNIT
        if self.length is None:
            values, residuals, times = self._solved(amplitudes, accuracy)
            radii = times * residuals
        else:
            values, left, steps = self._stepped(amplitudes, UNIT)
            radii = left + np.expm1(float(steps) * accuracy) * (values + left) + _UNDERFLOW
        low, high = values[:, 0] - radii[:, 0], values[:, -1] + radii[:, -1]
        roots = np.sqrt(weights)
        matrices = self._mixture((low + high) / 2, 1, roots)
        radii = self._mixture((high - low) / 2, 0, roots) + _UNDERFLOW
        return float_spectral_entropy(matrices, radii + np.reshape(accuracy, (-1, 1, 1)) * matrices)

    def _refined(self, amplitudes: Any, goal: arb) -> tuple[Any, Any]:
        """Overlaps and their errors. Floats correct the residuals, unless the equations are too slow for them."""
        rough, sources = amplitudes.astype(float), self._sources(amplitudes)
        with np.errstate(all="ignore"):
            start, _, times = self._solved(rough, (len(rough) + 6) * UNIT)
        if not times.max() < 1e12:
            budget.require("seconds", (self.count / _PAIRS_IN_A_SECOND) ** 3, _WHAT)
            matrix = arb_mat(self._lowered(amplitudes)[0].tolist())
            found = matrix.solve(arb_mat(sources[..., 0].tolist()), nonstop=True)
            return np.array(found.entries()).reshape(sources.shape), 0 * sources
        values, before, clock = start.astype(object), arb("inf"), budget.Clock(_WHAT)
        while True:
            clock.check()
            residuals = self._step(amplitudes, values) + sources - values
            worst = max(x.abs_upper() for x in residuals.flat)
            if not goal / times.max() < worst < before / 2:
                return values, times.astype(object) * worst
            change = self._roughly(rough, (residuals / worst).astype(float))
            values, before = _each(arb.mid, values + change.astype(object) * worst), worst

    def in_nats(self, bits: int) -> arb:
        """The entropy as a ball, to about that many binary places. There are no parameters."""
        size, pairs = len(self.weights), np.array([self.first, self.second])
        # The first is always among them, so that there is a matrix.
        states = np.union1d(pairs[:, self.second < size], [0])
        require_time(len(states), bits)
        # FLINT aborts if the memory runs out. A ball takes the room of many floats.
        budget.require("length", self._targets.size * (2 + bits / 256), _TABLE)
        with balls.precision(bits + _GUARD_BITS):
            weights, roots = (
                _each(lambda x: balls.ball(x).sqrt(), np.array(x, dtype=object)[..., None])
                for x in (self.weights, self.chances)
            )
            amplitudes, goal = self._amplitudes(roots), arb(2) ** -bits / bits / len(weights)
            if self.length is None:
                values, radii = self._refined(amplitudes, goal)
            else:
                values, radii, _ = self._stepped(amplitudes, goal)
            low, high = values[:, 0] - radii[:, 0], values[:, -1] + radii[:, -1]
            overlaps = np.frompyfunc(arb.union, 2, 1)(low, high)
            alone = sum(balls.eta(x * x) for x in np.delete(weights[:, 0], states))
            return alone + spectral_entropy(self._mixture(overlaps, 1, weights, states)[0], bits)


def _product(a: Any, b: Any) -> Any:
    """Of stacks of matrices. Balls come one to a stack."""
    if a.dtype != object:
        return a @ b
    return np.array((arb_mat(a[0].tolist()) * arb_mat(b[0].tolist())).entries()).reshape(b.shape)


def _each(function: Any, array: Any) -> Any:
    return np.frompyfunc(function, 1, 1)(array)


def _may_merge(onward: Any, length: int | None) -> Any:
    """For each two states, whether some word of at most that length takes both to one."""
    size, clock = onward.shape[1], budget.Clock(_WHAT)
    meets = np.diag(np.arange(size + 1) < size)
    for _ in count() if length is None else range(length):
        before = meets.copy()
        for targets in onward:
            clock.check()
            meets[:size, :size] |= before[targets][:, targets]
        if (meets == before).all():
            break
    return meets[:size, :size]
