"""Powers of a substochastic matrix, by products of non-negative numbers.

Plain squaring doubles the relative error each time. So the paths that never leave their state are
kept apart, and computed from logarithms. Then only a path's jumps are rounded, and not its rests.
Where jumps are too many, the powers are taken with hundreds of bits instead.
Every array has the points on its last axis.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, Self

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq
from numpy.typing import NDArray

from exactcm.quantities.floats.rounding import Floats, Indices

#: Terms of the exponential series, for one short step of continuous time.
TAYLOR_DEGREE = 5
#: Enough that 2^220 steps still leave every bit of a float.
_WIDE_BITS = 320
_LARGEST_BY_EINSUM = 8

_Numbers = NDArray[Any]


class Power(Protocol):
    """Some number of steps of a chain."""

    @property
    def matrix(self) -> Floats: ...

    def then(self, other: Self) -> Self: ...

    def take(self, kept: Indices) -> Self: ...


def times(a: _Numbers, b: _Numbers) -> _Numbers:
    if len(a) <= _LARGEST_BY_EINSUM and a.dtype != object:
        return np.einsum("ikp,kjp->ijp", a, b)
    stacks = (np.ascontiguousarray(x.transpose(2, 0, 1)) for x in (a, b))
    return np.ascontiguousarray(np.matmul(*stacks).transpose(1, 2, 0))


def diagonal(matrix: _Numbers) -> _Numbers:
    """A view, through which it can be changed."""
    return np.einsum("iip->ip", matrix)


def _with_diagonal(jumps: _Numbers, rests: _Numbers) -> _Numbers:
    matrix = jumps.copy()
    diagonal(matrix)[:] += rests
    return matrix


def _short_step(jumps: _Numbers, leaving: _Numbers) -> tuple[_Numbers, _Numbers]:
    """exp(jumps - diag(leaving)) for tiny entries: its paths with a jump, and those with none."""
    moved, rests = 0 * jumps, 0 * leaving + 1
    for k in range(TAYLOR_DEGREE, 0, -1):
        moved = (times(jumps, _with_diagonal(moved, rests)) - leaving[:, None] * moved) / k
        rests = 1 - leaving * rests / k
    return moved, rests


def logarithms(staying: Floats, leaving: Floats) -> Floats:
    """Of `staying`. `leaving` is 1 - `staying`, known without subtraction."""
    return np.where(leaving < 0.5, np.log1p(-leaving), np.log(staying))


class FloatPower(NamedTuple):
    #: The paths with at least one jump.
    jumps: Floats
    #: For each state, the logarithm of the probability of no jump.
    resting: Floats
    rests: Floats
    matrix: Floats

    @staticmethod
    def of(jumps: Floats, resting: Floats) -> FloatPower:
        rests = np.exp(resting)
        return FloatPower(jumps, resting, rests, _with_diagonal(jumps, rests))

    @staticmethod
    def of_step(jumps: Floats, staying: Floats, leaving: Floats) -> FloatPower:
        return FloatPower.of(jumps, logarithms(staying, leaving))

    @staticmethod
    def of_rates(jumps: Floats, leaving: Floats) -> FloatPower:
        """The rates are already multiplied by a short time."""
        return FloatPower.of(_short_step(jumps, leaving)[0], -leaving)

    def then(self, other: FloatPower) -> FloatPower:
        jumps = times(self.jumps, other.matrix)
        jumps += self.rests[:, None] * other.jumps
        return FloatPower.of(jumps, self.resting + other.resting)

    def take(self, kept: Indices) -> FloatPower:
        return FloatPower(*(array.take(kept, axis=-1) for array in self))


def wide(value: mpq) -> mpfr:
    return mpfr(value, _WIDE_BITS)


class WidePower(NamedTuple):
    """Plain products of wider numbers. With `wide` ones it is right to the last bit, at fifty times the cost."""

    entries: _Numbers

    @staticmethod
    def of_rates(generator: _Numbers, step: Floats) -> WidePower:
        with gmpy2.context(precision=_WIDE_BITS):
            jumps = generator * step.astype(object)
            leaving = -diagonal(jumps)
            diagonal(jumps)[:] = wide(mpq(0))
            return WidePower(_with_diagonal(*_short_step(jumps, leaving)))

    @property
    def matrix(self) -> Floats:
        return self.entries.astype(float)

    def then(self, other: WidePower) -> WidePower:
        with gmpy2.context(precision=_WIDE_BITS):
            return WidePower(times(self.entries, other.entries))

    def take(self, kept: Indices) -> WidePower:
        return WidePower(self.entries.take(kept, axis=-1))


def lifetime(jumps: Floats, leak: Floats) -> Floats:
    """The longest mean time before the chain is left, by elimination that never subtracts."""
    jumps, leak, times = jumps.copy(), leak.copy(), np.ones_like(leak)
    pivots = np.empty_like(leak)
    for k in range(len(leak)):
        pivots[k] = leak[k] + jumps[k, k + 1 :].sum(axis=0)
        share = jumps[k + 1 :, k] / pivots[k]
        jumps[k + 1 :, k + 1 :] += share[:, None] * jumps[k, k + 1 :]
        leak[k + 1 :] += share * leak[k]
        times[k + 1 :] += share * times[k]
    for k in reversed(range(len(leak))):
        times[k] = (times[k] + (jumps[k, k + 1 :] * times[k + 1 :]).sum(axis=0)) / pivots[k]
    return times.max(axis=0)
