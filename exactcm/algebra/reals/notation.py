"""Elements of a field with irrational numbers as sympy expressions, in the shortest form that is seen."""

from __future__ import annotations

import math
from typing import Any

import sympy

from exactcm.algebra import expressions
from exactcm.algebra.functions import FUNCTIONS, as_sympy
from exactcm.algebra.reals.numbers import Real
from exactcm.algebra.reals.tower import coefficients


def _length(expression: sympy.Expr) -> int:
    return sum(1 for _ in sympy.preorder_traversal(expression))


class Notation:
    def __init__(self, field: Any) -> None:
        self._field = field
        self._variables = dict(enumerate(field.symbols, field.first_parameter))

    def _variable(self, index: int) -> sympy.Expr:
        if index not in self._variables:
            own = self._field.generators[index]
            x = list(map(self.expression, own.arguments))
            value = x[0] ** (1 / x[1]) if own.function == "root" else FUNCTIONS[own.function][0](*x)
            self._variables[index] = value * self.expression(own.scale)
        return self._variables[index]

    def _factored(self, value: Real) -> sympy.Expr:
        """exp(4x) - 1 stays whole: factors are multiplied out where that is shorter."""
        field = self._field
        scale, factors = field.factor(value)
        kept = [(base, k) for base, k in factors if len(base.formal.numerator) == 1]
        for exponent in dict.fromkeys(k for _, k in factors):
            bases = [x for x, k in factors if k == exponent and len(x.formal.numerator) > 1]
            whole = math.prod(bases, start=field.one)
            is_shorter = len(bases) > 1 and field.size(whole) < sum(map(field.size, bases))
            kept += [(base, exponent) for base in ([whole] if is_shorter else bases)]
        parts = []
        for base, exponent in kept:
            if base.rough < 0 and len(base.formal.numerator) > 1:
                base, scale = -base, scale * (-1) ** abs(exponent)
            parts.append(expressions.polynomial(self._variable, base.formal.numerator) ** exponent)
        return sympy.Mul(expressions.rational(scale), *parts)

    def _by_powers(self, value: Real) -> sympy.Expr:
        """As a + b sqrt(c), with a and b each in lowest terms."""
        field = self._field
        if not (root := field.tower.top(value.formal.numerator)):
            return self._factored(value)
        parts = coefficients(value.formal.numerator, root.variable)
        return sympy.Add(
            *(
                self._factored(field.fraction(part, value.formal.denominator))
                * self._variable(root.variable) ** k
                for k, part in enumerate(parts)
                if part
            )
        )

    def expression(self, value: Real) -> sympy.Expr:
        field = self._field
        if (constant := value.constant()) is not None:
            return expressions.rational(constant)
        forms = [self._by_powers(value)]
        if field.tower.top(value.formal.numerator):
            forms.append(self._factored(value))
        if value.written:
            forms.insert(
                0, as_sympy(value.written, dict(zip(field.names, field.symbols, strict=True)))
            )
        return min(forms, key=_length)
