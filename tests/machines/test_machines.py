import math
import random
from fractions import Fraction

import pytest
import sympy
from oracle import Oracle
from sympy import Rational as R

import exactcm as cm
from exactcm import n

p, q = cm.parameters("p q")


def from_text(text):
    return cm.HMM.from_edges([edge.split() for edge in text.split(",")])


def assert_matches_brute_force(model):
    oracle = Oracle(model.edges())
    found = [float(m) for m in (model.statistical_complexity(), model.entropy_rate())]
    assert found == pytest.approx(oracle.complexity_and_rate(), abs=1e-9)
    assert float(model.excess_entropy().interval(1e-10)[0]) == pytest.approx(
        oracle.excess_entropy(), abs=1e-8
    )


def test_the_simple_nonunifilar_source():
    machine = cm.catalog.sns().epsilon_machine()
    runs = machine.family("0 1^n")
    assert (machine.is_finite, machine.states, machine.families, runs.start) == (
        False,
        (),
        (runs,),
        0,
    )
    assert runs.pi.closed_form(n) == p * q * (p * (1 - q) ** n - q * (1 - p) ** n) / (
        (p - q) * (p + q)
    )
    assert runs.pi.subs(q=p).closed_form(n) == sympy.Mul(p / 2, (1 - p) ** (n - 1), n * p + 1 - p)
    assert machine.state("110111") == machine.state("0 1^3") == "0 1^3"
    assert machine.family("1 0 1 1^n").pi[0] == runs.pi[1]
    assert len(machine.subs(p=1).states) == 2
    assert {"p = q: repeated root", "p = 1: two causal states"} <= set(
        map(repr, machine.conditions)
    )
    assert machine.conditions.complete
    for history, reason in (("111", "does not determine"), ("00", "probability zero")):
        with pytest.raises(cm.InvalidInput, match=reason):
            machine.state(history)
    with pytest.raises(cm.InvalidInput, match="machine is finite"):
        runs.pi.subs(p=1)[0]


def test_a_pattern_starts_where_its_histories_fix_the_state():
    """After "0" the hidden state is B or C. Only C can emit a 1, so "0 1" is the first to synchronise."""
    model = from_text("A C 1 1/5, A B 0 2/5, A A 1 2/5, B C 0 3/5, B B 2 2/5, C A 1 1")
    machine = model.epsilon_machine()
    family, own = machine.family("0 1^n"), machine.family("2 0 1^n")
    assert (family.start, own.start) == (1, 0)
    assert family.pi[:4] == [0, *own.pi[1:4]]
    for k in range(1, 5):
        history = "0" + "1" * k
        chance = model.probability(history + "1") / model.probability(history)
        assert family.transition("1").subs(n, k).simplify() == chance


def test_runs_join_at_a_far_shift():
    """With a repeated root, a shift of 300 needs only small numbers."""
    stages = "U U 0 1/2, U V 0 1/4, U Y 1 1/4, V V 0 1/2, V Z 2 1/2"
    machine = from_text(f"{stages}, Y U 0 1, Z U 0 1/151, Z V 0 150/151").epsilon_machine()
    assert len(machine.families) == 1 and len(machine.states) == 302
    assert machine.state("2 0") == machine.state("1 0^301") != machine.state("1 0^300")
    assert machine.family("1 0^n").start == 301
    assert (
        len(from_text(f"{stages}, Y U 0 1, Z U 0 3/451, Z V 0 448/451").epsilon_machine().families)
        == 2
    )


def test_runs_that_join_for_all_parameters():
    model = from_text(
        "Y U 0 1, Z U 0 p/(p+1/4), Z V 0 1/4/(p+1/4), U U 0 p, U V 0 1/4, U Y 1 3/4-p, V V 0 q, "
        "V Z 2 1-q"
    )
    assert len(model.epsilon_machine().families) == 1
    assert_matches_brute_force(model.subs(p="1/3", q="1/5"))


def test_runs_after_a_synchronising_word():
    model = cm.catalog.alternating_renewal()
    machine = model.epsilon_machine()
    assert {(f.pattern, f.start) for f in machine.families} == {("0 1^n", 1), ("1 0^n", 1)}
    assert cm.prove(machine.family("0 1^n").pi[3], model.probability("0111"))
    assert model.excess_entropy().expr.has(sympy.Sum)
    assert_matches_brute_force(model.subs(a="1/2", b="1/3", c="2/3", d="2/3"))


