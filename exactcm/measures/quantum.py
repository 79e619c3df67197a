"""C_q and C_q(L), as in Mahoney, Aghamohammadi and Crutchfield, "Occam's Quantum Strop".

Where no signal states overlap it is Cμ, and where two do it has a closed form. Otherwise it is an atom with
proved digits. An infinite machine is cut: if A is the part of the mixture that the first states make, and w its
trace, then S(A) - eta(w) <= C_q by concavity, and C_q <= S(A) + the sum of eta over the other states' weights.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from typing import Any

import numpy as np
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.errors import LimitExceeded, NoExactForm
from exactcm.machines.machine import Machine, Place
from exactcm.machines.process import Process
from exactcm.machines.structure import causal_states
from exactcm.measures.bounded import ModelMeasure
from exactcm.measures.entropies import statistical_complexity
from exactcm.measures.parts import additive
from exactcm.measures.renewal_signals import by_ages
from exactcm.measures.signal_states import UNLISTED, SignalStates
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.atoms.qubits import NO_SERIES, UNWRITABLE, Qubit
from exactcm.quantities.floats.evaluation import in_field
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT, Floats, nearest_float
from exactcm.quantities.floats.single_atoms import AtomByAtom
from exactcm.quantities.proved.enclosure import from_nats, narrowing_limit
from exactcm.quantities.terms import FloatAtoms, Interval, Multiples, Terms, UncertifiedAtom

_LONGEST_CLOSED_FORM = 1_000
_FIRST_MEMBERS = 8
#: Floats never reach the first width, and miss the second only if the equations are very slow.
_FINEST_IN_FLOATS, _SURE_IN_FLOATS = mpq(1, 10**14), mpq(1, 10**8)

_Moves = dict[int, tuple[Place, Scalar]]


@additive
def quantum_complexity(process: Process, length: int | None = None) -> Terms:
    """The von Neumann entropy of the signal states that hold that many symbols, or its limit, in bits."""
    if length == 0:
        return statistical_complexity(process)
    process = process.causal
    machine = _machine(process)
    if machine.runs:
        return QuantumComplexity(process, length).terms().guarded(*machine.guards)
    arrivals = [(x, j) for single in machine.singles for x, (j, _) in single.moves.items()]
    if len(set(arrivals)) == len(arrivals):
        return statistical_complexity(process)
    states = process.memo(_signal_states, length)
    if states.count > 1 or (states.length or 0) > _LONGEST_CLOSED_FORM:
        return QuantumComplexity(process, states.length).terms().guarded(*machine.guards)
    i, j, weights = int(states.first[0]), int(states.second[0]), states.weights
    pair = Qubit((weights[i], weights[j]), states.means(True), states.means(False), states.length)
    others = entropy(process.field, (x for k, x in enumerate(weights) if k not in (i, j)))
    return (others + pair.terms(process.field)).guarded(*machine.guards)


def _machine(process: Process) -> Machine:
    if isinstance(states := causal_states(process), Machine):
        return states
    raise NoExactForm(
        "C_q needs an ε-machine of finitely many states and families, and this model's causal states "
        "cannot be listed so; it lies between E and Cμ"
    )


def _members(machine: Machine) -> Iterator[tuple[Place, Scalar, _Moves]]:
    """Each causal state with its weight and moves: the single ones, and then the families in step."""
    for i, single in enumerate(machine.singles):
        yield Place(None, i), machine.weights[i], single.moves
    model, rows = machine.model, [run.orbit.row for run in machine.runs]
    for n in count() if rows else ():
        for family, (_, orbit, onward) in enumerate(machine.runs):
            place, member = Place(family, n), model.after(rows[family], orbit.suffix)
            rows[family] = sparse.times(rows[family], orbit.step)
            if weight := model.mass(member):
                chances = {x: model.mass(model.after(member, (x,))) / weight for x in onward}
                moves: Any = {x: (machine.move(place, x), p) for x, p in chances.items() if p}
                yield place, weight, moves


def _signal_states(
    process: Process, length: int | None, mixed: int | None = None, listed: int | None = None
) -> SignalStates:
    machine = _machine(process)
    budget.require(
        "hidden_states", listed or len(machine.singles), "the overlaps of so many causal states"
    )
    members = list(islice(_members(machine), listed))
    numbers = sparse.positions(place for place, _, _ in members)
    moves = [
        {x: (numbers.get(place, UNLISTED), p) for x, (place, p) in row.items()}
        for *_, row in members
    ]
    return SignalStates([weight for _, weight, _ in members[:mixed]], moves, length)


def _in_floats(states: SignalStates) -> Interval:
    """Proved bounds, to about ten digits."""
    weights, chances = (
        np.vectorize(nearest_float)(np.array(x, dtype=object))[..., None]
        for x in (states.weights, states.chances)
    )
    with np.errstate(all="ignore"):
        [value], [error] = states.in_floats(weights, chances, 2 * UNIT)
    if math.isfinite(value + error):
        return mpq(value) - mpq(error), mpq(value) + mpq(error)
    return mpq(0), mpq(len(weights))


def _in_balls(states: SignalStates, width: mpq) -> Interval:
    """Bounds of that width, unless the overlaps with unlisted states keep them wider."""
    bits = int(1 / width).bit_length() + 16
    with balls.precision(bits):
        return balls.endpoints(states.in_nats(bits) / arb.const_log2())


def _renewing(machine: Machine) -> int | None:
    """The symbol, if it is one of two, that takes every state to the same one."""
    moves = [(x, place) for single in machine.singles for x, (place, _) in single.moves.items()]
    moves += [move for run in machine.runs for move in run.moves.items()]
    for event in (0, 1) if len(machine.model.alphabet) == 2 else ():
        places = {place for x, place in moves if x == event}
        if len(places) == 1 and not places.pop().relative:
            return event
    return None


def _by_ages(process: Process, event: int, width: mpq) -> Interval:
    """The limit for a renewal process whose causal states are all of its ages."""
    model, bits = _machine(process).model, int(1 / width).bit_length() + 16
    whole = statistical_complexity(process).enclosure(width / 16)[1]
    with balls.precision(bits + 56):
        edges = [(i, j, x, balls.ball(p)) for i, j, x, p in model.edges()]
        start, weights = model.after(model.stationary, (event,)), []

        def ends() -> Iterator[arb]:
            row = [balls.ball(start[i]) if i in start else arb(0) for i in range(model.size)]
            while True:
                weights.append(sum(row))
                end, later = arb(0), [arb(0)] * model.size
                for i, j, x, p in edges:
                    if x == event:
                        end += row[i] * p
                    else:
                        later[j] += row[i] * p
                yield end
                row = later

        def tail(size: int) -> arb:
            return balls.ball(whole) * arb.const_log2() - sum(map(balls.eta, weights[:size]))

        return by_ages(ends(), tail, bits, width)


class QuantumComplexity(UncertifiedAtom, ModelMeasure):  # type: ignore[misc]
    """C_q or C_q(L) of a machine with several overlaps."""

    kind = "C_q"
    unwritable = UNWRITABLE
    is_searched = True

    def __init__(self, process: Process, length: int | None) -> None:
        super().__init__(process)
        self.length = length

    @property
    def is_dear(self) -> bool:
        return bool(_machine(self.process).runs)

    @property
    def _name(self) -> str:
        return self.kind + (f"_{self.length}" if self.length else "")

    def _of(self, process: Process) -> ModelMeasure:
        return QuantumComplexity(process, self.length)

    def jet(self, box: Any) -> Any:
        raise NoExactForm("no bound on the derivatives of C_q is known where it has no closed form")

    def expansion(self, near: Any, order: int) -> Any:
        raise NoExactForm(NO_SERIES)

    def bounds(self, width: mpq) -> Interval:
        if self.is_dear:
            if self.length is None and (event := _renewing(_machine(self.process))) is not None:
                return _by_ages(self.process, event, width)
            return self._by_cutting(width)
        states = self.process.memo(_signal_states, self.length)
        if not states.count:
            return statistical_complexity(self.process).enclosure(width)
        if width > _FINEST_IN_FLOATS:
            low, high = _in_floats(states)
            if high - low <= width:
                return low, high
        return from_nats(states.in_nats, width)

    def _by_cutting(self, width: mpq) -> Interval:
        """More states are taken until the bounds are that narrow, or a limit is met."""
        process, field = self.process, self.process.field
        whole, machine = statistical_complexity(process), _machine(process)
        top = whole.enclosure(width / 16)
        clock = budget.Clock("narrowing C_q", narrowing_limit())
        best, size = (mpq(0), top[1]), len(machine.singles) + _FIRST_MEMBERS * len(machine.runs)
        most = int(budget.current().hidden_states) * 4 // 7
        with suppress(LimitExceeded):
            while best[1] - best[0] > width and clock.remaining > 0:
                with budget.lowered(seconds=clock.remaining):
                    states = _signal_states(process, self.length, size, 7 * size // 4)
                    head = entropy(field, states.weights).enclosure(width / 16)
                    below = entropy(field, [sum(states.weights)]).enclosure(width / 16)[1]
                    above = top[1] - head[0]
                    low, high = _in_floats(states)
                    best = max(best[0], low - below), min(best[1], high + above)
                    if best[1] - best[0] > width > 2 * (above + below) and width < _SURE_IN_FLOATS:
                        low, high = _in_balls(states, width / 4)
                        best = max(best[0], low - below), min(best[1], high + above)
                size = max(min(size + size // 3, most), size + 1)
        return best

    def in_floats(self, points: Points) -> tuple[Floats, Floats]:
        """The value and its error at points where the machine has its generic shape."""
        states, field = self.process.memo(_signal_states, self.length), self.process.field
        own, chances = in_field(points, field), [field.zero + p for x in states.chances for p in x]
        table = own.array(chances).reshape(len(states.chances), -1, own.count)
        error = own.error([*states.weights, *chances])
        return states.in_floats(own.array(states.weights), table, error)

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms | None:
        atoms = [atom for multiples in outputs for atom, _ in multiples]
        if any(atom.is_dear for atom in atoms):
            return None
        tables = [atom.process.memo(_signal_states, atom.length) for atom in atoms]
        return AtomByAtom(outputs, max(x.footprint for x in tables))
