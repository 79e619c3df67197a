"""From when on a law is geometric, and from when on two laws are multiples of each other.

Each answer is proved, by balls that differ or by an identity. Otherwise it is Undecided.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import sympy
from flint import arb
from sympy import S

from exactcm import budget
from exactcm.algebra import balls
from exactcm.errors import NoExactForm, Undecided
from exactcm.laws import constants
from exactcm.laws.constants import is_zero
from exactcm.laws.ends import expanded, onsets
from exactcm.laws.evaluation import TooWide
from exactcm.laws.exponentials import exponentials
from exactcm.laws.formulas import call, put
from exactcm.laws.growth import BITS, Growth, as_ball, rank
from exactcm.laws.law import Law

_FEW_TERMS = 32
#: Totals that pass for one differ by less.
_ROUNDED = 1e-6
_STEPS = (21, 22, 404)


class Memoryless(NamedTuple):
    """From `start` on, the law falls by `ratio` in each unit of time. A last step has the ratio zero."""

    start: sympy.Expr
    ratio: sympy.Expr


def _inside(
    x: sympy.Symbol, low: sympy.Expr, high: sympy.Expr
) -> list[dict[sympy.Symbol, sympy.Expr]]:
    if high is sympy.oo:
        return [{x: low + k} for k in (_STEPS if x.is_integer else (S(3) / 7, 21, S.One / 701))]
    places = (low + (high - low) * k / 11 for k in (4, 9, 1))
    return [{x: constants.floor(y) if x.is_integer else y} for y in places]


def _ratio(formula: sympy.Expr, x: sympy.Symbol, low: sympy.Expr) -> sympy.Expr | None:
    """By what factor a formula that is not zero changes in a unit of time, if that is constant."""
    if found := exponentials(formula, x):
        (base, degree), *others = found
        if not others:
            return None if degree else base if x.is_integer else call(sympy.exp, base)
    a, b, c = (put(formula, {x: x + k}) for k in range(3))
    if not is_zero(a * c - b * b, _inside(x, low, sympy.oo)):
        return None
    return put(b / a, {x: low + _STEPS[0]})


def _is_curved(law: Law) -> bool:
    """A quick proof, in balls, that the last formula of a law with no parameters is not geometric."""
    low, _, formula = law.pieces[-1]
    if formula.free_symbols != {law.x}:
        return False
    with balls.precision(64), suppress(TooWide):
        evaluate, first = law.logarithm(formula), constants.ball(low) + _STEPS[0]
        a, b, c = (evaluate(first + k, None)[1] for k in range(3))
        return not (a - 2 * b + c).contains(0)
    return False


def _with_unknown_pieces(law: Law) -> Memoryless | None:
    jumps = {step: law.jump(step) for step in law.plain.atoms(sympy.Heaviside)}
    far = put(law.plain, {step: int(rises) for step, (_, rises) in jumps.items()})
    if far.has(sympy.sin, sympy.cos) or (far == 0 and law.is_discrete):
        raise NoExactForm("the causal states depend on the values of the parameters")
    if far == 0 or (ratio := _ratio(far, law.x, S(100))) is None:
        return None
    if not law.is_one_shift:
        raise NoExactForm("the causal states depend on the values of the parameters")
    [(start, _)] = jumps.values()
    return Memoryless(sympy.Max(start, 0), ratio)


def _require_no_period(law: Law) -> None:
    """The hazard of an oscillating law repeats only if the law falls alike over each period."""
    x, low = law.x, law.pieces[-1].low
    if law.is_discrete and len(law.phases) > 1 and all(law.waves.values()):
        ratios: list[Any] = [_ratio(phase, x, low) for phase in law.phases if phase != 0]
        if None in ratios or not all(is_zero(ratio - ratios[0]) for ratio in ratios):
            return
    else:
        # With a periodic hazard, the law is an exponential times a periodic function.
        with suppress(Undecided):
            if len(law.phases) == 1 and law.far_end.exponent is not sympy.oo:
                return
    raise NoExactForm(
        "cannot list the causal states of this oscillating law: its hazard may repeat"
    )


def memoryless(law: Law) -> Memoryless | None:
    """The earliest time from which the hazard is constant, if there is one."""
    try:
        *earlier, (start, _, formula) = law.pieces
    except NoExactForm:
        return _with_unknown_pieces(law)
    x, clock = law.x, budget.Clock("finding where the hazard is constant")
    if formula == 0 and not law.is_discrete:
        return None
    if law.waves:
        _require_no_period(law)
        return None
    ratio = S.Zero if formula == 0 else None if _is_curved(law) else _ratio(formula, x, start)
    if ratio is None:
        return None
    for low, high, before in reversed(earlier):
        is_long = not law.is_discrete or high - low > _FEW_TERMS
        if is_long and is_zero(before - formula, _inside(x, low, high)):
            start = low
            continue
        while law.is_discrete and start > low:
            clock.check()
            value = law.exactly(start - 1)
            if ratio == 0 and not is_zero(value):
                return Memoryless(start - 1, ratio)
            if ratio != 0 and not is_zero(value * ratio - law.exactly(start)):
                break
            start -= 1
        if start != low:
            break
    return Memoryless(start, ratio)


def _is_known(growth: Growth) -> bool:
    return bool(growth.real > 0 or growth.real < 0)


def _possible_shift(f: sympy.Expr, g: sympy.Expr, x: sympy.Symbol) -> sympy.Expr | None:
    """The only d for which g(x) can be a multiple of f(x + d), from how their logarithms curve."""
    for onset in onsets():
        try:
            a, b = ([expanded(put(h, {x: x + k}), x, onset)[1] for k in range(3)] for h in (f, g))
            curves = [h[2] - h[1] * 2 + h[0] for h in (a, b)]
            gap = (b[1] - b[0]) - (a[1] - a[0])
            if not all(map(_is_known, curves)):
                continue
            (lead, c), (other, d) = (curve.leading for curve in curves)
            # These prove that the first terms lead.
            for growth in (*curves, gap):
                growth.over(growth.leading[0])
        except TooWide:
            continue
        if not all(is_zero(p - q) for p, q in zip(lead, other, strict=True)):
            return None
        if lead[0]:
            if not (isinstance(c, arb) or isinstance(d, arb)):
                ratio = constants.cancelled(d / c)
                return sympy.log(ratio) / lead[0] if as_ball(ratio) > 0 else None
        elif not gap.terms or rank(gap.leading[0]) < rank(lead):
            return S.Zero
        elif _is_known(gap) and gap.leading[0] != lead:
            return None
        elif gap.leading[0] == lead and not (isinstance(c, arb) or isinstance(gap.leading[1], arb)):
            return gap.leading[1] / c
    raise Undecided("cannot tell whether two laws of one symbol are alike after some delay")


def delay(first: Law, second: Law) -> sympy.Expr | None:
    """The only d for which the second law at x can end as the first does at x + d. Neither is geometric."""
    if first.waves or second.waves:
        raise Undecided("cannot tell whether two oscillating laws are alike after some delay")
    with balls.precision(BITS):
        d = _possible_shift(first.pieces[-1].formula, second.pieces[-1].formula, first.x)
    if d is None or not first.is_discrete:
        return d
    return whole if is_zero(d - (whole := constants.floor(d + S.Half))) else None


def alike_from(
    laws: tuple[Law, Law], offsets: tuple[sympy.Expr, ...], top: sympy.Expr, scaled: bool = True
) -> sympy.Expr:
    """The least place from which two laws, each at x + its offset, have one ratio. It is at most `top`.

    Beyond a finite `top` they are known to have it. Unless `scaled`, the ratio must be one.
    """
    x, pairs = laws[0].x, list(zip(laws, offsets, strict=True))
    lowest = constants.in_order(-d for d in offsets)[-1]
    knots = constants.in_order(piece.low - d for law, d in pairs for piece in law.pieces)
    knots = [y for y in knots if constants.sign(y - lowest) >= 0]
    knots = knots if top is sympy.oo else [y for y in knots if constants.sign(top - y) > 0]
    clock = budget.Clock("comparing two laws")

    def formulas(place: sympy.Expr) -> list[sympy.Expr]:
        return [put(law.piece_at(place + d).formula, {x: x + d}) for law, d in pairs]

    scales = [S.One, S.One]
    if scaled and knots:
        is_ended = top is sympy.oo or (not x.is_integer and laws[0].is_bounded)
        place = _inside(x, knots[-1], top)[0][x] if is_ended else top
        scales = [put(h, {x: place}) for h in formulas(place)]
        if not all(map(constants.sign, scales)):
            raise Undecided("cannot compare two laws that vanish inside their support")
    for low in reversed(knots):
        f, g = formulas(low)
        is_long = not x.is_integer or top - low > _FEW_TERMS
        if is_long and is_zero(f * scales[1] - g * scales[0], _inside(x, low, top)):
            top = low
        while x.is_integer and top is not sympy.oo and top > low:
            clock.check()
            a, b = (law.exactly(top - 1 + d) for law, d in pairs)
            if not is_zero(a * scales[1] - b * scales[0]):
                break
            top -= 1
        if top != low:
            break
    return top


def _rounding_factor(first: Law, second: Law) -> sympy.Expr:
    """The first law over the second at one place, if that is near one but not one. Otherwise it is one."""
    x = first.x
    for low, high, formula in first.support():
        for point in _inside(x, low, high):
            ratio = put(formula, point) / put(second.piece_at(point[x]).formula, point)
            with balls.precision(BITS):
                if (gap := abs(constants.ball(ratio) - 1)).is_finite():
                    return ratio if 0 < gap < _ROUNDED else S.One
    return S.One


def are_one_law(first: Law, second: Law) -> bool:
    """Whether two laws are equal once divided by their totals, for all values of their parameters."""
    if first.formula == second.formula:
        return True
    point = constants.generic_point(first.formula.free_symbols | second.formula.free_symbols)
    point.pop(first.x, None)
    laws = Law(put(first.formula, point), first.x), Law(put(second.formula, point), first.x)
    if (factor := _rounding_factor(*laws)) != 1:
        laws = laws[0], Law(factor * laws[1].formula, first.x)
    if alike_from(laws, (S.Zero, S.Zero), sympy.oo, scaled=False) != 0:
        return False
    return not point or is_zero(first.plain - factor * second.plain, ())
