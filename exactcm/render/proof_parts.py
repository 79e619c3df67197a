"""The values, tables and names in the text of a certificate."""

from __future__ import annotations

from collections.abc import Iterator

import sympy

from exactcm.algebra import expressions
from exactcm.algebra.expressions import to_sympy, unused_symbol
from exactcm.algebra.fields import Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.models.labels import Labels
from exactcm.proofs.checker.certificate import Certificate
from exactcm.render import notation
from exactcm.render.document import Block, Inline, Math, Paragraph, Table
from exactcm.render.notation import joined, plain
from exactcm.render.sequences import probability_name

_MOST_BRIEF_ROWS = 10
_LARGEST_BRIEF_VALUE = 40


class ProofParts:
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

    def matrix_power(self, f: CFinite, exponent: sympy.Symbol) -> Math:
        """A row times a power of a matrix times a column."""
        row, column, *matrix = (
            [self.value(v.get(j, 0)) for j in range(f.order)] for v in (f.row, f.column, *f.matrix)
        )
        power = joined(sympy.Matrix(matrix), Math(f"^{exponent}", f"^{{{exponent}}}"))
        return joined(sympy.Matrix([row]), power, sympy.Matrix(column))

    def vector(self, vector: Vector, size: int) -> Inline:
        return joined(
            plain("("),
            *notation.separated((self.value(vector.get(i, 0)) for i in range(size)), plain(", ")),
            plain(")"),
        )
