"""Irrational entries where a root changes its branch, a formula fails, or floats are rounded."""

import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational as R

import exactcm as cm

coin = cm.catalog.biased_coin


def two_coins(p, q):
    return cm.catalog.markov_chain(1, {"0": p, "1": q})


def weighted(a, b, c, d):
    return cm.HMM.from_weights([(0, 0, 0, a), (0, 1, 1, b), (1, 0, 0, c), (1, 1, 1, d)])


def count(model):
    return len(model.epsilon_machine().states)


def H(p):
    return -p * math.log2(p) - (1 - p) * math.log2(1 - p)


@pytest.mark.parametrize("x", [R(1, 3), R(2, 3), R(100, 3), R(1, 7), R(1, 2**24)])
def test_exponentials_of_simple_fractions(x):
    assert float(coin(sympy.exp(-x)).entropy_rate()) == pytest.approx(H(math.exp(-x)), abs=1e-13)


def test_zeta_at_whole_numbers_below_one():
    for pair in (("-zeta(0)", "1/2"), ("-zeta(-1)", "1/12"), ("zeta(-3)", "1/120 + zeta(-2)")):
        assert count(two_coins(*pair)) == 1


def test_the_perron_root_is_chosen_where_the_weights_are_positive():
    a = sympy.Symbol("a")
    assert weighted(2, a - 1, a - 1, 2).matrix()[0, 0] == 2 / (a + 1)
    assert weighted(2, -a, -a, 2).matrix()[0, 0].subs(a, -1) == R(2, 3)
    assert weighted(*"abcd").subs(a=2, b=a - 1, c=a - 1, d=2).matrix()[0, 0] == 2 / (a + 1)
    golden = weighted(1, 1, 1, 0)
    assert weighted(1, a - 1000, 1, 0).subs(a=1001) == golden
    assert weighted("10^4*(p - 0.4999)", "10^4*(0.5001 - p)", 1, 0).subs(p=0.5) == golden
    with pytest.raises(cm.InvalidModel, match="cannot all be positive"):
        cm.HMM.from_weights([(0, 0, 0, a), (0, 0, 1, -a)])


def test_a_largest_root_on_its_other_branch():
    rate = weighted(1, "b^2", 1, 1).entropy_rate()
    assert float(rate.subs(b=-0.5)) == pytest.approx(H(2 / 3))
    assert cm.lambdify("b", rate)([-0.5, 0.5]) == pytest.approx([H(2 / 3)] * 2)
    assert not rate.conditions.complete
    larger = "largest_root(0, -p, 1)"
    model = cm.HMM.from_edges([(0, 0, 0, f"1/2 - {larger}"), (0, 0, 1, f"1/2 + {larger}")])
    assert [model.subs(p=p).probability("1") for p in (-0.1, 0.1)] == [R(1, 2), R(3, 5)]
    with pytest.raises(cm.InvalidModel, match="depends on the sign"):
        coin("largest_root(p*q, -p - q, 1)")


def test_weights_that_become_zero():
    model = pickle.loads(pickle.dumps(weighted(*"abcd")))
    assert model.subs(a=1, b=1).subs(c=0, d=0).probability("0") == 1
    assert cm.lambdify("a b c d", model.entropy_rate())(1, 1, 0, 0) == 0


def test_rates_whose_eigenvalues_meet_and_become_real():
    def cycle(c):
        return [[-1, 1, 0], [0, -1, 1], [c, 0, -c]]

    model = cm.HMM.from_rates(cycle(sympy.Symbol("c")), [0, 1, 2], 1, method="exp")
    rates = cm.lambdify("c", model.entropy_rate())([1, 4, 9])
    with mpmath.workdps(40):
        for c, rate in zip((1, 4, 9), rates, strict=True):
            P = mpmath.expm(mpmath.matrix(cycle(c)))
            found = mpmath.matrix(model.subs(c=c).matrix().evalf(40).tolist())
            assert mpmath.norm(found - P) < 1e-35
            P, pi = np.array(P.tolist(), float), np.array([c, c, 1]) / (2 * c + 1)
            assert rate == pytest.approx(-pi @ (P * np.log2(P)).sum(axis=1), abs=1e-10)
    with pytest.raises(cm.InvalidModel, match="negative"):
        model.subs(c=-1)


