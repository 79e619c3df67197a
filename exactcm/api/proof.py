"""Proving identities, and the proofs that come back."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import sympy

from exactcm.algebra import expressions
from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import field_of
from exactcm.api.base import Result, WordText, assumed_by
from exactcm.api.processes.measures import ProcessResult
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.api.processes.transducer import Transducer, probes
from exactcm.api.values.conditions import Conditions
from exactcm.api.values.quantity import Quantity, amount_of
from exactcm.api.values.sequence import Combination
from exactcm.caching import cached
from exactcm.errors import InvalidInput
from exactcm.machines.process import Process
from exactcm.machines.sequence_terms import Words, processes
from exactcm.models import substituting
from exactcm.models.labels import Labels
from exactcm.models.matrices import distinct_labels, items
from exactcm.models.signed import ASSUMPTION
from exactcm.models.words import Pattern, read_pattern, read_word
from exactcm.proofs.checker.certificate import Certificate, Json
from exactcm.proofs.checker.json_values import load
from exactcm.proofs.checker.reader import decode
from exactcm.proofs.checker.sequence_signs import KIND, sides_at_the_term
from exactcm.proofs.checker.verdict import flaw
from exactcm.proofs.conditions import proof_conditions
from exactcm.proofs.formulas import Formula, is_irrational, read_formula
from exactcm.proofs.model_prover import prove_models
from exactcm.proofs.points import with_point
from exactcm.proofs.quantity_prover import prove_measures
from exactcm.proofs.sequence_prover import prove_sequences
from exactcm.quantities.amounts import Amount
from exactcm.quantities.sources import assumptions
from exactcm.quantities.special.conditions import Findings
from exactcm.render import document, notation
from exactcm.render.document import Block, Paragraph
from exactcm.render.proofs import ProofText


class Proof(Result):
    """A proof or a refutation, with a certificate that can be checked on its own."""

    _data: Json
    _symbols: Mapping[str, sympy.Symbol]
    #: Read from outside, so that it counts only once it has been checked.
    _foreign: bool
    #: The objects that a claim about quantities came from, which know their special values.
    _origins: tuple[Amount, ...]
    #: Likewise for any other claim. They know where they are valid.
    _sources: tuple[Process, ...]

    def __init__(
        self,
        data: Json,
        symbols: Any = (),
        foreign: bool = False,
        origins: tuple[Amount, ...] = (),
        assumed: tuple[str, ...] = (),
        sources: tuple[Process, ...] = (),
    ) -> None:
        super().__init__(
            _data=data,
            _symbols={s.name: s for s in symbols},
            _foreign=foreign,
            _origins=origins,
            _assumed=assumed,
            _sources=sources,
        )

    @staticmethod
    def from_json(text: str | bytes) -> Proof:
        """Read a certificate. It is true only if it claims a proof and passes `check`."""
        proof = Proof(load(text), foreign=True)
        _ = proof._certificate
        return proof

    def to_json(self) -> str:
        """The certificate, which `Proof.from_json` reads back and `check` verifies."""
        return json.dumps(self._data)

    @cached
    def _certificate(self) -> Certificate:
        certificate = decode(self._data, self._symbols)
        return with_point(certificate) if self._data["version"] == 1 else certificate

    @cached
    def _flaw(self) -> str | None:
        return flaw(self._certificate)

    def check(self) -> bool:
        """Whether the argument establishes the verdict, be it a proof or a refutation."""
        return self._flaw is None

    @property
    def _is_sound(self) -> bool:
        return not self._foreign or self.check()

    def __bool__(self) -> bool:
        return bool(self._data["holds"]) and self._is_sound

    @property
    def counterexample(self) -> Any:
        """The least n, a shortest word, or parameter values. None if it holds."""
        if self._data["holds"] or not self._is_sound:
            return None
        field, models, _, _, argument, _, point = self._certificate
        if argument["method"] == "failure":
            return dict(zip(field.symbols, argument["values"], strict=True))
        if argument["method"] == "word":
            alphabet = Labels.of(x for model in models for x in model.alphabet)
            return WordText.of(tuple(alphabet.position[x] for x in argument["word"]), alphabet)
        if argument["method"] == "term":
            values = dict(zip(field.symbols, map(rational, point or ()), strict=True))
            index = expressions.unused_symbol(expressions.n, field.names)
            return {index: argument["n"], **values} if values else argument["n"]
        if argument["method"] == "enclosures":
            return dict(zip(field.symbols, map(rational, point or ()), strict=True))
        return argument["n"] if argument["method"] == "example" else len(argument["values"])

    @property
    def sides(self) -> tuple[sympy.Expr, sympy.Expr] | None:
        """What the two sides are at the counterexample. For quantities they are rounded."""
        field, argument = self._certificate.field, self._certificate.argument
        if self.counterexample is None or argument["method"] == "example":
            return None
        if argument["method"] == "failure":
            left, right = map(rational, (argument["inner"] or self._certificate).argument["sides"])
        elif argument["method"] == "recurrence":
            roots = ProofText(self._certificate, False).roots
            left, right = (
                to_sympy(field, a / b).xreplace(roots) if b else sympy.zoo
                for a, b in argument["sides"]
            )
        elif argument["method"] == "term":
            target = self._certificate.at_point.target
            left, right = (to_sympy(target, x) for x in sides_at_the_term(self._certificate))
        else:
            left, right = (to_sympy(field, field.one * value) for value in argument["sides"])
        return left, right

    @property
    def model(self) -> HMM | None:
        """For a refuted claim about AnyProcess, a rational model in which it fails."""
        models, argument = self._certificate.models, self._certificate.argument
        if argument["method"] != "example" or not self._is_sound:
            return None
        return hmm_of(
            substituting.substituted(
                models[argument["model"]], dict.fromkeys(self._certificate.field.names, 0)
            )
        )

    @cached
    def conditions(self) -> Conditions:
        """If it holds, the special values that it leaves out. If not, where it would hold."""
        if not self._is_sound:
            return Conditions(Findings([], complete=False))
        if self._certificate.claim["kind"] == "inequality":
            return Conditions(Findings([]))
        findings = proof_conditions(self._certificate, self._origins, self._sources)
        return Conditions(findings, self._assumptions)

    @property
    def _assumptions(self) -> tuple[str, ...]:
        """A certificate holds no cone, so one that was read proves nothing of signs."""
        return (ASSUMPTION,) if self._foreign and self._certificate.is_signed else self._assumed

    def _shown(self, brief: bool, taken: Iterable[str] = ()) -> list[Block]:
        """A proof shows what the checker verified, as it stands."""
        return self._describe(brief)

    def _fragment(self) -> str:
        return document.as_latex(self._describe(brief=False))

    def text(self) -> str:
        """The whole proof, with its models and every value."""
        return document.as_text(self._describe(brief=False))

    def _argument(self) -> list[Block]:
        """The claim and its argument, for a reader who has the model at hand."""
        return ProofText(self._certificate, brief=True).blocks()

    def _describe(self, brief: bool) -> list[Block]:
        if not self._is_sound:
            return [Paragraph(f"This certificate proves nothing: {self._flaw}.")]
        blocks = ProofText(self._certificate, brief).blocks()
        blocks += map(Paragraph, self._assumptions)
        if not self._certificate.field.names or self._certificate.claim["kind"] == "inequality":
            return blocks + (
                [] if brief or not self.conditions else self.conditions._describe(brief)
            )
        blocks += ProofText(self._certificate, brief).region()
        if self._certificate.claim["kind"] == KIND and (brief or not self.conditions):
            return blocks
        if brief:
            return [*blocks, Paragraph("See .conditions for special parameter values.")]
        if self.conditions or not self.conditions.complete:
            lead = (
                "The argument leaves out these values:"
                if self._data["holds"]
                else "It would hold at these values:"
            )
            blocks += [Paragraph(lead), *self.conditions._describe(brief)]
        return blocks


class AnyProcess(Result):
    """Every stationary process on an alphabet at once, for use in `prove`."""

    _alphabet: Labels
    _reversed: bool

    def __init__(self, alphabet: Any, reversed: bool = False) -> None:
        symbols = (
            (alphabet.split() if " " in alphabet else list(alphabet))
            if isinstance(alphabet, str)
            else alphabet
        )
        listing = (
            list(range(symbols))
            if isinstance(symbols, int) and symbols < 10_000
            else items(symbols, "the alphabet")
        )
        if len(listing) < 2:
            raise InvalidInput("the alphabet needs at least two symbols")
        super().__init__(
            _alphabet=distinct_labels(listing, len(listing), "symbols"), _reversed=reversed
        )

    @property
    def alphabet(self) -> tuple[Any, ...]:
        """The symbols, in order."""
        return tuple(self._alphabet)

    def sequence(self, pattern: Any) -> Combination:
        """The probabilities of a pattern such as "0 1^n", as unknowns."""
        return Combination(
            (Words(None, self._alphabet, read_pattern(pattern, self._alphabet), self._reversed),)
        )

    def probability(self, word: Any) -> Combination:
        """The probability of a word, as an unknown."""
        pattern = Pattern(read_word(word, self._alphabet), (), ())
        return Combination((Words(None, self._alphabet, pattern, self._reversed),))

    def reverse(self) -> AnyProcess:
        """The same unknown process, read backwards in time."""
        return AnyProcess(self._alphabet, not self._reversed)

    def _describe(self, brief: bool) -> list[Block]:
        lead = "The time reversal of any" if self._reversed else "Any"
        return [
            Paragraph(
                [
                    f"{lead} stationary process on ",
                    *notation.separated(map(notation.label, self._alphabet)),
                ]
            )
        ]


def prove(a: Any, b: Any) -> Proof:
    """Decide whether two sequences or formulas in n, two models, two channels or two quantities are equal.

    >>> model = cm.catalog.sns()
    >>> bool(cm.prove(model.statistical_complexity(), model.reverse().statistical_complexity()))
    True
    >>> cm.prove("2^n", "n + 1").counterexample
    2
    """
    symbols = [
        symbol
        for side in (b, a)
        for symbol in getattr(side, "parameters", getattr(side, "free_symbols", ()))
    ]
    field_of(symbols)  # refuses two meanings of one name
    assumed = assumptions(x._process for x in (a, b) if isinstance(x, ProcessResult))
    assumed += assumed_by(a, b)
    if isinstance(a, ProcessResult) and isinstance(b, ProcessResult):
        data = prove_models(a._process.stated, b._process.stated)
        return Proof(data, symbols, assumed=assumed, sources=(a._process, b._process))
    if isinstance(a, Transducer) and isinstance(b, Transducer):
        return Proof(prove_models(*probes(a, b)), symbols, sources=(a._process, b._process))
    if (
        isinstance(a, Result)
        and isinstance(b, Result)
        and isinstance(a, Quantity) != isinstance(b, Quantity)
    ) or any(
        isinstance(side, Result) and not isinstance(side, Quantity | Combination) for side in (a, b)
    ):
        raise InvalidInput(f"cannot compare a {type(a).__name__} with a {type(b).__name__}")
    if isinstance(a, Quantity) or isinstance(b, Quantity):
        if expressions.n in symbols and _named_like_the_index(symbols):
            raise InvalidInput("cm.n numbers the terms of a sequence, and is not the parameter n")
        left, right = amount_of(a, symbols), amount_of(b, symbols)
        return Proof(prove_measures(left, right), symbols, origins=(left, right), assumed=assumed)
    own = [s for side in (a, b) if isinstance(side, Combination) for s in side.parameters]
    # Beside cm.n itself, another symbol of that name is a parameter.
    known = field_of(own + (_named_like_the_index(symbols) if expressions.n in symbols else []))
    is_real = any(
        x._field.has_irrationals if isinstance(x, Combination) else is_irrational(x) for x in (a, b)
    )
    left_side, right_side = (
        Formula(x._expression, {})
        if isinstance(x, Combination)
        else read_formula(x, known, is_real)
        for x in (a, b)
    )
    return Proof(
        prove_sequences(left_side, right_side, tie_families=True),
        [s for s in symbols if s.name != "n" or s in known.symbols],
        assumed=assumed,
        sources=tuple(dict.fromkeys(processes((*left_side.expression, *right_side.expression)))),
    )


def _named_like_the_index(symbols: list[sympy.Symbol]) -> list[sympy.Symbol]:
    return [s for s in symbols if s.name == expressions.n.name and s != expressions.n]
