"""Reconstruction from exact word probabilities."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import sympy

from exactcm import budget
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.parsing import quoted, wrong_type
from exactcm.algebra.reading import Reading, field_for, read
from exactcm.api.base import Result, WordText, whole_number
from exactcm.api.processes.machines import EpsilonMachine
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.caching import cached
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.inference import hankel
from exactcm.models.labels import Labels
from exactcm.models.words import Word, read_word, word_text
from exactcm.render.document import Block, Paragraph

_LONGEST_DEFAULT = 16
_MOST_DEFAULT_CALLS = 3_000


class Representation(Result):
    """The smallest matrices with P(x...y) = e0 M(x) ... M(y) 1, for all words up to a length."""

    verified_length: int
    _found: hankel.Basis
    _table: hankel.WordTable

    @property
    def dimension(self) -> int:
        """The size of the matrices, which is the rank of the process."""
        return self._found.model.size

    @property
    def alphabet(self) -> tuple[Any, ...]:
        """The symbols, in order."""
        return tuple(self._found.model.alphabet)

    @property
    def basis(self) -> tuple[WordText, ...]:
        """Coordinate i is the future after history i. The first history is empty."""
        return tuple(WordText.of(past, self._found.model.alphabet) for past in self._found.pasts)

    def matrix(self, symbol: Any) -> sympy.Matrix:
        """M(symbol). Its entries may be negative."""
        return hmm_of(self._found.model).matrix(symbol)

    def probability(self, word: Any) -> sympy.Expr:
        """The probability that the matrices give a word."""
        model = self._found.model
        row = model.after({0: model.field.one}, read_word(word, model.alphabet))
        return to_sympy(model.field, model.mass(row))

    @cached
    def model(self) -> HMM:
        """A hidden Markov model of the process. Raises Undecided if none is found."""
        return hmm_of(hankel.realise(self._found, self._table, self.verified_length))

    def epsilon_machine(self) -> EpsilonMachine:
        """The ε-machine of `model`."""
        return self.model.epsilon_machine()

    def _describe(self, brief: bool) -> list[Block]:
        # Processes of dimensions d and e are equal if they agree on words shorter than d + e.
        rivals = self.verified_length + 1 - self.dimension
        proviso = f" It is right for all words if the true dimension is at most {rivals}."
        verified = f"verified on every word up to length {self.verified_length}."
        verified += proviso * (rivals >= self.dimension)
        return [Paragraph(f"Representation of dimension {self.dimension}, {verified}")]


def _reading(value: Any, word: Word, alphabet: Labels) -> Reading:
    try:
        return read(value)
    except InvalidInput as error:
        name = quoted(word_text(word, alphabet))
        raise InvalidModel(f"the probability of the word {name}: {error}") from None


def _asked(
    function: Callable[..., Any], alphabet: Labels, length: int | None
) -> dict[Word, Reading]:
    """Extensions of an impossible word are not asked for."""
    clock = budget.Clock("asking for word probabilities")
    readings: dict[Word, Reading] = {}
    level: list[Word] = [()]
    for size in range(1, (length or _LONGEST_DEFAULT) + 1):
        calls = len(readings) + len(level) * len(alphabet)
        if length is None and size > 3 and calls > _MOST_DEFAULT_CALLS:
            break
        budget.require(
            "states",
            max(calls, (length or size) ** 2),
            f"listing the words of length {length or size:,}",
        )
        words, level = [(*word, x) for word in level for x in range(len(alphabet))], []
        for word in words:
            clock.check(size, length)
            value = function(tuple(alphabet[x] for x in word))
            readings[word] = _reading(value, word, alphabet)
            level += [word] * bool(readings[word].value(field_for([readings[word]])))
    return readings


def _symbols_of(words: Iterable[Any]) -> list[list[Any]]:
    words = list(words)
    spaced = any(isinstance(word, str) and len(word.split()) > 1 for word in words)

    def split(word: Any) -> list[Any]:
        if isinstance(word, WordText):
            return list(word.symbols)
        if isinstance(word, str) and spaced:
            return list(word.split())
        return list(word) if isinstance(word, Iterable) else [word]

    return list(map(split, words))


def from_word_probabilities(
    probabilities: Any, alphabet: Any = None, length: int | None = None
) -> Representation:
    """The minimal representation, and so the ε-machine, of a process given by exact probabilities.

    `probabilities` is a function of a tuple of symbols, or a mapping from words. In a mapping, the
    longest words are enough, and one that is left out has probability zero.

    >>> table = {"010": "1/6", "011": "1/6", "101": "1/3", "110": "1/6", "111": "1/6"}
    >>> found = cm.from_word_probabilities(table)
    >>> found.dimension, found.probability("1111")
    (2, 1/12)
    """
    if length is not None:
        length = whole_number(length, "the length", 1)
    if alphabet is not None and not isinstance(alphabet, Iterable):
        raise InvalidInput(f"the alphabet must list the symbols, not be {quoted(alphabet)}")
    labels = Labels.of(() if alphabet is None else alphabet).ordered()
    if isinstance(probabilities, Mapping):
        words = _symbols_of(probabilities)
        labels = labels or Labels.of(x for word in words for x in word).ordered()
        readings = {}
        for symbols, value in zip(words, probabilities.values(), strict=True):
            if (word := read_word(symbols, labels)) in readings:
                raise InvalidInput(f"the word {quoted(word_text(word, labels))} is given twice")
            readings[word] = _reading(value, word, labels)
    elif not callable(probabilities):
        raise wrong_type(probabilities, "a function or a mapping from words")
    elif not labels:
        raise InvalidInput("a function needs the alphabet: pass alphabet=[...]")
    else:
        readings = _asked(probabilities, labels, length)
    longest = max(map(len, readings), default=0)
    if not longest or longest < (length or 0):
        raise InvalidInput(f"there is no probability for any word of length {length or 1}")
    field = field_for(readings.values())
    values = {word: reading.value(field) for word, reading in readings.items()}
    table, length = hankel.completed(field, labels, values, longest), length or longest
    found = hankel.represent(field, labels, table, length)
    return Representation(verified_length=length, _found=found, _table=table)
