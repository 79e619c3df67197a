"""Signal states written out word by word. Nothing here solves for an overlap."""

import numpy as np


def _entropy(matrix):
    values = np.linalg.eigvalsh(matrix)
    return float(-sum(x * np.log2(x) for x in values if x > 1e-300))


def signal_entropy(weights, moves, length, keeps_state=True):
    """`moves[state]` maps symbols to a target and a probability.

    A signal state has the amplitude sqrt(P(word)) at each word and the state that it leads to. Without that
    state, the entropy is below C_q, and rises to it.
    """
    vectors = []
    for start, weight in weights.items():
        paths = {((), start): float(weight)}
        for _ in range(length):
            paths = {
                ((*word, x), target): mass * float(p)
                for (word, state), mass in paths.items()
                for x, (target, p) in moves[state].items()
            }
        vectors.append({key if keeps_state else key[0]: x**0.5 for key, x in paths.items()})
    keys = list({key for vector in vectors for key in vector})
    table = np.array([[vector.get(key, 0) for key in keys] for vector in vectors])
    return _entropy(table @ table.T)


def causal_states(process, most=400):
    """Weights and moves of a brute-force process that a word synchronises, or None if there are too many."""
    start = process.after(process.start, process.synchronising_word)
    queue, numbers, moves = [start], {process.prediction(start): 0}, {}
    for i, belief in enumerate(queue):
        if i > most:
            return None
        moves[i] = {}
        for x in process.symbols:
            if any(image := process.after(belief, [x])):
                if (key := process.prediction(image)) not in numbers:
                    numbers[key] = len(queue)
                    queue.append(image)
                moves[i][x] = numbers[key], process.probability([x], belief)
    return moves
