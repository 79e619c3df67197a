"""The ways that only large models take agree with plain linear algebra."""

import itertools
import math
from fractions import Fraction

import pytest
from flint import fmpq, fmpq_mat
from strategies import ring

import exactcm as cm


def hankel_rank(edges, size, length):
    """Of the probabilities of the words up to that length, from each state."""
    steps = [fmpq_mat(size, size), fmpq_mat(size, size)]
    for i, j, x, p in edges:
        steps[x][i, j] += fmpq(p.numerator, p.denominator)
    columns = [fmpq_mat(size, 1, [1] * size)]
    for _ in range(length):
        columns = [step * column for step in steps for column in columns]
    return fmpq_mat([column.entries() for column in columns]).rank()


def test_full_rank_is_claimed_only_where_it_holds():
    edges = ring(130, seed=0)
    assert cm.HMM.from_edges(edges).dimension() == 130 == hankel_rank(edges, 130, 10)
    # A new state that is an even mixture of two others adds nothing to the rank.
    edges = [(i, 130 if (i, x) == (7, 1) else j, x, p) for i, j, x, p in edges]
    edges += [(130, j, x, p / 2) for i, j, x, p in edges if i in (20, 50)]
    assert cm.HMM.from_edges(edges).dimension() == 130 == hankel_rank(edges, 131, 10)


@pytest.mark.parametrize("delay", [5, 8])
def test_a_delay_keeps_the_weights_and_the_rate_of_its_source(delay):
    p = Fraction(2, 7)
    output = cm.catalog.delay_channel(delay).output(cm.catalog.biased_coin(p))
    counts = map(sum, itertools.product((0, 1), repeat=delay))
    weights = sorted(p**k * (1 - p) ** (delay - k) for k in counts)
    assert sorted(output.stationary().values()) == weights
    rate = -p * math.log2(p) - (1 - p) * math.log2(1 - p)
    assert float(output.entropy_rate()) == pytest.approx(rate, abs=1e-14)
