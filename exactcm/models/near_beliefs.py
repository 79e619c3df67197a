"""Following the beliefs of a model, to find those that differ only by the rounding of its entries."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import gmpy2
import numpy as np

from exactcm.algebra import graphs, sparse
from exactcm.models.near_lumping import RoughRow, relative_errors, restore_sum
from exactcm.models.shaking import BITS, EXACT, WIDEST_SHAKE, Shaken, ShakenModel, is_zero, rough

#: So many beliefs are followed, and two more for each hidden state.
_MOST_BELIEFS = 64
#: Beliefs that differ by less than this are taken for members of an infinite family.
_CONVERGED = 1e-30
#: Marks are floats, and show no less than this.
_SAME_MARK = 1e-14
#: The products of entries that may go into the marks, and into the search for a synchronising word.
_MARKING_WORK, _STARTING_WORK = 10**7, 10**6


class NearBeliefs(NamedTuple):
    """Whether rounding alone keeps some beliefs apart, and their machine if it is finite once they merge."""

    is_rounded: bool
    machine: list[RoughRow] | None = None
    #: Whether the search left some beliefs out, for want of room or as late members of a family.
    is_open: bool = False


class _Step(NamedTuple):
    """A move between beliefs, and whether it reaches its target by rounding alone."""

    target: int
    probability: Shaken
    is_rounded: bool


class _Gap(NamedTuple):
    """The relative difference of two beliefs' predictions, and whether the errors account for it."""

    size: float
    is_zero: bool


