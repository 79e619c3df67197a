"""Jets: proved Taylor coefficients of terms, at a point or over a box.

    taylor(terms, {"p": arb(0.5, 0.01), "q": mpq(1, 3)}, order=2)[1, 1]

is a ball that holds the coefficient of dp dq, in bits, at every point of the box where the model is
valid. Coefficients are derivatives over factorials. They are those of the generic formula: guards are
not looked at. A coefficient that cannot be bounded is not finite. That happens to all but the value if a
probability may vanish in the box, and to all of them near a pole, or if the box is too wide for a
series to be seen to converge. A kind of atom that has no jet raises NoExactForm.

To share work between several terms, make one `JetBox` inside `balls.precision`, and read each with
`box.coefficients(terms.jet(box))`. An atom's `jet` gets that box.

A jet is a FLINT power series in one variable t. Parameter i moves by t^(B + s_i), where the s_i keep
monomials apart and B keeps their total degrees apart, so all arithmetic is FLINT's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import product, zip_longest
from math import comb, prod
from typing import Any

from flint import arb, arb_poly, arb_series, ctx

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.rational_functions import sparse_terms
from exactcm.caching import cached

#: How often each parameter is differentiated.
Orders = tuple[int, ...]

_GUARD_BITS = 24
_CENTRED_ORDERS = 4
_NAN = arb("nan")


def taylor(
    terms: Any,
    point: Mapping[str, Any],
    order: int,
    names: Sequence[str] | None = None,
    bits: int = 53,
) -> dict[Orders, arb]:
    """The coefficients up to that total order in `names`, by default all parameters in order.

    `point` gives each parameter a ball or an exact number. Tails are cut near 2^-bits.
    """
    with balls.precision(bits + _GUARD_BITS):
        box = JetBox(terms.field, point, order, names, bits)
        return box.coefficients(terms.jet(box))


@lru_cache(maxsize=64)
def _places(count: int, order: int) -> tuple[list[int], dict[Orders, int]]:
    """The power of t for each of so many parameters, and for each monomial."""
    budget.require("terms", 100 * (order + 1) ** count, "a derivative of this order")
    shifts = [(order + 1) ** (i - 1) if i else 0 for i in range(count)]
    steps = [order * max(shifts) + 1 + shift for shift in shifts]
    monomials = (x for x in product(range(order + 1), repeat=count) if sum(x) <= order)
    return steps, {x: sum(a * b for a, b in zip(x, steps, strict=True)) for x in monomials}


@lru_cache(maxsize=1 << 12)
def factored_once(field: Any, value: Scalar) -> tuple[Any, list[tuple[Scalar, int]]]:
    """Over a box, a product of factors is far tighter than their expansion."""
    return field.factor(value)


class JetBox:
    """Where jets are taken, and to which order. It lives inside one `balls.precision`."""

    #: A series that needs more terms at a point is refused.
    most_terms = 400_000
    #: At a single point, this may give the exact value of an element of the field.
    exactly: Callable[[Scalar], Scalar] | None = None

    def __init__(
        self,
        field: Field,
        point: Mapping[str, Any],
        order: int,
        names: Sequence[str] | None = None,
        bits: int | None = None,
        is_crude: bool = False,
    ) -> None:
        self.field, self.point, self.order = field, point, order
        #: Whether any finite bounds will do. Some atoms have only those.
        self.is_crude = is_crude
        self.names = tuple(field.names if names is None else names)
        self.bits = ctx.prec - _GUARD_BITS if bits is None else bits
        self._steps, self.places = _places(len(self.names), order)
        self.length = max(self.places.values()) + 1
        ctx.cap = max(ctx.cap, self.length)
        self.unknown = self.series([_NAN] * self.length)
        #: For atoms that share work.
        self.shared: dict[Any, Any] = {}
        self._values: dict[Any, arb_series] = {}
        #: The parameters whose balls are wider than rounding makes them.
        self.wide = [x for x in field.names if self.ball(x).rel_accuracy_bits() < ctx.prec // 2]

    def series(self, coefficients: Sequence[Any]) -> arb_series:
        return arb_series(list(coefficients), prec=self.length)

    def packed(self, coefficients: Mapping[Orders, arb]) -> arb_series:
        """The inverse of `coefficients`."""
        found = [arb(0)] * self.length
        for orders, place in self.places.items():
            found[place] = coefficients[orders]
        return self.series(found)

    def coefficients(self, jet: arb_series) -> dict[Orders, arb]:
        # Other code in the process may lower FLINT's global length at any moment.
        return {x: jet[place] if place < jet.prec else _NAN for x, place in self.places.items()}

    def within(self, bounds: Sequence[arb]) -> arb_series:
        """Any jet whose coefficients of each total order are within its bound."""
        return self.packed({x: balls.within(bounds[sum(x)]) for x in self.places})

    def ball(self, name: str) -> arb:
        value = self.point[name]
        return value if isinstance(value, arb) else balls.ball(value)

    def of(self, value: Scalar) -> arb_series:
        """The jet of an element of the field."""
        if not self.field.names or isinstance(value, int):
            return self.series([balls.ball(value)])
        if (key := formal(value)) not in self._values:
            scale, factors = factored_once(getattr(self.field, "formal", self.field), key)
            powers = (self.power(self._factor(x), k) for x, k in factors)
            self._values[key] = self.times(self.series([balls.ball(scale)]), *powers)
        return self._values[key]

    def is_negative(self, value: Scalar) -> bool:
        """Whether it is seen to be, all over the box. With `exactly`, the answer is certain."""
        ball = self.of(value)[0]
        if self.exactly and ball.is_finite() and ball.contains(0):
            return bool(self.exactly(value) < 0)
        return bool(ball < 0)

    def times(self, first: arb_series, *others: arb_series) -> arb_series:
        """For FLINT, an exact zero times anything is zero. That would hide a pole."""
        if not all(x[0].is_finite() for x in (first, *others)):
            return self.unknown
        return prod(others, start=first)

    def power(self, jet: arb_series, exponent: Any) -> arb_series:
        """The exponent is rational."""
        if exponent.denominator > 1:
            return (jet.log() * balls.ball(exponent)).exp() if jet[0] > 0 else self.unknown
        if exponent < 0:
            return self.power(1 / jet, -exponent) if jet[0] != 0 else self.unknown
        if exponent < 2:
            return jet if exponent else self.series([1])
        half = self.power(jet, exponent // 2)
        return half * half * jet if exponent % 2 else half * half

    def eta(self, jet: arb_series) -> arb_series:
        """-x ln x, for an x that is not negative."""
        if jet[0] > 0:
            return -jet * jet.log()
        if not jet.length():
            return jet
        top = jet[0].abs_upper()
        highest = balls.eta(top).abs_upper() if top < 0.36 else arb(-1).exp()
        value = highest.union(balls.eta(top) if top > 1 else 0) if top.is_finite() else _NAN
        return self.series([value] + [_NAN] * (self.length - 1))

    def _polynomial(self, factor: Scalar) -> arb_series:
        terms = (
            prod((self._variable(i, e) for i, e in powers), start=c)
            for c, powers in sparse_terms(factor)
        )
        return sum(terms, self.series([]))

    def _factor(self, factor: Scalar) -> arb_series:
        """Terms that cancel would each add their width, so a wide box also expands about its centre."""
        if (key := ("factor", factor)) not in self._values:
            jet = self._polynomial(factor)
            used = [i for _, powers in sparse_terms(factor) for i, _ in powers]
            if self.wide and len(used) > (1 if self.field.has_irrationals else len(set(used))):
                centre, whole, shifts = self._centred
                parts = [box.coefficients(box._polynomial(factor)) for box in (centre, whole)]
                found = {x: sum(parts[k][y] * c for k, y, c in row) for x, row in shifts.items()}
                plain = self.coefficients(jet)
                jet = self.packed({x: _narrower(plain[x], found[x]) for x in found})
            self._values[key] = jet
        return self._values[key]

    @cached
    def _centred(self) -> tuple[JetBox, JetBox, dict[Orders, list[tuple[int, Orders, arb]]]]:
        """Jets of a higher order at the centre and over the box, and Taylor's theorem in their terms."""
        names = list(dict.fromkeys([*self.names, *self.wide]))
        middle = {x: self.ball(x).mid() for x in self.wide}
        order = self.order + (_CENTRED_ORDERS if len(names) < 3 else 2)
        centre, whole = (
            JetBox(self.field, {**self.point, **x}, order, names) for x in (middle, {})
        )
        radii = [self.ball(x).rad() if x in middle else arb(0) for x in names]
        shifts: dict[Orders, list[tuple[int, Orders, arb]]] = {x: [] for x in self.places}
        for low, high in product(self.places, whole.places):
            pairs = list(zip_longest(high, low, radii, fillvalue=0))
            if all(a >= b for a, b, _ in pairs):
                moves = (comb(a, b) * balls.within(r ** (a - b)) for a, b, r in pairs if a > b)
                shifts[low].append((sum(high) == order, high, prod(moves, start=arb(1))))
        return centre, whole, shifts

    def _variable(self, index: int, exponent: int) -> arb_series:
        if (key := ("variable", index, exponent)) not in self._values:
            first = getattr(self.field, "first_parameter", 0)
            if exponent > 1:
                jet = self.power(self._variable(index, 1), exponent)
            elif index < first:
                jet = self._generator(index)
            else:
                name = self.field.names[index - first]
                moves = self.order and name in self.names
                slope = [0] * (self._steps[self.names.index(name)] - 1) + [1] if moves else []
                jet = self.series([self.ball(name), *slope])
            self._values[key] = jet
        return self._values[key]

    def _generator(self, index: int) -> arb_series:
        field: Any = self.field
        own = field.generators[index]
        if own.is_constant:
            return self.series([field.variable(index).ball()])
        arguments = list(map(self.of, own.arguments))
        if not all(x[0].is_finite() for x in arguments):
            return self.unknown
        return self.times(_OF_JETS[own.function](self, *arguments), self.of(own.scale))

    def keeps_its_forms(self) -> bool:
        """Whether the same root of each polynomial is the largest all over the box."""
        return all(self.of(x)[0] >= 0 for x in self.field.branches)


