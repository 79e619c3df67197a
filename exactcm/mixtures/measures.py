"""The measures of a mixture, from those of its components.

Distinct ergodic processes give the same word different frequencies. So the whole past tells the component K,
and so does the whole future, and no two components share a causal state. Whatever is conditioned on either
is then a mean over the components, while Cμ and E also hold H[K].
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations, islice, product
from typing import Any

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Field
from exactcm.errors import NoExactForm
from exactcm.machines.process import Process
from exactcm.measures import anatomy, blocks, correlations, entropies
from exactcm.measures.parts import weighted_sum
from exactcm.mixtures import likeness
from exactcm.mixtures.process import Component, Mixed
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.infinity import infinite_part
from exactcm.quantities.special.guards import Distinct, Guard
from exactcm.quantities.special.valid_points import valid_points
from exactcm.quantities.terms import Terms, total

#: Two components are watched through this many words. With fewer, more points are solved again.
_MOST_WORDS = 12


def mean(mixed: Mixed, measure: Callable[..., Terms], *arguments: Any) -> Terms:
    """The weighted mean of a measure over the components. Merging two of them would not change it."""
    components = ((x.weight, x.process) for x in mixed.components)
    return weighted_sum(mixed.field, components, measure, *arguments)


def _plus(a: Terms, b: Terms) -> Terms:
    """a + b, where a may be infinite."""
    return a if infinite_part(a) else (a + b).collected()


def with_choice(mixed: Mixed, measure: Callable[..., Terms], *arguments: Any) -> Terms:
    """The mean plus H[K]. It drops where two components become one process."""
    return _plus(mean(mixed, measure, *arguments), mixed.memo(_choice_entropy))


def _choice_entropy(mixed: Mixed) -> Terms:
    field, guards = mixed.field, []
    clock = budget.Clock("comparing the components of a mixture")
    for a, b in combinations(mixed.components, 2):
        clock.check()
        _require_more_than_rounding(mixed, a, b)
        guards += _apart(field, a.process, b.process)
    return entropy(field, [x.weight for x in mixed.components]).guarded(*guards)


def _apart(field: Field, a: Process, b: Process) -> list[Guard]:
    """Guards for the values of the parameters at which the two may become one process.

    None is needed if some word tells them apart wherever all edges are positive.
    """
    if not a.field.names and not b.field.names:
        return []
    found = []
    for _, x, y in islice(likeness.differences(field, a, b), _MOST_WORDS):
        if not x or not y or field.number(x - y) is not None:
            return []
        found.append((x, y))
    return [Distinct(tuple(zip(*found, strict=True)))]


def _require_more_than_rounding(mixed: Mixed, first: Component, second: Component) -> None:
    """Refuse two components that may differ by rounding alone. With parameters, one valid point is tried."""
    field, a, b = mixed.field, first.process, second.process
    if not any(x.model.is_rough for x in (a, b)):
        return
    if a.field.names or b.field.names:
        if (at := next(valid_points(field, list(mixed.constraints())), None)) is None:
            return
        point = dict(zip(field.names, map(at.target.constant, at.images), strict=True))
        a, b = (x.substituted(point) if x.field.names else x for x in (a, b))
    if likeness.rounding_gap(a, b):
        raise NoExactForm(
            f"components {first.number} and {second.number} may differ only by the rounding of floats, and "
            "this measure jumps where they are one process; give that process once, or give fractions"
        )


def with_doubt(mixed: Mixed, measure: Callable[..., Terms]) -> Terms:
    """The mean, plus the sum over L of H[K | L symbols]. That is derived where it has finitely many terms."""
    model, field = mixed.model, mixed.field
    owner = [number for number, _ in model.states]
    clock = budget.Clock("following the doubt about the component")
    budget.require("length", model.size**2, "the number of pairs of states")
    # The pairs of states of two components in which one word of each length can end.
    pairs = {(i, j) for i, j in combinations(range(model.size), 2) if owner[i] != owner[j]}
    while pairs:
        clock.check()
        later = {x for i, j in pairs for m in model.matrices for x in product(m[i], m[j])}
        if later == pairs:
            raise NoExactForm(
                "this measure of a mixture is derived only if no two components share words of every length"
            )
        pairs = later
    parts, rows = [], [model.stationary]
    while rows:
        budget.require("states", len(rows), "listing the words that components share")
        shared, rows = rows, []
        for row in shared:
            clock.check()
            if len(masses := sparse.add({owner[i]: p} for i, p in row.items())) > 1:
                mass = model.mass(masses)
                parts.append(entropy(field, [p / mass for p in masses.values()], mass))
                rows += [sparse.times(row, matrix) for matrix in model.matrices]
    return _plus(mean(mixed, measure), total(field, parts))


def block_entropy(mixed: Mixed, length: int) -> Terms:
    if len(mixed.components) == 1:
        return mean(mixed, blocks.block_entropy, length)
    return blocks.exact_block_entropy(mixed.words, length, is_brief=False)


def entropy_gain(mixed: Mixed, length: int) -> Terms:
    return (block_entropy(mixed, length + 1) - block_entropy(mixed, length)).collected()


def excess_entropy_estimate(mixed: Mixed, length: int) -> Terms:
    rate = mean(mixed, entropies.entropy_rate)
    return (block_entropy(mixed, length) - rate.scaled(mixed.field(length))).collected()


def mutual_information(mixed: Mixed, lag: int) -> Terms:
    return blocks.mutual_information(mixed.words, lag)


def autocorrelation(mixed: Mixed, *arguments: Any) -> Any:
    return correlations.autocorrelation(mixed.words, *arguments)


def _rho_mu(mixed: Mixed) -> Terms:
    return block_entropy(mixed, 1) - mean(mixed, entropies.entropy_rate)


def anatomy_part(mixed: Mixed, name: str) -> Terms:
    """bμ and rμ are conditioned on the past. The others follow from them, H(1) and E."""
    if name in ("b_mu", "r_mu"):
        return mean(mixed, getattr(anatomy, name))
    terms = _rho_mu(mixed)
    if name == "q_mu":
        terms -= mean(mixed, anatomy.b_mu)
    if name == "sigma_mu":
        terms = with_choice(mixed, entropies.excess_entropy) - terms
    return terms.collected()
