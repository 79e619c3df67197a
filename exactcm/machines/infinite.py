"""A proof that Cμ is infinite.

Theorem. Let every possible word have rank at least k, as `beliefs.ranks` defines it. Let there be a word v
and fewer than k hidden states, such that each state that can emit v can end it in one of those. Then the
causal state S has infinite entropy, or no discrete law at all.

Proof. Suppose that H[S] is finite. Take a possible word u of the least rank, and extend it to end in v.

1. Every word that can follow u is one-to-one on the beliefs after u, or the rank would fall. So given that u
   ended at time 0, and given the next L symbols, S_0 and S_L determine each other.
2. So H[S_0 | u, those symbols] <= H[S_L | those symbols] / P(u). That tends to 0, since S is a function of
   the past with finite entropy. Given u, the future therefore determines S_0.
3. Two causal states after u can then share no hidden state, since they would share its futures.
4. The causal states after u span the beliefs after u, so there are at least k of them. But each gives weight
   to one of fewer than k hidden states. That contradicts 3.

With k = 2 this says that Cμ is infinite if no word synchronises, and paths from all states can meet. It
settles the question in Section 6 of Marzen, "Computational mechanics of 'syncable' nonunifilar Hidden Markov
Models". Alternating coins escape it, because paths from their two states never meet.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from exactcm.algebra.fields import Scalar
from exactcm.beliefs.ranks import RankBound, RankProver
from exactcm.beliefs.synchronising import (
    LARGEST_DENSE_SEARCH,
    funnelled_belief,
    low_rank_word,
    meeting_word,
)
from exactcm.models.model import Model
from exactcm.models.words import Word
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Mask
from exactcm.quantities.special.guards import Everywhere, Guard, is_surely_signed


@dataclass(frozen=True)
class NonZero:
    """A guard: none of these functions vanishes."""

    values: tuple[Scalar, ...]
    complete = True

    def suspects(self, points: Points) -> Mask:
        return ~is_surely_signed(points, self.values)

    def equations(self) -> Iterator[list[Scalar]]:
        return ([value] for value in self.values)


class EndlessMemory(NamedTuple):
    """The two premises of the theorem, for one model."""

    model: Model
    ranks: RankBound
    #: The word v, and the hidden states in which paths along it meet.
    word: Word
    meeting: list[int]

    @property
    def guard(self) -> Guard:
        """What keeps the premises true at special parameter values."""
        return NonZero(self.ranks.nonzero) if self.ranks.nonzero else Everywhere()


@lru_cache(maxsize=2)
def _promising_words(model: Model) -> tuple[Word, Word, list[int]] | None:
    """A word of the least rank found, and v with its meeting states, if those are fewer than that rank."""
    if funnelled_belief(model):
        return None
    rank, least = low_rank_word(model, model.observables)
    if rank == 1:
        return None
    word, meeting = meeting_word(model)
    return (least, word, meeting) if rank > len(meeting) else None


def endless_memory(model: Model, share: float = 1) -> EndlessMemory | None:
    """The proof that an irreducible model has infinite Cμ. None proves nothing.

    The searches over primes get that share of the budget, as in `RankProver`.
    """
    if model.is_unifilar or model.size > LARGEST_DENSE_SEARCH:
        return None
    if not (words := _promising_words(model)):
        return None
    least, word, meeting = words
    ranks = RankProver(model, least, share).at_least(len(meeting) + 1)
    return ranks and EndlessMemory(model, ranks, word, meeting)
