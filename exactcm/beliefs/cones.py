"""Cones of beliefs in arrays: where the paths that begin with some steps can lead.

A cone is spanned by the rows of the product of those steps' matrices, and more narrowly by the images of the
corners of its node's hull. Only non-negative numbers are added and multiplied, so each entry is right to a small
relative error, and the odds of two columns in a cone lie in a proved interval.
"""

from __future__ import annotations

from itertools import count

import numpy as np

from exactcm.algebra import sparse
from exactcm.algebra.lattices import whole_numbers
from exactcm.beliefs.paths import Paths
from exactcm.quantities.floats.rounding import Floats, Indices

#: Nothing with a positive entry below this is followed, so that nothing underflows.
SMALLEST = 1e-100
#: The sides of a hull are whole multiples of one over this, so that its corners are exact.
_GRID = 2.0**30
_WIDENINGS = 150


def ranges(firsts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """range(first, first + count) for each pair, joined: which pair each number is from, and the numbers."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners]


class Tables:
    """The nodes and steps of `Paths` as arrays, padded with zeros to the greatest number of live states."""

    def __init__(self, paths: Paths) -> None:
        self.is_minimal = paths.is_minimal
        self.sizes = np.array([len(row) for row in paths.weights])
        self.size = size = int(self.sizes.max())
        self.weights, self.later, self.rests, [self.total] = (
            np.array(sparse.to_table(rows, size, 0), float)
            for rows in (paths.weights, paths.later, paths.rests, [paths.total])
        )
        #: The steps of each node are numbered in a row.
        self.counts = np.array([len(own) for own in paths.steps])
        self.firsts = self.counts.cumsum() - self.counts
        self.owners = np.repeat(np.arange(len(self.counts)), self.counts)
        steps = [step for own in paths.steps for step in own]
        self.earlier = np.array([step.earlier for step in steps])
        padded = [[*matrix, *[{}] * (size - len(matrix))] for _, matrix in steps]
        self.matrices = np.array([sparse.to_table(m, size, 0) for m in padded], float)
        #: A multiple of each matrix, exactly.
        self.whole = np.array([sparse.to_table(whole_numbers(m), size, 0) for m in padded], object)
        self.hulls = self._hulls()

    def steps(self, node: int) -> range:
        return range(self.firsts[node], self.firsts[node] + self.counts[node])

    def _hulls(self) -> Floats:
        """For each node, the corners of a simplex that holds all its beliefs.

        It gives each live state a least share. The shares are lowered until every step keeps to them.
        """
        is_live = self.weights > 0
        least = np.floor(self.weights / self.weights.sum(axis=1)[:, None] * (_GRID - 2)) / _GRID
        for widening in count(1):
            corners = least[:, None] + np.eye(self.size) * (1 - least.sum(axis=1))[:, None, None]
            corners *= is_live[:, :, None]
            images = corners[self.earlier] @ self.matrices
            with np.errstate(invalid="ignore"):  # the padding gives 0/0
                shares = np.fmin.reduce(images / images.sum(axis=2)[:, :, None], axis=1)
            shares = np.vstack(
                [least[0], np.minimum.reduceat(shares, self.firsts[1:]) * (1 - 1e-12)]
            )
            if (least <= shares).all():
                break
            lowered = np.floor(shares * max(1 - (widening / _WIDENINGS) ** 3, 0) * _GRID) / _GRID
            least = np.where(least <= shares, least, lowered)
        return corners

    def corners(self, node: Indices, matrix: Floats) -> Floats:
        """The corners of each node's hull times each matrix, with axes corner, column and cone."""
        return np.ascontiguousarray((self.hulls[node] @ matrix).transpose(1, 2, 0))


def odds(corners: Floats, error: float) -> Floats:
    """For each cone and each two columns, the least and the greatest odds."""
    first, second = np.triu_indices(corners.shape[1], 1)
    ratios = corners[:, first] / corners[:, second]
    # Where a cone gives both columns no weight, their odds are taken as unknown.
    low = np.fmax(np.fmin.reduce(ratios) * (1 - 5 * error), 0)
    high = np.fmin(np.fmax.reduce(ratios) * (1 + 5 * error), np.inf)
    return np.stack([low, high]).T
