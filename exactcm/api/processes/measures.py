"""The measures of a process, which its models and its ε-machine share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, overload

import numpy as np
import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.closed_forms import factored_in
from exactcm.algebra.expressions import free_variable, with_long_floats
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import read_together
from exactcm.api.base import Distribution, Result, WordText, whole_number
from exactcm.api.processes import batches, rates
from exactcm.api.values.lengths import ByLength, at_length
from exactcm.api.values.quantity import Quantity, measured, never_negative
from exactcm.api.values.sequence import Sequence
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.machines import structure
from exactcm.machines.process import Process
from exactcm.machines.sequence_terms import Derived
from exactcm.measures import (
    anatomy,
    blocks,
    correlations,
    entropies,
    large_machines,
    lyapunov,
    transients,
)
from exactcm.measures.crypticities import crypticity_at
from exactcm.models.labels import Labels
from exactcm.models.matrices import by_place
from exactcm.quantities.sources import assumptions
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Math, Paragraph, Table

OMEGA = sympy.Symbol("omega", real=True)


class Anatomy(Result, Mapping[str, Quantity]):
    """The parts of one symbol's entropy, by attribute or by name."""

    rho_mu: Quantity
    r_mu: Quantity
    b_mu: Quantity
    q_mu: Quantity
    sigma_mu: Quantity

    def __init__(self, q_mu: Quantity, **informations: Quantity) -> None:
        parts = {key: never_negative(x, x._name) for key, x in informations.items()}
        super().__init__(q_mu=q_mu, **parts)

    def __getitem__(self, name: str) -> Quantity:
        quantity: Quantity = self.__dict__[name]
        return quantity

    def __iter__(self) -> Iterator[str]:
        return iter(notation.ANATOMY)

    def __len__(self) -> int:
        return len(notation.ANATOMY)

    def _describe(self, brief: bool) -> list[Block]:
        return [
            line
            for quantity in self.values()
            for line in quantity._describe(brief)[-1 if brief else 0 :]
        ]


class PowerSpectrum(Result):
    """`continuous`, an expression in `omega`, plus 2 pi weight delta(omega - frequency) for `lines`."""

    omega: sympy.Symbol
    continuous: sympy.Expr
    lines: dict[sympy.Expr, sympy.Expr]

    def _describe(self, brief: bool) -> list[Block]:
        density = Equation(notation.applied(notation.plain("S"), self.omega), self.continuous)
        table = [
            Paragraph("with lines at"),
            Table(["frequency", "weight"], list(self.lines.items())),
        ]
        return [density, *(table if self.lines else [])]  # type: ignore[list-item]


