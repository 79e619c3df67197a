import copy
import math
import pickle
from decimal import Decimal
from fractions import Fraction

import gmpy2
import numpy as np
import pytest
import sympy
from sympy import Rational as R

import exactcm as cm

p, q = cm.parameters("p q")


def golden(p):
    return cm.HMM.from_edges([("A", "A", 0, f"1 - {p}"), ("A", "B", 1, p), ("B", "A", 0, 1)])


def chain(a, b):
    return cm.HMM.from_edges(
        [("A", "A", 0, 1 - a), ("A", "B", 1, a), ("B", "A", 0, b), ("B", "B", 1, 1 - b)]
    )


def weights(model):
    return list(model.stationary().values())


def test_several_closed_classes():
    model = cm.HMM([["1/2", "1/6", "1/3"], [0, 1, 0], [0, 0, 1]])
    for call in (
        model.stationary,
        model.entropy_rate,
        model.excess_entropy,
        model.reverse,
        model.epsilon_machine,
    ):
        with pytest.raises(cm.NotErgodic, match=r"\{'1'\}; \{'2'\}") as caught:
            call()
        assert caught.value.classes == ((1,), (2,))
    assert [part.states for part in model.components()] == [(1,), (2,)]


def test_transient_states_have_no_weight():
    model = cm.HMM.from_edges([("T", "A", 1, 1), *golden("1/2").edges()])
    assert dict(model.stationary()) == {"T": 0, "A": R(2, 3), "B": R(1, 3)}
    assert model.reverse().states == ("A", "B")
    assert model.entropy_rate().expr == R(2, 3)
    assert not model.is_irreducible()


def test_a_periodic_chain():
    model = cm.HMM([[0, "1/4", "3/4"], [1, 0, 0], [1, 0, 0]])
    assert weights(model) == [R(1, 2), R(1, 8), R(3, 8)]
    assert model.period() == 2


def test_columns():
    matrix = [["9/10", "1/2"], ["1/10", "1/2"]]
    with pytest.raises(cm.InvalidModel, match="columns sum to one"):
        cm.HMM(matrix)
    assert weights(cm.HMM(matrix, convention="column")) == [R(5, 6), R(1, 6)]


def test_rounded_rows():
    with pytest.raises(cm.InvalidModel, match=r"row of state '0'.* 1/1000 short"):
        cm.HMM([[0.333, 0.666], [0.999, 0]])
    assert weights(cm.HMM([[0.333, 0.666], [0.999, 0]], normalize=True)) == [R(3, 5), R(2, 5)]
    assert weights(chain(1e-30, 3e-30)) == [R(3, 4), R(1, 4)]


@pytest.mark.parametrize(
    ("matrices", "place"),
    [
        ([[p, 2 * p + 5], [1, 0]], r"row of state '0' sum to 3\*p \+ 5"),
        ([[-0.5, 1.5], [1, 0]], "'0' -> '0'.*negative"),
        ([[1, 0], [math.nan, 1]], "'1' -> '0'.*not a finite"),
        ({"a": [[1, 0], [1]]}, "row 1 of the matrix of 'a' has 1"),
        ({"a": [[1]], "b": [[0, 0], [0, 0]]}, "matrix of 'b' has 2 rows"),
        ([], "no states"),
        ({"a": []}, "no states"),
        ([[sympy.sqrt(2), 1 - sympy.sqrt(2)], [1, 0]], "is negative"),
        ([["1/0", 1], [1, 0]], "divides by zero"),
        ([["2 p", 1], [1, 0]], "before 'p'"),
        ([[None, 1], [1, 0]], "NoneType"),
        (5, "must be a list"),
    ],
)
def test_bad_models_name_the_place(matrices, place):
    with pytest.raises(cm.InvalidModel, match=place):
        cm.HMM(matrices)


def test_a_state_needs_a_way_out():
    with pytest.raises(cm.InvalidModel, match=r"'B'.*way out"):
        cm.HMM.from_edges([("A", "B", 0, 1)])


@pytest.mark.parametrize(
    "third",
    [
        Fraction(1, 3),
        gmpy2.mpq(1, 3),
        1 / 3,
        np.float64(1 / 3),
        R(1, 3),
        sympy.Float(1 / 3),
        "1/3",
        " (1 − 2/3) ",
    ],
)
def test_every_kind_of_third(third):
    assert cm.catalog.biased_coin(third).probability("1") == R(1, 3)


