"""Formulas for the total, the mean and the tail of a law. They are only shown, and no digit rests on them.

A few rules of integration cover the usual products of powers, exponentials and gamma functions. Any other
law keeps a `Sum` or an `Integral`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy
from sympy import S

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import unused_symbol
from exactcm.errors import NoExactForm, Undecided
from exactcm.laws.constants import ball, generic_point
from exactcm.laws.exponentials import is_rational
from exactcm.laws.formulas import Held, call, power, put, released
from exactcm.laws.inert import LawIntegral, LawSum
from exactcm.laws.law import Law, Piece, linear

_MOST_TERMS = 32
_HIGHEST_DEGREE = 8
_NOT_FINITE = (sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.I)


class Shape:
    """A product, sorted by kind of factor. Raises NoExactForm if it has another kind."""

    def __init__(self, term: sympy.Expr, x: sympy.Symbol) -> None:
        self.factor, self.ratio, self._x = S.One, S.One, x
        #: The exponents of x + b and of gamma(x + b), by b.
        self.powers: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: S.Zero)
        self.gammas: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: S.Zero)
        #: In the exponential, the coefficients of x^m by m, and that of (ln x)^2.
        self.exponents: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: S.Zero)
        self.square = S.Zero
        self._multiply(term, S.One)
        for table in (self.powers, self.gammas, self.exponents):
            for key in [key for key, value in table.items() if value == 0]:
                del table[key]

    def _multiply(self, part: sympy.Expr, exponent: sympy.Expr) -> None:
        x, (base, own) = self._x, part.as_base_exp()
        if not part.has(x):
            self.factor *= power(part, exponent)
        elif part.is_Mul:
            for factor in part.as_independent(x, as_Add=False)[:1] + tuple(
                y for y in part.args if y.has(x)
            ):
                self._multiply(factor, exponent)
        elif line := linear(part, x):
            self.factor *= power(line[0], exponent)
            self.powers[line[1] / line[0]] += exponent
        elif isinstance(part, sympy.gamma) and (line := linear(part.args[0], x)) and line[0] == 1:
            self.gammas[line[1]] += exponent
        elif own != 1 and not own.has(x):
            self._multiply(base, released(own) * exponent)
        elif not base.has(x) and x.is_integer and (line := linear(released(own) * exponent, x)):
            a, b = (call(sympy.exp, k) if base is sympy.E else power(base, k) for k in line)
            self.ratio, self.factor = self.ratio * a, self.factor * b
        elif not base.has(x):
            self._exponential(released(own) * exponent * sympy.log(base))
        else:
            raise NoExactForm("no rule fits")

    def _exponential(self, argument: sympy.Expr) -> None:
        x, log_x = self._x, sympy.Dummy(real=True)
        logarithms = {}
        for part in (y for y in argument.atoms(sympy.log) if y.has(x)):
            factor, degree = self._monomial(part.args[0])
            logarithms[part] = degree * log_x + sympy.log(factor)
        for term in _terms(argument.xreplace(logarithms), {x, log_x}):
            factor, rest = term.as_independent(x, log_x, as_Add=False)
            if rest == 1:
                self.factor *= call(sympy.exp, factor)
            elif rest == log_x:
                self.powers[S.Zero] += factor
            elif rest == log_x**2:
                self.square += factor
            elif not rest.has(log_x):
                inner, degree = self._monomial(rest)
                self.exponents[degree] += factor * inner
            else:
                raise NoExactForm("no rule fits")

    def _monomial(self, part: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        inner = Shape(part, self._x)
        if (
            set(inner.powers) != {0}
            or inner.exponents
            or inner.gammas
            or inner.square
            or inner.ratio != 1
        ):
            raise NoExactForm("no rule fits")
        return inner.factor, inner.powers[S.Zero]


def _terms(formula: sympy.Expr, variables: set[sympy.Symbol]) -> list[sympy.Expr]:
    """The formula as a sum of products, with its constants left whole."""
    if not formula.has(*variables):
        return [formula]
    if formula.is_Add:
        return [term for part in formula.args for term in _terms(part, variables)]
    is_square = formula.is_Pow and formula.exp.is_Integer and 1 < formula.exp < 6
    if not (formula.is_Mul or is_square):
        return [formula]
    found = [S.One]
    for part in formula.args if formula.is_Mul else [formula.base] * int(formula.exp):
        found = [a * b for a in found for b in _terms(part, variables)]
        if len(found) > _MOST_TERMS:
            raise NoExactForm("too many terms")
    return found


class Summed(NamedTuple):
    """A term's total, its mean, and the share of it that lies at or beyond a place."""

    mass: sympy.Expr
    mean: sympy.Expr
    share: Callable[[sympy.Expr], sympy.Expr]


