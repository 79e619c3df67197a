"""The least of several sums of logarithms, where the parameters decide which one it is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import gmpy2
import numpy as np
import sympy
from flint import arb

from exactcm import budget
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.slopes import depends_on
from exactcm.errors import Undecided, Undefined
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT
from exactcm.quantities.floats.single_atoms import AtomByAtom
from exactcm.quantities.proved.enclosure import correctly_rounded
from exactcm.quantities.terms import FloatAtoms, Multiples, Terms, UncertifiedAtom, total

#: Pairs of a probability p and a weight c, which stand for the sum of -c log2 p.
Cost = frozenset[tuple[Scalar, Scalar]]


def cost_terms(field: Field, cost: Iterable[tuple[Scalar, Scalar]]) -> Terms:
    return total(field, (entropy(field, [p], c / p) for p, c in cost))


@dataclass(frozen=True)
class Least(UncertifiedAtom):
    """Its field always has parameters: without them, `least` picks the one cost."""

    costs: frozenset[Cost]
    kind = "least"
    unwritable = "a certificate cannot hold the least of several rates; give the parameters values"

    def substituted(self, move: Substitution) -> Terms:
        costs = [[(move(p), move(c)) for p, c in cost] for cost in self.costs]
        if not all(p for cost in costs for p, _ in cost):
            raise Undefined("the logarithm of zero")
        return least(move.target, costs)

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        sums = (
            sympy.Add(*(-to_sympy(field, c) * sympy.log(to_sympy(field, p)) for p, c in cost))
            for cost in self.costs
        )
        return to_sympy(field, coefficient) * sympy.Min(*sums, evaluate=False) / sympy.log(2)

    def logarithms_of(self) -> Iterable[Scalar]:
        return (p for cost in self.costs for p, _ in cost)

    def depends_on(self, field: Field, name: str) -> bool:
        return any(depends_on(field, x, name) for cost in self.costs for pair in cost for x in pair)

    def derivative(self, field: Field, name: str, of_terms: Any) -> Terms:
        raise Undecided(
            "cannot differentiate the least of several rates, which has a kink where two of them cross"
        )

    def jet(self, box: Any) -> Any:
        """Where two costs may cross, only the value is bounded."""
        if not all(box.of(p)[0] > 0 for p in self.logarithms_of()):
            return box.unknown
        sums = (sum(-box.of(c) * box.of(p).log() for p, c in cost) for cost in self.costs)
        jets: list[Any] = [x / arb.const_log2() for x in sums]
        best, *others = sorted(jets, key=lambda x: x[0].upper())
        if all(x[0] > best[0] for x in others):
            return best
        value = reduce(arb.min, (x[0] for x in jets))
        return box.series([value] + [arb("nan")] * (box.length - 1))

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms:
        return AtomByAtom(outputs, 16)

    def in_floats(self, points: Points) -> tuple[Any, Any]:
        value, error = np.inf, 0.0
        for cost in self.costs:
            chances, weights = (points.array(side) for side in zip(*cost, strict=True))
            logs, slack = -np.log2(chances), points.error(x for pair in cost for x in pair)
            size = (np.abs(weights) * (np.abs(logs) + 2)).sum(axis=0)
            value = np.minimum(value, (weights * logs).sum(axis=0))
            error = np.maximum(error, size * (2 * slack + (8 + len(cost)) * UNIT))
        return value, error


def least(field: Field, costs: Iterable[Iterable[tuple[Scalar, Scalar]]]) -> Terms:
    """The least of the costs, in each of which a probability may come several times."""
    options: dict[Cost, None] = {}
    for cost in costs:
        weights: dict[Scalar, Scalar] = {}
        for p, c in cost:
            weights[p] = weights.get(p, field.zero) + c
        options[frozenset((p, c) for p, c in weights.items() if p != 1)] = None
    if frozenset() in options:
        return Terms(field)
    if len(options) > 1 and field.names:
        return Terms(field, {Least(frozenset(options)): field.one})
    best, *others = (cost_terms(field, cost) for cost in options)
    clock = budget.Clock("comparing rates")
    for other in others:
        clock.check()
        if correctly_rounded(other - best, 1, gmpy2.sign) < 0:
            best = other
    return best
