"""How one symbol's entropy is shared with the past and the future.

The parts are those of James, Ellison and Crutchfield, "Anatomy of a Bit: Information in a Time
Series Observation". All follow from H(1), hμ, E and bμ.
"""

from __future__ import annotations

from contextlib import suppress

from exactcm.algebra import sparse
from exactcm.beliefs.orbits import Orbit, Point, States
from exactcm.errors import NoExactForm
from exactcm.machines.joint import Joint
from exactcm.machines.process import Process
from exactcm.measures import markov
from exactcm.measures.blocks import block_entropy
from exactcm.measures.bounded import BoundInformation
from exactcm.measures.entropies import entropy_rate, excess_entropy, joint_guards
from exactcm.measures.parts import additive
from exactcm.models.labels import Labels
from exactcm.models.model import Model
from exactcm.quantities.terms import Terms


def _bound_information(process: Process) -> Terms:
    """bμ = H[S | future from time 1] - H[S | future from time 0], for the causal state S at time 0."""
    with suppress(NoExactForm):
        return markov.bound_information(process)
    model, forward = process.base
    unseen = len(model.alphabet)
    wider = Model(
        model.field, model.states, Labels(range(unseen + 1)), (*model.matrices, model.chain)
    )
    later = States(
        [
            Point(weight, sparse.times(belief, model.chain))
            for weight, belief in forward.states.points
        ],
        [
            Orbit(wider, orbit.row, orbit.block, (*orbit.suffix, unseen))
            for orbit in forward.states.orbits
        ],
    )
    gap, touching = (
        Joint(model, states, process.backward.states) for states in (later, forward.states)
    )
    return (
        (gap.forward_given_backward() - touching.forward_given_backward())
        .collected()
        .guarded(*joint_guards(process))
    )


@additive
def b_mu(process: Process) -> Terms:
    """I[X_0 : future | past], which is the same in both directions of time."""
    try:
        return process.solvable.memo(_bound_information)
    except NoExactForm:
        return BoundInformation(process).terms()


def rho_mu(process: Process) -> Terms:
    """I[past : X_0]."""
    return (block_entropy(process, 1) - entropy_rate(process)).collected()


def r_mu(process: Process) -> Terms:
    """H[X_0 | past, future]."""
    return (entropy_rate(process) - b_mu(process)).collected()


def q_mu(process: Process) -> Terms:
    """I[past : X_0 : future]."""
    return (rho_mu(process) - b_mu(process)).collected()


def sigma_mu(process: Process) -> Terms:
    """I[past : future | X_0]."""
    return (excess_entropy(process) - rho_mu(process)).collected()
