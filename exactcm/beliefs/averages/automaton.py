"""Cells of beliefs such that each symbol takes all of a cell to one cell. No proof rests on this.

Weights of both signs cancel only if they stay together, so to cut up the image of a cell would make the
step unstable. Cells are thus the states of an automaton that reads the symbols, and they may overlap.
They start as the parts of a cloud, and each edge leads to the nearest. That blurs them. So a cell that
grows too wide is split, by sharing out the edges that lead to it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import HASH_FACTOR
from exactcm.beliefs.averages.expansions import LEAST_CENTRE, Offsets, even_power, sums_by
from exactcm.beliefs.averages.information import OutOfReach, RoundedModel
from exactcm.quantities.floats.rounding import Floats, Indices, Mask

_DISTANCES_AT_ONCE = 100_000
_MOST_BELIEFS = 1_500_000
_MOST_CELLS = 30_000
_DEEPEST = 60
#: A cell's beliefs are kept to about this share of the number of its moments, and this many more.
_SHARE_OF_MOMENTS, _SPARE = 0.7, 20
#: A state is rare below this chance, and has outgrown its cell at this multiple of it.
_RARE, _OUTGROWN = 1e-3, 3.0


class _Images(NamedTuple):
    """Beliefs of mass one, their weights, and the edges that they take, as places in the table of targets."""

    beliefs: Floats
    weights: Floats
    edges: Indices


class Automaton:
    """The cells, and a cloud of weighted beliefs in them. Cell 0 holds π alone, which is belief 0."""

    def __init__(
        self, model: RoundedModel, restarts: float, lightest: float, order: int, clock: budget.Clock
    ) -> None:
        """`restarts` is the weight that π gets at each step. Beliefs below the `lightest` are dropped."""
        self._model, self._restarts, self._lightest, self._clock = model, restarts, lightest, clock
        #: The power of the distance by which cells are judged.
        self.order = order
        #: The cell to which each symbol takes each cell.
        self.targets = np.ones((model.symbols, 2), dtype=np.intp)
        #: Each is scaled by its weight.
        self.cloud, self.cells = model.stationary[:, None], np.zeros(1, dtype=np.intp)
        #: How many beliefs and distances have been handled.
        self.work = 0.0
        self._centres: Floats | None = None

    def edges(self, cells: Indices) -> Indices:
        """The numbers of the edges that leave those cells: all for the first symbol, then for the second, and so
        on.
        """
        return (cells + self.targets.shape[1] * np.arange(len(self.targets))[:, None]).ravel()

    def cells_of(self, beliefs: Floats, edges: Indices) -> Indices:
        """Where beliefs of mass one land.

        A rare state's chance can grow step by step, and no cell would hold the high powers of that. So once
        the cells are fixed, a belief that has far outgrown its cell leaves for the nearest one.
        """
        cells = self.targets.take(edges)
        if (centres := self._centres) is not None:
            own = centres.take(cells, axis=1)
            far = np.flatnonzero(((beliefs > _OUTGROWN * own) & (own < _RARE)).any(axis=0))
            cells[far] = self._nearest(_places(beliefs[:, far]), _places(centres[:, 1:])) + 1
        return cells

    def grow(self, allowance: float) -> None:
        """Find cells whose rests are each about that large."""
        threshold = allowance / 10
        # The cloud takes many steps to spread, and only the last few need be fine.
        for step in range(28):
            self.step(threshold * min(max(3.0 ** (24 - step), 1), 1e3))
        self._divide(allowance)
        for _ in range(5):
            self.step(threshold)
        # Where a rare state's chance wanders, splitting could go on without end.
        most = self.targets.shape[1] // 20 + 10
        for step in range(50):
            # A long run of one symbol gains a cell at each step. Late steps are for such faults alone.
            if not self._refine(
                allowance * (1 if step < 16 else most), threshold, most, moves=step < 8
            ):
                break

    def settle(self, threshold: float) -> None:
        """Fix the cells, and fill them with a finer cloud, until its images lie among its beliefs."""
        beliefs, weights, edges = self._images()
        cells, count = self.targets.take(edges), self.targets.shape[1]
        local = Offsets(beliefs, weights, cells, count, self.order)
        self._centres = local.centres
        sizes = (local.centres > LEAST_CENTRE).sum(axis=0).clip(1).tolist()
        moments = np.array([math.comb(size + self.order - 2, size - 1) for size in sizes])
        most = _SHARE_OF_MOMENTS * moments + _SPARE
        thresholds = np.full(count, threshold * 500)
        for _ in range(18):
            self.step(thresholds)
            crowding = np.bincount(self.cells, minlength=count) / most
            thresholds = np.maximum(thresholds * np.clip(crowding**2, 1 / 8, 30), threshold)

    def step(self, threshold: float | Floats) -> None:
        """Step the cloud. Beliefs of a cell merge if weight times distance to the sixth is that small.

        Each cell may have a threshold of its own.
        """
        self._merge(self._images(), threshold)

    def _divide(self, allowance: float) -> None:
        """Make new cells, by halving the cloud until the rest in each part is allowed."""
        weights = self.cloud[:, 1:].sum(axis=0)
        beliefs = self.cloud[:, 1:] / weights
        places, supports = _places(beliefs), (1 << np.arange(len(beliefs))) @ (beliefs > 0)
        cells, count = np.unique(supports, return_inverse=True)[1], 0
        for _ in range(_DEEPEST):
            self._clock.check()
            if count == (count := int(cells.max()) + 1):
                break
            local = Offsets(beliefs, weights, cells, count, self.order)
            is_wide = np.bincount(cells, local.rests * weights) > allowance
            is_leaving = (
                _outliers(places, weights, cells, _places(local.centres), self.order)
                & is_wide[cells]
            )
            cells = np.unique(cells + count * is_leaving, return_inverse=True)[1]
            self.work += 2 * len(cells)
        centres = Offsets(beliefs, weights, cells, int(cells.max()) + 1, self.order).centres
        sources = np.hstack([self._model.stationary[:, None], centres * (centres > LEAST_CENTRE)])
        images = self._model.images(sources)
        nearest = self._nearest(_places(images), _places(centres))
        self.targets = nearest.reshape(self._model.symbols, -1) + 1
        self.cells = np.concatenate([[0], cells + 1])

    def _refine(self, allowance: float, threshold: float, most: int, moves: bool) -> bool:
        """A step in which cells split where that gains the allowance. It tells whether any did."""
        images = beliefs, weights, edges = self._images()
        targets, count = self.targets.ravel(), self.targets.shape[1]
        [flows], cells = sums_by(edges, weights[None], len(targets)), targets.take(edges)
        own = Offsets(beliefs, weights, edges, len(targets), self.order)
        whole = Offsets(beliefs, weights, cells, count, self.order)
        gains = np.bincount(cells, (whole.rests - own.rests) * weights, count)
        is_wide = gains > max(allowance, np.sort(gains)[-min(most, count)])
        places = _places(own.centres)
        is_leaving = (
            _outliers(places, flows, targets, _places(whole.centres), self.order) & is_wide[targets]
        )
        targets = targets + count * is_leaving
        if moves:
            used = np.flatnonzero(flows)
            targets[used] = self._moved(places[:, used], flows[used], targets[used], allowance)
        is_kept = np.bincount(targets, flows, 2 * count) > 0
        is_kept[0] = True
        self.targets = np.maximum(np.cumsum(is_kept) - 1, 1)[targets].reshape(-1, count)
        self._merge(images, threshold)
        # Both halves of a cell lead where it led.
        self.targets = self.targets[:, np.flatnonzero(is_kept) % count]
        self.work += 3 * len(edges)
        return bool(is_leaving.any())

    def _moved(self, places: Floats, flows: Floats, targets: Indices, allowance: float) -> Indices:
        """The targets, with an edge moved to another cell if that is clearly nearer and is heavier than the edge."""
        live, targets = np.unique(targets, return_inverse=True)
        pulls = flows**0.25
        middles = sums_by(targets, places * pulls, len(live)) / np.bincount(targets, pulls)
        old = ((places - middles[:, targets]) ** 2).sum(axis=0)
        far = np.flatnonzero(flows * (36 * old) ** (self.order // 2) > allowance / 2)
        nearest = self._nearest(places[:, far], middles)
        is_better = ((places[:, far] - middles[:, nearest]) ** 2).sum(axis=0) < old[far] / 2
        is_better &= np.bincount(targets, flows)[nearest] > flows[far]
        targets[far[is_better]] = nearest[is_better]
        return live[targets]

    def _nearest(self, points: Floats, centres: Floats) -> Indices:
        if centres.shape[1] > _MOST_CELLS:
            raise OutOfReach
        lifted = np.vstack([centres, -(centres**2).sum(axis=0) / 2])
        rows = np.vstack([points, np.ones(points.shape[1])]).T
        step, nearest = _DISTANCES_AT_ONCE // centres.shape[1] + 1, np.empty(len(rows), np.intp)
        for start in range(0, len(rows), step):
            self._clock.check()
            nearest[start : start + step] = (rows[start : start + step] @ lifted).argmax(axis=1)
        self.work += len(rows) * centres.shape[1] / 100
        return nearest

    def _images(self) -> _Images:
        self._clock.check()
        if len(self.cells) * self._model.symbols > _MOST_BELIEFS:
            raise OutOfReach
        images = self._model.images(self.cloud)
        weights = images.sum(axis=0)
        kept = np.flatnonzero(weights > self._lightest)
        self.work += len(weights) + 500
        weights = weights.take(kept)
        return _Images(
            images.take(kept, axis=1) / weights, weights, self.edges(self.cells).take(kept)
        )

    def _merge(self, images: _Images, threshold: float | Floats) -> None:
        beliefs, weights, edges = images
        cells = self.cells_of(beliefs, edges)
        if isinstance(threshold, np.ndarray):
            threshold = threshold.take(cells)
        levels = np.clip(np.ceil(np.log2(weights / threshold) / 6), -1, 40)
        places = np.ceil(np.sqrt(np.cbrt(beliefs)) * (0.93 * np.exp2(levels))).astype(np.int64)
        keys = 256 * cells + levels.astype(np.int64)
        for row in places:
            keys *= HASH_FACTOR
            keys += row
        distinct, labels = np.unique(keys, return_inverse=True)
        weights = weights * ((1 - self._restarts) / weights.sum())
        self.cloud = sums_by(labels + 1, beliefs * weights, len(distinct) + 1)
        self.cloud[:, 0] = self._restarts * self._model.stationary
        self.cells = np.zeros(len(distinct) + 1, dtype=np.intp)
        self.cells[labels + 1] = cells


def _places(beliefs: Floats) -> Floats:
    """Coordinates in which cells are about round, and beliefs that allow other states are far apart."""
    return (beliefs / (beliefs.sum(axis=0) + 1e-300)) ** (1 / 6) - (beliefs <= LEAST_CENTRE)


def _outliers(places: Floats, weights: Floats, cells: Indices, middles: Floats, order: int) -> Mask:
    """Whether each place lies beyond the middle of its cell, on the side where the cell reaches furthest."""
    reach = (places - middles[:, cells]) * weights ** (1 / order)
    pulls = even_power(reach, order)
    both = sums_by(cells, np.vstack([pulls * (reach > 0), pulls * (reach < 0)]), middles.shape[1])
    sides, axes = np.divmod(both.argmax(axis=0)[cells], len(places))
    return reach[axes, np.arange(len(cells))] * (1 - 2 * sides) > 0
