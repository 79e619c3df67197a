"""How fast beliefs contract, and the dimension of the set that they fill.

Both are taken on the minimal representation, whose beliefs are the predictions of the future. Its matrices
grow along a typical word at rates that start with -hμ, since the norm of a word's matrix is within a
constant factor of the word's probability. Those of the beliefs are the other rates, less the first.

Let A_k be the sum of the first k of them, in bits for each symbol.

- The last sum is exact. It is the mean of log2 |det T^(x)|, plus hμ times the number of rows.
- A_k is at most (k + 1) hμ plus the mean over words of length m of log2 |minors of order k + 1|/m, as
  that norm is submultiplicative. A_k is concave in k, which bounds it below. These bounds do not close.

The information dimension of the beliefs is zero if they are countable. It is at most the k at which hμ + A_k
reaches zero, by linear interpolation. On a line it equals that bound, hμ/|A_1|, if the symbols take an
interval of beliefs to disjoint parts of its interior. See Jurgens and Crutchfield, "Divergent
Predictive States: The Statistical Complexity Dimension of Stationary, Ergodic Hidden Markov Processes".
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from typing import Any

from flint import arb, fmpq, fmpq_mat, fmpz, fmpz_mat
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.fields import to_fmpq
from exactcm.beliefs.synchronising import synchronised_belief
from exactcm.caching import cached
from exactcm.errors import NoExactForm, Undecided
from exactcm.machines.process import Process
from exactcm.measures.bounded import IndexedMeasure, ModelMeasure
from exactcm.measures.entropies import entropy_rate
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.proved.decimals import decimal_text
from exactcm.quantities.terms import Interval, Terms, registered, total

_WHAT = "bounding Lyapunov exponents"
#: How many entries the matrices of the words of one length may have.
_MOST_ENTRIES = 70_000
_LONGEST_WORD = 64
#: Longer words only narrow the bounds a little, so they get about this much time.
_SECONDS_FOR_MINORS = 2.0
#: Where the bounds cannot close, hμ is not worth knowing better.
_ROUGH_WIDTH = mpq(1, 10**6)

#: A matrix over one denominator, which spares a gcd for every product of entries.
_Whole = tuple[fmpz_mat, fmpz]


class Contraction:
    """Bounds on the Lyapunov exponents of a process with no parameters. A bound may be -math.inf."""

    def __init__(self, process: Process) -> None:
        self.process = process
        row, matrices, column = process.core.minimal
        self.size = size = len(matrices[0])
        self._exact, self._is_rational = matrices, not process.field.has_irrationals
        if not self._is_rational:
            return

        def dense(rows: Any) -> fmpq_mat:
            return fmpq_mat([list(map(to_fmpq, r)) for r in sparse.to_table(rows, size, mpq(0))])

        self._row, self._column = dense([row]), dense([column]).transpose()
        self._ends = self._row.numer_denom(), self._column.numer_denom()
        self._matrices = [m for m in map(dense, matrices) if self._probability(m.numer_denom())]

    @cached
    def synchronises(self) -> bool:
        """Whether some word was found to take all beliefs to one. Then every exponent is -inf."""
        core = self.process.core
        if not (found := synchronised_belief(core, core.observables)):
            return False
        return sparse.has_rank_one(reduce(sparse.product, (self._exact[x] for x in found[0])))

    @cached
    def volume_rate(self) -> Terms | None:
        """The sum of all exponents, or None if it is -inf."""
        field, parts = self.process.field, []
        for x, matrix in enumerate(self._exact):
            if probability := self.process.core.probability((x,)):
                if not (
                    volume := abs(field.determinant(sparse.to_table(matrix, self.size, field.zero)))
                ):
                    return None
                parts.append(entropy(field, [volume], -probability / volume))
        return total(field, [*parts, entropy_rate(self.process).scaled(field(self.size))])

    def is_infinite(self, number: int) -> bool:
        """Whether that exponent, counted from 1, is shown to be -inf."""
        if self.volume_rate is not None:
            return False
        return self.synchronises or number == self.size - 1 or self._growths[number] == -math.inf

    def exponent(self, number: int, width: mpq) -> Interval:
        """Bounds on that exponent, counted from 1."""
        last, sums = self.size - 1, self._sums(width)
        high = min(sums[number][1] / number, sums[number][1] - sums[number - 1][0], mpq(0))
        # It is the greatest of those that are left.
        return (sums[last][0] - sums[number - 1][1]) / (last - number + 1), high

    def dimension(self, width: mpq) -> Interval:
        """Bounds on the information dimension. The lower one is zero unless the images are disjoint."""
        rate = entropy_rate(self.process)
        if self._has_disjoint_images():
            return self._on_a_line(rate, width)
        width = max(width, _ROUGH_WIDTH)
        fastest = rate.enclosure(width)[1]
        levels = [fastest + high for _, high in self._sums(width)]
        for k, (before, after) in enumerate(pairwise(levels)):
            if after < 0:
                return mpq(0), k + (before / (before - after) if after > -math.inf else mpq(0))
        return mpq(0), mpq(self.size - 1)

    def _on_a_line(self, rate: Terms, width: mpq) -> Interval:
        assert self.volume_rate is not None
        bounds, inner = (mpq(0), mpq(1)), width / 8
        for _ in range(6):
            slowest, fastest = rate.enclosure(inner)
            low, high = self.volume_rate.enclosure(inner)
            if high < 0:
                bounds = max(slowest, mpq(0)) / -low, min(fastest / -high, mpq(1))
            if bounds[1] - bounds[0] <= width or high - low > inner:
                break
            inner /= 1000
        return bounds

    def _sums(self, width: mpq) -> list[Interval]:
        """Bounds on A_k, from k = 0 on."""
        last = self.size - 1
        width = width if last == 1 else max(width, _ROUGH_WIDTH)
        whole = self.volume_rate.enclosure(width) if self.volume_rate else (-math.inf, -math.inf)
        sums = [(mpq(0), mpq(0))]
        for k in range(1, last):
            fastest = entropy_rate(self.process).enclosure(width)[1]
            sums.append((whole[0] * k / last, min(self._growths[k] + (k + 1) * fastest, mpq(0))))
        return [*sums, whole]

    def _probability(self, word: _Whole) -> fmpq:
        (row, a), (column, b) = self._ends
        return fmpq((row * (word[0] * column))[0, 0], a * b * word[1])

    def _words(self) -> tuple[list[_Whole], int]:
        """The matrices of the longest words whose minors are quick to find, and their length."""
        size, letters = self.size, [matrix.numer_denom() for matrix in self._matrices]
        words, length, clock = letters, 1, budget.Clock(_WHAT)
        heights = list(map(_height, letters))
        budget.require("seconds", sum(_seconds_for_minors(size, h) for h in heights), _WHAT)
        while length < _LONGEST_WORD:
            count, bits = len(words) * len(letters), max(map(_height, words)) + max(heights)
            is_slow = count * _seconds_for_minors(size, bits) > _SECONDS_FOR_MINORS
            if is_slow or count * size**2 > _MOST_ENTRIES:
                break
            clock.check()
            longer = (_product(word, letter) for word in words for letter in letters)
            words, length = [word for word in longer if self._probability(word)], length + 1
        return words, length

    @cached
    def _growths(self) -> list[Any]:
        """For each k, an upper bound on the rate at which the minors of order k + 1 grow."""
        if not self._is_rational:
            return [math.inf] * self.size
        size, (words, length), clock = self.size, self._words(), budget.Clock(_WHAT)
        sums, is_finite = [arb(0)] * size, [True] * size
        with balls.precision(64):
            for done, word in enumerate(words):
                clock.check(done, len(words))
                clock.check_pace(done + 1, len(words))
                # The coefficients of this polynomial are the sums of the squares of the minors.
                squares = (word[0] * word[0].transpose()).charpoly().coeffs()[-2::-1]
                chance, unit = arb(self._probability(word)), 2 * arb(word[1]).log()
                for k, square in enumerate(squares):
                    is_finite[k] &= bool(square)
                    sums[k] += (arb(abs(square) or 1).log() - (k + 1) * unit) * chance
            highs = [balls.endpoints(x / (2 * length * arb.const_log2()))[1] for x in sums]
        return [high if kept else -math.inf for high, kept in zip(highs, is_finite, strict=True)]

    def _has_disjoint_images(self) -> bool:
        """Whether an interval was found that the symbols take to disjoint parts of its interior."""
        if self.size != 2 or not self._is_rational or self.volume_rate is None:
            return False
        ends, clock = [fmpq(0), fmpq(0)], budget.Clock(_WHAT)
        for _ in range(200):
            clock.check()
            reached = [t for image in self._images(ends) or [ends] for t in image]
            before, ends = ends, [_shortened(f(*ends, *reached)) for f in (min, max)]
            if ends == before:
                break
        for padding in ((ends[1] - ends[0]) / 10**k for k in (2, 5, 9)):
            wider = [ends[0] - padding, ends[1] + padding]
            for _ in range(8):
                clock.check()
                if not (images := self._images(wider)):
                    break
                places = [wider[0], *(t for image in sorted(images) for t in image), wider[1]]
                if all(a < b for a, b in pairwise(places)):
                    return True
                # An end that its image passes is moved out further.
                wider = [
                    _shortened(min(wider[0], places[1] - padding / 8)),
                    _shortened(max(wider[1], max(places[1:-1]) + padding / 8)),
                ]
        return False

    def _images(self, ends: list[fmpq]) -> list[list[fmpq]]:
        """The image of an interval under each symbol, or none if a probability is not positive on it.

        The belief at t is the stationary one plus t times a row of no mass.
        """
        across = fmpq_mat([[self._column[1, 0], -self._column[0, 0]]])
        coordinates = fmpq_mat([self._row.entries(), across.entries()]).inv()
        beliefs = [self._row + across * t for t in ends]
        images = [[(b * m * coordinates).entries() for b in beliefs] for m in self._matrices]
        if not all(mass > 0 for image in images for mass, _ in image):
            return []
        return [sorted(t / mass for mass, t in image) for image in images]


def _product(a: _Whole, b: _Whole) -> _Whole:
    whole, denominator = a[0] * b[0], a[1] * b[1]
    common = reduce(fmpz.gcd, whole.entries(), denominator)
    return whole / common, denominator // common


def _height(matrix: _Whole) -> int:
    """About the bits that an entry needs, over a common denominator."""
    whole, denominator = matrix
    return max(x.bit_length() for x in (denominator, *whole.entries()))


def _seconds_for_minors(size: int, bits: int) -> float:
    """An estimate for one matrix. Its characteristic polynomial is a single call, which no clock can stop."""
    return 1e-10 * size**2 * bits * (size**2 + math.sqrt(size * bits))


def _shortened(value: fmpq) -> fmpq:
    return fmpq((value * 2**200).floor(), 2**200)


@registered
class LyapunovExponent(IndexedMeasure):
    """Its index counts from 1, for the greatest."""

    kind = "lambda_L"

    def bounds(self, width: mpq) -> Interval:
        contraction = self.process.memo(Contraction)
        if not 0 < self.index < contraction.size:
            raise Undecided(f"here the beliefs have only {contraction.size - 1} Lyapunov exponents")
        if contraction.is_infinite(self.index):
            raise Undecided("here this Lyapunov exponent is -oo")
        low, high = contraction.exponent(self.index, width)
        if low == -math.inf:
            top = decimal_text(high + mpq(1, 10**4), 4)
            raise Undecided(f"this Lyapunov exponent is at most {top}, and may be -oo")
        return low, high


@registered
class BeliefDimension(ModelMeasure):
    kind = "d_mu"

    def bounds(self, width: mpq) -> Interval:
        if _has_countable_beliefs(self.process):
            return mpq(0), mpq(0)
        return self.process.memo(Contraction).dimension(width)


def _has_countable_beliefs(process: Process) -> bool:
    if process.core.is_unifilar:
        return True
    contraction = process.memo(Contraction)
    if contraction.size == 1 or contraction.synchronises:
        return True
    with suppress(NoExactForm):
        return bool(process.causal.presentation.nodes)
    return False


def infinite_exponents(process: Process) -> list[bool]:
    """For each exponent, from the greatest down, whether it is shown to be -inf. With parameters, none is."""
    process = process.causal
    numbers = range(1, len(process.core.minimal[1][0]))
    return [not process.field.names and process.memo(Contraction).is_infinite(k) for k in numbers]


def lyapunov_exponent(process: Process, number: int) -> Terms:
    """In bits for each symbol. On a line it is a sum of logarithms, plus 2 hμ."""
    process = process.causal
    if not process.field.names:
        contraction = process.memo(Contraction)
        if (number, contraction.size) == (1, 2) and contraction.volume_rate:
            return contraction.volume_rate.collected()
    return LyapunovExponent(process, number).terms()


def complexity_dimension(process: Process) -> Terms:
    """The information dimension of the stationary law of the predictions."""
    if not process.field.names and _has_countable_beliefs(process):
        return Terms(process.field)
    return BeliefDimension(process).terms()
