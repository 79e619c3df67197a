"""Where a refuted claim would hold, and what a proved one leaves out."""

import itertools
import json
import random
from fractions import Fraction

import pytest
import sympy

import exactcm as cm
from exactcm import catalog

p, q = sympy.symbols("p q")
ABSOLUTE = "largest_root(-p^2, 0, 1)"


def lines(result):
    return sorted(str(result.conditions).splitlines())


def independent(*chances):
    return cm.HMM({x: [[chance]] for x, chance in enumerate(chances)})


def word_probabilities(edges, point):
    """Of the words of three symbols of a two-state model, or None if it is no ergodic model there."""
    edges = [(i, j, x, Fraction(str(sympy.S(c).subs(point)))) for i, j, x, c in edges]
    back, forth = (sum(c for i, j, _, c in edges if (i, j) == pair) for pair in ((1, 0), (0, 1)))
    if not back + forth:
        return None
    found = []
    for word in itertools.product(range(3), repeat=3):
        row = [back / (back + forth), forth / (back + forth)]
        for symbol in word:
            row = [sum(row[i] * c for i, j, x, c in edges if (j, x) == (k, symbol)) for k in (0, 1)]
        found.append(sum(row))
    return found


@pytest.mark.parametrize("seed", range(40))
def test_two_models_agree_just_where_the_conditions_say(seed):
    generator, half = random.Random(seed), sympy.Rational(1, 2)

    def drawn():
        edges = []
        for i in (0, 1):
            x = generator.choice([p, q, p * q, p**2, half])
            for chance in generator.choice([(x, 1 - x), (x / 2, half - x / 2, half)]):
                edges.append(
                    (i, generator.choice([i, 1 - i, 1 - i]), generator.randrange(3), chance)
                )
        return edges if word_probabilities(edges, {p: half, q: half}) else drawn()

    sides = drawn(), drawn()
    proof = cm.prove(*map(cm.HMM.from_edges, sides))
    assert proof.conditions.complete or proof
    for values in itertools.product([0, half / 2, half, 1], repeat=2):
        point = dict(zip((p, q), values, strict=True))
        first, second = (word_probabilities(edges, point) for edges in sides)
        if first and second and not proof:
            cases = (case.equations for case in proof.conditions)
            is_listed = any(all((e.lhs - e.rhs).subs(point) == 0 for e in own) for own in cases)
            assert is_listed == (first == second)


def test_words_that_decide_at_generic_values_need_not_at_special_ones():
    thirds, noisy = independent("1/3", "1/3", "1/3"), catalog.binary_symmetric_channel("e")
    for x in p, p**2:
        assert not list(cm.prove(independent(x, sympy.S("1/2") - x, "1/2"), thirds).conditions)
    for other in catalog.erasure_channel("f"), catalog.z_channel("f"):
        assert lines(cm.prove(noisy, other)) == ["e = 0 and f = 0: the two sides agree"]
    [case] = cm.prove(catalog.markov_chain(2), catalog.fair_coin()).conditions
    assert [e.rhs for e in case.equations] == [sympy.Rational(1, 2)] * 4


def test_a_model_that_falls_apart_agrees_with_none():
    models = catalog.sns(), catalog.sns("1/2", "1/3")
    for sides in models, [x.sequence("0 1^n") for x in models]:
        assert len(cm.prove(*sides).conditions) == 2


def test_a_reversal_is_compared_also_where_its_edges_are_undefined():
    model = catalog.rrxor()
    assert "p = 0 and q = 0: the two sides agree" in lines(cm.prove(model, model.reverse()))
    assert lines(cm.prove(model.reverse(), catalog.periodic("0"))) == [
        "p = 1 and q = 1: the two sides agree"
    ]


def test_sides_agree_only_where_their_parts_are_valid():
    noisy, coin = catalog.binary_symmetric_channel, catalog.biased_coin
    mixed = cm.mixture([("w", coin("1/4")), ("1 - w", coin("1/2"))])
    for sides in [
        (noisy("1/10").output(coin("p")), coin("1/20")),
        (noisy("1/4").then(noisy("e")), noisy("1/8")),
        (mixed.sequence("1^n"), "2*(1/4)^n - (1/2)^n"),
    ]:
        conditions = cm.prove(*sides).conditions
        assert conditions.complete and not list(conditions)
    assert lines(cm.prove(mixed, coin("1/2"))) == ["w = 0: the two sides agree"]


