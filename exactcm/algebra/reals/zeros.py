"""Where an element of a field with irrational numbers can vanish."""

from __future__ import annotations

from typing import Any

from exactcm.algebra import univariate
from exactcm.algebra.reals.domain import keeps_its_sign
from exactcm.algebra.reals.factoring import monic_factors
from exactcm.algebra.reals.numbers import Real
from exactcm.algebra.reals.tower import coefficients


def vanishing_factors(field: Any, value: Real) -> list[Real]:
    """Polynomials on whose zeros lie all zeros of the value. exp(u) - 1 gives way to those of u."""
    norm = value.formal.numerator
    while (root := field.tower.top(norm)) and not field.generators[root.variable].is_constant:
        norm = field.tower.conjugates(norm, root)[1]
    result = []
    for factor, _ in field.factor(field.polynomial(norm))[1]:
        if (exponent := _exponent_of(field, factor)) is not None:
            result += vanishing_factors(field, exponent)
        elif not keeps_its_sign(field, factor, strictly=True):
            result += _over_constants(field, factor)
    return list(dict.fromkeys(result))


def _over_constants(field: Any, polynomial: Real) -> list[Real]:
    """A polynomial in one parameter, split by the field's algebraic numbers."""
    varying = [k for k in field.variables_of(polynomial) if not field.number(field.variable(k))]
    if len(varying) > 1 or varying[0] in field.generators:
        return [polynomial]
    parts = list(map(field.polynomial, coefficients(polynomial.formal.numerator, varying[0])))
    x = field.variable(varying[0])
    values = (univariate.evaluate(factor, x) for factor, _ in monic_factors(field, parts))
    return [field.polynomial(value.formal.numerator) for value in values]


def _exponent_of(field: Any, factor: Real) -> Real | None:
    """The u for which a polynomial is a multiple of exp(u) - 1."""
    terms, variables = list(factor.formal.numerator.terms()), field.variables_of(factor)
    own = [field.generators.get(k) for k in variables]
    if sorted(c for _, c in terms) != [-1, 1] or not all(x and x.function == "exp" for x in own):
        return None
    steps = {k: int(terms[0][0][k] - terms[1][0][k]) for k in variables}
    return sum((field.generators[k].arguments[0] * n for k, n in steps.items()), field.zero)
