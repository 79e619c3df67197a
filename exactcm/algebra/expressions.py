"""From field elements to sympy expressions, factored as a person would write them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cmp_to_key, wraps
from typing import Any

import sympy
from gmpy2 import mpq
from mpmath.libmp import prec_to_dps

from exactcm import budget
from exactcm.algebra import balls, parsing
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.functions import Postfix, as_sympy, as_text
from exactcm.algebra.rational_functions import Polynomial, RationalFunction, term_table
from exactcm.algebra.rounded import float_meaning
from exactcm.errors import InvalidInput

_NOT_IN_A_NAME = re.compile(r"^$|^[\d.]|[-+*/^()!\s]")
_WORKING_DIGITS = 400

# The assumptions keep these apart from parameters that users name n, z or t.
n = sympy.Symbol("n", integer=True, nonnegative=True)
z = sympy.Symbol("z", complex=True)
t = sympy.Symbol("t", nonnegative=True)
#: Python refuses to write an integer of over 4,300 digits.
_PRINTED_BITS = 14_000


class Rational(sympy.Rational):
    """A fraction too long for Python's `str`. It has sympy's name, so that it hashes and sorts alike."""

    __slots__ = ()

    def _sympystr(self, printer: Any) -> str:
        return str(mpq(self.p, self.q))

    def _repr_latex_(self) -> None:
        """A notebook shows the text."""


class Integer(sympy.Integer, Rational):
    __slots__ = ()


def rational(value: mpq) -> sympy.Rational:
    """A rational number for sympy."""
    # mpq is in lowest terms, and sympy's own gcd of huge integers would be the main cost.
    p, q = int(value.numerator), int(value.denominator)
    is_long = (abs(p) | q).bit_length() > _PRINTED_BITS
    if q == 1:
        return (Integer if is_long else sympy.Integer)(p)
    return (Rational if is_long else sympy.Rational).from_coprime_ints(p, q)


def polynomial(variable: Callable[[int], sympy.Expr], value: Polynomial) -> sympy.Expr:
    """A polynomial for sympy, expanded, with these expressions for its variables."""
    # sympy takes a thousand times as long over a term as FLINT does.
    budget.require("terms", 10 * len(value), "writing a polynomial as a sympy expression")
    table = term_table(value)
    used = {pair for powers in table for pair in enumerate(powers) if pair[1]}
    raised = {(k, e): variable(k) ** e for k, e in used}
    symbols = {k: variable(k) for k, _ in used}.values()
    if len(set(symbols)) < len(symbols) or not all(x.is_Symbol for x in symbols):
        terms = ((c, *(raised[x] for x in enumerate(ks) if x[1])) for ks, c in table.items())
        return sympy.Add(*(sympy.Mul(*factors) for factors in terms))
    # Nothing can combine, so the powers are put in sympy's order once, and not for each term.
    in_order = cmp_to_key(sympy.Basic.compare)
    order = sorted(used, key=lambda pair: in_order(raised[pair]))
    products = (
        [sympy.Integer(c)] * (c != 1) + [raised[k, e] for k, e in order if powers[k] == e]
        for powers, c in table.items()
    )
    return sympy.Add(*map(sympy.Mul._from_args, products))


def looks_negative(field: Field, value: Scalar) -> bool:
    """Whether the element is negative where all parameters are small. It only guides how signs are written."""
    if field.has_irrationals:
        return bool(value.rough < 0)
    try:
        return bool(field.substitute(value, [mpq(1, 10)] * len(field.names), QQ) < 0)
    except ZeroDivisionError:
        return False


def to_sympy(field: Any, value: Scalar, *others: sympy.Expr) -> sympy.Expr:
    """The element, times any other factors. In one product, sympy leaves 1 - p as it stands."""
    constant = field.constant(value)
    if constant is not None:
        return sympy.Mul(rational(constant), *others)
    if field.has_irrationals:
        return sympy.Mul(field.notation.expression(value), *others)
    scale, factors = field.factor(value)
    for index, (factor, exponent) in enumerate(factors):
        # Write p + q - p q, which is positive for small parameters, and not -(p q - p - q).
        if scale < 0 and exponent % 2 and looks_negative(field, factor):
            scale, factors[index] = -scale, (-factor, exponent)
    parts = [
        polynomial(field.symbols.__getitem__, factor.numerator) ** exponent
        for factor, exponent in factors
    ]
    return sympy.Mul(rational(scale), *parts, *others)


def plain_symbols(field: Field) -> tuple[sympy.Symbol, ...]:
    """The parameters without their assumptions, on which sympy would simplify for only some values."""
    return tuple(map(sympy.Symbol, field.names))


def to_plain(field: Field, value: Scalar) -> sympy.Expr:
    """The element in `plain_symbols`, for work whose result must hold at every value."""
    if (plain := plain_symbols(field)) == field.symbols:
        return to_sympy(field, value)
    if field.has_irrationals:
        return as_sympy(formula_of(field, value), dict(zip(field.names, plain, strict=True)))
    return to_sympy(field, value).xreplace(dict(zip(field.symbols, plain, strict=True)))


def declared(field: Field, formula: sympy.Expr) -> sympy.Expr:
    """A formula in `plain_symbols`, in the user's own."""
    own = {x: y for x, y in zip(plain_symbols(field), field.symbols, strict=True) if x != y}
    return formula.xreplace(own)


