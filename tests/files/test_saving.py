"""A saved model reads back exactly, and a failed save does no harm."""

import csv
import errno
import os
from fractions import Fraction

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import exactcm as cm

AWKWARD = [
    *["a_b", "5%", "a&b", '"', "\\", "<b>", "=1+1", "é", "e\u0301", "α", "", " ", " x", "x ", "'"],
    *["'x'", "x'", "+", "-", "-1", "-x", "@A1", "\t=1", "a,b", "a;=1", "a\nb", "a\rb", "\0", "---"],
    *["#", "#symbol", "#REF!", "source", "01", "1.0", '="x"', "\ufeff", "＝1", "a|b"],
]


def reloaded(model, folder, name="model.csv"):
    cm.save(model, folder / name)
    return cm.load(folder / name)


def texts(model):
    return [list(map(str, part)) for part in (model.states, model.alphabet, model.parameters)]


def assert_kept(model, folder, name="model.csv"):
    copy = reloaded(model, folder, name)
    assert copy == model
    assert texts(copy) == texts(model)


def cycle(states, symbols):
    share = Fraction(1, len(symbols))
    return cm.HMM.from_edges(
        (a, b, x, share)
        for a, b in zip(states, states[1:] + states[:1], strict=True)
        for x in symbols
    )


def coin(p):
    return cm.HMM.from_edges([("A", "A", 0, p), ("A", "A", 1, 1 - p)])


def test_the_text_of_a_table(tmp_path):
    cm.save(coin(sympy.Symbol("p")), tmp_path / "coin.csv")
    expected = b"source,target,symbol,probability\nA,A,0,p\nA,A,1,1 - p\n"
    assert (tmp_path / "coin.csv").read_bytes() == expected


@pytest.mark.parametrize("name", cm.catalog.names())
def test_the_catalog(name, tmp_path):
    assert_kept(cm.catalog.get(name)(), tmp_path)


@pytest.mark.parametrize(
    "p", [Fraction(1, 7000), Fraction(1, 10**20), sympy.Rational(1, 10) ** 5000]
)
def test_rationals(p, tmp_path):
    assert_kept(coin(p), tmp_path)


def test_a_number_longer_than_any_typed_formula(tmp_path):
    model = cm.HMM.from_edges([(0, 0, 0, "1/3^1100000"), (0, 0, 1, "1 - 1/3^1100000")])
    assert_kept(model, tmp_path)
    assert (tmp_path / "model.csv").stat().st_size > 1_500_000


@pytest.mark.parametrize("name", ["model.csv", "model.tsv"])
def test_awkward_names_stay_distinct_and_stay_text(name, tmp_path):
    assert_kept(cycle(AWKWARD, AWKWARD), tmp_path, name)
    for delimiter in ",;\t" if name.endswith("csv") else "\t":
        with open(tmp_path / name, encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file, delimiter=delimiter))
        if len(rows[0]) == 4:
            assert {x for row in rows for x in row if x.startswith(tuple("=+-@\t\r＝"))} == {"-1"}


names = st.lists(
    st.text(st.sampled_from("'\" \t\r\n#=-,;.01E+\u200bé"), max_size=4) | st.text(max_size=3),
    min_size=1,
    max_size=3,
    unique=True,
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(names, names)
def test_any_names(tmp_path_factory, states, symbols):
    assert_kept(cycle(states, symbols), tmp_path_factory.getbasetemp())


@pytest.mark.parametrize(
    "name", ["lambda", "E", "x0", "NA", "inf", "_1", "k_{AB}", "p'", "=p", "p²"]
)
def test_names_of_parameters(name, tmp_path):
    p = sympy.Symbol(name)
    assert_kept(coin(p), tmp_path)
    assert_kept(coin(-p * sympy.Symbol("_0")), tmp_path)


def test_orders_and_what_no_edge_shows(tmp_path):
    matrices = {"z": [[0, 1], [0, 0]], "never": [[0, "0*p"], [0, 0]], "a": [[0, 0], [1, 0]]}
    model = cm.HMM(matrices, states=["Y", "X"])
    assert texts(reloaded(model, tmp_path)) == [["Y", "X"], ["z", "never", "a"], ["p"]]
    assert_kept(model, tmp_path)


def test_integers_come_back_as_integers(tmp_path):
    copy = reloaded(cycle([3, -1, 2], [0, 10]), tmp_path)
    assert (copy.states, copy.alphabet) == ((3, -1, 2), (0, 10))


def test_a_large_model(tmp_path):
    assert_kept(cycle(list(range(5_000)), [0, 1]), tmp_path)


def test_machines(tmp_path):
    machine = cm.catalog.even().reverse().epsilon_machine()
    assert reloaded(machine, tmp_path) == machine.to_hmm()
    with pytest.raises(cm.InvalidInput, match="infinitely many states"):
        cm.save(cm.catalog.sns().epsilon_machine(), tmp_path / "model.csv")
    with pytest.raises(cm.InvalidInput, match="expected a model"):
        cm.save(tmp_path / "model.csv", machine)
    with pytest.raises(cm.InvalidInput, match=r"name the file \.csv"):
        cm.save(machine, tmp_path / "model.json")


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "disk full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(step, error, tmp_path, monkeypatch):
    path = tmp_path / "model.csv"
    path.write_text("old")

    def fail(*_):
        raise error

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        cm.save(coin(0.5), path)
    with pytest.raises(cm.InvalidModel, match="surrogate"):
        cm.save(cycle(["\ud800"], [0]), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_an_error_names_the_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.csv"):
        cm.save(coin(0.5), tmp_path / "absent" / "model.csv")


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and modes")
def test_links_and_modes_survive(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    cm.save(coin(0.5), link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert cm.load(real) == coin(0.5)
