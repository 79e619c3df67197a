"""Laws at extreme scales, with light far peaks, with edges where their formula fails, or nested deep."""

from contextlib import nullcontext

import mpmath as mp
import numpy as np
import pytest
import sympy
from laws_oracle import float_eta, integrated

import exactcm as cm
from exactcm import t
from exactcm.errors import NoExactForm
from exactcm.laws.peaks import components

LOG_NORMAL = "exp(-(log(t) - m)^2/(2*s^2))/(t*s*sqrt(2*pi()))"


@pytest.mark.parametrize("scale", [1e-9, 1e-15])
def test_a_heavy_tail_in_floats_is_followed_as_far_at_any_scale(scale):
    excess = cm.Renewal("s/a*(1 + t/a)^(-s - 1)").excess_entropy()
    with mp.workdps(25):
        laws = (lambda x: 2.5 * (1 + x) ** -3.5), (lambda x: (1 + x) ** -2.5)
        right = integrated(*laws, [0, 1, 100, 1e4, 1e8, mp.inf])[2]
    assert cm.lambdify("s a", excess)(2.5, scale) == pytest.approx(float(right), abs=1e-10)


@pytest.mark.parametrize(
    ("law", "point", "mean"),
    [
        (f"(1 - w)*t*exp(-t) + w*{LOG_NORMAL}", {"m": 20, "s": 0.01}, np.exp(20 + 0.01**2 / 2)),
        ("(1 - w)*t*exp(-t) + w*s*m^s/(m + t)^(s + 1)", {"m": 1e9, "s": 3}, 5e8),
        (
            "sqrt((1 - w)^2*t^2*exp(-2*t) + w^2*exp(-(t - m)^2/s^2)/(2*pi()*s^2))",
            {"m": 1e6, "s": 1e3},
            1e6,
        ),
    ],
)
def test_a_far_peak_too_light_for_the_total_still_moves_the_mean(law, point, mean):
    events = cm.Renewal(law).entropy_rate().log_coefficient
    found = cm.lambdify("w m s", events)(1e-13, *point.values())
    assert found == pytest.approx(1 / (2 + 1e-13 * mean), abs=1e-11)


def test_a_power_law_that_is_written_with_gamma_functions():
    # Yule and Simon's law. The value is from mpmath, by the Euler-Maclaurin formula on its closed tail.
    model = cm.Renewal("k*gamma(n + 1)*gamma(k + 1)/gamma(n + k + 2)").subs(k="3/2")
    assert str(model.statistical_complexity().evalf(12)) == "5.02515503113"


def test_a_far_peak_under_a_power_of_unknown_sign():
    law = "((1 - w)*exp(-t) + w*exp(-(t - 10^9)^2/10^8)/sqrt(pi())/10^4)^k"
    events = cm.Renewal(law).entropy_rate().log_coefficient
    assert cm.lambdify("w k", events)(1e-13, 1) == pytest.approx(1 / (1 + 1e-4), abs=1e-11)


@pytest.mark.parametrize(
    ("law", "has_one_peak"),
    [
        ("t**(k - 1)*exp(-(t/s)**k)", True),
        ("exp(-(log(t) - k)**2/s)/t", True),
        ("exp(-k*(t - s)**2/t)/sqrt(t**3)", True),
        ("t**(k - 1)/(1 + (t/s)**k)**2", True),
        ("gamma(t + k)*s**t/factorial(t)", True),
        ("exp(-t + k*exp(-(t - s)**2))", False),
        ("exp(-t**2*(t - s)**2 - k*t)", False),
        ("exp(-t)*(1 + s*exp(-(t - 100)**2))**k", False),
        ("exp(-t/s)*(1 + t/1000)**k/(1 + t)**10", False),
    ],
)
def test_only_terms_of_one_peak_are_left_to_floats(law, has_one_peak):
    formula, t = sympy.sympify(law), sympy.Symbol("t")
    with nullcontext() if has_one_peak else pytest.raises(NoExactForm):
        assert components(formula, t) == [formula]


def test_a_narrow_peak_beside_a_law_that_vanishes_at_zero():
    model = cm.Renewal("t*exp(-t)/2 + 5*exp(-50*(t - 10)^2)/sqrt(2*pi())")
    right = integrated(
        lambda x: (x * mp.exp(-x) + mp.npdf(x, 10, 0.1)) / 2,
        lambda x: ((1 + x) * mp.exp(-x) + mp.ncdf(-x, -10, 0.1)) / 2,
        [0, 1, 5, 9, 9.3, 9.6, 10, 10.4, 10.7, 11, 20, 60],
    )
    assert float(model.excess_entropy()) == pytest.approx(float(right[2]), abs=1e-10)


def test_a_light_far_peak_in_discrete_time():
    stored = cm.Renewal("(1 - w)*3^n*exp(-3)/n! + w*m^n*exp(-m)/n!").statistical_complexity()
    right = float(stored.subs(w=1e-13, m=10**5))
    assert cm.lambdify("w m", stored)(1e-13, 1e5) == pytest.approx(right, abs=1e-10)


