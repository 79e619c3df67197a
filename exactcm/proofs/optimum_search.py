"""The supremum of an amount on a stage: by a search, by a theorem that a point meets, or by a divergence."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import rational
from exactcm.algebra.fields import QQ, common_field
from exactcm.algebra.reading import Substitution
from exactcm.errors import Flaw, InvalidInput, InvalidModel, NotErgodic, Undecided
from exactcm.proofs.inequality_drafts import draft, find_theorems
from exactcm.proofs.stages import Stage
from exactcm.quantities.amounts import Amount
from exactcm.quantities.calculus.operations import limit
from exactcm.quantities.infinity import Infinity
from exactcm.quantities.optima import cells
from exactcm.quantities.optima.summits import Climb, IsolatedSupremum, Supremum
from exactcm.quantities.terms import Interval, Terms

#: The widths that a search must reach, with a formula and without, and the one that shows it to converge fast.
_ROUGH, _ROUGHER, _FINE = mpq(1, 10**6), mpq(1, 10**3), mpq(1, 10**30)
_FIRST_STEPS, _STEPS_TO_ISOLATE = 40, 300
_POINTS_TRIED = 4
_NEAR = mpq(1, 2**20)
_NO_ANSWER = (InvalidModel, NotErgodic, Undecided, Flaw)


class Summit(NamedTuple):
    """A supremum, and where it is reached or approached. A coordinate that is not exact is a float."""

    terms: Terms
    point: Mapping[str, sympy.Expr]


class Unfinished(Exception):
    """A search that stopped, with the bounds that it had reached."""

    def __init__(self, cause: Undecided, bounds: Interval) -> None:
        self.cause, self.bounds = cause, bounds


def _is_endless(amount: Amount) -> bool:
    return bool(amount.infinite and (amount.field.number(amount.infinite) or 0) > 0)


def _infinite_at(amount: Amount, points: Iterable[Mapping[str, sympy.Expr]]) -> Summit | None:
    for point in islice(points, _POINTS_TRIED):
        with suppress(*_NO_ANSWER):
            if _is_endless(amount.substituted(point)):
                return Summit(Infinity().terms(QQ), point)
    return None


def _divergence(stage: Stage, climb: Climb) -> Summit | None:
    """A line through the cell that has no bound, along which the amount tends to infinity."""
    [amount], (piece, cell) = stage.amounts, climb.highest_cell()
    scope = piece.scope
    lines = product((scope.whole, cell), cells.free_axes(cell) * (not piece.slices))
    for around, axis in lines:
        name, (low, high) = scope.field.names[axis], scope.whole[axis]
        others = scope.values(point := next(scope.simple_points(around)))
        del others[name]
        place = cells.simplest(*cell[axis])
        ends = [x for x in cell[axis] if x in (low, high) and x != place]
        for x, side in product([place, *ends], (1, -1)):
            near = min(max(x + side * (high - low) * _NEAR, low), high)
            stretch = (*point[:axis], (min(x, near), max(x, near)), *point[axis + 1 :])
            with suppress(*_NO_ANSWER), budget.lowered(seconds=budget.current().search_seconds):
                # A limit costs far more than a bound, and a cell often has none only because it is wide.
                may_diverge = near != x and not climb.is_bounded(piece, stretch)
                if may_diverge and _is_endless(
                    limit(amount.substituted(others), name, rational(x), side)
                ):
                    return Summit(Infinity().terms(QQ), others | {name: rational(x)})
    return None


def _ceiling(stage: Stage) -> Terms | None:
    """A number that theorems show the amount never to pass."""
    with suppress(*_NO_ANSWER):
        [amount] = stage.amounts
        zero = Amount(amount.field, (), amount.field.zero)
        _, claim = draft(stage._replace(amounts=[amount, zero]), "named")
        if not claim.certificate.sums and (theorems := find_theorems(claim)):
            left = claim.reduced(theorems)[0].terms
            if not any(map(left.depends_on, claim.field.names)):
                return left.substituted(
                    Substitution.of(claim.field, dict.fromkeys(claim.field.names, 1))
                ).scaled(-1)
    return None


def _tight_theorem(stage: Stage, climb: Climb) -> Summit | None:
    """A ridge, such as that on which E = 0, would keep a search going for ever."""
    if not (ceiling := _ceiling(stage)):
        return None
    for point in islice(climb.candidates(ceiling.enclosure(_FINE)[0]), _POINTS_TRIED):
        with suppress(*_NO_ANSWER):
            terms = stage.amounts[0].substituted(point).terms
            field = common_field(terms.field, ceiling.field)
            if (terms.embedded(field) - ceiling.embedded(field)).collected().vanishes():
                return Summit(ceiling.collected(), point)
    return None


def _shortcut(stage: Stage, climb: Climb) -> Summit | None:
    is_unbounded = climb.bounds[1] == math.inf
    return (_divergence(stage, climb) if is_unbounded else None) or _tight_theorem(stage, climb)


def supremum(stage: Stage) -> Summit:
    """Of the one amount. Raises Unfinished if the search does not narrow it."""
    [amount], scope = stage.amounts, stage.scope
    if amount.infinite and (
        found := _infinite_at(amount, map(scope.values, scope.simple_points()))
    ):
        return found
    if not (pieces := tuple(stage.pieces(set()))):
        raise Undecided("the quantity is infinite all over the box, or no point of it is valid")
    climb, is_free = Climb(pieces), all(x.terms.narrows_freely for x in pieces)
    width = _ROUGH if is_free else _ROUGHER
    try:
        if not climb.narrow(width, "search_seconds", _FIRST_STEPS) and (
            found := _shortcut(stage, climb)
        ):
            return found
        climb.narrow(width, "search_seconds")
    except Undecided as error:
        if found := _shortcut(stage, climb):
            return found
        raise Unfinished(error, climb.bounds) from None
    if climb.place is None:
        raise InvalidInput("no point of the box gives a valid model")

    def is_isolated(steps: int) -> bool:
        with suppress(Undecided):
            return is_free and climb.narrow(_FINE, "search_seconds", steps) and climb.is_isolated()
        return False

    if not is_isolated(_FIRST_STEPS) and (found := _tight_theorem(stage, climb)):
        return found
    atom = (IsolatedSupremum if is_isolated(_STEPS_TO_ISOLATE) else Supremum)(climb)
    return Summit(climb.exact() or Terms(QQ, {atom: QQ.one}), climb.point())
