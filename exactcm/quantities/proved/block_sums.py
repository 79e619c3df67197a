"""Proved sums and integrals of t^j eta(f(t)), at a cost that grows with the log of the time scale.

The range is covered by blocks of growing length. Around a block's centre c, write
f(c + R y) = exp(s y) h(y). If the Taylor coefficients of h beyond the first sum to less than the
first, h has no zero on the unit disc, so f ln f is analytic and bounded there. The block is
|y| <= 1/4, where Cauchy's estimate bounds what the Taylor polynomial leaves out, and a polynomial is
summed over the integers, or integrated, exactly.
"""

from __future__ import annotations

from functools import partial
from math import comb
from typing import NamedTuple

import numpy as np
from flint import acb_poly, acb_series, arb, arb_series

from exactcm import budget
from exactcm.algebra import balls
from exactcm.quantities.proved.modes import Mode, value_at
from exactcm.quantities.proved.strides import best_strides
from exactcm.quantities.proved.tails import tail_bounds

_LARGEST_VARIATION = 0.9
#: What a block takes at the least, for each bit of each coefficient of its Taylor series.
_SECONDS_A_BIT = 1e-7


class NeedsPrecision(Exception):
    """The modes are not known well enough at this precision."""


class LocalSeries(NamedTuple):
    """h(y) = f(c + R y) exp(-slope y), to some order."""

    slope: arb
    coefficients: list[arb]
    #: At least the sum of the absolute values of all later coefficients.
    rest: arb

    def variation(self) -> arb:
        return sum(map(abs, self.coefficients[1:]), self.rest)


def expand(modes: list[Mode], centre: arb, radius: arb, slope: arb, length: int) -> LocalSeries:
    """The Taylor series of f(centre + radius y) exp(-slope y), to that length, with a bound on the rest."""
    parts, rest = [], arb(0)
    for mode in modes:
        local = mode.polynomial(acb_poly([centre, radius])) * (mode.rate * centre).exp()
        rate = mode.rate * radius - slope
        coefficients = local.coeffs()
        parts.append((acb_series(coefficients, prec=length), acb_series([0, rate], prec=length)))
        size, kept = abs(rate).abs_upper(), max(length - len(coefficients), 0)
        rest += sum(map(abs, coefficients), arb(0)) * size**kept / arb.fac_ui(kept) * size.exp()
    zero = acb_series([], prec=length)
    result = balls.whole_series(length, lambda: sum((a * b.exp() for a, b in parts), zero))
    real = [c.real for c in result.coeffs()]
    return LocalSeries(slope, real + [arb(0)] * (length - len(real)), rest)


def power_sums(half: int, length: int) -> list[arb]:
    """The sums of (x / 4 half)^k over the integers |x| <= half, from their generating function."""
    step = 1 / arb(4 * half)

    def growth(rate: arb) -> arb_series:
        """(exp(rate y) - exp(-rate y)) / 2y."""
        terms = balls.whole_series(length + 1, arb_series([0, rate], prec=length + 1).exp).coeffs()
        return arb_series([c if k % 2 == 0 else 0 for k, c in enumerate(terms[1:])], prec=length)

    above, below = growth(step * (half + arb(0.5))), growth(step / 2)
    sums, factorial = [], arb(1)
    for k, coefficient in enumerate(balls.whole_series(length, lambda: above / below).coeffs()):
        sums.append(coefficient * factorial)
        factorial *= k + 1
    return sums + [arb(0)] * (length - len(sums))


