"""The sums and integrals in the formulas of derivatives, for `sympy.N`.

Each stops only where `SummandTail` bounds the rest. A slow sum becomes an integral by Gregory's formula. The errors of
that formula and of quadrature are estimated, so these balls are no proofs. Too hard a case raises NotExponential.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import mpmath
import sympy
from flint import acb, arb

from exactcm import budget
from exactcm.algebra import balls
from exactcm.quantities.symbolic.in_balls import NotExponential, enclosed
from exactcm.quantities.symbolic.summand_tails import SummandTail

_FIRST_TEST, _FEW_TERMS, _MOST_TERMS = 32, 400, 20_000
_MOST_PANELS = 400
#: Beyond this, quadrature takes minutes.
_MOST_INTEGRATED_BITS = 256

_Summand = Callable[[Any], arb]


def _in_balls(function: sympy.Expr, variable: sympy.Symbol) -> _Summand:
    clock = budget.Clock("evaluating the formula of a derivative")

    def at(x: Any) -> arb:
        clock.check()
        return enclosed(function, {variable: acb(x)}).real

    return at


def _is_negligible(rest: arb, total: arb, bits: int) -> bool:
    return bool(rest < abs(total) * arb(2) ** -bits or rest <= total.rad())


def summed(function: sympy.Expr, n: sympy.Symbol, start: int, bits: int) -> arb:
    """From the start on, to about that many significant bits."""
    at, tail = _in_balls(function, n), SummandTail(function, n, continuous=False)
    result, next_test = arb(0), start + _FIRST_TEST
    for k in range(start, start + _MOST_TERMS):
        if not result.is_finite():
            return result
        if k == next_test:
            if _is_negligible(rest := tail.beyond(arb(k)), result, bits):
                return result + balls.within(rest)
            is_slow = k > start + _FEW_TERMS and bits <= _MOST_INTEGRATED_BITS
            if is_slow and (excess := _excess(at, k, result, bits)) is not None:
                return _from_panels(at, tail, result + excess, arb(k), arb(4 * k), bits)
            next_test += k // 2
        result += at(k)
    raise NotExponential


def _excess(at: _Summand, start: int, total: arb, bits: int) -> arb | None:
    """The sum from the start on less the integral, if the differences of the terms there fall quickly."""
    values = [at(start + k) for k in range(bits // 2)]
    # The weights are the Taylor coefficients of x / ln(1 + x).
    weights, result, sizes = [arb(1)], arb(0), []
    while values:
        weights.append(sum(w * (-1) ** j / (j + 2) for j, w in enumerate(reversed(weights))))
        result += weights[-1] * values[0]
        sizes.append(abs(values[0]))
        if len(sizes) > 3 and _is_negligible(error := sum(sizes[-3:]), total + result, bits):
            return result + balls.within(error)
        values = [b - a for a, b in pairwise(values)]
    return None


def integrated(function: sympy.Expr, t: sympy.Symbol, start: int, bits: int) -> arb:
    """From the start on, to about that many significant bits."""
    tail = SummandTail(function, t, continuous=True)
    first = start + (1 / tail.fastest_rate()).mid()
    return _from_panels(_in_balls(function, t), tail, arb(0), arb(start), first, bits)


def _from_panels(
    at: _Summand, tail: SummandTail, total: arb, low: arb, high: arb, bits: int
) -> arb:
    """The total, plus the integral from `low` on. The first panel ends at `high`."""
    for _ in range(_MOST_PANELS if bits <= _MOST_INTEGRATED_BITS else 0):
        total += _panel(at, low, high, total, bits)
        if not total.is_finite():
            return total
        if _is_negligible(rest := tail.beyond(high), total, bits):
            return total + balls.within(rest)
        low, high = high, 4 * high
    raise NotExponential


def _panel(at: _Summand, low: arb, high: arb, total: arb, bits: int) -> arb:
    """The integral, as exactly as it matters beside the total. Only at zero may it have a singularity."""
    width, context, widest = high - low, mpmath.MPContext(), arb(0)
    context.prec = bits
    # mpmath aims at an absolute error.
    sizes = (total, *(at(low + width * k / 4) * width for k in (1, 2, 3)))
    if (unit := max(x.abs_upper() for x in sizes)).is_zero() or not unit.is_finite():
        return unit

    def scaled(x: Any) -> Any:
        nonlocal widest
        value = at(low + width * arb(x)) * width / unit
        widest = widest.max(value.rad()) if value.is_finite() else arb("inf")
        return context.mpf(value.mid()) if value.is_finite() else context.zero

    method = "tanh-sinh" if low == 0 else "gauss-legendre"
    value, error = context.quad(scaled, [0, 1], method=method, error=True)
    return (arb(value) + balls.within(arb(error) + widest + arb(2) ** -bits)) * unit
