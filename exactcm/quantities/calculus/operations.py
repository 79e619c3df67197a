"""Products, derivatives, limits and series of amounts.

Each result is a measure of a source that holds its operands. So a substitution solves their models again,
and only then takes the product, the derivative or the limit.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import sympy
from gmpy2 import mpq

from exactcm.algebra.expressions import to_sympy, unused_symbol
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.reading import Substitution, read_together
from exactcm.caching import Caching, cached
from exactcm.errors import (
    Indeterminate,
    InvalidModel,
    NoDerivative,
    NoExactForm,
    NoValue,
    Undecided,
    UnknownLimit,
)
from exactcm.quantities.amounts import Amount, Part
from exactcm.quantities.atoms.products import (
    NEGATIVE_BASE,
    RaisedTerms,
    product,
    rough_sign,
    singular_powers,
)
from exactcm.quantities.calculus.approaches import STEP, Approach, beside, put_by_name
from exactcm.quantities.calculus.derivatives import differentiated
from exactcm.quantities.calculus.lifted_guards import lifted, may_meet
from exactcm.quantities.calculus.samples import is_somewhere_nonzero, samples
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.sources import Measure, assumptions, borders
from exactcm.quantities.special.guards import Guard
from exactcm.quantities.terms import Terms, difference


def _own_terms(source: Any) -> Terms:
    terms: Terms = source.terms()
    return terms


def _measured(source: Any, *operands: Amount) -> Amount:
    """If a formula of an operand waits for `subs`, so does this one."""
    grows = any(part.measure.grows for amount in operands for _, part in amount.parts)
    waits = grows and not any(amount.infinite for amount in operands)
    return Amount.measured(source, Measure(_own_terms, grows=waits))


def _guards(amount: Amount, move: Substitution) -> list[Guard]:
    """Those of all its parts, for the points of the move's target."""
    found: list[Guard] = []
    for _, part in amount.parts:
        own = part.source.field
        images = tuple(move.images[move.source.names.index(name)] for name in own.names)
        inner = Substitution(own, move.target, images)
        found += lifted(part.terms.guards, borders(part.source), inner)
    return list(dict.fromkeys(found))


def _moved(constraints: Mapping[Scalar, str], move: Substitution) -> dict[Scalar, str]:
    """Those that still depend on parameters."""
    found = {}
    for value, name in constraints.items():
        with suppress(ZeroDivisionError):
            if move.target.number(image := move(value)) is None:
                found[image] = name
    return found


@dataclass(frozen=True, eq=False)
class Multiplied(Caching):
    """A product of powers of amounts."""

    factors: tuple[tuple[Amount, mpq], ...]

    @cached
    def field(self) -> Field:
        return common_field(*(amount.field for amount, _ in self.factors))

    @property
    def assumptions(self) -> tuple[str, ...]:
        return assumptions(amount for amount, _ in self.factors)

    def constraints(self) -> dict[Scalar, str]:
        parts = (
            _moved(x.constraints(), Substitution.embedding(x.field, self.field))
            for x, _ in self.factors
        )
        return {value: name for part in parts for value, name in part.items()}

    def substituted(self, values: Mapping[str, Any]) -> Multiplied:
        return Multiplied(tuple((x.substituted(values), k) for x, k in self.factors))

    def summary(self) -> str:
        return next((x.summary() for a, _ in self.factors for x in a.sources), "a term vanishes")

    def admits(self, values: Mapping[str, Any]) -> bool:
        return all(amount.admits(values) for amount, _ in self.factors)

    def may_jump(self, name: str, place: sympy.Expr) -> bool:
        return any(_jumps(amount, name, place) for amount, _ in self.factors)

    def terms(self) -> Terms:
        field, powers, infinite = self.field, [], []
        for amount, k in self.factors:
            terms = amount.terms
            if found := infinite_part(terms):
                infinite.append((found[0], k))
                terms = Terms(amount.field, constant=found[1])
            if (value := _checked(amount, terms, k)) is not None:
                terms = Terms(amount.field, constant=value)
            powers.append((terms.embedded(field), k))
        guards = [
            x for a, _ in self.factors for x in _guards(a, Substitution.embedding(a.field, field))
        ]
        result = product(field, powers).collected()
        if field.names:
            self._check_cancelled(powers, result)
        if infinite:
            result = _with_infinities(result, infinite)
        return result.guarded(*dict.fromkeys(guards))

    def _check_cancelled(self, powers: RaisedTerms, result: Terms) -> None:
        """A divisor that has left the formula is never evaluated, so 0/0 would pass for 1."""
        kept = {x for base, k in singular_powers(result) if k < 0 for x in base.atoms}
        for own in powers:
            for base, k in [own, *singular_powers(own[0])]:
                is_gone = k < 0 and not kept.issuperset(base.atoms)
                points = samples(self.field, list(self.constraints())) if is_gone else []
                if points and not is_somewhere_nonzero(base, points):
                    raise Undecided(
                        "cannot tell the divisor from zero; give the parameters values first"
                    )


