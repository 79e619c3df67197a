"""The Gauss rule on a panel, and what the values at its nodes say of its error.

Arrays have the shape (points, panels, nodes), and each panel is [-1, 1].
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from exactcm.laws.running_errors import Bounded
from exactcm.quantities.floats.rounding import TINY, UNIT, Floats

NODES = 12
#: The absolute errors of numpy's places, and of its weights and the matrix that is made from them.
PLACE_ERROR, _WEIGHT_ERROR = 2 * UNIT, 8 * UNIT
#: The error of an integral within a panel, as a part of the last coefficients.
_NOISE = 0.002
#: Interpolation can be off at the end of a panel by this many times its last coefficients.
_AT_AN_END = 4


@cache
def _to_coefficients() -> Any:
    """The matrix from values at the places to the coefficients of their Legendre series."""
    return np.linalg.inv(legendre.legvander(legendre.leggauss(NODES)[0], NODES - 1))


@cache
def gauss_panel() -> tuple[Floats, Bounded, Bounded]:
    """Places and weights, and the matrix that integrates from each place to 1."""
    places, weights = legendre.leggauss(NODES)
    to_end = -legendre.legval(places, legendre.legint(_to_coefficients(), lbnd=1))
    return places, Bounded(weights, _WEIGHT_ERROR), Bounded(to_end, _WEIGHT_ERROR)


def unresolved(panels: Floats, tails: Floats) -> Floats:
    """The error of interpolation in the tails, where it is not small beside them and so does not average out."""
    noise = np.abs(panels @ _to_coefficients()[-2:].T).sum(axis=-1, keepdims=True) * _NOISE
    return np.where(noise > 0, noise * (noise / (noise + np.abs(tails))), 0)


@cache
def _probes() -> Any:
    """The matrix from values at the places to the last six coefficients, and to the values at -1 and 1."""
    ends = legendre.legval(np.array([-1.0, 1.0]), _to_coefficients())
    return np.hstack([_to_coefficients()[-6:].T, ends])


def rule_error(panels: Floats, may_step: bool) -> Floats:
    """A column of estimates that have no sign, and so cannot vanish by chance, as a difference of rules can.

    The decay of the last coefficients is followed on to the first degree that the rule misses. And a step
    between the last node of one panel and the first of the next shows where the two meet.
    """
    found = (panels.astype(float).reshape(-1, NODES) @ _probes()).T.reshape(8, *panels.shape[:2])
    early, middle, last = np.abs(found[0:6:2]) + np.abs(found[1:6:2])
    decay = np.fmin(np.fmax(last / (middle + TINY), np.sqrt(last / (early + TINY))), 1)
    # Beyond the panels there is nothing.
    starts, ends, doubt = np.pad([*found[6:], _AT_AN_END * last], ((0, 0), (0, 0), (1, 1)))
    steps = np.maximum(np.abs(starts[:, 1:] - ends[:, :-1]) - doubt[:, 1:] - doubt[:, :-1], 0)
    hidden = steps.sum(axis=1) * (1 - gauss_panel()[0][-1]) * may_step
    return np.asarray((last * decay ** (NODES // 2)).sum(axis=1) + hidden)[:, None]
