"""The point that shows that the region of a certificate is not empty."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.errors import Flaw
from exactcm.models.model import Model
from exactcm.proofs.checker.certificate import Certificate
from exactcm.proofs.checker.measures import MeasureChain
from exactcm.proofs.checker.quantities import check_given
from exactcm.quantities.special.valid_points import valid_points

MOST_POINTS = 24


def edge_probabilities(field: Field, models: Iterable[Model]) -> list[Scalar]:
    """Those that depend on parameters, each once."""
    edges = ((m.field, p) for m in models if m.field.names for p in m.chances())
    return list(dict.fromkeys(own.embed(p, field) for own, p in edges if own.number(p) is None))


def tells_apart(chains: Iterable[MeasureChain], at_point: Substitution) -> bool:
    """Whether the causal states of each model are seen to differ there."""
    try:
        for chain in chains:
            chain.check_at(at_point)
    except (Flaw, ZeroDivisionError):
        return False
    return True


def with_point(certificate: Certificate) -> Certificate:
    """Version 1 holds no point to show that its region is not empty, so one is sought for it."""
    if certificate.point is not None:
        return certificate
    field, is_about_sums = certificate.field, certificate.claim["kind"] == "quantities"
    positive = edge_probabilities(field, certificate.models)
    if is_about_sums:
        atoms = (atom for part in certificate.sums for atom in part.terms.atoms)
        positive += [*certificate.claim["positive"], *(x for a in atoms for x in a.logarithms_of())]
    for at_point in islice(valid_points(field, list(dict.fromkeys(positive))), MOST_POINTS):
        try:
            if is_about_sums:
                check_given(certificate, at_point)
        except (Flaw, ZeroDivisionError):
            continue
        return certificate._replace(point=at_point.images)
    return certificate