@pytest.mark.parametrize(
    "tenth", [Decimal("0.1"), np.float32(0.1), "10%", "1e-1", ".1", 0.3 - 0.2, "10^-1"]
)
def test_every_kind_of_tenth(tenth):
    assert cm.catalog.biased_coin(tenth).probability([1]) == R(1, 10)


def test_text_is_never_run(tmp_path):
    target = tmp_path / "made"
    with pytest.raises(cm.InvalidModel, match="cannot read"):
        cm.catalog.biased_coin(f"__import__('os').mkdir({str(target)!r})")
    assert not target.exists()


def test_the_forms_of_a_model_agree():
    partition = cm.HMM.from_partition([["1 - p", p], [1, 0]], [0, 1], states="AB")
    emissions = cm.HMM.from_emissions([["1 - p", p], [1, 0]], np.eye(2), states="AB")
    matrices = cm.HMM(
        {0: sympy.Matrix([[1 - p, 0], [1, 0]]), "1": [[0, p], [0, 0]]}, states=["A", "B"]
    )
    assert partition == emissions == matrices == golden("p")
    assert cm.HMM(np.array([[[0.5, 0], [1, 0]], [[0, 0.5], [0, 0]]]), states="AB") == golden("1/2")


def test_repeated_edges_add_up():
    model = cm.HMM.from_edges([(0, "0", 0, "1/4"), ("0", 0, "0", "1/4"), (0, 0, 1, "1/2")])
    assert (model.states, model.probability("0")) == ((0,), R(1, 2))


@pytest.mark.parametrize("values", [{"p": 2}, {"p": -0.1}, {"r": 0}, {"p": "1/0"}])
def test_bad_substitutions(values):
    with pytest.raises(cm.InvalidModel):
        golden("p").subs(**values)


def test_substitution_is_simultaneous_and_keeps_users_symbols():
    own = sympy.Symbol("p", positive=True)
    assert cm.catalog.sns(own).stationary()["B"] == own / (own + q)
    assert cm.catalog.sns().subs({p: q, q: p}).stationary()["A"] == p / (p + q)


def test_coins_in_disguise_have_one_state():
    rounded = cm.HMM.from_edges(
        [("A", "A", 0, 0.7), ("A", "B", 1, 0.3), ("B", "A", 0, 0.7), ("B", "B", 1, 0.1 + 0.2)]
    )
    hidden = cm.HMM.from_emissions([[0.5, 0.5], [0.5, 0.5]], [[0.25, 0.75], [0.75, 0.25]])
    for model in (rounded, hidden, chain(R(1, 4), R(3, 4)), chain(p, q).subs(p=0.25, q=0.75)):
        assert len(model.epsilon_machine().states) == 1
        assert model.statistical_complexity().expr == 0
        assert model.dimension() == 1
    assert chain(p, q).statistical_complexity().subs(p="1/4", q="3/4").evalf() == sympy.Float(0)
    assert len(chain(p, q).epsilon_machine().subs(q=1 - p).states) == 1


@pytest.mark.parametrize(
    "name", ["E", "I", "N", "S", "e", "gamma", "lambda", "n", "z", "t", "x", "x0", "α"]
)
def test_any_name_is_an_ordinary_parameter(name):
    model, symbol = cm.catalog.sns(name, "1/2"), sympy.Symbol(name)
    weights = model.epsilon_machine().families[0].pi
    assert weights.closed_form(cm.n).subs({cm.n: 2, symbol: R(1, 3)}) == weights[2].subs(
        symbol, R(1, 3)
    )
    assert weights.generating_function(cm.z).subs(cm.z, 1).simplify() == 1
    quantity = model.excess_entropy()
    expected = float(cm.catalog.sns("1/3", "1/2").excess_entropy())
    assert float(quantity.subs({name: "1/3"})) == expected
    assert cm.lambdify([name], quantity)(1 / 3) == pytest.approx(expected, abs=1e-10)
    assert float(quantity.expr.subs(symbol, R(1, 3))) == pytest.approx(expected)
    assert cm.prove(weights, weights.closed_form())
    assert float(model.transient_information().subs({name: "1/3"})) > 0


