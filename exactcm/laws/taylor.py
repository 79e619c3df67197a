"""Functions on [-1, 1] as polynomials with proved errors.

`exp` and `log` are bounded by how far their polynomials miss their differential equations. So nothing
needs to be known of a function off the real line.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from flint import acb, arb, arb_poly, arb_series, ctx, fmpq, fmpz

from exactcm.algebra import balls
from exactcm.laws.evaluation import TooWide

_UNIT = arb(0, 1)
_ZERO = arb(0)


def _norm(polynomial: arb_poly) -> arb:
    """At least the sum of the absolute values of the coefficients."""
    return polynomial(_UNIT).abs_upper()


def _series(name: str, coefficients: list[Any], length: int) -> arb_poly:
    found = balls.whole_series(length, lambda: getattr(arb_series(coefficients, length), name)())
    return arb_poly(found.coeffs())


@cache
def _bernoulli(k: int) -> fmpq:
    return fmpq.bernoulli(k) / fmpz.fac_ui(k)


class TaylorModel:
    """A function within `error` of a polynomial of at most `length` terms."""

    __slots__ = ("error", "length", "polynomial")

    def __init__(self, polynomial: arb_poly, length: int, error: arb = _ZERO) -> None:
        if len(polynomial) > length:
            error = error + _norm(polynomial.right_shift(length))
            polynomial = polynomial.truncate(length)
        self.polynomial, self.length, self.error = polynomial, length, error

    def constant(self, value: arb) -> TaylorModel:
        """Any function whose values lie in the ball."""
        if not value.is_finite():
            raise TooWide
        return TaylorModel(arb_poly([value.mid()]), self.length, value.rad())

    def bounds(self) -> arb:
        return self.polynomial(_UNIT) + balls.within(self.error)

    def at(self, place: int) -> arb:
        return self.polynomial(arb(place)) + balls.within(self.error)

    @property
    def real(self) -> arb:
        """The value at the centre. It only suggests a sign, which `log` proves."""
        return self.polynomial[0]

    def __add__(self, other: Any) -> TaylorModel:
        if isinstance(other, TaylorModel):
            error = self.error + other.error
            return TaylorModel(self.polynomial + other.polynomial, self.length, error)
        return TaylorModel(self.polynomial + other, self.length, self.error)

    __radd__ = __add__

    def __neg__(self) -> TaylorModel:
        return TaylorModel(-self.polynomial, self.length, self.error)

    def __sub__(self, other: Any) -> TaylorModel:
        return self + -other

    def __rsub__(self, other: Any) -> TaylorModel:
        return -self + other

    def __mul__(self, other: Any) -> TaylorModel:
        if not isinstance(other, TaylorModel):
            return TaylorModel(self.polynomial * other, self.length, self.error * abs(other))
        a, b = self.polynomial, other.polynomial
        error = self.error * (_norm(b) + other.error) + other.error * _norm(a)
        return TaylorModel(a * b, self.length, error)

    __rmul__ = __mul__

    def exp(self) -> TaylorModel:
        polynomial, length = self.polynomial, self.length
        swing = _norm(polynomial.right_shift(1))
        top = (polynomial[0] + swing + self.error).upper().exp()
        if swing < length:
            result = _series("exp", polynomial.coeffs(), length)
            missed = _norm((polynomial.derivative() * result).right_shift(length - 1)) / length
            error = missed * swing.exp() + top * self.error
            if error < top:
                return TaylorModel(result, length, error)
        return self.constant((top / 2).union(top).union(0))

    def log(self) -> TaylorModel:
        polynomial, length = self.polynomial, self.length
        result = _series("log", polynomial.coeffs(), length)
        missed = _norm((result.derivative() * polynomial).right_shift(length - 1)) / length
        # The function, over the exponential of the result, is within this of one.
        gap = (missed + self.error) * (_norm(result.right_shift(1)) - result[0]).exp()
        if not gap < 0.5:
            raise TooWide
        return TaylorModel(result, length, 2 * gap)

    def _analytic(self, name: str, reach: arb | None = None) -> TaylorModel:
        """By Cauchy's bound. The function is analytic within `reach` of the centre, or everywhere."""
        centre, length = self.polynomial[0].mid(), self.length
        step = self - centre
        swing = step.bounds().abs_upper()
        radius = 8 * swing + 1 if reach is None else reach
        if not 1.2 * swing < radius:
            raise TooWide
        if reach is None:
            box = balls.within(radius)
            largest = getattr(acb(centre + box, box), name)().abs_upper()
        else:
            # Beyond the linear term, the coefficients of log gamma are zeta(k, c) / k.
            largest = 1 + centre
        ratio = swing / radius
        error = largest * ratio**length / (1 - ratio)
        if not error.is_finite():
            raise TooWide
        outer = _series(name, [centre, 1], length)
        if len(step.polynomial) <= 2 and step.error.is_zero():
            return TaylorModel(outer(step.polynomial), length, error)
        result = self.constant(_ZERO)
        for coefficient in reversed(outer.coeffs()):
            result = result * step + coefficient
        return TaylorModel(result.polynomial, length, result.error + error)

    def lgamma(self) -> TaylorModel:
        return self._analytic("lgamma", self.polynomial[0].mid())

    def erfc(self) -> TaylorModel:
        return self._analytic("erfc")

    def sin(self) -> TaylorModel:
        return self._analytic("sin")

    def cos(self) -> TaylorModel:
        return self._analytic("cos")

    def integral_to_end(self) -> TaylorModel:
        """The integral from the argument to 1."""
        whole = self.polynomial.integral()
        return TaylorModel(whole(arb(1)) - whole, self.length, 2 * self.error)

    def sum_to_end(self, count: int) -> TaylorModel:
        """The sum from the argument on, over the `count` points -1, -1 + 2/count, ... below 1.

        The Euler-Maclaurin formula sums the polynomial. The model is right only at those points.
        """
        polynomial, gap = self.polynomial, arb(2) / count
        whole = polynomial.integral() * (1 / gap) - polynomial * 0.5
        enough = count * (self.error + _norm(polynomial) * arb(2) ** -ctx.prec)
        slope, scale, k = polynomial.derivative(), gap, 2
        while True:
            factor = scale * _bernoulli(k)
            whole += slope * factor
            slope = slope.derivative()
            remainder = 4 * abs(factor) * _norm(slope)
            if not remainder > enough:
                break
            slope, scale, k = slope.derivative(), scale * gap * gap, k + 2
        return TaylorModel(whole(arb(1)) - whole, self.length, count * self.error + remainder)
