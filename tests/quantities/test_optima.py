"""Optima and zeros: known values, dense grids, special values, refusals and bad input."""

import pickle
import warnings
from contextlib import suppress
from fractions import Fraction
from itertools import product

import mpmath
import numpy as np
import pytest
import sympy
from gmpy2 import mpq
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from strategies import syncable, unifilar, with_parameters

import exactcm as cm
from exactcm import catalog
from exactcm.algebra.fields import field_of
from exactcm.algebra.reading import read_together
from exactcm.quantities.optima.cell_jets import CellJets
from exactcm.quantities.optima.cells import free_axes
from exactcm.quantities.optima.ranges import ends_of
from exactcm.quantities.optima.scopes import Scope
from exactcm.quantities.optima.taylor_models import ModelBox

p, q = cm.parameters("p q")
SNS, GOLDEN, CHAIN = catalog.sns(), catalog.golden_mean(), catalog.markov_chain()
LOG_PHI = sympy.log((1 + sympy.sqrt(5)) / 2, 2)
UNIT = (0, 1)
MEASURES = st.sampled_from(["statistical_complexity", "entropy_rate", "excess_entropy"])
MODELS = with_parameters(unifilar(3) | syncable(2, 1))


def test_the_greatest_rate_of_the_symmetric_source():
    best = cm.maximise(SNS.entropy_rate().subs(q=p), p=UNIT)
    assert str(best.value.evalf(20)) == "0.68461685251411790988"
    assert float(best.at[p]) == pytest.approx(0.558792741227324, abs=1e-14)


def test_the_greatest_rate_of_the_source_is_on_an_edge():
    best = cm.maximise(SNS.entropy_rate(), p=UNIT, q=UNIT)
    assert abs(best.value.evalf(40) - LOG_PHI.evalf(50)) < 1e-39
    assert max(best.at.values()) == 1
    assert float(min(best.at.values())) == pytest.approx((3 - 5**0.5) / 2, abs=1e-14)


def test_a_slanted_edge_bounds_the_valid_points():
    """Up to two 0s in a row have the tribonacci constant as their capacity."""
    best = cm.maximise(catalog.renewal().entropy_rate(), a=(-1, 2), b=UNIT)
    assert float(best.value) == pytest.approx(
        np.log2(max(np.roots([1, -1, -1, -1]).real)), abs=1e-14
    )
    assert cm.maximise(catalog.renewal().entropy_rate(), a=(0.5, 1), b=(0.5, 1)).value == "2/3"


def test_three_parameters():
    edges = [(k, k, 2 * k, f"1 - {x}") for k, x in enumerate("abc")]
    edges += [(k, (k + 1) % 3, 2 * k + 1, x) for k, x in enumerate("abc")]
    model = cm.HMM.from_edges(edges)
    best = cm.maximise(model.entropy_rate(), a=(0.4, 0.6), b=(0.45, 0.7), c=(0.3, 0.6))
    assert best.value == 1 and set(best.at.values()) == {sympy.S.Half}


def test_states_merge_inside_the_box():
    lowest = cm.minimise(CHAIN.statistical_complexity(), p_0=(0.2, 0.4), p_1=(0.3, 0.7))
    assert lowest.value == 0 and len(set(lowest.at.values())) == 1
    assert cm.minimise(CHAIN.statistical_complexity(), p_0=(0.2, 0.4), p_1=(0.5, 0.7)).value > 0.8


def test_states_merge_at_an_irrational_value():
    model = CHAIN.subs(p_0="x^2", p_1="1/2")
    lowest = cm.minimise(model.statistical_complexity(), x=(0.1, 0.9))
    assert lowest.value == 0 and list(lowest.at.values()) == [sympy.sqrt(2) / 2]
    assert cm.roots(model.statistical_complexity(), x=(0.1, 0.9)) == [(sympy.sqrt(2) / 2,) * 2]


def test_a_supremum_that_is_only_approached():
    """Cμ tends to 1 at the fair coin, where it is 0."""
    complexity = CHAIN.statistical_complexity().subs(p_0="1/2")
    best = cm.maximise(complexity, p_1=(0.1, 0.9))
    assert best.value == 1 and "approached" in str(best)
    assert cm.roots(complexity - 1, p_1=(0.1, 0.9)) == []


