"""Where the functions in a field are defined, and which elements are positive on their face."""

from __future__ import annotations

from typing import Any

from exactcm.algebra.reals.numbers import Real
from exactcm.errors import InvalidModel


class OutsideDomain(Exception):
    """A function is undefined at the sample point, so another point must be tried."""


def is_plainly_positive(field: Any, value: Real) -> bool:
    """Whether no factor can change its sign, and that at the sample point is positive."""
    if not value.rough > 0:
        return False
    factors = () if field.number(value) else field.factor(value)[1]
    return all(k % 2 == 0 or keeps_its_sign(field, factor) for factor, k in factors)


def keeps_its_sign(field: Any, factor: Real, strictly: bool = False) -> bool:
    """Whether a polynomial is a number, or all of its terms have one sign."""

    def is_positive(index: int) -> bool:
        if own := field.generators.get(index):
            is_safe = own.is_positive and (own.function == "exp" or not strictly)
            return is_safe or (own.is_constant and field.variable(index) > 0)
        return bool(field.symbols[index - field.first_parameter].is_positive) and not strictly

    terms = list(factor.formal.numerator.terms())
    if field.number(factor) or factor in field.never_zero:
        return True
    supports = [[(k, e) for k, e in enumerate(powers) if e] for powers, _ in terms]
    return (
        len({c > 0 for _, c in terms}) == 1
        and all(e % 2 == 0 or is_positive(k) for support in supports for k, e in support)
        and (not strictly or any(all(is_positive(k) for k, _ in x) for x in supports))
    )


def require_positive(field: Any, value: Real, what: str) -> None:
    """A number is checked. With parameters, it becomes a condition for the model to be valid."""
    if value.rough > 0:
        if not is_plainly_positive(field, value) and not field.is_closed:
            field.domain.setdefault(value, what)
    elif field.number(value) is None:
        raise OutsideDomain(f"{what}, {field.described(value.formal)}, is positive")
    else:
        raise InvalidModel(f"{what}, {field.described(value.formal)}, is not positive")
