"""Cμ where there is no list of states: infinite, or a tree. And the crypticity at each length."""

import math
import pickle
import random
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import strategies
import sympy
from gmpy2 import mpq
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import Oracle, entropy

import exactcm as cm
from exactcm.api.processes.measures import process_of
from exactcm.beliefs.presentation import present
from exactcm.beliefs.ranks import RankProver
from exactcm.beliefs.synchronising import meeting_word
from exactcm.cli import main
from exactcm.machines.infinite import endless_memory
from exactcm.machines.minimising import minimised
from exactcm.machines.tree import tree_of
from exactcm.measures import tree_measures


def edges_of(text):
    """From "0 1 0 1/2, ...": source, target, symbol and probability."""
    return [(*map(int, e.split()[:3]), e.split()[3]) for e in text.split(",")]


TREE = edges_of(
    "0 0 0 3/10, 0 1 0 1/20, 1 0 0 1/10, 1 1 0 1/20, 0 0 1 1/10, 0 1 1 1/5, 1 0 1 1/20,"
    "1 1 1 3/10, 0 0 2 7/20, 1 0 2 1/2"
)
#: The two matrices commute, so only the numbers of 0s and of 1s since the last 2 matter.
LATTICE = edges_of(
    "0 0 0 1/4, 1 1 0 1/6, 0 0 1 1/4, 1 1 1 1/10, 0 0 2 1/4, 0 1 2 1/4, 1 0 2 11/30, 1 1 2 11/30"
)
IRREVERSIBLE = edges_of("0 1 0 1/2, 1 2 0 1/2, 3 1 0 1/2, 0 0 1 1/2, 1 0 1 1/2, 2 3 1 1, 3 2 1 1/2")
FORGETFUL = edges_of(
    "0 1 0 1/2, 0 2 0 1/2, 1 1 0 1/2, 1 0 1 1/2, 2 3 0 1/7, 2 3 1 3/7, 2 0 0 3/7, 3 0 2 1"
)
#: A run has three modes, and the states after it lie on a line. In the second they spiral.
CURVED = edges_of(
    "0 0 1 1/2, 0 1 1 1/2, 1 0 0 2/7, 1 1 1 2/7, 1 2 0 1/7, 1 3 1 2/7,"
    "2 0 1 1/2, 2 3 1 1/2, 3 1 1 1/2, 3 4 0 1/2, 4 0 0 1"
)
SPIRAL = edges_of(
    "0 0 0 2/5, 0 1 1 1/5, 0 2 1 2/5, 1 2 1 1/2, 1 3 1 1/2,2 0 1 1/2, 2 2 1 1/4, 2 3 0 1/4, 3 0 0 1"
)
#: One symbol is invertible, and the other keeps its rank after any run of it.
RUNS = edges_of(
    "0 1 0 4/15, 0 1 1 1/5, 0 4 1 8/15, 1 1 0 1/12, 1 2 1 1/4, 1 4 0 1/12, 1 4 1 7/12,"
    "2 0 1 1/3, 2 3 1 1/3, 2 4 0 1/3, 3 0 1 1/6, 3 2 1 5/12, 3 4 0 1/4, 3 4 1 1/6, 4 0 0 3/11,"
    "4 0 1 3/11, 4 1 1 3/11, 4 2 1 2/11"
)
NOISY = cm.HMM.from_emissions([["1-p", "p"], ["p", "1-p"]], [["1-e", "e"], ["e", "1-e"]])
MESS3 = cm.catalog.mess3("1/20", "17/20")

listed_models = st.one_of(
    strategies.unifilar(4),
    strategies.syncable(),
    strategies.sparse_models(),
    strategies.disguised(st.one_of(strategies.unifilar(4), strategies.syncable(2))).map(
        lambda pair: pair[1]
    ),
)


def drawn(seed):
    """A ring of states, with two more edges from each."""
    generator = random.Random(seed)
    size, pick = generator.randint(2, 4), generator.randrange
    edges = [(a, b, pick(2)) for a in range(size) for b in ((a + 1) % size, pick(size), pick(size))]
    return strategies.normalised({edge: generator.randint(1, 9) for edge in edges})


