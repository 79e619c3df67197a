"""The stationary weights of a large rational chain, to any number of binary places, without finding them exactly.

Floats give corrections, and prove nothing. The proof is in whole numbers. Let x >= 0 sum to one, and miss
being stationary by r = x P - x. Let Q be P without one state k, and T the longest mean time to reach k.
Then y = x - (x_k / π_k) π is zero at k, and y (I - Q) = -r, so |y| <= T |r| in the 1-norm. Since
x - π = y - (sum of y) π, the error is at most 2 T |r|. And T <= max u for any u with u - Q u >= 1.
None of this needs the chain to be aperiodic, or to mix quickly.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from gmpy2 import mpq, mpz

from exactcm.algebra.sparse import Matrix
from exactcm.beliefs.averages.krylov import approximate_solution
from exactcm.budget import Clock
from exactcm.caching import cached
from exactcm.models.model import Model
from exactcm.quantities.floats.rounding import Floats

#: The solver takes this many steps of the chain at once, as steps are cheaper than orthogonalising.
_STRIDE = 8
#: Staying put now and then keeps a period from matching the stride.
_LAZINESS = 1 / 8
#: What one correction aims to gain, and the least for which another is tried.
_MOST_BITS, _FEWEST_BITS = 44, 8
#: With fewer states than this at every distance from the first, steps spread slowly and elimination is quick.
_NARROWEST = 16
#: About the length of the exact weights. For more bits than that, they are the quicker way.
_BITS_A_STATE = 1
_FLOAT_PLACES = 62
_WHAT = "refining the stationary weights"


class RoundedWeights:
    """The weights of an irreducible model. Each request starts from the best so far."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._best: tuple[int, int, list[int]] = 0, 0, []

    @cached
    def is_narrow(self) -> bool:
        """Whether the graph is like a ring, so that the exact weights are the quicker way."""
        return _breadth(self.model.chain) < _NARROWEST

    @cached
    def _jumps(self) -> _JumpChain | None:
        return None if self.is_narrow else _JumpChain(self.model.chain)

    def within(self, bits: int) -> tuple[list[int], int]:
        """Whole numbers w and places b, for which w / 2^b is within 2^-bits of the weights in the 1-norm."""
        known, places, weights = self._best
        if known < bits:
            size = self.model.size
            jumps = self._jumps if bits <= _BITS_A_STATE * size else None
            found = jumps.weights(bits + 1) if jumps else None
            exact = found or [self.model.stationary[i] for i in range(size)]
            places = bits + 1 + size.bit_length()
            whole = sum(exact) if found else 1
            weights = [int((x.numerator << places) // (x.denominator * whole)) for x in exact]
            self._best = bits, places, weights
        return weights, places


def _breadth(chain: Matrix) -> int:
    """The most states that are at one distance from the first."""
    distances, queue = {0: 0}, [0]
    for i in queue:
        for j in chain[i]:
            if j not in distances:
                distances[j] = distances[i] + 1
                queue.append(j)
    return max(Counter(distances.values()).values())


class _JumpChain:
    """The chain as it is seen when it changes state. So states that are seldom left do no harm."""

    def __init__(self, chain: Matrix) -> None:
        self.size = len(chain)
        self.leaving = [1 - row.get(i, mpq(0)) for i, row in enumerate(chain)]
        edges = [
            (i, j, p / self.leaving[i] if i in row else p)
            for i, row in enumerate(chain)
            for j, p in row.items()
            if j != i
        ]
        sources, targets, self.chances = zip(*edges, strict=True)
        self.sources, self.targets = np.array(sources), np.array(targets)
        self.moving = (1 - _LAZINESS) * np.array(list(map(float, self.chances)))

    def _solved(self, target: Floats, share: float, is_row: bool) -> Floats:
        """About x (I - P) = target, for a row that sums to zero. For a column, (I - P) x = target + constant."""
        tails, heads = (self.sources, self.targets) if is_row else (self.targets, self.sources)
        clock = Clock(_WHAT)

        def step(x: Floats) -> Floats:
            # Taking away the mean moves the eigenvalue 1 to 0.
            moved = np.bincount(heads, x.take(tails) * self.moving, self.size)
            return moved + _LAZINESS * x - float(x.sum()) / self.size

        def stride(x: Floats) -> Floats:
            clock.check()
            later = x
            for _ in range(_STRIDE):
                later = step(later)
            return x - later

        solution = part = approximate_solution(stride, target, share)
        for _ in range(_STRIDE - 1):
            solution = part + step(solution)
        return (1 - _LAZINESS) * solution

    def _mover(self, places: int, is_row: bool) -> Callable[[Any], Any]:
        """Multiplication of whole numbers by P 2^places, with its entries rounded down."""
        tails, heads = (self.sources, self.targets) if is_row else (self.targets, self.sources)
        entries = np.array([(p.numerator << places) // p.denominator for p in self.chances], object)

        def moved(x: Any) -> Any:
            result = np.zeros(self.size, object)
            np.add.at(result, heads, x[tails] * entries)
            return result

        return moved

    @cached
    def _guess(self) -> Floats:
        even = np.full(self.size, 1 / self.size)
        moved = np.bincount(self.targets, self.moving, self.size) / (1 - _LAZINESS) / self.size
        return even + self._solved(moved - even, 2.0**-_MOST_BITS, is_row=True)

    @cached
    def _longest_wait(self) -> mpq | None:
        """A proved bound on the mean time to reach the heaviest state, from any other."""
        hub = int(self._guess.argmax())
        target = np.where(np.arange(self.size) == hub, -1.0, 0.0)
        waits = self._solved(target, 1 / (8 * self.size), is_row=False)
        waits = np.maximum(waits - waits[hub], 0)
        if not 0 < waits.max() < math.inf:
            return None
        u, places = _whole(waits / waits.max(), _FLOAT_PLACES), 2 * _FLOAT_PLACES
        gaps = (u << places) - self._mover(places, is_row=False)(u)
        # Each entry of P was rounded down by less than a unit.
        least = np.delete(gaps, hub).min() - self.size * u.max()
        return mpq(u.max() << places, least) if least > 0 else None

    def weights(self, bits: int) -> list[mpz] | None:
        """A multiple of a distribution within 2^-bits of the given chain's. None if floats do not converge."""
        if not np.isfinite(self._guess).all() or (wait := self._longest_wait) is None:
            return None
        # Dividing by the chances of leaving stretches an error, and normalising again may double it.
        needed = bits + 2 + mpz(2 * wait / min(self.leaving) + 1).bit_length()
        places = needed + 8 + len(self.chances).bit_length()
        moved, clock = self._mover(places, is_row=True), Clock(_WHAT)
        x, before = _whole(self._guess, places), -math.inf
        while True:
            clock.check()
            x = np.maximum(x, 0)
            residual, whole = moved(x) - (x << places), x.sum()
            # The residual is below 2^-reached, with what rounding may hide in P, and in the result.
            missed = np.abs(residual).sum() + self.size * (whole + (1 << places))
            reached = whole.bit_length() - 1 + places - missed.bit_length()
            if reached >= needed:
                pairs = zip(x, self.leaving, strict=True)
                return [(w * q.denominator) // q.numerator for w, q in pairs]
            if reached < before + _FEWEST_BITS:
                return None
            unit, before = missed.bit_length(), reached
            target = (residual << _FLOAT_PLACES >> unit).astype(float) / 2.0**_FLOAT_PLACES
            gain = min(max(needed - reached, _FEWEST_BITS) + 4, _MOST_BITS)
            correction = self._solved(target, 2.0**-gain, is_row=True)
            if not np.abs(correction).max() < 2.0**_FLOAT_PLACES:
                return None
            x = x + _whole(correction, unit - places)


def _whole(values: Floats, places: int) -> Any:
    """About the values times 2^places, as Python's whole numbers."""
    size = math.frexp(np.abs(values).max())[1]
    digits = np.ldexp(values, _FLOAT_PLACES - size).astype(np.int64).astype(object)
    shift = places + size - _FLOAT_PLACES
    return digits << shift if shift >= 0 else digits >> -shift
