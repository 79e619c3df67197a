"""Whether polynomial inequalities have a real solution, decided exactly.

Random points usually show that they do. Otherwise the space is cut into cells on which no polynomial
changes sign, by projecting out one variable at a time, and one rational point of each full-dimensional
cell is tried. This is the open part of Collins' cylindrical algebraic decomposition.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations, pairwise

from flint import fmpq, fmpq_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.fields import formal, from_fmpq
from exactcm.algebra.rational_functions import Polynomial, RationalFunction, over_rationals
from exactcm.algebra.real_roots import between_roots

_RANDOM_POINTS = 24
_MOST_VARIABLES = 4
_LARGEST_RESULTANT = 8_000


class _TooManyCells(Exception):
    pass


def _variables(polynomial: Polynomial) -> set[int]:
    return {k for k, degree in enumerate(polynomial.degrees()) if degree > 0}


def _factors(polynomials: Iterable[Polynomial]) -> list[Polynomial]:
    return list({str(f): f for p in polynomials if p for f, _ in p.factor()[1]}.values())


def _between_roots(polynomials: Iterable[Polynomial], variable: int) -> list[fmpq]:
    """`between_roots` of polynomials in which only that variable is left."""
    lines = ({int(powers[variable]): c for powers, c in p.terms()} for p in polynomials)
    return between_roots(
        fmpq_poly([line.get(k, 0) for k in range(max(line) + 1)]).numer() for line in lines
    )


def _value(polynomial: Polynomial, point: dict[int, fmpq]) -> fmpq:
    return polynomial(*(point.get(k, 0) for k in range(polynomial.context().nvars())))


def _is_inside(positive: list[Polynomial], point: dict[int, fmpq]) -> bool:
    return all(_value(p, point) > 0 for p in positive)


def _lines(
    polynomials: list[Polynomial],
    variables: list[int],
    positive: list[Polynomial],
    clock: budget.Clock,
) -> Iterator[list[dict[int, fmpq]]]:
    """Points in every open cell, in lines along the last variable. Between neighbours lies one root.

    A line is left out if one of the `positive` polynomials is constant along it, and is not positive.
    """
    if not variables:
        yield [{}]
        return
    *others, last = variables
    moving = [p for p in polynomials if last in _variables(p)]
    pairs = [*((p, p.derivative(last)) for p in moving), *combinations(moving, 2)] if others else []
    shadows = [p for p in polynomials if last not in _variables(p)]
    for a, b in pairs:
        clock.check()
        if len(a) * len(b) * a.total_degree() > _LARGEST_RESULTANT:
            raise _TooManyCells
        shadows.append(a.resultant(b, last))
    fixed = [p for p in positive if last not in _variables(p)]
    for line in _lines(_factors(shadows), others, fixed, clock):
        for point in (x for x in line if _is_inside(fixed, x)):
            clock.check()
            yield [point | {last: x} for x in _between_roots((p.subs(point) for p in moving), last)]


def _random_lines(variables: list[int]) -> Iterator[list[dict[int, fmpq]]]:
    generator = random.Random(0)
    for attempt in range(_RANDOM_POINTS):
        scales = [1] if attempt < 6 else [1, 1, fmpq(1, 30), 10]
        yield [
            {
                k: fmpq(generator.randrange(1, 211), 211) * generator.choice(scales)
                for k in variables
            }
        ]


def _connected(polynomials: list[Polynomial], surface: Polynomial | None) -> bool | None:
    variables = sorted(set().union(*map(_variables, [*polynomials, *filter(None, [surface])])))
    if surface is not None:
        variables.sort(key=lambda k: k in _variables(surface))

    def solves(line: list[dict[int, fmpq]]) -> bool:
        inside = (x if _is_inside(polynomials, x) else None for x in line)
        if surface is None:
            return any(x is not None for x in inside)
        return any(
            a and b and _value(surface, a) * _value(surface, b) < 0 for a, b in pairwise(inside)
        )

    try:
        everything = [*polynomials, *filter(None, [surface])]
        for [point] in _random_lines(variables):
            if surface is None:
                line = [point]
            else:
                last, _ = variables[-1], point.pop(variables[-1])
                cut = list(filter(None, (p.subs(point) for p in everything)))
                line = [point | {last: x} for x in _between_roots(cut, last)]
            if solves(line):
                return True
        if len(variables) > _MOST_VARIABLES:
            return None
        clock = budget.Clock("looking for valid parameter values")
        return any(map(solves, _lines(_factors(everything), variables, polynomials, clock)))
    except _TooManyCells:
        return None


def has_point(
    positive: Iterable[RationalFunction], surface: RationalFunction | None = None
) -> bool | None:
    """Whether the functions are all positive somewhere. None if that is too hard to tell.

    With an irreducible polynomial for `surface`, it must also change sign there.
    """
    functions = list(positive)
    if any(formal(f) is not f for f in (*functions, surface)):
        return None
    polynomials = [over_rationals(f.numerator * f.denominator) for f in functions]
    zeros = None if surface is None else over_rationals(surface.numerator)
    # Inequalities that share no variable are decided apart.
    groups: list[tuple[set[int], list[Polynomial]]] = (
        [] if zeros is None else [(_variables(zeros), [])]
    )
    for polynomial in polynomials:
        own = _variables(polynomial)
        touched = [group for group in groups if group[0] & own]
        groups = [group for group in groups if not group[0] & own]
        groups.append(
            (
                own.union(*(v for v, _ in touched)),
                [polynomial, *(p for _, ps in touched for p in ps)],
            )
        )
    answer: bool | None = True
    for variables, members in groups:
        found = _connected(
            members, zeros if zeros is not None and _variables(zeros) <= variables else None
        )
        if found is False:
            return False
        answer = answer and found
    return answer


def cell_point(positive: list[RationalFunction]) -> list[mpq] | None:
    """A rational point at which the functions are all positive, if one of the cells gives it."""
    polynomials = [over_rationals(f.numerator * f.denominator) for f in positive]
    variables = sorted(set().union(*map(_variables, polynomials)))
    clock = budget.Clock("looking for valid parameter values")
    with suppress(_TooManyCells):
        is_small = len(variables) <= _MOST_VARIABLES
        for line in (
            _lines(_factors(polynomials), variables, polynomials, clock) if is_small else ()
        ):
            for point in line:
                values = [point.get(k, fmpq(1, 2)) for k in range(polynomials[0].context().nvars())]
                if all(p(*values) > 0 for p in polynomials):
                    return list(map(from_fmpq, values))
    return None
