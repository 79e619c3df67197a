"""Mixtures of the model with another, and with a copy of itself."""

from collections import Counter
from fractions import Fraction

from oracle import entropy

import exactcm as cm

from ..brute_force.formulas import value_of
from ..brute_force.information import about
from ..case import check
from .channels import words_of
from .quantum import truth_of

WEIGHTS = Fraction(1, 6), Fraction(1, 3), Fraction(1, 2)


def mixed_measure(name, ours, theirs):
    """The first and the last weight are both ours."""
    own, other = getattr(ours, name)(), getattr(theirs, name)()
    is_one = ours.process.first_difference(theirs.process) is None
    choice = 0 if is_one or name == "entropy_rate" else entropy([WEIGHTS[1], 1 - WEIGHTS[1]])
    return (2 * own + other) / 3 + about(choice)


@check(numeric=0.1, symbolic=0.2)
def mixtures(case):
    other = case.another()
    models = case.subject, other.model, case.fresh_model()
    mixture, point = cm.mixture(zip(WEIGHTS, models, strict=True)), case.point | other.point
    words = Counter()
    for weight, side in zip(WEIGHTS, (case, other, case), strict=True):
        words.update({word: weight * p for word, p in side.process.words(3).items()})
    with case.asking("Mixture.word_distribution"):
        case.equal(words_of(mixture, 3, point), dict(words), other.drawn)
    with case.asking("Mixture.posterior"):
        word = case.rng.choice(list(other.process.words(3)))
        if 1 in mixture.weights:
            share = WEIGHTS[1] * other.process.probability(word) / words[word]
            case.close(value_of(mixture.posterior(word)[1], point), share, other.drawn, word)
    with case.asking("prove, for a mixture"):
        proof = cm.prove(mixture, case.model)
        case.expect(proof.check() and bool(proof) == (1 not in mixture.weights), other.drawn)
    if not case.is_tame or not other.is_tame:
        return
    with case.asking("Mixture.block_entropy"):
        block = mixture.block_entropy(3).subs(point)
        case.encloses(block, about(entropy(words.values())), other.drawn)
    if case.machine is not None and other.machine is not None and 1 in mixture.weights:
        with case.asking("Mixture.quantum_complexity"):
            states = [side.truth_at(side.point).forward for side in (case, other)]
            if all(states) and case.process.first_difference(other.process) is not None:
                own, theirs = (truth_of(x, 1) for x in states)
                truth = (2 * own + theirs) / 3 + about(entropy([WEIGHTS[1], 1 - WEIGHTS[1]]))
                found = mixture.quantum_complexity(1).subs(point)
                case.encloses(found, truth, other.drawn, width=1e-4)
    name = case.rng.choice(["entropy_rate", "excess_entropy", "statistical_complexity"])
    with case.asking(f"Mixture.{name}"):
        measure = getattr(mixture, name)()
        for special in [{}, *case.special_points(1)]:
            here = point | special
            truths = [side.truth_at(side.own(here)) for side in (case, other)]
            if all(truths):
                truth = mixed_measure(name, *truths)
                case.encloses(measure.subs(here), truth, other.drawn, here, width=1e-4)
