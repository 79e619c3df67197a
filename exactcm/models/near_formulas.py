"""Coincidences that hold at all values of the parameters that are left, once rounded floats are put in.

Formulas hold no errors, so the states are compared at trial values, where their entries are numbers.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from gmpy2 import mpq

from exactcm.algebra import sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.reading import Substitution, read
from exactcm.algebra.rounded import Rough
from exactcm.algebra.rounded_values import RoundedSubstitution
from exactcm.models.model import Model
from exactcm.models.near_lumping import NearLumping, RoughRow, summed
from exactcm.models.rates import euler_rows

#: At this value of a parameter, a difference that rounding would hide beside it stands out.
_TINY = mpq(1, 2**200)
_MERGED = "States that differed only by the rounding of floats within formulas were merged."


def gaps(model: Model, lumping: list[int]) -> set[Scalar]:
    """The formulas that are zero if the model's states can be lumped so."""
    totals: list[dict[Any, Scalar]] = [{} for _ in model.states]
    for i, j, x, p in model.edges():
        totals[i] = sparse.add([totals[i], {(lumping[j], x): p}])
    first = dict(zip(lumping, totals, strict=True))
    pairs = zip(lumping, totals, strict=True)
    return {
        gap for k, row in pairs for gap in sparse.add([row, sparse.scale(first[k], -1)]).values()
    }


def _trials(model: Model, substitution: RoundedSubstitution) -> Iterator[RoundedSubstitution]:
    """The same values, at an ordinary point of the other parameters, and then with each of those tiny."""
    generator, names = random.Random(0), substitution.target.names
    ordinary = {name: mpq(generator.randrange(2**28, 2**29), 2**31 - 1) for name in names}
    for point in (ordinary, *({**ordinary, name: _TINY} for name in names)):
        given = {name: read(x) for name, x in point.items()}
        values = {name: x.replaced(given) for name, x in substitution.values.items()}
        yield RoundedSubstitution(model.field, given | values, model.blur)


def are_rounding(model: Model, formulas: set[Scalar], moves: Iterable[RoundedSubstitution]) -> bool:
    """Whether rounding may be all of each formula. However rough p is, it is not p + 1e-9."""
    carried = sum((model.errors or {}).values())
    return all(move.may_be_zero(formula, 2, carried) for move in moves for formula in formulas)


def _at_a_trial(model: Model, trial: RoundedSubstitution) -> list[RoughRow]:
    images = {p: trial(p) for p in {p for *_, p in model.edges()}}
    rows: list[RoughRow] = [{} for _ in model.states]
    for i, j, x, p in (edge for edge in model.edges() if images[edge[3]]):
        rows[i][j, x] = images[p].moved(0, (model.errors or {}).get((i, j, x), 0))
    return rows


def _without_residues(row: RoughRow, tried: RoughRow) -> RoughRow:
    """Without what is left of a cancellation such as (1 - a - b) x, which the trial shows to be zero."""
    kept = {key: x for key, x in row.items() if key in tried}
    if len(kept) < len(row):
        key = max(kept, key=lambda key: tried[key].error)
        kept[key] = kept[key].moved(1 - sum(x.value for x in kept.values()))
    return kept


def _is_rounded(entry: Rough) -> bool:
    return bool(entry.given != entry.value)


def _lumpable(rows: list[RoughRow], lumping: list[int]) -> list[RoughRow]:
    """The rows, moved so that each has the totals of the least rounded one in its class."""
    totals = [summed(((lumping[j], x), p) for (j, x), p in row.items()) for row in rows]
    order = sorted(range(len(rows)), key=lambda i: -sum(map(_is_rounded, rows[i].values())))
    best = {lumping[i]: totals[i] for i in order}
    result = [dict(row) for row in rows]
    for row, own, number in zip(result, totals, lumping, strict=True):
        # Rounded entries come last, and so take the move.
        entries = sorted(row.items(), key=lambda item: _is_rounded(item[1]))
        for target, key in {(lumping[j], x): (j, x) for (j, x), _ in entries}.items():
            row[key] = row[key].moved(best[number][target].value - own[target].value)
    return result


def _rates(
    model: Model, substitution: RoundedSubstitution
) -> tuple[list[RoughRow], list[int]] | None:
    """The rates, and the symbol of each state at rest, if the model is I + Q dt and only dt is left."""
    field, names = model.field, substitution.target.names
    if len(names) > 1 or names[0] not in field.names or names[0] in substitution.values:
        return None
    at_rest, step = Substitution.of(field, {names[0]: 0}), field.parameter(names[0])
    rows: list[RoughRow] = [{} for _ in model.states]
    resting = []
    for i, j, x, p in model.edges():
        stays = int(i == j and at_rest(p) == 1)
        resting += [x] * stays
        number = substitution.target.constant((rate := substitution((p - stays) / step)).value)
        if number is None or (number < 0 and not stays):
            return None
        if rate:
            rows[i][j, x] = rate
    return (rows, resting) if len(resting) == model.size else None


def with_formulas_merged(
    model: Model, substitution: RoundedSubstitution, rows: list[RoughRow], classes: int
) -> tuple[list[RoughRow], list[str]] | None:
    """The rows that the substitution gave, mended, and what to say of that. None if nothing more coincides.

    As they are, the rows lump into so many classes.
    """
    target, rates = substitution.target, None
    try:
        tried = _at_a_trial(model, next(_trials(model, substitution)))
        lumping = NearLumping(tried).class_of
        is_smaller = len(set(lumping)) < classes
        edges = model.edges()
        doubts = {p for i, j, x, p in edges if (j, x) in rows[i] and (j, x) not in tried[i]}
        doubts |= gaps(model, lumping) if is_smaller else set()
        if doubts and not are_rounding(model, doubts, _trials(model, substitution)):
            return None
    except ZeroDivisionError:
        return None
    with suppress(ZeroDivisionError):
        rates = _rates(model, substitution)
    if rates:
        mended = euler_rows(target, model.states, *rates, target.parameter(target.names[0]))
        if mended[1]:
            return mended
    kept = list(map(_without_residues, rows, tried))
    if is_smaller:
        return _lumpable(kept, lumping), [_MERGED]
    return (kept, []) if doubts else None
