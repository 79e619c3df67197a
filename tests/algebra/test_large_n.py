"""Leading terms and limits of sequences, against their far terms."""

import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
import strategies
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import Oracle
from sympy import Rational, oo

import exactcm as cm
from exactcm import n

SOURCE = cm.catalog.sns()
p, q = SOURCE.parameters
HAZARD = SOURCE.sequence("0 1^n 0") / SOURCE.sequence("0 1^n")
ONE = cm.catalog.periodic("0").sequence("0^n")
DIGITS = 700


def number(formula, k):
    """sympy's own digits of complex roots take minutes."""
    formula = formula.subs(n, k)
    roots = {x: x.eval_approx(DIGITS) for x in formula.atoms(sympy.CRootOf)}
    return formula.xreplace(roots).evalf(DIGITS, maxn=2 * DIGITS)


def assert_holds(found, term, point=()):
    """The error over the remainder does not grow, from one stretch of n to a later one."""
    leading, remainder = found.leading.subs(point), found.remainder.subs(point)
    shares = []
    for start in (40, 160):
        shares.append(0)
        for k in range(start, start + 6):
            if (truth := term(k)) is not None:
                error, size = abs(number(leading - Rational(truth), k)), abs(number(remainder, k))
                assert error < 1e3 * abs(truth) + 1e6 * size + Rational(1, 10**600)
                assert size or error < Rational(1, 10**600)
                shares[-1] = max(shares[-1], size and error / size)
    assert shares[1] <= 3 * shares[0] + 1e-30, (found, shares)


def chances(oracle, prefix, block, suffix):
    row, found = oracle.after(oracle.pi, prefix), []
    for _ in range(170):
        found.append(oracle.mass(row, suffix))
        row = oracle.after(row, block)
    return found


MODELS = st.one_of(strategies.syncable(), strategies.sparse_models())


@given(MODELS, st.randoms(use_true_random=False), st.integers(1, 2), st.booleans())
def test_words_and_their_ratios(edges, rng, terms, is_ratio):
    oracle, model = Oracle(edges), cm.HMM.from_edges(edges)
    prefix, suffix = (rng.choices(oracle.symbols, k=1) for _ in range(2))
    block = oracle.symbols[:1]
    top, bottom = (chances(oracle, prefix, block, end) for end in (suffix, []))
    assume(top[-1] or top[-2])
    f = model.sequence((prefix, block, suffix))
    if is_ratio:
        f /= model.sequence((prefix, block, []))
    assert_holds(f.asymptotics(terms), lambda k: top[k] / (bottom[k] if is_ratio else 1))


@pytest.mark.parametrize("seed", range(25))
def test_quotients_of_formulas(seed):
    rng = random.Random(seed)
    bases = [Fraction(x) for x in ("1", "1/2", "-1/2", "1/4", "2", "-1", "1/3")]

    def drawn():
        return [(rng.choice((1, 2, -3)), rng.randrange(3), x) for x in rng.sample(bases, 3)]

    def term(parts, k):
        return sum(c * k**d * x**k for c, d, x in parts)

    top, bottom = drawn(), drawn()
    f, g = (sum(c * n**d * Rational(x) ** n for c, d, x in own) for own in (top, bottom))
    found = (ONE * f / g).asymptotics(1 + seed % 3)
    assert_holds(found, lambda k: term(top, k) / term(bottom, k) if term(bottom, k) else None)


@pytest.mark.parametrize("point", [("1/2", "1/3"), ("1/5", "6/7")])
@pytest.mark.parametrize("terms", [1, 3])
def test_the_hazard_of_the_source(point, terms):
    point = dict(zip((p, q), map(Rational, point), strict=True))
    oracle = Oracle(list(SOURCE.subs(point).edges()))
    top, bottom = (chances(oracle, [0], [1], end) for end in ([0], []))
    assert_holds(HAZARD.asymptotics(terms), lambda k: top[k] / bottom[k], point)
    assert HAZARD.limit().subs(point) == min(point.values())


