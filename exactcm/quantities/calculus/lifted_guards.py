"""The guards and constraints of a measure, for the points of something that is made from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from exactcm.algebra.fields import Field, Scalar, field_of
from exactcm.algebra.reading import Substitution
from exactcm.quantities.amounts import Amount
from exactcm.quantities.calculus.derivative_floats import moved_points
from exactcm.quantities.floats.evaluation import in_field
from exactcm.quantities.floats.near_points import Blurred
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT, Mask
from exactcm.quantities.sources import borders
from exactcm.quantities.special.guards import Everywhere, Guard, is_surely_signed

_NEARLY_ZERO = 1e-11


@dataclass(frozen=True, eq=False)
class _Moved:
    guard: Guard
    move: Substitution

    @property
    def complete(self) -> bool:
        return self.guard.complete

    def suspects(self, points: Points) -> Mask:
        plain = points.plain if isinstance(points, Blurred) else points
        gain = np.minimum(np.nan_to_num(points.error(self.move.images)), 1) / UNIT
        return self.guard.suspects(cast(Points, Blurred(moved_points(plain, self.move), gain)))

    def equations(self) -> Iterator[list[Scalar]]:
        for system in self.guard.equations():
            with suppress(ZeroDivisionError):
                yield list(map(self.move, system))


@dataclass(frozen=True, eq=False)
class Vanishing:
    """No system of functions vanishes whole. With `is_signed`, none of the functions is negative either."""

    systems: Sequence[Sequence[Scalar]]
    is_signed: bool = False
    complete = True

    def suspects(self, points: Points) -> Mask:
        suspect = np.zeros(points.count, dtype=bool)
        for system in self.systems:
            values = points.array(system)
            is_clear = (values if self.is_signed else np.abs(values)) > _NEARLY_ZERO
            for row, x in zip(is_clear, system, strict=True):
                row &= is_surely_signed(points, [x])
            suspect |= ~is_clear.any(axis=0)
        return suspect

    def equations(self) -> Iterator[list[Scalar]]:
        return map(list, self.systems)


def lifted(guards: Sequence[Guard], sides: Sequence[Scalar], move: Substitution) -> list[Guard]:
    """The guards of terms over the move's source, and one for the borders of their formulas."""
    field = move.source
    if not field.names:
        return []
    own = [*guards, *[Vanishing([[x] for x in sides], True)] * bool(sides)]
    is_same = field is move.target and move.images == tuple(map(field.parameter, field.names))
    return [x if is_same or x == Everywhere() else _Moved(x, move) for x in own]


def may_meet(guards: Sequence[Any], field: Field) -> bool:
    """Whether a guard may be triggered throughout. With parameters, only their absence rules that out."""
    if field.names:
        return bool(guards)
    point = in_field(Points(field_of(()), np.empty((0, 1))), field)
    with np.errstate(all="ignore"):
        return any(guard.suspects(point).any() for guard in guards)


def guards_of(amount: Amount, move: Substitution) -> list[Guard]:
    """Those of all its parts, for the points of the move's target."""
    found: list[Guard] = []
    for _, part in amount.parts:
        own = part.source.field
        images = tuple(move.images[move.source.names.index(name)] for name in own.names)
        inner = Substitution(own, move.target, images)
        found += lifted(part.terms.guards, borders(part.source), inner)
    return list(dict.fromkeys(found))


def moved_constraints(constraints: Mapping[Scalar, str], move: Substitution) -> dict[Scalar, str]:
    """Those that still depend on parameters."""
    found = {}
    for value, name in constraints.items():
        with suppress(ZeroDivisionError):
            if move.target.number(image := move(value)) is None:
                found[image] = name
    return found


def borders_of(amount: Amount) -> list[Scalar]:
    """Where one of these is negative, the formulas of some part take another form."""
    return [x.field.embed(y, amount.field) for x in amount.sources for y in borders(x)]