def approximately(field: Field, value: Scalar, digits: int) -> sympy.Expr:
    """A number as a float with that many digits."""
    if (constant := field.constant(value)) is not None:
        return rational(constant).evalf(digits)
    with balls.precision(4 * digits + 16):
        return sympy.Float(value.ball().str(digits + 3, radius=False), digits)


def unused_symbol(preferred: sympy.Symbol, taken: Iterable[str]) -> sympy.Symbol:
    """`preferred`, or a symbol like it whose name no parameter has."""
    names = set(taken)
    spare = {"n": "kmj", "m": "kj", "z": "wuv", "t": "uvr"}.get(preferred.name, "")
    numbered = (f"{preferred.name}_{i}" for i in range(len(names) + 1))
    name = next(name for name in (preferred.name, *spare, *numbered) if name not in names)
    return sympy.Symbol(name, **preferred.assumptions0)


def two_indices(field: Field) -> tuple[sympy.Symbol, sympy.Symbol]:
    """n and m, or other letters where parameters have those names."""
    first = unused_symbol(n, field.names)
    return first, unused_symbol(sympy.Symbol("m", **n.assumptions0), (*field.names, first.name))


def _from_text(text: str, default: sympy.Symbol) -> sympy.Expr:
    """A name or a fraction. As a name, "n+1" would print formulas that are false."""
    if not _NOT_IN_A_NAME.search(text):
        return sympy.Symbol(text, **default.assumptions0)
    formula = parsing.parse(text)
    if any(kind in ("name", "function") for kind, _ in formula):
        raise InvalidInput(
            f"{parsing.quoted(text)} is neither a name nor a fraction; for {default}, "
            "write a formula with sympy, such as cm.n + 1"
        )
    try:
        return rational(parsing.evaluate(formula, QQ))
    except ZeroDivisionError:
        raise InvalidInput(f"{parsing.quoted(text)} divides by zero") from None


def free_variable(
    field: Field, given: object, default: sympy.Symbol, least: float = 0
) -> sympy.Expr:
    """The variable or value that a user passed for n, z or t, or a safe default. n and t start at `least`."""
    if given is None:
        return unused_symbol(default, field.names)
    expression = _from_text(given, default) if isinstance(given, str) else given
    with suppress(sympy.SympifyError):
        expression = sympy.sympify(expression, strict=True)
    if not isinstance(expression, sympy.Expr):
        raise InvalidInput(f"expected a symbol for {default}, got {parsing.quoted(given)}")
    if expression in field.symbols:
        raise InvalidInput(
            f"{given} is a parameter of the model; pass another symbol for {default}"
        )
    if default in (n, t) and expression.is_number and (expression - least).is_negative:
        kind = "a whole number" if default.is_integer else "a time"
        raise InvalidInput(f"{default} must be {kind} of at least {least}, not {expression}")
    return expression


