"""Mixtures, generalised models, transducers and their results print, pickle and compile, whatever their labels."""

import pickle

import pytest
import sympy

import exactcm as cm
from exactcm.api.report_kinds import ChannelReport, report_on

A, B, X, Y = r"\input{x}", "$a&b%", "<b>#", "}_^\x1b"
P = sympy.Symbol(r"\def%")


@pytest.fixture(scope="module")
def results():
    model = cm.HMM.from_edges([(A, A, X, P), (A, B, Y, 1 - P), (B, A, X, 1)])
    coin = cm.HMM.from_edges([(A, A, X, "1/3"), (A, A, Y, "2/3")])
    numeric, mixture = model.subs({P: "1/2"}), cm.mixture([("w", model), ("1 - w", coin)])
    signed = cm.HMM.generalised({X: [["1/2", "-1/4"], [0, 0]], Y: [["1/2", "1/4"], [0, 0]]})
    channel = cm.Transducer.from_edges(
        [(s, t, x, y, p) for s, y in ((A, X), (B, Y)) for t, x in ((A, X), (B, Y)) for p in [1]]
    )
    data = numeric.sample(60, seed=0)
    comparison = cm.compare_machines(data, [numeric, coin])
    shown = [
        mixture,
        mixture.weights,
        mixture.posterior([X, Y]),
        mixture.excess_entropy(),
        mixture.sequence(([Y], [X], [])),
        signed,
        signed.word_distribution(2),
        signed.block_entropy(2),
        channel,
        channel.epsilon_transducer(),
        channel.joint(model),
        channel.information_rate(model),
        channel.transfer_entropy(model),
        model.quantum_complexity(),
        numeric.quantum_complexity(1),
        model.topological_entropy(),
        model.renyi_entropy_rate(2),
        numeric.renyi_entropy_rate("1/2"),
        numeric.renyi_entropy_rate(sympy.oo),
        cm.relative_entropy_rate(model, coin),
        cm.relative_entropy_rate(coin, model),
        comparison,
        comparison[0],
        cm.prove(mixture, coin),
        cm.prove(signed, coin),
        cm.prove(channel, channel.then(channel)),
    ]
    return [*shown, report_on(mixture), report_on(signed), ChannelReport(channel, model)]


def test_they_print_and_pickle(results):
    for value in results:
        text = repr(value)
        assert text and "\x1b" not in text and "<b>" not in value._repr_html_()
        assert repr(pickle.loads(pickle.dumps(value))) == text


def test_their_latex_compiles_and_holds_no_command_of_the_user(results, pdflatex):
    document = cm.latex(results, document=True)
    fragments = "\n\n".join(value._repr_latex_() for value in results)
    for code in (document, fragments):
        assert r"\input" not in code and r"\def" not in code and r"\textbackslash{}input" in code
    pdflatex(document)
    pdflatex(
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{fragments}\end{{document}}"
    )
