"""Finding what the checker needs to derive a model's measures. Each presentation is verified as it is found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from dataclasses import field as default
from functools import partial

import sympy

from exactcm.algebra import invariant, sparse
from exactcm.algebra.elimination import geometric_sums
from exactcm.algebra.expressions import unused_symbol
from exactcm.algebra.fields import Field, common_field, field_of
from exactcm.algebra.laurent import Expansion
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.beliefs.presentation import Presentation, present_mixed
from exactcm.beliefs.synchronising import synchronised_belief
from exactcm.errors import Flaw, Undecided
from exactcm.machines.process import Process
from exactcm.models.model import Model
from exactcm.models.words import Word
from exactcm.proofs import anchors
from exactcm.proofs.checker.certificate import MixedWitness, PresentationWitness, ProcessWitness
from exactcm.proofs.checker.linear_process import LinearProcess, Members
from exactcm.proofs.checker.presentations import CheckedMoves, CheckedPresentation, anchor_beliefs
from exactcm.proofs.checker.transients import ORDERS, kernel, machine_process

_MOST_STARTS = 12
_LARGEST_REDUCED_MODEL = 200


@dataclass
class Wanted:
    """What the measures of one model need. A direction is true for reverse time."""

    #: The directions whose causal states are needed.
    causal: set[bool] = default(default_factory=set)
    #: A presentation in either direction, or in both.
    either: bool = False
    both: bool = False
    #: The directions in which beliefs after any words are compared.
    compared: set[bool] = default(default_factory=set)
    #: The sums over mixed states, by name and direction.
    mixed: set[tuple[str, bool]] = default(default_factory=set)


def in_direction(process: Process, reverse: bool) -> Process:
    return process.reversed if reverse else process


def forward_process(process: Process) -> Process:
    return in_direction(process, process.is_reversal)


def process_witness(process: Process, model: Model, wanted: Wanted) -> ProcessWitness:
    """For a forward process, whose model is `model` in a larger field. What is not found is left out."""
    finder, causal = _Finder(process, model, wanted), set(wanted.causal)
    first = False
    if wanted.either or wanted.both:
        with suppress(Undecided):
            first = process.solvable.is_reversal
            if wanted.both:
                own = process.solvable
                if not (own.backward.from_history or own.presentation.from_history):
                    causal.add(first)
    for reverse in sorted(causal):
        finder.find(reverse, is_causal=True)
    if wanted.both or (wanted.either and not any(finder.presentations)):
        finder.find(first)
    if wanted.both and finder.presentations[first]:
        finder.find(not first, is_second=True)
    mixed = {}
    for key in sorted(wanted.mixed):
        with suppress(Flaw, Undecided):
            mixed[key] = finder.mixed(*key)
    return ProcessWitness(finder.stationary, finder.observables, finder.presentations, mixed)


class _Finder:
    def __init__(self, process: Process, model: Model, wanted: Wanted) -> None:
        self._process, self._embed = process, partial(process.field.embed, target=model.field)
        self.stationary = sparse.mapped(process.model.stationary, self._embed)
        self._plain = [LinearProcess.of(model, self.stationary, r) for r in (False, True)]
        self.presentations: list[PresentationWitness | None] = [None, None]
        self.observables: list[Matrix | None] = [None, None]
        for reverse in wanted.compared if model.size <= _LARGEST_REDUCED_MODEL else ():
            self.observables[reverse] = self._basis(reverse)

    def _basis(self, reverse: bool) -> Matrix | None:
        own = self._plain[reverse]
        basis = invariant.closed_subspace(own.field, own.end, own.transposes[:-1])
        return basis if len(basis) < len(own.end) else None

    def find(self, reverse: bool, is_causal: bool = False, is_second: bool = False) -> None:
        if self.presentations[reverse]:
            return
        with suppress(Undecided):
            for outline in self._outlines(reverse, is_causal, is_second):
                if checked := self._verified(reverse, outline):
                    words = _separating(checked) if is_causal else None
                    self.observables[reverse] = checked.process.observables
                    self.presentations[reverse] = checked.witness._replace(separating=words)
                    return

    def mixed(self, name: str, reverse: bool) -> MixedWitness:
        """Beliefs about the hidden states for "T", and about the causal states for "S"."""
        own = in_direction(self._process, reverse)
        process = replace(self._plain[reverse], observables=self.observables[reverse])
        if name == "T":
            beliefs = own.mixed
        elif (causal := self.presentations[reverse]) and not own.machine.runs:
            process, model = (
                machine_process(CheckedPresentation(process, causal)),
                own.machine.as_model,
            )
            beliefs = present_mixed(model, sparse.identity(model.size, model.field.one))
        else:
            raise Flaw("no finite ε-machine was found")
        listed = [
            a._replace(weight=process.field.one)
            for a in anchors.of_presentation(beliefs, None).anchors
        ]
        witness = PresentationWitness(None, (), listed, None)
        return MixedWitness(
            witness, _arrivals(process.field, kernel(CheckedMoves(process, witness)))
        )

    def _outlines(
        self, reverse: bool, is_causal: bool, is_second: bool
    ) -> Iterator[anchors.Outline]:
        own = in_direction(self._process, reverse)
        if is_second:
            # E has found this one already.
            yield anchors.of_presentation(own.reversed.backward, None)
        known = self._synchronised(own.presentation)
        if is_causal:
            yield anchors.of_machine(own.machine, known)
        else:
            yield anchors.of_presentation(own.presentation, known)

    def _synchronised(self, presentation: Presentation) -> tuple[Word, int] | None:
        """Merged hidden states are no posteriors, but the belief after a synchronising word is."""
        model = presentation.model
        if not presentation.is_given or model.size == len(self.stationary):
            return None
        word, belief = synchronised_belief(model, presentation.futures.observables) or ((), {})
        return (word, min(belief)) if len(belief) == 1 else None

    def _starts(self, outline: anchors.Outline) -> Sequence[list[int] | None]:
        """The engine starts from a history, or from one of its merged hidden states."""
        if outline.from_history:
            return [None]
        merged, model = defaultdict(list), self._process.model
        for state, number in zip(model.closed_classes[0], model.recurrent.lumping, strict=True):
            merged[number].append(state)
        return [*merged.values()][:_MOST_STARTS]

    def _verified(self, reverse: bool, outline: anchors.Outline) -> CheckedPresentation | None:
        weighted = [a._replace(weight=self._embed(a.weight)) for a in outline.anchors]
        for process in self._ways_to_compare(reverse):
            for hidden in self._starts(outline):
                witness = PresentationWitness(hidden, outline.history, weighted, None)
                with suppress(Flaw):
                    return CheckedPresentation(process, with_visits(process, witness))
        return None

    def _ways_to_compare(self, reverse: bool) -> Iterator[LinearProcess]:
        """Beliefs are often equal outright, which spares the basis of the futures."""
        yield replace(self._plain[reverse], observables=self.observables[reverse])
        if self.observables[reverse] is None and (basis := self._basis(reverse)):
            yield replace(self._plain[reverse], observables=basis)


def with_visits(process: LinearProcess, witness: PresentationWitness) -> PresentationWitness:
    completed = list(witness.anchors)
    if any(anchor.block for anchor in completed):
        for number, belief in enumerate(anchor_beliefs(process, witness)):
            if block := completed[number].block:
                run = Members(process, belief, block)
                (row, matrix), states = run.restricted, list(run.support)
                [visits] = geometric_sums(process.field, matrix, [row])
                visits = {states[i]: x for i, x in visits.items()}
                completed[number] = completed[number]._replace(visits=visits)
    return witness._replace(anchors=completed)


def _arrivals(field: Field, powers: list[Matrix]) -> list[Vector]:
    """The solution of A = (1, 0, ...) + A K, by powers of e from the first negative one."""
    small = unused_symbol(sympy.Symbol("e"), field.names)
    wider = common_field(field, field_of([small]))
    e, embed = wider.parameter(small.name), partial(field.embed, target=wider)
    matrix = [
        sparse.combine((e**j, sparse.mapped(row, embed)) for j, row in enumerate(rows))
        for rows in zip(*powers, strict=True)
    ]
    [visits] = geometric_sums(wider, matrix, [{0: wider.one}])
    expansion = Expansion(wider, small.name, field)
    expansions = {k: expansion.series(x, ORDERS - 2) for k, x in visits.items()}
    return [sparse.add({k: x.at(j)} for k, x in expansions.items()) for j in range(-1, ORDERS - 1)]


def _separating(presentation: CheckedPresentation) -> list[Word]:
    """With families, words that span all futures. Otherwise those that split the states, modulo the prime."""
    process = presentation.process
    residue, transposes = process.field.residue, process.transposes[:-1]
    words = (w[::-1] for w in invariant.independent_words(process.field, process.end, transposes))
    if presentation.families:
        return list(words)[1:]
    beliefs = [sparse.mapped(belief, residue) for belief in presentation.beliefs]
    shadows = [[sparse.mapped(row, residue) for row in matrix] for matrix in transposes]
    columns = {next(words): sparse.mapped(process.end, residue)}
    classes, kept, zero = [0] * len(beliefs), [], residue(process.field.zero)
    while max(classes) + 1 < len(beliefs) and (word := next(words, None)):
        columns[word] = sparse.times(columns[word[1:]], shadows[word[0]])
        marks = [
            (k, sparse.dot(b, columns[word], zero)) for k, b in zip(classes, beliefs, strict=True)
        ]
        numbers = sparse.positions(dict.fromkeys(marks))
        if len(numbers) > max(classes) + 1:
            classes = [numbers[mark] for mark in marks]
            kept.append(word)
    return kept
