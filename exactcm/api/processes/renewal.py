"""Renewal and semi-Markov processes, from the laws of their intervals."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import sympy

from exactcm.api.base import table
from exactcm.api.processes.intervals import IntervalModel
from exactcm.api.values.quantity import Quantity, measured
from exactcm.budget import quickly
from exactcm.errors import InvalidInput
from exactcm.laws import terms
from exactcm.laws.ages import age_formula
from exactcm.laws.likeness import memoryless
from exactcm.laws.process import IntervalProcess
from exactcm.machines.process import Process
from exactcm.render import notation
from exactcm.render.diagrams.describing import Subject
from exactcm.render.diagrams.diagram import Sketch
from exactcm.render.diagrams.of_laws import add_counter, add_intervals
from exactcm.render.document import Block, Defining, Equation, Inline
from exactcm.render.symbols import free_letters, member, weight_letter


class Renewal(IntervalModel):
    """Events with independent intervals. `law` is a formula in `cm.n` or `cm.t`, or a string.

    In n it is the probability of n zeros between two ones. In t it is the density of an interval.

    >>> cm.Renewal("3^n*exp(-3)/n!").statistical_complexity().evalf(20)
    2.5878228172837375100
    >>> cm.Renewal("t^(k - 1)*exp(-t)/gamma(k)").excess_entropy().subs(k="5/2").evalf(10)
    0.05208509089
    """

    def __init__(self, law: Any) -> None:
        super().__init__(_source=IntervalProcess.renewal(law))

    @property
    def law(self) -> sympy.Expr:
        """The law, in `cm.n` or `cm.t`."""
        return self._own(self._source.formulas[0, 0])

    def quantum_complexity(self, L: int | None = None) -> Quantity:
        """C_q: the entropy of the q-machine's signal states, in discrete time. A length needs `to_hmm`.

        >>> cm.Renewal("n/2^(n + 1)").quantum_complexity().evalf(8)
        0.38553919
        """
        if not self.is_discrete:
            raise InvalidInput("C_q is for a law in discrete time")
        if L is not None:
            return self.to_hmm().quantum_complexity(L)
        return measured(notation.C_Q, self._source, terms.quantum_complexity)

    @property
    def _identity(self) -> Any:
        return self.law

    @property
    def _drawn(self) -> Subject:
        source = self._source
        if isinstance(source.hidden, Process):
            return source.hidden.machine
        draw = add_counter if self.is_discrete else add_intervals
        return Sketch(source.field.names, partial(draw, process=source))

    def _describe(self, brief: bool) -> list[Block]:
        x, taken = self._source.x, [s.name for s in self.parameters]

        def derived() -> list[Block]:
            if brief:
                return [Equation("rate of events", self.event_rate())]
            weight = self.pi()
            name = member(weight_letter(taken, weight), None)(x)
            hazard = member(free_letters("h tau", taken)[0], None)(x)
            return [
                self._named_rate(),
                Equation(["stationary weight ", name], Defining(name, weight)),
                Equation(["hazard ", hazard], self.hazard()),
            ]

        name = member(self._law_letter(taken), None)(x)
        law = Equation(["law ", name], Defining(name, self.law))
        return [self._title("Renewal"), law, *((quickly(derived) or []) if brief else derived())]


class SemiMarkov(IntervalModel):
    """Symbols that each last a random time. An edge is (source, target, symbol, probability, law).

    A state has at most one edge for each symbol, and no symbol follows itself. A law is the density of
    how long the symbol lasts, in `cm.t`, or the probability that it lasts n >= 1 steps, in `cm.n`.

    >>> edges = [("A", "B", "open", 1, "t*exp(-t)"), ("B", "A", "shut", 1, "2/(1 + t)^3")]
    >>> cm.SemiMarkov(edges).event_rate()
    2/3
    """

    def __init__(self, edges: Any) -> None:
        super().__init__(_source=IntervalProcess.semi_markov(edges))

    @property
    def states(self) -> tuple[Any, ...]:
        """The states of the chain."""
        assert self._source.chain is not None
        return tuple(self._source.chain.states)

    def edges(self) -> list[tuple[Any, Any, Any, sympy.Expr, sympy.Expr]]:
        """Each (source, target, symbol, probability, law)."""
        source, states = self._source, self.states
        assert source.chain is not None
        return [
            (
                states[i],
                states[j],
                source.alphabet[x],
                self._own(p),
                self._own(source.formulas[i, x]),
            )
            for (i, j, x, _), p in zip(source.chain.edges(), source.chances, strict=True)
        ]

    @property
    def _identity(self) -> Any:
        return frozenset((*map(str, edge[:3]), *edge[3:]) for edge in self.edges())

    @property
    def _drawn(self) -> Subject:
        return Sketch(self._source.field.names, partial(add_intervals, process=self._source))

    def _describe(self, brief: bool) -> list[Block]:
        """In full, each law has a name for later formulas."""
        edges = self.edges()
        laws = [] if brief else list(dict.fromkeys(edge[4] for edge in edges))
        taken = [str(x) for x in (*self.parameters, *self.states, *self.alphabet)]
        letter = self._law_letter(taken)
        names = dict(zip(laws, self._numbered(letter, len(laws)), strict=True))
        note = notation.from_on(self._source.x, 1) if self.is_discrete else ""
        rows: Iterator[list[Inline]] = (
            [*map(str, labels), chance, notation.joined(names[law]) if names else law]
            for *labels, chance, law in edges
        )
        header: list[Inline] = ["source", "target", "symbol", "probability", "law"]
        return [
            self._title("Semi-Markov"),
            *table(header, len(edges), rows, brief),
            *(Equation(x, Defining(x, law), note, is_definition=True) for law, x in names.items()),
            *([] if brief else [self._named_rate(), *self._named_weights(taken)]),
        ]

    def _numbered(self, letter: str, count: int) -> list[sympy.Expr]:
        """Names for laws or weights. In discrete time their formulas hold from n = 1."""
        since = 1 if self.is_discrete else None
        heads = (letter + f"_{k + 1}" * (count > 1) for k in range(count))
        return [member(head, since)(self._source.x) for head in heads]

    def _named_weights(self, taken: list[str]) -> Iterator[Equation]:
        """π for each edge on which the age matters."""
        source = self._source
        edges = [edge for edge, law in source.laws.items() if not law.memo(memoryless)]
        weights = [self._own(age_formula(source, edge, "pi", source.x)) for edge in edges]
        names = self._numbered(weight_letter(taken, *weights), len(edges))
        for (i, x), name, weight in zip(edges, names, weights, strict=True):
            note = f"for the symbol {source.alphabet[x]} from {self.states[i]}"
            yield Equation(["stationary weight ", name], Defining(name, weight), note)


def intervals_of(model: IntervalModel) -> IntervalProcess:
    """What a renewal or semi-Markov process is made of."""
    return model._source


def interval_model(source: IntervalProcess) -> IntervalModel:
    """The public object for a process that has been checked."""
    return (Renewal if source.is_renewal else SemiMarkov)._of(source)
