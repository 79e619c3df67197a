"""How sequences of numbers, and ratios of them, behave from some term on.

A sequence with simple poles is a sum of powers. If one positive base is larger than all the others in size, its
term outweighs the rest from some n on, which balls can show. The sequence then has that term's sign. Whether a
ratio of two sequences rises, and whether it stays below another, are such signs.
"""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

from flint import arb

from exactcm.algebra import balls, univariate
from exactcm.algebra.sequences import CFinite
from exactcm.caching import cached
from exactcm.errors import NoExactForm

_LONGEST_WAIT = 300
_BITS = 400
#: Where the order of two ratios is guessed, before it is proved.
_FAR = 60


class Settled(NamedTuple):
    """Every term from `start` on has this sign, which is not zero."""

    sign: int
    start: int


def settled(f: CFinite) -> Settled:
    """The sign in which a sequence of numbers ends. Raises NoExactForm unless one power soon decides it."""
    function = f.generating_function
    if function.factors and all(multiplicity == 1 for _, multiplicity in function.factors):
        denominator = function.denominator(f.field.one)
        with balls.precision(_BITS):
            top, bottom = map(univariate.to_balls, (function.numerator, denominator))
            poles = sorted(univariate.complex_roots(denominator), key=lambda z: abs(z).mid())
            slope = bottom.derivative()
            leading, *others = (-top(z) / (z * slope(z)) for z in poles)
            ratios = [abs(poles[0] / z) for z in poles[1:]]
            if poles[0].real > 0 and poles[0].imag == 0 and all(ratio < 1 for ratio in ratios):
                for n in range(
                    max(len(function.numerator) - len(denominator) + 1, 0), _LONGEST_WAIT
                ):
                    rest = sum((abs(c) * r**n for c, r in zip(others, ratios, strict=True)), arb(0))
                    if leading.real > rest or -leading.real > rest:
                        return Settled(1 if leading.real > 0 else -1, n)
    raise NoExactForm("no single power decides the sign of a sequence")


class Quotient:
    """The sequence f_n / g_n."""

    def __init__(self, f: CFinite, g: CFinite) -> None:
        self._f, self._g = f, g

    def _above(self, ahead: int, other: Quotient, other_ahead: int) -> Settled:
        """The sign of term n + `ahead`, less the other's term n + `other_ahead`."""
        f, g = self._f.shifted(ahead), self._g.shifted(ahead)
        other_f, other_g = other._f.shifted(other_ahead), other._g.shifted(other_ahead)
        parts = settled(f * other_g - other_f * g), settled(self._g), settled(other._g)
        return Settled(parts[0].sign * parts[1].sign * parts[2].sign, max(x.start for x in parts))

    @cached
    def trend(self) -> Settled:
        """Whether it rises or falls in the end. From there on, no term is repeated."""
        return self._above(1, self, 0)

    def apart_from(self, other: Quotient) -> int:
        """An n from which the two have no value in common. Raises NoExactForm if none is shown."""
        start, direction = max(self.trend.start, other.trend.start), self.trend.sign
        if direction != other.trend.sign:
            return max(start, self._above(0, other, 0).start)
        far = start + _FAR
        pairs = zip(self._f.terms(2 * far)[start:], self._g.terms(2 * far)[start:], strict=True)
        ours, theirs = [direction * f / g for f, g in pairs], other._f[far] / other._g[far]
        place = bisect_left(ours, direction * theirs)
        if 0 < place < len(ours):
            # Each of the other's terms should fall between two neighbours of this one.
            shift = start + place - 1 - far
            ahead, behind = max(shift, 0), max(-shift, 0)
            signs = self._above(ahead, other, behind), self._above(ahead + 1, other, behind)
            wait = abs(shift) + 1
        else:
            level = (direction * ours[-1] + other._f[2 * far] / other._g[2 * far]) / 2
            field = self._f.field
            between = Quotient(
                *(CFinite.geometric(field, x, field.one) for x in (level, field.one))
            )
            signs, wait = (self._above(0, between, 0), other._above(0, between, 0)), 0
        if signs[0].sign == signs[1].sign:
            raise NoExactForm("two sequences are not seen to keep apart")
        return max(start, signs[0].start, signs[1].start) + wait
