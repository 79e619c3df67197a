"""Proving that a sequence is positive, is monotone, or stays below another."""

from __future__ import annotations

from typing import Any

from exactcm.algebra.fields import Field, field_of
from exactcm.api.base import Result, assumed_by, whole_number
from exactcm.api.boxes import read_box
from exactcm.api.proof import Proof
from exactcm.api.values.sequence import Combination
from exactcm.errors import InvalidInput, InvalidModel, Undecided
from exactcm.machines.sequence_terms import Expression, field_of_terms, substituted
from exactcm.proofs.formulas import read_formula
from exactcm.proofs.sequence_order import Comparison, prove_order


def _expression(side: Any, known: Field) -> Expression:
    if isinstance(side, Combination):
        return side._expression
    if isinstance(side, Result):
        raise InvalidInput(f"expected a sequence or a formula in n, not a {type(side).__name__}")
    return read_formula(side, known, is_real=True).expression


def prove_below(
    smaller: Any,
    larger: Any,
    box: Any,
    ranges: dict[str, Any],
    strict: bool = False,
    start: int = 0,
    shifts: tuple[int, int] = (0, 0),
) -> Proof:
    """Decide smaller <= larger, or <, for every n >= start. Each is a sequence, a number or a formula in n."""
    known = field_of(
        s for x in (smaller, larger) if isinstance(x, Combination) for s in x.parameters
    )
    left, right = _expression(smaller, known), _expression(larger, known)
    fixed, ends = read_box(field_of_terms((*left, *right)), box, ranges)
    both = substituted((*left, *right), fixed) if fixed else (*left, *right)
    start = whole_number(start, "the start")
    claim = Comparison(both[: len(left)], both[len(left) :], bool(strict), start, shifts)
    assumed = assumed_by(smaller, larger)
    proof = Proof(prove_order(claim, ends), field_of_terms(both).symbols, assumed=assumed)
    if assumed and isinstance(point := proof.counterexample, dict):
        # No edge says where such a model is valid, so the prover may have left that region.
        try:
            substituted(both, {s.name: point[s] for s in field_of_terms(both).symbols})
        except InvalidModel as error:
            raise Undecided(
                f"the claim fails at {point}, but there {error}; give the parameters ranges"
            ) from None
    return proof


def prove_positive(
    sequence: Any, box: Any = None, /, *, strict: bool = True, start: int = 0, **ranges: Any
) -> Proof:
    """Decide whether every term from `start` on is positive or, unless `strict`, zero.

    Parameters take all values at which every edge is positive. A range such as `p=(0, 0.9)` narrows that region,
    so an end at which an edge vanishes is left out; ask about it with `p=0`.
    Terms that divide by zero are left out. It raises Undecided where it finds no proof and no failure.

    >>> cm.prove_positive("(3/2)^n - n^2 + 9").counterexample
    4
    """
    return prove_below(0, sequence, box, ranges, strict, start)


def prove_increasing(
    sequence: Any, box: Any = None, /, *, strict: bool = True, start: int = 0, **ranges: Any
) -> Proof:
    """As `prove_positive`, for each term less the one before.

    >>> model = cm.catalog.sns()
    >>> bool(cm.prove_increasing(model.sequence("0 1^n 0") / model.sequence("0 1^n")))
    True
    """
    return prove_below(sequence, sequence, box, ranges, strict, start, (0, 1))


def prove_decreasing(
    sequence: Any, box: Any = None, /, *, strict: bool = True, start: int = 0, **ranges: Any
) -> Proof:
    """As `prove_positive`, for each term less the next."""
    return prove_below(sequence, sequence, box, ranges, strict, start, (1, 0))
