"""A model whose entries depend on a time step, in the limit of short steps.

Each measure is the limit of its discrete terms, so states merge as they do in discrete time. Cμ also
merges runs that join after a time that is no whole number of steps.

Sums over a family become integrals over time, as in Sections 3.1 and 4.1 of Marzen, "Computational
mechanics of 'syncable' nonunifilar Hidden Markov Models".
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from exactcm.algebra import sparse
from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.laurent import Expansion
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.caching import Caching, cached, remembered
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.machines.machine import Place
from exactcm.machines.process import Process
from exactcm.measures import anatomy, entropies
from exactcm.measures.blocks import block_entropy
from exactcm.measures.bounded import EntropyRate
from exactcm.measures.joining import Lasting, joining
from exactcm.models.building import edge_name
from exactcm.models.entries import shown
from exactcm.models.labels import listed
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Mask
from exactcm.quantities.scaling import Scaling, no_limit
from exactcm.quantities.special.guards import Guard
from exactcm.quantities.terms import Terms

#: Each measure's name, and the power of dt by which it is divided.
_MEASURES: dict[str, tuple[Callable[[Process], Terms], int]] = {
    "Cμ": (entropies.statistical_complexity, 0),
    "the entropy rate per unit time": (entropies.entropy_rate, 1),
    "E": (entropies.excess_entropy, 0),
    "the entropy of one symbol": (partial(block_entropy, length=1), 0),
    "the entropy of one symbol per unit time": (partial(block_entropy, length=1), 1),
    "rμ per unit time": (anatomy.r_mu, 1),
}
COMPLEXITY, ENTROPY_RATE, EXCESS_ENTROPY, ONE_SYMBOL, ONE_SYMBOL_RATE, EPHEMERAL = _MEASURES


class Growing(NamedTuple):
    """finite + logarithmic * log2(1/dt)."""

    finite: Terms
    logarithmic: Terms

    def less(self, other: Growing) -> Growing:
        return Growing(*((a - b).collected() for a, b in zip(self, other, strict=True)))


def anatomy_part(limit: Callable[[str], Growing], name: str, is_sparse: bool) -> Growing:
    """One measure of the anatomy, from the limits of hμ, E, rμ and H(1).

    rμ and bμ are per unit time. So are H(1), ρμ and qμ if one symbol fills nearly all of the time.
    Otherwise those three tend to the entropy of the symbols' shares of the time.
    """
    if name == "r_mu":
        return limit(EPHEMERAL)
    if name == "b_mu":
        return limit(ENTROPY_RATE).less(limit(EPHEMERAL))
    if name == "sigma_mu":
        return limit(EXCESS_ENTROPY) if is_sparse else limit(EXCESS_ENTROPY).less(limit(ONE_SYMBOL))
    if not is_sparse:
        return limit(ONE_SYMBOL)
    rho = limit(ONE_SYMBOL_RATE).less(limit(ENTROPY_RATE))
    return rho if name == "rho_mu" else rho.less(anatomy_part(limit, "b_mu", is_sparse))


class ContinuousProcess(Caching):
    """A process as its parameter `step` tends to zero. `field` has the other parameters."""

    def __init__(self, discrete: Process, step: str) -> None:
        self.discrete, self.step = discrete, step
        self.expansion = Expansion(discrete.field, step)
        self.scaling = Scaling(self.expansion)
        model = discrete.model
        self._leading = {}
        for i, j, x, p in model.edges():
            order, [first] = self.expansion.series(p)
            name = edge_name(model.states, model.alphabet, i, j, x)
            if order < 0 or (self.field.number(first) or 0) < 0:
                raise no_limit(
                    f"{name}, {shown(model.field, p)}, "
                    f"{'has a pole' if order < 0 else 'is negative'} for small {step}"
                )
            self._leading[first, order] = f"{name}, for small {step},"
        for item in discrete.requirements:
            self._leading.setdefault(
                (self.expansion.series(item.slack).coefficients[0], 0), item.name
            )
        model.require_ergodic()

    @property
    def field(self) -> Field:
        return self.expansion.rest

    def constraints(self) -> dict[Scalar, str]:
        return {
            first: name
            for (first, _), name in self._leading.items()
            if self.field.number(first) is None
        }

    def substituted(self, values: Mapping[str, Any]) -> ContinuousProcess:
        own = {name: value for name, value in values.items() if name != self.step}
        result = ContinuousProcess(self.discrete.substituted(own), self.step)
        if self.step in Substitution.of(self.field, own).target.names:
            raise InvalidModel(f"a value cannot depend on {self.step}, which has tended to zero")
        return result

    def summary(self) -> str:
        return self.discrete.summary()

    def limit(self, name: str) -> Growing:
        """A measure's finite part, and its coefficient of log2(1/dt)."""
        return remembered(self._limits, name, lambda: self._limit(name))

    @cached
    def _limits(self) -> dict[str, Any]:
        return {}

    def _limit(self, name: str) -> Growing:
        measure, power = _MEASURES[name]
        terms = measure(self.discrete)
        rates = tuple(first for first, order in self._leading if order == 1)
        guards = [_ForEveryStep(guard, self.expansion, self.step, rates) for guard in terms.guards]
        _, finite, logarithmic = self.scaling.limit(terms, power, name)
        if name == COMPLEXITY:
            finite += joining(self, self.field)
        return Growing(
            finite.guarded(*guards), Terms(self.field, constant=logarithmic).guarded(*guards)
        )

    @cached
    def densities(self) -> list[CFinite | None]:
        """For each family of the discrete machine, its weight per unit of time since it began."""
        densities: list[CFinite | None] = []
        for run in self.discrete.machine.runs:
            part = self.scaling.slow_part(run.orbit.weights())
            share = self.field.one / len(run.orbit.block)
            if part is None or part.order != 1:
                densities.append(None)
                continue
            # Members are one block apart, so a longer block spreads their weight over more time.
            slowed = [sparse.scale(row, share) for row in part.value.matrix]
            densities.append(replace(part.value, matrix=slowed).scaled(share))
        return densities

    @cached
    def lasting(self) -> list[Lasting]:
        """The families that keep a positive weight."""
        found = []
        for run, density in zip(self.discrete.machine.runs, self.densities, strict=True):
            if density is not None:
                ways = {
                    (x, place): run.orbit.weights((x,))
                    for x, place in run.moves.items()
                    if (x,) != run.orbit.block
                }
                parts = {way: self.scaling.slow_part(flow) for way, flow in ways.items()}
                exits = {way: part.value for way, part in parts.items() if part and part.order == 2}
                is_plain = len(run.orbit.block) == 1 and not any(
                    place.relative for _, place in exits
                )
                found.append(Lasting(run.orbit.block, density, dict(exits.items()), is_plain))
        return found

    @property
    def digest(self) -> str:
        """A name that no other model's limit has."""
        return str(EntropyRate(self.discrete).terms().formula().func).rpartition("_")[2]

    @cached
    def atoms(self) -> dict[Any, Scalar]:
        """The causal states that keep a positive weight."""
        machine = self.discrete.machine
        weights = {Place(None, i): weight for i, weight in machine.weights.items()}
        for family, run in enumerate(machine.runs):
            f = run.orbit.weights()
            if not (layer := self.scaling.layer(f)).order:
                weights |= {Place(family, n): x for n, x in enumerate(f.terms(layer.value.order))}
        limits = {
            machine.name(place): self.expansion.coefficient(x, 0) for place, x in weights.items()
        }
        return {name: weight for name, weight in limits.items() if weight}

    @cached
    def lasting_symbols(self) -> list[int]:
        """The symbols whose runs take a positive share of the time."""
        model = self.discrete.core
        pairs = (model.probability((x, x)) for x in range(len(model.alphabet)))
        return [x for x, chance in enumerate(pairs) if self.expansion.coefficient(chance, 0)]

    def run_symbol(self) -> int:
        """The symbol that fills the intervals between events, if only one can be meant."""
        model, runs, lasting = self.discrete.core, self.discrete.machine.runs, self.lasting_symbols
        blocks = {
            run.orbit.block[0] for run, density in zip(runs, self.densities, strict=True) if density
        }
        if len(blocks or lasting) != 1:
            names = listed(model.alphabet[x] for x in lasting)
            raise InvalidInput(
                f"runs of {names} all last a finite time; pass symbol= to say which intervals are "
                "meant"
            )
        return min(blocks or lasting)

    def runs_in_progress(self, symbol: int, after: int | None) -> CFinite:
        """The rate at which runs of the symbol begin, times the probability that one outlasts t."""
        model = self.discrete.core
        before = [x for x in range(len(model.alphabet)) if x != symbol and after in (None, x)]
        row = sparse.add(model.after(model.stationary, (x,)) for x in before)
        part = self.scaling.slow_part(
            CFinite.of(model.field, row, model.matrices[symbol], model.ones)
        )
        if part is None or part.order != 1:
            raise InvalidInput(
                f"runs of {listed([model.alphabet[symbol]])} that last a finite time do not begin "
                "at a positive rate"
            )
        return part.value


