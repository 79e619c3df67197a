"""The sums and integrals of laws in floats, for many values of the parameters at once.

A Gauss rule follows each law from its mode out to both ends. Its error is estimated from a coarser rule.
A point is NaN unless each term of the law is plainly positive and seen by the rule, and its total is one.
Such points are left to proved digits, which also say what is wrong there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy
from numpy.polynomial import legendre
from sympy import S

from exactcm.errors import NoExactForm
from exactcm.laws.float_formulas import FloatFormulas
from exactcm.laws.formulas import put
from exactcm.laws.law import Law
from exactcm.laws.measures import Calculus, Way
from exactcm.laws.merging import Ages
from exactcm.laws.peaks import components
from exactcm.laws.process import IntervalProcess
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Floats, Mask

_SCAN = 1.5 * np.sinh(np.linspace(-6, 6, 73))
_NEGLIGIBLE = -38.0
_MOST_AT_A_NODE = 0.3
_NODES, _PANELS, _HEAD = 12, 18, 160


def _eta(x: Floats) -> Floats:
    return -x * np.log2(np.where(x == 0, 1.0, x))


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
    is_curved = np.abs(a - 2 * b + c) > (1e-9 + 10 * slack[:, None]) * (1 + np.abs(a) + np.abs(c))
    return ~np.broadcast_to(is_curved.any(axis=1), points.count)


@cache
def _gauss_panel() -> tuple[Floats, Floats, Any]:
    """Places and weights on [-1, 1], and the matrix that integrates from each place to 1."""
    places, weights = legendre.leggauss(_NODES)
    basis = np.linalg.inv(legendre.legvander(places, _NODES - 1))
    return places, weights, -legendre.legval(places, legendre.legint(basis, lbnd=1))


class _Sampled:
    """A law at `places` beyond its start, with the `weights` of a sum or an integral over them."""

    def __init__(self, law: Law, formulas: FloatFormulas, count: int, fineness: float) -> None:
        start, self._formula = law.memo(_from_start)
        self._formulas, self._count = formulas, count
        self.start = formulas.value(start)
        head = int(_HEAD * fineness**2) if law.is_discrete else 0
        self._origin = head - 0.5 * law.is_discrete
        parts = components(self._formula, law.x)
        #: Each part of a mixture, with the logarithm of its largest term before the rule begins.
        self._parts = [
            (part, self.logarithm(np.arange(head)[None], part).max(axis=1, initial=-np.inf))
            for part in parts * (len(parts) > 1)
        ]
        self._skipped, self.places, self.weights, slope = self._rule(int(_PANELS * fineness))
        is_seen = self._sees_each_part()
        self.logarithms = self.logarithm(self.places)
        self.values = f = np.exp(self.logarithms)
        _, weights, to_end = _gauss_panel()
        panels = (f * slope).reshape(count, -1, _NODES)
        totals = panels @ weights
        beyond = np.cumsum(totals[:, ::-1], axis=1)[:, ::-1]
        self.tails = (panels @ to_end + (beyond - totals)[..., None]).reshape(count, -1)
        if law.is_discrete:
            self._add_head(head, beyond[:, :1])
        self.mass = self.total(self.values)
        #: Before this the law has no weight.
        self.delay = self.start + (0 if law.is_discrete else self._skipped)
        self.is_valid = (np.abs(self.mass - 1) < 1e-12) & (self.start >= 0) & is_seen

    def logarithm(self, y: Any, part: sympy.Expr | None = None) -> Floats:
        found = self._formulas.logarithm(self._formula if part is None else part, y)
        return np.broadcast_to(found, (self._count, np.shape(y)[1]))

    def _sees_each_part(self) -> Mask:
        """False where one node holds much of a part, so that its peak may lie between the nodes."""
        is_seen = np.ones(self._count, dtype=bool)
        for part, first in self._parts:
            terms = self.logarithm(self.places, part) + np.log(self.weights)
            whole = np.logaddexp(np.logaddexp.reduce(terms, axis=1), first)
            is_seen &= ~(terms.max(axis=1) - whole > math.log(_MOST_AT_A_NODE))
        return is_seen[:, None]

    def _matters(self, u: Floats, density: Floats, level: Any) -> Mask:
        """Where a density in u adds more than a trace of that level to the total or to the mean."""
        mode = np.take_along_axis(u, density.argmax(axis=1)[:, None], axis=1)
        unit = 0 if self._origin else np.minimum(mode, 0)
        return ~(density + np.maximum(u - unit, 0) <= level + _NEGLIGIBLE)

    def total(self, values: Floats) -> Floats:
        return np.sum(self.weights * values, axis=1, keepdims=True)

    def _rule(self, panels: int) -> tuple[Floats, Floats, Floats, Floats]:
        u, rows = np.broadcast_to(_SCAN, (self._count, len(_SCAN))), np.arange(self._count)[:, None]
        for is_first in (True, False):
            density = self.logarithm(self._origin + np.exp(u)) + u
            peak = density.argmax(axis=1)[:, None]
            matters = self._matters(u, density, 0)
            for part, first in self._parts:
                own = self.logarithm(self._origin + np.exp(u), part) + u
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
        places, weights, _ = _gauss_panel()
        half = (b - a) / (2 * panels)
        v = a + half * (2 * np.arange(panels)[:, None] + 1 + places).ravel()
        y = np.exp(centre + width * np.sinh(v))
        slope = y * width * np.cosh(v) * half
        return np.exp(low), self._origin + y, slope * np.tile(weights, panels), slope

    def _add_head(self, head: int, beyond: Floats) -> None:
        """The first terms go one by one, and the Euler-Maclaurin formula joins the rest to them."""
        above, below = (np.exp(self.logarithm(self.places + k)) for k in (0.5, -0.5))
        n = np.arange(head + 1.0)[None]
        f = np.exp(logarithms := self.logarithm(n))
        beyond = beyond + (f[:, -1:] - f[:, -2:-1]) / 24
        tails = np.cumsum(f[:, -2::-1], axis=1)[:, ::-1] + beyond
        weights = np.broadcast_to(np.r_[np.ones(head - 1), 23 / 24, 1 / 24], f.shape).copy()
        # Where the rule begins late, the law is nothing up to there, and its tail is constant.
        weights[:, -1:] += self._skipped
        parts = {
            "places": (np.broadcast_to(n, f.shape), self.places),
            "weights": (weights, self.weights),
            "logarithms": (logarithms, self.logarithms),
            "values": (f, self.values),
            "tails": (tails, beyond, self.tails + self.values / 2 - (above - below) / 12),
        }
        for name, arrays in parts.items():
            setattr(self, name, np.hstack(arrays))


class FloatCalculus(Calculus):
    """In bits, as columns with one row for each point. Raises NoExactForm for what it cannot do."""

    bit, nat = 1.0, 1 / math.log(2)

    def __init__(self, process: IntervalProcess, points: Points, fineness: float) -> None:
        self._formulas, self._count = FloatFormulas(points, process.x), points.count
        laws = set(process.laws.values())
        self._of = {law: _Sampled(law, self._formulas, points.count, fineness) for law in laws}
        self._points = points
        checks = [x.is_valid for x in self._of.values()]
        self.is_valid = reduce(
            np.logical_and, checks + [self.number(p) > 0 for p in process.chances]
        )
        super().__init__(process)

    def number(self, value: sympy.Expr) -> Floats:
        return np.asarray(self._formulas.value(value))

    def eta(self, value: Floats) -> Floats:
        return _eta(value)

    def mass(self, law: Law) -> Floats:
        return self._of[law].mass

    def _is_start(self, law: Law, age: sympy.Expr) -> bool:
        return bool(age == sympy.Max(law.memo(_from_start)[0], 0))

    def moment(self, law: Law, age: sympy.Expr = S.Zero) -> Floats:
        if age != 0 and not self._is_start(law, age):
            raise NoExactForm("no rule in floats")
        found = self._of[law]
        return found.total(
            found.values * (found.places + law.is_discrete + found.start * (age == 0))
        )

    def entropy(self, law: Law, scale: Floats, degree: int) -> Floats:
        found = self._of[law]
        weight = (found.places + law.is_discrete + found.start) ** degree
        return found.total(weight * _eta(scale * found.values))

    def tail_entropy(self, ages: Ages, length: sympy.Expr) -> Floats:
        (kind, age), *others = ages
        found, scale = self._of[kind.law], self.scale(kind)
        if others or age != 0 or not (length is sympy.oo or self._is_start(kind.law, length)):
            raise NoExactForm("no rule in floats")
        if length is not sympy.oo:
            return found.start * _eta(scale * found.mass)
        return found.total(_eta(scale * np.maximum(found.tails, 0))) + found.delay * _eta(
            scale * found.mass
        )

    def _over_pairs(self, law: Law, summand: Any) -> Floats:
        """The total of summand(point, ln f(a) + ln f(b), ln f at their joined length)."""
        found, result = self._of[law], np.full((self._count, 1), np.nan)
        formula = law.memo(_from_start)[1]
        offsets = np.broadcast_to(found.start + law.is_discrete, result.shape)
        for k in np.flatnonzero(found.is_valid):
            kept = found.weights[k] * found.values[k] > 1e-19
            y, w, log = (x[k, kept] for x in (found.places, found.weights, found.logarithms))
            one = FloatFormulas(self._points.subset(np.array([k])), law.x)
            joined = one.logarithm(formula, y[:, None] + y + offsets[k])
            result[k] = w @ summand(k, log[:, None] + log, joined) @ w
        return result

    def doubt(self, ways: Sequence[Way]) -> Floats:
        if not self.process.is_renewal:
            raise NoExactForm("no rule in floats")
        (scale, *_), (both, law, _) = ways
        if law.memo(_from_start)[0] != 0:
            raise NoExactForm("no rule in floats")

        def summand(k: int, apart: Floats, joined: Floats) -> Floats:
            a, b = apart + np.log(both[k]), joined + np.log(scale[k])
            return np.exp(a) * np.logaddexp(0, b - a) + np.exp(b) * np.logaddexp(0, a - b)

        return self._over_pairs(law, summand) * self.nat

    def joined_entropy(self, law: Law) -> Floats:
        mass = self.mass(law)
        total = self._over_pairs(law, lambda k, apart, joined: np.exp(apart) * joined)
        return (np.log(mass) - total / mass**2) * self.nat
