"""Verifying claims about quantities: their terms cancel, or their values part at a point.

The region of a claim is where every edge of its models is positive, and so is each listed function, and
each atom of a given sum is defined. The derived terms are defined all over it, since their arguments are
probabilities. The certificate's point meets each condition strictly, so the region has an interior.
"""

from __future__ import annotations

from collections.abc import Mapping

from gmpy2 import mpq

from exactcm.algebra.fields import Field
from exactcm.algebra.reading import Substitution
from exactcm.errors import Flaw, OutOfTime, need
from exactcm.proofs.checker.certificate import Certificate, ClaimSide, GivenSum
from exactcm.proofs.checker.measures import MeasureChain
from exactcm.quantities.terms import Interval, Terms, opposed, total


def terms_of_side(side: ClaimSide, chains: Mapping[int, MeasureChain], field: Field) -> list[Terms]:
    """The side's constant and then each of its parts, times its coefficient."""
    result = [Terms(field, constant=side.constant)]
    for coefficient, part in side.parts:
        if isinstance(part, GivenSum):
            result.append(part.terms.scaled(coefficient))
        elif part.model in chains:
            result.append(chains[part.model].terms(part).scaled(coefficient))
        else:
            raise Flaw("it lacks the stationary vector of a model whose measure it names")
    return result


def check_given(certificate: Certificate, at_point: Substitution) -> None:
    """The point is in the region, as far as the listed functions and the given sums go. A pole raises."""
    need(all(at_point(x) > 0 for x in certificate.claim["positive"]), "the point is valid")
    for side in (certificate.claim["left"], certificate.claim["right"]):
        for value in (side.constant, *(coefficient for coefficient, _ in side.parts)):
            at_point(value)
    for given in certificate.sums:
        given.terms.check(at_point)


def _sides(certificate: Certificate, chains: Mapping[int, MeasureChain]) -> list[list[Terms]]:
    need(
        certificate.point is not None, "there are parameter values at which both sides are defined"
    )
    check_given(certificate, certificate.at_point)
    return [
        terms_of_side(certificate.claim[side], chains, certificate.field)
        for side in ("left", "right")
    ]


def check_matching(certificate: Certificate, chains: Mapping[int, MeasureChain]) -> None:
    field, (left, right) = certificate.field, _sides(certificate, chains)
    steps, reader = certificate.argument["steps"], certificate.argument["reader"]
    parts = [
        kind.rewritten(field, multiples, steps.get(kind.kind, []), reader)
        for kind, multiples in opposed(left, right).items()
    ]
    constant = sum(x.constant for x in left) - sum(x.constant for x in right)
    rest = total(field, [*parts, Terms(field, constant=constant)])
    need(certificate.holds and rest.vanishes(), "all terms cancel")


def bounds_to_round(terms: Terms, places: int, bounds: str) -> Interval | None:
    """Bounds that aim to be well inside one unit of the last place: the checker's own, or the engine's."""
    width = mpq(10) ** -places / 8
    return terms.plain_enclosure(width) if bounds == "plain" else terms.enclosure(width)


def check_enclosures(certificate: Certificate, chains: Mapping[int, MeasureChain]) -> None:
    argument, unit = certificate.argument, mpq(10) ** -certificate.argument["places"]
    need(not certificate.holds, "enclosures can prove an identity")
    need(argument["sides"][0] != argument["sides"][1], "the stated values differ")
    for parts, value in zip(_sides(certificate, chains), argument["sides"], strict=True):
        terms = total(certificate.field, parts).substituted(certificate.at_point)
        ends = bounds_to_round(terms, argument["places"], argument["bounds"])
        claim = "each side rounds to its stated value"
        need((value / unit).denominator == 1, claim)
        is_inside = ends and all(abs(x - value) < unit / 2 for x in ends)
        if ends and not is_inside and argument["bounds"] == "engine":
            _require_an_answer(ends, value, unit)
        need(is_inside, claim)


def _require_an_answer(ends: Interval, value: mpq, unit: mpq) -> None:
    """Bounds that missed their aim, and still allow the value, show no flaw."""
    low, high = ends
    if high - low > unit / 8 and low < value + unit / 2 and high > value - unit / 2:
        raise OutOfTime(
            "the bounds stayed too wide to check the stated values; a larger "
            "`cm.limits(search_seconds=...)` may narrow them"
        )
