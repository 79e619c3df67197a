"""The leading terms and the limit of a quotient of two sequences.

From some n on, each is a finite sum of terms c n^d x^n. If one term of the denominator outgrows its others, long
division takes off the largest terms of the numerator in turn. What is left, over that term, is the order of the rest.
Roots that differ by a root of unity are first made equal, by taking each class of n on its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from operator import add, sub
from typing import NamedTuple

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse, univariate
from exactcm.algebra.closed_forms import from_binomials, partial_fractions
from exactcm.algebra.expressions import rational
from exactcm.algebra.fields import Scalar
from exactcm.algebra.large_n.branches import Assumed, OpenSign, by_branches
from exactcm.algebra.large_n.roots import InRoots, RootRing
from exactcm.algebra.periods import root_period
from exactcm.algebra.sequences import CFinite
from exactcm.errors import InvalidInput, Undecided

_BOUND_DIGITS = 6
#: A division that has not ended after this many sizes of term is expected to go on.
_LONGEST_QUOTIENT = 100

#: A coefficient that is not zero. It is worked out only if more than the size of its term is needed.
_Later = Callable[[], InRoots]


class _Scale(NamedTuple):
    """n^degree times the n-th power of a product of powers of the roots."""

    exponents: tuple[int, ...]
    degree: int

    def combined(self, other: _Scale, operator: Callable[[int, int], int]) -> _Scale:
        exponents = tuple(map(operator, self.exponents, other.exponents))
        return _Scale(exponents, operator(self.degree, other.degree))


class AsymptoticCase(NamedTuple):
    """Where the condition holds, the sequence is `leading` + O(`remainder`) as n grows."""

    condition: sympy.Basic
    leading: sympy.Expr
    remainder: sympy.Expr


class _Division:
    """One class of n."""

    def __init__(self, top: CFinite, bottom: CFinite) -> None:
        functions = top.generating_function, bottom.generating_function
        polynomials = (factor[::-1] for function in functions for factor, _ in function.factors)
        self.ring = RootRing(top.field, polynomials)
        self._top, self._bottom = self._terms(top), self._terms(bottom)
        self.is_defined = bool(self._bottom)
        self._unit = _Scale((0,) * len(self.ring.roots), 0)

    def _terms(self, f: CFinite) -> dict[_Scale, InRoots]:
        field, roots, found = f.field, self.ring.roots, {}
        for modulus, principal, divisor in partial_fractions(field, f.generating_function)[1]:
            # The j-th part multiplies binomial(n, j) x^(n - j).
            parts = []
            for j, part in enumerate(principal):
                scale = univariate.inverse_in(field, [field.zero] * j + divisor, modulus)
                parts.append(univariate.divide(univariate.times(part, scale), modulus)[1])
            parts = from_binomials(field, parts)
            for i in (i for i, root in enumerate(roots) if root.polynomial == tuple(modulus)):
                exponents = tuple(int(k == i) for k in range(len(roots)))
                for d, part in enumerate(parts):
                    found[_Scale(exponents, d)] = self.ring.evaluated(part, roots[i])
        return {scale: c for scale, c in found.items() if c}

    def _largest(self, scales: list[_Scale], assumed: Assumed) -> tuple[list[_Scale], bool]:
        """Those that no other outgrows, and whether they are proved to be of one size."""

        def compared(a: _Scale, b: _Scale) -> int | None:
            exponents, degree = a.combined(b, sub)
            size = self.ring.compared(exponents, assumed)
            return degree if size == 0 else size

        def outgrows(a: _Scale, b: _Scale) -> bool:
            # A comparison that would split the region waits until it is known to matter.
            with suppress(OpenSign):
                return (compared(a, b) or 0) > 0
            return False

        kept: list[_Scale] = []
        for scale in scales:
            if not any(outgrows(other, scale) for other in kept):
                kept = [*(other for other in kept if not outgrows(scale, other)), scale]
        ties = [compared(kept[0], other) == 0 for other in kept[1:]]
        return kept, all(ties)

    def _lead(self, assumed: Assumed) -> _Scale:
        [lead, *tied], _ = self._largest(list(self._bottom), assumed)
        if tied:
            raise Undecided(
                "no one term of the denominator outgrows its others, so it may come close to zero"
            )
        self.ring.require_nonzero(self._bottom[lead], assumed)
        return lead

    def _grouped(self, scales: list[_Scale]) -> list[list[_Scale]]:
        """Products of roots may be equal, as 2 * 2 and 4 are, and their terms may then cancel."""
        if len(scales) == 1 or self.ring.places:
            return [[x] for x in scales]
        groups = defaultdict(list)
        for x in scales:
            groups[x.degree, frozenset(self.ring.power_product(x.exponents).items())].append(x)
        return list(groups.values())

    def _rounds(self, assumed: Assumed) -> Iterator[tuple[dict[_Scale, _Later], bool]]:
        """The terms of the quotient, one size at a time."""
        ring, lead = self.ring, self._lead(assumed)
        inverse, clock = ring.inverse(self._bottom[lead]), budget.Clock("dividing two sequences")
        # Most products are never reached, so they wait as pairs.
        rest: dict[_Scale, list[tuple[InRoots, InRoots]]] = defaultdict(list)
        rest |= {scale: [(c, ring.one)] for scale, c in self._top.items()}
        while rest:
            clock.check()
            scales, is_sure = self._largest(list(rest), assumed)
            sums = {
                same[0]: sparse.add(ring.times(*pair) for x in same for pair in rest.pop(x))
                for same in self._grouped(scales)
            }
            found: dict[_Scale, _Later] = {
                x.combined(lead, sub): cache(partial(ring.times, c, inverse))
                for x, c in sums.items()
                if c
            }
            if found:
                yield found, is_sure
            for scale, c in found.items():
                opposite = sparse.scale(c(), -1)
                for other in self._bottom.keys() - {lead}:
                    rest[scale.combined(other, add)].append((opposite, self._bottom[other]))

    def _base(self, scale: _Scale, write: Callable[[InRoots], sympy.Expr]) -> sympy.Expr:
        pairs = zip(self.ring.roots, scale.exponents, strict=True)
        return sympy.Mul(*(write(x.value) ** k for x, k in pairs if k))

    def _size(self, scale: _Scale, assumed: Assumed) -> sympy.Expr:
        ring, sizes = self.ring, []
        for root, k in zip(ring.roots, scale.exponents, strict=True):
            if k and not ring.is_real(root, assumed):
                square = ring.expression(ring.constant(root.polynomial[0]))
                sizes.append(square ** sympy.Rational(k, 2))
            elif k:
                try:
                    sign = ring.sign(root.value, assumed)
                    sizes.append(ring.expression(sparse.scale(root.value, sign)) ** k)
                except OpenSign:
                    sizes.append(sympy.Abs(ring.expression(root.value), evaluate=False) ** k)
        return sympy.Mul(*sizes)

    def _order(
        self, scales: list[_Scale], is_sure: bool, assumed: Assumed
    ) -> tuple[sympy.Expr, int]:
        """A base and a power of n that bound these terms."""
        ring = self.ring
        roots = (x for s in scales for x, k in zip(ring.roots, s.exponents, strict=True) if k)
        if is_sure and all(len(x.polynomial) <= 3 or ring.is_real(x, assumed) for x in roots):
            return self._size(scales[0], assumed), scales[0].degree
        # A base that is a little too large bounds any power of n too.
        most = max(balls.endpoints(ring.size_ball(s.exponents))[1] for s in scales)
        unit = mpq(1)
        while unit * 10**_BOUND_DIGITS > min(most, abs(1 - most)) > 0 and unit > 1e-60:
            unit /= 10
        return rational((most // unit + 1) * unit), 0

    def expanded(
        self, count: int, n: sympy.Expr, stride: int, residue: int, assumed: Assumed
    ) -> tuple[sympy.Expr, sympy.Expr, sympy.Expr]:
        """That many sizes of term, the order of the rest, and the same terms with long numbers as decimals."""
        k, terms, rest = (n - residue) / stride, list[tuple[_Scale, InRoots]](), sympy.S.Zero
        clock = budget.Clock("dividing two sequences")
        for done, (found, is_sure) in enumerate(self._rounds(assumed)):
            if done == count:
                base, degree = self._order(list(found), is_sure, assumed)
                rest = n**degree * base ** (n / stride)
                break
            if done > _LONGEST_QUOTIENT:
                clock.check_pace(done, count)
            # A root with no name is refused before more is done.
            for x in found:
                self._base(x, self.ring.expression)
            for c in (c for own in found.values() for c in own().values()):
                assumed.require_defined(c)
            terms += [(x, c()) for x, c in found.items()]

        def written(write: Callable[[InRoots], sympy.Expr]) -> sympy.Expr:
            return sympy.Add(
                *(sympy.Mul(write(c), k**x.degree, self._base(x, write) ** k) for x, c in terms)
            )

        exact = written(self.ring.expression)
        return exact, rest, written(self.ring.decimal) if self.ring.places else exact

    def limit(self, assumed: Assumed) -> InRoots | sympy.Expr | None:
        """A number, an infinity, or None if the terms do not settle."""
        ring = self.ring
        found, is_sure = next(self._rounds(assumed), ({}, True))
        sizes = [(ring.compared(x.exponents, assumed), x.degree) for x in found]
        if any(size is None for size, _ in sizes):
            raise Undecided("cannot tell whether a root of the sequence has the size 1")
        if all(size < (0, 0) for size in sizes):
            return {}
        steady = [
            c()
            for x, c in found.items()
            if all(
                ring.is_real(r, assumed) for r, k in zip(ring.roots, x.exponents, strict=True) if k
            )
            and ring.sign(ring.power_product(x.exponents), assumed) > 0
        ]
        if len(found) == 1 and steady:
            return steady[0] if sizes == [(0, 0)] else ring.sign(steady[0], assumed) * sympy.oo
        if steady and (not is_sure or max(sizes) > (0, 0)):
            raise Undecided("the terms grow and swing at one rate, and their sign was not settled")
        return None


class LargeN:
    """top / bottom, where the `positive` functions are positive. `at_point` is such a point."""

    def __init__(
        self,
        top: CFinite,
        bottom: CFinite,
        positive: list[Scalar],
        at_point: Callable[[Scalar], Scalar] | None,
    ) -> None:
        self._field = top.field
        self._branches = partial(by_branches, top.field, positive)
        self._stride = stride = 1
        with suppress(ZeroDivisionError):
            self._stride = stride = root_period((top, bottom), at_point, False) if at_point else 1
        classes = (
            _Division(*(f.section(stride, r) if stride > 1 else f for f in (top, bottom)))
            for r in budget.tracked(range(stride), "taking each class of n")
        )
        self._classes = {r: x for r, x in enumerate(classes) if x.is_defined}
        if not self._classes:
            raise InvalidInput("the denominator is zero for all large n")

    def cases(self, count: int, n: sympy.Expr) -> dict[AsymptoticCase, sympy.Expr]:
        """Each with its leading terms for print, where numbers in roots of high degree are decimals."""
        found: dict[tuple[sympy.Expr, ...], list[sympy.Basic]] = defaultdict(list)
        for residue, division in self._classes.items():
            within = sympy.Eq(sympy.Mod(n, self._stride), residue) if self._stride > 1 else True
            expanded = partial(division.expanded, count, n, self._stride, residue)
            for condition, result in self._branches(expanded):
                found[result].append(sympy.And(within, condition))
        return {AsymptoticCase(sympy.Or(*where), *x[:2]): x[2] for x, where in found.items()}

    def _limit(self, assumed: Assumed) -> sympy.Expr | None:
        limits = [(x.ring, x.limit(assumed)) for x in self._classes.values()]
        if any(value is None for _, value in limits):
            return None
        first, *others = [ring.expression(x) if isinstance(x, dict) else x for ring, x in limits]
        if all(x == first for x in others):
            return first
        numbers = [(ring, x) for ring, x in limits if isinstance(x, dict)]
        if len(numbers) < len(limits) or not any(any(key) for _, x in numbers for key in x):
            return None
        if not numbers[0][0].field.names:
            with balls.precision(numbers[0][0].bits):
                one, *rest = (ring.ball(x) for ring, x in numbers)
            if not all(map(one.overlaps, rest)):
                return None
        raise Undecided("cannot tell whether the classes of n have one limit; see asymptotics()")

    def limit(self) -> sympy.Expr:
        """With parameters, a Piecewise that leaves out the values at which there is none."""
        found: dict[sympy.Expr, list[sympy.Basic]] = defaultdict(list)
        for condition, value in self._branches(self._limit):
            if value is not None:
                found[value].append(condition)
        if not found:
            where = ", except perhaps at special values" * bool(self._field.names)
            raise InvalidInput(
                f"the sequence has no limit{where}: its terms keep swinging; see asymptotics()"
            )
        return sympy.Piecewise(*((value, sympy.Or(*where)) for value, where in found.items()))
