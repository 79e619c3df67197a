"""The process of a generalised model. The rest of the engine sees only an ordinary model of it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from exactcm.algebra.fields import Field, Scalar
from exactcm.beliefs.signed.ellipsoids import Ellipsoid, invariant_ellipsoid
from exactcm.beliefs.signed.polytopes import ordinary_model
from exactcm.beliefs.signed.words import refuse_negative_words
from exactcm.caching import cached
from exactcm.errors import NoExactForm, TooLarge, Undecided
from exactcm.machines.process import Process
from exactcm.models.labels import Labels
from exactcm.models.model import Model
from exactcm.models.signed import ASSUMPTION, QuasiModel


class GeneralisedProcess(Process):
    """`model` has no negative entry, and raises NoExactForm where none is found."""

    def __init__(self, given: QuasiModel) -> None:
        self.given, self.requirements, self.recipe = given, (), None
        refuse_negative_words(given.reduced)

    @property
    def field(self) -> Field:
        return self.given.field

    @property
    def alphabet(self) -> Labels:
        return self.given.alphabet

    @property
    def stated(self) -> Model:
        return self.given.signed

    @cached
    def ordinary(self) -> Model | None:
        return ordinary_model(self.given.signed, self.given.reduced)

    @cached
    def ellipsoid(self) -> Ellipsoid | None:
        try:
            return invariant_ellipsoid(self.given.signed, self.given.reduced)
        except TooLarge:
            return None

    @property
    def assumptions(self) -> tuple[str, ...]:
        with suppress(Undecided):
            if self.ellipsoid or self.ordinary:
                return ()
        return (ASSUMPTION,)

    @cached
    def model(self) -> Model:
        if self.ordinary is None:
            raise NoExactForm(
                "this needs a model with no negative entry, and none was found for the generalised "
                f"model{'; give its parameters values with subs' * bool(self.field.names)}"
            )
        return self.ordinary

    def constraints(self) -> dict[Scalar, str]:
        return (
            super().constraints() if self.field.names and self.ordinary else dict(self.field.domain)
        )

    def substituted(self, values: Mapping[str, Any]) -> GeneralisedProcess:
        return GeneralisedProcess(self.given.substituted(values))
