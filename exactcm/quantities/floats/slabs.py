"""Points in order of the number of terms that they need, and cut into slabs that stay in the cache."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from exactcm.quantities.floats.rounding import Floats

#: It is added to each rest and to the row, so that no term is zero. Six such factors do not underflow.
FLOOR = 1e-45
#: The floats in a line of the cache. Arrays that start on one are twice as quick to write.
_LINE = 8


def aligned(*shape: int) -> Floats:
    space = np.empty(math.prod(shape) + _LINE)
    start = -space.__array_interface__["data"][0] // 8 % _LINE
    return space[start:][: math.prod(shape)].reshape(shape)


def cut(vector: dict[int, Any], slab: slice) -> dict[int, Any]:
    return {i: x if isinstance(x, float) else x[slab] for i, x in vector.items()}


class SortedPoints:
    """The slowest are first. Each grade serves a rest, or its logarithm, up to a limit. Slower points are lost."""

    def __init__(self, rest: Floats, limits: Floats) -> None:
        spare = np.add.reduce((rest <= limits[:, None]).view(np.uint8), 0, np.uint8)
        order, count = spare.argsort(kind="stable"), len(rest)
        kinds = np.arange(len(limits) + 1, dtype=np.uint8)
        lost, *ends = spare.searchsorted(kinds, "right", order).tolist()
        #: For each grade, how many points need at least that one, in whole lines of the cache.
        self._active = [-(-(end - lost) // _LINE) * _LINE for end in reversed(ends)]
        self.width, self._lost = self._active[0], order[:lost]
        self._back = np.empty(count, dtype=np.intp)
        self._back[order] = np.arange(-lost, count - lost)
        self._taken = np.concatenate([order[lost:], order[-1:].repeat(self.width + lost - count)])

    def sorted(self, entry: Any) -> Any:
        return entry if isinstance(entry, float) else entry.take(self._taken, mode="clip")

    def restored(self, rows: Floats) -> Floats:
        """In the order of the points that were given, with NaN for the lost ones."""
        if not self.width:
            return np.full((len(rows), len(self._back)), np.nan)
        rows = rows.take(self._back, axis=1, mode="clip")
        if len(self._lost):
            rows[:, self._lost] = np.nan
        return rows

    def slabs(self, lengths: Sequence[int], most: int, waste: int) -> Iterator[tuple[int, slice]]:
        """Grades, each with points that have at most so many terms. `lengths` has those of one point.

        A few points go along with those that need more, if that wastes fewer terms than one more slab costs.
        """
        start, active = 0, self._active
        for grade in reversed(range(len(active))):
            if (stop := active[grade]) <= start:
                continue
            spare = 0
            for lower in reversed(range(grade)):
                spare += (active[lower] - stop) * (lengths[grade] - lengths[lower])
                if spare > waste:
                    break
                stop = active[lower]
            lines = (stop - start) // _LINE
            pieces = -(-lines // (most // (lengths[grade] * _LINE)))
            width = -(-lines // pieces) * _LINE
            yield from ((grade, slice(k, min(k + width, stop))) for k in range(start, stop, width))
            start = stop