def test_a_coincidence_on_which_a_root_depends_on_a_sign():
    complexity, (p, q) = two_coins("sqrt(p)", "q").statistical_complexity(), cm.parameters("p q")
    point = {p: R(1, 9), q: R(1, 3)}
    assert any(all(x.subs(point) for x in case.equations) for case in complexity.conditions)
    roots = [R(k, 10) for k in range(1, 7)]
    assert list(cm.lambdify("p q", complexity)([x * x for x in roots], roots)) == [0] * 6


def test_rounded_values_keep_no_states_apart():
    model, values = weighted(*"abcd"), [math.pi, math.e, math.pi * 2**0.5, math.e * 2**0.5]
    assert count(model.subs(dict(zip("abcd", values, strict=True)))) == 1
    assert cm.lambdify("a b c d", model.statistical_complexity())(*values) == 0
    for kind in (float, np.float32):
        alike = two_coins("exp(-p)", "exp(-3q)").subs(p=kind(math.pi), q=kind(math.pi / 3))
        assert count(alike) == 1 and alike.rounding
    # These differences are tiny, but no rounding explains them.
    assert count(cm.catalog.ising().subs(J=1e-14, B=math.pi, T=math.e)) == 2
    assert count(two_coins("1/3 + exp(-100/p)", "1/3").subs(p=math.e)) == 2


def test_sums_of_quantities_from_many_fields():
    rate = cm.catalog.ising().entropy_rate()
    parts = [*(rate.subs(J=1, B=0.3, T=T) for T in (1, 2)), cm.catalog.tent_map().entropy_rate()]
    assert float(sum(parts)) == pytest.approx(sum(map(float, parts)), abs=1e-14)


def test_a_quantity_in_nats():
    nats = coin("1/3").entropy_rate() * sympy.log(2)
    assert float(nats) == pytest.approx(H(1 / 3) * math.log(2), abs=1e-15)


@pytest.mark.parametrize(
    "entry",
    [
        "1/gamma(exp(30))",
        "binomial(p + q + r, 1000)",
        "sqrt(10^5000 + 1)/10^2501",
        "real_root(0, -1, 10^9000, 0, 0, 0, 0, 1)",
    ],
)
def test_short_entries_that_are_too_much_work(entry):
    with pytest.raises(cm.Error, match=r"limit|too long"):
        coin(entry).entropy_rate().evalf(5)


def test_the_edge_of_a_root_s_domain():
    model, p = two_coins("sqrt(1 - p - q)", "1/3"), math.pi / 4
    assert cm.lambdify("p q", model.entropy_rate())(p, 1 - p) == 0
    with pytest.raises(cm.InvalidModel, match="under a root"):
        coin("1/2 + sqrt(p)^2 - sqrt(p^2)/2").subs(p=-0.1)


def test_a_rounded_float_meets_the_number_that_it_stands_for():
    near = math.exp(-0.5) ** 2 * (1 + 2e-15)
    model = cm.HMM([["exp(-1)", "1 - exp(-1)"], [near, 1 - near]])
    assert model.statistical_complexity() == 0 and model.rounding
    exact = cm.HMM([["exp(-1)", "1 - exp(-1)"], [1 / 3, 2 / 3]])
    assert exact.matrix()[0, 0] == sympy.exp(-1)


def test_a_proof_shows_the_signs_that_its_roots_assume():
    def chain(weight):
        return cm.HMM.from_weights([(0, 0, 0, 1), (0, 1, 1, weight), (1, 0, 0, 1), (1, 1, 1, 1)])

    proof = cm.prove(chain("b^2"), chain("b^2").reverse())
    assert "also need" in proof.text() and "also need" in cm.Proof.from_json(proof.to_json()).text()


def test_a_positive_value_that_underflows_is_not_a_negative_zero():
    rate = cm.catalog.ising().entropy_rate().subs(J=1, B="1/2", T="1e-9")
    assert str(float(rate)) == "0.0"
