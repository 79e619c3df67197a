"""The ε-machine: finitely many single states, and zero or more infinite families.

Pasts are one causal state if they give every future the same probability (Shalizi and Crutchfield,
"Pattern Discovery and Computational Mechanics"). `minimising` builds a machine from a presentation.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.orbits import Orbit, Point, States
from exactcm.caching import cached
from exactcm.models.labels import Labels
from exactcm.models.model import Model, assemble
from exactcm.models.words import Pattern, Word, pattern_text, shortest_ending, word_text
from exactcm.quantities.special.guards import Distinct, Everywhere, Guard, Separate

_MOST_NAMED_STATES = 200
_LONGEST_NAME = 48


class Place(NamedTuple):
    """A single state if `family` is None, and otherwise a member, counted from the family's first.

    As the target of a family's move, a `relative` place is that many members after the source's.
    """

    family: int | None
    number: int
    relative: bool = False

    @property
    def is_fixed(self) -> bool:
        """False for the general member of a family, whose number is a formula."""
        return isinstance(self.number, int)


class Single(NamedTuple):
    """One causal state: a history that leads to it, its belief, and each symbol's target and probability."""

    history: Word
    belief: Vector
    moves: dict[int, tuple[Place, Scalar]]


class Run(NamedTuple):
    """A family. Its first member follows the history and the orbit's suffix."""

    history: Word
    orbit: Orbit
    moves: dict[int, Place]


