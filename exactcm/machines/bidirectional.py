"""The bidirectional machine: pairs of a forward and a reverse causal state, and their transitions.

Given the next pair, the symbol and the earlier forward state do not depend on the reverse state. So
P(s, r -> s', r' on x) = π(s) P(x | s) / π(s') times π(s', r') / π(s, r). Compare Crutchfield, Ellison and
Mahoney, "Time's Barbed Arrow: Irreversibility, Crypticity, and Stored Information".
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from exactcm.algebra import sparse
from exactcm.algebra.closed_forms import closed_form
from exactcm.algebra.expressions import to_sympy, two_indices
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.caching import cached
from exactcm.errors import NoExactForm
from exactcm.machines.joint import Diagonal, Joint
from exactcm.machines.machine import Machine, Place
from exactcm.machines.minimising import minimised
from exactcm.machines.process import Process
from exactcm.models.labels import Labels
from exactcm.models.model import Model, assemble
from exactcm.models.words import Word


@dataclass(frozen=True, eq=False)
class Bidirectional:
    """Both machines on the same hidden states. The reverse one reads the future backwards.

    The number of a family's member may be a sympy expression.
    """

    forward: Machine
    backward: Machine
    joint: Joint

    @staticmethod
    def of(process: Process) -> Bidirectional:
        process = process.causal
        model, presentation = process.base
        forward = (
            process.machine if presentation is process.presentation else minimised(presentation)
        )
        backward = minimised(process.backward)
        return Bidirectional(forward, backward, Joint(model, forward.states, backward.states))

    @property
    def model(self) -> Model:
        return self.joint.model

    @property
    def is_finite(self) -> bool:
        return not self.forward.runs and not self.backward.runs

    @cached
    def finite_weights(self) -> dict[tuple[int, int], Scalar]:
        """The pairs of single states that have positive weight."""
        points = enumerate(self.backward.states.points)
        weights = (
            ((s, r), w * p)
            for r, (w, belief) in points
            for s, p in self.joint.given(belief)[0].items()
        )
        return dict(sorted(weights))

    @cached
    def names(self) -> Labels:
        return Labels(
            (self.forward.names[s], self.backward.names[r]) for s, r in self.finite_weights
        )

    def general_places(self) -> list[list[Place]]:
        """For each direction: the single states, and each family's member n, or m in reverse."""
        return [
            [Place(None, i) for i in range(len(machine.singles))]
            + [Place(i, index - start) for i, (_, start) in enumerate(machine.patterns)]
            for machine, index in zip(
                (self.forward, self.backward), two_indices(self.model.field), strict=True
            )
        ]

    def _term(self, f: CFinite, index: Any) -> sympy.Expr:
        if isinstance(index, int):
            return to_sympy(f.field, f[index])
        return closed_form(f.field, f.generating_function, index)

    def weight(self, ahead: Place, behind: Place) -> sympy.Expr:
        """The joint stationary weight of a forward and a reverse state."""
        if behind.is_fixed:
            return self._paired(
                self.forward, ahead, self.joint.column(_weighted_belief(self.backward, behind))
            )
        if ahead.is_fixed:
            return self._paired(
                self.backward, behind, self.joint.column(_weighted_belief(self.forward, ahead))
            )
        form = self.joint.between(
            self.forward.runs[ahead.family or 0].orbit, self.backward.runs[behind.family or 0].orbit
        )
        if form is None:
            raise NoExactForm(
                "these two families have no short joint formula; give one of the indices a value"
            )
        if isinstance(form, Diagonal):
            return self._term(form.f, ahead.number + behind.number)
        return self._term(form.f, ahead.number) * self._term(form.g, behind.number)

    def _paired(self, machine: Machine, place: Place, column: Vector) -> sympy.Expr:
        if place.family is None:
            field = self.model.field
            return to_sympy(field, sparse.dot(_weighted_belief(machine, place), column, field.zero))
        return self._term(machine.runs[place.family].orbit.sequence(column), place.number)

    def flow(self, place: Place, word: Word = ()) -> sympy.Expr:
        """The weight of a forward state, times the probability that the word follows."""
        return self._paired(self.forward, place, self.model.before(word, self.model.ones))

    def transition(
        self, source: Sequence[Place], symbol: int, target: Sequence[Place]
    ) -> sympy.Expr:
        """P(symbol, target pair | source pair), for a source of positive weight."""
        (s, r), (next_s, next_r) = source, target
        if self.forward.move(s, symbol) != next_s or self.backward.move(next_r, symbol) != r:
            return sympy.S.Zero
        if not all(place.is_fixed for place in (*source, *target)):
            share = self.flow(s, (symbol,)) / self.flow(next_s)
            return share * self.weight(*target) / self.weight(s, r)
        # sympy would take far longer over long numbers.
        model, weights = self.model, self._fixed_weight
        before, after = (_weighted_belief(self.forward, place) for place in (s, next_s))
        exact = model.mass(model.after(before, (symbol,))) / model.mass(after)
        return to_sympy(model.field, exact * weights(next_s, next_r) / weights(s, r))

    def _fixed_weight(self, ahead: Place, behind: Place) -> Scalar:
        column = self.joint.column(_weighted_belief(self.backward, behind))
        return sparse.dot(_weighted_belief(self.forward, ahead), column, self.model.field.zero)

    @cached
    def as_model(self) -> Model:
        """A finite machine as a model on pairs of states, running forward in time."""
        forward, backward, weights = self.forward, self.backward, self.finite_weights
        place = sparse.positions(weights)
        later: dict[int, list[int]] = {}
        for s, r in weights:
            later.setdefault(s, []).append(r)
        rows: list[dict[Any, Any]] = [{} for _ in place]
        for s, single in enumerate(forward.singles):
            for x, ((_, next_s, _), p) in single.moves.items():
                share = forward.weights[s] * p / forward.weights[next_s]
                for next_r in later[next_s]:
                    pair = (s, backward.singles[next_r].moves[x][0].number)
                    target = (next_s, next_r)
                    rows[place[pair]][place[target], x] = share * weights[target] / weights[pair]
        model = self.model
        return assemble(model.field, self.names, model.alphabet, rows).as_rough_as(model)


def _weighted_belief(machine: Machine, place: Place) -> Vector:
    if place.family is not None:
        return machine.runs[place.family].orbit.member(place.number)
    weight, belief = machine.states.points[place.number]
    return sparse.scale(belief, weight)
