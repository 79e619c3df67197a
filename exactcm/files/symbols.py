"""Files of symbols, read a block at a time. A gap is never a symbol, and never joins its neighbours."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from exactcm import budget
from exactcm.algebra.parsing import quoted
from exactcm.api.inference.reconstruction import Counts
from exactcm.errors import InvalidInput
from exactcm.files import layouts
from exactcm.files.binary import sheet_text
from exactcm.files.headings import BLANK, Fields, is_text, may_be_note, without_footer
from exactcm.files.layouts import SEPARATORS, DataLayout, Options
from exactcm.files.models import as_path, read_bytes
from exactcm.inference.counting import Positions
from exactcm.inference.symbols import (
    KeptText,
    factorised,
    is_missing,
    require_discrete,
    require_symbols,
)
from exactcm.models.labels import Labels, listed

LINES = ("joined", "sequences")
GAPS = ("split", "skip", "keep")

_BLOCK = 1 << 20
#: With fewer lines, a last one that is unlike the others is no surprise.
_FEWEST_LINES = 20
#: These stand among the symbols, where a sequence starts and at each kind of gap. No file may hold them.
_BREAK, _EMPTY, _HEADER, _JUMP, _TRIAL = "\x01\x02\x03\x04\x05"
_GAPS = {
    _EMPTY: "a missing value",
    _HEADER: "the header again",
    _JUMP: "a jump in the numbers or dates of the rows",
    _TRIAL: "the start of another trial or subject",
}
_WHOLE = re.compile(r"[-+]?(0|(?!0)\d{1,18})")
_WHOLE_AS_FLOAT = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]*|,00?|(\.[0-9]*)?[eE][-+]0?[0-9])")
_STRAY = re.compile(r"[\x00-\x08\x0e-\x1f\ufeff]")
_ENCODING = "save it as UTF-8, or set encoding, such as to 'cp1252' or 'utf-16'"

#: Whether a new sequence starts, the symbols so far, and the place of each item among them.
_Chunk = tuple[bool, np.ndarray, Positions]


def _blocks(head: str, file: TextIO, layout: DataLayout) -> Iterator[tuple[str, bool]]:
    """Text that is cut before a line break or, within a long line, a separator. The last is flagged."""
    rest, mark = "\n" + head.split("\n", layout.skipped)[-1], layout.separator
    while len(more := file.read(_BLOCK)) == _BLOCK:
        cut = rest.rstrip(BLANK).rfind("\n")
        if cut <= 0 and not layout.single and (len(rest) > _BLOCK or not layout.is_fasta):
            cut = rest.rstrip(BLANK).rfind(mark)
            while cut > 0 and mark and rest.count('"', 0, cut) % 2:
                cut = rest.rfind(mark, 0, rest.rfind('"', 0, cut))
            cut = len(rest[: max(cut, 0)].rstrip(BLANK))
        if cut <= 0 and len(rest) > _BLOCK + 1:
            raise InvalidInput(f"no separator follows {quoted(rest)}")
        yield rest[: max(cut, 0)], False
        rest = rest[max(cut, 0) :] + more
    yield rest + more, True


def _symbols_of(line: str, row: Fields, layout: DataLayout) -> Fields:
    """The symbols among the cells of a line."""
    if layout.is_fasta:
        return (
            _BREAK * (line[0] == ">")
            if line.startswith((">", ";"))
            else str(row).upper().rstrip("*")
        )
    if line.startswith(layout.remarks):
        return ""
    if line in layout.headings:
        return "" if layout.separate_lines or (layout.keys and layout.keys.counters) else _HEADER
    if not row:
        return _EMPTY * (layout.blank_is_gap or '""' in line)
    if not layout.single:
        return row[layout.cells]
    if '"' in line and line.count('"') % 2:
        raise InvalidInput('has a " that is not closed; a symbol must stand on one line')
    if len(row) > layout.width + (layout.width > 1):
        raise InvalidInput(f"has {len(row)} values, where the first row has {layout.width}")
    return row[layout.cells] or [""]


class _Reader:
    """Turns one block of text after another into chunks."""

    def __init__(self, layout: DataLayout, options: Options) -> None:
        self.layout, self.options = layout, options
        self.seen, self.total = Labels(), 0
        #: The number of the line in which the next block begins.
        self._line = layout.skipped
        self._is_fresh = True
        if options.gaps != "skip" and layout.keys and any(x[2] < 0 for x in layout.keys.counters):
            raise InvalidInput(
                f"line {self._line + 1}: the rows run backwards in time; sort them, or set gaps to "
                "'skip' to read them as they stand"
            )

    def _rows(self, rest: str, lines: list[str]) -> list[Fields]:
        """The symbols in the rest of an open line and in each further one, with marks among them."""
        layout, mark = self.layout, self.layout.separator
        # Lines repeat a great deal when each holds one symbol.
        cells = {line: layouts.split(line, mark) for line in dict.fromkeys(lines)}
        try:
            parsed = {x: _symbols_of(line := x, row, layout) for x, row in cells.items()}
        except InvalidInput as error:
            raise InvalidInput(f"line {self._line + lines.index(line) + 1:,} {error}") from None
        rows = list(map(parsed.__getitem__, lines))
        marks = dict.fromkeys(range(len(rows) * layout.separate_lines), _BREAK)
        if layout.keys:
            filled = [k for k, row in enumerate(rows) if isinstance(row, list)]
            jumps, starts = layout.keys.breaks([cells[lines[k]] for k in filled])
            marks |= {filled[k]: _JUMP for k in jumps} | {filled[k]: _TRIAL for k in starts}
        for k, sign in marks.items():
            rows[k] = [sign, *rows[k]] if mark else sign + str(rows[k])
        rest = rest.lstrip(" ").removeprefix(mark)
        return [layouts.split(rest.upper() if layout.is_fasta else rest, mark), *rows]

    def _check_end(self, lines: list[str], rows: list[Fields]) -> None:
        """Refuse a last line that shows the lines not to be wrapped, or that may be a note."""
        layout, k = self.layout, len(lines)
        while k and not rows[k]:
            k -= 1
        if layout.is_fasta or not k or not (self.total or any(rows[:k])):
            return
        if layout.is_block and len(rows[k]) >= layout.width - layout.cells.start:
            raise layouts.several_lines(self._line + k, lines[k - 1])
        # A row that the index counts is no note.
        is_counted = layout.keys and layout.keys.counters and _JUMP not in rows[k]
        if self.options.footer is None and not is_counted and self._line + k > _FEWEST_LINES:
            known = {*self.seen.position, *chain.from_iterable(rows[:k])}
            symbols = [x for x in rows[k] if x != _BREAK and x not in _GAPS]
            if 4 * len(known) < self._line + k and may_be_note(symbols, known):
                raise InvalidInput(
                    f"line {self._line + k:,}: {quoted(lines[k - 1])} is unlike the lines above it, so "
                    "it may be a footer; set footer to the number of last lines to skip, or to 0"
                )

    def _gap(self, text: str) -> str:
        """The kind of gap that a cell is, if any."""
        is_marker = is_missing(text) or text in self.layout.markers
        if is_marker and not (text and self.options.gaps == "keep"):
            return f"a missing value, {quoted(text)}"
        return _GAPS.get(text, "")

    def _fault(self, text: str) -> str:
        if (gap := self._gap(text)) and self.options.gaps is None:
            return (
                f"has {gap}; set gaps to 'split' to start a new sequence at each gap, to 'skip' to "
                "join its neighbours, or to 'keep' if it is a symbol"
            )
        if not self.layout.separator and text in ",;":
            return "has a separator, but the first lines do not"
        is_symbol = not gap and text != _BREAK and text not in self.layout.markers
        if self.layout.numeric and is_symbol and is_text(text):
            return f"has {quoted(text)} among numbers; if it is a symbol, set the separator"
        return ""

    def chunks(self, block: str, is_last: bool) -> Iterator[_Chunk]:
        if stray := _STRAY.search(block):
            place = self._line + block.count("\n", 0, stray.start())
            raise InvalidInput(f"line {place} holds {stray[0]!r}, so this is not text; {_ENCODING}")
        if is_last:
            footer = self.options.footer
            block = without_footer(block, (footer or 0) if self.layout.is_fasta else footer)
        rest, *lines = unicodedata.normalize("NFC", block).split("\n")
        rows = self._rows(rest, lines)
        for k in range(len(lines) * self.layout.is_one_line):
            if rows[k + 1] and self._line + k > self.layout.skipped:
                raise layouts.several_lines(self._line + k + 1, lines[k])
        if is_last:
            self._check_end(lines, rows)
        cells = (
            list(chain.from_iterable(rows)) if self.layout.separator else "".join(map(str, rows))
        )
        texts, ranks = factorised(cells) if cells else ([], np.zeros(0, int))
        if faults := {text: fault for text in texts if (fault := self._fault(text))}:
            k, text = next((k, x) for k, row in enumerate(rows) for x in row if x in faults)
            raise InvalidInput(f"line {self._line + k:,} {faults[text]}")
        self._line += len(lines)
        symbols = {x: _symbol(x) for x in texts if x != _BREAK and not self._gap(x)}
        require_symbols(seen := Labels.of([*self.seen, *symbols.values()]))
        self.seen, values, end = seen, _array(list(seen)), len(seen)
        # Past the symbols come the place of a break, and that of a gap to pass over.
        gap = end + (self.options.gaps == "skip")
        places = {x: seen.position[str(symbol)] for x, symbol in symbols.items()} | {_BREAK: end}
        positions = np.array([places.get(x, gap) for x in texts], np.min_scalar_type(gap))[ranks]
        positions = positions[positions <= end] if gap > end else positions
        cuts = [-1, *np.flatnonzero(positions == end).tolist(), len(positions)]
        for before, after in pairwise(cuts):
            self._is_fresh, piece = self._is_fresh or before >= 0, positions[before + 1 : after]
            if len(piece):
                yield self._is_fresh, values, piece
                self._is_fresh, self.total = False, self.total + len(piece)


def _symbol(text: str) -> int | str:
    """Whole numbers are one symbol however they are written, as numpy's savetxt needs."""
    if _WHOLE.fullmatch(text):
        return int(text)
    value = float(text.replace(",", ".")) if _WHOLE_AS_FLOAT.fullmatch(text) else 0.5
    return text if value % 1 else int(value)


