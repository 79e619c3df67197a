"""Reading terms by simulation. Nothing here is proved, and nothing falls back on it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from gmpy2 import mpq

from exactcm.algebra.expressions import rational
from exactcm.errors import Undecided
from exactcm.quantities.floats.rounding import nearest_float
from exactcm.quantities.terms import Terms

#: Bounds that are no wider stand in for a simulation.
_NARROW = mpq(1, 10**6)
#: A formula is narrowed until it has a float's digits, however small it is.
_EXACT_WIDTHS = [mpq(1, 10**places) for places in (20, 80, 340)]


def estimate(terms: Terms, generator: np.random.Generator) -> tuple[float, float]:
    """A value and its standard error. Each atom is simulated independently, or else enclosed."""
    values, errors, rest = [], [], {}
    for atom, coefficient in terms.atoms.items():
        if (found := atom.simulated(generator)) is None:
            rest[atom] = coefficient
        else:
            values.append(nearest_float(coefficient) * found[0])
            errors.append(nearest_float(coefficient) * found[1])
    others = replace(terms, atoms=rest)
    for width in _EXACT_WIDTHS if others.narrows_freely else [_NARROW]:
        low, high = others.enclosure(width)
        if values or high - low <= abs(low) / 10**16:
            break
    if high - low > _NARROW:
        raise Undecided(
            "this measure has no simulation, and its proved bounds are wide; see interval()",
            None if values else (rational(low), rational(high)),
        )
    errors.append(0.0 if others.narrows_freely else float(high - low) / 2)
    return math.fsum([*values, nearest_float((low + high) / 2)]), math.hypot(*errors)
