"""A measure of a renewal or semi-Markov process, as one kind of number."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from flint import arb
from gmpy2 import mpq

from exactcm.algebra.expressions import declared, plain_symbols, to_plain, to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.caching import cached
from exactcm.errors import NoExactForm, TooLarge, Undecided
from exactcm.laws.calculi import BallCalculus, FormulaCalculus
from exactcm.laws.constants import generic_point
from exactcm.laws.float_formulas import FloatFormulas
from exactcm.laws.floats import FloatCalculus
from exactcm.laws.measures import OF_STATES, Calculus, excess_entropy
from exactcm.laws.merging import AgeStates, age_states
from exactcm.laws.process import IntervalProcess
from exactcm.laws.running_errors import Bounded
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT, Floats
from exactcm.quantities.proved.enclosure import from_nats
from exactcm.quantities.terms import FloatAtoms, Interval, Multiples, Terms, UncertifiedAtom

UNWRITABLE = "a certificate cannot hold a measure of a law; with numbers, == and < compare it"

_LOST = "states of the chain merge or vanish there, and the value beside that point is not known"
_NOT_SMOOTH = "the measure of the law is not seen to be smooth there"
_MOST_BITS = 1_400
_NAME_DIGITS = 12
_FINEST = 3
_POINTS_AT_ONCE = 128
#: A point is done again in wide floats if rounding takes more than this part of its tolerance.
_FOR_ROUNDING = 0.8


def proved_bounds(compute: Callable[[int], arb], width: mpq) -> Interval:
    """As `from_nats`, with more precision for as long as the ball is not finite."""

    def finite(bits: int) -> arb:
        if bits > _MOST_BITS:
            raise TooLarge("a measure of a law is found to at most 400 decimal places")
        found = compute(bits)
        return found if found.is_finite() else arb(0, 2**64)

    return from_nats(finite, width)


def changed_values(move: Substitution, names: Sequence[str]) -> dict[str, sympy.Expr]:
    """Those of the named parameters that a substitution changes, with their values."""
    images = zip(move.source.names, move.images, strict=False)
    values = {name: to_plain(move.target, x) for name, x in images if name in names}
    return {name: x for name, x in values.items() if getattr(x, "name", None) != name}


def _known_states(process: IntervalProcess) -> AgeStates | None:
    try:
        return process.memo(age_states)
    except NoExactForm:
        return None


class LawAtom(UncertifiedAtom):
    unwritable = UNWRITABLE


@dataclass(frozen=True, eq=False)
class LawMeasure(LawAtom):
    """A substitution keeps the formula, as a limit needs, though the measure itself may jump there."""

    process: IntervalProcess
    measure: Callable[..., Any]
    #: Those of the formula, if more ages have merged since it was derived.
    states: AgeStates | None = None
    #: Whether states of the chain have merged since then, so that the formula is lost.
    is_lost: bool = False
    kind = "law"

    def __eq__(self, other: Any) -> bool:
        is_same = type(other) is type(self) and self.measure is other.measure
        is_same = is_same and (self.states, self.is_lost) == (other.states, other.is_lost)
        return is_same and self.process.key == other.process.key

    def __hash__(self) -> int:
        return hash(self.process.key)

    def terms(self) -> Terms:
        return Terms(self.process.field, {self: self.process.field.one})

    def substituted(self, move: Substitution) -> Terms:
        atom = self
        if values := changed_values(move, self.process.field.names):
            atom = self._carried(values)
        return Terms(move.target, {atom: move.target.one})

    def _carried(self, values: dict[str, sympy.Expr]) -> LawMeasure:
        old, new = self.process, self.process.substituted(values)
        atom = replace(self, process=new, states=None)
        if self.measure not in (*OF_STATES, excess_entropy):
            return atom
        if [x[:3] for x in old.dwells] != [x[:3] for x in new.dwells] or len(old.kinds) != len(
            new.kinds
        ):
            return replace(atom, is_lost=True)
        if self.measure in OF_STATES and (states := self.states or _known_states(old)):
            states = states.carried(dict(zip(old.kinds, new.kinds, strict=True)), values)
            return atom if states == _known_states(new) else replace(atom, states=states)
        return atom

    def of(self, calculus: Calculus) -> Any:
        if self.is_lost:
            raise Undecided(_LOST)
        return self.measure(calculus, self.states) if self.states else self.measure(calculus)

    def expansion(self, near: Any, order: int) -> Any:
        """Taylor's series, if there is any, starts with the formula's value."""
        found = near.taylor(self.terms().embedded(near.field), order, NoExactForm(_NOT_SMOOTH))
        if any(getattr(x, "is_lost", False) for c in found.coefficients.values() for x in c.atoms):
            raise Undecided(_LOST)
        return found

    @cached
    def _formula(self) -> sympy.Expr:
        process = self.process
        try:
            return sympy.sympify(self.of(FormulaCalculus(process)), strict=True)
        except NoExactForm:
            digest = hashlib.sha256(sympy.srepr(process.key).encode()).hexdigest()
            name = (
                f"{self.measure.__name__}{'_unmerged' * bool(self.states)}_{digest[:_NAME_DIGITS]}"
            )
            symbols = plain_symbols(process.field)
            return sympy.Function(name)(*symbols) if symbols else sympy.Symbol(name)

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        return to_sympy(field, coefficient, declared(field, self._formula))

    def bounds(self, width: mpq) -> Interval:
        return proved_bounds(lambda bits: arb(self.of(BallCalculus(self.process, bits))), width)

    def depends_on(self, field: Field, name: str) -> bool:
        return name in self.process.field.names

    def derivative(self, field: Field, name: str, of_terms: Any) -> Terms:
        is_constant = not self.is_lost and self._formula.is_Rational
        return Terms(field) if is_constant else super().derivative(field, name, of_terms)

    def jet(self, box: Any) -> Any:
        from exactcm.laws.smoothness import crude_jet  # most runs never need it

        return crude_jet(self.process, self.of, box)

    @classmethod
    def rational(cls, field: Field, multiples: Multiples) -> Scalar | None:
        if any(atom.is_lost for atom, _ in multiples):
            return None
        values = [atom._formula for atom, _ in multiples]
        if not all(x.is_Rational for x in values):
            return None
        return sum(c * field(mpq(x.p, x.q)) for x, (_, c) in zip(values, multiples, strict=True))

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms | None:
        if not field.names or field.has_irrationals:
            return None
        prepared = _LawFloats(outputs)
        probe = np.array([[float(x)] for x in generic_point(field.symbols).values()])
        try:
            with np.errstate(all="ignore"):
                prepared.totals(Points(field, probe), 0, is_wide=False)
        except NoExactForm:
            return None
        return prepared


class _LawFloats:
    footprint = 256

    def __init__(self, outputs: Sequence[Multiples]) -> None:
        self._outputs = outputs
        self._atoms = list(dict.fromkeys(atom for terms in outputs for atom, _ in terms))

    def _measures(self, points: Points, level: int, is_wide: bool) -> Floats:
        """For each atom: its value, the error of a coarser rule, and a bound on its rounding."""
        found = np.empty((3, len(self._atoms), points.count))
        for process in dict.fromkeys(atom.process for atom in self._atoms):
            formulas = FloatFormulas(points, process.x, is_wide)
            fine = FloatCalculus(process, formulas, level, is_fine=True)
            coarse = FloatCalculus(process, formulas, level, is_fine=False)
            for k, atom in enumerate(self._atoms):
                if atom.process == process:
                    x, rough = (Bounded.of(atom.of(calculus)) for calculus in (fine, coarse))
                    value = np.where(fine.is_valid & coarse.is_valid, x.value, np.nan)
                    gap = np.maximum(np.abs(value - rough.value), rough.error)
                    columns = np.broadcast_arrays(value, gap, x.error)
                    found[:, k] = np.array(columns)[..., 0]
        return found

    def totals(self, points: Points, level: int, is_wide: bool) -> Floats:
        """For each output: its value, the error of the rule, that of rounding, and its size."""
        found = np.empty((3, len(self._atoms), points.count))
        size = max(_POINTS_AT_ONCE >> 2 * level, 1)
        for start in range(0, points.count, size):
            where = np.arange(start, min(start + size, points.count))
            found[..., where] = self._measures(points.subset(where), level, is_wide)
        totals = np.zeros((4, len(self._outputs), points.count))
        for output, terms in enumerate(self._outputs):
            for atom, coefficient in terms:
                value, gap, rounding = found[:, self._atoms.index(atom)]
                factor, relative = points.bounded(coefficient)
                magnitude, gain = np.nan_to_num(np.abs(factor * value)), np.abs(factor)
                rounding = gain * rounding + magnitude * (relative + 2 * UNIT)
                totals[:, output] += factor * value, 2 * gain * gap, rounding, magnitude
        return totals

    def _with_little_rounding(self, points: Points, level: int) -> Floats:
        values, _, rounding, _ = found = self.totals(points, level, is_wide=False)
        allowed = np.fmax(points.tolerance, points.relative_tolerance * np.abs(values))
        if (again := ~(rounding <= _FOR_ROUNDING * allowed).all(axis=0)).any():
            found[..., again] = self.totals(points.subset(again), level, is_wide=True)
        return found

    def add_to(self, totals: Floats, points: Points, level: int) -> None:
        if level >= _FINEST:
            totals[:2, [bool(terms) for terms in self._outputs]] = np.nan
            return
        values, rule, rounding, sizes = found = self._with_little_rounding(points, level)
        # A rule that missed a part of the law may do better when it is finer. No caller asks after a NaN.
        missed = np.isnan(values).any(axis=0) & np.isfinite(rounding).all(axis=0)
        if level == 0 and missed.any():
            found[..., missed] = self._with_little_rounding(points.subset(missed), 1)
        totals += values, rule + rounding, sizes
