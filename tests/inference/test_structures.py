"""Listed and random machines, and Bayesian comparison, against brute force."""

import itertools
import math
import pickle
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import sympy
from cross_examination.brute_force import topologies as brute
from gmpy2 import mpq
from hypothesis import given, settings
from hypothesis import strategies as st

import exactcm as cm
from exactcm.algebra.expressions import rational
from exactcm.inference import evidence
from exactcm.inference.weights import stationary

SMALL = [m for states in (1, 2, 3) for m in cm.enumerate_machines(states, 2)]
COIN, EVEN, GOLDEN = cm.catalog.biased_coin(), cm.catalog.even(), cm.catalog.golden_mean()
CHAIN = cm.HMM.from_edges([(0, 0, 0, "p"), (0, 1, 1, "1 - p"), (1, 0, 0, "q"), (1, 1, 1, "1 - q")])
TURNS = cm.HMM.from_edges([(0, 1, 0, "p"), (0, 1, 1, "1 - p"), (1, 0, 0, "q"), (1, 0, 1, "1 - q")])


def entropy(p):
    return -p * np.log2(p) - (1 - p) * np.log2(1 - p)


@pytest.mark.parametrize(("states", "count"), [(1, 3), (2, 7), (3, 78), (4, 1388), (5, 35186)])
def test_the_published_counts(states, count):
    assert sum(1 for _ in cm.enumerate_machines(states, 2)) == count


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (1, 3), (2, 2), (3, 2), (2, 3), (2, 4)])
def test_each_machine_comes_once(size):
    found = [brute.nameless(brute.moves_of(m)) for m in cm.enumerate_machines(*size)]
    assert sorted(found) == sorted(brute.all_machines(*size))


def test_listed_machines_are_valid_models_and_their_own_machines():
    for model in [*SMALL[:30], *itertools.islice(cm.enumerate_machines(2, "xyz"), 0, None, 9)]:
        assert model == cm.HMM.from_edges(model.edges())
        assert len(model.parameters) == len(model.edges()) - len(model.states)
        assert len(model.epsilon_machine().states) == len(model.states)
        point = {p: Fraction(1, 3 + i) for i, p in enumerate(model.parameters)}
        rate = cm.HMM.from_edges(model.subs(point).edges()).entropy_rate()
        assert float(model.entropy_rate().expr.subs(point)) == pytest.approx(float(rate))


def test_the_listing_is_lazy_and_only_its_own_time_counts():
    with cm.limits(seconds=0.5):
        assert len(next(cm.enumerate_machines(16, 2)).states) == 16
    with cm.limits(seconds=1e-9), pytest.raises(cm.LimitExceeded, match="next machine"):
        list(cm.enumerate_machines(6, 2))


def test_random_machines_are_uniform():
    draws = (cm.random_machine(3, 2, seed) for seed in range(3120))
    counts = Counter(brute.nameless(brute.moves_of(m)) for m in draws)
    assert set(counts) == brute.all_machines(3, 2)
    # Chi-squared with 77 degrees of freedom passes 122 once in a thousand times.
    assert sum((n - 40) ** 2 / 40 for n in counts.values()) < 122


@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 2), (7, 3), (300, 2), (3, 200)])
def test_a_random_machine_has_that_many_causal_states_and_follows_its_seed(size):
    model = cm.random_machine(*size, seed=5)
    assert model == cm.random_machine(*size, seed=5) == cm.HMM.from_edges(model.edges())
    assert (len(model.epsilon_machine().states), len(model.alphabet)) == size


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(SMALL), st.lists(st.integers(1, 40), min_size=1, max_size=3), st.integers(0, 99)
)
def test_evidence_posteriors_and_means(source, lengths, seed):
    source = source.subs(dict.fromkeys(source.parameters, "2/5"))
    data = [source.sample(n, seed=seed + i % 2).tolist() for i, n in enumerate(lengths)]
    candidates = [*SMALL, CHAIN, TURNS]
    result = cm.compare_machines(data, iter(candidates), lambda m: Fraction(1, len(m.states)))
    truths = [brute.evidence(brute.moves_of(m), data) for m in candidates]
    weights = [x / len(m.states) for x, m in zip(truths, candidates, strict=True)]
    assert [x.position for x in result] == sorted(range(len(weights)), key=lambda i: -weights[i])
    total = sum(weights)
    for x in result:
        assert x.candidate is candidates[x.position] and x.evidence == truths[x.position]
        assert x.posterior == pytest.approx(float(weights[x.position] / total), rel=1e-15, abs=0)


