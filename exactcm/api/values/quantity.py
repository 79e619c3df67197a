"""Information measures, as formulas and as proved numbers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import sympy

from exactcm.algebra import balls
from exactcm.algebra.expressions import rational
from exactcm.algebra.fields import common_field
from exactcm.api.base import (
    Result,
    parameter_names,
    parameter_values,
    short_blocks,
    whole_number,
)
from exactcm.api.values import numbers
from exactcm.api.values.conditions import Conditions
from exactcm.api.values.numbers import SimulatedValue
from exactcm.budget import quickly
from exactcm.caching import cached
from exactcm.errors import InvalidInput, Undecided
from exactcm.measures.bounded import names_a_measure
from exactcm.quantities.amounts import Amount
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.proved import decimals, formats
from exactcm.quantities.sources import Measure, Source
from exactcm.render import notation, printers
from exactcm.render.document import Block, Equation, Inline, Math, Paragraph, as_latex
from exactcm.render.infinity import argument
from exactcm.render.sequences import is_small

if TYPE_CHECKING:
    from exactcm.api.values.formula import ShortFormula

_MOST_PRINTED_TERMS = 24
_LONGEST_PRINTED_FORMULA = 600
_UNNAMED = Math("value", r"\text{value}")


class Quantity(Result):
    """A number of bits, such as Cμ, hμ or E, which may depend on parameters.

    `expr` is its formula, `evalf` and `interval` give proved digits, and `cm.lambdify` makes a numpy
    function of it. Quantities can be added, multiplied, divided, differentiated and compared.

    >>> model = cm.catalog.golden_mean("1/2")
    >>> (model.statistical_complexity() - model.excess_entropy()).evalf(5)
    0.66667
    >>> model.excess_entropy() < model.entropy_rate()
    True
    """

    _amount: Amount
    _name: Math

    def __init__(self, amount: Amount, name: Math = _UNNAMED) -> None:
        super().__init__(_amount=amount, _name=name)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The symbols that it depends on, in order of name."""
        return self._amount.field.symbols

    @cached
    def expr(self) -> sympy.Expr:
        """The formula, in `cm.eta` and `cm.H`. With parameters it holds away from `conditions`."""
        return self._amount.terms.formula()

    def formula(self) -> ShortFormula:
        """The formula as a person would write it: a `body`, and the `definitions` of its named parts.

        It is proved equal to `expr`, and is `expr` itself where no shorter form is proved.

        >>> cm.catalog.sns().statistical_complexity().formula()
          Sum(eta(π_n), (n, 0, oo))
            where π_n = p*q*(p*(1 - q)**n - q*(1 - p)**n)/(p**2 - q**2)
        """
        from exactcm.api.values.formula import ShortFormula  # most runs print no formula

        blocks = short_blocks([self._equation(self.expr)], parameter_names(self))
        body, *parts = cast(list[Equation], blocks)
        return ShortFormula(body=body.right, _parts=[(x.left, x.right) for x in parts])

    def _equation(self, formula: sympy.Expr) -> Equation:
        from exactcm.api.values.formula import weights_behind

        is_series = formula.has(sympy.Sum, sympy.Integral)
        hints = quickly(lambda: list(weights_behind(self._amount)), is_series)
        name = notation.apart_from(self._name, self.parameters)
        return Equation(name, formula, hints=hints or ())

    @property
    def conditions(self) -> Conditions:
        """The parameter values at which `expr` stops holding. `subs` and `lambdify` are right there."""
        return Conditions(self._amount.findings, self._assumptions)

    @property
    def _assumptions(self) -> tuple[str, ...]:
        return self._amount.assumptions

    def subs(self, /, *arguments: Any, **keywords: Any) -> Quantity:
        """The same measure of the substituted model, which is solved again."""
        values = parameter_values(self._amount.field, arguments, keywords)
        amount = self._amount.substituted(values)
        is_named = not amount.nesting[0] or _calculus().keeps_its_name(amount, values)
        return Quantity(amount, self._name if is_named else _UNNAMED)

    def evalf(self, digits: int = 15) -> sympy.Float:
        """The value, correctly rounded to that many significant digits."""
        return numbers.rounded(self._amount, whole_number(digits, "the number of digits", 1))

    def _sympy_(self) -> sympy.Expr:
        return self.expr

    def __float__(self) -> float:
        return numbers.nearest_float(self._amount)

    def interval(self, width: Any = None) -> tuple[sympy.Rational, sympy.Rational]:
        """Two rationals, at most `width` apart, between which the value provably lies.

        By default they are 1e-15 apart. A quantity with no formula aims at 1e-6, and gives the best
        bounds that the budget allows. Both ends of an infinite one are `sympy.oo`.
        """
        if numbers.is_infinite(self._amount):
            return self.expr, self.expr
        goal = None if width is None else amount_of(width)
        if goal and (goal.parts or goal.field.names or goal.constant <= 0):
            raise InvalidInput(f"the width must be a positive number, not {width!r}")
        low, high = numbers.bounds(self._amount, goal and balls.enclosing(goal.constant, 32)[0])
        return rational(low), rational(high)

    def estimate(self, seed: Any = None) -> SimulatedValue:
        """A simulated value with its standard error, for when the proved bounds stay wide.

        Parts that have a formula are not simulated, so an exact quantity has an error of zero.
        """
        return numbers.simulated(self._amount, self._name, seed)

    def __add__(self, other: Any) -> Quantity:
        return Quantity(self._amount + amount_of(other, self.parameters))

    __radd__ = __add__

    def __neg__(self) -> Quantity:
        return Quantity(self._amount.scaled(self._amount.field, -1))

    def __sub__(self, other: Any) -> Quantity:
        return self + -Quantity(amount_of(other, self.parameters))

    def __rsub__(self, other: Any) -> Quantity:
        return -self + other

    def _scaled(self, other: Any, exponent: int) -> Quantity:
        factor = amount_of(other, self.parameters, is_factor=True)
        if factor.parts:
            return Quantity(_calculus().multiplied((self._amount, 1), (factor, exponent)))
        if exponent < 0 and not factor.constant:
            raise InvalidInput("a quantity cannot be divided by zero")
        field = common_field(self._amount.field, factor.field)
        return Quantity(self._amount.scaled(field, factor.scaled(field).constant ** exponent))

    def _compared(self, other: Any) -> int:
        """The sign of this less the other. Two infinities of one sign are equal, as floats are."""
        sides = [self, Quantity(amount_of(other, self.parameters))]
        if any(side._amount.infinite for side in sides):
            ours, theirs = (
                float(side) if numbers.is_infinite(side._amount) else 0 for side in sides
            )
            return (ours > theirs) - (ours < theirs)
        difference = (self - other)._amount
        numbers.terms_of(difference)
        return difference.sign()

    def __mul__(self, other: Any) -> Quantity:
        return self._scaled(other, 1)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Quantity:
        return self._scaled(other, -1)

    def __rtruediv__(self, other: Any) -> Quantity:
        factor = amount_of(other, self.parameters, is_factor=True)
        return Quantity(_calculus().multiplied((factor, 1), (self._amount, -1)))

    def __pow__(self, exponent: Any) -> Quantity:
        """A whole or fractional power. For a fraction, the quantity must not be negative."""
        return Quantity(_calculus().power(self._amount, exponent))

    def diff(self, parameter: Any, order: int = 1) -> Quantity:
        """The derivative in a parameter. Call it again for a mixed one.

        At an edge it is taken from the valid side. Where the quantity jumps, as Cμ does where causal
        states merge, `subs` raises `cm.NoDerivative`.

        >>> cm.catalog.sns().entropy_rate().diff("p").subs(p="1/2", q="1/3").evalf(10)
        0.2135416319
        """
        amount, name = _calculus().derivative(self._amount, parameter, order, self._name)
        return Quantity(amount, name or _UNNAMED)

    def limit(self, parameter: Any, at: Any, side: str | None = None) -> Quantity:
        """The limit as a parameter tends to `at`, which may be `sympy.oo`. It may differ from the value there.

        It is taken from where the model is valid, or from the `side` "above" or "below".

        >>> cm.catalog.sns().excess_entropy().subs(q="p").limit("p", 0).evalf(10)
        0.02825396090
        """
        amount, name = _calculus().limit(self._amount, parameter, at, side, self._name)
        return Quantity(amount, name or _UNNAMED)

    def series(
        self, parameter: Any, at: Any = 0, order: int = 3, side: str | None = None
    ) -> sympy.Expr:
        """The terms below that order, in powers of the distance from `at` and of its logarithm, and an O term.

        It is the series from above, unless `side` is "below" or the model is valid only there.

        >>> cm.catalog.golden_mean().entropy_rate().series("p", "1/2", 2)
        2/3 + 4*(p - 1/2)/9 + O((p - 1/2)**2, (p, 1/2))
        """
        return _calculus().series(self._amount, parameter, at, order, side)

    def __eq__(self, other: object) -> bool:
        """Decided as `cm.prove` decides it. It raises Undecided rather than guess."""
        try:
            sides = [self._amount, amount_of(other, self.parameters)]
            if any(side.infinite for side in sides):
                return _are_one_infinity(*sides)
            difference = (self - other)._amount
        except InvalidInput:
            return NotImplemented
        if not difference.field.names:
            return difference.sign() == 0
        from exactcm.proofs.quantity_prover import prove_quantities  # most runs prove nothing

        if difference.terms.vanishes():
            return True
        return not _calculus().is_not_zero(difference) and bool(
            prove_quantities(difference, amount_of(0))["holds"]
        )

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return self != 0

    def __abs__(self) -> Quantity:
        return -self if self < 0 else self

    def __round__(self, places: int | None = None) -> float:
        return round(float(self), places)

    def __format__(self, layout: str) -> str:
        if not layout:
            return str(self)
        if numbers.is_infinite(self._amount):
            return format(float(self), formats.parsed_layout(layout)[0])
        return formats.formatted(numbers.terms_of(self._amount), layout)

    def __lt__(self, other: Any) -> bool:
        return self._compared(other) < 0

    def __le__(self, other: Any) -> bool:
        return self._compared(other) <= 0

    def __gt__(self, other: Any) -> bool:
        return self._compared(other) > 0

    def __ge__(self, other: Any) -> bool:
        return self._compared(other) >= 0

    def _math(self) -> str:
        return super()._math() if self._assumptions else self.formula()._math()

    def _argument(self) -> list[Block]:
        """Why the quantity is infinite, if it is."""
        found = infinite_part(self._amount.for_digits)
        return argument(found[0].reason) if found and found[0].reason else []

    def _fragment(self) -> str:
        return as_latex(self._describe(brief=False)) if self._argument() else self._math()

    def _short_formula(self) -> list[sympy.Expr]:
        terms = self._amount.terms
        if len(terms.atoms) > _MOST_PRINTED_TERMS or not all(map(is_small, terms.sequences())):
            return []
        scalars = (x for atom, c in terms.atoms.items() for x in (c, *atom.logarithms_of()))
        if sum(map(terms.field.size, scalars)) > _LONGEST_PRINTED_FORMULA:
            return []
        # Formulas in parameters shrink when their parts are named, and those in long numbers do not.
        longest = _LONGEST_PRINTED_FORMULA * (
            5 if terms.field.names or terms.field.has_irrationals or list(terms.sequences()) else 1
        )
        return [self.expr] if len(printers.text(self.expr)) <= longest else []

    def _value(self) -> tuple[Math, Inline] | None:
        """What is proved, with the relation that fits."""
        if isinstance(found := numbers.proved(self._amount), tuple):
            return notation.WITHIN, notation.plain(decimals.interval_text(*found))
        return None if found is None else (notation.APPROXIMATELY, found)

    def _describe(self, brief: bool) -> list[Block]:
        if self._amount.infinite:
            return [Equation(self._name, self.expr), *([] if brief else self._argument())]
        may_be_short = not self._amount.has_stand_ins
        formulas = quickly(self._short_formula, may_be_short) if brief else [self.expr]
        if formulas and formulas[0].is_Rational:
            return [Equation(self._name, formulas[0])]
        lines: list[Block] = [self._equation(f) for f in formulas or () if not f.is_Symbol]
        if brief:
            large = self._amount.field.names or any(
                f.order > 40 for f in self._amount.for_digits.sequences()
            )
            value = quickly(self._value, not large)
        else:
            value = self._value()
        if value:
            lines.append(
                Equation(self._name, value[1], relation=value[0], is_continued=bool(lines))
            )
        return lines or [Paragraph([self._name, ": see .expr, subs(), evalf() and interval()"])]


