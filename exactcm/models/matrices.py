"""Matrices and lists as users hold them, with their labels matched."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import sympy

from exactcm import budget
from exactcm.algebra import arrays
from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidModel
from exactcm.models.entries import Entry
from exactcm.models.labels import Labels, listed, text_of

#: Each column of a table of edges, with the other titles that it may have.
EDGE_TITLES = {
    "source": ("from", "src", "sourcestate", "fromstate", "state"),
    "target": ("to", "dst", "destination", "targetstate", "tostate", "nextstate"),
    "symbol": ("emission", "output", "outputsymbol"),
    "probability": ("prob", "p", "transitionprobability", "weight", "count", "freq"),
}
CHANNEL_COLUMNS = ("source", "target", "input", "output", "probability")
_REMARKS = re.compile(r"|unnamed\d+|index|id|no|n|count|(note|comment|remark|description)s?")

_TOTAL = re.compile(r"(?:row |column |grand )?(?:totals?|summ?e?|all|Σ):?", re.IGNORECASE)


class Grid(NamedTuple):
    """A matrix without its plain zeros, and the labels that came with its rows and columns."""

    what: str
    height: int
    width: int
    entries: list[Entry]
    rows: Sequence[Any] | None = None
    columns: Sequence[Any] | None = None

    @property
    def states(self) -> Sequence[Any] | None:
        """The names that its labels give to the states."""
        if self.width < self.height and _names(self.columns):
            return self.rows
        return next((x for x in (self.rows, self.columns) if _names(x)), None)

    def placed(self, rows: Labels, columns: Labels, kind: str = "states") -> list[Entry]:
        """The entries, at the places of their labels."""
        if self.height != len(rows):
            raise InvalidModel(
                f"{self.what} has {self.height} rows, but there are {len(rows)} states"
            )
        # A table of counts has no column for a state that was never entered.
        if self.width != len(columns) and not _names(self.columns):
            raise InvalidModel(f"row 0 of {self.what} has {self.width} entries, not {len(columns)}")
        own = [self.rows, self.columns]
        is_half_named = sum(map(_names, own)) == 1
        if kind == "states" and self.height == self.width and is_half_named:
            are_alike = len({frozenset(map(str, labels or ())) for labels in own}) == 1
            own = own if are_alike else [self.states] * 2
        i = places(own[0], rows, f"the rows of {self.what}", "states")
        j = places(own[1], columns, f"the columns of {self.what}", kind)
        return [(i[row], j[column], value) for row, column, value in self.entries]


def _names(labels: Sequence[Any] | None) -> bool:
    """Whether the labels are more than the count 0, 1, ... that pandas gives by default."""
    return labels is not None and any(str(x) != str(k) for k, x in enumerate(labels))


def places(labels: Sequence[Any] | None, known: Labels, what: str, kind: str) -> Sequence[int]:
    """The position of each label. Without labels, things stand in their own order."""
    texts = [str(label) for label in labels or ()]
    strange = [text for text in texts if text not in known.position]
    if labels is None or (strange and not _names(labels)):
        return range(len(known))
    if strange:
        raise InvalidModel(
            f"{what} have the label {quoted(strange[0])}, but the {kind} are {listed(known)}"
        )
    if len(set(texts)) < len(texts):
        raise InvalidModel(f"{what} have a label twice, among {listed(texts)}")
    return [known.position[text] for text in texts]


def items(value: Any, what: str) -> list[Any]:
    """The members of a list, tuple, array or iterator."""
    if isinstance(value, sympy.MatrixBase):
        return list(value.tolist())
    if arrays.is_array(value):
        return list(arrays.as_array(value))
    is_single = isinstance(value, str | bytes | Mapping) or hasattr(value, "__array__")
    if is_single or not isinstance(value, Iterable):
        raise InvalidModel(f"{what} must be a list or an array, not {type(value).__name__}")
    return list(budget.finite(value, what))


def letters_or_items(value: Any, what: str) -> list[Any]:
    """Like `items`, but a string stands for its characters."""
    return list(value) if isinstance(value, str) else items(value, what)


def labels_of(value: Any) -> list[Any] | None:
    """The labels along the first axis, if it has any."""
    return arrays.axis_labels(value)[0] if arrays.is_array(value) else None


def by_place(value: Any, symbols: Labels, what: str) -> dict[int, Any]:
    """A value for each of some symbols, by the symbol's position. Labels are matched, if there are any."""
    listing = letters_or_items(value, what)
    if len(listing) > len(symbols):
        raise InvalidModel(f"there are more values than the symbols {listed(symbols)}")
    return dict(zip(places(labels_of(value), symbols, what, "symbols"), listing, strict=False))


def _entries(indices: Sequence[np.ndarray], values: np.ndarray) -> Iterator[Any]:
    budget.require("length", len(values), "the number of entries of a matrix")
    # A narrow float must keep its type, which says how well it is known.
    numbers = values if values.dtype in (np.float32, np.float16) else values.tolist()
    return zip(*(index.tolist() for index in indices), numbers, strict=True)


