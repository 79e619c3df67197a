"""Whether two ergodic processes are one: exactly, or but for the rounding of floats."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from exactcm import budget
from exactcm.algebra import invariant, sparse
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.rounded_values import RoundedSubstitution
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.errors import NoExactForm
from exactcm.machines.process import Process
from exactcm.models.near_lumping import relative_errors
from exactcm.models.rounding import rough_rows
from exactcm.models.words import Word
from exactcm.proofs.model_prover import Pair, prove_models

#: Words are compared in floats, which blurs the first error. Beyond the second, many would agree by chance.
_FLOAT_ERROR, _LARGEST_ERROR = 1e-15, 1e-4
#: Processes that are further apart are not taken for one, even if rough floats could explain it.
LARGEST_IGNORED_GAP = 1e-13
#: Most pairs differ on a short word. For equal ones, a proof is far quicker than going on.
_FIRST_WORDS = 8


def _short_runs(process: Process) -> list[tuple[str, int, Scalar]]:
    """The probability of each symbol, once and twice. The stationary weights are long, so they come last."""
    model, found = process.core, []
    for x, k in model.alphabet.position.items():
        rows, column = [model.matrices[k][i] for i in range(model.size)], model.ones
        for length in (1, 2):
            column = sparse.apply(rows, column)
            found.append((x, length, sparse.dot(model.stationary, column, model.field.zero)))
    return found


def mark(process: Process) -> frozenset[Any]:
    """The probabilities of x and xx for each symbol. Most different processes differ here, and need no proof."""
    constant = process.core.field.constant
    return frozenset((x, length, constant(p)) for x, length, p in process.memo(_short_runs) if p)


def differences(field: Field, a: Process, b: Process) -> Iterator[tuple[int, Scalar, Scalar]]:
    """Among the words that decide the question, those that differ: each length, and the two probabilities."""
    pair = Pair.of(a.core, b.core)
    for word, x, y in pair.probabilities():
        if x != y:
            yield len(word), pair.field.embed(x, field), pair.field.embed(y, field)


def are_one(a: Process, b: Process) -> bool:
    """Whether the two give every word the same probability. Either answer is proved."""
    words = islice(Pair.of(a.core, b.core).probabilities(), _FIRST_WORDS)
    return all(x == y for _, x, y in words) and prove_models(a.core, b.core)["holds"]


class _Outline(NamedTuple):
    """What tells most numeric models apart at once."""

    error: float
    size: int
    #: A positive function of the probabilities of short words.
    mark: float


def _outline(process: Process) -> _Outline:
    model = process.core
    error = max(relative_errors(rough_rows(model)), default=model.slack)
    return _Outline(error, model.size, sum(float(p) ** 2 for *_, p in process.memo(_short_runs)))


def rounding_gap(a: Process, b: Process) -> float:
    """For numeric models, the largest relative difference of their words if rounding explains all, or else 0.

    If entries move by a relative e, the probability of a word of length L moves by about (L + 2 states) e.
    """
    if not a.core.slack and not b.core.slack:
        return 0.0
    first, second = a.memo(_outline), b.memo(_outline)
    error = min(max(first.error + second.error, _FLOAT_ERROR), _LARGEST_ERROR)
    size = max(first.size, second.size)
    if abs(first.mark - second.mark) > 8 * error * (1 + size) * first.mark:
        return 0.0
    length, x, y = next(differences(common_field(a.field, b.field), a, b), (0, 1, 1))
    if x == y or abs(float((x - y) / (x + y))) > error * (length + 2 * size):
        return 0.0
    largest = 1e-300
    for lengths, gaps in _word_gaps(Pair.of(a.core, b.core), a.core.size):
        if (gaps > error * (lengths + 2 * size)).any():
            return 0.0
        largest = max(largest, gaps.max())
    return largest


def _float_entries(matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the column and the value of each entry."""
    entries = [(i, j, float(p)) for i, row in enumerate(matrix) for j, p in row.items()]
    rows, columns, values = np.array(entries).reshape(-1, 3).T
    return rows.astype(int), columns.astype(int), values


def _word_gaps(pair: Pair, first_size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Lengths and relative differences of the words u x v, with u and v from bases of pasts and of futures.

    The basis of futures would not do alone: a word that differs by rounding can take the place in it of one
    that differs widely. These words are enough to rebuild each model.
    """
    size, clock = len(pair.ones), budget.Clock("comparing two rounded processes")
    matrices = [sparse.transpose(matrix, size) for matrix in pair.transposes]

    def images(start: Vector, steps: Sequence[Matrix], onward: bool) -> dict[Word, np.ndarray]:
        floats = [_float_entries(step) for step in steps]
        found: dict[Word, np.ndarray] = {
            (): np.array([float(start.get(i, 0)) for i in range(size)])
        }
        basis = list(invariant.independent_words(pair.field, start, steps))
        longer = ((*word, x) for word in basis for x in range(len(steps)) if onward)
        for word in filter(None, chain(basis, longer)):
            clock.check()
            rows, columns, values = floats[word[-1]]
            image = np.bincount(columns, found[word[:-1]][rows] * values, size)
            found[word] = image / max(image.max(), 1e-300)
        return found

    futures = images(pair.ones, pair.transposes, False)
    lengths, columns = np.array(list(map(len, futures))), np.array(list(futures.values()))
    for word, row in images(sparse.add(pair.starts()), matrices, True).items():
        clock.check()
        x, y = (part.sum(axis=1) for part in np.split(columns * row, [first_size], axis=1))
        yield len(word) + lengths, abs(x - y) / np.maximum(x + y, 1e-290)


def is_nearly_reversible(process: Process, reversal: Process) -> bool:
    """For one that is not exactly so: whether the rounding of doubles is the only cause."""
    if short_step := process.model.short_step:
        process = Process(short_step)
        reversal = process.reversed
    if (gap := rounding_gap(process, reversal)) > LARGEST_IGNORED_GAP:
        raise NoExactForm(
            "the rounding of floats may be all that tells this process from its reversal; "
            "give its probabilities as fractions"
        )
    return bool(gap)


def formulas_differ(field: Field, a: Process, b: Process, values: Mapping[str, Any]) -> bool:
    """Whether they differ at those values, however these were rounded: p is never p + 1e-20."""
    move = RoundedSubstitution(field, values, max(a.model.blur, b.model.blur))
    try:
        return not all(move.may_be_zero(x - y, 4) for _, x, y in differences(field, a, b))
    except ZeroDivisionError:
        return True
