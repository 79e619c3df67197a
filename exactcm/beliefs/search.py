"""The search over beliefs: which ones follow from a start, and with what probabilities.

A belief b is a distribution over the hidden states. The symbol x comes with probability b T^(x) 1, and
leads to the belief b T^(x), normalised. These are the mixed states of Blackwell, "The Entropy of
Functions of Finite-State Markov Chains". Beliefs that share a key are one state.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.caching import cached

#: About what one product of small numbers takes, with its share of the bookkeeping.
_SECONDS_A_STEP = 1e-6
#: Steps that are not counted, so that a small model has its exact form under any limit.
_FREE_STEPS = 50_000


class Effort:
    """The work of a search that may not end. It is counted in steps, so it ends alike on any machine.

    It may use that share of `search_seconds`. `if_long` is called once, when the search turns out not to be short.
    """

    def __init__(
        self, field: Field, what: str, share: float = 1, if_long: Callable[[], None] | None = None
    ) -> None:
        self._if_long = if_long
        self._field, self._what, self._steps = field, what, -_FREE_STEPS
        self._clock, self._price = budget.Clock(what), _SECONDS_A_STEP / share

    def spend(self, steps: int) -> None:
        """Count that many products of small numbers."""
        self._steps += steps
        if self._if_long and self._steps > 0:
            call, self._if_long = self._if_long, None
            call()
        self._clock.check()
        budget.require("search_seconds", self._steps * self._price, self._what)

    def check_pace(self, done: int, total: int) -> None:
        """Refuse now what must pass the limit, for rounds that get no cheaper."""
        budget.require("search_seconds", self._steps * self._price * total / done, self._what)

    def spend_on(self, row: Vector, products: int) -> None:
        """Count that many products for each entry of a row. Long numbers cost more."""
        size = max(map(self._field.size, row.values()), default=0)
        if self._field.has_irrationals:
            cost = 20 + size * (10 + size // 10)
        elif self._field.names:
            cost = 4 + size * (2 + size // 500)
        else:
            cost = 1 + size * (50 + size) // 200
        self.spend(10 + len(row) * products * cost)


class Beliefs:
    """The beliefs that have been met, numbered in that order. Their entries may be exact, or floats."""

    def __init__(self, matrices: Sequence[Matrix], key: Callable[[Vector], Hashable]) -> None:
        self.rows: list[Vector] = []
        self._matrices, self._key = matrices, key
        self._numbers: dict[Hashable, int] = {}
        self._moves: dict[int, dict[int, tuple[int, Scalar]]] = {}

    @cached
    def emitting(self) -> list[Vector]:
        """For each hidden state, the probability of each symbol."""
        return sparse.transpose(
            [sparse.row_sums(m) for m in self._matrices], len(self._matrices[0])
        )

    def number(self, row: Vector) -> int:
        """The number of the belief of which `row` is a multiple."""
        key = self._key(row)
        if (number := self._numbers.get(key)) is None:
            # A refusal comes first, so that the search can go on once the limit is raised.
            budget.require("states", len(self.rows) + 1, "listing the beliefs")
            self.rows.append(sparse.scale(row, 1 / sum(row.values())))
            number = self._numbers[key] = len(self.rows) - 1
        return number

    def moves(self, number: int) -> dict[int, tuple[int, Scalar]]:
        """For each symbol that can follow a belief: the next belief, and the symbol's probability."""
        if number not in self._moves:
            belief = self.rows[number]
            symbols = sorted({x for i in belief for x in self.emitting[i]})
            rows = ((x, sparse.times(belief, self._matrices[x])) for x in symbols)
            self._moves[number] = {
                x: (self.number(row), p) for x, row in rows if (p := sum(row.values()))
            }
        return self._moves[number]
