"""Arrays of symbols and states, to and from their positions."""

from __future__ import annotations

import math
import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from exactcm import budget
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import field_for
from exactcm.algebra.sparse import Vector
from exactcm.api.base import generator_from, require_numbers, whole_number
from exactcm.beliefs.filtering import Filter
from exactcm.errors import InvalidInput
from exactcm.machines.process import Process
from exactcm.models.entries import Entries, advising, located
from exactcm.models.labels import Labels, text_of
from exactcm.models.matrices import items
from exactcm.models.model import Model
from exactcm.models.sampling import Sampler
from exactcm.models.words import read_word

#: Older numpy allows 32 axes, and beliefs add one.
_MOST_AXES = 31


class SamplePath(NamedTuple):
    """Symbols of shape (..., L), and hidden states of shape (..., L + 1): symbol t leads from state t to t + 1."""

    symbols: np.ndarray
    states: np.ndarray


@budget.allocating()
def labelled(labels: Labels, positions: np.ndarray) -> np.ndarray:
    """The labels at these positions, in an array of their own type if they share one."""
    plain = {type(label) for label in labels} in ({int}, {str}, {float}, {bool})
    return (np.array(labels) if plain else np.fromiter(labels, dtype=object))[positions]


def shape_of(length: Any) -> list[int]:
    """From a length, or a shape whose last entry is the length."""
    given = (
        [length] if isinstance(length, Integral) or not isinstance(length, tuple | list) else length
    )
    return _allowed([whole_number(x, "the length") for x in given or [()]])


def _allowed(shape: list[int]) -> list[int]:
    """An axis of length zero does not excuse the others, which numpy still counts."""
    if len(shape) > _MOST_AXES:
        raise InvalidInput(f"a batch may have {_MOST_AXES} axes, not {len(shape)}")
    budget.require("length", math.prod(filter(None, shape)) // 100, "a sample or a batch so large")
    return shape


def warned(beliefs: np.ndarray, logs: Any) -> np.ndarray:
    """The beliefs, with one warning if some sequences are impossible."""
    if impossible := np.count_nonzero(np.isinf(logs)):
        message = (
            f"{impossible:,} of {logs.size:,} sequences are impossible, so some beliefs are NaN"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return beliefs


@budget.allocating()
def sampled(process: Process, length: Any, seed: Any) -> tuple[Sampler, np.ndarray]:
    """Paths through the recurrent states, for a length or a shape whose last entry is the length."""
    require_numbers(process.field)
    *batch, last = shape_of(length)
    sampler = process.memo(_sampler)
    return sampler, sampler.paths(math.prod(batch), last, generator_from(seed)).reshape(
        *batch, last + 1
    )


def _sampler(process: Process) -> Sampler:
    return Sampler(process.recurrent)


def _filter(process: Process) -> Filter:
    return Filter(process.model)


def _with_tuples_named(symbols: Any, alphabet: Labels, depth: int) -> Any:
    """Nested lists, with each tuple in them as the text of that symbol. numpy would make it an axis."""
    if not (depth and isinstance(symbols, list | tuple)):
        return symbols
    return [
        str(alphabet[alphabet.find(x, "symbol")])
        if isinstance(x, tuple)
        else _with_tuples_named(x, alphabet, depth - 1)
        for x in symbols
    ]


def positions_of(symbols: Any, alphabet: Labels) -> np.ndarray:
    """From a word, or an array of symbols whose last axis is time."""
    if isinstance(symbols, str):
        return np.array(read_word(symbols, alphabet), dtype=np.intp)
    if alphabet.has_tuples:
        symbols = _with_tuples_named(symbols, alphabet, _MOST_AXES)
    if np.ma.is_masked(symbols):
        raise InvalidInput("some symbols are masked; pass each stretch between gaps on its own")
    if isinstance(symbols, range):
        symbols = budget.finite(symbols, "a word")
    try:
        array = np.atleast_1d(np.asarray(symbols))
    except ValueError:
        raise InvalidInput("the sequences of a batch must have one length") from None
    _allowed(list(array.shape))
    may_be_positions = array.dtype.kind in "iu" and list(alphabet.position) == list(
        map(str, range(len(alphabet)))
    )
    if may_be_positions and array.size and array.min() >= 0 and array.max() < len(alphabet):
        return array
    distinct, back = np.unique(
        np.vectorize(text_of, otypes=[str])(array) if array.dtype == object else array,
        return_inverse=True,
    )

    def find(symbol: Any) -> int:
        # Arrays turn whole numbers into floats or truth values, whose text differs.
        is_whole = (
            isinstance(symbol, float | bool)
            and symbol % 1 == 0
            and str(symbol) not in alphabet.position
        )
        return alphabet.find(int(symbol) if is_whole else symbol, "symbol")

    return np.array(list(map(find, distinct.tolist())), dtype=np.intp)[back].reshape(array.shape)


def start_of(model: Model, start: Any) -> tuple[Model, Vector]:
    """The distribution that `start` stands for, with the model in a field that holds it."""
    if start is None:
        return model, model.stationary
    if (place := model.states.place(start)) is not None:
        return model, {place: model.field.one}
    if isinstance(start, str | Integral):
        model.states.find(start, "state")
    if hasattr(start, "items"):
        given = {model.states.find(state, "state"): p for state, p in start.items()}
    elif len(given := dict(enumerate(items(start, "start")))) != model.size:
        raise InvalidInput(
            f"start has {len(given)} probabilities, but there are {model.size} states"
        )
    table = Entries(
        ((0, i, p) for i, p in given.items()),
        lambda _, i: f"the probability of {quoted(model.states[i])}",
    )
    field = field_for(table.readings, model.field)
    with located("start"), advising(""):
        [row] = table.distributions(field, Labels(["start"]), False)
    return (model if field is model.field else model.embedded(field)), row


@budget.allocating()
def followed(process: Process, symbols: Any, start: Any, keep: bool) -> tuple[np.ndarray, Any]:
    """Beliefs of shape (..., L + 1, states) if they are to be kept, and log-likelihoods of shape (...)."""
    model, row = start_of(process.model, start)
    require_numbers(model.field)
    positions = positions_of(symbols, model.alphabet)
    *batch, length = positions.shape
    by_time = np.ascontiguousarray(positions.reshape(math.prod(batch), length).T, dtype=np.intp)
    beliefs, logs = process.memo(_filter).follow(by_time, row, keep)
    return np.moveaxis(beliefs, -1, 0).reshape(*batch, *beliefs.shape[:2]), logs.reshape(batch)[()]
