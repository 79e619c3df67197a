"""Half a grid, where amounts are symmetric in two parameters and both take the same values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactcm import budget
from exactcm.algebra.fields import Field
from exactcm.algebra.reading import Substitution
from exactcm.quantities.amounts import Amount
from exactcm.quantities.floats.arguments import Argument
from exactcm.quantities.floats.grids import GridSolver
from exactcm.quantities.floats.programs import Program

#: On fewer points, folding costs more than it saves.
_LEAST_POINTS = 400


def symmetric_pairs(
    names: Sequence[str],
    amounts: Sequence[Amount],
    solvers: Mapping[int, GridSolver],
    program: Program,
) -> list[tuple[int, int]]:
    """The places of parameters whose exchange is proved to change neither the program nor where it holds."""
    pairs = list(combinations(range(len(names)), 2))
    if not pairs or not program.sums_series or any(x.unlisted_guards for x in solvers.values()):
        return []
    # One call in floats rules out most pairs, before any exact work.
    points = np.repeat(1 / (len(names) + 1.3 + np.arange(len(names)))[:, None], len(pairs) + 1, 1)
    for k, (i, j) in enumerate(pairs):
        points[[i, j], k] = points[[j, i], k]
    values = np.empty((len(amounts), len(pairs) + 1))
    with np.errstate(all="ignore"):
        program.fill(values, list(points), np.inf)
        is_alike: Any = (np.abs(values - values[:, -1:]) <= 1e-9 * np.abs(values)).all(axis=0)

    def is_symmetric(first: str, second: str) -> bool:
        exchanged = {first: second, second: first}

        def move(field: Field) -> Substitution:
            images = (field.parameter(exchanged.get(name, name)) for name in field.names)
            return Substitution(field, field, tuple(images))

        fields = [x.field for x in amounts] + [x.source.field for x in solvers.values()]
        return (
            all((first in field.names) == (second in field.names) for field in fields)
            and all(
                move(amount.field)(x := amount.field.one * c) == x
                for amount in amounts
                for c in (amount.constant, *(c for c, _ in amount.parts))
            )
            and all(x.is_unchanged_by(move(x.source.field)) for x in solvers.values())
        )

    likely = [pair for pair, alike in zip(pairs, is_alike, strict=False) if alike]
    return (
        budget.quickly(lambda: [(i, j) for i, j in likely if is_symmetric(names[i], names[j])])
        or []
    )


class Fold:
    """The points of a grid on one side of the diagonal of two axes, and on it."""

    def __init__(self, arrays: Sequence[Argument], shape: tuple[int, ...], axes: tuple[int, int]):
        side = np.arange(shape[axes[0]])
        starts, rows = side.cumsum(), side.repeat(side + 1)
        columns = np.arange(len(rows)) - starts.repeat(side + 1)
        # Point (i, j) has the place starts[i] + j if i >= j, and that is the larger of the two orders.
        self._back = np.maximum(places := starts[:, None] + side, places.T)
        others = [k for k in range(len(shape)) if k not in axes]
        self.shape = (len(rows), *(shape[k] for k in others))
        self._order = np.argsort([*axes, *others]) + 1
        self.arrays = [
            np.broadcast_to(x, shape).transpose(*axes, *others)[rows, columns] for x in arrays
        ]

    @staticmethod
    def of(
        arrays: Sequence[Argument], shape: tuple[int, ...], pairs: Sequence[tuple[int, int]]
    ) -> Fold | None:
        """If exchanging two axes has just the effect of exchanging one of the pairs of arrays."""
        if not pairs or math.prod(shape) < _LEAST_POINTS:
            return None
        # The first point is its own mirror image.
        pairs = [(i, j) for i, j in pairs if arrays[i].item(0) == arrays[j].item(0)]
        arrays = [x.reshape((1,) * (len(shape) - x.ndim) + x.shape) for x in arrays]
        for u, v in combinations(range(len(shape)), 2):
            for i, j in pairs if shape[u] == shape[v] > 1 else ():
                mirrored = (arrays[{i: j, j: i}.get(k, k)] for k in range(len(arrays)))
                if all(map(np.array_equal, arrays, (x.swapaxes(u, v) for x in mirrored))):
                    return Fold(arrays, shape, (u, v))
        return None

    def unfolded(self, rows: Any) -> Any:
        """Each row has an entry for each point of the half, and gets one for each point of the grid."""
        whole = rows.reshape(len(rows), *self.shape).take(self._back, axis=1)
        return whole.transpose(0, *self._order).reshape(len(rows), -1)

    def places(self, chosen: NDArray[np.intp]) -> NDArray[np.intp]:
        """Of some points of the half and of their mirror images, in the grid."""
        if not len(chosen):
            return chosen
        marks = np.zeros((1, math.prod(self.shape)), dtype=bool)
        marks[0, chosen] = True
        return np.flatnonzero(self.unfolded(marks))
