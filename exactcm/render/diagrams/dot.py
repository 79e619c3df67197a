"""Diagrams in the DOT language of Graphviz.

Graphviz lets the labels of loops and of long arrows overlap. So a small diagram carries the same
kind of layout as its TikZ form, and only a large one is left to `dot` to arrange.
"""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections import Counter
from itertools import count

import numpy as np
import sympy

from exactcm.render.diagrams import routing
from exactcm.render.diagrams.diagram import Capacity, Diagram, Label, raised
from exactcm.render.document import Inline, inline_text

CAPACITY = Capacity("DOT", states=1_000, transitions=4_000)

_MOST_ROUTED_ARROWS = 80
_POINTS_PER_CM = 72 / 2.54
#: In centimetres at 10 points, for the widest of the usual serif fonts.
_CHARACTER = 0.225
_LINE = 0.42
_ARROWHEAD = 0.24
_LEGEND_WIDTH = 100


def _text(item: Inline) -> str:
    """Formulas lose Python's stars. Names are left as they are."""
    if isinstance(item, list):
        return "".join(map(_text, item))
    if not isinstance(item, sympy.Expr):
        return inline_text(item)
    return raised(inline_text(item).replace("**", "^")).replace("*", "·")


def _width(text: str) -> float:
    def share(character: str) -> float:
        if character in " |()[]/·-.,'ijl":
            return 0.55
        if character in "+=≈mwMW%@" or unicodedata.east_asian_width(character) == "W":
            return 1.55
        return 1.2 if character.isupper() else 1.0

    return _CHARACTER * sum(map(share, text))


def _quoted(lines: list[str], end: str = "") -> str:
    """Graphviz reads both backslash escapes and HTML entities in a label."""
    escaped = (re.sub(r'[\\"]', r"\\\g<0>", line).replace("&", "&amp;") for line in lines)
    return '"' + (end or r"\n").join(escaped) + end + '"'


def _label(label: Label) -> str:
    chance = [] if label.probability is None else [" | ", label.probability]
    return _text([label.symbol, chance, [" [", label.aside, "]"] if label.aside else []])


def _legend(diagram: Diagram) -> list[str]:
    rows = []
    for left, right, note, relation, *_ in diagram.legend:
        line = _text([left, " ", relation, " ", right, "    ", note])
        rows += textwrap.wrap(line, _LEGEND_WIDTH, subsequent_indent=" " * 8)
    return rows


def _at(point: complex) -> str:
    return f"{point.real * _POINTS_PER_CM:.1f},{point.imag * _POINTS_PER_CM:.1f}"


def _spline(first: complex, controls: tuple[complex, complex], tip: complex) -> str:
    """Graphviz ends the curve at the base of the arrowhead."""
    back = (controls[1] - tip) / abs(controls[1] - tip) * _ARROWHEAD
    knots = (tip, first, controls[0], controls[1] + back / 2, tip + back)
    return f'pos="e,{" ".join(map(_at, knots))}"'


def _columns(diagram: Diagram) -> dict[int, int]:
    """A column for each state, breadth first, and apart from those of its neighbours.

    Left alone, `dot` lays the states along a depth-first path, and most arrows then cross most columns.
    """
    leaving: list[list[int]] = [[] for _ in diagram.nodes]
    touching: list[set[int]] = [set() for _ in diagram.nodes]
    for arrow in diagram.arrows:
        leaving[arrow.source].append(arrow.target)
        touching[arrow.source].add(arrow.target)
        touching[arrow.target].add(arrow.source)
    columns: dict[int, int] = {}
    for root in range(len(diagram.nodes)):
        queue = [(root, 0)]
        for state, least in queue:
            if state not in columns:
                taken = {columns.get(other) for other in touching[state]}
                columns[state] = next(x for x in count(least) if x not in taken)
                queue += [(target, columns[state] + 1) for target in leaving[state]]
    return columns


def source(diagram: Diagram) -> str:
    names = [_text(node.label) if node.label else "⋯" for node in diagram.nodes]
    labels = [[_label(label) for label in arrow.labels] for arrow in diagram.arrows]
    halves, is_round = routing.node_sizes(diagram, list(map(_width, names)))
    sizes = [complex(max(map(_width, rows), default=0), _LINE * len(rows)) for rows in labels]
    is_routed = len(diagram.arrows) <= _MOST_ROUTED_ARROWS
    layout = routing.layout(diagram, halves, np.array(sizes) / 2, is_round) if is_routed else None

    columns = {} if layout else _columns(diagram)
    # Arrows between tall columns are steep, and need a wider gap.
    gap = max([5, *Counter(columns.values()).values()]) / 10

    font = 'fontname="serif", fontsize=10'
    lines = [
        f"graph [{'layout=nop2' if layout else f'rankdir=LR, ranksep={gap}'}, pad=0.1, {font}]",
        f"node [shape={'circle' if is_round else 'box, style=rounded'}, margin=0, {font}]",
        f"edge [arrowsize=0.6, {font}]",
    ]
    for i, (node, name, half) in enumerate(zip(diagram.nodes, names, halves, strict=True)):
        size = f"width={half.real / 1.27:.2f}, height={half.imag / 1.27:.2f}"
        style = [f"label={_quoted([name])}", size]
        style += ["shape=none"] * (not node.label) + ['style="rounded,dashed"'] * node.is_transient
        style += [f'pos="{_at(layout.centres[i])}"'] if layout else []
        lines.append(f"s{i} [{', '.join(style)}]")
        if node.is_start and layout:
            tip = layout.centres[i] - half.real
            lines.append(f'start [shape=point, width=0.01, pos="{_at(tip - 0.55)}"]')
            lines.append(f"start -> s{i} [{_spline(tip - 0.55, (tip - 0.5, tip - 0.3), tip)}]")
        elif node.is_start:
            lines += ["start [shape=point, width=0.01]", f"start -> s{i}"]
    for k, (arrow, rows) in enumerate(zip(diagram.arrows, labels, strict=True)):
        style = [f"label={_quoted(rows)}"]
        if layout:
            controls, curve, place, _ = layout.routes[k]
            style += [f'lp="{_at(place)}"', _spline(curve[0], tuple(controls), curve[-1])]
        else:
            span = columns[arrow.target] - columns[arrow.source]
            style.append(f"minlen={span}" if span > 0 else "constraint=false")
        lines.append(f"s{arrow.source} -> s{arrow.target} [{', '.join(style)}]")
    if rows := _legend(diagram):
        text = _quoted(rows, r"\l")
        if layout:
            low, high = layout.corners
            place = complex((low + high).real / 2, low.imag - 0.4 - _LINE * len(rows) / 2)
            lines.append(f'legend [shape=none, label={text}, pos="{_at(place)}"]')
        else:
            lines.append(f"label={text}")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"
