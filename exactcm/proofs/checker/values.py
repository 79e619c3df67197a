"""Reading the numbers, models and sums of a certificate. Nothing in it is run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import parsing, sparse
from exactcm.algebra.fields import Scalar, field_of
from exactcm.algebra.functions import Postfix
from exactcm.algebra.reading import evaluated, with_irrationals
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Vector
from exactcm.errors import InvalidInput
from exactcm.models.model import Model, SignedModel, assemble
from exactcm.models.words import Pattern
from exactcm.proofs.checker.certificate import (
    AnchorWitness,
    MixedWitness,
    PresentationWitness,
    ProcessWitness,
)
from exactcm.proofs.checker.json_values import JsonValue
from exactcm.proofs.checker.transients import ORDERS
from exactcm.proofs.checker.unsolved import UNSOLVED, UnsolvedMeasure
from exactcm.quantities.atoms import products  # noqa: F401  (it registers its kind)
from exactcm.quantities.terms import KINDS, Atom, Terms

_MOST_PARAMETERS = 1_000
_LONGEST_EXIT = 500


class ValueReader:
    """`symbols` gives users' own symbols for some of the names."""

    def __init__(self, root: JsonValue, symbols: Mapping[str, sympy.Symbol]) -> None:
        table = root["parameters"]
        self.names = {key: table[key].text() for key in table.of(dict, "an object")}
        self.field = field_of(
            symbols.get(name, sympy.Symbol(name))
            for name in list(self.names.values())[:_MOST_PARAMETERS]
        )
        if len(self.field.names) != len(self.names):
            raise table.fail(f"at most {_MOST_PARAMETERS} distinct names")
        self.clock = budget.Clock("reading a certificate")
        if "irrationals" in root.value:
            with self._reading(listing := root["irrationals"]):
                self.field = with_irrationals(self.field, map(self._formula, listing.items()))
        self.room = parsing.Room("the numbers in a certificate")
        self.model_rows = 0
        self.models = [self.model(node) for node in root["models"].items()]

    @staticmethod
    @contextmanager
    def _reading(node: JsonValue) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            raise node.fail(f"a formula in the listed parameters, and {error} is not one") from None
        except InvalidInput as error:
            raise node.fail(f"a formula in a string ({error})") from None

    def _formula(self, node: JsonValue) -> Postfix:
        self.clock.check()
        formula = parsing.parse(node.text(), longest=len(node.text()))
        return [(k, self.names[x] if k == "name" else x) for k, x in formula]

    def number(self, node: JsonValue) -> Scalar:
        with self._reading(node):
            value = evaluated(self._formula(node), self.field)
        self.room.take(parsing.bits(value), len(node.text()))
        return value

    def numbers(self, node: JsonValue, length: int | None = None) -> list[Scalar]:
        return [self.number(item) for item in node.items(length)]

    def vector(self, node: JsonValue, size: int) -> Vector:
        entries = {
            i.whole(size): self.number(value)
            for i, value in (item.items(2) for item in node.items())
        }
        if len(entries) != len(node.value) or not all(entries.values()):
            raise node.fail("a list of non-zero entries at distinct positions")
        return entries

    def model(self, node: JsonValue) -> Model:
        states, alphabet = node["states"].labels(), node["alphabet"].labels()
        self.model_rows += len(states) * len(alphabet)
        budget.require("length", self.model_rows, "the models in a certificate")
        rows: list[dict[Any, Scalar]] = [{} for _ in states]
        for edge in node["edges"].items():
            i, j, x, p = edge.items(4)
            row, key = rows[i.whole(len(states))], (j.whole(len(states)), x.whole(len(alphabet)))
            if key in row or not (value := self.number(p)):
                raise edge.fail("a new edge, with a probability that is not zero")
            row[key] = value
        model = assemble(self.field, states, alphabet, rows)
        if "start" not in node.of(dict, "an object"):
            return model
        start = self.vector(node["start"], model.size)
        return SignedModel(self.field, states, alphabet, model.matrices, known_stationary=start)

    def matrix_sequence(self, node: JsonValue) -> CFinite:
        rows = node["matrix"].items()
        row, column, *matrix = (
            self.vector(item, len(rows)) for item in (node["row"], node["column"], *rows)
        )
        return CFinite(self.field, row, matrix, column)

    def rationals(self, node: JsonValue, length: int) -> tuple[mpq, ...]:
        constants = tuple(map(self.field.constant, self.numbers(node, length)))
        if any(value is None for value in constants):
            raise node.fail("a list of rational numbers")
        return constants

    def pattern(self, node: JsonValue, symbols: int) -> Pattern:
        return Pattern(*(part.word(symbols) for part in node.items(3)))

    def atom(self, node: JsonValue) -> Atom:
        """The measures of a model are defined by the checker, and every other kind reads itself."""
        kind = node["kind"].text(*{**KINDS, **UNSOLVED})
        return (UnsolvedMeasure if kind in UNSOLVED else KINDS[kind]).read(node, self)

    def terms(self, node: JsonValue) -> Terms:
        atoms = ({self.atom(item): self.number(item["times"])} for item in node["atoms"].items())
        return Terms(self.field, sparse.add(atoms), self.number(node["constant"]))

    def process(self, node: JsonValue, model: Model) -> ProcessWitness | None:
        if node.is_null:
            return None
        bases, presentations = (node[key].items(2) for key in ("observables", "presentations"))
        return ProcessWitness(
            self.vector(node["stationary"], model.size),
            [None if b.is_null else [self.vector(v, model.size) for v in b.items()] for b in bases],
            [None if item.is_null else self.presentation(item, model) for item in presentations],
            {
                (item["name"].text("T", "S"), item["reversed"].flag()): self.mixed(item, model)
                for item in node["mixed"].items()
            },
        )

    def mixed(self, node: JsonValue, model: Model) -> MixedWitness:
        presentation = self.presentation(node, model)
        count = len(presentation.anchors)
        arrivals = [self.vector(item, count) for item in node["arrivals"].items(ORDERS)]
        return MixedWitness(presentation, arrivals)

    def presentation(self, node: JsonValue, model: Model) -> PresentationWitness:
        symbols, anchors = len(model.alphabet), node["anchors"].items()
        hidden, separating = node["hidden"], node["separating"]
        budget.require("states", len(anchors), "a presentation in a certificate")

        def anchor(item: JsonValue) -> AnchorWitness:
            pairs = [pair.items(2) for pair in item["exits"].items()]
            exits = {w.word(symbols, _LONGEST_EXIT): t.whole(len(anchors)) for w, t in pairs}
            if len(exits) != len(pairs):
                raise item["exits"].fail("a list of distinct words, each with an anchor")
            block = item["block"].word(symbols, _LONGEST_EXIT)
            visits = self.vector(item["visits"], model.size) if "visits" in item.value else {}
            return AnchorWitness(self.number(item["weight"]), exits, block, visits)

        return PresentationWitness(
            None if hidden.is_null else list(hidden.word(model.size)),
            node["history"].word(symbols),
            list(map(anchor, anchors)),
            None if separating.is_null else [word.word(symbols) for word in separating.items()],
        )
