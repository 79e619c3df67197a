"""The sum of a C-finite sequence, from the poles of its generating function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sympy

from exactcm import budget
from exactcm.algebra import balls, univariate
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.real_points import has_point
from exactcm.algebra.sequences import CFinite, Factors, GeneratingFunction
from exactcm.algebra.univariate import Coefficients
from exactcm.errors import InvalidInput, Undecided
from exactcm.quantities.special.cases import Region, solutions, widest, zeros
from exactcm.quantities.special.conditions import Findings
from exactcm.quantities.special.surfaces import vanishing_factors


def infinite_sum(f: CFinite, positive: Sequence[Scalar], is_bounded: bool) -> sympy.Expr:
    """The sum, an infinity if the partial sums tend to one, or a Piecewise that says where it converges.

    The parameters make `positive` positive. `is_bounded` promises that every root that depends on them
    lies inside the unit circle.
    """
    field, function = f.field, f.generating_function
    lasting = [(factor, k) for factor, k in function.factors if not decays(field, factor)]
    fading = GeneratingFunction([], [pair for pair in function.factors if pair not in lasting])
    top, bottom = function.numerator, fading.denominator(field.one)
    conditions = [] if is_bounded else [_inside(field, x, positive) for x, _ in fading.factors]
    if lasting:
        value = _infinity(field, function, lasting, positive)
    else:
        value = to_sympy(
            field, univariate.evaluate(top, field.one) / univariate.evaluate(bottom, field.one)
        )
    return sympy.Piecewise((value, sympy.And(*conditions)))


def _varies(field: Field, factor: Sequence[Scalar]) -> bool:
    return any(field.number(c) is None for c in factor)


def _reflections(factor: Sequence[Scalar]) -> Iterator[Scalar]:
    """Schur and Cohn's test: a factor's part of the sequence decays if these are all between -1 and 1."""
    rest = list(factor)
    while len(rest) > 1 and rest[0]:
        yield (ratio := rest[-1] / rest[0])
        rest = [a - ratio * b for a, b in zip(rest[:-1], rest[:0:-1], strict=True)]


def _inside(field: Field, factor: Sequence[Scalar], positive: Sequence[Scalar]) -> sympy.Basic:
    """The condition that a factor's part of the sequence decays."""
    conditions = []
    for ratio in _reflections(factor) if _varies(field, factor) else ():
        margin = 1 - ratio * ratio
        if not margin or has_point([*positive, margin]) is False:
            raise _no_sum()
        if has_point([*positive, -margin]) is not False or _may_vanish(field, margin, positive):
            conditions.append(sympy.Abs(to_sympy(field, ratio)) < 1)
    return sympy.And(*conditions)


def _may_vanish(field: Field, value: Scalar, positive: Sequence[Scalar]) -> bool:
    edges = {factor for x in positive for factor in vanishing_factors(field, [x])}
    factors = set(vanishing_factors(field, [value])) - edges
    return any(any(zeros(Region(field, tuple(positive)), [x], with_edges=False)) for x in factors)


def _no_sum() -> InvalidInput:
    return InvalidInput(
        "the terms of this sequence do not tend to zero, so it has no sum that is finite, "
        "and no positive root is shown to outgrow its others"
    )


def sum_cases(f: CFinite, valid: Sequence[Scalar]) -> Findings:
    """Where a root reaches the unit circle, so that the generic sum may fail though the terms are right."""
    margins = (
        1 - x * x
        for factor, _ in f.generating_function.factors
        if _varies(f.field, factor)
        for x in _reflections(factor)
    )
    try:
        with budget.lowered(seconds=budget.current().search_seconds):
            cases = widest(case for x in margins if x for case in solutions(f.field, [x], valid))
    except Undecided:
        return Findings([], complete=False)
    return Findings(
        [(case, "a root is on the unit circle, so the sum may change") for case in cases]
    )


