"""Rounding never invents causal states, and never merges what was typed apart.

For a longer run, set EXACTCM_FUZZ_ROUNDS to a multiple of the usual number of models.
"""

import math
import os
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

import exactcm as cm

ROUNDS = float(os.environ.get("EXACTCM_FUZZ_ROUNDS", 1))
TEMPERATURES = np.geomspace(0.03, 5, 25)
R = sympy.Rational


def count(model):
    return len(model.epsilon_machine().states)


def spins(T):
    return 1 / (1 + math.exp(-0.6 / T)), 1 / (1 + math.exp(0.6 / T))


def tent(a):
    edges = [("A", "B", 0, 0.5), ("A", "C", 0, 0.5), ("B", "D", 0, 1), ("C", "D", 1, 1)]
    last = [("D", "A", 1, 1 / (a + 1)), *(("D", x, 1, a / (2 * a + 2)) for x in "BC")]
    return cm.HMM.from_edges(edges + last)


def test_free_spins_have_one_state_however_they_are_given(tmp_path):
    symbolic = cm.HMM([["u", "1 - u"], ["1 - d", "d"]])
    for u, d in map(spins, TEMPERATURES):
        matrix = [[u, 1 - u], [1 - d, d]]
        edges = [(i, j, j, matrix[i][j]) for i in (0, 1) for j in (0, 1)]
        np.savetxt(tmp_path / "a.txt", matrix)
        np.savetxt(tmp_path / "b.csv", matrix, "%.15g", ",")
        lines = ["from,to,symbol,p", *(",".join(map(str, edge)) for edge in edges)]
        (tmp_path / "c.csv").write_text("\n".join(lines))
        models = [
            cm.HMM(matrix),
            cm.HMM(np.array(matrix, dtype=np.float32)),
            cm.HMM(sympy.Matrix(matrix)),
            cm.HMM(np.array(matrix) * 4, normalize=True),
            cm.HMM.from_edges(edges),
            cm.HMM.from_emissions(matrix, np.eye(2)),
            cm.HMM.from_groups({}, [edges[1], edges[2]], stay={0: 0, 1: 1}),
            cm.HMM.from_rates([[u - 1, 1 - u], [1 - d, d - 1]], None, 1),
            cm.catalog.markov_chain(1, {"0": 1 - u, "1": d}),
            symbolic.subs(u=u, d=d),
            symbolic.subs(u=u).subs(d=d),
            *(cm.load(tmp_path / name) for name in ("a.txt", "b.csv", "c.csv")),
        ]
        assert list(map(count, models)) == [1] * len(models)
        assert symbolic.statistical_complexity().subs(u=u, d=d).expr == 0


@pytest.mark.parametrize("T", np.geomspace(0.2, 8, 25))
def test_the_ising_chain_on_pairs_of_spins(T):
    pairs = [(a, b) for a in (1, -1) for b in (1, -1)]
    V = np.array([[(b == c) * np.exp((c * d + 0.3 * d) / T) for c, d in pairs] for _, b in pairs])
    values, vectors = np.linalg.eig(V)
    right = vectors[:, values.real.argmax()].real
    P = V * right / right[:, None] / values.real.max()
    assert count(cm.HMM.from_partition(P, [b for _, b in pairs])) == 2


def test_the_tent_map(tmp_path):
    model = tent(max(np.roots([1, 0, -2, -2]).real))
    assert count(model) == 4 and "merged" in model.rounding
    assert float(model.statistical_complexity()) == pytest.approx(1.7315174883104, abs=1e-11)
    assert float(model.excess_entropy()) == pytest.approx(0.3175426940962, abs=1e-11)
    assert model.dimension() == tent(R(5, 3)).dimension() == 3
    cm.save(model, tmp_path / "tent.csv")
    assert cm.load(tmp_path / "tent.csv") == model
    assert count(tent(math.sqrt(3.13))) == 5 and tent(math.sqrt(3.13)).rounding is None


def test_float32():
    rows = [[1 / 3, 1 / 3, 1 / 3], [1 / 6, 1 / 2, 1 / 3], [1 / 7, 2 / 7, 4 / 7]]
    model = cm.HMM.from_partition(np.array(rows, dtype=np.float32), [0, 0, 1])
    assert float(model.statistical_complexity()) == pytest.approx(0.988699, abs=1e-6)
    generator = np.random.default_rng(0)
    for size in (2, 2, 2, 3, 3, 5, 40):
        P = np.exp(6 * generator.normal(size=(size, size)), dtype=np.float32)
        P /= P.sum(axis=1, keepdims=True)
        assert np.allclose(cm.to_numpy(cm.HMM(P)).sum(axis=0), P, rtol=1e-5, atol=0)
        assert cm.HMM(P.tolist()) == cm.HMM(P)


