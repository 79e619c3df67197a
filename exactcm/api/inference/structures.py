"""Topological ε-machines, listed or drawn at random, and the Bayesian comparison of candidates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import rational
from exactcm.algebra.parsing import quoted, wrong_type
from exactcm.algebra.reading import read_together
from exactcm.api.base import Result, generator_from, item_at, table, whole_number
from exactcm.api.inference.reconstruction import Counts, measure_lines, share
from exactcm.api.processes.machines import EpsilonMachine
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.caching import cached
from exactcm.errors import InvalidInput, LimitExceeded
from exactcm.inference import topologies
from exactcm.inference.counting import BREAK, Tally
from exactcm.inference.evidence import Fit, Weighing, chain_evidences, fit, weighings
from exactcm.inference.intervals import Confidence
from exactcm.inference.posterior import posterior_draws
from exactcm.inference.starts import BlockedData
from exactcm.inference.symbols import counted_into, places_for_data, require_discrete
from exactcm.machines.process import counted
from exactcm.models.labels import Labels, listed
from exactcm.models.matrices import distinct_labels, letters_or_items
from exactcm.models.model import Model
from exactcm.render.document import Block, Inline, Paragraph

#: The most states times symbols, in a listing and in a random machine.
_MOST_LISTED, _MOST_DRAWN = 32, 10_000
#: A chain's evidence beats the source's own likelihood by k bits with a chance below 2^-k.
_CLEAR_LEAD = 14
_HEADER: list[Inline] = ["candidate", "states", "edges", "log2 evidence", "posterior"]


def _size_and_alphabet(states: Any, symbols: Any, most: int) -> tuple[int, Labels]:
    size = whole_number(states, "the number of states", 1)
    is_count = isinstance(symbols, Number | sympy.Number)
    names = None if is_count else letters_or_items(symbols, "symbols, if it is not a number,")
    count = whole_number(symbols if names is None else len(names), "the number of symbols", 1)
    if size * count > most:
        raise LimitExceeded(f"the number of states times symbols can be at most {most:,} here")
    return size, distinct_labels(names, count, "symbols")


def enumerate_machines(states: int, symbols: Any) -> Iterator[HMM]:
    """Each topological ε-machine with that many states once, lazily, with symbolic probabilities.

    `symbols` is their number, or a list of them. In such a machine every state can be reached from
    every other, and no two allow the same futures. `p_A0` is the chance that A emits the first symbol.

    >>> [len(list(cm.enumerate_machines(states, 2))) for states in (1, 2, 3)]
    [3, 7, 78]
    """
    size, alphabet = _size_and_alphabet(states, symbols, _MOST_LISTED)
    found = topologies.enumerated(size, len(alphabet))
    return (hmm_of(topologies.symbolic_model(moves, alphabet)) for moves in found)


def random_machine(states: int, symbols: Any, seed: Any = None) -> HMM:
    """One of the machines of `enumerate_machines`, each as likely, with random rational probabilities.

    >>> len(cm.random_machine(20, "abc", seed=1).epsilon_machine().states)
    20
    """
    size, alphabet = _size_and_alphabet(states, symbols, _MOST_DRAWN)
    if size > 1 == len(alphabet):
        raise InvalidInput(f"a process of one symbol has one causal state, not {size:,}")
    return hmm_of(topologies.random_model(size, alphabet, generator_from(seed)))


class CredibleIntervals(Result):
    """Estimates, from random draws, of the intervals that hold Cμ and hμ with the posterior `level`."""

    level: float
    draws: int
    statistical_complexity: Confidence
    entropy_rate: Confidence
    _is_doubted: bool

    def _describe(self, brief: bool) -> list[Block]:
        return [
            Paragraph(
                f"{100 * self.level:g}% credible intervals, estimated from {self.draws:,} draws"
            ),
            *measure_lines(self.statistical_complexity, self.entropy_rate),
            Paragraph(
                "They are not proved, and assume that a candidate is the source"
                + "; the data speak against that here" * self._is_doubted
                + "."
            ),
        ]


class RankedMachine(Result):
    """One candidate of a comparison, and what the data say about it."""

    #: The candidate as it was given, and its place among them, from 0.
    candidate: Any
    position: int
    #: log2 of `evidence`, and the probability of the candidate given the data, as floats.
    log_evidence: float
    posterior: float
    _fit: Fit
    _weighing: Weighing

    @cached
    def evidence(self) -> sympy.Rational:
        """The exact probability of the data, averaged over this candidate's probabilities and starts."""
        if self._fit.starts:
            budget.require("bits", -self.log_evidence, "the exact evidence")
        return rational(self._fit.evidence())

    @cached
    def model(self) -> HMM:
        """The candidate with the posterior means of its probabilities, given the likeliest counts of edges."""
        if not self._fit.starts:
            raise InvalidInput(f"candidate {self.position} cannot emit the data")
        return hmm_of(self._fit.mean_model(self._weighing.shares))

    def _row(self) -> list[Inline]:
        moves = self._fit.moves
        sizes = self.position, len(moves), int((moves >= 0).sum())
        return [*map(str, sizes), f"{self.log_evidence:.3f}", f"{self.posterior:.6g}"]

    def _describe(self, brief: bool) -> list[Block]:
        return table(_HEADER, 1, iter([self._row()]), brief)


