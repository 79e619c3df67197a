"""The zeros of terms in one parameter, each in an interval of its own."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from gmpy2 import mpq

from exactcm import budget
from exactcm.errors import Undecided
from exactcm.quantities.optima import cells, ranges
from exactcm.quantities.optima.cell_jets import bits_for
from exactcm.quantities.optima.landscapes import Landscape
from exactcm.quantities.terms import Interval

_HIGHEST_ORDER = 4
_SMALLEST, _SMALLEST_WITHOUT_SLOPES = mpq(1, 2**70), mpq(1, 2**6)


def _sign_at(land: Landscape, x: mpq, order: int, bits: int = 0) -> int | None:
    """The sign of a derivative at a point, or None if it is not known."""
    point = ((x, x),)
    if sign := land.sign(point, (order,), bits):
        return sign
    return (
        0 if land.is_zero(point, (order,)) else land.sign(point, (order,), 2 * bits + 200) or None
    )


def _sign_within(land: Landscape, side: Interval, order: int) -> int:
    """The sign that a derivative has between the ends, where it may vanish. It is 0 if none is shown."""
    sign = land.sign((side,), (order,))
    if sign or order == _HIGHEST_ORDER or not (land.has_jets and land.scope.is_inside((side,))):
        return sign
    is_tight = [land.is_zero(((x, x),), (order,)) for x in side]
    if any(is_tight) and (slope := _sign_within(land, side, order + 1)):
        return slope if is_tight[0] else -slope
    return 0


def _narrowed(land: Landscape, side: Interval, slope: int, width: mpq) -> Interval:
    """The one zero between ends of opposite signs. Its interval comes to hold neither end."""
    (low, high), bits = side, bits_for(width) + 24
    clock = budget.Clock("narrowing a zero")
    while high - low > width or low == side[0] or high == side[1]:
        clock.check()
        jets, tries = land.smooth_jets(((low, high),), bits), [cells.cut((low, high))]
        if jets and high - low > width:
            # Newton's method only proposes. Signs at points decide.
            least, most = ranges.ends_of(jets.newton_step())
            a, b = (low + high) / 2 - most, (low + high) / 2 - least
            if low < a <= b < high:
                gap = max(b - a, width / 4) / 2
                tries = [
                    cells.simplest(a - gap, b + gap),
                    cells.simplest(a - gap, a),
                    cells.simplest(b, b + gap),
                ]
        for x in tries:
            if low < x < high:
                if (sign := _sign_at(land, x, 0, bits)) is None:
                    raise Undecided(f"cannot tell whether the quantity is zero at {x}")
                low, high = (x if sign != slope else low), (x if sign != -slope else high)
        if (low, high) == side and len(tries) > 1:
            raise Undecided("a zero could not be narrowed")
    return low, high


def zeros_between(land: Landscape, ends: Interval, width: mpq) -> Iterator[Interval]:
    """In order, the zeros strictly between the ends. Some may be at points that are not valid."""
    scope, pending = land.scope, [ends]
    clock = budget.Clock("finding zeros", "search_seconds")
    # This shows whether there are jets at all.
    land.jets(((cells.cut(ends),) * 2,))
    while pending:
        clock.check()
        side = low, high = pending.pop()
        if low == high:
            if (
                scope.is_inside((side,))
                and (sign := _sign_at(land, low, 0)) is None
                and land.on((side,), (0,))
            ):
                raise Undecided(f"cannot tell whether the quantity is zero at {low}")
            yield from [side] * (scope.is_inside((side,)) and sign == 0)
            continue
        if scope.is_outside((side,)) or _sign_within(land, side, 0):
            continue
        if land.has_jets and scope.is_inside((side,)) and (slope := _sign_within(land, side, 1)):
            signs = [_sign_at(land, x, 0) for x in side]
            if None not in signs:
                yield from [_narrowed(land, side, slope, width)] if signs == [-slope, slope] else []
                continue
        if land.least((side,), (0,)) == land.least((side,), (0,), -1) == -inf:
            land.require_hope((side,))
        if not land.has_jets and scope.share((side,)) < _SMALLEST_WITHOUT_SLOPES:
            raise Undecided(
                f"there may be zeros near {scope.described((side,))}, and no bound on the slope of "
                "this measure is known with which to count them"
            )
        if scope.share((side,)) < _SMALLEST:
            raise Undecided(
                f"cannot count the zeros near {scope.described((side,))}, where the quantity may "
                "touch zero without crossing it"
            )
        at = cells.cut(side)
        pending += [(at, high), (at, at), (low, at)]
