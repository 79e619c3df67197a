"""Sequences f_n = row M^n column, such as the probability of a run of n equal symbols.

These are the C-finite sequences: those with a linear recurrence, or a rational generating function
(Berstel and Reutenauer, "Noncommutative Rational Series with Applications"). Sums and products
are block and Kronecker matrices. The generating function's denominator divides det(I - z M).
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import accumulate, islice, pairwise, repeat
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra import graphs, sparse, univariate
from exactcm.algebra.elimination import geometric_sums
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.rational_functions import gcd
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.caching import cached

Factors = list[tuple[list[Scalar], int]]

#: From this many terms on, it pays to jump over them.
_LONG_STEP = 1_000


class GeneratingFunction(NamedTuple):
    """A rational function of z in lowest terms. Each irreducible factor has constant term 1."""

    numerator: list[Scalar]
    factors: Factors

    def denominator(self, one: Scalar) -> list[Scalar]:
        result = [one]
        for factor, multiplicity in self.factors:
            for _ in range(multiplicity):
                result = univariate.times(result, factor)
        return result


@lru_cache(maxsize=32)
def _block_factors(field: Field, rows: tuple[tuple[Scalar, ...], ...]) -> Factors:
    """The runs of one model differ in where they start, and share their large components."""
    return univariate.factor(field, univariate.trim(field.characteristic(list(map(list, rows)))))


def characteristic_factors(field: Field, matrix: Matrix) -> Factors:
    """The irreducible factors of det(I - z M), found one strong component at a time."""
    found: Counter[tuple[Scalar, ...]] = Counter()
    for members in graphs.strong_components(matrix):
        budget.require("hidden_states", len(members), "a characteristic polynomial")
        block = sparse.restrict(matrix, sparse.positions(members))
        rows = tuple(map(tuple, sparse.to_table(block, len(block), field.zero)))
        for factor, multiplicity in _block_factors(field, rows):
            found[tuple(factor)] += multiplicity
    return [(list(factor), multiplicity) for factor, multiplicity in found.items()]


def generating_function(field: Field, terms: list[Scalar], factors: Factors) -> GeneratingFunction:
    """The generating function in lowest terms.

    `terms` are the first terms, as many as the matrix has rows, and `factors` those of det(I - z M).
    """
    denominator = GeneratingFunction([], factors).denominator(field.one)
    return _cancelled(univariate.times(terms, denominator, len(terms)), factors)


def _cancelled(numerator: list[Scalar], factors: Factors) -> GeneratingFunction:
    kept = []
    for factor, multiplicity in factors:
        while multiplicity:
            # Backwards the factor is monic, so that trying it brings in no denominators.
            quotient, rest = univariate.divide(numerator[::-1], factor[::-1])
            if rest:
                kept.append((factor, multiplicity))
                break
            zeros = len(numerator) - len(factor) + 1 - len(quotient)
            numerator, multiplicity = numerator[:zeros] + quotient[::-1], multiplicity - 1
    return GeneratingFunction(numerator, kept)


def shared_factor(field: Field, vector: Vector) -> Scalar:
    """What all numerators share, over what all denominators do. No entry grows when divided by it."""
    if field.has_irrationals or not (field.names and vector):
        return field.one
    values = sorted(vector.values(), key=field.size)
    top, bottom = zip(*((x.numerator, x.denominator) for x in values), strict=True)
    return field.fraction(reduce(gcd, top), reduce(gcd, bottom))


@dataclass(frozen=True, eq=False)
class CFinite:
    """The sequence f_n = row M^n column, for n >= 0."""

    field: Field
    row: Vector
    matrix: Matrix
    column: Vector

    @staticmethod
    def of(field: Field, row: Vector, matrix: Matrix, column: Vector) -> CFinite:
        """The sequence, without the states that the row vector never reaches."""
        kept = sparse.positions(graphs.reachable(matrix, row))
        row, column = sparse.renumber(row, kept), sparse.renumber(column, kept)
        return CFinite(field, row, sparse.restrict(matrix, kept), column)

    @staticmethod
    def geometric(field: Field, first: Scalar, ratio: Scalar) -> CFinite:
        """The sequence first * ratio^n."""
        unit = {0: field.one}
        return CFinite(field, sparse.scale(unit, first), [sparse.scale(unit, ratio)], unit)

    @staticmethod
    def recurrent(field: Field, first: Sequence[Scalar], recurrence: Sequence[Scalar]) -> CFinite:
        """After the first terms, each is that combination of as many before it, from the oldest on."""
        column, last = sparse.from_table([list(first), list(recurrence)])
        matrix = [*({k: field.one} for k in range(1, len(first))), last]
        return CFinite(field, {0: field.one}, matrix, column)

    @staticmethod
    def in_turn(field: Field, first: Sequence[Scalar], poles: Sequence[Scalar]) -> CFinite:
        """The sequence with those first terms and poles, as one state for each pole that leads to the next."""
        column, matrix = [], []
        for k, pole in enumerate(poles):
            column.append(first[0])
            matrix.append(sparse.add([{k: pole}, {k + 1: field(int(k + 1 < len(poles)))}]))
            first = [b - pole * a for a, b in pairwise(first)]
        return CFinite(field, {0: field.one}, matrix, sparse.from_table([column])[0])

    @property
    def order(self) -> int:
        """The size of the matrix. The sequence is zero if this many first terms are."""
        return len(self.matrix)

    def entries(self) -> Iterator[Scalar]:
        """Those of the row, the column and the matrix."""
        return (x for vector in (self.row, self.column, *self.matrix) for x in vector.values())

    def __iter__(self) -> Iterator[Scalar]:
        clock = budget.Clock("the terms of a sequence")
        # With denominators cleared, a term costs one gcd, and not one for every product.
        ([row], a), ([column], b) = map(self.field.cleared, ([self.row], [self.column]))
        matrix, step = self.field.cleared(self.matrix)
        scale = self.field.one * a * b
        while True:
            yield sparse.dot(row, column, 0) / scale
            clock.check()
            row, scale = sparse.times(row, matrix), scale * step

    def terms(self, count: int) -> list[Scalar]:
        return list(islice(self, count))

    def __getitem__(self, index: int) -> Scalar:
        return sparse.dot(self.shifted(index).row, self.column, self.field.zero)

    def term_over(self, other: CFinite, index: int) -> Scalar:
        """f_n / g_n, which may be short where both are far too long."""
        f, g, zero = self.shortest(), other.shortest(), self.field.zero
        row, matrix = f.row | f._after(g.row), [*f.matrix, *map(f._after, g.matrix)]
        [row] = sparse.advance_all(self.field, [row], matrix, index, up_to_scale=True)
        return sparse.dot(row, f.column, zero) / sparse.dot(row, f._after(g.column), zero)

    def every(self, step: int) -> Iterator[Scalar]:
        """The terms at the multiples of the step."""
        if step < _LONG_STEP:
            return islice(self, 0, None, step)
        return (f[0] for f in accumulate(repeat(step), CFinite.shifted, initial=self))

    def first_nonzero(self) -> int | None:
        """The least n with f_n != 0, or None for the zero sequence."""
        return next((n for n, term in enumerate(islice(self, self.order)) if term), None)

    def first_path(self) -> int:
        """The length of the shortest path from the row to the column, if any. Earlier terms are zero."""
        states, steps = frozenset(self.row), 0
        while states.isdisjoint(self.column) and steps < self.order:
            states, steps = graphs.successors(self.matrix, states), steps + 1
        return steps

    def shifted(self, steps: int) -> CFinite:
        """n -> f_(n + steps). A negative shift puts zeros in front."""
        if steps >= 0:
            return replace(self, row=sparse.advance(self.field, self.row, self.matrix, steps))
        size, one = self.order, self.field.one
        chain = [{size + k: one} for k in range(1, -steps)]
        return CFinite(self.field, {size: one}, [*self.matrix, *chain, self.row], self.column)

    def section(self, stride: int, offset: int) -> CFinite:
        """n -> f_(stride n + offset)."""
        power = sparse.advance_all(self.field, self.matrix, self.matrix, stride - 1)
        return CFinite.of(self.field, self.shifted(offset).row, power, self.column)

    def with_diagonal(self, added: int) -> CFinite:
        """With that multiple of the identity added to the matrix."""
        step = self.field(added)
        return replace(self, matrix=[sparse.add([x, {i: step}]) for i, x in enumerate(self.matrix)])

    def scaled(self, factor: Scalar) -> CFinite:
        return replace(self, column=sparse.scale(self.column, factor))

    def without_factors(self) -> tuple[Scalar, Scalar, CFinite]:
        """The functions of the parameters that the row and the column share, and the sequence over both.

        A run starts with a stationary weight, which can have thousands of terms where an entry has two.
        """
        a, b = shared_factor(self.field, self.row), shared_factor(self.field, self.column)
        row, column = sparse.scale(self.row, 1 / a), sparse.scale(self.column, 1 / b)
        return a, b, replace(self, row=row, column=column)

    def __add__(self, other: CFinite) -> CFinite:
        if self.matrix == other.matrix and self.column == other.column:
            return replace(self, row=sparse.add([self.row, other.row]))
        row, column = self.row | self._after(other.row), self.column | self._after(other.column)
        return CFinite(self.field, row, [*self.matrix, *map(self._after, other.matrix)], column)

    def _after(self, vector: Vector) -> Vector:
        """Another sequence's vector, with its states numbered after these."""
        return {j + self.order: value for j, value in vector.items()}

    def __sub__(self, other: CFinite) -> CFinite:
        return self + replace(other, row=sparse.scale(other.row, -1))

    def __mul__(self, other: CFinite) -> CFinite:
        budget.require("hidden_states", self.order * other.order, "a product of sequences")

        def kronecker(a: Vector, b: Vector) -> Vector:
            return {i * other.order + j: x * y for i, x in a.items() for j, y in b.items()}

        matrix = [kronecker(a, b) for a in self.matrix for b in other.matrix]
        row, column = kronecker(self.row, other.row), kronecker(self.column, other.column)
        return CFinite.of(self.field, row, matrix, column)

    def convolved(self, other: CFinite) -> CFinite:
        """n -> the sum over k <= n of f_k g_(n - k)."""
        entry = self._after(other.shifted(1).row)
        matrix = [
            row | sparse.scale(entry, self.column.get(i, 0)) for i, row in enumerate(self.matrix)
        ]
        column = sparse.scale(self.column, other[0]) | self._after(other.column)
        return CFinite.of(self.field, self.row, [*matrix, *map(self._after, other.matrix)], column)

    def mapped(self, function: Callable[[Scalar], Scalar], target: Field) -> CFinite:
        """The image under a map of fields, applied to every entry."""
        vectors = self.row, self.column, *self.matrix
        row, column, *matrix = (sparse.mapped(vector, function) for vector in vectors)
        return CFinite(target, row, matrix, column)

    def embedded(self, target: Field) -> CFinite:
        """The same sequence in a field with more parameters."""
        if target is self.field:
            return self
        return self.mapped(lambda value: self.field.embed(value, target), target)

    @cached
    def generating_function(self) -> GeneratingFunction:
        factors = characteristic_factors(self.field, self.matrix)
        if not self.field.names or self.field.has_irrationals:
            return generating_function(self.field, self.terms(self.order), factors)
        return _cancelled(self._numerator(factors), factors)

    def _numerator(self, factors: Factors) -> list[Scalar]:
        """row adj(I - z M) column, by Horner's rule. With parameters, late terms are far longer than this."""
        field, clock = self.field, budget.Clock("a generating function")
        determinant = GeneratingFunction([], factors).denominator(field.one)
        start, matrix, end = self.row, self.matrix, self.column
        if sum(map(field.size, start.values())) > sum(map(field.size, end.values())):
            start, matrix, end = end, sparse.transpose(matrix, self.order), start
        vector: Vector = {}
        result = []
        for coefficient in (determinant + [field.zero] * self.order)[: self.order]:
            clock.check()
            vector = sparse.add([sparse.times(vector, matrix), sparse.scale(start, coefficient)])
            result.append(sparse.dot(vector, end, field.zero))
        return univariate.trim(result)

    def shortest(self) -> CFinite:
        """The same sequence, with the matrix of its shortest recurrence."""
        function, one = self.generating_function, self.field.one
        denominator = function.denominator(one)
        size = max(len(denominator) - 1, len(function.numerator))
        recurrence = [-c for c in denominator[1:]] + [self.field.zero] * size
        if not size:
            return CFinite(self.field, {}, [], {})
        return CFinite.recurrent(self.field, self.terms(size), recurrence[:size][::-1])

    def moment(self, degree: int = 0) -> Scalar:
        """The sum of binomial(n + degree, degree) f_n. The matrix's powers must tend to zero."""
        row = self.row
        for _ in range(degree + 1):
            [row] = geometric_sums(self.field, self.matrix, [row])
        return sparse.dot(row, self.column, self.field.zero)
