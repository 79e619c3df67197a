"""The roots of some irreducible polynomials: exact arithmetic with them, their sizes, and their formulas.

A number is a polynomial in generators. A quadratic has one, the square root in its formula, so that its roots
can be compared by signs in the field. A higher polynomial has rational coefficients, and each root is a generator.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from math import prod
from operator import add
from typing import Any, NamedTuple

import sympy
from flint import acb, arb

from exactcm import budget
from exactcm.algebra import balls, sparse, univariate
from exactcm.algebra.closed_forms import content, factored_in, polynomial_in
from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.large_n.branches import Assumed, OpenSign
from exactcm.algebra.univariate import Coefficients
from exactcm.errors import Undecided

#: The coefficient of each product of powers of the generators.
InRoots = dict[tuple[int, ...], Scalar]

#: sympy isolates complex roots slowly, and cannot be interrupted.
_HIGHEST_WITH_COMPLEX_ROOTS = 8
_HIGHEST_PRINTED = 4


class NamedRoot(NamedTuple):
    polynomial: tuple[Scalar, ...]
    value: InRoots
    #: None for a root that lies in the field.
    generator: int | None


class RootRing:
    """`polynomials` are monic."""

    def __init__(self, field: Field, polynomials: Iterable[Coefficients]) -> None:
        self.field, distinct = field, list(dict.fromkeys(map(tuple, polynomials)))
        if field is not QQ and any(len(x) > 3 for x in distinct):
            raise Undecided(
                f"the sequence has roots of degree {max(map(len, distinct)) - 1}, which are compared "
                "only for rational numbers; give the parameters rational values with subs()"
            )
        count = sum({2: 0, 3: 1}.get(len(x), len(x) - 1) for x in distinct)
        self.bits = 256 + 128 * max((field.size(c) for x in distinct for c in x), default=0)
        self._unit, self.roots = (0,) * count, list[NamedRoot]()
        self._moduli: list[Sequence[Scalar]] = []
        #: The generators that are known by balls.
        self.places: dict[int, acb] = {}
        self.one = self.constant(field.one)
        for x in distinct:
            g = len(self._moduli)
            if len(x) == 2:
                self.roots.append(NamedRoot(x, self.constant(-x[0]), None))
            elif len(x) == 3:
                middle = -x[1] / 2
                self._moduli.append([x[0] - middle * middle, field.zero, field.one])
                self.roots += [NamedRoot(x, self.of(g, [middle, field(s)]), g) for s in (1, -1)]
            else:
                with balls.precision(self.bits):
                    self.places |= enumerate(univariate.complex_roots(x), g)
                self._moduli += [x] * (len(x) - 1)
                own = range(g, len(self._moduli))
                self.roots += [NamedRoot(x, self.of(k, [QQ.zero, QQ.one]), k) for k in own]

    def constant(self, value: Scalar) -> InRoots:
        return {self._unit: value} if value else {}

    def of(self, g: int, coefficients: Coefficients) -> InRoots:
        """A polynomial in one generator."""
        unit = self._unit
        return {(*unit[:g], k, *unit[g + 1 :]): c for k, c in enumerate(coefficients) if c}

    def _used(self, a: InRoots) -> list[int]:
        return sorted({g for key in a for g, k in enumerate(key) if k})

    def _split(self, a: InRoots, g: int) -> dict[tuple[int, ...], list[Scalar]]:
        """For each product of the other generators, a polynomial in this one."""
        found: dict[tuple[int, ...], list[Scalar]] = {}
        for key, c in a.items():
            own = found.setdefault((*key[:g], 0, *key[g + 1 :]), [])
            own += [self.field.zero] * (key[g] + 1 - len(own))
            own[key[g]] = c
        return found

    def times(self, a: InRoots, b: InRoots) -> InRoots:
        budget.require("terms", len(a) * len(b), "a product of roots")
        if len(used := self._used(a | b)) == 1 and a and b:
            [g] = used
            product = univariate.times(self._split(a, g)[self._unit], self._split(b, g)[self._unit])
            return self.of(g, univariate.divide(product, self._moduli[g])[1])
        result = sparse.add(
            {tuple(map(add, i, j)): x * y for j, y in b.items()} for i, x in a.items()
        )
        for g in self._used(result):
            result = {
                (*key[:g], k, *key[g + 1 :]): c
                for key, own in self._split(result, g).items()
                for k, c in enumerate(univariate.divide(own, self._moduli[g])[1])
                if c
            }
        return result

    def evaluated(self, polynomial: Coefficients, root: NamedRoot) -> InRoots:
        """A polynomial of lower degree than the root's own, at that root."""
        if root.generator in self.places:
            return self.of(root.generator, polynomial)
        first, slope = [*polynomial, 0, 0][:2]
        return sparse.add([self.constant(first), sparse.scale(root.value, slope)])

    def inverse(self, a: InRoots) -> InRoots:
        """Of a number with at most one generator."""
        if not (used := self._used(a)):
            return self.constant(1 / a[self._unit])
        [g] = used
        top, bottom = self._as_quotient(a, g)
        inverse = univariate.inverse_in(self.field, top, self._moduli[g])
        return self.of(g, univariate.divide(univariate.times(inverse, bottom), self._moduli[g])[1])

    def _as_quotient(self, a: InRoots, g: int) -> tuple[Coefficients, Coefficients]:
        """Two polynomials in its one generator. Over the derivative of the modulus, a residue is far shorter."""
        field, own, modulus = self.field, self._split(a, g)[self._unit], self._moduli[g]
        slope = univariate.taylor_coefficient(modulus, 1)
        top = univariate.divide(univariate.times(own, slope), modulus)[1]
        is_shorter = 2 * sum(map(field.size, top)) < sum(map(field.size, own))
        return (top, slope) if is_shorter else (own, [field.one])

    def power_product(self, exponents: Sequence[int]) -> InRoots:
        """The product of powers of the roots."""
        pairs = ((x.value, k) for x, k in zip(self.roots, exponents, strict=True) if k)
        bases = (y for x, k in pairs for y in [x if k > 0 else self.inverse(x)] * abs(k))
        return reduce(self.times, bases, self.one)

    def ball(self, a: InRoots) -> acb:
        """Call it inside `balls.precision`."""
        places = {
            g: self.places[g] if g in self.places else acb(-balls.ball(self._moduli[g][0])).sqrt()
            for g in self._used(a)
        }
        terms = (
            prod((z ** key[g] for g, z in places.items()), start=balls.ball(c))
            for key, c in a.items()
        )
        return sum(terms, acb(0))

    def has_balls(self, a: InRoots) -> bool:
        return any(g in self.places for g in self._used(a))

    def is_real(self, root: NamedRoot, assumed: Assumed) -> bool:
        if root.generator is None:
            return True
        if root.generator in self.places:
            return bool(self.places[root.generator].imag == 0)
        return assumed.sign(self._moduli[root.generator][0]) < 0

    def sign(self, a: InRoots, assumed: Assumed) -> int:
        """Of a number whose generators are real."""
        if self.has_balls(a):
            with balls.precision(self.bits):
                value = self.ball(a).real
            if not (value > 0 or value < 0):
                raise Undecided("cannot tell the sign of a sequence's leading term")
            return 1 if value > 0 else -1
        if not (used := self._used(a)):
            return assumed.sign(a.get(self._unit, self.field.zero))
        parts = self._split(a, used[0]).items()
        plain, odd = ({key: x[k] for key, x in parts if k < len(x) and x[k]} for k in (0, 1))
        if not plain:
            return self.sign(odd, assumed)
        norm = self.times(a, sparse.add([sparse.scale(plain, 2), sparse.scale(a, -1)]))
        with suppress(OpenSign):
            if larger := self.sign(norm, assumed):
                return self.sign(plain if larger > 0 else odd, assumed)
        first, second = self.sign(plain, assumed), self.sign(odd, assumed)
        return first if first == second else first * self.sign(norm, assumed)

    def require_nonzero(self, a: InRoots, assumed: Assumed) -> None:
        """Of a number with at most one generator, whose product with its conjugate then is in the field."""
        if not self.field.names:
            return
        plain, odd = a.get(self._unit), [c for key, c in a.items() if any(key)]
        square = -self._moduli[self._used(a)[0]][0] if odd else None
        if (
            plain
            and odd
            and assumed.region.sign(square) == assumed.region.sign(plain * odd[0]) == 1
        ):
            # Two real parts of one sign cannot cancel.
            assumed.require_nonzero(plain)
            return
        conjugate = {key: -c if any(key) else c for key, c in a.items()}
        assumed.require_nonzero(self.times(a, conjugate)[self._unit])

    def size_ball(self, exponents: Sequence[int]) -> arb:
        with balls.precision(self.bits):
            sizes = (
                abs(self.ball(x.value)) ** k
                for x, k in zip(self.roots, exponents, strict=True)
                if k
            )
            return prod(sizes, start=arb(1))

    def compared(self, exponents: Sequence[int], assumed: Assumed) -> int | None:
        """The sign of the logarithm of the size of a product of powers. None if balls do not tell."""
        used = [(x, k) for x, k in zip(self.roots, exponents, strict=True) if k]
        if any(x.generator in self.places for x, _ in used):
            size = self.size_ball(exponents)
            return 1 if size > 1 else -1 if size < 1 else None
        sides = [self.one, self.one]
        for root, k in used:
            is_real = self.is_real(root, assumed)
            square = (
                self.times(root.value, root.value) if is_real else self.constant(root.polynomial[0])
            )
            sides[k < 0] = reduce(self.times, [square] * abs(k), sides[k < 0])
        return self.sign(sparse.add([sides[0], sparse.scale(sides[1], -1)]), assumed)

    def _generator(self, g: int) -> Any:
        modulus = self._moduli[g]
        if g not in self.places:
            return sympy.sqrt(to_sympy(self.field, -modulus[0]))
        x, place = sympy.Symbol("x"), self.places[g]
        polynomial = polynomial_in(QQ, univariate.scale(modulus, 1 / content(QQ, modulus)), x)
        own = [z for k, z in self.places.items() if self._moduli[k] == modulus]
        real = [z.real for z in own if z.imag == 0]
        if place.imag == 0:
            return sympy.CRootOf(polynomial, sum(bool(y < place.real) for y in real))
        if len(own) > _HIGHEST_WITH_COMPLEX_ROOTS:
            raise Undecided(f"a term has a complex root of degree {len(own)}; ask for fewer terms")
        if sum(not abs(z - place) > abs(place) * 1e-12 for z in own) > 1:
            raise Undecided("two complex roots are too close to be named; ask for fewer terms")
        # eval_approx stays inside the rectangle that isolates its root.
        named = (sympy.CRootOf(polynomial, k) for k in range(len(real), len(own)))
        return min(named, key=lambda z: abs(complex(z.eval_approx(20)) - complex(place.mid())))

    def decimal(self, a: InRoots) -> sympy.Expr:
        """To ten digits if it holds a root of high degree, and otherwise exactly."""
        if any(len(self._moduli[g]) - 1 > _HIGHEST_PRINTED for g in self._used(a)):
            with balls.precision(self.bits):
                value = self.ball(a)
            parts = [
                x for x in (value.real, value.imag) if x.is_zero() or x.rel_accuracy_bits() > 64
            ]
            if len(parts) == 2:
                real, imaginary = (rational(balls.endpoints(x)[0]).evalf(10) for x in parts)
                return real + sympy.I * imaginary
        return self.expression(a)

    def expression(self, a: InRoots) -> sympy.Expr:
        field, used = self.field, self._used(a)
        if len(used) == 1:
            root, (top, slope) = self._generator(used[0]), self._as_quotient(a, used[0])
            if len(slope) > 1:
                scale = 1 / content(field, slope)
                top, slope = (univariate.scale(x, scale) for x in (top, slope))
                return factored_in(field, top, root, 1 / polynomial_in(field, slope, root))
            return factored_in(field, top, root)
        roots = {g: self._generator(g) for g in used}
        return sympy.Add(
            *(to_sympy(field, c, *(x ** key[g] for g, x in roots.items())) for key, c in a.items())
        )
