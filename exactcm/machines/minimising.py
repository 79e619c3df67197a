"""From a unifilar presentation to the ε-machine.

Single states whose beliefs predict alike are merged, and so are runs that join. The members of a run that
come before a join, or that equal some other state, become single states. `coincidences` says which those are.
"""

from __future__ import annotations

from collections import defaultdict

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.sparse import Direction
from exactcm.beliefs.orbits import Orbit
from exactcm.beliefs.presentation import Presentation
from exactcm.errors import NoExactForm
from exactcm.machines.coincidences import Coincidences
from exactcm.machines.machine import Machine, Place, Run, Single


def minimised(presentation: Presentation) -> Machine:
    """The machine of a presentation. Its anchors must already have distinct futures."""
    try:
        coincidences = Coincidences(presentation)
    except NoExactForm:
        # The even and the odd members of a run, say, may coincide with different states.
        if (finer := presentation.split()) is None:
            raise
        presentation, coincidences = finer, Coincidences(finer)
    model, nodes, orbits = presentation.model, presentation.nodes, presentation.orbits
    starts, links = coincidences.starts, coincidences.links
    families = sparse.positions(dict.fromkeys(link.leader for link in links.values()))

    beliefs = {(index, 0): node.row for index, node in enumerate(nodes) if not node.block}
    masses = {member: presentation.arrivals[member[0]] for member in beliefs} if orbits else {}
    for index, orbit in orbits.items():
        for n, row in enumerate(orbit.members(starts[index])):
            if row:
                masses[index, n] = model.mass(row)
                beliefs[index, n] = sparse.scale(row, 1 / masses[index, n])
    groups: dict[Direction | tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for member, belief in beliefs.items():
        groups[presentation.futures.key(belief) if orbits else member].append(member)
    numbers = {member: number for number, group in enumerate(groups.values()) for member in group}

    def place(index: int, n: int) -> Place:
        if n < starts.get(index, 1):
            return Place(None, numbers[index, n])
        return Place(families[links[index].leader], n - starts[index])

    def target(index: int, n: int, symbol: int) -> Place:
        move = nodes[index].moves[symbol]
        return place(move.target, 0 if move.step is None else n + move.step)

    singles = []
    for group in budget.timed(groups.values(), "listing the causal states"):
        index, n = min(group, key=lambda member: len(nodes[member[0]].history) + member[1])
        node, belief = nodes[index], beliefs[index, n]
        moves = {x: (target(index, n, x), p) for x, p in presentation.emissions(belief).items()}
        singles.append(Single(node.history + node.block * n + node.suffix, belief, moves))

    runs = []
    for leader in families:
        joined = [index for index, link in links.items() if link.leader == leader]
        index = min(joined, key=starts.__getitem__)
        node, orbit = nodes[index], orbits[index]
        if len(joined) > 1 or starts[index]:
            row = sparse.add(orbits[i].before_suffix(starts[i]) for i in joined)
            orbit = Orbit(model, row, node.block, node.suffix)
        onward = {
            x: target(index, starts[index], x)._replace(relative=move.step is not None)
            for x, move in node.moves.items()
            if orbit.column(model.emitting[x])
        }
        runs.append(Run(node.history + node.block * starts[index], orbit, onward))
    start = None if presentation.is_stationary else place(0, 0)
    weights = (
        sparse.add({numbers[member]: mass} for member, mass in masses.items()) if runs else None
    )
    return Machine(
        model, singles, runs, weights, presentation.from_history, presentation.is_given, start
    )
