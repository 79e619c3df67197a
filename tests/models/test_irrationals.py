"""Irrational entries: algebraic numbers, functions of numbers and of parameters, and weights."""

import itertools
import json
import math
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Rational as R
from sympy import exp, sqrt

import exactcm as cm

GOLDEN = [("A", "A", 1, 1), ("A", "B", 0, 1), ("B", "A", 1, 1)]
ISING = cm.catalog.ising()


def measures(model):
    return [model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()]


def two_coins(p, q):
    """One causal state if p = q, and two if not."""
    return cm.catalog.markov_chain(1, {"0": p, "1": q})


def count(model):
    return len(model.epsilon_machine().states)


def spin_chain(J, B, T, J2=0, digits=60):
    """H(1), H(2) and H(3) of the chain, from eigenvectors of its transfer matrix on pairs of spins."""
    with mpmath.workdps(digits):
        J, B, T, J2 = (
            mpmath.mpf(Fraction(str(x)).numerator) / Fraction(str(x)).denominator
            for x in (J, B, T, J2)
        )
        pairs = [(a, b) for a in (1, -1) for b in (1, -1)]
        W = mpmath.matrix(
            [
                [(b == c) * mpmath.exp((J * b + J2 * a + B) * d / T) for c, d in pairs]
                for a, b in pairs
            ]
        )
        values, left, right = mpmath.eig(W, left=True)
        k = max(range(4), key=lambda i: mpmath.re(values[i]))
        flows = {
            (i, j): abs(left[k, i] * W[i, j] * right[j, k]) for i in range(4) for j in range(4)
        }

        def entropy(key):
            sums = {}
            for place, flow in flows.items():
                sums[key(*place)] = sums.get(key(*place), 0) + flow / sum(flows.values())
            return float(-sum(p * mpmath.log(p, 2) for p in sums.values() if p))

        return entropy(lambda i, j: i % 2), entropy(lambda i, j: i), entropy(lambda i, j: (i, j))


def test_the_ising_chain_has_its_reference_values():
    expected = [
        "0.25628591688893477042514632197",
        "0.18270912227790841691779051618",
        "0.07357679461102635350735580580",
    ]
    numeric = cm.catalog.ising(1, "3/10", 1)
    for before, after, text in zip(measures(numeric), measures(ISING), expected, strict=True):
        assert f"{before:.29f}" == f"{after.subs(J=1, B=0.3, T=1):.29f}" == text
        point = dict(zip(ISING.parameters, (R(3, 10), 1, 1), strict=True))
        assert abs(after.expr.subs(point).evalf(35) - sympy.Float(text, 35)) < 1e-28
        assert {s.name for s in after.expr.free_symbols} == {"J", "B", "T"}


def test_the_next_nearest_chain():
    assert count(cm.catalog.ising(J2="J2")) == 4
    assert count(cm.catalog.ising(J2="J2").subs(J2=0)) == 2
    C, h, E = map(float, measures(cm.catalog.ising(1, 0.3, 2, -0.5)))
    _, two, three = spin_chain(1, 0.3, 2, -0.5)
    assert [C, h, E] == pytest.approx([two, three - two, two - 2 * (three - two)], abs=1e-14)
    function = cm.lambdify("J2", cm.catalog.ising(1, 0.3, 2, "J2").statistical_complexity())
    assert function([-0.5, 0]) == pytest.approx([two, spin_chain(1, 0.3, 2)[0]], abs=1e-10)


def test_values_at_which_a_conjugate_has_a_pole():
    assert str(ISING.statistical_complexity().conditions) == "J = 0: one causal state"
    for model in (
        ISING,
        ISING.reverse(),
        ISING.epsilon_machine().to_hmm(),
        cm.HMM.from_edges(ISING.edges()),
    ):
        free = model.subs(J=0, B=1, T=2)
        assert count(free) == 1 and float(free.probability([1])) == pytest.approx(
            1 / (1 + math.exp(-1))
        )


