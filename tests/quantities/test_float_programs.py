"""The straight-line programs behind `lambdify`, against exact values and sums that share no code with them."""

import math
import pickle
import warnings
from fractions import Fraction
from itertools import permutations, product

import mpmath
import numpy as np
import pytest
import sympy
from gmpy2 import mpq

import exactcm as cm
from exactcm.algebra.reading import Substitution
from exactcm.api.values.quantity import amount_of
from exactcm.quantities.atoms.series import Series
from exactcm.quantities.floats import grids, octave_rules, pair_sums, quick_sums, runs
from exactcm.quantities.floats.arrays import ArrayFunction
from exactcm.quantities.floats.bernstein import bernstein_form
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.programs import Program
from exactcm.quantities.floats.rounding import LIBRARY, UNIT
from exactcm.quantities.floats.series_errors import Perturbation

#: The hidden edges on which a run of zeros goes on. What is left of each state emits a one, and returns to 0.
RUNS = {
    "in a row": {(0, 0): "1 - p", (0, 1): "p", (1, 1): "1 - q"},
    "a rare branch": {(0, 0): "1 - p", (0, 1): "p/1000", (1, 1): "1 - q"},
    "a fork": {(0, 1): "1/3", (0, 2): "2/3", (1, 1): "1 - p", (2, 2): "1 - q"},
    "a detour": {
        (0, 0): "1 - p",
        (0, 1): "p/2",
        (0, 3): "p/7",
        (1, 2): "1",
        (2, 2): "1 - q",
        (2, 3): "q*p",
        (3, 3): "1/2",
    },
}
TINY = 2.0**-52
HOSTILE = [0.0, 1e-300, 1e-12, 1e-9, 1e-5, 0.3, 0.1 + 0.2, 0.3 + 1e-11, 1 - 1e-9, 1 - TINY, 1.0]
INVALID = [-1e-9, 1 + 1e-9, 2.0, 1e200, -1e308, math.inf, math.nan]


def measures(model):
    return [model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()]


def renewal(run):
    edges = [(*pair, 0, x) for pair, x in run.items()]
    for state in {i for i, _ in run}:
        kept = " + ".join(x for (i, _), x in run.items() if i == state)
        edges.append((state, 0, 1, f"1 - ({kept})"))
    return cm.HMM.from_edges(edges)


def summed(run, p, q):
    """Cμ, hμ and E of that renewal process, term by term in long doubles."""
    p, q = (np.array(x, dtype=np.longdouble) for x in (p, q))
    steps = {pair: eval(x, {"p": p, "q": q}) for pair, x in run.items()}
    row, sums = {0: 1 + 0 * p}, 0

    def eta(x):
        return -x * np.log2(np.maximum(x, 1e-300))

    for n in range(int(60 / min(p.min(), q.min()))):
        after = {}
        for (i, j), x in steps.items():
            after[j] = after.get(j, 0) + row.get(i, 0) * x
        alive = sum(row.values())
        ending, row = alive - sum(after.values()), after
        sums += np.array([alive, eta(alive), eta(ending), (n + 1) * eta(ending)])
    mean, survivals, counts, moment = sums
    complexity = survivals / mean + np.log2(mean)
    return np.array([complexity, counts / mean, 2 * complexity - moment / mean - np.log2(mean)])


def by_program(quantities, rows, tolerance):
    """The values that the program vouches for, and NaN for the others."""
    program = ArrayFunction(("p", "q"), tuple(map(amount_of, quantities))).program
    values = np.empty((len(quantities), len(rows[0])))
    with np.errstate(all="ignore"):
        if (failed := program.fill(values, rows, tolerance)) is not None:
            values[:, failed] = np.nan
    return values


def exactly(quantity, point):
    try:
        if all(map(math.isfinite, point.values())):
            return float(quantity.subs(point).interval(1e-14)[0])
    except (cm.InvalidModel, cm.NotErgodic):
        pass
    return math.nan


@pytest.fixture
def program_only(monkeypatch):
    monkeypatch.setattr(grids.GridSolver, "__call__", lambda *_: pytest.fail("it fell back"))


@pytest.mark.parametrize("name", RUNS)
def test_series_are_within_every_tolerance_that_they_claim(name):
    p, q = np.random.default_rng(0).uniform(0.15, 0.999, (2, 300)) ** 2
    q[:30] = p[:30] * (1 - np.geomspace(1e-8, 1e-2, 30))
    quantities, truth = measures(renewal(RUNS[name])), summed(RUNS[name], p, q)
    for tolerance, share in [(1e-10, 0.9), (1e-11, 0.1), (2e-12, 0)]:
        found = by_program(quantities, [p, q], tolerance)
        assert np.isfinite(found).mean() >= share
        assert not (np.abs(found - truth) > tolerance).any()


