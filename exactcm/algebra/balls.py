"""Ball arithmetic at a chosen precision, safe under threads."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flint import arb, ctx
from gmpy2 import mpq

from exactcm.algebra.fields import to_fmpq

_LOCK = threading.RLock()


@contextmanager
def precision(bits: int, series_terms: int = 10) -> Iterator[None]:
    """FLINT's precision and series length are global to the process, so one thread holds them."""
    with _LOCK:
        saved = ctx.prec, ctx.cap
        ctx.prec, ctx.cap = bits, series_terms
        try:
            yield
        finally:
            ctx.prec, ctx.cap = saved


def ball(value: mpq) -> arb:
    return arb(to_fmpq(value))


def within(radius: arb) -> arb:
    """A ball that holds every number of at most this absolute value."""
    return arb(0, radius.abs_upper())


def exponent(value: arb) -> int:
    """An integer e with |value| < 2^e. It is very negative for zero."""
    mantissa, power = value.abs_upper().man_exp()
    return int(power) + int(mantissa.bit_length()) if mantissa else -(1 << 30)


def _exact(point: arb) -> mpq:
    mantissa, exponent = point.man_exp()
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
