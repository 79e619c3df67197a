"""Writing a model as an edge table, and replacing a file in one step."""

from __future__ import annotations

import errno
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from exactcm.algebra.expressions import formula_text
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.parsing import NAME, identifiers
from exactcm.files import cells
from exactcm.files.edges import StoredRounding
from exactcm.files.generalised import rows_of
from exactcm.files.mixtures import MIXTURE_ROW, SEPARATOR
from exactcm.files.tables import (
    COLUMNS,
    LAW_COLUMN,
    PARAMETER_ROW,
    RENEWAL_ROW,
    ROUNDING_MARKS,
    ROUNDING_ROW,
    SYMBOL_ROW,
)
from exactcm.laws.process import IntervalProcess
from exactcm.mixtures.process import Mixed
from exactcm.models.channels import Channel
from exactcm.models.labels import Labels
from exactcm.models.matrices import CHANNEL_COLUMNS
from exactcm.models.model import Model
from exactcm.models.rounding import slack_of
from exactcm.models.signed import QuasiModel

CellRow = tuple[str, ...]

# Spreadsheets split at any of these, depending on their settings.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def _formulas(field: Field, names: Mapping[str, str]) -> Callable[[Scalar], str]:
    """The cell for each probability. Most come many times."""
    own = [names[name] for name in field.names]
    return cache(lambda chance: cells.formula_cell(formula_text(field, chance, own)))


def _edge_rows(
    model: Model, names: Mapping[str, str], laws: Mapping[Any, str]
) -> Iterator[CellRow]:
    formula = _formulas(model.field, names)
    states = list(map(cells.name_cell, model.states.position))
    symbols = list(map(cells.name_cell, model.alphabet.position))
    for i, j, x, chance in model.edges():
        yield states[i], states[j], symbols[x], formula(chance), *([laws[i, x]] if laws else [])
    unused = set(range(len(symbols))) - {x for _, _, x, _ in model.edges()}
    yield from ((states[0], states[0], symbols[x], "0") for x in sorted(unused))
    if model.alphabet != model.alphabet.ordered():
        yield from ((SYMBOL_ROW, "", symbol, "") for symbol in symbols)


def _channel_rows(channel: Channel, names: Mapping[str, str]) -> Iterator[CellRow]:
    formula = _formulas(channel.field, names)
    states, inputs, outputs = (
        list(map(cells.name_cell, labels.position))
        for labels in (channel.states, channel.inputs, channel.outputs)
    )
    for i, j, x, y, chance in channel.edges():
        yield states[i], states[j], inputs[x], outputs[y], formula(chance)
    unused = set(range(len(outputs))) - {y for *_, y, _ in channel.edges()}
    yield from ((states[0], states[0], inputs[0], outputs[y], "0") for y in sorted(unused))


def _mixture_rows(mixed: Mixed, names: Mapping[str, str]) -> Iterator[CellRow]:
    formula = _formulas(mixed.field, names)
    for number, weight, process in mixed.components:
        yield MIXTURE_ROW, str(number), "weight", formula(weight)
        states = Labels(f"{number}{SEPARATOR}{state}" for state in process.model.states)
        yield from _edge_rows(replace(process.model, states=states), names, {})
    # A symbol of a component that has no weight still belongs to the alphabet.
    kept = {x for _, _, process in mixed.components for x in process.alphabet.position}
    state = cells.name_cell(states[0])
    yield from (
        (state, state, cells.name_cell(x), "0") for x in mixed.alphabet.position if x not in kept
    )


def _edge_table(source: Model | IntervalProcess | Mixed, names: Mapping[str, str]) -> list[CellRow]:
    if isinstance(source, Mixed):
        return [COLUMNS, *_mixture_rows(source, names)]
    model, texts = (source, {}) if isinstance(source, Model) else (source.chain, source.texts)
    laws = {key: cells.formula_cell(law.text(names)) for key, law in texts.items()}
    header = (*COLUMNS, LAW_COLUMN) if laws else COLUMNS
    rows: list[CellRow] = (
        list(_edge_rows(model, names, laws)) if model else [(RENEWAL_ROW, "", "", "", laws[0, 0])]
    )
    return [header, *rows]


def _roundings(source: Model | IntervalProcess | Channel | Mixed) -> dict[str, StoredRounding]:
    """Without these, a loaded model would keep causal states apart that rounding alone parts."""
    if isinstance(source, Mixed):
        return {str(x.number): _roundings(x.process.model)[""] for x in source.components}
    if isinstance(source, IntervalProcess):
        of_chain = _roundings(source.chain)[""].slack if source.chain else 0.0
        return {"": StoredRounding(max(source.blur, of_chain))} if source.field.names else {}
    if isinstance(source, Channel):
        entries = (p for row in source.rows for p in row.values())
        slack = slack_of(source.field, source.rows) or max(p.spread for p in entries)
        return {"": StoredRounding(slack, False, source.is_pooled)}
    return {"": StoredRounding(source.slack or source.spread, source.is_reversal, source.is_pooled)}


def _rows(source: Model | IntervalProcess | Channel | Mixed) -> Iterator[CellRow]:
    names = dict(zip(source.field.names, identifiers(source.field.names), strict=True))
    header, *rows = (
        [CHANNEL_COLUMNS, *_channel_rows(source, names)]
        if isinstance(source, Channel)
        else _edge_table(source, names)
    )
    first = header.index("probability")
    formulas = {formula for row in rows for formula in row[first:]}
    used = {name for formula in formulas for name in NAME.findall(formula)}
    for name, identifier in names.items():
        if identifier != name or name not in used:
            rows.append((PARAMETER_ROW, *[""] * (first - 2), cells.name_cell(name), identifier))
    for component, (slack, is_reversal, is_pooled) in _roundings(source).items():
        if slack:
            gap = [ROUNDING_MARKS[is_reversal, is_pooled], *[""] * (first - 3)]
            rows.append((ROUNDING_ROW, *gap, component, f"{slack:.1e}"))
    return (row + ("",) * (len(header) - len(row)) for row in (header, *rows))


def _field(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def table_text(
    model: Model | IntervalProcess | Channel | Mixed | QuasiModel, delimiter: str
) -> str:
    """The model's edge table, with the rows that declare its symbols and parameters if needed."""
    rows = rows_of(model) if isinstance(model, QuasiModel) else _rows(model)
    return "".join(delimiter.join(map(_field, row)) + "\n" for row in rows)


def replace_file(path: Path, data: bytes) -> None:
    """Write a file so that it holds all of `data` or, after a failure, what it held before."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # a pipe or a device must stay what it is
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