def test_a_ridge_on_which_a_theorem_is_tight():
    assert cm.minimise(CHAIN.excess_entropy(), p_0=UNIT, p_1=UNIT).value == 0
    assert cm.maximise(catalog.noisy_chain().entropy_rate(), p=UNIT, e=UNIT).value == 1


def test_infinite_optima():
    assert cm.maximise(SNS.statistical_complexity().subs(q=p), p=UNIT).value.expr == sympy.oo
    assert cm.minimise(1 / (3 * p - 1), p=UNIT).value.expr == -sympy.oo
    assert cm.maximise(-cm.H(p) / p, p=UNIT).value == 0
    assert cm.minimise(-cm.H(p) / p, p=UNIT).value.expr == -sympy.oo


def test_a_narrow_peak_is_not_missed():
    peak = 1 / (1 + 10**16 * (p - sympy.Rational(31415, 10**5)) ** 2)
    assert 1.45 < cm.maximise(GOLDEN.entropy_rate() + peak, p=UNIT).value < 1.6


def test_a_simple_point_just_below_the_best_is_not_taken_for_it():
    value = cm.maximise(
        p * p * (1 - sympy.Rational(1, 10**50) * p) + cm.eta(p * p) / 10**60, p=(-1, 1)
    ).value
    assert value.interval("1e-55")[0] > 1


@pytest.mark.parametrize(
    ("quantity", "side"),
    [
        (lambda: (SNS.entropy_rate() * SNS.statistical_complexity()).subs(q=p), (0.1, 1)),
        (lambda: (SNS.excess_entropy() / SNS.statistical_complexity()).subs(q="1/2"), (0.2, 0.9)),
        (lambda: GOLDEN.entropy_rate() ** "1/2", (0.1, 0.9)),
        (lambda: SNS.entropy_rate().diff(p).subs(q="1/2"), (0.4, 0.8)),
        (lambda: catalog.sns("1 - exp(-p)", "1/2").entropy_rate(), (0.3, 3)),
        (lambda: catalog.golden_mean("sqrt(p)").entropy_rate(), (0, 1)),
        (lambda: catalog.noisy_chain(e="1/10").entropy_rate() - p, (0.1, 0.4)),
        (lambda: catalog.noisy_chain(e="1/10").excess_entropy(), (0.2, 0.4)),
        (lambda: cm.Renewal("(n + 1)*p^2*(1 - p)^n").entropy_rate(), (0.2, 0.9)),
    ],
)
def test_other_kinds_of_quantity_against_a_grid(quantity, side):
    quantity = quantity()
    values = cm.lambdify(p, quantity)(np.linspace(*side, 201))
    for find, expected in ((cm.maximise, values.max()), (cm.minimise, values.min())):
        low, high = find(quantity, p=side).value.interval(1e-4)
        assert low - 1e-4 < expected < high + 1e-4


def with_a_formula(edges, name):
    with suppress(cm.Undecided), cm.limits(search_seconds=0.05):
        if (quantity := getattr(cm.HMM.from_edges(edges), name)())._amount.terms.narrows_freely:
            return quantity
    return assume(False)


@settings(max_examples=15)
@given(MODELS, MEASURES, st.sampled_from([(0, 1), (0.25, 1), (0.125, 0.625)]), st.booleans())
def test_optima_against_dense_grids(edges, name, side, is_maximum):
    quantity = with_a_formula(edges, name)
    assume(symbols := quantity.parameters)
    side = side if len(symbols) == 1 or name == "entropy_rate" else (max(side[0], 0.25), side[1])
    find, sign = (cm.maximise, 1) if is_maximum else (cm.minimise, -1)
    try:
        with cm.limits(search_seconds=0.2):
            best = find(quantity, dict.fromkeys(symbols, side))
    except cm.Undecided:
        assume(False)
    axis = np.linspace(*side, 97)
    axis = np.concatenate([axis, axis[1:] - 1e-7, axis[:-1] + 1e-7])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "NaN at")
        grid = sign * cm.lambdify(symbols, quantity)(
            *np.ix_(*[axis[:: 2 * len(symbols) - 1]] * len(symbols))
        )
    low, high = sorted(sign * float(x) for x in best.value.interval(1e-5))
    assert np.nanmax(grid) <= high + 1e-8
    assert np.nanmax(grid) > min(low - 0.05, 5)


