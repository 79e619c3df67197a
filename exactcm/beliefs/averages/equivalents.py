"""Exact changes to a model that keep its process, and make its beliefs easier to cover.

No bound needs them. So each is left out if irrational entries cannot be compared, or their formulas grow too long.
"""

from __future__ import annotations

import math
from collections import defaultdict
from contextlib import suppress
from itertools import permutations, product

import numpy as np
from gmpy2 import mpq

from exactcm.algebra import sparse
from exactcm.errors import Undecided
from exactcm.models.labels import Labels
from exactcm.models.model import Model
from exactcm.quantities.floats.rounding import Indices

_MOST_STATES = 40
_MOST_CANDIDATES = 720


def looking_ahead(model: Model) -> Model:
    """The same process, with each move made before its symbol is seen, if that needs no more states.

    Let the columns of all matrices be multiples of a few, which form D. Then T^(x) = D B^(x), and the
    matrices B^(x) D give the same probabilities to all words, from the start π D. Their beliefs are v D,
    which lie further from the edges of the simplex, where entropies are singular. Scaling state k by the
    k-th entry of the sum of B^(x) 1 makes the rows sum to one. A chain that is seen through noise is such a model.
    """
    if model.size <= _MOST_STATES and not model.is_unifilar:
        with suppress(Undecided):
            return _moved_ahead(model)
    return model


def _moved_ahead(model: Model) -> Model:
    places: dict[tuple[tuple[int, mpq], ...], int] = {}
    entries = []
    for symbol, transpose in enumerate(model.transposes):
        for target, column in enumerate(transpose):
            if column:
                scale = sum(column.values())
                direction = tuple(sorted((i, p / scale) for i, p in column.items()))
                entries.append((places.setdefault(direction, len(places)), target, symbol, scale))
                if len(places) > model.size:
                    return model
    totals = [mpq(0)] * len(places)
    for place, _, _, scale in entries:
        totals[place] += scale
    onward: list[dict[int, mpq]] = [{} for _ in range(model.size)]
    for direction, place in places.items():
        for state, share in direction:
            onward[state][place] = share * totals[place]
    tables: list[list[dict[int, mpq]]] = [[{} for _ in places] for _ in model.matrices]
    for place, target, symbol, scale in entries:
        row = tables[symbol][place]
        for following, chance in onward[target].items():
            row[following] = row.get(following, 0) + scale / totals[place] * chance
    states, start = Labels(range(len(places))), sparse.times(model.stationary, onward)
    ahead = Model(model.field, states, model.alphabet, tuple(tables), known_stationary=start)
    return ahead if most_targets(ahead) <= most_targets(model) else model


def reversal(model: Model) -> Model | None:
    """The time reversal, which has the same block entropies, hμ and E. None if it is too large to form."""
    with suppress(Undecided):
        backward = model.reversed.lumped
        _ = backward.stationary  # it may be too large as well
        return backward
    return None


def most_targets(model: Model) -> int:
    """How many states a belief can allow after a symbol."""
    return max(sum(map(bool, transpose)) for transpose in model.transposes)


def symmetries(model: Model) -> Indices:
    """As rows, the permutations of the states that only permute the matrices. They form a group.

    If there are too many to try, it is the identity alone.
    """
    with suppress(Undecided):
        return _symmetries(model)
    return np.arange(model.size)[None]


def _symmetries(model: Model) -> Indices:
    alike = defaultdict(list)
    for state in range(model.size):
        chances = sorted(p for matrix in model.matrices for p in matrix[state].values())
        alike[model.stationary[state], *chances].append(state)
    classes = list(alike.values())
    if not 1 < math.prod(math.factorial(len(members)) for members in classes) <= _MOST_CANDIDATES:
        return np.arange(model.size)[None]
    # Equal probabilities get equal numbers, which compare exactly.
    numbers: dict[mpq, int] = {}
    table = np.zeros((len(model.matrices), model.size, model.size), dtype=np.intp)
    for source, target, symbol, chance in model.edges():
        table[symbol, source, target] = numbers.setdefault(chance, len(numbers) + 1)

    def matrices(order: Indices) -> list[bytes]:
        return sorted(matrix.tobytes() for matrix in table[:, order[:, None], order])

    places = np.argsort(np.concatenate(classes))
    candidates = (np.concatenate(parts)[places] for parts in product(*map(permutations, classes)))
    own = matrices(np.arange(model.size))
    return np.array([order for order in candidates if matrices(order) == own])
