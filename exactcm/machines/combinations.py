"""Processes and channels that are made from others: products, relabellings, outputs and compositions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from typing import Any

from exactcm import budget
from exactcm.algebra.fields import QQ, Scalar
from exactcm.errors import NoExactForm, NotErgodic
from exactcm.machines.process import Merged, Process
from exactcm.models.channels import Channel, in_series, pairs, wiring
from exactcm.models.controls import trusted_share
from exactcm.models.groups import Requirement
from exactcm.models.labels import Labels, listed
from exactcm.models.model import Model
from exactcm.models.near_lumping import summed
from exactcm.models.rounding import Unmerged
from exactcm.quantities.sources import required


class Combined(Process):
    """`make` of the models of some processes. It is valid where they are, and is made again by `subs`.

    Its own entries would not do for that: a sum or a product may hide that a probability is negative.
    """

    @budget.one_stage()
    def __init__(self, make: Callable[..., Model], *operands: Process) -> None:
        self._make, self.operands = make, operands
        self._share = 1.0
        model = make(*(x.model for x in operands))
        if self._pools_errors:
            if model.rounding and make not in (minimal, side_by_side):
                self._share = trusted_share(self._remade)
            model = model if self._share == 1 else self._remade(self._share, False)
            model = replace(model, is_pooled=True)
        requirements = starmap(Requirement, required(operands, model.field))
        # It only tells `borders` that the model may be valid where its formulas are not.
        recipe = next((x.recipe for x in operands if x.recipe and x.recipe.outlives_domain), None)
        super().__init__(model, tuple(requirements), recipe)

    @property
    def _pools_errors(self) -> bool:
        """Whether its errors come from several given models."""
        if len(self.operands) == 1:
            return self.operands[0].model.is_pooled
        return any(x.model.is_rough for x in self.operands)

    @property
    def _has_control(self) -> bool:
        """A control ends the coincidences that may be all that makes an ε-transducer finite."""
        return self.model.is_pooled and self._make is not minimal

    @property
    def blur(self) -> float:
        return max(x.blur for x in self.operands) * (self.field is not QQ)

    def _remade(self, share: float, is_control: bool) -> Model:
        return self._make(*(x.varied(share, is_control) for x in self.operands))

    def varied(self, share: float, is_control: bool) -> Model:
        if not self._has_control or (share == 1 and not is_control):
            return super().varied(share, is_control)
        return self._remade(share * self._share, is_control)

    def within_rounding(self, merging: Callable[[Process], Model | None]) -> Model | None:
        if not self._has_control:
            return super().within_rounding(merging)
        near = None
        with suppress(Unmerged):
            if self._share == 1 and not (near := merging(self)):
                return None
        share = trusted_share(self._remade, lambda model: merging(Process(model)))
        if not near or share < 1:
            near = merging(self if share == self._share else Process(self._remade(share, False)))
        return near and replace(near, is_pooled=True)

    def constraints(self) -> dict[Scalar, str]:
        return {x.slack: x.name for x in self.requirements}

    def operands_at(self, values: Mapping[str, Any]) -> list[Process]:
        return [
            x if values.keys().isdisjoint(x.field.names) else x.substituted(values)
            for x in self.operands
        ]

    def substituted(self, values: Mapping[str, Any]) -> Process:
        return Combined(self._make, *self.operands_at(values))


def relabelled(images: Sequence[Any], model: Model) -> Model:
    """The model that emits `images[x]` in place of its symbol number x."""
    source, alphabet = Channel.of(model), Labels.of(images).ordered()
    place = [alphabet.position[str(image)] for image in images]
    sums = (summed(((j, place[x]), p) for (j, x), p in row.items()) for row in source.rows)
    rows = [{key: p for key, p in row.items() if p} for row in sums]
    return source._replace(outputs=alphabet, rows=rows).as_model()


def _both(first: Channel, second: Channel, wires: dict[int, int]) -> Channel:
    count = len(second.outputs)
    outputs = pairs(first.outputs, second.outputs)
    return in_series(first, second, wires, outputs, lambda y, z: y * count + z)


def _last(first: Channel, second: Channel) -> Channel:
    return in_series(first, second, wiring(first, second), second.outputs, lambda _, z: z)


def _lasting(driven: Channel) -> Model:
    """The model of a driven channel, without its transient pairs of states. A delay has many of those."""
    model = driven.as_model()
    return model.restricted(sorted(i for members in model.closed_classes for i in members))


def side_by_side(first: Model, second: Model) -> Model:
    """Two independent processes, as one that emits pairs of symbols.

    Pairs of states are alike only if the states are, so rounding brings no coincidence that the two lack.
    """
    wires = dict.fromkeys(range(len(first.alphabet)), 0)
    return _both(Channel.of(first), Channel.of(second), wires).as_model(may_merge=False)


class Independent(Combined):
    """Two independent processes side by side."""

    def __init__(self, first: Process, second: Process) -> None:
        super().__init__(side_by_side, first, second)

    @property
    def independent_parts(self) -> tuple[Process, ...]:
        return self.operands

    def substituted(self, values: Mapping[str, Any]) -> Process:
        return Independent(*self.operands_at(values))

    def causal_one_way(self, is_reversed: bool) -> Process:
        """Its causal states are the pairs of theirs."""
        parts = [x.reversed if is_reversed else x for x in self.operands]
        if all(x.causal is x for x in parts):
            return self.reversed if is_reversed else self
        return Merged(replace(side_by_side(*(x.causal.model for x in parts)), is_pooled=True))


def joint(source: Model, channel: Model) -> Model:
    """The process of pairs of an input and an output, when the source drives the channel."""
    first, second = Channel.of(source), Channel.of(channel)
    return _lasting(_both(first, second, wiring(first, second)))


class Driven(Combined):
    """A source and a channel, for a measure of the channel. The states of the two together are not its own."""

    def __init__(self, source: Process, channel: Process) -> None:
        super().__init__(joint, source, channel)

    def substituted(self, values: Mapping[str, Any]) -> Process:
        return Driven(*self.operands_at(values))

    def summary(self) -> str:
        return "the formula changes"


def output(source: Model, channel: Model) -> Model:
    """The process of outputs, when the source drives the channel."""
    return _lasting(_last(Channel.of(source), Channel.of(channel)))


def composed(first: Model, second: Model) -> Model:
    """The channel that feeds the outputs of the first to the second."""
    return _last(Channel.of(first), Channel.of(second)).stored()


def require_one_class(model: Model, subject: str, advice: str = "") -> None:
    """Raise NotErgodic if there are several closed classes. A channel has no start state to choose one."""
    try:
        model.require_ergodic()
    except NotErgodic as error:
        first, second = (f"{{{listed(members, 4)}}}" for members in error.classes[:2])
        raise NotErgodic(
            f"{subject} has {len(error.classes)} closed classes of states, such as {first} and "
            f"{second}, so the answer may depend on where it starts{advice}",
            error.classes,
        ) from None


def probe(channel: Model) -> Model:
    """The process that stands for a channel: its joint process under independent, equally likely inputs."""
    model = Channel.of(channel).probed()
    require_one_class(model, "the transducer")
    return model


def _causal_machine(channel: Model) -> Model:
    """The ε-machine of a channel's probe, if it is finite.

    Two pasts of the probe predict alike just when they give every future input the same answers. So its
    causal states are those of Barnett and Crutchfield, "Computational Mechanics of Input-Output Processes".
    """
    process = Process(probe(channel))
    refusal = "cannot list the causal states of this nonunifilar transducer"
    try:
        if not process.machine.runs:
            return process.machine.as_model
    except NoExactForm as error:
        raise type(error)(f"{refusal}: under random inputs, {error}") from None
    raise NoExactForm(
        f"{refusal}: they are infinitely many. For an input of independent symbols, "
        "joint(model).epsilon_machine() has them as families"
    )


def minimal(channel: Model) -> Model:
    """The ε-transducer."""
    return Channel.of(channel).with_probe(_causal_machine(channel)).stored()
