"""Formulas in a dozen parameters, against sums over runs in floats that share no code with the engine."""

import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

import exactcm as cm
from exactcm.quantities.symbolic.matrix_terms import MatrixExponential, MatrixPower

P = sympy.symbols("p:12")
POINT = {p: sympy.Rational(k + 4, 19) for k, p in enumerate(P)}


def ring(p):
    """Each state waits, or moves on. The run has a different root for each."""
    size = len(p)
    waits = [(i, i, 0, 1 - p[i]) for i in range(size)]
    return waits + [(i, (i + 1) % size, int(i == size - 1), p[i]) for i in range(size)]


def tangled(hidden, resets, seed):
    """Hidden states emit 0, and each other symbol has one state. Twelve states have a parameter."""
    generator, size, edges = random.Random(seed), hidden + resets, []
    for i, p in zip(range(size), [*P, *[Fraction(1, 3)] * size], strict=False):
        targets = (i + 1) % size, generator.randrange(hidden), generator.randrange(hidden, size)
        chances = p / 2, (1 - p) / 2, Fraction(1, 2)
        edges += [(i, j, max(j - hidden + 1, 0), x) for j, x in zip(targets, chances, strict=True)]
    return edges


def by_runs(edges, point):
    """hμ, Cμ and E, where a causal state is the last symbol other than 0, and the steps since."""
    size = 1 + max(edge[0] for edge in edges)
    T = np.zeros((1 + max(edge[2] for edge in edges), size, size))
    for i, j, x, p in edges:
        T[x, i, j] += float(sympy.sympify(p).subs(point))
    weights = np.linalg.matrix_power((T.sum(0) + np.eye(size)) / 2, 4096)[0]
    powers = [np.linalg.matrix_power(T[0], n) for n in range(250)]
    pasts = np.array([weights @ A @ power for A in T[1:] for power in powers])
    futures = np.array([power @ A.sum(1) for A in T[1:] for power in powers])

    def H(x):
        return -(x[x > 0] * np.log2(x[x > 0])).sum()

    C = H(pasts.sum(1))
    return H(pasts @ T.sum(2).T) - C, C, C + H(futures @ weights) - H(pasts @ futures.T)


def measures(model):
    return model.entropy_rate(), model.statistical_complexity(), model.excess_entropy()


@pytest.mark.parametrize("edges", [ring(P), tangled(10, 2, 2)])
def test_twelve_parameters_have_formulas(edges):
    found, expected = measures(cm.HMM.from_edges(edges)), by_runs(edges, POINT)
    assert all(x.expr.has(MatrixPower) for x in found)
    assert [float(x.expr.xreplace(POINT).evalf()) for x in found] == pytest.approx(expected, 1e-9)
    assert cm.lambdify(P, found)(*map(float, POINT.values())) == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize("value", [0.5, sympy.sqrt(2) / 2, 1])
def test_a_matrix_power_holds_where_roots_meet(value):
    edges, point = ring(P[:6]), dict.fromkeys(P[:6], value)
    formula = cm.HMM.from_edges(edges).statistical_complexity().expr
    assert float(formula.subs(point).evalf()) == pytest.approx(by_runs(edges, point)[1], 1e-10)


def test_a_matrix_power_is_printed_and_differentiated():
    edges, step = ring(P[:6]), sympy.Rational(1, 10**5)
    rate = cm.HMM.from_edges(edges).entropy_rate()
    assert "[[1 - p0, p0, 0, 0, 0, 0], [0, 1 - p1, p1," in str(rate.formula())
    assert "1 - p_{0} & p_{0} & 0" in cm.latex(rate)
    assert pickle.loads(pickle.dumps(rate.expr)) == rate.expr
    low, high = (by_runs(edges, POINT | {P[2]: POINT[P[2]] + h})[0] for h in (-step, step))
    slope = rate.expr.diff(P[2]).xreplace(POINT).evalf(8)
    assert float(slope) == pytest.approx(float((high - low) / (2 * step)), 1e-5)


def test_matrix_terms_have_the_values_and_slopes_of_sympy_matrices():
    p, t = sympy.symbols("p t")
    row, matrix, column = [p, 1], [[-p, p], [0, -2]], [1, p**2]
    r, M, c = map(sympy.Matrix, (row, matrix, column))
    for term, plain in (
        (MatrixPower(row, matrix, column, 3), (r.T * M**3 * c)[0]),
        (MatrixExponential(row, matrix, column, t), (r.T * (M * t).exp() * c)[0]),
    ):
        for x, y in ((term, plain), *((term.diff(v), plain.diff(v)) for v in (p, t))):
            own, theirs = (float(z.subs({p: 0.3, t: 0.7}).evalf()) for z in (x, y))
            assert own == pytest.approx(theirs, 1e-12)


def test_six_rates_in_continuous_time():
    def excess(rates):
        Q = sympy.Matrix(6, 6, lambda i, j: rates[i] * (int(j == (i + 1) % 6) - int(i == j)))
        dt = sympy.Symbol("dt")
        model = cm.HMM.from_rates(Q.tolist(), [0, 0, 0, 0, 0, 1], dt)
        return model.continuous_limit(dt).excess_entropy()

    rates = [P[0] + P[6], *P[1:6]]
    formula = excess(rates).expr
    assert formula.has(MatrixExponential)
    expected = float(excess([x.subs(POINT) for x in rates]))
    assert float(formula.xreplace(POINT).evalf(10)) == pytest.approx(expected, 1e-8)
