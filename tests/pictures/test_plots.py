import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import exactcm as cm
from exactcm import catalog

pytestmark = pytest.mark.usefixtures("pyplot")

SNS = catalog.sns()
C, H = SNS.statistical_complexity(), SNS.entropy_rate()


def test_a_curve_has_the_exact_values_on_the_given_axes(pyplot):
    _, ax = pyplot.subplots()
    assert cm.plot(H, p=[0.25, 0.5], q="1/3", ax=ax) is ax
    [line] = ax.lines
    assert line.get_ydata() == pytest.approx([float(H.subs(p=p, q="1/3")) for p in (0.25, 0.5)])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$p$", r"$h_\mu$ (bits per symbol)")


def test_a_jump_is_a_dot_and_no_line_leads_to_it():
    curve, circles, dots = cm.plot(C, q="1/2").lines
    assert dots.get_xydata() == pytest.approx(np.array([[0, 0], [1, float(C.subs(p=1, q="1/2"))]]))
    assert np.isnan(curve.get_ydata()[0])
    assert curve.get_ydata()[-1] == circles.get_ydata()[-1] == pytest.approx(2.2516, abs=1e-4)


def test_a_jump_between_grid_points_is_found():
    curve, _, dots = cm.plot(
        catalog.markov_chain().statistical_complexity(), p_0="1/3", p_1=(0.1, 0.9)
    ).lines
    assert dots.get_xydata() == pytest.approx(np.array([[1 / 3, 0]]))
    assert curve.get_ydata().min() > 0.5


def test_a_curve_is_broken_at_a_pole():
    x, y = cm.plot(catalog.biased_coin().entropy_rate() / "3*p - 1").lines[0].get_data()
    assert x[np.isnan(y)] == pytest.approx([1 / 3])


def test_a_logarithmic_axis_and_a_legend():
    ax = cm.plot({"_$a$": C, "rate": H}, {"p": (1e-4, 0.1), "q": 0.5}, log=True, points=4)
    assert ax.get_xscale() == "log"
    assert ax.lines[0].get_xdata() == pytest.approx([1e-4, 1e-3, 1e-2, 0.1])
    assert len(ax.get_legend().get_texts()) == 2
    ax.figure.canvas.draw()


def test_the_first_parameter_of_a_map_is_horizontal():
    rate = catalog.odd().entropy_rate()
    ax = cm.plot(rate, q=[0.1, 0.2, 0.3], p=[0.5, 0.9])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$q$", "$p$")
    assert ax.collections[0].get_array()[1, 2] == pytest.approx(float(rate.subs(p=0.9, q=0.3)))
    assert cm.plot(rate, surface=True, points=5).get_zlabel() == r"$h_\mu$ (bits per symbol)"


def test_a_range_that_is_partly_invalid_warns():
    with pytest.warns(RuntimeWarning, match="negative"):
        y = cm.plot(H, p=[0.25, 0.5, 2], q=0.5).lines[0].get_ydata()
    assert list(np.isnan(y)) == [False, False, True]


def test_convergence():
    model = SNS.subs(p="1/2", q="1/2")
    estimates, limit = cm.plot(SNS, p=0.5, q=0.5, length=3).lines
    assert estimates.get_ydata() == pytest.approx([float(model.entropy_rate(L)) for L in range(4)])
    assert limit.get_ydata() == pytest.approx([float(model.entropy_rate())] * 4)
    entropies, asymptote = cm.plot.convergence(catalog.golden_mean("1/2"), block=True).lines
    assert entropies.get_ydata()[1:] == pytest.approx(asymptote.get_ydata()[1:])


def test_convergence_without_a_formula_shows_bounds():
    ax = cm.plot(catalog.mess3("1/20", "17/20"), length=2)
    assert "bounds" in ax.get_legend().get_texts()[1].get_text()


def test_single_states_and_a_family_together_have_weight_one():
    machine = catalog.ternary_syncable("1/3", "1/4", "1/2").reverse().epsilon_machine()
    ax = cm.plot(machine, members=200)
    bars, (n, weights) = [bar.get_height() for bar in ax.patches], ax.lines[0].get_data()
    assert bars == pytest.approx([float(p) for p in machine.stationary().values()])
    assert weights[5] == pytest.approx(float(machine.families[0].pi[int(n[5])]))
    assert sum(bars) + sum(weights) == pytest.approx(1)


def test_a_slow_family_is_followed_until_it_is_small():
    [line] = cm.plot(SNS.epsilon_machine().family("0 1^n"), p=1e-6, q=2e-6).lines
    assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(1, abs=0.01)


def test_the_simplex_of_mess3():
    ax = cm.plot(catalog.mess3("1/20", "4/5"), kind="simplex", length=1)
    # After one symbol, its state has probability 4/5 and the others 1/10.
    points = [complex(*dots.get_offsets()[0]) for dots in ax.collections]
    assert points == pytest.approx([*0.7j * np.exp(2j * np.pi * np.arange(3) / 3), 0])
    dense = cm.plot.simplex(catalog.mess3("1/20", "4/5"), points=1000)
    assert sum(len(dots.get_offsets()) for dots in dense.collections) == sum(3**k for k in range(6))


