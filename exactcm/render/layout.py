"""Breaking LaTeX into lines that fit a page. Widths are estimates, in ems."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import sympy

from exactcm.render.ordering import as_quotient, signed_terms
from exactcm.render.printers import LATEX_SIGNS, Latex, needs_a_dot

#: The text of a plain article is 34.5 ems wide, and that of our own document 47.
NARROW, WIDE = 33.0, 45.0
_LONGEST_MEASURED = 10_000
_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\}(?:\[t\])?(?:\{l+\})?|\\[A-Za-z]+|\\.|.", re.DOTALL)
_WIDTHS = {
    **dict.fromkeys(["+", "-", r"\pm", r"\mp"], 1.22),
    **dict.fromkeys(["=", r"\approx", r"\ge", r"\in", r"\ne", r"\sum", r"\int"], 1.4),
    **dict.fromkeys([r"\log", r"\ln", r"\cos", r"\sin", r"\sqrt", r"\quad", r"\infty"], 1.2),
    **dict.fromkeys(
        [r"\left", r"\right", r"\,", r"\;", r"\Bigl", r"\Bigr", r"\bigl", r"\bigr"], 0.2
    ),
    **dict.fromkeys(
        [r"\mathrm", r"\mathit", r"\mathtt", r"\mathbf", r"\displaystyle", r"\!", " ", "\n"], 0
    ),
    **dict.fromkeys("()[].,", 0.37),
    r"\qquad": 2,
}


def _groups(tokens: Iterator[str], is_text: bool = False) -> float:
    """The width up to the brace or the end that closes a group. One with rows and columns is a table."""

    def argument(is_text: bool = False) -> float:
        token = next((x for x in tokens if x != " "), "}")
        return _groups(tokens, is_text) if token == "{" else 0.55

    rows = [[0.0]]
    for token in tokens:
        if token == "}" or token.startswith(r"\end"):
            break
        if token in ("&", "\\\\"):
            rows[-1].append(1.0) if token == "&" else rows.append([0.0])
        elif token == "{" or token.startswith(r"\begin"):
            rows[-1][-1] += _groups(tokens, is_text) + 1.5 * (
                "pmatrix" in token or "cases" in token
            )
        elif token == r"\frac":
            rows[-1][-1] += max(argument(), argument()) + 0.4
        elif token in "^_" or token == r"\text":
            rows[-1][-1] += argument(True) if token == r"\text" else 0.6 * argument()
        else:
            rows[-1][-1] += (
                0.47 if is_text else _WIDTHS.get(token, 0.8 if token.isupper() else 0.53)
            )
    columns = range(max(map(len, rows)))
    return sum(max(row[k] for row in rows if k < len(row)) for k in columns)


def width(code: str) -> float:
    return _groups(iter(_TOKEN.findall(code)))


def _taken(code: str) -> float:
    """The width of a part of a formula. One that runs to pages fits no line, and is not measured."""
    return width(code) if len(code) <= _LONGEST_MEASURED else 2 * WIDE


def _wrapped(before: str, pieces: list[str], after: str) -> list[str]:
    pieces[0] = before + pieces[0]
    pieces[-1] += after
    return pieces


def _pieces(printer: Latex, node: Any, room: float, is_factor: bool = False) -> list[str]:
    """The formula as one piece if it fits, or else cut between its terms and factors."""
    whole = printer.product([node], is_factor)
    if _taken(whole) <= room or not isinstance(node, sympy.Expr):
        return [whole]
    if node.is_Add:
        terms = signed_terms(printer.doprint, node)
        parts = [
            x
            for sign, term in terms
            for x in _wrapped(f"{LATEX_SIGNS[sign]} ", _pieces(printer, term, room - 2), "")
        ]
        parts[0] = parts[0].removeprefix("+ ")
        return _wrapped(r"\Bigl(", parts, r"\Bigr)") if is_factor else parts
    if isinstance(node, sympy.Sum | sympy.Integral):
        before, end = printer.around(node)
        return _wrapped(before, _pieces(printer, node.function, room - 3, True), end)
    if isinstance(node, sympy.RootSum):
        return _wrapped(
            printer.over_roots(node), _pieces(printer, node.fun.expr, room - 3, True), ""
        )
    if node.is_Mul or (node.is_Pow and node.exp.as_coeff_Mul()[0] < 0):
        sign, top, bottom, after = as_quotient(printer.doprint, node)
        small = [x for x in top if _taken(printer.product([x], True)) < room / 3]
        is_fraction = max(_taken(printer.product(x)) for x in (small, bottom)) < room * 0.8
        fraction = f"\\frac{{{printer.product(small) or 1}}}{{{printer.product(bottom)}}}"
        parts, small = ([fraction], small) if bottom and is_fraction else ([], [])
        rest = [x for x in top if x not in small] + after
        for k, x in enumerate(rest, 1):
            own = _pieces(printer, x, room - 2, True)
            if printer.is_loose(x) and (k < len(rest) or (bottom and not is_fraction)):
                own = _wrapped(r"\Bigl[", own, r"\Bigr]")
            is_joined = parts and _taken(parts[-1] + own[0]) <= room
            is_joined = is_joined and not needs_a_dot(parts[-1], own[0])
            parts[-1:] = (
                _wrapped(f"{parts[-1]} ", own, "")
                if is_joined
                else parts[-1:] + _wrapped(r"\times " * bool(parts), own, "")
            )
        if bottom and not is_fraction:
            below = _pieces(printer, sympy.Mul(*bottom, evaluate=False), room - 3)
            parts = (parts or ["1"]) + _wrapped(r"\Big/ \Bigl(", below, r"\Bigr)")
        return _wrapped(sign, parts, "")
    if node.is_Pow:
        inner = _pieces(printer, node.base, room - 3)
        return _wrapped(r"\Bigl(", inner, f"\\Bigr)^{{{printer.doprint(node.exp)}}}")
    if node.is_Function and len(node.args) == 1:
        sample = printer.doprint(node.func(sympy.Symbol("x") + 1, evaluate=False))
        if name := re.match(r"([^({]+?)\{?(\\left)?\(", sample):
            inner = _pieces(printer, node.args[0], room - 3)
            return _wrapped(name[1] + r"\Bigl(", inner, r"\Bigr)")
    return [whole]


def pieces(node: Any, room: float) -> list[str]:
    """The parts of a formula between which a line may end."""
    return _pieces(Latex(), node, max(room, 12))


def lines(parts: Iterable[str], room: float, space: str = " ") -> list[str]:
    """As many pieces to a line as fit."""
    rows: list[str] = []
    taken = 0.0
    for part in parts:
        own = _taken(space + part)
        if rows and taken + own <= room:
            rows[-1], taken = rows[-1] + space + part, taken + own
        else:
            rows.append(part)
            taken = own
    return rows
