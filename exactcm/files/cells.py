"""Names and numbers as they stand in the cells of a spreadsheet."""

from __future__ import annotations

import re
import unicodedata

from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidModel

# A spreadsheet runs what begins with = + - or @, in full width too. A negative integer is harmless.
_UNSAFE_START = re.compile(r"(?!-[0-9]+\Z)[-=+@'#＝＋－＠]")
_MONTH = "(?:jan|feb|m[aä]r|mrz|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_DATE = re.compile(
    rf"\d\d?(?:-|\. ?){_MONTH}(?:-\d+)?|{_MONTH}-\d\d"
    r"|(?:\d\d?([-/.])\d\d?\1(?:19|20)?\d\d|\d{4}([-/])\d\d?\2\d\d?)(?:[ T][\d:]+)?",
    re.IGNORECASE,
)
_ERROR = re.compile(r"#[A-Z/0]+[!?]?|#+")
_DECIMAL_COMMA = re.compile(r"(?<![\w.,])([0-9]*),(?=[0-9])")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_VULGAR = re.compile("[¼-¾⅐-⅞]")
_SUPERSCRIPT = re.compile("[⁰¹²³⁴-⁹]+")
_INVISIBLE = "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{WORD JOINER}"


def trimmed(cell: str) -> str:
    return cell.strip().strip(_INVISIBLE).strip()


def name_cell(name: str) -> str:
    """The cell that `name` reads back, and that a spreadsheet takes as text."""
    if name and name == trimmed(name) and not _UNSAFE_START.match(name):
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
    if not formula.startswith("-"):
        return formula
    negative, plus, rest = formula[1:].partition(" + ")
    first, space, others = rest.partition(" ")
    return f"{first} - {negative}{space}{others}" if plus else f"({formula})"


def formula(cell: str, grouping: str) -> str:
    """A probability for the parser. `grouping` holds the marks that could separate thousands."""
    text = name(cell).removeprefix("=")
    if _DATE.fullmatch(text):
        raise InvalidModel(
            f"the probability {quoted(cell)} looks like a date, which a spreadsheet makes of a "
            "fraction; format the column as text, and type the fraction again"
        )
    if _ERROR.fullmatch(text):
        raise InvalidModel(
            f"the probability {quoted(cell)} is a spreadsheet's error; mend that cell"
        )
    if (match := _GROUPED.fullmatch(text)) and match[1] in grouping:
        raise InvalidModel(
            f"{quoted(cell)} is ambiguous; write {text.replace(match[1], '')} for the whole number, "
            f"or {text}0 for the decimal"
        )
    if not text.isascii():
        # The parser would take these characters for names.
        text = _VULGAR.sub(lambda m: f"({unicodedata.normalize('NFKC', m[0])})", text)
        text = _SUPERSCRIPT.sub(lambda m: f"^{unicodedata.normalize('NFKC', m[0])}", text)
    return _DECIMAL_COMMA.sub(r"\1.", text) if "," in text else text


def significant_digits(text: str) -> int:
    """Of a plain decimal number."""
    return len(text.lower().partition("e")[0].replace(".", "").lstrip("+-0"))
