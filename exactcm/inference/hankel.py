"""A minimal representation of a process, from the exact probabilities of its short words.

The Hankel matrix P(uv), with pasts u for rows and futures v for columns, has the rank of the
process, and a basis of its rows gives one matrix for each symbol (Jaeger, "Observable Operator
Models for Discrete Stochastic Time Series"). These may have negative entries, so `realise` then
looks for a basis in which they are probabilities.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice, product
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import Field, Scalar, from_fmpq
from exactcm.algebra.parsing import quoted
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.algebra.univariate import to_flint
from exactcm.beliefs.search import Beliefs, Effort
from exactcm.beliefs.synchronising import synchronised_belief
from exactcm.errors import InvalidModel, NoExactForm, Undecided
from exactcm.models.entries import may_be_probability, shown
from exactcm.models.labels import Labels
from exactcm.models.model import Model, assemble
from exactcm.models.words import Word, word_text

#: The words of positive probability, up to some length.
WordTable = Mapping[Word, Scalar]

_MOST_CYCLES = 126
_STATES_A_DIMENSION = 8
_FROM_DATA = "estimates from data need cm.reconstruct"


class Basis(NamedTuple):
    """The state i of `model` is the future after `pasts[i]`. Its entries may be negative."""

    model: Model
    pasts: tuple[Word, ...]


def completed(field: Field, alphabet: Labels, given: WordTable, length: int) -> WordTable:
    """The probabilities of all words up to `length`, by summing those of the longest.

    Raises InvalidModel if they are not those of a stationary process.
    """

    def fail(word: Word, problem: str) -> InvalidModel:
        name = f"the word {quoted(word_text(word, alphabet))}" if word else "the empty word"
        return InvalidModel(f"{name} {problem}")

    for word, p in given.items():
        if not may_be_probability(field, p):
            raise fail(word, f"has probability {shown(field, p)}, outside [0, 1]")
    level = {word: p for word, p in given.items() if p and len(word) == length}
    if (whole := sum(level.values(), field.zero)) != 1:
        raise InvalidModel(
            f"the probabilities of the words of length {length} sum to {shown(field, whole)}, not 1"
        )
    table, clock = dict(level), budget.Clock("summing word probabilities")
    for _ in range(length):
        clock.check()
        endings = sparse.add({word[1:]: p} for word, p in level.items())
        level = sparse.add({word[:-1]: p} for word, p in level.items())
        for word in sparse.add([level, sparse.scale(endings, -1)]):
            problem = "is not as likely at the start of a word as at its end"
            raise fail(word, f"{problem}, so the process is not stationary; {_FROM_DATA}")
        table |= level
    for word, p in given.items():
        if p != (implied := table.get(word, field.zero)):
            own, summed = shown(field, p), shown(field, implied)
            raise fail(word, f"has probability {own}, but its extensions sum to {summed}")
    return table


def _with_futures(
    field: Field, alphabet: Labels, table: WordTable, length: int, depth: int
) -> Basis | None:
    """The matrices that futures of `depth` symbols give, or None if longer pasts would be needed."""
    clock = budget.Clock("finding a basis of the process")
    columns: dict[Word, int] = {}
    rows: dict[Word, Vector] = defaultdict(dict)
    for word, p in table.items():
        if (cut := len(word) - depth) >= 0:
            rows[word[:cut]][columns.setdefault(word[cut:], len(columns))] = p
    pasts: list[Word] = [()]
    span = sparse.Span([rows[()]])
    matrices: tuple[list[Vector], ...] = tuple([] for _ in alphabet)
    for past in pasts:
        if len(past) + 1 + depth > length:
            return None
        for x, matrix in enumerate(matrices):
            clock.check()
            longer = (*past, x)
            if rows[longer] and span.add(sparse.scale(rows[longer], 1 / table[longer])):
                pasts.append(longer)
            matrix.append(span.coordinates(sparse.scale(rows[longer], 1 / table[past])) or {})
    model = Model(field, Labels(range(len(pasts))), alphabet, matrices)
    return Basis(model, tuple(pasts))


def reproduces(model: Model, start: Vector, table: WordTable, length: int) -> bool:
    """Whether every word up to that length has the probability of the table."""
    clock = budget.Clock("verifying word probabilities")
    stack: list[tuple[Word, Vector]] = [((), start)]
    while stack:
        clock.check()
        word, row = stack.pop()
        if model.mass(row) != table.get(word, model.field.zero):
            return False
        if row and len(word) < length:
            stack += [((*word, x), sparse.times(row, m)) for x, m in enumerate(model.matrices)]
    return True


def represent(field: Field, alphabet: Labels, table: WordTable, length: int) -> Basis:
    """The smallest matrices that reproduce the table. Raises Undecided if its words are too short."""
    for depth in sorted(range(length), key=lambda depth: abs(2 * depth + 1 - length)):
        found = _with_futures(field, alphabet, table, length, depth)
        if found and reproduces(found.model, {0: field.one}, table, length):
            return found
    raise Undecided(
        f"the words up to length {length} do not settle the process: the rank of their table is "
        f"still growing. Give longer words; {_FROM_DATA}"
    )


def _in_basis(model: Model, basis: list[Vector]) -> Model | None:
    """The same process on other states, if these rows of mass one are a basis."""
    span = sparse.Span(basis)
    if len(span) < model.size:
        return None
    images = (sparse.product(basis, matrix) for matrix in model.matrices)
    matrices = tuple([span.coordinates(row) or {} for row in rows] for rows in images)
    return Model(model.field, model.states, model.alphabet, matrices)


def _rational_eigenvalues(model: Model, matrix: Matrix) -> list[Scalar]:
    """In rising order, each as often as its multiplicity."""
    polynomial = model.field.characteristic(sparse.to_table(matrix, model.size, model.field.zero))
    roots = to_flint(polynomial[::-1]).roots()
    return sorted(from_fmpq(root) for root, times in roots for _ in range(times))


def _fixed_beliefs(model: Model) -> Iterator[Vector]:
    """Where no word synchronises, a causal state is still an eigenvector of each word that returns to it."""
    symbols = range(len(model.alphabet))
    words = (word for length in count(1) for word in product(symbols, repeat=length))
    for matrix in map(model.word_matrix, islice(words, _MOST_CYCLES if len(symbols) > 1 else 0)):
        roots = _rational_eigenvalues(model, matrix)
        for root in (root for root in roots if root > 0 and roots.count(root) == 1):
            span = sparse.Span()
            for i, row in enumerate(matrix):
                lowered = sparse.add([row, {i: -root}])
                if not span.add(lowered):
                    vector = sparse.add([span.coordinates(lowered) or {}, {i: -model.field.one}])
                    if mass := model.mass(vector):
                        yield sparse.scale(vector, 1 / mass)
                    break


def _stages(model: Model, belief: Vector, matrix: Matrix) -> Iterator[Vector]:
    """A run of one symbol as a chain of stages, each left at the rate of one rational eigenvalue."""
    for root in _rational_eigenvalues(model, matrix):
        if not (mass := model.mass(belief)):
            return
        yield (belief := sparse.scale(belief, 1 / mass))
        belief = sparse.add([sparse.times(belief, matrix), sparse.scale(belief, -root)])


def _causal_states(model: Model, belief: Vector) -> Model:
    """The beliefs that follow a synchronised one, if they close."""
    beliefs = Beliefs(model.matrices, sparse.direction)
    effort = Effort(model.field, "searching for causal states")
    beliefs.number(belief)
    rows = []
    for number, known in enumerate(beliefs.rows):
        effort.spend_on(known, model.size * len(model.alphabet))
        budget.require("hidden_states", len(beliefs.rows), "the search for causal states")
        rows.append({(target, x): p for x, (target, p) in beliefs.moves(number).items()})
    return assemble(model.field, Labels(range(len(rows))), model.alphabet, rows)


def _guesses(model: Model) -> Iterator[Model | None]:
    """Models of the same process, in bases that may make every entry non-negative."""
    field = model.field
    # The first basis vector is the stationary one, and elimination may not meet negative entries.
    model = replace(model, known_stationary={0: field.one})
    found = synchronised_belief(model, sparse.identity(model.size, field.one))
    row = model.after(model.stationary, found[0]) if found else model.stationary
    if mass := model.mass(row):
        belief, most = sparse.scale(row, 1 / mass), _STATES_A_DIMENSION * model.size
        for matrix in () if field.names else model.matrices:
            yield _in_basis(model, list(_stages(model, belief, matrix)))
        for fixed in () if found or field.names else islice(_fixed_beliefs(model), _MOST_CYCLES):
            with suppress(NoExactForm), budget.limits(hidden_states=most):
                guess = _causal_states(model, fixed)
                break
        else:
            guess = _causal_states(model, belief)
        yield guess


def realise(found: Basis, table: WordTable, length: int) -> Model:
    """A hidden Markov model of the process, checked against the table."""
    field, reason = found.model.field, "what it finds has a negative entry or is not ergodic"
    try:
        for guess in filter(None, _guesses(found.model)):
            valid = all((field.number(p) or 0) >= 0 for *_, p in guess.edges())
            if valid and len(graphs.closed_classes(guess.chain)) == 1:
                model = guess.recurrent
                if reproduces(model, model.stationary, table, length):
                    return model
    except NoExactForm as error:
        reason = str(error)
    raise Undecided(
        f"the representation of dimension {found.model.size} is verified, but the engine cannot "
        f"turn it into a hidden Markov model: {reason}"
    )
