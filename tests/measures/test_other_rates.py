"""The topological entropy, Rényi rates and the relative entropy rate."""

import pickle
from fractions import Fraction
from itertools import pairwise, product
from math import inf, log2, prod

import numpy as np
import pytest
import strategies
from gmpy2 import mpq
from hypothesis import given, settings
from hypothesis import strategies as st

import exactcm as cm
from exactcm import budget, catalog
from exactcm.algebra import perron

HMM, divergence = cm.HMM.from_edges, cm.relative_entropy_rate
FEW = settings(max_examples=12, deadline=None, derandomize=True)
ORDERS = [0, "1/3", 1, "sqrt(2)", 2, 7, inf]
GOLDEN, SOURCE = catalog.golden_mean("1/2"), catalog.sns("1/2", "1/3")
#: Both symbols permute its states, so no word synchronises it.
PARITY = [("A", "A", 0, "4/5"), ("A", "B", 1, "1/5"), ("B", "B", 0, "1/3"), ("B", "A", 1, "2/3")]


def value(quantity):
    return float(quantity.interval(1e-11)[0])


def block_divergence(a, b, length):
    words = np.array(list(product(a.alphabet, repeat=length)))
    own = a.log_likelihood(words)
    kept = own > -inf
    return (2 ** own[kept] * (own[kept] - b.log_likelihood(words[kept]))).sum()


def test_reference_values():
    assert float(GOLDEN.renyi_entropy_rate(0)) == pytest.approx(0.6942419136306174, abs=2e-16)
    assert GOLDEN.renyi_entropy_rate(inf) == "1/2"
    assert GOLDEN.topological_entropy() == catalog.even("1/3").topological_entropy()
    assert SOURCE.topological_entropy() == GOLDEN.topological_entropy()


@pytest.mark.parametrize("order", ORDERS)
def test_uniform_and_periodic_processes_are_exact(order):
    assert catalog.fair_coin().renyi_entropy_rate(order).expr == 1
    assert catalog.periodic("00101").renyi_entropy_rate(order).expr == 0


@FEW
@given(strategies.unifilar())
def test_rates_fall_with_the_order_and_pass_through_the_entropy_rate(edges):
    model = HMM(edges)
    rates = [value(model.renyi_entropy_rate(x)) for x in [*ORDERS[:-1], 10**9, inf]]
    assert all(a >= b - 1e-10 for a, b in pairwise(rates))
    assert rates[-2] == pytest.approx(rates[-1], abs=1e-7)
    for order in ("1 - 1/10^12", "1 + 1/10^12"):
        assert value(model.renyi_entropy_rate(order)) == pytest.approx(rates[2], abs=1e-10)


@FEW
@given(strategies.unifilar(3), strategies.unifilar(3), st.sampled_from(ORDERS))
def test_rates_add_over_products(first, second, order):
    a, b, noise = HMM(first), HMM(second), HMM([(0, 0, x, f"{x + 1}/6") for x in range(3)])
    components = cm.product(a, b).components()
    for part in components:
        parts = a.renyi_entropy_rate(order) + b.renyi_entropy_rate(order)
        if len(components) == 1:
            assert value(part.renyi_entropy_rate(order) - parts) == pytest.approx(0, abs=1e-10)
        whole = divergence(part, cm.product(noise, noise))
        assert whole == divergence(a, noise) + divergence(b, noise)


@FEW
@given(strategies.disguised(strategies.unifilar(3)), st.sampled_from([0, 2, 3]))
def test_a_nonunifilar_model_has_the_rates_of_its_machine(both, order):
    machine, model = map(HMM, both)
    assert model.renyi_entropy_rate(order) == machine.renyi_entropy_rate(order)
    assert divergence(model, machine) == divergence(machine, model) == 0


@FEW
@given(strategies.with_parameters(strategies.unifilar(3)), st.sampled_from(ORDERS))
def test_formulas_and_floats_agree_with_numbers(edges, order):
    rate = HMM(edges).renyi_entropy_rate(order)
    point = dict(zip(rate.parameters, (0.25, 0.375), strict=False))
    truth = pytest.approx(value(rate.subs(point)), abs=1e-9)
    assert float(rate.expr.subs(point).evalf()) == truth
    assert cm.lambdify(list(point), rate)(*point.values()) == truth


@pytest.mark.parametrize("order", ORDERS)
def test_vanishing_edges(order):
    rate = pickle.loads(pickle.dumps(catalog.golden_mean().renyi_entropy_rate(order)))
    middle = value(GOLDEN.renyi_entropy_rate(order))
    assert cm.lambdify("p", rate)([0, 0.5, 1]) == pytest.approx([0, middle, 0])
    assert rate.subs(p=0).expr == 0
    assert "p" in cm.latex(rate) or len(rate.conditions) == 2


