"""Checking what users pass, and making a model of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from exactcm import budget
from exactcm.algebra.fields import QQ, Field
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import field_for
from exactcm.errors import InvalidModel
from exactcm.models.entries import (
    NORMALIZE,
    Entries,
    Entry,
    Naming,
    located,
)
from exactcm.models.labels import Labels
from exactcm.models.matrices import (
    Grid,
    distinct_labels,
    edge_columns,
    edge_list,
    grid,
    is_absent,
    labels_of,
    layers,
    letters_or_items,
    places,
)
from exactcm.models.model import Model
from exactcm.models.rounding import settled

T = TypeVar("T")

#: A model's states and alphabet, and its entries with the matrices transposed or not.
Matrices = tuple[Labels, Labels, Callable[[bool], Iterable[Entry]]]


def _edge_text(source: Any, target: Any, symbol: Any) -> str:
    return f"the probability of {quoted(source)} -> {quoted(target)} on {quoted(symbol)}"


def edge_name(states: Sequence[Any], alphabet: Sequence[Any], i: int, j: int, x: int) -> str:
    return _edge_text(states[i], states[j], alphabet[x])


def edge_names(states: Labels, alphabet: Labels, targets: Labels | None = None) -> Naming:
    """Describes a place in rows that are keyed by (target, symbol)."""
    return lambda i, key: _edge_text(states[i], (targets or states)[key[0]], alphabet[key[1]])


def _from_entries(
    states: Labels, alphabet: Labels, entries: Iterable[Entry], normalize: bool, known: Field = QQ
) -> Model:
    table = Entries(entries, edge_names(states, alphabet))
    field = field_for(table.readings, known)
    return settled(field, states, alphabet, table.checked(field, states, normalize), [])


def edge_entries(listing: Iterable[Any], states: Labels, alphabet: Labels) -> Iterator[Entry]:
    state, symbol = states.position, alphabet.position
    return ((state[str(a)], (state[str(b)], symbol[str(x)]), p) for a, b, x, p in listing)


def from_edges(
    edges: Any, normalize: bool, states: Any = (), symbols: Any = (), known: Field = QQ
) -> Model:
    """Any `states` and `symbols` that are given come first, in their order. The field holds `known`."""
    sources, targets, emits, _ = zip(*(listing := edge_list(edges)), strict=True)
    states = Labels.of([*states, *sources, *targets])
    alphabet = Labels.of([*symbols, *Labels.of(emits).ordered()])
    return _from_entries(
        states, alphabet, edge_entries(listing, states, alphabet), normalize, known
    )


def states_of(grids: Sequence[Grid], given: Any) -> Labels:
    """The names that were given, or else the labels of the matrices, or else 0, 1, ..."""
    own = next(filter(None, (matrix.states for matrix in grids)), None)
    return distinct_labels(own if given is None else given, grids[0].height, "states")


def flipped(entries: Iterable[Entry], transposed: bool) -> Iterable[Entry]:
    return ((j, i, value) for i, j, value in entries) if transposed else entries


def by_symbol(matrices: Mapping[Any, Any], states: Any, what: str) -> Matrices:
    """Read one square matrix for each symbol."""
    if not matrices:
        raise InvalidModel("the model has no states: there are no matrices")
    alphabet = distinct_labels(list(matrices), len(matrices), "symbols")
    given = budget.timed(matrices.items(), "reading the matrices")
    grids = [grid(matrix, f"{what} of {quoted(symbol)}") for symbol, matrix in given]
    labels = states_of(grids, states)
    cells = [matrix.placed(labels, labels) for matrix in grids]

    def entries(flip: bool) -> Iterator[Entry]:
        return ((i, (j, x), p) for x, some in enumerate(cells) for i, j, p in flipped(some, flip))

    return labels, alphabet, entries


def is_transposed(convention: str) -> bool:
    if convention not in ("row", "column"):
        raise InvalidModel(f"convention must be 'row' or 'column', not {convention!r}")
    return convention == "column"


def in_convention(build: Callable[[bool], T], convention: str) -> T:
    """`build(transposed)`. If that fails and the other convention would not, say so."""
    transposed = is_transposed(convention)
    try:
        return build(transposed)
    except InvalidModel as error:
        try:
            build(not transposed)
        except InvalidModel:
            raise error from None
        other = "row" if transposed else "column"
        hint = f"; the {other}s sum to one, so convention='{other}' may be meant"
        raise InvalidModel(str(error).removesuffix(NORMALIZE) + hint) from None


def _from_fitted(fitted: Any, states: Any, normalize: bool) -> Model:
    """A model of hmmlearn."""
    if not hasattr(fitted, "emissionprob_") or getattr(fitted, "n_trials", None) not in (None, 1):
        raise InvalidModel(
            f"a {type(fitted).__name__} does not emit one symbol at each step, as a CategoricalHMM "
            "does; its transmat_ alone is a Markov chain"
        )
    return from_emissions(fitted.transmat_, fitted.emissionprob_, states, None, normalize)


def from_matrices(matrices: Any, states: Any, convention: str, normalize: bool) -> Model:
    """From the matrices of the symbols, one matrix, a table of edges or a fitted model."""
    if hasattr(matrices, "transmat_"):
        return _from_fitted(matrices, states, normalize)
    if hasattr(matrices, "fit"):
        raise InvalidModel(f"this {type(matrices).__name__} has no transmat_; fit it first")
    if hasattr(matrices, "columns") and len(edge_columns(matrices.columns)) > 2:
        given = () if states is None else letters_or_items(states, "states")
        return from_edges(matrices, normalize, given)
    if isinstance(parts := layers(matrices), Grid):
        return from_partition(parts, None, states, convention, normalize)
    labels, alphabet, entries = by_symbol(parts, states, "the matrix")
    return in_convention(
        lambda t: _from_entries(labels, alphabet, entries(t), normalize), convention
    )


def emitted(emits: Any, states: Labels) -> tuple[Labels, list[int]]:
    """The alphabet, and the symbol of each state. By default a state emits its own name."""
    if isinstance(emits, Mapping):
        by_text = {str(state): symbol for state, symbol in emits.items()}
        if missing := [state for state in states if str(state) not in by_text]:
            raise InvalidModel(f"emits gives no symbol for state {quoted(missing[0])}")
        emits = [by_text[str(state)] for state in states]
    listing = states if emits is None else letters_or_items(emits, "emits")
    if len(listing) != len(states):
        raise InvalidModel(f"emits has {len(listing)} symbols, but there are {len(states)} states")
    if any(map(is_absent, listing)):
        raise InvalidModel("emits has a missing value in place of a symbol")
    alphabet = Labels.of(listing).ordered()
    order = places(labels_of(emits), states, "the symbols of emits", "states")
    pairs = sorted(zip(order, map(str, listing), strict=True))
    return alphabet, [alphabet.position[symbol] for _, symbol in pairs]


def from_partition(chain: Any, emits: Any, states: Any, convention: str, normalize: bool) -> Model:
    """The model of a Markov chain in which each state emits one symbol when it is entered."""
    matrix = grid(chain, "the transition matrix")
    labels = states_of([matrix], states)
    alphabet, symbols = emitted(emits, labels)
    cells = matrix.placed(labels, labels)

    def build(transposed: bool) -> Model:
        entries = ((i, (j, symbols[j]), p) for i, j, p in flipped(cells, transposed))
        return _from_entries(labels, alphabet, entries, normalize)

    return in_convention(build, convention)


def from_emissions(chain: Any, emissions: Any, states: Any, symbols: Any, normalize: bool) -> Model:
    """The model of a Markov chain in which the state that is entered emits a random symbol."""
    moves, outputs = grid(chain, "the transition matrix"), grid(emissions, "the emission matrix")
    labels = states_of([moves], states)
    alphabet = distinct_labels(
        outputs.columns if symbols is None else symbols, outputs.width, "symbols"
    )
    cells = moves.placed(labels, labels), outputs.placed(labels, alphabet, "symbols")
    tables = [Entries(entries, "row {}, column {}".format) for entries in cells]
    field = field_for(tables[0].readings + tables[1].readings)
    with located("the transition matrix"):
        transitions = tables[0].checked(field, labels, normalize)
    with located("the emission matrix"):
        emitting = tables[1].checked(field, labels, normalize)
    budget.require("length", sum(len(emitting[j]) for row in transitions for j in row), "the edges")
    rows = [
        {(j, x): row[j] * b for j in row for x, b in emitting[j].items()} for row in transitions
    ]
    return settled(field, labels, alphabet, rows, [])
