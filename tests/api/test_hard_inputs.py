"""Huge, deep, endless and mistyped inputs get one of our errors, before the work where that can be."""

import itertools
import math
import pickle
import time
from fractions import Fraction
from functools import reduce
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy
from gmpy2 import mpq

import exactcm as cm
from exactcm import budget
from exactcm.algebra import univariate
from exactcm.beliefs.averages.engine import Averages
from exactcm.errors import OutOfTime, TooLarge
from exactcm.measures import renewal_signals
from exactcm.models.model import Model
from exactcm.quantities.optima.cells import simplest

HUGE = 10**5000
GOLDEN = cm.catalog.golden_mean("1/3")


def rate():
    return cm.catalog.biased_coin().entropy_rate()


def repeated(step, first, count):
    return reduce(lambda x, _: step(x), range(count), first)


def ring(size):
    """All states overlap, since a 1 takes each to the first."""
    chances = [Fraction(1, 2 + i) for i in range(size)]
    onward = [(i, (i + 1) % size, 0, 1 - p) for i, p in enumerate(chances)]
    return cm.HMM.from_edges(onward + [(i, 0, 1, p) for i, p in enumerate(chances)])


@pytest.mark.parametrize(
    "call",
    [
        lambda: cm.parameters(GOLDEN),
        lambda: GOLDEN.autocorrelation(5),
        lambda: GOLDEN.belief(HUGE),
        lambda: GOLDEN.beliefs(HUGE),
        lambda: GOLDEN.beliefs([0], start=HUGE),
        lambda: GOLDEN.sample(-HUGE),
        lambda: GOLDEN.sample((1,) * 100),
        lambda: GOLDEN.beliefs(np.zeros((1,) * 32, dtype=int)),
        lambda: cm.Transducer.from_edges([(0, 0, HUGE, 0, 1)]),
        lambda: cm.Renewal(HUGE),
        lambda: rate().diff(HUGE),
        lambda: rate().diff("p", HUGE),
        lambda: rate().limit("p", 0, side=HUGE),
        lambda: repeated(lambda m: cm.product(m, cm.catalog.periodic("0")), GOLDEN, 300),
    ],
)
def test_a_wrong_argument_gets_a_short_error(call):
    with pytest.raises(cm.InvalidInput) as caught:
        call()
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize(
    "call",
    [
        lambda: cm.parameters(itertools.repeat("p")),
        lambda: cm.HMM.generalised(itertools.count()),
        lambda: cm.HMM.generalised({0: [[1]]}, start=itertools.count()),
        lambda: cm.Transducer.from_edges(itertools.count()),
        lambda: cm.SemiMarkov(range(10**30)),
        lambda: GOLDEN.probability(range(10**12)),
        lambda: GOLDEN.log_likelihood(range(10**12)),
        lambda: GOLDEN.beliefs(np.broadcast_to(0, (10**6, 10**6))),
        lambda: GOLDEN.beliefs(np.zeros((10**12, 0), dtype=int)),
        lambda: GOLDEN.sample((0, 10**30, 1)),
    ],
)
def test_endless_input_is_refused(call):
    with cm.limits(length=1_000), pytest.raises(TooLarge, match="length=1,000"):
        call()


def test_a_batch_that_no_memory_holds_is_refused():
    with cm.limits(length=10**20), pytest.raises(cm.LimitExceeded, match="split the batch"):
        GOLDEN.sample(10**18)


def test_too_many_states_for_cq_are_refused_before_their_weights(monkeypatch):
    model = ring(30)
    monkeypatch.setattr(Model, "stationary", property(lambda _: pytest.fail("it was solved")))
    with cm.limits(hidden_states=20), pytest.raises(TooLarge, match="overlaps"):
        model.quantum_complexity()


def test_digits_of_cq_are_refused_on_an_estimate():
    with pytest.raises(TooLarge, match="40 eigenvalues"):
        ring(40).quantum_complexity().evalf(50_000)


