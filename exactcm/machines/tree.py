"""The causal states of a model that a word synchronises, where they cannot be listed.

Almost every past holds that word. So every causal state is the belief after the word and some more symbols,
and every such belief is a causal state. They form a tree, in which some branches may grow together.
"""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.exploration import Explorer
from exactcm.beliefs.orbits import Futures
from exactcm.beliefs.search import Effort
from exactcm.beliefs.subspaces import Subspaces
from exactcm.beliefs.synchronising import synchronised_belief
from exactcm.caching import cached
from exactcm.errors import NoExactForm
from exactcm.models.model import Model
from exactcm.models.words import Word, shortest_ending
from exactcm.quantities.special.guards import Everywhere, Guard


@dataclass(frozen=True, eq=False)
class StateTree:
    """An irreducible model, and a word that is proved to synchronise it."""

    model: Model
    subspaces: Subspaces
    word: Word

    @property
    def futures(self) -> Futures:
        return self.subspaces.futures

    @property
    def guard(self) -> Guard:
        """States may merge at any parameter values, so every point is solved exactly."""
        return Everywhere()

    @cached
    def probability(self) -> Scalar:
        """The probability of the synchronising word."""
        return self.model.probability(self.word)

    def belief(self, history: Word) -> Vector | None:
        """The belief after a possible history, if no earlier symbol could change its predictions."""
        rows = self.subspaces.after(self.subspaces.whole, history)
        return sparse.scale(rows[0], 1 / self.model.mass(rows[0])) if len(rows) == 1 else None

    def shortest_ending(self, history: Word) -> Word:
        """The fewest last symbols of a synchronising history that still synchronise."""
        clock = budget.Clock("shortening a history")

        def synchronises(ending: Word) -> bool:
            clock.check()
            return bool(self.belief(ending))

        return shortest_ending(history, synchronises)

    @cached
    def shortest_word(self) -> Word:
        """A shortest word that synchronises."""
        what = "the search for a shortest synchronising word"
        clock, seen = budget.Clock(what), set[Hashable]()
        queue: list[tuple[Word, list[Vector]]] = [((), self.subspaces.whole)]
        for word, rows in queue:
            clock.check(len(queue))
            budget.require("states", len(queue), what)
            if len(rows) == 1:
                break
            for x in range(len(self.model.alphabet)):
                image = self.subspaces.after(rows, (x,))
                if image and (key := self.subspaces.key(image)) not in seen:
                    seen.add(key)
                    queue.append(((*word, x), image))
        return word

    @cached
    def is_endless(self) -> bool:
        """True proves that there are infinitely many causal states, by a run of distinct ones."""
        explorer = Explorer(self.model, self.futures, Effort(self.model.field, "a longer search"))
        with suppress(NoExactForm):
            explorer.explore(self.word, self.model.after(self.model.stationary, self.word))
        return bool(explorer.blocks)


def tree_of(model: Model) -> StateTree | None:
    """The tree, if a synchronising word is found. None proves nothing."""
    subspaces = Subspaces(model, Futures(model.observables, model.size))
    found = synchronised_belief(model, model.observables)
    tree = found and StateTree(model, subspaces, found[0])
    return tree if tree and tree.belief(tree.word) else None
