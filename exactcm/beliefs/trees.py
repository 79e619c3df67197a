"""Bounds on Cμ for any model that a word synchronises, from the likeliest causal states.

An observer starts with no knowledge, and keeps the subspace in which the belief must lie. Once that is a
line it knows the causal state, and follows it. Where it comes to something that has not been explored, it
forgets everything and starts again. At any later time, its chance w(s) of knowing that the state is s is at
most the weight of s. Beliefs are compared exactly, and chances are rounded down. Let e be what they lack of 1.

- Entropy is concave, so Cμ is at least what it would be if all of e belonged to the heaviest state.
- Cμ is at most the entropy of the w(s) and e, plus e times the entropy of the state when it is not known.
  The state is a function of the shortest ending W of the past that synchronises. No such word ends another,
  so with k symbols their entropy is at most their mean length times log k. `Patience` bounds that length.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.search import Beliefs
from exactcm.beliefs.subspaces import Subspaces
from exactcm.errors import Undecided
from exactcm.models.model import Model
from exactcm.models.words import Word
from exactcm.quantities.floats.rounding import UNIT, Floats, Mask
from exactcm.quantities.proved.float_sums import EntropySum
from exactcm.quantities.terms import Interval

#: Chances are whole multiples of one over this. Floats add such numbers exactly.
_WHOLE = 2.0**52
_STEPS_AT_ONCE = 12
_MOST_STEPS = 200_000
_LARGEST_FAILURE = 0.99
_RARE = mpq(1, 10**4)

_Edges = tuple[Any, Any, Floats]


def _carried(values: Floats, edges: _Edges) -> Any:
    """The values after one step along the edges, with each product rounded down."""
    sources, targets, probabilities = edges
    return np.bincount(targets, np.floor(values[sources] * probabilities), len(values))


def symbol_bits(model: Model) -> mpq:
    """An upper bound on log2 of the number of symbols."""
    with balls.precision(64):
        return balls.endpoints(arb(len(model.alphabet)).log() / arb.const_log2())[1]


class Patience(NamedTuple):
    """A bound on the length of W, the shortest ending of the past that synchronises.

    From any hidden state, `steps` symbols fail to synchronise with a chance of at most `failure`.
    So P(|W| > n steps) <= failure^n.
    """

    steps: int
    failure: mpq

    def _rounds(self, lost: mpq) -> int:
        """The n at which failure^n falls below `lost`. The bounds hold for any n, and are best near this one."""
        return max(1, math.ceil(math.log(lost) / math.log(self.failure)))

    def length(self, lost: mpq) -> mpq:
        """An upper bound on E[|W|; A], for any event A of probability `lost`."""
        n, t = self._rounds(lost), self.failure
        return self.steps * (n * lost + t**n / (1 - t))

    def summed_lengths(self, lost: mpq) -> mpq:
        """An upper bound on E[1 + 2 + ... + |W|; A], for any event A of probability `lost`."""
        n, t = self._rounds(lost), self.failure
        late = t**n * (n + 1 + t / (1 - t)) / (1 - t)
        return lost * math.comb(n * self.steps + 1, 2) + late * self.steps**2


class Observer:
    """The observer as a Markov chain, which grows as more is explored.

    Its states are called cells. A known belief is one cell, and a subspace has one cell for each hidden state.
    """

    def __init__(self, subspaces: Subspaces, word: Word) -> None:
        self._subspaces = subspaces
        self._model = model = subspaces.model
        self._beliefs = Beliefs(model.matrices, subspaces.futures.key)
        #: A node is a belief's number, or -1 less a subspace's. These give the first cell of each.
        self._cells: dict[int, int] = {}
        self._size = 0
        self._spaces = [subspaces.whole]
        self._numbers: dict[Hashable, int] = {subspaces.key(subspaces.whole): 0}
        self._unexplored: dict[int, None] = {}
        self._edges: list[tuple[int, int, float]] = []
        self._chances = np.zeros(0)
        # The first cells are those of no knowledge, even if all pasts predict alike.
        node = self._add(-1)
        for symbol in word:
            if node < 0:
                if node in self._unexplored:
                    self._explore(node)
                node = self._node(self._subspaces.after(self._spaces[-1 - node], (symbol,)))

    def _add(self, node: int) -> int:
        if node not in self._cells:
            self._cells[node] = self._size
            self._size += self._model.size if node < 0 else 1
            self._unexplored[node] = None
        return node

    def _node(self, rows: list[Vector]) -> int:
        if len(rows) == 1:
            return self._add(self._beliefs.number(rows[0]))
        if (key := self._subspaces.key(rows)) not in self._numbers:
            budget.require("states", len(self._spaces), "listing the beliefs")
            self._numbers[key] = len(self._spaces)
            self._spaces.append(rows)
        return self._add(-1 - self._numbers[key])

    def _explore(self, node: int) -> list[tuple[int, float]]:
        """Add the node's edges. Return its successors, each with a rough probability."""
        cell, model = self._cells[node], self._model
        if node >= 0:
            moves = [(self._add(to), float(p)) for to, p in self._beliefs.moves(node).values()]
            edges = [(cell, self._cells[to], p) for to, p in moves]
        else:
            rows, moves, edges = self._spaces[-1 - node], [], []
            mean = sparse.add(sparse.scale(row, 1 / model.mass(row)) for row in rows)
            for x, (matrix, emitting) in enumerate(
                zip(model.matrices, model.emitting, strict=True)
            ):
                if image := self._subspaces.after(rows, (x,)):
                    to = self._node(image)
                    moves.append((to, float(sparse.dot(mean, emitting, 0) / len(rows))))
                    edges += [
                        (cell + i, self._cells[to] + j, float(p))
                        for i, total in emitting.items()
                        for j, p in (matrix[i].items() if to < 0 else [(0, total)])
                    ]
        # Nothing changes before this, so that a limit leaves a valid chain.
        del self._unexplored[node]
        self._edges += edges
        return moves

    def grow(self, nodes: int, clock: budget.Clock) -> None:
        """Explore that many more nodes, the likeliest first, as the last run estimates them."""
        totals = np.concatenate([[0], self._chances.cumsum()]).tolist()

        def chance(node: int) -> float:
            cell, width = self._cells[node], self._model.size if node < 0 else 1
            return totals[cell + width] - totals[cell] if cell + width < len(totals) else 0.0

        queue = [(-chance(node), node) for node in self._unexplored]
        heapq.heapify(queue)
        while queue and nodes > 0:
            clock.check(len(self._cells))
            weight, node = heapq.heappop(queue)
            if node in self._unexplored:
                nodes -= 1 if node >= 0 else self._model.size
                for to, p in self._explore(node):
                    if to in self._unexplored:
                        heapq.heappush(queue, (weight * p, to))

    @property
    def explored(self) -> int:
        return len(self._cells) - len(self._unexplored)

    def _arrays(self) -> _Edges:
        """Sources, targets and probabilities, lowered so that no rounded product can be too large."""
        size, chain = self._model.size, self._model.chain
        sources, rows = [], []
        edges = list(self._edges)
        for node in self._unexplored:
            if node >= 0:
                sources.append(self._cells[node])
                rows.append([float(self._beliefs.rows[node].get(i, 0)) for i in range(size)])
            else:
                cell = self._cells[node]
                edges += [(cell + i, j, float(p)) for i in range(size) for j, p in chain[i].items()]
        targets = list(range(size)) * len(sources)
        forgetting = np.reshape(rows, (-1, size)) @ np.array(sparse.to_table(chain, size, 0), float)
        table = np.array(edges).T
        probabilities = np.concatenate([table[2], forgetting.ravel() * (1 - 2 * (size + 4) * UNIT)])
        kept = probabilities > 1 / _WHOLE
        return (
            np.concatenate([table[0], np.repeat(sources, size)]).astype(np.intp)[kept],
            np.concatenate([table[1], targets]).astype(np.intp)[kept],
            probabilities[kept] * (1 - 6 * UNIT),
        )

    def _known(self) -> Mask:
        known = np.zeros(self._size, dtype=bool)
        known[[cell for node, cell in self._cells.items() if node >= 0]] = True
        return known

    def bounds(self, clock: budget.Clock) -> Interval:
        """Proved bounds on Cμ."""
        edges, known = self._arrays(), self._known()
        chances, missing = np.zeros(self._size), _WHOLE
        for i, p in self._model.stationary.items():
            chances[i] = int(balls.enclosing(p, 64)[0] * int(_WHOLE))
        for step in range(1, _MOST_STEPS):
            chances = _carried(chances, edges)
            if step % _STEPS_AT_ONCE == 0:
                clock.check()
                before, missing = missing, _WHOLE - chances[known].sum()
                # Stop once as many steps again would gain less than a fiftieth.
                if missing < _WHOLE and (before - missing) * step < missing * _STEPS_AT_ONCE / 50:
                    break
        self._chances = chances / _WHOLE
        weights = self._chances[known]
        lost = 1 - mpq(weights.sum())
        patience = self._patience(edges, known, lost, clock)
        lighter = EntropySum()
        lighter.add(np.delete(weights, weights.argmax()), 1, 0)
        low, high = lighter.bounds()
        with balls.precision(80):
            heaviest, e, bit = arb(weights.max()), balls.ball(lost), arb.const_log2()
            low += balls.endpoints(balls.eta(heaviest + e) / bit)[0]
            high += balls.endpoints((balls.eta(heaviest) + balls.eta(e)) / bit)[1]
        return low, high + patience.length(lost) * symbol_bits(self._model)

    def patience(self, clock: budget.Clock) -> Patience:
        """A bound on how long the observer waits to synchronise."""
        return self._patience(self._arrays(), self._known(), _RARE, clock)

    def _patience(self, edges: _Edges, known: Mask, lost: mpq, clock: budget.Clock) -> Patience:
        """The bound that serves best on an event of probability `lost`."""
        # Only the cells of subspaces move, so the others are taken as one.
        place = np.where(known, np.count_nonzero(~known), (~known).cumsum() - 1)
        doubtful, size = ~known[edges[0]], int(place.max()) + 1
        backward = place[edges[1][doubtful]], place[edges[0][doubtful]], edges[2][doubtful]
        synchronised, best, shortest = np.zeros(size), None, math.inf
        for steps in range(1, _MOST_STEPS):
            clock.check()
            synchronised[-1] = _WHOLE
            synchronised = _carried(synchronised, backward)
            failure = 1 - synchronised[: self._model.size].min() / _WHOLE
            if failure < _LARGEST_FAILURE:
                length = steps * (math.log(lost) / math.log(failure) + 1 / (1 - failure))
                if length < shortest:
                    best, shortest = Patience(steps, mpq(failure)), length
            if steps > shortest / 2:
                break
        if best is None:
            raise Undecided("a word synchronises the model, but too seldom to bound this measure")
        return best
