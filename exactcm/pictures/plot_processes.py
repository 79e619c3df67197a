"""Plots of one process: its entropy convergence, causal states, mixed states and frontier."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import field_of
from exactcm.algebra.parsing import wrong_type
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.api.base import parameter_values, require_numbers, whole_number
from exactcm.api.inference.frontier import Frontier
from exactcm.api.processes.family import Family, family_of
from exactcm.api.processes.generalised import GeneralisedHMM
from exactcm.api.processes.measures import process_of
from exactcm.api.processes.mixture import Mixture
from exactcm.api.processes.model import hmm_of
from exactcm.api.values.quantity import Quantity, amount_of
from exactcm.beliefs.search import Beliefs
from exactcm.errors import InvalidInput, LimitExceeded, Undecided
from exactcm.inference.frontier import dense
from exactcm.machines.families import numbering, numberings
from exactcm.machines.machine import Place
from exactcm.machines.process import Process
from exactcm.pictures import axes
from exactcm.quantities.floats.rounding import Floats
from exactcm.render import notation
from exactcm.render.diagrams.of_machines import state_name

_BOUNDS_WIDTH = "1/1000"
_MOST_BARS = 2_000
_MOST_NAMED_BARS = 40
_MOST_MARKERS = 64
_FAMILY_POINTS = 256
_LAST_MEMBER = 2**32
_SMALL_WEIGHT = 0.01
_MOST_CORNERS = 12
_MOST_IN_LEGEND = 10
_LONGEST_WORD = 40


def numeric_process(value: Any, given: Mapping[Any, Any] | None, values: dict[str, Any]) -> Process:
    process = family_of(value)[0] if isinstance(value, Family) else process_of(value)
    if chosen := parameter_values(process.field, () if given is None else (given,), values):
        process = process.substituted(chosen)
    require_numbers(process.field)
    return process


def _numeric_model(value: Any, given: Mapping[Any, Any] | None, values: dict[str, Any]) -> Any:
    """Block entropies need neither an ergodic process nor an ordinary model."""
    if not isinstance(value, Mixture | GeneralisedHMM):
        return hmm_of(numeric_process(value, given, values))
    model = value.subs(*[given] * (given is not None), **values)
    require_numbers(field_of(model.parameters))
    return model


def _bounds(quantity: Quantity) -> Floats:
    """The ends of an interval around a quantity. They differ visibly only if it has no formula."""
    width = None if amount_of(quantity).terms.narrows_freely else _BOUNDS_WIDTH
    try:
        ends = quantity.interval(width)
    except Undecided as refusal:
        if refusal.enclosure is None:
            raise
        ends = refusal.enclosure
    return np.array([float(end) for end in ends])


def convergence(
    value: Any,
    given: Mapping[Any, Any] | None = None,
    /,
    *,
    ax: Any = None,
    length: int | None = None,
    block: bool = False,
    **values: Any,
) -> Any:
    """hμ(L) = H(L + 1) - H(L) and its limit or, with `block`, H(L) and its asymptote E + L hμ."""
    axes.check(ax)
    model = _numeric_model(value, given, values)
    usual = {1: 10, 2: 10, 3: 6}.get(len(model.alphabet), 4)
    last = usual if length is None else whole_number(length, "length", 1)
    budget.require("states", last, "a plot of that many lengths")
    clock = budget.Clock("block entropies")
    measure = model.block_entropy if block else model.entropy_rate
    estimates = []
    # The longest comes first, so that a refusal does too.
    for L in range(last, -1, -1):
        clock.check(last - L, last + 1)
        estimates.append(float(measure(L)))
    lengths, rate = np.arange(last + 1), _bounds(model.entropy_rate())[:, None]
    intercept, slope = (_bounds(model.excess_entropy())[:, None], rate) if block else (rate, 0)
    low, high = intercept + slope * lengths
    name, limit = ("$H(L)$", r"$\mathbf{E} + L h_\mu$") if block else (r"$h_\mu(L)$", r"$h_\mu$")

    ax = axes.given_or_new(ax)
    [line] = ax.plot(lengths, estimates[::-1], "o-", markersize=4, label=name)
    color = line.get_color()
    if (high - low).max() < 1e-9:
        ax.plot(lengths, low, "--", color=color, linewidth=1, label=limit)
    else:
        ax.fill_between(lengths, low, high, color=color, alpha=0.3, label=f"bounds on {limit}")
    ax.set(xlabel="length $L$ (symbols)", ylabel=f"{name} (bits{'' if block else ' per symbol'})")
    if np.ptp([*estimates, *low]) < 1e-9:
        ax.set_ylim(low[0] - 0.5, low[0] + 0.5)
    if ax.get_yscale() == "linear":
        ax.ticklabel_format(axis="y", useOffset=False)
    axes.whole_ticks(ax.xaxis)
    axes.note_assumptions(ax, measure(0))
    ax.legend()
    return ax


def _members(weights: CFinite, count: int | None) -> tuple[Floats, Floats]:
    """Which members of a family to plot, and their weights: by default, until the weights are small."""
    size = len(weights.matrix)
    budget.require("hidden_states", size, "a dense matrix")
    step, (row, column) = dense(weights.matrix, size), dense([weights.row, weights.column], size)

    def at(places: Any) -> Floats:
        return np.array([row @ np.linalg.matrix_power(step, int(k)) @ column for k in places])

    if count is None:
        ends = np.unique(np.geomspace(8, _LAST_MEMBER, 117).astype(int))
        least = _SMALL_WEIGHT * at(range(1, 4)).max()
        count = next((int(k) for k in ends if at([k])[0] <= least), _LAST_MEMBER) + 1
    places = np.unique(np.linspace(0, count - 1, _FAMILY_POINTS).round())
    return places, at(places)


def states(
    value: Any,
    given: Mapping[Any, Any] | None = None,
    /,
    *,
    ax: Any = None,
    members: int | None = None,
    log: bool = False,
    **values: Any,
) -> Any:
    """The stationary weights of the causal states: a bar for each, and a curve in n for a family."""
    axes.check(ax)
    if members is not None and whole_number(members, "members", 1) > _LAST_MEMBER:
        raise InvalidInput(f"members must be at most {_LAST_MEMBER:,}")
    machine = numeric_process(value, given, values).machine
    is_family = isinstance(value, Family)
    families = [numbering(machine, family_of(value)[1])] if is_family else numberings(machine)
    singles = [] if is_family else machine.singles
    if len(singles) > _MOST_BARS:
        raise LimitExceeded(
            f"a plot holds {_MOST_BARS:,} bars, too few for {len(singles):,} states"
        )
    curves = [_members(family.weights(), members) for family in families]

    ax = axes.given_or_new(ax)
    for family, (places, weights) in zip(families, curves, strict=True):
        name = axes.typeset(notation.pattern(family.pattern, machine.model.alphabet))
        style = "o-" if places[-1] < _MOST_MARKERS else "-"
        ax.plot(places + family.start, weights, style, markersize=4, linewidth=1.2, label=name)
    axes.whole_ticks(ax.xaxis)
    last = max((f.start + p[-1] for f, (p, _) in zip(families, curves, strict=True)), default=0)
    if singles:
        # Beside a family, the bars stand to the left of n = 0, at the scale of its axis.
        gap = max(1, last / max(8, len(singles)))
        bars = gap * (np.arange(len(singles)) - len(singles) * bool(families))
        weights = np.array([float(point.weight) for point in machine.states.points])
        shade = {"color": "0.6", "label": "single states"} if families else {}
        ax.bar(bars, weights, 0.7 * gap, **shade)
        named = list(bars) if len(singles) <= _MOST_NAMED_BARS else []
        texts = [state_name(machine, Place(None, i)).text for i in range(len(named))]
        numbers = [n for n in ax.get_xticks() if families and 0 <= n <= last]
        ax.set_xticks(named + numbers, [*map(axes.literal, texts), *(f"{n:.0f}" for n in numbers)])
        if max(map(len, texts), default=0) * len(named) > (12 if families else 45):
            for text in ax.get_xticklabels()[: len(named)]:
                text.set_rotation(90)
    parts = ["causal state"] * bool(singles) + ["member $n$ of a family"] * bool(families)
    ax.set(xlabel=", or ".join(parts), ylabel="stationary probability")
    if log:
        ax.set_yscale("log")
    else:
        ax.set_ylim(bottom=0)
    if families:
        ax.legend()
    return ax


def _rounded(row: Vector) -> tuple[float, ...]:
    mass = sum(row.values())
    return tuple(x for i in sorted(row) for x in (i, round(row[i] / mass * 1e12)))


def _beliefs(process: Process, length: int, most: int) -> list[tuple[Floats, Any]]:
    """For each length of word: the distinct beliefs, and the last symbol of a word for each."""
    model, clock = process.model.recurrent, budget.Clock("listing mixed states")
    beliefs = Beliefs([[sparse.mapped(row, float) for row in m] for m in model.matrices], _rounded)
    levels, count = [{beliefs.number(sparse.mapped(model.stationary, float)): -1}], 1
    while len(levels) <= length:
        level: dict[int, int] = {}
        for number in levels[-1]:
            clock.check(len(levels), length)
            level |= {target: x for x, (target, _) in beliefs.moves(number).items()}
            if count + len(level) > most:
                break
        if (count := count + len(level)) > most:
            break
        levels.append(level)
    rows = (dense([beliefs.rows[i] for i in level], model.size) for level in levels)
    return list(zip(rows, (np.array(list(level.values())) for level in levels), strict=True))


def simplex(
    value: Any,
    given: Mapping[Any, Any] | None = None,
    /,
    *,
    ax: Any = None,
    length: int | None = None,
    points: int = 30_000,
    **values: Any,
) -> Any:
    """The beliefs about the hidden state after every word, coloured by the word's last symbol.

    Words grow to `length`, or until there would be more than `points` beliefs. They are followed in
    floats, so the mixed states need not be finite or form families.
    """
    axes.check(ax)
    process = numeric_process(value, given, values)
    model = process.model.recurrent
    if not 2 <= model.size <= _MOST_CORNERS:
        raise InvalidInput(
            f"a simplex needs 2 to {_MOST_CORNERS} recurrent hidden states, not {model.size:,}"
        )
    budget.require("states", whole_number(points, "points", 1), "a plot of that many beliefs")
    usual = 12 if model.size == 2 else _LONGEST_WORD
    levels = _beliefs(process, usual if length is None else whole_number(length, "length"), points)
    if length is not None and len(levels) <= length:
        raise LimitExceeded(
            f"words of length {len(levels)} would pass points={points:,} beliefs; raise `points`"
        )
    beliefs, symbols = (np.concatenate(part) for part in zip(*levels, strict=True))

    ax = axes.given_or_new(ax)
    if model.size == 2:
        lengths = np.repeat(np.arange(len(levels)), [len(level[1]) for level in levels])
        places = beliefs[:, 1] + 1j * lengths
        xlabel = f"probability of hidden state {axes.literal(model.states[1])}"
        ax.set(xlim=(-0.03, 1.03), xlabel=xlabel, ylabel="word length (symbols)")
        axes.whole_ticks(ax.yaxis)
    else:
        corners = 1j * np.exp(2j * np.pi * np.arange(model.size) / model.size)
        places = beliefs @ corners
        ax.fill(corners.real, corners.imag, fill=False, edgecolor="0.3", linewidth=0.8)
        for state, corner in zip(model.states, corners, strict=True):
            ha = "center" if abs(corner.real) < 0.1 else "left" if corner.real > 0 else "right"
            ax.text(1.1 * corner.real, 1.1 * corner.imag, axes.literal(state), ha=ha, va="center")
        ax.set(xlim=(-1.2, 1.2), ylim=(corners.imag.min() - 0.2, 1.2), aspect="equal")
        ax.set_axis_off()
    distinct = len(np.unique(places.round(4)))
    size = float(np.clip(3_000 / distinct, 0.3, 22))
    dots = {"linewidths": 0, "rasterized": distinct > 2_000, "zorder": 2}
    for x, symbol in enumerate(model.alphabet):
        chosen = places[symbols == x]
        ax.scatter(chosen.real, chosen.imag, size, f"C{x}", label=axes.literal(symbol), **dots)
    ax.scatter(places[0].real, places[0].imag, 40, "black", marker="+", label="none", zorder=3)
    if len(model.alphabet) <= _MOST_IN_LEGEND:
        outside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        for handle in ax.legend(title="last symbol", **outside).legend_handles:
            handle.set_sizes([30])
    return ax


def frontier(value: Any, /, *, ax: Any = None, label: str | None = None) -> Any:
    """Prescience against complexity. `label` names the curve, for several on the same axes.

    An exact frontier is a staircase, since no partition lies between two of its points.
    """
    axes.check(ax)
    if not isinstance(value, Frontier):
        raise wrong_type(value, "a result of cm.prediction_frontier")
    x, y = zip(*((float(p.complexity), float(p.prescience)) for p in value.points), strict=True)
    ax = axes.given_or_new(ax)
    name = label or ("best partitions" if value.is_exact else "information bottleneck")
    shape = {"marker": "o", "drawstyle": "steps-post"} if value.is_exact else {"marker": "."}
    [line] = ax.plot(x, y, markersize=4, linewidth=1.2, label=name, **shape)
    end = None if label else r"$\epsilon$-machine: $(C_\mu, \mathbf{E})$"
    ax.plot(x[-1], y[-1], "*", color=line.get_color(), markersize=12, label=end)
    ax.set(xlabel="complexity (bits)", ylabel="prescience (bits)")
    ax.legend(loc="best")
    return ax
