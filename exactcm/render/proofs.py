"""A certificate in words, for an appendix."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import sympy

from exactcm.algebra import expressions
from exactcm.algebra.expressions import to_sympy, unused_symbol
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sparse import Vector
from exactcm.machines.sequence_terms import Explicit, fold
from exactcm.models.labels import Labels
from exactcm.models.words import Pattern
from exactcm.proofs.checker.certificate import (
    Certificate,
    FamilyWeights,
    NamedMeasure,
    Probabilities,
)
from exactcm.quantities.proved.enclosure import decimal_text
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Inline, Math, Paragraph, Table
from exactcm.render.notation import UNEQUAL, applied, joined, plain
from exactcm.render.proof_chains import chain_blocks
from exactcm.render.proof_claims import QuantityClaim, point_text, region_of_words
from exactcm.render.sequences import formula_leaf, infix, probability_name

_MOST_BRIEF_ROWS = 10
_LARGEST_BRIEF_VALUE = 40


class ProofText:
    """A brief text leaves out the models, and cuts long tables and values."""

    def __init__(self, certificate: Certificate, brief: bool) -> None:
        self.certificate, self.brief = certificate, brief
        self.field = certificate.field
        self.claim = certificate.claim
        self.argument = certificate.argument
        self.n = unused_symbol(expressions.n, self.field.names)
        roots = self.claim.get("radicals", {})
        self.roots = {
            s: sympy.sqrt(to_sympy(self.field, roots[s.name]))
            for s in self.field.symbols
            if s.name in roots
        }
        self.explicit: list[Explicit] = []

    def value(self, value: Scalar) -> Inline:
        if self.brief and self.field.size(self.field.one * value) > _LARGEST_BRIEF_VALUE:
            return "(long)"
        return to_sympy(self.field, self.field.one * value).xreplace(self.roots)

    def table(self, header: list[Inline], rows: Iterator[list[Inline]], count: int) -> list[Block]:
        if not self.brief or count <= _MOST_BRIEF_ROWS:
            return [Table(header, list(rows))] if count else []
        return [
            Table(header, [next(rows) for _ in range(4)]),
            Paragraph(f"  and {count - 4:,} more rows"),
        ]

    def alphabet(self, model: int | None = None) -> Labels:
        labels: Labels = self.claim.get("alphabet") or self.certificate.models[model or 0].alphabet
        return labels

    def name(self, model: int | None, reversed_in_time: bool = False) -> Math:
        return probability_name(
            reversed_in_time,
            model + 1 if model is not None and len(self.certificate.models) > 1 else None,
        )

    def leaf(self, leaf: Any) -> Math | sympy.Expr:
        if isinstance(leaf, Probabilities):
            return applied(
                self.name(leaf.model, leaf.reversed),
                notation.pattern(leaf.pattern, self.alphabet(leaf.model), str(self.n)),
            )
        if isinstance(leaf, FamilyWeights):
            history = notation.pattern(leaf.pattern, self.alphabet(leaf.model), str(self.n))
            name = joined(
                Math("π", r"\pi"), plain("["), self.name(leaf.model, leaf.reversed), plain("]")
            )
            return applied(name, history)
        if isinstance(leaf, Explicit):
            self.explicit.append(leaf)
            return applied(notation.indexed(plain("f"), sympy.Integer(len(self.explicit))), self.n)
        return formula_leaf(leaf, self.n).xreplace(self.roots)

    def side(self, expression: tuple[Any, ...]) -> Math:
        """A divisor is written out first, so that sympy cannot cancel what the checker did not."""

        def combine(operator: str, a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
            if operator == "/":
                divisor = infix(b, lambda part: part)
                b = (
                    Math(f"({divisor.text})", divisor.latex)
                    if len(b) > 1 or not isinstance(b[0], Math)
                    else divisor,
                )
            return (*a, *b, operator)

        return infix(fold(expression, lambda leaf: (self.leaf(leaf),), combine), lambda part: part)

    def region(self) -> list[Block]:
        """Where a claim with parameters holds."""
        if self.claim["kind"] != "quantities":
            blocks = region_of_words(self.certificate)
        else:
            claim = QuantityClaim(self.certificate, self.name, self.brief)
            blocks = claim.region() if self.certificate.holds else []
        signs = dict.fromkeys([*self.field.domain, *self.field.branches])
        if signs and self.certificate.holds:
            assumed = notation.separated(joined(self.value(x), plain(" > 0")) for x in signs)
            blocks.append(Paragraph(["Its roots and logarithms also need ", *assumed, "."]))
        return blocks

    def vector(self, vector: Vector, size: int) -> Inline:
        return joined(
            plain("("),
            *notation.separated((self.value(vector.get(i, 0)) for i in range(size)), plain(", ")),
            plain(")"),
        )

    def blocks(self) -> list[Block]:
        verdict = "Proved:" if self.certificate.holds else "Refuted: it is not true that"
        statement = getattr(self, f"_{self.claim['kind']}")(verdict)
        steps = getattr(self, f"_{self.argument['method'].replace(' ', '_')}")()
        return [*statement, *([] if self.brief else self._definitions()), *steps]

    def _definitions(self) -> list[Block]:
        blocks: list[Block] = []
        for number, model in enumerate(self.certificate.models):
            blocks.append(
                Paragraph(
                    [
                        "The probabilities ",
                        self.name(number),
                        " are those of the model with these edges:",
                    ]
                )
            )
            rows = [
                [model.states[i], model.states[j], model.alphabet[x], self.value(p)]
                for i, j, x, p in model.edges()
            ]
            blocks.append(Table(["source", "target", "symbol", "probability"], rows))
            witness = self.certificate.processes[number]
            if witness or "stationary" in self.argument:
                weights = witness.stationary if witness else self.argument["stationary"][number]
                blocks.append(
                    Table(
                        ["state", "stationary weight"],
                        [[model.states[i], self.value(p)] for i, p in weights.items()],
                    )
                )
            if witness:
                blocks += chain_blocks(model, witness, partial(self.name, number), self.value)
        for number, (f,) in enumerate(self.explicit, 1):
            row, column, *matrix = (
                [self.value(v.get(j, 0)) for j in range(f.order)]
                for v in (f.row, f.column, *f.matrix)
            )
            power = joined(sympy.Matrix(matrix), Math(f"^{self.n}", f"^{{{self.n}}}"))
            left = applied(notation.indexed(plain("f"), sympy.Integer(number)), self.n)
            blocks.append(Equation(left, joined(sympy.Matrix([row]), power, sympy.Matrix(column))))
        return blocks

    def _sequences(self, verdict: str) -> list[Block]:
        sides = [self.claim[side] for side in ("left", "right")]
        scope: list[Any] = [
            f"{verdict} for every ",
            joined(self.n, notation.AT_LEAST, sympy.S.Zero),
        ]
        if self.claim["alphabet"]:
            scope += [
                " and every stationary process on the symbols ",
                *notation.separated(map(notation.label, self.alphabet())),
            ]
        if self.certificate.holds and any("/" in side for side in sides):
            scope.append(" at which no denominator is zero")
        blocks: list[Block] = [
            Paragraph([*scope, ","]),
            Equation(*map(self.side, sides)),
        ]
        weights = (item for side in sides for item in side if isinstance(item, FamilyWeights))
        for leaf in {(*x[1:],): x for x in weights}.values():
            meaning = " is the stationary weight of the causal state after that history"
            first = joined(self.n, notation.AT_LEAST, sympy.Integer(leaf.start))
            before = [" for ", first, ", and 0 before"] if leaf.start else []
            blocks.append(Paragraph([self.leaf(leaf), meaning, *before, "."]))
        for number in range(1, len(self.explicit) + 1):
            caveat = " is taken as the stated matrix sequence. Its tie to a model was not checked."
            blocks.append(Paragraph([notation.indexed(plain("f"), sympy.Integer(number)), caveat]))
        if any(
            isinstance(item, Probabilities | FamilyWeights) and item.reversed
            for side in sides
            for item in side
        ):
            blocks.append(
                Paragraph(
                    [
                        "Here ",
                        probability_name(True),
                        " is the time reversal: it gives a word the probability of that word "
                        "read backwards.",
                    ]
                )
            )
        return blocks

    def _models(self, verdict: str) -> list[Block]:
        left, right = (
            applied(self.name(self.claim[side]), plain("w")) for side in ("left", "right")
        )
        return [
            Paragraph(
                [
                    f"{verdict} the two models are one process, in which for every word ",
                    plain("w"),
                    ",",
                ]
            ),
            Equation(left, right),
        ]

    def _quantities(self, verdict: str) -> list[Block]:
        return QuantityClaim(self.certificate, self.name, self.brief).blocks(verdict)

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
            "coefficients, of order at most "
            f"{len(values)}: a matrix power has the order of its matrix, and orders add in sums "
            "and multiply in products. "
            f"So it is zero if its first {len(values)} terms are, and for those both sides are:"
        )
        rows: Iterator[list[Inline]] = (
            [sympy.Integer(n), self.value(value)] for n, value in enumerate(values)
        )
        return [Paragraph(reason), *self.table([self.n, "both sides"], rows, len(values))]

    def _sum(self, terms: list[tuple[Scalar, Pattern]]) -> Inline:
        parts: list[Inline] = []
        for coefficient, pattern in terms:
            factor = to_sympy(self.field, self.field.one * coefficient)
            negative = factor.could_extract_minus_sign()
            factor = -factor if negative else factor
            parts.append(plain((" - " if parts else "-") if negative else " + " * bool(parts)))
            parts += [] if factor == 1 else [plain("("), factor, plain(") ")]
            parts.append(
                applied(plain("P"), notation.pattern(pattern, self.alphabet(), str(self.n)))
            )
        return joined(*parts) if parts else sympy.S.Zero

    def _steps(self, steps: list[tuple[Scalar, str, Pattern]]) -> list[Block]:
        def row(coefficient: Scalar, side: str, w: Pattern) -> list[Inline]:
            symbols = range(len(self.alphabet()))
            longer = [
                (
                    1,
                    w._replace(prefix=(x, *w.prefix))
                    if side == "left"
                    else w._replace(suffix=(*w.suffix, x)),
                )
                for x in symbols
            ]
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
                "that can come before it, and "
                "also over those that can follow it. The claim is the following combination of "
                "such relations, "
                "whatever the model and its number of hidden states."
            )
        ]
        for n, reduction in enumerate(first):
            blocks += [
                Paragraph(
                    [
                        "At ",
                        joined(self.n, plain(f" = {n}")),
                        ":" if reduction["steps"] else " the sides are the same.",
                    ]
                ),
                *self._steps(reduction["steps"]),
            ]
        if first:
            blocks.append(
                Paragraph(
                    [
                        "With ",
                        joined(self.n, plain(f" + {len(first)}")),
                        " in place of ",
                        self.n,
                        ":",
                    ]
                )
            )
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
        reason = (
            "Put the models side by side, as one block-diagonal model. A subspace of dimension "
            f"{len(basis)} holds the column of "
            "ones and is closed under each symbol's matrix, so it holds the column of every "
            "word. The two stationary "
            "distributions agree on each vector of its basis, and so on every word."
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
