"""`conditions` lists every value at which a formula fails, and none that no model has."""

from fractions import Fraction

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import exactcm as cm
from exactcm.algebra.reading import read_together
from exactcm.algebra.real_points import has_point
from exactcm.quantities.special.cases import solutions

p, q, a = cm.parameters("p q a")
HALF = sympy.Rational(1, 2)


def holds_at(conditions, point):
    return [c for c in conditions if all((e.lhs - e.rhs).subs(point) == 0 for e in c.equations)]


def test_a_point_inside_a_surface_on_which_nothing_changes():
    edges = [
        (0, 2, 0, p),
        (0, 2, 1, 1 - p),
        (1, 0, 0, HALF),
        (1, 1, 1, HALF),
        (2, 2, 1, q),
        (2, 1, 0, 1 - q),
    ]
    model = cm.HMM.from_edges(edges)
    complexity, point = model.statistical_complexity(), {p: HALF, q: HALF}
    assert complexity.subs(point).expr == 0 != complexity.expr.subs(point)
    for conditions in (
        complexity.conditions,
        model.epsilon_machine().conditions,
        cm.prove(complexity, complexity.expr).conditions,
    ):
        assert holds_at(conditions, point) and not holds_at(conditions, {p: HALF, q: HALF / 2})
    assert complexity.conditions.complete


def test_edges_on_which_a_run_ends_raise_nothing():
    coin = cm.HMM.from_edges(
        [
            (0, 0, 1, q * p),
            (0, 1, 0, q * (1 - p)),
            (0, 0, 0, 1 - q),
            (1, 0, 1, p * q),
            (1, 0, 0, 1 - p * q),
        ]
    )
    rate = coin.entropy_rate()
    assert (
        rate.expr in (cm.H(p * q), cm.H(1 - p * q))
        and not rate.conditions
        and not coin.epsilon_machine().conditions
    )
    assert cm.prove(rate, cm.H(p * q)).conditions is not None
    edges = [
        (0, 2, 1, HALF),
        (0, 2, 0, HALF),
        (1, 2, 0, p),
        (1, 0, 1, 1 - p),
        (2, 0, 1, q**2),
        (2, 1, 0, 1 - q**2),
    ]
    assert holds_at(cm.HMM.from_edges(edges).causal_irreversibility().conditions, {p: 1, q: HALF})


def cases(system, constraints=(p, 1 - p, q, 1 - q)):
    field, values = read_together([*system, *constraints])
    return [
        case.equations for case in solutions(field, values[: len(system)], values[len(system) :])
    ]


def test_equations_with_no_valid_solution_are_left_out():
    assert (
        cases([a**2 + 2 * a + 2], [a])
        == cases([p**2 - 2])
        == cases([p**2 + q**2 - 3])
        == cases([p + q - 3])
        == []
    )
    assert len(cases([2 * p**2 - 1])) == len(cases([p**2 + q**2 - 1])) == 1


@pytest.mark.parametrize(
    ("system", "point"),
    [
        ([p + q], {p: 0, q: 0}),
        ([p**2 + q**2 - 2], {p: 1, q: 1}),
        ([(2 * p - 1) ** 2 + (3 * q - 1) ** 2], {p: HALF, q: sympy.Rational(1, 3)}),
        ([4 * p**2 + 4 * q**2 - 2, 8 * p**3 + 8 * q**2 - 3], {p: HALF, q: HALF}),
    ],
)
def test_isolated_zeros_are_found(system, point):
    assert point in [dict(found) for found in cases(system)]


def test_solving_for_a_parameter_loses_no_zero():
    found = cases([(2 * p - 1) * q - (2 * a - 1) * (a + 1) * q**2 - (2 * a - 1)], [p, q, a, 1 - a])
    point = {p: HALF, q: 7, a: HALF}
    assert any(all((x - y).subs(point) == 0 for x, y in equations) for equations in found)
    assert {p: 0, a: 0} in map(dict, cases([p * q + a], [p, q, a]))


@given(st.lists(st.lists(st.integers(-3, 3), min_size=6, max_size=6), min_size=1, max_size=3))
def test_a_region_that_holds_a_point_of_a_grid_is_not_called_empty(rows):
    polynomials = [
        sum(c * x for c, x in zip(row, (1, p, q, p * q, p**2, q**2), strict=True)) for row in rows
    ]
    _, values = read_together([*polynomials, p + q])
    grid = [Fraction(k, 3) for k in range(-12, 13)]
    inside = any(
        all(
            sum(c * m for c, m in zip(row, (1, x, y, x * y, x * x, y * y), strict=True)) > 0
            for row in rows
        )
        for x in grid
        for y in grid
    )
    assert has_point(values[:-1]) or not inside
    assert has_point([values[0], -values[0]]) is False


