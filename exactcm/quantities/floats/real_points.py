"""Elements of a field with irrational numbers as floats, each with a bound on its relative error.

The generators are computed like further coordinates, with errors of their own. Where a value then cancels
too much, or leaves the range of floats on the way, it comes from balls at that point.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm.algebra import balls
from exactcm.algebra.fields import Scalar
from exactcm.algebra.reals.values import Evaluation, Irrational
from exactcm.quantities.floats.arguments import Argument, meaning
from exactcm.quantities.floats.points import FactorValues, PerPoint, Points, Selection
from exactcm.quantities.floats.rounding import LIBRARY, RANGE, UNIT, Floats

#: Errors are added to first order, which needs them to be small.
_LARGEST_ERROR = 1e-6
#: A sum with a square root that errs by more is also found from its conjugate.
_CANCELLING = 2e-13
#: A point at which this many more bits show no digit is probably special, and is solved exactly.
_MOST_LOST_BITS = 400
_MOST_NEWTON_STEPS = 200
_EXACT_BITS = 512

_Bounded = tuple[Any, Any]


def _rightmost_root(coefficients: list[_Bounded]) -> _Bounded:
    """Newton's method from above, on a monic polynomial. Its residual bounds the error, if it bends little."""
    *lower, _ = (c for c, _ in coefficients)
    degree = len(lower)
    x = 2 * np.max(
        [np.abs(c + 0 * sum(lower)) ** (1 / (degree - k)) for k, c in enumerate(lower)], 0
    )
    for _ in range(_MOST_NEWTON_STEPS):
        value, slope = 1.0, 0.0
        for c in reversed(lower):
            value, slope = value * x + c, slope * x + value
        if not ((following := x - value / slope) < x).any():
            break
        x = np.fmin(x, following)
    sizes = [np.abs(c * x**k) for k, (c, _) in enumerate(coefficients)]
    noise = sum(
        size * (e + 2 * degree * UNIT) for size, (_, e) in zip(sizes, coefficients, strict=True)
    )
    error = (np.abs(value) + noise) / np.abs(slope * x)
    is_straight = error * degree**2 * sum(sizes) < 1e-3 * slope * np.abs(x)
    return x, np.where(is_straight, error, np.nan)


def _function(name: str, arguments: list[_Bounded]) -> _Bounded:
    """The value and its relative error. Both are NaN if numpy has no such function."""
    u, error = arguments[0]
    if name == "largest_root":
        return _rightmost_root(arguments)
    if name == "exp":
        return np.exp(u), np.abs(u) * error + LIBRARY
    if name == "root":
        degree = arguments[1][0]
        if degree == 2:
            return np.sqrt(u), error / 2 + UNIT
        return u ** (1 / degree), (error + np.abs(np.log(u)) * UNIT) / degree + LIBRARY
    if name in ("log", "cos", "sin", "atan"):
        value = getattr(np, "arctan" if name == "atan" else name)(u)
        return value, (error if name == "log" else np.abs(u) * error) / np.abs(value) + LIBRARY
    return u * np.nan, np.nan


