"""A measure of the words of length n, as a formula in n."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sympy

from exactcm.algebra.expressions import two_indices
from exactcm.algebra.fields import common_field, field_of
from exactcm.api.base import Result, parameter_values, whole_number
from exactcm.api.values.quantity import Quantity, measured, never_negative
from exactcm.budget import quickly
from exactcm.caching import cached
from exactcm.errors import InvalidInput
from exactcm.machines.process import Process
from exactcm.measures.blocks import block_entropy, entropy_gain
from exactcm.measures.entropies import entropy_rate, excess_entropy_estimate
from exactcm.measures.large_machines import SHORTCUTS
from exactcm.measures.length_formulas import LengthFormula
from exactcm.quantities.sources import Source
from exactcm.render import notation, printers
from exactcm.render.document import Block, Equation, Math, Paragraph

_LONGEST_PRINTED_FORMULA = 1_200
_WITH_FORMULAS = (block_entropy, entropy_gain, excess_entropy_estimate)


class ByLength(Result):
    """A measure at every length n. `expr` is its formula, and `subs(n=5)` or `[5]` is a quantity.

    >>> gain = cm.catalog.even("1/2").entropy_rate(cm.n)
    >>> gain[1].evalf(6)
    0.874185
    """

    _process: Process
    _name: Math
    _function: Any
    _n: sympy.Symbol

    def __init__(self, process: Process, name: Math, function: Any, n: sympy.Symbol) -> None:
        if n.name in process.field.names:
            raise InvalidInput(
                f"{n} is a parameter of the model; pass another symbol for the length"
            )
        super().__init__(_process=process, _name=name, _function=function, _n=n)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The model's symbols, in order of name."""
        return self._process.field.symbols

    def __getitem__(self, length: int) -> Quantity:
        return at_length(self._process, self._name, self._function, length)

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("there is a quantity for every length; take one, such as h[10]")

    def subs(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The same measure of the substituted model, which is solved again. With a length, a quantity."""
        field = common_field(self._process.field, field_of([self._n]))
        values = parameter_values(field, arguments, keywords)
        own = {name: x for name, x in values.items() if name != self._n.name}
        process = self._process.substituted(own) if own else self._process
        length = values.get(self._n.name, self._n)
        return at_length(process, self._name, self._function, length)

    @cached
    def _cases(self) -> list[tuple[sympy.Expr, sympy.Basic]]:
        process, n = self._process, self._n
        formula = LengthFormula(process.mixed, is_block=self._function is not entropy_gain)
        start, general = formula.general(n)
        if self._function is excess_entropy_estimate:
            own, other = two_indices(process.field)
            rate = entropy_rate(process).formula().xreplace({own: other} if own == n else {})
            general = [x - n * rate for x in general]
        first = [(self[k].expr, sympy.Eq(n, k)) for k in range(start)]
        within = (sympy.Eq(sympy.Mod(n, len(general)), k) for k in range(len(general) - 1))
        return [*first, *zip(general, [*within, sympy.true], strict=True)]

    @cached
    def expr(self) -> sympy.Expr:
        """The formula, for every n >= 0. It divides by zero where roots meet, as at p = q: use `subs` there."""
        return sympy.Piecewise(*self._cases)

    def _sympy_(self) -> sympy.Expr:
        return self.expr

    def _math(self) -> str:
        return printers.latex(self.expr)

    def _describe(self, brief: bool) -> list[Block]:
        name = notation.applied(self._name, self._n)
        if (
            brief
            and not 0 < (quickly(lambda: len(str(self.expr))) or 0) <= _LONGEST_PRINTED_FORMULA
        ):
            return [Paragraph([name, ": see .expr and subs()"])]
        otherwise = "otherwise" if len(self._cases) > 1 else ""
        return [
            Equation(
                name, x, otherwise if where is sympy.true else ["if ", notation.condition(where)]
            )
            for x, where in self._cases
        ]


def at_length(process: Process, name: Math, function: Any, length: Any) -> Any:
    """The quantity `function(process, length)` or, for a symbol, its formula in that symbol."""
    process.core.require_ergodic()
    if isinstance(length, sympy.Symbol) and function in _WITH_FORMULAS:
        _ = process.mixed  # a model with no formula is refused at once
        return ByLength(process, name, function, length)
    return at_whole_length(process, name, function, length)


def at_whole_length(
    source: Source, name: Math, function: Any, length: Any, *arguments: Any
) -> Quantity:
    """The quantity `function(source, *arguments, length)`, which is an entropy or an information."""
    length = whole_number(length, "the length")
    title = notation.applied(name, sympy.Integer(length))
    options = {"grows": True, "shortcut": SHORTCUTS.get(function)}
    return never_negative(measured(title, source, function, *arguments, length, **options), title)
