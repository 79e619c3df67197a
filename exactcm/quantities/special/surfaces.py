"""Solving a polynomial equation for one parameter, so that a surface is a smaller model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import sympy

from exactcm.algebra.closed_forms import content
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Scalar
from exactcm.algebra.reading import Substitution
from exactcm.errors import InvalidModel
from exactcm.quantities.floats.factors import factored


class Surface(NamedTuple):
    """`name` = `value`, wherever `coefficient` is not zero."""

    name: str
    value: sympy.Expr
    coefficient: Scalar


def solved(field: Any, polynomial: Scalar) -> Surface | None:
    """Solve for a parameter in which the polynomial is linear, if there is one."""
    slopes = sorted(field.slopes(polynomial), key=lambda pair: field.number(pair[1]) is None)
    for name, coefficient in slopes:
        value = to_sympy(field, field.parameter(name) - polynomial / coefficient)
        if not field.has_irrationals or _can_be_put_in(field, name, value):
            return Surface(name, value, coefficient)
    return None


def _can_be_put_in(field: Any, name: str, value: sympy.Expr) -> bool:
    """A surface on which a root cannot be written may still hold valid models."""
    try:
        move = Substitution.of(field, {name: value})
        return bool(field.keeps_its_roots(move.images, move.target))
    except InvalidModel:
        return False


def vanishing_factors(field: Any, values: Iterable[Scalar]) -> list[Scalar]:
    """The irreducible polynomials on whose zeros all of the values vanish, or with roots their conjugates."""
    if field.has_irrationals:
        from exactcm.algebra.reals import zeros  # most runs never need it

        first, *others = [zeros.vanishing_factors(field, x) for x in values if x] or [[]]
        return [factor for factor in first if all(factor in other for other in others)]
    _, factors = factored(field, content(field, list(values)))
    return [factor for factor, exponent in factors if exponent > 0]
