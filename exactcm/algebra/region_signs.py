"""The sign that a function of the parameters keeps on a whole region, decided one factor at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

from gmpy2 import mpq

from exactcm.algebra import balls
from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.real_points import has_point
from exactcm.caching import Caching, cached

#: The least and the greatest value of some parameters, by name.
RangeEnds = Mapping[str, tuple[mpq, mpq]]

_MARGIN = mpq(1, 2**20)


def walls(field: Field, ranges: RangeEnds, margin: mpq | int = 0) -> list[Scalar]:
    """Functions that are positive inside the box, when it is widened by that part of its width."""
    sides = ((field.parameter(name), a, b, (b - a) * margin) for name, (a, b) in ranges.items())
    return [wall for x, a, b, gap in sides for wall in (x - (a - gap), field(b + gap) - x)]


class RegionSigns(Caching):
    """The region is the part of a closed box in which the `positive` functions are positive. It is not empty."""

    def __init__(
        self, field: Any, positive: Iterable[Scalar], ranges: RangeEnds | None = None
    ) -> None:
        self.field = field
        self.positive = [x for x in dict.fromkeys(positive) if field.number(x) is None]
        self.inside = self.positive + walls(field, ranges or {})
        # What has no zero in a slightly wider open box has none on the faces.
        self._around = self.positive + walls(field, ranges or {}, _MARGIN)
        self._known: dict[tuple[Scalar, bool], int | None] = {}
        self._ranges = ranges
        self._whole: RegionSigns | None = None

    def where(self, positive: Scalar) -> RegionSigns:
        """The part in which that is positive too. Signs on the whole are cheaper, and all parts share them."""
        part = RegionSigns(self.field, [*self.positive, positive], self._ranges)
        part._whole = self
        return part

    def _split(self, value: Scalar) -> tuple[int, list[Scalar]]:
        """A sign, and the factors with parameters whose signs multiply it."""
        if (number := self.field.number(value)) is not None:
            return int(number > 0) - int(number < 0), []
        scale, factors = self.field.factor(value)
        odd = [factor for factor, k in factors if k % 2]
        fixed = (self._split(x)[0] for x in odd if self.field.number(x) is not None)
        return prod(fixed, start=1 if scale > 0 else -1), [
            x for x in odd if self.field.number(x) is None
        ]

    @cached
    def _given(self) -> dict[Scalar, int]:
        """The factors whose sign one positive function gives."""
        return {odd[0]: sign for sign, odd in map(self._split, self.positive) if len(odd) == 1}

    @cached
    def _never_zero(self) -> set[Scalar]:
        return {factor for x in self.positive for factor, _ in self.field.factor(x)[1]}

    @cached
    def _brackets(self) -> list[Scalar]:
        """Positive numbers that say roughly what each irrational constant is."""
        field, found = self.field, []
        for index, generator in getattr(field, "generators", {}).items():
            if generator.is_constant:
                low, high = balls.enclosing(x := field.variable(index), 24)
                found += [x - (low - abs(low) * _MARGIN), field(high + abs(high) * _MARGIN) - x]
        return found

    def _of_factor(self, factor: Scalar, is_widened: bool) -> int | None:
        if factor in self._given:
            return self._given[factor]
        if self._whole and (sign := self._whole._of_factor(factor, is_widened)):
            return sign
        if (factor, is_widened) not in self._known:
            region = self._around if is_widened else self.inside
            signs = [s for s in (1, -1) if s * factor in region]
            # Irrational numbers count as further variables, which only makes the region larger.
            opposed = ((s, map(formal, [*region, *self._brackets, -s * factor])) for s in (1, -1))
            signs = signs or [s for s, own in opposed if has_point(own) is False]
            self._known[factor, is_widened] = signs[0] if signs else None
        return self._known[factor, is_widened]

    def sign(self, value: Scalar) -> int | None:
        """1 if it is never negative, -1 if it is never positive, 0 if it is zero. None if none is shown."""
        if value in self.inside:
            return 1
        sign, factors = self._split(value)
        for factor in factors:
            if not (own := self._of_factor(factor, False)):
                return None
            sign *= own
        return sign

    def is_never_zero(self, value: Scalar) -> bool:
        """Whether it is shown to have no zero and no pole."""
        if self.field.number(value) is not None:
            return bool(value)
        return all(
            self.field.number(x) is not None or x in self._never_zero or self._has_no_zero(x)
            for x, _ in self.field.factor(value)[1]
        )

    def _has_no_zero(self, factor: Scalar) -> bool:
        """A zero of a polynomial that keeps its sign is an extremum.

        A polynomial that is linear in each variable has none, and at one every derivative vanishes.
        """
        if not self._of_factor(factor, self._around != self.inside):
            return False
        polynomial = formal(factor).numerator
        slopes = [polynomial.derivative(k) for k, d in enumerate(polynomial.degrees()) if d > 0]
        if max(polynomial.degrees()) == 1 or (
            len(slopes) == 1 and polynomial.gcd(*slopes).is_one()
        ):
            return True
        return any(self.is_never_zero(self.field.polynomial(slope)) for slope in slopes)
