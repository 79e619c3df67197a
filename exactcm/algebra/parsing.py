"""Reading formulas such as "1 - p/2", and evaluating them exactly.

An operator-precedence parser turns the text into postfix order. It runs no code and uses no
recursion, and each operation is refused beforehand if its result would be too large.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod

from gmpy2 import mpq, mpz

from exactcm import budget
from exactcm.algebra.fields import QQ, Field, Scalar, formal
from exactcm.algebra.functions import FUNCTIONS, PRECEDENCE, Postfix
from exactcm.algebra.rational_functions import Polynomial, RationalFunction
from exactcm.errors import InvalidInput, InvalidModel

MAX_LENGTH = 1_000_000
MAX_NESTING = 200
MAX_CALL_NESTING = 20

NAME = re.compile(r"[^\W\d]\w*")
NUMBER = re.compile(r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_TOKEN = re.compile(
    rf"\s*(?:(?P<number>{NUMBER.pattern}(?:\s*%)?)"
    rf"|(?P<name>{NAME.pattern})|(?P<operator>\*\*|[-+*/^(),!])|(?P<other>\S))"
)
_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "*"}
    | {"\N{MIDDLE DOT}": "*", "\N{FRACTION SLASH}": "/", "\N{DIVISION SIGN}": "/"}
)
# Left alone, these would count as letters, and p² would be a parameter of its own.
_FRACTION_OR_POWER = re.compile("(?P<fraction>[¼-¾⅐-⅞])|⁻?[⁰¹²³⁴-⁹]+")
_PRECEDENCE = {"(": 0, **PRECEDENCE}
#: Names that may be the first factor of p(1 - q). Any other may be meant as a function, such as H.
_FACTOR = re.compile(
    r"(?![HΓη]$)[^\W\d]\d*(?:_\w+)?|alpha|beta|delta|eps(?:ilon)?|theta|lambda|[mn]u|rho|tau|dt"
)
_OPENING = re.compile(r"\s*\(")
_ONE_ARGUMENT = re.compile(r"\s*[\w.]+\s*\)")
_NOT_NUMBERS = {"nan", "inf", "infinity"}


def quoted(value: object) -> str:
    """The text of a user's value, for a message: on one line, and cut if long."""
    try:
        text = str(value)
    except ValueError:  # Python will not write a long integer
        text = str(mpz(value)) if isinstance(value, int) else f"<a long {type(value).__name__}>"
    return repr(text if len(text) <= 60 else text[:57] + "...")


def wrong_type(value: object, expected: str, kind: type[Exception] = InvalidInput) -> Exception:
    """The error for an argument that is not what was expected."""
    return kind(f"expected {expected}, not a value of type {type(value).__name__}")


def decimal(text: str) -> mpq:
    """The exact value of digits with an optional point, exponent and percent sign."""
    mantissa, _, exponent = text.rstrip("%").strip().lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    shift = int(mpz(exponent.lstrip("+") or 0)) - len(fraction) - 2 * text.endswith("%")
    return mpz(whole + fraction) * QQ.power(mpq(10), shift)


def _height(part: Polynomial) -> int:
    return int(max((c.bit_length() for c in part.coeffs()), default=0))


def bits(value: Scalar) -> int:
    """Roughly how many bits of memory an element takes."""
    value = formal(value)
    parts = (value.numerator, value.denominator)
    if isinstance(value, RationalFunction):
        return sum(64 + c.bit_length() for part in parts for c in part.coeffs())
    return int(max(part.bit_length() for part in parts))


class Room:
    """Refuses a short text that stands for huge numbers, such as many copies of 1e999999."""

    def __init__(self, what: str) -> None:
        self._what, self._excess = what, 0

    def take(self, size: int, characters: int) -> None:
        """Count a number of `size` bits that was written with so many characters."""
        self._excess += max(0, size - 128 * characters - 2_000)
        budget.require("bits", self._excess, self._what)


def _spelled_out(match: re.Match[str]) -> str:
    return f"{'' if match['fraction'] else '^'}({unicodedata.normalize('NFKC', match[0])})"


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    """The tokens, with the '*' that is left out in 2p, p(1 - q) and (1 - p)q."""
    # Beside a digit, ½ may be a factor or the rest of a mixed number.
    implies = not re.search(r"[0-9]\s*[¼-¾⅐-⅞]", text)
    if not text.isascii():
        text = _FRACTION_OR_POWER.sub(_spelled_out, text).translate(_TYPOGRAPHY)
    before, previous, text = "", "", text.strip()
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        token = "^" if match[kind] == "**" else match[kind]
        if before == "name" and token == "(":
            is_call = not _FACTOR.fullmatch(previous) or _ONE_ARGUMENT.match(text, match.end())
            yield "call" if is_call else "implied", token
        elif implies and previous in (")", "!") and (token == "(" or kind == "name"):
            yield "implied", token
        elif implies and before == "number":
            yield from [("implied", token)] * _is_factor(previous, match)
        if token in FUNCTIONS and _OPENING.match(text, match.end()):
            kind = "function"
        before, previous = kind, token
        yield kind, token


