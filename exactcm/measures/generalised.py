"""The measures of a generalised model: those of an ordinary model of it, or else what is known without one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, combinations, islice, starmap

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix
from exactcm.beliefs.search import Effort
from exactcm.beliefs.signed.ball_bounds import BallCloud
from exactcm.beliefs.signed.words import levels
from exactcm.errors import InvalidModel, NoExactForm, TooLarge, Undecided
from exactcm.machines.generalised import GeneralisedProcess
from exactcm.measures import blocks, correlations, entropies
from exactcm.measures.bounded import model_key, moved_values, opaque_formula
from exactcm.models.model import SignedModel
from exactcm.models.signed import checked
from exactcm.models.words import Word
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.infinity import Infinity, combination, infinite_part
from exactcm.quantities.proved.enclosure import narrowing_limit
from exactcm.quantities.special.guards import Everywhere
from exactcm.quantities.terms import Interval, Terms, UncertifiedAtom, registered, total

_COARSEST, _FINEST = 16, 2**18
#: E adds up the error of hμ over every step, so the grid for hμ is this much finer.
_LEAD = 8
_LONGEST_WORD = 2_000


def word_probabilities(process: GeneralisedProcess, length: int) -> dict[Word, Scalar]:
    """The words of that length that are possible, with their probabilities."""
    model = process.given.reduced
    vectors = blocks.word_vectors(model, length).items()
    return {word: p for word, row in vectors if (p := checked(model, word, model.mass(row)))}


def _gains(model: SignedModel, effort: Effort) -> Iterator[Terms]:
    """H(L + 1) - H(L), for each L in turn."""
    for laws in levels(model, effort):
        yield total(model.field, (entropy(model.field, law, weight) for weight, law in laws))


def _guarded(process: GeneralisedProcess, terms: Terms) -> Terms:
    """Unless a cone shows that all values of the parameters are valid, each point is tested."""
    return terms.guarded(Everywhere()) if process.field.names and not process.ellipsoid else terms


def block_entropy(process: GeneralisedProcess, length: int) -> Terms:
    field = process.field
    if process.ordinary:
        return blocks.block_entropy(process, length)
    if field.names:
        return _guarded(process, entropy(field, word_probabilities(process, length).values()))
    budget.require("length", length, "a block")
    gains = _gains(process.given.reduced, Effort(field, "a block entropy of a generalised model"))
    return total(field, islice(gains, length))


def entropy_gain(process: GeneralisedProcess, length: int) -> Terms:
    if process.ordinary:
        return blocks.entropy_gain(process, length)
    return (block_entropy(process, length + 1) - block_entropy(process, length)).collected()


def excess_entropy_estimate(process: GeneralisedProcess, length: int) -> Terms:
    if process.ordinary:
        return entropies.excess_entropy_estimate(process, length)
    return block_entropy(process, length) - entropy_rate(process).scaled(process.field(length))


def mutual_information(process: GeneralisedProcess, lag: int) -> Terms:
    if process.ordinary:
        return blocks.mutual_information(process, lag)
    field, single = process.field, block_entropy(process, 1)
    if not lag:
        return single
    pairs = blocks.pair_probabilities(process.given.reduced, lag)
    if any((field.number(p) or 0) < 0 for p in pairs):
        raise InvalidModel(
            f"the generalised model is no process: a word of {lag + 1} symbols has a negative probability"
        )
    return _guarded(process, single.scaled(field(2)) - entropy(field, pairs))


def autocorrelation(process: GeneralisedProcess, values: tuple[mpq, ...], centred: bool) -> CFinite:
    return correlations.correlation_of(process.given.reduced, values, centred)


def _from_words(process: GeneralisedProcess) -> Iterator[tuple[Interval, Interval]]:
    """Bounds on hμ and E from longer and longer words.

    After a symbol whose matrix has rank one, earlier ones tell nothing. So H(L + 1) - H(L) is above hμ by
    at most the probability of L other symbols, times the log of their number. E is the sum of those gaps.
    """
    model, field = process.given.reduced, process.field
    others = [m for m in model.matrices if not sparse.has_rank_one(m)]
    matrix = [sparse.add(m[i] for m in others) for i in range(model.size)]
    waiting = CFinite(field, model.stationary, matrix, model.ones).shortest()
    has_resets = waiting[1] != 1
    if not has_resets and process.ellipsoid:
        return
    rest = None
    with suppress(ZeroDivisionError):
        rest = waiting.moment() if has_resets else None
    bits, sums = (len(model.matrices) - 1).bit_length(), (mpq(0), mpq(0))
    gains = _gains(model, Effort(field, "following the words of a generalised model", 0.2))
    with suppress(TooLarge):
        for length, gain, chance in zip(range(1, _LONGEST_WORD), gains, waiting, strict=False):
            low, high = gain.enclosure(mpq(1, 2**100))
            sums = sums[0] + low, sums[1] + high
            low = max(low - bits * balls.enclosing(chance, 64)[1], mpq(0))
            rest = None if rest is None else rest - chance
            tail = math.inf if rest is None else bits * balls.enclosing(rest, 64)[1]
            yield (low, high), (sums[0] - length * high, sums[1] - length * low + tail)


def _from_clouds(
    process: GeneralisedProcess, for_excess: bool, clock: budget.Clock
) -> Iterator[tuple[Interval, Interval]]:
    """Bounds on hμ and E from clouds of beliefs in the invariant ellipsoid, on finer and finer grids.

    For hμ one cloud is refined as it goes. For E every step counts, so each grid starts afresh.
    """
    if not process.ellipsoid:
        return
    arrays = process.ellipsoid.on_unit_ball()
    cloud = BallCloud(*arrays, _COARSEST)
    while cloud.cells <= _FINEST and cloud.settle(clock):
        low, high = cloud.rate()
        fresh = cloud
        if for_excess and cloud.cells >= _LEAD * _COARSEST:
            (fresh := BallCloud(*arrays, cloud.cells // _LEAD)).settle(clock)
        least, most = fresh.excess(low, high)
        yield (mpq(low), mpq(high)), (mpq(least), mpq(most))
        cloud.cells *= 2


def _best_bounds(process: GeneralisedProcess) -> list[Interval]:
    """What is known so far of hμ and of E."""
    return [(mpq(0), math.inf)] * 2


@registered
@dataclass(frozen=True)
class GeneralisedMeasure(UncertifiedAtom):
    """hμ or E of a process for which no ordinary model is known. It has bounds and no formula."""

    process: GeneralisedProcess
    is_excess: bool
    kind = "generalised"
    narrows_freely = False
    unwritable = "a certificate cannot hold hμ or E of a generalised model that has only bounds"

    def terms(self) -> Terms:
        return Terms(self.process.field, {self: self.process.field.one}).guarded(Everywhere())

    def substituted(self, move: Substitution) -> Terms:
        if not (values := moved_values(move, self.process.field)):
            return Terms(move.target, {self: move.target.one})
        measure = excess_entropy if self.is_excess else entropy_rate
        return measure(self.process.substituted(values)).embedded(move.target)

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        own = self.process.field
        digest, _ = model_key(own, [self.process.given.reduced])
        kind = "E" if self.is_excess else "h_mu"
        return opaque_formula(field, coefficient, kind, (digest, own.symbols))

    def bounds(self, width: mpq) -> Interval:
        process, best = self.process, self.process.memo(_best_bounds)
        clock = budget.Clock("narrowing an enclosure", narrowing_limit())
        for method in (_from_words(process), _from_clouds(process, self.is_excess, clock)):
            while (ends := best[self.is_excess])[1] - ends[0] > width and clock.remaining > 0:
                if (found := next(method, None)) is None:
                    break
                best[:] = [
                    (max(a, c), min(b, d)) for (a, b), (c, d) in zip(best, found, strict=True)
                ]
        low, high = best[self.is_excess]
        if low > high:
            raise InvalidModel(
                "the generalised model is no process: the bounds on its entropy cross"
            )
        if high == math.inf:
            raise Undecided(
                "cannot bound this measure from above: the generalised model has no symbol that "
                "synchronises, and no invariant cone was found within `cm.limits()`"
            )
        return low, high


def entropy_rate(process: GeneralisedProcess) -> Terms:
    if process.ordinary:
        return entropies.entropy_rate(process)
    return GeneralisedMeasure(process, False).terms()


def excess_entropy(process: GeneralisedProcess) -> Terms:
    if process.ordinary:
        return entropies.excess_entropy(process)
    return GeneralisedMeasure(process, True).terms()


def _never_forgets(model: SignedModel) -> bool:
    """Whether this theorem shows Cμ to be infinite, for a model in its fewest dimensions, d.

    Let every matrix be invertible, and Cμ finite. Given L symbols, the causal states before and after them
    determine each other, so the future determines the state. Then the states' futures are mutually singular,
    and so independent. They are d, and each matrix permutes their lines. Its power lcm(1, ..., d) is diagonal,
    so all such powers commute. What is not zero modulo a prime is not zero.
    """
    field, size, matrices = model.field, model.size, [m for m in model.matrices if any(m)]
    if size > (4 if field.has_irrationals else 20):
        return False
    if not field.has_irrationals:
        matrices = [[sparse.mapped(row, field.residue) for row in m] for m in matrices]
    if any(len(sparse.Span(matrix)) < size for matrix in matrices):
        return False
    clock, powers = budget.Clock("proving Cμ infinite"), list[Matrix]()
    for matrix in chain(matrices[:8], starmap(sparse.product, combinations(matrices[:4], 2))):
        power = matrix
        for bit in bin(math.lcm(*range(1, size + 1)))[3:]:
            clock.check()
            power = sparse.product(power, sparse.product(power, matrix) if bit == "1" else power)
        if any(sparse.product(power, other) != sparse.product(other, power) for other in powers):
            return True
        powers.append(power)
    return False


def statistical_complexity(process: GeneralisedProcess) -> Terms:
    field = process.field
    if _never_forgets(process.given.reduced):
        result = Infinity().terms(field).guarded(Everywhere())
    else:
        result = entropies.statistical_complexity(process)
    if process.given.is_rounded and (
        infinite_part(result) or result.sequences() or not result.narrows_freely
    ):
        raise NoExactForm(
            "this generalised model has infinitely many causal states, but the rounding of its floats "
            "may be what keeps them apart; give its entries as fractions or formulas"
        )
    return result


def crypticity(process: GeneralisedProcess) -> Terms:
    field, complexity, excess = (
        process.field,
        statistical_complexity(process),
        excess_entropy(process),
    )
    if not process.ordinary and not process.ellipsoid:
        raise NoExactForm("E of this generalised model is not proved to be finite")
    return combination(field, [(field.one, complexity), (-field.one, excess)])
