"""Whether an amount is smooth at a value of a parameter, and whether it jumps there."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import sympy

from exactcm.algebra.fields import Scalar
from exactcm.algebra.reading import Substitution
from exactcm.errors import Undecided, UnknownLimit
from exactcm.quantities.amounts import Amount, Part
from exactcm.quantities.atoms.products import singular_powers
from exactcm.quantities.calculus.approaches import Approach
from exactcm.quantities.calculus.lifted_guards import (
    borders_of,
    guards_of,
    may_meet,
    moved_constraints,
)
from exactcm.quantities.calculus.samples import is_somewhere_nonzero, samples
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.terms import Terms, difference


def _is_inner(amount: Amount, move: Substitution) -> bool:
    """Whether no probability vanishes there, and all formulas keep their forms."""
    edges, sides = [*amount.constraints(), *amount.field.domain], borders_of(amount)
    try:
        if any((move.target.number(move(x)) or 0) < 0 for x in sides):
            raise Undecided(
                "the formulas take another form there; give the other parameters values first"
            )
        return all(map(move, [*edges, *sides]))
    except ZeroDivisionError:
        return False


def is_smooth(amount: Amount, move: Substitution) -> bool:
    """Whether the place is inner, and no divisor or base of a root vanishes all over it."""
    positive = moved_constraints(amount.constraints(), move)
    bases = (base.substituted(move) for base, _ in singular_powers(amount.terms))
    try:
        return _is_inner(amount, move) and all(has_a_sign(x, positive) for x in bases)
    except ZeroDivisionError:
        return False


def jumps(amount: Amount, name: str, place: sympy.Expr) -> bool:
    """Whether the value there differs from the limit of the generic ones. It raises where there is no model."""
    special = amount.substituted({name: place})
    pairs = zip(amount.parts, special.parts, strict=True)
    # Each measure is looked at alone first, since that is easier. Their jumps may yet cancel.
    return any(_part_jumps(part, there, name, place) for (_, part), (_, there) in pairs) and (
        amount.is_one_measure or _differs(amount, special, name, place)
    )


def _part_jumps(part: Part, there: Part, name: str, place: sympy.Expr) -> bool:
    source: Any = part.source
    if name not in source.field.names or (
        hasattr(source, "may_jump") and not source.may_jump(name, place)
    ):
        return False
    alone, special = (
        Amount(x.source.field, ((x.source.field.one, x),), x.source.field.zero)
        for x in (part, there)
    )
    return _differs(alone, special, name, place)


def _differs(amount: Amount, special: Amount, name: str, place: sympy.Expr) -> bool:
    move, stated = Substitution.of(amount.field, {name: place}), None
    if _is_inner(amount, move):
        if not may_meet(guards_of(amount, move), move.target):
            return False
        with suppress(ZeroDivisionError):
            stated = amount.terms.substituted(move)
    stated = stated or Approach(amount, name, place).limit(amount.terms)
    if infinite_part(stated) or special.infinite:
        return True
    if (gap := difference(stated, special.terms)).vanishes():
        return False
    if has_a_sign(gap, (special.field.embed(x, gap.field) for x in special.constraints())):
        return True
    raise UnknownLimit(
        "cannot tell whether the quantity jumps there; `limit` gives the slope beside that value"
    )


def has_a_sign(terms: Terms, positive: Iterable[Scalar]) -> bool:
    return is_somewhere_nonzero(terms, samples(terms.field, list(positive)))
