"""Measures of a process that are sums over other processes: the factors of a product, or components."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any

from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.errors import Indeterminate, NoExactForm
from exactcm.machines.process import Process
from exactcm.quantities.infinity import Infinity, infinite_part
from exactcm.quantities.sources import borders
from exactcm.quantities.terms import Terms, total


def weighted_sum(
    field: Field,
    processes: Iterable[tuple[Scalar, Process]],
    measure: Callable[..., Terms],
    *arguments: Any,
) -> Terms:
    """The sum of each positive weight times the measure of its process, in a field that has all parameters."""
    from exactcm.quantities.calculus.lifted_guards import lifted  # most runs never need it

    parts, guards, signs = [], [], set()
    for weight, process in processes:
        terms = measure(process, *arguments)
        guards += lifted(
            terms.guards, borders(process), Substitution.embedding(process.field, field)
        )
        if infinite := infinite_part(terms):
            signs.add(infinite[1] == 1)
        else:
            parts.append(replace(terms, guards=()).embedded(field).scaled(weight))
    if len(signs) > 1:
        raise Indeterminate("the measure is infinite in two components, with opposite signs")
    if signs:
        return Infinity().terms(field).scaled(field(1 if True in signs else -1)).guarded(*guards)
    return total(field, parts).collected().guarded(*guards)


def additive(measure: Callable[..., Terms]) -> Callable[..., Terms]:
    """A measure that adds over independent processes.

    A product's own formula comes first, since a certificate can tie that to its model.
    """

    @wraps(measure)
    def found(process: Process, *arguments: Any) -> Terms:
        if not process.independent_parts:
            return measure(process, *arguments)
        process.core.require_ergodic()
        with suppress(NoExactForm):
            if (own := measure(process, *arguments)).narrows_freely:
                return own
        field = process.field
        return weighted_sum(
            field, ((field.one, x) for x in process.independent_parts), found, *arguments
        )

    return found
