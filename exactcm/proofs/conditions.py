"""The conditions of a proof, which follow from its certificate and are not stored in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import sympy

from exactcm import budget
from exactcm.algebra import expressions, radicals
from exactcm.algebra.expressions import unused_symbol
from exactcm.algebra.fields import Scalar
from exactcm.errors import Error, InvalidModel, NotErgodic, Undecided
from exactcm.machines.machine_cases import machine_cases
from exactcm.machines.process import Process
from exactcm.proofs.checker.certificate import Certificate, FamilyWeights, GivenSum, NamedMeasure
from exactcm.proofs.checker.sequences import coefficients, side_terms
from exactcm.proofs.model_prover import Pair
from exactcm.proofs.named_measures import engine_part
from exactcm.proofs.witnesses import in_direction
from exactcm.quantities.amounts import Amount, Part
from exactcm.quantities.atoms.logarithms import signs_conflict
from exactcm.quantities.sources import Measure
from exactcm.quantities.special.cases import Case, solutions, widest
from exactcm.quantities.special.conditions import Findings, merged, restricted
from exactcm.quantities.symbolic.written import Written, written_terms

_INCOMPLETE = Findings([], complete=False)


def proof_conditions(certificate: Certificate, origins: Sequence[Amount] = ()) -> Findings:
    """For a true claim, the special values that it leaves out. For a false one, where it would hold.

    `origins` are the quantities that a claim came from, if they are still at hand.
    """
    if certificate.claim["kind"] == "sequence inequality":
        if not certificate.holds or not certificate.field.names:
            return Findings([], complete=not certificate.field.names)
        families = (partial(machine_cases, process) for process in _with_families(certificate))
        return merged(map(_attempted, families))
    if certificate.is_signed:
        return Findings([], complete=not certificate.field.names)
    searches: list[Callable[[], Findings]] = [partial(_undefined_terms, certificate)]
    if len(certificate.field.names) > len(certificate.claim.get("radicals", ())):
        amounts = list(origins) or _amounts(certificate)
        searches.append(partial(_special_values, certificate, amounts))
        if certificate.holds and amounts:
            searches += [partial(getattr, amount, "findings") for amount in amounts]
            searches.append(lambda: Findings([], _is_whole(certificate, amounts, bool(origins))))
        searches += [partial(machine_cases, process) for process in _with_families(certificate)]
    return merged(map(_attempted, searches))


def _attempted(search: Callable[[], Findings]) -> Findings:
    """The verdict does not rest on this list. Where a search fails, the list says that it is not complete."""
    try:
        return search()
    except Error:
        return _INCOMPLETE


def _amounts(certificate: Certificate) -> list[Amount]:
    """The sides of a claim about quantities, as the engine would hold them."""
    if certificate.claim["kind"] != "quantities":
        return []
    processes = list(map(Process, certificate.models))

    def part(item: NamedMeasure | GivenSum) -> Part:
        if isinstance(item, GivenSum):
            return Part(Written(item.terms), Measure(written_terms))
        return engine_part(item, processes[item.model])

    sides = (certificate.claim[side] for side in ("left", "right"))
    return [
        Amount(certificate.field, tuple((c, part(x)) for c, x in side.parts), side.constant)
        for side in sides
    ]


def _is_whole(certificate: Certificate, amounts: list[Amount], has_origins: bool) -> bool:
    """Not if a sum has lost its model, nor if a formula may be undefined on part of a model's region."""
    field = certificate.field
    if not has_origins and not all(given.is_formula for given in certificate.sums):
        return False
    known: list[Scalar] = []
    written: list[Scalar] = []
    for _, part in (pair for amount in amounts for pair in amount.parts):
        own = [x for atom in part.terms.atoms for x in atom.logarithms_of()]
        own = [part.source.field.embed(x, field) for x in (*own, *part.source.constraints())]
        (written if isinstance(part.source, Written) else known).extend(own)
    written += certificate.claim["positive"]
    return not known or all(signs_conflict(field, [*known, -x]) for x in written)