def test_the_means_are_those_of_one_start_and_not_a_blend():
    data = [0, 1] * 20 + [0, 0]
    means = {(a, x): p for a, _, x, p in cm.compare_machines(data, [TURNS]).best.edges()}
    assert sorted([means[0, 0], means[1, 0]]) == [Fraction(2, 23), Fraction(22, 23)]


def test_long_data():
    data = EVEN.subs(p="1/3").sample(3000, seed=2).tolist()
    result = cm.compare_machines(data, SMALL)
    assert brute.nameless(brute.moves_of(result.best)) == brute.nameless(brute.moves_of(EVEN))
    for x in result[:6]:
        truth = brute.evidence(brute.moves_of(x.candidate), [data])
        assert x.evidence == truth
        assert x.log_evidence == pytest.approx(
            math.log2(truth.numerator) - math.log2(truth.denominator)
        )
    assert not result.problems


def test_data_longer_than_counts_keep():
    data = np.random.default_rng(0).integers(2, size=2_300_000)
    ones = int(data.sum())
    nats = math.lgamma(ones + 1) + math.lgamma(len(data) - ones + 1) - math.lgamma(len(data) + 2)
    assert cm.compare_machines(data, [COIN])[0].log_evidence == pytest.approx(
        nats / math.log(2), abs=1e-6
    )
    with pytest.raises(cm.InvalidInput, match="pass the symbols themselves"):
        cm.compare_machines(cm.Counts(data, 1), [COIN])


def test_forms_of_data_and_of_candidates():
    word = [1, 1, 0, 1, 1, 1, 1, 0, 0, 1]
    text, truth = "".join(map(str, word)), brute.evidence(brute.moves_of(EVEN), [word])
    forms = word, text, " ".join(text), np.array(word, float), iter(word), [[], word, []]
    for data in (*forms, cm.Counts(text[:3]).extended(text[3:])):
        assert cm.compare_machines(data, [EVEN])[0].evidence == truth
    turned = cm.HMM({"z": np.zeros((2, 2)), 1: EVEN.matrix(1), 0: EVEN.matrix(0)})
    same = [EVEN.epsilon_machine(), EVEN.subs(p="1/9"), turned]
    assert [x.evidence for x in cm.compare_machines(word, same)] == [truth] * 3
    rows = cm.compare_machines(np.array([word, word]), [EVEN])
    assert rows[0].evidence == brute.evidence(brute.moves_of(EVEN), [word, word])


@pytest.mark.parametrize("nothing", [[], (), "", np.zeros(0)])
def test_an_empty_chunk_starts_a_new_sequence(nothing):
    counts = cm.Counts([0, 1]).extended(nothing, new_sequence=True).extended([1, 0])
    truth = brute.evidence(brute.moves_of(EVEN), [[0, 1], [1, 0]])
    assert cm.compare_machines(counts, [EVEN])[0].evidence == truth


def test_symbols_that_are_whole_floats():
    coins = [cm.HMM.from_edges([(0, 0, -x, "p"), (0, 0, x, "1 - p")]) for x in (1.0, 1)]
    for data in ([-1.0, 1.0, 1.0], [-1, 1, 1]):
        assert [x.evidence for x in cm.compare_machines(data, coins)] == [Fraction(1, 12)] * 2


