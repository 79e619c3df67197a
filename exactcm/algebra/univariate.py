"""Polynomials in one variable over a field, as lists of coefficients from the constant up.

Arithmetic is by the school methods, and inverses by Euclid's algorithm. Factors, resultants and
the arithmetic of long rational polynomials come from FLINT, once denominators are cleared.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from math import comb
from typing import Any

from flint import acb, acb_poly, arb, ctx, fmpq_poly
from gmpy2 import mpq, mpz

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra import rational_functions as multivariate
from exactcm.algebra.fields import QQ, Field, RationalFunctions, Scalar, to_fmpq
from exactcm.algebra.rational_functions import Polynomial, irreducible_factors, term_table

Coefficients = Sequence[Scalar]

_SHORTEST_FOR_FLINT = 16
#: Over a common denominator. No clock can stop FLINT, so it gets only what takes a moment.
_MOST_WORDS_FOR_FLINT = 4_000_000
#: So few products are not worth reading the clock.
_FEW_PRODUCTS = 400


def _passes(count: int, width: int) -> Iterable[int]:
    """Numbers for that many passes over so many coefficients, within the limit on time."""
    if count * width <= _FEW_PRODUCTS:
        return range(count)
    return budget.timed(range(count), "arithmetic on long polynomials")


def trim(a: Coefficients) -> list[Scalar]:
    """Without the zero coefficients of the highest powers."""
    result = list(a)
    while result and not result[-1]:
        result.pop()
    return result


def add(a: Coefficients, b: Coefficients) -> list[Scalar]:
    return trim([x + y for x, y in zip_longest(a, b, fillvalue=0)])


def scale(a: Coefficients, factor: Scalar) -> list[Scalar]:
    return trim([x * factor for x in a])


def _suit_flint(a: Coefficients, b: Coefficients) -> bool:
    """FLINT keeps one denominator, where the school method takes a gcd for each product."""
    if min(len(a), len(b)) < _SHORTEST_FOR_FLINT or any(type(x) is not mpq for x in (*a, *b)):
        return False
    return sum(map(QQ.size, (*a, *b))) * (len(a) + len(b)) <= _MOST_WORDS_FOR_FLINT


def _from_flint(a: fmpq_poly) -> list[Scalar]:
    denominator = mpz(int(a.denom()))
    return [mpq(int(x), denominator) for x in a.numer().coeffs()]


def times(a: Coefficients, b: Coefficients, length: int | None = None) -> list[Scalar]:
    """The product, cut to `length` coefficients if that is given."""
    if not a or not b:
        return []
    if _suit_flint(a, b):
        product = to_flint(a[:length]) * to_flint(b[:length])
        return _from_flint(product if length is None else product.truncate(length))
    result = [a[0] * 0] * (len(a) + len(b) - 1 if length is None else length)
    for i in _passes(min(len(a), len(result)), len(b)):
        if x := a[i]:
            for j, y in enumerate(b[: len(result) - i]):
                result[i + j] += x * y
    return trim(result)


def divide(a: Coefficients, b: Coefficients) -> tuple[list[Scalar], list[Scalar]]:
    """The quotient and the remainder."""
    if len(a) - len(b) >= _SHORTEST_FOR_FLINT // 2 and _suit_flint(a, b):
        whole, left = divmod(to_flint(a), to_flint(b))
        return _from_flint(whole), _from_flint(left)
    rest, quotient = list(a), []
    for _ in _passes(len(a) - len(b) + 1, len(b)):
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
    if not new:
        raise ZeroDivisionError("the polynomials share a factor")
    return scale(new_factor, 1 / new[0])


def inverse_in(field: Field, a: Coefficients, modulus: Coefficients) -> list[Scalar]:
    """As `inverse`, by FLINT where the field is Q."""
    if field is not QQ:
        return inverse(a, modulus)
    words = sum(map(QQ.size, (*a, *modulus)))
    budget.require("bits", 64 * words * len(modulus), "dividing by a polynomial in a root")
    return _from_flint(to_flint(a).xgcd(to_flint(modulus))[1])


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


def to_balls(a: Coefficients) -> acb_poly:
    return acb_poly(list(map(balls.ball, a)))


def complex_roots(a: Coefficients) -> list[acb]:
    """The roots of a polynomial with none repeated, to the current precision. Real ones are exactly real."""
    if all(isinstance(c, int | mpq) for c in a):
        return [root for root, _ in to_flint(a).complex_roots()]
    goal, bits, clock = ctx.prec, ctx.prec, budget.Clock("separating the roots of a polynomial")
    while True:
        clock.check()
        budget.require("digits", (bits := 2 * bits) * 0.3, "separating the roots of a polynomial")
        with balls.precision(bits), suppress(ValueError):
            roots = to_balls(a).roots(tol=arb(2) ** (-3 * bits // 4), maxprec=2 * bits)
            # The conjugate of a root is a root, so one that can only be its own conjugate is real.
            mirrors = [sum(z.conjugate().overlaps(w) for w in roots) for z in roots]
            if set(mirrors) == {1} and all(z.rel_accuracy_bits() >= goal for z in roots):
                return [acb(z.real) if z.conjugate().overlaps(z) else z for z in roots]


def factor(field: Field, a: Coefficients) -> list[tuple[list[Scalar], int]]:
    """The irreducible factors of a polynomial with constant term 1, each with constant term 1."""
    if len(a) <= 2:
        return [(list(a), 1)] if len(a) == 2 else []
    budget.require("terms", 20 * sum(map(field.size, a)), "factoring a characteristic polynomial")
    if field.has_irrationals:
        found = field.polynomial_factors(a)  # type: ignore[attr-defined]
    elif isinstance(field, RationalFunctions):
        found = [(_split(field, part), k) for part, k in irreducible_factors(_join(field, a))[1]]
    else:
        found = [(_from_flint(p), k) for p, k in to_flint(a).factor()[1]]
    return [(scale(part, 1 / part[0]), int(k)) for part, k in found if len(part) > 1]


def _join(field: RationalFunctions, a: Coefficients) -> Polynomial:
    """A multiple of `a` as one polynomial in the parameters and a last variable."""
    common = field.one.numerator
    for value in a:
        common = multivariate.multiply(common, value.denominator / common.gcd(value.denominator))
    tables = (term_table((value * field.polynomial(common)).numerator) for value in a)
    terms = {(*powers, k): c for k, table in enumerate(tables) for powers, c in table.items()}
    return multivariate.ring(len(field.names) + 1).from_dict(terms)


def _split(field: RationalFunctions, joined: Polynomial) -> list[Scalar]:
    """The coefficients of a polynomial in its last variable."""
    tables, make = multivariate.by_power(joined, len(field.names)), field.ring.from_dict
    return [field.polynomial(make(tables.get(k, {}))) for k in range(max(tables, default=-1) + 1)]


def resultant(field: Any, a: Coefficients, b: Coefficients) -> Scalar:
    """A function of the parameters that vanishes wherever the two share a root."""
    if field.has_irrationals:
        size, zeros = len(a) + len(b) - 2, [field.zero]
        sylvester = [
            zeros * k + list(x) + zeros * (size - k - len(x))
            for x in (a, b)
            for k in range(size - len(x) + 1)
        ]
        return field.determinant(sylvester)
    first, second = _join(field, a), _join(field, b)
    pairs = zip(*((*p.degrees()[:-1], p.total_degree()) for p in (first, second)), strict=True)
    *degrees, total = (int(i * (len(b) - 1) + j * (len(a) - 1)) for i, j in pairs)
    terms = multivariate.monomial_bound(degrees, total) * len(a) * len(b)
    budget.require("terms", terms, "a resultant")
    [value] = _split(field, first.resultant(second, len(field.names)))
    return value
