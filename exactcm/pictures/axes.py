"""What the plots share: matplotlib, which is imported on first use, and its text."""

from __future__ import annotations

import textwrap
from contextlib import suppress
from typing import Any

from exactcm.api.base import assumed_by
from exactcm.errors import InvalidInput, library
from exactcm.render.document import Math
from exactcm.render.escaping import terminal_text
from exactcm.render.printers import latex_name

_TITLE_WIDTH = 48


def module(name: str) -> Any:
    """A module of matplotlib, or an error that says how to install it."""
    return library(f"matplotlib.{name}", "a plot")


def check(ax: Any) -> None:
    """Refuse a missing matplotlib, or an `ax` of the wrong type, before any long computation."""
    kind = module("axes").Axes
    if ax is not None and not isinstance(ax, kind):
        raise InvalidInput(f"ax must be matplotlib axes, not a value of type {type(ax).__name__}")


def given_or_new(ax: Any, projection: str | None = None) -> Any:
    if ax is not None:
        return ax
    figure = module("pyplot").figure(figsize=(5.2, 3.8), layout="constrained")
    return figure.add_subplot(projection=projection)


def literal(name: object) -> str:
    """A user's name, safe from mathtext. A legend would drop a name that begins with _."""
    text = terminal_text(str(name)).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def typeset(name: Math) -> str:
    """As a formula, if mathtext knows its commands, and otherwise as text."""
    code = f"${name.latex}$"
    if code.count("$") == 2:
        with suppress(ValueError):
            module("mathtext").MathTextParser("path").parse(code)
            return code
    return literal(name.text)


def parameter(name: str) -> str:
    """The label of a parameter's axis."""
    return typeset(Math(name, latex_name(name)))


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(module("ticker").MaxNLocator(integer=True))


def note(ax: Any, text: str) -> None:
    """One more line above the axes."""
    ax.set_title("\n".join(filter(None, [ax.get_title(), text])))


def note_assumptions(ax: Any, *results: Any) -> None:
    """A plot says what it takes on trust, as every other display does."""
    for text in assumed_by(*results):
        note(ax, textwrap.fill(text, _TITLE_WIDTH))
