"""Measures of models with no exact form, as atoms whose enclosures narrow on request.

Each is an average over beliefs, which `beliefs.averages` bounds.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import formula_text, to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.beliefs.averages.questions import Average, Question
from exactcm.caching import cached
from exactcm.errors import Undecided
from exactcm.machines.process import Process
from exactcm.measures.bounded_floats import BatchedAverages, is_batched
from exactcm.models.model import Model
from exactcm.quantities.proved.enclosure import narrowing_limit
from exactcm.quantities.terms import Atom, FloatAtoms, Interval, Multiples, Terms, registered

_NAME_DIGITS = 12


def _averages(process: Process) -> Any:
    from exactcm.beliefs.averages.engine import Averages  # most runs never need it

    return Averages(process.core)


def _read_process(node: Any, reader: Any) -> Process:
    return Process(reader.models[node["model"].whole(len(reader.models))])


def names_a_measure(symbol: sympy.Basic | str) -> bool:
    """Whether a symbol is the formula of a measure that has no other."""
    kind, _, digest = str(symbol).rpartition("_")
    return bool(kind and re.fullmatch(f"[0-9a-f]{{{_NAME_DIGITS}}}", digest))


def model_key(
    field: Field, models: Sequence[Model], detail: str = ""
) -> tuple[str, tuple[sympy.Symbol, ...]]:
    """A digest of the models' edges, and the parameters that occur in them."""
    import hashlib  # it is slow to import

    def marked(name: str) -> str:
        return f"<{name.encode().hex()}>"

    def listing(model: Model) -> str:
        own, names = model.field, list(map(marked, model.field.names))
        edges = budget.timed(model.edges(), "naming a measure of a model")
        return ";".join(
            sorted(f"{i},{j},{x},{formula_text(own, p, names)}" for i, j, x, p in edges)
        )

    text = detail + "|".join(map(listing, models))
    used = (s for s in field.symbols if marked(s.name) in text)
    return hashlib.sha256(text.encode()).hexdigest(), tuple(used)


def _process_key(process: Process) -> tuple[str, tuple[sympy.Symbol, ...]]:
    return model_key(process.field, [process.model])


def opaque_formula(
    field: Field, coefficient: Scalar, kind: str, key: tuple[str, tuple[sympy.Symbol, ...]]
) -> sympy.Expr:
    """A multiple of a measure with no formula: a name made from its `model_key`, applied to the parameters."""
    digest, own = key
    name = f"{kind}_{digest[:_NAME_DIGITS]}"
    symbols = [field.symbols[field.names.index(symbol.name)] for symbol in own]
    return to_sympy(
        field, coefficient, sympy.Function(name)(*symbols) if own else sympy.Symbol(name)
    )


def moved_values(move: Substitution, field: Field) -> dict[str, sympy.Expr]:
    """What the parameters of that field become. It is empty if they all stay as they are."""
    images = zip(move.source.names, move.images, strict=True)
    values = {name: to_sympy(move.target, x) for name, x in images if name in field.names}
    return {} if all(getattr(x, "name", None) == name for name, x in values.items()) else values