def derivative(f: CFinite) -> CFinite:
    return replace(f, column=sparse.apply(f.matrix, f.column))


def finite_part(process: ContinuousProcess, name: str) -> Terms:
    finite, logarithmic = process.limit(name)
    if name == EXCESS_ENTROPY and logarithmic.constant:
        raise no_limit(
            "E grows as log(1/dt), since the past fixes the time of some future event exactly"
        )
    return finite


def log_coefficient(process: ContinuousProcess, name: str) -> Terms:
    return process.limit(name)[1]


@dataclass(frozen=True, eq=False)
class _ForEveryStep:
    """A coincidence that matters in the limit happens at every step, so any one step shows it."""

    guard: Guard
    expansion: Expansion
    step: str
    rates: tuple[Scalar, ...]

    @property
    def complete(self) -> bool:
        return self.guard.complete

    def suspects(self, points: Points) -> Mask:
        field = self.expansion.field
        step = 0.2360679774997897 / (np.abs(points.array(self.rates)).sum(axis=0) + 1e-100)
        return self.guard.suspects(points.including(field, self.step, step))

    def equations(self) -> Iterator[list[Scalar]]:
        for system in self.guard.equations():
            yield [
                c
                for value in system
                for c in self.expansion.split(formal(value).numerator).values()
            ]
