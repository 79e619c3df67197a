"""Rational functions as products of irreducible factors, and those products in floats."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.rational_functions import term_table
from exactcm.quantities.floats.rounding import (
    LIBRARY,
    RANGE,
    UNIT,
    Floats,
    float_in_range,
)

#: A float for each point, or one for all of them.
PerPoint = Floats | float


class Term(NamedTuple):
    """A monomial, and the relative error that computing it and adding it to the others can bring."""

    coefficient: float
    powers: tuple[tuple[int, int], ...]
    rounding: float


class FactorValues(NamedTuple):
    values: Floats
    error: Floats
    #: Exact. None if every value is positive.
    signs: Floats | None
    #: The largest |log2| of a value.
    span: float
    #: The error before any value was found exactly. It grows with the cancellation.
    raw_error: Floats

    @staticmethod
    def of(values: Floats, error: Floats) -> FactorValues:
        if (least := values.min(initial=1)) > 0:
            span = max(-math.log2(least), math.log2(values.max(initial=1)))
            return FactorValues(values, error, None, span, error)
        return FactorValues(values, error, np.sign(values), span_of(values), error)


@lru_cache(maxsize=1 << 14)
def factored(field: Any, value: Scalar) -> tuple[Scalar, list[tuple[Scalar, int]]]:
    constant = field.constant(field.zero + value)
    if constant is not None:
        return constant, []
    return field.factor(value)


def _power_error(exponent: int) -> float:
    return (exponent - 1) * UNIT if exponent < 3 else LIBRARY


@lru_cache(maxsize=1 << 14)
def as_product(field: Field, value: Scalar) -> tuple[float, float, list[tuple[Scalar, int]]]:
    """The rational factor, the relative error of multiplying out, and the other factors."""
    scale, factors = factored(field, value)
    steps = len(factors) + (1 if abs(scale) != 1 else -bool(factors))
    rounding = steps * UNIT + sum(_power_error(abs(k)) + (k < 0) * UNIT for _, k in factors)
    return float_in_range(scale), rounding, factors


@lru_cache(maxsize=1 << 14)
def monomials_of(field: Field, factor: Scalar) -> list[Term]:
    table, terms = term_table(formal(factor).numerator), []
    for exponents, coefficient in table.items():
        powers = tuple((i, e) for i, e in enumerate(exponents) if e)
        products = len(powers) + 1 if abs(coefficient) != 1 else max(len(powers) - 1, 0)
        # The last sum is rounded relative to the result, and is counted there.
        rounding = (products + max(len(table) - 2, 0)) * UNIT
        rounding += sum(_power_error(e) for _, e in powers)
        terms.append(Term(float_in_range(mpq(coefficient)), powers, rounding))
    return terms


def prepare(field: Field, elements: Iterable[Scalar]) -> None:
    """Factor the elements now, so that the first evaluation is no slower than others."""
    for element in elements if field.names else ():
        for factor, _ in as_product(field, element)[2]:
            monomials_of(field, factor)


def span_of(values: Floats) -> float:
    sizes = np.abs(values)
    return float(np.abs(np.log2([sizes.min(), sizes.max()])).max())


def multiplied(scale: float, parts: list[tuple[FactorValues, int]]) -> PerPoint:
    result: PerPoint = scale
    for place, (part, exponent) in enumerate(parts):
        power = part.values if abs(exponent) == 1 else part.values ** abs(exponent)
        if exponent < 0:
            result = result / power
        elif place or scale != 1:
            result = result * power
        else:
            result = power
    return result


def multiplied_in_range(scale: float, parts: list[tuple[FactorValues, int]]) -> Floats:
    """Powers of two are kept apart, so nothing underflows on the way. A result out of range is NaN."""
    digits, twos = np.frexp(scale)
    for part, exponent in parts:
        own_digits, own_twos = np.frexp(part.values)
        twos = twos + exponent * own_twos
        for _ in range(abs(exponent)):
            digits, carry = np.frexp(digits * own_digits if exponent > 0 else digits / own_digits)
            twos = twos + carry
    return np.where((np.abs(twos) < RANGE) | (digits == 0), np.ldexp(digits, twos), np.nan)
