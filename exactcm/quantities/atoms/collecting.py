"""Bringing terms to a short form: geometric series are summed, and related series are combined.

Residues modulo a prime suggest each step, and exact arithmetic confirms it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from flint import nmod_mat

from exactcm.algebra import graphs, sparse, univariate
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.invariant import shadow_matrix
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.univariate import Coefficients
from exactcm.algebra.weighted import Weighted
from exactcm.quantities.atoms.logarithms import entropy, nats
from exactcm.quantities.symbolic.matrix_terms import is_long
from exactcm.quantities.terms import Terms, total

_LARGEST_SHIFT = 6
_WINDOW = 4
_LARGEST_PERIOD = 12
_VERY_LONG = 4


class Match(NamedTuple):
    """From n = start on, a sequence is `scale` times term n + shift of the series numbered `known`."""

    known: int
    shift: int
    start: int
    scale: Scalar


def collected(field: Field, series: Sequence[Weighted]) -> tuple[Terms, list[Weighted]]:
    """Finite terms, and series of which none is geometric or a shifted multiple of another."""
    fingerprints, parts, open_series = _Fingerprints(field, series), [], []
    for item in series:
        closed = _closed(item, fingerprints.of(item.sequence))
        if closed is None:
            open_series.append(item)
        else:
            parts.append(closed)
    weights = [list(item.weight) for item in open_series]
    for index, match in _matches(open_series, fingerprints).items():
        weight, rest = _rewritten(open_series[index], open_series[match.known].sequence, match)
        weights[index], weights[match.known] = [], univariate.add(weights[match.known], weight)
        parts.append(rest)
    pairs = zip(open_series, weights, strict=True)
    return total(field, parts), [item._replace(weight=tuple(w)) for item, w in pairs if w]


def steps(
    field: Field, series: Sequence[Weighted]
) -> tuple[dict[int, tuple[int, int]], dict[int, Match]]:
    """What `collected` does: a period and a start for each geometric series, and the others' matches."""
    fingerprints, closed = _Fingerprints(field, series), {}
    for index, item in enumerate(series):
        if _closed(item, fingerprints.of(item.sequence)) is not None:
            function = item.sequence.generating_function
            start = len(function.numerator) - len(function.denominator(field.one)) + 1
            period = 1 if item.continuous else graphs.period(item.sequence.matrix)
            closed[index] = period, max(start, 0)
    places = [index for index in range(len(series)) if index not in closed]
    found = _matches([series[index] for index in places], fingerprints).items()
    return closed, {places[k]: match._replace(known=places[match.known]) for k, match in found}


def _matches(series: Sequence[Weighted], fingerprints: _Fingerprints) -> dict[int, Match]:
    """For each series that is in the end a shifted multiple of an earlier one, how it is."""
    found = {}
    seen: dict[tuple[bool, sparse.Direction], tuple[int, int]] = {}
    for index, item in enumerate(series):
        residues = fingerprints.of(item.sequence)
        # In continuous time the terms are derivatives, and no shift of them makes sense.
        origin, reach = (0, 0) if item.continuous else (fingerprints.settled, _LARGEST_SHIFT)
        if hit := seen.get((item.continuous, _window(residues, origin))):
            match = _confirmed(item, series[hit[0]].sequence, *hit, fingerprints)
            if match is not None and _is_shorter(match, item, series[hit[0]]):
                found[index] = match
                continue
        for shift in range(-reach, reach + 1):
            seen.setdefault((item.continuous, _window(residues, origin + shift)), (index, shift))
    return found


def _is_shorter(match: Match, *series: Weighted) -> bool:
    """A scale brings in the total of a series, which in many parameters is far longer than the series."""
    return match.scale == 1 or not any(is_long(x.sequence, _VERY_LONG) for x in series)


class _Fingerprints:
    """The first terms of sequences modulo the prime. Sequences of one run share their rows."""

    def __init__(self, field: Any, series: Sequence[Weighted]) -> None:
        self._field = field
        #: From here on, zero roots have no effect, even after a shift.
        self.settled = max(s.sequence.order for s in series) + _LARGEST_SHIFT
        periods = (1 if s.continuous else graphs.period(s.sequence.matrix) for s in series)
        self._count = self.settled + _LARGEST_SHIFT + _WINDOW * min(max(periods), _LARGEST_PERIOD)
        self._orbits: dict[tuple[int, int], list[nmod_mat]] = {}
        self._terms: dict[CFinite, list[Scalar]] = {}

    def of(self, sequence: CFinite) -> list[Scalar]:
        if sequence not in self._terms:
            order, key = sequence.order, (id(sequence.row), id(sequence.matrix))
            if key not in self._orbits:
                matrix = shadow_matrix(self._field, sequence.matrix, order)
                rows = [shadow_matrix(self._field, [sequence.row], order)]
                for _ in range(self._count):
                    rows.append(rows[-1] * matrix)
                self._orbits[key] = rows
            column = shadow_matrix(self._field, [sequence.column], order).transpose()
            self._terms[sequence] = [(row * column)[0, 0] for row in self._orbits[key]]
        return self._terms[sequence]


def _window(residues: list[Scalar], start: int) -> sparse.Direction:
    nonzero = [(j, value) for j, value in enumerate(residues[start:]) if value]
    return sparse.direction(dict(nonzero[:_WINDOW]))


