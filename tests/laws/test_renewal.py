"""Renewal processes, against reference values and plain sums."""

import math
import pickle
import random
from fractions import Fraction
from functools import cache

import mpmath as mp
import numpy as np
import pytest
import sympy
from laws_oracle import float_anatomy, integrated, summed

import exactcm as cm
from exactcm import n, t

POISSON = "m^n*exp(-m)/n!"
POWER = "(n + 1)^-s/zeta(s)"
PASCAL = "binomial(n + r - 1, n)*p^n*(1 - p)^r"
GAMMA = "t^(k - 1)*exp(-t/a)/(gamma(k)*a^k)"
WEIBULL = "k/a*(t/a)^(k - 1)*exp(-(t/a)^k)"
LOG_NORMAL = "exp(-(log(t) - m)^2/(2*s^2))/(t*s*sqrt(2*pi()))"
WALD = "sqrt(l/(2*pi()*t^3))*exp(-l*(t - m)^2/(2*m^2*t))"
DEAD_TIME = "step(t - d)*a*exp(-a*(t - d))"


def finite(measure):
    return getattr(measure, "finite", measure)


def measures(model):
    found = model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()
    return list(map(finite, found))


def holds(quantity, value, width):
    low, high = quantity.interval(width)
    return mp.mpf(low.p) / low.q - width <= value <= mp.mpf(high.p) / high.q + width


@pytest.mark.parametrize(
    ("law", "values"),
    [
        (
            "3^n*exp(-3)/n!",
            [
                "2.58782281728373750997420946540",
                "0.69663061912344097815634816517",
                "0.19172909801189872974342128919",
            ],
        ),
        (
            (n + 1) ** -3 / sympy.zeta(3),
            ["1.68970558061635097430", "0.71532325644889160708", "0.19454170829632694179"],
        ),
        (
            "t^(3/2)*exp(-t)/gamma(5/2)",
            ["2.22343923608390578226", None, "0.05208509088569265830"],
        ),
    ],
    ids=str,
)
def test_reference_values(law, values):
    for quantity, value in zip(measures(cm.Renewal(law)), values, strict=True):
        assert value is None or f"{quantity:.{len(value) - 2}f}" == value


