"""Reading an edge table or a matrix, as this package, people and spreadsheets write it."""

from __future__ import annotations

import csv
import io
import re
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import islice, product
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra.parsing import NUMBER, is_name, quoted
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.files import cells, grids
from exactcm.files.cells import Line
from exactcm.files.edges import (
    EdgeLine,
    Listing,
    StoredRounding,
    build,
    build_chain,
    fault,
    require_edges,
)
from exactcm.files.laws import read_intervals
from exactcm.files.mixtures import MIXTURE_ROW, read_mixture
from exactcm.inference.symbols import ERROR
from exactcm.laws.process import IntervalProcess
from exactcm.mixtures.process import Mixed
from exactcm.models.entries import located
from exactcm.models.matrices import EDGE_TITLES, edge_columns, input_column, require_edge_columns
from exactcm.models.model import Model

COLUMNS = tuple(EDGE_TITLES)
SYMBOL_ROW, PARAMETER_ROW, ROUNDING_ROW = "#symbol", "#parameter", "#rounding"
#: The second cell of a rounding row, by whether the model is a reversal, and whether its errors are pooled.
ROUNDING_MARKS = {
    (False, False): "",
    (True, False): "reversed",
    (False, True): "combined",
    (True, True): "reversed-combined",
}
_MARKED = {mark: flags for flags, mark in ROUNDING_MARKS.items()}
LAW_COLUMN, RENEWAL_ROW = "law", "#renewal"
_VARIABLE = re.compile(r"(?<![^\W\d])[nt](?!\w)")
_DELIMITERS = ",;\t| "
_MOST_TITLE_LINES = 1_000
_LONGEST_HEADER = 100_000
_RULE = re.compile(r"[-=: ]{3,}")
_SLACK = re.compile(r"[1-9](\.[0-9]+)?e-0?[1-9][0-9]?", re.IGNORECASE)
_field_limit = threading.Lock()


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    #: Where each of COLUMNS stands, if it is there.
    places: dict[str, int]

    @property
    def width(self) -> int:
        return max(k for k, cell in enumerate(self.cells, 1) if cell)


def _find_header(text: str, clock: budget.Clock) -> _Header:
    """The first line that names the most columns of an edge table, which also shows the delimiter."""
    best = _Header(1, ",", [], {})
    lines = list(enumerate(islice(io.StringIO(text, newline=""), _MOST_TITLE_LINES), 1))
    # Spaces come last, since a title may well name all four columns.
    for (number, line), delimiter in [*product(lines, _DELIMITERS[:-1]), *product(lines, " ")]:
        if delimiter in line and len(line) <= _LONGEST_HEADER and len(best.places) < len(COLUMNS):
            clock.check()
            [row] = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
            if len(places := edge_columns(row)) > len(best.places):
                best = _Header(number, delimiter, list(map(cells.trimmed, row)), places)
    return best


@contextmanager
def long_cells(length: int) -> Iterator[None]:
    """The csv module has one limit for the whole process, and exact numbers can pass it."""
    with _field_limit:
        before = csv.field_size_limit()
        csv.field_size_limit(max(before, min(length, 2**31 - 1)))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _lines(text: str, header: _Header) -> Iterator[str]:
    """Those below the header. Splitting one cannot be interrupted, so its cells are counted first."""
    for line in islice(io.StringIO(text, newline=""), header.line, None):
        if len(line) > _LONGEST_HEADER:
            marks = line.count(header.delimiter) + line.count("\t") * (header.delimiter == " ")
            budget.require("terms", marks, "the cells of one line")
        yield line


def _rows(text: str, header: _Header, clock: budget.Clock) -> Iterator[Line]:
    """The rows below the header that hold anything, without empty cells at their ends."""
    lines = _lines(text, header)
    if not header.line:
        # A matrix may be printed with brackets, and with tabs among its spaces.
        lines = (re.sub(r"^\s*\[+(?!,|\d+,\])|(?<![,\[]\d)(?<!,)\]+,?\s*$", "", x) for x in lines)
        lines = (" ".join(x.split()) if header.delimiter == " " else x for x in lines)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    line, count = header.line + 1, 0
    for raw in reader:
        clock.check()
        row = [cells.trimmed(cell) for cell in raw]
        if row != header.cells and not all(not cell or _RULE.fullmatch(cell) for cell in row):
            # Each edge may have a row of declarations or remarks beside it.
            budget.require("terms", (count := count + 1) / 2, "half the rows of a table")
            yield line, row[: max(k for k, cell in enumerate(row, 1) if cell)]
        line = header.line + reader.line_num + 1


