"""One rule for a whole series whose terms are a sum of decaying exponentials in n, or very nearly so.

It takes the first terms one by one, and then a few in each octave of n. It needs half as many as the
rules of `rules`, each of which covers one block and knows nothing of the others.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from exactcm.quantities.floats.rounding import UNIT, Floats

#: No node is beyond this. Plain squaring would round too much for longer runs.
LONGEST = 2**15
#: The most that is left out of a sum of n^j f ln f, for each unit of the ceiling F of f.
TAIL = 5e-13
#: The relative error of a rule on a decaying exponential. It is measured, against exact sums.
RULE_ERROR = 32 * UNIT
#: There are at least this many null rules, and enough to fill this many rows, which suits BLAS.
_CHECKS, _ROWS = 4, 8
#: The error of a rule was seen to reach the norm of all its null rules. This is the margin on that.
_MARGIN = 16


class Spacing(NamedTuple):
    """The nodes are all n below 2^bits, and then the first `kept` of 2^bits even steps in each octave."""

    bits: int
    kept: int
    #: How far from the real axis the rates of the exponentials may turn.
    angle: float

    @property
    def octaves(self) -> int:
        return LONGEST.bit_length() - 1 - self.bits

    def length(self, octaves: int) -> int:
        return (1 << self.bits) + self.kept * octaves

    def nodes(self, octaves: int) -> Floats:
        """After the first terms, they are in order of their place within an octave."""
        first = 1 << self.bits
        later = np.outer(first + np.arange(self.kept), 2.0 ** np.arange(octaves))
        return np.append(np.arange(first), later)


COARSE, FINE = Spacing(3, 7, 0.3), Spacing(4, 16, 0.7)


@cache
def _rule(spacing: Spacing) -> tuple[Floats, Floats, Floats]:
    """Nodes, and the weights nearest to the trapezoidal ones that sum exp(-s n) for every s in a sector.

    The weights are positive. Last come null rules, which give zero for those exponentials.
    """
    nodes, first = np.sort(spacing.nodes(spacing.octaves)), spacing.kept // 2
    weights = np.gradient(nodes)
    rates = np.geomspace(36 / LONGEST, 40 / first, 3 * len(nodes))
    rates = np.append(rates, rates * np.exp(1j * spacing.angle))
    table = np.exp(-np.outer(rates, nodes[first:])) * weights[first:] * -np.expm1(-rates)[:, None]
    missing = np.exp(-rates * first) - table.sum(axis=1)
    left, sizes, right = np.linalg.svd(np.vstack([table.real, table.imag]), full_matrices=False)
    # A few fixed mixtures of all null rules have about the norm of them all, at far less cost.
    nulls = right[sizes < 1e-13]
    mixtures = np.sin(np.outer(np.arange(1, _ROWS), np.arange(1, len(nulls.T) + 1) ** 2))
    nulls = mixtures @ nulls.T @ nulls * weights[first:] * math.sqrt(2)
    kept = sizes > 3e-15
    shares = np.append(missing.real, missing.imag) @ left[:, kept] / sizes[kept]
    weights[first:] *= 1 + shares @ right[kept]
    return nodes, weights, np.pad(nulls, ((0, 0), (first, 0)))


@cache
def octave_rules(spacing: Spacing, degree: int) -> list[Floats]:
    """For each number of octaves: the weights for n^j up to one past the degree, then null rules for the degree."""
    nodes, weights, nulls = _rule(spacing)
    powers = nodes ** np.arange(degree + 2)[:, None]
    checks = max(_CHECKS, _ROWS - len(powers))
    nulls = nulls[:checks] * (_MARGIN / math.sqrt(checks))
    rules = np.vstack([weights * powers, nulls * powers[degree]])
    places = (np.searchsorted(nodes, spacing.nodes(k)) for k in range(spacing.octaves + 1))
    return [rules.take(where, axis=1) for where in places]


@cache
def slowest_rests(spacing: Spacing, order: int, degree: int) -> Floats:
    """For 1, 2, ... octaves, the largest probability of a rest at which the tail is within TAIL.

    With no cycles, a path that lasts has left fewer states than there are, which bounds the chance s that
    it does. The rest is `series_errors.tail_bound`, for x = (F + 1e-20) s, per unit of F + F^2 + 1e-20.
    """
    ends = 2.0 ** (spacing.bits + 1 + np.arange(spacing.octaves))
    low, high = np.zeros(len(ends)), np.ones(len(ends))
    for _ in range(24):
        rest = (low + high) / 2
        chances = (
            (ends * (1 - rest)) ** k / math.factorial(k) * rest ** (ends - k) for k in range(order)
        )
        lasting, time = sum(chances) + 1e-100, order / (1 - rest) + 1
        tail = lasting * time * (np.abs(np.log(lasting)) + degree + 49)
        is_short = tail * (ends + (degree + 1) * time) ** degree <= TAIL
        low, high = np.where(is_short, rest, low), np.where(is_short, high, rest)
    return low
