"""The Bayesian evidence that data give for a unifilar topology.

Each state's probabilities have the uniform prior, and each sequence starts in a uniformly chosen
state. Given the starts, the data fix how often each edge was taken, and the evidence is a ratio of
factorials. See Strelioff and Crutchfield, "Bayesian Structural Inference for Hidden Processes".
Where the starts of many sequences give too many counts, `quadrature` takes the place of their sum.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice, repeat
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.fields import to_fmpq
from exactcm.algebra.rational_functions import ring, term_table
from exactcm.errors import TooLarge
from exactcm.inference.counting import BREAK, Ints, Positions
from exactcm.inference.likelihoods import x_log_x
from exactcm.inference.quadrature import StartsGrid
from exactcm.inference.starts import BlockedData, EdgeCounts, Starts, follow, is_choice
from exactcm.inference.topologies import Topology, numeric_model
from exactcm.models.model import Model
from exactcm.quantities.floats.rounding import Floats

_BITS = 128
_CHAIN_BITS = 10
#: So many ways are always summed, and each costs about as much as so many terms on a grid.
_FEW_WAYS, _WORK_OF_A_WAY = 1_000, 2_000
_STARTS = "the sum over the states in which each sequence may start (fewer sequences shorten it)"


def _ways(starts: Starts, clock: budget.Clock, most: float = math.inf) -> dict[EdgeCounts, int]:
    """The counts over all sequences, or nothing if there are over `most` ways.

    Counts add up, so they are the powers in a product of polynomials.
    """
    choices = len(next(iter(starts[0][0])))
    polynomials = ring(choices)
    product = polynomials.constant(1)
    for terms, times in starts:
        for factor in repeat(polynomials.from_dict(terms), times):
            clock.check()
            budget.require("length", len(product) * len(factor) * choices, _STARTS)
            product *= factor
            if len(product) > most:
                return {}
            budget.require("states", len(product), _STARTS)
    return term_table(product)


class Fit(NamedTuple):
    """What the data say about one candidate."""

    model: Model
    #: The next state for each state and each of the model's symbols, or -1.
    moves: Ints
    #: Empty if the candidate cannot emit the data.
    starts: Starts = ()
    #: How many choices of starts give each way. Empty if the evidence is an integral instead.
    ways: dict[EdgeCounts, int] = {}  # noqa: RUF012
    #: With an integral: the natural logarithm of the evidence, if each start had the weight 1.
    log_integral: float | None = None

    @property
    def degrees(self) -> list[int]:
        """The number of edges of each state that has several."""
        return [d for d in (self.moves >= 0).sum(axis=1).tolist() if d > 1]

    def with_ways(self) -> Fit:
        """The same, with a sum in place of any integral."""
        if self.log_integral is None:
            return self
        return self._replace(ways=_ways(self.starts, budget.Clock(_STARTS)), log_integral=None)

    def terms(self, binomial: Callable[[int, int], Any], clock: budget.Clock) -> Iterator[Any]:
        """The part of the evidence that each way gives, in the arithmetic of `binomial`."""
        degrees = self.degrees
        starts = binomial(len(self.moves), 1) ** sum(times for _, times in self.starts)
        if self.log_integral is not None:
            yield arb(self.log_integral).exp() / starts
        for counts, number in self.ways.items():
            clock.check()
            remaining, divisor = iter(counts), starts
            for degree in degrees:
                total = 0
                for count in islice(remaining, degree):
                    total += count
                    divisor = divisor * binomial(total, count)
                divisor = divisor * binomial(total + degree - 1, degree - 1)
            yield number / divisor

    def evidence(self) -> mpq:
        clock = budget.Clock("the exact evidence")
        return sum(self.with_ways().terms(lambda n, k: mpq(gmpy2.comb(n, k)), clock), mpq(0))

    def greatest_likelihood(self) -> float:
        """log2 of the chance of the data, with the probabilities and starts that suit them best.

        For an integral it is an upper bound: the peak of a way is at most C(N + d - 1, d - 1) times
        its mean, for each state of d edges that is visited at most N times.
        """
        if self.log_integral is not None:
            degree = sum(times * max(map(sum, ways)) for ways, times in self.starts)
            spread = sum(math.log(math.comb(degree + d - 1, d - 1)) for d in self.degrees)
            return (self.log_integral + spread) / math.log(2)
        counts = np.array(list(self.ways), dtype=float)
        states = np.nonzero(is_choice(self.moves))[0]
        visits = counts @ (states[:, None] == np.unique(states))
        return float(
            (x_log_x(counts).sum(axis=1) - x_log_x(visits).sum(axis=1)).max() / math.log(2)
        )

    def shapes(self, counts: Sequence[int]) -> Ints:
        """The Dirichlet posterior of each state's probabilities, given one way of counting."""
        shapes = (self.moves >= 0).astype(np.int64)
        shapes[is_choice(self.moves)] += np.array(counts, dtype=np.int64)
        return shapes

    def likeliest_way(self, shares: Floats) -> EdgeCounts:
        """`shares` are those of its weighing. If the ways are too many to list, the peak of the grid decides."""
        if self.ways:
            return list(self.ways)[int(shares.argmax())]
        try:
            listed = self.with_ways()
        except TooLarge:
            return StartsGrid(self.starts, self.degrees).peak_way()
        return listed.likeliest_way(weighings([listed], [mpq(1)])[0].shares)

    def mean_model(self, shares: Floats) -> Model:
        """With the posterior means, given the likeliest way. Other ways may give the states other roles."""
        rows = self.shapes(self.likeliest_way(shares)).tolist()
        return numeric_model(self.model.states, self.model.alphabet, self.moves.tolist(), rows)


