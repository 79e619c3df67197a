"""From what users pass as numbers and formulas to elements of a field."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import fmpq, fmpz
from gmpy2 import mpfr, mpq, mpz

from exactcm import budget
from exactcm.algebra import parsing
from exactcm.algebra.arrays import as_array
from exactcm.algebra.expressions import plain_symbols
from exactcm.algebra.fields import QQ, Field, Scalar, field_of, from_fmpq
from exactcm.algebra.functions import FUNCTIONS, Postfix, irrational_parts, replaced
from exactcm.algebra.parsing import quoted, wrong_type
from exactcm.algebra.rounded import (
    DOUBLE,
    Float,
    Rough,
    blur_of,
    read_float,
)
from exactcm.errors import InvalidModel

_RADICAL_CONSTANTS = (sympy.GoldenRatio, sympy.TribonacciConstant)


class Reading(NamedTuple):
    """A number or formula that has been parsed. `value` evaluates it, once the field is known."""

    formula: Postfix
    symbols: tuple[sympy.Symbol, ...] = ()
    #: The floats that took part, each with its place in the formula.
    floats: tuple[tuple[int, Float], ...] = ()

    @property
    def number(self) -> Float | None:
        """The float, if the whole of it is one."""
        return self.floats[0][1] if self.floats and len(self.formula) == 1 else None

    def value(self, field: Field) -> Scalar:
        return evaluated(self.formula, field)

    def tied(self, ties: Mapping[Float, mpq]) -> Reading:
        """With these meanings for some of its floats."""
        formula = list(self.formula)
        floats = tuple((k, x._replace(meaning=ties.get(x, x.meaning))) for k, x in self.floats)
        for place, x in floats:
            formula[place] = ("number", x.meaning)
        return self._replace(formula=formula, floats=floats)

    def replaced(self, given: Mapping[str, Reading]) -> Reading:
        """With other readings in place of some names. Floats stay floats."""
        formula: Postfix = []
        floats, own = [], dict(self.floats)
        for place, (kind, x) in enumerate(self.formula):
            part = given.get(x) if kind == "name" else None
            inner = part.floats if part else [(0, own[place])] if place in own else []
            floats += [(len(formula) + k, number) for k, number in inner]
            formula += part.formula if part else [(kind, x)]
        kept = (symbol for symbol in self.symbols if symbol.name not in given)
        used = (given[x] for kind, x in self.formula if kind == "name" and x in given)
        return Reading(formula, (*kept, *(x for part in used for x in part.symbols)), tuple(floats))

    def rough(self, field: Field, among_computed: bool, ties: Mapping[Float, mpq]) -> Rough:
        """The value with its error. The flag says if any float beside it fills its precision."""
        if not self.floats:
            return Rough(self.value(field))
        value = (self.tied(ties) if ties else self).value(field)
        if (number := self.number) is None:
            given = self.value(field) if ties else None
            return Rough(value, 0.0, given, DOUBLE.slack, blur_of(x for _, x in self.floats))
        error, leeway = number.error(among_computed), max(DOUBLE.slack, number.precision.grain)
        return Rough(value, error, field(mpq(number.given)) if error else None, leeway)


def _real_field(symbols: tuple[sympy.Symbol, ...], formulas: Iterable[Postfix]) -> Any:
    from exactcm.algebra.reals.field import real_field  # most runs never need it

    return real_field(symbols, map(tuple, formulas))


def evaluated(formula: Postfix, field: Any) -> Scalar:
    """The value of a formula in a field that holds it."""
    if len(formula) == 1 and formula[0][0] != "function" and not field.branches:
        return parsing.evaluate(formula, field)
    parts = list(irrational_parts(formula))
    if parts and not field.has_irrationals:
        # Every function has a rational value, as sqrt(4) has, but only a real field can find it.
        names = {x for kind, x in formula if kind == "name"}
        work = _real_field(tuple(s for s in field.symbols if s.name in names), parts)
        return work.lowered(parsing.evaluate(formula, work), field)
    value = parsing.evaluate(formula, field)
    return type(value)(field, value.formal, formula) if parts or field.branches else value


def with_irrationals(plain: Field, formulas: Iterable[Postfix]) -> Field:
    """The field that also holds the values of the formulas' functions."""
    parts: list[Postfix] = []
    clock = budget.Clock("reading irrational numbers")
    for formula in formulas:
        if len(formula) > 1 or formula[0][0] == "function":
            clock.check()
            parts += irrational_parts(formula)
    wider = _real_field(plain.symbols, parts) if parts else plain
    if getattr(wider, "generators", None) or wider.branches:
        return wider
    # If sqrt(a^2) is a only because a is declared positive, the wider field remembers that.
    is_declared = parts and any(x.is_positive for x in plain.symbols)
    return wider if is_declared and _real_field(plain_symbols(plain), parts).is_ambiguous else plain


