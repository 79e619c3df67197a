"""Following the words of a generalised model, and the search for one of negative probability."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Direction, Vector
from exactcm.beliefs.search import Effort
from exactcm.errors import TooLarge
from exactcm.models.model import SignedModel
from exactcm.models.signed import checked, in_floats
from exactcm.models.words import Word

_EXACT_BELIEFS, _BEAM, _DEPTH, _MOST_SUSPECTS = 60, 64, 300, 8

#: For each belief: its weight, and the probability of each next symbol.
NextSymbols = list[tuple[Scalar, list[Scalar]]]


def levels(model: SignedModel, effort: Effort) -> Iterator[NextSymbols]:
    """The beliefs after the words of each length in turn. It raises at a negative probability."""
    field, one = model.field, model.field.one
    level: list[tuple[Word, Vector, Scalar]] = [((), model.stationary, one)]
    while True:
        following: dict[Direction, tuple[Word, Vector, Scalar]] = {}
        laws: NextSymbols = []
        for word, belief, weight in level:
            effort.spend_on(belief | {-1: weight}, (model.size + 4) * len(model.matrices))
            laws.append((weight, []))
            for x, matrix in enumerate(model.matrices):
                row, longer = sparse.times(belief, matrix), (*word, x)
                if (field.number(chance := model.mass(row)) or 0) < 0:
                    checked(model, longer, model.probability(longer))
                if chance:
                    laws[-1][1].append(chance)
                    row = sparse.scale(row, 1 / chance)
                    first, _, before = following.get(
                        key := tuple(sorted(row.items())), (longer, 0, 0)
                    )
                    following[key] = first, row, before + weight * chance
                elif row and not field.names:
                    _refuse_what_follows(model, longer, row)
        yield laws
        level = list(following.values())


def _refuse_what_follows(model: SignedModel, word: Word, row: Vector) -> None:
    """In the fewest dimensions, a row of mass zero has extensions of either sign."""
    span, queue = sparse.Span(), [(word, row)]
    for longer, vector in queue:
        if model.mass(vector) < 0:
            checked(model, longer, model.probability(longer))
        if span.add(vector):
            queue += [((*longer, x), sparse.times(vector, m)) for x, m in enumerate(model.matrices)]


def _suspects(model: SignedModel) -> Iterator[Word]:
    """Words that look negative in floats. Only outlying beliefs are followed."""
    size, count = model.size, len(model.matrices)
    stacked = np.hstack([in_floats(matrix, size) for matrix in model.matrices])
    emitting = stacked.reshape(size, count, size).sum(axis=2)
    rows, origins = in_floats([model.stationary], size), list[np.ndarray]()
    clock, mark = budget.Clock("looking for a negative probability"), np.sqrt(np.arange(size) + 2)
    directions = np.random.default_rng(0).normal(size=(size, _BEAM))
    for _ in range(_DEPTH):
        clock.check()
        rows = (rows @ stacked).reshape(-1, size)
        if (masses := rows.sum(axis=1)).min() < -1e-11:
            word, place = [], int(masses.argmin())
            for kept in reversed([np.zeros(1, dtype=int), *origins]):
                word.append(place % count)
                place = int(kept[place // count])
            yield tuple(word[::-1])
        kept = np.flatnonzero(masses > 1e-11)
        rows = rows / masses[:, None]
        kept = kept[np.unique((rows[kept] @ mark).round(11), return_index=True)[1]]
        if not len(kept):
            return
        # Probabilities are linear, so the first to turn negative follows a corner of the beliefs' hull.
        nearest = np.argsort((rows[kept] @ emitting).min(axis=1))[:_BEAM]
        spread = rows[kept] - rows[kept].mean(axis=0)
        axes = np.linalg.qr(np.nan_to_num(spread[:, 1:]))[0]
        corners = (axes @ directions[: axes.shape[1]]).argmax(axis=0)
        kept = kept[np.union1d(nearest, corners)]
        rows = rows[kept]
        origins.append(kept)


def refuse_negative_words(model: SignedModel) -> None:
    """Raise InvalidModel if a short search finds a word of negative probability. It may miss one."""
    met = 0
    with suppress(TooLarge):
        for laws in levels(model, Effort(model.field, "looking for a negative probability", 0.01)):
            met += len(laws) * (_EXACT_BELIEFS // 4 if model.field.names else 1)
            if met * len(model.matrices) > _EXACT_BELIEFS:
                break
    if not model.field.names:
        with suppress(TooLarge), np.errstate(all="ignore"):
            for _, word in zip(range(_MOST_SUSPECTS), _suspects(model), strict=False):
                checked(model, word, model.probability(word))
