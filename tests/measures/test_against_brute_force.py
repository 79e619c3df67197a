"""Formula, proved digits, numpy function and brute force agree on random models."""

import warnings
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracle import Oracle
from strategies import disguised, sparse_models, syncable, unifilar, with_parameters

import exactcm as cm


def measures(model):
    return [model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()]


def brute(compute):
    try:
        return compute()
    except OverflowError:
        assume(False)


def assert_readings_agree(quantity, expected):
    assert float(quantity.evalf(20)) == pytest.approx(expected, abs=1e-8)
    assert cm.lambdify((), quantity)() == pytest.approx(float(quantity.interval()[0]), abs=1e-10)
    assert float(sympy.N(quantity.expr)) == pytest.approx(expected, abs=1e-8)


@given(syncable())
def test_syncable_models(edges):
    model, oracle = cm.HMM.from_edges(edges), Oracle(edges)
    expected = [*brute(oracle.complexity_and_rate), brute(oracle.excess_entropy)]
    for quantity, value in zip(measures(model), expected, strict=True):
        assert_readings_agree(quantity, value)
    backwards, _ = brute(oracle.reversed().complexity_and_rate)
    assert float(model.reverse().statistical_complexity()) == pytest.approx(backwards, abs=1e-8)
    assert float(cm.HMM.from_edges(model.reverse().edges()).excess_entropy()) == pytest.approx(
        expected[2], abs=1e-8
    )


@given(disguised(unifilar()))
def test_unifilar_models_in_any_presentation(pair):
    complexity, rate = Oracle(pair[0]).complexity_and_rate()
    for edges in pair:
        model = cm.HMM.from_edges(edges)
        assert model.epsilon_machine().is_finite
        assert_readings_agree(model.statistical_complexity(), complexity)
        assert_readings_agree(model.entropy_rate(), rate)


@given(sparse_models() | unifilar(4))
def test_any_sparse_model_is_right_or_undecided(edges):
    model, oracle = cm.HMM.from_edges(edges), Oracle(edges)
    with cm.limits(search_seconds=0.3):
        try:
            complexity = model.statistical_complexity()
        except cm.Undecided:
            assume(False)
        low, high = model.excess_entropy().interval()
    expected = brute(oracle.complexity_and_rate)
    assert (float(complexity), float(model.entropy_rate())) == pytest.approx(expected, abs=1e-8)
    # With no synchronising word, the oracle's truncated beliefs would never settle.
    if oracle.synchronising_word() is not None:
        assert low - 1e-7 <= brute(oracle.excess_entropy) <= high + 1e-7


@given(syncable() | sparse_models())
def test_a_machine_generates_its_process(edges):
    model, oracle = cm.HMM.from_edges(edges), Oracle(edges)
    try:
        with cm.limits(search_seconds=0.3):
            machine = model.epsilon_machine()
            weights = machine.stationary()
    except cm.Undecided:
        assume(False)
    assert sum(weights.values()) + sum(f.pi.sum() for f in machine.families) == 1
    for family in machine.families[:3]:
        for n in range(family.start, family.start + 3):
            history = [model.alphabet[x] for x in family._pattern.word(n)]
            assert complex(family.pi.closed_form(cm.n).subs(cm.n, n)) == pytest.approx(
                float(family.pi[n])
            )
            for x in oracle.symbols if oracle.synchronising_word() is not None else ():
                expected = oracle.probability([*history, x]) / oracle.probability(history)
                assert complex(family.transition(x).subs(cm.n, n)) == pytest.approx(
                    float(expected), abs=1e-12
                )


@given(sparse_models() | syncable())
def test_words_and_blocks(edges):
    model, oracle = cm.HMM.from_edges(edges), Oracle(edges)
    assert {word.symbols: p for word, p in model.word_distribution(3).items()} == oracle.words(3)
    for length in range(6):
        assert float(model.block_entropy(length)) == pytest.approx(
            oracle.block_entropy(length), abs=1e-12
        )
    assert float(model.entropy_rate(3)) == pytest.approx(
        oracle.block_entropy(4) - oracle.block_entropy(3), abs=1e-12
    )


VALUES = [Fraction(0), Fraction(1, 3), Fraction(1, 2), Fraction(2, 3), Fraction(1)]


@settings(max_examples=settings.default.max_examples // 2)
@given(with_parameters(syncable() | unifilar(3)), st.data())
def test_substituting_before_or_after_deriving(edges, data):
    model = cm.HMM.from_edges(edges)
    with cm.limits(search_seconds=0.3):
        quantities = measures(model)
    assume(model.parameters and quantities[2]._amount.terms.narrows_freely)
    points = list(product(VALUES, repeat=len(model.parameters)))
    with warnings.catch_warnings(action="ignore"):
        grid = np.array(cm.lambdify(model.parameters, quantities)(*np.array(points, dtype=float).T))
    for point, floats in zip(points, grid.T, strict=True):
        try:
            expected = [
                float(q.interval()[0])
                for q in measures(model.subs(zip(model.parameters, point, strict=True)))
            ]
        except cm.NotErgodic:
            expected = [np.nan] * 3
        assert floats == pytest.approx(expected, abs=1e-10, nan_ok=True), point
    values = {p: sympy.Rational(data.draw(st.integers(1, 96)), 97) for p in model.parameters}
    for after, before in zip(quantities, measures(model.subs(values)), strict=True):
        assert after.subs(values).evalf(20) == before.evalf(20)
        special = (
            all(sympy.cancel(e.lhs - e.rhs).subs(values) == 0 for e in c.equations)
            for c in after.conditions
        )
        if not any(special):
            assert complex(sympy.N(after.expr.subs(values))) == pytest.approx(
                float(before), abs=1e-10
            )


@given(syncable() | unifilar(3))
def test_transient_information(edges):
    model = cm.HMM.from_edges(edges)
    try:
        with cm.limits(search_seconds=0.3):
            transient = model.transient_information()
    except cm.Undecided:
        assume(False)
    # The oracle cannot follow beliefs that never close.
    assume(transient._amount.terms.narrows_freely)
    gains = brute(lambda: Oracle(edges).entropy_gains(400))
    assert float(transient) == pytest.approx(np.arange(1, 401) @ (gains - gains[-1]), abs=1e-6)


@given(sparse_models() | syncable() | unifilar(4))
def test_bounds_enclose_the_exact_values(edges):
    from exactcm.measures.bounded import EntropyRate, ExcessEntropy

    model = cm.HMM.from_edges(edges)
    with cm.limits(search_seconds=0.1):
        for bounds, exact in (
            (EntropyRate, model.entropy_rate()),
            (ExcessEntropy, model.excess_entropy()),
        ):
            low, high = bounds(model._process).bounds(Fraction(1, 10**6))
            other = exact.interval()
            assert Fraction(str(low)) <= other[1] and other[0] <= Fraction(str(high))


@given(syncable(2) | unifilar(3))
def test_anatomy(edges):
    model, oracle = cm.HMM.from_edges(edges), Oracle(edges)
    try:
        with cm.limits(search_seconds=0.3):
            parts = model.anatomy()
    except cm.Undecided:
        assume(False)
    assert cm.prove(parts.r_mu + parts.b_mu, model.entropy_rate())
    assert cm.prove(parts.rho_mu + model.entropy_rate(), model.block_entropy(1))
    # What lies beyond 3 symbols can tell at most E - E(3), and twice: on each side.
    low, high = parts.r_mu.interval(1e-9)
    slack = 2 * float((model.excess_entropy() - model.excess_entropy(3)).interval()[1])
    assert low - 1e-9 <= oracle.ephemeral_information(3) <= high + slack + 1e-9
