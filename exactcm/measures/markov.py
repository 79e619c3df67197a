"""E and bμ of finite machines that forget their start within a bounded number of symbols.

The general formulas pair every forward state with every reverse one, at a cost that grows with the
square of their number, or worse. These two cases need only the forward machine. For a process of Markov
order R, E = H(R) - R hμ (Crutchfield and Feldman, "Regularities Unseen, Randomness Observed: Levels of
Entropy Convergence"). For a renewal process the sum below is that of Marzen and Crutchfield,
"Informational and Causal Architecture of Discrete-Time Renewal Processes".
"""

from __future__ import annotations

import math
from collections import defaultdict

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.search import Beliefs
from exactcm.errors import NoExactForm
from exactcm.machines import orders
from exactcm.machines.machine import Machine
from exactcm.machines.process import Process
from exactcm.measures import blocks
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.terms import Terms, total

#: Smaller machines keep the general formulas, which are as quick there and often shorter.
_FEWEST_STATES = 13


def _large_machine(process: Process) -> Machine:
    if not process.presentation.is_finite or len(process.machine.singles) < _FEWEST_STATES:
        raise NoExactForm("the machine is small, or infinite")
    return process.machine


def _order(machine: Machine) -> int:
    order = orders.markov_order(machine)
    if order == math.inf:
        raise NoExactForm("the Markov order is infinite")
    return int(order)


def _next_symbol_entropy(machine: Machine, weights: Vector) -> Terms:
    field = machine.model.field
    laws = (((p for _, p in machine.singles[s].moves.values()), w) for s, w in weights.items())
    return total(field, (entropy(field, law, weight) for law, weight in laws))


def excess_entropy(process: Process) -> Terms:
    """E. Raises NoExactForm unless the machine is large, and of finite Markov order."""
    machine = _large_machine(process)
    targets = defaultdict(set)
    for single in machine.singles:
        for symbol, (place, _) in single.moves.items():
            targets[symbol].add(place)
    unsure = [symbol for symbol, places in targets.items() if len(places) > 1]
    if len(unsure) <= 1:
        return _along_runs(machine, next(iter(unsure), -1))
    order = _order(machine)
    rate = _next_symbol_entropy(machine, sparse.scale(machine.weights, order))
    return blocks.exact_block_entropy(Process(machine.as_model), order) - rate


def _along_runs(machine: Machine, symbol: int) -> Terms:
    """E where every symbol but one, x, synchronises.

    E sums, over all words, what the next symbol's entropy would fall by if the state were known too. Only
    the words x^k add anything. By stationarity they are the ends of words z x^j, after which it is known.
    """
    field, singles = machine.model.field, machine.singles
    # Whole numbers spare the gcd of two long numbers at every edge.
    [weights], scale = field.cleared([machine.weights])
    unit = field.one / scale
    entering = sparse.add(
        {place.number: weights[s] * p}
        for s, single in enumerate(singles)
        for z, (place, p) in single.moves.items()
        if z != symbol
    )
    #: For each j, the probability of z x^j with each state after it.
    levels: list[Vector] = []
    clock = budget.Clock("following the runs of a symbol")
    while entering:
        clock.check(len(levels))
        if len(levels) > len(singles):
            raise NoExactForm("a run can go on for ever")
        levels.append(entering)
        onward = (
            (singles[s].moves[symbol], w) for s, w in entering.items() if symbol in singles[s].moves
        )
        entering = sparse.add({place.number: w * p} for (place, p), w in onward)
    #: The probability of x^k y, for each other symbol y.
    endings: Vector = {}
    parts = []
    for j, level in reversed(list(enumerate(levels))):
        clock.check()
        flows = (
            {y: w * p}
            for s, w in level.items()
            for y, (_, p) in singles[s].moves.items()
            if y != symbol
        )
        endings = sparse.add([endings, *flows])
        parts += [
            entropy(field, (x * unit for x in endings.values())),
            _next_symbol_entropy(machine, sparse.scale(level, (-j - 1) * unit)),
        ]
    return total(field, parts)


def bound_information(process: Process) -> Terms:
    """bμ = H[X_1 ... X_R | S_0] - R hμ, for Markov order R. Raises NoExactForm as `excess_entropy` does."""
    machine = _large_machine(process)
    model, order = machine.as_model, _order(machine)
    beliefs = Beliefs(model.matrices, sparse.direction)
    start = sparse.add(
        {beliefs.number(model.chain[s]): weight} for s, weight in machine.weights.items()
    )
    visits = sparse.add(blocks.steps_ahead(model.field, beliefs, start, order))
    rate = _next_symbol_entropy(machine, sparse.scale(machine.weights, order))
    return blocks.next_symbol_entropy(model.field, beliefs, visits) - rate