def _gamma(x: sympy.Expr) -> sympy.Expr:
    return call(sympy.gamma, x)


def _upper_share(shape: sympy.Expr, y: sympy.Expr) -> sympy.Expr:
    return call(sympy.uppergamma, shape, y) / _gamma(shape)


def _positive(value: sympy.Expr) -> dict[sympy.Expr, sympy.Expr]:
    return {s: sympy.Dummy(positive=True) for s in value.free_symbols}


def _integrated(term: Shape) -> Summed:
    c, a, found = term.factor, term.powers.get(S.Zero, S.Zero) + 1, term.exponents
    if term.gammas:
        raise NoExactForm("no rule fits")
    if len(term.powers) == 1 and a == 1 and not (found or term.square):
        [(b, e)] = term.powers.items()
        return Summed(
            -c * power(b, e + 1) / (e + 1), -b / (e + 2), lambda x: power(1 + x / b, e + 1)
        )
    if set(term.powers) - {0}:
        raise NoExactForm("no rule fits")
    if len(found) == 1 and not term.square:
        [m] = found
        b, k = -found[m], a / m
        mass = c * _gamma(k) * power(b, -k) / m
        mean = power(b, -1 / m) * (k if m == 1 else _gamma(k + 1 / m) / _gamma(k))
        if put(m, _positive(m)).is_negative:
            return Summed(-mass, mean, lambda x: 1 - _upper_share(k, b * power(x, m)))
        return Summed(mass, mean, lambda x: _upper_share(k, b * power(x, m)))
    if term.square and not found:
        b = -term.square
        return Summed(
            c * sympy.sqrt(sympy.pi / b) * call(sympy.exp, a**2 / (4 * b)),
            call(sympy.exp, (2 * a + 1) / (4 * b)),
            lambda x: sympy.erfc(sympy.sqrt(b) * (sympy.log(x) - a / (2 * b))) / 2,
        )
    if set(found) == {1, -1} and a == -S.Half and not term.square:
        r, s = sympy.sqrt(-found[S.One]), sympy.sqrt(-found[-S.One])

        def share(x: sympy.Expr) -> sympy.Expr:
            u, v = r * sympy.sqrt(x), s / sympy.sqrt(x)
            return (sympy.erfc(u - v) - sympy.exp(4 * r * s) * sympy.erfc(u + v)) / 2

        return Summed(c * sympy.sqrt(sympy.pi) * sympy.exp(-2 * r * s) / s, s / r, share)
    raise NoExactForm("no rule fits")


def _added(term: Shape) -> Summed:
    c, r, gammas = term.factor, term.ratio, dict(term.gammas)
    if term.exponents or term.square:
        raise NoExactForm("no rule fits")
    if len(term.powers) == 1 and r == 1 and not gammas:
        [(b, e)] = term.powers.items()

        def zeta(s: sympy.Expr, x: sympy.Expr) -> sympy.Expr:
            return call(sympy.zeta, s, *[x] * (x != 1))

        whole = zeta(-e, b)
        return Summed(c * whole, zeta(-e - 1, b) / whole - b, lambda n: zeta(-e, n + b) / whole)
    degree = term.powers.get(S.Zero, S.Zero)
    if (
        set(term.powers) <= {0}
        and degree.is_Integer
        and 0 <= degree <= _HIGHEST_DEGREE
        and not gammas
    ):

        def beyond(n: sympy.Expr, k: int) -> sympy.Expr:
            """The sum of m^k r^m from n on, over r^n."""
            z = sympy.Dummy()
            result = 1 / (1 - z)
            for _ in range(k):
                result = sympy.factor(n * result + z * result.diff(z))
            return put(result, {z: r})

        whole = beyond(S.Zero, degree)
        mean = beyond(S.Zero, degree + 1) / whole
        return Summed(c * whole, mean, lambda n: power(r, n) * beyond(n, degree) / whole)
    if term.powers or gammas.pop(S.One, 0) != -1 or list(gammas.values()) not in ([], [1]):
        raise NoExactForm("no rule fits")
    if not gammas:
        return Summed(c * call(sympy.exp, r), r, lambda n: _poisson_share(n, r))
    [k] = gammas

    def share(n: sympy.Expr) -> sympy.Expr:
        first = power(r, n) * power(1 - r, k) * _gamma(n + k) / (_gamma(k) * sympy.factorial(n))
        return first * sympy.hyper([1, n + k], [n + 1], r)

    return Summed(c * _gamma(k) * power(1 - r, -k), k * r / (1 - r), share)


