"""Products, derivatives, limits and series, against known values and against values nearby."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from gmpy2 import mpq
from hypothesis import assume, given
from hypothesis import strategies as st
from strategies import syncable, unifilar, with_parameters

import exactcm as cm
from exactcm import catalog
from exactcm.algebra.fields import field_of
from exactcm.algebra.reading import Substitution
from exactcm.quantities.calculus.jets import JetBox

p, q = sympy.symbols("p q")
SOURCE = catalog.sns()
C, h, E = SOURCE.statistical_complexity(), SOURCE.entropy_rate(), SOURCE.excess_entropy()
COIN, GOLDEN = catalog.biased_coin().entropy_rate(), catalog.golden_mean().entropy_rate()
MEASURES = st.sampled_from(["statistical_complexity", "entropy_rate"])
MODELS = with_parameters(st.one_of(unifilar(3), syncable(2, 1)))
RATES = catalog.continuous_sns().continuous_limit("dt")
POINT = {"p": Fraction(37, 101), "q": Fraction(46, 71)}


def value(quantity, point, width):
    return quantity.subs(point).interval(width)[0]


def difference(quantity, name, point, places):
    """The central difference of proved digits. It errs by about the square of the step."""
    step = Fraction(1, 10**places)
    low, high = (
        value(quantity, point | {name: Fraction(point[name]) + x}, step**3) for x in (-step, step)
    )
    return (high - low) / 2 / step


def remainders(quantity, symbol, at, order, places):
    """What the series leaves out, over its O term, at two distances."""
    series, found = quantity.series(symbol, at, order), []
    for k in (places, 2 * places):
        x = sympy.Rational(1, 10**k)
        near = 1 / x if at == sympy.oo else at - x if at == 1 else at + x
        size = abs(sympy.N(series.getO().expr.subs(symbol, near)))
        terms = sympy.N(series.removeO().subs(symbol, near), k * order + 12)
        found.append(
            abs(value(quantity, {symbol: near}, sympy.Rational(size) / 1000) - terms) / size
        )
    return found


def holds_to_its_order(*arguments):
    """A wrong coefficient would make the ratio grow nearly as the inverse of the distance."""
    far, near = remainders(*arguments)
    return near < 4 * far + 1


def test_the_known_derivatives_of_the_source():
    found = [x.diff(p).subs(p="1/2", q="1/3") for x in (C, h, E)]
    expected = ["-1.102833071184243864", "0.213541631903386488", "0.057415358134932773"]
    assert [f"{x:.18f}" for x in found] == expected


def test_the_known_limits_of_the_source():
    assert f"{(C.subs(q=p) + sympy.log(p, 2)).limit(p, 0):.17f}" == "2.01252134975352043"
    assert f"{E.subs(q=p).limit(p, 0):.17f}" == "0.02825396089672860"


@given(MODELS, MEASURES, st.integers(1, 3))
def test_derivatives_are_limits_of_differences(edges, name, order):
    model = cm.HMM.from_edges(edges)
    assume(p in model.parameters)
    quantity, point = getattr(model, name)(), {str(x): POINT[str(x)] for x in model.parameters}
    slope, truth = quantity.diff(p, order), difference(quantity.diff(p, order - 1), "p", point, 12)
    assert abs(value(slope, point, 1e-20) - truth) < 1e-18
    assert cm.lambdify(list(point), slope)(*point.values()) == pytest.approx(
        float(truth), abs=2e-10
    )
    assert sympy.N(slope.expr.subs(point)) == pytest.approx(float(truth), abs=1e-10)


@given(MODELS, MEASURES, st.sampled_from([0, 1, sympy.Rational(1, 2)]), st.integers(1, 3))
def test_series_agree_with_values_at_small_arguments(edges, name, at, order):
    model = cm.HMM.from_edges(edges)
    assume(p in model.parameters)
    quantity = getattr(model.subs(q=POINT["q"]) if q in model.parameters else model, name)()
    try:
        assert holds_to_its_order(quantity, p, at, order, 3)
    except cm.Undecided as refusal:
        assert order > 1 and "The highest order is" in str(refusal)


SLOW_IN_A_CYCLE = cm.HMM.from_edges(
    [
        (0, 0, 0, 1 - p),
        (0, 1, 0, p),
        (1, 0, 0, "1/3"),
        (1, 1, 0, "1/3"),
        (1, 2, 1, "1/3"),
        (2, 0, 0, 1),
    ]
)


@pytest.mark.parametrize(
    ("quantity", "at", "order"),
    [
        (lambda: C.subs(q="1/3"), 0, 5),
        (lambda: h.subs(q="1/3"), 0, 3),
        (lambda: E.subs(q="1/3"), 0, 3),
        (lambda: C.subs(p=p**2, q="1/2"), 0, 3),
        (lambda: h.subs(q=p), 0, 2),
        (lambda: C.subs(q=p), 1, 3),
        (lambda: E.subs(q="1/2"), sympy.Rational(1, 2), 3),
        (SLOW_IN_A_CYCLE.excess_entropy, 0, 3),
        (lambda: RATES.statistical_complexity().finite.subs(k_AB=p, k_BA=1), 0, 1),
        (lambda: RATES.statistical_complexity().finite.subs(k_AB=p, k_BA=2), sympy.oo, 1),
        (lambda: GOLDEN / catalog.golden_mean().statistical_complexity(), 1, 2),
        (lambda: GOLDEN ** Fraction(1, 2), 0, 2),
        (lambda: GOLDEN.diff(p), 0, 2),
        (lambda: COIN.subs(p=sympy.sqrt(p)), 0, 2),
        (lambda: COIN.subs(p=sympy.cos(p) ** 2), 0, 5),
        (lambda: catalog.ising(1, "3/10", p).excess_entropy(), sympy.oo, 4),
    ],
)
def test_series_of_each_kind(quantity, at, order):
    assert holds_to_its_order(quantity(), p, at, order, 2)


def test_a_wrong_series_would_be_seen():
    class Wrong:
        subs = GOLDEN.subs

        def series(self, *arguments):
            return GOLDEN.series(*arguments) + p**2

    assert not holds_to_its_order(Wrong(), p, 0, 3, 3)


def test_a_series_is_taken_from_the_side_on_which_the_other_parameters_can_be_valid():
    edges = [(0, 0, 0, p), (0, 1, 1, q * (1 - p)), (0, 1, 2, (1 - p) * (1 - q)), (1, 0, 0, 1)]
    rate = cm.HMM.from_edges(edges).entropy_rate()
    series, point = rate.series(p, 1, 2).removeO(), {p: 1 - Fraction(1, 10**8), q: Fraction(1, 3)}
    assert abs(sympy.N(series.subs(point), 30) - value(rate, point, 1e-30)) < 1e-14


def test_a_series_that_stops_short_names_its_highest_order():
    with pytest.raises(cm.Undecided, match="The highest order is 1"):
        C.subs(q=p).series(p, 0, 2)


@pytest.mark.parametrize(
    ("quantity", "name", "point", "places"),
    [
        (lambda: h, "p", {"p": "1/2", "q": "1/2"}, 10),
        (lambda: C.diff(q), "p", {"p": "1/2", "q": "1/2"}, 10),
        (lambda: E, "p", {"p": "1/5000", "q": "1/3"}, 10),
        (lambda: E / C, "q", {"p": "1/2", "q": "1/3"}, 10),
        (lambda: h.subs(p="exp(-x)", q="erf(x)"), "x", {"x": "1/2"}, 10),
        (lambda: catalog.ising(1).entropy_rate(), "T", {"B": "3/10", "T": 1}, 10),
        (
            lambda: catalog.alternating_renewal("a", "1/3", "1/4", "1/2").excess_entropy(),
            "a",
            {"a": "1/2"},
            6,
        ),
        (RATES.excess_entropy, "k_AB", {"k_AB": 1, "k_BA": 1}, 6),
        (
            lambda: cm.Renewal("exp(-m)*m**n/factorial(n)").statistical_complexity(),
            "m",
            {"m": 3},
            6,
        ),
        (lambda: cm.Renewal("t**(k-1)*exp(-t)/gamma(k)").excess_entropy(), "k", {"k": "5/2"}, 5),
        (lambda: catalog.noisy_chain().entropy_rate(), "e", {"p": "1/10", "e": "1/10"}, 6),
        (lambda: catalog.noisy_chain().excess_entropy(), "p", {"p": "1/5", "e": "1/10"}, 6),
    ],
)
def test_derivatives_of_each_kind(quantity, name, point, places):
    slope, truth = quantity().diff(name), difference(quantity(), name, point, places)
    assert abs(value(slope, point, 1e-12) - truth) < 1e-9
    floats = cm.lambdify(list(point), slope)(*(float(Fraction(x)) for x in point.values()))
    assert floats == pytest.approx(float(truth), abs=1e-9)


def test_differences_enclose_the_known_curvature_of_the_noisy_chain():
    """Near p = 1/2, the rate in nats is ln 2 - 2 (1 - 2e)^4 (1/2 - p)^2 + ..."""
    low, high = (
        catalog.noisy_chain().entropy_rate().diff(p, 2).subs(p="1/2", e="1/10").interval(1e-8)
    )
    assert low < -4 * sympy.Rational(4, 5) ** 4 / sympy.log(2) < high


def test_derivatives_at_edges_are_one_sided():
    assert GOLDEN.diff(p).subs(p=0).expr == sympy.oo
    assert (GOLDEN**2).diff(p).subs(p=0) == 0
    step = Fraction(1, 10**12)
    for quantity, at, move in ((h, 1, -step), (E, 0, step)):
        here, near = (value(quantity, {p: x, q: "1/2"}, 1e-24) for x in (at, at + move))
        assert abs(value(quantity.diff(p), {p: at, q: "1/2"}, 1e-12) - (near - here) / move) < 1e-9


def test_there_is_no_derivative_at_a_jump_or_a_kink():
    coins = catalog.alternating_biased_coins().statistical_complexity()
    kinked = (1 - COIN) ** Fraction(1, 2)
    for slope in (coins.diff(p).subs(q="1/2"), kinked.diff(p), kinked.diff(p, 2)):
        with pytest.raises(cm.NoDerivative):
            slope.subs(p="1/2")
        with pytest.warns(RuntimeWarning, match="NaN at 1 of 2"):
            assert np.isnan(cm.lambdify("p", slope)([0.5, 0.6])).tolist() == [True, False]
    assert kinked.diff(p).limit(p, "1/2", side="below") < 0
    with pytest.raises(cm.InvalidModel, match="side="):
        kinked.diff(p).limit(p, "1/2")
    with pytest.raises(cm.NoDerivative):
        catalog.noisy_chain().statistical_complexity().diff(p)


def test_a_point_of_a_surface_of_jumps_may_have_a_derivative():
    edges = [(0, 1, 0, q), (0, 0, 0, 1 - q), (1, 1, 1, p), (1, 0, 2, 1 - p)]
    slope = cm.HMM.from_edges(edges).statistical_complexity().diff(q)
    assert cm.lambdify("p q", slope)(1, 1) == float(slope.subs(p=1, q=1)) == 0


def test_floats_of_derivatives_at_awkward_points():
    mixed = h.diff(p).diff(q)
    points = [(1, 0.3), (0.3, 1), (0.5, 0.5), (0.5, 0.500000001), (0.01, 0.2), (0.999, 0.999)]
    found = cm.lambdify("p q", mixed)(*zip(*points, strict=True))
    truth = [float(mixed.subs(p=str(x), q=str(y))) for x, y in points]
    assert found == pytest.approx(truth, rel=1e-12, abs=1e-10)
    turned = h.subs(q=p).diff(p).subs(p="1 - a")
    assert cm.lambdify("a", turned)(1e-13) == pytest.approx(
        float(turned.subs(a="1e-13")), abs=1e-10
    )
    with pytest.warns(RuntimeWarning, match="only the first orders"):
        assert np.isnan(cm.lambdify("p", E.subs(q="1/2").diff(p, 4))([0, 0.5])).tolist() == [
            True,
            False,
        ]


def test_products_solve_their_models_again():
    ratio = E / C
    assert ratio.subs(p=1, q=1) == 1
    assert cm.lambdify("p q", ratio)(0.5, [0.5, 1]) == pytest.approx(
        [float(E.subs(p=0.5, q=y)) / float(C.subs(p=0.5, q=y)) for y in (0.5, 1)], abs=1e-10
    )
    assert (GOLDEN / GOLDEN).limit(p, 0) == 1
    assert float(GOLDEN.subs(p="1/3") ** 1000) == pytest.approx(float(GOLDEN.subs(p="1/3")) ** 1000)
    blocks = (SOURCE.block_entropy(30) / SOURCE.block_entropy(29)).subs(p="1/2", q="1/3")
    assert 1 < blocks < Fraction(30, 29)


def test_products_with_infinity():
    chain = catalog.noisy_chain("1/10", "1/10")
    endless, rate = chain.statistical_complexity(), chain.entropy_rate()
    assert [float(x) for x in (rate / endless, -endless * rate, (-endless) ** 2)] == [
        0,
        -np.inf,
        np.inf,
    ]
    with pytest.raises(cm.Undecided):
        endless / endless


def test_the_rules_of_calculus_are_identities():
    assert (h * C).diff(p) == h.diff(p) * C + h * C.diff(p)
    assert h.diff(p).diff(q) == h.diff(q).diff(p)
    assert h.diff(p).diff(p) == h.diff(p, 2)
    assert h.diff(p) != h.diff(q)
    assert GOLDEN.subs(p=q**2).diff(q) == 2 * q * GOLDEN.diff(p).subs(p=q**2)


def test_certificates_hold_products_and_refuse_derivatives_of_sums():
    for left, right, holds in [
        ((GOLDEN + COIN) ** 2, GOLDEN**2 + 2 * GOLDEN * COIN + COIN**2, True),
        (GOLDEN * COIN, GOLDEN**2, False),
        (((GOLDEN - COIN) ** 2) ** Fraction(1, 2), GOLDEN - COIN, False),
        (COIN.diff(p), sympy.log((1 - p) / p, 2), True),
    ]:
        proof = cm.Proof.from_json(cm.prove(left, right).to_json())
        assert proof.check() and bool(proof) == holds
    with pytest.raises(cm.Undecided, match="cannot hold the derivative"):
        cm.prove(h.diff(p), h.diff(p))


def test_results_pickle_print_and_export():
    for quantity in (h.diff(p) / C, E.limit(p, 1), (E / p**2).limit(p, 0)):
        point = dict.fromkeys(quantity.parameters, "1/3")
        copy = pickle.loads(pickle.dumps(quantity)).subs(point)
        assert sympy.N(copy.expr) == pytest.approx(float(quantity.subs(point)), abs=1e-12)
        assert "≈" in str(copy) and "frac" in cm.latex(quantity)
    series = GOLDEN.series(p, 1, 3)
    assert str(pickle.loads(pickle.dumps(series))) == str(series)
    assert r"O\left(" in cm.latex(series)


def test_a_measure_with_no_formula_keeps_its_name_in_a_series():
    rate = catalog.noisy_chain(e="1/10").entropy_rate()
    assert rate.series(p, "1/10", 2).has(rate.diff(p).subs(p="1/10").expr)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GOLDEN / (GOLDEN - GOLDEN), "divided by zero"),
        (lambda: (1 / GOLDEN).subs(p=0), "divided by zero"),
        (lambda: ((-GOLDEN) ** 0.5).subs(p="1/2"), "negative"),
        (lambda: GOLDEN**GOLDEN, "the exponent"),
        (lambda: GOLDEN**10**9, "the exponent"),
        (lambda: GOLDEN.diff("z"), "no parameter 'z'"),
        (lambda: GOLDEN.diff(p, -1), "the order"),
        (lambda: GOLDEN.series(p, 0, 1000), "at most 100"),
        (lambda: GOLDEN.series(p, 2), "no valid model"),
        (lambda: GOLDEN.limit(p, 0, side="below"), "no valid model"),
        (lambda: GOLDEN.limit(p, 0, side="left"), "side must be"),
        (lambda: GOLDEN.limit(p, 2 * p), "cannot depend on p"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cm.InvalidInput, match=message):
        call()


#: It is zero at p = 1/2, and positive just above.
CROSSING, HALF = GOLDEN - Fraction(2, 3), Fraction(1, 2)


def test_a_power_of_a_vanishing_quantity_is_zero():
    assert float((CROSSING**2).subs(p=HALF)) == 0
    slopes = cm.lambdify("p", ((CROSSING**2) ** HALF).diff(p))
    with pytest.warns(RuntimeWarning):
        assert np.isnan(slopes([0.5])).all()


def test_a_root_is_approached_only_where_it_is_real():
    root = CROSSING**HALF
    assert root.limit(p, HALF) == 0 == (root**3).diff(p).subs(p=HALF)
    assert root.diff(p).subs(p=HALF).expr == sympy.oo
    # The slope of the entropy rate there is 4/9.
    assert ((-CROSSING) ** HALF).series(p, HALF, 1).removeO() == 2 * sympy.sqrt(HALF - p) / 3
    for call in (
        lambda: root.limit(p, "1/10"),
        lambda: root.series(p, HALF, 2, "below"),
        lambda: ((-COIN) ** HALF).limit(p, 0),
    ):
        with pytest.raises(cm.InvalidModel, match="fractional power"):
            call()


def test_a_root_that_has_cancelled_still_needs_a_real_base():
    model = cm.catalog.golden_mean()
    rate, gap = model.entropy_rate(), model.entropy_rate() - model.excess_entropy()
    squared, points = (gap**0.5) ** 2, np.linspace(0.01, 0.99, 50)
    assert squared == gap
    signs = cm.lambdify("p", gap)(points)
    summed = gap**0.5 - gap**0.5 + rate
    for quantity in (squared, squared.diff("p"), summed, summed.diff("p")):
        with pytest.warns(RuntimeWarning):
            assert (np.isnan(cm.lambdify("p", quantity)(points)) == (signs < 0)).all()
        with pytest.raises(cm.InvalidModel):
            quantity.limit("p", "1/50")
        with pytest.raises(cm.InvalidModel, match="negative"):
            cm.minimise(quantity, p=(0.01, 0.9))
    assert float(cm.minimise(squared, p=(0.4, 0.6)).value) == float(gap.subs(p=0.4))


def test_a_divisor_that_has_cancelled_still_may_not_be_zero():
    gap = cm.catalog.golden_mean().entropy_rate() - "2/3"
    with pytest.warns(RuntimeWarning):
        values = cm.lambdify("p", gap * gap / gap)([0.4, 0.5])
    assert values[0] == pytest.approx(float(gap.subs(p=0.4))) and np.isnan(values[1])
    assert cm.roots(gap, p=(0.4, 0.6)) and not cm.roots(gap * gap / gap, p=(0.4, 0.6))
    assert (gap * gap / gap).limit("p", "1/2") == 0


def test_a_proof_needs_a_point_at_which_a_cancelled_root_is_real():
    rate = cm.catalog.biased_coin().entropy_rate()
    with pytest.raises(cm.Undecided, match="powers have values"):
        cm.prove(((rate - 2) ** 0.5) ** 2, rate - 2)
    assert cm.prove(((2 - rate) ** 0.5) ** 2, 2 - rate)


def test_a_rational_power_is_rounded_at_a_tie():
    slope = cm.catalog.odd().statistical_complexity().subs(q="1-p").diff("p")
    power = ((slope**2) ** sympy.Rational(-3, 2)).subs(p="1/2")
    assert float(power.evalf(10)) == pytest.approx(15625 / 512, abs=1e-8)


def test_a_slope_on_a_surface_that_is_valid_only_at_a_corner():
    edges = [(0, 2, 2, "p*q"), (0, 0, 2, "q*(1 - p*q)"), (0, 2, 1, "(1 - q)*(1 - p*q)")]
    model = cm.HMM.from_edges([*edges, (1, 0, 1, 1), (2, 1, 2, "p"), (2, 0, 0, "1 - p")])
    assert cm.lambdify("p q", model.crypticity().diff("q"))(1, 1) == -np.inf


def test_zero_over_zero_does_not_cancel():
    zero = (COIN**2) ** HALF - COIN
    for call in (lambda: zero / zero, lambda: 1 / zero * zero):
        with pytest.raises(cm.Undecided, match="divisor"):
            call()


def test_a_slope_at_an_edge_may_jump_though_the_quantity_does_not():
    slope = ((COIN * 0 + p**2 + q**2) ** HALF).diff(p).subs(p=0)
    assert (slope.subs(q=0), slope.limit(q, 0)) == (1, 0)
    with pytest.raises(cm.NoDerivative):
        slope.diff(q).subs(q=0)
    one, other = (h.diff(a).diff(b).subs(p=1, q=HALF).evalf(10) for a, b in ("pq", "qp"))
    assert one == other


def two_runs(share, stay, onward, leave):
    """A 1 starts the first run with that share. The first may lead on to the second."""
    first = [(0, 0, 0, stay), (0, 1, 0, onward), (0, 2, 0, 1 - stay - onward)]
    rest = [(1, 1, 0, 1 - leave), (1, 2, 0, leave), (2, 0, 1, share), (2, 1, 1, 1 - share)]
    return cm.HMM.from_edges(first + rest)


def test_a_remainder_allows_for_a_root_in_a_probability():
    found = two_runs(HALF + sympy.sqrt(p), HALF - p, p, Fraction(2, 3)).statistical_complexity()
    with pytest.raises(cm.Undecided, match="fractional power"):
        found.series(p, 0, 1)
    assert abs(found.limit(p, 0).evalf() - value(found, {p: Fraction(1, 10**20)}, 1e-12)) < 1e-8


@pytest.mark.parametrize("rate", [-p * sympy.log(p), p - p**2 * sympy.log(p) ** 3])
def test_no_remainder_is_claimed_with_a_logarithm_in_a_probability(rate):
    with pytest.raises(cm.Undecided, match="varies as a logarithm"):
        two_runs(HALF, 1 - rate, 0, 2 * p).excess_entropy().series(p, 0, 1)


def test_a_limit_in_one_parameter_of_a_slope_in_another():
    slope = C.diff(q)
    # From mpmath's derivative of the sum of eta(π_n).
    assert f"{slope.limit(p, HALF).subs(q='1/4'):.11f}" == "-5.07621229919"
    assert slope.limit(p, HALF) == C.subs(p=HALF).diff(q)


def test_a_limit_of_a_law_is_not_its_value_where_ages_merge():
    stored = cm.Renewal("k^k*t^(k - 1)*exp(-k*t)/gamma(k)").statistical_complexity()
    # The age has the density exp(-t), whose entropy is one nat.
    assert float(stored.finite.limit("k", 1)) == pytest.approx(1 / np.log(2), abs=1e-14)
    assert stored.log_coefficient.limit("k", 1).expr == 1
    assert stored.finite.subs(k=1).expr == 0
    with pytest.raises(cm.NoDerivative):
        stored.finite.diff("k").subs(k=1)


def test_a_limit_of_a_law_is_refused_where_states_of_the_chain_merge():
    """E is one bit less there than beside it, since the period halves."""
    laws = ["t^(k - 1)*exp(-t)/gamma(k)", "exp(-t)", "t^(3/2)*exp(-t)/gamma(5/2)", "exp(-t)"]
    cycle = cm.SemiMarkov([(i, (i + 1) % 4, i % 2, 1, law) for i, law in enumerate(laws)])
    with pytest.raises(cm.Undecided, match="states of the chain merge"):
        cycle.excess_entropy().limit("k", "5/2")


def test_a_law_is_approached_from_the_side_where_it_is_one():
    geometric = cm.Renewal("p*(1 - p)^n").entropy_rate()
    assert geometric.series(p, 1, 2) == COIN.series(p, 1, 2)
    stages = cm.Renewal("(1 - p)^2*t*exp(-(1 - p)*t)")
    stored = stages.statistical_complexity().finite
    assert stored.series(p, 1, 1).atoms(sympy.log) == {sympy.log(2), sympy.log(1 - p)}
    assert (1 / stages.entropy_rate().log_coefficient).limit(p, 1).expr == sympy.oo


def test_a_law_has_no_limit_where_it_is_none():
    mixed = cm.Renewal("p*exp(-t) + (1 - p)*2*exp(-2*t)").statistical_complexity().finite
    assert abs(float(mixed.limit(p, 2)) - float(mixed.subs(p=2))) < 1e-12
    rate = cm.Renewal("p*q/(q - p)*(exp(-p*t) - exp(-q*t))").entropy_rate().log_coefficient
    assert rate.limit(p, sympy.oo).expr == q
    for attempt in (
        lambda: mixed.limit(p, 3),
        lambda: mixed.limit(p, 2, side="above"),
        lambda: (rate * rate).series(p, -1),
        lambda: rate.diff(p).limit(p, -1),
        lambda: rate.limit(p, sympy.oo).limit(q, -1),
    ):
        with pytest.raises(cm.InvalidModel, match="no valid model"):
            attempt()


def test_the_valid_side_of_a_law_is_proved_however_narrow():
    rate, tiny = cm.Renewal("p*(1 - p)^n").entropy_rate(), sympy.Rational(1, 2**50)
    assert rate.limit(p, 1 - tiny, side="above") == COIN.subs(p=tiny)
    assert rate.limit(p, 1 / sympy.pi).evalf(12) == COIN.subs(p=1 / sympy.pi).evalf(12)
    with pytest.raises(cm.Undecided, match="cannot prove that the law is valid"):
        rate.limit(p, -tiny)


def test_a_slope_where_the_stages_of_a_law_have_a_negative_weight():
    def rate(w):
        f = [w / 2 * 0.5**n + (1 - w) * 0.75 * 0.25**n for n in range(200)]
        return -np.dot(f, np.log2(f)) / np.dot(f, np.arange(1, 201))

    slope = cm.Renewal("p/2*(1/2)^n + (1 - p)*3/4*(1/4)^n").entropy_rate().diff(p).subs(p=2)
    assert float(slope.evalf(20)) == pytest.approx((rate(2 + 1e-5) - rate(2 - 1e-5)) / 2e-5, 1e-8)


def test_a_boltzmann_factor_is_approached_from_both_sides():
    coin = COIN.subs(p="1/(2 + exp(1/T))")
    staggered = catalog.ising(-1, "3/10").statistical_complexity()
    for quantity, limits in ((coin, [0, 1]), (staggered, [1, 0])):
        assert [quantity.limit("T", 0, side=x).expr for x in ("above", "below")] == limits
        with pytest.raises(cm.InvalidInput, match="not seen to agree"):
            quantity.limit("T", 0)


def test_the_formula_of_a_high_derivative():
    slope = h.subs(q="1/3").diff(p, 12).subs(p="1/2")
    sums = {x: x.limits[0] for x in slope.expr.atoms(sympy.Sum)}
    cut = {
        x: sum(map(sympy.lambdify(n, x.function, "mpmath"), map(mpmath.mpf, range(low, 150))))
        for x, (n, low, _) in sums.items()
    }
    assert float(slope.expr.xreplace(cut)) == pytest.approx(float(slope), 1e-6)


def test_a_valid_edge_of_a_semi_markov_process_is_not_called_invalid():
    rate = cm.SemiMarkov(
        [
            ("a", "b", 0, 1, "exp(-t)"),
            ("b", "a", 1, p, "3/(1 + t)^4"),
            ("b", "a", 2, 1 - p, "exp(-t)"),
        ]
    ).entropy_rate()
    with pytest.raises(cm.Undecided, match="at an edge"):
        rate.log_coefficient.diff(p).subs(p=0).evalf(5)


def test_a_weight_too_small_for_its_ball_is_seen_to_be_negative():
    field = field_of([p])
    point = {"p": mpq(1, 3) + mpq(1, 10**60)}
    box, weight = JetBox(field, point, 1), 1 - 3 * field.parameter("p")
    box.exactly = Substitution.of(field, point)
    assert box.of(weight)[0].contains(0)
    assert box.is_negative(weight) and not box.is_negative(-weight)


@pytest.mark.parametrize("place", [p, p / 2, 1 - p, (1 + p) / 2])
def test_the_place_of_a_limit_may_come_to_hold_its_own_variable(place):
    def rate(x):
        return -(x * np.log2(x) + (1 - x) * np.log2(1 - x)) / (2 - x)

    x, moved = float(place.subs(p, 0.2)), GOLDEN.limit(p, q).subs(q=place)
    assert float(moved.expr.subs(p, 0.2)) == pytest.approx(rate(x))
    assert cm.lambdify(p, moved)(0.2) == pytest.approx(rate(x))
    assert not cm.prove(moved, 0)
    slope = (rate(x + 1e-6) - rate(x - 1e-6)) / 2e-6
    assert cm.lambdify(p, GOLDEN.diff(p).subs(p=place))(0.2) == pytest.approx(slope)


def test_a_symbol_that_is_declared_negative_has_limits_and_series():
    x, plain = sympy.Symbol("x", negative=True), sympy.Symbol("x")
    assert catalog.ising(x, 1, 1).entropy_rate().limit(x, -sympy.oo) == 0
    rates = [catalog.golden_mean(y**2 - y + Fraction(1, 2)).entropy_rate() for y in (x, plain)]
    assert rates[0].limit(x, 0) == Fraction(2, 3)
    declared, usual = (rate.series("x", 0, 3, side="below").removeO() for rate in rates)
    assert float(declared.subs(x, -0.01)) == pytest.approx(float(usual.subs(plain, -0.01)))


def test_a_root_that_one_form_of_a_slope_cannot_take():
    r, a = cm.parameters("r a")
    slope = h.subs(q=sympy.sqrt(r)).diff(r).limit(r, 2 * a / (1 + a))
    formula = slope.expr.subs({a: Fraction(1, 7), p: Fraction(1, 3)})
    assert float(formula.evalf()) == pytest.approx(float(h.diff(q).subs(p="1/3", q="1/2")))
    with pytest.raises(cm.Undecided, match="depends on a sign"):
        h.subs(q="sqrt(r)").limit("r", "2*a/(1 + a)")


def test_a_limit_at_long_fractions_in_a_boltzmann_factor():
    rate, point = catalog.ising().entropy_rate(), {"J": "59/100", "B": "49/50"}
    with cm.limits(seconds=5):
        found = rate.limit("T", 1).subs(point)
    assert float(found) == pytest.approx(float(rate.subs(point).subs(T=1)))


def test_a_jump_at_a_tie_of_rough_floats_has_no_derivative():
    x = np.float32(0.5744425)
    slope = cm.HMM([["1 - p", "p"], ["1 - q", "q"]]).statistical_complexity().diff(p)
    with pytest.raises(cm.NoDerivative):
        slope.subs(p=x, q=np.nextafter(x, np.float32(1)))


def test_a_slope_loses_its_name_when_its_variable_is_reused():
    assert "∂_p" in str(GOLDEN.diff(p).subs(p="1/3"))
    assert "∂_p" not in str(GOLDEN.diff(p).subs(p=1 - p))
