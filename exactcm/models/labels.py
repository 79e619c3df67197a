"""States and symbols keep the user's objects, and are matched by their text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from exactcm.algebra.parsing import MAX_NESTING, quoted
from exactcm.caching import cached
from exactcm.errors import InvalidInput

#: The text of an integer.
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def text_of(label: Any) -> str:
    """The text by which a label is matched."""
    try:
        return str(label)
    except ValueError:  # Python will not write a long integer
        raise InvalidInput(f"{quoted(label)} is too long for a state or a symbol") from None


class Labels(tuple[Any, ...]):
    """Labels with distinct texts."""

    @staticmethod
    def of(labels: Iterable[Any]) -> Labels:
        """The first label of each text, in order."""
        first: dict[str, Any] = {}
        for label in labels:
            first.setdefault(
                text_of(label), label.item() if isinstance(label, np.generic) else label
            )
        return Labels(first.values())

    @cached
    def position(self) -> dict[str, int]:
        return {str(label): index for index, label in enumerate(self)}

    def place(self, label: Any) -> int | None:
        """The position of a label, if it is one. A tuple also matches the pair of its parts."""
        if isinstance(label, tuple) and text_of(label) not in self.position:
            label = paired(label)
        return self.position.get(text_of(label))

    def find(self, label: Any, kind: str) -> int:
        """The position of a label, or an error that lists the labels of this kind."""
        if (place := self.place(label)) is None:
            raise InvalidInput(f"there is no {kind} {quoted(label)}; they are {listed(self)}")
        return place

    @property
    def has_tuples(self) -> bool:
        return any(text.startswith("(") and "," in text for text in self.position)

    def ordered(self) -> Labels:
        """Whole numbers by value, then other texts."""

        def key(label: Any) -> tuple[bool, int, str]:
            text = str(label)
            return not text.isdecimal(), len(text) * text.isdecimal(), text

        return Labels(sorted(self, key=key))


class _Pair(tuple[Any, ...]):
    """The user's own objects, under a text that their reprs would not give."""

    text: str

    def __repr__(self) -> str:
        return self.text


def _text_in_pair(label: Any) -> str:
    text = text_of(label)
    if "(" not in text:
        return text if WHOLE.fullmatch(text) else repr(text)
    return _bracketed(text)


@lru_cache(maxsize=1 << 10)
def _bracketed(text: str) -> str:
    depths = list(accumulate((x == "(") - (x == ")") for x in text))
    if max(depths, default=0) >= MAX_NESTING:
        raise InvalidInput(
            f"pairs of pairs may nest {MAX_NESTING} deep; give {quoted(text)} a plain name"
        )
    # Only one whole bracket can stand bare, or two different pairs could have one text.
    is_bracket = text.startswith("(") and depths[-1] == 0 and all(depths[:-1])
    return text if is_bracket else repr(text)


def paired(labels: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple whose text depends only on the texts of the labels, so that 0 and "0" still match in it."""
    plain = tuple(labels)
    text = f"({', '.join(map(_text_in_pair, plain))}{',' * (len(plain) == 1)})"
    if text == text_of(plain):
        return plain
    pair = _Pair(plain)
    pair.text = text
    return pair


def listed(labels: Iterable[Any], most: int = 8) -> str:
    """Labels for a message."""
    texts = [quoted(label) for label in labels]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
