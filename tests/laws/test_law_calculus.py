"""Derivatives, limits and series of the measures of laws, and `sympy.N` of their formulas, against mpmath."""

import mpmath
import pytest
import sympy
from mpmath import mpf

import exactcm as cm
from exactcm.quantities.symbolic.sums import DerivedSum


def eta(x):
    return -x * mpmath.log(x, 2)


def gamma_rate(k):
    """The finite part of the entropy rate of a gamma law of scale one."""
    return (k + mpmath.loggamma(k) + (1 - k) * mpmath.digamma(k)) / k / mpmath.log(2)


def mixture_rate(weight, first, second):
    """The same for two exponentials with those rates."""

    def density(t):
        parts = ((weight, first), (1 - weight, second))
        return sum(w * rate * mpmath.exp(-rate * t) for w, rate in parts)

    entropy = mpmath.quad(lambda t: eta(density(t)), [0, 1, 10, 100, 1e3, 1e4, 1e5])
    return entropy / (weight / first + (1 - weight) / second)


def slope(function, at):
    with mpmath.workdps(25):
        step = at / 10**8
        return float((function(at + step) - function(at - step)) / 2 / step)


def finite_rate(law):
    return cm.Renewal(law).entropy_rate().finite


@pytest.mark.parametrize("shape", ["3/2", "1001/2"])
def test_sympy_finds_the_narrow_peak_of_a_law(shape):
    rate = finite_rate("t^(k - 1)*exp(-t)/gamma(k)").subs(k=shape)
    assert sympy.N(rate.expr) == pytest.approx(float(gamma_rate(mpf(shape))), rel=1e-11)


def test_sympy_finds_a_far_log_normal_peak():
    rate = finite_rate("exp(-(log(t) - 10)^2*5000)*100/(t*sqrt(2*pi()))")
    entropy = 10 + mpmath.log(2 * mpmath.pi * mpmath.e / 10**4) / 2
    truth = entropy / mpmath.exp(10 + mpf(1) / 20_000) / mpmath.log(2)
    assert sympy.N(rate.expr) == pytest.approx(float(truth), rel=1e-13)


def test_sympy_evaluates_the_entropy_of_a_gamma_tail():
    stored = cm.Renewal("t^(3/2)*exp(-t)/gamma(5/2)").statistical_complexity().finite
    truth = mpmath.quad(
        lambda t: eta(mpmath.gammainc(2.5, t, regularized=True) / 2.5), [0, 1, 10, 80]
    )
    assert sympy.N(stored.expr) == pytest.approx(float(truth), rel=1e-12)


def test_the_formula_of_a_derivative_keeps_a_light_mode_that_outlasts_the_others():
    def complexity(w):
        """Beyond 400 steps only the slow mode is left, and its sum is geometric."""
        light, rate = mpf(10) ** -40, mpf(10) ** -30
        mean = (1 - light) / (1 - w) + light / rate
        head = sum(eta(((1 - light) * w**n + light * (1 - rate) ** n) / mean) for n in range(400))
        first = light * (1 - rate) ** 400 / mean
        return head + eta(first) / rate + first * eta(1 - rate) / rate**2

    law = cm.Renewal("(1 - 1e-40)*(1 - w)*w^n + 1e-70*(1 - 1e-30)^n")
    formula = law.statistical_complexity().diff("w").subs(w="1/3").expr
    with mpmath.workdps(70):
        truth = float(mpmath.diff(complexity, mpf(1) / 3, h=mpf(10) ** -12))
    assert sympy.N(formula) == pytest.approx(truth, rel=1e-14)


def test_the_formula_of_a_derivative_is_summed_where_modes_alternate():
    n = sympy.Symbol("n", integer=True)
    f = 2 * sympy.Rational(1, 2) ** n + sympy.Rational(-1, 2) ** n
    whole = DerivedSum(f * sympy.log(f), (n, 0, sympy.oo))
    terms = (2 * 0.5**k + (-0.5) ** k for k in range(200))
    assert sympy.N(whole) == pytest.approx(sum(x * mpmath.log(x) for x in terms), rel=1e-13)


def test_the_formula_of_a_derivative_is_integrated_on_every_time_scale():
    formula = finite_rate("exp(-t)/2 + w/2*exp(-w*t)").diff("w").subs(w="1/1000").expr
    truth = slope(lambda w: mixture_rate(mpf(1) / 2, 1, w), mpf(1) / 1000)
    assert sympy.N(formula) == pytest.approx(truth, rel=1e-11)


def test_a_mixture_has_a_derivative_where_a_weight_is_negative():
    found = finite_rate("w*2*exp(-2*t) + (1 - w)*exp(-t)").diff("w").subs(w="-1/2")
    truth = slope(lambda w: mixture_rate(w, 2, 1), mpf(-1) / 2)
    assert float(found.evalf(9)) == pytest.approx(truth, rel=1e-8)


def test_a_gamma_law_has_a_derivative_at_the_shape_one():
    neuron = cm.Renewal("t^(k - 1)*exp(-t)/gamma(k)")
    low, high = neuron.entropy_rate().finite.diff("k").subs(k=1).interval(1e-6)
    assert low <= 0 <= high and abs(slope(gamma_rate, mpf(1))) < 1e-12
    assert neuron.statistical_complexity().log_coefficient.diff("k").subs(k=2).expr == 0


def test_a_law_has_a_limit_in_a_parameter_that_is_added_to_the_time():
    found = finite_rate("3*a^3/(a + t)^4").limit("a", 2)
    truth = (mpmath.log(mpf(2) / 3) + mpf(4) / 3) / mpmath.log(2)
    assert float(found.evalf(12)) == pytest.approx(float(truth), rel=1e-11)


@pytest.mark.parametrize(
    ("law", "point", "rate"),
    [
        ("2*a*b*t*exp(-a*b*t^2)", {"a": -1, "b": -4}, 4 / mpmath.sqrt(mpmath.pi)),
        ("(1 + a)/2*sqrt(a^2)*exp(-sqrt(a^2)*t) + (1 - a)/2*3/(1 + t)^4", {"a": -0.5}, 8 / 7),
    ],
)
def test_a_closed_form_holds_at_negative_parameters(law, point, rate):
    assert sympy.N(cm.Renewal(law).event_rate().subs(point)) == pytest.approx(float(rate))
