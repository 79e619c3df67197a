"""One description of a result, written as text, LaTeX or HTML."""

from __future__ import annotations

import html as markup
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import sympy

from exactcm import budget
from exactcm.render import layout, printers
from exactcm.render.escaping import html_text, latex_text, terminal_text

_ROWS_TO_A_TABLE = 24
_WIDEST_SLASHED = 12


class Math(NamedTuple):
    """Notation of our own, in both forms."""

    text: str
    latex: str


class Defining(NamedTuple):
    """A formula that is shown here, and that later formulas may refer to by its name."""

    name: sympy.Expr
    value: sympy.Expr


#: A string is plain text. A list is a run of inlines.
Inline: TypeAlias = str | Math | Defining | sympy.Basic | sympy.MatrixBase | list[Any]


#: Between the sides of an equation that has only a right one.
NO_RELATION = Math("", "")


class Heading(NamedTuple):
    title: Inline


class Paragraph(NamedTuple):
    content: Inline


class Equation(NamedTuple):
    left: Inline
    right: Inline
    note: Inline = ""
    relation: Math = Math("=", "=")
    #: Names that the right side may use, and that are then defined below it.
    hints: Sequence[Defining] = ()
    is_definition: bool = False
    #: The first n for which a formula in n is meant.
    since: int = 0
    #: It gives the value of the equation before it, and may share its line.
    is_continued: bool = False


class Table(NamedTuple):
    header: Sequence[Inline]
    rows: Sequence[Sequence[Inline]]


Block = Heading | Paragraph | Equation | Table


def inline_text(item: Inline) -> str:
    if isinstance(item, list):
        return "".join(map(inline_text, item))
    if isinstance(item, Math):
        return terminal_text(item.text)
    if isinstance(item, sympy.MatrixBase):
        rows = (f"[{', '.join(map(printers.text, row))}]" for row in item.tolist())
        return f"[{', '.join(rows)}]"
    return terminal_text(item) if isinstance(item, str) else printers.text(item)


def inline_math(item: Inline) -> str:
    """For math mode."""
    if isinstance(item, list):
        return " ".join(map(inline_math, item))
    if isinstance(item, str):
        return f"\\text{{{latex_text(item)}}}" if item else ""
    return item.latex if isinstance(item, Math) else printers.latex(item)


def inline_latex(item: Inline) -> str:
    """For text mode."""
    if isinstance(item, sympy.Expr):
        return f"${compact(item)}$"
    if isinstance(item, list):
        return "".join(map(inline_latex, item))
    return latex_text(item) if isinstance(item, str) else f"${inline_math(item)}$"


def inline_html(item: Inline) -> str:
    if isinstance(item, list):
        return "".join(map(inline_html, item))
    if isinstance(item, str):
        return html_text(item)
    code = inline_math(item)
    # MathJax knows few text commands, so a name that needs one is shown in its plain form.
    if re.search(r"\\(text[ablgq]|ensure|tt|\$)", code):
        return html_text(inline_text(item))
    return f"\\(\\displaystyle {markup.escape(code)}\\)"


def _lead(blocks: Sequence[Block], place: int) -> str:
    """The word before a definition."""
    is_first = not getattr(blocks[place - 1], "is_definition", False)
    return "where" * (is_first and getattr(blocks[place], "is_definition", False))


