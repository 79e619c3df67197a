"""Irrational values in symbolic models, against brute force at a rational point that is very near."""

from fractions import Fraction

import sympy
from sympy import cos, exp, log, pi, sqrt

import exactcm as cm

from ..case import check
from .measures import MAIN

_X = sympy.Symbol("x")
VALUES = [
    sqrt(2) - 1,
    2 - sqrt(2),
    sqrt(2) / 2,
    (sqrt(5) - 1) / 2,
    sympy.CRootOf(_X**3 + _X - 1, 0),
    exp(-1),
    exp(-2),
    1 - exp(-1),
    1 / pi,
    log(2),
    cos(1),
]


def _near(value):
    return Fraction(int(value.evalf(30) * 10**14), 10**14)


def _drawn(case):
    """Exact values for the parameters, and rational ones with the same simple coincidences."""
    first, other = case.rng.sample(VALUES, 2)
    if abs(first + other - 1) < 1e-9 or first**2 == other or other**2 == first:
        other = sympy.Rational(2, 7)
    second, near = case.rng.choice(
        [(first, _near(first)), (1 - first, 1 - _near(first)), *[(other, _near(other))] * 3]
    )
    return (dict(zip(case.point, x, strict=False)) for x in ((first, second), (_near(first), near)))


def _has_more_ties(case, exact, near):
    """Whether some probabilities are equal, or sum to 1, at the exact values alone."""

    def distinct(point):
        chances = (sympy.sympify(edge[3]).subs(point) for edge in case.drawn)
        return len({round(y.evalf(40), 25) for x in chances for y in (x, 1 - x)})

    return (sqrt(5) - 1) / 2 in exact.values() or distinct(exact) < distinct(near)


@check(symbolic=0.15)
def irrational_values(case):
    exact, near = _drawn(case)
    truth, model = case.truth_at(near), case.model.subs(exact)
    word = case.word(1, 4)
    case.close(float(model.probability(word)), float(truth.process.probability(word)), word, exact)
    for name in MAIN:
        with case.asking(f"{name} at irrational values"), cm.limits(seconds=1):
            quantity, known = getattr(model, name)(), getattr(truth, name)()
            low, high = map(float, quantity.interval(1e-6))
            # Cμ and E can jump at a coincidence such as p^2 = 1 - p, but only downwards.
            if name == "entropy_rate" or not _has_more_ties(case, exact, near):
                case.agrees(low, known, name, exact, slack=2e-6)
            else:
                case.expect(low <= float(known.b) + 2e-6, name, exact, low)
            generic = getattr(case.model, name)()
            later = generic.subs(exact).interval(1e-6)
            case.expect(
                later[0] <= high + 1e-12 and low <= later[1] + 1e-12, name, exact, later, low
            )
            if (
                case.machine
                and case.is_ordinary(near, generic.conditions)
                and case.machine.is_finite
            ):
                formula = generic.expr.subs(exact).evalf()
                if formula.is_Number:
                    case.close(float(formula), low, name, exact, tolerance=2e-6)


@check(symbolic=0.1)
def functions_of_parameters(case):
    """The same model in other variables, as with a temperature."""
    u = sympy.Symbol("u")
    law = case.rng.choice([exp(-u), 1 / (1 + exp(2 * u)), sympy.tanh(u), cos(u) ** 2, sqrt(u) / 2])
    first, *others = case.point
    model = case.model.subs({first: law} | {s: case.point[s] for s in others})
    name, value = case.rng.choice(MAIN[:2]), case.rng.choice([0.25, 1.3])
    if case.machine is None:
        return
    with case.asking("lambdify of functions of parameters"), cm.limits(seconds=1):
        truth = getattr(case.truth_at(case.point | {first: _near(law.subs(u, value))}), name)()
        answer = cm.lambdify(u, getattr(model, name)())(value)
        case.agrees(float(answer), truth, name, law, value)
