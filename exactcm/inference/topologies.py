"""Topological ε-machines: all of one size, or one at random.

A topology says where each state goes on each symbol. It is a topological ε-machine if every state
can be reached from every other, and no two states allow the same futures. See Johnson, Crutchfield,
Ellison and McTague, "Enumerating Finitary Processes".
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from string import ascii_uppercase

import numpy as np
import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import QQ, Field, field_of
from exactcm.algebra.sparse import Vector
from exactcm.models.labels import Labels
from exactcm.models.model import Model, assemble

#: For each state and symbol, the next state, or -1.
Topology = Sequence[Sequence[int]]


@lru_cache(maxsize=32)
def state_names(size: int) -> Labels:
    """A, B, C and so on, or S0, S1, ... if the letters are too few."""
    lettered = size <= len(ascii_uppercase)
    return Labels(ascii_uppercase[i] if lettered else f"S{i}" for i in range(size))


def graph_of(moves: Topology) -> list[list[int]]:
    return [[target for target in row if target >= 0] for row in moves]


def topology_of(model: Model) -> Topology | None:
    """The moves of a model, or None if it is not unifilar."""
    moves = [[-1] * len(model.alphabet) for _ in model.states]
    for i, j, x, _ in model.edges():
        if moves[i][x] >= 0:
            return None
        moves[i][x] = j
    return moves


def is_connected(moves: Topology) -> bool:
    return len(graphs.strong_components(graph_of(moves))) == 1


def future_classes(moves: Topology, colours: list[int]) -> list[int]:
    """States share a class if each word leads both to one colour, or neither anywhere.

    This is Moore's refinement. On small tables it is several times as fast as `coarsest_lumping`.
    """
    columns = list(zip(*moves, strict=True))
    while True:
        colour = [*colours, -1].__getitem__
        numbers: dict[tuple[int, ...], int] = {}
        futures = zip(colours, *[map(colour, column) for column in columns], strict=True)
        finer = [numbers.setdefault(future, len(numbers)) for future in futures]
        if len(numbers) == len(moves) or finer == colours:
            return finer
        colours = finer


def _is_minimal(moves: Topology) -> bool:
    return future_classes(moves, [0] * len(moves))[-1] == len(moves) - 1


def _is_beaten(rows: Topology, root: int) -> bool:
    """Whether a search from this root gives a smaller table, whatever rows follow."""
    number, order = {-1: -1, root: 0}, [root]
    for state, row in zip(order, rows, strict=False):
        if state >= len(rows):
            return False
        for target, ours in zip(rows[state], row, strict=True):
            if target not in number:
                number[target] = len(order)
                order.append(target)
            if number[target] != ours:
                return number[target] < ours
    return False


def _rows(symbols: int, met: int, size: int) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each row that numbers new states in turn, with the number of states met after it."""
    if not symbols:
        yield (), met
        return
    for start, before in _rows(symbols - 1, met, size):
        for target in range(-1, min(before + 1, size)):
            yield (*start, target), max(before, target + 1)


def enumerated(size: int, symbols: int) -> Iterator[Topology]:
    """Each topological ε-machine once.

    A breadth-first search from any state numbers the states, and so gives a table. The least of a
    machine's tables stands for it. Tables grow by rows, and are dropped once another root does better.
    """
    what = "the search for the next machine"
    clock = budget.Clock(what)

    def completions(rows: Topology, met: int) -> Iterator[Topology]:
        for row, reached in _rows(symbols, met, size):
            clock.check()
            longer, filled = (*rows, row), len(rows) + 1
            if max(row) < 0 or reached == filled < size:
                continue
            if any(_is_beaten(longer, root) for root in range(filled - 1, 0, -1)):
                continue
            if filled < size:
                yield from completions(longer, reached)
            elif _is_minimal(longer) and is_connected(longer):
                yield longer

    for moves in completions((), 1):
        yield moves
        clock = budget.Clock(what)


def numeric_model(states: Labels, alphabet: Labels, moves: Topology, weights: Topology) -> Model:
    """The model of a topology, in which each state's edges are as likely as their whole weights."""
    rows = []
    for targets, row in zip(moves, weights, strict=True):
        total = sum(row)
        rows.append({(t, x): mpq(row[x], total) for x, t in enumerate(targets) if t >= 0})
    return assemble(QQ, states, alphabet, rows)


@lru_cache(maxsize=1024)
def _free_rows(emitted: tuple[tuple[int, ...], ...]) -> tuple[Field, list[dict[int, list[Vector]]]]:
    """The row for each state, symbol and target. Machines whose states emit these symbols share them."""
    states, rows = state_names(len(emitted)), []
    names = [[f"p_{s}{x}" for x in row[:-1]] for s, row in zip(states, emitted, strict=True)]
    field = field_of(sympy.Symbol(name) for row in names for name in row)
    for symbols, own in zip(emitted, names, strict=True):
        free = list(map(field.parameter, own))
        chances = zip(symbols, [*free, field.one - sum(free)], strict=True)
        rows.append({x: [{t: p} for t in range(len(states))] for x, p in chances})
    return field, rows


def symbolic_model(moves: Topology, alphabet: Labels) -> Model:
    """p_A0 is the probability that A emits symbol number 0. A state's last edge takes what is left."""
    field, rows = _free_rows(tuple([tuple([x for x, t in enumerate(r) if t >= 0]) for r in moves]))
    matrices: tuple[list[Vector], ...] = tuple(
        [rows[i][x][t] if t >= 0 else {} for i, t in enumerate(column)]
        for x, column in enumerate(zip(*moves, strict=True))
    )
    return Model(field, state_names(len(moves)), alphabet, matrices)


def _random_topology(size: int, symbols: int, generator: np.random.Generator) -> Topology:
    """Uniform among the topological ε-machines.

    A closed class of a uniform table is uniform among the connected tables of its size. A minimal
    one has no symmetry, so each machine has equally many tables.
    """
    # The closed class of a large table holds the share of its states that solves this equation.
    share = 1.0
    for _ in range(30):
        share = -math.expm1(-symbols * share)
    drawn, clock = round(size / share) if size > 1 else 1, budget.Clock("drawing a machine")
    while True:
        clock.check()
        table = generator.integers(-1, drawn, (drawn, symbols)).tolist()
        members = graphs.closed_classes(graph_of(table))[0]
        if len(members) == size:
            number = sparse.positions(members)
            moves = [[number.get(target, -1) for target in table[i]] for i in members]
            if max(moves[0]) >= 0 and _is_minimal(moves):
                return moves


def random_model(size: int, alphabet: Labels, generator: np.random.Generator) -> Model:
    """A random topology. Each state's probabilities are uniform among positive fractions on a grid."""
    moves = _random_topology(size, len(alphabet), generator)
    weights, whole = np.zeros((size, len(alphabet)), dtype=int), 100 * math.ceil(len(alphabet) / 10)
    for row, is_edge in zip(weights, np.array(moves) >= 0, strict=True):
        cuts = np.sort(generator.choice(whole - 1, is_edge.sum() - 1, replace=False)) + 1
        row[is_edge] = np.diff([0, *cuts, whole])
    return numeric_model(state_names(size), alphabet, moves, weights.tolist())
