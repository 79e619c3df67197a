"""Straight-line code for formulas, with a second part that bounds their rounding.

The bound is a function of the least and greatest sizes of a few values, and only grows as those spread.
So the same code bounds one point, each point of an array, or a whole array at the cost of one point.
The text holds numbers and names of its own, and nothing that a user wrote.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar, formal
from exactcm.algebra.rational_functions import term_table
from exactcm.algebra.rounded import GAP
from exactcm.quantities.floats.factors import factored
from exactcm.quantities.floats.rounding import LIBRARY, SLACK, UNIT, float_in_range

#: A value is clear of zero at this many times its error. That is a hundred times the distance at which
#: `near_points` takes it for zero, and it leaves errors of the second order within SLACK.
_CLEAR = 1e6
#: It is added to errors to cover underflow, and keeps divisors far from that.
_FLOOR = 1e-110
_MOST_MONOMIALS = 4_000
_LARGEST_DEGREE = 60
#: Python compiles neither long nor deep code well.
_MOST_LINES, _DEEPEST = 5_000, 200

_Monomials = dict[tuple[int, ...], float]


class Unlisted(Exception):
    """A formula is too large for straight-line code, or is not of a kind that has any."""


class CodeLine(NamedTuple):
    """Names or numbers in the code: a value, and bounds on its size and on its absolute error."""

    value: str
    size: str
    error: str


class CodeExtent(NamedTuple):
    """Names in the code: the lowest of some values, and the least and the greatest of their sizes."""

    lowest: str
    least: str
    most: str


_ONE = CodeLine("1.0", "1.0", "0.0")


class CodeListing:
    """Code in the making, for a function of these parameters."""

    def __init__(self, names: Sequence[str]) -> None:
        self._places = {name: k for k, name in enumerate(names)}
        self._values: dict[str, str] = {}
        self._bounds: dict[str, str] = {}
        self._tests: dict[str, None] = {}
        self._globals: dict[str, Any] = {"inf": math.inf, "nan": math.nan, "__builtins__": {}}
        self._factors: dict[tuple[Field, Scalar], CodeLine] = {}
        self._monomials = 0
        #: About how many floats one point needs at once, beside those of its lines.
        self.footprint = 0
        for k in self._places.values():
            self.require(f"{self.extent(f'x{k}').most} < inf")

    @property
    def length(self) -> int:
        return len(self._values) + len(self._bounds)

    def value(self, text: str) -> str:
        """The name of an expression among the values. Equal ones are computed once."""
        if len(self._values) > _MOST_LINES:
            raise Unlisted
        return self._values.setdefault(text, f"v{len(self._values)}")

    def bound(self, text: str) -> str:
        """As `value`, in the part that bounds them."""
        return self._bounds.setdefault(text, f"b{len(self._bounds)}")

    def named(self, thing: Any) -> str:
        """The name under which the code can call it."""
        self._globals[name := f"g{len(self._globals)}"] = thing
        return name

    def require(self, test: str) -> None:
        self._tests[test] = None

    def extent(self, value: str) -> CodeExtent:
        name = self.bound(f"extent({value})")
        return CodeExtent(*(f"{name}[{k}]" for k in range(3)))

    def number(self, value: mpq) -> CodeLine:
        x = float_in_range(value)
        return _ONE if value == 1 else CodeLine(f"({x!r})", repr(abs(x)), repr(abs(x) * UNIT))

    def element(self, field: Field, value: Scalar) -> CodeLine:
        scale, factors = factored(field, value)
        top, bottom = (
            [self._factor(field, f) for f, k in factors for _ in range(side * k)]
            for side in (1, -1)
        )
        if len(top) + len(bottom) > _LARGEST_DEGREE:
            raise Unlisted
        a = reduce(self.product, top, self.number(scale))
        if not bottom:
            return a
        b = reduce(self.product, bottom)
        least, name = self._clear(b), self.value(f"{a.value} / {b.value}")
        size = self.extent(name).most
        error = f"({a.error} + {size} * {b.error}) / {least} + {size} * {UNIT} + {_FLOOR}"
        return CodeLine(name, size, self.bound(error))

    def relative_error(self, field: Field, value: Scalar) -> str:
        """Of `element`. Over many points it is far smaller than its error over its least size."""
        parts = [(self._factor(field, f), abs(k)) for f, k in factored(field, value)[1]]
        shares = (f"{k} * {line.error} / {self._clear(line)}" for line, k in parts)
        return self.bound(" + ".join([repr((1 + sum(k for _, k in parts)) * UNIT), *shares]))

    def product(self, a: CodeLine, b: CodeLine) -> CodeLine:
        if _ONE in (a, b):
            return a if b == _ONE else b
        size = self.bound(f"{a.size} * {b.size}")
        error = f"{a.size} * {b.error} + ({b.size} + {b.error}) * {a.error} + {size} * {UNIT} + {_FLOOR}"
        return CodeLine(self.value(f"{a.value} * {b.value}"), size, self.bound(error))

    def total(self, lines: Iterable[CodeLine]) -> CodeLine:
        return reduce(self._sum, list(lines) or [self.number(mpq(0))])

    def _sum(self, a: CodeLine, b: CodeLine) -> CodeLine:
        size = self.bound(f"{a.size} + {b.size}")
        error = self.bound(f"{a.error} + {b.error} + {size} * {UNIT}")
        return CodeLine(self.value(f"{a.value} + {b.value}"), size, error)

    def times_log2(self, x: CodeLine) -> CodeLine:
        """x log2 x. An error e moves x ln x by at most e (|ln e| + 2 + ln(1 + x + e)), even at zero."""
        size = self.bound(f"0.54 + 0.54 * {x.size} * {x.size}")
        moved = f"({x.error} + {UNIT}) * 1.45 * (39 + {x.size} + {x.error})"
        error = self.bound(f"{moved} + {size} * {LIBRARY + UNIT}")
        return CodeLine(self.value(f"{x.value} * log2({x.value})"), size, error)

    def require_nonzero(self, field: Field, value: Scalar) -> None:
        """Neither a zero nor a pole is near."""
        if not value:
            raise Unlisted
        for factor, _ in factored(field, value)[1]:
            self._clear(self._factor(field, factor))

    def require_beyond(self, field: Field, factor: Scalar, margin: float) -> None:
        """An irreducible polynomial is not zero, even if each coefficient is off by `margin`."""
        least = self._clear(self._factor(field, factor))
        margins = dict.fromkeys(self._monomials_of(field, factor), margin)
        self.require(f"{least} > {_horner(margins, lambda k: self.extent(f'x{k}').most)[0]}")

    def require_positive(self, field: Field, value: Scalar) -> None:
        self.require_nonzero(field, value)
        scale, factors = factored(field, value)
        odd = [self._factor(field, f) for f, k in factors if k % 2]
        sign = reduce(self.product, odd, self.number(mpq(1 if scale > 0 else -1)))
        if sign != _ONE:
            self.require(f"{self.extent(sign.value).lowest} > 0")

    def _clear(self, line: CodeLine) -> str:
        """The least size of a value, which is required to be clear of zero."""
        least = self.extent(line.value).least
        self.require(f"{least} > {_CLEAR} * {line.error}")
        return least

    def _factor(self, field: Field, factor: Scalar) -> CodeLine:
        if (field, factor) not in self._factors:
            numerator = formal(factor).numerator
            self._monomials += len(numerator)
            if self._monomials > _MOST_MONOMIALS or numerator.total_degree() > _LARGEST_DEGREE:
                raise Unlisted
            self._factors[field, factor] = self._polynomial(self._monomials_of(field, factor))
        return self._factors[field, factor]

    def _monomials_of(self, field: Field, factor: Scalar) -> _Monomials:
        places = [self._places[name] for name in field.names]
        return {
            tuple(sorted(k for k, e in zip(places, powers, strict=True) for _ in range(e))): (
                float_in_range(mpq(c))
            )
            for powers, c in term_table(formal(factor).numerator).items()
        }

    def _polynomial(self, monomials: _Monomials) -> CodeLine:
        """A monomial is given as its variables, in order and with repeats."""
        text, roundings = _horner(monomials, "x{}".format)
        if roundings > _DEEPEST:
            raise Unlisted
        if text.isalnum():
            size = self.extent(text).most
            return CodeLine(text, size, self.bound(f"{GAP} + {size} * {UNIT}"))
        # The error of a coordinate is in proportion to its size, once that is raised to this.
        floor = 1.0 if max(map(len, monomials)) == 1 else 0.5
        errors = {
            key: abs(c) * (len(key) * (GAP / floor + UNIT) + (roundings + (abs(c) > 2**52)) * UNIT)
            for key, c in monomials.items()
        }
        error, _ = _horner(
            errors, lambda k: self.bound(f"larger({self.extent(f'x{k}').most}, {floor})")
        )
        name = self.value(text)
        return CodeLine(name, self.extent(name).most, self.bound(error))

    def compiled(self, outputs: Sequence[CodeLine]) -> Callable[..., Any]:
        """A function of `log2` and the parameters. It gives the outputs, and a test of them.

        The test takes `extent`, `larger` and a tolerance, and tells whether all that is required holds.
        """
        for value, _, error in outputs:
            self.require(f"{SLACK} * {error} <= tolerance")
            self.require(f"{self.extent(value).most} < inf")
        lines = [
            f"def run(log2, {', '.join(f'x{k}' for k in self._places.values())}):",
            *(f" {name} = {text}" for text, name in self._values.items()),
            " def holds(extent, larger, tolerance):",
            *(f"  {name} = {text}" for text, name in self._bounds.items()),
            "  passed = True",
            *(f"  passed = passed & ({test})" for test in self._tests),
            "  return passed",
            f" return [{', '.join(line.value for line in outputs)}], holds",
        ]
        exec(compile("\n".join(lines), "<exactcm listing>", "exec"), self._globals)
        return self._globals.pop("run")


def _horner(monomials: _Monomials, variable: Callable[[int], str]) -> tuple[str, int]:
    """An expression, and the most roundings that a monomial passes through in it."""
    groups: dict[int, _Monomials] = defaultdict(dict)
    for key, c in monomials.items():
        if key:
            groups[key[0]][key[1:]] = c
    text, deepest = repr(monomials[()]) if () in monomials else "", 0
    for k, inner in groups.items():
        if inner in ({(): 1}, {(): -1}):
            text += f" {'+' if inner[()] > 0 else '-'} {variable(k)}"
        else:
            rest, roundings = _horner(inner, variable)
            text, deepest = f"{text} + {variable(k)} * ({rest})", max(deepest, roundings + 1)
    return text.removeprefix(" + "), deepest + len(groups) + (() in monomials) - 1
