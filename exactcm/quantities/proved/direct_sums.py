"""Proved sums of n^j eta(f_n), term by term, from the non-negative matrix recurrence."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from flint import arb, arb_mat, ctx

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.balls import ball_matrix
from exactcm.algebra.fields import QQ
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix
from exactcm.quantities.proved.tails import tail_bounds

CHUNK = 16


class Powers:
    """What all series of one substochastic matrix M share, at the current precision."""

    def __init__(self, matrix: Matrix) -> None:
        size = len(matrix)
        budget.require("hidden_states", size, "summing a series")
        self.matrix, self.step = matrix, ball_matrix(matrix, size)
        self.leap = self.step**CHUNK
        lowered = [sparse.add([{i: QQ.one}, sparse.scale(row, -1)]) for i, row in enumerate(matrix)]
        #: u = (I - M)^-1 1. It has u >= 1 and M u = u - 1 <= (1 - 1/T) u, with T its largest entry.
        self.times = ball_matrix(lowered, size).solve(arb_mat(size, 1, [1] * size), nonstop=True)
        entries = self.times.entries()
        known = all(entry.is_finite() for entry in entries)
        self.lifetime = max(entry.abs_upper() for entry in entries) if known else arb("inf")

    def chunks(self, sequence: CFinite) -> Iterator[tuple[list[arb], arb]]:
        """CHUNK terms at a time, each time with an A for which later terms are below A e^(-k/T)."""
        columns = [ball_matrix([sequence.column], sequence.order).transpose()]
        for _ in range(CHUNK - 1):
            columns.append(self.step * columns[-1])
        block = arb_mat([column.entries() for column in columns]).transpose()
        row = ball_matrix([sequence.row], sequence.order)
        largest = balls.ball(max(sequence.column.values()))
        while True:
            values = (row * block).entries()
            row *= self.leap
            yield values, (row * self.times)[0, 0] * largest


def add_moments(moments: list[arb], values: list[arb], start: int) -> None:
    """Add n^j times values[n - start] to moments[j]."""
    # Running sums from the far end give the first moment without a product for each term.
    running = list(accumulate(reversed(values)))
    moments[0] += running[-1]
    moments[1] += running[-1] * (start - 1) + sum(running)
    for j in range(2, len(moments)):
        moments[j] += sum(value * n**j for n, value in enumerate(values, start))


def direct_moments(powers: Powers, sequence: CFinite, degree: int, bits: int) -> list[arb]:
    """The sums of -n^j f_n ln f_n for j up to `degree` >= 1, each to about 2^-bits."""
    clock = budget.Clock("summing a series")
    tolerance, full = arb(2) ** -bits, ctx.prec
    moments = [arb(0)] * (degree + 1)
    start, needed = 0, full
    for values, amplitude in powers.chunks(sequence):
        clock.check()
        # Small terms need fewer digits, and the logarithm is nearly all of the cost.
        ctx.prec = needed
        etas = [balls.eta(value) for value in values]
        ctx.prec = full
        add_moments(moments, etas, start)
        start += CHUNK
        if amplitude < tolerance:
            tails = tail_bounds(amplitude, powers.lifetime, start, degree)
            if tails is not None and tails[-1] < tolerance:
                break
        # The errors of n terms add up, each times n and a logarithm that grows like n.
        spare = max(3 * start.bit_length() - 16, 8)
        needed = max(32, min(full, full + balls.exponent(amplitude) + spare))
    assert tails is not None
    return [moment + balls.within(tail) for moment, tail in zip(moments, tails, strict=True)]