def _without_row_names(rows: list[Line], header: _Header) -> list[Line]:
    """R writes a name before each row, and no title for those."""
    if not all(len(row) == header.width + 1 for _, row in rows):
        return rows
    names = {row[0] for _, row in rows}
    sources, targets = ({row[header.places[c] + 1] for _, row in rows} for c in COLUMNS[:2])
    is_named = len(names) == len(rows) and targets <= sources
    return [(line, row[1:]) for line, row in rows] if is_named else rows


def _grouping(delimiter: str, counts: bool) -> str:
    """The marks that may separate thousands. A probability is never a thousand, but a count may be."""
    return ("," + "." * (delimiter == ";")) * counts


def _incomplete(line: int, values: list[str]) -> InvalidModel:
    if any("\n" in value or "\r" in value for value in values):
        return fault(line, 'a cell runs over several lines; is a closing " missing?')
    found = f"the {COLUMNS[values.index('')]} is missing from {quoted(','.join(values))}"
    return fault(line, f"{found}; fill in every cell, or begin a remark with #")


class _Body:
    """Sorts the rows into edges, declarations and remarks."""

    def __init__(self, header: _Header, counts: bool) -> None:
        self.header = header
        self.width = header.width
        self.percent = "%" in header.cells[header.places["probability"]]
        self.grouping = _grouping(header.delimiter, counts)
        # A chain emits the name of the state that it enters.
        self.places = [header.places.get(column, header.places["target"]) for column in COLUMNS]
        self.input = input_column(header.cells)
        self.edges: list[EdgeLine] = []
        self.symbols: list[str] = []
        self.parameters: dict[str, str] = {}
        self.roundings: dict[str, StoredRounding] = {}
        self.partial: list[tuple[int, list[str]]] = []
        self.formulas: dict[str, str] = {}

    def add(self, line: int, row: list[str]) -> None:
        values = [row[place] if place < len(row) else "" for place in self.places]
        source, target, symbol, probability = values
        if source == SYMBOL_ROW and symbol and not target:
            self.symbols.append(symbol)
        elif source == PARAMETER_ROW and symbol and not target:
            if not is_name(probability) or probability in self.parameters:
                raise fault(line, f"a parameter needs a new identifier, not {quoted(probability)}")
            self.parameters[probability] = cells.name(symbol)
        elif source == ROUNDING_ROW and _SLACK.fullmatch(probability):
            if target not in _MARKED:
                marks = ", ".join(filter(None, _MARKED))
                raise fault(line, f"{quoted(target)} is no kind of rounding; those are {marks}")
            self.roundings[symbol] = StoredRounding(float(probability), *_MARKED[target])
        elif error := next(filter(ERROR.fullmatch, values), None):
            raise fault(line, cells.error_text(error))
        elif all(values):
            if any(row[self.width :]):
                text = quoted(self.header.delimiter.join(row[self.width - 1 :]))
                advice = "put it in double quotes, or write a decimal with a point"
                raise fault(
                    line, f"there are more cells than columns; if {text} is one value, {advice}"
                )
            formula = self._formula(line, probability)
            edge = EdgeLine(line, source, target, symbol, formula, 0, self._input(line, row))
            self.edges.append(edge)
            require_edges(len(self.edges))
        elif any(values) and not next(filter(None, row)).startswith("#"):
            self.partial.append((line, values))

    def _input(self, line: int, row: list[str]) -> str | None:
        if self.input is None:
            return None
        if not (cell := "".join(row[self.input : self.input + 1])):
            raise fault(line, "the input is missing; a transducer reads one at each step")
        if ERROR.fullmatch(cell):
            raise fault(line, cells.error_text(cell))
        return cell

    def _formula(self, line: int, cell: str) -> str:
        if cell not in self.formulas:
            with located(f"line {line}"):
                text = cells.formula(cell, self.grouping)
            if self.percent and "%" not in text:
                text = f"{text}%" if NUMBER.fullmatch(text) else f"({text})/100"
            self.formulas[cell] = text
        return self.formulas[cell]

    def _is_remark(self, line: int, values: list[str], states: Container[str]) -> bool:
        """Whether a row with empty cells is a heading, a total or a note, and no broken edge."""
        source, target, symbol, probability = values
        filled = list(filter(None, values))
        if not self.edges or any("\n" in cell or "\r" in cell for cell in filled):
            return False
        if source in states or target in states or (target if source else symbol and probability):
            return False
        if len(filled) == 1:
            # An edge that was typed with another delimiter lands in one cell.
            words = re.split(f"[{_DELIMITERS}]+", filled[0])
            return len(words) < len(COLUMNS) or sum(word in states for word in words) < 2
        return not self.edges[0].line < line < self.edges[-1].line

    def weights(self) -> list[EdgeLine]:
        """Takes the rows of a mixture's weights out of the edges. A state may have their name too."""
        if any(edge.target == MIXTURE_ROW for edge in self.edges):
            return []
        weights = [
            x._replace(target=cells.name(x.target)) for x in self.edges if x.source == MIXTURE_ROW
        ]
        self.edges = [edge for edge in self.edges if edge.source != MIXTURE_ROW]
        return weights

    def listing(self) -> Listing:
        edges = self.edges
        state = cells.names(cell for edge in edges for cell in (edge.source, edge.target))
        symbol = cells.names([*self.symbols, *(edge.symbol for edge in edges)])
        for line, values in self.partial:
            if not self._is_remark(line, values, state):
                raise _incomplete(line, values)
        if not edges:
            raise fault(self.header.line, "there are no edges below the header")
        targets = {edge.target for edge in edges}
        for line, source, *_ in edges:
            if source.startswith("#") and source not in targets:
                advice = "delete the row, or put an apostrophe before the name"
                raise fault(line, f"{quoted(source)} may be a remark or a state; {advice}")
        given = cells.names(edge.input for edge in edges if edge.input)
        named = [
            EdgeLine(k, state[a], state[b], symbol[y], p, 0, x and given[x])
            for k, a, b, y, p, _, x in edges
        ]
        order = [symbol[cell] for cell in self.symbols]
        return Listing(named, {}, order, bool(order), self.parameters, self.roundings)