def test_terms_that_cancel_are_not_counted():
    found = (ONE * "(4^n - 1)/(2^n - 1)").asymptotics(2)
    assert (found.leading, found.remainder) == (2**n + 1, 0)
    assert (ONE * "(4^n - 1 + (1/3)^n)/(2^n - 1)").asymptotics(2).remainder == Rational(1, 6) ** n


def test_no_formula_is_given_where_roots_meet():
    assert HAZARD.asymptotics().leading.subs({p: 0.5, q: 0.5}) is sympy.nan
    found = HAZARD.subs(q=p).asymptotics(2)
    assert (found.leading, found.remainder) == (p + (p - 1) / n, n**-2)


@pytest.mark.parametrize("point", [("1/5", "1/10"), ("4/5", "1/3"), ("1/2", "1/3"), ("1/3", "1/2")])
def test_square_roots_with_parameters(point):
    chain = cm.catalog.noisy_chain()
    point = dict(zip(chain.parameters[::-1], map(Rational, point), strict=True))
    terms = chances(Oracle(list(chain.subs(point).edges())), [], [0], [])
    assert_holds(chain.sequence("0^n").asymptotics(), terms.__getitem__, point)


@pytest.mark.parametrize(
    ("formula", "limit"),
    [
        ("n^5 * (9/10)^n", 0),
        ("2 - n", -oo),
        ("(2*n + (-1)^n)/(3*n + 1)", Rational(2, 3)),
        ("n + (-1)^n", oo),
        ("(2 + (-1)^n) * n", oo),
        ("(-1/2)^n + 3", 3),
        ("sqrt(2)^n / (1 + sqrt(2)^n)", 1),
    ],
)
def test_limits(formula, limit):
    assert (ONE * formula).limit() == limit


@pytest.mark.parametrize("formula", ["(-1)^n", "(-2)^n", "n * (1 + (-1)^n)", "(-2)^n + n"])
def test_terms_that_swing_have_no_limit(formula):
    with pytest.raises(cm.InvalidInput, match="no limit"):
        (ONE * formula).limit()


def test_a_limit_at_one_value_alone_is_not_denied():
    with pytest.raises(cm.InvalidInput, match="except perhaps at special values"):
        (ONE * "(a - 1) * (-1)^n + 1").limit()


def test_a_limit_that_depends_on_a_parameter():
    limit = (ONE * "a^n").limit()
    [a] = limit.free_symbols
    values = [limit.subs(a, x) for x in (Rational(-1, 2), 2, -2, 1, -1)]
    assert values == [0, oo, sympy.nan, sympy.nan, sympy.nan]


def test_it_prints_and_pickles(pdflatex):
    found = pickle.loads(pickle.dumps(HAZARD.asymptotics(2)))
    assert "if p > q" in repr(found)
    periodic = cm.catalog.even().sequence("1^n").asymptotics()
    pdflatex(cm.latex([found, periodic], document=True))


def test_refusals():
    with pytest.raises(cm.InvalidInput, match="number of terms"):
        HAZARD.asymptotics(0)
    with pytest.raises(cm.InvalidInput, match="denominator is zero"):
        (ONE / (ONE - 1)).limit()
    with pytest.raises(cm.Undecided, match="degree 3"):
        cm.catalog.mess3().sequence("(01)^n").asymptotics()


def test_roots_of_high_degree_are_printed_as_decimals():
    """The roots of a tridiagonal matrix are real, and this one's polynomial is irreducible."""
    size = 18
    runs = sympy.Matrix(
        size, size, lambda i, j: Rational(1 + i * i % 7, 29) * int(abs(int(i - j)) < 2)
    )
    edges = [(i, j, 0, x) for (i, j), x in runs.todok().items()]
    edges += [(i, 0, 1, 1 - sum(runs.row(i))) for i in range(size)]
    model = cm.HMM.from_edges(edges)
    found = (model.sequence("1 0^n 0") / model.sequence("1 0^n")).asymptotics()
    largest = max(np.linalg.eigvals(np.array(runs.tolist(), float)).real)
    assert found.leading.has(sympy.CRootOf)
    assert f"≈ {largest:.10f} + O(" in repr(found)
