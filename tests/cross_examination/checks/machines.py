"""The states, weights and transitions of the three kinds of machine."""

from fractions import Fraction
from operator import methodcaller

import numpy as np

import exactcm as cm

from ..brute_force.formulas import value_of
from ..case import check
from ..words import member, parsed
from .models import generates


def weight_after(truth, word):
    """The brute force's weight for the state that a synchronising word leads to."""
    process, states = truth.process, truth.forward
    number = states.number.get(process.prediction(process.after(process.start, word)))
    return 0 if number is None else states.weights[number]


def family_transitions(case, family, index):
    belief = case.process.after(case.process.start, parsed(member(family.pattern, index)))
    for x in case.process.symbols:
        truth = case.process.probability([x], belief)
        case.evaluates(family.transition(x), truth, family.pattern, x, at={cm.n: index})


def with_a_shorter_prefix(case, machine, pattern):
    """Its first histories may not fix the state, and must then lie before the start."""
    first, _, rest = pattern.partition(" ")
    if "(" in first or "^n" not in rest:
        return
    try:
        family = machine.family(rest)
    except cm.InvalidInput:
        return
    case.accepts(lambda: machine.state(member(rest, family.start)), rest, family.start)
    family_transitions(case, family, family.start)


@check(numeric=1, symbolic=0.4)
def epsilon_machine(case):
    truth = case.truth
    if case.machine is None and not truth.has_small_machine:
        case.counts[case.question, "refused"] += 1
        return
    machine = case.machine or case.insist(methodcaller("epsilon_machine"), "it is small")
    if machine.is_finite:
        with case.asking("EpsilonMachine.to_hmm"):
            generates(case, machine.to_hmm(), case.process)
            case.equal(set(machine.transitions()), set(machine.to_hmm().edges()))
    if not truth.forward:
        return case.skip()
    case.equal(machine.is_finite, truth.forward.is_finite, "is_finite")
    tolerance, weights = max(truth.forward.slack, 1e-9), [*machine.stationary().values()]
    with case.asking("EpsilonMachine.stationary"):
        likeliest = np.sort(truth.forward.weights)[::-1][:10]
        for family in machine.families:
            weights += family.pi.subs(case.point)[: family.start + 30]
        weights = sorted((float(value_of(w, case.point)) for w in weights), reverse=True)[:10]
        case.equal(len(weights), len(likeliest), "the number of states")
        case.close(abs(weights - likeliest).max(), 0, weights, likeliest, tolerance=tolerance)
    for family in machine.families:
        index = family.start + case.rng.randrange(4)
        with case.asking("Family.pi"):
            history = member(family.pattern, index)
            weight = value_of(family.pi[index], case.point)
            case.close(weight, weight_after(truth, parsed(history)), history, tolerance=tolerance)
            case.equal(machine.family(family.pattern).pi[index], family.pi[index], history)
        if case.is_tame:
            with case.asking("Family.transition"):
                family_transitions(case, family, index)
                with_a_shorter_prefix(case, machine, family.pattern)


@check(numeric=0.3, symbolic=0.1)
def reverse_machine(case):
    if case.machine is not None and case.truth.reverse.forward:
        reverse = case.machine.reverse()
        case.equal(reverse.is_finite, case.truth.reverse.forward.is_finite, "is_finite")
        if reverse.is_finite:
            generates(case, reverse.to_hmm(), case.process.reverse)


@check(numeric=0.5, symbolic=0.15)
def mixed_states(case):
    mixed, process, names = case.model.mixed_states(), case.process, {}
    for word in [(), *(case.word(1, 5) for _ in range(8))]:
        belief = process.after(process.start, word)
        if not any(belief):
            case.rejects(lambda word=word: mixed.state(list(word)), word)
            continue
        names[process.prediction(belief), mixed.state(list(word))] = word
        with case.asking("MixedStates.belief"):
            given = mixed.belief(list(word))
            given = [value_of(given.get(state, 0), case.point) for state in process.states]
            case.equal(given, [Fraction(x, sum(belief)) for x in belief], word)
    with case.asking("MixedStates.state"):
        case.equal(mixed.start, mixed.state([]), "start")
        case.names_match(names)
    if mixed.is_finite and len(mixed.states) < 20:
        with case.asking("MixedStates.to_hmm"):
            generates(case, mixed.to_hmm(), process)
    with case.asking("MixedStates.transitions"):
        edges = mixed.transitions()
        for (_, name), word in names.items():
            for _, target, x, p in (edge for edge in edges if edge[0] == name):
                case.evaluates(p, process.probability((*word, x)) / process.probability(word), word)
                case.equal(target, mixed.state([*word, x]), word, x)
    if case.truth.has_small_machine and process.synchronising_word is not None:
        with case.asking("MixedStates.transient_states"):
            for (prediction, name), word in names.items():
                is_recurrent = name in mixed.states and name not in mixed.transient_states
                case.equal(is_recurrent, prediction in case.truth.forward.number, word)
    if case.is_tame:
        with case.asking("Family.transition"):
            for family in mixed.families:
                family_transitions(case, family, family.start + case.rng.randrange(4))


@check(numeric=0.5, symbolic=0.15)
def bidirectional_machine(case):
    truth, process = case.truth, case.process
    if not (case.machine and truth.forward and truth.reverse.forward):
        return
    both = case.model.bidirectional_machine()
    case.equal(both.is_finite, truth.forward.is_finite and truth.reverse.forward.is_finite)
    with case.asking("BidirectionalMachine measures"):
        case.encloses(both.statistical_complexity().subs(case.point), truth.pair_entropy(), "C±")
        case.encloses(both.excess_entropy().subs(case.point), truth.excess_entropy(), "E")
    if both.is_finite:
        with case.asking("BidirectionalMachine.to_hmm"):
            # The brute force solves for the weights in fractions, which takes minutes for hundreds.
            if len(both.states) <= 100:
                generates(case, both.to_hmm(), process)
            case.evaluates(sum(both.stationary().values()), Fraction(1))
            for a, b, x, p in both.to_hmm().edges()[:3]:
                case.evaluates(both.transition(a, x, b), value_of(p, case.point), a, x, b)
    if None in (process.synchronising_word, process.reverse.synchronising_word):
        return
    past = process.synchronising_word + case.word(0, 2)
    future = process.reverse.synchronising_word + case.word(0, 2)
    if process.probability(past) and process.reverse.probability(future):
        with case.asking("BidirectionalMachine.weight"):
            apart = process.probability(past) * process.reverse.probability(future)
            lift = process.probability(past + future[::-1]) / apart
            joint = weight_after(truth, past) * weight_after(truth.reverse, future) * lift
            weight = value_of(both.weight(list(past), list(future)), case.point)
            tolerance = max(truth.forward.slack + truth.reverse.forward.slack, 1e-9)
            case.close(weight, joint, past, future, tolerance=tolerance)
