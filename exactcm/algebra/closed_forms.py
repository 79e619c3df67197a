"""Closed forms, read from the poles of a rational generating function.

With A(x)/B(x) = F(1/x)/x, f_n is the sum of the residues of x^n A(x)/B(x), and in continuous time
f(t) is the sum of the residues of exp(x t) A(x)/B(x). No eigenvector is ever needed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from math import factorial, prod
from typing import NamedTuple

import gmpy2
import sympy

from exactcm import budget
from exactcm.algebra import univariate
from exactcm.algebra.expressions import (
    looks_negative,
    rational,
    to_sympy,
    unused_symbol,
    with_long_floats,
)
from exactcm.algebra.fields import QQ, Field, RationalFunctions, Scalar, formal
from exactcm.algebra.sequences import CFinite, GeneratingFunction
from exactcm.algebra.univariate import Coefficients

# sympy reduces fractions, and divides polynomials, in quadratic time.
_SECONDS_A_SQUARED_BIT = 3e-12
_SECONDS_A_SQUARED_DEGREE = 1e-7


class Pole(NamedTuple):
    """The roots x of one irreducible polynomial, and what each adds to the sequence.

    That is the sum over j of `principal[j](x) / divisor(x)` times binomial(n, j) x^(n - j), or
    times t^j exp(x t) / j! in continuous time.
    """

    polynomial: list[Scalar]
    principal: list[list[Scalar]]
    divisor: list[Scalar]


def partial_fractions(
    field: Field, function: GeneratingFunction
) -> tuple[list[Scalar], list[Pole]]:
    """The corrections to the first terms, which zero roots cause, and the other poles."""
    denominator = function.denominator(field.one)
    corrections, proper = univariate.divide(function.numerator, denominator)
    bottom = denominator[::-1]
    top = (proper + [field.zero] * (len(bottom) - 1 - len(proper)))[::-1]
    poles = [_pole(top, bottom, factor[::-1], k) for factor, k in function.factors]
    return corrections, poles


def _pole(top: Coefficients, bottom: Coefficients, modulus: list[Scalar], order: int) -> Pole:
    def reduced(a: Coefficients) -> list[Scalar]:
        return univariate.divide(a, modulus)[1]

    above = [reduced(univariate.taylor_coefficient(top, j)) for j in range(order)]
    below = [reduced(univariate.taylor_coefficient(bottom, order + j)) for j in range(order)]
    if order == 1 and len(modulus) > 3:
        # A quotient of two short polynomials is far smaller than one reduced polynomial.
        return Pole(modulus, above, below[0])
    inverse = univariate.inverse(below[0], modulus)
    series: list[list[Scalar]] = []
    for j, rest in enumerate(above):
        for i, known in enumerate(series):
            rest = univariate.add(rest, univariate.scale(univariate.times(known, below[j - i]), -1))
        series.append(reduced(univariate.times(reduced(rest), inverse)))
    return Pole(modulus, series[::-1], [modulus[-1]])


def content(field: Field, values: Coefficients) -> Scalar:
    """The greatest common factor of the numerators over the least common denominator."""
    gcd: Callable[[Scalar, Scalar], Scalar] = gmpy2.gcd if field is QQ else lambda a, b: a.gcd(b)
    values = [formal(value) for value in values if value] or [formal(field.one)]
    # With the shortest first, the gcd is soon small, and the others are quick.
    values.sort(key=lambda value: 0 if field is QQ else len(value.numerator))
    top = reduce(gcd, (value.numerator for value in values))
    denominators = (value.denominator for value in values)
    bottom = reduce(lambda a, b: a if a == b else a * (b // gcd(a, b)), denominators)
    return field.fraction(top, bottom)


def polynomial_in(field: Field, coefficients: Coefficients, variable: sympy.Expr) -> sympy.Expr:
    return sympy.Add(*(to_sympy(field, c, variable**k) for k, c in enumerate(coefficients) if c))


def factored_in(
    field: Field, coefficients: Coefficients, variable: sympy.Expr, *others: sympy.Expr
) -> sympy.Expr:
    """A polynomial with its common factor in front, times any other factors."""
    common = content(field, coefficients)
    if looks_negative(field, next(filter(None, coefficients), common) / common):
        common = -common
    return to_sympy(
        field,
        common,
        polynomial_in(field, univariate.scale(coefficients, 1 / common), variable),
        *others,
    )


@with_long_floats
def rational_expression(field: Field, function: GeneratingFunction, z: sympy.Expr) -> sympy.Expr:
    """The generating function, with its denominator in factors."""
    numerator, below = function.numerator, []
    for factor, multiplicity in function.factors:
        scale = 1 / content(field, factor)
        scale = -scale if looks_negative(field, scale) else scale
        numerator = univariate.scale(numerator, scale**multiplicity)
        below.append(polynomial_in(field, univariate.scale(factor, scale), z) ** -multiplicity)
    return factored_in(field, numerator, z, *below)


@with_long_floats
def laplace_expression(field: Field, function: GeneratingFunction, s: sympy.Expr) -> sympy.Expr:
    """F(1/s)/s: the Laplace transform of the function whose derivatives at 0 have the generating function F."""
    degree = sum((len(factor) - 1) * k for factor, k in function.factors)
    numerator = (function.numerator + [field.zero] * (degree - len(function.numerator)))[::-1]
    return rational_expression(
        field, GeneratingFunction(numerator, [(f[::-1], k) for f, k in function.factors]), s
    )


@with_long_floats
def closed_form(
    field: Field, function: GeneratingFunction, n: sympy.Expr, start: int = 0
) -> sympy.Expr:
    """f_(n - start), right for every n >= start."""
    corrections, poles = partial_fractions(field, function)
    return sympy.Add(sum_over_poles(field, poles, n - start), _deltas(field, corrections, n, start))


@with_long_floats
def ratio(above: CFinite, below: CFinite, n: sympy.Expr, start: int = 0) -> sympy.Expr:
    """The quotient of two closed forms, without the factors that they share."""
    field, top, bottom = above.field, above.generating_function, below.generating_function
    if not top.numerator:
        return sympy.S.Zero
    if top.factors == bottom.factors:
        factor = top.numerator[-1] / bottom.numerator[-1]
        if top.numerator == univariate.scale(bottom.numerator, factor):
            return to_sympy(field, factor)
    factors = [f for function in (top, bottom) for f, _ in function.factors]
    if n.is_Integer and _is_multiplied_out(field, factors):
        return to_sympy(field, above.term_over(below, int(n) - start))
    # A factor of every root would stand to the power n both above and below.
    shared = content(field, [f[1] for f in factors] if all(len(f) == 2 for f in factors) else [])
    shared = field.fraction(formal(shared).numerator, formal(field.one).numerator)
    if n.is_Integer:
        # Powers of whole numbers are far cheaper for sympy than those of fractions.
        roots = (to_sympy(field, f[1] / shared) for f in factors if len(f) == 2)
        numbers = (x.as_coeff_Mul()[0] for x in roots)
        shared *= field(content(QQ, [QQ.fraction(x.p, x.q) for x in numbers]))
    fronts, inners = [], []
    for function in (top, bottom):
        if n.is_Integer or field.number(shared) is None:
            function = _slowed(function, shared)
        corrections, poles = partial_fractions(field, function)
        front, inner = _split_sum(field, poles, n - start, continuous=False)
        fronts.append(front)
        inners.append(inner + _deltas(field, univariate.scale(corrections, 1 / front), n, start))
    quotient = _signed_product(to_sympy(field, fronts[0] / fronts[1]), inners[0]) / inners[1]
    return sympy.powsimp(quotient, combine="exp") if quotient.is_Mul else quotient


def _is_multiplied_out(field: Field, factors: list[list[Scalar]]) -> bool:
    """Whether sympy would work out a whole power of the roots, far more slowly. That of a + √b it leaves."""
    is_rational = all(field.constant(c) is not None for f in factors for c in f)
    has_surds = any(len(f) == 3 and f[1] for f in factors)
    return is_rational and (not has_surds or any(len(f) > 3 for f in factors))


def _power(root: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """Refused beforehand if sympy would work out a long number, which no clock could stop."""
    if not exponent.is_Rational:
        return root**exponent
    powers = (x.as_base_exp() for x in sympy.Mul.make_args(root))
    numbers = [(x, k) for x, k in powers if x.is_Rational and k.is_Rational]
    whole, rest = root.as_coeff_Mul()
    if exponent.is_Integer and all(x.is_Integer and k == 1 for x, k in numbers):
        return rational(QQ.power(QQ(int(whole)), int(exponent))) * rest**exponent

    def bits(part: Callable[[int], int]) -> int:
        sizes = ((max(part(x.p), part(x.q)) - 1).bit_length() * abs(k) for x, k in numbers)
        return int(abs(exponent) * sum(sizes))

    budget.require("bits", bits(abs), "an exact number")
    # Powers of two cost next to nothing.
    odd = bits(lambda m: abs(m) // (m & -m))
    budget.require("seconds", odd**2 * _SECONDS_A_SQUARED_BIT, "arithmetic on long fractions")
    return root**exponent


def _slowed(function: GeneratingFunction, ratio: Scalar) -> GeneratingFunction:
    """That of f_n / ratio^n."""
    numerator, *factors = (
        [c / ratio**k for k, c in enumerate(part)]
        for part in (function.numerator, *(f for f, _ in function.factors))
    )
    return GeneratingFunction(
        numerator, [(f, k) for f, (_, k) in zip(factors, function.factors, strict=True)]
    )


def _deltas(field: Field, values: Coefficients, n: sympy.Expr, start: int) -> sympy.Expr:
    return sympy.Add(
        *(to_sympy(field, c, sympy.KroneckerDelta(n, k)) for k, c in enumerate(values, start))
    )


def _signed_product(front: sympy.Expr, inner: sympy.Expr) -> sympy.Expr:
    if front.could_extract_minus_sign() and inner.is_Add:
        front, inner = -front, -inner
    return sympy.Mul(front, inner)


@with_long_floats
def sum_over_poles(
    field: Field, poles: list[Pole], variable: sympy.Expr, continuous: bool = False
) -> sympy.Expr:
    """The poles' part of the closed form, with the factor that all terms share in front."""
    common, inner = _split_sum(field, poles, variable, continuous)
    return _signed_product(to_sympy(field, common), inner)


