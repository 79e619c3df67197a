"""Deciding whether one sequence stays below another for every n, and for all valid parameters in a box.

A failure is sought among the first terms, at some points. A proof gives a signed form to the numerator of the
difference and to each denominator, along each class of n.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.periods import root_period
from exactcm.algebra.reading import Substitution
from exactcm.algebra.real_points import cell_point
from exactcm.algebra.region_signs import RangeEnds, RegionSigns, walls
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.slopes import depends_on
from exactcm.caching import Caching, cached
from exactcm.errors import InvalidInput, LimitExceeded, Undecided
from exactcm.machines import sequence_terms
from exactcm.machines.process import Process
from exactcm.machines.sequence_terms import OPERATORS, Expression, as_fraction, fold, leaves
from exactcm.proofs.checker.certificate import MOST_ITEMS, Json
from exactcm.proofs.checker.sequence_signs import KIND, MOST_TERMS, SignedForm, is_in_order
from exactcm.proofs.families import tied_families
from exactcm.proofs.signed_forms import signed_forms
from exactcm.proofs.writing import Writer
from exactcm.quantities.sources import borders, sizes
from exactcm.quantities.special.valid_points import counting_names, is_whole_at, valid_points

#: How many points are tried and how many terms at each, before the search for a proof and after it.
_BEFORE, _AFTER = (12, 24), (200, 120)
_TERMS_IN_CELLS = 4
_COMPARING = "comparing the terms of two sequences"


class Comparison(NamedTuple):
    """left(n + shifts[0]) <= right(n + shifts[1]) for all n >= start, or < if it is strict."""

    left: Expression
    right: Expression
    is_strict: bool = False
    start: int = 0
    shifts: tuple[int, int] = (0, 0)

    @property
    def sides(self) -> list[tuple[Expression, int]]:
        """Each with the index of its first term."""
        return [(self.left, self.start + self.shifts[0]), (self.right, self.start + self.shifts[1])]


def _values(expression: Expression, first: int, move: Substitution) -> Iterator[Scalar | None]:
    """The terms at a point, with None where they divide by zero."""
    own = [leaf.sequence().embedded(move.source) for leaf in leaves(expression)]
    for terms in zip(*(f.mapped(move, move.target).shifted(first) for f in own), strict=True):
        pending = list(terms[::-1])
        try:
            yield fold(expression, lambda _: pending.pop(), lambda op, a, b: OPERATORS[op](a, b))  # noqa: B023
        except ZeroDivisionError:
            yield None


def _transposed(f: CFinite) -> CFinite:
    return CFinite(f.field, f.column, sparse.transpose(f.matrix, f.order), f.row)


def _require_one_form(field: Field, processes: list[Process], ranges: RangeEnds) -> None:
    """Past a border the model is still valid, though the formulas of its edges may be negative there."""
    box = RegionSigns(field, [], ranges)
    for x in (*field.branches, *(s.field.embed(x, field) for s in processes for x in borders(s))):
        if any(depends_on(field, x, name) for name in ranges) and box.sign(x) != 1:
            raise Undecided("the formulas may change their form inside the box; try a smaller one")


class _Search(Caching):
    def __init__(self, claim: Comparison, field: Field, ranges: RangeEnds) -> None:
        self._claim, self._field, self._ranges = claim, field, ranges
        positive = sequence_terms.valid_region((*claim.left, *claim.right), field)
        positive += [field.parameter(x.name) for x in field.symbols if x.is_positive]
        positive += [-field.parameter(x.name) for x in field.symbols if x.is_negative]
        self.region = RegionSigns(field, positive, ranges)
        processes = list(sequence_terms.processes((*claim.left, *claim.right)))
        _require_one_form(field, processes, ranges)
        self._sizes = sizes(processes, field)
        self._is_ever_defined = False
        if (point := next(self._points(), None)) is None:
            raise InvalidInput(
                "no parameter values were found in that box at which every probability is positive"
            )
        self.point = point

    def _points(self) -> Iterator[Substitution]:
        """Plain points first, and then ones near the faces of the box, or on them."""
        field, generator = self._field, random.Random(0)
        yield from islice(valid_points(field, self.region.inside, self._sizes), _BEFORE[0] // 2)
        counts = counting_names(field, self._sizes)
        shares = [mpq(x) for x in ("0", "1", "1/2", "1/3", "1/10", "9/10", "1/100", "99/100")]
        for _ in range(4 * _AFTER[0] if field.names else 0):
            ends = (self._ranges.get(x, (1, 11) if x in counts else (0, 1)) for x in field.names)
            options = [*shares, *(mpq(generator.randrange(1, 29), 29) for _ in range(5))]
            point = zip(
                field.names, (a + (b - a) * generator.choice(options) for a, b in ends), strict=True
            )
            move = Substitution.at(field, [mpq(round(x)) if k in counts else x for k, x in point])
            with suppress(ZeroDivisionError):
                if all(move(x) > 0 for x in self.region.positive) and self._admits(move):
                    yield move

    def _admits(self, move: Substitution) -> bool:
        """Whether a point is in the box, and gives each group a whole size."""
        is_inside = all(move(x) >= 0 for x in walls(self._field, self._ranges))
        return is_inside and is_whole_at(move, self._sizes)

    def _failure_at(self, move: Substitution, count: int, clock: budget.Clock) -> int | None:
        claim = self._claim
        pairs = zip(*(_values(side, first, move) for side, first in claim.sides), strict=True)
        with suppress(ZeroDivisionError):
            for n, (a, b) in zip(range(claim.start, MOST_TERMS)[:count], pairs, strict=False):
                clock.check()
                if a is not None and b is not None:
                    self._is_ever_defined = True
                    if a > b or (claim.is_strict and a == b):
                        return n
        return None

    def failure(self, points: int, terms: int) -> tuple[int, Substitution] | None:
        """An n and a point at which the claim fails. No smaller n does at that point."""
        clock = budget.Clock(_COMPARING)
        found = ((self._failure_at(x, terms, clock), x) for x in islice(self._points(), points))
        return next(((n, move) for n, move in found if n is not None), None)

    def failure_in_a_cell(self) -> tuple[int, Substitution] | None:
        """The first terms may fail in a region too small for any sample."""
        field, clock = self._field, budget.Clock(_COMPARING)
        same = Substitution.embedding(field, field)
        pairs = zip(*(_values(side, first, same) for side, first in self._claim.sides), strict=True)
        for a, b in islice(pairs, 0 if field.has_irrationals else _TERMS_IN_CELLS):
            if a is None or b is None or a == b:
                continue
            if point := cell_point([a - b, *self.region.inside]):
                move = Substitution.at(field, point)
                if (
                    self._admits(move)
                    and (n := self._failure_at(move, _TERMS_IN_CELLS, clock)) is not None
                ):
                    return n, move
        return None

    def _factors(self, is_transposed: bool) -> list[CFinite]:
        """cb - ad, b and d. Of a difference and its transpose, one may have entries with plain signs."""
        fractions = []
        for side, first in self._claim.sides:
            parts = as_fraction(side, self._field)
            fractions.append(
                [f and (_transposed(f) if is_transposed else f).shifted(first) for f in parts]
            )
        (a, b), (c, d) = fractions
        assert a and c
        one = CFinite.geometric(self._field, self._field.one, self._field.one)
        return [(c * b if b else c) - (a * d if d else a), b or one, d or one]

    @cached
    def _clock(self) -> budget.Clock:
        """One for the whole search for a proof."""
        return budget.Clock("looking for the sign of a sequence")

    def _form(self, versions: list[CFinite], must_stay_apart: bool) -> SignedForm | None:
        self._clock.check()
        own = [x for f in versions if (x := SignedForm(0, f)).sign(self.region) is not None]
        for forms in (own, signed_forms(versions[0], self.region, self._clock)):
            for form in forms:
                is_zero = not form.sign(self.region)
                if not must_stay_apart or is_zero or form.is_never_zero(self.region):
                    return form
        return None

    def _classes(self, factors: list[list[CFinite]], stride: int) -> list[list[SignedForm]] | None:
        classes, is_strict = [], self._claim.is_strict
        for residue in range(stride):
            forms, terms = [], []
            for k, versions in enumerate(factors):
                sections = [f.section(stride, residue) for f in versions]
                if (form := self._form(sections, is_strict and not k)) is None:
                    return None
                forms.append(form)
                terms.append(sections[0].terms(form.after))
            if not is_in_order(self.region, forms, terms, is_strict):
                return None
            classes.append(forms)
        return classes

    def proof(self) -> list[list[SignedForm]] | None:
        """For each class of n, the forms of the three factors."""
        has_parameters = bool(self._field.names)
        versions = [self._factors(x) for x in (False, True)[: 1 + has_parameters]]
        factors = [list(own) for own in zip(*versions, strict=True)]
        if found := self._classes(factors, 1):
            return found
        try:
            period = root_period(versions[0], self.point, with_signs=True)
        except ZeroDivisionError:
            period = 2
        strides = sorted({period, period * (1 + period % 2 * has_parameters)} - {1})
        return next(filter(None, (self._classes(factors, x) for x in strides)), None)

    def decided(self) -> list[list[SignedForm]] | tuple[int, Substitution]:
        """A proof, or a failure."""
        has_parameters = bool(self._field.names)
        failure = self.failure(*_BEFORE)
        if not self._is_ever_defined:
            failure = self.failure(1, _AFTER[1])
        if failure:
            return failure
        if not self._is_ever_defined:
            raise InvalidInput("at every n that was tried, one side or the other divides by zero")
        refusal = Undecided(
            "no failure was found, and no proof: "
            + (
                "the signs of the roots and weights were not settled on the whole region. "
                "Try a smaller box, or numbers"
                if has_parameters
                else "no positive root is well ahead of the others in size, or the sign that lasts "
                "comes too late; see asymptotics()"
            )
        )
        seconds = budget.current().search_seconds
        try:
            with budget.lowered(**{"seconds": seconds} if has_parameters else {}):
                if classes := self.proof():
                    return classes
        except LimitExceeded as error:
            refusal = error
        with suppress(LimitExceeded), budget.lowered(seconds=seconds):
            if not has_parameters:
                failure = self.failure(1, MOST_TERMS)
            else:
                failure = self.failure(*_AFTER) or self.failure_in_a_cell()
        if not failure:
            raise refusal
        return failure


def prove_order(claim: Comparison, ranges: RangeEnds) -> Json:
    """A certificate either way. Raises Undecided if neither a proof nor a failure is found."""
    difference = (*claim.left, *claim.right, "-")
    if len(difference) > MOST_ITEMS or claim.start >= MOST_TERMS:
        raise InvalidInput(f"an inequality may have 600 terms, and start before n = {MOST_TERMS:,}")
    field = sequence_terms.field_of_terms(difference)
    search, writer = _Search(claim, field, ranges), Writer(field)
    outcome = search.decided()
    if is_proved := isinstance(outcome, list):
        points = list(islice(valid_points(field, search.region.inside), 4)) or [search.point]
    else:
        points = [outcome[1]]
    named, at_point = tied_families(difference, writer, points)
    left, right = (writer.expression(named.get(id(x), x) for x in side) for side, _ in claim.sides)
    identifiers = dict(zip(field.names, writer.identifiers, strict=True))
    statement = {
        "kind": KIND,
        "left": left,
        "right": right,
        "shifts": list(claim.shifts),
        "start": claim.start,
        "strict": claim.is_strict,
        "positive": writer.beside_edges(search.region.positive),
        "box": {identifiers[name]: list(map(str, ends)) for name, ends in ranges.items()},
    }
    if isinstance(outcome, list):
        classes = [[{"after": k, **writer.matrix_sequence(f)} for k, f in own] for own in outcome]
        argument: Json = {"method": "signs", "classes": classes}
    else:
        argument = {"method": "term", "n": outcome[0]}
    argument["stationary"] = writer.stationary()
    return writer.certificate(statement, is_proved, argument, at_point or points[0])
