"""Averages over beliefs: each method on its own must enclose what is known exactly, or by brute force."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from gmpy2 import mpq
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import exactcm as cm
from exactcm import budget
from exactcm.api.processes.measures import process_of
from exactcm.beliefs.averages import balance, clouds, mesh
from exactcm.beliefs.averages.arithmetic import Arithmetic, exact
from exactcm.beliefs.averages.cells import Boxes
from exactcm.beliefs.averages.engine import Averages
from exactcm.beliefs.averages.fitting import Fitting
from exactcm.beliefs.averages.interpolation import Interpolation
from exactcm.beliefs.averages.knowledge import Knowledge
from exactcm.beliefs.averages.merging import Merging
from exactcm.beliefs.averages.questions import Average, Question

METHODS = [Interpolation, Merging]
LIMITS = {
    Average.RATE: lambda model: model.entropy_rate(),
    Average.EXCESS: lambda model: model.excess_entropy(),
    Average.TRANSIENT: lambda model: model.transient_information(),
    Average.BOUND_INFORMATION: lambda model: model.anatomy().b_mu,
}


def noisy_chain(p, e):
    p, e = Fraction(p), Fraction(e)
    return cm.HMM.from_emissions([[1 - p, p], [p, 1 - p]], [[1 - e, e], [e, 1 - e]])


def machine(*states):
    """Each state gives the target and probability of symbol 0, and the target of symbol 1."""
    return cm.HMM.from_edges(
        edge
        for i, (zero, p, one) in enumerate(map(str.split, states))
        for edge in ((i, int(zero), 0, Fraction(p)), (i, int(one), 1, 1 - Fraction(p)))
    )


def drawn(kind, seed):
    """A model of that shape. Weights are small, so that ties are common."""
    generator = random.Random(seed)
    size, symbols, edges = generator.randint(2, 4), generator.randint(2, 3), []
    for i in range(size):
        ring, anywhere = (i + 1) % size, [generator.randrange(size) for _ in range(3)]
        if kind == "unifilar":
            moves = zip([ring, *anywhere], generator.sample(range(symbols), 2), strict=False)
        elif kind == "periodic":
            moves = ((ring, x) for x in generator.sample(range(symbols), generator.randint(1, 2)))
        elif kind == "syncable":
            moves = ((j, min(j, 1)) for j in (ring, *anywhere[:2]))
        else:
            moves = ((j, generator.randrange(symbols)) for j in (ring, *anywhere))
        weights = {move: generator.choice([1, 1, 2, 3, 7]) for move in moves}
        edges += [(i, j, x, Fraction(w, sum(weights.values()))) for (j, x), w in weights.items()]
    return cm.HMM.from_edges(edges)


def enclosures(model, method, question, widths):
    """Each from a fresh engine, on the hidden states as given, so that tied ones stay apart."""
    for width in widths:
        with cm.limits(seconds=0.15):
            averages = Averages(process_of(model).model.recurrent, [method])
            yield averages.bounds(question, mpq(width))


def brute_force_blocks(model, longest):
    hidden = process_of(model).model
    matrices = np.zeros((len(hidden.alphabet), hidden.size, hidden.size))
    for i, j, x, p in hidden.edges():
        matrices[x, i, j] = p
    rows, blocks = np.array([[float(hidden.stationary[i]) for i in range(hidden.size)]]), [0.0]
    for _ in range(longest):
        rows = np.concatenate(rows @ matrices)
        blocks.append(-math.fsum(p * math.log2(p) for p in rows.sum(axis=1).tolist() if p))
    return blocks


def assert_holds(quantity, digits, width):
    """The digits are right to their last place."""
    low, high = quantity.interval(width)
    value, unit = Fraction(digits), Fraction(1, 10 ** len(digits.partition(".")[2]))
    assert high - low <= width and low - unit <= value <= high + unit


@pytest.mark.parametrize("method", [*METHODS, Fitting])
@pytest.mark.parametrize("average", LIMITS)
@settings(max_examples=10)
@given(st.sampled_from(["unifilar", "periodic", "syncable"]), st.integers(0, 10**6))
def test_each_method_encloses_closed_forms(method, average, kind, seed):
    model = drawn(kind, seed)
    try:
        with cm.limits(search_seconds=0.02, seconds=2):
            quantity = LIMITS[average](model)
            assume(quantity._amount.terms.narrows_freely)
            least, most = (mpq(end.p, end.q) for end in quantity.interval(1e-40))
    except cm.Undecided:
        assume(False)
    for low, high in enclosures(model, method, Question(average), (1e-2, 1e-7, 1e-20)):
        assert low <= most and least <= high


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("average", LIMITS)
def test_each_method_narrows_past_doubles(method, average):
    model = cm.catalog.golden_mean("1/3") if method is Merging else cm.catalog.sns("1/2", "2/3")
    averages = Averages(process_of(model).core, [method])
    low, high = averages.bounds(Question(average), mpq(1, 10**22))
    least, most = LIMITS[average](model).interval(1e-11 if method is Interpolation else 1e-30)
    assert high - low <= 1e-22 and low <= mpq(most.p, most.q) and mpq(least.p, least.q) <= high


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from(list(LIMITS)))
def test_the_methods_agree_where_nothing_is_known(seed, average):
    model = drawn("sparse", seed)
    found = [
        bounds
        for method in [*METHODS, Fitting]
        for bounds in enclosures(model, method, Question(average), (1e-3, 1e-9))
    ]
    assert max(low for low, _ in found) <= min(high for _, high in found)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(0, 7))
def test_each_method_encloses_the_blocks_of_brute_force(method, seed, length):
    model = drawn("sparse", seed)
    blocks = brute_force_blocks(model, length + 1)
    values = {Average.BLOCK: blocks[length], Average.GAIN: blocks[-1] - blocks[length]}
    for average, value in values.items():
        for low, high in enclosures(model, method, Question(average, length), (1e-2, 1e-9)):
            assert low - 1e-13 <= value <= high + 1e-13


@pytest.mark.parametrize("bits", [53, 64, 128])
def test_each_arithmetic_keeps_its_bounds(bits):
    arithmetic, finer = Arithmetic.within(2.0**-bits), Arithmetic(320)
    values = [mpq(k, 1009) ** (1 + k % 7) for k in range(1, 1010)]
    with arithmetic.active():
        numbers = arithmetic.from_rationals(values)
        found = list(map(exact, arithmetic.logarithm(numbers)))
    rounded = list(map(exact, numbers))
    with finer.active():
        true = list(map(exact, finer.logarithm(finer.from_rationals(rounded))))
    assert max(abs(a / b - 1) for a, b in zip(rounded, values, strict=True)) <= 2 * 2.0**-bits
    assert max(abs(a - b) / (1 - b) for a, b in zip(found, true, strict=True)) < 8 * 2.0**-bits


@pytest.mark.parametrize(
    ("p", "e", "rate", "excess"),
    [
        (
            "1/10",
            "1/10",
            "0.766596293231748934994649208196332902136896347318625554",
            "0.278269924196044286520062070179960619591141847740464007",
        ),
        (
            "1/100",
            "1/5",
            "0.77425184806507159702619106928010660789090041326136775",
            "0.622432022768477795688848309335992346319860128699426",
        ),
    ],
)
def test_noisy_chains_to_fifty_digits(p, e, rate, excess):
    assert_holds(noisy_chain(p, e).entropy_rate(), rate, 1e-51)
    assert_holds(noisy_chain(p, e).excess_entropy(), excess, 1e-51)


def test_mess3():
    model = cm.catalog.mess3("1/20", "17/20")
    assert_holds(model.entropy_rate(), "1.14471726639682613", 1e-14)
    assert_holds(model.excess_entropy(), "0.570870342079378", 1e-12)


def test_light_nodes_in_doubles_keep_the_bounds(monkeypatch):
    def bounds(width):
        model = process_of(cm.catalog.mess3("1/20", "17/20")).model
        return Averages(model, [Interpolation]).bounds(Question(Average.RATE), mpq(width))

    portions, split = [], balance.Balance._portions
    monkeypatch.setattr(
        balance.Balance, "_portions", lambda *x: portions.append(split(*x)) or portions[-1]
    )
    low, high = bounds(1e-13)
    assert any(len(x) == 2 for x in portions) and high - low < 1e-13
    portions.clear()
    monkeypatch.setattr(balance, "SPARSE", 0)
    least, most = bounds(1e-15)
    assert all(len(x) == 1 for x in portions) and low < least < most < high


@pytest.mark.parametrize("bits", [53, 64, 128])
def test_a_step_of_some_nodes_is_within_its_rounding_of_a_finer_step_of_all(bits):
    known = Knowledge(process_of(cm.catalog.mess3("1/20", "17/20")).model)
    clock, rng = budget.Clock("a test"), np.random.default_rng(bits)
    nodes = mesh.Mesh(known.rounded(Arithmetic(53)), Boxes(), False, math.inf, clock)
    weights = rng.normal(size=len(nodes.masses)) * (rng.random(len(nodes.masses)) < 0.4)

    def stepped(arithmetic, is_kept):
        with arithmetic.active():
            transfer = nodes.transfer(known.rounded(arithmetic), clock)
            assert not is_kept or transfer.roundings.all()
            return transfer.step(arithmetic.from_doubles(weights))

    some, whole = stepped(Arithmetic.within(2.0**-bits), False), stepped(Arithmetic(320), True)
    pairs = zip(some.weights, whole.weights, nodes.masses, strict=True)
    assert sum(abs(exact(a) - exact(b)) * mpq(mass) for a, b, mass in pairs) < some.rounding
    assert some.remainder == pytest.approx(whole.remainder)


def test_a_tree_of_beliefs():
    halves = [["3/10", "1/20"], ["1/10", "1/20"]], [["1/10", "1/5"], ["1/20", "3/10"]]
    model = cm.HMM({0: halves[0], 1: halves[1], 2: [["7/20", 0], ["1/2", 0]]})
    assert_holds(model.entropy_rate(), "1.55896007389247975077", 1e-21)


@pytest.mark.parametrize(
    ("states", "digits", "width"),
    [
        ("2 2/3 1, 2 1/3 1, 2 4/7 3, 0 1/4 3", "0.1094993751166", 1e-12),
        ("1 1/10 0, 2 3/5 3, 3 9/20 5, 4 1/10 3, 4 7/20 5, 1 1/4 0", "0.30096711", 1e-8),
        (
            "7 11/20 1, 2 17/20 7, 3 3/4 6, 4 1/10 0, 7 2/5 5, 4 3/5 6, 7 1/5 0, 3 13/20 0",
            "0.65815761",
            1e-8,
        ),
        ("1 11/20 4, 2 1/10 5, 5 4/5 3, 4 1/10 0, 3 17/20 5, 0 3/20 1", "1.665648", 1e-5),
        (
            "1 2/5 6, 2 4/5 0, 9 1/5 3, 4 2/5 8, 7 1/10 5, 6 1/4 2, 0 3/20 7, 8 3/20 0, 9 1/2 4, 7 1/5 0",
            "1.636",
            1e-2,
        ),
    ],
)
def test_excess_entropy_of_machines_that_synchronise_slowly(states, digits, width):
    assert_holds(machine(*states.split(",")).excess_entropy(), digits, width)


def test_a_dense_model():
    weights = np.random.default_rng(0).integers(1, 100, (10, 3, 10))
    model = cm.HMM.from_edges(
        (i, j, x, Fraction(int(w), int(weights[i].sum())))
        for (i, x, j), w in np.ndenumerate(weights)
    )
    low, high = Averages(process_of(model).core).bounds(Question(Average.RATE), mpq(1, 10**9))
    blocks = brute_force_blocks(model, 9)
    assert high - low <= 1e-9 and low - 1e-11 <= blocks[9] - blocks[8] <= high + 1e-11


@pytest.mark.parametrize("method", [*METHODS, Fitting])
@pytest.mark.parametrize("tiny", [Fraction(1, 10**12), Fraction(1, 10**400)])
def test_nearly_degenerate_models(method, tiny):
    noise = math.log2(5) - 1.6
    limits = [
        # Almost a Markov chain, almost a coin that is chosen once, and almost constant.
        (noisy_chain("1/5", tiny), noise, 1 - noise),
        (noisy_chain(tiny, "1/5"), noise, 1),
        (
            cm.HMM.from_edges(
                [(0, 0, 0, 1 - tiny), (0, 1, 0, tiny), (1, 0, 1, "1/2"), (1, 1, 0, "1/2")]
            ),
            0,
            0,
        ),
    ]
    for model, rate, excess in limits:
        for average, value in (Average.RATE, rate), (Average.EXCESS, excess):
            for low, high in enclosures(model, method, Question(average), [1e-6]):
                assert low - 1e-8 <= value <= high + 1e-8


def test_hidden_states_that_are_never_forgotten():
    # Whatever is emitted, the start can be read off the end. The process is a fair coin.
    model = cm.HMM.from_edges([(i, (i + x) % 3, x, "1/2") for i in range(3) for x in (0, 1)])
    for method in [*METHODS, Fitting]:
        for average, value in (Average.RATE, 1), (Average.EXCESS, 0), (Average.TRANSIENT, 0):
            for low, high in enclosures(model, method, Question(average), [1e-9]):
                assert low <= value <= high


def test_a_large_model_gets_wide_bounds_within_the_budget():
    generator = random.Random(0)
    edges = [
        (i, j, generator.randrange(2), "1/3")
        for i in range(150)
        for j in {(i + step) % 150 for step in (1, 7, 31)}
    ]
    model = cm.HMM.from_edges(edges)
    with cm.limits(seconds=0.5):
        low, high = Averages(process_of(model).core).bounds(Question(Average.RATE), mpq(1, 10**9))
    blocks = brute_force_blocks(model, 10)
    assert 0.5 < low <= blocks[10] - blocks[9] and high <= blocks[1] + 1e-9


def test_a_timeout_keeps_its_bounds_and_is_not_remembered():
    rate = cm.catalog.mess3("1/10", "7/10").entropy_rate()
    with cm.limits(seconds=0.05), pytest.raises(cm.Undecided, match="seconds") as refusal:
        rate.interval(1e-40)
    low, high = rate.interval(1e-11)
    assert refusal.value.enclosure[0] <= low <= high <= refusal.value.enclosure[1]


def test_a_hopeless_goal_is_given_up_early():
    model = machine("1 11/20 4", "2 1/10 5", "5 4/5 3", "4 1/10 0", "3 17/20 5", "0 3/20 1")
    with cm.limits(seconds=10**4), pytest.raises(cm.Undecided) as refusal:
        model.excess_entropy().interval(1e-60)
    assert refusal.value.enclosure[0] < 1.665648 < refusal.value.enclosure[1]


def test_a_cloud_can_be_stepped_in_parts(monkeypatch):
    model = noisy_chain("1/10", "1/10")
    monkeypatch.setattr(clouds, "_PRODUCTS_AT_ONCE", 400)
    averages = Averages(process_of(model).model, [Merging])
    low, high = averages.bounds(Question(Average.BOUND_INFORMATION), mpq(1, 10**4))
    assert high - 1e-4 <= low <= 0.1077657909 <= high
