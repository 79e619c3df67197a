"""The entropy of the eigenvalues of a positive semidefinite matrix whose trace is at most 1.

No eigenvalue is isolated, so repeated and zero ones cost nothing. The matrix is brought near a diagonal one. By
Mirsky's theorem the sorted eigenvalues then differ from that diagonal, in sum, by at most the trace norm of the
rest. By Ostrowski's, a basis Q scales each by a factor within |Q'Q - I| of 1. Fannes's bound does the rest.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx

from exactcm import budget
from exactcm.algebra import balls
from exactcm.quantities.floats.rounding import LIBRARY, SLACK, TINY, UNIT, Floats

#: Eigenvalues within 2^this times the off-diagonal part are a cluster, which floats resolve as a whole.
_CLUSTER_BITS = 22
#: Fannes's bound holds up to this distance between two spectra.
_FARTHEST = 0.3
#: For each cube of the size, in balls of 64 bits and in floats. They err on the low side.
_SECONDS_A_STEP, _SECONDS_IN_FLOATS = 5e-8, 2e-10


def float_entropy(values: Floats, distance: Floats) -> tuple[Floats, Floats]:
    """In bits, with its error, where the true values along the last axis are in sum within that distance."""
    size, values = values.shape[-1], np.maximum(values, TINY)
    terms, shift = -values * np.log2(values), np.maximum(distance / size, TINY)
    rounding = np.abs(terms).sum(axis=-1) * (LIBRARY + (size + 1) * UNIT)
    error = SLACK * (rounding - size * (shift * np.log2(shift) - 1000 * TINY))
    return terms.sum(axis=-1), np.where(distance < _FARTHEST, error, np.inf)


def _norms(matrices: Floats) -> Floats:
    return np.sqrt(np.einsum("pij,pij->p", matrices, matrices))


def float_spectral_entropy(matrices: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """In bits, with its error, for a stack of matrices whose entries are known within those radii."""
    size = matrices.shape[-1]
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices, posinf=0, neginf=0))
    values, turned = np.maximum(values, 0), vectors.transpose(0, 2, 1)
    skew = _norms(turned @ vectors - np.eye(size)) + size * (size + 1) * UNIT
    rest = _norms(matrices - (vectors * values[:, None, :]) @ turned) + _norms(radii)
    value, error = float_entropy(values, SLACK * math.sqrt(size) * (rest + (size + 3) * UNIT))
    # Scaling x by 1 + s moves eta(x) by about s (eta(x) + x / ln 2).
    return value, np.where(skew < 1e-3, error + SLACK * skew * (np.abs(value) + 2), np.inf)


def require_time(size: int, bits: int | None = None) -> None:
    """Refuse a spectrum to so many bits, or in floats, on an estimate. Its products cannot be interrupted."""
    step = _SECONDS_A_STEP * (bits / 64) ** 1.6 if bits else _SECONDS_IN_FLOATS
    digits = f"{bits * 0.3:,.0f} digits of " if bits else ""
    budget.require("seconds", step * size**3, f"{digits}{size:,} eigenvalues")


def _entries(matrix: arb_mat) -> Any:
    return np.array(matrix.entries(), dtype=object).reshape(matrix.nrows(), -1)


def _norm(entries: Any) -> arb:
    """At least the Frobenius norm of every matrix within the balls."""
    column = arb_mat(entries.size, 1, [x.abs_upper() for x in entries.flat])
    return (column.transpose() * column)[0, 0].abs_upper().sqrt().abs_upper()


def _orthogonalised(basis: arb_mat) -> tuple[arb_mat, arb]:
    """A basis that Newton's method has made orthogonal to the working precision, and what is left of Q'Q - I."""
    while True:
        basis = basis.mid()
        excess = basis.transpose() * basis - 1
        skew = _norm(_entries(excess))
        if not arb(2) ** (8 - ctx.prec) * basis.nrows() ** 2 < skew < 0.5:
            return basis, skew
        basis -= basis * excess.mid() / 2


def _rotation(diagonal: Any, rest: Any, scale: arb) -> arb_mat:
    """Nearly diagonalises: to first order between clusters of the diagonal, and by floats within each."""
    size = len(diagonal)
    order = np.array(sorted(range(size), key=diagonal.__getitem__))
    cuts = np.flatnonzero(np.diff(diagonal[order]) > scale * 2**_CLUSTER_BITS) + 1
    within, apart = np.eye(size), np.ones((size, size), dtype=bool)
    for cluster in np.split(order, cuts):
        block = np.ix_(cluster, cluster)
        shifted = rest[block] + np.diag(diagonal[cluster] - diagonal[cluster[0]])
        within[block], apart[block] = np.linalg.eigh((shifted / scale).astype(float))[1], False
    between, (i, j) = np.eye(size, dtype=object), np.nonzero(apart)
    between[i, j] = rest[i, j] / (diagonal[j] - diagonal[i])
    return arb_mat(between.tolist()).mid() * arb_mat(within.tolist())


def spectral_entropy(entries: Any, bits: int) -> arb:
    """In nats, for an array of balls: to about that many binary places, or as many as the balls allow."""
    size, clock = len(entries), budget.Clock("diagonalising a density matrix")
    blur = _norm(np.array([x.rad() for x in entries.flat]))
    turned = matrix = arb_mat(entries.tolist()).mid()
    basis, skew, before = arb_mat(size, size) + 1, arb(0), arb("inf")
    while True:
        rest = _entries(turned)
        diagonal = np.array([x.mid() for x in rest.diagonal()])
        rest[np.diag_indices(size)] -= diagonal
        scale = _norm(rest)
        if not (blur + arb(2) ** -bits / size / bits < scale < before / 2):
            break
        require_time(size, bits)
        clock.check()
        basis, skew = _orthogonalised(basis * _rotation(diagonal, rest, scale))
        turned, before = basis.transpose() * matrix * basis, scale
    distance = (arb(size).sqrt() * (scale + blur * (1 + skew)) + skew).abs_upper()
    if not distance < _FARTHEST:
        return balls.within(arb(size))
    value = sum(balls.eta(x) for x in diagonal if x > 0)
    return value + balls.within(size * balls.eta(distance / size))
