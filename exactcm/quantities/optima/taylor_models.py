"""Taylor models in floats: a polynomial over a cell, and a bound on all that it leaves out.

A model is an array whose last axis holds the coefficients, for moves from -1 to 1, and then that bound, which
also takes in every rounding error. The other axes hold all terms of a series at once.

Jets over a box divide by the least value of each term, which a long run makes tiny. Models never do. They
bound values far better, and up to edges, but say nothing of derivatives.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, product
from math import comb, perm, prod
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq_mpoly_ctx
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.fields import Scalar, formal, to_fmpq
from exactcm.caching import cached
from exactcm.quantities.calculus.jets import JetBox, Orders, factored_once
from exactcm.quantities.floats.rounding import SLACK, UNIT, Floats, nearest_float
from exactcm.quantities.optima import cells, ranges
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.optima.scopes import as_balls, ranges_over
from exactcm.quantities.proved.float_sums import logarithm
from exactcm.quantities.terms import Interval

#: The degree of the remainder, by the number of parameters that move.
_DEGREES = (2, 8, 4, 4)
#: Along each axis, a polynomial is bounded on this many even parts. Their ends are exact as floats.
_PARTS = (1, 32, 8, 4)
#: The share of a part by which an end may move out, to be a simpler fraction.
_MARGIN = mpq(1, 4)
#: Added to each remainder, for underflow.
FLOOR = 1e-100
_UNDERFLOW = 1e-300
_BITS = 48
#: Against the size of a model, the least value about which its logarithm is expanded. It is above a half.
_LEAST_CENTRE = 0.6
_NAT = 1.4426950408889634


class _Tables(NamedTuple):
    monomials: list[Orders]
    #: Entry (i, j, k) is 1 if monomial i times monomial j is monomial k.
    products: Floats
    #: The i and the j of those entries, and a row for each that has its 1 at k.
    pairs: tuple[Any, Any, Floats]
    #: 1 where the product of two entries is no monomial. The remainder is an entry too.
    cut_off: Floats
    #: The Bernstein coefficients of each monomial, by part along each axis and then by coefficient.
    bernstein: Floats


@lru_cache(maxsize=4)
def _tables(count: int) -> _Tables:
    degree = _DEGREES[count]
    grid = list(product(range(degree), repeat=count))
    monomials = [x for x in grid if sum(x) < degree]
    powers = np.array(monomials).reshape(len(monomials), count)
    products = (powers[:, None, None] + powers[None, :, None] == powers).all(axis=-1)
    first, second, places = np.nonzero(products)
    pairs = first, second, np.eye(len(monomials) + 1)[places]
    cut_off = np.ones((len(monomials) + 1,) * 2)
    cut_off[first, second] = 0
    return _Tables(monomials, products * 1.0, pairs, cut_off, _bernstein(powers, degree))


def _bernstein(powers: Any, degree: int) -> Floats:
    """On [a, b], coefficient i of x^k is the mean product of k out of i b's and degree - 1 - i a's.

    Each is at most 1, and is off by at most 2 `degree` roundings of that, for each axis.
    """
    count = powers.shape[1]
    ends = np.linspace(-1, 1, _PARTS[count] + 1)[:, None]
    sums = np.zeros((degree, _PARTS[count], degree))
    sums[0] = 1
    for k in range(degree - 1):
        sums[1:] += sums[:-1] * np.where(k < np.arange(degree), ends[1:], ends[:-1])
    means = sums / np.reshape([comb(degree - 1, k) for k in range(degree)], (-1, 1, 1))
    table = np.ones((len(powers), 1, 1))
    for column in powers.T:
        table = table[:, :, None, :, None] * means[column][:, None, :, None, :]
        table = table.reshape(len(powers), table.shape[1] * _PARTS[count], -1)
    return table


def size(models: Floats) -> Floats:
    """A bound on the absolute value, but for its own rounding."""
    return np.add.reduce(np.abs(models), -1)


def widened(models: Floats, errors: Any) -> Floats:
    result = models.copy()
    result[..., -1] = (result[..., -1] + errors) * (1 + 256 * UNIT) + FLOOR
    return result


def summed(models: Floats, axis: int = 0) -> Floats:
    count = models.shape[axis]
    return widened(models.sum(axis), size(models).sum(axis) * UNIT * (count + 1))


def plus(*models: Floats) -> Floats:
    return widened(sum(models[1:], models[0]), sum(map(size, models)) * UNIT * (len(models) + 1))


def scaled(models: Floats, factors: Any) -> Floats:
    """Each factor may be off by a few roundings."""
    result = models * np.asarray(factors)[..., None]
    result[..., -1] = np.abs(result[..., -1])
    return widened(result, 8 * UNIT * size(result))


class ModelBox:
    """The arithmetic of models over one cell. One with no bound is not finite."""

    plus = staticmethod(plus)

    def __init__(self, field: Any, cell: Cell, may_centre: bool) -> None:
        self._may_centre = may_centre
        self.field, self.cell, self.axes = field, cell, cells.free_axes(cell)
        self.degree, self._tables = _DEGREES[len(self.axes)], _tables(len(self.axes))
        self.width = len(self._tables.monomials) + 1
        self.unknown = self.constant(0.0, np.inf)
        #: Against the sizes of its entries, this gives a model's remainder after up to 16 more roundings.
        self._rounded = np.array([*[17 * UNIT] * (self.width - 1), 1 + 256 * UNIT])
        self.clock = budget.Clock("bounding a quantity over a cell")
        self._found: dict[Any, Floats] = {}
        self._lost_once = self._lost(1)

    def forget(self) -> None:
        self._found.clear()

    def constant(self, value: Any, error: Any = 0.0) -> Floats:
        result = np.zeros((*np.shape(value), self.width))
        result[..., 0], result[..., -1] = value, error + 2 * UNIT * np.abs(value)
        return result

    def _lost(self, count: int) -> Floats:
        """The share of each product of two entries that goes into the remainder, in a sum of so many."""
        return self._tables.cut_off + (count + 4) * self.width * 4 * UNIT

    def times(self, a: Floats, b: Floats) -> Floats:
        first, second, places = self._tables.pairs
        result = (a.take(first, -1) * b.take(second, -1)) @ places
        result[..., -1] = np.vecdot(np.abs(a) @ self._lost_once, np.abs(b)) + FLOOR
        return result

    def dot(self, rows: Floats, matrix: Floats) -> Floats:
        """Each row of models times a matrix of models."""
        (inner, outer, _), tables, count = matrix.shape, self._tables, self.width - 1
        flat = rows.reshape(-1, inner * self.width)
        acting = np.zeros((inner, self.width, outer, self.width))
        moved = matrix[..., :-1].reshape(-1, count) @ tables.products.reshape(count, -1)
        acting[:, :-1, :, :-1] = moved.reshape(inner, outer, count, count).transpose(0, 2, 1, 3)
        result = (flat @ acting.reshape(inner * self.width, -1)).reshape(-1, outer, self.width)
        losses = (np.abs(matrix) @ self._lost(inner)).transpose(0, 2, 1).reshape(-1, outer)
        result[..., -1] = np.abs(flat) @ losses + FLOOR
        return result.reshape(*rows.shape[:-2], outer, -1)

    def _polynomial(self, u: Floats, coefficients: Sequence[float], error: Any) -> Floats:
        """From the first power of u on, with that much more error. Coefficients may be rounded."""
        powers, factors = u[None], np.array(coefficients)
        while missing := len(factors) - len(powers):
            powers = np.concatenate([powers, self.times(powers[:missing], powers[-1])])
        flat = powers.reshape(len(factors), -1)
        result, sizes = (x.reshape(u.shape) for x in (factors @ flat, abs(factors) @ abs(flat)))
        result[..., -1] = sizes @ self._rounded + error
        return result

    def _relative(self, x: Floats, centre: Floats) -> tuple[Floats, Floats]:
        """The u with x = centre (1 + u), and a bound on its size."""
        u = x / centre[..., None]
        rounding = np.abs(u) @ self._rounded
        u[..., 0] -= 1
        u[..., -1] = rounding + 2 * UNIT
        return u, size(u) * (1 + 256 * UNIT)

    def eta(self, x: Floats) -> Floats:
        """In bits, where x is not negative. With x = g (1 + u), that is -g ((1 + u) ln g + u + φ) nats.

        Here φ = (1 + u) ln(1 + u) - u, and g is above half of x, so |u| <= 1. Then 0 <= φ <= u^2, and its
        Taylor series leaves out at most |u|^K / (K - 1), or that over K (1 - |u|). Each term takes the
        best of these facts.
        """
        whole = size(x)
        centre = np.maximum(x[..., 0], whole * _LEAST_CENTRE + FLOOR)
        (u, reach), top = self._relative(x, centre), self.degree
        reach = np.minimum(reach, 1)
        series = [1.0, *((-1) ** k / (k * (k - 1)) for k in range(2, top))]
        left = SLACK / (top - 1) * reach**top / np.maximum(top * (1 - reach), 1)
        close, half = self._polynomial(u, series, left), SLACK / 2 * reach**2
        u[..., 0] += half
        u[..., -1] += half
        logs = logarithm(centre)
        result = np.where(close[..., -1:] < u[..., -1:], close, u) * (-_NAT * centre)[..., None]
        rest, logs = np.abs(result) @ self._rounded, -_NAT * logs
        result += x * logs[..., None]
        linear = np.abs(logs)
        result[..., -1] = (rest + linear * x[..., -1]) + 64 * UNIT * (1 + linear) * whole + FLOOR
        return result

    def power(self, x: Floats, exponent: Any) -> Floats:
        self.clock.check()
        if exponent.denominator == 1 and exponent != -1:
            base = x if exponent > 0 else self.power(x, -1)
            return reduce(self.times, [base] * abs(int(exponent)))
        (u, reach), top, k = self._relative(x, x[0]), self.degree, mpq(exponent)
        if not reach < 0.99 or (x[0] < 0 and k != -1):
            return self.unknown
        *series, last = (
            float(prod((k - i) / (i + 1) for i in range(j))) for j in range(1, top + 1)
        )
        farthest = (
            1 / (1 - reach) if k == -1 else max((1 + s * reach) ** float(k - top) for s in (1, -1))
        )
        left = SLACK * abs(last) * reach**top * farthest
        whole = plus(self.constant(1.0), self._polynomial(u, series, left))
        if k == -1:
            return scaled(whole, 1 / x[0])
        with balls.precision(80):
            return scaled(whole, float(arb(x[0]) ** to_fmpq(k)))

    def _within(self, ends: Interval) -> Floats:
        if ends[1] - ends[0] == np.inf:
            return self.unknown
        low, high = ends
        return widened(
            self.constant(nearest_float((low + high) / 2)), nearest_float((high - low) / 2)
        )

    @cached
    def _moves(self) -> tuple[Any, list[Any]]:
        context = fmpq_mpoly_ctx.get(("h", len(self.cell)))
        sides = zip(self.cell, context.gens(), strict=True)
        return context, [to_fmpq((a + b) / 2) + to_fmpq((b - a) / 2) * h for (a, b), h in sides]

    def _of_polynomial(self, polynomial: Any, divisor: Any) -> Floats:
        """It is moved to the cell exactly, so that nothing cancels in floats."""
        ranges.require_small(polynomial.degrees(), self.cell)
        context, moves = self._moves
        moved = context.from_dict(polynomial.to_dict()).compose(*moves) / divisor
        table = {tuple(x[k] for k in self.axes): nearest_float(c) for x, c in moved.terms()}
        result = np.array([*(table.pop(x, 0.0) for x in self._tables.monomials), 0.0])
        rest = sum(map(abs, table.values()))
        return widened(result, rest + UNIT * (2 * size(result) + (len(table) + 2) * rest))

    def of(self, value: Scalar) -> Floats:
        """An element of the field."""
        if (found := self._found.get(value)) is None:
            found = self._found[value] = self._of_element(self.field.one * value)
        return found

    def _of_element(self, value: Scalar) -> Floats:
        if (number := self.field.constant(value)) is not None:
            return self.constant(nearest_float(number), FLOOR)
        over = ranges_over(self.field, self.cell)
        if not self.axes or self.field.number(value) is not None:
            return self._within(over(value))
        if self.field.has_irrationals:
            return self._of_real(formal(value))
        if value.denominator.is_constant():
            return self._of_polynomial(value.numerator, value.denominator.leading_coefficient())
        if (found := self._of_factors(self.field, value, self.of))[-1] < size(found[1:-1]) / 4:
            return found
        plain = self._within(over(value))
        return found if found[-1] < plain[-1] else plain

    def _of_factors(self, field: Any, value: Scalar, of_factor: Any) -> Floats:
        scale, factors = factored_once(field, value)
        powers = (self.power(of_factor(x), k) for x, k in factors)
        return reduce(self.times, powers, self.constant(nearest_float(scale), _UNDERFLOW))

    def _of_real(self, value: Scalar) -> Floats:
        """A rational function of the parameters and of irrational numbers."""

        def of_factor(factor: Scalar) -> Floats:
            if (key := ("factor", factor)) not in self._found:
                powers, coefficients = zip(*factor.numerator.terms(), strict=True)
                parts = self.constant([nearest_float(c) for c in coefficients])
                for index, exponents in enumerate(np.array(powers, dtype=int).T):
                    self.clock.check()
                    if exponents.any():
                        repeated = [self._variable(index)] * exponents.max()
                        table = accumulate(repeated, self.times, initial=self.constant(1.0))
                        parts = self.times(parts, np.array(list(table))[exponents])
                self._found[key] = summed(parts)
            return self._found[key]

        return self._of_factors(self.field.formal, value, of_factor)

    def _variable(self, index: int) -> Floats:
        if (key := ("variable", index)) not in self._found:
            own = self.field.generators[index] if index < self.field.first_parameter else None
            if own and own.function == "root" and not own.is_constant:
                base, degree = own.arguments
                root = self.power(self.of(base), 1 / self.field.constant(self.field.one * degree))
                found = self.times(root, self.of(own.scale))
            else:
                variable = formal(self.field.variable(index))
                found = self.from_jets(lambda box: box.of(variable))
            self._found[key] = found
        return self._found[key]

    def table(self, rows: Iterable[Mapping[int, Scalar]], length: int) -> Floats:
        zero = np.zeros(self.width)
        return np.array(
            [[self.of(row[j]) if j in row else zero for j in range(length)] for row in rows]
        )

    def from_jets(self, jet: Any) -> Floats:
        """By Taylor's theorem, if the way from the middle to each valid point is valid."""
        names, top = [self.field.names[k] for k in self.axes], self.degree * bool(self.axes)
        with balls.precision(_BITS + 24):
            radii = [balls.ball((self.cell[k][1] - self.cell[k][0]) / 2) for k in self.axes]

            def moved(cell: Cell, order: int) -> dict[Orders, arb]:
                box = JetBox(self.field, as_balls(self.field, cell), order, names, _BITS)
                return {
                    x: prod(map(pow, radii, x), start=c)
                    for x, c in box.coefficients(jet(box)).items()
                }

            whole = moved(self.cell, top)
            plain = self._within(ranges.ends_of(whole[self._tables.monomials[0]]))
            rest = sum((abs(c) for x, c in whole.items() if sum(x) == top), arb(0))
            if not (top and self._may_centre and rest < plain[-1]):
                return plain
            centre = moved(cells.middle(self.cell), top - 1)
            result = np.array([*(float(centre[x]) for x in self._tables.monomials), 0.0])
            rest += sum(c.rad() for c in centre.values())
            return widened(result, float(rest.upper()) + 2 * UNIT * size(result))

    def _on_parts(self, model: Floats) -> tuple[Floats, float]:
        """The Bernstein coefficients of its polynomial on each part, and a bound on all else."""
        table = self._tables.bernstein
        values = model[:-1] @ table.reshape(len(table), -1)
        return values.reshape(table.shape[1:]), model[-1] + 8 * self.width * UNIT * size(model)

    def range(self, model: Floats) -> Interval:
        values, error = self._on_parts(model)
        if not np.isfinite(error):
            return ranges.ANYTHING
        return mpq(values.min()) - mpq(error), mpq(values.max()) + mpq(error)

    def _at(self, axis: int, place: Any) -> mpq:
        """So many parts along a side."""
        a, b = self.cell[axis]
        return a + (b - a) * place / _PARTS[len(self.axes)]

    def peak(self, model: Floats) -> tuple[Cell, mpq]:
        """The first corner of a part at which a finite model is highest, and a lower bound there."""
        (values, error), point = self._on_parts(model), self.cell
        best, count = values[:, 0].argmax(), len(self.axes)
        for axis, k in zip(self.axes, np.unravel_index(best, [_PARTS[count]] * count), strict=True):
            point = cells.with_side(point, axis, x := self._at(axis, int(k)), x)
        return point, mpq(values[best, 0]) - mpq(error)

    def part_above(self, model: Floats, level: mpq) -> Cell | None:
        """A cell with simple ends, outside which a finite model is below the level. None if it all is."""
        (values, error), part, count = self._on_parts(model), self.cell, len(self.axes)
        lowered = np.nextafter(nearest_float(level - mpq(error)), -np.inf)
        above = (values.max(axis=1) >= lowered).reshape([_PARTS[count]] * count)
        if not above.any():
            return None
        for axis, places in zip(self.axes, above.nonzero(), strict=True):
            (a, b), first, last = part[axis], int(places.min()), int(places.max()) + 1
            low = cells.simplest(self._at(axis, first - _MARGIN), self._at(axis, first))
            high = cells.simplest(self._at(axis, last), self._at(axis, last + _MARGIN))
            part = cells.with_side(part, axis, max(a, low), min(b, high))
        return part

    def guess(self, model: Floats, point: Cell) -> float:
        """Its polynomial at a point of the cell."""
        sides = ((point[k][0], *self.cell[k]) for k in self.axes)
        moves = np.array([float((2 * x - a - b) / (b - a)) for x, a, b in sides])
        return float((moves ** np.array(self._tables.monomials)).prod(axis=1) @ model[:-1])

    def turn(self, model: Floats, start: mpq) -> mpq | None:
        """On a line, about where its polynomial has a maximum, by Newton's method from that place."""
        (a, b), coefficients = self.cell[self.axes[0]], list(enumerate(model[:-1].tolist()))
        move = float((2 * start - a - b) / (b - a))
        for _ in range(3):
            slope, bend = (
                sum(perm(k, j) * c * move ** (k - j) for k, c in coefficients[j:]) for j in (1, 2)
            )
            if not (bend < 0 and abs(move := move - slope / bend) < 1):
                return None
        return (a + b + (b - a) * mpq(move)) / 2

    def bends(self, model: Floats) -> dict[int, float]:
        """For each axis, how far the model is from a straight line along it."""
        powers = np.array(self._tables.monomials)
        weights = np.abs(model[:-1]) * powers.sum(axis=1) ** 2 * (powers.sum(axis=1) > 1)
        return dict(zip(self.axes, weights @ powers, strict=True))
