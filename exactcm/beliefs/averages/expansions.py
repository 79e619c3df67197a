"""How far apart two measures can be, for every information function, when their moments nearly agree.

Beliefs come in cells. In a cell with centre c, write each as v_i = s c_i (1 + r_i), with any scale s > 0.
By fact 2 of `information`, F(v) is its tangent at c, plus s times the difference of two sums of the form

    the sum over z of (c.f) χ(g.r),    χ(t) = (1 + t) ln(1 + t) - t = t^2/2 - t^3/6 + t^4/12 - ...

Here g_i = c_i f_i/(c.f) is a distribution, and the sum over z of (c.f) g_i is c_i. Let M_α be the sum of
s r^α under the difference of the two measures. Its sum of F has three parts.

- The tangent. F and H - F both rise with v, so its slope in v_i lies between 0 and ln(|c|/c_i).
- The terms of each degree k below K. The sum of s (g.r)^k is the mean of M_α, when α counts k draws from
  g. The mean of α_i is k g_i. So if each α is assigned to one state i that it holds, the sum over z is at
  most that over i of k c_i times the greatest |M_α|/α_i of that state. It is also at most |c| max |M_α|.
- The rest ψ of χ. K is even, so ψ''(t) = t^(K - 2)/(1 + t) is not negative for any t > -1. By Jensen's
  inequality both sums lie between 0 and that of c_i ψ(r_i), and so does the size of their difference.
  ψ(t) K (K - 1)/t^K is at most 1 for t >= 0. It is convex below, and K at -1, so at most 1 - (K - 1) t.

A belief that lies far out is left out of the moments, and all of χ is its rest. That is convex too, and at
most t^2/(2 + t) for t < 0, and t^2/(1 + sqrt(1 + t)) above, since ln q <= (q - 1)/sqrt(q) there.

No cell need be small for this to hold, and nothing rests on how centres and scales are found.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import DOUBLES, MARGIN
from exactcm.quantities.floats.rounding import Floats, Indices

_POINTS_AT_ONCE = 500
#: A belief draws the centre no harder for having more than this multiple of a mean chance.
_FURTHEST_PULL = 10.0
#: The entry of a centre for a state that its cell does not allow, which stands for zero.
LEAST_CENTRE = 1e-60


def even_power(values: Floats, order: int) -> Floats:
    """For an order of 4 or more. It is quicker than numpy's general power."""
    square = values * values
    power = square * square
    for _ in range(2, order // 2):
        power *= square
    return power


def sums_by(labels: Indices, rows: Floats, count: int) -> Floats:
    """For each label, the sum of the columns that have it."""
    return np.array([np.bincount(labels, row, count) for row in rows])


class Offsets:
    """Beliefs of mass near one, each relative to the centre of its cell. Heavy ones draw that centre.

    The `order` is K.
    """

    def __init__(
        self, beliefs: Floats, weights: Floats, cells: Indices, count: int, order: int
    ) -> None:
        totals = np.bincount(cells, weights, count) + 1e-300
        means = sums_by(cells, beliefs * weights, count) / totals
        # High powers are least about the middle of the range, and not about the mean.
        distances = beliefs - means.take(cells, axis=1)
        distances /= (means + LEAST_CENTRE).take(cells, axis=1)
        powers = even_power(np.minimum(distances, _FURTHEST_PULL), order) * weights
        above = powers * (distances > 0)
        reach = [
            (sums_by(cells, x, count) / totals) ** (1 / order) for x in (above, powers - above)
        ]
        centres = means * (1 + (reach[0] - reach[1]) / 2)
        self.is_allowed = sums_by(cells, beliefs, count) > 0
        self.centres = np.maximum(centres, LEAST_CENTRE)
        # The powers are smaller if each likely state has a say in the scale.
        shares = np.cbrt(self.centres) * self.is_allowed
        shares /= shares.sum(axis=0) + 1e-300
        own = self.centres.take(cells, axis=1)
        ratios = beliefs / own
        self.scales = (ratios * shares.take(cells, axis=1)).sum(axis=0)
        ratios /= self.scales
        ratios -= self.is_allowed.take(cells, axis=1)
        #: r. It is zero for a state that no belief of the cell allows.
        self.offsets = ratios
        rests = even_power(ratios, order) * (1 - (order - 1) * np.minimum(ratios, 0)) * own
        #: For each belief, the bound on the rest.
        self.rests = rests.sum(axis=0) / (order * (order - 1))
        far = np.flatnonzero(ratios.max(axis=0) > 1)
        offsets = ratios[:, far]
        wholes = own[:, far] * offsets**2 / (1 + np.minimum(1 + offsets, np.sqrt(1 + offsets)))
        #: Whether a belief counts in the moments of degree 2 and above.
        self.is_expanded = np.ones(len(cells), dtype=bool)
        self.is_expanded[far] = self.rests[far] < wholes.sum(axis=0)
        self.rests[far] = np.fmin(self.rests[far], wholes.sum(axis=0))
        self.rests *= self.scales


class Monomials(NamedTuple):
    """All up to some degree, from the lowest. Each is an earlier one times its last variable."""

    factors: list[tuple[int, ...]]
    degrees: Indices
    lasts: Indices
    #: For each degree above 0: its places, and those of the earlier monomials.
    layers: list[tuple[slice, Indices]]

    def at(self, points: Floats) -> Floats:
        values = np.empty((len(self.factors), points.shape[1]))
        values[0] = 1
        for places, earlier in self.layers:
            np.multiply(values[earlier], points[self.lasts[places]], out=values[places])
        return values


@cache
def monomials(variables: int, most: int) -> Monomials:
    factors = [
        factor
        for degree in range(most + 1)
        for factor in combinations_with_replacement(range(variables), degree)
    ]
    places = {factor: place for place, factor in enumerate(factors)}
    degrees = np.array([len(factor) for factor in factors])
    earlier = np.array([places[factor[:-1]] for factor in factors])
    lasts = np.array([factor[-1] if factor else -1 for factor in factors])
    ends = pairwise(np.searchsorted(degrees, np.arange(1, most + 2)).tolist())
    return Monomials(factors, degrees, lasts, [(slice(a, b), earlier[a:b]) for a, b in ends])


class _Halves(NamedTuple):
    """Each moment as a product of two monomials of half the degree, in groups by degree and last state."""

    rows: Indices
    columns: Indices
    #: α_i for the last state i, and where each group starts.
    repeats: Floats
    starts: Indices


@cache
def _halves(size: int, order: int) -> _Halves:
    half = order // 2
    places = {factor: place for place, factor in enumerate(monomials(size, half).factors)}
    factors = sorted(monomials(size, order - 1).factors[1:], key=lambda f: (len(f), f[-1]))
    groups = [len(factor) * size + factor[-1] for factor in factors]
    return _Halves(
        np.array([places[factor[half:]] for factor in factors]),
        np.array([places[factor[:half]] for factor in factors]),
        np.array([float(factor.count(factor[-1])) for factor in factors]),
        np.flatnonzero(np.diff(groups, prepend=0)),
    )


class Batch(NamedTuple):
    """Cells that allow equally many states. Each lists them from the likeliest."""

    cells: list[int]
    centres: Floats
    #: The beliefs of these cells, their offsets, and where those of each cell lie among them.
    places: Indices
    offsets: Floats
    parts: list[slice]


class Distance(NamedTuple):
    """Bounds on a signed measure's sum of any information function, in three parts, and on the size of m."""

    terms: float
    rest: float
    rounding: float
    drift: float


class Expansions:
    """Beliefs in cells, as exact doubles with masses near one. Within a cell they keep their order."""

    def __init__(self, beliefs: Floats, weights: Floats, cells: Indices, order: int) -> None:
        self.order = order
        self._beliefs, self._cells, self._populations = beliefs, cells, np.bincount(cells)
        self.local = local = Offsets(beliefs, weights, cells, len(self._populations), order)
        self.batches = list(self._batches())
        masses = local.centres.sum(axis=0)
        self._slopes = DOUBLES.logarithm(masses / local.centres) + 1e-12
        # Let R be the greatest |r_i| of a belief. Each r_i errs by 3 (1 + R) epsilon, a monomial meets k + 2
        # more roundings and those of its sum, and the terms of degree k move by 2 |c|/(k (k - 1)) times that.
        widest = np.abs(local.offsets).max(axis=0) * local.is_expanded
        small, large = np.minimum(widest, 1), np.maximum(widest, 1)
        roundings = 1 + small * (40 + 2 * self._populations.take(cells) * small)
        self._roundings = roundings * large ** (order - 1) * local.scales * masses.take(cells)

    def _batches(self) -> Iterator[Batch]:
        local, populations = self.local, self._populations
        sizes = local.is_allowed.sum(axis=0)
        ranks = np.argsort(-local.centres * local.is_allowed, axis=0)
        for size in np.unique(sizes[sizes > 0]).tolist():
            cells = np.flatnonzero(sizes == size)
            places = np.flatnonzero(sizes.take(self._cells) == size)
            places = places[np.argsort(self._cells[places], kind="stable")]
            offsets = local.offsets[ranks[:size].take(self._cells[places], axis=1), places]
            centres = local.centres[ranks[:size, cells], cells]
            ends = np.concatenate([[0], np.cumsum(populations[cells])])
            firsts = np.flatnonzero(np.diff(ends[:-1] // _POINTS_AT_ONCE, prepend=-1)).tolist()
            for a, b in pairwise([*firsts, len(cells)]):
                own, parts = slice(ends[a], ends[b]), pairwise((ends[a : b + 1] - ends[a]).tolist())
                yield Batch(
                    cells[a:b].tolist(),
                    centres[:, a:b],
                    places[own],
                    offsets[:, own],
                    [slice(*part) for part in parts],
                )

    def distance(self, weights: Floats, clock: budget.Clock) -> Distance:
        """How far the measure with these weights is from zero."""
        scaled = weights * self.local.scales * self.local.is_expanded
        sizes, terms = np.abs(weights), 0.0
        for batch in self.batches:
            clock.check()
            terms += _terms(batch, scaled[batch.places], self.order).sum()
        first = self._first_moments(weights)
        terms += (first * self._slopes).sum()
        rounding = DOUBLES.epsilon * (sizes @ self._roundings)
        parts = terms, sizes @ self.local.rests, rounding, first.sum()
        return Distance(*(MARGIN * float(part) for part in parts))

    def _first_moments(self, weights: Floats) -> Floats:
        """A bound on the size of each entry of m, in each cell."""
        cells, count, products = self._cells, len(self._populations), self._beliefs * weights
        # The leading parts are multiples of one power of two, so they are added exactly.
        large = math.ldexp(8.0, math.frexp(np.abs(weights).sum())[1])
        leading = (products + large) - large
        rest = products - leading
        sums = sums_by(cells, leading, count) + sums_by(cells, rest, count)
        roundings: Floats = np.abs(rest) * self._populations.take(cells).astype(float)
        roundings += np.abs(products)
        return np.abs(sums) + DOUBLES.epsilon * sums_by(cells, roundings, count)


def _terms(batch: Batch, weights: Floats, order: int) -> Floats:
    """For each cell, the bound on the terms of degrees 2 to K - 1."""
    size, halves = len(batch.centres), _halves(len(batch.centres), order)
    values = monomials(size, order // 2).at(batch.offsets)
    lower = values[: halves.rows.max() + 1] * weights
    moments = np.abs(
        [(lower[:, part] @ values[:, part].T)[halves.rows, halves.columns] for part in batch.parts]
    )
    shape, degrees = (len(moments), order - 1, size), np.arange(1, order)
    shared = np.maximum.reduceat(moments / halves.repeats, halves.starts, axis=1).reshape(shape)
    greatest = np.maximum.reduceat(moments, halves.starts[::size], axis=1)
    bounds = np.minimum(
        degrees * (shared * batch.centres.T[:, None]).sum(axis=2),
        greatest * batch.centres.sum(axis=0)[:, None],
    )
    return bounds[:, 1:] @ (2 / (degrees[1:] * degrees[:-1]))