def test_runs_of_a_block():
    model = from_text("A a 0 1, a A 1 1/2, a B 1 1/2, B b 0 1, b B 1 1/3, b A 2 2/3")
    assert {f.pattern for f in model.epsilon_machine().families} == {"2 (0 1)^n", "2 0 (1 0)^n"}
    assert_matches_brute_force(model)
    assert_matches_brute_force(model.reverse())
    assert_matches_brute_force(cm.HMM.from_edges(model.reverse().edges()))


def test_states_that_leave_a_run_and_still_remember_it():
    model = from_text(
        "A A 0 1/2, A B 0 1/4, A a 1 1/4, B B 0 1/3, B b 1 2/3, a A 2 1/2, a A 3 1/2, b A 2 1"
    )
    assert "2 0^n 1" in {f.pattern for f in model.epsilon_machine().families}
    assert_matches_brute_force(model)


def test_a_finite_machine_with_an_infinite_reverse():
    model = from_text("A A 0 1/2, A B 1 1/2, B B 0 1/3, B A 2 1/3, B B 1 1/3")
    assert model.epsilon_machine().is_finite and not model.reverse().epsilon_machine().is_finite
    assert model.excess_entropy().expr.has(sympy.Sum)
    assert_matches_brute_force(model)


def test_a_machine_that_no_word_synchronises():
    coins = cm.catalog.alternating_biased_coins()
    assert (coins.excess_entropy().expr, coins.synchronising_word(), coins.cryptic_order()) == (
        1,
        None,
        0,
    )
    assert not coins.is_exactly_synchronising()
    assert [repr(c) for c in coins.statistical_complexity().conditions] == [
        "p = q: one causal state"
    ]


@pytest.mark.parametrize(
    "model",
    [cm.catalog.mess3(), cm.catalog.mess3("1/20", "17/20"), cm.catalog.two_groups("1/2", "1/3")],
)
def test_other_models_have_no_list_of_states(model):
    for call in (model.epsilon_machine, model.mixed_states):
        with pytest.raises(cm.Undecided, match="infinitely many beliefs") as caught:
            call()
        assert "limits" not in str(caught.value)


def test_a_spent_budget_is_not_an_answer():
    model = cm.catalog.nemo("1/2", "1/2").reverse()
    with cm.limits(states=2), pytest.raises(cm.Undecided, match="states=2"):
        model.cryptic_order()
    with cm.limits(states=2):
        bounded = model.statistical_complexity()
        assert bounded.expr.is_Symbol and str(bounded.evalf(5)) == "1.5000"
    assert model.statistical_complexity().expr == R(3, 2)


def test_a_large_machine_is_minimised():
    generator, size = random.Random(1), 400
    rows = [(generator.randrange(size), Fraction(generator.randint(1, 2), 3)) for _ in range(size)]
    edges = [
        edge
        for copy in (0, 1)
        for i, (j, w) in enumerate(rows)
        for edge in (
            ((i, copy), ((i + 1) % size, 1 - copy), 0, w),
            ((i, copy), (j, generator.randrange(2)), 1, 1 - w),
        )
    ]
    model = cm.HMM.from_edges(edges)
    machine = model.epsilon_machine()
    assert len(machine.states) == size and sum(machine.stationary().values()) == 1
    assert len(repr(machine)) < 3_000
    assert machine.to_hmm().probability("0110100") == model.probability("0110100")


@pytest.mark.parametrize(
    ("name", "markov", "cryptic"),
    [
        ("fair_coin", 0, 0),
        ("golden_mean", 1, 1),
        ("even", math.inf, 0),
        ("rrxor", math.inf, 0),
        ("rip", math.inf, 1),
        ("nemo", math.inf, math.inf),
        ("rk_golden_mean", 3, 2),
        ("butterfly", 2, 2),
        ("sns", math.inf, math.inf),
    ],
)
def test_orders_in_any_presentation(name, markov, cryptic):
    model = cm.catalog.get(name)()
    model = model.subs(dict.fromkeys(model.parameters, "1/2"))
    shortest = Oracle(model.edges()).synchronising_word()
    for form in (
        model,
        model.reverse().epsilon_machine().to_hmm().reverse() if name != "sns" else model,
    ):
        assert (form.markov_order(), form.cryptic_order()) == (markov, cryptic)
        assert len(form.synchronising_word()) == len(shortest)