def _infinity(
    field: Field, function: GeneratingFunction, lasting: Factors, positive: Sequence[Scalar]
) -> sympy.Expr:
    """The signed infinity to which the partial sums tend. Raises InvalidInput if none is shown.

    They tend to one if a positive root outgrows the others. The root 1 gains an order by summing.
    """
    roots = [
        (factor, k)
        for factor, k in lasting
        if len(factor) == 2 and (field.number(factor[1]) or 0) < 0
    ]
    if roots:
        factor, order = min(roots, key=lambda pair: field.number(pair[0][1]) or 0)
        root = -factor[1]
        others = [pair for pair in function.factors if pair[0] != factor]

        def is_weaker(other: Sequence[Scalar], k: int) -> bool:
            scaled = [c / root**j for j, c in enumerate(other)]
            # Summing raises the order of the pole at 1, and of no other.
            return decays(field, scaled) or (
                k < order + (root == 1) and _is_cyclotomic(field, scaled)
            )

        rest = GeneratingFunction([], others).denominator(field.one)
        weight = univariate.evaluate(function.numerator, 1 / root) / univariate.evaluate(
            rest, 1 / root
        )
        if all(is_weaker(*pair) for pair in others):
            signs = [x for x in (1, -1) if _may_be_positive(field, x * weight, positive)]
            value = (
                signs[0] if len(signs) == 1 else sympy.sign(to_sympy(field, weight))
            ) * sympy.oo
            is_sure = not _may_vanish(field, weight, positive)
            return sympy.Piecewise((value, is_sure or sympy.Ne(to_sympy(field, weight), 0)))
    if sign := _sign_of_growth(field, function):
        return sign * sympy.oo
    raise _no_sum()


def _sign_of_growth(field: Field, function: GeneratingFunction) -> int:
    """The sign of late terms, if the pole nearest to 0 is positive and alone. Otherwise 0.

    That pole may be irrational. Just below it, the function has the sign of the late terms, and its
    denominator is still positive, as at 0. So the numerator's sign decides.
    """
    polynomials = [function.numerator, *(factor for factor, _ in function.factors)]
    if any(_varies(field, x) for x in polynomials):
        return 0
    top, *factors = ([field.number(c) for c in x] for x in polynomials)
    for bits in (128, 2048):
        with balls.precision(bits):
            poles = [z for factor in factors for z in univariate.complex_roots(factor)]
            nearest, *others = sorted(poles, key=lambda z: abs(z).mid())
            value = univariate.to_balls(top)(nearest).real
            # The conjugate of a pole that is not real would be as near.
            if nearest.real > 0 and all(abs(z) > abs(nearest) for z in others) and value != 0:
                return 1 if value > 0 else -1
    return 0


def _may_be_positive(field: Field, value: Scalar, positive: Sequence[Scalar]) -> bool:
    constant = field.number(value)
    return has_point([*positive, value]) is not False if constant is None else bool(constant > 0)


def _is_cyclotomic(field: Field, factor: Sequence[Scalar]) -> bool:
    if None in (constants := [field.constant(c) for c in factor]):
        return False
    polynomial = univariate.to_flint(constants)
    return polynomial.denom() == 1 and bool(
        (polynomial / polynomial.leading_coefficient()).numer().is_cyclotomic()
    )


def decays(field: Field, factor: Coefficients) -> bool:
    """False if a factor of a denominator is free of parameters, and has a root in the unit disc."""
    constants = [field.constant(c) for c in factor]
    if any(c is None for c in constants):
        return _varies(field, factor) or all(abs(x) < 1 for x in _reflections(factor))
    polynomial = univariate.to_flint(constants)
    reciprocal = univariate.to_flint(constants[::-1])
    if polynomial.gcd(reciprocal).degree() > 0:
        return False  # its roots come in pairs x and 1/x, which covers those on the circle
    bits = 64
    while True:
        with balls.precision(bits):
            sizes = [abs(root) for root, _ in polynomial.complex_roots()]
            if all(size > 1 or size < 1 for size in sizes):
                return all(size > 1 for size in sizes)
        bits *= 4
