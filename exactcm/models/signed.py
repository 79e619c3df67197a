"""Generalised models: P(w) = start M_w final, where entries may be negative.

Only linear algebra may see these matrices. Whatever reasons about supports or cones needs a `Model`
with no negative entry.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exactcm import budget
from exactcm.algebra import invariant, sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import Reading, Substitution, field_for, read
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.caching import Caching, cached
from exactcm.errors import InvalidInput, InvalidModel, NotErgodic, TooLarge
from exactcm.models import building, groups
from exactcm.models.entries import Entries, shown
from exactcm.models.labels import Labels
from exactcm.models.matrices import Grid, items, layers
from exactcm.models.model import Model, SignedModel
from exactcm.models.words import Word, word_text

ASSUMPTION = "It is assumed that no word of the generalised model has a negative probability."


def null_space(field: Field, rows: Matrix, width: int) -> list[Vector]:
    """A basis of the columns that all these rows annihilate."""
    table = sparse.to_table(list(filter(None, rows)), width, field.zero)
    pivots = {min(row): row for row in sparse.from_table(field.echelon(table))}
    return [
        {i: -row[free] for i, row in pivots.items() if free in row} | {free: field.one}
        for free in range(width)
        if free not in pivots
    ]


def eigenvectors(field: Field, matrix: Matrix, value: Scalar) -> list[Vector]:
    """A basis of the columns with that eigenvalue."""
    lowered = [sparse.add([row, {i: -value}]) for i, row in enumerate(matrix)]
    return null_space(field, lowered, len(matrix))


def in_floats(matrix: Matrix, width: int) -> np.ndarray:
    try:
        return np.array([[float(row.get(j, 0)) for j in range(width)] for row in matrix])
    except OverflowError:
        raise TooLarge("a number of the generalised model is too large for a float") from None


def _are_rounded(readings: Iterable[Reading]) -> bool:
    return any(x.is_computed for reading in readings for _, x in reading.floats)


@dataclass(frozen=True, eq=False)
class QuasiModel(Caching):
    """The matrices and vectors of a generalised model, in the coordinates in which they were given."""

    field: Field
    states: Labels
    alphabet: Labels
    matrices: tuple[Matrix, ...]
    #: None stands for the eigenvector.
    given_start: Vector | None
    given_final: Vector | None
    is_rounded: bool = False

    @property
    def size(self) -> int:
        return len(self.states)

    @cached
    def unchanged(self) -> SignedModel:
        """The matrices as they are, for products alone: their rows need not sum to one."""
        return SignedModel(self.field, self.states, self.alphabet, self.matrices)

    @property
    def total(self) -> Matrix:
        return self.unchanged.chain

    def transposed(self) -> QuasiModel:
        """The time reversal."""
        matrices, (start, final) = tuple(self.unchanged.transposes), self.ends
        return replace(self, matrices=matrices, given_start=final, given_final=start)

    def _eigenvector(self, matrix: Matrix) -> Vector:
        found = eigenvectors(self.field, matrix, self.field.one)
        if len(found) > 1:
            raise InvalidModel(
                f"the summed matrices have {len(found)} independent eigenvectors at the eigenvalue 1, "
                "so they do not fix one process; give both start and final"
            )
        if not found:
            hint = ""
            if not self.field.names:
                largest = np.abs(np.linalg.eigvals(in_floats(matrix, self.size))).max()
                hint = f"; the largest modulus of an eigenvalue is about {largest:.12g}"
            hint += ". Floats are taken as exact, so give fractions or formulas" * self.is_rounded
            raise InvalidModel(f"1 is not an eigenvalue of the summed matrices{hint}")
        return sparse.scale(found[0], 1 / found[0][min(found[0])])

    @cached
    def ends(self) -> tuple[Vector, Vector]:
        """Start and final, checked to make the words of each length sum to one, at any time."""
        field, start, final = self.field, self.given_start, self.given_final
        if final is not None and sparse.apply(self.total, final) != final:
            raise InvalidModel(
                "final does not normalise the model: the summed matrices times final must be final"
            )
        if start is not None and sparse.times(start, self.total) != start:
            raise InvalidModel(
                "start is not stationary: start times the summed matrices must be start. Leave it out "
                "for the stationary process; belief and beliefs take any start"
            )
        if final is None:
            final = self._eigenvector(self.total)
        if start is None:
            start = self._eigenvector(sparse.transpose(self.total, self.size))
        mass = sparse.dot(start, final, field.zero)
        if mass and self.given_start is None:
            return sparse.scale(start, 1 / mass), final
        if mass and self.given_final is None:
            return start, sparse.scale(final, 1 / mass)
        if mass != 1:
            is_default = self.given_start is None and self.given_final is None
            raise InvalidModel(
                f"start times final is the probability of the empty word, and is {shown(field, mass)}, "
                f"not 1{': the eigenvalue 1 of the summed matrices is not simple' * is_default}"
            )
        return start, final

    @cached
    def signed(self) -> SignedModel:
        return signed_model(self.field, self.alphabet, self.ends[0], self.matrices, self.ends[1])

    @cached
    def reduced(self) -> SignedModel:
        """In the fewest dimensions, where rows that predict alike are equal."""
        start, final = self.ends
        smallest = invariant.minimal_representation(self.field, start, self.matrices, final)
        model = signed_model(self.field, self.alphabet, *smallest)
        if len(eigenvectors(self.field, model.chain, self.field.one)) > 1:
            raise NotErgodic(
                "the eigenvalue 1 is not simple even in the fewest dimensions, so start mixes several "
                "processes; give the start of one"
            )
        return model

    def substituted(self, values: Mapping[str, Any]) -> QuasiModel:
        move = Substitution.of(self.field, values)
        domain = [groups.Requirement(name, x) for x, name in self.field.domain.items()]
        groups.substituted(domain, self.field, values)
        try:
            matrices = tuple([sparse.mapped(row, move) for row in m] for m in self.matrices)
            start, final = (
                v and sparse.mapped(v, move) for v in (self.given_start, self.given_final)
            )
        except ZeroDivisionError:
            raise InvalidModel("an entry of the generalised model would be undefined") from None
        is_rounded = self.is_rounded or _are_rounded(map(read, values.values()))
        return QuasiModel(
            move.target, self.states, self.alphabet, matrices, start, final, is_rounded
        )

    def with_start(self, start: Any) -> tuple[QuasiModel, Vector]:
        """The row of any start, with the model in a field that holds it."""
        if start is None:
            return self, self.ends[0]
        readings = _vector(start, "start", self.states)
        field = field_for(readings, self.field)

        def moved(vector: Vector) -> Vector:
            return sparse.mapped(vector, lambda x: self.field.embed(x, field))

        matrices = tuple(list(map(moved, matrix)) for matrix in self.matrices)
        first, final = map(moved, self.ends)
        wider = replace(self, field=field, matrices=matrices, given_start=first, given_final=final)
        [row] = sparse.from_table([[x.value(field) for x in readings]])
        if (mass := sparse.dot(row, final, field.zero)) != 1:
            raise InvalidModel(f"start times final must be 1, and is {shown(field, mass)}")
        return wider, row


def signed_model(
    field: Field, alphabet: Labels, start: Vector, matrices: Sequence[Matrix], final: Vector
) -> SignedModel:
    """The same word probabilities, in coordinates in which `final` is all ones."""
    size, pivot = len(matrices[0]), min(final, key=lambda i: field.size(final[i]))
    basis = [
        {i: 1 / final[i]} if i in final else {i: field.one, pivot: 1 / final[pivot]}
        for i in range(size)
    ]
    inverse = [
        {i: final[i]} if i in final else {i: field.one, pivot: -field.one} for i in range(size)
    ]
    changed = tuple(sparse.product(sparse.product(basis, m), inverse) for m in matrices)
    row = sparse.times(start, inverse)
    return SignedModel(field, Labels(range(size)), alphabet, changed, known_stationary=row)


def transposed(model: SignedModel) -> SignedModel:
    """The time reversal."""
    return signed_model(model.field, model.alphabet, model.ones, model.transposes, model.stationary)


def checked(
    model: Model | QuasiModel, word: Word, probability: Scalar, start: Vector | None = None
) -> Scalar:
    """The probability of a word, refused if negative. If a user gave the start, the error names it."""
    if (model.field.number(probability) or 0) >= 0:
        return probability
    finding = (
        f"the word {quoted(word_text(word, model.alphabet))} "
        f"has the negative probability {shown(model.field, probability)}"
    )
    if isinstance(model, QuasiModel) and start not in (None, model.ends[0]):
        raise InvalidInput(f"this start is no belief: from it, {finding}")
    raise InvalidModel(f"the generalised model is no process: {finding}")


def _vector(values: Any, name: str, states: Labels) -> list[Reading]:
    if hasattr(values, "items"):
        given = {states.find(state, "state"): x for state, x in values.items()}
        listing = [given.get(i, 0) for i in range(len(states))]
    else:
        listing = items(np.ravel(values) if hasattr(values, "shape") else values, name)
    if len(listing) != len(states):
        raise InvalidModel(f"{name} has {len(listing)} entries, but there are {len(states)} states")
    return Entries(
        ((0, i, x) for i, x in enumerate(listing)), f"entry {{1}} of {name}".format
    ).readings


def represented(
    states: Labels,
    alphabet: Labels,
    entries: Iterable[Any],
    start: Any,
    final: Any,
    known: Any = (),
) -> QuasiModel:
    """From entries (source, (target, symbol), value)."""
    budget.require("hidden_states", 10 * len(states), "ten times the size of a generalised model")
    listing = list(entries)
    table = Entries(listing, lambda i, to: f"entry ({i}, {to[0]}) of {quoted(alphabet[to[1]])}")
    ends = [
        [] if values is None else _vector(values, name, states)
        for name, values in (("start", start), ("final", final))
    ]
    readings = [*table.readings, *ends[0], *ends[1]]
    field = field_for(readings, known)
    matrices: tuple[list[Vector], ...] = tuple([{} for _ in states] for _ in alphabet)
    for (i, (j, x), _), reading in zip(listing, table.readings, strict=False):
        matrices[x][i] = sparse.add([matrices[x][i], {j: reading.value(field)}])
    first, last = (sparse.from_table([[x.value(field) for x in v]])[0] if v else None for v in ends)
    return QuasiModel(field, states, alphabet, matrices, first, last, _are_rounded(readings))


def from_matrices(matrices: Any, start: Any, final: Any) -> QuasiModel:
    if isinstance(parts := layers(matrices), Grid):
        raise InvalidModel("a generalised model needs one matrix for each symbol")
    states, alphabet, entries = building.by_symbol(parts, None, "the matrix")
    return represented(states, alphabet, entries(False), start, final)
