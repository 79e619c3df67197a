"""The fields Q and Q(p, ...), behind the interface that the fields of `reals` share.

Elements support `+ - * /`, `==`, `bool` and `hash`, and mix with integers. What differs between
the fields, such as the best dense solver, is a method of the field.
"""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from types import MappingProxyType
from typing import Any

import gmpy2
import sympy
from flint import fmpq, fmpq_mat, nmod
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import dense
from exactcm.algebra.dense import Dense
from exactcm.algebra.rational_functions import (
    Polynomial,
    RationalFunction,
    irreducible_factors,
    require_power,
    ring,
    term_table,
)
from exactcm.caching import cached
from exactcm.errors import InvalidModel, Undecided

Scalar = Any  # an mpq, a RationalFunction, a Real or, for fingerprints, an nmod

# FLINT cannot be interrupted, so its dense routines are refused on an estimate of their time.
_SECONDS_A_STEP = 3e-9

PRIME = 4_179_340_454_199_820_289  # 29 * 2^57 + 1


def to_fmpq(value: mpq) -> fmpq:
    return fmpq(int(value.numerator), int(value.denominator))


def from_fmpq(value: fmpq) -> mpq:
    return mpq(int(value.p), int(value.q))


class Field(ABC):
    """Q, with zero or more parameters adjoined."""

    symbols: tuple[sympy.Symbol, ...]
    zero: Scalar
    one: Scalar
    #: Sparse elimination hands over to `solve` once a pivot costs this many products per state left.
    dense_handover: float
    has_irrationals = False
    #: What must be positive for the field's functions to be defined, each with its name.
    domain: Mapping[Scalar, str] = MappingProxyType({})
    #: Where one of these is negative, another root is the largest, and elements take other forms.
    branches: Sequence[Scalar] = ()

    @cached
    def names(self) -> tuple[str, ...]:
        return tuple(symbol.name for symbol in self.symbols)

    def __reduce__(self) -> tuple[Any, ...]:
        return _field, (self.symbols,)

    @abstractmethod
    def __call__(self, value: int | mpq) -> Scalar:
        """A rational number as an element."""

    @abstractmethod
    def constant(self, value: Scalar) -> mpq | None:
        """An element as a rational number, or None if it is none."""

    def number(self, value: Scalar) -> Scalar | None:
        """An element as a real number that can be compared, or None if a parameter occurs in it."""
        return self.constant(value)

    @abstractmethod
    def size(self, value: Scalar) -> int:
        """Roughly how many machine words the element takes."""

    @abstractmethod
    def require_power(self, base: Scalar, exponent: int) -> None:
        """Refuse a power that would pass a limit. FLINT and GMP abort when memory runs out."""

    def power(self, base: Scalar, exponent: int) -> Scalar:
        """A power, refused beforehand if it would be too large."""
        if abs(exponent) > 2 and self.constant(base) in (0, 1, -1):
            exponent = (2 - exponent % 2) * (1 if exponent > 0 else -1)
        self.require_power(base, abs(exponent))
        return base**exponent

    @abstractmethod
    def fraction(self, numerator: Any, denominator: Any) -> Scalar:
        """The quotient of two values of the kind that `element.numerator` has."""

    @abstractmethod
    def substitute(self, value: Scalar, images: Sequence[Scalar], target: Field) -> Scalar:
        """Put an element of `target` for each parameter. Raises ZeroDivisionError at a pole."""

    def _residues(self, value: Scalar) -> tuple[int, int]:
        return int(value.numerator), int(value.denominator)

    def residue(self, value: Scalar) -> Scalar:
        """The image modulo a prime, at a fixed point. Different residues prove a difference."""
        numerator, denominator = self._residues(value)
        if not denominator % PRIME:
            raise Undecided(f"a denominator is a multiple of the working prime {PRIME}")
        return nmod(numerator % PRIME, PRIME) / (denominator % PRIME)

    def shadow(self, value: Scalar) -> nmod:
        """An image modulo a prime that is always cheap, for searches on which no proof rests."""
        return self.residue(value)

    def embed(self, value: Scalar, target: Field) -> Scalar:
        """The same element in a field that holds this one."""
        is_rational = not (self.has_irrationals or target.has_irrationals)
        if target is self or (is_rational and target.names == self.names):
            return value
        return self.substitute(value, [target.parameter(name) for name in self.names], target)

    def parameter(self, name: str) -> Scalar:
        polynomials = ring(len(self.names))
        return RationalFunction(polynomials.gen(self.names.index(name)), polynomials.constant(1))

    def joined(self, others: Sequence[Field], symbols: tuple[sympy.Symbol, ...]) -> Field:
        """The field of these symbols, with the irrational numbers of the other fields."""
        return _field(symbols)

    def applied(self, function: str, arguments: tuple[Scalar, ...]) -> Scalar:
        """The value of a function, or of the power "^"."""
        raise InvalidModel("a function or a fractional power is not rational")

    def cleared(self, rows: Sequence[dict[int, Scalar]]) -> tuple[Sequence[dict[int, Scalar]], Any]:
        """Sparse rows times a factor that makes them cheaper to multiply, and that factor."""
        return rows, 1

    def echelon(self, rows: Dense) -> Dense:
        """The non-zero rows of the reduced row echelon form."""
        return dense.echelon(rows, self.size)

    def solve(self, rows: Dense, right: Dense) -> Dense:
        """X with `rows` X = `right`. Raises ZeroDivisionError if `rows` is singular."""
        return dense.solve(rows, right, self.size)

    def characteristic(self, rows: Dense) -> list[Scalar]:
        """The coefficients of det(I - z `rows`), from the constant term up."""
        return dense.characteristic(rows, self.one)

    def determinant(self, rows: Dense) -> Scalar:
        return self.characteristic(rows)[-1] * (-1) ** len(rows)


