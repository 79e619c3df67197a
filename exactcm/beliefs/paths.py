"""The path to a causal state: the symbols since the last time at which the hidden state is now known.

Given all symbols up to now, each earlier time has its *live* states, those that the hidden state may have had.
Going back from now, a *step* gives one symbol and the live states before it. Its matrix is the symbol's, on the
live states alone. The path ends with the first step whose matrix has rank one, and of that step it keeps only
the direction of the rows. The belief now is that direction times the matrices of the other steps.

So the causal state S is a function of the path, and Cμ = H[path] - H[path | S]. Nothing in the pattern of zeros
makes two paths meet, unless matrices commute, so the second term is usually zero. `overlaps` bounds it.

The live states are those of the belief's support at that time that can emit the later symbols. The later steps
say which supports these may be, and nothing else about the past. A *node* is that set of supports, with the live
states. Its `weights` are the stationary chances of each live state together with one of those supports.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra import balls, graphs, sparse
from exactcm.algebra.elimination import geometric_sums, stationary_vector
from exactcm.algebra.fields import Scalar
from exactcm.algebra.invariant import independent_words
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.beliefs.ranks import Support
from exactcm.caching import cached
from exactcm.models.labels import Labels
from exactcm.models.model import Model, assemble

#: The nodes at which every path ends, and begins. The "states" of the second are predictions.
END, NOW = 0, 1
_MOST_SUPPORTS = 200
_MOST_CELLS = 1_000
_MOST_LIVE = 8
#: Smaller chances could make floats underflow.
_RAREST = 1e-40
#: Sums over many rare steps must lie within this factor of one, to stay in the range of floats.
_WIDEST = 1e100


class Step(NamedTuple):
    """Rows and columns are the live states of the earlier node and of the later one, by their places."""

    earlier: int
    matrix: Matrix


class Paths:
    """The nodes and their steps. A node's weights are the sum of the earlier weights times the matrices."""

    def __init__(self, model: Model, weights: list[Vector], steps: list[list[Step]], total: Vector):
        self.model, self.weights, self.steps = model, weights, steps
        #: The column that takes a row of predictions to its probability.
        self.total = total
        self.is_minimal = len(model.observables) == model.size

    @cached
    def cells(self) -> dict[tuple[int, int], int]:
        """A number for each live state of each node but the end."""
        return sparse.positions((n, i) for n, row in enumerate(self.weights) for i in row if n)

    @cached
    def _backward(self) -> list[Vector]:
        """The sum of all steps, from each later cell to each earlier one."""
        cells = self.cells
        rows: list[Vector] = [defaultdict(int) for _ in cells]
        for node, steps in enumerate(self.steps):
            for earlier, matrix in (step for step in steps if step.earlier != END):
                for i, row in enumerate(matrix):
                    for j, p in row.items():
                        rows[cells[node, j]][cells[earlier, i]] += p
        return rows

    def _summed(self, matrix: Matrix, start: Vector) -> list[Vector]:
        [sums] = geometric_sums(self.model.field, matrix, [start])
        vectors: list[Vector] = [{} for _ in self.weights]
        for (node, i), cell in self.cells.items():
            vectors[node][i] = sums.get(cell, self.model.field.zero)
        return vectors

    @cached
    def later(self) -> list[Vector]:
        """For each node: the column that takes a row there to its probability, summed over the later steps."""
        return self._summed(self._backward, {self.cells[NOW, j]: p for j, p in self.total.items()})

    @cached
    def rests(self) -> list[Vector]:
        """For each node: its weights, each times an upper bound on the entropy of the earlier steps, in nats.

        The bound is the mean length of a code that knows only the node.
        """
        lengths: Vector = defaultdict(int)
        for node, steps in enumerate(self.steps):
            rows = [sparse.times(self.weights[earlier], matrix) for earlier, matrix in steps]
            for row in rows:
                share = sum(row.values()) / sum(self.weights[node].values())
                with balls.precision(30):
                    length = balls.endpoints(-balls.ball(share).log())[1]
                for j, p in row.items():
                    lengths[self.cells[node, j]] += p * length
        return self._summed(sparse.transpose(self._backward, len(self.cells)), dict(lengths))

    def copies(self) -> tuple[Model, Scalar]:
        """A model that emits independent paths, a step at a time, and their mean length.

        H[path] is that length times its entropy rate.
        """
        field, weights = self.model.field, self.weights
        cells = sparse.positions([(END, 0), *(cell for cell in self.cells if cell[0] != NOW)])
        rows: list[dict[tuple[int, int], Scalar]] = [defaultdict(int) for _ in cells]
        # A step is told by its place among those of its node. Last steps have symbols of their own.
        inner = max(sum(step.earlier != END for step in steps) for steps in self.steps)
        for node, steps in enumerate(self.steps):
            places = [0, inner]
            for earlier, matrix in steps:
                symbol = places[earlier == END]
                places[earlier == END] += 1
                for i, row in enumerate(matrix):
                    edge = cells[earlier, i], symbol
                    for j, p in row.items():
                        if node != NOW:
                            rows[cells[node, j]][edge] = weights[earlier][i] * p / weights[node][j]
                        elif j in self.total:
                            rows[0][edge] += weights[earlier][i] * p * self.total[j]
        symbols = Labels(range(1 + max(symbol for row in rows for _, symbol in row)))
        length = sum(sparse.dot(*pair, 0) for pair in zip(weights, self.later, strict=True))
        return assemble(field, Labels(range(len(cells))), symbols, rows), length


