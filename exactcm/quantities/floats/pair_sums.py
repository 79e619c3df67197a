"""Sums of n^j f ln f along a run of two states, by one rule whose error has a bound and needs no estimate.

With λ the larger rest and ρ λ the smaller, f = λ^n (f_0 + κ (1 - ρ^n)), which also has a value between whole
numbers. So the rule can place its nodes freely, and needs far fewer. It takes n = 0 as it is. With m = n - 1
it sums m^k exp(-s m), for each k <= 3 and s >= -ln λ, to a relative error ε. Write f = λ^m H and x = ρ^m.

- If κ >= 0, then H ln H = H ln f_1 + (H - f_1) + R. The series of (1 - y) ln(1 - y) makes R a positive sum
  of terms (1 - x)^2 x^i. As 1 - x is an integral of m exp(-u m), each part of f ln f, and m f too, is a
  mixture with one sign of such functions, with k <= 2. The sizes of the parts add up to
  f (|ln f| + 2 ln(H / f_1)), and H <= n f_1.
- If -f_0/2 <= κ < 0, then H = a (1 + b x) with b <= 1. The series in b x has parts whose sizes add up to at
  most f (|ln f| + 2.7).

For j <= 1, the mean of n under n^j f is below an eighth of the longest node N that is allowed. So the error is
at most ε times the sum of n^j f (|ln f| + 2 ln(N/8)). If κ is lower still, the slow state takes over late, and
the point is not served.

The parts of f_0 + κ (1 - ρ^n) are at most twice the whole, so it is right to 50 roundings. The logarithms of
the rests stand for slightly different rests. From n = 1 on, f is below its ceiling between whole numbers
too, since a sum of two exponentials turns at most once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, reduce
from operator import add
from typing import Any

import numpy as np

from exactcm.quantities.floats.rounding import FIRST_ORDER, LIBRARY, UNIT, Floats
from exactcm.quantities.floats.series_errors import Perturbation, sizes_of
from exactcm.quantities.floats.slabs import FLOOR, SortedPoints, aligned, cut

#: For each j, the ε above, which covers k <= j + 2. It is measured, against exact sums.
EPSILONS = 4e-15, 1.2e-14
#: The logarithms of the rests, and the exponents, add this relative error to a term for each unit of its Z.
ERROR_PER_Z = LIBRARY + 2 * UNIT
#: The first values of m, with their weights. They were fitted by least squares, with 300 bits, to lead into
#: the trapezoidal rule in ln m that follows them.
_FIRST = (
    (0.0, 1.0),
    (1.0, 1.0),
    (2.0000000000296203, 1.0000000002644374),
    (3.0000000523822488, 1.0000003329282512),
    (4.000013504155265, 1.0000652208893608),
    (5.000903334227381, 1.003254196527303),
    (6.01882459734009, 1.0469061987622101),
    (7.141928121219878, 1.2272450845926126),
    (8.518741297568768, 1.541563416183969),
    (10.246159322663011, 1.9223463179612286),
    (12.386235527443503, 2.3734314010901056),
    (15.036058051386249, 2.9536703431157374),
    (18.357624819392665, 3.7247641352841163),
    (22.5602404938698, 4.719697177306523),
    (27.880516891251972, 5.965802394994875),
    (34.590270597937824, 7.507869351899393),
    (43.01650641709666, 9.411386178430904),
    (53.56223287750717, 11.763334232654254),
    (66.72993985341344, 14.676629987297906),
    (83.15030426948722, 18.29554898301704),
    (103.61581945221165, 22.800179891380797),
    (129.11924231603086, 28.412261890549736),
)
_NEXT, _STEP = 160.9, math.log(2) / 3.15
#: Nodes are left out from this many lifetimes on.
_REACH = 46.5
_LONGEST = 2**39
_LENGTHS = range(9, 123, 2)
#: Quicker points are not served, so that the exponents, and their rounding, stay small.
_QUICKEST = -9.0
#: Exponents are raised to this, so that no term is zero. That adds far less than the FLOOR does.
_LEAST_EXPONENT = -200.0
_TERMS_TO_A_SLAB, _TERMS_TO_A_CALL = 50_000, 2_000


def suits(order: int, degree: int) -> bool:
    return order == 2 and degree < len(EPSILONS)


@cache
def pair_rule(longest: int) -> tuple[Floats, Floats, Floats]:
    """The nodes n, the weights for each n^j, and the largest ln λ for each of the `_LENGTHS` that is allowed."""
    later = _NEXT * np.exp(_STEP * np.arange(_LENGTHS[-1] - len(_FIRST)))
    steps, weights = np.hstack([[[-1], [1]], np.transpose(_FIRST), [later, _STEP * later]])
    limits = -_REACH / steps[[k for k in _LENGTHS if steps[k - 1] + 1 <= longest]]
    return steps + 1, weights * (steps + 1) ** np.arange(len(EPSILONS) + 1)[:, None], limits


def rule_error(j: int, ceiling: Any, longest: int) -> Any:
    """Against the sum of n^j f (|ln f| + 1), where f is at most the ceiling."""
    return EPSILONS[j] * (
        1 + (2 * math.log(longest / 8) - 1) / (1 - np.log(np.minimum(ceiling, 1)))
    )


class PairSums:
    """At some points. `resting` has the logarithms of the two rests. Other entries are like those, or floats."""

    def __init__(
        self,
        resting: Floats,
        jumps: dict[tuple[int, int], Any],
        row: dict[int, Any],
        columns: Sequence[dict[int, Any]],
    ) -> None:
        first, second = resting
        # ln λ and ln ρ. Equal rests are moved apart, by far less than any rounding.
        self._slow, self._ratio = np.maximum(first, second), -FLOOR - np.abs(first - second)
        gap = np.exp(self._slow) * np.expm1(self._ratio)
        #: Whether each point is served, if it is not too slow.
        self.serves = self._slow >= _QUICKEST
        #: For each column, f_0 if the row has a state in common with it, and -κ.
        self._starts: dict[int, Any] = {}
        self._falls: dict[int, Any] = {}
        for k, column in enumerate(columns):
            own = {i: x * column[i] for i, x in row.items() if i in column}
            moved = (
                row[i] * x * column[j] for (i, j), x in jumps.items() if i in row and j in column
            )
            self._falls[k] = next(moved, 0.0) / gap
            if own:
                self._starts[k] = reduce(add, own.values())
                self._falls[k] += np.where(first < second, own.get(0, 0.0), own.get(1, 0.0))
                self.serves &= 2 * self._falls[k] <= self._starts[k]

    def summed(self, degrees: Sequence[int], longest: int) -> list[Floats]:
        """For each column, the sums up to one past its degree. Other points are NaN."""
        nodes, weights, limits = pair_rule(longest)
        self._slow[~self.serves] = 0
        points = SortedPoints(self._slow, limits)
        slow, ratio = points.sorted(self._slow), points.sorted(self._ratio)
        starts, falls = (
            {k: points.sorted(x) for k, x in own.items()} for own in (self._starts, self._falls)
        )
        sums = [aligned(degree + 2, points.width) for degree in degrees]
        space = aligned(4 * _TERMS_TO_A_SLAB)
        for grade, slab in points.slabs(_LENGTHS, _TERMS_TO_A_SLAB, _TERMS_TO_A_CALL):
            length, own = _LENGTHS[grade], cut(starts, slab)
            table = space[: 4 * length * (slab.stop - slab.start)].reshape(4, length, -1)
            n, decay, turn = nodes[:length, None], table[0], table[1]
            if np.multiply(n, slow[slab], decay)[-1].min() < _LEAST_EXPONENT:
                np.maximum(decay, _LEAST_EXPONENT, out=decay)
            np.exp(decay, decay)
            np.expm1(np.multiply(n, ratio[slab], turn), turn)
            for k, out in enumerate(sums):
                # With no f_0, the first term is zero.
                used = slice(int(k not in own), length)
                f, terms = np.multiply(turn[used], falls[k][slab], table[2, used]), table[3, used]
                if k in own:
                    f += own[k]
                f *= decay[used]
                np.multiply(np.log(f, terms), f, terms)
                # For so few rows, one product for each is the quickest.
                np.matmul(weights[: len(out), None, used], terms, out[:, None, slab])
        return list(map(points.restored, sums))

    def bounded(self, degree: int, ceilings: Floats, known: Perturbation) -> Floats:
        """The sums of n^j eta(f), their rounding and the rule's error, of shape (3, degree + 1, columns, points).

        A path rests in the quicker state only briefly, so the mean of its Z is at most 2 - n ln λ.
        """
        sums = np.stack(self.summed([degree] * len(ceilings), _LONGEST), axis=1)
        sizes, per_z = sizes_of(sums, ceilings), known.rest + 2 * UNIT
        fixed = known.ends + known.jump + 2 * per_z + (70 + _LENGTHS[-1]) * UNIT + LIBRARY
        rounding = fixed * sizes[:-1] - per_z * self._slow * sizes[1:] + 1e5 * FLOOR
        rounding[..., ~np.broadcast_to(fixed + 1500 * per_z < FIRST_ORDER, self.serves.shape)] = (
            np.inf
        )
        shares = [rule_error(j, ceilings, _LONGEST) for j in range(degree + 1)]
        return np.array([-sums[:-1], rounding, shares * sizes[:-1]])
