"""Continuous-time limits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import sympy

from exactcm.algebra import closed_forms, expressions
from exactcm.algebra.expressions import free_variable, to_sympy
from exactcm.algebra.sequences import CFinite
from exactcm.api.base import Distribution, Result, parameter_values
from exactcm.api.values.quantity import Quantity, measured
from exactcm.budget import quickly
from exactcm.errors import InvalidModel, Undecided
from exactcm.machines.families import numbering
from exactcm.measures import continuous
from exactcm.measures.continuous import ContinuousProcess
from exactcm.models.labels import Labels
from exactcm.models.words import read_pattern
from exactcm.quantities.sources import Source
from exactcm.quantities.terms import Terms
from exactcm.render import notation, printers
from exactcm.render.document import Block, Equation, Math, Paragraph
from exactcm.render.sequences import is_small
from exactcm.render.symbols import Notated, member, weight_letter

# Words, since any letter may be a parameter.
_FINITE = Math("(finite part)", r"(\text{finite part})")
_COEFFICIENT = Math("(log coefficient)", r"(\text{log coefficient})")
LAPLACE = sympy.Symbol("s", positive=True)


class Asymptotic(Result):
    """finite + log_coefficient * log2(1/dt), up to terms that vanish with dt."""

    finite: Quantity
    log_coefficient: Quantity
    _title: Math
    _step: sympy.Symbol

    @property
    def expr(self) -> sympy.Expr:
        """The formula, with dt in it."""
        return self.finite.expr + self.log_coefficient.expr * sympy.log(1 / self._step) / sympy.log(
            2
        )

    def __float__(self) -> float:
        raise TypeError("this limit has two numbers: take float() of .finite or .log_coefficient")

    def subs(self, /, *arguments: Any, **keywords: Any) -> Asymptotic:
        """The same limit at other values of the parameters."""
        parts = {
            name: getattr(self, name).subs(*arguments, **keywords)
            for name in ("finite", "log_coefficient")
        }
        if any(x.name == self._step.name for part in parts.values() for x in part.parameters):
            raise InvalidModel(f"a value cannot depend on {self._step}, which has tended to zero")
        return Asymptotic(**parts, _title=self._title, _step=self._step)

    def _form(self, finite: sympy.Expr, coefficient: sympy.Expr) -> Equation:
        """The limit, with these formulas or numbers for its parts."""
        step = self._step
        logarithm = Notated.of(
            f"log2(1/{printers.text(step)})", rf"\log_2(1/{printers.latex(step)})", -1
        )
        return Equation(
            self._title, finite + coefficient * logarithm + Notated.of("o(1)", "o(1)", 5)
        )

    def _describe(self, brief: bool) -> list[Block]:
        parts = self.finite._describe(brief), self.log_coefficient._describe(brief)
        return self._lines(*parts)

    def _lines(self, *parts: list[Block]) -> list[Block]:
        """The whole formula and its value. If a part has neither, the parts are shown apart."""
        sides = [
            [x for x in part if isinstance(x, Equation) and isinstance(x.right, sympy.Expr)]
            for part in parts
        ]
        if not all(sides) or sum(map(len, sides)) < sum(map(len, parts)):
            names = (Notated.of(*x, rank=None) for x in (_FINITE, _COEFFICIENT))
            return [self._form(*names), *parts[0], *parts[1]]
        finite, coefficient = sides
        whole = self._form(finite[0].right, coefficient[0].right)._replace(hints=finite[0].hints)
        if len(finite) == len(coefficient) == 1:
            return [whole]
        value = self._form(finite[-1].right, coefficient[-1].right)
        return [whole, value._replace(is_continued=True)]


def asymptotic(
    title: Math, step: sympy.Symbol, source: Source, *parts: tuple[Any, ...]
) -> Asymptotic:
    """From the finite part and the log coefficient, each as a function of the source with its arguments."""
    finite, factor = (
        measured(name, source, *part)
        for name, part in zip((_FINITE, _COEFFICIENT), parts, strict=True)
    )
    return Asymptotic(finite=finite, log_coefficient=factor, _title=title, _step=step)


def per_step(title: Math, step: sympy.Symbol) -> Math:
    return notation.joined(title, notation.plain("/"), sympy.Symbol(step.name))


class ContinuousAnatomy(Result, Mapping[str, Asymptotic]):
    """The anatomy as dt tends to zero, by attribute or by name. Each part is found when it is asked for.

    Those named in `rates` vanish with dt, and are given in bits per unit time.
    """

    rates: tuple[str, ...]
    rho_mu = property(lambda self: self["rho_mu"], doc="I[past : X_0].")
    r_mu = property(lambda self: self["r_mu"], doc="H[X_0 | past, future].")
    b_mu = property(lambda self: self["b_mu"], doc="I[X_0 : future | past].")
    q_mu = property(lambda self: self["q_mu"], doc="I[past : X_0 : future].")
    sigma_mu = property(lambda self: self["sigma_mu"], doc="I[past : future | X_0].")
    _source: Source
    _function: Callable[..., Terms]
    _step: sympy.Symbol

    def __init__(self, source: Source, function: Any, step: sympy.Symbol, is_sparse: bool) -> None:
        rates = ("rho_mu", "r_mu", "b_mu", "q_mu") if is_sparse else ("r_mu", "b_mu")
        super().__init__(_source=source, _function=function, _step=step, rates=rates)

    def __getitem__(self, name: str) -> Asymptotic:
        title, step = notation.ANATOMY[name], self._step
        parts = ((self._function, name, k) for k in range(2))
        return asymptotic(
            per_step(title, step) if name in self.rates else title, step, self._source, *parts
        )

    def __iter__(self) -> Iterator[str]:
        return iter(notation.ANATOMY)

    def __len__(self) -> int:
        return len(notation.ANATOMY)

    def _describe(self, brief: bool) -> list[Block]:
        blocks: list[Block] = []
        for name, title in notation.ANATOMY.items():
            try:
                blocks += self[name]._describe(brief)
            except Undecided as error:
                blocks.append(Paragraph([title, f": {error}"]))
        return blocks


class ContinuousLimit(Result):
    """A process in the limit of short steps.

    An interval is a run of one symbol. `symbol` says which, where more than one lasts a finite time,
    and `after` keeps to the runs that follow one other symbol.
    """

    _source: ContinuousProcess

    def __init__(self, source: ContinuousProcess) -> None:
        super().__init__(_source=source)
        source.limit(continuous.ENTROPY_RATE)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The model's parameters, other than the time step."""
        return self._source.field.symbols

    def subs(self, /, *arguments: Any, **keywords: Any) -> ContinuousLimit:
        """The limit of the substituted model, also where rates become equal or states merge."""
        return ContinuousLimit(
            self._source.substituted(parameter_values(self._source.field, arguments, keywords))
        )

    @property
    def atoms(self) -> Distribution:
        """The causal states that keep a positive weight. With the density they add up to one."""
        atoms = self._source.atoms
        return Distribution(
            self._source.field, Labels(atoms), dict(enumerate(atoms.values())), "atom"
        )

    def _in_time(self, f: CFinite, t: Any) -> sympy.Expr:
        field = self._source.field
        _, poles = closed_forms.partial_fractions(field, f.generating_function)
        return closed_forms.sum_over_poles(
            field, poles, free_variable(field, t, expressions.t), continuous=True
        )

    def _transformed(self, f: CFinite, s: Any) -> sympy.Expr:
        field = self._source.field
        return closed_forms.laplace_expression(
            field, f.generating_function, free_variable(field, s, LAPLACE)
        )

    def _density(self, family: Any) -> CFinite:
        source, densities = self._source, self._source.densities
        if family is not None:
            machine = source.discrete.machine
            densities = [
                densities[
                    machine.runs.index(
                        numbering(machine, read_pattern(family, machine.model.alphabet)).run
                    )
                ]
            ]
        return sum(filter(None, densities), CFinite(source.field, {}, [], {}))

    def density(self, t: Any = None, family: Any = None) -> sympy.Expr:
        """The density of the causal states, by the time since their run began: all, or one family's."""
        return self._in_time(self._density(family), t)

    def density_transform(self, s: Any = None, family: Any = None) -> sympy.Expr:
        """The Laplace transform of `density`."""
        return self._transformed(self._density(family), s)

    def _in_progress(self, symbol: Any, after: Any) -> CFinite:
        find = self._source.discrete.alphabet.find
        run = self._source.run_symbol() if symbol is None else find(symbol, "symbol")
        return self._source.runs_in_progress(run, None if after is None else find(after, "symbol"))

    def _survival(self, symbol: Any, after: Any) -> CFinite:
        f = self._in_progress(symbol, after)
        return f.scaled(1 / f[0])

    def _interval_density(self, symbol: Any, after: Any) -> CFinite:
        return continuous.derivative(self._survival(symbol, after)).scaled(-1)

    def event_rate(self, symbol: Any = None, after: Any = None) -> sympy.Expr:
        """How many intervals begin per unit time."""
        return to_sympy(self._source.field, self._in_progress(symbol, after)[0])

    def survival(self, t: Any = None, symbol: Any = None, after: Any = None) -> sympy.Expr:
        """The probability that an interval outlasts t."""
        return self._in_time(self._survival(symbol, after), t)

    def survival_transform(
        self, s: Any = None, symbol: Any = None, after: Any = None
    ) -> sympy.Expr:
        """The Laplace transform of `survival`."""
        return self._transformed(self._survival(symbol, after), s)

    def interval_density(self, t: Any = None, symbol: Any = None, after: Any = None) -> sympy.Expr:
        """The probability density of an interval's length."""
        return self._in_time(self._interval_density(symbol, after), t)

    def interval_transform(
        self, s: Any = None, symbol: Any = None, after: Any = None
    ) -> sympy.Expr:
        """The Laplace transform of the interval density."""
        return self._transformed(self._interval_density(symbol, after), s)

    def hazard(self, t: Any = None, symbol: Any = None, after: Any = None) -> sympy.Expr:
        """The rate at which an interval ends, given that it has lasted t."""
        return self.interval_density(t, symbol, after) / self.survival(t, symbol, after)

    def hazard_transform(self, s: Any = None, symbol: Any = None, after: Any = None) -> sympy.Expr:
        """The Laplace transform of the hazard. It is not rational, and so an Integral, unless constant."""
        variable = free_variable(self._source.field, s, LAPLACE)
        t = expressions.integration_variable(self._source.field, expressions.t, variable)
        hazard = self.hazard(t, symbol, after)
        return (
            sympy.Integral(sympy.exp(-variable * t) * hazard, (t, 0, sympy.oo))
            if hazard.has(t)
            else hazard / variable
        )

    @property
    def _step(self) -> sympy.Symbol:
        field = self._source.discrete.field
        return field.symbols[field.names.index(self._source.step)]

    def _asymptotic(self, title: Math, name: str) -> Asymptotic:
        parts = (continuous.finite_part, name), (continuous.log_coefficient, name)
        return asymptotic(title, self._step, self._source, *parts)

    def statistical_complexity(self) -> Asymptotic:
        """Cμ. It grows as log2(1/dt) where the causal state keeps track of a time."""
        return self._asymptotic(notation.C_MU, continuous.COMPLEXITY)

    def entropy_rate(self) -> Asymptotic:
        """hμ / dt, in bits per unit time."""
        return self._asymptotic(per_step(notation.H_MU, self._step), continuous.ENTROPY_RATE)

    def excess_entropy(self) -> Quantity:
        """E, which stays finite as dt tends to zero."""
        return measured(
            notation.EXCESS, self._source, continuous.finite_part, continuous.EXCESS_ENTROPY
        )

    def anatomy(self) -> ContinuousAnatomy:
        """ρμ, rμ, bμ, qμ and σμ, each as `finite + log_coefficient * log2(1/dt)`."""
        from exactcm.laws.limits import limit_anatomy  # most runs never need it

        is_sparse = len(self._source.lasting_symbols) == 1
        return ContinuousAnatomy(self._source, limit_anatomy, self._step, is_sparse)

    def _states(self, brief: bool) -> list[Block]:
        source, blocks = self._source, self.atoms._describe(brief) if self._source.atoms else []
        t, machine = free_variable(source.field, None, expressions.t), source.discrete.machine
        for (pattern, _), f in zip(machine.patterns, source.densities, strict=True):
            if f and (not brief or is_small(f)):
                note = ["for the family ", notation.pattern(pattern, machine.model.alphabet)]
                name = member(weight_letter(source.field.names), None)(t)
                blocks.append(Equation(name, self._in_time(f, t), note))
        return blocks

    def _describe(self, brief: bool) -> list[Block]:
        states = quickly(lambda: self._states(True)) if brief else self._states(False)
        return [
            Paragraph(
                ["Continuous-time limit, as ", sympy.Symbol(self._source.step), " tends to 0"]
            ),
            *(states or []),
        ]
