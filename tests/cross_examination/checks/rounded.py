"""The same process on many hidden states, in computed floats. Rounding must not change its causal states."""

import numpy as np

import exactcm as cm

from ..case import check


def blurred(rng, edges, copies):
    """Each state becomes a mixture of unlike copies that acts as it does, and is always entered as a whole."""
    draw = np.random.default_rng(rng.randrange(10**9))
    shares = {state: draw.dirichlet([5] * copies) for state, *_ in edges}
    result = {}
    for state, own in shares.items():
        leaving = [edge for edge in edges if edge[0] == state]
        chances = np.array([float(edge[3]) for edge in leaving])
        noise = draw.uniform(-0.2, 0.2, (copies, len(leaving)))
        noise -= own @ noise
        noise -= (noise @ chances)[:, None]
        for (k, e), change in np.ndenumerate(noise):
            _, target, symbol, _ = leaving[e]
            for m, share in enumerate(shares[target]):
                key = (state, k), (target, m), symbol
                result[key] = result.get(key, 0) + chances[e] * (1 + change) * share
    return [(*key, p) for key, p in result.items()]


def shape(machine):
    return len(machine.states), len(machine.families)


@check(numeric=0.04)
def rounded_twin(case):
    if not case.is_tame:
        return
    model = cm.HMM.from_edges(blurred(case.rng, case.drawn, case.rng.choice([2, 3, 7, 9])))
    truth = case.truth.statistical_complexity
    with case.asking("Cμ in floats", truth):
        case.encloses(model.statistical_complexity(), truth(), len(model.states), "states")
    if case.truth.has_small_machine:
        with case.asking("ε-machine in floats"):
            machine = model.epsilon_machine()
            case.equal(shape(machine), shape(case.model.epsilon_machine()))
            case.agrees(float(machine.to_hmm().statistical_complexity()), truth())
            case.equal(model.markov_order(), case.model.markov_order())
        with case.asking("mixed states in floats"):
            case.equal(shape(model.mixed_states()), shape(case.model.mixed_states()))
