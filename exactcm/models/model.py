"""A hidden Markov model, and what follows from it by linear algebra.

The probability of a word is π T^(x1) ... T^(xk) 1, where π is the stationary distribution. The
reversal, the lumping of identical states and the smallest linear representation are all exact.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from math import prod
from typing import Any, TypeVar

from exactcm import budget
from exactcm.algebra import graphs, invariant, sparse
from exactcm.algebra.elimination import stationary_vector
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.partition import coarsest_lumping
from exactcm.algebra.rounded import Rough
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.budget import Clock
from exactcm.caching import Caching, cached
from exactcm.errors import NotErgodic
from exactcm.models.labels import Labels, listed
from exactcm.models.words import Pattern, Word

T = TypeVar("T")

_SHORT_WORD = 16
_SHORT_ROW = 100
#: With more states times symbols than this, empty rows are not stored.
_MOST_ROWS = 4_000_000

#: Source, target and symbol as positions, and a probability.
Edge = tuple[int, int, int, Scalar]


def passing(items: Collection[T]) -> Iterable[T]:
    return budget.timed_if_many(items, "going through a large model")


def _timed_times(row: Vector, matrix: Matrix) -> Vector:
    """Stationary weights can be so long that one product with a dense matrix takes seconds."""
    if len(row) <= _SHORT_ROW:
        return sparse.times(row, matrix)
    entries = budget.timed(row.items(), "the probability of a word")
    return sparse.combine((value, matrix[i]) for i, value in entries)


class _FewRows(Sequence[Vector]):
    """The matrix of one among very many symbols, as in a large chain that emits its states' names."""

    def __init__(self, size: int, symbols: int) -> None:
        self.filled: dict[int, Vector] = {}
        self._size, self._symbols = size, symbols

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, row: Any) -> Any:
        return self.filled.get(row, {})

    def __iter__(self) -> Iterator[Vector]:
        budget.require("length", self._size * self._symbols, "the number of states times symbols")
        return map(self.__getitem__, range(self._size))


