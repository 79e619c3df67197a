"""Special parameter values, as users read them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import sympy

from exactcm.api.base import Result, item_at
from exactcm.quantities.special.cases import Case
from exactcm.quantities.special.conditions import Findings
from exactcm.render import document, notation
from exactcm.render.document import Block, Inline, Paragraph, Table


class Condition(Result):
    """`equations` on the parameters, and the `effect` where all of them hold."""

    _case: Case
    effect: str

    def __init__(self, case: Case, effect: str) -> None:
        super().__init__(_case=case, effect=effect)

    @property
    def equations(self) -> tuple[sympy.Eq, ...]:
        """The equations that hold together in this case."""
        return tuple(sympy.Eq(*sides, evaluate=False) for sides in self._case.equations)

    def _inline(self) -> Inline:
        equations = map(notation.equality, self._case.equations)
        return [*notation.separated(equations, " and "), f": {self.effect}"]

    def _describe(self, brief: bool) -> list[Block]:
        return [Paragraph(self._inline())]


class Conditions(Result, Sequence[Condition]):
    """The special cases of a result. `complete` is False if there may be others. `assumptions` are unproved."""

    _items: tuple[Condition, ...]
    complete: bool
    assumptions: tuple[str, ...]

    def __init__(self, findings: Findings, assumptions: tuple[str, ...] = ()) -> None:
        items = tuple(Condition(case, effect) for case, effect in findings.cases)
        super().__init__(_items=items, complete=findings.complete, assumptions=assumptions)

    def __getitem__(self, index: Any) -> Any:
        return item_at(self._items, index)

    def __iter__(self) -> Iterator[Condition]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def _table(self) -> list[Block]:
        """With one row for each place."""
        effects: dict[Any, list[str]] = {}
        for item in self._items:
            effects.setdefault(tuple(item._case.equations), []).append(item.effect)
        rows: list[list[Inline]] = [
            [notation.separated(map(notation.equality, where), " and "), "; ".join(found)]
            for where, found in effects.items()
        ]
        return [Table(["where", "effect"], rows)] * bool(rows) + self._describe(False)[len(self) :]

    def _describe(self, brief: bool) -> list[Block]:
        lines: list[Block] = [Paragraph(item._inline()) for item in self._items]
        lines += map(Paragraph, self.assumptions)
        if not self.complete:
            return [
                *lines,
                Paragraph("This list is not complete: there may be other special values."),
            ]
        return lines or [document.Paragraph("No special values.")]
