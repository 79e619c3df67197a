"""Telling cones apart by arithmetic: equal beliefs are equal modulo each power of a prime p.

Let a whole matrix M have an entry that p does not divide, in the row r and the column c. If p^e divides all its
2 by 2 minors, then M is a multiple of c r modulo p^e. So b M is a multiple of r modulo p^(e - v), where p^v is the
power of p in b c. If p divides determinants, e grows with each step, and these digits forget the past, just as the
real cone does. But v could be as large, so it is bounded from a list of all residues that b can have.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
from flint import fmpz_mat
from gmpy2 import remove

from exactcm.algebra import graphs
from exactcm.algebra.lattices import SMALL_PRIMES, Residue, Residues
from exactcm.beliefs.cones import Tables
from exactcm.beliefs.paths import END, NOW
from exactcm.quantities.floats.rounding import Indices

_MOST_BITS = 300
#: Sums of products of two numbers below this fit in 64 bits.
_LARGEST_MODULUS = 2**29
_MOST_RESIDUES_A_NODE, _MOST_RESIDUES = 100, 1_500
_WALKS, _WALK_LENGTH = 8, 24
#: A prime is worth its cost if it contracts by so many nats a step, and places that many random cones.
_LEAST_CONTRACTION, _LEAST_PLACED = 0.05, 2
_WORK_A_CALL, _WORK_A_CONE, _WORK_A_NUMBER, _WORK_A_COLUMN = 15_000, 250, 40, 2_500

_inverses = np.frompyfunc(lambda x, modulus: pow(x, -1, modulus), 2, 1)


class Prime:
    """A prime, with the residues of all beliefs at some nodes, modulo one of its powers."""

    def __init__(self, tables: Tables, prime: int, exponent: int, listed: dict[int, Any]) -> None:
        self.prime, self._modulus = prime, prime**exponent
        shape = -1, 2, tables.size, tables.size
        self._lists = {
            node: np.array([int(x) for pair in own for form in pair for x in form]).reshape(shape)
            for node, own in listed.items()
        }
        self._known: dict[tuple[int, ...], int] = {}

    def _cancelled(self, key: tuple[int, ...], spend: Callable[[int], None]) -> int:
        """The largest power p^v that can divide b c, for the node and column c in `key`. 0 if no bound is known."""
        if key not in self._known:
            lattices = self._lists[key[0]]
            spend(_WORK_A_COLUMN + 2 * lattices.size)
            outer, inner = np.gcd(np.gcd.reduce(lattices @ key[1:], axis=2), self._modulus).T
            # Where the two differ, b alone accounts for the lower power.
            self._known[key] = int(outer.max()) if (outer < inner).all() else 0
        return self._known[key]

    def of_cones(self, nodes: Indices, matrices: Any, spend: Callable[[int], None]) -> Any:
        """For each cone: the row to which all its beliefs are congruent up to scale, and then the modulus.

        The matrices are whole, with no common factor. A modulus of 1 says nothing.
        """
        result = np.ones((len(nodes), matrices.shape[2] + 1), object)
        [chosen] = np.isin(nodes, list(self._lists)).nonzero()
        if not len(chosen):
            return result
        nodes, matrices, every = nodes[chosen], matrices[chosen], np.arange(len(chosen))
        spend(_WORK_A_CALL + _WORK_A_CONE * len(nodes) + _WORK_A_NUMBER * matrices.size)
        small = (matrices % self._modulus).astype(np.int64)
        pivots = (small % self.prime > 0).reshape(len(nodes), -1).argmax(axis=1)
        i, j = np.divmod(pivots, matrices.shape[2])
        rows, columns = matrices[every, i], matrices[every, :, j]
        minors = matrices * rows[every, j, None, None] - columns[:, :, None] * rows[:, None]
        finest = self.prime ** (_MOST_BITS // self.prime.bit_length())
        common = np.gcd.reduce(minors.reshape(len(nodes), -1), axis=1, initial=finest)
        scales = _inverses(small[every, i, j].astype(object), self._modulus).astype(np.int64)
        keys = np.column_stack([nodes, small[every, :, j] * scales[:, None] % self._modulus])
        cancelled = np.array([self._cancelled(tuple(key), spend) for key in keys.tolist()])
        moduli = np.where(cancelled > 0, np.maximum(common // np.maximum(cancelled, 1), 1), 1)
        rows = rows * _inverses(rows[every, j], moduli)[:, None] % moduli[:, None]
        result[chosen] = np.column_stack([rows, moduli])
        return result


def _random_cones(tables: Tables) -> Iterator[tuple[Indices, Any]]:
    """For each part of the graph in which paths multiply: the nodes and matrices of a few long walks."""
    generator, nodes = random.Random(0), range(len(tables.counts))
    chances = np.einsum("ni,nij->n", tables.weights[tables.earlier], tables.matrices)
    for part in graphs.strong_components([tables.earlier[tables.steps(n)].tolist() for n in nodes]):
        inner = {n: [k for k in tables.steps(n) if tables.earlier[k] in part] for n in part}
        if sum(map(len, inner.values())) <= len(part):
            continue
        ends, matrices = [], []
        for node in generator.choices(sorted(part), k=_WALKS):
            matrix = np.eye(tables.size, dtype=object)
            for _ in range(_WALK_LENGTH):
                [step] = generator.choices(inner[node], chances[inner[node]].tolist())
                node, matrix = tables.earlier[step], tables.whole[step] @ matrix
            ends.append(node)
            matrices.append(matrix // math.gcd(*matrix.flat))
        yield np.array(ends), np.array(matrices, object)


def _contraction(matrix: Any) -> int:
    """The greatest common divisor of the 2 by 2 minors, or 1 if all vanish."""
    minors = (np.outer(a, b) - np.outer(b, a) for a, b in combinations(matrix, 2))
    return math.gcd(*(x for table in minors for x in table.flat)) or 1


def _lists(
    tables: Tables, prime: int, wanted: set[int], check: Callable[[], None]
) -> Iterator[tuple[int, dict[int, set[Residue]]]]:
    """Rising exponents, each with all residues at the nodes where they are known and few."""
    moves = defaultdict(list)
    for step in np.flatnonzero(tables.owners != NOW):
        move = int(tables.owners[step]), fmpz_mat(tables.whole[step].tolist())
        moves[int(tables.earlier[step])].append(move)
    too_many: set[int] = set()
    allowance = _MOST_RESIDUES

    def drop(node: int, dropped: set[int]) -> None:
        """Add the node to the set, and all later nodes, since their residues come from its own."""
        queue = [node]
        for node in queue:
            if node not in dropped:
                dropped.add(node)
                queue += [later for later, _ in moves[node]]

    for exponent in range(1, int(math.log(_LARGEST_MODULUS, prime)) + 1):
        residues, dropped = Residues(tables.size, prime, exponent), set(too_many)
        queue: list[Any] = [(END, residues.of([1] + [0] * (tables.size - 1)))]
        known = defaultdict(set, {END: {queue[0][1]}})
        for node, residue in queue:
            check()
            for later, matrix in moves[node]:
                if later in dropped or (image := residues.after(residue, matrix)) in known[later]:
                    continue
                known[later].add(image)
                queue.append((later, image))
                allowance -= 1
                if len(known[later]) > _MOST_RESIDUES_A_NODE or allowance < 0:
                    drop(later, too_many)
                if image is None or later in too_many:
                    drop(later, dropped)
        yield exponent, {node: own for node, own in known.items() if node not in dropped}
        if allowance < 0 or wanted <= too_many:
            return


def useful_primes(tables: Tables, check: Callable[[], None]) -> list[Prime]:
    """The primes that contract beliefs, and for which a list of their residues bounds v."""
    parts, useful = list(_random_cones(tables)), []
    products = [math.prod(map(_contraction, matrices)) for _, matrices in parts]
    least = _LEAST_CONTRACTION * _WALKS * _WALK_LENGTH
    for p in SMALL_PRIMES:
        own = [
            c for c, x in zip(parts, products, strict=True) if remove(x, p)[1] * math.log(p) > least
        ]
        if not own:
            continue
        nodes, matrices = map(np.concatenate, zip(*own, strict=True))
        best, most = [], _LEAST_PLACED - 1
        for exponent, listed in _lists(tables, p, set(nodes.tolist()), check):
            prime = Prime(tables, p, exponent, listed)
            placed = (prime.of_cones(nodes, matrices, lambda _: check())[:, -1] > 1).sum()
            if placed > most:
                best, most = [prime], placed
            if placed == len(nodes):
                break
        useful += best
    return useful
