"""Giving values to a model's parameters. Rounded values merge states only where the formulas allow it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm.algebra.fields import Scalar
from exactcm.algebra.rounded import Rough
from exactcm.algebra.rounded_values import RoundedSubstitution
from exactcm.errors import InvalidModel, Undefined
from exactcm.models.building import edge_name, edge_names, from_edges
from exactcm.models.entries import distribution, shown
from exactcm.models.model import Model
from exactcm.models.near_formulas import are_rounding, gaps, with_formulas_merged
from exactcm.models.near_lumping import RoughRow
from exactcm.models.rounding import Unmerged, settled

_TIED = "Values that were tied but for the rounding of floats were made exactly so."


def substituted(model: Model, values: Mapping[str, Any]) -> Model:
    """The model at other parameter values. Refused if an entry leaves [0, 1] or has a pole there."""
    result = _substituted(model, RoundedSubstitution(model.field, values, model.blur))
    if not model.is_pooled:
        return result
    if result.rounding != model.rounding:
        # Only the floats that are given now are known to be off on their own.
        plain = replace(model, errors=None, blur=0.0)
        trusted = _substituted(plain, RoundedSubstitution(model.field, values))
        if result.lumped.size < trusted.lumped.size or trusted.rounding == model.rounding:
            raise Unmerged.in_a_copy()
    return replace(result, is_pooled=True)


def _substituted(model: Model, substitution: RoundedSubstitution) -> Model:
    field = substitution.target
    images: dict[Scalar, Rough] = {}
    rows: list[RoughRow] = [{} for _ in model.states]
    cancelled = set()
    for i, j, x, probability in model.edges():
        if probability not in images:
            try:
                images[probability] = image = substitution(probability)
                valid = 0 <= (field.number(image.value) or 0) <= 1 + mpq(image.error)
                fault = "" if valid else f"{shown(field, image.value)}, outside [0, 1]"
            except ZeroDivisionError as error:
                fault = (
                    f"undefined: {error if isinstance(error, Undefined) else 'it divides by zero'}"
                )
            if fault:
                name = edge_name(model.states, model.alphabet, i, j, x)
                raise InvalidModel(f"{name}, {shown(model.field, probability)}, would be {fault}")
        if image := images[probability]:
            rows[i][j, x] = (
                image.moved(0, model.errors.get((i, j, x), 0)) if model.errors else image
            )
        elif image.error:
            cancelled.add(i)
    names = edge_names(model.states, model.alphabet)
    for i in cancelled:
        rows[i] = distribution(field, model.states, i, rows[i], names, normalize=True)
    notes = [model.rounding] if model.rounding else []
    result = settled(field, model.states, model.alphabet, rows, notes)
    if substitution.blurs_formulas and (
        near := with_formulas_merged(model, substitution, rows, len(set(result.lumping)))
    ):
        return settled(field, model.states, model.alphabet, near[0], notes + near[1])
    if substitution.blurs_irrationals and (
        merged := _merged_in_floats(model, result, substitution)
    ):
        return merged
    if substitution.is_tied and not result.rounding and result.lumped.size < model.lumped.size:
        return replace(result, rounding=_TIED)
    if result.rounding == model.rounding or result.states is not model.states:
        return result
    if are_rounding(model, gaps(model, result.lumping), [substitution]):
        return result
    exact = [
        {key: Rough(entry.value, blur=entry.blur) for key, entry in row.items()} for row in rows
    ]
    return settled(field, model.states, model.alphabet, exact, notes)


def _merged_in_floats(
    model: Model, exact: Model, substitution: RoundedSubstitution
) -> Model | None:
    """The model in floats, if only their rounding keeps some states of the exact one apart."""
    kind: Any = substitution.float_type
    edges = [
        (exact.states[i], exact.states[j], exact.alphabet[x], kind(float(p)))
        for i, j, x, p in exact.edges()
    ]
    if min(p for *_, p in edges) < np.finfo(kind).tiny:
        return None
    result = from_edges(edges, True, exact.states, exact.alphabet)
    is_smaller = len(set(result.lumping)) < len(set(exact.lumping))
    if is_smaller and list(result.states) == list(exact.states):
        with suppress(ZeroDivisionError, InvalidModel):
            if substitution.covers(formulas := gaps(model, result.lumping)):
                return result
            if model.blur and substitution.are_near_zeros(formulas):
                raise Unmerged.within_formulas()
    return None
