"""How the symbols of a data file are arranged, judged from its first lines.

Where they could mean two things, the error names the option that chooses.
"""

from __future__ import annotations

import csv
import re
import sys
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidInput
from exactcm.files.cells import NOTES, is_count
from exactcm.files.headings import BLANK, LONG_LINE, MOST_HEADINGS, Fields, count_headings, is_text
from exactcm.files.keys import Keys, numbers_rows
from exactcm.inference.symbols import number
from exactcm.models.labels import listed
from exactcm.models.matrices import are_margins, title_key

SEPARATORS = {"none": "", "comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "line": "\n"}


_SAMPLED_LINES, _SAMPLED_WIDTH = 2_000, 1 << 16
#: Text is wrapped at no more characters than this.
_WIDEST_PAGE = 132
_DATE = re.compile(r"(?:19|20)\d\d-\d\d-\d\d")
_SIGNS = frozenset([*"?-.–—…", "..."])
_TRIAL = re.compile(r"(trial|session|subject|participant|run|sequence|episode)(id|no|number)?")
#: How a dictionary, nested lists, a tuple or a call such as array([...]) begins in print.
_PRINTED = re.compile(r"""\s*(\{\s*["'\w]+:|\[\s*\[\s*[-"'\w]|\w*\(\[?[-"'\w. ]+, [-"'\w. ]+, )""")
_BRACKETS = re.compile(
    r"""^ *\[+(?: *(?=[-.\w"'].*\w)|(?=[\w"']))|(?<=[\w"'.])\]+|(?<=[ ,])\[(?=[-\w"'])"""
)
#: R prints the place of a line's first value before it.
_PLACE = re.compile(r"^\[\d+\] (?!\[)")


class Options(NamedTuple):
    """What the user has settled, as `read_symbols` describes it."""

    separator: Any
    header: Any
    lines: Any
    column: Any
    footer: Any
    gaps: Any
    encoding: str
    name: Any


class DataLayout(NamedTuple):
    separator: str
    #: How many lines come before the data, and those of them that are headings.
    skipped: int
    headings: frozenset[str] = frozenset()
    separate_lines: bool = False
    #: The cells of a row that hold symbols. If `single`, that is one of `width`.
    cells: slice = slice(None)
    single: bool = False
    width: int = 1
    keys: Keys | None = None
    #: Lines of `width` symbols were taken for a wrapped sequence, which a short last line must confirm.
    is_block: bool = False
    #: The first line is too long to have been wrapped, so a second would be another sequence.
    is_one_line: bool = False
    #: A row with nothing in it is a missing symbol.
    blank_is_gap: bool = False
    #: The symbols are numbers, so other text among them is a fault.
    numeric: bool = False
    #: Signs that stand for a missing symbol in this file.
    markers: frozenset[str] = frozenset()
    is_fasta: bool = False
    #: How a line begins that is a comment, or a fence around pasted text.
    remarks: tuple[str, ...] = ("# ", "```")


def split(line: str, separator: str) -> Fields:
    """The cells of a line, without quotes, padding or trailing separators. With none, its characters."""
    if separator == "\n":
        return [cell] if (cell := line.strip(BLANK).strip("\"'").strip()) else []
    if not separator:
        return "".join(line.split()).strip('",;')
    if separator == " ":
        line = _PLACE.sub("", " ".join(line.split()))
    # A printed list stands in brackets, but a bracket alone in its cell is a symbol.
    if "[" in line or "]" in line:
        line = _BRACKETS.sub("", line)
    if '"' in line:
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
    else:
        cells = line.split(separator)
    cells = [cell.strip(" \t\xa0\u200b'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: list[str]) -> str:
    """Guess what stands between symbols, from the later lines, since a heading may hold anything."""
    body = [line.strip().rstrip(BLANK) for line in lines[min(MOST_HEADINGS, len(lines) // 2) :]]
    distinct = len(set(body))
    is_quoted = all(re.fullmatch('"[^"]*"|[^",;\t ]*', line) for line in body) and '"' in body[0]
    are_phrases = 10 * distinct < len(body) and len({line.count(" ") for line in body}) > 1
    if len(body) > 1 and (
        is_quoted or (are_phrases and not re.search(r"[,;\t|\d]", "".join(body)))
    ):
        return "\n"
    # A stray note must not decide, so first look for what most lines have.
    for least in (len(body) / 2, 0 if len(body) < 2 * LONG_LINE else 2):
        for separator in ";\t,| ":
            if sum(separator in line for line in body) > least:
                return separator
    if len(lines) < 2 * LONG_LINE and max(map(len, body)) > 1 and distinct == len(body):
        return "\n" if len(lines) > 1 and any("." in line for line in body) else ""
    if any(("." in line and number(line) is not None) or _DATE.match(line) for line in body):
        return "\n"
    long = sum(len(line) >= LONG_LINE for line in body) > len(body) / 2
    varied = distinct > len(body) / 2 or min(map(len, body[:-1] or [""])) > 3 * LONG_LINE
    return "" if long and (varied or all(line.isdecimal() for line in body)) else "\n"


def _names_rows(titles: Fields, rows: list[Fields]) -> bool:
    """Whether the first column holds an index, dates or names of rows, and no symbols."""
    firsts, others = [row[0] for row in rows], [cell for row in rows for cell in row[1:]]
    # pandas gives its index an empty title, and R gives it none.
    is_untitled = len(titles) == max(map(len, rows)) - 1 and len(set(firsts)) == len(rows) > 1
    strange, repeats = set(firsts) - set(others), 4 * len(set(others)) <= len(others)
    is_key = len(rows) > 2 and repeats and len(strange) > 0.7 * len(rows)
    return bool(
        is_untitled or is_key or (titles and not titles[0]) or (strange and numbers_rows(firsts))
    )


def _column(column: Any, headings: list[Fields], width: int, is_named: bool) -> int:
    for titles in reversed(headings if isinstance(column, str) else ()):
        keys = list(titles) if column in titles else [title.casefold() for title in titles]
        if keys.count(key := column if column in titles else column.casefold()) == 1:
            return keys.index(key) + (is_named and len(titles) == width - 1)
    if str(column) in map(str, range(1, width + 1)):
        return int(column) - 1
    known = f", or one of {listed(headings[-1])}" if headings else ""
    raise InvalidInput(f"there is no column {quoted(column)}; give 1 to {width}{known}")


def _is_wrapped(lines: list[str], rows: list[Fields], mark: str) -> bool:
    """Whether the lines are one sequence that was broken at a fixed width."""
    widths, sizes = list(map(len, rows)), list(map(len, lines[:-1]))
    is_even = len(set(widths[:-1])) == 1 and widths[-1] <= widths[0]
    is_filled = bool(mark) and len(sizes) > 8 > max(sizes) - min(sizes)
    return widths[0] >= LONG_LINE and (is_even or is_filled)


def _may_be_block(lines: list[str], rows: list[Fields], mark: str) -> bool:
    """Whether wrapped lines could as well be an array of trials, should the last be as long."""
    if not mark:
        return len(rows[0]) > _WIDEST_PAGE
    # A list that goes on after a separator, or that R or numpy has printed, is one sequence.
    goes_on = lines[0].rstrip().endswith((",", ";")) or lines[0].lstrip().startswith("[")
    return not goes_on and len(set(map(len, rows[:-1]))) < 2


def _require_symbols(cells: list[str], mark: str, is_named: bool) -> None:
    """Refuse cells that the guess of a separator may have cut wrongly."""
    name = next((name for name, text in SEPARATORS.items() if text == mark), "none")
    if len(set(cells)) == len(cells) >= LONG_LINE and (
        numbers_rows(cells) or _DATE.match(cells[0])
    ):
        raise InvalidInput(
            f"the values only count up; if they are symbols, set separator to {name!r}"
        )
    grouped = (c for c in cells if c.isdecimal() and len(c) > 1 and c[0] == "0")
    if not is_named and (cell := next(grouped, None)):
        raise InvalidInput(
            f"{quoted(cell)} may be one symbol or several; set separator to 'none' if each "
            f"character is a symbol, or to {name!r}"
        )


def _fasta(lines: list[str], first: int) -> DataLayout | None:
    """A letter that stands for an unknown base or residue is a gap."""
    records = [line for line in lines if not line.startswith(";")]
    letters = "".join(line.strip() for line in records if not line.startswith(">")).upper()
    if not letters or not records[0].startswith(">") or re.search(r"[,\t<>]", letters):
        return None
    is_nucleic = sum(map(letters.count, "ACGTUN-")) >= 0.9 * len(letters)
    unknown = "NRYSWKMBDHVX" if is_nucleic else "X"
    return DataLayout("", first, markers=_SIGNS | set(unknown + "*"), is_fasta=True)


def _are_trials(titles: Fields, rows: list[Fields]) -> bool:
    """Trials stand in rows. A table that is taller than it is wide may hold them in columns."""
    is_counted = not titles or is_count(titles) or is_count(titles[1:])
    return is_counted and max(map(len, rows)) >= max(LONG_LINE, len(rows))


def _one_column(
    titles: Fields, rows: list[Fields], is_named: bool, chosen: Any, may_guess: bool, margin: int
) -> tuple[int | None, Keys | None]:
    """The column of symbols, if there is one, and the columns that order its rows."""
    columns = list(zip_longest(*rows, fillvalue=""))
    # R gives the first column no title.
    named = {k: title_key(x) for k, x in enumerate(titles, len(columns) - len(titles)) if k >= 0}
    trials = [
        k
        for k, title in named.items()
        if _TRIAL.fullmatch(title) and 2 * sum(a != b for a, b in pairwise(columns[k])) < len(rows)
    ]
    key = 0 if is_named else None
    if may_guess and key is None and len(columns) == 2 and _names_rows([], [x[::-1] for x in rows]):
        key = 1
    left = [k for k in range(len(columns)) if k != key]
    if may_guess and titles and 1 < len(left) < LONG_LINE:
        idle = {*trials, *(k for k, title in named.items() if NOTES.fullmatch(title))}
        left = [k for k in left if k not in idle and not numbers_rows(columns[k])]
    if chosen is None and (len(left) != 1 or len(rows) + is_named < 2):
        return None, None
    chosen = left[0] if chosen is None else chosen
    others = {k: x for k, x in enumerate(columns) if k != chosen}
    return chosen, Keys(others, key, [k for k in trials if k != chosen], margin)


def several_lines(line: int, text: str) -> InvalidInput:
    return InvalidInput(
        f"line {line}: there are several lines of several symbols, such as {quoted(text)}; set lines "
        "to 'joined' or 'sequences', or column to the one that holds the symbols, or separator to 'line'"
    )


def _sample(head: str, is_whole: bool) -> tuple[dict[int, str], tuple[str, ...]]:
    """The first lines that hold anything, by their places, and how remarks begin in this file."""
    every = [line[:_SAMPLED_WIDTH] for line in head.split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES]]
    if not is_whole and len(every) > 2 * MOST_HEADINGS:
        every.pop()
    # Where # is a symbol, it begins no comment.
    has_sign = any(re.search(r" #( |$)", x) and not re.search(r"\w\w", x) for x in every)
    remarks = ("```",) + ("# ",) * (not has_sign) + ("[", "]") * head.startswith("[\n ")
    filled = {i: x for i, x in enumerate(every) if x.strip(BLANK) and not x.startswith(remarks)}
    return filled, remarks


def find_layout(head: str, is_whole: bool, options: Options) -> DataLayout:
    """The layout of a file that begins with this text."""
    separator, header, lines, column = options[:4]
    filled, remarks = _sample(head, is_whole)
    places = [i for i in filled if i >= (header or 0)]
    if not (texts := [filled[i] for i in places]):
        raise InvalidInput("the file has no symbols")
    if separator is lines is None and _PRINTED.match(head):
        raise InvalidInput(
            f"line 1: {quoted(head)} looks like a printed object; read it with json or the like and "
            "pass it as it is or, if all of this is symbols, set the separator"
        )
    if separator in (None, "none") and (fasta := _fasta(texts, places[0])):
        return fasta
    mark = _separator(texts) if separator is None else SEPARATORS[separator]
    rows = [split(line, mark) for line in texts]
    # A table in a spreadsheet may begin at any column.
    margin = min(next((k for k, x in enumerate(row) if x), 0) for row in rows) * (len(rows) > 1)
    rows = [row[margin:] or [""] for row in rows]

    skipped, is_unsure = count_headings(texts, rows, mark, column) if header is None else (0, False)
    places, texts, rows = places[skipped:], texts[skipped:], rows[skipped:]
    first, width = places[0], max(map(len, rows))
    if is_unsure and (len(places) + skipped > 1 or separator is None):
        raise InvalidInput(
            f"line {first + 1}: {quoted(texts[0])} does not come again, so it may be a header; set "
            f"header to the number of lines to skip, {first + 1} or {first}"
        )
    above = [text for i, text in filled.items() if i < first]
    headings = [split(line, mark) for line in above]
    titles = next((x[margin:] for x in reversed(headings) if len(x) - margin >= width - 1), [])

    is_named = bool(mark) and width > 1 and _names_rows(titles, rows)
    if column is not None:
        column = _column(column, headings, (width + margin) * bool(mark), is_named) - margin
    chosen, keys = (
        _one_column(titles, rows, is_named, column, not lines, margin) if mark else (None, None)
    )
    layout = DataLayout(
        mark, first, separate_lines=lines == "sequences", width=margin + width, remarks=remarks
    )
    if chosen is not None:
        start, stop = chosen, chosen + 1
        is_spaced = all(b - a > 1 for a, b in pairwise(places))
        has_key = is_named or (width == 2 and column is None and bool(keys))
        layout = layout._replace(single=True, keys=keys, blank_is_gap=not (has_key or is_spaced))
    else:
        has_totals = bool(mark and titles) and width > 3 and are_margins("", titles[-1], [])[1]
        start, stop = int(is_named), width - 1 if has_totals else sys.maxsize
        is_table = bool(mark) and (is_named or len(titles) == width)
        if lines is None and is_table and _are_trials(titles[: len(titles) - has_totals], rows):
            layout = layout._replace(separate_lines=True)
        elif lines is None and width > 1:
            if len(rows) + is_named > 1 and (is_table or not _is_wrapped(texts, rows, mark)):
                raise several_lines(first + 1, texts[0])
            is_one_line = len(texts[0]) == _SAMPLED_WIDTH or (len(rows) == 1 and not is_whole)
            layout = layout._replace(
                is_block=_may_be_block(texts, rows, mark), is_one_line=is_one_line
            )

    cells = [cell for row in rows for cell in row[start:stop]]
    if separator is None and mark and column is None:
        _require_symbols(cells, mark, is_named)
    are_signs = not mark or 4 * sum(len(c) == 1 and not c.isalnum() for c in cells) > len(cells)
    markers = frozenset() if are_signs else _SIGNS
    texts_among = sum(is_text(cell) and cell not in markers for cell in cells)
    return layout._replace(
        headings=frozenset(above if header is None or (layout.single and width > 1) else ()),
        cells=slice(margin + start, margin + stop),
        numeric=separator is None and 4 * LONG_LINE * texts_among <= len(cells),
        markers=markers,
    )
