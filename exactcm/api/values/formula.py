"""A formula as a person would write it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import sympy

from exactcm.algebra import closed_forms, expressions
from exactcm.algebra.expressions import unused_symbol
from exactcm.api.base import Result
from exactcm.machines.families import numberings
from exactcm.machines.process import Process
from exactcm.measures.continuous import ContinuousProcess
from exactcm.quantities.amounts import Amount
from exactcm.quantities.symbolic.written import Written
from exactcm.render.document import NO_RELATION, Block, Defining, Equation
from exactcm.render.formulas.naming import conjugates
from exactcm.render.formulas.shortening import NamedPart, definition
from exactcm.render.formulas.trees import nodes
from exactcm.render.sequences import general_weight
from exactcm.render.symbols import meaning_in, member, weight_letter


class ShortFormula(Result):
    """A `body`, and the `definitions` of the names in it.

    >>> formula = cm.catalog.nemo().entropy_rate().formula()
    >>> formula.body.subs(formula.definitions.items()).subs({"p": 0.5, "q": 0.5})
    0.750000000000000
    """

    body: sympy.Expr
    _parts: list[NamedPart]

    @property
    def definitions(self) -> dict[sympy.Expr, sympy.Expr]:
        """What each name stands for, in terms of the later ones.

        A sequence has an entry for each member that is used, such as pi(n), pi(n + 1) and pi(0).
        """
        meanings = dict(pair for part in self._parts for pair in conjugates(*part))
        found: dict[sympy.Expr, sympy.Expr] = {}

        def collect(formula: sympy.Expr) -> None:
            for name in nodes(formula):
                if name not in found and (value := meaning_in(meanings, name)) is not None:
                    collect(value)
                    found[name] = value

        collect(self.body)
        return dict(reversed(found.items()))

    def _describe(self, brief: bool) -> list[Block]:
        body = Equation("", self.body, relation=NO_RELATION)
        return [body, *(definition(*part) for part in self._parts)]

    def _shown(self, brief: bool, taken: Iterable[str] = ()) -> list[Block]:
        return self._describe(brief)


def _origins(amount: Amount) -> Iterator[Any]:
    """The sources that it is measured on, also through products and derivatives."""
    for source in amount.sources:
        inner = [x for x, _ in getattr(source, "factors", ())] + [getattr(source, "amount", None)]
        found = [x for part in inner if isinstance(part, Amount) for x in _origins(part)]
        yield from found or [source]


def weights_behind(amount: Amount) -> Iterator[Defining]:
    """The stationary weights π_n or π(t) that a sum or an integral of a measure may run over."""
    sources = {id(x): x for x in _origins(amount) if not isinstance(x, Written)}
    source: Any = sources.popitem()[1] if len(sources) == 1 else None
    n, t = (unused_symbol(x, amount.field.names) for x in (expressions.n, expressions.t))
    if isinstance(source, Process) and not source.model.is_mixture:
        families = numberings(source.machine)
        for k, family in enumerate(families, 1):
            yield general_weight(family, n, k * (len(families) > 1))
    elif isinstance(source, ContinuousProcess):
        densities = list(filter(None, source.densities))
        for k, f in enumerate(densities, 1):
            _, poles = closed_forms.partial_fractions(f.field, f.generating_function)
            name = member(weight_letter(amount.field.names) + f"_{k}" * (len(densities) > 1), None)
            yield Defining(name(t), closed_forms.sum_over_poles(f.field, poles, t, continuous=True))
    elif getattr(source, "is_renewal", False):
        from exactcm.laws.ages import age_formula  # most runs have no laws

        weight = expressions.declared(amount.field, age_formula(source, (0, 0), "pi", source.x))
        yield Defining(member(weight_letter(amount.field.names, weight), None)(source.x), weight)
