"""ε-machines, and mixed states."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, cast

import sympy

from exactcm.algebra.expressions import to_sympy
from exactcm.api.base import Distribution, parameter_values, shown, table
from exactcm.api.processes.causal_state import CausalState, possible_history, undetermined
from exactcm.api.processes.family import AnyFamily, Family, MixedFamily
from exactcm.api.processes.measures import ProcessResult
from exactcm.api.values.conditions import Conditions
from exactcm.budget import quickly
from exactcm.caching import cached
from exactcm.errors import InvalidInput
from exactcm.machines import structure
from exactcm.machines.families import numbering
from exactcm.machines.machine import Machine, Place
from exactcm.machines.machine_cases import machine_cases
from exactcm.machines.process import Process, counted
from exactcm.machines.tree import StateTree
from exactcm.models.model import Model
from exactcm.models.words import read_pattern, read_word
from exactcm.quantities.special.conditions import merged, root_cases
from exactcm.render import notation
from exactcm.render.document import Block, Inline, Paragraph, as_html

_MOST_PRINTED_FAMILIES = 6
_MOST_PRINTED_WEIGHTS = 200


class UnifilarMachine(ProcessResult):
    """Finitely many single states, and zero or more infinite families."""

    _family_class: ClassVar[type[AnyFamily]]
    #: Makes an `HMM`. That class makes machines, so it cannot be imported here.
    _as_hmm: Callable[[Model], Any]

    def __init__(self, process: Process, as_hmm: Callable[[Model], Any]) -> None:
        super().__init__(_process=process, _as_hmm=as_hmm)
        _ = self._machine

    @property
    def _machine(self) -> Machine:
        raise NotImplementedError

    @property
    def is_finite(self) -> bool:
        """Whether there is no infinite family of states."""
        return not self._machine.runs

    @property
    def states(self) -> tuple[Any, ...]:
        """The states outside every infinite family."""
        return tuple(self._machine.names)

    @cached
    def families(self) -> tuple[Any, ...]:
        """The infinite families. Each has one state for each n of a pattern such as "0 1^n"."""
        return tuple(
            self._family_class(self._process, pattern) for pattern, _ in self._machine.patterns
        )

    def family(self, pattern: Any) -> Any:
        """The family that the histories of a pattern reach, numbered by that pattern's n."""
        parsed = numbering(self._machine, read_pattern(pattern, self._process.alphabet)).pattern
        own = (family for family in self.families if family._pattern == parsed)
        return next(own, None) or self._family_class(self._process, parsed)

    def state(self, history: Any) -> Any:
        """The name of the state after a history. Member 3 of "0 1^n" is "0 1^3"."""
        word = possible_history(self._process, history)
        if (place := self._machine.follow(word)) is None:
            raise undetermined(self._process, word)
        return self._machine.name(place)

    def transitions(self) -> list[tuple[Any, Any, Any, sympy.Expr]]:
        """(source, target, symbol, probability), for the edges that leave `states`."""
        return [(a, b, x, to_sympy(self._process.field, p)) for a, b, x, p in self._edges()]

    def _edges(self) -> Iterator[tuple[Any, Any, Any, Any]]:
        machine = self._machine
        for name, single in zip(machine.names, machine.singles, strict=True):
            for x, (place, p) in sorted(single.moves.items()):
                yield name, machine.name(place), machine.model.alphabet[x], p

    def to_hmm(self) -> Any:
        """A finite machine as an `HMM`."""
        if not self.is_finite:
            raise InvalidInput(
                "this machine has infinitely many states, so it is not a finite model"
            )
        return self._as_hmm(self._machine.as_model)

    def _overview(self, brief: bool) -> list[Block]:
        raise NotImplementedError

    @property
    def _rounding(self) -> str:
        """A sentence to follow the title, if states were merged within the rounding of floats."""
        note = self._process.causal.model.rounding or self._machine.model.rounding
        return f". {note[:-1]}" if note else ""

    @property
    def _drawn(self) -> Machine:
        return self._machine

    def _describe(self, brief: bool) -> list[Block]:
        field, blocks = self._process.field, self._overview(brief)
        state = partial(notation.state, is_word=self._machine.is_named_by_words)
        if count := sum(len(single.moves) for single in self._machine.singles):
            rows: Iterator[list[Inline]] = (
                [state(a), state(b), str(x), shown(field, p, brief)] for a, b, x, p in self._edges()
            )
            blocks += table(["source", "target", "symbol", "probability"], count, rows, brief)
        families = self.families[:_MOST_PRINTED_FAMILIES] if brief else self.families
        numbers = range(1, len(families) + 1) if len(families) > 1 else [0] * len(families)
        pairs = zip(families, numbers, strict=True)
        blocks += [block for family, k in pairs for block in family._describe(brief, k)]
        if len(families) < len(self.families):
            blocks.append(Paragraph(f"and {len(self.families) - len(families)} more families"))
        return blocks