def test_slow_and_quick_points_share_a_call():
    values = np.array([1e-7, 1e-3, 4e-3, 0.5, 1 - 1e-7])
    complexity = cm.catalog.sns().statistical_complexity()
    found = cm.lambdify("p q", complexity)(values[:, None], values[2:])
    truth = [exactly(complexity, {"p": p, "q": q}) for p, q in product(values, values[2:])]
    assert found.ravel() == pytest.approx(truth, abs=1e-10)


def test_large_grids_stay_in_the_program(program_only):
    values = np.linspace(0.02, 0.98, 170)
    found = np.array(cm.lambdify("p q", measures(cm.catalog.sns()))(values[:, None], values))
    assert np.abs(found - found.swapaxes(1, 2)).max() < 1e-11
    truth = summed(RUNS["in a row"], values, values[::-1])
    assert np.abs(found[:, range(170), range(169, -1, -1)] - truth).max() < 1e-11


@pytest.mark.parametrize("name", ["markov_chain", "alternating_biased_coins", "rip"])
def test_finite_machines_at_hostile_points(name):
    """Cμ and E jump at the edges and on the diagonals."""
    model = cm.catalog.get(name)()
    names, quantities = list(map(str, model.parameters)), measures(model)
    points = [*product(HOSTILE, [0.3, 0.7, 1e-9, 1.0]), *product(INVALID, [0.3])]
    truth = np.array(
        [[exactly(x, dict(zip(names, point, strict=True))) for x in quantities] for point in points]
    )
    function = cm.lambdify(names, quantities)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        singly = [function(*point) for point in points]
    assert len(warned) == np.isnan(truth).any(axis=1).sum()
    with pytest.warns(RuntimeWarning, match="NaN at"):
        together = np.transpose(function(*np.transpose(points)))
    for found in (singly, together):
        np.testing.assert_allclose(found, truth, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "factor", ["1/(p - q)", "1/(1 - p)^2", "(p - q)^9/p^12", "10^5/(p*q - 1/9)"]
)
def test_the_bound_holds_where_terms_cancel(factor):
    rate = cm.catalog.golden_mean("p").entropy_rate() - cm.catalog.golden_mean("q").entropy_rate()
    gaps = np.geomspace(1e-9, 0.3, 12)
    p = np.concatenate([1 / 3 + gaps, 1 - gaps, gaps])
    q = np.concatenate([1 / 3 + 0 * gaps, 1 - 2 * gaps, 3 * gaps])
    truth = [exactly(rate * factor, {"p": a, "q": b}) for a, b in zip(p, q, strict=True)]
    for tolerance in np.geomspace(1e-13, 1, 14):
        [found] = by_program([rate * factor], [p, q], tolerance)
        assert not (np.abs(found - truth) > tolerance).any()
    assert np.isfinite(found).any()


def test_arguments_of_every_kind_and_shape():
    rate = cm.catalog.golden_mean().entropy_rate()
    function = pickle.loads(pickle.dumps(cm.lambdify("unused p", rate)))
    for half in (0.5, np.float64(0.5), np.float32(0.5), Fraction(1, 2), "1/2", np.array(0.5)):
        for value in (function(7.0, half), function(7, half), function(p=half, unused=0.0)):
            assert type(value) is np.float64 and value == pytest.approx(2 / 3, abs=1e-15)
    assert function(0.0, 1) == function(0.0, 0.0) == 0
    assert function(np.zeros((0, 1)), [0.5, 0.3]).shape == (0, 2)
    p = np.linspace(0, 1, 60_000).reshape(3, -1, 2)[:, ::-1].swapaxes(0, 2)
    p.flags.writeable = False
    found = function(np.zeros((2, 1, 1, 1)), p)
    nats = -p * np.log(p + 1e-300) - (1 - p) * np.log(1 - p + 1e-300)
    assert found.shape == (2, *p.shape)
    assert np.abs(found - nats / np.log(2) / (2 - p)).max() < 1e-14
    with pytest.warns(RuntimeWarning, match="not a finite number"):
        assert np.isnan(function(math.nan, 0.5))


