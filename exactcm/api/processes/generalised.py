"""Generalised models, whose entries may be negative."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import common_field
from exactcm.algebra.parsing import quoted
from exactcm.algebra.sparse import Vector
from exactcm.api.base import (
    Distribution,
    generator_from,
    model_title,
    parameter_values,
    require_numbers,
    sympy_matrix,
    whole_number,
)
from exactcm.api.processes import batches, rates
from exactcm.api.processes.machines import EpsilonMachine, machine_of
from exactcm.api.processes.measures import ProcessResult, word_table
from exactcm.api.values.lengths import at_whole_length
from exactcm.api.values.quantity import Quantity, measured
from exactcm.api.values.sequence import Sequence
from exactcm.beliefs.signed import filtering
from exactcm.errors import InvalidInput
from exactcm.machines.generalised import GeneralisedProcess
from exactcm.machines.process import Process, counted
from exactcm.machines.sequence_terms import Derived, word_sequence
from exactcm.measures import generalised as measures
from exactcm.models.model import Model
from exactcm.models.signed import ASSUMPTION, QuasiModel, checked
from exactcm.models.words import read_pattern, read_word, word_text
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Math, Paragraph

_LARGEST_BRIEF_SIZE = 100


class GeneralisedHMM(ProcessResult):
    """P(w) = start T^(w) final, where entries may be negative. `HMM.generalised` makes one.

    Where `to_hmm` finds an ordinary model of the process, it has every measure of a model.

    >>> walk = cm.catalog.bloch_walk(1, 3)
    >>> walk.probability("0 0"), walk.positivity
    (17/200, 'ellipsoid')
    """

    _process: GeneralisedProcess
    _as_hmm: Callable[[Model | Process], Any]

    def __init__(self, given: QuasiModel, as_hmm: Callable[[Model | Process], Any]) -> None:
        super().__init__(_process=GeneralisedProcess(given), _as_hmm=as_hmm)

    @property
    def _given(self) -> QuasiModel:
        return self._process.given

    @property
    def states(self) -> tuple[Any, ...]:
        """The names of the coordinates, in the order of the matrices' rows."""
        return tuple(self._given.states)

    @property
    def start(self) -> sympy.Matrix:
        """The stationary row."""
        return _row(self._given, self._given.ends[0])

    @property
    def final(self) -> sympy.Matrix:
        """The column that takes the place of the column of ones."""
        return _row(self._given, self._given.ends[1]).T

    def matrix(self, x: Any = None) -> sympy.Matrix:
        """T^(x), or the sum over all symbols."""
        given = self._given
        rows = given.total if x is None else given.matrices[given.alphabet.find(x, "symbol")]
        return sympy_matrix(given.field, rows)

    @property
    def positivity(self) -> str:
        """Why no probability is negative: an invariant "ellipsoid" or "polytope", or else "assumed"."""
        if self._process.ellipsoid:
            return "ellipsoid"
        return "polytope" if self._process.ordinary else "assumed"

    def __eq__(self, other: object) -> bool:
        """The same matrices and vectors. `cm.prove` says if two models are one process."""
        if not isinstance(other, GeneralisedHMM) or self._labels() != other._labels():
            return False
        field = common_field(self._given.field, other._given.field)
        ours, theirs = (
            [
                {j: given.field.embed(x, field) for j, x in row.items()}
                for rows in (given.ends, *given.matrices)
                for row in rows
            ]
            for given in (self._given, other._given)
        )
        return ours == theirs

    def _labels(self) -> tuple[Any, ...]:
        given = self._given
        return tuple(given.states.position), tuple(given.alphabet.position), given.field.names

    def __hash__(self) -> int:
        return hash(self._labels())

    def subs(self, /, *arguments: Any, **keywords: Any) -> GeneralisedHMM:
        """A new model, whose positivity is examined again."""
        values = parameter_values(self._process.field, arguments, keywords)
        return GeneralisedHMM(self._given.substituted(values), self._as_hmm)

    def reverse(self) -> GeneralisedHMM:
        """The time reversal: the matrices are transposed, and `start` and `final` change places."""
        return GeneralisedHMM(self._given.transposed(), self._as_hmm)

    def dimension(self) -> int:
        """The rank of the process. No generalised model of it is smaller."""
        return self._given.reduced.size

    def to_hmm(self) -> Any:
        """An ordinary model of the same process. Raises Undecided if none is found; there may be none."""
        return self._as_hmm(self._process.model)

    def epsilon_machine(self) -> EpsilonMachine:
        """That of `to_hmm()`."""
        return machine_of(self._process, self._as_hmm)

    def probability(self, word: Any) -> sympy.Expr:
        """start T^(word) final. A negative number is refused, as then there is no process."""
        model = self._given.signed
        read = read_word(word, model.alphabet)
        return to_sympy(model.field, checked(model, read, model.probability(read)))

    def sequence(self, pattern: Any) -> Sequence:
        """The probabilities of the words of a pattern such as "0 1^n 0"."""
        parsed = read_pattern(pattern, self._process.alphabet)
        return Sequence((Derived(self._process, word_sequence, (parsed,)),))

    def word_distribution(self, L: int) -> Distribution:
        """The words of length L that have positive probability."""
        length = whole_number(L, "the length")
        return word_table(self._process, measures.word_probabilities(self._process, length))

    def belief(self, history: Any, start: Any = None) -> sympy.Matrix:
        """The row after a history, scaled so that its product with `final` is 1. `start` may be any such row."""
        given, first = self._given.with_start(start)
        row = given.unchanged.after(first, word := read_word(history, given.alphabet))
        mass = sparse.dot(row, given.ends[1], given.field.zero)
        if not checked(given, word, mass, first):
            text = quoted(word_text(word, given.alphabet))
            raise InvalidInput(f"the history {text} has probability zero")
        return _row(given, sparse.scale(row, 1 / mass))

    @budget.allocating()
    def _followed(self, symbols: Any, start: Any, keep: bool) -> tuple[np.ndarray, Any]:
        given, row = self._given.with_start(start)
        require_numbers(given.field)
        positions = batches.positions_of(symbols, given.alphabet)
        *batch, length = positions.shape
        beliefs, logs = filtering.follow(
            given, row, positions.reshape(math.prod(batch), length), keep
        )
        return beliefs.reshape(*batch, *beliefs.shape[1:]), logs.reshape(batch)[()]

    def beliefs(self, symbols: Any, start: Any = None) -> np.ndarray:
        """`belief` after every prefix, in floats, as for an ordinary model."""
        return batches.warned(*self._followed(symbols, start, keep=True))

    def log_likelihood(self, symbols: Any) -> Any:
        """log2 of the probability of a word, or of each sequence along an array's last axis, as floats."""
        return self._followed(symbols, None, keep=False)[1]

    @budget.allocating()
    def sample(self, length: Any, seed: Any = None) -> np.ndarray:
        """A stationary sample, or for a shape a batch of them. There are no hidden paths."""
        require_numbers(self._process.field)
        *batch, last = batches.shape_of(length)
        drawn = filtering.sample(self._given, math.prod(batch), last, generator_from(seed))
        return batches.labelled(self._process.alphabet, drawn.reshape(*batch, last))

    def block_entropy(self, L: Any) -> Any:
        """H(L): the entropy of the words of length L."""
        if isinstance(L, sympy.Symbol):
            return super().block_entropy(L)
        return at_whole_length(self._process, notation.plain("H"), measures.block_entropy, L)

    def entropy_rate(self, L: Any = None) -> Any:
        """hμ. With no ordinary model it has proved bounds. With a length, H(L + 1) - H(L)."""
        if isinstance(L, sympy.Symbol):
            return super().entropy_rate(L)
        if L is not None:
            return at_whole_length(self._process, notation.H_MU, measures.entropy_gain, L)
        return measured(notation.H_MU, self._process, measures.entropy_rate)

    def excess_entropy(self, L: Any = None) -> Any:
        """E. With no ordinary model it has proved bounds. With a length, H(L) - L hμ."""
        if isinstance(L, sympy.Symbol):
            return super().excess_entropy(L)
        if L is not None:
            return at_whole_length(
                self._process, notation.EXCESS, measures.excess_entropy_estimate, L
            )
        return measured(notation.EXCESS, self._process, measures.excess_entropy)

    def renyi_entropy_rate(self, order: Any) -> Quantity:
        """As for an ordinary model, which every order but 1 needs."""
        is_shannon = rates.read_order(order) == 1
        return self.entropy_rate() if is_shannon else super().renyi_entropy_rate(order)

    def mutual_information(self, lag: int = 1) -> Quantity:
        """I[X_0 : X_lag]: what one symbol says about the one `lag` steps later."""
        return at_whole_length(self._process, notation.plain("I"), measures.mutual_information, lag)

    def autocorrelation(self, values: Any = None, centred: bool = False) -> Sequence:
        """The mean of X_0 X_n. `values` maps symbols to numbers; `centred` subtracts the mean first."""
        arguments = self._values(values), centred
        return Sequence((Derived(self._process, measures.autocorrelation, arguments),))

    def statistical_complexity(self) -> Quantity:
        """Cμ. It needs an ordinary model, unless invertible matrices prove it infinite."""
        return measured(notation.C_MU, self._process, measures.statistical_complexity)

    def crypticity(self, k: int | None = None) -> Quantity:
        """Cμ - E. With a length, as for an ordinary model."""
        if k is not None:
            return super().crypticity(k)
        return measured(notation.CRYPTICITY, self._process, measures.crypticity)

    def is_reversible(self) -> bool:
        """Whether every word has the probability of its reversal."""
        from exactcm.proofs.model_prover import prove_models  # most runs prove nothing

        return bool(prove_models(self._given.signed, self._given.transposed().signed)["holds"])

    def _describe(self, brief: bool) -> list[Block]:
        given = self._given
        lead = f"Generalised model with {counted(given.size, 'state', 'states')}"
        title = model_title(lead, given.field)
        found = budget.quickly(lambda: self.positivity) if brief else self.positivity
        where = ", where to_hmm() is valid" * (found == "polytope" and bool(given.field.names))
        proof = f"An invariant {found} proves that no word has a negative probability{where}."
        blocks: list[Block] = [Paragraph(title)]
        if not brief or given.size**2 * len(given.alphabet) <= _LARGEST_BRIEF_SIZE:
            blocks += [
                Equation(Math(f"T({x})", f"T^{{({notation.label(x).latex})}}"), self.matrix(x))
                for x in given.alphabet
            ]
            blocks.append(Equation(Math("start", r"\text{start}"), self.start))
            blocks.append(Equation(Math("final", r"\text{final}"), self.final))
        return [*blocks, Paragraph(ASSUMPTION if found in (None, "assumed") else proof)]


def _row(given: QuasiModel, vector: Vector) -> sympy.Matrix:
    [entries] = sparse.to_table([vector], given.size, given.field.zero)
    return sympy.Matrix([[to_sympy(given.field, x) for x in entries]])


def representation_of(model: GeneralisedHMM) -> QuasiModel:
    return model._given