class Rationals(Field):
    """Q on gmpy2, with FLINT for dense matrices."""

    symbols = ()
    zero = mpq(0)
    one = mpq(1)
    dense_handover = 0.6

    def __call__(self, value: int | mpq) -> mpq:
        return mpq(value)

    def constant(self, value: mpq) -> mpq:
        return value

    def size(self, value: mpq) -> int:
        return 1 + (value.numerator.bit_length() + value.denominator.bit_length()) // 64

    def require_power(self, base: mpq, exponent: int) -> None:
        bits = (max(abs(base.numerator), base.denominator) - 1).bit_length()
        budget.require("bits", bits * exponent, "an exact number")

    def fraction(self, numerator: Any, denominator: Any) -> mpq:
        return mpq(int(numerator), int(denominator))

    def substitute(self, value: mpq, images: Sequence[Scalar], target: Field) -> Scalar:
        return target(value)

    def cleared(self, rows: Sequence[dict[int, mpq]]) -> tuple[Sequence[dict[int, Scalar]], Any]:
        denominators = {value.denominator for row in rows for value in row.values()}
        common, most = 1, 256 + 8 * max(denominators, default=1).bit_length()
        for denominator in denominators:
            if (common := gmpy2.lcm(common, denominator)).bit_length() > most:
                return rows, 1
        return [
            {j: x.numerator * (common // x.denominator) for j, x in row.items()} for row in rows
        ], common

    def echelon(self, rows: Dense) -> Dense:
        if not rows:
            return []
        reduced, rank = flint_matrix(rows).rref()
        return _from_flint(reduced)[:rank]

    def solve(self, rows: Dense, right: Dense) -> Dense:
        # In a transposed chain it is the columns that share a denominator. Clearing those first
        # keeps the integers short, and the estimate close.
        size, columns = len(rows), [list(column) for column in zip(*rows, strict=True)]
        scales = [_denominator(column) for column in columns]
        cleared = [[x and x * scale for x, scale in zip(row, scales, strict=True)] for row in rows]
        if _height(cleared) < _height(rows):
            rows = cleared
        else:
            scales = [1] * size
        bits = _height(rows) + _height([[x for row in right for x in row]])
        steps = size**2 * len(right[0]) * bits / 30 * (1 + bits / size / 64)
        budget.require(
            "seconds", steps * _SECONDS_A_STEP, f"solving {size:,} dense equations exactly"
        )
        # Fractions on the right would otherwise be multiplied into the rows.
        common = _denominator(x for row in right for x in row)
        solved = _from_flint(flint_matrix(rows).solve(flint_matrix(right) * int(common)))
        return [
            [x * scale / common for x in row] for row, scale in zip(solved, scales, strict=True)
        ]

    def determinant(self, rows: Dense) -> mpq:
        return from_fmpq(flint_matrix(rows).det())

    def product(self, left: Dense, right: Dense) -> Dense:
        bits = _height(left) / len(left) + _height(
            [list(x) for x in zip(*right, strict=True)]
        ) / len(right[0])
        steps = len(left) * len(right) * len(right[0]) * (1 + bits / 64)
        budget.require("seconds", steps * _SECONDS_A_STEP / 10, "a product of dense matrices")
        return _from_flint(flint_matrix(left) * flint_matrix(right))

    def characteristic(self, rows: Dense) -> list[Scalar]:
        bits = len(rows) * _height([[value for row in rows for value in row]])
        budget.require(
            "seconds", len(rows) ** 3 * bits / 120 * _SECONDS_A_STEP, "a characteristic polynomial"
        )
        return [from_fmpq(value) for value in reversed(flint_matrix(rows).charpoly().coeffs())]


def _denominator(values: Iterable[mpq]) -> Any:
    return reduce(gmpy2.lcm, {value.denominator for value in values})


def _height(rows: Dense) -> int:
    """The bits that the rows need in all, once each is cleared of denominators."""
    return sum(
        (_denominator(row) * max(max(row), -min(row))).numerator.bit_length()
        for row in budget.timed(rows, "measuring a dense matrix")
    )


def flint_matrix(rows: Dense) -> fmpq_mat:
    return fmpq_mat([[to_fmpq(value) if value else 0 for value in row] for row in rows])


def _from_flint(matrix: fmpq_mat) -> Dense:
    return [[from_fmpq(value) for value in row] for row in matrix.tolist()]


class RationalFunctions(Field):
    """Q(p, ...) on FLINT polynomials."""

    dense_handover = float("inf")

    def __init__(self, symbols: tuple[sympy.Symbol, ...]) -> None:
        self.symbols = symbols
        self.ring = ring(len(symbols))
        self.zero = self(0)
        self.one = self(1)
        generator = random.Random(0)
        self._point = [generator.randrange(2**40) for _ in symbols]

    def __call__(self, value: int | mpq) -> RationalFunction:
        constant = self.ring.constant
        return RationalFunction(constant(int(value.numerator)), constant(int(value.denominator)))

    def constant(self, value: RationalFunction) -> mpq | None:
        return value.constant()

    def size(self, value: RationalFunction) -> int:
        return len(value.numerator) + len(value.denominator)

    def require_power(self, base: RationalFunction, exponent: int) -> None:
        require_power(base.numerator, exponent)
        require_power(base.denominator, exponent)

    def fraction(self, numerator: Polynomial, denominator: Polynomial) -> RationalFunction:
        return RationalFunction.reduced(numerator, denominator)

    def polynomial(self, numerator: Polynomial) -> RationalFunction:
        return RationalFunction(numerator, self.one.denominator)

    def slopes(self, polynomial: RationalFunction) -> Iterator[tuple[str, RationalFunction]]:
        """Each parameter in which the polynomial is linear, with its coefficient."""
        for index, degree in enumerate(polynomial.numerator.degrees()):
            if degree == 1:
                yield self.names[index], self.polynomial(polynomial.numerator.derivative(index))

    def substitute(
        self, value: RationalFunction, images: Sequence[Scalar], target: Field
    ) -> Scalar:
        constant = value.constant()
        if constant is not None:
            return target(constant)
        if target.has_irrationals:
            return target.composed(value, images, self)  # type: ignore[attr-defined]
        # Made homogeneous in (numerator, denominator) of each image, both parts are polynomials.
        parts = (value.numerator, value.denominator)
        degrees = [int(max(pair)) for pair in zip(*(p.degrees() for p in parts), strict=True)]
        for image, degree in zip(images, degrees, strict=True):
            if degree > 16:
                target.require_power(image, degree)
        arguments = [image.numerator for image in images] + [image.denominator for image in images]
        results = []
        for part in parts:
            homogeneous = ring(len(arguments)).from_dict(
                {
                    powers + tuple(d - e for d, e in zip(degrees, powers, strict=True)): coefficient
                    for powers, coefficient in term_table(part).items()
                }
            )
            if isinstance(target, RationalFunctions):
                results.append(homogeneous.compose(*arguments, ctx=target.ring))
            else:
                results.append(homogeneous(*map(int, arguments)))
        return target.fraction(*results)

    def _residues(self, value: RationalFunction) -> tuple[int, int]:
        return int(value.numerator(*self._point)), int(value.denominator(*self._point))

    def factor(self, value: RationalFunction) -> tuple[mpq, list[tuple[RationalFunction, int]]]:
        """A rational number and irreducible polynomials with exponents, whose product is `value`.

        A factor with a constant term has a positive one, so that 1 - p is not written -(p - 1).
        A polynomial too large to factor quickly stands as one factor.
        """
        scale = mpq(1)
        factors = []
        origin = [0] * len(self.symbols)
        for part, side in ((value.numerator, 1), (value.denominator, -1)):
            if len(part) <= 400 and part.total_degree() <= 200:
                content, found = irreducible_factors(part)
            else:
                content, found = 1, [(part, 1)]
            for factor, exponent in found:
                if factor(*origin) < 0:
                    factor, content = -factor, content * (-1) ** int(exponent)
                factors.append((self.polynomial(factor), side * int(exponent)))
            scale *= mpq(int(content)) ** side
        return scale, factors


QQ = Rationals()


@cache
def _field(symbols: tuple[sympy.Symbol, ...]) -> Field:
    return RationalFunctions(symbols) if symbols else QQ


def field_of(symbols: Iterable[sympy.Symbol]) -> Field:
    """The field of these parameters, in order of name. The first symbol of each name stands.

    A dummy differs from every other symbol, so it cannot share its name.
    """
    by_name: dict[str, sympy.Symbol] = {}
    for symbol in symbols:
        first = by_name.setdefault(symbol.name, symbol)
        if first != symbol and (first.is_Dummy or symbol.is_Dummy):
            raise InvalidModel(
                f"two different symbols are named {symbol.name[:60]!r}; give each its own name"
            )
    return _field(tuple(by_name[name] for name in sorted(by_name)))


def common_field(*fields: Field) -> Field:
    """The field that holds them all."""
    plain = field_of(symbol for field in fields for symbol in field.symbols)
    return next((x for x in fields if x.has_irrationals), plain).joined(fields, plain.symbols)


def formal(value: Scalar) -> Scalar:
    """An element with any irrational numbers in it as variables. It has a numerator and a denominator."""
    return getattr(value, "formal", value)
