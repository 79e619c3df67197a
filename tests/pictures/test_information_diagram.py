"""The bars of the information diagram have the lengths of the measures, and arrows stand for the rest."""

import pytest
from tools import extra

import exactcm as cm


def drawn(model, **values):
    ax = extra("matplotlib.figure").Figure().add_subplot()
    cm.plot(model, kind="information", ax=ax, **values).figure.draw_without_rendering()
    bars = [bar for group in ax.containers for bar in group]
    solid = [bar for bar in bars if not bar.get_hatch()]
    lengths = [
        sum(abs(x.get_width()) for x in solid if round(x.get_center()[1]) == k) for k in range(4)
    ]
    return lengths, len(ax.patches) - len(bars), " ".join(ax.get_legend_handles_labels()[1])


def test_the_states_are_as_long_as_their_complexities():
    model = cm.catalog.rip("1/2", "1/2")
    forward, reverse = (float(x.statistical_complexity()) for x in (model, model.reverse()))
    lengths, arrows, _ = drawn(cm.catalog.rip(), p="1/2", q="1/2")
    assert lengths == pytest.approx([forward, forward, reverse, reverse], abs=1e-3)
    assert arrows == 2


def test_a_periodic_past_is_finite():
    assert drawn(cm.catalog.periodic("0011"))[:2] == (pytest.approx([2] * 4), 0)


def test_infinite_and_bounded_values_are_shown_as_such(monkeypatch):
    def refuse(model):
        raise cm.Undecided("no time", (0.25, 0.5))

    monkeypatch.setattr(cm.HMM, "excess_entropy", refuse)
    lengths, arrows, legend = drawn(cm.catalog.mess3("3/20", "3/5"))
    assert (lengths, arrows) == ([0.25] * 4, 6)
    assert r"\in [0.250, 0.500]" in legend
    assert r"\chi^+ = \infty" in legend
