"""Synchronising words, orders, and the state after a history."""

from itertools import product
from operator import methodcaller

from ..case import check
from ..words import parsed, spelled


def answer(case, name):
    """With the machine at hand, a short synchronising word makes these questions easy."""
    word = case.process.synchronising_word
    if word is not None and len(word) <= 4:
        return case.insist(methodcaller(name), f"'{spelled(word)}' synchronises")
    return getattr(case.subject, name)()


@check(numeric=1, symbolic=1)
def synchronising_words(case):
    if case.machine is None:
        return
    process, shortest = case.process, case.process.synchronising_word
    exists = shortest is not None
    with case.asking("synchronising_word"):
        text = answer(case, "synchronising_word")
        if text is None:
            case.equal(None, shortest)
        elif not process.probability(word := parsed(text)):
            case.expect(False, text, "has probability 0")
        elif len(process.doubt(word)) > 1:
            case.expect(False, text, "does not synchronise")
        else:
            exists = True  # The search here is cut short, and the word has just been checked.
            is_shortest = shortest is None or len(word) == len(shortest)
            case.expect(is_shortest, text, "is longer than", spelled(shortest or ()))
    with case.asking("is_exactly_synchronising"):
        claimed = answer(case, "is_exactly_synchronising")
        # A machine of few states must show a word, if the search here finds none.
        if exists or len(process.pasts) < 4 or case.truth.has_small_machine:
            case.equal(claimed, exists)
        else:
            case.skip()


@check(numeric=1, symbolic=0.5)
def orders(case):
    if case.machine is None:
        return
    with case.asking("markov_order"):
        case.equal(case.subject.markov_order(), case.process.markov_order())
    with case.asking("cryptic_order"):
        order, (low, high) = case.subject.cryptic_order(), case.truth.cryptic_order()
        high = min(high, case.process.markov_order())
        case.expect(low <= order <= high, order, "is not between", low, "and", high)


@check(numeric=1, symbolic=0.5)
def state_after_history(case):
    if case.machine is None:
        return
    process, names = case.process, {}
    short = [word for k in range(3) for word in product(process.symbols, repeat=k)]
    for word in [*short, *(case.word(3, 8) for _ in range(6))]:
        with case.asking("EpsilonMachine.state"):
            beliefs = process.doubt(word)
            if len(beliefs) != 1:
                case.rejects(lambda word=word: case.machine.state(list(word)), word)
                continue
            name = case.accepts(lambda word=word: case.machine.state(list(word)), word)
            if name is not None:
                names[name, process.prediction(beliefs[0])] = word
    with case.asking("EpsilonMachine.state"):
        case.names_match(names)
