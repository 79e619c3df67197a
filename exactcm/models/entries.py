"""Users' numbers in rows: read, checked, and made into distributions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import approximately, to_sympy
from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.functions import irrational_parts
from exactcm.algebra.parsing import bits, quoted
from exactcm.algebra.reading import Reading, read, read_together
from exactcm.algebra.rounded import Rough, constant, magnitude, were_single
from exactcm.algebra.ties import tied
from exactcm.errors import InvalidModel
from exactcm.models.labels import Labels
from exactcm.models.near_lumping import RoughRow, mended

NORMALIZE = "; normalize=True scales each row"

#: One number of a table: its row, its place in that row, and its value.
Entry = tuple[int, Any, Any]
#: Describes a row and a place in it, for an error.
Naming = Callable[[int, Any], str]


def shown(field: Field, value: Scalar) -> str:
    """A number for a message."""
    if field.size(value) > 12 or bits(value) > 2_000:
        is_formula = field.number(value) is None
        return "a long formula" if is_formula else f"about {approximately(field, value, 17)}"
    return (
        text
        if len(text := str(to_sympy(field, value))) <= 120 or not field.has_irrationals
        else "a long formula"
    )


def may_be_probability(field: Field, value: Scalar) -> bool:
    """Whether it is a number in [0, 1], or a formula."""
    return bool(0 <= (field.number(value) or 0) <= 1)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say in an error where the fault lies."""
    try:
        yield
    except InvalidModel as error:
        raise InvalidModel(f"{place}: {error}") from None


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """For a caller that takes no `normalize`: give this advice on a bad sum in its place."""
    try:
        yield
    except InvalidModel as error:
        raise InvalidModel(str(error).replace(NORMALIZE, advice)) from None


def _timed(entries: Iterable[Entry]) -> Iterator[Entry]:
    return budget.timed(entries, "reading the entries of a model")


class Entries:
    """Users' numbers in rows. A value may be a Reading already."""

    def __init__(self, entries: Iterable[Entry], name: Naming) -> None:
        self._name = name
        self._entries: list[tuple[int, Any, Reading]] = []
        for row, key, value in _timed(entries):
            try:
                self._entries.append((row, key, read(value)))
            except InvalidModel as error:
                raise InvalidModel(f"{name(row, key)}: {error}") from None
        if were_single((row, x.number) for row, _, x in self._entries if x.number):
            self._entries = [
                (row, key, read(np.float32(x.number.given)) if x.number else x)
                for row, key, x in self._entries
            ]
        self._round_irrationals()
        #: What the field must hold.
        self.readings = [reading for _, _, reading in self._entries]
        floats = [x for reading in self.readings for _, x in reading.floats]
        self._computed = any(x.is_computed for x in floats)
        formulas = [x for x in self.readings if self._computed and x.floats and not x.number]
        self._ties = tied(floats) if formulas else {}
        self.readings += [x.tied(self._ties) for x in formulas]

    def _round_irrationals(self) -> None:
        """Beside a rounded number, exp(-1) is rounded too, so that the two can be seen to coincide."""
        numbers = (x.number for _, _, x in self._entries)
        rough = next(
            (
                x
                for x in numbers
                if x and x.is_computed and x.meaning.denominator > x.precision.denominator
            ),
            None,
        )
        for place, (row, key, reading) in enumerate(self._entries if rough else ()):
            if not reading.number and any(irrational_parts(reading.formula)):
                with suppress(InvalidModel):
                    field, [value] = read_together([reading])
                    if field.has_irrationals and not field.names and abs(float(value)) > 1e-300:
                        self._entries[place] = row, key, read(float(value))

    def rows(self, field: Field, count: int, signed: Any = None) -> list[RoughRow]:
        """The rows, without zeros. Repeated places add up. Only `signed` places may be negative."""
        rows: list[RoughRow] = [{} for _ in range(count)]
        residues = []
        # Equal texts share one reading.
        known: dict[int, Rough] = {}
        for row, key, reading in _timed(self._entries):
            try:
                if (entry := known.get(id(reading))) is None:
                    entry = known[id(reading)] = reading.rough(field, self._computed, self._ties)
                if signed and signed(row, key):
                    pass
                elif reading.number and reading.number.is_residue:
                    residues.append((row, key, entry))
                    continue
                elif (field.number(entry.value) or 0) < 0:
                    raise InvalidModel(f"{shown(field, entry.value)} is negative")
            except InvalidModel as error:
                raise InvalidModel(f"{self._name(row, key)}: {error}") from None
            rows[row][key] = rows[row][key] + entry if key in rows[row] else entry
        for row, key, entry in residues:
            # In the row (u, 1 - u), a tiny second entry is the only way out, and is real.
            others = sum(magnitude(x.value) > 2 * entry.error for x in rows[row].values())
            if constant(entry.value) > 0 and (others < 2 or signed):
                rows[row][key] = rows[row][key] + entry if key in rows[row] else entry
        return [{key: entry for key, entry in row.items() if entry} for row in rows]

    def checked(self, field: Field, states: Labels, normalize: bool) -> list[RoughRow]:
        """The rows, each checked to be a probability distribution."""
        rows = enumerate(budget.timed_if_many(self.rows(field, len(states)), "checking a model"))
        return [distribution(field, states, i, row, self._name, normalize) for i, row in rows]

    def distributions(
        self, field: Field, states: Labels, normalize: bool
    ) -> list[dict[Any, Scalar]]:
        """As `checked`, without the errors."""
        return values_of(self.checked(field, states, normalize))


