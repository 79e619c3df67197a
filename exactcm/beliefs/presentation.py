"""A unifilar presentation of a process, with finitely many states and runs, and their weights.

Its states need not be distinct, but they are as good as causal states for prediction: a stationary
unifilar presentation with finite state entropy has the process's entropy rate, so its state and the
whole past give the future the same law.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from exactcm.algebra import graphs, sparse
from exactcm.algebra.elimination import stationary_vector
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import shared_factor
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.beliefs.exploration import Explorer, Move, Node
from exactcm.beliefs.orbits import Futures, Orbit, Point, States
from exactcm.beliefs.search import Effort
from exactcm.beliefs.synchronising import synchronised_belief
from exactcm.caching import cached
from exactcm.errors import NoExactForm, TooLarge
from exactcm.models.model import Model
from exactcm.models.words import Word

_MOST_STARTS = 12
_SEARCH = "a longer search"


@dataclass(frozen=True, eq=False)
class Presentation:
    """Beliefs that are closed under every symbol, as nodes with their moves."""

    model: Model
    futures: Futures
    nodes: list[Node]
    #: Every belief is the posterior after its history, and not just equivalent to one.
    from_history: bool
    #: The nodes are the model's own states.
    is_given: bool = False
    #: False for mixed states, which start from node 0 and may be transient. They have no weights.
    is_stationary: bool = True

    @property
    def is_finite(self) -> bool:
        return not any(node.block for node in self.nodes)

    @cached
    def arrivals(self) -> Vector:
        """For each single state or start of a run, the probability that a step enters it."""
        model = self.model
        if self.is_given:
            return model.stationary
        if not self.is_stationary:
            return {node.anchor: model.field.one for node in self.nodes}
        if model.field.names and not self.is_finite and (entering := self._entering_symbols()):
            # That spares summing the runs. A symbol is as likely in a reversal as in its original.
            plain = model if model.original is None else model.original
            return sparse.add({a: plain.probability((x,))} for x, a in entering.items())
        anchors = sparse.positions(dict.fromkeys(node.anchor for node in self.nodes))
        chain: list[Vector] = [{} for _ in anchors]
        stays: Vector = {}
        for node in self.nodes:
            visits = (
                Orbit(model, node.row, node.block, node.suffix).total() if node.block else node.row
            )
            source = anchors[node.anchor]
            stays[source] = stays.get(source, 0) + model.mass(visits)
            exits = (
                {anchors[move.target]: model.mass(model.after(visits, (symbol,)))}
                for symbol, move in node.moves.items()
                if move.step is None
            )
            chain[source] = sparse.add([chain[source], *exits])
        shares = stationary_vector(model.field, chain)
        duration = sparse.dot(shares, stays, model.field.zero)
        return {anchor: shares[place] / duration for anchor, place in anchors.items()}

    def _entering_symbols(self) -> dict[int, int] | None:
        """The anchor that each symbol enters, if the last symbol alone tells whether a step enters one."""
        found: dict[int, int | None] = {}
        for node in self.nodes:
            for symbol, move in node.moves.items():
                anchor = move.target if move.step is None else None
                if found.setdefault(symbol, anchor) != anchor:
                    return None
        return {symbol: anchor for symbol, anchor in found.items() if anchor is not None}

    @cached
    def orbits(self) -> dict[int, Orbit]:
        """The weighted beliefs of each node of a run."""
        return {
            index: Orbit(
                self.model,
                sparse.scale(node.row, self.arrivals[node.anchor]),
                node.block,
                node.suffix,
            )
            for index, node in enumerate(self.nodes)
            if node.block
        }

    @cached
    def states(self) -> States:
        """The single states and the runs, with their stationary weights."""
        points = [
            Point(self.arrivals[i], node.row) for i, node in enumerate(self.nodes) if not node.block
        ]
        return States(points, list(self.orbits.values()))

    def split(self) -> Presentation | None:
        """The same beliefs, with every run divided by the period of its block. None if none has one."""
        if all(graphs.period(orbit.step) == 1 for orbit in self.orbits.values()):
            return None
        explorer = Explorer(self.model, self.futures, Effort(self.model.field, _SEARCH), split=True)
        nodes = explorer.explore(self.nodes[0].history, self.nodes[0].row)
        return replace(self, nodes=_recurrent(nodes) if self.is_stationary else nodes)

    def delay(self, node: Node) -> int:
        """The steps from a node's anchor to its first member."""
        return len(node.history) - len(self.nodes[node.anchor].history) + len(node.suffix)

    def emissions(self, belief: Vector) -> dict[int, Scalar]:
        """The probability of each possible next symbol."""
        return {
            x: p
            for x, column in enumerate(self.model.emitting)
            if (p := sparse.dot(belief, column, 0))
        }