def test_long_exact_numbers_print_and_stay_ordinary_numbers():
    evidence = cm.compare_machines([0, 1] * 10_000, [COIN])[0].evidence
    divisor = 20_001 * math.comb(20_000, 10_000)
    assert str(evidence) == repr(evidence) == f"1/{Decimal(divisor)}"
    plain, copy = sympy.Rational(1, divisor), pickle.loads(pickle.dumps(evidence))
    assert len({evidence, plain, copy}) == 1 and str(copy) == str(evidence)
    assert evidence * divisor == 1 and evidence - plain == 0
    assert str(Decimal(divisor)) in cm.latex(evidence)
    assert str(COIN.subs(p="1/2").probability("0^20000")) == f"1/{Decimal(2**20_000)}"
    whole = rational(mpq(-divisor))
    assert str(whole) == str(Decimal(-divisor)) and len({whole, sympy.Integer(-divisor)}) == 1


def two_modes(depth):
    """The moves of a machine that leaves a mode only after so many contrary symbols in a row."""
    onward = [(i + 1) % (2 * depth) for i in range(2 * depth)]
    return np.array([[0, t] if i < depth else [t, depth] for i, t in enumerate(onward)])


@pytest.mark.parametrize("rare", [0.5, 1e-1, 1e-3, 1e-30])
def test_weights_of_states_that_mix_slowly(rare):
    chances = np.array([[1 - rare, rare]] * 20 + [[rare, 1 - rare]] * 20)
    chances[19] = 0.5, 0.5
    chances[39] = 0.25, 0.75
    # The flows between the modes are equal, and the second is left half as readily.
    truth = np.concatenate([rare ** np.arange(20), 2 * rare ** np.arange(20)])
    for cases in (chances, np.array([chances] * 3)):
        assert abs(stationary(two_modes(20), cases) - truth / truth.sum()).max() < 1e-8


def test_intervals_of_a_candidate_that_mixes_slowly():
    depth, moves = 40, two_modes(40)
    model = cm.HMM.from_edges([(i, int(t), x, "1/2") for (i, x), t in np.ndenumerate(moves)])
    found = cm.compare_machines([0], [model]).intervals()
    # By symmetry, one symbol leaves the law of both measures as it was beforehand.
    onward = np.random.default_rng(1).random((40_000, 2, depth))
    reached = onward.cumprod(axis=2)
    weights = reached / onward / reached[:, :, -1:]
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    for ends, terms in [
        (found.statistical_complexity, -weights * np.log2(weights)),
        (found.entropy_rate, weights * entropy(onward)),
    ]:
        below = [(terms.sum(axis=(1, 2)) <= end).mean() for end in ends]
        assert below == pytest.approx([0.025, 0.975], abs=0.006)


def test_many_sequences():
    # Each "1" is a choice in one state and certain in the other: the mean of ((1 + p)/2)^200.
    [found] = cm.compare_machines([[1]] * 200, [EVEN])
    assert found.evidence == Fraction(2**201 - 1, 201 * 2**200)


#: It never forgets its start, and its first state has three edges.
SWAPS = cm.HMM.from_edges(
    [(0, 1, x, "1/3") for x in (0, 1, 2)] + [(1, 0, 0, "1/2"), (1, 0, 1, "1/2")]
)


@pytest.mark.parametrize("model", [TURNS, SWAPS])
def test_the_integral_over_probabilities_is_the_sum_over_starts(model, monkeypatch):
    data = [*np.random.default_rng(1).integers(0, 2, (8, 15)).tolist(), *[[1, 1, 0]] * 2]
    data += [[2, 0, 1]] * (model is SWAPS)
    truth, listed = brute.evidence(brute.moves_of(model), data), cm.compare_machines(data, [model])
    monkeypatch.setattr(evidence, "_FEW_WAYS", 1)
    monkeypatch.setattr(evidence, "_WORK_OF_A_WAY", math.inf)
    [found] = result = cm.compare_machines(data, [model])
    assert not found._fit.ways and found.evidence == truth and found.model == listed.best
    assert found.log_evidence == pytest.approx(math.log2(truth), rel=1e-14)
    assert found._fit.greatest_likelihood() >= listed[0]._fit.greatest_likelihood()
    assert result.intervals(0.5).entropy_rate == pytest.approx(
        listed.intervals(0.5).entropy_rate, abs=0.002
    )


