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


def sparse(seed):
    """2 to 5 states and 2 or 3 symbols. A state has 2 to 4 edges, of which one goes on round a ring."""
    generator = random.Random(seed)
    size, symbols, edges = generator.randint(2, 5), generator.randint(2, 3), []
    for i in range(size):
        moves = {((i + 1) % size, generator.randrange(symbols))}
        degree = generator.randint(2, 4)
        while len(moves) < degree:
            moves.add((generator.randrange(size), generator.randrange(symbols)))
        weights = {move: generator.randint(1, 9) for move in sorted(moves)}
        edges += [(i, j, x, Fraction(w, sum(weights.values()))) for (j, x), w in weights.items()]
    return edges


def noisy_chain(p, e):
    """Two states that swap with probability p, seen through a channel that errs with probability e."""
    return [
        (i, j, x, (1 - p if i == j else p) * (1 - e if x == j else e))
        for i in (0, 1)
        for j in (0, 1)
        for x in (0, 1)
    ]


def eight_states():
    """An ε-machine whose reversal has infinitely many states, so that E has no formula."""
    zeros, ones = (7, 2, 3, 4, 7, 4, 7, 3), (1, 7, 6, 0, 5, 6, 0, 0)
    chances = [Fraction(k, 20) for k in (11, 17, 15, 2, 8, 12, 4, 13)]
    return [
        edge
        for i, (zero, one, p) in enumerate(zip(zeros, ones, chances, strict=True))
        for edge in ((i, zero, 0, p), (i, one, 1, 1 - p))
    ]


def dense(size, symbols=2, seed=0, rank=None, floats=False):
    """Every state goes to every state on every symbol. With a `rank`, each symbol's matrix has that rank."""
    generator = random.Random(seed)

    def weights(rows, columns):
        return [[generator.randint(1, 9) for _ in range(columns)] for _ in range(rows)]

    def matrix():
        if rank is None:
            return weights(size, size)
        left, right = weights(size, rank), weights(size, rank)
        return [[sum(x * y for x, y in zip(a, b, strict=True)) for b in right] for a in left]

    matrices = [matrix() for _ in range(symbols)]
    totals = [sum(sum(each[i]) for each in matrices) for i in range(size)]
    return [
        (i, j, x, w / totals[i] if floats else Fraction(w, totals[i]))
        for x, each in enumerate(matrices)
        for i, line in enumerate(each)
        for j, w in enumerate(line)
    ]


def channel(size, seed=0):
    """A unifilar binary transducer: each input and output leads to one random state, or on round a ring."""
    generator, edges = random.Random(seed), []
    for i in range(size):
        for x in (0, 1):
            p = Fraction(generator.randint(1, 9), 10)
            edges += [(i, (i + 1) % size, x, x, p), (i, generator.randrange(size), x, 1 - x, 1 - p)]
    return edges
