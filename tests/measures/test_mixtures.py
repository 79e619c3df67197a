"""Mixtures, against sums over words and closed forms."""

import json
import math
import pickle
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import strategies
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Oracle, entropy

import exactcm as cm

catalog, coin = cm.catalog, cm.catalog.biased_coin
COINS = cm.mixture([("w", coin("p")), ("1 - w", coin("q"))])
TWO = COINS.subs(w="1/4", p="1/3", q="2/3")


def halves(a, b):
    return cm.mixture([("1/2", a), ("1/2", b)])


def brute_words(pairs, length):
    words = Counter()
    for weight, edges in pairs:
        oracle = Oracle(edges)
        for word in product(oracle.symbols, repeat=length):
            words[word] += Fraction(weight) * oracle.probability(word)
    return +words


@settings(max_examples=15)
@given(strategies.sparse_models(3), strategies.sparse_models(3))
def test_words_agree_with_brute_force(first, second):
    pairs = [("1/3", first), ("2/3", second)]
    mixture = cm.mixture([(w, cm.HMM.from_edges(edges)) for w, edges in pairs])
    words, shorter = brute_words(pairs, 3), brute_words(pairs, 2)
    assert {w.symbols: p for w, p in mixture.word_distribution(3).items()} == words
    assert all(mixture.reverse().probability(w[::-1]) == p for w, p in words.items())
    logs = mixture.log_likelihood(list(words))
    assert logs == pytest.approx([math.log2(p) for p in words.values()])
    gain = entropy(words.values()) - entropy(shorter.values())
    assert float(mixture.entropy_rate(2)) == pytest.approx(gain, abs=1e-12)
    ends = Counter()
    for word, p in words.items():
        ends[word[::2]] += p
    shared = 2 * entropy(brute_words(pairs, 1).values()) - entropy(ends.values())
    assert float(mixture.mutual_information(2)) == pytest.approx(shared, abs=1e-12)
    assert mixture.autocorrelation()[2] == sum(a * b * p for (a, b), p in ends.items())
    word = max(words)
    assert mixture.posteriors(list(word))[-1] == pytest.approx(np.array(mixture.posterior(word)))


@settings(max_examples=10)
@given(strategies.disguised(strategies.unifilar(3)))
def test_two_models_of_one_process_are_merged(pair):
    plain, disguised = map(cm.HMM.from_edges, pair)
    mixture = halves(plain, disguised)
    assert dict(mixture.weights) == {0: 1}
    assert mixture.statistical_complexity() == plain.statistical_complexity()
    assert cm.prove(mixture, disguised)


@settings(max_examples=8)
@given(strategies.with_parameters(strategies.unifilar(2)), st.sampled_from(["0", "1/3", "1"]))
def test_formulas_are_right_where_components_meet(edges, weight):
    model = cm.HMM.from_edges(edges)
    fixed = model.subs(dict.fromkeys(model.parameters, "1/4"))
    complexity = cm.mixture([("w", model), ("1 - w", fixed)]).statistical_complexity()
    function, w = cm.lambdify(complexity.parameters, complexity), Fraction(weight)
    for value in (Fraction(1, 4), Fraction(1, 2)):
        moved = model.subs(dict.fromkeys(model.parameters, value))
        own, other = (Oracle(x.edges()).complexity_and_rate()[0] for x in (moved, fixed))
        is_one = brute_words([(1, moved.edges())], 4) == brute_words([(1, fixed.edges())], 4)
        truth = w * own + (1 - w) * other + (0 if is_one else entropy([w, 1 - w]))
        point = [value] * len(model.parameters) + [w]
        assert function(*map(float, point)) == pytest.approx(truth, abs=1e-9)
        exact = complexity.subs(dict(zip(complexity.parameters, point, strict=True)))
        assert float(exact) == pytest.approx(truth, abs=1e-9)