class ModelMeasure(Atom):
    """A measure that is known through its model alone. Its formula is a function of the parameters."""

    narrows_freely = False
    has_batches: ClassVar[bool] = False
    #: What it asks of the engine, unless it has `bounds` of its own.
    average: ClassVar[Average]

    def __init__(self, process: Process) -> None:
        process.model.require_ergodic()
        self.process = process

    @cached
    def _key(self) -> tuple[str, tuple[sympy.Symbol, ...]]:
        return self.process.memo(_process_key)

    @property
    def _question(self) -> Question:
        return Question(self.average)

    @property
    def _name(self) -> str:
        return self.kind

    def _of(self, process: Process) -> ModelMeasure:
        """The same measure of another process."""
        return type(self)(process)

    def __eq__(self, other: Any) -> bool:
        is_same_measure = type(other) is type(self) and self._name == other._name
        return is_same_measure and self._key[0] == other._key[0]

    def __hash__(self) -> int:
        return hash(self._key[0])

    def substituted(self, move: Substitution) -> Terms:
        values = moved_values(move, self.process.field)
        atom = self._of(self.process.substituted(values)) if values else self
        return Terms(move.target, {atom: move.target.one})

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        return opaque_formula(field, coefficient, self._name, self._key)

    def written(self, writer: Any) -> dict[str, Any]:
        return {"model": writer.model_number(self.process.model)}

    @classmethod
    def read(cls, node: Any, reader: Any) -> ModelMeasure:
        return cls(_read_process(node, reader))

    def bounds(self, width: mpq) -> Interval:
        return self.process.memo(_averages).bounds(self._question, width, narrowing_limit())

    def depends_on(self, field: Field, name: str) -> bool:
        return any(symbol.name == name for symbol in self._key[1])

    def jet(self, box: Any) -> Any:
        from exactcm.beliefs.averages.smoothness import crude_jet  # most runs never need it

        return crude_jet(self.process.core, getattr(self, "average", None), box)

    def modelled(self, box: Any) -> Any:
        from exactcm.measures.block_models import block_model  # most runs never need it

        if not self.has_batches:
            return super().modelled(box)
        return block_model(box, self.process.model, self.average is Average.EXCESS)

    def simulated(self, generator: np.random.Generator) -> tuple[float, float] | None:
        if not hasattr(self, "average"):
            return None
        from exactcm.beliefs.simulation import Simulation  # most runs never need it

        return Simulation(self.process.core, generator).average(self._question)

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms | None:
        sums = [[(atom.process.core, c) for atom, c in multiples] for multiples in outputs]
        if cls.has_batches and all(is_batched(model) for terms in sums for model, _ in terms):
            return BatchedAverages(sums, cls.average is Average.EXCESS)
        return None

    def terms(self) -> Terms:
        return Terms(self.process.field, {self: self.process.field.one})


class _Expandable(ModelMeasure):
    """hμ and E, which have exact series at some points."""

    has_batches = True

    def expansion(self, near: Any, order: int) -> Mapping[tuple[int, int], Terms]:
        from exactcm.measures import expansions  # most runs never need it

        rate = EntropyRate if self.average is Average.RATE else None
        return expansions.measure_series(self.process.core, near, order, rate)

    def is_analytic(self, near: Any) -> bool:
        from exactcm.measures import expansions  # most runs never need it

        return expansions.is_analytic(self.process.core, near)


@registered
class EntropyRate(_Expandable):
    kind = "h_mu"
    average = Average.RATE


@registered
class ExcessEntropy(_Expandable):
    kind = "E"
    average = Average.EXCESS


@registered
class BoundInformation(ModelMeasure):
    kind = "b_mu"
    average = Average.BOUND_INFORMATION


@registered
class TransientInformation(ModelMeasure):
    kind = "T"
    average = Average.TRANSIENT

    def bounds(self, width: mpq) -> Interval:
        low, high = super().bounds(width)
        if high == math.inf:
            raise Undecided(
                "cannot bound the transient information from above: no rate was proved, within "
                "`cm.limits()`, at which the hidden state is forgotten"
            )
        return low, high


class IndexedMeasure(ModelMeasure):
    """One of a sequence of measures, such as those of the words of each length. Its kind ends in L."""

    def __init__(self, process: Process, index: int) -> None:
        super().__init__(process)
        self.index = index

    @property
    def _question(self) -> Question:
        return Question(self.average, self.index)

    @property
    def _name(self) -> str:
        return f"{self.kind[:-1]}{self.index}"

    def _of(self, process: Process) -> ModelMeasure:
        return type(self)(process, self.index)

    def written(self, writer: Any) -> dict[str, Any]:
        return super().written(writer) | {"index": self.index}

    @classmethod
    def read(cls, node: Any, reader: Any) -> ModelMeasure:
        return cls(_read_process(node, reader), node["index"].whole())
