"""Expressions in n, as they are named in displays and proofs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import sympy

from exactcm.algebra import expressions
from exactcm.algebra.expressions import to_sympy, unused_symbol
from exactcm.algebra.sequences import CFinite
from exactcm.machines import sequence_terms as terms
from exactcm.machines.families import Numbering
from exactcm.machines.sequence_terms import Expression, Impulse, Leaf, Monomial, Weights, Words
from exactcm.render import notation
from exactcm.render.document import Defining, Math
from exactcm.render.symbols import member, weight_letter

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2}
_ATOM = 3
_LARGEST_PRINTED_ORDER = 8
_LARGEST_PRINTED_SIZE = 180


def _numbered(name: Math, model: int | None) -> Math:
    return name if model is None else notation.indexed(name, sympy.Integer(model))


def probability_name(reversed_in_time: bool, model: int | None = None) -> Math:
    return _numbered(Math("P~", r"\tilde{P}") if reversed_in_time else notation.plain("P"), model)


def _model_of(process: Any) -> tuple[Any, ...]:
    """Equal for one model, though `subs` solves it again for each sequence."""
    if process is None:
        return ()
    model = process.stated
    return id(model.field), list(model.alphabet.position), model.matrices, model.known_stationary


def _distinct(items: Iterable[Any]) -> list[Any]:
    found: list[Any] = []
    for item in items:
        found += [item] * (item not in found)
    return found


def infix(items: Any, leaf: Callable[[Any], Math | sympy.Expr]) -> Math:
    """A postfix expression with the brackets that it needs. sympy joins the parts that it can."""

    def bracketed(part: tuple[Any, int], least: int) -> Math:
        value, binding = part
        if isinstance(value, sympy.Expr):
            is_sum = value.is_Add or value.could_extract_minus_sign()
            binding = 1 if is_sum else 2 if value.is_Mul or sympy.denom(value) != 1 else _ATOM
        if binding >= least:
            return notation.joined(value)
        return notation.joined(Math("(", r"\left("), value, Math(")", r"\right)"))

    def combine(operator: str, left: tuple[Any, int], right: tuple[Any, int]) -> tuple[Any, int]:
        if isinstance(left[0], sympy.Expr) and isinstance(right[0], sympy.Expr):
            return terms.OPERATORS[operator](left[0], right[0]), _ATOM
        if operator == "*" and isinstance(right[0], sympy.Expr):
            above, below = sympy.fraction(right[0])
            if above == 1 != below:
                operator, right = "/", (below, _ATOM)
        binding = _BINDING[operator]
        a, b = bracketed(left, binding), bracketed(right, binding + (operator in "-/"))
        if operator == "/":
            top, bottom = notation.joined(left[0]), notation.joined(right[0])
            return Math(f"{a.text}/{b.text}", f"\\frac{{{top.latex}}}{{{bottom.latex}}}"), binding
        sign = Math("*", r"\cdot") if operator == "*" else notation.plain(f" {operator} ")
        return notation.joined(a, sign, b), binding

    return notation.joined(terms.fold(items, lambda item: (leaf(item), _ATOM), combine)[0])


def formula_leaf(leaf: Monomial | Impulse, n: sympy.Symbol) -> sympy.Expr:
    if isinstance(leaf, Impulse):
        return sympy.KroneckerDelta(n, leaf.at)
    field = leaf.field
    coefficient, ratio = (to_sympy(field, field.one * x) for x in (leaf.coefficient, leaf.ratio))
    return coefficient * n**leaf.degree * ratio**n


def expression_notation(expression: Expression) -> Math:
    n = unused_symbol(expressions.n, terms.field_of_terms(expression).names)

    owned = (x for x in terms.leaves(expression) if isinstance(x, Words | Weights | terms.Derived))
    models = _distinct(_model_of(x.process) for x in owned)
    others: list[Any] = []

    def number(process: Any) -> int | None:
        return models.index(_model_of(process)) + 1 if len(models) > 1 else None

    def name(leaf: Leaf) -> Math | sympy.Expr:
        if isinstance(leaf, Words):
            words = notation.pattern(leaf.pattern, leaf.alphabet, str(n))
            return notation.applied(probability_name(leaf.reversed, number(leaf.process)), words)
        # Mixtures have such a function too, in a package that is slow to import.
        if isinstance(leaf, terms.Derived) and leaf.function.__name__ == "word_sequence":
            return name(Words(leaf.process, leaf.process.alphabet, *leaf.arguments))
        if isinstance(leaf, Weights):
            words = notation.pattern(leaf.pattern, leaf.process.alphabet, str(n))
            return notation.applied(_numbered(Math("π", r"\pi"), number(leaf.process)), words)
        if isinstance(leaf, Monomial | Impulse):
            return formula_leaf(leaf, n)
        key = (number(leaf.process), *leaf[1:]) if isinstance(leaf, terms.Derived) else leaf
        others[:] = _distinct([*others, key])
        k = others.index(key)
        return notation.indexed(
            Math(f"f{k + 1}", f"f^{{({k + 1})}}") if k else notation.plain("f"), n
        )

    return infix(expression, name)


def by_cases(
    formula: sympy.Expr, term: Callable[[int], sympy.Expr], start: int = 0
) -> tuple[dict[int, sympy.Expr], sympy.Expr]:
    """The first terms that Kronecker deltas correct, and the formula that holds after them."""
    deltas = formula.atoms(sympy.KroneckerDelta)
    last = max((int(k) for delta in deltas for k in delta.args if k.is_Integer), default=start - 1)
    general = formula.xreplace(dict.fromkeys(deltas, sympy.S.Zero))
    return {k: term(k) for k in range(start, last + 1)}, general


def general_weight(family: Numbering, n: sympy.Expr, number: int) -> Defining:
    """π_n and its formula, which holds after the first members. A number of 0 is for the only family."""
    first, general = by_cases(family.weight(n), sympy.Integer, family.start)
    name = weight_letter(family.weights().field.names) + f"_{number}" * bool(number)
    return Defining(member(name, family.start + len(first))(n), general)


def is_small(sequence: CFinite) -> bool:
    """Whether its closed form is quick to find and short enough to print."""
    vectors = sequence.row, sequence.column, *sequence.matrix
    size = sum(sequence.field.size(x) for vector in vectors for x in vector.values())
    return sequence.order <= _LARGEST_PRINTED_ORDER and size <= _LARGEST_PRINTED_SIZE
