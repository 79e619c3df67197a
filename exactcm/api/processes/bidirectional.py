"""The bidirectional machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import sympy

from exactcm.algebra import expressions
from exactcm.algebra.expressions import free_variable
from exactcm.algebra.parsing import quoted
from exactcm.api.base import Distribution, Result, parameter_values, shown, table, whole_number
from exactcm.api.values.quantity import Quantity, measured
from exactcm.budget import quickly
from exactcm.errors import InvalidInput, Undecided
from exactcm.machines.bidirectional import Bidirectional
from exactcm.machines.families import numbering
from exactcm.machines.machine import Machine, Place
from exactcm.machines.process import Process
from exactcm.measures import pair_entropies
from exactcm.models.model import Model
from exactcm.models.words import pattern_text, read_pattern, read_word
from exactcm.render import notation
from exactcm.render.diagrams.of_pairs import pair_name
from exactcm.render.document import Block, Equation, Inline, Math, Paragraph
from exactcm.render.sequences import is_small


def _place(machine: Machine, state: Any) -> Place:
    """From a name, a history such as "0 1^3", or a pair of a pattern and an n that may be a symbol."""
    alphabet = machine.model.alphabet
    if str(state) in machine.names.position:
        return Place(None, machine.names.position[str(state)])
    if isinstance(state, tuple) and len(state) == 2 and "^" in str(state[0]):
        family = numbering(machine, read_pattern(state[0], alphabet))
        index = free_variable(machine.model.field, state[1], expressions.n)
        if index.is_number:
            index = whole_number(index, "the n of a family's member")
            if index < family.start:
                return _place(machine, [alphabet[x] for x in family.pattern.word(index)])
        return Place(machine.runs.index(family.run), index - family.start + family.skipped)
    word = read_word(state, alphabet)
    if not machine.model.allows(word) or (place := machine.follow(word)) is None:
        raise InvalidInput(
            f"{quoted(state)} is neither a causal state nor a history that determines one"
        )
    return place


class BidirectionalMachine(Result):
    """Pairs of a forward and a reverse causal state at one time.

    A reverse state is named as in the reverse ε-machine, by the future read backwards. A member of a
    family is a history such as "0 1^3", or a pair such as ("0 1^n", m), in which m may be a symbol.
    """

    _process: Process
    _as_hmm: Callable[[Model], Any]

    def __init__(self, process: Process, as_hmm: Callable[[Model], Any]) -> None:
        super().__init__(_process=process, _as_hmm=as_hmm)
        both = self._both
        if process.is_rounded and any(
            len(ours.singles) > len(own.machine.singles) or len(ours.runs) > len(own.machine.runs)
            for ours, own in ((both.forward, process), (both.backward, process.reversed))
        ):
            raise Undecided(
                "some reverse causal states differ only by the rounding of floats, and no one model merges "
                "both them and the forward ones; give the entries exactly, or add the two Cμ and subtract E"
            )

    @property
    def _both(self) -> Bidirectional:
        return self._process.memo(Bidirectional.of)

    @property
    def is_finite(self) -> bool:
        """Whether both directions of time have finitely many causal states."""
        return self._both.is_finite

    @property
    def states(self) -> tuple[tuple[Any, Any], ...]:
        """The pairs of positive weight in which neither state is in a family."""
        return tuple(self._both.names)

    @property
    def _drawn(self) -> Bidirectional:
        return self._both

    @property
    def families(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The patterns of the forward families, and those of the reverse ones."""
        ahead, behind = (
            tuple(pattern_text(p, m.model.alphabet) for p, _ in m.patterns)
            for m in (self._both.forward, self._both.backward)
        )
        return ahead, behind

    def stationary(self) -> Distribution:
        """The weights of `states`."""
        return Distribution(
            self._process.field,
            self._both.names,
            dict(enumerate(self._both.finite_weights.values())),
        )

    def _pair(self, forward: Any, reverse: Any) -> tuple[Place, Place]:
        return _place(self._both.forward, forward), _place(self._both.backward, reverse)

    def weight(self, forward: Any, reverse: Any) -> sympy.Expr:
        """The joint stationary weight. With a symbol for n, it holds from the family's start on."""
        return self._both.weight(*self._pair(forward, reverse))

    def transition(
        self, source: tuple[Any, Any], symbol: Any, target: tuple[Any, Any]
    ) -> sympy.Expr:
        """P(symbol, target pair | source pair). Indices that are symbols are taken to be unrelated."""
        if self.weight(*source) == 0:
            raise InvalidInput(f"the pair {source} has weight zero")
        x = self._process.alphabet.find(symbol, "symbol")
        return self._both.transition(self._pair(*source), x, self._pair(*target))

    def to_hmm(self) -> Any:
        """A finite bidirectional machine as an `HMM` on pairs of states, running forward in time."""
        if not self.is_finite:
            raise InvalidInput(
                "this machine has infinitely many states; transition() gives each of its edges"
            )
        return self._as_hmm(self._both.as_model)

    def statistical_complexity(self) -> Quantity:
        """The entropy of the pair: Cμ forward, plus Cμ in reverse, less E."""
        return measured(Math("Cμ±", r"C_\mu^\pm"), self._process, pair_entropies.complexity)

    def excess_entropy(self) -> Quantity:
        """The mutual information of the two states."""
        return measured(notation.EXCESS, self._process, pair_entropies.mutual_information)

    def subs(self, /, *arguments: Any, **keywords: Any) -> BidirectionalMachine:
        """The machine of the substituted model, also where its states merge."""
        return BidirectionalMachine(
            self._process.substituted(parameter_values(self._process.field, arguments, keywords)),
            self._as_hmm,
        )

    def _family_weights(self) -> list[Block]:
        both, name = self._both, Math("π", r"\pi")
        pairs = (
            pair for pair in product(*both.general_places()) if not all(x.is_fixed for x in pair)
        )
        weights = ((pair_name(both, *pair), both.weight(*pair)) for pair in pairs)
        return [
            Equation(notation.joined(name, pair), weight) for pair, weight in weights if weight != 0
        ]

    def _describe(self, brief: bool) -> list[Block]:
        field, runs = self._process.field, self._both.forward.runs + self._both.backward.runs
        blocks: list[Block] = [
            Paragraph(
                "Bidirectional machine: the joint weights of forward and reverse causal states"
            )
        ]
        pairs = zip(self.states, self._both.finite_weights.values(), strict=True)
        rows: Iterator[list[Inline]] = (
            [notation.state(s), notation.state(r), shown(field, weight, brief)]
            for (s, r), weight in pairs
        )
        blocks += (
            table(["forward", "reverse", "weight"], len(self.states), rows, brief)
            if self.states
            else []
        )
        if not runs or not brief:
            return blocks + (self._family_weights() if runs else [])
        small = (
            len(runs) <= 6
            and len(self.states) <= 24
            and all(is_small(run.orbit.weights()) for run in runs)
        )
        return blocks + (
            quickly(self._family_weights, small)
            or [Paragraph("  weight() derives those of its families")]
        )
