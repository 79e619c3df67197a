"""The crypticity at length k: H[S_0 | X_0 ... X_(k-1), S_k].

S_0 and the k symbols determine S_k, so this is Cμ + k hμ - H[X_0 ... X_(k-1), S_k]. Where Cμ is infinite but
every symbol is one-to-one on the causal states, it is zero.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from itertools import product
from operator import add
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix, Span
from exactcm.beliefs.synchronising import LARGEST_DENSE_SEARCH
from exactcm.errors import NoExactForm
from exactcm.machines.infinite import EndlessMemory
from exactcm.machines.machine import Machine, Place
from exactcm.machines.process import Process
from exactcm.machines.structure import causal_states
from exactcm.measures.entropies import entropy_rate, statistical_complexity
from exactcm.measures.tree_measures import TreeComplexity
from exactcm.models.labels import Labels
from exactcm.models.model import Model, assemble
from exactcm.models.words import Word
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.atoms.series import series
from exactcm.quantities.special.guards import Everywhere
from exactcm.quantities.terms import Terms, total


def crypticity_at(process: Process, length: int) -> Terms:
    """What the next symbols, and the causal state after them, leave unknown of the causal state."""
    field = process.field
    if not length:
        process.core.require_ergodic()
        return Terms(field)
    process = process.causal
    states = causal_states(process)
    if isinstance(states, EndlessMemory):
        if not _are_invertible(process.core.minimal[1]):
            raise NoExactForm(
                "where Cμ is infinite, crypticity(k) is known only if every symbol is one-to-one "
                "on the causal states"
            )
        # If the matrices themselves are invertible, the guard holds their determinants.
        guard = states.guard if _are_invertible(process.core.matrices) else Everywhere()
        return Terms(field).guarded(guard)
    if isinstance(states, Machine):
        joint = _word_and_state(states, length)
    else:
        joint = TreeComplexity(Process(_with_echo(process.core, length))).terms()
    rate = entropy_rate(process).scaled(field(length))
    return (statistical_complexity(process) + rate - joint).collected()


def _are_invertible(matrices: Iterable[Matrix]) -> bool:
    return all(len(Span(matrix)) == len(matrix) for matrix in matrices)


def _with_echo(model: Model, delay: int) -> Model:
    """Each symbol is paired with an earlier one. So the causal state also holds the symbols in between."""
    count = len(model.alphabet)
    if delay > LARGEST_DENSE_SEARCH or model.size * count**delay > LARGEST_DENSE_SEARCH:
        raise NoExactForm(
            f"for a tree of states, crypticity(k) needs at most {LARGEST_DENSE_SEARCH} pairs of a "
            "hidden state and a word of length k"
        )
    cells = sparse.positions(product(range(model.size), product(range(count), repeat=delay)))
    rows = [
        {
            (cells[j, (*word[1:], x)], x * count + word[0]): p
            for x, matrix in enumerate(model.matrices)
            for j, p in matrix[i].items()
        }
        for i, word in cells
    ]
    return assemble(model.field, Labels(range(len(cells))), Labels(range(count**2)), rows)


class _Tail(NamedTuple):
    """All members of one family, after a word that has moved the first of them to `place`."""

    origin: int
    word: Word
    place: Place


#: A law of the causal state: weights of states, and factors for the stationary weights of families.
_Doubt = dict[Any, Scalar]


def _weights(machine: Machine, tail: _Tail) -> CFinite:
    return machine.runs[tail.origin].orbit.weights(tail.word)


def _chance(machine: Machine, place: Place, symbol: int) -> Scalar:
    if place.family is None:
        return machine.singles[place.number].moves[symbol][1]
    orbit = machine.runs[place.family].orbit
    return orbit.weights((symbol,))[place.number] / orbit.weights()[place.number]


def _after(machine: Machine, doubt: _Doubt, symbol: int) -> tuple[Scalar, _Doubt]:
    """The probability of the symbol, and the law of the next state times that."""
    mass, parts = machine.model.field.zero, list[_Doubt]()
    for key, weight in doubt.items():
        if not isinstance(key, _Tail):
            if (target := machine.move(key, symbol)) is not None:
                parts.append({target: weight * _chance(machine, key, symbol)})
                mass += parts[-1][target]
        elif target := machine.runs[key.place.family or 0].moves.get(symbol):
            onward = Place(target.family, key.place.number + target.number)
            tail = _Tail(key.origin, (*key.word, symbol), onward)
            if flow := weight * _weights(machine, tail).moment():
                parts.append({tail: weight} if target.relative else {target: flow})
                mass += flow
    return mass, sparse.add(parts)


def _state_entropy(machine: Machine, doubt: _Doubt) -> Terms:
    """Each family is one series from the last member at which something joins it."""
    parts = [{key: weight} for key, weight in doubt.items() if not isinstance(key, _Tail)]
    tails = defaultdict(list)
    for key in doubt:
        if isinstance(key, _Tail):
            tails[key.place.family].append(key)
    fixed, sums = [place for part in parts for place in part], []
    for family, own in tails.items():
        start = max(
            [tail.place.number for tail in own]
            + [place.number + 1 for place in fixed if place.family == family]
        )
        rests = []
        for tail in own:
            f, first = _weights(machine, tail).scaled(doubt[tail]), tail.place.number
            parts += [{Place(family, n): x} for n, x in enumerate(f.terms(start - first), first)]
            rests.append(f.shifted(start - first))
        sums.append(series(reduce(add, rests)))
    field = machine.model.field
    return total(field, [entropy(field, sparse.add(parts).values()), *sums])


def _word_and_state(machine: Machine, length: int) -> Terms:
    """The joint entropy of a word and the state after it. Words that leave the same doubt are taken together."""
    field, clock = machine.model.field, budget.Clock("the crypticity at that length")
    start: _Doubt = {Place(None, i): weight for i, weight in machine.weights.items()}
    start |= {_Tail(i, (), Place(i, 0)): field.one for i in range(len(machine.runs))}
    level, parts = {frozenset(start.items()): field.one}, [Terms(field)]
    budget.require("length", length, "a word")
    for done in range(length):
        following: dict[frozenset[Any], Scalar] = defaultdict(lambda: field.zero)
        for doubt, weight in level.items():
            clock.check(done, length)
            moves = [_after(machine, dict(doubt), x) for x in range(len(machine.model.alphabet))]
            parts.append(entropy(field, (p for p, _ in moves), weight))
            for p, image in moves:
                if p:
                    following[frozenset(sparse.scale(image, 1 / p).items())] += weight * p
            budget.require("states", len(following), "the beliefs after all words of that length")
        if following == level:
            # Each further symbol adds as much as this one.
            parts = [parts[0], total(field, parts[1:]).scaled(field(length - done))]
            break
        # By then the doubt about the first state has had its time to shrink.
        if done > len(start):
            clock.check_pace(done + 1, length)
        level, parts = following, [total(field, parts)]
    for doubt, weight in level.items():
        clock.check()
        parts.append(_state_entropy(machine, dict(doubt)).scaled(weight))
    return total(field, parts)
