"""The beliefs that follow from one start, as finitely many single beliefs and infinite runs.

Repeating a block of symbols can give a new belief each time, as 0 1^n does in
Marzen, "Computational mechanics of 'syncable' nonunifilar Hidden Markov Models", Section 2. Such a run is one
node here, which stands for all n at once. Three terms are used:

- an anchor is a belief that does not depend on any n: a single state, or the start of a run;
- a run has one node for each place in its block;
- a side node holds the beliefs after a word that has left the run, but that still depend on n.

The search closes only if every way out of a run soon leads to an anchor.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra import graphs, sparse
from exactcm.algebra.invariant import spanning_vectors
from exactcm.algebra.sparse import Direction, Vector
from exactcm.beliefs.orbits import Futures, Orbit
from exactcm.beliefs.search import Beliefs, Effort
from exactcm.caching import cached
from exactcm.errors import NoExactForm
from exactcm.models.model import Model
from exactcm.models.words import Word, word_text

#: Elimination is given up once its rank, times the machine words of an entry, passes this.
_MOST_ELIMINATED = 40
_MOST_SIDE_NODES = 48


class Move(NamedTuple):
    """To member n + `step` of a node or, if `step` is None, to its first member."""

    target: int
    step: int | None = None


@dataclass(eq=False)
class Node:
    """One belief if `block` is empty, and otherwise the beliefs after history block^n suffix, for all n."""

    anchor: int
    history: Word
    #: The belief after the history. It sums to one at an anchor.
    row: Vector
    moves: dict[int, Move]
    block: Word = ()
    suffix: Word = ()


class _Branch(NamedTuple):
    """A node of a run that is being planned. A move is a Move within the plan, or an exit."""

    lead: Word
    suffix: Word
    moves: dict[int, Move | tuple[Word, Vector]]


class _NewBlock(Exception):
    """A block with an infinite run was found, so the search starts again."""


class Explorer:
    """The nodes that follow from a belief. Raises NoExactForm if they do not close.

    With `split`, every run is divided by the period of its block, and otherwise only where it must be.
    """

    def __init__(self, model: Model, futures: Futures, effort: Effort, split: bool = False) -> None:
        self._split = split
        self.model = model
        self.futures = futures
        self.effort = effort
        self._branching = 2 + sum(map(len, model.chain)) // model.size
        self.blocks: list[Word] = []
        self.nodes: list[Node] = []
        self._finite: set[tuple[Word, Direction]] = set()

    def explore(self, history: Word, belief: Vector) -> list[Node]:
        """The nodes reached from that belief, which follows that history. Node 0 is the belief itself."""
        while True:
            self.nodes = []
            self._beliefs = Beliefs(self.model.matrices, self.futures.key)
            #: The node of each belief.
            self._anchors: list[int] = []
            self._anchor(history, belief)
            try:
                for index, node in enumerate(self.nodes):
                    if node.anchor == index:
                        self._expand(node)
            except _NewBlock:
                continue
            return self.nodes

    def _anchor(self, history: Word, row: Vector) -> Move:
        """The move to the anchor that holds this belief. The anchor is added if it is new."""
        self.effort.spend_on(row, self._branching)
        self.effort.spend(len(history) // 50)
        number = self._beliefs.number(row)
        if number == len(self._anchors):
            self._anchors.append(len(self.nodes))
            self.nodes.append(Node(len(self.nodes), history, self._beliefs.rows[number], {}))
        return Move(self._anchors[number])

    def _expand(self, node: Node) -> None:
        self._look_for_block(node)
        for block in self.blocks:
            if self._is_infinite(node.row, block) and self._start_run(node, block):
                return
        for symbol, matrix in enumerate(self.model.matrices):
            if row := sparse.times(node.row, matrix):
                node.moves[symbol] = self._anchor((*node.history, symbol), row)

    def _look_for_block(self, node: Node) -> None:
        """Raise _NewBlock if the history ends in a repeated block whose run of beliefs never closes."""
        history = node.history
        for length in range(1, min(budget.current().block, len(history) // 2) + 1):
            block = history[-length:]
            repeated = history[-2 * length : -length] == block
            known = any(block == other * (length // len(other)) for other in self.blocks)
            if repeated and not known and self._is_infinite(node.row, block):
                self.blocks += [block[k:] + block[:k] for k in range(length)]
                raise _NewBlock

    @cached
    def _shadow(self) -> tuple[Model, Futures]:
        """The model modulo the prime. Beliefs that differ there differ."""
        model, residue = self.model, self.model.field.residue
        observables = [sparse.mapped(row, residue) for row in self.futures.observables]
        return model.mapped(residue, model.field), Futures(observables, model.size)

    def _is_infinite(self, belief: Vector, block: Word) -> bool:
        """True proves that the beliefs after block^n all differ.

        By Perron and Frobenius, beliefs that ever repeat do so from n = size on, with a period that
        divides the period of the block's graph.
        """
        shadow, futures = self._shadow
        row = sparse.mapped(belief, self.model.field.residue)
        visited: set[tuple[Word, Direction]] = set()
        horizon = None
        while horizon is None or len(visited) <= horizon:
            key = (block, futures.key(row))
            if not key[1] or key in visited or key in self._finite:
                self._finite |= visited
                return False
            visited.add(key)
            if len(visited) == shadow.size:
                horizon = shadow.size + graphs.period(
                    Orbit(self.model, belief, block).restricted[1]
                )
            for symbol in block:
                self.effort.spend(1 + len(row) * self._branching // 4)
                row = sparse.times(row, shadow.matrices[symbol])
        return True

    def _start_run(self, node: Node, block: Word) -> bool:
        """Make the anchor the start of a run. False means that the run can only start later."""
        orbit = Orbit(self.model, node.row, block)
        period = graphs.period(orbit.step if self._split else orbit.restricted[1])
        for repeats in [period] if self._split else dict.fromkeys((1, period)):
            if (plan := self._plan(Orbit(self.model, node.row, block * repeats))) is not None:
                self._adopt(node, block * repeats, plan)
                return True
            later = Orbit(self.model, orbit.before_suffix(len(orbit.support)), block * repeats)
            if self._plan(later) is not None:
                return False
        raise NoExactForm(
            f"runs of {word_text(block, self.model.alphabet)!r} lead to infinitely many beliefs, "
            "and the words that leave those runs do not forget how long they were"
        )

    def _plan(self, orbit: Orbit) -> list[_Branch] | None:
        """The nodes of a run and of its sides. None if some way out does not soon forget the length of the run."""
        block, images = orbit.block, _Images(orbit, self.futures, self.effort)
        plan = [_Branch(block[:k], (), {}) for k in range(len(block))]
        for index, branch in enumerate(plan):
            if len(plan) > len(block) + _MOST_SIDE_NODES:
                return None
            for symbol in range(len(self.model.alphabet)):
                word = (*branch.lead, *branch.suffix, symbol)
                if index < len(block) and symbol == block[index]:
                    branch.moves[symbol] = Move((index + 1) % len(block), (index + 1) // len(block))
                elif images.forget(word):
                    if (first := images.first(word)) is not None:
                        branch.moves[symbol] = first
                elif images.forget_in_the_end(word) or any(
                    images.outlast(word, other) for other in self.blocks
                ):
                    return None
                else:
                    branch.moves[symbol] = Move(len(plan), 0)
                    plan.append(_Branch(branch.lead, (*branch.suffix, symbol), {}))
        return plan

    def _adopt(self, root: Node, block: Word, plan: list[_Branch]) -> None:
        """Turn a plan into nodes, and the beliefs at its exits into anchors."""
        indices = [root.anchor, *range(len(self.nodes), len(self.nodes) + len(plan) - 1)]
        root.block = block
        for lead, suffix, _ in plan[1:]:
            row, rotation = self.model.after(root.row, lead), block[len(lead) :] + lead
            self.nodes.append(Node(root.anchor, root.history + lead, row, {}, rotation, suffix))
        for index, branch in zip(indices, plan, strict=True):
            for symbol, move in branch.moves.items():
                self.nodes[index].moves[symbol] = (
                    Move(indices[move.target], move.step)
                    if isinstance(move, Move)
                    else self._anchor(root.history + move[0], move[1])
                )


class _Images:
    """What words do to the members of a run."""

    def __init__(self, orbit: Orbit, futures: Futures, effort: Effort) -> None:
        self.orbit = orbit
        self.futures = futures
        self.effort = effort
        self._rows = [orbit.row]
        self._branching = 1 + sum(map(len, orbit.step)) // len(orbit.step)

    @cached
    def _rank(self) -> int:
        """A number of members in a row that span all later ones."""
        rank, field = 0, self.orbit.model.field
        for row in spanning_vectors([self.orbit.row], [self.orbit.step]):
            rank += 1
            self.effort.spend_on(row, rank)
            # Elimination makes numbers long, and soon costs more than the members that it saves.
            if not field.names and rank * max(map(field.size, row.values())) > _MOST_ELIMINATED:
                return len(self.orbit.support)
        return rank

    def _members(self, start: int, stop: int) -> Iterator[Vector]:
        """Made on demand, since two that differ settle most questions."""
        for n in range(start, stop):
            while len(self._rows) <= n:
                self.effort.spend_on(self._rows[-1], self._branching)
                self._rows.append(sparse.times(self._rows[-1], self.orbit.step))
            yield self._rows[n]

    def _images(self, rows: Iterable[Vector], word: Word) -> Iterator[Vector]:
        for row in rows:
            self.effort.spend_on(row, 1 + len(word))
            yield self.futures.reduced(self.orbit.model.after(row, word))

    def forget(self, word: Word) -> bool:
        """Whether the word takes all members to one belief. It surely does if it takes all hidden states to one."""
        states = [{i: self.orbit.model.field.one} for i in self.orbit.support]
        return sparse.has_rank_one(self._images(states, word)) or sparse.has_rank_one(
            self._images(self._members(0, self._rank), word)
        )

    def forget_in_the_end(self, word: Word) -> bool:
        """Whether the word takes all but the first few members to one belief."""
        return sparse.has_rank_one(self._images(self._members(self._rank, 2 * self._rank), word))

    def outlast(self, word: Word, block: Word) -> bool:
        """Whether the members still differ after the word and any number of the block."""
        return not self.forget(word + block * self.orbit.model.size)

    def first(self, word: Word) -> tuple[Word, Vector] | None:
        """The shortest way through the run and the word, with the belief that it leads to."""
        model = self.orbit.model
        if self.orbit.support.keys().isdisjoint(model.before(word, model.ones)):
            return None
        row, path = self.orbit.row, word
        while not (image := model.after(row, word)):
            row, path = sparse.times(row, self.orbit.step), self.orbit.block + path
        return path, image
