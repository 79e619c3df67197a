"""Transition matrices as text: written out in full, or as the lists of PRISM and Matrix Market."""

from __future__ import annotations

import io
import re
from collections import Counter
from itertools import combinations_with_replacement, product, zip_longest

from exactcm import budget
from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidModel
from exactcm.files import cells
from exactcm.files.cells import Line
from exactcm.files.edges import EdgeLine, Listing, fault, require_edges
from exactcm.models.entries import located
from exactcm.models.labels import Labels, listed
from exactcm.models.matrices import are_margins, places

_VALUE = re.compile(r"[-+=(]*[.,]?[\d¼-¾].*|.*[\w)] ?[-+*/^] ?[\d(].*")
_UNIT = re.compile(r"|-|[(\[][^\d,]*[)\]]")

#: What introduces a matrix, as MATLAB's "P =" does.
_CAPTION = re.compile(r"\w+ =|[\w ]+\w:")
_STAGE = "reading a matrix"


def _values(row: list[str]) -> int:
    return sum(bool(_VALUE.fullmatch(cell)) for cell in row)


def _has_entries(row: list[str]) -> bool:
    return 2 * _values(row) > len(row)


def _block(table: list[Line]) -> list[Line]:
    """The rows of the matrix, with the one above, without titles, notes, totals and margins."""
    rows = [
        (line, row)
        for line, row in budget.timed(table, _STAGE)
        if (sum(map(bool, row)) > 1 or row[-1] == "1")
        and not next(filter(None, row)).startswith(("#", "%"))
        and not all(map(_UNIT.fullmatch, row))
        and not _CAPTION.fullmatch(" ".join(row))
    ]
    numeric = [
        k
        for k, (_, row) in enumerate(budget.timed(rows, _STAGE))
        if 2 * _values(row) >= sum(map(bool, row)) - 1 + (len(row) < 2)
    ]
    rows = rows[max(numeric[0] - 1, 0) : numeric[-1] + 1] if numeric else []
    margin = min((next(k for k, cell in enumerate(row) if cell) for _, row in rows), default=0)
    rows = [(line, row[margin:]) for line, row in rows]
    if len(rows) < 2:
        return rows
    (top, titles), *body = rows
    below, beside = are_margins(body[-1][1][0], titles[-1], body[0][1][1:])
    width = max(len(row) for _, row in rows)
    beside |= bool(cells.NOTES.fullmatch(titles[-1])) and titles[-1] not in (x[0] for _, x in body)
    body = [(line, row[: width - beside] or [""]) for line, row in body[: len(body) - below]]
    return [(top, titles[: len(titles) - beside] or [""]), *body]


def _names_first(rows: list[Line]) -> list[Line]:
    """If some column repeats the titles, put it first, and leave out columns of notes."""
    columns = list(zip_longest(*(row for _, row in rows), fillvalue=""))
    titles = {column[0] for column in columns}
    for names in columns if len(rows) > 2 else ():
        states = set(names[1:])
        if (
            len(states) == len(rows) - 1
            and states <= titles - {names[0], ""}
            and not _values(list(states))
        ):
            kept = [x for x in columns if x[0] in states or _values(list(x[1:]))]
            return [(line, row) for (line, _), *row in zip(rows, names, *kept, strict=True)]
    return rows


def _are_among(titles: list[str], names: list[str]) -> bool:
    """Whether the titles differ, and each is one of these different names. 1.0 may stand for 1."""
    name = cells.names([*titles, *names])
    some, known = ({name[x] for x in labels} for labels in (titles, names))
    return some <= known and (len(some), len(known)) == (len(titles), len(names))


def _are_numbered(labels: list[str], counts: bool) -> bool:
    """Whether numbers stand for names. Probabilities are no whole numbers but 0 and 1."""
    wholes = set(cells.whole_names(labels).values())
    are_whole = len(wholes) == len(labels) and not wholes <= {"0", "1"}
    are_words = any(re.fullmatch(r"0\d+", x) for x in labels)  # such as the histories 00 and 01
    return cells.is_count(labels) or are_words or (are_whole and not counts)


