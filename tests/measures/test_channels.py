"""Transducers, products and relabellings."""

import math
import pickle
from collections import Counter
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
import strategies
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

import exactcm as cm
from exactcm import catalog

Transducer = cm.Transducer.from_edges
COIN = catalog.fair_coin()
CHAIN = cm.HMM.from_edges([(a, b, b, "p" if a != b else "1 - p") for a in (0, 1) for b in (0, 1)])
ZEROS = cm.HMM.from_edges([("A", "A", 0, 1)])
#: The parity of all inputs so far.
PARITY = Transducer([(s, s ^ x, x, s ^ x, 1) for s in (0, 1) for x in (0, 1)])


def H(p):
    return -sum(x * math.log2(x) for x in (p, 1 - p) if x)


def identity(symbols):
    return Transducer([("A", "A", x, x, 1) for x in symbols])


@st.composite
def channels(draw):
    """Any kind, on the inputs 0, 1 and 2. Every move may lead to state 0, so it forgets its start."""
    size, edges = draw(st.integers(1, 3)), []
    move = st.tuples(st.integers(0, size - 1), st.integers(0, 1))
    for state, x in product(range(size), range(3)):
        moves = [(0, draw(st.integers(0, 1))), *draw(st.lists(move, max_size=2))]
        edges += [(state, target, x, y, Fraction(1, len(moves))) for target, y in moves]
    return edges


@pytest.mark.parametrize(
    ("channel", "states"),
    [
        (catalog.binary_symmetric_channel(), 1),
        (catalog.erasure_channel(), 1),
        (catalog.z_channel(), 1),
        (catalog.odd_random_channel(), 2),
        *((catalog.delay_channel(k), 2**k) for k in range(7)),
        (catalog.delay_channel(2).then(catalog.binary_symmetric_channel("1/2")), 1),
    ],
)
def test_causal_states(channel, states):
    assert len(channel.epsilon_transducer().states) == states


def test_memoryless_rates():
    biased = catalog.biased_coin("p")
    e, p = cm.parameters("e p")
    assert catalog.binary_symmetric_channel().information_rate(COIN) == 1 - cm.H(e)
    assert catalog.erasure_channel().information_rate(biased) == (1 - e) * cm.H(p)
    assert catalog.z_channel().information_rate(biased) == cm.H(p * (1 - e)) - p * cm.H(e)
    assert catalog.z_channel().transfer_entropy(biased) == 0
    assert catalog.z_channel().statistical_complexity(catalog.sns()) == 0


def test_the_erasure_channel_with_a_markov_input():
    channel = catalog.erasure_channel()
    rate, transfer = channel.information_rate(CHAIN), channel.transfer_entropy(CHAIN)
    assert {x.name for x in rate.expr.free_symbols} == {"e", "p"}
    assert not rate.expr.atoms(sympy.core.function.AppliedUndef)
    function = cm.lambdify("p e", rate)
    for p, e in [(0.2, 0.25), (0.9, 0.6), (0.5, 0.3), (0.2, 0), (0.2, 1), (1, 0.5)]:
        # A symbol that gets through is n steps after the last that did.
        terms = (e ** (n - 1) * H((1 - (1 - 2 * p) ** n) / 2) for n in range(1, 200))
        truth = (1 - e) ** 2 * sum(terms)
        assert float(rate.subs(p=p, e=e)) == pytest.approx(truth, abs=1e-12)
        assert function(p, e) == pytest.approx(truth, abs=1e-9)
        assert float(transfer.subs(p=p, e=e)) == pytest.approx(truth - (1 - e) * H(p), abs=1e-12)


def test_a_delay_passes_everything_on_and_stores_a_word():
    for source in (catalog.even("1/3"), catalog.sns("1/2", "1/3"), CHAIN):
        delay = catalog.delay_channel(2)
        assert delay.statistical_complexity(source) == source.block_entropy(2)
        assert cm.prove(delay.output(source), source)
        for measure in (delay.information_rate, delay.transfer_entropy):
            difference = measure(source) - source.entropy_rate()
            low, high = difference.subs(dict.fromkeys(source.parameters, "1/5")).interval()
            assert low <= 0 <= high