def test_long_words_are_exact_and_print():
    model = golden("1/3")
    probability = model.probability("0" * 10_000)
    assert probability == model.probability("0^10000") == R(3, 4) * R(2, 3) ** 9_999
    assert len(cm.latex(probability)) > 7_000
    proof = cm.prove(model.sequence("0^10000 1^n"), 0)
    assert len(proof.text()) > 7_000
    assert cm.Proof.from_json(proof.to_json()).check()


@pytest.mark.parametrize(
    "call",
    [
        lambda: golden("1/3").sequence("0^n")[10**12],
        lambda: golden("p").sequence("0^n")[10**12],
        lambda: cm.catalog.sns().sequence("0 1^n")[10**6],
        lambda: golden("p^(9^9^9)"),
        lambda: golden("1e-999999999999"),
        lambda: golden("1/3").power(0, 10**12),
        lambda: golden("1/3").probability("0^1000000000000"),
        lambda: golden("1/3").excess_entropy().evalf(10**9),
        lambda: golden("1/3").sample(10**13),
    ],
)
def test_huge_requests_name_their_limit(call):
    with pytest.raises(cm.LimitExceeded, match=r"limit \w+=.*cm.limits"):
        call()


def test_a_huge_index_is_fine_where_nothing_grows():
    assert cm.catalog.periodic("001").sequence("(001)^n")[10**12] == R(1, 3)


def test_limits_can_be_changed():
    with cm.limits(bits=100), pytest.raises(cm.LimitExceeded, match="bits=100"):
        golden("1/3").sequence("0^n")[10_000]
    with pytest.raises(cm.InvalidInput, match="no limit is named"), cm.limits(time=3):
        pass


def test_words_and_patterns():
    model = cm.HMM.from_edges(
        [("A", "B", "up", 1), ("B", "A", "down", "1/2"), ("B", "B", "up", "1/2")]
    )
    assert model.probability("up down") == model.probability(["up", "down"]) == R(1, 3)
    assert model.sequence("(up down)^n up")[2] == model.probability("up down up down up")
    assert golden("p").sequence("10^n1")[2] == golden("p").probability("1001")
    assert golden("p").probability("") == 1
    for bad in ("0 2^n", "0^n 1^n", "(01^n", "^n", "01"):
        with pytest.raises(cm.InvalidInput):
            golden("p").sequence(bad)


def results():
    model = cm.catalog.ternary_syncable("1/3", "1/4", "r")
    machine, limit = model.epsilon_machine(), cm.catalog.continuous_sns().continuous_limit("dt")
    sequence = model.sequence("1 0^n")
    return [
        model,
        model.reverse(),
        machine,
        machine.families[0],
        machine.families[0].pi,
        machine.conditions,
        model.stationary(),
        model.mixed_states(),
        model.bidirectional_machine(),
        model.crypticity() / 2 + 1,
        sequence,
        sequence / (sequence + 1),
        sequence.recurrence(),
        cm.prove(sequence, 0),
        cm.AnyProcess("01"),
        limit,
        limit.entropy_rate(),
        golden("p").anatomy(),
        golden("p").power_spectrum(),
        cm.catalog.biased_states(2, 1, 1, 1, "exp"),
    ]


@pytest.mark.parametrize("result", results(), ids=lambda result: type(result).__name__)
def test_results_print_pickle_and_do_not_change(result):
    for other in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert cm.latex(other) == cm.latex(result)
    assert "object at" not in repr(result)
    assert result._repr_html_() and result._repr_latex_().startswith("$") and sympy.latex(result)
    with pytest.raises(AttributeError, match="immutable"):
        result.anything = 1


def test_arguments_have_their_documented_names():
    model = golden("p")
    assert model.power(x=0, n=1) == model.matrix(x=0) and model.resolvent(x=1, z=0) == sympy.eye(2)
    assert cm.latex(x=p) == "p" and "digraph" in cm.dot(x=model) and "tikz" in cm.tikz(x=model)
    assert cm.lambdify(parameters=[p], quantity_or_list=model.entropy_rate())(1) == 0


def test_the_index_of_a_member_of_a_pair_may_be_a_name():
    machine = cm.catalog.sns("1/2", "1/3").bidirectional_machine()
    weight = machine.weight(("0 1^n", "m"), "0")
    [m] = weight.free_symbols
    assert weight.subs(m, 3) == machine.weight("0 1^3", "0") != 0
