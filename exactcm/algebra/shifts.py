"""The only shift k at which one sequence can become a multiple of another.

If g_n = c f_(n + k) for large n, the generating functions N/D and N'/D have one denominator, and
z^k N' = c N modulo D. A repeated factor of D gives k by a logarithmic derivative. Otherwise two
roots of different modulus give k as a ratio of logarithms. No bound on k is assumed.
"""

from __future__ import annotations

import random
from functools import lru_cache

from flint import acb
from gmpy2 import mpq

from exactcm.algebra import balls, univariate
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.univariate import Coefficients
from exactcm.errors import NoExactForm

_ATTEMPTS = 8
_PRECISIONS = (96, 384, 3_072, 24_576)


class _NoUniqueShift(Exception):
    """At this point the sequences are periodic up to scale, or too close to it."""


class Shifts:
    """Compares many sequences, and finds each one's generating function once."""

    def __init__(self) -> None:
        self._numeric: dict[tuple[CFinite, int], CFinite] = {}

    def _at_point(self, sequence: CFinite, attempt: int) -> CFinite:
        if (sequence, attempt) not in self._numeric:
            generator = random.Random(attempt)
            point = tuple(mpq(generator.randrange(1, 997), 2_003) for _ in sequence.field.names)
            move = Substitution.at(sequence.field, point)
            self._numeric[sequence, attempt] = sequence.mapped(move, move.target)
        return self._numeric[sequence, attempt]

    def candidate(self, f: CFinite, g: CFinite) -> int | None:
        """The only k for which g_n = c f_(n + k) might hold for large n. The caller verifies it.

        None proves that there is no such k. An identity in the parameters holds at each of their
        values, so one random point is enough to rule shifts out.
        """
        for attempt in range(_ATTEMPTS if f.field.names else 1):
            try:
                return _candidate(self._at_point(f, attempt), self._at_point(g, attempt))
            except (ZeroDivisionError, _NoUniqueShift):
                continue
        raise NoExactForm("cannot tell whether two runs of causal states join")


def _candidate(f: CFinite, g: CFinite) -> int | None:
    first, second = f.generating_function, g.generating_function
    if not first.factors:
        raise _NoUniqueShift
    if {(*x, k) for x, k in first.factors} != {(*x, k) for x, k in second.factors}:
        return None
    a, b = first.numerator, second.numerator
    for factor, multiplicity in first.factors:
        if multiplicity > 1:
            return _shift_at_repeated(f.field, a, b, factor)
    denominator = tuple(first.denominator(f.field.one))
    for bits in _PRECISIONS:
        with balls.precision(bits):
            near, far = _extreme_roots(denominator, bits)
            top, bottom = univariate.to_balls(a), univariate.to_balls(b)
            ratio = top(far) * bottom(near) / (top(near) * bottom(far))
            estimate = abs(ratio).log() / abs(far / near).log()
            if estimate.is_finite() and estimate.rad() < 0.25:
                whole = estimate.unique_fmpz()
                return None if whole is None else int(whole)
    raise _NoUniqueShift


def _shift_at_repeated(
    field: Field, a: Coefficients, b: Coefficients, factor: Coefficients
) -> int | None:
    """The k with k a b = z (a' b - b' a) modulo the factor."""
    forward, backward = (
        univariate.times([x * k for k, x in enumerate(first)], second)
        for first, second in ((a, b), (b, a))
    )
    products = univariate.times(a, b), univariate.add(forward, univariate.scale(backward, -1))
    left, right = (univariate.divide(x, factor)[1] for x in products)
    shift = field.constant(right[-1] / left[-1]) if right else mpq(0)
    is_whole = shift is not None and shift.denominator == 1
    return int(shift or 0) if is_whole and right == univariate.scale(left, shift) else None


@lru_cache(maxsize=16)
def _extreme_roots(denominator: tuple[Scalar, ...], bits: int) -> tuple[acb, acb]:
    roots = univariate.complex_roots(denominator)
    roots.sort(key=lambda root: abs(root).mid())
    return roots[0], roots[-1]
