"""Expressions in n that remember where they came from, so that they can be solved again or proved.

An expression is a tuple in postfix order, of leaves and of the operators + - * /.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from math import comb
from typing import Any, NamedTuple, TypeVar

from exactcm.algebra.fields import QQ, Field, Scalar, common_field
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.machines.families import numbering
from exactcm.machines.process import Process
from exactcm.models.labels import Labels
from exactcm.models.words import Pattern
from exactcm.quantities.sources import assumptions, required

T = TypeVar("T")

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


class Words(NamedTuple):
    """The probabilities of a pattern's words, in a process or its reversal. None is any process."""

    process: Process | None
    alphabet: Labels
    pattern: Pattern
    reversed: bool = False

    @property
    def field(self) -> Field:
        return self.process.field if self.process else QQ

    @property
    def forward_pattern(self) -> Pattern:
        return self.pattern.reversed() if self.reversed else self.pattern

    def sequence(self) -> CFinite:
        if self.process is None:
            raise InvalidInput(
                "a probability in AnyProcess has no value; it can only be used in prove()"
            )
        return self.process.core.sequence(self.forward_pattern)


class Weights(NamedTuple):
    """The stationary weights of a family, which are zero before its start."""

    process: Process
    pattern: Pattern

    @property
    def field(self) -> Field:
        return self.process.field

    def sequence(self) -> CFinite:
        family = numbering(self.process.machine, self.pattern)
        return family.weights().shifted(-family.start) if family.start else family.weights()


class Derived(NamedTuple):
    """Any other sequence of a process: `function(process, *arguments)`."""

    process: Process
    function: Callable[..., CFinite]
    arguments: tuple[Any, ...]

    @property
    def field(self) -> Field:
        return self.process.field

    def sequence(self) -> CFinite:
        return self.function(self.process, *self.arguments)


def word_sequence(process: Process, pattern: Pattern) -> CFinite:
    """For `Derived`: the words of a generalised model or a mixture, with nothing else assumed of them."""
    return process.stated.sequence(pattern)


class Explicit(NamedTuple):
    """A sequence given by its matrix."""

    value: CFinite

    @property
    def field(self) -> Field:
        return self.value.field

    def sequence(self) -> CFinite:
        return self.value

    def substituted(self, values: Mapping[str, Any]) -> Explicit:
        move = Substitution.of(self.field, values)
        try:
            return Explicit(self.value.mapped(move, move.target))
        except ZeroDivisionError:
            raise InvalidModel("a coefficient of the sequence would divide by zero") from None


class Monomial(NamedTuple):
    """coefficient * n^degree * ratio^n."""

    field: Field
    coefficient: Scalar
    ratio: Scalar = 1
    degree: int = 0

    def sequence(self) -> CFinite:
        one = self.field.one
        result = CFinite.geometric(self.field, self.coefficient, self.ratio)
        if self.degree:
            # (1, n, n^2, ...) moves to (1, n + 1, (n + 1)^2, ...) by the binomial theorem.
            size = self.degree + 1
            pascal = [{j: one * comb(j, i) for j in range(i, size)} for i in range(size)]
            result *= CFinite(self.field, {0: one}, pascal, {self.degree: one})
        return result

    def substituted(self, values: Mapping[str, Any]) -> Monomial:
        move = Substitution.of(self.field, values)
        try:
            coefficient, ratio = (move(self.field.one * x) for x in (self.coefficient, self.ratio))
        except ZeroDivisionError:
            raise InvalidModel("a coefficient of the sequence would divide by zero") from None
        return Monomial(move.target, coefficient, ratio, self.degree)


class Impulse(NamedTuple):
    """One at n = `at`, and zero elsewhere."""

    at: int

    @property
    def field(self) -> Field:
        return QQ

    def sequence(self) -> CFinite:
        return CFinite.geometric(QQ, QQ.one, QQ.zero).shifted(-self.at)

    def substituted(self, values: Mapping[str, Any]) -> Impulse:
        return self


Leaf = Words | Weights | Derived | Explicit | Monomial | Impulse
Expression = tuple[Leaf | str, ...]


def leaves(expression: Expression) -> list[Leaf]:
    return [item for item in expression if not isinstance(item, str)]


def field_of_terms(expression: Expression) -> Field:
    return common_field(*(leaf.field for leaf in leaves(expression)))


def fold(expression: Any, leaf: Callable[[Any], T], combine: Callable[[str, T, T], T]) -> T:
    """Evaluate a postfix expression: `leaf` gives the value of a leaf, and `combine` applies an operator."""
    stack: list[T] = []
    for item in expression:
        if isinstance(item, str):
            right = stack.pop()
            stack[-1] = combine(item, stack[-1], right)
        else:
            stack.append(leaf(item))
    return stack[0]


def substituted(expression: Expression, values: Mapping[str, Any]) -> Expression:
    """Leaves that shared a process still do, so that it is solved once and a proof names one model."""
    moved: dict[int, Any] = {}

    def leaf(item: Any) -> Leaf:
        if not isinstance(item, Words | Weights | Derived):
            return item.substituted(values)
        if id(item.process) not in moved:
            moved[id(item.process)] = item.process and item.process.substituted(values)
        return item._replace(process=moved[id(item.process)])

    return tuple(item if isinstance(item, str) else leaf(item) for item in expression)


def evaluate(expression: Expression) -> CFinite:
    """The sequence of an expression with no division."""
    field = field_of_terms(expression)
    return fold(
        expression,
        lambda leaf: leaf.sequence().embedded(field),
        lambda op, a, b: OPERATORS[op](a, b),
    )


def as_fraction(expression: Expression, field: Field) -> tuple[CFinite, CFinite | None]:
    """A numerator and a denominator, with nothing cancelled. None stands for 1."""

    def times(f: Any, g: Any) -> Any:
        return f * g if f and g else f or g

    def combine(operator: str, left: Any, right: Any) -> tuple[CFinite, CFinite | None]:
        (a, b), (c, d) = left, right[::-1] if operator == "/" else right
        top = times(a, c) if operator in "*/" else OPERATORS[operator](times(a, d), times(c, b))
        return top, times(b, d)

    return fold(expression, lambda leaf: (leaf.sequence().embedded(field), None), combine)


def stays_bounded(expression: Expression) -> bool:
    """Whether every root that depends on parameters is known to lie inside the unit circle.

    That holds for probabilities, and for their products with powers of numbers of size at most 1.
    """
    for leaf in leaves(expression):
        if isinstance(leaf, Explicit) or assumptions([getattr(leaf, "process", None)]):
            return False
        if isinstance(leaf, Monomial):
            ratio = leaf.field.number(leaf.field.one * leaf.ratio)
            if ratio is None or abs(ratio) > 1:
                return False
    return True


def processes(expression: Expression) -> list[Process]:
    """The processes whose probabilities occur in the expression."""
    return [
        x.process
        for x in leaves(expression)
        if isinstance(x, Words | Weights | Derived) and x.process
    ]


def valid_region(expression: Expression, field: Field) -> list[Scalar]:
    """The functions that are positive where its models keep their generic shape. A group of one does."""
    own = (value for _, value in required(processes(expression), field))
    return list(dict.fromkeys([*own, *field.domain]))