def _is_labelled(above: list[str], square: list[Line]) -> bool:
    """Whether a square of cells holds titles or an index, so that it is not the matrix."""
    opening, firsts = square[0][1], [row[0] for _, row in square]
    if above:
        return (
            cells.is_count(firsts)
            and len(firsts) > 2
            and (not above[0] or len(above) == len(firsts) - 1)
        )
    # In print, the corner has no cell of its own.
    has_corner = not opening[0] or (len(firsts) > 2 and not _values(opening[:1]))
    titles = opening[1:] if has_corner else opening if len(opening) == len(firsts) - 1 > 1 else []
    are_titles = bool(titles) and (
        _are_among(titles, firsts[1:]) or (has_corner and cells.is_count(titles))
    )
    return are_titles or not _values(opening)


def _parts(rows: list[Line], counts: bool) -> tuple[list[str], list[str], list[Line]] | None:
    """The names of the columns and of the rows, and the entries, if some reading makes a square."""
    # A second row may be passed over only below one that holds no entries.
    for top in range(min(3 - (bool(rows) and _has_entries(rows[0][1])), len(rows))):
        body, titles = rows[top:], rows[top - 1][1] if top else []
        size, width = len(body), max(len(row) for _, row in body)
        firsts, columns = [row[0] for _, row in body], titles[-size:]
        # A table of counts has no column for a state that was never entered.
        is_cornered = 2 < len(titles) == width and not _values(titles[:1])
        if is_cornered and titles[0] not in firsts and _are_among(titles[1:], firsts):
            return titles[1:], firsts, [(line, row[1:]) for line, row in body]
        is_matched = len(columns) == size and _are_among(columns, firsts)
        are_titles = is_matched or _are_numbered(columns, counts) or _values(columns) < len(columns)
        if len(titles) not in (size, size + 1) or not are_titles:
            if _has_entries(titles):
                continue  # the row above holds entries, and may not be dropped
            columns = []
        is_full = width == size + 1 or (is_matched and len(titles) == size + 1)
        if (
            is_full
            and all(firsts)
            and (is_matched or not _values(firsts) or _are_numbered(firsts, counts))
        ):
            entries = [(line, row[1:]) for line, row in body]
            # Edges without a header have names in their second column too.
            is_edges = any(x.isalpha() for x in {row[0] for _, row in entries if row} & set(firsts))
            return None if is_edges else (columns, firsts, entries)
        if width == size and not _is_labelled(titles, body):
            return columns * (len(titles) == size), [], body
    return None


def read_matrix(table: list[Line], grouping: str) -> Listing | None:
    """The edges of a square matrix, with or without names. None if these rows are not one."""
    if (parts := _parts(block := _names_first(_block(table)), bool(grouping))) is None:
        return None
    columns, rows, body = parts
    name = cells.names([*columns, *rows])
    # Titles that only count give way to names, unless the names are the same numbers.
    if not (columns and _are_among(columns, rows)):
        rows, columns = (x * (not cells.is_count(x)) for x in (rows, columns))
    states = Labels.of(name[x] for x in rows or columns) or Labels(map(str, range(len(body))))
    if len(states) < len(body):
        raise fault(block[0][0], f"a state is named twice, among {listed(rows or columns)}")
    spelling = {x.casefold(): x for x in states}
    titles = [
        x if x in states.position else spelling.get(x.casefold(), x)
        for x in map(name.__getitem__, columns)
    ]
    with located(f"line {block[0][0]}"):
        targets = [states[j] for j in places(titles or None, states, "the columns", "rows")]
    edges = []
    for source, (line, row) in budget.timed(zip(states, body, strict=True), _STAGE):
        # A blank is 0 if the sum says so. Counts have no sum to check.
        if len(row) > len(targets) or (grouping and sum(map(bool, row)) < len(targets)):
            raise fault(
                line, f"expected {len(targets)} entries; fill in every cell, with 0 for none"
            )
        with located(f"line {line}"):
            entries = (
                (b, x) for b, x in zip(targets, row, strict=False) if x not in ("", "0", "0.0")
            )
            edges += [EdgeLine(line, source, b, b, cells.formula(x, grouping)) for b, x in entries]
        require_edges(len(edges))
    return Listing(edges, {state: line for state, (line, _) in zip(states, body, strict=True)})


