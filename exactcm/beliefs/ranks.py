"""Proofs that no word forgets too much of the past.

The rank of a word u is that of the table P(a u b), over all words a and b. It is the rank of u's matrix
in the minimal representation, and it is one exactly if u synchronises. Adding symbols never raises it.

Any possible word occurs at the end of some possible word u w. So if every possible u w keeps rank k or
more, every word has at least that rank. That is undecidable in general. Each method here follows a finite
picture of u w along all w, and succeeds if no picture allows a loss of rank:

- blocks: the sets of hidden states after u w, between which each symbol acts as an invertible matrix;
- spans: for each such set and last few symbols, a subspace that holds all beliefs there, and on which
  each possible symbol is one-to-one. This is done modulo a prime, where a rank can only be lower;
- signs: the signs of the k by k minors of k beliefs, one of which is always known not to be zero;
- residues: the same minors modulo some prime, where they are never all zero;
- powers: the same modulo a power of a prime, which is divided out whenever it divides them all.

With parameters, all but the first work at one point. That shows of each word that some minor is not the zero
function.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import combinations
from math import comb
from operator import mul
from typing import Any, NamedTuple

import gmpy2
from flint import fmpz_mat, nmod_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import PRIME, QQ, Field, Scalar
from exactcm.algebra.invariant import independent_words, shadow_matrix
from exactcm.algebra.lattices import SMALL_PRIMES, Residues, whole_numbers
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sparse import Matrix, Span, Vector
from exactcm.beliefs.search import Effort
from exactcm.caching import cached
from exactcm.errors import TooLarge
from exactcm.models.model import Model
from exactcm.models.words import Word

Support = frozenset[int]

_WHAT = "showing that no word synchronises"
_MOST_PICTURES = 3_000
_PICTURES_IN_ALL, _PICTURES_AT_A_GLANCE = 30_000, 1_000
_MOST_MINORS = 40
_SAMPLE_POINTS = 3
_LARGEST_BLOCK = 8
_LONGEST_WINDOW = 3
#: Words of a high rank count as runs if no more of this length are found than this.
_RUN_LENGTH, _MOST_RUNS = 8, 16
_LARGEST_SPLITTING_PRIME, _PICTURES_FOR_RUNS = 20_000, 60_000
_STEPS_A_PICTURE = 20
#: A power of a prime that succeeds nearly always does so with few pictures.
_LARGEST_BASE, _PICTURES_A_PRIME, _MOST_MINORS_FOR_POWERS = 30, 150, 20


class RankBound(NamedTuple):
    """Every possible word has at least this rank, as the method showed by following `word`."""

    rank: int
    word: Word
    method: str
    #: How many pictures the method met.
    pictures: int
    #: A prime, or a power of one.
    modulus: int | None = None
    #: The bound holds at all parameter values where none of these, and no probability, is zero.
    nonzero: tuple[Scalar, ...] = ()


def _determinant(field: Field, rows: Matrix, columns: Any) -> Scalar:
    table: Any = [[row.get(j, field.zero) for j in columns] for row in rows]
    if len(table) == 2:
        return table[0][0] * table[1][1] - table[0][1] * table[1][0]
    return field.determinant(table)


def _mapped(matrices: list[Matrix], image: Callable[[Scalar], Scalar]) -> list[Matrix]:
    return [[sparse.mapped(row, image) for row in matrix] for matrix in matrices]


class RankProver:
    """Tries each method on the words that follow `word`, which should have the least rank.

    Small primes, and their powers, each get that share of `search_seconds`. A share of 0 is a glance, which
    follows only a few pictures.
    """

    def __init__(self, model: Model, word: Word, share: float = 1) -> None:
        self._model, self._word, self._share = model, word, share
        self._clock, self._effort = budget.Clock(_WHAT), Effort(model.field, _WHAT)
        self._allowance = _PICTURES_IN_ALL if share else _PICTURES_AT_A_GLANCE
        self._most_pictures = _MOST_PICTURES
        self._known_moves: dict[Support, list[tuple[int, Support]]] = {}
        self._start = model.ends_of(word)

    def at_least(self, rank: int) -> RankBound | None:
        """A proof that every possible word has that rank or more. None proves nothing."""
        if self._rank < rank:
            return None
        return next(filter(None, self._attempts(rank)), None)

    def _attempts(self, rank: int) -> Iterator[RankBound | None]:
        with suppress(TooLarge):  # its determinants are exact, and may have too many terms
            yield self._by_blocks(rank)
        with suppress(TooLarge):  # every measure waits for this proof, so its work is counted
            yield from map(self._by_spans, range(_LONGEST_WINDOW + 1))
        orders = dict.fromkeys((rank, self._rank))
        samples = [
            (order, tables)
            for order in orders
            if comb(len(self._matrices[0]), order) <= _MOST_MINORS
            for tables in self._whole_minors(order)
        ]
        with suppress(TooLarge):
            yield from self._by_small_primes(samples)
        if not self._share:
            return
        if samples and not self._model.field.names:
            self._allowance = self._most_pictures = _PICTURES_FOR_RUNS
            with suppress(TooLarge):
                for prime in self._splitting_primes():
                    before = self._allowance
                    yield self._following(*samples[-1], prime)
                    self._effort.spend(_STEPS_A_PICTURE * (before - self._allowance))
        with suppress(TooLarge):
            yield from self._by_powers(*samples[-1]) if samples else ()

    def _by_small_primes(self, samples: list[Any]) -> Iterator[RankBound | None]:
        effort = Effort(self._model.field, _WHAT, self._share or 1)
        for prime in (None, *SMALL_PRIMES, PRIME):
            for order, tables in samples if self._allowance > 0 else ():
                before, cost = self._allowance, len(tables[1:]) * (4 + len(tables[1]) ** 2 // 12)
                yield self._following(order, tables, prime)
                effort.spend(cost * (before - self._allowance))

    def _splitting_primes(self) -> Iterator[int]:
        """Primes modulo which the eigenvalues of a few blocks are whole numbers.

        This serves where only runs of those blocks keep a rank above the least. Modulo such a prime p a run
        repeats within p steps, so a minor has a fair chance of never vanishing. Modulo most primes the period is
        a power of p, and it has none.
        """
        size, least = len(self._matrices[0]), self._rank
        steps = [fmpz_mat(sparse.to_table(whole_numbers(m), size, 0)) for m in self._matrices]
        products, polynomials = steps, []
        for _ in range(_RUN_LENGTH):
            self._clock.check()
            self._effort.spend(len(products) * size**3 // 50)
            products = [m for m in products if m.rank() > least]
            if len(products) > _MOST_RUNS:
                return
            blocks = (m for m in products if (m**size).rank() > least)
            polynomials += [f for m in blocks for f, _ in m.charpoly().factor()[1]]
            products = [m * step for m in products for step in steps]
        for prime in filter(gmpy2.is_prime, range(_LARGEST_SPLITTING_PRIME * bool(polynomials))):
            self._clock.check()
            if self._allowance < 0:
                return
            factors = (g for f in polynomials for g, _ in nmod_poly(f, prime).factor()[1])
            if all(g.degree() == 1 for g in factors):
                yield prime

    @cached
    def _matrices(self) -> list[Matrix]:
        return self._model.minimal[1]

    def _basis(self, matrices: list[Matrix]) -> list[Vector]:
        """A basis of the beliefs after the word, in the minimal representation."""
        span = Span()
        return list(filter(span.add, reduce(sparse.product, (matrices[x] for x in self._word))))

    @cached
    def _is_invertible(self) -> bool:
        """True proves that every symbol is one-to-one on all beliefs, as in most dense models."""
        field, size = self._model.field, len(self._matrices[0])
        shadows = (shadow_matrix(field, matrix, size) for matrix in self._matrices)
        return not field.has_irrationals and all(shadow.det() for shadow in shadows)

    @cached
    def _rank(self) -> int:
        """The length of that basis, modulo the prime."""
        return len(self._matrices[0] if self._is_invertible else self._basis(self._residues))

    def _moves(self, states: Support) -> list[tuple[int, Support]]:
        if states not in self._known_moves:
            images = (graphs.successors(matrix, states) for matrix in self._model.matrices)
            self._known_moves[states] = [(x, image) for x, image in enumerate(images) if image]
        return self._known_moves[states]

    def _pictures(self, first: Hashable, step: Callable[[Any, int], Hashable]) -> list[Any] | None:
        """All pairs of a support and a picture that can follow the word, as `step` moves the picture.

        None if `step` gives None, which marks a possible loss of rank, or if the pairs are too many.
        """
        queue = [(self._start, first)]
        seen = set(queue)
        for states, picture in queue:
            self._clock.check()
            self._allowance -= 1
            for x, image in self._moves(states):
                pair = image, step(picture, x)
                if pair[1] is None or len(queue) > self._most_pictures or self._allowance < 0:
                    return None
                if pair not in seen:
                    seen.add(pair)
                    queue.append(pair)
        return queue

    def _by_blocks(self, rank: int) -> RankBound | None:
        """Rank 2, if each symbol is an invertible matrix between supports of one size that all lead to each other.

        The vectors that no future can detect then have the same dimension in every support. So each symbol is
        invertible on the quotient by them too, and u w has the rank of u.
        """
        model, field = self._model, self._model.field
        if rank > 2 or len(self._start) > _LARGEST_BLOCK:
            return None
        supports = sparse.positions(s for s, _ in self._pictures((), lambda *_: ()) or ())
        graph = [[supports[image] for _, image in self._moves(states)] for states in supports]
        if len(graphs.strong_components(graph)) != 1 or len(set(map(len, supports))) > 1:
            return None
        determinants = [
            _determinant(field, [model.matrices[x][i] for i in sorted(states)], sorted(image))
            for states in supports
            for x, image in self._moves(states)
        ]
        minor = all(determinants) and self._minor_of_probabilities()
        if not minor:
            return None
        nonzero = tuple(dict.fromkeys([*determinants, minor]))
        return RankBound(2, self._word, "blocks", len(supports), nonzero=nonzero)

    def _minor_of_probabilities(self) -> Scalar | None:
        """P(u) P(a u b) - P(a u) P(u b) for some words a and b, if that is not zero."""
        model, field = self._model, self._model.field
        plain = model.after(model.stationary, self._word)
        for a in independent_words(field, model.stationary, model.matrices):
            row = model.after(model.stationary, a + self._word)
            for b in independent_words(field, model.ones, model.transposes):
                with_a, without = (model.mass(model.after(r, b[::-1])) for r in (row, plain))
                if minor := model.mass(plain) * with_a - model.mass(row) * without:
                    return minor
        return None

    @cached
    def _residues(self) -> list[Matrix]:
        return _mapped(self._matrices, self._model.field.residue)

    def _by_spans(self, window: int) -> RankBound | None:
        field = self._model.field
        prime = None if field.has_irrationals else PRIME
        if self._is_invertible:
            return RankBound(self._rank, self._word, "spans", 1, prime)
        if field.has_irrationals:
            # Their residues are exact, and slow. So the shadows must give hope first.
            shadows = _mapped(self._matrices, field.shadow)
            if not self._spans(window, shadows, is_exact=False):
                return None
        if not (count := self._spans(window, self._residues, field.has_irrationals)):
            return None
        return RankBound(self._rank, self._word, "spans", count, prime)

    def _spans(self, window: int, matrices: list[Matrix], is_exact: bool) -> int | None:
        """How many spans hold the beliefs, if each possible symbol is one-to-one on each."""

        def grows(span: Span, row: Vector) -> bool:
            if is_exact:
                self._effort.spend_on(row, 1 + len(span))
            self._effort.spend((1 + len(span)) * len(matrices[0]) // 2)
            return span.add(row)

        spans: dict[tuple[Support, Word], Span] = {}
        images: dict[tuple[Support, Word, int], Span] = {}
        queue: list[tuple[Support, Word, Vector]] = [
            (self._start, (), row) for row in self._basis(matrices)
        ]
        for states, last, row in queue:
            self._clock.check()
            if len(spans) > _MOST_PICTURES:
                return None
            if not grows(spans.setdefault((states, last), Span()), row):
                continue
            for x, reached in self._moves(states):
                image = sparse.times(row, matrices[x])
                if not grows(images.setdefault((states, last, x), Span()), image):
                    return None
                queue.append((reached, (*last, x)[-window:] if window else (), image))
        return len(spans)

    def _minors(self, rows: Matrix, order: int) -> list[Vector]:
        """The matrix of the minors of that order. That of a product is the product of the two."""
        field, columns = self._model.field, list(combinations(range(len(self._matrices[0])), order))
        self._clock.check()
        return sparse.from_table(
            [[_determinant(field, part, c) for c in columns] for part in combinations(rows, order)]
        )

    def _whole_minors(self, order: int) -> Iterator[list[list[Vector]]]:
        """For each sample point: the minors of the first beliefs, and of each symbol, as integers."""
        field, generator = self._model.field, random.Random(0)
        if field.has_irrationals:
            return
        tables = [
            self._minors(rows, order)
            for rows in (self._basis(self._matrices)[:order], *self._matrices)
        ]
        for _ in range(_SAMPLE_POINTS if field.names else 1):
            point = tuple(mpq(generator.randrange(1, 7), 7) for _ in field.names)
            move = Substitution(field, QQ, point)
            with suppress(ZeroDivisionError):
                yield [whole_numbers([sparse.mapped(row, move) for row in t]) for t in tables]

    def _following(
        self, order: int, tables: list[list[Vector]], prime: int | None
    ) -> RankBound | None:
        """The method of residues, or of signs if `prime` is None.

        `tables` holds the minors of the first beliefs, and then the matrix of minors of each symbol.
        """
        places = range(len(tables[1]) if prime else 0)
        columns = [[[int(row.get(j, 0) % prime) for row in t] for j in places] for t in tables]

        def step(picture: Any, x: int) -> Hashable:
            if prime is None:
                return _signs(dict(picture), tables[x + 1])
            return _modular_direction([sum(map(mul, picture, c)) for c in columns[x + 1]], prime)

        first = step((1,) if prime else {0: 1}, -1)
        if first is None or not (found := self._pictures(first, step)):
            return None
        return RankBound(order, self._word, "residues" if prime else "signs", len(found), prime)

    def _by_powers(self, order: int, tables: list[list[Vector]]) -> Iterator[RankBound]:
        """The method of powers, for each small prime that divides some minor. Others seldom succeed."""
        if (size := len(tables[1])) > _MOST_MINORS_FOR_POWERS or not tables[0][0]:
            return
        first, *steps = (fmpz_mat(sparse.to_table(table, size, 0)) for table in tables)
        entries = [x for table in tables for row in table for x in row.values()]
        effort = Effort(self._model.field, _WHAT, self._share)
        for prime in SMALL_PRIMES:
            if prime > _LARGEST_BASE or all(x % prime for x in entries):
                continue
            self._allowance, exponent = _PICTURES_A_PRIME, 0
            while self._allowance > 0:
                exponent += 1
                residues = Residues(size, prime, exponent)

                def step(picture: Any, x: int, residues: Residues = residues) -> Hashable:
                    effort.spend(2 * size**2)
                    return residues.after(picture, steps[x])

                if found := self._pictures(residues.of(first.entries()), step):
                    yield RankBound(order, self._word, "powers", len(found), prime**exponent)


def _signs(signs: dict[int, int], matrix: Matrix) -> Hashable:
    """The signs of the entries of a product that may not vanish, with 0 for "not known".

    None if no entry is known to be non-zero.
    """
    result: dict[int, int] = {}
    for i, sign in signs.items():
        for j, entry in matrix[i].items():
            term = sign if entry > 0 else -sign
            result[j] = term if result.get(j, term) == term else 0
    return tuple(sorted(result.items())) if any(result.values()) else None


def _modular_direction(row: list[int], prime: int) -> Any:
    """A row of integers up to scale, modulo a prime. None if it vanishes there."""
    for first in row:
        if first % prime:
            inverse = pow(first, -1, prime)
            return tuple([x * inverse % prime for x in row])
    return None
