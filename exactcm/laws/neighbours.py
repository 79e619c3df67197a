"""What two neighbouring intervals say about the symbol between them in discrete time, as balls in nats."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import sympy
from flint import acb, arb

from exactcm import budget
from exactcm.algebra import balls
from exactcm.laws.constants import ball
from exactcm.laws.ends import Envelope
from exactcm.laws.evaluation import TooWide
from exactcm.laws.law import Law
from exactcm.laws.measures import Way
from exactcm.laws.pairs import Extent, PairFunction, PairSum
from exactcm.laws.sweeps import integrals

_ZERO = arb(0)
_ROUGH_BITS = 30


def _nothing(x: Any) -> None:
    return None


class _Doubt(PairFunction):
    """The eta of each way, less eta of their sum."""

    def __init__(self, ways: Sequence[Way]) -> None:
        self._ways = [way._replace(scale=way.scale.log()) for way in ways]
        self.is_symmetric = all(way.second in (None, way.first) for way in ways)
        self._at, self._between = cache(self._at_whole), cache(self._on_range)

    def _at_whole(self, law: Law, n: int) -> tuple[arb, arb] | None:
        formula = law.piece_at(sympy.Integer(n)).formula
        log = None if formula == 0 else law.log_probability(law.logarithm(formula), n)
        return None if log is None else (log, log.exp())

    def _on_range(self, law: Law, low: int, high: int) -> Callable[[Any], tuple[Any, Any] | None]:
        """The logarithm and the value of a law, at whole numbers or balls from low to below high."""
        piece = law.piece_at(sympy.Integer(low))
        is_inside, is_zero = bool(high <= piece.high), piece.formula == 0
        if is_inside and is_zero:
            return _nothing
        evaluate = None if is_zero else law.logarithm(piece.formula)

        def at(x: Any) -> tuple[Any, Any] | None:
            if type(x) is int:
                return self._at(law, x)
            if evaluate is None or not is_inside:
                raise TooWide
            sign, log = evaluate(x, None)
            if sign < 0:
                raise TooWide
            return log, log.real.exp()

        return at

    def _factors(self, a: Extent, b: Extent) -> list[tuple[arb, Any, Any]]:
        return [
            (scale, self._between(first, a.low, a.high), self._between(second, b.low, b.high))
            if second
            else (scale, self._between(first, a.low + b.low, a.high + b.high - 1), None)
            for scale, first, second in self._ways
        ]

    def largest(self, a: Extent, b: Extent, x: Any, y: Any) -> arb:
        factors = [way for way in self._factors(a, b) if _nothing not in way[1:]]
        logs = []
        for scale, first, second in factors if len(factors) > 1 else ():
            parts = [first(x), second(y)] if second else [first(x + y)]
            if all(parts):
                logs.append(acb(sum((part[0] for part in parts), scale)))
        if len(logs) < 2:
            return arb(0)
        *rest, main = sorted(logs, key=lambda log: float(log.real.upper()))
        gaps = [log - main for log in rest]
        if isinstance(x, acb) or isinstance(y, acb):
            # 1 plus the ratios to the main way must keep 0.1 away from zero, also if they shrink.
            is_small = sum(gap.real.upper().exp() for gap in gaps) < 0.9
            if not (is_small or all(abs(gap.imag) < (1.5 if rest[1:] else 3) for gap in gaps)):
                raise TooWide
        widest = max(gap.abs_upper() for gap in gaps)
        return sum(log.real.upper().exp() for log in rest) * (20 + len(logs) + 2 * widest)

    def total(self, a: Extent, b: Extent, rows: list[Any], columns: list[Any]) -> arb:
        factors = [(scale, scale.exp(), *laws) for scale, *laws in self._factors(a, b)]
        products = [
            (log, scale, first, [second(y) for y, _ in columns])
            for log, scale, first, second in factors
            if second
        ]
        sums = [(log, scale, first) for log, scale, first, second in factors if not second]
        result = arb(0)
        for x, outer in rows:
            left = [
                (log + found[0], scale * found[1], right)
                for log, scale, first, right in products
                if (found := first(x))
            ]
            line = arb(0)
            for k, (y, inner) in enumerate(columns):
                terms = [(log, scale, right[k]) for log, scale, right in left]
                terms += [(log, scale, first(x + y)) for log, scale, first in sums]
                whole, parts, count = _ZERO, _ZERO, 0
                for log, scale, found in terms:
                    if found:
                        weight = scale * found[1]
                        whole, parts, count = (
                            whole + weight,
                            parts + weight * (log + found[0]),
                            count + 1,
                        )
                if count > 1:
                    line += (whole * whole.log() - parts) * inner
            result += line * outer
        return result


def _beyond(law: Law, tolerance: arb) -> tuple[int, arb]:
    """A whole number from which the law and its eta sum to at most the second result."""
    if law.is_bounded:
        return int(law.pieces[-1].low), arb(0)

    def loss(f: Envelope) -> arb:
        return f.mass(0) + f.entropy(0)

    found = law.far_end.cut(ball(law.pieces[-1].low + 1).log(), tolerance, 2, loss)
    budget.require("digits", float(found.onset), "the number of terms of a slow series")
    return int(found.onset.exp().upper().ceil().unique_fmpz()) + 1, loss(found)


def doubt(ways: Sequence[Way], bits: int) -> arb:
    """The sum over a and b of the eta of each way, less eta of their sum. They sum to at most one."""
    ways = [way for way in ways if all(law is None or not law.is_empty for law in way[1:])]
    end, error = 1, arb(0)
    # Far out, each product x adds at most x + eta(x), and pays for the one other way too.
    for scale, first, second in ways:
        for law, other in ((first, second), (second, first)) if second else ():
            whole = integrals(other, _ROUGH_BITS)
            factor = scale * ((2 + abs(scale.log())) * whole.mass + abs(whole.entropy))
            last, loss = _beyond(law, arb(2) ** -(bits + 4) / factor.abs_upper())
            end, error = max(end, last), error + factor * loss
    side = Extent(0, 1 << (end - 1).bit_length(), True)
    return PairSum(_Doubt(ways), bits)(side, side) + balls.within(error)
