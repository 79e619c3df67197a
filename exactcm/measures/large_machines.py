"""Proved digits for a large finite machine, whose exact weights or formulas would be slow to find.

Each shortcut gives bounds of any width on one measure, or None if the machine is not of its kind.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.fields import QQ
from exactcm.errors import NoExactForm
from exactcm.machines import orders
from exactcm.machines.process import Process
from exactcm.machines.rounded_weights import RoundedWeights
from exactcm.measures import anatomy, blocks, entropies
from exactcm.quantities.proved.enclosure import from_nats
from exactcm.quantities.sources import Enclosing
from exactcm.quantities.terms import Interval, Terms

#: Below these numbers of states, exact weights and the formula for bμ are as quick.
_FEWEST_STATES, _FEWEST_FOR_ANATOMY = 300, 64
_MOST_WORDS_A_STATE = 4
_MOST_WORDS_BY_STATES = 5_000_000
_MOST_GATHERED = 500_000


def _as_given(process: Process) -> Process:
    """Where to find a measure that is the same in both directions of time. A reversal needs exact weights."""
    return process.reversed if process.is_reversal else process


def _weights(process: Process) -> RoundedWeights | None:
    """Those of the ε-machine, if it is finite, has rational entries, and is not small."""
    if process.field is not QQ or process.is_reversal:
        return None
    model = process.core
    if not model.is_machine:
        try:
            if process.is_rounded or not process.presentation.is_finite:
                return None
        except NoExactForm:
            return None
        if len(process.presentation.nodes) < _FEWEST_FOR_ANATOMY:
            return None
        model = process.machine.as_model
    return RoundedWeights(model) if model.size >= _FEWEST_FOR_ANATOMY else None


def _enclosing(in_nats: Callable[[RoundedWeights, int], arb], process: Process) -> Enclosing | None:
    weights = process.memo(_weights)
    if weights is None or weights.model.size < _FEWEST_STATES or weights.is_narrow:
        return None
    return partial(from_nats, partial(in_nats, weights))


def _sum_of_eta(shares: Iterable[tuple[Any, int]], unit: arb) -> arb:
    """The sum of share times eta(x unit), over the pairs (x, share)."""
    clock, result = budget.Clock("evaluating a sum of logarithms"), arb(0)
    for x, share in shares:
        clock.check()
        result += share * balls.eta(unit * (x if isinstance(x, int) else balls.ball(x)))
    return result


def _mean_entropy(
    weights: RoundedWeights, rows: Iterable[Iterable[tuple[int, Any]]], scale: int, bits: int
) -> arb:
    """The mean over states of the entropy of an outcome.

    Each outcome has a row of states, each with that outcome's probability times `scale`.
    """
    whole, places = weights.within(bits + 8)
    clock, unit, result = budget.Clock("gathering probabilities"), 1 / arb(scale), arb(0)
    shares: dict[Any, int] = defaultdict(int)
    outcomes = 0
    for row in rows:
        clock.check()
        outcomes += 1
        for state, x in row:
            shares[x] += whole[state]
        if len(shares) > _MOST_GATHERED:
            result += _sum_of_eta(shares.items(), unit)
            shares.clear()
    result += _sum_of_eta(shares.items(), unit)
    # No entropy is above the logarithm of the number of outcomes.
    return result * arb(2) ** -places + balls.within(arb(outcomes).log() * arb(2) ** -(bits + 8))


def _rate(weights: RoundedWeights, bits: int) -> arb:
    by_symbol: dict[int, list[tuple[int, mpq]]] = defaultdict(list)
    for state, _, symbol, p in weights.model.edges():
        by_symbol[symbol].append((state, p))
    return _mean_entropy(weights, by_symbol.values(), 1, bits)


def _entropy(masses: Callable[[int], tuple[list[int], int]], count: int, bits: int) -> arb:
    """Of at most `count` probabilities, which `masses` rounds as `RoundedWeights.within` does.

    eta moves by at most eta of a change below 1/2, and n changes that sum to d do most when equal.
    """
    bits += (bits + count.bit_length()).bit_length() + 1
    whole, places = masses(bits)
    error = count * balls.eta(arb(2) ** -bits / count)
    return _sum_of_eta(Counter(whole).items(), arb(2) ** -places) + balls.within(error)


def _complexity(weights: RoundedWeights, bits: int) -> arb:
    return _entropy(weights.within, weights.model.size, bits)


def _block_entropy(length: int, weights: RoundedWeights, bits: int) -> arb:
    model, clock = weights.model, budget.Clock("listing words")
    count = len(model.alphabet) ** length

    def after(row: dict[int, int], steps: int) -> Iterator[int]:
        if not steps:
            yield int(sum(row.values()))
            return
        for matrix in model.matrices:
            clock.check()
            image: dict[int, int] = defaultdict(int)
            for i, weight in row.items():
                for j, p in matrix[i].items():
                    image[j] += weight * p.numerator // p.denominator
            yield from after(image, steps - 1) if image else ()

    def masses(bits: int) -> tuple[list[int], int]:
        # Each product loses less than a unit, and later steps keep the sum of the errors.
        guard = bits + 1 + (2 * count * model.size).bit_length()
        whole, places = weights.within(bits + 1)
        return list(after({i: w << guard for i, w in enumerate(whole)}, length)), places + guard

    return _entropy(masses, count, bits)


def _excess_entropy(order: int, weights: RoundedWeights, bits: int) -> arb:
    """H(R) - R hμ, for Markov order R."""
    return _block_entropy(order, weights, bits) - order * _rate(weights, bits + order.bit_length())


def _bound_information(weights: RoundedWeights, order: int, bits: int) -> arb:
    """H[X_1 ... X_R | S_0] - R hμ for Markov order R, with all the states at once for each word."""
    model = weights.model
    budget.require(
        "length", len(model.alphabet) ** order * model.size, "listing the words after each state"
    )
    edges = list(model.edges())
    [cleared], scale = QQ.cleared([{k: p for k, (*_, p) in enumerate(edges)}])
    chances = np.array([int(p) if p.denominator == 1 else p for p in cleared.values()], object)
    sources, targets, symbols = np.array([edge[:3] for edge in edges]).T
    # The edges come state by state. With many symbols, a state emits few of them.
    firsts = np.searchsorted(sources, np.arange(model.size))
    emitting = [np.flatnonzero(symbols == x) for x in range(len(model.alphabet))]

    def rows(column: Any, length: int) -> Iterator[Iterable[tuple[int, Any]]]:
        """For each word that ends with this column's, its probability when one symbol goes unseen."""
        products = chances * column[targets]
        if length == order:
            yield enumerate(np.add.reduceat(products, firsts))
            return
        for own in emitting:
            longer = np.zeros(model.size, object)
            longer[sources[own]] = products[own]
            yield from rows(longer, length + 1)

    words = rows(np.ones(model.size, object), 0)
    block = _mean_entropy(weights, words, int(scale) ** (order + 1), bits)
    return block - order * _rate(weights, bits + order.bit_length())


