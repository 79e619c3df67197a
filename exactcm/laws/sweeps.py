"""The sums or integrals of a law that measures need, as balls.

One pass runs from the tail down to zero, so the weight that lies beyond is always known. It takes panels as
wide as their Taylor models allow. In continuous time a panel is in the logarithm of the distance from an
edge, which makes power laws and singularities smooth. In discrete time short stretches go term by term.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
from flint import arb, arb_poly, ctx

from exactcm import budget
from exactcm.algebra import balls
from exactcm.errors import InvalidModel, Undecided
from exactcm.laws.constants import ball
from exactcm.laws.ends import End, Envelope
from exactcm.laws.evaluation import Evaluator, TooWide
from exactcm.laws.formulas import put
from exactcm.laws.law import Law, Piece
from exactcm.laws.taylor import TaylorModel

_CHECKED_BITS = 40
_USUAL_SCALES = 16
_FAR_TOO_MUCH = 1_000_000
_NARROWEST = 2.0**-36
_FEWEST_IN_A_PANEL = 96
_SPARE_BITS = 16
_MOST_OSCILLATING_TERMS = 2_000_000


class Integrals(NamedTuple):
    """In nats, of the law f as it is written, and of its tail w. x is t, or n + 1."""

    mass: arb
    #: Of x f, which is also that of w.
    moment: arb
    #: Of eta(f), of x eta(f) and of eta(w).
    entropy: arb
    weighted_entropy: arb
    tail_entropy: arb


class Stretch(NamedTuple):
    """The law at origin + direction * y, as a formula in y, for y between 0 and `length`."""

    origin: sympy.Expr
    direction: int
    length: sympy.Expr
    formula: sympy.Expr
    edge: End


def stretches(law: Law, piece: Piece) -> list[Stretch]:
    """One from each finite edge of a piece, the upper one first."""
    x, (low, high, formula) = law.x, piece
    length = (high - low) / 2 if high is not sympy.oo else high
    found = []
    for origin, direction in [(high, -1)] * (high is not sympy.oo) + [(low, 1)]:
        inner = put(formula, {x: origin + direction * x}) if origin != 0 else formula
        near = law.near_zero if origin == 0 and law.near_zero is not None else inner
        found.append(Stretch(origin, direction, length, inner, End([near], x, origin)))
    return found


def _far_end_of(law: Law, stretch: Stretch) -> End:
    return End([stretch.formula], law.x, sympy.oo) if stretch.origin != 0 else law.far_end


def far_end_of(law: Law, stretch: Stretch) -> End:
    return law.memo(_far_end_of, stretch)


def unnormalised(law: Law, total: str) -> InvalidModel:
    verb = "sum" if law.is_discrete else "integrate"
    return InvalidModel(f"the law does not {verb} to one, but to {total}")


class _Stuck(Exception):
    """No panel is narrow enough, perhaps for lack of precision."""


class Sweep:
    """One pass, to about that many binary places. A brief one finds only the mass, and a `rough_mean`.

    In continuous time, lengths are measured in the unit 2^`scale`, and so are the places of the results.
    """

    def __init__(self, law: Law, bits: int, is_brief: bool = False, scale: int = 0) -> None:
        self._law, self._bits, self._is_brief = law, bits, is_brief
        self._per_unit, self.rough_mean = arb(2) ** -scale, arb(0)
        self._clock = budget.Clock(f"{'summing' if law.is_discrete else 'integrating'} a law")
        for factor in (1.15, 4):
            self._sums, self._shortest = [arb(0)] * 5, 8
            try:
                with balls.precision(int(bits * factor) + 56):
                    self._tolerance = arb(2) ** -(bits + 6)
                    for piece in reversed(law.pieces):
                        self._add_piece(piece)
                    units = (1, self._per_unit, 1, self._per_unit, self._per_unit)
                    found = [x / unit for x, unit in zip(self._sums, units, strict=True)]
                break
            except _Stuck as stuck:
                place = stuck.args[0]
        else:
            raise Undecided(
                f"cannot bound the law near {law.x} = {place:.6g}, where it may touch zero or have a pole"
            )
        self.integrals = Integrals(*found)

    def _add(self, *parts: arb) -> None:
        for k, part in enumerate(parts):
            self._sums[k] += part
        if self._is_brief and self._sums[0] > _FAR_TOO_MUCH:
            raise unnormalised(self._law, f"more than {_FAR_TOO_MUCH:,}")

    def _add_piece(self, piece: Piece) -> None:
        if piece.formula == 0:
            if piece.high is not sympy.oo:
                length = ball(piece.high - piece.low) * self._per_unit
                self._sums[4] += length * balls.eta(self._sums[0])
        elif self._law.is_discrete:
            self._add_terms(piece)
        else:
            for stretch in self._law.memo(stretches, piece):
                self._add_stretch(stretch)

    def _add_tail(self, end: End, earliest: arb, reach: arb) -> arb:
        """Bound what lies beyond some y, where x is at most `reach` y units. It returns ln y."""

        def losses(f: Envelope) -> list[arb]:
            if self._is_brief:
                return [f.mass(0)]
            tails = Envelope(2 * f.scale, f.exponent - 1, f.onset).entropy(0) * self._per_unit
            return [f.mass(0), reach * f.mass(1), f.entropy(0), reach * f.entropy(1), tails]

        found = end.cut(earliest, self._tolerance, 2, lambda f: sum(losses(f)))
        self._add(*map(balls.within, losses(found)))
        return found.onset

    def _add_edge(self, stretch: Stretch, found: Envelope) -> None:
        mass, entropy = balls.within(found.mass(-2)), balls.within(found.entropy(-2))
        length = (-found.onset).exp() * self._per_unit
        x = abs(ball(stretch.origin)) * self._per_unit + length
        self._add(mass, x * mass, entropy, x * entropy, length * balls.eta(self._sums[0] + mass))

    def _add_stretch(self, stretch: Stretch) -> None:
        reach = (abs(ball(stretch.origin)) + 1) * self._per_unit
        if stretch.length is sympy.oo:
            top = self._add_tail(far_end_of(self._law, stretch), arb(0), reach)
        else:
            top = ball(stretch.length).log()
        near = stretch.edge.cut(
            1 - top, self._tolerance, -1, lambda f: reach.max(1) * f.entropy(-2)
        )
        if stretch.direction < 0:
            self._add_edge(stretch, near)
        start, stop = (top, -near.onset)[:: stretch.direction]
        evaluate, origin = self._law.logarithm(stretch.formula), ball(stretch.origin)
        radius, is_last = 0.25, False
        while not is_last:
            self._clock.check()
            left = abs(stop - start) / 2
            if is_last := not left > 1.05 * radius:
                radius = float(left)
            step = stretch.direction * (left if is_last else arb(radius))
            end = stop if is_last else start - 2 * step
            length = self._length(evaluate, origin, stretch.direction, (start - step, end))
            u = TaylorModel(arb_poly([start - step, step]), length)
            try:
                y = u.exp()
                x = y * stretch.direction + origin
                logarithm = self._logarithm(evaluate, y, u, x)
                x, width = x * self._per_unit, y * (abs(step) * self._per_unit)
                f = (logarithm + u + abs(step).log()).exp()
                ratio = self._panel(x, logarithm, f, width, TaylorModel.integral_to_end)
            except TooWide:
                ratio = math.inf
                if radius < 0.2:
                    self._shortest = min(length + 4, ctx.prec // 2)
            if ratio <= 0:
                start = end
            else:
                is_last = False
                if radius < _NARROWEST:
                    raise _Stuck(float(origin + stretch.direction * start.exp()))
            radius *= _stride(ratio, length)
        if stretch.direction > 0:
            self._add_edge(stretch, near)

    def _logarithm(self, evaluate: Evaluator, y: Any, log_y: Any, x: Any) -> Any:
        sign, logarithm = evaluate(y, log_y)
        if sign < 0 and self._law.is_discrete:
            raise TooWide  # It may be negative only between whole numbers.
        if sign < 0:
            raise InvalidModel(f"the law goes negative at {self._law.x} = {float(x.real):.6g}")
        return y.constant(arb(0)) + logarithm if isinstance(y, TaylorModel) else logarithm

    def _length(self, evaluate: Evaluator, origin: arb, direction: int, places: Any) -> int:
        """The terms for a panel: fewer where the law is small. The places are values of ln y."""
        size = -math.inf
        for u in places:
            x = origin + direction * (y := u.exp())
            try:
                found = self._logarithm(evaluate, y, u, x) + u + (1 + abs(x) * self._per_unit).log()
                size = max(size, float(found) / math.log(2) if found.is_finite() else 0)
            except TooWide:
                size = max(size, 0)
        return max(int(0.4 * max(self._bits + min(size, self._bits), 0)) + 10, self._shortest)

    def _panel(
        self,
        x: TaylorModel,
        logarithm: TaylorModel,
        f: TaylorModel,
        width: TaylorModel,
        to_end: Callable[[TaylorModel], TaylorModel],
    ) -> float:
        """log2 of its error over the tolerance. The panel is added if that is not positive."""
        inner = to_end(f)
        parts = [inner]
        if not self._is_brief:
            entropy = -(f * logarithm)
            parts += map(to_end, (f * x, entropy, entropy * x))
        error = sum((part.error for part in parts), arb(0))
        sums = [part.at(-1) for part in parts]
        if error < self._tolerance and not self._is_brief:
            beyond, extent = self._sums[0], to_end(width).at(-1)
            whole = beyond.union(beyond + sums[0])
            if (tails := balls.eta(whole) * extent).rad() > self._tolerance:
                w = inner + beyond.abs_upper()
                if not w.real > 0:
                    raise TooWide
                summed = to_end(-(w * w.log() * width))
                # Over a step d within [0, X], eta changes by at most d (2 + ln(1/d) + ln(1 + X)).
                d = 2 * beyond.rad() + self._tolerance / (1 + extent) / 64
                moved = d * (2 + abs(d.log()) + (1 + d + whole.abs_upper()).log())
                tails, error = summed.at(-1) + balls.within(moved * extent), error + summed.error
            sums.append(tails)
        if not error.is_finite() or not all(part.is_finite() for part in sums):
            raise TooWide
        if error < self._tolerance:
            self._add(*sums)
            self.rough_mean += sums[0].mid() * x.real
            return max(min(balls.exponent(error / self._tolerance), 0), -(10**6))
        return max(min(balls.exponent(error / self._tolerance), 10**6), 1)

    def _add_terms(self, piece: Piece) -> None:
        law, low = self._law, int(piece.low)
        # A vast first term would otherwise be met last, after a long tail.
        first = law.log_probability(law.logarithm(piece.formula), low) if self._is_brief else None
        if first is not None and first > math.log(_FAR_TOO_MUCH):
            raise unnormalised(law, f"more than {_FAR_TOO_MUCH:,}")
        if piece.high is sympy.oo:
            onset = self._add_tail(law.far_end, arb(low + 1).log(), arb(2))
            budget.require("digits", float(onset), "the number of terms of a slow series")
            high = int(onset.exp().upper().ceil().unique_fmpz()) + 1
            if law.waves and high > _MOST_OSCILLATING_TERMS:
                raise Undecided("cannot sum a law that both oscillates and falls so slowly")
        else:
            high = int(piece.high)
        has_gammas = piece.formula.has(sympy.gamma, sympy.factorial)

        def lost_bits(n: int) -> int:
            """In a ratio of gamma functions that falls as a power, logarithms of size n ln n cancel."""
            return max(n.bit_length() - _SPARE_BITS, 0) * has_gammas

        with balls.precision(ctx.prec + lost_bits(high)):
            self._add_range(law.logarithm(piece.formula), low, high, lost_bits)

    def _add_range(
        self, evaluate: Evaluator, low: int, high: int, lost_bits: Callable[[int], int]
    ) -> None:
        count, patience = high // 4, 1
        while high > low:
            self._clock.check()
            count = min(count, high - low, high // 2)
            if count < _FEWEST_IN_A_PANEL:
                # After each panel that fails, more terms go one by one.
                start = max(high - _FEWEST_IN_A_PANEL * patience, low)
                self._add_one_by_one(evaluate, start, high)
                high, count, patience = start, 2 * _FEWEST_IN_A_PANEL, min(2 * patience, 64)
                continue
            centre = high - arb(count) / 2
            length = self._length(evaluate, arb(0), 1, (centre.log(), arb(high - count).log()))
            length += lost_bits(high) // 2
            n = TaylorModel(arb_poly([centre, arb(count) / 2]), length)
            try:
                logarithm = self._logarithm(evaluate, n, None, n)
                summed = lambda model, count=count: model.sum_to_end(count)  # noqa: E731
                ratio = self._panel(n + 1, logarithm, logarithm.exp(), n.constant(arb(1)), summed)
            except TooWide:
                ratio = math.inf
            if ratio <= 0:
                high, patience = high - count, 1
            count = count * int(256 * _stride(ratio, length)) // 256

    def _add_one_by_one(self, evaluate: Evaluator, low: int, high: int) -> None:
        beyond = self._sums[0]
        mass = moment = entropy = weighted = tails = arb(0)
        for n in range(high - 1, low - 1, -1):
            if (logarithm := self._law.log_probability(evaluate, n)) is not None:
                f = logarithm.exp()
                mass, moment, term = mass + f, moment + f * (n + 1), f * logarithm
                entropy, weighted = entropy - term, weighted - term * (n + 1)
            tails += balls.eta(beyond + mass)
        self._add(mass, moment, entropy, weighted, tails)


def _stride(ratio: float, length: int) -> float:
    """By how much the next panel should be wider, after an error of 2^ratio tolerances."""
    return 0.88 * 2 ** min(max(-ratio / length, -1), 1)


def _passes_by_bits(law: Law) -> dict[int, Integrals]:
    return {}


def _exponent_of_mean(law: Law) -> list[int]:
    """`require_normalised` puts the binary exponent of the mean here, if that is far from one."""
    return []


def integrals(law: Law, bits: int) -> Integrals:
    """To about that many binary places. Raises InvalidModel if the law goes negative or has no mean."""
    known: dict[int, Integrals] = law.memo(_passes_by_bits)
    if (best := max(known, default=0)) < bits:
        # Each measure asks for a few bits more or less.
        known[best := bits + 4] = Sweep(
            law, bits + 4, scale=sum(law.memo(_exponent_of_mean))
        ).integrals
    return known[best]


def require_normalised(law: Law) -> None:
    """Refuse a law whose total is shown not to be one. Measures divide by the total all the same."""
    sweep = Sweep(law, _CHECKED_BITS, is_brief=True)
    if not (total := sweep.integrals.mass).contains(1):
        shown = 0 if abs(total) < 1e-12 else float(total)
        is_near = abs(shown - 1) < 1e-11
        raise unnormalised(law, f"1 {float(total - 1):+.1e}" if is_near else f"{shown:.13g}")
    if not law.is_discrete and abs(scale := balls.exponent(sweep.rough_mean)) > _USUAL_SCALES:
        law.memo(_exponent_of_mean)[:] = [scale]
