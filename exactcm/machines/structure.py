"""What can be said of the causal states of any process, by the first method that applies."""

from __future__ import annotations

import math
from collections.abc import Callable

from exactcm import budget
from exactcm.errors import NoExactForm, TooLarge
from exactcm.machines import orders
from exactcm.machines.infinite import EndlessMemory
from exactcm.machines.machine import Machine
from exactcm.machines.process import Process
from exactcm.machines.tree import StateTree, tree_of
from exactcm.models.words import Word


def causal_states(process: Process) -> Machine | StateTree | EndlessMemory:
    """The ε-machine, or a tree of states, or a proof that their entropy is infinite."""
    return process.causal.memo(_causal_states)


def _causal_states(process: Process) -> Machine | StateTree | EndlessMemory:
    try:
        return process.machine
    except NoExactForm as error:
        met_a_limit = budget.met_a_limit()
        proof, was_cut_short = process.endless, met_a_limit()
        if found := proof or process.memo(tree):
            return found
        if was_cut_short and (proof := process.seek_endless()):
            return proof
        raise type(error)(f"{error}. Nor is Cμ proved to be infinite") from None


def tree(process: Process) -> StateTree | None:
    """The states as a tree, whether or not they could also be listed."""
    return tree_of(process.core)


def is_unlisted_tree(process: Process) -> bool:
    """Whether the states are infinitely many, and no limit is what keeps them from being listed."""
    process = process.causal
    try:
        _ = process.machine
    except TooLarge:
        return False
    except NoExactForm:
        found = process.memo(tree)
        return found is not None and found.is_endless
    return False


def _order(process: Process, of_machine: Callable[[Machine], float]) -> float:
    """With infinitely many causal states, both orders are infinite.

    At a finite cryptic order k, the future tells apart the states that follow one word of length k. So they
    share no hidden state, and are finitely many. The Markov order is never below the cryptic one.
    """
    states = causal_states(process)
    if isinstance(states, EndlessMemory) or (isinstance(states, StateTree) and states.is_endless):
        return math.inf
    return of_machine(process.machine)


def markov_order(process: Process) -> float:
    return _order(process, orders.markov_order)


def cryptic_order(process: Process) -> float:
    return _order(process, orders.cryptic_order)


def synchronising_word(process: Process) -> Word | None:
    """A shortest word after which the causal state is known, or None if there is none."""
    states = causal_states(process)
    if isinstance(states, Machine):
        return orders.synchronising_word(states)
    return states.shortest_word if isinstance(states, StateTree) else None


def is_exactly_synchronising(process: Process) -> bool:
    states = causal_states(process)
    if isinstance(states, Machine):
        return orders.is_exactly_synchronising(states)
    return isinstance(states, StateTree)