def _with_families(certificate: Certificate) -> Iterator[Process]:
    claim = certificate.claim
    leaves = (*claim["left"], *claim["right"]) if claim["kind"].startswith("sequence") else ()
    weights = (leaf for leaf in leaves if isinstance(leaf, FamilyWeights))
    for number, reverse in dict.fromkeys((leaf.model, leaf.reversed) for leaf in weights):
        yield in_direction(Process(certificate.models[number]), reverse)


def _undefined_terms(certificate: Certificate) -> Findings:
    """The n, among those that were compared, at which a side divides by zero. If any is, later ones may be."""
    argument, claim, field = certificate.argument, certificate.claim, certificate.field
    if (
        not certificate.holds
        or argument["method"] != "recurrence"
        or "/" not in claim["left"] + claim["right"]
    ):
        return Findings([])
    pairs = zip(*(side_terms(certificate, side)[1] for side in ("left", "right")), strict=True)
    zeros = [
        k
        for k, (a, b) in enumerate(islice(pairs, argument["order"]))
        if not radicals.is_invertible(field, a.divisors * b.divisors, claim["radicals"])
    ]
    n = unused_symbol(expressions.n, field.names)
    return Findings(
        [(Case(((n, sympy.Integer(k)),)), "a side is undefined") for k in zeros], not zeros
    )


def _special_values(certificate: Certificate, amounts: list[Amount]) -> Findings:
    processes = [Process(model) for model in certificate.models]
    clock = budget.Clock("listing conditions", "search_seconds")
    cases: list[Case] = []
    complete = certificate.holds or certificate.claim["kind"] != "quantities"
    found = _poles(certificate) if certificate.holds else _agreements(certificate, amounts)
    try:
        with budget.lowered(seconds=budget.current().search_seconds):
            for case in found:
                clock.check()
                if all(restricted(process, case) for process in processes):
                    cases.append(case)
    except Undecided:
        complete = False
    effect = "a formula divides by zero" if certificate.holds else "the two sides agree"
    return Findings([(case, effect) for case in widest(cases)], complete)


def _poles(certificate: Certificate) -> Iterator[Case]:
    field, claim = certificate.field, certificate.claim
    values = list(coefficients(certificate)) if claim["kind"] == "sequences" else []
    for side in (claim["left"], claim["right"]) if claim["kind"] == "quantities" else ():
        values += [side.constant, *(c for c, _ in side.parts)]
    roots = set(claim.get("radicals", ()))
    for value in filter(None, dict.fromkeys(values)):
        for case in solutions(field, [1 / value], certificate.chances):
            symbols = (s for pair in case.equations for side in pair for s in side.free_symbols)
            if not any(symbol.name in roots for symbol in symbols):
                yield case


def _agreements(certificate: Certificate, amounts: list[Amount]) -> Iterator[Case]:
    field, claim, argument = certificate.field, certificate.claim, certificate.argument
    if claim["kind"] == "quantities":
        yield from _matching_cases(amounts[0] + amounts[1].scaled(amounts[1].field, -1))
        return
    if claim["kind"] == "models":
        pair = Pair.of(*(certificate.models[claim[side]] for side in ("left", "right")))
        system = [a - b for _, a, b in pair.probabilities()]
    elif argument["method"] == "example" or claim["radicals"]:
        raise Undecided("no polynomial conditions are derived for this kind of claim")
    else:
        pairs = zip(*(side_terms(certificate, side)[1] for side in ("left", "right")), strict=True)
        budget.require("hidden_states", argument["order"], "listing conditions")
        system = [p * s - r * q for (p, q, _), (r, s, _) in islice(pairs, argument["order"])]
    poles = set(_poles(certificate))
    yield from (case for case in solutions(field, system, certificate.chances) if case not in poles)


def _matching_cases(difference: Amount) -> Iterator[Case]:
    """Try making the logarithms cancel, or two terms equal. Solve again, and keep what makes all cancel."""
    field, kinds = difference.field, difference.terms.kinds
    systems = [s for kind, atoms in kinds.items() for s in kind.cancellations(field, atoms)]
    for case in dict.fromkeys(case for system in systems for case in solutions(field, system)):
        try:
            if (
                case.values
                and not case.unsolved
                and difference.substituted(case.assignment).terms.collected().vanishes()
            ):
                yield case
        except (ZeroDivisionError, InvalidModel, NotErgodic):
            continue