@given(channels(), strategies.sparse_models(3))
def test_an_outputs_words_match_the_sum_over_paths(edges, source):
    model = cm.HMM.from_edges(source)
    weights = {(a, 0): Fraction(str(p)) for a, p in model.stationary().items()}
    moves = [
        ((a, s), (b, t), y, float(p * q))
        for (a, b, x, p), (s, t, u, y, q) in product(source, edges)
        if x == u
    ]
    level = {((), state): float(p) for state, p in weights.items()}
    for step in range(103):
        level, previous = Counter(), level
        for ((word, state), p), (a, b, y, q) in product(previous.items(), moves):
            if a == state:
                level[(*word, y) if step >= 100 else (), b] += p * q
    output = Transducer(edges).output(model)
    for word in product(output.alphabet, repeat=3):
        truth = sum(p for (seen, _), p in level.items() if seen == word)
        assert float(output.probability(word)) == pytest.approx(truth, abs=1e-12)


@given(channels())
def test_the_identity_changes_no_channel(edges):
    channel = Transducer(edges)
    for same in (channel.then(identity((0, 1))), identity((0, 1, 2)).then(channel)):
        proof = cm.Proof.from_json(cm.prove(same, channel).to_json())
        assert proof and proof.check()


@given(strategies.unifilar(3), strategies.unifilar(3))
def test_measures_add_over_products(first, second):
    a, b = cm.HMM.from_edges(first), cm.HMM.from_edges(second)
    assume(math.gcd(a.period(), b.period()) == 1)
    # From its edges alone, the engine does not know that it is a product.
    both = cm.HMM.from_edges(cm.product(a, b).edges())
    for name in ("entropy_rate", "statistical_complexity"):
        assert getattr(both, name)() == getattr(a, name)() + getattr(b, name)()
    with cm.limits(search_seconds=0.1):
        low, high = (both.excess_entropy() - a.excess_entropy() - b.excess_entropy()).interval()
    assert low <= 0 <= high
    assert cm.prove(both.relabel(lambda pair: pair[1]), b)


def test_a_product_with_no_formula_of_its_own_has_those_of_its_factors():
    a, b = catalog.sns("1/2", "1/3"), catalog.even("1/2")
    both = cm.product(a, b)
    plain = cm.HMM.from_edges(both.edges())
    for name in ("statistical_complexity", "entropy_rate", "excess_entropy"):
        low, high = getattr(plain, name)().interval(1e-5)
        assert low <= getattr(both, name)().evalf(30) <= high
    backward = a.statistical_complexity() + b.statistical_complexity()
    assert both.reverse().statistical_complexity() == backward
    assert cm.product(catalog.mess3("1/20", "17/20"), b).statistical_complexity() == math.inf
    with pytest.raises(cm.NotErgodic):
        cm.product(catalog.periodic("01"), catalog.periodic("0011")).quantum_complexity()


def test_proofs_for_channels():
    flip = catalog.binary_symmetric_channel
    assert cm.prove(flip("a").then(flip("b")), flip("a + b - 2*a*b"))
    refuted = cm.prove(catalog.delay_channel(1), catalog.delay_channel(2))
    assert not refuted and refuted.check() and len(refuted.counterexample.symbols) == 2
    as_text = Transducer([("A", "A", x, x, 1) for x in "01"])
    assert cm.prove(as_text, catalog.delay_channel(0))
    with pytest.raises(cm.InvalidInput, match="different inputs"):
        cm.prove(flip(), identity((0, 1, 2)))


