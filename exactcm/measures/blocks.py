"""Entropies of words of one length, at a cost that follows the mixed states and not the words.

By the chain rule, H(L) is the sum over l < L of the mean entropy of the next symbol, given the belief
after l symbols. See Crutchfield and Feldman, "Regularities Unseen, Randomness Observed: Levels of
Entropy Convergence".
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product, takewhile

from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.averages.questions import Average
from exactcm.beliefs.orbits import Futures
from exactcm.beliefs.search import Beliefs, Effort
from exactcm.caching import cached
from exactcm.errors import LimitExceeded, NoExactForm
from exactcm.machines.process import Process
from exactcm.measures.bounded import IndexedMeasure
from exactcm.models.model import Model
from exactcm.models.words import Word
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.proved.enclosure import narrowing_limit
from exactcm.quantities.terms import Interval, Terms, registered, total

_LARGEST_REDUCED_MODEL = 200
#: With thousands of mixed states at one length, a formula is of no use, and bounds are much quicker.
_STATES_TO_A_TERM = 40
_BEYOND_DOUBLES = mpq(1, 10**11)
_TURN_SECONDS = 1.0, 8.0


def word_vectors(model: Model, length: int) -> dict[Word, Vector]:
    """Each word of positive probability, with its joint weight with each hidden state after it."""
    budget.require("length", length, "a word")
    clock = budget.Clock("listing words")
    vectors: dict[Word, Vector] = {(): model.stationary}
    for done in range(length):
        # Every word has an extension, so no length has fewer words than the one before.
        clock.check_pace(done + 1, length)
        previous, vectors = vectors, {}
        for word, row in previous.items():
            clock.check(done, length)
            budget.require("states", len(vectors), f"listing the words of length {length:,}")
            vectors |= {
                (*word, x): v
                for x, matrix in enumerate(model.matrices)
                if (v := sparse.times(row, matrix))
            }
    return vectors


def mixed_states(model: Model) -> Beliefs:
    """Beliefs that start from the stationary one, which is number 0."""
    small = model.size <= _LARGEST_REDUCED_MODEL
    key = Futures(model.observables, model.size).key if small else sparse.direction
    beliefs = Beliefs(model.matrices, key)
    beliefs.number(model.stationary)
    return beliefs


def steps_ahead(field: Field, beliefs: Beliefs, weights: Vector, length: int) -> Iterator[Vector]:
    """Weights on the beliefs, and what they become after each further symbol, `length` times in all."""
    what = "following mixed states"
    clock, effort = budget.Clock(what), Effort(field, what)
    for step in range(length):
        yield weights
        moved = []
        for state, weight in weights.items() if step < length - 1 else ():
            clock.check(step, length)
            # With parameters a formula may be too large to find, though each point is easy.
            if field.names:
                effort.spend_on(beliefs.rows[state] | {-1: weight}, 8)
            moved += [{target: weight * p} for target, p in beliefs.moves(state).values()]
        weights = sparse.add(moved)


def next_symbol_entropy(field: Field, beliefs: Beliefs, weights: Vector) -> Terms:
    """The sum over beliefs of a weight times the entropy of the next symbol."""
    laws = sparse.large_product(field, [beliefs.rows[s] for s in weights], beliefs.emitting)
    return total(
        field,
        (entropy(field, law.values(), w) for law, w in zip(laws, weights.values(), strict=True)),
    )


def _widest_steps(process: Process) -> dict[int, int]:
    """The mixed states at each step where they were too many, so that a curve meets that only once."""
    return {}


def _products_an_entry(model: Model) -> int:
    """About how many products an entry of a belief takes part in, when that belief is followed."""
    return 1 + sum(len(row) for matrix in model.matrices for row in matrix) // model.size


def _require_few(process: Process, count: int) -> None:
    surplus = count - process.core.size**2
    budget.require("states", _STATES_TO_A_TERM * surplus, "a formula for words of that length")


def _weighted(process: Process, steps: int, weight: Callable[[int], int], is_brief: bool) -> Terms:
    """The sum over l < steps of weight(l) times the change in the next symbol's entropy at length l.

    The distribution over mixed states after l symbols is taken less that after l - 1. By stationarity,
    words that have synchronised cancel, so the difference has far fewer states than either.
    If `is_brief`, a sum of numbers that is much dearer than its bounds is refused.
    """
    budget.require("length", steps, "a block")
    beliefs, field = mixed_states(process.core), process.field
    moves = beliefs.moves(0).values() if steps > 1 else ()
    first = sparse.add([{0: -field.one}, *({s: p} for s, p in moves)])
    visits, widest, is_brief = [], process.memo(_widest_steps), is_brief and not field.names
    if is_brief:
        _require_few(process, max((n for k, n in [*widest.items()] if k < steps), default=0))
    changes = takewhile(bool, steps_ahead(field, beliefs, first, steps - 1))
    effort, counted = Effort(field, "an exact block entropy"), 0
    products = _products_an_entry(process.core)
    # A finite Markov order ends the changes within that many steps, and seldom has more of them at once.
    clock, pairs = budget.Clock("an exact block entropy"), process.core.size**2
    for step, change in enumerate(changes, 1):
        if not is_brief and max(step, len(change)) > pairs:
            clock.check_pace(step, steps)
        if is_brief:
            effort.spend_on(change, 8)
            if step > pairs:
                effort.check_pace(step, steps)
            widest[step] = len(change)
            _require_few(process, len(change))
            # The new beliefs are followed next. With many hidden states, that is most of the work.
            for row in beliefs.rows[counted:] if step < steps - 1 else ():
                effort.spend_on(row, products)
            counted = len(beliefs.rows)
        visits.append(sparse.scale(change, weight(step)))
    start = {0: field(weight(0))} if steps else {}
    return next_symbol_entropy(field, beliefs, sparse.add([start, *visits]))


def exact_block_entropy(process: Process, length: int, is_brief: bool = True) -> Terms:
    """H(L) as a finite sum. Raises NoExactForm if that has too many terms."""
    return _weighted(process, length, lambda step: length - step, is_brief)


class BlockMeasure(IndexedMeasure):
    """A finite sum that is too long for a formula. It is still added up for digits that bounds do not reach."""

    @abstractmethod
    def summed(self, is_brief: bool) -> Terms:
        """The sum over mixed states."""

    def exact_or_bounded(self) -> Terms:
        try:
            return self.summed(is_brief=True)
        except NoExactForm:
            if self.process.field.names:
                raise
            return self.terms()

    @cached
    def _long_sum(self) -> Terms:
        return self.summed(is_brief=False)

    def bounds(self, width: mpq) -> Interval:
        if width >= _BEYOND_DOUBLES or narrowing_limit() != "seconds":
            return super().bounds(width)
        # Either way may be far quicker than the other, so they take ever longer turns.
        whole = budget.current().seconds
        for turn in (*_TURN_SECONDS, whole):
            met_a_limit = budget.met_a_limit()
            with budget.lowered(seconds=turn):
                low, high = super().bounds(width)
            if high - low <= width:
                break
            is_last = turn >= whole or not met_a_limit()
            with suppress(LimitExceeded), budget.lowered(seconds=whole if is_last else turn):
                return self._long_sum.enclosure(width)
            if is_last:
                break
        return low, high


@registered
class BlockEntropy(BlockMeasure):
    kind = "H_L"
    average = Average.BLOCK

    def summed(self, is_brief: bool) -> Terms:
        return exact_block_entropy(self.process, self.index, is_brief)


@registered
class EntropyGain(BlockMeasure):
    kind = "h_mu_L"
    average = Average.GAIN

    def summed(self, is_brief: bool) -> Terms:
        return _weighted(self.process, self.index + 1, lambda _: 1, is_brief)


def block_entropy(process: Process, length: int) -> Terms:
    """H(L), the entropy of the words of that length."""
    return BlockEntropy(process, length).exact_or_bounded()


def entropy_gain(process: Process, length: int) -> Terms:
    """H(L + 1) - H(L)."""
    return EntropyGain(process, length).exact_or_bounded()


def pair_probabilities(model: Model, lag: int) -> list[Scalar]:
    """P(X_0 = x, X_lag = y), for each x and y."""
    first = [sparse.times(model.stationary, m) for m in model.matrices]
    rows = sparse.advance_all(model.field, first, model.chain, lag - 1)
    pairs = budget.timed(product(rows, model.matrices), "the probabilities of pairs of symbols")
    return [model.mass(sparse.times(row, matrix)) for row, matrix in pairs]


def mutual_information(process: Process, lag: int) -> Terms:
    """I[X_0 : X_lag]."""
    field, single = process.field, exact_block_entropy(process, 1)
    if not lag:
        return single
    return single.scaled(field(2)) - entropy(field, pair_probabilities(process.core, lag))
