"""Cμ, hμ and E, each defined once.

Cμ is the entropy of the causal states (Shalizi and Crutchfield, "Pattern Discovery and Computational Mechanics").
hμ is the entropy of the next symbol given that state. E is the mutual information of the forward and the
reverse state. An infinite family of states makes each of these a series, as in Sections 2 and 5 of
Marzen, "Computational mechanics of 'syncable' nonunifilar Hidden Markov Models".
"""

from __future__ import annotations

from contextlib import suppress

from exactcm.beliefs.averages.questions import Average
from exactcm.errors import Indeterminate, NoExactForm
from exactcm.machines.joint import Joint, state_entropy
from exactcm.machines.machine import Machine
from exactcm.machines.process import Process
from exactcm.machines.structure import causal_states
from exactcm.machines.tree import StateTree
from exactcm.measures import blocks, markov
from exactcm.measures.bounded import ExcessEntropy
from exactcm.measures.parts import additive
from exactcm.measures.presented_rate import exact_entropy_rate
from exactcm.measures.return_words import unlisted_entropy_rate
from exactcm.measures.tree_measures import TreeComplexity
from exactcm.quantities.infinity import Infinity, combination, infinite_part
from exactcm.quantities.special.guards import Guard
from exactcm.quantities.terms import Terms, registered


@additive
def statistical_complexity(process: Process) -> Terms:
    """The entropy of the causal states, in bits.

    Single states add a term each, and families a series. A tree is known by bounds. It may also be infinite.
    """
    states = causal_states(process)
    if isinstance(states, Machine):
        return state_entropy(states.model, states.states).collected().guarded(*states.guards)
    if isinstance(states, StateTree):
        return TreeComplexity(process.causal).terms().guarded(states.guard)
    return Infinity(states).terms(process.field).guarded(states.guard)


@additive
def entropy_rate(process: Process) -> Terms:
    """The entropy of the next symbol given the whole past, in bits.

    It is exact if the process or its reversal has a unifilar presentation. Otherwise it is known by bounds.
    """
    try:
        return exact_entropy_rate(process.solvable)
    except NoExactForm:
        return unlisted_entropy_rate(process)


@additive
def excess_entropy(process: Process) -> Terms:
    """The mutual information of past and future: exact if both directions have presentations, else by bounds."""
    try:
        return process.solvable.memo(exact_excess_entropy)
    except NoExactForm:
        return ExcessEntropy(process).terms()


def exact_excess_entropy(process: Process) -> Terms:
    """The mutual information of forward and reverse states. Merging them would not change it."""
    with suppress(NoExactForm):
        return markov.excess_entropy(process)
    model, forward = process.base
    joint = Joint(model, forward.states, process.backward.states)
    return joint.mutual_information().collected().guarded(*joint_guards(process))


def joint_guards(process: Process) -> tuple[Guard, ...]:
    """The coincidences that would spoil the formula for E.

    There are none if a word synchronises. Otherwise the pairing rests on the causal states staying distinct.
    """
    paired = process.base[1].from_history or process.backward.from_history
    return () if paired or not process.field.names else process.machine.guards


def crypticity(process: Process) -> Terms:
    """Cμ - E."""
    return _difference(statistical_complexity(process), excess_entropy(process))


def causal_irreversibility(process: Process) -> Terms:
    """Cμ forward in time, less Cμ in reverse."""
    forward, backward = map(statistical_complexity, (process, process.reversed))
    if infinite_part(forward) and infinite_part(backward):
        raise Indeterminate("Cμ is infinite in both directions, so their difference has no value")
    return _difference(forward, backward)


def _difference(a: Terms, b: Terms) -> Terms:
    return combination(a.field, [(a.field.one, a), (-a.field.one, b)])


@registered
class PartialExcessEntropy(blocks.BlockMeasure):
    kind = "E_L"
    average = Average.PARTIAL_EXCESS

    def summed(self, is_brief: bool) -> Terms:
        process, length = self.process, self.index
        block = blocks.exact_block_entropy(process, length, is_brief)
        return (block - entropy_rate(process).scaled(process.field(length))).collected()


def excess_entropy_estimate(process: Process, length: int) -> Terms:
    """H(L) - L hμ, which rises to E."""
    return PartialExcessEntropy(process, length).exact_or_bounded()