def present(
    model: Model, observables: Matrix | None = None, if_long: Callable[[], None] | None = None
) -> Presentation:
    """A unifilar presentation of an irreducible model. Raises NoExactForm if none is found.

    `observables` is a basis of the futures, where that is already known. `if_long` is as for `Effort`.
    """
    one = model.field.one
    if model.is_machine:
        nodes = [Node(i, (), {i: one}, {}) for i in range(model.size)]
        for source, target, symbol, _ in model.edges():
            nodes[source].moves[symbol] = Move(target)
        return Presentation(
            model,
            Futures(sparse.identity(model.size, one), model.size),
            nodes,
            False,
            is_given=True,
        )
    futures = Futures(observables or model.observables, model.size)
    synchronised = synchronised_belief(model, futures.observables)
    starts = (
        [synchronised]
        if synchronised
        else [((), {i: one}) for i in range(model.size)][:_MOST_STARTS]
    )
    effort = Effort(model.field, _SEARCH, if_long=if_long)
    found = "a word synchronises it" if synchronised else "no word was found to synchronise it"
    opening = (
        f"cannot write this model's ε-machine as finitely many states and families: {found}, and"
    )
    for start in starts:
        try:
            nodes = _explored(Explorer(model, futures, effort), *start, opening)
        except NoExactForm as error:
            if isinstance(error, TooLarge) or start is starts[-1]:
                raise
        else:
            break
    return Presentation(model, futures, _recurrent(nodes), bool(synchronised))


def _explored(explorer: Explorer, history: Word, belief: Vector, opening: str) -> list[Node]:
    """The explorer's nodes. A refusal gets `opening` in front of its message."""
    try:
        if explorer.model.original is not None and explorer.model.field.names:
            return _explored_by_ratios(explorer, history, belief)
        return explorer.explore(history, belief)
    except NoExactForm as error:
        stopped = "its beliefs have not closed so far; " * isinstance(error, TooLarge)
        raise type(error)(f"{opening} {stopped}{error}") from None


def _explored_by_ratios(explorer: Explorer, history: Word, belief: Vector) -> list[Node]:
    """The nodes of a reversal, whose entries hold stationary weights of up to thousands of terms.

    Beliefs divided by those weights move by the transposes of the original's matrices, which are short.
    """
    model, weights = explorer.model, explorer.model.stationary

    def weighted(row: Vector) -> Vector:
        return {i: x * weights[i] for i, x in row.items()}

    matrices = tuple(model.reversed.transposes)
    short = replace(model, matrices=matrices, original=None, known_stationary=None)
    futures = Futures(list(map(weighted, explorer.futures.observables)), model.size)
    ratios = {i: x / weights[i] for i, x in belief.items()}
    ratios = sparse.scale(ratios, 1 / shared_factor(model.field, ratios))
    nodes = Explorer(short, futures, explorer.effort).explore(history, ratios)
    rows = [weighted(node.row) for node in nodes]
    scales = {anchor: 1 / model.mass(rows[anchor]) for anchor in {node.anchor for node in nodes}}
    pairs = zip(nodes, rows, strict=True)
    return [replace(node, row=sparse.scale(row, scales[node.anchor])) for node, row in pairs]


def present_mixed(
    model: Model, observables: Matrix | None = None, start: Vector | None = None
) -> Presentation:
    """The beliefs of an observer who starts from `start`, by default the stationary distribution."""
    futures = Futures(observables or model.observables, model.size)
    explorer = Explorer(model, futures, Effort(model.field, _SEARCH))
    opening = "cannot list the mixed states as finitely many states and families:"
    nodes = _explored(explorer, (), start or model.stationary, opening)
    return Presentation(model, futures, nodes, True, is_stationary=False)


def _recurrent(nodes: list[Node]) -> list[Node]:
    """The nodes of one closed class, renumbered. That drops a start which is not a causal state."""
    members = graphs.closed_classes(
        [[move.target for move in node.moves.values()] for node in nodes]
    )[0]
    place = sparse.positions(members)
    return [
        replace(
            nodes[old],
            anchor=place[nodes[old].anchor],
            moves={x: Move(place[move.target], move.step) for x, move in nodes[old].moves.items()},
        )
        for old in members
    ]
