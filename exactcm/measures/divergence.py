"""The cross entropy rate: how surprising one process's words are to another, for each symbol.

Let the second be unifilar, and follow the first's hidden state together with it. Each closed class of pairs
has a mean surprise. It holds every state of the first, so from any of them some start of the second leads
into it. The stationary law mixes all starts, and the best one outweighs the rest. So the rate is the least
over the classes. If there is none, every start meets a symbol that it forbids, and the rate is infinite.
"""

from __future__ import annotations

import random
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.elimination import stationary_vector
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.sparse import Vector
from exactcm.caching import Caching, cached
from exactcm.machines.languages import closed_parts, explored, finite_machine, language
from exactcm.machines.process import Process
from exactcm.measures import entropies
from exactcm.measures.windows import WindowMeasure, Windows, forecasts
from exactcm.models.model import Edge, Model
from exactcm.models.words import Word
from exactcm.quantities.atoms.least import least
from exactcm.quantities.infinity import Infinity
from exactcm.quantities.terms import Terms

_LONGEST_WALK = 200


@dataclass(frozen=True, eq=False)
class Compared(Caching):
    """The process that gives the symbols, and the one that forecasts them."""

    sides: tuple[Process, Process]

    @cached
    def field(self) -> Field:
        return common_field(*(x.field for x in self.sides))

    @property
    def recipe(self) -> Any:
        """For `borders`."""
        return next((x.recipe for x in self.sides if x.recipe and x.recipe.outlives_domain), None)

    @cached
    def wires(self) -> list[int | None]:
        """For each symbol of the first, its place among those of the second."""
        return [self.sides[1].alphabet.position.get(str(x)) for x in self.sides[0].alphabet]

    def constraints(self) -> dict[Scalar, str]:
        return {
            side.field.embed(x, self.field): name
            for side in self.sides
            for x, name in side.constraints().items()
        }

    def substituted(self, values: Mapping[str, Any]) -> Compared:
        a, b = (
            x if values.keys().isdisjoint(x.field.names) else x.substituted(values)
            for x in self.sides
        )
        return Compared((a, b))

    def summary(self) -> str:
        return "the formula changes"


def _pair_classes(pair: Compared, source: Model, reader: Iterable[Edge]) -> list[list[Edge]]:
    """The closed classes of pairs. An edge has the source's probability and the unifilar reader's."""
    steps = {(i, x): (j, q) for i, j, x, q in reader}
    leaving: list[list[Edge]] = [[] for _ in source.states]
    for edge in source.edges():
        leaving[edge[0]].append(edge)

    def moves(states: tuple[int, int] | None) -> Iterator[tuple[Hashable, int, Scalar]]:
        for _, j, x, p in leaving[states[0]] if states else ():
            step = steps.get((states[1], pair.wires[x]))  # type: ignore[arg-type,index]
            yield step and (j, step[0]), x, (p, step and step[1])

    # Each class holds every state of the source, and is left by no walk. So it holds one of the pairs
    # in which a walk ends, and those are few if the walk synchronises the reader.
    state, readers, walk = 0, {i for i, _ in steps}, random.Random(0)
    for _ in range(_LONGEST_WALK):
        if len(readers) < 2:
            break
        _, state, x, _ = walk.choice(leaving[state])
        readers = {step[0] for i in readers if (step := steps.get((i, pair.wires[x])))}  # type: ignore[arg-type]
    if not readers:
        return []
    # None stands for a forbidden word, and has no edges.
    starts = product([state], readers)
    return list(filter(None, closed_parts(explored(starts, moves, "the pairs of states"))))


def _cost(
    field: Field, source: Model, reader: Model, edges: list[Edge]
) -> Iterator[tuple[Scalar, Scalar]]:
    chain: list[Vector] = [{} for _ in range(1 + edges[-1][0])]
    for i, j, _, (p, _) in edges:
        chain[i][j] = chain[i].get(j, 0) + p
    weights = stationary_vector(source.field, chain)
    for i, _, _, (p, q) in edges:
        yield reader.field.embed(q, field), source.field.embed(weights[i] * p, field)


def cross_entropy_rate(pair: Compared) -> Terms:
    """In bits. It is exact if the second process, or its reversal, has a finite machine."""
    (a, b), field = pair.sides, pair.field
    if not b.core.is_unifilar:
        if not _pair_classes(pair, a.core, language(b.core)):
            return Infinity().terms(field)
        own, theirs = (
            {(i, j, str(x.alphabet[s])): x.field.embed(p, field) for i, j, s, p in x.core.edges()}
            for x in pair.sides
        )
        if own == theirs and not (rate := entropies.entropy_rate(a)).guards:
            return rate.embedded(field)
    if reader := finite_machine(b):
        source = a.core
    elif reader := finite_machine(b.reversed):
        source = a.reversed.core
    else:
        return CrossEntropy(pair).terms()
    if not (classes := _pair_classes(pair, source, reader.edges())):
        return Infinity().terms(field)
    return least(field, (_cost(field, source, reader, edges) for edges in classes))


class CrossEntropy(WindowMeasure):
    """The mean surprise lies between those of the greatest and of the least forecasts."""

    kind = "h_cross"

    def __init__(self, pair: Compared) -> None:
        super().__init__(pair, pair.sides[1], str(pair.wires))

    def _of(self, process: Any) -> CrossEntropy:
        return CrossEntropy(process)

    def _ceiling(self) -> arb:
        """Each word has a path in the second model, and no step of it is less likely than its least edge."""
        return -balls.ball(min(p for *_, p in self._predictor.core.edges())).log()

    def _between(self, windows: Windows, width: mpq) -> tuple[arb, arb]:
        pair: Any = self.process
        model, clock = pair.sides[0].core, budget.Clock("narrowing a rate")
        matrices = dict(zip(pair.wires, model.matrices, strict=True))
        rows: dict[Word, Vector] = {(): model.stationary}
        low = high = arb(0)
        for word, ranges in forecasts(pair.sides[1].core, windows).items():
            clock.check()
            for k, x in enumerate(word):
                if word[: k + 1] not in rows:
                    before = rows[word[:k]]
                    rows[word[: k + 1]] = sparse.times(before, matrices[x]) if x in matrices else {}
            for x in ranges.keys() & matrices.keys():
                if weight := model.mass(sparse.times(rows[word], matrices[x])):
                    least_log, most_log = (balls.ball(p).log() for p in ranges[x])
                    low -= balls.ball(weight) * most_log
                    high -= balls.ball(weight) * least_log
        return low, high
