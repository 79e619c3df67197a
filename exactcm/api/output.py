"""Results as LaTeX."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import sympy

from exactcm.api.base import Result, parameter_names, short_blocks
from exactcm.api.values.quantity import Quantity
from exactcm.errors import InvalidInput
from exactcm.render import document as writer
from exactcm.render.document import NO_RELATION, Block, Equation, Inline, Paragraph, Table
from exactcm.render.printers import unambiguous


def _cell(value: Any) -> Inline:
    if isinstance(value, Quantity):
        found = value._value()
        cell = value.expr if found is None or value.expr.is_Rational else found[1]
        return (
            [cell, *(f" ({text})" for text in value._assumptions)] if value._assumptions else cell
        )
    if isinstance(value, str | sympy.Basic | sympy.MatrixBase):
        return value
    try:
        return sympy.sympify(value, strict=True)
    except sympy.SympifyError:
        raise InvalidInput(
            f"cannot write a value of type {type(value).__name__} as LaTeX"
        ) from None


def _blocks(value: Any, taken: Iterable[str] = ()) -> list[Block]:
    if isinstance(value, Result):
        return value._shown(False, taken)
    if isinstance(value, Mapping):
        rows = [[str(key), _cell(item)] for key, item in value.items()]
        return short_blocks(
            [Table(["", "value"], rows)], [*taken, *parameter_names(*value.values())]
        )
    if isinstance(value, sympy.Expr) and not value.is_Matrix:
        return [Equation("", value, relation=NO_RELATION)]
    if not isinstance(value, list | tuple):
        return [Paragraph(_cell(value))]
    taken = [*taken, *parameter_names(*value)]
    if value and all(isinstance(item, Quantity) for item in value):
        rows = [[item._name, _cell(item)] for item in value]
        return short_blocks([Table(["measure", "bits"], rows)], taken)
    blocks: list[Block] = []
    for item in value:
        defined = [x.left for x in blocks if isinstance(x, Equation) and x.is_definition]
        blocks += _blocks(item, [*taken, *(x.name for x in defined if isinstance(x, sympy.Expr))])
    return blocks


@unambiguous
def latex(x: Any, document: bool = False) -> str:
    r"""LaTeX for math mode, or a whole file for pdflatex. A proof or a report comes as paragraphs.

    A list of quantities, or a mapping from names to them, gives a table.

    >>> print(cm.latex(cm.catalog.even().entropy_rate()))
    \frac{H(p)}{2 - p}
    """
    if document:
        return writer.as_document(_blocks(x))
    if isinstance(x, Result):
        return x._fragment()
    return writer.as_math(_blocks(x))
