"""Rational functions as floats, at many points, each with a bound on its relative error.

A function is evaluated in irreducible factors, so only a factor's own sum can cancel. Its error is at
most the sum of the errors of its monomials. Where that is too large beside its value, the factor is
evaluated exactly. So signs are exact, and a value is zero only where it is zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from dataclasses import field as default
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar, from_fmpq, to_fmpq
from exactcm.algebra.rational_functions import over_rationals
from exactcm.algebra.rounded import GAP
from exactcm.algebra.sparse import Matrix
from exactcm.quantities.floats.arguments import LEAST_MOVED, Argument, as_meant, meaning
from exactcm.quantities.floats.bernstein import bernstein_form
from exactcm.quantities.floats.factors import (
    FactorValues,
    PerPoint,
    Term,
    as_product,
    monomials_of,
    multiplied,
    multiplied_in_range,
    span_of,
)
from exactcm.quantities.floats.rounding import (
    RANGE,
    TINY,
    UNIT,
    Floats,
    Indices,
    Mask,
    float_in_range,
)

Selection = Mask | Indices

#: A factor whose relative error could pass this is evaluated exactly: at first, and once sharpened.
_ROUGH, _SHARP = 2e-12, 32 * UNIT
#: A factor with more monomials, and a larger error, is tried in another form.
_FEW_MONOMIALS, _CANCELLED = 8, 1e-13
_HUGE = 1e15


class _Axis(NamedTuple):
    #: How far a coordinate can be from its meaning, relative to itself.
    gap: Any
    largest: Any
    #: Whether all values are positive, and the first two fields are one float for all points.
    is_even: bool


@dataclass(eq=False)
class Points:
    """Values of a field's parameters, as an array with one row for each parameter."""

    field: Field
    coordinates: Floats
    #: The error that each point allows, already divided by whatever will multiply the result.
    tolerance: Floats = default(default_factory=lambda: np.empty(0))
    #: A large result may instead be wrong by this part of itself.
    relative_tolerance: float = 0.0
    #: By name, the parameters that were given exactly. Their coordinates are the nearest floats.
    exact: dict[str, Argument] = default(default_factory=dict)
    #: Below this size, each coordinate is the float nearest to the number that it means.
    nearest_below: float = LEAST_MOVED
    worst_factor: float = _ROUGH
    #: By name, the narrowest type of float among a parameter's values, if it has any.
    kinds: dict[str, Any] = default(default_factory=dict)

    def __post_init__(self) -> None:
        self.count = self.coordinates.shape[1]
        if len(self.tolerance) != self.count:
            self.tolerance = np.zeros(self.count)
        self._factors: dict[Scalar, FactorValues] = {}
        self._values: dict[Scalar, tuple[PerPoint, PerPoint]] = {}
        self._powers: dict[tuple[int, int], Floats] = {}
        self._axes: dict[int, _Axis] = {}
        # Each factor that cancels asks for the same coordinates again.
        self._meaning = lru_cache(maxsize=None, typed=True)(lambda x: to_fmpq(meaning(x)))

    def subset(self, selection: Selection) -> Points:
        if selection.dtype == bool and selection.all():
            return self
        return replace(
            self,
            coordinates=self.coordinates[:, selection],
            tolerance=self.tolerance[selection],
            exact={name: values[selection] for name, values in self.exact.items()},
        )

    def projected(self, field: Field) -> Points:
        """The same points, in a field with some of the parameters."""
        if field is self.field:
            return self
        rows = [self.field.names.index(name) for name in field.names]
        return replace(self, field=field, coordinates=self.coordinates[rows])

    def including(self, field: Field, name: str, values: Floats) -> Points:
        """The same points, in a field with one more parameter, which has these values."""
        row = as_meant(values, self.nearest_below)
        coordinates = np.insert(self.coordinates, field.names.index(name), row, axis=0)
        return replace(self, field=field, coordinates=coordinates)

    def sharpened(self) -> Points:
        """The same points, at which functions cost more and are right to nearly the last digit."""
        coordinates = self.coordinates
        if self.nearest_below < np.inf:
            coordinates = as_meant(coordinates, np.inf)
        return replace(self, coordinates=coordinates, nearest_below=np.inf, worst_factor=_SHARP)

    def given(self, name: str, where: Selection) -> list[Any]:
        """The values of a parameter at the selected points. A float has the type that it came in."""
        if name in self.exact:
            return list(self.exact[name][where])
        row, kind = self.coordinates[self.field.names.index(name)][where], self.kinds.get(name)
        return list(row.astype(kind)) if kind in (np.float16, np.float32) else row.tolist()

    def distinct(
        self, where: Selection, names: Iterable[str] | None = None
    ) -> tuple[list[dict[str, Any]], Indices]:
        """The selected points as they were given, without repeats, and the place of each among them."""
        names = list(self.field.names if names is None else names)
        # A float and a rational may compare equal, and still mean different numbers.
        columns = ([(type(x), x) for x in self.given(name, where)] for name in names)
        keys = zip(*columns, strict=True) if names else [()] * len(self.tolerance[where])
        places: dict[tuple[Any, ...], int] = {}
        back = np.array([places.setdefault(key, len(places)) for key in keys], dtype=np.intp)
        return [{n: x for n, (_, x) in zip(names, key, strict=True)} for key in places], back

    def cancellation(self, factor: Scalar) -> Floats:
        """At least the relative change in a polynomial from one rounding of each coordinate."""
        return self._factor(factor).raw_error

    def bounded(self, element: Scalar) -> tuple[PerPoint, PerPoint]:
        """The value, and a bound on its relative error. NaN stands for what floats cannot hold."""
        if (known := self._values.get(element)) is None:
            known = self._values[element] = self._product(element)
        return known

    def _product(self, element: Scalar) -> tuple[PerPoint, PerPoint]:
        scale, rounding, factors = as_product(self.field, element)
        parts = [(self._factor(factor), exponent) for factor, exponent in factors]
        error: PerPoint = rounding
        span = abs(math.frexp(scale)[1]) + 1.0
        for part, exponent in parts:
            error = error + (part.error if abs(exponent) == 1 else abs(exponent) * part.error)
            span += abs(exponent) * part.span
        if span < RANGE or not parts:
            return multiplied(scale, parts), error
        steps = sum(abs(exponent) for _, exponent in parts)
        return multiplied_in_range(scale, parts), error + steps * UNIT

    def value(self, element: Scalar) -> PerPoint:
        return self.bounded(element)[0]

    def error(self, elements: Iterable[Scalar]) -> Floats:
        """A bound on the relative error of every one of them, which is NaN where a value is."""
        worst = np.zeros(self.count)
        for element in dict.fromkeys(elements):
            value, error = self.bounded(element)
            np.maximum(worst, error + 0 * value, out=worst)
        return worst

    def is_positive(self, factor: Scalar) -> bool:
        """Whether an irreducible polynomial is positive at every point."""
        return self._factor(factor).signs is None

    def sign(self, factor: Scalar) -> Floats:
        """The exact sign of an irreducible polynomial."""
        signs = self._factor(factor).signs
        return np.ones(self.count) if signs is None else signs

    def array(self, elements: Iterable[Scalar]) -> Floats:
        values = [self.value(element) for element in elements]
        result = np.empty((len(values), self.count))
        for row, value in zip(result, values, strict=True):
            row[:] = value
        return result

    def matrix(self, rows: Matrix, width: int) -> Floats:
        """The shape is (rows, width, points)."""
        result = np.zeros((len(rows), width, self.count))
        for i, row in enumerate(rows):
            for j, element in row.items():
                result[i, j] = self.value(element)
        return result

    def exact_matrix(self, rows: Matrix, width: int, convert: Callable[[mpq], Any]) -> Argument:
        """As `matrix`, with objects made from the exact values."""
        result = np.full((len(rows), width, self.count), convert(mpq(0)), dtype=object)
        found = {
            element: self._exactly(element, np.arange(self.count), convert)
            for element in {element for row in rows for element in row.values()}
        }
        for i, row in enumerate(rows):
            for j, element in row.items():
                result[i, j] = found[element]
        return result

    def _row(self, index: int) -> Floats:
        return self.coordinates[index]

    def _gap(self, index: int, sizes: Floats) -> PerPoint:
        if self.nearest_below == np.inf:
            return UNIT
        return np.where(sizes < self.nearest_below, UNIT, np.maximum(GAP / sizes, UNIT))

    def _even_gap(self, index: int) -> float:
        """Coordinates that are all known this well share one bound on their error."""
        return 8 * UNIT

    def _power(self, key: tuple[int, int]) -> Floats:
        if key not in self._powers:
            row = self._row(key[0])
            self._powers[key] = row if key[1] == 1 else row ** key[1]
        return self._powers[key]

    def _axis(self, index: int) -> _Axis:
        if index not in self._axes:
            sizes = np.abs(row := self._row(index))
            gap, largest = self._gap(index, sizes), np.fmax.reduce(sizes, initial=1)
            # One value that is huge or rough should not widen the bounds of all other points.
            is_even = (
                largest < _HUGE
                and row.min(initial=1) > 0
                and np.max(gap, initial=0) < self._even_gap(index)
            )
            self._axes[index] = _Axis(
                np.max(gap, initial=0) if is_even else gap,
                largest if largest < _HUGE else np.fmax(sizes, 1),
                bool(is_even),
            )
        return self._axes[index]

    def _factor(self, factor: Scalar) -> FactorValues:
        if (known := self._factors.get(factor)) is None:
            values, raw = self._in_floats(factor)
            values, error = self._without_cancelling(factor, values, raw)
            if not error.max(initial=0) <= self.worst_factor:
                # A coordinate that was itself computed may be NaN, and then stands for no number.
                doubtful = ~(error <= self.worst_factor) & ~np.isnan(self.coordinates).any(axis=0)
                values, signs, error = values.copy(), np.sign(values), error.copy()
                exact = self._exactly(factor, doubtful, _float_and_sign).reshape(-1, 2)
                values[doubtful], signs[doubtful], error[doubtful] = *exact.T, UNIT
                known = FactorValues(
                    values, error, None if signs.min() > 0 else signs, span_of(values), raw
                )
            else:
                known = FactorValues.of(values, error)._replace(raw_error=raw)
            self._factors[factor] = known
        return known

    def _without_cancelling(
        self, factor: Scalar, values: Floats, error: Floats
    ) -> tuple[Floats, Floats]:
        """At each point, the better of these and what the polynomial's Bernstein form gives."""
        is_long = len(monomials_of(self.field, factor)) > _FEW_MONOMIALS
        if not (
            is_long and (error > _CANCELLED).any() and (form := bernstein_form(self.field, factor))
        ):
            return values, error
        gaps = [self._axis(k).gap for k in range(len(self.coordinates))]
        other, other_error = form.at(self.coordinates, gaps)
        is_better = other_error < error
        return np.where(is_better, other, values), np.where(is_better, other_error, error)

    def _in_floats(self, factor: Scalar) -> tuple[Floats, Floats]:
        """A polynomial, and a bound on its relative error. That is not finite at zero or on overflow."""
        monomials = monomials_of(self.field, factor)
        axes = {index: self._axis(index) for term in monomials for index, _ in term.powers}
        if len(monomials) > 1 and all(axis.is_even for axis in axes.values()):
            return self._by_signs(monomials, axes)
        values: Any = None
        spread: PerPoint = 0.0
        underflow: PerPoint = 0.0
        for coefficient, powers, rounding in monomials:
            term: PerPoint = coefficient
            error: PerPoint = rounding
            # What underflows within a monomial is then multiplied by the rest of it.
            reach: PerPoint = abs(coefficient)
            for place, (index, exponent) in enumerate(powers):
                gap, largest, _ = axes[index]
                power = self._power((index, exponent))
                term = power if coefficient == 1 and not place else term * power
                error = error + (gap if exponent == 1 else exponent * gap)
                reach = reach * largest**exponent
            values = term if values is None else values + term
            spread = spread + np.abs(term) * error
            underflow = underflow + reach * TINY
        return values, (spread + underflow) / np.abs(values) + UNIT

    def _by_signs(self, monomials: list[Term], axes: dict[int, _Axis]) -> tuple[Floats, Floats]:
        """As `_in_floats`, with one bound for all terms. That takes two operations for each, and not six."""
        sums, worst, underflow = np.zeros((2, self.count)), 0.0, 0.0
        for coefficient, powers, rounding in monomials:
            term = self._monomial(powers) if powers else 1.0
            sums[int(coefficient < 0)] += term if abs(coefficient) == 1 else abs(coefficient) * term
            worst = max(worst, rounding + sum(e * axes[k].gap for k, e in powers))
            underflow += (
                abs(coefficient) * math.prod(axes[k].largest ** e for k, e in powers) * TINY
            )
        values = sums[0] - sums[1]
        return values, ((sums[0] + sums[1]) * worst + underflow) / np.abs(values) + UNIT

    def _monomial(self, powers: tuple[tuple[int, int], ...]) -> Floats:
        result = self._power(powers[0])
        for key in powers[1:]:
            result = result * self._power(key)
        return result

    def _exactly(
        self, element: Scalar, where: Selection, convert: Callable[[mpq], Any]
    ) -> Argument:
        if (constant := self.field.constant(self.field.zero + element)) is not None:
            return np.array([convert(constant)])
        top, bottom = over_rationals(element.numerator), over_rationals(element.denominator)
        names = self.field.names
        degrees = zip(names, top.degrees(), bottom.degrees(), strict=True)
        points, back = self.distinct(where, (name for name, a, b in degrees if max(a, b) > 0))
        listed = ([self._meaning(point.get(name, 0)) for name in names] for point in points)
        return np.array([convert(from_fmpq(top(*x) / bottom(*x))) for x in listed])[back]


def _float_and_sign(value: mpq) -> tuple[float, float]:
    return float_in_range(value), (value > 0) - (value < 0)