def _nonzero(array: np.ndarray) -> Iterator[Any]:
    is_numeric = array.dtype.kind in "biuf"
    # A view of few numbers can have any shape. Zeros are quick to pass over.
    budget.require("length", array.size / (100 if is_numeric else 1), "a dense matrix")
    budget.require("length", int(np.count_nonzero(array)) if is_numeric else 0, "a dense matrix")
    filled = np.nonzero(array if is_numeric else np.ones(array.shape, bool))
    return _entries(filled, array[filled])


def _from_rows(matrix: Any, what: str) -> Grid:
    given = items(matrix, what)
    rows = [items(row, f"row {i} of {what}") for i, row in enumerate(given)]
    labels = [labels_of(row) for row in given]
    columns = next(filter(_names, labels), None)
    width = len(rows[0]) if rows else 0
    entries = []
    for i, row in enumerate(rows):
        if len(row) != width:
            raise InvalidModel(f"row {i} of {what} has {len(row)} entries, not {width}")
        order = places(labels[i], Labels(columns or range(width)), f"the rows of {what}", "columns")
        pairs = zip(order, row, strict=True)
        entries += [(i, j, x) for j, x in pairs if not (isinstance(x, int | float) and x == 0)]
    # A row that was taken from a data frame carries its label as a name.
    names = [getattr(row, "name", None) for row in given]
    is_named = columns and None not in names
    return Grid(what, len(rows), width, entries, names if is_named else None, columns)


def _from_array(matrix: Any, what: str) -> Grid:
    (height, width), (rows, columns) = matrix.shape, arrays.axis_labels(matrix)
    if (filled := arrays.stored(matrix)) is not None:
        budget.require("terms", max(height, width), "the number of states")
        return Grid(what, height, width, list(_entries(*filled)), rows, columns)
    if (named := arrays.named_columns(matrix)) is None:
        return Grid(what, height, width, list(_nonzero(arrays.as_array(matrix))), rows, columns)
    if named and not _names(rows) and _holds_names(*named[0], columns or []):
        rows, named, columns = list(named[0][1]), named[1:], (columns or [])[1:]
    entries = [(i, j, x) for j, (_, column) in enumerate(named) for i, x in _nonzero(column)]
    entries.sort(key=lambda entry: entry[:2])
    return _of_counts(Grid(what, height, len(named), entries, rows, columns))


def are_margins(row: Any, column: Any, first: Sequence[Any]) -> tuple[bool, bool]:
    """Whether the last row and the last column, with these titles, hold totals.

    A state may be called All too. Then the first row of entries does not end in its own sum.
    """
    below, beside = (bool(_TOTAL.fullmatch(str(title))) for title in (row, column))
    if below and beside and str(row).casefold() == "all":
        with suppress(ValueError, TypeError):
            *parts, total = (float(x or 0) for x in first)
            below = beside = math.isclose(sum(parts), total, rel_tol=1e-2)
    return below, beside


def _of_counts(table: Grid) -> Grid:
    """As pandas' crosstab makes it: with margins, and with floats for the labels of a shifted Series."""
    rows, columns = table.rows, table.columns
    if not rows or not columns:
        return table
    first = {j: x for i, j, x in table.entries if not i}
    below, beside = are_margins(rows[-1], columns[-1], [first.get(j) for j in range(table.width)])
    rows, columns = rows[: len(rows) - below], columns[: len(columns) - beside]
    whole: dict[Any, int] = {x: x for x in (*rows, *columns) if type(x) is int}
    rows, columns = (
        [whole.get(x, x) if isinstance(x, float) else x for x in axis] for axis in (rows, columns)
    )
    entries = [(i, j, x) for i, j, x in table.entries if i < len(rows) and j < len(columns)]
    return Grid(table.what, len(rows), len(columns), entries, rows, columns)


def _holds_names(title: Any, column: np.ndarray, titles: Sequence[Any]) -> bool:
    """Whether a first column is an index that was read as data."""
    is_index = str(title).startswith("Unnamed: ")
    return is_index or sorted(map(str, column)) == sorted(map(str, titles[1:]))


def grid(matrix: Any, what: str) -> Grid:
    """Read nested lists, or a dense, sparse or labelled array."""
    if isinstance(matrix, Grid):
        return matrix
    is_array = len(getattr(matrix, "shape", ())) == 2 and not isinstance(matrix, sympy.MatrixBase)
    result = _from_array(matrix, what) if is_array else _from_rows(matrix, what)
    if not result.height:
        raise InvalidModel(f"the model has no states: {what} is empty")
    return result


