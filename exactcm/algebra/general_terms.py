"""The general term of a sequence, in a form that stays short when there are many parameters.

The run of a model starts with a stationary probability, which can have a thousand terms where the
matrix has a few in each entry. Such a factor is kept apart, and is never multiplied out.
"""

from __future__ import annotations

from dataclasses import replace

import sympy

from exactcm.algebra import closed_forms, sparse
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.sequences import CFinite, characteristic_factors

#: The most terms, in all the entries of a sequence, for which partial fractions are worth their length.
_MOST_TERMS = 200


def _is_long(f: CFinite) -> bool:
    """Whether it has long entries in the parameters, and roots that only a sum over roots can write."""
    field = f.field
    if not field.names or field.has_irrationals or sum(map(field.size, f.entries())) <= _MOST_TERMS:
        return False
    return any(len(factor) > 3 for factor, _ in characteristic_factors(field, f.matrix))


class GeneralTerm:
    """A formula for f_n from n = `start` on or, in continuous time, for f(t)."""

    def __init__(self, f: CFinite, continuous: bool) -> None:
        self.is_long, self._continuous = _is_long(f), continuous
        self._scales = []
        if self.is_long:
            a, b = (closed_forms.content(f.field, list(x.values())) for x in (f.row, f.column))
            f = replace(f, row=sparse.scale(f.row, 1 / a), column=sparse.scale(f.column, 1 / b))
            self._scales = [a, b]
        self._rest = f
        lag = closed_forms.uncorrected_from(f.generating_function)
        self.start = 0 if continuous else max(lag, f.first_nonzero() or 0)

    def at(self, variable: sympy.Expr) -> sympy.Expr:
        field, function = self._rest.field, self._rest.generating_function
        if not self.is_long:
            _, poles = closed_forms.partial_fractions(field, function)
            return closed_forms.sum_over_poles(field, poles, variable, self._continuous)
        [term] = self._scaled(
            [closed_forms.sum_of_residues(field, function, variable, self._continuous)]
        )
        return term

    def before(self) -> list[sympy.Expr]:
        """The terms before `start`."""
        return self._scaled([to_sympy(self._rest.field, x) for x in self._rest.terms(self.start)])

    def _scaled(self, terms: list[sympy.Expr]) -> list[sympy.Expr]:
        scales = [to_sympy(self._rest.field, x) for x in self._scales]
        return [sympy.Mul(*scales, term) for term in terms]