def test_starts_that_are_too_many_to_list():
    data = TURNS.subs(p="1/5", q="7/10").sample((60, 300), seed=1)
    with cm.limits(states=2000):
        result = pickle.loads(pickle.dumps(cm.compare_machines(data, [COIN, TURNS])))
        means = sorted(float(p) for *_, x, p in result.best.edges() if x == 0)
        with pytest.raises(cm.LimitExceeded, match="fewer sequences"):
            _ = result[0].evidence
    assert result[0].position == 1 and means == pytest.approx([0.2, 0.7], abs=0.02)
    low, high = result.intervals(0.99).entropy_rate
    assert low < (entropy(0.2) + entropy(0.7)) / 2 < high < low + 0.04


def test_a_low_limit_on_the_sum_over_starts_leaves_the_integral():
    data = TURNS.subs(p="1/5", q="7/10").sample((8, 100), seed=1)
    with cm.limits(states=20):
        [found] = cm.compare_machines(data, [TURNS])
    truth = brute.evidence(brute.moves_of(TURNS), data.tolist())
    assert found.log_evidence == pytest.approx(math.log2(truth), rel=1e-13)


def test_twenty_sequences_and_four_states():
    data = EVEN.subs(p="1/2").sample((20, 500), seed=1)
    candidates = [EVEN, *itertools.islice(cm.enumerate_machines(4, 2), 184, 185)]
    first, second = cm.compare_machines(data, candidates)
    assert first.candidate is EVEN and -math.inf < second.log_evidence < first.log_evidence


def test_intervals_against_a_grid_over_candidates_starts_and_probabilities():
    data, p = [1, 1, 1, 0, 1, 1, 0, 1], (np.arange(20_000) + 0.5) / 20_000
    # p is the chance of a 0, in the state that has a choice.
    weights = np.concatenate(
        [p**2 * (1 - p) ** 6, p**2 * (1 - p) ** 3 / 2, p**2 * ((1 - p) ** 4 + (1 - p) ** 3) / 2]
    )
    truths = {
        "statistical_complexity": [0 * p, entropy(1 / (2 - p)), entropy(1 / (1 + p))],
        "entropy_rate": [entropy(p), entropy(p) / (2 - p), entropy(p) / (1 + p)],
    }
    result = cm.compare_machines(data, [COIN, EVEN, GOLDEN])
    found = result.intervals(0.6)
    assert dict(vars(found)) == vars(result.intervals(0.6)) != vars(result.intervals(0.6, seed=1))
    for name, values in truths.items():
        below = [
            weights[np.concatenate(values) <= end].sum() / weights.sum()
            for end in getattr(found, name)
        ]
        assert below == pytest.approx([0.2, 0.8], abs=0.015)


def test_states_that_always_predict_alike_add_no_complexity():
    twice = cm.HMM.from_edges(
        [("A", "B", 0, "p"), ("A", "C", 1, "1 - p"), ("B", "A", 0, 1), ("C", "A", 0, 1)]
    )
    found = cm.compare_machines("0010" * 9, [twice]).intervals()
    assert found.statistical_complexity == pytest.approx((1, 1))


def test_a_source_outside_the_candidates_is_reported():
    data = CHAIN.subs(p="7/10", q="2/5").sample(5000, seed=1)
    result = cm.compare_machines(data, SMALL)
    assert "Markov chain of order 1" in result.problems[0] and "No candidate fits" in str(result)
    assert "speak against" in str(result.intervals())
    result = cm.compare_machines(data, [*SMALL, CHAIN])
    assert result[0].candidate is CHAIN and not result.problems


