"""Random irreducible models as edge lists. Small weights make coincidences common."""

import random
from fractions import Fraction

from hypothesis import strategies as st


def normalised(weights):
    totals = {}
    for (a, _, _), weight in weights.items():
        totals[a] = totals.get(a, 0) + weight
    return [(a, b, x, Fraction(weight, totals[a])) for (a, b, x), weight in sorted(weights.items())]


@st.composite
def unifilar(draw, most_states=5):
    size, symbols = draw(st.integers(1, most_states)), draw(st.integers(2, 3))
    weights = {}
    for state in range(size):
        onward = draw(st.integers(0, symbols - 1))
        for x in range(symbols):
            if x == onward:
                weights[state, (state + 1) % size, x] = draw(st.integers(1, 2))
            elif weight := draw(st.integers(0, 2)):
                weights[state, draw(st.integers(0, size - 1)), x] = weight
    return normalised(weights)


@st.composite
def syncable(draw, most_hidden=3, most_syncing=2):
    """Entering a hidden state emits 0, and every other state has a symbol of its own."""
    hidden, syncing = draw(st.integers(1, most_hidden)), draw(st.integers(1, most_syncing))
    size = hidden + syncing
    cycle = draw(st.permutations(range(size)))
    choices = draw(st.sampled_from([(0, 0, 0, 1), (0, 1), (0, 1, 2), (1, 2, 3)]))
    weights = {}
    for place, a in enumerate(cycle):
        for b in range(size):
            weight = max(draw(st.sampled_from(choices)), b == cycle[(place + 1) % size])
            if weight:
                weights[a, b, max(b - hidden + 1, 0)] = weight
    return normalised(weights)


@st.composite
def sparse_models(draw, most_states=4):
    """Any kind of model: a cycle through the states, and a few more edges."""
    size, symbol = draw(st.integers(2, most_states)), st.integers(0, draw(st.integers(1, 2)))
    state = st.integers(0, size - 1)
    edges = [(a, (a + 1) % size, draw(symbol)) for a in range(size)]
    edges += draw(st.lists(st.tuples(state, state, symbol), min_size=1, max_size=size + 1))
    return normalised({edge: draw(st.integers(1, 2)) for edge in edges})


@st.composite
def disguised(draw, models):
    """The same process, with one state split in two unevenly, so that it is not unifilar."""
    edges = draw(models)
    split, twin = draw(st.sampled_from(sorted({e[0] for e in edges}))), 1 + max(e[0] for e in edges)
    result = []
    for a, b, x, p in edges + [(twin, b, x, p) for a, b, x, p in edges if a == split]:
        share = Fraction(draw(st.integers(1, 2)), 3)
        result += (
            [(a, b, x, p * share), (a, twin, x, p * (1 - share))] if b == split else [(a, b, x, p)]
        )
    return edges, result


@st.composite
def with_parameters(draw, models):
    """The first two edges of up to two states share their probability as p to 1 - p, or q to 1 - q."""
    edges = [list(edge) for edge in draw(models)]
    branching = sorted({e[0] for e in edges if e[3] != 1})
    for name, state in zip("pq", draw(st.permutations(branching)), strict=False):
        first, second = draw(st.permutations([e for e in edges if e[0] == state]))[:2]
        total = first[3] + second[3]
        first[3], second[3] = f"({total})*{name}", f"({total})*(1 - {name})"
    return edges


def ring(size, seed):
    """The edges of a machine in which 0 goes round a ring, and 1 jumps."""
    rng = random.Random(seed)
    chances = [Fraction(rng.randint(1, 9), 10) for _ in range(size)]
    return [
        edge
        for i, p in enumerate(chances)
        for edge in ((i, (i + 1) % size, 0, p), (i, rng.randrange(size), 1, 1 - p))
    ]
