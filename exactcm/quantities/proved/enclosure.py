"""Reading terms as a proved enclosure, and as proved digits."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from itertools import count

import gmpy2
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import rational
from exactcm.errors import Undecided
from exactcm.quantities.proved.decimals import interval_text, width_text
from exactcm.quantities.terms import Interval, Terms

_GUARD_BITS = 24
_ROUNDS = 7

_narrowing_limit = ContextVar("narrowing limit", default="search_seconds")
#: The name of the limit on the time for which an atom with no formula may narrow its bounds.
narrowing_limit = _narrowing_limit.get


def from_nats(compute: Callable[[int], arb], width: mpq) -> Interval:
    """Bounds in bits, from a function that gives a ball in nats to about that many binary places."""
    bits = max(width.denominator.bit_length() - width.numerator.bit_length(), 16) + 5
    clock = None
    while True:
        budget.require("digits", bits * 0.29, "an enclosure this narrow")
        with balls.precision(bits + _GUARD_BITS):
            value = compute(bits) / arb.const_log2()
            # As a fraction, exp(-10^9) would fill the memory.
            tiny = arb(2) ** -(4 * bits + 10_000)
            low, high = balls.endpoints(
                balls.within(tiny) if 0 < abs(value).upper() < tiny else value
            )
        if high - low <= width:
            return low, high
        (clock := clock or budget.Clock("narrowing an enclosure")).check()
        bits += int(gmpy2.ceil(gmpy2.log2((high - low) / width))) + 8


def _demanded(terms: Terms, width: mpq) -> Interval:
    """An enclosure of a width that the user asked for, which is worth more time than a look at the value."""
    token = _narrowing_limit.set("seconds")
    try:
        return terms.enclosure(width)
    finally:
        _narrowing_limit.reset(token)


def interval(terms: Terms, width: mpq) -> Interval:
    """Proved bounds of at most that width. Raises Undecided, with the best bounds, if that is out of reach."""
    met_a_limit = budget.met_a_limit()
    low, high = _demanded(terms, width)
    if high - low > width:
        raise _out_of_reach(f"a width of {width_text(width)}", low, high, met_a_limit())
    return low, high


def _out_of_reach(goal: str, low: mpq, high: mpq, was_cut_short: bool) -> Undecided:
    advice = ". A larger `cm.limits(seconds=..., search_seconds=...)` may narrow it" * was_cut_short
    return Undecided(
        f"cannot reach {goal}: the value is proved to lie in {interval_text(low, high)}{advice}",
        (rational(low), rational(high)),
    )


def correctly_rounded(terms: Terms, digits: int, rounding: Callable[[mpq], object]) -> mpq:
    """A fraction that `rounding` rounds just as it would the true value.

    `digits` is about how many digits `rounding` keeps. The enclosure is narrowed until both ends round alike.
    """
    budget.require("digits", digits, f"{digits:,} digits")
    width = mpq(10) ** -(digits + (4 if terms.narrows_freely else 1))
    met_a_limit = budget.met_a_limit()
    if not terms.narrows_freely:
        # Each digit is dear, and a large number needs fewer after the point.
        low, high = terms.enclosure(mpq(1))
        width *= max(1, low // 10, -high // 10)
    clock = budget.Clock("more digits", None)
    low, high = _demanded(terms, width)
    for attempt in count():
        if rounding(low) == rounding(high):
            return (low + high) / 2
        exact = terms.rational() if attempt == terms.narrowings_before_exact else None
        if exact is not None and (number := terms.field.constant(exact)) is not None:
            return number
        # A finite sum that is not rational is not on the edge of a rounding. A series might be.
        is_finite = terms.narrows_freely and not (terms.sequences() or terms.is_searched)
        if high - low > width or not (attempt < _ROUNDS or is_finite):
            break
        clock.check()
        if low > 0 or high < 0:
            # A product may lie on the edge unseen. Then doubling soon brings the limit on digits.
            more = 1 + attempt if attempt < _ROUNDS else 1 << attempt
            width = min(width, min(abs(low), abs(high)) * mpq(10) ** -digits) / 10**more
        else:
            width *= mpq(10) ** -(10 << attempt)
        if low > 0 or high < 0 or not terms.is_searched:
            low, high = _demanded(terms, width)
            continue
        # An optimum is often zero, and then no width gives a digit.
        with suppress(Undecided), budget.lowered(seconds=budget.current().search_seconds):
            low, high = terms.enclosure(width)
    raise _out_of_reach(f"{digits} significant digits", low, high, met_a_limit())