def test_the_simplex_of_two_states_has_the_exact_beliefs():
    mixed = catalog.even("1/2").mixed_states()
    drawn = {round(x, 9) for dots in cm.plot(mixed).collections for x, _ in dots.get_offsets()}
    assert drawn == {round(float(mixed.belief(state)["B"]), 9) for state in mixed.states}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cm.plot(3), "type int"),
        (lambda: cm.plot([]), "one or more quantities"),
        (lambda: cm.plot(C, kind="pie"), "no kind 'pie'"),
        (lambda: cm.plot(C, r=(0, 1)), "no parameter 'r'"),
        (lambda: cm.plot(C, p=0.5, q=0.5), "there are 0"),
        (lambda: cm.plot([C, H]), "one quantity at a time"),
        (lambda: cm.plot(C, p=(0, 1), log=True), "positive values of p"),
        (lambda: cm.plot(C, p=(1, 1)), "needs a range"),
        (lambda: cm.plot(C, p=(2, 3)), "no valid ergodic model"),
        (lambda: cm.plot(C, points=10**6), "limit length"),
        (lambda: cm.plot(C, q=0.5, surface=True), "two parameters"),
        (lambda: cm.plot(C, ax="left"), "matplotlib axes"),
        (lambda: cm.plot(SNS), "give them values"),
        (lambda: cm.plot.states(C), "a model or a machine"),
        (lambda: cm.plot.frontier(SNS), "prediction_frontier"),
        (lambda: cm.plot.simplex(catalog.fair_coin()), "hidden states"),
        (lambda: cm.plot.simplex(catalog.mess3(0.1, 0.8), length=30), "raise `points`"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(pyplot, call, message):
    with pytest.raises(cm.Error, match=message):
        call()
    assert not pyplot.get_fignums()


def test_matplotlib_is_imported_late_and_its_absence_is_explained():
    script = """
import sys, exactcm as cm
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
try:
    cm.plot(cm.catalog.fair_coin())
except cm.Error as error:
    print(error)
"""
    root = Path(cm.__file__).parent.parent
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, timeout=120
    )
    assert b"pip install matplotlib" in done.stdout, done.stderr


def test_a_measure_with_no_formula_is_drawn_within_a_pixel():
    rate = cm.catalog.mess3().entropy_rate().subs(a="17/20")
    ax = cm.plot.quantity(rate, x=(0.05, 0.25), points=5)
    x, y = ax.lines[0].get_data()
    assert not ax.collections
    assert y == pytest.approx(cm.lambdify("x", rate, 1e-7)(x), abs=np.ptp(y) / 1000)


def test_wide_bounds_are_a_band_and_no_line():
    dimension = cm.catalog.mess3().complexity_dimension().subs(a="17/20")
    ax = cm.plot.quantity(dimension, x=[0.05, 0.1])
    [band] = ax.collections
    heights = band.get_paths()[0].vertices[:, 1]
    assert np.isnan(ax.lines[0].get_ydata()).all()
    assert heights.min() == 0 and 0.4 < heights.max() < 1


NOISY = cm.HMM.from_emissions([["0.9", "0.1"], ["0.1", "0.9"]], [["1-e", "e"], ["e", "1-e"]])


def test_tiny_values_with_no_formula_are_drawn_to_their_own_scale():
    transient = NOISY.transient_information()
    x, y = cm.plot.quantity(transient, e=[0.495, 0.497, 0.499]).lines[0].get_data()
    assert y == pytest.approx(cm.lambdify("e", transient, 1e-11)(x), abs=2e-10)


def test_a_point_with_no_bounds_is_a_gap_and_not_the_end_of_the_plot():
    [exponent] = NOISY.lyapunov_exponents()
    y = cm.plot.quantity(exponent, e=[0, 0.1, 0.2]).lines[0].get_ydata()
    assert np.isnan(y[0]) and y[1] == pytest.approx(-2.26267, abs=2e-3)
    with pytest.raises(cm.Undecided, match="-oo"):
        cm.plot.quantity(exponent, e=[0, 1])


def test_one_wide_point_does_not_pass_the_others_off_as_narrow(monkeypatch):
    def enclosure(self, amount, values):
        return {1: (0, 1e4), 2: (1, 3), 3: (2, 2)}[round(10 * float(values["e"]))]

    monkeypatch.setattr("exactcm.pictures.plot_values.PlotFunction._enclosure", enclosure)
    y = cm.plot.quantity(NOISY.transient_information(), e=[0.1, 0.2, 0.3]).lines[0].get_ydata()
    assert np.isnan(y[:2]).all() and y[2] == 2


def test_every_rate_has_the_unit_of_a_rate():
    coin, source = catalog.fair_coin(), catalog.golden_mean()
    rates = [
        source.renyi_entropy_rate(2),
        source.entropy_rate().diff("p"),
        cm.relative_entropy_rate(source, coin),
        catalog.z_channel("p").information_rate(coin),
    ]
    assert cm.plot(rates, p=[0.25, 0.5]).get_ylabel() == "information (bits per symbol)"
    assert cm.plot(source.quantum_complexity(), p=[0.25, 0.5]).get_ylabel() == "$C_q$ (bits)"


def test_the_blocks_of_a_mixture_converge():
    mixture = cm.mixture([("w", catalog.periodic("0")), ("1 - w", catalog.fair_coin())])
    points, limit = cm.plot(mixture, w="1/2", length=3, block=True).lines
    others = [(2**L - 1) * (L + 1) / 2 ** (L + 1) for L in range(4)]
    zeros = 0.5 + 0.5 ** np.arange(1, 5)
    assert points.get_ydata() == pytest.approx(others - zeros * np.log2(zeros))
    assert limit.get_ydata() == pytest.approx(1 + np.arange(4) / 2)
    with pytest.raises(cm.InvalidInput, match="has the parameters 'w'"):
        cm.plot(mixture)


def test_a_generalised_model_has_a_band_for_its_limit():
    ax = cm.plot(catalog.bloch_walk(), {"alpha": 1}, beta=3, length=2)
    [points], [band] = ax.lines, ax.collections
    assert points.get_ydata()[0] == 2 and not ax.get_title()
    assert band.get_paths()[0].vertices[:, 1] == pytest.approx(1.8633, abs=2e-3)
