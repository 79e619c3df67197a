"""An infinite number of bits, as an atom. It absorbs finite terms, and never cancels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from dataclasses import field as default
from typing import Any

import sympy
from gmpy2 import mpq

from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.errors import Indeterminate
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Floats
from exactcm.quantities.terms import (
    FloatAtoms,
    Interval,
    Multiples,
    Terms,
    UncertifiedAtom,
    total,
)

UNWRITABLE = "a certificate cannot hold an infinite quantity; == and < compare it"


@dataclass(frozen=True)
class Infinity(UncertifiedAtom):
    """Terms that hold this atom hold nothing else. Add them with `combination`, and not with `+`."""

    #: Why the number is infinite, for display.
    reason: Any = default(default=None, compare=False)
    kind = "infinity"
    unwritable = UNWRITABLE

    def terms(self, field: Field) -> Terms:
        return Terms(field, {self: field.one})

    def substituted(self, move: Substitution) -> Terms:
        return self.terms(move.target)

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        return to_sympy(field, coefficient) * sympy.oo

    def bounds(self, width: mpq) -> Interval:
        return math.inf, math.inf

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms:
        return _InfiniteFloats(outputs)


class _InfiniteFloats:
    footprint = 1

    def __init__(self, outputs: Sequence[Multiples]) -> None:
        self._outputs = outputs

    def add_to(self, totals: Floats, points: Points, level: int) -> None:
        for output, multiples in enumerate(self._outputs):
            for _, coefficient in multiples:
                totals[0, output] += points.value(coefficient) * math.inf


def infinite_part(terms: Terms) -> tuple[Infinity, Scalar] | None:
    """If the terms are infinite, their atom and its coefficient."""
    return next(iter(terms.kinds.get(Infinity, ())), None)


def combination(field: Field, multiples: Sequence[tuple[Scalar, Terms]]) -> Terms:
    """The sum of those multiples of terms, any of which may be infinite."""
    infinite = [
        (part[0], part[1] * factor) for factor, terms in multiples if (part := infinite_part(terms))
    ]
    whole = total(field, (terms.scaled(factor) for factor, terms in multiples))
    if not infinite:
        return whole.collected()
    if not all(factor for _, factor in infinite):
        raise Indeterminate("zero times an infinite quantity has no value")
    atom, first = infinite[0]
    if not all((field.number(factor / first) or 0) > 0 for _, factor in infinite):
        raise Indeterminate("the difference of two infinite quantities has no value")
    size = abs(field.number(first) or 1)
    return replace(whole, atoms={atom: first / size}, constant=field.zero)
