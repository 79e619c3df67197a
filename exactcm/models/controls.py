"""Keeping the rounding of one model from hiding real differences in what is made from several.

The entries of a product get the errors of both factors, as if each were off on its own. In truth they are
off together, so two that differ by less than their errors may still surely differ. A control shows this:
the same construction from models that were moved far beyond their errors. That ends every coincidence, so
whatever still merges there is a real difference.

A copy of a combination has its errors, but not its parts. It has no control, so it refuses a merger.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from itertools import pairwise

from gmpy2 import mpq

from exactcm.algebra.rounded import Rough
from exactcm.models.model import Model
from exactcm.models.near_lumping import RoughRow
from exactcm.models.rounding import Unmerged, rough_rows, slack_of, with_errors

#: The parts of the errors that are tried in turn.
_SHARES = (1 / 16, 1 / 1024, 1e-9, 0.0)
#: A control moves each rounded entry by up to this part of itself.
_MOVE = mpq(1, 8)
#: Its errors are this many times larger, so that it also merges what is only just within them.
_MARGIN = 16

#: From a model to one within its rounding in which more states merge, if there is one.
FindsMergers = Callable[[Model], Model | None]


def _move(row: RoughRow, generator: random.Random) -> None:
    """Shift some weight among the rounded entries."""
    keys = [key for key, entry in row.items() if entry.error]
    for first, second in pairwise(keys):
        a, b = row[first], row[second]
        step = a.value * b.value / (a.value + b.value) * _MOVE * generator.getrandbits(30) / 2**30
        row[first], row[second] = Rough(a.value + step, a.error), Rough(b.value - step, b.error)


def varied(model: Model, share: float, is_control: bool) -> Model:
    """The model with that share of its errors."""
    if not model.is_rough or (share == 1 and not is_control):
        return model
    if model.is_pooled and share < 1:
        raise Unmerged.in_a_copy()
    notes = [model.rounding] if model.rounding and not is_control else []
    # Lumped first, since the move would part states that are alike.
    model = model.lumped if is_control else model
    rows, generator = rough_rows(model), random.Random(model.size)
    for row in rows if is_control and not model.is_pooled else ():
        _move(row, generator)
    share *= _MARGIN if is_control else 1
    rows = [
        {key: Rough(p.value, p.error * share, blur=p.blur) for key, p in row.items()}
        for row in rows
    ]
    slack = min(slack_of(model.field, rows), model.slack * share)
    return with_errors(model.field, model.states, model.alphabet, rows, notes, slack)


def trusted_share(
    make: Callable[[float, bool], Model], merging: FindsMergers = lambda _: None
) -> float:
    """The largest share of the errors that hides no real difference. `make` takes the arguments of `varied`."""

    def merged(share: float, is_control: bool) -> Model | None:
        model = make(share, is_control)
        try:
            return merging(model) or (model if model.rounding else None)
        except Unmerged:
            return model

    if not (control := merged(1, True)):
        return 1
    share = next(x for x in _SHARES if not x or not merged(x, True))
    found = merged(1, False)
    # With fewer states than the control, it holds coincidences too, and those must still be seen.
    if found and found.lumped.size < control.lumped.size and not merged(share, False):
        raise Unmerged.of("causal")
    return share