@settings(max_examples=15)
@given(MODELS, MEASURES, st.integers(1, 9))
def test_zeros_against_dense_grids(edges, name, tenths):
    quantity = with_a_formula(edges, name)
    assume(p in quantity.parameters)
    quantity = quantity.subs(q="2/7") if q in quantity.parameters else quantity
    axis = np.linspace(0.0501, 0.9501, 998)
    values = cm.lambdify(p, quantity)(axis)
    assume(np.isfinite(values).all() and np.ptp(values) > 1e-3)
    level = round(values.min() + np.ptp(values) * tenths / 10, 7)
    crossings = np.flatnonzero(np.diff(values > level))
    zeros = cm.roots(quantity - level, p=(0.0501, 0.9501))
    assert len(zeros) == len(crossings)
    for (low, high), k in zip(zeros, crossings, strict=True):
        assert axis[k] <= low <= high <= min(axis[k + 1], low + 1e-15 * 1.01)


TERMS = [
    SNS.statistical_complexity,
    SNS.excess_entropy,
    lambda: SNS.anatomy().b_mu,
    lambda: SNS.entropy_rate() ** "3/2" / SNS.statistical_complexity(),
    lambda: catalog.rip().entropy_rate(),
    lambda: catalog.sns("sqrt(p)", "1 - exp(-q)").entropy_rate(),
    lambda: catalog.noisy_chain(e="q/4").entropy_rate(),
    lambda: catalog.noisy_chain(e="q/4").excess_entropy(),
]


@pytest.mark.parametrize("quantity", TERMS)
def test_a_taylor_model_holds_the_values_in_its_cell(quantity):
    quantity, rng, bounded = quantity(), np.random.default_rng(0), 0
    function, terms = cm.lambdify((p, q), quantity), quantity._amount.terms
    for width in (0.3, 0.1, 0.1, 0.02, 0.02, 0.002):
        lows = [min(round(rng.uniform(0.3, 1), 3), 0.99 - width) for _ in range(2)]
        cell = tuple((mpq(x), mpq(x + width * rng.choice([0, 1, 1, 1]))) for x in lows)
        with np.errstate(all="ignore"):
            model = (box := ModelBox(terms.field, cell, True), terms.modelled(box))[1]
        if model[-1] < np.inf and free_axes(cell):
            bounded += model[-1] < 1e-2
            points = list(product(*([a, (2 * a + b) / 3, b] for a, b in cell)))
            low, high = box.range(model)
            for point, value in zip(
                points, function(*np.array(points, dtype=float).T), strict=True
            ):
                assert abs(box.guess(model, [(x, x) for x in point]) - value) < model[-1] + 1e-9
                assert low - 1e-9 < value < high + 1e-9
    assert bounded


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_model_is_below_the_level_in_all_that_is_trimmed(count):
    field, rng = field_of(sympy.symbols("p q r")[:count]), np.random.default_rng(count)
    box = ModelBox(field, ((mpq(-1), mpq(1)),) * count, True)
    powers, trimmed = np.array(box._tables.monomials), 0
    points = np.vstack([rng.uniform(-1, 1, (2000, count)), list(product((-1, 1), repeat=count))])

    for _ in range(30):
        model = np.append(rng.normal(size=len(powers)), 0.01)
        tops = (points[:, None] ** powers).prod(axis=2) @ model[:-1] + 0.01
        level = np.quantile(tops, 0.99)
        low, high = np.array(box.part_above(model, mpq(level)), dtype=float).T
        kept = ((low <= points) & (points <= high)).all(axis=1)
        assert kept[tops >= level].all()
        trimmed += not kept.all()
        ceiling = box.range(model)[1]
        assert ceiling >= tops.max() and box.part_above(model, ceiling + mpq(1, 10**9)) is None
        peak, least = box.peak(model)
        there = (np.array(peak, dtype=float)[:, 0] ** powers).prod(axis=1) @ model[:-1]
        assert 0 <= there - 0.01 - float(least) < 1e-11
    assert trimmed > 15


def test_eta_of_a_model_holds_where_its_argument_nears_zero():
    box = ModelBox(field_of([p]), ((mpq(-1), mpq(1)),), True)
    rng, moves = np.random.default_rng(0), np.linspace(-1, 1, 401)
    table = moves ** np.arange(box.width - 1)[:, None]
    models = rng.normal(size=(600, box.width)) * (rng.random((600, box.width)) < 0.3)
    models[:, -1] = 0
    models[:, 0] += rng.choice([0, 1e-3, 1, 30], 600) - (models[:, :-1] @ table).min(axis=1)
    models *= 10.0 ** rng.integers(-30, 2, (600, 1))
    x, etas = np.maximum(models[:, :-1] @ table, 1e-300), box.eta(models)
    assert (np.abs(etas[:, :-1] @ table + x * np.log2(x)) <= etas[:, -1:]).all()


