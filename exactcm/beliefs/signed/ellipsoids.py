"""An invariant cone over an ellipsoid, such as the Bloch ball. It proves that no probability is negative.

The cone holds the rows b with b J b' >= 0 and b final >= 0, where the form J has one positive direction
and is negative on the rows of mass zero. A matrix M keeps it if M J M' - m J is positive semidefinite for
some m >= 0, and no row of the cone gets a negative mass. Forms are guessed, and checked exactly.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.region_signs import RegionSigns
from exactcm.algebra.sequences import characteristic_factors
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.models.model import SignedModel
from exactcm.models.signed import in_floats, null_space

_LARGEST_SIZE = 6


def _inverse(field: Field, matrix: Matrix) -> Matrix:
    both = matrix, sparse.identity(len(matrix), field.one)
    return sparse.from_table(
        field.solve(*(sparse.to_table(m, len(matrix), field.zero) for m in both))
    )


def _trace(matrix: Matrix) -> Scalar:
    return sum(row.get(i, 0) for i, row in enumerate(matrix))


def _moved(matrix: Matrix, form: Matrix) -> Matrix:
    return sparse.product(sparse.product(matrix, form), sparse.transpose(matrix, len(form)))


def _less(first: Matrix, factor: Scalar, second: Matrix) -> Matrix:
    return [sparse.add([a, sparse.scale(b, -factor)]) for a, b in zip(first, second, strict=True)]


def _squares(field: Field, form: Matrix, rows: list[Vector]) -> list[tuple[Vector, Scalar]] | None:
    """Gram and Schmidt's orthogonal rows, each with its square. None if a null row is in the way."""
    found = []
    while rows:
        first, *rows = rows
        image = sparse.times(first, form)
        square, overlaps = sparse.dot(first, image, field.zero), sparse.apply(rows, image)
        if overlaps and not square:
            return None
        for i, overlap in overlaps.items():
            rows[i] = sparse.add([rows[i], sparse.scale(first, -overlap / square)])
        found.append((first, square))
    return found


class Ellipsoid:
    """The cone of a form, for a model whose final vector is all ones."""

    def __init__(self, model: SignedModel, form: Matrix) -> None:
        self.model, self.form, one = model, form, model.field.one
        flat = [{0: -one, i: one} for i in range(1, model.size)]
        #: The centre, of mass one, and then the axes. Each comes with its square.
        self.axes = (_squares(model.field, form, [*flat, {0: one}]) or [])[::-1]

    def is_invariant(self) -> bool:
        """With parameters, at all their values but for a set of measure zero, and so by continuity."""
        model, field, axes = self.model, self.model.field, self.axes
        signs = RegionSigns(field, field.domain)
        if not axes or not all(square for _, square in axes):
            return False
        if any(signs.sign(square / axes[0][1]) != -1 for _, square in axes[1:]):
            return False
        form = [sparse.scale(row, 1 / axes[0][1]) for row in self.form]
        dual = _inverse(field, form)

        def are_not_negative(*values: Scalar) -> bool:
            return all(signs.sign(x) in (0, 1) for x in values)

        def keeps(matrix: Matrix) -> bool:
            column, image = sparse.row_sums(matrix), _moved(matrix, form)
            sides = axes[0][0], sparse.times(column, dual)
            if not are_not_negative(*(sparse.dot(v, column, field.zero) for v in sides)):
                return False
            for factor in self._factors(sparse.product(image, dual)):
                parts = _squares(
                    field, _less(image, factor, form), sparse.identity(model.size, field.one)
                )
                if parts and are_not_negative(factor, *(square for _, square in parts)):
                    return True
            return False

        # An invariant cone holds a fixed row, and the start is the only one.
        start = model.stationary
        inside = sparse.dot(sparse.times(start, form), start, field.zero)
        return are_not_negative(inside) and all(map(keeps, model.matrices))

    def _factors(self, ratio: Matrix) -> Iterator[Scalar]:
        """Guesses of m. It lies between the two largest eigenvalues."""
        field = self.model.field
        yield from (field.zero, field.one * _trace(ratio) / len(ratio))
        if not field.names:
            largest = np.sort(np.linalg.eigvals(in_floats(ratio, len(ratio))).real)[-2:]
            yield field(mpq(float(largest.mean())))
        yield from (-f[1] for f, _ in characteristic_factors(field, ratio) if len(f) == 2)

    def on_unit_ball(self) -> tuple[np.ndarray, np.ndarray]:
        """The start and the matrices in floats, where a row is its mass and then a point of the unit ball."""
        model, basis = self.model, [row for row, _ in self.axes]
        inverse = _inverse(model.field, basis)
        with balls.precision(128):
            lengths = [abs(balls.ball(square / self.axes[0][1])).sqrt() for _, square in self.axes]

            def floats(rows: Matrix) -> Any:
                rows = sparse.product(rows, inverse)
                return [
                    [
                        float(balls.ball(row[j]) * b / a) if j in row else 0.0
                        for j, b in enumerate(lengths)
                    ]
                    for row, a in zip(rows, lengths, strict=False)
                ]

            matrices = [floats(sparse.product(basis, matrix)) for matrix in model.matrices]
            return np.array(floats([model.stationary])), np.hstack(matrices)


def _forms(model: SignedModel) -> Iterator[Matrix]:
    """Guesses of J: forms that every invertible matrix only scales, perhaps zero at the belief after a reset."""
    field, size = model.field, model.size
    places = list(combinations_with_replacement(range(size), 2))
    units: list[Matrix] = [
        [{i + j - k: field.one} if k in (i, j) else {} for k in range(size)] for i, j in places
    ]

    def equations(images: Iterator[Matrix]) -> list[Vector]:
        flat = [
            {k: m[i][j] for k, (i, j) in enumerate(places) if i < len(m) and j in m[i]}
            for m in images
        ]
        return sparse.transpose(flat, len(places))

    scaled: list[Vector] = []
    for matrix in model.matrices:
        with suppress(ZeroDivisionError):
            # M J M' = m J makes M similar to m times its inverse.
            factor = field.one * _trace(matrix) / _trace(_inverse(field, matrix))
            scaled += equations(_less(_moved(matrix, unit), factor, unit) for unit in units)
    resets = [m for m in model.matrices if any(m) and sparse.has_rank_one(m)]
    edges = [equations(_moved([next(filter(None, m))], unit) for unit in units) for m in resets]
    for edge in [[], *edges]:
        if len(found := null_space(field, scaled + edge, len(places))) == 1:
            yield [
                sparse.combine((c, units[k][i]) for k, c in found[0].items()) for i in range(size)
            ]


def invariant_ellipsoid(given: SignedModel, reduced: SignedModel) -> Ellipsoid | None:
    """An invariant ellipsoid, if a guess finds one. None does not prove that there is none."""
    clock, one = budget.Clock("looking for an invariant ellipsoid"), given.field.one
    # The unit ball of a model whose final vector is (1, 0, 0, ...), once that has become all ones.
    ball = [{j: one for j in range(given.size) if j != i or not i} for i in range(given.size)]
    for model in (given, reduced):
        if 1 < model.size <= _LARGEST_SIZE:
            for form in [ball] if model is given else _forms(model):
                clock.check()
                if (cone := Ellipsoid(model, form)).is_invariant():
                    return cone
    return None
