"""C_q of a law of intervals in discrete time, from its values and the entropy of its later ages."""

from __future__ import annotations

from itertools import count
from typing import Any

import sympy
from flint import arb
from gmpy2 import mpq

from exactcm.algebra import balls
from exactcm.errors import NoExactForm
from exactcm.laws.atoms import LawMeasure
from exactcm.laws.calculi import BallCalculus
from exactcm.measures.renewal_signals import by_ages
from exactcm.quantities.terms import Interval


def C_q(calculus: Any) -> Any:
    """It names the measure, and answers where a formula, floats or derivatives are asked for."""
    raise NoExactForm("C_q of a law is known only by bounds")


class LawQuantumComplexity(LawMeasure):
    narrows_freely = False

    def bounds(self, width: mpq) -> Interval:
        bits = int(1 / width).bit_length() + 16
        with balls.precision(bits + 56):
            calculus, [kind] = BallCalculus(self.process, bits), self.process.kinds
            law, scale = kind.law, calculus.scale(kind)

            def tail(size: int) -> arb:
                if law.shifted(age := sympy.Integer(size)).is_empty:
                    return arb(0)
                if not (value := calculus.tail_entropy(((kind, age),), sympy.oo)).is_finite():
                    raise NoExactForm("cannot bound C_q: the entropy of the ages has no bound")
                return value

            ends = (scale * calculus.number(law.at(sympy.Integer(n))) for n in count())
            return by_ages(ends, tail, bits, width)
