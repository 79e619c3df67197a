"""Entropies in floats, with an error bound that rests on IEEE arithmetic alone."""

from __future__ import annotations

import math

import numpy as np
from gmpy2 import mpq

from exactcm.quantities.floats.rounding import UNIT, Floats

_BLOCK = 128
LN2 = (mpq(6931471805599453094, 10**19), mpq(6931471805599453095, 10**19))
#: Two floats whose sum is ln 2, to 32 digits.
_LN2_PARTS = (0.6931471805599453, 2.3190468138462996e-17)


def logarithm(x: Floats) -> Floats:
    """ln x, to within 16 UNIT (1 + |ln x|). No library promises a bound, so this is a series.

    With x = m 2^e, m in [1/2, 1) and u = (m - c)/(m + c) for c near sqrt(1/2), |u| < 0.172, and
    ln(m/c) = 2 (u + u^3/3 + ...), of which eleven terms leave less than 1e-18. Extended floats get
    thirteen, which leave less than 1e-21, and 2^-64 takes the place of UNIT.
    """
    number = x.dtype.type
    mantissa, exponent = np.frexp(x)
    centre = np.sqrt(number(0.5))
    u = (mantissa - centre) / (mantissa + centre)
    square = u * u
    last = 21 if number is np.float64 else 25
    series = np.full_like(u, number(2) / last)
    for odd in range(last - 2, 0, -2):
        series *= square
        series += number(2) / odd
    series *= u
    series += (exponent - 0.5) * (number(_LN2_PARTS[0]) + number(_LN2_PARTS[1]))
    return series


class EntropySum:
    """A sum of multiples of -x ln x, for floats x in [0, 1] that are right to a relative `accuracy`."""

    def __init__(self) -> None:
        self._parts: list[float] = []
        self._slack = 0.0

    def add(self, x: Floats, factor: float, accuracy: float) -> Floats:
        """Add `factor` times the sum over x, and return each -x ln x."""
        values = -x * logarithm(x)
        value = blocked_sum(values)
        self._parts.append(factor * value)
        # A relative change d in x moves x ln x by less than 2 d x (1 + |ln x|).
        size = abs(value) + float(x.sum())
        self._slack += abs(factor) * (
            size * (2 * accuracy + (_BLOCK + 32) * UNIT) + x.size * 1e-250
        )
        return values

    def bounds(self) -> tuple[mpq, mpq]:
        """In bits."""
        middle, radius = mpq(math.fsum(self._parts)), mpq(2 * self._slack)
        return min((middle - radius) / c for c in LN2), max((middle + radius) / c for c in LN2)


def blocked_sum(values: Floats) -> float:
    """Whatever order numpy adds in, a short block errs by under 128 UNIT of its absolute sum."""
    flat = values.reshape(-1)
    return (
        math.fsum(np.add.reduceat(flat, np.arange(0, len(flat), _BLOCK)).tolist())
        if len(flat)
        else 0.0
    )