def test_float32s_that_were_widened(tmp_path):
    for T in np.geomspace(0.3, 8, 40, dtype=np.float32):
        u, d = (1 / (1 + np.exp(np.float32(x) / T)) for x in (-0.6, 0.6))
        P = np.array([[u, 1 - u], [1 - d, d]])
        np.savetxt(tmp_path / "a.txt", P)
        assert count(cm.HMM(P.tolist())) == count(cm.load(tmp_path / "a.txt")) == 1
        Q = np.array([[0, u, T], [d, 0, 3 * u], [T, T, 0]], np.float32)
        Q -= np.diag(Q.sum(axis=1))
        assert cm.HMM.from_rates(Q.tolist(), None, "dt") == cm.HMM.from_rates(Q, None, "dt")
    assert count(cm.HMM([[1 - x, x] for x in (2.0**-23, 2.0**-24)])) == 2


def test_what_a_cancellation_leaves_is_zero():
    for a, b in [(0.8, 0.2), (0.7, 0.3)]:
        model = cm.HMM({x: [[p]] for x, p in enumerate([a, b, 1 - a - b])})
        assert [p for *_, p in model.edges()] == [R(str(a)), R(str(b))]
    for u, d in map(spins, TEMPERATURES):
        assert cm.HMM({0: [["a"]], 1: [["b"]], 2: [["1-a-b"]]}).subs(a=u, b=d).probability("2") == 0
    with pytest.raises(cm.InvalidModel, match="negative"):
        cm.HMM({0: [[1.0]], 1: [[-1e-20]]})


def test_tiny_probabilities_are_real():
    for a, b in [(math.exp(-50), math.exp(-50.001)), (1e-30, 2e-30), (2.0**-70, 2.0**-71)]:
        assert count(cm.HMM([[1 - a, a], [1 - b, b]])) == 2
        assert count(cm.HMM([[1 - a, a], [1 - a, a * (1 + 4e-16)]])) == 1
    assert cm.HMM([[1 - 2.0**-53, 2.0**-53], [0.5, 0.5]]).is_irreducible()


@pytest.mark.parametrize("p", [math.exp(-1), 1 - math.exp(-14), math.exp(-12) * (1 + 1e-15)])
def test_families_stay_infinite(p):
    model = cm.catalog.sns(p, math.exp(-12))
    assert len(model.epsilon_machine().families) == 1 and model.rounding is None


@pytest.mark.parametrize("gap", [0.1, 1e-4, 1e-7, 1e-9])
def test_a_family_that_converges_fast_stays_infinite(gap):
    a, b = math.exp(-1), math.exp(-2)
    run = np.array([[a, b], [a / 2, b / 2 + gap]])
    model = cm.HMM({0: np.outer(1 - run.sum(axis=1), [1, 0]), 1: run})
    assert model.rounding is None and not model.epsilon_machine().is_finite


def test_small_steps_do_not_add_up_to_a_merger():
    p = math.exp(-1) * (1 + 1.5e-12 * np.arange(40))
    model = cm.HMM.from_edges(
        (i, (i + 1) % 40, x, q) for i in range(40) for x, q in enumerate([p[i], 1 - p[i]])
    )
    assert np.allclose(cm.to_numpy(model)[0].sum(axis=1), p, rtol=2e-12, atol=0)
    assert count(model) == 40


def test_the_model_says_what_was_merged():
    u, d = math.exp(-1), 1 - math.exp(-1) + 3e-14
    model = cm.HMM([[u, 1 - u], [1 - d, d]], states="AB")
    assert "'A' and 'B'" in model.rounding and model.rounding[:-1] in repr(model)
    assert model.states == ("A", "B") and model.reverse().rounding == model.rounding
    assert cm.HMM([[u, 1 - u], [u, 1 - u]]).rounding is None
    assert cm.HMM([[0.3, 0.7], [0.3, 0.7]]).rounding is None


