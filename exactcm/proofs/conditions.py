"""The conditions of a proof, which follow from its certificate and are not stored in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from exactcm import budget
from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.reading import Substitution
from exactcm.errors import Error, InvalidModel, NotErgodic, Undecided
from exactcm.machines.machine_cases import machine_cases
from exactcm.machines.process import Process
from exactcm.proofs.checker.certificate import Certificate, FamilyWeights, GivenSum, NamedMeasure
from exactcm.proofs.checker.sequences import coefficients, side_terms
from exactcm.proofs.model_agreements import Agreement, falls_apart, valid_where, where_one_process
from exactcm.proofs.named_measures import engine_part
from exactcm.proofs.undefined_terms import has_positive_divisors, undefined_terms
from exactcm.proofs.witnesses import in_direction
from exactcm.quantities.amounts import Amount, Part
from exactcm.quantities.atoms.logarithms import signs_conflict
from exactcm.quantities.sources import Measure
from exactcm.quantities.special.cases import Case, solutions, widest
from exactcm.quantities.special.conditions import Findings, merged, restricted
from exactcm.quantities.symbolic.written import Written, written_terms

_INCOMPLETE = Findings([], complete=False)
_AGREE = {True: "the two sides agree", False: "the two sides may agree"}


def proof_conditions(
    certificate: Certificate, origins: Sequence[Amount] = (), sources: Sequence[Process] = ()
) -> Findings:
    """For a true claim, the special values that it leaves out. For a false one, where it would hold.

    `origins` are the quantities that a claim came from, and `sources` its processes, if they are still at hand.
    """
    # Past a branch of a largest root, the formulas are others.
    searches: list[Callable[[], Findings]] = [lambda: Findings([], not certificate.field.branches)]
    if certificate.claim["kind"] == "sequence inequality":
        if not certificate.holds:
            return Findings([], complete=not certificate.field.names)
        searches.append(lambda: Findings([], has_positive_divisors(certificate)))
        families = _with_families(certificate) if certificate.field.names else ()
        searches += [partial(machine_cases, process) for process in families]
        return merged(map(_attempted, searches))
    if certificate.is_signed:
        return Findings([], complete=not certificate.field.names)
    searches.append(partial(undefined_terms, certificate))
    if len(certificate.field.names) > len(certificate.claim.get("radicals", ())):
        amounts = list(origins) or _amounts(certificate)
        searches.append(partial(_special_values, certificate, amounts, sources))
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


def _special_values(
    certificate: Certificate, amounts: list[Amount], sources: Sequence[Process]
) -> Findings:
    processes = sources or [Process(model) for model in certificate.models]
    clock = budget.Clock("listing conditions", "search_seconds")
    effects: dict[Case, str] = {}
    complete = certificate.holds or certificate.claim["kind"] != "quantities"
    found = (
        ((case, "a formula divides by zero") for case in _poles(certificate))
        if certificate.holds
        else ((case, _AGREE[x]) for case, x in _agreements(certificate, amounts, sources))
    )
    try:
        with budget.lowered(seconds=budget.current().search_seconds):
            for case, effect in found:
                clock.check()
                if all(restricted(process, case) for process in processes):
                    effects[case] = effect
    except Undecided:
        complete = False
    return Findings([(case, effects[case]) for case in widest(effects)], complete)


def _poles(certificate: Certificate) -> Iterator[Case]:
    field, claim = certificate.field, certificate.claim
    values = list(coefficients(certificate)) if claim["kind"] == "sequences" else []
    for side in (claim["left"], claim["right"]) if claim["kind"] == "quantities" else ():
        values += [side.constant, *(c for c, _ in side.parts)]
    roots = set(claim.get("radicals", ()))
    for value in filter(None, dict.fromkeys(values)):
        divisor = field.fraction(formal(value).denominator, formal(field.one).numerator)
        for case in solutions(field, [divisor], certificate.chances):
            symbols = (s for pair in case.equations for side in pair for s in side.free_symbols)
            is_real = case.unsolved or _values_in(case, field, [value]) is None
            if is_real and not any(symbol.name in roots for symbol in symbols):
                yield case


def _values_in(case: Case, field: Field, values: list[Scalar]) -> list[Scalar] | None:
    """None if one of them is undefined there. A polynomial may vanish for a conjugate alone."""
    try:
        return list(map(Substitution.of(field, case.assignment), values))
    except (ZeroDivisionError, InvalidModel):
        return None


def _agreements(
    certificate: Certificate, amounts: list[Amount], sources: Sequence[Process]
) -> Iterator[Agreement]:
    field, claim, argument = certificate.field, certificate.claim, certificate.argument
    if claim["kind"] == "quantities":
        difference = amounts[0] + amounts[1].scaled(amounts[1].field, -1)
        yield from ((case, True) for case in _matching_cases(difference))
        return
    if claim["kind"] == "models":
        models = [certificate.models[claim[side]] for side in ("left", "right")]
        yield from where_one_process(models, sources or list(map(Process, models)))
        return
    if argument["method"] == "example" or claim["radicals"]:
        raise Undecided("no polynomial conditions are derived for this kind of claim")
    pairs = zip(*(side_terms(certificate, side)[1] for side in ("left", "right")), strict=True)
    budget.require("hidden_states", argument["order"], "listing conditions")
    terms = list(islice(pairs, argument["order"]))
    system = [a.top * b.bottom - b.top * a.bottom for a, b in terms]
    divisors, poles = [a.divisors * b.divisors for a, b in terms], set(_poles(certificate))
    processes = sources or list(map(Process, certificate.models))
    for case in solutions(field, system, valid_where(field, processes)):
        special: list[Any] = [restricted(process, case) for process in processes]
        if case in poles or not all(special) or any(falls_apart(x.stated) for x in special):
            continue
        gaps, defined = (_values_in(case, field, values) for values in (system, divisors))
        if any(defined or ()) and (case.unsolved or not any(gaps or [1])):
            # With roots, an equation holds the zeros of the conjugates too.
            yield case, not (case.unsolved and field.has_irrationals)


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
