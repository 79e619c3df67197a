"""The lines above and below data: titles, headers, totals and notes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from exactcm.files.cells import is_count
from exactcm.files.keys import numbers_rows
from exactcm.inference.symbols import is_missing, number

BLANK = " \t\xa0,;\n"
MOST_HEADINGS = 12
#: A line with this many symbols is a stretch of a sequence, and not a record or a single name.
LONG_LINE = 10
_TOTAL = re.compile(r"(?i:grand|(sub)?totals?|summ?e?|mean|average|count)")

Fields = Sequence[str]


@lru_cache(maxsize=4096)
def is_text(cell: str) -> bool:
    return number(cell) is None and not is_missing(cell)


def _shape(cell: str) -> str:
    """All numbers have one shape, and so have all dates."""
    return re.sub(r"\d+", "0", cell) if is_text(cell) else "0"


def _default_titles(
    row: Fields, new: list[str], strange: list[str], rows: list[Fields]
) -> bool | None:
    """Whether a row is pandas' 0, 1, ... or R's V1, V2, ... or x. None if it could as well be data."""
    if len(row) > 2 and row[-1] in new and (is_count(row) or is_count(row[1:])):
        return True
    if not (is_count(row) or row == ["x"]):
        return False
    if len(strange) == len(row) or (
        row == ["0"] and all("." in x or is_missing(x) for x, *_ in rows)
    ):
        return True
    is_unusual = new or (len(row) > 2 and row not in rows)
    return (
        None
        if is_unusual and row[0] == "0" and not numbers_rows([x for x, *_ in [row, *rows]])
        else False
    )


def count_headings(
    lines: list[str], rows: list[Fields], mark: str, column: Any
) -> tuple[int, bool]:
    """How many of the first rows are headings, and whether the next is in doubt.

    A heading shows in cells that never occur again. They are strange if nothing of their shape does.
    """
    start, skipped = min(MOST_HEADINGS, (len(rows) + 1) // 2, len(rows) - 1), 0
    cells = [cell for row in rows[start:] for cell in row]
    later, shapes = set(cells), set(map(_shape, set(cells)))
    if len(rows) == 1:
        return 0, len(later) == len(cells) > 1 and all(x.isalpha() and x.islower() for x in cells)
    repeats = 2 * len(shapes) <= max(len(cells), len(rows) - 1)
    keys = [_shape(row[0]) for row in rows[start:-1] or rows[-1:]]
    has_keys = mark and len(rows[-1]) > 1 and all("0" in key for key in keys)
    for index, (row, below) in enumerate(pairwise(rows[: start + 1])):
        new = [cell for cell in row if cell not in later and not is_missing(cell)]
        new = [] if row in rows[index + 1 : start] and not is_count(row) else new
        strange = [cell for cell in new if _shape(cell) not in shapes]
        is_corner = len(row) > 1 and not row[0] and below[0]
        is_first = mark and (not skipped or len(rows[skipped - 1]) < len(row))
        is_default = _default_titles(row, new, strange, rows[index + 1 :]) if is_first else False
        is_word = not index and max(map(len, later)) == 1 < min(map(len, row))
        # A word under a header may as well be a rare symbol.
        is_second = (
            skipped and len(row) == 1 and re.fullmatch(r'"?\w+"?', lines[index - 1].strip(BLANK))
        )
        if not is_first and len(row) > 1 and row[-1] in later:
            break
        if is_default or (mark and (is_corner or column in strange)):
            skipped = index + 1
        elif is_default is None and len(cells) >= LONG_LINE:
            return index, True
        elif any(row) and (not new or (len(row) > 1 and (row[0] in ("0", "1") or not strange))):
            break
        elif shapes == {"0"} or not new:
            if strange and is_second and "0" in _shape(row[0]):
                return index, True
            # A number among the headings, such as a year, is skipped only with text after it.
            skipped = index + 1 if strange else skipped
        elif lines[index].startswith(("#", ">")) or (has_keys and row[0] in strange) or is_word:
            skipped = index + 1
        elif len(strange) > len(row) / 2 and (repeats or len(cells) >= LONG_LINE):
            is_letter = max(map(len, [*row, *later])) == 1
            is_partial = len(strange) < sum(map(bool, row))
            if not repeats or (mark and (is_second or is_letter or is_partial)):
                return index, True
            skipped = index + 1
    return skipped, False


def without_footer(text: str, footer: int | None) -> str:
    """The end of a file, without that many lines, or else without a spreadsheet's totals."""
    rest = text = text.rstrip(BLANK)
    if footer is not None:
        return text.rsplit("\n", footer)[0]
    for _ in range(MOST_HEADINGS):
        rest, _, line = rest.rstrip(BLANK).rpartition("\n")
        word, body = "".join(re.findall(r"\w+", line[:40])[:1]), rest.strip().partition("\n")[2]
        # A word that also stands among the data is a symbol.
        if body.count("\n") < 2 or (word and re.search(rf"{word}\b", body)):
            break
        text = rest.rstrip(BLANK) if _TOTAL.fullmatch(word) else text
    return text


def may_be_note(row: Fields, known: set[str]) -> bool:
    """Whether the symbols of a last line are unlike all before. A word or a near number is just rare."""
    new = [cell for cell in row if cell not in known and not is_missing(cell)]
    sizes = [abs(x) for x in map(number, known) if x is not None]
    if len(row) != 1 or not new:
        return 2 * len(new) > len(row)
    if (value := number(new[0])) is not None:
        return not sizes or abs(value) > 3 * max(*sizes, 3)
    signs = set(re.findall(r"[^\w -]", new[0])) - set("".join(known))
    return len(new[0]) > 1 and (bool(signs) or not any(map(is_text, known)))
