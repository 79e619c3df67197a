"""How a law behaves at infinity, or at the edge of its support, and a power law that bounds it there.

At an edge, X is one over the distance from it. So every end is at X = infinity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import sympy
from flint import arb

from exactcm import budget
from exactcm.algebra import balls
from exactcm.errors import InvalidModel, Undecided
from exactcm.laws.evaluation import Compiler, TooWide
from exactcm.laws.growth import (
    BITS,
    LOG,
    LOG_LOG,
    ONE,
    Growth,
    Onset,
    Rate,
    X,
    as_ball,
    quotient,
    rank,
)

#: The flank of a far, narrow peak may lead only absurdly close to an edge.
_ONSETS = (3, 6, 12, 24, 48, 200, 800, 20_000, 10**6, 10**12)
_ORDERS = (1, 2, 4, 8)
_LATEST_ONSET = 10**7


def onsets() -> Iterator[Onset]:
    """Where to start an expansion, and how long to make it, in the order in which to try them."""
    clock = budget.Clock("bounding an end of a law")
    return (Onset(arb(start), order, clock) for start, order in product(_ONSETS, _ORDERS))


def expanded(
    formula: sympy.Expr, x: sympy.Symbol, onset: Onset, side: int = 1
) -> tuple[int, Growth]:
    """The sign and the logarithm of a formula at x = X^side."""
    y = onset.function([(X if side > 0 else quotient(ONE, X), sympy.S.One)])
    log_y = onset.function([(LOG, sympy.Integer(side))])
    return Compiler(x, onset.constant).logarithm(formula)(y, log_y)


class Envelope(NamedTuple):
    """scale * X^-exponent, from the X with that logarithm on."""

    scale: arb
    exponent: arb
    onset: arb

    def mass(self, degree: float | arb, power: float | arb = 1) -> arb:
        """The integral of X^degree times that power of it."""
        decay = self.exponent * power - degree - 1
        if not decay > 0:
            raise TooWide
        return (self.scale**power * (-decay * self.onset).exp() / decay).upper()

    def entropy(self, degree: int) -> arb:
        """At least the integral of X^degree |f ln f|, for any f between zero and the envelope."""
        room = (self.exponent - degree - 1) / (4 * abs(self.exponent) + 1)
        d = room.min(1 / 32).mid()
        return (self.mass(degree, 1 - d) + self.mass(degree, 1 + d)) / (2 * d)


class End:
    """The logarithm of a law towards one end. An oscillating law has one formula for each phase.

    Raises InvalidModel if the law is negative there, or has no total or no mean.
    """

    def __init__(self, phases: Sequence[sympy.Expr], x: sympy.Symbol, edge: sympy.Expr) -> None:
        self.is_far = edge is sympy.oo
        self._where = f"for large {x}" if self.is_far else f"near {x} = {edge}"
        with balls.precision(BITS):
            self._logarithms = [self._expanded(formula, x) for formula in phases]
            for logarithm in self._logarithms:
                self._require_convergence(logarithm)

    def _undecided(self) -> Undecided:
        return Undecided(f"cannot bound the law {self._where}")

    def _expanded(self, formula: sympy.Expr, x: sympy.Symbol) -> Growth:
        for onset in onsets():
            try:
                sign, logarithm = expanded(formula, x, onset, 1 if self.is_far else -1)
            except TooWide:
                continue
            if sign < 0:
                raise InvalidModel(f"the law goes negative {self._where}")
            if not (logarithm.grows and isinstance(logarithm.leading[1], arb)):
                return logarithm
            if rank(logarithm.leading[0]) > rank(LOG) and (
                logarithm.real < 0 or logarithm.real > 0
            ):
                return logarithm
        raise self._undecided()

    def _require_convergence(self, logarithm: Growth) -> None:
        faults = ["does not sum to one: it is too large", "has no mean: it falls too slowly"]
        for degree, fault in zip((1, 2) if self.is_far else (-1,), faults, strict=False):
            # The integral of 1 / (X ln X) is infinite.
            border = [(LOG, sympy.Integer(degree)), (LOG_LOG, sympy.S.One)]
            excess = logarithm + logarithm.onset.function(border)
            if not excess.grows or excess.real > 0:
                raise InvalidModel(f"the law {fault} {self._where}")

    @staticmethod
    def _decay(logarithm: Growth, least: float | arb) -> arb:
        """An exponent above `least`, of a power law that falls more slowly than the law."""
        if rank(logarithm.leading[0]) > rank(LOG):
            return (arb(least) + 2).mid()
        return ((least - 3 * as_ball(logarithm.terms.get(LOG, arb(0))).upper()) / 4).mid()

    def cut(
        self, earliest: arb, tolerance: arb, least: float | arb, loss: Callable[[Envelope], arb]
    ) -> Envelope:
        """A bound with an exponent above `least`, from an onset so late that its loss is small."""
        with balls.precision(BITS):
            exponent = min(self._decay(logarithm, least) for logarithm in self._logarithms)
            if not exponent > least:
                raise self._undecided()
            raised = [x + x.onset.function([(LOG, exponent)]) for x in self._logarithms]

            def tried(start: arb) -> Envelope | None:
                try:
                    scale = sum((x.supremum(Onset(start, 0)).exp() for x in raised), arb(0))
                    envelope = Envelope(scale.upper(), exponent, start)
                    return envelope if loss(envelope) < tolerance else None
                except TooWide:
                    return None

            low = high = max(earliest.upper(), *(x.onset.logarithm for x in self._logarithms))
            while not (found := tried(high)):
                low, high = high, (high * 1.5).mid()
                if high > _LATEST_ONSET:
                    raise self._undecided()
            for _ in range(2 * (low != high)):
                closer = tried(middle := ((low + high) / 2).mid())
                low, high, found = (low, middle, closer) if closer else (middle, high, found)
            return found

    @property
    def exponent(self) -> sympy.Expr:
        """The law falls as X to minus this power, up to smaller factors. It may be infinite."""
        [logarithm] = self._logarithms
        is_steep = rank(logarithm.leading[0]) > rank(LOG)
        return sympy.oo if is_steep else -logarithm.terms.get(LOG, sympy.S.Zero)

    def logarithm_bound(self, spare: sympy.Rational) -> tuple[arb, arb, arb]:
        """C, q and ln X0 such that |ln f| is at most C X^q from X0 on. q has that much to spare."""
        [logarithm] = self._logarithms
        lead = logarithm.leading[0] if logarithm.grows else ONE
        bound = Rate(ONE[0], lead[1] + spare, *ONE[2:])
        with balls.precision(BITS):
            # Over a small power of X, a power of ln X rises for a while.
            for start in (x for x in _ONSETS if logarithm.onset.logarithm <= x):
                with suppress(TooWide):
                    size = Growth(Onset(arb(start), 0), logarithm.terms).over(bound)
                    return size.abs_upper(), as_ball(bound[1]).upper(), arb(start)
        raise Undecided(f"cannot bound the logarithm of the law {self._where} by a power")
