"""Deciding whether two models are one process.

Put the models side by side. They agree on every word exactly when the row (pi, -pi') is orthogonal
to the least subspace that holds the column of ones and is closed under every symbol's matrix.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from exactcm.algebra import invariant, sparse
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.errors import Undecided
from exactcm.models.labels import Labels
from exactcm.models.model import Model
from exactcm.models.words import Word
from exactcm.proofs.checker.certificate import Json
from exactcm.proofs.writing import Writer


class Pair(NamedTuple):
    """Two models as one block-diagonal one, transposed, so that its rows evolve as the columns do."""

    field: Field
    alphabet: Labels
    transposes: list[Matrix]
    ones: Vector
    starts: tuple[Vector, Vector]

    @staticmethod
    def of(first: Model, second: Model) -> Pair:
        field = common_field(first.field, second.field)
        alphabet, size = Labels.of(first.alphabet + second.alphabet), first.size + second.size
        transposes: list[list[Vector]] = [[{} for _ in range(size)] for _ in alphabet]
        starts = []
        for model, offset in ((first, 0), (second, first.size)):
            for i, j, x, p in model.edges():
                symbol = alphabet.position[str(model.alphabet[x])]
                transposes[symbol][j + offset][i + offset] = model.field.embed(p, field)
            starts.append(
                {i + offset: model.field.embed(p, field) for i, p in model.stationary.items()}
            )
        return Pair(
            field,
            alphabet,
            list(transposes),
            dict.fromkeys(range(size), field.one),
            (starts[0], starts[1]),
        )

    def probabilities(self) -> Iterator[tuple[Word, Scalar, Scalar]]:
        """Words that decide the question, shortest first, with their two probabilities."""
        columns: dict[Word, Vector] = {(): self.ones}
        for word in invariant.independent_words(self.field, self.ones, self.transposes):
            if word:
                columns[word] = sparse.times(columns[word[:-1]], self.transposes[word[-1]])
            first, second = (
                sparse.dot(start, columns[word], self.field.zero) for start in self.starts
            )
            yield word[::-1], first, second


def prove_models(first: Model, second: Model) -> Json:
    pair = Pair.of(first, second)
    writer = Writer(pair.field)
    claim: Json = {
        "kind": "models",
        "left": writer.model_number(first),
        "right": writer.model_number(second),
    }
    if first.is_mixture or second.is_mixture:
        claim["mixtures"] = True
    witness = {"stationary": writer.stationary()}
    difference = sparse.add([pair.starts[0], sparse.scale(pair.starts[1], -1)])
    if invariant.appears_orthogonal(pair.field, difference, pair.ones, pair.transposes):
        basis = invariant.closed_subspace(pair.field, pair.ones, pair.transposes)
        if not sparse.apply(basis, difference):
            return writer.certificate(
                claim,
                True,
                {"method": "subspace", **witness, "basis": list(map(writer.vector, basis))},
            )
    for word, a, b in pair.probabilities():
        if a != b:
            found = {
                "word": [str(pair.alphabet[x]) for x in word],
                "sides": [writer.number(a), writer.number(b)],
            }
            return writer.certificate(claim, False, {"method": "word", **witness, **found})
    raise Undecided("the models differ, but only by multiples of the working prime")
