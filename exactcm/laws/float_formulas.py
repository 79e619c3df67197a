"""The formula of a law, and its logarithm, in floats at many values of the parameters."""

from __future__ import annotations

import math
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy
from flint import arb

from exactcm.algebra import balls
from exactcm.errors import NoExactForm
from exactcm.laws.exponentials import element, is_rational
from exactcm.laws.formulas import Held
from exactcm.laws.peaks import summands
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Floats

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_element = lru_cache(maxsize=1 << 10)(element)


def _log_gamma(x: Floats) -> Floats:
    x = np.where(x > 0, x, np.nan)
    near = np.minimum(x, 10.0)
    below = np.where(x < 10, np.log(math.prod(near + k for k in range(10))), 0)
    x = np.where(x < 10, x + 10, x)
    series = np.polyval(_STIRLING[::-1], 1 / (x * x)) / x
    return (x - 0.5) * np.log(x) - x + math.log(2 * math.pi) / 2 + series - below


class FloatFormulas:
    """Formulas in x on arrays, whose first axis is that of the points."""

    def __init__(self, points: Points, x: sympy.Symbol) -> None:
        self._points, self._x = points, x

    def value(self, formula: sympy.Expr, y: Any = None) -> Any:
        if formula == self._x:
            return y
        if is_rational(formula) and not formula.has(self._x):
            found = self._points.value(_element(self._points.field, formula))
            return np.reshape(found, (-1, 1))
        if formula.is_NumberSymbol:
            return np.full((1, 1), float(formula))
        if isinstance(formula, sympy.log):
            return self.logarithm(formula.args[0], y)
        if not formula.args:
            raise NoExactForm("no rule in floats")
        inner, name = [self.value(part, y) for part in formula.args], type(formula).__name__
        if formula.is_Add or formula.is_Mul or name == "Max":
            return reduce({"Add": np.add, "Mul": np.multiply, "Max": np.maximum}[name], inner)
        if name in ("Pow", "exp", "floor"):
            return getattr(np, name.replace("Pow", "power"))(*inner)
        if isinstance(formula, Held):
            return inner[0]
        if name not in ("gamma", "zeta", "erf", "erfc") or formula.has(self._x):
            raise NoExactForm("no rule in floats")
        with balls.precision(64):
            return np.array([[float(getattr(arb(z), name)())] for z in inner[0].ravel().tolist()])

    def logarithm(self, formula: sympy.Expr, y: Any = None) -> Any:
        """NaN unless every factor is positive, and every term that depends on x."""
        if formula.is_Mul:
            fixed = sympy.Mul(*(k for k in formula.args if is_rational(k) and not k.has(self._x)))
            others = (k for k in formula.args if not is_rational(k) or k.has(self._x))
            return sum((self.logarithm(k, y) for k in others), np.log(self.value(fixed)))
        if formula.is_Add and formula.has(self._x):
            terms = summands(formula, self._x)
            return reduce(np.logaddexp, (self.logarithm(term, y) for term in terms))
        if formula.is_Pow:
            return self.logarithm(formula.base, y) * self.value(formula.exp, y)
        if isinstance(formula, sympy.exp):
            return self.value(formula.args[0], y)
        if isinstance(formula, sympy.gamma | sympy.factorial):
            return _log_gamma(self.value(formula.args[0], y) + isinstance(formula, sympy.factorial))
        return np.log(self.value(formula, y))
