"""Renewal and semi-Markov processes in files, and on the command line."""

import json

import pytest
import sympy

import exactcm as cm
from exactcm.cli import main

ODD = sympy.Symbol("k'")
MODELS = [
    lambda: cm.Renewal("m^n*exp(-m)/n!"),
    lambda: cm.Renewal("binomial(12, n)/2^12"),
    lambda: cm.Renewal("-exp(-2*t + 0*t)*2 + 2*exp(-t)"),
    lambda: cm.Renewal(sympy.Heaviside(cm.t - 1) * ODD * sympy.exp(-ODD * (cm.t - 1))),
    lambda: cm.Renewal("t^(k - 1)*exp(-t)/gamma(k)").subs(k=sympy.sqrt(2)),
    lambda: cm.Renewal("t^(k - 1)*exp(-t)/gamma(k)").subs(k=0.1 + 0.2),
    lambda: cm.SemiMarkov(
        [
            ("=A", "B", "up", ODD, "a*exp(-a*t)"),
            ("=A", "B", "down", 1 - ODD, "2/(1 + t)^3"),
            ("B", "=A", "rest", 1, "t*exp(-t)"),
            ("B", "=A", "never", 0, "exp(-t)"),
        ]
    ),
]


@pytest.mark.parametrize("build", MODELS)
@pytest.mark.parametrize("name", ["model.csv", "model.tsv"])
def test_a_saved_process_loads_as_it_was(build, name, tmp_path):
    cm.save(model := build(), tmp_path / name)
    assert cm.load(tmp_path / name) == model
    assert not any(x in (tmp_path / name).read_text() for x in (",-", "\t-", ",="))


def test_a_sum_inside_a_call_is_not_reordered(tmp_path):
    model = cm.HMM({0: [["-log(a + b) + 1"]], 1: [["log(a + b)"]]})
    cm.save(model, tmp_path / "model.csv")
    assert cm.load(tmp_path / "model.csv") == model


def loaded(tmp_path, text):
    (path := tmp_path / "model.csv").write_text(text)
    return cm.load(path)


def test_tables_as_people_write_them(tmp_path):
    model = loaded(
        tmp_path, "Law;From;To;Symbol;Probability\n2,5*exp(-2,5t);A;B;0;1\nexp(-t);B;A;1;100%\n"
    )
    assert model == cm.SemiMarkov(
        [("A", "B", 0, 1, "5/2*exp(-5*t/2)"), ("B", "A", 1, 1, "exp(-t)")]
    )
    notes = loaded(tmp_path, "source,target,symbol,probability,law\nA,A,0,1,Bernoulli\n")
    assert isinstance(notes, cm.HMM)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A,B,0,1,exp(-t)\nB,A,1,1,\n", "line 3: the law is missing"),
        ("A,B,0,1,exp(-t)\nB,A,1,1,open(t).read()\n", "line 3: cannot read"),
        ("A,B,0,1,exp(-t)\nB,A,1,1,2*exp(-t)\n", "does not integrate to one"),
        ("A,B,0,.5,exp(-t)\nA,B,0,.5,exp(-t)\nB,A,1,1,exp(-t)\n", "line 3: 'A' has several edges"),
        ("#renewal,,,,exp(-t)\n#renewal,,,,exp(-t)\n", "line 3: a renewal process has one law"),
        ("#renewal,,,,binomial(12,n)/2^12\n", "line 2"),
    ],
)
def test_faults_name_their_line(rows, cause, tmp_path):
    with pytest.raises(cm.InvalidModel, match=cause):
        loaded(tmp_path, f"source,target,symbol,probability,law\n{rows}")


def test_derive(tmp_path, capsys):
    assert main(["derive", "--law", "m^n*exp(-m)/n!", "--set", "m=3", "--format", "json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["measures"]["statistical_complexity"]["value"] == "2.58782281728374"
    assert report["model"]["event_rate"] == "1/4"
    cm.save(MODELS[-1](), path := tmp_path / "model.csv")
    for options in (
        [],
        ["--format", "latex"],
        ["--set", "k'=1/2", "--set", "a=1", "--digits", "5"],
    ):
        assert main(["derive", str(path), *options]) == 0
        assert "log" in capsys.readouterr().out
    assert main(["derive", "--law", "step(1 - t)"]) == 0
    assert "bμ is undecided" in capsys.readouterr().out
    assert main(["derive", "--law", "1/(n + 1)^2/zeta(2)"]) != 0
    assert "no mean" in capsys.readouterr().err
    assert main(["draw", str(path), "-o", str(tmp_path / "model.dot")]) == 0
    assert main(["draw", str(path), "--machine", "mixed", "-o", str(tmp_path / "model.dot")]) != 0


def test_a_mark_of_a_missing_value_is_no_law_in_n(tmp_path):
    path, header = tmp_path / "table.csv", "source,target,symbol,probability,law\n"
    path.write_text(header + "A,B,0,1,n/a\nB,A,1,1,n/a\n")
    assert cm.load(path) == cm.HMM.from_edges([("A", "B", 0, 1), ("B", "A", 1, 1)])
    path.write_text(header + "A,B,0,1,exp(-t)\nB,A,1,1,n/a\n")
    with pytest.raises(cm.InvalidModel, match="line 3: the law is missing"):
        cm.load(path)
