"""Deciding whether two expressions in n are equal for every n.

After cross-multiplying, the difference satisfies a linear recurrence of known order. It is zero
exactly when that many first terms are.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, repeat
from typing import NamedTuple

from exactcm import budget
from exactcm.algebra import radicals
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import read
from exactcm.errors import InvalidInput, Undecided
from exactcm.machines.sequence_terms import (
    Expression,
    Leaf,
    Monomial,
    Words,
    field_of_terms,
    fold,
    leaves,
)
from exactcm.proofs import normal_form
from exactcm.proofs.checker.certificate import MOST_ITEMS, Json
from exactcm.proofs.families import tied_families
from exactcm.proofs.formulas import Formula
from exactcm.proofs.writing import Writer

_LONGEST_REDUCED_WORD = 10


class _Quotient(NamedTuple):
    """Bounds on the orders of a numerator and a denominator, and their terms."""

    orders: tuple[int, int]
    terms: Iterator[tuple[Scalar, Scalar]]


def _quotient(expression: Expression, field: Field) -> _Quotient:
    def leaf(item: Leaf) -> _Quotient:
        sequence = item.sequence().embedded(field)
        order = (
            item.process.model.size if isinstance(item, Words) and item.process else sequence.order
        )
        order = item.degree + 1 if isinstance(item, Monomial) else order
        return _Quotient((order, 1), zip(sequence, repeat(field.one)))

    def combine(operator: str, left: _Quotient, right: _Quotient) -> _Quotient:
        (i, j), (k, m) = left.orders, right.orders
        pairs = zip(left.terms, right.terms, strict=True)
        if operator == "*":
            return _Quotient((i * k, j * m), ((a * c, b * d) for (a, b), (c, d) in pairs))
        if operator == "/":
            return _Quotient((i * m, j * k), ((a * d, b * c) for (a, b), (c, d) in pairs))
        sign = 1 if operator == "+" else -1
        return _Quotient(
            (i * m + k * j, j * m), ((a * d + sign * c * b, b * d) for (a, b), (c, d) in pairs)
        )

    return fold(expression, leaf, combine)


def _numbers(leaf: Leaf, field: Field) -> list[Scalar]:
    """Those in which a square root can stand."""
    own = (leaf.coefficient, leaf.ratio) if isinstance(leaf, Monomial) else ()
    return [leaf.field.embed(leaf.field.one * x, field) for x in own]


def _divisors(expression: Expression) -> list[Expression]:
    """Everything that is divided by, also inside a denominator."""
    found: list[Expression] = []

    def combine(operator: str, a: Expression, b: Expression) -> Expression:
        found.extend([b] if operator == "/" else [])
        return (*a, *b, operator)

    fold(expression, lambda leaf: (leaf,), combine)
    return found


def _require_independent(field: Field, roots: radicals.Radicals) -> None:
    if not radicals.independent(field, roots):
        raise Undecided(
            "the square roots in the formulas depend on each other; write them with one, or pass strings"
        )


def prove_sequences(left: Formula, right: Formula, tie_families: bool = False) -> Json:
    """With `tie_families`, the certificate also derives the weights of families from their models."""
    difference = (*left.expression, *right.expression, "-")
    if len(difference) > MOST_ITEMS:
        raise InvalidInput("an identity may have at most 600 terms")
    field = field_of_terms(difference)
    writer = Writer(field)
    named, at_point = tied_families(difference, writer) if tie_families else ({}, None)
    roots = {
        name: read(value).value(field) for name, value in (left.radicals | right.radicals).items()
    }
    numbers = (x for leaf in leaves(difference) if roots for x in _numbers(leaf, field))
    if not all(radicals.is_invertible(field, 1 / x, roots) for x in numbers if x):
        _require_independent(field, roots)
        raise InvalidInput("the formula divides by zero")
    words = [leaf for leaf in leaves(difference) if isinstance(leaf, Words)]
    generic = any(leaf.process is None for leaf in words)
    one_source = len({(id(leaf.process), tuple(leaf.alphabet.position)) for leaf in words}) == 1
    claim = {
        "kind": "sequences",
        "left": writer.expression(named.get(id(item), item) for item in left.expression),
        "right": writer.expression(named.get(id(item), item) for item in right.expression),
        "alphabet": list(words[0].alphabet.position) if generic else None,
        "radicals": {
            writer.identifiers[field.names.index(name)]: writer.number(x)
            for name, x in roots.items()
        },
    }
    # A normal form grows with the cube of the words' length, where a model's recurrence does not.
    short = generic or all(len(leaf.pattern.word(1)) <= _LONGEST_REDUCED_WORD for leaf in words)
    usable = one_source and not named and short and not roots and len(words[0].alphabet) > 1
    form = normal_form.linear_form(difference, field) if usable else None
    if form is not None and (
        argument := normal_form.argument(form, len(words[0].alphabet), writer)
    ):
        return writer.certificate(claim, True, argument)
    if not generic:
        gap, argument = _by_recurrence(left.expression, right.expression, roots, writer)
        if gap is not None and not at_point:
            at_point = writer.point_that_shows(gap)
        return writer.certificate(claim, gap is None, argument, at_point)
    if form is None:
        raise InvalidInput(
            "for AnyProcess, both sides must be constant multiples of probabilities over one "
            "alphabet, added up, with no particular model in them"
        )
    return writer.certificate(claim, False, normal_form.refutation(form, words[0].alphabet, writer))


def _by_recurrence(
    left: Expression, right: Expression, roots: radicals.Radicals, writer: Writer
) -> tuple[Scalar | None, Json]:
    """The first difference of the sides, if any, and the argument."""
    field, clock = writer.field, budget.Clock("comparing the terms of two sequences")
    a, b = _quotient(left, field), _quotient(right, field)
    order = a.orders[0] * b.orders[1] + b.orders[0] * a.orders[1]
    argument: Json = {
        "method": "recurrence",
        "stationary": writer.stationary(),
        "order": order,
        "values": [],
    }
    if divisors := _divisors(left) + _divisors(right):
        product = (*divisors[0], *(item for x in divisors[1:] for item in (*x, "*")))
        orders, terms = _quotient(product, field)
        for top, _ in islice(terms, min(orders[0], 10**6)):
            clock.check()
            if radicals.is_invertible(field, top, roots):
                break
        else:
            _require_independent(field, roots)
            raise InvalidInput("at every n, a denominator of one side or the other is zero")
    for (p, q), (r, s) in islice(zip(a.terms, b.terms, strict=True), order):
        clock.check()
        budget.require("hidden_states", len(argument["values"]) // 4, "a recurrence of this order")
        if _nonzero(field, p * s - r * q, roots):
            _require_independent(field, roots)
            return p * s - r * q, argument | {
                "sides": [[writer.number(x) for x in pair] for pair in ((p, q), (r, s))]
            }
        argument["values"].append(writer.number(p * s))
    return None, argument | {"sides": None}


def _nonzero(field: Field, value: Scalar, roots: radicals.Radicals) -> bool:
    try:
        return bool(radicals.numerator(field, value, roots))
    except ZeroDivisionError:
        raise InvalidInput("the formula divides by zero") from None
