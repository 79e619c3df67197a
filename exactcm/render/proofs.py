"""A certificate in words, for an appendix."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import sympy

from exactcm.algebra.parsing import quoted
from exactcm.machines.sequence_terms import Explicit, fold
from exactcm.proofs.checker.certificate import Certificate, FamilyWeights, Probabilities
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Math, Paragraph, Table
from exactcm.render.notation import applied, joined, plain
from exactcm.render.proof_arguments import ArgumentText
from exactcm.render.proof_chains import chain_blocks
from exactcm.render.proof_claims import QuantityClaim, region_of_words, verdict_text
from exactcm.render.proof_inequalities import InequalityText
from exactcm.render.proof_orders import OrderText
from exactcm.render.proof_parts import ProofParts
from exactcm.render.sequences import formula_leaf, infix, probability_name

_PLAIN_NAME = re.compile(r"(?!(pi|π|oo|∞)$)(\\|[^\W\d])[\w\\{}'′]*")
#: A word, or a tuple as products have.
_PLAIN_SYMBOL = re.compile(r"[^\s^()]+|\(+[^\s^()]+\)*(, \(*[^\s^()]+\)*)+")
_SIGNED = (
    "A generalised model is written with rows that sum to one. Its entries may be negative, and "
    "the argument does not use their signs."
)


def _entries(leaf: Explicit) -> tuple[Any, ...]:
    return leaf.value.row, leaf.value.matrix, leaf.value.column


class ProofText(ProofParts):
    """The claim and its definitions, and then the argument."""

    def __init__(self, certificate: Certificate, brief: bool) -> None:
        super().__init__(certificate, brief)
        self.explicit: list[Explicit] = []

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
            known = [_entries(x) for x in self.explicit]
            self.explicit += [leaf] * (_entries(leaf) not in known)
            number = [*known, _entries(leaf)].index(_entries(leaf)) + 1
            return applied(notation.indexed(plain("f"), sympy.Integer(number)), self.n)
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
        if self.claim["kind"] == "sequence inequality":
            blocks = OrderText(self.certificate, self.brief).region()
        elif self.claim["kind"] != "quantities":
            blocks = region_of_words(self.certificate)
        else:
            claim = QuantityClaim(self.certificate, self.name, self.brief)
            blocks = claim.region() if self.certificate.holds else []
        signs = dict.fromkeys([*self.field.domain, *self.field.branches])
        if signs and self.certificate.holds:
            assumed = notation.separated(joined(self.value(x), plain(" > 0")) for x in signs)
            blocks.append(Paragraph(["Its roots and logarithms also need ", *assumed, "."]))
        return blocks

    def blocks(self) -> list[Block]:
        return [*self._statement_and_argument(), *self._misleading_names()]

    def _misleading_names(self) -> list[Block]:
        """With a parameter named -5, or a symbol named 0 0, the claim would read as another."""
        alphabets = [
            self.claim.get("alphabet") or (),
            *(x.alphabet for x in self.certificate.models),
        ]
        symbols = dict.fromkeys(str(x) for alphabet in alphabets for x in alphabet)
        odd = [(x, "parameter") for x in self.field.names if not _PLAIN_NAME.fullmatch(x)]
        odd += [(x, "symbol") for x in symbols if not _PLAIN_SYMBOL.fullmatch(x)]
        return [Paragraph(f"Here {quoted(x)} is the name of one {kind}.") for x, kind in odd]

    def _statement_and_argument(self) -> list[Block]:
        if self.claim["kind"] == "inequality":
            text = InequalityText(self.certificate, self.name, self.brief)
            return [*text.claim(), *([] if self.brief else self._definitions()), *text.argument()]
        verdict = verdict_text(self.certificate)
        statement = getattr(self, f"_{self.claim['kind'].replace(' ', '_')}")(verdict)
        steps = ArgumentText(self.certificate, self.brief).blocks()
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
            left = applied(notation.indexed(plain("f"), sympy.Integer(number)), self.n)
            blocks.append(Equation(left, self.matrix_power(f, self.n)))
        return blocks

    def _sequence_inequality(self, verdict: str) -> list[Block]:
        return self._sequences(verdict, OrderText(self.certificate, self.brief).statement)

    def _sequences(self, verdict: str, statement: Any = Equation) -> list[Block]:
        sides = [self.claim[side] for side in ("left", "right")]
        scope: list[Any] = [
            f"{verdict} for every ",
            joined(self.n, notation.AT_LEAST, sympy.Integer(self.claim.get("start", 0))),
        ]
        if self.claim.get("alphabet"):
            scope += [
                " and every stationary process on the symbols ",
                *notation.separated(map(notation.label, self.alphabet())),
            ]
        if self.certificate.holds and any("/" in side for side in sides):
            scope.append(" at which no denominator is zero")
        blocks: list[Block] = [
            Paragraph([*scope, ","]),
            statement(*map(self.side, sides)),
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
        subject = (
            "models, each with its stated stationary weights,"
            if self.claim["mixtures"]
            else "models"
        )
        return [
            Paragraph(
                [
                    f"{verdict} the two {subject} are one process, in which for every word ",
                    plain("w"),
                    ",",
                ]
            ),
            Equation(left, right),
            *[Paragraph(_SIGNED)] * self.certificate.is_signed,
        ]

    def _quantities(self, verdict: str) -> list[Block]:
        return QuantityClaim(self.certificate, self.name, self.brief).blocks(verdict)
