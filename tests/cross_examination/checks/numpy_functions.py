"""`lambdify` and `sweep` against proved digits, at generic, special and extreme points."""

import warnings
from fractions import Fraction
from itertools import product

import numpy as np

import exactcm as cm
from exactcm.api.values.quantity import amount_of

from ..case import check
from .measures import DIFFERENCES, MAIN

PROMISE = 1e-10
EXTREMES = [1 - 1e-9, 1 - 1e-13, 1e-9, 1e-13, 1e-165, 0.5 + 1e-9, 1 - Fraction(1, 10**20)]


def extreme_point(case):
    first = case.rng.choices(EXTREMES, [4, 4, 2, 2, 1, 1, 1])[0]
    second = case.rng.choice([first, case.rng.choice(EXTREMES), 0.5, 0.3])
    values = [first, second][: len(case.point)]
    case.rng.shuffle(values)
    return dict(zip(case.point, values, strict=True))


def compare(case, name, quantity, point, value):
    """A float stands for its shortest decimal."""
    exact = {symbol: Fraction(str(x)) for symbol, x in point.items()}
    if case.machine.is_finite:
        truth = getattr(case.truth_at(exact), name)()
        if truth.delta < PROMISE:
            return case.agrees(value, truth, name, point, slack=PROMISE)
    low, _ = quantity.subs(exact).interval(PROMISE / 100)
    return case.close(value, float(low), name, point, tolerance=PROMISE * 1.01)


def function_of(case, name):
    quantity = getattr(case.subject, name)()
    return quantity, cm.lambdify(list(case.point), quantity)


def has_formula(case, name):
    """Quantities with only bounds cannot reach the promised width, and take long to say so."""
    return case.machine and (name in MAIN[:2] or case.truth.reverse.forward)


@check(symbolic=0.7)
def numpy_functions(case):
    name = case.rng.choices([*MAIN, *DIFFERENCES], [3, 2, 3, 1, 1])[0]
    if not has_formula(case, name):
        return
    quantity, function = function_of(case, name)
    with case.asking("lambdify, simple points"):
        points = [case.point, *case.special_points(3)]
        values = function(*np.array([[*point.values()] for point in points], dtype=float).T)
        for point, value in zip(points, values, strict=True):
            compare(case, name, quantity, point, float(value))
    with case.asking("lambdify, extreme points"):
        point = extreme_point(case)
        compare(case, name, quantity, point, float(function(*point.values())))
    with case.asking("lambdify, invalid points"), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        if case.truth_at(dict.fromkeys(case.point, -3)) is None:
            value = function(*[-3.0] * len(case.point))
            case.expect(np.isnan(value) and len(warned) == 1, name, value, len(warned), "warnings")


@check(symbolic=1)
def excess_entropy_near_the_corners(case):
    """E is a difference of large terms there, so it is the first to lose digits."""
    name = "excess_entropy"
    if not has_formula(case, name):
        return
    quantity, function = function_of(case, name)
    gap = case.rng.choice([1e-9, 1e-13])
    for corner in case.rng.sample([*product([gap, 1 - gap], repeat=len(case.point))], 2):
        with case.asking("lambdify, near corners"):
            point = dict(zip(case.point, corner, strict=True))
            compare(case, name, quantity, point, float(function(*corner)))


@check(symbolic=0.3)
def square_grids(case):
    """Both axes have the same values, so half is copied if the measure is taken for symmetric."""
    name = case.rng.choice(MAIN)
    if len(case.point) < 2 or not has_formula(case, name):
        return
    quantity, function = function_of(case, name)
    if not amount_of(quantity).terms.narrows_freely:
        return  # each of the 400 points would get an enclosure of its own
    axis = np.arange(1, 21) / 40
    with case.asking("lambdify, square grids"):
        table = function(axis[:, None], axis)
        i, j = case.rng.sample(range(4, 20), 2)
        for place in ((i, j), (j, i), (i, i)):
            point = dict(zip(case.point, axis[list(place)].tolist(), strict=True))
            compare(case, name, quantity, point, float(table[place]))


@check(symbolic=0.05)
def sweep(case):
    if case.machine is None:
        return
    names, axis = MAIN[:2], [0.25, 0.6]
    quantities = [getattr(case.model, name)() for name in names]
    tables = cm.sweep(quantities, {str(symbol): axis for symbol in case.point})
    for name, quantity, table in zip(names, quantities, tables, strict=True):
        for place in np.ndindex(table.shape):
            point = {symbol: axis[k] for symbol, k in zip(case.point, place, strict=True)}
            compare(case, name, quantity, point, float(table[place]))


@check(symbolic=0.6)
def ties_between_computed_floats(case):
    """Cμ and E jump at a tie, which must be seen to hold although the last bit says otherwise."""
    name, kind = case.rng.choice([MAIN[0], MAIN[0], MAIN[2]]), case.rng.choice([float, np.float32])
    if len(case.point) < 2 or not (has_formula(case, name) or name == MAIN[0]):
        return
    # Far from every simple fraction, and with all the digits of a computed float32.
    near = case.rng.choice([Fraction(3183099, 10**7), Fraction(6931472, 10**7)])
    exact = near, case.rng.choice([near, 1 - near])
    x = kind(float(near) * (1 + 2**-45))
    floats = x, np.nextafter(x if exact[1] == near else 1 - x, kind(0))
    if not (tied := case.truth_at(dict(zip(case.point, exact, strict=True)))):
        return
    with case.asking("lambdify, ties"), cm.limits(seconds=1):
        quantity = getattr(case.model, name)()
        truth = float(quantity.subs(dict(zip(case.point, exact, strict=True))).interval(1e-6)[0])
        case.agrees(truth, getattr(tied, name)(), name, exact, slack=1e-5)
        forms = [quantity, *[quantity * cm.catalog.fair_coin().entropy_rate() ** 2] * (truth < 99)]
        count = case.rng.choice([1, 40])
        for form in forms:
            function = cm.lambdify(list(case.point), form, tolerance=1e-6)
            value = function(*(np.full(count, y) for y in floats))[0]
            case.expect(value == truth or abs(value - truth) < 1e-4, name, floats, value, truth)
