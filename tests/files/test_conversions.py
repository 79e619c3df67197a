"""numpy arrays and networkx graphs."""

import sys
from fractions import Fraction

import networkx
import pytest
import sympy

import exactcm as cm

MODEL = cm.HMM({"b": [[0, "2/3"], [1, 0]], "a": [["1/3", 0], [0, 0]], "c": [[0, 0], [0, 0]]}, "YX")


def test_arrays_follow_the_order_of_the_model():
    array = cm.to_numpy(MODEL)
    assert array.dtype == float
    assert array.tolist() == [[[0, 2 / 3], [1, 0]], [[1 / 3, 0], [0, 0]], [[0, 0], [0, 0]]]
    assert cm.HMM(dict(zip(MODEL.alphabet, array, strict=True)), MODEL.states) == MODEL


def test_exact_arrays():
    model = cm.catalog.even(Fraction(1, 3**50))
    array = cm.to_numpy(model.epsilon_machine(), exact=True)
    assert {type(x) for x in array.flat} == {Fraction}
    assert cm.HMM(array, model.states) == model


def test_arrays_that_cannot_be_made():
    with pytest.raises(cm.InvalidInput, match="parameters 'p'; give them values"):
        cm.to_numpy(cm.catalog.even())
    with cm.limits(length=11), pytest.raises(cm.LimitExceeded, match="dense array"):
        cm.to_numpy(MODEL)


@pytest.mark.parametrize("model", [MODEL, cm.catalog.sns(), cm.catalog.mess3()])
def test_graphs_keep_a_model(model):
    copy = cm.from_networkx(cm.to_networkx(model))
    assert (copy, copy.states, copy.alphabet) == (model, model.states, model.alphabet)


def test_the_attributes_of_an_edge():
    expected = {"symbol": "b", "probability": sympy.Rational(2, 3), "weight": 2 / 3}
    assert cm.to_networkx(MODEL).edges["Y", "X", 0] == expected


def test_a_weighted_graph_as_a_chain():
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from([(0, 0, 1), (0, 1, 3), (1, 0, 5)])
    model = cm.from_networkx(graph, symbol=None, probability="weight", normalize=True)
    assert model == cm.HMM([["1/4", "3/4"], [1, 0]])
    with pytest.raises(cm.InvalidModel, match="no attribute 'probability'; it has 'weight'"):
        cm.from_networkx(graph)
    with pytest.raises(cm.InvalidModel, match="undirected"):
        cm.from_networkx(graph.to_undirected())
    graph.add_node(2)
    with pytest.raises(cm.InvalidModel, match=r"state '2' .* needs a way out"):
        cm.from_networkx(graph, None, "weight", normalize=True)


def test_without_networkx(monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(cm.Error, match="pip install networkx"):
        cm.to_networkx(MODEL)
