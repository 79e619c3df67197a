"""Reading the arguments of a quantity's powers, derivatives, limits and series."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import sympy

from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import parameter_name, read_together
from exactcm.api.base import Result, parameter_values, whole_number
from exactcm.errors import InvalidInput
from exactcm.quantities.amounts import Amount
from exactcm.quantities.atoms.products import HIGHEST_POWER
from exactcm.quantities.calculus import operations
from exactcm.quantities.calculus.approaches import Approach
from exactcm.render import printers
from exactcm.render.document import Math

multiplied, is_not_zero = operations.multiplied, operations.is_not_zero

_HIGHEST_DERIVATIVE, _HIGHEST_ORDER = 16, 100
_SIDES = {None: None, "above": 1, "below": -1}


def power(amount: Amount, exponent: Any) -> Amount:
    field, [value] = read_together(["k" if isinstance(exponent, Result) else exponent])
    if (k := field.constant(value)) is None or max(abs(k.numerator), k.denominator) > HIGHEST_POWER:
        raise InvalidInput(
            f"the exponent must be a whole number or a fraction, with parts of at most "
            f"{HIGHEST_POWER:,}; use .expr for more"
        )
    return multiplied((amount, k)) if k else Amount(amount.field, (), amount.field.one)


def _name(amount: Amount, parameter: Any) -> str:
    [name] = parameter_values(amount.field, (parameter_name(parameter), 0), {})
    return name


def _order(value: Any, least: int, most: int) -> int:
    if (order := whole_number(value, "the order", least)) > most:
        raise InvalidInput(f"the order must be at most {most}, not {quoted(order)}")
    return order


def derivative(
    amount: Amount, parameter: Any, order: Any, title: Math
) -> tuple[Amount, Math | None]:
    """The derivative, and its notation if the quantity has one."""
    name, order = _name(amount, parameter), _order(order, 0, _HIGHEST_DERIVATIVE)
    if not order:
        return amount, title
    symbol = printers.latex(amount.field.symbols[amount.field.names.index(name)])
    text, raised = (f"^{order}", f"^{{{order}}}") if order > 1 else ("", "")
    shown = Math(f"∂_{name}{text} {title.text}", rf"\partial_{{{symbol}}}{raised} {title.latex}")
    return operations.derivative(amount, name, order), None if title.text == "value" else shown


def keeps_its_name(amount: Amount, values: Mapping[str, Any]) -> bool:
    """False for a derivative or a limit once formulas are put in, as its "∂_p" may speak of another p."""
    kinds = operations.Differentiated, operations.Limited
    is_placed = any(isinstance(source, kinds) for source in amount.sources)
    return not (is_placed and read_together(values.values())[0].names)


def _approach(amount: Amount, parameter: Any, at: Any, side: Any) -> Approach:
    name = _name(amount, parameter)
    if not isinstance(side, str | None) or side not in _SIDES:
        raise InvalidInput(f"side must be 'above' or 'below', not {quoted(side)}")
    if isinstance(at, float | sympy.Expr) and at in (math.inf, -math.inf):
        return Approach(amount, name, sympy.sympify(at), _SIDES[side])
    field, [place] = read_together([at], amount.field.symbols)
    if name in map(str, (formula := to_sympy(field, place)).free_symbols):
        raise InvalidInput(f"the value that {name} tends to cannot depend on {name}")
    return Approach(amount, name, formula, _SIDES[side])


def limit(
    amount: Amount, parameter: Any, at: Any, side: Any, title: Math
) -> tuple[Amount, Math | None]:
    """The limit, and its notation if the quantity has one."""
    found = _approach(amount, parameter, at, side)
    symbol, place = found.symbol, found.place
    shown = Math(
        f"lim_({found.name}→{printers.text(place)}) {title.text}",
        rf"\lim_{{{printers.latex(symbol)} \to {printers.latex(place)}}} {title.latex}",
    )
    is_plain = title.text != "value" and found.side is None and not place.free_symbols
    return operations.limit(amount, found.name, place, found.side), shown if is_plain else None


def series(amount: Amount, parameter: Any, at: Any, order: Any, side: Any) -> sympy.Expr:
    return _approach(amount, parameter, at, side).series(_order(order, 0, _HIGHEST_ORDER))
