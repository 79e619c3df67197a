"""Transducers in tables, and in the files of transCSSR and sofic."""

import pytest
import sympy
import yaml

import exactcm as cm
from exactcm import catalog

HEADER = "source,target,input,output,probability\n"
ODD = [("A", "A", 0, 0, None), ("A", "B", 1, 1, None)]
ODD += [("B", "A", x, y, 0.5) for x in (0, 1) for y in (0, 1)]


@pytest.fixture
def load(tmp_path):
    def written(text, **options):
        (tmp_path / "channel").write_text(text, encoding="utf-8")
        return cm.load(tmp_path / "channel", **options)

    return written


def dot(*arrows):
    lines = "".join(f'{a} -> {b} [label = "{label}"];\n' for a, b, label in arrows)
    return f"digraph  {{\n{lines}}}"


def sofic(edges, kind="MealyMachine"):
    def attributes(*values):
        pairs = zip(("symbol", "output", "prob"), values, strict=True)
        items = [{"key": key, "value": x} for key, x in pairs if x is not None]
        return {"__sofic_type__": "dict", "items": items}

    graph = {
        "nodes": [{"id": a} for a in {edge[0]: 0 for edge in edges}],
        "edges": [{"source": a, "target": b, "attrs": attributes(*rest)} for a, b, *rest in edges],
    }
    head = {"schema": "sofic.model", "version": 1, "class": f"sofic.automata.{kind}"}
    return yaml.safe_dump(head | {"graph": graph}, sort_keys=False)


@pytest.mark.parametrize(
    "channel",
    [
        catalog.erasure_channel(),
        catalog.erasure_channel(0),
        catalog.delay_channel(2),
        catalog.z_channel("exp(-a)"),
        catalog.z_channel(sympy.Symbol("k_{1}")),
        catalog.odd_random_channel().then(catalog.z_channel()),
        catalog.z_channel().then(catalog.binary_symmetric_channel("1/2")),
        cm.Transducer.from_edges([("#a", "#a", "=1,2", " ", 1)]),
    ],
)
def test_saved_transducers_load(channel, tmp_path):
    cm.save(channel, tmp_path / "channel.csv")
    again = cm.load(tmp_path / "channel.csv")
    assert again == channel and list(map(str, again.outputs)) == list(map(str, channel.outputs))


def test_tables_go_by_their_titles(load, extra):
    text = "Z channel\nOutput;Input;From;To;Prob\n0;0,0;A;A;1\n0;1,0;A;A;0,25\n1;1,0;A;A;0,75\n"
    assert load(text) == catalog.z_channel("1/4")
    table = extra("pandas").DataFrame(catalog.z_channel().edges(), columns=HEADER[:-1].split(","))
    assert cm.Transducer.from_edges(table.iloc[:, ::-1]) == catalog.z_channel()


def test_transcssr_writes_the_output_first(load):
    arrows = [(a, b, rf"{'AB'.index(a)}|{'AB'.index(b)}:1.0\l") for a in "AB" for b in "AB"]
    assert cm.prove(load(dot(*arrows)), catalog.delay_channel(1))
    thirds = load(dot(("A", "A", r"a|0:0.333\lb|0:0.333\lc|0:0.333\la|1:1.0\l")))
    assert [str(edge[4]) for edge in thirds.edges()] == ["1/3", "1/3", "1/3", "1"]


@pytest.mark.parametrize("kind", ["MealyMachine", "EpsilonTransducer"])
def test_sofic(load, kind):
    assert load(sofic(ODD, kind)) == catalog.odd_random_channel("1/2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "A,B,0,0,1\nA,A,1,0,1\nB,A,0,0,1\n", "4: the state 'B' has no move for the input '1'"),
        (HEADER + "A,A,0,0,1\nA,A,1,0,1/2\n", "3: .*'A on input 1' sum to 1/2"),
        (HEADER + "A,A,0,0,1\nA,A,,0,1\n", "3: the input is missing"),
        ("source,target,input,probability\nA,A,0,1\n", "1: .*no column 'output'"),
        (HEADER[:-1] + ",input\nA,A,0,0,1,1\n", "1: two columns are named 'input'"),
        (HEADER[:-1] + ",law\nA,A,0,0,1,exp(-t)\n", "1: .*not both"),
        (dot(("A", "B", r"0|0:1.0\l0|1:1.0\l"), ("B", "A", "0|0:1.0")), "3: the state 'B' has no move"),
        (dot(("A", "A", r"0|0:1.0\l0|1:1.0\l"), ("A", "A", "0:1.0")), "3: other labels have an input"),
        (sofic([("A", "A", 0, None, 1.0)]), r"\d+: an edge from the state 'A' has no output"),
        (sofic([("A", "A", {"__sofic_type__": "epsilon"}, 0, 1.0)]), r"\d+: .*has no symbol"),
        (sofic(ODD, "WeightedFiniteStateTransducer"), "1: of sofic's transducers"),
    ],
)  # fmt: skip
def test_faults(load, text, message):
    with pytest.raises(cm.InvalidModel, match=f"line {message}"):
        load(text)
