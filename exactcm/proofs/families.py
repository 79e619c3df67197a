"""Tying the weights of families, in a claim about sequences, to their models."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from itertools import islice

from exactcm.algebra.reading import Substitution
from exactcm.errors import Flaw, Undecided
from exactcm.machines.families import numbering
from exactcm.machines.process import Process
from exactcm.machines.sequence_terms import Expression, Weights, Words, leaves
from exactcm.proofs.checker.certificate import FamilyWeights
from exactcm.proofs.checker.family_weights import check_weights
from exactcm.proofs.checker.measures import MeasureChain
from exactcm.proofs.points import edge_probabilities, tells_apart
from exactcm.proofs.witnesses import Wanted, forward_process, process_witness
from exactcm.proofs.writing import Writer
from exactcm.quantities.special.valid_points import valid_points

_POINTS_TRIED = 4


def tied_families(
    expression: Expression, writer: Writer, points: list[Substitution] | None = None
) -> tuple[dict[int, FamilyWeights], Substitution | None]:
    """The leaves that the checker can derive, by their `id`, and a point at which their states all differ."""
    field = writer.field
    groups: dict[Process, list[Weights]] = defaultdict(list)
    for leaf in leaves(expression):
        if isinstance(leaf, Weights):
            groups[forward_process(leaf.process)].append(leaf)
    if not groups:
        return {}, None
    others = (x.process for x in leaves(expression) if isinstance(x, Words) and x.process)
    positive = edge_probabilities(field, (process.model for process in (*groups, *others)))
    points = points or list(islice(valid_points(field, positive), _POINTS_TRIED))
    named: dict[int, FamilyWeights] = {}
    for process, own in groups.items():
        with suppress(Flaw, Undecided):
            model, directions = process.model.embedded(field), {x.process.is_reversal for x in own}
            witness = process_witness(process, model, Wanted(directions, compared=directions))
            chain, found = MeasureChain(0, model, witness), {}
            for leaf in own:
                reverse = leaf.process.is_reversal
                start = numbering(leaf.process.machine, leaf.pattern).start
                found[id(leaf)] = FamilyWeights(
                    leaf.sequence().embedded(field), 0, reverse, leaf.pattern, start
                )
                check_weights(chain.causal_states(reverse), found[id(leaf)])
            if suitable := [at_point for at_point in points if tells_apart([chain], at_point)]:
                points = suitable
                number = writer.witnessed(process.model, witness)
                named |= {key: leaf._replace(model=number) for key, leaf in found.items()}
    return named, points[0] if named else None
