"""The commands on mixtures, generalised models and transducers."""

import json
from math import log2

import pytest

import exactcm as cm
from exactcm import catalog
from exactcm.cli import main


def H(x):
    return -x * log2(x) - (1 - x) * log2(1 - x)


@pytest.fixture
def derive(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    coins = [("w", catalog.biased_coin("p")), ("1 - w", catalog.fair_coin())]
    cm.save(cm.mixture(coins), "coins.csv")
    cm.save(catalog.binary_symmetric_channel(), "flip.csv")
    cm.save(catalog.bloch_walk(1, 0), "still.csv")

    def run(line):
        assert main(["derive", *line.split()]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "json" in line else output

    return run


def values(data):
    return {key: float(x["value"]) for key, x in data["measures"].items()}


def test_a_saved_mixture_has_its_measures(derive):
    data = derive("coins.csv --set w=1/4 p=1/3 --format json")
    assert data["model"]["weights"] == {"0": "1/4", "1": "3/4"}
    assert values(data) == pytest.approx(
        {
            "statistical_complexity": H(1 / 4),
            "entropy_rate": H(1 / 3) / 4 + 3 / 4,
            "excess_entropy": H(1 / 4),
            "crypticity": 0,
            "causal_irreversibility": 0,
        }
    )


def test_a_mixture_says_where_its_components_merge(derive):
    measures, special = derive("coins.csv").split("Special parameter values")
    assert "Cμ = H(w)" in measures and "p = 1/2" in special


def test_a_channel_with_an_input_shares_the_settings(derive):
    data = derive("flip.csv --input biased_coin --set e=1/10 p=1/4 --format json")
    assert data["machine"]["transitions"][1]["probability"] == "1/10"
    assert values(data) == pytest.approx(
        {
            "statistical_complexity": 0,
            "input_entropy_rate": H(1 / 4),
            "output_entropy_rate": H(0.3),
            "information_rate": H(0.3) - H(0.1),
            "transfer_entropy": 0,
        }
    )


def test_a_channel_alone_shows_its_minimal_form(derive):
    twice = [(a, b, x, x, 1) for a, b in ("AB", "BA") for x in (0, 1)]
    cm.save(cm.Transducer.from_edges(twice), "twice.csv")
    minimal = derive("twice.csv").split("ε-transducer")[1]
    assert "one state" in minimal and "--input" in minimal
    assert "four states" in derive("delay_channel --set k=2")
    assert main(["draw", "twice.csv", "--machine", "epsilon", "-o", "one.dot"]) == 0
    with open("one.dot", encoding="utf-8") as file:
        assert "s1" not in (source := file.read()) and "1 → 1" in source


def test_a_generalised_model_needs_no_ordinary_one(derive):
    data = derive("bloch_walk --format json")
    assert data["model"]["positivity"] == "ellipsoid" and "machine" not in data
    assert data["measures"]["statistical_complexity"] == {"formula": "oo"}
    text = derive("still.csv")
    assert "Generalised model" in text and "An ordinary model" in text and "hμ = 2\n" in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("derive even --name x", "--name is for a file, and 'even' is a catalog name"),
        ("derive --normalize", "--normalize is for a file"),
        ("derive --law 2^(-n-1) --encoding utf-8", "--encoding is for a file"),
        ("draw even -o x.dot --convention row", "--convention is for a file"),
        ("derive even --input even", "--input is for a transducer"),
        ("derive z_channel --input flip.csv", "not a Transducer"),
        ("derive z_channel --input coins.csv", "not a mixture"),
        ("derive z_channel --input even --set q=1", "the parameters are 'e', 'p'"),
        ("draw z_channel --machine mixed -o x.dot", "model or epsilon"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(derive, capsys, line, cause):
    assert main(line.split()) == 2
    output, errors = capsys.readouterr()
    assert not output and cause in errors
