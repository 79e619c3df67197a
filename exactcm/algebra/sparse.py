"""Sparse vectors and matrices over any field. A vector never stores a zero."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from exactcm import budget
from exactcm.algebra.dense import Dense
from exactcm.algebra.fields import Field, Rationals, Scalar

Key = TypeVar("Key")
Vector = dict[int, Scalar]
Matrix = Sequence[Vector]
Direction = tuple[tuple[int, Scalar], ...]

#: Handing one entry to FLINT, or taking it back, costs about this many products here.
_DENSE_GAIN = 10
#: From this size on, arithmetic costs far more than the calls that ask for it.
_LONG_ENTRY = 1_000
#: Below this size, a product may cost no more than its call.
_SHORT_ENTRY = 64


def combine(terms: Iterable[tuple[Scalar, Vector]]) -> Vector:
    """The linear combination of vectors with the given coefficients."""
    result: Vector = {}
    for coefficient, vector in terms:
        for j, entry in vector.items():
            result[j] = result[j] + coefficient * entry if j in result else coefficient * entry
    return {j: value for j, value in result.items() if value}


def add(vectors: Iterable[Mapping[Key, Scalar]]) -> dict[Key, Scalar]:
    result: dict[Key, Scalar] = {}
    for vector in vectors:
        for j, entry in vector.items():
            result[j] = result[j] + entry if j in result else entry
    return {j: value for j, value in result.items() if value}


def scale(vector: Mapping[Key, Scalar], factor: Scalar) -> dict[Key, Scalar]:
    return {j: value * factor for j, value in vector.items()} if factor else {}


def times(row: Vector, matrix: Matrix) -> Vector:
    """A row vector times a matrix."""
    return combine((value, matrix[i]) for i, value in row.items())


def dot(a: Vector, b: Vector, zero: Scalar) -> Scalar:
    if len(b) < len(a):
        a, b = b, a
    return sum((value * b[i] for i, value in a.items() if i in b), zero)


def apply(matrix: Matrix, column: Vector) -> Vector:
    """A matrix times a column vector."""
    return {i: value for i, row in enumerate(matrix) if (value := dot(row, column, 0))}


def product(a: Matrix, b: Matrix) -> list[Vector]:
    return [times(row, b) for row in a]


def large_product(field: Field, a: Matrix, b: Matrix) -> list[Vector]:
    """As `product`, under a clock, and by FLINT where the matrices are rational and dense."""
    width = 1 + max((max(row) for row in b if row), default=0)
    steps = sum(len(b[i]) for row in a for i in row)
    if isinstance(field, Rationals) and steps > _DENSE_GAIN * (
        len(a) * (len(b) + width) + len(b) * width
    ):
        return from_table(
            field.product(to_table(a, len(b), field.zero), to_table(b, width, field.zero))
        )
    clock = budget.Clock("a product of matrices")
    rows: list[Vector] = []
    for row in a:
        clock.check(len(rows), len(a))
        # Whole numbers spare the gcd of two long numbers at every product.
        [whole], common = field.cleared([row])
        rows.append(scale(times(whole, b), field.one / common))
    return rows


def row_sums(matrix: Matrix) -> Vector:
    return {i: total for i, row in enumerate(matrix) if row and (total := sum(row.values()))}


def identity(size: int, one: Scalar) -> list[Vector]:
    return [{i: one} for i in range(size)]


def transpose(matrix: Matrix, width: int) -> list[Vector]:
    columns: list[Vector] = [{} for _ in range(width)]
    for i, row in enumerate(matrix):
        for j, value in row.items():
            columns[j][i] = value
    return columns


def mapped(vector: Vector, function: Callable[[Scalar], Scalar]) -> Vector:
    return {j: image for j, value in vector.items() if (image := function(value))}


def renumber(vector: Vector, position: dict[int, int]) -> Vector:
    """The entries whose index is in `position`, under their new indices."""
    return {position[j]: value for j, value in vector.items() if j in position}


def positions(kept: Iterable[Key]) -> dict[Key, int]:
    return {old: new for new, old in enumerate(kept)}


def restrict(matrix: Matrix, position: dict[int, int]) -> list[Vector]:
    """The square part of a matrix on the indices of `position`."""
    return [renumber(matrix[i], position) for i in position]


def to_table(matrix: Matrix, width: int, zero: Scalar) -> Dense:
    return [[row.get(j, zero) for j in range(width)] for row in matrix]


def from_table(rows: Dense) -> list[Vector]:
    return [{j: value for j, value in enumerate(row) if value} for row in rows]


def direction(vector: Vector) -> Direction:
    """A key that two vectors share exactly when they are multiples of each other."""
    entries = sorted(vector.items())
    return tuple((j, value / entries[0][1]) for j, value in entries)


def advance(field: Field, row: Vector, matrix: Matrix, steps: int) -> Vector:
    """`advance_all` of one row."""
    return advance_all(field, [row], matrix, steps)[0]


def advance_all(
    field: Field, rows: Matrix, matrix: Matrix, steps: int, up_to_scale: bool = False
) -> Matrix:
    """`rows` times a power of `matrix`, refused early if the entries would grow too large.

    With `up_to_scale` it is some multiple of that, which stays short if the entries only shrink together.
    """
    if not steps or not any(rows):
        return rows
    clock = budget.Clock("a power of a matrix")

    def moved(lines: Matrix) -> Matrix:
        result = []
        for line in lines:
            clock.check()
            result.append(times(line, matrix))
        return result

    squaring_pays = steps > 16 and _squaring_pays(matrix, steps, len(rows), clock)
    while squaring_pays and steps > 1:
        if steps % 2:
            rows = moved(rows)
        steps, squares = steps // 2, moved(matrix)
        if up_to_scale and any(squares):
            unit = min((x for line in squares for x in line.values()), key=field.size)
            if field.size(unit) <= _LONG_ENTRY:
                squares, _ = field.cleared([scale(line, field.one / unit) for line in squares])
        _check_growth(field, matrix, squares, steps, clock)
        matrix = squares
    for done in range(1, steps + 1):
        rows = moved(rows)
        if len(matrix) < done < steps:  # By then the rows have filled in, and get no shorter.
            clock.check_pace(done, steps)
    return rows


def _squaring_pays(matrix: Matrix, steps: int, count: int, clock: budget.Clock) -> bool:
    """Whether it takes fewer products than stepping so many rows. Sparse matrices may fill in, or not."""
    allowed, levels = steps * count * sum(map(len, matrix)), steps.bit_length() - 1
    patterns = list(map(set, matrix))
    for left in range(levels, 0, -1):
        if allowed >= left * len(matrix) ** 3:
            break
        allowed -= sum(len(patterns[j]) for line in patterns for j in line)
        if allowed < 0:
            return False
        squares = []
        for line in patterns:
            clock.check()
            squares.append(set().union(*(patterns[j] for j in line)))
        patterns = squares
    return True


def _check_growth(
    field: Field, before: Matrix, after: Matrix, steps: int, clock: budget.Clock
) -> None:
    """Refuse if the largest entry grew on squaring, and its remaining power is past a limit."""
    old, new = (
        max((value for row in matrix for value in row.values()), key=field.size, default=field.one)
        for matrix in (before, after)
    )
    if field.size(new) > 8 and field.size(new) >= 1.5 * field.size(old):
        field.require_power(new, steps)
        # One product cannot be interrupted. Soon each squaring takes as long as all before it.
        clock.check_pace(2 * (1 + _SHORT_ENTRY // field.size(new)), steps)


class Span:
    """A growing subspace, kept in echelon form. It can express a vector in those added to it."""

    def __init__(self, vectors: Iterable[Vector] = ()) -> None:
        self._rows: list[tuple[int, Vector, Vector]] = []
        for vector in vectors:
            self.add(vector)

    def __len__(self) -> int:
        return len(self._rows)

    def _reduce(self, vector: Vector) -> tuple[Vector, Vector]:
        used = []
        for pivot, row, origin in self._rows:
            if pivot in vector:
                used.append((vector[pivot], origin))
                vector = add([vector, scale(row, -vector[pivot])])
        return vector, combine(used)

    def coordinates(self, vector: Vector) -> Vector | None:
        """The coefficients of the vectors that enlarged the span, or None if it is outside."""
        rest, coordinates = self._reduce(vector)
        return None if rest else coordinates

    def add(self, vector: Vector) -> bool:
        """Add a vector, and say whether the span grew."""
        rest, coordinates = self._reduce(vector)
        if not rest:
            return False
        pivot = min(rest)
        inverse = 1 / rest[pivot]
        origin = {**scale(coordinates, -inverse), len(self._rows): inverse}
        self._rows.append((pivot, scale(rest, inverse), origin))
        return True


def has_rank_one(rows: Iterable[Vector]) -> bool:
    """Whether the non-zero rows are all multiples of one vector."""
    first = None
    for row in filter(None, rows):
        key = direction(row)
        if first is not None and key != first:
            return False
        first = key
    return True
