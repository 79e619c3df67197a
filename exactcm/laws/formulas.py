"""Laws as users write them, and as sympy expressions that are safe to build.

sympy works out every power and factorial of numbers, however long that takes. So each is sized first.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy
from sympy.core.relational import Relational

from exactcm import budget
from exactcm.algebra import expressions
from exactcm.algebra.functions import FUNCTIONS, Postfix, as_sympy, as_text, folded, replaced
from exactcm.algebra.parsing import bits, quoted
from exactcm.algebra.reading import Reading, read, read_expression
from exactcm.algebra.rounded import blur_of
from exactcm.algebra.rounded_values import with_ties
from exactcm.errors import InvalidModel, TooLarge

_LONGEST_FORMULA = 4_000
_LONGEST_EXPONENT = 100
_LARGEST_FACTORIAL = 200
_LARGEST_ZETA = 100
_MOST_BITS = 12_000
_MOST_ROOTED_BITS = 500
_VARIABLES = {"n": expressions.n, "t": expressions.t}
_FACTORIALS = (sympy.gamma, sympy.factorial, sympy.binomial)


class Held(sympy.Function):
    """A positive rational number with which sympy does no arithmetic, such as a long exponent."""

    is_positive = True

    def _eval_evalf(self, prec: int) -> sympy.Expr:
        return self.args[0]._eval_evalf(prec)

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(self.args[0])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return str(printer._print(self.args[0])) + (f"^{{{exp}}}" if exp else "")

    def _pythoncode(self, printer: Any) -> str:
        return self._sympystr(printer)

    _mpmathcode = _numpycode = _pythoncode


def _held(value: sympy.Expr, is_long: Callable[[sympy.Rational], bool]) -> sympy.Expr:
    if value.is_Rational:
        return sympy.sign(value) * Held(abs(value)) if is_long(value) else value
    if value.is_Add or value.is_Mul:
        return value.func(*(_held(x, is_long) for x in value.args))
    return value


def released(value: sympy.Expr) -> sympy.Expr:
    """With the held numbers in its sums and products as plain ones."""
    if isinstance(value, Held):
        return value.args[0]
    if (value.is_Add or value.is_Mul) and value.has(Held):
        return value.func(*map(released, value.args))
    return value


def _size(*values: sympy.Expr) -> int:
    return sum(x.p.bit_length() + x.q.bit_length() for y in values for x in y.atoms(sympy.Rational))


def _as_exponent(value: sympy.Expr, size: int) -> sympy.Expr:
    """For a base with that many bits. Under a root, sympy multiplies it out and looks for its factors."""

    def is_dear(x: sympy.Rational) -> bool:
        height = max(abs(x.p), x.q)
        return bool(
            height >= _LONGEST_EXPONENT or (height > 1 and size * height > _MOST_ROOTED_BITS)
        )

    return _held(released(value), is_dear)


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if base.is_zero and exponent.has(*_VARIABLES.values()):
        return sympy.Heaviside(-exponent, 1)
    size, exponent = _size(base), released(exponent)
    if exponent.is_Integer:
        is_small = abs(exponent.p) * max(size, 16) < _MOST_BITS // 4
        if is_small or base == -1:
            return base**exponent
    return base ** _as_exponent(exponent, size)


def call(function: Any, *arguments: sympy.Expr) -> sympy.Expr:
    """`function(*arguments)`, with no long computation."""
    if function is sympy.Pow:
        return power(*arguments)
    if function is sympy.exp and arguments[0].has(sympy.log):
        return sympy.exp(_as_exponent(arguments[0], _size(*arguments[0].atoms(sympy.log))))
    if function is sympy.binomial and not all(x.is_Rational for x in arguments):
        return sympy.binomial(*arguments, evaluate=False)
    if function is sympy.uppergamma:
        shape, start = arguments
        is_short = bool(shape.is_Integer and 0 < shape < 6)
        return call(sympy.gamma, shape) if start == 0 else function(shape, start, evaluate=is_short)
    if function is sympy.zeta and arguments[1:] not in ((), (1,)):
        return function(*arguments, evaluate=False)
    if function in _FACTORIALS or function is sympy.zeta:
        most = _LARGEST_ZETA if function is sympy.zeta else _LARGEST_FACTORIAL
        if any(x.is_Rational and x < -most for x in arguments):
            raise TooLarge(f"an argument of {function.__name__} in the law is below {-most:,}")
        arguments = tuple(_held(x, lambda y: y > most) if x.is_Rational else x for x in arguments)
    return function(*arguments)


def put(formula: sympy.Expr, values: Mapping[sympy.Expr, Any]) -> sympy.Expr:
    """As `xreplace`, with no long computation."""
    if formula in values:
        return sympy.sympify(values[formula], strict=True)
    arguments = [put(x, values) for x in formula.args]
    if all(new is old for new, old in zip(arguments, formula.args, strict=True)):
        return formula
    # Where a step is zero, what it multiplies need not have a value.
    if formula.is_Mul and any(
        isinstance(old, sympy.Heaviside) and new == 0
        for new, old in zip(arguments, formula.args, strict=True)
    ):
        return sympy.S.Zero
    return call(formula.func, *arguments)


def _built(formula: Postfix, symbols: Mapping[str, sympy.Expr]) -> sympy.Expr:
    clock = budget.Clock("reading a law")

    def combine(kind: str, payload: Any, *x: sympy.Expr) -> sympy.Expr:
        clock.check()
        if kind == "function":
            return call(FUNCTIONS[payload[0]][0], *x)
        if kind == "^":
            return power(*x)
        if not x:
            return as_sympy([(kind, payload)], symbols)
        operands: Any = dict(enumerate(x))
        return as_sympy([*(("name", k) for k in operands), (kind, payload)], operands)

    return folded(formula, combine)


def _step(argument: sympy.Expr) -> Reading:
    inner = read_expression(argument, _special)
    return inner._replace(formula=[*inner.formula, ("function", ("step", 1))])


def _indicator(condition: Any) -> sympy.Expr:
    if condition in (sympy.true, sympy.false):
        return sympy.Integer(bool(condition))
    if isinstance(condition, sympy.And):
        return sympy.Mul(*map(_indicator, condition.args))
    if isinstance(condition, sympy.Or):
        return 1 - sympy.Mul(*(1 - _indicator(x) for x in condition.args))
    if not isinstance(condition, Relational):
        raise InvalidModel(f"cannot read the condition {quoted(condition)}")
    gap = condition.lhs - condition.rhs
    above, below = sympy.Heaviside(gap, 1), sympy.Heaviside(-gap, 1)
    forms = {">=": above, "<=": below, ">": 1 - below, "<": 1 - above, "==": above * below}
    return forms.get(condition.rel_op, 1 - above * below)


def _special(node: Any) -> Reading | None:
    """What sympy can write, and a string writes with `step` and `gamma`."""
    x = node.args
    if isinstance(node, sympy.Heaviside):
        # At a whole number, the value at the jump matters.
        if x[1] == 1 or not node.has(expressions.n):
            return _step(x[0])
        same = x[1] * sympy.Heaviside(x[0], 1) + (1 - x[1]) * (1 - sympy.Heaviside(-x[0], 1))
    elif isinstance(node, sympy.Piecewise):
        same = sympy.S.Zero
        for value, condition in reversed(x):
            same = value * _indicator(condition) + same * (1 - _indicator(condition))
    elif isinstance(node, sympy.KroneckerDelta):
        same = _indicator(sympy.Eq(*x[:2], evaluate=False))
    elif isinstance(node, sympy.Abs):
        same = x[0] * (2 * sympy.Heaviside(x[0], 1) - 1)
    elif isinstance(node, sympy.beta):
        same = call(sympy.gamma, x[0]) * call(sympy.gamma, x[-1]) / call(sympy.gamma, x[0] + x[-1])
    elif isinstance(node, sympy.RisingFactorial):
        same = call(sympy.gamma, x[0] + x[1]) / call(sympy.gamma, x[0])
    elif isinstance(node, Held):
        same = x[0]
    else:
        return None
    return read_expression(same, _special)


def _reading(value: Any) -> Reading:
    return read_expression(value, _special) if isinstance(value, sympy.Expr) else read(value)


class LawText(NamedTuple):
    """A law as it was given, in postfix form, with the user's own symbols."""

    formula: tuple[tuple[str, Any], ...]
    symbols: tuple[sympy.Symbol, ...]
    variable: sympy.Symbol
    #: The relative error of the floats within it.
    blur: float = 0.0

    @staticmethod
    def together(values: Sequence[Any]) -> list[LawText]:
        """From strings, or sympy expressions, in n or in t. Near ties among their floats become exact."""
        readings = with_ties(list(map(_reading, values)))
        return list(map(LawText.of, readings, values))

    @staticmethod
    def of(reading: Reading, value: Any) -> LawText:
        """`value` is what was read, for messages."""
        used = {name for kind, name in reading.formula if kind == "name"} & set(_VARIABLES)
        if len(used) != 1:
            raise InvalidModel(
                f"a law is a formula in n, for discrete time, or in t, for continuous time; "
                f"{quoted(value)} has {'both' if used else 'neither'}"
            )
        text = LawText._checked(reading.formula, reading.symbols, _VARIABLES[used.pop()])
        return text._replace(blur=blur_of(x for _, x in reading.floats))

    @staticmethod
    def of_age(value: Any) -> LawText:
        """From a number, or a formula in parameters. Here n and t are parameters too."""
        reading = read(value)
        return LawText._checked(reading.formula, reading.symbols, sympy.Dummy())

    @staticmethod
    def _checked(formula: Postfix, known: Any, variable: sympy.Symbol) -> LawText:
        if len(formula) > _LONGEST_FORMULA:
            raise TooLarge(f"a law may have at most {_LONGEST_FORMULA:,} numbers, names and signs")
        if sum(max(bits(x) - 64, 0) for kind, x in formula if kind == "number") > _MOST_BITS:
            raise TooLarge(f"the long numbers of a law may have at most {_MOST_BITS:,} bits in all")
        names = sorted({name for kind, name in formula if kind == "name"} - {variable.name})
        own = {symbol.name: symbol for symbol in reversed(known)}
        symbols = tuple(own.get(name) or sympy.Symbol(name) for name in names)
        return LawText(tuple(formula), symbols, variable)

    def substituted(self, values: Mapping[str, Any]) -> LawText:
        readings = {s.name: read(values[s.name]) for s in self.symbols if s.name in values}
        for name, reading in readings.items():
            if not self.variable.is_Dummy and any(
                ("name", x) in reading.formula for x in _VARIABLES
            ):
                raise InvalidModel(f"the value of {name} cannot depend on n or t")
        kept = [s for s in self.symbols if s.name not in values]
        passed = [s for reading in readings.values() for s in reading.symbols]
        formula = replaced(self.formula, {name: x.formula for name, x in readings.items()})
        text = LawText._checked(formula, [*kept, *passed, *self.symbols], self.variable)
        added = blur_of(x for reading in readings.values() for _, x in reading.floats)
        return text._replace(blur=max(self.blur, added))

    def expression(self) -> sympy.Expr:
        """The law, in plain symbols, so that it holds whatever the user's own assume."""
        symbols = {s.name: sympy.Symbol(s.name) for s in self.symbols}
        result = _built(list(self.formula), {**symbols, self.variable.name: self.variable})
        if result.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
            raise InvalidModel("the law divides by zero, or is infinite")
        if result.has(sympy.I):
            raise InvalidModel("the law is not a real number")
        return result

    def text(self, names: Mapping[str, str]) -> str:
        """The law as the parser reads it, with these names for the parameters."""
        return as_text(list(self.formula), {**names, self.variable.name: self.variable.name})
