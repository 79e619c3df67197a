"""Whether two ergodic processes are one: exactly, or but for the rounding of floats."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.reading import RoundedSubstitution
from exactcm.algebra.rounded import magnitude
from exactcm.machines.process import Process
from exactcm.proofs.model_prover import Pair, prove_models

_LARGEST_SLACK = 1e-4


def mark(process: Process) -> frozenset[Any]:
    """Equal processes have one mark, so most pairs need no proof."""
    model = process.core
    chances = (
        (x, length, model.probability((k,) * length))
        for x, k in model.alphabet.position.items()
        for length in (1, 2)
    )
    return frozenset((x, length, model.field.constant(p)) for x, length, p in chances if p)


def differences(field: Field, a: Process, b: Process) -> Iterator[tuple[int, Scalar, Scalar]]:
    """Among the words that decide the question, those that differ: each length, and the two probabilities."""
    pair = Pair.of(a.core, b.core)
    for word, x, y in pair.probabilities():
        if x != y:
            yield len(word), pair.field.embed(x, field), pair.field.embed(y, field)


def are_one(a: Process, b: Process) -> bool:
    """By a proof, either way."""
    differs = any(differences(common_field(a.field, b.field), a, b))
    return not differs and prove_models(a.core, b.core)["holds"]


def rounding_gap(a: Process, b: Process) -> float:
    """For numeric models, the largest relative difference of those words if rounding explains all, or else 0.

    If entries move by a relative e, the probability of a word of length L moves by about (L + 2 states) e.
    """
    slack = min(a.model.slack + b.model.slack, _LARGEST_SLACK)
    size, largest = max(a.model.size, b.model.size), 0.0
    for length, x, y in differences(common_field(a.field, b.field), a, b) if slack else ():
        if (gap := abs(float((x - y) / (x + y)))) > slack * (length + 2 * size):
            return 0.0
        largest = max(largest, gap, 1e-300)
    return largest


def formulas_differ(field: Field, a: Process, b: Process, values: Mapping[str, Any]) -> bool:
    """Whether they differ at those values, however these were rounded: p is never p + 1e-20."""
    move = RoundedSubstitution(field, values)
    try:
        gaps = (move(x - y) for _, x, y in differences(field, a, b))
        return any(magnitude(gap.value) > 4 * gap.error for gap in gaps)
    except ZeroDivisionError:
        return True
