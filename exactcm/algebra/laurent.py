"""Laurent series of rational functions in one small parameter, such as a time step.

The numerator is divided by the denominator as power series, with exact coefficients.
"""

from __future__ import annotations

from typing import NamedTuple

from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.rational_functions import Polynomial, by_power, ring
from exactcm.algebra.reading import Substitution, formulas_of
from exactcm.errors import NoExactForm


class Laurent(NamedTuple):
    """The coefficients from the power `order` up. The first is not zero."""

    order: int
    coefficients: list[Scalar]

    def at(self, power: int) -> Scalar:
        """The coefficient of that power."""
        index = power - self.order
        return self.coefficients[index] if index >= 0 else self.coefficients[0] * 0


class Expansion:
    """Expands elements of a field in one of its parameters, over the field of the others."""

    def __init__(self, field: Field, name: str, rest: Field | None = None) -> None:
        self.field = field
        self._index = field.names.index(name) + getattr(field, "first_parameter", 0)
        if any(("name", name) in formula for formula in formulas_of(field)):
            raise NoExactForm(
                f"cannot expand a function of {name}, such as an exponential; write the probabilities "
                f"as rational functions of {name}, as from_rates(method='euler') does"
            )
        self.rest = rest = rest or Substitution.of(field, {name: 0}).target
        images = (rest.zero if x == name else rest.parameter(x) for x in field.names)
        self.at_zero = Substitution(field, rest, tuple(images))

    def split(self, polynomial: Polynomial) -> dict[int, Scalar]:
        """A polynomial's coefficient of each power."""
        tables, k = by_power(polynomial, self._index), self._index
        is_plain = not (self.field.has_irrationals or self.rest.has_irrationals)
        if not is_plain or len(self.rest.names) >= len(self.field.names):
            make, one = polynomial.context().from_dict, polynomial**0
            parts = {
                n: make({(*x[:k], 0, *x[k:]): c for x, c in t.items()}) for n, t in tables.items()
            }
            return {n: self.at_zero(self.field.fraction(x, one)) for n, x in parts.items()}
        if not self.rest.names:
            return {power: self.rest(table[()]) for power, table in tables.items()}
        make, one = ring(len(self.rest.names)).from_dict, self.rest.one.numerator
        return {power: self.rest.fraction(make(table), one) for power, table in tables.items()}

    def series(self, value: Scalar, last: int | None = None) -> Laurent:
        """The series of a non-zero element up to the power `last`, and at least its leading term."""
        top, bottom = self.split(formal(value).numerator), self.split(formal(value).denominator)
        a, b, zero = min(top), min(bottom), self.rest.zero
        found: list[Scalar] = []
        for k in range(1 if last is None else max(last - (a - b) + 1, 1)):
            known = sum((c * bottom.get(b + k - i, zero) for i, c in enumerate(found)), zero)
            found.append((top.get(a + k, zero) - known) / bottom[b])
        return Laurent(a - b, found)

    def coefficient(self, value: Scalar, power: int) -> Scalar:
        """The coefficient of one power in the series of any element."""
        return self.series(self.field.one * value, power).at(power) if value else self.rest.zero


def sign_near_zero(field: Field, value: Scalar) -> int:
    """The sign just above zero in all parameters, where each is far smaller than those before it."""
    value = field.one * value
    while value and field.names:
        expansion = Expansion(field, field.names[-1])
        field, value = expansion.rest, expansion.series(value).coefficients[0]
    return int(value > 0) - int(value < 0) if value else 0
