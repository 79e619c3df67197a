"""What a float means, and how well it is known.

A float with few digits was typed, and is exact. One that fills its precision was computed, and is
known to that precision, with some slack for the arithmetic behind it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from exactcm.algebra.fields import Scalar
from exactcm.errors import InvalidModel


class Precision(NamedTuple):
    """The rules for one type of float."""

    epsilon: float
    #: The relative error that a computed float may have.
    slack: float
    #: With at most this many digits a float was typed, and with at least `full` it was computed.
    short: int
    full: int
    #: A computed float means a fraction with at most this denominator, within this relative distance.
    denominator: int
    reach: float

    @property
    def grain(self) -> float:
        """What rounding may leave of a difference of probabilities."""
        return 4 * self.epsilon


DOUBLE = Precision(2.0**-52, 1e-12, 12, 15, 10**6, 1e-14)
_NARROW = {
    np.float32: Precision(2.0**-23, 2e-6, 4, 7, 300, 2.0**-22),
    np.float16: Precision(2.0**-10, 4e-3, 2, 4, 12, 2.0**-10),
}
#: How far a double can be from the simple fraction that it means.
GAP = 5e-16
#: Above this, the last bits of a float16 are often all zero by chance.
_LARGEST_RESIDUE = 1e-5
#: The most by which a row of float32s misses 1.
_SINGLE_MISS = 1e-5
_DECIMAL = re.compile(
    r"-?(?:\d{0,9}\.\d{1,400}(?:e[-+]?\d{1,3})?|\de-\d{1,3}|[01])%?", re.IGNORECASE | re.ASCII
)


def precision_of(kind: Any) -> Precision:
    return _NARROW.get(kind, DOUBLE)


class Float(NamedTuple):
    """A float as it was given, and the number that it means."""

    given: float
    meaning: mpq
    digits: int
    precision: Precision

    @property
    def is_computed(self) -> bool:
        return self.digits >= self.precision.full

    @property
    def is_residue(self) -> bool:
        """Whether it is what rounding leaves of a difference such as 1 - .7 - .3."""
        limit, size = self.precision.grain, abs(self.given)
        fits = self.digits > self.precision.short and size <= limit
        is_left = size < _LARGEST_RESIDUE and _is_difference(size, self.precision)
        return fits and (self.given < 0 or is_left)

    def error(self, among_computed: bool) -> float:
        """A computed float is a digit or two short by chance, so those go by their company."""
        precision, size = self.precision, abs(self.given)
        if not among_computed or self.digits <= precision.short:
            return 0.0
        return size * precision.slack + precision.grain * _is_difference(size, precision)

    def complement_error(self, among_computed: bool) -> float:
        """As `error`, but near 1 as small as that of 1 - x, which may be a probability too."""
        beside_one = abs(1 - abs(self.given)) * self.precision.slack + 4 * self.precision.grain
        return min(self.error(among_computed), beside_one)


def blur_of(floats: Iterable[Float]) -> float:
    """The relative error of the roughest computed float that means no simple fraction."""
    long = (x for x in floats if x.meaning.denominator > x.precision.denominator)
    return max((x.precision.slack for x in long if x.is_computed), default=0.0)


def is_of_doubles(blur: float) -> bool:
    return blur < _NARROW[np.float32].epsilon


def _is_difference(size: float, precision: Precision) -> bool:
    """A small number whose last bits are all zero came from larger ones, as 1 - u does."""
    # R and spreadsheets print 15 digits, which blurs those bits a little.
    return size < 1 and abs(math.remainder(size, precision.epsilon / 32)) <= size * 5e-15


def significant_digits(text: str) -> int:
    """How many digits a decimal number has, from the first that is not zero."""
    return len(text.lower().partition("e")[0].replace(".", "").lstrip("+-0"))


def simple_fraction(value: Any, largest: float, reach: float) -> mpq | None:
    """A fraction with a denominator up to `largest`, within `reach` of the value."""
    top, bottom = value.as_integer_ratio()
    a, b, c, d = 0, 1, 1, 0
    while bottom:
        whole, rest = divmod(top, bottom)
        if b + whole * d > largest:
            break
        a, b, c, d, top, bottom = c, d, a + whole * c, b + whole * d, bottom, rest
    return mpq(c, d) if c and d and abs(mpq(c, d) - mpq(value)) <= reach else None


@lru_cache(maxsize=1 << 16, typed=True)
def read_float(number: Any) -> Float:
    """Understand a float of any width."""
    value, precision = float(number), precision_of(type(number))
    if not math.isfinite(value):
        raise InvalidModel(f"{value} is not a finite number")
    # The shortest decimal in its own precision, so that float32(0.1) is a tenth.
    text = repr(value) if precision is DOUBLE else np.format_float_scientific(number)
    digits = significant_digits(text.partition("e")[0].rstrip("0").rstrip(".").rstrip("0"))
    simple = None
    if digits >= (precision.short + 1 if precision is DOUBLE else precision.full):
        size = abs(value)
        reach = size * precision.reach
        if precision is DOUBLE and (_is_difference(size, DOUBLE) or reach > GAP):
            reach = GAP
        simple = simple_fraction(value, precision.denominator, reach)
    return Float(value, simple or mpq(text.replace(".e", "e")), digits, precision)


def _with_places(number: Float, places: int) -> Float:
    """A computed float64 that was printed to a fixed place, so that a small one lost its digits."""
    size, unit = abs(number.given), 10.0**-places
    may_be_difference = abs(math.remainder(size, DOUBLE.epsilon / 32)) <= unit
    slack = DOUBLE.slack + (unit / 2 + DOUBLE.grain * may_be_difference) / size
    return number._replace(digits=DOUBLE.full, precision=DOUBLE._replace(slack=slack))


def _fills_single(x: Float) -> bool:
    """Whether it uses the last bits of a float32, and is no round binary number such as 1 - 2^-23."""
    top, bottom = x.given.as_integer_ratio()
    return x.digits > DOUBLE.short and bottom > 1 and abs(top) >> 21 > 0 < abs(bottom - top) >> 10


def were_single(entries: Iterable[tuple[int, Float]]) -> bool:
    """Whether these float64s, each with its row, hold float32s, as `tolist` gives them."""
    sums: dict[int, float] = {}
    is_filled = False
    for row, x in entries:
        if (
            x.precision is not DOUBLE
            or abs(x.given) > 1e38
            or float(np.float32(x.given)) != x.given
        ):
            return False
        sums[row] = sums.get(row, 0) + x.given
        is_filled = is_filled or _fills_single(x)
    return is_filled or any(DOUBLE.slack < abs(x - 1) < _SINGLE_MISS for x in sums.values())


def _shows(text: str, number: Any, least: int) -> bool:
    """Whether a decimal is that float, printed to its own number of digits but at least `least`."""
    places = max(significant_digits(text), least) - 1
    return not text.endswith("%") and Decimal(text) == Decimal(f"{float(number):.{places}e}")


def _as_singles(values: dict[str, float], miss: float) -> dict[str, Float]:
    """A float32 is printed in its shortest form, with C's nine digits or more, or as a float64."""
    singles = {x: np.float32(max(-2, min(value, 2))) for x, value in values.items()}
    wide = {x for x, y in singles.items() if math.isclose(values[x], y, rel_tol=1e-14)}
    others = ((x, y) for x, y in singles.items() if x not in wide)
    if not all(values[x] == float(str(y)) or _shows(x, y, 9) for x, y in others):
        return {}
    # A short form could as well have been typed, so only a sum that misses 1 shows it.
    is_filled = any(_fills_single(read_float(float(singles[x]))) for x in wide)
    is_shown = DOUBLE.slack < miss < _SINGLE_MISS or (is_filled and len(wide) == len(values))
    return {x: read_float(y) for x, y in singles.items()} if is_shown else {}