def test_runs_that_join_are_seen_and_others_pass(monkeypatch):
    """At p = q = 1/5 they join at a shift. At p = 5 q one of their modes is hidden from the hazard."""
    complexity = cm.catalog.ternary_syncable(r="1/3").statistical_complexity()
    function = cm.lambdify("p q", complexity)
    points = [(0.2, 0.2), (0.2, 0.2 + 1e-7), (0.37, 0.37), (0.5, 0.1)]
    truth = [exactly(complexity, {"p": p, "q": q}) for p, q in points]
    assert truth[1] - truth[0] > 0.01
    assert function(*np.transpose(points)) == pytest.approx(truth, abs=1e-10)
    monkeypatch.setattr(grids, "at_exact_point", lambda *_: pytest.fail("it fell back"))
    assert function(*np.transpose(points[2:])) == pytest.approx(truth[2:], abs=1e-10)


@pytest.mark.parametrize("spacing", [octave_rules.COARSE, octave_rules.FINE])
def test_the_rules_are_as_the_bounds_assume(spacing):
    nodes = spacing.nodes(spacing.octaves)
    weights = octave_rules.octave_rules(spacing, 0)[-1][0]
    assert weights.min() > 0 and len(nodes) <= 200
    assert weights.sum() <= 2 * octave_rules.LONGEST
    with mpmath.workdps(30):
        for rate in map(mpmath.mpf, np.geomspace(40 / octave_rules.LONGEST, 20, 30)):
            total = mpmath.fdot(weights.tolist(), [mpmath.exp(-rate * n) for n in nodes.tolist()])
            assert abs(total * -mpmath.expm1(-rate) - 1) <= octave_rules.RULE_ERROR


def test_the_rule_for_two_states_is_as_its_bound_assumes():
    nodes, [weights, *_], limits = pair_sums.pair_rule(pair_sums._LONGEST)
    assert weights.min() > 0 and nodes[:2].tolist() == [0, 1] and nodes[2:].min() > 1
    for longest in (octave_rules.LONGEST, pair_sums._LONGEST):
        assert 1 - 4 / pair_sums.pair_rule(longest)[2][-1] < longest / 8
    with mpmath.workdps(30):
        for length, limit in zip(pair_sums._LENGTHS, limits, strict=False):
            steps, slowest = [mpmath.mpf(n) - 1 for n in nodes[1:length]], -limit
            for rate in np.geomspace(slowest, 300, 400 if limit == limits[-1] else 6):
                z = mpmath.exp(-rate)
                terms = [w * z**m for w, m in zip(weights[1:], steps, strict=False)]
                for k, top in enumerate([1, z, z * (1 + z), z * (1 + 4 * z + z * z)]):
                    total = mpmath.fdot(terms, [m**k for m in steps])
                    assert abs(total * (1 - z) ** (k + 1) / top - 1) <= pair_sums.EPSILONS[k > 2]


@pytest.mark.parametrize("jump", [(0, 1), (1, 0), None])
@pytest.mark.parametrize("resting", [(0, 1), (0,), (1,)])
def test_sums_over_two_states_are_within_their_bound(jump, resting):
    rng, count = np.random.default_rng(0), 400

    def shares():
        return rng.random(count) ** rng.choice([1, 1, 30], count)

    stays = np.exp(-np.exp(rng.uniform(-3, 2.4, (2, count))))
    stays[1, :100] = stays[0, :100] ** (1 + np.append([0] * 20, np.geomspace(1e-16, 1, 80)))
    rests = {i: stays[i] for i in resting}
    jumps = {jump: (1 - rests.get(jump[0], 0)) * shares()} if jump else {}
    source, target = jump or (resting[0],) * 2
    columns = [{0: 0.9, 1: 0.9}, {target: shares()}, {0: shares(), 1: shares()}]
    logs = np.log([rests.get(i, np.full(count, 1e-45)) for i in range(2)])
    known = Perturbation(0.0, 0.0, LIBRARY, 0.0, None, 0.0)
    for row in ({source: shares()}, {0: shares() / 2, 1: shares() / 2}):
        with np.errstate(all="ignore"):
            pair = pair_sums.PairSums(logs, jumps, row, columns)
            ceilings = np.array(
                [
                    sum(row.values()) * np.max(np.broadcast_arrays(*x.values()), axis=0)
                    for x in columns
                ]
            )
            found, *bounds = pair.bounded(1, ceilings, known)
        vector = [np.longdouble(1) * row.get(i, np.zeros(count)) for i in range(2)]
        truth = np.zeros((2, 3, count), dtype=np.longdouble)
        for n in range(1200):
            f = np.array([sum(vector[i] * x for i, x in own.items()) for own in columns]) + 1e-300
            truth -= np.multiply.outer([1, n], f * np.log(f))
            after = [x * rests.get(i, 0) + 1e-300 for i, x in enumerate(vector)]
            for (i, j), x in jumps.items():
                after[j] += vector[i] * x
            vector = after
        is_within = np.abs(found - truth) <= sum(bounds)
        assert pair.serves.sum() > 30 and is_within[..., pair.serves].all()
        assert np.nanmedian(sum(bounds) / found) < 1e-12
        assert np.isnan(found[..., ~pair.serves]).all()


