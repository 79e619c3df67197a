"""Proved sums and integrals of weight(n) eta(f_n): term by term if f decays quickly, else by blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

from flint import arb

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.closed_forms import partial_fractions
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.weighted import Weighted
from exactcm.quantities.proved import block_sums
from exactcm.quantities.proved.direct_sums import CHUNK, Powers, add_moments, direct_moments
from exactcm.quantities.proved.modes import modes_of

#: Cμ, hμ and E of one model share sequences. Only the holder of the precision lock gets here.
_known: WeakKeyDictionary[CFinite, tuple[int, list[arb]]] = WeakKeyDictionary()


def series_in_nats(series: Sequence[Weighted], bits: int) -> arb:
    """The sum of the series, to about 2^-bits unless their weights are large."""
    shared: dict[int, Powers] = {}
    pairs = (zip(item.weight, _moments(item, bits, shared), strict=False) for item in series)
    return sum(balls.ball(w) * moment for terms in pairs for w, moment in terms)


def _moments(item: Weighted, bits: int, shared: dict[int, Powers]) -> list[arb]:
    f, degree = item.sequence, max(len(item.weight) - 1, 1)
    known_bits, result = _known.get(f, (0, []))
    if known_bits != bits or len(result) <= degree:
        if not item.continuous and id(f.matrix) not in shared:
            # The runs of one block have equal matrices, wherever they start.
            alike = (powers for powers in shared.values() if powers.matrix == f.matrix)
            shared[id(f.matrix)] = next(alike, None) or Powers(f.matrix)
        # Terms cost the lifetime, and blocks its logarithm and the roots of a polynomial.
        if not item.continuous and shared[id(f.matrix)].lifetime < 80 + 20 * f.order:
            result = direct_moments(shared[id(f.matrix)], f, degree, bits)
        else:
            result = by_blocks(item, degree, bits)
        _known[f] = bits, result
    return result


def by_blocks(item: Weighted, degree: int, bits: int) -> list[arb]:
    """The sums or integrals of -n^j f ln f for j up to `degree`, for a series that decays slowly."""
    f = item.sequence
    _, poles = partial_fractions(f.field, f.generating_function)
    if item.continuous and not poles:
        return [arb(0)] * (degree + 1)

    def attempt() -> list[arb]:
        modes = modes_of(poles, item.continuous)
        if item.continuous:
            return block_sums.integral_moments(modes, f.first_nonzero() or 0, degree, bits)
        chunks = (f.order + bits) // CHUNK
        moments = block_sums.sum_moments(modes, chunks * CHUNK, f.order, degree, bits)
        for index, (values, _) in enumerate(islice(Powers(f.matrix).chunks(f), chunks)):
            add_moments(moments, [balls.eta(value) for value in values], index * CHUNK)
        return moments

    return with_enough_precision(attempt, bits)


def with_enough_precision(attempt: Callable[[], list[arb]], bits: int) -> list[arb]:
    """Run a block sum, with more working precision for as long as slow or close roots need it."""
    budget.require(
        "bits", bits**2 // 2, "the Taylor series that a slow sum needs for so many digits"
    )
    extra, clock = 144, budget.Clock("separating the time scales of a series")
    while True:
        clock.check()
        budget.require("digits", extra * 0.3, "separating the time scales of a series")
        with balls.precision(bits + extra):
            try:
                return attempt()
            except block_sums.NeedsPrecision:
                extra *= 2
