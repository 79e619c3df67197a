"""Polynomials over the integers, in variables of which some are roots of monic polynomials.

Each root's polynomial holds only later variables, and is irreducible over the field that they make. So
division by those polynomials gives every element one form, and a denominator needs no root.
"""

from __future__ import annotations

from typing import NamedTuple

from exactcm import budget
from exactcm.algebra.rational_functions import Polynomial, RationalFunction, multiply


class _Root(NamedTuple):
    variable: int
    modulus: Polynomial
    #: The sums of the powers of all its conjugates, from the power 0 up to below the degree.
    power_sums: list[Polynomial]


def coefficients(polynomial: Polynomial, variable: int) -> list[Polynomial]:
    """The coefficient of each power of one variable, from the constant up."""
    x, result = polynomial.context().gen(variable), []
    while polynomial:
        polynomial, rest = divmod(polynomial, x)
        result.append(rest)
    return result


class Tower:
    """The roots that have been adjoined, with the last one first."""

    def __init__(self) -> None:
        self.roots: list[_Root] = []
        self.degree = 1

    def adjoin(self, variable: int, modulus: Polynomial) -> None:
        *lower, one = coefficients(modulus, variable)
        lower, sums = lower[::-1], [one * len(lower)]
        for k in range(1, len(lower)):  # Newton's identities
            products = (multiply(lower[j], sums[k - 1 - j]) for j in range(k - 1))
            sums.append(self.reduced(-sum(products, k * lower[k - 1])))
        self.roots.insert(0, _Root(variable, modulus, sums))
        self.degree *= len(lower)

    def top(self, polynomial: Polynomial) -> _Root | None:
        """The last root that occurs in the polynomial."""
        degrees = polynomial.degrees()
        return next((root for root in self.roots if degrees[root.variable] > 0), None)

    def reduced(self, polynomial: Polynomial) -> Polynomial:
        for variable, modulus, sums in self.roots:
            if (excess := int(polynomial.degrees()[variable]) - len(sums)) >= 0:
                work = len(polynomial) * len(modulus) * (excess + 1)
                budget.require("terms", work / 200, "arithmetic on algebraic functions")
                polynomial %= modulus
        return polynomial

    def times(self, a: RationalFunction, b: RationalFunction) -> RationalFunction:
        product = a * b
        numerator = self.reduced(product.numerator)
        if numerator is product.numerator:
            return product
        return RationalFunction.reduced(numerator, product.denominator)

    def conjugates(self, polynomial: Polynomial, root: _Root) -> tuple[Polynomial, Polynomial]:
        """A cofactor, and its product with the polynomial, in which the root does not occur.

        This is the method of Faddeev and LeVerrier, on the matrix that multiplies by the polynomial.
        """
        clock = budget.Clock("dividing by an algebraic number")
        cofactor, product = polynomial**0, polynomial
        for k in range(1, len(root.power_sums)):
            clock.check()
            pairs = zip(coefficients(product, root.variable), root.power_sums, strict=False)
            cofactor = product - self.reduced(sum(multiply(a, b) for a, b in pairs)) / k
            product = self.reduced(multiply(polynomial, cofactor))
        return cofactor, product

    def norm(self, polynomial: Polynomial) -> Polynomial:
        """A multiple of the polynomial in which no root occurs."""
        while root := self.top(polynomial):
            polynomial = self.conjugates(polynomial, root)[1]
        return polynomial

    def inverse(self, value: RationalFunction) -> RationalFunction:
        one = value.denominator**0
        result, rest = RationalFunction(value.denominator, one), value.numerator
        while root := self.top(rest):
            cofactor, rest = self.conjugates(rest, root)
            result = self.times(result, RationalFunction(cofactor, one))
        return result / RationalFunction(rest, one)