def _require_one_spelling(symbols: Labels) -> None:
    spellings: dict[str, str] = {}
    for text in (text for text in symbols.position if len(text) > 2):
        plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        if spellings.setdefault(plain, text) != text:
            raise InvalidInput(
                f"{quoted(spellings[plain])} and {quoted(text)} may be one symbol; spell them "
                "alike, or set the separator to keep both"
            )


def _opened(path: Path, options: Options) -> TextIO:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return io.StringIO(sheet_text(read_bytes(path), options.name))
    if path.suffix.lower() in (".npy", ".npz", ".mat"):
        raise InvalidInput(
            "this holds arrays; load them with numpy or scipy, and pass them as they are"
        )
    return open(path, encoding=options.encoding)


def _chunks(path: Any, options: Options) -> Iterator[_Chunk]:
    for name, known in (("separator", SEPARATORS), ("lines", LINES), ("gaps", GAPS)):
        if (value := getattr(options, name)) not in (None, *known):
            raise InvalidInput(f"{name} must be one of {listed(known)}, not {quoted(value)}")
    for name in ("header", "footer"):
        if (value := getattr(options, name)) is not None and not (
            isinstance(value, int) and value >= 0
        ):
            raise InvalidInput(f"{name} is the number of lines to skip, not {quoted(value)}")
    path = as_path(path)
    try:
        with _opened(path, options) as file:
            head = file.read(_BLOCK)
            is_whole, head = len(head) < _BLOCK, head.removeprefix("\ufeff")
            sample = without_footer(head, options.footer) if is_whole else head
            sample = unicodedata.normalize("NFC", sample)
            reader = _Reader(layouts.find_layout(sample, is_whole, options), options)
            for block, is_last in _blocks(head, file, reader.layout):
                yield from reader.chunks(block, is_last)
        if not reader.total:
            raise InvalidInput("the file has no symbols")
        require_discrete(reader.seen, reader.total)
        if options.separator is None:
            _require_one_spelling(reader.seen)
    except UnicodeError:
        raise InvalidInput(f"{path}: this is not {options.encoding} text; {_ENCODING}") from None
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror or error}") from None
    except (InvalidInput, csv.Error, LookupError) as error:
        if isinstance(error, IndexError | KeyError):
            raise
        raise InvalidInput(f"{path}: {error}") from None


