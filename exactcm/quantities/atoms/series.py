"""The atom of an infinite family: a series of eta along a sequence, or an integral of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import sympy
from flint import arb
from gmpy2 import mpq

from exactcm.algebra import expressions, sparse, univariate
from exactcm.algebra.closed_forms import factored_in
from exactcm.algebra.expressions import unused_symbol
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.slopes import depends_on
from exactcm.algebra.weighted import Weighted
from exactcm.quantities.atoms import collecting, plain_sums, series_checks
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.floats.runs import FloatSeries
from exactcm.quantities.proved.enclosure import from_nats
from exactcm.quantities.proved.moments import series_in_nats
from exactcm.quantities.scaling import Diverges, Scaling, ScalingTerm, in_steps
from exactcm.quantities.symbolic.entropy_functions import eta
from exactcm.quantities.symbolic.matrix_terms import (
    as_matrix_term,
    from_poles,
    general_poles,
    is_long,
)
from exactcm.quantities.symbolic.sums import Integral, Sum
from exactcm.quantities.terms import Atom, FloatAtoms, Interval, Multiples, Terms, registered

_MOST_PAIRED = 12
_MOST_WEIGHTS = 8


@registered
@dataclass(frozen=True)
class Series(Atom):
    """The sum over n >= 0 of weight(n) eta(f_n), or the integral of weight(t) eta(f(t)) over t >= 0.

    Row, column and M (off its diagonal, in continuous time) are non-negative, the rows of M or exp(M)
    sum to at most one, and its powers tend to zero.
    """

    body: Weighted
    kind = "series"

    def substituted(self, move: Substitution) -> Terms:
        weight, f, continuous = self.body
        return series(f.mapped(move, move.target), map(move, weight), continuous)

    def first_terms(self, field: Field) -> Terms:
        weight, f, continuous = self.body
        count = 0 if is_long(f) else general_poles(f, continuous)[0]
        return collecting.first_terms(f, weight, count)

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        weight, f, continuous = self.body.scaled(coefficient)
        variable = unused_symbol(expressions.t if continuous else expressions.n, field.names)
        if is_long(f):
            start, term = (
                0 if continuous else f.first_path(),
                as_matrix_term(f, variable, continuous),
            )
        else:
            start, term = from_poles(f, variable, continuous)
        front, factor = factored_in(field, weight, variable).as_independent(variable, as_Add=False)
        if factor.could_extract_minus_sign():
            front, factor = -front, -factor
        summand = factor * eta(term)
        return front * (Integral if continuous else Sum)(summand, (variable, start, sympy.oo))

    def written(self, writer: Any) -> dict[str, Any]:
        weight, f, continuous = self.body
        return {
            "weight": list(map(writer.number, weight)),
            "continuous": continuous,
            **writer.matrix_sequence(f),
        }

    @classmethod
    def read(cls, node: Any, reader: Any) -> Series:
        weight, f = reader.numbers(node["weight"]), reader.matrix_sequence(node)
        if not (0 < len(weight) <= _MOST_WEIGHTS and f.row and f.column):
            raise node.fail(f"a series with 1 to {_MOST_WEIGHTS} weights, a row and a column")
        return cls(Weighted(tuple(weight), f, node["continuous"].flag()))

    @classmethod
    def enclosure(cls, multiples: Multiples, width: mpq) -> Interval:
        return from_nats(partial(series_in_nats, _bodies(multiples)), width)

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms:
        return FloatSeries(field, list(map(_bodies, outputs)))

    @classmethod
    def collected(cls, field: Field, multiples: Multiples) -> Terms:
        finite, rest = collecting.collected(field, _bodies(multiples))
        return finite + Terms(field, {cls(body): field.one for body in rest})

    @classmethod
    def rewriting(cls, field: Field, multiples: Multiples, writer: Any) -> list[Any]:
        closed, found = collecting.steps(field, _bodies(multiples))
        moves = ([i, m.known, m.shift, m.start, writer.number(m.scale)] for i, m in found.items())
        return [*([index, *where] for index, where in closed.items()), *moves]

    @classmethod
    def rewritten(cls, field: Field, multiples: Multiples, steps: Any, reader: Any) -> Terms:
        count, rest = len(multiples), series_checks.Remaining(field, _bodies(multiples))
        for step in steps:
            if len(step.items()) == 3:
                i, period, n = step.items()
                rest.close(i.whole(count), period.whole(100, 1), n.whole(10_000))
            else:
                i, j, k, n, c = step.items(5)
                shift, start = k.whole(1_000, -1_000), n.whole(10_000)
                rest.move(i.whole(count), j.whole(count), shift, start, reader.number(c))
        return rest.finite_terms()

    @classmethod
    def cancellations(cls, field: Field, multiples: Multiples) -> Iterator[list[Scalar]]:
        for a, b in combinations(_bodies(multiples)[:_MOST_PAIRED], 2):
            gap = a.sequence - b.sequence
            yield gap.terms(gap.order)

    def check(self, at_point: Substitution) -> None:
        for coefficient in self.body.weight:
            at_point(coefficient)
        series_checks.check_convergence(self.body.sequence, at_point, self.body.continuous)

    def plain_bounds(self, width: mpq) -> Interval | None:
        if self.body.continuous:
            return None
        return plain_sums.in_bits(partial(plain_sums.single_sum, self.body), width)

    def sequences(self) -> Iterable[CFinite]:
        return [self.body.sequence]

    def sequences_by_poles(self) -> Iterable[CFinite]:
        return [f for f in self.sequences() if not is_long(f)]

    def jet(self, box: Any) -> Any:
        from exactcm.quantities.calculus.series_jets import series_jet  # most runs never need it

        return series_jet(box, self.body) / arb.const_log2()

    def modelled(self, box: Any) -> Any:
        from exactcm.quantities.optima.series_models import series_model  # most runs never need it

        return super().modelled(box) if self.body.continuous else series_model(box, self.body)

    def as_series(self, coefficient: Scalar) -> Weighted:
        return self.body.scaled(coefficient)

    def depends_on(self, field: Field, name: str) -> bool:
        weight, f, _ = self.body
        return any(depends_on(field, x, name) for x in (*weight, *f.entries()))

    def expansion(self, near: Any, order: int) -> Any:
        return near.of_series(self.body, order)

    def in_short_steps(
        self, scaling: Scaling, coefficient: Scalar, power: int
    ) -> Iterator[ScalingTerm]:
        """First terms are expanded exactly. The rest is a quickly decaying layer, and an integral."""
        weight, _, is_integral = self.body.scaled(coefficient)
        f, expansion = in_steps(self.body), scaling.expansion
        for _ in range(2 * f.order + 1):
            order, leading = scaling.leading(sparse.from_table([list(weight)])[0])
            layer = scaling.layer(f)
            if layer.order + order >= power or not f.row:
                break
            if is_integral:
                raise Diverges
            yield from scaling.expanded(entropy(f.field, [f[0]], weight[0]), power)
            f, weight = f.shifted(1), tuple(univariate.shift(weight, f.field.one))
        else:
            raise Diverges
        pieces = []
        if layer.order + order == power:
            [factors] = sparse.to_table([leading], len(weight), scaling.field.zero)
            if is_integral:
                layer = layer._replace(value=layer.value.with_diagonal(-1))
            pieces.append((layer, factors, is_integral))
        if slow := scaling.slow_part(f, is_integral):
            # n^j is t^j / dt^j, and a sum over n is an integral over dt.
            needed = [power - slow.order + 1 + j for j in range(len(weight))]
            if any(
                w and expansion.series(w).order < k for w, k in zip(weight, needed, strict=True)
            ):
                raise Diverges
            pieces.append((slow, list(map(expansion.coefficient, weight, needed)), True))
        for (k, value), factors, continuous in pieces:
            if any(factors) and value.first_nonzero() is not None:
                mass = Weighted(tuple(univariate.trim(factors)), value, continuous).total()
                yield ScalingTerm(power, series(value, factors, continuous), k * mass)


def _bodies(multiples: Multiples) -> list[Weighted]:
    return [atom.body.scaled(coefficient) for atom, coefficient in multiples]


def series(sequence: CFinite, weight: Iterable[Scalar] = (1,), continuous: bool = False) -> Terms:
    """The sum, or the integral, of weight times eta of the sequence."""
    field = sequence.field
    factors = tuple(univariate.trim([field.one * w for w in weight]))
    if not (sequence.column and sequence.row and factors):
        return Terms(field)
    return Terms(field, {Series(Weighted(factors, sequence, continuous)): field.one})
