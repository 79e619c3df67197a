"""One unit for the rational multiples of a thing, so that exp(2x) is the square of exp(x)."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from gmpy2 import mpq

#: Beyond this, a relation costs more than it is likely to be worth.
_LARGEST_MULTIPLE = 120


class CommonUnits:
    """The rational multiples of each thing that have been met, in groups with a common unit."""

    def __init__(self) -> None:
        self._met: dict[Any, set[mpq]] = defaultdict(set)
        self._used: dict[tuple[Any, mpq], mpq] = {}

    def _units(self, key: Any) -> dict[mpq, mpq]:
        groups: list[tuple[mpq, list[mpq]]] = []
        for size in sorted(self._met[key]):
            for k, (unit, members) in enumerate(groups):
                if size <= _LARGEST_MULTIPLE * (finer := unit / (size / unit).denominator):
                    groups[k] = finer, [*members, size]
                    break
            else:
                groups.append((size, [size]))
        return {size: unit for unit, members in groups for size in members}

    def unit(self, key: Any, size: mpq) -> mpq:
        self._met[key].add(size)
        return self._used.setdefault((key, size), self._units(key)[size])

    def known_unit(self, key: Any, size: mpq) -> mpq:
        """A unit in use of which the size is a multiple, or else the size."""
        units = sorted(set(self._units(key).values()), reverse=True)
        fitting = (
            x for x in units if (size / x).denominator == 1 and size <= 10 * _LARGEST_MULTIPLE * x
        )
        return next(fitting, size)

    def were_right(self) -> bool:
        """Whether no later multiple changed a unit that was given out. A new round starts here."""
        used, self._used = self._used, {}
        units = {key: self._units(key) for key in {key for key, _ in used}}
        return all(units[key][size] == unit for (key, size), unit in used.items())
