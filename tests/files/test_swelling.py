"""Short texts that stand for huge objects get a refusal that names a limit."""

import itertools
import json

import pytest
import sympy

import exactcm as cm

COIN = cm.catalog.fair_coin()


def coin(text):
    return cm.HMM.from_edges([("A", "A", 0, text), ("A", "A", 1, f"1 - ({text})")])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("p^(9^9^9)", "bits"),
        ("+".join(["1e-99999"] * 1000), "bits"),
        ("1/3^400000 + 1/5^300000", "bits"),
        ("(p + q + r + 1)^10 * 3^99999", "bits"),
        ("(p^999 - 1)*(q^999 - 1)*(r^999 - 1)/((p - 1)*(q - 1)*(r - 1))", "terms"),
        ("+".join(f"p{k}" for k in range(3000)), "hidden_states"),
    ],
    ids=["tower", "exponents", "sum", "coefficients", "cancelling", "parameters"],
)
def test_formulas(text, limit):
    for use in (coin, lambda text: cm.prove(text, "2^n")):
        with cm.limits(bits=10**6), pytest.raises(cm.LimitExceeded, match=f"limit {limit}="):
            use(text)


def test_long_sums_and_modest_cancelling_are_right():
    series = " - ".join(f"p^{k}" for k in range(2000))
    assert coin(series) == coin("2 - (1 - p^2000)/(1 - p)")
    assert coin("1 - (1/3 - 1/4 + 1/5) * 2 - -1/7").probability("0") == sympy.Rational(121, 210)


@pytest.mark.parametrize("text", ["n^1999", "(n + 1)^100", "(3^99999)^n * n^50"])
def test_powers_of_n(text):
    with pytest.raises(cm.LimitExceeded, match="the powers of n"):
        cm.prove(text, "2^n")


def test_words():
    assert COIN.probability("0^" + "0" * 200 + "2") == sympy.Rational(1, 4)
    with cm.limits(length=100), pytest.raises(cm.LimitExceeded, match="a word"):
        COIN.probability(itertools.repeat(0))
    with pytest.raises(cm.InvalidInput, match="needs one symbol or bracket"):
        COIN.sequence(itertools.repeat("0"))
    with cm.limits(seconds=1e-9), pytest.raises(cm.LimitExceeded, match="reading a word"):
        COIN.probability("(0^999999)^0" * 1000)


def test_certificates():
    data = json.loads(cm.prove(COIN, COIN).to_json())
    many = data | {"models": data["models"] * 100}
    with cm.limits(length=100), pytest.raises(cm.LimitExceeded, match="the models"):
        cm.Proof.from_json(json.dumps(many))
    data["argument"]["basis"] = [[[0, "3^99999"]]] * 100
    with cm.limits(bits=10**6), pytest.raises(cm.LimitExceeded, match="the numbers"):
        cm.Proof.from_json(json.dumps(data))
