import json
import subprocess
import sys

import pytest

import exactcm as cm
from exactcm.cli import main


def run(capsys, *arguments):
    status = main(list(arguments))
    return status, *capsys.readouterr()


def test_proved_digits_of_the_simple_source():
    command = [
        sys.executable,
        "-m",
        "exactcm",
        "derive",
        "sns",
        "--set",
        "p=1/2",
        "--set",
        "q=1/2",
        "--digits",
        "20",
    ]
    output = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    for line in (
        "Cμ = 2.7114687242206114785",
        "hμ = 0.67786718105515286961",
        "E = 0.14723194159733553758",
    ):
        assert f"  {line}\n" in output


def test_a_mixture_has_measures_but_no_machine(capsys, tmp_path):
    parts = [("1/2", cm.catalog.fair_coin()), ("1/2", cm.catalog.periodic("01"))]
    cm.save(cm.mixture(parts), path := str(tmp_path / "mixture.csv"))
    status, output, _ = run(capsys, "derive", path, "--format", "json")
    data = json.loads(output)
    assert status == 0 and "machine" not in data
    assert [x["formula"] for x in data["measures"].values()] == ["3/2", "1/2", "3/2", "0", "0"]
    assert "Cμ = 3/2" in run(capsys, "derive", path)[1]


def test_json_holds_every_part(capsys):
    status, output, _ = run(capsys, "derive", "--format", "json")
    data = json.loads(output)
    [family] = data["machine"]["families"]
    assert status == 0 and family["pattern"] == "0 1^n" and set(family["transitions"]) == {"0", "1"}
    assert cm.prove(family["pi"], cm.catalog.sns().sequence("0 1^n"))
    assert cm.Proof.from_json(json.dumps(family["reversal"]))
    assert "z" in family["generating_function"] and data["measures"]["causal_irreversibility"] == {
        "formula": "0"
    }


@pytest.mark.parametrize("name", cm.catalog.names())
def test_every_catalog_model_derives(capsys, name):
    status, output, errors = run(capsys, "derive", name)
    assert (status, errors) == (0, "") and "hμ" in output


def test_a_file_with_three_symbols(capsys, tmp_path):
    path = tmp_path / "three.csv"
    rows = [
        "U,U,a,1/2",
        "U,V,a,1/4",
        "U,Y,b,1/4",
        "V,V,a,1/3",
        "V,Z,c,2/3",
        "Y,U,a,1",
        "Z,U,a,r",
        "Z,V,a,1-r",
    ]
    path.write_text("\n".join(["source,target,symbol,probability", *rows]))
    status, output, _ = run(capsys, "derive", str(path), "--set", "r=0.2")
    assert status == 0 and "Family c a^n" in output and "Refuted" in output


def test_arguments_that_shape_a_model(capsys):
    _, output, _ = run(
        capsys,
        "derive",
        "markov_chain",
        "--set",
        "order=2",
        "p_00=1/2",
        "--format",
        "json",
    )
    assert json.loads(output)["model"]["parameters"] == ["p_01", "p_10", "p_11"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "required"),
        (["derive", "nothing"], "neither a file nor"),
        (["derive", "--set", "p=2"], "outside [0, 1]"),
        (["derive", "--set", "r=1"], "no parameter 'r'"),
        (["derive", "--set", "p"], "NAME=VALUE"),
        (["derive", "--set", "p=0", "--set", "q=0"], "closed classes"),
        (["derive", "--digits", "0"], "--digits"),
        (["derive", "--format", "pdf"], "invalid choice"),
        (["derive", "--limit", "time=1"], "no limit is named"),
        (["derive", "."], "irectory"),
    ],
)
def test_a_failure_is_one_line(capsys, arguments, cause):
    status, output, errors = run(capsys, *arguments)
    assert status and not output and errors.count("\n") == 1 and cause in errors
