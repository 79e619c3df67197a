"""C_q and C_q(L), against published values, signal states built from words, and their own laws."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import strategies
import sympy
from cross_examination.brute_force.information import Information
from cross_examination.brute_force.process import Process
from cross_examination.brute_force.signals import limit_bounds, signal_entropy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import exactcm as cm
from exactcm import catalog

p, q = cm.parameters("p q")
HALF = sympy.Rational(1, 2)
FLIPS = catalog.markov_chain(1, {"0": p, "1": 1 - p})
FEW = settings(max_examples=20)


def states_of(edges):
    return Information(Process(edges)).forward


def cyclic_chain(chances):
    """Moves on by k with the k-th chance. Its signal states are cyclic shifts of one vector."""
    size = len(chances)
    moves = ((i, (i + k) % size, x) for i in range(size) for k, x in enumerate(chances))
    return cm.HMM.from_edges([(i, j, j, x) for i, j, x in moves])


def test_a_symmetric_chain_has_the_published_formula():
    formula = cm.H(HALF + sympy.sqrt(p * (1 - p)))
    assert FLIPS.quantum_complexity().expr == formula
    assert FLIPS.epsilon_machine().quantum_complexity(1).expr == formula
    assert cm.prove(FLIPS.quantum_complexity(), formula).check()
    assert not cm.prove(FLIPS.quantum_complexity(), formula + sympy.Rational(1, 10**9))


@pytest.mark.parametrize(
    ("name", "digits"),
    [
        ("golden_mean", "0.550047759582757441"),
        ("rip", "1.417355125204069470"),
        ("nemo", "1.149200239977274015"),
    ],
)
def test_published_values(name, digits):
    quantity = catalog.get(name)().quantum_complexity()
    assert f"{quantity.subs(dict.fromkeys(quantity.parameters, HALF)):.18f}" == digits


@pytest.mark.parametrize("model", [catalog.even(), catalog.rrxor()])
@pytest.mark.parametrize("length", [None, 3])
def test_with_no_overlaps_it_is_the_statistical_complexity(model, length):
    assert model.quantum_complexity(length).expr == model.statistical_complexity().expr


@settings(max_examples=40)
@given(strategies.unifilar(), st.integers(0, 5))
def test_finite_machines_match_their_signal_states(edges, length):
    model, truth = cm.HMM.from_edges(edges), signal_entropy(states_of(edges), length)
    quantity = model.quantum_complexity(length)
    assert float(quantity) == pytest.approx(truth, abs=1e-11)
    assert float(quantity.interval(1e-9)[0]) == pytest.approx(truth, abs=2e-9)


@FEW
@given(strategies.unifilar(4))
def test_it_lies_between_e_and_c_mu_and_is_the_limit_of_lengths(edges):
    model = cm.HMM.from_edges(edges)
    with cm.limits(search_seconds=0.1):
        least = model.excess_entropy().interval()[0]
    limit, most = float(model.quantum_complexity()), float(model.statistical_complexity())
    for value in (limit, *(float(model.quantum_complexity(k)) for k in (1, 2, 5))):
        assert least - 1e-12 <= value <= most + 1e-12
    low, high = limit_bounds(states_of(edges), 6)
    assert low - 1e-11 <= limit <= high + 1e-11
    assert float(model.quantum_complexity(10**9).interval(1e-9)[0]) == pytest.approx(
        limit, abs=2e-9
    )


def test_a_longer_signal_can_cost_more():
    edges = [(0, 1, 0, "4/5"), (0, 2, 1, "1/5"), (1, 0, 1, 1), (2, 1, 0, "2/3"), (2, 1, 1, "1/3")]
    model, states = cm.HMM.from_edges(edges), states_of(edges)
    assert signal_entropy(states, 3) > signal_entropy(states, 2) + 1e-3
    assert model.quantum_complexity(3) > model.quantum_complexity(2)


@FEW
@given(strategies.unifilar(3), strategies.unifilar(3), st.sampled_from([None, 1, 3]))
def test_it_adds_over_products(first, second, length):
    a, b = cm.HMM.from_edges(first), cm.HMM.from_edges(second)
    assume(not (a.is_periodic() and b.is_periodic()))
    parts = a.quantum_complexity(length) + b.quantum_complexity(length)
    both = cm.HMM.from_edges(cm.product(a, b).edges())
    low, high = (both.quantum_complexity(length) - parts).interval("1e-40")
    assert low <= 0 <= high


@FEW
@given(strategies.with_parameters(strategies.unifilar(4)), st.sampled_from([None, 1, 2, 4]))
def test_formulas_and_arrays_match_substitution(edges, length):
    quantity = cm.HMM.from_edges(edges).quantum_complexity(length)
    function = cm.lambdify("p q", quantity)
    for x, y in [("3/7", "2/11"), ("1/2", "1/2"), ("1/3", "1"), ("1e-9", "0.999999")]:
        point = {s: sympy.Rational({p: x, q: y}[s]) for s in quantity.parameters}
        try:
            truth = float(quantity.subs(point))
        except cm.NotErgodic:
            continue
        assert function(Fraction(x), Fraction(y)) == pytest.approx(truth, abs=1e-10)
        is_special = any(all(e.subs(point) for e in c.equations) for c in quantity.conditions)
        if "C_q" not in str(quantity.expr) and not is_special:
            assert complex(quantity.expr.subs(point).n(30)) == pytest.approx(truth, abs=1e-12)


def test_merging_states_and_vanishing_edges():
    coins = catalog.alternating_biased_coins().quantum_complexity()
    assert list(cm.lambdify("p q", coins)([0.3, 0.4], 0.4)) == [1, 0]
    assert [c.equations for c in coins.conditions] == [(sympy.Eq(p, q),)]
    assert FLIPS.quantum_complexity().subs(p=HALF).expr == 0
    assert FLIPS.quantum_complexity().subs(p=1).expr == 1
    rounded = catalog.alternating_biased_coins(0.1 + 0.2, 0.3)
    assert rounded.quantum_complexity().expr == 0


@pytest.mark.parametrize(
    "weights",
    [(4, 1, 1, 1), (1, 4, 9, 4), (1, 1, 0, 0), (10**30 + 1, 10**30, 10**30), range(1, 25)],
)
def test_repeated_zero_and_tiny_eigenvalues(weights):
    chances = [Fraction(x, sum(weights)) for x in weights]
    size = len(chances)
    with mpmath.workdps(160):
        roots = [mpmath.sqrt(mpmath.mpf(x) / sum(weights)) for x in weights]
        modes = [mpmath.polyval(roots, z) for z in mpmath.unitroots(size)]
        values = [abs(x) ** 2 / size for x in modes if x]
        truth = sympy.Float(-sum(x * mpmath.log(x, 2) for x in values), 160)
    assert abs(cyclic_chain(chances).quantum_complexity().evalf(50) / truth - 1) < 1e-49


@pytest.mark.parametrize("small", ["1e-4", "1e-13", "1e-60"])
def test_slow_equations(small):
    """Two nearly equal coins take turns, and rarely merge. The product's equations are solved whole."""
    e = Fraction(small)
    near = Fraction(1, 2) - e
    turns = [(i, 1 - i, x, near - i * e) for i in (0, 1) for x in (0, 1)]
    slow = cm.HMM.from_edges([*turns, (0, 0, 2, 2 * e), (1, 0, 2, 4 * e)])
    other = catalog.golden_mean(HALF)
    parts = slow.quantum_complexity() + other.quantum_complexity()
    whole = cm.product(slow, other).quantum_complexity()
    assert whole.evalf(25) == parts.evalf(25)
    low, high = whole.interval(1e-6)
    assert low <= parts.evalf(25) <= high


