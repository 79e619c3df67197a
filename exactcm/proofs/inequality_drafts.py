"""A claim of inequality before it has an argument, and the theorems that may settle it."""

from __future__ import annotations

from itertools import islice, product
from typing import Any

import sympy
from gmpy2 import mpq
from sympy.solvers.simplex import InfeasibleLPError, linprog

from exactcm.algebra.expressions import rational
from exactcm.algebra.fields import Scalar
from exactcm.errors import Flaw
from exactcm.proofs.checker.certificate import Json, NamedMeasure
from exactcm.proofs.checker.inequalities import Inequality
from exactcm.proofs.checker.reader import decode
from exactcm.proofs.checker.theorems import THEOREMS, Theorem, in_basic_measures
from exactcm.proofs.checker.verdict import chains_of
from exactcm.proofs.points import MOST_POINTS, edge_probabilities, tells_apart
from exactcm.proofs.stages import Stage
from exactcm.proofs.ties import claim_side, named, tied
from exactcm.proofs.writing import Writer
from exactcm.quantities.special.valid_points import valid_points

_EMPTY_COVER = {"method": "cover", "theorems": [], "cover": [], "cases": []}
_MOST_LENGTHS = 6


def draft(stage: Stage, how: str) -> tuple[Json, Inequality]:
    """The claim, as it will be written and as the checker will read it.

    Its measures are "named", also "derived" from their models where that can be done, or "stated" as sums.
    """
    field, at_point = stage.scope.field, None
    writer = Writer(field)
    if how == "derived":
        ties = tied(stage.amounts)
        sides = ties.sides
        numbers = {k: writer.witnessed(x.model, x.witness) for k, x in ties.models.items()}
        points = islice(valid_points(field, edge_probabilities(field, writer.models)), MOST_POINTS)
        chains = [x.chain for x in ties.models.values()]
        if (at_point := next((x for x in points if tells_apart(chains, x)), None)) is None:
            raise Flaw("no point was found at which the causal states all differ")
    else:
        sides, processes, _ = named(stage.amounts)
        numbers = {k: writer.model_number(x) for k, (_, x) in processes.items() if how == "named"}
        sides = [[x if how == "named" else x.as_given() for x in side] for side in sides]
    written = writer.sides(map(claim_side, (x.constant for x in stage.amounts), sides), numbers)
    claim = {"kind": "inequality", **written}
    claim["positive"] = writer.beside_edges(stage.scope.constraints)
    claim["box"] = [list(map(str, stage.box[name])) for name in field.names]
    data = writer.certificate(claim, True, _EMPTY_COVER, at_point)
    certificate = decode(data, dict(zip(field.names, field.symbols, strict=True)))
    return data, Inequality(certificate, chains_of(certificate))


def find_theorems(claim: Inequality) -> list[Theorem] | None:
    """A combination that takes out all measures, with as few logarithms of alphabets as can be."""
    goal = {x: claim.field.constant(c) for x, c in in_basic_measures(claim.measures).items()}
    lengths = sorted({0, 1, *(max((x.length or 0) - k, 0) for x in goal for k in (0, 1))})
    if not goal or None in goal.values() or len(lengths) > _MOST_LENGTHS:
        return None if goal else []
    columns: dict[Any, tuple[Theorem, dict[NamedMeasure, Scalar]]] = {}
    for name, model, reverse, L, M in product(
        THEOREMS, claim.models, (False, True), lengths, lengths
    ):
        theorem = Theorem(name, model, reverse, (max(M - L, 0), L), mpq(1))
        form = in_basic_measures(theorem.multiples)
        # Other measures help only as stepping stones, such as E between I(L) and Cμ.
        if form and all(x in goal or x.name not in ("C_mu", "b_mu", "I(L)") for x in form):
            columns.setdefault((frozenset(form.items()), theorem.alphabets), (theorem, form))
    theorems, forms = zip(*columns.values(), strict=True)
    rows = list(dict.fromkeys([*goal, *(x for form in forms for x in form)]))
    matrix = sympy.Matrix([[int(form.get(x, 0)) for form in forms] for x in rows])
    right = sympy.Matrix([rational(goal.get(x) or mpq(0)) for x in rows])
    try:
        costs = [1 + 10**6 * int(x.alphabets) for x in theorems]
        _, found = linprog(costs, matrix.col_join(-matrix), right.col_join(-right))
    except InfeasibleLPError:
        return None
    if matrix * sympy.Matrix(found) != right or min(found) < 0:
        return None
    return [
        x._replace(times=mpq(c.p, c.q))
        for x, c in zip(theorems, map(sympy.Rational, found), strict=True)
        if c
    ]
