"""Random transducers driven by the model, and products and relabellings of it."""

from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
from oracle import entropy

import exactcm as cm

from ..brute_force.formulas import value_of
from ..brute_force.information import Information, about
from ..brute_force.process import NoProcess, Process
from ..case import check
from .measures import MAIN


def random_channel(rng, inputs):
    """Mostly unifilar, with small weights, so that states often answer alike."""
    size, edges = rng.choice([1, 2, 2, 3]), []
    for state, x in product(range(size), inputs):
        answers = rng.choice([[0], [1], [0, 1], [0, 1], [0, 1, 1]][: rng.choice([4, 4, 5])])
        weights = [rng.choice([1, 1, 2]) for _ in answers]
        edges += [
            (state, rng.randrange(size), x, y, Fraction(w, sum(weights)))
            for y, w in zip(answers, weights, strict=True)
        ]
    return edges


def driven(source, channel, emit):
    moves = product(source, channel)
    return Process(
        [((a, s), (b, t), emit(x, y), p * q) for (a, b, x, p), (s, t, u, y, q) in moves if x == u]
    )


def words_of(model, length, point):
    found = {
        word.symbols: value_of(p, point) for word, p in model.word_distribution(length).items()
    }
    return {word: p for word, p in found.items() if p}


def at(case, result):
    point = {s: v for s, v in case.point.items() if s in result.parameters}
    return result.subs(point)


def next_output_bounds(joint, length=5):
    """The entropy of an output after some pairs, with and without the hidden state before them."""

    def given(starts):
        both, pasts = Counter(), Counter()
        level = {((k,), a): p for k, start in enumerate(starts) for a, p in start.items()}
        for _ in range(length + 1):
            level, previous = Counter(), level
            for ((word, state), p), (a, b, pair, q) in product(previous.items(), joint.edges):
                if a == state:
                    level[(*word, pair), b] += p * float(q)
        for (word, _), p in level.items():
            both[word[:-1], word[-1][1]] += p
            pasts[word[:-1]] += p
        return entropy(both.values()) - entropy(pasts.values())

    weights = dict(zip(joint.states, map(float, joint.pi), strict=True))
    return given([{a: p} for a, p in weights.items()]), given([weights])


@check(numeric=0.2, symbolic=0.2)
def channels(case):
    inputs, source = case.model.alphabet, case.process.edges
    edges = random_channel(case.rng, inputs)
    channel = cm.Transducer.from_edges(edges)
    try:
        joint = driven(source, edges, lambda x, y: (x, y))
    except NoProcess:
        for ask in (channel.information_rate, channel.statistical_complexity):
            case.rejects(lambda ask=ask: ask(case.model), edges, error=cm.NotErgodic)
        return
    output = driven(source, edges, lambda _, y: y)
    with case.asking("Transducer.joint"):
        case.equal(words_of(channel.joint(case.subject), 2, case.point), joint.words(2), edges)
    with case.asking("Transducer.output"):
        case.equal(words_of(channel.output(case.subject), 3, case.point), output.words(3), edges)
    with case.asking("Transducer.then"):
        second = random_channel(case.rng, (0, 1))
        both = channel.then(cm.Transducer.from_edges(second)).output(case.model)
        try:
            found = words_of(both, 3, case.point)
        except cm.NotErgodic:
            case.skip()
        else:
            case.equal(found, driven(output.edges, second, lambda _, y: y).words(3), edges, second)
    with case.asking("Transducer.epsilon_transducer"):
        minimal = channel.epsilon_transducer()
        proof = cm.prove(minimal, channel)
        case.expect(minimal.is_unifilar() and proof and proof.check(), edges)
    if not case.is_tame or len(joint.states) > 6:
        return
    with case.asking("Transducer.statistical_complexity"):
        complexity = at(case, channel.statistical_complexity(case.model))
        if minimal_edges := float(complexity) < 100 and channel.epsilon_transducer().edges():
            exact = [(*edge[:4], value_of(edge[4])) for edge in minimal_edges]
            states, weights = driven(source, exact, lambda x, y: (x, y)), Counter()
            for (_, state), p in zip(states.states, states.pi, strict=True):
                weights[state] += p
            case.encloses(complexity, about(entropy(weights.values())), edges)
    output_rate = Information(output).entropy_rate()
    with case.asking("Transducer.information_rate"):
        truth = case.truth.entropy_rate() + output_rate - Information(joint).entropy_rate()
        case.encloses(at(case, channel.information_rate(case.model)), truth, edges, width=1e-4)
    with case.asking("Transducer.transfer_entropy"):
        low, high = at(case, channel.transfer_entropy(case.model)).interval(1e-4)
        least, most = next_output_bounds(joint, 3)
        holds = (
            low <= float(output_rate.b) - least + 1e-9
            and high >= float(output_rate.a) - most - 1e-9
        )
        case.expect(holds, edges, "gives", float(low), "for", output_rate, "less", least, most)