class EpsilonMachine(UnifilarMachine):
    """The recurrent causal states of a process."""

    _family_class = Family

    @property
    def _machine(self) -> Machine:
        return self._process.machine

    def stationary(self) -> Distribution:
        """The weights of `states`. With the sum of each family's `pi`, they add up to one."""
        return Distribution(self._process.field, self._machine.names, self._machine.weights)

    def subs(self, /, *arguments: Any, **keywords: Any) -> EpsilonMachine:
        """The machine of the substituted model, also where its states merge."""
        values = parameter_values(self._process.field, arguments, keywords)
        return machine_of(self._process.substituted(values), self._as_hmm)

    def reverse(self) -> EpsilonMachine:
        """The ε-machine of the time reversal."""
        return machine_of(self._process.reversed, self._as_hmm)

    @cached
    def conditions(self) -> Conditions:
        """The parameter values at which the states or the formulas change."""
        roots = (root_cases(run.orbit.weights(), [self._process]) for run in self._machine.runs)
        return Conditions(merged([*roots, machine_cases(self._process)]))

    def _overview(self, brief: bool) -> list[Block]:
        count = len(self._machine.singles)
        found = (
            quickly(self.stationary, 0 < count <= _MOST_PRINTED_WEIGHTS)
            if brief
            else self.stationary()
        )
        weights = found._describe(brief) if found else []
        return [Paragraph(f"ε-machine with {self._process.summary()}{self._rounding}"), *weights]


class TreeMachine(EpsilonMachine):
    """Infinitely many causal states that follow a synchronising word, and branch too often to be listed.

    It has the measures and `state`. What would list the states raises Undecided.

    >>> edges = [(0, 0, 0, "1/4"), (0, 1, 0, "1/4"), (1, 1, 0, "1/4"), (0, 0, 1, "1/4")]
    >>> edges += [(1, 1, 1, "1/2"), (0, 0, 2, "1/4"), (1, 0, 2, "1/4")]
    >>> machine = cm.HMM.from_edges(edges).epsilon_machine()
    >>> machine.state("1 2 0 1"), machine.state("2 1 1") == machine.state("2")
    (the state after 2 0 1, True)
    """

    def __init__(self, process: Process, as_hmm: Callable[[Model], Any]) -> None:
        ProcessResult.__init__(self, _process=process, _as_hmm=as_hmm)

    @property
    def _tree(self) -> StateTree:
        return cast(StateTree, self._process.causal.memo(structure.tree))

    @property
    def is_finite(self) -> bool:
        """False: a run of distinct states has been found."""
        return False

    def state(self, history: Any) -> CausalState:
        """The state after a history that determines one."""
        return CausalState(self._process, self._tree, possible_history(self._process, history))

    def _repr_html_(self) -> str:
        return as_html(self._describe(brief=True))

    def _describe(self, brief: bool) -> list[Block]:
        word = notation.word(self._tree.word, self._process.alphabet)
        return [Paragraph(["ε-machine with infinitely many causal states, in a tree from ", word])]


def machine_of(process: Process, as_hmm: Callable[[Model], Any]) -> EpsilonMachine:
    """The ε-machine, with its states listed if they can be."""
    return (TreeMachine if structure.is_unlisted_tree(process) else EpsilonMachine)(process, as_hmm)


class MixedStates(UnifilarMachine):
    """What an observer believes after each word. Beliefs that predict alike are one state."""

    _family_class = MixedFamily

    @property
    def _machine(self) -> Machine:
        return self._process.mixed_machine

    def subs(self, /, *arguments: Any, **keywords: Any) -> MixedStates:
        """The mixed states of the substituted model, also where they merge."""
        values = parameter_values(self._process.field, arguments, keywords)
        return MixedStates(self._process.substituted(values), self._as_hmm)

    @property
    def start(self) -> Any:
        """The state before any symbol."""
        return self.state(())

    @property
    def transient_states(self) -> tuple[Any, ...]:
        """Those of `states` that are left for good."""
        return tuple(
            name for i, name in enumerate(self.states) if Place(None, i) in self._machine.transient
        )

    def belief(self, history: Any) -> Distribution:
        """The distribution over the recurrent hidden states after a history, or in one of `states`."""
        model, names = self._process.recurrent, self._machine.names
        named = isinstance(history, str) and history in names.position
        word = (
            self._machine.singles[names.position[history]].history
            if named
            else read_word(history, model.alphabet)
        )
        self.state([model.alphabet[x] for x in word])
        row = model.after(model.stationary, word)
        mass = model.mass(row)
        return Distribution(model.field, model.states, {i: p / mass for i, p in row.items()})

    def _overview(self, brief: bool) -> list[Block]:
        machine = self._machine
        parts = [
            counted(len(machine.singles), "single state", "single states"),
            counted(len(machine.runs), "infinite family", "infinite families"),
        ]
        passing = [
            *map(str, self.transient_states[:12]),
            *(f.pattern for f in self.families if f.is_transient),
        ]
        more = ", ..." * (len(self.transient_states) > 12)
        return [
            Paragraph(
                f"Mixed states: {' and '.join(parts)}, from {self.start}. Transient: "
                f"{', '.join(passing) or 'none'}{more}{self._rounding}"
            )
        ]