def _is_factor(number: str, following: re.Match[str]) -> bool:
    """Whether a product follows a number, and not a unit as in 5 ms, or the rest of 2e or 1_000."""
    if following["name"] and following["name"] == following[0]:
        return not number.endswith("%") and not re.match(r"[eEdD][0-9]|[eE]$|_", following[0])
    return following["operator"] == "(" and not number.endswith("%")


def _is_ambiguous(previous: str, following: str, waiting: list[str]) -> bool:
    """Whether a factor may belong to a divisor or an exponent, as in 1/2p and p^2n."""
    pending = [operator for operator in waiting[-4:] if operator != "negate"][-2:]
    if pending[-1:] == ["^"]:
        return (pending[0] in "/^" and len(pending) > 1) or following == "n" or previous.isalpha()
    return pending[-1:] == ["/"]


def _call(name: str, count: int, fail: Callable[[str], Exception]) -> tuple[str, Scalar]:
    _, least, most = FUNCTIONS[name]
    if not least <= count <= most:
        expected = f"{least} to {most}" if least < most else str(least)
        raise fail(f"{name} takes {expected} argument{'s' * (most != 1)}, not {count}")
    return "function", (name, count)


def parse(text: str, longest: int = MAX_LENGTH) -> Postfix:
    """Read `+ - * / ^ **`, brackets, decimal numbers, percentages, names, 2p, n! and calls."""

    def fail(reason: str) -> InvalidModel:
        return InvalidModel(f"cannot read {quoted(text)}: {reason}")

    if len(text) > longest:
        raise fail(f"it is longer than the limit of {longest:,} characters")
    output: Postfix = []
    waiting: list[str] = []
    #: The calls that are open: each function, the height of its bracket, and its commas so far.
    calls: list[tuple[str, int, int]] = []
    previous = ""
    wants_value = True
    room, names = Room("the numbers of a formula"), set()
    for kind, token in _tokens(text):
        in_call = bool(calls) and "(" not in waiting[calls[-1][1] + 1 :]
        if kind == "other" or (token == "," and not in_call):
            raise fail(f"unexpected character {token!r}")
        if kind == "call":
            raise fail(
                f"{quoted(previous)} is followed by '(', and is no known function. For a product "
                "write '*'"
            )
        if kind == "implied":
            if _is_ambiguous(previous, token, waiting):
                raise fail(f"it is unclear what {quoted(token)} multiplies; use '*' or brackets")
            kind, token = "operator", "*"
        if wants_value and token == ")" and previous == "(" and in_call:
            waiting.pop()
            output.append(_call(calls.pop()[0], 0, fail))
            wants_value = False
        elif wants_value:
            if kind == "function":
                calls.append((token, len(waiting), 0))
            elif kind == "number":
                output.append((kind, decimal(token)))
                room.take(bits(output[-1][1]), len(token))
            elif kind == "name":
                if token.lower() in _NOT_NUMBERS:
                    raise fail(f"{token} is not a finite number")
                output.append((kind, token))
                names.add(token)
                budget.require("hidden_states", len(names), "the number of parameters")
            elif token in "(-":
                waiting.append("(" if token == "(" else "negate")
            elif token != "+":
                raise fail(f"expected a number or a name before {token!r}")
            wants_value = kind in ("operator", "function")
        elif kind != "operator" or token == "(":
            raise fail(f"expected an operator such as '*' before {quoted(token)}")
        elif token == "!":
            if previous == "!":
                raise fail("'!!' is not known; for a factorial of a factorial, use brackets")
            output.append(("function", ("factorial", 1)))
        else:
            # A power groups to the right, and every other operator to the left.
            floor = 1 if token in ",)" else _PRECEDENCE[token] + (token == "^")
            while waiting and _PRECEDENCE[waiting[-1]] >= floor:
                output.append((waiting.pop(), None))
            wants_value = token != ")"
            if token == ",":
                calls[-1] = (*calls[-1][:2], calls[-1][2] + 1)
            elif token != ")":
                waiting.append(token)
            elif waiting:
                waiting.pop()
                if in_call:
                    name, _, commas = calls.pop()
                    output.append(_call(name, commas + 1, fail))
            else:
                raise fail("')' has no opening bracket")
        if len(waiting) > MAX_NESTING:
            raise fail(f"it is nested deeper than the limit of {MAX_NESTING}")
        if len(calls) > MAX_CALL_NESTING:
            raise fail(f"its functions are nested deeper than the limit of {MAX_CALL_NESTING}")
        previous = token
    if wants_value:
        raise fail(f"it ends after {previous!r}" if previous else "it is empty")
    if "(" in waiting:
        raise fail("'(' is not closed")
    return output + [(operator, None) for operator in reversed(waiting)]


