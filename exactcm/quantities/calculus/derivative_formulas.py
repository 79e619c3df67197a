"""The formula of a derivative. That of a series comes from the differentiated matrix recurrence."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from operator import sub

import sympy

from exactcm import budget
from exactcm.algebra import expressions, graphs, sparse, univariate
from exactcm.algebra.closed_forms import factored_in, partial_fractions, sum_over_poles
from exactcm.algebra.expressions import to_sympy, unused_symbol
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.slopes import slope
from exactcm.algebra.weighted import Weighted
from exactcm.errors import NoExactForm, Undefined
from exactcm.quantities.calculus.jets import Orders
from exactcm.quantities.symbolic.sums import DerivedIntegral, DerivedSum
from exactcm.quantities.terms import Terms

_Coefficients = dict[Orders, sympy.Expr]
#: How many terms of a polynomial in FLINT cost as much as one of these in sympy.
_DEARNESS = 100
_HIGHEST_GATHERED = 6
_SECONDS_A_NODE = 5e-5
_STAGE = "the formula of a derivative"


def _affordable(formula: sympy.Expr) -> sympy.Expr:
    """A pass of sympy over a formula cannot be interrupted, so it is refused on an estimate."""
    for size, _ in enumerate(sympy.preorder_traversal(formula)):
        budget.require("seconds", size * _SECONDS_A_NODE, _STAGE)
    return formula


def derivative_formula(inner: Terms, orders: Orders, at: Substitution) -> sympy.Expr:
    bodies = [atom.as_series(c) for atom, c in inner.atoms.items()]
    if bodies and all(bodies):
        with suppress(NoExactForm, Undefined):
            return sympy.Add(*(_SeriesFormula(x, orders, at).formula() for x in bodies if x))
    symbols = at.source.symbols
    found = inner.formula()
    # sympy's own higher derivatives take time exponential in the order.
    steps = [x for x, k in zip(symbols, orders, strict=True) for _ in range(k)]
    for x in budget.timed(steps, _STAGE):
        found = _affordable(found).diff(x)
    if len(steps) > 1:
        found = sympy.factor_terms(sympy.signsimp(_affordable(found)))
    values = {x: to_sympy(at.target, image) for x, image in zip(symbols, at.images, strict=True)}
    return found.subs({x: y for x, y in values.items() if x != y}, simultaneous=True)


def taylor_coefficient(field: Field, value: Scalar, orders: Orders) -> Scalar:
    for name, order in zip(field.names, orders, strict=True):
        for k in range(order):
            value = slope(field, value, name) / (k + 1)
    return field.zero + value


def _less(a: Orders, b: Orders) -> Orders:
    return tuple(map(sub, a, b))


def _of_product(a: _Coefficients, b: _Coefficients, orders: Orders) -> sympy.Expr:
    """One Taylor coefficient of a product, multiplied out."""
    pairs = ((c, b[y]) for x, c in a.items() if (y := _less(orders, x)) in b)
    terms = [c * term for c, other in pairs for term in sympy.Add.make_args(other)]
    budget.require("terms", _DEARNESS * len(terms), "the formula of a derivative of this order")
    return sympy.Add(*terms)


def _logarithm(f: _Coefficients) -> _Coefficients:
    """The Taylor coefficients of ln f, from f (ln f)' = f'. sympy's own derivatives would take hours."""
    (lowest, first), *later = f.items()
    ratios, clock = {x: c / first for x, c in later}, budget.Clock(_STAGE)
    slopes: _Coefficients = {}
    for x, ratio in ratios.items():
        clock.check()
        slopes[x] = sum(x) * ratio - _of_product(ratios, slopes, x)
    return {lowest: sympy.log(first)} | {x: c / sum(x) for x, c in slopes.items()}