def _split_sum(
    field: Field, poles: list[Pole], variable: sympy.Expr, continuous: bool
) -> tuple[Scalar, sympy.Expr]:
    expanded = [_in_powers(field, pole, continuous) for pole in poles]
    common = content(field, [c for _, parts in expanded for part in parts for c in part])
    terms = []
    for pole, (lag, parts) in zip(poles, expanded, strict=True):
        scaled = [univariate.scale(part, 1 / common) for part in parts]

        def growth(root: sympy.Expr, lag: int = lag) -> sympy.Expr:
            return sympy.exp(root * variable) if continuous else _power(root, variable - lag)

        terms.append(_sum_over_roots(field, pole, scaled, variable, growth))
    return common, sympy.Add(*terms)


def from_binomials(field: Field, polynomials: list[list[Scalar]]) -> list[list[Scalar]]:
    """From the polynomial that multiplies each binomial(n, j), the one that multiplies each n^j."""
    binomial, parts = [field.one], [list[Scalar]() for _ in polynomials]
    for j, polynomial in enumerate(polynomials):
        for power, c in enumerate(binomial):
            parts[power] = univariate.add(parts[power], univariate.scale(polynomial, c))
        binomial = univariate.times(binomial, [field(-j) / (j + 1), field.one / (j + 1)])
    return parts


