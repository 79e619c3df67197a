"""E and the anatomy of Markov chains and renewal processes, at about the cost of their entropy rate."""

import random
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import exactcm as cm
from exactcm.measures import blocks, markov


def entropy(x):
    x = np.asarray(x, dtype=float).ravel()
    return float(-(x[x > 0] * np.log2(x[x > 0])).sum())


def chain(size, degree, seed=0):
    generator, weights = random.Random(seed), np.zeros((size, size), dtype=int)
    for i in range(size):
        for j in ((i + 1) % size, *generator.sample(range(size), degree)):
            weights[i, j] = generator.randint(1, 9)
    return weights


def counts(size, seed=0):
    generator = random.Random(seed)
    weights = [generator.randrange(4) for _ in range(size - 1)] + [1]
    whole = sum(weights)
    return [Fraction(w, whole) for w in weights]


def of_order(order, alphabet, seed=0):
    generator, rows = random.Random(seed), {}
    for history in product(alphabet, repeat=order):
        weights = [generator.randint(1, 5) for _ in alphabet]
        rows["".join(history)] = [Fraction(w, sum(weights)) for w in weights]
    return cm.catalog.markov_chain(order, rows, alphabet)


@pytest.mark.parametrize(("size", "degree"), [(50, 50), (300, 3)])
def test_a_markov_chain(size, degree):
    weights = chain(size, degree)
    model, step = cm.HMM(weights, normalize=True), weights / weights.sum(axis=1, keepdims=True)
    pi = np.linalg.matrix_power(step, 4096)[0]
    pair, gap = (entropy(pi[:, None] * matrix) for matrix in (step, step @ step))
    assert float(model.excess_entropy()) == pytest.approx(2 * entropy(pi) - pair, abs=1e-9)
    assert float(model.anatomy().b_mu) == pytest.approx(gap - pair, abs=1e-9)


def test_a_chain_of_order_five():
    model = of_order(5, "abc")
    assert model.excess_entropy() == model.block_entropy(5) - 5 * model.entropy_rate()
    assert 0 < of_order(4, "abc").anatomy().b_mu < 1


def test_a_renewal_process_with_many_counts():
    law = np.array(given := counts(2_000), dtype=float)
    survival = law[::-1].cumsum()[::-1]
    rate = 1 / survival.sum()
    joint = sum((n + 1) * entropy([rate * x]) for n, x in enumerate(law))
    expected = 2 * entropy(rate * survival) - joint
    assert float(cm.catalog.renewal(given).excess_entropy()) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "build",
    [
        lambda seed: cm.HMM(chain(6, 2, seed), normalize=True),
        lambda seed: cm.catalog.renewal(counts(7, seed)),
        lambda seed: of_order(3, "01", seed),
        lambda seed: cm.catalog.rk_golden_mean(4 + seed, 2),
        lambda seed: (cm.catalog.rip, cm.catalog.even, cm.catalog.nemo, cm.catalog.rrxor)[seed](),
    ],
)
def test_the_short_cuts_agree_with_the_general_formulas(build, seed, monkeypatch):
    general = build(seed).excess_entropy(), build(seed).anatomy().b_mu
    monkeypatch.setattr(markov, "_FEWEST_STATES", 1)
    assert general == (build(seed).excess_entropy(), build(seed).anatomy().b_mu)


def test_a_bad_sum_gets_advice_that_can_be_taken():
    for build in (
        lambda: cm.catalog.renewal([0.5, 0.4]),
        lambda: cm.catalog.markov_chain(0, {"": [0.5, 0.4]}),
        lambda: cm.HMM.from_groups({}, [("A", "A", 0, 0.9)]),
    ):
        with pytest.raises(cm.InvalidModel, match="1/10 short of 1") as caught:
            build()
        assert "normalize" not in str(caught.value)


def test_a_hopeless_block_sum_is_given_up_after_few_steps(monkeypatch):
    steps, follow = [], blocks.steps_ahead

    def counted(*arguments):
        for weights in follow(*arguments):
            steps.append(len(weights))
            yield weights

    monkeypatch.setattr(blocks, "steps_ahead", counted)
    process = cm.catalog.sns("2/7", "3/11")._process
    with pytest.raises(cm.LimitExceeded, match="search_seconds="):
        blocks.exact_block_entropy(process, 10**6)
    assert len(steps) < 1000
    with cm.limits(seconds=2), pytest.raises(cm.LimitExceeded, match="block entropy"):
        blocks.exact_block_entropy(process, 10**6, is_brief=False)
