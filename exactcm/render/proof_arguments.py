"""The argument of a certificate in words, for each method."""

from __future__ import annotations

from collections.abc import Iterator

import sympy

from exactcm.algebra.fields import Scalar
from exactcm.models.labels import Labels
from exactcm.models.words import Pattern
from exactcm.proofs.checker.certificate import NamedMeasure
from exactcm.proofs.normal_form import lengthened
from exactcm.quantities.proved.decimals import decimal_text
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Inline, Paragraph, Table
from exactcm.render.notation import UNEQUAL, applied, joined, plain
from exactcm.render.proof_claims import point_text, sign_and_size
from exactcm.render.proof_orders import OrderText
from exactcm.render.proof_parts import ProofParts


class ArgumentText(ProofParts):
    def blocks(self) -> list[Block]:
        steps: list[Block] = getattr(self, f"_{self.argument['method'].replace(' ', '_')}")()
        return steps

    def _recurrence(self) -> list[Block]:
        values, sides = self.argument["values"], self.argument["sides"]
        if sides:
            left, right = (
                self.value(top / bottom) if bottom else "undefined" for top, bottom in sides
            )
            at = joined(self.n, plain(" = "), sympy.Integer(len(values)))
            return [
                Paragraph(["It first fails at ", at, ", where the sides are"]),
                Equation(left, right, relation=UNEQUAL),
            ]
        cleared = (
            "With denominators cleared, the"
            if any("/" in self.claim[side] for side in ("left", "right"))
            else "The"
        )
        reason = (
            f"{cleared} difference of the sides satisfies a linear recurrence with constant "
            f"coefficients, of order at most {len(values)}: a matrix power has the order of its "
            "matrix, and orders add in sums and multiply in products. "
            f"So it is zero if its first {len(values)} terms are, and for those both sides are:"
        )
        rows: Iterator[list[Inline]] = (
            [sympy.Integer(n), self.value(value)] for n, value in enumerate(values)
        )
        return [Paragraph(reason), *self.table([self.n, "both sides"], rows, len(values))]

    def _signs(self) -> list[Block]:
        return OrderText(self.certificate, self.brief).signs()

    def _term(self) -> list[Block]:
        return OrderText(self.certificate, self.brief).term()

    def _sum(self, terms: list[tuple[Scalar, Pattern]]) -> Inline:
        parts: list[Inline] = []
        for coefficient, pattern in terms:
            sign, factor = sign_and_size(self.field, coefficient, not parts)
            parts.append(sign)
            parts += [] if factor == 1 else [plain("("), factor, plain(") ")]
            parts.append(
                applied(plain("P"), notation.pattern(pattern, self.alphabet(), str(self.n)))
            )
        return joined(*parts) if parts else sympy.S.Zero

    def _steps(self, steps: list[tuple[Scalar, str, Pattern]]) -> list[Block]:
        def row(coefficient: Scalar, side: str, w: Pattern) -> list[Inline]:
            longer = [(1, lengthened(w, side, x)) for x in range(len(self.alphabet()))]
            return [
                self.value(coefficient),
                joined(self._sum([(1, w)]), plain(" = "), self._sum(longer)),
            ]

        return self.table(["factor", "relation"], (row(*step) for step in steps), len(steps))

    def _normal_form(self) -> list[Block]:
        *first, general = self.argument["reductions"]
        blocks: list[Block] = [
            Paragraph(
                "In any stationary process, a word's probability is the sum over the symbols "
                "that can come before it, and also over those that can follow it. The claim is "
                "the following combination of such relations, whatever the model and its number "
                "of hidden states."
            )
        ]
        for n, reduction in enumerate(first):
            ending = ":" if reduction["steps"] else " the sides are the same."
            lead = Paragraph(["At ", joined(self.n, plain(f" = {n}")), ending])
            blocks += [lead, *self._steps(reduction["steps"])]
        if first:
            later = joined(self.n, plain(f" + {len(first)}"))
            blocks.append(Paragraph(["With ", later, " in place of ", self.n, ":"]))
        return blocks + (
            self._steps(general["steps"]) or [Paragraph("The two sides are the same words.")]
        )

    def _example(self) -> list[Block]:
        argument, model = self.argument, self.certificate.models[self.argument["model"]]
        at = joined(self.n, plain(f" = {argument['n']}"))
        return [
            Paragraph("By stationarity, the left side less the right side is"),
            Equation("remainder", self._sum(argument["remainder"])),
            Paragraph(
                [
                    f"In a rational model of {model.size} states, at ",
                    at,
                    ", this is ",
                    self.value(argument["difference"]),
                    ".",
                ]
            ),
        ]

    def _subspace(self) -> list[Block]:
        basis = self.argument["basis"]
        size = sum(self.certificate.models[self.claim[side]].size for side in ("left", "right"))
        agreement = (
            "The two stationary distributions agree on each vector of its basis"
            if "stationary" in self.argument
            else "It lacks the column that is 1 on one model and 0 on the other, though it holds the "
            "time average of each of its columns. So the two stationary distributions agree on it"
        )
        reason = (
            "Put the models side by side, as one block-diagonal model. A subspace of dimension "
            f"{len(basis)} holds the column of "
            "ones and is closed under each symbol's matrix, so it holds the column of every "
            f"word. {agreement}, and so on every word."
        )
        return [
            Paragraph(reason),
            *([] if self.brief else [Table(["basis"], [[self.vector(v, size)] for v in basis])]),
        ]

    def _word(self) -> list[Block]:
        symbols = Labels.of(self.argument["word"])
        word = notation.word(tuple(symbols.position[x] for x in self.argument["word"]), symbols)
        sides = zip(("left", "right"), self.argument["sides"], strict=True)
        lines = (
            Equation(applied(self.name(self.claim[side]), word), self.value(p)) for side, p in sides
        )
        return [Paragraph(["A shortest word on which they differ is ", word, ":"]), *lines]

    def _derivation(self) -> str:
        named = any(isinstance(part, NamedMeasure) for part in self.certificate.parts)
        return "Each named measure is derived from its model. " * named

    def _matching(self) -> list[Block]:
        steps = [
            [x.value for x in step.items()] for step in self.argument["steps"].get("series", ())
        ]
        found, closed = ([step for step in steps if len(step) == k] for k in (5, 3))
        reason = self._derivation() + "Geometric series are summed. " * bool(closed)
        if not found:
            reason += "Written over independent logarithms, both sides have the same coefficients."
            return [Paragraph(reason)]
        reason += (
            "Number the series of both sides in turn. In each row below, the sequence inside one "
            "series is a shifted multiple of that inside another: both satisfy linear recurrences, "
            "and enough terms agree. The series then cancel, and so do the logarithms that are left."
        )
        rows: Iterator[list[Inline]] = (
            [*map(sympy.Integer, (i + 1, j + 1, k, n)), c] for i, j, k, n, c in found
        )
        return [
            Paragraph(reason),
            *self.table(["series", "equals", "shifted by", "from n", "times"], rows, len(found)),
        ]

    def _enclosures(self) -> list[Block]:
        places, values = self.argument["places"], point_text(self.certificate)
        left, right = (plain(decimal_text(value, places)) for value in self.argument["sides"])
        where = [" at ", *values] if values else []
        trust = "This step rests on the engine's enclosures, and not on the checker's own."
        return [
            Paragraph(
                [f"{self._derivation()}Proved enclosures", *where, f" give, to {places} places,"]
            ),
            Equation(left, right, relation=UNEQUAL),
            *([Paragraph(trust)] if self.argument["bounds"] == "engine" else []),
        ]
