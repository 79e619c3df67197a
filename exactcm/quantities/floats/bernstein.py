"""Polynomials in probabilities, as sums of products of x and 1 - x.

A stationary weight is a sum of such products with positive coefficients. Multiplied out in x alone, its
monomials cancel by a factor that grows exponentially with the number of parameters. Here they do not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from exactcm.algebra.fields import Scalar, formal
from exactcm.algebra.rational_functions import term_table
from exactcm.quantities.floats.factors import PerPoint
from exactcm.quantities.floats.rounding import TINY, UNIT, Floats

_MOST_PRODUCTS = 2**16
#: A product costs a small part of what a monomial does, since they are summed as a matrix.
_PRODUCTS_TO_A_MONOMIAL = 400
_LARGEST_DEGREE, _LARGEST_COEFFICIENT = 40, 2**600


class BernsteinForm(NamedTuple):
    degrees: list[int]
    #: The rows are products in this many first variables, and the columns are products in the others.
    split: int
    coefficients: Floats

    def at(self, rows: Floats, gaps: Sequence[PerPoint]) -> tuple[Floats, Floats]:
        """The values, and a bound on their relative error, which is infinite outside the open unit cube.

        `gaps` are the relative errors of the coordinates.
        """
        count = rows.shape[1]
        halves = [np.ones((1, count)), np.ones((1, count))]
        error = np.full(count, (sum(self.coefficients.shape) + 1) * UNIT)
        for k, (x, gap, degree) in enumerate(zip(rows, gaps, self.degrees, strict=True)):
            if degree:
                error += degree * np.where((x > 0) & (x < 1), gap / (1 - x) + 2 * UNIT, np.inf)
            pair, own = np.array([1 - x, x]), np.ones((1, count))
            for _ in range(degree):
                own = np.vstack([own * pair[0], own[-1] * pair[1]])
            half = int(k >= self.split)
            halves[half] = (halves[half][:, None] * own).reshape(-1, count)
        absolute = np.abs(self.coefficients)
        values, sizes = (
            np.einsum("ip,ip->p", halves[0], table @ halves[1])
            for table in (self.coefficients, absolute)
        )
        # Outside the cube the products have either sign, and so may `sizes`.
        return values, (np.abs(sizes) * error + absolute.sum() * TINY) / np.abs(values)


@lru_cache(maxsize=1 << 8)
def bernstein_form(field: object, polynomial: Scalar) -> BernsteinForm | None:
    """None if it would be too large."""
    table = term_table(formal(polynomial).numerator)
    degrees = list(map(max, zip(*table, strict=True)))
    shape = [degree + 1 for degree in degrees]
    size = math.prod(shape)
    if (
        size > min(_MOST_PRODUCTS, _PRODUCTS_TO_A_MONOMIAL * len(table))
        or max(degrees) > _LARGEST_DEGREE
        or max(map(abs, table.values())) > _LARGEST_COEFFICIENT
        or len(shape) > 32
    ):
        return None
    exact = np.zeros(shape, dtype=object)
    for powers, coefficient in table.items():
        exact[powers] = coefficient
    for axis, degree in enumerate(degrees):
        # x^k is x^k (x + (1 - x))^(degree - k), which is Pascal's triangle.
        view = np.moveaxis(exact, axis, 0)
        for last in range(degree, 0, -1):
            for k in range(1, last + 1):
                view[k] += view[k - 1]
    split = min(range(len(shape) + 1), key=lambda k: math.prod(shape[:k]) + math.prod(shape[k:]))
    return BernsteinForm(degrees, split, exact.astype(float).reshape(math.prod(shape[:split]), -1))
