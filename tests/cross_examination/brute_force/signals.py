"""The q-machine's signal states, written out word by word. No equation for their overlaps is solved."""

from collections import defaultdict

import numpy as np

from .information import eta


def _signals(beliefs, length, keeps_state):
    """Each signal state has the amplitude sqrt(P(word)) at a word together with the state after it.

    Their overlaps rise to those of C_q. Without the state, they fall to them.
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
    return table


def signal_entropy(beliefs, length):
    """C_q(L)."""
    return float(eta(np.linalg.svd(_signals(beliefs, length, True), compute_uv=False) ** 2).sum())


def limit_bounds(beliefs, length):
    """Bounds on C_q. Entropy is not monotone in the overlaps, so they come from its continuity."""
    least, most = (x @ x.T for x in (_signals(beliefs, length, k) for k in (True, False)))
    size, middle = len(least), float(eta(np.linalg.eigvalsh((least + most) / 2).clip(0)).sum())
    # The trace distance from the middle, and the inequality of Fannes and Audenaert.
    distance = min(size**0.5 * np.linalg.norm(most - least) / 4, 1 - 1 / size)
    error = distance * np.log2(max(size - 1, 1)) + float(
        eta(np.array([distance, 1 - distance])).sum()
    )
    return max(middle - error - 1e-11, 0), min(middle + error + 1e-11, signal_entropy(beliefs, 0))