def _checked(amount: Amount, terms: Terms, exponent: mpq) -> Scalar | None:
    """Refuses a base that has no such power. It gives the base's value if that was found to be zero."""
    if exponent > 0 and exponent.denominator == 1:
        return None
    if amount.field.names:
        value = terms.rational()
        number = None if value is None else amount.field.number(value)
        sign = 1 if number is None else int(number > 0) - int(number < 0)
    else:
        try:
            sign = (
                Amount(amount.field, (), terms.constant).sign()
                if not terms.atoms
                else amount.sign()
            )
        except Undecided as error:
            subject = "divisor" if exponent < 0 else "base of a fractional power"
            raise type(error)(
                f"cannot tell the {subject} from zero: {str(error).rpartition(': ')[2]}"
            ) from None
    if not sign and exponent < 0:
        raise NoValue("a quantity cannot be divided by zero")
    if sign < 0 and exponent.denominator > 1:
        raise NoValue(NEGATIVE_BASE)
    return None if sign else amount.field.zero


def _with_infinities(finite: Terms, infinite: Sequence[tuple[Any, mpq]]) -> Terms:
    field = finite.field
    if len({k > 0 for _, k in infinite}) > 1:
        raise Indeterminate("the quotient of two infinite quantities has no value")
    if infinite[0][1] < 0:
        return Terms(field)
    if finite.vanishes():
        raise Indeterminate("zero times an infinite quantity has no value")
    if (sign := finite.rational()) is None and (
        field.names or not (sign := field(rough_sign(finite)))
    ):
        raise NoExactForm(
            "cannot tell the sign of what multiplies an infinite quantity; give the parameters values first"
        )
    return Terms(field, {infinite[0][0]: sign / abs(field.number(sign) or 1)})


def multiplied(*factors: tuple[Amount, Any]) -> Amount:
    return _measured(
        Multiplied(tuple((amount, mpq(k)) for amount, k in factors)), *(x for x, _ in factors)
    )


_Placed = TypeVar("_Placed", bound="_AtAPlace")


@dataclass(frozen=True, eq=False)
class _AtAPlace(Caching):
    """Something done to an amount in the parameter `name`, at a place that may hold other parameters."""

    amount: Amount
    name: str
    place: sympy.Expr

    @cached
    def move(self) -> Substitution:
        return Substitution.of(self.amount.field, {self.name: self.place})

    def summary(self) -> str:
        return next((source.summary() for source in self.amount.sources), "a term vanishes")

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
        """The parameter itself stays free. It gets another name if the values use its own."""
        others, name, place = self._others(values), self.name, self._place_at(values)
        used = read_together(others.values())[0].names
        if name in used:
            taken = (*used, *self.amount.field.names, *values, *map(str, place.free_symbols))
            others[self.name] = fresh = unused_symbol(sympy.Symbol(name), taken)
            name = fresh.name
        amount = self.amount.substituted(others) if others else self.amount
        return replace(self, amount=amount, name=name, place=place)

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self.amount.assumptions


@dataclass(frozen=True, eq=False)
class Differentiated(_AtAPlace):
    order: int

    @property
    def field(self) -> Field:
        return self.move.target

    def constraints(self) -> dict[Scalar, str]:
        return _moved(self.amount.constraints(), self.move)

    def admits(self, values: Mapping[str, Any]) -> bool:
        return self.amount.admits({**values, self.name: put_by_name(self.place, values)})

    def may_jump(self, name: str, place: sympy.Expr) -> bool:
        """At an edge or a kink, a slope may jump though the amount does not.

        Elsewhere only a jump at all values of its own parameter is left to find. Any other leaves no derivative.
        """
        amount = self.amount
        if name == self.name:
            return False
        if not _is_smooth((there := self.substituted({name: place})).amount, there.move):
            return True
        if str(self.place) != self.name and self.name in map(str, place.free_symbols):
            fresh = unused_symbol(
                sympy.Symbol(self.name), (*amount.field.names, *map(str, place.free_symbols))
            )
            amount = amount.substituted({self.name: fresh})
        return _jumps(amount, name, place)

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
                .guarded(*_guards(amount, move))
            )
        if _jumps(amount, name, self.place):
            raise NoDerivative(
                f"the quantity has no derivative where it jumps, as it does at {name} = {self.place}. "
                "Causal states may merge or vanish there; `limit` gives the slope beside that value"
            )
        with suppress(ZeroDivisionError):
            if _is_smooth(amount, move):
                return generic.substituted(move).collected().guarded(*_guards(amount, move))
        return self._as_a_limit(generic)

    def _as_a_limit(self, generic: Terms) -> Terms:
        """The quantity is continuous there, so the limit of its slope is its slope."""
        amount, field = self.amount, self.field
        approach, there = (
            Approach(amount, self.name, self.place),
            amount.substituted({self.name: self.place}),
        )
        try:
            for order in range(1, self.order if len(approach.sides) > 1 else 1):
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
            *guards, *_guards(there, Substitution.embedding(there.field, field))
        )


