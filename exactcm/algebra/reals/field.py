"""Q, with parameters and with the irrational numbers and functions that some formulas need.

The generators are found by evaluating those formulas once. After that the field is closed, and is known by
its parameters and its formulas, so that it can be joined with another, substituted into, and pickled.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any
from weakref import WeakValueDictionary

import sympy
from flint import nmod
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import expressions, parsing
from exactcm.algebra.fields import Field, RationalFunctions, Scalar, field_of
from exactcm.algebra.functions import Postfix, as_text, replaced
from exactcm.algebra.rational_functions import Polynomial, RationalFunction
from exactcm.algebra.reals.adjoining import Adjoining
from exactcm.algebra.reals.domain import OutsideDomain, is_plainly_positive
from exactcm.algebra.reals.factoring import joined, monic_factors
from exactcm.algebra.reals.mapping import mapping
from exactcm.algebra.reals.notation import Notation
from exactcm.algebra.reals.numbers import Real
from exactcm.algebra.reals.shadows import Shadow
from exactcm.algebra.reals.tower import Tower
from exactcm.algebra.reals.units import CommonUnits
from exactcm.algebra.reals.values import Evaluation, Irrational, sample_points
from exactcm.caching import cached, remembered
from exactcm.errors import InvalidModel, Undecided

Definition = tuple[tuple[str, Scalar], ...]

MOST_GENERATORS = 64
_LONGEST_DESCRIPTION = 120

_fields: WeakValueDictionary[Any, RealField] = WeakValueDictionary()
_fields_lock = threading.Lock()


class _NoRoom(Exception):
    """The ring has no variable left for another generator."""


class _NotAlgebraic(Exception):
    """A generator is needed that is no root."""


class RealField(Field):
    """Elements are rational functions of variables: generators, last first, then parameters, then a spare."""

    has_irrationals = True
    dense_handover = float("inf")

    def __init__(
        self,
        symbols: tuple[sympy.Symbol, ...],
        definitions: tuple[Definition, ...],
        room: int,
        point: Sequence[mpq],
        is_algebraic: bool,
        multiples: CommonUnits,
    ) -> None:
        self.symbols, self.definitions = symbols, definitions
        self.first_parameter, self.spare = room, room + len(symbols)
        formal = field_of(sympy.Symbol(f"x{k:04}") for k in range(self.spare + 1))
        assert isinstance(formal, RationalFunctions)
        self.formal = formal
        self.zero, self.one = self(0), self(1)
        self.tower, self.sample = Tower(), Evaluation(self, point)
        #: By their variables, in the order in which they came.
        self.generators: dict[int, Irrational] = {}
        #: Whether every generator is a root, so that different forms are different numbers.
        self.is_algebraic = is_algebraic
        self.domain: dict[Scalar, str] = {}
        self.branches: list[Real] = []
        #: Whether some formula was refused because it depends on a sign.
        self.is_ambiguous = False
        #: Whether the sample point must make w positive if 0^w is among the definitions.
        self.heeds_signs = True
        #: Discriminants of Perron roots, each of which is simple wherever the model is valid.
        self.never_zero: set[Real] = set()
        self._values: dict[Any, Real | Exception] = {}
        self._adjoining, self.is_closed = Adjoining(self, multiples), False
        #: One object for each, since a dictionary finds that at once.
        self._factors: dict[RationalFunction, Real] = {}
        self._conjugates: dict[RationalFunction, Any] = {}
        self._inverses: dict[RationalFunction, RationalFunction] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return real_field, (self.symbols, self.definitions)

    def grow(self) -> None:
        """Evaluate the definitions. One that fails does so again where it is used, with its place named."""
        # Roots are simplified on the strength of these, so the formulas are wrong where one is negative.
        for name in (x.name for x in self.symbols if x.is_positive):
            self.domain[self.parameter(name)] = f"{name}, which is declared positive,"
        for formula in self.definitions:
            with suppress(InvalidModel):
                parsing.evaluate(list(formula), self)
        self.is_closed = True

    def applied(self, function: str, arguments: tuple[Scalar, ...]) -> Scalar:
        if (key := (function, *(x.formal for x in arguments))) not in self._values:
            try:
                self._values[key] = self._adjoining.value(function, *arguments)
            except (InvalidModel, ZeroDivisionError) as error:
                self._values[key] = error
        if isinstance(value := self._values[key], Exception):
            raise type(value)(*value.args)
        return value

    def adjoined(
        self,
        function: str,
        arguments: tuple[Real, ...],
        modulus: Sequence[Real] = (),
        scale: Real | None = None,
        formula: Postfix | None = None,
    ) -> Real:
        """The generator that is `scale` times that function. A root comes with its monic polynomial."""
        key = ("generator", function, *(x.formal for x in arguments))
        if isinstance(known := self._values.get(key), Real):
            return known
        if self.is_closed:
            raise InvalidModel(f"a value of {function} is not among the listed irrational numbers")
        if (index := self.first_parameter - 1 - len(self.generators)) < 0:
            raise _NoRoom
        formula = formula or self.call(function, arguments)
        if scale is not None and scale != 1:
            formula = [*formula, *self.formula(scale), ("*", None)]
        scale = self.one if scale is None else scale
        is_constant = all(self.number(x) is not None for x in (*arguments, scale))
        is_positive = function in ("exp", "root") and is_plainly_positive(self, scale)
        self.generators[index] = Irrational(
            function, arguments, scale, formula, is_constant, is_positive
        )
        if modulus:
            degree = self.tower.degree * (len(modulus) - 1)
            budget.require("hidden_states", 10 * degree, "the degree of the algebraic numbers")
            self.tower.adjoin(index, joined(self, modulus, index))
        elif self.is_algebraic:
            raise _NotAlgebraic
        self._values[key] = result = self.variable(index)
        return result

    def variable(self, index: int) -> Real:
        return self.polynomial(self.formal.ring.gen(index))

    def polynomial(self, numerator: Polynomial) -> Real:
        return Real(self, self.formal.polynomial(numerator))

    def parameter(self, name: str) -> Real:
        return self.variable(self.first_parameter + self.names.index(name))

    def __call__(self, value: Any) -> Real:
        return value if type(value) is Real else Real(self, self.formal(value))

    def constant(self, value: Real) -> mpq | None:
        return value.constant()

    def variables_of(self, value: Real) -> list[int]:
        degrees = zip(
            value.formal.numerator.degrees(), value.formal.denominator.degrees(), strict=True
        )
        return [k for k, pair in enumerate(degrees) if max(pair) > 0]

    def generator_of(self, value: Real) -> Irrational | None:
        """The generator that the element is, if any."""
        [index, *_] = self.variables_of(value) or [self.spare]
        return self.generators.get(index) if value.formal == self.variable(index).formal else None

    def slopes(self, polynomial: Real) -> Iterator[tuple[str, Real]]:
        """Each parameter in which the polynomial is linear, with its coefficient."""
        numerator, used = polynomial.formal.numerator, self.variables_of(polynomial)
        hidden = [self.parameters_of(self.variable(k)) for k in used if k in self.generators]
        for index, name in enumerate(self.names, self.first_parameter):
            if numerator.degrees()[index] == 1 and not any(name in names for names in hidden):
                yield name, self.polynomial(numerator.derivative(index))

    def parameters_of(self, value: Real) -> set[str]:
        """The names of the parameters that the element may depend on."""
        names: set[str] = set()
        for index in self.variables_of(value):
            if (own := self.generators.get(index)) is None:
                names.add(self.names[index - self.first_parameter])
            elif not own.is_constant:
                names.update(x for kind, x in own.formula if kind == "name")
        return names

    def number(self, value: Real) -> Scalar | None:
        return None if self.names and value.varies else value

    def inverse(self, value: Real) -> Real:
        if not value:
            raise ZeroDivisionError("division by zero")
        # A row is divided by its sum, one entry at a time.
        if (known := self._inverses.get(value.formal)) is None:
            known = self.tower.inverse(value.formal)
            self._inverses = {value.formal: known}
        return Real(self, known)

    def size(self, value: Real) -> int:
        parts = value.formal.numerator, value.formal.denominator
        return sum(len(x) * (1 + int(x.leading_coefficient().bit_length()) // 64) for x in parts)

    def require_power(self, base: Real, exponent: int) -> None:
        self.formal.require_power(base.formal, exponent)

    def fraction(self, numerator: Polynomial, denominator: Polynomial) -> Real:
        top, bottom = (self.polynomial(self.tower.reduced(x)) for x in (numerator, denominator))
        return top / bottom

    def residue(self, value: Real) -> Real:
        """A prime would not know the generators' unknown relations, so the element stands for itself."""
        return value

    def shadow(self, value: Real) -> nmod:
        return self._shadow(value)

    @cached
    def _shadow(self) -> Shadow:
        return Shadow(self.tower, self.spare + 1)

    def factor(self, value: Real) -> tuple[mpq, list[tuple[Real, int]]]:
        """As for rational functions, with the generators as variables."""
        scale, factors = self.formal.factor(value.formal)
        return scale, [(self._factors.setdefault(x, Real(self, x)), k) for x, k in factors]

    def conjugates(self, polynomial: Real) -> tuple[Real, Real] | None:
        """If its last root is a square root: the polynomial with the other sign of that, and their product."""
        return remembered(
            self._conjugates, polynomial.formal, lambda: self._conjugates_of(polynomial)
        )

    def _conjugates_of(self, polynomial: Real) -> tuple[Real, Real] | None:
        root = self.tower.top(polynomial.formal.numerator)
        if not root or len(root.power_sums) != 2:
            return None
        first, second = map(
            self.polynomial, self.tower.conjugates(polynomial.formal.numerator, root)
        )
        return first, second

    def polynomial_factors(self, a: Sequence[Real]) -> list[tuple[list[Real], int]]:
        return monic_factors(self, a)

    def formula(self, value: Real) -> Postfix:
        if value.written and (self.names or len(value.written) <= 4 * self.size(value)):
            return value.written
        names = [[("name", name)] for name in self.names]
        own = [
            self.generators[k].formula if k in self.generators else []
            for k in range(self.first_parameter)
        ]
        return expressions.postfix(value.formal, [*own, *names])

    def call(self, function: str, arguments: Sequence[Real]) -> Postfix:
        last = ("^", None) if function == "^" else ("function", (function, len(arguments)))
        return [*(item for x in arguments for item in self.formula(x)), last]

    def described(self, value: RationalFunction) -> str:
        text = as_text(
            self.formula(Real(self, value)), dict(zip(self.names, self.names, strict=True))
        )
        return text if len(text) <= _LONGEST_DESCRIPTION else f"{text[:_LONGEST_DESCRIPTION]}..."

    @cached
    def notation(self) -> Notation:
        return Notation(self)

    @cached
    def portable(self) -> frozenset[Definition]:
        """Formulas whose values, in any field, give all of this one."""
        return frozenset([*self.definitions, *(tuple(x.formula) for x in self.generators.values())])

    def joined(self, others: Sequence[Field], symbols: tuple[sympy.Symbol, ...]) -> Field:
        fields = [x for x in dict.fromkeys(others) if isinstance(x, RealField)]
        for field in fields:
            own = frozenset(field.definitions)
            if field.symbols == symbols and all(x is field or x.portable <= own for x in fields):
                return field
        return real_field(symbols, (formula for x in fields for formula in x.portable))

    def composed(self, value: RationalFunction, images: Sequence[Real], source: Field) -> Real:
        """A rational function of `source`'s variables, at elements of this field."""
        assert isinstance(source, RationalFunctions)
        formal = [image.formal for image in images]
        parts = (source.polynomial(x) for x in (value.numerator, value.denominator))
        top, bottom = (source.substitute(x, formal, self.formal) for x in parts)
        return self.fraction(top.numerator, top.denominator) / self.fraction(
            bottom.numerator, bottom.denominator
        )

    def substitute(self, value: Real, images: Sequence[Scalar], target: Field) -> Scalar:
        if (constant := value.constant()) is not None:
            return target(constant)
        if target is self and not images:
            return value
        return mapping(self, tuple(images), target)(value)

    def at(self, symbols: tuple[sympy.Symbol, ...], formulas: Mapping[str, Postfix]) -> RealField:
        """The field of these symbols that holds this one, once the formulas replace parameters."""
        return real_field(symbols, (tuple(replaced(x, formulas)) for x in self.portable))

    def keeps_its_roots(self, images: Sequence[Scalar], target: Field) -> bool:
        """Whether no root comes to depend on a sign, as sqrt(p) does at p = q^2."""
        return not mapping(self, tuple(images), target).work.is_ambiguous

    def is_rational(self, value: Real) -> bool:
        """Whether no generator occurs in it."""
        return all(k >= self.first_parameter for k in self.variables_of(value))

    def lowered(self, value: Real, target: Field) -> Scalar:
        """An element in which no generator occurs, in the field of the parameters alone."""
        if not self.is_rational(value):
            raise InvalidModel(f"{self.described(value.formal)} is not rational")
        images = [
            *[target.zero] * self.first_parameter,
            *map(target.parameter, self.names),
            target.zero,
        ]
        return self.formal.substitute(value.formal, images, target)


