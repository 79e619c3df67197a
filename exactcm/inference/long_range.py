"""Tests for structure that reaches further back than the counted histories.

If the model is right then, wherever its state is known, a symbol comes with that state's probability
whatever happened earlier. So any set of places that is chosen by the clock, or by earlier symbols,
must hold the symbol about as often as the model expects. Four families of such sets are searched: by
the time since the symbol last came, by the symbol at a fixed lag, by the place in a period, and by the
phase of a wave. The most suspect set of each gets a binomial test, with Bonferroni's correction for
its whole family.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exactcm import budget
from exactcm.algebra.parsing import quoted
from exactcm.inference.candidates import Candidate
from exactcm.inference.counting import BREAK, OPENING_LENGTH, Ints, Tally
from exactcm.inference.likelihoods import binomial_evidence, x_log_x
from exactcm.inference.splitting import entrances
from exactcm.inference.tree import Tree, totals
from exactcm.quantities.floats.rounding import Floats, Mask

#: A symbol is followed until it has come this often, so a rare one is followed for longer.
_OCCURRENCES = 1 << 14
_FEWEST_OCCURRENCES = 20
#: Summed over the symbols.
_MOST_PLACES = 1 << 24
_LONGEST_TRANSFORM = 3 << 16
_LONGEST_FOLD = 1 << 15
_LONGEST_PERIOD = 1 << 10
_PHASES = 8


class _Forecast(NamedTuple):
    """At each place: whether one symbol came, whether the state was known, and the symbol's probability."""

    came: Mask
    known: Mask
    chance: Floats

    def first(self, count: int) -> _Forecast:
        return _Forecast(self.came[:count], self.known[:count], self.chance[:count])

    @property
    def errors(self) -> Floats:
        return (self.came & self.known) - self.chance


class _Suspect(NamedTuple):
    """A set of places, how many sets it was picked from, and what it is in words."""

    places: Mask
    among: int
    text: str


def _states(tree: Tree, candidate: Candidate, data: Ints) -> Ints:
    """The state before each place, or -1 at a break and where no counted history determines it."""
    nodes, states = entrances(tree, candidate), np.full(len(data), -1)
    places = np.flatnonzero(data != BREAK)
    words = np.zeros(len(places), dtype=np.int64)
    for length in range(int(tree.length[nodes].max()) + 1):
        if len(own := nodes[tree.length[nodes] == length]):
            keys = words | 1 << length * tree.bits
            nearest = own[np.searchsorted(tree.keys[own[:-1]], keys)]
            found = tree.keys[nearest] == keys
            states[places[found]] = candidate.state[nearest[found]]
            places, words = places[~found], words[~found]
        earlier = data[places - length - 1]
        inside = (places > length) & (earlier != BREAK)
        places, words = places[inside], (words | earlier << length * tree.bits)[inside]
    return states


def _replayed(tally: Tally, tree: Tree, candidate: Candidate, count: int) -> tuple[Ints, Ints]:
    """The first symbols of the data, and the state before each."""
    # The last entry is where BREAK, as an index, leads.
    images = np.array([*(tree.alphabet.position[x] for x in tally.alphabet.position), BREAK])
    data = images[tally.opening[:count]]
    return data, _states(tree, candidate, data)


def forgotten_information(tally: Tally, tree: Tree, candidate: Candidate) -> float:
    """In bits, how much better the next symbol is predicted from the last edge than from the state.

    It is taken from observed frequencies, so it errs on the high side.
    """
    data, states = _replayed(tally, tree, candidate, _LONGEST_TRANSFORM)
    known = np.flatnonzero((states[:-1] >= 0) & (states[1:] >= 0))
    size, following = len(tree.alphabet), data[known + 1]

    def surprise(given: Ints) -> float:
        alone, joint = (
            np.unique_counts(x).counts.astype(float) for x in (given, given * size + following)
        )
        return float(x_log_x(alone).sum() - x_log_x(joint).sum())

    gain = surprise(states[known + 1]) - surprise(states[known] * size + data[known])
    return max(0.0, gain) / max(1, len(known)) / math.log(2)


def _gaps(forecast: _Forecast) -> _Suspect:
    """The range of times since the symbol last came, with ends at half octaves."""
    came, known, chance = forecast
    now = np.arange(len(came))
    last = np.maximum.accumulate(np.where(came, now, -1))
    age = np.append(0, np.where(last < 0, 0, now + 1 - last)[:-1])
    ends = np.array([math.isqrt(2 << k) for k in range(2 * int(age.max() or 1).bit_length())])
    # Entry k sums the ages below ends[k].
    sums = [
        totals(age, weights, ends[-1]).cumsum()[ends - 1]
        for weights in (came & known, known, chance)
    ]
    hits, trials, expected = (np.maximum(x - x[:, None], 0) for x in sums)
    evidence = binomial_evidence(hits, trials, expected / np.maximum(trials, 1))
    low, high = ends[list(np.unravel_index(evidence.argmax(), evidence.shape))]
    text = f"{low:,} to {high - 1:,} places after its last occurrence"
    return _Suspect((low <= age) & (age < high), len(ends) ** 2, text)