def with_a_machine(edges):
    model = cm.HMM.from_edges(edges)
    try:
        minimised(present(process_of(model).core))
    except cm.Undecided:
        assume(False)
    return model


def holds(bounds, quantity):
    low, high = quantity.interval(1e-20)
    return Fraction(str(bounds[0])) <= high and low <= Fraction(str(bounds[1]))


@pytest.mark.parametrize(
    "model",
    [
        MESS3,
        cm.catalog.mess3(),
        NOISY,
        NOISY.subs(p="1/100", e="1/5"),
        cm.catalog.two_groups(),
        cm.catalog.two_groups("1/2", "1/3"),
    ],
)
def test_models_that_forget_nothing_have_infinite_complexity(model):
    for measure in ("statistical_complexity", "crypticity", "synchronisation_information"):
        assert getattr(model, measure)().expr is sympy.oo
    assert model.markov_order() == model.cryptic_order() == math.inf
    assert model.synchronising_word() is None and not model.is_exactly_synchronising()
    assert "is infinite" in cm.latex(model.statistical_complexity())
    with pytest.raises(cm.Undecided, match="infinite in both directions"):
        model.causal_irreversibility()


def test_an_infinite_quantity_reads_and_compares_as_infinity():
    endless, rate = MESS3.statistical_complexity(), MESS3.entropy_rate()
    assert endless.interval() == endless.interval(1e-3) == (sympy.oo, sympy.oo)
    assert (float(endless), (-endless).evalf(5), f"{endless:>5.2f}") == (
        math.inf,
        -sympy.oo,
        "  inf",
    )
    assert repr(pickle.loads(pickle.dumps(endless))).strip() == "Cμ = oo"
    assert -endless < 0 < rate < endless <= endless and not endless < endless
    assert endless == math.inf == endless + rate == 2 * endless != -endless
    assert rate < sympy.oo and endless != 3 and endless != rate
    for other in (endless, 3, sympy.oo):
        with pytest.raises(cm.Undecided):
            cm.prove(endless, other)


def test_infinities_never_cancel():
    endless, p = MESS3.statistical_complexity(), cm.parameters("p")
    for attempt in (
        lambda: endless - endless,
        lambda: endless - MESS3.crypticity(),
        lambda: 0 * endless,
        lambda: (p * endless).subs(p=0),
        lambda: p * endless + endless,
    ):
        with pytest.raises(cm.Undecided, match="has no value"):
            attempt()


def test_special_values_of_an_infinite_complexity_are_solved_again():
    complexity = cm.catalog.mess3().statistical_complexity()
    assert complexity.subs(x="1/3").expr == complexity.subs(a="1/3").expr == 0
    assert {"x = 1/3: one causal state", "a = 1: three causal states"} < set(
        map(repr, complexity.conditions)
    )
    values = cm.lambdify("x a", complexity)([0.05, 1 / 3, 0.1, 0.1], [0.85, 0.5, 1 / 3, 1])
    assert values == pytest.approx([math.inf, 0, 0, math.log2(3)])
    # One block is singular here, so a word synchronises.
    assert cm.catalog.two_groups().subs(a="16/17", b="1/2").is_exactly_synchronising()


def test_the_proof_is_printed_and_compiles(capsys, pdflatex):
    main(["derive", "mess3", "--set", "x=1/20", "--set", "a=17/20"])
    assert "So Cμ is infinite." in capsys.readouterr().out
    quantities = (
        cm.catalog.mess3().statistical_complexity(),
        cm.HMM.from_edges(TREE).entropy_rate(),
    )
    assert all(pdflatex(cm.latex(x, document=True)).exists() for x in quantities)