def test_the_causal_states_of_a_nonunifilar_channel_are_beliefs():
    # The hidden state is a fresh coin that decides the next flip, so the past says nothing of it.
    hidden = Transducer([(s, t, x, x ^ s, "1/2") for s, t, x in product((0, 1), repeat=3)])
    assert not hidden.is_unifilar() and len(hidden.epsilon_transducer().states) == 1
    assert hidden.statistical_complexity(catalog.golden_mean()) == 0
    sns = catalog.sns("1/2", "1/2")
    noisy = Transducer([(a, b, x, x ^ z, p) for a, b, z, p in sns.edges() for x in (0, 1)])
    assert noisy.statistical_complexity(COIN).evalf(9) == sns.statistical_complexity().evalf(9)
    assert noisy.information_rate(COIN).evalf(9) == (1 - sns.entropy_rate()).evalf(9)
    assert noisy.transfer_entropy(COIN) == 0
    # The past of input and output gives that of the noise, so the next output is a noisy copy of a flip.
    chain, runs = CHAIN.subs(p="1/5"), [sns.probability([0] + [1] * k) for k in range(61)]
    rest = sum(w * cm.H(0.2 + 0.6 * float(onward / w)) for w, onward in pairwise(runs))
    gap = noisy.output(chain).entropy_rate() - noisy.transfer_entropy(chain)
    assert float(gap.interval(1e-4)[0]) == pytest.approx(float(rest), abs=1e-4)
    for ask in (noisy.epsilon_transducer, lambda: noisy.statistical_complexity(CHAIN)):
        with pytest.raises(cm.Undecided, match="cannot list the causal states"):
            ask()


def test_a_state_that_the_past_never_tells_has_no_entropy():
    # A 0 swaps the states in silence, and a 1 shows the state.
    shy = Transducer([(s, 1 - s, 0, 0, 1) for s in (0, 1)] + [(s, s, 1, s, 1) for s in (0, 1)])
    complexity = shy.statistical_complexity(catalog.golden_mean("p"))
    assert complexity.subs(p="1/2") == 1
    with pytest.raises(cm.Undecided, match="never tells"):
        shy.statistical_complexity(ZEROS)
    # Here the past tells the state, though no input that occurs would show it.
    edges = [(s, x, x, 0, 1) for s in (0, 1) for x in (0, 1)] + [(s, s, 2, s, 1) for s in (0, 1)]
    assert Transducer(edges).statistical_complexity(COIN) == 1


def test_states_that_merge_at_special_values():
    channel = catalog.delay_channel(1).then(catalog.binary_symmetric_channel())
    complexity = channel.statistical_complexity(catalog.golden_mean("p"))
    assert any("e = 1/2" in str(condition) for condition in complexity.conditions)
    assert list(cm.lambdify("e p", complexity)([0.25, 0.5], 0.5)) == pytest.approx([H(1 / 3), 0])
    assert len(channel.epsilon_transducer().subs(e="1/2").states) == 1


def test_several_closed_classes_are_refused():
    for ask in (PARITY.information_rate, PARITY.transfer_entropy, PARITY.statistical_complexity):
        with pytest.raises(cm.NotErgodic, match="with this input has 2 closed classes"):
            ask(ZEROS)
    assert len(PARITY.output(ZEROS).components()) == 2
    with pytest.raises(cm.NotErgodic):
        PARITY.output(catalog.biased_coin("p")).entropy_rate().subs(p=0)
    stuck = Transducer([(s, s, x, x ^ s, 1) for s in (0, 1) for x in (0, 1)])
    for ask in (stuck.epsilon_transducer, lambda: cm.prove(stuck, PARITY)):
        with pytest.raises(cm.NotErgodic, match="the transducer has 2 closed classes"):
            ask()
    with pytest.raises(cm.NotErgodic):
        cm.product(catalog.periodic("01"), catalog.periodic("01")).entropy_rate()


