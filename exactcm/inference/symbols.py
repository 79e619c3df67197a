"""From what users pass as data to chunks of positions in an alphabet."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import lru_cache
from itertools import chain, islice
from os import PathLike
from typing import Any

import numpy as np

from exactcm.algebra.arrays import as_array, axis_labels, is_array
from exactcm.algebra.parsing import quoted, wrong_type
from exactcm.errors import InvalidInput
from exactcm.inference.counting import CHUNK, Positions, Tally
from exactcm.models.labels import Labels, listed, paired

_MOST_SYMBOLS = 1024
_MOST_LEVELS = 16
#: So many first items tell symbols from sequences, and a tuple that is a symbol has at most so many parts.
_GLANCE, _LONGEST_SYMBOL = 32, 16
#: What a spreadsheet shows in place of a value that it cannot compute.
ERROR = re.compile(r"#[¡¿]?[A-Z][A-Z/0_]+[!?]|#N/?[ADV]|#GETTING_DATA|#{3,}|Err:\d{3}")
_MISSING = re.compile(
    r"(?i:|n/?a|n\.a\.|#n/a( n/a)?|<(na|null|missing|undefined)>|-?nan|nat|null|missing|[-+]?inf)"
    rf"|None|--|\\N|-?1\.#(IND|QNAN|INF)0*|{ERROR.pattern}"
)


class KeptText(str):
    """A symbol such as NA, of which the user has said that it is no missing value."""


@lru_cache(maxsize=4096)
def is_missing(text: str) -> bool:
    """Whether pandas, R or a spreadsheet writes this where it has no value."""
    return bool(_MISSING.fullmatch(text))


def number(label: Any) -> float | None:
    """The value of a symbol that is written as a number."""
    try:
        return float(str(label))
    except ValueError:
        return None


def require_discrete(labels: Labels, total: int) -> None:
    """Refuse data with many fractional values, which are measurements and not symbols."""
    values = ((label, number(label)) for label in labels)
    fractional = [x for x, v in values if v is not None and math.isfinite(v) and v % 1]
    if len(fractional) > min(_MOST_LEVELS, max(total // 2, 2)):
        raise InvalidInput(
            f"the data look like continuous values ({listed(fractional, 3)}); reconstruction "
            "needs discrete symbols, so put the values into a few bins first"
        )


def require_symbols(labels: Labels) -> None:
    """Refuse an alphabet that is too large, or continuous, however long the data turn out to be."""
    require_discrete(labels, 2 * _MOST_LEVELS)
    if len(labels) > _MOST_SYMBOLS:
        raise InvalidInput(
            f"the data have more than {_MOST_SYMBOLS:,} distinct symbols ({listed(labels, 3)}), "
            "the most that reconstruction takes; if they are measurements, put them into a few bins"
        )


def _is_sequence(item: Any) -> bool:
    return isinstance(item, list | tuple | range) or is_array(item)


def _holds_tuple_symbols(items: Iterable[Any]) -> bool:
    """Whether these objects are symbols of which some are tuples, as `sample` gives for a product."""
    inner = list(filter(_is_sequence, items))
    return bool(inner) and all(isinstance(x, tuple) and len(x) <= _LONGEST_SYMBOL for x in inner)


def _sequences(data: Any, known: Labels) -> Iterable[Any]:
    if isinstance(data, PathLike):
        raise InvalidInput("expected symbols, not a path; read the file with cm.read_symbols")
    if isinstance(data, Mapping | Set) or not isinstance(data, Iterable):
        raise wrong_type(data, "a sequence of symbols")
    if isinstance(data, str | bytes):
        return [data]
    if is_array(data):
        titles = axis_labels(data)[-1] if hasattr(data, "columns") else None
        if titles and len(titles) > 1 and not all(re.fullmatch(r"V?\d+", str(x)) for x in titles):
            raise InvalidInput(
                f"the table has the columns {listed(titles)}; pass the one that holds the symbols "
                "or, if each row is a sequence, to_numpy()"
            )
        if (data := as_array(data)).ndim == 2 and data.shape[1] == 1:
            return [data]
        if data.ndim > 2 and data.shape[2:] != (1,):
            raise InvalidInput(f"expected one sequence, or one in each row, not shape {data.shape}")
        if data.ndim > 1 or data.dtype != object:
            return data if data.ndim > 1 else [data]
        if _holds_tuple_symbols(data[:_GLANCE]):
            return [data]
    first = list(islice(items := iter(data), 1))
    # Only tuples need a longer look, and an iterator may fill one array again and again.
    if first and isinstance(first[0], tuple):
        first += islice(items, _GLANCE - 1)
    everything = chain(first, items)
    if _holds_tuple_symbols(first) and any(
        isinstance(x, tuple) and known.place(x) is not None for x in first
    ):
        return [everything]
    if first and all(isinstance(item, tuple) and len(item) == 2 for item in first):
        raise InvalidInput(
            f"the data are pairs such as {quoted(first[0])}, which may be symbols or sequences; "
            "put the whole in a list if it is one sequence, or make each pair a list"
        )
    return everything if all(map(_is_sequence, first[:1])) else [everything]


def _chunks(sequence: Any) -> Iterator[Any]:
    if isinstance(sequence, bytes):
        sequence = np.frombuffer(sequence, dtype=np.uint8)
    if isinstance(sequence, str):
        words = re.split(r"\s*,\s*|\s+", sequence.strip().strip(",").strip())
        sequence = words[0] if len(words) == 1 else words
    if is_array(sequence) and (sequence := as_array(sequence)).shape[1:] == (1,):
        sequence = sequence[:, 0]
    if isinstance(sequence, str | np.ndarray):
        if isinstance(sequence, np.ndarray) and sequence.ndim != 1:
            raise InvalidInput(f"a sequence has one axis, not shape {sequence.shape}")
        yield from (sequence[i : i + CHUNK] for i in range(0, len(sequence), CHUNK))
    elif isinstance(sequence, Iterable):
        items = iter(sequence)
        yield from iter(lambda: list(islice(items, CHUNK)), [])
    else:
        raise InvalidInput(f"the data mix sequences with single symbols, such as {sequence!r}")


def factorised(chunk: Any) -> tuple[list[Any], Positions]:
    """The distinct values of a non-empty chunk, and the place of each item among them."""
    if isinstance(chunk, str):
        chunk = np.array([chunk]).view("U1")
    if not isinstance(chunk, np.ndarray) or chunk.dtype.kind not in "iubfU":
        try:
            places = {value: place for place, value in enumerate(dict.fromkeys(chunk))}
        except TypeError:
            raise InvalidInput("the data mix symbols with lists or other containers") from None
        return list(places), np.fromiter(map(places.__getitem__, chunk), np.int32, len(chunk))
    codes = chunk.view(np.uint32) if chunk.dtype == "U1" else chunk
    if codes.dtype.kind in "iu" and (top := int(codes.max())) - int(low := codes.min()) < 1 << 16:
        if top == int(low) + 1:
            # Binary data are the commonest, and both symbols are known to occur.
            values, ranks = [top - 1, top], (codes != low).view(np.uint8)
        else:
            offsets = np.subtract(codes, low, dtype=np.intp if top < 1 << 62 else None)
            offsets = offsets.astype(np.intp, copy=False)
            seen = np.bincount(offsets) > 0
            values = [int(low) + offset for offset in np.flatnonzero(seen).tolist()]
            ranks = offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
        return (values if codes is chunk else list(map(chr, values))), ranks
    distinct, ranks = np.unique(chunk, return_inverse=True)
    return distinct.tolist(), ranks


def _whole_if_possible(value: Any) -> Any:
    return int(value) if isinstance(value, float | np.floating) and value.is_integer() else value


def _symbol(value: Any) -> Any:
    if isinstance(value, tuple):
        for part in value:
            _symbol(part)
        return paired(value)
    if isinstance(value, KeptText):
        return str(value)
    if is_missing(str(value)):
        raise InvalidInput(
            f"the data have a missing value, {quoted(value)}; split the sequence at each gap"
        )
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value if isinstance(value, np.generic) else value.item()
    return _whole_if_possible(value)


def places_for_data(alphabet: Labels) -> dict[str, int]:
    """The position of each of a model's symbols, by its text in data, where 1.0 is read as 1."""
    read = (paired(x) if isinstance(x, tuple) else _whole_if_possible(x) for x in alphabet)
    return {str(x): i for i, x in enumerate(read)} | alphabet.position


