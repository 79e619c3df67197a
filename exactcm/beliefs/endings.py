"""Bounds on the synchronisation information of any model that a word synchronises.

It is the sum over all words w of P(w) H[S | w], where S is the causal state after w. Words are extended into
the past, the likeliest first, until they synchronise. So below each w lie endings whose state is known, and a
rest e whose state is not. Adding e to the heaviest state bounds the term below. Counting it as one more state
bounds it above, but for the entropy of the symbols that are still missing: at most log k for each, with k symbols.
"""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.sparse import Direction, Matrix
from exactcm.beliefs.subspaces import Subspaces
from exactcm.beliefs.trees import Patience, symbol_bits
from exactcm.quantities.floats.rounding import UNIT
from exactcm.quantities.proved.float_sums import EntropySum
from exactcm.quantities.terms import Interval


class Endings:
    """The words that do not synchronise, as a tree that grows into the past."""

    def __init__(self, subspaces: Subspaces, patience: Patience) -> None:
        self._subspaces, self._model, self._patience = subspaces, subspaces.model, patience
        #: For each explored word: the word less its first symbol, its probability, and the known states below.
        self._nodes: list[tuple[int, float, list[tuple[int, float]]]] = []
        self._states: dict[Direction, int] = {}
        model = self._model
        self._queue: list[tuple[mpq, int, int, Matrix]] = [(mpq(-1), -1, 0, model.word_matrix(()))]

    @property
    def explored(self) -> int:
        return len(self._nodes)

    def grow(self, nodes: int, clock: budget.Clock) -> None:
        """Explore that many more words."""
        model, futures = self._model, self._subspaces.futures
        for _ in range(nodes):
            clock.check(len(self._nodes))
            budget.require("states", len(self._nodes), "listing the words")
            if not self._queue:
                return
            weight, parent, _, matrix = self._queue[0]
            known, longer = [], []
            for x, step in enumerate(model.matrices):
                product = sparse.product(step, matrix)
                if not (belief := sparse.times(model.stationary, product)):
                    continue
                rows = (futures.reduced(sparse.times(r, product)) for r in self._subspaces.whole)
                if sparse.has_rank_one(rows):
                    state = self._states.setdefault(futures.key(belief), len(self._states))
                    known.append((state, float(model.mass(belief))))
                else:
                    longer.append((-model.mass(belief), len(self._nodes), x, product))
            heapq.heappop(self._queue)
            self._nodes.append((parent, float(-weight), known))
            for entry in longer:
                heapq.heappush(self._queue, entry)

    def bounds(self, clock: budget.Clock) -> Interval:
        """Proved bounds on the synchronisation information."""
        below: list[dict[int, float]] = [defaultdict(float) for _ in self._nodes]
        rests = [0.0] * len(self._nodes)
        for weight, parent, _, _ in self._queue:
            rests[parent] -= float(weight)
        shared, joined, apart = [], [], []
        for parent, _, known in reversed(self._nodes):
            clock.check()
            states, rest = below.pop(), rests.pop()
            for state, p in known:
                states[state] += p
            *lighter, heaviest = sorted(states.values()) or [0.0]
            shared += lighter
            joined.append(heaviest + rest)
            apart += [heaviest, rest]
            if parent >= 0:
                for state, p in states.items():
                    below[parent][state] += p
                rests[parent] += rest
        accuracy = 1.01 * UNIT * len(self._nodes) * (len(self._model.alphabet) + 2)
        low, high = EntropySum(), EntropySum()
        for total, own in ((low, joined), (high, apart)):
            total.add(np.array(shared + own), 1, accuracy)
            total.add(np.array([p for _, p, _ in self._nodes]), -1, UNIT)
        lost = -sum((mpq(float(entry[0])) for entry in self._queue), mpq(0)) * (1 + mpq(1, 2**50))
        missing = self._patience.summed_lengths(lost + mpq(1, 10**300))
        return low.bounds()[0], high.bounds()[1] + missing * symbol_bits(self._model)
