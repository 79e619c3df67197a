"""Exact matrices with the few operations of FLINT's matrices modulo a prime that the searches use."""

from __future__ import annotations

from typing import Any

from exactcm.algebra import sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.sparse import Matrix


class ExactMatrix:
    def __init__(self, field: Field, rows: Matrix, width: int) -> None:
        self._field, self._rows, self._width = field, rows, width

    def _like(self, rows: Matrix, width: int | None = None) -> ExactMatrix:
        return ExactMatrix(self._field, rows, self._width if width is None else width)

    def __mul__(self, other: ExactMatrix) -> ExactMatrix:
        return other._like(sparse.product(self._rows, other._rows))

    def __sub__(self, other: ExactMatrix) -> ExactMatrix:
        pairs = zip(self._rows, other._rows, strict=True)
        return self._like([sparse.add([a, sparse.scale(b, -1)]) for a, b in pairs])

    def __getitem__(self, place: tuple[int, int]) -> Scalar:
        return self._rows[place[0]].get(place[1], self._field.zero)

    def ncols(self) -> int:
        return self._width

    def transpose(self) -> ExactMatrix:
        return self._like(sparse.transpose(self._rows, self._width), len(self._rows))

    def _table(self) -> list[list[Scalar]]:
        return sparse.to_table(self._rows, self._width, self._field.zero)

    def entries(self) -> list[Any]:
        return [x for row in self._table() for x in row]

    def rref(self) -> tuple[ExactMatrix, int]:
        rows = list(sparse.from_table(self._field.echelon(self._table())))
        return self._like(rows + [{}] * (len(self._rows) - len(rows))), len(rows)
