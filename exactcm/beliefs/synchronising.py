"""Searching for a word after which the past no longer matters.

Such a word "synchronises": its matrix has rank one, so every belief leads to the same one. Words are
tried greedily, first on the sets of states that paths can reach, and then by rank modulo a prime.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar

from flint import nmod_mat

from exactcm.algebra import graphs
from exactcm.algebra.invariant import independent_words, shadow_matrix
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.models.model import Model
from exactcm.models.words import Word

State = TypeVar("State")

_EFFORT = 400_000
LARGEST_DENSE_SEARCH = 120


def _shrink(
    start: State,
    steps: Callable[[State], Iterator[tuple[State, int, Hashable]]],
    cost: Callable[[int], int],
) -> tuple[int, Word, State]:
    """Search greedily for a word that makes the size of a state small, but not zero.

    `steps` gives for each symbol the next state, its size and its key. The result is the least size that was
    reached, with its word and state. A smaller size may exist.
    """
    order, seen, effort = count(), set(), _EFFORT
    queue: list[tuple[int, int, Word, State]] = [(0, next(order), (), start)]
    best: tuple[int, Word, State] = (0, (), start)
    while queue and effort > 0:
        _, _, word, state = heapq.heappop(queue)
        for symbol, (image, size, key) in enumerate(steps(state)):
            if size and (size < best[0] or not best[0]):
                best = size, (*word, symbol), image
            if size == 1:
                return best
            effort -= cost(size) + len(word) // 16
            if size and key not in seen:
                seen.add(key)
                heapq.heappush(queue, (size, next(order), (*word, symbol), image))
    return best


def _funnel(matrices: list[Matrix]) -> tuple[Word, int] | None:
    """A word whose paths all end in one state, and that state."""

    def steps(states: frozenset[int]) -> Iterator[tuple[frozenset[int], int, Hashable]]:
        for matrix in matrices:
            image = graphs.successors(matrix, states)
            yield image, len(image), image

    size, word, states = _shrink(
        frozenset(range(len(matrices[0]))), steps, lambda size: 20 + size // 8
    )
    return (word, min(states)) if size == 1 else None


def _meeting_states(ends: frozenset[frozenset[int]]) -> list[int]:
    """A small set of states that meets each of the given sets, chosen greedily."""
    chosen = []
    while ends:
        [(state, _)] = Counter(sorted(j for states in ends for j in states)).most_common(1)
        chosen.append(state)
        ends = frozenset(states for states in ends if state not in states)
    return chosen


def meeting_word(model: Model) -> tuple[Word, list[int]]:
    """A word and a few hidden states. Each state that can emit the word can end it in one of them."""

    def steps(ends: Any) -> Iterator[tuple[Any, int, Hashable]]:
        for matrix in model.matrices:
            images = (graphs.successors(matrix, states) for states in ends)
            image = frozenset(filter(None, images))
            yield image, len(_meeting_states(image)), image

    start = frozenset(frozenset([i]) for i in range(model.size))
    _, word, ends = _shrink(start, steps, lambda size: 200 + size * model.size**2)
    return word, _meeting_states(ends)


def low_rank_word(model: Model, observables: Matrix) -> tuple[int, Word]:
    """The least rank that was found on the minimal representation, modulo the prime, and its word."""
    futures = shadow_matrix(model.field, observables, model.size)
    return _low_rank_word(model, tuple(map(int, futures.entries())))


@lru_cache(maxsize=4)
def _low_rank_word(model: Model, observables: tuple[int, ...]) -> tuple[int, Word]:
    """Each method for causal states asks for it, and a search that finds no rank of one is long."""
    field, size = model.field, model.size
    matrices = [shadow_matrix(field, matrix, size) for matrix in model.matrices]
    shape = len(observables) // size, size
    futures = nmod_mat(*shape, list(observables), matrices[0].modulus()).transpose()
    rows: dict[Word, nmod_mat] = {(): shadow_matrix(field, [model.stationary], size)}
    for word in list(independent_words(field, model.stationary, model.matrices))[1:]:
        rows[word] = rows[word[:-1]] * matrices[word[-1]]

    def steps(pasts: nmod_mat) -> Iterator[tuple[nmod_mat, int, Hashable]]:
        for matrix in matrices:
            image = pasts * matrix
            echelon, rank = (image * futures).rref()
            yield image, rank, tuple(echelon.entries())

    start = nmod_mat([row.entries() for row in rows.values()], futures.modulus())
    return _shrink(start, steps, lambda _: 200 + size * size)[:2]


def funnelled_belief(model: Model) -> tuple[Word, Vector] | None:
    """A history whose paths all start in one state, or all end in one, and a multiple of the belief after it."""
    one = model.field.one
    ending = _funnel(list(model.matrices))
    if not ending or len(ending[0]) > 1:
        starting = _funnel(model.transposes)
        if starting and (not ending or len(starting[0]) < len(ending[0])):
            return starting[0][::-1], model.after({starting[1]: one}, starting[0][::-1])
    return ending and (ending[0], {ending[1]: one})


def synchronised_belief(model: Model, observables: Matrix) -> tuple[Word, Vector] | None:
    """A history that appears to synchronise, and a multiple of the exact belief after it.

    The belief is only a place from which to explore, so nothing rests on the search being right.
    """
    if (found := funnelled_belief(model)) or model.size > LARGEST_DENSE_SEARCH:
        return found
    rank, word = low_rank_word(model, observables)
    return (word, model.after(model.stationary, word)) if rank == 1 else None