def discrete_law(draw):
    m, r, p, w = (Fraction(draw.randint(1, top), 20) for top in (200, 90, 10, 19))
    d = draw.randint(1, 4)

    def poisson(k):
        return (
            mp.mpf(m.numerator) ** k
            / m.denominator**k
            * mp.exp(-mp.mpmathify(m))
            * mp.rgamma(k + 1)
        )

    @cache
    def pascal(k):
        x, y = mp.mpmathify(r), mp.mpmathify(p)
        return mp.binomial(k + x - 1, k) * y**k * (1 - y) ** x

    r += Fraction(1, 41)
    return draw.choice(
        [
            (POISSON, {"m": m}, poisson),
            (PASCAL, {"r": r, "p": p}, pascal),
            ("m^(n - d)*exp(-m)/(n - d)!", {"m": m, "d": d}, lambda k: poisson(k - d)),
            (
                f"w*{POISSON} + (1 - w)*{PASCAL}",
                {"m": m, "r": r, "p": p, "w": w},
                lambda k: mp.mpmathify(w) * poisson(k) + mp.mpmathify(1 - w) * pascal(k),
            ),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_laws_in_discrete_time(seed):
    text, values, law = discrete_law(random.Random(seed))
    generic = cm.Renewal(text)
    model = generic.subs(values)
    with mp.workdps(40):
        expected = summed(law, 150)
        assert all(holds(x, y, 1e-28) for x, y in zip(measures(model), expected, strict=True))
        rate, doubt, one = float_anatomy(np.array([float(law(mp.mpf(k))) for k in range(150)]))
    parts = model.anatomy()
    assert holds(parts.b_mu, rate - doubt, 1e-12) and holds(parts.rho_mu, one - rate, 1e-12)
    function = cm.lambdify(list(values), [*measures(generic), generic.anatomy().r_mu])
    assert np.allclose(function(**values), [*map(float, expected), doubt], rtol=0, atol=1e-10)


def continuous_law(draw, kind):
    k, a = (Fraction(draw.randint(low, 60), 20) + Fraction(1, 97) for low in (12, 4))
    x, y = mp.mpmathify(k), mp.mpmathify(a)

    def gamma(u):
        return u ** (x - 1) * mp.exp(-u / y) / mp.gamma(x) / y**x if u > 0 else 0

    def upper(u):
        return mp.gammainc(x, max(u, 0) / y, regularized=True)

    def wald(u):
        return mp.ncdf(-mp.sqrt(x / u) * (u / y - 1)) - mp.exp(2 * x / y) * mp.ncdf(
            -mp.sqrt(x / u) * (u / y + 1)
        )

    return [
        (GAMMA, {"k": k, "a": a}, gamma, upper),
        (
            WEIBULL,
            {"k": k, "a": a},
            lambda u: x / y * (u / y) ** (x - 1) * mp.exp(-((u / y) ** x)),
            lambda u: mp.exp(-((u / y) ** x)),
        ),
        (
            LOG_NORMAL,
            {"m": a, "s": k / 4},
            lambda u: mp.npdf(mp.log(u), y, x / 4) / u,
            lambda u: mp.ncdf((y - mp.log(u)) / (x / 4)),
        ),
        (
            WALD,
            {"l": k, "m": a},
            lambda u: mp.sqrt(x / (2 * mp.pi * u**3)) * mp.exp(-x * (u - y) ** 2 / (2 * y * y * u)),
            wald,
        ),
        (
            "k/(1 + t)^(k + 1)",
            {"k": k + 3},
            lambda u: (x + 3) / (1 + u) ** (x + 4),
            lambda u: (1 + u) ** -(x + 3),
        ),
        (
            f"step(t - d)*{GAMMA.replace('t^', '(t - d)^').replace('-t/', '-(t - d)/')}",
            {"k": k + 1, "a": a, "d": 1},
            lambda u: gamma(u - 1) * (u - 1) / x / y,
            lambda u: upper(u - 1) + gamma(u - 1) * (u - 1) / x,
        ),
    ][kind]


@pytest.mark.parametrize("kind", range(6))
def test_random_laws_in_continuous_time(kind):
    with mp.workdps(20):
        text, values, density, survival = continuous_law(random.Random(kind), kind)
        generic = cm.Renewal(text)
        model = generic.subs(values)
        expected = integrated(density, survival, [0, 1, 4, 16, 64, mp.inf])
        assert all(holds(x, y, 1e-13) for x, y in zip(measures(model), expected, strict=True))
        for formula in (generic.survival(t).subs(values), model.survival(t)):
            assert abs(formula.subs(t, 3).evalf(20) - survival(mp.mpf(3))) < 1e-15
        hazard = density(mp.mpf(3)) / survival(mp.mpf(3))
        assert holds(model.at(3).hazard, hazard, 1e-13)
    found = cm.lambdify(list(values), [*measures(generic), generic.anatomy().b_mu.finite])(**values)
    assert np.allclose(found[:3], np.array(expected, float), rtol=0, atol=1e-10)
    assert holds(model.anatomy().b_mu.finite, found[3], 1e-9)


@pytest.mark.parametrize(
    ("law", "stored"),
    [
        (
            "step(t - 1)*step(3 - t)/2",
            lambda: (1 + mp.log(4) / 2 + mp.log(2) - mp.mpf(1) / 2) / 2 / mp.log(2),
        ),
        ("3/(1 + t)^4", lambda: (mp.mpf(3) / 2 - mp.log(2)) / mp.log(2)),
        (
            "1/(1 + t/1000)^1001",
            lambda: (mp.mpf(1000) / 999 + mp.log(mp.mpf(1000) / 999)) / mp.log(2),
        ),
    ],
)
def test_stored_information_with_a_closed_form(law, stored):
    with mp.workdps(50):
        assert holds(cm.Renewal(law).statistical_complexity().finite, stored(), 1e-40)


def test_a_law_that_is_cut_short_is_a_finite_model():
    law = [sympy.binomial(12, k) * sympy.Rational(2**k, 3**12) for k in range(13)]
    model, finite_model = cm.Renewal("binomial(N, n)*p^n*(1 - p)^(N - n)"), cm.catalog.renewal(law)
    assert measures(model.subs(N=12, p="2/3")) == measures(finite_model)
    nearby = model.subs(N=12, p=sympy.Rational(2, 3) + sympy.pi / 10**30)
    for ours, theirs in zip(measures(nearby), measures(finite_model), strict=True):
        assert ours.evalf(20) == theirs.evalf(20)
    assert nearby.anatomy().b_mu.evalf(20) == finite_model.anatomy().b_mu.evalf(20)


def test_a_heavy_tail_against_its_truncations():
    model, F = cm.Renewal("(n + 1)^-7/zeta(7)"), np.arange(1.0, 801) ** -7
    rate, doubt, _ = float_anatomy(F / F.sum())
    assert holds(model.anatomy().b_mu, rate - doubt, 1e-13)
    weights = [Fraction(1, k**7) for k in range(1, 31)]
    truncated = cm.catalog.renewal([x / sum(weights) for x in weights])
    assert abs(float(truncated.entropy_rate()) - float(model.entropy_rate())) < 1e-7


def test_sums_of_exponentials_take_the_path_of_models():
    source = cm.catalog.sns()
    model = cm.Renewal("p*q*((1 - p)^n - (1 - q)^n)/(q - p)").subs(p="1/2", q="1/3")
    assert measures(model) == measures(source.subs(p="1/2", q="1/3"))
    pascal = cm.Renewal(PASCAL).subs(r=3)
    assert len(pascal.to_hmm().states) == 3
    assert cm.Renewal("(1 - p)*p^n").entropy_rate().expr == cm.H(sympy.Symbol("p"))
    assert cm.Renewal("t*exp(-t)").statistical_complexity().finite.evalf(20) == sympy.Float(
        "2.0125213497535204318", 20
    )


def test_a_law_whose_stages_would_be_negative():
    model = cm.Renewal("w*exp(-t) + (1 - w)*2*exp(-2*t)")
    values = cm.lambdify("w", model.excess_entropy())([0.5, 1.5, 2])
    assert np.allclose(values, [float(model.subs(w=w).excess_entropy()) for w in (0.5, 1.5, 2)])
    with pytest.warns(RuntimeWarning, match="negative"):
        assert np.isnan(cm.lambdify("w", model.excess_entropy())([2.5, -1e-20])).all()
    with mp.workdps(40):
        expected = summed(lambda k: (k - 2) ** 2 / 2**k / 6, 200)
        found = measures(cm.Renewal("(n - 2)^2/2^n/6"))
        assert all(holds(x, y, 1e-25) for x, y in zip(found, expected, strict=True))


@pytest.mark.parametrize(
    ("law", "values"),
    [
        (GAMMA, {"k": 1, "a": sympy.sqrt(2)}),
        (WEIBULL, {"k": 1, "a": 3}),
        (PASCAL, {"r": 1, "p": sympy.exp(-1)}),
        (POISSON, {"m": 0}),
        (DEAD_TIME, {"d": 0, "a": sympy.pi}),
        ("(1 - exp(-b))*exp(-b*n)", {"b": 1}),
        ("w*exp(-t) + (1 - w)*t^(3/2)*exp(-t)/gamma(5/2)", {"w": 1}),
    ],
)
def test_a_constant_hazard_leaves_one_state(law, values):
    model = cm.Renewal(law)
    stored = model.statistical_complexity()
    parts = [finite(stored), getattr(stored, "log_coefficient", finite(stored))]
    parts += [model.excess_entropy(), finite(model.anatomy().b_mu)]
    assert [x.subs(values).expr for x in parts] == [0] * 4
    floats = {name: float(x) for name, x in values.items()}
    assert np.allclose(cm.lambdify(list(values), parts)(**floats), 0, atol=1e-10)


def test_the_special_shape_is_listed_and_its_neighbours_are_not_special():
    for law, name in ((GAMMA, "k"), (WEIBULL, "k"), (PASCAL, "r")):
        conditions = finite(cm.Renewal(law).statistical_complexity()).conditions
        assert not conditions.complete
        assert [x.equations for x in conditions] == [(sympy.Eq(sympy.Symbol(name), 1),)]
    stored = cm.Renewal(GAMMA).subs(a=1).statistical_complexity()
    found = cm.lambdify("k", [stored.finite, stored.log_coefficient])([1 - 1e-13, 1, 1 + 1e-13])
    assert np.allclose(found, [[np.log2(np.e), 0, np.log2(np.e)], [1, 0, 1]], rtol=0, atol=1e-10)


def test_states_merge_from_the_earliest_age():
    dead = cm.Renewal(DEAD_TIME)
    stored = dead.statistical_complexity().subs(d=1, a=3)
    with mp.workdps(40):
        assert holds(stored.finite, 2 - 3 * mp.log(3, 2) / 4, 1e-30)
    assert stored.log_coefficient == Fraction(3, 4)
    assert dead.subs(d=1, a=3).atoms == {"t ≥ 1": sympy.Rational(1, 4)}
    # The second formula goes on as the first would have, from n = 1.
    x = sympy.exp(-1)
    law = sympy.Piecewise(
        (sympy.S.Half, n < 1), (x**n * (1 / x - 1) / 2, n < 3), (x ** (n - 1) * (1 - x) / 2, True)
    )
    e = Fraction(float(x))
    nearby = cm.HMM.from_edges([(0, 0, 1, "1/2"), (0, 1, 0, "1/2"), (1, 1, 0, e), (1, 0, 1, 1 - e)])
    assert np.allclose(*(list(map(float, measures(m))) for m in (cm.Renewal(law), nearby)))


def test_a_periodic_hazard():
    model = cm.Renewal("(1 + (-1)^n)*(3/8)*2^-n")
    assert len(model.to_hmm().epsilon_machine().states) == 2
    with pytest.raises(cm.Undecided, match="may repeat"):
        cm.Renewal("(1 + (-1)^n)*(1 - exp(-2))*exp(-n)/2").statistical_complexity()
    even = cm.Renewal("(1 + (-1)^n)*2^n/n!/(2*cosh(2))")
    with mp.workdps(30):
        expected = summed(
            lambda k: (1 + (-1) ** int(k)) * 2**k / mp.factorial(k) / 2 / mp.cosh(2), 60
        )
        assert all(holds(x, y, 1e-20) for x, y in zip(measures(even), expected, strict=True))


def test_irrational_values_agree_with_nearby_rationals():
    for law, name in ((POISSON, "m"), (POWER, "s"), ("t^(k - 1)*exp(-t)/gamma(k)", "k")):
        generic = cm.Renewal(law).excess_entropy()
        exact, nearby = (generic.subs({name: x}) for x in (sympy.sqrt(17), 17**0.5))
        assert abs(float(exact) - float(nearby)) < 1e-14
        assert float(generic.subs({name: "sqrt(x)"}).subs(x=17)) == float(exact)


def test_a_total_that_is_nearly_one_is_divided_out():
    exact, scaled = (cm.Renewal(f"{c}*3^n*exp(-3)/n!") for c in ("1", "(1 + 1e-25)"))
    assert [x.evalf(40) for x in measures(exact)] == [x.evalf(40) for x in measures(scaled)]


@pytest.mark.parametrize(
    ("law", "cause"),
    [
        ("2^-n", "does not sum to one, but to 2"),
        ("(10^9)!/2^n", "more than 1,000,000"),
        ("p^n", "does not sum to one"),
        ("a*exp(-b*t)", "does not integrate to one"),
        ("0.8319*(n + 1)^-3", "does not sum to one, but to 0.99999"),
        ("1/(n + 1)", "does not sum to one"),
        ("exp(-t)/t", "too large near t = 0"),
        ("(n + 1)^-2/zeta(2)", "no mean"),
        ("2/(pi()*(1 + t^2))", "no mean"),
        ("exp(-t)*(2 - t)", "negative for large t"),
        ("exp(-t)*(t^2 - 2*t + 0.99)/0.99", "negative at t ="),
        ("(n - 1/2)*2^-n", "negative at n = 0"),
        ("n^-3/zeta(3)", "at n = 0"),
        ("exp(-t)*sqrt(-1)", "not a real number"),
        ("exp(-t)*n", "both"),
        ("1/2", "neither"),
        ("__import__('os')", "cannot read"),
        (sympy.besselj(0, t), "known functions"),
    ],
    ids=str,
)
def test_what_is_no_law_is_refused(law, cause):
    with pytest.raises(cm.InvalidModel, match=cause):
        cm.Renewal(law)


@pytest.mark.parametrize(
    "law",
    [
        "exp(-t)*(1 + sin(t))/1.5",
        "exp(-t)*atan(t)",
        "1/((n + 2)*log(n + 2))^2",
        "10^(10^12)*exp(-t)",
    ],
)
def test_what_cannot_be_bounded_is_undecided(law):
    with pytest.raises(cm.Undecided, match="cannot bound"):
        cm.Renewal(law)


def test_invalid_values_of_parameters():
    model = cm.Renewal(POWER)
    with pytest.raises(cm.InvalidModel, match="no mean"):
        model.subs(s=1.5)
    with pytest.raises(cm.InvalidModel, match="cannot depend on n"):
        model.subs(s="n")
    with pytest.warns(RuntimeWarning, match="no mean"):
        values = cm.lambdify("s", model.entropy_rate())([2, 3])
    assert np.isnan(values[0]) and abs(values[1] - 0.7153232564488916) < 1e-10


@pytest.mark.parametrize(
    ("law", "values"),
    [
        (POISSON, {"m": 2}),
        (PASCAL, {"r": 2.5, "p": 0.25}),
        (POWER, {"s": 5}),
        ("(n + 1)*(1 - x)^2*x^n", {"x": "exp(-1)"}),
    ],
)
def test_formulas_of_a_law_in_discrete_time(law, values):
    model = cm.Renewal(law).subs(values)
    terms = [model.law.subs(n, k).evalf(20) for k in range(4)]
    assert abs(model.survival(3).evalf(20) - (1 - sum(terms[:3]))) < 1e-15
    at = model.at(3)
    for formula, quantity in (
        (model.pi(3), at.pi),
        (model.hazard(3), at.hazard),
        (model.survival(3), at.survival),
    ):
        assert abs(formula.evalf(20) - quantity.evalf(20)) < 1e-15


def test_formulas_evaluate_to_the_digits():
    def plainly(whole):
        [(x, low, high)] = whole.limits
        term = sympy.lambdify(x, whole.function, "mpmath")
        if isinstance(whole, sympy.Sum):
            return sympy.Float(sum(term(k) for k in range(low, 25)))
        return sympy.Float(mp.quad(term, sorted({float(low), 1, min(float(high), 5), float(high)})))

    for law in ("2^n*exp(-2)/n!", "2*t*exp(-t^2)", "step(t - 1)*exp(1 - t)"):
        for quantity in measures(cm.Renewal(law)):
            wholes = quantity.expr.atoms(sympy.Sum, sympy.Integral)
            formula = quantity.expr.xreplace({x: plainly(x) for x in wholes})
            assert abs(formula.evalf() - float(quantity)) < 1e-10


def test_the_hazard_as_a_numpy_function():
    hazard = cm.Renewal("k*t^(k - 1)*exp(-t^k)").at("x").hazard
    assert np.allclose(
        cm.lambdify("k x", hazard)(2.5, [0, 1, 30]), 2.5 * np.array([0, 1, 30]) ** 1.5
    )
    with pytest.raises(cm.InvalidModel, match="no interval lasts so long"):
        _ = cm.Renewal("step(1 - t)").at(2).hazard


def test_the_names_of_a_continuous_limit():
    s, a, b, dt = cm.parameters("s a b dt")
    emits = {"A": 1, "B": 1, ("B", "A"): 0}
    limit = cm.HMM.from_rates([[-a, a], [b, -b]], emits, dt, states="AB").continuous_limit(dt)
    model = cm.Renewal(limit.interval_density(t))
    assert {x for x in dir(limit) if x[0] != "_"} <= set(dir(model))
    for name in ("density", "survival", "hazard", "interval_transform", "density_transform"):
        x = s if "transform" in name else t
        assert sympy.simplify(getattr(model, name)(x) - getattr(limit, name)(x)) == 0
    assert cm.Renewal(GAMMA).interval_transform(s).subs({"k": 2, "a": 1, s: 1}) == sympy.Rational(
        1, 4
    )


def test_long_numbers_are_not_worked_out():
    regular = cm.Renewal(GAMMA).excess_entropy()
    assert regular.subs(k=90_000, a=0.1234567890123).evalf(12) == regular.subs(k=90_000, a=1).evalf(
        12
    )
    shaped = cm.Renewal(WEIBULL).subs(k="97/89").excess_entropy()
    assert shaped.subs(a=0.12345678901234567).evalf(12) == shaped.subs(a=1).evalf(12)
    late = cm.Renewal("step(n - 1000000)*exp(-1)/(n - 1000000)!")
    assert abs(float(late.anatomy().b_mu) / float(late.entropy_rate()) - 1) < 1e-12
    with pytest.raises(cm.LimitExceeded, match="bits"):
        cm.Renewal("1e99999*exp(-t)")


def test_a_parameter_may_be_a_formula_that_changes_its_sign():
    for law, name in ((LOG_NORMAL, "s"), (WALD, "m")):
        generic = cm.Renewal(law)
        assert generic.subs({name: "x - 1"}).subs(x=2) == generic.subs({name: 1})


def test_a_step_stands_only_in_a_law():
    with pytest.raises(cm.InvalidModel, match="only in the law"):
        cm.HMM({0: [["step(p)"]], 1: [["1 - step(p)"]]})
    assert cm.Renewal("step(1 - t)").entropy_rate().finite.expr == 0


def test_sympy_spellings():
    k = sympy.Symbol("k", positive=True)
    model = cm.Renewal(
        sympy.Heaviside(t - 1) * (t - 1) ** (k - 1) * sympy.exp(1 - t) / sympy.gamma(k)
    )
    assert model.parameters == (k,) and model.event_rate() == 1 / (k + 1)
    assert cm.Renewal(sympy.KroneckerDelta(n, 3)).statistical_complexity() == 2
    yule = cm.Renewal(3 * sympy.beta(n + 1, 4))
    assert abs(float(yule.at(0).pi) - 2 / 3) < 1e-15


@pytest.mark.parametrize(
    "law",
    [
        POISSON,
        GAMMA,
        DEAD_TIME,
        "(n + 1)*2^-n/4",
        "t^1.234567*exp(-t)/gamma(2.234567)",
        "step(n - 2)*(1 - exp(-1))*exp(2 - n)",
    ],
)
def test_printing_and_pickling(law):
    model = cm.Renewal(law)
    assert repr(model).startswith("Renewal process") and "\\" in cm.latex(model)
    assert "digraph" in cm.dot(model) and "tikzpicture" in cm.tikz(model, probabilities=False)
    stored = finite(model.statistical_complexity())
    copy, other = pickle.loads(pickle.dumps((model, stored)))
    assert copy == model and other.expr == stored.expr and cm.latex(stored)
    assert "bμ" in repr(model.anatomy())


def test_rates_that_differ_by_rounding_are_one_rate():
    a, b = 1 / np.pi, np.nextafter(1 / np.pi, 1)
    mixed = cm.Renewal("a*exp(-a*t)/4 + 3*b*exp(-b*t)/4").statistical_complexity()
    assert mixed.subs(a=a, b=b).log_coefficient == 0
    assert mixed.subs(a=0.3, b=0.300000001).log_coefficient == 1
    rates = enumerate((a, 1, b, 1))
    edges = [(k, (k + 1) % 4, k % 2, 1, x * sympy.exp(-x * t)) for k, x in rates]
    stored = cm.SemiMarkov(edges).statistical_complexity().finite
    assert float(stored) == pytest.approx(-np.log2(a / (1 + a)) + np.log2(a) / (1 + a))


def test_a_tie_of_rough_floats_makes_a_law_memoryless():
    stored = cm.Renewal("t^(p/q - 1)*exp(-t)/gamma(p/q)").statistical_complexity().finite
    x = np.float32(0.5744425)
    assert cm.lambdify("p q", stored)(x, np.nextafter(x, np.float32(1))) == 0


def test_a_value_is_not_captured_by_the_age_or_the_step():
    law, limit = cm.Renewal("4*t*exp(-2*t)"), cm.catalog.continuous_sns(2, 2).continuous_limit("dt")
    truth = mp.quad(lambda x: 4 * x * mp.exp(-3 * x) / (2 * x + 1), [0, mp.inf])
    for source in (law, limit):
        assert float(source.hazard_transform(t).subs(t, 3).evalf()) == pytest.approx(float(truth))
    with pytest.raises(cm.InvalidModel, match="tended to zero"):
        cm.Renewal("a*exp(-a*t)").entropy_rate().subs(a="dt")


@pytest.mark.parametrize("age", [0.1, 60.0, 5000.0])
def test_a_float_age_keeps_its_digits_where_terms_cancel(age):
    hazard = cm.Renewal("(exp(-t) - exp(-t*(1 + 1e-9)))*(1 + 1e-9)/1e-9").hazard(age)
    gained = -math.expm1(-age * 1e-9)
    assert float(hazard) == pytest.approx(gained * (1 + 1e-9) / (gained + 1e-9), rel=1e-13)


@pytest.mark.parametrize("start", [0.1, 0.3, 0.7, 1 / 3])
def test_a_float_age_at_a_step_is_the_fraction_that_it_means(start):
    delayed = cm.Renewal("step(t-d)*a*exp(-a*(t-d))")
    assert delayed.subs(d=start, a=2).hazard(start) == pytest.approx(2)
    assert delayed.subs(d=start, a=2).density(start) == 0
    assert delayed.hazard(start).subs({"d": sympy.nsimplify(start), "a": 2}) == pytest.approx(2)


def test_a_float_age_at_a_step_beside_a_power_or_far_out():
    assert cm.Renewal("step(t-d)*log(2)*2^(d-t)").subs(d=1 / 3).hazard(1 / 3) == pytest.approx(
        math.log(2)
    )
    assert cm.Renewal("step(t-15001/10)*exp(15001/10-t)").hazard(1500.1) == pytest.approx(1)
    for age in (1e20, 1e30):
        assert float(cm.Renewal("20*t^-21*exp(-t^-20)").hazard(age) * age) == pytest.approx(20)
    with pytest.raises(cm.InvalidInput, match="no value at the age"):
        cm.Renewal("step(1-t)").hazard(2.0)


@pytest.mark.parametrize("s", [0, 0.0, 1e-17, 1e-12, 1e-8, 0.3])
def test_transforms_keep_their_digits_at_a_small_float(s):
    model, truth = cm.Renewal("t*exp(-t)"), (2 + s) / (1 + s) ** 2
    assert float(model.survival_transform(s)) == pytest.approx(truth, rel=1e-14)
    assert float(model.density_transform(s)) == pytest.approx(truth / 2, rel=1e-14)
    uniform = cm.Renewal("step(1-t)").interval_transform(s)
    assert float(uniform) == pytest.approx(-math.expm1(-s) / s if s else 1, rel=1e-14)
