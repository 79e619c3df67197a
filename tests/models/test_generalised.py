"""Generalised models, against the ordinary models that they disguise and against plain sums over words."""

import json
import math
import pickle
from itertools import product

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from strategies import unifilar
from sympy import Matrix, Rational

import exactcm as cm
from exactcm import budget
from exactcm.beliefs.signed.ball_bounds import BallCloud
from exactcm.cli import main

HALF = Rational(1, 2)


def disguised(model, below=(1, -2, 3), above=(-1, 2)):
    size = len(model.states)
    lower = Matrix(size, size, lambda i, j: below[(i + j) % len(below)] if i > j else int(i == j))
    upper = Matrix(size, size, lambda i, j: above[(i + j) % len(above)] if i < j else int(i == j))
    change = lower * upper
    return cm.HMM.generalised({x: change * model.matrix(x) * change.inv() for x in model.alphabet})


def clock(cosine=6 * HALF / 5, sine=8 * HALF / 5, radius=HALF, stretch=1):
    """A 0 turns the belief, and a 1 resets it."""
    cosine, sine = cosine * stretch, sine * stretch
    turn = Matrix([[1, 0, 0], [0, cosine, sine], [0, -sine, cosine]]) / 2
    final, reset = Matrix([1, HALF / 2, 0]), Matrix([[1, radius, 0]])
    return cm.HMM.generalised({0: turn, 1: (final - turn * final) * reset / (reset * final)[0]})


def block_entropy(model, length):
    rows = np.array(model.start, dtype=float)
    matrices = np.hstack([np.array(model.matrix(x), dtype=float) for x in model.alphabet])
    for _ in range(length):
        rows = (rows @ matrices).reshape(-1, len(model.states))
    chances = rows @ np.array(model.final, dtype=float)
    return -(chances * np.log2(chances)).sum()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(unifilar(most_states=4), *[st.lists(st.integers(-3, 3), min_size=1, max_size=4)] * 2)
def test_a_change_of_basis_changes_no_answer(drawn, below, above):
    model = drawn if isinstance(drawn, cm.HMM) else cm.HMM.from_edges(drawn)
    model = model.components()[0]
    signed = disguised(model, below, above)
    assert (proof := cm.prove(signed, model)) and proof.check()
    assert dict(signed.word_distribution(3)) == dict(model.word_distribution(3))
    assert signed.entropy_rate() == model.entropy_rate()
    assert signed.statistical_complexity() == model.statistical_complexity()
    words = list(product(model.alphabet, repeat=4))
    assert signed.log_likelihood(words) == pytest.approx(model.log_likelihood(words))


@pytest.mark.parametrize("values", [("1/2", "1/3"), ("1/2", "1/2")])
def test_infinite_families_are_found_behind_a_disguise(values):
    model = cm.catalog.sns(*values)
    signed = disguised(model)
    assert signed.positivity != "assumed" and cm.prove(signed.to_hmm(), model)
    for name in ("statistical_complexity", "entropy_rate", "excess_entropy"):
        assert getattr(signed, name)().evalf() == getattr(model, name)().evalf()


def test_parameters_give_formulas_and_are_checked_when_they_get_values():
    signed = disguised(cm.catalog.even())
    assert signed.entropy_rate().expr == cm.catalog.even().entropy_rate().expr
    values = cm.lambdify("p", signed.entropy_rate())([0.5, 1.0])
    assert values == pytest.approx([2 / 3, 0])
    with pytest.raises(cm.InvalidModel, match="negative probability"):
        signed.subs(p="3/2")


def test_the_bloch_walk_is_a_weakly_measured_qubit():
    alpha, beta = 1, 3
    x, z = np.array([[0, 1], [1, 0]]), np.diag([1, -1])
    kraus = [(alpha * np.eye(2) + beta * axis) / math.sqrt(40) for axis in (z, -z, x, -x)]
    walk = cm.catalog.bloch_walk(alpha, beta)
    for word in product(range(4), repeat=3):
        state = np.eye(2) / 2
        for symbol in word:
            state = kraus[symbol] @ state @ kraus[symbol]
        assert float(walk.probability(word)) == pytest.approx(state.trace())
        belief = [(state @ axis).trace() / state.trace() for axis in (np.eye(2), x, z)]
        assert walk.beliefs(word)[-1] == pytest.approx(belief)
        assert list(map(float, walk.belief(word))) == pytest.approx(belief)
    general = cm.catalog.bloch_walk()
    assert general.positivity == disguised(walk).positivity == "ellipsoid"
    assert float(walk.block_entropy(4)) == pytest.approx(block_entropy(walk, 4))
    assert general.block_entropy(3).subs(alpha=1, beta=3) == walk.block_entropy(3)
    assert general.sequence("0 1^n 0").subs(alpha=1, beta=3)[2] == walk.probability("0110")


