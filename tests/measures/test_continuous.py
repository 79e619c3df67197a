from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from strategies import syncable
from sympy import Rational as R

import exactcm as cm
from exactcm import t
from exactcm.api.values.quantity import amount_of
from exactcm.measures.joining import Joining

a, b, dt, s = cm.parameters("a b dt s")
SOURCE = cm.catalog.continuous_sns(a, b).continuous_limit(dt)


def parts(limit):
    complexity, rate = limit.statistical_complexity(), limit.entropy_rate()
    return [
        complexity.finite,
        complexity.log_coefficient,
        rate.finite,
        rate.log_coefficient,
        limit.excess_entropy(),
    ]


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (
            1,
            [
                "2.012521349753520431764826984557064975246",
                "1",
                "1.137720609082915279003171100205003836295",
                "1/2",
                "0.02825396089672860184334942820317620918878",
            ],
        ),
        (
            2,
            [
                "1.656120902202761860386946745617636737804",
                "1",
                "1.256926721185284543146566241335856183236",
                "2/3",
                "0.01948963431233564942939468487683529037541",
            ],
        ),
    ],
)
def test_reference_values_in_every_form(rate, expected):
    by_symbol = cm.HMM.from_rates({0: [[0, 0], [rate, 0]], 1: [[-1, 1], [0, -rate]]}, None, dt)
    by_move = cm.HMM.from_rates([[-1, 1], [rate, -rate]], {0: 1, 1: 1, (1, 0): 0}, dt)
    assert by_symbol == by_move
    for general, direct, digits in zip(
        parts(SOURCE), parts(by_move.continuous_limit(dt)), expected, strict=True
    ):
        assert general.subs(a=1, b=rate).evalf(33) == direct.evalf(33)
        assert abs(direct.evalf(33) - R(digits)) < 1e-32
        assert abs(sympy.N(direct.expr, 25) - R(digits)) < 1e-22
        assert cm.lambdify((a, b), general)(1, rate) == pytest.approx(float(R(digits)), abs=1e-11)


def test_intervals_and_transforms():
    assert SOURCE.event_rate() == a * b / (a + b) and not SOURCE.atoms
    assert (
        sympy.simplify(
            SOURCE.interval_density(t) - a * b * (sympy.exp(-b * t) - sympy.exp(-a * t)) / (a - b)
        )
        == 0
    )
    assert SOURCE.interval_transform(s) == a * b / ((a + s) * (b + s))
    assert sympy.cancel(SOURCE.survival_transform(s) - (1 - SOURCE.interval_transform(s)) / s) == 0
    assert SOURCE.density_transform(0).simplify() == 1
    assert sympy.simplify(SOURCE.subs(b=a).hazard(t) - a**2 * t / (1 + a * t)) == 0
    assert float(SOURCE.subs(a=1, b=1).hazard_transform(1)) == pytest.approx(0.403652637676806)


def test_a_poisson_process_has_one_state():
    limit = cm.HMM.from_rates({0: [[a]], 1: [[-a]]}, [1], dt).continuous_limit(dt)
    finite, logarithmic, rate, events, excess = (part.expr for part in parts(limit))
    assert (finite, logarithmic, events, excess) == (0, 0, a, 0)
    assert sympy.simplify(rate - cm.eta(a) - a / sympy.log(2)) == 0
    assert (list(limit.atoms.values()), limit.density(t), limit.hazard(t)) == ([1], 0, a)


def test_dwelling_in_a_syncing_state():
    model = cm.HMM.from_rates([[-a, a, 0], [0, -b, b], [1, 0, -1]], [0, 1, 1], dt)
    limit, share = model.continuous_limit(dt), b / (a * b + a + b)
    assert list(limit.atoms.values()) == [share]
    assert sympy.cancel(limit.statistical_complexity().log_coefficient.expr + share) == 1
    assert sympy.cancel(limit.density_transform(0) + share) == 1
    assert limit.hazard(t, symbol=0) == a


def test_identical_hidden_states_merge_in_the_limit():
    limit = cm.catalog.identical_states("N", a, b).continuous_limit(dt)
    assert limit.statistical_complexity().log_coefficient.expr == 0
    assert cm.prove(
        limit.statistical_complexity().finite, cm.catalog.biased_coin(a / (a + b)).entropy_rate()
    )
    general = cm.HMM.from_rates(
        [[-2, 1, 1], [a, -a, 0], [b, 0, -b]], [0, 1, 1], dt
    ).continuous_limit(dt)
    values = cm.lambdify((a, b), general.statistical_complexity().log_coefficient)(
        np.arange(1, 6)[:, None], np.arange(1, 6)
    )
    assert (values == 0).tolist() == np.eye(5, dtype=bool).tolist()


def assert_approaches(model):
    finite, logarithmic, rate, events, excess = (
        float(q.interval()[0]) for q in parts(model.continuous_limit(dt))
    )
    # At almost every dt, runs that join in the limit miss each other.
    terms = amount_of(model.continuous_limit(dt).statistical_complexity().finite).terms
    finite -= sum(float(atom.value) for atom, _ in terms.kinds.get(Joining, ()))
    for power, tolerance in ((14, 3e-2), (34, 1e-6)):
        step = model.subs(dt=R(1, 2**power))
        found = [
            step.statistical_complexity(),
            step.entropy_rate() * 2**power,
            step.excess_entropy(),
        ]
        expected = [finite + power * logarithmic, rate + power * events, excess]
        assert [float(q.interval(1e-9)[0]) for q in found] == pytest.approx(expected, abs=tolerance)


