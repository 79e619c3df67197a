"""Divisors and roots that have cancelled from a formula. The quantity still has no value where they have none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.caching import Caching, cached
from exactcm.quantities.amounts import Amount
from exactcm.quantities.atoms.products import has_power, singular_powers
from exactcm.quantities.floats.evaluation import FloatTerms, in_field
from exactcm.quantities.floats.near_points import Blurred
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Mask
from exactcm.quantities.terms import Terms

#: An amount under a negative or a fractional exponent.
SingularPower = tuple[Amount, mpq]

#: This covers the rounding of coordinates that were computed.
_NEARLY_ZERO = 1e-9


def powers_within(amount: Amount) -> list[SingularPower]:
    """Those that were taken to make it, inner ones first."""
    return [x for source in amount.sources for x in getattr(source, "powers_taken", ())]


def cancelled(powers: list[SingularPower], terms: Terms) -> list[SingularPower]:
    """Those that the terms no longer show. A root gets the exponent 1/2, and a divisor -1."""
    shown = list(singular_powers(terms))
    divisors = {x for base, k in shown if k < 0 for x in base.atoms}
    roots = [(base.atoms, base.constant) for base, k in shown if k.denominator > 1]
    found = []
    for amount, k in powers:
        if not amount.field.names or amount.infinite:
            continue
        base = amount.terms.embedded(terms.field)
        if k < 0 and not (base.atoms and divisors.issuperset(base.atoms)):
            found.append((amount, mpq(-1)))
        is_root = k.denominator > 1 and not amount.is_nonnegative
        if is_root and (base.atoms, base.constant) not in roots:
            found.append((amount, mpq(1, 2)))
    return list(dict.fromkeys(found))


def cancelled_from(amount: Amount) -> list[SingularPower]:
    """Those that its own formula no longer shows. That is derived only if some were taken."""
    return cancelled(powers, amount.terms) if (powers := powers_within(amount)) else []


@dataclass(frozen=True, eq=False)
class HasPower(Caching):
    """A guard that the base is not zero and, under a root, is not negative."""

    base: Terms
    is_root: bool
    #: No formula changes there, so it adds no special case.
    complete = True

    @cached
    def _floats(self) -> FloatTerms:
        return FloatTerms(self.base.field, [self.base])

    def suspects(self, points: Points) -> Mask:
        plain = points.plain if isinstance(points, Blurred) else points
        [[values], [errors]] = self._floats(in_field(plain, self.base.field))
        return ~((values if self.is_root else np.abs(values)) > errors + _NEARLY_ZERO)

    def holds_at(self, at_point: Substitution) -> bool:
        """True if that is proved at a point."""
        try:
            return has_power(self.base, self.is_root, at_point)
        except ZeroDivisionError:
            return False

    def equations(self) -> Iterator[list[Scalar]]:
        return iter(())


def power_guards(powers: list[SingularPower], field: Field) -> list[HasPower]:
    """A guard for each of the powers that `cancelled` gave."""
    return [HasPower(replace(x.terms, guards=()).embedded(field), k > 0) for x, k in powers]
