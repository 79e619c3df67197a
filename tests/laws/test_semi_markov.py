"""Semi-Markov processes, against hidden Markov models and plain integrals."""

import pickle
import random
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
import sympy
from laws_oracle import counting_model, eta

import exactcm as cm
from exactcm.laws.process import IntervalProcess

GAMMA = "t^(3/2)*exp(-t)/gamma(5/2)"


@pytest.fixture
def without_models(monkeypatch):
    """Every law takes the general path."""
    return lambda: monkeypatch.setattr(IntervalProcess, "hidden", None)


def values(model):
    found = [model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()]
    parts = [(x.finite, x.log_coefficient) if hasattr(x, "finite") else (x,) for x in found]
    return [float(sum(x.interval(1e-13)) / 2) for part in parts for x in part]


def random_chain(draw):
    """Edges without laws. Each state is entered by one symbol, but a symbol may enter several."""
    entering = [0, 1, *(draw.randrange(3) for _ in range(draw.randint(0, 2)))]
    edges = []
    for i, own in enumerate(entering):
        targets = {
            x: j for j, x in draw.sample(list(enumerate(entering)), len(entering)) if x != own
        }
        weights = [draw.randint(1, 3) for _ in targets]
        edges += [
            (i, j, x, Fraction(w, sum(weights)))
            for (x, j), w in zip(targets.items(), weights, strict=True)
        ]
    return edges


def as_formula(chances):
    return sum(sympy.Rational(x) * sympy.KroneckerDelta(cm.n, k) for k, x in enumerate(chances, 1))


@pytest.mark.parametrize("seed", range(30))
def test_short_laws_against_counting(seed, without_models):
    draw, edges = random.Random(seed), []
    for edge in random_chain(draw):
        weights = [*(draw.randint(0, 2) for _ in range(draw.randint(0, 3))), 1]
        edges.append((*edge, [Fraction(w, sum(weights)) for w in weights]))
    written = [(*edge[:4], as_formula(edge[4])) for edge in edges]
    reference = counting_model(edges)
    if len(reference.components()) > 1:
        with pytest.raises(cm.NotErgodic):
            cm.SemiMarkov(written)
        return
    assert cm.prove(cm.SemiMarkov(written).to_hmm(), reference)
    without_models()
    model, answered = cm.SemiMarkov(written), 0
    for name in ("entropy_rate", "statistical_complexity", "excess_entropy", "anatomy"):
        try:
            ours = getattr(model, name)()
        except cm.Undecided:
            continue
        theirs, answered = getattr(reference, name)(), answered + 1
        for a, b in (
            zip(ours.values(), theirs.values(), strict=True)
            if name == "anatomy"
            else [(ours, theirs)]
        ):
            assert abs(a.interval(1e-12)[0] - b.interval(1e-12)[0]) < 1e-11, name
    assert answered


@pytest.mark.parametrize(
    "laws",
    [
        ["2^-n", "n*2^-n/2", "(2/3)^n/2", "3*4^-n"],
        ["2^-n", "step(n - 3)*2^(2 - n)", "n*2^-n/2", "step(n - 2)*(n - 1)*2^-n"],
        ["t*exp(-t)", "2*exp(-2*t)", "exp(-t)", "exp(-t)/2 + 3*exp(-3*t)/2"],
        ["exp(-t)/2 + exp(-2*t)", "exp(-t)/3 + 4*exp(-2*t)/3", "3*exp(-3*t)", "3*exp(-3*t)"],
    ],
    ids=str,
)
def test_both_paths_agree(laws, without_models):
    chain = [("B", "A", "a", "1/3"), ("C", "A", "a", 1), ("A", "B", "b", 1), ("B", "C", "c", "2/3")]
    edges = [(*edge, law) for edge, law in zip(chain, laws, strict=True)]
    assert cm.SemiMarkov(edges).to_hmm()
    expected = values(cm.SemiMarkov(edges))
    without_models()
    assert np.allclose(values(cm.SemiMarkov(edges)), expected, rtol=0, atol=1e-11)


