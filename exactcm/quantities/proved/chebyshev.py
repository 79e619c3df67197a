"""The polynomials that are orthogonal on equally spaced points, from which Gauss rules for sums are made."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from flint import arb, arb_poly


class Chebyshev(NamedTuple):
    """The coefficients of the recurrence, its last two monic polynomials, and the zeros of the last."""

    betas: list[arb]
    before: arb_poly
    last: arb_poly
    #: In floats, and after Newton's method. Neither is proved.
    guesses: list[float]
    zeros: list[arb]


def discrete_chebyshev(count: int, span: int, degree: int, bits: int) -> Chebyshev:
    """For `count` points that lie 2/`span` apart, around zero."""
    betas = [
        arb(j * j * (count**2 - j * j)) / (span**2 * (4 * j * j - 1)) for j in range(1, degree)
    ]
    before, last = arb_poly([1]), arb_poly([0, 1])
    for beta in betas:
        before, last = last, last.left_shift(1) - before * beta
    guesses = np.linalg.eigvalsh(np.diag(np.sqrt(list(map(float, betas))), -1)).tolist()
    zeros, slope = list(map(arb, guesses)), last.derivative()
    for _ in range((bits // 40).bit_length()):
        zeros = [(x - last(x) / slope(x)).mid() for x in zeros]
    return Chebyshev(betas, before, last, guesses, zeros)
