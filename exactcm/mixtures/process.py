"""A mixture as one model, with a closed class for each component and a stationary distribution of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import QQ, Field, Scalar, common_field
from exactcm.algebra.reading import field_for
from exactcm.algebra.rounded_values import keeping_floats
from exactcm.caching import cached
from exactcm.errors import InvalidModel, NotErgodic
from exactcm.machines.combinations import Combined
from exactcm.machines.process import Merged, Process, counted, require_positive_somewhere
from exactcm.mixtures import likeness
from exactcm.models import groups
from exactcm.models.entries import NORMALIZE, Entries, shown, with_sum
from exactcm.models.labels import Labels, paired
from exactcm.models.model import Model, assemble
from exactcm.models.rounding import settled

_ROUNDED = "Components that differed only by the rounding of floats were merged."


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

    def __init__(
        self, *operands: Process, origin: tuple[Mixed, Mapping[str, Any]] | None = None
    ) -> None:
        """`origin` is the mixture and the values from which `subs` made it."""
        self._origin = origin
        super().__init__(self._laid_out, *operands)

    @property
    def _pools_errors(self) -> bool:
        """Each component keeps its own entries."""
        return False

    @keeping_floats
    def substituted(self, values: Mapping[str, Any]) -> Mixed:
        return Mixed(*self.operands_at(values), origin=(self, dict(values)))

    def _may_round(self, first: int, second: int) -> bool:
        """Whether the formulas that two components came from let rounding be all that parts them."""
        if not self._origin:
            return True
        before, values = self._origin
        given = [process for _, process in before._given(before.field)]
        a, b = given[first], given[second]
        if not a.field.names and not b.field.names:
            return before._may_round(first, second)
        return not likeness.formulas_differ(before.field, a, b, values)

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
        given = [Component(k, *x) for k, x in enumerate(self._given(field))]
        self.components, is_rounded = _merged(given, self._may_round)
        notes = [x.rounding for x in models if x.rounding] + [_ROUNDED] * is_rounded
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
        slacks = [x.process.model.slack for x in self.components]
        slacks += [models[0].slack] * (len(self.components) > 1)
        edges = (p for row in rows.values() for p in row.values())
        require_positive_somewhere(field, [*edges, *(x.weight for x in self.components)])
        return replace(
            assemble(field, Labels(states), alphabet, list(rows.values())),
            known_stationary=stationary,
            rounding=" ".join(dict.fromkeys(notes)) or None,
            slack=max(slacks) * (field is QQ),
        )

    @cached
    def causal(self) -> Process:
        """One component has its own causal states, though the weights may have left parameters behind."""
        self.model.require_ergodic()
        own = self.components[0].process
        if own.causal is own:
            return self
        near = own.causal.model
        rows = [[sparse.mapped(row, self.field) for row in matrix] for matrix in near.matrices]
        empty: list[sparse.Vector] = [{} for _ in near.states]
        by_symbol = dict(zip(near.alphabet.position, rows, strict=True))
        matrices = tuple(by_symbol.get(x, empty) for x in self.alphabet.position)
        model = Model(self.field, near.states, self.alphabet, matrices, rounding=near.rounding)
        return Merged(replace(model, slack=self.model.slack, is_pooled=near.is_pooled))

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

    @cached
    def causal(self) -> Process:
        return self


def _are_near(a: Process, b: Process) -> bool:
    """Whether rounding may be all that parts them. That of one factor hides no difference in another."""
    if not 0 < likeness.rounding_gap(a, b) < likeness.LARGEST_IGNORED_GAP:
        return False
    factors = zip(a.independent_parts, b.independent_parts, strict=False)
    return all(_are_near(x, y) or likeness.are_one(x, y) for x, y in factors)


def _merged(
    given: list[Component], may_round: Callable[[int, int], bool]
) -> tuple[list[Component], bool]:
    """Those that have weight, each added to the first that is the same process, and whether rounding was needed."""
    found: dict[int, Component] = {}
    by_mark: dict[Any, list[int]] = defaultdict(list)
    clock, is_rounded = budget.Clock("comparing the components of a mixture"), False

    def is_near(old: Component, new: Component) -> bool:
        clock.check()
        if old.process.field.names or new.process.field.names:
            return False
        return _are_near(old.process, new.process) and may_round(old.number, new.number)

    for new in (x for x in given if x.weight):
        clock.check()
        try:
            alike = by_mark[likeness.mark(new.process)]
        except NotErgodic as error:
            raise NotErgodic(
                f"component {new.number} of the mixture: {error}", error.classes
            ) from None
        old = next(
            (found[k] for k in alike if likeness.are_one(found[k].process, new.process)), None
        )
        if not old and (old := next((x for x in found.values() if is_near(x, new)), None)):
            is_rounded = True
        if old:
            found[old.number] = old._replace(weight=old.weight + new.weight)
        else:
            found[new.number] = new
            alike.append(new.number)
    return [x for x in found.values() if x.weight], is_rounded
