"""Verifying claims about sequences, by recurrences or by stationarity alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.algebra import radicals
from exactcm.algebra.fields import Scalar
from exactcm.errors import need
from exactcm.machines.sequence_terms import Explicit, Impulse, Monomial
from exactcm.models.words import Pattern
from exactcm.proofs.checker.certificate import Certificate, FamilyWeights, Probabilities
from exactcm.proofs.checker.vectors import after, gather, matrix_terms


def read_forwards(leaf: Probabilities) -> Pattern:
    return Pattern(*(part[::-1] for part in leaf.pattern[::-1])) if leaf.reversed else leaf.pattern


def _leaf(certificate: Certificate, leaf: Any) -> tuple[int, Iterator[Scalar]]:
    """The order of a recurrence that the leaf satisfies, and its terms."""
    field = certificate.field
    if isinstance(leaf, Monomial):
        return leaf.degree + 1, (
            leaf.coefficient * n**leaf.degree * field.power(leaf.ratio, n) for n in count()
        )
    if isinstance(leaf, Impulse):
        return leaf.at + 1, (field(int(n == leaf.at)) for n in count())
    if not isinstance(leaf, Probabilities):
        return leaf.value.order, matrix_terms(leaf.value)
    need(leaf.model is not None, "each probability belongs to a model")
    model, (prefix, block, suffix) = certificate.models[leaf.model or 0], read_forwards(leaf)

    def terms() -> Iterator[Scalar]:
        row = after(model.matrices, certificate.argument["stationary"][leaf.model], prefix)
        while True:
            yield sum(after(model.matrices, row, suffix).values(), field.zero)
            row = after(model.matrices, row, block)

    return model.size, terms()


class SideTerm(NamedTuple):
    """One side at one n, as a fraction that is never cancelled."""

    top: Scalar
    bottom: Scalar
    #: The product of all that is divided by, also inside a denominator.
    divisors: Scalar


def _fraction(expression: tuple[Any, ...], values: Iterable[Scalar], sign: int) -> SideTerm:
    """With sign 1 and orders for values, it gives the orders of its three parts."""
    stack, leaves, clock = [], iter(values), budget.Clock("checking a proof")
    divisors = 1
    for item in expression:
        clock.check()
        if not isinstance(item, str):
            stack.append((next(leaves), 1))
            continue
        (c, d), (a, b) = stack.pop(), stack.pop()
        if item in "+-":
            stack.append((a * d + c * b * (sign if item == "-" else 1), b * d))
        elif item == "*":
            stack.append((a * c, b * d))
        else:
            stack.append((a * d, b * c))
            divisors *= c
    return SideTerm(*stack[0], divisors)


def side_terms(certificate: Certificate, side: str) -> tuple[SideTerm, Iterator[SideTerm]]:
    """The orders of one side's parts, and their terms."""
    expression, one = certificate.claim[side], certificate.field.one
    orders, streams = zip(
        *(_leaf(certificate, x) for x in expression if not isinstance(x, str)), strict=True
    )
    terms = (_fraction(expression, values, -1) for values in zip(*streams, strict=True))
    return _fraction(expression, orders, 1), (SideTerm(*(one * x for x in t)) for t in terms)


def coefficients(certificate: Certificate) -> Iterator[Scalar]:
    """The numbers in the formulas of a claim about sequences."""
    for item in (*certificate.claim["left"], *certificate.claim["right"]):
        if isinstance(item, Monomial):
            yield from (item.coefficient, item.ratio)
        elif isinstance(item, Explicit | FamilyWeights):
            f = item.value
            yield from (x for vector in (f.row, f.column, *f.matrix) for x in vector.values())


def _check_radicals(certificate: Certificate) -> None:
    """The claim then makes sense for either sign of each root, even if the roots depend on each other."""
    field, roots = certificate.field, certificate.claim["radicals"]
    need(
        not any(
            radicals.occur_in(field, value, roots)
            for value in (*roots.values(), *certificate.chances)
        ),
        "no square root stands in another, or in a model",
    )
    need(
        all(radicals.is_invertible(field, 1 / x, roots) for x in coefficients(certificate) if x),
        "no coefficient divides by zero",
    )