@pytest.mark.parametrize(("dt", "method"), [("dt", "euler"), (0.1, "euler"), (0.7, "exp")])
def test_rates(dt, method):
    a, b = math.exp(0.3), math.exp(-0.4)
    Q = np.array([[0, b / 3, b], [a, 0, 0.2], [a * (1 + 1e-15), b, 0]])
    model = cm.HMM.from_rates(Q - np.diag(Q.sum(axis=1)), [0, 1, 1], dt, method)
    assert count(model) == 2 and "merged" in model.rounding


def test_floats_beside_parameters():
    u, d, p = math.exp(-1), 1 - math.exp(-1) + 3e-16, sympy.Symbol("p")
    assert count(cm.HMM([[u * p, 1 - u * p], [(1 - d) * p, 1 - (1 - d) * p]])) == 1
    model = cm.HMM([["u*p", "1 - u*p"], ["(1 - d)*p", "1 - (1 - d)*p"]]).subs(u=u, d=d)
    assert count(model) == 1 and "merged" in model.rounding


def shares(generator, size):
    """A distribution whose fractions are too long to be recognised."""
    weights = [generator.randrange(10**8, 10**9) for _ in range(size)]
    return np.array([Fraction(w, sum(weights)) for w in weights])


def random_machine(generator):
    size, symbols = generator.randint(1, 4), generator.randint(2, 3)
    T = np.full((symbols, size, size), Fraction(0))
    for i in range(size):
        emitted = generator.sample(range(symbols), generator.randint(1, symbols))
        for k, (x, p) in enumerate(zip(emitted, shares(generator, len(emitted)), strict=True)):
            T[x, i, generator.randrange(size) if k else (i + 1) % size] = p
    return T


def split_states(generator, T, freely):
    """Each state becomes several. They are alike either in their futures or in their pasts."""
    owners = [i for i in range(T.shape[1]) for _ in range(generator.randint(1, 3))]
    result = T[:, owners][:, :, owners]
    for i in set(owners):
        members = [k for k, owner in enumerate(owners) if owner == i]
        fixed = shares(generator, len(members))
        for x, row in np.ndindex(result.shape[:2]):
            result[x, row, members] *= shares(generator, len(members)) if freely else fixed
    return result


def with_a_mixture(generator, T):
    """One more state, which acts as a mixture of two others and takes over some of their inflow."""
    size, mixture = T.shape[1], np.full(T.shape[1], Fraction(0))
    mixture[:2] = shares(generator, len(mixture[:2]))
    result = np.full((len(T), size + 1, size + 1), Fraction(0))
    result[:, :size, :size], result[:, size, :size] = T, mixture @ T
    for x, i in np.ndindex(len(T), size + 1):
        taken = min(result[x, i, :size][:2] / mixture[:2]) * shares(generator, 2)[0]
        result[x, i, :size] -= taken * mixture
        result[x, i, size] = taken
    return result


def resetting(generator):
    """Each symbol leads from every state to one belief."""
    size, symbols = generator.randint(2, 4), generator.randint(2, 3)
    emissions = np.array([shares(generator, symbols) for _ in range(size)])
    return np.array([np.outer(column, shares(generator, size)) for column in emissions.T])


KINDS = {
    "machine": random_machine,
    "lumpable": lambda g: split_states(g, random_machine(g), True),
    "fixed shares": lambda g: split_states(g, random_machine(g), False),
    "resetting": resetting,
    "mixture": lambda g: with_a_mixture(g, resetting(g)),
    "mixed machine": lambda g: with_a_mixture(g, split_states(g, random_machine(g), True)),
}


@pytest.mark.parametrize(("dtype", "slack"), [(np.float64, 1e-12), (np.float32, 2e-6)])
@pytest.mark.parametrize("kind", KINDS)
def test_arithmetic_keeps_the_number_of_causal_states(kind, dtype, slack, tmp_path):
    rounds, replaced = int(12 * ROUNDS), 0
    for seed in range(rounds):
        T = KINDS[kind](random.Random(seed))
        scales = np.random.default_rng(seed).uniform(1, 9, (T.shape[1], 1)).astype(dtype)
        floats = np.exp(np.log(T.astype(dtype) * scales + (T == 0))) * (T != 0)
        floats /= floats.sum(axis=(0, 2))[:, None]
        exact, model = cm.HMM(T), cm.HMM(floats)
        assert (count(model), model.dimension()) == (count(exact), exact.dimension()), seed
        cm.save(model, tmp_path / "model.csv")
        assert cm.load(tmp_path / "model.csv") == model
        if model.states == exact.states:
            assert np.allclose(cm.to_numpy(model), floats, 3 * slack, 4 * np.finfo(dtype).eps), seed
        else:
            replaced += 1
            assert abs(model.probability("01") - exact.probability("01")) < 10 * slack
    assert replaced <= rounds / 100


