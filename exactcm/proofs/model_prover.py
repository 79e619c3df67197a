"""Deciding whether two models are one process.

Put the models side by side. They agree on every word exactly when the row (pi, -pi') is orthogonal
to the least subspace that holds the column of ones and is closed under every symbol's matrix.
The states that can be merged give such a subspace in almost linear time, and need no stationary vector.
Those that can be merged in reverse time give another.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from exactcm.algebra import invariant, sparse
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.partition import coarsest_lumping
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.errors import Undecided
from exactcm.models.labels import Labels
from exactcm.models.model import Model, SignedModel
from exactcm.models.words import Word
from exactcm.proofs.checker.certificate import Json
from exactcm.proofs.writing import Writer


class Pair(NamedTuple):
    """Two models as one block-diagonal one, transposed, so that its rows evolve as the columns do."""

    field: Field
    alphabet: Labels
    transposes: list[Matrix]
    ones: Vector
    models: tuple[Model, Model]

    @staticmethod
    def of(first: Model, second: Model, field: Field | None = None) -> Pair:
        field = field or common_field(first.field, second.field)
        alphabet, size = Labels.of(first.alphabet + second.alphabet), first.size + second.size
        transposes: list[list[Vector]] = [[{} for _ in range(size)] for _ in alphabet]
        for model, offset in ((first, 0), (second, first.size)):
            for i, j, x, p in model.edges():
                symbol = alphabet.position[str(model.alphabet[x])]
                transposes[symbol][j + offset][i + offset] = model.field.embed(p, field)
        return Pair(
            field,
            alphabet,
            list(transposes),
            dict.fromkeys(range(size), field.one),
            (first, second),
        )

    def starts(self) -> list[Vector]:
        """The two stationary vectors."""
        return [
            {i + offset: model.field.embed(p, self.field) for i, p in model.stationary.items()}
            for model, offset in zip(self.models, (0, self.models[0].size), strict=True)
        ]

    def shared_classes(self) -> list[Vector] | None:
        """The indicators of the classes of states that can be merged, if one has states of both models.

        That makes them one process only if each has one closed class.
        """
        for model in self.models:
            model.require_ergodic()
        class_of = coarsest_lumping([sparse.transpose(m, len(m)) for m in self.transposes])
        border = self.models[0].size
        if set(class_of[:border]).isdisjoint(class_of[border:]):
            return None
        return sparse.transpose([{k: self.field.one} for k in class_of], max(class_of) + 1)

    def reverse_classes(self, difference: Vector) -> list[Vector] | None:
        """The columns that `difference` annuls on each class of the time reversal, if the ones are among them.

        The parts of that row on the classes span a closed space of rows. So the span of these columns is closed.
        """
        border = self.models[0].size
        weights = {i: x if i < border else -x for i, x in difference.items()}
        reversal = [
            [
                {i: p * weights[i] / weights[j] for i, p in column.items() if i in weights}
                for j, column in enumerate(matrix)
            ]
            for matrix in self.transposes
        ]
        class_of = coarsest_lumping(reversal)
        if sparse.add({class_of[i]: x} for i, x in difference.items()):
            return None
        last = {class_of[i]: i for i in sorted(difference)}
        basis = [{i: self.field.one} for i in self.ones]
        for i, x in difference.items():
            basis[i][last[class_of[i]]] = -x / difference[last[class_of[i]]]
        return [row for i, row in enumerate(basis) if last.get(class_of[i]) != i]

    def closed_basis(self, difference: Vector) -> list[Vector] | None:
        """The least closed subspace with the ones, if `difference` annuls it."""
        if not invariant.appears_orthogonal(self.field, difference, self.ones, self.transposes):
            return None
        basis = invariant.closed_subspace(self.field, self.ones, self.transposes)
        return None if sparse.apply(basis, difference) else basis

    def probabilities(self) -> Iterator[tuple[Word, Scalar, Scalar]]:
        """Words that decide the question, shortest first, with their two probabilities."""
        columns: dict[Word, Vector] = {(): self.ones}
        starts = self.starts()
        for word in invariant.independent_words(self.field, self.ones, self.transposes):
            if word:
                columns[word] = sparse.times(columns[word[:-1]], self.transposes[word[-1]])
            first, second = (sparse.dot(start, columns[word], self.field.zero) for start in starts)
            yield word[::-1], first, second


def prove_models(first: Model, second: Model) -> Json:
    pair = Pair.of(first, second)
    writer = Writer(pair.field)
    claim: Json = {
        "kind": "models",
        "left": writer.model_number(first),
        "right": writer.model_number(second),
    }
    # Classes of states say nothing of a generalised model's start, and its weights may vanish anywhere.
    has_classes = not any(isinstance(model, SignedModel) for model in pair.models)
    if first.is_mixture or second.is_mixture:
        claim["mixtures"] = True
    elif has_classes and (classes := pair.shared_classes()):
        argument = {"method": "subspace", "basis": list(map(writer.vector, classes))}
        certificate = writer.certificate(claim, True, argument)
        # Where no point makes every edge positive, there may be no stationary vectors.
        if certificate["point"] is not None:
            return certificate
    witness, (ours, theirs) = {"stationary": writer.stationary()}, pair.starts()
    difference = sparse.add([ours, sparse.scale(theirs, -1)])
    if basis := (has_classes and pair.reverse_classes(difference)) or pair.closed_basis(difference):
        argument = {"method": "subspace", **witness, "basis": list(map(writer.vector, basis))}
        return writer.certificate(claim, True, argument)
    for word, a, b in pair.probabilities():
        if a != b:
            found = {
                "word": [str(pair.alphabet[x]) for x in word],
                "sides": [writer.number(a), writer.number(b)],
            }
            argument = {"method": "word", **witness, **found}
            return writer.certificate(claim, False, argument, writer.point_that_shows(a - b))
    raise Undecided("the models differ, but only by multiples of the working prime")
