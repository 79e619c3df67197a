"""A call at a huge index, length or count gives the right value, or is refused before the work."""

from contextlib import suppress
from fractions import Fraction

import pytest
import sympy

import exactcm as cm
from exactcm import budget
from exactcm.algebra import sparse
from exactcm.errors import OutOfTime, TooLarge

HUGE = 10**20
sns = cm.catalog.sns


def family(model):
    return model.epsilon_machine().families[0]


def cubic():
    rows = [[1, 2, 0, 1], [0, 1, 3, 2], [4, 0, 2, 1], [1, 0, 0, 1]]
    return cm.HMM.from_partition(rows, [1, 1, 1, 0], normalize=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda n: family(sns("1/2", "1/3")).transition(0, n),
        lambda n: family(sns("1/2", "1/3")).transition(0, sympy.Rational(2 * n + 1, 2)),
        lambda n: family(sns("1/2", "1/3")).pi.closed_form(sympy.Rational(2 * n + 1, 2)),
        lambda n: family(sns("1/2", "1/3")).transition_sequence(0)[n],
        lambda n: family(sns("p", "1/3")).transition(0, n),
        lambda n: family(sns("1/sqrt(2)", "1/3")).transition(0, n),
        lambda n: family(cubic()).transition(0, n),
        lambda n: family(cubic()).pi.closed_form().subs(cm.n, n),
        lambda n: sns("1/2", "1/3").mixed_states().families[0].belief(n),
        lambda n: sns("1/2", "1/3").bidirectional_machine().weight(("0 1^n", n), "0"),
        lambda n: sns().sequence("0 1^n")[:n],
        lambda n: sns().word_distribution(n),
        lambda n: cm.from_word_probabilities(pytest.fail, alphabet="01", length=n),
    ],
)
@pytest.mark.parametrize("n", [10**9, HUGE])
def test_a_long_answer_is_refused_by_its_size(call, n):
    with pytest.raises(TooLarge):
        call(n)


@pytest.mark.parametrize("model", [sns("1/2", "1/3"), sns("p", "1/3"), sns("p/2", "q"), cubic()])
def test_members_agree_with_the_probabilities_of_their_histories(model):
    members = family(model)
    for n in (members.start, 7, 40):
        history = members.pattern.replace("^n", f"^{n}")
        expected = model.probability(f"{history} 0") / model.probability(history)
        difference = members.transition(0, n) - expected
        assert difference.subs(dict.fromkeys(model.parameters, sympy.Rational(1, 7))) == 0


def test_growth_that_cancels_leaves_a_short_answer():
    model, hazard = sns("1/2", "1/2"), sympy.Rational(HUGE, 2 * HUGE + 2)
    assert family(model).transition(0, HUGE) == hazard
    assert family(model).transition_sequence(0)[HUGE] == hazard
    assert model.mixed_states().family("0 1^n").belief(HUGE)["B"] == 2 * hazard
    halves = family(sns("1 - p/2", "1 - p/2"))
    [p] = halves.pi.parameters
    assert halves.transition(0, HUGE).subs(p, 1) == hazard


def test_powers_of_parameters_stay_as_they_stand():
    members = family(sns())
    assert members.transition(0, HUGE) == members.transition(0).subs(cm.n, HUGE)


def test_powers_of_surds_stay_as_they_stand():
    rows = [[1, 1, 1, 2], [2, 3, 0, 3], [0, 0, 1, 1], [1, 1, 1, 0]]
    model = cm.HMM.from_partition(rows, [1, 1, 1, 0], normalize=True)
    members = family(model)
    assert members.transition(0, 5).equals(members.transition_sequence(0)[5])
    assert members.transition(0, 10**7).has(sympy.Pow)


def test_a_sequence_whose_parts_grow_and_cancel():
    runs = cm.catalog.golden_mean("1/3").sequence("0 1^n")
    assert (runs + 5 - runs)[HUGE] == 5
    with pytest.raises(cm.InvalidInput, match="divides by zero"):
        (runs / (runs - runs))[HUGE]


def test_a_slice_jumps_over_long_steps():
    repeats = cm.catalog.periodic("011").autocorrelation()
    assert repeats[: 4 * HUGE : HUGE] == repeats[:4]
    runs = sns("1/2", "1/3").sequence("0 1^n")
    assert runs[1:4002:2000] == [runs[1], runs[2001], runs[4001]]
    assert runs[3:10:3] == [runs[3], runs[6], runs[9]]


