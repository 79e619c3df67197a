"""An amount with no parameters, read as a number: proved digits, proved bounds, or an estimate."""

from __future__ import annotations

import math
from typing import Any

import sympy
from gmpy2 import mpq

from exactcm.algebra.expressions import rational
from exactcm.api.base import Result, generator_from, require_numbers
from exactcm.errors import Undecided
from exactcm.quantities.amounts import Amount
from exactcm.quantities.estimates import estimate
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.proved import decimals, enclosure
from exactcm.quantities.terms import Interval, Terms
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Math

_DEFAULT_WIDTH = mpq(1, 10**15)
_DEFAULT_BOUNDED_WIDTH = mpq(1, 10**6)


class SimulatedValue(Result):
    """A simulated `value` and its `standard_error`. Unlike an enclosure, it proves nothing."""

    value: float
    standard_error: float
    _name: Math

    def __float__(self) -> float:
        return self.value

    def _describe(self, brief: bool) -> list[Block]:
        if not (error := self.standard_error):
            value = sympy.Float(self.value, 15) if self.value else sympy.S.Zero
            return [Equation(self._name, value, ["an estimate"], relation=notation.APPROXIMATELY)]
        places = min(max(1 - math.floor(math.log10(error)), 0), 15)
        shown = f"{self.value:.{places}f}", f"{error:.{places}f}"
        both = Math(" ± ".join(shown), r" \pm ".join(shown))
        note = ["an estimate, with its standard error"]
        return [Equation(self._name, both, note, relation=notation.APPROXIMATELY)]


def terms_of(amount: Amount) -> Terms:
    """Raises InvalidInput if it has parameters."""
    require_numbers(amount.field, "the quantity")
    return amount.for_digits


def is_infinite(amount: Amount) -> bool:
    return bool(infinite_part(terms_of(amount)))


def rounded(amount: Amount, digits: int) -> sympy.Float:
    """Correctly rounded to that many significant digits."""
    if is_infinite(amount):
        return amount.terms.formula()
    value = enclosure.correctly_rounded(
        amount.for_digits, digits, lambda x: decimals.rounded(x, digits)
    )
    shown = rational(decimals.rounded(value, digits))
    # sympy.Float goes through the text of an integer, whose length Python limits.
    return shown.evalf(digits) if abs(value) > 10**1000 else sympy.Float(shown, digits)


def nearest_float(amount: Amount) -> float:
    if is_infinite(amount):
        return float(amount.terms.formula())
    # The sign of what underflows is not proved, so -0.0 becomes 0.0.
    return float(enclosure.correctly_rounded(amount.for_digits, 17, float)) + 0.0


def _narrowed(amount: Amount, low: mpq, high: mpq) -> Interval:
    return max(low, mpq(0)) if amount.is_nonnegative else low, high


def bounds(amount: Amount, width: mpq | None = None) -> Interval:
    """At most that far apart. With no width they aim at the usual one, as far as the budget allows."""
    terms = terms_of(amount)
    if width is not None:
        return _narrowed(amount, *enclosure.interval(terms, width))
    usual = _DEFAULT_WIDTH if terms.narrows_freely else _DEFAULT_BOUNDED_WIDTH
    return _narrowed(amount, *terms.enclosure(usual))


def proved(amount: Amount, digits: int | None = None) -> sympy.Float | Interval | None:
    """For display: proved digits, or else proved bounds. None if it has parameters, or is infinite."""
    if amount.field.names or is_infinite(amount):
        return None
    try:
        if digits or amount.for_digits.narrows_freely:
            return rounded(amount, digits or 15)
        return bounds(amount)
    except Undecided as error:
        if error.enclosure is None:
            raise
        return _narrowed(amount, *(mpq(end.p, end.q) for end in error.enclosure))


def simulated(amount: Amount, name: Math, seed: Any) -> SimulatedValue:
    terms, generator = terms_of(amount), generator_from(seed)
    is_endless = is_infinite(amount)
    value, error = (nearest_float(amount), 0.0) if is_endless else estimate(terms, generator)
    return SimulatedValue(value=value, standard_error=error, _name=name)
