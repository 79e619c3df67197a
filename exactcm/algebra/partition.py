"""Which states of a model can be merged exactly: the coarsest lumping of a weighted graph.

Classes are split until they are stable, in O(m log n) field operations for m edges and n states.
See Valmari and Franceschinis, "Simple O(m log n) Time Markov Chain Lumping".
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from exactcm import budget
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Matrix


def coarsest_lumping(matrices: Sequence[Matrix]) -> list[int]:
    """The class of each state, numbered in order of first appearance.

    States share a class when, for every matrix, they have the same total weight into every class.
    This is Hopcroft's refinement: the largest part of a split class need not split others.
    """
    size, clock = len(matrices[0]), budget.Clock("merging the states of a model")
    entering: list[list[tuple[int, int, Scalar]]] = [[] for _ in range(size)]
    for label, matrix in enumerate(matrices):
        clock.check()
        for source, row in enumerate(matrix):
            for target, weight in row.items():
                entering[target].append((source, label, weight))
    class_of = [0] * size
    classes = [set(range(size))]
    pending = [0]
    while pending:
        weights: dict[int, dict[int, Scalar]] = defaultdict(dict)
        for target in classes[pending.pop()]:
            clock.check()
            for source, label, weight in entering[target]:
                totals = weights[source]
                totals[label] = totals[label] + weight if label in totals else weight
        touched: dict[int, dict[Hashable, set[int]]] = defaultdict(lambda: defaultdict(set))
        for source, totals in weights.items():
            touched[class_of[source]][frozenset(totals.items())].add(source)
        for number, groups in touched.items():
            parts = [classes[number], *groups.values()]
            parts[0].difference_update(*parts[1:])
            parts.sort(key=len)
            classes[number] = parts.pop()
            for part in filter(None, parts):
                for state in part:
                    class_of[state] = len(classes)
                pending.append(len(classes))
                classes.append(part)
    numbering: dict[int, int] = {}
    return [numbering.setdefault(number, len(numbering)) for number in class_of]
