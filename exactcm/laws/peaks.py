"""A law as parts of one peak each, so that a rule in floats can be checked to see them all.

A narrow peak between the nodes of a rule may be too light to show in the total, and still move the mean.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import product

import sympy

from exactcm.errors import NoExactForm
from exactcm.laws.formulas import Held, power
from exactcm.laws.law import linear

_MOST_COMPONENTS = 32
#: Against ln x, the logarithm of a part starts rising and ends falling. A second peak needs a third bend.
_MOST_BENDS = 2


def summands(formula: sympy.Expr, x: sympy.Symbol) -> list[sympy.Expr]:
    """Those that lack x stay together."""
    fixed, rest = formula.as_independent(x, as_Add=True)
    return [fixed] * (fixed != 0) + list(sympy.Add.make_args(rest))


def _products(formula: sympy.Expr, x: sympy.Symbol) -> list[sympy.Expr]:
    if formula.is_Pow and formula.exp.is_positive:
        return [power(y, formula.exp) for y in _products(formula.base, x)]
    if not formula.has(x) or not (formula.is_Add or formula.is_Mul):
        return [formula]
    if formula.is_Add:
        return [y for term in summands(formula, x) for y in _products(term, x)]
    factors = [_products(factor, x) for factor in formula.args]
    if math.prod(map(len, factors)) > _MOST_COMPONENTS:
        raise NoExactForm("no rule in floats")
    return [sympy.Mul(*chosen) for chosen in product(*factors)]


def _simple_terms(formula: sympy.Expr, x: sympy.Symbol) -> set[sympy.Expr]:
    """The summands with x, without their factors. Each must be a power or an exponential of x or ln x."""
    found = {term.as_independent(x, as_Add=False)[1] for term in summands(formula, x)} - {0, 1}
    for term in found:
        base, exponent = term.as_base_exp()
        if exponent.has(x):
            line = None if base.has(x) else linear(exponent, x)
        else:
            line = linear(base.args[0] if isinstance(base, sympy.log) else base, x)
        if not line:
            raise NoExactForm("no rule in floats")
    return found


def _multiplied_out(formula: sympy.Expr, x: sympy.Symbol) -> sympy.Expr:
    if any(
        p.exp.is_Integer and p.exp > 2 and p.base.has(sympy.Add) for p in formula.atoms(sympy.Pow)
    ):
        raise NoExactForm("no rule in floats")
    return sympy.expand(formula, power_exp=False, power_base=False, log=False)


def _bends(part: sympy.Expr, x: sympy.Symbol) -> int:
    """How many terms bend the logarithm of a product. A ratio of two gamma functions is one."""
    exponents, count, gammas = sympy.S.Zero, 0, 0
    for factor in sympy.Mul.make_args(part):
        base, exponent = factor.as_base_exp()
        if not base.has(x):
            exponents += exponent * sympy.Dummy() if exponent.has(x) else 0
        elif exponent.has(x):
            raise NoExactForm("no rule in floats")
        elif isinstance(base, sympy.gamma | sympy.factorial) and linear(base.args[0], x):
            gammas += 1
        elif base.is_Mul or base.as_base_exp()[1] != 1:
            count += _bends(base, x)
        elif base != x:
            count += len(_simple_terms(base, x))
    inner = _simple_terms(_multiplied_out(exponents, x), x) - {sympy.log(x)}
    return count + len(inner) + gammas - (gammas > 1)


@lru_cache(maxsize=1 << 8)
def components(formula: sympy.Expr, x: sympy.Symbol) -> list[sympy.Expr]:
    """Products, such as the parts of a mixture, whose sum is within a constant factor of the formula.

    Raises NoExactForm if one of them may have several peaks.
    """
    parts = _products(formula, x)
    if any(_bends(part.replace(Held, lambda y: y), x) > _MOST_BENDS for part in parts):
        raise NoExactForm("no rule in floats")
    return parts
