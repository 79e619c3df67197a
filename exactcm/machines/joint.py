"""The joint weights of forward and reverse states.

With forward weights a and reverse weights b over the hidden states, the joint weight is the sum of
a_i b_i / pi_i. That holds for beliefs that are only equivalent to the true posteriors, as long as on
one side they are combinations of true ones.

For the simple nonunifilar source this is Section 2.4 of Marzen, "Computational mechanics of 'syncable'
nonunifilar Hidden Markov Models".
"""

from __future__ import annotations

from dataclasses import dataclass
from math import lcm
from typing import NamedTuple

from exactcm.algebra import sparse
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.beliefs.orbits import Orbit, States
from exactcm.caching import cached
from exactcm.models.model import Model
from exactcm.quantities.atoms.double_series import DoubleSeries
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.atoms.series import series
from exactcm.quantities.terms import Terms, total

_FEW_MEMBERS = 6


class Diagonal(NamedTuple):
    """The joint weight of members n and m is f_(n + m)."""

    f: CFinite


class Product(NamedTuple):
    """The joint weight of members n and m is f_n g_m."""

    f: CFinite
    g: CFinite


def state_entropy(model: Model, states: States) -> Terms:
    """The entropy of single states and families."""
    singles = entropy(model.field, (point.weight for point in states.points))
    return total(model.field, [singles, *(series(orbit.weights()) for orbit in states.orbits)])


@dataclass(frozen=True, eq=False)
class Joint:
    """The joint law of the causal state at one time and the reverse causal state at that time."""

    model: Model
    forward: States
    backward: States

    def column(self, row: Vector) -> Vector:
        """P(a causal state | each hidden state), from their joint weights."""
        weights = self.model.stationary
        return {i: value / weights[i] for i, value in row.items()}

    @cached
    def point_columns(self) -> list[Vector]:
        """For each single forward state, its probability given each hidden state."""
        return [
            self.column(sparse.scale(point.belief, point.weight)) for point in self.forward.points
        ]

    @cached
    def _point_rows(self) -> Matrix:
        return sparse.transpose(self.point_columns, self.model.size)

    def given(self, belief: Vector) -> tuple[Vector, list[CFinite]]:
        """The law of the forward state, given a reverse state: single states, then each family."""
        column = self.column(belief) if self.forward.orbits else {}
        return sparse.times(belief, self._point_rows), [
            o.sequence(column) for o in self.forward.orbits
        ]

    def between(self, ahead: Orbit, behind: Orbit) -> Diagonal | Product | None:
        """The joint weights of two families, if they have one of the two forms."""
        middle = ahead.suffix + behind.suffix[::-1]
        if ahead.block + middle == middle + behind.block[::-1]:
            return Diagonal(ahead.sequence(self.column(behind.member(0))))
        # The first few members nearly always show that there is no such form.
        for most in (_FEW_MEMBERS, self.model.size + 1):
            rows, others = (
                orbit.members(min(len(orbit.support) + 1, most)) for orbit in (ahead, behind)
            )
            form = self._form(ahead, behind, rows, list(map(self.column, others)))
            if form is None:
                break
        return form

    def _form(
        self, ahead: Orbit, behind: Orbit, rows: Matrix, columns: Matrix
    ) -> Diagonal | Product | None:
        field, table = self.model.field, [sparse.apply(columns, row) for row in rows]
        if sparse.has_rank_one(table):
            n, m = next(((n, min(line)) for n, line in enumerate(table) if line), (0, None))
            if m is None:
                return Diagonal(ahead.sequence({}))
            g = behind.sequence(self.column(rows[n])).scaled(1 / table[n][m])
            return Product(ahead.sequence(columns[m]), g)
        cells = ((n, m) for n in range(len(rows) - 1) for m in range(len(columns) - 1))
        if all(
            table[n + 1].get(m, field.zero) == table[n].get(m + 1, field.zero) for n, m in cells
        ):
            return Diagonal(ahead.sequence(columns[0]))
        return None

    def _pair_entropy(self, ahead: Orbit, behind: Orbit) -> Terms:
        weights = self.between(ahead, behind)
        if isinstance(weights, Diagonal):
            return series(weights.f, (1, 1))
        if isinstance(weights, Product):
            f, g = weights
            return series(f, (g.moment(),)) + series(g, (f.moment(),))
        length = lcm(len(ahead.block), len(behind.block))
        if len(ahead.block) == len(behind.block):
            one = self.model.field.one
            columns = [
                self.column(behind.model.after({i: one}, behind.suffix)) for i in behind.support
            ]
            coupling = [
                sparse.apply(columns, ahead.model.after({i: one}, ahead.suffix))
                for i in ahead.support
            ]
            return Terms(
                self.model.field, {DoubleSeries(_rows(ahead), coupling, _rows(behind)): one}
            )
        pairs = ((a, b) for a in _sections(ahead, length) for b in _sections(behind, length))
        return total(self.model.field, (self._pair_entropy(a, b) for a, b in pairs))

    def forward_given_backward(self) -> Terms:
        """H[forward state | reverse state]."""
        field = self.model.field
        parts = []
        for weight, belief in self.backward.points:
            singles, families = self.given(belief)
            parts += [
                entropy(field, singles.values(), weight),
                *(series(f, (weight,)) for f in families),
            ]
        for behind in self.backward.orbits:
            parts.append(series(behind.weights(), (-1,)))
            parts += [series(behind.sequence(column)) for column in self.point_columns]
            parts += [self._pair_entropy(ahead, behind) for ahead in self.forward.orbits]
        return total(field, parts)

    def mutual_information(self) -> Terms:
        """I[forward state : reverse state], which is E."""
        return state_entropy(self.model, self.forward) - self.forward_given_backward()


def _rows(orbit: Orbit) -> CFinite:
    """The orbit's weights as a sequence whose row vectors are its members, before the suffix."""
    return CFinite(orbit.model.field, *orbit.restricted, orbit.column(orbit.model.ones))


def _sections(orbit: Orbit, length: int) -> list[Orbit]:
    repeats = length // len(orbit.block)
    return [
        Orbit(orbit.model, orbit.before_suffix(k), orbit.block * repeats, orbit.suffix)
        for k in range(repeats)
    ]
