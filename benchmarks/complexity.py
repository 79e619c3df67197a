"""How random sparse models get their Cμ: `python benchmarks/complexity.py [count] [first seed]`.

Each call starts from an edge list, under the default limits. Times are CPU times.
"""

import random
import statistics
import sys
import time
from collections import Counter
from fractions import Fraction

import models
from timing import duration

import exactcm as cm

OUTCOMES = ("exact", "infinite", "tree, to 1e-3", "tree, wider", "undecided")


def drawn(seed, extra, heaviest):
    """A ring of 2 to 5 states, with 2 or 3 symbols. `extra` gives the sources of the other edges."""
    generator = random.Random(seed)
    size, symbols = generator.randint(2, 5), generator.randint(2, 3)
    pairs = [(a, (a + 1) % size) for a in range(size)]
    pairs += [(a, generator.randrange(size)) for a in extra(generator, size)]
    weights = {
        (*pair, generator.randrange(symbols)): generator.randint(1, heaviest) for pair in pairs
    }
    totals = Counter()
    for (a, _, _), weight in weights.items():
        totals[a] += weight
    return [(*edge, Fraction(weight, totals[edge[0]])) for edge, weight in weights.items()]


def anywhere(generator, size):
    return generator.choices(range(size), k=generator.randint(1, size + 1))


def from_each(most):
    return lambda generator, size: [
        a for a in range(size) for _ in range(generator.randint(1, most))
    ]


DRAWS = {
    "1 to n + 1 in all, weights 1 or 2": lambda seed: drawn(seed, anywhere, 2),
    "1 or 2 from each state, some repeated": lambda seed: drawn(seed, from_each(2), 9),
    "1 to 3 from each state, some repeated": lambda seed: drawn(seed, from_each(3), 9),
    "1 to 3 from each state, all different: the census": models.sparse,
}


def outcome(edges):
    try:
        complexity = cm.HMM.from_edges(edges).statistical_complexity()
    except cm.Undecided:
        return "undecided"
    if complexity == float("inf"):
        return "infinite"
    try:
        complexity.interval(1e-3)
    except cm.Undecided:
        return "tree, wider"
    return "tree, to 1e-3" if complexity.expr.is_Symbol else "exact"


def main(count=300, first=0):
    print(
        f"| Edges beside the ring | {' | '.join(OUTCOMES)} | Median time | Mean |\n"
        + "|---" * 8
        + "|"
    )
    for name, draw in DRAWS.items():
        found, times = Counter(), []
        for seed in range(first, first + count):
            start = time.process_time()
            found[outcome(draw(seed))] += 1
            times.append(time.process_time() - start)
        shares = " | ".join(f"{found[key] / count:.1%}" for key in OUTCOMES)
        median, mean = duration(statistics.median(times)), duration(statistics.mean(times))
        print(f"| {name} | {shares} | {median} | {mean} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
