"""Fits on scattered nodes, and the changes of model that come before them, against brute force."""

import itertools
import random
from fractions import Fraction

import numpy as np
import pytest
from gmpy2 import mpq
from hypothesis import given, settings
from hypothesis import strategies as st

import exactcm as cm
from exactcm import budget
from exactcm.algebra import sparse
from exactcm.api.processes.measures import process_of
from exactcm.beliefs.averages.engine import Averages
from exactcm.beliefs.averages.equivalents import looking_ahead, symmetries
from exactcm.beliefs.averages.expansions import Expansions
from exactcm.beliefs.averages.fitting import QUESTIONS, Fitting
from exactcm.beliefs.averages.interpolation import Interpolation
from exactcm.beliefs.averages.merging import Merging
from exactcm.beliefs.averages.questions import BOUND_INFORMATION, Average, Question


def hidden(edges):
    totals = {i: sum(w for source, *_, w in edges if source == i) for i, *_ in edges}
    model = cm.HMM.from_edges([(i, j, x, Fraction(w, totals[i])) for i, j, x, w in edges])
    return process_of(model).model.recurrent


def information(beliefs, channel):
    """I[S : Z] for each column, in extended floats."""
    joint = beliefs.astype(np.longdouble)[:, None] * channel[:, :, None]
    product = joint.sum(axis=0) * joint.sum(axis=1, keepdims=True) / joint.sum(axis=(0, 1))
    return (joint * np.log((joint + 1e-300) / (product + 1e-300))).sum(axis=(0, 1))


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.integers(2, 4),
    st.sampled_from([6, 8]),
    st.sampled_from([0.02, 0.2, 2]),
    st.integers(0, 8),
)
def test_moments_bound_every_information_function(seed, size, order, spread, matched):
    generator = np.random.default_rng(seed)
    centre = generator.dirichlet(np.full(size, 0.5))[:, None] + 1e-6
    beliefs = centre * np.exp(spread * generator.uniform(-1, 1, (size, 200)))
    beliefs[0, : 3 * (spread > 1)] = 0
    beliefs /= beliefs.sum(axis=0)
    # Weights whose low moments vanish, so that each degree in turn is the one that counts.
    offsets = beliefs[1:] / beliefs[1:].max(axis=1, keepdims=True) - 1
    powers = [p for p in itertools.product(range(8), repeat=size - 1) if sum(p) < matched]
    rows = np.array([((offsets.T / spread) ** p).prod(axis=1) for p in powers]).reshape(-1, 200)
    basis, weights = np.linalg.qr(rows.T)[0], generator.normal(size=200)
    weights -= basis @ (basis.T @ weights)
    loads = generator.uniform(size=200) ** 20
    expansions = Expansions(beliefs, loads, np.zeros(200, dtype=np.intp), order)
    terms, rest, rounding, drift = expansions.distance(weights, budget.Clock("a test"))
    assert np.abs(beliefs.astype(np.longdouble) @ weights).sum() <= drift
    for channel in np.eye(size), *generator.dirichlet(np.full(3, 0.3), (5, size)):
        assert abs(information(beliefs, channel) @ weights) <= terms + rest + rounding + 1e-16


def test_the_bound_on_the_rest_is_nearly_reached():
    # A sixth difference in one cell has no moments below the sixth.
    ratios = 1e-3 * (1 + 0.05 * np.arange(-3, 4))
    beliefs, weights = np.array([1 - ratios, ratios]), np.array([1.0, -6, 15, -20, 15, -6, 1])
    expansions = Expansions(beliefs, np.ones(7), np.zeros(7, dtype=np.intp), 6)
    bound = sum(expansions.distance(weights, budget.Clock("a test"))[:3])
    assert bound / 6 < abs(information(beliefs, np.eye(2)) @ weights) <= bound


