"""A quick proof that a polynomial over a tower of roots is irreducible, from its images modulo primes.

Give the free variables values modulo a prime, and each root a simple zero of its polynomial. The ring is
smooth at such a place, so a factor of the polynomial has an image there, of the same degree. If no
degree can be made up from the factors at every place, there is no factor.
"""

from __future__ import annotations

import random
from typing import Any

import gmpy2
from flint import nmod_poly

from exactcm.algebra.rational_functions import Polynomial

_MOST_TRIES, _MOST_PLACES = 400, 24


def _image(polynomial: Polynomial, variable: int, values: list[int], prime: int) -> nmod_poly:
    result = [0] * (int(polynomial.degrees()[variable]) + 1)
    for powers, c in polynomial.terms():
        term = int(c % prime)
        for k, exponent in enumerate(powers):
            if exponent and k != variable:
                term = term * pow(values[k], int(exponent), prime) % prime
        result[powers[variable]] += term
    return nmod_poly(result, prime)


def _place(field: Any, prime: int, generator: random.Random) -> list[int] | None:
    values = [generator.randrange(prime) for _ in range(field.spare + 1)]
    for root in reversed(field.tower.roots):
        zeros = _image(root.modulus, root.variable, values, prime).roots()
        if not (simple := [int(x) for x, k in zeros if k == 1]):
            return None
        values[root.variable] = generator.choice(simple)
    return values


def is_seen_irreducible(field: Any, polynomial: Polynomial) -> bool:
    """For a polynomial in the field's spare variable. False shows nothing."""
    degree = int(polynomial.degrees()[field.spare])
    possible, generator, prime, places = set(range(1, degree)), random.Random(0), 2**30, 0
    for _ in range(_MOST_TRIES):
        prime = int(gmpy2.next_prime(prime))
        if (values := _place(field, prime, generator)) is None:
            continue
        if (image := _image(polynomial, field.spare, values, prime)).degree() == degree:
            sums = {0}
            for factor, exponent in image.factor()[1]:
                sums = {x + k * factor.degree() for x in sums for k in range(exponent + 1)}
            possible &= sums
        if not possible or (places := places + 1) == _MOST_PLACES:
            break
    return not possible
