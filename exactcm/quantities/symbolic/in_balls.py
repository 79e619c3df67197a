"""sympy expressions in ball arithmetic: a number as a ball, and a closed form in n as its modes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import sympy
from flint import acb, acb_poly, arb, ctx
from sympy.core.evalf import prec_to_dps

from exactcm.algebra import balls
from exactcm.quantities.proved import block_sums
from exactcm.quantities.proved.modes import Mode, logarithm
from exactcm.quantities.symbolic.entropy_functions import eta

_LONGEST_EXPONENT = 100


class NotExponential(Exception):
    """The expression is not a sum of polynomials times exponentials."""


class LongPower(sympy.Function):
    """A power with a long exponent. sympy would multiply it out, however long that took."""

    @classmethod
    def eval(cls, base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr | None:
        is_short = all(
            max(abs(x.p), x.q) < _LONGEST_EXPONENT for x in exponent.atoms(sympy.Rational)
        )
        return base**exponent if is_short else None

    def _eval_evalf(self, prec: int) -> sympy.Expr:
        digits = prec_to_dps(prec) + 5 + len(str(abs(round(self.args[1]))))
        return self.args[0].evalf(digits) ** self.args[1].evalf(digits)

    def _latex(self, printer: Any) -> str:
        base, exponent = map(printer.doprint, self.args)
        return f"\\left({base}\\right)^{{{exponent}}}"


def enclosed(expression: sympy.Expr, roots: dict[sympy.Symbol, acb]) -> acb:
    """A ball around a number. It is proved for arithmetic, powers, exp, log and eta, and otherwise sympy's."""
    if expression in roots:
        return roots[expression]
    if expression.is_Rational:
        return acb(arb(expression.p) / expression.q)
    if isinstance(expression, sympy.RootSum):
        [x], body = expression.fun.args
        return sum(
            (enclosed(body, {**roots, x: root}) for root in _roots(expression, roots)), acb(0)
        )
    if expression.func in _OPERATIONS:
        return _OPERATIONS[expression.func](
            *(enclosed(argument, roots) for argument in expression.args)
        )
    parts = expression.evalf(int(ctx.prec * 0.31) + 5).as_real_imag()
    if not all(part.is_Number and part.is_finite for part in parts):
        raise NotExponential
    real, imaginary = (enclosed(sympy.Rational(part), {}).real for part in parts)
    return acb(real, imaginary) * (1 + balls.within(arb(2) ** -ctx.prec))


_OPERATIONS: dict[Any, Callable[..., acb]] = {
    sympy.Add: lambda *terms: sum(terms),
    sympy.Mul: lambda *factors: math.prod(factors),
    sympy.Pow: pow,
    LongPower: pow,
    sympy.exp: acb.exp,
    sympy.log: acb.log,
    sympy.cos: acb.cos,
    sympy.sin: acb.sin,
    eta: lambda x: acb(balls.eta(x.real) / arb.const_log2()),
}


def _roots(expression: sympy.RootSum, roots: dict[sympy.Symbol, acb]) -> list[acb]:
    coefficients = [enclosed(c, roots) for c in reversed(expression.poly.all_coeffs())]
    try:
        return acb_poly(coefficients).roots(
            tol=arb(2) ** (-ctx.prec * 3 // 4), maxprec=4 * ctx.prec
        )
    except ValueError:
        raise block_sums.NeedsPrecision from None


def modes_in(
    expression: sympy.Expr, variable: sympy.Symbol, roots: dict[sympy.Symbol, acb]
) -> list[Mode]:
    """The polynomials times exponentials that sum to the expression. `roots` binds the variables of RootSums."""
    if variable not in expression.free_symbols:
        return [Mode(acb(0), acb_poly([enclosed(expression, roots)]))]
    if expression == variable:
        return [Mode(acb(0), acb_poly([0, 1]))]
    if expression.is_Add:
        return [mode for part in expression.args for mode in modes_in(part, variable, roots)]
    if isinstance(expression, sympy.RootSum):
        [x], body = expression.fun.args
        return [
            mode
            for root in _roots(expression, roots)
            for mode in modes_in(body, variable, {**roots, x: root})
        ]
    base, exponent = expression.as_base_exp()
    if expression.is_Mul or (exponent.is_Integer and exponent > 1):
        product = [Mode(acb(0), acb_poly([1]))]
        for factor in expression.args if expression.is_Mul else [base] * exponent:
            modes = modes_in(factor, variable, roots)
            product = [
                Mode(a.rate + b.rate, a.polynomial * b.polynomial) for a in product for b in modes
            ]
        return product
    slope = exponent.diff(variable)
    if variable in base.free_symbols | slope.free_symbols:
        raise NotExponential
    if base == 0:
        return []
    rate = logarithm(enclosed(base, roots))
    first = (rate * enclosed(exponent.subs(variable, 0), roots)).exp()
    return [Mode(rate * enclosed(slope, roots), acb_poly([first]))]
