"""The smallest subspace that holds a vector and is closed under some matrices.

It gives the smallest matrices that reproduce a process's word probabilities: reduce from the left,
then from the right (Berstel and Reutenauer, "Noncommutative Rational Series with Applications").
A basis is first found modulo a prime, since vectors that are independent there are independent.
Exact arithmetic is needed only when that basis does not span the whole space.
"""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from flint import fmpz_mod_poly_ctx, nmod_mat

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import PRIME, QQ, Field
from exactcm.algebra.sparse import Matrix, Vector

_PATH_LENGTH = 32
_MOST_DESCENTS = 8
_BATCH = 128
#: A product of two residues fits in 63 bits.
_SHORT_PRIME = 2**31 - 1
_MOST_ENTRIES_A_ROW = 32


def modular_matrix(field: Field, matrix: Matrix, width: int) -> Any:
    """The matrix modulo the working prime, with the parameters at a fixed point."""
    if field.has_irrationals:
        from exactcm.algebra.reals.matrices import ExactMatrix  # most runs never need it

        return ExactMatrix(field, matrix, width)
    return shadow_matrix(field, matrix, width)


def shadow_matrix(field: Field, matrix: Matrix, width: int) -> nmod_mat:
    """The matrix of the entries' shadows."""
    result = nmod_mat(len(matrix), width, field.shadow(field.zero).modulus())
    for i, row in enumerate(matrix):
        for j, value in row.items():
            result[i, j] = field.shadow(value)
    return result


def independent_words(
    field: Field, start: Vector, matrices: Sequence[Matrix]
) -> Iterator[tuple[int, ...]]:
    """Words w, shortest first, for which the vectors `start` M_w are independent.

    Each word extends an earlier one. They span the closed subspace unless the prime is unlucky.
    """
    size = len(matrices[0])
    budget.require("hidden_states", size, f"linear algebra on {size:,} states")
    clock = budget.Clock("finding a basis of the process")
    steps = [modular_matrix(field, matrix, size) for matrix in matrices]
    # Maps a vector to what is left of it after elimination by the basis so far.
    remainder = modular_matrix(field, sparse.identity(size, field.one), size)
    first: list[tuple[int, ...]] = [()]
    batches, found = deque([(first, modular_matrix(field, [start], size))]), 0
    while batches and found < size:
        clock.check(found)
        words, vectors = batches.popleft()
        rest = vectors * remainder
        fresh = _pivots(rest.transpose())[1]
        if not fresh:
            continue
        yield from (words[i] for i in fresh)
        found += len(fresh)
        keep = _selection(field, fresh, len(words))
        echelon, pivots = _pivots(keep * rest)
        remainder -= remainder * _selection(field, pivots, size).transpose() * echelon
        kept = keep * vectors
        longer = [([(*words[i], x) for i in fresh], kept * step) for x, step in enumerate(steps)]
        batches += longer if field.has_irrationals or size < _BATCH else _regrouped(longer)


def _regrouped(batches: list[tuple[Any, nmod_mat]]) -> Iterator[tuple[Any, nmod_mat]]:
    """The same words and vectors, in order, and many to a batch. One update for many costs far less."""
    pairs = sorted(x for words, rows in batches for x in zip(words, rows.tolist(), strict=True))
    for start in range(0, len(pairs), _BATCH):
        words, rows = zip(*pairs[start : start + _BATCH], strict=True)
        yield list(words), nmod_mat(list(rows), batches[0][1].modulus())


def _pivots(matrix: nmod_mat) -> tuple[nmod_mat, list[int]]:
    """The reduced echelon form, and its pivot columns."""
    echelon, rank = matrix.rref()
    columns = iter(range(matrix.ncols()))
    return echelon, [next(j for j in columns if echelon[i, j]) for i in range(rank)]


def _selection(field: Field, indices: list[int], size: int) -> nmod_mat:
    """Multiplying by this picks those rows."""
    return modular_matrix(field, [{index: field.one} for index in indices], size)


def appears_orthogonal(
    field: Field, other: Vector, start: Vector, matrices: Sequence[Matrix]
) -> bool:
    """A quick test, modulo a prime, of whether `other` is orthogonal to every `start` M_w.

    False is a proof. True is only likely, since one random combination of the words is tried.
    """
    if field.has_irrationals:
        return True
    size, generator = len(matrices[0]), random.Random(0)
    budget.require("hidden_states", size, f"linear algebra on {size:,} states")
    steps = [modular_matrix(field, matrix, size) for matrix in matrices]
    row = modular_matrix(field, [start], size)
    column = modular_matrix(field, [other], size).transpose()
    for _ in range(min(size, _PATH_LENGTH)):
        if (row * column)[0, 0]:
            return False
        first, *others = (row * step * generator.randrange(PRIME) for step in steps)
        row = sum(others, first)
    return True


