"""The numpy functions against proved digits, where floats are at their worst."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from functools import partial

import mpmath
import numpy as np
import pytest
import strategies
import sympy
from gmpy2 import mpq
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st

import exactcm as cm
from exactcm.algebra.reading import Substitution
from exactcm.algebra.rounded import float_meaning
from exactcm.api.values.quantity import amount_of
from exactcm.quantities.atoms.series import Series
from exactcm.quantities.floats import evaluation, grids, rules
from exactcm.quantities.floats.arguments import as_meant
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import LIBRARY
from exactcm.quantities.floats.slow_sums import slow_sum

SNS = cm.catalog.sns()
NEARLY_ONE = 1 - Fraction(1, 10**20)
MEASURES = {
    "Cμ": lambda model: model.statistical_complexity(),
    "hμ": lambda model: model.entropy_rate(),
    "E": lambda model: model.excess_entropy(),
    "crypticity": lambda model: model.crypticity(),
    "irreversibility": lambda model: model.causal_irreversibility(),
    "H(3)": lambda model: model.block_entropy(3),
    "hμ(2)": lambda model: model.entropy_rate(2),
    "I(2)": lambda model: model.mutual_information(2),
    "T": lambda model: model.transient_information(),
    "S": lambda model: model.synchronisation_information(),
    "rμ": lambda model: model.anatomy().r_mu,
}


def proved(quantity, point, width=1e-14):
    names = {str(symbol) for symbol in quantity.parameters}
    values = {name: x for name, x in point.items() if name in names}
    return float(quantity.subs(values).interval(width)[0])


def assert_right(quantity, point, tolerance=1e-10):
    found = cm.lambdify(list(point), quantity, tolerance)(*point.values())
    assert found == pytest.approx(proved(quantity, point), abs=tolerance, rel=tolerance / 100)


@pytest.fixture
def floats_only(monkeypatch):
    monkeypatch.setattr(grids, "at_exact_point", lambda *_: pytest.fail("it fell back"))


def test_a_term_near_one_that_is_divided_by_a_small_number():
    edges = [
        (0, 0, 1, "q"),
        (0, 2, 0, "1 - q"),
        (1, 1, 2, "q"),
        (1, 0, 0, "1 - q"),
        (2, 0, 0, "q"),
        (2, 1, 0, "1 - q"),
    ]
    excess = cm.HMM.from_edges(edges).excess_entropy()
    found = cm.lambdify("q", excess)([1 - 1e-9, 1 - 1e-13])
    assert found == pytest.approx([6.268e-8, 8.9e-12], abs=1e-11)
    for digits in range(1, 10):
        assert_right(excess, {"q": 1 - 10.0**-digits})


def test_rates_whose_product_underflows():
    found = cm.lambdify("p q", SNS.excess_entropy())(1e-165, 2e-165)
    assert found == pytest.approx(0.0194896343124, abs=1e-10)


@pytest.mark.parametrize(("p", "q"), [(1e-300, 2e-300), (1e-300, 0.5), (1e-120, 1e-250)])
def test_the_slowest_rates_agree_with_slow_ones(p, q):
    """E has a limit as a rate tends to zero, or as the ratio of the two does."""
    nearer = {1e-300: 1e-16, 2e-300: 2e-16, 0.5: 0.5, 1e-120: 1e-6, 1e-250: 1e-22}
    expected = proved(SNS.excess_entropy(), {"p": nearer[p], "q": nearer[q]})
    assert cm.lambdify("p q", SNS.excess_entropy())(p, q) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1e200])
def test_continuous_limits_at_any_scale(scale):
    limit = cm.catalog.continuous_sns().continuous_limit("dt")
    quantities = [limit.statistical_complexity().finite, limit.excess_entropy()]
    function = cm.lambdify(quantities[0].parameters, quantities)
    complexity, excess = function([Fraction(repr(scale)), 1], [2 * Fraction(repr(scale)), 2])
    shift = float(mpmath.log(repr(scale), 2))
    assert complexity[0] + shift == pytest.approx(complexity[1], abs=1e-9)
    assert excess == pytest.approx(0.0194896343124, abs=1e-10)


@pytest.mark.parametrize(
    "p",
    [
        NEARLY_ONE,
        mpq(NEARLY_ONE),
        Decimal("0." + "9" * 20),
        "1 - 1e-20",
        sympy.Rational(NEARLY_ONE),
        [0.5, NEARLY_ONE],
        np.array([[NEARLY_ONE]]),
        np.nextafter(np.longdouble(1), 0) if np.finfo(np.longdouble).nmant > 52 else NEARLY_ONE,
    ],
)
def test_exact_arguments_are_not_rounded(p):
    complexity = SNS.statistical_complexity()
    assert np.ravel(cm.lambdify("p q", complexity)(p, Fraction(1, 2)))[-1] == pytest.approx(
        2.2516291673878, abs=1e-10
    )
    with ThreadPoolExecutor(1) as pool:
        swept = cm.sweep(complexity, {"p": np.ravel(p), "q": [0.5, 0.5]}, pool, chunk=1)
    assert swept[-1] == pytest.approx(2.2516291673878, abs=1e-10)


def test_validity_and_ties_are_decided_exactly():
    coins = cm.lambdify("p q", cm.catalog.alternating_biased_coins().excess_entropy())
    third, tiny = Fraction(1, 3), Fraction(1, 10**400)
    assert coins([third, third + tiny, tiny, 1 / 3], third) == pytest.approx([0, 1, 1, 0])
    assert coins([1 / 3, "1/2"], third) == pytest.approx([0, 1])
    with pytest.warns(RuntimeWarning, match="4 of 4"):
        assert np.isnan(coins([1 + tiny, -tiny, 10**400, np.nan], third)).all()


@pytest.mark.parametrize("scale", [1, Fraction(1, 10**9), Fraction(1, 10**170)])
@pytest.mark.parametrize("kind", [float, Fraction])
def test_a_run_that_collapses_is_seen_at_any_scale(kind, scale):
    """At p = q the two hidden states are one, and no run is left to remember."""
    hidden = [(0, 0, 0, "(1 - p)/2"), (0, 1, 0, "(1 - p)/2"), (1, 1, 0, "1 - q")]
    model = cm.HMM.from_edges([*hidden, (0, 0, 1, "p"), (1, 0, 1, "q")])
    rates = [kind(scale * Fraction(k, 10)) for k in range(1, 6)]
    complexity = cm.lambdify("p q", model.statistical_complexity())
    assert complexity(rates, rates).tolist() == [0] * 5
    assert complexity(rates[2], rates[2]) == 0


def test_large_integers_keep_their_last_digit():
    function = cm.lambdify("a b", (cm.catalog.fair_coin().entropy_rate() * "a - b"))
    assert function(np.array([2**60 + 1]), 2**60) == 1
    assert function([2**60 + 1, 0.5], 2**60)[0] == 1
    assert function(10**400 + 3, 10**400) == 3


def test_factors_out_of_the_range_of_floats():
    rate = cm.catalog.golden_mean().entropy_rate()
    assert_right(rate / "p", {"p": 1e-310})
    assert_right(rate * "1/p^2" * "r^3", {"p": 1e-200, "r": 1e-67})
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert np.isnan(cm.lambdify("p", rate / "p")(0))


def test_edges_and_slow_rates_stay_in_floats(floats_only):
    function = cm.lambdify("p q", [MEASURES[name](SNS) for name in ("Cμ", "hμ", "E")])
    values = np.array([1e-12, 3e-12, 1e-6, 0.3, 0.999])
    assert np.isfinite(function(values[:, None], [*values, 1 - 1e-9])).all()
    assert function(1e-12, 2e-12)[2] == pytest.approx(0.0194896343124, abs=1e-10)


def test_quick_cycles_with_a_slow_leak_stay_in_floats(floats_only):
    hidden = [(0, 0, 0, "1/2"), (0, 1, 0, "1/2 - p"), (1, 0, 0, "1/3"), (1, 1, 0, "2/3 - 3*p")]
    model = cm.HMM.from_edges([*hidden, (0, 2, 1, "p"), (1, 2, 1, "3*p"), (2, 0, 0, 1)])
    assert_right(model.statistical_complexity(), {"p": 1e-11})


@pytest.mark.parametrize("tolerance", [1e-13, "1/1000"])
def test_a_tolerance_is_met(tolerance):
    for point in ({"p": 0.3, "q": 1e-5}, {"p": 0.9999, "q": 0.01}):
        assert_right(SNS.statistical_complexity(), point, float(Fraction(tolerance)))
    function = pickle.loads(pickle.dumps(cm.lambdify("p", SNS.subs(q=1).entropy_rate(), tolerance)))
    assert function(0.5) == pytest.approx(2 / 3, abs=float(Fraction(tolerance)))


def test_proved_bounds_stop_at_the_tolerance():
    rate = cm.catalog.mess3().entropy_rate()
    with ThreadPoolExecutor(1) as pool:
        found = cm.sweep(rate, {"x": [0.01], "a": 0.6}, pool, tolerance=0.05)
    assert found == pytest.approx([proved(rate, {"x": 0.01, "a": 0.6}, 0.02)], abs=0.07)


@pytest.mark.parametrize("tolerance", [0, -1, 1e-20, np.nan, np.inf, True, None, [1e-3], "p", 1j])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(cm.InvalidInput, match="tolerance"):
        cm.lambdify("p q", SNS.entropy_rate(), tolerance=tolerance)


def test_floats_are_moved_to_what_they_mean():
    random = np.random.default_rng(0)
    bottoms = random.integers(1, 1_100_000, 4000)
    tops = np.ceil(bottoms * 10 ** random.uniform(-6, 1, 4000))
    values = (tops / bottoms + random.uniform(-8e-16, 8e-16, 4000)) * random.choice([-1, 1], 4000)
    assert as_meant(values, np.inf).tolist() == [float(float_meaning(x)) for x in values.tolist()]


def test_numpy_is_as_accurate_as_the_bounds_assume():
    x = 10 ** np.random.default_rng(0).uniform(-12, 0, 300)
    cases = [
        (np.exp, mpmath.exp, -600 * x),
        (np.log, mpmath.log, np.append(x**20, 1 - x)),
        (np.log1p, mpmath.log1p, -x),
        (lambda y: y**7, lambda y: y**7, x),
    ]
    with mpmath.workdps(40):
        for ours, exact, values in cases:
            for value, found in zip(values.tolist(), ours(values).tolist(), strict=True):
                assert abs(found / exact(mpmath.mpf(value)) - 1) <= LIBRARY


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    ("blocks", "unit"), [(0, 1), (1, 1), (2, 1), (1, 32), (1, 64), (3, 2**30), (64, 4), (127, 2**9)]
)
def test_weights_are_as_accurate_as_the_bounds_assume(blocks, unit, continuous):
    length = rules.SPAN * unit
    rule, majorants = rules.block_rule(blocks * length, unit, 0, continuous)[:2, 0]
    with mpmath.workdps(60):

        def basis(place):
            x = mpmath.mpf(float(place)) / length
            return mpmath.matrix(
                [(mpmath.log1p(x / blocks) * blocks if blocks else x) ** k for k in range(16)]
            )

        samples = zip(*rules.sampled(unit, continuous), strict=True)
        sums = sum((basis(place) * float(weight) for place, weight in samples), mpmath.zeros(16, 1))
        nodes = mpmath.matrix([list(basis(node * unit)) for node in rules.NODES.tolist()])
        exact = np.array([float(weight) for weight in mpmath.lu_solve(nodes.T, sums)])
    assert (
        np.abs(rule - exact) <= rules.weight_error(max(blocks.bit_length() - 1, 0)) * majorants
    ).all()
    assert majorants.sum() <= rules.MAJORANT_SUM * length


def powers_of_ten(*exponents):
    return st.builds(
        lambda digit, k: Fraction(digit, 10 ** (k + 1)),
        st.integers(1, 9),
        st.sampled_from(exponents),
    )


SIMPLE = st.sampled_from([Fraction(1, 2), Fraction(1, 3), Fraction(2, 3), Fraction(37, 100)])
SMALL = powers_of_ten(2, 3, 4, 5, 7, 9, 12, 15, 20)


@st.composite
def delicate_points(draw, small, names="pq"):
    """Values near 0, 1, a simple fraction or each other, each as a float or a Fraction."""
    values = []
    for _ in names:
        gap = draw(small)
        near = draw(st.sampled_from(values) if values and draw(st.booleans()) else SIMPLE)
        options = [gap, 1 - gap, near, near * (1 - gap), near / 2, 1 - near]
        values.append(draw(st.sampled_from(options)))
    kinds = st.sampled_from([float, float, Fraction])
    return {name: draw(kinds)(value) for name, value in zip(names, values, strict=True)}


def several(points):
    """Enough for surfaces to be solved as a whole, and for easy and hard points to share a chunk."""
    return st.lists(points, min_size=4, max_size=6)


def check(build, points):
    def within_budget(compute):
        try:
            with cm.limits(seconds=1, search_seconds=0.3):
                return compute()
        except (cm.Undecided, cm.NotErgodic, cm.InvalidModel):
            return None

    quantity = within_budget(build)
    assume(quantity is not None and within_budget(lambda: amount_of(quantity).terms.narrows_freely))
    known = [(point, within_budget(partial(proved, quantity, point))) for point in points]
    known = [(point, value) for point, value in known if value is not None]
    assume(known)
    found = cm.lambdify("p q", quantity)(*([point[name] for point, _ in known] for name in "pq"))
    assert found == pytest.approx([value for _, value in known], abs=1e-10, rel=1e-12)


MODELS = strategies.with_parameters(
    st.one_of(strategies.syncable(), strategies.sparse_models(3), strategies.unifilar(3))
)
NAMES = st.sampled_from(sorted(MEASURES))
MAIN_NAMES = st.sampled_from(["Cμ", "hμ", "E"])


@given(MODELS, MAIN_NAMES | NAMES, several(delicate_points(SMALL)))
def test_measures_at_delicate_points(edges, name, points):
    check(lambda: MEASURES[name](cm.HMM.from_edges(edges)), points)


@given(MODELS, MAIN_NAMES, several(delicate_points(powers_of_ten(31, 35, 40, 160, 299))))
def test_measures_at_tiny_rates(edges, name, points):
    check(lambda: MEASURES[name](cm.HMM.from_edges(edges)), points)


@given(
    MODELS,
    MAIN_NAMES,
    MAIN_NAMES,
    st.sampled_from(["1", "1/p", "1/(1 - q)", "10^6", "p/q", "1/(p - q)"]),
    several(delicate_points(SMALL)),
)
def test_sums_of_measures(edges, first, second, factor, points):
    def build():
        model = cm.HMM.from_edges(edges)
        swapped = cm.HMM.from_edges([(*e[:3], str(e[3]).replace("p", "q")) for e in edges])
        return (MEASURES[first](model) - MEASURES[second](swapped)) * factor + "q"

    check(build, points)


@st.composite
def limits(draw):
    """A measure in continuous time. Two or three hidden states emit 0, and one of their jumps emits 1."""
    size, rate = draw(st.integers(2, 3)), st.sampled_from(["p", "q", "1", "2*p", "1/q", "p*q"])
    jumps = {(k, (k + 1) % size, int(k == size - 1)): draw(rate) for k in range(size)}
    if draw(st.booleans()):
        jumps[1, 0, draw(st.integers(0, 1))] = draw(rate)
    edges = [(*edge, f"{x}*dt") for edge, x in jumps.items()]
    for k in range(size):
        leaving = " + ".join(x for edge, x in jumps.items() if edge[0] == k)
        edges.append((k, k, 0, f"1 - ({leaving})*dt"))
    name = draw(MAIN_NAMES)
    note(f"{edges} {name}")

    def build():
        measure = MEASURES[name](cm.HMM.from_edges(edges).continuous_limit("dt"))
        return measure if name == "E" else measure.finite

    return build


@settings(max_examples=settings.default.max_examples // 3)
@given(limits(), several(delicate_points(SMALL)))
def test_continuous_limits(build, points):
    check(build, points)


SERIES = limits() | st.builds(
    lambda edges, name: lambda: MEASURES[name](cm.HMM.from_edges(edges)),
    strategies.with_parameters(strategies.syncable()),
    MAIN_NAMES,
)


@settings(max_examples=settings.default.max_examples // 2)
@given(SERIES, delicate_points(SMALL))
def test_sums_in_balls_are_within_their_errors(build, point):
    try:
        with cm.limits(seconds=3, search_seconds=0.3):
            terms = amount_of(build()).substituted(point).terms
            multiples = terms.kinds.get(Series, ())
            assume(multiples)
            low, high = Series.enclosure(multiples, mpq(1e-20))
    except (cm.Undecided, cm.InvalidModel, cm.NotErgodic):
        assume(False)
    value, error = slow_sum([atom.body.scaled(c) for atom, c in multiples], 1, mpq(1e-15))
    assert low - error <= value <= high + error


@given(SERIES, delicate_points(SMALL))
def test_the_first_bound_holds_however_large_it_is(build, point):
    try:
        with cm.limits(seconds=3, search_seconds=0.3):
            terms = amount_of(build()).terms
            at = {name: float(point[name]) for name in terms.field.names}
            assume(terms.narrows_freely and at and all(float_meaning(x) < 1 for x in at.values()))
            low, high = terms.substituted(Substitution.of(terms.field, at)).enclosure(mpq(1e-20))
    except (cm.Undecided, cm.InvalidModel, ZeroDivisionError):
        assume(False)
    points = Points(terms.field, np.array([[x] for x in at.values()]), np.array([1e-18]))
    with np.errstate(all="ignore"):
        [[value]], [[error]], _ = evaluation.FloatTerms(terms.field, [terms]).totals(points, 0)
    assume(np.isfinite(error))
    assert low - mpq(error) <= mpq(value) <= high + mpq(error)
