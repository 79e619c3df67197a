"""Sums and integrals over the lengths of two neighbouring intervals, as balls.

The plane is halved until a product of Gauss rules fits each cell. A rule's error follows from a bound on the
summand over a Bernstein ellipse, which is found in complex balls.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from flint import acb, arb, ctx

from exactcm import budget
from exactcm.algebra import balls
from exactcm.errors import Undecided
from exactcm.laws.evaluation import TooWide
from exactcm.quantities.proved.chebyshev import discrete_chebyshev

_ELLIPSES = (24, 6, 3, 2)
_FEW_TERMS = 8
_NARROWEST = 2.0**-24


@lru_cache(maxsize=2048)
def _gauss_rule(count: int | None, points: int, bits: int) -> list[tuple[arb, arb]]:
    """Places and weights for the mean over [-1, 1], or over the centres of that many equal parts of it."""
    if count is None:
        pairs = (arb.legendre_p_root(points, k, weight=True) for k in range(points))
        return [(x, w / 2) for x, w in pairs]
    with balls.precision(bits + 6 * points + 32):
        betas, before, last, guesses, zeros = discrete_chebyshev(count, count, points, ctx.prec)
        slope, norm, gap = (
            last.derivative(),
            math.prod(betas, start=arb(1)),
            arb(2) ** -(bits + 3 * points),
        )
        rule = []
        for guess, x in zip(guesses, zeros, strict=True):
            # A change of sign proves a root, and distinct guesses then give all of them.
            if not (last(x - gap) * last(x + gap) < 0 and abs(x - guess) < 1e-9):
                raise Undecided("cannot find a rule for a double sum")
            x += balls.within(gap)
            rule.append((x, norm / (before(x) * slope(x))))
        return rule


class Extent(NamedTuple):
    """The real numbers from `low` to `high`, or the whole numbers from `low` to below `high`."""

    low: Any
    high: Any
    is_whole: bool

    @property
    def size(self) -> Any:
        return self.high - self.low

    @property
    def is_short(self) -> bool:
        return self.is_whole and self.size <= _FEW_TERMS

    @property
    def centre(self) -> arb:
        return (arb(self.low) + self.high - self.is_whole) / 2

    def halves(self) -> tuple[Extent, Extent]:
        low, high = self.low, self.high
        if not self.is_whole:
            middle = (low + high) / 2
        elif high > 2 * low:
            middle = 1 << (low.bit_length() + high.bit_length() - 2) // 2
        else:
            middle = (low + high) // 2
        return self._replace(high=middle), self._replace(low=middle)

    def values(self) -> Any:
        """A ball that holds them all, or the only one."""
        if self.is_whole and self.size == 1:
            return self.low
        return self.centre + balls.within(arb(self.size - self.is_whole) / 2)

    def around(self, rho: int) -> acb:
        """A box that holds the Bernstein ellipse."""
        radius = arb(self.size) / 4
        across, up = (balls.within(radius * (rho + k / arb(rho))) for k in (1, -1))
        return acb(self.centre + across, up)

    def nodes(self, points: int) -> list[tuple[Any, Any]]:
        if self.is_whole and (self.is_short or points >= self.size):
            return [(n, 1) for n in range(self.low, self.high)]
        centre, size = self.centre, arb(self.size)
        rule = _gauss_rule(self.size if self.is_whole else None, points, ctx.prec)
        return [(centre + x * size / 2, w * size) for x, w in rule]


class PairFunction(ABC):
    """A function of two lengths."""

    is_symmetric = False

    @abstractmethod
    def largest(self, a: Extent, b: Extent, x: Any, y: Any) -> arb:
        """A bound at balls around the sides. For complex ones it must be analytic there, or raise TooWide."""

    @abstractmethod
    def total(self, a: Extent, b: Extent, rows: list[Any], columns: list[Any]) -> arb:
        """The weighted sum over all pairs of these places, each with its weight."""


class PairSum:
    """The sum or integral of a function over a rectangle, to about that many binary places."""

    def __init__(self, function: PairFunction, bits: int) -> None:
        self._function, self._bits = function, bits + 8
        self._most = bits // 3 + 8

    def __call__(self, first: Extent, second: Extent) -> arb:
        clock = budget.Clock("summing over pairs of intervals")
        result, cells = arb(0), [(first, second, 1)]
        while cells:
            clock.check()
            a, b, count = cells.pop()
            found = self._cell(a, b)
            if isinstance(found, arb):
                result += count * found
            else:
                cells += self._parts(a, b, count, found)
        return result

    def _parts(
        self, a: Extent, b: Extent, count: int, axis: int
    ) -> Iterator[tuple[Extent, Extent, int]]:
        if (a, b)[axis].size < _NARROWEST:
            raise Undecided("cannot bound the law at the sum of two intervals")
        if a == b and self._function.is_symmetric:
            low, high = a.halves()
            return iter([(low, low, count), (high, high, count), (low, high, 2 * count)])
        return ((a, half, count) if axis else (half, b, count) for half in (a, b)[axis].halves())

    def _bound(self, a: Extent, b: Extent, x: Any, y: Any) -> arb | None:
        try:
            bound = self._function.largest(a, b, x, y) * a.size * b.size
        except TooWide:
            return None
        return bound.abs_upper() if bound.is_finite() else None

    def _points(self, a: Extent, b: Extent, axis: int, other: Any) -> tuple[int, arb] | None:
        """How many nodes one side needs while the other takes those values, and their error."""
        side, best = (a, b)[axis], None
        if side.is_short:
            return side.size, arb(0)
        for rho in _ELLIPSES:
            places = (other, side.around(rho)) if axis else (side.around(rho), other)
            if (bound := self._bound(a, b, *places)) is None:
                continue
            needed = max(min(balls.exponent(bound), 10**6) + self._bits + 2, 0) / math.log2(rho)
            points = int(needed + 2) // 2 + 1
            if best and points >= best[0]:
                break
            best = points, 4 * bound * arb(rho) ** (1 - 2 * points) / (rho - 1)
        return (
            best
            if best and best[0] <= min(self._most, side.size if side.is_whole else math.inf)
            else None
        )

    def _cell(self, a: Extent, b: Extent) -> arb | int:
        """Its total, or else the axis along which to halve it."""
        values = a.values(), b.values()
        bound = self._bound(a, b, *values)
        if bound is not None and balls.exponent(bound) < -self._bits:
            return balls.within(bound)
        rules = []
        for axis, other in enumerate((b, a)):
            if (rule := self._points(a, b, axis, values[1 - axis])) is None:
                # If it would fit at one value of the other side, then that side is too wide.
                is_point = other.is_whole and other.size == 1
                centre = other.low if other.is_whole else other.centre
                return axis if is_point or not self._points(a, b, axis, centre) else 1 - axis
            rules.append(rule)
        (rows, first), (columns, second) = rules
        try:
            found = self._function.total(a, b, a.nodes(rows), b.nodes(columns))
        except TooWide:
            return int(b.size > a.size)
        return found + balls.within(first + second)
