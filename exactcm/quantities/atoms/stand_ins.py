"""Numbers whose digits are far quicker to prove than their formulas are to find."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import sympy
from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.quantities.sources import Enclosing
from exactcm.quantities.terms import Interval, Terms, UncertifiedAtom


@dataclass(frozen=True, eq=False)
class StandIn(UncertifiedAtom):
    """A finite measure with no parameters, for which only bounds are wanted."""

    enclosing: Enclosing
    exact: Callable[[], Terms]
    kind = "stand-in"
    unwritable = "a certificate needs the exact terms of a measure"

    def bounds(self, width: mpq) -> Interval:
        return self.enclosing(width)

    def substituted(self, move: Substitution) -> Terms:
        return Terms(move.target, {self: move.target.one})

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        return self.exact().embedded(field).scaled(coefficient).formula()


@dataclass(frozen=True, eq=False, kw_only=True)
class WithStandIns(Terms):
    """Only the exact terms can show that logarithms cancel."""

    exact: Callable[[], Terms]
    narrowings_before_exact = 4

    def rational(self) -> Scalar | None:
        return self.exact().rational()