class _Search(ShakenModel):
    """The first beliefs after one start, and their moves.

    A belief's mark is three floats that depend only on its predictions. Only beliefs with close marks are
    compared at high precision.
    """

    def __init__(self, rows: list[RoughRow], start: RoughRow | None) -> None:
        super().__init__(rows)
        shares = relative_errors([*rows, start or {}])
        self._error = min(max(shares, default=0), WIDEST_SHAKE) + _SAME_MARK
        self._entries = sum(map(len, rows))
        self._columns = np.stack([self._mixed_futures(seed) for seed in range(3)], axis=1)
        self._beliefs: list[Shaken] = []
        #: The word that first led to each.
        self._words: list[tuple[int, ...]] = [()]
        # The beliefs that follow a given start are dense, and so far dearer.
        more = min(2 * self.size, _STARTING_WORK // self._entries) if start else 2 * self.size
        self._marks = np.zeros((_MOST_BELIEFS + more, 3))
        self.moves: list[dict[int, _Step]] = []
        self.is_closed = True
        self._add(self.distribution(start) if start else self._start())
        for belief in self._beliefs:
            self.moves.append({})
            for symbol in self.steps:
                self._follow(belief, symbol)

    @property
    def is_full(self) -> bool:
        return len(self._beliefs) == len(self._marks)

    def _mixed_futures(self, seed: int) -> np.ndarray:
        """A random positive combination of the probabilities of words, from each hidden state."""
        column: np.ndarray = np.ones(self.size)
        draw = np.random.default_rng(seed).uniform
        steps = [(*step[:2], step.values[0].astype(float)) for step in self.steps.values()]
        for _ in range(min(self.size, 1 + _MARKING_WORK // self._entries)):
            self.clock.check()
            images = (np.bincount(i, p * column[j], self.size) for i, j, p in steps)
            column = sum((draw(0.5, 1.5) * image for image in images), np.ones(self.size))
            column /= max(1, column.max() / self.size)
        return column

    def _mark(self, belief: Shaken) -> np.ndarray:
        return np.log(belief[0].astype(float) @ self._columns)

    def _distances(self, mark: np.ndarray) -> np.ndarray:
        return abs(self._marks[: len(self._beliefs)] - mark).max(axis=1)

    def _is_near(self, distance: float) -> bool:
        return distance < 100 * self._error

    def _gap(self, first: Shaken, second: Shaken) -> _Gap:
        gap, total = first - second, (first[0] + second[0]) / 2
        if (abs(gap[0]) <= EXACT * total).all():
            return _Gap(0, True)
        largest, is_same_belief = 0.0, is_zero(gap).all()
        # No shaking moves the probability of the empty word, so an error in its last bit would pass for a gap.
        for column in islice(self.futures, 1, None):
            self.clock.check()
            if (difference := (gap * column).sum(axis=1))[0]:
                size = float(abs(difference[0]) / (total @ column[0]))
                if not is_zero(difference):
                    return _Gap(size, False)
                if (largest := max(largest, size)) > EXACT and is_same_belief:
                    break
        return _Gap(largest, True)

    def _after(self, belief: Shaken, symbol: int) -> tuple[Shaken, Shaken]:
        self.clock.check()
        image = self.steps[symbol].after(belief)
        total = image.sum(axis=1)
        return (image / total[:, None] if total[0] else None), total

    def _start(self) -> Shaken:
        """Where a random word takes all beliefs if it synchronises, or else a hidden state."""
        weights = np.array([self.random.random() + 0.1 for _ in range(self.size)])
        first, second = self.ones / self.size, self.ones * weights
        for _ in range(16 + min(8 * self.size, _STARTING_WORK // self._entries)):
            symbol = self.random.choice(list(self.steps))
            if (image := self._after(first, symbol)[0]) is not None:
                first, second = image, self._after(second, symbol)[0]
                distance = abs(self._mark(first) - self._mark(second)).max()
                if self._is_near(distance) and self._gap(first, second).is_zero:
                    return first
        return self.ones * (np.arange(self.size) == 0)

    def _add(self, belief: Shaken) -> None:
        self._marks[len(self._beliefs)] = self._mark(belief)
        self._beliefs.append(belief)

    def _follow(self, belief: Shaken, symbol: int) -> None:
        image, probability = self._after(belief, symbol)
        if image is None:
            return
        distances = self._distances(self._mark(image))
        has_room = not self.is_full
        for known in map(int, distances.argsort()):
            if not self._is_near(distances[known]):
                break
            gap = self._gap(image, self._beliefs[known])
            is_rounded = gap.size > EXACT
            if gap.is_zero and not (is_rounded and self._was_converging(symbol, known)):
                self.moves[-1][symbol] = _Step(known, probability, is_rounded)
                return
            if gap.is_zero or (distances[known] < _SAME_MARK and gap.size < _CONVERGED):
                has_room = False
                break
        self.is_closed &= has_room
        if has_room:
            self.moves[-1][symbol] = _Step(len(self._beliefs), probability, False)
            self._words.append((*self._words[len(self.moves) - 1], symbol))
            self._add(image)

    def _was_converging(self, symbol: int, target: int) -> bool:
        """Whether the belief being followed is close to an earlier one with the same move.

        Then it is a late member of a family that nears its limit, and the move is no coincidence.
        """
        own = len(self.moves) - 1
        distances = self._distances(self._marks[own])
        alike = (
            k
            for k, steps in enumerate(self.moves[:own])
            if symbol in steps
            and steps[symbol].target == target
            and distances[k] ** 2 < self._error
        )
        # Marks hardly see rare words, which may tell two beliefs far apart.
        gaps = ((k, self._gap(self._beliefs[own], self._beliefs[k])) for k in alike)
        return any(gap.size**2 < self._error and not self._is_reached(own, k) for k, gap in gaps)

    def _is_reached(self, own: int, earlier: int) -> bool:
        """Whether the word from the earlier belief to this one leaves it as it is, and so makes no family."""
        word, before, belief = self._words[own], self._words[earlier], self._beliefs[own]
        if word[: len(before)] != before:
            return False
        for symbol in word[len(before) :]:
            if (belief := self._after(belief, symbol)[0]) is None:
                return True
        return self._gap(belief, self._beliefs[own]).size <= EXACT


def near_beliefs(rows: list[RoughRow], start: RoughRow | None = None) -> NearBeliefs:
    """Whether rounding alone parts any of the first beliefs of an irreducible model.

    They are the recurrent ones or else all that follow `start`, which is then the machine's first state.
    """
    with gmpy2.context(precision=BITS):
        search = _Search(rows, start)
        moves = search.moves
        graph = [[step.target for step in steps.values()] for steps in moves]
        is_recurrent = search.is_closed and not start
        members = graphs.closed_classes(graph)[0] if is_recurrent else range(len(moves))
        is_rounded = any(step.is_rounded for i in members for step in moves[i].values())
        if not (is_rounded and search.is_closed):
            return NearBeliefs(is_rounded, is_open=not search.is_closed)
        place = sparse.positions(members)
        machine = [
            {(place[step.target], x): rough(step.probability) for x, step in moves[i].items()}
            for i in place
        ]
    for row in machine:
        restore_sum(row)
    return NearBeliefs(True, machine)
