"""Series of terms in a parameter x that falls to zero, with powers of L = ln x.

Each atom's `expansion` gets a `Near`, and hands the work back to one of its methods.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import unused_symbol
from exactcm.algebra.fields import Field, Scalar, common_field, field_of, formal
from exactcm.algebra.reading import Substitution
from exactcm.algebra.slopes import depends_on, slope
from exactcm.algebra.weighted import Weighted
from exactcm.caching import cached
from exactcm.errors import InvalidModel, LimitExceeded, NoExactForm, Undecided
from exactcm.quantities.atoms.logarithms import entropy, nats
from exactcm.quantities.atoms.products import PowerProduct, product, rough_sign
from exactcm.quantities.calculus import series_expansions
from exactcm.quantities.calculus.derivatives import Derivative, differentiated
from exactcm.quantities.calculus.jets import JetBox
from exactcm.quantities.calculus.samples import Sample, is_somewhere_nonzero, samples
from exactcm.quantities.calculus.scalar_series import NeedsNumbers, NoLeadingTerm, ScalarSeries
from exactcm.quantities.calculus.truncated import EXACT, Truncated
from exactcm.quantities.terms import Atom, Terms, total

T = TypeVar("T")
#: The parameters of successive derivatives, each with the factor that the chain rule brings.
Steps = Sequence[tuple[str, Scalar]]

#: How many orders a leading term is looked for, among coefficients that are terms.
_DEEPEST = 48
_MOST_WIDENINGS = 24


def near_zero(
    field: Field,
    name: str,
    positive: Sequence[Scalar],
    work: Callable[[Near], T],
    is_flat: bool = False,
) -> T:
    """The work, in a field of coefficients that holds all the numbers that it turns out to need."""
    logarithm = unused_symbol(sympy.Symbol("L"), field.names)
    rest = field_of([logarithm, *(x for x in field.symbols if x.name != name)])
    with suppress(InvalidModel, ZeroDivisionError):
        rest = common_field(rest, Substitution.of(field, {name: 0}).target)
    for _ in range(_MOST_WIDENINGS):
        try:
            return work(Near(field, name, rest, logarithm, positive, is_flat))
        except NeedsNumbers as needed:
            rest = needed.args[0]
    raise Undecided("the coefficients of the series hold too many irrational numbers")


def _without_formula(terms: Terms) -> Iterator[Atom]:
    """The measures that are known by bounds alone, in powers too."""
    for atom in terms.atoms:
        if type(atom) is PowerProduct:
            yield from (x for base, _ in atom.factors for x in _without_formula(base))
        elif atom.is_dear and type(atom) is not Derivative:
            yield atom


class Near:
    """The parameter `name` just above zero, where the `positive` elements of the field are so.

    In a flat one, no atom but a product depends on the parameter.
    """

    def __init__(
        self,
        field: Field,
        name: str,
        rest: Field,
        logarithm: sympy.Symbol,
        positive: Sequence[Scalar],
        is_flat: bool,
    ) -> None:
        self.field, self.name, self.rest, self.logarithm = field, name, rest, logarithm
        self._positive, self._is_flat = positive, is_flat
        self.zero = Truncated(rest, self._degree, {})
        self.exact = ScalarSeries(field, name, self.zero, rest.parameter(logarithm.name))
        self.of_scalar = self.exact.of
        #: Why some atom gave fewer orders than it was asked for.
        self.shortfall = "a divisor has no term within many orders, and may be zero"
        #: Whether a coefficient was shown not to be zero, without knowing where it is.
        self.assumes_more = False
        self._atoms: dict[Atom, tuple[Any, Truncated]] = {}
        self._origins: dict[Atom | None, Terms] = {}

    def moved(self, terms: Terms, move: Substitution) -> Terms:
        """The terms as functions of x. A measure with no formula keeps its name in its derivatives."""
        for atom in _without_formula(terms):
            own = Derivative(
                Terms(terms.field, {atom: terms.field.one}), (0,) * len(move.images), move
            )
            if list((image := atom.substituted(move)).atoms.values()) == [1] and not image.constant:
                self._origins[next(iter(image.atoms))] = own.terms()
        return terms.substituted(move)

    @cached
    def positive(self) -> list[Scalar]:
        """What must be positive of the other parameters."""
        firsts = (self.exact.leading(x)[1] for x in self._positive if x)
        return [
            x for x in dict.fromkeys(firsts) if not depends_on(self.rest, x, self.logarithm.name)
        ]

    @cached
    def samples(self) -> list[Sample]:
        """A few valid values of the other parameters."""
        return samples(self.rest, self.positive)

    def reaching(
        self, attempt: Callable[[Any], Truncated], order: Any, extra: int = 0
    ) -> Truncated:
        """The attempt at working orders that rise until it has that order, or stops getting closer."""
        working, best, clock = order + extra, None, budget.Clock("a series")
        while working <= order + _DEEPEST:
            clock.check()
            try:
                found = attempt(working)
            except NoLeadingTerm as error:
                if error.args and error.args[0] < working:
                    break
                working += max(1, abs(working) // 2)
                continue
            if found.order >= order or (best and found.order <= best.order):
                return found
            best, working = found, working + math.ceil(order - found.order)
        if best is None:
            raise Undecided(self.shortfall)
        return best

    def of_terms(self, terms: Terms, order: Any) -> Truncated:
        """The series to that order, or to a lower one if an atom has no more."""
        result, clock = self.of_scalar(terms.constant, order), budget.Clock("a series")
        for atom, c in terms.atoms.items():
            clock.check()
            inner = self._of_atom(atom, math.ceil(order - self.exact.leading(c)[0]))
            result += inner * self.of_scalar(c, order - min(inner.lowest, order + _DEEPEST))
        return result.cut(order) if result.order < EXACT else result

    def _of_atom(self, atom: Atom, order: int) -> Truncated:
        asked, found = self._atoms.get(atom, (-EXACT, self.zero))
        if order > asked:
            alone = Terms(self.field, {atom: self.field.one})
            is_fixed = not atom.depends_on(self.field, self.name)
            if is_fixed or (self._is_flat and type(atom) is not PowerProduct):
                found = self.zero.monomial(alone.substituted(self.exact.at_zero))
            else:
                try:
                    found = self._as_series(atom.expansion(self, order), order)
                except NoExactForm as error:
                    found = self.taylor(alone, order, error)
            self._atoms[atom] = order, found
        return found

    def _as_series(self, found: Any, order: int) -> Truncated:
        if isinstance(found, Truncated):
            return found
        pairs = (
            (k, x.embedded(self.rest).scaled(self.exact.logarithm**j))
            for (k, j), x in found.items()
        )
        return self.zero.like(pairs, (order, max([0, *(j for _, j in found)])))

    def taylor(self, terms: Terms, order: int, otherwise: Exception) -> Truncated:
        """Taylor's series, if the terms are proved smooth at zero. If they are not, that error is raised."""
        order = int(order)
        with suppress(NoExactForm):
            if self._is_smooth(terms, max(order, 1)):
                pairs = []
                for k in range(order):
                    pairs.append((k, terms.substituted(self.exact.at_zero).collected()))
                    terms = self._origins.get(next(iter(terms.atoms), None), terms)
                    terms = differentiated(terms, self.name).scaled(self.field(mpq(1, k + 1)))
                return self.zero.like(pairs, (max(order, 0), 0))
        raise otherwise

    def _is_smooth(self, terms: Terms, order: int, others: Iterable[str] = ()) -> bool:
        """Whether the derivatives up to that order, in x and those others, are proved bounded at zero."""
        if not self.samples:
            raise Undecided("no valid values of the other parameters were found")
        point, names = self.samples[-1] | {self.name: mpq(0)}, sorted({self.name, *others})
        with balls.precision(192), suppress(NoExactForm):
            box = JetBox(self.field, point, order, names, is_crude=True)
            return all(x.is_finite() for x in box.coefficients(terms.jet(box)).values())
        return False

    def of_eta(self, value: Scalar, order: int) -> Truncated:
        """With a value of c x^k (1 + u), eta is the value times eta(c)/c - (k L + ln(1 + u)) / ln 2."""
        k, c = self.exact.leading(value)
        if depends_on(self.rest, c, self.logarithm.name):
            raise NoExactForm(f"a probability varies as a logarithm of {self.name}")
        if k >= order:
            return self.zero.cut(k, int(k != 0))
        found = self.of_scalar(value, order)
        in_nats = found.split(Terms(self.rest, constant=1 / c)).log1p(order - k)
        in_nats += found.monomial(self.exact.logarithm * k)
        front = found.monomial(entropy(self.rest, [c], 1 / c))
        return found * (front - in_nats * found.monomial(nats(self.rest, self.rest.one)))

    def of_series(self, body: Weighted, order: int) -> Truncated:
        return series_expansions.of_series(self, body, order)

    def of_double_series(self, atom: Any, order: int) -> Truncated:
        return series_expansions.of_double_series(self, atom, order)

    def of_product(self, factors: Iterable[tuple[Terms, mpq]], order: Any) -> Truncated:
        def attempt(working: Any) -> Truncated:
            powers = (self._power(self.of_terms(x, working), k, working) for x, k in factors)
            return math.prod(powers, start=self.zero.monomial(1))

        return self.reaching(attempt, order)

    def _power(self, base: Truncated, exponent: mpq, order: Any) -> Truncated:
        base = self.trimmed(base, proves=exponent < 0 or exponent.denominator > 1)
        if exponent > 0 and exponent.denominator == 1:
            return base.whole_power(int(exponent))
        if not base.coefficients:
            raise NoLeadingTerm(base.order)
        lowest, first = base.lowest, base.coefficients[base.lowest]
        self.exact.is_sided |= lowest != 0
        rest = base.split(product(self.rest, [(first, -1)])).binomial(
            exponent, max(order - lowest, 1)
        )
        return rest * base.monomial(product(self.rest, [(first, exponent)]), lowest * exponent)

    def trimmed(self, series: Truncated, proves: bool = True, below: Any = EXACT) -> Truncated:
        """Without first terms that vanish. With `proves`, the next is proved not to, if it is below that power."""
        pairs = list(series.coefficients.items())
        while pairs and pairs[0][0] < below:
            power, first = pairs[0]
            first = first.collected()
            if (value := first.rational()) is None or value:
                pairs[0] = power, first if value is None else Terms(self.rest, constant=value)
                if value is not None:
                    self.exact.assumed[value] = None
                elif proves:
                    self._require_nonzero(first)
                break
            del pairs[0]
        return replace(series, coefficients=dict(pairs))

    def _require_nonzero(self, terms: Terms) -> None:
        self.assumes_more |= any(
            terms.depends_on(x) for x in self.rest.names if x != self.logarithm.name
        )
        if not is_somewhere_nonzero(terms, self.samples):
            raise Undecided("cannot tell whether a coefficient of the series is zero")

    def of_derivative(self, terms: Terms, steps: Steps, order: int) -> Truncated:
        """A bound on a remainder says nothing of its slope, so a measure with no formula must be smooth."""
        for atom in _without_formula(terms):
            if atom.depends_on(self.field, self.name) and not atom.is_analytic(self):
                alone = Terms(self.field, {atom: self.field.one})
                if not self._is_smooth(alone, max(order, 1) + len(steps), (x for x, _ in steps)):
                    raise NoExactForm(
                        "a measure with no formula is not seen to be smooth there, so a series "
                        "of it does not give one of its derivative"
                    )
        return self._term_by_term(terms, steps, order)

    def _term_by_term(self, terms: Terms, steps: Steps, order: int) -> Truncated:
        def attempt(working: int) -> Truncated:
            found = self.of_terms(terms, working)
            for name, factor in steps:
                found = self._derivative(found, name) * self.of_scalar(factor, working)
            return found

        return self.reaching(attempt, order, sum(name == self.name for name, _ in steps))

    def _derivative(self, series: Truncated, name: str) -> Truncated:
        pairs = series.coefficients.items()
        if name != self.name:
            return series.like(
                ((k, self._slope(c, name)) for k, c in pairs), (series.order, series.logs)
            )
        parts = (
            (k - 1, c.scaled(self.rest(mpq(k))) + differentiated(c, self.logarithm.name))
            for k, c in pairs
        )
        return series.like(parts, (series.order - 1, series.logs))

    def _slope(self, terms: Terms, name: str) -> Terms:
        """Of a coefficient. L is kept out of the new atoms, since only a product may hold it."""
        rest = self.rest
        parts = [Terms(rest, constant=slope(rest, terms.constant, name))]
        for atom, c in terms.atoms.items():
            own = Terms(rest, {atom: rest.one})
            if type(atom) is PowerProduct:
                inner = atom.derivative(rest, name, lambda x: self._slope(x, name))
            else:
                inner = differentiated(self.lowered(own), name).embedded(rest)
            parts += [own.scaled(slope(rest, c, name)), inner.scaled(c)]
        return total(rest, parts)

    def in_logarithm(self, terms: Terms, work: Callable[[Near, Terms], T]) -> T:
        """The work on a coefficient, as a function of y = -1/L, which also falls to zero."""
        move = Substitution.of(self.rest, {self.logarithm.name: -1 / self.logarithm})
        moved, positive = terms.substituted(move), list(map(move, self.positive))
        return near_zero(
            move.target, self.logarithm.name, positive, lambda near: work(near, moved), True
        )

    def _degree(self, terms: Terms) -> Any:
        name = self.logarithm.name
        index = self.rest.names.index(name) + getattr(self.rest, "first_parameter", 0)

        def of_scalar(value: Scalar) -> int:
            whole = formal(self.rest.one * value)
            return (
                int(whole.numerator.degrees()[index] - whole.denominator.degrees()[index])
                if value
                else 0
            )

        def of_power(base: Terms, exponent: mpq) -> Any:
            if exponent > 0 or not base.depends_on(name):
                return self._degree(base) * exponent
            return (
                self.in_logarithm(base, lambda near, x: near.of_product([(x, exponent)], 1).lowest)
                * -1
            )

        inner = (
            of_scalar(c) + sum(of_power(*pair) for pair in getattr(atom, "factors", ()))
            for atom, c in terms.atoms.items()
        )
        return max([0, of_scalar(terms.constant), *inner])

    def limit(self, terms: Terms, speed: Scalar | None = None) -> tuple[Terms, bool]:
        """The limit, over `rest`. If it is infinite, terms of its sign instead, and True.

        Given dx/dp as the speed, it is that of the difference quotient in p. There the remainder is
        only divided by x, and l'Hôpital's rule holds for the terms before it.
        """
        steps = [] if speed is None else [(self.name, speed)]
        found = self.trimmed(self._term_by_term(terms, steps, 1), below=0)
        if found.lowest >= found.order and found.order <= 0:
            raise Undecided(self.shortfall)
        if found.lowest > 0:
            return Terms(self.rest), False
        first = found.coefficients[found.lowest]
        self.exact.is_sided |= found.lowest < 0
        if not first.depends_on(self.logarithm.name):
            return first, found.lowest < 0

        def work(near: Near, inner: Terms) -> tuple[Terms, bool]:
            if found.lowest == 0:
                value, is_infinite = near.limit(inner)
            else:
                value, is_infinite = near._leading(inner), True
            self.assumes_more |= near.assumes_more or len(self.rest.names) > 1
            return near.lowered(value), is_infinite

        return self.in_logarithm(first, work)

    def _leading(self, terms: Terms) -> Terms:
        """The first coefficient that is not zero."""

        def attempt(order: Any) -> Truncated:
            if not (series := self.trimmed(self.of_terms(terms, order))).coefficients:
                raise NoLeadingTerm(series.order)
            return series

        series = self.reaching(attempt, 1)
        return series.coefficients[series.lowest]

    def sign(self, terms: Terms) -> int:
        """That of the terms just above zero. It is 0 if it is not found, or may depend on other parameters."""
        try:
            first = self._leading(terms)
        except LimitExceeded:
            raise
        except Undecided:
            return 0
        if first.depends_on(self.logarithm.name):
            return self.in_logarithm(first, Near.sign)
        if any(map(first.depends_on, self.rest.names)):
            return 0
        return rough_sign(first.substituted(Substitution.of(self.rest, self.samples[0])))

    def lowered(self, terms: Terms) -> Terms:
        """Terms in which L does not occur, in a field without it."""
        if self.logarithm.name not in terms.field.names:
            return terms
        return terms.substituted(Substitution.of(terms.field, {self.logarithm.name: -1}))
