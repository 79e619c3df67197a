"""A formula in eta, H and logarithms that a user wrote, as terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

import sympy

from exactcm.algebra import sparse
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution, field_for, read
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.quantities.atoms.logarithms import entropy, nats
from exactcm.quantities.symbolic.entropy_functions import H, eta
from exactcm.quantities.terms import Terms, total

#: The coefficient of each sum of eta over some arguments, or of 1 with none, times a power of ln 2.
_Form = dict[tuple[tuple[Scalar, ...], int], Scalar]

_NOT_A_SUM = (
    "a quantity can be compared with another, or with a finite sum of multiples "
    "of cm.eta, cm.H and logarithms to base 2"
)


class Written(NamedTuple):
    """A source with no model behind it. It is valid where no argument of eta is negative."""

    terms: Terms

    @property
    def field(self) -> Field:
        return self.terms.field

    def constraints(self) -> dict[Scalar, str]:
        arguments = (x for atom in self.terms.atoms for x in atom.logarithms_of())
        return {x: "an argument of a logarithm" for x in arguments if self.field.number(x) is None}

    def substituted(self, values: Mapping[str, Any]) -> Written:
        move = Substitution.of(self.field, values)
        try:
            return _checked(self.terms.substituted(move))
        except ZeroDivisionError:
            raise InvalidModel("the formula would divide by zero") from None

    def summary(self) -> str:
        return "a term vanishes"


def written_terms(source: Written) -> Terms:
    return source.terms


def _checked(terms: Terms) -> Written:
    if any((terms.field.number(x) or 0) < 0 for atom in terms.atoms for x in atom.logarithms_of()):
        raise InvalidModel("an argument of a logarithm is negative")
    return Written(terms)


def read_written(formula: sympy.Expr) -> Written:
    """Multiples of eta, of H, of logarithms to base 2, and of 1 / log(2)."""
    field = field_for(map(read, _plain_parts(formula)))
    try:
        form = _linear_form(formula, field)
    except ZeroDivisionError:
        raise InvalidModel("the formula divides by zero") from None
    bits, in_nats = (form.pop(((), power), field.zero) for power in (0, -1))
    if any(power for _, power in form):
        raise InvalidInput(_NOT_A_SUM)
    etas = (entropy(field, arguments, c) for (arguments, _), c in form.items())
    return _checked(total(field, [Terms(field, constant=bits), nats(field, in_nats), *etas]))


def _plain_parts(node: sympy.Expr) -> Iterator[sympy.Expr]:
    """The largest parts that hold no eta, H or logarithm."""
    if not node.has(eta, H, sympy.log):
        yield node
    elif node.is_Add or node.is_Mul or node.is_Pow or isinstance(node, eta | H | sympy.log):
        yield from (part for argument in node.args for part in _plain_parts(argument))


def _linear_form(node: sympy.Expr, field: Field) -> _Form:
    """Sums, products and whole powers are followed, and every other part must be free of them."""
    if not node.has(eta, H, sympy.log):
        return sparse.add([{((), 0): read(node).value(field)}])
    if node.is_Add:
        return sparse.add(_linear_form(term, field) for term in node.args)
    if node.is_Mul:
        return reduce(_product, (_linear_form(factor, field) for factor in node.args))
    if node.is_Pow and node.exp.is_Integer:
        base = _linear_form(node.base, field) or {((), 0): field.zero}
        [((arguments, power), c), *others] = base.items()
        if not arguments and not others:
            return sparse.add([{((), power * int(node.exp)): field.power(c, int(node.exp))}])
    if isinstance(node, eta | H | sympy.log) and not node.args[0].has(eta, H, sympy.log):
        x = read(node.args[0]).value(field)
        if isinstance(node, sympy.log):
            return {((), 1): field.one} if x == 2 else {((x,), 1): -1 / x}
        return {((x, 1 - x) if isinstance(node, H) else (x,), 0): field.one}
    raise InvalidInput(_NOT_A_SUM)


def _product(first: _Form, second: _Form) -> _Form:
    if all(any(arguments for arguments, _ in form) for form in (first, second)):
        raise InvalidInput(_NOT_A_SUM)
    return sparse.add(
        {(a + b, i + j): x * y} for (a, i), x in first.items() for (b, j), y in second.items()
    )
