"""The measures of a renewal or semi-Markov process as terms.

If each law has hidden stages, they are those of its hidden Markov model. Otherwise they are `LawMeasure`s.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactcm.algebra.fields import Scalar
from exactcm.errors import NoExactForm, Undecided
from exactcm.laws import measures
from exactcm.laws.atoms import LawMeasure
from exactcm.laws.closed_forms import geometric_when
from exactcm.laws.exponentials import element
from exactcm.laws.float_formulas import FloatFormulas
from exactcm.laws.floats import may_be_memoryless
from exactcm.laws.likeness import memoryless
from exactcm.laws.merging import age_states
from exactcm.laws.process import IntervalProcess
from exactcm.machines.process import Process
from exactcm.measures import anatomy, continuous, entropies
from exactcm.measures.continuous import COMPLEXITY, ENTROPY_RATE, EXCESS_ENTROPY, Growing
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Mask
from exactcm.quantities.sources import Measure
from exactcm.quantities.special.guards import Everywhere
from exactcm.quantities.terms import Terms

_OF_MODELS = {
    COMPLEXITY: entropies.statistical_complexity,
    ENTROPY_RATE: entropies.entropy_rate,
    EXCESS_ENTROPY: entropies.excess_entropy,
}


@dataclass(frozen=True, eq=False)
class _HasStages:
    """The hidden Markov model has no entry that is zero or negative. The laws may be valid all the same."""

    process: IntervalProcess
    complete = False

    def suspects(self, points: Points) -> Mask:
        formulas = FloatFormulas(points, self.process.x)
        suspect = np.zeros(points.count, dtype=bool)
        for entry in self.process.hidden_entries:
            suspect |= ~formulas.value(entry).is_positive()[:, 0]
        return suspect

    def equations(self) -> Iterator[list[Scalar]]:
        return ([element(self.process.field, x)] for x in self.process.hidden_entries)


@dataclass(frozen=True, eq=False)
class _KeepsTime:
    """No hazard becomes constant, if that matters. Other special values are not all known."""

    process: IntervalProcess
    matters: bool
    complete = False

    def _laws(self) -> list[Any]:
        return [x.law for x in self.process.kinds if self.matters and not x.law.memo(memoryless)]

    def suspects(self, points: Points) -> Mask:
        suspect = np.zeros(points.count, dtype=bool)
        try:
            for law in self._laws():
                suspect |= may_be_memoryless(law, points)
        except NoExactForm:
            suspect[:] = True
        return suspect

    def equations(self) -> Iterator[list[Scalar]]:
        with suppress(NoExactForm):
            for law in self._laws():
                with suppress(NoExactForm):
                    if system := geometric_when(law):
                        yield [element(self.process.field, x) for x in system]


def _atom(process: IntervalProcess, measure: Callable[..., Any]) -> Terms:
    is_complexity = measure in measures.OF_STATES
    terms = LawMeasure(process, measure).terms().guarded(_KeepsTime(process, is_complexity))
    if measure in (measures.entropy_rate, measures.events, measures.symbol_entropy):
        return terms
    # Where one symbol has several laws or targets, they may become alike in ways that floats cannot see.
    is_plain = len({x.symbol for x in process.kinds}) == len(process.kinds)
    if process.is_discrete and is_complexity and not process.is_renewal:
        with suppress(NoExactForm):
            is_plain &= len(process.memo(age_states).lumps) < 2
    return terms if is_plain else terms.guarded(Everywhere())


def _is_memoryless(process: IntervalProcess) -> bool:
    """Whether it is a Poisson process or a coin."""
    with suppress(Undecided):
        tail = process.is_renewal and process.kinds[0].law.memo(memoryless)
        return bool(tail and tail.start == 0)
    return False


def _constant(process: IntervalProcess, value: int = 0) -> Terms:
    terms = Terms(process.field, constant=process.field(value))
    return terms.guarded(Everywhere())


def _from_model(process: IntervalProcess, derive: Callable[[Any], Terms]) -> Terms | None:
    """The terms from the hidden Markov model, if there is one and it has a formula for them."""
    if process.hidden is None:
        return None
    try:
        terms = derive(process.hidden)
    except NoExactForm:
        return None
    if not terms.narrows_freely and process.future_shows_state:
        return None
    if terms.field is not process.field:
        return terms.embedded(process.field).guarded(Everywhere())
    return terms.guarded(_HasStages(process))


def _require_known_future(process: IntervalProcess) -> None:
    if not process.future_shows_state:
        raise Undecided(
            "E and the anatomy are not known for this process: one symbol leads to several states, "
            "and the future does not always tell them apart"
        )


def _from_laws(process: IntervalProcess, name: str) -> Terms:
    if name == ENTROPY_RATE:
        return _atom(process, measures.entropy_rate)
    if _is_memoryless(process):
        return _constant(process)
    if name == EXCESS_ENTROPY:
        _require_known_future(process)
        return _atom(process, measures.excess_entropy)
    if not process.field.names:
        process.memo(age_states)
    return _atom(process, measures.statistical_complexity)


def finite_part(process: IntervalProcess, name: str) -> Terms:
    """Cμ, hμ or E. In continuous time it is without its multiple of log2(1/dt)."""

    def derive(model: Any) -> Terms:
        return (
            _OF_MODELS[name](model)
            if isinstance(model, Process)
            else continuous.finite_part(model, name)
        )

    return _from_model(process, derive) or _from_laws(process, name)


def quantum_complexity(process: IntervalProcess) -> Terms:
    """C_q of a renewal process in discrete time."""
    from exactcm.laws import quantum  # most runs never need these
    from exactcm.measures.quantum import quantum_complexity as of_model

    if terms := _from_model(process, of_model):
        return terms
    if _is_memoryless(process):
        return _constant(process)
    atom = quantum.LawQuantumComplexity(process, quantum.C_q)
    return atom.terms().guarded(Everywhere())


def log_coefficient(process: IntervalProcess, name: str) -> Terms:
    if terms := _from_model(process, lambda model: continuous.log_coefficient(model, name)):
        return terms
    if name == ENTROPY_RATE:
        return _atom(process, measures.events)
    if process.field.names:
        return _atom(process, measures.timed_weight)
    states = process.memo(age_states)
    if states.spans and states.lumps:
        return _atom(process, measures.timed_weight)
    return _constant(process, int(not states.lumps))


def discrete_anatomy(process: IntervalProcess, name: str) -> Terms:
    if terms := _from_model(process, getattr(anatomy, name)):
        return terms
    rate = _atom(process, measures.entropy_rate)
    if _is_memoryless(process):
        return rate if name == "r_mu" else _constant(process)
    _require_known_future(process)
    rho = _atom(process, measures.symbol_entropy) - rate
    ephemeral = _atom(process, measures.ephemeral)
    parts = {
        "rho_mu": rho,
        "r_mu": ephemeral,
        "b_mu": rate - ephemeral,
        "q_mu": rho - rate + ephemeral,
        "sigma_mu": _atom(process, measures.excess_entropy) - rho,
    }
    return parts[name]


def of_hidden_model(process: Any, measure: Measure) -> tuple[Process, Measure, list[Scalar]] | None:
    """The hidden model and its measure, which agree with this one where the functions are all positive."""
    hidden = process.hidden
    if not (isinstance(hidden, Process) and hidden.field is process.field):
        return None
    if measure.function not in (finite_part, discrete_anatomy):
        return None
    [name] = measure.arguments
    function = _OF_MODELS[name] if measure.function is finite_part else getattr(anatomy, name)
    return hidden, Measure(function), [x for [x] in _HasStages(process).equations()]


def _limit(process: IntervalProcess, name: str) -> Growing:
    """What `continuous.anatomy_part` builds on."""
    zero = Terms(process.field).guarded(_KeepsTime(process, False))
    if name == EXCESS_ENTROPY:
        return Growing(finite_part(process, name), zero)
    rate, events = (_atom(process, measure) for measure in (measures.entropy_rate, measures.events))
    if name == ENTROPY_RATE or _is_memoryless(process):
        return Growing(rate, events)
    if name in (continuous.ONE_SYMBOL, continuous.ONE_SYMBOL_RATE):
        return Growing(
            _atom(process, measures.symbol_entropy), events if process.is_renewal else zero
        )
    if not process.is_renewal:
        # Only the two steps around a change of symbol are in doubt, by one bit each.
        return Growing(events.scaled(2), zero)
    try:
        if not measures.two_fit_in_one(process.kinds[0].law):
            return Growing(zero, zero)
    except NoExactForm:
        if not process.field.names:
            raise
        return Growing(
            *(
                _atom(process, x).guarded(Everywhere())
                for x in (measures.ephemeral, measures.doubted_events)
            )
        )
    return Growing(_atom(process, measures.ephemeral), events)


def continuous_anatomy(process: IntervalProcess, name: str, part: int) -> Terms:
    """The finite part of a measure of the anatomy, or its coefficient of log2(1/dt)."""
    terms = continuous.anatomy_part(lambda x: _limit(process, x), name, process.is_renewal)[part]
    # With no atom left, nothing else would say where the laws are valid.
    return terms if terms.atoms else terms.guarded(Everywhere())