def check_recurrence(certificate: Certificate) -> None:
    field, claim, argument = certificate.field, certificate.claim, certificate.argument
    roots, clock = claim["radicals"], budget.Clock("checking a proof")
    if roots:
        _check_radicals(certificate)

    def is_zero(value: Scalar) -> bool:
        clock.check()
        return not radicals.numerator(field, value, roots)

    (first, left), (second, right) = (side_terms(certificate, side) for side in ("left", "right"))
    pairs = islice(zip(left, right, strict=True), min(first.divisors * second.divisors, 10**6))
    need(
        any(radicals.is_invertible(field, x.divisors * y.divisors, roots) for x, y in pairs),
        "both sides are defined at some n",
    )
    ((a, b, _), left) = side_terms(certificate, "left")
    ((c, d, _), right) = side_terms(certificate, "right")
    need(argument["order"] == a * d + c * b, "the stated order bounds that of the difference")
    for value, (p, q, _), (r, s, _) in zip(argument["values"], left, right, strict=False):
        need(value == p * s and is_zero(value - r * q), "both sides have the stated first terms")
    if certificate.holds:
        need(
            len(argument["values"]) == argument["order"] and argument["sides"] is None,
            "enough terms agree",
        )
        return
    (p, q, _), (r, s, _) = next(left), next(right)
    need(
        argument["sides"] == [[p, q], [r, s]],
        "the sides have the stated values at the counterexample",
    )
    need(
        not is_zero(p * s - r * q)
        and certificate.is_nonzero(p * s - r * q)
        and radicals.independent(field, roots),
        "the sides differ there",
    )


def _linear(certificate: Certificate) -> list[tuple[Pattern, Scalar]]:
    """Left less right, as multiples of probabilities. A constant is a multiple of P(empty word)."""
    claim, empty = certificate.claim, Pattern((), (), ())
    stack: list[list[tuple[Pattern, Scalar]]] = []
    need(
        len(certificate.models) <= 1 and not claim["radicals"], "the identity is about one process"
    )
    for item in (*claim["left"], *claim["right"], "-"):
        if isinstance(item, Probabilities):
            stack.append([(read_forwards(item), certificate.field.one)])
        elif not isinstance(item, str):
            need(
                isinstance(item, Monomial) and item.ratio == 1 and not item.degree,
                "each coefficient is constant",
            )
            stack.append([(empty, item.coefficient)])
        else:
            b, a = (list(gather(stack.pop()).items()) for _ in range(2))
            if item in "+-":
                stack.append(a + [(w, c if item == "+" else -c) for w, c in b])
                continue
            a, b = (b, a) if all(w == empty for w, _ in a) else (a, b)
            need(item == "*" and all(w == empty for w, _ in b), "the identity is linear")
            stack.append([(w, c * factor) for w, c in a for _, factor in b])
    return stack[0]


def _check_reduction(
    certificate: Certificate, form: list[tuple[Pattern, Scalar]], reduction: dict[str, Any]
) -> None:
    alphabet = certificate.claim["alphabet"] or (
        certificate.models[0].alphabet if certificate.models else ()
    )
    need(alphabet, "the process has an alphabet")
    written = sum(len(part) + 1 for _, _, pattern in reduction["steps"] for part in pattern)
    budget.require("length", written * len(alphabet), "the words of a proof")
    terms = form + [(w, -c) for c, w in reduction["remainder"]]
    for c, side, (u, x, v) in reduction["steps"]:
        terms.append((Pattern(u, x, v), -c))
        terms += [
            (Pattern((y, *u), x, v) if side == "left" else Pattern(u, x, (*v, y)), c)
            for y in range(len(alphabet))
        ]
    # Two patterns that give the same words at n = 0 and n = 1 do so at every n.
    need(
        not gather(((u + v, u + x + v), c) for (u, x, v), c in terms),
        "the steps add up to the identity",
    )


def _require_room(form: list[tuple[Pattern, Scalar]], repeats: int) -> None:
    symbols = sum(len(u) + len(x) * repeats + len(v) for (u, x, v), _ in form)
    budget.require("length", symbols, "the words of a proof")


def check_normal_form(certificate: Certificate) -> None:
    form, reductions = _linear(certificate), certificate.argument["reductions"]
    need(certificate.holds and not any(r["remainder"] for r in reductions), "nothing remains")
    _require_room(form, len(reductions))
    clock = budget.Clock("checking a proof")
    for n, reduction in enumerate(reductions):
        clock.check()
        general = n == len(reductions) - 1
        part = [(Pattern(u + x * n, x if general else (), v), c) for (u, x, v), c in form]
        _check_reduction(certificate, part, reduction)


def check_example(certificate: Certificate) -> None:
    argument, form = certificate.argument, _linear(certificate)
    model, pi = certificate.models[argument["model"]], argument["stationary"][argument["model"]]
    need(
        not certificate.holds and model.alphabet == certificate.claim["alphabet"],
        "the example has the claim's alphabet",
    )
    need(all(model.field.constant(p) for *_, p in model.edges()), "the example is rational")
    _check_reduction(certificate, form, argument)
    _require_room(form, argument["n"])
    value = sum(
        c * sum(after(model.matrices, pi, u + x * argument["n"] + v).values())
        for (u, x, v), c in form
    )
    need(value and value == argument["difference"], "the sides differ by the stated amount")
