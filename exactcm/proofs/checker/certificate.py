"""The parts of a certificate, as objects. docs/certificates.md describes their JSON."""

from __future__ import annotations

from typing import Any, NamedTuple

from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.models.model import Model, SignedModel
from exactcm.models.words import Pattern, Word
from exactcm.quantities.special.valid_points import differs_at, may_fold
from exactcm.quantities.terms import Terms

FORMAT = "exactcm-proof"
VERSION = 2
#: The most leaves and operators in an expression in n.
MOST_ITEMS = 1_200

Json = dict[str, Any]


class Probabilities(NamedTuple):
    """The words of a pattern in a numbered model, or in any process if `model` is None."""

    model: int | None
    pattern: Pattern
    reversed: bool


class FamilyWeights(NamedTuple):
    """From n = start on, the weight of the causal state after history n. It is said to be `value`."""

    value: CFinite
    model: int
    reversed: bool
    pattern: Pattern
    start: int


class NamedMeasure(NamedTuple):
    """A measure of a numbered model, or of its time reversal. Some take a length."""

    name: str
    model: int
    reversed: bool
    length: int | None = None


class GivenSum(NamedTuple):
    """Terms that are taken as they stand: a user's formula, or a measure with no checked derivation."""

    terms: Terms
    is_formula: bool


class ClaimSide(NamedTuple):
    """A constant plus multiples of measures and sums."""

    constant: Scalar
    parts: list[tuple[Scalar, NamedMeasure | GivenSum]]


class AnchorWitness(NamedTuple):
    """A state, its weight, and the words that lead from it to the next anchors.

    With a block, each of those words may follow any number of blocks, and `visits` is the sum over n
    of the beliefs after block^n, each times its probability.
    """

    weight: Scalar
    exits: dict[Word, int]
    block: Word
    visits: Vector


class PresentationWitness(NamedTuple):
    """Anchor 0 follows `history`, from the `hidden` states or, with None, from the stationary vector."""

    hidden: list[int] | None
    history: Word
    anchors: list[AnchorWitness]
    #: Words that tell the states apart, if they are said to be the causal states.
    separating: list[Word] | None


class MixedWitness(NamedTuple):
    """The beliefs that follow the stationary vector, and the discounted arrivals at their anchors."""

    presentation: PresentationWitness
    arrivals: list[Vector]


class ProcessWitness(NamedTuple):
    """What the prover found for one model. Each pair is for forward time and then for reverse time."""

    stationary: Vector
    observables: list[Matrix | None]
    presentations: list[PresentationWitness | None]
    #: By the name of the measure that sums over them, and its direction.
    mixed: dict[tuple[str, bool], MixedWitness]


class Certificate(NamedTuple):
    """The JSON's own fields, with numbers, models and expressions as objects."""

    field: Field
    models: list[Model]
    claim: dict[str, Any]
    holds: bool
    argument: dict[str, Any]
    processes: list[ProcessWitness | None]
    #: Parameter values inside the region of the claim, which show that it is not empty.
    point: tuple[mpq, ...] | None

    @property
    def at_point(self) -> Substitution:
        return Substitution.at(self.field, self.point or ())

    def is_nonzero(self, value: Scalar) -> bool:
        """Whether it differs from zero in the region of the claim."""
        if self.point is None:
            return bool(value) and not may_fold(self.field)
        return bool(value) and differs_at(self.field, value, self.point)

    @property
    def chances(self) -> list[Scalar]:
        """The probabilities that the models hold."""
        return [p for model in self.models for p in model.chances()]

    @property
    def is_signed(self) -> bool:
        return any(isinstance(model, SignedModel) for model in self.models)

    @property
    def parts(self) -> list[NamedMeasure | GivenSum]:
        """What stands on either side of a claim about quantities."""
        return [part for side in ("left", "right") for _, part in self.claim[side].parts]

    @property
    def sums(self) -> list[GivenSum]:
        return [part for part in self.parts if isinstance(part, GivenSum)]
