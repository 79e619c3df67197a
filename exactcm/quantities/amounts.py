"""What a quantity is: a constant plus multiples of measures, each of which remembers its model.

Because the models are kept, a substitution solves them again. So it is right also at special values,
where the generic formula fails.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import gmpy2
import sympy
from gmpy2 import mpq

from exactcm.algebra.fields import QQ, Field, Scalar, common_field
from exactcm.algebra.reading import Substitution, read_together
from exactcm.algebra.rounded_values import keeping_floats
from exactcm.caching import Caching, cached
from exactcm.errors import InvalidModel, about
from exactcm.quantities.atoms.stand_ins import StandIn, WithStandIns
from exactcm.quantities.infinity import Infinity, combination, infinite_part
from exactcm.quantities.proved.enclosure import correctly_rounded
from exactcm.quantities.sources import Measure, Source, assumptions
from exactcm.quantities.special.conditions import Findings, measure_cases, merged, root_cases
from exactcm.quantities.symbolic.entropy_functions import H, eta
from exactcm.quantities.symbolic.written import Written, read_written, written_terms
from exactcm.quantities.terms import Terms


@dataclass(frozen=True, eq=False)
class Part(Caching):
    """One measure of one source."""

    source: Source
    measure: Measure

    @cached
    def terms(self) -> Terms:
        return self.measure(self.source)

    @cached
    def stand_in(self) -> Terms | None:
        """The same number, if its digits can be had without its terms."""
        field, shortcut = self.source.field, self.measure.shortcut
        if not (enclosing := shortcut and shortcut(self.source, *self.measure.arguments)):
            return None
        atom = StandIn(self.source, self.measure, enclosing, lambda: self.terms)
        return Terms(field, {atom: field.one})

    @property
    def for_digits(self) -> Terms:
        return self.stand_in or self.terms


@dataclass(frozen=True, eq=False)
class Amount(Caching):
    """A number of bits, with or without parameters."""

    field: Field
    parts: tuple[tuple[Scalar, Part], ...]
    constant: Scalar
    #: By a theorem, at all values of the parameters. Arithmetic forgets it.
    is_nonnegative: bool = False

    @staticmethod
    def measured(source: Source, measure: Measure) -> Amount:
        field = source.field
        return Amount(field, ((field.one, Part(source, measure)),), field.zero)._solved()

    @staticmethod
    def written(value: Any, known: Iterable[sympy.Symbol] = (), is_factor: bool = False) -> Amount:
        """From a number, or a formula in parameters, eta, H and logarithms. In a factor, those are numbers."""
        if isinstance(value, float | sympy.Expr) and value in (math.inf, -math.inf):
            endless = Amount.measured(Written(Infinity().terms(QQ)), Measure(written_terms))
            return endless.scaled(QQ, 1 if value == math.inf else -1)
        if isinstance(value, sympy.Expr) and value.has(H, eta, *[sympy.log] * (not is_factor)):
            return Amount.measured(read_written(value), Measure(written_terms))
        field, [constant] = read_together([value], known)
        return Amount(field, (), constant)

    @property
    def sources(self) -> list[Source]:
        return list({id(part.source): part.source for _, part in self.parts}.values())

    @property
    def assumptions(self) -> tuple[str, ...]:
        return assumptions(self.sources)

    def constraints(self) -> dict[Scalar, str]:
        """The constraints of all its sources, in its own field."""
        return {
            source.field.embed(x, self.field): name
            for source in self.sources
            for x, name in source.constraints().items()
        }

    def admits(self, values: Mapping[str, Any]) -> bool:
        """False if a source that cannot state all its constraints is not seen to be valid at those values.

        A symbol in them is a step that tends to zero from above, far faster than those before it by name.
        """
        return all(x.admits(values) for x in self.sources if hasattr(x, "admits"))

    @cached
    def nesting(self) -> tuple[int, int]:
        """How deep its products, derivatives and limits nest, and their number with every repeat counted."""
        inner = [x.nesting for source in self.sources for x in getattr(source, "inner_amounts", ())]
        return max((1 + depth for depth, _ in inner), default=0), sum(1 + k for _, k in inner)

    @property
    def is_one_measure(self) -> bool:
        return len(self.parts) == 1 and self.parts[0][0] == 1 and not self.constant

    def _solved(self) -> Amount:
        """Itself, with its measures derived now, so that any error is raised at once.

        A symbolic measure whose formula grows with a length is left for later, since `subs` may come first.
        """
        ready = [
            (factor, part.for_digits)
            for factor, part in self.parts
            if not (part.measure.grows and part.source.field.names)
        ]
        if infinite := [(c, t.embedded(self.field)) for c, t in ready if infinite_part(t)]:
            combination(self.field, infinite)
        return self

    @cached
    def terms(self) -> Terms:
        return self._combined([part.terms for _, part in self.parts])

    @property
    def has_stand_ins(self) -> bool:
        return any(part.stand_in for _, part in self.parts)

    @cached
    def for_digits(self) -> Terms:
        """Terms of the same value, which leave out exact work that enclosures do not need."""
        if not self.has_stand_ins:
            return self.terms
        whole = self._combined([part.for_digits for _, part in self.parts])
        return WithStandIns(whole.field, whole.atoms, whole.constant)

    def _combined(self, terms: list[Terms]) -> Terms:
        field = self.field
        if self.is_one_measure:
            return terms[0].embedded(field)
        multiples = [(c, x.embedded(field)) for (c, _), x in zip(self.parts, terms, strict=True)]
        return combination(field, [*multiples, (field.one, Terms(field, constant=self.constant))])

    @property
    def infinite(self) -> Scalar:
        """The multiple of infinity that it is. That is zero for a finite number."""
        parts = (part for _, part in self.parts if not part.measure.grows)
        is_endless = any(infinite_part(part.for_digits) for part in parts)
        found = is_endless and infinite_part(self.for_digits)
        return found[1] if found else self.field.zero

    @cached
    def findings(self) -> Findings:
        """The parameter values at which the formula stops holding."""
        written = (f for atom in self.terms.atoms for f in atom.sequences_by_poles())
        roots = [root_cases(f, self.sources) for f in written]
        # No equation is at hand for where a sum of logarithms, such as 1 - h, is zero.
        bases = (x for source in self.sources for x, _ in getattr(source, "powers_taken", ()))
        is_whole = all(x.is_nonnegative or not (x.parts and x.field.names) for x in bases)
        own = (measure_cases(part.source, part.measure) for _, part in self.parts)
        return merged([*roots, *own, Findings([], is_whole)])

    @keeping_floats
    def substituted(self, values: Mapping[str, Any]) -> Amount:
        move = Substitution.of(self.field, values)
        sources = {id(source): source.substituted(values) for source in self.sources}
        field = common_field(move.target, *(source.field for source in sources.values()))

        def moved(value: Scalar) -> Scalar:
            return move.target.embed(move(value), field)

        try:
            parts = tuple(
                (moved(c), Part(sources[id(part.source)], part.measure)) for c, part in self.parts
            )
            constant = moved(self.constant)
        except ZeroDivisionError:
            raise InvalidModel("a coefficient of the quantity would divide by zero") from None
        return Amount(field, parts, constant, self.is_nonnegative)._solved()

    def scaled(self, field: Field, factor: Scalar = 1) -> Amount:
        """A multiple, in a field with at least these parameters."""
        parts = tuple((self.field.embed(c, field) * factor, part) for c, part in self.parts)
        return Amount(field, parts, self.field.embed(self.constant, field) * factor)._solved()

    def __add__(self, other: Amount) -> Amount:
        field = common_field(self.field, other.field)
        a, b = self.scaled(field), other.scaled(field)
        return Amount(field, a.parts + b.parts, a.constant + b.constant)._solved()

    def sign(self) -> int:
        """-1, 0 or 1, proved. The amount has no parameters."""
        # Showing that many logarithms cancel takes far longer than showing that they do not.
        terms = self.for_digits
        low, high = terms.enclosure(mpq(1, 2**64 if terms.narrows_freely else 2**8))
        if low > 0 or high < 0:
            return 1 if low > 0 else -1
        if terms.vanishes():
            return 0
        with about("cannot tell which side is the larger, from their difference"):
            return int(gmpy2.sign(correctly_rounded(terms, 1, gmpy2.sign)))
