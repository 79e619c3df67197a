"""The diagram of any model or machine, and its image in a notebook."""

from __future__ import annotations

import base64
import shutil

from exactcm import budget
from exactcm.budget import quickly
from exactcm.errors import Error
from exactcm.machines.bidirectional import Bidirectional
from exactcm.machines.machine import Machine
from exactcm.models.model import Model
from exactcm.render.diagrams import dot as dot_writer
from exactcm.render.diagrams import programs
from exactcm.render.diagrams.diagram import Builder, Capacity, Diagram, Sketch, Style
from exactcm.render.diagrams.of_machines import MachineDiagram, add_model
from exactcm.render.diagrams.of_pairs import add_bidirectional
from exactcm.render.sequences import is_small

#: What can be drawn.
Subject = Model | Machine | Bidirectional | Sketch

_NOTEBOOK = Capacity("notebook", states=20, transitions=32)
_NOTEBOOK_SECONDS = 3.0
_NOTEBOOK_LEGEND = 10
_NOTEBOOK_VALUE = 24


def describe(subject: Subject, capacity: Capacity, style: Style) -> Diagram:
    """The vertices, arrows and legend, before they are laid out."""
    if isinstance(subject, Sketch):
        subject.draw(builder := Builder(capacity, subject.parameters, style))
        return builder.diagram()
    model = subject if isinstance(subject, Model) else subject.model
    builder = Builder(capacity, model.field.names, style)
    if isinstance(subject, Model):
        add_model(builder, subject)
    elif isinstance(subject, Machine):
        MachineDiagram(builder, subject).add()
    else:
        add_bidirectional(builder, subject)
    return builder.diagram()


def _is_modest(subject: Subject) -> bool:
    """Whether its formulas are quick to write. A clock cannot interrupt that work."""
    if isinstance(subject, Sketch):
        return True
    if isinstance(subject, Bidirectional):
        return _is_modest(subject.forward) and _is_modest(subject.backward)
    if isinstance(subject, Model):
        model, size, runs, values = subject, subject.size, [], (p for *_, p in subject.edges())
    else:
        model, size, runs = subject.model, len(subject.singles), subject.runs
        values = (p for single in subject.singles for _, p in single.moves.values())
    return (
        size + len(runs) <= _NOTEBOOK.states
        and len(runs) <= 4
        and all(is_small(run.orbit.weights()) for run in runs)
        and all(model.field.size(p) <= _NOTEBOOK_VALUE for p in values)
    )


def notebook_html(subject: Subject) -> str | None:
    """The diagram as an image, or None if it is large or Graphviz is missing or fails."""
    if shutil.which("dot") is None or not _is_modest(subject):
        return None
    diagram = quickly(lambda: describe(subject, _NOTEBOOK, Style()))
    if diagram is None or len(diagram.legend) > _NOTEBOOK_LEGEND:
        return None
    try:
        with budget.limits(seconds=_NOTEBOOK_SECONDS):
            image = programs.from_dot(dot_writer.source(diagram), "svg")
    except Error:
        return None
    # As an image, and not inline, its text is safe from MathJax and its ids from other diagrams.
    data = base64.b64encode(image).decode()
    return f'<img alt="state diagram" src="data:image/svg+xml;base64,{data}">'
