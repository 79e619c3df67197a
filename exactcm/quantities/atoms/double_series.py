"""The sum of eta(a_n C b_m) over all n and m, where it does not reduce to single series."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import sympy
from flint import arb
from gmpy2 import mpq

from exactcm.algebra import sparse
from exactcm.algebra.expressions import to_sympy, two_indices
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.slopes import depends_on
from exactcm.algebra.sparse import Matrix
from exactcm.algebra.weighted import Weighted
from exactcm.caching import cached
from exactcm.errors import need
from exactcm.quantities.atoms.plain_sums import double_sum, in_bits
from exactcm.quantities.atoms.series_checks import check_convergence, mass
from exactcm.quantities.proved import double_sums
from exactcm.quantities.symbolic.entropy_functions import eta
from exactcm.quantities.symbolic.matrix_terms import every_term
from exactcm.quantities.symbolic.sums import DoubleSum
from exactcm.quantities.terms import Atom, Interval, Terms, registered


@registered
@dataclass(frozen=True, eq=False)
class DoubleSeries(Atom):
    """a_n and b_m are the rows of two sequences. Summing over m gives at most term n of the first,
    and summing over n at most term m of the second."""

    first: CFinite
    coupling: Matrix
    second: CFinite

    kind = "double series"
    narrows_freely = False

    @cached
    def _key(self) -> tuple[tuple[frozenset[tuple[int, Scalar]], ...], ...]:
        parts = [[f.row, f.column, *f.matrix] for f in (self.first, self.second)]
        return tuple(tuple(frozenset(v.items()) for v in part) for part in (*parts, self.coupling))

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def substituted(self, move: Substitution) -> Terms:
        first, second = (f.mapped(move, move.target) for f in (self.first, self.second))
        coupling = [sparse.mapped(row, move) for row in self.coupling]
        is_zero = not (first.row and second.row and any(coupling))
        return Terms(
            move.target, {} if is_zero else {DoubleSeries(first, coupling, second): move.target.one}
        )

    def written(self, writer: Any) -> dict[str, Any]:
        return {
            "first": writer.matrix_sequence(self.first),
            "coupling": [writer.vector(row) for row in self.coupling],
            "second": writer.matrix_sequence(self.second),
        }

    @classmethod
    def read(cls, node: Any, reader: Any) -> DoubleSeries:
        first, second = (reader.matrix_sequence(node[key]) for key in ("first", "second"))
        coupling = [reader.vector(row, second.order) for row in node["coupling"].items(first.order)]
        if not (any(coupling) and all(f.row and f.column for f in (first, second))):
            raise node.fail("a double series whose rows, columns and coupling are not zero")
        return cls(first, coupling, second)

    def check(self, at_point: Substitution) -> None:
        """It converges, and its terms are joint weights whose margins the two sequences bound."""
        entries = (x for row in self.coupling for x in row.values())
        need(all(at_point(x) > 0 for x in entries), "each entry of a series is positive")
        coupling = [sparse.mapped(row, at_point) for row in self.coupling]
        for f, g, links in (
            (self.first, self.second, coupling),
            (self.second, self.first, sparse.transpose(coupling, self.second.order)),
        ):
            check_convergence(g, at_point)
            g = g.mapped(at_point, at_point.target)
            visits = {
                j: mass(Weighted((g.field.one,), replace(g, column={j: g.field.one})))
                for j in range(g.order)
            }
            margins = sparse.apply(links, visits)
            need(
                sum(visits.values()) <= 1
                and max(g.column.values()) <= 1
                and all(i in f.column and x <= at_point(f.column[i]) for i, x in margins.items()),
                "the terms of a double series are joint weights",
            )

    def plain_bounds(self, width: mpq) -> Interval | None:
        return in_bits(partial(double_sum, self.first, self.coupling, self.second), width)

    def sequences(self) -> Iterable[CFinite]:
        return self.first, self.second

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        n, m = two_indices(field)
        span = sparse.Span()
        basis = [row for row in self.coupling if span.add(row)]
        factors = sparse.transpose(
            [span.coordinates(row) or {} for row in self.coupling], len(basis)
        )
        products = (
            every_term(replace(self.first, column=left), n)
            * every_term(replace(self.second, column=right), m)
            for left, right in zip(factors, basis, strict=True)
        )
        whole = DoubleSum(eta(sympy.Add(*products)), (n, 0, sympy.oo), (m, 0, sympy.oo))
        return to_sympy(field, coefficient) * whole

    def jet(self, box: Any) -> Any:
        from exactcm.quantities.calculus import series_jets  # most runs never need it

        found = series_jets.double_series_jet(box, self.first, self.coupling, self.second)
        return found / arb.const_log2()

    def modelled(self, box: Any) -> Any:
        from exactcm.quantities.optima import series_models  # most runs never need it

        return series_models.double_series_model(box, self.first, self.coupling, self.second)

    def depends_on(self, field: Field, name: str) -> bool:
        links = (x for row in self.coupling for x in row.values())
        entries = (*self.first.entries(), *self.second.entries(), *links)
        return any(depends_on(field, x, name) for x in entries)

    def expansion(self, near: Any, order: int) -> Any:
        return near.of_double_series(self, order)

    def bounds(self, width: mpq) -> Interval:
        return double_sums.double_sum(self.first, self.coupling, self.second, width)
