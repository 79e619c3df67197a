"""From counted words to a model with exact frequencies, with the tests that speak against it.

`splitting` finds the states. This module names them, and words the problems and the cautions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactcm.algebra import sparse
from exactcm.algebra.parsing import quoted
from exactcm.errors import InvalidInput, Undecided
from exactcm.inference import long_range, splitting
from exactcm.inference.candidates import Candidate, Misfit
from exactcm.inference.counting import Ints, Tally
from exactcm.inference.symbols import require_discrete
from exactcm.inference.topologies import numeric_model, state_names
from exactcm.inference.tree import Tree
from exactcm.models.labels import listed
from exactcm.models.model import Model
from exactcm.models.words import Word, word_text
from exactcm.quantities.floats.rounding import Floats

_FEWEST_SYMBOLS = 20
_FEWEST_PER_SYMBOL = 3
#: States whose evidence is less than this multiple of what the test needs are barely resolved.
_CLEAR_MARGIN = 4


class Estimate(NamedTuple):
    """A reconstructed model, the counts behind it, and the outcome of its tests."""

    model: Model
    moves: Ints
    counts: Floats
    #: For each state, a shortest history that leads to it from anywhere.
    histories: tuple[Word, ...]
    #: The longest history that the data allowed a test of.
    tested: int
    p_value: float
    problems: list[str]
    cautions: list[str]
    #: If the states are in doubt, the bits of prediction that they may have merged away.
    forgotten: float | None


def _require_enough(tally: Tally) -> None:
    if not tally.total:
        raise InvalidInput("the data are empty")
    require_discrete(tally.alphabet, tally.total)
    needed = max(_FEWEST_SYMBOLS, _FEWEST_PER_SYMBOL * len(tally.alphabet))
    if tally.total < needed:
        whole = any(isinstance(x, str) and len(x) >= 8 for x in tally.alphabet)
        hint = "; if each string is a sequence, pass [list(s) for s in strings]" * whole
        raise InvalidInput(
            f"the data are too short: their length is {tally.total:,}, and the alphabet "
            f"{listed(tally.alphabet, 4)} needs at least {needed:,}{hint}"
        )
    if tally.keys[-1] < 1 << 2 * tally.bits:
        raise InvalidInput("the sequences are too short: each has one symbol, so none has a past")


def _misfit_text(tree: Tree, misfit: Misfit) -> str:
    *history, symbol = tree.word(misfit.node)
    place = f"after {quoted(word_text(tuple(history), tree.alphabet))}" if history else "overall"
    return (
        f"{place}, the symbol {quoted(tree.alphabet[symbol])} came "
        f"{tree.count[misfit.node]:,} times in {int(tree.followed[tree.parent[misfit.node]]):,}, "
        f"but the model gives it probability {misfit.predicted:.3g}"
    )


def growth(tally: Tally, histories: range, significance: float) -> dict[int, int]:
    """The number of states found with each longest history."""
    return {h: splitting.search(Tree(tally, h), significance)[0].size for h in histories}


def _growing(tally: Tally, tree: Tree, best: Candidate, reach: int, level: float) -> list[str]:
    """A problem, if each of the last two symbols of history has added states."""
    if tree.history < 2 or best.size == 1 or reach < tree.history - 1:
        return []
    sizes = growth(tally, range(tree.history - 2, tree.history), level) | {tree.history: best.size}
    first, second, third = sizes.values()
    if not first < second < third:
        return []
    return [
        f"the number of states keeps growing with the history length: {first}, {second} and "
        f"{third} at lengths {tree.history - 2} to {tree.history}"
    ]


def estimate(tally: Tally, history: int, significance: float) -> Estimate:
    """Reconstruct from histories of at most that length. The tally must be closed."""
    _require_enough(tally)
    tree = Tree(tally, history)
    best, overflowed = splitting.search(tree, significance)
    entrances = splitting.entrances(tree, best)
    states, firsts = np.unique(best.state[entrances], return_index=True)
    if len(states) < best.size:
        raise Undecided("the data are too thin: some state is never found by a history")
    order = np.argsort(firsts)
    histories = tuple(tree.word(node) for node in entrances[firsts[order]])
    number = sparse.positions(order.tolist())
    moves = np.array([[number.get(t, -1) for t in row] for row in best.moves[order].tolist()])
    counts = best.counts[order]
    names = state_names(best.size)
    model = numeric_model(names, tree.alphabet, moves.tolist(), counts.astype(int).tolist())

    reach = max(map(len, histories))
    problems = _growing(tally, tree, best, reach, significance)
    if best.misfit.p_value < significance:
        problems.append(_misfit_text(tree, best.misfit))
        problems += ["the search reached its limit on states or on work"] * overflowed
    cautions: list[str] = []
    if not problems:
        problems, cautions = long_range.findings(tally, tree, best, significance)
    margin, one, other = splitting.closest_states(tree, best, significance)
    if margin < _CLEAR_MARGIN:
        one, other = sorted((number[one], number[other]))
        cautions.append(
            f"states {names[one]} and {names[other]} are barely told apart, so more data may show "
            "more states; the process may have infinitely many"
        )
    if reach >= tree.history > 0 and not problems:
        cautions.append(f"the states need histories of {reach}, and no longer one could be tested")
    if tree.history < min(history, 4):
        cautions.append(f"the data allow no test of histories longer than {tree.history}")
    p_value = best.misfit.p_value
    in_doubt = problems or margin < _CLEAR_MARGIN
    forgotten = long_range.forgotten_information(tally, tree, best) if in_doubt else None
    return Estimate(
        model, moves, counts, histories, tree.history, p_value, problems, cautions, forgotten
    )