def counted_into(tally: Tally, data: Any, continues: bool) -> Tally:
    """Count one sequence or several. The first may continue the open one."""
    empty = np.zeros(0, dtype=np.uint8)
    pieces: list[Positions] = [empty] if continues else [empty, empty]
    waiting = 0
    for index, sequence in enumerate(_sequences(data, tally.alphabet)):
        if index:
            pieces.append(empty)
        for chunk in _chunks(sequence):
            values, ranks = factorised(chunk)
            symbols = list(map(_symbol, values))
            if any(str(symbol) not in tally.alphabet.position for symbol in symbols):
                require_symbols(Labels.of([*tally.alphabet, *symbols]))
                tally = tally.knowing(Labels.of(symbols))
            places = [tally.alphabet.position[str(symbol)] for symbol in symbols]
            kind = np.min_scalar_type(len(tally.alphabet))
            same = places == list(range(len(places)))
            positions = ranks.astype(kind) if same else np.array(places, dtype=kind)[ranks]
            pieces[-1] = np.concatenate((pieces[-1], positions))
            # Short sequences are counted together, since each pass visits the whole table.
            waiting += len(positions)
            if waiting >= CHUNK:
                tally, pieces, waiting = tally.extended(pieces), [empty], 0
    return tally.extended(pieces)
