"""Rényi rates and the relative entropy rate, against sums over words."""

from collections import Counter
from fractions import Fraction
from math import inf, log2

import numpy as np

import exactcm as cm

from ..brute_force.information import about, between
from ..brute_force.process import Process
from ..case import check, overlap

WIDTH = 1e-2


def word_matrices(process, words):
    matrices = {x: matrix.astype(float) for x, matrix in process.matrices.items()}
    for word in words:
        product = np.eye(len(process.states))
        for x in word:
            product = product @ matrices[x]
        yield product


def renyi_bounds(process, order):
    """Sums of the largest row of T^w are submultiplicative, and those of a diagonal entry the opposite."""
    length = 7 if len(process.symbols) < 3 else 4
    products = np.array(list(word_matrices(process, process.words(length))))

    def rate(weights):
        weights = weights[weights > 0]
        if not len(weights):
            return inf if order > 1 else 0
        top = weights.max()
        if order == inf:
            return -log2(top) / length
        return (order * log2(top) + log2(((weights / top) ** order).sum())) / (1 - order) / length

    inner = [rate(products[:, i, i]) for i in range(len(process.states))]
    outer = rate(products.sum(axis=2).max(axis=1))
    return between(outer, min(99, *inner)) if order > 1 else between(max(inner), outer)


def kronecker_rate(process):
    square = sum(np.kron(m.astype(float), m.astype(float)) for m in process.matrices.values())
    return about(-log2(np.linalg.eigvals(square).real.max()), 1e-5)


@check(numeric=0.15, symbolic=0.2)
def renyi_rates(case):
    for point in [case.point, *(case.special_points(1) if case.point else [])]:
        process, order = case.truth_at(point).process, case.rng.choice([0, 0.5, 2, 2.5, 3, inf])
        truth = kronecker_rate(process) if order == 2 else renyi_bounds(process, order)
        with case.asking("renyi_entropy_rate", lambda truth=truth: truth):
            rate = case.model.renyi_entropy_rate(order)
            with cm.limits(seconds=0.3):
                low, high = rate.subs(point).interval(WIDTH)
            case.expect(overlap(low, high, truth), order, point, "gives", float(low), "for", truth)


@check(numeric=0.15)
def relative_entropy_rates(case):
    """The second model has the same edges with other probabilities, or is unrelated."""
    weights = [case.rng.randint(1, 4) * edge[3] for edge in case.drawn]
    totals = Counter()
    for edge, weight in zip(case.drawn, weights, strict=True):
        totals[edge[0]] += weight
    edges = [(*e[:3], Fraction(w) / totals[e[0]]) for e, w in zip(case.drawn, weights, strict=True)]
    is_related = case.rng.random() < 0.7
    edges = edges if is_related else case.another().drawn
    a, b = case.process, Process(edges)
    words = a.words(length := 7 if len(a.symbols) < 3 else 4)
    with case.asking("relative_entropy_rate"):
        rate = cm.relative_entropy_rate(case.model, cm.HMM.from_edges(edges))
        if not all(map(b.probability, words)):
            case.equal(float(rate), inf, edges)
        elif rate.expr.is_infinite:
            case.skip()  # The forbidden word may be longer.
        else:
            with cm.limits(seconds=0.3):
                low, high = rate.interval(WIDTH)
            # Taking the best start anew for each block can only explain more.
            products = word_matrices(b, words)
            best = (log2(x.sum(axis=1).max()) for x in products)
            cross = -sum(float(p) * x for p, x in zip(words.values(), best, strict=True)) / length
            gain = a.block_entropy(length) - a.block_entropy(length - 1)
            case.expect(high >= max(cross - gain, 0) - 1e-9, edges, "gives", float(low))
            if is_related:
                # Hiding the path can only lower the divergence.
                pi, other = dict(zip(a.states, a.pi, strict=True)), {e[:3]: e[3] for e in edges}
                paths = sum(pi[e[0]] * e[3] * log2(e[3] / other[e[:3]]) for e in a.edges)
                case.expect(low <= paths + 1e-9, edges, "gives", float(low), "above", paths)
