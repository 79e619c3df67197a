"""Reachable sets, strong components, closed classes and periods of directed graphs.

The vertices are 0, 1, ..., and a graph lists the successors of each. Components are found as in
Tarjan, "Depth-First Search and Linear Graph Algorithms".
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import gcd, lcm

from exactcm import budget

Graph = Sequence[Iterable[int]]


def successors(graph: Graph, vertices: Iterable[int]) -> frozenset[int]:
    """The vertices that one edge leads to from any of those."""
    return frozenset(j for i in vertices for j in graph[i])


def reachable(graph: Graph, starts: Iterable[int]) -> list[int]:
    """The vertices that a path leads to from the starts, with the starts, in rising order."""
    seen = set(starts)
    stack = list(seen)
    while stack:
        for target in graph[stack.pop()]:
            if target not in seen:
                seen.add(target)
                stack.append(target)
    return sorted(seen)


def strong_components(graph: Graph) -> list[list[int]]:
    """Tarjan's components, each after those that it leads to. Uses no recursion."""
    finished = len(graph)
    order = [-1] * finished
    low = [0] * finished
    path: list[int] = []
    components, clock = [], budget.Clock("finding the components of a graph")
    for root in range(finished):
        if order[root] >= 0:
            continue
        order[root] = low[root] = 0
        path.append(root)
        stack = [(root, iter(graph[root]))]
        while stack:
            clock.check()
            vertex, targets = stack[-1]
            for target in targets:
                if order[target] < 0:
                    order[target] = low[target] = len(path)
                    path.append(target)
                    stack.append((target, iter(graph[target])))
                    break
                low[vertex] = min(low[vertex], low[target])
            else:
                stack.pop()
                if low[vertex] == order[vertex]:
                    members = path[order[vertex] :]
                    del path[order[vertex] :]
                    for member in members:
                        low[member] = finished
                    components.append(sorted(members))
                else:
                    parent = stack[-1][0]
                    low[parent] = min(low[parent], low[vertex])
    return components


def closed_classes(graph: Graph) -> list[list[int]]:
    """The components that no edge leaves, in order of their first vertex."""
    components = map(set, strong_components(graph))
    return sorted(sorted(c) for c in components if all(c.issuperset(graph[v]) for v in c))


def period(graph: Graph) -> int:
    """The least common multiple of the periods of the components that hold a cycle."""
    result = 1
    for members in strong_components(graph):
        inside = set(members)
        depth = {members[0]: 0}
        queue = [members[0]]
        divisor = 0
        for vertex in queue:
            for target in inside.intersection(graph[vertex]):
                if target in depth:
                    divisor = gcd(divisor, depth[vertex] + 1 - depth[target])
                else:
                    depth[target] = depth[vertex] + 1
                    queue.append(target)
        result = lcm(result, divisor or 1)
    return result
