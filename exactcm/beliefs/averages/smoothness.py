"""Crude proved bounds on the Taylor coefficients of hμ, E and their kin, for a model that forgets its start.

Each is a sum over n of differences d_n of block entropies, with a polynomial weight. Two facts hold all over
a small box of parameters. First, |d_n| <= D(n), which `forgetting` bounds. Second, the probability of a word
is a sum of products of entries, so d_n has coefficients of order k below (2G)^k times about n, with G about
n times the steepness of the entries (see `series_jets`).

Let D fall as exp(-κ n). Within h = exp(-κ n/M) / 2G, d_n differs by about D from its Taylor polynomial of
degree below M, which is therefore as small. By Markov's inequality its coefficient of order k is at most
(M/h)^k / k! times its size. That is a polynomial in n times exp(-κ n (1 - k/M)), which is summed.
"""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from flint import arb, arb_poly, arb_series

from exactcm import budget
from exactcm.algebra import balls
from exactcm.beliefs.averages.forgetting import forgetting
from exactcm.beliefs.averages.questions import Average
from exactcm.errors import NoExactForm
from exactcm.models.model import Model
from exactcm.quantities.calculus.jets import JetBox
from exactcm.quantities.calculus.series_jets import steepness
from exactcm.quantities.floats.rounding import UNIT

#: For each measure: the weight of d_n, and how many symbols on either side it looks at for each n.
_SUMS: dict[Average, tuple[list[float], int]] = {
    Average.RATE: ([1], 1),
    Average.EXCESS: ([1, 1], 1),
    Average.TRANSIENT: ([1, 1.5, 0.5], 1),
    # It is hμ less rμ, whose differences are at most 2 D(n).
    Average.BOUND_INFORMATION: ([3], 2),
}
#: By how much the box is widened, in relative changes of an entry. A rate that is barely proved needs less.
_MARGINS = (2.0**-12, 2.0**-20, 2.0**-32)
#: Words of up to 64 symbols must stay well known.
_ROUGHEST = 2.0**-8


def crude_jet(model: Model, average: Average | None, box: JetBox) -> arb_series:
    """In bits. The model is irreducible, and its parameters are among those of the box."""
    if not box.is_crude or average not in _SUMS:
        raise NoExactForm("no bound on the derivatives of this measure is known")
    edges, field = list(model.edges()), model.field
    own = JetBox(field, box.point, max(box.order, 1), box.names)
    if not all(own.of(p)[0] > 0 for *_, p in edges):
        return box.unknown
    scale = steepness(own, (own.of(p) for *_, p in edges)).max(1)
    for margin in _MARGINS:
        radius = (margin / scale).mid()
        point = {x: own.ball(x) + balls.within(radius) * (x in box.names) for x in field.names}
        if found := _over(model, point, box, radius, *_SUMS[average]):
            return box.within(found) / arb.const_log2()
    return box.unknown


def _over(
    model: Model, point: dict[str, arb], box: JetBox, radius: arb, weight: list[float], sides: int
) -> list[arb] | None:
    """Bounds for each order, on the box that `point` widens by that radius."""
    field, symbols = model.field, len(model.alphabet)
    highest = 2 * box.order + 2
    wide = JetBox(field, point, highest, box.names)
    matrices, accuracy = np.zeros((symbols, model.size, model.size)), 0.0
    for i, j, x, p in model.edges():
        if not (value := wide.of(p)[0]) > 1e-100:
            return None
        matrices[x, j, i] = float(value)
        accuracy = max(accuracy, float((value.rad() / value.lower()).upper()))
    accuracy = 1.01 * accuracy + (3 * model.size + symbols + 8) * 2 * UNIT
    rounded: Any = SimpleNamespace(
        size=model.size, symbols=symbols, matrices=matrices, accuracy=accuracy
    )
    if accuracy > _ROUGHEST or not (
        rate := forgetting(rounded, budget.Clock("a rate of forgetting"))
    ):
        return None
    each = steepness(wide, (wide.of(p) for *_, p in model.edges()))
    once = steepness(wide, map(wide.of, model.stationary.values()))
    decay = (-arb(rate.rate).log() / rate.stride).min(1).lower()
    length = arb_poly([3, sides])
    reach, logarithm = length * each + once, arb(symbols).log()
    size = length * 4 * logarithm + 2 + arb(rate.factor) * 1.01 / rate.rate
    inverse = (reach * 2 + 1 / radius) * highest
    bounds = []
    for k in range(box.order + 1):
        term = arb_poly(weight) * size * inverse**k
        left = decay * (highest - k) / highest
        summed = sum(c * math.factorial(j) / left ** (j + 1) for j, c in enumerate(term.coeffs()))
        # With several parameters, the factorials of their orders multiply to at least k!/count^k.
        summed *= decay.exp() * arb(len(box.names)) ** k / math.factorial(k)
        bounds.append(summed + reach(arb(0)) ** k * (logarithm + 2**k))
    return bounds if all(x.is_finite() for x in bounds) else None
