"""The value of terms at one point where floats fail, from their exact numbers."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from gmpy2 import mpq

from exactcm.algebra.weighted import Weighted
from exactcm.errors import about
from exactcm.quantities.floats.arguments import meaning
from exactcm.quantities.floats.rounding import TINY, UNIT, nearest_float
from exactcm.quantities.floats.runs import FloatSeries
from exactcm.quantities.floats.slow_sums import is_vast, slow_sum
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.proved import enclosure
from exactcm.quantities.terms import Terms

_LEVELS = (1, 3)


def at_exact_point(
    terms: Terms, point: dict[str, Any], tolerance: float, relative: float
) -> tuple[float, float]:
    """A value and its error, which is one rounding more than the tolerance or that part of the value."""
    if infinite := infinite_part(terms):
        return float(infinite[1]) * math.inf, 0.0
    with about(f"at the point {[nearest_float(meaning(x)) for x in point.values()]}"):
        found = _with_slow_sums(terms, mpq(tolerance), mpq(relative))
        value, error = found or _proved(terms, mpq(tolerance))
    return nearest_float(value), nearest_float(error + mpq(UNIT) * abs(value)) + TINY


def _proved(terms: Terms, tolerance: mpq) -> tuple[mpq, mpq]:
    low, high = enclosure.interval(terms, tolerance * (mpq(1, 64) if terms.narrows_freely else 2))
    return (low + high) / 2, (high - low) / 2


def _with_slow_sums(terms: Terms, tolerance: mpq, relative: mpq) -> tuple[mpq, mpq] | None:
    """None unless some series is too slow for proved digits, and the rules reach the tolerance."""
    series: list[Weighted] = []
    rest, is_plain = dict(terms.atoms), terms.narrows_freely and not terms.field.has_irrationals
    for kind, multiples in terms.kinds.items() if is_plain else ():
        prepared = kind.floats(terms.field, [multiples])
        if isinstance(prepared, FloatSeries) and any(map(is_vast, prepared.outputs[0])):
            series += prepared.outputs[0]
            rest = {atom: c for atom, c in rest.items() if type(atom) is not kind}
    if not series:
        return None
    others, others_error = _proved(replace(terms, atoms=rest), tolerance)
    for level in _LEVELS:
        value, error = slow_sum(series, level, tolerance / 2**16)
        if error + others_error <= max(tolerance, relative * abs(value + others)):
            return value + others, error + others_error
    return None
