"""Products, derivatives, limits and series of amounts.

Each result is a measure of a source that holds its operands. So a substitution solves their models again,
and only then takes the product, the derivative or the limit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import to_sympy, unused_symbol
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution, read_together
from exactcm.algebra.rounded_values import tied_values
from exactcm.caching import Caching, cached
from exactcm.errors import InvalidModel, LimitExceeded, NoDerivative, NoValue
from exactcm.quantities.amounts import Amount
from exactcm.quantities.calculus.approaches import Approach, put_by_name
from exactcm.quantities.calculus.cancelled import (
    SingularPower,
    cancelled_from,
    power_guards,
    powers_within,
)
from exactcm.quantities.calculus.derivatives import differentiated
from exactcm.quantities.calculus.jumps import has_a_sign, is_smooth, jumps
from exactcm.quantities.calculus.lifted_guards import guards_of, lifted, moved_constraints
from exactcm.quantities.calculus.multiplying import Multiplied
from exactcm.quantities.sources import Measure
from exactcm.quantities.special.guards import Guard
from exactcm.quantities.terms import Terms

#: Copying, pickling and printing recurse, by many calls for each level.
_DEEPEST = 40
#: Towards the limit on terms, an operand counts this many times. `subs` solves each repeat again.
_COST = 50


def _own_terms(source: Any) -> Terms:
    terms: Terms = source.terms()
    return terms


def _measured(source: Any) -> Amount:
    """If a formula of an operand waits for `subs`, so does this one."""
    operands = source.inner_amounts
    if any(x.nesting[0] >= _DEEPEST for x in operands):
        raise LimitExceeded(
            f"products, powers, derivatives and limits of quantities may nest {_DEEPEST} deep; "
            "go on with .expr or a float"
        )
    budget.require("terms", _COST * sum(x.nesting[1] for x in operands), "so many products")
    grows = any(part.measure.grows for amount in operands for _, part in amount.parts)
    waits = grows and not any(amount.infinite for amount in operands)
    return Amount.measured(source, Measure(_own_terms, grows=waits))


def multiplied(*factors: tuple[Amount, Any]) -> Amount:
    return _measured(Multiplied(tuple(x for amount, k in factors for x in _factors(amount, k))))


def _factors(amount: Amount, exponent: Any) -> Sequence[tuple[Amount, mpq]]:
    """A product that is built one factor at a time is kept from getting deep."""
    is_deep = exponent == 1 and amount.is_one_measure and amount.nesting[0] > _DEEPEST // 4
    if is_deep and isinstance(source := amount.sources[0], Multiplied):
        return source.factors
    return [(amount, mpq(exponent))]


_Placed = TypeVar("_Placed", bound="_AtAPlace")


@dataclass(frozen=True, eq=False)
class _AtAPlace(Caching):
    """Something done to an amount in the parameter `name`, at a place that may hold other parameters."""

    amount: Amount
    name: str
    place: sympy.Expr

    @property
    def inner_amounts(self) -> list[Amount]:
        return [self.amount]

    @cached
    def move(self) -> Substitution:
        return Substitution.of(self.amount.field, {self.name: self.place})

    def summary(self) -> str:
        return next((source.summary() for source in self.amount.sources), "a term vanishes")

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self.amount.assumptions

    def _others(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {k: x for k, x in values.items() if k != self.name and k in self.amount.field.names}

    def _place_at(self, values: Mapping[str, Any]) -> sympy.Expr:
        if self.place.is_infinite:
            return self.place
        field, [place] = read_together([self.place], self.amount.field.symbols)
        move = Substitution.of(field, values)
        try:
            return to_sympy(move.target, move(place))
        except ZeroDivisionError:
            raise InvalidModel("a value of a parameter would divide by zero") from None

    def substituted(self: _Placed, values: Mapping[str, Any]) -> _Placed:
        """The parameter itself stays free. It gets another name if the values or the place use its own."""
        # The place and the other parameters get their values apart, so neither would see a tie.
        values = tied_values(values)
        others, name, place = self._others(values), self.name, self._place_at(values)
        field, used = self.amount.field, read_together(others.values())[0].names
        in_place = [x.name for x in place.free_symbols]
        is_everywhere = isinstance(self, Differentiated) and place.is_Symbol
        if name in used or (name in in_place and not is_everywhere):
            taken = (*used, *field.names, *values, *in_place)
            others[self.name] = fresh = unused_symbol(field.symbols[field.names.index(name)], taken)
            name = fresh.name
        amount = self.amount.substituted(others) if others else self.amount
        return replace(self, amount=amount, name=name, place=place)


@dataclass(frozen=True, eq=False)
class Differentiated(_AtAPlace):
    order: int

    @property
    def field(self) -> Field:
        return self.move.target

    @cached
    def powers_taken(self) -> list[SingularPower]:
        powers = powers_within(self.amount)
        if str(self.place) == self.name:
            return powers
        return [(x.substituted({self.name: self.place}), k) for x, k in powers]

    def constraints(self) -> dict[Scalar, str]:
        return moved_constraints(self.amount.constraints(), self.move)

    def admits(self, values: Mapping[str, Any]) -> bool:
        return self.amount.admits({**values, self.name: put_by_name(self.place, values)})

    def may_jump(self, name: str, place: sympy.Expr) -> bool:
        """At an edge or a kink, a slope may jump though the amount does not.

        Elsewhere only a jump at all values of its own parameter is left to find. Any other leaves no derivative.
        """
        amount = self.amount
        if name == self.name:
            return False
        if not is_smooth((there := self.substituted({name: place})).amount, there.move):
            return True
        if str(self.place) != self.name and self.name in map(str, place.free_symbols):
            fresh = unused_symbol(
                sympy.Symbol(self.name), (*amount.field.names, *map(str, place.free_symbols))
            )
            amount = amount.substituted({self.name: fresh})
        return jumps(amount, name, place)

    def terms(self) -> Terms:
        amount, name, move = self.amount, self.name, self.move
        if amount.infinite:
            raise NoDerivative("an infinite quantity has no derivative")
        generic = differentiated(replace(amount.terms, guards=()), name, self.order)
        if self.place.is_Symbol and self.place.name not in set(amount.field.names) - {name}:
            is_same = move.target is amount.field
            return (
                (generic if is_same else generic.substituted(move))
                .collected()
                .guarded(*self._guards())
            )
        if jumps(amount, name, self.place):
            raise NoDerivative(
                f"the quantity has no derivative where it jumps, as it does at {name} = {self.place}. "
                "Causal states may merge or vanish there; `limit` gives the slope beside that value"
            )
        with suppress(ZeroDivisionError):
            if is_smooth(amount, move):
                return generic.substituted(move).collected().guarded(*self._guards())
        return self._as_a_limit(generic)

    def _guards(self) -> list[Guard]:
        """A root or a divisor may have cancelled between the parts of a sum."""
        amount = self.amount
        own = power_guards(cancelled_from(amount), amount.field)
        return guards_of(amount, self.move) + lifted(own, [], self.move)

    def _as_a_limit(self, generic: Terms) -> Terms:
        """The quantity is continuous there, so the limit of its slope is its slope."""
        amount, field = self.amount, self.field
        approach, there = (
            Approach(amount, self.name, self.place),
            amount.substituted({self.name: self.place}),
        )
        has_two_sides = len(approach.sides) > 1
        try:
            for order in range(1, self.order if has_two_sides else 1):
                approach.limit(differentiated(amount.terms, self.name, order))
            if self.order == 1 and not amount.terms.narrows_freely:
                # With no formula, the slope may be known there though its limit is not.
                found = approach.limit(amount.terms, is_slope=True)
            else:
                found = approach.limit(generic)
        except NoValue:
            raise NoDerivative(
                f"the slopes on the two sides of {self.name} = {self.place} are not seen to agree; "
                "`limit` gives each, with side='above' or side='below'"
            ) from None
        guards = lifted(found.guards, [], Substitution.embedding(found.field, field))
        return found.embedded(field).guarded(
            *guards, *guards_of(there, Substitution.embedding(there.field, field))
        )


def derivative(amount: Amount, name: str, order: int) -> Amount:
    symbol = amount.field.symbols[amount.field.names.index(name)]
    return _measured(Differentiated(amount, name, symbol, order))


def is_not_zero(amount: Amount) -> bool:
    """True if a product or a derivative is in it, and its generic formula is shown not to be zero."""
    is_made = any(isinstance(x, Multiplied | _AtAPlace) for x in amount.sources)
    return is_made and has_a_sign(amount.terms, amount.constraints())


@dataclass(frozen=True, eq=False)
class Limited(_AtAPlace):
    side: int | None

    @cached
    def _approach(self) -> Approach:
        return Approach(self.amount, self.name, self.place, self.side)

    @cached
    def _terms(self) -> Terms:
        return self._approach.limit(self.amount.terms)

    @property
    def field(self) -> Field:
        return self._terms.field

    def constraints(self) -> dict[Scalar, str]:
        return self._approach.constraints(self.field)

    def admits(self, values: Mapping[str, Any]) -> bool:
        return any(self._approach.admits(values, side) for side in self._approach.sides)

    def terms(self) -> Terms:
        return self._terms


def limit(amount: Amount, name: str, place: sympy.Expr, side: int | None) -> Amount:
    return _measured(Limited(amount, name, place, side))
