"""Telling what is zero to within the errors of a model's entries.

Every number is computed at high precision for the model, and for a few copies whose entries are
shaken within their errors. It counts as zero if the shaking moves it by more than its size. The gap
between late members of an infinite family is tiny, but it is known to many digits, so it is not zero.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpfr, mpq

from exactcm import budget
from exactcm.algebra.rounded import Rough, float_meaning, simple_fraction
from exactcm.algebra.sparse import Vector
from exactcm.models.near_lumping import RoughRow

#: The precision in which all of this must run.
BITS = 320
#: A gap below this is an exact zero, and not one that rounding has left.
EXACT = 1e-50
WIDEST_SHAKE = 1e-3
_COPIES = 4
#: The copies are shaken by this share of the errors, so that their response is linear.
_SHAKE = 2.0**-40
#: All entries are shaken by this much, which hides the rounding of the high precision itself.
_FLOOR = 2.0**-280

#: Numbers of high precision. The first axis runs over the copies, of which the first is not shaken.
Shaken = Any


def _spread(values: Shaken) -> Any:
    """How far each number would move if the entries moved by their whole errors."""
    return abs(values[1:] - values[0]).max(axis=0) / _SHAKE


def is_zero(values: Shaken) -> Any:
    """For each number, whether the errors of the entries could account for all of it."""
    return abs(values[0]) <= _spread(values)


def _rational(values: Shaken) -> mpq:
    """Zero, or a fraction too simple to be chance, or else the nearest float."""
    if is_zero(values):
        return mpq(0)
    spread = float(_spread(values)) or EXACT
    simple = simple_fraction(mpq(values[0]), min((10_000 * spread) ** -0.5, 1e15), spread / 4)
    return simple or float_meaning(float(values[0]))


def rough(values: Shaken) -> Rough:
    """A rational number near the unshaken value, with the error that the shaking shows."""
    return Rough(_rational(values), float(_spread(values)))


class NearSpan:
    """The span of some vectors and of their images under some maps, in reduced echelon form.

    It grows only as far as it is read, or until it is `completed`.
    """

    def __init__(
        self,
        clock: budget.Clock,
        starts: Iterable[Shaken],
        steps: Iterable[Callable[[Shaken], Shaken]] = (),
    ) -> None:
        self.rows: dict[int, Shaken] = {}
        #: Whether a vector lies in the span by rounding alone.
        self.is_rounded = False
        self._clock, self._steps, self._vectors = clock, list(steps), list[Shaken]()
        self._queue: list[tuple[Shaken, Any]] = [(vector, None) for vector in starts]
        self._pending, self.width = iter(self._queue), self._queue[0][0].shape[1]

    def __iter__(self) -> Iterator[Shaken]:
        """The vectors that were independent of those before them."""
        for k in count():
            if k == len(self._vectors) and not self._grow():
                return
            yield self._vectors[k]

    def completed(self) -> NearSpan:
        while self._grow():
            pass
        return self

    def _grow(self) -> bool:
        if len(self.rows) == self.width:
            self.is_rounded = False
            return False
        for vector, step in self._pending:
            self._clock.check()
            vector = step(vector) if step else vector
            if self._add(vector):
                self._queue += [(vector, step) for step in self._steps]
                return True
        return False

    def _add(self, vector: Shaken) -> bool:
        if not (rest := vector)[0].any():
            return False
        for pivot, row in self.rows.items():
            rest = _cleared(rest, pivot, row)
        sizes = np.where(is_zero(rest), 0, abs(rest[0]))
        if not sizes.any():
            self.is_rounded |= bool(abs(rest[0]).max() > EXACT)
            return False
        pivot = int(sizes.argmax())
        rest = rest / rest[:, [pivot]]
        self.rows = {p: _cleared(row, pivot, rest) for p, row in self.rows.items()}
        self.rows[pivot] = rest
        self._vectors.append(vector)
        return True

    def exact(self, holds_ones: bool = False) -> tuple[list[Vector], list[Vector]]:
        """Rational bases of a span nearby, and of all that is orthogonal to it."""
        basis = {pivot: {pivot: mpq(1)} for pivot in self.rows}
        normals = []
        for j in sorted(set(range(self.width)) - set(basis)):
            column = {pivot: _rational(row[:, j]) for pivot, row in self.rows.items()}
            if holds_ones:
                column[max(column, key=lambda p: abs(column[p]))] += 1 - sum(column.values())
            normals.append({j: mpq(-1)} | {pivot: c for pivot, c in column.items() if c})
            for pivot in normals[-1].keys() - {j}:
                basis[pivot][j] = column[pivot]
        return list(basis.values()), normals


def _cleared(vector: Shaken, pivot: int, row: Shaken) -> Shaken:
    return vector - vector[:, [pivot]] * row if vector[:, pivot].any() else vector


class ShakenMatrix(NamedTuple):
    """A sparse matrix, as three lists of its entries' rows, columns and values."""

    sources: np.ndarray
    targets: np.ndarray
    values: Shaken

    def after(self, row: Shaken) -> Shaken:
        """The row times the matrix."""
        used = row[0].astype(bool)[self.sources]
        image = np.full(row.shape[::-1], mpfr(0), dtype=object)
        np.add.at(image, self.targets[used], (row[:, self.sources[used]] * self.values[:, used]).T)
        return image.T

    def before(self, column: Shaken) -> Shaken:
        return ShakenMatrix(self.targets, self.sources, self.values).after(column)

    def dense(self, size: int) -> Shaken:
        matrix = np.full((_COPIES, size, size), mpfr(0), dtype=object)
        matrix[:, self.sources, self.targets] = self.values
        return matrix


class ShakenModel:
    """An irreducible model and its shaken copies."""

    def __init__(self, rows: list[RoughRow]) -> None:
        self.rows, self.size, self.random = rows, len(rows), random.Random(0)
        self.clock = budget.Clock("seeking coincidences among rounded entries")
        entries: dict[int, list[tuple[int, int, list[mpfr]]]] = defaultdict(list)
        for i, row in enumerate(rows):
            self.clock.check()
            copies = [self._shaken(row, bool(copy)) for copy in range(_COPIES)]
            for j, x in row:
                entries[x].append((i, j, [copy[j, x] for copy in copies]))
        self.steps = {
            x: ShakenMatrix(*(np.array(part).T for part in zip(*entries[x], strict=True)))
            for x in sorted(entries)
        }
        self.ones = np.full((_COPIES, self.size), mpfr(1), dtype=object)
        #: The columns of the probabilities of words that settle all others.
        self.futures = NearSpan(self.clock, [self.ones], (x.before for x in self.steps.values()))

    def distribution(self, weights: RoughRow) -> Shaken:
        """The copies of a distribution that has a weight for each state, in order."""
        return np.array([[*self._shaken(weights, bool(k)).values()] for k in range(_COPIES)])

    def _shaken(self, row: RoughRow, is_moved: bool) -> dict[Any, mpfr]:
        draw = self.random.uniform
        errors = {k: min(p.error, float(p.value) * WIDEST_SHAKE) for k, p in row.items()}
        moves = {k: mpfr(e * draw(-1, 1) * is_moved) * _SHAKE for k, e in errors.items()}
        moves[max(errors, key=errors.__getitem__)] -= sum(moves.values())
        return {k: p.value * (1 + mpfr(_FLOOR * draw(-1, 1))) + moves[k] for k, p in row.items()}
