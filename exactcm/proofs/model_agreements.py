"""The parameter values at which two different models are one process.

The words that decide the question at generic values may not do so at special ones. So the models are
compared again wherever they agree on those words.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sparse import Vector
from exactcm.machines.process import Process
from exactcm.models.channels import is_channel
from exactcm.models.model import Model
from exactcm.proofs.model_prover import Pair
from exactcm.quantities.special.cases import Case, Region, zeros
from exactcm.quantities.special.conditions import restricted

#: A case, and whether the sides surely agree throughout it.
Agreement = tuple[Case, bool]


def valid_where(field: Field, sources: Sequence[Process]) -> tuple[Scalar, ...]:
    """What must not be negative. The edges of an output or a reversal would not tell."""
    found = [s.field.embed(x, field) for s in sources for x in s.constraints()]
    mixtures = (s.stated for s in sources if s.stated.is_mixture)
    found += [m.field.embed(x, field) for m in mixtures for x in m.stationary.values()]
    return tuple(x for x in dict.fromkeys(found) if field.number(x) is None)


def falls_apart(model: Model) -> bool:
    return len(model.closed_classes) > 1 and not model.is_mixture


def _model_in(case: Case, model: Model, source: Process) -> Model | None:
    """The model at those values, or None if it is no single process there."""
    special = restricted(source, case)
    if not isinstance(special, Process):
        return None
    if not is_channel(source.model) and source.model is not model:
        return None if falls_apart(special.stated) else special.stated
    move = Substitution.of(model.field, case.assignment)
    moved = model.mapped(move, move.target)
    if model.is_mixture:
        return replace(moved, known_stationary=sparse.mapped(model.stationary, move))
    return None if falls_apart(moved) else moved


def _difference_on(pair: Pair, equation: Scalar) -> Scalar:
    """A difference of two probabilities that an irreducible polynomial does not divide, or else zero.

    This closes the space of columns as at generic values, with the multiples of that polynomial as zero.
    """

    def remainder(column: Vector) -> Vector:
        return {i: x for i, x in column.items() if x.numerator % equation.numerator}

    ours, theirs = pair.starts()
    difference, clock = sparse.add([ours, sparse.scale(theirs, -1)]), budget.Clock("listing words")
    pending, basis = [pair.ones], dict[int, Vector]()
    for column in pending:
        rest = remainder(column)
        for pivot, row in basis.items():
            clock.check()
            if pivot in rest:
                rest = remainder(sparse.add([rest, sparse.scale(row, -rest[pivot] / row[pivot])]))
        if rest:
            if remainder({0: (gap := sparse.dot(difference, column, pair.field.zero))}):
                return gap
            basis[min(rest)] = rest
            pending += [sparse.times(column, matrix) for matrix in pair.transposes]
    return pair.field.zero


def _is_defined_on(pair: Pair, equation: Scalar) -> bool:
    vectors = (*pair.starts(), *(row for matrix in pair.transposes for row in matrix))
    return all(x.denominator % equation.numerator for row in vectors for x in row.values())


def where_one_process(models: Sequence[Model], sources: Sequence[Process]) -> Iterator[Agreement]:
    """For two models in one field, and the processes or channels that they stand for."""
    field = models[0].field
    queue: list[tuple[Region, list[Scalar]]] = [(Region(field, valid_where(field, sources)), [])]
    seen = set()
    for region, known in queue:
        first, second = (_model_in(region.case(), *x) for x in zip(models, sources, strict=True))
        if not first or not second:
            continue
        pair = Pair.of(first, second, region.field)
        system = [*known, *(a - b for _, a, b in pair.probabilities())]
        if not any(system):
            yield region.case(), True
            continue
        for part, unsolved in zeros(region, system, with_edges=True):
            if part.values != region.values:
                if (key := frozenset(part.case().values)) not in seen:
                    seen.add(key)
                    queue.append((part, []))
            elif (
                known
                or unsolved[1:]
                or part.field.has_irrationals
                or not _is_defined_on(pair, unsolved[0])
            ):
                yield part.case(unsolved), False
            elif gap := _difference_on(pair, unsolved[0]):
                queue.append((part, [*unsolved, gap]))
            else:
                yield part.case(unsolved), True
