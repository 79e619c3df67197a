"""hμ and E of models with no exact form, at many points at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exactcm.algebra.fields import Scalar
from exactcm.models.model import Model
from exactcm.quantities.floats.evaluation import in_field
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT, Floats


def is_batched(model: Model) -> bool:
    """Whether the model has parameters, two states, and an edge for each pair of them and each symbol."""
    is_full = all(len(row) == 2 for matrix in model.matrices for row in matrix)
    return bool(model.field.names) and model.size == 2 and is_full


class BatchedAverages:
    """Several sums of multiples of E, or else of hμ. Each is a list of models with their coefficients."""

    def __init__(self, outputs: Sequence[Sequence[tuple[Model, Scalar]]], is_excess: bool) -> None:
        self._outputs, self._is_excess = outputs, is_excess
        self._models = list(dict.fromkeys(model for terms in outputs for model, _ in terms))
        self.footprint = 32 + 16 * max(len(model.alphabet) for model in self._models)

    def add_to(self, totals: Floats, points: Points, level: int) -> None:
        from exactcm.beliefs.averages.batches import two_state_averages  # most runs never need it

        scale = np.ones(points.count)
        for terms in self._outputs:
            scale = np.maximum(scale, sum(np.abs(points.value(c)) for _, c in terms))
        found = {}
        for model in self._models:
            own = in_field(points, model.field)
            matrices = np.array([own.matrix(matrix, 2) for matrix in model.matrices])
            accuracy = own.error(p for *_, p in model.edges())
            found[model] = two_state_averages(
                matrices, accuracy, points.tolerance / scale, self._is_excess, level
            )
        for output, terms in enumerate(self._outputs):
            for model, coefficient in terms:
                (value, error), (factor, relative) = found[model], points.bounded(coefficient)
                size = np.abs(factor * value)
                error = np.abs(factor) * error + size * (relative + UNIT)
                totals[:, output] += factor * value, error, size
