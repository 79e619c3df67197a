"""How a model was made from weights or rates, so that it can be made again where its formulas fail."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from exactcm.algebra.functions import replaced
from exactcm.algebra.reading import Reading, read
from exactcm.models.groups import Requirement
from exactcm.models.model import Model


class Recipe(NamedTuple):
    make: Callable[[list[Reading]], tuple[Model, tuple[Requirement, ...]]]
    inputs: list[Reading]
    #: Whether the model is also valid where its formulas are not real.
    outlives_domain: bool = False

    def substituted(self, values: Mapping[str, Any]) -> Recipe:
        given = {name: read(value) for name, value in values.items()}
        formulas = {name: reading.formula for name, reading in given.items()}
        passed = [symbol for reading in given.values() for symbol in reading.symbols]

        def moved(reading: Reading) -> Reading:
            kind, name = reading.formula[0]
            if len(reading.formula) == 1 and kind == "name" and name in given:
                return given[name]  # a float stays one
            kept = (symbol for symbol in reading.symbols if symbol.name not in given)
            floats = reading.floats if reading.number else ()
            return Reading(replaced(reading.formula, formulas), (*kept, *passed), floats)

        return self._replace(inputs=list(map(moved, self.inputs)))
