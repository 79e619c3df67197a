"""Floats for atoms that share no work."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT, Floats
from exactcm.quantities.terms import Multiples


class AtomByAtom:
    """Each atom's `in_floats(points)` gives its values and bounds on their errors."""

    def __init__(self, outputs: Sequence[Multiples], footprint: int) -> None:
        self._outputs, self.footprint = outputs, footprint

    def add_to(self, totals: Floats, points: Points, level: int) -> None:
        for output, multiples in enumerate(self._outputs):
            for atom, coefficient in multiples:
                (value, error), (factor, slack) = (
                    atom.in_floats(points),
                    points.bounded(coefficient),
                )
                size = np.abs(factor * value)
                totals[0, output] += factor * value
                totals[1, output] += np.abs(factor) * error * (1 + slack) + size * (slack + UNIT)
                totals[2, output] += size
