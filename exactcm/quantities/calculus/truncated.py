"""Truncated series in a small x, whose coefficients are terms and may hold L = ln x as a parameter."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.fields import Field
from exactcm.quantities.atoms.products import product
from exactcm.quantities.terms import Terms, total

#: The order of a series with no remainder.
EXACT = 10**6
_STAGE = "a product of series"


def _times(a: Terms, b: Terms) -> Terms:
    """Multiplied out, so that like terms meet."""
    if not (a.atoms and b.atoms):
        return a.scaled(b.constant) if a.atoms else b.scaled(a.constant)
    field = a.field
    budget.require("terms", 100 * len(a.atoms) * len(b.atoms), _STAGE)
    pairs = (
        product(field, [(Terms(field, {x: c}), 1), (Terms(field, {y: d}), 1)])
        for (x, c), (y, d) in budget.timed(
            itertools.product(a.atoms.items(), b.atoms.items()), _STAGE
        )
    )
    return total(field, [*pairs, a.scaled(b.constant), replace(b, constant=0).scaled(a.constant)])


@dataclass(frozen=True)
class Truncated:
    """The sum of coefficient times x^power, plus O(x^order L^logs). Powers are rational."""

    field: Field
    #: At least the power of L as which a coefficient grows.
    degree: Callable[[Terms], Any]
    coefficients: dict[Any, Terms]
    order: Any = EXACT
    logs: Any = 0

    def like(self, pairs: Iterable[tuple[Any, Terms]], *remainders: tuple[Any, Any]) -> Truncated:
        """The sum of those terms and remainders."""
        order = min((k for k, _ in remainders if k < EXACT // 2), default=EXACT)
        groups = defaultdict(list)
        for power, c in pairs:
            if power <= order:
                groups[power].append(c)
        sums = {k: x[0] if len(x) == 1 else total(self.field, x) for k, x in sorted(groups.items())}
        logs = [j for k, j in remainders if k == order]
        logs += [self.degree(sums.pop(order))] if order in sums else []
        kept = {k: c for k, c in sums.items() if c.atoms or c.constant}
        return Truncated(self.field, self.degree, kept, order, max([0, *logs]))

    def monomial(self, value: Any, power: Any = 0) -> Truncated:
        """Terms, or an element of the field, times a power of x."""
        is_terms = isinstance(value, Terms)
        return self.like(
            [(power, value if is_terms else Terms(self.field, constant=self.field.one * value))]
        )

    @property
    def lowest(self) -> Any:
        return next(iter(self.coefficients), self.order)

    def cut(self, order: Any, logs: Any = 0) -> Truncated:
        return self.like(self.coefficients.items(), (self.order, self.logs), (order, logs))

    def __add__(self, other: Truncated) -> Truncated:
        pairs = [*self.coefficients.items(), *other.coefficients.items()]
        return self.like(pairs, (self.order, self.logs), (other.order, other.logs))

    def _remainder_times(self, other: Truncated) -> tuple[Any, Any]:
        first = other.coefficients.get(other.lowest)
        logs = other.logs if first is None else self.degree(first) if self.order < EXACT else 0
        return self.order + other.lowest, self.logs + logs

    def __mul__(self, other: Truncated) -> Truncated:
        remainders = self._remainder_times(other), other._remainder_times(self)
        order, clock = min(k for k, _ in remainders), budget.Clock(_STAGE)
        pairs, logs = [], 0
        for i, a in self.coefficients.items():
            for j, b in other.coefficients.items():
                if i + j < order:
                    clock.check()
                    pairs.append((i + j, _times(a, b)))
            if order - i in other.coefficients:
                logs = max(logs, self.degree(a) + self.degree(other.coefficients[order - i]))
        return self.like(pairs, *remainders, (order, logs))

    def __sub__(self, other: Truncated) -> Truncated:
        return self + other * self.monomial(-1)

    def whole_power(self, exponent: int) -> Truncated:
        if exponent < 2:
            return self if exponent else self.monomial(1)
        half = self.whole_power(exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def into(self, coefficient: Callable[[int], Any], order: Any) -> Truncated:
        """The power series with those coefficients, at this series, which tends to zero."""
        result, raised = self.monomial(coefficient(0)), self.cut(order)
        if not self.coefficients and self.order == EXACT:
            return result
        k, clock = 1, budget.Clock("a power series")
        while raised.coefficients:
            clock.check()
            result += raised * self.monomial(coefficient(k))
            raised, k = (raised * self).cut(order), k + 1
        return result + raised

    def split(self, inverse: Terms) -> Truncated:
        """u, where this is its leading term times 1 + u. `inverse` is that of the leading coefficient."""
        later = list(self.coefficients.items())[1:]
        return self.like(later, (self.order, self.logs)) * self.monomial(inverse, -self.lowest)

    def binomial(self, exponent: mpq, order: Any) -> Truncated:
        """(1 + this)^exponent."""
        factors = [mpq(1)]

        def coefficient(k: int) -> Any:
            factors.append(factors[-1] * (exponent - k) / (k + 1))
            return self.field(factors[k])

        return self.into(coefficient, order)

    def log1p(self, order: Any) -> Truncated:
        return self.into(lambda k: self.field(mpq(-((-1) ** k), k) if k else 0), order)
