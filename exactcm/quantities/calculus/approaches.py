"""Limits and series of an amount, as a parameter approaches a value from a side where the model is valid."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import sympy
from gmpy2 import mpq

from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.reading import Substitution
from exactcm.algebra.slopes import depends_on, slope
from exactcm.caching import Caching, cached
from exactcm.errors import (
    InvalidInput,
    InvalidModel,
    LimitExceeded,
    NoExactForm,
    NoValue,
    Undecided,
    Undefined,
    UnknownLimit,
)
from exactcm.quantities.amounts import Amount
from exactcm.quantities.atoms.logarithms import signs_conflict
from exactcm.quantities.atoms.products import rough_sign, singular_powers
from exactcm.quantities.calculus.cancelled import SingularPower, cancelled_from
from exactcm.quantities.calculus.expansions import Near, near_zero
from exactcm.quantities.calculus.lifted_guards import Vanishing, borders_of
from exactcm.quantities.calculus.samples import Sample, samples
from exactcm.quantities.calculus.series_formulas import series_formula
from exactcm.quantities.infinity import Infinity, infinite_part
from exactcm.quantities.special.guards import Everywhere, Guard
from exactcm.quantities.terms import Terms, difference

T = TypeVar("T")

_SIDES = {1: "above", -1: "below"}
#: A law states no constraints, so it is tried at up to so many values of its other parameters.
_MOST_TRIALS = 24


def put_by_name(place: sympy.Expr, values: Mapping[str, Any]) -> sympy.Expr:
    return place.xreplace({x: values.get(str(x), x) for x in place.free_symbols})


def _beside(place: sympy.Expr, side: int, step: sympy.Expr) -> sympy.Expr:
    return -side / step if place.is_infinite else place + side * step


@dataclass(frozen=True, eq=False)
class Approach(Caching):
    """The side is 1 from above, -1 from below, or None for each that is valid."""

    amount: Amount
    name: str
    place: sympy.Expr
    side: int | None = None

    @property
    def symbol(self) -> sympy.Symbol:
        field = self.amount.field
        return field.symbols[field.names.index(self.name)]

    @property
    def _place_text(self) -> str:
        return f"{self.name} = {self.place}"

    @property
    def sides(self) -> list[int]:
        return list(self._paths)

    def _path(self, side: int) -> tuple[Substitution, sympy.Expr]:
        """The parameter in terms of a small x, which takes its name, and x in terms of the parameter."""
        field, p = self.amount.field, self.symbol
        # A step is positive, whatever is declared of the parameter.
        x = sympy.Symbol(p.name) if p.is_nonpositive else p
        path = _beside(self.place, side, x)
        small = -side / p if self.place.is_infinite else side * (p - self.place)
        move = Substitution.of(field, {self.name: path})
        # A Boltzmann factor exp(-c/x) is smaller than every power, so it becomes the variable itself.
        if rate := _essential_rate(move.target, self.name):
            path, small = path.subs(x, -rate / sympy.log(x)), sympy.exp(-rate / small)
            move = Substitution.of(field, {self.name: path})
        return move, small

    def _near(self, move: Substitution, work: Callable[[Near], T]) -> T:
        positive = list(map(move, [*self.amount.constraints(), *self.amount.field.domain]))
        return near_zero(move.target, self.name, positive, work)

    def admits(self, values: Mapping[str, Any], side: int) -> bool:
        """Whether the amount is valid on that side, at these values of the other parameters.

        Those may hold the steps of later limits. This one is taken first, so its step is the shortest.
        """
        taken = (x.name for value in values.values() for x in value.free_symbols)
        step = sympy.Symbol(max(taken, default="") + "x")
        place = _beside(put_by_name(self.place, values), side, step)
        return self.amount.admits({**values, self.name: place})

    def _valid_sample(self, near: Near, side: int) -> Sample | None:
        def trials() -> Iterator[Sample]:
            yield from near.samples
            if near.samples and len(near.rest.names) > 1:
                yield from samples(near.rest, near.positive, _MOST_TRIALS)[len(near.samples) :]

        doubt = None
        for sample in trials():
            try:
                if self.admits({name: rational(x) for name, x in sample.items()}, side):
                    return sample
            except UnknownLimit as error:
                doubt = error
        if doubt:
            raise doubt
        return None

    @cached
    def _cancelled(self) -> list[SingularPower]:
        return cancelled_from(self.amount)

    @cached
    def _paths(self) -> dict[int, tuple[Substitution, sympy.Expr]]:
        """Those from valid sides. One that needs other parameters to be negative is a last resort."""

        rooted = [x for x, k in singular_powers(self.amount.terms) if k.denominator > 1]
        rooted += [x.terms.embedded(self.amount.field) for x, k in self._cancelled if k > 0]

        def rank(side: int, move: Substitution, near: Near) -> int:
            if any((near.rest.number(x) or 0) < 0 for x in near.positive):
                return 0
            is_plain = not near.rest.has_irrationals
            if is_plain and signs_conflict(near.rest, near.positive):
                return 0
            if (sample := self._valid_sample(near, side)) is None:
                return 0
            # Inner bases come first, so each is real when its turn comes.
            if any(near.sign(near.moved(x, move)) < 0 for x in rooted):
                return 0
            return 1 + all(sample[x] > 0 for x in near.rest.names if x != near.logarithm.name)

        if self.place.is_infinite:
            sides = [x for x in [-1 if self.place > 0 else 1] if self.side in (None, x)]
        else:
            sides = [self.side] if self.side else [1, -1]
        ranked: dict[int, dict[int, Any]] = {}
        field: Any = self.amount.field
        is_unwritten = False
        for side in sides:
            with suppress(InvalidModel, ZeroDivisionError):
                move, _ = path = self._path(side)
                if field.has_irrationals:
                    is_unwritten |= not field.keeps_its_roots(move.images, move.target)
                if level := self._near(move, partial(rank, side, move)):
                    ranked.setdefault(level, {})[side] = path
        if not ranked and is_unwritten:
            raise UnknownLimit(
                f"near {self._place_text} a root in the model depends on a sign; give the other "
                "parameters values first"
            )
        if not ranked:
            where = f"just {_SIDES[self.side]}" if self.side else "near"
            why = ", with no negative quantity under a fractional power" if rooted else ""
            # At some values of the other parameters there may be one, so no model is called invalid.
            raise NoValue(f"no valid model was found {where} {self._place_text}{why}")
        return ranked[max(ranked)]

    def _explained(self, what: str, move: Substitution, work: Callable[[Near], T]) -> T:
        def checked(near: Near) -> T:
            sides = map(move, borders_of(self.amount))
            firsts = (near.rest.number(near.exact.leading(x)[1]) for x in sides)
            if any(x and x < 0 for x in firsts):
                raise Undecided("the formulas take another form there")
            return work(near)

        try:
            return self._near(move, checked)
        except Undefined as error:
            raise NoValue(f"there is no {what} at {self._place_text}: {error}") from None
        except Undecided as error:
            kind = type(error) if isinstance(error, LimitExceeded) else UnknownLimit
            raise kind(f"cannot find the {what} at {self._place_text}: {error}") from None

    def limit(self, terms: Terms, is_slope: bool = False) -> Terms:
        """Of terms over the amount's field, or of their difference quotient. It has the other parameters."""
        found: list[Terms] = []
        for move, small in self._paths.values():
            work = partial(self._limit, terms, is_slope, move)
            value, is_sided = self._explained("limit", move, work)
            found.append(value)
            # A Boltzmann factor that vanishes on one side is infinite on the other.
            if not (is_sided or is_slope or isinstance(small, sympy.exp)):
                break
        if len(found) > 1 and not difference(*found).vanishes():
            raise NoValue(
                f"the limits from above and from below {self._place_text} are not seen to "
                "agree; choose one with side='above' or side='below'"
            )
        return found[0]

    def _limit(
        self, terms: Terms, is_slope: bool, move: Substitution, near: Near
    ) -> tuple[Terms, bool]:
        if endless := infinite_part(terms):
            terms = Terms(terms.field, constant=endless[1])
        path = move(move.source.parameter(self.name))
        speed = 1 / slope(move.target, path, self.name) if is_slope else None
        value, is_infinite = near.limit(near.moved(terms, move), speed)
        value = near.lowered(value).collected()
        field = value.field
        if (sign := value.rational()) is not None:
            value = Terms(field, constant=sign)
        if is_infinite or endless:
            sign = self._sign(value) if sign is None else sign
            if not sign:
                raise Undecided(
                    "the sign of an infinite limit is not known; give the other parameters values"
                )
            value = Terms(field, {Infinity(): sign / abs(field.number(sign) or 1)})
        return value.guarded(*self._guards(near, move, field)), near.exact.is_sided

    @staticmethod
    def _sign(value: Terms) -> Scalar:
        """A function with the sign of the terms, or zero if none is found."""
        field = value.field
        if not field.names:
            return field(rough_sign(value))
        [(_, unit), *_] = value.atoms.items()
        if any((number := value.scaled(1 / unit)).depends_on(x) for x in field.names):
            return field.zero
        return unit * rough_sign(
            number.substituted(Substitution.of(field, dict.fromkeys(field.names, mpq(3, 7))))
        )

    def _guards(self, near: Near, move: Substitution, field: Field) -> Iterator[Guard]:
        """A leading coefficient may vanish, or states may merge all along the way."""
        own = [(part.source.field, g) for _, part in self.amount.parts for g in part.terms.guards]
        if not field.names:
            return
        if (
            near.assumes_more
            or self._cancelled
            or not all(g.complete for _, g in own)
            or (own and move.target.has_irrationals)
        ):
            yield Everywhere()
            return
        systems = [[x] for x in near.exact.assumed]
        for source, guard in own:
            for system in guard.equations():
                values = (move(source.embed(x, move.source)) for x in system)
                systems.append(
                    [c for x in values for c in near.exact.split(formal(x).numerator).values()]
                )
        varying = [s for s in systems if all(near.rest.number(x) is None for x in s)]
        lowered = [[_lowered(near, x, field) for x in s] for s in varying]
        yield from [Vanishing(lowered)] * bool(lowered)

    def constraints(self, field: Field) -> dict[Scalar, str]:
        """Those of the limit, which lies in that field."""
        move, _ = next(iter(self._paths.values()))

        def work(near: Near) -> dict[Scalar, str]:
            firsts = (
                (near.exact.leading(move(x))[1], name)
                for x, name in self.amount.constraints().items()
            )
            return {
                _lowered(near, x, field): name for x, name in firsts if near.rest.number(x) is None
            }

        return self._near(move, work)

    def series(self, order: int) -> sympy.Expr:
        if self.amount.infinite:
            raise InvalidInput("an infinite quantity has no series")
        move, small = next(iter(self._paths.values()))

        def work(near: Near) -> sympy.Expr:
            moved = near.moved(self.amount.terms, move)
            found = near.reaching(lambda k: near.of_terms(moved, k), order).cut(order)
            if found.order < order:
                raise Undecided(f"{near.shortfall}. The highest order is {math.floor(found.order)}")
            return series_formula(near, found, small, (self.symbol, self.place))

        return self._explained("series", move, work)


def _lowered(near: Near, value: Scalar, field: Field) -> Scalar:
    move = Substitution.of(near.rest, {near.logarithm.name: -1})
    return move.target.embed(move(value), field)


def _essential_rate(field: Any, name: str) -> sympy.Expr | None:
    """c, if the field has an exponential of c/x or -c/x with a positive number c."""
    for function, arguments, *_ in getattr(field, "generators", {}).values():
        if function == "exp" and depends_on(field, arguments[0], name):
            rate = arguments[0] * field.parameter(name)
            if not depends_on(field, rate, name):
                if field.number(rate) is None:
                    raise NoExactForm(
                        "which exponential is the largest depends on the other parameters; give them values"
                    )
                return to_sympy(field, abs(rate))
    return None
