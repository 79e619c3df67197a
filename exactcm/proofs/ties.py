"""The two sides of a claim about quantities, with as many measures as possible tied to their models."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from exactcm.algebra.fields import Field, Scalar
from exactcm.errors import Flaw, Undecided
from exactcm.machines.process import Process
from exactcm.models.model import Model
from exactcm.proofs.checker.certificate import ClaimSide, GivenSum, NamedMeasure, ProcessWitness
from exactcm.proofs.checker.measures import MeasureChain
from exactcm.proofs.named_measures import add_needs, measure_name
from exactcm.proofs.witnesses import Wanted, forward_process, process_witness
from exactcm.quantities.amounts import Amount
from exactcm.quantities.symbolic.written import Written
from exactcm.quantities.terms import Terms


class Summand(NamedTuple):
    """A multiple of what the engine holds as `amount`. With a `measure`, the terms are the checker's."""

    coefficient: Scalar
    amount: Amount
    terms: Terms
    measure: NamedMeasure | None = None

    def as_given(self) -> Summand:
        return Summand(self.coefficient, self.amount, self.amount.terms)

    @property
    def is_formula(self) -> bool:
        return all(isinstance(source, Written) for source in self.amount.sources)

    @property
    def claimed(self) -> NamedMeasure | GivenSum:
        return self.measure or GivenSum(self.terms, self.is_formula)


def claim_side(constant: Scalar, summands: list[Summand]) -> ClaimSide:
    return ClaimSide(constant, [(x.coefficient, x.claimed) for x in summands])


class TiedModel(NamedTuple):
    model: Model
    witness: ProcessWitness
    chain: MeasureChain


class Ties(NamedTuple):
    """Each side is a constant and its summands. Their measures refer to `models` by position."""

    field: Field
    constants: list[Scalar]
    sides: list[list[Summand]]
    models: dict[int, TiedModel]

    @property
    def summands(self) -> list[Summand]:
        return [summand for side in self.sides for summand in side]

    def side_terms(self) -> list[list[Terms]]:
        return [
            [Terms(self.field, constant=constant), *(s.terms.scaled(s.coefficient) for s in side)]
            for constant, side in zip(self.constants, self.sides, strict=True)
        ]

    def claim_sides(self) -> list[ClaimSide]:
        return list(map(claim_side, self.constants, self.sides))

    def keeping(self, is_kept: Callable[[Summand], bool]) -> Ties:
        """The same claim, with the other measures given as the engine's sums."""
        sides = [[s if s.measure and is_kept(s) else s.as_given() for s in x] for x in self.sides]
        used = {s.measure.model for side in sides for s in side if s.measure}
        return self._replace(sides=sides, models={k: self.models[k] for k in sorted(used)})


def untied(amounts: list[Amount]) -> Ties:
    """Each side as one sum. The amounts have one field."""
    field = amounts[0].field
    sides = [[Summand(field.one, x, x.terms)] if x.parts else [] for x in amounts]
    return Ties(field, [field.zero if x.parts else x.constant for x in amounts], sides, {})


def named(
    amounts: list[Amount],
) -> tuple[list[list[Summand]], dict[int, tuple[Process, Model]], dict[int, Wanted]]:
    """Each side with the names of its measures, their numbered models, and what those need."""
    field = amounts[0].field
    numbers: dict[Any, int] = {}
    processes: dict[int, tuple[Process, Model]] = {}
    wanted: dict[int, Wanted] = defaultdict(Wanted)
    sides: list[list[Summand]] = [[] for _ in amounts]
    for side, amount in zip(sides, amounts, strict=True):
        for coefficient, part in amount.parts:
            alone, measure = Amount(field, ((field.one, part),), field.zero), None
            if (name := measure_name(part)) and isinstance(source := part.source, Process):
                process = forward_process(source)
                model = process.model.embedded(field)
                key = (*(tuple(x.position) for x in (model.states, model.alphabet)), *model.edges())
                number = numbers.setdefault(key, len(numbers))
                processes.setdefault(number, (process, model))
                measure = NamedMeasure(name, number, source.is_reversal, *part.measure.arguments)
                add_needs(wanted[number], measure)
            side.append(Summand(coefficient, alone, alone.terms, measure))
    return sides, processes, wanted


def tied(amounts: list[Amount]) -> Ties:
    """Each measure that the checker can derive is named. The amounts have one field."""
    field, (sides, processes, wanted) = amounts[0].field, named(amounts)
    models = {}
    for number, (process, model) in processes.items():
        with suppress(Undecided):
            witness = process_witness(process, model, wanted[number])
            models[number] = TiedModel(model, witness, MeasureChain(number, model, witness))
    sides = [[_derived(summand, models) for summand in side] for side in sides]
    return Ties(field, [x.constant for x in amounts], sides, models).keeping(lambda _: True)


def _derived(summand: Summand, models: dict[int, TiedModel]) -> Summand:
    if summand.measure and summand.measure.model in models:
        with suppress(Flaw, Undecided):
            terms = models[summand.measure.model].chain.terms(summand.measure)
            # A measure that the engine has solved is not given up for mere bounds.
            if terms.narrows_freely or not summand.terms.narrows_freely:
                return summand._replace(terms=terms)
    return summand.as_given()
