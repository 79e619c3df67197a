"""What a word leaves of the span of all beliefs. It synchronises if that is a line."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from exactcm.algebra import sparse
from exactcm.algebra.invariant import spanning_vectors
from exactcm.algebra.sparse import Matrix, Span, Vector
from exactcm.beliefs.orbits import Futures
from exactcm.caching import cached
from exactcm.models.model import Model
from exactcm.models.words import Word


class Subspaces:
    """A subspace is held as multiples of beliefs whose predictions are independent."""

    def __init__(self, model: Model, futures: Futures) -> None:
        self.model, self.futures = model, futures

    def _independent(self, rows: Iterator[Vector]) -> list[Vector]:
        span = Span()
        return [row for row in rows if span.add(self.futures.reduced(row))]

    @cached
    def whole(self) -> list[Vector]:
        """A basis of the span of all beliefs."""
        return self._independent(spanning_vectors([self.model.stationary], self.model.matrices))

    def after(self, rows: Matrix, word: Word) -> list[Vector]:
        """A basis of what the word leaves of a subspace: one row if it synchronises, none if it is impossible."""
        return self._independent(self.model.after(row, word) for row in rows)

    def key(self, rows: Matrix) -> Hashable:
        """Equal for two subspaces exactly when they hold the same predictions."""
        field = self.model.field
        reduced = [self.futures.reduced(row) for row in rows]
        table = sparse.to_table(reduced, len(self.futures.observables), field.zero)
        return tuple(map(tuple, field.echelon(table)))
