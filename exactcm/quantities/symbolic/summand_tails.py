"""What is left of a sum or an integral whose summand is built from closed forms by quotients, logarithms and eta.

Small terms say nothing of later ones, since a light mode may outlast the others. So the summand is bounded from
its formula: each closed form from above by all of its modes, and from below by the slowest.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import sympy
from flint import acb_poly, arb

from exactcm.quantities.proved.modes import Mode
from exactcm.quantities.symbolic.entropy_functions import eta
from exactcm.quantities.symbolic.in_balls import NotExponential, modes_in

_LONGEST_PERIOD = 120


class _TooEarly(Exception):
    """The slowest mode does not lead yet."""


class _Size(NamedTuple):
    """`first` (1 + k/start)^degree exp(rate k), at k beyond the start."""

    first: arb
    degree: int
    rate: arb

    def times(self, other: _Size) -> _Size:
        return _Size(self.first * other.first, self.degree + other.degree, self.rate + other.rate)

    def largest(self, start: arb) -> arb:
        """Over all k. It is infinite unless the rate is negative."""
        if not self.rate < 0:
            return arb("inf")
        return self.first * (1 - self.degree / (self.rate * start)) ** self.degree


def _added(sizes: list[_Size]) -> _Size:
    if not (sizes := [x for x in sizes if not x.first.is_zero()]):
        return _Size(arb(0), 0, arb(-1))
    firsts, degrees, rates = zip(*sizes, strict=True)
    return _Size(sum(firsts), max(degrees), max(x.upper() for x in rates))


def _size_of(mode: Mode, start: arb) -> _Size:
    coefficients = mode.polynomial.coeffs()
    first = sum((abs(c) * start**j for j, c in enumerate(coefficients)), arb(0))
    rate = mode.rate.real
    return _Size(first * (rate * start).exp(), max(len(coefficients) - 1, 0), rate)


def _merged(modes: list[Mode]) -> list[Mode]:
    """Rates that agree to the working precision count as one."""
    found: list[Mode] = []
    for mode in modes:
        same = [x for x in found if x.rate.overlaps(mode.rate)]
        found = [x for x in found if not x.rate.overlaps(mode.rate)]
        found.append(Mode(mode.rate, sum((x.polynomial for x in same), mode.polynomial)))
    return [x for x in found if x.polynomial.length()]


def _slowest(modes: list[Mode]) -> list[Mode]:
    return [x for x in modes if not any(y.rate.real > x.rate.real for y in modes)]


def _from_below(modes: list[Mode], start: arb) -> tuple[arb, arb]:
    """An a and an s for which the sum is at least a exp(s k) in size. One real mode must be the slowest."""
    if len(slowest := _slowest(modes)) != 1 or not slowest[0].rate.imag.contains(0):
        raise NotExponential
    [lead], least = slowest, arb(0)
    sign, rate = 1 if lead.polynomial.coeffs()[-1].real > 0 else -1, lead.rate.real
    for mode in modes:
        shifted = [sign * c.real for c in mode.polynomial(acb_poly([start, 1])).coeffs()]
        if mode.rate.imag.contains(0) and all(c >= 0 for c in shifted):
            least += shifted[0] * (rate * start).exp() * (mode is lead)
        else:
            size = _size_of(mode, start)
            least -= size._replace(rate=size.rate - rate).largest(start)
    if not least > 0:
        raise _TooEarly
    return least, rate


class SummandTail:
    """It lives inside one `balls.precision`. Raises NotExponential for a summand of another kind."""

    def __init__(self, summand: sympy.Expr, variable: sympy.Symbol, continuous: bool) -> None:
        self._summand, self._variable, self._continuous = summand, variable, continuous
        self._known: dict[sympy.Expr, list[Mode]] = {}

    def beyond(self, start: arb) -> arb:
        """A bound on the total from a positive start on. It may be infinite."""
        try:
            size = self._above(self._summand, start)
        except _TooEarly:
            return arb("inf")
        # Half of the decay holds down the power, and the other half sums.
        half = size.rate / 2
        return (size._replace(rate=half).largest(start) * (1 - 1 / half)).abs_upper()

    def fastest_rate(self) -> arb:
        """Of all closed forms in the summand."""
        self.beyond(arb(1))
        return max(abs(x.rate).abs_upper() for modes in self._known.values() for x in modes)

    def _modes(self, formula: sympy.Expr) -> list[Mode]:
        if formula not in self._known:
            self._known[formula] = _merged(modes_in(formula, self._variable, {}))
        return self._known[formula]

    def _is_closed_form(self, formula: sympy.Expr) -> bool:
        divisors = (x for x in formula.atoms(sympy.Pow) if x.exp.is_negative and x.exp.is_number)
        parts = (*divisors, *formula.atoms(sympy.log, eta))
        return not any(self._variable in x.free_symbols for x in parts)

    def _above(self, formula: sympy.Expr, start: arb) -> _Size:
        if self._is_closed_form(formula):
            return _added([_size_of(x, start) for x in self._modes(formula)])
        if formula.is_Add:
            return _added([self._above(x, start) for x in formula.args])
        if formula.is_Mul:
            return reduce(_Size.times, (self._above(x, start) for x in formula.args))
        if formula.is_Pow and formula.exp.is_Integer:
            k = int(formula.exp)
            size = self._above(formula.base, start) if k > 0 else self._below(formula.base, start)
            return _Size(size.first**k, size.degree * k, size.rate * k)
        if isinstance(formula, sympy.log):
            high, low = self._above(formula.args[0], start), self._below(formula.args[0], start)
            parts = (abs(x.first.log()) + x.degree + abs(x.rate) * start for x in (high, low))
            return _Size(sum(parts, arb.pi()), 1, arb(0))
        if not isinstance(formula, eta):
            raise NotExponential
        # In bits, |eta(1 + u)| <= 3 |u| for |u| <= 1.
        size = self._above(sympy.expand_mul(formula.args[0] - 1), start)
        if not size.largest(start) < 1:
            raise _TooEarly
        return size._replace(first=3 * size.first)

    def _below(self, formula: sympy.Expr, start: arb) -> _Size:
        """Where the slowest modes turn with a period, each residue class is bounded alone."""
        modes = self._modes(formula)
        turns = [x.rate.imag / (2 * arb.pi()) for x in _slowest(modes)]
        strides = range(1, 2 if self._continuous else _LONGEST_PERIOD)
        stride = next((k for k in strides if all((x * k).contains_integer() for x in turns)), 1)
        if stride == 1:
            first, rate = _from_below(modes, start)
            return _Size(first, 0, rate)
        firsts, rates = [], []
        for offset in range(stride):
            own = _merged([x.section(stride, offset) for x in modes])
            first, rate = _from_below(own, (start - offset) / stride)
            firsts.append(first.lower())
            rates.append(rate.lower() / stride)
        return _Size(min(firsts), 0, min(x.lower() for x in rates))
