"""A model in a random basis, where its entries have any sign, against the brute force on the model."""

from math import log2

import sympy

import exactcm as cm

from ..brute_force.formulas import value_of
from ..case import check
from ..words import parsed


@check(numeric=0.12, symbolic=0.1)
def changes_of_basis(case):
    model, size = case.model, len(case.model.states)
    if size > (3 if case.point else 5):
        return
    lower, upper = (
        sympy.Matrix(size, size, lambda i, j: case.rng.randint(-2, 2) if i > j else int(i == j))
        for _ in range(2)
    )
    change = lower * upper.T
    with case.asking("generalised, words"):
        signed = cm.HMM.generalised(
            {x: change * model.matrix(x) * change.inv() for x in model.alphabet}
        )
        words = signed.word_distribution(3).items()
        case.equal({parsed(w): value_of(p, case.point) for w, p in words}, case.process.words(3))
        proof = cm.prove(signed, model)
        case.expect(proof and proof.check(), "is not proved equal to the model")
        signed = signed.subs(case.point)
        case.close(float(signed.block_entropy(3)), case.process.block_entropy(3))
        if chance := case.process.probability(word := case.word(1, 8)):
            case.close(float(signed.log_likelihood(list(word))), log2(chance), word)
        for name in ("entropy_rate", "excess_entropy"):
            with case.asking(f"generalised, {name}", truth := getattr(case.truth, name)):
                case.encloses(getattr(signed, name)(), truth(), width=1e-4)
