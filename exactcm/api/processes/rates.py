"""Rényi rates and the relative entropy rate, as quantities."""

from __future__ import annotations

import math
from numbers import Rational, Real
from typing import Any

import sympy

from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import read_together
from exactcm.api.values.quantity import Quantity, measured, never_negative
from exactcm.errors import InvalidInput
from exactcm.machines.process import Process
from exactcm.measures import divergence, entropies, renyi
from exactcm.render import notation
from exactcm.render.document import Math

_TOPOLOGICAL = Math("h_top", r"h_{\mathrm{top}}")
_RELATIVE = Math("d", r"d_{\mathrm{KL}}")
#: Beyond this order, floats could not start the search for a Perron vector.
_LARGEST_ORDER = 10**12


def _require_short(*fractions: Any) -> None:
    """The order is part of names, and Python limits the text of an integer."""
    if any(max(abs(int(x.numerator)), int(x.denominator)) >= 10**1_000 for x in fractions):
        raise InvalidInput("the order must be written with numbers of at most 1,000 digits")


def read_order(value: Any) -> sympy.Expr:
    if isinstance(value, Real | str | sympy.Expr) and value in (math.inf, sympy.oo, "inf", "oo"):
        return sympy.oo
    if isinstance(value, Rational):
        _require_short(value)
    wanted = f"the order must be a number from 0 to 1e12, or math.inf, not {quoted(value)}"
    try:
        field, [number] = read_together([value])
    except InvalidInput:
        raise InvalidInput(wanted) from None
    if isinstance(value, bool) or field.names or not 0 <= field.number(number) <= _LARGEST_ORDER:  # type: ignore[operator]
        raise InvalidInput(wanted)
    order = to_sympy(field, number)
    _require_short(*order.atoms(sympy.Rational))
    return order


def renyi_rate(process: Process, given: Any) -> Quantity:
    if (order := read_order(given)) == 1:
        return measured(notation.H_MU, process, entropies.entropy_rate)
    name = notation.indexed(notation.plain("h"), order) if order else _TOPOLOGICAL
    return measured(name, process, renyi.renyi_entropy_rate, order)


def relative_rate(a: Process, b: Process) -> Quantity:
    cross = measured(_RELATIVE, divergence.Compared((a, b)), divergence.cross_entropy_rate)
    return never_negative(cross - measured(_RELATIVE, a, entropies.entropy_rate), _RELATIVE)