def test_predicates():
    even, rip = cm.catalog.even(), cm.catalog.rip()
    assert (
        even.is_unifilar()
        and even.is_counifilar()
        and even.is_irreducible()
        and even.is_reversible()
    )
    assert not (
        rip.is_counifilar()
        or rip.is_reversible()
        or rip.is_periodic()
        or cm.catalog.sns().is_unifilar()
    )
    assert cm.catalog.rrxor().is_periodic() and cm.catalog.rrxor().is_exactly_synchronising()


def test_mixed_states():
    mixed = cm.catalog.even("1/2").mixed_states()
    assert (mixed.start, mixed.transient_states, len(mixed.states)) == ("start", ("start", "1"), 4)
    assert dict(mixed.belief("1")) == {"A": R(1, 2), "B": R(1, 2)}
    sns = cm.catalog.sns()
    waiting = sns.mixed_states().family("1^n")
    assert waiting.is_transient and not sns.mixed_states().family("0 1^n").is_transient
    assert cm.prove(waiting.transition(0), sns.sequence("1^n 0") / sns.sequence("1^n"))
    assert cm.prove(waiting.belief(n)["B"] * q, waiting.transition(0))


@pytest.mark.parametrize("name", ["golden_mean", "rip", "nemo", "butterfly"])
def test_a_finite_bidirectional_machine(name):
    model = cm.catalog.get(name)()
    both = model.bidirectional_machine()
    assert cm.prove(both.to_hmm(), model)
    assert both.to_hmm().stationary() == both.stationary()
    assert cm.prove(both.excess_entropy(), model.excess_entropy())
    total = (
        model.statistical_complexity()
        + model.reverse().statistical_complexity()
        - model.excess_entropy()
    )
    assert cm.prove(both.statistical_complexity(), total)
    for source, target, symbol, probability in both.to_hmm().edges():
        assert sympy.cancel(both.transition(source, symbol, target) - probability) == 0


def test_the_bidirectional_machine_of_the_simple_source():
    sns, m = cm.catalog.sns(), sympy.Symbol("m", integer=True, nonnegative=True)
    both = sns.bidirectional_machine()
    assert both.weight(("0 1^n", n), ("0 1^n", m)) == sns.sequence("0 1^n 0").closed_form(n + m)
    assert both.weight("0 1^2", "0 1") == sns.probability("01110")
    assert both.transition(("0 1^2", "0 1"), 1, ("0 1^3", "0")) == 1
    assert both.transition(("0 1^2", "0 1"), 1, ("0 1^3", "0 1")) == 0
    assert (
        sympy.cancel(
            both.transition(("0 1^2", "0"), 0, ("0", "0 1^3"))
            - sns.probability("01110") / sns.probability("0")
        )
        == 0
    )
    assert cm.prove(both.excess_entropy(), sns.excess_entropy())


def test_a_bidirectional_machine_with_merged_states():
    model = cm.catalog.ternary_syncable("1/2", "1/3", "1/4")
    both = model.bidirectional_machine()
    total = (
        model.statistical_complexity()
        + model.reverse().statistical_complexity()
        - model.excess_entropy()
    )
    assert both.statistical_complexity().evalf(25) == total.evalf(25)
    assert both.excess_entropy().evalf(25) == model.excess_entropy().evalf(25)


def test_the_name_of_a_family_synchronises_for_every_member():
    """0 1 0 fixes the state, but 0 1 1 1 0 does not."""
    ring = [(0, 0, 1, "1/2"), (0, 1, 0, "1/2"), (1, 2, 0, 1), (2, 3, 0, 1)]
    rest = [(3, 4, 0, "1/2"), (3, 4, 1, "1/2"), (4, 0, 1, "2/3"), (4, 3, 1, "1/3")]
    machine = cm.HMM.from_edges(ring + rest).epsilon_machine()
    assert len(machine.families) == 3
    for family in machine.families:
        histories = [family.pattern.replace("^n", f"^{family.start + k}") for k in range(6)]
        assert [machine.state(history) for history in histories] == histories