class MachineComparison(Result, Sequence[RankedMachine]):
    """The candidates, from the likeliest down. Of two that tie, the one given first comes first."""

    #: In words, any sign that no candidate is the source.
    problems: tuple[str, ...]
    _ranked: tuple[RankedMachine, ...]
    _total: int

    def __len__(self) -> int:
        return len(self._ranked)

    def __getitem__(self, index: Any) -> Any:
        return item_at(self._ranked, index)

    @property
    def best(self) -> HMM:
        """The likeliest candidate, with the posterior means of its probabilities."""
        return self._ranked[0].model

    def intervals(self, level: float = 0.95, seed: Any = 0) -> CredibleIntervals:
        """Credible intervals with equal tails for Cμ and hμ, over all candidates. They are sampled."""
        level, weighed = share(level, "the level"), [(x._fit, x._weighing) for x in self]
        draws = posterior_draws(weighed, level, generator_from(seed))
        ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="inverted_cdf")
        # The rounding of a zero may be negative.
        complexity, rate = map(tuple, np.where(ends > 0, ends, 0).T.tolist())
        return CredibleIntervals(
            level=level,
            draws=len(draws),
            statistical_complexity=complexity,
            entropy_rate=rate,
            _is_doubted=bool(self.problems),
        )

    def _describe(self, brief: bool) -> list[Block]:
        possible = [x for x in self if x._fit.starts]
        return [
            Paragraph(
                f"Comparison of {counted(len(self), 'candidate', 'candidates')} on "
                f"{self._total:,} symbols, which {len(possible):,} of them can emit"
            ),
            *table(_HEADER, len(possible), (x._row() for x in possible), brief),
            *(Paragraph(f"No candidate fits: {problem}.") for problem in self.problems),
        ]


def _whole(data: Any) -> Tally:
    tally = (
        data._tally
        if isinstance(data, Counts)
        else counted_into(Tally(1, keeps_all=True), data, True)
    )
    if not tally.total:
        raise InvalidInput("the data are empty")
    if np.count_nonzero(tally.opening != BREAK) < tally.total:
        raise InvalidInput(
            "the evidence needs every symbol in order, and these Counts have kept only their first "
            "two million; pass the symbols themselves"
        )
    require_discrete(tally.alphabet, tally.total)
    return tally


def _checked(candidate: Any, position: int) -> tuple[Model, topologies.Topology]:
    model = candidate.to_hmm() if isinstance(candidate, EpsilonMachine) else candidate
    if not isinstance(model, HMM):
        raise wrong_type(candidate, f"a model or an ε-machine as candidate {position}")
    budget.require("hidden_states", len(model.states), f"the size of candidate {position}")
    if (moves := topologies.topology_of(model._model)) is None:
        raise InvalidInput(
            f"candidate {position} is not unifilar: a state and a symbol must give the next state; "
            "pass its epsilon_machine(), if that is finite"
        )
    if not topologies.is_connected(moves):
        raise InvalidInput(
            f"candidate {position} has a state that cannot be reached from some other; "
            "pass its components()"
        )
    return model._model, moves


def _weight(value: Any, position: int) -> mpq:
    with suppress(InvalidInput):
        field, [read] = read_together([value])
        if (weight := field.constant(read)) is not None and weight > 0:
            return weight
    raise InvalidInput(
        f"the prior of candidate {position} must be a positive rational number or float, not {quoted(value)}"
    )


def compare_machines(
    data: Any, candidates: Iterable[Any], prior: Callable[[Any], Any] | None = None
) -> MachineComparison:
    """Rank unifilar models by their posterior probability. Only their edges count, not their numbers.

    The data are as for `reconstruct`. Each state's probabilities are uniform beforehand, and each
    sequence starts in any state with equal chance. `prior` gives a candidate's weight, by default 1.

    >>> result = cm.compare_machines("0110111100", [cm.catalog.golden_mean(), cm.catalog.even()])
    >>> [(x.position, x.evidence) for x in result]
    [(1, 1/560), (0, 0)]
    """
    if not isinstance(candidates, Iterable) or isinstance(candidates, str):
        raise wrong_type(candidates, "a list of candidates")
    if prior is not None and not callable(prior):
        raise wrong_type(prior, "a function that gives the prior weight of a candidate")
    tally, given = _whole(data), list[Any]()
    for candidate in budget.timed(candidates, "listing the candidates"):
        given.append(candidate)
        budget.require("states", len(given), "the number of candidates")
    if not given:
        raise InvalidInput("there are no candidates")
    models = [_checked(x, i) for i, x in enumerate(given)]
    priors = [mpq(1) if prior is None else _weight(prior(x), i) for i, x in enumerate(given)]
    blocked = BlockedData(tally.opening, tally.alphabet)
    clock = budget.Clock("following the data through the candidates")
    fits = [fit(model, moves, blocked, clock) for model, moves in models]
    if not any(x.starts for x in fits):
        known = {text for model, _ in models for text in places_for_data(model.alphabet)}
        strange = [x for x in tally.alphabet if str(x) not in known]
        cause = (
            f"none has {listed(strange)} among its symbols"
            if strange
            else "each forbids some word in them"
        )
        raise InvalidInput(f"no candidate can emit the data: {cause}")
    ranked = [
        RankedMachine(
            candidate=given[i],
            position=i,
            log_evidence=weighing.log_evidence,
            posterior=weighing.posterior,
            _fit=fits[i],
            _weighing=weighing,
        )
        for i, weighing in enumerate(weighings(fits, priors))
    ]
    ranked.sort(key=lambda x: -x._weighing.log_posterior)
    rival, order = max(chain_evidences(tally.opening, len(tally.alphabet)))
    lead = rival - max(x.greatest_likelihood() for x in fits if x.starts)
    problem = (
        f"a Markov chain of order {order} predicts the data {lead:,.0f} bits better than any can"
    )
    return MachineComparison(
        problems=(problem,) * (lead > _CLEAR_LEAD), _ranked=tuple(ranked), _total=tally.total
    )
