"""A parser for arithmetic on numbers and names. It runs no code, and uses no recursion."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gmpy2 import mpq, mpz

from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.errors import InvalidModel

MAX_LENGTH = 1_000_000
MAX_NESTING = 200

#: A formula in postfix order: ("number", mpq), ("name", str), or an operator with None.
Postfix = list[tuple[str, Scalar]]

NAME = re.compile(r"[^\W\d]\w*")
NUMBER = re.compile(r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_TOKEN = re.compile(
    rf"\s*(?:(?P<number>{NUMBER.pattern}(?:\s*%)?)"
    rf"|(?P<name>{NAME.pattern})|(?P<operator>\*\*|[-+*/^()])|(?P<other>\S))"
)
_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "*"}
    | {"\N{MIDDLE DOT}": "*", "\N{FRACTION SLASH}": "/", "\N{DIVISION SIGN}": "/"}
)
_PRECEDENCE = {"(": 0, "+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "^": 4}
_NOT_NUMBERS = {"nan", "inf", "infinity"}
IRRATIONAL_HINT = "make it a parameter, and put its value into the formulas that come back"


def quoted(text: str) -> str:
    """Users' text for a message: on one line, and cut if long."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def decimal(text: str) -> mpq:
    """The exact value of digits with an optional point, exponent and percent sign."""
    mantissa, _, exponent = text.rstrip("%").strip().lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    shift = int(mpz(exponent.lstrip("+") or 0)) - len(fraction) - 2 * text.endswith("%")
    return mpz(whole + fraction) * QQ.power(mpq(10), shift)


def bits(value: mpq) -> int:
    return int(value.numerator.bit_length() + value.denominator.bit_length())


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    for match in _TOKEN.finditer(text.translate(_TYPOGRAPHY).strip()):
        kind = str(match.lastgroup)
        yield kind, "^" if match[kind] == "**" else match[kind]


def parse(text: str, longest: int = MAX_LENGTH) -> Postfix:
    """Read `+ - * / ^ **`, brackets, decimal numbers, percentages and names."""

    def fail(reason: str) -> InvalidModel:
        return InvalidModel(f"cannot read {quoted(text)}: {reason}")

    if len(text) > longest:
        raise fail(f"it is longer than the limit of {longest:,} characters")
    output: Postfix = []
    waiting: list[str] = []
    previous = ""
    wants_value = True
    for kind, token in _tokens(text):
        if kind == "other":
            raise fail(f"unexpected character {token!r}")
        if wants_value:
            if kind == "number":
                output.append((kind, decimal(token)))
            elif kind == "name":
                if token.lower() in _NOT_NUMBERS:
                    raise fail(f"{token} is not a finite number")
                output.append((kind, token))
            elif token in "(-":
                waiting.append("(" if token == "(" else "negate")
            elif token != "+":
                raise fail(f"expected a number or a name before {token!r}")
            wants_value = kind == "operator"
        elif token == "(" and NAME.fullmatch(previous):
            raise fail(
                f"{quoted(previous)} is followed by '('. For a product write '*'; "
                f"for an irrational value, {IRRATIONAL_HINT}"
            )
        elif kind != "operator" or token == "(":
            raise fail(f"expected an operator such as '*' before {quoted(token)}")
        else:
            # A power groups to the right, and every other operator to the left.
            floor = 1 if token == ")" else _PRECEDENCE[token] + (token == "^")
            while waiting and _PRECEDENCE[waiting[-1]] >= floor:
                output.append((waiting.pop(), None))
            if token != ")":
                waiting.append(token)
                wants_value = True
            elif waiting:
                waiting.pop()
            else:
                raise fail("')' has no opening bracket")
        if len(waiting) > MAX_NESTING:
            raise fail(f"it is nested deeper than the limit of {MAX_NESTING}")
        previous = token
    if wants_value:
        raise fail(f"it ends after {previous!r}" if previous else "it is empty")
    if "(" in waiting:
        raise fail("'(' is not closed")
    return output + [(operator, None) for operator in reversed(waiting)]


def evaluate(formula: Postfix, field: Field) -> Scalar:
    """The value in a field that has every name of the formula as a parameter."""
    stack: list[Scalar] = []
    for kind, payload in formula:
        if kind == "number":
            stack.append(field(payload))
        elif kind == "name":
            stack.append(field.parameter(payload))
        elif kind == "negate":
            stack[-1] = -stack[-1]
        else:
            right = stack.pop()
            try:
                stack[-1] = _operate(kind, stack[-1], right, field)
            except ZeroDivisionError:
                raise InvalidModel("it divides by zero") from None
            field.require_power(stack[-1], 1)
    return stack[0]


def _operate(operator: str, left: Scalar, right: Scalar, field: Field) -> Scalar:
    if operator == "^":
        exponent = field.constant(right)
        if exponent is None or exponent.denominator != 1:
            raise InvalidModel(f"an exponent is not an integer; {IRRATIONAL_HINT}")
        return field.power(left, int(exponent))
    if operator in "+-":
        return left + right if operator == "+" else left - right
    return left * right if operator == "*" else left / right


def is_name(text: str) -> bool:
    """Whether the text reads back as one parameter."""
    return bool(NAME.fullmatch(text)) and text.lower() not in _NOT_NUMBERS
