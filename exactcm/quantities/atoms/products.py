"""The atom of a product of powers of other terms, and so of a quotient."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import gmpy2
import numpy as np
import sympy
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import Field, Scalar, common_field, field_of
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.caching import Caching, cached
from exactcm.errors import NoValue, Undecided, Undefined, about, need
from exactcm.quantities.floats.evaluation import FloatTerms
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import LIBRARY, UNIT, Floats
from exactcm.quantities.terms import Atom, FloatAtoms, Interval, Multiples, Terms, registered, total

#: Terms, each with its exponent.
RaisedTerms = Iterable[tuple[Terms, Any]]

HIGHEST_POWER = 1_000
_MOST_COMPARED, _MOST_VARIABLES = 60, 40
_ROUNDS = 12
#: Each power of a sum of powers multiplies the digits of a trial value.
_MOST_BITS = 200_000
NEGATIVE_BASE = "a negative quantity has no fractional power"


def _key(terms: Terms) -> Hashable:
    return frozenset(terms.atoms.items()), terms.field.zero + terms.constant


def has_power(base: Terms, is_root: bool, at_point: Substitution) -> bool:
    """Whether it is proved that a root, or else a negative power, is defined at a point."""
    sign = rough_sign(base.substituted(at_point))
    return sign > 0 or (sign < 0 and not is_root)


@registered
@dataclass(frozen=True, eq=False)
class PowerProduct(Atom, Caching):
    """A base with a negative exponent is not zero, and one with a fractional exponent is positive."""

    factors: tuple[tuple[Terms, mpq], ...]
    kind = "product"

    @cached
    def _keys(self) -> Hashable:
        return frozenset((_key(base), exponent) for base, exponent in self.factors)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self._keys == other._keys

    def __hash__(self) -> int:
        return hash(self._keys)

    @property
    def is_dear(self) -> bool:
        return not all(base.narrows_freely for base, _ in self.factors)

    @property
    def is_searched(self) -> bool:
        return any(base.is_searched for base, _ in self.factors)

    def substituted(self, move: Substitution) -> Terms:
        return product(move.target, ((base.substituted(move), k) for base, k in self.factors))

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        return to_sympy(field, coefficient, *(x.formula() ** rational(k) for x, k in self.factors))

    def written(self, writer: Any) -> dict[str, Any]:
        return {"factors": [{"power": str(k), **writer.terms(x)} for x, k in self.factors]}

    @classmethod
    def read(cls, node: Any, reader: Any) -> PowerProduct:
        factors = []
        for item in node["factors"].items():
            k = reader.field.constant(reader.number(item["power"]))
            if not k or max(abs(k.numerator), k.denominator) > HIGHEST_POWER:
                raise item["power"].fail(f"a fraction of whole numbers from 1 to {HIGHEST_POWER:,}")
            factors.append((reader.terms(item), k))
        if len({_key(base) for base, _ in factors}) != max(len(factors), 1):
            raise node.fail("a product of one or more different factors")
        return cls(tuple(factors))

    def check(self, at_point: Substitution) -> None:
        for base, exponent in self.factors:
            base.check(at_point)
            if exponent < 0 or exponent.denominator > 1:
                need(has_power(base, exponent.denominator > 1, at_point), "each power is defined")

    def _value(self, ends: Sequence[Interval], bits: int) -> Interval | None:
        with balls.precision(bits + 32):
            value = arb(1)
            for (low, high), (_, k) in zip(ends, self.factors, strict=True):
                base = balls.ball(low).union(balls.ball(high))
                root = base.root(int(k.denominator)) if k.denominator > 1 else base
                # FLINT has no power of a ball that holds zero.
                is_signed = abs(root) > 0 or k < 0 or not root.is_finite()
                value *= (
                    root ** int(k.numerator) if is_signed else math.prod([root] * int(k.numerator))
                )
            return balls.endpoints(value) if value.is_finite() else None

    def _narrowed(self, enclose: Any, width: mpq) -> Interval | None:
        """The bases are narrowed until the product is, or until one of them stops short."""
        inner, found = min(width, mpq(1)) / (4 * len(self.factors)), None
        if self.is_dear:
            # A look at the bases says how far they must be narrowed, which may be less far.
            inner = max(inner, mpq(1, 2**10))
        # Products within the bases multiply the rounds. A dear base has a limit of its own.
        clock = budget.Clock("narrowing a product", None if self.is_dear else "seconds")
        for attempt in range(_ROUNDS):
            clock.check()
            ends = [enclose(base, inner) for base, _ in self.factors]
            if None in ends:
                return None
            size = max(abs(x) for pair in ends for x in pair) / inner
            found = self._value(ends, int(size + 1).bit_length() + attempt * 16)
            widest = max(high - low for low, high in ends)
            if widest > inner or (found and found[1] - found[0] <= width):
                break
            gain = found and min((widest or inner) / (found[1] - found[0]) * width * 3 / 4, inner)
            inner = gain or inner * min(inner, mpq(1, 256))
        return found

    def bounds(self, width: mpq) -> Interval:
        with about("for a factor of a product"):
            found = self._narrowed(Terms.enclosure, width)
        if found is None:
            if any(k.denominator > 1 and rough_sign(base) < 0 for base, k in self.factors):
                raise NoValue(NEGATIVE_BASE)
            raise Undecided("cannot tell a divisor, or the base of a fractional power, from zero")
        return found

    def plain_bounds(self, width: mpq) -> Interval | None:
        return self._narrowed(Terms.plain_enclosure, width)

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms | None:
        prepared = _ProductFloats(field, outputs)
        return None if prepared.bases.is_pointwise else prepared

    @classmethod
    def collected(cls, field: Field, multiples: Multiples) -> Terms:
        """Equal bases become one. If the sum is then linear in the atoms within it, it is written so."""
        alike = partial(_one_of, [], budget.Clock("collecting products"))
        parts = (
            product(field, ((alike(x), k) for x, k in a.factors)).scaled(c) for a, c in multiples
        )
        whole = total(field, parts)
        if whole.kinds.get(PowerProduct):
            with (
                suppress(Undecided, ZeroDivisionError),
                budget.lowered(terms=20_000, bits=_MOST_BITS),
            ):
                whole = _linear(whole) or whole
        others: dict[Atom, Scalar] = {
            atom: c for atom, c in whole.atoms.items() if type(atom) is PowerProduct
        }
        return Terms(field, others) + (whole - Terms(field, others)).collected()

    @classmethod
    def rewritten(cls, field: Field, multiples: Multiples, steps: Any, reader: Any) -> Terms:
        return cls.collected(field, multiples)

    def sequences(self) -> Iterable[CFinite]:
        return [f for base, _ in self.factors for f in base.sequences()]

    def logarithms_of(self) -> Iterable[Scalar]:
        return [x for base, _ in self.factors for atom in base.atoms for x in atom.logarithms_of()]

    def depends_on(self, field: Field, name: str) -> bool:
        return any(base.depends_on(name) for base, _ in self.factors)

    def derivative(self, field: Field, name: str, of_terms: Any) -> Terms:
        parts, clock = [], budget.Clock("the derivative of a product")
        for base, k in self.factors:
            slope = of_terms(base)
            clock.check()
            parts.append(product(field, [*self.factors, (base, -1), (slope, 1)]).scaled(field(k)))
        return total(field, parts)

    def jet(self, box: Any) -> Any:
        return box.times(*(box.power(base.jet(box), k) for base, k in self.factors))

    def modelled(self, box: Any) -> Any:
        return reduce(box.times, (box.power(base.modelled(box), k) for base, k in self.factors))

    def expansion(self, near: Any, order: int) -> Any:
        return near.of_product(self.factors, order)


def product(field: Field, powers: RaisedTerms) -> Terms:
    """The product of those powers, with equal bases joined and constants taken out.

    Raises ZeroDivisionError where a power is seen to have no real value.
    """
    scale, bases, exponents = field.one, {}, dict[Hashable, mpq]()
    pending = [(base, mpq(k)) for base, k in powers]
    for base, k in pending:
        [(atom, c), *others] = base.atoms.items() or [(None, field.zero + base.constant)]
        is_single = not others and (atom is None or not base.constant)
        if atom is None and k < 0 and not c:
            raise Undefined("a quantity cannot be divided by zero")
        if atom is None and k.denominator > 1 and (number := field.number(c)) is not None:
            if number < 0:
                raise Undefined("a negative number has no fractional power")
            if (root := _rational_root(field.constant(c), k.denominator)) is not None:
                c, k = field(root), mpq(k.numerator)
        if is_single and k.denominator == 1:
            scale *= field.power(c, int(k))
            if atom is None:
                continue
            if type(atom) is PowerProduct:
                pending += [(inner, j * k) for inner, j in atom.factors]
                continue
            base = Terms(field, {atom: field.one})
        key = _key(base)
        bases[key], exponents[key] = replace(base, guards=()), exponents.get(key, 0) + k
    factors = tuple((bases[key], k) for key, k in exponents.items() if k)
    if any(max(abs(k.numerator), k.denominator) > HIGHEST_POWER for _, k in factors):
        raise Undecided(f"a power of a quantity would pass the limit of {HIGHEST_POWER:,}")
    if not scale or not factors:
        return Terms(field, constant=scale)
    if len(factors) == 1 and factors[0][1] == 1:
        return factors[0][0].scaled(scale)
    return Terms(field, {PowerProduct(factors): scale})


def _rational_root(value: mpq | None, degree: int) -> mpq | None:
    if value is None:
        return None
    (top, is_whole), (bottom, is_also) = (gmpy2.iroot(x, degree) for x in value.as_integer_ratio())
    return mpq(top, bottom) if is_whole and is_also else None


def singular_powers(terms: Terms) -> RaisedTerms:
    """The powers in the terms that are not smooth where their bases vanish."""
    for atom, _ in terms.kinds.get(PowerProduct, ()):
        for base, exponent in atom.factors:
            yield from singular_powers(base)
            if exponent < 0 or exponent.denominator > 1:
                yield base, exponent


def rough_sign(terms: Terms) -> int:
    """The sign of terms with no parameters, or 0 if enclosures of a moderate width do not show it."""
    for bits in (16, 64, 400) if terms.narrows_freely else (8, 24):
        low, high = terms.enclosure(mpq(1, 2**bits))
        if low > 0 or high < 0:
            return 1 if low > 0 else -1
    return 0


def _one_of(known: list[Terms], clock: budget.Clock, base: Terms) -> Terms:
    """A base of the same value: one from `known`, or a constant. Otherwise this one, which is added to `known`."""
    clock.check()
    key = _key(base)
    if (same := next((other for other in known if _key(other) == key), None)) is not None:
        return same
    if (value := base.rational()) is not None:
        return Terms(base.field, constant=value)
    for other in known[:_MOST_VARIABLES]:
        if (
            other.kinds.keys() == base.kinds.keys()
            and len(other.atoms) + len(base.atoms) <= _MOST_COMPARED
        ):
            with suppress(Undecided):
                if (other - base).collected().vanishes():
                    return other
    known.append(base)
    return base


def inner_atoms(terms: Terms) -> Iterable[Atom]:
    """The atoms of which the terms are a rational function."""
    for atom in terms.atoms:
        if type(atom) is PowerProduct and all(k.denominator == 1 for _, k in atom.factors):
            yield from (x for base, _ in atom.factors for x in inner_atoms(base))
        else:
            yield atom


def _linear(terms: Terms) -> Terms | None:
    """The same value with no products, if the rational function of the atoms is linear."""
    field, atoms = terms.field, list(dict.fromkeys(inner_atoms(terms)))
    if len(atoms) > _MOST_VARIABLES:
        return None
    symbols = [sympy.Symbol(f" {k}") for k in range(len(atoms))]
    wide = common_field(field, field_of(symbols))
    variables = {atom: wide.parameter(s.name) for atom, s in zip(atoms, symbols, strict=True)}

    def value(inner: Terms, within: Field, values: dict[Atom, Scalar]) -> Scalar:
        result = field.embed(field.zero + inner.constant, within)
        for atom, c in inner.atoms.items():
            factors: Any = () if atom in values else atom.factors  # type: ignore[attr-defined]
            powers = (within.power(value(x, within, values), int(k)) for x, k in factors)
            result += math.prod(powers, start=field.embed(c, within) * values.get(atom, 1))
        return result

    # Three points on a line reject nearly every sum, at far less cost than its expansion.
    point = {atom: field(mpq(2 * k * k + 3, 7 * k + 11)) for k, atom in enumerate(atoms)}
    first, second, third = (
        value(terms, field, {a: x * j for a, x in point.items()}) for j in (1, 2, 3)
    )
    if first + third != 2 * second:
        return None
    slopes = {a: value(terms, field, {**point, a: x + 1}) - first for a, x in point.items()}
    found = Terms(field, {a: x for a, x in slopes.items() if x}, 2 * first - second)
    return found if value(found, wide, variables) == value(terms, wide, variables) else None


class _ProductFloats:
    def __init__(self, field: Field, outputs: Sequence[Multiples]) -> None:
        self._outputs = outputs
        bases = {_key(x): x for terms in outputs for atom, _ in terms for x, _ in atom.factors}
        self._places = {key: k for k, key in enumerate(bases)}
        self.bases = FloatTerms(field, list(bases.values()))
        self.footprint = self.bases.footprint + 4 * len(bases)

    def add_to(self, totals: Floats, points: Points, level: int) -> None:
        # A product magnifies errors by an amount that is known only afterwards, so the bases get no slack.
        strict = replace(points, tolerance=points.tolerance / 32 ** (level + 1))
        values, errors, _ = self.bases.totals(strict, level)
        for output, terms in enumerate(self._outputs):
            for atom, coefficient in terms:
                value, relative = points.bounded(coefficient)
                error = np.abs(value) * relative
                for base, exponent in atom.factors:
                    place, k = self._places[_key(base)], float(exponent)
                    x, shift = values[place], errors[place]
                    # The power changes by at most the shift times its greatest slope.
                    far = np.abs(x) + shift if k >= 1 else np.maximum(np.abs(x) - shift, 0)
                    power = x**k
                    rounding = (
                        LIBRARY + UNIT * (2 + (k % 1 > 0) * np.abs(k * np.log(far)))
                    ) * far**k
                    moved = abs(k) * far ** (k - 1) * shift + np.nan_to_num(rounding)
                    error = error * (np.abs(power) + moved) + np.abs(value) * moved
                    value = value * power
                totals[:, output] += np.array([value, error, np.abs(value)])