@settings(max_examples=25)
@given(
    st.sampled_from([-1, 0, 0.5, 1]),
    st.sampled_from([-0.7, 0, 1e-3, 0.3, 2]),
    st.sampled_from([0.02, 0.1, 1, 40]),
)
def test_the_numpy_function_of_the_ising_chain(J, B, T):
    one, two, _ = spin_chain(J, B, T, digits=400)
    found = cm.lambdify("J B T", measures(ISING))([J] * 5, B, T)
    assert np.transpose(found)[0] == pytest.approx(
        [one * bool(J), two - one, 2 * one - two], abs=1e-10
    )


def test_very_low_temperatures():
    function = cm.lambdify("J B T", measures(ISING))
    for T in (1e-3, 1e-12):
        assert function(1, 0, T) == pytest.approx([1, 0, 1], abs=1e-10)
        assert function(1, 0.3, T) == pytest.approx([0, 0, 0], abs=1e-10)
        # At B = 2|J| every sequence with no two down spins in a row is a ground state.
        assert function(-1, 2, T)[1] == pytest.approx(math.log2((1 + 5**0.5) / 2), abs=1e-10)
    with mpmath.workdps(50):
        x = mpmath.exp(-2000)
        expected = x * (2001 / mpmath.log(2))
        digits = ISING.entropy_rate().subs(J=1, B=0, T="1/1000").evalf(20)
        assert abs(mpmath.mpf(digits) / expected - 1) < 1e-19
    with pytest.warns(RuntimeWarning, match="divides by zero"):
        assert np.isnan(function(1, 0.3, 0)).all()


def test_the_tent_map():
    model = cm.catalog.tent_map()
    assert count(model) == 4 and count(model.reverse()) == 3
    found = [model.statistical_complexity(), model.excess_entropy(), model.anatomy().r_mu]
    assert [f"{x:.13f}" for x in found] == ["1.7315174883104", "0.3175426940960", "0.6482578367935"]
    a = sympy.Symbol("a")
    edges = [("A", "B", 0, "1/2"), ("A", "C", 0, "1/2"), ("B", "D", 0, 1), ("C", "D", 1, 1)]
    edges += [("D", "A", 1, 1 / (a + 1)), *(("D", x, 1, a / (2 * a + 2)) for x in "BC")]
    generic, slope = cm.HMM.from_edges(edges), sympy.CRootOf(a**3 - 2 * a - 2, 0)
    assert count(generic) == 5 and count(generic.subs(a=slope)) == 4
    assert cm.prove(generic.subs(a=slope), model).check()
    for slope in (2, "(1 + sqrt(5))/2", "sqrt(2)", "largest_root(-1, -1, -1, 1)"):
        number = float(cm.catalog.biased_coin(f"({slope})/2").probability("1")) * 2
        assert float(cm.catalog.tent_map(slope).entropy_rate()) == pytest.approx(math.log2(number))
    with pytest.raises(cm.InvalidModel, match="no Markov partition"):
        cm.catalog.tent_map(1.7)


def test_the_parry_measure_has_the_topological_entropy():
    rate, golden = cm.HMM.from_weights(GOLDEN).entropy_rate(), sympy.log((1 + sqrt(5)) / 2, 2)
    assert str(rate.evalf(40)) == str(golden.evalf(40))
    assert rate == golden and cm.prove(rate, golden).check() and rate != golden / 2


@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 2, st.integers(1, 4)), max_size=6), st.booleans())
def test_weights_against_numpy(extra, in_floats):
    listing = [(i, (i + 1) % 4, 1) for i in range(4)] + extra
    W = np.zeros((4, 4))
    for i, j, w in listing:
        W[i, j] += w
    values, vectors = np.linalg.eig(W)
    root, r = values.real.max(), np.abs(vectors[:, values.real.argmax()])
    model = cm.HMM.from_weights([(i, j, j, w * math.pi if in_floats else w) for i, j, w in listing])
    assert cm.to_numpy(model).sum(axis=0) == pytest.approx(W * r / r[:, None] / root)


