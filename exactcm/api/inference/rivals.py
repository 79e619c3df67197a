"""Rivals to the causal states."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import sympy

from exactcm import budget
from exactcm.algebra.parsing import quoted
from exactcm.api.base import Distribution, Result, WordText, parameter_values, whole_number
from exactcm.api.inference import rivals_report
from exactcm.api.inference.rivals_report import COMPLEXITY, STOCHASTICITY, RivalReport, future_name
from exactcm.api.processes.machines import EpsilonMachine
from exactcm.api.processes.measures import ProcessResult, process_of
from exactcm.api.processes.model import hmm_of
from exactcm.api.values.quantity import Quantity, measured
from exactcm.budget import quickly
from exactcm.errors import InvalidInput
from exactcm.inference import rivals
from exactcm.inference.rivals import Partition
from exactcm.machines.process import Process
from exactcm.models.labels import Labels, listed
from exactcm.models.words import read_word
from exactcm.proofs.model_prover import prove_models
from exactcm.render.document import Block, Paragraph


class Rival(Result):
    """A way to group pasts into effective states, to compare with the causal states.

    With parameters, its answers of True or False are those at generic values.
    """

    _partition: Partition

    def __init__(self, partition: Partition) -> None:
        super().__init__(_partition=partition)
        _ = partition.masses

    def _cell(self, cell: Any) -> Any:
        model = self._partition.cells.model
        if self._partition.length is None:
            return model.states[model.states.position[cell]]
        return WordText.of(cell, model.alphabet)

    @property
    def states(self) -> tuple[Any, ...]:
        """The effective states of positive probability. A truncated one is named by its first member."""
        labels = self._partition.members
        return tuple(map(self._cell, labels) if self._partition.labels is None else labels)

    @property
    def members(self) -> dict[Any, tuple[Any, ...]]:
        """The histories, or the states of a machine, that make up each effective state."""
        groups = (tuple(map(self._cell, cells)) for cells in self._partition.members.values())
        return dict(zip(self.states, groups, strict=True))

    def stationary(self) -> Distribution:
        """The probability of each effective state."""
        partition = self._partition
        return Distribution(partition.field, Labels(self.states), dict(enumerate(partition.masses)))

    def complexity(self) -> Quantity:
        """H[R]: the entropy of the effective state."""
        return measured(COMPLEXITY, self._partition, rivals.complexity)

    def future_entropy(self, L: int = 1) -> Quantity:
        """The entropy of the next L symbols, given the effective state."""
        L = whole_number(L, "the length")
        name = future_name(L, "R")
        return measured(name, self._partition, rivals.future_entropy, L, grows=True)

    def stochasticity(self) -> Quantity:
        """H[R' | R]: the entropy of the next effective state, given this one."""
        return measured(STOCHASTICITY, self._partition, rivals.stochasticity)

    def captures_pattern(self, L: int | None = None) -> bool:
        """Whether `future_entropy(L)` is below L times the entropy of one symbol.

        With no L: whether that holds for some L, which is so exactly when the symbols are dependent.
        """
        partition = self._partition
        # Longer words lead to no belief outside the span of those that shorter ones lead to.
        length = partition.cells.model.size if L is None else whole_number(L, "the length", 1)
        return rivals.captures_pattern(partition, length)

    def is_prescient(self) -> bool:
        """Whether it predicts futures of every length as well as the whole past does."""
        return self._partition.is_prescient

    def refines_causal_states(self) -> bool:
        """Whether each effective state lies within one causal state, up to probability zero."""
        return self._partition.refines

    def report(self, L: int = 1) -> RivalReport:
        """Lemmas 1 and 4 and Theorems 1 to 5 for this rival, with futures of length L."""
        return rivals_report.report(self, whole_number(L, "the length", 1))

    def subs(self, /, *arguments: Any, **keywords: Any) -> Rival:
        """The rival that groups pasts by the same rule, at these values of the parameters."""
        partition = self._partition
        return Rival(partition.substituted(parameter_values(partition.field, arguments, keywords)))

    def _describe(self, brief: bool) -> list[Block]:
        partition = self._partition
        prescient = quickly(self.is_prescient) if brief else self.is_prescient()
        verdict = {True: ", prescient", False: ", not prescient", None: ""}[prescient]
        origin = "" if partition.length is None else f" of histories of length {partition.length}"
        return [
            Paragraph(f"Rival with {partition.summary()}{origin}{verdict}"),
            *self.stationary()._describe(brief),
        ]


def _labelled(cells: Any, rule: Callable[[Any], Any]) -> dict[Any, Hashable]:
    """Values that are equal, or that have one text, are one state."""
    clock = budget.Clock("applying eta")
    by_value: dict[Hashable, Hashable] = {}
    by_text: dict[str, Hashable] = {}
    labels: dict[Any, Hashable] = {}
    for cell in cells:
        clock.check(len(labels), len(cells))
        value = rule(cell)
        try:
            value = by_value.setdefault(value, value)
        except TypeError:
            value = str(value)
        labels[cell] = by_text.setdefault(str(value), value)
    return labels


def _looked_up(table: Mapping[Any, Any], key: Any, name: object) -> Any:
    if key not in table:
        raise InvalidInput(f"eta gives no effective state for {quoted(name)}")
    return table[key]


def _of_histories(process: Process, eta: Any, length: int) -> Partition:
    alphabet, partition = process.alphabet, Partition(process, length, {})
    words = partition.cells.weights
    if isinstance(eta, Mapping):
        table = {read_word(word, alphabet): value for word, value in eta.items()}
        labels = _labelled(words, lambda w: _looked_up(table, w, WordText.of(w, alphabet)))
    else:
        labels = _labelled(words, lambda w: eta(tuple(alphabet[x] for x in w)))
    return replace(partition, labels=labels)


def _of_presentation(process: Process, presentation: ProcessResult) -> Partition:
    if isinstance(presentation, EpsilonMachine):
        presentation = presentation.to_hmm()
    other = process_of(presentation)
    if not other.model.recurrent.is_unifilar:
        raise InvalidInput("the presentation is not unifilar, so histories do not fix its states")
    if not prove_models(process.core, other.core)["holds"]:
        raise InvalidInput(
            "the presentation is of another process; cm.prove gives a word on which they differ"
        )
    return rivals.of_states(other)


def causal_partition(process: Process, groups: Mapping[Any, Any]) -> Partition:
    """Causal states, merged as a mapping from their names says."""
    machine = Process(EpsilonMachine(process, hmm_of).to_hmm()._model)
    names, table = machine.model.states, {str(name): value for name, value in groups.items()}
    if unknown := [name for name in table if name not in names.position]:
        raise InvalidInput(
            f"there is no causal state {quoted(unknown[0])}; they are {listed(names)}. If the keys "
            "are histories, give their length"
        )
    return Partition(machine, None, _labelled(names.position, lambda s: _looked_up(table, s, s)))


def rival(model: Any, eta: Any, length: int | None = None) -> Rival:
    """The effective states that `eta` makes of the histories of that length.

    `eta` is a function of a tuple of symbols, oldest first, or a mapping from words. With no length
    it is a unifilar model of the same process, or a mapping from causal states to effective states.

    The last symbol is all that matters in the golden mean process, but not in the even process:

    >>> cm.rival(cm.catalog.golden_mean(), lambda past: past[-1], 1).is_prescient()
    True
    >>> cm.rival(cm.catalog.even(), lambda past: past[-1], 1).is_prescient()
    False
    """
    process = process_of(model)
    if isinstance(eta, ProcessResult):
        if length is not None:
            raise InvalidInput("a presentation takes no history length")
        return Rival(_of_presentation(process, eta))
    if isinstance(eta, sympy.Basic) or not (callable(eta) or isinstance(eta, Mapping)):
        raise InvalidInput(
            f"eta must be a function, a mapping or a unifilar model, not a {type(eta).__name__}"
        )
    if length is None and isinstance(eta, Mapping):
        return Rival(causal_partition(process, eta))
    return Rival(_of_histories(process, eta, _history_length(length)))


def _history_length(length: Any) -> int:
    length = whole_number(length, "the history length")
    budget.require("length", length * length, "histories of this length")
    return length


def truncated_states(model: Any, L: int, history: int | None = None) -> Rival:
    """The truncated causal states: pasts are one state if they give the next L symbols one law.

    With `history`, the pasts are the words of that length, and the ε-machine need not be finite.
    """
    length = None if history is None else _history_length(history)
    return Rival(Partition(process_of(model), length, None, whole_number(L, "the length")))