def fit(model: Model, topology: Topology, data: BlockedData, clock: budget.Clock) -> Fit:
    """Follow the data from every state of a unifilar model, which has this topology."""
    moves = np.array(topology)
    if not (starts := follow(topology, model.alphabet, data, clock)):
        return Fit(model, moves)
    limit = budget.current().states
    result = Fit(model, moves, starts, _ways(starts, clock, min(_FEW_WAYS, limit)))
    if result.ways:
        return result
    if not (grid := StartsGrid.of(starts, result.degrees)):
        return result._replace(ways=_ways(starts, clock))
    if ways := _ways(starts, clock, min(grid.work / _WORK_OF_A_WAY, limit / 8)):
        return result._replace(ways=ways)
    return result._replace(log_integral=grid.log_integral())


def chain_evidences(symbols: Positions, letters: int) -> Iterator[tuple[float, int]]:
    """log2 of the evidence for Markov chains of low order, with that order. First symbols are uniform."""
    log_factorial = np.vectorize(lambda n: math.lgamma(n + 1))
    codes, is_whole = symbols.astype(np.int64), symbols != BREAK
    length = is_whole.sum()
    for order in range(1, max(2, int(_CHAIN_BITS / math.log2(max(letters, 2))))):
        codes = codes[:-1] * letters + symbols[order:]
        is_whole = is_whole[:-1] & (symbols[order:] != BREAK)
        counts = np.bincount(codes[is_whole], minlength=letters ** (order + 1)).reshape(-1, letters)
        rows = log_factorial(counts.sum(axis=1) + letters - 1) - math.lgamma(letters)
        nats = (
            log_factorial(counts).sum() - rows.sum() - (length - counts.sum()) * math.log(letters)
        )
        yield float(nats / math.log(2)), order


class Weighing(NamedTuple):
    """A candidate's numbers, rounded to floats from 128 bits."""

    log_evidence: float
    log_posterior: float
    posterior: float
    #: The posterior of each of its ways, given the candidate.
    shares: Floats


def weighings(fits: Sequence[Fit], priors: Sequence[mpq]) -> list[Weighing]:
    """Bayes' rule. Some candidate must have a positive prior and allow the data."""
    clock, binomial = budget.Clock("weighing the candidates"), cache(arb.bin_uiui)
    result = [Weighing(-math.inf, -math.inf, 0.0, np.zeros(0))] * len(fits)
    with balls.precision(_BITS):
        parts = {i: list(fit.terms(binomial, clock)) for i, fit in enumerate(fits) if fit.starts}
        evidences = {i: sum(terms, arb(0)) for i, terms in parts.items()}
        total = sum(x * to_fmpq(priors[i]) for i, x in evidences.items())
        for i, x in evidences.items():
            posterior = x * to_fmpq(priors[i]) / total
            shares = [float(term / x) for term in parts[i]]
            numbers = x.log_base(2), posterior.log(), posterior
            result[i] = Weighing._make([*map(float, numbers), np.array(shares)])
    return result
