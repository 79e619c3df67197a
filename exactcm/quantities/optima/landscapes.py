"""Bounds on terms and on their derivatives over the cells of a box.

They hold at the valid points of a cell. On an edge of the model, they hold for the limit from inside.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from math import inf
from typing import Any

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.reading import Substitution
from exactcm.errors import NoExactForm, Undecided
from exactcm.quantities.calculus.jets import Orders
from exactcm.quantities.optima import cells, ranges
from exactcm.quantities.optima.brackets import brackets
from exactcm.quantities.optima.cell_jets import CellJets, bits_for
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.optima.ranges import LogForm
from exactcm.quantities.optima.scopes import Scope
from exactcm.quantities.optima.taylor_models import ModelBox
from exactcm.quantities.terms import Interval, Terms

_LEAST_BITS = 24
#: The tails of the higher orders are cut at this, which leaves about 30 digits of the value.
_SUMMIT_BITS = 92
#: Series get jets only where the remainder of their Taylor model is below this, by the number of axes.
_FINE = (1.0, 2.0**-24, 2.0**-14, 2.0**-14)
#: A remainder is expected to fall at least as this power of the width.
_LEAST_POWER = 6
_COARSE = 2.0**-8
#: Against the box, the sizes of a cell above which finite sums are tried first, and alone.
_WIDE, _WIDEST = mpq(1, 8), mpq(1, 3)
#: A cell this small, against the box, that still has no bound will hardly get one.
_HOPELESS = mpq(1, 2**16)
_MOST_KEPT = 20_000
_MOST_SKEW = 256


class HalvingClock:
    """A search may go on for as long as it halves its gap within each `search_seconds`."""

    def __init__(self, what: str, limit: str = "search_seconds") -> None:
        self._what, self._limit, self._gap = what, limit, inf
        self._whole, self._step = budget.Clock(what), budget.Clock(what, limit)

    def check(self, gap: Any) -> None:
        if gap < self._gap / 2:
            self._gap, self._step = gap, budget.Clock(self._what, self._limit)
        self._step.check()
        self._whole.check()


class Landscape:
    """Terms with parameters, over the valid points of a box. `rest` is all but their finite part."""

    def __init__(self, terms: Terms, scope: Scope) -> None:
        self.terms, self.scope = terms, scope
        self.value: Orders = (0,) * len(scope.whole)
        self._finite = ranges.finite_part(terms)
        self.rest = terms - self._finite
        self.has_jets = True
        #: Whether jets are slow and loose over a wide cell, so that Taylor models come first.
        self._is_dear = bool(self.rest.atoms or terms.field.has_irrationals)
        #: Cells that Newton's method has left, with its jets. They are too narrow to need a Taylor model.
        self.fine: dict[Cell, CellJets] = {}
        #: Other cells that need none, as that of a cell around them was nearly fine enough. Each has its bits.
        self._foreseen: dict[Cell, int] = {}
        self._kept: dict[Any, Any] = {}
        self._forms: dict[Orders, LogForm] = {}
        self._brackets: dict[int, list[Terms]] = {}
        self._zeros: dict[tuple[Orders, tuple[mpq | None, ...]], bool] = {}

    def _keep(self, key: Any, value: Any) -> None:
        if len(self._kept) > _MOST_KEPT:
            self._kept.clear()
        self._kept[key] = value

    def _bits(self, cell: Cell, bits: int) -> int:
        """After a step of Newton's method, a value is known to the cube of the width."""
        power = 3 if cell in self.fine else 2
        return max(
            [
                bits,
                self._foreseen.get(cell, 0),
                *(power * bits_for(b - a) + _LEAST_BITS for a, b in cell),
            ]
        )

    def _may_centre(self, cell: Cell) -> bool:
        """Whether the way from the middle to any valid point is valid."""
        scope = self.scope
        return scope.is_inside(cell) or (scope.is_regular and scope.is_inside(cells.middle(cell)))

    def _model(self, cell: Cell, of_rest: bool = False) -> tuple[ModelBox, Any]:
        if cell not in self._kept:
            with np.errstate(all="ignore"):
                box = ModelBox(self.terms.field, cell, self._may_centre(cell))
                whole = rest = self.rest.modelled(box)
                if rest[-1] < inf:
                    whole = box.plus(rest, self._finite.modelled(box))
                self._keep(cell, (box, whole, rest))
                box.forget()
        box, whole, rest = self._kept[cell]
        return box, rest if of_rest else whole

    def _modelled(self, cell: Cell, of_rest: bool = False) -> Interval:
        box, model = self._model(cell, of_rest)
        return box.range(model)

    def _needs_model(self, cell: Cell) -> bool:
        return self._is_dear and cell not in self.fine and cell not in self._foreseen

    def _remainder(self, cell: Cell, of_rest: bool = False) -> float:
        if not self._needs_model(cell):
            return 0.0
        if self.scope.share(cell) > _WIDEST:
            return inf
        remainder = float(self._model(cell, of_rest)[1][-1])
        return remainder if remainder < inf else inf

    def jets(self, cell: Cell, bits: int = 0, of_rest: bool = False) -> CellJets | None:
        """None if the terms have none, or if the cell is too wide for them to be of use."""
        if self._remainder(cell, of_rest) > _FINE[len(cells.free_axes(cell))]:
            return None
        if (key := (of_rest, cell, self._bits(cell, bits))) not in self._kept and self.has_jets:
            terms, was_refused = self.rest if of_rest else self.terms, budget.met_a_limit()
            try:
                self._keep(key, CellJets(terms, cell, key[2], self._may_centre(cell)))
            except NoExactForm:
                self.has_jets = was_refused()
        return self._kept.get(key)

    def smooth_jets(self, cell: Cell, bits: int = 0) -> CellJets | None:
        return jets if (jets := self.jets(cell, bits)) and jets.is_smooth else None

    def least(self, cell: Cell, orders: Orders, sign: int = 1, goal: mpq = 0, bits: int = 0) -> mpq:
        """A lower bound on the sign times a derivative. Dearer methods are used until it passes the goal."""
        best, bits = -inf, self._bits(cell, bits)
        for low, high in (
            self._slopes(cell, orders, bits) if any(orders) else self._values(cell, sign, bits)
        ):
            if (best := max(best, low if sign > 0 else -high)) > goal:
                break
        return best

    def sign(self, cell: Cell, orders: Orders, bits: int = 0) -> int:
        """The sign that a derivative has all over the cell, or 0 if none is shown."""
        return next((s for s in (1, -1) if self.least(cell, orders, s, bits=bits) > 0), 0)

    def _values(self, cell: Cell, sign: int, bits: int) -> Iterator[Interval]:
        """Only the end that the sign asks for is meant."""
        terms = self.terms
        if not cell:
            yield terms.enclosure(mpq(1, 2 ** (bits if terms.narrows_freely else bits // 2)))
            return
        share, is_bounded = self.scope.share(cell), False
        if is_early := not self._is_dear or (share > _WIDE and not terms.field.has_irrationals):
            for found in self._bracketed(cell, sign, bits):
                is_bounded |= abs(found[sign < 0]) < inf
                yield found
        if self._needs_model(cell):
            if is_bounded and share > _WIDEST:
                return
            yield self._modelled(cell)
            if not is_early and self._remainder(cell) > _COARSE:
                yield from self._bracketed(cell, sign, bits)
            if self._finite.atoms and self.rest.atoms and self._remainder(cell) == inf:
                finite = ranges.finite_range(self._finite, self.scope.over(cell), bits)
                yield ranges.added([finite, self._modelled(cell, True)])
        if jets := self.jets(cell, bits):
            yield ranges.ends_of(jets.ball(self.value))
        if not self._is_dear and len(cells.free_axes(cell)) > 1:
            yield self._modelled(cell)

    def _bracketed(self, cell: Cell, sign: int, bits: int) -> Iterator[Interval]:
        if sign not in self._brackets:
            self._brackets[sign] = brackets(self.terms, sign)
        return (ranges.finite_range(x, self.scope.over(cell), bits) for x in self._brackets[sign])

    def _slopes(self, cell: Cell, orders: Orders, bits: int) -> Iterator[Interval]:
        if jets := self.jets(cell, bits):
            yield (found := ranges.ends_of(jets.ball(orders)))
            if self.rest.atoms and jets.is_smooth and found != ranges.ANYTHING:
                return
        if self.terms.field.has_irrationals or (
            self.rest.atoms and not (jets and self._finite.atoms)
        ):
            return
        rest = (mpq(0), mpq(0))
        if self.rest.atoms:
            jets = self.jets(cell, bits, True)
            rest = ranges.ends_of(jets.ball(orders)) if jets else ranges.ANYTHING
        if rest != ranges.ANYTHING:
            yield ranges.added([self._form(orders).range(self.scope.over(cell), bits), rest])

    def _form(self, orders: Orders) -> LogForm:
        if orders not in self._forms:
            axis = next((k for k, order in enumerate(orders) if order), None)
            if axis is None:
                self._forms[orders] = LogForm.of(self._finite)
            else:
                lower = tuple(order - (k == axis) for k, order in enumerate(orders))
                self._forms[orders] = self._form(lower).derivative(axis)
        return self._forms[orders]

    def require_hope(self, cell: Cell) -> None:
        """For a cell with no bound, give up if it is small."""
        if self.scope.share(cell) < (_HOPELESS if self.rest.atoms else _HOPELESS**2):
            raise Undecided(
                f"no bound was found near {self.scope.described(cell)}, where the quantity may "
                "diverge or have no limit; try a box that leaves that out"
            )

    def axis_to_split(self, cell: Cell) -> int:
        """Where a series bends most, unless that side is by far the shortest."""
        shares = self.scope.shares(cell)
        if len(cells.free_axes(cell)) == 1 or not 0 < self._remainder(cell) < inf:
            return shares.index(max(shares))
        box, model = self._model(cell)
        bends = {k: x for k, x in box.bends(model).items() if shares[k] * _MOST_SKEW > max(shares)}
        return max(bends, key=lambda k: (bends[k], shares[k]))

    def peak(self, cell: Cell) -> tuple[Cell, mpq] | None:
        """A high point of the cell and a lower bound there, if a Taylor model shows them."""
        if not 0 < self._remainder(cell) < inf:
            return None
        box, model = self._model(cell)
        return box.peak(model)

    def part_above(self, cell: Cell, level: mpq) -> Cell | None:
        """A part of the cell outside which the terms are below the level. None if they all are."""
        if not 0 < self._remainder(cell) < inf or level == -inf:
            return cell
        box, model = self._model(cell)
        return box.part_above(model, level)

    def foreseen(self, cell: Cell, part: Cell) -> Cell:
        """The part, or a little more. On a line, it may get jets at once, where a model would only allow them.

        With its middle at the top of the model, one series often gives all the digits that are first asked for.
        """
        shrink = float(self.scope.share(part) / self.scope.share(cell))
        axes, remainder = cells.free_axes(cell), self._remainder(cell)
        if len(axes) != 1 or not 0 < remainder * shrink**_LEAST_POWER < _FINE[1]:
            return part
        (box, model), [axis], bits = self._model(cell), axes, 0
        (a, b), (low, high) = part[axis], cell[axis]
        if (top := box.turn(model, (a + b) / 2)) is not None:
            radius = max(top - a, b - top)
            if low <= top - radius and top + radius <= high and 3 * radius < high - low:
                part, bits = cells.with_side(part, axis, top - radius, top + radius), _SUMMIT_BITS
        self._foreseen[part] = bits
        if not self.smooth_jets(part):
            del self._foreseen[part]
        return part

    def promising(self, cell: Cell, sign: int, goal: mpq) -> Cell | None:
        """A simple point of the cell at which the sign times the terms may pass the goal. It proves nothing."""
        inner = tuple((cells.cut(side),) * 2 for side in cell)
        if not cell or not (remainder := self._remainder(cell)):
            return inner
        if remainder == inf:
            return None
        box, model = self._model(cell)
        points = [inner, *product(*([(a, a), (b, b)] for a, b in cell))]
        guess, k = max((sign * box.guess(model, x), k) for k, x in enumerate(points))
        return points[k] if guess > goal else None

    def on(self, cell: Cell, orders: Orders) -> Terms | None:
        """A derivative on the face or the point in which a cell lies, if it is known exactly there."""
        field = self.terms.field
        fixed = {name: a for name, (a, b) in zip(field.names, cell, strict=True) if a == b}
        if any(orders) and (self.rest.atoms or field.has_irrationals):
            return None
        # A series that stops converging need not tend to its value.
        if self.rest.atoms and fixed and not self._model(cell, True)[1][-1] < inf:
            return None
        with suppress(ZeroDivisionError):
            move = Substitution.of(field, fixed)
            return (self._form(orders) if any(orders) else self.terms).substituted(move).collected()
        return None

    def is_zero(self, cell: Cell, orders: Orders) -> bool:
        """Whether a derivative vanishes exactly, all over the cell."""
        key = orders, tuple(a if a == b else None for a, b in cell)
        if self._zeros.get(key) is False:
            return False
        if key not in self._zeros and self.sign(cells.middle(cell), orders):
            return self._zeros.setdefault(key, False)
        if key not in self._zeros or self.rest.atoms:
            if (terms := self.on(cell, orders)) is None:
                return False
            self._zeros[key] = terms.vanishes()
        return self._zeros[key]
