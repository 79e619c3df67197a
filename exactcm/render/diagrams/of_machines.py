"""Models and machines as descriptions of diagrams."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import sympy

from exactcm.algebra import expressions
from exactcm.algebra.expressions import free_variable, to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.errors import InvalidInput
from exactcm.machines.families import Numbering, numberings
from exactcm.machines.machine import Machine, Place
from exactcm.models.channels import Channel
from exactcm.models.labels import Labels
from exactcm.models.model import Model
from exactcm.models.words import read_word, word_text
from exactcm.render import notation
from exactcm.render.diagrams import diagram
from exactcm.render.diagrams.diagram import Builder, Label, Vertex, called, is_short, raised
from exactcm.render.document import Math
from exactcm.render.sequences import is_small


def probability(builder: Builder, field: Field, value: Scalar) -> Any:
    """What an arrow shows of its probability: nothing, the formula, a name for it, or a decimal."""
    if not (style := builder.style).probabilities:
        return None
    formula = to_sympy(field, value)
    if style.digits is None or not formula.is_Rational or formula.is_Integer:
        return formula if is_short(formula) else builder.named(formula)
    decimal = formula.evalf(style.digits)
    text = str(decimal)
    if sympy.Rational(text) == formula and "e" not in text:
        return notation.plain(text.rstrip("0"))
    mantissa, _, exponent = text.partition("e")
    power = rf" \cdot 10^{{{exponent}}}" if exponent else ""
    return Math(f"≈{text}", rf"{{\approx}}{mantissa}{power}")


def _history(name: Math, alphabet: Labels) -> Math:
    """With superscripts, unless these could be mistaken for part of a symbol."""
    is_plain = all(symbol.isascii() and "^" not in symbol for symbol in alphabet.position)
    return name._replace(text=raised(name.text)) if is_plain else name


def state_name(machine: Machine, place: Place) -> Math:
    """The label of a causal state. The number of a family's member may be a formula."""
    alphabet = machine.model.alphabet
    if place.family is not None:
        pattern, start = machine.patterns[place.family]
        index = str(start + place.number).replace(" ", "")
        return _history(notation.pattern(pattern, alphabet, index), alphabet)
    name = str(machine.names[place.number])
    if not machine.is_given:
        with suppress(InvalidInput):
            if word_text(word := read_word(name, alphabet), alphabet) == name:
                return _history(notation.word(word, alphabet), alphabet)
    return notation.label(name)


def add_model(builder: Builder, model: Model, names: list[Math] | None = None) -> None:
    builder.capacity.require(model.size, sum(len(row) for T in model.matrices for row in T))
    recurrent = {i for members in model.closed_classes for i in members}
    for i, name in enumerate(names or map(notation.label, model.states)):
        builder.node(i, Vertex(name, is_transient=i not in recurrent))
    for i, j, x, p in model.edges():
        chance = probability(builder, model.field, p)
        builder.arrow(i, j, Label(notation.label(model.alphabet[x]), chance))


def add_mixture(builder: Builder, model: Model) -> None:
    """Arrows from one more vertex give the probability of starting in each state."""
    add_model(builder, model)
    builder.node(model.size, Vertex(notation.label("mixture"), is_transient=True))
    for i, p in model.stationary.items():
        chance = probability(builder, model.field, p)
        builder.arrow(model.size, i, Label(notation.label("start"), chance))


def add_channel(builder: Builder, channel: Channel) -> None:
    """Arrows read "input → output | probability"."""
    builder.capacity.require(len(channel.states), sum(map(len, channel.rows)))
    recurrent = {i for members in channel.probed().closed_classes for i in members}
    for i, name in enumerate(channel.states):
        builder.node(i, Vertex(notation.label(name), is_transient=i not in recurrent))
    for i, j, x, y, p in channel.edges():
        read, given = notation.label(channel.inputs[x]), notation.label(channel.outputs[y])
        both = Math(f"{read.text} → {given.text}", rf"{read.latex} \to {given.latex}")
        builder.arrow(i, j, Label(both, probability(builder, channel.field, p)))


def _general(family: Numbering, symbol: int, n: sympy.Symbol, hidden: int) -> tuple[Any, int]:
    """The probability that member n emits the symbol, and the least n for which the formula holds.

    Corrections for the members before `hidden` are dropped, since those are drawn one by one.
    """
    formula, least = family.transition(symbol, n), family.start
    for delta in formula.atoms(sympy.KroneckerDelta):
        at = int((delta.args[0] + delta.args[1]).subs(n, 0))
        if n in delta.args and at < hidden:
            formula, least = formula.xreplace({delta: 0}), max(least, at + 1)
    return formula, least