def test_limits_of_block_entropies():
    """No two of these share long words, and each has a finite Markov order, so short blocks give the limits."""
    golden = catalog.golden_mean("1/3")
    models = [
        golden,
        catalog.periodic([0, 0, 1]),
        catalog.periodic([0]),
        coin("1/4").relabel({0: 2, 1: 3}),
    ]
    pairs = list(zip(["1/2", "1/4", "1/8", "1/8"], models, strict=True))
    mixture, edges = cm.mixture(pairs), [(w, x.edges()) for w, x in pairs]
    blocks = [entropy(brute_words(edges, length).values()) for length in range(8)]
    rate = blocks[7] - blocks[6]
    excess = blocks[7] - 7 * rate
    assert float(mixture.entropy_rate()) == pytest.approx(rate)
    assert float(mixture.excess_entropy()) == pytest.approx(excess)
    assert float(mixture.excess_entropy(2)) == pytest.approx(blocks[2] - 2 * rate)
    transient = sum(excess + length * rate - h for length, h in enumerate(blocks))
    assert float(mixture.transient_information()) == pytest.approx(transient)
    words, gapped = brute_words(edges, 7), Counter()
    for word, p in words.items():
        gapped[word[:3], word[4:]] += p
    ephemeral, parts = blocks[7] - entropy(gapped.values()), mixture.anatomy()
    rho, bound = blocks[1] - rate, rate - ephemeral
    expected = [rho, ephemeral, bound, rho - bound, excess - rho]
    assert list(map(float, parts.values())) == pytest.approx(expected)
    assert mixture.crypticity() == mixture.statistical_complexity() - mixture.excess_entropy()
    assert mixture.crypticity(1) == golden.crypticity(1) / 2
    assert mixture.cryptic_order() == 1


def test_periodic_components():
    mixture = halves(catalog.periodic("01"), catalog.periodic("0"))
    assert mixture.statistical_complexity() == mixture.excess_entropy() == Fraction(3, 2)
    doubt = 1.5 + 0.75 * entropy([1 / 3, 2 / 3])
    assert float(mixture.synchronisation_information()) == pytest.approx(doubt)
    assert mixture.power_spectrum().lines == {0: Fraction(1, 8), sympy.pi: Fraction(1, 8)}
    assert len(halves(catalog.periodic("001"), catalog.periodic("100")).components()) == 1
    cycle = catalog.periodic("012")
    assert halves(cycle, cycle.reverse()).is_reversible()
    assert not cm.mixture([("1/3", cycle), ("2/3", cycle.reverse())]).is_reversible()


def test_the_jump_where_components_coincide():
    excess, (p, q, w) = COINS.excess_entropy(), COINS.parameters
    assert [x.equations for x in excess.conditions] == [(sympy.Eq(p, q),)]
    assert excess.conditions.complete and not COINS.entropy_rate().conditions
    proof = cm.prove(excess, cm.H(w))
    assert proof and proof.check() and proof.conditions[0].equations == (sympy.Eq(p, q),)
    grid = np.linspace(0, 1, 11)
    values = cm.lambdify("w p q", excess)(0.5, grid[:, None], grid)
    assert values == pytest.approx(1 - np.eye(11))
    line = excess.subs(w="1/2", q="1/2")
    assert line.limit("p", "1/2") == 1 and cm.minimise(line, p=("1/4", "3/4")).value == 0
    with pytest.raises(cm.NoDerivative):
        line.diff("p").subs(p="1/2")


def test_a_components_own_special_values_and_infinities():
    mixture = cm.mixture([("w", catalog.golden_mean("p")), ("1 - w", catalog.even("1/2"))])
    markov = cm.HMM([[["p", 0], ["1/3", 0]], [[0, "1 - p"], [0, "2/3"]]])
    function = cm.lambdify("p", halves(markov, catalog.periodic("2")).statistical_complexity())
    assert function([1 / 3, 2 / 3]) == pytest.approx([1, 1.5])
    assert mixture.excess_entropy().subs(w=1) == catalog.golden_mean("p").excess_entropy()
    noisy = catalog.noisy_chain("1/10", "1/10")
    endless = cm.mixture(
        [("w", noisy), ("v", catalog.mess3("1/20", "17/20")), ("1 - v - w", coin("1/2"))]
    )
    complexity = endless.statistical_complexity()
    assert complexity.expr == sympy.oo
    assert list(cm.lambdify("v w", complexity)([0, 0, 0.5], [0, 0.5, 0.5])) == [
        0,
        math.inf,
        math.inf,
    ]
    rates = cm.lambdify("v w", endless.entropy_rate(), tolerance=1e-5)(0.25, [0.5, 0.25])
    expected = [w * 0.7665962932 + 0.25 * 1.1447172664 + 0.75 - w for w in (0.5, 0.25)]
    assert rates == pytest.approx(expected, abs=1e-5)


