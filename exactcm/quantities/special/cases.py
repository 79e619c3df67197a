"""The valid parameter values at which some functions all vanish, as a list of cases.

An equation is split into irreducible factors, and each is solved for a parameter in which it is linear.
Several equations that are linear in none are first brought to a Gröbner basis. A case is kept only if
valid parameter values satisfy it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import sympy
from flint import fmpz_mpoly_vec

from exactcm import budget
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.real_points import has_point
from exactcm.algebra.reals.domain import is_plainly_positive
from exactcm.quantities.special.surfaces import Surface, solved, vanishing_factors

#: The most polynomials, terms and bits that a Gröbner basis may reach.
_BASIS_LIMITS = (24, 200, 1_000)
_MOST_ELIMINATED_DEGREE = 24


class Case(NamedTuple):
    """Parameters set to values, in turn, and then equations that could not be solved."""

    values: tuple[tuple[sympy.Symbol, sympy.Expr], ...] = ()
    unsolved: tuple[sympy.Expr, ...] = ()

    @property
    def equations(self) -> tuple[tuple[sympy.Expr, sympy.Expr], ...]:
        return (*self.values, *((side, sympy.S.Zero) for side in self.unsolved))

    @property
    def assignment(self) -> dict[str, Any]:
        return {symbol.name: value for symbol, value in self.values}


class Region(NamedTuple):
    """Where the `constraints` are not negative, in the parameters that have not been given `values`."""

    field: Field
    constraints: tuple[Scalar, ...] = ()
    values: tuple[tuple[sympy.Symbol, Scalar], ...] = ()

    def case(self, unsolved: Iterable[Scalar] = ()) -> Case:
        values = tuple((symbol, to_sympy(self.field, value)) for symbol, value in self.values)
        return Case(values, tuple(to_sympy(self.field, side) for side in unsolved))

    def edge(self, constraint: Scalar) -> Region:
        """The region in which to look for the constraint's zeros, where it need no longer be positive."""
        return self._replace(constraints=tuple(x for x in self.constraints if x != constraint))

    def poles(self) -> set[Scalar]:
        """Where a value divides by zero. Those points belong to the branch in which it was not solved."""
        if self.field.has_irrationals:  # A denominator may vanish only for a conjugate.
            return set()
        return {f for _, x in self.values if x for f in vanishing_factors(self.field, [1 / x])}

    def on(self, surface: Surface) -> tuple[Region, Substitution] | None:
        """The part on a surface, and the map to it. None if a function has a pole or is negative there."""
        move = Substitution.of(self.field, {surface.name: surface.value})
        symbol = self.field.symbols[self.field.names.index(surface.name)]
        try:
            values = [
                (s, move(x)) for s, x in (*self.values, (symbol, self.field.parameter(symbol.name)))
            ]
            constraints = dict.fromkeys(map(move, self.constraints))
        except ZeroDivisionError:
            return None
        constants = [move.target.number(x) for x in constraints]
        if any((constant or 0) < 0 for constant in constants):
            return None
        target: Any = move.target
        if target.has_irrationals and any(
            x and is_plainly_positive(target, -x) for x in constraints
        ):
            return None
        kept = (x for x, constant in zip(constraints, constants, strict=True) if constant is None)
        return Region(move.target, tuple(kept), tuple(values)), move


def solutions(
    field: Field, system: Iterable[Scalar], constraints: Iterable[Scalar] = ()
) -> Iterator[Case]:
    """Cases that together hold all common zeros of the numerators where no constraint is negative."""
    region = Region(field, tuple(x for x in dict.fromkeys(constraints) if field.number(x) is None))
    return (part.case(unsolved) for part, unsolved in zeros(region, system, with_edges=True))


