"""A jump process in continuous time, by quadrature over the age of its hidden run."""

from fractions import Fraction
from itertools import pairwise, permutations
from math import log

import numpy as np

from .information import eta
from .process import dot, independent, invariant_span, stationary, whole

NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)


def quadrature(breaks=()):
    """Ages and weights. Panels shrink towards 0, where t log t is not smooth."""
    ends = sorted({0, *2.0 ** np.arange(-16, 13), *np.arange(1.0, 12), *breaks})
    ages = [(a + b + (b - a) * NODES) / 2 for a, b in pairwise(ends)]
    return np.concatenate(ages), np.concatenate([(b - a) / 2 * WEIGHTS for a, b in pairwise(ends)])


def flow(generator, ages):
    """exp(generator * age) for each age."""
    ages = np.atleast_1d(ages).astype(float)
    halvings = np.ceil(np.log2(1 + 8 * ages * np.abs(generator).max()))
    small = (ages / 2**halvings)[:, None, None] * generator
    result = identity = np.eye(len(generator))
    for k in range(12, 0, -1):
        result = identity + small @ result / k
    for done in range(int(halvings.max())):
        result[halvings > done] = result[halvings > done] @ result[halvings > done]
    return result


class Jumps:
    """One symbol is shared by hidden states, and every other symbol gives the state."""

    def __init__(self, matrix, emits, shared):
        states = range(len(matrix))
        pi = stationary([[Fraction(rate) for rate in row] for row in matrix])
        hidden = [a for a in states if emits[a] == shared]
        inside = [[matrix[a][b] * ((a, b) not in emits) for b in hidden] for a in hidden]
        # By symbol: the flow into the hidden states after it, and their rates of ending with it.
        entries, exits, self.visible = {}, {}, {a: {} for a in states if a not in hidden}
        for a, b in permutations(states, 2):
            rate, symbol = matrix[a][b], emits.get((a, b), emits[b])
            if not rate or (a in hidden and symbol == shared):
                continue
            if b in hidden:
                before = emits.get((a, b), emits[a])
                entries.setdefault(before, [Fraction(0)] * len(hidden))[b] += pi[a] * rate
            if a in hidden:
                exits.setdefault(symbol, [0] * len(hidden))[a] += rate
            else:
                self.visible[a][symbol] = self.visible[a].get(symbol, 0) + rate
        futures = invariant_span([(1,) * len(hidden), *map(tuple, exits.values())], [inside])
        self.steady = {
            before
            for before, entry in entries.items()
            if self._is_steady(whole(entry), inside, futures)
        }
        self.pi, self.hidden = pi.astype(float), hidden
        self.inside, self.futures = np.array(inside, float), np.array(futures, float).T
        self.entries = {before: np.array(entry, float) for before, entry in entries.items()}
        self.exits = np.array([*exits.values()], float).T
        self.starts = self._join()

    @staticmethod
    def _is_steady(entry, inside, futures):
        change = [dot(entry, column) for column in zip(*inside, strict=True)]
        seen = [[dot(vector, future) for future in futures] for vector in (entry, change)]
        return len([*independent(seen)]) == 1

    def _prediction(self, before, ages):
        seen = self.entries[before] @ flow(self.inside, ages) @ self.futures
        return seen / seen[:, :1]

    def _age_on_meeting(self, early, late):
        """The age at which one run predicts as the other does at its start, or None."""
        if (early in self.steady) != (late in self.steady):
            return None
        wanted, low, high = self._prediction(late, 0), 0, 0 if late in self.steady else 16
        for points in (400, *[21] * 11):
            ages = np.linspace(low, high, points)
            gaps = np.abs(self._prediction(early, ages) - wanted).max(axis=1)
            best = gaps.argmin()
            low, high = ages[max(best - 1, 0)], ages[min(best + 1, points - 1)]
        return round(ages[best], 12) if gaps[best] < 1e-10 else None

    def _join(self):
        """For each path of predictions, the ages along it at which runs start."""
        paths = [
            {
                late: age
                for late in self.entries
                if (age := 0 if late == early else self._age_on_meeting(early, late)) is not None
            }
            for early in self.entries
        ]
        longest = []
        for path in sorted(paths, key=len, reverse=True):
            if not any(path.keys() & other.keys() for other in longest):
                longest.append(path)
        return longest

    @property
    def runs_join_late(self):
        return any(age > 1e-9 for path in self.starts for age in path.values())

    def lasting(self, runs, ages):
        """The flow into those runs that lasts each age, by hidden state."""
        entering = sum((self.entries[before] for before in runs), np.zeros(len(self.hidden)))
        return entering @ flow(self.inside, ages)

    def density(self, ages):
        return self.lasting(self.entries.keys() - self.steady, ages).sum(axis=1)

    def atoms(self):
        ages, weights = quadrature()
        steady = [path for path in self.starts if path.keys() <= self.steady]
        masses = [weights @ self.lasting(path, ages).sum(axis=1) for path in steady]
        return np.array([*self.pi[[*self.visible]], *masses])

    def statistical_complexity(self):
        """The finite part, and the coefficient of log2(1/dt)."""
        finite = eta(self.atoms()).sum()
        for path in self.starts:
            if not path.keys() <= self.steady:
                ages, weights = quadrature(path.values())
                density = sum(
                    (ages > start) * self.lasting([before], abs(ages - start)).sum(axis=1)
                    for before, start in path.items()
                )
                finite += weights @ eta(density)
        return finite, 1 - self.atoms().sum()

    def entropy_rate(self):
        """The finite part, and the coefficient of log2(1/dt)."""
        ages, weights = quadrature()
        finite = events = 0
        for a, rates in self.visible.items():
            finite += self.pi[a] * eta(np.array([*rates.values()])).sum()
            events += self.pi[a] * sum(rates.values())
        for before in self.entries:
            lasting = self.lasting([before], ages)
            ending, mass = lasting @ self.exits, lasting.sum(axis=1, keepdims=True)
            finite += weights @ (mass * eta(ending / np.maximum(mass, 1e-300))).sum(axis=1)
            events += weights @ ending.sum(axis=1)
        return finite + events / log(2), events

    def excess_entropy(self):
        ages, weights = quadrature()
        flows = flow(self.inside, ages)
        pasts = np.vstack([weights[:, None] * (entry @ flows) for entry in self.entries.values()])
        futures = np.vstack([weights[:, None] * (flows @ ending) for ending in self.exits.T])
        pasts, futures = (rows[rows.sum(axis=1) > 1e-16] for rows in (pasts, futures))
        joint = pasts @ futures.T
        marginals = eta(joint.sum(axis=0)).sum() + eta(joint.sum(axis=1)).sum()
        return marginals - eta(joint).sum() + eta(self.pi[[*self.visible]]).sum()