def test_weights_with_symbols_and_mistakes():
    model = cm.HMM.from_weights([(0, 0, 0, "a"), (0, 1, 1, "b"), (1, 0, 0, "c"), (1, 1, 1, "d")])
    assert model.subs(d="a", c="b").subs(a=1, b=3).probability("0 1") == R(3, 8)
    assert count(model.subs(a=1, b=2, c=3, d=6)) == 1
    with pytest.raises(cm.InvalidModel):
        model.subs(a=1, b=-1, c=-1, d=1)
    assert cm.HMM.from_weights([*GOLDEN, ("B", "end", 0, 5), ("start", "A", 0, 2)]).states == (
        "A",
        "B",
    )
    for edges, cause in (
        ([(0, 0, 0, -1)], "weight of '0' -> '0' on '0' is negative"),
        ([(0, 1, 0, 1)], "no cycle"),
        ([(0, 0, 0, 1), (0, 1, 0, 1), (1, 1, 1, 2)], "no one measure"),
    ):
        with pytest.raises(cm.InvalidModel, match=cause):
            cm.HMM.from_weights(edges)


def test_rounded_weights_keep_no_states_apart():
    pairs = [(a, b) for a in (1, -1) for b in (1, -1)]
    for T in np.linspace(0.5, 3, 7):
        weights = [
            (f"{a}{b}", f"{b}{c}", c, np.exp((a * b + b * c) / (2 * T)) * np.exp(0.3 * c / T))
            for a, b in pairs
            for c in (1, -1)
        ]
        assert count(cm.HMM.from_weights(weights)) == 2


