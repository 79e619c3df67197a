"""The beliefs just after a run has been left, and where two such sequences meet.

Member n of a side node is a vector y(n) of predictions. The side is linear if, from some start on,
y(n) = y(0) M^n for an invertible matrix M of its own, even if the word that left the run forgot part of it.
Then a belief has at most one place in it, which `algebra.shifts` finds. Two sides are compared in these ways:

- if their spans share only one direction, that is the only belief to look for;
- if one's M also moves the other along, they join at one shift or never meet;
- linear sides are periodic in the end modulo a prime power. If no two members of those periods are parallel,
  only the members before the periods are left to look for;
- the ratio of two coordinates is a number for each member. `algebra.eventually` may show that the even and the
  odd members each move steadily, and keep apart in the end. This serves for sides that are not linear too.

Members that are equal for all values of the parameters are equal at one point, so that is where they are compared.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from itertools import combinations, pairwise
from math import gcd

from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import graphs, sparse
from exactcm.algebra.eventually import Quotient, settled
from exactcm.algebra.fields import Scalar
from exactcm.algebra.invariant import spanning_vectors
from exactcm.algebra.lattices import SMALL_PRIMES, whole_numbers
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.shifts import Shifts
from exactcm.algebra.sparse import Matrix, Span, Vector
from exactcm.beliefs.orbits import Futures, Orbit
from exactcm.caching import cached
from exactcm.errors import NoExactForm

_WHAT = "merging causal states"
_LONGEST_PERIOD = 100
_LARGEST_MODULUS = 2**100


def _is_parallel(a: Vector, b: Vector) -> bool:
    return sparse.direction(a) == sparse.direction(b)


class Side:
    """The members of a side node from `start` on, numbered from there."""

    def __init__(self, orbit: Orbit, futures: Futures, shifts: Shifts) -> None:
        def rank(start: int) -> int:
            rows = spanning_vectors([orbit.before_suffix(start)], [orbit.step])
            return len(Span(map(futures.reduced, rows)))

        self._field, self._futures, self._shifts = orbit.model.field, futures, shifts
        order = rank(len(orbit.support))
        self.start = next(n for n in range(len(orbit.support) + 1) if rank(n) == order)
        self._orbit = Orbit(orbit.model, orbit.before_suffix(self.start), orbit.block, orbit.suffix)
        self._span = Span()
        self.basis = [row for row in self.members(order) if self._span.add(row)]
        size = len(self.basis)
        last = self._span.coordinates(self.members(size + 1)[size]) or {}
        #: M, in the basis of the first members, if the side is linear.
        self._step = [*({k: self._field.one} for k in range(1, size)), last]
        self.is_linear = size == order or self._obeys_step(order + size)
        # Without a period the members tend to a limit, so a linear side could repeat only by being constant.
        if size < order and (size < 2 or graphs.period(orbit.restricted[1]) > 1):
            raise NoExactForm("a word that leaves a run forgets part of it")

    def members(self, count: int) -> list[Vector]:
        """The first members."""
        return list(map(self._futures.reduced, self._orbit.members(count)))

    def _obeys_step(self, count: int) -> bool:
        rows = [self._span.coordinates(row) or {} for row in self.members(count + 1)]
        return all(sparse.times(a, self._step) == b for a, b in pairwise(rows))

    def _sequence(self, coordinates: Vector) -> CFinite:
        return CFinite(self._field, coordinates, self._step, {len(self.basis) - 1: self._field.one})

    @cached
    def _own(self) -> CFinite:
        return self._sequence({0: self._field.one})

    def place(self, prediction: Vector) -> int | None:
        """The number of the last member that is a multiple of the vector, if there is one."""
        if not (coordinates := self._span.coordinates(prediction)):
            return None
        if not self.is_linear:
            a, b = (
                self._at_point(sparse.dot(x, prediction, self._field.zero)) for x in self._probes
            )
            places = (n for n in self._suspects(a, b) if _is_parallel(self._member(n), prediction))
            return next(places, None)
        shift = self._shifts.candidate(self._own, self._sequence(coordinates))
        if shift is None or shift < 0:
            return None
        budget.require("states", shift, f"listing the {shift:,} states before two runs join")
        return shift if _is_parallel(self._own.shifted(shift).row, coordinates) else None

    def _member(self, n: int) -> Vector:
        return self._futures.reduced(self._orbit.member(n))

    def _suspects(self, a: mpq, b: mpq) -> Iterator[int]:
        """The members whose two coordinates are in that ratio at the sample point, the last first."""
        f, g = self._coordinates
        difference, clock = f.scaled(b) - g.scaled(a), budget.Clock(_WHAT)
        count = 2 * max(settled(difference.section(2, k)).start for k in (0, 1))
        for n, term in reversed(list(enumerate(difference.terms(count)))):
            clock.check()
            if not term:
                yield n

    def shared(self, other: Side) -> list[Vector]:
        """A basis of what the two spans have in common."""
        span, result = Span(self.basis), []
        for row in other.basis:
            if (coordinates := span.coordinates(row)) is None:
                span.add(row)
            else:
                own = {k: c for k, c in coordinates.items() if k < len(self.basis)}
                result.append(sparse.times(own, self.basis))
        return result

    def moves_along(self, other: Side) -> bool:
        """Whether this side's M takes each member of the other to the next, on the same span.

        The minors that say so obey a recurrence of order d^2, so that many members decide it.
        """
        if not (self.is_linear and other.is_linear and len(self.basis) == len(other.basis)):
            return False
        members = other.members(len(self.basis) ** 2 + 1)
        rows = [self._span.coordinates(row) or {} for row in members]
        pairs = pairwise(rows)
        return all(rows) and all(_is_parallel(sparse.times(a, self._step), b) for a, b in pairs)

    @cached
    def _sample(self) -> Substitution:
        generator = random.Random(0)
        point = [mpq(generator.randrange(1, 50), 101) for _ in self._field.names]
        return Substitution.at(self._field, point)

    def _at_point(self, value: Scalar) -> Scalar:
        try:
            return self._sample(value)
        except ZeroDivisionError:
            raise NoExactForm("a probability has a pole at the sample point") from None

    @cached
    def _probes(self) -> list[Vector]:
        """Two generic linear functions of a prediction, which are the same for all sides."""
        generator, size = random.Random(0), len(self._futures.observables)
        return [
            {k: self._field(generator.randrange(1, 999)) for k in range(size)} for _ in range(2)
        ]

    @cached
    def _coordinates(self) -> list[CFinite]:
        columns = (sparse.times(probe, self._futures.observables) for probe in self._probes)
        return [
            self._orbit.sequence(column).mapped(self._at_point, self._sample.target)
            for column in columns
        ]

    @cached
    def _strands(self) -> list[Quotient]:
        """The ratio of the two coordinates, for the even and for the odd members."""
        return [Quotient(*(f.section(2, k) for f in self._coordinates)) for k in (0, 1)]

    def irregular(self) -> int:
        """How many first members to leave out, so that the rest are all possible and all differ."""
        if self.is_linear:
            return 0
        even, odd = self._strands
        count, clock, result = 2 * even.apart_from(odd), budget.Clock(_WHAT), 0
        # Late members are long formulas, so only those that agree at the sample point are made.
        pairs = zip(*(f.terms(count) for f in self._coordinates), strict=True)
        for n, (a, b) in enumerate(pairs):
            clock.check(n, count)
            if not (a or b or self._member(n)):
                result = max(result, n + 2)
                continue
            later = (k for k in self._suspects(a, b) if k > n)
            repeats = (k for k in later if _is_parallel(self._member(k), self._member(n)))
            result = max(result, next(repeats, -1) + 1)
        return result

    @cached
    def _in_integers(self) -> tuple[Matrix, Matrix]:
        """M and the basis, each up to scale."""
        step, basis = (
            whole_numbers([sparse.mapped(row, self._at_point) for row in matrix])
            for matrix in (self._step, self.basis)
        )
        return step, basis

    def _period(self, modulus: int) -> tuple[int, list[Vector]] | None:
        """How many members come before the period, and those in it, up to units of the modulus."""
        step, basis = self._in_integers
        row, numbers = {0: 1}, dict[tuple[tuple[int, int], ...], int]()
        while (key := tuple(sorted(row.items()))) not in numbers:
            numbers[key] = len(numbers)
            row = sparse.mapped(sparse.times(row, step), lambda x: x % modulus)
            if not row or len(numbers) > _LONGEST_PERIOD:
                return None
            common, first = min((gcd(x, modulus), j) for j, x in row.items())
            factor = pow(row[first] // common, -1, modulus)
            row = {j: x * factor % modulus for j, x in row.items()}
        return numbers[key], [sparse.times(dict(x), basis) for x in list(numbers)[numbers[key] :]]

    def apart_from(self, other: Side) -> tuple[int, int]:
        """Numbers n and m such that no member from n on is one of the other's from m on."""
        clock = budget.Clock(_WHAT)
        for prime in SMALL_PRIMES if self.is_linear and other.is_linear else ():
            modulus = prime
            while modulus < _LARGEST_MODULUS:
                clock.check()
                ours, theirs = self._period(modulus), other._period(modulus)
                if (
                    ours
                    and theirs
                    and all(_differ(a, b, modulus) for a in ours[1] for b in theirs[1])
                ):
                    return ours[0], theirs[0]
                modulus *= modulus
        count = 2 * max(a.apart_from(b) for a in self._strands for b in other._strands)
        return count, count


def _differ(a: Vector, b: Vector, modulus: int) -> bool:
    return any(
        (a.get(i, 0) * b.get(j, 0) - a.get(j, 0) * b.get(i, 0)) % modulus
        for i, j in combinations(a.keys() | b.keys(), 2)
    )