def first_terms(sequence: CFinite, weight: Coefficients, count: int) -> Terms:
    """The sum of weight(n) eta(f_n) over n < count."""
    field = sequence.field
    values = enumerate(sequence.terms(count))
    return total(
        field, (entropy(field, [x], univariate.evaluate(weight, field(n))) for n, x in values)
    )


def _closed(item: Weighted, residues: list[Scalar]) -> Terms | None:
    """The finite form of a series that is in the end geometric on each residue class."""
    f = item.sequence
    period = 1 if item.continuous else graphs.period(f.matrix)
    if period > _LARGEST_PERIOD:
        return None
    for offset in range(f.order, f.order + period):
        first, second, third = residues[offset::period][:3]
        if first * third != second * second:
            return None
    parts = []
    for offset in range(period):
        stretched = univariate.shift(item.weight, f.field(offset))
        weight = tuple(w * period**j for j, w in enumerate(stretched))
        part = _geometric(Weighted(weight, f.section(period, offset), item.continuous))
        if part is None:
            return None
        parts.append(part)
    return total(f.field, parts)


def _geometric(item: Weighted) -> Terms | None:
    """The finite form of a series that is geometric from some term on, or else None."""
    f, field = item.sequence, item.sequence.field
    numerator, factors = f.generating_function
    if not factors:
        return first_terms(f, item.weight, len(numerator))
    if len(factors) > 1 or factors[0][1] > 1 or len(factors[0][0]) > 2:
        return None
    start, ratio = len(numerator) - 1, -factors[0][0][1]
    first = f[start]
    weight = tuple(univariate.shift(item.weight, field(start)))
    unit = Weighted(weight, CFinite.geometric(field, field.one, ratio), item.continuous)
    slope = first * unit._replace(weight=(field.zero, *weight)).total()
    decay = (
        nats(field, -slope * ratio) if item.continuous else entropy(field, [ratio], slope / ratio)
    )
    return total(
        field, [first_terms(f, item.weight, start), entropy(field, [first], unit.total()), decay]
    )


def _confirmed(
    item: Weighted, f: CFinite, known: int, shift: int, fingerprints: _Fingerprints
) -> Match | None:
    """The match of a series with f that the residues suggest, if exact arithmetic confirms it."""
    g = item.sequence
    if f is g:
        return Match(known, 0, 0, g.field.one)
    if not shift and (scale := _mirrored(f, g)):
        return Match(known, 0, 0, scale)
    if not shift and (scale := _mirrored(g, f)):
        return Match(known, 0, 0, 1 / scale)
    own, theirs = fingerprints.of(g), fingerprints.of(f)
    indices = range(max(0, -shift), len(own) - max(0, shift))
    last = next((n for n in reversed(indices) if own[n] and theirs[n + shift]), None)
    if last is None:
        return None
    ratio = own[last] / theirs[last + shift]
    start = max((n + 1 for n in indices if own[n] != ratio * theirs[n + shift]), default=indices[0])
    if start > last or (start and item.continuous):
        return None
    scale = _ratio(g, start, f, start + shift)
    return Match(known, shift, start, scale) if scale else None


def _ratio(g: CFinite, i: int, f: CFinite, j: int) -> Scalar | None:
    """g_(n + i) / f_(n + j), if that is the same for all n. Neither sequence may be zero from there on."""
    (a, b, g), (c, d, f) = g.without_factors(), f.without_factors()
    g, f = g.shifted(i), f.shifted(j)
    pairs = islice(zip(g, f, strict=True), g.order + f.order)
    scale = next((x / y for x, y in pairs if y), None)
    if not scale:
        return None
    if is_long(f) and not f.field.has_irrationals:
        # Late terms are far longer than generating functions, which are in lowest terms.
        own, theirs = g.generating_function, f.generating_function
        below = [{(tuple(factor), k) for factor, k in x.factors} for x in (own, theirs)]
        holds = below[0] == below[1] and own.numerator == univariate.scale(theirs.numerator, scale)
    else:
        holds = (g - f.scaled(scale)).first_nonzero() is None
    return a * b / (c * d) * scale if holds else None


def _mirrored(f: CFinite, g: CFinite) -> Scalar | None:
    """g / f, if f is r (I - M) M^n c and g is r M^n (I - M) c, each up to a factor.

    Runs and their reversals are related in this way, and seeing it spares computing their terms.
    """
    if f.matrix != g.matrix:
        return None
    row = sparse.add([g.row, sparse.scale(sparse.times(g.row, g.matrix), -1)])
    column = sparse.add([f.column, sparse.scale(sparse.apply(f.matrix, f.column), -1)])
    if any(
        sparse.direction(a) != sparse.direction(b) for a, b in ((row, f.row), (column, g.column))
    ):
        return None
    i, j = min(row), min(column)
    return row[i] / f.row[i] * g.column[j] / column[j]


def _rewritten(item: Weighted, f: CFinite, match: Match) -> tuple[Coefficients, Terms]:
    """The weight to add to the series of f, and what is left, by eta(c x) = c eta(x) + eta(c) x."""
    _, shift, start, scale = match
    field = f.field
    weight = univariate.scale(univariate.shift(item.weight, field(-shift)), scale)
    rest = first_terms(item.sequence, item.weight, start) - first_terms(f, weight, start + shift)
    if scale != 1:
        later = tuple(univariate.shift(item.weight, field(start)))
        rest += entropy(
            field, [scale], Weighted(later, f.shifted(start + shift), item.continuous).total()
        )
    return weight, rest
