"""Numbers whose digits are far quicker to prove than their formulas are to find."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field as default

import sympy
from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.quantities.sources import Enclosing, Measure, Source
from exactcm.quantities.terms import Interval, Terms, UncertifiedAtom, total


@dataclass(frozen=True)
class StandIn(UncertifiedAtom):
    """A finite measure with no parameters, for which only bounds are wanted."""

    source: Source
    measure: Measure
    enclosing: Enclosing = default(compare=False)
    exact: Callable[[], Terms] = default(compare=False)
    kind = "stand-in"
    unwritable = "a certificate needs the exact terms of a measure"

    def bounds(self, width: mpq) -> Interval:
        return self.enclosing(width)

    def substituted(self, move: Substitution) -> Terms:
        return Terms(move.target, {self: move.target.one})

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        return self.exact().embedded(field).scaled(coefficient).formula()


class WithStandIns(Terms):
    """Only the exact terms can show that logarithms cancel."""

    narrowings_before_exact = 4

    def rational(self) -> Scalar | None:
        field = self.field
        others = {atom: c for atom, c in self.atoms.items() if not isinstance(atom, StandIn)}
        exact = (x.exact().embedded(field).scaled(c) for x, c in self.kinds.get(StandIn, ()))
        return total(field, [Terms(field, others, self.constant), *exact]).collected().rational()
