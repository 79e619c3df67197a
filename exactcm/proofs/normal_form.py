"""Linear identities that hold for every stationary process.

Stationarity gives P(w) = sum_x P(x w) = sum_x P(w x). These remove one chosen symbol from both ends
of every word. The probabilities of the words that remain are linearly independent, so an identity
between words holds exactly when nothing remains.
"""

from __future__ import annotations

import random
from typing import NamedTuple

from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.errors import Undecided
from exactcm.machines.sequence_terms import Expression, Leaf, Monomial, Words, fold
from exactcm.models.labels import Labels
from exactcm.models.model import Model, assemble
from exactcm.models.words import Pattern
from exactcm.proofs.checker.certificate import Json
from exactcm.proofs.writing import Writer

Linear = dict[Pattern, Scalar]

_EMPTY = Pattern((), (), ())
#: With a whole block on each side, removing symbols from the ends stops short of the repeated part.
_PADDING = 2
_MODELS_OF_A_SIZE = 4


class _NotLinear(Exception):
    pass


class Reduction(NamedTuple):
    """form = remainder + the sum over steps of coefficient * (P(w) - sum_x P(x w, or w x))."""

    steps: list[tuple[Scalar, str, Pattern]]
    remainder: Linear


def _canonical(pattern: Pattern) -> Pattern:
    """The block as far to the left as it will go, so that equal families of words are equal."""
    prefix, block, suffix = pattern
    if not block:
        return Pattern(prefix + suffix, (), ())
    while prefix and prefix[-1] == block[-1]:
        prefix, block, suffix = prefix[:-1], block[-1:] + block[:-1], block[-1:] + suffix
    return Pattern(prefix, block, suffix)


def _total(pairs: list[tuple[Pattern, Scalar]]) -> Linear:
    return sparse.add({_canonical(pattern): value} for pattern, value in pairs)


def linear_form(expression: Expression, field: Field) -> Linear | None:
    """The expression as constant multiples of probabilities, if it is that."""

    def leaf(item: Leaf) -> Linear:
        if isinstance(item, Words):
            return {_canonical(item.forward_pattern): field.one}
        if isinstance(item, Monomial) and item.ratio == 1 and not item.degree:
            return _total([(_EMPTY, item.field.embed(item.coefficient, field))])
        raise _NotLinear

    def combine(operator: str, a: Linear, b: Linear) -> Linear:
        if operator in "+-":
            return _total([*a.items(), *((w, c if operator == "+" else -c) for w, c in b.items())])
        a, b = (b, a) if set(a) <= {_EMPTY} else (a, b)
        if operator == "/" or not set(b) <= {_EMPTY}:
            raise _NotLinear
        return _total([(w, c * b.get(_EMPTY, field.zero)) for w, c in a.items()])

    try:
        return fold(expression, leaf, combine)
    except _NotLinear:
        return None


def _strip(pattern: Pattern) -> tuple[str, Pattern, int] | None:
    """An end at which every word of the pattern has the chosen symbol, and the pattern without it."""
    chosen = 1 if set(pattern.block) == {0} else 0
    for side, (prefix, block, suffix) in (
        ("left", pattern),
        ("right", _canonical(pattern.reversed())),
    ):
        while block and not prefix and suffix and suffix[0] == block[0] == chosen:
            prefix, block, suffix = block[:1], block[1:] + block[:1], suffix[1:]
        if prefix and prefix[0] == chosen:
            rest = Pattern(prefix[1:], block, suffix)
            return side, rest if side == "left" else rest.reversed(), chosen
    return None


def lengthened(pattern: Pattern, side: str, symbol: int) -> Pattern:
    """With one more symbol, on the "left" or the "right"."""
    u, x, v = pattern
    return Pattern((symbol, *u), x, v) if side == "left" else Pattern(u, x, (*v, symbol))


def reduced(form: Linear, symbols: int) -> Reduction:
    clock = budget.Clock("finding a normal form")
    pending, steps = dict(form), []
    remainder: Linear = {}
    while pending:
        clock.check()
        pattern = max(pending, key=lambda w: (len(w.prefix) + len(w.suffix), _strip(w) is not None))
        coefficient, found = pending.pop(pattern), _strip(pattern)
        if found is None:
            remainder = _total([*remainder.items(), (pattern, coefficient)])
            continue
        side, rest, chosen = found
        steps.append((-coefficient, side, rest))
        others = [lengthened(rest, side, x) for x in range(symbols) if x != chosen]
        pending = _total(
            [*pending.items(), (rest, coefficient), *((w, -coefficient) for w in others)]
        )
    return Reduction(steps, remainder)


def _at(form: Linear, n: int) -> Linear:
    return _total([(Pattern(w.word(n), (), ()), c) for w, c in form.items()])


def _written(writer: Writer, reduction: Reduction) -> Json:
    return {
        "steps": [[writer.number(c), side, writer.pattern(w)] for c, side, w in reduction.steps],
        "remainder": [
            [writer.number(c), writer.pattern(w)] for w, c in reduction.remainder.items()
        ],
    }


def argument(form: Linear, symbols: int, writer: Writer) -> Json | None:
    """A derivation that the form is zero for every n and every stationary process, if there is one."""
    for padding in (0, _PADDING):
        padded = _total(
            [(w._replace(suffix=w.block * padding + w.suffix), c) for w, c in form.items()]
        )
        reductions = [
            reduced(part, symbols) for part in (*(_at(form, n) for n in range(padding)), padded)
        ]
        if not any(reduction.remainder for reduction in reductions):
            return {
                "method": "normal form",
                "reductions": [_written(writer, r) for r in reductions],
            }
    return None


def refutation(form: Linear, alphabet: Labels, writer: Writer) -> Json:
    """The remainder, the least n at which it is not zero, and a rational model that shows it."""
    longest = max(len(w.word(1)) for w in form)
    failures = (
        n
        for n in range(2 * (longest + len(form)) + 4)
        if reduced(_at(form, n), len(alphabet)).remainder
    )
    n = next(failures, None)
    clock, generator = budget.Clock("searching for a counterexample"), random.Random(0)
    for size in range(1, 2 + max(len(w.word(n)) for w in form)) if n is not None else ():
        for _ in range(_MODELS_OF_A_SIZE):
            clock.check()
            model = _random_model(size, alphabet, generator)
            if value := sum(c * model.probability(w.prefix) for w, c in _at(form, n or 0).items()):
                return {
                    "method": "example",
                    **_written(writer, reduced(form, len(alphabet))),
                    "model": writer.model_number(model),
                    "stationary": writer.stationary(),
                    "n": n,
                    "difference": writer.number(value),
                }
    raise Undecided(
        "the normal form leaves a remainder, but no model was found in which it is not zero"
    )


def _random_model(size: int, alphabet: Labels, generator: random.Random) -> Model:
    """Each symbol has `size` hidden states, and entering a state emits its symbol."""
    count = size * len(alphabet)
    rows = []
    for _ in range(count):
        weights = [generator.randint(1, 3) for _ in range(count)]
        rows.append({(j, j // size): mpq(weight, sum(weights)) for j, weight in enumerate(weights)})
    return assemble(QQ, Labels(f"S{i}" for i in range(count)), alphabet, rows)
