import pickle
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference_oracle import entropy_of, partitions, quick, word_law

import exactcm as cm

HALF = "1/2"


def coordinates(frontier):
    return [(float(point.complexity), float(point.prescience)) for point in frontier]


@quick(12)
@given(st.permutations([1, 2, 3, 4, 5, 6]))
def test_exact_frontier_matches_all_partitions_of_a_markov_chain(ones):
    edges = [
        (s, (2 * s + x) % 4, x, ones[s] / 8 if x else 1 - ones[s] / 8)
        for s in range(4)
        for x in (0, 1)
    ]
    law, scores = word_law(edges, 4), []
    for groups in partitions([0, 1, 2, 3]):
        name = {divmod(s, 2): i for i, group in enumerate(groups) for s in group}
        cost = entropy_of(law, lambda w, name=name: name[w[:2]])
        joint = entropy_of(law, lambda w, name=name: (name[w[:2]], w[2:]))
        scores.append((round(cost, 11), round(cost + entropy_of(law, lambda w: w[2:]) - joint, 11)))
    best = {s for s in scores if not any(t != s and t[0] <= s[0] and t[1] >= s[1] for t in scores)}
    frontier = cm.prediction_frontier(cm.HMM.from_edges(edges))
    assert frontier.is_exact
    assert coordinates(frontier) == [pytest.approx(s, abs=1e-9) for s in sorted(best)]


def test_ties_give_one_point():
    # The 15 partitions of four equally likely phases have five shapes.
    frontier = cm.prediction_frontier(cm.catalog.periodic("0001"))
    assert [len(point.partition) for point in frontier] == [1, 2, 2, 3, 4]
    assert all(point.complexity <= point.prescience for point in frontier)


def test_an_exact_point_is_a_rival():
    frontier = cm.prediction_frontier(cm.catalog.rip(HALF, "1/3"))
    for point in pickle.loads(pickle.dumps(frontier)):
        assert float(point.rival().complexity()) == float(point.complexity)
    assert frontier[-1].rival().is_prescient() and not frontier[-2].rival().is_prescient()


@pytest.mark.parametrize(
    "model", [cm.catalog.sns(HALF, "1/3"), cm.catalog.rk_golden_mean(8, 4, HALF)]
)
def test_numeric_frontier_rises_from_one_state_to_the_machine(model):
    frontier = cm.prediction_frontier(model)
    points = coordinates(frontier)
    assert not frontier.is_exact and "numeric" in repr(frontier) and len(points) > 10
    assert points[0] == (0, 0)
    assert points[-1] == (float(model.statistical_complexity()), float(model.excess_entropy()))
    assert points[-2][1] == pytest.approx(points[-1][1], abs=1e-3)
    assert all(a < c and b < d <= c + 1e-9 for (a, b), (c, d) in pairwise(points))


def test_soft_clusters_do_no_worse_than_mixing_the_two_ends():
    points = coordinates(cm.prediction_frontier(cm.catalog.golden_mean(HALF), exact=False))
    complexity, excess = points[-1]
    assert all(gain >= cost * excess / complexity - 1e-3 for cost, gain in points)


def test_refusals():
    with pytest.raises(cm.InvalidInput, match="subs"):
        cm.prediction_frontier(cm.catalog.even())
    with pytest.raises(cm.LimitExceeded, match="exact=False"):
        cm.prediction_frontier(cm.catalog.sns(HALF, HALF), exact=True)
