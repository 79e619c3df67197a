"""Names and numbers as they stand in the cells of a spreadsheet."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from exactcm.algebra.functions import FUNCTIONS
from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidModel
from exactcm.inference.symbols import ERROR

#: The line on which a row begins, and its cells.
Line = tuple[int, list[str]]

#: The title of a column that holds no data.
NOTES = re.compile(r"(note|comment|remark)s?", re.IGNORECASE)
# A spreadsheet runs what begins with = + - or @, in full width too. A negative integer is harmless.
_UNSAFE_START = re.compile(r"(?!-[0-9]+\Z)[-=+@'#＝＋－＠]")
_MONTH = "(?:jan|feb|m[aä]r|mrz|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_DATE = re.compile(
    rf"\d\d?(?:-|\. ?){_MONTH}(?:-\d+)?|{_MONTH}-\d\d"
    r"|(?:\d\d?([-/.])\d\d?\1(?:19|20)?\d\d|\d{4}([-/])\d\d?\2\d\d?)(?:[ T][\d:]+)?",
    re.IGNORECASE,
)
MISSING = ("n/a", "N/A", "NA", "null", "NULL", "None", "<NA>")
_FORMATTED = re.compile(r"-?(?:0|[1-9]\d{0,17}|\d)(?:[.,]\d{1,18})?(?:[eE]\+\d\d)?")
_COUNTED = re.compile(r"(?:[VXt]|Var|\[,?)?(\d+)(?:\.0+|,?\])?")
_THOUSANDS = re.compile(r".*[.,]000")
_BRACKET_OR_COMMA = re.compile(r"(?<![\w.,])(?P<whole>[0-9]*),(?=[0-9])|\b(?P<call>\w++) *\(|[()]")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_INVISIBLE = "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{WORD JOINER}"


def trimmed(cell: str) -> str:
    """Without white space or invisible characters at its ends."""
    return cell.strip().strip(_INVISIBLE).strip()


def _whole(cell: str) -> str | None:
    """The integer that a number format has made into 1.0, 1,00 or 1E+00."""
    if not _FORMATTED.fullmatch(cell):
        return None
    top, bottom = Decimal(cell.replace(",", ".")).as_integer_ratio()
    return str(top) if bottom == 1 else None


def whole_names(column: Iterable[str]) -> dict[str, str]:
    """The integer in each cell if all hold one, and otherwise nothing."""
    distinct = set(column)
    wholes = {cell: whole for cell in distinct if (whole := _whole(cell))}
    # Beside a plain 1, the cell 1,000 may well be a thousand.
    alike = len({bool(_THOUSANDS.fullmatch(cell)) for cell in wholes}) == 1
    return wholes if alike and len(wholes) == len(distinct) else {}


def names(column: Iterable[str]) -> dict[str, str]:
    """The name that each cell of a column stands for."""
    distinct = set(column)
    return whole_names(distinct) or {cell: name(cell) for cell in distinct}


def is_count(cells: Sequence[str]) -> bool:
    """Whether nearly all are the titles that programs give by default: 0, 1, ... or V1, V2, ..."""
    numbers = [(match := _COUNTED.fullmatch(cell)) and match[1] for cell in cells]
    hits = (sum(x == str(k) for k, x in enumerate(numbers, first)) for first in (0, 1))
    return max(hits) > 0.95 * len(cells)


def name_cell(name: str) -> str:
    """How to write a name so that a spreadsheet keeps it as text, and `name` reads it back."""
    if name and name == trimmed(name) == (_whole(name) or name) and not _UNSAFE_START.match(name):
        return name
    closed = not name or name.endswith("'") or not trimmed(name[-1])
    return f"'{name}'" if closed else f"'{name}"


def name(cell: str) -> str:
    """The text of a trimmed cell. An apostrophe in front marks text, and another may close it."""
    if cell.startswith("'"):
        return cell[1:].removesuffix("'")
    # Some programs protect text from a spreadsheet by writing it as a formula.
    return cell[2:-1] if len(cell) > 3 and cell.startswith('="') and cell.endswith('"') else cell


def formula_cell(formula: str) -> str:
    """The same formula without a leading minus sign: 1 - p for -p + 1."""
    if not formula.startswith("-") and formula not in MISSING:
        return formula
    negative, plus, rest = formula[1:].partition(" + ")
    first, space, others = rest.partition(" ")
    return f"{first} - {negative}{space}{others}" if plus and "(" not in formula else f"({formula})"


def error_text(cell: str) -> str:
    return f"{quoted(cell)} is a spreadsheet's error; mend that cell"


def _with_points(text: str) -> str:
    """With a point for each decimal comma. A comma between a function's arguments stays."""
    calls = [""]

    def replaced(match: re.Match[str]) -> str:
        if match["whole"] is None:
            if match[0] != ")":
                calls.append(match["call"] or "")
            elif len(calls) > 1:
                calls.pop()
            return match[0]
        if calls[-1] == "log" and match["whole"].strip("0"):
            raise InvalidModel(
                f"the comma in {quoted(text)} is ambiguous; write a decimal with a point, or "
                "log(x)/log(b) for the base b"
            )
        takes_several = calls[-1] in FUNCTIONS and FUNCTIONS[calls[-1]][2] > 1
        return match[0] if takes_several else f"{match['whole']}."

    return _BRACKET_OR_COMMA.sub(replaced, text)


def formula(cell: str, grouping: str) -> str:
    """The text of a probability, ready to parse. `grouping` has the marks that may separate thousands."""
    text = name(cell).removeprefix("=")
    if _DATE.fullmatch(text):
        raise InvalidModel(
            f"the probability {quoted(cell)} looks like a date, which a spreadsheet makes of a "
            "fraction; format the column as text, and type the fraction again"
        )
    if ERROR.fullmatch(text):
        raise InvalidModel(error_text(cell))
    if text in MISSING:
        raise InvalidModel(
            f"the probability {quoted(cell)} marks a missing value; give a number, or write "
            f"({text}) for a formula"
        )
    if (match := _GROUPED.fullmatch(text)) and match[1] in grouping:
        choices = f"{text.replace(match[1], '')} for the whole number, or {text}0 for the decimal"
        raise InvalidModel(f"{quoted(cell)} is ambiguous; write {choices}")
    return _with_points(text) if "," in text else text
