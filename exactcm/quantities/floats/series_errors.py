"""The errors of a series that `quadrature` has summed: its rounding, its tail, and what its rules misplace.

A term f_n = row M^n column is a sum over paths of products of non-negative numbers. So its relative
error is at most the mean, over paths by weight, of their relative errors. A path's error has three parts:

- its row, its column, and one product with a rung for each block and node before it;
- for each of its J jumps, the error of that entry, and one rounding at each level of squaring;
- a multiple of Z, where exp(-Z) is the probability of its rests, since these come from logarithms.

Let F be the sum of the row times the largest entry of the column. Halving each jump and taking the root
of each rest leaves M substochastic. So by Jensen's inequality, mean Z <= 2 ln(F / f) + 1.4 mean J.
With no cycles, J is less than the order of M. With cycles, let a be the largest probability of a jump.
Doubling each jump leaves row sums below 1 + a, so mean J <= (n a + ln(F / f)) / ln 2.

A relative error e in f is an error of e f (|ln f| + 1) in f ln f. The second part of that is all there
is when f is near 1.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactcm.quantities.floats.factors import PerPoint
from exactcm.quantities.floats.quadrature import Lattice, LatticeSums
from exactcm.quantities.floats.rounding import FIRST_ORDER, LIBRARY, TINY, UNIT, Floats
from exactcm.quantities.floats.rules import MAJORANT_SUM, MISPLACED_MARGIN, NODES, weight_error

#: The ladder runs this many squarings ahead of the sum.
_AHEAD = 2


class Perturbation(NamedTuple):
    """What is known of the errors in a lattice. Those of its power are zero if it is wide."""

    #: Relative errors: of the row and a column together, of a jump, and of the logarithm of a rest.
    ends: PerPoint
    jump: PerPoint
    rest: PerPoint
    #: The relative error that a level of squaring adds to a jump.
    squaring: float
    #: The largest probability of a jump in one step, or None if there are no cycles.
    jumping: Floats | None
    #: The absolute error of the power, in the sum of a row.
    dropped: float


def product_error(order: int) -> float:
    """The relative error that one product with a power of that order adds to a path."""
    return (order + 1) * UNIT + LIBRARY


def sizes_of(sums: Floats, ceiling: PerPoint) -> Floats:
    """From sums of n^j f ln f, at least those of n^j f (|ln f| + 1). They are not finite if F reaches 1."""
    return sums * (1 / np.log(np.minimum(ceiling, 1)) - 1)


def rounding_bound(
    lattice: Lattice, sums: LatticeSums, known: Perturbation, degree: int, level: int
) -> Floats:
    """In nats, of shape (degree + 1, columns, points). With cycles, the sums have one more degree."""
    order, end = len(lattice.row), sums.end
    row, column = lattice.row.sum(axis=0), lattice.columns.max(axis=1)
    # Larger than F is also right, and keeps the logarithm finite.
    ceiling = row * column + TINY
    height = np.log(ceiling)
    sizes = (2 * np.maximum(height, 0) + 1) * sums.masses - sums.majorants
    size, mass = sizes[: degree + 1], sums.masses[: degree + 1]
    extent = MAJORANT_SUM * end ** np.arange(1, degree + 2)[:, None, None]

    per_jump = known.jump + 1.4 * known.rest + (np.log2(end) + _AHEAD) * known.squaring
    fixed = known.ends + (sums.blocks + len(NODES) + 1) * (product_error(order) + UNIT)
    fixed += LIBRARY + weight_error(level) + (2 * len(NODES) + degree) * UNIT
    if known.jumping is None:
        fixed, per_depth, per_step = fixed + (order - 1) * per_jump, 2 * known.rest, 0.0
    else:
        per_depth = 2 * known.rest + per_jump / np.log(2)
        per_step = per_jump * known.jumping / np.log(2)

    # ln(F / f) is at most `depth`, except in terms so small that they sum to `faint`.
    mass = mass + TINY * extent
    depth = np.log(extent / mass)
    depth += height + 3
    np.maximum(depth, 3, out=depth)
    faint = mass * np.exp(-3)
    faint *= depth + (np.abs(height) + 1)
    bound = per_depth * depth * (size + faint) + fixed * size
    if known.jumping is not None:
        bound += per_step * sizes[1:]
    # Underflow, and what the power drops, grow at most in proportion to n. -ln TINY is below 700.
    bound += extent * (700 * end * ((1 + row) * (1 + column) * TINY + known.dropped * ceiling))
    bound[..., ~(fixed + 1500 * per_depth + per_step * end < FIRST_ORDER)] = np.inf
    return bound


def misplaced_error(lattice: Lattice, sums: LatticeSums, degree: int) -> PerPoint:
    """In nats, what the misplaced mass can be worth.

    It is worth most if it is spread evenly where there was nothing, or else is added to the largest term.
    """
    if sums.misplaced is None:
        return 0.0
    mass = MISPLACED_MARGIN * sums.misplaced[: degree + 1] + TINY
    spread = np.log(mass) - np.log(sums.end) * np.arange(1, degree + 2)[:, None, None]
    ceiling = lattice.row.sum(axis=0) * lattice.columns.max(axis=1)
    return mass * (np.maximum(-spread, np.log1p(ceiling)) + 1)


def tail_bound(lattice: Lattice, sums: LatticeSums, degree: int) -> Floats:
    """In nats, what the terms from the end on can sum to.

    With T the lifetime and x the row that is left times the column's largest entry, the sum of m^j f
    over the next m is at most x j! T^(j + 1). And |f ln f| <= L f + exp(-L), with L = |ln x| + m / T.
    """
    column, time = lattice.columns.max(axis=1), lattice.lifetime + 1
    x = (sums.left + sums.end * TINY) * column + TINY
    j = np.arange(degree + 1)[:, None, None]
    bound = x * time * (np.abs(np.log(x)) + j + 2)
    return bound * (sums.end + (j + 1) * time) ** j if degree else bound
