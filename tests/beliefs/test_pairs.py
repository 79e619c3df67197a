"""E of ε-machines with pairs of states solved for, against the plain clouds and against closed forms."""

import random
from fractions import Fraction

import numpy as np
import pytest
from gmpy2 import mpq

import exactcm as cm
from exactcm.api.processes.measures import process_of
from exactcm.beliefs.averages import merging
from exactcm.beliefs.averages.arithmetic import DOUBLES
from exactcm.beliefs.averages.engine import Averages
from exactcm.beliefs.averages.information import RoundedModel
from exactcm.beliefs.averages.pairs import Pairs
from exactcm.beliefs.averages.questions import EXCESS


def machine(seed):
    rng, edges = random.Random(seed), []
    size, symbols = rng.randint(3, 5), rng.randint(2, 3)
    for a in range(size):
        weights = [
            1 + rng.randrange(5),
            *(rng.choice([0, 1, 3, 10**4]) for _ in range(symbols - 1)),
        ]
        targets = [(a + 1) % size, *rng.choices(range(size), k=symbols - 1)]
        moves = zip(targets, rng.sample(range(symbols), symbols), weights, strict=True)
        edges += [(a, b, x, Fraction(w, sum(weights))) for b, x, w in moves if w]
    return cm.HMM.from_edges(edges)


def enclosure(model, width):
    with cm.limits(seconds=0.15):
        return Averages(process_of(model).core, [merging.Merging]).bounds(EXCESS, mpq(width))


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_agree_with_those_that_solve_for_nothing(seed, monkeypatch):
    model = machine(seed)
    found = [enclosure(model, width) for width in (1e-2, 1e-6, 1e-10)]
    monkeypatch.setattr(merging, "_MOST_STATES_FOR_PAIRS", 0)
    excess = model.excess_entropy()
    least, most = enclosure(model, 1e-10) if excess.expr.is_Symbol else [float(excess)] * 2
    assert all(low <= most + 1e-15 and least - 1e-15 <= high for low, high in found)


@pytest.mark.parametrize("goal", [1e-2, 1e-6, 1e-11])
@pytest.mark.parametrize("odds", [1, 1e-3, 1e-12, 1e-40, 1e200])
def test_two_states_that_swap_until_they_meet_leave_a_plain_sum_unknown(goal, odds):
    edges = [(0, 1, 0, "9/10"), (1, 0, 0, "3/5"), (0, 0, 1, "1/10"), (1, 0, 1, "2/5")]
    pairs = Pairs(RoundedModel(process_of(cm.HMM.from_edges(edges)).core, DOUBLES), goal)
    belief = np.array([odds, 1]) / (1 + odds)
    truth, (a, b) = 0.0, belief
    for _ in range(300):
        x, y = a / 10, b * 0.4
        truth += x * np.log1p(y / x) + y * np.log1p(x / y)
        a, b = b * 0.6, a * 0.9
    value, error = pairs.unknown(belief[:, None])
    assert abs(value - truth) <= error < 3 * goal
