"""Putting elements of a target field in for the parameters, and so for the generators too."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from gmpy2 import mpq

from exactcm.algebra import expressions, parsing
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.functions import Postfix, replaced
from exactcm.algebra.reals.numbers import Real
from exactcm.caching import cached
from exactcm.errors import InvalidModel, Undefined


class _Mapping:
    def __init__(self, source: Any, images: Sequence[Scalar], target: Field) -> None:
        self._source, self._target = source, target
        formulas = (expressions.formula_of(target, image) for image in images)
        self._formulas = dict(zip(source.names, formulas, strict=True))
        # In a rational target every function has a rational value, but only a real field can find it.
        self.work: Any = (
            target if target.has_irrationals else source.at(target.symbols, self._formulas)
        )
        self._images = {
            k: target.embed(x, self.work) for k, x in enumerate(images, source.first_parameter)
        }

    def _evaluated(self, formula: Postfix) -> Real:
        try:
            return parsing.evaluate(replaced(formula, self._formulas), self.work)
        except InvalidModel as error:
            raise Undefined(*error.args) from None

    def _composed(self, value: Real) -> Real:
        source = self._source
        for index in source.variables_of(value):
            if index not in self._images:
                self._images[index] = self._evaluated(source.generators[index].formula)
        images: list[Any] = [self._images.get(k, self.work.zero) for k in range(source.spare + 1)]
        return self.work.composed(value.formal, images, source.formal)

    @cached
    def _keeps_the_branch(self) -> bool:
        """Whether each largest root is still in the factor that held it, so that forms keep their meaning."""
        source = self._source
        moduli = (source.polynomial(root.modulus) for root in source.tower.roots)
        try:
            return not source.branches or not (
                any(self._composed(x).rough < 0 for x in source.branches)
                or any(map(self._composed, moduli))
            )
        except ZeroDivisionError:
            return False

    def _attempts(self, value: Real) -> Iterator[Callable[[], Real]]:
        """A denominator with no roots also vanishes at the poles of conjugates, where the value is finite."""
        if self._keeps_the_branch:
            yield lambda: self._composed(value)
        if written := value.written:
            yield lambda: self._evaluated(written)
        if self._keeps_the_branch and self._source.tower.top(value.formal.numerator):
            yield lambda: 1 / self._composed(1 / (value + mpq(7, 3))) - mpq(7, 3)

    def __call__(self, value: Real) -> Scalar:
        failure: Exception = Undefined("another root of a polynomial is the largest there")
        for attempt in self._attempts(value):
            try:
                result = attempt()
            except ZeroDivisionError as error:
                failure = error
                continue
            if self.work is not self._target:
                return self.work.lowered(result, self._target)
            return Real(
                self.work, result.formal, value.written and replaced(value.written, self._formulas)
            )
        raise failure


mapping = lru_cache(maxsize=32)(_Mapping)
