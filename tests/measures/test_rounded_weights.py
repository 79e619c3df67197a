"""Digits that are proved without exact weights or formulas agree with those that use them."""

import itertools
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy
from gmpy2 import mpq

import exactcm as cm
from exactcm.machines import rounded_weights
from exactcm.measures import large_machines
from exactcm.models.model import Model

TINY = Fraction(1, 10**40)


def machine(shape, size=240, seed=0):
    """0 goes round a ring, and 1 jumps. Some shapes have a third symbol."""
    rng, edges, half = random.Random(seed), [], size // 2
    for i in range(size):
        onward, jump, third = (i + 1) % size, rng.randrange(size), None
        if shape == "periodic":
            jump = (i + 1 + 8 * jump) % size
        elif shape == "tail":
            jump = onward if i > 0.9 * size else jump * 9 // 10
        elif shape == "sticky" and i % 7 == 0:
            third = i, 1 - TINY
        elif shape in ("halves", "far halves"):
            onward, jump = (i // half * half + j % half for j in (onward, jump))
            if i % half == 0:
                third = half - i, Fraction(1, 10**5) if shape == "halves" else TINY
        p, rest = Fraction(rng.randint(1, 9), 10), 1 - third[1] if third else 1
        p = p * TINY if shape == "uneven" and i % 3 == 0 else p
        edges += [(i, onward, 0, p * rest), (i, jump, 1, (1 - p) * rest)]
        edges += [(i, third[0], 2, third[1])] if third else []
    return cm.HMM.from_edges(edges)


def markov_chain(order, seed):
    rng = random.Random(seed)
    most = 10 ** rng.choice([1, 6])
    chances = (
        Fraction(k := rng.randint(1, most), k + rng.randint(1, most)) for _ in range(2**order)
    )
    return cm.catalog.markov_chain(order, {f"{i:0{order}b}": p for i, p in enumerate(chances)})


@pytest.fixture(autouse=True)
def small_machines_count(monkeypatch):
    monkeypatch.setattr(large_machines, "_FEWEST_STATES", 13)
    monkeypatch.setattr(large_machines, "_FEWEST_FOR_ANATOMY", 13)


def assert_agrees(quantity, width):
    assert quantity._amount.for_digits is not quantity._amount.terms
    low, high = quantity.interval(width)
    exact = quantity._amount.terms.enclosure(mpq(width) / 10**9)
    assert high - low <= width
    assert mpq(low.p, low.q) <= exact[1] and exact[0] <= mpq(high.p, high.q)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["random", "periodic", "sticky", "uneven", "halves"])
def test_rounded_weights_are_as_close_as_is_claimed(shape, seed, monkeypatch):
    monkeypatch.setattr(rounded_weights, "_NARROWEST", 1)
    model = machine(shape, seed=seed)._process.core
    weights = rounded_weights.RoundedWeights(model)
    found = {bits: weights.within(bits) for bits in (5, 30, 70, 200)}
    assert "stationary" not in vars(model)
    for bits, (whole, places) in found.items():
        error = sum(abs(mpq(whole[i], 2**places) - x) for i, x in model.stationary.items())
        assert error <= mpq(1, 2**bits)


@pytest.mark.parametrize("shape", ["random", "periodic", "sticky", "far halves"])
def test_enclosures_hold_the_exact_values(shape, monkeypatch):
    monkeypatch.setattr(rounded_weights, "_NARROWEST", 8)
    model = machine(shape)
    for digits in (3, 15, 40, 120):
        assert_agrees(model.entropy_rate(), Fraction(1, 10**digits))
        assert_agrees(model.statistical_complexity(), Fraction(1, 10**digits))


@pytest.mark.parametrize("noise", [1e-3, 1, float("nan")])
def test_a_bad_float_solver_changes_no_digit(noise, monkeypatch):
    monkeypatch.setattr(rounded_weights, "_NARROWEST", 1)
    right, solve = machine("random").entropy_rate().evalf(25), rounded_weights.approximate_solution

    def spoiled(*arguments):
        solution = solve(*arguments)
        solution[::2] *= 1 + noise
        return solution

    monkeypatch.setattr(rounded_weights, "approximate_solution", spoiled)
    assert machine("random").entropy_rate().evalf(25) == right


