"""Measures of one source as floats, at any points: generic, special or invalid.

Generic points share one set of terms. Points on a special surface share the terms of the model
solved on that surface. What is left is solved exactly, one point at a time.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from exactcm import budget
from exactcm.algebra.fields import Scalar, field_of
from exactcm.algebra.held_floats import margin
from exactcm.algebra.reading import Substitution
from exactcm.caching import cached, remembered
from exactcm.errors import (
    Indeterminate,
    InvalidModel,
    NeverPositive,
    NoExactForm,
    NotErgodic,
    NoValue,
    TooLarge,
    UnknownLimit,
)
from exactcm.quantities.amounts import Part
from exactcm.quantities.floats.evaluation import FloatTerms, in_field
from exactcm.quantities.floats.factors import factored
from exactcm.quantities.floats.fallback import at_exact_point
from exactcm.quantities.floats.listings import CodeLine, CodeListing, Unlisted
from exactcm.quantities.floats.near_points import Blurred, may_vanish, vanishes
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Floats, Mask
from exactcm.quantities.sources import WholeNumber, borders
from exactcm.quantities.special.guards import Everywhere, Guard
from exactcm.quantities.special.surfaces import Surface, solved, vanishing_factors
from exactcm.quantities.terms import Terms

#: At a point where one of these is raised, the value is NaN.
WITHOUT_A_VALUE = (InvalidModel, NotErgodic, Indeterminate, UnknownLimit)

_FEW_POINTS = 3
#: A negative value above this may be what rounding leaves of 1 - p - q, so its point is solved exactly.
_LARGEST_RESIDUE = 1e-6


class GridSolver:
    """Evaluates measures of one source. Surfaces that it has solved are kept for later calls."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.source = source = parts[0].source
        self.measures = [part.measure for part in parts]
        self.outputs = []
        for part in parts:
            try:
                self.outputs.append(part.terms)
            except TooLarge:
                if not (part.measure.grows and source.field.names):
                    raise
                self.outputs.append(Terms(source.field, guards=(Everywhere(),)))
        self.floats = FloatTerms(source.field, self.outputs)
        self._guards = list(dict.fromkeys(g for terms in self.outputs for g in terms.guards))
        constraints = (
            (name, *factored(source.field, x)) for x, name in source.constraints().items()
        )
        self._constraints = [(name, scale > 0, factors) for name, scale, factors in constraints]
        self._edges = {factor for *_, factors in self._constraints for factor, _ in factors}
        self._sizes = {
            x: name for x, name in source.constraints().items() if isinstance(name, WholeNumber)
        }
        self._signs = dict(source.field.domain) | source.constraints()
        self._blur = getattr(source, "blur", 0.0)
        self._surfaces: dict[Scalar, Any] = {}
        self._systems: dict[int, Any] = {}
        if source.field.has_irrationals and self.floats.is_closed_form:
            # One point splits and factors every element, so that the first call is no slower than others.
            one = in_field(
                Points(source.field, np.ones((len(source.field.names), 1))), source.field
            )
            with np.errstate(all="ignore"):
                self.floats.totals(one, 0)
                one.array(self._signs)

    @property
    def is_pointwise(self) -> bool:
        return Everywhere() in self._guards or self.floats.is_pointwise

    @cached
    def unlisted_guards(self) -> list[Guard]:
        """Those whose equations are too many or too large for straight-line code."""
        return [
            x for x in self._guards if self.source.field.names and not getattr(x, "is_small", False)
        ]

    def listed(self, listing: CodeListing) -> list[CodeLine]:
        """The measures as straight-line code, which requires the model to have its generic shape."""
        field = self.source.field
        if self.is_pointwise or self._sizes or field.has_irrationals:
            raise Unlisted
        lines = self.floats.listed(listing)
        for value in self.source.constraints():
            listing.require_positive(field, value)
        for value in self._listed_equations():
            listing.require_nonzero(field, value)
        for factor, least in self._margins.items():
            listing.require_beyond(field, factor, least)
        return lines

    @cached
    def _margins(self) -> dict[Scalar, float]:
        """The edges and small equations that hold rounded floats. Where one may be zero, points are solved exactly."""
        field = self.source.field
        if not self._blur or field.has_irrationals:
            return {}
        factors = [f for x in self._listed_equations() for f, _ in factored(field, x)[1]]
        found = {f: margin(f, self._blur) for f in (*self._edges, *factors)}
        return {f: least for f, least in found.items() if least}

    def _listed_equations(self) -> list[Scalar]:
        """One from each system of the small guards. Where none is zero, those guards pass."""
        field = self.source.field
        guards = (x for x in self._guards if field.names and x not in self.unlisted_guards)
        systems = (system for guard in guards for system in self._equations(guard))
        return [next(filter(None, system), field.zero) for system in systems]

    def is_unchanged_by(self, move: Substitution) -> bool:
        """Whether an exchange of parameters is shown to keep the measures, and all that `listed` requires."""
        field, positive = self.source.field, set(self.source.constraints())

        def factors(values: Iterable[Scalar]) -> set[Scalar]:
            return {factor for x in values for factor, _ in factored(field, x)[1]}

        def signs(values: Iterable[Scalar]) -> set[Any]:
            parts = (factored(field, x) for x in values)
            return {(c > 0, frozenset(f for f, k in own if k % 2)) for c, own in parts}

        nonzero = factors([*positive, *self._listed_equations()])
        return (
            signs(map(move, positive)) == signs(positive)
            and factors(map(move, nonzero)) == nonzero
            and all((x.substituted(move) - x).collected().vanishes() for x in self.outputs)
        )

    def __call__(self, points: Points, causes: list[str]) -> Floats:
        """Values and errors, of shape (2, measures, points).

        Where there is no model they are NaN, and a reason is added to `causes`.
        """
        found = np.full((2, len(self.measures), points.count), np.nan)
        edges: dict[Scalar, Mask] = {}
        if points.field.has_irrationals:
            pending = np.ones(points.count, dtype=bool)
            # Formulas cancel most where a field or a coupling is zero, and the model is simpler there.
            for name, row in zip(points.field.names, points.coordinates, strict=True):
                if np.count_nonzero(zero := pending & (row == 0)) > _FEW_POINTS:
                    zero[zero] = [not x for x in points.given(name, zero)]
                    self._on_surface(
                        points.field.parameter(name), zero, points, pending, found, causes
                    )
            pending, generic = self._classify_by_values(points, pending, causes)
        else:
            pending, generic, edges = self._classify(points, causes)
        for factor, zero in edges.items():
            generic &= ~zero
            self._on_surface(factor, zero & pending, points, pending, found, causes)
        inner, before = points.subset(generic), np.count_nonzero(generic)
        if self._guards and before:
            suspect = np.zeros(points.count, dtype=bool)
            suspect[generic] = self.suspects(self._guards, inner)
            generic &= ~suspect
        if np.count_nonzero(left := pending & ~generic) > _FEW_POINTS:
            for factor in self._coincidences:
                where = left.copy()
                where[left] = left.any() and self._vanishes(points.subset(left), factor)
                self._on_surface(factor, where, points, left, found, causes)
            pending &= left | generic
        if generic.all():
            found = self.floats(points)
        elif generic.any():
            is_same = np.count_nonzero(generic) == before
            found[..., generic] = self.floats(inner if is_same else points.subset(generic))
        pending &= ~generic | np.isnan(found[0]).any(axis=0)
        if pending.any():
            distinct, back = points.distinct(pending)
            tolerances = np.full(len(distinct), np.inf)
            np.minimum.at(tolerances, back, points.tolerance[pending])
            listing = list(zip(distinct, tolerances.tolist(), strict=True))
            exact = [
                self._exactly(point, tolerance, points.relative_tolerance, causes)
                for point, tolerance in budget.tracked(listing, "solving points one by one")
            ]
            found[..., pending] = np.array(exact)[back].T
        return found

    def _classify(self, points: Points, causes: list[str]) -> tuple[Mask, Mask, dict[Scalar, Mask]]:
        """Where the model may be valid, where that is sure, and where each factor of its probabilities vanishes."""
        valid = np.ones(points.count, dtype=bool)
        factors_of_all = dict.fromkeys(f for *_, factors in self._constraints for f, _ in factors)
        edges = {f: zero for f in factors_of_all if (zero := self._vanishes(points, f)).any()}
        clear = valid.copy()
        for factor, least in self._margins.items():
            clear &= ~may_vanish(points, factor, least) | edges.get(factor, False)
        for name, is_positive, factors in self._constraints:
            changing = [
                pair for pair in factors if not points.is_positive(pair[0]) or pair[0] in edges
            ]
            if is_positive and not changing:
                continue
            sign = np.full(points.count, 1.0 if is_positive else -1.0)
            for factor, exponent in changing:
                sign *= np.where(edges.get(factor, False), 0.0, points.sign(factor)) ** exponent
            for bad, fault in ((sign < 0, "is negative"), (~np.isfinite(sign), "divides by zero")):
                if (bad & valid & clear).any():
                    causes.append(f"{name} {fault}")
                    valid &= ~(bad & clear)
        valid = self._with_whole_sizes(points, valid, causes)
        return valid, valid & clear, edges

    def _classify_by_values(
        self, points: Points, valid: Mask, causes: list[str]
    ) -> tuple[Mask, Mask]:
        """Where the model may be valid, and where it surely has its generic shape.

        With irrational numbers, factors have zeros that cancel, and floats leave some signs open.
        """
        beyond = np.zeros(points.count, dtype=bool)
        for border in borders(self.source):
            beyond |= valid & ~(points.value(border) > 0)
        valid = valid & ~beyond
        inside, remaining = valid.copy(), points.subset(valid)
        for value, name in self._signs.items():
            if not remaining.count or np.min(remaining.value(value)) > 0:
                continue
            signs = np.zeros(points.count)
            signs[valid] = remaining.value(value)
            inside &= signs > 0
            if (is_negative := signs < -_LARGEST_RESIDUE).any():
                causes.append(f"{name} is negative")
                remaining = points.subset(valid := valid & ~is_negative)
        valid = self._with_whole_sizes(points, valid, causes)
        return valid | beyond, inside & valid

    def _with_whole_sizes(self, points: Points, valid: Mask, causes: list[str]) -> Mask:
        for size, name in self._sizes.items():
            if valid.any():
                [[whole]] = points.subset(valid).exact_matrix(
                    [{0: size}], 1, lambda x: x.denominator == 1
                )
                causes += [f"{name} is not a whole number"] * (not whole.all())
                valid[valid.copy()] = whole.astype(bool)
        return valid

    def suspects(self, guards: Sequence[Guard], points: Points) -> Mask:
        """Where a coincidence may happen, among points that are clear of the edges."""
        return np.asarray(np.any([self._suspects(guard, points) for guard in guards], axis=0))

    def _suspects(self, guard: Guard, points: Points) -> Mask:
        """Floats cannot tell a near coincidence from a true one, but the exact signs of its equations can."""
        suspect = guard.suspects(cast(Points, Blurred(points, blur=self._blur)))
        if (
            guard.complete
            and not self._blur
            and not points.field.has_irrationals
            and np.count_nonzero(suspect) > _FEW_POINTS
            and self._equations(guard)
        ):
            near = points.subset(suspect)
            meets = np.zeros(near.count, dtype=bool)
            for system in self._equations(guard):
                meets |= np.all([self._vanishes_or_has_pole(near, x) for x in system], axis=0)
            suspect[np.flatnonzero(suspect)] = meets
        return suspect

    def _vanishes(self, points: Points, factor: Scalar) -> Mask:
        is_probability, field = factor in self._edges, points.field
        if field.has_irrationals:
            points = in_field(points, plain := field_of(field.symbols))
            factor = field.lowered(factor, plain)  # type: ignore[attr-defined]
        return vanishes(points, factor, is_probability)

    def _vanishes_or_has_pole(self, points: Points, value: Scalar) -> Mask:
        result = np.full(points.count, not value)
        for factor, _ in factored(points.field, value)[1]:
            result |= self._vanishes(points, factor)
        return result

    def _equations(self, guard: Guard) -> list[list[Scalar]]:
        return remembered(self._systems, id(guard), lambda: list(guard.equations()))

    @cached
    def _coincidences(self) -> list[Scalar]:
        """Polynomials in the parameters, on whose zeros the generic terms may fail."""
        systems = [system for guard in self._guards for system in self._equations(guard)]
        field: Any = self.source.field
        if field.has_irrationals:
            systems += [[y] for x in self.source.constraints() for y in (x, 1 / x)]
        factors = dict.fromkeys(f for system in systems for f in vanishing_factors(field, system))
        return [f for f in factors if not field.has_irrationals or field.is_rational(f)]

    def _on_surface(
        self,
        factor: Scalar,
        where: Mask,
        points: Points,
        pending: Mask,
        found: Floats,
        causes: list[str],
    ) -> None:
        """Fill in these points, at which the factor vanishes, and clear them in `pending`."""
        if not where.any():
            return
        solution = remembered(self._surfaces, factor, lambda: self._solve_surface(factor))
        if solution is None:
            return
        surface, solver = solution
        where &= np.abs(points.value(surface.coefficient)) > 0
        if not where.any():
            return
        pending &= ~where
        if isinstance(solver, str):
            causes.append(solver)
        else:
            if solver.source.field.names:
                inner = points.subset(where)
            else:
                # They are all one point, so the strictest stands for them.
                inner = points.subset(np.flatnonzero(where)[[points.tolerance[where].argmin()]])
            found[..., where] = solver(in_field(inner, solver.source.field), causes)

    def _solve_surface(self, factor: Scalar) -> tuple[Surface, GridSolver | str] | None:
        surface = solved(self.source.field, factor)
        if surface is None:
            return None
        try:
            source = self.source.substituted({surface.name: surface.value})
            return surface, GridSolver([Part(source, measure) for measure in self.measures])
        except (NoExactForm, NeverPositive, NoValue, Indeterminate, ZeroDivisionError):
            # A surface may be valid on its edges alone. If that is not seen, its sums can cancel.
            # And a quantity that jumps across it need not do so at each of its points.
            return None
        except (InvalidModel, NotErgodic) as error:
            return surface, str(error)

    def _exactly(
        self, point: dict[str, Any], tolerance: float, relative: float, causes: list[str]
    ) -> list[tuple[float, float]]:
        try:
            source = self.source.substituted(point) if point else self.source
            outputs = [measure(source) for measure in self.measures] if point else self.outputs
        except WITHOUT_A_VALUE as error:
            causes.append(str(error))
            return [(np.nan, np.nan)] * len(self.measures)
        return [at_exact_point(terms, point, tolerance, relative) for terms in outputs]
