"""Quantities on a box, and on the slices of it where their generic terms may not tell the whole story."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import rational
from exactcm.algebra.fields import Scalar, common_field
from exactcm.algebra.reading import Substitution, read_together
from exactcm.errors import InvalidModel, NeverPositive, NotErgodic, Undecided
from exactcm.proofs.checker.theorems import cannot_drop, in_basic_measures
from exactcm.proofs.ties import named
from exactcm.quantities.amounts import Amount
from exactcm.quantities.optima.landscapes import Landscape
from exactcm.quantities.optima.scopes import Scope, Slice
from exactcm.quantities.optima.summits import BoxPiece, with_rim
from exactcm.quantities.optima.zeros import zeros_between
from exactcm.quantities.sources import WholeNumber, borders
from exactcm.quantities.special.conditions import measure_cases, merged
from exactcm.quantities.special.valid_points import may_fold
from exactcm.quantities.symbolic.written import Written
from exactcm.quantities.terms import Interval


class Stage(NamedTuple):
    """Amounts of one field, on the nested `slices` of a box. `limits` keep those inside the box."""

    amounts: list[Amount]
    scope: Scope
    box: Mapping[str, Interval]
    limits: tuple[Scalar, ...] = ()
    slices: tuple[Slice, ...] = ()

    @staticmethod
    def of(
        amounts: list[Amount],
        box: Mapping[str, Interval],
        limits: tuple[Scalar, ...] = (),
        slices: tuple[Slice, ...] = (),
    ) -> Stage:
        field = common_field(*(x.field for x in amounts))
        sources = [source for x in amounts for source in x.sources]
        constraints = {
            s.field.embed(x, field): name for s in sources for x, name in s.constraints().items()
        }
        if whole := [name for name in constraints.values() if isinstance(name, WholeNumber)]:
            raise Undecided(
                f"{whole[0]} is a whole number, so it cannot range over a box; give it a value"
            )
        everywhere = Scope(field, box, limits)
        forms = (s.field.embed(x, field) for s in sources for x in borders(s))
        if not all(map(everywhere.is_positive, [*forms, *field.branches])):
            raise Undecided(
                "the model's formulas may change their form inside the box; try a smaller one"
            )
        scope = Scope(field, box, [*constraints, *field.domain, *limits])
        return Stage([x.scaled(field) for x in amounts], scope, box, limits, slices)

    def on(self, part: Slice, scope: Scope | None = None) -> Stage | None:
        """The models solved again on a slice of that scope, or None if no point of it is valid."""
        scope, values = scope or self.scope, {part.name: part.value}
        try:
            move, outer = (Substitution.of(x.field, values) for x in (self.scope, scope))
            amounts = [x.substituted(values) for x in self.amounts]
            field = common_field(move.target, outer.target, *(x.field for x in amounts))
            limits = [move.target.embed(move(x), field) for x in self.limits]
            limits += [outer.target.embed(x, field) for x in scope.limits_on(outer)]
            inner = Stage.of(
                [x.scaled(field) for x in amounts], scope.box, tuple(limits), (*self.slices, part)
            )
        except NeverPositive:
            raise Undecided(
                f"at {part.name} = {part.value}, the model is valid only where more edges vanish"
            ) from None
        except (InvalidModel, NotErgodic, ZeroDivisionError):
            return None
        return None if inner.scope.is_empty else inner

    def is_empty(self) -> bool:
        """Whether it is shown that no point is valid. A model may fall apart on its only edge in the box."""
        scope = self.scope
        if scope.is_empty or not scope.is_flat():
            return scope.is_empty
        return all(x.is_empty() for x in map(self.on, scope.slices(scope.constraints)) if x)

    def special(self, signs: list[int]) -> list[Scalar]:
        """Functions at whose zeros the signed sum of the amounts may be below its generic limits, or have none."""
        scope, field = self.scope, self.scope.field
        if not field.names:
            return []
        sides = named(self.amounts)[0]
        multiples = [
            (sign * x.coefficient, x) for sign, side in zip(signs, sides, strict=True) for x in side
        ]
        multiples = [(c, x) for c, x in multiples if not isinstance(x.amount.sources[0], Written)]
        # A model that is made from weights may be valid at a pole of its entries.
        is_remade = any(
            getattr(source, "recipe", None) for x in self.amounts for source in x.sources
        )
        poles = [1 / x for x in scope.constraints] * is_remade
        basic = in_basic_measures((c, x.measure) for c, x in multiples if x.measure)
        is_named = all(x.measure for _, x in multiples) and not may_fold(field)
        if is_named and cannot_drop(basic, scope.over(scope.whole)):
            return poles + ([] if scope.is_regular else scope.constraints)
        parts = [part for _, x in multiples for _, part in x.amount.parts]
        findings = merged(measure_cases(part.source, part.measure) for part in parts)
        if not findings.complete:
            raise Undecided(
                "the quantity may jump at special parameter values, and the list of those is not "
                "complete (see .conditions)"
            )
        equations = (case.equations[0] for case, _ in findings.cases)
        return [
            *poles,
            *scope.constraints,
            *(read_together([a - b], field)[1][0] for a, b in equations),
        ]

    def zeros(self, width: mpq) -> list[tuple[sympy.Expr, sympy.Expr]]:
        """Of the one amount, in its one parameter. The ends and the special values are solved again."""
        [amount], scope = self.amounts, self.scope
        [side], [name] = scope.whole, scope.field.names
        ends = (scope.field.parameter(name) - x for x in side)
        special = scope.slices([*self.special([1]), *self.special([-1]), *scope.constraints, *ends])
        found = []
        if not amount.infinite:
            land = Landscape(amount.terms, scope)
            if land.is_zero(scope.whole, land.value):
                raise Undecided("the quantity is zero throughout, but for any special values")
            with budget.lowered(seconds=budget.current().search_seconds):
                found = [(rational(a), rational(b)) for a, b in zeros_between(land, side, width)]
        for part in special:
            for pair in [(a, b) for a, b in found if a <= part.value <= b]:
                move = Substitution.of(scope.field, {name: part.value})
                if pair[0] != pair[1] and not amount.terms.substituted(move).collected().vanishes():
                    raise Undecided(
                        f"a zero is too close to the special value {name} = {part.value}"
                    )
                found.remove(pair)
            if (
                (inner := self.on(part))
                and not inner.amounts[0].infinite
                and not inner.amounts[0].sign()
            ):
                found.append((part.value, part.value))
        return sorted(found)

    def pieces(self, seen: set[frozenset[object]]) -> Iterator[BoxPiece]:
        """Terms whose greatest supremum is that of the one amount."""
        [amount] = self.amounts
        if amount.infinite:
            if amount.field.constant(amount.infinite) != -1:
                raise Undecided("the quantity is infinite at some points of the box")
        else:
            yield from with_rim(BoxPiece(amount.terms, self.scope, self.slices))
        for part in self.scope.slices(self.special([-1])):
            # A corner is met from each of its faces.
            key = frozenset[object]((x.name, x.value) for x in (*self.slices, part))
            if key not in seen:
                seen.add(key)
                yield from inner.pieces(seen) if (inner := self.on(part)) else ()
