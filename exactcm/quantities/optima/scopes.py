"""The valid points of a box of parameters, and the surfaces that cut it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import Field, Scalar, field_of
from exactcm.algebra.reading import Substitution
from exactcm.algebra.reals.domain import keeps_its_sign
from exactcm.caching import cached
from exactcm.errors import TooLarge, Undecided
from exactcm.quantities.calculus.jets import JetBox
from exactcm.quantities.optima import cells, ranges
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.optima.ranges import Ranges
from exactcm.quantities.special.surfaces import solved, vanishing_factors
from exactcm.quantities.terms import Interval

MOST_PARAMETERS = 3
_MOST_CELLS = 300
_BITS = 128


class Slice(NamedTuple):
    """The part of a surface on which `name` = `value`. Zeros in one parameter are numbered by `root`."""

    surface: Scalar
    root: int
    name: str
    value: sympy.Expr


def as_balls(field: Field, cell: Cell) -> dict[str, Any]:
    """For jets. Call it inside `balls.precision`."""
    sides = (a if a == b else balls.ball(a).union(balls.ball(b)) for a, b in cell)
    return dict(zip(field.names, sides, strict=True))


@lru_cache(maxsize=16)
def ranges_over(field: Any, cell: Cell) -> Ranges:
    """Bounds on the elements of a field over one cell. Each is found once."""
    boxes: list[JetBox] = []
    known: dict[Scalar, Interval] = {}

    def over(value: Scalar) -> Interval:
        return known.get(value) or known.setdefault(value, bounds(value))

    def bounds(value: Scalar) -> Interval:
        if not field.names:
            return balls.enclosing(value, _BITS)
        if not field.has_irrationals:
            return ranges.rational_range(value, cell)
        if field.is_rational(value):
            return ranges.rational_range(field.lowered(value, field_of(field.symbols)), cell)
        with balls.precision(_BITS):
            boxes[:] = boxes or [JetBox(field, as_balls(field, cell), 0)]
            return ranges.ends_of(boxes[0].of(value)[0])

    return over


class Scope:
    """The points of a box at which no constraint is negative. Every side of the box has a length."""

    @budget.one_stage()
    def __init__(self, field: Any, box: Mapping[str, Interval], constraints: Iterable[Scalar]):
        self.field, self.whole = field, tuple(box[name] for name in field.names)
        listed = [x for x in dict.fromkeys(constraints) if x]
        for x in listed:
            self._shrink(x)
        #: The constraints that may be negative somewhere in the box, and those that may vanish.
        self.cutting: list[Scalar] = []
        self.constraints = [x for x in listed if not self.is_positive(x)]
        self.cutting = [x for x in self.constraints if self.over(self.whole)(x)[0] < 0]

    def _is_linear(self, x: Any) -> bool:
        if self.field.has_irrationals or not self.field.names:
            return False
        return bool(x.denominator.is_constant() and x.numerator.total_degree() == 1)

    def _shrink(self, x: Scalar) -> None:
        if self._is_linear(x) and sum(x.numerator.degrees()) == 1:
            axis = x.numerator.degrees().index(1)
            slope = int(x.numerator.leading_coefficient())
            zero = mpq(-int(x.numerator(*[0] * len(self.whole))), slope)
            low, high = self.whole[axis]
            if low < zero < high:
                self.whole = cells.halves(self.whole, axis, zero)[slope > 0]

    @property
    def box(self) -> dict[str, Interval]:
        return dict(zip(self.field.names, self.whole, strict=True))

    def over(self, cell: Cell) -> Ranges:
        return ranges_over(self.field, cell)

    def is_outside(self, cell: Cell) -> bool:
        """Whether its valid points, if any, are on an edge of the model and fill no part of the cell."""
        highest = min((self.over(cell)(x)[1] for x in self.cutting), default=1)
        return highest < 0 or (highest == 0 and len(cells.free_axes(cell)) == len(cell))

    def is_inside(self, cell: Cell) -> bool:
        return all(self.over(cell)(x)[0] >= 0 for x in self.cutting)

    def is_clear(self, cell: Cell) -> bool:
        return all(self.over(cell)(x)[0] > 0 for x in self.constraints)

    def has_room(self, cell: Cell, around: Cell) -> bool:
        """Whether all points of the box near the cell are valid, on the face in which `around` lies."""
        return all(
            self.over(cell)(x)[0] > 0 or self.over(around)(x) == (0, 0) for x in self.cutting
        )

    def shares(self, cell: Cell) -> list[mpq]:
        return [(b - a) / (d - c) for (a, b), (c, d) in zip(cell, self.whole, strict=True)]

    def share(self, cell: Cell) -> mpq:
        """The most that a side of a cell takes up of the box."""
        return max(self.shares(cell), default=mpq(0))

    def halves(self, cell: Cell) -> list[Cell]:
        axis = self.shares(cell).index(self.share(cell))
        return cells.halves(cell, axis, cells.cut(cell[axis]))

    def _unsettled(self, is_settled: Callable[[Cell], bool]) -> Iterator[Cell]:
        """The cells that a short subdivision has to split, from the largest down, while one may be valid."""
        queue = [self.whole]
        for cell in budget.timed(queue, "finding the valid points of a box"):
            if not (is_settled(cell) or any(self.over(cell)(x)[1] < 0 for x in self.cutting)):
                yield cell
                if cell and len(queue) < _MOST_CELLS:
                    queue += self.halves(cell)
                else:
                    yield ()

    def _sign(self, x: Scalar, tried: tuple[Scalar, ...] = (), is_nonzero: bool = False) -> int:
        """The sign that its factors show it to have wherever it is defined in the box, or 0."""
        if not x:
            return 0
        scale, factors = self.field.factor(x)
        signs = (self._sign_of_factor(y, tried, is_nonzero and k > 0) ** abs(k) for y, k in factors)
        return prod(signs, start=1 if scale > 0 else -1)

    def _sign_of_factor(self, y: Scalar, tried: tuple[Scalar, ...], is_nonzero: bool) -> int:
        # A box may pass below zero in a symbol that is declared positive.
        sides = zip(self.field.symbols, self.whole, strict=True)
        is_as_declared = all(low >= 0 for x, (low, _) in sides if x.is_positive)
        if keeps_its_sign(self.field, y, strictly=not (is_nonzero and is_as_declared)):
            return int(y.rough > 0) - int(y.rough < 0)
        low, high = self.over(self.whole)(y)
        if low > 0 or high < 0:
            return 1 if low > 0 else -1
        if y in tried or not (pair := self.field.conjugates(y)):
            return 0
        # The bounds on a + b sqrt(u) are wide where its parts nearly cancel. The sign of b^2 u - a^2, which has
        # no such root, says which part is the larger. That part is not zero, and has the sign of the sum.
        larger = self._sign(pair[1], tried)
        return larger and self._sign(y + pair[0] * larger, (*tried, y), is_nonzero=True)

    def is_positive(self, x: Scalar) -> bool:
        """Whether a function is shown to be positive at every valid point."""
        if self.field.has_irrationals and self.field.names and x:
            with suppress(TooLarge):
                if self._sign(x) > 0:
                    return True
        for cell in self._unsettled(lambda cell: self.over(cell)(x)[0] > 0):
            if not cell:
                return False
            corners = (tuple((side[end],) * 2 for side in cell) for end in (0, 1))
            for point in (*corners, cells.middle(cell)):
                if self.over(point)(x)[0] <= 0 and self.is_inside(point):
                    return False
        return True

    def is_never_negative(self, x: Scalar) -> bool:
        """Whether that is shown, at every valid point: for the function, or for its factors."""

        def is_plain(y: Scalar) -> bool:
            return y in self.constraints or all(
                self._unsettled(lambda cell: self.over(cell)(y)[0] >= 0)
            )

        if not x or self.over(self.whole)(x)[0] >= 0 or not self.field.names:
            return bool(self.over(self.whole)(x)[0] >= 0)
        sign, factors = self.field.factor(x)
        for factor in (f for f, k in factors if k % 2):
            sign *= 1 if is_plain(factor) else -1 if is_plain(-factor) else 0
        return bool(sign > 0)

    def is_never_zero(self, x: Scalar) -> bool:
        return self.is_positive(x) or self.is_positive(-x)

    @cached
    def is_empty(self) -> bool:
        """Whether it is shown that no point is valid."""
        left = self._unsettled(lambda _: False)
        return not any(not cell or self.is_inside(cells.middle(cell)) for cell in left)

    @cached
    def is_regular(self) -> bool:
        """Whether the valid points are a convex set with an inside, so that each is a limit of generic ones."""
        if not self.cutting or not all(map(self._is_linear, self.cutting)):
            return not self.cutting
        return any(
            cell and self.is_clear(cells.middle(cell)) for cell in self._unsettled(self.is_outside)
        )

    def is_flat(self) -> bool:
        """Whether it is shown that each valid point is on an edge of the model."""
        left = self._unsettled(self.is_outside) if self.cutting else [()]
        return not any(not cell or self.is_clear(cells.middle(cell)) for cell in left)

    def slices(self, functions: Iterable[Scalar]) -> list[Slice]:
        """Slices that hold every valid point at which one of the functions is zero."""
        pending, seen, found = list(functions), set(), []
        for function in pending:
            for factor in vanishing_factors(self.field, [function]) if self.field.names else ():
                if factor in seen or self.is_never_zero(factor):
                    continue
                seen.add(factor)
                if (faces := self._faces_with_zeros(factor)) is not None:
                    pending += faces
                    continue
                found += self.solutions(factor)
                # Solving c x + d = 0 for x misses the points where c and d are both zero.
                pending += [surface.coefficient] if (surface := solved(self.field, factor)) else []
        return found

    def _faces_with_zeros(self, factor: Scalar) -> list[Scalar] | None:
        """A polynomial whose Bernstein coefficients have one sign vanishes only on faces of the box."""
        low, high = self.over(self.whole)(factor)
        if self.field.has_irrationals or low < 0 < high or sum(factor.numerator.degrees()) == 1:
            return None
        return [
            self.field.parameter(name) - self.whole[axis][end]
            for axis, name in enumerate(self.field.names)
            for end in (0, 1)
            if 0 in self.over(cells.face(self.whole, axis, end))(factor)
        ]

    def solutions(self, surface: Scalar) -> list[Slice]:
        if found := solved(self.field, surface):
            return [Slice(surface, 0, found.name, found.value)]
        equation = to_sympy(self.field, surface)
        if self.field.has_irrationals or len(equation.free_symbols) != 1:
            raise Undecided(
                f"the box may meet the special surface {str(equation)[:200]} = 0, which cannot be "
                "solved for a parameter"
            )
        [symbol] = equation.free_symbols
        low, high = map(rational, self.box[symbol.name])
        roots = enumerate(sympy.Poly(equation, symbol).real_roots())
        return [Slice(surface, k, symbol.name, x) for k, x in roots if low <= x <= high]

    def limits_on(self, move: Substitution) -> list[Scalar]:
        """What keeps the replaced parameters in the box, as constraints on the others."""
        sides = zip(self.field.names, move.images, self.whole, strict=True)
        gone = ((x, side) for name, x, side in sides if name not in move.target.names)
        return [limit for x, (a, b) in gone for limit in (x - a, b - x)]

    def simple_points(self, cell: Cell | None = None) -> Iterator[Cell]:
        """Its corners, and simple fractions inside its faces. The first is inside it."""
        places = (dict.fromkeys([cells.cut(side), *side]) for side in cell or self.whole)
        return (tuple((x, x) for x in point) for point in product(*places))

    def values(self, point: Cell) -> dict[str, sympy.Expr]:
        return {name: rational(x) for name, (x, _) in zip(self.field.names, point, strict=True)}

    def described(self, cell: Cell) -> str:
        places = (float((a + b) / 2) for a, b in cell)
        return ", ".join(
            f"{n} = {round(x, 6):g}" for n, x in zip(self.field.names, places, strict=True)
        )


def lifted(point: Mapping[str, Any], slices: Iterable[Slice]) -> dict[str, sympy.Expr]:
    """A point of nested slices, given from the outermost in, with the parameters that they replaced."""
    values = dict(point)
    for part in reversed(list(slices)):
        values[part.name] = part.value.xreplace(
            {s: values[s.name] for s in part.value.free_symbols}
        )
    return values
