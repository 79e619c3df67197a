"""Brute force in fractions and floats. It shares no code with the engine."""

from collections import defaultdict
from fractions import Fraction
from itertools import permutations, product
from math import log2

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@st.composite
def unifilar_edges(draw, most_states=4):
    """An irreducible binary machine: one edge of each state goes round a cycle."""
    size, edges = draw(st.integers(1, most_states)), []
    for state in range(size):
        symbol, p = draw(st.integers(0, 1)), Fraction(draw(st.integers(1, 4)), 4)
        edges.append((state, (state + 1) % size, symbol, p))
        if p < 1:
            edges.append((state, draw(st.integers(0, size - 1)), 1 - symbol, 1 - p))
    return edges


def word_law(edges, length):
    """The positive probabilities of words of one length, for states 0, 1, ..."""
    size = 1 + max(edge[0] for edge in edges)
    matrices = defaultdict(lambda: np.zeros((size, size)))
    for source, target, symbol, p in edges:
        matrices[symbol][source, target] += float(p)
    balance = np.vstack([sum(matrices.values()).T - np.eye(size), np.ones(size)])
    start = np.linalg.lstsq(balance, [0] * size + [1])[0]
    law = {}
    for word in product(sorted(matrices), repeat=length):
        row = start
        for symbol in word:
            row = row @ matrices[symbol]
        if row.sum() > 1e-14:
            law[word] = row.sum()
    return law


def entropy_of(law, view):
    merged = defaultdict(float)
    for outcome, p in law.items():
        merged[view(outcome)] += p
    return -sum(p * log2(p) for p in merged.values())


def partitions(items):
    if not items:
        yield []
        return
    first, *rest = items
    for groups in partitions(rest):
        yield [[first], *groups]
        for i, group in enumerate(groups):
            yield [*groups[:i], [first, *group], *groups[i + 1 :]]


def same_graph(found, truth):
    """The true probability of each edge of `found`, or None if the graphs differ."""
    edges = found.edges()
    true = {(a, x): (b, p) for a, b, x, p in truth.edges()}
    if len(found.states) != len(truth.states) or len(edges) != len(true):
        return None
    for order in permutations(truth.states):
        name = dict(zip(found.states, order, strict=True))
        if all(true.get((name[a], x), [None])[0] == name[b] for a, b, x, _ in edges):
            return {(a, b, x): float(true[name[a], x][1]) for a, b, x, _ in edges}
    return None
