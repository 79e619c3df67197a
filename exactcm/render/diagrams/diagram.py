"""One description of a state diagram, from which both TikZ and DOT are written."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import sympy

from exactcm.errors import LimitExceeded
from exactcm.render import printers
from exactcm.render.document import Equation, Inline, Math

_LONGEST_LABEL = 14
_LONGEST_NUMERATOR = 100
_LONGEST_FORMULA = 1_000
_LONGEST_NAME = 200
_RAISED = str.maketrans("0123456789+-mn", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ᵐⁿ", " ")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_POWER = re.compile(r"\^(?:([0-9]+|[mn])\b|\(([-+ 0-9mn]+)\))")


class Vertex(NamedTuple):
    """A state or, with no label, an ellipsis. `cell` is a column and a row, in a family."""

    label: Math | None
    cell: tuple[int, int] | None = None
    is_transient: bool = False
    is_start: bool = False


class Label(NamedTuple):
    """One transition. `aside` says where it leads, if the arrow alone does not."""

    symbol: Math
    probability: Math | sympy.Expr | None
    aside: Math | None = None


class Arrow(NamedTuple):
    """Every transition from one node to another."""

    source: int
    target: int
    labels: tuple[Label, ...]


class Diagram(NamedTuple):
    nodes: tuple[Vertex, ...]
    arrows: tuple[Arrow, ...]
    legend: tuple[Equation, ...]


class Style(NamedTuple):
    """The options of `cm.tikz` and `cm.dot`."""

    first: int = 3
    probabilities: bool = True
    digits: int | None = None


class Capacity(NamedTuple):
    """The most states and transitions that one kind of output can show."""

    name: str
    states: int
    transitions: int

    def require(self, states: int, transitions: int = 0) -> None:
        for what, count in (("states", states), ("transitions", transitions)):
            if count > (most := getattr(self, what)):
                raise LimitExceeded(
                    f"a {self.name} diagram holds at most {most:,} {what}, and this one needs "
                    f"{count:,} or more; print the object, or use cm.latex(), for a table"
                )


def raised(text: str) -> str:
    """Powers as superscripts, where Unicode has them."""
    return _POWER.sub(lambda power: (power[1] or power[2]).translate(_RAISED), text)


def length(formula: sympy.Expr) -> int:
    """About how many characters it takes, once typeset."""
    return sum(character not in " *" for character in printers.text(formula))


def is_short(formula: sympy.Expr) -> bool:
    return length(formula) <= _LONGEST_LABEL


def fits_legend(formula: sympy.Expr) -> bool:
    return length(formula) <= _LONGEST_FORMULA


class Builder:
    """Collects nodes and transitions. A formula too long for an arrow goes to the legend."""

    def __init__(self, capacity: Capacity, taken: Iterable[str], style: Style) -> None:
        self.capacity, self.style = capacity, style
        self._index: dict[Hashable, int] = {}
        self._nodes: list[Vertex] = []
        self._labels: dict[tuple[int, int], list[Label]] = {}
        self._states = self._transitions = 0
        self.legend: list[Equation] = []
        self._names: dict[tuple[sympy.Expr, str], Math] = {}
        used = {name.rstrip("0123456789").partition("_")[0] for name in taken}
        self._letter = next((x for x in "wuvfg" if x not in used), "w" + "'" * len(used))

    def __contains__(self, key: Hashable) -> bool:
        return key in self._index

    def node(self, key: Hashable, node: Vertex) -> None:
        if node.label:
            self._states += 1
            self.capacity.require(self._states)
            _require_name(node.label)
        self._index[key] = len(self._nodes)
        self._nodes.append(node)

    def arrow(self, source: Hashable, target: Hashable, label: Label | None = None) -> None:
        labels = self._labels.setdefault((self._index[source], self._index[target]), [])
        if label:
            self._transitions += 1
            self.capacity.require(self._states, self._transitions)
            _require_name(label.symbol)
            labels.append(label)

    def named(self, formula: sympy.Expr, arguments: str = "", note: Inline = "") -> Math:
        """The name that the legend gives to a formula, without its arguments."""
        if (formula, arguments) in self._names:
            return self._names[formula, arguments]
        if not fits_legend(formula):
            raise LimitExceeded(
                f"a probability has {length(formula):,} characters, and a diagram holds at most "
                f"{_LONGEST_FORMULA:,}; give the parameters values and round with `digits`, or "
                "leave the probabilities out"
            )
        k = len(self._names) + 1
        name = Math(self._letter + str(k).translate(_LOWERED), f"{self._letter}_{{{k}}}")
        self._names[formula, arguments] = name
        place, right = len(self.legend), formula
        top, bottom = sympy.fraction(formula)
        if max(length(top), length(bottom)) > _LONGEST_NUMERATOR and not bottom.is_number:
            # A fraction cannot be broken across lines, but its two parts can.
            a, b = (called(self.named(part, arguments), arguments) for part in (top, bottom))
            right = Math(f"{a.text} / {b.text}", f"{a.latex} / {b.latex}")
        self.legend.insert(place, Equation(called(name, arguments), right, note))
        return name

    def diagram(self) -> Diagram:
        arrows = (Arrow(*ends, tuple(labels)) for ends, labels in self._labels.items())
        return Diagram(tuple(self._nodes), tuple(arrows), tuple(self.legend))


class Sketch(NamedTuple):
    """A subject that draws itself."""

    parameters: tuple[str, ...]
    draw: Callable[[Builder], None]


def called(name: Math, arguments: str) -> Math:
    """A name applied to its arguments, such as w(n)."""
    return Math(*(f"{form}({arguments})" for form in name)) if arguments else name


def _require_name(name: Math) -> None:
    if len(name.text) > _LONGEST_NAME:
        raise LimitExceeded(
            f"a name has {len(name.text):,} characters, and a diagram holds at most {_LONGEST_NAME}"
        )
