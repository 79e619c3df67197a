"""Products against brute force, and derivatives, limits and series against values nearby."""

import warnings
from fractions import Fraction
from math import isnan, log, nan

import sympy
from sympy.core.function import AppliedUndef

import exactcm as cm

from ..brute_force.formulas import value_of
from ..case import check
from .measures import DIFFERENCES, MAIN
from .numpy_functions import has_formula

TINY = Fraction(1, 10**12)


def drawn_measure(case):
    name = case.rng.choices([*MAIN, *DIFFERENCES], [3, 3, 3, 1, 1])[0]
    quantity = getattr(case.model, name)() if has_formula(case, name) else None
    return name, quantity if quantity is not None and is_readable(quantity.expr) else None


def is_readable(formula):
    """A measure that only has a name cannot reach the widths that differences need."""
    return not formula.atoms(AppliedUndef) and "SumOverReturns" not in sympy.srepr(formula)


def digits(quantity, point, width=TINY**3):
    low, _ = quantity.subs(point).interval(width)
    return Fraction(low.p, low.q)


def as_float(quantity, point):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return float(cm.lambdify(list(point), quantity)(*point.values()))


def valid_step(case, point, symbol):
    """A tiny move to a valid point, upwards if it can be."""
    steps = (x for x in (TINY, -TINY) if case.truth_at(point | {symbol: point[symbol] + x}))
    return next(steps, None)


def read(formula, point, truth):
    """The terms of a high derivative can cancel beyond floats. A near miss is read again with more digits."""
    value = value_of(formula, point)
    return float(formula.subs(point).evalf(15)) if 1e-7 < abs(value - truth) < 1e-2 else value


def agrees_in_every_form(case, quantity, point, truth, *details):
    case.close(float(digits(quantity, point, 1e-11)), truth, *details, point, "digits")
    case.close(as_float(quantity, point), truth, *details, point, "floats")
    with case.asking(f"{case.question}, formula"):
        case.close(
            read(quantity.subs(point).expr, {}, truth), truth, *details, point, tolerance=1e-7
        )
        if point == case.point:
            case.close(read(quantity.expr, point, truth), truth, *details, tolerance=1e-7)


@check(symbolic=0.1)
def a_squared_root(case):
    name, quantity = drawn_measure(case)
    if quantity is None or (truth := getattr(case.truth, name)()).delta > 1e-10:
        return
    shift = case.rng.choice([-1, 1]) * Fraction(1, 50)
    level = Fraction(float(truth.mid)).limit_denominator(1000) - shift
    try:
        value = as_float(((quantity - level) ** Fraction(1, 2)) ** 2, case.point)
    except cm.InvalidModel:  # The measure is a constant.
        value = nan
    case.expect(isnan(value) == (shift < 0), name, level, value)


@check(symbolic=0.3)
def products(case):
    (first, a), (second, b) = drawn_measure(case), drawn_measure(case)
    if a is None or b is None:
        return
    k = case.rng.choice([2, -1, -2, Fraction(1, 2)])
    quantity = a * (b + 5) ** k * sympy.sqrt(2)
    for point in [case.point, *case.special_points(2)]:
        x, y = (getattr(case.truth_at(point), name)() for name in (first, second))
        if max(x.delta, y.delta) < 1e-10:
            truth = float(x.mid) * (float(y.mid) + 5) ** k * 2**0.5
            with case.asking("products"):
                agrees_in_every_form(case, quantity, point, truth, first, second, k)


@check(symbolic=0.4)
def derivatives(case):
    name, quantity = drawn_measure(case)
    if quantity is None:
        return
    for _ in range(case.rng.choice([1, 1, 2])):
        symbol, point = case.rng.choice(list(case.point)), case.point
        before, quantity = quantity, quantity.diff(symbol)
        name += f" d{symbol}"
    ends = [digits(before, point | {symbol: point[symbol] + x}) for x in (-TINY, TINY)]
    agrees_in_every_form(case, quantity, point, float((ends[1] - ends[0]) / 2 / TINY), name)