@pytest.mark.parametrize(
    ("beta", "expected"), [(0, 0), (1, 2), (3, math.inf), ("sqrt(51)", math.inf)]
)
def test_the_complexity_of_the_bloch_walk(beta, expected):
    assert (
        float(cm.catalog.bloch_walk().statistical_complexity().subs(alpha=1, beta=beta)) == expected
    )


def test_bounds_on_the_bloch_walk_hold_what_long_words_give():
    walk = cm.catalog.bloch_walk(4, 5)
    before, after = block_entropy(walk, 8), block_entropy(walk, 9)
    low, high = walk.entropy_rate().interval("1/1000000")
    assert low <= after - before <= high + 1e-6
    low, high = walk.excess_entropy().interval("1/1000")
    assert low - 1e-5 <= after - 9 * (after - before) <= high


def test_the_cloud_encloses_the_measures_of_a_model_that_also_has_a_polytope():
    walk, noise = cm.catalog.bloch_walk(1, 2), sympy.diag(1, HALF, HALF)
    noisy = cm.HMM.generalised({x: walk.matrix(x) * noise for x in range(4)})
    cloud = BallCloud(*noisy._process.ellipsoid.on_unit_ball(), 64)
    cloud.settle(budget.Clock("a test"))
    before, after = block_entropy(noisy, 7), block_entropy(noisy, 8)
    low, high = cloud.rate()
    assert low < after - before < high + 1e-7 and high - low < 1e-3
    least, most = cloud.excess(low, high)
    assert least < after - 8 * (after - before) < most
    assert cm.prove(noisy.to_hmm(), noisy)


def test_a_probability_clock_has_an_ellipsoid_and_the_rate_of_its_intervals():
    model = clock()
    assert model.positivity == clock(sympy.cos(1), sympy.sin(1)).positivity == "ellipsoid"
    event = float(model.probability("1"))
    intervals = np.array(model.sequence("1 0^n 1")[:70], dtype=float) / event
    low, high = model.entropy_rate().interval("1/10^9")
    assert low - 1e-12 <= -event * (intervals * np.log2(intervals)).sum() <= high + 1e-12
    low, high = model.excess_entropy().interval("1/10^7")
    assert float(low) == pytest.approx(
        2 * block_entropy(model, 9) - block_entropy(model, 18), abs=1e-4
    )
    for refused in (model.to_hmm, model.statistical_complexity, model.anatomy, model.markov_order):
        with pytest.raises(cm.Undecided, match="no negative entry"):
            refused()


def test_a_negative_word_is_named_even_if_it_is_long():
    with pytest.raises(cm.InvalidModel, match=r"the word '.*0\^\d\d.*' has the negative"):
        clock(stretch=Rational(102, 100))


def test_a_negative_word_is_found_where_a_belief_slowly_swings_out():
    matrices = [
        [["3/10", "2/5"], [0, "1/11"]],
        [[0, "3/10"], ["3/11", "4/11"]],
        [["-1/10", "1/10"], ["2/11", "1/11"]],
    ]
    with pytest.raises(cm.InvalidModel, match="has the negative"):
        cm.HMM.generalised(matrices)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(-1, 5), min_size=8, max_size=8))
def test_signed_models_agree_with_sums_over_words(numbers):
    weights = np.reshape(numbers, (2, 2, 2))
    totals = weights.sum(axis=(0, 2))
    assume((weights.sum(axis=0) > 0).all())
    matrices = [Matrix([m[0], m[1]]) for m in weights]
    matrices = [sympy.diag(*map(int, totals)).inv() * m for m in matrices]
    total = matrices[0] + matrices[1]
    start = Matrix([[total[1, 0], total[0, 1]]]) / (total[1, 0] + total[0, 1])
    try:
        model = cm.HMM.generalised(matrices)
    except cm.InvalidModel as error:
        for run in str(error).split("'")[1].split():
            symbol, _, count = run.partition("^")
            start = start * matrices[int(symbol)] ** int(count or 1)
        assert sum(start) < 0
        return
    rows = np.array(start, dtype=float)
    for _ in range(14):
        rows = (rows @ np.array(Matrix.hstack(*matrices), dtype=float)).reshape(-1, 2)
    assert rows.sum(axis=1).min() > -1e-15
    words = list(product(range(2), repeat=14))[::997]
    assert 2 ** model.log_likelihood(words) == pytest.approx(rows.sum(axis=1)[::997], abs=1e-15)


