"""Solving a polynomial equation for one parameter, so that a surface is a smaller model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import sympy

from exactcm.algebra.closed_forms import content
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Scalar
from exactcm.quantities.floats.points import factored


class Surface(NamedTuple):
    """`name` = `value`, wherever `coefficient` is not zero."""

    name: str
    value: sympy.Expr
    coefficient: Scalar


def solved(field: Any, polynomial: Scalar) -> Surface | None:
    """Solve for a parameter in which the polynomial is linear, if there is one."""
    if not (slopes := list(field.slopes(polynomial))):
        return None
    name, coefficient = min(slopes, key=lambda pair: field.number(pair[1]) is None)
    value = field.parameter(name) - polynomial / coefficient
    return Surface(name, to_sympy(field, value), coefficient)


def vanishing_factors(field: Any, values: Iterable[Scalar]) -> list[Scalar]:
    """The irreducible polynomials on whose zeros all of the values vanish, or with roots their conjugates."""
    if field.has_irrationals:
        first, *others = [field.vanishing_factors(x) for x in values if x] or [[]]
        return [factor for factor in first if all(factor in other for other in others)]
    _, factors = factored(field, content(field, list(values)))
    return [factor for factor, exponent in factors if exponent > 0]
