"""The cones of some views, with the steps between them. Equal cones are found exactly, and are one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from exactcm.beliefs.cones import SMALLEST, Tables, odds, ranges
from exactcm.beliefs.paths import END
from exactcm.beliefs.primes import Prime
from exactcm.beliefs.views import Visits
from exactcm.quantities.floats.rounding import UNIT, Floats, Indices, Mask

#: The most exact numbers that are held. One with more than that many bits counts as several.
_MOST_NUMBERS, _BITS_A_NUMBER = 30_000_000, 400
_MOST_STEPS = 2_000
#: Python's own hash takes 2^61 for 1, and -1 for -2.
_HASH_PRIME = 2**60 - 93
_WORK_A_CONE, _WORK_AN_EXACT_NUMBER = 150, 35

_logarithms: Any = np.frompyfunc(math.log, 1, 1)


class TooManyCones(Exception):
    """The cones at this threshold would not fit in memory, or take more work than was allowed."""


class ConeGraph:
    """A growing graph of cones, held as one array for each property, indexed by cone.

    The first cones are the views themselves. Only the first `count` entries of each array are in use.
    """

    view: Indices
    node: Indices
    #: A cone's product of steps times its view's lattice, with no common factor.
    exact: Any
    #: That product times the view's positive basis, scaled to a mass of one, and times its two bounding columns.
    matrix: Floats
    #: Bounds on the probability for which a mass of one stands.
    worth: Floats
    #: The probability of reaching it, roughly.
    weight: Floats
    odds: Floats
    #: For each prime, a residue of all its beliefs and the modulus.
    residues: Any
    #: The logarithm of its real width, less those of its moduli.
    size: Floats
    is_splittable: Mask
    is_given_up: Mask
    depth: Indices
    #: Its first edge, or -1 until it is split.
    first: Indices
    #: For each edge, the cone to which it leads, and its share of the mass.
    target: Indices
    chance: Floats

    def __init__(
        self,
        tables: Tables,
        visits: Visits,
        chosen: Indices,
        primes: Sequence[Prime],
        spend: Callable[[int], None],
    ) -> None:
        self.tables, self._primes, self._spend = tables, primes, spend
        self.count, self._edges, self._held, self.has_merges = 0, 0, 0, False
        #: Cones by a hash, which takes far less room than their entries.
        self._numbers: dict[int, int] = {}
        #: The relative error of an entry of a cone, up to its scale.
        self.error = 0.0
        views = [visits.views[k] for k in chosen]
        node, exact = np.array([v.node for v in views]), np.array([v.lattice for v in views])
        self._width = exact.shape[2]
        matrix = np.dstack([[v.basis for v in views], visits.low[chosen], visits.high[chosen]])
        matrix[..., : self._width] /= self._mass(node, matrix)[:, None, None]
        weight = np.einsum("ni,ni->n", tables.weights[node], matrix[..., -1])
        self._add(np.arange(len(node)), node, exact, matrix, 0 * node, weight)

    def _mass(self, node: Indices, matrix: Floats) -> Any:
        return np.einsum("ni,nij->n", self.tables.weights[node], matrix[..., : self._width])

    def _store(self, start: int, **arrays: Any) -> None:
        """Write these entries into the arrays of those names from `start` on, growing the arrays as needed."""
        for name, new in arrays.items():
            old = getattr(self, name, new[:0])
            if len(old) < start + len(new) or not start:
                room = np.empty((2 * (start + len(new)), *new.shape[1:]), new.dtype)
                room[:start] = old[:start]
                setattr(self, name, old := room)
            old[start : start + len(new)] = new

    def _add(
        self, view: Indices, node: Indices, exact: Any, matrix: Floats, depth: Indices, weight: Any
    ) -> None:
        size = self.tables.size
        self.error = max(self.error, (depth.max() + size + 2) * (size + 4) * UNIT)
        followed = np.delete(matrix, -2, axis=2)
        is_tiny = ((followed < SMALLEST) & (followed > 0)).any(axis=(1, 2))
        found = [prime.of_cones(node, exact, self._spend) for prime in self._primes]
        residues = np.reshape(found, (-1, len(node), self._width + 1)).transpose(1, 0, 2)
        corners = self.tables.corners(node, matrix[..., : self._width])
        shares = corners / corners.sum(axis=1)[:, None]
        widths = (np.fmax.reduce(shares) - np.fmin.reduce(shares)).max(axis=0) + UNIT
        self._store(
            self.count,
            view=view,
            node=node,
            exact=exact,
            matrix=matrix,
            worth=np.einsum("ni,nij->nj", self.tables.weights[node], matrix[..., -2:]),
            weight=weight,
            odds=odds(corners, self.error),
            residues=residues,
            size=np.log(widths) - _logarithms(residues[..., -1]).sum(axis=1).astype(float),
            is_splittable=(node != END) & ~is_tiny & (depth < _MOST_STEPS),
            is_given_up=np.zeros(len(node), dtype=bool),
            depth=depth,
            first=np.full(len(node), -1),
        )
        self.count += len(node)

    def is_worth(self, cones: Indices, threshold: float) -> Mask:
        """Whether each cone is already split, or is heavy enough to be split now."""
        is_heavy = self.is_splittable[cones] & (self.weight[cones] >= threshold)
        return is_heavy | (self.first[cones] >= 0)

    def split(self, cones: Indices) -> None:
        """Give each of those cones its children: one for each step further into the past."""
        if not len(cones):
            return
        tables, counts = self.tables, self.tables.counts[self.node[cones]]
        places, steps = ranges(tables.firsts[self.node[cones]], counts)
        parents, node = cones[places], tables.earlier[steps]
        sample = np.abs(self.exact[parents[::64]]).max(axis=(1, 2))
        length = 1 + sum(x.bit_length() for x in sample) // (len(sample) * _BITS_A_NUMBER)
        numbers = self.exact[0].size * length
        self._spend(len(steps) * (_WORK_A_CONE + _WORK_AN_EXACT_NUMBER * numbers))
        if (self.count + len(steps)) * 8 + self._held + len(steps) * numbers > _MOST_NUMBERS:
            raise TooManyCones
        exact = tables.whole[steps] @ self.exact[parents]
        flat = exact.reshape(len(steps), -1)
        flat //= np.gcd.reduce(flat, axis=1)[:, None]
        known, view = self._numbers, self.view[parents]
        start = self.count - len(known)
        short = (flat % _HASH_PRIME).T.tolist()
        keys = map(hash, zip(view.tolist(), node.tolist(), *short, strict=True))
        target = np.array([known.setdefault(key, start + len(known)) for key in keys])
        matrix = tables.matrices[steps] @ self.matrix[parents]
        chance = self._mass(node, matrix)
        reached, new = np.unique(target, return_index=True)
        new = new[reached >= self.count]
        self._held += len(new) * numbers
        self.has_merges |= len(new) < len(steps)
        if len(new):
            matrix = matrix[new] / chance[new, None, None]
            depth = self.depth[parents[new]] + 1
            self._add(view[new], node[new], exact[new], matrix, depth, np.zeros(len(new)))
        is_old = np.ones(len(steps), dtype=bool)
        is_old[new] = False
        for own, given in ((self.view, view), (self.node, node), (self.exact, exact)):
            if (own[target[is_old]] != given[is_old]).any():
                raise TooManyCones
        shares = chance * self.worth[target, 1] / self.worth[parents, 1]
        np.add.at(self.weight, target, np.fmin(shares, 1) * self.weight[parents])
        self._store(self._edges, target=target, chance=chance)
        self.first[cones] = self._edges + counts.cumsum() - counts
        self._edges += len(steps)

    def edges(self, cones: Indices) -> tuple[Indices, Indices]:
        """The edges of cones that are split, each with the place of its cone."""
        counts = self.tables.counts[self.node[cones]]
        if counts.sum() > _MOST_NUMBERS:
            raise TooManyCones
        return ranges(self.first[cones], counts)

    def children(self, cones: Indices) -> tuple[Indices, Indices]:
        """The children of split cones, each with the position of its parent in `cones`."""
        places, edges = self.edges(cones)
        return places, self.target[edges]

    def meeting(self, first: Indices, second: Indices) -> tuple[Indices, Indices]:
        """Of these pairs of cones, those that differ and may share a belief, in the reals and modulo each prime."""
        self._spend(len(first) * (4 + 2 * self.odds.shape[1] + 4 * len(self._primes)))
        kept = (first != second) & ((self.node[first] != END) | (self.node[second] != END))
        first, second = first[kept], second[kept]
        for low, high in self.odds.transpose(1, 2, 0):
            kept = (low[first] <= high[second]) & (low[second] <= high[first])
            first, second = first[kept], second[kept]
        for residues in self.residues.transpose(1, 0, 2):
            a, b = residues[first], residues[second]
            self._spend(15 * a.size)
            kept = ((a[:, :-1] - b[:, :-1]) % np.minimum(a[:, -1:], b[:, -1:]) == 0).all(axis=1)
            first, second = first[kept], second[kept]
        return first, second

    def ordered(self, first: Indices, second: Indices) -> tuple[Indices, Indices]:
        """The pairs with their larger cone first."""
        is_first = self.size[first] >= self.size[second]
        is_first = (is_first | (self.node[second] == END)) & (self.node[first] != END)
        return np.where(is_first, first, second), np.where(is_first, second, first)
