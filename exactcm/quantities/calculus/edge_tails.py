"""The tail of a series' jet, over a box in which some entries vanish but the terms do not.

Majorise every jet, and let the moves sum to d. That makes term n at most F, so its jet is f (1 + u) with u
majorised by G h / (1 - G h) for G = F / (d f). The coefficient of h^k in eta(f) is then at most
f (|ln f| + 2^(k - 1)) G^k, which falls as f grows. So geometric bounds on F from above and on f from below
bound the tail.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from flint import arb, arb_mat

from exactcm.algebra import balls, graphs
from exactcm.quantities.calculus.jets import JetBox

_RADII = 8


def _table(rows: list[Mapping[int, Any]], size: int, entry: Any) -> arb_mat:
    return arb_mat([[entry(row[j]) if j in row else 0 for j in range(size)] for row in rows])


def _floor(jet: Any) -> arb:
    return jet[0].lower().max(0)


def _from_below(side: Any, n: int, column: Mapping[int, Any]) -> Iterator[tuple[arb, arb]]:
    """Pairs r and a for which term n + k is at least a r^k.

    With L below the matrix, either L y >= r y for the column y, or v L >= r v for a part v of the row.
    """
    size = len(side.matrix)
    lower, y = _table(side.matrix, size, _floor), _table([column], size, _floor).transpose()
    for _ in range(size):
        y = lower * y

    def bound(row: arb_mat, vector: arb_mat, image: arb_mat) -> tuple[arb, arb]:
        pairs = zip(image.entries(), vector.entries(), strict=True)
        ratios = ((b / a).lower() if a > 0 else arb(0) for b, a in pairs if not a.is_zero())
        return min(ratios, default=arb(0)), (row * y)[0, 0].lower()

    least = side.least(n - size)
    yield bound(_table([least], size, arb), y, lower * y)
    for part in graphs.strong_components(side.least_matrix):
        v = _table([{j: least[j] for j in part if j in least}], size, arb)
        yield bound(v, v, v * lower)


def edge_tail(
    box: JetBox, side: Any, n: int, row: Mapping[int, Any], column: Mapping[int, Any], degree: int
) -> list[arb]:
    """For each order from 1, a bound on the sum of m^degree eta(f_m) over m >= n.

    `side` is the `RowJets`, and `row` its row n. No entry may be negative.
    """
    size, bounds = len(side.matrix), [arb("inf")] * box.order
    if n < size:
        return bounds
    pairs = [(r, a) for r, a in _from_below(side, n, column) if 0 < r < 1 and 0 < a < 1]
    if not pairs:
        return bounds
    r, a = max(pairs)

    def ceiling(d: arb, jet: Any) -> arb:
        parts = (jet[k].abs_upper() * d ** sum(x) for x, k in box.places.items())
        return sum(parts, arb(0)).upper()

    widest = (r * (1 - r) / (16 * box.order)).lower()
    radii = iter([widest * arb(2) ** (-8 * k) for k in range(1 if box.wide else _RADII)])
    largest = partial(ceiling, d := next(radii))
    upper = _table(side.matrix, size, largest)
    identity = _table([{i: 1} for i in range(size)], size, arb)
    for order in range(1, box.order + 1):
        # If F is at most A s^k for this s, then s^order / r^(order - 1) = t^2.
        t = r.root(2 * order + 2)
        while (x := balls.positive_solution(identity * (r / t / t) - upper)) is None:
            if (d := next(radii, None)) is None:
                return bounds
            upper = _table(side.matrix, size, largest := partial(ceiling, d))
        top = max((largest(c) / x[j]).upper() for j, c in column.items())
        amplitude = sum(largest(y) * x[j] for j, y in row.items()) * top
        # One factor t^k holds down (n + k)^degree and the logarithm, and the other sums.
        far = (degree + 1) / -t.log()
        logarithm = 2**order + abs(amplitude.log()) - a.log() - r.log() * far
        reach = len(box.names) * amplitude / (d * a)
        bound = a * reach**order * (n + far) ** degree * logarithm / (1 - t)
        bounds[order - 1] = bound.abs_upper()
    return bounds