def test_a_result_is_valid_only_where_its_parts_are():
    coin = catalog.biased_coin("p")
    for model in (coin.relabel({0: 1}), catalog.binary_symmetric_channel("p").output(COIN)):
        with pytest.raises(cm.InvalidModel, match="outside"):
            model.subs(p=2)
        with pytest.warns(RuntimeWarning):
            assert math.isnan(cm.lambdify("p", model.entropy_rate())(2))


def test_irrational_and_rounded_entries():
    rate = catalog.binary_symmetric_channel("exp(-2)").information_rate(COIN)
    assert float(rate) == pytest.approx(1 - H(math.exp(-2)), abs=1e-14)
    for t in range(1, 12):
        u, d = 1 / (1 + math.exp(-0.6 / t)), 1 / (1 + math.exp(0.6 / t))
        answers = [(0, 0, u), (0, 1, 1 - u), (1, 0, 1 - d), (1, 1, d)]
        channel = Transducer([(s, x, x, x ^ z, p) for s, z, p in answers for x in (0, 1)])
        assert len(channel.epsilon_transducer().states) == 1
        split = [("A", "B", 0, u), ("A", "A", 1, (1 - u) / 3), ("A", "B", 2, 2 * (1 - u) / 3)]
        model = cm.HMM.from_edges([*split, ("B", "A", 0, 1 - d), ("B", "A", 1, d)])
        assert model.relabel({2: 1}).statistical_complexity() == 0


def test_rounding_does_not_split_the_beliefs_of_a_channel():
    # The input and the output alone give the law of the next state, so there are four beliefs.
    rng = np.random.default_rng(0)
    for _ in range(10):
        answers, targets = rng.dirichlet([1, 1], (3, 2)), rng.dirichlet([1, 1, 1], (2, 2))
        table = np.einsum("sxy,xyt->stxy", answers, targets)
        channel = Transducer([(*place, p) for place, p in np.ndenumerate(table)])
        assert len(channel.epsilon_transducer().states) == 4
        assert cm.prove(channel.epsilon_transducer(), channel)


def test_words_of_pairs():
    joint = catalog.erasure_channel("1/2").joint(COIN)
    assert joint.probability([(0, "?"), ("1", "1")]) == sympy.Rational(1, 16)
    assert joint.probability([(0, 1)]) == 0
    assert all(joint.probability(word) == p for word, p in joint.word_distribution(2).items())
    sample = joint.sample(5, seed=1)
    assert joint.log_likelihood(sample) == joint.log_likelihood(list(sample)) == -10


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Transducer(PARITY.edges()[:-1]), "state '1' has no move for the input '1'"),
        (lambda: Transducer([("A", "B", 0, 0, 1)]), "state 'B' has no move"),
        (lambda: Transducer([("A", "A", 0, 0, 1), ("A", "A", 1, 0, 0.5)]), "'A on input 1' sum to 1/2"),
        (lambda: Transducer([("A", "A", 0, 0, 2), ("A", "A", 0, 1, -1)]), "'A on input 0'.* negative"),
        (lambda: Transducer([("A", "A", 0, 1)]), "edge 1 has 4 fields"),
        (lambda: cm.HMM.from_edges([("A", "A", 0, 1, 1)]), "cm.Transducer"),
        (lambda: PARITY.output(catalog.mess3()), "no input '[2ABC]'"),
        (lambda: catalog.erasure_channel().then(PARITY), r"no input '\?'"),
        (lambda: PARITY.then(COIN), "a transducer"),
        (lambda: PARITY.output(PARITY), "expected a model"),
        (lambda: catalog.delay_channel(-1), "whole number"),
        (lambda: COIN.relabel({2: 0}), "no symbol '2'"),
        (lambda: COIN.relabel({0: 1}.get), "symbol '1' is missing"),
        (lambda: COIN.relabel("ab"), "a mapping"),
    ],
)  # fmt: skip
def test_bad_input(make, message):
    with pytest.raises(cm.InvalidInput, match=message):
        make()