def _calculus() -> Any:
    from exactcm.api.values import calculus  # most runs never need it

    return calculus


def _are_one_infinity(first: Amount, second: Amount) -> bool:
    """Equality at generic values of the parameters, where at least one side is infinite."""
    if not (first.infinite and second.infinite):
        return False
    field = common_field(first.field, second.field)
    ratio = field.number(first.scaled(field).infinite / second.scaled(field).infinite)
    if ratio is None:
        raise Undecided("the signs of the two infinite quantities depend on the parameters")
    return bool(ratio > 0)


def measured(
    name: Math, source: Source, function: Any, *arguments: Any, **options: Any
) -> Quantity:
    """The quantity `function(source, *arguments)`. The options are those of `Measure`."""
    return Quantity(Amount.measured(source, Measure(function, arguments, **options)), name)


def amount_of(value: Any, known: Iterable[sympy.Symbol] = (), is_factor: bool = False) -> Amount:
    """What a quantity, a number or a written formula stands for."""
    if isinstance(value, sympy.Expr) and any(map(names_a_measure, value.free_symbols)):
        # It would be read as a parameter, and so differ from the measure that it names.
        raise InvalidInput(f"{value} only names a measure; pass the quantity itself")
    return value._amount if isinstance(value, Quantity) else Amount.written(value, known, is_factor)


def never_negative(quantity: Quantity, name: Math) -> Quantity:
    """A difference of measures that a theorem keeps from being negative. Its bounds then start at zero."""
    return Quantity(replace(quantity._amount, is_nonnegative=True), name)


def name_of(quantity: Quantity) -> Math:
    """The notation by which a quantity prints, such as Cμ."""
    return quantity._name
