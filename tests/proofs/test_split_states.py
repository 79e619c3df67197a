"""Models whose states can be merged are proved equal without their stationary vectors."""

import json
import random
from fractions import Fraction

import pytest
from strategies import ring

import exactcm as cm
from exactcm.algebra import invariant


def split(edges, seed):
    rng = random.Random(seed)
    shares = ((edge, k, Fraction(rng.randint(1, 4), 5)) for edge in edges for k in "ab")
    return [
        (f"{i}{k}", f"{j}{end}", x, p * part)
        for (i, j, x, p), k, share in shares
        for end, part in (("a", share), ("b", 1 - share))
    ]


def read(data):
    return cm.Proof.from_json(json.dumps(data))


def test_models_past_the_limit_on_dense_algebra():
    edges = ring(800, 0)
    proof = cm.prove(*(cm.HMM.from_edges(x) for x in (split(edges, 1), split(edges, 2))))
    assert proof and proof.check()


@pytest.mark.parametrize("seed", range(8))
def test_states_that_merge_only_in_reverse_time(seed):
    edges = ring(3 + 5 * seed, seed)
    forward, backward = (cm.HMM.from_edges(x).reverse() for x in (edges, split(edges, seed)))
    transient = cm.HMM.from_edges([("T", backward.states[0], 0, 1), *backward.edges()])
    with cm.limits(hidden_states=2):
        proofs = [cm.prove(forward, backward), cm.prove(transient, forward)]
    assert all(proof and proof.check() for proof in proofs)


def test_batches_of_words_find_the_same_basis(monkeypatch):
    model = cm.HMM.from_edges(split(ring(40, 0), 0))._process.model
    one_by_one = list(invariant.independent_words(model.field, model.ones, model.transposes))
    monkeypatch.setattr(invariant, "_BATCH", 7)
    assert (
        list(invariant.independent_words(model.field, model.ones, model.transposes)) == one_by_one
    )


def test_a_subspace_that_keeps_the_models_apart_proves_nothing():
    first, second = (cm.HMM.from_edges(ring(3, seed)) for seed in (0, 1))
    data = json.loads(cm.prove(first, second).to_json())
    assert not data["holds"]
    argument = {"method": "subspace", "basis": [[[i, "1"]] for i in range(6)]}
    assert "joins the two" in read(data | {"holds": True, "argument": argument}).text()


def test_classes_of_states_that_differ_prove_nothing():
    edges = ring(5, 0)
    data = json.loads(cm.prove(*map(cm.HMM.from_edges, (edges, split(edges, 0)))).to_json())
    assert "stationary" not in data["argument"] and read(data)
    data["models"][0]["edges"][0][3], data["models"][0]["edges"][1][3] = "1/11", "10/11"
    assert not read(data)


def test_a_shared_transient_state_is_no_proof():
    def model(p):
        return cm.HMM.from_edges([("T", "A", 2, 1), ("A", "A", 0, p), ("A", "A", 1, 1 - p)])

    assert not cm.prove(model(Fraction(1, 2)), model(Fraction(1, 3)))


def test_a_model_with_two_closed_classes_is_refused():
    model = cm.HMM.from_edges([("A", "A", 0, 1), ("B", "B", 1, 1)])
    with pytest.raises(cm.NotErgodic):
        cm.prove(model, model)


def test_shared_states_do_not_make_two_mixtures_equal():
    def mixed(weight):
        coins = map(cm.catalog.biased_coin, ("1/3", "1/2"))
        return cm.mixture(list(zip((weight, 1 - weight), coins, strict=True)))

    proof = cm.prove(mixed(Fraction(1, 2)), mixed(Fraction(1, 3)))
    assert not proof and proof.check()
    basis = [[[i, "1"], [i + 2, "1"]] for i in range(2)]
    data = json.loads(proof.to_json())
    data |= {"holds": True, "argument": {"method": "subspace", "basis": basis}}
    with pytest.raises(cm.InvalidInput, match="stationary"):
        read(data)
    del data["claim"]["mixtures"]
    assert "one closed class" in read(data).text()
    # As generalised models, they need not have one closed class.
    for model, weights in zip(data["models"], (("1/2", "1/2"), ("1/3", "2/3")), strict=True):
        model["start"] = list(map(list, enumerate(weights)))
    with pytest.raises(cm.InvalidInput, match="stationary"):
        read(data)
