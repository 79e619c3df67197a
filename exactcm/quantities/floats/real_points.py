"""Elements of a field with irrational numbers as floats, each with a bound on its relative error.

The generators are computed like further coordinates, with errors of their own. Where a value then cancels
too much, or leaves the range of floats on the way, it comes from balls at that point.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm.algebra import balls
from exactcm.algebra.fields import Scalar
from exactcm.algebra.reals.tower import coefficients
from exactcm.algebra.reals.values import Evaluation, Irrational
from exactcm.quantities.floats.arguments import Argument, meaning
from exactcm.quantities.floats.factors import FactorValues, PerPoint
from exactcm.quantities.floats.points import Points, Selection
from exactcm.quantities.floats.rounding import LIBRARY, RANGE, UNIT, Floats

#: Errors are added to first order, which needs them to be small.
_LARGEST_ERROR = 1e-6
#: Errors that are all below this are kept as one number.
_EVEN_ERROR = 2e-13
#: A point at which this many more bits show no digit is probably special, and is solved exactly.
_MOST_LOST_BITS = 400
_MOST_NEWTON_STEPS = 200
_SHARP = 3e-13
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


@lru_cache(maxsize=1 << 12)
def _around_a_root(field: Any, element: Scalar) -> tuple[Scalar, ...] | None:
    """For a + b s, where s is the last root and a square root: a, b, s and (a + b s)(a - b s)."""
    numerator, below = element.formal.numerator, element.formal.denominator
    if not field.conjugates(field.polynomial(numerator)):
        return None
    index = field.tower.top(numerator).variable
    a, b = (field.fraction(part, below) for part in coefficients(numerator, index))
    root = field.variable(index)
    return (a, b, root, a * a - (b * root) ** 2) if a else None


@lru_cache(maxsize=1 << 12)
def _negated(field: Any, element: Scalar) -> Scalar:
    return -element


@lru_cache(maxsize=1 << 12)
def _variable(field: Any, factor: Scalar) -> int | None:
    """The index of the variable that the polynomial is, if it is one."""
    [index, *_] = field.variables_of(factor)
    return index if factor == field.variable(index) else None


def _in_range(values: Floats) -> Floats:
    sizes = np.abs(values)
    is_held = sizes.min() > 2.0**-RANGE and sizes.max() < 2.0**RANGE
    return (
        values
        if is_held
        else np.where((sizes > 2.0**-RANGE) & (sizes < 2.0**RANGE), values, np.nan)
    )


class RealPoints(Points):
    """A value that is NaN is undefined, out of range, or not told from zero."""

    field: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._generators: dict[int, _Bounded] = {}
        # Balls are dear, so at first they are used only where floats give nothing.
        self._worst = _LARGEST_ERROR if self.worst_factor > _SHARP else _SHARP
        self._evaluations: dict[tuple[mpq, ...], Evaluation] = {}

    def _generator(self, index: int) -> _Bounded:
        if index not in self._generators:
            own: Irrational = self.field.generators[index]
            if own.is_constant:
                value, error = self.bounded(self.field.variable(index))
            else:
                value, error = _function(
                    own.function, list(map(self._in_floats_alone, own.arguments))
                )
                if own.scale is not self.field.one:
                    scale, scale_error = self._in_floats_alone(own.scale)
                    value, error = value * scale, error + scale_error + UNIT
            if not np.max(error) < _LARGEST_ERROR:
                value = np.where(error < _LARGEST_ERROR, value, np.nan)
            self._generators[index] = _in_range(np.broadcast_to(value, self.count)), error
        return self._generators[index]

    def _row(self, index: int) -> Floats:
        first = self.field.first_parameter
        return self._generator(index)[0] if index < first else self.coordinates[index - first]

    def _gap(self, index: int, sizes: Floats) -> PerPoint:
        is_generator = index < self.field.first_parameter
        return self._generator(index)[1] if is_generator else super()._gap(index, sizes)

    def _even_gap(self, index: int) -> float:
        return 5e-14 if index < self.field.first_parameter else super()._even_gap(index)

    def _factor(self, factor: Scalar) -> FactorValues:
        if factor not in self._factors:
            if self.field.number(factor):
                values, error = (np.full(self.count, x) for x in self.bounded(factor))
            elif (index := _variable(self.field, factor)) is not None:
                values, error = self._row(index), self._axis(index).gap
            else:
                values, error = self._in_floats(factor)
            if not (worst := np.max(error, initial=0)) < _LARGEST_ERROR:
                values = np.where(error < _LARGEST_ERROR, values, np.nan)
            found = FactorValues.of(values, error)
            self._factors[factor] = (
                found._replace(error=worst, raw_error=worst) if worst < _EVEN_ERROR else found
            )
        return self._factors[factor]

    def _in_floats_alone(self, element: Scalar) -> _Bounded:
        if self.field.number(element) is not None:
            return self.bounded(element)
        if not (parts := _around_a_root(self.field, element)):
            return self._product(element)
        (a, a_error), (b, b_error), (root, root_error) = map(self._in_floats_alone, parts[:3])
        b = b * root
        if np.max(error := np.maximum(a_error, b_error + root_error)) > _EVEN_ERROR * 10:
            # One part may pass through zero, where its relative error means little.
            share = np.abs(a) / (np.abs(a) + np.abs(b))
            error = share * a_error + (1 - share + UNIT) * (b_error + root_error)
        error = error + 2 * UNIT
        # Where a + b sqrt(c) cancels, a - b sqrt(c) does not, and their product has no root.
        if not (is_opposed := (a < 0) != (b < 0)).any():
            return _in_range(a + b), error
        norm, norm_error = self._in_floats_alone(parts[3])
        value = norm / (a - b) if is_opposed.all() else np.where(is_opposed, norm / (a - b), a + b)
        if np.ndim(norm_error):
            norm_error = np.where(is_opposed, norm_error, 0)
        return _in_range(value), error + norm_error + UNIT

    def cancellation(self, factor: Scalar) -> Floats:
        """It serves for any element."""
        return np.zeros(self.count) + self.bounded(factor)[1]

    def bounded(self, element: Scalar) -> tuple[PerPoint, PerPoint]:
        if (known := self._values.get(element := self.field(element))) is None:
            if self.field.number(element) is not None:
                known = _nearest(element.ball), 2 * UNIT
            elif element.rough < 0:
                # x - 1 is asked for beside 1 - x.
                value, error = self.bounded(_negated(self.field, element))
                return -value, error
            else:
                known = value, error = self._in_floats_alone(element)
                if not np.max(error) <= self._worst or np.isnan(np.sum(value)):
                    doubtful = ~(error + 0 * value <= self._worst)
                    known = value, error = value.copy(), np.where(doubtful, 2 * UNIT, error)
                    value[doubtful] = self._at_each(element, doubtful, _nearest)
            self._values[element] = known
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
