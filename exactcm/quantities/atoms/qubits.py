"""The atom of the entropy of two weighted quantum states, which has a closed form in square roots."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from dataclasses import field as default
from functools import partial
from typing import Any

import gmpy2
import numpy as np
import sympy
from flint import arb

from exactcm.algebra import balls
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.slopes import depends_on
from exactcm.errors import InvalidModel, NoExactForm
from exactcm.quantities.atoms.logarithms import entropy
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT, Floats
from exactcm.quantities.floats.single_atoms import AtomByAtom
from exactcm.quantities.proved.enclosure import from_nats
from exactcm.quantities.proved.spectra import float_entropy
from exactcm.quantities.symbolic.entropy_functions import H, eta
from exactcm.quantities.terms import FloatAtoms, Interval, Multiples, Terms, UncertifiedAtom

UNWRITABLE = "no certificate can hold the quantum complexity C_q; compare its digits instead"
NO_SERIES = "C_q has a known series only where a closed form of it is smooth"

#: Pairs of probabilities, which stand for the sum of their geometric means.
Means = tuple[tuple[Scalar, Scalar], ...]


@dataclass(frozen=True)
class Qubit(UncertifiedAtom):
    """Two states whose overlap is `merging` times the sum of the first `length` powers of `staying`, or of all."""

    weights: tuple[Scalar, Scalar]
    merging: Means
    staying: Means
    length: int | None
    #: A common factor of the weights, which stays outside the root.
    unit: Scalar = default(default=1, compare=False)
    kind = "qubit"
    unwritable = UNWRITABLE
    is_searched = True

    @property
    def _numbers(self) -> list[Scalar]:
        return [x for pair in (self.weights, *self.merging, *self.staying) for x in pair]

    def _eigenvalues(self, of: Callable[[Scalar], Any], root: Callable[[Any], Any]) -> list[Any]:
        """In any arithmetic, given its numbers and its square root."""
        a, b = self.weights
        merging, staying = (_sum_of_means(x, of, root) for x in (self.merging, self.staying))
        overlap = merging / (1 - staying) * (1 - staying**self.length if self.length else 1)
        if a == b:
            gap = of(a) * overlap
        else:
            # The unit's sign only swaps the eigenvalues.
            u, v = a / self.unit, b / self.unit
            gap = of(self.unit / 2) * root(of((u - v) ** 2) + 4 * (of(u * v) * overlap * overlap))
        return [of((a + b) / 2) + gap, of((a + b) / 2) - gap]

    def terms(self, field: Field) -> Terms:
        """Plain entropies, if the field holds the eigenvalues."""
        if not any(u * v for u, v in self.merging) or not all(self.weights):
            return entropy(field, self.weights)
        a, b = self.weights
        unit = (
            field.one
            if field.has_irrationals
            else a / field.fraction((a / b).numerator, field.one.numerator)
        )
        atom, root = replace(self, unit=unit), partial(_exact_root, field)
        with suppress(NoExactForm):
            return entropy(field, atom._eigenvalues(lambda x: field.zero + x, root))
        return Terms(field, {atom: field.one})

    def substituted(self, move: Substitution) -> Terms:
        def moved(pairs: Iterable[tuple[Scalar, Scalar]]) -> Means:
            return tuple((move(u), move(v)) for u, v in pairs)

        merging, staying = (
            tuple((u, v) for u, v in moved(x) if u and v) for x in (self.merging, self.staying)
        )
        return Qubit(moved([self.weights])[0], merging, staying, self.length).terms(move.target)

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        values = self._eigenvalues(lambda x: to_sympy(field, field.zero + x), sympy.sqrt)
        whole = H(values[0]) if sum(self.weights) == 1 else sum(map(eta, values))
        return to_sympy(field, coefficient, whole)

    def bounds(self, width: Any) -> Interval:
        def in_nats(_: int) -> arb:
            value = sum(map(balls.eta, self._eigenvalues(balls.ball, arb.sqrt)))
            return value if abs(value) < 1 else balls.within(arb(1))

        return from_nats(in_nats, width)

    def logarithms_of(self) -> Iterable[Scalar]:
        return self._numbers

    def depends_on(self, field: Field, name: str) -> bool:
        return any(depends_on(field, x, name) for x in self._numbers)

    def jet(self, box: Any) -> Any:
        # FLINT raises where a series divides by a ball that holds zero.
        with suppress(ValueError, ZeroDivisionError):
            values = self._eigenvalues(box.of, lambda x: box.power(x, gmpy2.mpq(1, 2)))
            return sum(map(box.eta, values)) / arb.const_log2()
        return box.unknown

    def expansion(self, near: Any, order: int) -> Any:
        raise NoExactForm(NO_SERIES)

    def in_floats(self, points: Points) -> tuple[Floats, Floats]:
        """The value and its error. As the overlap is at most 1, only 1 - `staying` magnifies errors."""
        (a, b), used = self.weights, []

        def of(x: Scalar) -> Floats:
            used.append(points.field.zero + x)
            return np.broadcast_to(points.value(used[-1]), points.count)

        values = np.stack(self._eigenvalues(of, np.sqrt), axis=-1)
        error = points.error(used) + (len(self._numbers) + 8) * UNIT
        leaving = np.maximum(1 - _sum_of_means(self.staying, of, np.sqrt) - 2 * error, 0)
        return float_entropy(values, error * (4 + 8 * np.sqrt(of(a * b)) / leaving))

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms:
        return AtomByAtom(outputs, 32)


def _sum_of_means(pairs: Means, of: Callable[[Scalar], Any], root: Callable[[Any], Any]) -> Any:
    return sum((of(u) if u == v else root(of(u * v)) for u, v in pairs), of(0))


def _exact_root(field: Field, value: Scalar) -> Scalar:
    if field.has_irrationals:
        from exactcm.algebra.reals.domain import OutsideDomain  # most runs never need it

        with suppress(InvalidModel, OutsideDomain):
            return field.applied("sqrt", (value,))
    x = field.constant(value)
    if x is None or not (gmpy2.is_square(x.numerator) and gmpy2.is_square(x.denominator)):
        raise NoExactForm("the root is not in the field")
    return field(gmpy2.mpq(gmpy2.isqrt(x.numerator), gmpy2.isqrt(x.denominator)))
