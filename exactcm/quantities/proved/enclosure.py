"""Reading terms as a proved enclosure, and as proved digits."""

from __future__ import annotations

import decimal
import math
import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from itertools import count

import gmpy2
from flint import arb
from gmpy2 import mpq, mpz

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import rational
from exactcm.errors import InvalidInput, Undecided
from exactcm.quantities.terms import Interval, Terms

_GUARD_BITS = 24
_ROUNDS = 7
_FLOAT_DIGITS = 15
_MOST_LEADING_ZEROS = 20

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
    met_a_limit = budget.met_a_limit()
    low, high = _demanded(terms, width)
    if high - low > width:
        raise _out_of_reach(f"a width of {_width_text(width)}", low, high, met_a_limit())
    return low, high


def _width_text(width: mpq) -> str:
    """To three digits, also beyond the range of floats."""
    exponent = _decimal_exponent(width) if width else 0
    if abs(exponent) < 300:
        return f"{float(width):.3g}"
    return f"{float(width / mpq(10) ** exponent):.3g}e{exponent:+}"


def _out_of_reach(goal: str, low: mpq, high: mpq, was_cut_short: bool) -> Undecided:
    advice = ". A larger `cm.limits(seconds=..., search_seconds=...)` narrows it" * was_cut_short
    return Undecided(
        f"cannot reach {goal}: the value is proved to lie in {interval_text(low, high)}{advice}",
        (rational(low), rational(high)),
    )


def interval_text(low: mpq, high: mpq) -> str:
    """The bounds as short decimals, rounded outwards."""
    if low == high:
        return f"[{low}, {high}]"
    exponent = _decimal_exponent(max(abs(low), abs(high)))
    if exponent < -_MOST_LEADING_ZEROS:
        return f"{interval_text(low * 10**-exponent, high * 10**-exponent)} * 1e{exponent}"
    places = max(2 - _decimal_exponent(high - low), 1)
    top = -(-high * 10**places // 1) / mpq(10**places)
    return f"[{decimal_text(low, places)}, {decimal_text(top, places)}]"


def decimal_text(value: mpq, places: int) -> str:
    """Rounded down to that many decimal places."""
    whole = mpz(value * 10**places // 1)
    digits = str(abs(whole)).rjust(places + 1, "0")
    return f"{'-' * (whole < 0)}{digits[: len(digits) - places]}.{digits[len(digits) - places :]}"


def _decimal_exponent(value: mpq) -> int:
    """The floor of log10 |value|."""
    value = abs(value)
    exponent = (
        int((value.numerator.bit_length() - value.denominator.bit_length()) * math.log10(2)) + 2
    )
    while mpq(10) ** exponent > value:
        exponent -= 1
    return exponent


def _nearest_whole(value: mpq) -> mpz:
    """A tie goes to the even one. `round` would follow the rounding mode that the caller gave gmpy2."""
    whole, rest = divmod(2 * value.numerator + value.denominator, 2 * value.denominator)
    return whole if rest else whole - whole % 2


def rounded(value: mpq, digits: int) -> mpq:
    """The nearest number with that many significant decimal digits."""
    if not value:
        return value
    unit = mpq(10) ** (_decimal_exponent(value) + 1 - digits)
    return _nearest_whole(value / unit) * unit


def correctly_rounded(terms: Terms, digits: int, rounding: Callable[[mpq], object]) -> mpq:
    """A number that `rounding`, which keeps about that many digits, treats as it would the value."""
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
        exact = terms.rational() if attempt == 1 else None
        if exact is not None and (number := terms.field.constant(exact)) is not None:
            return number
        # A finite sum that is not rational is not on the edge of a rounding. A series might be.
        is_finite = terms.narrows_freely and not (terms.sequences() or terms.is_searched)
        if high - low > width or not (attempt < _ROUNDS or is_finite):
            break
        clock.check()
        if low > 0 or high < 0:
            width = min(width, min(abs(low), abs(high)) * mpq(10) ** -digits) / 10 ** (1 + attempt)
        else:
            width *= mpq(10) ** -(10 << attempt)
        if low > 0 or high < 0 or not terms.is_searched:
            low, high = _demanded(terms, width)
            continue
        # An optimum is often zero, and then no width gives a digit.
        with suppress(Undecided), budget.lowered(seconds=budget.current().search_seconds):
            low, high = terms.enclosure(width)
    raise _out_of_reach(f"{digits} significant digits", low, high, met_a_limit())


_LAYOUT = re.compile(r"((?:.?[<>=^])?[-+ ]?z?#?[0-9]*[,_]?)(?:\.([0-9]+))?([eEfFgGn%]?)", re.DOTALL)


def parsed_layout(layout: str) -> re.Match[str]:
    """A format for a real number, split into its padding, its precision and its kind."""
    if not (match := _LAYOUT.fullmatch(layout)):
        raise InvalidInput(f"{layout!r} is not a format for a real number")
    return match


def formatted(terms: Terms, layout: str) -> str:
    """As `format` writes a float, but with proved digits, however many or however small."""
    padding, given, kind = parsed_layout(layout).groups()
    places = int(given) if given else 6 if kind else _FLOAT_DIGITS
    budget.require("digits", places, f"{places:,} digits")
    is_fixed = kind in ("f", "F", "%")
    digits = places + (kind in ("e", "E")) + 2 * (kind == "%")

    def nearest(value: mpq) -> mpq:
        return (
            _nearest_whole(value * 10**digits) / mpq(10**digits)
            if is_fixed
            else rounded(value, max(digits, 1))
        )

    value = correctly_rounded(terms, digits, nearest)
    shown, layout = nearest(value), f"{padding}.{places}{kind}"
    size = _decimal_exponent(shown) if shown else 0
    length = size + 1 + digits if is_fixed else max(digits, 1)
    if length <= _FLOAT_DIGITS and abs(size) < 300:
        return format(float(shown), layout)
    with decimal.localcontext(prec=length + 4, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX):
        return format(decimal.Decimal(int(shown.numerator)) / int(shown.denominator), layout)
