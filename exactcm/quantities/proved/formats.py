"""Python's format specifications for floats, with proved digits at any length and any size."""

from __future__ import annotations

import re

from gmpy2 import mpq

from exactcm import budget
from exactcm.errors import InvalidInput
from exactcm.quantities.proved.decimals import (
    decimal_exponent,
    decimal_text,
    nearest_whole,
    rounded,
)
from exactcm.quantities.proved.enclosure import correctly_rounded
from exactcm.quantities.terms import Terms

_FLOAT_DIGITS = 15
_LAYOUT = re.compile(
    r"(?P<padding>(?:(?P<fill>.)?(?P<align>[<>=^]))?(?P<sign>[-+ ]?)z?(?P<point>#?)(?P<zeros>0?)"
    r"(?P<width>[0-9]{0,18})(?P<group>[,_]?))(?:\.(?P<places>[0-9]{1,18}))?(?P<kind>[eEfFgGn%]?)",
    re.DOTALL,
)


def parsed_layout(layout: str) -> re.Match[str]:
    """The named parts of a format for a real number."""
    if not (parts := _LAYOUT.fullmatch(layout)) or (parts["group"] and parts["kind"] == "n"):
        raise InvalidInput(f"{layout!r} is not a format for a real number")
    budget.require("length", int(parts["width"] or 0), "a format this wide")
    budget.require("digits", int(parts["places"] or 0), f"{int(parts['places'] or 0):,} digits")
    return parts


def formatted(terms: Terms, layout: str) -> str:
    """As `format` writes a float, but correctly rounded, however many the digits or small the value."""
    parts = parsed_layout(layout)
    kind = parts["kind"]
    places = int(parts["places"] or (6 if kind else _FLOAT_DIGITS))
    is_fixed = kind in ("f", "F", "%")
    digits = places + (kind in ("e", "E")) + 2 * (kind == "%")

    def nearest(value: mpq) -> mpq:
        if is_fixed:
            return nearest_whole(value * 10**digits) / mpq(10**digits)
        return rounded(value, max(digits, 1))

    shown = nearest(correctly_rounded(terms, digits, nearest))
    size = decimal_exponent(shown) if shown else 0
    if digits + is_fixed * (size + 1) <= _FLOAT_DIGITS and abs(size) < 300:
        return format(float(shown), f"{parts['padding']}.{places}{kind}")
    sign = "-" if shown < 0 else parts["sign"].strip("-")
    return _padded(sign, *_unsigned(abs(shown), size, places, kind, bool(parts["point"])), parts)


def _unsigned(value: mpq, size: int, places: int, kind: str, keeps_point: bool) -> tuple[str, str]:
    """The digits before the point, and all that follows them. The value is rounded, and near 10^size."""
    is_general, ending = kind in ("", "g", "G", "n"), "%" * (kind == "%")
    has_exponent = kind in ("e", "E")
    if is_general:
        has_exponent = not -4 <= size < max(places, 1) - (not kind)
        places = max(places, 1) - 1 - (0 if has_exponent else size)
    if has_exponent:
        value, ending = value / mpq(10) ** size, f"{'E' if kind.isupper() else 'e'}{size:+03}"
    whole, fraction = decimal_text(value * 100 if kind == "%" else value, places).split(".")
    if is_general and not keeps_point:
        fraction = fraction.rstrip("0") or "0" * (not kind and not has_exponent)
    return whole, "." * (bool(fraction) or keeps_point) + fraction + ending


def _padded(sign: str, whole: str, rest: str, parts: re.Match[str]) -> str:
    """With separators between thousands, and filled to the width. Leading zeros get separators too."""
    fill = parts["fill"] or parts["zeros"] or " "
    align = parts["align"] or ("=" if parts["zeros"] else ">")
    group, room = parts["group"], max(int(parts["width"] or 0) - len(sign), 0)
    if fill == "0" and align == "=":
        count = room - len(rest)
        whole = whole.zfill(count - (count - 1) // 4 * bool(group))
    thousands = (whole[max(end - 3, 0) : end] for end in range(len(whole), 0, -3))
    text = group.join(reversed(list(thousands))) + rest
    if align == "=":
        return sign + text.rjust(room, fill)
    return format(sign + text, f"{fill}{align}{room + len(sign)}")
