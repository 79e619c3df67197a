"""A mixture as one model, with a closed class for each component and a stationary distribution of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.reading import field_for
from exactcm.algebra.sequences import CFinite
from exactcm.caching import cached
from exactcm.errors import InvalidModel, NotErgodic
from exactcm.machines.combinations import Combined
from exactcm.machines.process import Process, counted
from exactcm.models import groups
from exactcm.models.entries import NORMALIZE, Entries, shown, with_sum
from exactcm.models.labels import Labels, paired
from exactcm.models.model import Model, assemble
from exactcm.models.rounding import settled
from exactcm.models.words import Pattern
from exactcm.proofs.model_prover import Pair, prove_models


def _weight_name(number: int) -> str:
    return f"the weight of component {number}"


class Choice(Process):
    """The weights, as one state that emits the number of a component. So they round as any row does."""

    @staticmethod
    def of(weights: Sequence[Any], normalize: bool) -> Choice:
        entries = ((0, (0, k), weight) for k, weight in enumerate(weights))
        table = Entries(entries, lambda _, key: _weight_name(key[1]))
        field, states = field_for(table.readings), Labels(["weights"])
        [row] = table.rows(field, 1)
        total = sum((x.value for x in row.values()), field.zero)
        if total != 1 and not (total and normalize) and with_sum(field, row, 1 - total) is None:
            advice = NORMALIZE.replace("each row", "them") * bool(total)
            raise InvalidModel(f"the weights sum to {shown(field, total)}, not to 1{advice}")
        rows = table.checked(field, states, normalize)
        return Choice(settled(field, states, Labels(range(len(weights))), rows, []))

    def constraints(self) -> dict[Scalar, str]:
        weights = ((x, p) for *_, x, p in self.model.edges() if self.field.number(p) is None)
        return super().constraints() | {p: _weight_name(x) for x, p in weights}

    def substituted(self, values: Mapping[str, Any]) -> Choice:
        try:
            moved = super().substituted(values)
        except InvalidModel:
            # This names the weight at fault, where the first error names an edge.
            named = [groups.Requirement(name, x) for x, name in self.constraints().items()]
            groups.substituted(named, self.field, values)
            raise
        return Choice(moved.model, moved.requirements)


class Component(NamedTuple):
    """An ergodic process. Its number is its place among those that were given, and survives `subs`."""

    number: int
    weight: Scalar
    process: Process


class Mixed(Combined):
    """A `Choice`, and a process for each of its symbols. Any of those may be mixed in its turn."""

    #: They are distinct processes, and no weight is zero. With parameters, both hold at generic values.
    components: list[Component]

    def __init__(self, *operands: Process) -> None:
        super().__init__(self._laid_out, *operands)

    def substituted(self, values: Mapping[str, Any]) -> Mixed:
        return Mixed(*self.operands_at(values))

    def mapped(self, change: Callable[[Process], Process]) -> Mixed:
        """The mixture of what each process that was given becomes."""
        choice, *given = self.operands
        return Mixed(
            choice, *(x.mapped(change) if isinstance(x, Mixed) else change(x) for x in given)
        )

    def _given(self, field: Field) -> Iterator[tuple[Scalar, Process]]:
        choice, *given = self.operands
        weights = {x: choice.field.embed(p, field) for *_, x, p in choice.recurrent.edges()}
        for k, process in enumerate(given):
            inner = process._given(field) if isinstance(process, Mixed) else [(field.one, process)]
            yield from ((weights.get(k, field.zero) * weight, x) for weight, x in inner)

    def _laid_out(self, *models: Model) -> Model:
        field = common_field(*(x.field for x in models))
        alphabet = Labels.of(x for model in models[1:] for x in model.alphabet).ordered()
        self.components = _merged([Component(k, *x) for k, x in enumerate(self._given(field))])
        states: list[Any] = []
        rows: dict[int, dict[Any, Scalar]] = defaultdict(dict)
        stationary = {}
        for number, weight, process in self.components:
            own, first = process.recurrent, len(states)
            place = [alphabet.position[x] for x in own.alphabet.position]
            states += [paired((number, state)) for state in own.states]
            for i, j, x, p in own.edges():
                rows[first + i][first + j, place[x]] = own.field.embed(p, field)
            for i, p in own.stationary.items():
                stationary[first + i] = weight * own.field.embed(p, field)
        return replace(
            assemble(field, Labels(states), alphabet, list(rows.values())),
            known_stationary=stationary,
            rounding=" ".join(dict.fromkeys(x.rounding for x in models if x.rounding)) or None,
            slack=max(x.process.model.slack for x in self.components),
        )

    @cached
    def words(self) -> Process:
        """For what follows from the stationary distribution by linear algebra, and so needs no ergodicity."""
        return _Unreduced(self.model)

    def summary(self) -> str:
        shapes = "; ".join(x.process.summary() for x in self.components)
        return f"{counted(len(self.components), 'component', 'components')} ({shapes})"


class _Unreduced(Process):
    @cached
    def recurrent(self) -> Model:
        return self.model

    @cached
    def core(self) -> Model:
        return self.model


def _mark(model: Model) -> frozenset[Any]:
    """Equal processes have one mark, so most pairs need no proof."""
    chances = (
        (x, length, model.probability((k,) * length))
        for x, k in model.alphabet.position.items()
        for length in (1, 2)
    )
    return frozenset((x, length, model.field.constant(p)) for x, length, p in chances if p)


def _are_one(first: Model, second: Model) -> bool:
    agree = all(a == b for _, a, b in Pair.of(first, second).probabilities())
    return agree and prove_models(first, second)["holds"]


def _merged(given: list[Component]) -> list[Component]:
    """Those that have weight, with each added to the first that is proved to be the same process."""
    found: dict[int, Component] = {}
    by_mark: dict[Any, list[int]] = defaultdict(list)
    clock = budget.Clock("comparing the components of a mixture")
    for new in (x for x in given if x.weight):
        try:
            core = new.process.core
        except NotErgodic as error:
            raise NotErgodic(
                f"component {new.number} of the mixture: {error}", error.classes
            ) from None
        alike = by_mark[_mark(core)]
        for old in (found[k] for k in alike):
            clock.check()
            if _are_one(old.process.core, core):
                found[old.number] = old._replace(weight=old.weight + new.weight)
                break
        else:
            found[new.number] = new
            alike.append(new.number)
    return [x for x in found.values() if x.weight]


def word_sequence(mixed: Mixed, pattern: Pattern) -> CFinite:
    return mixed.model.sequence(pattern)
