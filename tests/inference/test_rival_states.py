import pickle
from itertools import product
from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference_oracle import entropy_of, quick, unifilar_edges, word_law

import exactcm as cm

HALF = "1/2"
GOLDEN, EVEN = cm.catalog.golden_mean(HALF), cm.catalog.even(HALF)


@st.composite
def rules(draw):
    length = draw(st.integers(0, 3))
    return length, {word: draw(st.integers(0, 2)) for word in product((0, 1), repeat=length)}


@quick(40)
@given(unifilar_edges(), rules(), st.integers(1, 3))
def test_quantities_match_brute_force(edges, rule, L):
    length, table = rule
    rival = cm.rival(cm.HMM.from_edges(edges), table.__getitem__, length)
    law = word_law(edges, length + L)
    state = entropy_of(law, lambda w: table[w[:length]])
    future = entropy_of(law, lambda w: (table[w[:length]], w[length:])) - state
    step = entropy_of(law, lambda w: (table[w[:length]], table[w[1 : length + 1]])) - state
    assert float(rival.complexity()) == pytest.approx(state, abs=1e-9)
    assert float(rival.future_entropy(L)) == pytest.approx(future, abs=1e-9)
    assert float(rival.stochasticity()) == pytest.approx(step, abs=1e-9)
    assert rival.captures_pattern(L) == (future < L * entropy_of(law, lambda w: w[0]) - 1e-9)


def check_theorems(rival):
    report = rival.report(2)
    assert list(report) == ["Lemma 1", "Theorem 1", "Lemma 4"] + [
        f"Theorem {i}" for i in range(2, 6)
    ]
    for claim in report.values():
        if claim.applies and (claim.name != "Theorem 5" or claim.right is not None):
            assert claim.holds, claim
    assert report["Lemma 1"].right <= report["Theorem 1"].right <= report["Lemma 1"].right
    assert rival.is_prescient() == rival.refines_causal_states()
    assert rival.is_prescient() == rival.report(6)["Theorem 1"].equal
    return report


@quick(30)
@given(unifilar_edges(3), rules())
def test_theorems_hold_for_random_functions(edges, rule):
    with cm.limits(search_seconds=0.3):
        check_theorems(cm.rival(cm.HMM.from_edges(edges), rule[1].__getitem__, rule[0]))


@quick(20)
@given(st.lists(st.sampled_from(["1/4", "1/2", "2/3"]), min_size=4, max_size=4), rules())
def test_theorems_hold_for_random_prescient_rivals(ones, rule):
    edges = [
        (s, (2 * s + x) % 4, x, p if x else f"1-{p}") for s, p in enumerate(ones) for x in (0, 1)
    ]
    model, (length, table) = cm.HMM.from_edges(edges), rule
    machine = model.epsilon_machine()
    rival = cm.rival(model, lambda w: (machine.state(w), table[w[:length]]), 3)
    report = check_theorems(rival)
    assert all(claim.applies for claim in report.values())
    assert report["Theorem 3"].equal == (len(rival.states) == len(machine.states))


@quick(20)
@given(unifilar_edges(3), st.lists(st.integers(0, 2), min_size=3, max_size=3))
def test_theorems_hold_for_presentations_and_merged_causal_states(edges, groups):
    model = cm.HMM.from_edges(edges)
    with cm.limits(search_seconds=0.3):
        assert check_theorems(cm.rival(model, model))["Theorem 2"].applies
        states = model.epsilon_machine().states
        merged = cm.rival(model, dict(zip(states, groups, strict=False)))
        check_theorems(merged)
    assert merged.is_prescient() == (len(merged.states) == len(states))


def test_the_report_says_when_excess_entropy_equals_complexity():
    assert "E equals Cμ" in repr(cm.rival(EVEN, EVEN.epsilon_machine()).report())
    assert "E is below Cμ" in repr(cm.rival(GOLDEN, GOLDEN).report())
    assert cm.rival(cm.catalog.even(), sum, 2).report()["Theorem 5"].equal


