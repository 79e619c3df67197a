"""A truncated series as a sympy expression with an O term."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import Scalar
from exactcm.algebra.reading import Substitution
from exactcm.quantities.atoms.logarithms import Entropy, in_logarithms
from exactcm.quantities.calculus.expansions import Near
from exactcm.quantities.calculus.truncated import Truncated
from exactcm.quantities.terms import Terms


class Remainder(sympy.Order):
    """An O term that stays as written. sympy's own looks from above, where ln(1 - p) is not real."""

    def __new__(cls, size: sympy.Expr, *limits: Any) -> Any:
        return sympy.Expr.__new__(cls, size, *(sympy.Tuple(*x) for x in limits))


def series_formula(near: Near, series: Truncated, small: sympy.Expr, limit: Any) -> sympy.Expr:
    """`small` is x in the user's parameter, and `limit` that parameter with the value that it tends to."""
    logarithm = small.exp if isinstance(small, sympy.exp) else sympy.log(small)
    parts, clock = [], budget.Clock("writing a series")
    for power, terms in series.coefficients.items():
        clock.check()
        raised = small ** rational(mpq(power))
        for k, coefficient in enumerate(_by_powers_of_the_logarithm(near, terms.collected())):
            formula = (
                _formula(near, coefficient).xreplace({near.logarithm: logarithm}) * logarithm**k
            )
            # sympy would multiply a number into p - 1/2.
            is_kept = formula.is_Rational and raised.is_Add and formula not in (0, 1)
            parts.append(sympy.Mul(formula, raised, evaluate=not is_kept))
    size = small ** rational(mpq(series.order)) * logarithm ** rational(mpq(series.logs))
    size = size.as_coeff_Mul()[1]
    remainder = (
        sympy.Order(size, limit)
        if small.is_Symbol and series.logs == int(series.logs)
        else Remainder(size, limit)
    )
    summands = (
        x
        for part in parts
        if part != 0
        for x in ([part] if part == small else sympy.Add.make_args(part))
    )
    return sympy.Add(*summands, remainder, evaluate=False)


def _by_powers_of_the_logarithm(near: Near, terms: Terms) -> list[Terms]:
    """The coefficients of a polynomial in L. Anything else is one coefficient."""
    name, field, parts, rest = near.logarithm.name, near.rest, [], terms
    if terms.depends_on(name) and not any(atom.depends_on(field, name) for atom in terms.atoms):
        at_zero = Substitution.of(field, {name: 0})

        def first(value: Scalar) -> Scalar:
            return at_zero.target.embed(at_zero(field.zero + value), field)

        with suppress(ZeroDivisionError):
            for _ in range(int(near.zero.degree(terms)) + 1):
                atoms = {atom: y for atom, c in rest.atoms.items() if (y := first(c))}
                parts.append(Terms(field, atoms, first(rest.constant)))
                rest = (rest - parts[-1]).scaled(1 / field.parameter(name))
    return [terms] if rest.atoms or rest.constant else parts


def _formula(near: Near, terms: Terms) -> sympy.Expr:
    """With logarithms of irreducible factors in place of eta, if their signs are known and they are no more."""
    field, etas = terms.field, terms.kinds.get(Entropy, ())
    if (value := terms.rational()) is not None:
        return to_sympy(field, value)
    if not etas or field.has_irrationals:
        return terms.formula()
    logs = in_logarithms(field, etas)
    bits = logs.pop(field(2), field.zero)
    positive = {x / abs(field.factor(x)[0]) for x in near.positive}  # type: ignore[attr-defined]

    def is_positive(base: Scalar) -> bool:
        used = (x for x, k in zip(field.names, base.numerator.degrees(), strict=True) if k > 0)
        return base in positive or (
            min(base.numerator.coeffs()) > 0 and all(field.parameter(x) in positive for x in used)
        )

    signs = {base: 1 if is_positive(base) else -is_positive(-base) for base in logs}
    if not all(signs.values()) or len(logs) > sum(len(atom.arguments) for atom, _ in etas) + 1:
        return terms.formula()
    others = {atom: c for atom, c in terms.atoms.items() if type(atom) is not Entropy}
    written = (
        to_sympy(field, c, sympy.log(to_sympy(field, base * signs[base])), 1 / sympy.log(2))
        for base, c in logs.items()
    )
    return sympy.Add(Terms(field, others, terms.constant + bits).formula(), *written)
