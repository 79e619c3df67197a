"""How a sequence behaves for large n."""

from __future__ import annotations

import sympy

from exactcm.algebra.large_n.leading_terms import AsymptoticCase, LargeN
from exactcm.algebra.sequences import CFinite
from exactcm.api.base import Result
from exactcm.machines import sequence_terms
from exactcm.machines.sequence_terms import Expression
from exactcm.proofs.points import valid_points
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Inline, Math

_ORDER = Math("O(", r"O\left("), Math(")", r"\right)")


def large_n(expression: Expression) -> LargeN:
    field = sequence_terms.field_of_terms(expression)
    top, bottom = sequence_terms.as_fraction(expression, field)
    positive = sequence_terms.valid_region(expression, field)
    bottom = bottom or CFinite.geometric(field, field.one, field.one)
    return LargeN(top, bottom, positive, next(valid_points(field, positive), None))


class Asymptotics(Result):
    """As n grows, the sequence is `leading` + O(`remainder`).

    `cases` lists each `condition` on the parameters and on n, with its own `leading` and `remainder`.
    A number that holds a root of degree above 4 is printed to ten digits, and is exact in `leading`.
    """

    cases: tuple[AsymptoticCase, ...]
    _rounded: tuple[sympy.Expr, ...]
    _name: Math

    @property
    def leading(self) -> sympy.Expr:
        """The leading terms. It is a Piecewise where there are conditions."""
        return sympy.Piecewise(*((case.leading, case.condition) for case in self.cases))

    @property
    def remainder(self) -> sympy.Expr:
        """For large n, the rest is at most a constant times this. Zero says that there is no rest."""
        return sympy.Piecewise(*((case.remainder, case.condition) for case in self.cases))

    def _describe(self, brief: bool) -> list[Block]:
        lines: list[Block] = []
        for (condition, exact, remainder), rounded in zip(self.cases, self._rounded, strict=True):
            leading = rounded if brief else exact
            rest = (
                [notation.plain(" + "), _ORDER[0], remainder, _ORDER[1]] if remainder != 0 else []
            )
            note: list[Inline] = [] if rest else ["for large n", ", " * (condition != sympy.true)]
            note += [] if condition == sympy.true else ["if ", notation.condition(condition)]
            line = Equation(self._name, notation.joined(leading, *rest), note or "")
            lines.append(
                line if leading == exact else line._replace(relation=notation.APPROXIMATELY)
            )
        return lines
