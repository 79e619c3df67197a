"""Laws that are sums of polynomials times exponentials, and the hidden stages that produce them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cmp_to_key, partial, reduce
from typing import NamedTuple

import sympy

from exactcm.algebra import sparse
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.reading import read_expression
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.errors import InvalidModel, NoExactForm
from exactcm.laws import constants
from exactcm.laws.formulas import call, power, put
from exactcm.laws.law import Law, linear

#: The coefficient of x^degree base^x, or of x^degree exp(base x), by base and degree.
Exponentials = dict[tuple[sympy.Expr, int], sympy.Expr]

_MOST_POLES = 8
_LONGEST_HEAD = 200


def _with_one_gamma(formula: sympy.Expr, x: sympy.Symbol) -> sympy.Expr:
    """Gamma functions that differ by a few whole steps become multiples of the first of them."""
    calls = [part for part in formula.atoms(sympy.gamma) if part.has(x)]
    if len(calls) < 2:
        return formula
    values = {}
    for part in calls:
        gaps = (part.args[0] - other.args[0] for other in calls)
        if gap := max(k for k in gaps if k.is_Integer and k <= _MOST_POLES):
            least = part.args[0] - gap
            values[part] = sympy.Mul(sympy.gamma(least), *(least + k for k in range(gap)))
    return put(formula, values)


def exponentials(formula: sympy.Expr, x: sympy.Symbol) -> Exponentials | None:
    """The formula as a short sum of polynomials times exponentials, if it is one on its face."""
    join = sympy.Mul if x.is_integer else sympy.Add

    def added(items: Iterator[tuple[tuple[sympy.Expr, int], sympy.Expr]]) -> Exponentials:
        found: Exponentials = {}
        for key, c in items:
            found[key] = found.get(key, 0) + c
        if len(found) > 4 * _MOST_POLES:
            raise NoExactForm("too many terms")
        return {key: c for key, c in found.items() if c != 0}

    def times(a: Exponentials, b: Exponentials) -> Exponentials:
        return added(
            ((join(r, s), i + j), c * d) for (r, i), c in a.items() for (s, j), d in b.items()
        )

    def read(part: sympy.Expr) -> Exponentials:
        if part == x or not part.has(x):
            return {(join(), 1): sympy.S.One} if part == x else {(join(), 0): part}
        if part.is_Add:
            return added(item for term in part.args for item in read(term).items())
        if part.is_Mul:
            return reduce(times, map(read, part.args))
        base, exponent = part.as_base_exp()
        if exponent.is_Integer and 1 < exponent <= _MOST_POLES:
            return reduce(times, [read(base)] * int(exponent))
        if base.has(x) or not (line := linear(exponent, x)):
            raise NoExactForm("not an exponential")
        ratio, factor = (call(sympy.exp, k) if base is sympy.E else power(base, k) for k in line)
        return {(ratio if x.is_integer else line[0] * sympy.log(base), 0): factor}

    formula = _with_one_gamma(formula, x)
    if any(part.has(x) for part in formula.atoms(sympy.gamma)):
        return None
    try:
        return read(formula) if formula != 0 else {}
    except NoExactForm:
        return None


def is_rational(value: sympy.Expr) -> bool:
    """Whether it is a rational function of parameters on its face."""
    if value.is_Add or value.is_Mul or (value.is_Pow and value.exp.is_Integer):
        return all(map(is_rational, value.args))
    return bool(value.is_Rational or value.is_Symbol)


def element(field: Field, value: sympy.Expr) -> Scalar:
    """Raises NoExactForm unless the value is rational in the parameters and the field's own numbers."""
    if is_rational(value):
        return read_expression(value).value(field)
    if field.has_irrationals:
        with suppress(InvalidModel):
            return read_expression(value).value(field)
    raise NoExactForm("the law has an irrational constant")


class Stages(NamedTuple):
    """A chain of hidden stages whose time to leave has the law. In continuous time, these are rates."""

    start: Vector
    moves: list[Vector]
    exits: list[Scalar]

    def entries(self) -> list[Scalar]:
        rows = (self.start, *self.moves, dict(enumerate(self.exits)))
        return [x for row in rows for x in row.values() if x]


