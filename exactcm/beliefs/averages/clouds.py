"""A cloud of beliefs: all that follow from a start, with those that are close merged at each step.

To replace several beliefs by their sum is to forget which one held. That raises every entropy of the
future, and by fact 2 of `information` it raises none by more than it raises H. That rise is the *loss*.
It is of second order in the size of a cell, and light beliefs get coarser cells. Tal and Vardy bound
polar codes by merging in this way.

Only non-negative numbers are added and multiplied. So each entry of a cloud is within a small relative
`error` of the one that exact arithmetic would give with the same merges, and by fact 1 so is each entropy.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import HASH_FACTOR, MARGIN, Numbers, doubles
from exactcm.beliefs.averages.information import OutOfReach, RoundedModel
from exactcm.quantities.floats.rounding import Floats, Indices, Mask

_MOST_NUMBERS = 24_000_000
_MOST_PRODUCTS = 2e10
_NUMBERS_AT_ONCE = 30_000
_PRODUCTS_AT_ONCE = 2e8
_LONGEST_SUM = 32
#: Lighter beliefs are dropped, and count as underflow.
_LIGHTEST = 1e-200
_RAREST = 1e-170
#: Not a round number, so that simple beliefs do not lie on the edges of cells.
_CELLS_TO_A_SIDE = 0.93


class Cloud:
    """Beliefs as columns, whose masses sum to one, and a record of the steps that led to them."""

    def __init__(self, model: RoundedModel, beliefs: Numbers, threshold: float) -> None:
        self.model, self.beliefs = model, beliefs
        #: About the loss that one cell may cause.
        self.threshold = threshold
        self.error = model.accuracy
        #: The entropies of the first l symbols, as computed, and bounds on their rounding errors.
        self.blocks, self.roundings = [mpq(0)], [0.0]
        #: A bound on the losses so far, and on the last one.
        self.loss = self.last_loss = 0.0
        #: How many numbers have been handled.
        self.work = 0

    def step(self, clock: budget.Clock, sift: Callable[[Numbers], Numbers] | None = None) -> None:
        """Observe one more symbol. `sift` gives those of the new beliefs that stay in the cloud."""
        model, count = self.model, self.beliefs.shape[1]
        numbers = model.symbols * model.size * count
        is_large = numbers * math.sqrt(model.arithmetic.slowness) > _MOST_NUMBERS
        if is_large or numbers * model.size > _MOST_PRODUCTS or self.error > 1e-7:
            raise OutOfReach
        entropy, rounding = self.mean_entropy(clock, of_symbols=True)
        images = np.empty((model.size, model.symbols * count), dtype=self.beliefs.dtype)
        for symbol, matrix in enumerate(model.matrices):
            self._multiply(matrix, images[:, symbol * count : (symbol + 1) * count], clock)
        images = sift(images) if sift else images
        self.beliefs, loss, roundings = _merged(images, self.threshold, clock)
        self.error += MARGIN * (model.accuracy + roundings * model.arithmetic.epsilon)
        # With v off by a share r, (v - e)^2 grows by at most 2% of itself and 1,000 r^2 e^2.
        self.last_loss = 1.03 * loss + 1100 * self.error**2
        self.loss += self.last_loss
        self.blocks.append(self.blocks[-1] + entropy)
        self.roundings.append(self.roundings[-1] + rounding)
        self.work += numbers

    def after_a_gap(self, clock: budget.Clock) -> Cloud:
        """The cloud after a symbol that is not seen. Its record starts anew, but keeps the losses."""
        cloud = copy.copy(self)
        cloud.beliefs = np.empty_like(self.beliefs)
        self._multiply(self.model.chain, cloud.beliefs, clock)
        cloud.error += MARGIN * self.model.accuracy
        cloud.blocks, cloud.roundings, cloud.work = [mpq(0)], [0.0], 0
        return cloud

    def mean_entropy(self, clock: budget.Clock, of_symbols: bool) -> tuple[mpq, float]:
        """The entropy of the next symbol, or else of the hidden state, and a bound on its rounding error."""
        entropies = self.model.entropies(self.beliefs, clock, of_symbols)
        value, error = self.model.mean(entropies, None, MARGIN)
        return value, error + MARGIN * self.error * (abs(float(value)) + error)

    def _multiply(self, matrix: Numbers, images: Numbers, clock: budget.Clock) -> None:
        """Fill in the images of the beliefs, in parts between which the clock can stop the work."""
        step = int(_PRODUCTS_AT_ONCE / self.model.arithmetic.slowness / matrix.size) + 1
        for start in range(0, images.shape[1], step):
            clock.check()
            part = slice(start, start + step)
            np.matmul(matrix, self.beliefs[:, part], out=images[:, part])


def _merged(beliefs: Numbers, threshold: float, clock: budget.Clock) -> tuple[Numbers, float, int]:
    """The sum of the beliefs in each cell, the loss, and how many roundings an entry has met."""
    masses = beliefs.sum(axis=0)
    if not (masses > _LIGHTEST).any():
        return beliefs[:, :0], 0.0, 0
    order, is_first = _by_cell(doubles(beliefs), doubles(masses), threshold)
    clock.check()
    beliefs, masses = beliefs.take(order, axis=1), masses.take(order)
    cells = np.cumsum(is_first) - 1
    sums, roundings = _sums(beliefs, is_first, cells)
    clock.check()
    # Any centre gives an upper bound on the loss, and r ln r - r + 1 <= (r - 1)^2 / (1 + min(r, 1)).
    centres, loss = sums / sums.sum(axis=0), 0.0
    centres += _RAREST
    step = _NUMBERS_AT_ONCE // len(beliefs) + 1
    for start in range(0, len(order), step):
        part = slice(start, start + step)
        shares, centre = beliefs[:, part] / masses[part], centres.take(cells[part], axis=1)
        floor = np.minimum(shares, centre)
        floor += centre
        shares -= centre
        np.divide(shares, floor, out=floor)
        floor *= shares
        loss += float((floor @ masses[part]).sum())
    return sums, loss, roundings


def _by_cell(beliefs: Floats, masses: Floats, threshold: float) -> tuple[Indices, Mask]:
    """An order that brings each cell's beliefs together, and where each cell starts.

    Cells are cubes in the square roots of the probabilities, and are told apart by a hash. Nothing rests
    on that, since the loss is measured afterwards.
    """
    count = len(masses)
    safe = np.maximum(masses, _LIGHTEST)
    levels = np.clip((np.frexp(safe / threshold)[1] + 1) >> 1, 0, 50)
    scales = np.ldexp(_CELLS_TO_A_SIDE**2, 2 * levels) / safe
    keys, scratch = levels.astype(np.int64), np.empty(count)
    for row in beliefs:
        keys *= HASH_FACTOR
        keys += np.sqrt(np.multiply(row, scales, out=scratch), out=scratch).astype(np.int64)
    keys *= HASH_FACTOR
    # With its place in the low bits, a plain sort orders each belief, and is faster than argsort.
    bits = count.bit_length()
    order = (keys & (-1 << bits) | np.arange(count))[masses > _LIGHTEST]
    order.sort()
    order &= (1 << bits) - 1
    keys = keys.take(order)
    is_first = np.ones(len(keys), dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return order, is_first


def _sums(beliefs: Numbers, is_first: Mask, cells: Indices) -> tuple[Numbers, int]:
    """The sum in each cell, and the most roundings that a term meets. Long sums are added in stages."""
    if not (cells[_LONGEST_SUM:] == cells[:-_LONGEST_SUM]).any():
        return _short_sums(beliefs, is_first, cells), _LONGEST_SUM
    starts = is_first.copy()
    starts[::_LONGEST_SUM] = True
    partial = _short_sums(beliefs, starts, np.cumsum(starts) - 1)
    sums, roundings = _sums(partial, is_first[starts], cells[starts])
    return sums, roundings + _LONGEST_SUM


def _short_sums(beliefs: Numbers, is_first: Mask, cells: Indices) -> Numbers:
    if beliefs.dtype != np.float64:
        return np.add.reduceat(beliefs, np.flatnonzero(is_first), axis=1)
    return np.array([np.bincount(cells, row) for row in beliefs])
