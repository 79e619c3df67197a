"""Cones of beliefs in arrays: where the paths that begin with some steps can lead, and which cones meet.

A cone is spanned by the rows of the product of those steps' matrices, and more narrowly by the images of the
corners of its node's hull. Only non-negative numbers are added and multiplied, so each entry is right to a small
relative error, and the odds of two live states in a cone lie in a proved interval.
"""

from __future__ import annotations

from itertools import combinations, count
from typing import NamedTuple

import numpy as np

from exactcm.algebra import sparse
from exactcm.beliefs.filtering import Indices
from exactcm.beliefs.paths import Paths
from exactcm.beliefs.ranks import whole_numbers
from exactcm.quantities.floats.rounding import Floats, Mask

#: Sums of many products of two residues fit in 64 bits.
PRIME = 67_108_859
#: The sides of a hull are whole multiples of one over this, so that its corners are exact.
_GRID = 2.0**30
_WIDENINGS = 150


def ranges(firsts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Ranges of numbers, one after another: the place of each number's range, and the numbers."""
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
        steps = [step for own in paths.steps for step in own]
        self.earlier = np.array([step.earlier for step in steps])
        padded = [[*matrix, *[{}] * (size - len(matrix))] for _, matrix in steps]
        self.matrices = np.array([sparse.to_table(m, size, 0) for m in padded], float)
        #: A multiple of each matrix, exactly.
        self.whole = np.array([sparse.to_table(whole_numbers(m), size, 0) for m in padded], object)
        self.residues = (self.whole % PRIME).astype(np.int64)
        self.hulls = self._hulls()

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

    def odds(self, start: Indices, node: Indices, matrix: Floats, error: float) -> Indices:
        """For each cone and each two live states, whole numbers that stand for the ends of their odds.

        They rise with the odds, and those of cones with different starts are far apart.
        """
        first, second = np.array(list(combinations(range(matrix.shape[2]), 2))).T
        corners = np.ascontiguousarray((self.hulls[node] @ matrix).transpose(1, 2, 0))
        ratios = corners[:, first] / corners[:, second]
        # Where a cone gives both states no weight, their odds are taken as unknown.
        low = np.fmax(np.fmin.reduce(ratios) * (1 - 5 * error), 0)
        high = np.fmin(np.fmax.reduce(ratios) * (1 + 5 * error), np.inf)
        # Positive floats are in the order of their bits.
        shift = len(self.sizes).bit_length() + 2
        below, above = low.view(np.int64) >> shift, (high.view(np.int64) >> shift) + 1
        # Of two intervals that reach 0, or infinity, the wider is made to hold the other.
        ends = [
            np.where(low > 0, below, -above),
            np.where(high < np.inf, above, (2 << 63 - shift) - below),
        ]
        return np.ascontiguousarray((np.stack(ends) + (start << 65 - shift)).T)


class Cones(NamedTuple):
    """Each array has one entry for each cone."""

    #: The nodes at which its steps start and end, going back.
    start: Indices
    node: Indices
    matrix: Floats
    odds: Indices
    #: Only cones of different kinds need to be told apart.
    kind: Indices
    #: Its place among all cones that have been made.
    number: Indices
    is_unfinished: Mask

    def at(self, chosen: Mask) -> Cones:
        places = np.flatnonzero(chosen)
        return Cones._make(array.take(places, axis=0) for array in self)

    def joined(self, other: Cones) -> Cones:
        return Cones._make(map(np.concatenate, zip(self, other, strict=True)))

    def meetings(self) -> tuple[Mask, Mask]:
        """Which cones may meet one of another kind, and which of those are not just inside the other."""
        size = len(self.kind)
        may_meet, is_outer = np.ones(size, dtype=bool), np.zeros(size, dtype=bool)
        for states in range(self.odds.shape[1]):
            chosen = np.flatnonzero(may_meet)
            ends = self.odds[:, states].take(chosen, axis=0).ravel()
            order = ends.argsort()
            kinds, ends = self.kind[chosen][order >> 1], ends[order]
            changes = np.zeros(len(order), dtype=bool)
            changes[1:] = kinds[1:] != kinds[:-1]
            runs = np.empty_like(order)
            runs[order] = changes.cumsum()
            # Of two intervals that meet, one holds an end of the other.
            holds = runs[::2] != runs[1::2]
            [tied] = (changes[1:] & (ends[1:] == ends[:-1])).nonzero()
            holds[order[tied] >> 1] = holds[order[tied + 1] >> 1] = True
            runs[order] = (holds[order >> 1] * (1 - 2 * (order & 1))).cumsum()
            may_meet[chosen] = holds | (runs[::2] > 0)
            is_outer[chosen] |= holds
        return may_meet, may_meet & is_outer


def is_one_to_one(residues: Indices, sizes: Indices) -> Mask:
    """Whether the first rows of each matrix, as many as its size, are independent modulo the prime."""
    result, every = sizes <= residues.shape[2], np.arange(len(sizes))
    for k in range(min(residues.shape[1:])):
        row, residues = residues[:, 0], residues[:, 1:]
        column = row.argmax(axis=1)
        pivot = row[every, column]
        result &= (pivot > 0) | (sizes <= k)
        residues = residues * pivot[:, None, None] - residues[every, :, column, None] * row[:, None]
        residues %= PRIME
    return result
