"""Interpolatory rules that sum or integrate over a block from a few of its lattice points."""

from __future__ import annotations

from functools import cache

import numpy as np

from exactcm.quantities.floats.powers import diagonal
from exactcm.quantities.floats.rounding import TINY, UNIT, Floats
from exactcm.quantities.proved.strides import best_strides

#: A block is this many units long.
SPAN = 32
#: The rung of a ladder of powers that crosses a whole block. Each is the square of the one before.
LEAP = SPAN.bit_length() - 1
#: Near the Chebyshev points in log n, with gaps that repeated squaring supplies.
NODES = np.array([0, 1, 2, 3, 4, 6, 8, 12, 14, 18, 22, 24, 28, 30, 31, 32])
#: For each gap, its base 2 logarithm.
GAPS = tuple(int(gap).bit_length() - 1 for gap in np.diff(NODES))
#: The first step of an integral, as a part of the shortest mean stay.
FIRST_STEP = 2.0**-24
#: What is left of an oscillation between the nodes shows in the estimate only by chance.
OSCILLATION_MARGIN = 32
#: The margin on the mass that a rule misplaces, of which an excess and a lack may partly cancel.
MISPLACED_MARGIN = 4
#: The majorants of a block sum to at most this many times its length.
MAJORANT_SUM = 4
#: Cruder rules leave out these nodes. Their distance from the full rule, times the factor, is the
#: estimate of its error. The second is there in case the first vanishes by accident.
_CHECKS = (([8], 2.0), ([6, 10], 1 / 32))
_MOST_SUMMED_WEIGHTS = 1024
_PREPARED_OCTAVES = {False: 16, True: 32}


def margin(order: int, has_cycles: bool) -> float:
    """The factor on the checks. Many stages make steep terms, on which the full rule is little better."""
    return max(OSCILLATION_MARGIN if has_cycles else 1, order / 3)


def weight_error(level: int) -> float:
    """The error of a weight, as a part of its majorant. It is measured, against weights of 60 digits."""
    return 384 * (level + 1) * UNIT


@cache
def _gauss() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(20)


def sampled(unit: int, continuous: bool) -> tuple[Floats, Floats]:
    """Places after the start of a block, and weights, that sum or integrate smooth functions on it."""
    length = float(SPAN * unit)
    if not continuous and length <= _MOST_SUMMED_WEIGHTS:
        return np.arange(length), np.ones(SPAN * unit)
    places, weights = (_gauss()[0] + 1) * length / 2, _gauss()[1] * length / 2
    if continuous:
        return places, weights
    # A sum is the integral half a step earlier, with Euler and Maclaurin's first correction.
    return (
        np.append(places - 0.5, [-1, 0, length - 1, length]),
        np.append(weights, np.array([-1, 1, 1, -1]) / 24),
    )


@cache
def block_rule(start: int, unit: int, degree: int, continuous: bool) -> Floats:
    """Weights of shape (4, degree + 1, nodes), for n^j times a term on the block at `start`.

    They are the rule, majorants of its weights, and its two checks. Terms have their singularities at
    zero and far from the real axis, so they are interpolated by polynomials in log n.
    """
    first, length, count = float(start), float(SPAN * unit), len(NODES)
    places, weights = sampled(unit, continuous)
    both = np.append(float(unit) * NODES, places)
    scaled = np.log1p(both / first) / np.log1p(length / first) if start else both / length
    basis = np.polynomial.chebyshev.chebvander(2 * scaled - 1, count - 1)
    sums = weights @ basis[count:]

    def without(left_out: list[int]) -> Floats:
        kept, rule = [k for k in range(count) if k not in left_out], np.zeros(count)
        rule[kept] = np.linalg.solve(basis[kept, : len(kept)].T, sums[: len(kept)])
        return rule

    rule = without([])
    checks = ((without(left_out) - rule) * factor for left_out, factor in _CHECKS)
    rules = np.array([rule, np.maximum(np.abs(rule), float(unit)), *checks])
    return rules[:, None] * (first + both[:count]) ** np.arange(degree + 1)[:, None]


@cache
def term_by_term(start: int, degree: int) -> Floats:
    """As `block_rule`, for as many terms in a row as there are nodes. It is its own majorant."""
    return np.vander(start + np.arange(len(NODES), dtype=float), degree + 1, True).T[None].copy()


def strides(matrix: Floats) -> np.ndarray:
    """At each point, a stride on whose residue classes the powers of the matrix are smooth."""
    found = np.ones(matrix.shape[-1], dtype=np.int64)
    # By Gershgorin's theorem, a chain that rests often enough in every state cannot oscillate.
    restless = (diagonal(matrix).min(axis=0) < 0.25) & np.isfinite(matrix).all(axis=(0, 1))
    if restless.any():
        eigenvalues = np.linalg.eigvals(matrix[..., restless].transpose(2, 0, 1))
        found[restless] = best_strides(np.log(eigenvalues.astype(complex) + TINY), len(matrix))
    return found


def prepare(degree: int, continuous: bool) -> None:
    """Find the rules that nearly every call needs, so that the first call is no slower than others."""
    for octave in range(_PREPARED_OCTAVES[continuous]):
        block_rule(SPAN << octave, 1 << octave, degree, continuous)