def test_an_equation_that_cannot_be_solved_is_checked_on_all_words():
    sides = [catalog.rk_golden_mean(8, 8, x) for x in ("p^2", "1/2")]
    assert lines(cm.prove(*sides)) == ["1 - 2*p**2 = 0: the two sides agree"]


def test_roots_bring_no_false_poles_and_no_false_agreements():
    assert lines(cm.prove("(sqrt(p) - 1)*n", 0)) == ["p = 1: the two sides agree"]
    assert len(cm.prove(catalog.biased_coin().sequence("1^n"), "sqrt(p)^n").conditions) == 2
    assert not list(cm.prove("(sqrt(p) + 1)*n", 0).conditions)
    for sign, count in ("+", 0), ("-", 1):
        assert len(cm.prove(*[f"sqrt(p)^n/(1 {sign} sqrt(p))"] * 2).conditions) == count


def test_a_list_is_complete_only_if_no_divisor_can_vanish_unseen():
    assert "n = 6: a side is undefined" in lines(cm.prove("(n - 6)/(n - 6)", 1))
    rate, run = catalog.biased_coin().entropy_rate(), catalog.sns().sequence("0 1^n")
    for result in (
        cm.prove("(n - 99)/(n - 99)", 1),
        cm.prove("(n - p)/(n - p)", 1),
        rate / (1 - rate),
    ):
        assert not result.conditions.complete
    for result in cm.prove("n/n", 1), cm.prove(run / run, 1):
        assert result.conditions.complete


def test_a_largest_root_may_not_change_its_formula_in_a_box():
    edges = [("A", "B", 0, "p^2"), ("B", "A", 1, 1), ("A", "A", 1, 1), ("B", "B", 0, 1)]
    model = cm.HMM.from_weights(edges)
    for call in (
        lambda box: cm.maximise(ABSOLUTE, p=box).value == 1,
        lambda box: cm.prove_inequality(ABSOLUTE, 1, p=box),
        lambda box: cm.prove_inequality(model.sequence("0 1 1^n"), "p", p=box),
    ):
        assert call(("1/2", 1))
        with pytest.raises(cm.Undecided, match="change their form"):
            call((-2, 1))
    assert not cm.prove(model.sequence("1 1^n"), "(1/(1+p))^n/2").conditions.complete


def test_a_refutation_must_show_where_the_models_are_valid():
    coin = catalog.biased_coin
    for sides in [
        (coin("-p"), coin("acos(cos(p))")),
        (coin("p - 3").sequence("1^n"), "(pi() - asin(sin(p)) - 3)^n"),
    ]:
        with pytest.raises(cm.Undecided, match="no valid point"):
            cm.prove(*sides)
    proof = cm.prove(coin("p^2"), coin("acos(cos(p))^3"))
    assert proof.check()
    forged = json.loads(cm.prove("-p", "acos(cos(p))").to_json()) | {"point": ["-1/2"]}
    assert not cm.Proof.from_json(json.dumps(forged)).check()
    assert not cm.Proof.from_json(json.dumps(forged | {"point": None})).check()


def test_states_that_are_alike_wherever_the_model_is_valid_are_not_kept_apart():
    def chain(x):
        return cm.HMM([[f"1 - ({x})", x], ["1 - acos(cos(p))", "acos(cos(p))"]])

    with pytest.raises(cm.Undecided):
        chain("-p").statistical_complexity()
    assert chain("p/2").statistical_complexity().expr.has(cm.H)


def test_a_name_that_reads_as_a_formula_is_pointed_out():
    forged = json.loads(cm.prove_positive("p + n", p=(1, 2)).to_json())
    forged["parameters"]["p"] = "-5"
    assert "'-5' is the name of one parameter" in str(cm.Proof.from_json(json.dumps(forged)))
    pairs = cm.product(catalog.even(), catalog.biased_coin(sympy.Symbol("k'")))
    assert "is the name" not in cm.prove(pairs, pairs).text()
    odd = cm.HMM({"0 0": [["p"]], "1": [["1 - p"]]})
    assert "'0 0' is the name of one symbol" in str(
        cm.prove(odd.sequence(([], ["0 0"], [])), "p^n")
    )
