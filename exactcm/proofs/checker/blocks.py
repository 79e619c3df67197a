"""Entropies of finitely many symbols, straight from the model."""

from __future__ import annotations

from collections.abc import Callable

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Direction, Vector
from exactcm.proofs.checker.linear_process import LinearProcess
from exactcm.proofs.checker.vectors import gather, step
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.terms import Terms, total

#: About what one machine word of a weight costs, with its share of the bookkeeping.
_SECONDS_A_WORD = 2e-6


class _Histories:
    """The beliefs after words, numbered. Words after which the future is the same share a number."""

    def __init__(self, process: LinearProcess) -> None:
        self._process, self._beliefs = process, [process.start]
        self._numbers: dict[Direction, int] = {sparse.direction(process.seen(process.start)): 0}
        self._moves: dict[int, list[tuple[int, Scalar]]] = {}

    def moves(self, number: int) -> list[tuple[int, Scalar]]:
        """The next belief and the probability, for each possible symbol."""
        if number not in self._moves:
            rows = (step(self._beliefs[number], m) for m in self._process.matrices[:-1])
            self._moves[number] = [(self._number(r), self._process.mass(r)) for r in rows if r]
        return self._moves[number]

    def _number(self, row: Vector) -> int:
        key = sparse.direction(self._process.seen(row))
        if key not in self._numbers:
            budget.require("states", len(self._beliefs), "checking the entropy of a block")
            self._numbers[key] = len(self._beliefs)
            self._beliefs.append(self._process.normalised(row))
        return self._numbers[key]


def _gains(process: LinearProcess, count: int, times: Callable[[int], int]) -> Terms:
    """The sum over l < count of times(l) (h_l - h_(l-1)), for h_l = H[next symbol | l symbols].

    h_l is linear in the law of the belief after l symbols. The change of that law moves as the law does,
    and once it is zero it stays so.
    """
    what, field, histories = "checking the entropy of a block", process.field, _Histories(process)
    budget.require("length", count, what)
    clock, work = budget.Clock(what), 0
    change: Vector = {0: field.one}
    weights = [sparse.scale(change, times(0))] if count else []
    for length in range(1, count):
        moved = [(0, -field.one)] if length == 1 else []
        for number, weight in change.items():
            clock.check(length, count)
            work += 10 + field.size(weight)
            budget.require("search_seconds", work * _SECONDS_A_WORD, what)
            moved += [(target, weight * p) for target, p in histories.moves(number)]
        if not (change := gather(moved)):
            break
        weights.append(sparse.scale(change, times(length)))
    parts = []
    for number, weight in sparse.add(weights).items():
        clock.check()
        parts.append(entropy(field, (p for _, p in histories.moves(number)), weight))
    return total(field, parts)


def block_entropy(process: LinearProcess, length: int) -> Terms:
    """H(L), which by the chain rule is the sum of h_l over l < L."""
    return _gains(process, length, lambda earlier: length - earlier)


def entropy_gain(process: LinearProcess, length: int) -> Terms:
    """H(L + 1) - H(L), which is h_L."""
    return _gains(process, length + 1, lambda _: 1)


def mutual_information(process: LinearProcess, lag: int) -> Terms:
    """I[X_0 : X_lag] = 2 H[X_0] - H[X_0, X_lag]."""
    field, (*matrices, unseen) = process.field, process.matrices
    single = block_entropy(process, 1)
    if not lag:
        return single
    rows = sparse.advance_all(field, [step(process.start, m) for m in matrices], unseen, lag - 1)
    pairs = (process.mass(step(row, matrix)) for row in rows for matrix in matrices)
    return single.scaled(field(2)) - entropy(field, pairs)