def test_rounding_does_not_decide_a_jump():
    x = math.sqrt(0.3)
    near = halves(coin(x), coin(y := math.nextafter(x, 1)))
    assert near.excess_entropy() == 0 and "were merged" in near.rounding
    assert cm.lambdify("w p q", COINS.excess_entropy())(0.5, x, y) == 0
    never_one = halves(coin("p"), coin("p + 10^-20")).subs(p=x)
    assert len(never_one.components()) == 2
    for mixture in (never_one, halves(catalog.sns("p", x), catalog.sns("p", y))):
        with pytest.raises(cm.Undecided, match="only by the rounding"):
            mixture.excess_entropy()
    assert halves(coin(x), coin(x + 1e-9)).excess_entropy() == 1
    assert COINS.excess_entropy().subs(p=0.1 + 0.2, q=0.3) == 0
    assert sum(cm.mixture([(x, coin(0.1)), (1 - x, coin(0.2))]).weights.values()) == 1


def die(*chances):
    return cm.HMM({k: [[p]] for k, p in enumerate(chances)})


def test_one_word_that_differs_by_rounding_does_not_hide_the_others():
    y = math.nextafter(x := math.sqrt(0.03), 1)
    dice = halves(die(x, 0.2, 0.8 - x), die(y, 0.7, 0.3 - y))
    assert dice.probability([1]) == Fraction(9, 20) and dice.excess_entropy() == 1
    general = halves(die("p", "r", "1 - p - r"), die("q", "s", "1 - q - s")).excess_entropy()
    assert list(cm.lambdify("p q r s", general)(x, y, 0.2, [0.7, 0.2])) == [1, 0]


@settings(max_examples=20)
@given(strategies.sparse_models(3), st.integers(0, 99))
def test_rounded_components_merge_only_if_their_words_agree(edges, seed):
    """Each edge gets noise in its last bits. In a third model, one state's probabilities also move widely."""
    rng, last = np.random.default_rng(seed), edges[-1][0]
    first = np.array([float(edge[3]) for edge in edges]) * rng.uniform(0.5, 1, len(edges))
    second = first * (1 + 4e-16 * rng.uniform(-1, 1, len(edges)))
    third = second * [rng.uniform(0.2, 1) if edge[0] == last else 1 for edge in edges]

    def scaled(weights):
        totals = Counter()
        for edge, weight in zip(edges, weights, strict=True):
            totals[edge[0]] += weight
        rows = [(*edge[:3], w / totals[edge[0]]) for edge, w in zip(edges, weights, strict=True)]
        return cm.HMM.from_edges(rows)

    a, b, c = map(scaled, (first, second, third))
    ours, theirs = (brute_words([(1, x.edges())], 5) for x in (a, c))
    differ = any(abs(ours[word] - theirs[word]) > 1e-10 for word in ours)
    assert len(halves(a, b).weights) == 1 and len(halves(a, c).weights) == 1 + differ


@pytest.mark.parametrize("weight", ["w", "sqrt(2)/2"])
def test_one_rounded_component_has_its_own_machine_whatever_its_weights(weight):
    draw = np.random.default_rng(0).dirichlet
    moves = draw([1] * 25, 25)
    independent = cm.HMM({1: moves / math.e, 2: moves * (1 - 1 / math.e)})
    a, b = 1 / math.pi, 1 / math.e
    edges = [("R", "c", 2, "1/2"), ("R", "a", 3, "1/6"), ("R", "b", 3, "1/3"), (24, "R", 1, 1)]
    for name, p in (("a", a), ("b", b), ("c", a / 3 + 2 * b / 3)):
        edges += [(name, 0, 0, p), (name, 0, 1, 1 - p)]
    large = cm.HMM.from_edges(edges + [(k, k + 1, 0, 1) for k in range(24)])
    for model, count in ((independent, 1), (large, 27), (catalog.sns(a, b), 0)):
        alone = cm.mixture([(weight, model), (f"1 - {weight}", model), (0, catalog.periodic([-1]))])
        assert len(alone.epsilon_machine().states) == count
        assert "Cμ" in str(alone.statistical_complexity())