def test_a_polytope_is_found_around_beliefs_that_never_repeat():
    model = cm.catalog.mess3("1/20", "17/20")
    signed = disguised(model)
    assert signed.positivity == "polytope" and cm.prove(signed.to_hmm(), model)
    assert np.geterr()["divide"] == "warn"


def test_correlations_need_no_ordinary_model():
    walk, values = cm.catalog.bloch_walk(1, 3), [1, -1, 0, 2]
    words = {w: walk.probability(w) for w in product(range(4), repeat=3)}
    assert walk.autocorrelation(values)[2] == sum(
        p * values[a] * values[c] for (a, _, c), p in words.items()
    )
    pairs = np.array(list(words.values()), dtype=float).reshape(4, 4, 4).sum(axis=1)
    assert float(walk.mutual_information(2)) == pytest.approx((pairs * np.log2(16 * pairs)).sum())


def test_other_measures_are_those_of_the_ordinary_model_or_are_refused():
    model, coin = cm.catalog.golden_mean("1/3"), cm.catalog.fair_coin()
    signed, without = disguised(model), cm.catalog.bloch_walk(1, 3)
    for measure in (
        lambda m: m.quantum_complexity(),
        lambda m: m.topological_entropy(),
        lambda m: m.renyi_entropy_rate(2),
        lambda m: cm.relative_entropy_rate(m, coin),
        lambda m: cm.relative_entropy_rate(coin, m),
        lambda m: cm.mixture([(HALF, m), (HALF, coin)]).excess_entropy(),
    ):
        assert float(measure(signed)) == float(measure(model))
        with pytest.raises(cm.Undecided, match="no negative entry"):
            float(measure(without))
    assert without.renyi_entropy_rate(1) == without.entropy_rate()


def test_a_claim_is_not_refuted_where_there_is_no_process():
    with pytest.raises(cm.Undecided, match="no process"):
        cm.prove_positive(clock(radius=sympy.Symbol("p")).sequence("1 0^n 1"))


def test_what_is_assumed_is_shown_in_every_result():
    model = clock(stretch=Rational(1001, 1000))
    assert model.positivity == "assumed"
    entropy, sequence = model.block_entropy(2), model.sequence("1 0^n")
    proofs = cm.prove(model, model), cm.prove(sequence, sequence), cm.prove(entropy, entropy)
    for result in (entropy, entropy * entropy + 1, sequence, *proofs):
        assert "assumed" in str(result) and "assumed" in cm.latex(result)
        assert "assumed" in str(result.conditions) and result.conditions.assumptions
    for result in (model.word_distribution(1), cm.prove_inequality(entropy, 2)):
        assert "assumed" in str(result)
    assert "assumed" in str(model) and "assumed" in cm.latex({"H": entropy})
    assert "assumed" not in str(clock().block_entropy(2))
    with pytest.raises(cm.InvalidModel, match="negative probability"):
        for length in range(2000, 2008):
            model.probability(f"1 0^{length} 1")


def test_what_is_assumed_is_shown_in_a_plot(pyplot):
    entropy = clock(stretch=Rational(1001, 1000)).block_entropy(1)
    assert "assumed" in cm.plot(entropy * "p", points=2).get_title()


def test_floats_do_not_lose_a_belief_that_comes_back():
    walk, word = cm.catalog.bloch_walk(1, 3), [0] * 60 + [1] * 60
    assert walk.beliefs(word)[-1] == pytest.approx([1, 0, 0])
    assert walk.log_likelihood(word) == pytest.approx(60 * math.log2(1 / 25))


def test_a_belief_comes_back_from_underflow_and_from_beyond_long_numbers():
    stays = [sympy.diag(4, 1) / 8, sympy.diag(1, 4) / 8]
    model = cm.HMM.generalised([*stays, [[0, "3/8"], ["3/8", 0]]])
    assert model.log_likelihood([0] * 700 + [1] * 1400) == pytest.approx(-3501)
    walk = cm.catalog.bloch_walk(1, 3)
    for length in (110, 400):
        assert walk.beliefs([0] * length + [1] * length)[-1] == pytest.approx([1, 0, 0])
    with pytest.raises(cm.InvalidInput, match="this start is no belief"):
        walk.beliefs([0], start=[1, 0, -5])


