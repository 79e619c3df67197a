"""Simulated values, against the proved ones, with which they share only the model."""

import math
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest

import exactcm as cm

NOISY = cm.HMM.from_emissions([["0.9", "0.1"], ["0.1", "0.9"]], [["0.9", "0.1"], ["0.1", "0.9"]])


@pytest.fixture
def few_sequences(monkeypatch):
    monkeypatch.setattr("exactcm.beliefs.simulation._MOST", 1500)


def random_model(seed):
    rng, edges = random.Random(seed), []
    for a in range(3):
        weights = {(b, x): rng.randint(1, 9) ** 3 for b in range(3) for x in range(2)}
        edges += [(a, b, x, Fraction(w, sum(weights.values()))) for (b, x), w in weights.items()]
    return cm.HMM.from_edges(edges)


def deviation(quantity, seed):
    estimate = quantity.estimate(seed)
    low, high = quantity.interval(estimate.standard_error / 10)
    return (estimate.value - float(low + high) / 2) / estimate.standard_error


@pytest.mark.parametrize("seed", range(3))
def test_each_measure_is_within_its_error(seed, few_sequences):
    model = random_model(seed)
    anatomy, rate, excess = model.anatomy(), model.entropy_rate(), model.excess_entropy()
    blocks = model.block_entropy(50), model.entropy_rate(20), model.excess_entropy(30)
    others = model.transient_information(), anatomy.b_mu, anatomy.sigma_mu, 3 * excess - rate + 1
    for quantity in (rate, excess, *blocks, *others):
        assert abs(deviation(quantity, seed)) < 4


@pytest.mark.parametrize("measure", ["entropy_rate", "excess_entropy"])
def test_the_standard_error_is_that_of_the_estimates(measure, few_sequences):
    deviations = np.array([deviation(getattr(NOISY, measure)(), seed) for seed in range(50)])
    assert abs(deviations.mean()) < 0.45 and 0.7 < deviations.std() < 1.3


def test_a_seed_repeats_and_the_result_says_what_it_is(few_sequences):
    first, second, third = (NOISY.entropy_rate().estimate(seed) for seed in (1, 1, 2))
    assert first.value == pickle.loads(pickle.dumps(second)).value != third.value
    assert all("an estimate" in text for text in (str(first), cm.latex(first)))


def test_formulas_are_not_simulated():
    exact = cm.catalog.golden_mean("1/2").entropy_rate().estimate()
    assert (exact.value, exact.standard_error) == (2 / 3, 0)
    infinite = NOISY.statistical_complexity().estimate()
    assert infinite.value == math.inf and "oo" in str(infinite)


def test_a_memory_that_outlasts_the_simulation_is_refused(monkeypatch):
    monkeypatch.setattr("exactcm.beliefs.simulation._LONGEST", 64)
    slow = cm.HMM.from_emissions(
        [["0.9999", "0.0001"], ["0.0001", "0.9999"]], [["0.51", "0.49"], ["0.49", "0.51"]]
    )
    with pytest.raises(cm.Undecided, match="biased"):
        slow.excess_entropy().estimate(0)


def test_wide_bounds_are_no_estimate():
    with pytest.raises(cm.Undecided, match="no simulation"):
        cm.catalog.mess3("1/20", "17/20").complexity_dimension().estimate()
    with pytest.raises(cm.InvalidInput):
        cm.catalog.mess3().entropy_rate().estimate()


@pytest.mark.parametrize("length", [2, 4])
def test_a_short_block_is_simulated_at_its_own_length(length, few_sequences):
    model = cm.HMM.from_emissions([["0.99", "0.01"], ["0.01", "0.99"]], [[0.8, 0.2], [0.2, 0.8]])
    with cm.limits(states=40):
        estimate = model.entropy_rate(length).estimate(0)
    same = cm.HMM.from_edges(model.edges()).entropy_rate(length)
    assert 0 < estimate.standard_error < 0.005
    assert abs(estimate.value - float(same)) < 4 * estimate.standard_error


@pytest.mark.parametrize("measure", ["entropy_rate", "excess_entropy", "transient_information"])
def test_a_measure_that_rests_on_rare_states_is_within_its_error(measure, few_sequences):
    enter, leave = Fraction(1, 10**8), Fraction(1, 1000)
    inside = [(a, b, x, Fraction(str(p)) * (1 - leave)) for a, b, x, p in NOISY.edges()]
    first = inside[0][0]
    edges = [("idle", "idle", "-", 1 - enter), ("idle", first, inside[0][2], enter), *inside]
    edges += [(a, "idle", "-", leave) for a in {edge[0] for edge in inside}]
    quantity = getattr(cm.HMM.from_edges(edges), measure)()
    assert 0 < quantity.estimate(0).standard_error < 3e-5
    assert abs(deviation(quantity, 0)) < 4


def test_a_tiny_formula_keeps_its_digits():
    rate = cm.catalog.golden_mean(Fraction(1, 10**40)).entropy_rate()
    assert rate.estimate().value == pytest.approx(float(rate), rel=1e-14, abs=0)
