"""C_q of a renewal process in discrete time.

All ages merge at the next event. So the mixture is H H, where H has sqrt(F(n + k) / mean) at age n and wait k. Let
A be the part that the first N ages make, and V a few leading directions, with |V| <= 1. Each eigenvalue of V'AV is
at most that of A, and of the mixture. In sum they fall short by the lost trace, which so bounds the error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from flint import arb, arb_mat, fmpz_mat, fmpz_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.errors import LimitExceeded
from exactcm.quantities.floats.rounding import Floats
from exactcm.quantities.proved.enclosure import narrowing_limit
from exactcm.quantities.proved.spectra import spectral_entropy
from exactcm.quantities.terms import Interval

_FIRST_AGES, _MOST_AGES, _MOST_DIRECTIONS = 16, 2**15, 256
#: Directions that floats found lose a trace of about 2^-100. For more bits, all waits are kept.
_BITS_OF_FLOATS = 90
_UNIT_BITS = 60


def by_ages(ends: Iterator[arb], tail: Callable[[int], arb], bits: int, width: mpq) -> Interval:
    """Bounds in bits, from F(n) / mean for each n, and the entropy in nats of the ages from one on."""
    clock, size = budget.Clock("narrowing C_q", narrowing_limit()), _FIRST_AGES
    roots: list[arb] = []
    low, high = mpq(0), balls.endpoints(tail(0) / arb.const_log2())[1]
    with suppress(LimitExceeded):
        while high - low > width and size <= _MOST_AGES:
            for x in islice(ends, 2 * size - len(roots)):
                clock.check()
                roots.append(x.nonnegative_part().sqrt())
            later = tail(size)
            # Where the later ages alone leave more doubt than there is, nothing can be gained.
            if later < balls.ball(high - low):
                goal = max(later.abs_upper(), arb(2) ** -bits)
                # Places beyond those that the later ages leave in doubt would only cost time.
                places = min(bits, max(16 - balls.exponent(goal), 16))
                with balls.precision(places + 56):
                    mixture = _compressed(roots, goal, places, clock)
                    head = spectral_entropy(mixture, places)
                lost = (1 - mixture.trace()).abs_upper()
                least, most = (
                    balls.endpoints(x / arb.const_log2())
                    for x in (head - lost, head + later + size * balls.eta(lost / size))
                )
                low, high = max(low, least[0]), min(high, most[1])
            # Where all waits are kept, the cost grows with the cube of the size.
            is_dense = size < _MOST_DIRECTIONS and bits > _BITS_OF_FLOATS and later < 1e-18
            size = min(size + size // 4, _MOST_DIRECTIONS) if is_dense else 1 << size.bit_length()
    return low, high


def _directions(roots: Floats, goal: float, clock: budget.Clock) -> Floats:
    """Nearly orthonormal columns, by a random sketch. A poor one only widens the bounds."""
    size, count, spectrum = len(roots) // 2, _FIRST_AGES, np.fft.rfft(roots)[:, None]

    def times(columns: Floats) -> Floats:
        clock.check()
        product = spectrum * np.fft.rfft(columns[::-1], 2 * size, axis=0)
        return np.fft.irfft(product, axis=0)[size - 1 : -1]

    while True:
        sketch = np.linalg.qr(times(np.random.default_rng(0).normal(size=(size, count))))[0]
        vectors, values, _ = np.linalg.svd(times(sketch), full_matrices=False)
        needed = int((values**2 > goal / 1000).sum())
        if needed + 4 <= count or count >= min(size, _MOST_DIRECTIONS):
            return vectors[:, : max(needed, 1)]
        count *= 2


def _compressed(roots: list[arb], goal: arb, bits: int, clock: budget.Clock) -> Any:
    """V'AV. H times a column is a product of polynomials, which is exact in fixed point."""
    size, unit = len(roots) // 2, arb(2) ** (bits + 32)
    whole = [(x.mid() * unit).mid().floor().unique_fmpz() for x in roots]
    # It bounds the norm of the rounding of H.
    slip = size * max((x - n / unit).abs_upper() for x, n in zip(roots, whole, strict=True))
    if size <= _MOST_DIRECTIONS and goal < arb(2) ** -_BITS_OF_FLOATS:
        basis = np.eye(size)
    else:
        basis = _directions(np.array(roots, dtype=float), max(float(goal), 1e-28), clock)
    columns = np.ldexp(basis.T, _UNIT_BITS).astype(np.int64).tolist()
    polynomial, images = fmpz_poly(whole), []
    for column in columns:
        clock.check()
        image = (polynomial * fmpz_poly(column[::-1])).coeffs()[size - 1 : 2 * size - 1]
        images.append(image + [0] * (size - len(image)))
    metric, gram = (
        arb_mat(x * x.transpose()) / 4**_UNIT_BITS for x in map(fmpz_mat, (columns, images))
    )
    # One step of Newton's method makes the columns more nearly orthonormal.
    fix = ((3 - metric) / 2).mid()
    square = sum(map(abs, (fix.transpose() * metric * fix - 1).entries()), arb(1))
    mixture = fix.transpose() * gram * fix / (square.abs_upper() * unit**2)
    entries = np.array(mixture.entries()).reshape(len(columns), -1)
    return entries + balls.within(slip * (2 + slip))
