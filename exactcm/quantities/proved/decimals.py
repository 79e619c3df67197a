"""Exact fractions as decimals: rounding them, and writing them. No step goes through a float's digits."""

from __future__ import annotations

import math

from gmpy2 import mpq, mpz

_MOST_LEADING_ZEROS = 20


def width_text(width: mpq) -> str:
    """To three digits, also beyond the range of floats."""
    exponent = decimal_exponent(width) if width else 0
    if abs(exponent) < 300:
        return f"{float(width):.3g}"
    return f"{float(width / mpq(10) ** exponent):.3g}e{exponent:+}"


def interval_text(low: mpq, high: mpq) -> str:
    """The bounds as short decimals, rounded outwards."""
    if low == high:
        return f"[{low}, {high}]"
    exponent = decimal_exponent(max(abs(low), abs(high)))
    if exponent < -_MOST_LEADING_ZEROS:
        return f"{interval_text(low * 10**-exponent, high * 10**-exponent)} * 1e{exponent}"
    places = max(2 - decimal_exponent(high - low), 1)
    top = -(-high * 10**places // 1) / mpq(10**places)
    return f"[{decimal_text(low, places)}, {decimal_text(top, places)}]"


def decimal_text(value: mpq, places: int) -> str:
    """Rounded down to that many decimal places."""
    whole = mpz(value * 10**places // 1)
    digits = str(abs(whole)).rjust(places + 1, "0")
    return f"{'-' * (whole < 0)}{digits[: len(digits) - places]}.{digits[len(digits) - places :]}"


def decimal_exponent(value: mpq) -> int:
    """The floor of log10 |value|."""
    value = abs(value)
    exponent = (
        int((value.numerator.bit_length() - value.denominator.bit_length()) * math.log10(2)) + 2
    )
    while mpq(10) ** exponent > value:
        exponent -= 1
    return exponent


def nearest_whole(value: mpq) -> mpz:
    """A tie goes to the even one. `round` would follow the rounding mode that the caller gave gmpy2."""
    whole, rest = divmod(2 * value.numerator + value.denominator, 2 * value.denominator)
    return whole if rest else whole - whole % 2


def rounded(value: mpq, digits: int) -> mpq:
    """The nearest number with that many significant decimal digits."""
    if not value:
        return value
    unit = mpq(10) ** (decimal_exponent(value) + 1 - digits)
    return nearest_whole(value / unit) * unit
