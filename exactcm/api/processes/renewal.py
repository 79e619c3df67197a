"""Renewal and semi-Markov processes, from the laws of their intervals."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Self, cast

import sympy

from exactcm.algebra.expressions import declared, free_variable, integration_variable, unused_symbol
from exactcm.api.base import Result, parameter_values, table
from exactcm.api.processes.continuous import (
    LAPLACE,
    Asymptotic,
    ContinuousAnatomy,
    asymptotic,
    per_step,
)
from exactcm.api.processes.measures import Anatomy
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.api.values.quantity import Quantity, measured
from exactcm.budget import quickly
from exactcm.errors import InvalidInput, Undecided
from exactcm.laws import terms
from exactcm.laws.ages import AtAge, EdgeKey, age_formula, age_terms
from exactcm.laws.calculi import FormulaCalculus
from exactcm.laws.closed_forms import closed_forms
from exactcm.laws.formulas import LawText
from exactcm.laws.inert import LawIntegral
from exactcm.laws.law import Law
from exactcm.laws.likeness import memoryless
from exactcm.laws.merging import age_states
from exactcm.laws.process import IntervalProcess
from exactcm.machines.process import Process
from exactcm.measures.continuous import COMPLEXITY, ENTROPY_RATE, EXCESS_ENTROPY
from exactcm.render import notation
from exactcm.render.diagrams.describing import Subject
from exactcm.render.diagrams.diagram import Sketch
from exactcm.render.diagrams.of_laws import add_counter, add_intervals
from exactcm.render.document import Block, Defining, Equation, Inline, Math, Paragraph
from exactcm.render.symbols import PartName, free_letters, member, weight_letter

_PI = Math("π", r"\pi")
_AT_AN_AGE = {"pi": _PI, "survival": notation.plain("w"), "hazard": notation.plain("h")}

_OLDEST_EXACT_AGE = 1_000


class AgeValues(Result):
    """`pi`, `survival` and `hazard` at one age, as quantities: with proved digits, and for `cm.lambdify`."""

    _source: AtAge
    pi = property(lambda self: self._quantity("pi"), doc="The stationary weight of the age.")
    survival = property(lambda self: self._quantity("survival"), doc="The chance of reaching it.")
    hazard = property(
        lambda self: self._quantity("hazard"), doc="The rate, or the chance, of ending there."
    )

    def _quantity(self, name: str) -> Quantity:
        title = notation.applied(_AT_AN_AGE[name], self._source.age)
        return measured(title, self._source, age_terms, name)

    def _describe(self, brief: bool) -> list[Block]:
        return [
            line for name in ("pi", "survival") for line in self._quantity(name)._describe(brief)
        ]


class IntervalModel(Result):
    """What `Renewal` and `SemiMarkov` share.

    An age is the time that an interval has lasted. In a semi-Markov process, `symbol` and `state` say
    which edge is meant, and `state` is needed only if several have that symbol.
    """

    _source: IntervalProcess

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The user's own symbols, in order of name."""
        return self._source.field.symbols

    @property
    def alphabet(self) -> tuple[Any, ...]:
        """The symbols, in order."""
        return tuple(self._source.alphabet)

    @property
    def is_discrete(self) -> bool:
        """Whether the laws are in `cm.n`, and not in `cm.t`."""
        return self._source.is_discrete

    def subs(self, /, *arguments: Any, **keywords: Any) -> Self:
        """The process at other values of the parameters, where its laws are checked again."""
        values = parameter_values(self._source.field, arguments, keywords)
        return cast(Self, interval_model(self._source.substituted(values)))

    def __eq__(self, other: Any) -> bool:
        """Whether both are written alike. Two ways to write one law are not equal."""
        if type(other) is not type(self):
            return NotImplemented
        return bool(self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> Any:
        raise NotImplementedError

    def _edge(self, symbol: Any, state: Any) -> EdgeKey:
        edges, chain = list(self._source.laws), self._source.chain
        if chain is None and (symbol, state) != (None, None):
            raise InvalidInput(
                "a renewal process has one kind of interval, so it takes no symbol or state"
            )
        if chain and symbol is not None:
            edges = [edge for edge in edges if edge[1] == chain.alphabet.find(symbol, "symbol")]
        if chain and state is not None:
            edges = [edge for edge in edges if edge[0] == chain.states.find(state, "state")]
        if len(edges) != 1:
            advice = "several edges fit; pass symbol= and state=" if edges else "no edge fits"
            raise InvalidInput(f"cannot tell which intervals are meant: {advice}")
        return edges[0]

    def _variable(self, given: Any) -> sympy.Expr:
        return free_variable(self._source.field, given, self._source.x)

    def _at(self, name: str, age: Any, symbol: Any, state: Any) -> sympy.Expr:
        formula = partial(age_formula, self._source, self._edge(symbol, state), name)
        # `age_formula` checks the age itself, against the law's own first one.
        place = free_variable(self._source.field, age, self._source.x, least=-sympy.oo)
        if place.is_Float and abs(place) < _OLDEST_EXACT_AGE:
            # In floats the terms can cancel. But sympy never ends a power such as 12^(1/10^15).
            x, exact = self._source.x, sympy.Rational(repr(float(place)))
            powers = formula(x).atoms(sympy.Pow)
            if exact.is_Integer or not any(
                p.exp.has(x) and not p.base.free_symbols for p in powers
            ):
                return self._own(formula(exact)).evalf(maxn=1_000)
        return self._own(formula(place))

    def _own(self, formula: sympy.Expr) -> sympy.Expr:
        return declared(self._source.field, formula)

    def interval_density(self, t: Any = None, symbol: Any = None, state: Any = None) -> sympy.Expr:
        """The density of an interval's length. In discrete time it is a probability."""
        return self._at("density", t, symbol, state)

    def survival(self, t: Any = None, symbol: Any = None, state: Any = None) -> sympy.Expr:
        """The probability that an interval reaches that age."""
        return self._at("survival", t, symbol, state)

    def hazard(self, t: Any = None, symbol: Any = None, state: Any = None) -> sympy.Expr:
        """The rate, or the probability, with which an interval ends at that age, given that it is reached."""
        return self._at("hazard", t, symbol, state)

    def pi(self, t: Any = None, symbol: Any = None, state: Any = None) -> sympy.Expr:
        """The stationary weight, or density, of that age, before any states merge."""
        return self._at("pi", t, symbol, state)

    def at(self, age: Any, symbol: Any = None, state: Any = None) -> AgeValues:
        """π, the survival and the hazard as quantities. The age is a number, or names a parameter.

        >>> cm.Renewal("t*exp(-t)").at(2).hazard.evalf(10)
        0.6666666667
        """
        return AgeValues(
            _source=AtAge(self._source, self._edge(symbol, state), LawText.of_age(age))
        )

    def event_rate(self, symbol: Any = None, state: Any = None) -> sympy.Expr:
        """How many intervals begin in a unit of time: all, or those of one edge."""
        share = (
            1 if symbol is None and state is None else self._source.share(self._edge(symbol, state))
        )
        return self._own(share / FormulaCalculus(self._source).duration)

    @property
    def atoms(self) -> dict[str, sympy.Expr]:
        """The causal states that hold all ages from some age on, where a hazard is constant, with their weights."""
        source, calculus = self._source, FormulaCalculus(self._source)
        found: dict[str, sympy.Expr] = {}
        for lump in source.memo(age_states).lumps:
            kind, age = lump[0]
            name = f"{source.x} ≥ {age + source.first_age}"
            name = name if source.is_renewal else f"{source.alphabet[kind.symbol]}, {name}"
            name += f" ({len(found) + 1})" * (name in found)
            found[name] = sum(calculus.scale(x) * calculus.moment(x.law, y) for x, y in lump)
        return {name: self._own(weight) for name, weight in found.items()}

    def density(self, t: Any = None, symbol: Any = None, state: Any = None) -> sympy.Expr:
        """`pi`, without the ages that `atoms` holds."""
        source, age = self._source, self._variable(t)
        weight, tail = (
            self.pi(age, symbol, state),
            source.laws[self._edge(symbol, state)].memo(memoryless),
        )
        if tail is None:
            return weight
        return sympy.Piecewise((weight, age < self._own(tail.start + source.first_age)), (0, True))

    def _laplace(self, s: Any) -> sympy.Expr:
        if self.is_discrete:
            raise InvalidInput("Laplace transforms are for a law in continuous time")
        return free_variable(self._source.field, s, LAPLACE)

    def _transformed(self, formula: sympy.Expr, s: Any) -> sympy.Expr:
        t, s = self._source.x, self._laplace(s)
        if not formula.has(t):
            return formula / s
        own = integration_variable(self._source.field, t, s)
        return LawIntegral(sympy.exp(-s * own) * formula.xreplace({t: own}), (own, 0, sympy.oo))

    def interval_transform(
        self, s: Any = None, symbol: Any = None, state: Any = None
    ) -> sympy.Expr:
        """The Laplace transform of `interval_density`."""
        t, variable = self._source.x, sympy.Dummy("s", positive=True)
        damped = Law(self.interval_density(t, symbol, state) * sympy.exp(-variable * t), t)
        return closed_forms(damped).mass.xreplace({variable: self._laplace(s)})

    def survival_transform(
        self, s: Any = None, symbol: Any = None, state: Any = None
    ) -> sympy.Expr:
        """The Laplace transform of `survival`."""
        return (1 - self.interval_transform(s, symbol, state)) / self._laplace(s)

    def density_transform(self, s: Any = None, symbol: Any = None, state: Any = None) -> sympy.Expr:
        """The Laplace transform of `density`."""
        if self._source.laws[edge := self._edge(symbol, state)].memo(memoryless):
            return self._transformed(self.density(None, symbol, state), s)
        rate = self._source.share(edge) * self.event_rate()
        return rate * self.survival_transform(s, symbol, state)

    def hazard_transform(self, s: Any = None, symbol: Any = None, state: Any = None) -> sympy.Expr:
        """The Laplace transform of `hazard`: an Integral, unless that is constant."""
        return self._transformed(self.hazard(None, symbol, state), s)

    @property
    def _step(self) -> sympy.Symbol:
        return unused_symbol(sympy.Symbol("dt"), self._source.field.names)

    def _measure(self, title: Math, name: str) -> Any:
        if self.is_discrete or name == EXCESS_ENTROPY:
            return measured(title, self._source, terms.finite_part, name)
        title = per_step(title, self._step) if name == ENTROPY_RATE else title
        parts = (terms.finite_part, name), (terms.log_coefficient, name)
        return asymptotic(title, self._step, self._source, *parts)

    def statistical_complexity(self) -> Quantity | Asymptotic:
        """Cμ. In continuous time it is `finite + log_coefficient * log2(1/dt)`."""
        return self._measure(notation.C_MU, COMPLEXITY)

    def entropy_rate(self) -> Quantity | Asymptotic:
        """hμ. In continuous time it is per unit time, as `finite + log_coefficient * log2(1/dt)`."""
        return self._measure(notation.H_MU, ENTROPY_RATE)

    def excess_entropy(self) -> Quantity:
        """E: the mutual information between the past and the future."""
        return self._measure(notation.EXCESS, EXCESS_ENTROPY)

    def anatomy(self) -> Anatomy | ContinuousAnatomy:
        """ρμ, rμ, bμ, qμ and σμ: the parts of one symbol's entropy."""
        source = self._source
        if not self.is_discrete:
            return ContinuousAnatomy(
                source, terms.continuous_anatomy, self._step, source.is_renewal
            )
        names = notation.ANATOMY.items()
        return Anatomy(
            **{key: measured(x, source, terms.discrete_anatomy, key) for key, x in names}
        )

    def to_hmm(self) -> HMM:
        """The hidden Markov model, for short sums of exponentials. In continuous time it has a step `dt`."""
        if (hidden := self._source.hidden) is None:
            raise Undecided(
                "no hidden Markov model was found: each law must be a short sum of polynomials times "
                "exponentials, with rational constants"
            )
        return hmm_of(hidden if isinstance(hidden, Process) else hidden.discrete)

    def _title(self, kind: str) -> Paragraph:
        return Paragraph(
            f"{kind} process in {'discrete' if self.is_discrete else 'continuous'} time"
        )

    def _law_letter(self, taken: list[str]) -> str:
        return free_letters("F G phi" if self.is_discrete else "f g phi", taken)[0]

    def _named_rate(self) -> Equation:
        name = PartName(free_letters("mu nu kappa", (x.name for x in self.parameters))[0])
        return Equation(["rate of events ", name], Defining(name, self.event_rate()))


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
    result: IntervalModel = object.__new__(Renewal if source.is_renewal else SemiMarkov)
    Result.__init__(result, _source=source)
    return result