@settings(max_examples=settings.default.max_examples // 3)
@given(syncable())
def test_discrete_measures_approach_the_limit(edges):
    size, emits = 1 + max(edge[0] for edge in edges), {target: x for _, target, x, _ in edges}
    rates = np.full((size, size), Fraction(0))
    for source, target, _, rate in edges:
        rates[source, target] += rate
        rates[source, source] -= rate
    model = cm.HMM.from_rates(rates, emits, dt)
    assert_approaches(model)
    slower = cm.HMM.from_rates(rates / 7, emits, dt).continuous_limit(dt).excess_entropy()
    assert float(
        (slower - model.continuous_limit(dt).excess_entropy()).interval()[0]
    ) == pytest.approx(0, abs=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "A A 0 1-dt, A B 0 dt, B B 0 1-2*dt, B E 1 2*dt, E A 0 1",
        "A A 0 1-dt, A B 0 dt, B B 0 1-2*dt, B E 1 2*dt, E E 1 1/3, E A 0 2/3",
        "A A 0 1-dt, A F 0 dt, F F 0 1/2, F B 0 1/4, F A 1 1/4, B B 0 1-3*dt, B A 1 3*dt",
        "A A 0 1/(1+dt), A B 0 dt/(1+dt), B B 0 (1-dt)^2, B A 1 dt, B B 2 dt-dt^2",
        "A A 0 1/2-dt, A B 0 1/2, A C 0 dt, B A 0 1/3, B B 0 2/3, C C 0 1-dt, C A 1 dt",
        "A A 0 1-dt, A B 0 dt, B B 0 1-dt, B C 1 dt, C C 1 1-2*dt, C D 1 2*dt, D D 1 1-dt, D A 0 "
        "dt",
    ],
    ids=["event state", "burst", "fast state", "rational", "fast mixing", "alternating"],
)
def test_other_ways_to_depend_on_the_step(text):
    assert_approaches(cm.HMM.from_edges([edge.split() for edge in text.split(",")]))


def test_numpy_functions_over_twelve_decades():
    ratios = [1e-6, 1e-3, 0.9, 1, 1e2, 1e6]
    found = cm.lambdify((a, b), parts(SOURCE))(1, ratios)
    for quantity, values in zip(parts(SOURCE), found, strict=True):
        assert values == pytest.approx(
            [float(quantity.subs(a=1, b=ratio).interval(1e-12)[0]) for ratio in ratios], abs=1e-10
        )


def test_the_exponential_keeps_identical_states_alike():
    size, rate = 4, R(3, 7)
    rates = [[-2, *[R(1, 2)] * size]] + [
        [rate * (-size if i == j else 1) for j in range(size + 1)] for i in range(1, size + 1)
    ]
    model = cm.HMM.from_rates(rates, [0] + [1] * size, "3/2", method="exp")
    assert len(model.epsilon_machine().states) == 2 and model.rounding is None
    # A tail of three more states gives too many eigenvalues for formulas.
    longer = [[-3, *rates[0][1:], 1, 0, 0], *([*row, 0, 0, 0] for row in rates[1:])]
    longer += [[0] * 5 + [-2, 2, 0], [0] * 6 + [-7, 7], [5] + [0] * 6 + [-5]]
    rounded = cm.HMM.from_rates(longer, [0] + [1] * size + [2, 3, 4], "3/2", method="exp")
    assert len(rounded.epsilon_machine().states) == 5 and "1e-15" in rounded.rounding
    with mpmath.workdps(30):
        exact = mpmath.expm(mpmath.matrix(sympy.Matrix(rates).evalf(30).tolist()) * 1.5)
        assert (
            max(abs(model.matrix()[i, j] / exact[i, j] - 1) for i in range(5) for j in range(5))
            < 1e-15
        )
    stiff = cm.HMM.from_rates([[-1e6, 1e6], [1e-6, -1e-6]], None, 1, method="exp")
    assert stiff.stationary()[0] == R(1, 10**12 + 1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda: cm.HMM.from_rates([[1, -1], [1, -1]], [0, 1], dt),
            "rate from '0' to '1': -1 is negative",
        ),
        (
            lambda: cm.HMM.from_rates([[-1, 2], [1, -1]], [0, 1], dt),
            "row of state '0' sum to 1, not to 0",
        ),
        (lambda: cm.HMM.from_rates([[-3, 3], [1, -1]], [0, 1], 0.5), "dt is too long"),
        (
            lambda: cm.HMM.from_rates(
                np.diag([a, 1, 2, 3])
                @ (np.roll(np.eye(4, dtype=int), 1, 1) - np.eye(4, dtype=int)),
                None,
                1,
                method="exp",
            ),
            "square roots",
        ),
        (lambda: cm.catalog.sns("dt", "dt^2").continuous_limit(dt), "far longer than 1/dt"),
        (lambda: cm.catalog.golden_mean("1/2 + dt").continuous_limit(dt), "random at every step"),
        (lambda: cm.catalog.sns("1/2 + dt", "1/3").continuous_limit(dt), "random at every step"),
        (lambda: cm.catalog.sns("-dt", "dt").continuous_limit(dt), "negative for small dt"),
        (lambda: cm.catalog.sns().continuous_limit(dt), "no parameter 'dt'"),
        (lambda: SOURCE.subs(a=-1), "negative"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(cm.InvalidModel, match=cause):
        call()


def test_the_density_of_runs_of_a_block_is_per_unit_time():
    text = "A a 0 1, a A 1 1-dt, a B 1 dt, B b 0 1, b B 1 1-dt, b A 2 dt"
    model = cm.HMM.from_edges([edge.split() for edge in text.split(",")])
    density, step = model.continuous_limit(dt).density(t), model.subs(dt="1/1000")
    assert float(density.subs(t, 1)) == pytest.approx(
        1000 * float(step.probability("2 (0 1)^500")), rel=2e-3
    )