@pytest.mark.parametrize("shape", [(5, 100), (1, 500)])
def test_samples_do_not_depend_on_the_coordinates(shape):
    model = cm.catalog.golden_mean("1/3")
    good, bad = disguised(model), disguised(model, [10**5], [10**4 + 1])
    assert (good.sample(shape, seed=1) == bad.sample(shape, seed=1)).all()


def test_samples_have_the_law_of_the_words():
    walk = cm.catalog.bloch_walk(1, 3)
    counts = np.bincount(walk.sample((40_000, 2), seed=0) @ [4, 1]) / 40_000
    assert counts == pytest.approx(np.array(walk.word_distribution(2)), abs=0.006)
    assert "00" not in "".join(map(str, disguised(cm.catalog.golden_mean("1/3")).sample(500, 1)))


FLIP = {0: [[HALF, 0], [0, HALF / 2]], 1: [[HALF, 0], [0, 3 * HALF / 2]]}


@pytest.mark.parametrize(
    ("matrices", "ends", "message"),
    [
        ({0: [[1]], 1: [[1]]}, {}, "not an eigenvalue.*about 2"),
        (FLIP, {}, "give both start and final"),
        ({0: [[1, 1], [0, 1]]}, {}, "not simple"),
        (FLIP, {"start": [HALF, HALF], "final": [1, 1]}, "mixes several"),
        (FLIP, {"start": [2, 0], "final": [1, 1]}, "empty word, and is 2"),
        (FLIP, {"start": [1]}, "1 entries, but there are 2"),
        ({0: [[0, 1], [1, 0]]}, {"start": [1, 0]}, "not stationary"),
        ({0: [[0, 1], [1, 0]]}, {"final": [1, 0]}, "does not normalise"),
        ([[0, 1], [1, 0]], {}, "one matrix for each symbol"),
    ],
)
def test_bad_input_is_refused_by_its_cause(matrices, ends, message):
    with pytest.raises(cm.Error, match=message):
        cm.HMM.generalised(matrices, **ends)


def test_a_start_chooses_among_eigenvectors():
    model = cm.HMM.generalised(FLIP, [0, 1], [1, 1])
    assert cm.prove(model, cm.catalog.biased_coin("3/4")) and model.entropy_rate() == cm.H(HALF / 2)


def test_a_certificate_is_checked_and_keeps_signs_out_of_other_claims():
    walk = cm.catalog.bloch_walk(1, 3)
    refuted = cm.prove(walk, cm.catalog.bloch_walk(1, 2))
    assert not refuted and refuted.check() and len(refuted.counterexample) == 2
    mixed = cm.mixture([(HALF, cm.catalog.even(HALF)), (HALF, cm.catalog.fair_coin())])
    assert cm.prove(walk, mixed).check()
    data = json.loads(cm.prove(walk, disguised(walk)).to_json())
    assert cm.Proof.from_json(json.dumps(data))
    data["models"][0]["start"] = [[1, "1"]]
    assert not cm.Proof.from_json(json.dumps(data))
    del data["models"][0]["start"]
    assert not cm.Proof.from_json(json.dumps(data))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_it_is_saved_and_pickled(name, tmp_path):
    odd = cm.HMM.generalised({"=a, b": [[sympy.Symbol("x y")]], "": [[1 - sympy.Symbol("x y")]]})
    for model in (cm.catalog.bloch_walk(), cm.catalog.bloch_walk(1, "sqrt(51)"), clock(), odd):
        cm.save(model, tmp_path / name)
        assert cm.load(tmp_path / name) == model == pickle.loads(pickle.dumps(model))


def test_a_rate_that_has_only_bounds_is_pickled():
    rate = pickle.loads(pickle.dumps(cm.catalog.bloch_walk(1, 3).entropy_rate()))
    assert 1.86 < rate < 1.87


def test_the_commands_read_a_saved_model(tmp_path, capsys):
    cm.save(disguised(cm.catalog.even()), tmp_path / "even.csv")
    main(["derive", str(tmp_path / "even.csv"), "--set", "p=1/2"])
    assert "hμ = 2/3" in capsys.readouterr().out
