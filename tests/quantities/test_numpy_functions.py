import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

import exactcm as cm
from exactcm.quantities.floats.arrays import cores


def measures(model):
    return [model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()]


def assert_right(model, points):
    found = np.array(cm.lambdify(model.parameters, measures(model))(*np.array(points).T)).T
    for point, values in zip(points, found, strict=True):
        exact = measures(model.subs(zip(model.parameters, point, strict=True)))
        assert values == pytest.approx([float(q.interval(1e-12)[0]) for q in exact], abs=1e-10), (
            point
        )


def test_the_whole_square_of_the_simple_source():
    values = [0, 1e-9, 1e-4, 0.3, 0.3 + 1e-9, 1 - 1e-9, 1]
    assert_right(cm.catalog.sns(), [point for point in product(values, values) if any(point)])


def test_complexity_jumps_on_the_edge():
    complexity = cm.lambdify("p q", cm.catalog.sns().statistical_complexity())
    assert complexity([1 - 1e-13, 1], 0.5) == pytest.approx(
        [2.2516291673878, 0.9182958340545], abs=1e-10
    )
    assert complexity(1e-6, 2e-6) == pytest.approx(21.5876888324310434584, abs=1e-10)


@pytest.mark.parametrize("period", [2, 3, 4, 5])
def test_oscillating_runs(period):
    edges = [
        (0, 0, 0, "s"),
        (0, 1, 0, "1 - s - r"),
        (0, "Y", 1, "r"),
        ("Y", 0, 0, 1),
        (1, "Y", 1, "2*r"),
        (1, 2 % period, 0, "1 - 2*r"),
    ]
    model = cm.HMM.from_edges(edges + [(k, (k + 1) % period, 0, 1) for k in range(2, period)])
    assert_right(model, [(1e-2, 1e-3), (1e-7, 1e-8), (1e-9, 1e-9), (1e-5, 0.2), (1e-4, 0)])


def test_many_stages_make_a_narrow_peak():
    model = cm.HMM.from_edges(
        [(k, k, 1, "1 - p") for k in range(20)]
        + [(k, (k + 1) % 20, int(k < 19), "p") for k in range(20)]
    )
    assert_right(model, [(0.5,), (1e-5,)])


def test_states_merge_on_a_diagonal():
    chain = cm.HMM.from_partition([["1 - a", "a"], ["b", "1 - b"]], [0, 1])
    grid = np.linspace(0.01, 0.99, 99)
    values = cm.lambdify("a b", chain.statistical_complexity())(grid[:, None], grid)
    assert (np.abs(values) < 1e-12).tolist() == np.eye(99, dtype=bool)[::-1].tolist()
    coins = cm.lambdify("p q", cm.catalog.alternating_biased_coins().excess_entropy())(
        grid[:, None], grid
    )
    assert coins == pytest.approx(1 - np.eye(99))


def test_a_run_collapses_on_a_curve():
    assert_right(
        cm.catalog.binary_syncable(a="1/2", c="1/5"),
        [(0.3, 0.3), (0.3, 0.3001), (0.7, 0.7), (0.8, 0.4), (0.2, 1)],
    )


@pytest.mark.parametrize("shift", [0, 1, 2, 7])
def test_runs_join_at_a_shift(shift):
    """Y and Z start one run from mixtures of two hidden states, whose odds halve at each step."""
    edges = [("U", "U", 0, "1/4"), ("V", "V", 0, "1/2"), ("U", "Y", 1, "3/4"), ("V", "Z", 2, "1/2")]
    starts = [
        ("Y", "U", 0, "a"),
        ("Y", "V", 0, "1 - a"),
        ("Z", "U", 0, "b"),
        ("Z", "V", 0, "1 - b"),
    ]
    model, joining = cm.HMM.from_edges(edges + starts), 1 / (1 + 2**shift)
    assert len(model.subs(a=0.5, b=joining).epsilon_machine().families) == 1
    assert_right(model, [(0.5, joining), (joining, 0.5), (0.5, joining + 1e-9), (0.4, 0.123)])


def test_edges_constants_and_shapes():
    rate = cm.lambdify(cm.parameters("p"), cm.catalog.golden_mean().entropy_rate())
    assert rate(np.array([0, 0.5, 1])) == pytest.approx([0, 2 / 3, 0])
    assert rate(np.arange(2)).tolist() == [0, 0]
    assert isinstance(rate(p="1/2"), float) and rate([]).shape == (0,)
    assert (
        cm.lambdify("a b", cm.catalog.fair_coin().entropy_rate())(
            np.zeros((2, 1)), np.zeros(3)
        ).tolist()
        == [[1] * 3] * 2
    )
    with pytest.raises(cm.InvalidInput, match="'q'"):
        cm.lambdify("p", cm.catalog.sns().entropy_rate())