def test_slow_runs_of_two_states_need_no_lattice(monkeypatch):
    monkeypatch.setattr(runs, "lattice_sums", lambda *_: pytest.fail("it fell back"))
    points = [(1e-4, 3e-4), (2e-6, 0.5), (1e-9, 1.25e-9), (0.25, 1e-8)]
    quantities = measures(cm.catalog.sns())
    truth = [[exactly(x, {"p": p, "q": q}) for p, q in points] for x in quantities]
    found = cm.lambdify("p q", quantities)(*np.transpose(points))
    np.testing.assert_allclose(found, truth, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["in a row", "a rare branch"])
def test_points_of_two_methods_share_a_call(name, monkeypatch):
    monkeypatch.setattr(quick_sums, "_FEWEST_PAIRED", 10)
    p, q = np.random.default_rng(1).uniform(0.1, 0.999, (2, 300)) ** 2
    p[:5], q[:5] = 1 - np.geomspace(1e-7, 1e-3, 5), 1 - np.geomspace(3e-7, 3e-3, 5)
    quantities, truth = measures(renewal(RUNS[name])), summed(RUNS[name], p, q)
    for tolerance, share in [(1e-10, 0.85), (1e-11, 0), (2e-12, 0)]:
        found = by_program(quantities, [p, q], tolerance)
        assert np.isfinite(found).mean() >= share
        assert not (np.abs(found - truth) > tolerance).any()


def test_expm1_is_as_accurate_as_the_bounds_assume():
    x = -(10 ** np.random.default_rng(0).uniform(-3, 2, 300))
    x = np.append(x, x * 1e-12)
    with mpmath.workdps(40):
        for value, found in zip(x.tolist(), np.expm1(x).tolist(), strict=True):
            assert abs(found / mpmath.expm1(value) - 1) <= LIBRARY


def test_binary_logarithms_are_as_accurate_as_the_bounds_assume():
    x = 10 ** np.random.default_rng(0).uniform(-12, 0, 200)
    x = np.append(x**20, 1 - x)
    with mpmath.workdps(40):
        for value, found in zip(x.tolist(), np.log2(x).tolist(), strict=True):
            exact = mpmath.log(value, 2)
            assert max(abs(found / exact - 1), abs(math.log2(value) / exact - 1)) <= LIBRARY


def test_a_bernstein_form_does_not_cancel():
    field = amount_of(cm.catalog.sns().entropy_rate()).field
    p, q = map(field.parameter, "pq")

    def formula(p, q):
        return (
            (1 - p) ** 9 * (1 - q) ** 5 + 3 * p * (1 - p) ** 7 * (1 - q) ** 6 + q**3 * (1 - p) ** 8
        )

    points = np.random.default_rng(0).uniform(0.5, 0.99, (2, 50))
    values, errors = bernstein_form(field, formula(p, q)).at(points, [UNIT, UNIT])
    assert errors.max() < 1e-12
    for point, value, error in zip(points.T, values, errors, strict=True):
        assert abs(Fraction(value) / formula(*map(Fraction, point)) - 1) <= error


@pytest.mark.parametrize(("centre", "degree"), [(3, 9), (-2, 11), (3, 14), (-2, 21)])
def test_a_long_polynomial_that_cancels_outside_the_unit_cube(centre, degree):
    coin = cm.catalog.biased_coin(f"1/3 + (k - ({centre}))^{degree}")
    offsets = np.array([-0.7, -0.3, 0.1, 0.5, 0.8])
    p = 1 / 3 + offsets**degree
    truth = -p * np.log2(p) - (1 - p) * np.log2(1 - p)
    found = cm.lambdify("k", coin.entropy_rate())(centre + offsets)
    assert found == pytest.approx(truth, abs=1e-10)


