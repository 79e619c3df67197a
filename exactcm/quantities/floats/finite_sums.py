"""Finite sums of logarithms as floats, with a bound on their error."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial

import numpy as np

from exactcm.algebra.fields import Field, Scalar
from exactcm.quantities.floats.factors import PerPoint, prepare
from exactcm.quantities.floats.listings import CodeLine, CodeListing
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import BITS_TO_A_NAT, LIBRARY, UNIT, Floats
from exactcm.quantities.terms import Multiples

#: A function in nats: its value, and a bound on its absolute error.
InNats = Callable[[Points, Scalar], tuple[PerPoint, PerPoint]]

_NEAR_ONE = 0.01


class FiniteSums:
    """Several sums of multiples of one function. Each is a list of coefficients with their arguments."""

    def __init__(self, field: Field, outputs: Sequence[Multiples], function: InNats) -> None:
        self._field, self._function = field, function
        self._arguments: dict[tuple[int, Scalar], list[Scalar]] = defaultdict(list)
        for output, terms in enumerate(outputs):
            for coefficient, argument in terms:
                self._arguments[output, coefficient].append(argument)
        self.footprint = 16 + 8 * sum(map(len, outputs))
        prepare(field, (x for terms in outputs for pair in terms for x in pair))

    def add_to(self, totals: Floats, points: Points, level: int) -> None:
        values, errors, sizes = totals
        # Measures of one model share most of their terms.
        function = cache(partial(self._function, points))
        for (output, coefficient), (first, *others) in self._arguments.items():
            total, error = function(first)
            for argument in others:
                term, term_error = function(argument)
                total = total + term
                error = error + term_error + UNIT * np.abs(total)
            factor, factor_error = points.bounded(coefficient)
            factor = factor / math.log(2)
            term = factor * total
            size = np.abs(term)
            values[output] += term
            sizes[output] += size
            errors[output] += np.abs(factor) * error + size * (factor_error + 3 * UNIT)

    def listed(self, listing: CodeListing) -> Iterator[tuple[int, CodeLine]]:
        """Lines to be added to the outputs."""
        element = partial(listing.element, self._field)
        for (output, coefficient), arguments in self._arguments.items():
            if self._function is one_nat:
                terms = [listing.number(-len(arguments) * BITS_TO_A_NAT)]
            else:
                terms = [listing.times_log2(element(x)) for x in arguments]
            yield output, listing.product(element(-coefficient), listing.total(terms))


@lru_cache(maxsize=1 << 14)
def _less_one(field: Field, argument: Scalar) -> Scalar:
    return argument - field.one


def eta_in_nats(points: Points, argument: Scalar) -> tuple[PerPoint, PerPoint]:
    """-x ln x. A relative error e in x is an error of e in ln x, unless x - 1 itself is at hand."""
    x, error = points.bounded(argument)
    x = np.atleast_1d(x)
    logarithm = np.log(x)
    if not x.all():
        logarithm[x == 0] = 0
    size, in_logarithm = np.abs(logarithm), error
    if not size.min() > _NEAR_ONE:
        less, less_error = points.bounded(_less_one(points.field, argument))
        near = np.abs(less) < _NEAR_ONE
        logarithm = np.where(near, np.log1p(less), logarithm)
        size = np.abs(logarithm)
        in_logarithm = np.where(near, (1 + 2 * _NEAR_ONE) * less_error * size, error)
    return -x * logarithm, x * (size * (error + (LIBRARY + UNIT)) + in_logarithm)


def one_nat(points: Points, argument: Scalar) -> tuple[PerPoint, PerPoint]:
    return 1.0, 0.0
