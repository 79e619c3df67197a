"""Amounts as one straight-line program, for the points that are clear of every edge and coincidence.

It answers only where its bound meets the tolerance. All other points are left to `grids`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from exactcm.quantities.amounts import Amount
from exactcm.quantities.floats.grids import GridSolver
from exactcm.quantities.floats.listings import CodeListing, Unlisted
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Floats, Mask

#: Arrays of this length stay in the cache, and are long enough to hide the cost of a call.
_LARGEST_CHUNK = 16_000
_FLOATS_TO_A_CHUNK = 2_500_000
_lowest, _highest = np.minimum.reduce, np.maximum.reduce


def _of_each(values: Any) -> tuple[Any, Any, Any]:
    sizes = abs(values)
    return values, sizes, sizes


def _of_all(values: Any) -> tuple[Any, Any, Any]:
    """Each is NaN if a value is."""
    low, high = _lowest(values, None), _highest(values, None)
    if low > 0:
        return low, low, high
    return low, -high if high < 0 else _lowest(abs(values), None), max(high, -low)


class Program:
    """Raises `Unlisted` if the amounts have no straight-line code."""

    def __init__(
        self, names: Sequence[str], amounts: Sequence[Amount], solvers: Mapping[int, GridSolver]
    ) -> None:
        if not names or any(amount.field.has_irrationals for amount in amounts):
            raise Unlisted
        listing, self._names = CodeListing(names), list(names)
        measures = {
            (key, measure): line
            for key, solver in solvers.items()
            for measure, line in zip(solver.measures, solver.listed(listing), strict=True)
        }
        outputs = []
        for amount in amounts:
            lines = [
                listing.product(listing.element(amount.field, c), measures[id(x.source), x.measure])
                for c, x in amount.parts
            ]
            if amount.constant:
                lines.append(listing.element(amount.field, amount.constant))
            outputs.append(listing.total(lines))
        self._run = listing.compiled(outputs)
        self._guarded = [solver for solver in solvers.values() if solver.unlisted_guards]
        self.sums_series = bool(listing.footprint)
        self.needs_arrays = self.sums_series or bool(self._guarded)
        self.chunk = min(
            _LARGEST_CHUNK, _FLOATS_TO_A_CHUNK // (listing.footprint + listing.length + 1) + 1
        )

    def at_point(self, point: Iterable[float], tolerance: float) -> list[float] | None:
        """The values, in Python's own floats, or None."""
        if self.needs_arrays:
            return None
        try:
            values, holds = self._run(math.log2, *point)
            return values if holds(_of_each, max, tolerance) else None
        except (ArithmeticError, ValueError):
            return None

    def fill(self, values: Floats, rows: Sequence[Floats], tolerance: float) -> Mask | None:
        """Write the values at these coordinates. The result tells which are not to be used, if any."""
        found, holds = self._run(np.log2, *rows)
        for row, value in zip(values, found, strict=True):
            row[:] = value
        is_good = holds(_of_all, np.maximum, tolerance)
        if is_good and not self._guarded:
            return None
        good = np.full(len(rows[0]), is_good or holds(_of_each, np.maximum, tolerance))
        for solver in self._guarded:
            field = solver.source.field
            if good.any():
                block = np.array([rows[self._names.index(name)][good] for name in field.names])
                points = Points(field, block, kinds=dict.fromkeys(field.names, np.float64))
                good[good] = ~solver.suspects(solver.unlisted_guards, points)
        return None if good.all() else ~good
