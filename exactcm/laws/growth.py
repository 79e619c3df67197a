"""Functions of X, from some value on, as sums of products of powers of e^X, X, ln X and ln ln X.

A coefficient is an exact constant, or a ball, which stands for any function with values in it. Exact
coefficients cancel, as they must in a quotient of gamma functions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import sympy
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.caching import cached
from exactcm.laws.constants import ball
from exactcm.laws.evaluation import TooWide
from exactcm.laws.formulas import call, released


class Rate(tuple[sympy.Expr, ...]):
    """The exponents of e^X, X, ln X and ln ln X. sympy is slow to hash its numbers."""

    _hash: int

    def __new__(cls, *exponents: sympy.Expr) -> Rate:
        result = super().__new__(cls, exponents)
        result._hash = hash(exponents)
        return result

    def __hash__(self) -> int:
        return self._hash


BITS = 128
_0, _1 = sympy.S.Zero, sympy.S.One
ONE = Rate(_0, _0, _0, _0)
X = Rate(_0, _1, _0, _0)
LOG = Rate(_0, _0, _1, _0)
LOG_LOG = Rate(_0, _0, _0, _1)
_STIRLING = sympy.log(2 * sympy.pi) / 2
_LEVEL = (0, 0, 0, 0)
_MOST_GROWING = 16
#: The logarithms of the first three.
_LOGS = (X, LOG, LOG_LOG)


def as_ball(coefficient: Any) -> arb:
    return coefficient if isinstance(coefficient, arb) else ball(coefficient)


def _plus(a: Any, b: Any) -> Any:
    return as_ball(a) + as_ball(b) if isinstance(a, arb) or isinstance(b, arb) else a + b


def _times(a: Any, b: Any) -> Any:
    if isinstance(a, arb) or isinstance(b, arb):
        return as_ball(a) * as_ball(b)
    return a * b


@lru_cache(maxsize=1 << 12)
def _product(a: Rate, b: Rate, sign: int = 1) -> Rate:
    return Rate(*(x + sign * y for x, y in zip(a, b, strict=True)))


def quotient(a: Rate, b: Rate) -> Rate:
    return _product(a, b, -1)


@lru_cache(maxsize=1 << 12)
def rank(monomial: Rate) -> tuple[Any, ...]:
    """It sorts monomials by growth. No bound rests on it, since `Onset.falling` proves each."""
    return tuple(mpq(x.p, x.q) if x.is_Rational else balls.endpoints(ball(x))[0] for x in monomial)


@lru_cache(maxsize=1 << 12)
def _exponents(monomial: Rate) -> list[tuple[int, arb]]:
    """Those that are not zero, each with its place."""
    with balls.precision(BITS):
        return [(k, ball(e)) for k, e in enumerate(monomial) if e]


def _erfc_coefficient(k: int) -> sympy.Expr:
    if k % 2 == 0:
        return sympy.Integer(k == 0)
    return sympy.Rational(-2 * (-1) ** (k // 2), k * math.factorial(k // 2)) / sympy.sqrt(sympy.pi)


class Onset:
    """The X from which bounds hold, given by its logarithm, and the terms that an expansion keeps."""

    def __init__(self, logarithm: arb, order: int, clock: budget.Clock | None = None) -> None:
        self.order, self.logarithm, self._clock = order, logarithm, clock
        self._levels = logarithm.exp(), logarithm, logarithm.log(), logarithm.log().log()

    def at(self, monomial: Rate) -> arb:
        return sum((e * self._levels[k] for k, e in _exponents(monomial)), arb(0)).exp()

    def falling(self, monomial: Rate) -> arb:
        """A ball with all values of a monomial that is proved to fall."""
        if not (exponents := dict(_exponents(monomial))):
            return arb(1)
        slope = arb(0)
        for k in range(3, min(exponents) - 1, -1):
            slope = exponents.get(k, 0) + slope.max(0) / self._levels[k]
        if not slope < 0:
            raise TooWide
        return self.at(monomial).union(0)

    def function(self, terms: Iterable[tuple[Rate, Any]]) -> Growth:
        if self._clock:
            self._clock.check()
        found: dict[Rate, Any] = {}
        for monomial, c in terms:
            found[monomial] = _plus(found[monomial], c) if monomial in found else c
        kept = [m for m, c in found.items() if not (c.is_zero() if isinstance(c, arb) else c == 0)]
        kept.sort(key=rank, reverse=True)
        most = min(sum(rank(m) >= _LEVEL for m in kept), _MOST_GROWING) + 3 * self.order
        for monomial in kept[most:]:
            share = as_ball(found[monomial]) * self.falling(quotient(monomial, kept[most - 1]))
            found[kept[most - 1]] = _plus(found[kept[most - 1]], share)
        return Growth(self, {m: found[m] for m in kept[:most]})

    def constant(self, value: Any) -> Growth:
        exact = value if isinstance(value, arb) else released(sympy.sympify(value, strict=True))
        return self.function([(ONE, exact)])


class Growth:
    """Its terms are in order, from the one that grows fastest."""

    def __init__(self, onset: Onset, terms: dict[Rate, Any]) -> None:
        self.onset, self.terms = onset, terms

    def _lifted(self, other: Any) -> Growth:
        return other if isinstance(other, Growth) else self.onset.constant(other)

    def __add__(self, other: Any) -> Growth:
        return self.onset.function([*self.terms.items(), *self._lifted(other).terms.items()])

    __radd__ = __add__

    def __neg__(self) -> Growth:
        return Growth(self.onset, {m: -c for m, c in self.terms.items()})

    def __sub__(self, other: Any) -> Growth:
        return self + -other

    def __mul__(self, other: Any) -> Growth:
        theirs = self._lifted(other).terms.items()
        return self.onset.function(
            (_product(m, k), _times(c, d)) for m, c in self.terms.items() for k, d in theirs
        )

    @property
    def leading(self) -> tuple[Rate, Any]:
        return next(iter(self.terms.items()), (ONE, _0))

    @property
    def real(self) -> arb:
        """The leading coefficient. It only suggests a sign, which `log` proves."""
        return as_ball(self.leading[1])

    @property
    def grows(self) -> bool:
        return rank(self.leading[0]) > _LEVEL

    def over(self, monomial: Rate) -> arb:
        """A ball with all values of the function, divided by a monomial that grows no slower."""
        parts = (
            as_ball(c) * self.onset.falling(quotient(m, monomial)) for m, c in self.terms.items()
        )
        return sum(parts, arb(0))

    @cached
    def _split(self) -> tuple[Growth, Any, Growth]:
        """What grows, what is constant or bounded, and what falls."""
        up = {m: c for m, c in self.terms.items() if rank(m) > _LEVEL}
        down = {m: c for m, c in self.terms.items() if m not in up and m != ONE}
        return Growth(self.onset, up), self.terms.get(ONE, _0), Growth(self.onset, down)

    def supremum(self, onset: Onset) -> arb:
        """An upper bound from an onset that is no earlier than its own."""
        up, constant, down = self._split
        total = as_ball(constant) + Growth(onset, down.terms).over(ONE)
        lead, slope = up.leading[0], arb(0)
        for monomial, c in up.terms.items():
            top = as_ball(c).upper()
            total += top * onset.at(monomial)
            if top > 0 or monomial == lead:
                slope += top * onset.falling(quotient(monomial, lead))
            if not top > 0:
                onset.falling(quotient(ONE, monomial))
        if not (slope <= 0 and total.is_finite()):
            raise TooWide
        return total.upper()

    def _series(self, coefficient: Callable[[int], Any], remainder: arb) -> Growth:
        """A power series in a function that falls. The last coefficient is Lagrange's remainder."""
        if not remainder.is_finite():
            raise TooWide
        result = self.onset.constant(remainder)
        for k in reversed(range(self.onset.order)):
            result = result * self + coefficient(k)
        return result

    def exp(self) -> Growth:
        up, constant, down = self._split
        onset, order = self.onset, self.onset.order
        if any(m not in _LOGS or isinstance(c, arb) for m, c in up.terms.items()):
            steep = sympy.Integer(order + 4)
            top = (self + onset.function([(LOG, steep)])).supremum(onset).exp()
            return onset.function([(Rate(_0, -steep, _0, _0), top.union(0))])
        monomial = Rate(*(up.terms.get(m, _0) for m in _LOGS), _0)
        factor = constant.exp() if isinstance(constant, arb) else call(sympy.exp, constant)
        rest = down.over(ONE).union(0).exp() / math.factorial(order)
        series = down._series(lambda k: sympy.Rational(1, math.factorial(k)), rest)
        return series * onset.function([(monomial, factor)])

    def log(self) -> Growth:
        (lead, c), onset = self.leading, self.onset
        if lead[3] or not as_ball(c) > 0:
            raise TooWide
        rest = Growth(onset, {quotient(m, lead): _times(d, 1 / c) for m, d in self.terms.items()})
        del rest.terms[ONE]
        if not (near := 1 + rest.over(ONE).union(0)) > 0:
            raise TooWide
        last = -((-1 / near) ** onset.order) / onset.order
        series = rest._series(lambda k: k and sympy.Rational(-((-1) ** k), k), last)
        constant = c.log() if isinstance(c, arb) else sympy.log(c)
        return series + onset.function([*zip(_LOGS, lead, strict=False), (ONE, constant)])

    def lgamma(self) -> Growth:
        if not self.grows:
            if not (values := self.over(ONE)) > 0:
                raise TooWide
            return self.onset.constant(values.lgamma())
        logarithm = self.log()
        inverse = (-logarithm).exp()
        result = (self - sympy.S.Half) * logarithm - self + _STIRLING
        # The remainder of Stirling's series is a part of the next term.
        count, raised = (self.onset.order + 1) // 2, inverse
        for k in range(2, 2 * count + 1, 2):
            c = sympy.bernoulli(k) / (k * (k - 1))
            result += raised * (ball(c).union(0) if k == 2 * count else c)
            raised = raised * inverse * inverse if k < 2 * count else raised
        return result

    def log_erfc(self) -> Growth:
        if rank(self.leading[0]) < _LEVEL:
            # No Taylor coefficient of erfc, at any real point, reaches 2.
            return self._series(_erfc_coefficient, arb(0, 2)).log()
        if not self.grows:
            if not (values := self.over(ONE).erfc()) > 0:
                raise TooWide
            return self.onset.constant(values.log())
        if self.real < 0:
            return (-(-self).erfc() + 2).log()
        logarithm = self.log()
        # erfc(z) z sqrt(pi) exp(z^2) lies between 1 / (1 + 1 / 2z^2) and 1.
        gap = (logarithm * -2).exp() * arb(-0.25, 0.25)
        return gap - self * self - logarithm - sympy.log(sympy.pi) / 2

    def erfc(self) -> Growth:
        return self.log_erfc().exp()

    def sin(self) -> Growth:
        up, constant, down = self._split
        if up.terms or isinstance(constant, arb):
            return self.onset.constant(arb(0, 1))
        return down._series(
            lambda k: sympy.sin(constant + k * sympy.pi / 2) / math.factorial(k),
            arb(0, 1) / math.factorial(self.onset.order),
        )

    def cos(self) -> Growth:
        return (self + sympy.pi / 2).sin()
