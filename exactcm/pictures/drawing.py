"""Diagrams of models and machines: as TikZ and as DOT."""

from __future__ import annotations

from typing import Any

from exactcm.algebra.parsing import wrong_type
from exactcm.api.base import drawn, whole_number
from exactcm.errors import InvalidInput
from exactcm.render.diagrams import dot as dot_writer
from exactcm.render.diagrams import tikz as tikz_writer
from exactcm.render.diagrams.describing import describe
from exactcm.render.diagrams.diagram import Capacity, Diagram, Style
from exactcm.render.printers import unambiguous

_MOST_DIGITS = 20


def described(value: Any, capacity: Capacity, style: Style) -> Diagram:
    """The diagram of a public object, once the options have been checked."""
    if (subject := drawn(value)) is None:
        raise wrong_type(
            value,
            "an HMM, an EpsilonMachine, MixedStates, a BidirectionalMachine, a Transducer, a Renewal or a SemiMarkov",
        )
    whole_number(style.first, "first", 1)
    if style.digits is not None and whole_number(style.digits, "digits", 1) > _MOST_DIGITS:
        raise InvalidInput(f"digits must be at most {_MOST_DIGITS}, not {style.digits}")
    return describe(subject, capacity, style)


@unambiguous
def tikz(
    x: Any,
    document: bool = False,
    *,
    first: int = 3,
    probabilities: bool = True,
    digits: int | None = None,
) -> str:
    r"""The state diagram of a model or machine, as a tikzpicture or as a whole file for pdflatex.

    It needs only \usepackage{amsmath,tikz}. Arrows read "symbol | probability". A family shows its
    `first` members and its member n. `digits` rounds the probabilities that are numbers. It holds at
    most 64 states and 160 transitions.

    >>> print(cm.tikz(cm.catalog.even()))
    % Needs \usepackage{amsmath,tikz}
    \begin{tikzpicture}...
    \end{tikzpicture}
    """
    diagram = described(x, tikz_writer.CAPACITY, Style(first, probabilities, digits))
    return tikz_writer.page(diagram) if document else tikz_writer.picture(diagram)


def dot(x: Any, *, first: int = 3, probabilities: bool = True, digits: int | None = None) -> str:
    """The state diagram in Graphviz's DOT language, with the options of `tikz`.

    It holds at most 1,000 states and 4,000 transitions.

    >>> print(cm.dot(cm.catalog.even()))
    digraph {...s0 -> s1 [label="1 | 1 - p", ...}
    """
    style = Style(first, probabilities, digits)
    return dot_writer.source(described(x, dot_writer.CAPACITY, style))