def test_a_typed_difference_is_never_merged():
    generator, symbolic = random.Random(0), cm.HMM([["a", "1 - a"], ["b", "1 - b"]])
    for _ in range(int(100 * ROUNDS)):
        n, u = generator.randrange(1, 10**9 // 2), generator.random()
        a, b, c, d = (float(f"{k}e-9") for k in (n, n + 1, 10**9 - n, 10**9 - n - 1))
        for model in (cm.HMM([[a, c], [b, d]]), cm.HMM([[a, 1 - a], [b, 1 - b]])):
            assert count(model) == 2 and model.matrix()[1, 0] == R(n + 1, 10**9)
        assert count(symbolic.subs(a=a, b=b)) == 2
        assert count(cm.HMM([[a, c * u, c * (1 - u)], [b, d * u, d * (1 - u)], [1, 0, 0]])) == 3
        assert count(symbolic.subs(b="a + 1e-9").subs(a=np.float32(u / 2))) == 2


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_numpy_functions_merge_what_subs_merges(dtype):
    complexity = cm.HMM([["u", "1 - u"], ["1 - d", "d"]]).statistical_complexity()
    function = cm.lambdify("u d", complexity)
    u, d = np.array([spins(T) for T in TEMPERATURES[5:]], dtype).T
    assert not function(u, d).any() and not any(map(function, u, d))
    assert not np.diag(cm.sweep(complexity, {"u": u, "d": d})).any()
    assert function(u[-9:], d[-9:] * dtype(1 + 300_000 * np.finfo(dtype).eps)).all()
    typed = np.arange(1, 10) / 10
    assert function(typed, np.round(1 - typed + 1e-9, 9)).all()
    assert function(np.float32([0.3] * 9), np.float32(0.700001)).all()


def test_numpy_functions_at_an_edge():
    a = np.random.default_rng(0).random(40)
    b, coin = np.exp(np.log1p(-a)), cm.HMM({0: [["a"]], 1: [["b"]], 2: [["1 - a - b"]]})
    expected = -a * np.log2(a) - b * np.log2(b)
    assert np.allclose(cm.lambdify("a b", coin.entropy_rate())(a, b), expected, rtol=0, atol=1e-10)
    complexity, p = cm.catalog.sns().statistical_complexity(), 1 - np.exp(-np.arange(20.0, 34, 2))
    expected = [float(complexity.subs(p=x, q=math.exp(-1))) for x in p]
    assert np.allclose(
        cm.lambdify("p q", complexity)(p, math.exp(-1)), expected, rtol=0, atol=1e-10
    )


@pytest.mark.parametrize(
    ("style", "dtype"), [("%.16f", float), ("%.20f", float), ("%.25e", float), ("%.9g", np.float32)]
)
def test_floats_that_were_printed_in_other_styles(style, dtype, tmp_path):
    for T in TEMPERATURES[5 * (dtype is not float) :]:
        u, d = map(dtype, spins(T))
        np.savetxt(tmp_path / "a.txt", [[u, 1 - u], [1 - d, d]], style)
        assert count(cm.load(tmp_path / "a.txt")) == 1
    np.savetxt(tmp_path / "a.txt", [[1 - x, x] for x in (math.exp(-20), math.exp(-21))], "%.16f")
    assert count(cm.load(tmp_path / "a.txt")) == 2


def test_a_small_float16_is_no_residue():
    row = np.float16([0.498, 0.5, 65 / 2**15])
    assert float(cm.HMM(np.array([row] * 3)).probability([2])) == pytest.approx(0.002, rel=0.02)


def test_a_model_far_from_all_coincidences_is_not_searched(monkeypatch):
    monkeypatch.setattr("exactcm.models.shaking.ShakenModel.__init__", None)
    draw = np.random.default_rng(0).dirichlet
    model = cm.HMM.from_emissions(draw([1] * 24, 24), draw([1] * 50, 24))
    assert (len(model.states), model.rounding) == (24, None)
    assert cm.catalog.sns().subs(p=math.exp(-1), q=math.exp(-2)).rounding is None


@pytest.mark.parametrize("kind", [float, np.float32])
def test_rounding_keeps_no_reverse_states_apart(kind):
    exact = cm.catalog.tent_map()
    model = cm.HMM.from_edges([(*edge[:3], kind(float(edge[3]))) for edge in exact.edges()])
    assert len(model.reverse().epsilon_machine().states) == 3
    assert float(model.causal_irreversibility()) == pytest.approx(0.2673109792374838, abs=1e-6)
    with pytest.raises(cm.Undecided, match="rounding of floats"):
        model.bidirectional_machine()


@pytest.mark.parametrize("length", [25, 60])
def test_finitely_many_rounded_beliefs_merge_at_any_size(length):
    # After a 2 comes the chain c, and after a 3 a mixture of a and b with the same law.
    a, b = 1 / math.pi, 1 / math.e
    edges = [("R", ("c", 0), 2, "1/2"), ("R", ("a", 0), 3, "1/6"), ("R", ("b", 0), 3, "1/3")]
    for name, p in (("a", a), ("b", b), ("c", a / 3 + 2 * b / 3)):
        edges += [((name, k), (name, k + 1), 0, 1) for k in range(length)]
        edges += [((name, length), "R", 0, p), ((name, length), "R", 1, 1 - p)]
    model = cm.HMM.from_edges(edges)
    machine = model.epsilon_machine()
    assert len(machine.states) == length + 2 and "rounding" in str(machine)
    for same in (model, machine, machine.to_hmm()):
        assert float(same.statistical_complexity()) == pytest.approx(math.log2(length + 2))
    mixed = model.mixed_states()
    assert len(mixed.states) - len(mixed.transient_states) == length + 2
    assert mixed.state([2]) == mixed.state([3]) and "rounding" in str(mixed)
    assert {state: 3 * x for state, x in mixed.belief([3]).items() if x} == {
        ("a", 0): 1,
        ("b", 0): 2,
    }


def test_transient_beliefs_that_differ_by_rounding_merge():
    def model(half, other):
        edges = [("A", "B", 0, half), ("A", "B", 1, 1 - half), ("B", "C", 1, 1), ("C", "D", 0, 1)]
        return cm.HMM.from_edges([*edges, ("D", "A", 0, other), ("D", "A", 1, 1 - other)])

    p = 1 / math.pi
    exact, apart = model(R(1, 3), R(1, 3)), model(R(1, 3), R(1, 4))
    mixed = model(p, math.nextafter(math.nextafter(p, 1), 1)).mixed_states()
    assert len(mixed.states) == len(exact.mixed_states().states) < len(apart.mixed_states().states)
    assert "rounding" in str(mixed)
    assert float(mixed.belief([0])["D"]) == pytest.approx(1 / (1 + 2 * p))


def test_beliefs_that_only_rare_words_tell_apart_are_no_family():
    def model(u, w):
        edges = [(0, 1, 0, 1 - u), (0, 0, 1, u * u), (0, 2, 1, u * (1 - u)), (1, 1, 0, 1 - w)]
        edges += [(1, 3, 1, w), (2, 0, 0, 1 - u), (2, 1, 1, u), (3, 3, 0, 1 - u), (3, 0, 2, u)]
        return cm.HMM.from_edges(edges)

    u = 5.744631858769271e-04
    rounded = model(u, math.nextafter(u, 1))
    assert count(rounded) == count(model(Fraction(u), Fraction(u))) == 16
    assert float(rounded.statistical_complexity()) == pytest.approx(1.00351701232, abs=1e-10)
    a, b = 2.3784086749790903e-06, math.nextafter(2.3784086749790903e-06, 1)
    edges = [(0, 4, 0, a), (0, 4, 1, 1 - a), (2, 3, 0, b), (2, 4, 1, 1 - b), (4, 4, 0, 1 - a)]
    edges += [(4, 3, 1, a), (1, 3, 1, 1), (3, 2, 1, 1)]
    assert len(cm.HMM.from_edges(edges).mixed_states().states) == 21


def two_resets(size, kind, seed):
    """Symbols 1 and 2 come from state 0 alone, so both lead to one belief, and start one family."""
    generator = random.Random(seed)
    moves = np.array([shares(generator, size) for _ in range(size)])
    emissions = np.array([shares(generator, 3), *[[1, 0, 0]] * (size - 1)])
    return cm.HMM([moves.astype(kind) * column.astype(kind)[:, None] for column in emissions.T])


@pytest.mark.parametrize(("size", "kind"), [(3, float), (3, np.float32), (26, float)])
def test_symbols_that_lead_to_one_belief_start_one_family(size, kind):
    for seed in range(1 if size > 3 else 5):
        exact, model = two_resets(size, object, seed), two_resets(size, kind, seed)
        assert len(model.epsilon_machine().families) == len(exact.epsilon_machine().families) == 1
        assert float(model.statistical_complexity()) == pytest.approx(
            float(exact.statistical_complexity()), abs=1e-5
        )


def test_families_that_meet_by_rounding_alone_are_not_counted_twice():
    # A 3 leads to the belief that follows 2 0, so its run is part of that one.
    p, q = 1 / math.pi, 1 / math.e
    run = np.array([[1 - p, p], [0, 1 - q]])
    resets = [np.outer([0, q / 2], belief) for belief in ([1, 0], run[0] / run[0].sum())]
    resets[1] = np.exp(np.log(resets[1] + (resets[1] == 0))) * (resets[1] != 0)
    with pytest.raises(cm.Undecided, match="rounding"):
        cm.HMM({0: run, 2: resets[0], 3: resets[1]}).statistical_complexity()


def test_a_large_dense_model_has_infinite_memory_unless_its_symbols_are_independent():
    draw = np.random.default_rng(0).dirichlet
    moves = draw([1] * 70, 70)
    assert math.isinf(cm.HMM.from_emissions(moves, draw([1] * 2, 70)).statistical_complexity())
    assert cm.HMM([moves / math.e, moves * (1 - 1 / math.e)]).statistical_complexity() == 0


def late_twins(count):
    """Each symbol from 2 up leads to a belief of its own, but the last two differ only by rounding."""
    a, b, share = 1 / math.pi, 1 / math.e, Fraction(1, count + 1)
    edges = [("R", "c", count + 2, share), (24, "R", 1, 1), *((k, k + 1, 0, 1) for k in range(24))]
    for k in range(count):
        part = Fraction(k + 1, 1009)
        edges += [("R", "a", k + 2, part * share), ("R", "b", k + 2, (1 - part) * share)]
    for name, p in (("a", a), ("b", b), ("c", (count * a + (1009 - count) * b) / 1009)):
        edges += [(name, 0, 0, p), (name, 0, 1, 1 - p)]
    return edges


def test_beliefs_beyond_the_search_merge_too():
    edges = late_twins(130)
    assert len(cm.HMM.from_edges(edges).epsilon_machine().states) == 130 + 26
    channel = cm.Transducer([(i, j, 0, x, p) for i, j, x, p in edges])
    assert len(channel.epsilon_transducer().states) == 130 + 26


def test_saving_does_not_split_the_causal_states(tmp_path):
    edges, path = late_twins(2), tmp_path / "saved.csv"
    cm.save(model := cm.HMM.from_edges(edges), path)
    assert cm.load(path) == model and len(cm.load(path).epsilon_machine().states) == 2 + 26
    cm.save(cm.Transducer([(i, j, 0, x, p) for i, j, x, p in edges]), path)
    assert len(cm.load(path).epsilon_transducer().states) == 2 + 26


@pytest.mark.parametrize("is_transient", [False, True])
def test_one_rough_entry_does_not_blur_the_others(is_transient):
    u = 1 / (1 + math.exp(-23))
    rows = {"A": [0.3, 0.6, 0.1], "B": [0.300001, 0.599999, 0.1], "C": [u, 1 - u]}
    rows |= {"C": ["1/3", "2/3"], "D": [u, 1 - u]} if is_transient else {}
    model = cm.HMM.from_edges(
        [(state, "ABC"[x], x, p) for state, row in rows.items() for x, p in enumerate(row)]
    )
    for derived in (model.reverse(), model.epsilon_machine().to_hmm()):
        for same in (derived, derived.relabel({0: 5})):
            assert len(same.epsilon_machine().states) == 3


def test_a_rough_entry_keeps_no_reverse_states_apart():
    # A and D enter B as often as C, but 1 - u says so to six digits only.
    u = 1 / (1 + math.exp(-23))
    small = math.exp(-23) * u
    rows = {"A": [0.3, 1 - u, small, u - small - 0.3], "D": [0.6, 0.1, 0.1, 0.2]}
    edges = [(i, j, j, p) for i, row in rows.items() for j, p in zip("ABCD", row, strict=True)]
    edges += [("B", "A", "A", 1), ("C", "D", "D", 1)]
    assert len(cm.HMM.from_edges(edges).reverse().epsilon_machine().states) == 3


def test_rounding_does_not_make_a_process_irreversible():
    flows = np.random.default_rng(0).random((4, 4))

    def chain(flows):
        return cm.HMM(flows / flows.sum(axis=1, keepdims=True))

    balanced = flows + flows.T
    assert chain(balanced).is_reversible() and not chain(balanced + 1e-9 * flows).is_reversible()
    assert cm.mixture([("1/2", chain(flows)), ("1/2", chain(flows).reverse())]).is_reversible()
    assert cm.mixture([("1/2", chain(balanced)), ("1/2", cm.catalog.even("1/2"))]).is_reversible()
    with pytest.raises(cm.Undecided, match="rounding"):
        chain(balanced.astype(np.float32)).is_reversible()


def order_one_chain_run_backwards(order):
    """A model on words of that length, whose reversal is unifilar and has two causal states."""
    size, chances = 2**order, np.random.default_rng(1).uniform(0.1, 0.9, 2)
    matrices = np.zeros((2, size, size))
    for i in range(size):
        matrices[0, i, 2 * i % size] = 1 - chances[i % 2]
        matrices[1, i, (2 * i + 1) % size] = chances[i % 2]
    balance = np.vstack([(matrices.sum(axis=0).T - np.eye(size))[:-1], np.ones(size)])
    weights = np.linalg.solve(balance, np.eye(size)[-1])
    return cm.HMM(matrices.transpose(0, 2, 1) * weights / weights[:, None])


def test_a_large_reversal_keeps_its_mergers_when_saved_or_taken_apart(tmp_path):
    model = order_one_chain_run_backwards(5)
    reversal = model.reverse()
    cm.save(reversal, tmp_path / "a.csv")
    cm.save(cm.mixture([("1/2", reversal), ("1/2", cm.catalog.fair_coin())]), tmp_path / "b.csv")
    loaded, mixed = cm.load(tmp_path / "a.csv"), cm.load(tmp_path / "b.csv")
    assert loaded == reversal
    for x in (reversal.components()[0], loaded, loaded.reverse(), mixed.components()[0]):
        assert count(x) == 2
    assert model.dimension() == reversal.dimension() == 2
    assert len(model.lyapunov_exponents()) == 1


def with_diagonal(rates):
    rates = np.array(rates, dtype=float) * (1 - np.eye(len(rates)))
    return rates - np.diag(rates.sum(axis=1))


@pytest.mark.parametrize("seed", range(4))
def test_linear_relations_among_rounded_rates_hold_for_every_step(seed):
    # The hidden pair is entered with the law (e, 1 - e), which its own rates keep.
    a, b, c, e = np.random.default_rng(seed).uniform([0.1, 0.1, 0.7, 0.2], [1, 1, 1, 0.8])
    rates = with_diagonal(
        [[0, a * e, a * (1 - e)], [b, 0, c * (1 - e)], [b + 0.3, (c - 0.3) * e, 0]]
    )
    for step, method in [("1/10", "exp"), ("1/10", "euler"), ("dt", "euler")]:
        assert count(cm.HMM.from_rates(rates, [0, 1, 1], step, method)) == 2


@pytest.mark.parametrize("step", ["1/100", 50])
def test_rounded_rates_in_detailed_balance_are_reversible(step):
    draw = np.random.default_rng(0).random
    links = draw((3, 3))
    rates = (links + links.T) * np.exp(draw((3, 1)))
    assert cm.HMM.from_rates(with_diagonal(rates), [0, 1, 2], step, "exp").is_reversible()
    rates[0, 1] *= 1 + 1e-9
    assert not cm.HMM.from_rates(with_diagonal(rates), [0, 1, 2], step, "exp").is_reversible()


def test_weights_that_differ_by_rounding_keep_a_mixture_reversible():
    cycle, w = cm.catalog.periodic("012"), math.exp(-2)
    for other, expected in [(math.nextafter(w, 1), True), (w + 1e-9, False)]:
        parts = [(w, cycle), (other, cycle.reverse()), (1 - w - other, cm.catalog.fair_coin())]
        assert cm.mixture(parts).is_reversible() is expected
