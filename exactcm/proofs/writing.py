"""Writing the parts of a certificate as JSON values. docs/certificates.md describes them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from exactcm.algebra.expressions import formula_text
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.functions import as_text
from exactcm.algebra.parsing import identifiers
from exactcm.algebra.reading import Substitution, formulas_of
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.errors import Undecided
from exactcm.machines.sequence_terms import Impulse, Leaf, Monomial, Words
from exactcm.models.model import Model, SignedModel
from exactcm.models.words import Pattern
from exactcm.proofs.checker.certificate import (
    FORMAT,
    VERSION,
    ClaimSide,
    FamilyWeights,
    GivenSum,
    Json,
    NamedMeasure,
    PresentationWitness,
    ProcessWitness,
)
from exactcm.proofs.points import edge_probabilities
from exactcm.quantities.special.valid_points import differs_at, may_fold, valid_points
from exactcm.quantities.terms import Terms


class Writer:
    """Numbers become strings for the package's own parser, so their size is no concern of JSON's."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.identifiers = identifiers(field.names)
        self.models: list[Model] = []
        self._witnesses: dict[int, ProcessWitness] = {}

    def number(self, value: Scalar, source: Field | None = None) -> str:
        source = source or self.field
        return formula_text(
            self.field, source.embed(source.one * value, self.field), self.identifiers
        )

    def vector(self, vector: Vector, source: Field | None = None) -> list[Any]:
        return [[index, self.number(value, source)] for index, value in sorted(vector.items())]

    def matrix_sequence(self, f: CFinite) -> Json:
        matrix = [self.vector(row, f.field) for row in f.matrix]
        return {
            "row": self.vector(f.row, f.field),
            "matrix": matrix,
            "column": self.vector(f.column, f.field),
        }

    def model_number(self, model: Model) -> int:
        if model not in self.models:
            self.models.append(model)
        return self.models.index(model)

    def witnessed(self, model: Model, witness: ProcessWitness) -> int:
        """The number of a model that comes with what its measures need, in the writer's field."""
        number = self.model_number(model)
        self._witnesses[number] = witness
        return number

    def model(self, model: Model) -> Json:
        return {
            "states": list(model.states.position),
            "alphabet": list(model.alphabet.position),
            "edges": [[i, j, x, self.number(p, model.field)] for i, j, x, p in model.edges()],
            **(
                {"start": self.vector(model.stationary, model.field)}
                if isinstance(model, SignedModel)
                else {}
            ),
        }

    def stationary(self) -> list[Any]:
        return [self.vector(model.stationary, model.field) for model in self.models]

    @staticmethod
    def pattern(pattern: Pattern) -> list[list[int]]:
        return [list(part) for part in pattern]

    def expression(self, expression: Iterable[Leaf | FamilyWeights | str]) -> list[Any]:
        items: list[Any] = []
        for item in expression:
            if isinstance(item, str):
                items.append(item)
            elif isinstance(item, Words):
                model = item.process and self.model_number(item.process.model)
                items.append(
                    {
                        "kind": "words",
                        "model": model,
                        "pattern": self.pattern(item.pattern),
                        "reversed": item.reversed,
                    }
                )
            elif isinstance(item, Monomial):
                coefficient, ratio = (
                    self.number(x, item.field) for x in (item.coefficient, item.ratio)
                )
                items.append(
                    {
                        "kind": "monomial",
                        "coefficient": coefficient,
                        "ratio": ratio,
                        "degree": item.degree,
                    }
                )
            elif isinstance(item, Impulse):
                items.append({"kind": "impulse", "at": item.at})
            elif isinstance(item, FamilyWeights):
                family: Json = {"model": item.model, "reversed": item.reversed, "start": item.start}
                family |= {
                    "pattern": self.pattern(item.pattern),
                    **self.matrix_sequence(item.value),
                }
                items.append({"kind": "weights", **family})
            else:
                items.append({"kind": "matrix", **self.matrix_sequence(item.sequence())})
        return items

    def terms(self, terms: Terms) -> Json:
        atoms = terms.atoms.items()
        return {
            "constant": self.number(terms.constant),
            "atoms": [
                {"kind": a.kind, "times": self.number(c), **a.written(self)} for a, c in atoms
            ],
        }

    def sides(self, sides: Iterable[ClaimSide], numbers: Mapping[int, int]) -> Json:
        """The left and the right of a claim. `numbers` gives the place here of each measure's model."""
        return {
            key: {
                "constant": self.number(constant),
                "parts": [{"times": self.number(c), **self._part(x, numbers)} for c, x in parts],
            }
            for key, (constant, parts) in zip(("left", "right"), sides, strict=True)
        }

    def beside_edges(self, positive: Iterable[Scalar]) -> list[str]:
        """The conditions of a region that the models written so far do not state."""
        edges = set(edge_probabilities(self.field, self.models))
        return [self.number(x) for x in positive if x not in edges]

    def _part(self, part: NamedMeasure | GivenSum, numbers: Mapping[int, int]) -> Json:
        if isinstance(part, GivenSum):
            return {"kind": "formula" if part.is_formula else "stated", **self.terms(part.terms)}
        fields = part._replace(model=numbers[part.model])._asdict()
        return {"kind": "measure", **{k: x for k, x in fields.items() if x is not None}}

    def _presentation(self, witness: PresentationWitness) -> Json:
        anchors = [
            {
                "weight": self.number(weight),
                "exits": [[list(word), target] for word, target in exits.items()],
                "block": list(block),
                **({"visits": self.vector(visits)} if visits else {}),
            }
            for weight, exits, block, visits in witness.anchors
        ]
        return {
            "hidden": witness.hidden,
            "history": list(witness.history),
            "anchors": anchors,
            "separating": witness.separating and list(map(list, witness.separating)),
        }

    def _process(self, witness: ProcessWitness) -> Json:
        return {
            "stationary": self.vector(witness.stationary),
            "observables": [
                basis and list(map(self.vector, basis)) for basis in witness.observables
            ],
            "presentations": [own and self._presentation(own) for own in witness.presentations],
            "mixed": [
                {
                    "name": name,
                    "reversed": reverse,
                    **self._presentation(own),
                    "arrivals": list(map(self.vector, arrivals)),
                }
                for (name, reverse), (own, arrivals) in witness.mixed.items()
            ],
        }

    def _irrationals(self) -> list[str]:
        names = dict(zip(self.field.names, self.identifiers, strict=True))
        return sorted({as_text(formula, names) for formula in formulas_of(self.field)})

    def point_that_shows(self, difference: Scalar) -> Substitution | None:
        """A valid point near which the sides of a refuted claim differ, if any point is valid."""
        field, move = self.field, None
        for move in valid_points(field, edge_probabilities(field, self.models)):
            if differs_at(field, difference, list(map(move.target.constant, move.images))):
                return move
        if move or may_fold(field):
            raise Undecided("the formulas differ, but no valid point was found at which they do")
        return None

    def certificate(
        self, claim: Json, holds: bool, argument: Json, at_point: Substitution | None = None
    ) -> Json:
        """Unless a point is given, one is sought at which every edge of the models is positive."""
        at_point = at_point or next(
            valid_points(self.field, edge_probabilities(self.field, self.models)), None
        )
        witnesses = map(self._witnesses.get, range(len(self.models)))
        return {
            "format": FORMAT,
            "version": VERSION,
            "parameters": dict(zip(self.identifiers, self.field.names, strict=True)),
            **({"irrationals": self._irrationals()} if self.field.has_irrationals else {}),
            "point": at_point and [str(at_point.target.constant(x)) for x in at_point.images],
            "models": [self.model(model) for model in self.models],
            "processes": [witness and self._process(witness) for witness in witnesses],
            "claim": claim,
            "holds": holds,
            "argument": argument,
        }