def test_a_plot_of_an_infinite_complexity_shows_its_finite_points(pyplot):
    complexity = cm.catalog.mess3().statistical_complexity()
    ax = cm.plot(complexity, x=(0.05, 0.45), a="17/20")
    assert ax.get_title().endswith("is infinite where it is not drawn")
    assert ax.lines[-1].get_xydata().tolist() == [[1 / 3, 0]]
    for surface in (False, True):
        ax = cm.plot(complexity, x=(0.05, 0.3), a=(0.4, 0.9), points=5, surface=surface)
        ax.figure.canvas.draw()
        assert ax.get_title().endswith("is infinite throughout")


@given(listed_models)
def test_a_model_with_a_machine_is_never_called_infinite(edges):
    process = process_of(with_a_machine(edges))
    assert endless_memory(process.core) is None
    # The premises must fail by themselves too, with no search for a synchronising word before them.
    model = process.model.recurrent
    word, meeting = meeting_word(model)
    assert RankProver(model, word).at_least(len(meeting) + 1) is None


def test_paths_that_never_meet_escape_the_theorem():
    coins = cm.catalog.alternating_biased_coins("3/4", "1/4")
    source = cm.catalog.sns("1/2", "1/3")

    def beside(a, b):
        pairs = product(a.edges(), b.edges())
        return cm.HMM.from_edges(
            [(f"{e[0]}{f[0]}", f"{e[1]}{f[1]}", f"{e[2]}{f[2]}", e[3] * f[3]) for e, f in pairs]
        )

    assert endless_memory(process_of(beside(coins, source)).core) is None
    noisy = beside(coins, NOISY.subs(p="1/10", e="1/10"))
    assert noisy.statistical_complexity().expr is sympy.oo


@pytest.mark.parametrize(
    ("seed", "method", "phrase"),
    [
        (1, "blocks", "determinants"),
        (10, "spans", "subspaces"),
        (74, "signs", "signs"),
        (20, "residues", "directions"),
        (84, "powers", "modulo 343"),
    ],
)
def test_each_method_shows_that_no_word_synchronises(seed, method, phrase):
    model = cm.HMM.from_edges(drawn(seed))
    assert endless_memory(process_of(model).core).ranks.method == method
    assert Oracle(drawn(seed)).synchronising_word(5) is None
    assert phrase in cm.latex(model.statistical_complexity())


def test_only_the_complexity_waits_for_a_long_proof(monkeypatch):
    monkeypatch.setattr("exactcm.beliefs.search._FREE_STEPS", 0)
    monkeypatch.setattr("exactcm.machines.process._QUICK_SHARE", 1e-6)
    model = cm.HMM.from_edges(drawn(84))
    with cm.limits(search_seconds=0.5):
        assert process_of(model).endless is None
        assert model.statistical_complexity().expr is sympy.oo
        assert model.markov_order() == float("inf")


def test_long_runs_are_followed_modulo_a_prime_at_which_they_soon_repeat():
    proof = endless_memory(process_of(cm.HMM.from_edges(RUNS)).core)
    assert proof.ranks.method == "residues" and proof.ranks.rank > 2
    assert Oracle(RUNS).synchronising_word(6) is None


def test_a_proof_at_one_point_serves_for_generic_parameters():
    (*first, a), (*second, b), *others = drawn(20)
    edges = [(*first, f"({a + b})*p"), (*second, f"({a + b})*(1 - p)"), *others]
    complexity = cm.HMM.from_edges(edges).statistical_complexity()
    assert complexity.expr is complexity.subs(p=a / (a + b)).expr is sympy.oo
    assert "at generic values" in cm.latex(complexity)


@given(st.one_of(st.integers(0, 10**6).map(drawn), strategies.sparse_models()))
def test_no_method_misses_a_synchronising_word(edges):
    assume(Oracle(edges).synchronising_word(4) is not None)
    model = process_of(cm.HMM.from_edges(edges)).core
    # The word is not of the least rank, so each method must find the loss for itself.
    assert RankProver(model, (next(model.edges())[2],)).at_least(2) is None