def test_a_huge_channel_is_refused():
    with pytest.raises(cm.LimitExceeded):
        catalog.delay_channel(10**9)


def test_pickles():
    channel = catalog.odd_random_channel().then(catalog.z_channel())
    for value in (channel, channel.epsilon_transducer(), channel.joint(CHAIN).relabel(max)):
        assert pickle.loads(pickle.dumps(value)).subs(e="1/3") == value.subs(e="1/3")
    complexity = catalog.odd_random_channel().statistical_complexity(CHAIN)
    assert pickle.loads(pickle.dumps(complexity)) == complexity


def test_output_for_print(tikz, graphviz):
    channel = Transducer([("a_1", "a_1", "%", "$", "p"), ("a_1", "a_1", "%", "?", "1 - p")])
    tikz(cm.tikz(channel, document=True))
    tikz(cm.latex([channel, catalog.z_channel().joint(CHAIN)], document=True))
    assert "% → $ | p" in graphviz(cm.dot(channel), "svg")


def forgetful(size, inputs, seed=0):
    """In floats. The last input and output give the law of the state, so each such pair is a causal state."""
    rng = np.random.default_rng(seed)
    answers, targets = rng.dirichlet([1, 1], (size, inputs)), rng.dirichlet([1] * size, (inputs, 2))
    return np.einsum("sxy,xyt->stxy", answers, targets), answers, targets


def from_table(table):
    return Transducer([(*place, p) for place, p in np.ndenumerate(table) if p])


@pytest.mark.parametrize(("size", "inputs"), [(9, 2), (4, 6), (25, 2)])
def test_rounding_does_not_split_the_beliefs_of_a_large_channel(size, inputs):
    table, answers, targets = forgetful(size, inputs)
    channel, count = from_table(table), 2 * inputs
    machine = channel.epsilon_transducer()
    assert len(machine.states) == count and "rounding" in machine.rounding
    steps = np.einsum("abs,sxy->abxy", targets, answers)
    for stay in (Fraction(1, inputs), Fraction(1, 10)):
        moves = [
            [stay if a == x else (1 - stay) / (inputs - 1) for x in range(inputs)]
            for a in range(inputs)
        ]
        source = cm.HMM.from_edges([(a, x, x, p) for (a, x), p in np.ndenumerate(moves)])
        chain = np.einsum("ax,abxy->abxy", np.array(moves, float), steps).reshape(count, count)
        weights = np.linalg.matrix_power(chain, 500)[0]
        truth = -weights @ np.log2(weights)
        assert float(channel.statistical_complexity(source)) == pytest.approx(truth, abs=1e-9)


@pytest.mark.parametrize("copies", [3, 10])
def test_finitely_many_beliefs_that_differ_by_rounding_are_one_state(copies):
    # Each input leads to a mixture of its own, but all give a 1 with the same probability.
    rng = np.random.default_rng(1)
    ones, laws = rng.uniform(0.2, 0.4, (3, copies)), rng.dirichlet([1] * copies, 3)
    ones += (1 / math.e - (ones * laws).sum(axis=1))[:, None]
    channel = Transducer(
        [
            ((group, s), (x, t), x, y, (p if y else 1 - p) * laws[x, t])
            for (group, s), p in np.ndenumerate(ones)
            for x, t, y in product(range(3), range(copies), (0, 1))
        ]
    )
    assert len(channel.epsilon_transducer().states) == 1
    assert channel.statistical_complexity(catalog.golden_mean("1/2")) == 0
    assert channel.statistical_complexity(cm.HMM({x: [["1/3"]] for x in range(3)})) == 0


@pytest.mark.parametrize("size", [30, 65])
def test_beliefs_merge_whatever_the_last_bit_of_their_sums(size):
    assert len(from_table(forgetful(size, 2, seed=1)[0]).epsilon_transducer().states) == 4