def _matrix(text: str, normalize: bool, clock: budget.Clock) -> Listing | InvalidModel:
    """The matrix that some delimiter gives, or else why there is none."""
    tables = []
    # Commas come after the others, since they may be decimal.
    for delimiter in (d for d in ";\t|, " if d in text or d == " "):
        tables.append(rows := list(_rows(text, _Header(0, delimiter, [], {}), clock)))
        if listing := grids.read_matrix(rows, _grouping(delimiter, normalize)):
            return listing
    return grids.shape_fault(max(tables, key=lambda rows: sum(len(row) > 1 for _, row in rows)))


def _law_column(header: _Header, rows: list[Line]) -> int | None:
    """The column of laws. One with that title and no n or t in it holds remarks."""
    for k, title in enumerate(header.cells):
        if title.lower() == LAW_COLUMN and any(
            _VARIABLE.search(x) and x not in cells.MISSING
            for _, row in rows
            for x in row[k : k + 1]
        ):
            return k
    return None


def read_table(text: str, normalize: bool, convention: str) -> Model | IntervalProcess | Mixed:
    """The model of an edge table or a matrix. Titles, remarks and totals around it are skipped."""
    clock = budget.Clock("reading a table")
    with long_cells(len(text)):
        header = _find_header(text, clock)
        if len(header.places) < 3 and not {"source", "target"} <= set(header.places):
            if isinstance(found := _matrix(text, normalize, clock), Listing):
                return build_chain(found, normalize, convention)
            if len(header.places) < 2:
                raise found
        with located(f"line {header.line}"):
            require_edge_columns(header.cells)
            is_transducer = input_column(header.cells) is not None
        rows = list(_rows(text, header, clock))
    if convention != "row":
        raise InvalidInput("convention is for a matrix, and this is a table of edges")
    body = _Body(header, counts=normalize)
    rows = _without_row_names(rows, header)
    for line, row in budget.timed(rows, "reading the edges"):
        body.add(line, row)
    if (column := _law_column(header, rows)) is None:
        if not is_transducer and (weights := body.weights()):
            return read_mixture(body.listing(), weights, normalize)
        return build(body.listing(), normalize)
    if is_transducer:
        raise fault(header.line, "a table has a column of inputs or a column of laws, and not both")
    is_renewal = not body.edges and any(RENEWAL_ROW in row for _, row in rows)
    listing = None if is_renewal else body.listing()
    blur = body.roundings.get("", StoredRounding()).slack
    return read_intervals(rows, column, body.parameters, listing, normalize, blur)
