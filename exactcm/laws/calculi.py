"""The sums and integrals of laws as proved balls, and as formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy
from flint import arb
from sympy import S

from exactcm.algebra import balls
from exactcm.algebra.expressions import two_indices, unused_symbol
from exactcm.laws import neighbours
from exactcm.laws.closed_forms import closed_forms
from exactcm.laws.constants import Enclosed, ball
from exactcm.laws.formulas import put
from exactcm.laws.inert import LawIntegral, LawSum
from exactcm.laws.joined import joined_logarithm
from exactcm.laws.law import Law
from exactcm.laws.measures import Calculus, Way
from exactcm.laws.merging import Ages
from exactcm.laws.process import IntervalProcess
from exactcm.laws.sweeps import Integrals, integrals
from exactcm.quantities.symbolic.entropy_functions import eta


class BallCalculus(Calculus):
    """In nats, to about that many binary places, at the precision in force."""

    def __init__(self, process: IntervalProcess, bits: int) -> None:
        self._bits, self.bit, self.nat = bits, arb.const_log2(), arb(1)
        super().__init__(process)

    def _of(self, law: Law) -> Integrals:
        return integrals(law, self._bits + 8)

    def number(self, value: sympy.Expr) -> arb:
        return ball(value)

    def eta(self, value: arb) -> arb:
        return balls.eta(value)

    def mass(self, law: Law) -> arb:
        return self._of(law).mass

    def moment(self, law: Law, age: sympy.Expr = S.Zero) -> arb:
        return self._of(law.shifted(age)).moment

    def entropy(self, law: Law, scale: arb, degree: int) -> arb:
        found = self._of(law)
        if degree:
            return scale * found.weighted_entropy + balls.eta(scale) * found.moment
        return scale * found.entropy + balls.eta(scale) * found.mass

    def tail_entropy(self, ages: Ages, length: sympy.Expr) -> arb:
        if length is not sympy.oo:
            later = tuple((kind, age + length) for kind, age in ages)
            return self.tail_entropy(ages, sympy.oo) - self.tail_entropy(later, sympy.oo)
        (scale, law), *rest = [(self.scale(kind), kind.law.shifted(age)) for kind, age in ages]
        if rest:
            terms = (Enclosed.of(c / scale) * other.formula for c, other in rest)
            law = Law(sympy.Add(law.formula, *terms), law.x)
        found = self._of(law)
        return scale * found.tail_entropy + balls.eta(scale) * found.moment

    def doubt(self, ways: Sequence[Way]) -> arb:
        return neighbours.doubt(ways, self._bits)

    def joined_entropy(self, law: Law) -> arb:
        mass, bits = self.mass(law), self._bits + max(-balls.exponent(self.duration), 0)
        return mass.log() - joined_logarithm(law, bits) / mass**2


class FormulaCalculus(Calculus):
    """In bits."""

    bit, nat = S.One, 1 / sympy.log(2)

    def __init__(self, process: IntervalProcess) -> None:
        self._x, self._whole = process.x, LawSum if process.is_discrete else LawIntegral
        super().__init__(process)

    def number(self, value: sympy.Expr) -> sympy.Expr:
        return value

    def eta(self, value: sympy.Expr) -> sympy.Expr:
        return eta(value)

    def mass(self, law: Law) -> sympy.Expr:
        return closed_forms(law).mass

    def moment(self, law: Law, age: sympy.Expr = S.Zero) -> sympy.Expr:
        if age == 0:
            return closed_forms(law).moment
        start, formula = law.from_its_step()
        later = Law(put(formula, {law.x: law.x + age}), law.x) if start == age else law.shifted(age)
        if closed_forms(later).is_closed:
            return closed_forms(later).moment
        x = self._x
        return self._whole((x - age + int(law.is_discrete)) * law.formula, (x, age, sympy.oo))

    def entropy(self, law: Law, scale: sympy.Expr, degree: int) -> sympy.Expr:
        x = self._x
        weight = (x + int(law.is_discrete)) ** degree
        parts = []
        for low, high, formula in law.support():
            if law.is_discrete or formula.has(x):
                limits = x, low, high - int(law.is_discrete)
                parts.append(self._whole(weight * eta(scale * formula), limits))
            else:
                extent = (high ** (degree + 1) - low ** (degree + 1)) / (degree + 1)
                parts.append(extent * eta(scale * formula))
        return sympy.Add(*parts)

    def tail_entropy(self, ages: Ages, length: sympy.Expr) -> sympy.Expr:
        x = self._x
        weights = (self.scale(kind) * closed_forms(kind.law).tail(x + age) for kind, age in ages)
        if len(ages) == 1:
            length = sympy.Min(length, ages[0][0].law.support()[-1].high - ages[0][1])
        return self._whole(eta(sum(weights)), (x, 0, length - int(self.process.is_discrete)))

    def doubt(self, ways: Sequence[Way]) -> sympy.Expr:
        a, b = two_indices(self.process.field)
        weights = [
            scale * (first.at(a) * second.at(b) if second else first.at(a + b))
            for scale, first, second in ways
        ]
        summand = sympy.Add(*map(eta, weights)) - eta(sum(weights))
        return LawSum(summand, (a, 0, sympy.oo), (b, 0, sympy.oo))

    def joined_entropy(self, law: Law) -> Any:
        a, mass = self._x, self.mass(law)
        b = unused_symbol(a, [a.name, *self.process.field.names])
        start, formula = law.from_its_step()
        f, g, both = (put(formula, {a: y}) / mass for y in (a, b, a + b))
        limits = (a, start, sympy.oo), (b, start, sympy.oo)
        return -LawIntegral(f * g * sympy.log(both) / sympy.log(2), *limits)
