"""Cμ of a tree from the paths to its states, against the states themselves."""

import random
from collections import defaultdict
from fractions import Fraction
from math import gcd, log2

import numpy as np
import pytest
from gmpy2 import mpq
from strategies import normalised

import exactcm as cm
from exactcm.api.processes.measures import process_of
from exactcm.beliefs.paths import paths_of
from exactcm.measures.path_bounds import path_bounds

RESET = 9


def drawn(seed):
    """Small weights, so that words often meet. Each state resets to 0 with a chance of 4/5."""
    rng = random.Random(seed)
    size = rng.randint(2, 4)
    shape = [(a, (a + 1) % size, rng.randrange(2)) for a in range(size)]
    shape += [(a, rng.randrange(size), rng.randrange(2)) for a in range(size) for _ in range(3)]
    edges = normalised({edge: rng.randint(1, 2) for edge in shape})
    return [(*e[:3], e[3] / 5) for e in edges] + [
        (a, 0, RESET, Fraction(4, 5)) for a in range(size)
    ]


def with_a_mixture(edges):
    """The same process, with one more state whose future is halfway between those of two others."""
    extra = 1 + max(edge[0] for edge in edges)
    weights = defaultdict(Fraction, {edge[:3]: edge[3] for edge in edges})
    for a, x in {(a, x) for a, _, x, _ in edges}:
        share = min(weights[a, 0, x], weights[a, 1, x]) / 2
        for b, change in ((0, -share), (1, -share), (extra, 2 * share)):
            weights[a, b, x] += change
    for (a, b, x), p in list(weights.items()):
        weights[extra, b, x] += p / 2 * (a < 2)
    return [(*edge, p) for edge, p in weights.items() if p]


def listed_complexity(edges, length=9):
    """The entropy of the predictions after each word since the reset. It lacks less than 2e-5."""
    size, weights = 1 + max(edge[0] for edge in edges), defaultdict(float)
    scale = 1
    for *_, p in edges:
        scale *= (p * scale).denominator
    matrices = [[(a, b, int(p * scale)) for a, b, y, p in edges if y == x] for x in (0, 1)]
    futures = [[1] * size]
    for k in range(2 ** (size - 1) - 1):
        for matrix in matrices:
            futures.append(
                [sum(p * futures[k][b] for a, b, p in matrix if a == i) for i in range(size)]
            )
    level = [[1] + [0] * (size - 1)]
    for n in range(length):
        for row in level:
            key = [sum(map(int.__mul__, row, future)) for future in futures]
            weights[tuple(x // gcd(*key) for x in key)] += 0.8 * sum(row) / scale**n
        level = [
            [sum(row[a] * p for a, b, p in matrix if b == j) for j in range(size)]
            for row in level
            for matrix in matrices
        ]
        level = list(filter(any, level))
    return -sum(w * log2(w) for w in weights.values())


@pytest.mark.parametrize("seed", range(25))
def test_the_bounds_hold_the_entropy_of_the_listed_states(seed):
    edges = drawn(seed)
    truth = listed_complexity(edges)
    mixed = cm.HMM.from_edges(with_a_mixture(edges))
    for model in (cm.HMM.from_edges(edges), mixed):
        if bounds := path_bounds(process_of(model).core):
            # Rough bounds give up most cones, and narrow ones must find every merge.
            for width in (mpq(1), mpq(1, 100), mpq(1, 10**4)):
                low, high = bounds.to(width)
                assert low - 2e-5 < truth < high + 2e-6 and high - low <= width
        else:
            assert model.dimension() == 1


def test_some_of_those_models_are_not_minimal():
    cores = (process_of(cm.HMM.from_edges(with_a_mixture(drawn(seed)))).core for seed in range(25))
    assert sum(not paths.is_minimal for paths in map(paths_of, cores) if paths) > 5


def test_a_tree_that_seldom_synchronises_has_all_its_digits_if_its_branches_keep_apart():
    """The state is the word since the last reset. Its entropy soon grows in step with its length."""
    stay, rows = Fraction(999, 1000), np.array([[[12, 1], [7, 1]], [[1, 6], [1, 11]]])
    edges = [(a, b, x, stay * int(w) / 20) for (x, a, b), w in np.ndenumerate(rows)]
    model = cm.HMM.from_edges([*edges, (0, 0, 2, 1 - stay), (1, 0, 2, 1 - stay)])
    level, blocks = np.array([[1.0, 0]]), [0]
    for _ in range(18):
        level = np.vstack(level @ rows / 20)
        blocks.append(-level.sum(axis=1) @ np.log2(level.sum(axis=1)))
    gains = np.diff(blocks)
    words = gains @ 0.999 ** np.arange(1, 19) + gains[-1] * 0.999**19 * 1000
    low, _ = model.statistical_complexity().interval(1e-9)
    assert float(low) == pytest.approx(words - log2(0.001) - 999 * log2(0.999), abs=1e-3)


def test_a_hopeless_goal_keeps_a_sharp_upper_bound():
    """The three symbols move the beliefs nearly alike, so their images overlap nearly everywhere."""
    rows = {0: (100, 200, 100), 1: (101, 200, 100), 2: (103, 200, 100)}
    weights = {(0, 0, 3): 20, (1, 0, 3): 20}
    for x, (shift, keep, shrink) in rows.items():
        weights |= {(0, 1, x): shift, (0, 0, x): keep, (1, 1, x): shrink}
    with pytest.raises(cm.Undecided, match="proved to lie in") as refusal:
        cm.HMM.from_edges(normalised(weights)).statistical_complexity().interval(1e-3)
    low, high = refusal.value.enclosure
    assert 1 < low < high < 50


def test_paths_whose_chances_are_below_the_range_of_floats():
    """Some live states need nine rare turns. Without the turns, the state is the count of ones."""
    size, weights = 7, {(1, 0, 1): Fraction(1, 5)}
    for a in range(size):
        weights[a, (a + 1) % size, 0] = Fraction(a + 1, 10**38)
        weights[a, a, 1] = Fraction(a > 0, a + 2)
        left = 1 - sum(p for edge, p in weights.items() if edge[0] == a)
        weights |= {(a, b, RESET): left / size for b in range(size)}
    model = cm.HMM.from_edges([(*edge, p) for edge, p in weights.items() if p])
    ones = np.array([[weights.get((a, b, 1), 0) for b in range(size)] for a in range(size)], float)
    shares = np.array([np.linalg.matrix_power(ones, k).sum() for k in range(60)])
    shares /= shares.sum()
    low, high = model.statistical_complexity().interval(1e-3)
    assert low - 1e-12 < -shares @ np.log2(shares) < high + 1e-12
