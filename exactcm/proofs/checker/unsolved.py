"""hμ and E of a model with no presentation, and plain bounds on them from the words of one length.

Let W be the word of length L, between the hidden states S and S'. Birch's bounds put hμ between the
growth of H[S, W] and that of H[W] from one length to the next. E is H[W] - L hμ, plus what the past and
the rest of the future share given W. That lies between 0 and I[S : S' | W].
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import sympy
from flint import arb, arb_mat
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.balls import ball_matrix
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.caching import cached
from exactcm.machines.process import Process
from exactcm.measures.bounded import EntropyRate, ExcessEntropy
from exactcm.models.model import Model
from exactcm.quantities.terms import Atom, Interval, Terms

#: The engine's atom for each name. Only an argument that says so may use its enclosures.
UNSOLVED = {"h_mu": EntropyRate, "E": ExcessEntropy}

_MOST_ENTRIES = 100_000
_LONGEST_WORD = 200


@dataclass(frozen=True, eq=False)
class UnsolvedMeasure(Atom):
    """Two of these are known to be equal only if their models have the same edges."""

    name: str
    model: Model
    #: The place of the model in the certificate.
    number: int

    kind = "unsolved"
    narrows_freely = False

    @cached
    def _key(self) -> tuple[str, frozenset[Any]]:
        return self.name, frozenset(self.model.edges())

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def substituted(self, move: Substitution) -> Terms:
        model = self.model.mapped(move, move.target)
        return Terms(move.target, {replace(self, model=model): move.target.one})

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        of_model = sympy.Function(self.name)(sympy.Symbol(f"P_{self.number + 1}"))
        return to_sympy(field, coefficient, of_model)

    def written(self, writer: Any) -> dict[str, Any]:
        return {"kind": self.name, "model": writer.model_number(self.model)}

    @classmethod
    def read(cls, node: Any, reader: Any) -> UnsolvedMeasure:
        number = node["model"].whole(len(reader.models))
        return cls(node["kind"].text(*UNSOLVED), reader.models[number], number)

    @cached
    def _engine(self) -> Terms:
        return UNSOLVED[self.name](Process(self.model)).terms()

    def bounds(self, width: mpq) -> Interval:
        return self._engine.enclosure(width)

    def modelled(self, box: Any) -> Any:
        return self._engine.modelled(box)

    def plain_bounds(self, width: mpq) -> Interval | None:
        found = None
        with balls.precision(96):
            for low, high in _narrowing(self.model, self.name == "E"):
                lower, upper = (balls.endpoints(x / arb.const_log2()) for x in (low, high))
                found = lower[0], upper[1]
                if upper[1] - lower[0] <= width:
                    break
        return found


def _stationary(model: Model) -> list[Scalar]:
    """With one closed class, any one balance equation may give way to the sum."""
    size = model.size
    system = [
        [row.get(j, 0) - model.field(int(i == j)) for i, row in enumerate(model.chain)]
        for j in range(size)
    ]
    right = [[model.field(int(j == 0))] for j in range(size)]
    return [x for [x] in model.field.solve([[model.field.one] * size, *system[1:]], right)]


def _narrowing(model: Model, of_excess: bool) -> Iterator[tuple[arb, arb]]:
    """A lower and an upper bound in nats, for each length within a fixed amount of work."""
    size, symbols = model.size, len(model.alphabet)
    if size * size * symbols > _MOST_ENTRIES:
        return
    pi, clock = _stationary(model), budget.Clock("bounding a measure by blocks")
    steps = [ball_matrix(matrix, size) for matrix in model.matrices]
    ones = ball_matrix([{0: model.field.one}] * size, 1)
    # Entry (i, j) of a word's table is the probability of S = i, the word, and S' = j.
    tables = [ball_matrix([{i: x} for i, x in enumerate(pi)], size)]
    words, starts, work = arb(0), _entropy(tables), 0
    for length in range(1, _LONGEST_WORD):
        clock.check()
        work += len(tables) * symbols * size * size
        if work > _MOST_ENTRIES:
            return
        pairs = ((t, t * ones) for t in (table * step for table in tables for step in steps))
        kept = [pair for pair in pairs if not all(x.is_zero() for x in pair[1].entries())]
        tables, rows = [t for t, _ in kept], [r for _, r in kept]
        longer = _entropy([ones.transpose() * r for r in rows]), _entropy(rows)
        low, high = longer[1] - starts, longer[0] - words
        words, starts = longer
        if of_excess:
            ends = _entropy([ones.transpose() * table for table in tables])
            shared = starts + ends - _entropy(tables) - words
            low, high = words - length * high, words - length * low + shared
        yield low, high


def _entropy(tables: list[arb_mat]) -> arb:
    return sum((balls.eta(x) for table in tables for x in table.entries()), arb(0))
