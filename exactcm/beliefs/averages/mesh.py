"""One step of the beliefs as a finite matrix, by interpolation, with a proved bound on what that changes.

Each node's images are spread over the nodes of the boxes that they land in, with Lagrange's weights.
That is exact for linear functions. Along one side, with nodes y_1, ..., y_k > 0, it errs on a function F
by the product of the y - y_j, times a divided difference of F. By fact 2 of `information` and the formula
of Hermite and Genocchi, that difference is at most the one of y ln y, whatever the other ratios are:

    the integral over t > 0 of t / ((t + y)(t + y_1) ... (t + y_k)).

Each c/(t + c) rises with c. So with y and all the nodes at most b, the error is at most

    |1 - y/y_1| ... |1 - y/y_k| b/(k - 1) min(1, b/(k y)).

The sides are interpolated in turn, so each error is multiplied by the sums of the sizes of the weights
along the sides before it. This holds for every information function at once, with no contraction.

An image may be replaced by a mirror image, under a symmetry of the model, as `balance` explains.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import MARGIN, Numbers, doubles
from exactcm.beliefs.averages.balance import SPARSE, Stepped
from exactcm.beliefs.averages.cells import Box, Boxes
from exactcm.beliefs.averages.information import OutOfReach, RoundedModel
from exactcm.caching import cached
from exactcm.quantities.floats.rounding import Floats, Indices, Mask

T = TypeVar("T")

_MOST_IMAGES = 4_000_000
_MOST_STORED = 100_000_000
#: The most images to a piece, and to one sum in a step. Each term counts a rounding for every other.
_LARGEST_PIECE, _LONGEST_SUM = 1024, 128
_NUDGE = 1e-220


class Mesh:
    """Nodes whose images all lie in boxes that have nodes. Node 0 is π, and belongs to no box.

    With `gaps`, that holds also for the images after a symbol that is not seen.
    """

    def __init__(
        self, model: RoundedModel, boxes: Boxes, gaps: bool, most_nodes: float, clock: budget.Clock
    ) -> None:
        matrices = [*model.matrices, *[model.chain] * gaps]
        #: For each box that is reached, the places of its nodes, and their ratios along each side.
        self.grids: dict[Box, tuple[slice, list[Floats]]] = {}
        arrivals: dict[Box, list[Indices]] = defaultdict(list)
        nodes, mirrors, fresh, count = [], [], [model.stationary[:, None]], 1
        while fresh:
            nodes.append(np.hstack(fresh))
            first, fresh = count - nodes[-1].shape[1], []
            # Image number i is that of node i // len(matrices).
            images = np.stack([m @ nodes[-1] for m in matrices], axis=2).reshape(model.size, -1)
            images, choices = model.folded(images)
            mirrors.append(choices)
            for box, columns in boxes.located(images):
                clock.check()
                arrivals[box].append(columns + first * len(matrices))
                if box not in self.grids:
                    axes = box.axes()
                    fresh.append(_grid(box, axes, model.size))
                    self.grids[box] = slice(count, count + fresh[-1].shape[1]), axes
                    count += fresh[-1].shape[1]
                    if count > min(most_nodes, _MOST_IMAGES / len(matrices)):
                        raise OutOfReach
        self.nodes = np.hstack(nodes)
        #: For each node and symbol, the symmetry that was applied to the image.
        self.symmetries, self.mirrors = model.symmetries, np.concatenate(mirrors).reshape(count, -1)
        self.masses = self.nodes.sum(axis=0)
        self.guess, self.scales = np.eye(1, count)[0], np.ones(count)
        #: For each box, the nodes whose images land in it, and the symbols. A gap is one more symbol.
        self.arrivals = {
            box: np.divmod(np.concatenate(parts), len(matrices)) for box, parts in arrivals.items()
        }
        counts = [(len(sources), box.orders) for box, (sources, _) in self.arrivals.items()]
        self.dimension = max(len(box.sides) for box in self.grids)
        self.products = sum(count * math.prod(orders) for count, orders in counts)
        #: How many numbers the weights take, as two factors and as one factor for each side.
        self.stored = sum(count * sum(map(math.prod, _halves(orders))) for count, orders in counts)
        self.least_stored = sum(count * sum(orders) for count, orders in counts)
        if self.least_stored > _MOST_STORED:
            raise OutOfReach

    def transfer(self, model: RoundedModel, clock: budget.Clock, is_gap: bool = False) -> Transfer:
        return Transfer(self, model, clock, is_gap)

    def nodes_of(self, model: RoundedModel) -> Numbers:
        nodes = model.arithmetic.from_doubles(self.nodes).copy()
        nodes[:, 0] = model.stationary
        return nodes


def _grid(box: Box, axes: list[Floats], size: int) -> Floats:
    nodes = np.zeros((size, *box.orders))
    nodes[box.states[0]] = 1
    for side, (state, axis) in enumerate(zip(box.states[1:], axes, strict=True)):
        nodes[state] = axis.reshape(-1, *[1] * (len(axes) - side - 1))
    return nodes.reshape(size, -1)


def _halves(sides: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
    return sides[: len(sides) // 2], sides[len(sides) // 2 :]


class _Piece(NamedTuple):
    """Some images in one box. Their weights on its nodes are products of a row from each table."""

    targets: slice
    sources: Indices
    tables: list[Numbers]
    #: For each image, the `remainder` and the `rounding` that a unit weight causes.
    errors: Floats


class Transfer:
    """The step on a mesh, in one arithmetic: over all symbols, or else over a gap."""

    def __init__(
        self, mesh: Mesh, model: RoundedModel, clock: budget.Clock, is_gap: bool = False
    ) -> None:
        self._mesh, self._model, self._clock, self._is_gap = mesh, model, clock, is_gap
        room = _MOST_STORED / min(model.arithmetic.slowness, 30)
        self._is_paired = mesh.stored <= room
        self._has_room = mesh.least_stored <= room
        self._kept: list[_Piece] | None = None
        #: How many more nodes may be stepped on their own, before it pays to keep the tables of all.
        self._spare = SPARSE * len(mesh.masses)

    @cached
    def roundings(self) -> Floats:
        result = np.zeros(len(self._mesh.masses))
        for piece in self._pieces():
            np.add.at(result, piece.sources, piece.errors[1])
        return result

    def flow(self, weights: Numbers) -> Numbers:
        self._clock.check()
        result = np.zeros_like(weights)
        for piece in self._pieces():
            left, right = _factors(piece, weights)
            result[piece.targets] += left.dot(right.T).ravel()
        return result

    def step(self, weights: Numbers) -> Stepped:
        result, sizes, errors = np.zeros_like(weights), np.abs(doubles(weights)), np.zeros(2)
        chosen = weights != 0 if self._kept is None else None
        self._spare -= math.inf if chosen is None else np.count_nonzero(chosen)
        for piece in self._built(chosen) if self._spare >= 0 else self._pieces():
            self._clock.check()
            left, right = _factors(piece, weights)
            parts = (slice(k, k + _LONGEST_SUM) for k in range(0, len(piece.sources), _LONGEST_SUM))
            result[piece.targets] += reduce(
                add, (left[:, x].dot(right[:, x].T) for x in parts)
            ).ravel()
            errors += piece.errors @ sizes[piece.sources]
        if not np.isfinite(errors).all():
            raise OutOfReach
        return Stepped(result, *(MARGIN * errors).tolist())

    def _pieces(self) -> Iterable[_Piece]:
        if self._kept is None and self._has_room:
            self._kept = list(self._built())
        return self._built() if self._kept is None else self._kept

    def _built(self, chosen: Mask | None = None) -> Iterator[_Piece]:
        """For the images of the chosen nodes, or of all."""
        mesh, model = self._mesh, self._model
        nodes = mesh.nodes_of(model)
        matrices = model.chain[None] if self._is_gap else model.matrices
        images = np.empty((model.size, len(matrices), nodes.shape[1]), dtype=nodes.dtype)
        step = max(int(1e6 / model.arithmetic.slowness / matrices.size), 1)
        for start in range(0, nodes.shape[1], step):
            self._clock.check()
            part = slice(start, start + step)
            images[:, :, part] = (matrices @ nodes[:, part]).swapaxes(0, 1)
        for box, (sources, symbols) in mesh.arrivals.items():
            wanted = (symbols == model.symbols) == self._is_gap
            if chosen is not None:
                wanted &= chosen[sources]
            sources, symbols = sources[wanted], symbols[wanted] % model.symbols
            targets, axes = mesh.grids[box]
            sides = [_Side(axis, model) for axis in axes] if len(sources) else []
            # Each term meets these roundings, in its weights and in the sums that it enters.
            roundings = 5 * sum(box.orders) + 2 * len(axes) + 4
            roundings += min(len(sources), _LONGEST_SUM) + len(sources) // _LARGEST_PIECE
            roundings += min(len(sources), _LARGEST_PIECE) // _LONGEST_SUM
            relative = 2 * model.accuracy + roundings * model.arithmetic.epsilon
            relative *= 1 + sum(high for _, high in box.sides)
            for start in range(0, len(sources), _LARGEST_PIECE):
                self._clock.check()
                part = slice(start, start + _LARGEST_PIECE)
                mirrors = mesh.mirrors[sources[part], -1 if self._is_gap else symbols[part]]
                states = mesh.symmetries[:, box.states].T[:, mirrors]
                points = images[states, symbols[part], sources[part]]
                tables, errors = _tables(points, sides, relative)
                if self._is_paired:
                    tables = list(map(_products, _halves(tables)))
                yield _Piece(targets, sources[part], tables, errors)


def _factors(piece: _Piece, weights: Numbers) -> tuple[Numbers, Numbers]:
    """Two tables, for which left right^T is what the images bring to the nodes."""
    first, *others = piece.tables
    left, right = first * weights.take(piece.sources), others[0]
    if len(others) > 1:
        left, right = map(_products, _halves([left, *others]))
    return left, right


def _tables(points: Numbers, sides: list[_Side], relative: float) -> tuple[list[Numbers], Floats]:
    """The factors of the weights of some images, at least two, and their errors."""
    scales, tables = points[0], []
    remainder, amplification = np.zeros(len(scales)), np.abs(doubles(scales))
    for side, row in zip(sides, points[1:], strict=True):
        table, error = side.interpolated(row / scales)
        tables.append(table)
        remainder += amplification * error
        amplification = amplification * np.abs(doubles(table)).sum(axis=0)
    if len(tables) > 1:
        tables[0] = tables[0] * scales
    else:
        tables = [scales[None], *(tables or [np.ones_like(scales)[None]])]
    return tables, np.array([remainder, relative * amplification])


def _products(tables: Sequence[Numbers]) -> Numbers:
    """For each column, all products of one entry from each table."""
    result = tables[0]
    for table in tables[1:]:
        result = (result[:, None] * table).reshape(-1, table.shape[1])
    return result


class _Side:
    """Lagrange's weights along one side, as products and quotients alone, so that each has a small relative error."""

    def __init__(self, nodes: Floats, model: RoundedModel) -> None:
        if not (nodes[0] > 0 and (nodes[1:] > nodes[:-1]).all()):
            raise OutOfReach
        self._top = float(nodes[-1])
        # A power of two keeps the products in range, and causes no rounding.
        self._scale = math.ldexp(4.0, -math.frexp(nodes[-1] - nodes[0])[1])
        self._nodes = model.arithmetic.from_doubles(nodes * self._scale)[:, None]
        differences = self._nodes - self._nodes.T
        np.fill_diagonal(differences, 1)
        self._factors = 1 / differences.prod(axis=1, keepdims=True)
        self._inverse = math.prod((1 / (nodes * self._scale)).tolist()) + 1e-290

    def interpolated(self, ratios: Numbers) -> tuple[Numbers, Floats]:
        """The weight of each node for each ratio, and the bound on the error at each."""
        # Numpy is several times as quick if it is handed the array to fill.
        differences = np.empty((len(self._nodes), len(ratios)), dtype=ratios.dtype)
        np.subtract(ratios * self._scale, self._nodes, out=differences)
        order, product = len(differences), differences.prod(axis=0)
        whole = np.abs(doubles(product))
        if len(hits := np.flatnonzero(whole == 0)):
            # A ratio on a node is moved off it, by far less than any rounding.
            differences[:, hits] += _NUDGE * (differences[:, hits] == 0)
            product[hits] = differences[:, hits].prod(axis=0)
        weights = np.divide(product, differences, out=differences)
        weights *= self._factors
        places = doubles(ratios)
        top = np.maximum(places, self._top)
        share = top / np.maximum(order * places, top)
        return weights, whole * (self._inverse / (order - 1)) * top * share
