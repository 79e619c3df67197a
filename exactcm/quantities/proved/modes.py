"""A sequence, or a function of time, as a sum of polynomials times exponentials, in balls."""

from __future__ import annotations

from math import factorial
from typing import NamedTuple

from flint import acb, acb_poly, arb, arb_poly

from exactcm.algebra import univariate
from exactcm.algebra.closed_forms import Pole


class Mode(NamedTuple):
    """P(t) exp(rate t). A sequence is the real part of the sum of its modes."""

    rate: acb
    polynomial: acb_poly

    def lifetime(self) -> arb:
        return (2 / -self.rate.real).abs_upper()

    def envelope(self, start: arb | int) -> arb:
        """An A with |mode(start + k)| <= A exp(-k / lifetime) for all k >= 0."""
        # (start + k)^j <= (start + T j)^j exp(k/T), and the mode decays twice as fast as that grows.
        majorant = arb_poly([abs(c) for c in self.polynomial.coeffs()])
        reach = start + self.lifetime() * max(self.polynomial.degree(), 0)
        return (majorant(reach) * (self.rate.real * start).exp()).abs_upper()

    def section(self, stride: int, offset: int) -> Mode:
        """The mode on the integers stride m + offset, with the branch that turns least."""
        rate = self.rate * stride
        turns = round(float(rate.imag / (2 * arb.pi())))
        polynomial = self.polynomial(acb_poly([offset, stride])) * (self.rate * offset).exp()
        return Mode(rate - acb(0, 2 * turns * arb.pi()), polynomial)


def logarithm(root: acb) -> acb:
    """Some logarithm. Any branch serves at the integers, and this one avoids the cut."""
    return (-root).log() + acb(0, arb.pi()) if root.real < 0 else root.log()


def modes_of(poles: list[Pole], continuous: bool) -> list[Mode]:
    """The modes of a sequence of numbers, at the current precision."""
    modes = []
    for pole in poles:
        principal = [univariate.to_balls(part) for part in pole.principal]
        divisor = univariate.to_balls(pole.divisor)
        for root in univariate.complex_roots(pole.polynomial):
            polynomial, basis = acb_poly([]), acb_poly([1])
            for j, part in enumerate(principal):
                polynomial += basis * (part(root) / divisor(root) / factorial(j))
                basis *= acb_poly([0, 1]) if continuous else acb_poly([-j / root, 1 / root])
            modes.append(Mode(root if continuous else logarithm(root), polynomial))
    return modes


def value_at(modes: list[Mode], point: arb | int) -> arb:
    return sum((mode.polynomial(point) * (mode.rate * point).exp() for mode in modes), acb(0)).real
