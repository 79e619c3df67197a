"""The measures of a channel under an input that are not sums of entropy rates."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations
from math import comb
from typing import Any

from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, graphs, sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Vector
from exactcm.errors import NoExactForm
from exactcm.machines.combinations import Combined, minimal, probe, require_one_class
from exactcm.machines.process import Process
from exactcm.measures import entropies
from exactcm.measures.windows import WindowMeasure, Windows
from exactcm.models.channels import Channel, in_series, wiring
from exactcm.models.entries import values_of
from exactcm.models.labels import Labels
from exactcm.models.model import Model, assemble
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.atoms.series import series
from exactcm.quantities.terms import Terms, total


def channel_complexity(joint: Combined) -> Terms:
    """The entropy of the ε-transducer's state, where the past of input and output tells that state."""
    source, channel = joint.operands
    require_one_class(joint.model, "the transducer with this input")
    core = source.core
    first, given = Channel.of(core), Channel.of(channel.model)
    if core.size == 1 and len(wiring(first, given)) == len(given.inputs):
        # The input remembers nothing and tries everything, so the joint process has the same causal states.
        return entropies.statistical_complexity(joint)
    second = Channel.of(minimal(channel.model))
    driven = _revealing(core, second)
    require_one_class(driven, "the ε-transducer with this input")
    state_of = [i % len(second.states) for i in driven.closed_classes[0]]
    model = driven.recurrent
    if not _is_told_by_the_past(model, state_of):
        raise NoExactForm(
            "under this input, the past of input and output never tells which causal state the "
            "transducer is in, so that state has no entropy as a function of the past"
        )
    weights = sparse.add({state_of[i]: p} for i, p in model.stationary.items())
    terms = entropy(model.field, weights.values()).collected().embedded(joint.field)
    # At special values two states may come to answer alike, for all inputs or for those that occur.
    if not model.field.names or len(weights) == 1:
        return terms
    probes = [Process(probe(channel.model)).core] if channel.field.names else []
    models = (_exactly(Channel.of(x).embedded(joint.field)) for x in (*probes, model))
    return terms.guarded(*(guard for x in models for guard in Process(x).machine.guards))


def _exactly(source: Channel) -> Model:
    """The process of a channel with one input, on the same states whatever the rounding."""
    return assemble(source.field, source.states, source.outputs, values_of(list(source.rows)))


def _revealing(source: Model, channel: Channel) -> Model:
    """A unifilar model of input and output, whose symbols also show the moves that the input hides.

    The channel sees only the input's symbols, so those moves say nothing more about its state.
    """
    first = Channel.of(source)
    wires, symbols, count = wiring(first, channel), dict[Any, int](), len(channel.outputs)
    hides = not source.is_unifilar
    rows = [
        {(j, symbols.setdefault((x, j * hides), len(symbols))): p for (j, x), p in row.items()}
        for row in first.rows
    ]
    wires = {number: wires[x] for (x, _), number in symbols.items()}
    outputs = Labels(range(len(symbols) * count))
    shown = first._replace(rows=rows)
    return _exactly(in_series(shown, channel, wires, outputs, lambda x, y: x * count + y))


def _is_told_by_the_past(model: Model, names: list[int]) -> bool:
    """Whether the past of an irreducible unifilar model almost surely gives the name of its state.

    It gives the class of states that predict alike (Travers and Crutchfield, "Asymptotic Synchronization
    for Finite-State Sources"). Two states of a class go on to emit the same symbols. So the name stays in
    doubt just when a closed set of such pairs, which never meet, holds a pair with two names.
    """
    classes = defaultdict(list)
    for state, number in enumerate(model.lumping):
        classes[number].append(state)
    if all(len({names[i] for i in members}) == 1 for members in classes.values()):
        return True
    count = sum(comb(len(members), 2) for members in classes.values())
    budget.require("states", count, "the pairs of states that predict alike")
    pairs = [pair for members in classes.values() for pair in combinations(members, 2)]
    moves: list[dict[int, int]] = [{} for _ in model.states]
    for i, j, x, _ in model.edges():
        moves[i][x] = j
    place = {frozenset(pair): k for k, pair in enumerate(pairs)}
    # The last vertex stands for all pairs that have met.
    graph = [
        [place.get(frozenset((j, moves[b][x])), count) for x, j in moves[a].items()]
        for a, b in pairs
    ]
    lasting = (k for members in graphs.closed_classes([*graph, [count]]) for k in members)
    return all(k == count or names[pairs[k][0]] == names[pairs[k][1]] for k in lasting)


def _output_columns(joint: Combined, model: Model) -> list[Vector]:
    """For each output, its probability from each state of a model of the joint process."""
    count = len(model.alphabet) // len(joint.operands[0].alphabet)
    return [sparse.add(model.emitting[y::count]) for y in range(count)]


def next_output_entropy(joint: Combined) -> Terms:
    """The entropy of the next output, given the past of input and output, but not the next input."""
    field = joint.field
    columns = _output_columns(joint, joint.core)
    if all(len({column.get(i) for i in joint.core.ones}) == 1 for column in columns):
        # Every hidden state gives the output one law, so beliefs do not matter.
        return entropy(field, (column.get(0, field.zero) for column in columns)).collected()
    try:
        presentation = joint.presentation
    except NoExactForm:
        return NextOutputEntropy(joint).terms()
    columns, parts = _output_columns(joint, presentation.model), []
    for weight, belief in presentation.states.points:
        chances: list[Scalar] = [sparse.dot(belief, column, field.zero) for column in columns]
        parts.append(entropy(field, chances, weight))
    for orbit in presentation.states.orbits:
        parts += [series(orbit.sequence(column)) for column in columns]
        parts.append(series(orbit.weights(), (-1,)))
    return total(field, parts).collected()


class NextOutputEntropy(WindowMeasure):
    """`next_output_entropy` where it has no formula.

    Conditioning on the last few symbols bounds it above, and on the hidden state before them too, below.
    """

    kind = "h_next"

    def __init__(self, joint: Combined) -> None:
        super().__init__(joint, joint, str(len(joint.operands[0].alphabet)))

    def _outcomes(self) -> list[Vector]:
        joint: Any = self.process
        return _output_columns(joint, joint.core)

    def _between(self, windows: Windows, width: mpq) -> tuple[arb, arb]:
        model, clock = self.process.core, budget.Clock("narrowing a rate")

        def doubt(row: Vector) -> arb:
            chances = map(balls.ball, row.values())
            return sum(map(balls.eta, chances), -balls.eta(balls.ball(model.mass(row))))

        low = high = arb(0)
        for matrix in windows.values():
            clock.check()
            rows = [sparse.scale(row, model.stationary[i]) for i, row in enumerate(matrix) if row]
            low, high = low + sum(map(doubt, rows)), high + doubt(sparse.add(rows))
        return low, high
