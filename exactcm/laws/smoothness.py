"""Crude proved bounds on the Taylor coefficients of a law's measures in its parameters.

Say that the jet of the law at x is majorised by f(x) / (1 - G(x) h), as in `series_jets`. A walk over the
formula gives G <= γ Q^d, where Q is one plus the squares of some features of x, such as x or ln x. Then every
coefficient of the sums that measures need, up to order K, is bounded by the mass and the mean of one
heavier law, g = f Q^(2 K d + 1), which is summed as any law is.

For the tail w, Jensen's inequality puts the tail of f G^k in the place of w G^k. The logarithms follow from
G^k ln(1/f) <= G^2k + ρ/f + G^k ln(1/ρ), with ρ = (1 + x)^-3.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sympy
from flint import arb, arb_series
from gmpy2 import mpq
from sympy import S

from exactcm.algebra import balls
from exactcm.algebra.expressions import plain_symbols
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import read_together
from exactcm.errors import InvalidModel, LimitExceeded, NoExactForm, Undecided
from exactcm.laws.constants import Enclosed, ball
from exactcm.laws.evaluation import Compiler, TooWide
from exactcm.laws.formulas import put, released
from exactcm.laws.law import Law
from exactcm.laws.measures import Calculus, Way
from exactcm.laws.merging import Ages
from exactcm.laws.peaks import summands
from exactcm.laws.process import IntervalProcess
from exactcm.laws.sweeps import Integrals, Sweep
from exactcm.quantities.calculus.jets import JetBox
from exactcm.quantities.calculus.series_jets import steepness

#: A wider box would blur the sums. Steps are far shorter anyway, since values are cheap.
_WIDEST = 2.0**-20
_BITS = 12


class _Size(NamedTuple):
    """At most `scale` Q^degree."""

    scale: arb
    degree: float = 0

    def __add__(self, other: Any) -> _Size:
        return _Size(self.scale + other.scale, max(self.degree, other.degree))

    def __mul__(self, other: Any) -> _Size:
        return _Size(self.scale * other.scale, self.degree + other.degree)


_NONE, _ONE, _TWO = (_Size(arb(k)) for k in range(3))


def _unknown(what: str) -> NoExactForm:
    return NoExactForm(f"no bound on the derivatives is known for {what}")


class _Walk:
    """Majorants of the parts of one law."""

    def __init__(self, calculus: CrudeCalculus, x: sympy.Symbol) -> None:
        self._calculus, self._x, self._box = calculus, x, calculus.box
        self.features: dict[sympy.Expr, None] = {}

    def _feature(self, formula: sympy.Expr) -> _Size:
        self.features[formula] = None
        return _Size(arb(1), 0.5)

    def _parts(self, formula: sympy.Expr) -> Sequence[sympy.Expr]:
        """Of a sum or a product. Constant terms stay together, since one may vanish where their sum does not."""
        return summands(formula, self._x) if formula.is_Add else formula.args

    def _sign(self, formula: sympy.Expr) -> int:
        """1 or -1 if the formula is plainly of one sign, and otherwise 0."""
        if not formula.has(self._x):
            value = self._calculus.number(formula)[0]
            return int(value > 0) - int(value < 0)
        if formula.is_Mul or formula.is_Add:
            signs = list(map(self._sign, self._parts(formula)))
            return math.prod(signs) if formula.is_Mul else signs[0] * (len(set(signs)) == 1)
        if formula.is_Pow:
            return int(self._sign(formula.base) > 0)
        return int(formula == self._x or isinstance(formula, sympy.exp | sympy.Heaviside))

    def relative(self, formula: sympy.Expr) -> _Size:
        """A G for which the jet is majorised by the value over 1 - G h."""
        if not self._calculus.moves(formula):
            return _NONE
        if not formula.has(self._x):
            jet = self._calculus.number(formula)
            return _Size(steepness(self._box, [-jet if jet[0] < 0 else jet]))
        if formula.is_Mul or (formula.is_Add and self._sign(formula)):
            return sum(map(self.relative, self._parts(formula)), _NONE)
        if formula.is_Pow and not (self._calculus.moves(formula.exp) or formula.exp.has(self._x)):
            return self.relative(formula.base) * _Size(
                2 * abs(self._calculus.number(formula.exp)[0]) + 2
            )
        if formula.is_Pow or isinstance(formula, sympy.exp):
            base, exponent = formula.as_base_exp()
            size, steep = self.absolute(exponent)
            if base is not sympy.E:
                more, steeper = self._logarithm(base)
                size, steep = size * more, steep + steeper
            return (size + _ONE) * steep
        if isinstance(formula, sympy.gamma):
            # For a relative change u of a, ln gamma moves by (1 + a) (2 + |ln a|) u / (1 - u) at most.
            [a] = formula.args
            size = (self._feature(a) + _ONE) * (self._feature(sympy.log(a)) + _TWO)
            return (size + _ONE) * _TWO * self.relative(a)
        raise _unknown(f"{quoted(formula)} in a law")

    def absolute(self, formula: sympy.Expr) -> tuple[_Size, _Size]:
        """An S and a G for which the jet is majorised by S / (1 - G h)."""
        box = self._box
        if not formula.has(self._x):
            jet = self._calculus.number(formula)
            size = jet[0].abs_upper() + 1
            return _Size(size), _Size(steepness(box, [box.series([size, *jet.coeffs()[1:]])]))
        if self._calculus.moves(formula) and (formula.is_Add or formula.is_Mul):
            sizes, steeps = zip(*map(self.absolute, formula.args), strict=True)
            return sum(sizes, _NONE) if formula.is_Add else math.prod(sizes, start=_ONE), sum(
                steeps, _NONE
            )
        if formula.is_Pow and formula.exp.is_Integer and formula.exp > 0:
            size, steep = self.absolute(formula.base)
            return math.prod([size] * int(formula.exp), start=_ONE), steep * _Size(
                arb(int(formula.exp))
            )
        if isinstance(formula, sympy.log):
            return self._logarithm(formula.args[0])
        return self._feature(formula), self.relative(formula)

    def _logarithm(self, formula: sympy.Expr) -> tuple[_Size, _Size]:
        if not formula.has(self._x):
            return self.absolute(sympy.log(formula))
        return self._feature(sympy.log(formula)) + _ONE, _TWO * self.relative(formula)


class _Bounds(NamedTuple):
    sums: Integrals
    steep: arb
    #: The mass and the moment of the heavier law.
    heavy: tuple[arb, arb]


class CrudeCalculus(Calculus):
    """Jets in nats, of which only the values are sharp."""

    def __init__(self, process: IntervalProcess, box: JetBox) -> None:
        self.box, self.bit, self.nat = box, arb.const_log2(), arb(1)
        self._values = {x: Enclosed.of(box.ball(x.name)) for x in plain_symbols(process.field)}
        self._numbers: dict[sympy.Expr, arb_series] = {}
        self._laws: dict[Law, _Bounds] = {}
        super().__init__(process)

    def moves(self, formula: sympy.Expr) -> bool:
        return any(x.name in self.box.names for x in formula.free_symbols if x in self._values)

    def number(self, value: sympy.Expr) -> arb_series:
        if value not in self._numbers:
            box = self.box
            if self.moves(value):
                field, [element] = read_together(
                    [value.replace(lambda x: x != released(x), released)]
                )
                jet = JetBox(field, box.point, box.order, box.names).of(element)
            else:
                jet = box.series([ball(put(value, self._values))])
            self._numbers[value] = jet
        return self._numbers[value]

    def eta(self, value: arb_series) -> arb_series:
        return self.box.eta(value)

    def _of(self, law: Law) -> _Bounds:
        if law not in self._laws:
            self._laws[law] = self._bounds(law)
        return self._laws[law]

    def _bounds(self, law: Law) -> _Bounds:
        x, formula = law.x, law.plain
        steps = formula.atoms(sympy.Heaviside)
        if any(map(self.moves, steps)):
            raise _unknown("a law whose support moves with the parameter")
        if not steps <= set(sympy.Mul.make_args(formula)):
            raise _unknown("a law of several pieces")
        # Steps may hold the other parameters, which are exact.
        fixed = {
            s: sympy.Rational(str(y))
            for s in self._values
            if isinstance(y := self.box.point[s.name], mpq) and s.name not in self.box.names
        }
        values = self._values | fixed
        walk, smooth = _Walk(self, x), put(formula, dict.fromkeys(steps, 1))
        steep = walk.relative(smooth)
        features = [*walk.features, sympy.log(1 + x), *[sympy.log(smooth)] * (not law.is_discrete)]
        q = 1 + sympy.Add(*(y**2 for y in dict.fromkeys(features)))
        heavy = put(formula * q ** math.ceil(2 * self.box.order * steep.degree + 1), values)
        sums = Sweep(Law(put(formula, values), x), 2 * _BITS).integrals
        unit = _unit(heavy, x, sums.moment)
        found = Sweep(Law(heavy / unit, x), _BITS).integrals
        mass, moment = ((y * ball(unit)).abs_upper() for y in found[:2])
        return _Bounds(sums, steep.scale.abs_upper(), (mass, moment))

    def _jet(self, value: arb, size: arb, steep: arb) -> arb_series:
        later = [size * (2 * steep) ** k for k in range(1, self.box.order + 1)]
        return self.box.within([arb(0), *later]) + value

    def mass(self, law: Law) -> arb_series:
        sums, steep, heavy = self._of(law)
        return self._jet(sums.mass, heavy[0], steep)

    def moment(self, law: Law, age: sympy.Expr = S.Zero) -> arb_series:
        if self.moves(age):
            raise _unknown("states that merge at an age that moves with the parameter")
        sums, steep, heavy = self._of(law.shifted(age))
        return self._jet(sums.moment, heavy[1], steep)

    def entropy(self, law: Law, scale: arb_series, degree: int) -> arb_series:
        sums, steep, heavy = self._of(law)
        size = heavy[degree] * (6 + abs(sums.mass.log())) + 2
        inner = self._jet(sums.weighted_entropy if degree else sums.entropy, size, steep)
        return scale * inner + self.eta(scale) * (self.moment(law) if degree else self.mass(law))

    def tail_entropy(self, ages: Ages, length: sympy.Expr) -> arb_series:
        if any(self.moves(x) for x in (length, *(age for _, age in ages))):
            raise _unknown("states that merge at an age that moves with the parameter")
        parts = [(self.scale(kind), self._of(kind.law.shifted(age))) for kind, age in ages]
        whole: Any = sum(c[0] * found.sums.mass for c, found in parts)
        size = sum(
            c[0] * (found.heavy[1] * (6 + abs(c[0].log()) + abs(whole.log())) + 2)
            for c, found in parts
        )
        steep = sum(found.steep + steepness(self.box, [c]) for c, found in parts)
        return self._jet(balls.within(size), size, steep)

    def doubt(self, ways: Sequence[Way]) -> Any:
        raise _unknown("rμ and bμ of a law")

    def joined_entropy(self, law: Law) -> Any:
        raise _unknown("rμ and bμ of a law")


def _unit(formula: sympy.Expr, x: sympy.Symbol, mean: arb) -> sympy.Expr:
    """A power of two near the total of x times the formula, so that few digits of it are asked for."""
    largest, smooth = 0, put(formula, dict.fromkeys(formula.atoms(sympy.Heaviside), 1))
    with balls.precision(64):
        evaluate = Compiler(x, ball).logarithm(smooth)
        for k in range(-8, 48):
            place = mean.mid() * arb(1.5) ** (k * max(k, 8) / 8)
            place = place.mid().ceil() if x.is_integer else place.mid()
            with suppress(InvalidModel, TooWide):
                sign, logarithm = evaluate(place, None)
                value = logarithm.exp() * sign * place * (1 + place)
                if value.is_finite() and value > 0:
                    largest = max(largest, balls.exponent(value))
    return Enclosed.of(arb(2) ** largest)


def crude_jet(process: IntervalProcess, measure: Any, box: JetBox) -> arb_series:
    """In bits."""
    if not box.is_crude:
        raise _unknown("a law, but for a crude one")
    if any(box.ball(x).rad() > _WIDEST * box.ball(x).abs_upper().max(_WIDEST) for x in box.names):
        return box.unknown
    try:
        return (box.series([]) + measure(CrudeCalculus(process, box))) / arb.const_log2()
    except (LimitExceeded, NoExactForm):
        raise
    except (Undecided, ZeroDivisionError, ValueError):
        return box.unknown
