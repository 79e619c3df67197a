"""Rivals to the causal states: their complexity, their predictions, and how they compare.

The definitions are those of Shalizi and Crutchfield, "Pattern Discovery and Computational Mechanics".
A rival groups finitely many cells into effective states. A cell is a history of one length, or a
state of a unifilar model, so a cell and a symbol give the next cell. Every entropy follows exactly
from the joint weights of cells and hidden states.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.algebra import invariant, sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.invariant import spanning_vectors
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.orbits import Futures
from exactcm.caching import Caching, cached
from exactcm.errors import InvalidInput, NoExactForm
from exactcm.machines.machine import Place
from exactcm.machines.process import Process, counted
from exactcm.measures import blocks, entropies
from exactcm.models.model import Model
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.special.guards import Distinct, Guard
from exactcm.quantities.terms import Terms, total

_TRIAL_STEPS = 256


class Cells(NamedTuple):
    """The histories or states that a rival groups. `onward(cell, symbol)` is the next cell."""

    model: Model
    #: The joint weight of each cell with each hidden state of the model.
    weights: dict[Any, Vector]
    onward: Callable[[Any, int], Any]


def _history_cells(process: Process, length: int) -> Cells:
    words = blocks.word_vectors(process.core, length)
    return Cells(process.core, words, lambda word, x: (*word, x)[1:])


def _state_cells(model: Model) -> Cells:
    """Cells go by name, which outlasts a substitution that makes some states transient."""
    names = list(model.states.position)
    return Cells(
        model,
        {names[i]: {i: weight} for i, weight in sorted(model.stationary.items())},
        lambda name, x: names[min(model.matrices[x][model.states.position[name]])],
    )


@dataclass(frozen=True, eq=False)
class Partition(Caching):
    """Cells grouped into effective states. Its quantities are solved again at special parameter values."""

    process: Process
    #: The length of the histories that are the cells. If None, the cells are states.
    length: int | None
    #: The effective state of each cell. If None, the cells are causal states or histories, and they
    #: are grouped by the law of the next `horizon` symbols.
    labels: Mapping[Any, Hashable] | None
    horizon: int = 0

    @property
    def field(self) -> Field:
        return self.process.field

    def constraints(self) -> dict[Scalar, str]:
        return self.process.constraints()

    def substituted(self, values: Mapping[str, Any]) -> Partition:
        return replace(self, process=self.process.substituted(values))

    def summary(self) -> str:
        return counted(len(self.members), "effective state", "effective states")

    @cached
    def cells(self) -> Cells:
        if self.length is not None:
            return self.process.memo(_history_cells, self.length)
        if self.labels is not None:
            return _state_cells(self.process.model.recurrent)
        if self.process.machine.runs:
            raise InvalidInput(
                "the ε-machine is infinite; give `history`, the length of the histories to group"
            )
        return _state_cells(self.process.machine.as_model)

    @cached
    def _laws(self) -> dict[Any, tuple[Scalar, ...]]:
        """For each cell, word probabilities that decide the law of the next `horizon` symbols."""
        model = self.cells.model
        _, *columns = spanning_vectors([model.ones], model.transposes, self.horizon)
        return {
            cell: tuple(sparse.dot(row, c, model.field.zero) / model.mass(row) for c in columns)
            for cell, row in self.cells.weights.items()
        }

    @cached
    def members(self) -> dict[Hashable, list[Any]]:
        """The cells of each effective state. A state that has no label goes by its first cell."""
        groups = defaultdict(list)
        for cell in self.cells.weights:
            groups[(self._laws if self.labels is None else self.labels)[cell]].append(cell)
        return {cells[0] if self.labels is None else key: cells for key, cells in groups.items()}

    @cached
    def rows(self) -> list[Vector]:
        """The joint weight of each effective state with each hidden state."""
        weights = self.cells.weights
        return [sparse.add(weights[cell] for cell in cells) for cells in self.members.values()]

    @cached
    def masses(self) -> list[Scalar]:
        """The probability of each effective state."""
        return list(map(self.cells.model.mass, self.rows))

    @cached
    def guards(self) -> tuple[Guard, ...]:
        """The parameter values to watch for: those at which two truncated states predict alike."""
        if self.labels is not None or not self.field.names:
            return ()
        alike = defaultdict(list)
        for law in dict.fromkeys(self._laws.values()):
            alike[tuple(map(bool, law))].append(tuple(filter(None, law)))
        return tuple(Distinct(tuple(laws)) for laws in alike.values() if len(laws) > 1)

    @cached
    def is_prescient(self) -> bool:
        """Whether, whatever came before it, each cell has the future of its effective state."""
        model, clock = self.cells.model, budget.Clock("testing prescience")
        futures = Futures(model.observables, model.size)
        pasts = []
        if self.length is not None:
            pasts = invariant.closed_subspace(model.field, model.stationary, model.matrices)
        for row, cells in zip(self.rows, self.members.values(), strict=True):
            for cell in cells:
                clock.check()
                rows = [row, self.cells.weights[cell], *(model.after(u, cell) for u in pasts)]
                if not sparse.has_rank_one(map(futures.reduced, rows)):
                    return False
        return True

    @cached
    def refines(self) -> bool:
        """Whether each effective state lies within one causal state."""
        causal: Callable[[Any], object]
        if self.length is None:
            model = self.cells.model
            causal = dict(zip(model.states.position, model.lumping, strict=True)).__getitem__
        else:
            try:
                machine = self.process.machine
            except NoExactForm:
                # By Lemma 4 and its converse, which need no list of the causal states.
                return self.is_prescient
            if machine.runs:
                return False
            causal = machine.follow
        found = ({causal(cell) for cell in cells} for cells in self.members.values())
        return all(len(states) == 1 and None not in states for states in found)


def complexity(rival: Partition) -> Terms:
    """H[R]."""
    return entropy(rival.field, rival.masses).guarded(*rival.guards)


def future_entropy(rival: Partition, length: int) -> Terms:
    """H[next `length` symbols | R], by the chain rule along the mixed states."""
    budget.require("length", length, "a future")
    field, beliefs = rival.field, blocks.mixed_states(rival.cells.model)
    start = sparse.add(
        {beliefs.number(row): p} for row, p in zip(rival.rows, rival.masses, strict=True)
    )
    visits: Vector = {}
    before = None
    for step, now in enumerate(blocks.steps_ahead(field, beliefs, start, length)):
        if step == _TRIAL_STEPS and not field.names:
            # The weights grow by so many bits a step, and every step handles all of them.
            growth = 64 * (max(map(field.size, now.values())) - 1) / step
            budget.require("bits", growth * length * length / 100, "exact weights for this future")
        if now == before:
            visits = sparse.combine([(1, visits), (length - step, now)])
            break
        visits, before = sparse.add([visits, now]), now
    return blocks.next_symbol_entropy(field, beliefs, visits).guarded(*rival.guards)


def stochasticity(rival: Partition) -> Terms:
    """H[R' | R]."""
    model, weights, onward = rival.cells
    number = {cell: i for i, cells in enumerate(rival.members.values()) for cell in cells}
    clock, parts = budget.Clock("following effective states"), []
    for cells, mass in zip(rival.members.values(), rival.masses, strict=True):
        clock.check()
        flows = sparse.add(
            {number[onward(cell, x)]: model.mass(row) / mass}
            for cell in cells
            for x, matrix in enumerate(model.matrices)
            if (row := sparse.times(weights[cell], matrix))
        )
        parts.append(entropy(rival.field, flows.values(), mass))
    return total(rival.field, parts).guarded(*rival.guards)


def captures_pattern(rival: Partition, length: int) -> bool:
    """Whether, in some effective state, the next symbols are not independent draws of one law."""
    model = rival.cells.model
    law = [model.probability((x,)) for x in range(len(model.alphabet))]
    # The condition is linear, so a basis of the beliefs that follow is enough.
    return any(
        model.mass(sparse.times(row, matrix)) != model.mass(row) * p
        for row in spanning_vectors(rival.rows, model.matrices, length - 1)
        for matrix, p in zip(model.matrices, law, strict=True)
    )


def _may_meet(a: Place, b: Place) -> bool:
    if a.relative == b.relative or a.family != b.family:
        return a == b
    return b.number >= a.number if a.relative else a.number >= b.number


def causal_stochasticity(process: Process) -> Terms:
    """H[S' | S]: the entropy rate, less what is lost where two symbols lead to one state."""
    machine, field = process.machine, process.field
    for run in machine.runs:
        targets = list(run.moves.values())
        if any(_may_meet(a, b) for i, a in enumerate(targets) for b in targets[:i]):
            raise NoExactForm("no formula for H[S'|S] where two symbols take a family to one state")
    parts = [entropies.entropy_rate(process)]
    for single, point in zip(machine.singles, machine.states.points, strict=True):
        moves = single.moves
        flows = sparse.add({place: p} for place, p in moves.values())
        if len(flows) < len(moves):
            parts.append(entropy(field, flows.values(), point.weight))
            parts.append(entropy(field, (p for _, p in moves.values()), -point.weight))
    return total(field, parts).guarded(*machine.guards)


def past_future_entropy(process: Process, length: int) -> Terms:
    """H[next `length` symbols | the whole past], by the chain rule."""
    return entropies.entropy_rate(process).scaled(process.field(length))


def causal_future_entropy(process: Process, length: int) -> Terms:
    """H[next `length` symbols | S]. For a finite machine it is found from the states themselves."""
    try:
        machine = process.machine
    except NoExactForm:
        return past_future_entropy(process, length)
    if machine.runs:
        return past_future_entropy(process, length)
    return future_entropy(of_states(Process(machine.as_model)), length)


def of_states(process: Process) -> Partition:
    """The rival whose effective states are the states of a unifilar model."""
    states = process.model.states
    return Partition(process, None, dict(zip(states.position, states, strict=True)))
