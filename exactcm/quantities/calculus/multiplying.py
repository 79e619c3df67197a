"""Products of powers of amounts, with the checks that keep out 0/0 and roots of negative numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.reading import Substitution
from exactcm.caching import Caching, cached
from exactcm.errors import Indeterminate, NoExactForm, NoValue, Undecided
from exactcm.quantities.amounts import Amount
from exactcm.quantities.atoms.products import (
    NEGATIVE_BASE,
    product,
    rough_sign,
)
from exactcm.quantities.calculus.cancelled import (
    SingularPower,
    cancelled,
    power_guards,
    powers_within,
)
from exactcm.quantities.calculus.jumps import jumps
from exactcm.quantities.calculus.lifted_guards import guards_of, moved_constraints
from exactcm.quantities.calculus.samples import is_somewhere_nonzero, samples
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.sources import assumptions
from exactcm.quantities.terms import Terms


@dataclass(frozen=True, eq=False)
class Multiplied(Caching):
    """A product of powers of amounts."""

    factors: tuple[tuple[Amount, mpq], ...]

    @cached
    def field(self) -> Field:
        return common_field(*(amount.field for amount, _ in self.factors))

    @property
    def inner_amounts(self) -> list[Amount]:
        return [amount for amount, _ in self.factors]

    @property
    def assumptions(self) -> tuple[str, ...]:
        return assumptions(self.inner_amounts)

    @cached
    def powers_taken(self) -> list[SingularPower]:
        inner = (x for amount in self.inner_amounts for x in powers_within(amount))
        own = (x for x in self.factors if x[1] < 0 or x[1].denominator > 1)
        return list(dict.fromkeys([*inner, *own]))

    def constraints(self) -> dict[Scalar, str]:
        parts = (
            moved_constraints(x.constraints(), Substitution.embedding(x.field, self.field))
            for x, _ in self.factors
        )
        return {value: name for part in parts for value, name in part.items()}

    def substituted(self, values: Mapping[str, Any]) -> Multiplied:
        return Multiplied(tuple((x.substituted(values), k) for x, k in self.factors))

    def summary(self) -> str:
        return next((x.summary() for a, _ in self.factors for x in a.sources), "a term vanishes")

    def admits(self, values: Mapping[str, Any]) -> bool:
        return all(amount.admits(values) for amount, _ in self.factors)

    def may_jump(self, name: str, place: sympy.Expr) -> bool:
        return any(jumps(amount, name, place) for amount, _ in self.factors)

    def terms(self) -> Terms:
        field, powers, infinite = self.field, [], []
        for amount, k in self.factors:
            terms = amount.terms
            if found := infinite_part(terms):
                infinite.append((found[0], k))
                terms = Terms(amount.field, constant=found[1])
            if (value := _checked(amount, terms, k)) is not None:
                terms = Terms(amount.field, constant=value)
            powers.append((terms.embedded(field), k))
        guards = [
            x for a, _ in self.factors for x in guards_of(a, Substitution.embedding(a.field, field))
        ]
        result = product(field, powers).collected()
        for guard in power_guards(cancelled(self.powers_taken, result), field):
            guards.append(guard)
            if not guard.is_root:
                self._require_divisor(guard.base)
        if infinite:
            result = _with_infinities(result, infinite)
        return result.guarded(*dict.fromkeys(guards))

    def _require_divisor(self, base: Terms) -> None:
        """A divisor that has left the formula is never evaluated, so 0/0 would pass for 1."""
        points = samples(self.field, list(self.constraints()))
        if points and not is_somewhere_nonzero(base, points):
            raise Undecided("cannot tell the divisor from zero; give the parameters values first")


def _checked(amount: Amount, terms: Terms, exponent: mpq) -> Scalar | None:
    """Refuses a base that has no such power. It gives the base's value if that was found to be zero."""
    if exponent > 0 and exponent.denominator == 1:
        return None
    if amount.field.names:
        value = terms.rational()
        number = None if value is None else amount.field.number(value)
        sign = 1 if number is None else int(number > 0) - int(number < 0)
    else:
        try:
            sign = (
                Amount(amount.field, (), terms.constant).sign()
                if not terms.atoms
                else amount.sign()
            )
        except Undecided as error:
            subject = "divisor" if exponent < 0 else "base of a fractional power"
            raise type(error)(
                f"cannot tell the {subject} from zero: {str(error).rpartition(': ')[2]}"
            ) from None
    if not sign and exponent < 0:
        raise NoValue("a quantity cannot be divided by zero")
    if sign < 0 and exponent.denominator > 1:
        raise NoValue(NEGATIVE_BASE)
    return None if sign else amount.field.zero


def _with_infinities(finite: Terms, infinite: Sequence[tuple[Any, mpq]]) -> Terms:
    field = finite.field
    if len({k > 0 for _, k in infinite}) > 1:
        raise Indeterminate("the quotient of two infinite quantities has no value")
    if infinite[0][1] < 0:
        return Terms(field)
    if finite.vanishes():
        raise Indeterminate("zero times an infinite quantity has no value")
    if (sign := finite.rational()) is None and (
        field.names or not (sign := field(rough_sign(finite)))
    ):
        raise NoExactForm(
            "cannot tell the sign of what multiplies an infinite quantity; give the parameters values first"
        )
    return Terms(field, {infinite[0][0]: sign / abs(field.number(sign) or 1)})