def test_large_machines_add_too():
    a, b = cm.random_machine(6, 2, seed=1), cm.random_machine(5, 2, seed=2)
    parts = a.quantum_complexity() + b.quantum_complexity()
    assert cm.product(a, b).quantum_complexity().evalf(40) == parts.evalf(40)


def test_the_simple_nonunifilar_source():
    """A renewal process has the signal states sqrt(F(n + k) / w(n)) over the wait k for the next event."""
    waits = np.array([n / 2 ** (n + 1) for n in range(200)])
    table = np.sqrt([waits[n : n + 100] for n in range(100)])
    values = np.linalg.svd(table, compute_uv=False) ** 2 / (table**2).sum()
    truth = -sum(x * np.log2(x) for x in values if x)
    quantity = catalog.sns().quantum_complexity()
    assert float(quantity.subs(p=HALF, q=HALF).evalf(14)) == pytest.approx(truth, abs=1e-13)
    values = cm.lambdify("p q", quantity)([0.5, 1], 0.5)
    assert values == pytest.approx([truth, 0.550047759582757], abs=1e-10)


@settings(max_examples=12)
@given(strategies.syncable(), st.integers(1, 3))
def test_families_match_their_signal_states(edges, length):
    assume(states := states_of(edges))
    with cm.limits(search_seconds=0.3):
        low, high = cm.HMM.from_edges(edges).quantum_complexity(length).interval()
    assert low - states.slack <= signal_entropy(states, length) <= high + states.slack


def test_the_calculus_of_a_closed_form():
    slope = sympy.diff(cm.H(HALF + sympy.sqrt(p * (1 - p))), p).subs(p, HALF / 2)
    found = FLIPS.quantum_complexity().diff(p).subs(p=HALF / 2)
    assert float(found) == pytest.approx(float(slope), abs=1e-13)


