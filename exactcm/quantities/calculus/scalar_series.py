"""The series of a field's elements in one parameter, with exponentials, roots and other functions too."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import rational, to_plain
from exactcm.algebra.fields import Scalar, common_field, formal
from exactcm.algebra.functions import FUNCTIONS
from exactcm.algebra.laurent import Expansion, Laurent
from exactcm.algebra.rational_functions import Polynomial, term_table
from exactcm.algebra.reading import Substitution, read_together
from exactcm.algebra.slopes import depends_on
from exactcm.errors import InvalidInput, NoExactForm, Undefined
from exactcm.quantities.calculus.truncated import EXACT, Truncated
from exactcm.quantities.terms import Terms

#: How many orders a leading term is looked for.
_DEEPEST = 256


class NeedsNumbers(Exception):
    """A coefficient lies outside the field of the coefficients. Its argument is a field that holds it."""


class NoLeadingTerm(Exception):
    """A series has no term below its order, and one is needed."""


class ScalarSeries(Expansion):
    """Elements of `field` as series in x over `rest`, which has the other parameters and `logarithm`."""

    def __init__(self, field: Any, name: str, zero: Truncated, logarithm: Scalar) -> None:
        self.field: Any = field
        self.name, self.zero, self.rest = name, zero, zero.field
        self.logarithm = logarithm
        self._index = field.names.index(name) + getattr(field, "first_parameter", 0)
        images = (self.rest.zero if x == name else self.rest.parameter(x) for x in field.names)
        self.at_zero = Substitution(field, self.rest, tuple(images))
        generators = getattr(field, "generators", ())
        self._moving = [k for k in generators if depends_on(field, field.variable(k), name)]
        self._known: dict[Any, Truncated] = {}
        #: Whether a root of something that vanishes was taken, so that the other side may differ.
        self.is_sided = False
        #: Leading coefficients. Where one is zero, the series takes another form.
        self.assumed: dict[Scalar, None] = {}

    def series(self, value: Scalar, last: int | None = None) -> Laurent:
        first = self.leading(value)[0]
        last = first if last is None else max(first, last)
        found = self.of(value, last + 1)
        if any(mpq(k).denominator > 1 for k in found.coefficients):
            raise NoExactForm(f"a probability has a fractional power of {self.name}")
        powers = range(int(first), int(last) + 1)
        none = Terms(self.rest, constant=self.rest.zero)
        return Laurent(int(first), [found.coefficients.get(k, none).constant for k in powers])

    def leading(self, value: Scalar) -> tuple[Any, Scalar]:
        """The power and the coefficient of the first term of an element that is not zero."""
        order = 1
        while not (found := self.of(value, order)).coefficients:
            if (order := 2 * order) > _DEEPEST:
                raise NoExactForm(f"no leading term in {self.name} was found")
        first = found.coefficients[found.lowest].constant
        self.assumed[first] = None
        return found.lowest, first

    def of(self, value: Scalar, order: Any) -> Truncated:
        """The series to at least that order."""
        value = self.field.one * value
        if not depends_on(self.field, value, self.name):
            return self.zero.monomial(self.at_zero(value))
        if (known := self._known.get(key := formal(value))) is not None and known.order >= order:
            return known.cut(order) if known.order < EXACT else known
        working = max(order, 1)
        while working <= order + _DEEPEST:
            try:
                top, bottom = (
                    self._polynomial(x, working) for x in (key.numerator, key.denominator)
                )
                found = top * self.power(bottom, mpq(-1), order - top.lowest)
            except NoLeadingTerm:
                working *= 2
                continue
            if found.order >= order:
                self._known[key] = found
                return found
            working += order - found.order
        raise NoExactForm(f"no leading term in {self.name} was found")

    def power(self, base: Truncated, exponent: mpq, order: Any) -> Truncated:
        """A power of a series whose coefficients are elements."""
        if not base.coefficients:
            raise NoLeadingTerm
        lowest, first = base.lowest, base.coefficients[base.lowest].constant
        self.assumed[first] = None
        if exponent.denominator == 1:
            front = first ** int(exponent)
        else:
            self.is_sided |= lowest != 0
            sign = -1 if exponent.denominator % 2 and self._is_negative(first) else 1
            size = self._positive(first * sign) ** rational(exponent)
            front = self.number(size) * sign ** int(exponent.numerator % 2)
        rest = base.split(Terms(self.rest, constant=1 / first))
        return rest.binomial(exponent, max(order - lowest * exponent, 1)) * base.monomial(
            front, lowest * exponent
        )

    def _is_negative(self, value: Scalar) -> bool:
        return bool((self.rest.number(value) or 0) < 0)

    def _positive(self, first: Scalar) -> sympy.Expr:
        """The leading coefficient of something under a root or a logarithm."""
        if self._is_negative(first):
            raise Undefined("a negative number has no such root or logarithm")
        return to_plain(self.rest, first)

    def number(self, formula: sympy.Expr) -> Scalar:
        """A formula in the other parameters, as a coefficient."""
        try:
            field, [value] = read_together([formula], self.rest.symbols)
        except InvalidInput:
            raise NoExactForm(
                f"a function in the model has no known series in {self.name} there"
            ) from None
        if (wider := common_field(self.rest, field)) is not self.rest:
            raise NeedsNumbers(wider)
        return field.embed(value, self.rest)

    def _polynomial(self, polynomial: Polynomial, order: Any) -> Truncated:
        if not self._moving:
            pairs = self.split(polynomial).items()
            return self.zero.like((k, Terms(self.rest, constant=c)) for k, c in pairs)
        tables: dict[tuple[int, ...], dict[Any, int]] = {}
        for powers, c in term_table(polynomial).items():
            rest = tuple(0 if k in self._moving else e for k, e in enumerate(powers))
            tables.setdefault(tuple(powers[k] for k in self._moving), {})[rest] = c
        result, clock = self.zero, budget.Clock("a series of irrational entries")
        for powers, table in tables.items():
            clock.check()
            pairs = self.split(polynomial.context().from_dict(table)).items()
            term = self.zero.like((k, Terms(self.rest, constant=c)) for k, c in pairs)
            for index, exponent in zip(self._moving, powers, strict=True):
                term = term * self._generator(index, exponent, order) if exponent else term
            result += term
        return result

    def _generator(self, index: int, exponent: int, order: Any) -> Truncated:
        if (key := (index, exponent, order)) not in self._known:
            if exponent > 1:
                half = self._generator(index, exponent // 2, order)
                found = half * self._generator(index, exponent - exponent // 2, order)
            else:
                function, arguments, scale, *_ = self.field.generators[index]
                inner = [self.of(x, order) for x in arguments]
                found = self._applied(function, inner, order) * self.of(scale, order)
            self._known[key] = found
        return self._known[key]

    def _applied(self, function: str, arguments: list[Truncated], order: Any) -> Truncated:
        u = arguments[0]
        if function == "root":
            degree = self.rest.constant(arguments[1].coefficients[0].constant)
            return self.power(u, 1 / mpq(degree), order)
        if function == "log":
            if not u.coefficients:
                raise NoLeadingTerm
            first = u.coefficients[u.lowest].constant
            front = self.number(sympy.log(self._positive(first))) + self.logarithm * u.lowest
            return u.split(Terms(self.rest, constant=1 / first)).log1p(order) + u.monomial(front)
        if function == "largest_root":
            return self._largest_root(arguments, order)
        if u.lowest < 0:
            raise NoExactForm(
                f"the model has {function} of something that grows without bound there"
            )
        centre, x = self._constant(u), sympy.Dummy()
        own, place = FUNCTIONS[function][0](x), to_plain(self.rest, centre)
        coefficient: Callable[[int], Scalar] = lambda k: self.number(  # noqa: E731
            own.diff(x, k).subs(x, place) / math.factorial(k)
        )
        return (u - u.monomial(centre)).into(coefficient, order)

    def _constant(self, u: Truncated) -> Scalar:
        if u.order <= 0:
            raise NoLeadingTerm
        centre = u.coefficients[0].constant if 0 in u.coefficients else self.rest.zero
        if u.degree(Terms(self.rest, constant=centre)):
            raise NoExactForm(f"the model has a power of {self.name} that is not rational")
        return centre

    def _largest_root(self, polynomial: list[Truncated], order: Any) -> Truncated:
        """The root is scaled to be of order one. If it is simple at x = 0, Newton's method lifts it."""
        degree = len(polynomial) - 1
        size = min(mpq(c.lowest) / (degree - k) for k, c in enumerate(polynomial[:-1]))
        self.is_sided |= size != 0
        scaled = [c * c.monomial(1, -size * (degree - k)) for k, c in enumerate(polynomial)]
        firsts = list(map(self._constant, scaled))
        call = FUNCTIONS["largest_root"][0](*(to_plain(self.rest, c) for c in firsts))
        start = self.number(call)
        steepness = sum(c * k * start ** (k - 1) for k, c in enumerate(firsts) if k)
        if not start or not steepness:
            raise NoExactForm(f"the largest eigenvalue is repeated in the limit of {self.name}")
        root, clock = self.zero.monomial(start), budget.Clock("the series of a Perron root")
        while True:
            clock.check()
            value = self.zero
            for c in reversed(scaled):
                value = (value * root + c).cut(max(order - size, 1))
            root -= value * value.monomial(1 / steepness)
            if not value.coefficients:
                return root * root.monomial(1, size)