@check(numeric=0.1, symbolic=0.2)
def products_and_relabellings(case):
    words = case.process.words(3)
    with case.asking("relabel"):
        images, merged = {x: case.rng.choice("ab") for x in case.model.alphabet}, Counter()
        for word, p in words.items():
            merged[tuple(map(images.get, word))] += p
        case.equal(words_of(case.model.relabel(images), 3, case.point), dict(merged), images)
    with case.asking("product"):
        other = case.another()
        try:
            found = words_of(cm.product(case.subject, other.model), 2, case.point | other.point)
        except cm.NotErgodic:
            return case.expect(min(case.process.period(), other.process.period()) > 1)
        pairs = product(case.process.words(2).items(), other.process.words(2).items())
        case.equal(found, {tuple(zip(u, v, strict=True)): p * q for (u, p), (v, q) in pairs})


@check(numeric=0.04, symbolic=0.08)
def measures_of_products(case):
    other, name = case.another(), case.rng.choice(MAIN)
    if min(case.process.period(), other.process.period()) > 1 or case.machine is None:
        return
    with cm.limits(seconds=2):
        quantity = getattr(cm.product(case.model, other.model), name)()
    for own in [case.point, *case.special_points(1)]:
        point = other.point | own
        truths = case.truth_at(own), other.truth_at(other.own(point))
        if not truths[1] or min(x.process.period() for x in truths) > 1:
            continue
        truth = getattr(truths[0], name)() + getattr(truths[1], name)()
        with case.asking("measures of products", lambda truth=truth: truth):
            case.encloses(quantity.subs(point), truth, name, point, other.drawn, width=1e-6)
        if point:
            with case.asking("lambdify of a product's measures"), cm.limits(seconds=1):
                value = cm.lambdify(list(point), quantity, tolerance=1e-6)(*point.values())
                case.agrees(float(value), truth, name, point, other.drawn, slack=2e-6)


@check(numeric=0.05)
def a_deaf_channel_in_computed_floats(case):
    """Where p = q the output is a coin, however rich the input."""
    chances = [case.rng.choice("pq") for _ in case.model.alphabet]
    rows = zip(case.model.alphabet, chances, strict=True)
    edges = [(0, 0, x, y, f"1 - {c}" if y else c) for x, c in rows for y in (0, 1)]
    x = case.rng.choice([float, np.float32])(case.rng.uniform(0.1, 0.9))
    if case.is_tame and len(str(x)) > (16 if type(x) is float else 8):
        with case.asking("lambdify, a deaf channel"), cm.limits(seconds=1):
            output = cm.Transducer.from_edges(edges).output(case.model)
            function = cm.lambdify("p q", output.statistical_complexity(), tolerance=1e-6)
            case.close(float(function(x, np.nextafter(x, type(x)(0)))), 0, edges, x)