def _number(value: Any) -> Reading:
    return Reading([("number", value)])


@lru_cache(maxsize=1 << 12)
def _read_text(text: str) -> Reading:
    return Reading(parsing.parse(text))


def read(value: Any) -> Reading:
    """Understand any supported kind of number or formula."""
    if isinstance(value, float | np.floating | mpfr):
        number = read_float(value)
        return Reading([("number", number.meaning)], (), ((0, number),))
    if isinstance(value, int | Fraction | mpq | mpz):
        return _number(mpq(value))
    if isinstance(value, str):
        return _read_text(value)
    if isinstance(value, Reading):
        return value
    if isinstance(value, np.integer | np.bool_ | fmpz):
        return _number(mpq(int(value)))
    if isinstance(value, fmpq):
        return _number(from_fmpq(value))
    if isinstance(value, Decimal):
        return _read_text(str(value))
    if isinstance(value, sympy.Expr):
        return read_expression(value)
    is_boxed = hasattr(value, "__array__") and not isinstance(value, np.generic)
    if is_boxed and getattr(value, "shape", None) == ():
        return read(as_array(value)[()])
    raise wrong_type(value, "a number or a formula", InvalidModel)


def read_expression(
    expression: sympy.Expr, other: Callable[[Any], Reading | None] = lambda _: None
) -> Reading:
    """Read a sympy expression. `other` may read the parts that are not rational functions."""
    formula: Postfix = []
    symbols = []
    floats = []
    stack: list[Any] = [expression]
    while stack:
        node = stack.pop()
        if isinstance(node, tuple):
            formula.append(node)
        elif node.is_Rational:
            formula.append(("number", mpq(node.p, node.q)))
        elif node.is_Float:
            number = read_float(float(node))
            if node._prec > 53:  # all of its digits count
                number = number._replace(meaning=mpq(str(node)), digits=0)
            floats.append((len(formula), number))
            formula.append(("number", number.meaning))
        elif node.is_Symbol:
            symbols.append(node)
            formula.append(("name", node.name))
        elif node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            operator = "+" if node.is_Add else "*" if node.is_Mul else "^"
            for argument in reversed(node.args[1:]):
                stack += [(operator, None), argument]
            stack.append(node.args[0])
        elif (special := other(node)) is not None:
            floats += [(len(formula) + place, x) for place, x in special.floats]
            formula += special.formula
            symbols += special.symbols
        elif node in (sympy.nan, sympy.oo, -sympy.oo, sympy.zoo):
            raise InvalidModel(f"{node} is not a finite number")
        elif node.is_Pow:
            stack += [("^", None), node.exp, node.base]
        elif isinstance(node, sympy.AlgebraicNumber):
            stack.append(node.as_expr())
        elif node in _RADICAL_CONSTANTS:
            stack.append(node.expand(func=True))
        else:
            name, arguments = _as_call(node)
            stack += [("function", (name, len(arguments))), *reversed(arguments)]
    return Reading(formula, tuple(symbols), tuple(floats))


