"""Exact solutions of x (I - M) = v, and stationary distributions, for sparse matrices.

States are removed one at a time, and the paths through each are rerouted, as in Grassmann, Taksar
and Heyman, "Regenerative Analysis and Steady State Distributions for Markov Chains". The state that
makes the fewest new entries goes first.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence

from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.budget import Clock
from exactcm.errors import NeverPositive

_SMALLEST_DENSE_CORE = 6
_FEWEST_TO_MERGE = 32


def geometric_sums(field: Field, matrix: Matrix, sources: Sequence[Vector]) -> list[Vector]:
    """v (I - M)^-1 for each row vector v. Raises ZeroDivisionError if I - M is singular.

    Eliminating state k reroutes each path i -> k -> j. Sources are extra rows that nothing enters.
    What remains when fill-in sets in goes to the field's dense solver.
    """
    size = len(matrix)
    rows = [dict(row) for row in (*matrix, *sources)]
    entering: list[set[int]] = [set() for _ in range(size)]
    for i, row in enumerate(rows):
        for j in row:
            entering[j].add(i)

    def cost(k: int) -> int:
        loop = k in rows[k]
        return (len(entering[k]) - loop) * (len(rows[k]) - loop)

    clock = Clock("exact elimination")
    remaining = set(range(size))
    heap = [(cost(k), k) for k in range(size)]
    heapq.heapify(heap)
    eliminated: list[tuple[int, Vector]] = []
    while heap:
        price, k = heapq.heappop(heap)
        if k not in remaining or price != cost(k) or rows[k].get(k) == 1:
            continue
        if len(remaining) > _SMALLEST_DENSE_CORE and price > field.dense_handover * len(remaining):
            break
        remaining.remove(k)
        loop = rows[k].pop(k, None)
        entering[k].discard(k)
        column = {i: rows[i].pop(k) for i in entering[k]}
        if loop is not None:
            column = sparse.scale(column, 1 / (1 - loop))
        for j in rows[k]:
            entering[j].discard(k)
        for i, weight in column.items():
            clock.check()
            row = rows[i]
            for j, value in rows[k].items():
                if j in row:
                    row[j] += weight * value
                else:
                    row[j] = weight * value
                    entering[j].add(i)
        eliminated.append((k, column))
        for neighbour in remaining.intersection((*column, *rows[k])):
            heapq.heappush(heap, (cost(neighbour), neighbour))

    solutions = _solve_core(field, rows, sorted(remaining), rows[size:])
    for number, solution in enumerate(solutions):
        solution[size + number] = field.one
        for k, column in reversed(eliminated):
            clock.check()
            if value := sparse.dot(column, solution, field.zero):
                solution[k] = value
        del solution[size + number]
    return solutions


def _solve_core(field: Field, rows: Matrix, core: list[int], sources: Matrix) -> list[Vector]:
    if not core or not sources:
        return [{} for _ in sources]
    zero: Scalar = field.zero
    system = [[-rows[i][j] if j in rows[i] else zero for i in core] for j in core]
    for index, line in enumerate(system):
        line[index] += 1
    solved = field.solve(system, [[source.get(j, zero) for source in sources] for j in core])
    columns = zip(*solved, strict=True)
    return [{j: x for j, x in zip(core, column, strict=True) if x} for column in columns]


def stationary_vector(field: Field, chain: Matrix) -> Vector:
    """The stationary distribution of an irreducible chain.

    States with equal rows are merged while that shrinks the chain well, as it does for a delay line. One step from
    the merged states' weights then gives the weights of all.
    """
    if len(chain) < _FEWEST_TO_MERGE or field.has_irrationals:
        return _by_visits(field, chain)
    numbers: dict[frozenset[tuple[int, Scalar]], int] = {}
    merged = [numbers.setdefault(frozenset(row.items()), len(numbers)) for row in chain]
    if 8 * len(numbers) > 7 * len(chain):
        return _by_visits(field, chain)
    rows = [dict(row) for row in numbers]
    smaller = [sparse.add({merged[j]: p} for j, p in row.items()) for row in rows]
    weights = sparse.times(stationary_vector(field, smaller), rows)
    if len(weights) < len(chain):
        raise NeverPositive
    return dict(sorted(weights.items()))


def _by_visits(field: Field, chain: Matrix) -> Vector:
    """A state's weight is proportional to its mean number of visits between two visits to a fixed state."""
    entering = Counter(j for row in chain for j in row)
    hub = max(range(len(chain)), key=lambda i: entering[i] * len(chain[i]))
    rows = [{j: p for j, p in row.items() if j != hub} if hub in row else row for row in chain]
    start, rows[hub] = rows[hub], {}
    [visits] = geometric_sums(field, rows, [start])
    visits[hub] = field.one
    if len(visits) < len(chain) or not (whole := sum(visits.values())):
        # Sums of positive numbers do not cancel.
        raise NeverPositive
    return dict(sorted(sparse.scale(visits, 1 / whole).items()))


def perturbed_visits(field: Field, kernels: Sequence[Matrix], start: Vector) -> list[Vector]:
    """The coefficients of `start` (I - K)^-1 from e^-1 up, where K = K_0 + e K_1 + ... loses mass unless e = 0.

    K_0 is stochastic, and the others have no further edges. There is one coefficient fewer than kernels. Each
    solves x (I - K_0) = r, which fixes it but for a stationary part in each closed class. That part is the one
    for which the next r brings the class no mass.
    """
    chain = kernels[0]
    hubs = sparse.positions(members[0] for members in graphs.closed_classes(chain))
    cut = [{j: p for j, p in row.items() if j not in hubs} for row in chain]
    cycles = geometric_sums(field, cut, [{hub: field.one} for hub in hubs])
    leaks = [sparse.times(cycle, kernels[1]) for cycle in cycles]
    *spreads, last = geometric_sums(field, cut, [*leaks, start])
    found: list[Vector] = [{}]
    while True:
        entering = sparse.times(last, chain)
        shares = [
            (entering.get(hub) or field.zero) / -sum(leaks[k].values()) for hub, k in hubs.items()
        ]
        found[-1] = sparse.add([found[-1], *map(sparse.scale, cycles, shares)])
        if len(found) == len(kernels) - 1:
            return found
        found.append(sparse.add([last, *map(sparse.scale, spreads, shares)]))
        source = sparse.add(map(sparse.times, found[::-1], kernels[1:]))
        [last] = geometric_sums(field, cut, [source])
