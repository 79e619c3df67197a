"""Seeded random models, as edge lists."""

import random
from fractions import Fraction


def two_edges(size, seed=0, probability=None):
    """Unifilar: each state goes on round a ring with 0, or jumps with 1."""
    generator = random.Random(seed)
    edges = []
    for i in range(size):
        p = probability(i) if probability else Fraction(generator.randint(1, 9), 10)
        edges += [(i, (i + 1) % size, 0, p), (i, generator.randrange(size), 1, 1 - p)]
    return edges


def split_in_two(edges, seed=0):
    """The same process with twice the states: every arrival picks one of two copies."""
    generator = random.Random(seed)
    size = 1 + max(edge[0] for edge in edges)
    result = []
    for a, b, x, p in edges:
        for source in (a, a + size):
            share = Fraction(generator.randint(1, 4), 5)
            result += [(source, b, x, p * share), (source, b + size, x, p * (1 - share))]
    return result


def syncable(hidden, symbols, seed=0, degree=4, floats=False):
    """`hidden` states emit 0, and each other symbol has one state. A state has `degree` random edges."""
    generator = random.Random(seed)
    size, edges = hidden + symbols - 1, []
    for i in range(size):
        targets = {
            (i + 1) % size,
            generator.randrange(hidden, size),
            *generator.choices(range(size), k=degree),
        }
        weights = [
            generator.random() + 0.1 if floats else Fraction(generator.randint(1, 9))
            for _ in targets
        ]
        edges += [
            (i, j, max(j - hidden + 1, 0), w / sum(weights))
            for j, w in zip(targets, weights, strict=True)
        ]
    return edges


def with_parameters(edges, count):
    """The first two edges of some states share their probability as p_k to 1 - p_k."""
    edges = [list(edge) for edge in edges]
    firsts = [k for k in range(len(edges) - 1) if edges[k][0] == edges[k + 1][0]]
    pairs = [k for k in firsts if k - 1 not in firsts]
    assert len(pairs) >= count, "too few states branch"
    for number, k in enumerate(pairs[:count]):
        total = edges[k][3] + edges[k + 1][3]
        edges[k][3], edges[k + 1][3] = f"({total})*p{number}", f"({total})*(1 - p{number})"
    return edges
