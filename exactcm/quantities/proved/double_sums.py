"""Proved bounds on the sum of eta(a_n C b_m) over all n and m.

A rectangle of terms is summed, and the rest is bounded. Along a side that is long, a rule with far fewer
rows stands for the sum, so the cost grows only with the logarithm of the time scale.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from flint import arb, arb_mat
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.balls import ball_matrix
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix
from exactcm.errors import TooLarge
from exactcm.quantities.floats.rounding import UNIT
from exactcm.quantities.proved.block_sums import NeedsPrecision
from exactcm.quantities.proved.direct_sums import Powers
from exactcm.quantities.proved.enclosure import from_nats
from exactcm.quantities.proved.float_sums import EntropySum
from exactcm.quantities.proved.gauss_rules import Rule, rule_for
from exactcm.quantities.proved.moments import with_enough_precision
from exactcm.quantities.proved.tails import tail_bounds
from exactcm.quantities.terms import Interval

_NARROWEST_IN_FLOATS = mpq(1, 10**11)
_SECONDS_A_TERM = {True: 3e-8, False: 3e-6}
_FLOATS_AT_ONCE = 50_000
_LONGEST_PLAIN_SIDE = 600


def double_sum(first: CFinite, coupling: Matrix, second: CFinite, width: mpq) -> Interval:
    """In bits. Summing over m gives at most term n of `first`, and over n at most term m of `second`.

    If that width would take too long, the bounds are those that floats can give.
    """
    in_floats = width >= _NARROWEST_IN_FLOATS

    def in_nats(bits: int) -> arb:
        return with_enough_precision(
            partial(_attempt, first, coupling, second, bits, in_floats), bits
        )[0]

    try:
        return from_nats(in_nats, width)
    except TooLarge:
        if in_floats:
            raise
        return double_sum(first, coupling, second, _NARROWEST_IN_FLOATS)


def _attempt(
    first: CFinite, coupling: Matrix, second: CFinite, bits: int, in_floats: bool
) -> list[arb]:
    """The double sum in nats, at the current precision.

    The mean of m is at most the lifetime T. So where the rows left out have mass u, the entropy of m adds at
    most u ln(e (1 + T/u)), which is below 1 + ln(1 + T) times their tail bound.
    """
    powers = [Powers(f.matrix) for f in (first, second)]
    spread = 2 + (1 + max(p.lifetime for p in powers)).log()
    if not spread.is_finite():
        raise NeedsPrecision
    goal = arb(2) ** -(bits + 1) / spread
    horizons = [_horizon(f, p, goal) for f, p in zip((first, second), powers, strict=True)]
    middle = ball_matrix(coupling, second.order)
    reach = 2 * max(x.abs_upper() for x in middle.entries())
    finer = bits + 6 + math.prod(horizons).bit_length()
    # A rule for all columns covers each of the other side's terms, or each of its rows with its weight.
    budget.require("seconds", finer**2 * 50 * _SECONDS_A_TERM[in_floats], "a double series")
    rows, columns = (
        _rule(f, p, n, reach, finer)
        for f, p, n in zip((first, second), powers, horizons, strict=True)
    )
    budget.require(
        "seconds",
        len(rows.rows) * len(columns.rows) * _SECONDS_A_TERM[in_floats],
        "a double series",
    )
    error = (
        2 * (rows.error * sum(columns.weights) + columns.error * sum(rows.weights))
        + 2 * goal * spread
    )

    # Weights go inside eta, by w eta(x) = eta(w x) - x eta(w), and the last term is a product of two sums.
    left, right = (
        arb_mat([[w * x for x in row] for row, w in zip(*rule[:2], strict=True)])
        for rule in (rows, columns)
    )
    left *= middle
    (a, log_a), (b, log_b) = (
        (arb_mat([[1] * len(rule.rows), [w.log() for w in rule.weights]]) * scaled).tolist()
        for rule, scaled in ((rows, left), (columns, right))
    )
    correction = sum(x * y for x, y in zip(a + log_a, log_b + b, strict=True))
    inside = _in_floats(left, right) if in_floats else _in_balls(left, right)
    return [inside + correction + balls.within(error)]


def _horizon(f: CFinite, powers: Powers, goal: arb) -> int:
    """A number of terms after which the sum of eta over the later ones is below the goal."""
    row, largest = ball_matrix([f.row], f.order), balls.ball(max(f.column.values()))
    doublings = max(balls.exponent(powers.lifetime) - 1, 1)
    clock = budget.Clock("a double series")
    leap = powers.step
    for _ in range(doublings):
        leap *= leap
    horizon = 0
    while True:
        clock.check()
        row, horizon = row * leap, horizon + 2**doublings
        mass = (row * powers.times)[0, 0] * largest
        if (tail := tail_bounds(mass, powers.lifetime, 0, 0)) and tail[0] < goal:
            return horizon
        if not mass.rad() < goal:
            raise NeedsPrecision


def _rule(f: CFinite, powers: Powers, horizon: int, reach: arb, bits: int) -> Rule:
    if horizon > _LONGEST_PLAIN_SIDE * max(1, f.order**2 // 16) + 8 * bits:
        return rule_for(f, horizon, reach, bits)
    row, rows = ball_matrix([f.row], f.order), []
    for _ in range(horizon):
        rows.append(row.entries())
        row *= powers.step
    return Rule(rows, [arb(1)] * horizon, arb(0))


def _in_floats(rows: arb_mat, columns: arb_mat) -> arb:
    """The sum of eta over the entries of rows times columns transposed, in nats, computed in floats.

    An entry is its float to a relative UNIT, or else to a radius whose effect is added apart.
    """
    entries = [
        np.array([[(max(float(x), 0), float(x.rad())) for x in line] for line in m.tolist()])
        for m in (rows, columns)
    ]
    left, right = (x[..., 0] for x in entries)
    (a, da), (b, db) = (x.max(axis=(0, 1)) for x in entries)
    total, step = EntropySum(), max(1, _FLOATS_AT_ONCE // len(right))
    clock = budget.Clock("summing a double series")
    for start in range(0, len(left), step):
        clock.check(start, len(left))
        total.add(left[start : start + step] @ right.T + 1e-300, 1, (2 * right.shape[1] + 8) * UNIT)
    shift = arb(4 * right.shape[1] * (a * db + b * da + da * db) + 1e-290)
    low, high = map(balls.ball, total.bounds())
    return low.union(high) * arb.const_log2() + balls.within(
        2 * len(left) * len(right) * shift * (4 + abs(shift.log()))
    )


def _in_balls(rows: arb_mat, columns: arb_mat) -> arb:
    clock, transposed, total = budget.Clock("summing a double series"), columns.transpose(), arb(0)
    for done, row in enumerate(rows.tolist()):
        clock.check(done, rows.nrows())
        total += sum(map(balls.eta, (arb_mat([row]) * transposed).entries()))
    return total
