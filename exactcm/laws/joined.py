"""The mean logarithm of a density at the joined length of two intervals, as a ball in nats."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import sympy
from flint import acb, acb_poly, arb, arb_poly, ctx

from exactcm import budget
from exactcm.algebra import balls
from exactcm.errors import Undecided
from exactcm.laws.constants import ball
from exactcm.laws.ends import Envelope
from exactcm.laws.evaluation import TooWide
from exactcm.laws.exponentials import exponentials
from exactcm.laws.law import Law
from exactcm.laws.pairs import Extent, PairFunction, PairSum
from exactcm.laws.sweeps import Stretch, far_end_of, integrals, stretches
from exactcm.quantities.proved.block_sums import expand
from exactcm.quantities.proved.modes import Mode, value_at

_ROUGH_BITS = 30
_TESTED_TERMS = 16


def _positive_logarithm(value: Any) -> Any:
    if not value.real > 0:
        raise TooWide
    return value.log()


class _LogOfModes:
    """The logarithm of a sum of polynomials times exponentials, which has a zero of that order at zero.

    Its terms cancel, so a wide ball goes through a Taylor series of the whole sum.
    """

    def __init__(self, modes: list[Mode], order: int) -> None:
        self._modes, self._order = modes, order
        self._reach = (1 / max(abs(mode.rate).abs_upper() for mode in modes)).mid()
        local = expand(modes, arb(0), self._reach, arb(0), order + ctx.prec // 3 + _TESTED_TERMS)
        real, rest = arb_poly(local.coefficients[order:]), balls.within(local.rest)
        self._near = {arb: (real, rest), acb: (acb_poly(real), acb(rest, rest))}

    def __call__(self, y: Any, log_y: Any) -> Any:
        if y.abs_upper() < self._reach:
            polynomial, rest = self._near[type(y)]
            if (inner := polynomial(y / self._reach) + rest).real > 0.5 * abs(inner.real.mid()):
                if not self._order:
                    return inner.log()
                log_y = _positive_logarithm(y) if log_y is None else log_y
                return inner.log() + self._order * (log_y - self._reach.log())
        centre = y.real.mid()
        if (radius := (y - centre).abs_upper()) < self._reach / 2**20 and type(y) is arb:
            return _positive_logarithm(value_at(self._modes, y))
        value, slope = expand(self._modes, centre, radius, arb(0), 2).coefficients
        if not (value > 0 and abs(slope := (slope / value).mid()) < 1e6):
            raise TooWide
        # What is far smaller than the rest only needs a bound, however fast it turns.
        sizes = [
            abs(m.polynomial(acb(y)) * (m.rate * y - slope * (y - centre) / radius).exp())
            for m in self._modes
        ]
        small = [size < value / 64 for size in sizes]
        kept = [mode for mode, is_small in zip(self._modes, small, strict=True) if not is_small]
        local = expand(kept, centre, radius, slope, _TESTED_TERMS)
        rest = sum(
            (x for x, is_small in zip(sizes, small, strict=True) if is_small), local.variation()
        )
        if (
            not (share := rest / local.coefficients[0]).upper() < 0.95
            or not local.coefficients[0] > 0
        ):
            raise TooWide
        gap = balls.within((1 - share.upper()).log())
        return (
            local.coefficients[0].log()
            + slope * (y - centre) / radius
            + gap * (1 if type(y) is arb else acb(1, 1))
        )


def _logarithm(law: Law, stretch: Stretch, modes: list[Mode] | None) -> Callable[[Any, Any], Any]:
    """The logarithm of a positive law, on real or complex balls."""
    if modes is None and len(terms := exponentials(stretch.formula, law.x) or {}) > 1:
        modes = [
            Mode(acb(ball(rate)), acb_poly([0] * degree + [ball(c)]))
            for (rate, degree), c in terms.items()
        ]
    if modes and stretch.edge.exponent.is_Integer:
        return _LogOfModes(modes, int(stretch.edge.exponent))
    plain = law.logarithm(stretch.formula)

    def logarithm(y: Any, log_y: Any) -> Any:
        sign, found = plain(y, log_y)
        if sign < 0:
            raise TooWide
        return found

    return logarithm


class _Joined(PairFunction):
    """f(a) f(b) ln f(a + b), in the logarithms of how far a and b lie beyond the least interval."""

    is_symmetric = True

    def __init__(self, logarithm: Callable[[Any, Any], Any], origin: arb) -> None:
        self.logarithm, self._origin = logarithm, origin

    def _at(self, u: Any) -> tuple[Any, Any]:
        return (y := u.exp()), self.logarithm(y, u) + u

    def largest(self, a: Extent, b: Extent, x: Any, y: Any) -> arb:
        (first, f), (second, g) = self._at(x), self._at(y)
        return (f + g).real.upper().exp() * abs(self.logarithm(first + second + self._origin, None))

    def total(self, a: Extent, b: Extent, rows: list[Any], columns: list[Any]) -> arb:
        left, right = ([(*self._at(u), w) for u, w in nodes] for nodes in (rows, columns))
        weighted = [(y + self._origin, log.exp() * w) for y, log, w in right]
        inner = self.logarithm
        return sum(
            log.exp() * w * sum(inner(x + y, None) * v for y, v in weighted) for x, log, w in left
        )


def _largest_between(logarithm: Any, low: float, high: float, near: arb, far: arb) -> arb:
    """At least |ln f(y)| / max(y^-near, y^far), for ln y between those bounds."""
    sides, largest, clock = [Extent(low, high, False)], arb(0), budget.Clock("bounding a law")
    while sides:
        clock.check()
        u = (side := sides.pop()).values()
        try:
            size = abs(logarithm(u.exp(), u)) / (-near * u).max(far * u).lower().exp()
        except TooWide:
            size = arb.nan()
        if size.is_finite() and side.size <= 1:
            largest = largest.max(size.abs_upper())
        elif side.size < 1e-6:
            raise Undecided("cannot bound the logarithm of the law")
        else:
            sides += side.halves()
    return largest


def joined_logarithm(law: Law, bits: int, modes: list[Mode] | None = None) -> arb:
    """The integral of f(a) f(b) ln f(a + b), for a law with one formula from its least interval on."""
    [stretch] = law.memo(stretches, law.pieces[-1])
    function = _Joined(_logarithm(law, stretch, modes), ball(stretch.origin))
    edge, end = stretch.edge, far_end_of(law, stretch)
    spare = sympy.Rational(1, 8)
    while (4 * spare - edge.exponent - 1).is_positive:
        spare /= 4
    (c, p, low), (d, q, high) = edge.logarithm_bound(spare), end.logarithm_bound(sympy.S.One / 4)
    # Everywhere, |ln f| at y beyond the least interval is at most this times y^-p + (1 + y)^q.
    size = _largest_between(function.logarithm, -float(low), float(high), p, q).max(c).max(d)
    whole, tolerance = integrals(law, _ROUGH_BITS), arb(2) ** -(bits + 4)
    factor = 2 * size * (2 + 2 * ball(stretch.origin)) ** q

    def moment(f: Envelope) -> arb:
        """At least the total, and the integral of (1 + y)^q f."""
        if q <= 1:
            return whole.mass + whole.moment
        return (1 + f.onset.exp()) ** q * whole.mass + 2**q * f.mass(q)

    def far_loss(f: Envelope) -> arb:
        return 2 * factor * f.mass(q) * moment(f)

    def near_loss(far: Envelope, f: Envelope) -> arb:
        return 2 * factor * f.mass(p - 2) * moment(far)

    far = end.cut(arb(0), tolerance, (q + 1).max(2).upper(), far_loss)
    near = edge.cut(arb(0), tolerance, (p - 1).upper(), partial(near_loss, far))
    side = Extent(
        -math.ceil(float(near.onset) + 1e-9), math.ceil(4 * float(far.onset) + 1e-9) / 4, False
    )
    return PairSum(function, bits)(side, side) + balls.within(far_loss(far) + near_loss(far, near))
