"""Verifying that one sequence stays below another, or that it does not.

With the sides a/b and c/d, the claim is about the signs of cb - ad, b and d. Along each class of n modulo a
stride, each of the three is stated to be row M^k column from some term on, where M has no negative entry and
the row and the column have one sign each. Its sign is then plain, and the earlier terms are looked at one by one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod
from typing import Any, NamedTuple

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Scalar
from exactcm.algebra.region_signs import RegionSigns, walls
from exactcm.algebra.sequences import CFinite
from exactcm.errors import need
from exactcm.machines.sequence_terms import Explicit, Monomial
from exactcm.proofs.checker.certificate import Certificate, FamilyWeights
from exactcm.proofs.checker.sequences import SideTerm, side_terms
from exactcm.proofs.checker.vectors import matrix_terms

KIND = "sequence inequality"
MOST_TERMS = 10_000


class SignedForm(NamedTuple):
    """From term `after` on, a section is this matrix sequence."""

    after: int
    value: CFinite

    def sign(self, region: RegionSigns) -> int | None:
        """The sign that no term opposes, if the entries show one."""
        f = self.value
        if not (f.row and f.column):
            return 0
        sign = 1
        for entries, allowed in (
            ({x for row in f.matrix for x in row.values()} | {f.field.one}, (1,)),
            (f.row.values(), (1, -1)),
            (f.column.values(), (1, -1)),
        ):
            first = region.sign(next(iter(entries)))
            if (
                first is None
                or first not in allowed
                or any(region.sign(x) != first for x in entries)
            ):
                return None
            sign *= first
        return sign

    def is_never_zero(self, region: RegionSigns) -> bool:
        """For a form with a sign: whether a path of each length runs along entries that have no zero."""
        f, clock = self.value, budget.Clock("checking a proof")
        first, last, *edges = (
            frozenset(j for j, x in vector.items() if region.is_never_zero(x))
            for vector in (f.row, f.column, *f.matrix)
        )
        seen = set()
        while first not in seen and first & last:
            clock.check()
            seen.add(first)
            first = frozenset(j for i in first for j in edges[i])
        return first in seen


def is_in_order(
    region: RegionSigns,
    forms: Sequence[SignedForm],
    terms: Sequence[Sequence[Scalar]],
    is_strict: bool,
) -> bool:
    """Whether the claim holds along one class, given the terms of cb - ad, b and d before their forms."""
    lasting, clock = [form.sign(region) for form in forms], budget.Clock("checking a proof")
    stays_apart = is_strict and forms[0].is_never_zero(region)
    for k in range(max(form.after for form in forms) + 1):
        clock.check()
        gap, *below = signs = [
            region.sign(own[k]) if k < form.after else sign
            for form, own, sign in zip(forms, terms, lasting, strict=True)
        ]
        if 0 in below or (gap == 0 and not is_strict):
            continue
        if prod(sign or 0 for sign in signs) <= 0:
            return False
        if is_strict and not (
            region.is_never_zero(terms[0][k]) if k < forms[0].after else stays_apart
        ):
            return False
    return True


def _sides(certificate: Certificate, start: int) -> tuple[list[SideTerm], Iterator[Any]]:
    """The orders of the two sides, and their pairs of terms from that n on."""
    orders, streams = zip(*(side_terms(certificate, x) for x in ("left", "right")), strict=True)
    clock = budget.Clock("checking a proof")

    def shifted(stream: Iterator[SideTerm], first: int) -> Iterator[SideTerm]:
        for n, term in enumerate(stream):
            clock.check()
            if n >= first:
                yield term

    firsts = (start + shift for shift in certificate.claim["shifts"])
    return list(orders), zip(*map(shifted, streams, firsts), strict=True)


def _check_point(certificate: Certificate) -> None:
    claim, field = certificate.claim, certificate.field
    need(certificate.point is not None, "the certificate has a point")
    need(all(a < b for a, b in claim["box"].values()), "each range has its lower end first")
    at_point = certificate.at_point
    need(
        all(at_point(x) > 0 for x in claim["positive"])
        and all(at_point(x) >= 0 for x in walls(field, claim["box"])),
        "the stated point lies in the region",
    )


def check_signs(certificate: Certificate) -> None:
    claim, classes = certificate.claim, certificate.argument["classes"]
    need(certificate.holds, "signs can refute a claim")
    _check_point(certificate)
    region = RegionSigns(
        certificate.field, [*certificate.chances, *claim["positive"]], claim["box"]
    )
    (left, right), pairs = _sides(certificate, claim["start"])
    orders = (left.top * right.bottom + right.top * left.bottom, left.bottom, right.bottom)
    # Two sequences that agree on as many terms as their orders add up to agree for ever.
    count = max(
        form.after + form.value.order + order
        for forms in classes
        for form, order in zip(forms, orders, strict=True)
    )
    budget.require("hidden_states", count * len(classes) // 20, "a recurrence of this order")
    rows = [
        (y.top * x.bottom - x.top * y.bottom, x.bottom, y.bottom, x.divisors and y.divisors)
        for x, y in islice(pairs, count * len(classes))
    ]
    need(any(row[3] for row in rows), "both sides are defined at some n")
    for residue, forms in enumerate(classes):
        sections = list(zip(*rows[residue :: len(classes)], strict=True))[:3]
        for (after, value), terms, order in zip(forms, sections, orders, strict=True):
            own = terms[after : after + value.order + order]
            need(
                own == tuple(islice(matrix_terms(value), len(own))),
                "each stated matrix sequence has the terms of its section",
            )
        need(
            is_in_order(region, forms, sections, claim["strict"]),
            "the signs of the entries and of the first terms show the inequality",
        )


def _at_its_point(certificate: Certificate) -> Certificate:
    """The same claim about numbers, whose far terms are much cheaper."""
    move = certificate.at_point

    def leaf(item: Any) -> Any:
        if isinstance(item, Monomial):
            return Monomial(move.target, move(item.coefficient), move(item.ratio), item.degree)
        if isinstance(item, Explicit | FamilyWeights):
            return Explicit(item.value.mapped(move, move.target))
        return item

    sides = {side: tuple(map(leaf, certificate.claim[side])) for side in ("left", "right")}
    stationary = [sparse.mapped(pi, move) for pi in certificate.argument["stationary"]]
    return certificate._replace(
        field=move.target,
        models=[model.mapped(move, move.target) for model in certificate.models],
        claim=certificate.claim | sides,
        argument={"stationary": stationary},
    )


def sides_at_the_term(certificate: Certificate) -> list[Scalar]:
    """Left and right at the stated n and point, over the field of that point."""
    pair = next(_sides(_at_its_point(certificate), certificate.argument["n"])[1])
    need(all(side.divisors for side in pair), "both sides are defined there")
    return [side.top / side.bottom for side in pair]


def check_term(certificate: Certificate) -> None:
    claim = certificate.claim
    need(not certificate.holds, "one term can prove a claim")
    _check_point(certificate)
    need(certificate.argument["n"] >= claim["start"], "the claim is about that n")
    left, right = sides_at_the_term(certificate)
    need(left >= right if claim["strict"] else left > right, "the inequality fails there")
