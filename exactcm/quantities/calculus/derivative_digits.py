"""Proved digits of a derivative: from jets, or else from differences of proved values.

A difference formula errs by a multiple of a higher derivative, and a crude jet bounds that. The bound may
be very large, since a shorter step makes up for it. So a measure needs no method of its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from flint import arb, arb_series, fmpq_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import from_fmpq
from exactcm.algebra.reading import Substitution
from exactcm.errors import InvalidModel, NoExactForm, Undecided
from exactcm.quantities.calculus.jets import JetBox, Orders
from exactcm.quantities.terms import Interval, Terms

_ROUNDS = 6
#: Values to this many bits are cheap for a measure with no formula. Beyond, more nodes are used.
_CHEAP_BITS = 36
_MOST_EXTRA_NODES = 6
#: Below that many bits, differences are quicker than jets of a series with more terms than this.
_MANY_BITS, _TERMS_AN_ORDER = 200, 15_000


def directions(orders: Orders) -> Iterator[tuple[Orders, int]]:
    """Directions with weights. The derivative is the weighted sum of Taylor coefficients along them."""
    if max(orders) == sum(orders):
        yield tuple(min(k, 1) for k in orders), math.factorial(sum(orders))
        return
    for way in product(*(range(k + 1) for k in orders)):
        if any(way):
            count = math.prod(map(math.comb, orders, way))
            yield way, (-1) ** (sum(orders) - sum(way)) * count


def _bits(x: mpq) -> int:
    """About log2(1/x)."""
    return x.denominator.bit_length() - x.numerator.bit_length()


def bounds(inner: Terms, orders: Orders, at: Substitution, width: mpq) -> Interval:
    """`at` gives each parameter a number."""
    point = dict(zip(at.source.names, at.images, strict=True))
    moved = {name: k for name, k in zip(point, orders, strict=True) if k}
    bits = max(_bits(width), 16) + 8
    for attempt in range(_ROUNDS):
        budget.require("digits", bits * 0.29, "an enclosure this narrow")
        with balls.precision(bits + 32):
            box = JetBox(inner.field, point, sum(orders), list(moved), bits)
            box.exactly = at
            if bits < _MANY_BITS:
                box.most_terms = _TERMS_AN_ORDER * sum(orders)
            try:
                found = box.coefficients(inner.jet(box))[tuple(moved.values())]
            except NoExactForm:
                return _Differences(inner, moved, at).bounds(width)
            if not found.is_finite():
                bits += 64 << attempt
                continue
            low, high = balls.endpoints(found * math.prod(map(math.factorial, orders)))
        if high - low <= width:
            return low, high
        bits += 8 - _bits((high - low) / width)
    raise Undecided("cannot bound the derivative there: the measure is not seen to be smooth")


@lru_cache(maxsize=64)
def _weights(order: int, reach: int) -> dict[int, mpq]:
    """Those of the nodes -reach to reach in the coefficient of that order. It is exact to degree 2 reach."""
    nodes = range(-reach, reach + 1)
    bases = {j: math.prod(fmpq_poly([-i, 1]) / (j - i) for i in nodes if i != j) for j in nodes}
    return {j: from_fmpq(basis[order]) for j, basis in bases.items() if basis[order]}  # type: ignore[index]


class _Differences:
    def __init__(self, inner: Terms, moved: dict[str, int], at: Substitution) -> None:
        self._inner, self._names, self._at = inner, list(moved), at
        self._order, self._ways = sum(moved.values()), list(directions(tuple(moved.values())))
        self._point = dict(zip(at.source.names, at.images, strict=True))
        self._longest = max(moved.values())

    def _value(self, way: Orders, step: mpq, width: mpq) -> Interval:
        moves = dict(zip(self._names, way, strict=True))
        values = {
            name: to_sympy(self._at.target, x + step * moves.get(name, 0))
            for name, x in self._point.items()
        }
        try:
            moved = self._inner.substituted(Substitution.of(self._at.source, values))
        except InvalidModel:
            raise Undecided(
                "cannot bound the derivative at an edge: it needs values on both sides"
            ) from None
        return moved.enclosure(width)

    def _remainder(self, reach: int, bits: int) -> mpq | None:
        """With a step of 2^-bits, the formula errs by at most this times the step to the `_power`."""
        degree = self._order + self._power(reach)
        with balls.precision(max(bits, 0) + 96):
            blur = balls.within(arb(reach * self._longest) * arb(2) ** -bits)
            point = {k: balls.ball(x) + blur * (k in self._names) for k, x in self._point.items()}
            box = JetBox(self._inner.field, point, degree, self._names, is_crude=True)
            found = box.coefficients(self._inner.jet(box))
            along: Any = sum(
                abs(weight * x) * math.prod(map(pow, way, orders))
                for way, weight in self._ways
                for orders, x in found.items()
                if sum(orders) == degree
            )
            spread = sum(abs(w * j**degree) for j, w in _weights(self._order, reach).items())
            return balls.endpoints(along.abs_upper())[1] * spread if along.is_finite() else None

    def _power(self, reach: int) -> int:
        """The nodes are symmetric, so an even derivative gains an order."""
        return 2 * reach + 2 - self._order % 2 - self._order

    def _step(self, reach: int, aim: Any) -> tuple[int, mpq]:
        """The bits of a step over which the measure is smooth, and the error. `aim` gives the bits to try."""
        bits = max(
            48, *(24 + _bits(balls.enclosing(x, 8)[0] or mpq(1)) for x in self._point.values())
        )
        while (bound := self._remainder(reach, bits)) is None:
            if (bits := 4 * bits) > 4_000:
                raise Undecided(
                    "cannot bound the derivative there: the measure is not seen to be smooth"
                )
        safe, bits = bits, aim(bound or mpq(1))
        while bits < safe and (
            (wider := self._remainder(reach, bits)) is None or aim(wider or mpq(1)) > bits + 1
        ):
            bits += max(2, (safe - bits) // 8)
        bound = wider if bits < safe else bound
        return bits, bound * mpq(2) ** -(bits * self._power(reach))

    def bounds(self, width: mpq) -> Interval:
        order, least = self._order, (self._order + 1) // 2
        is_dear = not self._inner.narrows_freely
        for reach in range(
            least + (not is_dear and _bits(width) > _MANY_BITS), least + _MOST_EXTRA_NODES // 2 + 2
        ):
            power, weights = self._power(reach), _weights(order, reach)
            gain = sum(abs(x) for _, x in self._ways) * sum(map(abs, weights.values()))
            bits, error = self._step(reach, lambda b, k=power: (_bits(width / b) + 4) // k + 2)
            inner = width / 2 / gain * mpq(2) ** -(bits * order)
            if not is_dear or _bits(inner) < _CHEAP_BITS:
                break
        count, limits = len(weights) * len(self._ways), budget.current()
        with budget.lowered(
            seconds=limits.seconds / count, search_seconds=limits.search_seconds / count
        ):
            if is_dear:
                low, high = self._value(self._ways[0][0], mpq(0), inner)
                if high - low > inner:
                    # The values stop short, so the step is the one at which both errors are alike.
                    inner = (high - low) * 2
                    bits, error = self._step(
                        reach, lambda b: _bits(inner * gain / b) // (power + order) + 1
                    )
            middle, step = mpq(0), mpq(2) ** -bits
            for (way, weight), (j, w) in product(self._ways, weights.items()):
                low, high = self._value(way, j * step, inner)
                middle += weight * w * (low + high) / 2 / step**order
                error += abs(weight * w) * (high - low) / 2 / step**order
        return middle - error, middle + error


def composed_jet(inner: Terms, orders: Orders, at: Substitution, box: JetBox) -> arb_series:
    """The jet of a derivative, from one of a higher order of the inner terms."""
    images = dict(zip(at.source.names, map(box.of, at.images), strict=True))
    counts = dict(zip(images, orders, strict=True))
    names = [name for name, jet in images.items() if counts[name] or jet.length() > 1]
    point = {name: jet[0] for name, jet in images.items()}
    wider = JetBox(inner.field, point, box.order + sum(orders), names, box.bits, box.is_crude)
    if exactly := box.exactly:
        wider.exactly = lambda value: exactly(at(value))
    moves = [box.series([0, *images[name].coeffs()[1:]]) for name in names]
    result = box.series([])
    for own, x in wider.coefficients(inner.jet(wider)).items():
        left = [k - counts[name] for k, name in zip(own, names, strict=True)]
        if min(left) >= 0:
            factor = math.prod(
                math.perm(k, counts[name]) for k, name in zip(own, names, strict=True)
            )
            result += math.prod(map(box.power, moves, left)) * x * factor
    return result
