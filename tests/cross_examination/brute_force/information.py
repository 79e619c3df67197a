"""Causal states, found by following beliefs, and the measures as intervals that hold the truth."""

import heapq
from collections import defaultdict
from fractions import Fraction
from functools import cached_property
from itertools import combinations, count
from math import inf

import numpy as np
import sympy
from mpmath import iv
from oracle import entropy

from .process import closed_classes, dot, reduced, stationary, whole

FEW_STATES, MOST_STATES = 40, 300
UNKNOWN = iv.mpf([-inf, inf])


def eta(x):
    return -x * np.log2(np.where(x > 0, x, 1))


def about(value, slack=1e-11):
    return iv.mpf([float(value) - slack, float(value) + slack])


def between(low, high):
    return iv.mpf([about(low).a, about(high).b])


class Beliefs:
    """The predictions that follow a belief, likeliest first, until the rest hardly matter."""

    def __init__(self, process, start):
        self.number, self.beliefs, moves = {}, [], []
        order, queue = count(), [(-1.0, -1, process.prediction(start), start)]
        # A small weight can last long in a slow process, so there only a finite set will do.
        most = MOST_STATES if process.least_probability > 1e-3 else FEW_STATES
        while queue and len(self.beliefs) < most:
            weight, _, prediction, belief = heapq.heappop(queue)
            if prediction in self.number:
                continue
            if -weight < 1e-15 and len(self.beliefs) >= FEW_STATES:
                break
            self.number[prediction] = len(self.beliefs)
            self.beliefs.append(belief)
            for x in process.symbols:
                if sum(image := process.after(belief, [x])):
                    p, image = sum(image) / (sum(belief) * process.scale), reduced(image)
                    target = process.prediction(image)
                    moves.append((self.number[prediction], target, x, p))
                    heapq.heappush(queue, (weight * p, next(order), target, image))
        self.moves = [(a, self.number.get(b), x, p) for a, b, x, p in moves]
        self.is_finite = all(move[1] is not None for move in self.moves)
        size = len(self.beliefs)
        self.matrix, self.entropies, self.lost = np.zeros((size, size)), *np.zeros((2, size))
        for a, b, _, p in self.moves:
            # What leaves for a belief that was left out is sent back to the start.
            self.matrix[a, b or 0] += p
            self.entropies[a] += entropy([p])
            self.lost[a] += p * (b is None)

    @cached_property
    def weights(self):
        return stationary(self.matrix)

    @cached_property
    def slack(self):
        """Generous room for the states that were left out, from the flow into them.

        A belief that is a combination of pasts may have entries that cancel, and floats then lose digits.
        """
        cancellation = max(sum(map(abs, belief)) / abs(sum(belief)) for belief in self.beliefs)
        return 1e-11 + 1e4 * float(self.weights @ self.lost) + 1e-14 * (cancellation - 1)

    @cached_property
    def joint_with_hidden(self):
        rows = np.array([[x / sum(belief) for x in belief] for belief in self.beliefs])
        return self.weights[:, None] * rows


def causal_states(process):
    """The recurrent beliefs, or None if they are too many or too slow."""
    if process.least_probability < 1e-30:
        return None
    if (word := process.synchronising_word) is not None:
        found = Beliefs(process, process.after(process.start, word))
        quick = process.least_probability > 1e-3
        return found if found.is_finite or (quick and found.slack < 0.05) else None
    # A finite unifilar presentation with distinct states is the ε-machine, synchronised or not.
    found = Beliefs(process, (1,) + (0,) * (len(process.states) - 1))
    if not found.is_finite:
        return None
    recurrent = min(map(min, closed_classes(move[:2] for move in found.moves)))
    # Only a combination of real pasts may be paired with whatever stands for a future.
    pasts = sympy.Matrix(process.pasts).T
    futures = sympy.Matrix(process.futures)
    shares, _ = (futures * pasts).gauss_jordan_solve(
        futures * sympy.Matrix(found.beliefs[recurrent])
    )
    return Beliefs(process, whole([Fraction(x.p, x.q) for x in pasts * shares]))


