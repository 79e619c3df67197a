"""Sequences in n that satisfy a linear recurrence, and their ratios."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import sympy

from exactcm import budget
from exactcm.algebra import closed_forms, expressions
from exactcm.algebra.expressions import free_variable, to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.sequences import CFinite
from exactcm.api.base import Result, parameter_names, parameter_values, short_blocks, whole_number
from exactcm.api.values.conditions import Conditions
from exactcm.budget import quickly
from exactcm.caching import cached
from exactcm.errors import InvalidInput, LimitExceeded
from exactcm.machines import sequence_terms
from exactcm.machines.machine_cases import machine_cases
from exactcm.machines.sequence_terms import OPERATORS, Expression, Monomial, Weights, Words
from exactcm.proofs.formulas import Formula, is_irrational, read_formula
from exactcm.quantities.sources import assumptions
from exactcm.quantities.special import conditions
from exactcm.quantities.special.conditions import Findings
from exactcm.quantities.special.summation import infinite_sum, sum_cases
from exactcm.render import notation
from exactcm.render.document import NO_RELATION, Block, Equation, Math, Paragraph, as_math
from exactcm.render.sequences import by_cases, expression_notation, is_small

if TYPE_CHECKING:
    from exactcm.api.values.asymptotics import Asymptotics

#: So few say nothing about the pace of the rest.
_FEW_TERMS = 20
#: A slice may take as much room as this many of the longest numbers.
_NUMBERS_A_SLICE = 100


class Recurrence(Result):
    """f(n) = sum of coefficients[k] f(n - 1 - k), for n >= len(initial). It is the shortest one."""

    coefficients: tuple[sympy.Expr, ...]
    initial: tuple[sympy.Expr, ...]
    _n: sympy.Symbol

    @property
    def equation(self) -> sympy.Eq:
        """The recurrence as a sympy equation in f."""
        f = sympy.Function("f")
        earlier = (c * f(self._n - k) for k, c in enumerate(self.coefficients, 1))
        return sympy.Eq(f(self._n), sympy.Add(*earlier), evaluate=False)

    def _describe(self, brief: bool) -> list[Block]:
        f = sympy.Function("f")
        note = notation.from_on(self._n, len(self.initial))
        first = (Equation(f(k), value) for k, value in enumerate(self.initial))
        return [Equation(self.equation.lhs, self.equation.rhs, note), *first]


class Combination(Result):
    """An expression in n made of sequences, which `cm.prove` can decide."""

    _expression: Expression

    def __init__(self, expression: Expression) -> None:
        super().__init__(_expression=expression)

    @cached
    def _field(self) -> Field:
        return sequence_terms.field_of_terms(self._expression)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The symbols that it depends on, in order of name."""
        return self._field.symbols

    @property
    def _assumptions(self) -> tuple[str, ...]:
        return assumptions(sequence_terms.processes(self._expression))

    def subs(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The same expression for the substituted model, which is solved again."""
        values = parameter_values(self._field, arguments, keywords)
        return type(self)(sequence_terms.substituted(self._expression, values))

    @cached
    def _large_n(self) -> Any:
        from exactcm.api.values.asymptotics import large_n  # most runs never need it

        return large_n(self._expression)

    def asymptotics(self, terms: int = 1, n: Any = None) -> Asymptotics:
        """That many leading terms for large n, and a proved order of the rest. Terms of one size count as one.

        >>> cm.catalog.sns("1/2", "1/3").sequence("0 1^n").asymptotics()
        P(0 1^n) = 3*(2/3)**n/5 + O((1/2)**n)
        """
        from exactcm.api.values.asymptotics import Asymptotics  # most runs never need it

        count = whole_number(terms, "the number of terms", 1)
        if not (variable := free_variable(self._field, n, expressions.n)).is_Symbol:
            raise InvalidInput(f"expected a symbol for n, not {variable}")
        cases = self._large_n.cases(count, variable)
        return Asymptotics(
            cases=tuple(cases),
            _rounded=tuple(cases.values()),
            _name=self._notation,
            _assumed=self._assumptions,
        )

    def limit(self) -> sympy.Expr:
        """The limit for large n, which may be infinite. One that depends on conditions says which."""
        if all(isinstance(x, Weights) for x in self._expression):
            # The weights of a family, if it is still one, have a finite sum whichever root is the largest.
            sequence_terms.as_fraction(self._expression, self._field)
            return sympy.S.Zero
        return self._large_n.limit()

    def _operand(self, other: Any) -> Expression:
        if isinstance(other, Combination):
            return other._expression
        return read_formula(other, self._field, is_real=True).expression

    def _combine(self, left: Expression, right: Expression, operator: str) -> Any:
        expression = (*left, *right, operator)
        words = (leaf for leaf in sequence_terms.leaves(expression) if isinstance(leaf, Words))
        if any(leaf.process is None for leaf in words):
            return Combination(expression)
        return Ratio(expression) if "/" in expression else Sequence(expression)

    def __add__(self, other: Any) -> Any:
        return self._combine(self._expression, self._operand(other), "+")

    def __radd__(self, other: Any) -> Any:
        return self._combine(self._operand(other), self._expression, "+")

    def __sub__(self, other: Any) -> Any:
        return self._combine(self._expression, self._operand(other), "-")

    def __rsub__(self, other: Any) -> Any:
        return self._combine(self._operand(other), self._expression, "-")

    def __mul__(self, other: Any) -> Any:
        return self._combine(self._expression, self._operand(other), "*")

    def __rmul__(self, other: Any) -> Any:
        return self._combine(self._operand(other), self._expression, "*")

    def __eq__(self, other: object) -> bool:
        """Whether the two agree for every n, as `cm.prove` decides it."""
        try:
            side = (
                Formula(other._expression, {})
                if isinstance(other, Combination)
                else read_formula(
                    other, self._field, self._field.has_irrationals or is_irrational(other)
                )
            )
        except InvalidInput:
            return NotImplemented
        from exactcm.proofs.sequence_prover import prove_sequences  # most runs prove nothing

        return bool(prove_sequences(Formula(self._expression, {}), side)["holds"])

    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return -1 * self

    def __truediv__(self, other: Any) -> Any:
        divisor = self._operand(other)
        if len(divisor) == 1 and isinstance(leaf := divisor[0], Monomial) and leaf[2:] == (1, 0):
            if not leaf.coefficient:
                raise InvalidInput("a sequence cannot be divided by zero")
            return self._combine(
                self._expression, (leaf._replace(coefficient=1 / leaf.coefficient),), "*"
            )
        return self._combine(self._expression, divisor, "/")

    def __rtruediv__(self, other: Any) -> Any:
        return self._combine(self._operand(other), self._expression, "/")

    @property
    def _notation(self) -> Math:
        return expression_notation(self._expression)

    def _describe(self, brief: bool) -> list[Block]:
        return [Paragraph(self._notation)]


class Ratio(Combination):
    """A quotient of sequences, such as a conditional probability."""

    def _fold(self, leaf: Any) -> sympy.Expr:
        def combine(operator: str, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr:
            # sympy would make 1/(1/0) zero.
            return sympy.nan if operator == "/" and b == 0 else OPERATORS[operator](a, b)

        return sequence_terms.fold(self._expression, leaf, combine)

    def __getitem__(self, index: int) -> sympy.Expr:
        n, field, expression = whole_number(index, "an index"), self._field, self._expression

        def leaf_term(leaf: Any) -> Scalar:
            return leaf.sequence().embedded(field)[n]

        try:
            try:
                term = sequence_terms.fold(
                    expression, leaf_term, lambda op, a, b: OPERATORS[op](a, b)
                )
            except LimitExceeded:
                # One fraction for several quotients would hide a division by zero.
                if expression.count("/") > 1:
                    raise
                top, bottom = sequence_terms.as_fraction(expression, field)
                term = top.term_over(bottom or CFinite.geometric(field, field.one, field.one), n)
        except ZeroDivisionError:
            raise InvalidInput(f"the ratio divides by zero at n = {index}") from None
        return to_sympy(field, term)

    def closed_form(self, n: Any = None) -> sympy.Expr:
        """The quotient of the closed forms of its parts."""
        variable = free_variable(self._field, n, expressions.n)
        if variable.is_Integer:
            return self[variable]
        return self._formula(variable)

    @expressions.with_long_floats
    def _formula(self, n: sympy.Expr) -> sympy.Expr:
        return self._fold(lambda leaf: Sequence((leaf,)).closed_form(n))


class Sequence(Combination):
    """f_0, f_1, ...: a row vector times a matrix power times a column vector."""

    @cached
    def _sequence(self) -> CFinite:
        return sequence_terms.evaluate(self._expression)

    def __getitem__(self, index: Any) -> Any:
        """One term, or a list of them for a slice with an end."""
        if not isinstance(index, slice):
            return to_sympy(self._field, self._from(whole_number(index, "an index"))[0])
        start = whole_number(index.start or 0, "a start")
        step = whole_number(1 if index.step is None else index.step, "a step", 1)
        count = max(whole_number(index.stop, "the end of a slice") - start + step - 1, 0) // step
        what = "a slice of a sequence"
        budget.require("length", count, what)
        field, sequence, clock = self._field, self._from(start), budget.Clock(what)
        terms, words = list[sympy.Expr](), 0
        for done, term in enumerate(islice(sequence.every(step), count), 1):
            terms.append(to_sympy(field, term))
            words += field.size(term)
            # Later terms seldom get shorter, or quicker.
            if _FEW_TERMS < done < count:
                budget.require("bits", 64 * words * count // done // _NUMBERS_A_SLICE, what)
                clock.check_pace(done, count)
            clock.check(done, count)
        return terms

    def _from(self, start: int) -> CFinite:
        try:
            return self._sequence.shifted(start)
        except LimitExceeded:
            # What grew may cancel in the terms.
            shortest = quickly(self._sequence.shortest)
            if shortest is None or shortest.order == self._sequence.order:
                raise
            return shortest.shifted(start)

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a Sequence never ends; take a slice, such as s[:10]")

    def closed_form(self, n: Any = None) -> sympy.Expr:
        """f_n, right for every n >= 0, away from the parameter values in `conditions`."""
        variable = free_variable(self._field, n, expressions.n)
        if variable.is_Integer:
            return self[variable]
        return closed_forms.closed_form(self._field, self._sequence.generating_function, variable)

    def generating_function(self, z: Any = None) -> sympy.Expr:
        """The sum of f_n z^n, in lowest terms."""
        variable = free_variable(self._field, z, expressions.z)
        return closed_forms.rational_expression(
            self._field, self._sequence.generating_function, variable
        )

    def recurrence(self) -> Recurrence:
        """The shortest linear recurrence with constant coefficients that the terms satisfy."""
        field, function = self._field, self._sequence.generating_function
        denominator = function.denominator(field.one)
        count = max(len(denominator) - 1, len(function.numerator))
        return Recurrence(
            coefficients=tuple(to_sympy(field, -c) for c in denominator[1:]),
            initial=tuple(self[:count]),
            _n=free_variable(field, None, expressions.n),
        )

    @property
    def _probabilities(self) -> list[Any]:
        return sequence_terms.valid_region(self._expression, self._field)

    def sum(self) -> sympy.Expr:
        """The sum of all terms, which may be infinite. One that converges only for some parameters says where."""
        is_bounded = sequence_terms.stays_bounded(self._expression)
        return infinite_sum(self._sequence, self._probabilities, is_bounded)

    def _with_machine_cases(self, findings: Findings) -> Conditions:
        leaves = sequence_terms.leaves(self._expression)
        machines = (machine_cases(leaf.process) for leaf in leaves if isinstance(leaf, Weights))
        return Conditions(conditions.merged([findings, *machines]), self._assumptions)

    @cached
    def conditions(self) -> Conditions:
        """The parameter values at which `closed_form` stops holding. `subs` is right there too."""
        sources = sequence_terms.processes(self._expression)
        return self._with_machine_cases(conditions.root_cases(self._sequence, sources))

    @cached
    def sum_conditions(self) -> Conditions:
        """The parameter values, such as p = 1, at which `sum` stops holding. `subs` is right there too."""
        return self._with_machine_cases(sum_cases(self._sequence, self._probabilities))

    def _in_cases(self) -> sympy.Expr:
        n = free_variable(self._field, None, expressions.n)
        first, general = by_cases(self.closed_form(n), self.__getitem__)
        return sympy.Piecewise(
            *((value, sympy.Eq(n, k)) for k, value in first.items()), (general, True)
        )

    def _math(self) -> str:
        if self._assumptions:
            return super()._math()
        blocks = short_blocks(
            [Equation("", self._in_cases(), relation=NO_RELATION)], parameter_names(self)
        )
        return as_math(blocks)

    def _describe(self, brief: bool) -> list[Block]:
        name = self._notation
        if not brief:
            return [Equation(name, self._in_cases())]
        leaves = sequence_terms.leaves(self._expression)
        models = (leaf.process for leaf in leaves if isinstance(leaf, Words) and leaf.process)
        cheap = all(process.model.size <= 40 for process in models)
        formula = quickly(lambda: [self.closed_form()] if is_small(self._sequence) else [], cheap)
        if formula:
            return [Equation(name, formula[0])]
        return [Paragraph([name, ": closed_form() derives its formula"])]
