"""Machines reconstructed from data, with their error statistics."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from exactcm.algebra.parsing import quoted
from exactcm.api.base import Result, WordText, table, whole_number
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.errors import InvalidInput
from exactcm.inference import intervals, reconstruction
from exactcm.inference.counting import DEFAULT_HISTORY, LONGEST_HISTORY, Tally
from exactcm.inference.intervals import Confidence
from exactcm.inference.reconstruction import Estimate
from exactcm.inference.symbols import counted_into
from exactcm.machines.process import counted
from exactcm.models.labels import listed
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Inline, Paragraph

SIGNIFICANCE = 0.001
_SMALLEST_SHARE = 1e-100


def share(value: Any, what: str) -> float:
    # A huge whole number has no float, so it is compared first.
    fits = isinstance(value, Real) and value < 1 and not value <= 0
    if not (fits and _SMALLEST_SHARE <= float(value) < 1):
        raise InvalidInput(f"{what} must be a number between 0 and 1, not {quoted(value)}")
    return float(value)


def _history(max_history: Any) -> int:
    if max_history is None:
        return DEFAULT_HISTORY
    if whole_number(max_history, "max_history", 1) > LONGEST_HISTORY:
        raise InvalidInput(f"max_history can be at most {LONGEST_HISTORY}, not {max_history}")
    return int(max_history)


def _interval_text(interval: Confidence) -> str:
    return f"[{interval[0]:.6g}, {interval[1]:.6g}]"


def measure_lines(complexity: Confidence, rate: Confidence) -> list[Block]:
    pairs = (notation.C_MU, complexity), (notation.H_MU, rate)
    return [Equation(name, _interval_text(x), relation=notation.WITHIN) for name, x in pairs]


class Counts(Result):
    """Counts of words, taken a chunk at a time in bounded memory. `reconstruct` takes them."""

    _tally: Tally

    def __init__(self, symbols: Any = (), max_history: int | None = None) -> None:
        super().__init__(_tally=counted_into(Tally(_history(max_history) + 1), symbols, True))

    def extended(self, symbols: Any, new_sequence: bool = False) -> Counts:
        """New counts, with these symbols after the last ones or, if asked, as a separate sequence."""
        result = Counts.__new__(Counts)
        Result.__init__(result, _tally=counted_into(self._tally, symbols, not new_sequence))
        return result

    @property
    def total(self) -> int:
        """How many symbols were counted."""
        return self._tally.total

    @property
    def alphabet(self) -> tuple[Any, ...]:
        """The symbols that were seen, in order."""
        return tuple(self._tally.alphabet.ordered())

    @property
    def max_history(self) -> int:
        """The longest history that is still counted. It falls as the table of words fills."""
        return self._tally.width - 1

    def _describe(self, brief: bool) -> list[Block]:
        alphabet = f", over {listed(self.alphabet)}" * bool(self.total)
        histories = f"with histories up to {self.max_history}"
        return [Paragraph(f"Counts of {self.total:,} symbols{alphabet}, {histories}")]


class Intervals(Result, Mapping[tuple[Any, Any, Any], Confidence]):
    """Maps each (source, target, symbol) to the ends of an interval for its probability."""

    level: float
    statistical_complexity: Confidence
    entropy_rate: Confidence
    #: What the intervals take for granted.
    conditional_on: str
    #: By the texts of an edge's labels: the labels themselves, and the interval.
    _edges: dict[tuple[str, ...], tuple[tuple[Any, Any, Any], Confidence]]

    def __getitem__(self, edge: tuple[Any, Any, Any]) -> Confidence:
        if not isinstance(edge, tuple) or tuple(map(str, edge)) not in self._edges:
            raise KeyError(edge)
        return self._edges[tuple(map(str, edge))][1]

    def __iter__(self) -> Iterator[tuple[Any, Any, Any]]:
        return (edge for edge, _ in self._edges.values())

    def __len__(self) -> int:
        return len(self._edges)

    def _describe(self, brief: bool) -> list[Block]:
        rows: Any = ([*texts, _interval_text(x)] for texts, (_, x) in self._edges.items())
        return [
            Paragraph(f"{100 * self.level:g}% intervals, each on its own"),
            *table(["source", "target", "symbol", "probability"], len(self), rows, brief),
            *measure_lines(self.statistical_complexity, self.entropy_rate),
            Paragraph(f"They are conditional on {self.conditional_on}."),
        ]


class Reconstruction(Result):
    """An exact model whose probabilities are observed frequencies, and how well it fits."""

    model: HMM
    _estimate: Estimate
    _tally: Tally
    _significance: float

    @property
    def fits(self) -> bool:
        """Whether no test speaks against the model. If one does, `problems` says which."""
        return not self.problems

    @property
    def problems(self) -> tuple[str, ...]:
        """In words, each test that speaks against the model."""
        return tuple(self._estimate.problems)

    @property
    def cautions(self) -> tuple[str, ...]:
        """Signs that more data or longer histories could change the states."""
        return tuple(self._estimate.cautions)

    @property
    def p_value(self) -> float:
        """The p-value of the word that the model predicts worst, corrected for the number of words."""
        return self._estimate.p_value

    @property
    def histories(self) -> dict[Any, WordText]:
        """For each state, a shortest history after which the model is sure to be in it."""
        model = self._estimate.model
        words = (WordText.of(history, model.alphabet) for history in self._estimate.histories)
        return dict(zip(model.states, words, strict=True))

    @property
    def history_length(self) -> int:
        """The least length of history that can reach every state."""
        return max(map(len, self._estimate.histories))

    @property
    def tested_history(self) -> int:
        """The longest history that was seen often enough to be tested."""
        return self._estimate.tested

    def growth(self) -> dict[int, int]:
        """The number of states that each `max_history` gives, up to well past `history_length`."""
        longest = min(self.tested_history, 2 * self.history_length + 4)
        return reconstruction.growth(self._tally, range(1, longest + 1), self._significance)

    def _counted_edges(self) -> Iterator[tuple[tuple[Any, Any, Any], int, int]]:
        model, counts = self._estimate.model, self._estimate.counts
        for i, j, x, _ in model.edges():
            edge = model.states[i], model.states[j], model.alphabet[x]
            yield edge, int(counts[i, x]), int(counts[i].sum())

    def intervals(self, level: float = 0.95) -> Intervals:
        """Confidence intervals at that level for each transition probability, for Cμ and for hμ."""
        level, found = share(level, "the level"), self._estimate
        edges = {edge: intervals.wilson(k, n, level) for edge, k, n in self._counted_edges()}
        complexity, rate = intervals.measure_intervals(
            found.moves, found.counts, level, found.forgotten
        )
        return Intervals(
            level=level,
            statistical_complexity=complexity,
            entropy_rate=rate,
            conditional_on="the states and edges being the true ones, apart from edges too rare to "
            "have been seen, and the source stationary"
            + "; the data speak against that here"
            * (not self.fits),
            _edges={tuple(map(str, edge)): (edge, interval) for edge, interval in edges.items()},
        )

    def _describe(self, brief: bool) -> list[Block]:
        found = self._estimate
        rows: Iterator[list[Inline]] = (
            [*map(str, edge), f"{k / n:.6g}", f"{k:,} of {n:,}"]
            for edge, k, n in self._counted_edges()
        )
        header: list[Inline] = ["source", "target", "symbol", "probability", "seen"]
        verdict = [f"The model does not fit: {problem}." for problem in self.problems] or [
            f"No test of histories up to length {found.tested} rejects the model."
        ]
        return [
            Paragraph(
                f"Reconstructed {counted(found.model.size, 'causal state', 'causal states')} from "
                f"{self._tally.total:,} symbols, reached by histories of length {self.history_length}"
            ),
            *table(header, int((found.moves >= 0).sum()), rows, brief),
            *map(Paragraph, verdict),
            *(Paragraph(f"Caution: {caution}.") for caution in self.cautions),
        ]


def reconstruct(
    symbols: Any, max_history: int | None = None, significance: float = SIGNIFICANCE
) -> Reconstruction:
    """Estimate the ε-machine from data: one sequence, a list of sequences, or `Counts`.

    The data decide how long a history is used, up to `max_history`. `significance` is the chance of
    a false split in one round of tests, and of a false report that the model does not fit.

    >>> result = cm.reconstruct(cm.catalog.even("1/2").sample(10_000, seed=1))
    >>> result.model.states, result.fits
    (('A', 'B'), True)
    """
    significance, history = share(significance, "the significance"), _history(max_history)
    if not isinstance(symbols, Counts):
        symbols = Counts(symbols, history)
    elif max_history is None:
        history = symbols.max_history
    tally = symbols._tally.closed()
    found = reconstruction.estimate(tally, history, significance)
    return Reconstruction(
        model=hmm_of(found.model), _estimate=found, _tally=tally, _significance=significance
    )
