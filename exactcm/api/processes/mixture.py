"""Mixtures: one of several processes, chosen once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy

from exactcm import budget
from exactcm.algebra.expressions import free_variable
from exactcm.algebra.fields import common_field
from exactcm.algebra.parsing import wrong_type
from exactcm.algebra.sparse import add
from exactcm.api.base import (
    Distribution,
    Result,
    model_title,
    parameter_values,
    shown,
    table,
)
from exactcm.api.processes.batches import SamplePath
from exactcm.api.processes.measures import OMEGA, Anatomy, PowerSpectrum, ProcessResult
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.api.values.lengths import at_whole_length
from exactcm.api.values.quantity import Quantity, measured
from exactcm.api.values.sequence import Sequence
from exactcm.caching import cached
from exactcm.errors import InvalidInput, NoExactForm
from exactcm.machines.process import Process, counted
from exactcm.machines.sequence_terms import Derived, word_sequence
from exactcm.measures import entropies, transients
from exactcm.measures.crypticities import crypticity_at
from exactcm.measures.quantum import quantum_complexity
from exactcm.mixtures import likeness, measures
from exactcm.mixtures.process import Choice, Mixed
from exactcm.models.labels import Labels
from exactcm.models.words import read_pattern
from exactcm.proofs.model_prover import prove_models
from exactcm.render import notation
from exactcm.render.diagrams.diagram import Sketch
from exactcm.render.diagrams.of_machines import add_mixture
from exactcm.render.document import Block, Inline, Math, Paragraph


class Mixture(HMM):
    """One of several ergodic processes, chosen once and for ever. `cm.mixture` makes one.

    It is a model whose states are pairs: the number of a component, and one of its recurrent states.

    >>> coins = cm.mixture([("1/2", cm.catalog.biased_coin("1/3")), ("1/2", cm.catalog.biased_coin("2/3"))])
    >>> dict(coins.posterior("1 1"))
    {0: 1/5, 1: 4/5}
    """

    _process: Mixed

    def __init__(self, components: Any, normalize: bool = False) -> None:
        if not np.iterable(components) or isinstance(components, str):
            raise wrong_type(components, "a list of pairs (weight, model)")
        weights, processes = [], []
        for k, pair in enumerate(components):
            budget.require("hidden_states", k, "the number of components")
            if (
                not isinstance(pair, tuple | list)
                or len(pair) != 2
                or isinstance(pair[0], ProcessResult)
            ):
                raise InvalidInput(f"component {k} must be a pair (weight, model), in that order")
            if not isinstance(pair[1], ProcessResult):
                advice = "; to_hmm() gives one, where there is one" * hasattr(pair[1], "to_hmm")
                raise InvalidInput(
                    f"component {k} is a {type(pair[1]).__name__}, and not a model or a machine{advice}"
                )
            weights.append(pair[0])
            processes.append(pair[1]._process)
        if not processes:
            raise InvalidInput("a mixture needs at least one component")
        Result.__init__(self, _process=Mixed(Choice.of(weights, normalize), *processes))

    def _mapped(self, change: Callable[[Process], HMM]) -> Mixture:
        return mixture_of(self._process.mapped(lambda x: change(x)._process))

    def _ergodic(self) -> Process:
        raise InvalidInput(
            "this takes one ergodic process, and not a mixture; components() gives a model for each"
        )

    @cached
    def _words(self) -> HMM:
        return hmm_of(self._process.words)

    def components(self) -> list[HMM]:
        """The distinct processes that have weight, in the order of `weights`."""
        return [hmm_of(x.process) for x in self._process.components]

    @property
    def weights(self) -> Distribution:
        """The weight of each component, by its place among those that were given. Equal ones are under the first."""
        return self.posterior([])

    def posterior(self, history: Any, start: Any = None) -> Distribution:
        """The exact probability of each component after a history. `start` is that of `belief`."""
        belief, numbers = (
            self.belief(history, start),
            Labels(x.number for x in self._process.components),
        )
        masses = add(
            {numbers.position[str(self.states[i][0])]: p} for i, p in belief._values.items()
        )
        return Distribution(belief._field, numbers, masses, "component")

    @budget.allocating()
    def posteriors(self, symbols: Any, start: Any = None) -> np.ndarray:
        """`posterior` after every prefix, in floats: symbols of shape (..., L) give (..., L + 1, components)."""
        _, firsts = np.unique([number for number, _ in self.states], return_index=True)
        return np.add.reduceat(self.beliefs(symbols, start), firsts, axis=-1)

    @cached
    def _embedded(self) -> list[HMM]:
        """The components with all parameters, since a file does not say which has one that no edge uses."""
        field = self._process.field
        return [hmm_of(x.process.model.embedded(field)) for x in self._process.components]

    def __eq__(self, other: object) -> bool:
        """Equal components with the same weights, in order. `cm.prove` says if two are one process."""
        if not isinstance(other, Mixture) or self._embedded != other._embedded:
            return False
        a, b = self._process, other._process
        field, pairs = common_field(a.field, b.field), zip(a.components, b.components, strict=True)
        return all(
            a.field.embed(x.weight, field) == b.field.embed(y.weight, field) for x, y in pairs
        )

    def __hash__(self) -> int:
        return hash(tuple(self.components()))

    def subs(self, /, *arguments: Any, **keywords: Any) -> Mixture:
        """A new mixture. Components that become one process are merged, and those with no weight are left out."""
        values = parameter_values(self._process.field, arguments, keywords)
        return mixture_of(self._process.substituted(values))

    def reverse(self) -> Mixture:
        """The mixture of the time reversals."""
        return self._mapped(lambda x: hmm_of(x.reversed))

    def is_reversible(self) -> bool:
        """Whether every word has the probability of its reversal. The components need not be reversible."""
        reversal = self.reverse()
        if prove_models(self._model, reversal._model)["holds"]:
            return True
        return likeness.is_nearly_reversible(self._process.words, reversal._process.words)

    def sequence(self, pattern: Any) -> Sequence:
        """The probabilities of the words of a pattern such as "0 1^n"."""
        parsed = read_pattern(pattern, self._process.alphabet)
        return Sequence((Derived(self._process, word_sequence, (parsed,)),))

    def word_distribution(self, L: int) -> Distribution:
        """The words of length L that have positive probability."""
        return self._words.word_distribution(L)

    def dimension(self) -> int:
        """The rank of the process. No model of it has fewer hidden states."""
        return self._words.dimension()

    def sample(self, length: Any, seed: Any = None) -> np.ndarray:
        """As for any model. Each sequence of a batch chooses its own component."""
        return self._words.sample(length, seed)

    def sample_path(self, length: Any, seed: Any = None) -> SamplePath:
        """The `symbols` of `sample`, with the hidden `states`, each of which names its component."""
        return self._words.sample_path(length, seed)

    def _at_length(self, name: Math, function: Any, length: Any, *arguments: Any) -> Quantity:
        if isinstance(length, sympy.Symbol):
            raise NoExactForm(
                "no formula in the length is derived for a mixture; pass a whole number"
            )
        return at_whole_length(self._process, name, function, length, *arguments)

    def statistical_complexity(self) -> Quantity:
        """Cμ: the mean over the components, plus the entropy of the weights."""
        return measured(
            notation.C_MU, self._process, measures.with_choice, entropies.statistical_complexity
        )

    def quantum_complexity(self, L: int | None = None) -> Quantity:
        """C_q: the mean plus the entropy of the weights, as the signal states of two components never overlap."""
        if L is not None:
            return self._at_length(notation.C_Q, measures.with_choice, L, quantum_complexity)
        return measured(notation.C_Q, self._process, measures.with_choice, quantum_complexity)

    def entropy_rate(self, L: Any = None) -> Any:
        """hμ: the mean over the components. With a length, H(L + 1) - H(L)."""
        if L is not None:
            return self._at_length(notation.H_MU, measures.entropy_gain, L)
        return measured(notation.H_MU, self._process, measures.mean, entropies.entropy_rate)

    def excess_entropy(self, L: Any = None) -> Any:
        """E: the mean over the components, plus the entropy of the weights. With a length, H(L) - L hμ."""
        if L is not None:
            return self._at_length(notation.EXCESS, measures.excess_entropy_estimate, L)
        return measured(
            notation.EXCESS, self._process, measures.with_choice, entropies.excess_entropy
        )

    def crypticity(self, k: int | None = None) -> Quantity:
        """The mean over the components, with a length or without."""
        if k is not None:
            return self._at_length(notation.CRYPTICITY, measures.mean, k, crypticity_at)
        return measured(notation.CRYPTICITY, self._process, measures.mean, entropies.crypticity)

    def causal_irreversibility(self) -> Quantity:
        """The mean over the components. Raises Undecided if Cμ is infinite in both directions."""
        return measured(
            notation.IRREVERSIBILITY, self._process, measures.mean, entropies.causal_irreversibility
        )

    def block_entropy(self, L: Any) -> Any:
        """H(L): the entropy of the words of length L."""
        return self._at_length(notation.plain("H"), measures.block_entropy, L)

    def mutual_information(self, lag: int = 1) -> Quantity:
        """I[X_0 : X_lag]. It need not fade, as both symbols tell of the component."""
        return self._at_length(notation.plain("I"), measures.mutual_information, lag)

    def transient_information(self) -> Quantity:
        """The sum over L of E + L hμ - H(L). It is derived if no two components share words of every length."""
        return measured(
            notation.TRANSIENT, self._process, measures.with_doubt, transients.transient_information
        )

    def synchronisation_information(self) -> Quantity:
        """The sum over L of the entropy of the causal state given L symbols, under the same condition."""
        measure = transients.synchronisation_information
        return measured(notation.SYNCHRONISATION, self._process, measures.with_doubt, measure)

    def anatomy(self) -> Anatomy:
        """The parts of one symbol's entropy that it shares with the past, the future, both or neither."""
        names = notation.ANATOMY.items()
        return Anatomy(
            **{x: measured(name, self._process, measures.anatomy_part, x) for x, name in names}
        )

    def cryptic_order(self) -> float:
        """The greatest among the components, as the future tells which was chosen."""
        return max(x.cryptic_order() for x in self.components())

    def autocorrelation(self, values: Any = None, centred: bool = False) -> Sequence:
        """The mean of X_0 X_n. `centred` subtracts the mean of the whole mixture first."""
        return Sequence(
            (Derived(self._process, measures.autocorrelation, (self._values(values), centred)),)
        )

    def power_spectrum(self, omega: Any = None, values: Any = None) -> PowerSpectrum:
        """The mean of the components' spectra."""
        variable = free_variable(self._process.field, omega, OMEGA)
        levels = dict(zip(self.alphabet, self._values(values), strict=True))
        density = sympy.S.Zero
        lines: dict[sympy.Expr, sympy.Expr] = defaultdict(sympy.Add)
        for weight, model in zip(self.weights.values(), self.components(), strict=True):
            spectrum = model.power_spectrum(variable, levels)
            density += weight * spectrum.continuous
            for frequency, height in spectrum.lines.items():
                lines[frequency] += weight * height
        return PowerSpectrum(omega=variable, continuous=density, lines=dict(sorted(lines.items())))

    @property
    def _drawn(self) -> Any:
        return Sketch(self._process.field.names, lambda builder: add_mixture(builder, self._model))

    def _describe(self, brief: bool) -> list[Block]:
        field, components = self._process.field, self._process.components
        lead = f"Mixture of {counted(len(components), 'process', 'processes')}"
        title = model_title(lead, field, self.rounding, "with")
        rows: Iterator[list[Inline]] = (
            [str(x.number), shown(field, x.weight, brief)] for x in components
        )
        weights = table(["component", "weight"], len(components), rows, brief)
        return [Paragraph(title), *weights, Paragraph("with the edges"), *self._edge_table(brief)]


def mixture(components: Any, normalize: bool = False) -> Mixture:
    """One of several processes, chosen once: each of the pairs is (weight, model).

    The weights may hold parameters. They sum to 1, unless `normalize` scales them. Components that are
    proved to be one process are merged.

    >>> coins = cm.mixture([("w", cm.catalog.biased_coin("p")), ("1 - w", cm.catalog.fair_coin())])
    >>> coins.excess_entropy().expr
    H(w)
    >>> coins.excess_entropy().subs(p="1/2").expr
    0
    """
    return Mixture(components, normalize)


def mixture_of(mixed: Mixed) -> Mixture:
    """The public object for a mixture."""
    result = Mixture.__new__(Mixture)
    Result.__init__(result, _process=mixed)
    return result


def mixed_of(model: Mixture) -> Mixed:
    """The process of a mixture."""
    return model._process
