"""Points between real roots, and the limits in two parameters that rest on them."""

import random
from itertools import pairwise

import pytest
import sympy
from flint import fmpq, fmpz_poly

import exactcm as cm
from exactcm.algebra.real_roots import between_roots


def count_roots(polynomials, low=None, high=None):
    x = sympy.Symbol("x")
    whole = sympy.prod(sympy.Poly([int(c) for c in reversed(p.coeffs())], x) for p in polynomials)
    ends = (y if y is None else sympy.Rational(str(y)) for y in (low, high))
    return whole.sqf_part().count_roots(*ends)


@pytest.mark.parametrize("seed", range(30))
def test_one_root_lies_between_neighbours(seed):
    generator = random.Random(seed)
    size = 10 ** generator.randint(0, 6)
    polynomials = [
        fmpz_poly([*(generator.randint(-size, size) for _ in range(k)), generator.choice([-9, 1])])
        for k in generator.choices(range(6), k=3)
    ]
    polynomials.append(-polynomials[0] * polynomials[1])
    points = between_roots(polynomials)
    assert len(points) == count_roots(polynomials) + 1
    assert all(p(x) for p in polynomials for x in points)
    assert all(a < b and count_roots(polynomials, a, b) == 1 for a, b in pairwise(points))


def test_roots_that_nearly_meet_are_told_apart():
    scale = 10**80
    _, _, _, point, _ = between_roots(
        [fmpz_poly([-2, 0, 1]), fmpz_poly([-2 * scale - 1, 0, scale])]
    )
    assert 2 < point**2 < 2 + fmpq(1, scale)


def two_blocks():
    return cm.HMM.from_edges(
        [
            (0, 1, 0, "1 - p"),
            (0, 4, 1, "p"),
            (1, 2, 0, "(-p + q + 1)/(q + 1)"),
            (1, 0, 0, "p/(q + 1)"),
            (2, 2, 0, "-p - q + 1"),
            (2, 3, 0, "q"),
            (2, 4, 1, "p"),
            (3, 2, 0, "1/2"),
            (3, 3, 0, "3/10"),
            (3, 4, 1, "1/5"),
            (4, 1, 0, "2/3 - 2*p/3"),
            (4, 2, 0, "2*p/3"),
            (4, 3, 0, "1/3"),
        ]
    )


def test_the_weights_of_a_family_tend_to_zero_whichever_root_is_largest():
    assert two_blocks().epsilon_machine().families[0].pi.limit() == 0


def test_a_limit_that_depends_on_high_curves_in_two_parameters():
    hazard = two_blocks().epsilon_machine().families[0].transition_sequence(1)
    limit = hazard.limit()
    for p, q in [("1/7", "2/5"), ("5/8", "1/9"), ("1/11", "6/7")]:
        point = dict(zip(hazard.parameters, map(sympy.Rational, (p, q)), strict=True))
        assert float(limit.subs(point)) == pytest.approx(float(hazard.subs(p=p, q=q)[3000]))