@pytest.mark.parametrize("width", ["plain", "long", "wide"])
def test_cycles_are_within_their_bound_at_each_width(width):
    run = {(0, 1): "1 - p", (1, 2): "1 - q", (2, 0): "9/10", (2, 2): "1/10"}
    terms = amount_of(renewal(run).statistical_complexity()).terms
    prepared = Series.floats(terms.field, [terms.kinds[Series]])
    rows = np.array([[0.3, 0.01, 0.002], [0.2, 0.03, 0.001]])
    points = Points(terms.field, rows, np.full(3, 1e-14))
    with np.errstate(all="ignore"):
        [values], [rounding], [others], _ = sum(
            x.totals(points, 1, 3, width) for x in prepared._runs
        )
    assert rounding.max() < 1e-9
    for point, value, error in zip(rows.T.tolist(), values, rounding + others, strict=True):
        there = terms.substituted(Substitution.of(terms.field, dict(zip("pq", point, strict=True))))
        low, high = Series.enclosure(there.kinds[Series], mpq(1e-16))
        assert low - mpq(error) <= mpq(value) <= high + mpq(error)


@pytest.fixture
def points_run(monkeypatch):
    """How many points each call of a program gets."""
    counts, fill = [], Program.fill

    def counted(self, values, *rest):
        counts.append(values.shape[1])
        return fill(self, values, *rest)

    monkeypatch.setattr(Program, "fill", counted)
    return counts


SIDE = np.linspace(0.1, 0.9, 21)


@pytest.mark.parametrize(
    ("run", "is_symmetric"),
    [
        (RUNS["in a row"], True),
        ({**RUNS["a fork"], (0, 1): "1/2", (0, 2): "1/2"}, True),
        (RUNS["a fork"], False),
        # Floats at one point cannot tell this from a symmetric model.
        ({**RUNS["in a row"], (1, 1): "1 - q*(1 - 1/10**11)"}, False),
    ],
)
def test_only_a_proved_symmetry_halves_a_grid(run, is_symmetric, points_run):
    function = cm.lambdify("p q", measures(renewal(run)))
    a, b = np.meshgrid(SIDE, SIDE + 0.01, indexing="ij")
    for arguments, is_square in [((SIDE[:, None], SIDE), True), ((a.T, a), True), ((a, b), False)]:
        points_run.clear()
        found = function(*arguments)
        assert sum(points_run) == (231 if is_symmetric and is_square else 441)
        errors = np.abs(found - summed(run, *np.broadcast_arrays(*arguments)))
        # At p = q the states of a fork merge, which the plain sums do not know.
        assert errors[:, np.not_equal(*arguments)].max() < 1e-10 and errors[1:].max() < 1e-10


@pytest.mark.parametrize("axes", list(permutations(range(3))))
def test_a_halved_grid_among_other_axes(axes, points_run):
    r, run = sympy.Symbol("r"), RUNS["in a row"]
    function = cm.lambdify("p r q", renewal(run).entropy_rate() * r)
    a, b, c = (x.transpose(axes) for x in np.ix_(SIDE, SIDE, [1.0, 2.0, 3.0]))
    rates = summed(run, *np.broadcast_arrays(a, b))[1]
    for factors, count in [(c, 231 * 3), (c + a, 441 * 3)]:
        points_run.clear()
        assert np.abs(function(a, factors, b) - rates * factors).max() < 1e-10
        assert sum(points_run) == count


def test_a_coefficient_or_a_constraint_can_break_a_symmetry():
    p, q = cm.parameters("p q")
    run = RUNS["in a row"]
    rate, rates = renewal(run).entropy_rate(), summed(run, *np.meshgrid(SIDE, SIDE))[1]
    # The coefficient is too small for the trial in floats, but not for the tolerance.
    found = cm.lambdify("p q", rate * (1 + p / 10**9))(SIDE[:, None], SIDE)
    assert np.abs(found - rates * (1 + SIDE[:, None] / 1e9)).max() < 1e-10
    # A state that is never met again changes no measure, but is valid only for p <= 0.55.
    edges = [*renewal(run).edges(), (2, 0, 0, p * 20 / 11), (2, 0, 1, 1 - p * 20 / 11)]
    function = cm.lambdify((p, q), cm.HMM.from_edges(edges).entropy_rate())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = function(SIDE[:, None], SIDE)
    assert np.isnan(found[SIDE > 0.55]).all()
    assert np.abs(found - rates)[SIDE < 0.55].max() < 1e-10


def test_the_edges_of_a_halved_grid_are_solved_on_both_sides():
    quantities = measures(renewal(RUNS["in a row"]))
    side = np.concatenate([[0, 1, 1e-4, 2, np.inf], SIDE])
    function, grid = cm.lambdify("p q", quantities), np.meshgrid(side, side)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found, listed = function(*grid), function(*(x.ravel() for x in grid))
    np.testing.assert_allclose(np.reshape(found, (3, -1)), listed, rtol=0, atol=2e-10)