def printed_floats(texts: Iterable[Any], miss: float, is_scaled: bool) -> dict[str, Float]:
    """Those of a file's entries that a program printed from floats.

    `miss` is the most by which a row misses 1. If the rows are to be scaled, that shows less.
    """
    texts = set(texts)
    values = {
        x: float(max(-1e300, min(_exact(x), 1e300)))
        for x in texts
        if isinstance(x, str) and _DECIMAL.fullmatch(x)
    }
    digits = {x: significant_digits(x.rstrip("%")) for x in values}
    may_be_single = max(digits.values(), default=0) >= 7 + is_scaled and len(values) == len(texts)
    if may_be_single and (singles := _as_singles(values, miss)):
        return singles
    long = {
        x: read_float(values[x])
        for x, n in digits.items()
        if DOUBLE.short < n and values[x] and (n <= 20 or _shows(x, values[x], n))
    }
    if not any(digits[x] >= DOUBLE.full for x in long):
        return {}
    places = {len(x.partition(".")[2]) if x.replace(".", "").isdecimal() else 0 for x in values}
    if len(places) == 1 and (fixed := places.pop()) >= DOUBLE.full:
        for x in (x for x, n in digits.items() if values[x] and n < DOUBLE.full):
            long[x] = _with_places(read_float(values[x]), fixed)._replace(meaning=_exact(x))
    # Decimals that sum to 1 keep their values. They are still known only as well as floats are.
    return long if miss else {x: y._replace(meaning=_exact(x)) for x, y in long.items()}


