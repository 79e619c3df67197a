"""Floats that meet only in a later call, or in a model that is made from several.

The right answers come from the same calls with exact fractions.
"""

import itertools
import math
import pickle
import random
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
import sympy

import exactcm as cm

p, q, r, s, dt = sympy.symbols("p q r s dt")
U = 0.574442516811659
V = math.nextafter(U, 0)
TWO_RATES = "p*(1-p)^n/2+q*(1-q)^n/2"


def complexity(model):
    return float(model.statistical_complexity())


def shape(model):
    machines = model.epsilon_machine(), model.reverse().epsilon_machine()
    return [(len(x.states), len(x.families)) for x in machines]


def close_chain(gap):
    half = Fraction(1, 2)
    return cm.HMM([[half, half], [half + gap, half - gap]])


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize("digits", [6, 7, 9, 14, 30])
def test_a_rounded_factor_hides_no_exact_difference(kind, digits):
    chain = close_chain(Fraction(1, 10**digits))

    def made(u):
        coin = cm.HMM.from_edges([("a", "a", 0, u), ("a", "a", 1, 1 - u)])
        flips = [("s", "s", x, y, u if x == y else 1 - u) for x in (0, 1) for y in (0, 1)]
        return [
            cm.product(chain, coin),
            cm.product(cm.catalog.even().subs(p=u), chain),
            cm.product(cm.product(chain, chain), coin),
            cm.Transducer.from_edges(flips).joint(chain),
            cm.Transducer.from_edges(flips).joint(chain.reverse()),
        ]

    for rounded, exact in zip(made(kind(U)), made(Fraction(U)), strict=True):
        assert shape(rounded) == shape(exact)
        assert complexity(rounded) == pytest.approx(complexity(exact), abs=1e-5)
    assert len(made(kind(U))[0].mixed_states().states) == 3


def test_a_coincidence_between_a_source_and_a_channel_is_still_found():
    source = cm.HMM.from_edges([("a", "a", 0, U), ("a", "a", 1, 1 - U)])
    copies = [("A", "B", x, x, 1) for x in (0, 1)]
    tosses = [("B", "A", x, y, 1 - V if y else V) for x in (0, 1) for y in (0, 1)]
    assert complexity(cm.Transducer.from_edges(copies + tosses).output(source)) == 0


def test_a_law_remembers_its_floats():
    law, n = cm.Renewal(TWO_RATES), cm.n
    assert complexity(law.subs(p=U, q=U + 1e-9)) > 1
    assert cm.lambdify("q", law.subs(p=U).statistical_complexity())(V) == 0
    assert law.statistical_complexity().subs(p=U).subs(q=V) == 0
    for tied in [
        law.subs(p=U).subs(q=V),
        pickle.loads(pickle.dumps(law.subs(p=U))).subs(q=V),
        law.subs(p=np.float32(U)).subs(q=U),
        law.subs(p=U, q="2*r").subs(r=V / 2),
        law.subs(q="r*s").subs(p=U, r=1.7 * V).subs(s="10/17"),
        law.subs(q="r + s").subs(p=U, r=1 / math.e, s=V - 1 / math.e),
        cm.Renewal(U * (1 - U) ** n / 2 + q * (1 - q) ** n / 2).subs(q=V),
        cm.Renewal(U * (1 - U) ** n / 2 + V * (1 - V) ** n / 2),
    ]:
        assert complexity(tied) == 0


def test_a_continuous_limit_sees_ties_among_its_rates():
    def model(a, b):
        rates = {0: [[a / 2, a / 2], [b / 2, b / 2]], 1: [[-a, 0], [0, -b]]}
        return cm.HMM.from_rates(rates, [1, 1], dt)

    x, y = math.exp(-2), math.exp(-3)
    for tied in [
        model(U, q).subs(q=V),
        model(p, 2 * q).subs(p=U, q=V / 2),
        model(p, q + r + s).subs(p=U, q=x, r=y, s=V - x - y),
        model(p, q * r * s).subs(p=U, q=V / x / y).subs(r=x).subs(s=y),
    ]:
        assert float(tied.continuous_limit(dt).statistical_complexity().finite) == 0
    apart = model(p, p + r).subs(p=U, r="1e-20").continuous_limit(dt)
    assert apart.statistical_complexity().log_coefficient == 1


def test_a_linear_relation_among_substituted_rates_holds_for_every_step():
    # The third state acts as an even mixture of the others does, so no two of them can be lumped.
    def model(mean):
        half = (p - q) / 4
        quiet = [[-p - s, 0, s], [0, -q - s, s], [s / 2 - half, s / 2 + half, -mean - s]]
        rates = {0: [[p, 0, 0], [q, 0, 0], [mean, 0, 0]], 1: quiet}
        return cm.HMM.from_rates(rates, [1, 1, 1], dt)

    values = {p: U, q: 1 / math.e, s: 3 / math.pi}
    assert model((p + q) / 2).dimension() == 2 < model(r).dimension()
    assert model(r).subs(values, r=(V + 1 / math.e) / 2).dimension() == 2


