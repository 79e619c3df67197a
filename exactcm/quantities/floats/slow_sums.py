"""Series at one exact point, whose time scale or size is out of the range of floats.

Proved digits would take minutes there, since their cost grows as a power of the number of octaves.
So the rules of `quadrature` are applied to balls, which neither underflow nor hide a rounding.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from flint import arb, arb_mat, arb_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.fields import QQ, flint_matrix
from exactcm.algebra.weighted import Weighted
from exactcm.quantities.floats import rules
from exactcm.quantities.floats.rounding import Floats, nearest_float
from exactcm.quantities.proved.tails import tail_bounds

#: Below this, proved digits are about as quick.
_VAST = 2**100
_GUARD_BITS = 128
#: Longer units have the same weights, in proportion, to far more digits than floats hold.
_LONGEST_UNIT = 2**100

#: Its rules; at each node, the weight of the series, f, and eta(f); and the mean f that it misplaces.
_Block = tuple[Floats, list[arb], list[arb], list[arb], arb]


def _lifetime(series: Weighted) -> mpq:
    """The longest mean time before the chain is left."""
    f = series.sequence
    table = sparse.to_table(f.matrix, f.order, QQ.zero)
    lowered = [
        [(i == j and not series.continuous) - x for j, x in enumerate(row)]
        for i, row in enumerate(table)
    ]
    return max(time for [time] in QQ.solve(lowered, [[QQ.one]] * f.order))


def _shortest_stay(series: Weighted) -> mpq:
    matrix = series.sequence.matrix
    return -1 / min(row[i] for i, row in enumerate(matrix)) if series.continuous else mpq(1)


def is_vast(series: Weighted) -> bool:
    time, stay = _lifetime(series), _shortest_stay(series)
    return max(time, 1 / stay, time / stay, *map(abs, series.weight)) > _VAST


def slow_sum(series: Sequence[Weighted], level: int, tail: mpq) -> tuple[mpq, mpq]:
    """The sum in bits, and its error. Only the truncation of the rules is an estimate."""
    value = error = mpq(0)
    for item in series:
        step = _shortest_stay(item) * (mpq(rules.FIRST_STEP) / 4**level if item.continuous else 1)
        lifetime = _lifetime(item)
        # Each squaring doubles the radius of a ball.
        with balls.precision(int(lifetime / step).bit_length() + _GUARD_BITS):
            total = _in_nats(item, lifetime, step, level, balls.ball(tail / len(series)))
            if not total.is_finite():
                return value, mpq(_VAST)
            low, high = balls.endpoints(total / arb.const_log2())
        value, error = value + (low + high) / 2, error + (high - low) / 2
    return value, error


def _in_nats(series: Weighted, lifetime: mpq, step: mpq, level: int, allowed: arb) -> arb:
    weight, f, continuous = series
    tables = ([f.row], f.matrix, [f.column])
    row, matrix, column = (
        arb_mat(flint_matrix(sparse.to_table(rows, f.order, QQ.zero))) for rows in tables
    )
    column, time = column.transpose(), balls.ball(step)
    stride = 1 if continuous else _stride(series)
    leap = (matrix * time).exp() if continuous else matrix**stride
    polynomial = arb_poly(list(map(balls.ball, weight)))
    # By Markov's inequality, at most a third survives each such span.
    span, largest = 3 * balls.ball(lifetime) + time, balls.ball(max(f.column.values()))

    clock, blocks, error = budget.Clock("summing a slowly converging series"), [], arb(0)
    for offset in range(stride):
        for start, rule, unit, places, rows, mean in _blocks(row, leap, level, continuous):
            clock.check()
            amplitude = 3 * largest * sum(rows[0].entries())
            tails = tail_bounds(amplitude, span, (offset + stride * start) * time, len(weight) - 1)
            if tails is not None:
                tail = sum(abs(w) * t for w, t in zip(polynomial.coeffs(), tails, strict=True))
                if tail < allowed / stride:
                    error += tail
                    break
            factors = [polynomial((offset + stride * n) * time) * time * unit for n in places]
            terms = [(each * column)[0, 0] for each in rows]
            lost = arb(0) if mean is None else _misplaced(rule[0], rows, mean, column, level)
            blocks.append((rule, factors, terms, list(map(balls.eta, terms)), lost))
        row *= matrix
    return _by_rules(blocks, balls.ball(series.total()), error, level)


def _misplaced(
    weights: Floats, rows: list[arb_mat], mean: arb_mat, column: arb_mat, level: int
) -> arb:
    """As in `quadrature`, for each step of the block. `mean` is that of the powers over it.

    What the rounding of the weights explains is left out. It is counted apart, without the large ln f.
    """
    shares = arb_mat([(weights / weights.sum()).tolist()])
    by_rule, exact = shares * arb_mat([row.entries() for row in rows]), rows[0] * mean
    excess = (
        (abs(x - y) - rules.weight_error(level) * y).upper()
        for x, y in zip(by_rule.entries(), exact.entries(), strict=True)
    )
    errors = arb_mat([[arb(0) if x < 0 else x for x in excess]])
    return ((errors + errors * mean) * column)[0, 0].upper()


def _by_rules(blocks: list[_Block], mass: arb, tail: arb, level: int) -> arb:
    """ln f is large and nearly constant. Its mean multiplies the exact mass, and the rules get the rest."""
    clock, plain, logarithmic = budget.Clock("summing a slowly converging series"), arb(0), arb(0)
    for rule, factors, terms, etas, _ in blocks:
        share = abs(factors[0]) * float(rule[1].sum())
        plain, logarithmic = plain + share * sum(terms), logarithmic + share * sum(etas)
    mean = (logarithmic / plain).mid() if plain > 0 else arb(0)
    # A term of the tail is below 1 / e, so it is less than its eta.
    total, error = mean * mass, tail * (1 + abs(mean))
    for rule, factors, terms, etas, lost in blocks:
        clock.check()
        rest = [w * (eta - mean * x) for w, x, eta in zip(factors, terms, etas, strict=True)]
        value, _, *checks = (arb_mat(rule.tolist()) * arb_mat(len(rest), 1, rest)).entries()
        size = sum(w * abs(x) for w, x in zip(rule[1].tolist(), rest, strict=True))
        total += value
        error += rules.weight_error(level) * size + rules.OSCILLATION_MARGIN * sum(map(abs, checks))
        if not lost.is_zero():
            # It may lie where there was nothing, or on top of the largest term.
            worth = abs(lost.log()) + sum(terms, lost).log1p() + abs(mean) + 1
            extent = float(rule[0].sum()) * max(abs(w).upper() for w in factors)
            error += rules.MISPLACED_MARGIN * extent * lost * worth
    return total + balls.within(error)


def _stride(series: Weighted) -> int:
    table = sparse.to_table(series.sequence.matrix, series.sequence.order, QQ.zero)
    return int(
        rules.strides(np.array([list(map(nearest_float, row)) for row in table])[..., None])[0]
    )


def _blocks(
    row: arb_mat, step: arb_mat, level: int, continuous: bool
) -> Iterator[tuple[int, Floats, int, list[int], list[arb_mat], arb_mat | None]]:
    """Without end: a block's start, its rules, a factor for them, its nodes, and the rows there.

    Last is the mean of the powers over the block, unless it is summed term by term.
    """
    start, count = 0, len(rules.NODES)
    for _ in range(0 if continuous else (rules.SPAN << level) // count):
        rows = [row]
        for _ in range(count):
            rows.append(rows[-1] * step)
        row = rows.pop()
        yield start, np.ones((2, count)), 1, list(range(start, start + count)), rows, None
        start += count
    ladder, unit, mean = [step], 1, (step**0 + step) / 2 if continuous else step**0
    while True:
        while len(ladder) <= rules.LEAP:
            mean = (mean + mean * ladder[-1]) / 2
            ladder.append(ladder[-1] ** 2)
        scale = max(unit // _LONGEST_UNIT, 1)
        while start < 2 * unit * rules.SPAN << level:
            rows = [row]
            for rung in rules.GAPS:
                rows.append(rows[-1] * ladder[rung])
            rule = rules.block_rule(start // scale, unit // scale, 0, continuous)[:, 0]
            places = [start + unit * node for node in rules.NODES.tolist()]
            yield start, rule, scale, places, rows, mean
            row, start = rows[-1], start + unit * rules.SPAN
        ladder, unit = ladder[1:], 2 * unit