class MachineDiagram:
    """Each family is a row: its first members, an ellipsis, member n and another ellipsis."""

    def __init__(self, builder: Builder, machine: Machine) -> None:
        self.builder, self.machine, self.model = builder, machine, machine.model
        builder.capacity.require(len(machine.singles) + len(machine.runs))
        self.families = numberings(machine)
        self.n = free_variable(self.model.field, None, expressions.n)
        # A member that is entered from outside its row must be drawn.
        entered = [place for single in machine.singles for place, _ in single.moves.values()]
        entered += [place for run in machine.runs for place in run.moves.values()]
        self.shown = [builder.style.first] * len(self.families)
        for family, number, relative in filter(None, [*entered, machine.start]):
            if family is not None and not relative:
                self.shown[family] = max(self.shown[family], number + 1)

    def _state(self, place: Place, cell: tuple[int, int] | None = None) -> None:
        machine = self.machine
        passing = (place if place.family is None else Place(place.family, 0)) in machine.transient
        node = Vertex(state_name(machine, place), cell, passing, place == machine.start)
        self.builder.node(place, node)

    def _last(self, row: int) -> Place:
        return Place(row, self.n - self.families[row].start)

    def _arrow(self, source: Place, symbol: int, chance: Any) -> None:
        target = self.machine.move(source, symbol)
        assert target is not None
        label = Label(notation.label(self.model.alphabet[symbol]), chance)
        if target in self.builder:
            return self.builder.arrow(source, target, label)
        assert target.family is not None
        if target != source._replace(number=source.number + 1):
            label = label._replace(aside=notation.joined("to ", state_name(self.machine, target)))
        ahead = sympy.sympify(target.number - self._last(target.family).number)
        beyond = bool(ahead.is_number and ahead > 0)
        self.builder.arrow(source, (target.family, "after" if beyond else "before"), label)

    def _chances(self, row: int, symbol: int) -> list[Any]:
        """For each first member, and for member n. A member that cannot emit the symbol has 0."""
        builder, family, n, field = self.builder, self.families[row], self.n, self.model.field
        orbit, count = self.machine.runs[row].orbit, self.shown[row]
        values = [orbit.weights((symbol,))[k] / orbit.weights()[k] for k in range(count)]
        if not builder.style.probabilities:
            return [*(None if value else 0 for value in values), None]
        name, least, last = None, 0, None
        if is_small(orbit.weights()):
            last, least = _general(family, symbol, n, family.start + count)
        if last is None or not diagram.fits_legend(last):
            given = notation.joined(Math(" | ", r"\mid"), state_name(self.machine, self._last(row)))
            emitted = notation.label(self.model.alphabet[symbol])
            last = notation.applied(notation.plain("P"), emitted, given)
        elif not is_short(last):
            name = builder.named(last, n.name, notation.from_on(n, least))
            last = called(name, n.name)
        chances: list[Any] = []
        for k, value in enumerate(values, family.start):
            is_rounded = builder.style.digits and field.number(value) is not None
            if name and k >= least and not is_rounded and not is_short(to_sympy(field, value)):
                chances.append(called(name, str(k)))
            else:
                chances.append(probability(builder, field, value) if value else 0)
        return [*chances, last]

    def add(self) -> None:
        builder, machine = self.builder, self.machine
        for i in range(len(machine.singles)):
            self._state(Place(None, i))
        for row, count in enumerate(self.shown):
            for k in range(count):
                self._state(Place(row, k), (k, row))
            builder.node((row, "before"), Vertex(None, (count, row)))
            self._state(self._last(row), (count + 1, row))
            builder.node((row, "after"), Vertex(None, (count + 2, row)))
        for i, single in enumerate(machine.singles):
            for x, (_, p) in sorted(single.moves.items()):
                self._arrow(Place(None, i), x, probability(builder, self.model.field, p))
        for row, run in enumerate(machine.runs):
            members = [*(Place(row, k) for k in range(self.shown[row])), self._last(row)]
            for x in sorted(run.moves):
                for place, chance in zip(members, self._chances(row, x), strict=True):
                    if chance != 0:
                        self._arrow(place, x, chance)
            if Place(row, 1, relative=True) in run.moves.values():
                builder.arrow((row, "before"), self._last(row))
