"""Polynomials in one variable over a field, as lists of coefficients from the constant up."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from math import comb

from flint import fmpq_poly

from exactcm import budget
from exactcm.algebra.fields import Field, RationalFunctions, Scalar, from_fmpq, to_fmpq
from exactcm.algebra.rational_functions import (
    Polynomial,
    irreducible_factors,
    monomial_bound,
    multiply,
    ring,
    term_table,
)

Coefficients = Sequence[Scalar]


def trim(a: Coefficients) -> list[Scalar]:
    result = list(a)
    while result and not result[-1]:
        result.pop()
    return result


def add(a: Coefficients, b: Coefficients) -> list[Scalar]:
    return trim([x + y for x, y in zip_longest(a, b, fillvalue=0)])


def scale(a: Coefficients, factor: Scalar) -> list[Scalar]:
    return trim([x * factor for x in a])


def times(a: Coefficients, b: Coefficients, length: int | None = None) -> list[Scalar]:
    """The product, cut to `length` coefficients if that is given."""
    if not a or not b:
        return []
    result = [a[0] * 0] * (len(a) + len(b) - 1 if length is None else length)
    for i, x in enumerate(a[: len(result)]):
        if x:
            for j, y in enumerate(b[: len(result) - i]):
                result[i + j] += x * y
    return trim(result)


def divide(a: Coefficients, b: Coefficients) -> tuple[list[Scalar], list[Scalar]]:
    """The quotient and the remainder."""
    rest, quotient = list(a), []
    while len(rest) >= len(b):
        quotient.append(factor := rest.pop() / b[-1])
        for j, y in enumerate(b[:-1], len(rest) - len(b) + 1):
            rest[j] -= factor * y
    return trim(quotient[::-1]), trim(rest)


def inverse(a: Coefficients, modulus: Coefficients) -> list[Scalar]:
    """The inverse modulo a polynomial that shares no factor with `a`."""
    old, new = list(modulus), divide(a, modulus)[1]
    old_factor: list[Scalar] = []
    new_factor = [modulus[-1] / modulus[-1]]
    while len(new) > 1:
        quotient, rest = divide(old, new)
        old, new = new, rest
        old_factor, new_factor = new_factor, add(old_factor, scale(times(quotient, new_factor), -1))
    return scale(new_factor, 1 / new[0])


def evaluate(a: Coefficients, point: Scalar) -> Scalar:
    result = point * 0
    for coefficient in reversed(a):
        result = result * point + coefficient
    return result


def taylor_coefficient(a: Coefficients, order: int) -> list[Scalar]:
    """The derivative of that order, divided by its factorial."""
    return [x * comb(i, order) for i, x in enumerate(a) if i >= order]


def shift(a: Coefficients, offset: Scalar) -> list[Scalar]:
    """The coefficients of a(x + offset)."""
    return [evaluate(taylor_coefficient(a, order), offset) for order in range(len(a))]


def to_flint(a: Coefficients) -> fmpq_poly:
    return fmpq_poly([to_fmpq(value) for value in a])


def factor(field: Field, a: Coefficients) -> list[tuple[list[Scalar], int]]:
    """The irreducible factors of a polynomial with constant term 1, each with constant term 1."""
    if len(a) <= 2:
        return [(list(a), 1)] if len(a) == 2 else []
    budget.require("terms", 20 * sum(map(field.size, a)), "factoring a characteristic polynomial")
    if isinstance(field, RationalFunctions):
        found = [(_split(field, part), k) for part, k in irreducible_factors(_join(field, a))[1]]
    else:
        found = [([from_fmpq(c) for c in p.coeffs()], k) for p, k in to_flint(a).factor()[1]]
    return [(scale(part, 1 / part[0]), int(k)) for part, k in found if len(part) > 1]


def _join(field: RationalFunctions, a: Coefficients) -> Polynomial:
    """A multiple of `a` as one polynomial in the parameters and a last variable."""
    common = field.one.numerator
    for value in a:
        common = multiply(common, value.denominator / common.gcd(value.denominator))
    return ring(len(field.names) + 1).from_dict(
        {
            (*powers, degree): coefficient
            for degree, value in enumerate(a)
            for powers, coefficient in term_table(
                (value * field.polynomial(common)).numerator
            ).items()
        }
    )


def _split(field: RationalFunctions, joined: Polynomial) -> list[Scalar]:
    tables: list[dict[tuple[int, ...], int]] = [{} for _ in range(int(joined.degrees()[-1]) + 1)]
    for powers, coefficient in term_table(joined).items():
        tables[powers[-1]][powers[:-1]] = coefficient
    return [field.polynomial(field.ring.from_dict(table)) for table in tables]


def resultant(field: RationalFunctions, a: Coefficients, b: Coefficients) -> Scalar:
    """A polynomial in the parameters that vanishes wherever the two share a root."""
    first, second = _join(field, a), _join(field, b)
    pairs = zip(
        (*first.degrees()[:-1], first.total_degree()),
        (*second.degrees()[:-1], second.total_degree()),
        strict=True,
    )
    *degrees, total = (int(i * (len(b) - 1) + j * (len(a) - 1)) for i, j in pairs)
    budget.require("terms", monomial_bound(degrees, total) * len(a) * len(b), "a resultant")
    [value] = _split(field, first.resultant(second, len(field.names)))
    return value