def layers(matrices: Any) -> dict[Any, Any] | Grid:
    """The matrix of each symbol, or the one matrix of a chain."""
    shape = list(getattr(matrices, "shape", ()))
    if isinstance(matrices, Mapping) and not shape:
        return dict(matrices)
    if len(shape) == 2:
        return grid(matrices, "the transition matrix")
    if len(shape) == 3:
        budget.require("terms", max(shape), "the number of symbols or states")
        if (filled := arrays.stored(matrices)) is not None:
            grids = [Grid(f"the matrix of '{x}'", shape[1], shape[2], []) for x in range(shape[0])]
            for x, *entry in _entries(*filled):
                grids[x].entries.append(tuple(entry))
            return dict(enumerate(grids))
        budget.require("length", math.prod(shape) / 100, "a dense array")
        symbols = distinct_labels(arrays.axis_labels(matrices)[0], shape[0], "symbols")
        return {symbol: matrices[x] for x, symbol in enumerate(symbols)}
    listing = items(matrices, "the matrices")
    if listing and len(getattr(listing[0], "shape", ())) != 2:
        first = items(listing[0], "a matrix")
        if not any(isinstance(x, list | tuple | range) or arrays.is_array(x) for x in first):
            return grid(listing, "the transition matrix")
    return dict(enumerate(listing))


def distinct_labels(given: Any, count: int, what: str) -> Labels:
    """Exactly `count` different names. By default they are 0, 1, ..."""
    names = range(count) if given is None else letters_or_items(given, what)
    labels = Labels.of(names)
    if len(names) != count or len(labels) != count:
        raise InvalidModel(
            f"expected {count} distinct {what}, got {len(labels)} among {len(names)}"
        )
    return labels


def title_key(title: Any) -> str:
    """A column's title without case, punctuation or a unit in brackets."""
    return re.sub(r"[(\[].*|[\W_]", "", str(title).casefold())


def edge_columns(titles: Iterable[Any]) -> dict[str, int]:
    """Where each column of a table of edges stands, if it is there."""
    keys = list(map(title_key, titles))
    found = ((c, [key for key in (c, *more) if key in keys]) for c, more in EDGE_TITLES.items())
    return {column: keys.index(known[0]) for column, known in found if known}


def input_column(titles: Iterable[Any]) -> int | None:
    """Where the inputs stand, if these are the titles of a transducer's edges."""
    places = [k for k, x in enumerate(titles) if title_key(x) in ("input", "inputsymbol")]
    if len(places) > 1:
        raise InvalidModel("two columns are named 'input'; remove or rename one")
    return places[0] if places else None


def require_edge_columns(titles: Sequence[Any]) -> None:
    """Refuse titles that are not those of edges. A chain needs no symbols."""
    keys, found = list(map(title_key, titles)), edge_columns(titles)
    others = [k for k, key in enumerate(keys) if k not in found.values()]
    strange = [titles[k] for k in others if not _REMARKS.fullmatch(keys[k])]
    missing = [repr(column) for column in EDGE_TITLES if column not in found]
    if "symbol" not in found and input_column(titles) is not None:
        raise InvalidModel("the header has a column of inputs, but no column 'output'")
    if missing and (missing != ["'symbol'"] or strange):
        advice = f"; rename {listed(strange)} or, for a Markov chain, leave it out"
        raise InvalidModel(
            f"the header has no column {' or '.join(missing)}{advice * (missing == [repr('symbol')])}"
        )
    if twice := [keys[place] for place in found.values() if keys.count(keys[place]) > 1]:
        raise InvalidModel(f"two columns are named {twice[0]!r}; remove or rename one")


def is_absent(label: Any) -> bool:
    """Whether pandas has this in place of a name."""
    return not isinstance(label, str | None) and text_of(label) in ("nan", "<NA>", "NaT")


def edge_list(edges: Any, fields: Sequence[str] = tuple(EDGE_TITLES)) -> list[Sequence[Any]]:
    """Each edge with these fields, those of a model or of a transducer. The columns of a table go by their titles."""
    if named := arrays.named_columns(edges):
        titles, columns = zip(*named, strict=True)
        if _names(titles) and not all(re.fullmatch(r"f\d", str(title)) for title in titles):
            require_edge_columns(titles)
            found = edge_columns(titles)
            order = [found.get(title, found["target"]) for title in EDGE_TITLES]
            if (place := input_column(titles)) is not None:
                order.insert(2, place)
            columns = tuple(columns[k] for k in order)
        edges = zip(*columns, strict=True)
    given = budget.timed(items(edges, "the edges"), "reading the edges")
    listing = [items(edge, f"edge {k}") for k, edge in enumerate(given, 1)]
    for k, edge in enumerate(listing, 1):
        if len(edge) != len(fields):
            advice = "; a transducer comes from cm.Transducer.from_edges" * (len(edge) == 5)
            raise InvalidModel(
                f"edge {k} has {len(edge)} fields, not ({', '.join(fields)}){advice}"
            )
        if any(map(is_absent, edge[:-1])):
            raise InvalidModel(f"edge {k} has a missing value in place of a name")
    if not listing:
        raise InvalidModel("the model has no states: there are no edges")
    return list(listing)
