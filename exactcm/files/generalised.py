"""Generalised models as tables. Their header is not that of an edge table, whose numbers are probabilities."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

import sympy

from exactcm.algebra.expressions import formula_text
from exactcm.algebra.parsing import identifiers, is_name, parse, quoted
from exactcm.algebra.reading import Reading
from exactcm.errors import InvalidModel
from exactcm.files import cells
from exactcm.files.edges import fault, labels_of, require_edges
from exactcm.files.tables import long_cells
from exactcm.models.entries import located
from exactcm.models.signed import QuasiModel, represented

_HEADER = ("generalised", "name", "i", "j", "entry")
OPENING = re.compile(r"([,;\t])".join(_HEADER))


def rows_of(model: QuasiModel) -> Iterator[tuple[str, ...]]:
    names = identifiers(model.field.names)
    states, symbols = (
        list(map(cells.name_cell, x.position)) for x in (model.states, model.alphabet)
    )

    def cell(value: Any) -> str:
        return cells.formula_cell(formula_text(model.field, value, names))

    yield _HEADER
    yield from (("state", state, "", "", "") for state in states)
    yield from (("symbol", symbol, "", "", "") for symbol in symbols)
    for name, identifier in zip(model.field.names, names, strict=True):
        yield "parameter", cells.name_cell(name), "", "", identifier
    for i, j, x, value in model.unchanged.edges():
        yield "matrix", symbols[x], states[i], states[j], cell(value)
    for part, vector in (("start", model.given_start), ("final", model.given_final)):
        yield from ((part, "", states[i], "", cell(x)) for i, x in (vector or {}).items())


def read_generalised(text: str, delimiter: str) -> QuasiModel:
    parts: dict[str, list[Any]] = {
        x: [] for x in ("state", "symbol", "parameter", "matrix", "start", "final")
    }
    with long_cells(len(text)):
        table = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
    require_edges(len(table))
    for line, row in enumerate(table[1:], 2):
        part, name, i, j, entry, *rest = [*map(cells.trimmed, row), *[""] * len(_HEADER)]
        if any(row) and (part not in parts or any(rest)):
            raise fault(line, f"a row has five cells, and begins with one of {', '.join(parts)}")
        if part == "parameter" and not is_name(entry):
            raise fault(line, f"a parameter needs an identifier, not {quoted(entry)}")
        parts.get(part, []).append((line, *map(cells.name, (name, i, j)), entry))
    states, alphabet = (labels_of(row[1] for row in parts[x]) for x in ("state", "symbol"))
    if not states or not alphabet:
        raise fault(1, "a generalised model needs rows that name its states and its symbols")
    names = {row[4]: row[1] for row in parts["parameter"]}
    entries = []
    ends: dict[str, dict[str, Reading]] = {}
    for part in ("matrix", "start", "final"):
        for line, symbol, i, j, entry in parts[part]:
            with located(f"line {line}"):
                formula = parse(cells.formula(entry, ""), len(entry))
                value = Reading([(k, names.get(x, x) if k == "name" else x) for k, x in formula])
                for label, known in ((i, states), (j, states), (symbol, alphabet))[
                    : 3 if part == "matrix" else 1
                ]:
                    if label not in known.position:
                        raise InvalidModel(f"no row declares {quoted(label)}")
            if part == "matrix":
                entries.append(
                    (states.position[i], (states.position[j], alphabet.position[symbol]), value)
                )
            else:
                ends.setdefault(part, {})[i] = value
    symbols = list(map(sympy.Symbol, names.values()))
    return represented(states, alphabet, entries, ends.get("start"), ends.get("final"), symbols)
