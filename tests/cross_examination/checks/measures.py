"""The value of each measure, and the enclosure that comes with a refusal."""

from operator import methodcaller
from unittest.mock import patch

from exactcm.machines import rounded_weights
from exactcm.measures import large_machines
from exactcm.quantities.symbolic import matrix_terms

from ..brute_force.formulas import value_of
from ..brute_force.information import about
from ..case import check, overlap

MAIN = ["statistical_complexity", "entropy_rate", "excess_entropy"]
DIFFERENCES = ["crypticity", "causal_irreversibility"]


def measure(case, name):
    truth, ask = getattr(case.truth, name), methodcaller(name)
    with case.asking(name, truth):
        is_easy = name in MAIN[:2] and case.truth.has_small_machine
        quantity = case.insist(ask, "the machine is small") if is_easy else ask(case.subject)
        case.encloses(quantity, truth())


@check(numeric=1)
def main_measures(case):
    # Each refusal costs a whole search, so those that are foreseen take turns.
    for name in MAIN if case.machine else [case.rng.choice(MAIN)]:
        measure(case, name)


@check(numeric=0.2)
def measures_from_rounded_weights(case):
    """The way that large machines take, with its thresholds lowered so that this one takes it."""
    if case.machine is None:
        return
    with (
        patch.multiple(large_machines, _FEWEST_STATES=2, _FEWEST_FOR_ANATOMY=2),
        patch.multiple(rounded_weights, _NARROWEST=1, _BITS_A_STATE=100),
    ):
        model = case.fresh_model()
        for name in MAIN if case.truth.reverse.forward else MAIN[:2]:
            with case.asking(f"{name}, from rounded weights"):
                case.encloses(getattr(model, name)(), getattr(case.truth, name)())
        length = case.rng.randint(1, 5)
        with case.asking("block_entropy, from rounded weights"):
            case.encloses(model.block_entropy(length), about(case.process.block_entropy(length)))
        if case.truth.has_small_machine:
            for name, truth in case.truth.anatomy().items():
                with case.asking("anatomy, from rounded weights"):
                    case.encloses(getattr(model.anatomy(), name), truth, name)


@check(symbolic=0.3)
def series_as_matrix_powers(case):
    """The form that series in many parameters take, with its thresholds lowered."""
    if case.machine is None or case.machine.is_finite:
        return
    with patch.multiple(matrix_terms, _FEWEST_PARAMETERS=1, _LONGEST_ENDS=0):
        model = case.fresh_model()
        for name in MAIN if case.truth.reverse.forward else MAIN[:2]:
            with case.asking(f"{name}, as matrix powers"):
                value = value_of(getattr(model, name)().expr, case.point)
                case.agrees(value, getattr(case.truth, name)(), name)


@check(numeric=0.6)
def differences_of_measures(case):
    measure(case, case.rng.choice(DIFFERENCES))


@check(numeric=0.15)
def crypticity_at_a_length(case):
    length = case.rng.randint(0, 3)
    with case.asking("crypticity(k)", lambda: case.truth.crypticity_at(length)):
        width = 1e-10 if case.truth.has_small_machine else 1e-3
        truth = case.truth.crypticity_at(length)
        case.encloses(case.subject.crypticity(length), truth, length, width=width)


@check(numeric=0.5)
def sums_over_lengths(case):
    measure(case, case.rng.choice(["transient_information", "synchronisation_information"]))


@check(numeric=0.6, symbolic=0.2)
def block_measures(case):
    subject, block, length = case.subject, case.process.block_entropy, case.rng.randint(0, 5)
    truths = {
        "block_entropy": about(block(length)),
        "entropy_rate": about(block(length + 1) - block(length)),
        "mutual_information": about(case.process.mutual_information(length)),
    }
    if case.machine:
        truths["excess_entropy"] = about(block(length)) - length * case.truth.entropy_rate()
    for name, truth in truths.items():
        with case.asking(f"{name}(L)", lambda truth=truth: truth):
            case.encloses(getattr(subject, name)(length).subs(case.point), truth, length)


@check(numeric=0.3, symbolic=0.05)
def anatomy(case):
    if case.machine is None:
        return
    parts = case.subject.anatomy()
    for name, truth in case.truth.anatomy().items():
        with case.asking(f"anatomy.{name}", lambda truth=truth: truth):
            width = 1e-10 if case.truth.has_small_machine else 1e-4
            case.encloses(getattr(parts, name).subs(case.point), truth, width=width)


@check(numeric=0.2)
def arithmetic_of_measures(case):
    """Also across two models, whose terms must not cancel just because they have one name."""
    other = case.another()
    names = [case.rng.choice(MAIN)] * 2 if case.rng.random() < 0.7 else case.rng.sample(MAIN, 2)
    left, right = getattr(case.model, names[0])(), getattr(other.model, names[1])()
    gap = getattr(case.truth, names[0])() - getattr(other.truth, names[1])()
    asked = names, other.drawn
    with case.asking("Quantity arithmetic", lambda: 3 * gap):
        case.encloses(3 * (left - right), 3 * gap, asked, width=1e-4)
    if not overlap(-1e-3, 1e-3, gap):
        with case.asking("Quantity comparison"):
            case.expect((left - right).expr != 0, asked, "cancel, though they differ by", gap)
            case.equal(left < right, gap.b < 0, asked)
            case.equal(left == right, False, asked)
