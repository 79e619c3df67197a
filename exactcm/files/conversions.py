"""Models to and from numpy arrays and networkx graphs."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from exactcm import budget
from exactcm.algebra.parsing import quoted, wrong_type
from exactcm.api.processes.bidirectional import BidirectionalMachine
from exactcm.api.processes.machines import UnifilarMachine
from exactcm.api.processes.measures import process_of
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.errors import InvalidInput, InvalidModel, library
from exactcm.models import building
from exactcm.models.labels import listed
from exactcm.models.matrices import distinct_labels
from exactcm.models.model import Model
from exactcm.quantities.floats.rounding import nearest_float


def finite_model(model: Any) -> Model:
    """The matrices of an HMM or of a finite machine."""
    if isinstance(model, UnifilarMachine | BidirectionalMachine):
        model = model.to_hmm()
    if not isinstance(model, HMM):
        raise wrong_type(model, "a model or a finite machine")
    return process_of(model).model


def to_numpy(model: Any, exact: bool = False) -> np.ndarray:
    """The array T[x, i, j], in the order of `alphabet` and `states`: floats, or Fractions if `exact`."""
    source = finite_model(model)
    shape = len(source.alphabet), source.size, source.size
    budget.require("length", shape[0] * source.size**2, "the number of entries of a dense array")
    array = np.full(shape, Fraction(0), dtype=object) if exact else np.zeros(shape)
    for i, j, x, probability in source.edges():
        value = source.field.number(probability)
        if value is None:
            raise InvalidInput(
                f"the model has the parameters {listed(source.field.names)}; give them values with "
                "subs, or take the sympy matrices from matrix(symbol)"
            )
        if exact and (value := source.field.constant(probability)) is None:
            raise InvalidInput("a probability is irrational; matrix(symbol) has it exactly")
        array[x, i, j] = (
            Fraction(*map(int, value.as_integer_ratio())) if exact else nearest_float(value)
        )
    return array


def to_networkx(model: Any) -> Any:
    """A MultiDiGraph. Each edge has a `symbol`, an exact `probability` and, if a number, a float `weight`."""
    source = finite_model(model)
    networkx = library("networkx", "to_networkx")
    graph = networkx.MultiDiGraph(alphabet=tuple(source.alphabet))
    graph.add_nodes_from(source.states)
    for start, end, symbol, probability in budget.timed(hmm_of(source).edges(), "making a graph"):
        weight = {"weight": float(probability)} if probability.is_number else {}
        graph.add_edge(start, end, symbol=symbol, probability=probability, **weight)
    return graph


def from_networkx(
    graph: Any,
    symbol: str | None = "symbol",
    probability: str = "probability",
    normalize: bool = False,
) -> HMM:
    """The model of a directed networkx graph. `symbol` and `probability` name its edge attributes.

    With `symbol=None`, an edge emits the name of the state that it enters.
    """
    if not hasattr(graph, "is_directed"):
        raise wrong_type(graph, "a networkx graph")
    if not graph.is_directed():
        raise InvalidModel("the graph is undirected; graph.to_directed() has each edge both ways")
    edges = []
    for start, end, data in graph.edges(data=True):
        for option, key in (("probability", probability), ("symbol", symbol)):
            if key is not None and key not in data:
                raise InvalidModel(
                    f"the edge {quoted(start)} -> {quoted(end)} has no attribute {key!r}; "
                    f"it has {listed(data) or 'none'}, and {option}=... names another"
                )
        edges.append((start, end, end if symbol is None else data[symbol], data[probability]))
    states = distinct_labels(list(graph), len(graph), "names of states")
    declared = graph.graph.get("alphabet", ()) if symbol == "symbol" else ()
    return hmm_of(building.from_edges(edges, normalize, states, declared))
