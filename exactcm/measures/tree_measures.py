"""Cμ and the synchronisation information of a tree of causal states, as atoms that narrow on request."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from gmpy2 import mpq

from exactcm import budget
from exactcm.beliefs.endings import Endings
from exactcm.beliefs.trees import Observer
from exactcm.errors import LimitExceeded, NoExactForm, Undecided
from exactcm.machines import structure
from exactcm.machines.process import Process
from exactcm.machines.tree import StateTree
from exactcm.measures.bounded import ModelMeasure
from exactcm.measures.progress import Progress
from exactcm.quantities.terms import Interval, registered

if TYPE_CHECKING:
    from exactcm.measures.path_bounds import PathBounds

_WHAT = "bounding a measure of a tree"
_FIRST_NODES = 60
_GROWTH = 2
#: The share of the time that is kept for turning what has been explored into bounds.
_RESERVE = 0.3
#: Below this, bounds that have stopped narrowing are held apart by rounding.
_ROUNDING = mpq(1, 10**7)


class _Search:
    """The best bounds from a search so far. Each request goes on from where the last one stopped."""

    def __init__(self, start: Callable[[], Observer | Endings]) -> None:
        self._start, self._lock = start, threading.Lock()
        # The first bounds get the longer allowance, since there is no answer without them.
        clock, search = budget.Clock(_WHAT), start()
        search.grow(_FIRST_NODES, clock)
        self._best, self._idle = search.bounds(clock), [search]
        self._progress = Progress()

    def to(self, width: mpq) -> Interval:
        """Bounds, as close to that width as the budget allows."""
        with self._lock:
            # A search that was interrupted may be half updated, so it is not handed back.
            search = self._idle.pop() if self._idle else self._start()
            with suppress(LimitExceeded):
                self._narrow(search, width)
            self._idle.append(search)
            return self._best

    def _narrow(self, search: Observer | Endings, width: mpq) -> None:
        clock = budget.Clock("narrowing an enclosure", "search_seconds")
        while (reached := self._best[1] - self._best[0]) > width:
            self._progress.require_hope(width, clock)
            before, started = search.explored, clock.remaining
            seconds = started - _RESERVE * budget.current().search_seconds
            if seconds <= 0:
                raise budget.out_of_time("search_seconds", "narrowing an enclosure")
            with budget.lowered(search_seconds=seconds), suppress(LimitExceeded):
                search.grow(
                    max(_GROWTH * before, _FIRST_NODES),
                    budget.Clock("exploring states", "search_seconds"),
                )
            if search.explored == before:
                return
            low, high = search.bounds(clock)
            self._best = max(low, self._best[0]), min(high, self._best[1])
            self._progress.add(high - low, started - clock.remaining)
            if _ROUNDING > self._best[1] - self._best[0] > reached / 2:
                return


def _tree(process: Process) -> StateTree:
    if (tree := process.memo(structure.tree)) is None:
        raise NoExactForm("no word was found to synchronise the model")
    return tree


def _observer(process: Process) -> Observer:
    tree = _tree(process)
    return Observer(tree.subspaces, tree.word)


def _by_states(process: Process) -> _Search:
    return _Search(partial(_observer, process))


def _by_endings(process: Process) -> _Search:
    observer, clock = _observer(process), budget.Clock(_WHAT)
    observer.grow(_FIRST_NODES, clock)
    return _Search(partial(Endings, _tree(process).subspaces, observer.patience(clock)))


def _by_paths(process: Process) -> PathBounds | None:
    from exactcm.measures.path_bounds import path_bounds  # most runs never need it

    return path_bounds(_tree(process).model)


@registered
class TreeComplexity(ModelMeasure):
    kind = "C_mu"

    def bounds(self, width: mpq) -> Interval:
        if (paths := self.process.memo(_by_paths)) is None:
            return self.process.memo(_by_states).to(width)
        clock = budget.Clock(_WHAT, "search_seconds")
        low, high = paths.to(width)
        if high - low > width and (seconds := clock.remaining) > 0:
            # Where many paths merge, the states may be few. They also give a better rough lower bound.
            with suppress(Undecided), budget.lowered(search_seconds=seconds):
                least, most = self.process.memo(_by_states).to(width)
                return max(low, least), min(high, most)
        return low, high


@registered
class TreeSynchronisation(ModelMeasure):
    kind = "S"

    def bounds(self, width: mpq) -> Interval:
        return self.process.memo(_by_endings).to(width)
