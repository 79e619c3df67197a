"""Rényi entropy rates: the growth with L of log2 of the sum of P(w)^order, over 1 - order.

For a unifilar model, P(w) is within a constant factor of the probability of its likeliest path. So the
sum grows by the Perron root of the summed powers of the entries.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress

import sympy
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, perron, sparse
from exactcm.algebra.fields import Scalar
from exactcm.errors import NoExactForm, Undecided
from exactcm.machines.languages import explored, finite_machine, language
from exactcm.machines.process import Process
from exactcm.measures import entropies
from exactcm.measures.windows import WindowMeasure, Windows, forecasts
from exactcm.models.model import Model
from exactcm.quantities.atoms.growth import growth, order_ball
from exactcm.quantities.atoms.least import least
from exactcm.quantities.terms import Interval, Terms

#: Towards the limit on states, a vertex of a symmetric power counts this many times.
_COST = 20
_NEIGHBOUR_SECONDS = 1.0


def _symmetric_power(model: Model, copies: int) -> perron.Arcs:
    """Copies of a model that emit one word. Only those that start and end in one state matter.

    P(w)^k is within a constant factor of the sum of the k-th powers of the entries of T^w.
    """
    what, one = f"the states of {copies} copies of the model", model.field.one
    budget.require("terms", 10 * copies**3, what)
    clock, work = budget.Clock(f"listing {what}"), 0

    def least_work(states: tuple[int, ...]) -> int:
        """Of following the first two copies. There are at least two."""
        return sum(len(matrix[states[0]]) * len(matrix[states[1]]) for matrix in model.matrices)

    def moves(states: tuple[int, ...]) -> Iterator[tuple[Hashable, int, Scalar]]:
        nonlocal work
        ends = []
        for matrix in model.matrices:
            ways: dict[tuple[int, ...], Scalar] = {(): one}
            for i in states:
                clock.check()
                work += len(ways) * len(matrix[i])
                budget.require("terms", work, what)
                ways = sparse.add(
                    {tuple(sorted((*way, j))): w * p for way, w in ways.items()}
                    for j, p in matrix[i].items()
                )
            ends.append(ways)
        targets = sparse.add(ends)
        if not any(states):
            # Each of these is followed in turn, so a dense model is refused before the work is done.
            budget.require("terms", sum(map(least_work, targets)), what)
        return ((target, 0, w) for target, w in targets.items())

    edges = explored([(0,) * copies], moves, what, _COST)
    return perron.cyclic_parts([(i, j, w) for i, j, _, w in edges])[-1]


def _min_entropy_rate(model: Model) -> Terms:
    """The least surprise per step along a cycle."""
    field, arcs = model.field, [(i, j, p) for i, j, _, p in model.edges()]
    numbers = [(i, j, field.number(p)) for i, j, p in arcs]
    if field.names and any(p is None for *_, p in numbers):
        cycles = list(perron.simple_cycles(arcs))
    else:
        element = {number[2]: arc[2] for number, arc in zip(numbers, arcs, strict=True)}
        cycles = [[element[p] for p in perron.best_cycle(numbers)]]
    shares = ([(p, field(mpq(k, len(c)))) for p, k in Counter(c).items()] for c in cycles)
    return least(field, shares)


def renyi_entropy_rate(process: Process, order: sympy.Expr) -> Terms:
    """In bits. Whole orders are exact, and all are if a finite machine is found."""
    field, core, one = process.field, process.core, sympy.S.One
    if order == 1:
        return entropies.entropy_rate(process)
    if order == 0:
        return growth(field, ((i, j, w) for i, j, _, w in language(core)), one, order)
    if order.is_Integer and not core.is_unifilar:
        try:
            return growth(field, _symmetric_power(core, int(order)), one, order)
        except NoExactForm:
            pass  # Too many states, but a machine or bounds may still serve.
    if not (machine := finite_machine(process) or finite_machine(process.reversed)):
        return RenyiRate(process, order).terms()
    if order == sympy.oo:
        return _min_entropy_rate(machine)
    return growth(field, ((i, j, p) for i, j, _, p in machine.edges()), order, order)


class RenyiRate(WindowMeasure):
    """The rate lies between those of the least and of the greatest forecasts."""

    kind = "h_renyi"

    def __init__(self, process: Process, order: sympy.Expr) -> None:
        super().__init__(process, process, str(order))
        self.order = order

    def _of(self, process: Process) -> RenyiRate:
        return RenyiRate(process, self.order)

    def bounds(self, width: mpq) -> Interval:
        """The rate falls as the order rises. Near order 1, the whole orders beside it bound it best."""
        low, high = super().bounds(width)
        if high - low <= width or not 0 < self.order < 2:
            return low, high
        brief = _NEIGHBOUR_SECONDS
        for order in (int(self.order), int(self.order) + 1):
            with suppress(Undecided), budget.lowered(seconds=brief, search_seconds=brief):
                terms = renyi_entropy_rate(self.process, sympy.Integer(order))
                below, above = terms.enclosure(max(width, (high - low) / 1_000))
                if order < self.order:
                    high = min(high, above)
                else:
                    low = max(low, below)
        return low, high

    def _between(self, windows: Windows, width: mpq) -> tuple[arb, arb]:
        number, is_greatest = sparse.positions(windows), self.order == sympy.oo
        power = arb(1) if is_greatest else order_ball(self.order)
        scale = arb(-1) if is_greatest else order_ball(1 - self.order)
        lengths, arcs = sorted(set(map(len, windows))), []
        for word, ranges in forecasts(self.process.core, windows).items():
            for x, ends in ranges.items():
                suffixes = ((*word, x)[len(word) + 1 - k :] for k in lengths)
                arcs.append((number[word], next(number[w] for w in suffixes if w in number), ends))
        rates, goal = [], abs(scale) * balls.ball(width)
        for side in (0, 1):
            logs = [(i, j, balls.ball(p[side]).log() * power) for i, j, p in arcs if p[side]]
            radii = [perron.log_radius(x, is_greatest, goal) for x in perron.cyclic_parts(logs)]
            rates.append(max(radii, key=arb.upper) / scale if radii else arb("nan"))
        return (rates[0], rates[1]) if scale > 0 else (rates[1], rates[0])
