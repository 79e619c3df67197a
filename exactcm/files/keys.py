"""The columns that number, date or group the rows of data. They show where rows are missing."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise

import numpy as np

from exactcm.inference.symbols import number

_FEWEST_STEPS = 10
_LOCAL_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?: (\d\d?)(:[\d:]+))?")


def _iso_date(cell: str) -> float:
    date = datetime.fromisoformat(cell + "-01" * (len(cell) == len("2000-01")))
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _local_date(cell: str, is_day_first: bool) -> float:
    if not (match := _LOCAL_DATE.fullmatch(cell)):
        return math.nan
    month, day, year, hour, rest = match.groups("")
    month, day = (day, month) if is_day_first else (month, day)
    year = year if len(year) > 2 else ("19" if year > "68" else "20") + year
    return _iso_date(f"{year}-{month:0>2}-{day:0>2} {hour:0>2}{rest}")


_CLOCKS: tuple[Callable[[str], float], ...] = (
    float,
    _iso_date,
    *(partial(_local_date, is_day_first=x) for x in (False, True)),
)


def _moments(column: Sequence[str], clock: Callable[[str], float]) -> np.ndarray:
    """Numbers, or the seconds of dates, with NaN for anything else."""
    values = []
    for cell in column:
        try:
            values.append(clock(cell))
        except ValueError:
            values.append(math.nan)
    return np.nan_to_num(values, nan=math.nan, posinf=math.nan, neginf=math.nan)


def numbers_rows(column: Sequence[str]) -> bool:
    """Whether a column mostly goes up by one, as an index does where rows were dropped."""
    steps = sum(a is not None and b == a + 1 for a, b in pairwise(map(number, column)))
    return 2 * steps >= len(column) > 2 and 2 * len(set(column)) > min(len(column), 40)


def _usual_step(column: Sequence[str], clock: Callable, is_key: bool) -> tuple[float, float]:
    """How regular a column is, and by how much it goes up or down in most rows. Else zeros."""
    if np.isnan(_moments(column[:_FEWEST_STEPS], clock)).all():
        return 0, 0
    steps = np.diff(_moments(column, clock))
    steps = steps[abs(steps) > 0]
    if len(steps) < max(2 if is_key else _FEWEST_STEPS, 0.9 * len(column) - 1):
        return 0, 0
    step, is_time = sorted(steps, key=abs)[len(steps) // 4], is_key or clock is not float
    is_steady = np.mean(np.sign(steps) == np.sign(step)) >= 0.8
    # An index may have lost many rows.
    regular = np.mean(abs(steps - step) < 0.12 * abs(step))
    is_even = is_steady and (regular >= 0.25 if is_time else regular >= 0.8 and step > 0)
    # An index that has no order belongs to rows that were shuffled, or sorted by their values.
    is_index = is_key and all(map(str.isdecimal, column)) and len(set(column)) == len(column)
    if is_key and (numbers_rows(column) or (is_index and not is_steady)):
        return 1, 1
    return (regular, step) if is_even else (0, 0)


class Keys:
    """Follows these columns from one block of rows to the next. `key` is known to name the rows."""

    def __init__(
        self, columns: Mapping[int, Sequence[str]], key: int | None, trials: list[int], margin: int
    ) -> None:
        #: The place of each column that goes up or down evenly, how to read it, and its step.
        self.counters = []
        for k, column in columns.items():
            fits = {clock: _usual_step(column, clock, k == key) for clock in _CLOCKS}
            if step := fits[clock := max(fits, key=lambda x: fits[x][0])][1]:
                self.counters.append((margin + k, clock, step))
        self._trials = {margin + k: "" for k in trials}
        self._last: list[Sequence[str]] = []

    def __bool__(self) -> bool:
        return bool(self.counters or self._trials)

    def breaks(self, rows: list[Sequence[str]]) -> tuple[list[int], list[int]]:
        """The places of the rows that follow a jump, and of those that begin another trial."""
        joined, jumps, starts = [*self._last, *rows], [], []
        for k, clock, step in self.counters:
            steps = np.diff(_moments([row[k] if k < len(row) else "" for row in joined], clock))
            is_next = abs(steps - step) < abs(step) / 2
            jumps += (np.flatnonzero(~is_next) + 1 - len(self._last)).tolist()
        for k in self._trials:
            for place, row in enumerate(rows):
                # A trial may be named in its first row only.
                if k < len(row) and row[k] not in ("", self._trials[k]):
                    starts += [place] * bool(place or self._last)
                    self._trials[k] = row[k]
        self._last = joined[-1:]
        return jumps, starts
