"""Marzen, "Computational mechanics of 'syncable' nonunifilar Hidden Markov Models".

First what the report derives, then each row of docs/differences.md.
"""

import numpy as np
import pytest
import sympy
from sympy import Rational as R
from sympy import exp

import exactcm as cm
from exactcm import n, t

p, q, k, dt, N = cm.parameters("p q k dt N")
a, b = cm.parameters("a b")
SNS = cm.catalog.sns()
RUNS = SNS.epsilon_machine().family("0 1^n")
HALF = cm.catalog.sns("1/2", "1/2")
LIMIT = cm.catalog.continuous_sns(a, b).continuous_limit(dt)


def test_equations_16_19_and_23():
    assert cm.prove(HALF.epsilon_machine().family("0 1^n").pi, (n + 1) / (4 * 2**n))
    assert [
        str(m.evalf(6))
        for m in (HALF.statistical_complexity(), HALF.entropy_rate(), HALF.excess_entropy())
    ] == ["2.71147", "0.677867", "0.147232"]


def test_equations_31_37_and_44():
    top = p * (1 - q) ** n - q * (1 - p) ** n
    assert cm.prove(RUNS.pi, top / (p - q) * p * q / (p + q))
    assert cm.prove(RUNS.transition(1), top.subs(n, n + 1) / top)
    assert cm.prove(SNS.causal_irreversibility(), 0)


def test_equations_60_to_63():
    rate, again = p * q / (p + q), p * q / (p + q - p * q)
    coin = cm.catalog.biased_coin
    assert cm.prove(
        SNS.mutual_information(1),
        coin(rate).entropy_rate() - (1 - rate) * coin(again).entropy_rate(),
    )


def test_equations_81_and_82():
    waiting = SNS.mixed_states().family("1^n")
    top = p**2 * (1 - q) ** n - q**2 * (1 - p) ** n
    assert cm.prove(waiting.transition(1), top.subs(n, n + 1) / top)


def test_equations_6_and_25():
    assert str(HALF.epsilon_machine().family("0 1^n").transition(0)) == "n/(2*(n + 1))"


def test_equations_32_and_39():
    hazard = SNS.sequence("0 1^n 0") / SNS.sequence("0 1^n")
    below = p * (1 - q) ** n - q * (1 - p) ** n
    printed = p * q * ((1 - q) ** n + (1 - p) ** n) / below
    assert cm.prove(hazard, p * q * ((1 - q) ** n - (1 - p) ** n) / below).check()
    assert cm.prove(RUNS.transition(0), hazard)
    assert cm.prove(hazard, printed).counterexample == 0
    point = {p: R(1, 3), q: R(1, 4), n: 1}
    assert (RUNS.transition(0).subs(point), printed.subs(point)) == (R(1, 12), R(17, 12))


def test_equations_38_77_and_147():
    complexity = SNS.statistical_complexity()
    assert float(complexity.expr.subs({p: 1, q: R(1, 2)})) == pytest.approx(2.251629167)
    assert float(complexity.subs(p=1, q="1/2")) == pytest.approx(0.918295834)
    merging = {repr(c) for c in complexity.conditions if "causal" in c.effect}
    assert merging == {"p = 1: two causal states", "q = 1: two causal states"}


def test_equations_49_to_56():
    assert (
        sympy.simplify(
            LIMIT.density(t) - a * b / (a + b) * (a * exp(-b * t) - b * exp(-a * t)) / (a - b)
        )
        == 0
    )
    equal = LIMIT.subs(a=k, b=k)
    assert sympy.simplify(equal.density(t) - k / 2 * (1 + k * t) * exp(-k * t)) == 0
    complexity = equal.statistical_complexity()
    assert complexity.log_coefficient.expr == 1
    scale = cm.lambdify(k, complexity.finite)([0.1, 1, 7]) - np.log2(2 / np.array([0.1, 1, 7]))
    assert scale == pytest.approx([1.01252134975352] * 3, abs=1e-10)
    near = cm.lambdify((a, b), LIMIT.statistical_complexity().finite)(1, [1 - 1e-9, 1, 1 + 1e-9])
    assert np.ptp(near) < 1e-8


def test_equations_57_to_59():
    assert LIMIT.hazard(t).subs(t, 0) == 0
    assert LIMIT.entropy_rate().log_coefficient.expr == a * b / (a + b)


def test_equation_64():
    step = R(1, 10**8)
    information = cm.catalog.continuous_sns(1, 1, step).mutual_information(1)
    assert float(information / (step / 2) ** 2) * np.log(2) == pytest.approx(1, rel=1e-6)