def _lags_and_waves(forecast: _Forecast) -> Iterator[_Suspect]:
    """The lag at which the symbol best predicts the model's errors, and their strongest frequency."""
    came, count = forecast.came, len(forecast.came)
    size = 1 << (count * 4 // 3 - 1).bit_length()
    spectrum, lags = np.fft.rfft(forecast.errors, size), min(size - count, count - 1)
    if lags:
        products = np.fft.irfft(spectrum * np.fft.rfft(came, size).conjugate())
        lag = 1 + int(abs(products[1 : lags + 1]).argmax())
        yield _Suspect(
            np.pad(came[:-lag], (lag, 0)), lags, f"{lag:,} places after any of its occurrences"
        )
        peak = 1 + int(abs(spectrum[1:]).argmax())
        shift = round(np.angle(spectrum[peak]) / (2 * np.pi) * _PHASES) * size // _PHASES
        crests = (np.arange(count) * peak + shift + size // 4) & (size - 1) < size // 2
        text = f"in one half of a cycle of about {size / peak:,.6g} places"
        yield _Suspect(crests, size * _PHASES // 2, text)


def _period(forecast: _Forecast) -> _Suspect:
    """The worst place in any period. The longer half are tried, since each short one divides one."""
    count = len(forecast.came)
    longest = max(1, min(_LONGEST_PERIOD, count // 32))
    errors = np.pad(forecast.errors.astype(np.float32), (0, longest))
    periods = range(longest // 2 + 1, longest + 1)

    def folded(period: int) -> Floats:
        return np.abs(np.add.reduce(errors[: count + -count % period].reshape(-1, period)))

    # A longer period has fewer places in each phase, so its sums are smaller by chance.
    period = max(periods, key=lambda period: (sums := folded(period))[sums.argmax()] * period**0.5)
    places = np.zeros(count, dtype=bool)
    places[folded(period).argmax() :: period] = True
    return _Suspect(places, sum(periods), f"at one place in every {period:,}")


def _suspects(forecast: _Forecast, has_twin: bool) -> Iterator[_Suspect]:
    yield _gaps(forecast)
    if not has_twin:
        yield from _lags_and_waves(forecast.first(_LONGEST_TRANSFORM))
        yield _period(forecast.first(_LONGEST_FOLD))


def findings(
    tally: Tally, tree: Tree, candidate: Candidate, significance: float
) -> tuple[list[str], list[str]]:
    """In words: the worst misfit, if it is significant, and a caution if a symbol could not be tested."""
    size, clock = len(tree.alphabet), budget.Clock("testing for long-range structure")
    if size == 1:
        return [], []
    seen, reach = tree.count[1 : size + 1], min(OPENING_LENGTH, _MOST_PLACES // size)
    spans = np.minimum(np.ceil(_OCCURRENCES * tree.total / seen), reach).astype(int)
    data, states = _replayed(tally, tree, candidate, spans.max())
    # The last row is for an unknown state.
    chances = np.pad(candidate.probabilities, ((0, 1), (0, 0)))
    strongest, problems, cautions = -math.log(significance), [], []
    for x, span in enumerate(spans):
        clock.check(x, size)
        forecast = _Forecast(data[:span] == x, states[:span] >= 0, chances[states[:span], x])
        name = f"the symbol {quoted(tree.alphabet[x])}"
        if forecast.came.sum() < _FEWEST_OCCURRENCES <= seen[x] and span < tree.total:
            cautions = [
                f"{name} is too rare in the first {span:,} places, which are searched for long "
                "gaps and periods, so a pattern in it may have been missed"
            ]
        # Of two symbols, the errors for one are minus those for the other.
        for places, among, text in _suspects(forecast, has_twin=size == 2 and x == seen.argmax()):
            came, known, chance = forecast.first(len(places))
            chosen = places & known
            hits, trials, expected = (came & chosen).sum(), chosen.sum(), (chance * chosen).sum()
            # Two tails, four families and every symbol share the level.
            evidence = float(binomial_evidence(hits, trials, expected / max(trials, 1)))
            if (evidence := evidence - math.log(2 * 4 * size * among)) > strongest:
                found = f"{text}, {name} came {hits:,} times in {trials:,}"
                lesson = "it misses a long memory, a period or a drift"
                problems = [f"{found}, but the model expects {expected:,.1f}, so {lesson}"]
                strongest = evidence
    return problems, cautions