def test_a_prior_that_happens_to_suit_a_chain_is_no_problem():
    die = cm.HMM.from_edges([(0, 0, x, "1/300") for x in range(300)])
    assert not cm.compare_machines(die.sample(10_000, seed=1), [die]).problems


def test_results_print_pickle_and_export():
    result = cm.compare_machines(EVEN.subs(p="1/2").sample(20_000, seed=1), SMALL)
    assert "estimated" in str(result.intervals()) and "estimated" in cm.latex(result.intervals())
    for x in (result, result[0], result[-1], result.intervals(), result.best, SMALL[20]):
        copy = pickle.loads(pickle.dumps(x))
        assert (str(copy), cm.latex(copy)) == (str(x), cm.latex(x)) and x._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cm.enumerate_machines(0, 2), "number of states"),
        (lambda: cm.enumerate_machines(2, 1.5), "number of symbols"),
        (lambda: cm.enumerate_machines(2, []), "number of symbols"),
        (lambda: cm.enumerate_machines(2, None), "symbols"),
        (lambda: cm.enumerate_machines(2, "aa"), "distinct"),
        (lambda: cm.random_machine(2, 1), "one causal state"),
        (lambda: cm.random_machine(2, 2, "x"), "seed"),
        (lambda: cm.compare_machines([], SMALL), "empty"),
        (lambda: cm.compare_machines([0, None], SMALL), "missing"),
        (lambda: cm.compare_machines("01", []), "no candidates"),
        (lambda: cm.compare_machines("01", EVEN), "list of candidates"),
        (lambda: cm.compare_machines("01", [EVEN, 3]), "candidate 1"),
        (lambda: cm.compare_machines("01", [cm.catalog.sns()]), "candidate 0 is not unifilar"),
        (lambda: cm.compare_machines("01", [cm.catalog.sns().epsilon_machine()]), "infinitely"),
        (lambda: cm.compare_machines("0", [cm.HMM({0: np.eye(2)})]), "cannot be reached"),
        (lambda: cm.compare_machines("012", SMALL), "none has '2'"),
        (lambda: cm.compare_machines("010", [EVEN]), "forbids"),
        (lambda: cm.compare_machines("010", [EVEN, COIN])[1].model, "cannot emit"),
        (lambda: cm.compare_machines("01", SMALL, [1]), "function"),
        (lambda: cm.compare_machines("01", SMALL, lambda m: -1), "positive"),
        (lambda: cm.compare_machines("01", SMALL, lambda m: "p"), "positive"),
        (lambda: cm.compare_machines("01", SMALL, lambda m: None), "prior of candidate 0"),
        (lambda: cm.compare_machines("01", SMALL, lambda m: math.nan), "prior of candidate 0"),
        (lambda: cm.compare_machines("01", SMALL, lambda m: "1/0"), "prior of candidate 0"),
        (lambda: cm.compare_machines("01", SMALL)["a"], "position from 0"),
        (lambda: cm.prediction_frontier(EVEN.subs(p="1/2"))["a"], "position from 0"),
        (lambda: EVEN.statistical_complexity().conditions["a"], "position from 0"),
        (lambda: cm.compare_machines("01", SMALL).intervals(95), "level"),
        (lambda: cm.compare_machines("01", SMALL).intervals(10**400), "level"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(cm.InvalidInput, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cm.enumerate_machines(17, 2), "at most 32"),
        (lambda: cm.random_machine(2, 10**30), "at most 10,000"),
        (lambda: cm.compare_machines(itertools.cycle([0, 1]), [COIN]), "length of the data"),
        (lambda: cm.compare_machines("01", itertools.repeat(COIN)), "number of candidates"),
        (lambda: cm.compare_machines([[0, 1]] * 2000, [CHAIN])[0].evidence, "fewer sequences"),
        (lambda: cm.compare_machines("01", [COIN]).intervals(1 - 1e-9), "draws"),
    ],
)
def test_limits(call, message):
    with cm.limits(length=10**6, states=1000), pytest.raises(cm.LimitExceeded, match=message):
        call()
