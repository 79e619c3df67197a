import pickle
from fractions import Fraction

import pytest
from hypothesis import given
from inference_oracle import quick, unifilar_edges, word_law

import exactcm as cm

HALF = "1/2"


@quick(25)
@given(unifilar_edges(3))
def test_random_processes_come_back(edges):
    model = cm.HMM.from_edges(edges)
    found = cm.from_word_probabilities(model.word_distribution(6))
    assert (found.dimension, found.verified_length) == (model.dimension(), 6)
    for word, p in word_law(edges, 7).items():
        assert float(found.probability(word)) == pytest.approx(p)
    if model.is_exactly_synchronising():
        assert cm.prove(found.model, model)
        assert len(found.epsilon_machine().states) == len(model.epsilon_machine().states)


def test_a_table_written_out():
    found = cm.from_word_probabilities(
        {"010": "1/6", "011": "1/6", "101": 1 / 3, "110": "1/6", "111": Fraction(1, 6)}
    )
    assert "verified on every word up to length 3" in repr(found)
    assert cm.prove(pickle.loads(pickle.dumps(found)).model, cm.catalog.golden_mean(HALF))
    assert found.basis == ("", "0")
    assert (found.matrix(1) * found.matrix(0))[0, :].dot([1, 1]) == found.probability("10")


def test_a_function_with_an_infinite_machine():
    sns = cm.catalog.sns(HALF, HALF)
    machine = cm.from_word_probabilities(sns.probability, [0, 1], 6).epsilon_machine()
    assert not machine.is_finite
    assert float(machine.statistical_complexity()) == pytest.approx(2.711468724220611)


def test_parameters():
    nemo = cm.catalog.nemo()
    assert cm.prove(cm.from_word_probabilities(nemo.probability, [0, 1], 6).model, nemo)


def test_a_representation_may_have_no_model_that_the_engine_finds():
    mess3 = cm.catalog.mess3("1/20", "17/20")
    found = cm.from_word_probabilities(mess3.word_distribution(3))
    word = list(mess3.alphabet) * 3
    assert found.probability(word) == mess3.probability(word)
    with pytest.raises(cm.Undecided, match="dimension 3 is verified"):
        found.epsilon_machine()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({},), "no probability"),
        (({"0": HALF, "1": "1/3"},), "sum to 5/6"),
        (({"0": 2, "1": -1},), "outside"),
        (({"01": 1},), "not stationary"),
        (({"01": HALF, "10": HALF, "0": "1/3"},), "extensions sum to 1/2"),
        (({"0": HALF, (0,): HALF},), "twice"),
        (({"0": "__import__('os')"},), "the word '0'"),
        ((len,), "alphabet"),
        (([HALF, HALF],), "function or a mapping"),
        ((cm.catalog.rrxor(HALF, HALF).word_distribution(8),), "longer words"),
    ],
)
def test_bad_probabilities_are_refused(arguments, message):
    with pytest.raises(cm.Error, match=message):
        cm.from_word_probabilities(*arguments)


def test_machines_that_no_word_synchronises():
    swapping = [(0, 1, 0, "2/5"), (0, 0, 1, "3/5"), (1, 0, 0, "3/5"), (1, 1, 1, "2/5")]
    turning = [(i, (i + 1) % 3, 0, f"{i + 1}/5") for i in range(3)] + [
        (i, -i % 3, 1, f"{4 - i}/5") for i in range(3)
    ]
    for model in map(cm.HMM.from_edges, (swapping, turning)):
        found = cm.from_word_probabilities(model.probability, model.alphabet).model
        assert model.synchronising_word() is None and len(found.states) == len(model.states)
        assert cm.prove(found, model)
