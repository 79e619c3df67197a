"""Linear relations among a small model's entries that hold to within their errors, and making them exact."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpq

from exactcm.algebra import sparse
from exactcm.algebra.sparse import Vector
from exactcm.models.near_lumping import RoughRow
from exactcm.models.near_ranks import stationary_weights
from exactcm.models.shaking import BITS, NearSpan, Shaken, ShakenModel

_MOST_STEPS = 300_000

#: A sum of multiples of entries, keyed by (source, target, symbol), that must be zero.
Relation = dict[tuple[int, int, int], mpq]


def _times(rows: Shaken, matrices: Shaken) -> Shaken:
    return (rows[:, None, :] @ matrices)[:, 0]


def _solved(rows: list[RoughRow], relations: list[Relation]) -> list[RoughRow] | None:
    """The rows, moved within their errors so that the relations hold and the sums stay."""
    entries = {(i, j, x): p for i, row in enumerate(rows) for (j, x), p in row.items()}
    sums = [{(i, j, x): mpq(1) for j, x in row} for i, row in enumerate(rows)]
    # Each equation is in the moves of the entries. Its constant term has the key None.
    pivots: list[tuple[Any, dict[Any, mpq]]] = []
    steps = 10 * sum(map(len, relations))
    for k, relation in enumerate([*sums, *relations]):
        equation: dict[Any, mpq] = {key: c for key, c in relation.items() if entries[key].error}
        if gap := sum(c * entries[key].value for key, c in relation.items()) - (k < len(sums)):
            equation[None] = gap
        for pivot, other in pivots:
            if factor := equation.get(pivot):
                steps += len(other) * (1 + factor.denominator.bit_length() // 256)
                equation = sparse.add([equation, sparse.scale(other, -factor)])
        weights = {key: abs(c) * entries[key].error for key, c in equation.items() if key}
        if steps > _MOST_STEPS or (equation and not weights):
            return None
        if weights:
            pivot = max(weights, key=weights.__getitem__)
            pivots.append((pivot, sparse.scale(equation, 1 / equation[pivot])))
    moves: dict[Any, mpq] = {None: mpq(1)}
    for pivot, equation in reversed(pivots):
        moves[pivot] = move = -sum(c * moves[key] for key, c in equation.items() if key in moves)
        if abs(move) > min(entries[pivot].error, entries[pivot].value / 2):
            return None
    return [
        {(j, x): p.moved(moves.get((i, j, x), 0)) for (j, x), p in row.items()}
        for i, row in enumerate(rows)
    ]


class Finding(NamedTuple):
    """Relations that a model has, and whether any of them holds by rounding alone."""

    is_rounded: bool
    relations: Iterable[Relation]


class _DenseModel(ShakenModel):
    def __init__(self, rows: list[RoughRow]) -> None:
        super().__init__(rows)
        self.matrices = {x: step.dense(self.size) for x, step in self.steps.items()}

    def _between(self, left: list[Vector], symbols: Any, right: list[Vector]) -> Iterator[Relation]:
        for x, u, v in ((x, u, v) for x in symbols for u in left for v in right):
            yield {(i, j, x): u[i] * v[j] for i in u for j in v if (j, x) in self.rows[i]}

    def relations(self) -> list[Finding]:
        """What the smallest representation rests on, and what lowers the ranks of its matrices.

        It is found as in algebra/invariant.py: first states that predict as a combination of others
        do are left out, and then directions that no belief has.
        """
        futures, units = self.futures.completed(), sparse.identity(self.size, mpq(1))
        columns, alike = futures.exact(holds_ones=True)
        of_futures = Finding(futures.is_rounded, self._between(alike, self.matrices, columns))
        kept, right = list(futures.rows), np.stack(list(futures.rows.values()), axis=2)
        matrices = {x: matrix[:, kept] @ right for x, matrix in self.matrices.items()}
        weights = stationary_weights(np.stack(list(self.matrices.values())).sum(axis=0))
        steps = (partial(_times, matrices=matrix) for matrix in matrices.values())
        pasts = NearSpan(self.clock, [_times(weights, right)], steps).completed()
        if not pasts.rows:  # The errors leave the coordinates of every belief open.
            return [of_futures]
        reached, missed = pasts.exact()
        reached, missed = (
            sparse.product(reached, [units[i] for i in kept]),
            sparse.product(missed, columns),
        )
        of_pasts = Finding(pasts.is_rounded, self._between(reached, matrices, missed))
        seen, left = list(pasts.rows), np.stack(list(pasts.rows.values()), axis=1)
        matrices = {x: left @ matrix[:, :, seen] for x, matrix in matrices.items()}
        return [of_futures, of_pasts, self.ranks(matrices, reached, [columns[k] for k in seen])]

    def ranks(
        self, matrices: dict[int, Shaken], left: list[Vector], right: list[Vector]
    ) -> Finding:
        """The relations that fix the rank of each matrix `left` T `right`. Rank 1 means a synchronising symbol.

        Matrices whose rows span one space get the same rational basis, so that they lead to the same beliefs.
        """
        spans = {x: self._span(matrix) for x, matrix in matrices.items()}
        is_rounded = any(span.is_rounded for span in spans.values())
        for x, y in combinations(matrices, 2):
            if len(spans[x].rows) == len(spans[y].rows) < spans[x].width:
                both = self._span(matrices[x], matrices[y])
                if len(both.rows) == len(spans[x].rows):
                    spans[y], is_rounded = spans[x], is_rounded or both.is_rounded
        normals = ((x, sparse.product(span.exact()[1], right)) for x, span in spans.items())
        relations = (r for x, some in normals for r in self._between(left, [x], some))
        return Finding(is_rounded, relations)

    def _span(self, *matrices: Shaken) -> NearSpan:
        return NearSpan(self.clock, np.concatenate(matrices, axis=1).swapaxes(0, 1)).completed()


def with_relations(rows: list[RoughRow]) -> list[RoughRow] | None:
    """An irreducible model, moved so that linear relations which nearly hold do so exactly."""
    with gmpy2.context(precision=BITS):
        shaken, units = _DenseModel(rows), sparse.identity(len(rows), mpq(1))
        steps = shaken.relations()
        if not any(step.is_rounded for step in steps):
            return None
        steps = [step._replace(relations=list(step.relations)) for step in steps]
        # Zeros and typed entries cannot move, so only some of the relations may be within reach.
        for some in (steps, [shaken.ranks(shaken.matrices, units, units)], steps[:2], steps[:1]):
            relations = [relation for step in some for relation in step.relations]
            if any(step.is_rounded for step in some) and (moved := _solved(rows, relations)):
                return moved
    return None
