"""Channels: their rows, how a model stores one, and two of them in series.

A channel is stored as a model that takes turns. In a state of the channel it draws an input at random, and
then it answers. So each state and input has a row of its own, which is checked, rounded and substituted as
any row is. A model of a process counts as a channel with one input.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from itertools import product, starmap
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import field_for
from exactcm.algebra.rounded import Rough
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.models.building import edge_names
from exactcm.models.entries import Entries
from exactcm.models.labels import Labels, listed, paired
from exactcm.models.matrices import CHANNEL_COLUMNS, edge_list
from exactcm.models.model import Model, passing
from exactcm.models.near_lumping import RoughRow, restore_sum, summed
from exactcm.models.rounding import rough_rows, settled, slack_of, with_errors


class _Input(NamedTuple):
    """A symbol of the stored model that is one of the channel's inputs."""

    symbol: Any

    def __str__(self) -> str:
        return f"input {self.symbol}"


class _Answer(NamedTuple):
    """An output with its input, so that each has a matrix whose rank rounding does not raise."""

    input: Any
    output: Any

    def __str__(self) -> str:
        return f"{self.input} -> {self.output}"


def is_channel(model: Model) -> bool:
    """Whether the model stores a channel."""
    return isinstance(model.alphabet[0], _Input)


def turns(states: Labels, inputs: Labels) -> Labels:
    """A name for each row of a channel. That of state i and input x is number i len(inputs) + x."""
    return Labels(f"{state} on input {x}" for state, x in product(states, inputs))


def pairs(first: Labels, second: Labels) -> Labels:
    """Each pair of labels. That of a and b is number a len(second) + b."""
    budget.require("states", len(first) * len(second), "the number of pairs")
    return Labels(paired(pair) for pair in product(first, second))


def missing_move(states: Labels, inputs: Labels, rows: Container[int]) -> tuple[Any, str] | None:
    """The first state whose row for some input is not among these, and what to say of it."""
    for row, (state, x) in enumerate(product(states, inputs)):
        if row not in rows:
            return state, (
                f"the state {quoted(state)} has no move for the input {quoted(x)}; "
                "a transducer must answer every input in every state"
            )
    return None


