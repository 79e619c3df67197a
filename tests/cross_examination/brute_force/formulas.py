"""The value of a formula, by walking its tree: exact while it can be, and then in floats."""

from fractions import Fraction
from functools import reduce
from math import nan
from operator import add, mul

import numpy as np
import sympy

from .information import eta
from .jumps import quadrature


class Unreadable(Exception):
    """An opaque symbol, an unknown function, or a series too slow to add up."""


def _floats(x):
    return np.asarray(x, dtype=complex)


def _eta(x):
    x = _floats(x)
    # Closed forms round, and so may stray a little from the non-negative reals.
    return np.where(abs(x - abs(x)) < 1e-11 * (1 + abs(x)), eta(abs(x)), nan)


FUNCTIONS = {
    "eta": _eta,
    "H": lambda x: _eta(x) + _eta(1 - x),
    "KroneckerDelta": lambda a, b: 1.0 * (_floats(a) == _floats(b)),
    "Abs": abs,
    **{
        name: lambda x, name=name: getattr(np, name)(_floats(x))
        for name in ("exp", "log", "cos", "sin", "cosh", "sinh")
    },
}


def _series(term, index, start, point):
    total = 0
    for first in range(start, start + 4096, 128):
        terms = _walk(term, point | {index: _floats(np.arange(first, first + 128))})
        total += np.sum(terms)
        if not np.abs(np.atleast_1d(terms)[-24:]).max() > 1e-14:
            return total
    raise Unreadable


def _walk(node, point):
    if node.is_Rational:
        return Fraction(node.p, node.q)
    if node in point:
        return point[node]
    if node.is_Atom and node.is_number:
        return complex(node) if node.is_finite else nan
    if isinstance(node, sympy.RootSum):
        roots = np.roots([complex(_walk(c, point)) for c in node.poly.all_coeffs()])
        (root,) = node.fun.variables
        return sum(_walk(node.fun.expr, point | {root: _floats(r)}) for r in roots)
    if type(node).__name__ == "MatrixPower":
        row, matrix, column, n = node.args
        lines = (row, column, *matrix)
        row, column, *matrix = (_floats([_walk(x, point) for x in line]) for line in lines)
        steps = _floats(_walk(n, point)).real.astype(int)
        return np.vectorize(lambda k: row @ np.linalg.matrix_power(matrix, k) @ column)(steps)
    if isinstance(node, sympy.Sum | sympy.Integral):
        (index, start, end), *more = node.limits
        if more or end != sympy.oo or not start.is_Integer or node.function.has(type(node)):
            raise Unreadable
        if isinstance(node, sympy.Sum):
            return _series(node.function, index, int(start), point)
        ages, weights = quadrature()
        values = _walk(node.function, point | {index: _floats(ages + int(start))})
        # Ratios of exponentials are 0/0 in floats where nothing is left to add.
        return weights @ np.where((ages > 40) & ~np.isfinite(values), 0, values)
    if not (node.is_Add or node.is_Mul or node.is_Pow or type(node).__name__ in FUNCTIONS):
        raise Unreadable
    values = [_walk(argument, point) for argument in node.args]
    exact = all(isinstance(value, Fraction) for value in values)
    if node.is_Pow:
        base, power = values
        if exact and power.denominator == 1:
            return base**power
        base, power = _floats(base), _floats(power)
        # In complex floats, one over a power that overflows is NaN.
        is_tiny = ~np.isfinite(value := base**power) & (abs(base) > 1) & (power.real < 0)
        return np.where(is_tiny, 0, value)
    if node.is_Add or node.is_Mul:
        return reduce(add if node.is_Add else mul, values if exact else map(_floats, values))
    return FUNCTIONS[type(node).__name__](*values)


def value_of(formula, point=None):
    """A Fraction or a float. It is NaN where the formula is undefined or not real."""
    point = {symbol: Fraction(value) for symbol, value in (point or {}).items()}
    try:
        with np.errstate(all="ignore"):
            value = _walk(sympy.sympify(formula), point)
    except ZeroDivisionError:
        return nan
    if isinstance(value, Fraction):
        return value
    value = complex(value)
    # Conjugate roots leave an imaginary speck, as large as the rounding of the real part.
    return value.real if abs(value.imag) < 1e-7 else nan
