"""The floats of a law count every rounding, also where its formula cancels."""

from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
import sympy

import exactcm as cm
from exactcm.algebra.fields import field_of
from exactcm.laws.atoms import LawMeasure
from exactcm.laws.float_formulas import FloatFormulas
from exactcm.quantities.floats.points import Points

SLOW_GAMMA = "(1 - exp(-a))^k*t^(k - 1)*exp(-(1 - exp(-a))*t)/gamma(k)"
LONG_GAPS = "(1 - w)*exp(-2)*2^n/n! + w*(1 - p)*p^n"
POISSON = "m^n*exp(-m)/n!"


def measures(model):
    found = model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()
    return [getattr(x, "finite", x) for x in found]


@pytest.mark.parametrize("a", [1e-8, 1e-12, 1e-16, 1e-20])
def test_a_rate_that_cancels(a):
    # The rate only sets the unit of time.
    right = 2.22343923608390578 - np.log2(-np.expm1(-a))
    found = cm.lambdify("a k", measures(cm.Renewal(SLOW_GAMMA))[0])(a, 2.5)
    assert found == pytest.approx(right, abs=1e-10)


def test_a_rate_that_cancels_in_a_semi_markov_process():
    model = cm.SemiMarkov([("A", "B", "x", 1, SLOW_GAMMA), ("B", "A", "y", 1, "3/(1 + t)^4")])
    stored = model.statistical_complexity().finite
    right = float(stored.subs(a="1e-8", k="5/2"))
    assert cm.lambdify("a k", stored)(1e-8, 2.5) == pytest.approx(right, abs=1e-10)


@pytest.mark.parametrize(
    ("law", "measure", "point", "right"),
    [
        (
            "n*(1 - exp(-a))^2*exp(-a*(n - 1))*w + (1 - w)*3^n*exp(-3)/n!",
            2,
            {"a": 0.0218, "w": 0.0282},
            0.742861543868105,
        ),
        (LONG_GAPS, 0, {"w": 1e-7, "p": 0.9999999}, 8.6557745666),
        (
            "exp(-(log(t) + log(1 + c^2)/2)^2/(2*log(1 + c^2)))/(t*sqrt(2*pi()*log(1 + c^2)))",
            1,
            {"c": 1e-4},
            -11.2406168052,
        ),
        (f"(1 - w)*exp(-2)*2^n/n! + w*{POISSON}", 0, {"w": 1e-5, "m": 1e5}, 6.6348816669),
    ],
)
def test_errors_that_both_rules_share(law, measure, point, right):
    found = cm.lambdify(list(point), measures(cm.Renewal(law))[measure])(**point)
    assert found == pytest.approx(right, abs=1e-10)


@pytest.mark.parametrize("kind", [float, Fraction])
def test_an_argument_is_not_rounded_first(kind):
    parts, w = measures(cm.Renewal(LONG_GAPS)), Fraction(1, 10**12)
    right = [float(x.subs(w=w, p=1 - w)) for x in parts]
    assert right[0] == pytest.approx(12.808190, abs=1e-6)
    assert cm.lambdify("w p", parts)(kind(w), kind(1 - w)) == pytest.approx(right, abs=1e-10)


def test_two_rules_do_not_agree_by_chance_on_a_far_tail():
    # E does not depend on the unit of time.
    found = cm.lambdify("a k", cm.Renewal(SLOW_GAMMA).excess_entropy())(8.32e-5, 1.22)
    assert found == pytest.approx(0.00200080652469917, abs=1e-11)


def test_the_tail_of_a_peak_beyond_the_first_terms():
    with mp.workdps(30):
        terms = [mp.exp(n * mp.log(517) - 517 - mp.loggamma(n + 1)) for n in range(900)]
        weights = [x / 518 for x in np.cumsum(terms[::-1])]
        right = float(-sum(x * mp.log(x, 2) for x in weights))
    found = cm.lambdify("m", cm.Renewal(POISSON).statistical_complexity())(517)
    assert found == pytest.approx(right, abs=1e-11)


