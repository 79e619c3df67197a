"""Following data through a unifilar topology, from each state in which a sequence may start."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from exactcm import budget
from exactcm.inference.counting import BREAK, Ints, Positions
from exactcm.inference.symbols import places_for_data
from exactcm.inference.topologies import Topology
from exactcm.inference.tree import totals
from exactcm.models.labels import Labels
from exactcm.quantities.floats.rounding import Mask

#: One way to emit the data: how often each edge was taken, for the states that have several.
EdgeCounts = tuple[int, ...]
#: For each distinct sequence: how many starts give each way, and how often the sequence came.
Starts = Sequence[tuple[Counter[EdgeCounts], int]]

_BLOCK_BITS = 8
_OPENING = 32


class BlockedData:
    """Sequences cut into short blocks, so that a machine reads a whole block in one step."""

    def __init__(self, symbols: Positions, alphabet: Labels) -> None:
        self.alphabet, blank = alphabet, len(alphabet)
        width = max(1, int(_BLOCK_BITS / math.log2(max(blank, 2))))
        ends = np.flatnonzero(np.append(symbols, BREAK) == BREAK)
        sizes = np.diff(ends, prepend=-1) - 1
        # Blanks, which leave every state as it is, fill the last block of each sequence.
        padded = np.insert(symbols, np.repeat(ends, -sizes % width), blank)
        rows = padded[padded != BREAK].reshape(-1, width)
        codes = rows @ (blank + 1) ** np.arange(width)
        _, first, numbers = np.unique(codes, return_index=True, return_inverse=True)
        self.blocks = rows[first]
        cuts = pairwise([0, *np.cumsum(-(-sizes // width)).tolist()])
        repeats = Counter(tuple(numbers[a:b].tolist()) for a, b in cuts if a < b)
        #: Each distinct sequence of blocks, as a tuple and an array, and how often it came.
        self.sequences = [(x, np.array(x), times) for x, times in repeats.items()]
        #: The first few symbols of the first sequence.
        self.opening = symbols[: min(ends[0], _OPENING)].tolist()


def _paths(after: Topology, blocks: Sequence[int], clock: budget.Clock) -> Iterator[list[int]]:
    """From each start that allows the blocks: the state before each, until it joins the first path."""
    first: list[int] = []
    for state in range(len(after)):
        clock.check()
        path: list[int] = []
        for block in blocks:
            if first and state == first[len(path)]:
                break
            path.append(state)
            if (state := after[state][block]) < 0:
                break
        if state >= 0:
            first = first or path
            yield path


def follow(topology: Topology, alphabet: Labels, data: BlockedData, clock: budget.Clock) -> Starts:
    """The ways of each sequence, or nothing if a model with these edges cannot emit the data."""
    place = places_for_data(alphabet)
    own = [place.get(text, -1) for text in data.alphabet.position]
    # Most candidates fail at once, and need no tables.
    if -1 in own or not any(_paths(topology, [own[x] for x in data.opening], clock)):
        return []
    budget.require("length", len(topology) * data.blocks.size, "a candidate's tables")
    moves = np.array(topology)
    (size, symbols), wanted = moves.shape, np.nonzero(is_choice(moves))
    # The last row is for a walk that has failed, and the last column for the blank.
    steps = np.full((size + 1, symbols + 1), -1)
    steps[:size, :symbols], steps[:size, symbols] = moves, np.arange(size)
    state, edges = np.arange(size)[:, None], []
    for column in np.array([*own, symbols])[data.blocks].T:
        edges.append(state * (symbols + 1) + column)
        state = steps[state, column]
    after, taken = state.tolist(), np.stack(edges, axis=-1).reshape(-1, len(edges))

    def counts(path: list[int], blocks: Ints) -> Ints:
        visits = np.bincount(np.fromiter(path, np.int64) * len(data.blocks) + blocks[: len(path)])
        seen = np.flatnonzero(visits)
        found = totals(taken[seen].ravel(), visits[seen].repeat(len(edges)), steps.size)
        return found.astype(np.int64).reshape(steps.shape)[wanted]

    starts = []
    for blocks, array, times in data.sequences:
        paths = _paths(after, blocks, clock)
        if not (first := next(paths, None)):
            return []
        whole = counts(first, array)
        others = (whole + counts(x, array) - counts(first[: len(x)], array) for x in paths)
        starts.append((Counter(tuple(x.tolist()) for x in (whole, *others)), times))
    return starts


def is_choice(moves: Ints) -> Mask:
    """The edges of the states that have several."""
    return (moves >= 0) & ((moves >= 0).sum(axis=1, keepdims=True) > 1)
