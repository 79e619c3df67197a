"""The numbers that arguments stand for, and the floats nearest to them.

An argument is an array of floats of any width, each of which means what `float_meaning` says, or an array of
objects. Those are exact rationals and floats.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from exactcm.algebra.rounded import DOUBLE, GAP, float_meaning, precision_of
from exactcm.quantities.floats.rounding import UNIT, Floats, Mask, nearest_float

Argument = NDArray[Any]

#: Outside these sizes, every float is the nearest to the number that it means.
LEAST_MOVED, _MOST_MOVED = 9e-7, 8
_FEW = 8


def is_float(item: Any) -> bool:
    return isinstance(item, float | np.floating)


def meaning(item: Any) -> mpq:
    """The number that one finite item of an argument stands for."""
    return float_meaning(item) if is_float(item) else item


def float_kind(argument: Argument) -> Any:
    """The narrowest type of float in an argument, or None if it has no floats."""
    if argument.dtype != object:
        return argument.dtype.type
    kinds = {type(item) for item in argument.flat if is_float(item)}
    return min(kinds, key=lambda kind: np.dtype(kind).itemsize, default=None)


def is_finite(argument: Argument) -> Mask:
    if argument.dtype == object:
        return np.vectorize(lambda x: not is_float(x) or np.isfinite(x), [bool])(argument)
    return np.isfinite(argument)


def rounded(argument: Argument) -> Floats:
    """Exact values, and what narrow floats mean, as their nearest floats."""
    if argument.dtype != object:
        return argument if argument.itemsize == 8 else _widened(argument)
    numbers = (
        nearest_float(meaning(x)) if not is_float(x) or np.isfinite(x) else x for x in argument.flat
    )
    return np.fromiter(numbers, float).reshape(argument.shape)


def _widened(values: Argument) -> Floats:
    """The shortest decimal in its own precision, so that float32(0.1) is a tenth, or a fraction."""
    narrow, precision = values.reshape(-1), precision_of(values.dtype.type)
    result = narrow.astype(str).astype(float)
    sizes = np.where(np.isfinite(result), np.abs(result), 0)
    gaps = np.abs(_simple_fractions(sizes, precision.denominator) - sizes)
    near = np.flatnonzero((gaps > 0) & (gaps < 2 * precision.reach * sizes))
    result[near] = [nearest_float(float_meaning(value)) for value in narrow[near]]
    return result.reshape(values.shape)


def as_meant(values: Floats, below: float) -> Floats:
    """Each value of less than that size, moved to the float nearest to the number that it means."""
    sizes = np.abs(values)
    where = np.flatnonzero((sizes > LEAST_MOVED) & (sizes < min(below, _MOST_MOVED)))
    if not len(where):
        return values
    x = sizes.reshape(-1)[where]
    moved, unsure = x, np.arange(len(x))
    if len(x) > _FEW:
        simple = _simple_fractions(x, DOUBLE.denominator)
        gaps = np.abs(simple - x)
        moved = np.where(gaps < GAP, simple, x)
        # A typed decimal stays as it is, and a small float moves only if it shows a cancellation.
        scale = 10.0 ** (DOUBLE.short - 1 - np.floor(np.log10(x)))
        is_short = np.rint(x * scale) / scale == x
        is_far = gaps > np.minimum(GAP, DOUBLE.reach * x) - 2 * UNIT * x
        unsure = np.flatnonzero((gaps > 0) & (gaps < GAP + 2 * UNIT * x) & (is_short | is_far))
    moved[unsure] = [nearest_float(float_meaning(value)) for value in x[unsure].tolist()]
    result = np.array(values)
    result.flat[where] = moved
    return np.copysign(result, values)


def _simple_fractions(x: Floats, largest: int) -> Floats:
    """The last convergent of each continued fraction whose denominator is small enough.

    A fraction within GAP is a convergent of every number within 5e-13 of it, so rounding cannot hide it.
    """
    before, now, last, rest = np.zeros_like(x), np.ones_like(x), np.ones_like(x), x - np.floor(x)
    with np.errstate(all="ignore"):
        while (small := now <= largest).any():
            last = np.where(small, now, last)
            rest = 1 / rest
            whole = np.floor(rest)
            before, now, rest = now, whole * now + before, rest - whole
    return np.rint(x * last) / last
