"""The real constants of a law: their balls, their signs, and whether two formulas are equal."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cmp_to_key, lru_cache
from typing import Any

import sympy
from flint import acb, arb, ctx, fmpq, fmpz_poly

from exactcm.algebra import balls
from exactcm.algebra.functions import FUNCTIONS
from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidModel, TooLarge, Undecided
from exactcm.laws.formulas import Held, put, released

_PRECISIONS = (64, 512, 4096)
_MOST_SIMPLIFIED = 300
_HIGHEST_POWER = 64
_MOST_ROUNDED_BITS = 400
_METHODS = {*FUNCTIONS} & {*dir(arb)}


class Enclosed(sympy.Dummy):
    """A number that is known only to lie in its `ball`."""

    ball: arb

    @staticmethod
    def of(value: arb) -> Enclosed:
        result: Enclosed = Enclosed("c", real=True)
        result.ball = value
        return result


def _root(value: sympy.CRootOf) -> acb:
    """FLINT's ball for the root that lies in sympy's isolating box."""
    roots = [x for x, _ in fmpz_poly(list(map(int, value.poly.all_coeffs()[::-1]))).complex_roots()]
    width = sympy.Rational(1, 2**8)
    while True:
        parts = value.eval_rational(width, width).as_real_imag()
        box = acb(*(ball(x) + balls.within(ball(width)) for x in parts))
        if len(found := [x for x in roots if x.overlaps(box)]) == 1:
            return found[0]
        width = width**2


def _number(value: sympy.Expr, of_part: Callable[[sympy.Expr], Any]) -> Any:
    if value.is_Rational:
        return arb(fmpq(value.p, value.q))
    if isinstance(value, Enclosed):
        return value.ball
    if isinstance(value, sympy.CRootOf):
        return _root(value).real if value.is_real else _root(value)
    if value in (sympy.pi, sympy.E):
        return arb.pi() if value is sympy.pi else arb.const_e()
    name, x = type(value).__name__, list(map(of_part, value.args))
    if value.is_Add or value.is_Mul:
        return sum(x) if value.is_Add else math.prod(x)
    if value.is_Pow:
        if not (exponent := released(value.exp)).is_Integer:
            return x[0] ** x[1]
        # FLINT's real power of a small ball around zero is NaN.
        is_around_zero = isinstance(x[0], arb) and x[0].contains(0)
        return (acb(x[0]) ** int(exponent)).real if is_around_zero else x[0] ** int(exponent)
    if name in _METHODS and len(x) == 1:
        return getattr(x[0], name)()
    if name == "largest_root":
        return balls.rightmost_root(*x)
    if name == "factorial":
        return (x[0] + 1).gamma()
    if name == "binomial":
        return (x[0] + 1).gamma() * (x[1] + 1).rgamma() * (x[0] - x[1] + 1).rgamma()
    if name in ("Held", "re", "im"):
        return x[0].imag if name == "im" else x[0].real
    if name == "Abs":
        return abs(x[0])
    if value in (sympy.I, sympy.zoo, sympy.nan):
        return arb.nan()
    raise Undecided(f"cannot bound {quoted(value)} in a law")


@lru_cache(maxsize=1 << 12)
def _at_precision(value: sympy.Expr, bits: int) -> Any:
    return _number(value, ball)


def ball(value: sympy.Expr) -> arb:
    """A ball that holds a constant, at the precision in force."""
    return _at_precision(value, ctx.prec)


def ball_at(value: sympy.Expr, point: Mapping[str, Any]) -> arb:
    """As `ball`, for a formula in parameters that have these rational values."""
    if not value.is_Symbol:
        return _number(value, lambda part: ball_at(part, point))
    return balls.ball(point[value.name])


def _sign_by_balls(value: sympy.Expr, precisions: Iterable[int] = _PRECISIONS) -> int | None:
    for bits in precisions:
        with balls.precision(bits):
            x = ball(value)
            if x > 0 or x < 0:
                return 1 if x > 0 else -1
    return None


def _is_shown_zero(value: sympy.Expr) -> bool:
    """By identities of powers, logarithms and gamma functions alone."""
    if sympy.count_ops(value) > _MOST_SIMPLIFIED:
        return False
    # A long number would be multiplied out, so it stands as a symbol.
    numbers = {x for x in value.atoms(sympy.Rational) if max(abs(x.p), x.q) > 10**4}
    value = value.xreplace({x: sympy.Dummy(positive=True) for x in value.atoms(Held)})
    if value.has(sympy.gamma) and not numbers:
        value = sympy.gammasimp(value)
    if any(x.exp.has(*numbers) for x in value.atoms(sympy.Pow) if numbers):
        return bool(value == 0)
    value = sympy.expand(sympy.expand_log(value, factor=True))
    return bool(value == 0 or sympy.cancel(sympy.powsimp(value)) == 0)


def cancelled(value: sympy.Expr) -> sympy.Expr:
    """A short quotient of sums of exponentials, without the factors that both sides have."""
    numbers = (k for x in value.atoms(sympy.exp, sympy.Pow) for k in x.exp.atoms(sympy.Rational))
    is_long = sympy.count_ops(value) > _MOST_SIMPLIFIED or value.has(Held)
    if is_long or any(max(abs(k.p), k.q) > _HIGHEST_POWER for k in numbers):
        return value
    return sympy.cancel(value)


def sign(value: sympy.Expr) -> int:
    """The sign of a constant. Raises Undecided if it is neither separated from zero nor shown to be zero."""
    if value.is_Rational:
        return int(value.p > 0) - int(value.p < 0)
    if (found := _sign_by_balls(value)) is not None:
        return found
    with balls.precision(_PRECISIONS[-1]):
        if not ball(value).is_finite():
            inner = (x.args[0] for x in value.atoms(sympy.Pow, sympy.log))
            if value.has(sympy.I, sympy.zoo, sympy.nan) or any(ball(x) < 0 for x in inner):
                raise InvalidModel(f"the law is not a real number: it has {quoted(value)}")
            raise Undecided(f"cannot bound {quoted(value)} in a law")
    if _is_shown_zero(value):
        return 0
    raise Undecided(f"cannot tell whether {quoted(value)} is zero")


def generic_point(symbols: Iterable[sympy.Symbol]) -> dict[sympy.Symbol, sympy.Expr]:
    """Unrelated values between 0 and 1 for parameters, which most laws take."""
    listing = sorted(symbols, key=str)
    return {
        s: sympy.Rational(1009 + 200 * k * k, 3001 + 701 * k * k) for k, s in enumerate(listing)
    }


def is_zero(value: sympy.Expr, points: Iterable[dict[Any, Any]] = ({},)) -> bool:
    """Whether a formula is zero for all values of its parameters. The points are tried against it."""
    if value.is_Rational:
        return not value
    for point in points:
        others = {x for x in value.free_symbols if not isinstance(x, Enclosed)} - set(point)
        if _sign_by_balls(put(value, generic_point(others) | point)):
            return False
    if _is_shown_zero(value):
        return True
    raise Undecided(f"cannot tell whether {quoted(value)} is zero")


def _compared(a: sympy.Expr, b: sympy.Expr) -> int:
    return sign(a - b)


def in_order(values: Iterable[sympy.Expr]) -> list[sympy.Expr]:
    """Constants from the least up, without repeats."""
    listing = sorted(set(values), key=cmp_to_key(_compared))
    return [x for k, x in enumerate(listing) if not k or sign(x - listing[k - 1])]


def floor(value: sympy.Expr) -> sympy.Integer:
    if value.is_Rational:
        return sympy.Integer(value.p // value.q)
    with balls.precision(_PRECISIONS[1]):
        number = ball(value)
        if not (abs(number) < 2**_MOST_ROUNDED_BITS and number.rad() < 0.25):
            raise TooLarge(f"cannot round {quoted(value)} to a whole number of steps")
        nearest = sympy.Integer(int((number + 0.5).mid().floor().unique_fmpz()))
    return nearest - int(sign(value - nearest) < 0)
