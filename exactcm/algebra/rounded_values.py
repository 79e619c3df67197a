"""Values of parameters that hold rounded floats: which of them are tied, and how far they move a formula."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import sympy
from gmpy2 import mpq

from exactcm.algebra import balls
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.held_floats import HeldFloats
from exactcm.algebra.reading import Reading, Substitution, read
from exactcm.algebra.rounded import DOUBLE, Float, Rough, blur_of, is_of_doubles, magnitude
from exactcm.algebra.ties import tied
from exactcm.errors import InvalidModel

_Source = TypeVar("_Source")
_Result = TypeVar("_Result")

#: In numbers, names and signs. Formulas that are put into each other can double at each call.
_LONGEST_REMEMBERED = 500


def has_computed(readings: Iterable[Reading]) -> bool:
    return any(x.is_computed for reading in readings for _, x in reading.floats)


def with_ties(readings: Sequence[Reading], numbers: Iterable[mpq] = ()) -> list[Reading]:
    """The readings, with the ties among their floats, and to these exact numbers, made exact."""
    if not has_computed(readings):
        return list(readings)
    ties = tied((x for reading in readings for _, x in reading.floats), numbers)
    return [reading.tied(ties) for reading in readings]


def tied_values(values: Mapping[str, Any], numbers: Iterable[mpq] = ()) -> dict[str, Reading]:
    return dict(zip(values, with_ties(list(map(read, values.values())), numbers), strict=True))


def moved_apart(values: Mapping[str, Reading]) -> dict[str, Reading]:
    """With each rounded float moved far beyond its error. Only those that are equal stay tied."""
    floats = [x for reading in values.values() for _, x in reading.floats if x.error(True)]
    sizes = sorted({x.meaning for x in floats})
    moves = {x: x.meaning * (1 - mpq(1, 17 + 2 * sizes.index(x.meaning))) for x in floats}
    return {name: reading.tied(moves) for name, reading in values.items()}


def keeping_floats(
    substituted: Callable[[_Source, Mapping[str, Any]], _Result],
) -> Callable[[_Source, Mapping[str, Any]], _Result]:
    """For a method that puts in values, so that several calls give what one would.

    Formulas hold no errors. So a result that took computed floats, and has parameters left, remembers where
    it came from, and later values go in there, together with the earlier ones.
    """

    def remembering(origin: Any, values: Mapping[str, Any]) -> _Result:
        result: Any = substituted(origin, values)
        if result.field.names and has_computed(map(read, values.values())):
            vars(result)["_before_floats"] = origin, _declared(values, origin.field)
        return result

    @wraps(substituted)
    def with_earlier(source: Any, values: Mapping[str, Any]) -> _Result:
        origin, earlier = vars(source).get("_before_floats", (source, {}))
        if earlier:
            given = _declared(values, source.field)
            own = {name: x for name, x in given.items() if name in source.field.names}
            given |= {name: x.replaced(own) for name, x in earlier.items()}
            # A pole that an earlier call has cancelled may be back, and is no fault of these values.
            with suppress(InvalidModel):
                if all(len(x.formula) <= _LONGEST_REMEMBERED for x in given.values()):
                    return remembering(origin, given)
        return remembering(source, values)

    return with_earlier


def _declared(values: Mapping[str, Any], field: Field) -> dict[str, Reading]:
    """The values, with a symbol for each bare name: that of the field, or else a plain one."""
    known, result = dict(zip(field.names, field.symbols, strict=True)), {}
    for key, value in values.items():
        reading = read(value)
        names = {x for kind, x in reading.formula if kind == "name"}
        bare = sorted(names - {symbol.name for symbol in reading.symbols})
        symbols = (known.get(name) or sympy.Symbol(name) for name in bare)
        result[key] = reading._replace(symbols=(*reading.symbols, *symbols))
    return result


class RoundedSubstitution:
    """Puts values in for parameters, and finds how far their rounding may move each result."""

    def __init__(self, source: Field, values: Mapping[str, Any], blur: float = 0.0) -> None:
        """`blur` is the relative error of the floats that the formulas hold already."""
        self._source, self.values = source, {name: read(x) for name, x in values.items()}
        computed, untied = has_computed(self.values.values()), self.values
        self.exact = Substitution.of(source, self.values)
        has_irrationals = source.has_irrationals or self.exact.target.has_irrationals
        if computed and (self.exact.target.names or has_irrationals):
            self.values = tied_values(untied)
            self.exact = Substitution.of(source, self.values)
        #: Whether some float was moved to a tie.
        self.is_tied = self.values != untied
        self.target = self.exact.target
        self._floats = list({(k, x): 0 for k, own in self.values.items() for _, x in own.floats})
        is_rough = computed or blur > 0
        #: Whether rounded floats go into irrational numbers, whose errors only `covers` finds.
        self.blurs_irrationals = is_rough and has_irrationals and not self.target.names
        #: Whether they go into rational functions, which hold no errors.
        self.blurs_formulas = is_rough and not has_irrationals and bool(self.target.names)
        self._blur = max(blur, blur_of(x for own in untied.values() for _, x in own.floats))
        self._held = HeldFloats(self.exact, blur) if blur and not has_irrationals else None
        self.float_type = (
            float
            if all(x.precision is DOUBLE for _, x in self._floats) and is_of_doubles(blur)
            else np.float32
        )
        # Other values would give other irrational numbers, which cannot be compared with these.
        floats = [(k, x) for k, x in self._floats if x.error(computed) and not has_irrationals]
        self._shifted = [self._shift(name, x) for name, x in floats]
        given = {x: mpq(x.given) for _, x in floats}
        as_given = {name: own.tied(given) for name, own in self.values.items()}
        self._given = Substitution.of(source, as_given) if floats else None
        #: The share of each error that the last few bits make up.
        self._shares = [
            x.precision.grain * abs(x.given) / x.complement_error(True) for _, x in floats
        ]

    def _shift(self, name: str, x: Float) -> Substitution:
        moved = self.values[name].tied({x: x.meaning - mpq(x.complement_error(True))})
        return Substitution.of(self._source, {**self.values, name: moved})

    def covers(self, formulas: Iterable[Scalar]) -> bool:
        """Whether the rounding of the floats could make all of these zero. No parameter may be left."""
        moves = [self._shift(name, x) for name, x in self._floats if x.complement_error(True)]
        return self._could_cancel(formulas, moves)

    def are_near_zeros(self, formulas: Iterable[Scalar]) -> bool:
        """Whether a small change of the values could make all of these zero. Otherwise they are just small."""
        scaling = ("number", 1 - mpq(self._blur**0.5)), ("*", None)
        moved = ({k: x._replace(formula=[*x.formula, *scaling])} for k, x in self.values.items())
        moves = [Substitution.of(self._source, self.values | one) for one in moved]
        return self._could_cancel(formulas, moves)

    def _could_cancel(self, formulas: Iterable[Scalar], moves: list[Substitution]) -> bool:
        with balls.precision(128):
            for formula in formulas:
                value = balls.ball(self.exact(formula))
                if abs(value) > 2 * sum(abs(balls.ball(move(formula)) - value) for move in moves):
                    return False
        return True

    def may_be_zero(self, formula: Scalar, margin: int, carried: float = 0.0) -> bool:
        """Whether a difference of probabilities is within `margin` times its error, and `carried` more."""
        found = self(formula)
        is_within = magnitude(found.value) <= margin * found.error + carried
        return is_within or bool(self._held and self._held.may_hide_zero(formula))

    def __call__(self, formula: Scalar) -> Rough:
        value = self.exact(formula)
        if not self._blur and not self._given:
            return Rough(value)
        given = self._given(formula) if self._given else None
        if (number := self.target.constant(value)) is None:
            return Rough(value, given=given, blur=self._blur)
        errors = [magnitude(move(formula) - value) for move in self._shifted]
        # What is left of a cancellation such as 1 - a - b is zero. A tiny 1 - a is real.
        residue = sum(map(operator.mul, errors, self._shares))
        if self._held:
            # If a formula cancels, any number of its floats may have taken part.
            own, left = self._held.errors(formula)
            errors, residue = [*errors, own, left], residue + left
        error = sum(errors)
        is_zero = -error <= number <= residue * (sum(map(bool, errors)) > 1)
        return Rough(value * int(not is_zero), error, given, error, self._blur)