@pytest.mark.parametrize(
    ("law", "grid"),
    [
        ("k^k*t^(k - 1)*exp(-k*t)/gamma(k)", {"k": [0.5, 2.5, 20, 200]}),
        (POISSON, {"m": [0.01, 3, 30, 150, 1000]}),
        ("(n + 1)^-s/zeta(s)", {"s": [2.5, 3, 8]}),
        ("k/a*(t/a)^(k - 1)*exp(-(t/a)^k)", {"k": [0.5, 2, 9], "a": [0.1, 1, 50]}),
        ("exp(-(log(t) - m)^2/(2*s^2))/(t*s*sqrt(2*pi()))", {"m": [-3, 1, 3], "s": [0.1, 1, 2]}),
        ("step(n - d)*m^(n - d)*exp(-m)/gamma(n - d + 1)", {"d": [1, 5], "m": [2, 3]}),
    ],
)
def test_ordinary_points_need_no_proved_digits(law, grid, monkeypatch):
    function = cm.lambdify(list(grid), measures(cm.Renewal(law)))
    monkeypatch.setattr(LawMeasure, "bounds", lambda *_: pytest.fail("the slow path"))
    assert np.isfinite(function(**grid)).all()


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        "(1 - exp(-a))**b*x**(b - 1)*exp(-(1 - exp(-a))*x)/gamma(b)",
        "exp(-(log(x) + log(1 + a**2))**2/log(1 + b**2))/sqrt(pi*x)",
        "a**x*exp(-a)/factorial(x) + (sqrt(1 + b) - 1)*exp(-x/b)",
        "(1 + x/a)**(-b - 1)*erf(b)/zeta(2 + a)",
        "exp(-(x - a)**6/b - (x/a)**(b/(1 + b)))",
    ],
)
def test_the_running_bound_holds(formula, is_wide):
    formula, (a, b, x) = sympy.sympify(formula), sympy.symbols("a b x")
    generator = np.random.default_rng(0)
    texts = [[f"{10**k:.4g}" for k in row] for row in generator.uniform(-17, 3, (2, 12))]
    formulas = FloatFormulas(Points(field_of([a, b]), np.array(texts, float)), x, is_wide)
    y = 10 ** generator.uniform(-6, 9, (12, 5))
    with np.errstate(all="ignore"):
        found = formulas.logarithm(formula, y.astype(formulas.dtype))
    is_bounded = np.isfinite(found.error)
    assert is_bounded.mean() > 0.4
    function = sympy.lambdify((a, b, x), formula, "mpmath")
    with mp.workdps(120):
        for i, j in zip(*np.nonzero(is_bounded), strict=True):
            right = mp.log(function(mp.mpf(texts[0][i]), mp.mpf(texts[1][i]), mp.mpf(y[i, j])))
            top, bottom = found.value[i, j].as_integer_ratio()
            assert abs(mp.mpf(top) / bottom - right) <= float(found.error[i, j])


@pytest.mark.parametrize(
    ("point", "right"),
    [((26, 4.3, 0.00035), 1.435411466843), ((29, 2.6, 0.0024), 1.376836121189)],
)
def test_two_rules_do_not_agree_by_chance_on_a_light_peak(point, right):
    law = cm.Renewal("(1-w)*exp(-t) + w*k*exp(-k^2*(log(t)-log(a))^2/2)/(t*sqrt(2*pi()))")
    assert cm.lambdify("a k w", law.entropy_rate().finite)(*point) == pytest.approx(
        right, abs=1e-10
    )


def test_an_edge_beyond_the_last_node_is_seen():
    law = cm.Renewal("(1-w)*exp(-t) + w/((1+(t/a)^k)*a*gamma(1+1/k)*gamma(1-1/k))")
    function = cm.lambdify("a k w", law.entropy_rate().finite)
    assert function(5e7, 9520, 1.52e-11) == pytest.approx(1.442147025946, abs=1e-10)
