"""What a sympy symbol assumes never makes a value wrong, whether or not the value fits it."""

import math

import pytest
import sympy

import exactcm as cm

POSITIVE, NEGATIVE = sympy.Symbol("a", positive=True), sympy.Symbol("a", negative=True)


def binary_entropy(p):
    return -p * math.log2(p) - (1 - p) * math.log2(1 - p)


def poisson_rate(rate, a):
    return cm.Renewal(f"({rate})*exp(-({rate})*t)").subs(a=a).entropy_rate().finite


def test_a_law_holds_against_the_declaration():
    found = cm.lambdify("a", poisson_rate("1 + sqrt(a^2) + a/2", NEGATIVE))(1.0)
    assert found == pytest.approx(2.5 * math.log2(math.e / 2.5))
    found = poisson_rate("3 + cos(pi()*a)", sympy.Symbol("a", even=True)).limit("a", 1)
    assert float(found) == pytest.approx(2 * math.log2(math.e / 2))


def test_formulas_of_a_law_are_in_the_declared_symbols():
    a, t = POSITIVE, cm.t
    model = cm.Renewal(a**2 * t * sympy.exp(-a * t))
    assert model.law == a**2 * t * sympy.exp(-a * t) and model.event_rate() == a / 2
    formulas = model.pi(), model.at(a).hazard.expr, model.entropy_rate().finite.expr
    assert all(x.free_symbols - {t} == {a} for x in formulas)
    p = 1 / (1 + a)
    edges = [(0, 1, "x", p, "exp(-t)"), (0, 1, "y", 1 - p, "exp(-t)"), (1, 0, "z", 1, "exp(-t)")]
    assert cm.SemiMarkov(edges).edges()[0][3] == p


def test_a_limit_takes_no_sign_from_the_declaration():
    rate = cm.catalog.biased_coin("sqrt(a^2 + x)/8 + a/20 + 1/2").entropy_rate()
    with pytest.raises(cm.Undecided, match="no known series"):
        rate.subs(a=NEGATIVE).limit("x", 0)


def test_a_root_that_becomes_rational_is_not_used_below_zero():
    rate = cm.catalog.biased_coin("sqrt(b)/4 + 1/3").entropy_rate().subs(b=POSITIVE**2)
    assert float(rate.subs(a="1/2")) == pytest.approx(binary_entropy(1 / 8 + 1 / 3))
    with pytest.raises(cm.InvalidModel, match="declared positive"):
        rate.subs(a="-1/2")
    with pytest.warns(RuntimeWarning, match="declared positive"):
        assert math.isnan(cm.lambdify("a", rate)([-0.5])[0])


def test_a_perron_root_is_that_of_the_declared_sign():
    edges = [(0, 0, 0, 1), (0, 1, 1, NEGATIVE**2), (1, 0, 0, 1), (1, 1, 1, 1)]
    rate = cm.HMM.from_weights(edges).entropy_rate()
    # The root is 1 + |a|, and each state stays with its inverse.
    expected = pytest.approx(binary_entropy(1 / 3))
    assert float(rate.expr.subs(NEGATIVE, -2)) == expected
    assert float(rate.subs(a=2)) == expected