@dataclass(frozen=True, eq=False)
class Model(Caching):
    """matrices[x][i][j] is the probability of going from i to j while emitting x."""

    field: Field
    states: Labels
    alphabet: Labels
    matrices: tuple[Matrix, ...]
    #: The model of which this is the time reversal, if it was made as one.
    original: Model | None = None
    #: Whether its entries come from reversing time. Then rounding may still keep some of its states apart.
    is_reversal: bool = False
    #: Whether it is known that no two states can be merged.
    is_lumped: bool = False
    #: The stationary distribution, if it is known beforehand.
    known_stationary: Vector | None = None
    #: What was done about rounding, if that changed more than the last digits.
    rounding: str | None = None
    #: The errors of rounded entries, by source, target and symbol. Some derived models have only `slack`.
    errors: Mapping[tuple[int, int, int], float] | None = None
    #: With no parameters left: the relative error of an ordinary entry. A tiny difference may be far rougher.
    slack: float = 0.0
    #: With parameters or irrational numbers: the relative error of the floats within its formulas.
    blur: float = 0.0
    #: Whether its errors come from several models, so that they may be off together. See controls.py.
    is_pooled: bool = False
    #: For exp(Q dt) of rounded rates: a model I + Q h, which keeps their errors. This is reversible if that is.
    short_step: Model | None = None

    @property
    def size(self) -> int:
        return len(self.states)

    @property
    def is_rough(self) -> bool:
        """Whether rounded floats went into it, with parameters left or not."""
        return bool(self.slack or self.errors or self.blur)

    @property
    def spread(self) -> float:
        """The `blur` of a model that is derived from this one, and so lacks the errors of its entries."""
        if self.field is QQ:
            return 0.0
        errors = (self.errors or {}).items()
        entries = (Rough(self.matrices[x][i].get(j, QQ.one), error) for (i, j, x), error in errors)
        return max([self.blur, *(x.spread for x in entries)])

    def as_rough_as(self, source: Model) -> Model:
        """This model, with the rounding of the one that it was derived from."""
        return replace(self, slack=source.slack, blur=source.spread, is_pooled=source.is_pooled)

    def _rows(self) -> list[list[tuple[int, Vector]]]:
        """For each state, the symbols that it can emit, each with its row."""
        result: list[list[tuple[int, Vector]]] = [[] for _ in self.states]
        for symbol, matrix in enumerate(passing(self.matrices)):
            for i, row in (
                matrix.filled.items() if isinstance(matrix, _FewRows) else enumerate(matrix)
            ):
                if row:
                    result[i].append((symbol, row))
        return result

    def edges(self) -> Iterator[Edge]:
        for source, rows in enumerate(passing(self._rows())):
            for symbol, row in rows:
                for target, probability in row.items():
                    yield source, target, symbol, probability

    def chances(self) -> Iterator[Scalar]:
        """What must not be negative: the probability of each edge and, in a mixture, that of each state."""
        yield from (p for *_, p in self.edges())
        yield from self.stationary.values() if self.is_mixture else ()

    @cached
    def chain(self) -> Matrix:
        """The transition matrix of the hidden states."""
        return [sparse.add(row for _, row in rows) for rows in passing(self._rows())]

    @cached
    def ones(self) -> Vector:
        return dict.fromkeys(range(self.size), self.field.one)

    @cached
    def emitting(self) -> list[Vector]:
        """For each symbol, the column of its probabilities from each state."""
        return [sparse.row_sums(matrix) for matrix in self.matrices]

    @cached
    def is_unifilar(self) -> bool:
        return all(len(row) == 1 for rows in self._rows() for _, row in rows)

    @cached
    def is_machine(self) -> bool:
        """Whether an irreducible model is its own ε-machine."""
        return self.is_unifilar and self.lumped is self

    @cached
    def closed_classes(self) -> list[list[int]]:
        return graphs.closed_classes(self.chain)

    @property
    def is_mixture(self) -> bool:
        """Whether it has several closed classes, and is one process because each was given a weight."""
        return self.known_stationary is not None and len(self.closed_classes) > 1

    def require_ergodic(self) -> None:
        if len(self.closed_classes) > 1:
            classes = tuple(
                tuple(self.states[i] for i in members) for members in self.closed_classes
            )
            if self.is_mixture:
                raise NotErgodic(
                    f"this is derived for one ergodic process, and not for a mixture of {len(classes)}; "
                    "components() gives a model for each",
                    classes,
                )
            shown = "; ".join(f"{{{listed(members)}}}" for members in classes[:6])
            raise NotErgodic(
                f"the model has {len(classes)} closed classes, "
                f"{shown}{'; ...' * (len(classes) > 6)}, "
                "so it is not one process; components() gives a model for each, "
                "and cm.mixture joins those with weights",
                classes,
            )

    @cached
    def recurrent(self) -> Model:
        """The model on its one closed class."""
        self.require_ergodic()
        return self.restricted(self.closed_classes[0])

    def mapped(self, function: Callable[[Scalar], Scalar], field: Field) -> Model:
        """With each entry replaced by its image in that field. Nothing is checked, and zeros are dropped."""
        matrices = tuple(
            [sparse.mapped(row, function) for row in passing(m)] for m in self.matrices
        )
        return Model(field, self.states, self.alphabet, matrices)

    def embedded(self, field: Field) -> Model:
        """The same model, in a field with at least its parameters."""
        return self.mapped(lambda p: self.field.embed(p, field), field)

    def restricted(self, members: list[int]) -> Model:
        """The model on a closed set of states."""
        if len(members) == self.size:
            return self
        position = sparse.positions(members)
        matrices = tuple(sparse.restrict(matrix, position) for matrix in self.matrices)
        states = Labels(self.states[i] for i in members)
        model = Model(self.field, states, self.alphabet, matrices, rounding=self.rounding)
        return self._with_errors(model, position, position)

    def _with_errors(self, part: Model, sources: dict[int, int], targets: Any) -> Model:
        """`part`, with the errors of the rows that it took from this model. The maps renumber the states."""
        part = replace(part, blur=self.blur, is_pooled=self.is_pooled)
        if not self.errors:
            return replace(part, slack=self.slack)
        errors = sparse.add(
            {(sources[i], targets[j], x): error}
            for (i, j, x), error in self.errors.items()
            if i in sources
        )
        return replace(part, errors=errors or None, slack=self.slack * bool(errors))

    @cached
    def stationary(self) -> Vector:
        if self.known_stationary is not None:
            return self.known_stationary
        if self.recurrent is self:
            return stationary_vector(self.field, self.chain)
        return {self.closed_classes[0][i]: value for i, value in self.recurrent.stationary.items()}

    @cached
    def lumping(self) -> list[int]:
        return coarsest_lumping(self.matrices)

    @cached
    def lumped(self) -> Model:
        """The same process, with states merged that no choice of weights could tell apart.

        For an irreducible unifilar model this is the ε-machine.
        """
        if self.is_lumped:
            return self
        first: dict[int, int] = {}
        for state, number in enumerate(self.lumping):
            first.setdefault(number, state)
        if len(first) == self.size:
            return self
        matrices = tuple(
            [
                sparse.add({self.lumping[j]: p} for j, p in matrix[i].items())
                for i in passing(first.values())
            ]
            for matrix in self.matrices
        )
        states = Labels(self.states[i] for i in first.values())
        model = Model(self.field, states, self.alphabet, matrices, is_lumped=True)
        return self._with_errors(model, sparse.positions(first.values()), self.lumping)

    @cached
    def reversed(self) -> Model:
        """The time reversal, on the recurrent states."""
        if self.original is not None:
            return self.original
        model = self.recurrent
        weights = model.stationary
        matrices = tuple(
            [
                {i: p * (weights[i] / weights[j]) for i, p in column.items()}
                for j, column in enumerate(budget.timed(transpose, "reversing time"))
            ]
            for transpose in model.transposes
        )
        return replace(
            model,
            matrices=matrices,
            original=model,
            is_reversal=True,
            is_lumped=False,
            known_stationary=weights,
            errors=None,
            blur=model.spread,
        )

    @cached
    def transposes(self) -> list[Matrix]:
        """The transpose of each symbol's matrix."""
        return [sparse.transpose(matrix, self.size) for matrix in self.matrices]

    @cached
    def observables(self) -> Matrix:
        """A basis of the span of the columns T^w 1. Beliefs that agree on it have one future."""
        return invariant.closed_subspace(self.field, self.ones, self.transposes)

    @cached
    def minimal(self) -> tuple[Vector, list[Matrix], Vector]:
        """The smallest linear representation of the word probabilities."""
        return invariant.minimal_representation(
            self.field, self.stationary, self.matrices, self.ones
        )

    def after(self, row: Vector, word: Word) -> Vector:
        """`row` times T^word."""
        if len(word) <= _SHORT_WORD:
            return reduce(_timed_times, (self.matrices[symbol] for symbol in word), row)
        # With denominators cleared, a long word costs one gcd for each state, and not for each symbol.
        clock, field = Clock("the probability of a word"), self.field
        cleared = [field.cleared(matrix) for matrix in self.matrices]
        [row], first = field.cleared([row])
        powers = [
            field.power(field.one * cleared[x][1], count) for x, count in Counter(word).items()
        ]
        for symbol, run in groupby(word):
            clock.check()
            row = sparse.advance(field, row, cleared[symbol][0], len(list(run)))
        return sparse.scale(row, 1 / prod(powers, start=field.one * first))

    def before(self, word: Word, column: Vector) -> Vector:
        """T^word times `column`."""
        clock = Clock("the probability of a word")
        for symbol in reversed(word):
            clock.check()
            column = sparse.apply(self.matrices[symbol], column)
        return column

    def word_matrix(self, word: Word) -> Matrix:
        if not word:
            return sparse.identity(self.size, self.field.one)
        return [self.after(row, word[1:]) for row in self.matrices[word[0]]]

    def mass(self, row: Vector) -> Scalar:
        return sum(row.values(), self.field.zero)

    def allows(self, word: Word) -> bool:
        """Whether some path emits the word."""
        return bool(self.ends_of(word))

    def ends_of(self, word: Word) -> frozenset[int]:
        """The states in which a path that emits the word can end."""
        states = frozenset(range(self.size))
        for symbol in budget.timed(word, "following a history"):
            states = graphs.successors(self.matrices[symbol], states)
        return states

    def probability(self, word: Word) -> Scalar:
        return self.mass(self.after(self.stationary, word))

    def sequence(self, pattern: Pattern) -> CFinite:
        row = self.after(self.stationary, pattern.prefix)
        column = self.before(pattern.suffix, self.ones)
        return CFinite.of(self.field, row, self.word_matrix(pattern.block), column)


class SignedModel(Model):
    """A generalised model: rows sum to one and `known_stationary` is the start, but entries may be negative."""

    @property
    def is_mixture(self) -> bool:
        return False

    def chances(self) -> Iterator[Scalar]:
        return iter(())


def assemble(
    field: Field, states: Labels, alphabet: Labels, rows: Sequence[Mapping[Any, Scalar]]
) -> Model:
    """The model with these rows: for each state, a mapping from (target, symbol) to a probability."""
    is_large = len(states) * len(alphabet) > _MOST_ROWS and len(alphabet) > 64
    matrices: list[Any] = [
        _FewRows(len(states), len(alphabet)) if is_large else [{} for _ in states] for _ in alphabet
    ]
    for source, row in enumerate(passing(rows)):
        for (target, symbol), probability in row.items():
            matrix = matrices[symbol]
            (matrix.filled.setdefault(source, {}) if is_large else matrix[source])[target] = (
                probability
            )
    return Model(field, states, alphabet, tuple(matrices))
