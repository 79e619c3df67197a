"""What a power of a prime p shows of a row of whole numbers, as matrices act on it.

The *residue* of a row b, which counts only up to scale, is a pair of lattices: an inner one that holds p b, and the
outer one that it spans with b. They differ, so b is not zero. A matrix takes them to such a pair for the image of b,
and loses nothing. Dividing out p and adding all multiples of the power then leaves finitely many residues.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from flint import fmpz_mat
from gmpy2 import gcd, is_prime, lcm, remove

from exactcm.algebra import sparse
from exactcm.algebra.sparse import Matrix, Vector

SMALL_PRIMES = [p for p in range(2, 400) if is_prime(p)]


def whole_numbers(matrix: Matrix) -> list[Vector]:
    """A multiple of a rational matrix, whose entries are integers with no common factor."""
    entries = [x for row in matrix for x in row.values()]
    top = reduce(gcd, (x.numerator for x in entries), 0)
    bottom = reduce(lcm, (x.denominator for x in entries), 1)
    return [sparse.mapped(row, lambda x: int(x * bottom / top)) for row in matrix]


class Residue(NamedTuple):
    """The entries of two square matrices in Hermite's form, whose rows span the lattices."""

    outer: tuple[Any, ...]
    inner: tuple[Any, ...]


class Residues:
    """Those of rows of one size, modulo one power. None stands for a row that might be zero."""

    def __init__(self, size: int, prime: int, exponent: int) -> None:
        self._size, self._prime = size, prime
        self._multiples = [prime**exponent * (i == j) for i in range(size) for j in range(size)]

    def of(self, row: Sequence[int]) -> Residue | None:
        return self._rounded(row, [self._prime * x for x in row])

    def after(self, residue: Residue, matrix: fmpz_mat) -> Residue | None:
        size = self._size
        return self._rounded(*((fmpz_mat(size, size, x) * matrix).entries() for x in residue))

    def _rounded(self, outer: Sequence[Any], inner: Sequence[Any]) -> Residue | None:
        if not (common := math.gcd(*outer)):
            return None
        size, scale = self._size, self._prime ** remove(common, self._prime)[1]
        forms = []
        for entries in (outer, inner):
            rows = [x // scale for x in entries] if scale > 1 else entries
            table = fmpz_mat(len(rows) // size + size, size, [*rows, *self._multiples])
            forms.append(tuple(table.hnf().entries()[: size * size]))
        return None if forms[0] == forms[1] else Residue(*forms)
