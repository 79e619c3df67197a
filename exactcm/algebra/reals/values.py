"""The generators of a field with irrational numbers, and the values of its elements in balls."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from flint import arb, ctx
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, univariate
from exactcm.algebra.functions import Postfix
from exactcm.algebra.rational_functions import Polynomial, RationalFunction, sparse_terms
from exactcm.algebra.reals.numbers import Real
from exactcm.errors import Undecided

#: A number that has no digit within this many bits of its terms may be zero.
_MOST_LOST_BITS = 2**16
#: Up to here, more precision costs less than exact work.
_CHEAP_BITS = 400
_SAMPLE_POINTS = 120
#: FLINT cannot be interrupted, and beyond this many bits one value of these may take minutes.
_SLOW_FUNCTIONS, _MOST_SLOW_BITS = ("gamma", "zeta", "erf"), 2**15


class Irrational(NamedTuple):
    """A generator: `scale` times a function of elements in which only earlier generators occur."""

    function: str
    arguments: tuple[Real, ...]
    scale: Real
    #: It gives the same value in any field, and at any values of the parameters.
    formula: Postfix
    is_constant: bool
    is_positive: bool


def sample_points(symbols: Sequence[Any]) -> Iterator[list[mpq]]:
    """Points between 1/4 and 1, and then of other sizes and signs, alike for all parameters or not."""
    generator = random.Random(0)
    for attempt in range(_SAMPLE_POINTS if symbols else 1):
        scales = [1] if attempt < 4 else [1, 1, mpq(1, 50), 5, 100, -1, -5]
        if attempt >= _SAMPLE_POINTS // 2:
            scales = [mpq(3) ** generator.randrange(-8, 14) for _ in range(1 + attempt % 3)]
        sizes = (mpq(generator.randrange(2**22, 2**24), 2**24 + 43) for _ in symbols)
        point = [size * generator.choice(scales) for size in sizes]
        yield [
            abs(x) if s.is_positive else -abs(x) if s.is_nonpositive else x
            for s, x in zip(symbols, point, strict=True)
        ]


def real_roots(coefficients: Sequence[mpq]) -> list[arb]:
    """The real roots in rising order, each as often as it is repeated."""
    roots = univariate.to_flint(coefficients).complex_roots()
    return sorted((z.real for z, k in roots if z.imag.is_zero() for _ in range(k)), key=arb.mid)


_OF_BALLS: dict[str, Callable[..., arb]] = {
    **{
        name: getattr(arb, name)
        for name in ["exp", "log", "cos", "sin", "asin", "atan", "erf", "gamma", "zeta"]
    },
    "pi": arb.pi,
    "root": lambda x, degree: x.root(int(degree.unique_fmpz())) if x != 0 else x,
    "largest_root": balls.rightmost_root,
    "exp_coefficient": balls.exp_coefficient,
}


class Evaluation:
    """The elements of a field at one point, which gives each parameter a rational value."""

    def __init__(self, field: Any, point: Sequence[mpq]) -> None:
        self._field, self._point = field, point
        self._variables: dict[tuple[int, int], arb] = {}

    def of_function(self, function: str, arguments: Sequence[Real]) -> arb:
        if function == "real_root":
            index, *coefficients = (x.constant() for x in arguments)
            return real_roots(coefficients)[int(index)]  # type: ignore[arg-type]
        if function in _SLOW_FUNCTIONS and ctx.prec > _MOST_SLOW_BITS:
            raise Undecided(
                f"more than {_MOST_SLOW_BITS * 3 // 10:,} digits of {function} would take too long"
            )
        return _OF_BALLS[function](*(self.ball(x.formal) for x in arguments))

    def _variable(self, index: int) -> arb:
        if (key := (index, ctx.prec)) not in self._variables:
            if (own := self._field.generators.get(index)) is None:
                value = balls.ball(self._point[index - self._field.first_parameter])
            else:
                value = self.of_function(own.function, own.arguments) * self.ball(own.scale.formal)
            self._variables[key] = value
        return self._variables[key]

    def _polynomial(self, polynomial: Polynomial, may_turn: bool = True) -> arb:
        terms = sparse_terms(self._field.formal.polynomial(polynomial))
        value = sum(
            (prod((self._variable(i) ** e for i, e in x), start=c) for c, x in terms), arb(0)
        )
        is_cancelled = (
            may_turn
            and ctx.prec > _CHEAP_BITS * len(terms) // 8
            and 2 * value.rel_accuracy_bits() < ctx.prec
        )
        if not (
            pair := is_cancelled and self._field.conjugates(self._field.polynomial(polynomial))
        ):
            return value
        # Where a + b sqrt(c) cancels, a - b sqrt(c) does not, and their product is exact.
        cofactor, norm = (x.formal.numerator for x in pair)
        other = self._polynomial(norm) / self._polynomial(cofactor, may_turn=False)
        return max(value, other, key=arb.rel_accuracy_bits)

    def ball(self, value: RationalFunction) -> arb:
        """At the current precision. The ball may be wide, and is NaN where the value is undefined."""
        top = self._polynomial(value.numerator)
        return top if value.denominator.is_one() else top / self._polynomial(value.denominator)

    def narrowed(self, compute: Callable[[], arb], most_lost: int) -> arb | None:
        """A ball that is right to the current precision, relative to its value, if one is found."""
        goal, clock = ctx.prec, None
        # Few precisions are used, so that the generators' balls are shared.
        bits = 64 * (goal // 64 + 2)
        while True:
            with balls.precision(bits):
                if (result := compute()).rel_accuracy_bits() >= goal and result.is_finite():
                    return result
            if bits > goal + most_lost:
                return None
            (clock := clock or budget.Clock("telling an irrational number from zero")).check()
            bits *= 4 if bits < 4096 else 2

    def accurate(self, value: RationalFunction) -> arb:
        is_slow = any(x.function in _SLOW_FUNCTIONS for x in self._field.generators.values())
        most_lost = _MOST_LOST_BITS // (8 if is_slow else 1)
        result = self.narrowed(lambda: self.ball(value), most_lost)
        # A ball that is exactly zero shows a relation that the forms do not know.
        if result is None or (result.is_zero() and value):
            raise Undecided(
                f"cannot tell whether {self._field.described(value)} is zero: it is not seen to "
                f"vanish, and {most_lost * 3 // 10:,} digits do not tell it from zero. If it is "
                "zero, write the entries so that this is plain"
            )
        return result
