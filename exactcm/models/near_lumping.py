"""Which states of a model are alike to within the errors of its entries, and making them exactly so.

Classes are split as in algebra/partition.py, but by intervals. States stay together only if all their
totals into each class have a point in common, so a run of small steps never adds up to a merger.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.fields import Scalar
from exactcm.algebra.rounded import Rough, constant, magnitude

#: The entries that leave a state. In a model, a key is (target, symbol).
RoughRow = dict[Any, Rough]

_SIMPLE = 10**6


def summed(entries: Iterable[tuple[Any, Rough]]) -> RoughRow:
    """Entries with one key, added up."""
    totals: RoughRow = {}
    for key, entry in entries:
        totals[key] = totals[key] + entry if key in totals else entry
    return totals


def _is_long(entry: Rough) -> bool:
    return bool((constant(entry.value) or mpq(0)).denominator > _SIMPLE)


def mended(row: RoughRow, miss: mpq) -> RoughRow | None:
    """The row with `miss` added to its sum, if the errors allow. Simple fractions move last."""
    if not miss:
        return row
    sizes = {key: magnitude(entry.value) for key, entry in row.items() if entry.error}
    large = max(sizes.values(), default=0) / 64
    result = dict(row)
    for key in sorted(sizes, key=lambda k: (sizes[k] < large or not _is_long(row[k]), -sizes[k])):
        room = mpq(min(row[key].error, sizes[key] / 2))
        step = max(-room, min(room, miss))
        result[key], miss = row[key].moved(step), miss - step
        if not miss:
            return result
    return None


def restore_sum(row: RoughRow) -> None:
    """Make a row of numbers that were each rounded on their own sum to one, by moving the largest."""
    largest = max(row, key=lambda key: row[key].value)
    row[largest] = row[largest].moved(1 - sum(p.value for p in row.values()))


def _ends(entry: Rough) -> tuple[mpq, mpq]:
    value, error = constant(entry.value), mpq(entry.error)
    return value - error, value + error


def _split(totals: dict[int, RoughRow], strict: bool) -> list[list[int]]:
    """Groups of states whose intervals have a point in common or, unless strict, form a chain."""
    shapes: dict[Hashable, list[int]] = defaultdict(list)
    for state, row in totals.items():
        shape = ((key, x.value if constant(x.value) is None else 0) for key, x in row.items())
        shapes[frozenset(shape)].append(state)
    result = []
    for states in shapes.values():
        groups = [states]
        for key, entry in totals[states[0]].items():
            if constant(entry.value) is None or len(groups) == len(states):
                continue
            coarse, groups = groups, []
            for group in coarse:
                reach = None
                for low, high, state in sorted((*_ends(totals[s][key]), s) for s in group):
                    if reach is None or low > reach:
                        groups.append([])
                        reach = high
                    groups[-1].append(state)
                    reach = min(reach, high) if strict else max(reach, high)
        result += groups
    return result


def _common(rows: list[RoughRow]) -> RoughRow | None:
    """One distribution within the errors of all these, near the best known of each entry."""
    row: RoughRow = {}
    miss: Scalar = 0
    for key, first in rows[0].items():
        entries = [other[key] for other in rows]
        if all(x.value == first.value for x in entries):
            row[key] = min(entries, key=lambda x: x.error)
            continue
        best = min(entries, key=lambda x: (bool(x.error), _is_long(x), x.error))
        lows, highs = zip(*map(_ends, entries), strict=True)
        value = max(*lows, min(*highs, constant(best.value)))
        error = float(min(value - max(lows), min(highs) - value))
        row[key] = Rough(best.value + (value - constant(best.value)), error)
        miss += constant(first.value) - value
    return mended(row, miss)


def relative_errors(rows: Iterable[RoughRow]) -> list[float]:
    """The relative error of each entry that has an error."""
    entries = (p for row in rows for p in row.values() if p.error)
    return [p.error / max(magnitude(p.value), 1e-300) for p in entries]


class NearLumping:
    """`class_of` numbers the classes, and `merged` has the row of each, keyed by (class, symbol)."""

    def __init__(self, rows: list[RoughRow]) -> None:
        self._rows, self._clock = rows, budget.Clock("merging states that differ by rounding")
        self._entering: list[list[tuple[int, int, Rough]]] = [[] for _ in rows]
        for source, row in enumerate(rows):
            for (target, symbol), entry in row.items():
                self._entering[target].append((source, symbol, entry))
        self.class_of, self._classes, self._pending = [0] * len(rows), [set(range(len(rows)))], [0]
        self.merged: list[RoughRow] = []
        while self._pending:
            self._refine()
            self._confirm()

    def _divide(self, number: int, groups: Iterable[list[int]]) -> None:
        parts = [self._classes[number], *map(set, groups)]
        parts[0].difference_update(*parts[1:])
        parts.sort(key=len)
        self._classes[number] = parts.pop()
        for part in filter(None, parts):
            for state in part:
                self.class_of[state] = len(self._classes)
            self._pending.append(len(self._classes))
            self._classes.append(part)

    def _refine(self) -> None:
        while self._pending and len(self._classes) < len(self._rows):
            self._clock.check()
            touched: dict[int, dict[int, RoughRow]] = defaultdict(lambda: defaultdict(dict))
            for target in self._classes[self._pending.pop()]:
                for source, symbol, entry in self._entering[target]:
                    if len(self._classes[number := self.class_of[source]]) > 1:
                        row = touched[number][source]
                        row[symbol] = row[symbol] + entry if symbol in row else entry
            for number, totals in touched.items():
                self._divide(number, _split(totals, strict=False))
        self._pending.clear()

    def _totals(self, state: int) -> RoughRow:
        return summed(((self.class_of[j], x), p) for (j, x), p in self._rows[state].items())

    def _confirm(self) -> None:
        """Compare whole rows. A tiny total into the largest class is lost in the refinement."""
        self.merged = []
        for number, members in enumerate(self._classes[:]):
            self._clock.check()
            totals = {state: self._totals(state) for state in sorted(members)}
            if len(members) == 1:
                self.merged += totals.values()
            elif len(groups := _split(totals, strict=True)) > 1:
                self._divide(number, groups)
            elif (common := _common(list(totals.values()))) is None:
                self._divide(number, ([state] for state in totals))
            else:
                self.merged.append(common)

    def lifted(self, merged: list[RoughRow]) -> list[RoughRow]:
        """The rows of all states, moved so that each has the totals of its class."""
        result = []
        for state, row in enumerate(self._rows):
            parts: dict[Any, RoughRow] = defaultdict(dict)
            for (j, x), entry in row.items():
                parts[self.class_of[j], x][j, x] = entry
            result.append(moved := dict(row))
            for key, part in parts.items():
                miss = merged[self.class_of[state]][key].value - sum(x.value for x in part.values())
                if miss:
                    widest = max(part, key=lambda k: part[k].error)
                    moved |= mended(part, constant(miss)) or {widest: part[widest].moved(miss)}
        return result