class Channel(NamedTuple):
    """For each state and input, in the order of `turns`, the probabilities by target and output."""

    field: Field
    states: Labels
    inputs: Labels
    outputs: Labels
    rows: Sequence[RoughRow]
    #: What has been done about rounding.
    notes: tuple[str, ...] = ()
    is_pooled: bool = False

    @staticmethod
    def of(model: Model) -> Channel:
        """The channel that a model stores or, if it stores none, the model as a channel with one input."""
        rows = rough_rows(model)
        marks = (model.rounding,) if model.rounding else (), model.is_pooled
        if not is_channel(model):
            return Channel(model.field, model.states, Labels([0]), model.alphabet, rows, *marks)
        inputs = Labels(x.symbol for x in model.alphabet if isinstance(x, _Input))
        answers = model.alphabet[len(inputs) :]
        outputs = Labels(answer.output for answer in answers[: len(answers) // len(inputs)])
        draws = {i: row for i, row in enumerate(rows) if next(iter(row))[1] < len(inputs)}
        place = sparse.positions(draws)
        rows = [
            {(place[j], (y - len(inputs)) % len(outputs)): p for (j, y), p in rows[turn].items()}
            for row in draws.values()
            for turn, _ in row
        ]
        states = Labels(model.states[i] for i in draws)
        return Channel(model.field, states, inputs, outputs, rows, *marks)

    def stored(self) -> Model:
        size, count, width = len(self.states), len(self.inputs), len(self.outputs)
        states = Labels([*self.states, *turns(self.states, self.inputs)])
        budget.require("states", count * width, "the pairs of an input and an output")
        answers = starmap(_Answer, product(self.inputs, self.outputs))
        share = Rough(self.field.one / count)
        rows = [{(size + i * count + x, x): share for x in range(count)} for i in range(size)]
        rows += [
            {(j, count + turn % count * width + y): p for (j, y), p in row.items()}
            for turn, row in enumerate(passing(self.rows))
        ]
        alphabet = Labels([*map(_Input, self.inputs), *answers])
        return settled(self.field, states, alphabet, rows, list(self.notes))

    def as_model(self, may_merge: bool = True) -> Model:
        """The process of a channel with one input."""
        size, rows = len(self.states) * len(self.outputs), list(self.rows)
        budget.require("length", size, "the number of states times symbols")
        parts = self.field, self.states, self.outputs, rows, list(self.notes)
        return settled(*parts) if may_merge else with_errors(*parts, slack_of(self.field, rows))

    def edges(self) -> Iterator[tuple[int, int, int, int, Scalar]]:
        """Source, target, input and output as positions, and a probability."""
        for turn, row in enumerate(self.rows):
            i, x = divmod(turn, len(self.inputs))
            yield from ((i, j, x, y, p.value) for (j, y), p in row.items())

    def probed(self) -> Model:
        """Input and output together, when the inputs are independent and equally likely.

        Every word of inputs then occurs, so this process says all that the recurrent states can do.
        """
        count, width = len(self.inputs), len(self.outputs)
        rows: list[RoughRow] = [{} for _ in self.states]
        for turn, row in enumerate(passing(self.rows)):
            i, x = divmod(turn, count)
            for (j, y), p in row.items():
                rows[i][j, x * width + y] = Rough(p.value / count, p.error / count, blur=p.blur)
        alphabet, slack = pairs(self.inputs, self.outputs), slack_of(self.field, rows)
        model = with_errors(self.field, self.states, alphabet, rows, [], slack)
        return replace(model, is_pooled=self.is_pooled)

    def with_probe(self, model: Model) -> Channel:
        """The channel on these symbols whose `probed` is that model."""
        count = len(self.inputs)
        rows: list[RoughRow] = [{} for _ in range(model.size * count)]
        for i, row in enumerate(passing(rough_rows(model))):
            for (j, pair), p in row.items():
                x, y = divmod(pair, len(self.outputs))
                rows[i * count + x][j, y] = Rough(p.value * count, p.error * count, blur=p.blur)
        for row in rows if model.slack else ():
            # A machine that was rounded anew keeps the sum of each state, but not that of each input.
            restore_sum(row)
        notes = (*self.notes, model.rounding) if model.rounding else self.notes
        return self._replace(states=model.states, rows=rows, notes=notes)

    def embedded(self, field: Field) -> Channel:
        if field is self.field:
            return self
        rows = [
            {
                key: Rough(self.field.embed(p.value, field), p.error, blur=p.blur)
                for key, p in row.items()
            }
            for row in passing(self.rows)
        ]
        return self._replace(field=field, rows=rows)


def from_edges(edges: Any, normalize: bool) -> Model:
    """The stored form of the channel with these (source, target, input, output, probability)."""
    listing = edge_list(edges, CHANNEL_COLUMNS)
    sources, targets, reads, writes, _ = zip(*listing, strict=True)
    states = Labels.of([*sources, *targets])
    inputs, outputs = Labels.of(reads).ordered(), Labels.of(writes).ordered()
    state, read, written = states.position, inputs.position, outputs.position
    entries = [
        (state[str(a)] * len(inputs) + read[str(x)], (state[str(b)], written[str(y)]), p)
        for a, b, x, y, p in listing
    ]
    if missing := missing_move(states, inputs, {row for row, *_ in entries}):
        raise InvalidModel(missing[1])
    names = turns(states, inputs)
    table = Entries(entries, edge_names(names, outputs, states))
    field = field_for(table.readings)
    return Channel(field, states, inputs, outputs, table.checked(field, names, normalize)).stored()


def wiring(first: Channel, second: Channel) -> dict[int, int]:
    """For each output that the first gives, its place among the inputs of the second."""
    given = {y: str(first.outputs[y]) for row in first.rows for _, y in row}
    if strange := [x for x in given.values() if x not in second.inputs.position]:
        raise InvalidInput(
            f"the transducer has no input {listed(strange)}; its inputs are "
            f"{listed(second.inputs)}, and relabel renames the symbols of a model"
        )
    return {y: second.inputs.position[x] for y, x in given.items()}


def in_series(
    first: Channel,
    second: Channel,
    wires: dict[int, int],
    outputs: Labels,
    emit: Callable[[int, int], int],
) -> Channel:
    """The second reads `wires[y]` when the first gives y. If it then gives z, the whole gives `emit(y, z)`."""
    field, states = common_field(first.field, second.field), pairs(first.states, second.states)
    first, second = first.embedded(field), second.embedded(field)
    count, size, reads = len(first.inputs), len(second.states), len(second.inputs)
    most = sum(map(len, first.rows)) * size * max(map(len, second.rows))
    budget.require("terms", most, "the number of edges")
    rows, clock = [], budget.Clock("multiplying two models")
    for i, k, x in product(range(len(first.states)), range(size), range(count)):
        clock.check()
        moves = (
            ((j * size + m, emit(y, z)), p * q)
            for (j, y), p in first.rows[i * count + x].items()
            for (m, z), q in second.rows[k * reads + wires[y]].items()
        )
        rows.append({key: p for key, p in summed(moves).items() if p})
    notes = tuple(dict.fromkeys(first.notes + second.notes))
    return Channel(field, states, first.inputs, outputs, rows, notes)