@pytest.mark.parametrize("seed", range(40))
def test_floats_given_in_any_order_merge_what_fractions_merge(seed):
    generator = random.Random(seed)
    a, b, c = (Fraction(generator.randrange(10**17, 3 * 10**17), 10**18 + 3) for _ in "abc")
    other, value = generator.choice(
        [
            ("3*b", a / 3),
            ("b + c - d", a - c / 2 + c),
            ("b*c/d", 2 * a),
            ("b*(1 - c)/(1 - d)", a * (1 - c) / (1 - c / 2)),
        ]
    )
    gap = generator.choice([0, 0, Fraction(1, 10**20)])
    other = f"{other} + 0*b*c*d + g" if not gap else "a + g"
    model = cm.HMM([["1 - a*x", "a*x"], [f"1 - ({other})*x", f"({other})*x"]])
    exact = {"a": a, "b": value, "c": c / 2, "d": c, "g": gap, "x": b}
    exact = {name: x for name, x in exact.items() if name in map(str, model.parameters)}
    rounded = model
    for name in generator.sample(sorted(exact), len(exact)):
        rounded = rounded.subs({name: gap if name == "g" else float(exact[name])})
    assert shape(rounded) == shape(model.subs(exact)) == [(2 if gap else 1, 0)] * 2
    floats = {name: float(x) for name, x in exact.items() if name not in "gx"}
    assert shape(model.subs(floats, g=gap)) == shape(rounded)


def test_mixed_states_that_meet_by_rounding_are_not_counted_as_two_families():
    u, v, w = 0.0008653671936663945, 0.9991346328063336, 0.9991346328063339
    edges = [(0, 1, 0, u), (0, 3, 0, v), (1, 2, 2, 7.488603798740517e-07), (1, 3, 1, v)]
    edges += [(1, 3, 0, 0.0008646183332865206), (2, 3, 0, 0.0008653671936663947), (2, 2, 2, w)]
    with pytest.raises(cm.Undecided, match="rounding"):
        cm.HMM.from_edges([*edges, (3, 0, 0, u), (3, 3, 0, w)]).mixed_states()


def reloaded(model, folder):
    cm.save(model, folder / "copy.csv")
    return cm.load(folder / "copy.csv")