def _either_way(
    in_nats: Callable[[RoundedWeights, int], arb], process: Process
) -> Enclosing | None:
    given = _as_given(process)
    return None if given.is_easier_reversed else _enclosing(in_nats, given)


def entropy_rate(process: Process) -> Enclosing | None:
    return _either_way(_rate, process)


def statistical_complexity(process: Process) -> Enclosing | None:
    return _enclosing(_complexity, process)


def block_entropy(process: Process, length: int) -> Enclosing | None:
    """For few words, of a model that is its own machine. Finding another's could take far longer."""
    model = _as_given(process).core
    if model.size < _FEWEST_STATES or len(model.alphabet) == 1:
        return None
    if not 0 < length <= math.log(_MOST_WORDS_BY_STATES / model.size, len(model.alphabet)):
        return None
    return _either_way(partial(_block_entropy, length), process) if model.is_machine else None


def _short_order(process: Process) -> int | None:
    """The Markov order of a large machine that has about one state for each word of that length."""
    if (weights := process.memo(_weights)) is None:
        return None
    order, model = orders.markov_order(process.machine), weights.model
    is_short = order * math.log(len(model.alphabet)) <= math.log(_MOST_WORDS_A_STATE * model.size)
    return int(order) if is_short else None


def excess_entropy(process: Process) -> Enclosing | None:
    if not entropy_rate(process) or (order := _as_given(process).memo(_short_order)) is None:
        return None
    return _either_way(partial(_excess_entropy, order), process)


def b_mu(process: Process) -> Enclosing | None:
    """For a short Markov order. Its formula is far longer."""
    return _as_given(process).memo(_b_mu)


def _b_mu(process: Process) -> Enclosing | None:
    weights, order = process.memo(_weights), process.memo(_short_order)
    if weights is None or order is None:
        return None
    in_nats = partial(_bound_information, weights, order)
    best: list[Interval] = []

    def bounds(width: mpq) -> Interval:
        # One sum serves three parts. Half of the width is left for what bμ is taken from.
        if not best or (found := best[0])[1] - found[0] > width / 2:
            best[:] = [found := from_nats(in_nats, width / 2)]
        return found

    return bounds


def _less(measure: Callable[[Process], Terms], part: Enclosing, process: Process) -> Enclosing:
    """A measure, by its shortcut if it has one, less a part that gets half of the width."""
    whole = SHORTCUTS[measure](process)

    def bounds(width: mpq) -> Interval:
        low, high = part(width)
        ends = (whole or measure(process).enclosure)(width / 2)
        return ends[0] - high, ends[1] - low

    return bounds


def r_mu(process: Process) -> Enclosing | None:
    return (part := b_mu(process)) and _less(entropies.entropy_rate, part, process)


def q_mu(process: Process) -> Enclosing | None:
    return (part := b_mu(process)) and _less(anatomy.rho_mu, part, process)


def _predicted(weights: RoundedWeights, bits: int) -> arb:
    return _block_entropy(1, weights, bits) - _rate(weights, bits)


def rho_mu(process: Process) -> Enclosing | None:
    return _either_way(_predicted, process)


def sigma_mu(process: Process) -> Enclosing | None:
    if entropy_rate(process) and _as_given(process).memo(_short_order) in (0, 1):
        # The present then tells all that the past does.
        return lambda _: (mpq(0), mpq(0))
    if not (excess_entropy(process) and (part := rho_mu(process))):
        return None
    return _less(entropies.excess_entropy, lambda width: part(width / 2), process)


#: By the function that gives the exact terms. Each takes the same arguments as that.
SHORTCUTS: dict[Callable[..., Terms], Callable[..., Enclosing | None]] = {
    entropies.entropy_rate: entropy_rate,
    entropies.statistical_complexity: statistical_complexity,
    entropies.excess_entropy: excess_entropy,
    blocks.block_entropy: block_entropy,
    anatomy.b_mu: b_mu,
    anatomy.r_mu: r_mu,
    anatomy.q_mu: q_mu,
    anatomy.rho_mu: rho_mu,
    anatomy.sigma_mu: sigma_mu,
}