def _in_powers(field: Field, pole: Pole, continuous: bool) -> tuple[int, list[list[Scalar]]]:
    """A lag k, and the polynomials in x that multiply n^0, n^1, ... beside x^(n - k)."""
    if continuous:
        return 0, [
            univariate.scale(part, field.one / factorial(j))
            for j, part in enumerate(pole.principal)
        ]
    lag = len(pole.principal) - 1
    raised = ([field.zero] * (lag - j) + part for j, part in enumerate(pole.principal))
    parts = from_binomials(field, [univariate.divide(x, pole.polynomial)[1] for x in raised])
    if len(pole.polynomial) == 2:
        # Move factors of the root into its exponent for as long as that shortens the rest.
        root = -pole.polynomial[0]
        for factor, step in ((root, 1), (1 / root, -1)):
            while True:
                moved = [univariate.scale(part, factor) for part in parts]
                before, after = _degrees(field, parts), _degrees(field, moved)
                adds_poles = step < 0 and after[1] > before[1]
                if adds_poles or sum(after) >= sum(before):
                    break
                parts, lag = moved, lag + step
    return lag, parts


def _degrees(field: Field, parts: list[list[Scalar]]) -> tuple[int, int]:
    """The total degrees of all numerators, and of all denominators."""
    symbolic = [formal(c) for part in parts for c in part if field.constant(c) is None]
    return (
        sum(int(c.numerator.total_degree()) for c in symbolic),
        sum(int(c.denominator.total_degree()) for c in symbolic),
    )