def _array(symbols: list[int | str]) -> np.ndarray:
    """Small integers take one byte each."""
    if any(is_missing(str(symbol)) for symbol in symbols):
        return np.array(list(map(KeptText, symbols)), dtype=object)
    if not all(isinstance(symbol, int) for symbol in symbols):
        return np.array(list(map(str, symbols)))
    values = np.array(symbols)
    return values.astype(np.int8) if abs(values).max(initial=0) < 100 else values


@budget.allocating("use read_counts")
def read_symbols(
    path: str | os.PathLike[str],
    separator: str | None = None,
    header: int | None = None,
    lines: str | None = None,
    column: int | str | None = None,
    *,
    footer: int | None = None,
    gaps: str | None = None,
    encoding: str = "utf-8",
    name: str | None = None,
) -> Any:
    """An array of the symbols in a file, or a list of arrays if it holds several sequences.

    Each character is a symbol, or symbols are separated by commas, semicolons, tabs, spaces or lines.
    The options settle what the file leaves open. `header` and `footer` are numbers of lines to skip,
    and `column` is a name or a number from 1. `gaps="split"` starts a new sequence at each missing
    value. With that, or `lines="sequences"`, the result is always a list. `name` chooses a sheet.

    >>> from pathlib import Path
    >>> _ = Path("data.txt").write_text("0110111")
    >>> cm.read_symbols("data.txt").tolist()
    [0, 1, 1, 0, 1, 1, 1]
    """
    options = Options(separator, header, lines, column, footer, gaps, encoding, name)
    sequences: list[list[Positions]] = []
    chunks = budget.timed(_chunks(path, options), "reading symbols")
    for fresh, values, positions in chunks:  # noqa: B007
        if fresh:
            sequences.append([])
            budget.require("terms", len(sequences), "the number of sequences")
        sequences[-1].append(positions)
    whole = budget.timed(sequences, "reading symbols")
    arrays = [np.concatenate([values[part] for part in parts]) for parts in whole]
    return arrays if lines == "sequences" or gaps == "split" or len(arrays) > 1 else arrays[0]


def read_counts(
    path: str | os.PathLike[str],
    separator: str | None = None,
    header: int | None = None,
    lines: str | None = None,
    column: int | str | None = None,
    counts: Counts | None = None,
    *,
    footer: int | None = None,
    gaps: str | None = None,
    encoding: str = "utf-8",
    name: str | None = None,
) -> Counts:
    """Like `read_symbols`, for a file of any size. Its sequences are added to `counts`, if given."""
    if not isinstance(counts, Counts | None):
        raise InvalidInput(f"counts must be a Counts, not a {type(counts).__name__}")
    result = Counts() if counts is None else counts
    batch: list[np.ndarray] = []
    waiting, starts = 0, True
    options = Options(separator, header, lines, column, footer, gaps, encoding, name)
    for fresh, values, ranks in _chunks(path, options):
        if batch and (not fresh or waiting > _BLOCK):
            result, batch, waiting = result.extended(batch, starts), [], 0
        starts = starts if batch else fresh
        batch.append(values[ranks])
        waiting += len(ranks)
    return result.extended(batch, starts)
