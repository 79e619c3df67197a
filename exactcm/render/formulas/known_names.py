"""Rational functions of generators, in terms of the names that have been defined."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sympy

from exactcm.algebra import sparse
from exactcm.algebra.fields import Scalar
from exactcm.render.formulas.naming import Glossary
from exactcm.render.formulas.normal_forms import NormalForms
from exactcm.render.formulas.powers import PowerWriter
from exactcm.render.formulas.trees import length, plus, raised, times
from exactcm.render.symbols import is_member, is_z, lacking

MOST_MULTIPLES = 12
#: A sequence that is longer gets a name, and a quotient of sequences is written in names.
_LONGEST_SEQUENCE = 24
_LONGEST_QUOTIENT = 40


class NameWriter:
    def __init__(self, algebra: NormalForms, glossary: Glossary, frequent: bool) -> None:
        self._algebra, self._glossary = algebra, glossary
        self._plain = PowerWriter(algebra, glossary, frequent)
        #: Values with a short form. Multiples of the `_units` are written in them too.
        self._known: dict[Scalar, sympy.Expr] = {}
        self._units: dict[Scalar, sympy.Expr] = {}
        self._sequences: list[sympy.Expr] = []
        #: Where the indices start, in the part that is being written.
        self._starts: dict[sympy.Symbol, Any] = {}

    def learn(self, name: sympy.Expr, is_hint: bool = False) -> None:
        """Let later formulas use a name that has a meaning. A hint is used only in sums, as it stands."""
        algebra = self._algebra
        forms = [name]
        if is_member(name) and name.free_symbols:
            self._sequences += [name] * (not is_hint)
            if name.since is not None:
                later = name.func(name.args[0] + 1)
                forms += [later, plus(name, -later)] + [name.func(name.since)] * (not is_hint)
        for form in forms:
            if (x := algebra.value(form)).constant() is None:
                self._known.setdefault(x, form)
                # Beside other factors, a short polynomial is clearer than its name.
                is_short = x.denominator.is_constant() and len(x.numerator) <= 2
                is_short = is_short and not algebra.running(x)
                if not (is_hint or is_short) and (form is name or form.free_symbols):
                    self._units.setdefault(x, form)

    def _name_of(self, x: Scalar) -> sympy.Expr | None:
        name = self._known.get(x)
        return None if name is None or lacking(name, self._starts) else name

    def _scalar(self, x: Scalar) -> sympy.Expr:
        if x.constant() is not None:
            return self._plain(x)
        for sign in (1, -1):
            if (name := self._name_of(sign * x)) is not None:
                # p and 1 - p are clearer than any name.
                simple = (y for y in (sign * x, 1 - sign * x) if len(y.numerator) == 1)
                is_simple = any(self._plain(y).is_Symbol for y in simple)
                return self._plain(x) if is_simple else times(sympy.S(sign), name)
        if self._algebra.used(x, "root") and any(map(is_z, self._algebra.running(x))):
            return self._generating_function(x)
        forms = list(self._multiples_of_names(x))
        forms += self._squares(x)
        if self._has_running_divisor(x) and (
            self._algebra.used(x, "root", "trace") or length(self._plain(x)) > _LONGEST_QUOTIENT
        ):
            forms += self._quotients(x)
        if not (forms and self._algebra.running(x) and self._algebra.used(x, "root", "trace")):
            forms.insert(0, self._plain(x))
        return min(forms, key=length)

    def _squares(self, x: Scalar) -> Iterator[sympy.Expr]:
        """Second derivatives hold the square of one sequence over another."""
        algebra = self._algebra
        if self._has_running_divisor(x) and algebra.used(x, "power", "exp"):
            for name in [y for y in self._known.values() if y.free_symbols & algebra.running(x)]:
                whole = algebra.normal(x * algebra.value(name))
                for base, e in (
                    algebra.factors(whole) if not self._has_running_divisor(whole) else ()
                ):
                    if e == 2 and len(base.numerator) > 1 and algebra.used(base, "power", "exp"):
                        rest = self._plain(whole / base**2)
                        base = min(base, -base, key=lambda y: str(self._plain(y)).startswith("-"))
                        yield times(rest, raised(self._sequence(base), 2), raised(name, -1))

    def _generating_function(self, x: Scalar) -> sympy.Expr:
        """With roots, a denominator that starts at 1 leaves probabilities as the coefficients."""
        algebra, moving = self._algebra, self._algebra.moving(x)
        top: dict[Any, Scalar] = algebra.split(x.numerator, moving)
        bottom: dict[Any, Scalar] = algebra.split(x.denominator, moving)

        def written(parts: dict[Any, Scalar]) -> Iterator[sympy.Expr]:
            for e, c in parts.items():
                sign = 1 if algebra.rough(c := algebra.normal(c / bottom[min(bottom)])) > 0 else -1
                yield times(
                    sympy.S(sign), self._scalar(sign * c), self._plain(algebra.monomial(moving, e))
                )

        below = raised(plus(*written(bottom)), -1)
        forms = [times(plus(*written(top)), below)]
        if min(top) == min(bottom) and len(bottom) > 1:
            first = top[min(top)] / bottom[min(top)]
            rest = sparse.mapped(sparse.add([top, sparse.scale(bottom, -first)]), algebra.normal)
            forms.append(
                plus(self._scalar(algebra.normal(first)), times(plus(*written(rest)), below))
            )
        return min(forms, key=length)

    def _multiples_of_names(self, x: Scalar) -> Iterator[sympy.Expr]:
        algebra, size = self._algebra, self._plain.size
        running = algebra.running(x)
        for unit, name in self._units.items() if len(self._units) <= MOST_MULTIPLES else ():
            if (
                (own := algebra.running(unit)) <= running
                and bool(own) == bool(running)
                and not lacking(name, self._starts)
                and set(algebra.used(unit, "power", "exp", "root", "trace")) <= set(algebra.used(x))
            ):
                rest = algebra.normal(x / unit)
                if size(rest) >= size(x):
                    continue
                if own and not own & algebra.running(rest):
                    yield times(self._scalar(rest), name)
                elif not own and self._is_a_plain_factor(rest, x):
                    yield times(self._plain(rest), name)

    def _is_a_plain_factor(self, factor: Scalar, whole: Scalar) -> bool:
        """A polynomial, or a root of a number in a formula with parameters."""
        algebra = self._algebra
        radicands = [algebra.generators[k].base for k in algebra.used(factor, "root")]
        if not radicands:
            return bool(factor.denominator.is_constant())
        return bool(algebra.used(whole, "plain", "exp")) and all(x.constant() for x in radicands)

    def _quotients(self, x: Scalar) -> Iterator[sympy.Expr]:
        """A transition, as a flow over a weight."""
        algebra = self._algebra
        for name in (y for y in reversed(self._sequences) if not lacking(y, self._starts)):
            below, inverse = algebra.normal(1 / algebra.value(name)), raised(name, -1)
            if self._has_running_divisor(flow := algebra.normal(x / below)):
                continue
            if is_member(other := self._known.get(algebra.value(name) - flow, x)):
                yield plus(sympy.S.One, times(sympy.S.NegativeOne, other, inverse))
                return
            if x in algebra.origins and algebra.used(flow, "trace"):
                algebra.value(algebra.origins[x] * algebra.meanings[name])
            yield times(self._sequence(flow), inverse)
            return
        if x in algebra.origins and algebra.used(x, "root"):
            # As they were given, both sides have conjugate coefficients.
            top, bottom = map(algebra.value, sympy.fraction(algebra.origins[x]))
            if not (self._has_running_divisor(top) or self._has_running_divisor(bottom)):
                yield times(self._sequence(top), raised(self._sequence(bottom), -1))

    def _has_running_divisor(self, x: Scalar) -> bool:
        algebra, bottom = self._algebra, self._algebra.field.polynomial(x.denominator)
        is_sum = len(algebra.split(x.denominator, algebra.moving(bottom))) > 1
        return is_sum or bool(algebra.used(bottom, "trace"))

    def _sequence(self, x: Scalar) -> sympy.Expr:
        """A factor or an argument in a sum or an integral, with a name if it is long."""
        written = self._scalar(x)
        is_new = self._algebra.running(x) and not any(map(is_member, sympy.Mul.make_args(written)))
        if is_new and length(written) > _LONGEST_SEQUENCE:
            written = self._glossary.name("sequence", written)
            self._known[x] = written
            if not self._algebra.used(x, "trace"):
                self._units[x] = written
        return written
