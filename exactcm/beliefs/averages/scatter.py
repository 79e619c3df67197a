"""One step of the beliefs as a finite matrix, on nodes that lie where the beliefs do.

Beliefs over four or more states fill little of their space, and a grid would mostly be wasted. Here the
nodes are a cloud, in the cells of an `automaton`. The images that land in a cell are replaced by weights
on its nodes with nearly the same moments. Least squares finds those weights, and nothing rests on that:
`expansions` measures what the replacement has changed.
"""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import DOUBLES, MARGIN
from exactcm.beliefs.averages.automaton import Automaton
from exactcm.beliefs.averages.balance import Stepped
from exactcm.beliefs.averages.expansions import Batch, Expansions, monomials
from exactcm.beliefs.averages.information import OutOfReach, RoundedModel, size_of
from exactcm.quantities.floats.rounding import Floats

#: The damping of a fit, and the least moment that it heeds, as shares of the error that a cell has anyway.
_DAMPING, _LEAST_MOMENT = 0.15, 0.3
#: An error in the mean belief adds up until the hidden chain has mixed.
_LINEAR_IMPORTANCE = 100
_MOST_STORED = 150_000_000
#: How many states a belief may allow. A cell may hold beliefs that allow different ones.
MOST_ALLOWED = 6


class Scatter:
    """The nodes, and the step between them, in doubles. Node 0 is π, and nothing leads to it."""

    def __init__(
        self, model: RoundedModel, automaton: Automaton, allowance: float, clock: budget.Clock
    ) -> None:
        """An error below the allowance is not worth mending in any cell."""
        self._model, self._clock = model, clock
        order = np.argsort(automaton.cells, kind="stable")
        cloud, cells = automaton.cloud.take(order, axis=1), automaton.cells.take(order)
        self.guess = cloud.sum(axis=0)
        self.nodes, self.scales = cloud / self.guess, np.sqrt(self.guess)
        self.nodes[:, 0] = model.stationary
        self.masses = self.nodes.sum(axis=0)
        # The images are those of the nodes but for rounding, and so is node 0.
        self.roundings = (2 * model.accuracy + 3 * DOUBLES.epsilon) * self.masses
        images = model.images(self.nodes)
        kept = np.flatnonzero(images.any(axis=0))
        images, chances = images.take(kept, axis=1), images.sum(axis=0).take(kept)
        images /= chances
        targets = automaton.cells_of(images, automaton.edges(cells).take(kept))
        order = np.argsort(targets, kind="stable")
        self._sources, self._chances, targets = (
            kept[order] % len(cells),
            chances[order],
            targets[order],
        )
        self._loads = np.concatenate([self.guess[1:], self.guess[self._sources] * self._chances])
        beliefs = np.hstack([self.nodes[:, 1:], images.take(order, axis=1)])
        self._expansions = Expansions(
            beliefs, self._loads, np.concatenate([cells[1:], targets]), automaton.order
        )
        self._arriving, self._result = np.zeros(len(kept)), np.zeros(len(cells))
        everything = np.arange(automaton.targets.shape[1] + 1)
        #: For each cell, the places of its nodes, and of the images that land in it.
        self._nodes, self._images = (
            [slice(*ends) for ends in pairwise(np.searchsorted(labels, everything).tolist())]
            for labels in (cells, targets)
        )
        #: For each cell, a matrix, and the parts of two arrays between which it acts.
        self._blocks: list[tuple[Floats, Floats, Floats]] = []
        #: The numbers in those matrices, and about how many products it took to find them.
        self.stored = int(np.bincount(cells, minlength=len(everything)).take(targets).sum())
        self.products = 0
        if self.stored > _MOST_STORED:
            raise OutOfReach
        #: The parts of all remainders so far, that come from low degrees and from the rest.
        self.parts = np.zeros(2)
        if max(len(batch.centres) for batch in self._expansions.batches) > MOST_ALLOWED + 1:
            raise OutOfReach
        for batch in self._expansions.batches:
            self._fit(batch, allowance)

    def nodes_of(self, model: RoundedModel) -> Floats:
        return self.nodes

    def transfer(self, model: RoundedModel, clock: budget.Clock, is_gap: bool = False) -> Scatter:
        assert model is self._model and not is_gap
        return self

    def flow(self, weights: Floats) -> Floats:
        self._clock.check()
        np.multiply(weights.take(self._sources), self._chances, out=self._arriving)
        for block, arriving, result in self._blocks:
            block.dot(arriving, result)
        return self._result.copy()

    def step(self, weights: Floats) -> Stepped:
        result = self.flow(weights)
        difference = np.concatenate([result[1:], -self._arriving])
        terms, rest, rounding, drift = self._expansions.distance(difference, self._clock)
        drift += size_of(weights, self.roundings)
        if not math.isfinite(terms + rest + rounding + drift):
            raise OutOfReach
        self.parts += terms + drift, rest
        return Stepped(result, terms + rest + rounding, MARGIN * drift)

    def _fit(self, batch: Batch, allowance: float) -> None:
        # The likeliest state's offset follows from the others.
        basis = monomials(len(batch.centres) - 1, self._expansions.order - 1)
        local, loads = self._expansions.local, self._loads[batch.places]
        values, rests = basis.at(batch.offsets[1:]), local.rests[batch.places]
        values *= local.scales[batch.places]
        values[len(batch.centres) :, ~local.is_expanded[batch.places]] = 0
        importance = batch.centres[basis.lasts + 1] / np.maximum(basis.degrees - 1, 1)[:, None]
        importance[: len(batch.centres)] *= _LINEAR_IMPORTANCE
        for cell, part, factors in zip(batch.cells, batch.parts, importance.T, strict=True):
            self._clock.check()
            nodes, images = self._nodes[cell], self._images[cell]
            count = nodes.stop - nodes.start
            error = max(rests[part] @ loads[part], allowance)
            moments = (np.abs(values[:, part]) @ loads[part]) * factors
            rows, damping = np.flatnonzero(moments > _LEAST_MOMENT * error), _DAMPING * error
            if not (count and len(rows)) or images.stop == images.start:
                continue
            table, own = values[rows, part] * factors[rows, None], self.guess[nodes]
            # A node may take more weight if it is heavy, and less if its own rest is large.
            freedom = 1 / np.hypot((own * own.sum()) ** -0.5, rests[part][:count] / damping)
            block = _least_squares(table[:, :count] * freedom, table[:, count:], damping)
            block *= freedom[:, None]
            self._blocks.append((block, self._arriving[images], self._result[nodes]))
            self.products += (table.size + block.size) * min(count, len(rows))


def _least_squares(matrix: Floats, targets: Floats, damping: float) -> Floats:
    """x that makes |matrix x - targets|^2 + |damping x|^2 least. Normal equations would lose too much."""
    rows, columns = matrix.shape
    if rows >= columns:
        q, r = np.linalg.qr(np.vstack([matrix, damping * np.eye(columns)]))
        return np.linalg.solve(r, q[:rows].T @ targets)
    q, r = np.linalg.qr(np.vstack([matrix.T, damping * np.eye(rows)]))
    return q[:columns] @ np.linalg.solve(r.T, targets)