def test_bounds_meet_the_exact_whole_orders():
    near = SOURCE.renyi_entropy_rate("2 + 1/10^13")
    assert value(near) == pytest.approx(value(SOURCE.renyi_entropy_rate(2)), abs=1e-10)
    mess = catalog.mess3("3/20", "3/5")
    low, high = mess.renyi_entropy_rate("2 + 1/10^13").interval(0.05)
    assert low < mess.renyi_entropy_rate(2) < high
    assert near.expr != SOURCE.renyi_entropy_rate("1/2").expr


@pytest.mark.parametrize("order", [10**12, "1 + 1/10^20"])
def test_a_long_order_prints(order):
    assert "≈" in str(catalog.golden_mean("1/3").renyi_entropy_rate(order))


def test_calculus_is_right_or_refused():
    model = catalog.golden_mean()
    rate = model.renyi_entropy_rate("1/2")
    [p] = rate.parameters
    for order in (1, 3):
        truth = rate.expr.diff(p, order).subs(p, 0.25)
        assert value(rate.diff(p, order).subs(p=0.25)) == pytest.approx(float(truth))
    assert model.topological_entropy().limit(p, 0) == GOLDEN.topological_entropy()
    with pytest.raises(cm.NoDerivative):
        model.topological_entropy().diff(p).subs(p=0)
    with pytest.raises(cm.Undecided, match="kink"):
        model.renyi_entropy_rate(inf).diff(p)
    with pytest.raises(cm.Undecided, match="Perron root"):
        cm.prove(rate, model.renyi_entropy_rate(2))


@pytest.mark.parametrize("order", [-1, "p", None, "", True, float("nan"), -inf, 10**13, [2]])
def test_bad_orders(order):
    with pytest.raises(cm.InvalidInput, match="the order"):
        GOLDEN.renyi_entropy_rate(order)


@pytest.mark.parametrize(
    ("a", "b", "slack"),
    [
        (GOLDEN, catalog.golden_mean("1/5"), 1e-9),
        (SOURCE, GOLDEN, 1e-3),
        (GOLDEN, SOURCE, 1e-4),
        (catalog.sns("1/4", "1/2"), SOURCE, 1e-3),
        (catalog.periodic("01"), catalog.alternating_biased_coins("3/4", "1/3"), 1e-4),
        (catalog.periodic("0"), HMM(PARITY), 1e-4),
        (catalog.periodic("011"), HMM(PARITY), 1e-2),
        (
            catalog.alternating_biased_coins("9/10", "1/10"),
            catalog.alternating_biased_coins("1/5", "4/5"),
            1e-3,
        ),
    ],
)
def test_the_relative_entropy_rate_is_the_growth_of_block_divergences(a, b, slack):
    growth = (block_divergence(a, b, 16) - block_divergence(a, b, 10)) / 6
    assert value(divergence(a, b)) == pytest.approx(growth, abs=slack)


def test_the_best_start_depends_on_the_parameters():
    rate = divergence(catalog.periodic("01"), catalog.alternating_biased_coins("p", "1/2"))
    truth = [(1 - log2(p)) / 2 for p in (1, 0.75, 0.5, 0.875, 1)]
    assert cm.lambdify("p", rate)([0, 0.25, 0.5, 0.875, 1]) == pytest.approx(truth)


def test_forbidden_words_make_it_infinite():
    assert float(divergence(catalog.fair_coin(), SOURCE)) == inf
    assert float(divergence(catalog.periodic("012"), catalog.fair_coin())) == inf
    assert divergence(catalog.periodic("1"), catalog.fair_coin()) == 1
    rate = divergence(catalog.biased_coin("p"), GOLDEN)
    assert list(cm.lambdify("p", rate)([0, 0.5, 1])) == [inf, inf, 1]


def test_bounds_with_parameters():
    rate = pickle.loads(pickle.dumps(divergence(GOLDEN, catalog.sns())))
    assert cm.lambdify("p q", rate)(0.5, 1 / 3) == pytest.approx(value(divergence(GOLDEN, SOURCE)))


def test_an_order_of_thousands_of_digits_is_refused():
    for order in (10**5000, Fraction(1, 10**5000), "1/10^5000"):
        with pytest.raises(cm.InvalidInput, match="1,000 digits"):
            GOLDEN.renyi_entropy_rate(order)


