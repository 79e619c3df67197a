"""Products of powers of some elements that are one, so that a sum of their logarithms can be seen to vanish.

Lattice reduction suggests the exponents, and exact arithmetic confirms them. A relation that is missed
leaves an equality undecided.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from flint import fmpz_mat

from exactcm.algebra import balls
from exactcm.algebra.reals.numbers import Real

_MOST_ELEMENTS, _LARGEST_EXPONENT, _MOST_TERMS = 40, 64, 2_000
_BITS_AN_ELEMENT = 24


def unit_products(elements: Sequence[Real]) -> list[dict[int, int]]:
    """Exponents, by position, with which the elements multiply to 1 or -1."""
    if not 1 < (count := len(elements)) <= _MOST_ELEMENTS:
        return []
    field, bits = elements[0].field, _BITS_AN_ELEMENT * count + 32
    with balls.precision(bits + 64):
        logs = [abs(x.ball()).log() for x in elements]
        if not all(abs(x) < 2**32 for x in logs):
            return []
        marks = [(x * 2**bits).mid().floor().unique_fmpz() for x in logs]
    lattice = fmpz_mat(
        [[*(int(i == j) for j in range(count)), mark] for i, mark in enumerate(marks)]
    )
    found = []
    for *exponents, rest in lattice.lll().tolist():
        powers = {k: int(e) for k, e in enumerate(exponents) if e}
        size = sum(field.size(elements[k]) * abs(e) for k, e in powers.items())
        is_short = max(map(abs, exponents)) <= _LARGEST_EXPONENT and size <= _MOST_TERMS
        if is_short and abs(rest) <= count * _LARGEST_EXPONENT:
            top, bottom = (
                prod(
                    (elements[k] ** (e * side) for k, e in powers.items() if e * side > 0),
                    start=field.one,
                ).formal
                for side in (1, -1)
            )
            found += [powers] * (top in (bottom, -bottom))
    return found
