"""Points that lie on a special surface but for the rounding of their coordinates.

The rule is that of `subs`, in algebra/reading.py, applied to many points at once.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from exactcm.algebra.fields import Scalar
from exactcm.algebra.rational_functions import term_table
from exactcm.algebra.rounded import precision_of, read_float
from exactcm.quantities.floats.arguments import is_float
from exactcm.quantities.floats.factors import factored
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT, Floats, Mask


def _gain(points: Points) -> float:
    """How many times larger the slack of computed floats is than one rounding."""
    return max((precision_of(kind).slack for kind in points.kinds.values()), default=0.0) / UNIT


class Blurred:
    """Points whose errors include that slack, so that a guard suspects near coincidences too."""

    def __init__(self, points: Points, gain: Floats | None = None, blur: float = 0.0) -> None:
        """`gain` is the error of each point's coordinates, in roundings. By default it is their slack, or
        else the `blur` of the floats within the formulas.
        """
        self.plain, self.blur = points, blur
        self._gain = (
            np.full(points.count, max(_gain(points), blur / UNIT)) if gain is None else gain
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)

    def subset(self, where: Any) -> Blurred:
        return Blurred(self.plain.subset(where), self._gain[where], self.blur)

    def sharpened(self) -> Blurred:
        return Blurred(self.plain.sharpened(), self._gain, self.blur)

    def including(self, *arguments: Any) -> Blurred:
        return Blurred(self.plain.including(*arguments), self._gain, self.blur)

    def error(self, elements: Iterable[Scalar]) -> Floats:
        points, distinct = self.plain, dict.fromkeys(elements)
        worst = np.zeros(points.count)
        for element in distinct if self._gain.any() else ():
            factors = (
                [(element, 1)]
                if points.field.has_irrationals
                else factored(points.field, element)[1]
            )
            np.fmax(worst, sum(abs(k) * points.cancellation(f) for f, k in factors), out=worst)
        # Infinity would make a guard's own test NaN, and cut it short.
        return points.error(distinct) + np.minimum(worst * self._gain, 1e300)


def _errors(points: Points) -> tuple[Floats, Floats]:
    """For each coordinate: how far it may be off, and how much of that the last few bits make up."""
    errors, grains = np.zeros((2, *points.coordinates.shape))
    everywhere = np.arange(points.count)
    for k, point in enumerate(
        zip(*(points.given(x, everywhere) for x in points.field.names), strict=True)
    ):
        floats = [(i, read_float(x)) for i, x in enumerate(point) if is_float(x)]
        if any(x.is_computed for _, x in floats):
            for i, x in floats:
                errors[i, k] = error = x.complement_error(True)
                grains[i, k] = x.precision.grain * abs(x.given) * bool(error)
    return errors, grains


def vanishes(points: Points, factor: Scalar, is_probability: bool = False) -> Mask:
    """Where an irreducible polynomial is zero, or would be but for rounding.

    A tiny positive probability is real, unless it is what is left of a cancellation such as 1 - a - b.
    """
    if points.cancellation(factor).max(initial=0) * max(_gain(points), 1) < 0.5:
        return np.zeros(points.count, dtype=bool)
    result = points.sign(factor) == 0
    near = ~result & (points.cancellation(factor) * _gain(points) >= 0.5)
    if points.kinds and near.any():
        inner = points.subset(near)
        derivatives = map(factor.numerator.derivative, range(len(points.field.names)))
        slopes = np.abs(
            inner.array(points.field.fraction(x, factor.denominator) for x in derivatives)
        )
        value, (errors, grains) = inner.value(factor), _errors(inner)
        reach = residue = (slopes * errors).sum(axis=0)
        if is_probability:
            residue = (slopes * grains).sum(axis=0) * (
                np.count_nonzero(slopes * errors, axis=0) > 1
            )
        result[near] = (-reach <= value) & (value <= residue) & (reach > 0)
    return result


def may_vanish(points: Points, factor: Scalar, margin: float) -> Mask:
    """Where an irreducible polynomial could be zero, if each coefficient were off by `margin`."""
    sizes = np.abs(points.coordinates).T
    powers = np.array(list(term_table(factor.numerator)), dtype=float)
    reach = margin * sum((sizes**k).prod(axis=1) for k in powers)
    return np.asarray(~(np.abs(points.value(factor)) > reach))