def _supports(model: Model) -> dict[Support, Vector] | None:
    """The supports of beliefs that recur, each with the chance of it and each of its states."""
    found = [frozenset(range(model.size))]
    numbers, graph = {found[0]: 0}, []
    for support in found:
        images = list(
            filter(None, (graphs.successors(matrix, support) for matrix in model.matrices))
        )
        for image in images:
            if numbers.setdefault(image, len(found)) == len(found):
                found.append(image)
        graph.append([numbers[image] for image in images])
        if len(found) > _MOST_SUPPORTS:
            return None
    recurrent, *others = graphs.closed_classes(graph)
    cells = sparse.positions((found[k], i) for k in recurrent for i in sorted(found[k]))
    if others or len(cells) > _MOST_CELLS:
        return None
    chain = [
        sparse.add(
            {cells[graphs.successors(matrix, support), j]: p for j, p in matrix[i].items()}
            for matrix in model.matrices
        )
        for support, i in cells
    ]
    if len(graphs.strong_components([list(row) for row in chain])) > 1:
        return None
    shares = stationary_vector(model.field, chain)
    return {found[k]: {i: shares[cells[found[k], i]] for i in found[k]} for k in recurrent}


def _predictions(model: Model) -> tuple[Matrix, Vector] | None:
    """A non-negative matrix that takes a belief to its causal state, and the column that gives its mass."""
    one = model.field.one
    if len(model.observables) == model.size:
        return sparse.identity(model.size, one), model.ones
    words = list(independent_words(model.field, model.ones, model.transposes))
    columns = [sparse.row_sums(model.word_matrix(word[::-1])) for word in words]
    is_basis = len(columns) == len(model.observables)
    return (sparse.transpose(columns, model.size), {0: one}) if is_basis else None


def paths_of(model: Model) -> Paths | None:
    """The paths of a model that a word synchronises.

    None if they need not end, are irrational, are too many, or do not fit in floats.
    """
    if model.field.has_irrationals or not 2 <= len(model.observables) <= _MOST_LIVE:
        return None
    if not ((supports := _supports(model)) and (to_state := _predictions(model))):
        return None
    field, clock = model.field, budget.Clock("listing the live states")
    after = [{s: graphs.successors(matrix, s) for s in supports} for matrix in model.matrices]
    predictions, total = to_state
    weights = [{0: field.one}, sparse.times(model.stationary, predictions)]
    numbers: dict[tuple[frozenset[Support], Support], int] = {}
    nodes: list[tuple[frozenset[Support], Support]] = []

    def linked(options: Sequence[tuple[frozenset[Support], Support, Matrix]]) -> list[Step]:
        steps, ends = [], defaultdict(list)
        for group, live, matrix in options:
            row = {k: sum(supports[s][i] for s in group) for k, i in enumerate(sorted(live))}
            if sparse.has_rank_one(matrix):
                ends[sparse.direction(matrix[0])].append(sparse.times(row, matrix))
                continue
            if numbers.setdefault((group, live), len(weights)) == len(weights):
                weights.append(row)
                nodes.append((group, live))
            steps.append(Step(numbers[group, live], matrix))
        return steps + [Step(END, [sparse.add(rows)]) for rows in ends.values()]

    first = [(frozenset([s]), s, [predictions[i] for i in sorted(s)]) for s in supports]
    steps = [[], linked(first)]
    for group, live in nodes:
        clock.check()
        if len(live) > _MOST_LIVE or len(weights) * max(map(len, weights)) > _MOST_CELLS:
            return None
        options, places = [], sparse.positions(sorted(live))
        for matrix, images in zip(model.matrices, after, strict=True):
            groups = defaultdict(list)
            for support in (s for s in supports if images[s] in group):
                groups[frozenset(i for i in support if live & matrix[i].keys())].append(support)
            for before, members in groups.items():
                rows = [
                    {places[j]: p for j, p in matrix[i].items() if j in live}
                    for i in sorted(before)
                ]
                options.append((frozenset(members), before, rows))
        steps.append(linked(options))
    entries = (p for own in steps for step in own for row in step.matrix for p in row.values())
    if min(*entries, *(p for row in weights for p in row.values())) < _RAREST:
        return None
    graph = [[step.earlier for step in own] for own in steps]
    if graphs.closed_classes(graph) != [[END]]:
        return None
    paths = Paths(model, weights, steps, total)
    sums = (p for column in paths.later for p in column.values() if p)
    return paths if all(1 / _WIDEST < p < _WIDEST for p in sums) else None
