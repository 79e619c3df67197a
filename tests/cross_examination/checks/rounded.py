"""Processes in computed floats. Rounding must not change their causal states."""

import math
from fractions import Fraction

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


@check(symbolic=0.3)
def floats_in_several_calls(case):
    """A tie that holds but for the last bit, reached through formulas and one value at a time."""
    near = Fraction(case.rng.choice([3183099, 6931472]), 10**7)
    exact = dict(zip(case.point, (near, case.rng.choice([near, 1 - near])), strict=False))
    if len(exact) < 2 or not (tied := case.truth_at(exact)):
        return
    x = float(near) * (1 + 2**-45)
    y = math.nextafter(x if len(set(exact.values())) == 1 else 1 - x, 0)
    (first, second), scale = map(str, exact), case.rng.uniform(1.1, 3)
    values = [(first, x), ("u", y * scale), ("v", 1 / scale)]
    with case.asking("subs, ties"), cm.limits(seconds=1):
        model = case.model.subs({second: "u*v"})
        for name, value in case.rng.sample(values, 3):
            model = model.subs({name: value})
        found, truth = (x.statistical_complexity() for x in (model, case.model.subs(exact)))
        found, truth = (float(x.interval(1e-7)[0]) for x in (found, truth))
        case.agrees(found, tied.statistical_complexity(), exact, slack=1e-5)
        case.expect(found == truth or abs(found - truth) < 1e-5, exact, found, truth)


@check(numeric=0.1)
def beside_a_rounded_coin(case):
    """An independent coin adds no memory, however rough it is and however close the model's states are."""
    if not case.truth.has_small_machine:
        return
    u = case.rng.choice([float, np.float32])(case.rng.uniform(0.1, 0.9))
    sides = [(0, u), (1, 1 - u)]
    coin = cm.HMM.from_edges([(0, 0, *side) for side in sides])
    deaf = [(0, 0, x, *side) for x in case.model.alphabet for side in sides]
    with case.asking("product and joint in floats"), cm.limits(seconds=1):
        is_product = case.rng.random() < 0.5
        make = cm.product if is_product else lambda x, _: cm.Transducer.from_edges(deaf).joint(x)
        both = make(case.model, coin)
        found = float(both.statistical_complexity().interval(1e-7)[0])
        case.agrees(found, case.truth.statistical_complexity(), u, is_product, slack=1e-5)
