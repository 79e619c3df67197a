"""Sums of powers such as r^n and exp(-k t), and their quotients, as a person would write them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import sympy

from exactcm.algebra.closed_forms import content
from exactcm.algebra.fields import Scalar
from exactcm.render.formulas.generators import Exponents
from exactcm.render.formulas.naming import Glossary
from exactcm.render.formulas.normal_forms import NormalForms
from exactcm.render.formulas.scalars import ScalarWriter
from exactcm.render.formulas.trees import length, plus, raised, times
from exactcm.render.symbols import PLUS_MINUS


class PowerWriter(ScalarWriter):
    """Conjugate roots get one name for the pair, and so do their coefficients."""

    def __init__(self, algebra: NormalForms, glossary: Glossary, frequent: bool) -> None:
        super().__init__(algebra, glossary, frequent)
        self._pairs: dict[Scalar, sympy.Expr] = {}

    def _forms(self, x: Scalar) -> Iterator[sympy.Expr]:
        algebra = self.algebra
        running = (k for k in algebra.used(x, "exp") if algebra.generators[k].running)
        powers = [*algebra.used(x, "power"), *running]
        if powers and not algebra.used(x, "trace"):
            return self._with_powers(x, powers)
        return super()._forms(x)

    def _paired(self, role: str, x: Scalar) -> sympy.Expr:
        """The name of x, as one of two conjugates."""
        if not (root := self.algebra.tower.top(x.numerator)) or self.algebra.running(x):
            return self(x)
        if x not in self._pairs:
            even = self.algebra.split(x.numerator, [root.variable]).get((0,), self.field.zero)
            if not even:
                return self(x)
            other = 2 * even / self.field.polynomial(x.denominator) - x
            # The coefficient of the larger root comes first, and takes its sign from it.
            upper = x if role != "root" or self.algebra.rough(x - other) > 0 else other
            names = self.glossary.pair(role, min(self._with_root(upper, PLUS_MINUS), key=length))
            self._pairs |= dict(zip((upper, x + other - upper), names, strict=True))
        return self._pairs[x]

    def _powers(self, variables: Sequence[int], exponents: Exponents) -> list[list[Any]]:
        """A monomial as pairs of a base and an exponent. p^n q^n is (p q)^n, and no base means e."""
        bases: dict[Scalar, Scalar] = {}
        totals: dict[Scalar, Scalar] = {}
        is_alone = sum(map(bool, exponents)) == 1
        for k, e in zip(variables, exponents, strict=True):
            own = self.algebra.generators[k]
            is_index = own.base is not None and own.exponent in self.algebra.indices
            if e and is_index and not (is_alone and e > 1 and own.base.constant() is None):
                bases[own.exponent] = self.algebra.normal(bases.get(own.exponent, 1) * own.base**e)
            elif e:
                totals[own.base] = totals.get(own.base, 0) + own.exponent * e
        return [[b, e] for e, b in bases.items()] + [[b, e] for b, e in totals.items()]

    def _absorbed(self, c: Scalar, powers: list[list[Any]], step: int) -> Scalar:
        """What is left of a coefficient, once factors of the bases have moved into their exponents."""
        for power in (x for x in powers if x[0] is not None):
            while self.size(moved := self.algebra.normal(c / power[0] ** step)) < self.size(c):
                if step < 0 and self.size(self.field.polynomial(c.denominator)) == 2:
                    break
                if c.denominator.is_one() and not moved.denominator.is_one():
                    break
                c, power[1] = moved, power[1] + step
        return c

    def _product(self, powers: list[list[Any]]) -> sympy.Expr:
        factors = []
        for base, exponent in powers:
            if base is None:
                factors.append(sympy.exp(self._rate(exponent), evaluate=False))
            elif base.numerator.is_one():
                factors.append(raised(raised(self(1 / base), self(exponent)), -1))
            elif self.algebra.rough(exponent) < 0 and not self.algebra.running(exponent):
                factors.append(raised(raised(self(base), self(-exponent)), -1))
            else:
                factors.append(raised(self._paired("root", base), self(exponent)))
        return times(*factors)

    def _rate(self, exponent: Scalar) -> sympy.Expr:
        """An exponent such as λ t."""
        for t in self.algebra.running(exponent) if self.algebra.used(exponent, "root") else ():
            if not self.algebra.running(rate := exponent / self.algebra.value(t)):
                return times(self._paired("root", rate), t)
        return self(exponent)

    def _sum_of_powers(
        self, variables: list[int], terms: dict[Exponents, Scalar], lag: int = 0
    ) -> tuple[Scalar, sympy.Expr]:
        """The common factor, and the rest. With a lag, powers are written with n - 1."""
        powers, values = [self._powers(variables, e) for e in terms], []
        for c, own in zip(terms.values(), powers, strict=True):
            for power in own if lag else ():
                c, power[1] = self.algebra.normal(c * (power[0] or 1)), power[1] - bool(power[0])
            is_numeric = all(b is None or b.constant() for b, _ in own)
            values.append(c if is_numeric else self._absorbed(c, own, -1))
        roots = [
            y for x in powers for pair in x for y in pair if y and self.algebra.used(y, "root")
        ]
        if len(terms) == 1:
            return self._absorbed(
                self._absorbed(values[0], powers[0], 1), powers[0], -1
            ), self._product(powers[0])
        common = content(self.field, values)
        whole = sum(c * self.algebra.monomial(variables, e) for e, c in terms.items())
        common = -common if self.algebra.rough(whole) * self.algebra.rough(common) < 0 else common
        if roots and any(self.algebra.used(c / common, "root") for c in values):
            # A radicand stays with its root, as in 1 + 1/sqrt(x).
            squares = {
                self.algebra.generators[k].base
                for c in values
                for k in self.algebra.used(c, "root")
            }
            shared = {b for square in squares for b, _ in self.algebra.factors(square)}
            poles = (b for b, e in self.algebra.factors(common) if e < 0 and b in shared)
            common = math.prod((b for b in poles if b.constant() is None), start=common)
            if common.constant() is not None:
                common = self.field.one
            rows = sorted(
                zip(values, map(self._product, powers), strict=True),
                key=lambda row: not row[1].has(*self.glossary.uppers),
            )
            named = (times(self._paired("coefficient", c / common), x) for c, x in rows)
            return common, plus(*named)
        values = [self._absorbed(c / common, x, 1) for c, x in zip(values, powers, strict=True)]
        if number := abs(content(self.field, values).constant() or 0):
            common, values = common * number, [c / number for c in values]
        return common, plus(
            *(times(self(c), self._product(x)) for c, x in zip(values, powers, strict=True))
        )

    def _with_powers(self, x: Scalar, variables: list[int]) -> Iterator[sympy.Expr]:
        """A sum of powers, with and without the power that its terms share, or a quotient of such sums."""
        top, bottom = (self.algebra.split(part, variables) for part in (x.numerator, x.denominator))
        # Fractions in lowest terms hold exp(t) where a person writes exp(-t).
        highest = [max(column) for column in zip(*top, *bottom, strict=True)]
        bases = [self.algebra.generators[k].base for k in variables]
        # They also hold (2 p)^n beside q^n, where the roots are p and q/2.
        is_symbolic = any(b is not None and b.constant() is None for b in bases)
        decaying = tuple(
            e * (b is None or (is_symbolic and (b.constant() or 0) > 1))
            for b, e in zip(bases, highest, strict=True)
        )

        def lowered(terms: dict[Exponents, Scalar], by: Sequence[int]) -> dict[Exponents, Scalar]:
            return {tuple(i - j for i, j in zip(e, by, strict=True)): c for e, c in terms.items()}

        if len(bottom) > 1:
            for lag in range(2):
                (a, above), (b, below) = (
                    self._sum_of_powers(variables, lowered(y, decaying), lag) for y in (top, bottom)
                )
                front = self.algebra.normal(a / b)
                if len(top) == 1:
                    single = {
                        e: self.algebra.normal(c / b) for e, c in lowered(top, decaying).items()
                    }
                    front, above = self._sum_of_powers(variables, single, lag)
                yield times(self(front), above, raised(below, -1))
            return
        [(least, divisor)] = bottom.items()
        terms = {e: c / divisor for e, c in lowered(top, least).items()}
        common, rest = self._sum_of_powers(variables, terms)
        yield times(self(common), rest)
        for shared in terms if 1 < len(terms) <= 3 and not self.algebra.used(x, "root") else ():
            inner = lowered(terms, shared)
            # No new denominator, and no exponential that grows.
            if all(e * i >= 0 for key in inner for e, i in zip(key, shared, strict=True)) and all(
                min(key) >= 0 or max(shared) <= 0 for key in inner
            ):
                common, rest = self._sum_of_powers(variables, inner)
                common, front = self._sum_of_powers(variables, {shared: common})
                yield times(self(common), front, rest)
