"""The general term of a sequence in a formula: from its poles if that is short, and else as a matrix power.

With a dozen parameters a determinant has thousands of terms, and partial fractions millions, where
row M^n column is no longer than the model. It also holds where roots meet.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any

import sympy

from exactcm.algebra import graphs, sparse
from exactcm.algebra.closed_forms import Pole, closed_form, partial_fractions, sum_over_poles
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import formal
from exactcm.algebra.rational_functions import monomial_bound
from exactcm.algebra.reading import field_for, read
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.quantities.symbolic.entropy_functions import ExactSubstitution, as_decimals

#: The most terms of det(I - z M), and of the row and the column, for which poles are written.
_LONGEST_DETERMINANT, _LONGEST_ENDS = 32, 300
_FEWEST_PARAMETERS = 3


def is_long(f: CFinite, times: int = 1) -> bool:
    """Whether a formula from its poles could run to pages, or to that many `times` more. Only entries are read."""
    field = f.field
    if len(field.names) < _FEWEST_PARAMETERS or f.order < 3:
        return False
    ends = sum(field.size(x) for end in (f.row, f.column) for x in end.values())
    return ends > times * _LONGEST_ENDS or _determinant_terms(f) > times * _LONGEST_DETERMINANT


def _determinant_terms(f: CFinite) -> int:
    """About the most terms of a coefficient of det(I - z M). Only entries on cycles enter it."""
    rows = []
    for members in map(set, graphs.strong_components(f.matrix)):
        for i in members:
            own = (x for j, x in f.matrix[i].items() if j in members)
            values = [formal(x) for x in own if f.field.constant(x) is None]
            rows.append([part for x in values for part in (x.numerator, x.denominator)])
    rows = list(filter(None, rows))
    each = ([max(x) for x in zip(*(p.degrees() for p in row), strict=True)] for row in rows)
    degrees = [int(sum(x)) for x in zip(*each, strict=True)]
    total = sum(int(max(p.total_degree() for p in row)) for row in rows)
    products = prod(len({e for p in row for e in p.monoms()}) for row in rows)
    return min(monomial_bound(degrees, total), products)


def general_poles(f: CFinite, continuous: bool) -> tuple[int, list[Pole]]:
    """The n from which the poles give every term, and the poles. Zero roots disturb only those before."""
    corrections, poles = partial_fractions(f.field, f.generating_function)
    return 0 if continuous else max(len(corrections), f.first_nonzero() or 0), poles


def from_poles(f: CFinite, variable: sympy.Expr, continuous: bool) -> tuple[int, sympy.Expr]:
    """That n, and the general term."""
    start, poles = general_poles(f, continuous)
    return start, sum_over_poles(f.field, poles, variable, continuous)


def every_term(f: CFinite, n: sympy.Expr) -> sympy.Expr:
    """f_n for every n >= 0, in the form that suits its length."""
    return as_matrix_term(f, n) if is_long(f) else closed_form(f.field, f.generating_function, n)


def as_matrix_term(f: CFinite, variable: sympy.Expr, continuous: bool = False) -> sympy.Expr:
    """Every term from n = 0 on, with the factors that the row and the column share in front."""
    field, (a, b, f) = f.field, f.without_factors()

    def written(vector: Vector) -> list[sympy.Expr]:
        return [to_sympy(field, vector.get(j, field.zero)) for j in range(f.order)]

    kind = MatrixExponential if continuous else MatrixPower
    term = kind(written(f.row), list(map(written, f.matrix)), written(f.column), variable)
    return sympy.Mul(to_sympy(field, a), to_sympy(field, b), term)


def in_poles(formula: sympy.Expr) -> sympy.Expr:
    """With each matrix term from its poles, which is quick once there are no parameters."""
    return formula.xreplace({term: term.in_poles() for term in formula.atoms(MatrixTerm)})


class MatrixTerm(ExactSubstitution):
    """A row, times a function of a matrix, times a column. The arguments are those three and n or t."""

    is_commutative = True
    continuous: bool
    #: How the function is written, as text and as LaTeX.
    _layouts: tuple[str, str]

    def __new__(cls, row: Any, matrix: Any, column: Any, at: Any) -> sympy.Expr:
        table = sympy.Tuple(*(sympy.Tuple(*line) for line in matrix))
        parts = sympy.Tuple(*row), table, sympy.Tuple(*column), sympy.sympify(at, strict=True)
        return sympy.Expr.__new__(cls, *parts)

    def _lines(self) -> Iterator[sympy.Tuple]:
        row, matrix, column, _ = self.args
        yield from (row, column, *matrix)

    def sequence(self) -> CFinite:
        """row M^n column, with floats as their decimals."""
        readings = [[read(as_decimals(x)) for x in line] for line in self._lines()]
        field = field_for(x for line in readings for x in line)
        row, column, *matrix = sparse.from_table([[x.value(field) for x in y] for y in readings])
        return CFinite.of(field, row, matrix, column)

    def in_poles(self) -> sympy.Expr:
        """The same from its poles, with Kronecker deltas for the first terms."""
        f, at = self.sequence(), as_decimals(self.args[3])
        if self.continuous:
            return from_poles(f, at, True)[1]
        return closed_form(f.field, f.generating_function, at)

    def doit(self, **hints: Any) -> sympy.Expr:
        """The value, multiplied out, if n is a whole number or there are no parameters."""
        at = self.args[3]
        if not self.continuous and at.is_Integer and at >= 0:
            f = self.sequence()
            return to_sympy(f.field, f[int(at)])
        if self.continuous and not self.free_symbols:
            return self.in_poles()
        return self

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        if self.free_symbols or (value := self.doit()) is self:
            return None
        return value.evalf(prec // 3 + 3)

    def _eval_derivative(self, x: sympy.Symbol) -> sympy.Expr:
        """The derivative of a function of M is the upper right block of that function of (M M'; 0 M)."""
        row, matrix, column, at = self.args
        zeros = [0] * len(row)

        def slopes(line: Any) -> list[sympy.Expr]:
            return [entry.diff(x) for entry in line]

        result = sympy.S.Zero
        if any(line.has(x) for line in self._lines()):
            doubled = [[*y, *slopes(y)] for y in matrix] + [[*zeros, *y] for y in matrix]
            result += self.func([*row, *slopes(row)], doubled, [*slopes(column), *column], at)
        if at.has(x):
            if not self.continuous:
                return sympy.Derivative(self, x)
            moved = sympy.Matrix(list(map(list, matrix))) * sympy.Matrix(list(column))
            result += at.diff(x) * self.func(row, matrix, moved, at)
        return result

    def _sympystr(self, printer: Any) -> str:
        row, column, *matrix = (f"[{', '.join(map(printer._print, x))}]" for x in self._lines())
        at = printer.parenthesize(self.args[3], 1000, strict=True)
        middle = self._layouts[0].format(f"[{', '.join(matrix)}]", at)
        return f"({row} @ {middle} @ {column})"

    def _latex(self, printer: Any) -> str:
        def table(lines: Any) -> str:
            # Unlike pmatrix, an array may have over ten columns.
            body = r" \\ ".join(" & ".join(map(printer._print, line)) for line in lines)
            return rf"\left(\begin{{array}}{{{'c' * len(lines[0])}}} {body} \end{{array}}\right)"

        row, matrix, column, at = self.args
        is_bare = at.is_Atom or not self.continuous
        index = printer._print(at) if is_bare else rf"\left({printer._print(at)}\right)"
        middle = self._layouts[1].format(table(matrix), index)
        return rf"\left[{table([row])} {middle} {table([[x] for x in column])}\right]"


class MatrixPower(MatrixTerm):
    """row M^n column."""

    continuous = False
    _layouts = "{}**{}", "{}^{{{}}}"


class MatrixExponential(MatrixTerm):
    """row exp(M t) column."""

    continuous = True
    _layouts = "expm({}*{})", r"\exp\left({} {}\right)"
