"""Sums and integrals of n^j f ln f, for f = row M^n column, in floats at many points at once.

The first terms are added one by one. After them, each octave [N, 2N) is covered by blocks, and each
block by an interpolatory rule on a few lattice points, so the work grows with the logarithm of the
time scale. No eigenvalue enters a value. Every array has the points on its last axis.

No rule on those points can see a spike between them, as after a fixed delay. So each block's rule is also
tried on row M^n itself, whose sum over every n of the block is known from the ladder.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from exactcm.quantities.floats.powers import Power, times
from exactcm.quantities.floats.rounding import TINY, Floats
from exactcm.quantities.floats.rules import GAPS, LEAP, NODES, SPAN, block_rule, term_by_term

#: Products with this many columns are small enough that BLAS starts no threads of its own.
_SLAB = 2_000
_MOST_OCTAVES = 200
#: Nothing that floats can hold outlasts this many lifetimes.
_MOST_LIFETIMES = 2_000


class Lattice(NamedTuple):
    """What is to be summed."""

    row: Floats
    power: Power
    columns: Floats
    #: The longest mean number of steps before the chain is left.
    lifetime: Floats
    #: For each j, the tail that may be left out of a moment, for each unit of a column.
    negligible: Floats
    #: Whether row M^n is known to have neither spikes nor oscillations.
    is_smooth: bool


class LatticeSums(NamedTuple):
    """The first five have the shape (degree + 1, columns, points), and the rest have one per point."""

    #: The sums of n^j f ln f by the rules, and by the majorants of their weights.
    values: Floats
    majorants: Floats
    #: An estimate of the error of the rules.
    truncation: Floats
    #: How much of the sums of n^j f the rules misplace, unless the lattice is smooth.
    misplaced: Floats | None
    #: The sums of n^j f by the majorants.
    masses: Floats
    #: The first n that was left out, the sum of row M^n there, and how many blocks came before.
    end: Floats
    left: Floats
    blocks: Floats


def _terms(rows: Floats, columns: Floats, values: Floats, scratch: Floats) -> None:
    """Fill `values` with f ln f. TINY keeps f from zero, and is counted among the errors."""
    np.einsum("kip,sip->ksp", rows, columns, out=values)
    values += TINY
    values *= np.log(values, out=scratch)


def _weighted(rule: Floats, values: Floats) -> Floats:
    weights, values = rule.reshape(-1, len(NODES)), values[: len(NODES)]
    sums = np.empty((len(weights), *values.shape[1:]))
    for start in range(0, values.shape[-1], _SLAB):
        slab = np.s_[..., start : start + _SLAB]
        np.matmul(weights, values[slab].swapaxes(0, 1), out=sums[slab].swapaxes(0, 1))
    return sums.reshape(*rule.shape[:-1], *values.shape[1:])


def _block(
    row: Floats, first: Floats, steps: list[Floats], columns: Floats, space: Floats
) -> tuple[Floats, Floats]:
    """The rows and terms at the nodes. The term `first` is that of `row`.

    The last step leaps from the first row, so that the next block inherits one rounding and not many.
    """
    count = len(steps) + 1
    size = count * first.size
    values, scratch = space[: 2 * size].reshape(2, count, *first.shape)
    rows = space[2 * size :][: count * row.size].reshape(count, *row.shape)
    rows[0], values[0] = row, first
    for k, step in enumerate(steps, 1):
        np.einsum("ip,ijp->jp", rows[(k - 1) * (k < len(steps))], step, out=rows[k])
    _terms(rows[1:], columns, values[1:], scratch[1:])
    return rows, values


def _doubled(whole: Floats, rung: Floats) -> Floats:
    """From the sum of the powers before a rung, that of twice as many."""
    return whole + times(whole, rung)


def _over_first_block(ladder: list[Floats], continuous: bool) -> Floats:
    """The sum or integral of M^n up to the top rung. A step of time is short enough for a trapezium."""
    identity = np.broadcast_to(np.eye(len(ladder[0]))[..., None], ladder[0].shape)
    return reduce(_doubled, ladder[:-1], (identity + ladder[0]) / 2 if continuous else identity)


def _misplaced(by_rule: Floats, row: Floats, whole: Floats, length: int, columns: Floats) -> Floats:
    """For each column, the error of a block's rule on f. `whole` is the sum of M^n over the block.

    It is taken state by state, so that an excess in one cannot hide a lack in another. A state also counts
    for what it leads to, since the nodes may meet a cycle only at phases where the column is blind to it.
    """
    errors = np.abs(by_rule - np.einsum("ip,ijp->jp", row, whole))
    errors += np.einsum("ip,ijp->jp", errors, whole) / float(length)
    return np.einsum("ip,sip->sp", errors, columns)


def lattice_sums(lattice: Lattice, degree: int, level: int, continuous: bool) -> LatticeSums:
    """Each level halves the spacing of the nodes. A point that outlasts all octaves is NaN."""
    row, top, columns, lifetime, negligible, is_smooth = lattice
    count = row.shape[-1]
    active: np.ndarray = np.arange(count)
    totals = np.zeros((3 if is_smooth else 4, degree + 1, len(columns), count))
    occupancy = np.zeros((degree + 1, *row.shape))
    results = []
    space = np.empty((len(NODES) + 1) * (row.size + 2 * columns[:, 0].size))
    first = np.empty((len(columns), count))
    _terms(row[None], columns, first[None], first[None].copy())
    ladder, start, unit, crossed = [top.matrix], 0, 1, 0
    whole: Floats | None = None
    for octave in range(_MOST_OCTAVES):
        direct = not octave and not continuous
        while len(ladder) <= LEAP - direct:
            top = top.then(top)
            ladder.append(top.matrix)
        if whole is not None and octave > 1:
            whole = _doubled(whole, ladder[-2])
        elif whole is None and not (direct or is_smooth):
            whole = _over_first_block(ladder, continuous)
        rungs = [0] * (len(NODES) - 1) if direct else GAPS[:-1]
        steps = [*(ladder[rung] for rung in rungs), ladder[-1]]
        for _ in range((1 + direct) << level):
            rule = (
                term_by_term(start, degree)
                if direct
                else block_rule(start, unit, degree, continuous)
            )
            rows, terms = _block(row, first, steps, columns, space)
            sums = _weighted(rule, terms)
            totals[:2] += sums[:2]
            if not direct:
                totals[2] += np.maximum(*np.abs(sums[2:], out=sums[2:]))
            occupancy += _weighted(rule[0 if direct else 1], rows)
            start += (SPAN >> direct) * unit
            if whole is not None:
                lost = _misplaced(_weighted(rule[0, 0], rows), row, whole, SPAN * unit, columns)
                totals[3] += lost * float(start) ** np.arange(degree + 1)[:, None, None]
            row, first = rows[-1].copy(), terms[-1].copy()
            crossed += 1
        if octave:
            del ladder[0]
            unit *= 2
        remaining = row.sum(axis=0)
        tail, unfinished = remaining * lifetime, np.zeros(len(active), dtype=bool)
        for j, limit in enumerate(negligible):
            unfinished |= (tail * (float(start) + (j + 1) * lifetime) ** j if j else tail) > limit
        unfinished &= lifetime > start / _MOST_LIFETIMES
        if octave + 1 == _MOST_OCTAVES:
            totals[..., unfinished], unfinished[:] = np.nan, False
        if 8 * np.count_nonzero(unfinished) <= 7 * len(active):
            finished, kept = np.flatnonzero(~unfinished), np.flatnonzero(unfinished)
            taken = [a.take(finished, axis=-1) for a in (active, totals, occupancy, remaining)]
            results.append([*taken, *(np.full(len(finished), float(x)) for x in (start, crossed))])
            if not len(kept):
                break
            top, ladder = top.take(kept), [rung.take(kept, axis=-1) for rung in ladder]
            whole = None if whole is None else whole.take(kept, axis=-1)
            active, row, first, columns, lifetime, negligible, totals, occupancy = (
                array.take(kept, axis=-1)
                for array in (active, row, first, columns, lifetime, negligible, totals, occupancy)
            )
    active, *joined = (np.concatenate(pieces, axis=-1) for pieces in zip(*results, strict=True))
    back = np.empty_like(active)
    back[active] = np.arange(count)
    totals, occupancy, left, end, blocks = (array.take(back, axis=-1) for array in joined)
    masses = np.einsum("jip,sip->jsp", occupancy, lattice.columns)
    misplaced = None if is_smooth else totals[3]
    return LatticeSums(totals[0], totals[1], totals[2], misplaced, masses, end, left, blocks)