def square(*weights):
    return cm.HMM.from_weights([(k // 2, k % 2, k % 2, w) for k, w in enumerate(weights)])


@pytest.mark.parametrize("x, y", [(math.exp(0.3), math.exp(0.7)), (math.sqrt(2), math.pi / 7)])
def test_rounded_weights_beside_a_parameter_keep_no_states_apart(x, y):
    b = sympy.Symbol("b", positive=True)
    model = square(x * x * b, x * y, x * y * b, y * y)
    assert "rounding" in model.rounding
    assert model.statistical_complexity().expr == 0
    assert count(model.subs(b=2)) == 1
    assert float(model.subs(b=2).probability("1")) == pytest.approx(y * y / (2 * x * x + y * y))
    # These merge at b = 1 alone.
    special = square(x * x * b, x * y, x * y, y * y * b)
    assert [count(special.subs(b=value)) for value in (1, "1.000000001")] == [1, 2]
    assert cm.lambdify(b, special.statistical_complexity())(1.0) == 0
    # The floats may also come one at a time.
    staged = square("a", "b", "c", "d").subs(a=x * x).subs(b=x * y)
    assert count(staged.subs(c=x * y).subs(d=y * y)) == 1
    assert count(staged.subs(c=x * y * b, d=y * y * b)) == 1
    assert count(staged.subs(c=x * y).subs(d=y * y * (1 + 1e-9))) == 2


def test_a_field_in_floats_beside_a_symbolic_coupling():
    J, spins = sympy.Symbol("J"), (1, -1)
    chain = square(*(sympy.exp(J * s * t + 0.15 * (s + t)) for s in spins for t in spins))
    assert cm.lambdify(J, chain.statistical_complexity())([0, 1]) == pytest.approx(
        [0, 0.25628591688893477]
    )


def test_a_merger_that_rounded_weights_hide_is_refused():
    u, v, w, b = math.exp(0.3), math.exp(0.73), math.log(3), sympy.Symbol("b")
    others = [(0, 2, 1, 1), (1, 2, 1, 1), (2, 0, 2, 1), (2, 1, 2, 1)]
    inner = [(0, 0, 0, u * b), (0, 1, 0, v * b), (1, 0, 0, w * b), (1, 1, 0, (u + v - w) * b)]
    with pytest.raises(cm.Undecided, match="write those numbers exactly"):
        cm.HMM.from_weights(inner + others)
    with pytest.raises(cm.Undecided, match="write those numbers exactly"):
        square(*(sympy.exp(b * sympy.log(x * b + x)) for x in (u * u, u * v, u * v, v * v)))


@pytest.mark.parametrize("unit", [1, 1e3, 1e-21])
def test_rounded_energies_beside_a_temperature_keep_no_states_apart(unit):
    J, T = cm.parameters("J T")
    x, y = unit * math.exp(0.3), unit * math.log(2)
    energies = [x + x, x + y, x + y, y + y]
    free = square(*(sympy.exp(-e / T) for e in energies))
    assert free.statistical_complexity().expr == 0
    up = 1 / (1 + math.exp(2 * (y - x) / unit))
    assert float(free.subs(T=unit).probability("1")) == pytest.approx(up)
    coupled = square(
        *(sympy.exp(-(e + c) / T) for e, c in zip(energies, (J, 0, 0, 0), strict=True))
    )
    assert [count(coupled.subs(J=value * unit, T=unit)) for value in (0, 1e-6)] == [1, 2]
    assert cm.lambdify((J, T), coupled.statistical_complexity())(0, unit) == 0
    staged = square(*(f"exp(-{name}/T)" for name in "abcd")).subs(
        dict(zip("abcd", energies, strict=True))
    )
    assert count(staged.subs(T=unit)) == 1


@pytest.mark.parametrize("beta", [math.log(1 + math.sqrt(2)) / 2, 10**0.3])
def test_a_computed_temperature_beside_symbolic_couplings(beta):
    J, mu = cm.parameters("J mu")
    pairs = list(itertools.product((0, 1), repeat=2))
    gas = square(*(sympy.exp(beta * (J * a * b + mu * (a + b) / 2)) for a, b in pairs))
    assert str(gas.statistical_complexity().conditions) == "J = 0: one causal state"
    assert float(gas.subs(J=0, mu=1).probability("1")) == pytest.approx(1 / (1 + math.exp(-beta)))
    # Written on pairs of spins, this is still a chain of nearest neighbours.
    edges = [
        ((s, t), (t, u), u, sympy.exp(beta * J * (s * t + t * u) / 2 + beta * J * (s + t + u) / 3))
        for s, t, u in itertools.product((1, -1), repeat=3)
    ]
    assert count(cm.HMM.from_weights(edges).subs(J=1)) == 2


def test_what_rounding_leaves_of_a_zero_coupling():
    J, chain = np.arange(-1, 1, 0.1)[10], cm.catalog.ising()
    assert J != 0
    assert count(chain.subs(J=J, B=0.3, T=1)) == count(chain.subs(J=J).subs(B=0.3, T=1)) == 1
    assert count(cm.catalog.ising(J, 0.3, 1)) == 1
    assert count(cm.catalog.ising(1, 0.3, 1, J2=J)) == 2
    assert count(cm.catalog.ising(1e-17, 0.3, 1)) == 2


def test_floats_in_exponents_that_sum_to_one_by_chance():
    b, rates = sympy.Symbol("b"), (0.35943519243267374, 0.6405648075673263)
    stay = [sympy.exp(-x * b) for x in rates]
    model = cm.HMM([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
    leave = [1 - math.exp(-x) for x in rates]
    assert float(model.subs(b=1).probability("1")) == pytest.approx(leave[0] / sum(leave))


def test_probabilities_below_the_range_of_floats_are_kept():
    model = square(math.pi * 1e150, math.e * 1e-150, math.e * 1e-150, 1 / 7)
    assert count(model) == 2
    assert 0 < model.statistical_complexity() < R(1, 10**500)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        ("sqrt(2) - 1", "1/(1 + sqrt(2))"),
        ("sqrt(5 + 2sqrt(6))/4", "(sqrt(2) + sqrt(3))/4"),
        ("2^(1/6)/2", "sqrt(2)/cbrt(2)/2"),
        ("cos(pi()/5)", sympy.GoldenRatio / 2),
        ("exp(-2x)", "exp(-x/3)^6"),
        ("tanh(x)", "(1 - exp(-2x))/(1 + exp(-2x))"),
        ("cos(x)^2", "(1 + cos(2x))/2"),
        ("sin(x + pi()/2)^2", "1 - sin(x)^2"),
        ("log(6)/2", "(ln(2) + log(3))/2"),
        ("exp(-log(2))", "1/2"),
        ("p^q", "exp(q*log(p))"),
        ("gamma(3/2)^2", "pi()/4"),
        ("1/zeta(2)", "6/pi()^2"),
        (
            sympy.CRootOf(sympy.Symbol("x") ** 3 + sympy.Symbol("x") - 1, 0),
            "real_root(0, -1, 1, 0, 1)",
        ),
    ],
)
def test_equal_numbers_merge_states(p, q):
    assert count(two_coins(p, q)) == 1


def test_numbers_that_differ_very_little_do_not():
    assert count(two_coins("sqrt(2) - 1", "sqrt(2) - 1 + 1e-300")) == 2
    assert count(two_coins("exp(-1)", "exp(-1) + exp(-10^6)")) == 2
    assert count(two_coins("exp(pi()*sqrt(163))/262537412640768744/2", "1/2")) == 2


@pytest.mark.parametrize(
    ("p", "q"),
    [
        ("atan(1/2) + atan(1/3)", "pi()/4"),
        ("gamma(x + 1)/2", "x*gamma(x)/2"),
        ("asin(1/2)/pi()", "1/6"),
    ],
)
def test_an_unknown_coincidence_is_undecided(p, q):
    with pytest.raises(cm.Undecided, match="cannot tell whether"):
        two_coins(p, q).statistical_complexity()


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("sqrt(2)", "outside"),
        ("sqrt(-1)", "under a root"),
        ("log(0)", "logarithm"),
        ("asin(2)", "asin is defined"),
        ("sqrt(p^2)", "depends on a sign"),
        ("exp(1, 2)", "takes 1 argument"),
        ("open(1)", "no known function"),
        ("gamma(10^9)", "limit"),
        ("sqrt(-1 - p^2)", "no values of the parameters"),
        ("exp(" * 30 + "1" + ")" * 30, "nested"),
        (sympy.I, "not a real number"),
        (sympy.Function("exp")(1), "not a real number"),
    ],
)
def test_bad_entries_name_their_cause(entry, cause):
    with pytest.raises(cm.InvalidModel, match=cause):
        cm.catalog.biased_coin(entry)


def test_a_bare_name_is_still_a_parameter():
    assert [s.name for s in cm.catalog.sns("pi", "exp*gamma").parameters] == ["exp", "gamma", "pi"]
    assert cm.catalog.biased_coin("sqrt(1/4)").probability("1") == R(1, 2)


def test_values_outside_a_function_s_domain():
    model = cm.catalog.biased_coin("sqrt(1 - 4p)")
    with pytest.raises(cm.InvalidModel, match="under a root"):
        model.subs(p=1)
    with pytest.warns(RuntimeWarning, match="under a root"):
        found = cm.lambdify("p", model.entropy_rate())([0, 3 / 16, 0.25, 1])
    assert found[:3] == pytest.approx([0, 1, 0]) and np.isnan(found[3])


def test_a_family_with_irrational_numbers():
    model, p, q = cm.catalog.sns(exp(-1), sqrt(2) - 1), exp(-1), sqrt(2) - 1
    weights = model.epsilon_machine().family("0 1^n").pi
    formula = p * q * (p * (1 - q) ** cm.n - q * (1 - p) ** cm.n) / (p * p - q * q)
    proof = cm.prove(weights, formula)
    assert proof and cm.Proof.from_json(proof.to_json()).check() and weights != formula * 2
    assert weights.sum() == 1 and weights == weights.closed_form()
    with mpmath.workdps(40):
        term = sympy.lambdify(cm.n, formula, "mpmath")
        expected = mpmath.fsum(-term(k) * mpmath.log(term(k), 2) for k in range(250))
        assert abs(mpmath.mpf(model.statistical_complexity().evalf(35)) - expected) < 1e-33
    slow = cm.catalog.sns("sqrt(2)/10^6", "pi()/10^6").statistical_complexity()
    near = cm.catalog.sns(*(R(str(x.evalf(40))) / 10**6 for x in (sqrt(2), sympy.pi)))
    assert slow.evalf(25) == near.statistical_complexity().evalf(25)


def test_measures_with_no_formula():
    def both(build):
        return build(sqrt(2) / 10), build(R(str((sqrt(2) / 10).evalf(30))))

    noisy, near = both(lambda e: cm.catalog.noisy_chain("1/10", e))
    assert noisy.entropy_rate().evalf(25) == near.entropy_rate().evalf(25)
    assert noisy.lyapunov_exponents()[0].evalf(20) == near.lyapunov_exponents()[0].evalf(20)
    assert noisy.complexity_dimension().interval()[1] >= near.complexity_dimension().interval()[0]
    assert math.isinf(noisy.statistical_complexity())
    rows = {2: [["7/20", 0], ["1/2", 0]], 0: [["3/10", "1/20"], ["1/10", "1/20"]]}
    tree, near = both(lambda x: cm.HMM(rows | {1: [["1/10", "1/5"], [x, R(7, 20) - x]]}))
    low, high = tree.statistical_complexity().interval(0.1)
    assert low < near.statistical_complexity().interval(1e-6)[0] < high


def test_a_forged_certificate_with_irrational_numbers_is_rejected():
    first, second = two_coins("sqrt(2)/2", "1/3"), two_coins("sqrt(3)/3", "1/3")
    data = json.loads(cm.prove(first, first).to_json())
    other = json.loads(cm.prove(first, second).to_json())
    assert not other["holds"] and cm.Proof.from_json(json.dumps(other)).check()
    forged = other | {
        "holds": True,
        "argument": other["argument"] | {"method": "subspace", "basis": data["argument"]["basis"]},
    }
    assert not cm.Proof.from_json(json.dumps(forged)).check()
    negative = json.dumps(data).replace("2^(1/2)", "(-2^(1/2))").replace("sqrt(2)", "(-sqrt(2))")
    assert not cm.Proof.from_json(negative).check()


@pytest.mark.parametrize(
    "model",
    [
        ISING,
        cm.catalog.tent_map(),
        cm.catalog.ising(1, 0.3, 1, 0.5),
        cm.catalog.sns("cos(t)^2", "1/pi()"),
    ],
)
def test_saving_and_pickling(model, tmp_path):
    cm.save(model, tmp_path / "model.csv")
    for copy in (cm.load(tmp_path / "model.csv"), pickle.loads(pickle.dumps(model))):
        assert copy == model and hash(copy) == hash(model)
    assert cm.latex(model) and cm.dot(model) and cm.tikz(model)


def test_exact_exponentials_of_rates():
    a, b, dt = cm.parameters("a b dt")
    model = cm.HMM.from_rates([[-a, a], [b, -b]], [0, 1], dt, method="exp")
    expected = a * (1 - exp(-(a + b) * dt)) / (a + b)
    assert model.rounding is None and sympy.simplify(model.matrix()[0, 1] - expected) == 0
    for rates in (
        [[-1, 1, 0], [0, -2, 2], [3, 0, -3]],
        [[-1, 1, 0], [0, -1, 1], [4, 0, -4]],
        [[-1, 1, 0], [2, -3, 1], [0, 1, -1]],
    ):
        model = cm.HMM.from_rates(rates, [0, 1, 1], "1/2", method="exp")
        with mpmath.workdps(40):
            gap = mpmath.matrix(model.matrix().evalf(40).tolist()) - mpmath.expm(
                mpmath.matrix(rates) / 2
            )
            assert model.rounding is None and mpmath.norm(gap) < 1e-35


def test_an_exponential_with_many_eigenvalues(tmp_path):
    rates = [[-3, 1, 2, 0], [0, -2, 1, 1], [1, 0, -5, 4], [2, 1, 0, -3]]
    model = cm.HMM.from_rates(rates, [0, 1, 1, 1], 0.3, method="exp")
    with mpmath.workdps(50):
        exact = mpmath.expm(mpmath.matrix(rates) * 3 / 10)
        assert mpmath.norm(mpmath.matrix(model.matrix().evalf(45).tolist()) - exact) < 1e-40
        near = [[R(str(x)) for x in row] for row in exact.tolist()]
    rounded = cm.HMM.from_partition(near, [0, 1, 1, 1], normalize=True)
    for ours, theirs in zip(measures(model), measures(rounded), strict=True):
        assert ours.evalf(35) == theirs.evalf(35)
    cm.save(model, tmp_path / "model.csv")
    assert model.rounding is None and cm.load(tmp_path / "model.csv") == model and cm.latex(model)


def test_five_hidden_states_with_an_exact_exponential_and_no_synchronising_word():
    rates = [
        [-9, 4, 0, 2, 3],
        [3, -11, 4, 2, 2],
        [1, 1, -5, 2, 1],
        [2, 1, 2, -6, 1],
        [1, 2, 3, 0, -6],
    ]
    symbols = [0, 1, 0, 1, 0]
    model = cm.HMM.from_rates(rates, symbols, "1/4", method="exp")
    with mpmath.workdps(40):
        near = [[R(str(x)) for x in row] for row in mpmath.expm(mpmath.matrix(rates) / 4).tolist()]
    rounded = cm.HMM.from_partition(near, symbols, normalize=True)
    assert model.rounding is None
    assert model.entropy_rate().evalf(12) == rounded.entropy_rate().evalf(12)


@pytest.mark.parametrize("x", ["sqrt(2)/2", "sqrt(1 + sqrt(7))/2", "2^(1/3)/2", "sqrt(pi())/2"])
def test_a_word_that_synchronises_only_by_a_relation_between_roots(x):
    # Both states emit 1 into both, but the rows (1, x) and (x, x^2) are proportional.
    square = str(sympy.expand(sympy.sympify(x.replace("pi()", "pi")) ** 2)).replace("pi", "pi()")
    edges = [
        *[(0, 0, 1, "1/4"), (0, 1, 1, f"({x})/4"), (0, 0, 0, f"3/4 - ({x})/4")],
        *[(1, 0, 1, f"({x})/4"), (1, 1, 1, f"({square})/4")],
        (1, 1, 0, f"1 - ({x})/4 - ({square})/4"),
    ]
    model = cm.HMM.from_edges(edges)
    assert model.belief([1, 0, 0, 1]) == model.belief([1])
    assert len(model.epsilon_machine().families) == 1
    assert 0 < float(model.statistical_complexity()) < math.inf


def test_continuous_limits_with_irrational_rates():
    found = cm.catalog.sns("sqrt(2)*dt", "pi()*dt").continuous_limit("dt").excess_entropy()
    generic = cm.catalog.continuous_sns().continuous_limit("dt").excess_entropy()
    assert found.evalf(20) == generic.subs(k_AB=sqrt(2), k_BA=sympy.pi).evalf(20)
    assert float(found) == pytest.approx(float(generic.subs(k_AB=2**0.5, k_BA=math.pi)))
    with pytest.raises(cm.Undecided, match="cannot expand"):
        cm.catalog.sns("1 - exp(-dt)", "dt").continuous_limit("dt").excess_entropy()


def test_a_root_simplified_for_a_positive_symbol_is_not_used_below_zero():
    a = sympy.Symbol("a", positive=True)
    rate = cm.catalog.biased_coin(sympy.sqrt(a**4 + a**2) / 8 + (a + 8) / 16).entropy_rate()
    p = math.sqrt(2) / 8 + 9 / 16
    with pytest.warns(RuntimeWarning, match="declared positive"):
        below, above = cm.lambdify("a", rate)([-1.0, 1.0])
    assert math.isnan(below)
    assert above == pytest.approx(-p * math.log2(p) - (1 - p) * math.log2(1 - p))
    with pytest.raises(cm.InvalidModel, match="declared positive"):
        rate.subs(a=-1)
    with pytest.raises(cm.InvalidInput, match="no point of the box"):
        cm.minimise(rate, a=(-1, "-1/2"))