def test_quantum_complexity_is_that_of_the_joined_signal_states():
    chain = catalog.markov_chain(1, {"0": "1/5", "1": "4/5"})
    mixture = cm.mixture([("1/4", chain), ("3/4", catalog.golden_mean("1/2"))])
    signals = np.zeros((4, 2, 4))
    for source, target, symbol, p in mixture.edges():
        signals[mixture.states.index(source), int(symbol), mixture.states.index(target)] = p
    signals = np.sqrt(signals.reshape(4, 8))
    density = signals.T * np.array(mixture.stationary(), float) @ signals
    truth = entropy([x for x in np.linalg.eigvalsh(density) if x > 1e-14])
    assert float(mixture.quantum_complexity(1)) == pytest.approx(truth)
    assert float(mixture.quantum_complexity()) == pytest.approx(truth)
    assert cm.lambdify("w p q", COINS.quantum_complexity())(0.5, [0.3, 0.4], 0.4).tolist() == [1, 0]


def test_a_saved_component_keeps_its_slack(tmp_path):
    x = math.sqrt(0.3)
    cm.save(halves(coin(np.float32(x)), coin(x)), tmp_path / "coins.csv")
    with pytest.raises(cm.Undecided, match="only by the rounding"):
        cm.load(tmp_path / "coins.csv").excess_entropy()


def test_a_sequence_keeps_its_component():
    mixture = cm.mixture([("1/4", catalog.periodic("a")), ("3/4", coin("1/2"))])
    symbols, states = mixture.sample_path((4000, 5), seed=0)
    assert set((symbols == "a").sum(axis=1)) == {0, 5}
    assert (symbols[:, 0] == "a").mean() == pytest.approx(0.25, abs=0.03)
    assert [k for k, _ in states[:, -1]] == list(symbols[:, 0] != "a")
    # The first component falls far below the least float, and comes back.
    assert TWO.posteriors([1] * 2000 + [0] * 2000)[-1] == pytest.approx([0.25, 0.75])


def test_operations_act_on_each_component():
    assert dict(TWO.relabel({0: 1}).weights) == {0: 1}
    assert cm.product(TWO, TWO).excess_entropy() == 2 * TWO.excess_entropy()
    noisy = catalog.binary_symmetric_channel("e").output(TWO).excess_entropy()
    assert noisy.subs(e="1/2") == 0 and noisy.subs(e="1/3") == TWO.excess_entropy()
    nested = cm.mixture([("v", COINS), ("1 - v", coin("q"))])
    assert nested.weights[0] == sympy.prod(sympy.symbols("v w"))
    assert dict(nested.subs(w=0).weights) == {1: 1}
    with pytest.raises(cm.InvalidModel, match="weight of component 1 would be -1"):
        nested.sequence("1^n").subs(v=0, w=2)


def test_certificates_hold_the_weights():
    other = COINS.subs(w="1/2", p="1/3", q="2/3")
    assert cm.Proof.from_json(cm.prove(COINS, COINS.reverse()).to_json())
    refutation = cm.prove(TWO, other)
    assert not refutation and refutation.check() and len(refutation.counterexample) == 1
    assert len(cm.prove(COINS, coin("p")).conditions) == 2
    honest = json.loads(cm.prove(TWO, COINS.subs(w="1/4", p="1/3", q="2/3")).to_json())
    unflagged = honest | {"claim": honest["claim"] | {"mixtures": False}}
    signed = [[[0, "2"], [1, "-1"]]] * 2
    uneven = [[[0, "1/2"], [1, "1/2"]], honest["argument"]["stationary"][1]]
    forged = [
        honest | {"argument": honest["argument"] | {"stationary": x}} for x in (signed, uneven)
    ]
    assert not any(cm.Proof.from_json(json.dumps(x)).check() for x in (unflagged, *forged))


