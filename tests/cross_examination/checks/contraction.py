"""Lyapunov exponents and the dimension of the beliefs."""

from collections import Counter
from fractions import Fraction

import sympy

import exactcm as cm

from ..brute_force.contraction import Contraction
from ..brute_force.process import Process
from ..case import check, overlap


def blurred(case):
    """With loops and noisy symbols, so that no word synchronises. Half have two states, where bounds close."""
    rng, symbols, states = case.rng, case.process.symbols, case.process.states
    group = {a: k % 2 for k, a in enumerate(states)} if rng.random() < 0.5 else None
    weights, totals = Counter(), Counter()
    for a, b, x, p in case.process.edges:
        a, b = (group[a], group[b]) if group else (a, b)
        weights[a, b, x] += int(20 * p) + 1
        for y in symbols:
            weights[a, b, y] += 1
            weights[a, a, y] += rng.randint(0, 4)
    for (a, _, _), weight in weights.items():
        totals[a] += weight
    return [(*edge, Fraction(w, totals[edge[0]])) for edge, w in weights.items() if w]


def bounds(quantity):
    try:
        return quantity.interval(1e-3)
    except cm.Undecided as refusal:
        if refusal.enclosure is None:
            raise
        return refusal.enclosure


@check(numeric=0.1)
def contraction_of_beliefs(case):
    edges = blurred(case) if case.rng.random() < 0.6 or not case.is_tame else case.drawn
    process, model = Process(edges), cm.HMM.from_edges(edges)
    exponents, rank = model.lyapunov_exponents(), len(process.pasts)
    case.equal(len(exponents), rank - 1, edges)
    if process.synchronising_word is not None:
        with case.asking("lyapunov_exponents"):
            case.equal(set(exponents) - {-sympy.oo}, set(), edges)
        with case.asking("complexity_dimension"):
            case.equal(model.complexity_dimension().expr, 0, edges)
    elif any(len(process.doubt([x])) < rank for x in process.symbols):
        with case.asking("lyapunov_exponents"):
            case.equal(exponents[-1], -sympy.oo, edges)
    else:
        compare(case, model, Contraction(process, case.seed), edges)


def compare(case, model, truth, edges):
    with case.asking("lyapunov_exponents"):
        for exponent, simulated in zip(model.lyapunov_exponents(), truth.exponents, strict=True):
            found = bounds(exponent)
            case.expect(overlap(*found, simulated), edges, "gives", found, "for", simulated)
    with case.asking("complexity_dimension"):
        (low, high), most = bounds(model.complexity_dimension()), truth.greatest_dimension()
        # Only countable beliefs may have an upper bound below the formula.
        holds = overlap(low, high, most) or (high == 0 and case.drawn is edges)
        case.expect(holds, edges, "gives", (low, high), "for", most)
        case.expect(low == 0 or truth.images_are_apart(), edges, "has images that overlap")