@pytest.mark.parametrize(("question", "width"), [*zip(QUESTIONS, (1e-10, 1e-6, 1e-4), strict=True)])
def test_beliefs_that_spread_over_four_states(question, width):
    generator = random.Random(3)
    moves = [(i, (i + step) % 4) for i in range(4) for step in (0, 1, 1, 3)]
    edges = {(i, j, generator.randrange(2)): generator.randint(1, 9) for i, j in moves}
    model = hidden([(*move, weight) for move, weight in edges.items()])
    low, high = Averages(model, [Fitting]).bounds(question, mpq(width))
    least, most = Averages(model, [Merging]).bounds(question, mpq(100 * width))
    assert high - low <= width and most - least <= 100 * width and low <= most and least <= high


def cyclic(seed):
    """Turning the states and the symbols together changes nothing. A last state is left in place."""
    generator = random.Random(seed)
    size = generator.randint(2, 3)
    weights = {(step, x): generator.randint(1, 9) for step in range(size) for x in range(size)}
    edges = [
        (i, (i + step) % size, (i + x) % size, weight)
        for (step, x), weight in weights.items()
        for i in range(size)
    ]
    if size == 2:
        edges += [edge for i in (0, 1) for edge in ((i, 2, i, 2), (2, i, i, 1), (2, 2, i, 5))]
    return size, hidden(edges)


@settings(max_examples=4)
@given(st.integers(0, 10**6))
def test_mirror_images_change_no_measure(seed):
    size, model = cyclic(seed)
    assert len(symmetries(model)) % size == 0
    for question in *QUESTIONS, BOUND_INFORMATION, Question(Average.BLOCK, 6):
        low, high = Averages(model, [Interpolation]).bounds(question, mpq(1, 10**5))
        least, most = Averages(model, [Merging]).bounds(question, mpq(1, 10**4))
        assert high - low <= 1e-5 and low <= most and least <= high


def test_a_near_symmetry_is_none():
    nearly = [(0, 0, 0, 3), (0, 1, 1, 1), (1, 1, 1, 3), (1, 0, 1, 1)]
    assert len(symmetries(hidden(nearly))) == 1
    assert len(symmetries(process_of(cm.catalog.mess3("1/20", "17/20")).core)) == 6


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_looking_ahead_keeps_every_word(seed):
    generator = random.Random(seed)
    size = generator.randint(2, 4)
    rows = [[generator.randint(1, 4) for _ in range(count)] for count in [size] * size + [2] * size]
    rows = [[Fraction(w, sum(row)) for w in row] for row in rows]
    edges = [
        (i, j, x, rows[i][j] * rows[size + j][x])
        for i, j, x in itertools.product(range(size), range(size), (0, 1))
    ]
    model = process_of(cm.HMM.from_edges(edges)).model
    ahead = looking_ahead(model)
    assert ahead is not model and all(ahead.mass(row) == 1 for row in ahead.chain)
    assert sparse.times(ahead.stationary, ahead.chain) == ahead.stationary
    for word in itertools.product((0, 1), repeat=5):
        assert ahead.probability(word) == model.probability(word)


def mirrored(a, b):
    return cm.HMM.from_emissions([["0.9", "0.1"], ["0.1", "0.9"]], [[a, f"1-{a}"], [f"1-{b}", b]])


def with_parallel_columns(a, b):
    zeros = [(0, 0, 0, f"{a}/4"), (1, 0, 0, "1/8"), (0, 1, 0, f"{b}/2"), (1, 1, 0, "1/4")]
    ones = [(0, 0, 1, f"1-{a}/4-{b}/2"), (1, 0, 1, "1/8"), (1, 1, 1, "1/2")]
    return cm.HMM.from_edges(zeros + ones)


@pytest.mark.parametrize("make", [mirrored, with_parallel_columns])
@pytest.mark.parametrize("method", [Fitting, Interpolation, Merging])
def test_entries_whose_equality_cannot_be_proved_are_still_bounded(make, method):
    model = make("(atan(1/2)+atan(1/3))", "(pi()/4)")
    near = make("0.785398163397448309616", "0.785398163397448309616")
    low, high = Averages(process_of(model).core, [method]).bounds(QUESTIONS[0], mpq(1, 10**6))
    assert high - low <= 1e-6 and low <= float(near.entropy_rate()) <= high
