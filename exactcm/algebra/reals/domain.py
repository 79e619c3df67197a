"""Where the functions in a field are defined."""

from __future__ import annotations

from typing import Any

from exactcm.algebra.reals.numbers import Real
from exactcm.errors import InvalidModel


class OutsideDomain(Exception):
    """A function is undefined at the sample point, so another point must be tried."""


def require_positive(field: Any, value: Real, what: str) -> None:
    """A number is checked. With parameters, it becomes a condition for the model to be valid."""
    if value.rough > 0:
        if not field.is_plainly_positive(value) and not field.is_closed:
            field.domain.setdefault(value, what)
    elif field.number(value) is None:
        raise OutsideDomain(f"{what}, {field.described(value.formal)}, is positive")
    else:
        raise InvalidModel(f"{what}, {field.described(value.formal)}, is not positive")