def scrambled(size, p):
    """Its edges. It mixes quickly, and each state has a law of its own."""
    chances = (p + Fraction(i * i % 101, 1_000) for i in range(size))
    moves = ((i, i + 1, 3 * i + i // 7, q) for i, q in enumerate(chances))
    return [e for i, a, b, q in moves for e in ((i, a % size, 0, q), (i, b % size, 1, 1 - q))]


def test_a_long_ring_has_all_its_digits():
    model = HMM(
        [(0, 0, 0, "1/2"), (0, 1, 1, "1/2"), *((i, (i + 1) % 600, 2, 1) for i in range(1, 600))]
    )
    root = 2 ** model.topological_entropy().evalf(40)
    assert abs(1 / root + root**-600 - 1) < 1e-37
    assert model.renyi_entropy_rate(inf) == "1/600"


def test_a_large_machine_has_all_its_digits():
    model = HMM(scrambled(25, Fraction(1, 3)))
    large = cm.product(model, HMM(scrambled(19, Fraction(1, 5))))
    parts = model.renyi_entropy_rate(2) + HMM(scrambled(19, Fraction(1, 5))).renyi_entropy_rate(2)
    assert large.renyi_entropy_rate(2).evalf(40) == parts.evalf(40)


def test_halves_that_nearly_part_have_all_their_digits():
    tiny, edges = Fraction(1, 10**30), scrambled(40, Fraction(1, 3))
    both = [((k, i), (k, j), x, p * (1 - k * tiny)) for k in (1, 2) for i, j, x, p in edges]
    both += [((k, i), (3 - k, 0), 2, k * tiny) for k in (1, 2) for i in range(40)]
    gap = HMM(both).renyi_entropy_rate(2) - HMM(edges).renyi_entropy_rate(2)
    assert float(gap.evalf(10)) == pytest.approx(2e-30 / np.log(2), rel=1e-9, abs=0)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=5, max_size=11))
def test_the_best_cycle_is_found_where_floats_see_ties(size, drawn):
    weights = [Fraction(1, 4), 1, *(Fraction(1, 2) + Fraction(k, 10**30) for k in (-1, 0, 1))]
    ends = [(k, k + 1) if k < size else arc[:2] for k, arc in enumerate(drawn)]
    arcs = [
        (i % size, j % size, mpq(weights[arc[2]])) for (i, j), arc in zip(ends, drawn, strict=True)
    ]
    best, cycles = perron.best_cycle(arcs), list(perron.simple_cycles(arcs))
    assert sorted(best) in map(sorted, cycles)
    assert all(prod(x) ** len(best) <= prod(best) ** len(x) for x in cycles)


def test_large_machines_of_one_shape_are_compared_along_it():
    a, b = scrambled(60, Fraction(1, 3)), scrambled(60, Fraction(1, 2))
    chain = np.zeros((60, 60))
    for i, j, _, p in a:
        chain[i, j] += float(p)
    weights = np.linalg.matrix_power(chain, 4096)[0]
    truth = sum(weights[x[0]] * x[3] * log2(x[3] / y[3]) for x, y in zip(a, b, strict=True))
    with cm.limits(states=500):
        assert value(divergence(HMM(a), HMM(b))) == pytest.approx(truth)


def test_bounds_survive_a_step_that_would_pass_a_limit(monkeypatch):
    def refuse(logs, *options):
        budget.require("states", 10**9 * (len(logs) > 8), "a Perron vector")
        return radius(logs, *options)

    radius, truth = perron.log_radius, value(SOURCE.renyi_entropy_rate("5/2"))
    monkeypatch.setattr(perron, "log_radius", refuse)
    low, high = SOURCE.renyi_entropy_rate("5/2").interval()
    assert 0 < low < truth < high < 1


def test_orders_near_one_have_bounds():
    mess = catalog.mess3("3/20", "3/5")
    with cm.limits(states=500):
        low, high = mess.renyi_entropy_rate("1001/1000").interval(0.05)
    assert low < 1.57 < high


def test_a_finite_relative_entropy_rate_has_an_upper_bound():
    """Under the second model, a 0 always leaves open a state that cannot emit 1."""
    rows = {"A": ["A0", "A1", "B0"], "B": ["B0", "C0"], "C": ["A0", "B1", "C1"]}
    b = HMM([(i, j, int(x), f"1/{len(row)}") for i, row in rows.items() for j, x in row])
    with cm.limits(states=100):
        low, high = divergence(catalog.fair_coin(), b).interval()
    growth = block_divergence(catalog.fair_coin(), b, 12) / 12
    assert low < growth < high < 3


def test_the_greatest_rate_of_infinite_order_is_at_a_kink():
    best = cm.maximise(catalog.golden_mean().renyi_entropy_rate(inf), p=("1/10", "9/10"))
    low, high = best.value.interval(1e-9)
    assert low <= GOLDEN.topological_entropy().evalf(80) <= high


def test_bounds_on_what_cannot_be_negative_start_at_zero():
    near = cm.relative_entropy_rate(*(cm.catalog.noisy_chain("1/5", e) for e in ("1/10", "e")))
    channel, source = cm.catalog.binary_symmetric_channel("0.499999"), cm.catalog.golden_mean("1/2")
    faint = cm.catalog.noisy_chain("0.49999", "2/5")
    for value in (
        near.subs(e="0.1000001"),
        channel.information_rate(source),
        channel.transfer_entropy(source),
        faint.anatomy()["rho_mu"],
        faint.anatomy()["sigma_mu"],
        faint.excess_entropy(3),
    ):
        assert value.interval()[0] >= 0 and value.interval("1e-3")[0] >= 0
        assert "[-" not in cm.latex(value, document=True)
        assert (-value).interval()[0] < 0
