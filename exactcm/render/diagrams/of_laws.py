"""Renewal and semi-Markov processes as descriptions of diagrams."""

from __future__ import annotations

from typing import Any

import sympy

from exactcm.laws.ages import age_formula
from exactcm.laws.likeness import memoryless
from exactcm.laws.process import IntervalProcess
from exactcm.render import notation
from exactcm.render.diagrams.diagram import Builder, Label, Vertex, called, raised
from exactcm.render.diagrams.of_machines import probability
from exactcm.render.document import Math


def add_intervals(builder: Builder, process: IntervalProcess) -> None:
    """One arrow for each kind of interval, with its law beside it."""
    chain, x = process.chain, process.x.name

    def law(edge: tuple[int, int]) -> Math | None:
        if not builder.style.probabilities:
            return None
        return called(builder.named(process.formulas[edge], x), x)

    if chain is None:
        builder.node(0, Vertex(notation.label("event")))
        return builder.arrow(0, 0, Label(notation.label(1), law((0, 0))))
    builder.capacity.require(chain.size, len(process.laws))
    for i, name in enumerate(chain.states):
        builder.node(i, Vertex(notation.label(name), is_transient=i not in chain.closed_classes[0]))
    for i, j, symbol, p in chain.edges():
        lasting = (name := law((i, symbol))) and notation.joined("for ", name)
        chance = probability(builder, chain.field, p)
        builder.arrow(i, j, Label(notation.label(chain.alphabet[symbol]), chance, lasting))


def _history(zeros: sympy.Expr) -> Math:
    count = notation.joined(zeros)
    text = count.text if zeros.is_Atom else f"({count.text})"
    return Math(raised(f"1 0^{text}"), rf"1\,0^{{{count.latex}}}")


def add_counter(builder: Builder, process: IntervalProcess) -> None:
    """The causal states of a renewal process in discrete time, which count the zeros since a one."""
    n, law = process.x, process.laws[0, 0]
    tail = law.memo(memoryless)
    first, last = builder.style.first, tail.start if tail else n
    is_whole = last.is_Integer and last <= first + 1
    ages: list[Any] = (
        list(sympy.Range(last + 1)) if is_whole else [*sympy.Range(first), "before", last]
    )
    ages += ["after"] * (tail is None)
    hazard = age_formula(process, (0, 0), "hazard", n)
    name = builder.named(hazard, n.name) if builder.style.probabilities else None
    for column, age in enumerate(ages):
        builder.node(age, Vertex(None if isinstance(age, str) else _history(age), (column, 0)))
    for age, following in zip(ages, [*ages[1:], ages[-1]], strict=True):
        if isinstance(age, str):
            if age == "before":
                builder.arrow(age, following)
            continue
        chance = name and notation.applied(name, age)
        builder.arrow(age, 0, Label(notation.label(1), chance))
        if not (tail and tail.ratio == 0 and age == last):
            rest = chance and notation.joined(notation.plain("1 - "), chance)
            builder.arrow(age, following, Label(notation.label(0), rest))
