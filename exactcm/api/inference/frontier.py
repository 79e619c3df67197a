"""The prediction frontier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from exactcm import budget
from exactcm.api.base import Result, item_at, require_numbers, table
from exactcm.api.inference.rivals import Rival, causal_partition
from exactcm.api.inference.rivals_report import COMPLEXITY
from exactcm.api.processes.measures import process_of
from exactcm.api.values.quantity import measured
from exactcm.errors import InvalidInput, LimitExceeded
from exactcm.inference import frontier
from exactcm.machines.process import Process, counted
from exactcm.measures import entropies
from exactcm.render import notation
from exactcm.render.document import Block, Inline, Math, Paragraph

_PRESCIENCE = Math("I[R; future]", r"I[\mathcal{R}; \overrightarrow{X}]")
_EXACT_BY_DEFAULT = 10
_MOST_EXACT = 12


class FrontierPoint(Result):
    """One trade-off: `complexity` bits kept about the past give `prescience` bits about the future."""

    #: Quantities on an exact frontier, and floats on a numeric one.
    complexity: Any
    prescience: Any
    is_exact: bool
    #: On an exact frontier, the causal states in each effective state. Otherwise None.
    partition: tuple[tuple[Any, ...], ...] | None
    _process: Process
    _floats: tuple[float, float]

    def rival(self) -> Rival:
        """The effective states of an exact point, numbered from 0."""
        if self.partition is None:
            raise InvalidInput("a numeric point is a soft clustering, not a partition of histories")
        groups = {state: i for i, group in enumerate(self.partition) for state in group}
        return Rival(causal_partition(self._process, groups))

    def _row(self) -> list[Inline]:
        row: list[Inline] = [f"{abs(value):.6f}" for value in self._floats]
        if self.partition is not None:
            row.append(" ".join(f"{{{', '.join(map(str, group))}}}" for group in self.partition))
        return row

    def _describe(self, brief: bool) -> list[Block]:
        return table(_header(self.is_exact), 1, iter([self._row()]), brief)


def _header(exact: bool) -> list[Inline]:
    return ["complexity", "prescience", *["effective states"] * exact]


class Frontier(Result, Sequence[FrontierPoint]):
    """Points of rising complexity and prescience, from one state to the ε-machine."""

    points: tuple[FrontierPoint, ...]
    is_exact: bool

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Any:
        return item_at(self.points, index)

    def _describe(self, brief: bool) -> list[Block]:
        exact = "exact over partitions of the causal states"
        kind = exact if self.is_exact else "numeric, by the information bottleneck"
        rows = (point._row() for point in self.points)
        return [
            Paragraph(f"Prediction frontier with {counted(len(self), 'point', 'points')}, {kind}"),
            *table(_header(self.is_exact), len(self), rows, brief),
        ]


def _exact_points(process: Process) -> list[FrontierPoint]:
    """Floats pick the contenders, and exact comparisons decide between them."""
    names, clock = process.machine.names, budget.Clock("comparing partitions exactly")
    kept: list[FrontierPoint] = []
    for cost, gain, groups in frontier.best_partitions(process):
        clock.check()
        new = FrontierPoint(
            complexity=measured(COMPLEXITY, process, frontier.complexity, groups),
            prescience=measured(_PRESCIENCE, process, frontier.prescience, groups),
            is_exact=True,
            partition=tuple(tuple(names[i] for i in frontier.members(g)) for g in groups),
            _process=process,
            _floats=(cost, gain),
        )
        if not any(_matches(old, new) for old in reversed(kept)):
            kept = [old for old in kept if not _matches(new, old)] + [new]
    return sorted(kept, key=lambda point: point.complexity)


def _matches(one: FrontierPoint, other: FrontierPoint) -> bool:
    """Whether it is no more complex and no less prescient."""
    margins = other._floats[0] - one._floats[0], one._floats[1] - other._floats[1]
    if min(margins) < -frontier.SLACK:
        return False
    return bool(one.complexity <= other.complexity and one.prescience >= other.prescience)


def _numeric_points(process: Process) -> list[FrontierPoint]:
    end = (
        float(measured(notation.C_MU, process, entropies.statistical_complexity)),
        float(measured(notation.EXCESS, process, entropies.excess_entropy)),
    )
    found = frontier.bottleneck(frontier.joint_table(process, widen=True))
    pairs = [(c, p) for c, p in found if c < end[0] - 1e-6 and p < end[1]]
    return [
        FrontierPoint(complexity=c, prescience=p, is_exact=False, partition=None, _floats=(c, p))
        for c, p in [*pairs, end]
    ]


def prediction_frontier(model: Any, exact: bool | None = None) -> Frontier:
    """The most that effective states can know about the future, at each complexity.

    With `exact`, the points are the best partitions of the causal states. Without it they are soft
    clusterings, by the information bottleneck. By default it is exact for up to ten causal states.

    >>> frontier = cm.prediction_frontier(cm.catalog.even("1/2"))
    >>> [round(float(point.prescience), 4) for point in frontier]
    [0.0, 0.9183]
    """
    process = process_of(model)
    require_numbers(process.field)
    size = float("inf") if process.machine.runs else len(process.machine.singles)
    if exact is None:
        exact = size <= _EXACT_BY_DEFAULT
    if exact and size > _MOST_EXACT:
        raise LimitExceeded(
            f"an exact frontier takes at most {_MOST_EXACT} causal states, and this process has "
            f"{process.summary()}; pass exact=False"
        )
    points = _exact_points(process) if exact else _numeric_points(process)
    return Frontier(points=tuple(points), is_exact=bool(exact))
