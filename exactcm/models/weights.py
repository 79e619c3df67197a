"""Models from positive weights on edges, as in a transfer matrix or a shift of finite type.

With W the summed weights, λ its Perron root and r its right Perron vector, an edge from i to j of weight
w has probability w r_j / (λ r_i) (Parry, "Intrinsic Markov Chains"). For r we take a column of the
adjugate of λ - W. It is a polynomial in λ and W that is positive wherever the weights are, so the
formulas for the probabilities have no pole at any valid values of the parameters.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from flint import arb
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, graphs, sparse, univariate
from exactcm.algebra.expressions import formula_of
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.functions import Postfix, irrational_parts
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import Reading, field_for, formulas_of, read
from exactcm.algebra.reals.field import real_field
from exactcm.algebra.rounded import DOUBLE, blur_of
from exactcm.errors import InvalidModel, NoExactForm, OutOfTime, Undecided
from exactcm.models import building
from exactcm.models.entries import Entries, values_of
from exactcm.models.groups import Requirement
from exactcm.models.labels import Labels, listed
from exactcm.models.matrices import edge_list
from exactcm.models.model import Model
from exactcm.models.near_products import rounded_floats, with_equal_products
from exactcm.models.recipes import Recipe

#: Towards the limit on hidden states, a state of a weighted graph counts this many times.
_COST = 10
#: The parameters are about this large at the points where rounded weights are tried.
_TRIAL_SIZES = (mpq(1), mpq(1, 16), mpq(4), mpq(64), mpq(-1))
#: Irrational weights that hold rounded floats are taken to this many bits, which spans the range of floats.
_BITS = 1_200
#: Weights beyond this power of two stay exact, as the search for their root in balls would be slow.
_LARGEST_EXPONENT = 5_000
_EQUAL_PRODUCTS = (
    "Products of weights that differed only by the rounding of floats were made equal."
)
_TIMES, _PLUS, _OVER = (("*", None), ("+", None), ("/", None))

#: Source, target, symbol and weight.
_Edges = list[tuple[int, int, int, Scalar]]


def from_weights(edges: Any) -> tuple[Model, tuple[Requirement, ...]]:
    """The model, and the weights that must not become negative."""
    listing = edge_list(edges)
    try:
        given = recipe(listing)
    except InvalidModel:
        return _normalised(listing)  # It names the edge that cannot be read.
    if not (given.has_names and rounded_floats(given.inputs)):
        return _normalised(listing)
    mended = with_equal_products(given.inputs)
    model, requirements = _normalised(_with_weights(listing, mended) if mended else listing)
    _require_no_hidden_merger(model, given)
    return replace(model, rounding=_EQUAL_PRODUCTS) if mended else model, requirements


def _trial_dimensions(names: Sequence[str], given: Recipe) -> Iterator[int]:
    """The dimension in floats at an ordinary point, and at points on the scale of the rounded numbers.

    In exp(-E/T), energies in joules show only at a temperature of their own size.
    """
    generator, largest = random.Random(0), max(rounded_floats(given.inputs))
    for sizes in (_TRIAL_SIZES, [largest], [1 / largest]):
        for size in sizes:
            point = {name: size * mpq(generator.randrange(500, 997), 997) for name in names}
            try:
                rounded, _ = given.make(given.substituted(point).inputs)
            except OutOfTime:
                raise
            except (InvalidModel, Undecided):
                continue
            # It is exact instead if a probability is below the range of floats.
            if not rounded.field.has_irrationals:
                yield len(rounded.observables)
                break


def _require_no_hidden_merger(model: Model, given: Recipe) -> None:
    """Refuse formulas in which rounding keeps states apart that merge at each trial point."""
    lumped, is_hidden = model.lumped, False
    for dimension in _trial_dimensions(model.field.names, given):
        if dimension >= lumped.size or dimension >= len(lumped.observables):
            return
        is_hidden = True
    if is_hidden:
        raise NoExactForm(
            "some states differ only by the rounding of the floats that stand beside parameters "
            "in the weights; write those numbers exactly, as in 'exp(3/10)*b', or give the "
            "parameters their values in the weights"
        )


def _normalised(listing: list[Any]) -> tuple[Model, tuple[Requirement, ...]]:
    sources, targets, emits, _ = zip(*listing, strict=True)
    states, alphabet = Labels.of([*sources, *targets]), Labels.of(emits).ordered()

    def name(i: int, key: tuple[int, int]) -> str:
        return building.edge_name(states, alphabet, i, *key).replace("probability", "weight", 1)

    table = Entries(building.edge_entries(listing, states, alphabet), name)
    field = field_for(table.readings)
    rows = values_of(table.rows(field, len(states), signed=lambda *_: True))
    weights = {name(i, key): w for i, row in enumerate(rows) for key, w in row.items()}
    if negative := [text for text, w in weights.items() if (field.number(w) or 0) < 0]:
        raise InvalidModel(f"{negative[0]} is negative")
    place = sparse.positions(members := _cycling(rows, states))
    kept = [
        (place[i], place[j], x, w) for i in members for (j, x), w in rows[i].items() if j in place
    ]
    budget.require("hidden_states", _COST * len(members), "an exact Perron vector")
    open_weights = [pair for pair in weights.items() if field.number(pair[1]) is None]
    # The weights' own formulas go along, so that the model's field holds them. Each 0^w has that field
    # choose its roots where w is positive.
    wishes = [(("number", mpq(0)), *formula_of(field, w), ("^", None)) for _, w in open_weights]
    known: Any = (
        real_field(field.symbols, [*map(tuple, formulas_of(field)), *wishes]) if wishes else field
    )
    computed = [x for reading in table.readings for _, x in reading.floats if x.is_computed]
    found: list[Any] = []
    kind: Any = float if all(x.precision is DOUBLE for x in computed) else np.float32
    if computed and not field.names:
        found = [kind(p) for p in _in_floats(field, kept)]
    if min(found, default=0) < np.finfo(kind).tiny:
        found = _without_rational_roots(_as_formulas(field, kept), known)
    else:
        known = ()
    named = [
        (states[members[i]], states[members[j]], alphabet[x], p)
        for (i, j, x, _), p in zip(kept, found, strict=True)
    ]
    model = building.from_edges(named, False, [states[i] for i in members], known=known)
    model = replace(model, blur=blur_of(computed)) if field.names else model
    return model, tuple(Requirement(text, field.embed(w, model.field)) for text, w in open_weights)


def recipe(edges: Any) -> Recipe:
    listing = edge_list(edges)
    weights = [read(edge[3]) for edge in listing]
    return Recipe(partial(_again, listing), weights, is_rounded=rounded_floats)


def _with_weights(listing: list[Any], weights: list[Reading]) -> list[Any]:
    return [(*edge[:3], w) for edge, w in zip(listing, weights, strict=True)]


def _again(listing: list[Any], weights: list[Reading]) -> tuple[Model, tuple[Requirement, ...]]:
    return from_weights(_with_weights(listing, weights))


def _cycling(rows: list[dict[Any, Scalar]], states: Labels) -> list[int]:
    """The states that lie on cycles. No endless path of positive probability meets another."""
    graph = [{j for j, _ in row} for row in rows]
    parts = [x for x in graphs.strong_components(graph) if len(x) > 1 or x[0] in graph[x[0]]]
    if not parts:
        raise InvalidModel("no cycle has positive weights, so there is no endless sequence")
    if len(parts) > 1:
        first, second = (quoted(states[part[0]]) for part in parts[:2])
        raise InvalidModel(
            f"the states {first} and {second} lie on cycles, and do not both lead to each other, so the "
            f"weights give no one measure; keep one part, such as {listed(states[i] for i in parts[0])}"
        )
    return sorted(parts[0])


def _adjugate(field: Field, edges: _Edges) -> tuple[list[Scalar], list[list[Scalar]]]:
    """det(λ - W), and each entry of the first column of its adjugate, from the constant terms up."""
    size, clock = 1 + max(i for i, *_ in edges), budget.Clock("finding a Perron vector")
    matrix = [sparse.add({j: w} for i, j, _, w in edges if i == k) for k in range(size)]
    falling = field.characteristic(sparse.to_table(matrix, size, field.zero))
    columns = [{0: field.one}]
    for coefficient in falling[1:-1]:
        clock.check()
        columns.append(sparse.add([sparse.apply(matrix, columns[-1]), {0: coefficient}]))
    entries = ([column.get(i, field.zero) for column in reversed(columns)] for i in range(size))
    polynomial = falling[::-1]
    lowest = next(k for k, c in enumerate(polynomial) if c)
    if lowest == size:
        raise InvalidModel("the weights cancel, so they cannot all be positive")
    return polynomial[lowest:], list(map(univariate.trim, entries))


def _as_formulas(field: Field, edges: _Edges) -> list[Reading]:
    polynomial, vector = _adjugate(field, edges)
    arguments = [item for c in polynomial for item in formula_of(field, c)]
    root: Postfix = [*arguments, ("function", ("largest_root", len(polynomial)))]

    def at_root(coefficients: list[Scalar]) -> Postfix:
        result = formula_of(field, coefficients[-1])
        for c in reversed(coefficients[:-1]):
            result = root if result == [("number", 1)] else [*result, *root, _TIMES]
            result = [*result, *formula_of(field, c), _PLUS] if c else result
        return result

    entries = list(map(at_root, vector))

    def probability(i: int, j: int, weight: Scalar) -> Postfix:
        ratio = [*entries[j], _TIMES, *entries[i], _OVER] if entries[i] != entries[j] else []
        return [*formula_of(field, weight), *root, _OVER, *ratio]

    return [Reading(probability(i, j, w), field.symbols) for i, j, _, w in edges]


def _without_rational_roots(readings: list[Reading], known: Field) -> list[Reading]:
    """The readings, with each Perron root that is a rational function written out as one.

    A field of rational functions would not remember which of the roots is the largest.
    """
    if not known.names or (plain := field_for(readings, known)).has_irrationals:
        return readings
    parts = (part for reading in readings for part in irrational_parts(reading.formula))
    work = real_field(known.symbols, map(tuple, [*formulas_of(known), *parts]))
    values = (work.lowered(reading.value(work), plain) for reading in readings)
    return [Reading(formula_of(plain, value), plain.symbols) for value in values]


def _in_floats(field: Field, edges: _Edges) -> list[float]:
    """The probabilities as floats. They are then read as rounded, as the weights were."""
    if field.has_irrationals:
        if any(abs(balls.exponent(w.rough)) > _LARGEST_EXPONENT for *_, w in edges):
            return []
        # Exact work would stop at a relation that the field does not know, and floats need none.
        field, edges = QQ, [(i, j, x, balls.enclosing(w, _BITS)[0]) for i, j, x, w in edges]
    polynomial, vector = _adjugate(field, edges)
    bits, clock = 64, budget.Clock("finding a Perron vector")
    while True:
        clock.check()
        with balls.precision(bits := 2 * bits):
            root = balls.rightmost_root(*map(balls.ball, polynomial))
            r = [univariate.evaluate(list(map(balls.ball, entry)), root) for entry in vector]
            found: list[arb] = [balls.ball(w) * r[j] / (root * r[i]) for i, j, _, w in edges]
            if all(p.is_finite() and p.rel_accuracy_bits() > 60 for p in found):
                return list(map(float, found))