def _narrower(a: arb, b: arb) -> arb:
    return b if b.is_finite() and not a.rad() < b.rad() else a


def _root(box: JetBox, x: arb_series, degree: arb_series) -> arb_series:
    if x[0] > 0:
        return (x.log() / degree[0]).exp()
    is_odd = (whole := int(degree[0].unique_fmpz())) % 2
    if x[0] < 0:
        return -_root(box, -x, degree) if is_odd else box.unknown
    # It has a value at zero, but no slope.
    top = x[0].abs_upper() if x[0].is_zero() else x[0].abs_upper().root(whole)
    return box.series([top.union(-top if is_odd else 0)] + [_NAN] * (box.length - 1))


def _largest_root(box: JetBox, *coefficients: arb_series) -> arb_series:
    """The root is simple, so each step of Newton's method with a fixed slope gains one order."""
    first = [c[0] for c in coefficients]
    root = balls.rightmost_root(*first)
    if not abs(slope := arb_poly(first).derivative()(root)) > 0:
        return box.unknown
    known = [root]
    for order in range(1, box.order + 1):
        x, value = box.series(known), box.series([])
        for c in reversed(coefficients):
            value = value * x + c
        last = max(place for orders, place in box.places.items() if sum(orders) == order)
        known += [-value[k] / slope for k in range(len(known), last + 1)]
    return box.series(known)


def _function(name: str) -> Callable[[JetBox, arb_series], arb_series]:
    return lambda box, x: getattr(x, name)() if x.length() else box.series([getattr(x[0], name)()])


_OF_JETS: dict[str, Callable[..., arb_series]] = {
    **{
        x: _function(x)
        for x in ["exp", "log", "cos", "sin", "asin", "atan", "erf", "gamma", "zeta"]
    },
    "root": _root,
    "largest_root": _largest_root,
}
