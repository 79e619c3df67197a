"""Series whose terms have spikes between the nodes of the rules."""

import numpy as np
import pytest
from gmpy2 import mpq

import exactcm as cm
from exactcm.api.values.quantity import amount_of
from exactcm.quantities.atoms.series import Series
from exactcm.quantities.floats import grids
from exactcm.quantities.floats.slow_sums import slow_sum


@pytest.fixture(autouse=True)
def floats_only(monkeypatch):
    monkeypatch.setattr(grids, "at_exact_point", lambda *_: pytest.fail("it fell back"))


def stages(length):
    edges = [(i, i, 0, "1 - p") for i in range(length)]
    edges += [(i, (i + 1) % length, int(i == length - 1), "p") for i in range(length)]
    return cm.HMM.from_edges(edges)


def ring(length, door):
    edges = [(i, (i + 1) % length, 0, "r" if i == door else 1) for i in range(length)]
    edges += [(door, 0, 1, "(1 - r)/2"), (door, "g", 1, "(1 - r)/2")]
    edges += [("g", "g", 0, "1/2"), ("g", 0, 1, "1/4"), ("g", "g", 1, "1/4")]
    return cm.HMM.from_edges(edges)


def ring_measures(length, door, r):
    """Cμ, hμ and E of the renewal process, from the law of its gaps, term by term."""
    n = np.arange(length * 100)
    law = 0.5 ** (n + 2.0)
    law[door::length] += (1 - r) / 2 * r ** np.arange(100)
    survival = np.cumsum(law[::-1])[::-1]
    mean = survival.sum()

    def eta(x):
        return -x * np.log2(x + 1e-300)

    complexity = eta(survival / mean).sum()
    return complexity, eta(law).sum() / mean, 2 * complexity - (n + 1) @ eta(law / mean)


@pytest.mark.parametrize(
    ("length", "p", "expected"), [(42, 0.99999, 1.26602185694e-4), (59, 0.9999999, 1.881355e-6)]
)
def test_a_delay_that_ends_between_nodes(length, p, expected):
    assert cm.lambdify("p", stages(length).entropy_rate())(p) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("length", "door", "r", "expected"),
    [(16, 10, 0.03, 0.3108112346), (9, 3, 0.0061, 0.6128114424), (19, 18, 1e-8, 0.1904743454)],
)
def test_a_ring_that_is_left_between_nodes(length, door, r, expected):
    found = cm.lambdify("r", ring(length, door).entropy_rate())(r)
    assert found == pytest.approx(expected, abs=1e-10)


# The last two have spikes that miss every node of a block.
@pytest.mark.parametrize("seed", [*range(6), 21, 36])
def test_random_rings_against_plain_sums(seed):
    random = np.random.default_rng(seed)
    length = int(random.integers(8, 20))
    door, rs = int(random.integers(length)), 10 ** random.uniform(-8, -1, 5)
    model, expected = ring(length, door), [ring_measures(length, door, r) for r in rs]
    measures = model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()
    # One at a time, or else a measure that sees the spike has the rules refined for all.
    found = [cm.lambdify("r", measure)(rs) for measure in measures]
    assert np.transpose(found) == pytest.approx(np.array(expected), abs=1e-10)


@pytest.mark.parametrize("level", [0, 1])
def test_sums_in_balls_count_what_lies_between_nodes(level):
    terms = amount_of(ring(16, 10).entropy_rate()).substituted({"r": mpq(3, 100)}).terms
    multiples = terms.kinds[Series]
    low, high = Series.enclosure(multiples, mpq(1e-20))
    value, error = slow_sum([atom.body.scaled(c) for atom, c in multiples], level, mpq(1e-15))
    assert low - error <= value <= high + error
