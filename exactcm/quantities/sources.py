"""What a quantity was computed from, so that it can be solved again at special values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar
from exactcm.quantities.terms import Interval, Terms

#: From a width to proved bounds.
Enclosing = Callable[[mpq], Interval]


class WholeNumber(str):
    """The name of a constraint that must also be a whole number, as the size of a group must."""


class Source(Protocol):
    """What a measure is taken of: a model, with or without parameters."""

    @property
    def field(self) -> Field: ...

    def constraints(self) -> dict[Scalar, str]:
        """Functions that are non-negative exactly where the model is valid, each with its name.

        The model keeps its generic shape where all of them are positive.
        """

    def substituted(self, values: Mapping[str, Any]) -> Source:
        """The model with some parameters replaced. Raises InvalidModel if it is none."""

    def summary(self) -> str:
        """A few words on the structure, for the description of a special case."""


def sizes(sources: Iterable[Source], field: Field) -> list[Scalar]:
    """The constraints that must also be whole numbers. Each is a size less one."""
    pairs = ((s, x, name) for s in sources for x, name in s.constraints().items())
    return [s.field.embed(x, field) for s, x, name in pairs if isinstance(name, WholeNumber)]


def required(sources: Iterable[Source], field: Field) -> Iterator[tuple[str, Scalar]]:
    """The named constraints, with each size as itself. So all are positive where the shape is generic."""
    for source in sources:
        for x, name in source.constraints().items():
            yield name, source.field.embed(x, field) + isinstance(name, WholeNumber)


def borders(source: Any) -> list[Scalar]:
    """Where one of these is negative, the model may be valid, but its formulas are not."""
    recipe, field = getattr(source, "recipe", None), source.field
    return [*field.branches, *(field.domain if recipe and recipe.outlives_domain else ())]


def assumptions(sources: Iterable[Any]) -> tuple[str, ...]:
    """The sentences that say what is taken on trust about these sources, each once."""
    return tuple(dict.fromkeys(x for source in sources for x in getattr(source, "assumptions", ())))


class Measure(NamedTuple):
    """A function from sources to terms, with its other arguments."""

    function: Callable[..., Terms]
    arguments: tuple[Any, ...] = ()
    #: With parameters, its formula may be too large to find, though each point is easy.
    grows: bool = False
    #: For some sources, a way to its digits that does not need its terms. It takes the same arguments.
    shortcut: Callable[..., Enclosing | None] | None = None

    def __call__(self, source: Source) -> Terms:
        return self.function(source, *self.arguments)
