"""Quantities over one or two parameters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy

from exactcm import budget
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.parsing import wrong_type
from exactcm.algebra.reading import parameter_name
from exactcm.api.base import whole_number
from exactcm.api.processes.measures import Anatomy
from exactcm.api.values.functions import as_floats, warn
from exactcm.api.values.quantity import Quantity, amount_of, name_of
from exactcm.budget import quickly
from exactcm.errors import InvalidInput
from exactcm.measures import continuous
from exactcm.models.labels import listed
from exactcm.pictures import axes
from exactcm.pictures.plot_values import PlotFunction
from exactcm.quantities.floats.rounding import Floats

_POINTS = {1: 201, 2: 61}
#: For a measure that needs an enclosure at each point.
_DEAR_POINTS = {1: 51, 2: 21}
#: A value is compared with one this fraction of a step away. They differ only at a jump.
_NUDGE = 1e-6
_SMALLEST_JUMP = 1e-4
#: The name of a rate, also after the sign of a derivative or a limit.
_RATE = re.compile(r"(^| )(hμ|h_|λ|([ρrb]μ|d|[IT]\(X.+Y\))$)")


def _named(value: Any) -> list[tuple[str, Quantity]]:
    items = list(value) if isinstance(value, list | tuple) else [value]
    if isinstance(value, Mapping):
        items = list(value.values())
    for item in items or [value]:
        if not isinstance(item, Quantity):
            raise wrong_type(item, "one or more quantities")
    if isinstance(value, Mapping) and not isinstance(value, Anatomy):
        return list(zip(map(axes.literal, value), items, strict=True))
    return [(axes.typeset(name_of(item)), item) for item in items]


def _parameters(*quantities: Quantity) -> list[str]:
    return sorted({name for item in quantities for name in amount_of(item).field.names})


def _unit(quantity: Quantity) -> str:
    name, parts = name_of(quantity).text, amount_of(quantity).parts
    if any(continuous.ENTROPY_RATE in part.measure.arguments for _, part in parts):
        return "bits per unit time"
    if name == "dμ":
        return "dimensions"
    if _RATE.search(name):
        return "bits per symbol"
    return "bit-symbols" if name == "T" else "bits"


def _grid(name: str, given: Any, count: int, log: bool) -> Floats:
    values = as_floats(given, name)
    if values.ndim != 1 or not np.isfinite(values).all() or len(np.unique(values)) < 2:
        raise InvalidInput(f"{name} needs a range (low, high), or two or more finite values")
    if log and values.min() <= 0:
        raise InvalidInput(f"a logarithmic axis needs positive values of {name}")
    if not (isinstance(given, tuple) and len(given) == 2):
        return np.unique(values)
    low, high = sorted(values)
    return np.geomspace(low, high, count) if log else np.linspace(low, high, count)


def _nudge(grid: Floats) -> Floats:
    """A small step from each value into the range."""
    steps = np.diff(grid)
    return np.append(steps, -steps[-1]) * _NUDGE


def _jumps(values: Floats, nearby: Floats, function: PlotFunction) -> Any:
    least = max(_SMALLEST_JUMP, 4 * function.tolerance)
    with np.errstate(invalid="ignore"):  # infinity less infinity is no jump
        return abs(values - nearby) > least * np.maximum(1, abs(values))


def _note_infinite(ax: Any, values: Floats, title: str) -> None:
    """An infinite value cannot be drawn, so the axes say where it is."""
    if np.isinf(values).any():
        where = "where it is not drawn" if np.isfinite(values).any() else "throughout"
        axes.note(ax, f"{title} is infinite {where}")


def _special_values(quantity: Quantity) -> tuple[list[float], list[float]]:
    """Where a quantity of one parameter may jump, and where a coefficient of it has a pole."""
    if not quantity.parameters:
        return [], []
    cases = quickly(lambda: quantity.conditions) or ()
    sides = (eq.rhs for case in cases for eq in case.equations if eq.lhs.is_Symbol)
    amount = amount_of(quantity)
    factors = [amount.constant, *(factor for factor, _ in amount.parts)]
    bottoms = (sympy.denom(to_sympy(amount.field, factor)) for factor in factors)
    poles = (root for b in bottoms if not b.is_number for root in sympy.real_roots(b))
    return [float(side) for side in sides if side.is_Rational], [float(root) for root in poles]


def _values(function: PlotFunction, arrays: Any, is_quiet: bool) -> tuple[Floats, Floats]:
    """The values, which are NaN where only wide bounds are known, and the lower and upper bounds."""
    low, high, causes = function.bounds(arrays)
    if np.isnan(low).all():
        reasons = listed(set(causes), 2)
        raise InvalidInput(f"there is no valid ergodic model in this range: {reasons}")
    if not is_quiet:
        warn(low, causes)
    return np.where(low == high, low, np.nan), np.array([low, high])


def _curves(
    ax: Any, named: list[tuple[str, Quantity]], function: PlotFunction, grid: Floats, is_quiet: bool
) -> Any:
    """A jump is a dot at the true value, and an open circle where the curve would have been."""
    special = [_special_values(quantity) for _, quantity in named]
    inside = [x for jumps, _ in special for x in jumps if grid[0] < x < grid[-1]]
    x = np.union1d(grid, [x for x in inside if not np.isclose(x, grid, 1e-14, 0).any()])
    values, ends = _values(function, [x], is_quiet)
    # A dear function is looked at twice only at the ends and at the known special values.
    tried = np.isin(x, [x[0], x[-1], *inside]) | (not function.is_dear)
    # Beside a point with no model there is no jump to draw, and a value may be far too hard.
    tried &= ~np.isnan(ends[0]).all(axis=0)
    nearby = values.copy()
    nearby[:, tried] = function.values([(x + _nudge(x))[tried]])
    jumps = _jumps(values, nearby, function)
    kept = np.isin(x, grid) | jumps.any(axis=0) | np.isnan(values).any(axis=0)
    x, values, ends, nearby, jumps, nudge = (
        a[..., kept] for a in (x, values, ends, nearby, jumps, _nudge(x))
    )
    where = jumps.any(axis=0)
    further = nearby.copy()
    further[:, where] = function.values([(x + 4 * nudge)[where]])
    limits = np.where(_jumps(nearby, further, function), np.nan, nearby)

    ax = axes.given_or_new(ax)
    for k, (title, _) in enumerate(named):
        poles = sorted(pole for pole in special[k][1] if x[0] < pole < x[-1])
        places, y = np.searchsorted(x, poles), np.where(jumps[k], limits[k], values[k])
        [line] = ax.plot(np.insert(x, places, poles), np.insert(y, places, np.nan), label=title)
        _note_infinite(ax, values[k], title)
        _band(ax, x, ends[:, k], line.get_color())
        # A value with no neighbour would not show as a line.
        beside = np.pad(np.isfinite(y), 1)
        dots = jumps[k] | (np.isfinite(values[k]) & ~beside[2:] & ~beside[:-2])
        marker = {"color": line.get_color(), "markersize": 5, "zorder": 3}
        if dots.any():
            ax.plot(x[jumps[k]], limits[k][jumps[k]], "o", markerfacecolor="white", **marker)
            ax.plot(x[dots], values[k][dots], "o", **marker)
    if len(named) > 1:
        ax.legend()
    return ax


def _band(ax: Any, x: Floats, ends: Floats, colour: Any) -> None:
    """Proved bounds, where they are wider than a pixel. The band reaches to the values beside it."""
    wide = np.pad(ends[0] < ends[1], 1)
    if wide.any():
        where = wide[1:-1] | wide[2:] | wide[:-2]
        ax.fill_between(x, *ends, where=where, color=colour, alpha=0.3, linewidth=0.5)


def _sampled(
    function: PlotFunction, grids: dict[str, Floats], is_quiet: bool
) -> tuple[Floats, ...]:
    """The values over two parameters, where they jump, and where only wide bounds are known."""
    x, y = grids.values()
    [values], [[low], [high]] = _values(function, np.meshgrid(x, y), is_quiet)
    # Unequal steps, so that the nudge leaves a diagonal.
    nudged = np.meshgrid(x + _nudge(x), y + 0.618 * _nudge(y))
    nearby = values if function.is_dear else function.values(nudged)[0]
    return values, _jumps(values, nearby, function), low < high


def _surface(ax: Any, grids: Any, logs: set[str], values: Floats, jumps: Any, title: str) -> None:
    """Values at jumps are dots, apart from the surface."""
    # Axes in three dimensions have no logarithmic scale.
    X, Y = np.meshgrid(*(np.log10(g) if name in logs else g for name, g in grids.items()))
    xlabel, ylabel = (r"$\log_{10}$" * (name in logs) + axes.parameter(name) for name in grids)
    smooth = np.where(jumps | np.isinf(values), np.nan, values)
    ax.plot_surface(X, Y, smooth, cmap="viridis", rcount=X.shape[0], ccount=X.shape[1])
    ax.scatter(X[jumps], Y[jumps], values[jumps], s=4, color="black")
    ax.set(xlabel=xlabel, ylabel=ylabel, zlabel=title)
    ax.locator_params(nbins=4, prune="lower")
    ax.set_box_aspect(None, zoom=0.85)


def _map(ax: Any, grids: Any, logs: set[str], values: Floats, jumps: Any, title: str) -> None:
    """Each cell has the colour of its own point. Contours leave out the jumps."""
    for axis, name in zip("xy", grids, strict=True):
        scale = "log" if name in logs else "linear"
        ax.set(**{f"{axis}scale": scale, f"{axis}label": axes.parameter(name)})
    edges = (_edges(grid, name in logs) for name, grid in grids.items())
    bar = ax.figure.colorbar(ax.pcolormesh(*edges, values, rasterized=True), ax=ax, label=title)
    smooth = np.ma.masked_invalid(np.where(jumps, np.nan, values))
    if smooth.count() and np.ptp(smooth.compressed()) > _SMALLEST_JUMP * 1e-4:
        style = {"colors": "white", "linewidths": 0.6, "linestyles": "solid"}
        # A level that the values only touch would trace their errors.
        margin = np.ptp(smooth.compressed()) / 1000
        low, high = smooth.min() + margin, smooth.max() - margin
        if levels := [tick for tick in bar.get_ticks() if low < tick < high]:
            bar.add_lines(ax.contour(*grids.values(), smooth, levels, **style))


def _edges(grid: Floats, log: bool) -> Floats:
    middles = np.sqrt(grid[1:] * grid[:-1]) if log else (grid[1:] + grid[:-1]) / 2
    return np.concatenate([grid[:1], middles, grid[-1:]])


def quantity(
    value: Any,
    over: Mapping[Any, Any] | None = None,
    /,
    *,
    ax: Any = None,
    log: Any = False,
    points: int | None = None,
    surface: bool = False,
    label: str | None = None,
    **ranges: Any,
) -> Any:
    """One or more quantities over one parameter, or one quantity over two.

    A parameter takes a tuple (low, high), a list or an array of values, or one fixed value. One
    that is not given runs over the unit interval. `log` is True, or names the logarithmic axes.
    `label` replaces the name and the unit of the values.
    """
    axes.check(ax)
    named = _named(value)
    if over is not None and not isinstance(over, Mapping):
        raise InvalidInput("give ranges as keywords, such as p=(0, 1), or as a mapping")
    given = {parameter_name(key): item for key, item in (over or {}).items()} | ranges
    known = _parameters(*(item for _, item in named))
    if unknown := [name for name in given if name not in known]:
        raise InvalidInput(
            f"there is no parameter {listed(unknown)}; the parameters are {listed(known) or 'none'}"
        )
    fixed = {k: v for k, v in given.items() if isinstance(v, str) or not isinstance(v, Iterable)}
    for index, (title, item) in enumerate(named if fixed else ()):
        named[index] = title, item.subs({k: fixed[k] for k in _parameters(item) if k in fixed})
    left = _parameters(*(item for _, item in named))
    names = list(dict.fromkeys([*(name for name in given if name not in fixed), *left]))
    if len(names) not in _POINTS:
        found = f"{len(names)}: {listed(names)}; give the others a value" if names else 0
        raise InvalidInput(f"a plot is over one or two parameters, and here there are {found}")
    if len(names) == 2 and len(named) > 1:
        raise InvalidInput("over two parameters, plot one quantity at a time")
    surface = surface or getattr(ax, "name", None) == "3d"
    if surface and (len(names) != 2 or getattr(ax, "name", "3d") != "3d"):
        raise InvalidInput("a surface needs two parameters, and axes with projection='3d'")
    wanted = log if isinstance(log, list | tuple | set) else [log] if log else []
    logs = set(names) if log is True else set(map(parameter_name, wanted))
    if stray := logs - set(names):
        raise InvalidInput(f"log names {listed(stray)}, but the axes are {listed(names)}")
    function = PlotFunction(tuple(names), tuple(amount_of(item) for _, item in named))
    usual = (_DEAR_POINTS if function.is_dear else _POINTS)[len(names)]
    count = usual if points is None else whole_number(points, "points", 2)
    budget.require("length", count ** len(names), "a plot of that many points")
    whole = (0, 1) if len(names) == 1 else (0.01, 0.99)
    given_or_usual = {name: (1e-3, 1) if name in logs else whole for name in names} | given
    grids = {name: _grid(name, given_or_usual[name], count, name in logs) for name in names}
    budget.require("length", math.prod(map(len, grids.values())), "a plot of that many points")

    # Where the range was our choice, it is no news that part of it has no model.
    is_quiet = any(name not in given for name in names)
    units = ", or ".join(sorted({_unit(item) for _, item in named}))
    is_anonymous = len(named) > 1 or named[0][0] == r"$\text{value}$"
    title = label or f"{'information' if is_anonymous else named[0][0]} ({units})"
    if len(names) == 2:
        values, jumps, wide = _sampled(function, grids, is_quiet)
        ax = axes.given_or_new(ax, "3d" if surface else None)
        (_surface if surface else _map)(ax, grids, logs, values, jumps, title)
        _note_infinite(ax, values, named[0][0])
        if wide.any():
            axes.note(ax, f"blank at {wide.sum():,} points where the proved bounds are wide")
    else:
        ax = _curves(ax, named, function, grids[names[0]], is_quiet)
        ax.set(xlabel=axes.parameter(names[0]), ylabel=title)
        if logs:
            ax.set_xscale("log")
    axes.note_assumptions(ax, *(item for _, item in named))
    return ax
