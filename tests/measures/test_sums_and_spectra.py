"""Sums of sequences that do not simply decay, and the lines of a spectrum."""

import random

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import exactcm as cm

COINS = cm.catalog.alternating_biased_coins("1/4", "3/4")


def test_terms_that_oscillate_have_no_sum():
    for sequence in (COINS.autocorrelation(centred=True), COINS.sequence("1^n") * "(-4)^n"):
        with pytest.raises(cm.InvalidInput, match="no sum"):
            sequence.sum()


def test_sums_that_are_infinite():
    assert (
        COINS.autocorrelation().sum()
        == sympy.oo
        == cm.catalog.periodic("01").sequence("(01)^n").sum()
    )
    assert (-COINS.autocorrelation()).sum() == -sympy.oo


def test_a_sum_says_where_it_converges():
    p, zeros = cm.parameters("p"), cm.catalog.even().sequence("0^n")
    total = (zeros * "3^n").sum()
    assert total.subs(p, sympy.Rational(1, 4)) == (zeros * "3^n").subs(p="1/4").sum()
    assert total.subs(p, sympy.Rational(1, 2)) is sympy.nan
    assert not (zeros * "p^n").sum().has(sympy.Piecewise)
    with pytest.raises(cm.InvalidInput, match="no sum"):
        (zeros * "(1/p^2)^n").sum()


def assert_lines(word):
    power = abs(np.fft.fft(word) / len(word)) ** 2
    lines = cm.catalog.periodic(word).power_spectrum().lines
    assert [int(f * len(word) / (2 * sympy.pi)) for f in lines] == np.flatnonzero(
        power > 1e-20
    ).tolist()
    some = slice(None, None, 1 + len(lines) // 10)
    assert [float(w) for w in list(lines.values())[some]] == pytest.approx(
        power[power > 1e-20][some]
    )


@given(st.lists(st.integers(0, 2), min_size=1, max_size=18))
def test_lines_are_those_of_the_fourier_transform(word):
    assert_lines(word)


def test_lines_of_weight_zero_are_left_out_of_a_long_period():
    half = [random.Random(k).randrange(2) for k in range(105)]
    assert_lines(half + [1 - x for x in half])


def test_a_sum_is_not_infinite_where_the_mean_is_zero():
    p, correlation = cm.parameters("p"), cm.catalog.biased_coin().autocorrelation({0: -1, 1: 1})
    assert correlation.sum().subs(p, sympy.Rational(1, 3)) == sympy.oo
    assert (
        correlation.sum().subs(p, sympy.S.Half) is sympy.nan
        and correlation.subs(p="1/2").sum() == 1
    )


def test_the_edges_at_which_a_sum_changes_are_listed():
    runs = cm.catalog.biased_coin().sequence("1^n 0")
    assert runs.sum() == 1 and runs.subs(p=1).sum() == 0
    assert [case.equations for case in runs.sum_conditions] == [(sympy.Eq(cm.parameters("p"), 1),)]


def test_a_sum_whose_largest_root_is_irrational():
    """The zeros' matrix has the eigenvalues (1 + sqrt(5))/8 and (1 - sqrt(5))/8."""
    edges = "A A 0 1/4, A B 0 1/4, B A 0 1/4, A A 1 1/2, B A 1 3/4"
    zeros = cm.HMM.from_edges([edge.split() for edge in edges.split(",")]).sequence("0^n")
    growing = zeros * 10**cm.n
    assert growing.sum() == (growing - 4**cm.n).sum() == sympy.oo
    assert (3**cm.n - growing).sum() == (growing - 5**cm.n).sum() == -sympy.oo
    for swinging in (zeros * (-10) ** cm.n, growing + (-5) ** cm.n):
        with pytest.raises(cm.InvalidInput, match="no sum"):
            swinging.sum()