@given(listed_models)
def test_the_bounds_for_trees_hold_the_values_of_machines(edges):
    model = with_a_machine(edges)
    process = process_of(model)
    assume(tree_of(process.core))
    with cm.limits(search_seconds=0.3):
        bounds = tree_measures._by_states(process).to(mpq(1, 10**5))
        assert holds(bounds, model.statistical_complexity())
        if paths := tree_measures._by_paths(process):
            assert holds(paths.to(mpq(1, 10**5)), model.statistical_complexity())
        exact = model.synchronisation_information()
        if not exact.expr.is_Symbol:
            assert holds(tree_measures._by_endings(process).to(mpq(1, 100)), exact)


def test_a_tree_whose_branches_never_merge_has_all_its_digits():
    model = cm.HMM.from_edges(TREE)
    assert str(model.statistical_complexity().evalf(18)) == "3.79090040797874027"
    low, high = tree_measures._by_states(process_of(model)).to(mpq(1, 10))
    assert low < 3.7909004 < high <= low + 0.1
    assert float(sympy.N(model.entropy_rate().expr, 8)) == pytest.approx(1.55896007, abs=1e-7)


def test_branches_that_merge_are_counted_once():
    model = cm.HMM.from_edges(LATTICE)
    low, high = model.statistical_complexity().interval(1e-7)
    counts = product(range(70), repeat=2)
    weights = np.array(
        [math.comb(a + b, a) * (4.0 ** -(a + b) + 6.0**-a * 10.0**-b) for a, b in counts]
    )
    assert low < entropy(weights / weights.sum()) < high
    machine = model.epsilon_machine()
    assert machine.state("2 0 1 1") == machine.state("0 2 1 0 1") != machine.state("2 0 0 1")


def test_bounds_that_met_a_limit_narrow_on_once_it_is_lifted():
    complexity = cm.HMM.from_edges(LATTICE).statistical_complexity()
    complexity.interval(1)
    hurried = cm.limits(seconds=1e-4, search_seconds=1e-4)
    with hurried, pytest.raises(cm.Undecided, match="proved to lie in"):
        complexity.interval(1e-7)
    assert str(complexity.evalf(7)) == "2.243880"
    states = tree_measures._by_states(process_of(cm.HMM.from_edges(LATTICE)))
    with cm.limits(states=100):
        low, high = states.to(mpq(1, 10**7))
    assert high - low > 1e-5
    low, high = states.to(mpq(1, 10**7))
    assert low < 2.24388037182 < high <= low + 1e-7


def test_a_tree_has_states_and_orders():
    model, oracle = cm.HMM.from_edges(TREE), Oracle(TREE)
    machine = pickle.loads(pickle.dumps(model.epsilon_machine()))
    state = machine.state("1 2 0 1")
    assert not machine.is_finite and state.history == "2 0 1"
    assert state.transition(0) == oracle.probability([2, 0, 1, 0]) / oracle.probability([2, 0, 1])
    with pytest.raises(cm.InvalidInput, match="does not determine"):
        machine.state("0 1")
    for listing in (machine.stationary, lambda: machine.families, lambda: cm.dot(machine)):
        with pytest.raises(cm.Undecided, match="finitely many states and families"):
            listing()
    assert "tree" in repr(machine) and "tree" in machine._repr_html_()
    assert model.markov_order() == model.cryptic_order() == math.inf
    assert model.synchronising_word() == "2" and model.is_exactly_synchronising()
    # A state tells all symbols since the last 2, so the sum is over words and the lengths of their endings.
    summed = sum(
        (length + 1)
        * (entropy(ps := [oracle.probability((x, *w)) for x in range(3)]) - entropy([sum(ps)]))
        for length in range(8)
        for w in product((0, 1), repeat=length)
    )
    low, high = model.synchronisation_information().interval(1)
    assert summed < high and low < summed + 0.7


def test_a_tree_with_parameters_is_solved_again():
    edges = [
        (*e[:3], {"1/10": "p", "1/5": "3/10 - p"}[e[3]]) if e[::2] == (0, 1) else e for e in TREE
    ]
    complexity = cm.HMM.from_edges(edges).statistical_complexity()
    assert str(complexity.subs(p="1/10").evalf(6)) == "3.79090"
    assert cm.lambdify("p", complexity)(0.1) == pytest.approx(3.79090040798, abs=1e-10)


