"""Checking a whole certificate: its models, its region, and then its argument."""

from __future__ import annotations

from exactcm.errors import Flaw, InvalidInput, NotErgodic, need
from exactcm.models.model import SignedModel
from exactcm.proofs.checker import inequalities, models, quantities, sequence_signs, sequences
from exactcm.proofs.checker.certificate import Certificate, FamilyWeights
from exactcm.proofs.checker.family_weights import check_weights
from exactcm.proofs.checker.measures import MeasureChain

_ABOUT_WORDS = {
    "recurrence": sequences.check_recurrence,
    "normal form": sequences.check_normal_form,
    "example": sequences.check_example,
    "signs": sequence_signs.check_signs,
    "term": sequence_signs.check_term,
    "subspace": models.check_subspace,
    "word": models.check_word,
}
_ABOUT_QUANTITIES = {
    "matching": quantities.check_matching,
    "enclosures": quantities.check_enclosures,
}


def chains_of(certificate: Certificate) -> dict[int, MeasureChain]:
    return {
        number: MeasureChain(number, certificate.models[number], witness)
        for number, witness in enumerate(certificate.processes)
        if witness
    }


def _check(certificate: Certificate) -> None:
    claim, argument, at_point = certificate.claim, certificate.argument, certificate.at_point
    if certificate.is_signed:
        is_algebra = claim["kind"] == "models" and not any(certificate.processes)
        need(is_algebra, "a generalised model stands only in a claim that two models are one")
    for number, model in enumerate(certificate.models):
        if isinstance(model, SignedModel):
            models.check_rows(model)
            need(argument["stationary"][number] == model.stationary, "a model begins at its start")
            continue
        models.check_model(model)
        edges = set(model.chances()) if certificate.point else ()
        need(all(at_point(p) > 0 for p in edges), "every edge is positive at the stated point")
    for model, pi in zip(certificate.models, argument.get("stationary", ()), strict=False):
        models.check_stationary(model, pi)
    chains = chains_of(certificate)
    if claim["kind"] == "inequality":
        for inner in inequalities.check(certificate, chains):
            _check(inner)
    elif claim["kind"] == "quantities":
        _ABOUT_QUANTITIES[argument["method"]](certificate, chains)
    else:
        _ABOUT_WORDS[argument["method"]](certificate)
    has_terms = claim["kind"] in ("sequences", sequence_signs.KIND)
    for leaf in (*claim["left"], *claim["right"]) if has_terms else ():
        if isinstance(leaf, FamilyWeights):
            need(leaf.model in chains and certificate.point is not None, "a family has a machine")
            check_weights(chains[leaf.model].causal_states(leaf.reversed), leaf)
    for chain in chains.values():
        chain.check_presentations()
        chain.check_at(at_point)


def flaw(certificate: Certificate) -> str | None:
    """What is wrong with the argument, or None if it proves what the certificate says."""
    try:
        _check(certificate)
    except (Flaw, InvalidInput, NotErgodic) as error:
        return str(error)
    except ZeroDivisionError:
        return "it divides by zero"
    return None
