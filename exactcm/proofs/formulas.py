"""Formulas in n that users type, as quotients of sums of c n^d r^n."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import expressions, parsing, sparse, univariate
from exactcm.algebra.expressions import formula_text, unused_symbol
from exactcm.algebra.fields import Field, Scalar, field_of
from exactcm.algebra.functions import Postfix, irrational_parts
from exactcm.algebra.reading import Reading, field_for, read, read_expression, read_together
from exactcm.algebra.sequences import CFinite
from exactcm.errors import InvalidInput
from exactcm.machines.sequence_terms import Explicit, Expression, Impulse, Leaf, Monomial

#: (r, d, other factors) -> c.
_Sum = dict[tuple[Scalar, int, tuple[Leaf, ...]], Scalar]
_Quotient = tuple[_Sum, _Sum]

_MOST_RADICALS = 6
_ROOT = "sqrt("


class Formula(NamedTuple):
    expression: Expression
    #: The radicand of each parameter that stands for a square root.
    radicals: dict[str, sympy.Expr]


class _Reader:
    def __init__(self, known: Field, value: Any, is_real: bool) -> None:
        #: Whether roots are real numbers of the field. Otherwise they are formal, and may be complex.
        self.is_real = is_real
        symbols = value.free_symbols if isinstance(value, sympy.Expr) else set()
        # Beside cm.n itself, a symbol is a parameter whatever its name.
        own = symbols - {expressions.n} if expressions.n in symbols else set()
        field_of(symbols)  # refuses two meanings of one name
        if any(symbol.name.startswith(_ROOT) for symbol in symbols):
            raise InvalidInput(f"the name of a parameter cannot begin with {_ROOT!r}")
        self.known = known
        self.index = unused_symbol(expressions.n, (*known.names, *(s.name for s in own)))
        self.radicals: dict[str, sympy.Expr] = {}

    def reading(self, value: Any) -> Reading:
        if not isinstance(value, sympy.Expr):
            return read(value)
        indices = {s for s in value.free_symbols if s == expressions.n or s.name == self.index.name}
        return read_expression(
            value.xreplace(dict.fromkeys(indices - set(self.known.symbols), self.index)),
            self._special,
        )

    def _root(self, radicand: sympy.Expr) -> sympy.Symbol:
        """It is named by the exact radicand, so two roots share a name only if they are equal."""
        field, [value] = read_together([radicand])
        root = sympy.Symbol(f"{_ROOT}{formula_text(field, value, list(map(repr, field.names)))})")
        self.radicals[root.name] = radicand
        return root

    def _special(self, node: Any) -> Reading | None:
        base, exponent = (
            (sympy.S.NegativeOne, sympy.S.Half) if node is sympy.I else node.as_base_exp()
        )
        if self.is_real and exponent.has(self.index):
            slope, offset = exponent.diff(self.index), exponent.xreplace({self.index: 0})
            if not slope.has(self.index) and not base.has(self.index):
                ratio, first, index = map(read, (base**slope, base**offset, self.index))
                formula = [*ratio.formula, *index.formula, ("^", None), *first.formula, ("*", None)]
                return Reading(formula, ratio.symbols + first.symbols)
        elif self.is_real:
            pass
        elif exponent.is_Rational and exponent.q == 2 and not base.has(self.index):
            return read(self._root(base) ** exponent.p)
        elif node.is_Pow and exponent.has(self.index):
            # sympy writes sqrt(x)^n as x^(n/2).
            halves = exponent.expand().as_coefficients_dict().values()
            if any(c.is_Rational and c.q == 2 for c in halves) and not base.has(self.index):
                base, exponent = self._root(base), 2 * exponent
            a, b = (read_expression(part, self._special) for part in (base, exponent))
            return Reading([*a.formula, *b.formula, ("^", None)], a.symbols + b.symbols)
        if isinstance(node, sympy.KroneckerDelta):
            line = (node.args[0] - node.args[1]).as_poly(self.index)
            if (
                line is not None
                and line.degree() == 1
                and (at := -line.nth(0) / line.nth(1)).is_Integer
                and at >= 0
            ):
                budget.require("hidden_states", at, "a Kronecker delta this far out")
                return Reading([("leaf", Impulse(int(at)))])
        if isinstance(node, sympy.RootSum):
            return self._root_sum(node)
        return None

    def _root_sum(self, node: sympy.RootSum) -> Reading | None:
        """The sum of R(n, x) x^n over the roots x is a trace of powers of the companion matrix."""
        [x], body = node.fun.args
        rest = sympy.powsimp(sympy.expand_power_exp(body) / x**self.index, combine="exp")
        top, bottom = rest.as_numer_denom()
        if (
            not top.is_polynomial(x, self.index)
            or not bottom.is_polynomial(x)
            or bottom.has(self.index)
        ):
            return None
        polynomials = [
            node.poly.as_expr(x),
            bottom,
            *sympy.Poly(top, self.index).all_coeffs()[::-1],
        ]
        tables = [[read(c) for c in sympy.Poly(p, x).all_coeffs()[::-1]] for p in polynomials]
        field = field_for((r for table in tables for r in table), self.known.symbols)
        modulus, divisor, *parts = ([r.value(field) for r in table] for table in tables)
        size = len(modulus) - 1
        try:
            reciprocal = univariate.inverse(divisor, modulus)
        except ZeroDivisionError:
            raise InvalidInput("a sum over roots divides by zero at one of its roots") from None
        last = sparse.scale(sparse.from_table([modulus[:-1]])[0], -1 / modulus[-1])
        companion = [*({k + 1: field.one} for k in range(size - 1)), last]
        # The trace of a is the top coefficient of a q' modulo q, over q's own.
        weight = univariate.times(reciprocal, univariate.taylor_coefficient(modulus, 1))
        formula: Postfix = [("number", field.constant(field.zero))]
        for degree, part in enumerate(parts):
            [row] = sparse.from_table(
                [univariate.divide(univariate.times(part, weight), modulus)[1]]
            )
            leaf = Explicit(CFinite(field, row, companion, {size - 1: 1 / modulus[-1]}))
            formula += [("leaf", leaf), *read(self.index**degree).formula, ("*", None), ("+", None)]
        return Reading(formula, field.symbols)


class _Algebra:
    def __init__(self, field: Field) -> None:
        self.field = field
        self.unit = (field.one, 0, ())
        self.clock = budget.Clock("expanding a formula")

    def term(
        self, coefficient: Scalar, ratio: Scalar = 1, degree: int = 0, *factors: Leaf
    ) -> _Quotient:
        top: _Sum = {(self.field.one * ratio, degree, factors): coefficient} if coefficient else {}
        return top, {self.unit: self.field.one}

    def times(self, a: _Sum, b: _Sum) -> _Sum:
        budget.require("hidden_states", len(a) * len(b) // 16, "expanding a formula")
        return self.gathered(
            ((self.product(r, s), d + e, f + g), self.product(x, y))
            for (r, d, f), x in a.items()
            for (s, e, g), y in b.items()
        )

    def product(self, a: Scalar, b: Scalar) -> Scalar:
        return parsing.operate("*", a, b, self.field)

    def gathered(self, terms: Iterable[tuple[Any, Scalar]], start: _Sum | None = None) -> _Sum:
        result, room = dict(start or {}), parsing.Room("expanding a formula")
        for key, value in terms:
            self.clock.check()
            if key in result:
                result[key] = parsing.operate("+", result[key], value, self.field)
            else:
                room.take(parsing.bits(key[0]) + parsing.bits(value), 0)
                result[key] = value
            if not result[key]:
                del result[key]
        budget.require("hidden_states", len(result), "the number of terms of a formula")
        return result

    def operate(self, operator: str, left: _Quotient, right: _Quotient) -> _Quotient:
        (a, b), (c, d) = left, right
        if operator == "^":
            return self.power(left, right)
        if operator in "+-":
            c = {key: -value for key, value in c.items()} if operator == "-" else c
            if b != d:
                a, c, b = self.times(a, d), self.times(c, b), self.times(b, d)
            return self.gathered(c.items(), a), b
        if operator == "/":
            if not c:
                raise ZeroDivisionError
            c, d = d, c
        top, bottom = self.times(a, c), self.times(b, d)
        [(ratio, degree, factors), *others] = bottom
        if others or degree or factors or not ratio:
            return top, bottom
        inverse, one = self.term(1 / bottom[ratio, 0, ()], 1 / ratio)
        return self.times(top, inverse), one

    def fixed(self, value: _Quotient) -> Scalar:
        if value[1] != {self.unit: 1} or not set(value[0]) <= {self.unit}:
            raise InvalidInput("n cannot stand inside a function; write exp(a*n) as exp(a)^n")
        return value[0].get(self.unit, self.field.zero)

    def power(self, base: _Quotient, exponent: _Quotient) -> _Quotient:
        field, linear = self.field, (self.field.one, 1, ())
        if all(set(part) <= {self.unit} for part in (*base, *exponent)) and field.has_irrationals:
            return self.term(parsing.operate("^", self.fixed(base), self.fixed(exponent), field))
        offset, slope = (
            field.constant(exponent[0].get(key, field.zero)) for key in (self.unit, linear)
        )
        affine = exponent[1] == {self.unit: 1} and set(exponent[0]) <= {self.unit, linear}
        if (
            not affine
            or offset is None
            or slope is None
            or offset.denominator != 1
            or slope.denominator != 1
        ):
            raise InvalidInput(
                "an exponent must be a whole number, or a whole multiple of n plus one"
            )
        if base[1] == {self.unit: 1} and set(base[0]) <= {self.unit}:
            value = base[0].get(self.unit, field.zero)
            return self.term(field.power(value, int(offset)), field.power(value, int(slope)))
        if slope:
            raise InvalidInput("a base that depends on n cannot have an exponent that does")
        budget.require("hidden_states", abs(offset), "a power of a formula in n")
        result = self.term(field.one)
        for _ in range(abs(int(offset))):
            result = self.operate("*" if offset > 0 else "/", result, base)
        return result

    def expression(self, terms: _Sum) -> Expression:
        # The sequence n^d r^n takes a square matrix of d + 1 rows, each entry a multiple of r.
        entries = [((degree + 1) ** 2, parsing.bits(ratio)) for ratio, degree, _ in terms]
        budget.require("terms", 4 * sum(count for count, _ in entries), "the powers of n")
        budget.require("bits", sum(count * size for count, size in entries), "the powers of n")
        items: list[Leaf | str] = []
        for number, ((ratio, degree, factors), coefficient) in enumerate(terms.items()):
            items.append(Monomial(self.field, coefficient, ratio, degree))
            items += [item for factor in factors for item in (factor, "*")]
            items += ["+"] * bool(number)
        return tuple(items) or (Monomial(self.field, self.field.zero),)


def is_irrational(value: Any) -> bool:
    """Whether a formula needs more than square roots of rational functions, which may be complex."""
    if not isinstance(value, sympy.Expr):
        return any(("name", "n") not in part for part in irrational_parts(read(value).formula))
    calls = (x for x in value.atoms(sympy.Function) if not isinstance(x, sympy.KroneckerDelta))
    exponents = (x.exp for x in value.atoms(sympy.Pow))
    is_odd = any(x.is_Rational and x.q > 2 for x in exponents)
    return is_odd or any(True for _ in calls) or value.has(sympy.NumberSymbol, sympy.CRootOf)


def read_formula(value: Any, known: Field, is_real: bool) -> Formula:
    """A number, a string or a sympy expression. The index is n, unless a parameter has that name."""
    reader = _Reader(known, value, is_real)
    reading = reader.reading(value)
    if len(reader.radicals) > _MOST_RADICALS:
        raise InvalidInput(f"a formula may hold at most {_MOST_RADICALS} different square roots")
    index = reader.index.name
    names = {x for kind, x in reading.formula if kind == "name"} - {index}
    symbols = tuple(symbol for symbol in reading.symbols if symbol.name != index)
    fixed = (x for x in irrational_parts(reading.formula) if ("name", index) not in x)
    formulas = [[("number", mpq(0))], *([("name", x)] for x in names), *fixed]
    readings = [*(Reading(x, symbols) for x in formulas), *map(read, reader.radicals.values())]
    used = field_for(readings).names
    field = field_for(readings, (symbol for symbol in known.symbols if symbol.name in used))
    algebra, stack = _Algebra(field), []
    try:
        for kind, payload in reading.formula:
            if kind == "number":
                stack.append(algebra.term(field(payload)))
            elif kind == "name":
                stack.append(
                    algebra.term(field.one, 1, 1)
                    if payload == index
                    else algebra.term(field.parameter(payload))
                )
            elif kind == "leaf":
                stack.append(algebra.term(field.one, 1, 0, payload))
            elif kind == "function":
                first = len(stack) - payload[1]
                arguments = tuple(map(algebra.fixed, stack[first:]))
                stack[first:] = [algebra.term(field.applied(payload[0], arguments))]
            else:
                right = algebra.term(-field.one) if kind == "negate" else stack.pop()
                stack[-1] = algebra.operate("*" if kind == "negate" else kind, stack[-1], right)
    except ZeroDivisionError:
        raise InvalidInput("the formula divides by zero") from None
    top, bottom = stack[0]
    divisor = () if bottom == {algebra.unit: 1} else (*algebra.expression(bottom), "/")
    return Formula((*algebra.expression(top), *divisor), reader.radicals)
