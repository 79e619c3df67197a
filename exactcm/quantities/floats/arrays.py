"""Quantities on numpy arrays of any shape, in chunks, on several threads."""

from __future__ import annotations

import contextvars
import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from exactcm import budget
from exactcm.algebra.fields import field_of
from exactcm.errors import TooLarge
from exactcm.quantities.amounts import Amount, Part
from exactcm.quantities.floats.arguments import Argument, as_meant, float_kind, is_finite, rounded
from exactcm.quantities.floats.evaluation import in_field
from exactcm.quantities.floats.fallback import at_exact_point
from exactcm.quantities.floats.grids import WITHOUT_A_VALUE, GridSolver
from exactcm.quantities.floats.listings import Unlisted
from exactcm.quantities.floats.mirrors import Fold, symmetric_pairs
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.programs import Program
from exactcm.quantities.floats.rounding import SLACK, TINY, UNIT, Floats
from exactcm.quantities.sources import Measure

TOLERANCE = 1e-10
#: Values above this keep their relative accuracy, since a float could not hold the absolute one.
LARGE = 100
#: The least tolerance that floats of that size can meet.
LEAST_TOLERANCE = 1e-13
#: The measures get this part of the tolerance. The rest is for putting them together.
_SHARE = 0.85
#: Closed forms are too quick to find what each float means, unless it is this small.
_SMALL = 1e-3
#: A coefficient with a larger relative error could use up what is left of the tolerance.
_ROUGH_FACTOR = 5e-14
_FLOATS_TO_A_CHUNK = 4_500_000
_LARGEST_CHUNK = 20_000
_LARGE_BLOCK = 3_000_000
#: What `np.broadcast` takes. It is several times as quick as `np.broadcast_shapes`.
_MOST_OPERANDS = 64
#: Each thread holds one chunk, so this bounds the memory.
_MOST_THREADS = 8


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ArrayFunction:
    """Several amounts, as a function of these parameters. Measures of one model share their work."""

    def __init__(
        self, names: tuple[str, ...], amounts: tuple[Amount, ...], tolerance: float = TOLERANCE
    ) -> None:
        self.names, self.amounts, self.tolerance = names, amounts, tolerance
        # glibc keeps freed memory in proportion to the largest block that it has seen freed. Without
        # this one, which is never touched, every call would pay a page fault for each page of its arrays.
        np.empty(_LARGE_BLOCK)
        groups: dict[int, dict[Measure, Part]] = defaultdict(dict)
        for _, part in (pair for amount in amounts for pair in amount.parts):
            groups[id(part.source)][part.measure] = part
        self._solvers = {key: GridSolver(list(parts.values())) for key, parts in groups.items()}
        footprint = max((solver.floats.footprint for solver in self._solvers.values()), default=1)
        self._chunk = max(1, min(_LARGEST_CHUNK, _FLOATS_TO_A_CHUNK // footprint))
        self._is_closed_form = all(s.floats.is_closed_form for s in self._solvers.values())
        self._has_irrationals = any(amount.field.has_irrationals for amount in amounts)
        self._field = field_of(map(sympy.Symbol, names))
        self._is_plain = [a.constant == 0 and [c for c, _ in a.parts] == [1] for a in amounts]
        try:
            self.program: Program | None = Program(names, amounts, self._solvers)
        except (Unlisted, TooLarge):
            self.program = None
        self._pairs = (
            symmetric_pairs(names, amounts, self._solvers, self.program) if self.program else []
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayFunction, (self.names, self.amounts, self.tolerance)

    @property
    def is_pointwise(self) -> bool:
        """Whether every point is solved on its own, which takes milliseconds or more."""
        return any(solver.is_pointwise for solver in self._solvers.values())

    @property
    def narrows_freely(self) -> bool:
        """Whether every measure has a formula."""
        return all(x.narrows_freely for solver in self._solvers.values() for x in solver.outputs)

    def evaluate(
        self, arrays: Sequence[Argument], threads: bool = True
    ) -> tuple[Floats, list[str]]:
        """The values on arguments that broadcast, and the causes of any NaN."""
        shape = common_shape(arrays)
        values = np.empty((len(self.amounts), math.prod(shape)))
        causes: list[str] = []
        if self.program is None or any(array.dtype != float for array in arrays):
            self._solve(values, arrays, shape, threads, causes)
            return values.reshape(len(values), *shape), causes
        if fold := Fold.of(arrays, shape, self._pairs):
            half = values[:, : math.prod(fold.shape)]
            left = self._run(self.program, half, fold.arrays, fold.shape, threads)
            # Special values need not be symmetric, so each point that is left is solved on its own.
            values, left = fold.unfolded(half), fold.places(left)
        else:
            left = self._run(self.program, values, arrays, shape, threads)
        if len(left):
            rest = np.empty((len(values), len(left)))
            hard = [np.broadcast_to(array, shape).flat[left] for array in arrays]
            self._solve(rest, hard, left.shape, threads, causes)
            values[:, left] = rest
        return values.reshape(len(values), *shape), causes

    def _run(
        self,
        program: Program,
        values: Floats,
        arrays: Sequence[Argument],
        shape: tuple[int, ...],
        threads: bool,
    ) -> NDArray[np.intp]:
        """Fill in what the program can, and give the places of the other points."""
        left = [np.empty(0, dtype=np.intp)]

        def fill(start: int, stop: int) -> None:
            rows = [_piece(array, shape, start, stop) for array in arrays]
            if (failed := program.fill(values[:, start:stop], rows, self.tolerance)) is not None:
                left.append(start + np.flatnonzero(failed))

        # The steps of a finite formula are too short for threads.
        _in_stretches(
            fill, values.shape[1], program.chunk, program.chunk, threads and program.needs_arrays
        )
        return np.sort(np.concatenate(left))

    def _solve(
        self,
        values: Floats,
        arrays: Sequence[Argument],
        shape: tuple[int, ...],
        threads: bool,
        causes: list[str],
    ) -> None:
        """Fill in the values at points of any kind."""
        given = dict(zip(self.names, arrays, strict=True))
        exact = {name: array for name, array in given.items() if array.dtype == object}
        kinds = {name: kind for name, array in given.items() if (kind := float_kind(array))}
        below = _SMALL if self._is_closed_form and not exact else np.inf
        # Before they are broadcast, the axes of a grid are few numbers.
        floats = [
            rounded(given[name]) if name in exact else as_meant(rounded(given[name]), below)
            for name in self._field.names
        ]
        # One thread is better off with small chunks, whose memory is reused.
        alone = -(-self._chunk // (2 if self._has_irrationals else 4))

        def fill(start: int, stop: int) -> None:
            block = np.empty((len(floats), stop - start))
            for row, array in zip(block, floats, strict=True):
                row[:] = _piece(array, shape, start, stop)
            points = Points(
                self._field,
                block,
                np.full(stop - start, _SHARE * self.tolerance),
                _SHARE * self.tolerance / LARGE,
                {name: _piece(array, shape, start, stop) for name, array in exact.items()},
                below,
                kinds=kinds,
            )
            self._fill(values[:, start:stop], points, causes)

        _in_stretches(fill, values.shape[1], self._chunk, alone, threads)

    def _fill(self, values: Floats, points: Points, causes: list[str]) -> None:
        finite = np.ones(points.count, dtype=bool)
        for name, row in zip(points.field.names, points.coordinates, strict=True):
            finite &= is_finite(points.exact.get(name, row))
        if finite.all():
            values[:] = self._at(points, causes)
            return
        causes.append("a parameter is not a finite number")
        values[:] = np.nan
        if finite.any():
            values[:, finite] = self._at(points.subset(finite), causes)

    def _at(self, points: Points, causes: list[str]) -> list[Floats]:
        factors = [
            None if is_plain else _factors(amount, in_field(points, amount.field))
            for amount, is_plain in zip(self.amounts, self._is_plain, strict=True)
        ]
        if gains := [np.abs(f[0][1:]).sum(axis=0) for f in factors if f]:
            gain = np.nan_to_num(gains, posinf=1).max(axis=0, initial=1)
            points = replace(points, tolerance=points.tolerance / gain)
        found = {
            key: solver(in_field(points, solver.source.field), causes)
            for key, solver in self._solvers.items()
        }
        values = []
        for amount, own in zip(self.amounts, factors, strict=True):
            parts = [
                found[id(part.source)][
                    :, self._solvers[id(part.source)].measures.index(part.measure)
                ]
                for _, part in amount.parts
            ]
            values.append(
                self._combined(amount, *own, parts, points, causes) if own else parts[0][0]
            )
        return values

    def _combined(
        self,
        amount: Amount,
        factors: Floats,
        factor_error: Floats,
        parts: list[Floats],
        points: Points,
        causes: list[str],
    ) -> Floats:
        """The constant plus the multiples of the parts. Where they cancel, it comes from proved digits."""
        value, size, error = factors[0].copy(), np.abs(factors[0]), np.full(points.count, TINY)
        doubtful = np.ones(points.count, dtype=bool)
        for factor, (part, part_error) in zip(factors[1:], parts, strict=True):
            term = factor * part
            value += term
            size += np.abs(term)
            error += np.abs(factor) * part_error
            doubtful &= ~np.isnan(part) & ~(np.isinf(part) & np.isinf(value))
        error += size * (factor_error + len(factors) * UNIT)
        allowed = self.tolerance * np.maximum(1, np.abs(value) / LARGE)
        doubtful &= ~((SLACK * error <= allowed) & np.isfinite(value))
        if doubtful.any():
            distinct, back = points.distinct(doubtful, amount.field.names)
            listing = budget.tracked(distinct, "solving points one by one")
            value[doubtful] = np.array([self._exactly(amount, x, causes) for x in listing])[back]
        return value

    def _exactly(self, amount: Amount, point: dict[str, Any], causes: list[str]) -> float:
        try:
            terms = amount.substituted(point).terms
        except WITHOUT_A_VALUE as error:
            causes.append(str(error))
            return np.nan
        tolerance = _SHARE * self.tolerance
        return at_exact_point(terms, point, tolerance, tolerance / LARGE)[0]


def common_shape(arrays: Sequence[Argument]) -> tuple[int, ...]:
    if 1 < len(arrays) <= _MOST_OPERANDS:
        return np.broadcast(*arrays).shape
    shapes = {array.shape for array in arrays}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*(a.shape for a in arrays))


def _in_stretches(
    work: Callable[[int, int], None], count: int, shared: int, alone: int, threads: bool
) -> None:
    """Do the work from start to stop, on chunks of at most `shared` points on threads, or else of `alone`."""
    # On less than half a chunk each, threads lose more to the interpreter's lock than they gain.
    workers = min(_MOST_THREADS if threads else 1, 2 * count // (shared + 1))
    workers = min(workers, cores()) if workers > 1 else 1
    rounds = -(-count // (shared * workers if workers > 1 else alone))
    size = -(-count // (rounds * workers)) if count else 1

    def run(start: int) -> None:
        with np.errstate(all="ignore"):
            work(start, min(start + size, count))

    if workers == 1:
        for start in range(0, count, size):
            run(start)
        return
    from concurrent.futures import ThreadPoolExecutor  # it is slow to import

    pool = ThreadPoolExecutor(workers)
    try:
        tasks = [pool.submit(contextvars.copy_context().run, run, k) for k in range(0, count, size)]
        for task in tasks:
            task.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _piece(array: Argument, shape: tuple[int, ...], start: int, stop: int) -> Argument:
    """A stretch of the array, as it would be if it were broadcast and flattened."""
    if array.shape == shape and array.flags.c_contiguous:
        return array.reshape(-1)[start:stop]
    if stop - start == math.prod(shape):
        return np.full(shape, array).reshape(-1)
    whole, inner = np.broadcast_to(array, shape), math.prod(shape[1:])
    if inner > stop - start:
        return whole.flat[start:stop]
    # Copying whole rows is ten times as quick as going through `flat`.
    first = start // inner
    return whole[first : -(-stop // inner)].ravel()[start - first * inner :][: stop - start]


def _factors(amount: Amount, points: Points) -> tuple[Floats, Floats]:
    """The constant and the coefficients, and a bound on the relative error of each."""
    elements = [amount.constant, *(c for c, _ in amount.parts)]
    if (points.error(elements) > _ROUGH_FACTOR).any():
        points = points.sharpened()
    return points.array(elements), points.error(elements)