def _exact(text: str) -> mpq:
    return mpq(Decimal(text.rstrip("%"))) / (100 if text.endswith("%") else 1)


def float_meaning(value: float) -> mpq:
    """The shortest decimal of a float or, if that is long, a simple fraction that is very near."""
    return read_float(value).meaning


def constant(value: Scalar) -> Any:
    """An element of any field as a rational number, or None if a parameter occurs in it."""
    return value if isinstance(value, mpq) else value.constant()


def magnitude(value: Scalar) -> float:
    """The size of a number, and 0 for a formula."""
    return float(min(abs(constant(value) or 0), 1e300))


class Rough:
    """An element of a field that may be off by `error`. Only a number has an error, not a formula."""

    __slots__ = ("blur", "error", "given", "leeway", "value")

    def __init__(
        self,
        value: Scalar,
        error: float = 0.0,
        given: Scalar = None,
        leeway: float = 0.0,
        blur: float = 0.0,
    ) -> None:
        self.value, self.error = value, error
        #: What it was before any rounding was mended.
        self.given = value if given is None else given
        #: How far a sum that it is part of may be off, even if every float in it looks typed.
        self.leeway = leeway
        #: The relative error of the floats that went into a formula.
        self.blur = blur

    @property
    def spread(self) -> float:
        """The blur of a formula that this goes into. One tiny and rough number does not make it rough."""
        share = self.error and min(self.error / (magnitude(self.value) or 1), DOUBLE.slack)
        return max(self.blur, self.error / max(magnitude(self.value), 1), share)

    def __bool__(self) -> bool:
        return bool(self.value)

    def _joined(self, other: Rough, value: Scalar, error: float, given: Scalar) -> Rough:
        blur = self.blur or other.blur
        if (self.error or other.error) and constant(value) is None:
            error, blur = 0.0, max(self.spread, other.spread)
        return Rough(value, error, given, max(self.leeway, other.leeway), blur)

    @property
    def _is_plain(self) -> bool:
        return self.given is self.value

    def __neg__(self) -> Rough:
        given = None if self._is_plain else -self.given
        return Rough(-self.value, self.error, given, self.leeway, self.blur)

    def __add__(self, other: Rough) -> Rough:
        given = None if self._is_plain and other._is_plain else self.given + other.given
        return self._joined(other, self.value + other.value, self.error + other.error, given)

    def __mul__(self, other: Rough) -> Rough:
        given = None if self._is_plain and other._is_plain else self.given * other.given
        error = self.error and self.error * magnitude(other.value)
        error += other.error and other.error * magnitude(self.value)
        return self._joined(other, self.value * other.value, error, given)

    def inverse(self) -> Rough:
        value = 1 / self.value
        given = None if self._is_plain or not self.given else 1 / self.given
        return Rough(
            value, self.error * magnitude(value) * magnitude(value), given, self.leeway, self.blur
        )

    def moved(self, step: Scalar, error: float = 0.0) -> Rough:
        return Rough(self.value + step, max(self.error, error), self.given, self.leeway, self.blur)