@pytest.mark.parametrize(
    "ask",
    [
        lambda: catalog.nemo().quantum_complexity().diff(p).subs(p=HALF, q=HALF).evalf(),
        lambda: catalog.sns().quantum_complexity().limit(p, HALF),
        lambda: FLIPS.quantum_complexity().limit(p, 0),
        lambda: cm.prove(catalog.nemo().quantum_complexity(), catalog.nemo().quantum_complexity(3)),
        lambda: catalog.mess3("1/10", HALF).quantum_complexity(),
    ],
)
def test_refusals_name_the_measure(ask):
    with pytest.raises(cm.Undecided, match="C_q"):
        ask()


@pytest.mark.parametrize("length", [-1, 1.5, cm.n])
def test_a_length_is_a_whole_number(length):
    with pytest.raises(cm.InvalidInput, match="the length"):
        FLIPS.quantum_complexity(length)


@pytest.mark.parametrize("model", [catalog.rip(), catalog.nemo(), catalog.sns()])
def test_it_prints_and_pickles(model):
    quantity = model.quantum_complexity(2)
    copy = pickle.loads(pickle.dumps(quantity))
    assert "Cq(2)" in str(copy)
    assert cm.latex(copy) == cm.latex(quantity)
    assert copy.subs(p=HALF, q=HALF).evalf(6) == quantity.subs(p=HALF, q=HALF).evalf(6)


def test_a_renewal_law_agrees_with_its_hidden_model():
    law = cm.Renewal("(2/3)^n/2 - (1/2)^n/4")
    assert law.quantum_complexity().evalf(9) == law.to_hmm().quantum_complexity().evalf(9)


def test_a_poisson_law():
    waits = np.array([float(3**n / mpmath.e**3 / mpmath.factorial(n)) for n in range(120)])
    values = (
        np.linalg.svd(np.sqrt([waits[n : n + 60] for n in range(60)]), compute_uv=False) ** 2 / 4
    )
    truth = -sum(x * np.log2(x) for x in values if x)
    quantity = pickle.loads(pickle.dumps(cm.Renewal("a^n*exp(-a)/n!").quantum_complexity()))
    assert float(quantity.subs(a=3)) == pytest.approx(truth, abs=1e-13)
    assert cm.lambdify("a", quantity)(3) == pytest.approx(truth, abs=1e-10)
    with pytest.raises(cm.InvalidInput, match="discrete time"):
        cm.Renewal("t*exp(-t)").quantum_complexity()


@pytest.mark.parametrize("stay", ["exp(-p)", "sqrt(2)*(p - 5)", "(p - 5)^2*exp(-1)"])
def test_irrational_entries(stay):
    chain = catalog.markov_chain(1, {"0": stay, "1": "1/3"})
    quantity, at = chain.quantum_complexity(), sympy.Rational(11, 2)
    truth = float(chain.subs(p=at).quantum_complexity())
    assert float(quantity.expr.subs(p, at)) == pytest.approx(truth, abs=1e-13)
    assert cm.lambdify(p, quantity)(5.5) == pytest.approx(truth, abs=1e-10)


def test_long_runs_of_a_renewal_process():
    """The source's waits have the law n r^2 (1 - r)^(n - 1)."""
    waits = np.array([n * 0.98 ** (n - 1) / 2500 for n in range(2200)])
    table = np.sqrt([waits[n : n + 1100] for n in range(1100)])
    values = np.linalg.eigvalsh(table) ** 2 / 100
    truth = -sum(x * np.log2(x) for x in values if x)
    for model in (catalog.sns("1/50", "1/50"), cm.Renewal("n*(49/50)^(n - 1)/2500")):
        low, high = model.quantum_complexity().interval(1e-9)
        assert low - 1e-7 < truth < high + 1e-7


def test_a_law_takes_a_length():
    law = cm.Renewal("n/2^(n + 1)").quantum_complexity(2)
    assert law.evalf(6) == catalog.sns(HALF, HALF).quantum_complexity(2).evalf(6)


@pytest.mark.parametrize("length", [1001, 10**9 + 7, 10**30])
def test_long_signals_of_slow_machines(length):
    """Two states swap until they merge, so their overlap is a geometric sum."""
    model = cm.HMM.from_edges([(0, 1, 0, 1 - p), (0, 0, 1, p), (1, 0, 0, 1 - q), (1, 0, 1, q)])
    for small in (10**4, 10**9):
        with mpmath.workdps(50):
            a, b = mpmath.mpf(1) / small, mpmath.mpf(2) / small
            stay, weight = mpmath.sqrt((1 - a) * (1 - b)), 1 / (2 - a)
            overlap = mpmath.sqrt(a * b) * (1 - stay**length) / (1 - stay)
            x = (1 + mpmath.sqrt(1 - 4 * weight * (1 - weight) * (1 - overlap**2))) / 2
            truth = float(-x * mpmath.log(x, 2) - (1 - x) * mpmath.log(1 - x, 2))
        quantity, point = model.quantum_complexity(length), (Fraction(1, small), Fraction(2, small))
        assert float(quantity.subs(p=point[0], q=point[1])) == pytest.approx(truth, abs=1e-15)
        assert cm.lambdify("p q", quantity)(*point) == pytest.approx(truth, abs=1e-10)
