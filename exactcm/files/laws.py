"""Renewal and semi-Markov processes as edge tables with a column of laws."""

from __future__ import annotations

from collections.abc import Mapping

from exactcm.algebra.parsing import parse, quoted
from exactcm.algebra.reading import Reading
from exactcm.files import cells
from exactcm.files.cells import Line
from exactcm.files.edges import Listing, build, fault, renamed
from exactcm.laws.formulas import LawText
from exactcm.laws.process import IntervalProcess
from exactcm.models.entries import located


def _law(line: int, cell: str, names: Mapping[str, str], blur: float) -> LawText:
    if not cell or cell in cells.MISSING:
        raise fault(line, "the law is missing")
    with located(f"line {line}"):
        reading = Reading(renamed(parse(cells.formula(cell, "")), names))
        return LawText.of(reading, cell)._replace(blur=blur)


def read_intervals(
    rows: list[Line],
    column: int,
    names: Mapping[str, str],
    listing: Listing | None,
    normalize: bool,
    blur: float,
) -> IntervalProcess:
    """The process of a table whose laws stand in that column. A renewal process has no listing of edges."""
    laws = {line: "".join(row[column : column + 1]) for line, row in rows}
    if listing is None:
        first, *others = [line for line, cell in laws.items() if cell] or [rows[0][0]]
        if others:
            raise fault(others[0], "a renewal process has one law, and no edges")
        return IntervalProcess(None, {(0, 0): _law(first, laws[first], names, blur)})
    chain = build(listing, normalize)
    found: dict[tuple[int, int], LawText] = {}
    for line, source, _, symbol, *_ in listing.edges:
        key = chain.states.position[source], chain.alphabet.position[symbol]
        if not chain.matrices[key[1]][key[0]]:
            continue
        if key in found:
            raise fault(
                line, f"{quoted(source)} has several edges for {quoted(symbol)}; it may have one"
            )
        found[key] = _law(line, laws[line], names, blur)
    return IntervalProcess(chain, {(i, x): found[i, x] for i, _, x, _ in chain.edges()})
