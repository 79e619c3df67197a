"""Notation for words, patterns and measures."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import sympy

from exactcm.models import words
from exactcm.models.labels import Labels
from exactcm.render.document import Inline, Math, compact, inline_math, inline_text
from exactcm.render.escaping import latex_text

C_MU = Math("Cμ", r"C_\mu")
C_Q = Math("Cq", "C_q")
H_MU = Math("hμ", r"h_\mu")
EXCESS = Math("E", r"\mathbf{E}")
CRYPTICITY = Math("χ", r"\chi")
IRREVERSIBILITY = Math("Ξ", r"\Xi")
_IN_WORDS = {
    C_MU: "statistical complexity",
    H_MU: "entropy rate",
    EXCESS: "excess entropy",
    CRYPTICITY: "crypticity",
    IRREVERSIBILITY: "causal irreversibility",
}
TRANSIENT, SYNCHRONISATION = Math("T", r"\mathbf{T}"), Math("S", r"\mathbf{S}")
INFORMATION = Math("I(X; Y)", r"I(X; Y)")
TRANSFER = Math("T(X → Y)", r"T_{X \to Y}")
ANATOMY = {
    "rho_mu": Math("ρμ", r"\rho_\mu"),
    "r_mu": Math("rμ", r"r_\mu"),
    "b_mu": Math("bμ", r"b_\mu"),
    "q_mu": Math("qμ", r"q_\mu"),
    "sigma_mu": Math("σμ", r"\sigma_\mu"),
}
APPROXIMATELY = Math("≈", r"\approx")
UNEQUAL = Math("≠", r"\ne")
AT_LEAST = Math(" ≥ ", r"\ge")
WITHIN = Math("in", r"\in")


def apart_from(name: Math, parameters: Iterable[sympy.Symbol]) -> Math:
    """The notation of a measure, or its name in words where a parameter is written in the same way."""
    if name not in _IN_WORDS:
        return name
    codes = [re.sub("[{}]", "", code) for x in parameters for code in joined(x)]
    return Math(
        _IN_WORDS[name].replace(" ", "_") if name.text in codes else name.text,
        inline_math(_IN_WORDS[name]) if name.latex in codes else name.latex,
    )


def label(value: Any) -> Math:
    """A state or a symbol."""
    text = str(value)
    return Math(text, text if re.fullmatch("-?[0-9]+", text) else inline_math(text))


def state(name: Any, is_word: bool = False) -> Inline:
    """The name of a causal state. One such as `1 0^2` is set as the word that it is."""
    text = str(name)
    found = re.findall(r"([^ ^()]+|\([^ ^()]+(?: [^ ^()]+)+\))(?:\^([0-9]+))?", text)
    is_word = (is_word and text != "start") or bool(re.search(r"\^|^-?\d+( -?\d+)+$", text))
    return _powers(found) if is_word and found and words.joined(found) == text else text


def joined(*parts: Inline) -> Math:
    """One formula of several parts."""
    return Math(inline_text(list(parts)), inline_math(list(parts)))


def plain(code: str) -> Math:
    """Notation that is the same in both forms."""
    return Math(code, code)


def applied(name: Inline, *arguments: Inline) -> Math:
    return joined(name, plain("("), *arguments, plain(")"))


def indexed(name: Math, index: Inline) -> Math:
    text = inline_text(index)
    is_compound = isinstance(index, sympy.Expr) and not re.fullmatch(r"\w+", text)
    return Math(
        f"{name.text}_({text})" if is_compound else f"{name.text}_{text}",
        f"{name.latex}_{{{compact(index) if is_compound else inline_math(index)}}}",
    )


def separated(parts: Iterable[Inline], separator: Inline = ", ") -> list[Any]:
    return [piece for part in parts for piece in (separator, part)][1:]


def equality(sides: tuple[sympy.Expr, sympy.Expr]) -> Math:
    """On one line, for a sentence or a table."""
    left, right = (sympy.together(x) if x.is_Add else x for x in sides)
    return Math(
        f"{inline_text(left)} = {inline_text(right)}", f"{compact(left)} = {compact(right)}"
    )


def from_on(n: Inline, first: int) -> list[Inline]:
    return ["for ", joined(n, AT_LEAST, plain(str(first)))]


def _powers(pieces: list[tuple[str, str]]) -> Math:
    if not pieces:
        return Math("the empty word", r"\lambda")
    # In the type and the spacing of numbers, 1 0^2 would read as a hundred.
    fronts = (
        f"({text})" if power and re.fullmatch(r"-[0-9]+", text) else text for text, power in pieces
    )
    typed = (
        rf"\mathtt{{{x}}}" if x.isascii() and x.isalnum() else rf"\texttt{{{latex_text(x)}}}"
        for x in fronts
    )
    code = (x + f"^{{{power}}}" * bool(power) for x, (_, power) in zip(typed, pieces, strict=True))
    return Math(words.joined(pieces), r"\;".join(code))


def symbol(value: Any) -> Math:
    """One symbol, in the type of words."""
    return _powers([(str(value), "")])


def word(symbols: words.Word, alphabet: Labels) -> Math:
    return _powers(words.pieces(symbols, alphabet))


def pattern(value: words.Pattern, alphabet: Labels, exponent: str = "n") -> Math:
    if not value.block:
        return word(value.prefix + value.suffix, alphabet)
    return _powers(words.pattern_pieces(value, alphabet, exponent))


def condition(statement: sympy.Basic) -> Inline:
    """Relations that are joined by and and or."""
    if isinstance(statement, sympy.And | sympy.Or):
        link = " and " if isinstance(statement, sympy.And) else ", or "
        return separated(map(condition, statement.args), link)
    left, right = statement.args
    if isinstance(left, sympy.Mod):
        left = joined(left.args[0], Math(" mod ", r"\bmod"), left.args[1])
    signs = {"!=": Math(" ≠ ", r"\ne"), "==": plain(" = ")}
    return joined(left, signs.get(statement.rel_op, plain(f" {statement.rel_op} ")), right)
