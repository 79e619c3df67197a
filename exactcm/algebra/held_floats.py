"""How far the floats that a rational formula holds may move its value.

The formula no longer shows where they went in. But a factor with short coefficients, such as p - q, surely
holds none, so it is exact however small it gets.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm.algebra.fields import Scalar
from exactcm.algebra.rational_functions import term_table
from exactcm.algebra.reading import Substitution
from exactcm.algebra.rounded import (
    DOUBLE,
    Precision,
    constant,
    is_of_doubles,
    magnitude,
    precision_of,
)


def _precision(blur: float) -> Precision:
    return DOUBLE if is_of_doubles(blur) else precision_of(np.float32)


def _largest(polynomial: Scalar) -> int:
    return max(abs(int(c)) for c in polynomial.numerator.coeffs())


def margin(factor: Scalar, blur: float) -> float:
    """How far each coefficient of an irreducible polynomial may be off. Even a small one may be a difference."""
    largest = _largest(factor)
    return 4 * magnitude(largest * mpq(blur)) * (largest > 10 ** _precision(blur).short)


class HeldFloats:
    """For a substitution into formulas whose floats have the relative error `blur`."""

    def __init__(self, exact: Substitution, blur: float) -> None:
        self._exact, self._blur = exact, mpq(blur)
        self._precision = _precision(blur)
        self._sizes = [abs(constant(x) or 0) for x in exact.images]

    def _parts(self, formula: Scalar) -> tuple[mpq, list[tuple[Any, int]]]:
        """The size of a formula's constant factor, and its factors that may hold floats.

        A short factor counts as if its largest coefficient were 1.
        """
        source: Any = self._exact.source
        scale, factors = source.factor(formula) if source.names else (formula, [])
        long = []
        for factor, power in factors:
            largest = _largest(factor)
            scale *= mpq(largest) ** power
            # A factor that keeps a parameter has cancelled against another.
            if largest > 10**self._precision.short and constant(self._exact(factor)) is not None:
                long.append((factor / largest, power))
        return abs(scale), long

    def _size(self, formula: Scalar) -> mpq:
        return abs(constant(self._exact(formula)))

    def _terms(self, polynomial: Scalar) -> mpq:
        """The sum of the sizes of its terms."""
        terms = term_table(polynomial.numerator).items()
        total = sum(abs(int(c)) * prod(map(pow, self._sizes, map(int, k))) for k, c in terms)
        return mpq(total) / int(polynomial.denominator.coeffs()[0])

    def errors(self, formula: Scalar) -> tuple[float, float]:
        """The error of a value from the slack of its floats, and that from their last bits if they cancel."""
        scale, long = self._parts(formula)
        is_short = not long and scale.denominator <= 10**self._precision.short
        if is_short or not (size := self._size(formula)):
            return 0.0, 0.0
        gain = sum(abs(power) * (self._terms(x) / self._size(x) - 1) for x, power in long)
        # A probability near 1 is as well known as the others in its row.
        own = (min(size, 1 - size) if size <= 1 else size) * self._blur
        return magnitude(own), magnitude(size * gain * mpq(self._precision.grain))

    def may_hide_zero(self, formula: Scalar) -> bool:
        """Whether a tiny difference of probabilities owes that to its floats, and not to its short factors."""
        scale, long = self._parts(formula)
        sizes = (self._size(x) / max(self._terms(x), 1) for x, power in long if power > 0)
        return scale * prod(sizes) <= 4 * self._blur
