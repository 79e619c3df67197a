"""From the edges that a reader found to a model, with errors that say where the fault lies."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import parsing
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.functions import Postfix
from exactcm.algebra.parsing import parse, quoted
from exactcm.algebra.reading import Reading, field_for, read
from exactcm.algebra.rounded import printed_floats
from exactcm.errors import InvalidModel, LimitExceeded
from exactcm.models import building, channels
from exactcm.models.entries import Entries, distribution
from exactcm.models.labels import WHOLE, Labels
from exactcm.models.model import Model
from exactcm.models.rounding import settled


class EdgeLine(NamedTuple):
    line: int
    source: str
    target: str
    symbol: str
    #: A float means what it means everywhere else in the package.
    probability: str | float
    #: How far the program that wrote the file may have rounded it.
    slack: Any = 0
    #: The input of a transducer's edge, whose symbol is the output.
    input: str | None = None


class StoredRounding(NamedTuple):
    """What a file says of the floats that its exact entries were made from."""

    slack: float = 0.0
    is_reversal: bool = False
    is_pooled: bool = False


class Listing(NamedTuple):
    """The edges and declarations that a reader found in a file, still as text."""

    edges: Sequence[EdgeLine]
    #: States that it names apart from the edges, with their lines.
    states: Mapping[str, int] = {}
    #: Symbols that it names apart from the edges, and whether their order counts.
    symbols: Sequence[str] = ()
    ordered: bool = False
    #: Parameters that it declares, by the identifiers that stand for them in formulas.
    parameters: Mapping[str, str] = {}
    #: They stand under "", or under the name of each component.
    roundings: Mapping[str, StoredRounding] = {}


def fault(line: int, reason: str) -> InvalidModel:
    """The error for something wrong on that line."""
    return InvalidModel(f"line {line}: {reason}")


def require_edges(count: int) -> None:
    budget.require("terms", count, "the number of edges")


def labels_of(texts: Iterable[str]) -> Labels:
    """Integers if all are written as integers, so that the histories 0, 1 and 01 stay alike."""
    distinct = dict.fromkeys(texts)
    return Labels(map(int, distinct) if all(map(WHOLE.fullmatch, distinct)) else distinct)


def _states(listing: Listing) -> Labels:
    sources = dict.fromkeys(edge.source for edge in listing.edges)
    for state, line in (*listing.states.items(), *((e.target, e.line) for e in listing.edges)):
        if state not in sources:
            raise fault(line, f"no edge leaves the state {quoted(state)}; each needs a way out")
    return labels_of([*listing.states, *sources])


def renamed(formula: Postfix, names: Mapping[str, str]) -> Postfix:
    """With each declared parameter in place of its identifier."""
    return [(kind, names.get(x, x) if kind == "name" else x) for kind, x in formula]


def _values(listing: Listing) -> tuple[Field, dict[Any, Reading], dict[Any, Scalar]]:
    """The field, and each distinct probability as it was read and as an element."""
    lines = {edge.probability: edge.line for edge in reversed(listing.edges)}
    names, readings, values = listing.parameters, {}, {}
    literals, results = (parsing.Room("the numbers in the file") for _ in range(2))
    line, clock = 1, budget.Clock("reading the numbers of a file")
    try:
        for value in sorted(lines, key=lines.__getitem__):
            line = lines[value]
            reading = Reading(parse(value, len(value))) if isinstance(value, str) else read(value)
            clock.check()
            size = sum(parsing.bits(x) for kind, x in reading.formula if kind == "number")
            literals.take(size, len(str(value)))
            readings[value] = reading._replace(formula=renamed(reading.formula, names))
        field = field_for(readings.values(), map(sympy.Symbol, names.values()))
        budget.require("hidden_states", len(field.names), "the number of parameters")
        for value, reading in readings.items():
            line = lines[value]
            values[value] = number = reading.value(field)
            if (field.number(number) or 0) < mpq(-1e-6):
                raise InvalidModel(f"the probability {quoted(value)} is negative")
            clock.check()
            results.take(parsing.bits(number), len(str(value)))
    except (InvalidModel, LimitExceeded) as error:
        raise type(error)(f"line {line}: {error}") from None
    return field, readings, values


def _lines(edges: Sequence[EdgeLine], most: int = 6) -> str:
    numbers = list(dict.fromkeys(edge.line for edge in edges))
    others = ", ".join(map(str, numbers[1:most])) + ", ..." * (len(numbers) > most)
    return f"line {numbers[0]}" + (f" (with {others})" if others else "")


def _leaving(listing: Listing, states: Labels, inputs: Labels) -> list[list[EdgeLine]]:
    """The edges of each row: of each state or, in a transducer, of each state and input."""
    rows: dict[int, list[EdgeLine]] = {}
    for edge in listing.edges:
        row = states.position[edge.source]
        row = row if edge.input is None else row * len(inputs) + inputs.position[edge.input]
        rows.setdefault(row, []).append(edge)
    if missing := channels.missing_move(states, inputs, rows):
        state, reason = missing
        raise fault(next(x.line for x in listing.edges if x.source == str(state)), reason)
    return [rows[row] for row in range(len(rows))]


def build(listing: Listing, normalize: bool) -> Model:
    """The model of a listing, or the stored form of its channel, or an error that names the line at fault.

    A state's probabilities are scaled to sum to 1 if their rounding explains the gap, or on request.
    """
    if not listing.edges:
        raise fault(1, "the file has no edges")
    require_edges(len(listing.edges))
    states = _states(listing)
    alphabet = labels_of([*listing.symbols, *(edge.symbol for edge in listing.edges)])
    alphabet = alphabet if listing.ordered else alphabet.ordered()
    if any(edge.symbol != edge.target for edge in listing.edges):
        budget.require("length", len(states) * len(alphabet), "the number of states times symbols")
    field, readings, values = _values(listing)
    inputs = labels_of(edge.input for edge in listing.edges if edge.input is not None).ordered()
    leaving = _leaving(listing, states, inputs)
    sources = channels.turns(states, inputs) or states
    totals = (sum(values[edge.probability] for edge in edges) for edges in leaving)
    misses = [abs(field.constant(1 - total) or 0) for total in totals]
    is_scaled = normalize or any(edge.slack for edge in listing.edges)
    for text, x in printed_floats(readings, max(misses), is_scaled).items():
        readings[text] = Reading([("number", x.meaning)], floats=((0, x),))
    entries = (
        (i, (states.position[e.target], alphabet.position[e.symbol]), readings[e.probability])
        for i, edges in enumerate(leaving)
        for e in edges
    )
    table = Entries(entries, lambda i, _: _lines(leaving[i]))
    rows, name = table.rows(field, len(sources)), building.edge_names(sources, alphabet, states)
    for i, edges in enumerate(leaving):
        scale = normalize or 0 < misses[i] <= sum(edge.slack for edge in edges)
        try:
            rows[i] = distribution(field, sources, i, rows[i], name, scale)
        except InvalidModel as error:
            raise InvalidModel(f"{_lines(edges)}: {error}") from None
    if inputs:
        model = channels.Channel(field, states, inputs, alphabet, rows).stored()
    else:
        model = settled(field, states, alphabet, rows, [])
    slack, is_reversal, is_pooled = listing.roundings.get("", StoredRounding())
    model = replace(model, is_reversal=is_reversal, is_pooled=is_pooled)
    if field is QQ:
        return replace(model, slack=model.slack or slack)
    return replace(model, blur=slack)


def build_chain(listing: Listing, normalize: bool, convention: str) -> Model:
    """As `build`, for the entries of a matrix, whose columns may be what sums to one."""
    flipped = (EdgeLine(k, b, a, a, p) for k, a, b, _, p, *_ in listing.edges)
    return building.in_convention(
        lambda flip: build(listing._replace(edges=list(flipped)) if flip else listing, normalize),
        convention,
    )
