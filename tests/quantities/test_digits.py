from concurrent.futures import ThreadPoolExecutor

import flint
import gmpy2
import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given
from strategies import syncable

import exactcm as cm
from exactcm.algebra import balls
from exactcm.quantities.atoms.series import Series
from exactcm.quantities.floats.rounding import UNIT
from exactcm.quantities.proved import float_sums, moments
from exactcm.quantities.proved.direct_sums import Powers, direct_moments

p = cm.parameters("p")


def test_formulas_read_as_in_a_paper():
    assert cm.catalog.golden_mean().entropy_rate().expr == cm.H(p) / (2 - p)
    assert cm.latex(cm.catalog.golden_mean().entropy_rate()) == r"\frac{H(p)}{2 - p}"
    assert cm.H(p).rewrite(sympy.log).subs(p, 0.25).evalf() == pytest.approx(0.8112781244591328)
    assert sympy.lambdify(p, cm.H(p) + cm.eta(p))(np.array([0, 0.5])).tolist() == [0, 1.5]


def test_a_formula_takes_irrational_values():
    complexity, value = cm.catalog.sns(q="1/3").statistical_complexity(), 1 / sympy.sqrt(2)
    assert float(complexity.expr.subs(p, value)) == pytest.approx(
        float(complexity.subs(p=float(value)))
    )


def test_hundreds_of_digits():
    with mpmath.workdps(320):
        weights = (mpmath.mpf(n + 1) / 2 ** (n + 2) for n in range(1100))
        expected = mpmath.nstr(
            -mpmath.fsum(w * mpmath.log(w, 2) for w in weights), 300, strip_zeros=False
        )
    assert str(cm.catalog.sns("1/2", "1/2").statistical_complexity().evalf(300)) == expected


def test_intervals_are_as_narrow_as_asked():
    quantity = 10**30 * cm.catalog.sns("1/3", "1/4").excess_entropy()
    low, high = quantity.interval("1e-6")
    assert (
        high - low <= 1e-6
        and low
        < sympy.Rational("65227751508157917039738482192.36738371628709529270543846705")
        < high
    )
    with pytest.raises(cm.InvalidInput, match="positive"):
        quantity.interval(0)
    with pytest.raises(cm.InvalidInput, match="subs"):
        cm.catalog.sns().entropy_rate().evalf()


def test_exact_zeros_ties_and_tiny_values():
    sns = cm.catalog.sns("1/3", "1/4")
    assert (
        float(sns.causal_irreversibility())
        == float(sns.crypticity() + sns.excess_entropy() - sns.statistical_complexity())
        == 0
    )
    assert float(cm.catalog.even("1/20").crypticity()) == 0
    assert str(cm.catalog.even("1/20").excess_entropy().evalf(5)) == "0.99953"
    assert str(cm.catalog.nemo("1/2", "1/2").entropy_rate().evalf(1)) == "0.8"
    assert float(cm.catalog.biased_coin("1e-200").entropy_rate()) == pytest.approx(
        1e-200 * (200 * np.log2(10) + 1 / np.log(2)), rel=1e-14
    )
    assert sns.excess_entropy() < sns.entropy_rate() <= sns.entropy_rate() < 1


@given(syncable())
def test_blocks_agree_with_term_by_term_sums(edges):
    slowed = [(a, b, x, w / 6 if x else w) for a, b, x, w in edges]
    terms = cm.HMM.from_edges(slowed, normalize=True).excess_entropy()._amount.terms
    for item, _ in terms.kinds.get(Series, [])[:2]:
        with balls.precision(110):
            direct = direct_moments(Powers(item.body.sequence.matrix), item.body.sequence, 2, 70)
            for a, b in zip(direct, moments.by_blocks(item.body, 2, 70), strict=True):
                assert a.overlaps(b) and b.rad() < 1e-18


@pytest.mark.parametrize(
    "rates", [("1e-12", "1e-12"), ("1e-12", "2e-12"), ("1e-40", "1e-40 + 1e-90")]
)
def test_very_slow_processes_approach_their_limit(rates):
    limit = (
        "0.02825396089672860184334942820317620918878"
        if rates[1] != "2e-12"
        else "0.01948963431233564942939468487683529037541"
    )
    gap = abs(
        sympy.Rational(cm.catalog.sns(*rates).excess_entropy().evalf(36)) - sympy.Rational(limit)
    )
    assert gap < max(sympy.Rational(rates[0]), 1e-36)


def test_threads_get_the_same_digits_and_leave_flint_as_it_was():
    def digits(count):
        return cm.catalog.sns("1/7", f"1/{count * 40}").excess_entropy().evalf(count)

    before = flint.ctx.prec, flint.ctx.cap
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(digits, range(5, 45, 5)))
    assert together == list(map(digits, range(5, 45, 5)))
    assert (flint.ctx.prec, flint.ctx.cap) == before


def test_the_float_logarithm_keeps_its_bound():
    x = np.concatenate([np.random.default_rng(0).random(2000) ** 9, [0.5, 1, 1 - 2**-53, 1e-300]])
    with mpmath.workdps(40):
        errors = [
            abs(mpmath.log(a) - b) / (1 + abs(b))
            for a, b in zip(x.tolist(), float_sums.logarithm(x).tolist(), strict=True)
        ]
    assert max(errors) < 8 * UNIT


def test_quantities_format_as_numbers():
    complexity = cm.catalog.sns("1/2", "1/2").statistical_complexity()
    assert (
        f"{complexity:.4f} {complexity:.25f} {-complexity:.2e}"
        == "2.7115 2.7114687242206114784553129 -2.71e+00"
    )
    assert f"{cm.catalog.mess3(0.05, 0.85).entropy_rate():.4f}" == "1.1447"
    assert round(abs(-complexity), 3) == 2.711


def test_a_series_starts_where_its_logarithms_are_defined():
    rate = cm.catalog.sns("1/2", "1/3").entropy_rate()
    assert float(sympy.N(rate.expr.rewrite(sympy.log), 8)) == pytest.approx(float(rate))


@pytest.mark.parametrize("mode", [gmpy2.RoundDown, gmpy2.RoundUp, gmpy2.RoundToNearest])
def test_digits_ignore_the_rounding_mode_of_the_caller(mode):
    rate = cm.catalog.golden_mean("1/2").entropy_rate()
    with gmpy2.context(round=mode):
        assert [str(rate.evalf(3)), f"{rate:.3f}", f"{rate / 2:.3f}"] == ["0.667", "0.667", "0.333"]
        assert [f"{rate * k * 3 / 16:.2f}" for k in (1, 3, -1, -3)] == [
            "0.12",
            "0.38",
            "-0.12",
            "-0.38",
        ]


def test_the_digits_of_a_huge_value():
    huge = cm.catalog.golden_mean("1/2").entropy_rate() * 10**5000
    assert str(huge.evalf(5)) == "6.6667e+4999"