class ProcessResult(Result):
    """An object that stands for one stationary process."""

    _process: Process

    def _ergodic(self) -> Process:
        """The process, for a function that takes no mixture."""
        return self._process

    def _mapped(self, change: Callable[[Process], Any]) -> Any:
        """The model that is made from this process. A mixture makes one from each component."""
        return change(self._process)

    @property
    def alphabet(self) -> tuple[Any, ...]:
        """The symbols, in order."""
        return tuple(self._process.alphabet)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The user's own symbols, in order of name."""
        return self._process.field.symbols

    def _measured(self, name: Math, function: Any) -> Quantity:
        return measured(
            name, self._process, function, shortcut=large_machines.SHORTCUTS.get(function)
        )

    def statistical_complexity(self) -> Quantity:
        """Cμ: the entropy of the causal states. Where it is infinite, `cm.latex` prints the proof.

        >>> cm.catalog.sns("1/2", "1/2").statistical_complexity().evalf(10)
        2.711468724
        >>> cm.catalog.mess3().statistical_complexity().expr
        oo
        """
        return self._measured(notation.C_MU, entropies.statistical_complexity)

    def quantum_complexity(self, L: int | None = None) -> Quantity:
        """C_q: the entropy of the q-machine's signal states. With a length, of those that hold L symbols.

        >>> cm.catalog.markov_chain(1, {"0": "p", "1": "1 - p"}).quantum_complexity().expr
        H(sqrt(p*(1 - p)) + 1/2)
        >>> cm.catalog.nemo("1/2", "1/2").quantum_complexity().evalf(10)
        1.149200240
        """
        from exactcm.measures.quantum import quantum_complexity  # most runs never need it

        if L is not None:
            return at_length(self._process, notation.C_Q, quantum_complexity, L)
        return measured(notation.C_Q, self._process, quantum_complexity)

    @overload
    def entropy_rate(self, L: int | None = None) -> Quantity: ...
    @overload
    def entropy_rate(self, L: sympy.Symbol) -> ByLength: ...
    def entropy_rate(self, L: Any = None) -> Any:
        """hμ, in bits per symbol. With a length, its estimate H(L + 1) - H(L), and with `cm.n` a formula.

        >>> cm.catalog.even().entropy_rate().expr
        H(p)/(2 - p)
        """
        if L is not None:
            return at_length(self._process, notation.H_MU, blocks.entropy_gain, L)
        return self._measured(notation.H_MU, entropies.entropy_rate)

    @overload
    def excess_entropy(self, L: int | None = None) -> Quantity: ...
    @overload
    def excess_entropy(self, L: sympy.Symbol) -> ByLength: ...
    def excess_entropy(self, L: Any = None) -> Any:
        """E: the mutual information between the past and the future. With a length, H(L) - L hμ.

        >>> cm.catalog.periodic("0011").excess_entropy().expr
        2
        """
        if L is not None:
            return at_length(self._process, notation.EXCESS, entropies.excess_entropy_estimate, L)
        return self._measured(notation.EXCESS, entropies.excess_entropy)

    def topological_entropy(self) -> Quantity:
        """The rate at which the number of possible words grows, in bits per symbol.

        >>> cm.catalog.golden_mean("1/2").topological_entropy().evalf(10)
        0.6942419136
        """
        return rates.renyi_rate(self._process, 0)

    def renyi_entropy_rate(self, order: Any) -> Quantity:
        """The growth with L of log2(sum of P(w)^order) / (1 - order), for an order from 0 to `math.inf`.

        Order 0 is the topological entropy, 1 is hμ, and infinity is the surprise of the likeliest words.

        >>> cm.catalog.golden_mean("1/2").renyi_entropy_rate(2).evalf(10)
        0.6429813631
        """
        return rates.renyi_rate(self._process, order)

    def crypticity(self, k: int | None = None) -> Quantity:
        """Cμ - E: the information that the causal state stores, and that the future never shows.

        With a length, the entropy of the causal state, given the next k symbols and the state after them.

        >>> cm.catalog.golden_mean("1/2").crypticity(1).evalf(5)
        0.66667
        """
        if k is not None:
            return at_length(self._process, notation.CRYPTICITY, crypticity_at, k)
        return measured(notation.CRYPTICITY, self._process, entropies.crypticity)

    def causal_irreversibility(self) -> Quantity:
        """Cμ forward in time, less Cμ in reverse. Raises Undecided if both are infinite."""
        return measured(notation.IRREVERSIBILITY, self._process, entropies.causal_irreversibility)

    @overload
    def block_entropy(self, L: int) -> Quantity: ...
    @overload
    def block_entropy(self, L: sympy.Symbol) -> ByLength: ...
    def block_entropy(self, L: Any) -> Any:
        """H(L): the entropy of the words of length L. With `cm.n`, a formula for every length."""
        return at_length(self._process, notation.plain("H"), blocks.block_entropy, L)

    def mutual_information(self, lag: int = 1) -> Quantity:
        """I[X_0 : X_lag]: what one symbol says about the one `lag` steps later."""
        return at_length(self._process, notation.plain("I"), blocks.mutual_information, lag)

    def transient_information(self) -> Quantity:
        """The sum over L of E + L hμ - H(L), in bits times symbols."""
        return measured(notation.TRANSIENT, self._process, transients.transient_information)

    def synchronisation_information(self) -> Quantity:
        """The sum over L of the entropy of the causal state, given the last L symbols."""
        return measured(
            notation.SYNCHRONISATION, self._process, transients.synchronisation_information
        )

    def anatomy(self) -> Anatomy:
        """The parts of one symbol's entropy that it shares with the past, the future, both or neither."""
        return Anatomy(
            **{
                key: self._measured(name, getattr(anatomy, key))
                for key, name in notation.ANATOMY.items()
            }
        )

    def lyapunov_exponents(self) -> tuple[Any, ...]:
        """The rates at which beliefs contract, in bits for each symbol, from the greatest down.

        There is one fewer than the process's rank. Each is a quantity, or `-sympy.oo` where that is proved.

        >>> [rate.evalf(6) for rate in cm.catalog.alternating_biased_coins("3/4", "1/4").lyapunov_exponents()]
        [-0.792481]
        """
        return tuple(
            -sympy.oo
            if is_infinite
            else measured(
                Math(f"λ{k}", rf"\lambda_{{{k}}}"), self._process, lyapunov.lyapunov_exponent, k
            )
            for k, is_infinite in enumerate(lyapunov.infinite_exponents(self._process), 1)
        )

    def complexity_dimension(self) -> Quantity:
        """The information dimension of the beliefs. Where only an upper bound is known, its bounds start at 0.

        >>> cm.catalog.sns("1/2", "1/2").complexity_dimension().expr
        0
        """
        return measured(Math("dμ", r"d_\mu"), self._process, lyapunov.complexity_dimension)

    def word_distribution(self, L: int) -> Distribution:
        """The words of length L that have positive probability."""
        model = self._process.core
        vectors = blocks.word_vectors(model, whole_number(L, "the length"))
        rows = budget.timed(vectors.items(), "listing words")
        return word_table(self._process, {word: model.mass(row) for word, row in rows})

    def markov_order(self) -> float:
        """The least L for which the last L symbols always give the causal state, or `math.inf`."""
        return structure.markov_order(self._process)

    def cryptic_order(self) -> float:
        """The least k for which the future from time 0 gives the state at time k, or `math.inf`."""
        return structure.cryptic_order(self._process)

    def synchronising_word(self) -> WordText | None:
        """A shortest word after which the causal state is known, or None if there is none."""
        word = structure.synchronising_word(self._process)
        return None if word is None else WordText.of(word, self._process.alphabet)

    def is_exactly_synchronising(self) -> bool:
        """Whether some finite word tells an observer the causal state for certain."""
        return structure.is_exactly_synchronising(self._process)

    def is_reversible(self) -> bool:
        """Whether every word has the probability of its reversal."""
        from exactcm.mixtures.likeness import is_nearly_reversible  # most runs prove nothing
        from exactcm.proofs.model_prover import prove_models

        process = self._process
        is_exactly = prove_models(process.core, process.core.reversed)["holds"]
        return bool(is_exactly) or is_nearly_reversible(process, process.reversed)

    def _values(self, values: Any) -> tuple[mpq, ...]:
        alphabet = self._process.alphabet
        if not isinstance(values, Mapping):
            given = by_place(alphabet if values is None else values, alphabet, "the values")
            values = {alphabet[k]: value for k, value in given.items()}
        placed, result = {alphabet.place(symbol): value for symbol, value in values.items()}, []
        for symbol, place in alphabet.position.items():
            try:
                field, [value] = read_together([placed.get(place)])
                result.append(field.constant(value))
            except InvalidModel:
                result.append(None)
            if result[-1] is None:
                raise InvalidInput(
                    f"the symbol {quoted(symbol)} needs a numeric value; pass "
                    f"values={{symbol: number}}"
                )
        return tuple(result)

    def autocorrelation(self, values: Any = None, centred: bool = False) -> Sequence:
        """The mean of X_0 X_n. `values` maps symbols to numbers; `centred` subtracts the mean first."""
        self._process.core.require_ergodic()
        return Sequence(
            (Derived(self._process, correlations.autocorrelation, (self._values(values), centred)),)
        )

    def power_spectrum(self, omega: Any = None, values: Any = None) -> PowerSpectrum:
        """The Fourier transform of the autocorrelation, over all integer lags."""
        field = self._process.field
        variable = free_variable(field, omega, OMEGA)
        top, bottom, periodic = correlations.power_spectrum(self._process, self._values(values))

        @with_long_floats
        def density(x: sympy.Expr) -> sympy.Expr:
            return factored_in(field, top, sympy.cos(x)) / factored_in(field, bottom, sympy.cos(x))

        lines = correlations.spectral_lines(field, periodic)
        return PowerSpectrum(omega=variable, continuous=density(variable), lines=lines)

    def sample(self, length: Any, seed: Any = None) -> np.ndarray:
        """A stationary sample, as an array of symbols. `seed` is whatever numpy's generators take.

        A shape such as (1000, 50) gives a batch: 1000 independent sequences of 50 symbols.
        """
        sampler, paths = batches.sampled(self._process, length, seed)
        return batches.labelled(self._process.alphabet, sampler.symbols[paths[..., 1:]])

    def log_likelihood(self, symbols: Any) -> Any:
        """log2 of the probability of a word, or of each sequence along an array's last axis, as floats.

        It does not underflow, and is -inf only for an impossible sequence.

        >>> cm.catalog.fair_coin().log_likelihood([[0, 1, 1], [1, 1, 1]])
        array([-3., -3.])
        """
        return batches.followed(self._process, symbols, None, keep=False)[1]


