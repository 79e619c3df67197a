"""The sums and integrals of laws in floats, for many values of the parameters at once.

A Gauss rule follows each law from its mode out to both ends. Its error is estimated from a coarser rule,
by their difference and by what that rule's own nodes show.
Both rules share the roundings of the law's constants, so rounding has a running bound of its own.
A point is NaN unless each term of the law is plainly positive and seen by the rule, and its total is one.
Such points are left to proved digits, which also say what is wrong there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import reduce
from typing import Any

import numpy as np
import sympy
from sympy import S

from exactcm.errors import NoExactForm
from exactcm.laws.float_formulas import FloatFormulas
from exactcm.laws.float_panels import NODES, PLACE_ERROR, gauss_panel, rule_error, unresolved
from exactcm.laws.formulas import put
from exactcm.laws.law import Law
from exactcm.laws.measures import Calculus, Way
from exactcm.laws.merging import Ages
from exactcm.laws.peaks import components
from exactcm.laws.process import IntervalProcess
from exactcm.laws.running_errors import Bounded
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT, Floats, Mask

_SCAN = 1.5 * np.sinh(np.linspace(-6, 6, 73))
_NEGLIGIBLE = -38.0
_MOST_AT_A_NODE = 0.3
_PANELS, _HEAD = 18, 160
_ROWS_OF_PAIRS = 64
_FINER = 1.3
#: A sum less its integral from a midpoint: 1/24 of the first difference there, less 17/5760 of the third.
_JOIN = (17, -291, 291, -17)


def _from_start(law: Law) -> tuple[sympy.Expr, sympy.Expr]:
    """The least interval, and the law as a formula in how far it is passed."""
    steps = law.plain.atoms(sympy.Heaviside)
    if steps and not law.is_one_shift:
        raise NoExactForm("no rule in floats")
    start = law.jump(next(iter(steps)))[0] if steps else S.Zero
    return start, put(put(law.plain, dict.fromkeys(steps, 1)), {law.x: law.x + start})


def may_be_memoryless(law: Law, points: Points) -> Mask:
    """False only where the logarithm of the law is clearly curved."""
    formula, formulas = law.memo(_from_start)[1], FloatFormulas(points, law.x)
    scales = 4.0 ** (np.arange(5) if law.is_discrete else np.arange(-12, 13))[None]
    a, b, c = (formulas.logarithm(formula, k * scales) for k in (1, 2, 3))
    slack = np.nan_to_num(points.error(map(points.field.parameter, points.field.names)))
    bend, size = a - 2 * b + c, 1 + np.abs(a.value) + np.abs(c.value)
    is_curved = np.abs(bend.value) > bend.error + (1e-9 + 10 * slack[:, None]) * size
    return ~np.broadcast_to(is_curved.any(axis=1), points.count)


class _Sampled:
    """A law at `places` beyond its start, with the `weights` of a sum or an integral over them."""

    def __init__(self, law: Law, formulas: FloatFormulas, level: int, is_fine: bool) -> None:
        start, self._formula = law.memo(_from_start)
        self._formulas, self._count = formulas, formulas.count
        # The coarse rule serves only for an estimate. Its totals carry that in place of their rounding.
        self._no_error = 0.0 if is_fine else None
        fineness = 2**level * (_FINER if is_fine else 1)
        self.start = formulas.value(start)
        head = int(_HEAD * fineness**2) if law.is_discrete else 0
        self._origin = head - 0.5 if law.is_discrete else 0
        parts = components(self._formula, law.x)
        #: Each part of a mixture, with the logarithm of its largest term before the rule begins.
        self._parts = [
            (part, self._scanned(np.arange(head)[None], part).max(axis=1, initial=-np.inf))
            for part in parts * (len(parts) > 1)
        ]
        self._skipped, self.places, self.weights, slope = self._rule(int(_PANELS * fineness))
        self._slope, is_seen = slope.value, self._sees_each_part()
        self.logarithms = self._logarithm(self.places)
        self.values = f = self.logarithms.exp()
        _, weights, to_end = gauss_panel()
        panels = (f * slope).arranged(lambda x: x.reshape(self._count, -1, NODES))
        beyond = (panels @ weights).totals_onward()
        later = beyond.arranged(lambda x: np.pad(x[:, 1:], ((0, 0), (0, 1)))[..., None])
        tails = panels @ to_end + later
        if not is_fine:
            # Far out, that error is erratic, and the rules could agree by chance. So this one errs on purpose.
            tails += unresolved(panels.value, tails.value)
        self.tails = tails.arranged(lambda x: x.reshape(self._count, -1))
        if law.is_discrete:
            self.tails += self._sum_less_integral(0.25 if is_fine else 0.5)
            self._add_head(head, beyond[:, :1])
        self.mass = self.total(self.values)
        #: Before this the law has no weight.
        skipped = self._skipped if is_fine else Bounded(self._skipped.value)
        self.delay = self.start + (0 if law.is_discrete else skipped)
        is_whole = np.abs(self.mass.value - 1) < 1e-12
        self.is_valid = is_whole & (self.start.value >= self.start.error) & is_seen

    def _exact(self, x: Any) -> Bounded:
        return Bounded(np.asarray(x, self._formulas.dtype), self._no_error)

    def _for_each_point(self, x: Bounded) -> Bounded:
        return x.arranged(lambda y: np.broadcast_to(y, (self._count, y.shape[1])))

    def _logarithm(self, y: Bounded, part: sympy.Expr | None = None) -> Bounded:
        found = self._formulas.logarithm(self._formula if part is None else part, y)
        shape = self._count, y.value.shape[1]
        return found.arranged(lambda x: np.broadcast_to(x, shape))

    def _scanned(self, y: Any, part: sympy.Expr | None = None) -> Any:
        """The logarithm without its error, which is enough to place the nodes."""
        return self._logarithm(Bounded(self._exact(y).value, None), part).value

    def _sees_each_part(self) -> Mask:
        """False where one node holds much of a part, so that its peak may lie between the nodes."""
        is_seen = np.ones(self._count, dtype=bool)
        for part, first in self._parts:
            terms = self._scanned(self.places.value, part) + np.log(self.weights.value)
            whole = np.logaddexp(np.logaddexp.reduce(terms, axis=1), first)
            is_seen &= ~(terms.max(axis=1) - whole > math.log(_MOST_AT_A_NODE))
        return is_seen[:, None]

    def _matters(self, u: Floats, density: Floats, level: Any) -> Mask:
        """Where a density in u adds more than a trace of that level to the total or to the mean."""
        mode = np.take_along_axis(u, density.argmax(axis=1)[:, None], axis=1)
        unit = 0 if self._origin else np.minimum(mode, 0)
        return ~(density + np.maximum(u - unit, 0) <= level + _NEGLIGIBLE)

    def total(self, values: Bounded, may_step: bool = True) -> Bounded:
        found = (self.weights * values).total()
        if self._no_error is not None:
            return found
        integrand = values.value[:, -self._slope.shape[1] :] * self._slope
        error = rule_error(integrand.reshape(self._count, -1, NODES), may_step)
        return Bounded(found.value, error)

    def _rule(self, panels: int) -> tuple[Bounded, Bounded, Bounded, Bounded]:
        u, rows = np.broadcast_to(_SCAN, (self._count, len(_SCAN))), np.arange(self._count)[:, None]
        for is_first in (True, False):
            density = self._scanned(self._origin + np.exp(u)) + u
            peak = density.argmax(axis=1)[:, None]
            matters = self._matters(u, density, 0)
            for part, first in self._parts:
                own = self._scanned(self._origin + np.exp(u), part) + u
                matters |= self._matters(u, own, np.maximum(own.max(axis=1), first)[:, None])
            is_open = matters[:, [0, -1]].any(axis=1, keepdims=True) & is_first
            matters[rows, peak] = True
            ends = matters.argmax(axis=1) - 1, u.shape[1] - matters[:, ::-1].argmax(axis=1)
            low, high = (u[rows, np.clip(k, 0, u.shape[1] - 1)[:, None]] for k in ends)
            low, mode = np.where(is_open, np.nan, low), u[rows, peak]
            if is_first:
                centre, u = mode, low + (high - low) * np.linspace(0, 1, 49)
        centre = np.where(high - low > 24, centre, mode)
        width = np.minimum((high - low) / 12, 1)
        a, b = (np.arcsinh((end - centre) / width) for end in (low, high))
        places, weights, _ = gauss_panel()
        half, middle = (b - a) / (2 * panels), np.exp(centre)
        steps = self._exact(2 * np.arange(panels)[:, None] + 1).value + places
        # The first column is where the rule begins.
        v = a + half * np.r_[0, steps.ravel()]
        stretch = width * np.cosh(v)
        y = Bounded(middle * np.exp(width * np.sinh(v)), None)
        slope = Bounded(y.value * stretch * half, None)
        if self._no_error is not None:
            # Any floats would do for the constants of the map. Its sinh and cosh may cost 8 roundings.
            unit = np.finfo(v.dtype).eps / 2
            of_v = half * PLACE_ERROR + 3 * unit * (np.abs(a) + np.abs(b))
            of_y = stretch * (of_v + 9 * unit) + 5 * unit
            y = Bounded.within(y.value, of_y)
            slope = Bounded.within(slope.value, of_y + (of_v + 11 * unit))
        weights, slope = weights.arranged(lambda x: np.tile(x, panels)), slope[:, 1:]
        return y[:, :1], y[:, 1:] + self._origin, slope * weights, slope

    def _sum_less_integral(self, step: float) -> Bounded:
        """f/2 - f'/12 + f'''/720, by differences. Each rule needs its own step, or both would err alike."""

        def difference(h: float) -> Bounded:
            return self._logarithm(self.places + h).exp() - self._logarithm(self.places - h).exp()

        near, far = difference(step), difference(2 * step)
        third = (far - 2 * near) / (2 * step**3)
        first = near / (2 * step) - third * step**2 / 6
        return self.values / 2 - first / 12 + third / 720

    def _add_head(self, head: int, beyond: Bounded) -> None:
        """The first terms go one by one, and the Euler-Maclaurin formula joins the rest to them."""
        n = self._exact(np.arange(head + 2)[None])
        f = (logarithms := self._logarithm(n)).exp()
        join = self._exact([_JOIN]) / 5760
        beyond = beyond + (f[:, -4:] * join).total()
        tails = f[:, :-2].totals_onward() + beyond, beyond, beyond - f[:, -2:-1]
        ones = self._exact(np.ones((1, head - 2)))
        # Where the rule begins late, the law is nothing up to there, and its tail is constant.
        parts = {
            "places": (n, self.places),
            "weights": (
                ones,
                1 + join[:, :2],
                join[:, 2:3] + self._skipped,
                join[:, 3:],
                self.weights,
            ),
            "logarithms": (logarithms, self.logarithms),
            "values": (f, self.values),
            "tails": (*tails, self.tails),
        }
        for name, arrays in parts.items():
            setattr(self, name, Bounded.side_by_side(list(map(self._for_each_point, arrays))))


class FloatCalculus(Calculus):
    """In bits, as columns with one row for each point. Raises NoExactForm for what it cannot do."""

    bit, nat = 1.0, Bounded.within(np.float64(1 / math.log(2)), 2 * UNIT)

    def __init__(
        self, process: IntervalProcess, formulas: FloatFormulas, level: int, is_fine: bool
    ) -> None:
        self._formulas = formulas
        laws = set(process.laws.values())
        self._of = {law: _Sampled(law, formulas, level, is_fine) for law in laws}
        checks = [x.is_valid for x in self._of.values()]
        self.is_valid = reduce(
            np.logical_and, checks + [self.number(p).is_positive() for p in process.chances]
        )
        super().__init__(process)

    def number(self, value: sympy.Expr) -> Bounded:
        return self._formulas.value(value)

    def eta(self, value: Bounded) -> Bounded:
        return value.eta()

    def mass(self, law: Law) -> Bounded:
        return self._of[law].mass

    def _is_start(self, law: Law, age: sympy.Expr) -> bool:
        return bool(age == sympy.Max(law.memo(_from_start)[0], 0))

    def moment(self, law: Law, age: sympy.Expr = S.Zero) -> Bounded:
        if age != 0 and not self._is_start(law, age):
            raise NoExactForm("no rule in floats")
        found = self._of[law]
        offset = (found.start if age == 0 else 0) + int(law.is_discrete)
        return found.total(found.values * (found.places + offset))

    def entropy(self, law: Law, scale: Bounded, degree: int) -> Bounded:
        found = self._of[law]
        terms = (scale * found.values).eta()
        if degree:
            terms = terms * (found.places + (found.start + int(law.is_discrete)))
        return found.total(terms)

    def tail_entropy(self, ages: Ages, length: sympy.Expr) -> Bounded:
        (kind, age), *others = ages
        found, scale = self._of[kind.law], self.scale(kind)
        if others or age != 0 or not (length is sympy.oo or self._is_start(kind.law, length)):
            raise NoExactForm("no rule in floats")
        at_first = (scale * found.mass).eta()
        if length is not sympy.oo:
            return found.start * at_first
        terms = (scale * found.tails.maximum(0)).eta()
        return found.total(terms, may_step=False) + found.delay * at_first

    def _over_pairs(self, law: Law, summand: Callable[[int, Bounded, Bounded], Bounded]) -> Bounded:
        """The total of summand(point, ln f(a) + ln f(b), ln f at their joined length)."""
        found, formula = self._of[law], law.memo(_from_start)[1]
        # A point that is left out keeps the error of its total, which says whether rounding is at fault.
        value, error = np.full_like(found.mass.value, np.nan), copy(found.mass.error)
        ends = found.places + (found.start + int(law.is_discrete))
        for k in np.flatnonzero(found.is_valid).tolist():
            kept = np.abs(found.weights.value[k]) * found.values.value[k] > 1e-19
            y, z, w, log = (
                x[k, kept] for x in (found.places, ends, found.weights, found.logarithms)
            )
            one, total = self._formulas.at(k), Bounded(0.0)
            for first in range(0, len(y.value), _ROWS_OF_PAIRS):
                # The summand is symmetric, so the pairs beyond the square on the diagonal count twice.
                rows, columns = np.s_[first : first + _ROWS_OF_PAIRS, None], np.s_[first:]
                times = 1 + (np.arange(len(y.value) - first) >= _ROWS_OF_PAIRS)
                joined = one.logarithm(formula, y[rows] + z[columns])
                terms = summand(k, log[rows] + log[columns], joined) @ (w[columns] * times)
                total += (terms * w[rows[0]]).total()
            value[k] = total.value
            if total.error is not None:
                error[k] = total.error
        return Bounded(value, error)

    def doubt(self, ways: Sequence[Way]) -> Bounded:
        if not self.process.is_renewal:
            raise NoExactForm("no rule in floats")
        (scale, *_), (both, law, _) = ways
        if law.memo(_from_start)[0] != 0:
            raise NoExactForm("no rule in floats")

        both, scale = both.log(), scale.log()

        def summand(k: int, apart: Bounded, joined: Bounded) -> Bounded:
            a, b = apart + both[k], joined + scale[k]
            odds = b - a
            return a.exp() * odds.log_add_exp(0.0) + b.exp() * (-odds).log_add_exp(0.0)

        return self._over_pairs(law, summand) * self.nat

    def joined_entropy(self, law: Law) -> Bounded:
        mass = self.mass(law)
        total = self._over_pairs(law, lambda k, apart, joined: apart.exp() * joined)
        return (mass.log() - total / mass**2) * self.nat