@pytest.mark.parametrize("digits", [-40, 300])
def test_the_unit_of_time_only_shifts_the_stored_information(digits):
    model = cm.Renewal("t^(3/2)*exp(-t/a)/(gamma(5/2)*a^(5/2))").subs(a=f"10^({digits})")
    stored = float(model.statistical_complexity().finite)
    assert stored == pytest.approx(2.22343923608390578 + digits * np.log2(10), abs=1e-12)
    assert f"{model.excess_entropy():.20f}" == "0.05208509088569265830"


def test_a_law_may_be_negative_between_whole_numbers():
    F = (np.arange(1004) - 878.5) ** 2 - 1 / 8
    model = cm.Renewal(f"step(1003 - n)*((n - 878.5)^2 - 1/8)/{F.sum()}")
    F /= F.sum()
    assert float(model.entropy_rate()) == pytest.approx(float_eta(F).sum() / (F @ range(1, 1005)))


@pytest.mark.parametrize(
    ("law", "values", "survival", "mean"),
    [
        ("t/s^2*exp(-t^2/(2*s^2))", {"s": -2}, np.exp(-1 / 32), np.sqrt(2 * np.pi)),
        ("k*t^(-k - 1)*exp(-t^-k)", {"k": 3}, 1 - np.exp(-8), mp.gamma(2 / 3)),
        ("-k*t^(k - 1)*exp(-t^k)", {"k": -3}, 1 - np.exp(-8), mp.gamma(2 / 3)),
        ("b^k*t^(-k - 1)*exp(-b/t)/gamma(k)", {"k": 2, "b": 3}, 1 - 7 * np.exp(-6), 3),
        (
            f"step(t - d)*{LOG_NORMAL.replace('(t', '((t - d)')}",
            {"d": 1, "m": 0, "s": 2},
            1,
            1 + np.exp(2),
        ),
    ],
)
def test_formulas_hold_wherever_the_law_does(law, values, survival, mean):
    model = cm.Renewal(law)
    point = {s: values[s.name] for s in model.parameters} | {t: sympy.S.Half}
    assert float(sympy.N(model.survival().subs(point))) == pytest.approx(survival)
    assert float(sympy.N(model.event_rate().subs(point))) == pytest.approx(float(1 / mean))


def test_a_step_whose_slope_is_a_parameter():
    excess = cm.Renewal("step(1 + c*t)*(1 + c*t)^(-1/c - 1)").excess_entropy()
    right = integrated(lambda x: 1 - x / 2, lambda x: (1 - x / 2) ** 2, [0, 1, 2])[2]
    assert float(excess.subs(c="-1/2")) == pytest.approx(float(right), abs=1e-12)


def test_a_law_with_erf():
    """It is the larger of two half-normal intervals."""
    model = cm.Renewal("4*exp(-t^2)*erf(t)/sqrt(pi())")
    laws = (
        (lambda x: 4 * mp.exp(-x * x) * mp.erf(x) / mp.sqrt(mp.pi)),
        (lambda x: 1 - mp.erf(x) ** 2),
    )
    right = integrated(*laws, [0, 1, 3, 7])[2]
    assert float(model.excess_entropy()) == pytest.approx(float(right), abs=1e-11)


def test_ages_where_the_formula_has_no_value():
    assert cm.Renewal("step(n - 1)*n^-3/zeta(3)").hazard(0) == 0
    assert float(cm.Renewal(LOG_NORMAL).subs(m=0, s=1).at(0).hazard) == 0
    with pytest.raises(cm.InvalidModel, match="no finite value"):
        cm.Renewal("exp(-t)/sqrt(pi()*t)").at(0).hazard.evalf()


@pytest.mark.parametrize(
    ("law", "age"), [("t*exp(-t)", -1), ("t*exp(-t)", -0.5), ("3^n*exp(-3)/n!", 0.5)]
)
def test_what_is_no_age_gets_no_value(law, age):
    with pytest.raises(cm.InvalidModel, match="an age is"):
        cm.Renewal(law).survival(age)


@pytest.mark.parametrize(
    ("law", "cause"),
    [
        ("step(n - exp(exp(50)))*2^-n", "cannot round"),
        ("exp(-t)*" + "sqrt(1 + " * 19 + "t" + ")" * 19, "nested"),
        ("exp(-t)*" + "tanh(" * 12 + "t" + ")" * 12, "nested"),
    ],
)
def test_short_laws_of_vast_size_are_refused(law, cause):
    with pytest.raises(cm.LimitExceeded, match=cause):
        cm.Renewal(law)


def test_a_plot_may_begin_where_the_law_is_none(pyplot):
    excess = cm.Renewal("k*t^(k - 1)*exp(-t^k)").excess_entropy()
    with pytest.warns(RuntimeWarning, match="NaN at 1 of"):
        [line] = cm.plot(excess, k=[0, 1, 2]).lines
    assert line.get_ydata()[1] == pytest.approx(0, abs=1e-9)