def values_of(rows: list[RoughRow]) -> list[dict[Any, Scalar]]:
    return [{key: entry.value for key, entry in row.items()} for row in rows]


def with_sum(field: Field, row: RoughRow, miss: Scalar) -> RoughRow | None:
    """The row with `miss` added to its sum, if the rounding of floats explains that much."""
    leeway = max((entry.leeway for entry in row.values()), default=0.0)
    if (gap := field.constant(miss)) is None:
        parts = formal(miss).numerator, formal(miss).denominator
        top, bottom = (max(map(abs, x.coeffs())) for x in parts)
        longest = max(row, key=lambda k: (constant(row[k].value) is None, field.size(row[k].value)))
        size = mpq(int(top), int(bottom)) if field.number(miss) is None else abs(miss)
        return row | {longest: row[longest].moved(miss)} if size < mpq(leeway) else None
    if (result := mended(row, gap)) is not None:
        return result
    # A float such as 1.0 looks typed, but may be what is left of 1 - 1e-30.
    sizes = {key: size for key, entry in row.items() if (size := field.constant(entry.value))}
    if not sizes or abs(gap) >= leeway:
        return None
    largest = max(sizes, key=sizes.__getitem__)
    return row | {largest: row[largest].moved(gap, sum(entry.error for entry in row.values()))}


def distribution(
    field: Field, states: Labels, i: int, row: RoughRow, name: Naming, normalize: bool
) -> RoughRow:
    """The row of state i, made to sum to 1 where rounding or `normalize` allows, and otherwise refused."""
    if (total := sum((entry.value for entry in row.values()), field.zero)) != 1:
        if (result := with_sum(field, row, 1 - total)) is not None:
            row = result
        elif normalize and total:
            factor = sum(row.values(), Rough(field.zero)).inverse()
            row = {key: entry * factor for key, entry in row.items()}
        else:
            raise InvalidModel(_bad_sum(field, states[i], total))
    for key, entry in row.items():
        if not may_be_probability(field, entry.value):
            raise InvalidModel(f"{name(i, key)}: {shown(field, entry.value)} is not in [0, 1]")
    return row


def _bad_sum(field: Field, state: Any, total: Scalar) -> str:
    start, gap = f"the probabilities in the row of state {quoted(state)}", "not to"
    if not total:
        return f"{start} are all zero or missing: every state needs a way out"
    if (miss := field.number(1 - total)) is not None:
        gap = f"{shown(field, field(abs(miss)))} {'short of' if miss > 0 else 'over'}"
    return f"{start} sum to {shown(field, total)}, {gap} 1{NORMALIZE}"