def test_states_that_overlap_no_other_add_their_own_entropy():
    """Nemo's first state is drawn out into a line of states, each with a symbol of its own."""
    nemo = [("A", "B", 0, "1/2"), ("B", "C", 0, 1), ("C", "A", 0, "1/2"), ("C", "A", 1, "1/2")]
    line = [("A", "A", 1, "1/4"), ("A", 0, 2, "1/4"), (0, 1, 3, 1), (1, "A", 4, 1)]
    memory = cm.HMM.from_edges(line + nemo).quantum_complexity()
    low, high = memory.interval(1e-9)  # in floats, from the matrix of all states
    assert low <= memory.evalf(40) <= high


def test_cq_of_a_renewal_process_works_at_the_precision_that_its_ages_allow(monkeypatch):
    def first(roots, goal, bits, clock):
        raise KeyError(bits)

    monkeypatch.setattr(renewal_signals, "_compressed", first)
    with pytest.raises(KeyError) as caught:
        cm.catalog.sns("1/2", "1/3").quantum_complexity().evalf(200)
    assert caught.value.args[0] < 100


def test_cq_of_a_reversed_process_and_in_a_sweep():
    nemo = cm.catalog.nemo()
    grid = {"p": [0.25, 0.5], "q": [0.5]}
    for model in (nemo, nemo.reverse()):
        swept = cm.sweep(model.quantum_complexity(), grid)
        for p, value in zip(grid["p"], swept.ravel(), strict=True):
            plain = cm.HMM.from_edges(model.subs(p=p, q=0.5).epsilon_machine().to_hmm().edges())
            assert value == pytest.approx(float(plain.quantum_complexity()), abs=1e-9)


@pytest.mark.parametrize("step", [lambda x: 1 / (x + 1), lambda x: x.diff("p")])
def test_the_deepest_quantity_still_works(step):
    deepest = repeated(step, rate(), 40)
    assert not pickle.loads(pickle.dumps(deepest)).subs(p="1/3").parameters
    assert cm.latex(deepest)
    with pytest.raises(cm.LimitExceeded, match="nest 40 deep"):
        step(deepest)


def test_a_long_product_is_not_deep():
    h = rate()
    whole = pickle.loads(pickle.dumps(math.prod([h] * 60)))
    assert float(whole.subs(p="1/3")) == pytest.approx(float(h.subs(p="1/3")) ** 60, rel=1e-12)


def test_repeats_within_a_quantity_count():
    with cm.limits(terms=10_000), pytest.raises(TooLarge, match="so many products"):
        repeated(lambda x: x * x, rate() / rate(), 30)


def written(name, text):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.tra", "1 1\n" + "0 0 1\n" * 200, "the number of edges"),
        ("a.csv", "a\n" * 300, "the rows of a table"),
        ("a.csv", "0," * 60_000, "the cells of one line"),
        ("a.json", "[" + "1," * 30_000 + "1]", "the number of values"),
        ("a.fasta", ">a\nAC\n" * 200, "the number of sequences"),
    ],
    ids=range(5),
)
def test_a_file_is_refused_before_it_is_all_held(tmp_path, name, text, cause):
    read = cm.read_symbols if name.endswith("fasta") else cm.load
    with cm.limits(terms=100, length=20_000), pytest.raises(TooLarge, match=cause):
        read(written(tmp_path / name, text))


def test_an_empty_array_with_a_huge_axis_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((10**12, 0, 0)))
    with pytest.raises(TooLarge, match="symbols or states"):
        cm.load(tmp_path / "a.npy")


def test_the_overlaps_of_cq_must_fit():
    with cm.limits(length=500), pytest.raises(TooLarge, match="pairs of states"):
        ring(50).quantum_complexity()
    with cm.limits(length=1_000), pytest.raises(TooLarge, match="pairs of states"):
        ring(30).quantum_complexity().evalf(20)


def test_digits_of_a_slow_sum_are_refused_on_an_estimate():
    stored = cm.catalog.sns("1e-30", "1e-31").statistical_complexity()
    with cm.limits(seconds=2), pytest.raises(TooLarge, match="digits of a slow sum"):
        stored.evalf(2_500)


def test_many_terms_share_the_time_of_a_few(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: now[0])

    def greedy(is_hard):
        now[0] += budget.current().seconds * is_hard
        return budget.current().seconds

    with cm.limits(seconds=10):
        assert budget.sharing(greedy, [True] * 60) == pytest.approx([0.5] * 60)
        assert budget.sharing(greedy, [False] * 59 + [True])[-1] == 10