@pytest.mark.parametrize("reach", [0, 1e-9, 1e-2, 0.3, 0.8])
def test_eta_and_powers_of_a_model_count_their_rounding_and_their_tails(reach):
    box = ModelBox(field_of([p]), ((mpq(-1), mpq(1)),), True)
    rng = np.random.default_rng(0)
    models = np.zeros((40, box.width))
    models[:, 0], models[:, 1], models[::2, -1] = 1, reach, reach / 100
    models *= np.exp(rng.uniform(-1, 1, (40, 1)) * rng.choice([1e-3, 1, 60], (40, 1)))

    def at(model, move):
        return mpmath.polyval([mpmath.mpf(c) for c in model[-2::-1]], move)

    with mpmath.workdps(60):
        for model, eta in zip(models, box.eta(models), strict=True):
            inverse, root = box.power(model, -1), box.power(model, mpq(1, 3))
            for move, side in product((-1, 0.3, 1), (-1, 1)):
                x = at(model, move) + side * mpmath.mpf(model[-1])
                assert abs(at(eta, move) + x * mpmath.log(x, 2)) <= eta[-1]
                assert abs(at(inverse, move) - 1 / x) <= inverse[-1]
                assert abs(at(root, move) - mpmath.cbrt(x)) <= root[-1]


@pytest.mark.parametrize("ends", [(0.01, 1), (0.5, 0.6), (0.3, 0.5588), (0.5587, 0.9)])
def test_the_top_of_a_series_on_a_line_against_plain_sums(ends):
    def rate(x):
        terms = (n * x**2 * (1 - x) ** (n - 1) for n in range(1, 220))
        return -x / 2 * mpmath.fsum(f * mpmath.log(f, 2) for f in terms)

    best = cm.maximise(catalog.sns(p, p).entropy_rate(), p=ends)
    with mpmath.workdps(50):
        place = mpmath.findroot(lambda x: mpmath.diff(rate, x), (0.55, 0.56))
        assert abs(mpmath.mpf(best.value.evalf(45)) - rate(place)) < 1e-44
        assert abs(float(best.at[p]) - place) < 1e-14


def test_jets_moved_to_a_part_hold_the_derivatives_there():
    def entropy(x):
        return -(x * mpmath.log(x, 2) + (1 - x) * mpmath.log(1 - x, 2))

    def rate(a, b):
        return ((1 - b) * entropy(a) + a * entropy(b)) / (a + 1 - b)

    terms = CHAIN.entropy_rate()._amount.terms
    jets = CellJets(terms, ((mpq(30, 100), mpq(32, 100)), (mpq(60, 100), mpq(63, 100))), 60, True)
    part = (mpq(301, 1000), mpq(302, 1000)), (mpq(628, 1000), mpq(630, 1000))
    moved = jets.narrowed(part)
    for orders in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]:
        (low, high), wide = ends_of(moved.ball(orders)), ends_of(jets.ball(orders))
        assert high - low < (wide[1] - wide[0]) * 0.9
        for point in product(*part):
            assert low < float(mpmath.diff(rate, list(map(float, point)), orders)) < high


def test_many_digits_of_a_maximum_inside_a_square():
    """The golden mean's greatest rate is the logarithm of the golden ratio."""
    rates = GOLDEN.entropy_rate() + catalog.golden_mean(q / 2).entropy_rate()
    value = cm.maximise(rates, p=(0.1, 0.9), q=(0.1, 1.9)).value
    low, high = value.interval(Fraction(1, 10**100))
    with mpmath.workdps(500):
        truth = Fraction(str(2 * mpmath.log(mpmath.phi, 2)))
    assert low <= truth <= high <= low + Fraction(1, 10**100)


def test_zeros_at_ends_and_at_fractions_are_exact():
    half = sympy.S.Half
    assert cm.roots(GOLDEN.entropy_rate(), p=(-1, 2)) == [(0, 0), (1, 1)]
    assert cm.roots(catalog.biased_coin().entropy_rate() - 1, p=UNIT) == [(half, half)]
    assert cm.roots(cm.H(p) - 4 * p * (1 - p), p=UNIT) == [(0, 0), (half, half), (1, 1)]


