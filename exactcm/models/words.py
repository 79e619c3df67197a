"""Words, and patterns u x^n v, to and from text."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import groupby, islice
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidInput
from exactcm.models.labels import Labels

#: Positions in the alphabet.
Word = tuple[int, ...]

_MARK = re.compile(r"([()]|\^\s*(?:n|[0-9]+|\{\s*(?:n|[0-9]+)\s*\}|))")
#: Between two symbols that are tuples, and so hold spaces.
_AFTER_BRACKET = re.compile(r"(?<=\)) ?(?=\()")


class Pattern(NamedTuple):
    """The words prefix block^n suffix."""

    prefix: Word
    block: Word
    suffix: Word = ()

    def word(self, n: int) -> Word:
        return self.prefix + self.block * n + self.suffix

    def reversed(self) -> Pattern:
        return Pattern(self.suffix[::-1], self.block[::-1], self.prefix[::-1])


def _symbols(text: str, alphabet: Labels) -> list[int]:
    run_together = all(len(symbol) == 1 for symbol in alphabet.position)
    tokens = "".join(text.split()) if run_together else text.split()
    if "(" in text and any(
        symbol.startswith("(") and " " in symbol for symbol in alphabet.position
    ):
        tokens = _AFTER_BRACKET.split(" ".join(tokens))
    return [alphabet.find(token, "symbol") for token in tokens]


def _parse(text: str, alphabet: Labels) -> list[Word]:
    """One word, or prefix, block and suffix."""

    def fail(reason: str) -> InvalidInput:
        return InvalidInput(f"cannot read {quoted(text)}: {reason}")

    parts: list[Word] = []
    word: list[int] = []
    opened: list[int] = []
    last: int | None = None  # where the symbol or bracket that a power would repeat begins
    clock = budget.Clock("reading a word")
    for index, piece in enumerate(_MARK.split(text)):
        clock.check()
        if index % 2 == 0:
            if symbols := _symbols(piece, alphabet):
                word += symbols
                last = len(word) - 1
        elif piece == "(":
            opened.append(len(word))
            last = None
        elif piece == ")":
            if not opened:
                raise fail("')' has no opening bracket")
            last = opened.pop()
        else:
            exponent = piece[1:].strip().strip("{}").strip()
            if last is None or last == len(word) or not exponent:
                raise fail("'^' must follow a symbol or a bracket, and precede n or a number")
            if exponent != "n":
                count = int(exponent.lstrip("0")[:100] or 0)
                budget.require("length", len(word) + (len(word) - last) * count, "a word")
                word[last:] *= count
            elif parts or opened:
                raise fail("only one symbol or block may repeat n times")
            else:
                parts, word = [tuple(word[:last]), tuple(word[last:])], []
            last = None
    if opened:
        raise fail("'(' is not closed")
    return [*parts, tuple(word)]


def read_word(word: Any, alphabet: Labels) -> Word:
    """A string, in which powers such as 1^5 may occur, a list of symbols, or one symbol."""
    if not isinstance(word, str):
        symbols = word if isinstance(word, Iterable) else [word]
        return tuple(alphabet.find(symbol, "symbol") for symbol in budget.finite(symbols, "a word"))
    if word in alphabet.position:
        return (alphabet.position[word],)
    if any(_MARK.search(symbol) for symbol in alphabet.position):
        return tuple(_symbols(word, alphabet))
    first, *rest = _parse(word, alphabet)
    if rest:
        raise InvalidInput(f"{quoted(word)} is a pattern, not a word; pass it to sequence()")
    return first


def read_pattern(pattern: Any, alphabet: Labels) -> Pattern:
    """A string such as "0 1^n", or three words: prefix, block and suffix."""
    if isinstance(pattern, str):
        parts = _parse(pattern, alphabet)
    else:
        given = islice(pattern, 4) if isinstance(pattern, Iterable) else ()
        parts = [read_word(part, alphabet) for part in given]
    if len(parts) != 3 or not parts[1]:
        raise InvalidInput(
            f"the pattern {quoted(pattern)} needs one symbol or bracket that repeats, as in '0 1^n'"
        )
    return Pattern(*parts)


def pieces(word: Word, alphabet: Labels) -> list[tuple[str, str]]:
    """A word as pairs of a symbol's text and its exponent. Long runs are written as powers."""
    result = []
    for symbol, run in groupby(word):
        count, text = len(list(run)), str(alphabet[symbol])
        result += [(text, str(count))] if count > 3 else [(text, "")] * count
    return result


def pattern_pieces(
    pattern: Pattern, alphabet: Labels, exponent: str = "n"
) -> list[tuple[str, str]]:
    block = " ".join(str(alphabet[symbol]) for symbol in pattern.block)
    repeated = (block if len(pattern.block) == 1 else f"({block})", exponent)
    return [*pieces(pattern.prefix, alphabet), repeated, *pieces(pattern.suffix, alphabet)]


def joined(parts: list[tuple[str, str]]) -> str:
    powers = (f"^{e}" if e.isalnum() else f"^({e})" if e else "" for _, e in parts)
    return " ".join(text + power for (text, _), power in zip(parts, powers, strict=True))


def word_text(word: Word, alphabet: Labels) -> str:
    return joined(pieces(word, alphabet))


def pattern_text(pattern: Pattern, alphabet: Labels, exponent: str = "n") -> str:
    return joined(pattern_pieces(pattern, alphabet, exponent))


def shortest_ending(history: Word, synchronises: Callable[[Word], object]) -> Word:
    """The fewest last symbols that synchronise, at least one, or else the whole history.

    A longer ending of a synchronising word synchronises too, so bisection finds the shortest.
    """
    lengths = range(1, len(history))
    return history[
        -1 - bisect_left(lengths, True, key=lambda k: bool(synchronises(history[-k:]))) :
    ]
