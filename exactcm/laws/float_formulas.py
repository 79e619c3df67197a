"""The formula of a law, and its logarithm, in floats with their errors, at many values of the parameters."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import sympy
from flint import arb

from exactcm.algebra import balls
from exactcm.errors import NoExactForm
from exactcm.laws.exponentials import element, is_rational
from exactcm.laws.float_constants import ExactArguments, from_balls
from exactcm.laws.formulas import Held
from exactcm.laws.peaks import summands
from exactcm.laws.running_errors import Bounded
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT

_element = lru_cache(maxsize=1 << 10)(element)
#: The functions that have no balls.
_STEPS = (sympy.floor, sympy.Max)
_OF_SEVERAL: dict[str, Callable[[Bounded, Bounded], Bounded]] = {
    "Add": Bounded.__add__,
    "Mul": Bounded.__mul__,
    "Pow": Bounded.__pow__,
    "Max": Bounded.maximum,
}


@lru_cache(maxsize=1 << 12)
def _has(formula: sympy.Expr, *parts: Any) -> bool:
    return bool(formula.has(*parts))


@lru_cache(maxsize=1 << 10)
def _operands(formula: sympy.Expr, x: sympy.Symbol) -> list[sympy.Expr]:
    """Those of a sum or a product that lack x are put together, so that they are found once for a point."""
    fixed = [k for k in formula.args if not k.has(x)]
    if not (formula.is_Add or formula.is_Mul) or len(fixed) == len(formula.args):
        return list(formula.args)
    together = [formula.func(*fixed, evaluate=False)] if fixed else []
    return together + [k for k in formula.args if k.has(x)]


@lru_cache(maxsize=1 << 10)
def _factors(formula: sympy.Expr, x: sympy.Symbol) -> list[sympy.Expr]:
    """Rational constants stay together, since only their product need be positive."""
    if formula.has(x):
        return _operands(formula, x)
    rational = sympy.Mul(*filter(is_rational, formula.args))
    return [rational] * (rational != 1) + [k for k in formula.args if not is_rational(k)]


class FloatFormulas:
    """Formulas in x on arrays, whose first axis is that of the points.

    Wide ones take their constants from balls at the exact arguments, and compute in long doubles.
    """

    def __init__(self, points: Points, x: sympy.Symbol, is_wide: bool = False) -> None:
        self._points, self._x = points, x
        self.count = points.count
        self.dtype = np.longdouble if is_wide else np.float64
        self._is_wide = is_wide
        self._constants: dict[tuple[sympy.Expr, bool], Bounded] = {}
        self._whole: tuple[FloatFormulas, int] | None = None

    @cached_property
    def _exact(self) -> ExactArguments:
        return ExactArguments(self._points)

    def at(self, row: int) -> FloatFormulas:
        """Those of one point, for an array of any shape."""
        one = copy.copy(self)
        one._constants, one._whole = {}, (self, row)
        return one

    def value(self, formula: sympy.Expr, y: Any = None) -> Bounded:
        return self._value(formula, y) if _has(formula, self._x) else self._constant(formula, False)

    def logarithm(self, formula: sympy.Expr, y: Any = None) -> Bounded:
        """NaN unless every factor is positive, and every term that depends on x."""
        if _has(formula, self._x):
            return self._logarithm(formula, y)
        return self._constant(formula, True)

    def _constant(self, formula: sympy.Expr, is_logarithm: bool) -> Bounded:
        if (found := self._constants.get((formula, is_logarithm))) is None:
            if self._whole:
                whole, row = self._whole
                found = whole._constant(formula, is_logarithm)
                found = found[row : row + 1] if len(found.value) > 1 else found
            elif self._is_wide and not _has(formula, *_STEPS):
                found = self._exact.constant(formula, is_logarithm)
            else:
                found = (self._logarithm if is_logarithm else self._value)(formula, None)
            self._constants[formula, is_logarithm] = found
        return found

    def _value(self, formula: sympy.Expr, y: Any) -> Bounded:
        if formula == self._x:
            return Bounded.of(y)
        if formula.is_Integer and abs(formula) < 2**53:
            return Bounded(np.full((1, 1), float(formula)))
        if not _has(formula, self._x) and is_rational(formula):
            found = Bounded.within(*self._points.bounded(_element(self._points.field, formula)))
            return Bounded(np.reshape(found.value, (-1, 1)), np.reshape(found.error, (-1, 1)))
        if formula.is_NumberSymbol:
            return Bounded.within(np.full((1, 1), float(formula)), 2 * UNIT)
        if isinstance(formula, sympy.log):
            return self.logarithm(formula.args[0], y)
        if not formula.args:
            raise NoExactForm("no rule in floats")
        if formula.is_Pow and formula.exp.is_Integer and abs(formula.exp) < 2**53:
            return self.value(formula.base, y) ** int(formula.exp)
        if isinstance(formula, sympy.floor) and not _has(formula.args[0], self._x, *_STEPS):
            # A whole number is the usual argument, and any error would leave its floor in doubt.
            found = self._exact.constant(formula.args[0], False).floor()
            value = found.value.astype(self.dtype)
            return Bounded(value, (found.error + np.abs(found.value - value)).astype(self.dtype))
        inner = [self.value(part, y) for part in _operands(formula, self._x)]
        if (name := type(formula).__name__) in _OF_SEVERAL:
            return reduce(_OF_SEVERAL[name], inner)
        if name in ("exp", "floor"):
            return inner[0].exp() if name == "exp" else inner[0].floor()
        if isinstance(formula, Held):
            return inner[0]
        if name not in ("gamma", "zeta", "erf", "erfc") or _has(formula, self._x) or inner[1:]:
            raise NoExactForm("no rule in floats")
        pairs = np.stack(np.broadcast_arrays(inner[0].value, inner[0].error), -1).reshape(-1, 2)
        with balls.precision(64):
            return from_balls(
                getattr(arb(z, error) if math.isfinite(z + error) else arb.nan(), name)()
                for z, error in pairs.astype(float).tolist()
            )

    def _logarithm(self, formula: sympy.Expr, y: Any) -> Bounded:
        varies = _has(formula, self._x)
        if formula.is_Mul and (varies or not is_rational(formula)):
            return reduce(
                Bounded.__add__, (self.logarithm(k, y) for k in _factors(formula, self._x))
            )
        if formula.is_Add and varies:
            terms = summands(formula, self._x)
            return reduce(Bounded.log_add_exp, (self.logarithm(term, y) for term in terms))
        if formula.is_Pow and (varies or not is_rational(formula)):
            base = self.logarithm(formula.base, y)
            return -base if formula.exp == -1 else base * self.value(formula.exp, y)
        if isinstance(formula, sympy.exp):
            return self.value(formula.args[0], y)
        if isinstance(formula, sympy.gamma | sympy.factorial):
            shift = int(isinstance(formula, sympy.factorial))
            return (self.value(formula.args[0], y) + shift).log_gamma()
        return self.value(formula, y).log()
