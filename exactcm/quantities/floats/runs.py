"""Series and integrals of eta as floats. Those along one run share the costly part."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from functools import reduce
from math import comb, factorial
from typing import Any, Literal

import numpy as np

from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.algebra.weighted import Weighted
from exactcm.quantities.floats import pair_sums, powers, rules
from exactcm.quantities.floats.factors import prepare
from exactcm.quantities.floats.listings import CodeLine, CodeListing, Unlisted
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.powers import FloatPower, WidePower
from exactcm.quantities.floats.quadrature import Lattice, lattice_sums
from exactcm.quantities.floats.quick_sums import LARGEST_ORDER, QuickSums
from exactcm.quantities.floats.rounding import BITS_TO_A_NAT, LIBRARY, RANGE, TINY, UNIT, Floats
from exactcm.quantities.floats.series_errors import (
    Perturbation,
    misplaced_error,
    product_error,
    rounding_bound,
    tail_bound,
)
from exactcm.quantities.floats.slabs import FLOOR

#: The tail is cut at this part of the tolerance, supposing that its logarithms are about 40.
_TAIL = 1 / (8 * 40)
_LONGEST_LIFETIME = 2.0**195
_FINEST_AT_ONCE = 3
#: What the powers are taken in: floats, long doubles, or hundreds of bits from exact entries.
_Width = Literal["plain", "long", "wide"]


@dataclass
class _Run:
    """Series that share a row and a matrix, and so the costly part of their evaluation."""

    row: Vector
    matrix: Matrix
    continuous: bool
    #: The probability or rate of leaving each state, and the part of it that leaves the run.
    leaving: Vector
    leak: Vector
    has_cycles: bool
    columns: list[Vector] = default(default_factory=list)
    #: For each series: the output that it belongs to, its column, and its weight.
    uses: list[tuple[int, int, tuple[Scalar, ...]]] = default(default_factory=list)

    @staticmethod
    def along(field: Field, row: Vector, matrix: Matrix, continuous: bool) -> _Run:
        full = {} if continuous else dict.fromkeys(range(len(matrix)), field.one)
        staying = {i: entries[i] for i, entries in enumerate(matrix) if i in entries}
        leaving, leak = (
            sparse.add([full, sparse.scale(kept, -1)])
            for kept in (staying, sparse.row_sums(matrix))
        )
        has_cycles = len(graphs.strong_components(matrix)) < len(matrix)
        return _Run(row, matrix, continuous, leaving, leak, has_cycles)

    @property
    def degree(self) -> int:
        return max(len(weight) for _, _, weight in self.uses) - 1

    @property
    def is_pair(self) -> bool:
        is_plain = not (self.continuous or self.has_cycles)
        return is_plain and pair_sums.suits(len(self.matrix), self.degree)

    @property
    def is_smooth(self) -> bool:
        """Two states leave no room for a delay, and oscillate only by taking turns in discrete time."""
        return len(self.matrix) <= 2 and (self.continuous or not self.has_cycles)

    def totals(self, points: Points, outputs: int, level: int, width: _Width) -> Floats:
        """Values, rounding errors, other errors and sizes, of shape (4, outputs, points), in bits."""
        weights = [
            (output, column, [points.bounded(w) for w in weight])
            for output, column, weight in self.uses
        ]
        gains = np.zeros((self.degree + 1, len(self.columns), points.count))
        for _, column, weight in weights:
            for j, (factor, _) in enumerate(weight):
                gains[j, column] += np.abs(factor)
        if self.is_pair and not level and width == "plain":
            moments = self._paired(points)
            if len(left := np.flatnonzero(~np.isfinite(moments).all(axis=(0, 1, 2)))):
                moments[..., left] = self._moments(points.subset(left), gains[..., left], 0, width)
        else:
            moments = self._moments(points, gains, level, width)
        totals = np.zeros((4, outputs, points.count))
        for output, column, weight in weights:
            for j, (factor, error) in enumerate(weight):
                term = factor * moments[0, j, column]
                size = np.abs(term)
                totals[0, output] += term
                totals[1:3, output] += np.abs(factor) * moments[1:, j, column]
                totals[1, output] += size * (error + (len(gains) * len(weights) + 3) * UNIT)
                totals[3, output] += size
        return totals / np.log(2)

    def _paired(self, points: Points) -> Floats:
        """As `_moments`, but not finite at the points that `pair_sums` does not serve."""
        row, leaving = points.matrix([self.row, self.leaving], 2)
        matrix, columns = points.matrix(self.matrix, 2), points.matrix(self.columns, 2)
        resting = powers.logarithms(np.maximum(powers.diagonal(matrix), FLOOR), leaving)
        pair = pair_sums.PairSums(
            resting,
            {(i, 1 - i): matrix[i, 1 - i] for i in range(2) if 1 - i in self.matrix[i]},
            {i: row[i] for i in self.row},
            [{i: own[i] for i in exact} for own, exact in zip(columns, self.columns, strict=True)],
        )
        ceilings = row.sum(axis=0) * columns.max(axis=1)
        return pair.bounded(self.degree, ceilings, self._perturbation(points, None, 0, "plain"))

    def _moments(self, points: Points, gains: Floats, level: int, width: _Width) -> Floats:
        """The sums of n^j eta(f) in nats, their rounding errors, and their other errors.

        `gains` are what each will be multiplied by. The shape is (3, degree + 1, columns, points).
        """
        order = len(self.matrix)
        row, leaving, leak = points.matrix([self.row, self.leaving, self.leak], order)
        matrix, columns = points.matrix(self.matrix, order), points.matrix(self.columns, order)
        jumps = matrix.copy()
        powers.diagonal(jumps)[:] = 0
        step = rules.FIRST_STEP / 4**level / leaving.max(axis=0) if self.continuous else np.ones(1)
        scales = step ** np.arange(1, len(gains) + 1)[:, None]
        scales[~(np.abs(np.log2(scales)) < RANGE)] = np.nan
        lifetime = powers.lifetime(jumps, leak) / step
        lifetime[~(lifetime < _LONGEST_LIFETIME)] = np.nan

        power: Any
        if width == "long":
            power = WidePower(matrix.astype(np.longdouble))
        elif width == "wide":
            entries = points.exact_matrix(self.matrix, order, powers.wide)
            power = WidePower.of_rates(entries, step) if self.continuous else WidePower(entries)
        elif self.continuous:
            power = FloatPower.of_rates(jumps * step, leaving * step)
        else:
            power = FloatPower.of_step(jumps, powers.diagonal(matrix), leaving)
        reach = (gains * columns.max(axis=1)).sum(axis=1) * scales
        negligible = _TAIL / 8**level * points.tolerance / reach
        lattice = Lattice(row, power, columns, lifetime, negligible, self.is_smooth)
        jumping = jumps.sum(axis=1).max(axis=0) * step if self.has_cycles else None
        known = self._perturbation(points, jumping, level, width)
        if self.has_cycles and not self.continuous:
            return self._by_strides(lattice, known, rules.strides(matrix), level)
        moments = self._summed(lattice, known, level)
        if self.continuous:
            moments[1] += (LIBRARY + UNIT) * np.abs(moments[0])
            moments *= scales[:, None]
            moments[1] += TINY
        return moments

    def _perturbation(
        self, points: Points, jumping: Floats | None, level: int, width: _Width
    ) -> Perturbation:
        ends = points.error(self.row.values()) + points.error(_entries(self.columns))
        # The first term that the exponential series leaves out, with room for the rest.
        count = powers.TAYLOR_DEGREE + 1
        dropped = (
            self.continuous * 2 * (2 * rules.FIRST_STEP / 4**level) ** count / factorial(count)
        )
        if width == "wide":
            return Perturbation(ends, 0.0, 0.0, 0.0, None, dropped)
        entry = points.error(_entries([*self.matrix, self.leaving])) + UNIT
        if width == "long":
            # Rests are not kept apart, so each step counts as a jump, and brings one product.
            jump = entry + len(self.matrix) * float(np.finfo(np.longdouble).eps)
            return Perturbation(ends, jump, 0.0, 0.0, np.ones(points.count), dropped)
        squaring = product_error(len(self.matrix)) + UNIT
        jump = entry + self.continuous * powers.TAYLOR_DEGREE * squaring
        # The logarithm of a rest is well conditioned in 1 - rest below a half, and in the rest above.
        return Perturbation(ends, jump, entry / np.log(2) + LIBRARY, squaring, jumping, dropped)

    def _summed(self, lattice: Lattice, known: Perturbation, level: int) -> Floats:
        degree = self.degree
        sums = lattice_sums(lattice, degree + (known.jumping is not None), level, self.continuous)
        truncation = sums.truncation[: degree + 1] * rules.margin(len(self.matrix), self.has_cycles)
        truncation += misplaced_error(lattice, sums, degree)
        return np.array(
            [
                -sums.values[: degree + 1],
                rounding_bound(lattice, sums, known, degree, level),
                truncation + tail_bound(lattice, sums, degree),
            ]
        )

    def _by_strides(
        self, lattice: Lattice, known: Perturbation, strides: np.ndarray, level: int
    ) -> Floats:
        """Each residue class of n is summed on its own, so that it does not oscillate."""
        moments = np.zeros((3, self.degree + 1, *lattice.columns[:, 0].shape))
        for stride in np.unique(strides).tolist():
            where = np.flatnonzero(strides == stride)
            for offset, pair in enumerate(_sections(lattice, known, stride, where)):
                inner = self._summed(*pair, level)
                inner[1] += (stride + 2) * len(inner[0]) * UNIT * np.abs(inner[0])
                for j in range(self.degree + 1):
                    for i in range(j + 1):
                        factor = float(comb(j, i) * stride**i * offset ** (j - i))
                        moments[:, j][..., where] += factor * inner[:, i]
        return moments


def _entries(vectors: Sequence[Vector]) -> Iterator[Scalar]:
    return (value for vector in vectors for value in vector.values())


def _sections(
    lattice: Lattice, known: Perturbation, stride: int, where: np.ndarray
) -> Iterator[tuple[Lattice, Perturbation]]:
    """At those points, the lattice of n = offset + stride m for each offset, with its errors."""
    row, step = lattice.row[:, where], lattice.power.take(where)
    leap = reduce(lambda power, _: power.then(step), range(stride - 1), step)
    ends, jump, rest = (np.broadcast_to(x, lattice.lifetime.shape)[where] for x in known[:3])
    known = known._replace(
        jump=jump + (stride - 1) * known.squaring,
        rest=rest + (stride - 1) * UNIT * bool(known.squaring),
        jumping=None if known.jumping is None else stride * known.jumping[where],
    )
    lifetime = lattice.lifetime[where] / stride + 1
    negligible = lattice.negligible[:, where] / (2.0 * stride) ** len(lattice.negligible)
    for _ in range(stride):
        yield (
            Lattice(
                row, leap, lattice.columns[..., where], lifetime, negligible, lattice.is_smooth
            ),
            known._replace(ends=ends),
        )
        row = np.einsum("ip,ijp->jp", row, step.matrix)
        # A rest that has not underflowed has a logarithm below 750.
        ends = ends + jump + 750 * rest + product_error(len(row))


class FloatSeries:
    """Several sums of series, prepared for evaluation together."""

    def __init__(self, field: Field, outputs: Sequence[Sequence[Weighted]]) -> None:
        self._field, self.outputs = field, outputs
        self._runs: list[_Run] = []
        for output, series in enumerate(outputs):
            for weight, f, continuous in series:
                key = (f.row, f.matrix, continuous)
                run = next((r for r in self._runs if (r.row, r.matrix, r.continuous) == key), None)
                if run is None:
                    self._runs.append(run := _Run.along(field, *key))
                if f.column not in run.columns:
                    run.columns.append(f.column)
                run.uses.append((output, run.columns.index(f.column), weight))
        for run in self._runs:
            rules.prepare(run.degree + run.has_cycles, run.continuous)
            prepare(field, _entries([run.row, run.leaving, run.leak, *run.matrix, *run.columns]))
        self.footprint = max(
            (8 if r.is_smooth else 10) * len(r.matrix) ** 2
            + 32 * (len(r.matrix) + 2 * len(r.columns))
            for r in self._runs
        )

    def listed(self, listing: CodeListing) -> Iterator[tuple[int, CodeLine]]:
        """Lines to be added to the outputs."""
        for run in self._runs:
            if run.continuous or run.has_cycles or len(run.matrix) > LARGEST_ORDER:
                raise Unlisted
            # Where terms may reach 1, a listing has no bound. One point tells if that is the rule.
            count = len(self._field.names)
            probe = Points(self._field, 0.2 + np.sqrt(np.arange(count))[:, None] / 100)
            with np.errstate(all="ignore"):
                row, columns = probe.array(run.row.values()), probe.array(_entries(run.columns))
                if not count or row.sum() * columns.max() >= 1:
                    raise Unlisted
            degrees = [
                max(len(weight) for _, column, weight in run.uses if column == k) - 1
                for k in range(len(run.columns))
            ]
            sums = QuickSums(run.row, run.matrix, run.columns, degrees).listed(listing, self._field)
            for output, column, weight in run.uses:
                for w, line in zip(weight, sums[column], strict=False):
                    factor = listing.element(self._field, -BITS_TO_A_NAT * w)
                    yield output, listing.product(factor, line)

    def add_to(self, totals: Floats, points: Points, level: int) -> None:
        for run in self._runs:
            # Oscillations often need finer rules and nothing else, which is far cheaper than sharp points.
            finest = level or _FINEST_AT_ONCE * run.has_cycles
            values, rounding, others, sizes = self._of_run(run, points, level, finest)
            totals[0] += values
            totals[1] += rounding + others
            totals[2] += sizes

    def _of_run(self, run: _Run, points: Points, level: int, finest: int) -> Floats:
        """As `_Run.totals`, with finer rules or wide powers at the points that need them."""
        outputs = len(self.outputs)
        values, rounding, others, sizes = found = run.totals(points, outputs, level, "plain")
        if not finest:
            return found
        allowed = np.maximum(points.tolerance, points.relative_tolerance * np.abs(values))
        share = allowed / (2 * len(self._runs))
        coarse = (others > share).any(axis=0) & (level < finest)
        # Where even the sum of the terms is rounded too much, more bits in them cannot help.
        rough = ~coarse & (rules.weight_error(level) * sizes < allowed).all(axis=0)
        if coarse.any():
            found[..., coarse] = self._of_run(run, points.subset(coarse), level + 1, finest)
        widths: list[_Width] = ["long"] if run.has_cycles and not run.continuous else []
        widths.append("wide")
        for width in widths:
            rough &= (rounding > share).any(axis=0)
            if rough.any():
                found[..., rough] = run.totals(points.subset(rough), outputs, level, width)
        return found
