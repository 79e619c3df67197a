"""True claims are proved, false ones are not, and certificates survive being written down."""

from fractions import Fraction

import sympy

import exactcm as cm

from ..brute_force.formulas import value_of
from ..case import check, overlap
from .measures import MAIN
from .models import process_of
from .sequences import random_sequence


def verdict(case, proof, truth, *claim):
    case.equal(bool(proof), truth, *claim)
    with case.asking("Proof.check"):
        case.expect(proof.check(), *claim, "fails its own check")
    with case.asking("Proof JSON"):
        read = cm.Proof.from_json(proof.to_json())
        case.expect(read.check() and bool(read) == bool(proof), *claim, "changes when read back")
    with case.asking("Proof.text"):
        case.expect(proof.text() and cm.latex(proof), *claim, "has no text")


@check(numeric=0.25, symbolic=0.15)
def proofs_about_models(case):
    other = case.another()
    model, process = case.rng.choice(
        [(case.model.reverse(), case.process.reverse)] * 2 + [(other.model, other.process)]
    )
    proof, length = cm.prove(case.model, model), case.process.first_difference(process)
    verdict(case, proof, length is None, model.edges())
    if length is not None and not proof:
        case.equal(len(proof.counterexample.replace(" ", "")), length, proof.counterexample)


@check(numeric=0.1, symbolic=0.1)
def proofs_about_split_states(case):
    """Each arrival picks one of two copies. That keeps the process, unless the copies are of another."""
    source = case.rng.choice([case, case, case.another()])
    shares = ((e, k, Fraction(case.rng.randint(1, 4), 5)) for e in source.drawn for k in "ab")
    edges = [
        (f"{i}{k}", f"{j}{end}", x, p * part)
        for (i, j, x, p), k, share in shares
        for end, part in (("a", share), ("b", 1 - share))
    ]
    is_same = case.process.first_difference(source.process) is None
    verdict(case, cm.prove(case.model, cm.HMM.from_edges(edges)), is_same, edges)


@check(numeric=0.2, symbolic=0.1)
def proofs_about_sequences(case):
    (f, fs, first), (g, gs, second) = random_sequence(case), random_sequence(case)
    with case.asking("prove, two sequences"):
        differing = [k for k, (a, b) in enumerate(zip(fs, gs, strict=True)) if a != b]
        proof = cm.prove(f, g)
        verdict(case, proof, not differing, first, second)
        case.equal(proof.counterexample, min(differing, default=None), first, second)
        for k in differing[:1]:
            case.equal([value_of(side, case.point) for side in proof.sides], [fs[k], gs[k]], k)
    with case.asking("prove, a closed form"):
        formula, late = f.closed_form(cm.n), case.rng.randint(0, 12)
        verdict(case, cm.prove(f, formula), True, first)
        wrong = cm.prove(f, formula + sympy.KroneckerDelta(cm.n, late) / 10**30)
        case.equal((bool(wrong), wrong.counterexample), (False, late), first)


@check(numeric=0.1)
def proofs_about_every_process(case):
    """A theorem must hold in this process too, and a refutation in the model that it gives."""
    prefix, block, suffix = case.word(0, 1), case.word(1, 1), case.word(0, 2)
    every, pattern = cm.AnyProcess([0, 1, 2]), (list(prefix), list(block), list(suffix))
    proof = cm.prove(every.sequence(pattern), every.reverse().sequence(pattern))
    process = case.process if proof else process_of(case, proof.model)
    words = [prefix + block * k + suffix for k in (range(6) if proof else [proof.counterexample])]
    holds = all(process.probability(word) == process.probability(word[::-1]) for word in words)
    verdict(case, proof, holds, pattern)


@check(numeric=0.15, symbolic=0.15)
def proofs_about_quantities(case):
    if case.machine is None:
        return
    name = case.rng.choice(MAIN)
    quantity = getattr(case.model, name)()
    with case.asking("prove, a quantity's formula"):
        formula = quantity.expr
        try:
            proof = cm.prove(quantity, formula)
        except cm.InvalidInput:
            case.skip()
        else:
            verdict(case, proof, True, name)
            if case.point:
                claim_holds_outside_its_conditions(case, name, formula, proof.conditions)
            with case.asking("prove, a near miss"):
                verdict(case, cm.prove(quantity, formula + Fraction(1, 10**30)), False, name)
    if not case.truth.reverse.forward:
        return
    with case.asking("prove, two quantities"):
        proof = cm.prove(quantity, getattr(case.model.reverse(), name)())
        gap = getattr(case.truth, name)() - getattr(case.truth.reverse, name)()
        # Only Cμ can differ in reverse, and by less than floats can see if nearly tied.
        if not overlap(0, 0, gap) or name != MAIN[0] or (case.is_tame and gap.delta < 1e-8):
            verdict(case, proof, overlap(0, 0, gap), name, "against its reverse")


def claim_holds_outside_its_conditions(case, name, formula, conditions):
    with case.asking("Proof.conditions"):
        for point in case.special_points(4):
            if case.is_ordinary(point, conditions):
                case.agrees(
                    value_of(formula, point),
                    getattr(case.truth_at(point), name)(),
                    name,
                    "at the unlisted",
                    point,
                )
