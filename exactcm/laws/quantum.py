"""C_q of a renewal process in discrete time.

All ages merge at the next event. So the signal state of age n has the amplitude sqrt(F(n + k)) at the wait k, and
the overlaps need no equations. The ages are cut as the families of `measures.quantum` are.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import sympy
from flint import arb, arb_mat
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.errors import LimitExceeded, NoExactForm
from exactcm.laws.atoms import LawMeasure
from exactcm.laws.calculi import BallCalculus
from exactcm.laws.process import IntervalProcess
from exactcm.quantities.proved.enclosure import narrowing_limit
from exactcm.quantities.proved.spectra import spectral_entropy
from exactcm.quantities.terms import Interval

_FIRST_AGES, _MOST_AGES = 8, 300


def C_q(calculus: Any) -> Any:
    """It names the measure, and answers where a formula, floats or derivatives are asked for."""
    raise NoExactForm("C_q of a law is known only by bounds")


class LawQuantumComplexity(LawMeasure):
    narrows_freely = False

    def bounds(self, width: mpq) -> Interval:
        bits, size = int(1 / width).bit_length() + 16, _FIRST_AGES
        clock = budget.Clock("narrowing C_q", narrowing_limit())
        low, high = _from_first_ages(self.process, size, bits)
        with suppress(LimitExceeded):
            while high - low > width and size < _MOST_AGES and clock.remaining > 0:
                size = min(size + size // 2, _MOST_AGES)
                with budget.lowered(seconds=clock.remaining):
                    least, most = _from_first_ages(self.process, size, bits)
                low, high = max(low, least), min(high, most)
        return max(low, mpq(0)), high


def _from_first_ages(process: IntervalProcess, size: int, bits: int) -> Interval:
    """Waits are followed twice as far. Longer ones add at most their weight to an entry of the mixture."""
    with balls.precision(bits + 56):
        calculus, [kind] = BallCalculus(process, bits), process.kinds
        law, scale, age = kind.law, calculus.scale(kind), sympy.Integer(size)
        ends = [scale * calculus.number(law.at(sympy.Integer(n))) for n in range(3 * size)]
        roots = [x.nonnegative_part().sqrt() for x in ends]
        amplitudes = arb_mat([roots[n : n + 2 * size] for n in range(size)])
        later = balls.within(calculus.rate(kind) - sum(ends[: 2 * size]))
        entries = np.array((amplitudes * amplitudes.transpose()).entries()).reshape(size, size)
        head = spectral_entropy(entries + later, bits)
        below = balls.eta(entries.trace() + size * later)
        is_over = law.shifted(age).is_empty
        above = 0 if is_over else calculus.tail_entropy(((kind, age),), sympy.oo)
        ends = [(head + x) / arb.const_log2() for x in (-below, above)]
        if not all(x.is_finite() for x in ends):
            raise NoExactForm("cannot bound C_q: the entropy of the later ages has no finite bound")
        return balls.endpoints(ends[0])[0], balls.endpoints(ends[1])[1]
