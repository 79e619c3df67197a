"""The elements of a field with irrational numbers.

An element is a rational function of the field's generators. If that is zero, so is the element. The
converse needs generators with no unknown relation, which can seldom be proved. So a difference is never
taken on trust: unless all generators are algebraic, a ball must show it, or the answer is `Undecided`.
"""

from __future__ import annotations

from typing import Any

from flint import arb
from gmpy2 import mpq, mpz

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.functions import Postfix
from exactcm.algebra.rational_functions import RationalFunction

_RATIONAL = (int, mpq, mpz)


class Real:
    """A real number, or a real function of parameters. Numbers are ordered."""

    __slots__ = ("_hash", "_rough", "_varies", "field", "formal", "written")

    def __init__(
        self, field: Any, formal: RationalFunction, written: Postfix | None = None
    ) -> None:
        self.field = field
        self.formal = formal
        #: The formula that it was read from. That may be shorter, and has no poles that cancel.
        self.written = written
        self._hash: int | None = None
        self._rough: arb | None = None
        self._varies: bool | None = None

    def _formal_of(self, other: Any) -> Any:
        if type(other) is Real and other.field is self.field:
            return other.formal
        if isinstance(other, _RATIONAL):
            return self.field.formal(other)
        raise TypeError(f"cannot combine a {type(other).__name__} with an element of this field")

    def __add__(self, other: Any) -> Real:
        if not (term := self._formal_of(other)):
            return self
        return Real(self.field, self.formal + term) if self.formal else self.field(other)

    __radd__ = __add__

    def __neg__(self) -> Real:
        return Real(self.field, -self.formal)

    def __sub__(self, other: Any) -> Real:
        return self + -other

    def __rsub__(self, other: Any) -> Real:
        return -self + other

    def __mul__(self, other: Any) -> Real:
        factor, one = self._formal_of(other), self.field.formal.one
        if factor == one or self.formal == one:
            return self if factor == one else self.field(other)
        return Real(self.field, self.field.tower.times(self.formal, factor))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Real:
        return self * self.field.inverse(self.field(other))

    def __rtruediv__(self, other: Any) -> Real:
        return self.field.inverse(self) * other

    def __pow__(self, exponent: int) -> Real:
        if exponent < 0:
            return (1 / self) ** -exponent
        if not self.field.tower.top(self.formal.numerator):
            return Real(self.field, self.formal**exponent)
        if exponent < 2:
            return self if exponent else self.field.one
        half = self ** (exponent // 2)
        return half * half * self ** (exponent % 2)

    @property
    def rough(self) -> arb:
        """A ball that shows the sign, at the field's sample point if there are parameters."""
        if self._rough is None:
            with balls.precision(48):
                self._rough = self.ball()
        return self._rough

    @property
    def varies(self) -> bool:
        """Whether a parameter occurs in it."""
        if self._varies is None:
            self._varies = bool(self.field.parameters_of(self))
        return self._varies

    def ball(self) -> arb:
        """The value to the current precision, relative to itself."""
        return self.field.sample.accurate(self.formal)

    def __bool__(self) -> bool:
        return bool(self.formal) and (self.field.is_algebraic or self.rough.is_finite())

    def __eq__(self, other: Any) -> bool:
        if type(other) is Real and other.field is self.field:
            if self.formal == other.formal:
                return True
        elif not isinstance(other, _RATIONAL):
            return NotImplemented
        elif self.formal.constant() == other:
            return True
        if self.field.is_algebraic or not self.rough.overlaps(self.field(other).rough):
            return False
        return not self - other

    def __hash__(self) -> int:
        """Equal values must meet in a dictionary, also if their equality is unknown."""
        if self._hash is None:
            is_formal = self.field.is_algebraic or not self.formal
            self._hash = hash(self.formal) if is_formal else self._place_on_a_scale()
        return self._hash

    def _place_on_a_scale(self) -> int:
        # The marks are at exp((k - c) / 2^24). No formula gives Euler's constant c, so no value lies on one.
        bits, value, clock = 64, self.rough, None
        while True:
            with balls.precision(bits):
                place = abs(value).log() * 2**24 + arb.const_euler()
                if (mark := place.floor().unique_fmpz()) is not None:
                    return hash(int(mark))
                (clock := clock or budget.Clock("comparing irrational numbers")).check()
                value = self.ball()
            bits *= 2

    def constant(self) -> mpq | None:
        """The value, if it is a rational number."""
        return self.formal.constant()

    def sign(self) -> int:
        if self.field.number(self) is None:
            raise TypeError("a function of parameters has no sign")
        return int(self.rough > 0) - int(self.rough < 0)

    def __lt__(self, other: Any) -> bool:
        return (self - other).sign() < 0

    def __le__(self, other: Any) -> bool:
        return (self - other).sign() <= 0

    def __gt__(self, other: Any) -> bool:
        return (self - other).sign() > 0

    def __ge__(self, other: Any) -> bool:
        return (self - other).sign() >= 0

    def __abs__(self) -> Real:
        return -self if self.sign() < 0 else self

    def __float__(self) -> float:
        if self.field.number(self) is None:
            raise TypeError("a function of parameters has no value")
        with balls.precision(96):
            return float(self.ball())

    def __reduce__(self) -> tuple[Any, ...]:
        return Real, (self.field, self.formal, self.written)

    def __repr__(self) -> str:
        return repr(self.formal)