def _poisson_share(n: sympy.Expr, mean: sympy.Expr) -> sympy.Expr:
    """Unlike a quotient of incomplete gamma functions, it holds at n = 0."""
    first = power(mean, n) * call(sympy.exp, -mean) / sympy.factorial(n)
    return first * sympy.hyper([1], [n + 1], mean)


def _tidied(value: sympy.Expr, law: Law) -> sympy.Expr:
    """A total or a mean is simplified as if its parameters were positive, as scales and shapes are.

    One whose sign does not matter to the law stands for its absolute value.
    """
    positive = _positive(value)
    held = {x: sympy.Dummy(positive=True) for x in value.atoms(Held)}
    value = sympy.powsimp(put(value.xreplace(held), positive))
    inside = {
        x: sympy.exp(sympy.factor_terms(sympy.expand(x.args[0]))) for x in value.atoms(sympy.exp)
    }
    back = {new: old for old, new in (positive | held).items()}
    for s, size in positive.items():
        if put(law.formula, {s: -s}) == law.formula:
            back[size] = sympy.sqrt(s**2)
    return put(put(value, inside), back)


def _signs_matter(plain: list[Summed], tidied: list[Summed]) -> bool:
    """Whether tidying changed a value where one or two parameters are negative, and the total is still one.

    A rate of sqrt(a b) allows that, and sqrt(a) sqrt(b) then has the wrong sign.
    """
    pairs = zip(plain, tidied, strict=True)
    gaps = [a - b for x, y in pairs for a, b in zip(x[:2], y[:2], strict=True) if a != b]
    total, point = sympy.Add(*(x.mass for x in plain)), {}
    if gaps:
        point = generic_point({s for x in plain for y in x[:2] for s in y.free_symbols})
    clock = budget.Clock("the total of a law")
    for negative in combinations_with_replacement(point, 2):
        clock.check()
        at = point | {s: -point[s] for s in negative}
        with suppress(Undecided), balls.precision(128):
            if abs(ball(put(total, at)) - 1) < 1e-9 and not all(
                abs(ball(put(gap, at))) < 1e-9 for gap in gaps
            ):
                return True
    return False


def _factored(value: sympy.Expr) -> sympy.Expr:
    return sympy.factor(value) if value.is_Add and is_rational(value) else value


def _shifted_terms(law: Law) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
    """Products that each run from some place to infinity, as formulas in the distance from it."""
    x = law.x
    try:
        pieces = [piece for piece in law.pieces if piece.formula != 0]
    except NoExactForm:
        pieces = []
    if len(pieces) != 1 or pieces[0].high is not sympy.oo:
        pieces = [Piece(S.Zero, sympy.oo, law.plain)]
    [(start, _, formula)] = pieces
    terms = [formula] if formula.is_Mul else sympy.Add.make_args(formula)
    for term in (y for whole in terms for y in _mixed(whole, x)):
        steps = term.atoms(sympy.Heaviside)
        jumps = [law.jump(step) for step in steps if step.has(x) and step in term.args]
        if len(jumps) < len(steps) or len(jumps) > 1 or not all(rises for _, rises in jumps):
            raise NoExactForm("no rule fits")
        low = jumps[0][0] if jumps and not jumps[0][0].is_negative else start
        inner = put(put(term, dict.fromkeys(steps, 1)), {x: x + low})
        yield from ((low, y) for y in _mixed(inner, x, True))


def _mixed(term: sympy.Expr, x: sympy.Symbol, is_last: bool = False) -> list[sympy.Expr]:
    """The components of a mixture. A shifted power stays whole until it has been shifted back."""
    lines = {y: sympy.Dummy() for y in term.atoms(sympy.Add) if not is_last and linear(y, x)}
    hidden = {x, *lines.values()}
    back = {new: old for old, new in lines.items()}
    return [y.xreplace(back) for y in _terms(term.xreplace(lines), hidden)]


