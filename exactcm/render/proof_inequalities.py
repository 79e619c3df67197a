"""A claim of inequality and its argument, in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sympy

from exactcm.algebra.expressions import rational, to_sympy
from exactcm.proofs.checker.certificate import Certificate, ClaimSide, NamedMeasure
from exactcm.proofs.checker.theorems import Theorem
from exactcm.quantities.proved.decimals import decimal_text
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Inline, Math, Paragraph, Table
from exactcm.render.notation import joined, plain
from exactcm.render.proof_claims import QuantityClaim, values_text, verdict_text

AT_MOST = Math("≤", r"\le")


def box_text(symbols: Any, box: Any) -> list[Any]:
    sides = ((s, *map(rational, box[s.name])) for s in symbols)
    between = Math(" ≤ ", r" \le ")
    return notation.separated((joined(a, between, s, between, b) for s, a, b in sides), " and ")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _cases(certificate: Certificate, outer: list[Any]) -> Iterator[tuple[list[Any], Any]]:
    for surface, _, inner in certificate.argument["cases"]:
        where = [*outer, joined(to_sympy(certificate.field, surface), plain(" = 0"))]
        yield where, inner
        yield from _cases(inner, where) if inner else ()


def _cells(certificate: Certificate) -> str:
    return _counted(sum(step[0] == "split" for step in certificate.argument["cover"]) + 1, "cell")


def _summary(certificate: Certificate | None) -> str:
    if certificate is None:
        return "no valid point"
    return "theorems" if certificate.argument["theorems"] else _cells(certificate)


class InequalityText(QuantityClaim):
    def claim(self) -> list[Block]:
        certificate = self._certificate
        lead: list[Any] = [verdict_text(certificate)]
        if self._field.names:
            lead += [
                " at every valid point with ",
                *box_text(self._field.symbols, certificate.claim["box"]),
                ",",
            ]
        blocks = self._statement(lead, AT_MOST)
        if signs := [
            to_sympy(self._field, x) for x in (*certificate.claim["positive"], *self._field.domain)
        ]:
            listed = notation.separated(
                joined(x, notation.AT_LEAST, sympy.S.Zero) for x in dict.fromkeys(signs)
            )
            blocks.append(Paragraph(["A valid point has ", *listed, "."]))
        return blocks

    def _theorem(self, theorem: Theorem) -> Block:
        one = self._field.one
        sides = [
            [(one * abs(c) / theorem.times, x) for c, x in theorem.multiples if c * sign > 0]
            for sign in (-1, 1)
        ]
        left, right = (self._side(ClaimSide(0, list(parts))) for parts in sides)
        if theorem.alphabets:
            size = len(self._certificate.models[theorem.model].alphabet)
            right = Math(f"log2({size})", rf"\log_2 {size}")
        return Equation(
            left, right, [] if theorem.times == 1 else ["times ", rational(theorem.times)], AT_MOST
        )

    def argument(self) -> list[Block]:
        argument, steps = self._certificate.argument, self._steps()
        stated = [x.terms for x in self._certificate.sums if not x.is_formula]
        if stated and argument.get("cases"):
            caveat = "A stated sum is found again at each special value. That step is not checked."
            return [*steps, Paragraph(caveat)]
        if argument.get("inner") and not all(
            any(map(x.depends_on, self._field.names)) for x in stated
        ):
            return [*steps, Paragraph("A sum with no parameter is stated as it is at that point.")]
        return steps

    def _steps(self) -> list[Block]:
        certificate, argument = self._certificate, self._certificate.argument
        if not certificate.holds:
            found = (argument["inner"] or certificate).argument
            left, right = (plain(decimal_text(x, found["places"])) for x in found["sides"])
            point = values_text(zip(self._field.symbols, argument["values"], strict=True))
            lead = ["It fails at ", *point, ", where"] if point else ["Here"]
            ending = ", to within one in the last place."
            return [Paragraph([*lead, " the sides are ", left, " and ", right, ending])]
        blocks: list[Block] = []
        if theorems := argument["theorems"]:
            which = "this theorem" if len(theorems) == 1 else "the sum of these theorems"
            blocks += [
                Paragraph(f"It follows from {which} about every stationary process:"),
                *map(self._theorem, theorems),
            ]
        if not theorems or len(argument["cover"]) > 1:
            tight = any(step[0] in ("zero", "convex") for step in argument["cover"])
            subject = "What is left" if theorems else "The difference"
            text = f"{subject} is bounded, with proved rounding, on {_cells(certificate)}."
            blocks.append(
                Paragraph(text + " Where it is exactly zero, its derivatives are." * tight)
            )
        if cases := list(_cases(certificate, [])):
            blocks.append(
                Paragraph(
                    f"Edges and special values make {_counted(len(cases), 'further case')}{'.' if self._brief else ':'}"
                )
            )
            rows: list[list[Inline]] = [
                [notation.separated(where, " and "), _summary(inner)] for where, inner in cases
            ]
            blocks += [] if self._brief else [Table(["case", "settled by"], rows)]
        elif (
            not theorems
            and self._field.names
            and any(isinstance(x, NamedMeasure) for x in certificate.parts)
        ):
            blocks.append(
                Paragraph(
                    "It cannot drop at any edge or special value in the box, so it holds there too."
                )
            )
        return blocks
