"""Arrays of floats of any precision, under one rule for rounding errors.

Each of +, -, * and / errs by at most `epsilon` of its result, be it on IEEE doubles, on extended floats
or on MPFR numbers. So one error bound serves all three. Underflow adds at most 1e-307 to a result, and
`UNDERFLOW`, which every enclosure includes, covers all that this can grow to.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq
from numpy.typing import NDArray

from exactcm.quantities.floats.rounding import Floats
from exactcm.quantities.proved.float_sums import logarithm

#: An array in some `Arithmetic`.
Numbers = NDArray[Any]

UNDERFLOW = 1e-150
#: Error bounds are themselves sums and products of positive doubles. This covers their rounding.
MARGIN = 1.001
#: The roundings that any one term meets in `total`.
TOTAL_ROUNDINGS = 40
#: 2^64 over the golden ratio, as a signed word. It mixes the coordinates of a cell into one key.
HASH_FACTOR = -0x61C8864680B583EB

_HAS_EXTENDED_FLOATS = np.finfo(np.longdouble).nmant in (63, 112)
_to_mpfr = np.frompyfunc(mpfr, 1, 1)
_mpfr_logarithm = np.frompyfunc(lambda x: gmpy2.log(x) if x else x, 1, 1)


class Arithmetic(NamedTuple):
    """Floats with that many binary digits. Work on them belongs inside `with arithmetic.active()`."""

    bits: int

    @classmethod
    def within(cls, epsilon: float) -> Arithmetic:
        """The fastest arithmetic that rounds no worse."""
        bits = math.ceil(-math.log2(min(max(epsilon, UNDERFLOW**1.2), 1)))
        if bits <= 53:
            return cls(53)
        return cls(64 if bits <= 64 and _HAS_EXTENDED_FLOATS else 64 * (bits // 64 + 2) - 64)

    @property
    def epsilon(self) -> float:
        return 2.0**-self.bits

    @property
    def dtype(self) -> Any:
        if self.bits == 53:
            return np.float64
        return np.longdouble if self.bits == 64 and _HAS_EXTENDED_FLOATS else object

    @property
    def slowness(self) -> float:
        """About how many times as long as with doubles the work takes."""
        return {np.float64: 1, np.longdouble: 4, object: 200}[self.dtype]

    def active(self) -> AbstractContextManager[Any]:
        return gmpy2.context(precision=self.bits)

    def from_doubles(self, values: Floats) -> Numbers:
        """The same numbers, exactly."""
        return _to_mpfr(values) if self.dtype is object else values.astype(self.dtype, copy=False)

    def from_coarser(self, values: Numbers) -> Numbers:
        """The same numbers, from doubles, extended floats or this arithmetic."""
        if values.dtype == self.dtype:
            return values
        # Two doubles hold an extended float.
        leading = doubles(values)
        return self.from_doubles(leading) + self.from_doubles(doubles(values - leading))

    def from_rationals(self, values: Sequence[mpq]) -> Numbers:
        """Each number to within two roundings."""
        if self.dtype is object:
            return np.array([mpfr(x) for x in values], dtype=object)
        leading = [float(x) for x in values]
        rest = [float(x - mpq(y)) for x, y in zip(values, leading, strict=True)]
        return np.array(leading, dtype=self.dtype) + np.array(rest, dtype=self.dtype)

    def logarithm(self, values: Numbers) -> Numbers:
        """ln x, to within 16 epsilon (1 + |ln x|), and something finite for 0."""
        return _mpfr_logarithm(values) if self.dtype is object else logarithm(values)


DOUBLES = Arithmetic(53)


def doubles(values: Numbers) -> Floats:
    return values.astype(np.float64, copy=False)


def exact(value: Any) -> mpq:
    """The rational number that a float of any arithmetic is."""
    return mpq(*value.as_integer_ratio())


def total(values: Numbers) -> mpq:
    """The sum, added in pairs. It errs by at most `TOTAL_ROUNDINGS` epsilon of the sum of absolute values."""
    while len(values) > 32:
        half = len(values) // 2
        values = np.concatenate([values[:half] + values[half : 2 * half], values[2 * half :]])
    # The last few are added exactly where that is quick.
    if values.dtype == np.float64:
        return mpq(math.fsum(values.tolist()))
    return sum(map(exact, values), mpq(0))


def logarithm_above(count: int) -> float:
    """An upper bound on ln(count)."""
    return float(logarithm(np.array([float(count)]))[0]) * MARGIN if count > 1 else 0.0
