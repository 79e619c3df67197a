"""Series added up term by term in balls, for the checker. It is slow, and short enough to audit.

For a non-negative matrix M whose powers tend to zero, u = (I - M)^-1 1 is at least 1, and M u = u - 1 is
at most (1 - 1/T) u, where T is the largest entry of u. So row M^n u falls by that factor at each step, and
its square root by 1 - 1/(2T). The tails follow from |x ln x| <= sqrt(x), which holds for x <= 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from math import factorial

from flint import arb, arb_mat
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, univariate
from exactcm.algebra.balls import ball_matrix
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix
from exactcm.algebra.weighted import Weighted
from exactcm.quantities.terms import Interval

_MOST_PRODUCTS = 4_000_000
_MOST_TERMS = 20_000
_MOST_ROWS = 400


def in_bits(nats: Callable[[arb], arb | None], width: mpq) -> Interval | None:
    """`nats` gets a goal for its error, and runs at a precision that suits the width."""
    with balls.precision(
        64 + max(width.denominator.bit_length() - width.numerator.bit_length(), 0)
    ):
        value = nats(balls.ball(min(width, mpq(1)) / 4))
        if value is None or not value.is_finite():
            return None
        return balls.endpoints(value / arb.const_log2())


def _lifetimes(f: CFinite) -> list[mpq]:
    system = [
        [f.field(int(i == j)) - row.get(j, 0) for j in range(f.order)]
        for i, row in enumerate(f.matrix)
    ]
    return [x for [x] in f.field.solve(system, [[f.field.one]] * f.order)]


def _rows(f: CFinite, u: list[mpq], most: int) -> Iterator[tuple[arb_mat, arb]]:
    """Each row M^n, and the square root of its product with u."""
    row, matrix = ball_matrix([f.row], f.order), ball_matrix(f.matrix, f.order)
    column, clock = ball_matrix([{0: x} for x in u], 1), budget.Clock("adding up a series")
    for _ in range(min(most, _MOST_PRODUCTS // f.order**2)):
        clock.check()
        yield row, (row * column)[0, 0].abs_upper().sqrt()
        row *= matrix


def single_sum(body: Weighted, goal: arb) -> arb | None:
    """The sum of weight(n) eta(f_n) in nats, or None if it needs too many terms.

    With W the sum of the weight's absolute coefficients, |weight(n + k)| <= W (n + 1)^d (k + 1)^d, and the
    sum over k of (k + 1)^d s^k is at most d! / (1 - s)^(d + 1).
    """
    weight, f, _ = body
    u, degree = _lifetimes(f), len(weight) - 1
    largest = balls.ball(max(x / u[i] for i, x in f.column.items())).sqrt()
    spread = balls.ball(sum(map(abs, weight)) * factorial(degree) * (2 * max(u)) ** (degree + 1))
    column, result = ball_matrix([f.column], f.order).transpose(), arb(0)
    for n, (row, root) in enumerate(_rows(f, u, _MOST_TERMS)):
        tail = largest * root * spread * (n + 1) ** degree
        if largest * root < 1 and tail < goal:
            return result + balls.within(tail)
        result += balls.ball(univariate.evaluate(weight, f.field(n))) * balls.eta(
            (row * column)[0, 0]
        )
    return None


def double_sum(first: CFinite, coupling: Matrix, second: CFinite, goal: arb) -> arb | None:
    """The sum of eta(a_n C b_m) in nats. A term is at most a constant times (a_n u) (b_m v)."""
    u, v = _lifetimes(first), _lifetimes(second)
    largest = max(x / u[i] / v[j] for i, line in enumerate(coupling) for j, x in line.items())
    spread = balls.ball(largest).sqrt() * balls.ball(4 * max(u) * max(v))
    sides = []
    for f, own, g, other in ((first, u, second, v), (second, v, first, u)):
        rows, factor = [], spread * sum(root for _, root in islice(_rows(g, other, 1), 1))
        for row, root in _rows(f, own, _MOST_ROWS):
            rows.append(row.entries())
            if factor > 0 and factor * root < goal / 2:
                break
        else:
            return None
        sides.append(arb_mat(rows))
    table = sides[0] * ball_matrix(coupling, second.order) * sides[1].transpose()
    return sum(map(balls.eta, table.entries()), balls.within(goal))
