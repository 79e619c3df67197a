"""The constants of a law as floats, from balls at the numbers that the arguments mean."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy
from flint import arb

from exactcm.algebra import balls
from exactcm.errors import Undecided
from exactcm.laws.constants import ball_at
from exactcm.laws.running_errors import Bounded
from exactcm.quantities.floats.arguments import meaning
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import TINY

#: The last is enough for 1 - exp(-a) at the least float.
_PRECISIONS = (128, 512, 2048)
_ENOUGH_BITS = 70


def _split(ball: arb) -> tuple[float, float, float]:
    """Two doubles, and how far the ball reaches from their sum."""
    if not (ball.is_finite() and math.isfinite(high := float(ball))):
        return math.nan, math.nan, math.nan
    low = float(rest := ball - high)
    return high, low, 0.0 if (rest := rest - low).is_zero() else float(rest.abs_upper()) + TINY


def from_balls(found: Iterable[arb], dtype: Any = np.float64) -> Bounded:
    """A column. The precision in force should be that of the balls."""
    high, low, error = np.array(list(map(_split, found)), dtype).T[..., None]
    value = high + low
    return Bounded(value, error + np.abs(low - (value - high)))


class ExactArguments:
    def __init__(self, points: Points) -> None:
        distinct, self._back = points.distinct(np.arange(points.count))
        # A coordinate that was itself computed may be NaN, and then stands for no number.
        self._points = [
            {name: meaning(x) for name, x in point.items()}
            if all(x == x for x in point.values())
            else None
            for point in distinct
        ]

    def constant(self, formula: sympy.Expr, is_logarithm: bool) -> Bounded:
        """A column of long doubles. The precision rises until what cancels leaves enough digits."""
        found = [arb.nan()] * len(self._points)
        left = [(k, point) for k, point in enumerate(self._points) if point is not None]
        for bits in _PRECISIONS:
            with balls.precision(bits):
                for k, point in left:
                    try:
                        ball = ball_at(formula, point)
                    except Undecided:
                        continue
                    found[k] = ball.log() if is_logarithm else ball
            left = [pair for pair in left if found[pair[0]].rel_accuracy_bits() < _ENOUGH_BITS]
        with balls.precision(_PRECISIONS[0]):
            return from_balls(found, np.longdouble)[self._back]
