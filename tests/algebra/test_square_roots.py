"""A root that the field already holds must be recognised, or equal numbers would get different forms."""

from math import prod

import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from exactcm.algebra.reading import read_together

x = sympy.Symbol("x")
ROOTS = [sympy.sqrt(2), sympy.sqrt(3), sympy.sqrt(5 + sympy.sqrt(2)), sympy.sqrt(1 + x**2)]
TERMS = st.lists(st.tuples(st.integers(-4, 4), st.sets(st.integers(0, 3))), min_size=1, max_size=3)


@settings(max_examples=40, deadline=None)
@given(TERMS, TERMS, st.sampled_from([0, 7, -1]))
def test_a_quadratic_splits_just_if_its_roots_are_in_the_field(first, second, spoiler):
    field, roots = read_together(ROOTS)
    a, b = (
        sum(c * prod((roots[k] for k in own), start=field.one) for c, own in terms)
        for terms in (first, second)
    )
    if spoiler and not b:
        return
    factors = field.polynomial_factors([a * a - b * b * (spoiler or 1), -2 * a, field.one])
    if spoiler:
        assert [(len(factor), k) for factor, k in factors] == [(3, 1)]
    else:
        found = [-factor[0] / factor[1] for factor, k in factors for _ in range(k)]
        assert found in ([a + b, a - b], [a - b, a + b])
