"""H(n + 1) - H(n) and H(n) as formulas in n, where the mixed states are single states and families.

The chance a(n) of arriving at an anchor at time n satisfies a linear recurrence. A single state adds a(n) times
the entropy of its next symbol. In a run, a word w of d symbols after the anchor adds a(n - d) times the sum over
x of eta(P(w x)), less eta(P(w)). If w x stays in the run its two terms are joined, so that only a change of a is
left. For a renewal process that leaves one sum, over the ways out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import lcm
from typing import Any, NamedTuple

import sympy

from exactcm import budget
from exactcm.algebra import expressions, sparse
from exactcm.algebra.closed_forms import partial_fractions, sum_over_poles
from exactcm.algebra.expressions import to_sympy, unused_symbol
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.beliefs.presentation import Presentation
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.symbolic.entropy_functions import eta
from exactcm.quantities.symbolic.sums import Sum
from exactcm.quantities.terms import Atom, Terms

_WHAT = "a formula for every length"
_LONGEST_SETTLING = 16


class _RunSum(NamedTuple):
    """The sum over k >= 0 of weight(n - delay - stride k) eta(f_k), as far as that index is not negative."""

    weight: CFinite
    f: CFinite
    delay: int
    stride: int


def _until_settled(matrix: list[Vector], one: Scalar) -> list[Vector] | None:
    """The laws of a chain from state 0, if they soon stop changing, as for a process of finite Markov order."""
    laws: list[Vector] = [{0: one}]
    while len(laws) < min(len(matrix) // 2, _LONGEST_SETTLING):
        if (law := sparse.times(laws[-1], matrix)) == laws[-1]:
            return laws
        laws.append(law)
    return None


def _arrivals(mixed: Presentation) -> dict[int, CFinite]:
    """For each anchor, the probability of arriving there at time n.

    The states of the recurrence are the anchors, and the hidden states of each node of a run.
    """
    model, one = mixed.model, mixed.model.field.one
    states: list[tuple[int, int | None]] = [(0, None)]
    numbers, matrix = {states[0]: 0}, list[Vector]()
    for index, hidden in states:
        budget.require("hidden_states", len(states), _WHAT)
        node, flows = mixed.nodes[index], list[Any]()
        for symbol, move in node.moves.items():
            row = model.after(node.row if hidden is None else {hidden: one}, (symbol,))
            flows += [{(move.target, None if move.step is None else j): x} for j, x in row.items()]
        flow: dict[Any, Scalar] = sparse.add(flows)
        for state in [x for x in flow if x not in numbers]:
            numbers[state] = len(states)
            states.append(state)
        matrix.append({numbers[state]: x for state, x in flow.items()})
    if mixed.is_finite and (laws := _until_settled(matrix, one)):
        # One state for each time will do, and the last is kept.
        clock = [{k - 1: one} if k else {} for k in range(len(laws))]
        clock[-1][len(laws) - 1] = one
        rows = sparse.transpose(laws, len(matrix))
        return {i: CFinite(model.field, rows[k], clock, {0: one}) for (i, _), k in numbers.items()}
    # Backwards, the sequences differ only in their rows, and so a sum of them is no larger.
    matrix = sparse.transpose(matrix, len(matrix))
    return {
        index: CFinite(model.field, {k: one}, matrix, {0: one})
        for (index, hidden), k in numbers.items()
        if hidden is None
    }


class LengthFormula:
    """Of H(n) if `is_block`, and otherwise of H(n + 1) - H(n)."""

    def __init__(self, mixed: Presentation, is_block: bool) -> None:
        self._field = field = mixed.model.field
        self._multiples: dict[Atom, CFinite] = {}
        self._runs: list[_RunSum] = []
        self._clock = budget.Clock(_WHAT)
        arrivals = _arrivals(mixed)
        if is_block:
            ones = CFinite.geometric(field, field.one, field.one)
            arrivals = {k: a.convolved(ones).shifted(-1) for k, a in arrivals.items()}
        for index, node in enumerate(mixed.nodes):
            a, delay, stride = arrivals[node.anchor], mixed.delay(node), len(node.block)
            if not stride:
                self._add(a, *mixed.emissions(node.row).values())
                continue
            orbit = mixed.orbits[index]
            self._add_run(_RunSum(a - a.shifted(-1), orbit.weights(), delay - 1, stride))
            for symbol in (x for x, move in node.moves.items() if move.step is None):
                self._add_run(_RunSum(a, orbit.weights((symbol,)), delay, stride))

    def _add(self, weight: CFinite, *probabilities: Scalar) -> None:
        for atom, c in entropy(self._field, probabilities).atoms.items():
            own = replace(weight, row=sparse.scale(weight.row, c))
            self._multiples[atom] = self._multiples[atom] + own if atom in self._multiples else own

    def _add_run(self, run: _RunSum) -> None:
        """Only a sum that has no closed form is kept."""
        self._clock.check()
        field, (weight, f, delay, stride) = self._field, run
        wait = weight.first_nonzero() or 0
        weight, delay = weight.shifted(wait).shortest(), delay + wait
        corrections, poles = partial_fractions(field, f.generating_function)
        for term in f.terms(len(corrections)):
            self._add(weight.shifted(-delay), term)
            f, delay = f.shifted(1), delay + stride
        if [(len(x.polynomial), len(x.principal)) for x in poles] == [(2, 1)]:
            # eta(c r^k) = r^k eta(c) + c k r^(k - 1) eta(r).
            ratio, unit = -poles[0].polynomial[0], {0: field.one}
            cycle = [*({k: field.one} for k in range(1, stride)), {0: ratio}]
            powers = CFinite(field, unit, cycle, unit)
            once = weight.convolved(powers)
            self._add(once.shifted(-delay), f[0])
            self._add(once.convolved(powers).scaled(f[0]).shifted(-delay - stride), ratio)
        elif poles:
            self._runs.append(_RunSum(weight, f, delay, stride))

    def _closed(self, f: CFinite) -> tuple[list[Scalar], Callable[[sympy.Expr], sympy.Expr]]:
        """The corrections to its first terms, and its general term."""
        self._clock.check()
        corrections, poles = partial_fractions(self._field, f.generating_function)
        return corrections, lambda n: sum_over_poles(self._field, poles, n)

    def _of_run(self, run: _RunSum, n: sympy.Symbol, residue: int) -> tuple[int, sympy.Expr]:
        """The n from which a formula holds in that class, and the formula."""
        (corrections, weight), term = self._closed(run.weight), self._closed(run.f)[1]
        k = unused_symbol(
            sympy.Symbol("k", **expressions.n.assumptions0), (*self._field.names, n.name)
        )
        last = (n - run.delay - (residue - run.delay) % run.stride) / run.stride
        front, rest = weight(n - run.delay - run.stride * k).as_independent(k, as_Add=False)
        parts = [front * Sum(rest * eta(term(k)), (k, 0, last))] if front != 0 else []
        parts += [
            to_sympy(self._field, c, eta(term((n - run.delay - m) / run.stride)))
            for m, c in enumerate(corrections)
            if c and (residue - run.delay - m) % run.stride == 0
        ]
        return run.delay + len(corrections) - 1, sympy.Add(*parts)

    def general(self, n: sympy.Symbol) -> tuple[int, list[sympy.Expr]]:
        """The n from which it holds, and the formula for each class of n."""
        field, start, shared = self._field, 0, []
        for atom, weight in self._multiples.items():
            corrections, term = self._closed(weight)
            start = max(start, len(corrections))
            shared.append(term(n) * Terms(field, {atom: field.one}).formula())
        formulas = []
        for residue in range(lcm(*(run.stride for run in self._runs))):
            own = [self._of_run(run, n, residue) for run in self._runs]
            start = max([start, *(first for first, _ in own)])
            formulas.append(sympy.Add(*shared, *(formula for _, formula in own)))
        return start, formulas