def test_equation_65():
    excess = LIMIT.excess_entropy()
    assert str(excess.subs(a=1, b=1).evalf(6)) == "0.0282540"
    assert excess.subs(a=1, b=3).evalf(25) == excess.subs(a=100, b=300).evalf(25)


def test_equations_83_to_90():
    unequal = cm.HMM.from_rates(
        [[-2, 1, 1], [a, -a, 0], [b, 0, -b]], [0, 1, 1], dt
    ).continuous_limit(dt)
    assert list(unequal.atoms.values()) == [a * b / (a * b + a + b)]
    equal = unequal.subs(b=a).statistical_complexity()
    assert equal.log_coefficient.expr == 0
    assert cm.prove(equal.finite, cm.catalog.biased_coin(a / (a + 2)).entropy_rate())


def identical(size):
    rates = [[-a, *[a / size] * size]] + [
        [b * (-size if i == j else 1) for j in range(size + 1)] for i in range(1, size + 1)
    ]
    return cm.HMM.from_rates(rates, [0] + [1] * size, dt)


def test_the_multiplicity_after_equation_96():
    eigenvalues = identical(4).subs(a=1, b=2, dt="1/100").matrix().eigenvals()
    assert eigenvalues[1 - R(5 * 2, 100)] == 4 - 1


def test_equations_102_103_106_and_110():
    model, share = cm.catalog.identical_states(N, a, b), b / (a + b)
    assert cm.prove(model.sequence("0 1 1^n"), share * a * dt * (1 - b * dt) ** n)
    assert cm.prove(identical(3).probability("01"), 3 * (a / 3) * share * dt)


def test_identical_states_give_two_causal_states():
    assert len(identical(3).epsilon_machine().states) == 2
    assert len(identical(2).subs(a=2, b=1, dt="1/3").epsilon_machine().states) == 1


def test_figure_5():
    values = np.linspace(0.002, 1, 500)
    rates = cm.lambdify((p, q), SNS.entropy_rate())(values[:, None], values)
    best = np.unravel_index(rates.argmax(), rates.shape)
    assert rates.max() == pytest.approx(0.69424, abs=1e-5)
    assert sorted(values[list(best)]) == pytest.approx([0.382, 1])


def test_figure_6():
    excess = cm.lambdify((p, q), SNS.excess_entropy())(0.02, [0.02, 0.2])
    assert excess[1] < excess[0]


def test_figure_15():
    weights = list(cm.catalog.biased_states(3).stationary().values())[1:]
    assert [sympy.cancel(w / weights[0]) for w in weights] == [1, R(1, 2), R(1, 3)]
    models = {size: cm.catalog.biased_states(size, 1, 1, 1, "exp") for size in (8, 9, 10, 11)}
    assert max(models, key=lambda size: float(models[size].excess_entropy())) == 10
    assert min(models, key=lambda size: float(models[size].entropy_rate())) == 10
    assert max(models, key=lambda size: float(models[size].statistical_complexity())) == 9


def test_detailed_balance_gives_no_irreversibility():
    flows = [[1, 2, 1, 3], [2, 5, 2, 1], [1, 2, 1, 1], [3, 1, 1, 2]]
    balanced = cm.HMM.from_partition(flows, [0, 0, 1, 2], normalize=True)
    assert not balanced.epsilon_machine().is_finite and cm.prove(
        balanced.causal_irreversibility(), 0
    )
    assert not cm.prove(cm.catalog.ternary_syncable().causal_irreversibility(), 0)


def test_equation_144():
    model = cm.catalog.ternary_syncable("1/2", "1/3", "1/4")
    next_symbol = sympy.Matrix(
        2, 2, lambda i, j: model.sequence(f"{i + 1} 0^n {j + 1}").sum() / model.probability([i + 1])
    )
    weights = sympy.Matrix([[model.probability([1]), model.probability([2])]])
    assert (next_symbol - sympy.eye(2)).rank() == 1 and weights * next_symbol == weights


def test_section_6():
    model = cm.catalog.two_groups("1/2", "1/5")
    block = np.array(model.matrix(0), dtype=float)[:2, :2]
    values, vectors = np.linalg.eig(block.T)
    perron = vectors[:, values.argmax()] / vectors[:, values.argmax()].sum()
    following = float(model.probability("0^201") / model.probability("0^200"))
    stationary = np.array([float(w) for w in model.stationary().values()][:2])
    assert following == pytest.approx(perron @ block.sum(axis=1))
    assert abs(following - stationary @ block.sum(axis=1) / stationary.sum()) > 1e-3


def test_appendix_7_2():
    weights = HALF.sequence("0 1^n")[:80]
    assert sum(float(cm.H(w)) for w in weights) - float(HALF.statistical_complexity()) > 1
