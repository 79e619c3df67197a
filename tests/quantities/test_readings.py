"""Formulas under plain sympy, formats, and digits under other threads."""

import math
import multiprocessing
import random
import sys
import threading
from fractions import Fraction

import flint
import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from strategies import syncable

import exactcm as cm
from exactcm.algebra import balls
from exactcm.quantities.proved import double_sums, enclosure

p, q = cm.parameters("p q")
R = sympy.Rational


def test_limits_and_series_of_eta_and_h():
    assert (
        sympy.limit(cm.eta(p) / (-p * sympy.log(p, 2)), p, 0)
        == 1
        == sympy.limit(cm.H(p) / cm.eta(p), p, 0)
    )
    expected = (p - p * sympy.log(p) - p**2 / 2) / sympy.log(2)
    assert sympy.expand(sympy.series(cm.H(p), p, 0, 3).removeO() - expected) == 0
    assert sympy.limit(cm.catalog.golden_mean().entropy_rate().expr, p, 1, "-") == 0


def test_eta_and_h_keep_their_digits_and_their_sign():
    expected = 1e-30 * (30 * np.log2(10) + 1 / np.log(2))
    for value in (
        sympy.N(cm.H(R(1, 10**30))),
        cm.H(1e-30),
        sympy.N(cm.H(1 - R(1, 10**30))),
        sympy.lambdify(p, cm.H(p))(1e-30),
    ):
        assert float(value) == pytest.approx(expected, rel=1e-14, abs=0)
    assert complex(sympy.N(cm.eta(R(-1, 3)))) == pytest.approx(np.log2(-1 / 3 + 0j) / 3)


def test_floats_that_nearly_coincide_do_not_cancel():
    formula, point = cm.catalog.sns().statistical_complexity().expr, {p: 0.3, q: 0.1 + 0.2}
    close = {p: R(3, 10), q: R(3, 10) + R(1, 10**90)}
    values = [
        sympy.N(x) for x in (formula.subs(point), formula.xreplace(point), formula.subs(close))
    ]
    expected = float(cm.catalog.sns(0.3, 0.3).statistical_complexity())
    assert [*values, sympy.N(formula, subs=point)] == pytest.approx([expected] * 4, abs=1e-13)


@pytest.mark.parametrize(
    "layout", ["f", "e", "g", "E", ".0f", "%", ".1%", "+012.3f", "<12.4", ",.2f", "#.3g", "*^20.5e"]
)
@pytest.mark.parametrize("scale", [1, -(10**7), Fraction(1, 10**9)])
def test_formats_are_those_of_floats(layout, scale):
    quantity = cm.catalog.golden_mean("3/10").entropy_rate() * scale
    assert format(quantity, layout) == format(float(quantity), layout)


def test_formats_beyond_floats():
    rate = cm.catalog.golden_mean("3/10").entropy_rate()
    assert f"{rate:>20}" == "   0.518406411312172" and f"{rate:.30f}" == str(rate.evalf(30))
    assert f"{rate / 10**500:e}" == "5.184064e-501" and f"{rate * 10**400:.3g}" == "5.18e+399"
    assert f"{cm.catalog.fair_coin().entropy_rate() / 8:.2f}" == "0.12"
    with pytest.raises(cm.InvalidInput, match="not a format"):
        f"{rate:d}"


def test_a_tiny_value_gets_its_digits():
    # For a small correlation the information is half of chi squared, in nats.
    model = cm.catalog.sns("1/2", "1/3")
    near, far = (model.mutual_information(lag).evalf(12) for lag in (100, 500))
    assert abs(far / near * sympy.Integer(6) ** 800 - 1) < 1e-10


def stages(rate, count=3):
    stay = [(i, i, 1, 1 - rate) for i in range(count)]
    return cm.HMM.from_edges(
        [*stay, *((i, (i + 1) % count, int(i < count - 1), rate) for i in range(count))]
    )


def renewal_bound_information(rate, length):
    """From the law of an interval: a 0 splits one interval in two, or a 1 leaves it whole."""

    def eta(x):
        return -x * np.log2(x + 1e-300)

    n = np.arange(2 * length + 2.0)
    law, events = n * (n - 1) / 2 * rate**3 * (1 - rate) ** (n - 2), rate / 3
    erased = 0.0
    for k in range(length):
        split, whole = events * law[k] * law[:length], events * law[k + 1 : k + 1 + length]
        erased += (eta(split) + eta(whole) - eta(split + whole)).sum()
    return events * eta(law).sum() - erased


def test_a_slow_double_series():
    expected = renewal_bound_information(1 / 100, 4_000)
    bound = stages(Fraction(1, 100)).anatomy().b_mu
    assert float(bound.interval(1e-10)[0]) == pytest.approx(expected, abs=2e-10)
    assert float(bound.evalf(13)) == pytest.approx(expected, rel=1e-10)
    assert str(stages(Fraction(1, 1000)).anatomy().b_mu.evalf(6)) == "0.000208582"