class RealPoints(Points):
    """A value that is NaN is undefined, out of range, or not told from zero."""

    field: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._generators: dict[int, _Bounded] = {}
        self._accurate: dict[Scalar, _Bounded] = {}
        self._evaluations: dict[tuple[mpq, ...], Evaluation] = {}

    def _generator(self, index: int) -> _Bounded:
        if index not in self._generators:
            own: Irrational = self.field.generators[index]
            if own.is_constant:
                value, error = self.bounded(self.field.variable(index))
            else:
                value, error = _function(own.function, list(map(self._in_factors, own.arguments)))
                if own.scale != 1:
                    scale, scale_error = self._in_factors(own.scale)
                    value, error = value * scale, error + scale_error + UNIT
            size = np.abs(value)
            is_held = (size < 2.0**RANGE) & (size > 2.0**-RANGE) & (error < _LARGEST_ERROR)
            self._generators[index] = np.where(is_held, value, np.full(self.count, np.nan)), error
        return self._generators[index]

    def _row(self, index: int) -> Floats:
        first = self.field.first_parameter
        return self._generator(index)[0] if index < first else self.coordinates[index - first]

    def _gap(self, index: int, sizes: Floats) -> PerPoint:
        is_generator = index < self.field.first_parameter
        return self._generator(index)[1] if is_generator else super()._gap(index, sizes)

    def _factor(self, factor: Scalar) -> FactorValues:
        if factor not in self._factors:
            if self.field.number(factor):
                values, error = (np.full(self.count, x) for x in self.bounded(factor))
            else:
                values, error = self._uncancelled(factor)
            if not error.max(initial=0) < _LARGEST_ERROR:
                values = np.where(error < _LARGEST_ERROR, values, np.nan)
            self._factors[factor] = FactorValues.of(values, error)
        return self._factors[factor]

    def _uncancelled(self, factor: Scalar) -> tuple[Floats, Floats]:
        """Where a + b sqrt(c) cancels, a - b sqrt(c) does not, and their product has no root."""
        values, error = self._in_floats(factor)
        if error.max(initial=0) < _CANCELLING or not (pair := self.field.conjugates(factor)):
            return values, error
        (other, other_error), (norm, norm_error) = (
            self._in_floats(pair[0]),
            self._in_factors(pair[1]),
        )
        turned, turned_error = norm / other, other_error + norm_error + UNIT
        is_better = (turned_error < np.fmin(error, _LARGEST_ERROR)) & (np.abs(turned) > 2.0**-RANGE)
        return np.where(is_better, turned, values), np.where(is_better, turned_error, error)

    def _in_factors(self, element: Scalar) -> _Bounded:
        return (
            self.bounded(element)
            if self.field.number(element) is not None
            else super().bounded(element)
        )

    def bounded(self, element: Scalar) -> tuple[PerPoint, PerPoint]:
        if (known := self._accurate.get(element := self.field(element))) is None:
            if self.field.number(element) is not None:
                known = _nearest(element.ball), 2 * UNIT
            else:
                known = value, error = super().bounded(element)
                if not np.max(error + 0 * value, initial=0) <= self.worst_factor:
                    doubtful = ~(error + 0 * value <= self.worst_factor)
                    known = value, error = value.copy(), np.where(doubtful, 2 * UNIT, error)  # type: ignore[union-attr]
                    value[doubtful] = self._at_each(element, doubtful, _nearest)
            self._accurate[element] = known
        return known

    def _at_each(self, element: Scalar, where: Selection, convert: Callable[..., Any]) -> Argument:
        """`convert` gets a function that gives a ball, or None, to the current precision."""
        points, back = self.distinct(where)
        results = []
        for point in points:
            values = tuple(meaning(x) if x == x else None for x in point.values())
            at = self._evaluations.setdefault(values, Evaluation(self.field, values))
            results.append(
                convert(
                    lambda at=at, values=values: (
                        None
                        if None in values
                        else at.narrowed(lambda: at.ball(element.formal), _MOST_LOST_BITS)
                    )
                )
            )
        return np.array(results)[back]

    def _exactly(
        self, element: Scalar, where: Selection, convert: Callable[[mpq], Any]
    ) -> Argument:
        """Far more digits than any caller keeps. A value that shows none is taken as zero."""

        def converted(compute: Callable[[], Any]) -> Any:
            with balls.precision(_EXACT_BITS):
                ball = compute()
                is_held = ball is not None and abs(balls.exponent(ball)) < 20 * RANGE
                return convert(balls.endpoints(ball)[0] if is_held else mpq(0))

        return self._at_each(self.field(element), where, converted)


def _nearest(compute: Callable[[], Any]) -> float:
    with balls.precision(60):
        ball = compute()
        is_held = ball is not None and (ball.is_zero() or abs(balls.exponent(ball)) < RANGE)
        return float(ball) if is_held else np.nan
