"""Bounds over a cell that stay tight at its edges, where Taylor series fail.

The ends of a range are exact fractions, or infinite. So 1 - p is at least 0 up to p = 1, and H at most 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

from flint import arb, fmpq
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, slopes, sparse
from exactcm.algebra.fields import Scalar, from_fmpq
from exactcm.algebra.rational_functions import ring, term_table
from exactcm.algebra.reading import Substitution
from exactcm.quantities.atoms.logarithms import Entropy, Nat, entropy, nats
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.terms import Interval, Terms, total

#: Bounds on an element of the field, over some cell.
Ranges = Callable[[Scalar], Interval]

ANYTHING: Interval = (-inf, inf)
_ZERO, _HALF, _ONE = mpq(0), mpq(1, 2), mpq(1)
_FEW_TERMS = 8
#: eta is greatest at 1/e, which lies between the first two. The third bounds its value there.
_PEAK = mpq(3678, 10**4), mpq(3679, 10**4), mpq(53073785, 10**8)


def ends_of(ball: arb) -> Interval:
    is_usable = ball.is_finite() and balls.exponent(ball) < 10_000
    return balls.endpoints(ball) if is_usable else ANYTHING


def product(a: Interval, b: Interval) -> Interval:
    """Zero times a function with no bound may be a pole on a face, so that has no bound either."""
    if ANYTHING in (a, b) or (not (any(a) and any(b)) and inf in map(abs, (*a, *b))):
        return ANYTHING
    corners = [x * y if x and y else _ZERO for x in a for y in b]
    return min(corners), max(corners)


def added(ranges: Iterable[Interval]) -> Interval:
    lows, highs = zip((_ZERO, _ZERO), *ranges, strict=True)
    return sum(lows), sum(highs)


def require_small(highest: Iterable[Any], cell: Cell) -> None:
    """Refuse to move a polynomial of these degrees to a cell if that would be one long call into FLINT."""
    degrees, what = [max(int(d), 0) for d in highest], "bounding a formula over a box"
    if (count := prod(d + 1 for d in degrees)) <= _FEW_TERMS:
        return
    sizes = (
        sum(x.numerator.bit_length() + x.denominator.bit_length() for x in side) for side in cell
    )
    budget.require("terms", 20 * count, what)
    budget.require(
        "bits", count * sum(d * size for d, size in zip(degrees, sizes, strict=True)), what
    )


@lru_cache(maxsize=1 << 12)
def _homogeneous(value: Scalar) -> list[Any]:
    """Numerator and denominator, of one degree in each parameter and a partner for it."""
    parts = value.numerator, value.denominator
    degrees = [int(max(pair)) for pair in zip(*(x.degrees() for x in parts), strict=True)]
    return [
        ring(2 * len(degrees)).from_dict(
            {
                powers + tuple(d - e for d, e in zip(degrees, powers, strict=True)): c
                for powers, c in term_table(part).items()
            }
        )
        for part in parts
    ]


@lru_cache(maxsize=64)
def _from_orthant(cell: Cell) -> list[Any]:
    """The numerators and then the denominators of (a + b t)/(1 + t), which fills the cell as t > 0."""
    tops, bottoms = [], []
    for (a, b), t in zip(cell, ring(len(cell)).gens(), strict=True):
        scale, t = a.denominator * b.denominator, t * int(a != b)
        tops.append(int(a * scale) + int(b * scale) * t)
        bottoms.append(int(scale) * (1 + t))
    return tops + bottoms


def rational_range(value: Scalar, cell: Cell) -> Interval:
    """Bounds wherever a rational function is defined, from the ratios of its Bernstein coefficients.

    They also hold around a corner at which it is 0/0, as p q / (p + q) is.
    """
    if (constant := value.constant()) is not None:
        return constant, constant
    require_small(map(max, value.numerator.degrees(), value.denominator.degrees()), cell)
    images = (x.compose(*_from_orthant(cell), ctx=ring(len(cell))) for x in _homogeneous(value))
    top, bottom = (x.to_dict() for x in images)
    if len(signs := {x > 0 for x in bottom.values()}) != 1:
        return ANYTHING
    ratios = [fmpq(top.pop(powers, 0), x) for powers, x in bottom.items()]
    poles = {(x > 0) in signs for x in top.values()}
    return (
        -inf if False in poles else from_fmpq(min(ratios)),
        inf if True in poles else from_fmpq(max(ratios)),
    )


@lru_cache(maxsize=1 << 10)
def _log2(x: mpq, bits: int) -> Interval:
    if x in (0, inf):
        return (inf, inf) if x else (-inf, -inf)
    with balls.precision(bits):
        return balls.endpoints(balls.ball(x).log_base(2))


def _log_range(x: Interval, bits: int) -> Interval:
    """Where x is positive. If it is zero throughout, there is not even a limit."""
    return (_log2(max(x[0], _ZERO), bits)[0], _log2(x[1], bits)[1]) if x[1] > 0 else ANYTHING


def _eta(x: mpq, bits: int) -> Interval:
    low, high = _log2(x, bits) if x else (x, x)
    return -x * high, -x * low


def _eta_range(x: Interval, bits: int) -> Interval:
    """Where x is not negative."""
    low, high = (max(end, _ZERO) for end in x)
    first, last = _eta(low, bits), _eta(high, bits)
    has_peak = low < _PEAK[1] and high > _PEAK[0]
    return min(first[0], last[0]), _PEAK[2] if has_peak else max(first[1], last[1])


def _binary_range(x: Interval, bits: int) -> Interval:
    low, high = (min(max(end, _ZERO), _ONE) for end in x)
    far, near = min(low, 1 - high), min(high, 1 - low, _HALF)
    least, most = (added([_eta(y, bits), _eta(1 - y, bits)]) for y in (far, near))
    return least[0], most[1]


@lru_cache(maxsize=8)
def _nat(bits: int) -> Interval:
    with balls.precision(bits):
        return balls.endpoints(1 / arb.const_log2())


def finite_part(terms: Terms) -> Terms:
    """The constant and the logarithms."""
    atoms = {atom: c for kind in (Entropy, Nat) for atom, c in terms.kinds.get(kind, ())}
    return Terms(terms.field, atoms, terms.field.zero + terms.constant)


def finite_range(terms: Terms, over: Ranges, bits: int) -> Interval:
    """Bounds on a `finite_part`, which use only where eta rises and falls."""
    parts = [over(terms.constant)]
    parts += [product(over(c), _nat(bits)) for _, c in terms.kinds.get(Nat, ())]
    for atom, c in terms.kinds.get(Entropy, ()):
        x, *others = atom.arguments
        factor = over(c)
        if others or max(map(abs, factor)) < inf:
            parts.append(product(factor, (_binary_range if others else _eta_range)(over(x), bits)))
        elif any(weight := over(-c * x)):
            # Where the weight vanishes it does so as a power, which no logarithm can make up for.
            parts.append(product(weight, _log_range(over(x), bits)))
    return added(parts)


class LogForm(NamedTuple):
    """A `finite_part` with rational entries, as multiples of log2|b| for irreducible polynomials b.

    Infinite slopes that cancel at an edge do so exactly in this form.
    """

    field: Any
    bits: Scalar
    nats: Scalar
    logs: dict[Scalar, Scalar]

    @staticmethod
    def of(terms: Terms) -> LogForm:
        field: Any = terms.field
        logs = []
        for atom, c in terms.kinds.get(Entropy, ()):
            for x in atom.arguments:
                scale, factors = field.factor(x)
                logs += [{b: -c * x * k} for b, k in (*factors, (field(abs(scale)), 1)) if b != 1]
        in_nats = sum((c for _, c in terms.kinds.get(Nat, ())), field.zero)
        return LogForm(field, terms.constant, in_nats, sparse.add(logs))

    def derivative(self, axis: int) -> LogForm:
        def slope(value: Scalar) -> Scalar:
            return slopes.slope(self.field, value, self.field.names[axis])

        in_nats = sum((c * slope(b) / b for b, c in self.logs.items()), slope(self.nats))
        return LogForm(self.field, slope(self.bits), in_nats, sparse.mapped(self.logs, slope))

    def range(self, over: Ranges, bits: int) -> Interval:
        parts = [over(self.bits), product(over(self.nats), _nat(bits))]
        for b, c in self.logs.items():
            low, high = over(b)
            sign, size = (low >= 0) - (low < 0 and high <= 0), max(-low, high)
            least = min(abs(low), abs(high)) if sign else _ZERO
            if not least and not c.numerator % b.numerator:
                eta = product((sign or -1, sign or 1), _eta_range((least, size), bits))
                parts.append(product(over(-c / b), eta))
            else:
                parts.append(product(over(c), _log_range((least, size), bits)))
        return added(parts)

    def substituted(self, move: Substitution) -> Terms:
        """Raises ZeroDivisionError where it has no finite limit, or none that is plain."""
        field = move.target
        parts = [Terms(field, constant=move(self.bits)), nats(field, move(self.nats))]
        for b, c in self.logs.items():
            ratio, base = move(c / b), move(b)
            parts += [entropy(field, [base * base], -ratio / base / 2)] if base else []
        return total(field, parts)
