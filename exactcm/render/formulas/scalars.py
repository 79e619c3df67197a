"""Rational functions of generators, each in the shortest of the forms that a person would try."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import sympy

from exactcm.algebra.closed_forms import content
from exactcm.algebra.expressions import rational
from exactcm.algebra.fields import Scalar
from exactcm.errors import NoExactForm
from exactcm.render.formulas.naming import Glossary
from exactcm.render.formulas.normal_forms import NormalForms
from exactcm.render.formulas.trees import length, plus, raised, times

_MOST_SEARCHED_TERMS = 40
_MOST_SEARCHED_VARIABLES = 5
_ONE = sympy.S.One
#: Multiples of expressions.
_Multiples = Sequence[tuple[Scalar, sympy.Expr]]


class ScalarWriter:
    """Exponentials get a name if they are `frequent`. `PowerWriter` adds the powers in n or t."""

    def __init__(self, algebra: NormalForms, glossary: Glossary, frequent: bool) -> None:
        self.algebra, self.field, self.glossary = algebra, algebra.field, glossary
        self._frequent = frequent
        self._written: dict[Scalar, sympy.Expr] = {}
        self._polynomials: dict[tuple[Scalar, int], sympy.Expr] = {}
        self._radicands: dict[Scalar, sympy.Expr] = {}

    def __call__(self, x: Scalar) -> sympy.Expr:
        if (constant := x.constant()) is not None:
            return rational(constant)
        if x not in self._written:
            self.algebra.clock.check()
            self._written[x] = min(self._forms(x), key=length)
        return self._written[x]

    def _forms(self, x: Scalar) -> Iterator[sympy.Expr]:
        algebra = self.algebra
        if algebra.used(x, "trace"):
            if x not in algebra.origins:
                raise NoExactForm("a sum over roots is written only as it was given")
            yield algebra.origins[x]
            return
        yield self._factored(x, 2)
        if algebra.running(x):
            return
        if self._starts_with_one(x) and len(x.numerator) == 2:
            yield plus(_ONE, self(x - 1))
        if algebra.tower.top(x.numerator):
            yield from self._with_root(x, _ONE)
            if algebra.used(x, "plain", "exp"):
                found = {y: pair for y in (x, 1 - x) if (pair := self._with_root_below(y))}
                # If the denominators differ, one without a minus sign is the plainer.
                positive = [
                    y for y, (_, below) in found.items() if min(below.numerator.coeffs()) > 0
                ]
                for y in positive or list(found)[:1]:
                    above, below = (self._factored(part, 2) for part in found[y])
                    form = times(above, raised(below, -1))
                    yield form if y is x else plus(_ONE, times(-_ONE, form))
        growing = algebra.used(x, "exp")
        if len(growing) == 1 and not self._frequent and len(x.denominator) > 1 == len(x.numerator):
            yield from self._with_growth(x, growing[0])

    def _with_growth(self, x: Scalar, index: int) -> Iterator[sympy.Expr]:
        """1/(1 + exp(b)) is shorter than exp(-b)/(1 + exp(-b))."""
        algebra = self.algebra
        top, bottom = (algebra.split(part, [index]) for part in (x.numerator, x.denominator))
        if len(bottom) == 2 and top.keys() == {max(bottom)} and not algebra.used(x, "root"):
            power = algebra.generators[index].exponent * -max(bottom)[0]
            a, b = (self(bottom[e]) for e in sorted(bottom))
            below = plus(times(a, sympy.exp(self(power), evaluate=False)), b)
            yield times(self(top[max(bottom)]), raised(below, -1))

    def _with_root_below(self, x: Scalar) -> tuple[Scalar, Scalar] | None:
        """With the root back in the denominator, if that cannot vanish where the old one does not."""
        algebra, inverse = self.algebra, self.algebra.normal(1 / x)
        factors = [b for b, e in algebra.factors(inverse) if e > 0 and algebra.used(b, "root")]
        below = math.prod(factors, start=self.field.one)
        if others := algebra.used(below, "plain", "exp"):
            scales = algebra.split(below.numerator, others).values()
            multiples = [below, *(algebra.normal(below / c) for c in (*scales, sum(scales)) if c)]
            smallest = min(multiples, key=lambda y: sum(map(abs, y.numerator.coeffs())))
            below = self.field.polynomial(smallest.numerator)
            below = -below if algebra.rough(below) < 0 else below
            norm = algebra.tower.norm(below.numerator)
            new = self.field.polynomial(self.field.fraction(x.denominator, norm).denominator)
            if len(new.numerator) == 1 and algebra.used(new) == algebra.used(new, "exp"):
                return algebra.normal(x * below), below
        return None

    def _starts_with_one(self, x: Scalar) -> bool:
        """Whether it is a polynomial such as 1 - 3 p/2."""
        origin = (0,) * len(self.field.names)
        return bool(x.denominator.is_constant() and x.denominator == x.numerator[origin] != 1)

    def _generator(self, index: int) -> sympy.Expr:
        own = self.algebra.generators[index]
        if own.kind == "root":
            return sympy.I if own.base == -1 else raised(self._radicand(own.base), sympy.S.Half)
        if own.kind != "exp":
            return own.node
        power = sympy.exp(exponent := self(own.exponent), evaluate=False)
        is_named = self._frequent and length(exponent) > 1
        return self.glossary.name("exp", power) if is_named else power

    def _radicand(self, x: Scalar) -> sympy.Expr:
        """A discriminant is often shortest as a square and a rest, such as (p - q)^2 + 4 r."""
        if x not in self._radicands:
            algebra, forms = self.algebra, [self(x)]
            used = algebra.used(x) if 2 < len(x.numerator) <= _MOST_SEARCHED_TERMS else []
            rests = (
                [
                    algebra.field.polynomial(self.field.ring.from_dict({e: c}))
                    for e, c in x.numerator.terms()
                ]
                if used
                else []
            )
            for parts in (algebra.split(x.numerator, [k]) for k in used):
                if parts.keys() == {(0,), (1,), (2,)}:
                    rests.append(parts[0,] - parts[1,] ** 2 / parts[2,] / 4)
            for rest in (y for y in rests if y.denominator.is_constant()):
                if all(e % 2 == 0 or b.constant() for b, e in algebra.factors(x - rest)):
                    forms.append(plus(self._factored(x - rest, 2), self(rest)))
            self._radicands[x] = min(forms, key=length)
        return self._radicands[x]

    def size(self, x: Scalar) -> float:
        """A quick measure of length."""
        parts = x.numerator, x.denominator
        return sum(
            2 * len(p) + int(p.total_degree()) + math.log10(int(max(map(abs, p.coeffs()))))
            for p in parts
        )

    def _factored(self, x: Scalar, depth: int) -> sympy.Expr:
        """Each factor has the sign that looks positive. (1 - p)(1 + p) stays 1 - p^2."""
        found = [pair for pair in self.algebra.factors(x) if pair[0].constant() is None]
        # sqrt(a)/a is 1/sqrt(a).
        for k in self.algebra.used(x, "root"):
            root, square = (self.algebra.variable(k), 1), (self.algebra.generators[k].base, -1)
            if square[0] is not None and root in found and square in found:
                found = [*(y for y in found if y not in (root, square)), (root[0], -1)]
                x *= square[0] / root[0] ** 2
        parts = []
        for exponent in dict.fromkeys(e for _, e in found):
            bases = [b for b, e in found if e == exponent]
            sums = [b for b in bases if len(b.numerator) > 1]
            if (
                len(sums) > 1
                and len((whole := math.prod(sums, start=self.field.one)).numerator) == 2
            ):
                bases = [whole, *(b for b in bases if b not in sums)]
            for base in bases:
                base = -base if len(base.numerator) > 1 and self.algebra.rough(base) < 0 else base
                parts.append(raised(self._polynomial(base, depth), exponent))
                x /= base**exponent
        return times(rational(x.constant()), *parts)

    def _polynomial(self, x: Scalar, depth: int) -> sympy.Expr:
        if (x, depth) not in self._polynomials:
            expanded, *others = self._collections(x, depth)
            # A sum of positive terms is clear as it is.
            bar = length(expanded) * (0.7 if min(x.numerator.coeffs()) > 0 else 0.9)
            best = min(others, key=length, default=expanded)
            self._polynomials[x, depth] = best if length(best) < bar else expanded
        return self._polynomials[x, depth]

    def _collections(self, x: Scalar, depth: int) -> Iterator[sympy.Expr]:
        """Expanded, or by the powers of one variable v or of 1 - v. One in n, t or z goes by their powers."""
        algebra, count = self.algebra, len(x.numerator)
        used = algebra.used(x)
        running = algebra.moving(x)
        if running and count > 1 and len(used) > 1 and running != used:
            parts = algebra.split(x.numerator, running).items()
            yield plus(
                *(times(self._factored(c, depth), self._monomial(running, e)) for e, c in parts)
            )
            return
        terms = x.numerator.terms()
        yield plus(
            *(
                times(sympy.Integer(int(c)), self._monomial(used, [int(e[k]) for k in used]))
                for e, c in terms
            )
        )
        if not (
            depth
            and 2 < count <= _MOST_SEARCHED_TERMS
            and 1 < len(used) <= _MOST_SEARCHED_VARIABLES
        ):
            return
        for k in used:
            algebra.clock.check()
            v, variables = self._generator(k), list(self.field.ring.gens())
            variables[k] = 1 - variables[k]
            ways = [(v, x.numerator)]
            if v.is_Symbol and algebra.generators[k].kind == "plain":
                ways.append((plus(_ONE, -v), x.numerator.compose(*variables)))
            for base, polynomial in ways:
                parts = algebra.split(polynomial, [k]).items()
                if len(parts) < count:
                    yield plus(
                        *(
                            times(self._factored(c, depth - 1), raised(base, e) if e else _ONE)
                            for (e,), c in parts
                        )
                    )

    def _monomial(self, variables: Sequence[int], exponents: Sequence[int]) -> sympy.Expr:
        pairs = zip(variables, exponents, strict=True)
        return times(*(raised(self._generator(k), e) for k, e in pairs if e))

    def _common(self, values: Sequence[Scalar]) -> Scalar:
        """Their common factor, with the sign that leaves the first positive."""
        common = content(self.field, list(values))
        return -common if self.algebra.rough(values[0] / common) < 0 else common

    def front(self, values: Sequence[Scalar]) -> Scalar:
        """The common factor that does not run."""
        algebra, common = self.algebra, content(self.field, list(values))
        running = algebra.moving(common)
        top, bottom = (
            self._common(list(algebra.split(x, running).values()))
            for x in (common.numerator, common.denominator)
        )
        sign = -1 if all(algebra.rough(x * bottom / top) < 0 for x in values) else 1
        return sign * top / bottom

    def combinations(self, parts: _Multiples) -> Iterator[sympy.Expr]:
        """The sum, with the common factor of its coefficients in front, and term by term."""
        parts = [part for part in parts if part[0]]
        for common in (self._common([c for c, _ in parts]), self.field.one):
            yield times(self(common), plus(*(times(self(c / common), x) for c, x in parts)))

    def _with_root(self, x: Scalar, sign: sympy.Expr) -> Iterator[sympy.Expr]:
        """As a + b s and as a + c/s, for the last square root s."""
        k = self.algebra.tower.top(x.numerator).variable  # type: ignore[union-attr]
        parts, bottom = self.algebra.split(x.numerator, [k]), self.field.polynomial(x.denominator)
        a, b = (parts.get((e,), self.field.zero) / bottom for e in (0, 1))
        root, square = self._generator(k), self.algebra.generators[k].base
        forms = self.combinations([(a, _ONE), (b, times(sign, root))])
        yield from forms if self.algebra.used(x, "plain", "exp") else [next(forms)]
        if self._starts_with_one(x) and self.algebra.used(x, "plain"):
            yield from (plus(_ONE, form) for form in self._with_root(x - 1, sign))
        # Only where x divides by the square already.
        if square.constant() is None and (bottom / square).denominator.is_constant():
            inverse = times(sign, raised(root, -1))
            yield from self.combinations([(a, _ONE), (self.algebra.normal(b * square), inverse)])