@given(syncable(), st.sampled_from([2, 5]))
def test_the_rule_for_a_double_series_agrees_with_its_terms(edges, slowing):
    slowed = [(a, b, x, w / slowing if x else w) for a, b, x, w in edges]
    bounds = []
    for side in (-(10**9), 10**9):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(double_sums, "_LONGEST_PLAIN_SIDE", side)
            bounds.append(cm.HMM.from_edges(slowed, normalize=True).anatomy().b_mu.interval(1e-9))
    assert bounds[0][0] <= bounds[1][1] and bounds[1][0] <= bounds[0][1]


def test_sympy_evaluates_a_double_series():
    bound = stages(Fraction(1, 3)).anatomy().b_mu
    assert float(sympy.N(bound.expr)) == pytest.approx(float(bound), abs=1e-13)


def test_another_thread_cannot_cut_a_series_short():
    expected = cm.catalog.sns("1e-6", "3e-6").statistical_complexity().evalf(40)
    done, interval = threading.Event(), sys.getswitchinterval()

    def meddle():
        while not done.wait(1e-4):
            flint.ctx.cap = 10

    thread = threading.Thread(target=meddle)
    sys.setswitchinterval(1e-4)
    thread.start()
    try:
        assert cm.catalog.sns("1e-6", "3e-6").statistical_complexity().evalf(40) == expected
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)


def digits():
    sys.exit(str(cm.catalog.golden_mean("1/3").entropy_rate().evalf(5)) != "0.55098")


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_worker_does_not_inherit_a_held_lock():
    holding, done = threading.Event(), threading.Event()

    def hold():
        with balls.precision(100):
            holding.set()
            done.wait()

    thread, worker = (
        threading.Thread(target=hold),
        multiprocessing.get_context("fork").Process(target=digits),
    )
    thread.start()
    holding.wait()
    worker.start()
    done.set()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0


def test_names_that_would_look_alike_differ():
    model = cm.catalog.sns("p1", "p_1")
    for code in (
        cm.latex(model),
        cm.latex(model.entropy_rate()),
        model.stationary()._repr_latex_(),
    ):
        assert "p_{1}" in code and r"\text{p1}" in code


def test_a_double_series_on_a_vast_time_scale():
    low, high = cm.catalog.sns("1e-20", "2e-20").anatomy().b_mu.interval()
    assert low < 1e-18 and 0 < high < 1e-6


def test_a_greek_letter_and_its_name_differ():
    assert r"\text{alpha}" in cm.latex(cm.catalog.sns("alpha", "α").stationary())


def test_a_sum_that_is_not_linear_in_eta_is_not_taken_for_a_series():
    [series] = cm.catalog.sns("1/2", "1/3").statistical_complexity().expr.atoms(sympy.Sum)
    squares = series.replace(cm.eta, lambda x: cm.eta(x) ** 2)
    weights = [3 / 5 * (2 / 3) ** k - 2 / 5 / 2**k for k in range(200)]
    assert sympy.N(squares) == pytest.approx(sum((x * math.log2(x)) ** 2 for x in weights))


def test_long_formats_are_those_of_floats():
    """A float is formatted exactly at any precision, so it is the reference for its own value."""
    bit, generator = cm.catalog.fair_coin().entropy_rate(), random.Random(0)
    options = [
        ["", "<", "*^", ",>", "=", "0=", "_="],
        ["", "+", " ", "-"],
        ["", "#"],
        ["", "0"],
        ["", "7", "41", "42", "43", "44"],
        ["", ",", "_"],
        [".16", ".17", ".23"],
        ["", *"eEfFgG"],
    ]
    for value in (0.0, 0.5, -1234567.1, 3e-5, 1.1e-4, 1e15, 1e16, -1.5e22, 1e300, 2e-305):
        quantity = bit * Fraction(value)
        for _ in range(80):
            layout = "".join(map(generator.choice, options))
            assert format(quantity, layout) == format(value, layout), layout
    assert f"{bit / 3:.20%}" == "33." + "3" * 20 + "%" and f"{bit / 3:.20n}" == "0." + "3" * 20
    with pytest.raises(cm.InvalidInput, match="not a format"):
        format(bit, ",.6n")
    with pytest.raises(cm.LimitExceeded):
        format(bit, "9" * 15)


def test_a_product_on_the_edge_of_a_rounding_is_refused_in_few_rounds(monkeypatch):
    rate, widths, demanded = cm.catalog.golden_mean("1/3").entropy_rate(), [], enclosure._demanded
    monkeypatch.setattr(enclosure, "_demanded", lambda *x: widths.append(x[1]) or demanded(*x))
    quarter = (rate * rate) ** Fraction(1, 2) / rate / 4
    with cm.limits(digits=10_000), pytest.raises(cm.Undecided):
        format(quarter, ".1f")
    assert len(widths) < 20 and f"{quarter + Fraction(1, 10**500):.1f}" == "0.3"