def derivative(amount: Amount, name: str, order: int) -> Amount:
    symbol = amount.field.symbols[amount.field.names.index(name)]
    return _measured(Differentiated(amount, name, symbol, order), amount)


def _is_inner(amount: Amount, move: Substitution) -> bool:
    """Whether no probability vanishes there, and all formulas keep their forms."""
    field = amount.field
    edges = [*amount.constraints(), *field.domain]
    sides = [x.field.embed(y, field) for x in amount.sources for y in borders(x)]
    try:
        if any((move.target.number(move(x)) or 0) < 0 for x in sides):
            raise Undecided(
                "the formulas take another form there; give the other parameters values first"
            )
        return all(map(move, [*edges, *sides]))
    except ZeroDivisionError:
        return False


def _is_smooth(amount: Amount, move: Substitution) -> bool:
    """Whether the place is inner, and no divisor or base of a root vanishes all over it."""
    positive = _moved(amount.constraints(), move)
    bases = (base.substituted(move) for base, _ in singular_powers(amount.terms))
    try:
        return _is_inner(amount, move) and all(_has_a_sign(x, positive) for x in bases)
    except ZeroDivisionError:
        return False


def _jumps(amount: Amount, name: str, place: sympy.Expr) -> bool:
    """Whether the value there differs from the limit of the generic ones. It raises where there is no model."""
    special = amount.substituted({name: place})
    pairs = zip(amount.parts, special.parts, strict=True)
    # Each measure is looked at alone first, since that is easier. Their jumps may yet cancel.
    return any(_part_jumps(part, there, name, place) for (_, part), (_, there) in pairs) and (
        amount.is_one_measure or _differs(amount, special, name, place)
    )


def _part_jumps(part: Part, there: Part, name: str, place: sympy.Expr) -> bool:
    source: Any = part.source
    if name not in source.field.names or (
        hasattr(source, "may_jump") and not source.may_jump(name, place)
    ):
        return False
    alone, special = (
        Amount(x.source.field, ((x.source.field.one, x),), x.source.field.zero)
        for x in (part, there)
    )
    return _differs(alone, special, name, place)


def _differs(amount: Amount, special: Amount, name: str, place: sympy.Expr) -> bool:
    move, stated = Substitution.of(amount.field, {name: place}), None
    if _is_inner(amount, move):
        if not may_meet(_guards(amount, move), move.target):
            return False
        with suppress(ZeroDivisionError):
            stated = amount.terms.substituted(move)
    stated = stated or Approach(amount, name, place).limit(amount.terms)
    if infinite_part(stated) or special.infinite:
        return True
    if (gap := difference(stated, special.terms)).vanishes():
        return False
    if _has_a_sign(gap, (special.field.embed(x, gap.field) for x in special.constraints())):
        return True
    raise UnknownLimit(
        "cannot tell whether the quantity jumps there; `limit` gives the slope beside that value"
    )


def is_not_zero(amount: Amount) -> bool:
    """True if a product or a derivative is in it, and its generic formula is shown not to be zero."""
    is_made = any(isinstance(x, Multiplied | _AtAPlace) for x in amount.sources)
    return is_made and _has_a_sign(amount.terms, amount.constraints())


def _has_a_sign(terms: Terms, positive: Iterable[Scalar]) -> bool:
    return is_somewhere_nonzero(terms, samples(terms.field, list(positive)))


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
        """This limit is taken first, so its step is the shorter."""
        place = put_by_name(self.place, values)
        places = (beside(place, side, STEP**2) for side in self._approach.sides)
        return any(self.amount.admits({**values, self.name: x}) for x in places)

    def terms(self) -> Terms:
        return self._terms


def limit(amount: Amount, name: str, place: sympy.Expr, side: int | None) -> Amount:
    return _measured(Limited(amount, name, place, side))
