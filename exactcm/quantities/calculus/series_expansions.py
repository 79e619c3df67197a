"""The expansion of an infinite sum of eta(f_n) in a parameter x, at an edge where entries vanish.

A run that grows without bound is left to `slow_runs`. Otherwise give each
entry its power of x as a cost. After some first terms, the cheapest path to each state has a fixed cost,
so f_n is x^v g_n, where g is a sequence of the same kind and g_n is positive at x = 0.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from exactcm import budget
from exactcm.algebra import graphs, sparse, univariate
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.algebra.weighted import Weighted
from exactcm.errors import NoExactForm
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.atoms.series import series
from exactcm.quantities.calculus.slow_runs import of_slow_sum
from exactcm.quantities.calculus.truncated import Truncated
from exactcm.quantities.scaling import Scaling
from exactcm.quantities.terms import Terms

_HIDDEN = (
    "a run that is rare there may outlast the others, which brings powers that are not whole "
    "numbers"
)


def _costs(near: Any, vector: Vector) -> dict[int, Any]:
    return {j: near.exact.leading(x)[0] for j, x in vector.items()}


def _frozen(near: Any, matrix: Matrix) -> Matrix:
    return [sparse.mapped(row, lambda x: near.exact.coefficient(x, 0)) for row in matrix]


def _is_slow(near: Any, matrix: Matrix) -> bool:
    return bool(Scaling(near.exact).slow_classes(_frozen(near, matrix)))


def _is_regular(near: Any, f: CFinite) -> bool:
    return not any(near.exact.leading(x)[0] for x in f.entries())


def _require_powers(near: Any, entries: Iterable[Scalar], order: int) -> None:
    """No remainder allows for ln x in an entry. A slow run divides by x, and so brings in later terms."""
    for x in entries if near.field.has_irrationals else ():
        found = near.of_scalar(x, near.exact.leading(x)[0] + max(order, 0) + 2)
        if any(c.depends_on(near.logarithm.name) for c in found.coefficients.values()):
            raise NoExactForm(f"a probability varies as a logarithm of {near.name}")


def of_series(near: Any, body: Weighted, order: int) -> Truncated:
    weight, f, continuous = body
    _require_powers(near, f.entries(), order)
    if continuous:
        try:
            return near.taylor(series(f, weight, True), order, NoExactForm(_HIDDEN))
        except NoExactForm:
            return of_slow_sum(near, body, order)
    is_slow = _is_slow(near, f.matrix)
    if (period := graphs.period(_frozen(near, f.matrix))) > 1 and (
        is_slow or not _is_regular(near, f)
    ):
        result = near.zero
        for offset in range(period):
            stretched = univariate.shift(weight, f.field(offset))
            terms = series(
                f.section(period, offset), (w * period**j for j, w in enumerate(stretched))
            )
            result += near.of_terms(terms, order)
        return result
    if is_slow:
        return of_slow_sum(near, body, order)
    result = near.zero
    for degree, w in enumerate(weight):
        if w:
            unit = Weighted((*[f.field.zero] * degree, f.field.one), f)
            inner = _quick(near, unit, math.ceil(order - near.exact.leading(w)[0]))
            result += inner * near.of_scalar(w, order - inner.lowest)
    return result


def _quick(near: Any, body: Weighted, order: int) -> Truncated:
    """The weight is a power of n."""
    weight, f, _ = body
    field, x = f.field, f.field.parameter(near.name)
    if _is_regular(near, f):
        return near.taylor(series(f, weight), order, NoExactForm(_HIDDEN))
    steps, ends = [_costs(near, row) for row in f.matrix], _costs(near, f.column)
    most = order - min(ends.values())
    costs = {j: c for j, c in _costs(near, f.row).items() if c < most}
    first, clock = 0, budget.Clock("the first terms of a series")
    while True:
        clock.check()
        later: dict[int, Any] = {}
        for i, before in costs.items():
            for j, step in steps[i].items():
                if before + step < later.get(j, most):
                    later[j] = before + step
        if later == costs:
            break
        costs, first = later, first + 1
    result = near.zero.cut(order, 1)
    for n, value in enumerate(f.terms(first)):
        result += near.of_terms(
            entropy(field, [value], univariate.evaluate(weight, field(n))), order
        )
    lowest = min((c + ends[j] for j, c in costs.items() if j in ends), default=order)
    if lowest >= order:
        return result
    if any(c != int(c) for c in (lowest, *costs.values())):
        raise NoExactForm(f"a probability has a fractional power of {near.name}")
    place, weight = sparse.positions(sorted(costs)), tuple(univariate.shift(weight, field(first)))

    def scaled(vector: Vector, power: Any, sign: int) -> Vector:
        return {
            place[j]: y * x ** int(power + sign * costs[j]) for j, y in vector.items() if j in place
        }

    g = CFinite(
        field,
        scaled(f.shifted(first).row, 0, -1),
        [scaled(f.matrix[i], costs[i], -1) for i in place],
        scaled(f.column, -lowest, 1),
    )
    inner = _positive(near, Weighted(weight, g), order - int(lowest))
    mass = entropy(field, [x ** int(lowest)], Weighted(weight, g).total())
    return result + inner * inner.monomial(1, lowest) + near.of_terms(mass, order)


def _positive(near: Any, body: Weighted, order: int) -> Truncated:
    """For a sequence whose terms are positive at x = 0, though some entries vanish there."""
    weight, g, _ = body
    field = g.field
    terms = g.terms(2 * g.order + 2)
    later = terms[g.order :]
    if all(_is_small(near, b * later[0] - a * later[1], order) for a, b in pairwise(later)):
        # To this order it is geometric from there on, and has a sum in closed form.
        tail = CFinite.geometric(field, later[0], later[1] / later[0])
        whole = series(tail, univariate.shift(weight, field(g.order))).collected()
        for n, value in enumerate(terms[: g.order]):
            whole += entropy(field, [value], univariate.evaluate(weight, field(n)))
        return near.of_terms(whole, order)
    if order > 1 and _hides_a_run(near, g) and len(near.rest.names) > 1:
        near.shortfall, order = f"{_HIDDEN}; give the other parameters values", 1
    for reached in range(order, 1, -1):
        try:
            return near.taylor(series(g, weight), reached, NoExactForm(_HIDDEN))
        except NoExactForm:
            near.shortfall = _HIDDEN
    return _continuous(near, series(g, weight), g.entries())


def _is_small(near: Any, value: Scalar, order: int) -> bool:
    return not near.of_scalar(value, order).cut(order).coefficients


def _hides_a_run(near: Any, g: CFinite) -> bool:
    """Whether some cycle that is free at x = 0 adds nothing to the terms there."""
    frozen = _frozen(near, g.matrix)
    ends = (j for j, cost in _costs(near, g.column).items() if not cost)
    seen = set(graphs.reachable(sparse.transpose(frozen, g.order), ends))
    parts = graphs.strong_components(frozen)
    return any(c[0] not in seen and (len(c) > 1 or c[0] in frozen[c[0]]) for c in parts)


def _continuous(near: Any, terms: Terms, entries: Iterable[Scalar]) -> Truncated:
    """If the entries move by O(x^k), so do the weights in all, and their entropy by O(x^k ln x)."""
    k = min([1, *(k for x in entries for k in near.of_scalar(x, 1).coefficients if k)])
    if k < 1:
        near.shortfall = f"a probability has a fractional power of {near.name}"
    return near.zero.monomial(terms.substituted(near.exact.at_zero).collected()).cut(k, 1)


def of_double_series(near: Any, atom: Any, order: int) -> Truncated:
    terms, sides = Terms(near.field, {atom: near.field.one}), (atom.first, atom.second)
    entries = [
        *atom.first.entries(),
        *(x for row in atom.coupling for x in row.values()),
        *atom.second.entries(),
    ]
    _require_powers(near, entries, order)
    if any(near.exact.leading(x)[0] < 0 for x in entries) or any(
        _is_slow(near, f.matrix) for f in sides
    ):
        raise NoExactForm("the series of a double sum is not known where a run grows without bound")
    try:
        return near.taylor(terms, order, NoExactForm(_HIDDEN))
    except NoExactForm:
        near.shortfall = "at an edge, only the limit of a double sum is known"
        return _continuous(near, terms, entries)