@contextmanager
def _defined() -> Iterator[None]:
    try:
        yield
    except ZeroDivisionError:
        raise InvalidModel("it divides by zero") from None


def evaluate(formula: Postfix, field: Field) -> Scalar:
    """The value in a field that has every name of the formula as a parameter."""
    if len(formula) == 1 and formula[0][0] == "number":
        return field(formula[0][1])
    clock = budget.Clock("evaluating a formula")

    def added(terms: list[Scalar], fully: bool = True) -> list[Scalar]:
        # Terms wait for others of their size, or a long sum would take quadratic time.
        while len(terms) > 1 and (fully or 2 * field.size(terms[-1]) >= field.size(terms[-2])):
            clock.check()
            terms[-2:] = [operate("+", terms[-2], terms[-1], field)]
        return terms

    stack: list[list[Scalar]] = []
    for kind, payload in formula:
        clock.check()
        if kind in ("number", "name"):
            stack.append([field(payload) if kind == "number" else field.parameter(payload)])
            continue
        if kind == "function":
            first = len(stack) - payload[1]
            arguments = tuple(added(terms)[0] for terms in stack[first:])
            with _defined():
                stack[first:] = [[field.applied(payload[0], arguments)]]
            continue
        [right] = added(stack.pop())
        if kind == "negate":
            stack.append([-right])
        elif kind in "+-":
            added(stack[-1], fully=False).append(right if kind == "+" else -right)
        else:
            with _defined():
                stack[-1] = [operate(kind, added(stack[-1])[0], right, field)]
    return added(stack[0])[0]


def _product_bits(a: Polynomial, b: Polynomial) -> int:
    terms = len(a) * len(b)
    if min(len(a), len(b)) > 1:
        degrees = zip(a.degrees(), b.degrees(), strict=True)
        terms = min(terms, prod(int(i + j) + 1 for i, j in degrees))
    return terms * (_height(a) + _height(b))


def _require_cancelling(part: Polynomial, divisors: list[Polynomial]) -> None:
    """Cancelling can fill the gaps between exponents: p^999 - 1 over p - 1 has 999 terms."""
    terms = len(part)
    for k, degree in enumerate(part.degrees()):
        if degree > 2 and any(divisor.degrees()[k] > 0 for divisor in divisors):
            exponents = {int(powers[k]) for powers in part.monoms()}
            terms = terms * (max(exponents) - min(exponents) + 1) // len(exponents)
    budget.require("terms", terms, "cancelling a fraction of polynomials")


def operate(operator: str, left: Scalar, right: Scalar, field: Field) -> Scalar:
    """One of + * / ^, refused beforehand if too large, since it cannot be interrupted."""
    if operator == "^":
        exponent = field.constant(right)
        if exponent is None or exponent.denominator != 1:
            return field.applied("^", (left, right))
        return field.power(left, int(exponent))
    right = 1 / right if operator == "/" else right
    first, second = formal(left), formal(right)
    a, b, c, d = first.numerator, first.denominator, second.numerator, second.denominator
    products = ((a, d), (c, b), (b, d)) if operator == "+" else ((a, c), (b, d))
    if field is QQ:
        size = max(x.bit_length() + y.bit_length() for x, y in products)
        budget.require("bits", size - 2, "an exact number")
    elif operator != "+" or b != d or not b.is_one():
        budget.require("bits", max(_product_bits(x, y) for x, y in products), "a polynomial")
        if divisors := [part for part in (b, d) if len(part) > 1]:
            for part in (a, b, c, d):
                _require_cancelling(part, divisors)
    result = left + right if operator == "+" else left * right
    field.require_power(result, 1)
    return result


def is_name(text: str) -> bool:
    """Whether the text reads back as one parameter."""
    special = text.lower() in _NOT_NUMBERS or _FRACTION_OR_POWER.search(text)
    return bool(NAME.fullmatch(text)) and not special


def identifiers(names: tuple[str, ...]) -> list[str]:
    """What stands for each parameter in a stored formula: its name if that reads back, or else _0, _1, ..."""
    return [x if is_name(x) and not x.startswith("_") else f"_{k}" for k, x in enumerate(names)]