def test_groups_stay_valid_under_subs():
    edges = [("A", "B", 1, "a/N"), ("B", "A", 0, "b"), ("B", "B", 1, "b")]
    model = cm.HMM.from_groups({"B": "N"}, edges, stay={"A": 0, "B": 1})
    for subject in (model, model.reverse(), model.entropy_rate(), model.subs(a="1/2")):
        for values, cause in (
            ({"N": -3}, "whole"),
            ({"N": HALF}, "whole"),
            ({"N": 3, "b": HALF}, "stays"),
        ):
            with pytest.raises(cm.InvalidModel, match=cause):
                subject.subs(values)
    with pytest.raises(cm.InvalidModel, match="stays"):
        model.subs(N=3).subs(b=HALF)
    assert model.subs(N=2, b=HALF, a=HALF).entropy_rate().expr == 1


def test_numpy_functions_know_what_a_group_requires():
    model = cm.catalog.identical_states(k_A=1, k_B=1, dt="1/10")
    with pytest.warns(RuntimeWarning, match="4 of 6"):
        values = cm.lambdify("N", model.entropy_rate())([-3, 0.5, 1, 2.5, 3, 11])
    assert [x == x for x in values] == [False, False, True, False, True, False]
    assert values[4] == pytest.approx(float(model.subs(N=3).entropy_rate()))


def test_a_tie_of_exact_rates_in_a_continuous_limit():
    edges = [
        (0, 0, 0, "1 - a*dt"),
        (0, 1, 0, "dt"),
        (0, 0, 1, "(a - 1)*dt"),
        (1, 1, 0, "1 - b*dt"),
        (1, 0, 1, "b*dt"),
    ]
    finite = cm.HMM.from_edges(edges).continuous_limit("dt").statistical_complexity().finite
    small = Fraction(1, 3 * 10**10)
    assert cm.lambdify("a b", finite)(1 + small, small) == 0


@pytest.mark.parametrize(
    ("entry", "point"), [("p^2 + q^2", {p: "3/5", q: "4/5"}), ("2*p^2", {p: "sqrt(2)/2"})]
)
def test_an_edge_that_is_linear_in_no_parameter(entry, point):
    model = cm.HMM.from_edges([(0, 1, 0, 1), (1, 0, 0, entry), (1, 0, 1, f"1 - ({entry})")])
    for result in (model.statistical_complexity(), model.excess_entropy(), model.epsilon_machine()):
        assert holds_at(result.conditions, {name: sympy.sympify(x) for name, x in point.items()})


def test_a_system_with_no_real_solution_is_left_out():
    assert cases([5 * a**2 - 1, 40 * p**2 + 40 * q**2 + 3], [1 - p**2 - q**2 - 2 * a**2]) == []


@pytest.mark.parametrize("length", range(3))
def test_a_closed_form_holds_where_a_root_vanishes(length):
    edges = [(0, 1, 0, "q"), (0, 2, 1, "1 - q"), (1, 0, 0, "q"), (1, 2, 1, "1 - q")]
    model = cm.HMM.from_edges([*edges, (2, 0, 0, "q**2"), (2, 2, 1, "1 - q**2")])
    sequence = model.sequence("0 (1 0)^n")
    formula = sequence.closed_form(cm.n).subs(cm.n, length)
    assert not sequence.conditions and formula.subs("q", 1) == int(length == 0)


def test_a_model_that_is_never_valid_has_no_weights():
    edges = [(0, 3, 0, "p"), (0, 1, 1, "1 - p"), (1, 0, 0, "p"), (1, 2, 1, "1 - p"), (3, 0, 1, 1)]
    model = cm.HMM.from_edges([*edges, (2, 1, 1, "q"), (2, 3, 0, "1 - q")])
    with pytest.raises(cm.InvalidModel, match="no parameter values"):
        model.subs(q="1 - p**2/(p - 1)").statistical_complexity()


def test_no_condition_lies_on_a_pole_of_its_own_value():
    """The two complexities agree throughout, also on a curve p = (1 - q)^2/(q^2 + 2q - 1) where states merge."""
    edges = [(0, 1, 0, "1/2"), (0, 2, 1, "1/2"), (1, 0, 0, "p/(1 + p)"), (1, 2, 1, "1/(1 + p)")]
    model = cm.HMM.from_edges([*edges, (2, 1, 0, "q"), (2, 0, 0, "1 - q")])
    conditions = model.causal_irreversibility().conditions
    assert len(conditions) == 0 and conditions.complete
    assert len(model.subs(p=1, q="1/2").epsilon_machine().states) == 2


def test_a_surface_that_is_valid_at_one_point_only():
    """On p q = 1 an edge is negative, except at p = q = 1, where the process is constant."""
    first = [(0, 1, 0, "p*q"), (0, 0, 1, "1 - p*q")]
    second = [(1, 1, 2, "q"), (1, 1, 0, "p*(1 - q)"), (1, 0, 0, "(1 - p)*(1 - q)")]
    model = cm.HMM.from_edges(first + second)
    values = cm.lambdify("p q", model.entropy_rate())([1.0] * 40 + [0.0], [1.0] * 40 + [0.5])
    assert values == pytest.approx([0] * 41, abs=1e-10)
    with pytest.raises(cm.InvalidModel, match="no parameter values"):
        model.subs(p="1/q").epsilon_machine()
