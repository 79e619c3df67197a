"""The law of an interval, cut into pieces on each of which it has one smooth formula."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import sympy
from flint import arb, ctx

from exactcm.algebra import balls
from exactcm.algebra.parsing import quoted
from exactcm.caching import Memoising, cached
from exactcm.errors import InvalidModel, NoExactForm, Undecided
from exactcm.laws import constants
from exactcm.laws.ends import End
from exactcm.laws.evaluation import Compiler, Evaluator, TooWide, elementary, require_shallow
from exactcm.laws.formulas import put

_LONGEST_PERIOD = 24
_MOST_FACTORED = 24


class Piece(NamedTuple):
    """The formula from `low` up to, but not at, `high`."""

    low: sympy.Expr
    high: sympy.Expr
    formula: sympy.Expr


def linear(formula: sympy.Expr, x: sympy.Symbol) -> tuple[sympy.Expr, sympy.Expr] | None:
    """a and b, if the formula is a x + b on its face."""
    if not formula.has(x) or formula == x:
        return (sympy.S.One, sympy.S.Zero) if formula == x else (sympy.S.Zero, formula)
    if formula.is_Add and all(parts := [linear(part, x) for part in formula.args]):
        a, b = zip(*parts, strict=True)
        return sympy.Add(*a), sympy.Add(*b)
    if formula.is_Mul:
        factor, rest = formula.as_independent(x, as_Add=False)
        if not rest.is_Mul and (inner := linear(rest, x)):
            return factor * inner[0], factor * inner[1]
    return None


def _with_poles_as_steps(formula: sympy.Expr, n: sympy.Symbol) -> sympy.Expr:
    """1 / gamma is zero at 0, -1, -2 and so on, which is what ends a binomial law."""
    steps = {}
    for part in formula.atoms(sympy.Pow):
        if isinstance(part.base, sympy.gamma) and part.exp.is_negative and part.has(n):
            a, b = linear(part.base.args[0], n) or (sympy.nan, sympy.nan)
            if a.is_Integer and b.is_Integer and min(a, b) <= 0:
                steps[part] = part * sympy.Heaviside(a * n + b - 1, 1)
    return put(formula, steps)


def _plain_zeros(formula: sympy.Expr, x: sympy.Symbol) -> Iterator[sympy.Expr]:
    """Where the base of a power vanishes, if it is linear and the power is a factor of some term."""
    if formula.is_Pow and (line := linear(formula.base, x)) and line[0] != 0:
        yield -line[1] / line[0]
    elif formula.is_Add or formula.is_Mul or formula.is_Pow:
        for part in formula.args[:1] if formula.is_Pow else formula.args:
            yield from _plain_zeros(part, x)


def _is_short_fraction(formula: sympy.Expr, x: sympy.Symbol) -> bool:
    powers = formula.atoms(sympy.Pow)
    is_plain = formula.free_symbols == {x} and not formula.atoms(sympy.Function)
    is_plain = is_plain and all(part.exp.is_Integer and linear(part.base, x) for part in powers)
    return bool(
        is_plain
        and sum(abs(part.exp) for part in powers) <= _MOST_FACTORED
        and any(part.exp < 0 for part in powers)
    )


class Law(Memoising):
    """A formula in x, for x >= 0. Its total need not be one. Only its pieces need numbers."""

    def __init__(
        self, formula: sympy.Expr, x: sympy.Symbol, near_zero: sympy.Expr | None = None
    ) -> None:
        self.formula, self.x = formula, x
        #: Another formula for it near zero, where its own terms cancel.
        self.near_zero = near_zero
        self.is_discrete = bool(x.is_integer)

    @cached
    def plain(self) -> sympy.Expr:
        """The formula, with fewer kinds of function and with every step written out."""
        require_shallow(self.formula, self.x)
        formula = elementary(self.formula, self.x)
        return _with_poles_as_steps(formula, self.x) if self.is_discrete else formula

    def shifted(self, steps: sympy.Expr) -> Law:
        """What is left of it from there on, not normalised."""
        return self.memo(Law._shifted, steps) if steps != 0 else self

    def _shifted(self, steps: sympy.Expr) -> Law:
        return Law(self.at(self.x + steps), self.x)

    def jump(self, step: sympy.Heaviside) -> tuple[sympy.Expr, bool]:
        """Where a step changes its value, and whether it rises there."""
        a, b = linear(step.args[0], self.x) or (sympy.nan, sympy.nan)
        if a.free_symbols or a is sympy.nan:
            raise NoExactForm(f"cannot tell where {quoted(step.args[0])} changes its sign")
        rises, place = constants.sign(a) > 0, -b / a
        if not self.is_discrete:
            return place, rises
        floor = sympy.floor if place.free_symbols else constants.floor
        return (-floor(-place) if rises else floor(place) + 1), rises

    @cached
    def pieces(self) -> list[Piece]:
        """Raises NoExactForm if their order depends on parameters."""
        x, formula = self.x, self.plain
        steps = formula.atoms(sympy.Heaviside)
        jumps = {step: self.jump(step) for step in steps if step.has(x)}
        knots = [place for place, _ in jumps.values()]
        if any(y.free_symbols for y in (*knots, *(steps - set(jumps)))):
            raise NoExactForm("the law changes its formula at a place that depends on parameters")
        fixed = {step: int(constants.sign(step.args[0]) >= 0) for step in steps - set(jumps)}
        if not self.is_discrete:
            knots += [y for y in _plain_zeros(formula, x) if not y.free_symbols]
        knots = constants.in_order([sympy.S.Zero, *(y for y in knots if constants.sign(y) > 0)])
        found: list[Piece] = []
        for low, high in zip(knots, [*knots[1:], sympy.oo], strict=True):
            values = {
                step: int((constants.sign(low - place) >= 0) == rises)
                for step, (place, rises) in jumps.items()
            }
            inner = put(formula, fixed | values)
            if inner.is_Add and _is_short_fraction(inner, x):
                inner = sympy.factor(inner)  # or its terms would cancel far out
            if not inner.free_symbols and not constants.sign(inner):
                inner = sympy.S.Zero
            if found and inner == found[-1].formula and (self.is_discrete or inner == 0):
                low = found.pop().low
            found.append(Piece(low, high, inner))
        return found

    @property
    def is_bounded(self) -> bool:
        """Whether intervals have a greatest length."""
        return bool(self.pieces[-1].formula == 0)

    @property
    def is_empty(self) -> bool:
        return not self.support()

    @property
    def is_one_shift(self) -> bool:
        """Whether it is one formula times one rising step."""
        steps = self.plain.atoms(sympy.Heaviside)
        is_factor = len(steps) == 1 and put(self.plain, dict.fromkeys(steps, 0)) == 0
        try:
            return bool(is_factor and self.jump(next(iter(steps)))[1])
        except NoExactForm:
            return False

    def from_its_step(self) -> tuple[sympy.Expr, sympy.Expr]:
        """Where to start a sum of the law, and its formula from there on."""
        steps = self.formula.atoms(sympy.Heaviside)
        if len(steps) != 1 or not self.is_one_shift:
            return sympy.S.Zero, self.formula
        start = self.jump(next(iter(steps)))[0]
        return sympy.Max(start, 0), put(self.formula, dict.fromkeys(steps, 1))

    def support(self) -> list[Piece]:
        """The pieces that are not zero. If they depend on parameters, there is one, which may hold steps."""
        try:
            return [piece for piece in self.pieces if piece.formula != 0]
        except NoExactForm:
            start, formula = self.from_its_step()
            return [Piece(start, sympy.oo, formula)]

    def at(self, place: sympy.Expr) -> sympy.Expr:
        return put(self.formula, {self.x: place})

    def piece_at(self, place: Any) -> Piece:
        """The piece that holds the place and what lies just above it."""
        return next(p for p in reversed(self.pieces) if constants.sign(place - p.low) >= 0)

    @cached
    def waves(self) -> dict[sympy.Expr, int | None]:
        """The parts of the last piece that oscillate, each with its period if that is a whole number."""
        formula, x = self.pieces[-1].formula, self.x
        found: dict[sympy.Expr, int | None] = {}
        for part in formula.atoms(sympy.sin, sympy.cos, sympy.Pow):
            if not part.is_Pow:
                angle = part.args[0] / sympy.pi
            elif self.is_discrete and part.base.is_number and constants.sign(part.base) < 0:
                angle = part.exp
            else:
                continue
            if angle.has(x):
                turns = (linear(angle, x) or [sympy.nan])[0] / 2
                found[part] = turns.q if self.is_discrete and turns.is_Rational else None
        return found

    @cached
    def phases(self) -> list[sympy.Expr]:
        """The last formula at each remainder of n, without what repeats."""
        x, repeating = self.x, {part: k for part, k in self.waves.items() if k}
        if (period := math.lcm(*repeating.values())) > _LONGEST_PERIOD:
            repeating, period = {}, 1

        def frozen(part: sympy.Expr, k: int) -> sympy.Expr:
            if part.is_Pow:
                return (-1) ** put(part.exp, {x: k}) * (-part.base) ** part.exp
            return put(part, {x: k})

        formula = self.pieces[-1].formula
        return [put(formula, {part: frozen(part, k) for part in repeating}) for k in range(period)]

    @cached
    def far_end(self) -> End:
        return End([formula for formula in self.phases if formula != 0], self.x, sympy.oo)

    def logarithm(self, formula: sympy.Expr) -> Evaluator:
        """For the formula of a piece, on balls and Taylor models of the precision in force."""
        return self.memo(Law._compiled, formula, ctx.prec)

    def _compiled(self, formula: sympy.Expr, bits: int) -> Evaluator:
        return Compiler(self.x, constants.ball).logarithm(formula)

    def exactly(self, n: Any) -> sympy.Expr:
        """The probability of a whole number."""
        value = put(self.piece_at(sympy.Integer(n)).formula, {self.x: n})
        if value.has(sympy.nan, sympy.zoo, sympy.I):
            raise InvalidModel(f"the law is not a finite real number at {self.x} = {n}")
        return value

    def first_term(self) -> sympy.Expr:
        """The probability of zero, also where the pieces depend on parameters."""
        try:
            return self.exactly(0)
        except NoExactForm:
            return self.at(sympy.S.Zero)

    def log_probability(self, evaluate: Evaluator, n: int) -> arb | None:
        """At a whole number of the evaluator's piece. None stands for a probability of zero."""
        try:
            sign, logarithm = evaluate(arb(n), None)
            if sign > 0 and logarithm.is_finite():
                return logarithm
        except TooWide:
            pass
        if n >= self.pieces[-1].low and self.phases[n % len(self.phases)] == 0:
            return None
        if (sign := constants.sign(value := self.exactly(n))) < 0:
            raise InvalidModel(f"the law goes negative at {self.x} = {n}")
        for bits in (2 * ctx.prec, 4096 + ctx.prec) if sign else ():
            with balls.precision(bits):
                if (number := constants.ball(value)) > 0:
                    return number.log()
        if sign:
            raise Undecided(f"cannot bound the law at {self.x} = {n}")
        return None