@pytest.mark.parametrize("shape", ["random", "tail"])
def test_digits_do_not_wait_for_exact_weights(shape, monkeypatch):
    model = machine(shape, 1000)
    monkeypatch.setattr(Model, "stationary", property(lambda _: pytest.fail("they were found")))
    rate, complexity = model.entropy_rate(), model.statistical_complexity()
    assert 0 < rate < complexity and rate != complexity
    assert float(sympy.sqrt(2) * rate - 1) == pytest.approx(2**0.5 * float(rate) - 1)
    assert rate == model.entropy_rate() and not float(rate - model.entropy_rate())
    assert str(rate.evalf()) in repr(rate)
    assert model.reverse().entropy_rate().evalf(30) == rate.evalf(30)
    assert pickle.loads(pickle.dumps(rate)).evalf(30) == rate.evalf(30)


def test_a_ring_keeps_its_short_formulas():
    edges = [(i, (i + 1) % 400, int(i == 0), 1) for i in range(400)]
    assert repr(cm.HMM.from_edges(edges).entropy_rate()).strip() == "hμ = 0"


def test_what_needs_exact_weights_still_gets_them():
    model = markov_chain(4, seed=1)
    rate, complexity = model.entropy_rate(), model.statistical_complexity()
    assert not (complexity - 4 * rate - model.excess_entropy()).evalf(20)
    assert rate == model.entropy_rate()
    assert float(rate.expr) == pytest.approx(float(rate))
    assert cm.prove(rate, model.reverse().entropy_rate()).check()


@pytest.mark.parametrize("seed", range(6))
def test_the_anatomy_of_a_markov_chain(seed):
    anatomy = markov_chain(4 + seed % 2, seed).anatomy()
    for name in ("b_mu", "r_mu", "q_mu"):
        assert_agrees(anatomy[name], Fraction(1, 10 ** (10 * seed + 5)))


def test_too_many_words_are_refused_before_any_is_listed():
    anatomy = markov_chain(5, seed=0).anatomy()
    with cm.limits(length=1000), pytest.raises(cm.LimitExceeded, match="length="):
        anatomy.b_mu.evalf()


def block_entropies_in_floats(model, longest):
    steps = [np.array(model.matrix(x).tolist(), float) for x in model.alphabet]
    rows, found = np.linalg.matrix_power(sum(steps), 4096)[:1], [0.0]
    for _ in range(longest):
        rows = np.vstack([rows @ step for step in steps])
        found.append(-sum(p * np.log2(p) for p in rows.sum(axis=1) if p))
    return found


def test_blocks_and_excess_entropy_do_not_wait_for_exact_weights(monkeypatch):
    monkeypatch.setattr(rounded_weights, "_NARROWEST", 1)
    monkeypatch.setattr(rounded_weights, "_BITS_A_STATE", 100)
    chances = {f"{i:05b}": Fraction(1 + i * i % 37, 41) for i in range(32)}
    model = cm.catalog.markov_chain(5, chances)
    H = block_entropies_in_floats(model, 6)
    with monkeypatch.context() as patch:
        patch.setattr(Model, "stationary", property(lambda _: pytest.fail("they were found")))
        parts, rate = model.anatomy(), H[6] - H[5]
        expected = [
            (model.block_entropy(6), H[6]),
            (model.excess_entropy(), H[5] - 5 * rate),
            (parts.rho_mu, H[1] - rate),
            (parts.sigma_mu, H[5] - 4 * rate - H[1]),
        ]
        for quantity, value in expected:
            assert float(quantity) == pytest.approx(value, abs=1e-10)
    for (quantity, _), digits in itertools.product(expected, (2, 40)):
        assert_agrees(quantity, Fraction(1, 10**digits))