def test_no_model_gives_nan_and_one_warning():
    with pytest.warns(RuntimeWarning, match="3 of 4 points") as caught:
        values = cm.lambdify("p q", cm.catalog.sns().entropy_rate())(
            [0, 1.5, np.nan, 1], [0, 0.5, 0.5, 0.5]
        )
    assert len(caught) == 1 and all(
        cause in str(caught[0].message) for cause in ("closed classes", "negative", "finite")
    )
    assert values == pytest.approx([np.nan, np.nan, np.nan, 2 / 3], nan_ok=True)


def test_combinations_and_reversals():
    sns = cm.catalog.sns()
    mixed = (
        "p" * sns.crypticity()
        + sns.reverse().excess_entropy() / 2
        - cm.catalog.even("r").entropy_rate()
        + 1
    )
    for point in [(0.3, 0.6, 0.2), (0, 0.5, 1)]:
        exact = mixed.subs(dict(zip("pqr", point, strict=True)))
        assert cm.lambdify("p q r", mixed)(*point) == pytest.approx(float(exact), abs=1e-10)


def test_memory_is_bounded_and_threads_agree():
    function = cm.lambdify("p q", measures(cm.catalog.sns()))
    grid = np.linspace(0.2, 1, 400)
    tracemalloc.start()
    alone = function(grid[:, None], grid)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10e6 + 70e6 * min(cores(), 8)
    with ThreadPoolExecutor(3) as pool:
        rows = list(pool.map(lambda p: function(p, grid), grid[::100]))
    assert np.array(rows).transpose(1, 0, 2) == pytest.approx(np.array(alone)[:, ::100], abs=1e-11)


def test_logarithms_near_one_keep_their_digits():
    edges = [
        ("A", "A", 0, "1 - p"),
        ("A", "B", 1, "p/2"),
        ("A", "A", 1, "p/2"),
        ("B", "B", 0, "1 - 2*p"),
        ("B", "A", 2, "2*p"),
    ]
    assert_right(cm.HMM.from_edges(edges), [(1e-7,), (1e-12,), (1e-17,)])


def test_fading_oscillations_are_resolved():
    edges = [(0, 1, 0, 1), (1, 2, 0, "1 - p"), (1, 0, 1, "p"), (2, 0, 0, "q"), (2, 2, 0, "1 - q")]
    assert_right(cm.HMM.from_edges(edges), list(product([1 / 3, 0.5, 2 / 3], repeat=2)))


def test_large_factors_do_not_magnify_the_error():
    model = cm.catalog.sns("dt", "2*dt")
    change = (model.excess_entropy() - cm.catalog.sns("2*dt", "4*dt").excess_entropy()) / "dt"
    for quantity in (model.entropy_rate() / "dt", change):
        steps = [1e-2, 1e-4, 1e-9, 1e-12]
        expected = [float(quantity.subs(dt=step).interval()[0]) for step in steps]
        assert cm.lambdify("dt", quantity)(steps) == pytest.approx(expected, abs=1e-10)


def test_small_floats_mean_their_fractions():
    chain = cm.HMM.from_partition([["1 - a", "a"], ["b", "1 - b"]], [0, 1])
    stays = 1 - 1 / np.arange(560_800, 560_830)
    assert not cm.lambdify("a b", chain.statistical_complexity())(1 - stays, stays).any()


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize("count", [1, 50])
def test_a_tie_between_computed_floats_holds_whatever_watches_for_it(kind, count):
    x = np.random.default_rng(0).uniform(0.1, 0.9, count).astype(kind)
    beside = np.nextafter(x, kind(1))
    noisy = cm.HMM.from_emissions([["7/10", "3/10"], ["2/5", "3/5"]], [["a", "1-a"], ["b", "1-b"]])
    law = cm.Renewal("(1 - a)*a^n/3 + 2*(1 - b)*b^n/3")
    for model in (noisy, law, law.to_hmm()):
        assert not cm.lambdify("a b", model.statistical_complexity())(x, beside).any()
    squared = law.to_hmm().statistical_complexity() ** 2
    assert not cm.lambdify("a c", squared.subs(b="1 - c"))(x, 1 - beside).any()
