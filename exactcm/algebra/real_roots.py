"""Rational numbers between the real roots of polynomials, found in whole numbers.

Roots are isolated by bisection and Descartes' rule of signs, as in Collins and Akritas, "Polynomial Real
Root Isolation Using Descartes' Rule of Signs". FLINT would find the complex roots too, under no clock.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from flint import fmpq, fmpz, fmpz_poly

from exactcm import budget

_WHAT = "separating the real roots of polynomials"
_PLUS_ONE = fmpz_poly([1, 1])


class _Root(NamedTuple):
    """The one root of an irreducible polynomial between these ends."""

    low: fmpq
    high: fmpq
    polynomial: fmpz_poly

    def halved(self) -> _Root:
        middle = (self.low + self.high) / 2
        if self.polynomial(self.low) * self.polynomial(middle) > 0:
            return self._replace(low=middle)
        return self._replace(high=middle)


def _positive_roots(coefficients: list[fmpz]) -> Iterator[tuple[fmpq, fmpq]]:
    """An interval for each, of a polynomial with no rational or repeated root."""
    clock, lead = budget.Clock(_WHAT), coefficients[-1].bit_length()
    # Fujiwara's bound: no root is as large as 2^bits.
    lower = enumerate(reversed(coefficients[:-1]), 1)
    bits = 2 + max(0, *((c.bit_length() - lead) // k for k, c in lower))
    # Each polynomial is moved so that its interval is (0, 1).
    stack = [([c << bits * k for k, c in enumerate(coefficients)], fmpq(0), fmpq(1 << bits))]
    while stack:
        clock.check()
        own, low, high = stack.pop()
        signs = (c > 0 for c in fmpz_poly(own[::-1])(_PLUS_ONE).coeffs() if c)
        if (changes := sum(a != b for a, b in pairwise(signs))) == 1:
            yield low, high
        elif changes:
            left, middle = [c << len(own) - 1 - k for k, c in enumerate(own)], (low + high) / 2
            stack += [(left, low, middle), (fmpz_poly(left)(_PLUS_ONE).coeffs(), middle, high)]


@lru_cache(maxsize=1 << 12)
def _roots(coefficients: tuple[fmpz, ...]) -> list[_Root]:
    """Of an irreducible polynomial. The same ones come up for each sign that is asked about a region."""
    polynomial = fmpz_poly(list(coefficients))
    if len(coefficients) == 2:
        root = fmpq(-coefficients[0], coefficients[1])
        return [_Root(root, root, polynomial)]
    mirrored = [-c if k % 2 else c for k, c in enumerate(coefficients)]
    return [
        *(_Root(-high, -low, polynomial) for low, high in _positive_roots(mirrored)),
        *(_Root(low, high, polynomial) for low, high in _positive_roots(list(coefficients))),
    ]


def _short_between(low: fmpq, high: fmpq) -> fmpq:
    step = fmpq(1)
    while (point := ((low / step).floor() + 1) * step) >= high:
        step /= 2
    return point


def between_roots(polynomials: Iterable[fmpz_poly]) -> list[fmpq]:
    """In rising order, one number in each interval into which the real roots cut the line."""
    factors = {tuple(f.coeffs()) for p in polynomials for f, _ in p.factor()[1]}
    roots, clock = [x for f in budget.timed(factors, _WHAT) for x in _roots(f)], budget.Clock(_WHAT)
    if not roots:
        return [fmpq(0)]
    # Irreducible polynomials share no root, so their intervals come apart.
    while True:
        clock.check()
        roots.sort(key=lambda x: x[:2])
        close = {
            j for k, (a, b) in enumerate(pairwise(roots)) if a.high >= b.low for j in (k, k + 1)
        }
        if not close:
            break
        for k in close:
            roots[k] = roots[k].halved()
    inner = (_short_between(a.high, b.low) for a, b in pairwise(roots))
    return [fmpq(roots[0].low.floor() - 1), *inner, fmpq(roots[-1].high.floor() + 1)]
