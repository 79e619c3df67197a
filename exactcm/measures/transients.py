"""The transient information and the synchronisation information: sums over all lengths of history.

Each sums an entropy over the beliefs after l symbols. With a discount (1 - e)^l, the visits to each belief
solve a linear system, and the sums are coefficients of its expansion in e. The measures are those of
Crutchfield and Feldman, "Regularities Unseen, Randomness Observed: Levels of Entropy Convergence".
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import comb

from exactcm.algebra import sparse, univariate
from exactcm.algebra.elimination import perturbed_visits
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.orbits import Orbit
from exactcm.beliefs.presentation import Presentation, present_mixed
from exactcm.errors import NoExactForm
from exactcm.machines.infinite import EndlessMemory
from exactcm.machines.machine import Machine, only
from exactcm.machines.process import Process
from exactcm.machines.structure import causal_states, tree
from exactcm.measures.bounded import TransientInformation
from exactcm.measures.entropies import statistical_complexity
from exactcm.measures.tree_measures import TreeSynchronisation
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.atoms.series import series
from exactcm.quantities.special.guards import Everywhere
from exactcm.quantities.terms import Terms, total

#: A simple pole makes the terms up to e^1 depend on those of the kernel up to e^3.
_ORDERS = 4


def _kernels(mixed: Presentation, place: dict[int, int]) -> list[list[Vector]]:
    """The matrix of the discounted chances of going from one anchor to the next, by powers of e."""
    model, field = mixed.model, mixed.model.field

    def discount(steps: int) -> list[Scalar]:
        return [field((-1) ** k * comb(steps, k)) for k in range(_ORDERS)]

    kernels: list[list[Vector]] = [[{} for _ in place] for _ in range(_ORDERS)]
    for node in mixed.nodes:
        # The sum of w^n M^n is the sum of (w - 1)^j (R M)^j R, with R = (I - M)^-1.
        rows, factors = [node.row], [discount(mixed.delay(node) + 1)]
        step = univariate.add(discount(len(node.block)), [-field.one])
        for j in range(_ORDERS if node.block else 0):
            start = model.after(rows[-1], node.block) if j else rows.pop()
            rows.append(Orbit(model, start, node.block).total())
            factors.append(univariate.times(factors[-1], step, _ORDERS))
        source = place[node.anchor]
        for x, move in node.moves.items():
            for row, factor in zip(rows if move.step is None else (), factors, strict=False):
                mass = model.mass(model.after(row, (*node.suffix, x)))
                for kernel, c in zip(kernels, factor, strict=False):
                    kernel[source] = sparse.add([kernel[source], {place[move.target]: mass * c}])
    return kernels


def _arrivals(mixed: Presentation) -> dict[int, list[Scalar]]:
    """For each anchor, the sum over times l of P(arrival at l) (1 - e)^l, at e^-1, e^0 and e^1."""
    field = mixed.model.field
    place = sparse.positions(dict.fromkeys(node.anchor for node in mixed.nodes))
    visits = perturbed_visits(field, _kernels(mixed, place), {0: field.one})
    return {anchor: [x.get(k, field.zero) for x in visits] for anchor, k in place.items()}


def _summed(
    mixed: Presentation, outcomes: Iterable[Vector], weight: Callable[..., list[Scalar]]
) -> Terms:
    """The entropy of the outcomes given the mixed state, summed over time with a weight.

    `weight` gets the constant and the linear term, in e, of that sum with the discount (1 - e)^l.
    """
    field, columns, parts = mixed.model.field, list(outcomes), []
    arrivals = _arrivals(mixed)
    for index, node in enumerate(mixed.nodes):
        pole, constant, linear = arrivals[node.anchor]
        delay = [field(mixed.delay(node)), field(len(node.block))]
        pairs = univariate.scale(
            univariate.times(delay, univariate.add(delay, [-field.one])), pole / 2
        )
        zeroth = univariate.add([constant], univariate.scale(delay, -pole))
        first = univariate.add(univariate.add([linear], univariate.scale(delay, -constant)), pairs)
        if not (factor := weight(zeroth, first)):
            continue
        if node.block:
            orbit = mixed.orbits[index]
            parts += [series(orbit.sequence(column), factor) for column in columns]
            parts.append(series(orbit.weights(), univariate.scale(factor, -1)))
        else:
            parts.append(entropy(field, sparse.apply(columns, node.row).values(), factor[0]))
    return total(field, parts).collected()


def transient_information(process: Process) -> Terms:
    """The sum over L of E + L hμ - H(L), which is the sum of (l + 1) (hμ(l) - hμ).

    It is exact if the mixed states are single states and families. Otherwise it is known by bounds.
    """
    try:
        mixed = process.mixed
    except NoExactForm:
        return TransientInformation(process).terms()
    return _summed(
        mixed,
        mixed.model.emitting,
        lambda zeroth, first: univariate.add(zeroth, univariate.scale(first, -1)),
    )


def synchronisation_information(process: Process) -> Terms:
    """The sum over L of the entropy of the causal state, given the last L symbols."""
    process = process.causal
    machine = causal_states(process)
    if isinstance(machine, EndlessMemory):
        return statistical_complexity(process)  # it is the term for L = 0
    if isinstance(machine, Machine):
        try:
            return _synchronisation_of(machine).guarded(*machine.guards)
        except NoExactForm:
            if not process.memo(tree):
                raise
    return TreeSynchronisation(process).terms().guarded(Everywhere())


def _synchronisation_of(machine: Machine) -> Terms:
    if machine.runs:
        return _syncable(machine)
    states = sparse.identity(len(machine.singles), machine.model.field.one)
    return _summed(present_mixed(machine.as_model, states), states, lambda zeroth, _: zeroth)


def _syncable(machine: Machine) -> Terms:
    """The synchronisation information of a machine in which all symbols but one synchronise.

    Doubt is left only after l copies of that symbol. Member n >= l of a family then has its whole weight. An
    earlier member has only what entered the family from single states during those l steps.
    """
    model, field, block = machine.model, machine.model.field, machine.runs[0].orbit.block
    others = (
        machine.after(machine.anywhere, x) for x in range(len(model.alphabet)) if (x,) != block
    )
    if len(block) > 1 or any(places and not only(places) for places in others):
        raise NoExactForm(
            "the synchronisation information is derived only for finite machines and syncable "
            "models"
        )
    count = len(machine.singles)
    steps = (single.moves.get(block[0]) for single in machine.singles)
    matrix = [
        {step[0].number if step[0].family is None else count + step[0].family: step[1]}
        if step
        else {}
        for step in steps
    ]
    flow = CFinite(field, machine.weights, matrix + [{} for _ in machine.runs], {})
    parts = [series(replace(flow, column={i: field.one})) for i in range(count)]
    for number, run in enumerate(machine.runs, count):
        f = run.orbit.weights()
        entering = replace(flow, column={number: field.one}).terms(count + 1)
        parts += [series(f, (1, 1)), *(series(f.scaled(mass / f[0])) for mass in entering if mass)]
    whole = CFinite.of(field, model.stationary, model.matrices[block[0]], model.ones)
    return total(field, [*parts, series(whole, (-1,))]).collected()
