"""JSON and YAML as records that know their lines. Every scalar stays the text that was written."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from exactcm import budget
from exactcm.algebra.parsing import NUMBER, quoted
from exactcm.files.edges import fault

_DEEPEST = 50
_JSON_MARK = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}\n]')
_YAML_NULLS = ("", "~", "null", "Null", "NULL")
_YAML_TAGS = {f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "map", "seq")}


class Record(dict[str, Any]):
    """A mapping whose values are texts, lists, records or None."""

    __slots__ = ("line",)

    def __init__(self, line: int, pairs: Any = ()) -> None:
        self.line = line
        for key, value in pairs:
            if not isinstance(key, str):
                raise fault(line, "the name of a field must be text")
            if key in self:
                raise fault(line, f"the field {quoted(key)} occurs twice")
            self[key] = value

    def field(self, key: str, kind: type = object, expected: str = "") -> Any:
        """The value of a field that must be there, and of that kind."""
        if self.get(key) is None:
            raise fault(self.line, f"the field {key!r} is missing")
        if not isinstance(self[key], kind):
            raise fault(self.line, f"the field {key!r} should be {expected}")
        return self[key]

    def records(self, key: str) -> list[Record]:
        members: list[Record] = self.field(key, list, "a list")
        if not all(isinstance(member, Record) for member in members):
            raise fault(self.line, f"the field {key!r} should be a list of mappings")
        return members

    def probability(self, key: str) -> str | float:
        """A decimal here is a float that a program printed. Anything else is a formula."""
        text: str = self.field(key, str, "a number")
        return float(text) if NUMBER.fullmatch(text) else text


def _json_lines(text: str) -> Iterator[int]:
    """The line on which each object opens, in the order in which they close."""
    line, opened = 1, []
    for match in budget.timed(_JSON_MARK.finditer(text), "reading JSON"):
        mark = match[0]
        if mark == "\n":
            line += 1
        elif mark in "[{":
            opened.append(line)
            if len(opened) > _DEEPEST:
                raise fault(line, f"it is nested deeper than the limit of {_DEEPEST}")
        elif mark in "]}" and opened:
            start = opened.pop()
            if mark == "}":
                yield start


def from_json(text: str) -> Any:
    """The document as records, lists and texts."""
    budget.require("length", sum(map(text.count, ",[{")), "the number of values")
    lines = iter(list(_json_lines(text)))
    try:
        return json.loads(
            text,
            object_pairs_hook=lambda pairs: Record(next(lines), pairs),
            parse_int=str,
            parse_float=str,
            parse_constant=str,
        )
    except json.JSONDecodeError as error:
        raise fault(error.lineno, f"this is not JSON: {error.msg} (column {error.colno})") from None


def from_yaml(text: str) -> Any:
    """The document as records, lists and texts.

    It is built from the safe loader's events, since PyYAML's own builder recurses without a limit.
    """
    import yaml  # only this format needs it, and it is slow to import

    clock = budget.Clock("reading YAML")
    stack: list[tuple[int, list[Any]]] = [(1, [])]
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            clock.check()
            kind, line = type(event), event.start_mark.line + 1
            if kind is yaml.AliasEvent:
                raise fault(line, "aliases are not read; write the value out")
            if (tag := getattr(event, "tag", None)) and tag not in _YAML_TAGS:
                raise fault(line, f"the tag {quoted(tag)} is not read")
            if kind is yaml.ScalarEvent:
                null = not event.style and event.value in _YAML_NULLS
                stack[-1][1].append(None if null else event.value)
            elif kind in (yaml.MappingStartEvent, yaml.SequenceStartEvent):
                stack.append((line, []))
                if len(stack) > _DEEPEST:
                    raise fault(line, f"it is nested deeper than the limit of {_DEEPEST}")
            elif kind in (yaml.MappingEndEvent, yaml.SequenceEndEvent):
                start, items = stack.pop()
                pairs = zip(items[::2], items[1::2], strict=True)
                stack[-1][1].append(Record(start, pairs) if kind is yaml.MappingEndEvent else items)
            elif kind is yaml.DocumentStartEvent and stack[0][1]:
                raise fault(line, "a second document begins; keep one model in a file")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise fault(line, f"this is not YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(error.character)))) + 1
        raise fault(line, f"this is not YAML: {error.reason}") from None
    return stack[0][1][0] if stack[0][1] else None
