"""The n at which a side of a proved identity divides by zero."""

from __future__ import annotations

from itertools import islice
from typing import Any

import sympy

from exactcm import budget
from exactcm.algebra import expressions, graphs, radicals
from exactcm.algebra.expressions import unused_symbol
from exactcm.machines.sequence_terms import Monomial, fold
from exactcm.models.model import Model
from exactcm.models.words import Pattern
from exactcm.proofs.checker.certificate import Certificate, Probabilities
from exactcm.proofs.checker.sequences import read_forwards, side_terms
from exactcm.quantities.special.cases import Case
from exactcm.quantities.special.conditions import Findings

#: Without parameters, terms are cheap, and at least so many are looked at.
_NUMERIC_TERMS = 64


def _is_always_allowed(model: Model, pattern: Pattern) -> bool:
    """Whether some path emits the pattern's word, for every n."""

    def after(states: frozenset[int], word: Any) -> frozenset[int]:
        for symbol in word:
            states = graphs.successors(model.matrices[symbol], states)
        return states

    states, seen = after(frozenset(model.stationary), pattern.prefix), set()
    clock = budget.Clock("listing conditions", "search_seconds")
    while states not in seen and after(states, pattern.suffix):
        clock.check()
        seen.add(states)
        states = after(states, pattern.block)
    return states in seen


def has_positive_divisors(certificate: Certificate) -> bool:
    """Whether each is plainly positive from n = 1 on. Zeros of other sequences can come at any n."""
    field, found = certificate.field, []

    def is_positive(leaf: Any) -> bool:
        if isinstance(leaf, Probabilities):
            return _is_always_allowed(certificate.models[leaf.model or 0], read_forwards(leaf))
        numbers = (leaf.coefficient, leaf.ratio) if isinstance(leaf, Monomial) else (0,)
        return all((field.number(field.one * x) or 0) > 0 for x in numbers)

    def combine(operator: str, a: bool, b: bool) -> bool:
        found.extend([b] * (operator == "/"))
        return a and b and operator != "-"

    for side in ("left", "right"):
        if "/" in certificate.claim[side]:
            fold(certificate.claim[side], is_positive, combine)
    return all(found)


def undefined_terms(certificate: Certificate) -> Findings:
    """Those among the first terms."""
    argument, claim, field = certificate.argument, certificate.claim, certificate.field
    if (
        not certificate.holds
        or argument["method"] != "recurrence"
        or "/" not in claim["left"] + claim["right"]
    ):
        return Findings([])
    complete = has_positive_divisors(certificate)
    count = 1 if complete else max(argument["order"], 0 if field.names else _NUMERIC_TERMS)
    pairs = zip(*(side_terms(certificate, side)[1] for side in ("left", "right")), strict=True)
    n, cases = unused_symbol(expressions.n, field.names), []
    for k, (a, b) in enumerate(islice(pairs, count)):
        if not radicals.is_invertible(field, a.divisors * b.divisors, claim["radicals"]):
            cases.append((Case(((n, sympy.Integer(k)),)), "a side is undefined"))
    return Findings(cases, complete)
