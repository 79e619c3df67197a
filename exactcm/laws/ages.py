"""The weight, the survival and the hazard of one kind of interval, at one age."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy
from flint import arb
from gmpy2 import mpq
from sympy import S

from exactcm.algebra.expressions import declared, to_sympy
from exactcm.algebra.fields import Field, Scalar, field_of
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import Substitution
from exactcm.caching import Caching, cached
from exactcm.errors import InvalidModel
from exactcm.laws import constants
from exactcm.laws.atoms import LawAtom, changed_values, proved_bounds
from exactcm.laws.calculi import BallCalculus, FormulaCalculus
from exactcm.laws.closed_forms import closed_forms
from exactcm.laws.ends import End
from exactcm.laws.formulas import LawText, put
from exactcm.laws.law import Law
from exactcm.laws.process import IntervalProcess
from exactcm.laws.sweeps import integrals
from exactcm.quantities.special.guards import Everywhere
from exactcm.quantities.terms import Interval, Terms

#: A state and a symbol of the chain.
EdgeKey = tuple[int, int]


def _require_age(process: IntervalProcess, age: sympy.Expr) -> None:
    if not age.is_number or age is sympy.oo:
        return
    place = age.xreplace({x: sympy.Rational(x) for x in age.atoms(sympy.Float)}) - process.first_age
    is_real = place.is_finite is not False and place is not sympy.nan
    if not is_real or constants.sign(place) < 0 or (process.is_discrete and not place.is_Integer):
        kind = "a whole number" if process.is_discrete else "a number"
        raise InvalidModel(f"an age is {kind}, at least {process.first_age}, not {quoted(age)}")


def age_formula(process: IntervalProcess, edge: EdgeKey, name: str, age: sympy.Expr) -> sympy.Expr:
    """The pi, survival, hazard or density of an edge, at an age as users count it."""
    _require_age(process, age)
    law, place = process.laws[edge], age - process.first_age
    forms = closed_forms(law)
    if name == "density":
        return law.at(place) / forms.mass
    if name == "hazard":
        return law.at(place) / forms.tail(place)
    rate = process.share(edge) / FormulaCalculus(process).duration if name == "pi" else 1
    return rate * forms.tail(place) / forms.mass


class AtAge(Caching):
    """One edge of a process, and an age that may be a formula in parameters."""

    def __init__(self, process: IntervalProcess, edge: EdgeKey, age: LawText) -> None:
        self.process, self.edge, self._text = process, edge, age
        self.field = field_of([*process.field.symbols, *age.symbols])
        self.age = age.expression()
        if edge not in process.laws:
            raise InvalidModel("the edge has the probability zero there")
        _require_age(process, self.age)

    def constraints(self) -> dict[Scalar, str]:
        return {}

    def substituted(self, values: Mapping[str, Any]) -> AtAge:
        own = {name: x for name, x in values.items() if name in self.process.field.names}
        process = self.process.substituted(own) if own else self.process
        return AtAge(process, self.edge, self._text.substituted(values))

    def summary(self) -> str:
        return "the formula changes"

    @cached
    def rest(self) -> tuple[sympy.Expr, sympy.Expr, Law]:
        """The law's value at the age, a scale, and what is left of it in units of that scale."""
        law, place = self.process.laws[self.edge], self.age - self.process.first_age
        formula = law.piece_at(place).formula
        if (value := put(formula, {law.x: place})).has(sympy.zoo, sympy.nan):
            # The log-normal formula has no value at its edge, and tends to zero there.
            edge = End([put(formula, {law.x: law.x + place})], law.x, place)
            vanishes = edge.exponent is sympy.oo or constants.sign(edge.exponent) > 0
            value = S.Zero if vanishes else sympy.oo
        scale = value if value is not sympy.oo and constants.sign(value) else S.One
        return value, scale, Law(law.at(law.x + place) / scale, law.x)


@dataclass(frozen=True)
class AgeMeasure(LawAtom):
    source: AtAge
    name: str
    kind = "age"

    def substituted(self, move: Substitution) -> Terms:
        values = changed_values(move, self.source.field.names)
        atom = AgeMeasure(self.source.substituted(values), self.name) if values else self
        return Terms(move.target, {atom: move.target.one})

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        source = self.source
        found = age_formula(source.process, source.edge, self.name, source.age)
        return to_sympy(field, coefficient, declared(field, found))

    def _in_nats(self, bits: int) -> arb:
        (value, scale, rest), process, edge = (
            self.source.rest,
            self.source.process,
            self.source.edge,
        )
        left = integrals(rest, bits + 8).mass * constants.ball(scale)
        if self.name == "hazard":
            return constants.ball(value) / left * arb.const_log2()
        calculus = BallCalculus(process, bits)
        rate = constants.ball(process.share(edge)) / calculus.duration if self.name == "pi" else 1
        return rate * left / calculus.mass(process.laws[edge]) * arb.const_log2()

    def bounds(self, width: mpq) -> Interval:
        return proved_bounds(self._in_nats, width)


def age_terms(source: AtAge, name: str) -> Terms:
    field = source.field
    if not field.names:
        value, _, rest = source.rest
        if name == "hazard" and (rest.is_empty or value is sympy.oo):
            fault = "no interval lasts so long" if rest.is_empty else "the law has no finite value"
            raise InvalidModel(f"there is no hazard at {quoted(source.age)}, where {fault}")
        if rest.is_empty or (name == "hazard" and not constants.sign(value)):
            return Terms(field)
    return Terms(field, {AgeMeasure(source, name): field.one}).guarded(Everywhere())