class _SeriesFormula:
    def __init__(self, body: Weighted, orders: Orders, at: Substitution) -> None:
        self._body, self._orders, self._at, self._field = body, orders, at, at.target
        self._lower = list(product(*(range(k + 1) for k in orders)))
        self._weights = {
            x: univariate.trim([self._coefficient(c, x) for c in body.weight]) for x in self._lower
        }
        default = expressions.t if body.continuous else expressions.n
        self._index = unused_symbol(default, self._field.names)

    def _coefficient(self, value: Scalar, orders: Orders) -> Scalar:
        return self._at(taylor_coefficient(self._at.source, value, orders))

    def _sequences(self) -> dict[Orders, CFinite]:
        """The Taylor coefficients of f. They share a matrix, with one block for each."""
        f = self._body.sequence
        place = {orders: k * f.order for k, orders in enumerate(self._lower)}

        def spread(vector: sparse.Vector, fixed: Orders, sign: int) -> sparse.Vector:
            gaps = (
                (x, tuple(sign * (a - b) for a, b in zip(x, fixed, strict=True))) for x in place
            )
            return sparse.add(
                {place[block] + j: self._coefficient(x, gap) for j, x in vector.items()}
                for block, gap in gaps
                if min(gap) >= 0
            )

        row = spread(f.row, self._lower[0], 1)
        matrix = [spread(vector, start, 1) for start in place for vector in f.matrix]
        return {x: CFinite.of(self._field, row, matrix, spread(f.column, x, -1)) for x in place}

    def _summand(self, values: dict[Orders, sympy.Expr], n: sympy.Expr) -> sympy.Expr:
        """In nats, and without the part that is linear in the highest coefficient."""
        weights = {x: w for x, w in self._weights.items() if w}
        f, w = ({x: sympy.Dummy() for x in table} for table in (values, weights))
        top, lowest, logs = self._orders, self._lower[0], _logarithm(f)
        inner = {x: _of_product(f, logs, x) for x in self._lower if _less(top, x) in w}
        found = w.get(lowest, 0) * f[top] - _of_product(w, inner, top)
        found = sympy.expand_mul(found * math.prod(map(math.factorial, top)))
        found = sympy.collect(found, logs[lowest], sympy.factor_terms)
        written = {w[x]: factored_in(self._field, c, n) for x, c in weights.items()}
        found = found.xreplace(written | {f[x]: value for x, value in values.items()})
        # Gathering powers is slow with parameters, roots or a high order, and gains little there.
        is_plain = sum(top) <= _HIGHEST_GATHERED and not (
            self._field.names or self._field.has_irrationals or found.has(sympy.RootSum)
        )
        return sympy.powsimp(found, combine="exp", deep=True) if is_plain else found

    def _parts(self, own: dict[Orders, CFinite], period: int, offset: int) -> Iterator[sympy.Expr]:
        """Those of one residue class: the first terms, and a sum."""
        field, index, continuous = self._field, self._index, self._body.continuous
        split = {x: partial_fractions(field, f.generating_function) for x, f in own.items()}
        leading, has_tail = own[self._lower[0]], split[self._lower[0]][1]
        start = 0 if continuous else max(len(corrections) for corrections, _ in split.values())
        while has_tail and not continuous and not all(leading.terms(start + leading.order)[start:]):
            start += 1
        for n in (n for n in range(start) if leading[n]):
            values = {x: to_sympy(field, f[n]) for x, f in own.items()}
            yield self._summand(values, sympy.Integer(period * n + offset))
        if has_tail:
            values = {
                x: sum_over_poles(field, poles, index, continuous)
                for x, (_, poles) in split.items()
            }
            front, summand = self._summand(values, period * index + offset).as_independent(
                index, as_Add=False
            )
            yield front * (DerivedIntegral if continuous else DerivedSum)(
                summand, (index, start, sympy.oo)
            )

    def formula(self) -> sympy.Expr:
        sequences, continuous = self._sequences(), self._body.continuous
        first, parts = sequences[self._lower[0]], list[sympy.Expr]()
        # Where only some terms vanish, each residue class is summed alone.
        period = 1 if continuous else graphs.period(first.matrix)
        if all(first.terms(first.order + period)[first.order :]):
            period = 1
        for offset in range(period):
            own = {x: f.section(period, offset) if period > 1 else f for x, f in sequences.items()}
            parts += self._parts(own, period, offset)
        weight = tuple(self._weights[self._lower[0]])
        linear = Weighted(weight, sequences[self._orders], continuous).total()
        parts.append(to_sympy(self._field, -linear * math.prod(map(math.factorial, self._orders))))
        return sympy.Add(*(part / sympy.log(2) for part in parts))
