"""Coincidences that a generic formula assumes not to happen.

Each guard tests many points in floats, and errs on the side of suspicion: a suspect point is solved
again exactly. It also gives the equations of the coincidences, so that a whole surface of suspect
points is solved once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Protocol, cast

import numpy as np

from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.caching import Caching, cached
from exactcm.quantities.floats.factors import factored
from exactcm.quantities.floats.near_points import Blurred, vanishes
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Floats, Mask

_TOLERANCE = 2e-11
#: The relative error that is allowed for in finding eigenvalues, beside that of the entries.
_LEAST_NOISE = 1e-12
_MOST_VECTORS = 60
_LARGEST_ORDER = 6
_FEW_VECTORS, _SMALL_ORDER = 8, 3
_FEW_POINTS = 8
_SHIFTS = (0, 1, 2)


class Guard(Protocol):
    @property
    def complete(self) -> bool:
        """Whether every coincidence satisfies one of the systems of `equations`."""

    def suspects(self, points: Points) -> Mask:
        """True at least where a coincidence happens."""

    def equations(self) -> Iterator[list[Scalar]]:
        """Systems of functions. A coincidence makes all of one system vanish."""


def is_surely_signed(points: Points, values: Sequence[Scalar]) -> Mask:
    """Where none of the values is zero, or could be but for the rounding of the coordinates."""
    return np.asarray((np.abs(points.array(values)) > 0).all(axis=0) & (points.error(values) < 0.5))


@dataclass(frozen=True)
class Everywhere:
    """No test in floats is known, so every point is solved exactly."""

    complete = False

    def suspects(self, points: Points) -> Mask:
        return np.ones(points.count, dtype=bool)

    def equations(self) -> Iterator[list[Scalar]]:
        return iter(())


@dataclass(frozen=True, eq=False)
class Distinct:
    """These vectors, which have the same non-zero positions, stay different from each other."""

    vectors: tuple[tuple[Scalar, ...], ...]

    @property
    def complete(self) -> bool:
        return len(self.vectors) <= _MOST_VECTORS

    @property
    def is_small(self) -> bool:
        """Whether its equations are complete, and quicker to test than `suspects`."""
        return len(self.vectors) <= _FEW_VECTORS

    def suspects(self, points: Points) -> Mask:
        # Logarithms keep tiny probabilities apart, and unrelated weights keep the positions apart.
        weights = np.sqrt(np.arange(len(self.vectors[0])) * np.pi + 1)
        marks = np.array([weights @ np.log(points.array(vector)) for vector in self.vectors])
        gaps = np.diff(np.sort(marks, axis=0), axis=0)
        error = points.error(x for vector in self.vectors for x in vector)
        # A logarithm is below 700, and each is rounded once for every term of its mark.
        blur = _TOLERANCE + 3 * error + 2e-13 * len(weights)
        return ~(gaps > blur * weights.sum()).all(axis=0)

    def equations(self) -> Iterator[list[Scalar]]:
        for a, b in combinations(self.vectors[:_MOST_VECTORS], 2):
            yield [x - y for x, y in zip(a, b, strict=True) if x != y]


@dataclass(frozen=True, eq=False)
class Separate(Caching):
    """No orbit `row` M^n becomes periodic up to scale, and no two of them join at any shift.

    Orbits are watched through their sums, and through one more non-negative column.
    """

    field: Field
    rows: tuple[Vector, ...]
    matrix: Matrix
    column: Vector

    @property
    def complete(self) -> bool:
        return len(self.rows) == 1 and len(self.matrix) <= _LARGEST_ORDER

    @property
    def is_small(self) -> bool:
        return self.complete and len(self.matrix) <= _SMALL_ORDER

    def equations(self) -> Iterator[list[Scalar]]:
        return ([x] for x in self._equations)

    @cached
    def _equations(self) -> list[Scalar]:
        return list(self._gaps())

    def _gaps(self) -> Iterator[Scalar]:
        order, period = len(self.matrix), graphs.period(self.matrix)
        if order > _LARGEST_ORDER:
            return
        ones = dict.fromkeys(range(order), self.field.one)
        ratios = []
        for row in self.rows:
            tops, bottoms = (
                CFinite(self.field, row, self.matrix, column).terms(order + period + 3)[order:]
                for column in (self.column, ones)
            )
            ratios.append([top / bottom for top, bottom in zip(tops, bottoms, strict=True)])
            yield ratios[-1][0] - ratios[-1][period]
        for a, b in combinations(ratios, 2):
            yield from (x[0] - y[shift] for shift in _SHIFTS for x, y in ((a, b), (b, a)))

    def suspects(self, points: Points) -> Mask:
        order = len(self.matrix)
        matrix, rows = points.matrix(self.matrix, order), points.matrix(self.rows, order)
        [column] = points.matrix([self.column], order)
        error = points.error(x for v in (*self.matrix, *self.rows, self.column) for x in v.values())
        suspect = np.ones(points.count, dtype=bool)
        if len(self.rows) == 1:
            # `lost` bounds what underflow has taken from the row, which each division magnifies.
            ratios, row, lost = [], rows[0], np.zeros(points.count)
            for steps in (order, graphs.period(self.matrix)):
                for _ in range(steps):
                    row = np.einsum("ip,ijp->jp", row, matrix)
                    total = row.sum(axis=0)
                    row, lost = row / total, (2 * lost + 1e-300) / total
                ratios.append((row * column).sum(axis=0))
            blur = (_TOLERANCE + 12 * error) * order * ratios[0] + 4 * lost * column.sum(axis=0)
            suspect = ~(np.abs(ratios[0] - ratios[1]) > blur + 1e-300)
        if (testable := suspect & np.isfinite(error)).any():
            suspect[testable] = self._may_join(points.subset(testable))
        is_listed = order <= _LARGEST_ORDER and np.count_nonzero(suspect) > _FEW_POINTS
        if is_listed and isinstance(near := points.subset(suspect), Blurred):
            # Rough floats blur the eigenvalues at many points, of which few are near any equation.
            suspect[suspect] = self._is_near_an_equation(near) | self._may_join(near.plain)
        return suspect

    def _is_near_an_equation(self, near: Blurred) -> Mask:
        found, field = ~is_surely_signed(cast(Points, near), self._equations), self.field
        is_as_given = set(near.kinds) >= {*field.names} and not near.blur
        if all(self._equations) and not field.has_irrationals and is_as_given:
            # The rule of `subs` is far sharper, but it needs the floats as they were given.
            points = near.plain.subset(found)
            factors = {factor for x in self._equations for factor, _ in factored(field, x)[1]}
            found[found] = np.any([vanishes(points, factor) for factor in factors], axis=0)
        return found

    def _may_join(self, points: Points) -> Mask:
        # M - I with its own small diagonal keeps slow eigenvalues apart.
        lowered = [sparse.add([row, {i: -self.field.one}]) for i, row in enumerate(self.matrix)]
        sharp, order = points.sharpened(), len(self.matrix)
        vectors = (lowered, self.rows, [self.column])
        generator, rows, [column] = (sharp.matrix(v, order) for v in vectors)
        error = sharp.error(x for part in vectors for v in part for x in v.values())
        noise = _LEAST_NOISE + 4 * error
        spectral = _spectral_suspects(generator.transpose(2, 0, 1), rows, column, noise)
        if len(graphs.strong_components(self.matrix)) == order:
            spectral[spectral] = _tied_suspects(
                *(x[..., spectral] for x in (generator, rows, column, noise))
            )
        return np.asarray(spectral | ~(noise < 1e-3))


def _spectral_suspects(generator: Floats, rows: Floats, column: Floats, noise: Floats) -> Mask:
    """Test on the simple, visible, non-zero eigenvalues of I + generator.

    An orbit is not periodic if it holds two of different modulus. If two orbits join at shift k, the
    ratio of their amplitudes is c x^k for each eigenvalue x, so every pair of them brackets k,
    and it has one sign for all positive x.
    """
    generator = np.nan_to_num(generator)
    values, right = np.linalg.eig(generator)
    others, left = np.linalg.eig(generator.transpose(0, 2, 1))
    partner = np.abs(values[:, :, None] - others[:, None, :]).argmin(axis=2)
    left = np.take_along_axis(left, partner[:, None, :], axis=2)
    distances = np.abs(values[:, :, None] - values[:, None, :]) + np.diag([np.inf] * len(column))
    norm = np.abs(generator).max(axis=(1, 2))[:, None]
    drift = noise[:, None] * norm / np.abs(np.einsum("pik,pik->pk", left, right))
    blur = noise[:, None] + drift / distances.min(axis=2)
    visible = np.abs(np.einsum("pik,ip->pk", left, column)) > blur * column.sum(axis=0)[:, None]
    visible |= np.abs(left.sum(axis=1)) > blur * len(column)
    modulus = np.abs(1 + values)
    usable = visible & (blur < 1e-3) & (modulus > 1e3 * (drift + 1e-15))
    logs = np.log1p(2 * values.real + np.abs(values) ** 2) / 2
    slack = (drift + 1e-15 * np.abs(values) / modulus) / modulus
    gap, gap_slack = logs[:, :, None] - logs[:, None, :], slack[:, :, None] + slack[:, None, :]
    pairs = usable[:, :, None] & usable[:, None, :] & (gap > 4 * gap_slack)

    signed = np.einsum("rip,pik->rpk", rows / rows.sum(axis=1, keepdims=True), right)
    amplitudes, is_positive = np.abs(signed), usable & (values.imag == 0) & (values.real > -1)
    least, most = np.log(np.maximum(amplitudes - blur, 0)), np.log(amplitudes + blur)
    present = np.isfinite(least)
    moving = (pairs & present[..., None] & present[:, :, None, :]).any(axis=(2, 3))
    suspect = ~moving.all(axis=0)
    for a, b in combinations(range(len(rows)), 2):
        low, high = least[b] - most[a], most[b] - least[a]
        bottom, top = low[:, :, None] - high[:, None, :], high[:, :, None] - low[:, None, :]
        bottom = bottom / (gap + np.sign(bottom) * gap_slack)
        top = top / (gap - np.sign(top) * gap_slack)
        first = np.ceil(np.where(pairs, bottom, -np.inf).max(axis=(1, 2)))
        signs = np.sign((signed[a] * signed[b]).real) * (is_positive & present[a] & present[b])
        is_opposed = (signs > 0).any(axis=1) & (signs < 0).any(axis=1)
        suspect |= ~(first > np.where(pairs, top, np.inf).min(axis=(1, 2))) & ~is_opposed
    return np.asarray(suspect)


def _tied_suspects(generator: Floats, rows: Floats, column: Floats, noise: Floats) -> Mask:
    """Test on a double eigenvalue m of I + generator, which has no cycles, so that they are on its diagonal.

    Take the other eigenvalues out of the column. An orbit then shows (z + n) m^n, up to scale, so it is not
    periodic if z is finite. If two orbits join at shift k, their z differ by k.
    """
    values, suspect = np.einsum("iip->ip", generator), np.ones(column.shape[1], dtype=bool)

    def without(value: Floats, vector: Floats, size: Floats) -> tuple[Floats, Floats]:
        return (
            np.einsum("ijp,jp->ip", generator, vector) - value * vector,
            np.einsum("ijp,jp->ip", np.abs(generator), size) - value * size,
        )

    for pair in combinations(range(len(values)), 2):
        value, other = values[list(pair)]
        if not (is_tied := (np.abs(value - other) <= -noise * value) & (value > -0.999)).any():
            continue
        kept = column, column
        for k in set(range(len(values))) - set(pair):
            kept = without(values[k], *kept)
        x, x_size, y, y_size = (
            np.einsum("rip,ip->rp", rows, v) for v in (*kept, *without(value, *kept))
        )
        z = (1 + value) * x / y
        blur = 1e3 * noise * (np.abs(z) + (x_size + np.abs(z) * y_size) / np.abs(y))
        is_clear = is_tied & (np.abs(y) > 1e-4 * y_size + 1e-200).all(axis=0)
        for a, b in combinations(range(len(rows)), 2):
            is_clear &= np.abs(z[a] - z[b] - np.rint(z[a] - z[b])) > blur[a] + blur[b]
        suspect &= ~is_clear
    return suspect
