"""Jets of series and double series, from the matrix recurrence, with proved tails.

A term f is a sum of products of positive entries. Say that each entry's jet is majorised by the entry
over 1 - g h, where h is the sum of the moves, and that the g of a product add up to at most G. Then the
jet of f is f (1 + u), with u majorised by G h / (1 - G h). Expanding (1 + u) ln(1 + u) shows that the
coefficient of h^k in eta(f) is at most f (|ln f| + 2^(k - 1)) G^k.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, islice
from typing import Any

from flint import arb, arb_mat, arb_series

from exactcm import budget
from exactcm.algebra import balls, graphs
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix
from exactcm.algebra.weighted import Weighted
from exactcm.caching import cached
from exactcm.errors import NoExactForm
from exactcm.quantities.calculus.edge_tails import edge_tail
from exactcm.quantities.calculus.jets import JetBox

JetVector = dict[int, Any]

_BETWEEN_TESTS = 8
_PATIENCE = 500


def _jets(box: JetBox, vector: Mapping[int, Scalar]) -> JetVector:
    return {i: jet for i, x in vector.items() if (jet := box.of(x)).length()}


def _dot(a: JetVector, b: JetVector) -> Any:
    total = None
    for i, x in a.items():
        if i in b:
            total = x * b[i] if total is None else total + x * b[i]
    return total


def _times(row: JetVector, matrix: list[JetVector]) -> JetVector:
    result: JetVector = {}
    for i, x in row.items():
        for j, y in matrix[i].items():
            result[j] = result[j] + x * y if j in result else x * y
    return result


def _floor(vector: JetVector) -> JetVector:
    return {i: low for i, x in vector.items() if (low := x[0].lower()) > 0}


def _raised(value: arb_series, least: arb | None) -> arb_series:
    """A term, with what is known of its lower bound."""
    if least is None:
        return value
    first, *later = value.coeffs()
    return arb_series([least.union(first.upper()), *later], prec=value.prec)


def steepness(box: JetBox, jets: Iterable[arb_series]) -> arb:
    """A g that serves all of these positive entries, times the number of parameters."""
    largest = arb(0)
    for jet in jets:
        if jet.length() > 1 and not jet[0] > 0:
            return arb("inf")
        for orders, place in box.places.items():
            if place and not jet[place].is_zero():
                ratio = (jet[place].abs_upper() / jet[0].lower()).abs_upper()
                largest = largest.max(ratio.root(sum(orders)))
    return (largest * len(box.names)).abs_upper()


class RowJets:
    """The jets of row M^n over a box, and what bounds them."""

    def __init__(self, box: JetBox, f: CFinite) -> None:
        self.box, self.row = box, _jets(box, f.row)
        if (key := id(f.matrix)) not in box.shared:
            box.shared[key] = f.matrix, *self._of_matrix(f.matrix)
        _, self.matrix, self.times, self.lifetime, self.each_step, once = box.shared[key]
        #: The G of term n is at most `once + n * each_step`, before the column.
        self.once = once + steepness(box, self.row.values())
        self._least: list[JetVector] = []

    def _of_matrix(self, exact: Matrix) -> tuple[list[JetVector], list[arb], arb, arb, arb]:
        """With M at its largest and u = (I - M)^-1 1 > 0, M u <= (1 - 1/T) u for the largest entry T."""
        box, size = self.box, len(exact)
        matrix = [_jets(box, row) for row in exact]
        lowered = arb_mat(size, size)
        for i, row in enumerate(matrix):
            lowered[i, i] = 1
            for j, x in row.items():
                lowered[i, j] -= x[0].abs_upper()
        times = balls.positive_solution(lowered) or []
        lifetime = max((u.abs_upper() for u in times), default=arb("inf"))
        # A path crosses from one strong component to another fewer times than there are components.
        parts = list(graphs.strong_components(exact))
        home = {i: k for k, members in enumerate(parts) for i in members}
        entries = [(home[i] == home[j], x) for i, row in enumerate(matrix) for j, x in row.items()]
        inside, across = (
            steepness(box, (x for is_inside, x in entries if is_inside == side))
            for side in (True, False)
        )
        return matrix, times, lifetime, inside, across * (len(parts) - 1)

    def __iter__(self) -> Iterator[JetVector]:
        row = self.row
        while True:
            yield row
            row = _times(row, self.matrix)

    @cached
    def least_matrix(self) -> list[JetVector]:
        return [_floor(row) for row in self.matrix]

    def least(self, n: int) -> JetVector:
        """Lower bounds on row M^n. A ball that has been through many products reaches below zero."""
        if not self._least:
            self._least.append(_floor(self.row))
        while len(self._least) <= n:
            self._least.append(_times(self._least[-1], self.least_matrix))
        return self._least[n]

    def mass(self, row: JetVector) -> arb:
        """Entry j of row M^k is at most this times exp(-k/T) / times[j]."""
        return sum((x[0].abs_upper() * self.times[i] for i, x in row.items()), arb(0))


def _term_bound(amplitude: arb, order: int) -> arb:
    """A C with f (|ln f| + 2^(order - 1)) <= C (f/A)^(7/8) for all f up to that A."""
    top = amplitude.abs_upper()
    return top if top.is_zero() else top * (abs(top.log()) + 3 + 2**order // 2)


def tail(
    box: JetBox, amplitude: arb, sides: list[tuple[RowJets, int]], once: arb, degree: int = 0
) -> list[arb]:
    """For each order, a bound on the sum of n^degree eta(f) with each index from its start on.

    There f <= A exp(-k/T) in each index. With s = 16 D T / 7, (x + k)^D <= (x + s)^D exp(7k/16T), and
    what is left of the decay sums to at most 1 + 16 T / 7.
    """
    bounds = []
    for order in range(box.order + 1):
        bound, reach = _term_bound(amplitude, order), once
        for side, start in sides:
            span = side.lifetime * 16 / 7
            far = start + span * (order + degree)
            bound *= (1 + span) * far**degree
            reach += side.once + side.each_step * far
        bounds.append((bound * reach**order if order else bound).abs_upper())
    return bounds


def _is_negligible(box: JetBox, bounds: list[arb], total: arb_series) -> bool:
    """Whether more terms would be of no use. Over a box, that is long before the tolerance."""
    tolerance = arb(2) ** -box.bits
    return not any(
        bounds[sum(orders)].is_finite()
        and bounds[sum(orders)] > tolerance
        and bounds[sum(orders)] > total[place].rad() / 16
        for orders, place in box.places.items()
    )


def _require_few_terms(box: JetBox, *sides: RowJets) -> None:
    count = math.prod(float(side.lifetime) * (box.bits * 0.7 + 10) for side in sides)
    if count > box.most_terms and not (box.is_crude or box.wide):
        raise NoExactForm("a series converges too slowly for its derivatives to be summed")


def _weighted(box: JetBox, body: Weighted, moments: Iterable[arb_series]) -> arb_series:
    return sum(
        (box.times(box.of(w), x) for w, x in zip(body.weight, moments, strict=True)), box.series([])
    )


def _fastest_first(box: JetBox, f: CFinite) -> CFinite:
    """The stages of a law may have negative weights here. In this order, they often have none."""
    numerator, factors = f.generating_function
    if any(len(factor) > 2 for factor, _ in factors):
        return f
    poles = [-factor[1] for factor, k in factors for _ in range(k)]
    poles += [f.field.zero] * (len(numerator) - len(poles))
    poles.sort(key=lambda x: box.of(x)[0].mid())
    return CFinite.in_turn(f.field, f.terms(len(poles)), poles) if poles else f


def _has_positive_weights(box: JetBox, f: CFinite) -> bool:
    """In continuous time, where the diagonal holds none."""
    moves = (x for i, row in enumerate(f.matrix) for j, x in row.items() if i != j)
    return all(box.of(x)[0] > 0 for x in (*f.row.values(), *f.column.values(), *moves))


def integral_bound(box: JetBox, body: Weighted) -> arb_series:
    """A crude jet of an integral, in nats.

    Each path with N jumps in a time t has G = once + N jump + (t + 1) stay. By Jensen's inequality the
    coefficient of order k is at most the sum over paths of G^k, times |ln f| + 2^k. That sum is at most
    k!/r^k times the same function with each path raised by exp(r G), which still decays for a small r.
    """
    if not box.is_crude:
        raise NoExactForm("an integral has only bounds on its derivatives")
    f = body.sequence
    if not _has_positive_weights(box, f) and _has_positive_weights(
        box, g := _fastest_first(box, f)
    ):
        f = g
    size = f.order
    row, column, *matrix = (_jets(box, v) for v in (f.row, f.column, *f.matrix))
    diagonal = [entries.pop(i) for i, entries in enumerate(matrix)]
    once = steepness(box, row.values()) + steepness(box, column.values())
    jump = steepness(box, (x for entries in matrix for x in entries.values()))
    stay = steepness(box, (box.series([1, *x.coeffs()[1:]]) for x in diagonal))
    lowered = arb_mat(size, size)
    for i, entries in enumerate(matrix):
        lowered[i, i] = -diagonal[i][0].upper()
        for j, x in entries.items():
            lowered[i, j] = -x[0].abs_upper()
    if (u := balls.positive_solution(lowered)) is None:
        return box.unknown
    lifetime, fastest = max(x.abs_upper() for x in u), max(x[0].abs_upper() for x in diagonal)
    inverse = (2 * lifetime * (stay + 2 * jump * fastest) + jump + once + stay).abs_upper()
    top = sum(x[0].abs_upper() * u[i] for i, x in row.items())
    top *= max((x[0] / u[j]).abs_upper() for j, x in column.items())
    # Both functions, and the square root of f, fall as exp(-t/2T). And f ln^2 f <= 3 sqrt(f) + f^2.
    moments = (
        box.within(
            [
                (3 * top * 2**k * math.factorial(2 * k) * 2 + 3 * top.sqrt() + top * top)
                * (inverse**k if k else 1)
                * math.factorial(j)
                * (2 * lifetime) ** (j + 1)
                for k in range(box.order + 1)
            ]
        )
        for j in range(len(body.weight))
    )
    return _weighted(box, body, moments)


def series_jet(box: JetBox, body: Weighted) -> arb_series:
    """In nats. A crude one sums no terms, and is only a bound."""
    if body.continuous:
        return integral_bound(box, body)
    f = body.sequence
    # Only the stages of a law can be negative, and no search for an optimum enters where they may be.
    if is_signed := any(map(box.is_negative, f.entries())):
        f = _fastest_first(box, f)
        is_signed = any(map(box.is_negative, f.entries()))
    side, column = RowJets(box, f), _jets(box, f.column)
    if not side.lifetime.is_finite():
        return box.unknown
    once, floor = steepness(box, column.values()), _floor(column)
    is_smooth = not box.order or (once + side.once + side.each_step).is_finite()
    # Where entries vanish at a point, a tail may be bounded only after many terms.
    is_patient = not (is_smooth or box.wide)
    if not is_patient:
        _require_few_terms(box, side)
    largest = max(((x[0] / side.times[j]).abs_upper() for j, x in column.items()), default=arb(0))
    moments = [box.series([])] * len(body.weight)
    clock = budget.Clock("the derivatives of a series")
    for n, row in enumerate(side):
        clock.check()
        value, is_last = _dot(row, column), box.is_crude
        if value is not None and box.wide and not is_signed:
            value = _raised(value, _dot(side.least(n), floor))
            is_last |= box.order > 0 and is_smooth and not value[0] > 0
        if is_patient and value is not None and value.length() and not value[0] > 0:
            is_patient = False
            _require_few_terms(box, side)
        if n.bit_count() <= 2 if is_patient else is_last or n % _BETWEEN_TESTS == 0:
            amplitude = side.mass(row) * largest
            # The value is the first to be known well enough, and by far the cheapest to test.
            if is_last or not amplitude > max(arb(2) ** -box.bits, moments[0][0].rad()):
                tails = [tail(box, amplitude, [(side, n)], once, j) for j in range(len(moments))]
                for j, bounds in enumerate(() if is_smooth or is_signed else tails):
                    bounds[1:] = edge_tail(box, side, n, row, column, j)
                waits = is_patient and n < _PATIENCE and not tails[-1][-1].is_finite()
                if not waits and (is_last or _is_negligible(box, tails[-1], moments[-1])):
                    break
        if value is not None:
            term = box.eta(value)
            moments[0] += term
            for j in range(1, len(moments)):
                moments[j] += term * n**j
    return _weighted(box, body, (x + box.within(t) for x, t in zip(moments, tails, strict=True)))


def double_series_jet(box: JetBox, first: CFinite, coupling: Matrix, second: CFinite) -> arb_series:
    """In nats. Each row is summed until its tail is negligible, and so are the rows."""
    a, b = RowJets(box, first), RowJets(box, second)
    if not (a.lifetime + b.lifetime).is_finite():
        return box.unknown
    _require_few_terms(box, a, b)
    middle = [_jets(box, row) for row in coupling]
    once = steepness(box, (x for row in middle for x in row.values()))
    largest = max(
        (x[0] / a.times[i] / b.times[j]).abs_upper()
        for i, row in enumerate(middle)
        for j, x in row.items()
    )
    total, clock = box.series([]), budget.Clock("the derivatives of a double series")
    floors = list(map(_floor, middle))
    columns, later = [b.row], islice(b, 1, None)
    for n, row in enumerate(a):
        scale = a.mass(row) * largest
        rest = tail(box, scale * b.mass(b.row), [(a, n), (b, 0)], once)
        if box.is_crude or _is_negligible(box, rest, total):
            break
        left, least = _times(row, middle), _times(a.least(n), floors)
        for m in count():
            if m == len(columns):
                columns.append(next(later))
            if m % _BETWEEN_TESTS == 0:
                clock.check()
                # It also covers later rows, which costs only a factor of their lifetime.
                beyond = tail(box, scale * b.mass(columns[m]), [(a, n), (b, m)], once)
                if _is_negligible(box, beyond, total / 64):
                    break
            if (value := _dot(left, columns[m])) is not None:
                if box.wide:
                    value = _raised(value, _dot(least, b.least(m)))
                    if box.order and not value[0] > 0 and rest[-1].is_finite():
                        beyond = tail(box, scale * b.mass(columns[m]), [(a, n), (b, m)], once)
                        break
                total += box.eta(value)
        total += box.within(beyond)
    return total + box.within(rest)
