"""Named processes and channels. Each is an ordinary model or transducer, and its parameters default to symbols.

The first line of a docstring defines the process, and the line that starts with "Source" names a
paper that treats it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import pairwise, product
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, TypeVar

import sympy

from exactcm import budget
from exactcm.algebra.arrays import is_array
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.functions import replaced
from exactcm.algebra.reading import Reading, read, read_together
from exactcm.api.base import whole_number
from exactcm.api.processes.model import HMM
from exactcm.api.processes.transducer import Transducer
from exactcm.api.values.quantity import amount_of
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.models.entries import advising
from exactcm.models.labels import Labels, listed
from exactcm.models.matrices import by_place, items, letters_or_items
from exactcm.models.near_products import rounded_floats

if TYPE_CHECKING:
    from exactcm.api.processes.generalised import GeneralisedHMM

_Builder = TypeVar("_Builder", bound=Callable[..., HMM])
_Entry = TypeVar("_Entry", HMM, Transducer, "GeneralisedHMM")

_REPORT = "Marzen, \"Computational mechanics of 'syncable' nonunifilar Hidden Markov Models\""
_REGULARITIES = 'Crutchfield and Feldman, "Regularities Unseen, Randomness Observed: Levels of Entropy Convergence"'
_ARROW = 'Crutchfield, Ellison and Mahoney, "Time\'s Barbed Arrow: Irreversibility, Crypticity, and Stored Information"'
_CRYPTIC = 'Mahoney, Ellison and Crutchfield, "Information Accessibility and Cryptic Processes"'
_ROADS = 'James, Mahoney, Ellison and Crutchfield, "Many Roads to Synchrony: Natural Time Scales and Their Algorithms"'
_ANATOMY = (
    'James, Ellison and Crutchfield, "Anatomy of a Bit: Information in a Time Series Observation"'
)
_EXACT = 'Travers and Crutchfield, "Exact Synchronization for Finite-State Sources"'
_RENEWAL = 'Marzen and Crutchfield, "Informational and Causal Architecture of Discrete-Time Renewal Processes"'
_SPINS = 'Feldman and Crutchfield, "Discovering Noncritical Organization"'
_CHAOS = 'James, Burke and Crutchfield, "Chaos Forgets and Remembers"'
_NOISE = 'Zuk, Kanter and Domany, "The Entropy of a Binary Hidden Markov Process"'
_FEATURES = 'Marzen and Crutchfield, "Nearly Maximally Predictive Features and Their Dimensions"'

_LONGEST_ORBIT = 60

_PROCESSES: dict[str, Callable[..., HMM]] = {}


def _source(paper: str, place: str = "") -> Callable[[_Builder], _Builder]:
    def register(function: _Builder) -> _Builder:
        source = f"{paper}, {place}" if place else paper
        function.__doc__ = f"{(function.__doc__ or '').rstrip()}\n\n    Source: {source}.\n"
        _PROCESSES[function.__name__] = function
        return function

    return register


def names() -> tuple[str, ...]:
    """The names of the processes in the catalog."""
    return tuple(_PROCESSES)


def get(name: str) -> Callable[..., HMM]:
    """The function that builds the process of that name."""
    if name not in _PROCESSES:
        raise InvalidInput(
            f"the catalog has no hidden Markov model {listed([name])}; it has {', '.join(_PROCESSES)}"
        )
    return _PROCESSES[name]


def _edges(table: str, **values: Any) -> HMM:
    """From "source target symbol probability", separated by commas."""
    fields = (edge.split() for edge in table.split(","))
    return _given(HMM.from_edges([(a, b, int(x), p) for a, b, x, p in fields]), **values)


def _given(model: _Entry, **values: Any) -> _Entry:
    """The model at these values. A parameter whose value is its own name stays as it is."""
    changed = {name: x for name, x in values.items() if not (isinstance(x, str) and x == name)}
    return model.subs(changed) if changed else model


def _expression(value: Any) -> sympy.Expr:
    number = amount_of(value)
    return to_sympy(number.field, number.constant)


@_source(_REPORT, "Sections 2 and 3")
def sns(p: Any = "p", q: Any = "q") -> HMM:
    """The simple nonunifilar source: two hidden stages, left with probabilities p and q, between 0s."""
    return _edges("A A 1 1-p, A B 1 p, B B 1 1-q, B A 0 q", p=p, q=q)


@_source(_REPORT, "Section 3.1")
def continuous_sns(k_AB: Any = "k_AB", k_BA: Any = "k_BA", dt: Any = "dt") -> HMM:
    """The simple nonunifilar source with rates: a 0 marks each move from B to A."""
    return _given(sns("k_AB*dt", "k_BA*dt"), k_AB=k_AB, k_BA=k_BA, dt=dt)


@_source(_REPORT, "Section 4")
def binary_syncable(a: Any = "a", b: Any = "b", c: Any = "c", d: Any = "d") -> HMM:
    """A emits 0, and B and C emit 1. A enters B with a; B leaves for A with b or C with c; C for A with d."""
    table = "A A 0 1-a, A B 1 a, B A 0 b, B C 1 c, B B 1 1-b-c, C A 0 d, C C 1 1-d"
    return _edges(table, a=a, b=b, c=c, d=d)


@_source(_REPORT, "Section 4.2, equation 97")
def identical_states(N: Any = "N", k_A: Any = "k_A", k_B: Any = "k_B", dt: Any = "dt") -> HMM:
    """A emits 0, and N identical, fully connected states emit 1. They are lumped, so N may be a symbol."""
    edges = [("A", "B", 1, "k_A*dt/N"), ("B", "A", 0, "k_B*dt"), ("B", "B", 1, "k_B*dt")]
    model = HMM.from_groups({"B": "N"}, edges, stay={"A": 0, "B": 1})
    return _given(model, N=N, k_A=k_A, k_B=k_B, dt=dt)


@_source(_REPORT, "Section 4.2, equations 107 to 110")
def biased_states(
    N: int = 2, k_A: Any = "k_A", k_B: Any = "k_B", dt: Any = "dt", method: str = "euler"
) -> HMM:
    """As `identical_states`, but the rates out of hidden state i are proportional to i."""
    size = whole_number(N, "N", 1)
    budget.require("hidden_states", size, "this model")
    a, b, hidden = _expression(k_A), _expression(k_B) * sympy.harmonic(size), range(1, size + 1)
    rates = [a / size, *(b * i / size for i in hidden)]
    Q = [[rate * (-size if i == j else 1) for j in range(size + 1)] for i, rate in enumerate(rates)]
    return HMM.from_rates(Q, [0] + [1] * size, dt, method, states=["A", *(f"B{i}" for i in hidden)])


@_source(_REPORT, "Section 5")
def ternary_syncable(p: Any = "p", q: Any = "q", r: Any = "r") -> HMM:
    """U and V emit 0 and are hidden; Y emits 1 and enters U; Z emits 2 and enters U with r, or else V."""
    table = "Y U 0 1, Z U 0 r, Z V 0 1-r, U U 0 1-p, U V 0 p/2, U Y 1 p/2, V V 0 1-q, V Z 2 q"
    return _edges(table, p=p, q=q, r=r)


@_source(_REPORT, "Section 6")
def two_groups(a: Any = "a", b: Any = "b") -> HMM:
    """Two fully connected hidden states emit 0 and two emit 1, so that no word synchronises."""
    chain = [
        ["1-a", "a/4", "a/2", "a/4"],
        ["b/4", "1-b", "b/4", "b/2"],
        ["b/4", "b/2", "1-b", "b/4"],
        ["a/6", "a/2", "a/3", "1-a"],
    ]
    return _given(HMM.from_partition(chain, [0, 0, 1, 1], states="ABCD"), a=a, b=b)


@_source(_REGULARITIES)
def fair_coin() -> HMM:
    """Independent, equally likely 0s and 1s."""
    return biased_coin("1/2")


@_source(_REGULARITIES)
def biased_coin(p: Any = "p") -> HMM:
    """Independent symbols, each a 1 with probability p."""
    return _edges("A A 0 1-p, A A 1 p", p=p)


@_source(_REGULARITIES)
def periodic(word: Any = "01") -> HMM:
    """One word, repeated for ever."""
    is_spaced = isinstance(word, str) and " " in word
    symbols = word.split() if is_spaced else letters_or_items(word, "the word")
    return HMM.from_edges([(i, (i + 1) % len(symbols), x, 1) for i, x in enumerate(symbols)])


@_source(_REGULARITIES)
def markov_chain(order: int = 1, probabilities: Any = None, alphabet: Any = (0, 1)) -> HMM:
    """Each symbol depends on the last `order`. `probabilities` maps each history to its distribution.

    A history is a string such as "01". A distribution lists every symbol or, for two symbols, is the
    probability of the second. By default that is the parameter p_01, and p_01_x for more symbols.
    """
    order = whole_number(order, "the order")
    symbols = letters_or_items(alphabet, "the alphabet")
    budget.require("states", len(symbols) ** min(order, 64), "a Markov chain of this order")
    separator = "" if all(len(str(x)) == 1 for x in symbols) else " "
    if not isinstance(probabilities, Mapping | None):
        raise InvalidModel("probabilities must map each history to its distribution")
    given = {str(key): value for key, value in (probabilities or {}).items()}
    edges = []
    for history in budget.timed(product(map(str, symbols), repeat=order), "listing the histories"):
        name = separator.join(history)
        stem = "_".join(["p", *name.split()])
        if probabilities is not None and name not in given:
            raise InvalidModel(f"probabilities has no distribution for the history {name!r}")
        free = [sympy.Symbol(stem if len(symbols) == 2 else f"{stem}_{x}") for x in symbols[1:]]
        row = given[name] if given else [1 - sum(free), *free]
        if not (isinstance(row, list | tuple) or is_array(row)):
            is_computed = (number := read(row).number) and number.is_computed
            row = [1 - (row if is_computed else _expression(row)), row]
        if len(row) != len(symbols):
            raise InvalidModel(
                f"the distribution after {name!r} has {len(row)} entries, not {len(symbols)}"
            )
        chances = by_place(row, Labels(symbols), f"the probabilities after {name!r}")
        for k, x in enumerate(symbols):
            target = separator.join((*history, str(x))[1:])
            edges.append((name or "A", target or "A", x, chances[k]))
    with advising("; divide each by their sum"):
        return HMM.from_edges(edges)


@_source(_REGULARITIES)
def golden_mean(p: Any = "p") -> HMM:
    """No two 0s in a row. After a 1, the next symbol is a 1 with probability p."""
    return _edges("A A 1 p, A B 0 1-p, B A 1 1", p=p)


@_source(_ROADS)
def rk_golden_mean(R: int = 3, k: int = 2, p: Any = "p") -> HMM:
    """With probability 1 - p, R 0s and then k 1s; otherwise a 1. Its Markov order is R, and its cryptic order k."""
    zeros, ones = whole_number(R, "R", 1), whole_number(k, "k", 1)
    if ones > zeros:
        raise InvalidModel(f"k must be at most R, but {ones} > {zeros}")
    budget.require("states", size := zeros + ones, "this model")
    loop = [(i, (i + 1) % size, int(i >= zeros), 1 if i else "1-p") for i in range(size)]
    return _given(HMM.from_edges([(0, 0, 1, "p"), *loop]), p=p)


@_source(_REGULARITIES)
def even(p: Any = "p") -> HMM:
    """Runs of 1s have even length. Between pairs, a 0 comes with probability p."""
    return _edges("A A 0 p, A B 1 1-p, B A 1 1", p=p)


@_source(_REGULARITIES, "as the counterpart of the even process")
def odd(p: Any = "p", q: Any = "q") -> HMM:
    """Runs of 1s have odd length. A 0 follows a 0 with probability p, and an odd run with q."""
    return _edges("A A 0 p, A B 1 1-p, B A 0 q, B C 1 1-q, C B 1 1", p=p, q=q)


@_source(_ARROW)
def rip(p: Any = "p", q: Any = "q") -> HMM:
    """Random insertion: a random bit, then a second one only if the first was 0, then a 1."""
    return _edges("A B 0 p, A C 1 1-p, B C 0 q, B C 1 1-q, C A 1 1", p=p, q=q)


@_source(_REGULARITIES)
def rrxor(p: Any = "p", q: Any = "q") -> HMM:
    """Two random bits, which are 0 with probabilities p and q, and then their exclusive or."""
    table = "A B 0 p, A C 1 1-p, B D 0 q, B E 1 1-q, C E 0 q, C D 1 1-q, D A 0 1, E A 1 1"
    return _edges(table, p=p, q=q)


@_source(_CRYPTIC)
def nemo(p: Any = "p", q: Any = "q") -> HMM:
    """With probability p a 1; otherwise 00 and a bit that is 1 with probability q. Its cryptic order is infinite."""
    return _edges("A A 1 p, A B 0 1-p, B C 0 1, C A 0 1-q, C A 1 q", p=p, q=q)


@_source(_CRYPTIC)
def butterfly(p: Any = "p", q: Any = "q") -> HMM:
    """Two wings of two states, on eight symbols. A wing is chosen with p, and a state is left with q."""
    wings = "B C 0 q, B B 4 1-q, C A 1 q, C C 6 1-q, D E 0 q, D D 5 1-q, E A 1 q, E E 7 1-q"
    return _edges(f"A B 2 p, A D 3 1-p, {wings}", p=p, q=q)


@_source(_ANATOMY)
def noisy_random_phase_slip(p: Any = "p", q: Any = "q") -> HMM:
    """The word 101x0, with x a 0 with probability q. Between words, a 0 slips in with probability p."""
    return _edges("A A 0 p, A B 1 1-p, B C 0 1, C D 1 1, D E 0 q, D E 1 1-q, E A 0 1", p=p, q=q)


@_source(_EXACT)
def alternating_biased_coins(p: Any = "p", q: Any = "q") -> HMM:
    """Two coins, which give 1 with probabilities p and q, tossed in turn. No word synchronises it."""
    return _edges("A B 1 p, A B 0 1-p, B A 1 q, B A 0 1-q", p=p, q=q)


@_source(_RENEWAL)
def renewal(counts: Any = ("a", "b", "1 - a - b")) -> HMM:
    """1s separated by independent numbers of 0s. `counts[k]` is the probability of exactly k."""
    if hasattr(counts, "items"):
        lengths = {whole_number(k, "a count"): p for k, p in counts.items()}
    else:
        lengths = dict(enumerate(items(counts, "the counts")))
    budget.require("states", longest := max(lengths, default=0), "this model")
    # One state emits a whole distribution, which checks it as any row is checked.
    with advising("; divide each by their sum"):
        checked = HMM.from_edges([("the counts", "the counts", k, p) for k, p in lengths.items()])
    weights, left, edges = {k: p for _, _, k, p in checked.edges()}, sympy.S.One, []
    last = max(weights)
    for k in budget.timed(range(min(longest, last) + 1), "listing the hazards"):
        hazard = sympy.factor(weights[k] / left) if k in weights else sympy.S.Zero
        edges += [(k, 0, 1, hazard), *([(k, k + 1, 0, 1 - hazard)] if k < last else [])]
        left -= weights.get(k, 0)
    return HMM.from_edges(edges)


@_source(_RENEWAL, "with two kinds of interval")
def alternating_renewal(a: Any = "a", b: Any = "b", c: Any = "c", d: Any = "d") -> HMM:
    """Runs of 0s and of 1s in turn, each through two hidden stages, left with a and b, and c and d."""
    zeros, ones = "A A 0 1-a, A B 0 a, B B 0 1-b, B C 1 b", "C C 1 1-c, C D 1 c, D D 1 1-d, D A 0 d"
    return _edges(f"{zeros}, {ones}", a=a, b=b, c=c, d=d)


@_source(_FEATURES)
def mess3(x: Any = "x", a: Any = "a") -> HMM:
    """Three states, left for each other with probability x. Each emits its own symbol with probability a."""
    chain = [["1-2*x" if i == j else "x" for j in range(3)] for i in range(3)]
    emissions = [["a" if i == j else "(1-a)/2" for j in range(3)] for i in range(3)]
    return _given(HMM.from_emissions(chain, emissions, states="ABC"), x=x, a=a)


@_source(_NOISE)
def noisy_chain(p: Any = "p", e: Any = "e") -> HMM:
    """A bit that flips with probability p at each step, seen through a channel that flips it with e."""
    chain, channel = ([[f"1-{x}", x], [x, f"1-{x}"]] for x in "pe")
    return _given(HMM.from_emissions(chain, channel), p=p, e=e)


@_source(_SPINS)
def ising(J: Any = "J", B: Any = "B", T: Any = "T", J2: Any = 0) -> HMM:
    """Spins -1 and 1 at temperature T, in a field B, with coupling J to neighbours and J2 to next-nearest ones."""
    given = {name: read(x) for name, x in {"J": J, "B": B, "T": T, "J2": J2}.items()}
    reach = 1 if given["J2"].formula == [("number", 0)] else 2
    if rounded_floats(list(given.values())):
        return (
            ising(J2="J2").subs(J=J, B=B, T=T, J2=J2) if reach > 1 else ising().subs(J=J, B=B, T=T)
        )
    symbols = tuple(symbol for reading in given.values() for symbol in reading.symbols)
    edges = []
    for *before, spin in product((1, -1), repeat=reach + 1):
        signs = zip(("B", "J", "J2"), (1, *reversed(before)), strict=False)
        weight = read("*".join(f"exp({'-' * (spin != sign)}{name}/T)" for name, sign in signs))
        formula = replaced(weight.formula, {name: x.formula for name, x in given.items()})
        ends = ("".join("ud"[s < 0] for s in x) for x in (before, [*before[1:], spin]))
        edges.append((*ends, spin, Reading(formula, symbols)))
    return HMM.from_weights(edges)


@_source(_CHAOS)
def tent_map(a: Any = "largest_root(-2, -2, 0, 1)") -> HMM:
    """The side of 1/2 that x is on, under x -> a min(x, 1 - x). By default a^3 = 2a + 2.

    The states are the intervals between the points of the orbit of 1/2, which must be finite.
    """
    field, [slope] = read_together([a])
    if field.names or not 1 < slope <= 2:
        raise InvalidModel("the slope of the tent map must be a number above 1, and at most 2")
    orbit = [half := field.one / 2]
    while (following := slope * min(orbit[-1], 1 - orbit[-1])) not in orbit:
        orbit.append(following)
        if len(orbit) > _LONGEST_ORBIT:
            raise InvalidModel(
                f"at this slope the orbit of 1/2 does not repeat within {_LONGEST_ORBIT} steps, so it "
                "gives no Markov partition; give an exact algebraic number, such as (1 + sqrt(5))/2"
            )
    cells = list(pairwise(sorted(orbit)))
    labels = list(ascii_uppercase) if len(cells) <= len(ascii_uppercase) else range(len(cells))
    edges = []
    for source, (low, high) in zip(labels, cells, strict=False):
        first, last = sorted(slope * min(x, 1 - x) for x in (low, high))
        edges += [
            (source, target, int(low >= half), to_sympy(field, (right - left) / (last - first)))
            for target, (left, right) in zip(labels, cells, strict=False)
            if first <= left and right <= last
        ]
    return HMM.from_edges(edges)


def bloch_walk(alpha: Any = "alpha", beta: Any = "beta") -> GeneralisedHMM:
    """A qubit that is measured weakly along z or x, at random. It is a generalised model.

    Its coordinates are 1, x and z of the Bloch vector, and its matrices those of `tom_quantum` in simplexity.
    """
    scale = "(4*(alpha^2 + beta^2))"
    kept, push = f"(alpha^2 - beta^2)/{scale}", f"2*alpha*beta/{scale}"
    along_z = [[["1/4", 0, c], [0, kept, 0], [c, 0, "1/4"]] for c in (push, f"-{push}")]
    along_x = [[["1/4", c, 0], [c, "1/4", 0], [0, 0, kept]] for c in (push, f"-{push}")]
    return _given(HMM.generalised(along_z + along_x, [1, 0, 0], [1, 0, 0]), alpha=alpha, beta=beta)


def _memoryless(answers: list[tuple[int, Any, str]], e: Any) -> Transducer:
    return _given(Transducer.from_edges([("A", "A", *answer) for answer in answers]), e=e)


def binary_symmetric_channel(e: Any = "e") -> Transducer:
    """Each bit is flipped with probability e."""
    return _memoryless([(0, 0, "1 - e"), (0, 1, "e"), (1, 0, "e"), (1, 1, "1 - e")], e)


def erasure_channel(e: Any = "e") -> Transducer:
    """Each bit is replaced by "?" with probability e."""
    return _memoryless([(0, 0, "1 - e"), (0, "?", "e"), (1, 1, "1 - e"), (1, "?", "e")], e)


def z_channel(e: Any = "e") -> Transducer:
    """A 1 becomes a 0 with probability e, and a 0 is never changed."""
    return _memoryless([(0, 0, "1"), (1, 0, "e"), (1, 1, "1 - e")], e)


def delay_channel(k: int = 1) -> Transducer:
    """Each bit comes out k steps after it went in. With k = 0 it is the identity."""
    k = whole_number(k, "the delay k")
    budget.require("states", 3 * 2 ** min(k, 64), "the states and rows of the delay")
    words = map("".join, product("01", repeat=k + 1))
    return Transducer.from_edges(
        [(w[:-1] or "A", w[1:] or "A", int(w[-1]), int(w[0]), 1) for w in words]
    )


def odd_random_channel(p: Any = "p") -> Transducer:
    """After an odd number of 1s in a row the output is a 1 with probability p. Otherwise it is the input."""
    edges: list[tuple[Any, ...]] = [("A", "A", 0, 0, 1), ("A", "B", 1, 1, 1)]
    edges += [("B", "A", x, y, chance) for x in (0, 1) for y, chance in enumerate(("1 - p", "p"))]
    return _given(Transducer.from_edges(edges), p=p)
