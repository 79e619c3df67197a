"""Searching for parameter values at which given functions are all positive."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from itertools import pairwise

import sympy
from flint import fmpz_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.fields import Field, Scalar, field_of
from exactcm.algebra.rational_functions import term_table
from exactcm.algebra.reading import Substitution
from exactcm.algebra.slopes import depends_on
from exactcm.quantities.atoms.logarithms import signs_conflict

_PLAIN_DRAWS = 20
_DRAWS = 60
_MOST_REPAIRS = 6
_HIGHEST_DEGREE = 200
SCALES = (1, 1, mpq(1, 50), 5, 100, -1, -5)
_LINE = field_of([sympy.Symbol("x")])


def _violated(field: Field, positive: Sequence[Scalar], point: Sequence[mpq]) -> list[Scalar]:
    at_point = Substitution.at(field, point)

    def holds(value: Scalar) -> bool:
        try:
            return bool(at_point(value) > 0)
        except ZeroDivisionError:
            return False

    return [value for value in positive if not holds(value)]


def is_whole_at(move: Substitution, whole: Sequence[Scalar]) -> bool:
    try:
        numbers = [move.target.constant(move(x)) for x in whole]
    except ZeroDivisionError:
        return False
    return all(x is not None and x.denominator == 1 for x in numbers)


def may_fold(field: Field) -> bool:
    """Whether formulas can be equal on a part of their domain alone, as acos(cos(p)) and p are."""
    generators = getattr(field, "generators", {}).values()
    return any(x.function in ("asin", "atan") and not x.is_constant for x in generators)


def differs_at(field: Field, value: Scalar, point: Sequence[mpq]) -> bool:
    """Whether a value that is not zero as a formula is not zero near the point either.

    Only functions can prevent that: acos(cos(p)) + p is zero for negative p alone.
    """
    if getattr(field, "is_algebraic", True) or not field.names:
        return True
    from exactcm.algebra.reals.values import Evaluation  # most runs never need it

    at = Evaluation(field, point)
    for bits in (64, 512, 4096):
        with balls.precision(bits):
            if abs(at.ball(value.formal)) > 0:
                return True
    return False


def counting_names(field: Field, whole: Sequence[Scalar]) -> set[str]:
    """The parameters in functions that must be whole. Whole values are tried for them."""
    return {name for name in field.names if any(depends_on(field, x, name) for x in whole)}


def valid_points(
    field: Field, positive: Sequence[Scalar], whole: Sequence[Scalar] = ()
) -> Iterator[Substitution]:
    """Simple fractions first, and then points that are moved into the region one parameter at a time."""
    counts = counting_names(field, whole)
    generator, clock = random.Random(0), budget.Clock("searching for valid parameter values")
    for attempt in range(_DRAWS if field.names else 1):
        clock.check()
        denominator = 101 if attempt else 7
        point = [mpq(generator.randrange(1, denominator), denominator) for _ in field.names]
        if attempt == _PLAIN_DRAWS and signs_conflict(field, filter(None, positive)):
            return
        if field.has_irrationals and attempt >= _PLAIN_DRAWS // 2:
            point = [x * generator.choice(SCALES) for x in point]
        elif attempt >= _PLAIN_DRAWS:
            scale = mpq(1, 10) ** (attempt % 4)
            point = [x * scale for x in point]
        for k in (k for k, name in enumerate(field.names) if name in counts):
            point[k] = mpq(generator.randint(1, 3 + attempt % 3 * attempt))
        if attempt >= _PLAIN_DRAWS and not field.has_irrationals:
            for _ in range(_MOST_REPAIRS + len(point)):
                clock.check()
                if not _repair(field, positive, point, generator):
                    break
        if _violated(field, positive, point):
            continue
        if is_whole_at(move := Substitution.at(field, point), whole):
            yield move


def _repair(
    field: Field, positive: Sequence[Scalar], point: list[mpq], generator: random.Random
) -> bool:
    """Move one parameter of a violated condition to where the fewest are violated."""
    violated = [x for x in _violated(field, positive, point) if field.number(x) is None]
    if not violated:
        return False
    value = generator.choice(violated)
    degrees = zip(value.numerator.degrees(), value.denominator.degrees(), strict=True)
    place = generator.choice([k for k, pair in enumerate(degrees) if max(pair) > 0])
    line = [_LINE.parameter("x") if k == place else _LINE(x) for k, x in enumerate(point)]
    roots = {mpq(0)}
    for value in positive:
        try:
            roots.update(_sign_changes(field.substitute(value, line, _LINE)))
        except ZeroDivisionError:
            continue
    ends = [2 * min(roots) - 1, *sorted(roots), 2 * max(roots) + 1]
    candidates = [_between(a, b, generator) for a, b in pairwise(ends)]
    generator.shuffle(candidates)
    point[place] = min(
        candidates,
        key=lambda x: len(_violated(field, positive, [*point[:place], x, *point[place + 1 :]])),
    )
    return True


def _sign_changes(value: Scalar) -> Iterator[mpq]:
    for part in (value.numerator, value.denominator):
        if 0 < part.total_degree() <= _HIGHEST_DEGREE:
            table = term_table(part)
            polynomial = fmpz_poly([table.get((k,), 0) for k in range(part.total_degree() + 1)])
            with balls.precision(128):
                real = [root.real for root, _ in polynomial.complex_roots() if root.imag == 0]
                found = [balls.endpoints(root)[0] for root in real]
            yield from found


def _between(low: mpq, high: mpq, generator: random.Random) -> mpq:
    """A short fraction well inside the interval."""
    unit = mpq(1)
    while 8 * unit > high - low:
        unit /= 10
    return (low + (high - low) * mpq(generator.randrange(30, 70), 100)) // unit * unit
