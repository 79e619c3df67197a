"""Verifying that one side is at most the other, at every valid point of a box.

Theorems may take all measures out of the difference. Otherwise their terms are derived, and hold at generic
points. A cover shows that what is left is not negative there. That settles every limit of such points, if
the difference cannot drop at a limit. If it can, or if there are other valid points, each edge and each
surface on which states merge is a case, with a certificate of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from gmpy2 import mpq

from exactcm.algebra.fields import Scalar, common_field
from exactcm.algebra.reading import Substitution
from exactcm.errors import Flaw, need
from exactcm.models.model import Model
from exactcm.proofs.checker.certificate import Certificate, GivenSum, NamedMeasure
from exactcm.proofs.checker.covers import check_cover
from exactcm.proofs.checker.measures import MeasureChain
from exactcm.proofs.checker.merges import merging_functions
from exactcm.proofs.checker.quantities import terms_of_side
from exactcm.proofs.checker.theorems import Theorem, cannot_drop, in_basic_measures
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.optima.landscapes import Landscape
from exactcm.quantities.optima.ranges import finite_part
from exactcm.quantities.optima.scopes import Scope
from exactcm.quantities.special.surfaces import vanishing_factors
from exactcm.quantities.terms import Terms, total

_SIDES = ("left", "right")
_SAME = "each case is the same claim, on its surface"


class Inequality:
    """A claim, with the region that it is about."""

    def __init__(self, certificate: Certificate, chains: Mapping[int, MeasureChain]) -> None:
        self.certificate, self.chains = certificate, chains
        self.field, self.claim = certificate.field, certificate.claim
        self.multiples = [
            (c * sign, x)
            for sign, side in ((-1, "left"), (1, "right"))
            for c, x in self.claim[side].parts
        ]
        self.measures = [(c, x) for c, x in self.multiples if isinstance(x, NamedMeasure)]
        self.models = {x.model: certificate.models[x.model] for _, x in self.measures}
        formulas = [x.terms for x in certificate.sums if x.is_formula]
        need(all(x.atoms == finite_part(x).atoms for x in formulas), "a formula is a finite sum")
        self.constraints = [
            *(p for model in self.models.values() for *_, p in model.edges()),
            *(x for terms in formulas for atom in terms.atoms for x in atom.logarithms_of()),
            *self.claim["positive"],
            *self.field.domain,
        ]
        self.scope = Scope(self.field, self.claim["box"], self.constraints)

    def side_terms(self) -> list[Terms]:
        return [
            total(self.field, terms_of_side(self.claim[x], self.chains, self.field)) for x in _SIDES
        ]

    def _check_stated(self) -> None:
        for terms in (x.terms for x in self.certificate.sums if not x.is_formula):
            if not self.field.names:
                terms.check(self.certificate.at_point)
                continue
            need(
                all(map(self.scope.is_never_negative, dict.fromkeys(_never_negative(terms)))),
                "each stated sum holds no integral, and is seen to be defined all over the box",
            )

    def reduced(self, theorems: list[Theorem]) -> tuple[Landscape, list[Scalar]]:
        """The terms that a cover must bound, and the functions whose zeros must be cases."""
        field, scope = self.field, self.scope
        need(all(x.times > 0 and x.model in self.models for x in theorems), "each theorem applies")
        need(
            all(map(scope.is_positive, field.branches)), "its formulas keep their forms in the box"
        )
        self._check_stated()
        used = [(-c * field.one, x) for theorem in theorems for c, x in theorem.multiples]
        edges = [] if scope.is_regular else scope.constraints
        if not (basic := in_basic_measures(self.measures + used)):
            parts = [x.terms.scaled(c) for c, x in self.multiples if isinstance(x, GivenSum)]
            for x in theorems:
                size = len(self.models[x.model].alphabet)
                parts.append(entropy(field, [field(mpq(1, size))], -x.alphabets * size))
            constant = self.claim["right"].constant - self.claim["left"].constant
            return Landscape(total(field, [*parts, Terms(field, constant=constant)]), scope), edges
        need(not theorems, "the theorems account for all measures")
        left, right = self.side_terms()
        if field.names and not cannot_drop(basic, scope.over(scope.whole)):
            need(all(x.name not in ("T", "S") for x in basic), "the special cases can be listed")
            edges = list(scope.constraints)
            for own in (x for chain in self.chains.values() for x in chain.causal_presentations):
                edges += merging_functions(own, scope.is_never_zero)
        return Landscape(right - left, scope), edges

    def check_restriction(self, values: Mapping[str, Any], inner: Certificate | None) -> None:
        """`inner` makes the same claim at those values, on no smaller a region. None says that none is valid.

        A further case may state a sum anew, which only adds to what is proved. A refutation may not.
        """
        may_restate = inner is None or inner.holds
        try:
            move = Substitution.of(self.field, values)
            models = {k: model.mapped(move, move.target) for k, model in self.models.items()}
            allowed = [*map(move, self.constraints), *self.scope.limits_on(move)]
            constants = [move(self.claim[side].constant) for side in _SIDES]
            parts = [
                (
                    move(c),
                    x._replace(terms=x.terms.substituted(move))
                    if isinstance(x, GivenSum) and (x.is_formula or not may_restate)
                    else x,
                )
                for side in _SIDES
                for c, x in self.claim[side].parts
            ]
        except ZeroDivisionError:
            return need(inner is None, _SAME)
        scope = Scope(move.target, self.scope.box, allowed)
        if scope.is_empty or any(len(x.closed_classes) > 1 for x in models.values()):
            return need(inner is None or inner.holds, "the point is valid")
        if inner is None:
            raise Flaw("it leaves out a case in which there may be valid points")
        field, claim = common_field(move.target, inner.field), inner.claim
        ours, theirs = (Substitution.embedding(x, field) for x in (move.target, inner.field))
        need(
            inner.field.names == move.target.names
            and all(claim["box"][x] == self.scope.box[x] for x in inner.field.names)
            and set(map(theirs, (*claim["positive"], *inner.field.domain)))
            <= set(map(ours, allowed))
            and [ours(x) for x in constants] == [theirs(claim[side].constant) for side in _SIDES]
            and all(len(claim[side].parts) == len(self.claim[side].parts) for side in _SIDES),
            _SAME,
        )
        signs = [
            sign for sign, side in zip((-1, 1), _SIDES, strict=True) for _ in claim[side].parts
        ]
        others, changes = claim["left"].parts + claim["right"].parts, []
        for sign, (c, x), (d, y) in zip(signs, parts, others, strict=True):
            need(ours(c) == theirs(d), _SAME)
            if isinstance(x, NamedMeasure):
                need(isinstance(y, NamedMeasure) and x == y._replace(model=x.model), _SAME)
                need(_edges(models[x.model], ours) == _edges(inner.models[y.model], theirs), _SAME)
            elif x.is_formula or not may_restate:
                need(isinstance(y, GivenSum) and y.is_formula == x.is_formula, _SAME)
                gap = x.terms.substituted(ours) - y.terms.substituted(theirs)
                need(not (x.is_formula and (gap.atoms or gap.constant)), _SAME)
                changes.append(gap.scaled(ours(c) * sign))
        if not may_restate:
            unit, (first, second) = mpq(10) ** -inner.argument["places"], inner.argument["sides"]
            change = total(field, changes).enclosure(unit / 2)[1]
            need(change <= first - second - 2 * unit, "the sums of the claim itself fail there")
        return None


def _never_negative(terms: Terms) -> Iterator[Scalar]:
    """What bounds take for granted: arguments of logarithms, entries of series, and what each row loses."""
    yield from (x for atom in terms.atoms for x in atom.logarithms_of())
    for f in terms.sequences():
        yield from f.entries()
        yield from (terms.field.one - sum(row.values()) for row in f.matrix)


def _edges(model: Model, move: Substitution) -> set[tuple[Any, ...]]:
    states, symbols = model.states, model.alphabet
    return {(states[i], states[j], symbols[x], move(p)) for i, j, x, p in model.edges()}


def _check_failure(claim: Inequality) -> list[Certificate]:
    argument = claim.certificate.argument
    if values := dict(zip(claim.field.names, argument["values"], strict=True)):
        need((inner := argument["inner"]) and not inner.holds, "the claim fails at the point")
        claim.check_restriction(values, inner)
        return [inner]
    need(claim.scope.is_inside(()), "the point is valid")
    unit, (first, second) = mpq(10) ** -argument["places"], argument["sides"]
    for given in claim.certificate.sums:
        given.terms.check(claim.certificate.at_point)
    for terms, value in zip(claim.side_terms(), (first, second), strict=True):
        is_close = all(abs(end - value) < unit for end in terms.enclosure(unit / 4))
        need(is_close, "each side is within one unit of its stated value")
    need(first - second >= 2 * unit, "the left side is the larger")
    return []


def check(certificate: Certificate, chains: Mapping[int, MeasureChain]) -> list[Certificate]:
    """Raises Flaw, or gives the certificates of the cases, which are still to be checked."""
    claim, argument = Inequality(certificate, chains), certificate.argument
    need(certificate.holds == (argument["method"] == "cover"), "the argument fits the verdict")
    need(certificate.point is not None or not chains, "a generic point is given")
    if not certificate.holds:
        return _check_failure(claim)
    land, functions = claim.reduced(argument["theorems"])
    listed = {}
    for surface, root, inner in argument["cases"]:
        factors = vanishing_factors(claim.field, [surface]) if surface and claim.field.names else []
        need(
            len(factors) == 1 and (inner is None or inner.holds),
            "each case is proved, on one surface",
        )
        found = [x for x in claim.scope.solutions(factors[0]) if x.root == root]
        need(found, "each case lies in the box")
        claim.check_restriction({found[0].name: found[0].value}, inner)
        listed[found[0].surface, root] = inner
    required = claim.scope.slices(functions)
    need(all((x.surface, x.root) in listed for x in required), "every special surface is a case")
    check_cover(land, argument["cover"])
    return [inner for *_, inner in argument["cases"] if inner]