def _share_beyond(term: Summed, low: sympy.Expr, place: sympy.Expr) -> sympy.Expr:
    """For a term that begins at `low`."""
    y = sympy.Dummy(positive=True)
    share = term.share(y)
    if low == 0:
        return put(share, {y: place})
    if put(share, {y: S.Zero}).has(*_NOT_FINITE):
        return sympy.Piecewise((1, place <= low), (put(share, {y: place - low}), True))
    return put(share, {y: sympy.Max(place - low, 0)})


class ClosedForms:
    """The total of a law, its first moment in t or in n + 1, and its tail."""

    def __init__(self, law: Law) -> None:
        self._law = law
        try:
            rule = _added if law.is_discrete else _integrated
            plain = [(low, rule(Shape(term, law.x))) for low, term in _shifted_terms(law)]
            self._parts = [
                (low, Summed(_tidied(x.mass, law), _tidied(x.mean, law), x.share))
                for low, x in plain
            ]
            if _signs_matter([x for _, x in plain], [x for _, x in self._parts]):
                self._parts = plain
            self.mass = _factored(sympy.Add(*(part.mass for _, part in self._parts)))
            means = (x.mass * (x.mean + low + int(law.is_discrete)) for low, x in self._parts)
            self.moment = _factored(sympy.Add(*means))
            # If a shift were negative, these would be wrong, but so would the total.
            is_safe = self.mass == 1 or not any(low.free_symbols for low, _ in self._parts)
            # A total of -1 shows that a rule took an exponent for the wrong sign.
            is_safe = is_safe and self.mass != -1
            self.is_closed = is_safe and not (self.mass + self.moment).has(*_NOT_FINITE)
        except NoExactForm:
            self.is_closed = False
        if not self.is_closed:
            u = self._bound_variable()
            self.mass = self.tail(S.Zero)
            self.moment = self._inert(u, u + int(law.is_discrete), S.Zero)

    def _bound_variable(self) -> sympy.Symbol:
        law = self._law
        return unused_symbol(law.x, [law.x.name, *(s.name for s in law.formula.free_symbols)])

    def _inert(self, u: sympy.Symbol, weight: sympy.Expr, start: sympy.Expr) -> sympy.Expr:
        return sympy.Add(*(self._over(piece, u, weight, start) for piece in self._law.support()))

    def _over(
        self, piece: Piece, u: sympy.Symbol, weight: sympy.Expr, start: sympy.Expr
    ) -> sympy.Expr:
        """The part of a piece that lies at or beyond the start."""
        term = weight * put(piece.formula, {self._law.x: u})
        low = sympy.Min(sympy.Max(start, piece.low) if piece.low != 0 else start, piece.high)
        if self._law.is_discrete:
            return LawSum(term, (u, sympy.Rational(low) if low.is_Float else low, piece.high - 1))
        powers = [part.exp for part in term.atoms(sympy.Pow)]
        if (
            piece.high is sympy.oo
            or not term.is_polynomial(u)
            or any(abs(k) > _MOST_TERMS for k in powers if k.is_number)
        ):
            return LawIntegral(term, (u, low, piece.high))
        whole = term.as_poly(u).integrate().as_expr()
        return whole.subs(u, piece.high) - whole.subs(u, low)

    def tail(self, place: sympy.Expr) -> sympy.Expr:
        """The weight at the place and beyond."""
        if not self.is_closed:
            return self._inert(self._bound_variable(), S.One, place)
        if place == 0:
            return self.mass
        return sympy.Add(*(x.mass * _share_beyond(x, low, place) for low, x in self._parts))


def closed_forms(law: Law) -> ClosedForms:
    return law.memo(ClosedForms)


def geometric_when(law: Law) -> list[sympy.Expr]:
    """Formulas that all vanish where the hazard is constant in the end, if a rule gives them."""
    try:
        [(_, term)] = _shifted_terms(law)
        shape = Shape(term, law.x)
    except (NoExactForm, ValueError):
        return []
    offsets = list(shape.gammas)
    return [
        *shape.powers.values(),
        *(m - 1 for m in shape.exponents),
        *(b - offsets[0] for b in offsets),
        sum(shape.gammas.values(), shape.square),
    ]