def test_runs_that_are_left_by_a_forgetful_word_have_exact_machines():
    model = cm.HMM.from_edges(IRREVERSIBLE)
    assert str(model.reverse().statistical_complexity().evalf(12)) == "3.31587195757"
    assert str(model.causal_irreversibility().evalf(7)) == "-1.315872"
    for oracle in (Oracle(IRREVERSIBLE).reversed(), Oracle(FORGETFUL), Oracle(CURVED)):
        machine = cm.HMM.from_edges(oracle.edges).epsilon_machine()
        assert machine.families
        expected = oracle.complexity_and_rate()[0]
        assert float(machine.statistical_complexity()) == pytest.approx(expected, abs=1e-9)


@given(
    st.sampled_from([IRREVERSIBLE, FORGETFUL, CURVED]),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_coincidences_after_runs_match_brute_force(shape, backward, generator):
    oracle = Oracle(strategies.normalised({e[:3]: generator.randint(1, 3) for e in shape}))
    oracle = oracle.reversed() if backward else oracle
    complexity = with_a_machine(oracle.edges).statistical_complexity()
    assert float(complexity) == pytest.approx(oracle.complexity_and_rate()[0], abs=1e-8)


def test_coincidences_that_are_not_decided_leave_narrow_bounds():
    model = cm.HMM.from_edges(SPIRAL)
    with pytest.raises(cm.Undecided, match="cannot tell which states coincide"):
        model.epsilon_machine().stationary()
    low, high = model.statistical_complexity().interval(1e-8)
    assert low - 1e-10 < Oracle(SPIRAL).complexity_and_rate()[0] < high + 1e-10


def test_coincidences_after_runs_are_decided_with_parameters():
    edges = [(*e[:3], "1 - p" if e[1] else "p") if e[0] == 1 else e for e in FORGETFUL]
    complexity = cm.HMM.from_edges(edges).statistical_complexity()
    expected = Oracle([(*e[:3], sympy.sympify(e[3]).subs("p", "1/3")) for e in edges])
    assert complexity.expr.has(sympy.Sum)
    value = float(sympy.N(complexity.expr.subs(cm.parameters("p"), sympy.Rational(1, 3))))
    assert value == pytest.approx(expected.complexity_and_rate()[0], abs=1e-9)


def brute_crypticity(oracle, length):
    """H[S_0, word] - H[word, S_k], from a truncated list of states."""
    word = oracle.synchronising_word()
    start = {oracle.states[0]: 1} if word is None else oracle.after(oracle.pi, word)
    matrix, _ = oracle.belief_chain(start, 1e-10, 600)
    lazy = (matrix + np.eye(len(matrix))) / 2
    weights = np.linalg.matrix_power(lazy, 4096)[0]
    before, after = [], Counter()
    for weight, belief in zip(weights, oracle.beliefs, strict=True):
        for symbols in product(oracle.symbols, repeat=length):
            if image := oracle.after(belief, symbols):
                before.append(weight * float(oracle.mass(image) / oracle.mass(belief)))
                after[symbols, oracle.future(image)] += before[-1]
    return entropy(before) - entropy(after.values())


@given(listed_models, st.integers(0, 3))
def test_the_crypticity_at_each_length_matches_brute_force(edges, length):
    model = with_a_machine(edges)
    try:
        expected = brute_crypticity(Oracle(edges), length)
    except OverflowError:
        assume(False)
    low, high = model.crypticity(length).interval(1e-9)
    assert low - 1e-6 < expected < high + 1e-6


def test_the_crypticity_at_each_length_of_other_kinds_of_model():
    cryptic = cm.catalog.rk_golden_mean(R=4, k=2)
    assert cryptic.crypticity(2) == cryptic.crypticity()
    assert cm.catalog.mess3().crypticity(5).expr == 0
    low, high = cm.HMM.from_edges(LATTICE).crypticity(1).interval(1e-4)
    assert low - 1e-4 < brute_crypticity(Oracle(LATTICE), 1) < high + 1e-4


def test_a_small_sum_over_returns_has_all_its_digits():
    e = Fraction(1, 10**20)
    edges = [(0, 0, 0, e), (0, 1, 0, e), (1, 1, 0, e), (0, 0, 1, e), (1, 1, 1, 2 * e)]
    model = cm.HMM.from_edges([*edges, (0, 0, 2, 1 - 3 * e), (1, 0, 2, 1 - 3 * e)])
    # To first order in e, each symbol is drawn from state 0.
    expected = 1e-20 * (3 * math.log2(1e20) - 2 + 3 / math.log(2))
    assert float(sympy.N(model.entropy_rate().expr)) == pytest.approx(expected, rel=1e-13, abs=0)


@pytest.mark.parametrize("point", [("3", "3"), ("1/2", "-1/8"), ("3/4", "3/4")])
def test_a_sum_over_returns_has_no_value_where_its_word_does_not_return(point):
    edges = edges_of(
        "0 0 0 p/2, 0 1 0 (1-p)/2, 1 1 0 1/4, 0 0 1 1/4, 1 1 1 q, 0 0 2 1/4, 1 0 2 3/4-q"
    )
    model = cm.HMM.from_edges(edges)
    formula, (p, q) = model.entropy_rate().expr, model.parameters
    assert not sympy.N(formula.subs(zip((p, q), map(sympy.Rational, point), strict=True))).is_Number
    third = sympy.Rational(1, 3)
    assert float(formula.subs({p: third, q: third})) == pytest.approx(1.54266479576836)


def test_a_long_search_for_a_proof_is_given_up_and_does_not_time_out():
    generator, edges = random.Random(0), []
    for i in range(110):
        weights = {((i + 1) % 110, generator.randrange(2)): 1}
        for _ in range(8):
            weights[generator.randrange(110), generator.randrange(2)] = generator.randint(1, 9)
        edges += [(i, j, x, Fraction(w, sum(weights.values()))) for (j, x), w in weights.items()]
    with cm.limits(seconds=3, search_seconds=0.1):
        assert process_of(cm.HMM.from_edges(edges)).endless is None


def test_a_side_with_parameters_that_settles_late_keeps_to_the_limit():
    edges = edges_of(
        "0 0 0 p/8, 0 1 0 p/16, 0 2 0 p/16, 0 5 1 1/8, 0 4 2 1/16, 0 5 2 1/16, 1 5 1 1/16, "
        "2 0 0 1/8, 2 1 0 1/8, 2 4 1 1/16, 3 3 0 1/16, 3 4 1 1/16, 3 4 2 1/16, 4 1 3 1/8, "
        "4 3 3 1/8, 5 1 3 1/16, 5 3 3 1/16, 4 0 4 1/8, 4 1 4 1/16, 4 3 4 1/16, 5 0 4 1/8, "
        "5 1 4 1/16, 5 3 4 1/16, 0 0 5 -(p-3)/16, 0 1 5 -(p-3)/16, 0 2 5 -(p-3)/16, "
        "0 3 5 -(p-3)/16, 1 0 5 15/64, 1 1 5 15/64, 1 2 5 15/64, 1 3 5 15/64, 2 0 5 11/64, "
        "2 1 5 11/64, 2 2 5 11/64, 2 3 5 11/64, 3 0 5 13/64, 3 1 5 13/64, 3 2 5 13/64, "
        "3 3 5 13/64, 4 0 5 1/8, 4 1 5 1/8, 4 2 5 1/8, 4 3 5 1/8, 5 0 5 5/32, 5 1 5 5/32, "
        "5 2 5 5/32, 5 3 5 5/32"
    )
    with cm.limits(seconds=0.3), pytest.raises(cm.LimitExceeded, match="merging causal states"):
        cm.HMM.from_edges(edges).epsilon_machine()
