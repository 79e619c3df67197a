"""A proved rate at which the observer forgets the hidden state that the process began in.

D(L) = I[S_0 : S_L | the L symbols between] falls with L, and bounds all that the start can still say
about the future. For one word, let J_ij = v_i T^w_ij, with sum p, and let M be the sum of the sizes of
its 2 by 2 minors. J exceeds the product of its marginals by at most 2 M/p in all. With
ln r <= (r - 1)/sqrt(r) and Cauchy and Schwarz, p times its mutual information is at most sqrt(2 n M).

Minors multiply as matrices on pairs of states, and the square root is subadditive. So let B hold the
square roots of the minors of T^w, summed over the words of length k. For any start v of mass one,

    D(m k) <= sqrt(2 n) (n - 1)/2 max(B^m 1),

and a vector u >= 1 with B u <= θ u shows that this falls as θ^m.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import gmpy2
import numpy as np

from exactcm import budget
from exactcm.beliefs.averages.arithmetic import MARGIN, UNDERFLOW
from exactcm.beliefs.averages.information import RoundedModel
from exactcm.quantities.floats.rounding import UNIT, Floats

_MOST_STATES = 32
_MOST_MINORS = 4_000_000
_MOST_WORDS = 70_000
_LONGEST_WORD = 64
#: A faster rate is not worth longer words.
_GOOD_RATE = 0.9


class Forgetting(NamedTuple):
    """D(L) <= factor rate^(L // stride), in nats."""

    factor: float
    rate: float
    stride: int

    def after(self, length: int) -> float:
        with gmpy2.context(precision=53, round=gmpy2.RoundUp):
            power = float(gmpy2.mpfr(self.rate) ** min(length // self.stride, 1 << 60))
        return MARGIN * self.factor * power + UNDERFLOW

    def summed_from(self, length: int) -> float:
        """A bound on the sum of D(L) over all L from that length on."""
        return MARGIN * self.after(length) * self.stride / (1 - self.rate)

    def horizon(self, doubt: float) -> int:
        """About the first length at which D is that small."""
        return self.stride * max(math.ceil(math.log(doubt / self.factor, self.rate)), 1)


def forgetting(model: RoundedModel, clock: budget.Clock) -> Forgetting | None:
    """The best rate that short words show, if they show any. The model is in doubles."""
    size = model.size
    if size == 1:
        return Forgetting(UNDERFLOW, 0.5, 1)
    pairs, found = size * (size - 1) // 2, []
    products, length = model.matrices.transpose(0, 2, 1), 1
    letters = products
    most = min(_MOST_MINORS // pairs**2, _MOST_WORDS) if size <= _MOST_STATES else 0
    while len(products) <= most and length <= _LONGEST_WORD:
        clock.check()
        is_last = len(products) * model.symbols > most
        if is_last or not length & (length - 1):
            roots = _roots_of_minors(products, length * model.accuracy)
            if (decay := _decay(roots)) is not None:
                factor = math.sqrt(2 * size) * (size - 1) / 2 * decay[1]
                found.append(Forgetting(factor, decay[0], length))
                if decay[0] < _GOOD_RATE**length:
                    break
        if is_last:
            break
        products = (products[:, None] @ letters).reshape(-1, size, size)
        # What underflows is covered by the floor under each root.
        products, length = products[products.any(axis=(1, 2))], length + 1
    return min(found, key=lambda bound: bound.horizon(1e-10), default=None)


def _roots_of_minors(products: Floats, accuracy: float) -> Floats:
    """An upper bound on B, from matrices whose entries are right to that relative accuracy."""
    first, second = np.triu_indices(products.shape[1], 1)
    upper, lower = products[:, first], products[:, second]
    direct = upper[:, :, first] * lower[:, :, second]
    crossed = upper[:, :, second] * lower[:, :, first]
    minors = np.abs(direct - crossed) + 4 * accuracy * (direct + crossed)
    return np.sqrt(minors).sum(axis=0) * (1 + 4 * len(products) * accuracy) + 1e-100


def _decay(matrix: Floats) -> tuple[float, float] | None:
    """θ < 1 and the largest entry of u. Any guess at u will do, since B u <= θ u is then checked."""
    try:
        radius = float(np.abs(np.linalg.eigvals(matrix)).max())
        if radius >= 1:
            return None
        aim = max(radius**0.9, 1e-3)
        vector = np.linalg.solve(np.eye(len(matrix)) - matrix / aim, np.ones(len(matrix)))
    except np.linalg.LinAlgError:
        return None
    vector = np.maximum(vector, 1)
    rate = float((matrix @ vector / vector).max()) * (1 + (len(matrix) + 4) * 2 * UNIT)
    return (rate, float(vector.max())) if rate < 1 else None
