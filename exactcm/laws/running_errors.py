"""Arrays of floats that carry a bound on their error through each operation.

The bounds hold beyond the first order, since a difference may lose every digit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from exactcm.quantities.floats.rounding import LIBRARY, UNIT

#: The error of a function of numpy, in roundings.
_LIBRARY = LIBRARY / UNIT
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
#: Stirling's series is right to a double from here on.
_SHIFT = 10


@cache
def _limits(dtype: Any) -> tuple[Any, Any]:
    """The relative error of one rounding, and far more than the error of an underflow."""
    info = np.finfo(dtype)
    return info.eps / 2, info.tiny


class Bounded:
    """Values of any width, and bounds on their absolute errors. Plain operands are taken as exact.

    An error that is not finite says that nothing is known. With None, no error is kept, and none is paid for.
    """

    __slots__ = ("error", "value")
    #: So that an array leaves arithmetic with these to them.
    __array_ufunc__ = None

    def __init__(self, value: Any, error: Any = 0.0) -> None:
        self.value, self.error = value, error

    @staticmethod
    def of(x: Any) -> Bounded:
        return x if isinstance(x, Bounded) else Bounded(x)

    @staticmethod
    def within(value: Any, relative: Any) -> Bounded:
        return Bounded(value, np.abs(value) * relative)

    @staticmethod
    def side_by_side(parts: Sequence[Bounded]) -> Bounded:
        value = np.hstack([x.value for x in parts])
        if any(x.error is None for x in parts):
            return Bounded(value, None)
        return Bounded(value, np.hstack([np.broadcast_to(x.error, x.value.shape) for x in parts]))

    def arranged(self, move: Callable[[Any], Any]) -> Bounded:
        """The same numbers in other places."""
        if self.error is None or not np.ndim(self.error):
            return Bounded(move(self.value), self.error)
        error, shape = self.error, self.value.shape
        return Bounded(
            move(self.value), move(error if error.shape == shape else np.broadcast_to(error, shape))
        )

    def __getitem__(self, where: Any) -> Bounded:
        return self.arranged(lambda x: x[where])

    def is_positive(self) -> Any:
        return (self.value > self.error) & np.isfinite(self.value)

    def _result(
        self, value: Any, carried: Callable[[], Any], roundings: float, other: Bounded | None = None
    ) -> Bounded:
        """With the error carried from the operands, and that of its own roundings."""
        if self.error is None or (other is not None and other.error is None):
            return Bounded(value, None)
        if not roundings:
            return Bounded(value, carried())
        error = np.abs(value)
        error *= roundings * _limits(np.result_type(value))[0]
        error += carried()
        return Bounded(value, error)

    def _infinite(self, where: Callable[[], Any]) -> Bounded:
        """An infinity that is exact there, as the logarithm of zero is. One from an overflow is not."""
        if self.error is not None and not np.max(self.error) < np.inf:
            self.error = np.where(np.isinf(self.value) & where(), 0, self.error)
        return self

    def _is_infinite(self) -> Any:
        return np.isinf(self.value) & (self.error == 0)

    def _least(self) -> Any:
        """The least size that the number may have."""
        return np.maximum(np.abs(self.value) - self.error, 0)

    def __neg__(self) -> Bounded:
        return Bounded(-self.value, self.error)

    def _sum(self, b: Bounded, value: Any) -> Bounded:
        return self._result(value, lambda: self.error + b.error, 1, b)._infinite(
            lambda: (self._is_infinite() | b._is_infinite()) & (self.error + b.error < np.inf)
        )

    def __add__(self, other: Any) -> Bounded:
        if isinstance(other, int) and not other:
            return self
        b = Bounded.of(other)
        return self._sum(b, self.value + b.value)

    def __sub__(self, other: Any) -> Bounded:
        b = Bounded.of(other)
        return self._sum(b, self.value - b.value)

    def __rsub__(self, other: Any) -> Bounded:
        return Bounded(other) - self

    def __mul__(self, other: Any) -> Bounded:
        # Most of the work is on the operand with fewer numbers.
        a, b = sorted((self, Bounded.of(other)), key=lambda x: -getattr(x.value, "size", 1))
        value = a.value * b.value

        def carried() -> Any:
            size, (unit, tiny) = np.abs(b.value) + b.error, _limits(value.dtype)
            error = np.abs(a.value) * (b.error + unit * size)
            error += a.error * size
            error += tiny
            return error

        return a._result(value, carried, 0, b)._infinite(
            lambda: (a._is_infinite() | b._is_infinite()) & (a._least() > 0) & (b._least() > 0)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Bounded:
        b = Bounded.of(other)
        value = self.value / b.value

        def carried() -> Any:
            return (self.error + np.abs(value) * b.error) / b._least() + _limits(value.dtype)[1]

        return self._result(value, carried, 1, b)

    def __rtruediv__(self, other: Any) -> Bounded:
        return Bounded(other) / self

    def __pow__(self, other: Any) -> Bounded:
        """A whole exponent should be an int, so that the base may be near zero."""
        if isinstance(other, int) and 0 < abs(other) <= 4:
            whole = math.prod([self] * (abs(other) - 1), start=self)
            return whole if other > 0 else 1 / whole
        b = Bounded.of(other)
        value = np.power(self.value, b.value)

        def carried() -> Any:
            size, tiny = np.abs(self.value), _limits(value.dtype)[1]
            moved = (np.abs(b.value) + b.error) * self.error / self._least()
            error = (np.abs(value) + tiny) * np.expm1(moved + np.abs(np.log(size)) * b.error) + tiny
            return np.where((size + self.error == 0) & b.is_positive(), 0, error)

        return self._result(value, carried, _LIBRARY, b)

    def exp(self) -> Bounded:
        value = np.exp(self.value)

        def carried() -> Any:
            return np.exp(self.value + self.error) * self.error + _limits(value.dtype)[1]

        return self._result(value, carried, _LIBRARY)

    def log(self) -> Bounded:
        found = self._result(np.log(self.value), lambda: self.error / self._least(), _LIBRARY)
        return found._infinite(lambda: (self.value == 0) & (self.error == 0))

    def log_add_exp(self, other: Any) -> Bounded:
        """Each error counts by the largest share that its term may have."""
        b = Bounded.of(other)
        # This is several times as quick as np.logaddexp. Two zeros have no gap, and any will do.
        gap = np.fmin(np.abs(self.value - b.value), 1e5)
        rest = np.log1p(np.exp(-gap))
        value = np.maximum(self.value, b.value) + rest

        def carried() -> Any:
            unit, tiny = _limits(value.dtype)
            shares = (np.exp(x.value + x.error - value) * x.error for x in (self, b))
            return sum(shares, rest * (gap + 2 * _LIBRARY) * unit + tiny)

        return self._result(value, carried, 1, b)._infinite(
            lambda: self._is_infinite() & b._is_infinite()
        )

    def log_gamma(self) -> Bounded:
        """NaN unless the number is positive."""
        x = z = np.where(self.value > 0, self.value, np.nan)
        below: Any = 0.0
        if (is_small := x < _SHIFT).any():
            near = np.minimum(x, _SHIFT)
            below = np.where(is_small, np.log(math.prod(near + k for k in range(_SHIFT))), 0)
            z = np.where(is_small, x + _SHIFT, x)
        series, logarithm = np.polyval(_STIRLING[::-1], 1 / (z * z)) / z, np.log(z)
        value = (z - 0.5) * (logarithm - 1) + ((math.log(2 * math.pi) - 1) / 2 + series - below)

        def carried() -> Any:
            sizes = (_LIBRARY + 4) * z * logarithm + (_LIBRARY + 1) * np.abs(below) + 2 * _SHIFT
            # The slope is between ln x - 1/x and ln x. The series and its constants are doubles.
            slope = np.log(z + self.error) + 2 / self._least()
            return slope * self.error + sizes * _limits(value.dtype)[0] + 4 * UNIT

        return self._result(value, carried, 1)

    def eta(self) -> Bounded:
        """-x log2 x."""
        x = self.value
        value = -x * np.log2(np.where(x == 0, 1.0, x))

        def carried() -> Any:
            tiny = _limits(value.dtype)[1]
            # Near zero the slope has no bound, but its mean over the error has.
            return self.error * (np.abs(np.log2(x + self.error + tiny)) + 3) + tiny

        return self._result(value, carried, _LIBRARY + 1)

    def floor(self) -> Bounded:
        def carried() -> Any:
            # Twice the error outlasts the rounding of the two ends.
            reach = 2 * self.error + np.where(self.error == 0, 0, np.spacing(np.abs(self.value)))
            return np.floor(self.value + reach) - np.floor(self.value - reach)

        return self._result(np.floor(self.value), carried, 0)

    def maximum(self, other: Any) -> Bounded:
        b = Bounded.of(other)
        value = np.maximum(self.value, b.value)

        def carried() -> Any:
            return np.maximum(*(x.error - (value - x.value) for x in (self, b)))

        return self._result(value, carried, 0, b)

    def total(self) -> Bounded:
        """The sum along the last axis, which stays."""

        def summed(x: Any) -> Any:
            return np.ascontiguousarray(x).sum(axis=-1, keepdims=True)

        # numpy adds a contiguous row in pairs, down to eight runs of at most sixteen terms.
        roundings = 19 + math.log2(self.value.shape[-1])
        spread = self._result(self.value, lambda: self.error, roundings).error
        return Bounded(summed(self.value), None if spread is None else summed(spread))

    def totals_onward(self) -> Bounded:
        """The sum from each place to the end of the last axis."""

        def summed(x: Any) -> Any:
            return np.cumsum(x[..., ::-1], axis=-1)[..., ::-1]

        found = self._result(summed(self.value), lambda: self.error, 1)
        return Bounded(found.value, None if found.error is None else summed(found.error))

    def __matmul__(self, matrix: Bounded) -> Bounded:
        def carried() -> Any:
            size, own = np.abs(self.value), len(matrix.value) * _limits(self.value.dtype)[0]
            entries = np.abs(matrix.value) + matrix.error
            return self.error @ entries + size @ (matrix.error + own * entries)

        return self._result(self.value @ matrix.value, carried, 0)
