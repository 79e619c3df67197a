"""Floats within formulas, whose values cannot be compared: meanings under which near ties are exact."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from itertools import product

from gmpy2 import mpq

from exactcm.algebra.rounded import Float, simple_fraction

#: Among more long numbers than this, only equal ones are sought: other ties would come by chance.
_MOST_RELATED = 12


def _folded(value: mpq) -> mpq:
    """The smaller of a probability and its complement."""
    size = abs(value)
    return min(size, 1 - size) if size < 1 else size


def _forms(size: mpq) -> list[mpq]:
    return [size, 1 - size] if size < 1 else [size]


def _from_others(value: mpq, error: mpq, others: list[mpq], largest: int) -> Iterator[mpq]:
    """Those within the error among the simple multiples of the others, and what two of them make."""
    for other in others:
        ratio = simple_fraction(value / other, largest, float(min(error / other, 1)))
        if ratio and ratio.numerator <= largest:
            yield ratio * other
    operations = operator.add, operator.sub, operator.mul, operator.truediv
    made = (operation(a, b) for operation, a, b in product(operations, others, others))
    yield from (x for x in made if abs(x - value) <= error)


def _related(size: mpq, error: mpq, known: list[mpq], largest: int) -> mpq | None:
    others = [x for each in known for x in _forms(each)]
    found = (x for form in _forms(size) for x in _from_others(form, error, others, largest))
    return next(map(_folded, found), None)


def _groups(floats: set[Float], computed: bool) -> list[list[Float]]:
    """Floats that are equal, or sum to 1, within their errors."""
    groups: list[list[Float]] = []
    reach = mpq(-1)
    for x in sorted(floats, key=lambda x: (_folded(x.meaning), x.given)):
        size, error = _folded(x.meaning), mpq(x.complement_error(computed))
        if size - error > reach:
            groups.append([])
            reach = size + error
        groups[-1].append(x)
        reach = min(reach, size + error)
    return groups


def _moved(floats: list[Float], exact: list[mpq], computed: bool) -> dict[Float, mpq]:
    """The sizes of those floats that are tied to exact numbers, or to floats before them."""
    known, found = list(exact), {}
    are_few = len(known) + len(floats) <= _MOST_RELATED
    # The best known come first, and the rougher ones move to them.
    for x in sorted(floats, key=lambda x: x.precision.slack * bool(x.error(computed))):
        size = _folded(x.meaning)
        error = min(mpq(x.complement_error(computed)), size / 2)
        tie = next((y for y in known if abs(y - size) <= error), None)
        if tie is None and are_few:
            tie = _related(size, error, known, math.isqrt(x.precision.denominator))
            known.append(tie or size)
        if tie:
            found[x] = tie
    return found


def snapped(numbers: Iterable[mpq], share: float) -> dict[mpq, mpq]:
    """For each number that differs from another by less than that share, the simplest of those."""
    groups: list[list[mpq]] = []
    for x in sorted(set(numbers)):
        if not groups or x - groups[-1][-1] > _folded(x) * mpq(share):
            groups.append([])
        groups[-1].append(x)
    return {x: min(own, key=lambda y: y.denominator) for own in groups if own[1:] for x in own}


def tied(floats: Iterable[Float], numbers: Iterable[mpq] = ()) -> dict[Float, mpq]:
    """A meaning for each float, within its error, that ties it to the others and to these exact numbers."""
    distinct = set(floats)
    computed = any(x.is_computed for x in distinct)
    groups = _groups(distinct, computed)
    leaders = [min(group, key=lambda x: x.complement_error(computed)) for group in groups]
    long = [x for x in leaders if x.meaning.denominator > x.precision.denominator]
    shortest = min((x.precision.denominator for x in distinct), default=0)
    known = sorted({_folded(x) for x in numbers if x.denominator > shortest})
    # A square is found only after its root, so both orders are tried.
    found = (_moved(order, known, computed) for order in (long, long[::-1]))
    sizes = {x: _folded(x.meaning) for x in leaders} | max(found, key=len)
    result = {}
    for group, leader in zip(groups, leaders, strict=True):
        for x in group:
            best, own = sizes[leader], _folded(x.meaning)
            size = best if own == abs(x.meaning) else 1 - best
            is_near = abs(best - own) <= x.complement_error(computed)
            result[x] = (size if x.given > 0 else -size) if is_near else x.meaning
    return result
