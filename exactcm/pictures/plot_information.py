"""The information diagram of past, future and both causal states.

Each causal state is a function of its half of the sequence, and the halves share only what the states do.
So the four sets are intervals of one line, and can be drawn to scale.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gmpy2 import mpq

from exactcm.api.processes.model import hmm_of
from exactcm.api.values.quantity import Quantity, amount_of
from exactcm.errors import Undecided
from exactcm.pictures import axes
from exactcm.pictures.plot_processes import numeric_process

_WIDTH = mpq(1, 10**4)
_PLACES = 1_000
#: The length of an open end, as a share of all that is to scale.
_OPEN = 0.16


class _Extent(NamedTuple):
    """Proved bounds on a number of bits."""

    low: float
    high: float

    @staticmethod
    def of(measure: Callable[[], Quantity]) -> _Extent:
        try:
            if (amount := amount_of(measure())).infinite:
                return _Extent(math.inf, math.inf)
            low, high = amount.terms.enclosure(_WIDTH)
        except Undecided as refusal:
            low, high = refusal.enclosure or (0, math.inf)
        return _Extent(max(float(low), 0.0), float(high))

    @property
    def reach(self) -> float:
        """How much of it can be drawn to scale."""
        return max((x for x in self if x < math.inf), default=0.0)

    def text(self, name: str) -> str:
        if self.low == math.inf:
            return rf"${name} = \infty$"
        low = math.floor(self.low * _PLACES) / _PLACES
        if self.high == math.inf:
            return rf"${name} \geq {low:.3f}$" if low else f"${name}$ undecided"
        if self.high - self.low <= _WIDTH:
            return rf"${name} \approx {abs(self.low + self.high) / 2:.3f}$"
        return rf"${name} \in [{low:.3f}, {math.ceil(self.high * _PLACES) / _PLACES:.3f}]$"


def information(
    value: Any, given: Mapping[Any, Any] | None = None, /, *, ax: Any = None, **values: Any
) -> Any:
    """Past, future and both causal states as bars, to scale in bits. They overlap in E.

    An arrow stands for infinitely many bits, and hatching for what lies between proved bounds.
    """
    axes.check(ax)
    process = numeric_process(value, given, values)
    model, reverse = hmm_of(process), hmm_of(process.reversed)
    is_random = not amount_of(model.entropy_rate()).terms.vanishes()
    rate, shared = _Extent.of(model.entropy_rate), _Extent.of(model.excess_entropy)
    hidden = [_Extent.of(x.crypticity) for x in (model, reverse)]
    step = _OPEN * (shared.reach + sum(x.reach for x in hidden) or 1)
    ax = axes.given_or_new(ax)

    def span(row: int, start: float, extent: _Extent, sign: int, color: str, label: str) -> float:
        """Draws a part of a bar, and gives the place where it ends."""
        sure = extent.reach if extent.high == math.inf else extent.low
        ax.barh(row, sign * sure, 0.6, start, color=color, label=label)
        end = start + sign * extent.reach
        hatched = {"facecolor": "white", "edgecolor": color, "hatch": "////", "linewidth": 0}
        ax.barh(row, sign * (extent.reach - sure), 0.6, start + sign * sure, **hatched)
        if extent.high == math.inf:
            style = {"facecolor": color} if extent.low == math.inf else hatched
            edge, tip = end + sign * 0.6 * step, end + sign * step
            heights = [row + y for y in (-0.3, -0.3, 0, 0.3, 0.3)]
            ax.fill([end, edge, tip, edge, end], heights, **style)
            return tip
        return end

    endless = _Extent(math.inf, math.inf)
    for row, side in enumerate((0, 0, 1, 1)):
        is_state, name = row in (1, 2), rf"\chi^{'+-'[side]}"
        sign, color = 2 * side - 1, f"C{side}"
        span(row, 0, shared, 1, "C2", shared.text(r"\mathbf{E}") * (row == 0))
        start = side * (shared.reach + step * (shared.high == math.inf))
        end = span(row, start, hidden[side], sign, color, hidden[side].text(name) * is_state)
        if is_random and not is_state:
            label = r"the rest: $\infty$, at " + rate.text(r"h_\mu") + " a symbol"
            span(row, end, endless, sign, "0.75", label * side)

    names = ["past", r"$\mathcal{S}^+$", r"$\mathcal{S}^-$", "future"]
    ax.set_yticks(range(4), names)
    ax.use_sticky_edges = False
    ax.set(xlabel="bits; arrows are not to scale", ylim=(3.6, -0.6))
    # Ticks under an arrow would give it a length.
    ends = [x.reach for x in hidden]
    ticks = (x for x in ax.get_xticks() if -ends[0] - 1e-9 <= x <= shared.reach + ends[1] + 1e-9)
    ax.set_xticks(places := list(ticks), [f"{abs(round(x, 12)):g}" for x in places])
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")
    return ax
