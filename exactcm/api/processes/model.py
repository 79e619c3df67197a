"""Hidden Markov models."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from exactcm import budget
from exactcm.algebra import closed_forms, expressions, graphs, sparse
from exactcm.algebra.expressions import free_variable, to_sympy
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.parsing import quoted, wrong_type
from exactcm.algebra.reading import read_together
from exactcm.algebra.sparse import Matrix
from exactcm.api.base import (
    Distribution,
    Result,
    model_title,
    parameter_values,
    shown,
    sympy_matrix,
    table,
    whole_number,
)
from exactcm.api.processes import batches
from exactcm.api.processes.batches import SamplePath
from exactcm.api.processes.bidirectional import BidirectionalMachine
from exactcm.api.processes.continuous import ContinuousLimit
from exactcm.api.processes.machines import EpsilonMachine, MixedStates, machine_of
from exactcm.api.processes.measures import ProcessResult, made_from
from exactcm.api.values.sequence import Sequence
from exactcm.caching import cached
from exactcm.errors import InvalidInput
from exactcm.machines.combinations import Combined, Independent, relabelled
from exactcm.machines.process import Process, counted
from exactcm.machines.sequence_terms import Words
from exactcm.measures.continuous import ContinuousProcess
from exactcm.models import building, groups, powers, rates
from exactcm.models.matrices import edge_list, is_absent
from exactcm.models.model import Model
from exactcm.models.words import read_pattern, read_word, word_text
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Inline, Math, Paragraph

if TYPE_CHECKING:
    from exactcm.api.processes.generalised import GeneralisedHMM

_LARGEST_PRINTED_MATRIX = 10


class HMM(ProcessResult):
    """A hidden Markov model. T[x][i][j] is the probability of going from i to j while emitting x.

    `matrices` maps each symbol to its matrix, or is one array of shape (symbols, states, states).
    A bare matrix is a chain that emits the name of the state that it enters. A matrix may be sparse,
    or have labels, which are matched. A fitted CategoricalHMM of hmmlearn is taken too.

    >>> cm.HMM({0: [[0, "1/2"], [0, 0]], 1: [["1/2", 0], [1, 0]]}).probability("1 0")
    1/3
    """

    def __init__(
        self, matrices: Any, states: Any = None, convention: str = "row", normalize: bool = False
    ) -> None:
        super().__init__(
            _process=Process(building.from_matrices(matrices, states, convention, normalize))
        )

    @staticmethod
    def from_edges(edges: Any, normalize: bool = False) -> HMM:
        """The model with these edges, each (source, target, symbol, probability). Repeated edges add up.

        >>> cm.HMM.from_edges([("A", "A", 0, "p"), ("A", "A", 1, "1 - p")]).probability("0 1")
        p*(1 - p)
        """
        return hmm_of(building.from_edges(edges, normalize))

    @staticmethod
    def from_partition(
        T: Any, emits: Any, states: Any = None, convention: str = "row", normalize: bool = False
    ) -> HMM:
        """A Markov chain T that is seen through a labelling: entering state j emits `emits[j]`."""
        return hmm_of(building.from_partition(T, emits, states, convention, normalize))

    @staticmethod
    def from_emissions(
        T: Any, B: Any, states: Any = None, symbols: Any = None, normalize: bool = False
    ) -> HMM:
        """A Markov chain T with random outputs: entering state j emits x with probability `B[j][x]`."""
        return hmm_of(building.from_emissions(T, B, states, symbols, normalize))

    @staticmethod
    def from_rates(
        Q: Any,
        emits: Any,
        dt: Any,
        method: str = "euler",
        states: Any = None,
        convention: str = "row",
    ) -> HMM:
        """I + Q dt or, with `method="exp"`, exp(Q dt). Entering state j emits `emits[j]`.

        For point events, `emits` may also map a pair (source, target) to the symbol of that move, or
        Q may map each symbol to its part of the rate matrix, with None for `emits`.
        """
        model, recipe = rates.from_rates(Q, emits, dt, method, states, convention)
        return hmm_of(Process(model, (), recipe))

    @staticmethod
    def from_groups(sizes: Any, edges: Any, stay: Any = None) -> HMM:
        """A model with groups of identical states, lumped so that each group is one state.

        `sizes` maps groups to numbers or symbols; any other name is a single state. An edge's
        probability is that from one member to each other member of the target group. `stay` maps a
        group to the symbol that a member emits when it stays, with the probability that is left.
        """
        return hmm_of(Process(*groups.from_groups(sizes, edges, stay)))

    @staticmethod
    def from_weights(edges: Any) -> HMM:
        """The process in which a long path is as likely as the product of its weights.

        An edge is (source, target, symbol, weight). Boltzmann factors give a spin chain, and weights of 1 give
        the Parry measure, which has the most entropy on that graph. States on no cycle are left out.

        >>> cm.HMM.from_weights([("A", "A", 1, 1), ("A", "B", 0, 1), ("B", "A", 1, 1)]).probability("0")
        1/2 - sqrt(5)/10
        """
        from exactcm.models.weights import from_weights, recipe  # most runs never need it

        edges = edge_list(edges)
        return hmm_of(Process(*from_weights(edges), recipe(edges)))

    @staticmethod
    def generalised(matrices: Any, start: Any = None, final: Any = None) -> GeneralisedHMM:
        """The process P(w) = start T^(w) final, where entries may be negative.

        By default `start` and `final` are the left and right eigenvectors of the summed matrices at 1.

        >>> cm.HMM.generalised({0: [["1/2", "-1/4"], [0, 0]], 1: [["1/2", "1/4"], [1, 0]]}).probability("1")
        3/4
        """
        from exactcm.api.processes.generalised import GeneralisedHMM  # most runs never need it
        from exactcm.models.signed import from_matrices

        return GeneralisedHMM(from_matrices(matrices, start, final), hmm_of)

    @property
    def _model(self) -> Model:
        return self._process.model

    @property
    def states(self) -> tuple[Any, ...]:
        """The hidden states, in the order of the matrices' rows."""
        return tuple(self._model.states)

    @property
    def rounding(self) -> str | None:
        """Says so if states were merged that differed by rounding alone, or exp(Q dt) was rounded."""
        return self._model.rounding

    def _matrix(self, symbol: Any) -> Matrix:
        return self._model.matrices[self._model.alphabet.find(symbol, "symbol")]

    def matrix(self, x: Any = None) -> sympy.Matrix:
        """T^(x), or the sum over all symbols."""
        return sympy_matrix(self._model.field, self._model.chain if x is None else self._matrix(x))

    def edges(self) -> list[tuple[Any, Any, Any, sympy.Expr]]:
        """Each (source, target, symbol, probability), as `from_edges` takes them."""
        model = self._model
        return [
            (model.states[i], model.states[j], model.alphabet[x], to_sympy(model.field, p))
            for i, j, x, p in model.edges()
        ]

    @cached
    def _places(self) -> dict[tuple[str, str, str], Scalar]:
        model = self._model
        states, symbols = (
            [str(label) for label in labels] for labels in (model.states, model.alphabet)
        )
        return {(states[i], states[j], symbols[x]): p for i, j, x, p in model.edges()}

    def __eq__(self, other: object) -> bool:
        """The same edges and parameter names. `cm.prove` says if two models are one process."""
        if not isinstance(other, HMM) or self._places.keys() != other._places.keys():
            return False
        ours, theirs = self._model.field, other._model.field
        if ours.names != theirs.names:
            return False
        both = (
            common_field(ours, theirs) if ours.has_irrationals or theirs.has_irrationals else ours
        )
        places = self._places.items()
        return all(ours.embed(p, both) == theirs.embed(other._places[k], both) for k, p in places)

    def __hash__(self) -> int:
        return self._hash

    @cached
    def _hash(self) -> int:
        # One irrational number has many forms.
        numbers = map(self._model.field.constant, self._places.values())
        return hash(frozenset(zip(self._places, numbers, strict=True)))

    def subs(self, /, *arguments: Any, **keywords: Any) -> HMM:
        """A new model. Values may be numbers or expressions, and are put in all at once.

        >>> cm.catalog.sns().subs(q="p").parameters
        (p,)
        """
        values = parameter_values(self._process.field, arguments, keywords)
        return hmm_of(self._process.substituted(values))

    def stationary(self) -> Distribution:
        """The probability of each hidden state in the long run."""
        model = self._model
        return Distribution(model.field, model.states, model.stationary)

    def probability(self, word: Any) -> sympy.Expr:
        """The probability of a word, such as "0 1 1" or "0 1^5", in the stationary process."""
        model = self._model
        return to_sympy(model.field, model.probability(read_word(word, model.alphabet)))

    def belief(self, history: Any, start: Any = None) -> Distribution:
        """The exact probability of each hidden state after a history.

        Before it, the state has the stationary distribution, or `start`: a state, a mapping from states to
        probabilities, or a list of them.

        >>> dict(cm.catalog.sns("1/2", "1/2").belief("0 1 1"))
        {'A': 1/3, 'B': 2/3}
        """
        model, row = batches.start_of(self._model, start)
        row = model.after(row, word := read_word(history, model.alphabet))
        if not row:
            raise InvalidInput(
                f"the history {quoted(word_text(word, model.alphabet))} has probability zero"
            )
        return Distribution(model.field, model.states, sparse.scale(row, 1 / model.mass(row)))

    def beliefs(self, symbols: Any, start: Any = None) -> np.ndarray:
        """`belief` after every prefix, in floats: symbols of shape (..., L) give shape (..., L + 1, states).

        Once a sequence is impossible its beliefs are NaN, with one warning.
        """
        return batches.warned(*batches.followed(self._process, symbols, start, keep=True))

    def sample_path(self, length: Any, seed: Any = None) -> SamplePath:
        """The `symbols` of `sample`, with the hidden `states`, of which there is one more, as in `beliefs`."""
        sampler, paths = batches.sampled(self._process, length, seed)
        states = batches.labelled(self._process.recurrent.states, sampler.targets[paths])
        return SamplePath(
            batches.labelled(self._model.alphabet, sampler.symbols[paths[..., 1:]]), states
        )

    def sequence(self, pattern: Any) -> Sequence:
        """The probabilities of the words of a pattern such as "0 1^n".

        >>> cm.catalog.golden_mean("1/2").sequence("0 1^n")[:4]
        [1/3, 1/3, 1/6, 1/12]
        """
        process = self._process
        forward = process.reversed if process.is_reversal else process
        forward.model.require_ergodic()
        parsed = read_pattern(pattern, process.alphabet)
        return Sequence((Words(forward, process.alphabet, parsed, process.is_reversal),))

    def power(self, x: Any, n: Any = None) -> sympy.Matrix:
        """(T^(x))^n: in closed form for a symbol n, and exactly for a whole number."""
        field, matrix = self._model.field, self._matrix(x)
        exponent = free_variable(field, n, expressions.n)
        if exponent.is_number:
            steps = whole_number(exponent, "the exponent")
            rows = sparse.identity(len(matrix), field.one)
            return sympy_matrix(field, sparse.advance_all(field, rows, matrix, steps))
        return _by_entry(field, matrix, closed_forms.closed_form, exponent)

    def resolvent(self, x: Any, z: Any = 1) -> sympy.Matrix:
        """(I - z T^(x))^-1, the sum of z^n (T^(x))^n."""
        field, matrix = self._model.field, self._matrix(x)
        if isinstance(z, sympy.Expr) and not (z.is_Rational or z.is_Float):
            return _by_entry(field, matrix, closed_forms.rational_expression, z)
        wider, [value] = read_together([z], field)
        embedded = [sparse.mapped(row, lambda p: field.embed(p, wider)) for row in matrix]
        return sympy_matrix(wider, powers.resolvent(wider, embedded, value))

    def reverse(self) -> HMM:
        """The time reversal, on the recurrent states."""
        if not self._process.is_reversal:
            self._model.require_ergodic()
        return hmm_of(self._process.reversed)

    def relabel(self, mapping: Any) -> HMM:
        """The model with its symbols renamed or merged, by a mapping or a function. Others stay as they are.

        >>> cm.catalog.golden_mean("1/2").relabel({0: "a", 1: "b"}).probability("ba")
        1/3
        """
        alphabet = self._process.alphabet
        if hasattr(mapping, "items"):
            given = {alphabet.find(x, "symbol"): image for x, image in mapping.items()}
            if len(given) < len(list(mapping.items())):
                raise InvalidInput(
                    "the mapping names a symbol twice; symbols are matched by their text"
                )
            images = [given.get(place, x) for place, x in enumerate(alphabet)]
        elif callable(mapping):
            images = list(map(mapping, alphabet))
        else:
            raise wrong_type(mapping, "a mapping from symbols to symbols, or a function")
        for x, image in zip(alphabet, images, strict=True):
            if image is None or is_absent(image):
                raise InvalidInput(f"the new name of the symbol {quoted(x)} is missing")

        def renamed(process: Process) -> HMM:
            own = [images[alphabet.position[x]] for x in process.alphabet.position]
            return hmm_of(Combined(partial(relabelled, own), process))

        return self._mapped(renamed)

    def components(self) -> list[HMM]:
        """One ergodic model for each set of states that, once entered, is never left."""
        return [hmm_of(self._model.restricted(members)) for members in self._model.closed_classes]

    def dimension(self) -> int:
        """The rank of the process. No model of it has fewer hidden states."""
        return len(self._process.causal.core.minimal[1][0])

    def epsilon_machine(self) -> EpsilonMachine:
        """The recurrent causal states: classes of pasts that predict the same future.

        Finitely many single states and infinite families are listed. States that branch without end
        after a synchronising word make a `TreeMachine`. Others raise Undecided.

        >>> [family.pattern for family in cm.catalog.sns().epsilon_machine().families]
        ['0 1^n']
        """
        return machine_of(self._process, hmm_of)

    def mixed_states(self) -> MixedStates:
        """The states of an observer who starts knowing nothing, with the transient ones."""
        return MixedStates(self._process, hmm_of)

    def bidirectional_machine(self) -> BidirectionalMachine:
        """The forward and the reverse causal states together, with their joint weights."""
        return BidirectionalMachine(self._process, hmm_of)

    def continuous_limit(self, dt: Any) -> ContinuousLimit:
        """The limit as the parameter `dt` tends to zero.

        >>> cm.catalog.sns("a*dt", "b*dt").continuous_limit("dt").event_rate()
        a*b/(a + b)
        """
        [name] = parameter_values(self._process.field, (dt, 0), {})
        return ContinuousLimit(ContinuousProcess(self._process, name))

    def is_unifilar(self) -> bool:
        """Whether a state and a symbol give the next state."""
        return self._model.is_unifilar

    def is_counifilar(self) -> bool:
        """Whether a state and the symbol before it give the state before."""
        entering = [(j, x) for _, j, x, _ in self._model.edges()]
        return len(set(entering)) == len(entering)

    def is_irreducible(self) -> bool:
        """Whether every hidden state can be reached from every other."""
        return len(self._model.closed_classes[0]) == self._model.size

    def period(self) -> int:
        """The period of the recurrent hidden states."""
        return graphs.period(self._model.recurrent.chain)

    def is_periodic(self) -> bool:
        """Whether the recurrent hidden states return only at multiples of some period above 1."""
        return self.period() > 1

    @property
    def _drawn(self) -> Model:
        return self._model

    def _describe(self, brief: bool) -> list[Block]:
        model = self._model
        lead = f"Hidden Markov model with {counted(model.size, 'state', 'states')}"
        title = model_title(lead, model.field, self.rounding)
        if not brief and model.size <= _LARGEST_PRINTED_MATRIX:
            order = Paragraph(
                [*title, ". The states, in order: ", *notation.separated(map(str, model.states))]
            )
            names = (Math(f"T({x})", f"T^{{({notation.label(x).latex})}}") for x in model.alphabet)
            return [order, *map(Equation, names, map(self.matrix, model.alphabet))]
        return [Paragraph(title), *self._edge_table(brief)]

    def _edge_table(self, brief: bool) -> list[Block]:
        model = self._model
        rows: Iterator[list[Inline]] = (
            [
                str(model.states[i]),
                str(model.states[j]),
                str(model.alphabet[x]),
                shown(model.field, p, brief),
            ]
            for i, j, x, p in model.edges()
        )
        count = sum(1 for _ in model.edges())
        return table(["source", "target", "symbol", "probability"], count, rows, brief)


def _by_entry(
    field: Field, matrix: Matrix, write: Callable[..., sympy.Expr], variable: sympy.Expr
) -> sympy.Matrix:
    """`write` of the generating function of each entry of the matrix's powers."""
    functions = (f for row in powers.generating_functions(field, matrix) for f in row)
    entries = [write(field, f, variable) for f in budget.timed(functions, "writing a matrix")]
    return sympy.Matrix(len(matrix), len(matrix), entries)


@budget.one_stage()
def product(a: Any, b: Any) -> HMM:
    """Two independent processes side by side. Its symbols are pairs, and parameters of one name are one.

    >>> cm.product(cm.catalog.biased_coin("p"), cm.catalog.biased_coin("q")).probability([(1, 1)])
    p*q
    """
    return made_from(a, lambda x: made_from(b, lambda y: hmm_of(Independent(x, y))))


def hmm_of(source: Model | Process) -> HMM:
    """The public object for a model that has been checked."""
    result = HMM.__new__(HMM)
    Result.__init__(result, _process=Process(source) if isinstance(source, Model) else source)
    return result