def zeros(
    region: Region, system: Iterable[Scalar], with_edges: bool, is_thorough: bool = True
) -> Iterator[tuple[Region, list[Scalar]]]:
    """Parts of a region, each with equations that could not be solved, that cover the common zeros.

    Without `with_edges`, zeros at which some constraint vanishes may be left out.
    """
    clock, pending, seen = (
        budget.Clock("listing special cases"),
        [(region, list(system), False)],
        set(),
    )
    while pending:
        clock.check()
        region, equations, is_basis = pending.pop()
        field, poles = region.field, region.poles()
        factors = [
            frozenset(vanishing_factors(field, [x])) - poles
            for x in sorted(filter(None, equations), key=field.size)
        ]
        key = frozenset(region.values), region.constraints, frozenset(factors), is_basis
        if not all(factors) or key in seen:
            continue
        seen.add(key)
        system = [sorted(each, key=repr) for each in dict.fromkeys(factors)]
        whole: list[Scalar] = [math.prod(each) for each in system]
        choice = next(
            (k for k, each in enumerate(system) if len(each) > 1 or solved(field, each[0])), None
        )
        if choice is not None:
            rest = whole[:choice] + whole[choice + 1 :]
            pending += [step for f in system[choice] for step in _branches(region, f, rest)][::-1]
        elif field.has_irrationals:
            yield region, whole
        elif len(whole) > 1 and not is_basis:
            pending.append((region, _groebner_basis(field, whole), True))
        elif _may_hold(region, whole, is_thorough):
            yield region, whole
        else:
            if len(whole) == 1:
                # Where it vanishes without changing sign, so do its derivatives.
                slopes = (whole[0].numerator.derivative(k) for k in range(len(field.names)))
                pending.append(
                    (
                        region,
                        [*whole, *(field.fraction(x, field.one.numerator) for x in slopes)],
                        False,
                    )
                )
            pending += [
                (region.edge(edge), [*whole, edge], False)
                for edge in region.constraints
                if with_edges
            ]


def _may_hold(region: Region, system: list[Scalar], is_thorough: bool) -> bool:
    """False if the region has no inside, or if one equation has no zero there.

    A lone equation is asked only whether it changes sign, since the caller then looks for its other zeros.
    """
    simple = [
        x for x in system if len(system) == 1 or sum(d > 0 for d in x.numerator.degrees()) == 1
    ]
    others = [x for x in system if x not in simple and is_thorough]
    return all(has_point(region.constraints, x) is not False for x in (None, *simple)) and all(
        any(zeros(region, [x], with_edges=False, is_thorough=False)) for x in others
    )


def _branches(
    region: Region, factor: Scalar, rest: list[Scalar]
) -> Iterator[tuple[Region, list[Scalar], bool]]:
    surface = solved(region.field, factor)
    if surface is None:
        yield region, [factor, *rest], False
        return
    if found := region.on(surface):
        yield found[0], list(map(found[1], rest)), False
    # Solving c x + d = 0 for x misses the points where c and d are both zero.
    c = surface.coefficient
    yield region, [c, factor - c * region.field.parameter(surface.name), *rest], False


def _groebner_basis(field: Field, system: list[Scalar]) -> list[Scalar]:
    """Equations with the same zeros, in which parameters are eliminated in turn, if that stays small."""
    ring = system[0].numerator.context()
    basis, is_whole = fmpz_mpoly_vec([x.numerator for x in system], ring).buchberger_naive(
        limits=_BASIS_LIMITS
    )
    return (
        [field.fraction(x, field.one.numerator) for x in basis.autoreduction()]
        if is_whole
        else system + _eliminated(field, system)
    )


def _eliminated(field: Field, system: list[Scalar]) -> list[Scalar]:
    """For each parameter, an equation without it that holds at all common zeros, if that is cheap."""
    first, *others = sorted((x.numerator for x in system), key=len)
    if len(field.names) > 2 or max(x.total_degree() for x in others) > _MOST_ELIMINATED_DEGREE:
        return []
    found = (
        reduce(lambda a, b: a.gcd(b), (first.resultant(x, k) for x in others))
        for k in range(len(field.names))
        if first.degrees()[k] > 0
    )
    return [field.fraction(x, field.one.numerator) for x in found if x]


def lies_within(case: Case, other: Case) -> bool:
    """Whether the equations of `other` follow from those of `case`, on their face."""

    def vanishes(side: sympy.Expr) -> bool:
        # One point is far quicker than cancelling, and nearly always says no.
        point = {s: sympy.Rational(k + 1, 1009) ** 2 for k, s in enumerate(side.free_symbols)}
        return side.xreplace(point) in (0, sympy.nan) and sympy.cancel(side) == 0

    sides = ((a - b).xreplace(dict(case.values)) for a, b in other.equations)
    is_narrower = len(other.equations) <= len(case.equations)
    return is_narrower and all(side in case.unsolved or vanishes(side) for side in sides)


def widest(cases: Iterable[Case]) -> list[Case]:
    """Without repeats, and without the cases that lie inside another."""
    kept: list[Case] = []
    for case in cases:
        if not any(lies_within(case, other) for other in kept):
            kept = [other for other in kept if not lies_within(other, case)] + [case]
    return kept
