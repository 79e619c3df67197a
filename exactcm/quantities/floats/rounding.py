"""What is assumed of floating-point arithmetic, in every bound of this package."""

from __future__ import annotations

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from exactcm.algebra.fields import Scalar

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

#: The relative error of one sum, product or quotient.
UNIT = 2.0**-53
#: The relative error of numpy's exp, expm1, log, log2, log1p and power: two units in the last place.
LIBRARY = 4 * UNIT
#: Far more than the absolute error of an operation that underflows.
TINY = 1e-300
#: Numbers between 2^-RANGE and 2^RANGE keep all their digits, with room to spare.
RANGE = 960
#: Bounds are added to first order, and in floats. This factor covers both.
SLACK = 1.02
#: Up to this relative error, the second order is within SLACK.
FIRST_ORDER = 1e-3
BITS_TO_A_NAT = mpq("1.442695040888963407359924681")


def nearest_float(value: Scalar) -> float:
    """A number, correctly rounded. It may become zero or infinite."""
    if hasattr(value, "ball"):
        return float(value)
    try:
        return int(value.numerator) / int(value.denominator)
    except OverflowError:
        return np.inf if value > 0 else -np.inf


def float_in_range(value: Scalar) -> float:
    """The nearest float, or NaN where it might not keep its digits."""
    scale = value.numerator.bit_length() - value.denominator.bit_length()
    return nearest_float(value) if abs(scale) < RANGE else np.nan
