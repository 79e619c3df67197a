"""Taylor models of series and double series, with proved tails.

The rows of a sequence are doubled in number at each step. If M^N takes a row to at most κ times its size, the
later rows are bounded by the first N. And eta(f) <= 5 f^(7/8) for 0 <= f <= 1.
"""

from __future__ import annotations

import numpy as np

from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix
from exactcm.algebra.weighted import Weighted
from exactcm.quantities.floats.rounding import SLACK, Floats
from exactcm.quantities.optima.taylor_models import ModelBox, plus, scaled, size, summed, widened

_MOST_ROWS, _MOST_PAIRS = 1 << 15, 1 << 17
#: To test for the end sooner costs more than these rows do.
_FEWEST_ROWS = 16
_NEGLIGIBLE = 1e-12


def _rows(box: ModelBox, f: CFinite, degree: int) -> tuple[Floats, float, float] | None:
    """The first rows, and the sums of size^(7/8) over them and, times n^degree, over the later ones."""
    rows, step = box.table([f.row], f.order), box.table(f.matrix, f.order)
    while len(rows) * f.order <= _MOST_ROWS:
        box.clock.check()
        if len(rows) >= _FEWEST_ROWS:
            sizes, shrink = size(rows).sum(axis=1), SLACK * size(step).sum(axis=1).max()
            # A model that is mostly remainder bounds nothing, however many rows it has.
            if not shrink < 1e9 or (rest := rows[..., -1].sum()) > sizes.sum() / 2 + _NEGLIGIBLE:
                break
            # Block k has n < (k + 1) N <= 2^k N, so the blocks sum to at most twice the first.
            if (ratio := shrink ** (7 / 8) * 2**degree) <= 1 / 2 and shrink * sizes.max() <= 1:
                first = SLACK * (sizes ** (7 / 8)).sum()
                later = 2 * ratio * first * float(len(rows)) ** degree
                if later < _NEGLIGIBLE + rest / 16:
                    return rows, first, later
        moved = box.dot(np.concatenate([rows, step]), step)
        rows, step = np.concatenate([rows, moved[: len(rows)]]), moved[len(rows) :]
    return None


def _scale(table: Floats) -> float:
    """With terms of at most c x, for c >= 1 and x <= 1, |eta| is at most this times x^(7/8)."""
    largest = max(1.0, SLACK * size(table).max())
    return float(5 * largest * largest)


def series_model(box: ModelBox, body: Weighted) -> Floats:
    weight, f, _ = body
    if not (found := _rows(box, f, len(weight) - 1)):
        return box.unknown
    rows, _, later = found
    column = box.table([f.column], f.order).transpose(1, 0, 2)
    etas, n = box.eta(box.dot(rows, column)[:, 0]), np.arange(len(rows), dtype=float)
    moments = (
        widened(summed(scaled(etas, n**j)), _scale(column) * later) for j in range(len(weight))
    )
    return plus(*(box.times(box.of(w), x) for w, x in zip(weight, moments, strict=True)))


def double_series_model(box: ModelBox, first: CFinite, coupling: Matrix, second: CFinite) -> Floats:
    a, b = _rows(box, first, 0), _rows(box, second, 0)
    if not a or not b or len(a[0]) * len(b[0]) > _MOST_PAIRS:
        return box.unknown
    middle = box.table(coupling, second.order)
    terms = box.dot(box.dot(a[0], middle), b[0].transpose(1, 0, 2))
    later = a[2] * b[1] + (a[1] + a[2]) * b[2]
    largest = max(1.0, *(size(x[0]).sum(axis=1).max() for x in (a, b)))
    return widened(summed(summed(box.eta(terms))), _scale(middle * largest) * later)