def test_the_components_of_a_mixture_share_their_time(monkeypatch):
    allowed = []

    def bounds(*_):
        allowed.append(budget.current().seconds)
        return mpq(0), mpq(1)

    monkeypatch.setattr(Averages, "bounds", bounds)
    parts = [("1/6", cm.catalog.noisy_chain(Fraction(1, k), "1/10")) for k in range(3, 9)]
    cm.mixture(parts).entropy_rate().interval()
    assert allowed[0] == pytest.approx(budget.current().seconds / 2, rel=0.01)


def qubit():
    return cm.catalog.markov_chain(1, {"0": "p", "1": "1 - p"}).quantum_complexity()


def test_a_higher_derivative_has_a_formula():
    def plain(p):
        x = 0.5 + mpmath.sqrt(p * (1 - p))
        return -x * mpmath.log(x, 2) - (1 - x) * mpmath.log(1 - x, 2)

    found = qubit().diff("p", 3).expr.subs("p", sympy.Rational(1, 4))
    assert float(found) == pytest.approx(float(mpmath.diff(plain, 0.25, 3)), rel=1e-10)


def semi_markov():
    return cm.SemiMarkov([(0, 1, 0, 1, "exp(-t)"), (1, 0, 1, 1, "3/(1 + t)^4")])


@pytest.mark.parametrize(
    ("stage", "call"),
    [
        ("listing the candidates", lambda: cm.compare_machines("01", cm.enumerate_machines(8, 2))),
        ("checking the laws", semi_markov),
        ("comparing the laws", lambda: semi_markov().excess_entropy()),
        ("reading irrational numbers", lambda: cm.catalog.biased_coin("sqrt(2) - 1")),
        ("the derivative of a product", lambda: (rate() * rate()).diff("p")),
        ("collecting products", lambda: rate() * rate()),
        ("narrowing a product", lambda: float(1 / GOLDEN.entropy_rate())),
        (
            "arithmetic on long polynomials",
            lambda: univariate.times(*[[mpq(1, 3**9000)] * 100] * 2),
        ),
        ("drawing a sample", lambda: GOLDEN.sample(10)),
        ("drawing a sample", lambda: GOLDEN.sample((100, 10))),
        ("following sequences", lambda: GOLDEN.log_likelihood([0, 1])),
        ("following sequences", lambda: cm.catalog.bloch_walk(1, 3).sample(10)),
        ("reading the matrices", lambda: cm.HMM([[[0.5]], [[0.5]]])),
        ("reading the edges", lambda: ring(3)),
        ("evaluating a formula", lambda: cm.catalog.biased_coin("1/(p + 2) + 1/(p + 3)")),
        ("listing the causal states", lambda: ring(3).epsilon_machine()),
        ("writing a formula", lambda: rate().expr),
        (
            "the formula of a derivative",
            lambda: qubit().diff("p").expr,
        ),
        ("reading a matrix", lambda: cm.load(written("a.tra", "1 1\n0 0 1"))),
        ("reading a matrix", lambda: cm.load(written("a.csv", "0,1\n1,0"))),
        ("reading JSON", lambda: cm.load(written("a.json", "[]"))),
        ("reading YAML", lambda: cm.load(written("a.yaml", "1"))),
        ("reading symbols", lambda: cm.read_symbols(written("a.txt", "0110"))),
        ("looking for a simple fraction", lambda: simplest(mpq(2, 7), mpq(2, 7))),
    ],
)
def test_long_loops_watch_the_clock(monkeypatch, tmp_path, stage, call):
    monkeypatch.chdir(tmp_path)

    class Spent(budget.Clock):
        def __init__(self, what, limit="seconds"):
            super().__init__(what, limit)
            if what == stage:
                self._start, self._next = -math.inf, time.monotonic()

    monkeypatch.setattr(budget, "Clock", Spent)
    with pytest.raises(OutOfTime, match=stage):
        call()


def test_a_measure_of_combined_models_has_a_derivative():
    both = cm.product(cm.catalog.biased_coin(), GOLDEN).entropy_rate()
    assert float(both.diff("p").subs(p="1/3")) == pytest.approx(1)
