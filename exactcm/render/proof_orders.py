"""The claim and the argument of a certificate that one sequence stays below another."""

from __future__ import annotations

from typing import Any

import sympy

from exactcm.algebra.expressions import to_sympy, two_indices
from exactcm.proofs.checker.certificate import FamilyWeights
from exactcm.proofs.checker.sequence_signs import sides_at_the_term
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Math, Paragraph
from exactcm.render.notation import applied, joined, plain
from exactcm.render.proof_claims import point_text, where_text
from exactcm.render.proof_inequalities import AT_MOST, box_text
from exactcm.render.proof_parts import ProofParts

_FACTORS = ("cb - ad", "b", "d")


class OrderText(ProofParts):
    def statement(self, left: Math, right: Math) -> Equation:
        """The inequality, from the two sides as they are written at n."""
        relation = plain("<") if self.claim["strict"] else AT_MOST
        if not any(self.claim["shifts"]):
            return Equation(left, right, relation=relation)
        sides = dict(zip((left, right), "uv", strict=True)) if left != right else {left: "u"}
        a, b = (
            applied(plain(sides[side]), self.n + shift)
            for side, shift in zip((left, right), self.claim["shifts"], strict=True)
        )
        names = (joined(applied(plain(x), self.n), plain(" = "), side) for side, x in sides.items())
        return Equation(a, b, ["where ", *notation.separated(names, " and ")], relation=relation)

    def region(self) -> list[Block]:
        claim = self.claim
        if not self.certificate.holds:
            return []
        conditions: list[Any] = ["every edge is positive"] * bool(self.certificate.models)
        conditions += [joined(to_sympy(self.field, x), plain(" > 0")) for x in claim["positive"]]
        if ranged := [symbol for symbol in self.field.symbols if symbol.name in claim["box"]]:
            conditions.append(box_text(ranged, claim["box"]))
        where = where_text(conditions)
        if any(isinstance(x, FamilyWeights) for x in (*claim["left"], *claim["right"])):
            where.append(", apart from the set of measure zero on which two causal states coincide")
        elif self.certificate.models and not claim["strict"]:
            where.append(", and by continuity on the border, where the model is ergodic")
        return [Paragraph(["This holds ", *where, "."])]

    def term(self) -> list[Block]:
        target = self.certificate.at_point.target
        place: list[Any] = [joined(self.n, plain(" = "), sympy.Integer(self.argument["n"]))]
        place += [", ", *point_text(self.certificate)] if self.field.names else []
        values = sides_at_the_term(self.certificate)
        if self.brief and max(map(target.size, values)) > 8:
            return [Paragraph(["It fails at ", *place, "."])]
        left, right = (to_sympy(target, x) for x in values)
        relation = plain("=" if left == right else ">")
        return [
            Paragraph(["It fails at ", *place, ", where the sides are"]),
            Equation(left, right, relation=relation),
        ]

    def signs(self) -> list[Block]:
        classes, k = self.argument["classes"], two_indices(self.field)[1]
        along = f"Along each class of n modulo {len(classes)}, each" if len(classes) > 1 else "Each"
        blocks: list[Block] = [
            Paragraph(
                f"Write the sides as a/b and c/d. {along} of cb - ad, b and d is, after its first "
                "terms, a row times a power of a matrix times a column. The matrix has no negative "
                "entry, and the row and the column have one sign each, so the sign lasts. The first "
                "terms are checked one by one."
            )
        ]
        for residue, forms in enumerate([] if self.brief else classes):
            for name, (after, f) in zip(_FACTORS, forms, strict=True):
                n = self.claim["start"] + residue + len(classes) * (after + k)
                value = self.matrix_power(f, k) if f.row and f.column else sympy.S.Zero
                note = ["at ", joined(self.n, plain(" = "), n)]
                blocks.append(Equation(plain(name), value, note))
        return blocks
