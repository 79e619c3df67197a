"""A family of causal states, numbered by the n of a pattern."""

from __future__ import annotations

from typing import NamedTuple

import sympy

from exactcm import budget
from exactcm.algebra.closed_forms import closed_form, ratio
from exactcm.algebra.sequences import CFinite
from exactcm.beliefs.orbits import Orbit
from exactcm.errors import InvalidInput
from exactcm.machines.machine import Machine, Run
from exactcm.models.labels import listed
from exactcm.models.model import Model
from exactcm.models.words import Pattern, Word, pattern_text


class Numbering(NamedTuple):
    """The histories of `pattern` with n >= start lead to the family's members from `skipped` on."""

    run: Run
    pattern: Pattern
    start: int
    skipped: int = 0

    def weights(self, word: Word = ()) -> CFinite:
        """From n = start on: each state's weight, times the probability that `word` follows."""
        weights = self.run.orbit.weights(word)
        return weights.shifted(self.skipped) if self.skipped else weights

    def weight(self, n: sympy.Expr) -> sympy.Expr:
        """The weight of state n, in closed form."""
        f = self.weights()
        return closed_form(f.field, f.generating_function, n, self.start)

    def transition(self, symbol: int, n: sympy.Expr) -> sympy.Expr:
        """P(symbol | state n), in closed form."""
        return ratio(self.weights((symbol,)), self.weights(), n, self.start)

    def belief(self, model: Model, n: sympy.Expr) -> list[sympy.Expr]:
        """The probability of each of the model's hidden states after history n, in closed form."""
        prefix, block, suffix = self.pattern
        orbit = Orbit(
            model, model.after(model.stationary, prefix + block * self.start), block, suffix
        )
        states = budget.timed(range(model.size), "the belief of a family's member")
        parts = (orbit.sequence({i: model.field.one}) for i in states)
        return [ratio(part, orbit.weights(), n, self.start) for part in parts]


def numberings(machine: Machine) -> list[Numbering]:
    return [
        Numbering(run, *named) for run, named in zip(machine.runs, machine.patterns, strict=True)
    ]


def numbering(machine: Machine, pattern: Pattern) -> Numbering:
    """The family that the pattern's histories reach, from the first n on which all of them fix the state."""
    own = numberings(machine)
    for family in own:
        if family.pattern == pattern:
            return family
    far = len(machine.singles) + machine.model.size + 2
    places, start = machine.follow_pattern(pattern, far + 2), far + 1
    if (last := places[start]) and last.family is not None:
        while start and places[start - 1] == (earlier := last._replace(number=last.number - 1)):
            start, last = start - 1, earlier
        prefix, block, suffix = pattern
        if start <= far and machine.always_synchronises(prefix + block * far, block, suffix):
            return Numbering(machine.runs[last.family or 0], pattern, start, last.number)
    alphabet = machine.model.alphabet
    texts = [pattern_text(family.pattern, alphabet) for family in own]
    raise InvalidInput(
        f"the histories {pattern_text(pattern, alphabet)!r} are not a family of distinct causal "
        "states; "
        + (f"the families are {listed(texts)}" if texts else "the machine is finite")
        + ", and sequence() gives the probabilities of any pattern"
    )
