"""A formula in one variable, as a function on balls, Taylor models or rates of growth.

A law is evaluated through its logarithm, since its factors may be vast or tiny. Each kind of argument has
`+ - *`, `exp`, `log`, `lgamma`, `erfc`, `sin` and `cos`, and a `real` part that compares with zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy
from flint import arb

from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidModel, TooLarge, Undecided
from exactcm.laws import constants
from exactcm.laws.formulas import call, released

#: It takes the variable and its logarithm.
Evaluator = Callable[[Any, Any], Any]

_HYPERBOLIC = (sympy.sinh, sympy.cosh, sympy.tanh, sympy.coth, sympy.sech)
_MOST_MULTIPLIED = 8
_MOST_COPIES = 256


class TooWide(Exception):
    """The argument is too wide, or too near a zero or a singularity, for a bound."""


def require_shallow(formula: sympy.Expr, x: sympy.Symbol, copies: int = 1) -> None:
    """Some functions and sums are evaluated through several copies of what they hold, and those multiply."""
    if not formula.has(x) or formula.is_polynomial(x):
        return
    copies *= 4 if isinstance(formula, (*_HYPERBOLIC, sympy.binomial)) else 1 + formula.is_Add
    if copies > _MOST_COPIES:
        raise TooLarge("the sums and functions of the law are nested too deeply")
    for part in formula.args:
        require_shallow(part, x, copies)


def elementary(formula: sympy.Expr, x: sympy.Symbol) -> sympy.Expr:
    """The formula, with fewer kinds of function of x."""
    if not formula.args or not formula.has(x):
        return formula
    inner = [elementary(part, x) for part in formula.args]
    if isinstance(formula, sympy.factorial):
        return sympy.gamma(inner[0] + 1, evaluate=False)
    if isinstance(formula, sympy.binomial):
        top, bottom = inner
        if bottom.is_Integer and 0 <= bottom <= _MOST_MULTIPLIED:
            return sympy.Mul(*((top - k) / (k + 1) for k in range(bottom)))
        a, b, c = (call(sympy.gamma, y + 1) for y in (top, bottom, top - bottom))
        return a / b / c
    if isinstance(formula, sympy.erf):
        return sympy.erfc(-inner[0], evaluate=False) - 1
    if isinstance(formula, _HYPERBOLIC):
        return formula.func(*inner).rewrite(sympy.exp)
    return formula if inner == list(formula.args) else call(formula.func, *inner)


def signed_logarithm(value: Any) -> tuple[int, Any]:
    """The sign, and the logarithm of the absolute value. A complex ball must keep off the cut."""
    if value.real > 0:
        return 1, value.log()
    if value.real < 0:
        return -1, (-value).log()
    raise TooWide


def _positive(pair: tuple[int, Any]) -> Any:
    if pair[0] < 0:
        raise InvalidModel("the law is not a real number: it has a power or log of a negative one")
    return pair[1]


def _of_sum(terms: list[tuple[int, Any]]) -> tuple[int, Any]:
    best = 0
    for k in range(1, len(terms)):
        best = k if (terms[k][1] - terms[best][1]).real.mid() > 0 else best
    first, largest = terms[best]
    rest = ((log - largest).exp() * sign for k, (sign, log) in enumerate(terms) if k != best)
    sign, logarithm = signed_logarithm(sum(rest, first))
    return sign, logarithm + largest


class Compiler:
    """Makes evaluators of formulas in x. `constant` converts the parts that lack x."""

    def __init__(self, x: sympy.Symbol, constant: Callable[[sympy.Expr], Any]) -> None:
        self._x, self._constant = x, constant

    def value(self, formula: sympy.Expr) -> Evaluator:
        x = self._x
        if not formula.has(x):
            number = self._constant(formula)
            return lambda y, log_y: number
        if formula == x:
            return lambda y, log_y: y
        if formula.is_Add or formula.is_Mul:
            a, b = map(self.value, self._halves(formula))
            if formula.is_Add:
                return lambda y, log_y: a(y, log_y) + b(y, log_y)
            return lambda y, log_y: a(y, log_y) * b(y, log_y)
        if formula.is_Pow and formula.exp.is_Integer and 0 < formula.exp <= _MOST_MULTIPLIED:
            base, count = self.value(formula.base), int(formula.exp)
            return lambda y, log_y: _raised(base(y, log_y), count)
        if self._alternates(formula):
            turn = sympy.cos(sympy.pi * formula.exp, evaluate=False)
            return self.value(turn * (-formula.base) ** formula.exp)
        if isinstance(formula, sympy.log):
            inner = self.logarithm(formula.args[0])
            return lambda y, log_y: _positive(inner(y, log_y))
        if isinstance(formula, sympy.exp | sympy.sin | sympy.cos | sympy.erfc):
            inner, name = self.value(formula.args[0]), type(formula).__name__
            return lambda y, log_y: getattr(inner(y, log_y), name)()
        if not isinstance(formula, sympy.Pow | sympy.gamma):
            raise Undecided(f"cannot bound {quoted(formula)} in a law")
        inner = self.logarithm(formula)
        return lambda y, log_y: (pair := inner(y, log_y))[1].exp() * pair[0]

    def _halves(self, formula: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        """Two parts of a sum or a product. Its constants stay together."""
        fixed = [part for part in formula.args if not part.has(self._x)]
        first = fixed or formula.args[: len(formula.args) // 2]
        second = [part for part in formula.args if part not in first]
        return formula.func(*first), formula.func(*second, evaluate=False)

    def _alternates(self, formula: sympy.Expr) -> bool:
        is_fixed = formula.is_Pow and not formula.base.has(self._x)
        return bool(is_fixed and self._x.is_integer and constants.sign(formula.base) < 0)

    def logarithm(self, formula: sympy.Expr) -> Evaluator:
        """It gives the sign of the formula, and the logarithm of its absolute value."""
        x = self._x
        if not formula.has(x):
            if not (sign := constants.sign(formula)):
                raise InvalidModel("the law has a power or a logarithm of zero")
            pair = sign, self._constant(_logarithm(sign * formula))
            return lambda y, log_y: pair
        if formula == x:
            return lambda y, log_y: (1, log_y) if log_y is not None else signed_logarithm(y)
        if formula.is_Mul:
            a, b = map(self.logarithm, self._halves(formula))

            def product(y: Any, log_y: Any) -> tuple[int, Any]:
                (s, first), (t, second) = a(y, log_y), b(y, log_y)
                return s * t, first + second

            return product
        if formula.is_Pow and not self._alternates(formula):
            base, exponent = self.logarithm(formula.base), self.value(formula.exp)
            if (whole := released(formula.exp)).is_Integer:
                k, odd = exponent(None, None), int(whole) % 2
                return lambda y, log_y: ((pair := base(y, log_y))[0] ** odd, pair[1] * k)
            return lambda y, log_y: (1, _positive(base(y, log_y)) * exponent(y, log_y))
        if isinstance(formula, sympy.exp | sympy.gamma | sympy.erfc):
            inner = self.value(formula.args[0])
            if isinstance(formula, sympy.exp):
                return lambda y, log_y: (1, inner(y, log_y))
            finish = _log_gamma if isinstance(formula, sympy.gamma) else _log_erfc
            return lambda y, log_y: (1, finish(inner(y, log_y)))
        if formula.is_Add and self._is_steep(formula):
            terms = list(map(self.logarithm, formula.args))
            plain = self.value(formula)

            def of_sum(y: Any, log_y: Any) -> tuple[int, Any]:
                try:
                    parts = [term(y, log_y) for term in terms]
                except TooWide:  # a term may change its sign where the sum does not
                    return signed_logarithm(plain(y, log_y))
                return _of_sum(parts)

            return of_sum
        inner = self.value(formula)
        return lambda y, log_y: signed_logarithm(inner(y, log_y))

    def _is_steep(self, formula: sympy.Expr) -> bool:
        """Whether it has more than polynomials, logarithms and sines."""
        calls = formula.atoms(sympy.exp, sympy.gamma, sympy.erfc, sympy.Pow)
        return any(
            part.has(self._x) and not (part.is_Pow and part.exp.is_Integer and part.exp > 0)
            for part in calls
        )


def _logarithm(value: sympy.Expr) -> sympy.Expr:
    """sympy is slow to look for the special values of a logarithm."""
    return sympy.log(value, evaluate=value.is_Rational)


def _raised(base: Any, count: int) -> Any:
    result = base
    for _ in range(count - 1):
        result = result * base
    return result


def _log_gamma(value: Any) -> Any:
    if not value.real > 0:
        raise TooWide
    if type(value) is arb and value.rad() > 0.01 and value > 2:
        # It rises there, and FLINT gives up on a wide ball.
        return value.lower().lgamma().union(value.upper().lgamma())
    return value.lgamma()


def _log_erfc(value: Any) -> Any:
    return value.log_erfc() if hasattr(value, "log_erfc") else signed_logarithm(value.erfc())[1]
