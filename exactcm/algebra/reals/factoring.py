"""Polynomials in one variable over a field with roots, split into irreducible factors.

If the norm of a shifted polynomial has no repeated factor, each of its factors over the rational functions
holds one factor of the polynomial (Trager, "Algebraic Factoring and Rational Function Integration").
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from math import prod
from typing import Any

from flint import fmpz
from flint.utils.flint_exceptions import DomainError
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import univariate
from exactcm.algebra.fields import Scalar
from exactcm.algebra.rational_functions import Polynomial, irreducible_factors, multiply
from exactcm.algebra.reals.places import is_seen_irreducible
from exactcm.algebra.reals.tower import coefficients
from exactcm.algebra.univariate import Coefficients

_LARGEST_NORM = 1_000
_MOST_SQUARE_ROOTS = 6
#: FLINT cannot be interrupted, and factors a sparse norm as if it were dense in a few of its variables.
_SECONDS_A_PLACE = 1e-6


def _monic(a: Coefficients) -> list[Scalar]:
    return univariate.scale(a, 1 / a[-1])


def _gcd(a: Coefficients, b: Coefficients) -> list[Scalar]:
    clock = budget.Clock("factoring over algebraic numbers")
    while b:
        clock.check()
        a, b = _monic(b), univariate.divide(a, _monic(b))[1]
    return list(a)


def common_denominator(field: Any, values: Coefficients) -> Scalar:
    common = field.formal.one.numerator
    for value in values:
        common *= value.formal.denominator / common.gcd(value.formal.denominator)
    return field.polynomial(common)


def joined(field: Any, a: Coefficients, variable: int) -> Polynomial:
    """A multiple of `a`, as one polynomial in that variable and the field's own."""
    common, x = common_denominator(field, a), field.formal.ring.gen(variable)
    return sum((c * common).formal.numerator * x**k for k, c in enumerate(a))


def _formal_factors(field: Any, polynomial: Polynomial) -> list[tuple[list[Scalar], int]]:
    budget.require("terms", 20 * len(polynomial), "factoring over algebraic numbers")
    parts = ((coefficients(f, field.spare), k) for f, k in irreducible_factors(polynomial)[1])
    return [(list(map(field.polynomial, part)), k) for part, k in parts if len(part) > 1]


def _square_root(field: Any, value: Scalar, roots: Sequence[Any]) -> Scalar | None:
    """An element whose square is the value, among those that hold only these square roots.

    With r^2 = d, a + b r is (u + v r)^2 just if a^2 - b^2 d is a square n^2, and (a ± n)/2 is u^2.
    """
    top, bottom = value.formal.numerator, value.formal.denominator
    if not roots or not value:
        with suppress(DomainError):
            return field.fraction(multiply(top, bottom).sqrt(), bottom)
        return None
    r, lower = field.variable(roots[0].variable), roots[1:]
    a, *rest = (field.fraction(x, bottom) for x in coefficients(top, roots[0].variable))
    if not rest:
        v = (u := _square_root(field, a, lower)) or _square_root(field, a / r**2, lower)
        return u or (v and v * r)
    [b] = rest
    n = _square_root(field, a**2 - (b * r) ** 2, lower)
    halves = (_square_root(field, (a + x) / 2, lower) for x in ((n, -n) if n else ()))
    return next((u + b * r / (2 * u) for u in halves if u), None)


def _has_few_square_roots(field: Any) -> bool:
    moduli = [coefficients(root.modulus, root.variable) for root in field.tower.roots]
    return len(moduli) <= _MOST_SQUARE_ROOTS and all(len(x) == 3 and not x[1] for x in moduli)


def _split(field: Any, a: list[Scalar]) -> list[list[Scalar]]:
    """The irreducible factors, each at least once."""
    if (
        len(a) == 2
        or not field.tower.roots
        or is_seen_irreducible(field, joined(field, a, field.spare))
    ):
        return [_monic(a)]
    if len(a) == 3 and _has_few_square_roots(field):
        last, middle, one = _monic(a)
        gap = _square_root(field, middle**2 - 4 * last, field.tower.roots)
        return [_monic(a)] if gap is None else [[(middle + x) / 2, one] for x in (gap, -gap)]
    a = univariate.divide(a, _gcd(a, univariate.taylor_coefficient(a, 1)))[0]
    degree = (len(a) - 1) * field.tower.degree
    budget.require("degree", degree * 100_000 // _LARGEST_NORM, "factoring over algebraic numbers")
    roots = [field.variable(root.variable) for root in field.tower.roots]
    clock = budget.Clock("factoring over algebraic numbers")
    for k in count(1):
        clock.check()
        shift = sum(root * k ** (j + 1) for j, root in enumerate(roots))
        norm = field.tower.norm(joined(field, univariate.shift(a, shift), field.spare))
        size = prod(sorted(int(d) + 1 for d in norm.degrees())[-3:])
        budget.require("seconds", size * _SECONDS_A_PLACE, "factoring over algebraic numbers")
        parts = _formal_factors(field, norm)
        if sum(len(part) - 1 for part, _ in parts) == degree:
            break
    if len(parts) == 1:
        return [_monic(a)]
    shifted = univariate.shift(a, shift)
    return [univariate.shift(_gcd(part, shifted), -shift) for part, _ in parts]


def monic_factors(field: Any, a: Coefficients) -> list[tuple[list[Scalar], int]]:
    """The irreducible factors, with their exponents."""
    parts = _formal_factors(field, joined(field, a, field.spare))
    result = []
    for factor in dict.fromkeys(tuple(f) for part, _ in parts for f in _split(field, part)):
        exponent = 0
        while not (division := univariate.divide(a, factor))[1]:
            a, exponent = division[0], exponent + 1
        result.append((list(factor), exponent))
    return result


def prime_factors(number: mpq) -> Iterator[tuple[int, int]]:
    """A long number stands as one factor."""
    for part, side in ((int(number.numerator), 1), (int(number.denominator), -1)):
        found = fmpz(abs(part)).factor() if part.bit_length() <= 64 else [(abs(part), 1)]
        yield from ((int(base), side * int(exponent)) for base, exponent in found)
