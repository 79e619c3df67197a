"""Drawing stationary sample paths. Each step takes one uniform draw, so a seed fixes every prefix."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from exactcm import budget
from exactcm.algebra.sparse import Vector
from exactcm.models.model import Model

_CHUNK = 1 << 16
_SAMPLES_PER_LENGTH = 100
#: From this many sequences on, a step of all of them at once beats one sequence after another.
_WIDE_BATCH = 64
_DRAWS_AT_ONCE = 1 << 22
_STAGE = "drawing a sample"

EdgeNumbers = NDArray[np.unsignedinteger]


class Sampler:
    """A numeric, irreducible model. A path is a list of its edges, of which the first only enters the start."""

    def __init__(self, model: Model, starts: Vector | None = None) -> None:
        starts = starts or model.stationary
        edges = list(model.edges())
        leaving: list[list[int]] = [[] for _ in model.states]
        for number, (source, *_) in enumerate(edges):
            leaving[source].append(number)
        # After each edge: where the intervals of the next edges end, and the number of the first of them.
        cuts = [[float(x) for x in accumulate(edges[e][3] for e in row[:-1])] for row in leaving]
        self._cuts = [cuts[target] for _, target, _, _ in edges]
        self._firsts = [leaving[target][0] for _, target, _, _ in edges]
        entering = {target: number for number, (_, target, _, _) in enumerate(edges)}
        self._entering = np.array([entering[i] for i in range(model.size)])
        self._weights = [float(x) for x in accumulate(starts[i] for i in range(model.size - 1))]
        #: The state that each edge enters, and the symbol that it emits.
        self.targets = np.array([edge[1] for edge in edges], dtype=np.min_scalar_type(model.size))
        self.symbols = np.array(
            [edge[2] for edge in edges], dtype=np.min_scalar_type(len(model.alphabet))
        )

    def paths(self, count: int, length: int, generator: np.random.Generator) -> EdgeNumbers:
        """Of shape (count, length + 1). The paths do not depend on how they are computed."""
        budget.require("length", max(count, 1) * (length + 1) // _SAMPLES_PER_LENGTH, "a sample")
        paths = np.empty((count, length + 1), dtype=np.min_scalar_type(len(self.targets)))
        rows, degree = _DRAWS_AT_ONCE // (length + 1), max(map(len, self._cuts))
        if min(count, rows) >= _WIDE_BATCH and degree < _WIDE_BATCH:
            for first in budget.paced(range(0, count, rows), _STAGE):
                self._together(paths[first : first + rows], generator)
        else:
            for path in budget.paced(paths, _STAGE):
                self._alone(path, generator)
        return paths

    def _alone(self, path: EdgeNumbers, generator: np.random.Generator) -> None:
        cuts, firsts = self._cuts, self._firsts
        path[0] = edge = int(self._entering[bisect_right(self._weights, generator.random())])
        for start in budget.paced(range(1, len(path), _CHUNK), _STAGE):
            draws = generator.random(min(_CHUNK, len(path) - start)).tolist()
            path[start : start + _CHUNK] = [
                edge := firsts[edge] + bisect_right(cuts[edge], u) for u in draws
            ]

    def _together(self, paths: EdgeNumbers, generator: np.random.Generator) -> None:
        own = [self._cuts[edge] for edge in self._entering]
        degree = max(map(len, own))
        cuts = np.array([row + [2.0] * (degree - len(row)) for row in own]).T
        firsts, draws = np.array(self._firsts), generator.random(paths.shape).T
        paths[:, 0] = edges = self._entering[np.searchsorted(self._weights, draws[0], "right")]
        for step, u in enumerate(draws[1:], 1):
            paths[:, step] = edges = firsts[edges] + (cuts[:, self.targets[edges]] <= u).sum(axis=0)
