"""What a process that is given by the laws of its intervals answers: ages, transforms and measures."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import sympy

from exactcm.algebra.expressions import (
    declared,
    free_variable,
    integration_variable,
    meant,
    unused_symbol,
    with_long_floats,
)
from exactcm.api.base import Result, parameter_values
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
from exactcm.render.document import Block, Defining, Equation, Math, Paragraph
from exactcm.render.symbols import PartName, free_letters

_PI = Math("π", r"\pi")
_AT_AN_AGE = {"pi": _PI, "survival": notation.plain("w"), "hazard": notation.plain("h")}

_FREQUENCY = sympy.Dummy("s", positive=True)
_OLDEST_EXACT_AGE = 1_000
_MOST_CANCELLED_DIGITS = 10_000


def _at_a_place(
    formula: Callable[[sympy.Expr], sympy.Expr],
    x: sympy.Symbol,
    place: sympy.Expr,
    is_at_a_step: bool = False,
) -> sympy.Expr:
    """The formula in x at an age or a frequency. A float gives a float, though in floats the terms can cancel."""
    if not place.is_Float:
        return formula(place)
    general, exact = formula(x), meant(place)
    # sympy never ends a power such as 12^(1/10^15), or the factorial of a huge number.
    has_powers = any(p.exp.has(x) and not p.base.free_symbols for p in general.atoms(sympy.Pow))
    is_plain = not (has_powers or x.is_integer)
    if is_plain or is_at_a_step or (exact.is_Integer and abs(exact) < _OLDEST_EXACT_AGE):
        value = formula(exact)
        # With parameters left, the terms may cancel later.
        return value if value.free_symbols else value.evalf(maxn=_MOST_CANCELLED_DIGITS)
    # An integral would take minutes at the length of those floats.
    return (formula if general.has(LawIntegral) else with_long_floats(formula))(place)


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

    @classmethod
    def _of(cls, source: IntervalProcess) -> Self:
        result = object.__new__(cls)
        Result.__init__(result, _source=source)
        return result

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
        return self._of(self._source.substituted(values))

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
        formula = partial(age_formula, self._source, edge := self._edge(symbol, state), name)
        # `age_formula` checks the age itself, against the law's own first one.
        place = free_variable(self._source.field, age, self._source.x, least=-sympy.oo)
        x, law = self._source.x, self._source.formulas[edge]
        steps = (step.args[0].xreplace({x: meant(place)}) for step in law.atoms(sympy.Heaviside))
        value = _at_a_place(formula, x, place, is_at_a_step=place.is_Float and 0 in steps)
        if value.has(sympy.nan, sympy.zoo):
            raise InvalidInput(f"the {name} has no value at the age {place}")
        return self._own(value)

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
        return sympy.Piecewise(
            (weight, meant(age) < self._own(tail.start + source.first_age)), (0, True)
        )

    def _laplace(self, s: Any) -> sympy.Expr:
        if self.is_discrete:
            raise InvalidInput("Laplace transforms are for a law in continuous time")
        return free_variable(self._source.field, s, LAPLACE)

    def _transformed(self, formula: sympy.Expr, s: Any) -> sympy.Expr:
        t, s = self._source.x, self._laplace(s)
        if not formula.has(t):
            return formula / s if formula != 0 else formula
        own = integration_variable(self._source.field, t, s)
        return LawIntegral(sympy.exp(-s * own) * formula.xreplace({t: own}), (own, 0, sympy.oo))

    def _damped(self, symbol: Any, state: Any) -> Callable[[sympy.Expr], sympy.Expr]:
        t = self._source.x
        damped = Law(self.interval_density(t, symbol, state) * sympy.exp(-_FREQUENCY * t), t)
        return lambda s: closed_forms(damped).mass.xreplace({_FREQUENCY: s})

    def interval_transform(
        self, s: Any = None, symbol: Any = None, state: Any = None
    ) -> sympy.Expr:
        """The Laplace transform of `interval_density`."""
        if (place := self._laplace(s)).is_zero:
            return sympy.S.One
        return _at_a_place(self._damped(symbol, state), _FREQUENCY, place)

    def survival_transform(
        self, s: Any = None, symbol: Any = None, state: Any = None
    ) -> sympy.Expr:
        """The Laplace transform of `survival`."""
        if (place := self._laplace(s)).is_zero:
            return self._own(closed_forms(self._source.laws[self._edge(symbol, state)]).moment)
        transform = self._damped(symbol, state)
        return _at_a_place(lambda x: (1 - transform(x)) / x, _FREQUENCY, place)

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
