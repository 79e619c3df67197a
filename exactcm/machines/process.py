"""A model, with everything that is derived from it once and shared between measures."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from exactcm.algebra import sparse
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.real_points import has_point
from exactcm.algebra.rounded_values import keeping_floats
from exactcm.beliefs.presentation import Presentation, present, present_mixed
from exactcm.beliefs.synchronising import LARGEST_DENSE_SEARCH
from exactcm.caching import Memoising, cached
from exactcm.errors import InvalidModel, NeverPositive, NoExactForm, TooLarge
from exactcm.machines.infinite import EndlessMemory, endless_memory
from exactcm.machines.machine import Machine
from exactcm.machines.minimising import minimised
from exactcm.models import building, controls, groups, rounding, substituting
from exactcm.models.groups import Requirement
from exactcm.models.labels import Labels
from exactcm.models.model import Model
from exactcm.models.recipes import Recipe
from exactcm.quantities.special.valid_points import may_fold, valid_points

_FOLD_POINTS = 3
_QUICK_SHARE = 0.25


class _Hopeless(Exception):
    """Ends a search for beliefs that cannot close."""


class Process(Memoising):
    """The stationary process of a model."""

    #: Whether this is the time reversal of a process that was given.
    is_reversal = False

    def __init__(
        self, model: Model, requirements: tuple[Requirement, ...] = (), recipe: Recipe | None = None
    ) -> None:
        self.model = model
        self.requirements = requirements
        self.recipe = recipe if model.field.names else None

    @property
    def field(self) -> Field:
        return self.model.field

    @property
    def alphabet(self) -> Labels:
        return self.model.alphabet

    @property
    def is_rounded(self) -> bool:
        return bool(self.model.slack)

    @property
    def blur(self) -> float:
        """The relative error of the floats within its formulas."""
        return self.stated.spread

    @property
    def stated(self) -> Model:
        """The model that defines the word probabilities. Only that of a generalised model is signed."""
        return self.model

    @property
    def independent_parts(self) -> tuple[Process, ...]:
        """The independent processes that it was made to run side by side, if any."""
        return ()

    def constraints(self) -> dict[Scalar, str]:
        """The probabilities that depend on parameters, each with its name for messages."""
        model = self.model
        return (
            {
                p: building.edge_name(model.states, model.alphabet, i, j, x)
                for i, j, x, p in model.edges()
                if model.field.number(p) is None
            }
            | dict(model.field.domain)
            | {x.slack: x.name for x in self.requirements}
        )

    @keeping_floats
    def substituted(self, values: Mapping[str, Any]) -> Process:
        """The process with some parameters replaced. Raises InvalidModel if it is then no model."""
        recipe = self.recipe and self.recipe.substituted(values)
        # A root may have cancelled from every entry, as in sqrt(p)^2.
        domain = [Requirement(name, x) for x, name in self.field.domain.items()]
        # Formulas know the errors only of the floats that are put into them now.
        rounded = recipe if recipe and recipe.has_names else self.recipe
        again = None
        if recipe and rounded and rounded.is_rounded(rounded.inputs):
            again = Process(*recipe.make(recipe.inputs), recipe)
            if again.model.rounding:
                return again
        try:
            model = substituting.substituted(self.model, values)
            requirements = groups.substituted(self.requirements, self.field, values)
            groups.substituted(domain, self.field, values)
        except InvalidModel:
            if not recipe:
                raise
            return again or Process(*recipe.make(recipe.inputs), recipe)
        if again and again.model.lumped.size < model.lumped.size:
            return again
        return Process(model, requirements, recipe)

    def summary(self) -> str:
        """The shape of the ε-machine in words, such as "two causal states"."""
        singles, runs = len(self.machine.singles), len(self.machine.runs)
        parts = [counted(singles, "causal state", "causal states")] * bool(singles)
        return " and ".join(
            parts + [counted(runs, "infinite family", "infinite families")] * bool(runs)
        )

    @cached
    def recurrent(self) -> Model:
        """The model on its closed class. Every derivation needs sums of its entries not to cancel."""
        model = self.model.recurrent
        require_positive_somewhere(self.field, (p for *_, p in model.edges()))
        return model

    @cached
    def core(self) -> Model:
        """An irreducible model of the process, with identical hidden states merged."""
        return self.recurrent.lumped

    @cached
    def _plainly_endless(self) -> EndlessMemory | None:
        """The proof that Cμ is infinite, if a glance finds one. Every measure waits for this."""
        return self.seek_endless(0)

    @cached
    def endless(self) -> EndlessMemory | None:
        """The proof that Cμ is infinite, if one is soon found."""
        return self._plainly_endless or self.seek_endless(_QUICK_SHARE)

    def seek_endless(self, share: float = 1) -> EndlessMemory | None:
        try:
            return endless_memory(self.core, share)
        except TooLarge:
            return None

    @cached
    def presentation(self) -> Presentation:
        """The search for beliefs and the proof that it cannot succeed take turns, since either may be slow."""

        def if_long() -> None:
            if self.endless:
                raise _Hopeless

        if not self._plainly_endless:
            with suppress(_Hopeless):
                return present(self.core, if_long=if_long)
        raise NoExactForm(
            "cannot write this model's ε-machine as finitely many states and families: it has "
            "infinitely many beliefs, and Cμ is infinite"
        )

    @cached
    def causal(self) -> Process:
        """Where to read the causal states: this process, or one within its rounding in which more of them merge."""
        return self.causal_one_way(False)

    def causal_one_way(self, is_reversed: bool) -> Process:
        """The `causal` of this process, or of its reversal."""
        merging = Process._reversal_merged if is_reversed else Process._causal_merged
        if self.is_rounded and (near := self.within_rounding(merging)):
            return Merged(near)
        return self.reversed if is_reversed else self

    def varied(self, share: float, is_control: bool) -> Model:
        """The model, made from given models with that share of their errors. See models/controls.py."""
        return controls.varied(self.model, share, is_control)

    def within_rounding(self, merging: Callable[[Process], Model | None]) -> Model | None:
        """What `merging` finds, under errors that hide no real difference."""
        if (near := merging(self)) and self.model.is_pooled:
            raise rounding.Unmerged.in_a_copy()
        return near

    def _reversal_merged(self) -> Model | None:
        return _resettled(self.core.reversed)

    def _causal_merged(self) -> Model | None:
        if self.model.is_reversal:
            return _resettled(self.recurrent)
        if self.core.is_unifilar:
            return None
        return rounding.with_beliefs_merged(self.model, bool(self.endless), self._finite_machine)

    def _finite_machine(self) -> Model | None:
        try:
            return self._exact_machine.as_model if self.presentation.is_finite else None
        except NoExactForm:
            return None

    @cached
    def _exact_machine(self) -> Machine:
        if may_fold(self.field):
            # States that differ at the field's own point may be alike where the model is valid.
            # With numbers, such an identity is Undecided.
            for move in islice(valid_points(self.field, list(self.constraints())), _FOLD_POINTS):
                _ = Process(self.core.mapped(move, move.target)).machine
        return minimised(self.presentation)

    @cached
    def machine(self) -> Machine:
        return self._exact_machine if self.causal is self else self.causal.machine

    @cached
    def reversed(self) -> Process:
        return _Reversal(self)

    @cached
    def base(self) -> tuple[Model, Presentation]:
        """The hidden states on which E is computed, and the forward causal states as beliefs about them.

        A finite ε-machine serves as its own hidden states, since no two of its beliefs predict alike.
        """
        if self.presentation.is_finite and not self.core.is_machine:
            return self.machine.as_model, present(self.machine.as_model)
        return self.core, self.presentation

    @cached
    def backward(self) -> Presentation:
        """A presentation of the reversal of the base model, on the same hidden states."""
        model, forward = self.base
        if forward.is_finite:
            return present(model.reversed, sparse.identity(model.size, model.field.one))
        backward = present(model.reversed)
        if not forward.from_history and not backward.from_history:
            raise NoExactForm(
                "no synchronising word was found, so forward and reverse states cannot be paired"
            )
        return backward

    @cached
    def mixed(self) -> Presentation:
        """The beliefs that follow from the stationary distribution."""
        return present_mixed(self.recurrent)

    @cached
    def _exact_mixed_machine(self) -> Machine:
        return minimised(self.mixed)

    def _finite_mixed_machine(self) -> tuple[Model, int] | None:
        with suppress(NoExactForm):
            if (machine := self._exact_mixed_machine).start and not machine.runs:
                return machine.as_model, machine.start.number
        return None

    def _mixed_merged(self) -> Model | None:
        return rounding.with_mixed_states_merged(self.core, self._finite_mixed_machine)

    @cached
    def mixed_machine(self) -> Machine:
        """Its model is not this one's, if states were merged within the rounding of floats."""
        if self.causal is not self:
            return self.causal.mixed_machine
        if self.is_rounded and (near := self.within_rounding(Process._mixed_merged)):
            return minimised(present_mixed(near, start={0: QQ.one}))
        return self._exact_mixed_machine

    @cached
    def is_easier_reversed(self) -> bool:
        """Whether the model is large, rational, and unifilar only backwards, as the output of a delay is."""
        core = self.core
        if core.size <= LARGEST_DENSE_SEARCH or core.is_unifilar or core.field is not QQ:
            return False
        arrivals = [(j, x) for _, j, x, _ in core.edges()]
        return len(set(arrivals)) == len(arrivals)

    @cached
    def solvable(self) -> Process:
        """This process or its reversal, whichever has a presentation. hμ and E belong to both."""
        if self.is_easier_reversed:
            return self.reversed
        try:
            _ = self.presentation
        except NoExactForm as error:
            try:
                _ = self.reversed.presentation
            except NoExactForm:
                raise error from None
            return self.reversed
        return self


