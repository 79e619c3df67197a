"""How a model was made from weights or rates, so that it can be made again where its formulas fail."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from exactcm.algebra.reading import Reading, read
from exactcm.models.groups import Requirement
from exactcm.models.model import Model


def _never(inputs: list[Reading]) -> bool:
    return False


class Recipe(NamedTuple):
    make: Callable[[list[Reading]], tuple[Model, tuple[Requirement, ...]]]
    inputs: list[Reading]
    #: Whether the model is also valid where its formulas are not real.
    outlives_domain: bool = False
    #: Whether some inputs hold rounding that only `make` can keep from splitting states.
    is_rounded: Callable[[list[Reading]], Any] = _never

    @property
    def has_names(self) -> bool:
        return any(kind == "name" for reading in self.inputs for kind, _ in reading.formula)

    def substituted(self, values: Mapping[str, Any]) -> Recipe:
        given = {name: read(value) for name, value in values.items()}
        return self._replace(inputs=[reading.replaced(given) for reading in self.inputs])
