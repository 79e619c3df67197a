"""Reading terms as floats, with a bound on the error, at points where the terms hold.

Each kind of atom adds its values, their errors and their sizes. It counts its own roundings, but
not those of adding to the totals, which are counted here from the sizes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, cast

import numpy as np

from exactcm.algebra.fields import Field
from exactcm.quantities.floats.finite_sums import FiniteSums
from exactcm.quantities.floats.listings import CodeLine, CodeListing, Unlisted
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import SLACK, TINY, UNIT, Floats
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.terms import Terms

_LEVELS = 7


def in_field(points: Points, field: Field) -> Points:
    """The same points, for the elements of a field that has some of their parameters."""
    points, kind = points.projected(field), Points
    if field.has_irrationals:
        from exactcm.quantities.floats.real_points import RealPoints  # most runs never need it

        kind = RealPoints
    return (
        points if type(points) is kind else kind(*(getattr(points, x.name) for x in fields(points)))
    )


class FloatTerms:
    """Several sets of terms over one field, prepared for evaluation together."""

    def __init__(self, field: Field, outputs: Sequence[Terms]) -> None:
        self._field, self._outputs = field, outputs
        kinds = dict.fromkeys(kind for terms in outputs for kind in terms.kinds)
        prepared = [
            kind.floats(field, [terms.kinds.get(kind, ()) for terms in outputs]) for kind in kinds
        ]
        self._kinds = list(filter(None, prepared))
        #: Whether some kind of atom has no floats, so that each point needs an enclosure.
        self.is_pointwise = None in prepared
        self.is_closed_form = all(isinstance(kind, FiniteSums) for kind in prepared)
        self.footprint = max([16, *(kind.footprint for kind in self._kinds)])
        self._constants = [(k, terms.constant) for k, terms in enumerate(outputs) if terms.constant]
        self._is_infinite = np.array([[bool(infinite_part(terms))] for terms in outputs])
        # An atom adds at most two terms.
        self._rounding = np.array([[2 * len(terms.atoms) * UNIT] for terms in outputs])

    def __call__(self, points: Points, level: int = 0, before: Floats | None = None) -> Floats:
        """Values and errors, of shape (2, outputs, points). NaN where the error stays too large.

        A point that fails is tried at the next level, for as long as that lessens its errors.
        """
        if self.is_pointwise:
            return np.full((2, len(self._outputs), points.count), np.nan)
        totals = self.totals(points, level)
        result, (values, errors, rounding) = totals[:2], totals
        if errors.max() <= points.tolerance.min():
            return result
        allowed = np.maximum(points.tolerance, points.relative_tolerance * np.abs(values))
        failed = ~((errors <= allowed) & (np.isfinite(values) | self._is_infinite))
        hopeless = ~(rounding < allowed) | (level + 1 == _LEVELS)
        if level and self.is_closed_form:
            hopeless[:] = True
        elif level > 1:
            hopeless |= ~(errors < before)
        again = failed.any(axis=0) & ~(failed & hopeless).any(axis=0)
        before = errors[:, again]
        result[..., failed.any(axis=0)] = np.nan
        if again.any():
            result[..., again] = self(points.subset(again).sharpened(), level + 1, before)
        return result

    def listed(self, listing: CodeListing) -> list[CodeLine]:
        """The outputs as straight-line code."""
        if self.is_pointwise or not all(hasattr(kind, "listed") for kind in self._kinds):
            raise Unlisted
        lines = [(k, listing.element(self._field, x)) for k, x in self._constants]
        lines += [pair for kind in self._kinds for pair in cast(Any, kind).listed(listing)]
        return [listing.total(x for j, x in lines if j == k) for k in range(len(self._outputs))]

    def totals(self, points: Points, level: int) -> Floats:
        """Values, their errors, and the part of those that no level lessens."""
        values, errors, sizes = totals = np.zeros((3, len(self._outputs), points.count))
        for output, constant in self._constants:
            values[output], error = points.bounded(constant)
            sizes[output] = np.abs(values[output])
            errors[output] = sizes[output] * error
        for kind in self._kinds:
            kind.add_to(totals, points, level)
        sizes *= self._rounding
        errors += sizes + TINY
        errors *= SLACK
        return totals