@dataclass(frozen=True, eq=False)
class Machine:
    """Single states and families, with their moves. It also serves for the mixed states."""

    model: Model
    singles: list[Single]
    runs: list[Run]
    #: The weights of the single states. A finite machine finds them only when they are asked for.
    given_weights: Vector | None
    from_history: bool
    #: The model's own states are the machine's.
    is_given: bool = False
    #: For mixed states, the state of an observer who has seen nothing.
    start: Place | None = None

    @cached
    def states(self) -> States:
        points = [Point(self.weights[i], single.belief) for i, single in enumerate(self.singles)]
        return States(points, [run.orbit for run in self.runs])

    @property
    def weights(self) -> Vector:
        return self.as_model.stationary if self.given_weights is None else self.given_weights

    def move(self, place: Place, symbol: int) -> Place | None:
        """The next state, or None if this one never emits the symbol."""
        if place.family is None:
            return self.singles[place.number].moves.get(symbol, (None,))[0]
        run = self.runs[place.family]
        target = run.moves.get(symbol)
        if target is None or (place.is_fixed and not run.orbit.can_emit(place.number, symbol)):
            return None
        return Place(target.family, place.number + target.number) if target.relative else target

    @cached
    def anywhere(self) -> frozenset[Place]:
        """States that stand for all those in which the machine may be before any symbol.

        The first members of a family span the beliefs of all its members. So a word that takes these states
        to one, wherever it can follow them, does that to every state.
        """
        if self.start is not None:
            return frozenset([self.start])
        members = (
            Place(i, n) for i, run in enumerate(self.runs) for n in range(len(run.orbit.support))
        )
        return frozenset([*(Place(None, i) for i in range(len(self.singles))), *members])

    def outlook(self, places: frozenset[Place]) -> Hashable:
        """A key for a set of states. Two sets with one key are synchronised by the same words.

        There are finitely many keys, so a search over sets ends. A member beyond all that are entered from
        outside its family meets no other state until it leaves the family. What it can emit till then depends
        only on which hidden states it may be in.
        """
        if not self.runs:
            return places
        late = Counter(
            (place.family, self.runs[place.family].orbit.possible_states(place.number))
            for place in places
            if place.family is not None and place.number > self._last_entered
        )
        early = frozenset(x for x in places if x.family is None or x.number <= self._last_entered)
        return early, frozenset((kind, count > 1) for kind, count in late.items())

    @cached
    def entered(self) -> list[Place]:
        """The members of families that are reached other than by moving along a run."""
        targets = [place for single in self.singles for place, _ in single.moves.values()]
        targets += [place for run in self.runs for place in run.moves.values()]
        return [x for x in (*targets, self.start) if x and x.family is not None and not x.relative]

    @cached
    def _last_entered(self) -> int:
        return max((place.number for place in self.entered), default=0)

    def after(self, places: frozenset[Place], symbol: int) -> frozenset[Place]:
        """The states that a set of states can be in after the symbol."""
        return frozenset(
            target for place in places if (target := self.move(place, symbol)) is not None
        )

    def _after_word(self, places: frozenset[Place], word: Word) -> frozenset[Place]:
        return reduce(self.after, budget.timed(word, "following a history"), places)

    @cached
    def transient(self) -> set[Place]:
        """The single states, and the families by their first members, that are left for good."""
        places = [Place(None, i) for i in range(len(self.singles))] + [
            Place(i, 0) for i in range(len(self.runs))
        ]
        targets: list[Iterable[Place]] = [[t for t, _ in x.moves.values()] for x in self.singles]
        targets += [run.moves.values() for run in self.runs]
        graph = [
            [t.number if t.family is None else len(self.singles) + t.family for t in row]
            for row in targets
        ]
        return set(places) - {
            places[i] for members in graphs.closed_classes(graph) for i in members
        }

    def follow(self, history: Word) -> Place | None:
        """The state after a history, if no earlier symbol could change it."""
        return only(self._after_word(self.anywhere, history))

    def follow_pattern(self, pattern: Pattern, count: int) -> list[Place | None]:
        """`follow` for the pattern's histories with n < count, in one pass."""
        places, result = self._after_word(self.anywhere, pattern.prefix), []
        for _ in range(count):
            result.append(only(self._after_word(places, pattern.suffix)))
            places = self._after_word(places, pattern.block)
        return result

    def always_synchronises(self, prefix: Word, block: Word, suffix: Word) -> bool:
        """Whether prefix block^n suffix is seen to synchronise for every n, and not only for the first."""
        places = self._after_word(self.anywhere, prefix)
        seen: set[Hashable] = set()
        while len(places) > 1 and (key := self.outlook(places)) not in seen:
            if len(seen) > _MOST_NAMED_STATES or not only(self._after_word(places, suffix)):
                return False
            seen.add(key)
            places = self._after_word(places, block)
        return bool(only(self._after_word(places, suffix)))

    def _shortest_ending(self, history: Word, block: Word = (), suffix: Word = ()) -> Word | None:
        """The shortest ending of a history that still fixes the state, to name it by. None if none is known."""
        if self.start is not None:
            return history
        if not self.from_history or len(self.singles) > _MOST_NAMED_STATES:
            return None
        return shortest_ending(history, lambda word: self.always_synchronises(word, block, suffix))

    @cached
    def names(self) -> Labels:
        """A hidden state's name, or a short history that leads to the state, or a number."""
        if self.is_given:
            return self.model.states
        endings = [self._shortest_ending(single.history) for single in self.singles]
        texts = [
            "" if ending is None else word_text(ending, self.model.alphabet) or "start"
            for ending in endings
        ]
        if all(0 < len(text) <= _LONGEST_NAME for text in texts) and len(set(texts)) == len(texts):
            return Labels(texts)
        return Labels(f"S{i}" for i in range(len(texts)))

    @property
    def is_named_by_words(self) -> bool:
        """Whether a state's name is a history that leads to it."""
        return not self.is_given and "S0" not in self.names.position

    @cached
    def patterns(self) -> list[tuple[Pattern, int]]:
        """For each family: its histories, and the n of its first member."""
        result = []
        for history, orbit, _ in self.runs:
            prefix, start = self._shortest_ending(history, orbit.block, orbit.suffix) or history, 0
            while prefix[-len(orbit.block) :] == orbit.block:
                prefix, start = prefix[: -len(orbit.block)], start + 1
            result.append((Pattern(prefix, orbit.block, orbit.suffix), start))
        return result

    def name(self, place: Place) -> object:
        """The name of a single state, or a history such as "0 1^3" for a member of a family."""
        if place.family is None:
            return self.names[place.number]
        pattern, start = self.patterns[place.family]
        return pattern_text(pattern, self.model.alphabet, str(start + place.number))

    @cached
    def as_model(self) -> Model:
        """A finite machine, as a unifilar model."""
        if self.is_given:
            return self.model
        rows = [
            {(place.number, x): p for x, (place, p) in single.moves.items()}
            for single in self.singles
        ]
        result = assemble(self.model.field, self.names, self.model.alphabet, rows)
        return replace(result.as_rough_as(self.model), is_lumped=self.start is None)

    @cached
    def guards(self) -> tuple[Guard, ...]:
        """What keeps the states distinct at special parameter values.

        If two states merge there, following the word that tells them apart leads to two single
        states with different emissions, to a run that becomes periodic, or to two runs that join.
        """
        if not self.model.field.names:
            return ()
        if any(run.orbit.suffix for run in self.runs):
            return (Everywhere(),)
        emissions: dict[tuple[int, ...], dict[tuple[Scalar, ...], None]] = defaultdict(dict)
        for single in self.singles:
            symbols = tuple(sorted(single.moves))
            emissions[symbols][tuple(single.moves[x][1] for x in symbols)] = None
        guards: list[Guard] = [
            Distinct(tuple(group)) for group in emissions.values() if len(group) > 1
        ]
        for block in dict.fromkeys(run.orbit.block for run in self.runs):
            guards.append(
                self._separate([run.orbit for run in self.runs if run.orbit.block == block])
            )
        return tuple(guards)

    def _separate(self, orbits: list[Orbit]) -> Guard:
        model, block, step = self.model, orbits[0].block, orbits[0].step
        ways_out = [
            (*block[:k], x)
            for k, own in enumerate(block)
            for x in range(len(model.alphabet))
            if x != own
        ]
        hazard = sparse.combine(
            (k * k, model.before(word, model.ones)) for k, word in enumerate(ways_out, 1)
        )
        kept = sparse.positions(graphs.reachable(step, (i for orbit in orbits for i in orbit.row)))
        rows = tuple(
            sparse.renumber(sparse.scale(o.row, 1 / model.mass(o.row)), kept) for o in orbits
        )
        return Separate(
            model.field, rows, sparse.restrict(step, kept), sparse.renumber(hazard, kept)
        )


def only(places: frozenset[Place]) -> Place | None:
    """The state, if the set holds exactly one."""
    return next(iter(places)) if len(places) == 1 else None
