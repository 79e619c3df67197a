"""The anatomy in continuous time, against short time steps."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sympy
from laws_oracle import float_anatomy

import exactcm as cm


def at_step(part, dt):
    finite, logarithmic = (
        float(sum(x.interval(1e-5)) / 2) for x in (part.finite, part.log_coefficient)
    )
    return finite + logarithmic * math.log2(1 / dt)


@pytest.mark.parametrize(
    ("law", "survival", "reach"),
    [
        ("2*t*exp(-t^2)", lambda t: np.exp(-t * t), 4.5),
        ("step(4*t - 1)*2*exp(1/2 - 2*t)", lambda t: np.exp(-2 * np.maximum(t - 0.25, 0)), 6),
        ("step(t - 2)*step(3 - t)", lambda t: np.clip(3 - t, 0, 1), 3.5),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_renewal_processes(law, survival, reach):
    parts, gaps = cm.Renewal(law).anatomy(), []
    for dt in (1 / 60, 1 / 240):
        F = -np.diff(survival(dt * np.arange(2 * reach / dt)))
        rate, doubt, one = np.array(float_anatomy(F)) / dt
        expected = {
            "r_mu": doubt,
            "b_mu": rate - doubt,
            "rho_mu": one - rate,
            "q_mu": one - 2 * rate + doubt,
        }
        assert set(parts.rates) == set(expected)
        gaps.append(max(abs(at_step(parts[name], dt) - x) for name, x in expected.items()))
    # The gap closes as dt log(1/dt).
    assert gaps[1] < min(0.1, gaps[0] / 2.5)
    assert parts.sigma_mu.finite == cm.Renewal(law).excess_entropy()


def chain(size, rates):
    return [
        [a * ((j == (i + 1) % size) - (j == i)) for j in range(size)] for i, a in enumerate(rates)
    ]


MODELS = {
    "two stages": (chain(2, [1, 2]), {0: 1, 1: 1, (1, 0): 0}),
    "three stages": (chain(3, [2, 3, 5]), {0: 1, 1: 1, 2: 1, (2, 0): 0}),
    "irrational rates": ([[-3, 3, 0], [1, -3, 2], [4, 0, -4]], {0: 1, 1: 1, 2: 1, (2, 0): 0}),
    "two symbols that last": (chain(3, [1, 2, 3]), [0, 0, 1]),
    "a Markov chain": ([[-2, 1, 1], [1, -3, 2], [3, 0, -3]], [0, 1, 2]),
    "marked events": ([[-1, 1], [2, -2]], {0: 0, 1: 0, (0, 1): 1, (1, 0): 2}),
}


@pytest.mark.parametrize("name", MODELS)
def test_limits_of_models(name):
    # The double series of a renewal process are slow at short steps.
    dt = Fraction(1, 500 if name.endswith(("stages", "rates")) else 20_000)
    model = cm.HMM.from_rates(*MODELS[name], "dt")
    parts, discrete = model.continuous_limit("dt").anatomy(), model.subs(dt=dt).anatomy()
    for key, part in parts.items():
        value = float(sum(discrete[key].interval(dt / 1000)) / 2) / (
            dt if key in parts.rates else 1
        )
        assert at_step(part, dt) == pytest.approx(value, abs=10 * dt * math.log2(1 / dt), rel=0), (
            key
        )


def test_a_limit_and_its_law_agree():
    limit = cm.HMM.from_rates(
        chain(2, cm.parameters("a b")), MODELS["two stages"][1], "dt"
    ).continuous_limit("dt")
    bound = limit.anatomy().b_mu
    assert bound.log_coefficient.expr == 0
    # For two equal stages, the mean of ln(a + b) is a value of the digamma function.
    exact = (sympy.digamma(2) - sympy.digamma(4) + 1) / 2 / sympy.log(2)
    assert abs(bound.finite.subs(a=1, b=1).evalf(15) - exact) < 1e-15
    assert abs(cm.Renewal("t*exp(-t)").anatomy().b_mu.finite.evalf(15) - exact) < 1e-15
    found = cm.lambdify("a b", bound.finite)([1, 1], [1, 2])
    law = cm.Renewal("2*exp(-t) - 2*exp(-2*t)").anatomy().b_mu.finite
    assert np.allclose(found, [float(exact), float(law)], rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "rates",
    [
        [[-2, 2, 0], [0, -2, 2], [1, 0, -2]],
        [[-1, 1, 0], [1, -2, 1], [0, 1, -2]],
        [[-1, 1, 0], [0, -2, 2], [1, 0, -4]],
    ],
    ids=["complex rates", "a real cubic", "a complex cubic"],
)
def test_stages_whose_rates_are_roots(rates):
    events = [[0, 0, 0], [0, 0, 0], [-sum(rates[2]), 0, 0]]
    model, dt = cm.HMM.from_rates({0: events, 1: rates}, None, "dt"), 1 / 40
    parts, step = model.continuous_limit("dt").anatomy(), np.eye(3) + np.array(rates) * dt
    rows = [np.array([1.0, 0, 0])]
    for _ in range(3_000):
        rows.append(rows[-1] @ step)
    rate, doubt, _ = float_anatomy(np.array(rows)[:, 2] * events[2][0] * dt)
    assert at_step(parts.b_mu, dt) == pytest.approx((rate - doubt) / dt, rel=0.15)


def test_a_semi_markov_process_and_its_limit_agree():
    model = cm.SemiMarkov([(0, 1, 0, 1, "2*exp(-t) - 2*exp(-2*t)"), (1, 0, 1, 1, "3*exp(-3*t)")])
    limit = cm.HMM.from_rates(*MODELS["two symbols that last"], "dt").continuous_limit("dt")
    ours, theirs = model.anatomy(), limit.anatomy()
    assert ours.rates == theirs.rates == ("r_mu", "b_mu")
    for name in ours:
        assert at_step(ours[name], 0.1) == pytest.approx(at_step(theirs[name], 0.1), abs=1e-4)


def test_a_poisson_process_binds_nothing():
    limit = cm.HMM.from_rates({0: [["a"]], 1: [["-a"]]}, [1], "dt").continuous_limit("dt")
    for parts in (limit.anatomy(), cm.Renewal("a*exp(-a*t)").anatomy()):
        assert [parts[x].finite.subs(a=3).expr for x in ("rho_mu", "b_mu", "q_mu", "sigma_mu")] == [
            0
        ] * 4


def test_what_is_not_known_is_undecided():
    parts = cm.Renewal("step(1 - t)").anatomy()
    with pytest.raises(cm.Undecided, match="one formula"):
        _ = parts.b_mu
    assert float(parts.rho_mu.finite) == pytest.approx(2 * (math.log2(math.e) - 1))