def as_text(blocks: Sequence[Block]) -> str:
    """The blocks as plain text, for a terminal."""
    lines: list[str] = []
    for k, block in enumerate(blocks):
        if isinstance(block, Heading):
            title = inline_text(block.title)
            lines += [""] * bool(lines) + [title, "-" * len(title)]
        elif isinstance(block, Paragraph):
            lines.append(inline_text(block.content))
        elif isinstance(block, Equation):
            sides = (inline_text(block.left), block.relation.text, inline_text(block.right))
            lead = f"  {_lead(blocks, k):5} " * block.is_definition
            lines.append(
                f"  {lead}{' '.join(filter(None, sides))}  {inline_text(block.note)}".rstrip()
            )
        else:
            cells = [[inline_text(cell) for cell in row] for row in (block.header, *block.rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines += [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]
    return "\n".join(lines)


def _pieces(item: Inline, room: float) -> list[str]:
    if isinstance(item, sympy.Expr):
        return layout.pieces(item, room)
    return list(_words(item)) if layout.width(inline_math(item)) > room else [inline_math(item)]


def _aligned(first: str, rows: Sequence[str]) -> str:
    """Lines that continue one formula, the first of which follows `first`."""
    if len(rows) == 1:
        return f"{first} {rows[0]}".strip()
    body = " \\\\\n  &\\quad ".join(rows)
    return f"\\begin{{aligned}}[t]\n{first} & {body}\n\\end{{aligned}}"


def _equation(block: Equation, room: float, *values: Equation) -> str:
    """With any further values of its left side."""
    left = f"{inline_math(block.left)} {block.relation.latex} {{}}" if block.relation.latex else ""
    parts = _pieces(block.right, (room := room - layout.width(left) - 1))
    parts += [f"{x.relation.latex} {inline_math(x.right)}" for x in values]
    notes = [f"\\qquad {inline_math(x.note)}" for x in (block, *values) if inline_text(x.note)]
    rows = layout.lines(parts + notes, room)
    return _aligned(left if len(rows) > 1 else left.removesuffix(" {}"), rows)


def compact(item: Inline) -> str:
    """A short fraction stays on one line."""
    code = printers.Latex(is_flat=True).doprint(item) if isinstance(item, sympy.Expr) else ""
    is_short = code and r"\left" not in code and layout.width(code) < _WIDEST_SLASHED
    return code if is_short else inline_math(item)


def _arrays(block: Table, room: float) -> list[str]:
    """Wide cells are broken. A long table is cut into parts, which stand side by side as far as they fit."""
    lines = budget.timed_if_many([block.header, *block.rows], "writing a table")
    cells = [list(map(compact, row)) for row in lines]
    widths = [max(map(layout.width, column)) + 1 for column in zip(*cells, strict=True)]
    if sum(widths) > room:
        wide = [k for k, x in enumerate(widths) if x > room / len(widths)]
        share = (room - sum(widths) + sum(widths[k] for k in wide)) / len(wide) - 2
        for row, items in zip(cells[1:], block.rows, strict=True):
            for k in (k for k in wide if layout.width(row[k]) > share):
                row[k] = _aligned("", layout.lines(_pieces(items[k], share), share))
    top, *body = (" & ".join(r"\displaystyle " * (r"\frac" in x) + x for x in row) for row in cells)
    # A strut keeps each row clear of its neighbours.
    body = [
        x + (r" \rule[-1.2em]{0pt}{2.9em}" if r"\frac" in x else r" \rule{0pt}{1.15em}")
        for x in body
    ]
    height = sum((2.4 if r"\frac" in x else 1) * (1 + x.count("&\\quad")) for x in body)
    across = max(int((room + 1) / (sum(widths) + 1)), 1) if height > _ROWS_TO_A_TABLE / 2 else 1
    count = (
        math.ceil(len(body) / across / math.ceil(height / across / _ROWS_TO_A_TABLE)) if body else 1
    )
    start = f"\\begin{{array}}[t]{{{'l' * len(widths)}}}\n{top} \\\\[2pt] \\hline\n"
    parts = [
        start + " \\\\\n".join(body[k : k + count]) + "\n\\end{array}"
        for k in range(0, len(body), count)
    ]
    return [" \\quad ".join(parts[k : k + across]) for k in range(0, len(parts), across)]


def _displays(blocks: Sequence[Block], room: float) -> Iterator[Heading | Paragraph | str]:
    """Equations and tables as LaTeX. The value of a formula follows it, and definitions share lines."""
    rest = list(blocks)
    while rest:
        if isinstance(block := rest.pop(0), Table):
            yield from _arrays(block, room)
        elif not isinstance(block, Equation):
            yield block
        else:
            definitions = [block] * block.is_definition
            while rest and getattr(rest[0], "is_definition", False):
                definitions.append(cast(Equation, rest.pop(0)))
            if not block.is_definition:
                is_continued = rest and getattr(rest[0], "is_continued", False)
                yield _equation(
                    block, room, *([cast(Equation, rest.pop(0))] if is_continued else [])
                )
            codes = [_equation(x, room - 4) for x in definitions]
            for k, row in enumerate(layout.lines(codes, room - 4, r", \qquad ")):
                yield (r"\phantom{\text{where}} \quad " if k else r"\text{where} \quad ") + row


def _words(item: Inline) -> Iterator[str]:
    """A paragraph for math mode, in the pieces between which a line may end."""
    if isinstance(item, list):
        yield from (piece for part in item for piece in _words(part))
    else:
        yield from map(
            inline_math,
            re.findall(r".{1,24}(?: +|$)|\S+ *| +", item, re.DOTALL)
            if isinstance(item, str) and len(item) > 40
            else [item],
        )


def as_math(blocks: Sequence[Block]) -> str:
    """One formula, to stand between dollar signs or in an equation. It fits the width of an article."""
    lines: list[str] = []
    for part in _displays(blocks, layout.NARROW):
        lines += [part] if isinstance(part, str) else layout.lines(_words(part[0]), layout.NARROW)
    if len(lines) == 1:
        return lines[0]
    body = " \\\\[10pt]\n".join(f"\\displaystyle {line}" for line in lines)
    return f"\\begin{{array}}{{l}}\n{body}\n\\end{{array}}"


def as_latex(blocks: Sequence[Block], fitted: bool = False) -> str:
    """Paragraphs and displayed equations. They need amsmath and, if `fitted`, our preamble."""
    parts = []
    for part in _displays(blocks, layout.WIDE if fitted else layout.NARROW):
        if isinstance(part, Heading):
            # A section that fits on a page is not split.
            parts.append("\\filbreak" * fitted + f"\\subsection*{{{inline_latex(part.title)}}}")
        elif isinstance(part, Paragraph):
            parts.append(f"\n{inline_latex(part.content)}")
        else:
            parts.append(f"\\[ \\fitted{{{part}}} \\]" if fitted else f"\\[ {part} \\]")
    return "\n".join(parts).strip()


_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage[fleqn]{amsmath}
\usepackage{amssymb,graphicx}
\setlength{\mathindent}{1.5em}
\setcounter{MaxMatrixCols}{100}
\setlength{\parindent}{0pt}
\raggedbottom
\setlength{\parskip}{4pt}
\AtBeginDocument{\abovedisplayskip=5pt \belowdisplayskip=5pt \abovedisplayshortskip=5pt \belowdisplayshortskip=5pt}
\newsavebox{\measured}
\newcommand{\fitted}[1]{\sbox{\measured}{$\displaystyle #1$}%
  \ifdim\wd\measured>0.96\linewidth\resizebox{0.96\linewidth}{!}{\usebox{\measured}}\else\usebox{\measured}\fi}
"""


def as_document(blocks: Sequence[Block]) -> str:
    """A whole file for pdflatex, in which no formula is wider than the page."""
    return f"{_PREAMBLE}\\begin{{document}}\n{as_latex(blocks, fitted=True)}\n\\end{{document}}\n"


def as_html(blocks: Sequence[Block]) -> str:
    parts = []
    for k, block in enumerate(blocks):
        if isinstance(block, Heading):
            parts.append(f"<h4>{inline_html(block.title)}</h4>")
        elif isinstance(block, Paragraph):
            parts.append(f"<p>{inline_html(block.content)}</p>")
        elif isinstance(block, Equation):
            right = block.right
            if isinstance(right, sympy.Expr):
                rows = layout.lines(layout.pieces(right, layout.WIDE), layout.WIDE)
                right = Math(inline_text(right), _aligned("", rows))
            sides = [_lead(blocks, k), block.left, block.relation, right, block.note]
            line = " ".join(inline_html(x) for x in sides if x != "" and x != NO_RELATION)
            parts.append(f'<p style="margin-left:2em">{line}</p>')
        else:
            cells = (
                "".join(f"<{tag}>{inline_html(cell)}</{tag}>" for cell in row)
                for tag, row in (("th", block.header), *(("td", row) for row in block.rows))
            )
            parts.append("<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>")
    return "\n".join(parts)
