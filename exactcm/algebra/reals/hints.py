"""Elements modulo a prime, at a point where the field's roots exist.

Unknown relations are lost there, so these may suggest that values are equal, and never show that they differ.
"""

from __future__ import annotations

import random
from typing import Any

import gmpy2
from flint import nmod, nmod_poly

from exactcm import budget
from exactcm.algebra.reals.numbers import Real
from exactcm.algebra.reals.tower import coefficients


class Hints:
    def __init__(self, field: Any) -> None:
        generator, clock = random.Random(0), budget.Clock("finding a prime for algebraic numbers")
        self._prime = 2**61
        while True:
            clock.check()
            self._prime = int(gmpy2.next_prime(self._prime))
            self._point = [generator.randrange(2**40) for _ in range(field.spare + 1)]
            if all(self._place(x.variable, x.modulus) for x in reversed(field.tower.roots)):
                return

    def _place(self, variable: int, modulus: Any) -> bool:
        parts = (int(part(*self._point)) for part in coefficients(modulus, variable))
        roots = nmod_poly([x % self._prime for x in parts], self._prime).roots()
        self._point[variable] = int(roots[0][0]) if roots else 0
        return bool(roots)

    def __call__(self, value: Real) -> nmod:
        top, bottom = (
            int(x(*self._point)) for x in (value.formal.numerator, value.formal.denominator)
        )
        return nmod(top % self._prime, self._prime) / (bottom % self._prime or 1)
