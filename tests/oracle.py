"""Brute force on fractions and floats. It shares no code with the engine."""

import heapq
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import count, product
from math import fsum, log2

import numpy as np


def entropy(probabilities):
    return -fsum(float(p) * log2(p) for p in probabilities if float(p) > 0)


def _fraction(p):
    """An irrational number is rounded."""
    return Fraction(str(p if getattr(p, "is_Rational", True) else p.evalf(30)))


class Oracle:
    """An irreducible model, from edges with rational probabilities."""

    def __init__(self, edges):
        self.edges = [(a, b, x, _fraction(p)) for a, b, x, p in edges if p != 0]
        self.states = sorted({edge[0] for edge in self.edges})
        self.symbols = sorted({edge[2] for edge in self.edges})
        self.pi = self._stationary()
        words = [w for k in range(len(self.states)) for w in product(self.symbols, repeat=k + 1)]
        futures = {tuple(self.mass({s: 1}, w) for s in self.states) for w in words}
        weights = [3**k + k for k in range(len(futures))]
        # One exact number stands for a belief's whole future.
        self._mark = {
            s: sum(w * f[i] for w, f in zip(weights, sorted(futures), strict=True)) * 10007
            + sum(w * w * f[i] for w, f in zip(weights, sorted(futures), strict=True))
            for i, s in enumerate(self.states)
        }

    def _stationary(self):
        size = len(self.states)
        rows = [[Fraction(-(i == j)) for i in range(size)] + [Fraction(0)] for j in range(size)]
        for a, b, _, p in self.edges:
            rows[self.states.index(b)][self.states.index(a)] += p
        rows[-1] = [Fraction(1)] * (size + 1)
        for k in range(size):
            pivot = next(i for i in range(k, size) if rows[i][k])
            rows[k], rows[pivot] = rows[pivot], rows[k]
            rows[k] = [x / rows[k][k] for x in rows[k]]
            rows = [
                r if i == k else [x - r[k] * y for x, y in zip(r, rows[k], strict=True)]
                for i, r in enumerate(rows)
            ]
        return {s: row[-1] for s, row in zip(self.states, rows, strict=True)}

    def after(self, belief, word):
        for symbol in word:
            moved = Counter()
            for a, b, x, p in self.edges:
                if x == symbol and belief.get(a):
                    moved[b] += belief[a] * p
            belief = moved
        return belief

    def mass(self, belief, word=()):
        return sum(self.after(belief, word).values())

    def probability(self, word):
        return self.mass(self.pi, word)

    def future(self, belief):
        return sum(p * self._mark[s] for s, p in belief.items()) / self.mass(belief)

    def reversed(self):
        return Oracle([(b, a, x, self.pi[a] * p / self.pi[b]) for a, b, x, p in self.edges])

    def words(self, length):
        return {w: p for w in product(self.symbols, repeat=length) if (p := self.probability(w))}

    def block_entropy(self, length):
        return entropy(self.words(length).values())

    def synchronising_word(self, longest=6):
        for word in (w for k in range(longest + 1) for w in product(self.symbols, repeat=k)):
            ends = (self.after({s: 1}, word) for s in self.states)
            if len({self.future(end) for end in ends if end}) == 1:
                return word
        return None

    def belief_chain(self, start, floor=1e-14, most=3000):
        """The beliefs reached with more than `floor` probability, and their labelled moves."""
        order, numbers, moves, self.beliefs = count(), {}, [], []
        queue = [(-1.0, next(order), start)]
        while queue:
            weight, _, belief = heapq.heappop(queue)
            if self.future(belief) in numbers:
                continue
            if len(numbers) == most:
                raise OverflowError
            numbers[self.future(belief)] = len(numbers)
            moves.append([])
            self.beliefs.append(belief)
            for symbol in self.symbols:
                if image := self.after(belief, [symbol]):
                    p = self.mass(image) / self.mass(belief)
                    moves[-1].append((self.future(image), float(p)))
                    if -weight * p > floor:
                        heapq.heappush(queue, (weight * float(p), next(order), image))
        matrix = np.zeros((len(moves), len(moves)))
        for i, row in enumerate(moves):
            for target, p in row:
                matrix[i, numbers.get(target, 0)] += p
        return matrix, np.array([entropy(p for _, p in row) for row in moves])

    def complexity_and_rate(self):
        word = self.synchronising_word()
        matrix, entropies = self.belief_chain(
            {self.states[0]: 1} if word is None else self.after(self.pi, word)
        )
        weights = (matrix + np.eye(len(matrix))) / 2
        for _ in range(20):
            weights = weights @ weights
            weights /= weights.sum(axis=1, keepdims=True)
        return entropy(weights[0]), float(weights[0] @ entropies)

    def entropy_gains(self, length):
        """H(L + 1) - H(L) for each L below the length."""
        matrix, entropies = self.belief_chain(self.pi)
        weights, gains = np.eye(len(matrix))[0], []
        for _ in range(length):
            gains.append(weights @ entropies)
            weights = weights @ matrix
        return np.array(gains)

    def excess_entropy(self):
        gains = self.entropy_gains(3000)
        return float((gains - gains[-1]).sum())

    def ephemeral_information(self, side):
        """H[X_0 | `side` symbols before it and after it]."""
        words, around = self.words(2 * side + 1), defaultdict(Fraction)
        for word, p in words.items():
            around[word[:side], word[side + 1 :]] += p
        return entropy(words.values()) - entropy(around.values())
