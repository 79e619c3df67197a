"""The beliefs along a run of one block, as a row vector times a matrix power.

They are not normalised, so the sum of a member is the probability of its history. Any linear function of
the members is then a sequence with a closed form.
"""

from __future__ import annotations

from dataclasses import dataclass
from dataclasses import field as default
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra import graphs, sparse
from exactcm.algebra.elimination import geometric_sums
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Direction, Matrix, Vector
from exactcm.caching import cached
from exactcm.models.model import Model
from exactcm.models.words import Word


@dataclass(frozen=True, eq=False)
class Orbit:
    """The vectors row (T^block)^n T^suffix over the hidden states, for n >= 0."""

    model: Model
    row: Vector
    block: Word
    suffix: Word = ()
    _sequences: dict[frozenset[tuple[int, Scalar]], CFinite] = default(
        default_factory=dict, init=False
    )

    @cached
    def step(self) -> Matrix:
        """The matrix of the block."""
        return self.model.word_matrix(self.block)

    @cached
    def support(self) -> dict[int, int]:
        """The hidden states that the run can visit, each with its place among them."""
        return sparse.positions(graphs.reachable(self.step, self.row))

    @cached
    def restricted(self) -> tuple[Vector, Matrix]:
        """The row and the block's matrix, on the support."""
        return sparse.renumber(self.row, self.support), sparse.restrict(self.step, self.support)

    def before_suffix(self, n: int) -> Vector:
        """Member n, before the suffix is applied."""
        return sparse.advance(self.model.field, self.row, self.step, n)

    def member(self, n: int) -> Vector:
        """The hidden-state weights after n blocks and the suffix."""
        return self.model.after(self.before_suffix(n), self.suffix)

    def members(self, count: int) -> list[Vector]:
        """The first members."""
        rows, clock = [self.row], budget.Clock("following a run")
        while len(rows) < count:
            clock.check(len(rows), count)
            rows.append(sparse.times(rows[-1], self.step))
        return [self.model.after(row, self.suffix) for row in rows[:count]]

    @cached
    def _possible(self) -> tuple[list[frozenset[int]], int]:
        """`possible_states` until they first repeat, and the n from which they do."""
        (row, matrix), clock = self.restricted, budget.Clock("following a run")
        first: dict[frozenset[int], int] = {}
        states = frozenset(row)
        while states not in first:
            clock.check()
            first[states] = len(first)
            states = graphs.successors(matrix, states)
        return list(first), first[states]

    def possible_states(self, n: int) -> frozenset[int]:
        """The hidden states that have weight in member n before the suffix, by their place in `support`."""
        sets, start = self._possible
        return sets[n if n < start else start + (n - start) % (len(sets) - start)]

    def can_emit(self, n: int, symbol: int) -> bool:
        """Whether the symbol has positive probability after member n."""
        return not self._emitters[symbol].isdisjoint(self.possible_states(n))

    @cached
    def _emitters(self) -> list[set[int]]:
        return [set(self.column(column)) for column in self.model.emitting]

    def total(self) -> Vector:
        """The sum of all members."""
        row, matrix = self.restricted
        weights = [self.model.field.one] * len(matrix)
        if self.model.original is not None:
            weights = [self.model.stationary[i] for i in self.support]
            matrix = sparse.transpose(self._original_step, len(matrix))
        [found] = geometric_sums(
            self.model.field, matrix, [{i: x / weights[i] for i, x in row.items()}]
        )
        states = list(self.support)
        return self.model.after({states[i]: x * weights[i] for i, x in found.items()}, self.suffix)

    def column(self, column: Vector) -> Vector:
        """The column c such that member(n) . `column` is (row M^n) . c, with row and M those of `restricted`."""
        return sparse.renumber(self.model.before(self.suffix, column), self.support)

    def sequence(self, column: Vector) -> CFinite:
        """The sequence n -> member(n) . column. Equal columns get the same object, so its sums are found once."""
        inner = self.column(column)
        key = frozenset(inner.items())
        if key not in self._sequences:
            row, matrix = self.restricted
            if self.model.original is not None:
                # Transposed, it uses the original matrix, whose entries are far shorter.
                weights = [self.model.stationary[i] for i in self.support]
                row, inner = (
                    {i: x * weights[i] for i, x in inner.items()},
                    {i: x / weights[i] for i, x in row.items()},
                )
                matrix = self._original_step
            self._sequences[key] = CFinite(self.model.field, row, matrix, inner)
        return self._sequences[key]

    @cached
    def _original_step(self) -> Matrix:
        return sparse.restrict(self.model.reversed.word_matrix(self.block[::-1]), self.support)

    def weights(self, word: Word = ()) -> CFinite:
        """The mass of each member, times the probability that `word` follows it."""
        return self.sequence(self.model.before(word, self.model.ones))


class Point(NamedTuple):
    """One state: its stationary weight, and its belief, which sums to one."""

    weight: Scalar
    belief: Vector


class States(NamedTuple):
    """States that determine the future. The members of an orbit carry their weights."""

    points: list[Point]
    orbits: list[Orbit]


class Futures:
    """Tells whether two beliefs give every word the same probability."""

    def __init__(self, observables: Matrix, size: int) -> None:
        self.observables = observables
        self._projection = None if len(observables) == size else sparse.transpose(observables, size)

    def reduced(self, belief: Vector) -> Vector:
        """The probabilities that a belief gives to a basis of the futures."""
        return belief if self._projection is None else sparse.times(belief, self._projection)

    def key(self, belief: Vector) -> Direction:
        """Equal for two beliefs exactly when they predict alike, whatever their scale."""
        return sparse.direction(self.reduced(belief))