def test_laws_that_join_after_a_delay():
    def model(second):
        chain = [("B", "A", "a", "1/2", "3/(1 + t)^4"), ("C", "A", "a", 1, second)]
        return cm.SemiMarkov(
            [*chain, ("A", "B", "b", 1, "2*exp(-2*t)"), ("B", "C", "c", "1/2", "exp(-t)")]
        )

    def stored(*tails):
        rate = 1 / (mp.mpf(1) / 4 + mp.quad(later, [0, mp.inf]) / 2 + 1)
        spread = sum(mp.quad(lambda u, w=w: eta(rate * w(u) / 2), knots) for w, knots in tails)
        return spread + 2 * eta(rate / 2)

    def first(u):
        return (1 + u) ** -3

    def later(u):
        return 8 * (2 + u) ** -3

    joined = stored((first, [0, 1]), (lambda u: first(u + 1) + later(u), [0, 10, mp.inf]))
    assert abs(float(model("24/(2 + t)^4").statistical_complexity().finite) - joined) < 1e-12

    def later(u):  # noqa: F811
        return 16 * (2 + u) ** -4

    apart = stored((first, [0, 10, mp.inf]), (later, [0, 10, mp.inf]))
    assert abs(float(model("64/(2 + t)^5").statistical_complexity().finite) - apart) < 1e-12


def test_a_refractory_period_only_adds_states_in_front():
    def model(law):
        chain = [("B", "A", "a", "1/2", GAMMA), ("C", "A", "a", 1, law)]
        return cm.SemiMarkov(
            [*chain, ("A", "B", "b", 1, "exp(-t)"), ("B", "C", "c", "1/2", "exp(-t)")]
        )

    generic = (
        model("step(t - d)*(t - d)^(3/2)*exp(d - t)/gamma(5/2)").statistical_complexity().finite
    )
    assert generic.expr.func.__name__.startswith("statistical_complexity_")
    rate = mp.mpf(2) / 9
    spread = mp.quad(lambda u: eta(rate * mp.gammainc(2.5, u, regularized=True)), [0, 5, 20, 80])
    expected = spread + eta(rate / 2) + eta(rate) + eta(rate / 2)
    found = cm.lambdify("d", generic)([0, 1])
    assert np.allclose(
        found,
        [float(model(GAMMA).statistical_complexity().finite), float(expected)],
        rtol=0,
        atol=1e-10,
    )


def test_states_with_one_future_are_merged():
    other = "4*t*sqrt(t)*exp(-t)/(3*sqrt(pi()))"
    short = cm.SemiMarkov([(0, 1, "a", 1, GAMMA), (1, 0, "b", 1, "2*t*exp(-t^2)")])
    long = [
        (0, 1, "a", 1, GAMMA),
        (1, 2, "b", 1, "2*t*exp(-t^2)"),
        (2, 3, "a", 1, other),
        (3, 0, "b", 1, "2*t*exp(-t^2)"),
    ]
    assert values(cm.SemiMarkov(long)) == values(short)
    long[2] = (2, 3, "a", 1, "t^(k - 1)*exp(-t)/gamma(k)")
    found = cm.lambdify("k", cm.SemiMarkov(long).excess_entropy())([2.5, 2.5 + 1e-12])
    assert np.allclose(found - float(short.excess_entropy()), [0, 1], atol=1e-9)


def test_a_rounded_constant_does_not_keep_states_apart():
    def ring(*laws):
        edges = [
            [
                (2 * k, 2 * k + 1, "x", 1, law),
                (2 * k + 1, (2 * k + 2) % (2 * len(laws)), "y", 1, GAMMA),
            ]
            for k, law in enumerate(laws)
        ]
        return values(cm.SemiMarkov([edge for pair in edges for edge in pair]))

    exact = "sqrt(2/pi())*exp(-t^2/2)"
    assert ring(exact, "0.7978845608028654*exp(-t^2/2)") == pytest.approx(ring(exact), abs=1e-12)


def test_gompertz_laws_join_after_a_delay():
    """What is left of the first law after log(2) is the second."""
    laws = "exp(t + 1 - exp(t))", "2*exp(t + 2 - 2*exp(t))"
    edges = [("A", "B", "x", 1, laws[0]), ("C", "B", "x", 1, laws[1])]
    edges += [("B", "A", "y", "1/2", "exp(-t)"), ("B", "C", "z", "1/2", "exp(-t)")]
    first, second = (lambda x, c=c: mp.exp(c - c * mp.exp(x)) for c in (1, 2))
    knots, delay = [0, 1, 2, 5], mp.log(2)
    rate = 1 / (mp.quad(first, knots) + mp.quad(second, knots) + 2)
    stored = 2 * eta(rate) + mp.quad(lambda x: eta(rate * first(x)), [0, delay])
    stored += mp.quad(lambda x: eta(rate * (first(x + delay) + second(x))), knots)
    assert values(cm.SemiMarkov(edges))[0] == pytest.approx(float(stored), abs=1e-11)