def spanning_vectors(
    starts: Iterable[Vector], matrices: Sequence[Matrix], depth: float = math.inf
) -> Iterator[Vector]:
    """A basis of the span of all `start` M_w, for words of at most that length. Shorter words come first."""
    clock, span = budget.Clock("finding a basis of the process"), sparse.Span()
    queue = [(row, 0) for row in starts]
    for row, length in queue:
        clock.check(len(span))
        if span.add(row):
            yield row
            queue += [(sparse.times(row, m), length + 1) for m in matrices if length < depth]


def _is_cyclic(start: Vector, matrices: Sequence[Matrix]) -> bool:
    """True proves that the `start` M_w span the whole space. The entries are rational.

    For one random combination A of the matrices, the numbers `start` A^k u obey no recurrence shorter than the
    size only if the `start` A^k are independent. This is Wiedemann's method, which keeps a matrix sparse.
    """
    size, prime, generator = len(matrices[0]), _SHORT_PRIME, random.Random(0)
    factors = [generator.randrange(1, prime) for _ in matrices]
    combined = [
        sparse.add(map(sparse.scale, rows, factors)) for rows in zip(*matrices, strict=True)
    ]
    entries = [(i, j, x) for i, row in enumerate([*combined, start]) for j, x in row.items()]
    if len(entries) > _MOST_ENTRIES_A_ROW * size or any(
        x.denominator % prime == 0 for *_, x in entries
    ):
        return False
    residues = [
        (i, j, int(x.numerator * pow(x.denominator, -1, prime) % prime)) for i, j, x in entries
    ]
    sources, targets, values = np.array(residues, np.int64).reshape(-1, 3).T
    # One more state leads to the start.
    row, terms = (np.arange(size + 1) == size).astype(np.int64), []
    column = np.array([generator.randrange(prime) for _ in row], np.int64)
    for _ in range(2 * size):
        # These sums are whole numbers far below 2^53, so floats hold them exactly.
        row = np.bincount(targets, row[sources] * values % prime, size + 1).astype(np.int64) % prime
        terms.append(int((row * column % prime).sum()))
    return bool(fmpz_mod_poly_ctx(prime).minpoly(terms).degree() == size)


def closed_subspace(field: Field, start: Vector, matrices: Sequence[Matrix]) -> list[Vector]:
    """The reduced echelon basis of the span of all `start` M_w. It is exact."""
    size = len(matrices[0])
    if (
        field is QQ
        and _BATCH <= size <= budget.current().hidden_states
        and _is_cyclic(start, matrices)
    ):
        return sparse.identity(size, field.one)
    words = list(independent_words(field, start, matrices))
    clock = budget.Clock("finding a basis of the process")

    def echelon(rows: Iterable[Vector]) -> list[Vector]:
        clock.check()
        table = sparse.to_table(list(filter(None, rows)), size, field.zero)
        return sparse.from_table(field.echelon(table))

    def images(basis: Matrix) -> Iterator[Vector]:
        return (sparse.times(row, matrix) for matrix in matrices for row in basis)

    # The start and the image of a closed subspace span a smaller closed one. Coming down this way
    # keeps polynomials short, and is enough unless the entries' values make further relations.
    basis = sparse.identity(size, field.one)
    for _ in range(_MOST_DESCENTS if field.names and len(words) < size else 0):
        basis, larger = echelon([start, *images(basis)]), basis
        if len(basis) in (len(words), len(larger)):
            break
    if len(basis) == len(words):
        return basis
    by_word: dict[tuple[int, ...], Vector] = {(): start}
    for word in words[1:]:
        clock.check()
        by_word[word] = sparse.times(by_word[word[:-1]], matrices[word[-1]])
    basis = echelon(by_word.values())
    if all(sparse.times(coordinates(basis, row), basis) == row for row in images(basis)):
        return basis
    return echelon(spanning_vectors(basis, matrices))  # the prime was unlucky


def coordinates(basis: Matrix, vector: Vector) -> Vector:
    """The coefficients of a vector that lies in the span of a reduced echelon basis."""
    return sparse.renumber(vector, sparse.positions(map(min, basis)))


def minimal_representation(
    field: Field, row: Vector, matrices: Sequence[Matrix], column: Vector
) -> tuple[Vector, list[Matrix], Vector]:
    """The smallest (row, matrices, column) with the same value of `row` M_w `column` for all w."""
    reduced = list(matrices)
    for _ in range(2):
        if not row:
            return {}, [[] for _ in matrices], {}
        basis = closed_subspace(field, row, reduced)
        pivots = sparse.positions(map(min, basis))
        images = (sparse.product(basis, matrix) for matrix in reduced)
        restricted = ([sparse.renumber(image, pivots) for image in rows] for rows in images)
        # Transposing swaps the two sides, so the second pass reduces the other one.
        reduced = [sparse.transpose(matrix, len(basis)) for matrix in restricted]
        row, column = sparse.apply(basis, column), sparse.renumber(row, pivots)
    return row, reduced, column
