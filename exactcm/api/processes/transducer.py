"""Channels with memory, which turn one process into another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sympy

from exactcm import budget
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.parsing import wrong_type
from exactcm.api.base import Result, model_title, parameter_values, shown, table
from exactcm.api.processes.measures import made_from, process_of
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.api.values.quantity import Quantity, measured, never_negative
from exactcm.caching import cached
from exactcm.errors import InvalidInput
from exactcm.machines import combinations
from exactcm.machines.combinations import Combined
from exactcm.machines.process import Process, counted
from exactcm.measures.channels import channel_complexity, next_output_entropy
from exactcm.models import channels
from exactcm.models.channels import Channel
from exactcm.models.labels import listed
from exactcm.models.matrices import CHANNEL_COLUMNS
from exactcm.models.model import Model
from exactcm.render import notation
from exactcm.render.diagrams.diagram import Sketch
from exactcm.render.diagrams.of_machines import add_channel
from exactcm.render.document import Block, Inline, Paragraph


class Transducer(Result):
    """A channel with hidden states. At each step it reads one input, moves, and gives one output.

    It has no start state: it has been running for ever. `from_edges` makes one.

    >>> channel = cm.catalog.binary_symmetric_channel("e")
    >>> channel.information_rate(cm.catalog.fair_coin())
      I(X; Y) = 1 - H(e)
    """

    _process: Process

    def __init__(self, edges: Any, normalize: bool = False) -> None:
        super().__init__(_process=Process(channels.from_edges(edges, normalize)))

    @staticmethod
    def from_edges(edges: Any, normalize: bool = False) -> Transducer:
        """From (source, target, input, output, probability). For each state and input they sum to 1.

        >>> cm.Transducer.from_edges([("A", "A", 0, 1, 1), ("A", "A", 1, 0, 1)]).inputs
        (0, 1)
        """
        return Transducer(edges, normalize)

    @cached
    def _channel(self) -> Channel:
        return Channel.of(self._process.model)

    @property
    def states(self) -> tuple[Any, ...]:
        """The hidden states."""
        return tuple(self._channel.states)

    @property
    def inputs(self) -> tuple[Any, ...]:
        """The symbols that it reads, in order."""
        return tuple(self._channel.inputs)

    @property
    def outputs(self) -> tuple[Any, ...]:
        """The symbols that it gives, in order."""
        return tuple(self._channel.outputs)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The user's own symbols, in order of name."""
        return self._process.field.symbols

    @property
    def rounding(self) -> str | None:
        """Says so if states were merged that differed by rounding alone."""
        return self._process.model.rounding

    def edges(self) -> list[tuple[Any, Any, Any, Any, sympy.Expr]]:
        """Each (source, target, input, output, probability), as `from_edges` takes them."""
        field, states, inputs, outputs, *_ = self._channel
        return [
            (states[i], states[j], inputs[x], outputs[y], to_sympy(field, p))
            for i, j, x, y, p in budget.timed(self._channel.edges(), "listing the edges")
        ]

    def is_unifilar(self) -> bool:
        """Whether a state, an input and an output give the next state."""
        return self._process.model.is_unifilar

    def __eq__(self, other: object) -> bool:
        """The same edges and parameter names. `cm.prove` says if two transducers are one channel."""
        return isinstance(other, Transducer) and self._edge_model == other._edge_model

    def __hash__(self) -> int:
        return hash(self._edge_model)

    @cached
    def _edge_model(self) -> HMM:
        return hmm_of(self._channel.probed())

    def subs(self, /, *arguments: Any, **keywords: Any) -> Transducer:
        """A new transducer. Values may be numbers or expressions, and are put in all at once."""
        values = parameter_values(self._process.field, arguments, keywords)
        return transducer_of(self._process.substituted(values))

    @budget.one_stage()
    def output(self, model: Any) -> HMM:
        """The process that comes out when that of a model or a machine goes in.

        >>> cm.catalog.z_channel("e").output(cm.catalog.fair_coin()).probability("1")
        1/2 - e/2
        """
        return made_from(model, lambda x: hmm_of(Combined(combinations.output, x, self._process)))

    @budget.one_stage()
    def joint(self, model: Any) -> HMM:
        """Input and output together. Its symbols are the pairs (input, output).

        >>> cm.catalog.z_channel("e").joint(cm.catalog.fair_coin()).probability([(1, 0)])
        e/2
        """
        return made_from(model, lambda x: hmm_of(Combined(combinations.joint, x, self._process)))

    @budget.one_stage()
    def then(self, other: Transducer) -> Transducer:
        """This channel, followed by another that reads its output.

        >>> delay = cm.catalog.delay_channel
        >>> bool(cm.prove(delay(1).then(delay(2)), delay(3)))
        True
        """
        if not isinstance(other, Transducer):
            raise wrong_type(other, "a transducer")
        return transducer_of(Combined(combinations.composed, self._process, other._process))

    def epsilon_transducer(self) -> Transducer:
        """The smallest unifilar form. Its states are the classes of pasts that answer every future input alike.

        A nonunifilar transducer may have infinitely many, and then this raises Undecided.

        >>> len(cm.catalog.delay_channel(3).epsilon_transducer().states)
        8
        """
        return transducer_of(Combined(combinations.minimal, self._process))

    def _driven(self, model: Any) -> HMM:
        """The joint process, which must be one process."""
        process_of(model).model.require_ergodic()
        joint = made_from(model, lambda x: hmm_of(combinations.Driven(x, self._process)))
        advice = "; joint(model).components() gives a model for each"
        combinations.require_one_class(joint._model, "the transducer with this input", advice)
        return joint

    def statistical_complexity(self, model: Any) -> Quantity:
        """The entropy of the channel's causal states under that input.

        >>> cm.catalog.delay_channel(1).statistical_complexity(cm.catalog.biased_coin("p")).expr
        H(p)
        """
        return measured(notation.C_MU, self._driven(model)._process, channel_complexity)

    def information_rate(self, model: Any) -> Quantity:
        """The mutual information of input and output for each symbol: hμ(X) + hμ(Y) - hμ(X, Y)."""
        joint = self._driven(model)
        rate = model.entropy_rate() + self.output(model).entropy_rate() - joint.entropy_rate()
        return never_negative(rate, notation.INFORMATION)

    def transfer_entropy(self, model: Any) -> Quantity:
        """What all earlier inputs say about an output, beyond what all earlier outputs say.

        The input of the same step is not among them. With it, this would be the information rate.

        >>> cm.catalog.delay_channel(1).transfer_entropy(cm.catalog.fair_coin()).expr
        1
        """
        rest = measured(notation.TRANSFER, self._driven(model)._process, next_output_entropy)
        return never_negative(self.output(model).entropy_rate() - rest, notation.TRANSFER)

    @property
    def _drawn(self) -> Sketch:
        return Sketch(
            self._process.field.names, lambda builder: add_channel(builder, self._channel)
        )

    def _describe(self, brief: bool) -> list[Block]:
        field, states, inputs, outputs, rows, *_ = self._channel
        lead = f"Transducer with {counted(len(states), 'state', 'states')}"
        title = model_title(lead, field, self.rounding)
        lines: Iterator[list[Inline]] = (
            [*map(str, (states[i], states[j], inputs[x], outputs[y])), shown(field, p, brief)]
            for i, j, x, y, p in self._channel.edges()
        )
        return [Paragraph(title), *table(list(CHANNEL_COLUMNS), sum(map(len, rows)), lines, brief)]


def transducer_of(source: Model | Process) -> Transducer:
    """The public object for the stored form of a channel."""
    result = Transducer.__new__(Transducer)
    Result.__init__(result, _process=Process(source) if isinstance(source, Model) else source)
    return result


def channel_of(transducer: Transducer) -> Channel:
    """The rows of a transducer."""
    return transducer._channel


def probes(a: Transducer, b: Transducer) -> tuple[Model, Model]:
    """Two models that are one process just when the transducers are one channel."""
    first, second = a._channel.inputs, b._channel.inputs
    if first.position.keys() != second.position.keys():
        raise InvalidInput(
            f"cannot compare transducers with different inputs: {listed(first)} and {listed(second)}"
        )
    return combinations.probe(a._process.model), combinations.probe(b._process.model)