def test_long_laws_in_discrete_time_against_counting():
    laws = [
        [Fraction(m ** (k - 1)) / sympy.factorial(k - 1).p for k in range(1, 19)]
        for m in (Fraction(1, 2), Fraction(1))
    ]
    reference = counting_model([(k, 1 - k, k, 1, law) for k, law in enumerate(laws)])
    law = "{0}^(n - 1)*exp(-{0})/(n - 1)!"
    generic = cm.SemiMarkov([(0, 1, 0, 1, law.format("m")), (1, 0, 1, 1, law.format(1))])
    model = generic.subs(m="1/2")
    assert np.allclose(values(model), values(reference), rtol=0, atol=1e-12)
    assert abs(float(model.anatomy().b_mu) - float(reference.anatomy().b_mu)) < 1e-12
    measures = [generic.statistical_complexity(), generic.entropy_rate(), generic.excess_entropy()]
    assert np.allclose(cm.lambdify("m", measures)(0.5), values(model), rtol=0, atol=1e-10)
    assert abs(model.hazard(1, symbol=1).evalf() - np.exp(-1)) < 1e-15


def test_runs_that_may_reach_one_state_are_not_counted_apart():
    def model(a, b):
        return cm.SemiMarkov(
            [(0, 1, 0, 1, f"(1 - {a})*{a}^(n - 1)"), (1, 0, 1, 1, f"(1 - {b})*{b}^(n - 1)")]
        )

    assert model("(1/3)", "(2/3)").statistical_complexity() == 0
    with pytest.raises(cm.Undecided, match="two symbols"):
        model("exp(-1)", "(1 - exp(-1))").statistical_complexity()
    assert model("exp(-1)", "exp(-1)").statistical_complexity().evalf(20) == sympy.Float(1, 20)


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ([(0, 0, "a", 1, "exp(-t)")], "can follow itself"),
        ([(0, 1, "a", 1, "exp(-t)"), (1, 0, "b", 1, "2^-n")], "all be in n, or all in t"),
        (
            [(0, 1, "a", 1, "exp(-t)"), (1, 0, "b", 1, "exp(-2*t)")],
            "for 'b' from '1', the law does not",
        ),
        ([(0, 1, "a", 1, "2^-n"), (1, 0, "b", 1, "exp(-1)/n!")], "at least one step"),
        (
            [
                (0, 1, "a", 0.5, "exp(-t)"),
                (0, 2, "a", 0.5, "exp(-t)"),
                (1, 0, "b", 1, "exp(-t)"),
                (2, 0, "b", 1, "exp(-t)"),
            ],
            "unifilar",
        ),
        ([(0, 1, "a", 1)], "4 fields"),
        ([(0, 1, "a", 0.5, "exp(-t)"), (1, 0, "b", 1, "exp(-t)")], "sum"),
        ([], "no edges"),
    ],
)
def test_what_is_no_process_is_refused(edges, cause):
    with pytest.raises(cm.InvalidModel, match=cause):
        cm.SemiMarkov(edges)


def test_parameters_printing_and_pickling():
    edges = [
        ("A", "B", "x", "p", "t^(k - 1)*exp(-t)/gamma(k)"),
        ("A", "B", "y", "1 - p", "2*t*exp(-t^2)"),
        ("B", "A", "z", 1, GAMMA),
    ]
    model = cm.SemiMarkov(edges)
    assert pickle.loads(pickle.dumps(model)) == model == cm.SemiMarkov(model.edges())
    assert "Semi-Markov" in repr(model) and "Gamma" in cm.latex(model)
    assert cm.dot(model).count("->") >= 2 and "for" in cm.tikz(model)
    stored = model.statistical_complexity().finite
    points = [(0.3, 2.5), (0, 2.5), (1, 1), (0.5, 1)]
    found = cm.lambdify("p k", stored)(*np.transpose(points))
    assert np.allclose(found, [float(stored.subs(p=p, k=k)) for p, k in points], rtol=0, atol=1e-10)
    assert abs(float(stored.subs(p="sqrt(1/2)", k=2)) - float(stored.subs(p=0.5**0.5, k=2))) < 1e-14
    with pytest.raises(cm.InvalidInput, match="several edges fit"):
        model.hazard()
