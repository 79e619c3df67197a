"""The q-machine's signal states, written out word by word. No equation for their overlaps is solved."""

from collections import defaultdict

import numpy as np

from .information import eta


def signal_entropy(beliefs, length, keeps_state=True):
    """Each signal state has the amplitude sqrt(P(word)) at a word together with the state after it.

    That gives C_q(L). Without the state the overlaps are too large, and the entropy rises to C_q.
    """
    moves, columns = defaultdict(list), defaultdict(dict)
    for a, b, x, p in beliefs.moves:
        moves[a].append((b, x, p))
    for start, weight in enumerate(beliefs.weights):
        paths = [((), start, weight)]
        for _ in range(length):
            paths = [((*w, x), b, mass * p) for w, a, mass in paths for b, x, p in moves[a]]
        for word, end, mass in paths:
            columns[word, end if keeps_state else None][start] = mass**0.5
    table = np.zeros((len(beliefs.weights), len(columns)))
    for k, column in enumerate(columns.values()):
        table[list(column), k] = list(column.values())
    return float(eta(np.linalg.svd(table, compute_uv=False) ** 2).sum())
