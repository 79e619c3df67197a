"""Confidence intervals for a reconstructed machine, given that its states are the true ones.

The entropy of observed frequencies is too low: by about half a nat for each edge, over the length of
the data, and by more if some edges never came. The upper end for hμ allows for both. As in Good and
Turing's estimate, the edges that came once or twice show how many did not come at all.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from exactcm import budget
from exactcm.inference.counting import Ints
from exactcm.inference.likelihoods import x_log_x
from exactcm.inference.weights import stationary
from exactcm.quantities.floats.rounding import Floats

Confidence = tuple[float, float]

_DRAWS = 1_000
_CELLS_AT_ONCE = 1 << 21
_ROUNDING = 1e-12
_FEW_HITS = 3


def _lower_end(hits: int, trials: int, tail: float) -> float:
    z = -NormalDist().inv_cdf(tail)
    spread = z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    end = (hits + z * z / 2 - spread) / (trials + z * z)
    if 0 < hits <= _FEW_HITS:
        # The normal law fails here. So many hits have a chance of at most mean^hits / hits!.
        end = min(end, (math.factorial(hits) * tail) ** (1 / hits) / trials)
    return max(end, 0.0) if hits else 0.0


def wilson(hits: int, trials: int, level: float) -> Confidence:
    """Wilson's score interval for a binomial proportion, widened if hits or misses are very few."""
    tail = (1 - level) / 2
    return _lower_end(hits, trials, tail), 1 - _lower_end(trials - hits, trials, tail)


def _entropy_deficit(counts: Floats, level: float) -> float:
    """A generous estimate, in bits, of how far the observed frequencies understate hμ."""
    once, twice = (counts == 1).sum(axis=1), (counts == 2).sum(axis=1)
    # An edge that came k times hides k (log k - ψ(k)) nats, which is at most Euler's constant.
    seen = np.euler_gamma * (counts > 0).sum(axis=1) - 0.5
    # The edges that came once have a mean expected count near 2 twice / once. Take a low value.
    z = -NormalDist().inv_cdf((1 - level) / 2)
    unseen = once * np.log1p(once / np.maximum(2 * (twice - z * np.sqrt(twice)), 1))
    return float((seen + unseen).sum() / counts.sum() / math.log(2))


def _unseen_entropy(total: float, level: float) -> float:
    """What an edge adds to hμ, in bits, if it is just rare enough to be missed in so many symbols."""
    share = min(1.0, -math.log((1 - level) / 2) / total)
    return share * math.log2(math.e / share)


def _measures(moves: Ints, weights: Floats) -> Floats:
    """Cμ and hμ, along the last axis."""
    probabilities = weights / weights.sum(axis=-1, keepdims=True)
    pi = stationary(moves, probabilities)
    nats = (x_log_x(pi).sum(axis=-1), (pi * x_log_x(probabilities).sum(axis=-1)).sum(axis=-1))
    return -np.stack(nats, axis=-1) / math.log(2)


def draws_needed(level: float, fewest: int = _DRAWS) -> int:
    """So many that each tail beyond an interval at this level holds ten."""
    wanted = math.ceil(max(fewest, 20 / (1 - level)))
    budget.require("terms", wanted, "the draws for an interval at this level")
    return wanted


def drawn_measures(
    moves: Ints, shapes: Floats, wanted: int, generator: np.random.Generator, clock: budget.Clock
) -> Floats:
    """Cμ and hμ of machines whose rows are drawn from the Dirichlet laws with these shapes."""
    batch, draws = max(1, _CELLS_AT_ONCE // max(len(moves) ** 2, moves.size)), []
    for done in range(0, wanted, batch):
        clock.check(done, wanted)
        size = (min(batch, wanted - done), *moves.shape)
        draws.append(_measures(moves, generator.gamma(shapes, size=size)))
    return np.concatenate(draws)


def measure_intervals(
    moves: Ints, counts: Floats, level: float, forgotten: float | None
) -> list[Confidence]:
    """For Cμ and hμ: the estimate, give or take the distance that holds that share of draws.

    The draws come from Jeffreys' posterior. Their own quantiles would never cover a true value at a
    maximum, such as the entropy rate of a fair coin; a distance does.

    If the states are in doubt, the intervals also hold for states that remember the last edge.
    Those have the entropy Cμ + hμ, and predict `forgotten` bits better.
    """
    generator, clock = np.random.default_rng(0), budget.Clock("drawing machines for the intervals")
    shapes, estimates = np.where(moves >= 0, counts + 0.5, 0), _measures(moves, counts)
    errors = drawn_measures(moves, shapes, draws_needed(level), generator, clock) - estimates
    radii = np.quantile(abs(errors), level, axis=0) + _ROUNDING
    # Near a maximum the draws are skewed, and their lower tail reaches further than that distance.
    lows = estimates - np.maximum(radii, -np.quantile(errors, (1 - level) / 2, axis=0))
    (complexity, rate), (around, above) = estimates.tolist(), radii.tolist()
    above = math.hypot(above, _unseen_entropy(counts.sum(), level))
    highest_rate = rate + above + _entropy_deficit(counts, level)
    highest = min(
        math.log2(len(moves)),
        complexity + max(around, float(np.quantile(errors[:, 0], (1 + level) / 2))),
    )
    if forgotten is not None:
        highest += highest_rate
        lows[1] -= forgotten
    lowest, lowest_rate = np.maximum(lows, 0).tolist()
    return [(lowest, highest), (lowest_rate, highest_rate)]