def test_no_finite_history_is_prescient_for_the_even_process_or_an_infinite_machine():
    for model in (EVEN, cm.catalog.sns(HALF, HALF)):
        report = cm.rival(model, tuple, 4).report()
        assert report["Theorem 1"].holds and not report["Theorem 1"].equal
        assert not report["Lemma 4"].applies and not report["Lemma 4"].holds
    assert float(report["Theorem 4"].right) == float(model.entropy_rate())


def test_a_coin_has_no_pattern():
    assert not cm.rival(cm.catalog.biased_coin("1/3"), tuple, 2).captures_pattern()
    blind = cm.rival(GOLDEN, lambda _: 0, 0)
    assert (blind.captures_pattern(), blind.captures_pattern(1)) == (True, False)


def test_a_coin_has_no_pattern_even_if_its_hidden_states_differ():
    # The hidden state is the next toss.
    coin = cm.HMM.from_edges([(a, b, a, ("p", "1 - p")[b]) for a in (0, 1) for b in (0, 1)])
    for model in (coin, coin.subs(p="1/3"), coin.reverse()):
        assert not cm.rival(model, tuple, 1).captures_pattern()
    # Any two symbols are independent here, and three are not.
    blind = cm.rival(cm.catalog.rrxor(HALF, HALF), lambda _: 0, 0)
    assert [blind.captures_pattern(L) for L in (2, 3, None)] == [False, True, True]


def test_truncated_states_are_the_simplest_with_full_power_for_their_length():
    model = cm.catalog.rrxor(HALF, HALF)
    assert [len(cm.truncated_states(model, L).states) for L in (0, 1, 2, 10**9)] == [1, 3, 5, 5]
    short = cm.truncated_states(model, 1)
    assert short.members["A"] == ("A", "B", "C")
    assert float(short.future_entropy(1)) == pytest.approx(2 / 3)
    assert short.complexity() < model.statistical_complexity()
    assert not short.is_prescient()
    assert cm.truncated_states(GOLDEN, 1, history=2).members == {"01": ("01", "11"), "10": ("10",)}


def test_truncated_states_merge_at_special_values():
    complexity = cm.truncated_states(cm.catalog.rip(), 1).complexity()
    merged = -0.4 * log2(0.4) - 0.6 * log2(0.6)
    assert float(complexity.subs(p=HALF, q=HALF)) == pytest.approx(merged)
    values = cm.lambdify(["p", "q"], complexity)(0.5, np.array([0.5, 0.25]))
    assert values == pytest.approx([merged, -0.8 * log2(0.4) - 0.2 * log2(0.2)])


def test_rivals_are_immutable_and_pickle_without_their_function():
    rival = cm.rival(cm.catalog.golden_mean(), lambda w: [w[-1]], 2)
    copy = pickle.loads(pickle.dumps(rival)).subs(p=HALF)
    assert float(copy.complexity()) == float(GOLDEN.statistical_complexity())
    assert repr(pickle.loads(pickle.dumps(copy.report()))) == repr(copy.report())
    with pytest.raises(AttributeError):
        rival.states = ()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cm.rival("even", sum, 1), "expected a model"),
        (lambda: cm.rival(EVEN, "h[-1]", 1), "must be a function"),
        (lambda: cm.rival(EVEN, sum), "history length"),
        (lambda: cm.rival(EVEN, sum, 10**9), "limit"),
        (lambda: cm.rival(EVEN, sum, 3).future_entropy(10**6), "limit bits"),
        (lambda: cm.rival(EVEN, {"0": "a"}, 1), "no effective state for '1'"),
        (lambda: cm.rival(EVEN, {"0": "a"}), "no causal state '0'"),
        (lambda: cm.rival(EVEN, GOLDEN), "another process"),
        (lambda: cm.rival(EVEN, cm.catalog.sns(HALF, HALF)), "not unifilar"),
        (lambda: cm.truncated_states(cm.catalog.sns(HALF, HALF), 1), "give `history`"),
    ],
)
def test_bad_rivals_are_refused(call, message):
    with pytest.raises(cm.Error, match=message):
        call()