def _resettled(reversal: Model) -> Model | None:
    """A reversal is merged on its own: one rational model may not hold the merges of both directions."""
    near = Process(rounding.resettled(reversal)).causal.model
    return near if near.rounding else None


class Merged(Process):
    """A process that is its own `causal`, since its states were already merged within their rounding."""

    @cached
    def causal(self) -> Process:
        return self


class _Reversal(Process):
    """The time reversal of a process. It is valid wherever that is, even where its own entries have poles."""

    is_reversal = True

    def __init__(self, forward: Process) -> None:
        self._forward = forward
        self.requirements, self.recipe = forward.requirements, forward.recipe

    @property
    def field(self) -> Field:
        return self._forward.field

    @property
    def alphabet(self) -> Labels:
        return self._forward.alphabet

    @cached
    def model(self) -> Model:
        return self._forward.model.reversed

    @cached
    def core(self) -> Model:
        return self._forward.core.reversed.lumped

    @property
    def is_rounded(self) -> bool:
        return self._forward.is_rounded

    @property
    def blur(self) -> float:
        return self._forward.blur

    @property
    def independent_parts(self) -> tuple[Process, ...]:
        return tuple(x.reversed for x in self._forward.independent_parts)

    def causal_one_way(self, is_reversed: bool) -> Process:
        return self._forward.causal_one_way(not is_reversed)

    def varied(self, share: float, is_control: bool) -> Model:
        return self._forward.varied(share, is_control).reversed

    def within_rounding(self, merging: Callable[[Process], Model | None]) -> Model | None:
        return self._forward.within_rounding(lambda forward: merging(forward.reversed))

    @cached
    def reversed(self) -> Process:
        return self._forward

    @cached
    def solvable(self) -> Process:
        return self._forward.solvable

    def constraints(self) -> dict[Scalar, str]:
        return self._forward.constraints()

    def substituted(self, values: Mapping[str, Any]) -> Process:
        return self._forward.substituted(values).reversed


def require_positive_somewhere(field: Field, chances: Iterable[Scalar]) -> None:
    if field.names and not field.has_irrationals:
        unknown = (p for p in dict.fromkeys(chances) if field.number(p) is None)
        if has_point(unknown) is False:
            raise NeverPositive


def counted(count: int, singular: str, plural: str) -> str:
    names = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    return f"{names[count] if count < 10 else f'{count:,}'} {singular if count == 1 else plural}"