def test_files_pickles_and_pictures(tmp_path):
    odd = cm.HMM.from_edges([("a:b", "#mixture", "x", 1), ("#mixture", "a:b", "y", 1)])
    path, rate = tmp_path / "mixture.csv", sympy.Symbol("a rate")
    wide = cm.mixture([("w", odd), ("1 - w", catalog.sns(rate, "sqrt(2)/2"))])
    for model in (COINS, wide, wide.subs(w=0), odd):
        cm.save(model, path)
        for copy in (cm.load(path), pickle.loads(pickle.dumps(model))):
            assert copy == model and hash(copy) == hash(model)
            assert list(map(str, copy.alphabet)) == list(map(str, model.alphabet))
            assert copy.parameters == model.parameters
    assert COINS.subs(w="1/2", p="1/3", q="2/3") != TWO
    assert all(
        "1 - w" in text for text in (str(COINS), cm.latex(COINS), cm.tikz(COINS), cm.dot(COINS))
    )
    header = "source,target,symbol,probability\n#mixture,0,weight,1\n0:A,0:A,1,1\n"
    for row, message in [
        ("1:A,1:A,1,1", "line 4: an edge must join"),
        ("#mixture,1,weight,0", "some edges"),
    ]:
        path.write_text(header + row)
        with pytest.raises(cm.InvalidModel, match=message):
            cm.load(path)


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (TWO.epsilon_machine, cm.NotErgodic, "not for a mixture"),
        (TWO.mixed_states, cm.NotErgodic, "not for a mixture"),
        (TWO.markov_order, cm.NotErgodic, "not for a mixture"),
        (TWO.lyapunov_exponents, cm.NotErgodic, "not for a mixture"),
        (TWO.transient_information, cm.Undecided, "words of every length"),
        (lambda: TWO.block_entropy(cm.n), cm.Undecided, "for a mixture"),
        (lambda: cm.to_numpy(TWO), cm.InvalidInput, "not a mixture"),
        (lambda: catalog.z_channel("e").information_rate(TWO), cm.InvalidInput, "not a mixture"),
        (TWO.topological_entropy, cm.NotErgodic, "not for a mixture"),
        (lambda: cm.relative_entropy_rate(TWO, TWO), cm.InvalidInput, "not a mixture"),
        (lambda: halves(coin("p"), coin("p + 2")), cm.InvalidModel, "no parameter values"),
        (lambda: cm.mixture(np.array(3)), cm.InvalidInput, "list of pairs"),
        (lambda: cm.mixture([]), cm.InvalidInput, "at least one"),
        (lambda: cm.mixture([(TWO, 1)]), cm.InvalidInput, "in that order"),
        (lambda: cm.mixture([(1, cm.Renewal("2^(-n-1)"))]), cm.InvalidInput, "to_hmm"),
        (lambda: cm.mixture([(2, TWO), (-1, TWO)]), cm.InvalidModel, "component 1: -1 is negative"),
        (lambda: cm.mixture([("w", TWO)]), cm.InvalidModel, "weights sum to w"),
        (lambda: halves(TWO, catalog.sns()).subs(p=0, q=0), cm.NotErgodic, "component 2 of"),
        (lambda: catalog.sns(0, 0).entropy_rate(), cm.NotErgodic, "cm.mixture"),
    ],
)
def test_refusals_name_their_cause(ask, error, message):
    with pytest.raises(error, match=message):
        ask()


def test_a_parameter_that_no_edge_uses_survives_a_file(tmp_path):
    noise = cm.catalog.binary_symmetric_channel("e").output(cm.catalog.fair_coin())
    mixed = cm.mixture([("1/2", noise), ("1/2", cm.catalog.even("1/2"))])
    cm.save(mixed, tmp_path / "mixed.csv")
    assert cm.load(tmp_path / "mixed.csv") == mixed != mixed.subs(e=0)