class Information:
    """Its methods have the names of the engine's measures."""

    def __init__(self, process):
        self.process = process

    @cached_property
    def forward(self):
        return causal_states(self.process)

    @cached_property
    def reverse(self):
        return Information(self.process.reverse)

    @property
    def has_small_machine(self):
        return bool(self.forward and self.forward.is_finite and len(self.forward.beliefs) <= 12)

    def _past_and_future(self, between_them=None):
        """The joint weights of the forward and the reverse states."""
        futures = self.reverse.forward.joint_with_hidden / self.process.pi.astype(float)
        pasts = self.forward.joint_with_hidden
        return (pasts if between_them is None else pasts @ between_them) @ futures.T

    @property
    def _both_slacks(self):
        known = self.forward and self.reverse.forward
        return known and self.forward.slack + self.reverse.forward.slack

    def statistical_complexity(self):
        if self.forward:
            return about(eta(self.forward.weights).sum(), self.forward.slack)
        return between(float(self.excess_entropy().a), inf)

    def entropy_rate(self):
        if states := self.forward or self.reverse.forward:
            return about(states.weights @ states.entropies, states.slack)
        process, given_state = self.process, 0
        for row, weight in zip(np.eye(len(process.pi)), process.pi, strict=True):
            level, entropies = row[None, :], []
            for _ in range(6):
                level = np.vstack([level @ matrix for matrix in process.floats.values()])
                entropies.append(eta(level.sum(axis=1)).sum())
            given_state += float(weight) * (entropies[-1] - entropies[-2])
        return between(given_state, process.block_entropy(6) - process.block_entropy(5))

    def excess_entropy(self):
        if slack := self._both_slacks:
            joint = self._past_and_future()
            marginals = eta(joint.sum(axis=0)).sum() + eta(joint.sum(axis=1)).sum()
            return about(marginals - eta(joint).sum(), slack)
        if self._surplus_gains is not None:
            return about(self._surplus_gains.sum(), 1e-7)
        block = self.process.block_entropy
        return between(2 * block(3) - block(6), eta(self.process.pi.astype(float)).sum())

    def crypticity(self):
        return self.statistical_complexity() - self.excess_entropy()

    def crypticity_at(self, length):
        """H[S_0, word] - H[word, S_k], since the first state and the word give the last."""
        if not (states := self.forward) or states.slack > 1e-9:
            return between(0, inf)
        ends = {(i, (), i): weight for i, weight in enumerate(states.weights)}
        leaving = defaultdict(list)
        for a, b, x, p in states.moves:
            leaving[a].append((b or 0, x, p))
        for _ in range(length):
            ends = {
                (i, (*word, x), b): weight * p
                for (i, word, a), weight in ends.items()
                for b, x, p in leaving[a]
            }
        seen = defaultdict(float)
        for (_, word, b), weight in ends.items():
            seen[word, b] += weight
        whole, part = (eta(np.array([*table.values()])).sum() for table in (ends, seen))
        return about(whole - part, 10 * states.slack)

    def causal_irreversibility(self):
        return self.statistical_complexity() - self.reverse.statistical_complexity()

    def pair_entropy(self):
        return self.crypticity() + self.reverse.statistical_complexity()

    @cached_property
    def _surplus_gains(self):
        """H(L + 1) - H(L) - hμ from L = 0 until it dies away, or None if it does not."""
        rate = self.entropy_rate()
        if self.process.least_probability < 1e-3 or rate.delta > 1e-9:
            return None
        mixed, rate, gains = Beliefs(self.process, self.process.start), float(rate.mid), []
        weights, lost = np.eye(len(mixed.matrix))[0], 0
        while len(gains) < 1000 and lost < 1e-11:
            gains.append(weights @ mixed.entropies - rate)
            if gains[-1] < 1e-11:
                return np.array(gains)
            weights, lost = weights @ mixed.matrix, lost + weights @ mixed.lost
        return None

    def transient_information(self):
        if (gains := self._surplus_gains) is None:
            return UNKNOWN
        return about(gains @ np.arange(1, len(gains) + 1), 1e-5)

    def synchronisation_information(self):
        states = self.forward
        if not states or states.slack > 1e-9 or self.process.least_probability < 1e-3:
            return UNKNOWN
        size = len(states.weights)
        steps = {x: np.zeros((size, size)) for x in self.process.symbols}
        for a, b, x, p in states.moves:
            if b is not None:
                steps[x][a, b] = p
        level, total = states.weights[None, :], 0
        for _ in range(400):
            doubts = eta(level).sum(axis=1) - eta(level.sum(axis=1))
            total, alike = total + doubts.sum(), {}
            for row in level[doubts > 1e-13]:
                key = (row / row.sum()).round(12).tobytes()
                alike[key] = alike.get(key, 0) + row
            if not alike:
                return about(total, 1e-6)
            if len(alike) > 30:
                break
            level = np.vstack([np.array([*alike.values()]) @ step for step in steps.values()])
        return between(total - 1e-6, inf)

    def anatomy(self):
        rate = self.entropy_rate()
        ephemeral = iv.mpf([0, rate.b])
        if slack := self._both_slacks:
            joint = np.array([self._past_and_future(m) for m in self.process.floats.values()])
            ephemeral = about(eta(joint).sum() - eta(joint.sum(axis=0)).sum(), slack)
        predicted = about(self.process.block_entropy(1)) - rate
        return {
            "rho_mu": predicted,
            "r_mu": ephemeral,
            "b_mu": rate - ephemeral,
            "q_mu": predicted - rate + ephemeral,
            "sigma_mu": self.excess_entropy() - predicted,
        }

    def cryptic_order(self):
        """The least and the greatest that it can be, from pairs of states that share a future."""
        if not self._both_slacks:
            return 0, inf
        process, futures = self.process, self.reverse.forward
        likelihoods = [
            whole(np.array(belief, object) / process.pi) for belief in futures.beliefs[:FEW_STATES]
        ]
        pairs, order, longest = list(combinations(self.forward.beliefs[:12], 2)), 0, 10
        while order < longest:
            unlike = {
                (process.prediction(a), process.prediction(b)): (a, b)
                for a, b in pairs
                if process.prediction(a) != process.prediction(b)
                and any(dot(a, future) and dot(b, future) for future in likelihoods)
            }
            if not unlike:
                exact = self.has_small_machine and self.reverse.has_small_machine
                return order, order if exact else inf
            pairs = [
                (process.after(a, [x]), process.after(b, [x]))
                for a, b in unlike.values()
                for x in process.symbols
            ]
            order += 1
            if len(pairs) > 500:
                break
        return order, inf