def divisors(field: Field, pole: Pole) -> list[Scalar]:
    """What the pole's part of the closed form divides by, as it is written, for some n >= 0."""
    lag, parts = _in_powers(field, pole, continuous=False)
    return [1 / c for part in parts for c in part if c] + pole.polynomial[:1] * (lag > 0)


def _either_root(field: Field, value: Scalar) -> sympy.Expr:
    """A square root, of either sign. Squares are taken out first, or sympy would write Abs for real symbols."""
    factors = field.factor(value)[1] if isinstance(field, RationalFunctions) else []
    outside = prod((base ** int(exponent / 2) for base, exponent in factors), start=field.one)
    return to_sympy(field, outside, sympy.sqrt(to_sympy(field, value / outside**2)))


def _sum_over_roots(
    field: Field,
    pole: Pole,
    parts: list[list[Scalar]],
    variable: sympy.Expr,
    growth: Callable[[sympy.Expr], sympy.Expr],
) -> sympy.Expr:
    def coefficient(index: int) -> list[Scalar]:
        return [part[index] if index < len(part) else field.zero for part in parts]

    if len(pole.polynomial) == 2:
        root = to_sympy(field, -pole.polynomial[0])
        return factored_in(field, coefficient(0), variable, growth(root))
    if len(pole.polynomial) == 3:
        middle = -pole.polynomial[1] / 2
        radical = _either_root(field, middle * middle - pole.polynomial[0])
        even = univariate.add(coefficient(0), univariate.scale(coefficient(1), middle))
        plain, odd = (polynomial_in(field, a, variable) for a in (even, coefficient(1)))
        centre = to_sympy(field, middle)
        return sympy.Add(*((plain + s * odd) * growth(centre + s) for s in (radical, -radical)))
    x = unused_symbol(sympy.Symbol("x"), (*field.names, *map(str, variable.free_symbols)))
    whole = 1 / content(field, pole.divisor)
    whole = whole if field.constant(whole) else field.one
    top, bottom = (
        [polynomial_in(field, univariate.scale(part, whole), x) for part in side]
        for side in (parts, [pole.divisor])
    )
    summand = sympy.Add(*(c * variable**k for k, c in enumerate(top))) * growth(x) / bottom[0]
    integral = univariate.scale(pole.polynomial, 1 / content(field, pole.polynomial))
    return RootSum(polynomial_in(field, integral, x), sympy.Lambda(x, summand), x)


class RootSum(sympy.RootSum):
    """sympy's RootSum, without its search for radicals and symmetric functions, which can take hours.

    Once the summand is a rational function with rational coefficients, the sum is a trace.
    """

    def __new__(cls, expr: sympy.Expr, func: sympy.Lambda, x: sympy.Symbol) -> sympy.Expr:
        body = func(x)
        if (expr.free_symbols | body.free_symbols) == {x} and body.is_rational_function(x):
            degree = max((abs(int(p.exp)) for p in body.atoms(sympy.Pow) if p.base == x), default=0)
            budget.require("degree", degree, "a sum over roots")
            budget.require("seconds", degree**2 * _SECONDS_A_SQUARED_DEGREE, "a sum over roots")
            parts = [sympy.Poly(part, x) for part in (expr, *sympy.together(body).as_numer_denom())]
            if all(part.domain.is_ZZ or part.domain.is_QQ for part in parts):
                modulus, top, bottom = (part.to_field() for part in parts)
                if modulus.gcd(bottom).degree() == 0:
                    rest = (top * bottom.invert(modulus) * modulus.diff()).rem(modulus)
                    return rest.nth(modulus.degree() - 1) / modulus.LC()
        return cls._new(sympy.PurePoly(expr, x), func, False)

    def doit(self, **hints: object) -> sympy.Expr:
        return self
