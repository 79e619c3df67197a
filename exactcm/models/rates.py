"""Models from rate matrices Q, over a time step dt: I + Q dt, or exp(Q dt)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any

from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import formula_of
from exactcm.algebra.fields import QQ, Field, Scalar, field_of
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import Reading, field_for, read, read_together
from exactcm.algebra.rounded import Rough, magnitude
from exactcm.errors import InvalidModel
from exactcm.models import building, exponentials
from exactcm.models.entries import Entries, located, shown
from exactcm.models.labels import Labels
from exactcm.models.matrices import grid
from exactcm.models.model import Model
from exactcm.models.near_lumping import RoughRow, summed
from exactcm.models.recipes import Recipe
from exactcm.models.rounding import blur_in, settled, slack_of, with_coincidences, with_errors

#: Towards the limit on hidden states, a state of an exponential counts this many times.
_EXPONENTIAL_COST = 20
_EXPONENTIAL_NOTE = (
    "exp(Q dt) was replaced by a polynomial in Q with rational coefficients. Each entry is "
    "within a relative 1e-15, and states that are exactly alike stay so."
)


def _symbols(emits: Any, states: Labels) -> tuple[Labels, Callable[[int, int], int]]:
    """The symbol of each move: that of the state entered, unless the move has its own."""
    moves: dict[Any, Any] = {}
    if isinstance(emits, Mapping):
        pairs = (key for key in emits if isinstance(key, tuple) and str(key) not in states.position)
        moves = {key: emits[key] for key in pairs}
        emits = {key: x for key, x in emits.items() if key not in moves}
    own, entering = building.emitted(emits, states)
    alphabet = Labels.of([*own, *moves.values()]).ordered()
    table = {}
    for key, symbol in moves.items():
        if len(key) != 2 or str(key[0]) == str(key[1]):
            raise InvalidModel(
                f"a key of emits is a state, or a pair of different states, not {quoted(key)}"
            )
        source, target = (states.find(state, "state") for state in key)
        table[source, target] = alphabet.position[str(symbol)]
    return alphabet, lambda i, j: table.get((i, j), alphabet.position[str(own[entering[j]])])


def _resting(
    field: Field, rows: list[RoughRow], emits: Any, states: Labels, alphabet: Labels
) -> list[int]:
    """The symbol that each state emits while it stays: by default, the one with its negative rate."""
    if emits is not None:
        own, symbols = building.emitted(emits, states)
        return [alphabet.find(own[x], "symbol") for x in symbols]
    result = []
    for i, row in enumerate(rows):
        diagonal = [x for (j, x), r in row.items() if j == i and (field.number(r.value) or 0) <= 0]
        if len(diagonal) != 1:
            raise InvalidModel(
                f"cannot tell which symbol state {quoted(states[i])} emits while it stays; pass emits"
            )
        result += diagonal
    return result


def from_rates(
    rates: Any, emits: Any, step: Any, method: str, states: Any, convention: str
) -> tuple[Model, Recipe | None]:
    """From one rate matrix, or from one for each symbol."""
    if method not in ("euler", "exp"):
        raise InvalidModel(f"method must be 'euler', for I + Q dt, or 'exp', not {method!r}")
    transposed, resting = building.is_transposed(convention), None
    if isinstance(rates, Mapping) and not hasattr(rates, "shape"):
        states, alphabet, entries = building.by_symbol(rates, states, "the rate matrix")
        cells = entries(transposed)
    else:
        matrix = grid(rates, "the rate matrix")
        states = building.states_of([matrix], states)
        alphabet, symbol = _symbols(emits, states)
        placed = building.flipped(matrix.placed(states, states), transposed)
        cells = ((i, (j, symbol(i, j)), r) for i, j, r in placed)
        resting = [symbol(i, i) for i in range(len(states))]
    table = Entries(
        cells, lambda i, to: f"the rate from {quoted(states[i])} to {quoted(states[to[0]])}"
    )
    with located("dt"):
        field = field_for([*table.readings, reading := read(step)])
        if (constant := field.number(dt := reading.value(field))) is not None and constant <= 0:
            raise InvalidModel(f"the time step must be positive, not {shown(field, dt)}")
    rows = table.rows(field, len(states), signed=lambda i, key: key[0] == i)
    resting = resting or _resting(field, rows, emits, states, alphabet)
    rows = [_balanced(field, states[i], row, (i, resting[i])) for i, row in enumerate(rows)]
    if method == "exp":
        rows, notes = _mended(field, states, rows, resting)
        return _exponential(field, states, alphabet, _scaled(rows, dt), resting, notes)
    moves, notes = euler_rows(field, states, rows, resting, dt)
    for state, row in zip(states, moves, strict=True):
        if any((field.number(p.value) or 0) < 0 for p in row.values()):
            raise InvalidModel(
                f"I + Q dt has a negative entry in the row of state {quoted(state)}: "
                "dt is too long for its rates. Take a shorter step, or method='exp'"
            )
    return settled(field, states, alphabet, moves, notes), None


def euler_rows(
    field: Field, states: Labels, rates: list[RoughRow], resting: list[int], step: Scalar
) -> tuple[list[RoughRow], list[str]]:
    """The rows of I + Q dt, and a sentence on each kind of coincidence among the rates that was made exact."""
    rates, notes = _mended(field, states, rates, resting)
    # The error of dt is common to all rates, so it brings no states together.
    moves = _plus_identity(field.one, _scaled(rates, step), resting)
    # As they are now, the rates hold nothing more to report.
    return [
        {key: Rough(p.value, p.error, blur=p.blur) for key, p in row.items()} for row in moves
    ], notes


def _balanced(field: Field, state: Any, row: RoughRow, diagonal: Any) -> RoughRow:
    """Rates must sum to 0. The diagonal entry takes up what the rounding of floats has left."""
    total = sum(row.values(), Rough(field.zero))
    if not total:
        return row
    miss, scale = field.constant(total.value), magnitude(row.get(diagonal, total).value)
    if miss and diagonal in row and abs(miss) < max(total.error, total.leeway * scale):
        return row | {diagonal: row[diagonal].moved(-total.value, total.error)}
    raise InvalidModel(
        f"the rates in the row of state {quoted(state)} sum to {shown(field, total.value)}, "
        "not to 0; if it is the columns that do, pass convention='column'"
    )


def _plus_identity(factor: Any, rows: list[RoughRow], resting: list[int]) -> list[RoughRow]:
    sums = (summed([*row.items(), ((i, resting[i]), Rough(factor))]) for i, row in enumerate(rows))
    return [{key: entry for key, entry in row.items() if entry} for row in sums]


def _is_rounded(rows: list[RoughRow]) -> bool:
    return any(rate.error for row in rows for rate in row.values())


def _scaled(rows: list[RoughRow], factor: Scalar) -> list[RoughRow]:
    return [{key: rate * Rough(factor) for key, rate in row.items()} for row in rows]


def _short_step(
    field: Field, rows: list[RoughRow], resting: list[int]
) -> tuple[Scalar, list[RoughRow]]:
    """A step h, and the rows of I + Q h. The step is so short that this matrix is invertible."""
    _, exponent = math.frexp(max(magnitude(rate.value) for row in rows for rate in row.values()))
    step = field(mpq(2) ** -(exponent + 2))
    return step, _plus_identity(field.one, _scaled(rows, step), resting)


def _mended(
    field: Field, states: Labels, rows: list[RoughRow], resting: list[int]
) -> tuple[list[RoughRow], list[str]]:
    """The rates, with coincidences that hold to within rounding made exact, for every dt at once.

    A subspace that I + Q h keeps is kept by every polynomial in Q.
    """
    if not _is_rounded(rows):
        return rows, []
    numbers = (field.constant(rate.value) for row in rows for rate in row.values())
    if field is not QQ and not any(x is None for x in numbers):
        # Only dt is a formula, and linear relations are sought among plain numbers.
        mended, notes = _mended(QQ, states, _mapped(rows, field.constant), resting)
        return _mapped(mended, field), notes
    step, moves = _short_step(field, rows, resting)
    moves, notes = with_coincidences(states, moves)
    return _scaled(_plus_identity(-field.one, moves, resting), 1 / step), notes


def _mapped(rows: list[RoughRow], change: Callable[[Scalar], Scalar]) -> list[RoughRow]:
    return [
        {key: Rough(change(x.value), x.error, change(x.given)) for key, x in row.items()}
        for row in rows
    ]


def _exponential(
    field: Field,
    states: Labels,
    alphabet: Labels,
    rows: list[RoughRow],
    resting: list[int],
    notes: list[str],
) -> tuple[Model, Recipe | None]:
    """The model of exp(Q dt), from the rows of Q dt."""
    if any(x != resting[j] for row in rows for j, x in row):
        raise InvalidModel(
            "method='exp' needs the symbol to depend on the state alone: a step may hide "
            "several moves"
        )
    budget.require("hidden_states", len(rows) * _EXPONENTIAL_COST, "an exact model of exp(Q dt)")
    generator = [
        [row.get(key, Rough(field.zero)).value for key in enumerate(resting)] for row in rows
    ]
    is_rounded = _is_rounded(rows)
    if not is_rounded and (formulas := exponentials.exact(field, generator, field is QQ)):
        inputs = [Reading(formula_of(field, x), field.symbols) for row in generator for x in row]
        recipe = Recipe(partial(_again, states, alphabet, resting), inputs, outlives_domain=True)
        model = _from_formulas(field, states, alphabet, resting, formulas)
        return replace(model, blur=blur_in(field, rows)), recipe
    if field is not QQ:
        raise InvalidModel(
            "with symbols or irrational rates, method='exp' needs at most "
            f"{exponentials.MOST_EIGENVALUES} different eigenvalues besides 0, which need no more "
            "than square roots; give decimals, or use method='euler'"
        )
    table = exponentials.rounded(generator)
    moves = [{(j, resting[j]): Rough(p) for j, p in enumerate(row) if p} for row in table]
    model = settled(field, states, alphabet, moves, [_EXPONENTIAL_NOTE, *notes])
    if not is_rounded:
        return model, None
    _, moves = _short_step(field, rows, resting)
    short_step = with_errors(field, states, alphabet, moves, [], slack_of(field, moves))
    return replace(model, short_step=short_step), None


def _from_formulas(
    field: Field, states: Labels, alphabet: Labels, resting: list[int], formulas: list[list[Any]]
) -> Model:
    edges = [
        (states[i], states[j], alphabet[resting[j]], p)
        for i, row in enumerate(formulas)
        for j, p in enumerate(row)
    ]
    return building.from_edges(edges, False, states, alphabet, field_of(field.symbols))


def _again(
    states: Labels, alphabet: Labels, resting: list[int], entries: list[Reading]
) -> tuple[Model, tuple[()]]:
    """exp(Q dt) anew from the entries of Q dt, for values at which eigenvalues meet or turn complex."""
    size, (field, values) = len(states), read_together(entries)
    generator = [values[k : k + size] for k in range(0, len(values), size)]
    for i, j in permutations(range(size), 2):
        if (field.number(generator[i][j]) or 0) < 0:
            raise InvalidModel(
                f"the rate from {quoted(states[i])} to {quoted(states[j])}, times dt, would be negative"
            )
    formulas = exponentials.exact(field, generator, may_round=False)
    assert formulas, "values for parameters bring no further eigenvalues"
    return _from_formulas(field, states, alphabet, resting, formulas), ()
