"""What a certificate about quantities claims and takes on trust, and where any claim holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import sympy

from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.proofs.checker.certificate import Certificate, ClaimSide, GivenSum, NamedMeasure
from exactcm.render import notation
from exactcm.render.document import Block, Equation, Inline, Math, Paragraph
from exactcm.render.notation import applied, joined, plain

_NAMES = {
    "C_mu": notation.C_MU,
    "h_mu": notation.H_MU,
    "E": notation.EXCESS,
    "crypticity": notation.CRYPTICITY,
    "irreversibility": notation.IRREVERSIBILITY,
    "C_mu_both": Math("Cμ±", r"C_\mu^\pm"),
    **notation.ANATOMY,
    "T": Math("T", r"\mathbf{T}"),
    "S": Math("S", r"\mathbf{S}"),
    "H(L)": plain("H"),
    "h_mu(L)": notation.H_MU,
    "E(L)": notation.EXCESS,
    "I(L)": plain("I"),
}
_MOST_BRIEF_ATOMS = 6
_LARGEST_BRIEF_SIZE = 120


def verdict_text(certificate: Certificate) -> str:
    return "Proved:" if certificate.holds else "Refuted: it is not true that"


def values_text(values: Iterable[tuple[sympy.Symbol, Any]]) -> list[Any]:
    return notation.separated(joined(symbol, plain(" = "), x) for symbol, x in values)


def point_text(certificate: Certificate) -> list[Any]:
    values = map(rational, certificate.point or ())
    return values_text(zip(certificate.field.symbols, values, strict=True))


def where_text(conditions: list[Inline]) -> list[Any]:
    return ["where ", *notation.separated(conditions, " and ")] if conditions else ["everywhere"]


def sign_and_size(field: Field, coefficient: Scalar, is_first: bool) -> tuple[Math, sympy.Expr]:
    """The sign that stands before a term of a sum, and its coefficient without that sign."""
    factor = to_sympy(field, field.one * coefficient)
    if factor.could_extract_minus_sign():
        return plain("-" if is_first else " - "), -factor
    return plain("" if is_first else " + "), factor


def region_of_words(certificate: Certificate) -> list[Block]:
    """Where a claim about sequences or models holds."""
    if all(map(certificate.field.number, certificate.chances)):
        return []
    if certificate.point is None:
        formal = (
            "This is a statement about rational functions of the parameters. "
            "No values are known at which every edge is positive."
        )
        return [Paragraph(formal)]
    if not certificate.holds:
        return []
    if any(certificate.processes):
        where = (
            "where every edge is positive, apart from the set of measure zero on which two "
            "causal states coincide or a denominator vanishes"
        )
    else:
        where = "at all parameter values that give a valid ergodic model, and at which no formula divides by zero"
    return [Paragraph(f"This holds {where}.")]


class QuantityClaim:
    """`process_name(number, is_reversed)` is the notation for a model's process."""

    def __init__(
        self, certificate: Certificate, process_name: Callable[[int, bool], Math], brief: bool
    ) -> None:
        self._certificate, self._process_name, self._brief = certificate, process_name, brief
        self._field = certificate.field
        self._sums: list[tuple[Math, GivenSum]] = []

    def _part(self, part: NamedMeasure | GivenSum) -> Math:
        if isinstance(part, GivenSum):
            name = notation.indexed(plain("A"), sympy.Integer(len(self._sums) + 1))
            self._sums.append((name, part))
            return name
        name = _NAMES[part.name]
        name = name if part.length is None else applied(name, sympy.Integer(part.length))
        return joined(name, plain("["), self._process_name(part.model, part.reversed), plain("]"))

    def _side(self, side: ClaimSide) -> Inline:
        pieces: list[Inline] = []
        summands: list[tuple[Scalar, Math | None]] = [(c, self._part(x)) for c, x in side.parts]
        for coefficient, name in summands + [(side.constant, None)] * bool(side.constant):
            sign, factor = sign_and_size(self._field, coefficient, not pieces)
            pieces.append(sign)
            if factor.is_Add or (name and not factor.is_Integer):
                pieces += [Math("(", r"\left("), factor, Math(")", r"\right)")]
            elif factor != 1 or not name:
                pieces.append(factor)
            pieces += [Math(" " * (factor != 1), r"\,"), name] if name else []
        return joined(*pieces) if pieces else sympy.S.Zero

    def _is_short(self, given: GivenSum) -> bool:
        terms = given.terms
        numbers = (x for atom, c in terms.atoms.items() for x in (c, *atom.logarithms_of()))
        return (
            len(terms.atoms) <= _MOST_BRIEF_ATOMS
            and not terms.sequences()
            and sum(map(self._field.size, numbers)) <= _LARGEST_BRIEF_SIZE
        )

    def blocks(self, verdict: str) -> list[Block]:
        has_measures = any(isinstance(x, NamedMeasure) for x in self._certificate.parts)
        lead = f"{verdict} the two {'quantities' if has_measures else 'sums'} are equal,"
        return self._statement(lead, plain("="))

    def _statement(self, lead: Inline, relation: Math) -> list[Block]:
        left, right = (self._side(self._certificate.claim[side]) for side in ("left", "right"))
        measures = [x for x in self._certificate.parts if isinstance(x, NamedMeasure)]
        blocks: list[Block] = [Paragraph(lead), Equation(left, right, relation=relation)]
        if any(measure.reversed for measure in measures):
            blocks.append(Paragraph("A tilde marks the time reversal of a process."))
        if self._sums and not self._brief:
            eta = Math("eta(x) = -x log2 x", r"\eta(x) = -x \log_2 x")
            blocks.append(Paragraph(["With ", eta, ","]))
        for name, given in self._sums:
            if not self._brief or self._is_short(given):
                blocks.append(Equation(name, given.terms.formula()))
            else:
                blocks.append(Paragraph([name, " is written out in text()."]))
            if not given.is_formula:
                caveat = " is taken as the stated sum. Its tie to a model was not checked."
                blocks.append(Paragraph([name, caveat]))
        return blocks

    def region(self) -> list[Block]:
        """Where a true claim with parameters holds."""
        certificate, field = self._certificate, self._field
        atoms = [atom for given in certificate.sums for atom in given.terms.atoms]
        functions = (*certificate.claim["positive"], *(x for a in atoms for x in a.logarithms_of()))
        edges = set(certificate.chances)
        positive = [
            x for x in dict.fromkeys(functions) if field.number(x) is None and x not in edges
        ]
        conditions: list[Inline] = ["every edge of the models is positive"] * bool(
            certificate.models
        )
        if self._brief and sum(map(field.size, positive)) > _LARGEST_BRIEF_SIZE:
            conditions.append("the inequalities in text() hold")
        else:
            conditions += [joined(to_sympy(field, x), plain(" > 0")) for x in positive]
        if any(atom.sequences() for atom in atoms):
            conditions.append("the stated series have positive entries and converge")
        has_states = any(
            own and own.separating is not None
            for witness in certificate.processes
            for own in (witness.presentations if witness else ())
        )
        exception = "two causal states coincide or " * has_states + "a denominator vanishes"
        return [
            Paragraph(
                [
                    "This holds ",
                    *where_text(conditions),
                    f", apart from the set of measure zero on which {exception}. ",
                    "One point of that region is ",
                    *point_text(certificate),
                    ".",
                ]
            )
        ]