def test_close_zeros_are_kept_apart():
    gap = sympy.Rational(1, 10**36)
    first, second = cm.roots((p * p - sympy.S.Half) ** 2 - 2 * gap, p=UNIT, width=1e-30)
    assert first[1] < sympy.sqrt(2) / 2 < second[0] and second[1] - second[0] <= 1e-30


def test_a_pole_is_no_zero():
    assert cm.roots(GOLDEN.entropy_rate() + 1 / p, p=UNIT) == []
    assert cm.roots(cm.H(p) / (3 * p - 1), p=(0.1, 0.9)) == []


def test_the_zero_of_the_slope_is_the_maximum():
    [(low, high)] = cm.roots(SNS.entropy_rate().subs(q=p).diff(p), p=(0.3, 0.8), width=1e-20)
    assert abs(low - 0.558792741227324) < 1e-15 and high - low <= 1e-20


def test_an_optimum_prints_pickles_and_is_a_quantity(pdflatex):
    best = cm.maximise(GOLDEN.entropy_rate(), p=UNIT)
    assert "0.694241913630617" in str(best) and "0.618033988749895" in str(best)
    copy = pickle.loads(pickle.dumps(best))
    assert copy.at == best.at and copy.value.evalf(30) == best.value.evalf(30)
    assert len(cm.roots(GOLDEN.entropy_rate() - best.value / 2, p=UNIT)) == 2
    pdflatex(cm.latex(best, document=True))


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda: cm.maximise(cm.Renewal("p^n*exp(-p)/n!").entropy_rate(), p=(1, 2)), "a law has"),
        (lambda: cm.maximise(cm.Renewal("p*(1 - p)^n").entropy_rate(), p=(0.5, 2)), "law is valid"),
        (
            lambda: cm.maximise(cm.Renewal("p*(1 - p)^n").entropy_rate() ** 2, p=(0.5, 2)),
            "complete",
        ),
        (lambda: cm.maximise(catalog.noisy_chain(e=0.1).anatomy().b_mu, p=(0.1, 0.4)), "no bound"),
        (lambda: cm.roots(catalog.noisy_chain(e=0.1).entropy_rate() - 0.9, p=(0.1, 0.4)), "slope"),
        (lambda: cm.maximise(p**30_000 - p, p=(0.1, 0.9)), "limit bits"),
        (lambda: cm.roots((p * p - sympy.S.Half) ** 2, p=UNIT), "touch zero"),
        (lambda: cm.roots(catalog.biased_coin().excess_entropy(), p=UNIT), "zero throughout"),
    ],
)
def test_refusals_name_their_cause(ask, cause):
    with pytest.raises(cm.Undecided, match=cause):
        ask()


def test_a_spent_budget_gives_proved_bounds():
    with cm.limits(search_seconds=0.01), pytest.raises(cm.Undecided) as refusal:
        cm.maximise(SNS.excess_entropy(), p=(0.001, 0.9), q=(0.001, 0.9))
    low, high = refusal.value.enclosure
    assert low <= float(SNS.excess_entropy().subs(p=0.9, q=0.9)) <= high


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ({"p": UNIT}, "give a range or a value for 'q'"),
        ({"p": UNIT, "q": UNIT, "r": UNIT}, "r"),
        ({"p": (1, 0), "q": UNIT}, "is empty"),
        ({"p": (0, 0.5, 1), "q": UNIT}, "two numbers"),
        ({"p": (0, float("inf")), "q": UNIT}, "finite rational"),
        ({"p": (0, float("nan")), "q": UNIT}, "finite rational"),
        ({"p": (0, "q"), "q": UNIT}, "finite rational"),
        ({"p": (2, 3), "q": UNIT}, "no point of the box"),
    ],
)
def test_bad_boxes(box, cause):
    for ask in (cm.maximise, cm.minimise, cm.roots, lambda x, box: cm.prove_inequality(x, 1, box)):
        with pytest.raises(cm.InvalidInput, match=cause):
            ask(SNS.entropy_rate(), box)


