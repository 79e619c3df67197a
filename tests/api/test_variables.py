"""What is passed for n, t, z or a group's size means what it says."""

import mpmath
import pytest
import sympy

import exactcm as cm
from exactcm import catalog

RUNS = catalog.sns("1/2", "1/3").sequence("0 1^n")
#: A stays with probability 1 - 2 N / 5, so N is 1 or 2.
GROUPS = cm.HMM.from_groups(
    {"B": "N"}, [("A", "B", 1, "2/5"), ("B", "A", 0, "1/2")], stay={"A": 0, "B": 1}
)


def test_a_float_gets_its_digits_where_a_closed_form_cancels():
    rates = [[-1, 1, 0, 0], [0, -2, 2, 0], [0, 0, -3, 3], [4, 0, 0, -4]]
    emits = {0: 1, 1: 1, 2: 1, 3: 1, (3, 0): 0}
    limit = cm.HMM.from_rates(rates, emits, "dt").continuous_limit("dt")
    with mpmath.workdps(60):
        stages = mpmath.matrix([*rates[:3], [0, 0, 0, -4]])
        truth = 4 * mpmath.expm(stages / 10**6)[0, 3]
    assert float(limit.interval_density(1e-6)) == pytest.approx(float(truth), rel=1e-13, abs=0)
    tied = catalog.sns("0.5", "0.500000000001").sequence("0 1^n")
    assert float(tied.closed_form(3.0)) == pytest.approx(float(tied[3]), rel=1e-14)
    assert RUNS.closed_form(1e8).is_Float
    slow = cm.HMM([["1 - 1/10^8", "1/10^8"], ["1/10^8", "1 - 1/10^8"]])
    assert float(slow.power_spectrum(1e-8).continuous) == pytest.approx(2e7)


def test_a_sum_over_roots_is_real_at_a_float():
    rates = [[-2, 2, 0, 0], [0, -2, 2, 0], [1, 0, -2, 1], [1, 0, 0, -1]]
    limit = cm.HMM.from_rates(rates, {0: 1, 1: 1, 2: 1, 3: 0}, "dt").continuous_limit("dt")
    assert limit.survival().has(sympy.RootSum)
    truth = sum(mpmath.expm(mpmath.matrix([row[:3] for row in rates[:3]]) / 2)[0, :])
    assert float(limit.survival(0.5)) == pytest.approx(float(truth))
    assert float(limit.interval_density(1e-60)) == pytest.approx(2e-120, abs=0)


def test_a_transform_takes_a_negative_argument():
    assert cm.Renewal("4*t*exp(-2*t)").interval_transform(-1) == 4


def test_a_string_is_a_name_or_a_fraction():
    assert RUNS.closed_form("k").free_symbols == {sympy.Symbol("k", **cm.n.assumptions0)}
    assert RUNS.generating_function("1/2") == RUNS.generating_function(sympy.Rational(1, 2))
    for given in ("n+1", "2*n", "1/0", "", True, (1, 2)):
        with pytest.raises(cm.InvalidInput):
            RUNS.closed_form(given)


def test_a_formula_is_refused_before_its_start():
    machine = catalog.alternating_renewal("1/2", "1/3", "1/4", "1/5").epsilon_machine()
    with pytest.raises(cm.InvalidInput, match="at least 1"):
        machine.family("0 1^n").transition(0, 0)
    with pytest.raises(cm.InvalidInput, match="at least 0"):
        catalog.continuous_sns(1, 2).continuous_limit("dt").survival(-1)
    with pytest.raises(cm.InvalidInput, match="divides by zero"):
        (RUNS / (RUNS / (RUNS * cm.n)))[0]


def test_different_sequences_are_shown_by_different_names():
    mean = catalog.golden_mean("1/2")
    assert "f_n - f2_n" in str(mean.autocorrelation() - mean.autocorrelation(centred=True))
    assert "P_1(1^n)/P_2(1^n)" in str(mean.sequence("1^n") / catalog.fair_coin().sequence("1^n"))
    assert "P_2" in str(cm.AnyProcess("01").sequence("1^n") - mean.sequence("1^n"))
    source = catalog.sns()
    assert "P_" not in str((source.sequence("1^n") / source.sequence("0 1^n")).subs(p="1/3"))


def test_a_counterexample_gives_a_group_a_whole_size():
    ratio = GROUPS.sequence("0 0^n 1") / GROUPS.sequence("0 0^n")
    with pytest.raises(cm.Undecided):
        cm.prove_inequality(ratio, "4/5")
    assert cm.prove_inequality(ratio, "3/5").counterexample[ratio.parameters[0]] == 2
    refuted = cm.prove(GROUPS.entropy_rate(), GROUPS.statistical_complexity())
    assert list(refuted.counterexample.values()) == [2]


def test_a_group_of_one_is_in_the_region_of_a_claim():
    gap = GROUPS.sequence("1^n 1") - GROUPS.subs(N=1).sequence("1^n 1")
    refuted = cm.prove_positive(gap, N=(1, 2))
    assert not refuted and refuted.check()
    [size] = GROUPS.parameters
    scaled = GROUPS.sequence("0^n") * "(5/3)^n"
    # Where roots meet, no case applies.
    assert [scaled.limit().subs(size, k) for k in (1, 2)] == [sympy.nan, 0]
    assert scaled.subs(N=1).limit() == sympy.Rational(25, 27)


def test_a_law_at_a_float_age():
    law = cm.Renewal("2*(exp(-t) - exp(-2*t))")
    assert float(law.interval_density(1e-12)) == pytest.approx(2e-12, rel=1e-11, abs=0)
    assert float(cm.Renewal("step(t - 3/10)*exp(3/10 - t)").hazard(0.3)) == 1
    third = 1 / 3
    assert float(cm.Renewal("log(12)*12^(-t)").survival(third)) == pytest.approx(12**-third)
