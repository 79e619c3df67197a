"""Ball arithmetic at a chosen precision, safe under threads."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from flint import arb, arb_mat, arb_poly, ctx
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.fields import Scalar

_LOCK = threading.RLock()


def _unlock() -> None:
    """A forked child has only one thread, so nobody would release a lock that another one held."""
    global _LOCK
    _LOCK = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """FLINT's precision and series length are global to the process, so one thread holds them."""
    with _LOCK:
        saved = ctx.prec, ctx.cap
        ctx.prec = bits
        try:
            yield
        finally:
            ctx.prec, ctx.cap = saved


def whole_series(length: int, compute: Callable[[], Any]) -> Any:
    """A power series with that many terms. Call it inside `precision`.

    FLINT silently cuts series at a global length, which other code in the process may lower at any
    moment. Each series records how many of its terms are right, so one that was cut is computed again.
    """
    clock = budget.Clock("a power series, while another thread keeps changing flint.ctx.cap")
    while True:
        ctx.cap = length
        result = compute()
        if result.prec >= length:
            return result
        clock.check()


def ball(value: Scalar) -> arb:
    """A rational or irrational number, to the current precision."""
    if hasattr(value, "ball"):
        return value.ball()
    # A fraction in FLINT would first take the gcd, which is slow for long numbers.
    return arb(int(value.numerator)) / int(value.denominator)


def enclosing(value: Scalar, bits: int) -> tuple[mpq, mpq]:
    """A rational number twice, or the ends of an irrational one to that many significant bits."""
    if not hasattr(value, "ball"):
        return mpq(value), mpq(value)
    if (constant := value.constant()) is not None:
        return constant, constant
    with precision(bits):
        return endpoints(value.ball())


def within(radius: arb) -> arb:
    """A ball that holds every number of at most this absolute value."""
    return arb(0, radius.abs_upper())


def exponent(value: arb) -> int:
    """An integer e with |value| < 2^e. It is very negative for zero."""
    mantissa, power = value.abs_upper().man_exp()
    return int(power) + int(mantissa.bit_length()) if mantissa else -(1 << 30)


def _exact(point: arb) -> mpq:
    mantissa, exponent = point.man_exp()
    budget.require("bits", abs(int(exponent)), "a number this large or small")
    return int(mantissa) * mpq(2) ** int(exponent)


def endpoints(value: arb) -> tuple[mpq, mpq]:
    middle, radius = _exact(value.mid()), _exact(value.rad())
    return middle - radius, middle + radius


def eta(value: arb) -> arb:
    """-x ln x for a ball that is known to hold a non-negative x."""
    if value > 0:
        return -value * value.log()
    top = value.abs_upper()
    if top.is_zero():
        return top
    # x |ln x| increases up to 1/e, and stays below 1 + x^2 everywhere.
    return within(top * top.log() if top < 0.36 else 1 + top * top)


def rightmost_root(*coefficients: arb) -> arb:
    """The largest real root, if it is simple and to the right of the others. Otherwise NaN.

    Newton's method falls to it from above. Just below it, the Taylor coefficients change sign once.
    """
    *lower, _ = monic = [c / coefficients[-1] for c in coefficients]
    if not all(c.is_finite() for c in monic):
        return arb("nan")
    exact, middle = arb_poly(monic), arb_poly([c.mid() for c in monic])
    slope, clock = middle.derivative(), budget.Clock("finding a Perron root")
    reach = max(
        c.abs_upper().root(len(lower) - k).abs_upper() for k, c in enumerate(lower) if c != 0
    )
    x = 2 * reach
    while (following := (x - middle(x) / slope(x)).mid()) < x:
        clock.check()
        x = following
    for bits in range(ctx.prec - 4, 0, -max(8, ctx.prec // 16)):
        radius = (reach * arb(2) ** -bits).mid()
        value, *others = exact(arb_poly([x - radius, 1])).coeffs()
        if value < 0 and all(c > 0 for c in others) and exact(x + radius) > 0:
            return x + within(radius)
    return arb("nan")


def ball_matrix(rows: Sequence[Mapping[int, Scalar]], width: int) -> arb_mat:
    return arb_mat([[ball(row[j]) if j in row else 0 for j in range(width)] for row in rows])


def positive_solution(matrix: arb_mat) -> list[arb] | None:
    """The x with A x = 1, if it is positive. With A = r - M and M >= 0, that shows M^n to fall faster than r^n."""
    size = matrix.nrows()
    found = matrix.solve(arb_mat(size, 1, [1] * size), nonstop=True).entries()
    return found if all(x > 0 for x in found) else None


def exp_coefficient(power: arb, *polynomial: arb) -> arb:
    """The coefficient of that power of x in the remainder of exp(x), on division by the polynomial."""
    *lower, last = polynomial
    shift = [[int(j == i + 1) for j in range(len(lower))] for i in range(len(lower) - 1)]
    return arb_mat([*shift, [-c / last for c in lower]]).exp()[0, int(power.unique_fmpz())]