@pytest.mark.parametrize("length", [1, 35])
def test_a_copy_of_a_combination_merges_no_exact_difference(tmp_path, length):
    steps = itertools.product(range(length), enumerate([U, 1 - U]))
    cycle = cm.HMM.from_edges([(i, (i + 1) % length, 2 * (i == 0) + x, u) for i, (x, u) in steps])
    for gap in Fraction(1, 10**14), Fraction(1, 10**6):
        chain = close_chain(gap)
        for both in cm.product(chain, cycle), cm.catalog.z_channel(U).joint(chain):
            right = complexity(both.reverse())
            assert right == pytest.approx(1 + math.log2(len(both.states) // 2))
            copies = reloaded(both, tmp_path), both.epsilon_machine().to_hmm(), *both.components()
            for copy in *copies, reloaded(copies[0], tmp_path):
                assert complexity(copy) == pytest.approx(right)
                if gap > 1e-12:
                    assert complexity(copy.reverse()) == pytest.approx(right)
                    continue
                with pytest.raises(cm.Undecided, match="copied from a combination"):
                    complexity(copy.reverse())
                with suppress(cm.Undecided):
                    assert complexity(copy.relabel(str)) == pytest.approx(right)


@pytest.mark.parametrize("seed", range(60))
def test_floats_that_formulas_hold_merge_what_fractions_merge(tmp_path, seed):
    generator = random.Random(seed)
    kind = generator.choice([float, np.float32])
    first = generator.choice([p + r, p * r * r, p / (1 + r), (p + r) ** 2, 1 - p - r])
    early = {p: sympy.Rational(generator.randrange(10**17, 4 * 10**17), 10**18 + 3)}
    late = {r: sympy.Rational(generator.randrange(101, 400), 1000)}
    late[s] = generator.choice([sympy.Rational(7, 10), sympy.Rational(1, 10**20)])
    early[q] = first.subs(early | late) * generator.choice([1, 1, sympy.Rational(999, 1000)])
    rows = [[1 - first * s, first * s], [1 - q * s, q * s]]
    floats = {name: kind(x) for name, x in early.items()}
    partly = cm.HMM(rows).subs(floats)
    holders = [partly, reloaded(partly, tmp_path), partly.epsilon_machine().to_hmm()]
    holders += [cm.HMM(sympy.Matrix(rows).subs(floats))] * (kind is float)
    exact = cm.HMM(rows).subs(early | late)
    for model in holders:
        assert shape(model.subs(late)) == shape(exact)
        assert shape(model.subs(r=late[r])) == shape(exact)
        function = cm.lambdify([r, s], model.statistical_complexity())
        for column in late[r], float(late[r]), np.full(30, float(late[r])):
            values = function(column, float(late[s]))
            assert np.allclose(values, complexity(exact), rtol=0, atol=1e-5)


def test_floats_that_formulas_hold_hide_no_exact_difference(tmp_path):
    rows = [[1 - U * p, U * p], [1 - U * q, U * q]]
    for model in cm.HMM(rows), reloaded(cm.HMM(rows), tmp_path):
        apart = model.subs(p="1/3", q="1/3 + 1e-20")
        assert shape(apart) == [(2, 0)] * 2


def test_factors_that_hold_floats_may_cancel_with_parameters_left():
    share = (1 - U * p) / (1 - U * q) / 2
    model = cm.HMM([[1 - share, share], ["1/2", "1/2"]])
    assert complexity(model.subs(q=p).subs(p="1/3")) == 0


def test_a_saved_model_keeps_the_slack_of_a_number_beside_formulas(tmp_path):
    model = cm.HMM([[1 - p, p], [1 - U, U]])
    assert complexity(reloaded(model, tmp_path).subs(p=Fraction(V))) == 0


def test_components_whose_formulas_hold_floats_are_merged():
    coins = [cm.catalog.biased_coin((U / 3 + r) * s), cm.catalog.biased_coin((V / 3 + 0.25) * s)]
    both = cm.mixture([("1/2", x) for x in coins])
    assert [len(both.subs(r=x, s="1/2").components()) for x in ("1/4", "1/5")] == [1, 2]


def test_laws_and_irrational_formulas_refuse_a_tie_that_they_cannot_make(tmp_path):
    low, high = U / 3, V / 3 + 0.25
    law = cm.Renewal(TWO_RATES).subs(p=low + r, q=high)
    rows = [[1 - sympy.exp(-x * s), sympy.exp(-x * s)] for x in (low + r, high)]
    assert complexity(cm.Renewal(TWO_RATES).subs(q="p + r").subs(p=U, r="1e-20")) > 1
    for model in law, reloaded(law, tmp_path), cm.HMM(rows).subs(s=1):
        assert complexity(model.subs(r="1/5")) > 0.9
        with pytest.raises(cm.Undecided, match="floats within the formulas"):
            model.subs(r="1/4")
        with pytest.raises(cm.Undecided, match="floats within the formulas"):
            cm.lambdify(r, model.statistical_complexity())(0.25)


def test_numbers_of_a_law_that_meet_in_different_roles_are_no_tie():
    root = math.sqrt(3)
    rayleigh, gamma = cm.Renewal("t/s^2*exp(-t^2/(2*s^2))"), "a^2*t*exp(-a*t)"
    delayed = cm.Renewal("step(t - d)*a*exp(-a*(t - d))")
    turns = cm.SemiMarkov([(0, 1, 0, 1, gamma), (1, 0, 1, 1, "b*exp(-b*t)")])
    for rounded, exact in [
        (rayleigh.subs(s=1 / math.sqrt(2)), rayleigh.subs(s=1)),
        (delayed.subs(d=U, a=1 / U), delayed.subs(d=1, a=1)),
        (turns.subs(a=root, b=3), turns.subs(a=Fraction(root), b=3)),
    ]:
        assert float(rounded.excess_entropy()) == pytest.approx(float(exact.excess_entropy()))


def test_a_symbolic_copy_of_a_combination_merges_no_exact_difference(tmp_path):
    chain = cm.HMM([["1-p", "p"], ["1-q-1e-14", "q+1e-14"]])
    both = cm.product(chain, cm.catalog.biased_coin(U))
    for copy in reloaded(both, tmp_path), both.epsilon_machine().to_hmm(), *both.components():
        assert complexity(copy.subs(p=U / 2, q=V / 2)) == 0
        with pytest.raises(cm.Undecided, match="copied from a combination"):
            copy.subs(p="1/3", q="1/3")


@pytest.mark.parametrize("low", [math.exp(-0.2) / 3, math.exp(-0.3) / 3])
def test_rates_weights_and_edges_that_hold_floats(tmp_path, low):
    def rated(u, v, **method):
        return cm.HMM.from_rates(
            [[-2, 1, 1], [u + p, -u - p, 0], [v, 0, -v]], [0, 1, 1], dt, **method
        )

    high, u = low + 0.25, sympy.Rational(low)
    for step in "1/10", "1e-15":
        assert shape(rated(low, high).subs(p="1/4", dt=step)) == [(2, 0)] * 2
        apart = rated(low, high).subs(p="1/5", dt=step)
        assert shape(apart) == shape(rated(u, u + sympy.Rational(1, 4)).subs(p="1/5", dt=step))
    weighted = cm.HMM.from_weights(
        [(0, 0, 0, 1), (0, 1, 1, low + p), (1, 0, 0, 1), (1, 1, 1, high)]
    )
    assert complexity(weighted.subs(p="1/4")) == 0
    with pytest.raises(cm.Undecided, match="floats within the formulas"):
        reloaded(weighted, tmp_path).subs(p="1/4")
    edges = [(0, 1, 0, 1 - (r - q - p)), (0, 0, 0, r - q - p), (1, 0, 0, "1/2"), (1, 0, 1, "1/2")]
    closing = reloaded(cm.HMM.from_edges(edges).subs(q=low, r=high), tmp_path)
    assert complexity(closing.subs(p="1/4")) == 1
    assert cm.lambdify(p, closing.statistical_complexity())(0.25) == pytest.approx(1)


def test_a_small_difference_of_irrational_formulas_is_no_tie():
    rows = [[1 - x, x] for x in (U * p, U * p + sympy.exp(-r))]
    assert complexity(cm.HMM(rows).subs(p="1/2", r=40)) > 0.5


def test_a_damaged_row_of_rounding_is_no_remark(tmp_path):
    path = tmp_path / "both.csv"
    cm.save(cm.product(cm.catalog.even("1/2"), cm.catalog.biased_coin(U)).reverse(), path)
    path.write_text(path.read_text().replace("reversed-combined", "reversed combined"))
    with pytest.raises(cm.InvalidModel, match="no kind of rounding"):
        cm.load(path)


def test_a_shared_rounded_factor_does_not_merge_two_components():
    coin, third = cm.catalog.biased_coin, Fraction(1, 3)
    parts = [cm.product(coin(U), coin(x)) for x in (third, third + Fraction(1, 10**14))]
    assert len(cm.mixture([("1/2", x) for x in parts]).components()) == 2


def test_a_merger_within_the_source_hides_no_mixed_states():
    flips = [Fraction(1, 3), Fraction(1, 3) + Fraction(1, 10**14)]
    moves = itertools.product((0, 1), repeat=3)
    edges = [(k, 1 - k, x, y, flips[k] if x != y else 1 - flips[k]) for k, x, y in moves]
    both = cm.Transducer.from_edges(edges).joint(cm.HMM([[U, 1 - U], [V, 1 - V]]))
    assert complexity(both) == 1
    with pytest.raises(cm.Undecided):
        both.mixed_states()


def test_remembered_floats_change_nothing_else_in_a_chain_of_calls():
    model, positive = cm.HMM([["1-p", "p"], ["1-q", "q"]]), sympy.Symbol("r", positive=True)
    cancelled = model.subs(p=U, q="T/(1+2*T)").subs(T="1/b").subs(b=0)
    assert cancelled == model.subs(p=U, q="1/2")
    assert model.subs(p=U, q=positive).subs(r="r/2").parameters == (positive,)
    nested = model.subs(p=U)
    for _ in range(40):
        nested = nested.subs(q="q/(1+q)")
    assert nested == model.subs(p=U, q="q/(1+40*q)")


@pytest.mark.parametrize("x", [U, 1 / math.e, 0.9 + 1e-3 / math.pi])
def test_a_square_is_tied_to_its_root(x):
    law = cm.Renewal("p*(1-p)^n/2+(r/p)*(1-r/p)^n/2")
    assert complexity(law.subs(p=x, r=x * x)) == 0


@pytest.mark.parametrize("seed", range(12))
def test_what_is_left_of_a_cancellation_within_a_formula_is_zero(seed):
    generator = random.Random(seed)
    values = [generator.random() / 4 for _ in "abcd"]
    values = dict(zip("abcde", [*values, 1 - sum(values)], strict=True))
    first = [(0, 1, name, f"{name}*x") for name in "abcde"] + [(0, 1, "f", "(1-a-b-c-d-e)*x")]
    second = [(1, 0, name, f"{name}*x") for name in "abcd"] + [(1, 0, "e", "(1-a-b-c-d)*x")]
    for quiet, count in (("y", 1), ("z", 2)):
        edges = [*first, *second, (0, 0, "y", "1-x"), (1, 1, quiet, "1-x")]
        model = cm.HMM.from_edges(edges).subs(values)
        assert (len(model.edges()), len(model.epsilon_machine().states)) == (12, count)