class _Walk:
    """Adds up the moments of -f ln f from a starting point to infinity."""

    def __init__(self, modes: list[Mode], degree: int, bits: int, continuous: bool) -> None:
        self.modes = modes
        self.continuous = continuous
        self.degree = degree
        self.tolerance = arb(2) ** -bits
        self.lifetime = max(mode.lifetime() for mode in modes)
        #: Values of f are needed to 2^-bits, since their errors are summed over the whole range.
        self.bits = bits + horizon_bits(self.lifetime, degree, bits)
        self.negligible = arb(2) ** -self.bits
        self.dropped = arb(0)
        self.moments = [arb(0)] * (degree + 1)
        self.clock = budget.Clock("summing a slowly converging series")

    def finish(self, start: arb, half: arb) -> list[arb]:
        """The moments, with everything from `start` to infinity added. `half` is the first half-width to try."""
        every_mode = self.modes
        while True:
            self.clock.check()
            envelopes = [mode.envelope(start) for mode in self.modes]
            if sum(envelopes, arb(0)) < self.tolerance:
                amplitude = sum((mode.envelope(start) for mode in every_mode), arb(0))
                tails = tail_bounds(amplitude, self.lifetime, start, self.degree)
                if tails is not None and (max(tails) < self.tolerance or not self.modes):
                    return [
                        m + balls.within(tail) for m, tail in zip(self.moments, tails, strict=True)
                    ]
            alive = [not envelope < self.negligible for envelope in envelopes]
            self.dropped += sum(e for e, kept in zip(envelopes, alive, strict=True) if not kept)
            self.modes = [mode for mode, kept in zip(self.modes, alive, strict=True) if kept]
            if self.modes:
                start, half = self._advance(start, half)

    def _advance(self, start: arb, half: arb) -> tuple[arb, arb]:
        """Cover one block. Returns the next start, and the half-width to try there."""
        shortest = 4 + self.bits // 16
        while self.continuous or half >= shortest:
            self.clock.check()
            half = half.mid() if self.continuous else half.mid().floor()
            room = self._block(start + half, half)
            if room is not None:
                end = start + 2 * half + (0 if self.continuous else 1)
                return end, half * (4 if room < 0.02 else 2 if room < 0.2 else 1.375)
            half /= 2
        for n in range(int(start.unique_fmpz()), int(start.unique_fmpz()) + 2 * shortest):
            value = balls.eta(value_at(self.modes, n) + balls.within(self.dropped))
            self.moments = [moment + value * n**j for j, moment in enumerate(self.moments)]
        return start + 2 * shortest, arb(shortest)

    def _block(self, centre: arb, half: arb) -> float | None:
        """Add the block if it can be proved, and say how close to the limit h varied."""
        radius = 4 * half
        count = 2 * half + (0 if self.continuous else 1)
        value, derivative = expand(self.modes, centre, radius, arb(0), 2).coefficients
        if not value.rad() < self.negligible / 64:
            raise NeedsPrecision
        if not value > self.negligible / 4:
            expansion = expand(self.modes, centre, radius, arb(0), self.bits // 2)
            largest = abs(expansion.coefficients[0]) + expansion.variation()
            if not largest < self.negligible:
                return None
            self._add_error(balls.eta(balls.within(largest + self.dropped)) * count, centre + half)
            return 0.1
        slope = (derivative / value).mid()
        if abs(slope) > self.bits / 3:
            return None
        digits = self.bits + balls.exponent(value * abs(slope).exp()) + 12
        length = max(digits // 2, 12) + max(mode.polynomial.length() for mode in self.modes)
        # A product of series cannot be interrupted.
        budget.require(
            "seconds", _SECONDS_A_BIT * length * self.bits, "so many digits of a slow sum"
        )
        expansion = expand(self.modes, centre, radius, slope, length)
        variation = (expansion.variation() / expansion.coefficients[0]).abs_upper()
        if not variation < _LARGEST_VARIATION:
            return None
        h = arb_series(expansion.coefficients, prec=length)
        line = arb_series([0, slope], prec=length)
        term = balls.whole_series(length, lambda: -line.exp() * h * (h.log() + line))
        largest, logarithm = _disc_bounds(expansion, variation)
        remainder = largest * logarithm * 2 / arb(4) ** length
        sums = self._weights(half, length)
        position = arb_series([centre, radius], prec=length)
        for j in range(self.degree + 1):
            even = zip(term.coeffs()[::2], sums[::2], strict=False)
            error = remainder * count * (centre + radius) ** j
            self.moments[j] += sum((a * b for a, b in even), balls.within(error))
            term = balls.whole_series(length, partial(term.__mul__, position))
        if not self.dropped.is_zero():
            # Over a step d within [0, X], x ln x changes by at most d (2 + ln(1/d) + ln(1 + X)).
            step = self.dropped.abs_upper()
            change = step * (2 - step.log() + (1 + largest + step).log())
            self._add_error(change * count, centre + half)
        return float(variation)

    def _weights(self, half: arb, length: int) -> list[arb]:
        """The sum or the integral of y^k over the block. Only those for even k are used."""
        if self.continuous:
            return [2 * half / (k + 1) / 4**k for k in range(length)]
        return power_sums(int(half.unique_fmpz()), length)

    def _add_error(self, error: arb, end: arb) -> None:
        self.moments = [m + balls.within(error * end**j) for j, m in enumerate(self.moments)]

    def origin(self, order: int) -> arb:
        """Integrate over a first stretch, where f = t^order h(t) may vanish. Returns its end."""
        length = self.bits // 2 + 24 + max(mode.polynomial.length() for mode in self.modes)
        radius = (1 / max(abs(mode.rate).abs_upper() for mode in self.modes)).mid()
        while True:
            self.clock.check()
            full = expand(self.modes, arb(0), radius, arb(0), length + order)
            expansion = full._replace(coefficients=full.coefficients[order:])
            if not expansion.coefficients[0] > 0:
                raise NeedsPrecision
            variation = (expansion.variation() / expansion.coefficients[0]).abs_upper()
            if variation < _LARGEST_VARIATION:
                break
            radius /= 2
        h = arb_series(expansion.coefficients, prec=length)
        largest, logarithm = _disc_bounds(expansion, variation)
        remainder = balls.within(largest * (logarithm + order) * 2 / arb(4) ** length)
        smooth, log_end = balls.whole_series(length, lambda: h * h.log()).coeffs(), -arb(4).log()
        for j in range(self.degree + 1):
            # The integrals of y^(m - 1) and y^(m - 1) ln y over [0, 1/4].
            parts = [c / m / 4**m for m, c in enumerate(smooth, order + j + 1)]
            for m, c in enumerate(expansion.coefficients, order + j + 1):
                parts.append(order * c * (log_end - 1 / arb(m)) / m / 4**m)
            self.moments[j] -= sum(parts, remainder) * radius ** (j + 1)
        return radius / 4


def _disc_bounds(expansion: LocalSeries, variation: arb) -> tuple[arb, arb]:
    """Bounds on |f| and |ln f| over the unit disc."""
    first, slope = expansion.coefficients[0], abs(expansion.slope)
    return first * (1 + variation) * slope.exp(), abs(first.log()) - (1 - variation).log() + slope


def horizon_bits(lifetime: arb, degree: int, bits: int) -> int:
    """How many bits are lost when an error is summed, with its weight, over the whole range."""
    return (degree + 1) * max(balls.exponent(lifetime * bits), 0) + bits.bit_length() + 6


def _require_decay(modes: list[Mode]) -> None:
    if not all(mode.rate.real < 0 for mode in modes):
        raise NeedsPrecision


def integral_moments(modes: list[Mode], order: int, degree: int, bits: int) -> list[arb]:
    """The integrals of -t^j f ln f over t >= 0, where f has a zero of that order at 0."""
    _require_decay(modes)
    walk = _Walk(modes, degree, bits, continuous=True)
    start = walk.origin(order)
    return walk.finish(start, start / 4)


def sum_moments(modes: list[Mode], start: int, order: int, degree: int, bits: int) -> list[arb]:
    """The sums of -n^j f_n ln f_n over n >= start, for a sequence of at most that order."""
    _require_decay(modes)
    moments = [arb(0)] * (degree + 1)
    if not modes:
        return moments
    stride = int(best_strides(np.array([complex(mode.rate) for mode in modes]), order))
    finer = bits + (degree + 1) * (stride + start).bit_length()
    for offset in range(start, start + stride):
        sections = [mode.section(stride, offset) for mode in modes]
        walk = _Walk(sections, degree, finer, continuous=False)
        inner = walk.finish(arb(0), arb(max(start // (6 * stride), 4 + walk.bits // 16)))
        for j in range(degree + 1):
            moments[j] += sum(
                comb(j, i) * stride**i * offset ** (j - i) * inner[i] for i in range(j + 1)
            )
    return moments