def _built(symbols: tuple[sympy.Symbol, ...], definitions: tuple[Definition, ...]) -> RealField:
    multiples, room, clock = (
        CommonUnits(),
        4,
        budget.Clock("finding the irrational numbers of a model"),
    )
    is_algebraic = True
    # 0^w only asks for a point at which the weight w is positive. Any other is better than none.
    has_wishes = any(x[0] == ("number", 0) and x[-1][0] == "^" for x in definitions)
    for heeds_signs, point in product([True, False][: 1 + has_wishes], sample_points(symbols)):
        while True:
            clock.check()
            field, failure = (
                RealField(symbols, definitions, room, point, is_algebraic, multiples),
                None,
            )
            field.heeds_signs = heeds_signs
            try:
                field.grow()
            except _NotAlgebraic:
                is_algebraic = False
                continue
            except (_NoRoom, OutsideDomain, Undecided) as error:
                failure = error
            if not multiples.were_right():
                continue
            if failure is None:
                return field
            if isinstance(failure, OutsideDomain):
                break
            if isinstance(failure, Undecided):
                raise failure
            if (room := 2 * room) > MOST_GENERATORS:
                raise InvalidModel(
                    f"there are more than {MOST_GENERATORS} unrelated irrational numbers, which is "
                    "the limit; give the entries as floats"
                )
    raise InvalidModel(f"no values of the parameters were found at which {failure}")


def real_field(symbols: tuple[sympy.Symbol, ...], formulas: Iterable[Definition]) -> RealField:
    """The one field of these parameters, which are in order, and these formulas."""
    # Short ones come first, so that sqrt(6) is found to be the product of sqrt(2) and sqrt(3).
    key = symbols, tuple(sorted(set(formulas), key=lambda formula: (len(formula), repr(formula))))
    if (field := _fields.get(key)) is None:
        built = _built(*key)
        with _fields_lock:
            field = _fields.setdefault(key, built)
    return field