def test_other_bad_input():
    with pytest.raises(cm.InvalidInput, match="at most 3"):
        cm.maximise(catalog.binary_syncable().entropy_rate(), dict.fromkeys("abcd", UNIT))
    with pytest.raises(cm.InvalidInput, match="expected a quantity"):
        cm.maximise(SNS, p=UNIT, q=UNIT)
    with pytest.raises(cm.InvalidInput, match="exactly one parameter"):
        cm.roots(SNS.entropy_rate(), p=UNIT, q=UNIT)
    with pytest.raises(cm.InvalidInput, match="positive width"):
        cm.roots(GOLDEN.entropy_rate(), p=UNIT, width=0)


def test_a_box_of_one_point():
    assert cm.maximise(SNS.entropy_rate(), p=Fraction(1, 2), q=(1, 1)).value == "2/3"


@pytest.mark.parametrize("power", [2, 4])
def test_a_round_optimum_at_an_irrational_point_is_not_chased_for_ever(power):
    with cm.limits(search_seconds=0.5):
        value = cm.minimise((p * p - sympy.S.Half) ** power, p=UNIT).value
        assert abs(float(value)) < 1e-15
        for ask in (value.evalf, lambda: (value + 1) ** 2 == 1):
            with pytest.raises(cm.Undecided, match="proved to lie in"):
                ask()


def test_very_large_and_very_small_optima():
    assert "approached" not in str(cm.maximise(GOLDEN.entropy_rate() * 10**20, p=UNIT))
    tiny = cm.maximise(GOLDEN.entropy_rate() / 10**100, p=UNIT)
    assert float(tiny.value.evalf(10)) * 1e100 == pytest.approx(float(LOG_PHI))
    [place] = cm.maximise(GOLDEN.entropy_rate(), p=(0, 1e-300)).at.values()
    assert place.is_Float or place > 0


def test_a_box_whose_only_model_falls_apart():
    """At p = q = 0 each state is a closed class, so not even 1 <= 0 would fail anywhere."""
    edges = [(0, 0, 0, 1 - p), (0, 1, 1, p), (1, 1, 0, 1 - q), (1, 0, 1, q)]
    rate = cm.HMM.from_edges(edges).entropy_rate()
    with pytest.raises(cm.InvalidInput, match="no point of the box"):
        cm.prove_inequality(rate + 1, 0, p=(-1, 0), q=(-1, 0))
    with pytest.raises(cm.InvalidInput, match="no point of the box"):
        cm.roots(rate, p=(-1, 0), q=0)
    assert cm.maximise(rate, p=(-1, 0), q=UNIT).value == 0


@pytest.mark.parametrize(("entry", "place"), [(p, sympy.S.Half), (p * p, sympy.sqrt(2) / 2)])
def test_products_and_quotients_where_states_merge(entry, place):
    stored = CHAIN.subs(p_0="1/2", p_1=entry).statistical_complexity()
    best = cm.maximise(1 / (1 + stored), p=(0.4, 0.9))
    assert best.value == 1 and best.at == {p: place}
    assert cm.roots(stored * stored, p=(0.4, 0.9)) == [(place, place)]
    assert cm.prove_inequality(0.1, stored * stored, p=(0.4, 0.9)).counterexample == {p: place}


def test_a_tiny_entropy_of_irrational_entries():
    """A domain wall of the Ising chain has the probability 1 / (1 + exp(2 J / T))."""
    lowest = cm.minimise(catalog.ising(J=1, B=0).entropy_rate(), T=(0.05, 1))
    assert list(lowest.at.values()) == [sympy.Rational(1, 20)]
    assert float(lowest.value) / np.exp(-40) == pytest.approx(41 / np.log(2))


@pytest.mark.parametrize(
    ("formula", "sign"),
    [
        ("sqrt(exp(2*p) + exp(-9*q)) - exp(p)", 1),
        ("exp(p) - sqrt(exp(2*p) + exp(-9*q))", -1),
        ("(p - 2)*(sqrt(p^2 + exp(-9*q)) - p)", -1),
        ("sqrt(exp(2*p) + (q - 1/3)/1000) - exp(p)", 0),
        ("(p - 1/3)*(sqrt(p^2 + exp(-9*q)) - p)", 0),
    ],
)
def test_the_sign_of_a_root_less_nearly_itself(formula, sign):
    field, [x] = read_together([formula])
    scope = Scope(field, dict.fromkeys("pq", (mpq(0), mpq(1))), ())
    assert (scope.is_positive(x), scope.is_positive(-x)) == (sign > 0, sign < 0)