def integration_variable(field: Field, default: sympy.Symbol, outer: sympy.Expr) -> sympy.Symbol:
    """One that captures no parameter, and no symbol of `outer`."""
    return unused_symbol(default, (*field.names, *(x.name for x in outer.free_symbols)))


def meant(number: sympy.Expr) -> sympy.Expr:
    """A float as the fraction that it means. One that is longer than a double means its decimal."""
    if not number.is_Float:
        return number
    if number._prec <= 53:
        return rational(float_meaning(float(number)))
    budget.require("bits", abs(int(number._mpf_[2])), "a float as a fraction")
    return sympy.Rational(str(number))


def with_long_floats(formula: Callable[..., sympy.Expr]) -> Callable[..., sympy.Expr]:
    """Where an argument holds a float, work with many more digits. The terms of a closed form can cancel."""

    def lengthened(value: Any) -> Any:
        if not isinstance(value, sympy.Expr) or not (floats := value.atoms(sympy.Float)):
            return value
        return value.xreplace({x: sympy.Float(meant(x), _WORKING_DIGITS) for x in floats})

    @wraps(formula)
    def careful(*arguments: Any, **keywords: Any) -> sympy.Expr:
        floats = [y for x in arguments if isinstance(x, sympy.Expr) for y in x.atoms(sympy.Float)]
        if not floats or (digits := prec_to_dps(max(x._prec for x in floats))) >= _WORKING_DIGITS:
            return formula(*arguments, **keywords)
        found = formula(*map(lengthened, arguments), **keywords)
        has_roots, found = found.has(sympy.RootSum), found.evalf(_WORKING_DIGITS)
        # Conjugate roots leave an imaginary speck.
        if has_roots and found.is_number:
            real, imaginary = found.as_real_imag()
            found = found if abs(imaginary) > 10.0 ** -(2 * digits) * abs(real) else real
        # evalf leaves the floats inside a step or an exponent as long as they are.
        found = found.evalf(digits)
        return found.xreplace({x: sympy.Float(x, digits) for x in found.atoms(sympy.Float)})

    return careful


def postfix(value: RationalFunction, variables: Sequence[Postfix]) -> Postfix:
    """A rational function as a formula, with these formulas for its variables."""

    def monomial(powers: tuple[int, ...], size: int) -> Postfix:
        factors = [
            [*variables[k], *[("number", mpq(e)), ("^", None)] * (e > 1)]
            for k, e in enumerate(powers)
            if e
        ]
        first, *others = factors if factors and size == 1 else [[("number", mpq(size))], *factors]
        return first + [item for factor in others for item in (*factor, ("*", None))]

    def summed(part: Polynomial) -> Postfix:
        (powers, c), *others = sorted(term_table(part).items(), key=lambda term: term[1] < 0)
        result = monomial(powers, abs(c)) + [("negate", None)] * (c < 0)
        for powers, c in others:
            result += [*monomial(powers, abs(c)), ("+" if c > 0 else "-", None)]
        return result

    if (constant := value.constant()) is not None:
        return [("number", constant)]
    divisor = [] if value.denominator.is_one() else [*summed(value.denominator), ("/", None)]
    return summed(value.numerator) + divisor


def formula_of(field: Any, value: Scalar) -> Postfix:
    """A formula that has the element's value in any field that holds it."""
    if field.has_irrationals:
        return list(field.formula(value))
    names = [[("name", name)] for name in field.names]
    return postfix(value, names) if names else [("number", value)]


def formula_text(field: Field, value: Scalar, identifiers: Sequence[str]) -> str:
    """The element as a formula that the parser reads, with these names for the parameters."""
    if (constant := field.constant(value)) is not None:
        return str(constant)
    if field.has_irrationals:
        return as_text(formula_of(field, value), dict(zip(field.names, identifiers, strict=True)))
    top, bottom = (
        re.sub(r"x(\d+)", lambda match: identifiers[int(match[1])], str(part))
        for part in (value.numerator, value.denominator)
    )
    return top if bottom == "1" else f"({top})/({bottom})"
