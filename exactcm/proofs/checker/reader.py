"""Reading the claim and the argument of a certificate. Only their shape is checked here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

import sympy

from exactcm.machines.sequence_terms import Explicit, Impulse, Monomial
from exactcm.models.labels import Labels
from exactcm.models.model import SignedModel
from exactcm.proofs.checker import inequality_reader, sequence_signs
from exactcm.proofs.checker.certificate import (
    MOST_ITEMS,
    Certificate,
    ClaimSide,
    FamilyWeights,
    GivenSum,
    Json,
    NamedMeasure,
    Probabilities,
    ProcessWitness,
)
from exactcm.proofs.checker.json_values import JsonValue
from exactcm.proofs.checker.measures import MEASURES, MEASURES_AT_A_LENGTH
from exactcm.proofs.checker.sequence_signs import MOST_TERMS, SignedForm
from exactcm.proofs.checker.values import ValueReader

_MOST_STRIDE = 1_000
_METHODS = {
    "sequences": ("recurrence", "normal form", "example"),
    sequence_signs.KIND: ("signs", "term"),
    "models": ("subspace", "word"),
    "quantities": ("matching", "enclosures"),
    "inequality": ("cover", "failure"),
}


def _terms_of_version_1(node: JsonValue) -> Json:
    """Version 1 had one field for each of its kinds of number."""
    entropies = (item.of(list, "a list") or [None] for item in node["entropies"].items())
    bounded = ([part.value for part in item.items(3)] for item in node["bounded"].items())
    atoms = [
        {"kind": "nat", "times": node["nats"].value},
        *({"kind": "entropy", "times": c, "of": arguments} for c, *arguments in entropies),
        *(
            {**item.of(dict, "an object"), "kind": "series", "times": "1"}
            for item in node["series"].items()
        ),
        *({"kind": kind, "times": c, "model": model} for c, kind, model in bounded),
    ]
    return {"constant": node["bits"].value, "atoms": atoms}


class _Reader(ValueReader):
    def __init__(self, root: JsonValue, symbols: Mapping[str, sympy.Symbol]) -> None:
        super().__init__(root, symbols)
        self.version = root["version"].value
        self.alphabet: Labels | None = None

    def leaf(self, node: JsonValue) -> Any:
        kind = node["kind"].text("words", "monomial", "impulse", "matrix", "weights")
        if kind == "words":
            model = (
                None
                if self.alphabet and node["model"].value is None
                else node["model"].whole(0 if self.alphabet else len(self.models))
            )
            alphabet = self.alphabet or self.models[model or 0].alphabet
            return Probabilities(
                model, self.pattern(node["pattern"], len(alphabet)), node["reversed"].flag()
            )
        if kind == "monomial":
            return Monomial(
                self.field,
                self.number(node["coefficient"]),
                self.number(node["ratio"]),
                node["degree"].whole(10_000),
            )
        if kind == "impulse":
            return Impulse(node["at"].whole())
        if kind == "matrix":
            return Explicit(self.matrix_sequence(node))
        number = node["model"].whole(len(self.models))
        return FamilyWeights(
            self.matrix_sequence(node),
            number,
            node["reversed"].flag(),
            self.pattern(node["pattern"], len(self.models[number].alphabet)),
            node["start"].whole(10_000),
        )

    def expression(self, node: JsonValue) -> tuple[Any, ...]:
        items = [
            item.text(*"+-*/") if isinstance(item.value, str) else self.leaf(item)
            for item in node.items()
        ]
        depths = list(accumulate(-1 if isinstance(item, str) else 1 for item in items))
        if not depths or min(depths) < 1 or depths[-1] != 1 or len(items) > MOST_ITEMS:
            raise node.fail(f"one expression in postfix order, of at most {MOST_ITEMS:,} items")
        return tuple(items)

    def side(self, node: JsonValue) -> ClaimSide:
        if self.version == 1:
            terms = self.terms(JsonValue(_terms_of_version_1(node), node.path))
            return ClaimSide(self.field.zero, [(self.field.one, GivenSum(terms, False))])
        parts = [(self.number(item["times"]), self.part(item)) for item in node["parts"].items()]
        return ClaimSide(self.number(node["constant"]), parts)

    def part(self, node: JsonValue) -> NamedMeasure | GivenSum:
        kind = node["kind"].text("measure", "formula", "stated")
        if kind != "measure":
            return GivenSum(self.terms(node), kind == "formula")
        name = node["name"].text(*MEASURES, *MEASURES_AT_A_LENGTH)
        length = node["length"].whole(10**100) if name in MEASURES_AT_A_LENGTH else None
        number = node["model"].whole(len(self.models))
        return NamedMeasure(name, number, node["reversed"].flag(), length)

    def signed_form(self, node: JsonValue) -> SignedForm:
        return SignedForm(node["after"].whole(MOST_TERMS), self.matrix_sequence(node))

    def scope_of_signs(self, node: JsonValue) -> dict[str, Any]:
        """The fields beside the two sides, in a claim that one sequence stays below another."""
        box = node["box"]
        if not set(box.of(dict, "an object")) <= set(self.names):
            raise box.fail("ranges for some of the listed parameters")
        return {
            "shifts": [shift.whole(MOST_TERMS) for shift in node["shifts"].items(2)],
            "start": node["start"].whole(MOST_TERMS),
            "strict": node["strict"].flag(),
            "positive": self.numbers(node["positive"]),
            "box": {self.names[key]: self.rationals(box[key], 2) for key in box.value},
        }

    def claim(self, node: JsonValue) -> dict[str, Any]:
        kind = node["kind"].text(*_METHODS)
        claim: dict[str, Any] = {"kind": kind}
        side: Callable[[JsonValue], Any] = self.side
        if kind == "sequences":
            side, roots = self.expression, node["radicals"]
            self.alphabet = claim["alphabet"] = (
                None if node["alphabet"].value is None else node["alphabet"].labels()
            )
            if len(roots.of(dict, "an object")) > 12 or not set(roots.value) <= set(self.names):
                raise roots.fail("radicands for at most 12 of the listed parameters")
            claim["radicals"] = {self.names[key]: self.number(roots[key]) for key in roots.value}
        elif kind == sequence_signs.KIND:
            side = self.expression
            claim |= self.scope_of_signs(node)
        elif kind == "models":
            side = lambda item: item.whole(len(self.models))  # noqa: E731
            claim["mixtures"] = "mixtures" in node.value and node["mixtures"].flag()
        else:
            claim["positive"] = self.numbers(node["positive"])
        if kind == "inequality":
            claim["box"] = inequality_reader.box(self, node["box"])
        return claim | {"left": side(node["left"]), "right": side(node["right"])}

    def reduction(self, node: JsonValue) -> dict[str, Any]:
        symbols = len(self.alphabet or (self.models[0].alphabet if self.models else ()))
        steps, remainder = (
            [item.items(k) for item in node[key].items()]
            for key, k in (("steps", 3), ("remainder", 2))
        )
        return {
            "steps": [
                (self.number(c), side.text("left", "right"), self.pattern(w, symbols))
                for c, side, w in steps
            ],
            "remainder": [(self.number(c), self.pattern(w, symbols)) for c, w in remainder],
        }

    def argument(self, node: JsonValue, claim: dict[str, Any]) -> dict[str, Any]:
        method = node["method"].text(*_METHODS[claim["kind"]])
        result: dict[str, Any] = {"method": method}
        if claim["kind"] == "inequality":
            return result | inequality_reader.argument(self, node, method, decode)
        has_own_start = any(isinstance(model, SignedModel) for model in self.models)
        if method in ("recurrence", "example", "word", "signs", "term") or (
            method == "subspace"
            and (claim["mixtures"] or has_own_start or "stationary" in node.value)
        ):
            vectors = node["stationary"].items(len(self.models))
            result["stationary"] = [
                self.vector(v, model.size) for v, model in zip(vectors, self.models, strict=True)
            ]
        if method == "term":
            return result | {"n": node["n"].whole(MOST_TERMS)}
        if method == "signs":
            if not 0 < len(classes := node["classes"].items()) < _MOST_STRIDE:
                raise node["classes"].fail(f"a list of 1 to {_MOST_STRIDE - 1} classes")
            return result | {"classes": [list(map(self.signed_form, x.items(3))) for x in classes]}
        if method == "recurrence":
            sides = (
                None
                if node["sides"].value is None
                else [self.numbers(pair, 2) for pair in node["sides"].items(2)]
            )
            return result | {
                "order": node["order"].whole(10**100),
                "values": self.numbers(node["values"]),
                "sides": sides,
            }
        if method == "normal form":
            reductions = node["reductions"].items()
            if not 0 < len(reductions) <= 8:
                raise node["reductions"].fail("a list of 1 to 8 reductions")
            return result | {"reductions": list(map(self.reduction, reductions))}
        if method == "example":
            example = {"model": node["model"].whole(len(self.models)), "n": node["n"].whole(10_000)}
            return (
                result
                | self.reduction(node)
                | example
                | {"difference": self.number(node["difference"])}
            )
        if method == "subspace":
            size = self.models[claim["left"]].size + self.models[claim["right"]].size
            return result | {"basis": [self.vector(row, size) for row in node["basis"].items()]}
        if method == "word":
            return result | {
                "word": [x.text() for x in node["word"].items()],
                "sides": self.numbers(node["sides"], 2),
            }
        if method == "matching":
            table = (
                node["steps"]
                if self.version > 1
                else JsonValue({"series": node["matches"].value}, node.path)
            )
            steps = {kind: table[kind].items() for kind in table.of(dict, "an object")}
            return result | {"steps": steps, "reader": self}
        bounds = "engine" if self.version == 1 else node["bounds"].text("plain", "engine")
        rounded = self.rationals(node["sides"], 2)
        return result | {"sides": rounded, "places": node["places"].whole(1_000), "bounds": bounds}


def decode(data: Json, symbols: Mapping[str, sympy.Symbol]) -> Certificate:
    """`symbols` gives users' own symbols for some of the names."""
    root = JsonValue(data, "$")
    reader = _Reader(root, symbols)
    claim, models = reader.claim(root["claim"]), reader.models
    argument = reader.argument(root["argument"], claim)
    if claim.get("mixtures"):
        pairs = zip(models, argument["stationary"], strict=True)
        models = [replace(x, known_stationary=x.known_stationary or pi) for x, pi in pairs]
    processes: list[ProcessWitness | None] = [None] * len(models)
    if reader.version == 1:
        point = root["argument"]["point"] if argument["method"] == "enclosures" else None
    else:
        point = None if root["point"].is_null else root["point"]
        processes = list(map(reader.process, root["processes"].items(len(models)), models))
    count = len(reader.names)
    values = reader.rationals(point, count) if point else None if count else ()
    holds = root["holds"].flag()
    return Certificate(reader.field, models, claim, holds, argument, processes, values)