def _in_turn(field: Field, terms: list[Scalar], poles: list[Scalar], is_discrete: bool) -> Stages:
    """One stage for each pole, from the first terms or derivatives. Each stage leads to the next, or out."""
    found = CFinite.in_turn(field, terms, poles).column
    column = [found.get(k, field.zero) for k in range(max(found, default=-1) + 1)]
    beyond, moves, exits = field.zero, [], []
    for k in reversed(range(len(column))):
        weight = (column[k] + beyond) / (int(is_discrete) - poles[k])
        moves.append(sparse.add([{k: poles[k] * int(is_discrete), k + 1: beyond / weight}]))
        exits.append(column[k] / weight)
        beyond = weight
    return Stages({0: beyond}, moves[::-1], exits[::-1])


def _side_by_side(terms: dict[Scalar, Scalar], is_discrete: bool) -> Stages:
    exits = [int(is_discrete) - pole for pole in terms]
    start = {k: c / exits[k] for k, c in enumerate(terms.values())}
    return Stages(start, [{k: x} if is_discrete else {} for k, x in enumerate(terms)], exits)


def _in_a_loop(field: Field, terms: list[Scalar], period: int, ratio: Scalar) -> Stages:
    """After the terms, the last `period` of them repeat, times the ratio."""
    weights = [sum(terms[-period:]) * ratio / (1 - ratio)]
    for term in reversed(terms):
        weights.insert(0, weights[0] + term)
    size = len(terms)
    moves = [{k + 1 - period * (k + 1 == size): weights[k + 1] / weights[k]} for k in range(size)]
    return Stages({0: weights[0]}, moves, [x / w for x, w in zip(terms, weights, strict=False)])


def _candidates(law: Law, field: Field, sign: Callable[[Scalar], int]) -> Iterator[Stages]:
    head, is_discrete = law.pieces[-1].low, law.is_discrete
    forms = [exponentials(formula, law.x) for formula in law.phases]
    if None in forms or head > _LONGEST_HEAD * is_discrete:
        return
    head, keys = int(head), {key for form in forms for key in form or ()}

    def compared(a: Scalar, b: Scalar) -> int:
        return sign(a - b)

    def first(count: int) -> list[Scalar]:
        return [element(field, law.exactly(n)) for n in range(count)]

    if len(forms) > 1:
        if len(keys) == 1 and not (key := keys.pop())[1]:
            ratio = element(field, power(key[0], sympy.Integer(len(forms))))
            yield _in_a_loop(field, first(head + len(forms)), len(forms), ratio)
        return
    terms = {(element(field, b), k): element(field, c) for (b, k), c in (forms[0] or {}).items()}
    counts = {pole: 1 + max(k for b, k in terms if b == pole) for pole, _ in terms}
    poles = [pole for pole, count in counts.items() for _ in range(count)]
    if len(poles) > _MOST_POLES or len(terms) < len(keys):
        return
    if len(poles) == len(counts) and not head:
        yield _side_by_side({pole: c for (pole, _), c in terms.items()}, is_discrete)
    # With the fastest stages first, the weights are most often positive.
    poles = [field.zero] * head + sorted(poles, key=cmp_to_key(compared))
    derivatives = (
        sum(c * math.perm(j, k) * b ** (j - k) for (b, k), c in terms.items() if k <= j)
        for j in range(len(poles))
    )
    values = first(len(poles)) if is_discrete else [field.zero + x for x in derivatives]
    yield _in_turn(field, values, poles, is_discrete)


def _generic_sign(field: Field, value: Scalar) -> int:
    generic = constants.generic_point(field.symbols)
    number = field.substitute(value, [element(QQ, generic[x]) for x in field.symbols], QQ)
    return int(number > 0) - int(number < 0)


def stages(
    law: Law, field: Field, sign_of: Callable[[Field, Scalar], int] = _generic_sign
) -> Stages | None:
    """A chain whose entries have a positive sign, by default at some values of the parameters, if one is found."""
    sign = partial(sign_of, field)
    with suppress(NoExactForm, ZeroDivisionError):
        for found in _candidates(law, field, sign):
            if all(sign(x) > 0 for x in found.entries()) and any(found.exits):
                return found if sum(found.start.values()) == 1 else None
    return None
