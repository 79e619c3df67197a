"""Machines drawn from the posterior of a comparison, for credible intervals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from exactcm import budget
from exactcm.inference import intervals
from exactcm.inference.counting import Ints
from exactcm.inference.evidence import Fit, Weighing
from exactcm.inference.quadrature import StartsGrid
from exactcm.inference.starts import is_choice
from exactcm.inference.topologies import future_classes
from exactcm.quantities.floats.rounding import Floats

_DRAWS = 10_000


def _causal_states(moves: Ints) -> tuple[Ints, Ints]:
    """A member of each causal state, and their moves. Only states with one edge merge in a draw."""
    colours = np.where(is_choice(moves).any(axis=1), np.arange(len(moves)), len(moves))
    classes = np.array([*future_classes(moves.tolist(), colours.tolist()), -1])
    members = np.unique(classes[:-1], return_index=True)[1]
    return members, classes[moves[members]]


def posterior_draws(
    weighed: Sequence[tuple[Fit, Weighing]], level: float, generator: np.random.Generator
) -> Floats:
    """Cμ and hμ of machines from the posterior: a candidate, then its starts, then its probabilities."""
    clock, draws = budget.Clock("drawing machines for the intervals"), []

    def dealt(number: int, shares: Any) -> Iterator[tuple[int, int]]:
        picks = generator.choice(len(shares), number, p=shares)
        return iter(Counter(picks.tolist()).items())

    for i, number in dealt(
        intervals.draws_needed(level, _DRAWS), [w.posterior for _, w in weighed]
    ):
        found, weighing = weighed[i]
        ways, (members, moves) = list(found.ways), _causal_states(found.moves)
        if ways:
            drawn = {ways[k]: wanted for k, wanted in dealt(number, weighing.shares)}
        else:
            drawn = Counter(StartsGrid(found.starts, found.degrees).drawn_ways(number, generator))
        for way, wanted in drawn.items():
            shapes = found.shapes(way)[members].astype(float)
            draws.append(intervals.drawn_measures(moves, shapes, wanted, generator, clock))
    return np.concatenate(draws)