@check(symbolic=0.4)
def derivatives_at_special_points(case):
    name, quantity = drawn_measure(case)
    if quantity is None:
        return
    symbol = case.rng.choice(list(case.point))
    for point in case.special_points(2):
        if not (step := valid_step(case, point, symbol)):
            continue
        with case.asking("derivatives at special points"):
            slope, details = quantity.diff(symbol), (name, symbol, point)
            here, *near = (
                digits(quantity, point | {symbol: point[symbol] + x})
                for x in (0, step * 10**3, step)
            )
            try:
                value = float(slope.subs(point))
            except cm.NoDerivative:
                case.expect(abs(near[1] - here) > 1e-6, *details, "does not jump")
                case.expect(isnan(as_float(slope, point)), *details, "is not NaN")
                continue
            coarse, fine = float((near[0] - here) / step / 10**3), float((near[1] - here) / step)
            if abs(value) == float("inf"):
                case.expect(abs(near[1] - here) < 1e-4, *details, "jumps")
                case.expect((fine - coarse) * value > 0 and abs(fine - coarse) > 1e-3, *details)
                case.equal(as_float(slope, point), value, *details)
            else:
                case.close(value, fine, *details, tolerance=1e-7)
                agrees_in_every_form(case, slope, point, value, *details)


@check(symbolic=0.5)
def series_and_limits(case):
    name, quantity = drawn_measure(case)
    if quantity is None:
        return
    symbol = case.rng.choice(list(case.point))
    at = case.rng.choice([*map(Fraction, ("0", "0", "1", "1", "1/2"))])
    point = case.point | {symbol: at}
    step = valid_step(case, point, symbol)
    others = {s: x for s, x in point.items() if s != symbol}
    if not step or not quantity.parameters:
        return
    if others and case.rng.random() < 0.5:
        quantity, others = quantity.subs(others), {}

    def value(distance):
        return float(digits(quantity, others | {symbol: at + distance}, 1e-17))

    with case.asking("limits"):
        limit = quantity.limit(symbol, at)
        found = float(limit.subs(others) if others else limit)
        if abs(found) == float("inf"):
            case.expect((value(step) - value(step * 10**4)) * found > 0, name, symbol, at)
        else:
            case.close(found, value(step), name, symbol, at, tolerance=1e-8)
        for special in case.special_points(2) if others else ():
            if case.truth_at(near := special | {symbol: at + step}):
                rest = {s: special[s] for s in others}
                with case.asking("limits at special points"):
                    if abs(found := as_float(limit, rest)) < float("inf"):
                        truth = float(digits(quantity, near, 1e-12))
                        case.close(found, truth, name, symbol, at, rest, tolerance=1e-8)
    order = case.rng.choice([1, 2, 2, 3])
    with case.asking("series"):
        series = quantity.series(symbol, at, order).removeO()
        # A wrong coefficient would be far above the bound at this distance, and rounding below it.
        distance = step / TINY / 10 ** (12 // order)
        found = value_of(series, others | {symbol: at + distance})
        bound = 300 * float(abs(distance)) ** order * -log(abs(distance))
        if abs(found - value(distance)) > bound:
            # The next coefficient may be large. Unlike a wrong one, it falls off with the full order.
            far = value_of(series, others | {symbol: at + 10 * distance}) - value(10 * distance)
            bound = max(bound, 3 * abs(far) / 10**order)
        case.close(found, value(distance), name, symbol, at, order, tolerance=bound)


@check(symbolic=0.15)
def places_that_reuse_a_name(case):
    """A limit or a slope binds its parameter, and a later value may bring that name back."""
    name, quantity = drawn_measure(case)
    if quantity is None or not quantity.parameters:
        return
    symbol, free = case.rng.choice(quantity.parameters), sympy.Symbol("free")
    scale = case.rng.choice([1, 2, -3])
    point = case.point | {symbol: case.point[symbol] * scale}
    is_limit = case.rng.random() < 0.6
    plain = quantity if is_limit else quantity.diff(symbol)
    bound = plain.limit(symbol, free) if is_limit else plain.subs(symbol, free)
    moved, truth = bound.subs(free, symbol / scale), float(digits(plain, case.point, 1e-11))
    case.close(as_float(moved, point), truth, name, symbol, scale, is_limit)