def _as_call(node: sympy.Expr) -> tuple[str, Sequence[sympy.Expr]]:
    if node in (sympy.pi, sympy.E):
        return ("pi", ()) if node is sympy.pi else ("exp", (sympy.S.One,))
    if isinstance(node, sympy.CRootOf) and node.is_real:
        return "real_root", (sympy.Integer(node.index), *node.poly.all_coeffs()[::-1])
    form, least, most = FUNCTIONS.get(name := type(node).__name__, (None, 0, 0))
    if type(node) is not form or not least <= len(node.args) <= most:
        raise InvalidModel(
            f"{quoted(node)} is not a real number that is built from the known functions: "
            + ", ".join(FUNCTIONS)
        )
    return name, node.args


def field_for(readings: Iterable[Reading], known: Iterable[sympy.Symbol] | Field = ()) -> Field:
    """The field that holds them all, and what is known. Users' own symbols stand in for bare names."""
    readings = list(readings)
    plain = _parameters(readings, known.symbols if isinstance(known, Field) else known)
    return with_irrationals(plain, [*(x.formula for x in readings), *formulas_of(known)])


def formulas_of(field: Any) -> list[Postfix]:
    """Formulas that give all of a field's irrational numbers."""
    return list(map(list, getattr(field, "portable", ())))


def _parameters(readings: Iterable[Reading], known: Iterable[sympy.Symbol] = ()) -> Field:
    symbols = list(known)
    names: set[str] = set()
    for reading in readings:
        symbols += reading.symbols
        names.update(payload for kind, payload in reading.formula if kind == "name")
    bare = names - {symbol.name for symbol in symbols}
    return field_of([*symbols, *map(sympy.Symbol, bare)])


def read_together(
    values: Iterable[Any], known: Iterable[sympy.Symbol] | Field = ()
) -> tuple[Field, list[Scalar]]:
    """Numbers or formulas, as elements of the one field that holds them all."""
    readings = list(map(read, values))
    field = field_for(readings, known)
    return field, [reading.value(field) for reading in readings]


def parameter_name(key: Any) -> str:
    """The name of a parameter that is given as a symbol or as text."""
    if not isinstance(key, sympy.Symbol | str):
        raise InvalidModel(f"a parameter is a symbol or its name, not {quoted(key)}")
    return key if isinstance(key, str) else str(key.name)


@dataclass(frozen=True)
class Substitution:
    """A map between fields that replaces parameters, all at once."""

    source: Field
    target: Field
    images: tuple[Scalar, ...]

    def __call__(self, value: Scalar) -> Scalar:
        return self.source.substitute(value, self.images, self.target)

    @staticmethod
    def embedding(source: Field, target: Field) -> Substitution:
        """Each parameter becomes its namesake."""
        return Substitution(source, target, tuple(map(target.parameter, source.names)))

    @staticmethod
    def at(source: Field, point: Sequence[mpq]) -> Substitution:
        """Give every parameter a rational value."""
        if source.has_irrationals and not point:
            return Substitution(source, source, ())
        if source.has_irrationals:
            return Substitution.of(source, dict(zip(source.names, point, strict=True)))
        return Substitution(source, QQ, tuple(point))

    @staticmethod
    def of(source: Field, values: Mapping[str, Any]) -> Substitution:
        """Replace those parameters of `source` that `values` names."""
        readings = {symbol.name: read(values.get(symbol.name, symbol)) for symbol in source.symbols}
        used = _parameters(readings.values())
        # Symbols that stay come first, then those that were passed, then those that were named.
        kept = [s for s in source.symbols if s.name not in values]
        passed = [s for reading in readings.values() for s in reading.symbols]
        others = {
            s.name: s for s in (*used.symbols, *source.symbols, *passed) if s.name in used.names
        }
        formulas = {name: reading.formula for name, reading in readings.items()}
        inherited = (replaced(x, formulas) for x in formulas_of(source))
        plain = field_of([*kept, *passed, *others.values()])
        target = with_irrationals(plain, [*formulas.values(), *inherited])
        return Substitution(source, target, tuple(r.value(target) for r in readings.values()))