def shape_fault(table: list[Line]) -> InvalidModel:
    """Why these rows are neither a table of edges nor a matrix."""
    start = "there is no header such as source,target,symbol,probability above the edges"
    if not (block := _block(table)):
        return fault(1, f"{start}, and no matrix of numbers")
    width, count = Counter(len(row) for _, row in block).most_common(1)[0]
    line, row = next((x for x in block[1:] if len(x[1]) != width), block[0])
    odd = f", and this one has {len(row)}" * (len(row) != width)
    return fault(
        line,
        f"{start}, and no square matrix with any names at its top and left: {count} rows have {width} cells{odd}",
    )


def _words(text: str) -> list[Line]:
    """The lines that are no remarks. None has over four words, so any more are left as one."""
    rows: list[Line] = []
    for k, line in enumerate(budget.timed(io.StringIO(text, newline=None), _STAGE), 1):
        if (row := line.split(maxsplit=4)) and row[0][0] not in "%#":
            # The sizes take up to two lines.
            require_edges(len(rows) - 1)
            rows.append((k, row))
    return rows


def _sizes(words: list[str], count: int) -> list[int]:
    if len(words) != count or not all(re.fullmatch("[0-9]{1,18}", x) for x in words):
        found = quoted(" ".join(words))
        raise fault(1, f"expected the sizes of a Markov chain without choices, not {found}")
    return list(map(int, words))


def _chain(rows: list[Line], size: int, count: int, first: int) -> Listing:
    """From rows that hold two states, which count from `first`, and a probability."""
    if count != len(rows) or size > count:
        raise fault(1, f"the sizes are not those of a chain with these {len(rows):,} entries")
    require_edges(count)
    state = {str(k + first): str(k) for k in range(size)}
    for line, row in rows:
        if len(row) != 3 or row[0] not in state or row[1] not in state:
            span = f"from {first} to {size - 1 + first}"
            raise fault(line, f"expected two states {span}, and a probability")
    edges = [EdgeLine(line, state[a], state[b], state[b], p) for line, (a, b, p) in rows]
    return Listing(edges, dict.fromkeys(state.values(), 1))


def read_transitions(text: str) -> Listing:
    """The edges in the .tra file of PRISM, Storm or MRMC. Each opens in its own way."""
    (_, opening), *rows = _words(text) or [(1, [""])]
    rows = [(line, row[:3] if len(row) == 4 else row) for line, row in rows]
    if opening[0].lower() == "dtmc":
        return _chain(rows, len({row[0] for _, row in rows}), len(rows), 0)
    is_mrmc = opening[0] == "STATES" and bool(rows)
    size, count = _sizes(opening[1:] + rows.pop(0)[1][1:] if is_mrmc else opening, 2)
    return _chain(rows, size, count, int(is_mrmc))


def read_market(text: str) -> Listing:
    """The edges in a file of Matrix Market."""
    kind = text.lstrip()[:200].lower().replace("\r", "\n").partition("\n")[0].split()
    if {"complex", "hermitian", "skew-symmetric"} & set(kind):
        raise fault(1, "a matrix of probabilities is real, and general or symmetric")
    (_, opening), *rows = _words(text) or [(1, [""])]
    size, width, *stated = _sizes(opening, 2 if "array" in kind else 3)
    is_half = "symmetric" in kind
    count = stated[0] if stated else size * (size + 1) // 2 if is_half else size**2
    if size != width or count != len(rows):
        raise fault(1, f"the sizes are not those of a square matrix with {len(rows):,} entries")
    if not stated:
        span = list(map(str, range(1, size + 1)))
        spots = combinations_with_replacement(span, 2) if is_half else product(span, span)
        rows = [(k, [i, j, *row]) for (j, i), (k, row) in zip(spots, rows, strict=True)]
    rows = [(k, row + ["1"] * ("pattern" in kind)) for k, row in rows]
    rows += [(k, [*row[1::-1], *row[2:]]) for k, row in rows if is_half and row[:1] != row[1:2]]
    return _chain(rows, size, len(rows), 1)
