"""Proved optima, zeros and inequalities of quantities, over boxes of parameters."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sympy

from exactcm import budget
from exactcm.algebra.expressions import rational
from exactcm.algebra.fields import common_field
from exactcm.api.base import Result, assumed_by
from exactcm.api.boxes import read_box, read_number
from exactcm.api.proof import Proof
from exactcm.api.sequence_proofs import prove_below
from exactcm.api.values.quantity import Quantity, amount_of, name_of
from exactcm.api.values.sequence import Combination
from exactcm.errors import InvalidInput, InvalidModel, NotErgodic, NoValue, Undecided
from exactcm.models.labels import listed
from exactcm.proofs.inequality_prover import prove_at_most
from exactcm.proofs.law_stages import without_laws
from exactcm.proofs.optimum_search import Unfinished, supremum
from exactcm.proofs.stages import Stage
from exactcm.quantities.amounts import Amount
from exactcm.quantities.atoms.products import NEGATIVE_BASE
from exactcm.quantities.calculus.cancelled import cancelled_from
from exactcm.quantities.optima.scopes import MOST_PARAMETERS
from exactcm.quantities.proved.decimals import interval_text
from exactcm.quantities.sources import Measure
from exactcm.quantities.symbolic.written import Written, written_terms
from exactcm.quantities.terms import Interval
from exactcm.render import notation
from exactcm.render.document import Block, Math, Paragraph
from exactcm.render.proof_claims import values_text
from exactcm.render.proof_inequalities import box_text

_PRINTED_WIDTH = sympy.Rational(1, 500)


@contextmanager
def _explained(lead: str) -> Iterator[None]:
    try:
        yield
    except Undecided as error:
        raise type(error)(f"{lead}: {error}") from None


def _stage(sides: list[Any], box: Any, ranges: dict[str, Any]) -> Stage:
    """The quantities on the box. A parameter that has one value, and not two, is substituted."""
    for side in sides:
        if isinstance(side, Result) and not isinstance(side, Quantity):
            raise InvalidInput(
                f"expected a quantity, a number or a formula, not a {type(side).__name__}"
            )
    symbols = [s for x in sides for s in getattr(x, "parameters", getattr(x, "free_symbols", ()))]
    amounts = [amount_of(side, symbols) for side in sides]
    field = common_field(*(x.field for x in amounts))
    fixed, ends = read_box(field, box, ranges)
    amounts = [x.substituted(fixed) if fixed else x for x in amounts]
    names = common_field(*(x.field for x in amounts)).names
    if missing := [name for name in names if name not in ends]:
        raise InvalidInput(
            f"give a range or a value for {listed(missing)}, as in {missing[0]}=(0, 1)"
        )
    if len(names) > MOST_PARAMETERS:
        raise InvalidInput(
            f"at most {MOST_PARAMETERS} parameters can have a range; give the others values"
        )
    stage = Stage.of([without_laws(x, ends) for x in amounts], ends)
    if stage.is_empty():
        raise InvalidInput("no point of the box gives a valid model")
    for base in _cancelled(stage, is_root=True):
        _require_real_root(stage, base)
    return stage


def _cancelled(stage: Stage, is_root: bool) -> list[Amount]:
    """The bases of roots, or else the divisors, that the formulas no longer show."""
    powers = (power for x in stage.amounts if not x.infinite for power in cancelled_from(x))
    return [base.scaled(stage.scope.field) for base, k in powers if (k > 0) == is_root]


def _require_real_root(stage: Stage, base: Amount) -> None:
    zero = Amount(base.field, (), base.field.zero)
    with _explained("cannot tell the sign of a quantity whose root has cancelled"):
        if not Proof(prove_at_most(stage._replace(amounts=[zero, base])), base.field.symbols):
            raise NoValue(f"{NEGATIVE_BASE}, and one is negative in the box; try a smaller box")


class Optimum(Result):
    """A supremum or an infimum over the valid points of a box.

    `value` is a quantity, whose digits are proved. `at` maps each parameter to a number, exact or a float,
    at which the quantity takes that value or tends to it.
    """

    value: Quantity
    at: dict[sympy.Symbol, sympy.Expr]
    _amount: Amount
    _box: Mapping[str, Interval]

    def _is_only_approached(self) -> bool:
        values = {s.name: sympy.Rational(x) if x.is_Float else x for s, x in self.at.items()}
        try:
            there = Quantity(self._amount.substituted(values))
        except (InvalidModel, NotErgodic):
            return True
        (low, high), (least, most) = (x.interval(_PRINTED_WIDTH) for x in (there, self.value))
        gap = _PRINTED_WIDTH * max(1, abs(low)) if low.is_finite else 0
        return bool(high + gap < least or most + gap < low)

    def _describe(self, brief: bool) -> list[Block]:
        blocks = self.value._describe(brief)
        if not self.at:
            return blocks
        lead = "It is approached at " if budget.quickly(self._is_only_approached) else "At "
        where = [", over ", *box_text(self.at, self._box), "."]
        return [*blocks, Paragraph([lead, *values_text(self.at.items()), *where])]


def _optimum(quantity: Any, sign: int, box: Any, ranges: dict[str, Any]) -> Optimum:
    lead, word = (
        ("cannot find the maximum", "sup") if sign > 0 else ("cannot find the minimum", "inf")
    )
    try:
        with _explained(lead):
            stage = _stage([quantity], box, ranges)
            [amount] = stage.amounts
            terms, point = supremum(stage._replace(amounts=[amount.scaled(amount.field, sign)]))
    except Unfinished as stopped:
        low, high = sorted(sign * x for x in stopped.bounds)
        if high - low < math.inf:
            lead += f", which lies in {interval_text(low, high)}"
        ends = tuple(
            rational(x) if abs(x) < math.inf else sympy.Float(float(x)) for x in (low, high)
        )
        raise type(stopped.cause)(f"{lead}: {stopped.cause}", ends) from None
    name = name_of(quantity) if isinstance(quantity, Quantity) else Math("value", r"\text{value}")
    value = Amount.measured(Written(terms.scaled(sign)), Measure(written_terms))
    return Optimum(
        value=Quantity(value, notation.joined(Math(f"{word} ", rf"\{word} "), name)),
        at={symbol: point[symbol.name] for symbol in amount.field.symbols},
        _amount=amount,
        _box=stage.box,
        _assumed=assumed_by(quantity),
    )


def maximise(quantity: Any, box: Any = None, /, **ranges: Any) -> Optimum:
    """The supremum of a quantity over the valid points of a box, with its edges and special values.

    Each of up to three parameters gets a range, and any others a value. The optimum is global, and proved.

    >>> best = cm.maximise(cm.catalog.golden_mean().entropy_rate(), p=(0, 1))
    >>> best.value.evalf(20)
    0.69424191363061730174
    """
    return _optimum(quantity, 1, box, ranges)


def minimise(quantity: Any, box: Any = None, /, **ranges: Any) -> Optimum:
    """The infimum of a quantity over the valid points of a box, as `maximise` gives the supremum.

    >>> cm.minimise(cm.catalog.sns().statistical_complexity(), p=(0.5, 1), q=(0.5, 1)).value.evalf(6)
    0.918296
    """
    return _optimum(quantity, -1, box, ranges)


def roots(
    quantity: Any, box: Any = None, /, width: Any = 1e-15, **ranges: Any
) -> list[tuple[Any, Any]]:
    """All zeros of a quantity at the valid points of a range of one parameter, in order.

    Each is a pair of numbers, at most `width` apart, that holds one zero. They are equal if it is known exactly.

    >>> cm.roots(cm.catalog.golden_mean().entropy_rate() - "2/3", p=(0.4, 0.6))
    [(1/2, 1/2)]
    """
    stage = _stage([quantity], box, ranges)
    if len(stage.scope.whole) != 1 or (goal := read_number(width, "the width")) <= 0:
        raise InvalidInput("roots needs a range for exactly one parameter, and a positive width")
    with _explained("cannot find all zeros"):
        zeros = stage.zeros(goal)
        for divisor in _cancelled(stage, is_root=False) if zeros else ():
            for low, high in stage._replace(amounts=[divisor]).zeros(goal):
                zeros = [x for x in zeros if not x == (low, high) == (high, low)]
                if any(a <= high and low <= b for a, b in zeros):
                    raise Undecided(
                        "one may be a zero of a divisor, where the quantity has no value"
                    )
        return zeros


def prove_inequality(smaller: Any, larger: Any, box: Any = None, /, **ranges: Any) -> Proof:
    """Prove that `smaller <= larger` at every valid point of a box, or find a point where it fails.

    Sequences are compared at every n, as in `prove_positive`.

    >>> model = cm.catalog.golden_mean()
    >>> bool(cm.prove_inequality(model.entropy_rate(), model.statistical_complexity(), p=(0, 1)))
    True
    >>> cm.prove_inequality(model.entropy_rate(), "0.6", p=(0, 1)).counterexample
    {p: 1/2}
    """
    if isinstance(smaller, Combination) or isinstance(larger, Combination):
        return prove_below(smaller, larger, box, ranges)
    stage = _stage([smaller, larger], box, ranges)
    return Proof(
        prove_at_most(stage), stage.scope.field.symbols, assumed=assumed_by(smaller, larger)
    )
