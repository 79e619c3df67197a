"""A short, proved rule for sums of eta(a_n . c) over n, for every non-negative column c at once.

The a_n are the rows of a non-negative matrix recurrence. Their range is covered by blocks of growing
length. Around a block, each entry is shown to be exp(s y) times a function with positive real part on a
disc four times as wide, with one s for all. Then so is a_n . c, so that eta of it is analytic and bounded
there. A Gauss rule for the block's integers is exact for low powers of y. Cauchy's estimate, times what
the rule misses of each power, bounds its error.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from flint import arb, ctx

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.balls import ball_matrix
from exactcm.algebra.closed_forms import partial_fractions
from exactcm.algebra.sequences import CFinite, characteristic_factors, generating_function
from exactcm.quantities.proved.block_sums import NeedsPrecision, expand, power_sums
from exactcm.quantities.proved.chebyshev import discrete_chebyshev
from exactcm.quantities.proved.modes import Mode, modes_of, value_at
from exactcm.quantities.proved.strides import best_strides

_SHORTEST_HALF = 12
_TESTED_TERMS = 24


class Rule(NamedTuple):
    """The sum of eta(a_n . c) over at least the first `horizon` terms is that of weight eta(row . c)."""

    rows: list[list[arb]]
    weights: list[arb]
    #: In nats, it is off by at most this.
    error: arb


def rule_for(f: CFinite, horizon: int, reach: arb, bits: int) -> Rule:
    """For columns with entries up to `reach`, and terms right to about 2^-bits. No row sums to more than 2.

    Raises NeedsPrecision if the roots are not known well enough.
    """
    factors = characteristic_factors(f.field, f.matrix)
    firsts = [f.row]
    while len(firsts) < f.order:
        firsts.append(sparse.times(firsts[-1], f.matrix))
    functions = (
        generating_function(f.field, [row.get(i, f.field.zero) for row in firsts], factors)
        for i in range(f.order)
    )
    entries = [modes_of(partial_fractions(f.field, function)[1], False) for function in functions]
    rates = [mode.rate for modes in entries for mode in modes]
    if not all(rate.real < 0 for rate in rates):
        raise NeedsPrecision
    stride = int(best_strides(np.array(list(map(complex, rates))), f.order))
    builder, step = _Builder(reach, bits), ball_matrix(f.matrix, f.order)
    # Zero roots disturb only the first terms.
    row = ball_matrix([f.row], f.order)
    for _ in range(f.order):
        builder.add(row.entries(), arb(1))
        row *= step
    for offset in range(f.order, f.order + stride):
        sections = [[mode.section(stride, offset) for mode in modes] for modes in entries]
        builder.cover(sections, -(-horizon // stride))
    return Rule(builder.rows, builder.weights, builder.error)


class _Builder:
    def __init__(self, reach: arb, bits: int) -> None:
        self.rows: list[list[arb]] = []
        self.weights: list[arb] = []
        self.error = arb(0)
        self._reach, self._bits = reach, bits
        self._negligible = arb(2) ** -bits / (bits * reach)
        self._clock = budget.Clock("summing a slow double series")

    def add(self, row: list[arb], weight: arb) -> None:
        if not all(x.rad() < self._negligible for x in row):
            raise NeedsPrecision
        self.rows.append(row)
        self.weights.append(weight)

    def cover(self, entries: list[list[Mode]], end: int) -> None:
        start, half = 0, _SHORTEST_HALF
        while start < end:
            self._clock.check()
            if self._block(entries, start + half, half):
                start, half = start + 2 * half + 1, half + half // 2
            elif half > _SHORTEST_HALF:
                half = max(half * 3 // 4, _SHORTEST_HALF)
            else:
                for n in range(start, start := start + half):
                    self.add([value_at(modes, n) for modes in entries], arb(1))

    def _block(self, entries: list[list[Mode]], centre: int, half: int) -> bool:
        """Add the integers within `half` of the centre, if the rule can be proved there."""
        middle, radius, count = arb(centre), arb(4 * half), 2 * half + 1
        sizes = [sum((mode.envelope(centre - half) for mode in modes), arb(0)) for modes in entries]
        alive = [
            modes if not size < self._negligible else []
            for modes, size in zip(entries, sizes, strict=True)
        ]
        everything = [mode for modes in alive for mode in modes]
        value, derivative = expand(everything, middle, radius, arb(0), 2).coefficients
        slope, largest = (derivative / value).mid() if value > 0 else arb(0), arb(0)
        if abs(slope) > 8:
            return False
        for k, modes in enumerate(alive):
            length = _TESTED_TERMS + max((mode.polynomial.length() for mode in modes), default=0)
            local = expand(modes, middle, radius, slope, length)
            size = (abs(local.coefficients[0]) + local.variation()) * abs(slope).exp()
            if size < self._negligible:
                alive[k] = []
            elif local.variation() < local.coefficients[0]:
                largest += size * self._reach
            elif not local.coefficients[0].rad() < self._negligible / 64:
                raise NeedsPrecision
            else:
                return False
        # On the disc, |ln f| is at most |ln |f|| + pi/2 + |slope|.
        bound = abs(balls.eta(balls.within(largest))) + largest * (2 + abs(slope))
        points = min(max((self._bits + balls.exponent(bound)) // 6 + 1, 1), count)
        places, weights, missed = _gauss(half, points, ctx.prec)
        rows = [[value_at(modes, middle + radius * y) for modes in alive] for y in places]
        if not all(sum(row, arb(0)) < 2 for row in rows):
            return False
        for row, weight in zip(rows, weights, strict=True):
            self.add(row, weight)
        # Over a step d within [0, X], x ln x changes by at most d (2 + ln(1/d) + ln(1 + X)).
        lost = len(entries) * self._negligible * self._reach
        self.error += bound * missed + count * lost * (
            2 + abs(lost.log()) + (2 + self._reach).log()
        )
        return True


@lru_cache(maxsize=256)
def _gauss(half: int, points: int, precision: int) -> tuple[list[arb], list[arb], arb]:
    """Places y and weights for the integers |x| <= half, at y = x / (4 half), and what they miss of all y^k.

    The places are zeros of the discrete Chebyshev polynomials. Nothing rests on how well they are found.
    """
    count = 2 * half + 1
    betas, before, last, _, places = discrete_chebyshev(count, 8 * half, points, precision)
    slope, norm = last.derivative(), math.prod(betas, start=arb(count))
    weights = [(norm / (before(y) * slope(y))).mid() for y in places]
    if not all(w > 0 and abs(y) < 0.26 for y, w in zip(places, weights, strict=True)):
        raise NeedsPrecision
    length, terms = 4 * points + 4, weights
    missed = (count + sum(weights)) * arb(0.26) ** length * 2
    for exact in power_sums(half, length):
        missed += abs(sum(terms) - exact)
        terms = [term * y for term, y in zip(terms, places, strict=True)]
    return places, weights, missed
