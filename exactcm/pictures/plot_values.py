"""The values that a plot draws: as exact as the eye can tell, or else bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import rational
from exactcm.errors import InvalidModel, NotErgodic, Undecided
from exactcm.quantities.amounts import Amount
from exactcm.quantities.floats.arguments import meaning
from exactcm.quantities.floats.arrays import TOLERANCE, ArrayFunction
from exactcm.quantities.floats.rounding import Floats, Mask
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.terms import Interval

#: An axis is not taken to have more.
_PIXELS = 1000
_FIRST_TOLERANCE, _BATCHED_TOLERANCE = 1e-4, 1e-7
#: The time of one point, in searches.
_SHARE_OF_A_POINT = 0.02


class PlotFunction:
    """Amounts at the points of a plot. `tolerance` is that of the last call of `bounds`."""

    def __init__(self, names: tuple[str, ...], amounts: tuple[Amount, ...]) -> None:
        self._names, self._amounts = names, amounts
        self._function = ArrayFunction(names, amounts)
        #: Why nothing is known at the last such point.
        self._refusal: Undecided | None = None
        #: Whether each point costs an enclosure of a measure with no formula.
        self.is_dear = self._function.is_pointwise and not self._function.narrows_freely
        self.tolerance = _FIRST_TOLERANCE if self.is_dear else TOLERANCE
        if not self.is_dear and not self._function.narrows_freely:
            self.tolerance = self._function.tolerance = _BATCHED_TOLERANCE

    def bounds(self, arrays: Sequence[Floats]) -> tuple[Floats, Floats, list[str]]:
        """Lower and upper ends, which are equal where they are within a pixel, and the causes of any NaN."""
        if not self.is_dear:
            values, causes = self._function.evaluate(arrays)
            return values, values, causes
        low, high, causes = self._enclosures(arrays)
        if self._refusal and not (np.isfinite(low) | (low == high)).any():
            raise self._refusal
        while (pixel := self._pixel(low, high)) < self.tolerance / 2:
            # Points that missed the last tolerance would miss this one too.
            again = self._is_narrow(low, high).any(axis=0)
            self.tolerance = pixel
            low[:, again], high[:, again], _ = self._enclosures([a[again] for a in arrays])
        self.tolerance = max(self.tolerance, pixel)
        is_wide = ~self._is_narrow(low, high)
        with np.errstate(invalid="ignore"):  # where nothing is known, the ends are infinite
            middle = (low + high) / 2
        return np.where(is_wide, low, middle), np.where(is_wide, high, middle), causes

    def values(self, arrays: Sequence[Floats]) -> Floats:
        """NaN where the bounds are wide."""
        if not self.is_dear:
            return self._function.evaluate(arrays)[0]
        low, high, _ = self._enclosures(arrays)
        with np.errstate(invalid="ignore"):
            return np.where(self._is_narrow(low, high), (low + high) / 2, np.nan)

    def _is_narrow(self, low: Floats, high: Floats) -> Mask:
        """Whether the bounds meet the tolerance, but for their rounding to floats."""
        with np.errstate(invalid="ignore"):
            return (high - low <= 2.001 * self.tolerance) | (low == high)

    def _pixel(self, low: Floats, high: Floats) -> float:
        """That of the least height that the picture is sure to have. Wide bounds do not add to it."""
        finite = np.isfinite(low) & np.isfinite(high)
        if not finite.any():
            return self.tolerance
        narrow = self._is_narrow(low, high)
        top, bottom = np.where(narrow, high, low)[finite], np.where(narrow, low, high)[finite]
        height = top.max() - bottom.min()
        return max(height / _PIXELS, TOLERANCE) if height > 0 else self.tolerance

    def _enclosures(self, arrays: Sequence[Floats]) -> tuple[Floats, Floats, list[str]]:
        points = list(zip(*(array.flat for array in arrays), strict=True))
        ends, causes = np.full((2, len(self._amounts), len(points)), np.nan), []
        for k, point in enumerate(budget.tracked(points, "bounding points one by one")):
            values = {n: rational(meaning(x)) for n, x in zip(self._names, point, strict=True)}
            for j, amount in enumerate(self._amounts):
                try:
                    ends[:, j, k] = self._enclosure(amount, values)
                except (InvalidModel, NotErgodic) as error:
                    causes.append(str(error))
                except Undecided as error:
                    ends[:, j, k], self._refusal = (-np.inf, np.inf), error
        low, high = ends.reshape(2, len(self._amounts), *arrays[0].shape)
        return low, high, causes

    def _enclosure(self, amount: Amount, values: dict[str, Any]) -> Interval:
        terms = amount.substituted({n: values[n] for n in amount.field.names}).terms
        if infinite := infinite_part(terms):
            return (float(infinite[1]) * np.inf,) * 2
        with budget.lowered(search_seconds=budget.current().search_seconds * _SHARE_OF_A_POINT):
            return terms.enclosure(mpq(2 * self.tolerance))
