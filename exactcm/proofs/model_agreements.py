"""The parameter values at which two different models are one process.

The words that decide the question at generic values may not do so at special ones. So the models are
compared again wherever they agree on those words.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.reading import Substitution
from exactcm.errors import InvalidModel
from exactcm.models.model import Model
from exactcm.proofs.model_prover import Pair
from exactcm.quantities.special.cases import Case, Region, zeros


def models_in(case: Case, models: Sequence[Model]) -> list[Model] | None:
    """The models at those values, or None if one of them is no single process there."""
    found = []
    for model in models:
        try:
            move = Substitution.of(model.field, case.assignment)
            special = model.mapped(move, move.target)
            if len(special.closed_classes) > 1 and not model.is_mixture:
                return None
            found.append(replace(special, known_stationary=sparse.mapped(model.stationary, move)))
        except (ZeroDivisionError, InvalidModel):
            return None
    return found


def _on_all_words(pair: Pair, length: int) -> list[Scalar]:
    """The differences of the probabilities of all words up to that length."""
    ours, theirs = pair.starts()
    difference, clock = sparse.add([ours, sparse.scale(theirs, -1)]), budget.Clock("listing words")
    columns, found = [pair.ones], set()
    for _ in range(length):
        longer = (sparse.times(x, matrix) for x in columns for matrix in pair.transposes)
        columns = list({frozenset(x.items()): x for x in longer if x}.values())
        for column in columns:
            clock.check()
            found.add(sparse.dot(difference, column, pair.field.zero))
    return sorted(found, key=repr)


def where_one_process(first: Model, second: Model) -> Iterator[Case]:
    """Both are in one field."""
    field, chances = first.field, dict.fromkeys([*first.chances(), *second.chances()])
    queue = [Region(field, tuple(x for x in chances if field.number(x) is None))]
    seen = set()
    for region in queue:
        if not (models := models_in(region.case(), [first, second])):
            continue
        pair = Pair.of(*models)
        differences = [a - b for _, a, b in pair.probabilities()]
        system = [pair.field.embed(x, region.field) for x in differences]
        if not any(system):
            yield region.case()
            continue
        parts = list(zeros(region, system, with_edges=True))
        if any(unsolved and part.values == region.values for part, unsolved in parts):
            # Nothing can be put in there. But no dimension exceeds the generic one, so these words suffice.
            longer = _on_all_words(pair, len(differences) - 1)
            parts = list(zeros(region, [pair.field.embed(x, region.field) for x in longer], True))
        for part, unsolved in parts:
            if part.values == region.values:
                yield part.case(unsolved)
            elif (key := frozenset(part.case().values)) not in seen:
                seen.add(key)
                queue.append(part)