def word_table(process: Process, probabilities: Mapping[tuple[int, ...], Any]) -> Distribution:
    words = Labels(WordText.of(word, process.alphabet) for word in probabilities)
    values = dict(enumerate(probabilities.values()))
    return Distribution(process.field, words, values, "word", assumptions([process]))


def _checked(model: Any) -> ProcessResult:
    if not isinstance(model, ProcessResult):
        raise InvalidInput(
            f"expected a model or a machine, not a value of type {type(model).__name__}"
        )
    return model


def process_of(model: Any) -> Process:
    """The process of a model or a machine. A mixture is refused."""
    return _checked(model)._ergodic()


def made_from(model: Any, change: Callable[[Process], Any]) -> Any:
    """What a model or a machine is changed into or, for a mixture, the mixture of those."""
    return _checked(model)._mapped(change)


def relative_entropy_rate(a: Any, b: Any) -> Quantity:
    """The bits per symbol that are wasted when the words of `a` are coded for `b`.

    It is the growth with L of the Kullback-Leibler divergence of their words, and is infinite if `b`
    forbids a word of `a`. Symbols are matched by their text, and parameters of one name are one.

    >>> cm.relative_entropy_rate(cm.catalog.golden_mean("1/2"), cm.catalog.fair_coin()).expr
    1/3
    """
    return rates.relative_rate(process_of(a), process_of(b))