def test_rounding_does_not_split_the_beliefs_of_a_large_joint_process():
    table, answers, targets = forgetful(13, 2)
    steps = np.einsum("abs,sxy->abxy", targets, answers)
    chain = np.einsum("ax,abxy->abxy", [[0.8, 0.2], [0.2, 0.8]], steps).reshape(4, 4)
    weights = np.linalg.matrix_power(chain, 500)[0]
    complexity = from_table(table).joint(CHAIN.subs(p="1/5")).statistical_complexity()
    assert float(complexity) == pytest.approx(-weights @ np.log2(weights), abs=1e-9)


def test_pairs_still_match_after_saving(tmp_path):
    def reloaded(value):
        cm.save(value, tmp_path / "saved.csv")
        return cm.load(tmp_path / "saved.csv")

    pairs = catalog.erasure_channel("1/2").joint(COIN)
    assert reloaded(pairs).probability([(0, "?")]) == sympy.Rational(1, 4)
    first, second = identity(["(a), (b)", "(a)"]), identity(["(c)", "(b), (c)"])
    sources = (cm.HMM({x: [["1/2"]] for x in y.inputs}) for y in (first, second))
    assert cm.product(*sources).entropy_rate() == 2
    for symbols in (pairs.alphabet, [(True, 0.5), ("it's", (None,)), "plain", "(1,2)", "(a)"]):
        channel = identity(symbols)
        assert reloaded(channel) == channel and cm.prove(reloaded(channel), channel)
    for same in (reloaded(pairs), pairs.relabel(str)):
        assert cm.prove(cm.product(same, COIN), cm.product(pairs, COIN))


def test_a_symbol_gets_one_new_name():
    with pytest.raises(cm.InvalidInput, match="twice"):
        COIN.relabel({0: "a", "0": "b"})


def test_a_pair_holds_the_symbols_themselves():
    coin = catalog.biased_coin("1/3")
    truths, spins, texts = map(coin.relabel, (bool, lambda x: x - 0.5, str))
    assert cm.product(truths, truths).relabel(all).probability([True]) == Fraction(1, 9)
    assert cm.product(spins, spins).relabel(sum).probability([0.0]) == Fraction(4, 9)
    both = pickle.loads(pickle.dumps(cm.product(texts, texts)))
    assert both.relabel("".join).alphabet == ("00", "01", "10", "11")
    assert both == cm.product(coin, coin) and both.probability([(1, 1)]) == Fraction(1, 9)
    rebuilt = [tuple(pair) for pair in both.alphabet]
    assert both.word_distribution(1)[rebuilt[3]] == Fraction(1, 9)
    assert both.autocorrelation(values=dict(zip(rebuilt, (0, 0, 0, 9), strict=True)))[1] == 1
    counts = cm.Counts(both.sample(500, seed=0)).extended(rebuilt[:1]).extended(rebuilt)
    counts = counts.extended([tuple(rebuilt), tuple(rebuilt)])
    assert (counts.total, len(counts.alphabet)) == (513, 4)
    with pytest.raises(cm.InvalidInput, match="missing value"):
        cm.Counts([[(0, 1), (0, None)]])


def test_pairs_in_data_are_symbols(tmp_path):
    joint = catalog.binary_symmetric_channel("1/10").joint(catalog.fair_coin())
    sample = joint.sample(5000, seed=0)
    for data in (sample, [sample.tolist()]):
        assert len(cm.reconstruct(data).model.states) == 1
    with pytest.raises(cm.InvalidInput, match="symbols or sequences"):
        cm.reconstruct(sample.tolist())
    cm.save(joint, tmp_path / "joint.csv")
    for model in (joint, joint.relabel({(0, 0): 0}), cm.load(tmp_path / "joint.csv")):
        word, truth = [(1, 0), (1, 1)], math.log2(9 / 400)
        assert model.log_likelihood(word) == pytest.approx(truth)
        assert model.log_likelihood([word] * 3).tolist() == pytest.approx([truth] * 3)
