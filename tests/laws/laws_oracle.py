"""Measures of renewal and semi-Markov processes by plain sums, which share no code with the engine."""

from fractions import Fraction
from itertools import accumulate

import mpmath as mp
import numpy as np

import exactcm as cm


def eta(x):
    return -x * mp.log(x, 2) if x > 0 else mp.mpf(0)


def summed(law, count):
    """Cμ, hμ and E from the first terms of a law whose hazard never repeats."""
    F = [law(mp.mpf(n)) for n in range(count)]
    w = list(accumulate(F[::-1]))[::-1]
    rate = 1 / mp.fsum(w)
    stored = mp.fsum(eta(rate * x) for x in w)
    joint = mp.fsum((n + 1) * eta(rate * x) for n, x in enumerate(F))
    return stored, mp.fsum(eta(rate * x) for x in F) - eta(rate), 2 * stored - joint


def integrated(density, survival, knots):
    """The finite parts of Cμ and hμ, and E."""
    rate = 1 / mp.quad(survival, knots)
    stored = mp.quad(lambda t: eta(rate * survival(t)), knots)
    joint = mp.quad(lambda t: t * eta(rate * density(t)), knots)
    return stored, rate * mp.quad(lambda t: eta(density(t)), knots), 2 * stored - joint


def float_eta(x):
    return -x * np.log2(np.where(x > 0, x, 1))


def float_anatomy(F):
    """hμ, rμ and H(1) of a renewal process, from an array of its law that is twice as long as needed."""
    half, rate = len(F) // 2, 1 / (F @ np.arange(1, len(F) + 1))
    doubt = 0.0
    for a in range(half):
        apart, joined = rate * F[a] * F[:half], rate * F[a + 1 : a + 1 + half]
        doubt += np.sum(float_eta(apart) + float_eta(joined) - float_eta(apart + joined))
    return rate * float_eta(F).sum(), doubt, float_eta(np.array([rate, 1 - rate])).sum()


def counting_model(edges):
    """The HMM of a semi-Markov process whose laws are lists: of the chances to last 1, 2, ... steps."""
    found = []
    for e, (_, target, symbol, _, law) in enumerate(edges):
        last = max(k for k, x in enumerate(law) if x)
        for age in range(last + 1):
            hazard = Fraction(law[age]) / sum(law[age:])
            if age < last:
                found.append((f"{e}.{age}", f"{e}.{age + 1}", symbol, 1 - hazard))
            found += [
                (f"{e}.{age}", f"{f}.0", other[2], hazard * other[3])
                for f, other in enumerate(edges)
                if other[0] == target
            ]
    return cm.HMM.from_edges(found)
