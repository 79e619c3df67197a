"""Infinite families of causal states and of mixed states."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import sympy

from exactcm.algebra import expressions
from exactcm.algebra.expressions import free_variable, to_sympy
from exactcm.algebra.fields import Scalar
from exactcm.api.base import Result
from exactcm.api.values.sequence import Ratio, Sequence
from exactcm.budget import quickly
from exactcm.caching import cached
from exactcm.errors import NoExactForm
from exactcm.machines.families import Numbering, numbering
from exactcm.machines.machine import Machine, Place
from exactcm.machines.process import Process
from exactcm.machines.sequence_terms import Weights, Words
from exactcm.models.words import Pattern, pattern_text
from exactcm.render import notation
from exactcm.render.document import Block, Defining, Equation, Inline, Math, Paragraph
from exactcm.render.sequences import by_cases, general_weight, is_small
from exactcm.render.symbols import is_member


class AnyFamily(Result):
    """One state for each n >= start: the state after the history `pattern`."""

    _process: Process
    _pattern: Pattern

    def __init__(self, process: Process, pattern: Pattern) -> None:
        super().__init__(_process=process, _pattern=pattern)

    @property
    def _machine(self) -> Machine:
        raise NotImplementedError

    @cached
    def _numbering(self) -> Numbering:
        return numbering(self._machine, self._pattern)

    @property
    def pattern(self) -> str:
        """The histories that lead to the members, such as "0 1^n"."""
        return pattern_text(self._pattern, self._process.alphabet)

    @property
    def start(self) -> int:
        """The n of the first member."""
        return self._numbering.start

    def transition(self, symbol: Any, n: Any = None) -> sympy.Expr:
        """P(symbol | state n), right for every n >= start."""
        index = free_variable(self._process.field, n, expressions.n, self.start)
        return self._numbering.transition(self._process.alphabet.find(symbol, "symbol"), index)

    def transition_sequence(self, symbol: Any) -> Ratio:
        """`transition` as a ratio of sequences, for n >= start, which has asymptotics and proofs."""
        process, (prefix, block, suffix) = self._process, self._pattern
        word = (process.alphabet.find(symbol, "symbol"),)
        top, bottom = Pattern(prefix, block, suffix + word), self._pattern
        if not self._machine.from_history:
            raise NoExactForm(
                "the states of this family follow no finite history; use transition()"
            )
        return Ratio((*(Words(process, process.alphabet, x) for x in (top, bottom)), "/"))

    def _target(self, symbol: int, n: sympy.Expr) -> Inline:
        machine, family = self._machine, self._numbering
        place: Place = family.run.moves[symbol]
        if place.family is None:
            return notation.state(machine.name(place), machine.is_named_by_words)
        pattern, start = machine.patterns[place.family]
        if not place.relative:
            return notation.pattern(pattern, machine.model.alphabet, str(start + place.number))
        if machine.runs[place.family] is family.run:
            pattern, start = self._pattern, self.start - family.skipped
        index = n + start + place.number + family.skipped - self.start
        return notation.pattern(pattern, machine.model.alphabet, str(index).replace(" ", ""))

    def _equations(
        self,
        name: Callable[[sympy.Expr], Any],
        formula: sympy.Expr,
        term: Callable[[int], Scalar],
        n: sympy.Expr,
        target: Callable[[sympy.Expr], Inline] | None = None,
    ) -> list[Block]:
        """One line for each first term that the general formula misses, and one for the rest."""
        first, general = by_cases(
            formula, lambda k: to_sympy(self._process.field, term(k - self.start)), self.start
        )
        since = self.start + len(first)

        def line(index: sympy.Expr, value: sympy.Expr) -> Equation:
            notes = [notation.from_on(n, since)] if first and index == n else []
            notes += [["to ", target(index)]] if target and value else []
            right = Defining(left, value) if is_member(left := name(index)) else value
            return Equation(left, right, notation.separated(notes), since=since)

        return [*(line(sympy.Integer(k), value) for k, value in first.items()), line(n, general)]

    def _transition_lines(self, symbol: int, n: sympy.Expr) -> list[Block]:
        alphabet = self._process.alphabet
        flows = self._numbering.weights((symbol,))
        weights = self._numbering.weights()

        def name(index: sympy.Expr) -> Math:
            state = notation.pattern(self._pattern, alphabet, str(index))
            return notation.applied(
                notation.plain("P"), notation.symbol(alphabet[symbol]), Math(" | ", r"\mid"), state
            )

        formula, target = self.transition(alphabet[symbol], n), partial(self._target, symbol)
        return self._equations(name, formula, lambda k: flows[k] / weights[k], n, target)

    def _formulas(self, n: sympy.Expr, number: int) -> list[Block]:
        return [
            line for x in sorted(self._numbering.run.moves) for line in self._transition_lines(x, n)
        ]

    def _describe(self, brief: bool, number: int = 0) -> list[Block]:
        """Among several families, each has a number that tells their weights apart."""
        n = free_variable(self._process.field, None, expressions.n)
        state = notation.pattern(self._pattern, self._process.alphabet, str(n))
        title = Paragraph(
            [
                "Family ",
                state,
                " for ",
                notation.joined(n, notation.AT_LEAST, sympy.Integer(self.start)),
            ]
        )
        if not brief:
            return [title, *self._formulas(n, number)]
        formulas = quickly(
            lambda: self._formulas(n, number), is_small(self._numbering.run.orbit.weights())
        )
        return [title, *(formulas or [Paragraph("  transition() derives its formulas")])]


class Family(AnyFamily):
    """An infinite family of causal states.

    >>> family = cm.catalog.sns("1/2", "1/2").epsilon_machine().family("0 1^n")
    >>> family.pi[:3], family.transition(0)
    ([1/4, 1/4, 3/16], n/(2*(n + 1)))
    """

    @property
    def _machine(self) -> Machine:
        return self._process.machine

    @cached
    def pi(self) -> Sequence:
        """The stationary weight of state n, which is zero for n < start."""
        return Sequence((Weights(self._process, self._pattern),))

    def _formulas(self, n: sympy.Expr, number: int) -> list[Block]:
        name, _ = general_weight(self._numbering, n, number)
        weights = self._numbering.weights()
        return [
            *self._equations(name.func, self._numbering.weight(n), weights.__getitem__, n),
            *super()._formulas(n, number),
        ]


class MixedFamily(AnyFamily):
    """An infinite family of mixed states."""

    @property
    def _machine(self) -> Machine:
        return self._process.mixed_machine

    @property
    def is_transient(self) -> bool:
        """Whether the observer leaves these beliefs for good."""
        return Place(self._machine.runs.index(self._numbering.run), 0) in self._machine.transient

    def belief(self, n: Any = None) -> dict[Any, sympy.Expr]:
        """P(hidden state | history n), for n >= start."""
        model = self._process.recurrent
        belief = self._numbering.belief(
            model, free_variable(model.field, n, expressions.n, self.start)
        )
        return dict(zip(model.states, belief, strict=True))


def family_of(family: AnyFamily) -> tuple[Process, Pattern]:
    """The process that a family belongs to, and its histories."""
    return family._process, family._pattern
