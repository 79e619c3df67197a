"""Which members of infinite runs are the same causal state, decided exactly.

The members of one run all differ, or it would be finite. Two runs of the same block either never meet,
or join at one shift, so that member n of one is member n + k of the other from some n on. A state on a run
of another block that equals one on this run leads, along this block, to a single state, so it is enough
to look for those. The beliefs just after a run has been left are compared in `machines.sides`.

The result is the n from which each run is a family of distinct states. Earlier members are single states.
"""

from __future__ import annotations

import random
from itertools import combinations
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.invariant import spanning_vectors
from exactcm.algebra.shifts import Shifts
from exactcm.algebra.sparse import Span, Vector
from exactcm.beliefs.orbits import Orbit
from exactcm.beliefs.presentation import Presentation
from exactcm.caching import cached
from exactcm.errors import NoExactForm, TooLarge
from exactcm.machines.sides import Side


class Link(NamedTuple):
    """Member n of a node is member n + shift of the leader, from the node's start on."""

    leader: int
    shift: int


class Coincidences:
    """Where each node of a run becomes a family, and which nodes share one.

    `starts` gives the first member of each node that is in a family, and `links` the family that it is in.
    """

    def __init__(self, presentation: Presentation) -> None:
        self._presentation = presentation
        self._model, self._futures = presentation.model, presentation.futures
        self._orbits = presentation.orbits
        self._shifts = Shifts()
        self._clock = budget.Clock("merging causal states")
        self._runs: dict[tuple[object, ...], Orbit] = {}
        self.starts = dict.fromkeys(self._orbits, 0)
        self.links: dict[int, Link] = {}
        self._join_runs()
        try:
            self._sides = {
                i: Side(orbit, self._futures, self._shifts)
                for i, orbit in self._orbits.items()
                if orbit.suffix
            }
            self._compare_sides()
            self._locate_single_states()
        except TooLarge:
            raise
        except NoExactForm as error:
            raise NoExactForm(f"cannot tell which states coincide: {error}") from None

    @cached
    def _probe(self) -> Vector:
        """A generic observable, so that one sequence stands for a whole belief."""
        generator, field = random.Random(0), self._model.field
        return sparse.combine(
            (field(generator.randrange(1, 2**20)), row) for row in self._futures.observables
        )

    def _run(self, row: Vector, block: tuple[int, ...]) -> Orbit:
        return self._runs.setdefault((block, *row.items()), Orbit(self._model, row, block))

    def _shift(self, first: Orbit, second: Orbit) -> int | None:
        """The only k for which second's member n could be first's member n + k."""
        self._clock.check()
        runs = (
            self._run(orbit.row, first.block).sequence(self._probe) for orbit in (first, second)
        )
        shift = self._shifts.candidate(*runs)
        if shift is not None:
            budget.require(
                "states", abs(shift), f"listing the {abs(shift):,} states before two runs join"
            )
        return shift

    def _join(self, first: Orbit, second: Orbit) -> tuple[int, int] | None:
        """The shift, and second's first member that is also one of first's. Suffixes are ignored."""
        shift = self._shift(first, second)
        if shift is not None:
            least = max(0, -shift)
            a, b = first.before_suffix(least + shift), second.before_suffix(least)
            for n in range(least, least + len(first.support) + len(second.support) + 1):
                self._clock.check()
                if self._futures.key(a) == self._futures.key(b):
                    return shift, n
                a, b = sparse.times(a, first.step), sparse.times(b, first.step)
        return None

    def _join_runs(self) -> None:
        leaders: list[int] = []
        for index, orbit in self._orbits.items():
            for leader in leaders:
                other = self._orbits[leader]
                if (
                    other.block != orbit.block
                    and other.block + orbit.block == orbit.block + other.block
                ):
                    raise NoExactForm(
                        "cannot compare runs of one block that are split by different periods"
                    )
                if (other.block, other.suffix) == (orbit.block, orbit.suffix) and (
                    join := self._join(other, orbit)
                ):
                    self.links[index] = Link(leader, join[0])
                    self._raise(index, join[1])
                    break
            else:
                leaders.append(index)
                self.links[index] = Link(index, 0)

    def _compare_sides(self) -> None:
        for index, side in self._sides.items():
            self._raise(index, side.start + side.irregular())
        for (i, a), (j, b) in combinations(self._sides.items(), 2):
            self._clock.check()
            if self.links[i].leader == self.links[j].leader:
                continue
            shared = a.shared(b)
            if len(shared) < 2:
                self._look_for(shared, i, j)
            elif a.moves_along(b):
                self._join_sides(i, j)
            elif self._meet_only_if_runs_do(i, j, len(shared)):
                continue
            else:
                ours, theirs = a.apart_from(b)
                self._look_for(a.members(ours) + b.members(theirs), i, j)

    def _are_alike(self, i: int, j: int) -> bool:
        first, second = self._orbits[i], self._orbits[j]
        return (first.block, first.suffix) == (second.block, second.suffix)

    def _meet_only_if_runs_do(self, i: int, j: int, shared: int) -> bool:
        """Whether both sides have one suffix, which is one-to-one on both runs together."""
        starts = (self._orbits[k].before_suffix(self._sides[k].start) for k in (i, j))
        rows = spanning_vectors(starts, [self._orbits[i].step])
        images = len(self._sides[i].basis) + len(self._sides[j].basis) - shared
        return self._are_alike(i, j) and len(Span(map(self._futures.reduced, rows))) == images

    def _look_for(self, predictions: list[Vector], i: int, j: int) -> None:
        """For each prediction that is a member of both sides i and j, make that member a single state."""
        for prediction in predictions:
            self._clock.check()
            place = self._in_side(prediction, i)
            if place is not None and self._in_side(prediction, j) is not None:
                self._raise(i, place + 1)

    def _join_sides(self, i: int, j: int) -> None:
        """Make one family of two sides that move alike, if the first member of one lies on the other."""
        for first, second in ((i, j), (j, i)):
            side = self._sides[second]
            if (place := self._in_side(side.basis[0], first)) is None:
                continue
            if not self._are_alike(i, j):
                raise NoExactForm("two families that leave runs by different words join")
            (leader, ahead), (old, behind) = self.links[first], self.links[second]
            gain = place - side.start + ahead - behind
            for index, link in self.links.items():
                if link.leader == old:
                    self.links[index] = Link(leader, link.shift + gain)
            return

    def _in_run(self, row: Vector, orbit: Orbit) -> int | None:
        """The number of the member of a run that equals `row`, if any."""
        shift = self._shift(orbit, self._run(row, orbit.block))
        if (
            shift is None
            or shift < 0
            or self._futures.key(orbit.before_suffix(shift)) != self._futures.key(row)
        ):
            return None
        return shift

    def _in_side(self, reduced: Vector, index: int) -> int | None:
        """The number of the last member of a side that makes these predictions, if any."""
        side = self._sides[index]
        place = side.place(reduced)
        return None if place is None else side.start + place

    def _locate(self, row: Vector, origin: int) -> bool:
        """Whether `row` equals a member of some run. That member, and all before it, become single states."""
        own, found = self._orbits.get(origin), False
        for index, orbit in self._orbits.items():
            self._clock.check()
            if own and not own.suffix and not orbit.suffix and own.block == orbit.block:
                continue
            place = (
                self._in_side(self._futures.reduced(row), index)
                if orbit.suffix
                else self._in_run(row, orbit)
            )
            if place is not None:
                self._raise(index, place + 1)
                found = True
        return found

    def _locate_single_states(self) -> None:
        for index, node in enumerate(self._presentation.nodes):
            if (
                node.anchor == index
                and self._orbits
                and self._locate(node.row, index)
                and node.block
            ):
                self._raise(index, 1)
        done = dict.fromkeys(self._orbits, 0)
        mixed = bool(self._sides) or len({orbit.block for orbit in self._orbits.values()}) > 1
        self._settle()
        while mixed and done != self.starts:
            for index, orbit in self._orbits.items():
                count = self.starts[index]
                for row in filter(None, orbit.members(count)[done[index] :]):
                    self._locate(row, index)
                done[index] = count
            self._settle()

    def _raise(self, index: int, start: int) -> None:
        """Make the node's members before `start` single states."""
        budget.require("states", start, "listing the states before runs join")
        self.starts[index] = max(self.starts[index], start)

    def _settle(self) -> None:
        """Raise starts until joined nodes start together, and no family moves to a single member."""
        before = None
        while before != self.starts:
            self._clock.check()
            before = dict(self.starts)
            for index, (leader, shift) in self.links.items():
                self._raise(leader, self.starts[index] + shift)
                self._raise(index, self.starts[leader] - shift)
                for move in self._presentation.nodes[index].moves.values():
                    if move.step is not None:
                        self._raise(index, self.starts[move.target] - move.step)
