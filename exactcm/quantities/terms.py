"""The one form in which every measure is defined: a constant plus multiples of atoms.

An atom is one number, such as -x log2 x or a series of such terms. `Atom` says all that a kind of
number must do, and `Terms` reads a combination by asking each kind in turn. So a new kind is one new
class. It may hold other terms, as a product, a quotient or a derivative would.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as default
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
import sympy
from gmpy2 import mpq, mpz

from exactcm import budget
from exactcm.algebra import balls, sparse
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar, common_field
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.slopes import depends_on
from exactcm.algebra.weighted import Weighted
from exactcm.caching import cached
from exactcm.errors import Flaw, NoExactForm, Undecided
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import Floats
from exactcm.quantities.special.guards import Guard

#: Proved lower and upper bounds.
Interval = tuple[mpq, mpq]
#: Atoms of one kind, each with its coefficient.
Multiples = Sequence[tuple[Any, Scalar]]

#: Each kind of atom, by its name in a certificate.
KINDS: dict[str, type[Atom]] = {}

_Kind = TypeVar("_Kind", bound="type[Atom]")


def registered(kind: _Kind) -> _Kind:
    """A decorator that lets certificates name a kind of atom."""
    KINDS[kind.kind] = kind
    return kind


class FloatAtoms(Protocol):
    """Atoms of one kind, prepared for evaluation at many points."""

    #: About how many floats one point needs at once.
    footprint: int

    def add_to(self, totals: Floats, points: Points, level: int) -> None:
        """Add to values, errors and sizes, of shape (3, outputs, points). A higher level errs less."""


class Atom(ABC):
    """One real number, in bits, which may depend on parameters. Equal atoms are the same number.

    A kind needs the abstract methods, and `bounds` or `enclosure`. The rest have defaults. Class methods
    get all atoms of the kind at once, so that they can share work or find that some cancel.
    """

    kind: ClassVar[str]
    #: False if narrowing an enclosure is slow, and may stop short of the width that was asked for.
    narrows_freely: ClassVar[bool] = True

    @property
    def is_dear(self) -> bool:
        """Whether narrowing its enclosure is slow. For a product that depends on the factors."""
        return not self.narrows_freely

    @property
    def is_searched(self) -> bool:
        """Whether its digits come from a search. Its value may then be exactly 0 or 1, with no proof of it."""
        return False

    @abstractmethod
    def substituted(self, move: Substitution) -> Terms:
        """The number at other values of the parameters."""

    @abstractmethod
    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        """That multiple of the number, less its `first_terms`."""

    @abstractmethod
    def written(self, writer: Any) -> dict[str, Any]:
        """Its fields in a certificate."""

    @classmethod
    @abstractmethod
    def read(cls, node: Any, reader: Any) -> Atom:
        """The inverse of `written`."""

    def bounds(self, width: mpq) -> Interval:
        """Proved bounds, as close to that width as the budget allows. There are no parameters."""
        raise NotImplementedError

    @classmethod
    def enclosure(cls, multiples: Multiples, width: mpq) -> Interval:
        """As `bounds`, for the sum."""
        share = width / len(multiples)

        def bounded(multiple: tuple[Atom, Scalar]) -> Interval:
            atom, c = multiple
            return _scaled(atom.bounds(share / _size(c)), c, share)

        ends = [bounded(x) for x in multiples if not x[0].is_dear]
        ends += budget.sharing(bounded, [x for x in multiples if x[0].is_dear])
        return sum(low for low, _ in ends), sum(high for _, high in ends)

    def simulated(self, generator: np.random.Generator) -> tuple[float, float] | None:
        """An estimate and its standard error, if the number has a simulation. There are no parameters."""
        return None

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms | None:
        """A fast way to several sums at many points. With None, each point gets an enclosure."""
        return None

    @classmethod
    def collected(cls, field: Field, multiples: Multiples) -> Terms:
        """The sum, in its shortest form."""
        return total(field, (Terms(field, {atom: c}) for atom, c in multiples))

    @classmethod
    def rational(cls, field: Field, multiples: Multiples) -> Scalar | None:
        """The sum, if it is shown to be an element of the field."""
        return None

    @classmethod
    def rewriting(cls, field: Field, multiples: Multiples, writer: Any) -> list[Any]:
        """For a certificate, the steps by which `collected` makes atoms cancel."""
        return []

    @classmethod
    def rewritten(cls, field: Field, multiples: Multiples, steps: Any, reader: Any) -> Terms:
        """The sum after those steps. Each is verified, and nothing is searched for."""
        return Atom.collected(field, multiples)

    @classmethod
    def cancellations(cls, field: Field, multiples: Multiples) -> Iterable[list[Scalar]]:
        """Systems of functions at whose zeros some of the atoms may cancel."""
        return ()

    def check(self, at_point: Substitution) -> None:
        """For a certificate, raise Flaw unless the number is defined at and around that point."""
        return

    def plain_bounds(self, width: mpq) -> Interval | None:
        """For a certificate, bounds by a method that shares nothing with `bounds`, if one is cheap."""
        return None

    def first_terms(self, field: Field) -> Terms:
        """The first terms of a series, which the general term in `formula` does not give."""
        return Terms(field)

    def sequences(self) -> Iterable[CFinite]:
        """The sequences whose closed forms stand in its formula."""
        return ()

    def sequences_by_poles(self) -> Iterable[CFinite]:
        """Those of them that are written by their poles, and so fail where roots meet."""
        return self.sequences()

    def logarithms_of(self) -> Iterable[Scalar]:
        """The functions whose logarithms stand in its formula."""
        return ()

    def as_series(self, coefficient: Scalar) -> Weighted | None:
        """That multiple, if the number is a sum or an integral of eta along one sequence."""
        return None

    def depends_on(self, field: Field, name: str) -> bool:
        """False only if the number does not vary with that parameter."""
        return True

    def derivative(self, field: Field, name: str, of_terms: Callable[[Terms], Terms]) -> Terms:
        """Its derivative in other atoms. `of_terms` differentiates any terms that it holds."""
        raise NoExactForm("its derivative is a number of a new kind")

    def jet(self, box: Any) -> Any:
        """Its proved Taylor coefficients over a `JetBox`, in bits. `calculus.jets` has the interface."""
        raise NoExactForm("no bound on the derivatives of this measure is known")

    def modelled(self, box: Any) -> Any:
        """Its Taylor model over a `ModelBox`, in bits. `optima.taylor_models` has the interface."""
        return box.from_jets(self.jet)

    def expansion(self, near: Any, order: int) -> Any:
        """Its series in the parameter x = `near.name`, as x falls to 0, with the powers below `order`.

        The key (k, j) has the coefficient of x^k ln(x)^j, in bits, as terms over the field `near.rest` of
        the other parameters. Missing keys are zero, and higher powers are ignored. The atom is over
        `near.field`, and has been substituted so that the point of interest is x = 0, with the model
        valid just above. `near.exact` is the `Expansion` of that field's rational functions. The remainder
        is taken to have the highest j among the keys. A `Truncated` may be given instead.
        Without this method, an atom has Taylor's series wherever its crude `jet` is finite.
        """
        raise NoExactForm("no series of this measure is known")

    def is_analytic(self, near: Any) -> bool:
        """True if a theorem says so of a measure with no formula, in all parameters, around x = 0."""
        return False

    def in_short_steps(self, scaling: Any, coefficient: Scalar, power: int) -> Iterable[Any]:
        """The expansion of that multiple in a time step, as `ScalingTerm`s up to that power."""
        raise NoExactForm("it has no formula in discrete time")


class UncertifiedAtom(Atom):
    """A kind that no certificate can hold."""

    #: What a prover or the checker says of it.
    unwritable: ClassVar[str]

    def written(self, writer: Any) -> dict[str, Any]:
        raise Undecided(self.unwritable)

    @classmethod
    def read(cls, node: Any, reader: Any) -> Atom:
        raise Flaw(cls.unwritable)


def _size(factor: Scalar) -> mpq:
    """The size of a rational factor. That of an irrational one is doubled, to allow for its own width."""
    low, high = balls.enclosing(factor, 32)
    return abs(low) if low == high else 2 * max(abs(low), abs(high))


def _scaled(ends: Interval, factor: Scalar, width: mpq) -> Interval:
    """Bounds on a multiple. An irrational factor widens them by far less than that width."""
    if not hasattr(factor, "ball"):
        low, high = sorted(end * factor for end in ends)
        return low, high
    reach = _size(factor) * max(map(abs, ends)) / width
    factors = balls.enclosing(factor, mpz(reach).bit_length() + 40)
    products = [end * x for end in ends for x in factors]
    return min(products), max(products)


def by_kind(multiples: Iterable[tuple[Atom, Scalar]]) -> dict[type[Atom], Multiples]:
    """The multiples of each kind of atom."""
    groups: dict[type[Atom], Any] = defaultdict(list)
    for pair in multiples:
        groups[type(pair[0])].append(pair)
    return dict(groups)


@dataclass(frozen=True, eq=False)
class Terms:
    """A constant plus multiples of atoms.

    With parameters, the value holds at valid points where no guard is triggered and where no
    probability of the model vanishes.
    """

    field: Field
    atoms: Mapping[Atom, Scalar] = default(default_factory=dict)
    constant: Scalar = 0
    guards: tuple[Guard, ...] = ()
    #: How often bounds that give no digits are narrowed, before `rational` is asked.
    narrowings_before_exact: ClassVar[int] = 1

    @cached
    def kinds(self) -> dict[type[Atom], Multiples]:
        return by_kind(self.atoms.items())

    @property
    def narrows_freely(self) -> bool:
        return not any(atom.is_dear for atom in self.atoms)

    @property
    def is_searched(self) -> bool:
        return any(atom.is_searched for atom in self.atoms)

    def depends_on(self, name: str) -> bool:
        """False only if the value does not vary with that parameter."""
        field = self.field
        return any(depends_on(field, x, name) for x in (self.constant, *self.atoms.values())) or (
            name in field.names and any(atom.depends_on(field, name) for atom in self.atoms)
        )

    def scaled(self, factor: Scalar) -> Terms:
        return replace(
            self, atoms=sparse.scale(self.atoms, factor), constant=self.constant * factor
        )

    def __add__(self, other: Terms) -> Terms:
        return total(self.field, (self, other))

    def __sub__(self, other: Terms) -> Terms:
        return self + other.scaled(-1)

    def guarded(self, *guards: Guard) -> Terms:
        return replace(self, guards=self.guards + guards) if self.field.names else self

    def embedded(self, target: Field) -> Terms:
        """The same terms in a field with more parameters."""
        if target is self.field:
            return self
        return self.substituted(Substitution.embedding(self.field, target))

    def substituted(self, move: Substitution) -> Terms:
        """Raises ZeroDivisionError at a pole. Guards stay behind, with the field that they test."""
        parts = (atom.substituted(move).scaled(move(c)) for atom, c in self.atoms.items())
        return total(
            move.target,
            [*parts, Terms(move.target, constant=move(self.field.zero + self.constant))],
        )

    def collected(self) -> Terms:
        """Terms of the same value, in which atoms are summed or combined where their kind knows how."""
        parts = (kind.collected(self.field, multiples) for kind, multiples in self.kinds.items())
        return total(self.field, [replace(self, atoms={}), *parts])

    def rational(self) -> Scalar | None:
        """The value, if collected terms show it to be an element of the field."""
        result = self.field.zero + self.constant
        # The kinds with few atoms are the quickest to say no.
        for kind, multiples in sorted(self.kinds.items(), key=lambda item: len(item[1])):
            if (value := kind.rational(self.field, multiples)) is None:
                return None
            result += value
        return result

    def vanishes(self) -> bool:
        """Whether `rational` shows the terms to be zero. False proves nothing."""
        return self.rational() == 0

    def sequences(self) -> list[CFinite]:
        return [f for atom in self.atoms for f in atom.sequences()]

    def formula(self) -> sympy.Expr:
        field = self.field
        whole = total(
            field, [self, *(atom.first_terms(field).scaled(c) for atom, c in self.atoms.items())]
        )
        multiples = budget.timed(whole.atoms.items(), "writing a formula")
        parts = (atom.formula(field, c) for atom, c in multiples)
        return sympy.Add(to_sympy(field, whole.constant), *parts)

    def enclosure(self, width: mpq) -> Interval:
        """Proved bounds of at most that width, unless a kind does not narrow freely."""
        low, high = _scaled((mpq(1), mpq(1)), self.constant, width)
        slow = {type(atom) for atom in self.atoms if atom.is_dear}
        for kind, multiples in self.kinds.items():
            share = (
                mpq(99, 100 * len(slow)) if kind in slow else mpq(1, 100 * max(len(self.kinds), 4))
            )
            ends = kind.enclosure(multiples, width * share)
            low, high = low + ends[0], high + ends[1]
        return low, high

    def jet(self, box: Any) -> Any:
        """Proved Taylor coefficients over a `JetBox` of this field."""
        parts = (box.times(box.of(c), atom.jet(box)) for atom, c in self.atoms.items())
        return sum(parts, box.of(self.constant)) if box.keeps_its_forms() else box.unknown

    def modelled(self, box: Any) -> Any:
        """A Taylor model over a `ModelBox` of this field."""
        parts = (box.times(box.of(c), atom.modelled(box)) for atom, c in self.atoms.items())
        return box.plus(box.of(self.constant), *parts)

    def check(self, at_point: Substitution) -> None:
        """Raise Flaw unless every atom is defined at and around the point, or ZeroDivisionError at a pole."""
        at_point(self.field.zero + self.constant)
        for atom, coefficient in self.atoms.items():
            at_point(coefficient)
            atom.check(at_point)

    def plain_enclosure(self, width: mpq) -> Interval | None:
        """As `enclosure`, from the atoms' `plain_bounds`. None if one has none."""
        low, high = _scaled((mpq(1), mpq(1)), self.constant, width)
        clock = budget.Clock("adding up terms")
        for atom, c in self.atoms.items():
            clock.check()
            if (ends := atom.plain_bounds(width / len(self.atoms) / _size(c))) is None:
                return None
            ends = _scaled(ends, c, width / len(self.atoms))
            low, high = low + ends[0], high + ends[1]
        return low, high


def total(field: Field, parts: Iterable[Terms]) -> Terms:
    """The sum, with all of the guards."""
    parts = list(parts)
    constant = sum((part.constant for part in parts if part.constant), field.zero)
    guards = dict.fromkeys(guard for part in parts for guard in part.guards)
    return Terms(field, sparse.add(part.atoms for part in parts), constant, tuple(guards))


def difference(a: Terms, b: Terms) -> Terms:
    """Collected, in a field that holds both."""
    field = common_field(a.field, b.field)
    return (a.embedded(field) - b.embedded(field)).collected()


def opposed(left: Iterable[Terms], right: Iterable[Terms]) -> dict[type[Atom], Multiples]:
    """The atoms of the left terms less the right ones, by kind, in order and with none cancelled."""
    parts = [*left, *(terms.scaled(-1) for terms in right)]
    return by_kind(pair for terms in parts for pair in terms.atoms.items())
