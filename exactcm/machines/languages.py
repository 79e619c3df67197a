"""Finite unifilar graphs of a process: that of its allowed words, and its ε-machine if it is finite."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from exactcm import budget
from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import Scalar
from exactcm.errors import NoExactForm
from exactcm.machines.process import Process
from exactcm.models.model import Edge, Model


def explored(
    starts: Iterable[Hashable],
    moves: Callable[[Any], Iterable[tuple[Hashable, int, Scalar]]],
    what: str,
    cost: int = 1,
) -> list[Edge]:
    """The edges that can be reached from the starts, on vertices numbered in the order they are met.

    `moves` gives a vertex's (target, symbol, weight). A vertex counts `cost` times towards the limit on states.
    """
    number, edges, clock = sparse.positions(starts), [], budget.Clock(f"listing {what}")
    queue = list(number)
    for source, vertex in enumerate(queue):
        budget.require("states", cost * len(queue), what)
        for target, symbol, weight in moves(vertex):
            clock.check()
            if number.setdefault(target, len(queue)) == len(queue):
                queue.append(target)
            edges.append((source, number[target], symbol, weight))
    return edges


def closed_parts(edges: list[Edge]) -> Iterator[list[Edge]]:
    """The edges of each closed class, numbered afresh."""
    graph: list[list[int]] = [[] for _ in range(1 + max(max(i, j) for i, j, *_ in edges))]
    leaving: list[list[Edge]] = [[] for _ in graph]
    for edge in edges:
        graph[edge[0]].append(edge[1])
        leaving[edge[0]].append(edge)
    for place in map(sparse.positions, graphs.closed_classes(graph)):
        yield [(place[i], place[j], x, p) for k in place for i, j, x, p in leaving[k]]


def language(model: Model) -> list[Edge]:
    """A strongly connected unifilar graph, with weights of one, whose words are those that an irreducible model allows.

    Its vertices are sets of states. Any closed class will do, as every allowed word can follow every set.
    """

    def moves(states: frozenset[int]) -> Iterator[tuple[Hashable, int, Scalar]]:
        for x, matrix in enumerate(model.matrices):
            if image := graphs.successors(matrix, states):
                yield image, x, model.field.one

    return next(closed_parts(explored([frozenset([0])], moves, "the sets of hidden states")))


def finite_machine(process: Process) -> Model | None:
    """A unifilar model of the process, if one with finitely many states is found."""
    if process.core.is_unifilar:
        return process.core
    try:
        return process.machine.as_model if process.causal.presentation.is_finite else None
    except NoExactForm:
        return None
