"""Running a computation that asks for signs, once for each part of the region on which the answers differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import sympy

from exactcm import budget
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.region_signs import RegionSigns

T = TypeVar("T")


class OpenSign(Exception):
    """The function in its argument is not shown to keep one sign on this part."""


class Assumed:
    """A part of the region, which was cut out by taking the `chosen` functions to be positive."""

    def __init__(self, region: RegionSigns, chosen: list[Scalar]) -> None:
        self._field, self._chosen, self.region = region.field, chosen, region
        self._nonzero: dict[Scalar, None] = {}

    def _factors(self, value: Scalar) -> tuple[Scalar, list[tuple[Scalar, int]]]:
        if (number := self._field.number(value)) is not None:
            return number, []
        return self._field.factor(value)

    def require_nonzero(self, value: Scalar) -> None:
        self._nonzero |= dict.fromkeys(factor for factor, _ in self._factors(value)[1])

    def sign(self, value: Scalar) -> int:
        """Raises OpenSign if it may change. Its zeros are left out of the part."""
        scale, factors = self._factors(value)
        result = int(scale > 0) - int(scale < 0)
        for factor in (factor for factor, k in factors if k % 2):
            if not (own := -1 if -factor in self._chosen else self.region.sign(factor)):
                raise OpenSign(factor)
            result *= own
        self.require_nonzero(value)
        return result

    def require_defined(self, value: Scalar) -> None:
        self._nonzero |= dict.fromkeys(factor for factor, k in self._factors(value)[1] if k < 0)

    def left_out(self, clock: budget.Clock) -> list[Scalar]:
        """The functions at whose zeros the answers that were given may be wrong."""
        strict = {y for x in self._chosen for y in (x, -x)}
        found = []
        for x in self._nonzero:
            clock.check()
            if x not in strict and not self.region.is_never_zero(x):
                found.append(x)
        return found


def _sides(field: Field, value: Scalar) -> tuple[sympy.Expr, sympy.Expr]:
    """As p and q for p - q."""
    terms = sympy.Add.make_args(to_sympy(field, value))
    negative = [x for x in terms if x.could_extract_minus_sign()]
    return sympy.Add(*(x for x in terms if x not in negative)), -sympy.Add(*negative)


def by_branches(
    field: Field, positive: list[Scalar], compute: Callable[[Assumed], T]
) -> Iterator[tuple[sympy.Basic, T]]:
    """Each result with its condition. Together they cover the region, apart from some surfaces."""
    clock = budget.Clock("comparing roots that depend on parameters")

    def explored(
        region: RegionSigns, chosen: list[Scalar]
    ) -> list[tuple[list[Scalar], list[Scalar], T]]:
        clock.check()
        assumed = Assumed(region, chosen)
        try:
            result = compute(assumed)
        except OpenSign as question:
            [value] = question.args
        else:
            return [(chosen, assumed.left_out(clock), result)]
        parts = [part for x in (value, -value) for part in explored(region.where(x), [*chosen, x])]
        if len(parts) == 2 and parts[0][2] == parts[1][2]:
            return [(chosen, [value, *parts[0][1], *parts[1][1]], parts[0][2])]
        return parts

    for chosen, left_out, result in explored(RegionSigns(field, positive), []):
        above = (sympy.Gt(*_sides(field, x)) for x in chosen)
        yield sympy.And(*above, *(sympy.Ne(*_sides(field, x)) for x in left_out)), result