def test_a_slice_that_would_fill_the_memory_is_refused():
    with pytest.raises(TooLarge, match="bits"):
        cm.catalog.golden_mean("1/3").sequence("1^n")[: 10**6]


def test_members_of_a_bidirectional_machine_by_number_and_by_history():
    both = sns("1/2", "1/3").bidirectional_machine()
    assert both.weight(("0 1^n", 30), ("0 1^n", 2)) == both.weight("0 1^30", "0 1^2")
    source = ("0 1^n", 30), ("0 1^n", 3)
    assert both.transition(source, 1, (("0 1^n", 31), ("0 1^n", 2))) == 1


def test_a_crypticity_that_has_settled_needs_no_further_steps():
    model = cm.catalog.golden_mean("1/3")
    assert model.crypticity(10**7) == model.crypticity(1) == model.crypticity()


def test_a_law_that_is_vanishingly_small_does_not_overflow():
    hazard = cm.Renewal("exp(-2)*2^n/factorial(n)").at(10**6).hazard
    with cm.limits(seconds=1.5), suppress(OutOfTime):
        assert float(hazard) == pytest.approx(1 - 2 / (10**6 + 1), abs=1e-11)


@pytest.fixture
def ticking(monkeypatch):
    """Each reading of the thread's time takes a millisecond, and the readings are counted."""
    readings = [0]

    def now():
        readings[0] += 1
        return readings[0] / 1000

    monkeypatch.setattr(budget, "time", type("Time", (), {"thread_time": now, "monotonic": now}))
    return readings


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.sample(10**9 - 1),
        lambda m: m.crypticity(10**6),
        lambda m: m.sequence("0 1^n")[: 10**5],
        lambda m: cm.catalog.periodic("011").word_distribution(10**6),
        lambda m: family(m).transition_sequence(0).asymptotics(10**6),
    ],
)
def test_work_that_cannot_end_in_time_stops_early(call, ticking):
    with cm.limits(seconds=10), pytest.raises(OutOfTime):
        call(sns(Fraction(1, 2), Fraction(1, 3)))
    assert ticking[0] < 5_000


def test_a_power_that_cannot_end_in_time_stops_early(ticking):
    runs = sns("1/2", "1/3").sequence("0 1^n")
    with cm.limits(seconds=2), pytest.raises(OutOfTime):
        runs[10**7]
    assert ticking[0] < 1_000


def test_the_clocks_of_one_stage_share_its_time(ticking):
    def passes():
        for _ in range(10):
            list(budget.timed(range(400), "a pass"))

    with cm.limits(seconds=1):
        passes()
        with pytest.raises(OutOfTime), budget.one_stage():
            passes()
        passes()


@pytest.mark.parametrize(
    "call",
    [
        lambda t, m: t.then(t),
        lambda t, m: t.joint(m),
        lambda t, m: t.output(m),
        lambda t, m: cm.product(m, m),
    ],
)
def test_combining_models_is_one_stage(call, ticking, monkeypatch):
    channel, model = cm.catalog.delay_channel(2), cm.catalog.golden_mean("1/2")
    deadlines, check = set(), budget.Clock.check

    def recording(clock, *steps):
        deadlines.add(round(clock._start + clock._allowed, 6))
        check(clock, *steps)

    monkeypatch.setattr(budget.Clock, "check", recording)
    call(channel, model)
    assert len(deadlines) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.closed_classes,
        lambda m: m.lumping,
        lambda m: m.chain,
        lambda m: list(m.edges()),
        lambda m: m.allows((0, 1) * 1000),
    ],
)
def test_each_pass_over_a_large_model_is_under_a_clock(call, ticking):
    model = cm.catalog.periodic("0" * 2000 + "1")._model
    with cm.limits(seconds=1), pytest.raises(OutOfTime):
        call(model)


def test_a_sparse_matrix_is_squared_only_if_that_takes_fewer_products():
    size, clock = 300, budget.Clock("a test")
    shift = [{(i + 1) % size: 1} for i in range(size)]
    mixing = [{(i + 1) % size: 1, 7 * i % size: 1} for i in range(size)]
    assert sparse._squaring_pays(shift, 1_000, 1, clock)
    assert not sparse._squaring_pays(mixing, 1_000, 8, clock)
    assert sparse._squaring_pays(mixing, 10**9, 1, clock)


def test_the_weights_of_a_family_that_is_gone_have_no_limit():
    with pytest.raises(cm.InvalidInput, match="not a family"):
        cm.catalog.sns().epsilon_machine().family("0 1^n").pi.subs(p=1).limit()
