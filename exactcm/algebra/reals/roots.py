"""Roots of polynomials in a field that is still growing. Each gets its irreducible polynomial."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, parsing, univariate
from exactcm.algebra.functions import Postfix
from exactcm.algebra.reals.domain import (
    OutsideDomain,
    is_plainly_positive,
    keeps_its_sign,
    require_positive,
)
from exactcm.algebra.reals.factoring import common_denominator, monic_factors, prime_factors
from exactcm.algebra.reals.numbers import Real
from exactcm.algebra.reals.values import Evaluation, real_roots, sample_points
from exactcm.errors import InvalidModel, Undecided

#: sympy tries to factor each number under a root.
_MOST_DIGITS_UNDER_A_ROOT = 3_000


class Roots:
    """Gives roots in one field, and adds the generators that they need."""

    def __init__(self, field: Any) -> None:
        self._field = field

    def nth_root(self, base: Real, degree: int) -> Real:
        field = self._field
        require_positive(self._field, base, "the number under a root")
        polynomial = [-base, *[field.zero] * (degree - 1), field.one]
        call = field.call("^", (base, field(mpq(1, degree))))
        root, others = self._root(polynomial, "root", (base, field(degree)), call)
        if not all(map(self._is_positive_where_valid, others)):
            field.is_ambiguous = True
            raise InvalidModel(
                f"the root of {field.described(base.formal)} depends on a sign, as sqrt(p^2) does; "
                "write it with no root, or use symbols that are declared positive"
            )
        return root

    def largest_root(self, *polynomial: Real) -> Real:
        if not polynomial[-1]:
            raise InvalidModel("the last coefficient of largest_root is zero")
        call = self._field.call("largest_root", polynomial)
        root, others = self._root(polynomial, "largest_root", (), call, is_simple=True)
        for lead in others:
            if not lead.rough > 0:
                require_positive(self._field, lead, "the lead of the largest root over the others")
            if not self._is_positive_where_valid(lead) and lead not in self._field.branches:
                self._add_branch(lead)
        return root

    def _is_positive_where_valid(self, value: Real) -> bool:
        """Whether it is plainly positive, also after division by something in the domain."""
        field = self._field
        return any(is_plainly_positive(field, value / x) for x in (field.one, *field.domain))

    def _add_branch(self, lead: Real) -> None:
        """The root is in its factor while this is positive.

        That must seem so wherever the parameters have their declared signs, and the others are positive.
        """
        field = self._field
        with balls.precision(128):
            for point in sample_points(field.symbols):
                sides = zip(field.symbols, point, strict=True)
                at = Evaluation(field, [x if s.is_nonpositive else abs(x) for s, x in sides])
                if all(at.ball(x.formal) > 0 for x in field.domain) and at.ball(lead.formal) < 0:
                    field.is_ambiguous = True
                    raise InvalidModel(
                        f"which root is the largest depends on the sign of {field.described(lead.formal)}; "
                        "give each sign a model of its own"
                    )
        field.branches.append(lead)

    def real_root(self, index: Real, *polynomial: Real) -> Real:
        k, *numbers = (x.constant() for x in (index, *polynomial))
        if k is None or None in numbers or not numbers[-1]:
            raise InvalidModel("real_root takes rational numbers, of which the last is not zero")
        with balls.precision(64):
            if k.denominator != 1 or not 0 <= k < len(real_roots(numbers)):
                raise InvalidModel(f"the polynomial has no real root of index {k}, counted from 0")
        arguments = (index, *polynomial)
        call = self._field.call("real_root", arguments)
        return self._root(polynomial, "real_root", arguments, call)[0]

    def _root(
        self,
        polynomial: Sequence[Real],
        function: str,
        arguments: tuple[Real, ...],
        call: Postfix,
        is_simple: bool = False,
    ) -> tuple[Real, list[Real]]:
        """The root that the function picks, and values that stay positive while that root is in one factor.

        They are the Taylor coefficients of the other factors there. Only parameters need them.
        """
        field = self._field
        numbers = filter(None, (c.constant() for c in polynomial))
        if 3 * max(map(parsing.bits, numbers), default=0) > 10 * _MOST_DIGITS_UNDER_A_ROOT:
            raise InvalidModel(
                f"a root of numbers of more than {_MOST_DIGITS_UNDER_A_ROOT:,} digits is past the limit"
            )
        factors = [factor for factor, _ in monic_factors(field, polynomial)]
        if function == "largest_root":
            arguments = tuple(_product(factors))
        own = function != "real_root" and self._plainly_rightmost(factors)
        own = own or self._factor_with_root(factors, function, arguments)
        if len(own) == 2:
            root = -own[0]
        elif len(own) == 3:
            middle, square = -own[1] / 2, own[1] ** 2 / 4 - own[0]
            is_upper = self._is_above(function, arguments, middle)
            gap = [*call, *field.formula(middle), ("-", None), *[("negate", None)] * (not is_upper)]
            radical = self._radical(square, 2, gap, is_simple)
            root = middle + radical if is_upper else middle - radical
        elif function == "root" and not any(own[1:-1]):
            root = self._radical(-own[0], len(own) - 1, call, is_simple)
        else:
            scale = common_denominator(field, own)
            modulus = [c * scale ** (len(own) - 1 - k) for k, c in enumerate(own)]
            arguments = tuple(own) if function == "largest_root" else arguments
            root = field.adjoined(function, arguments, modulus, scale, call) / scale
        if all(field.number(c) is not None for c in polynomial):
            return root, []
        rest = _product([[field.one], *(factor for factor in factors if factor is not own)])
        return root, univariate.shift(rest, root)[:-1]

    def _plainly_rightmost(self, factors: list[list[Real]]) -> list[Real] | None:
        """The factor with the rightmost root, if exact signs show it. Balls fail at very low temperatures."""

        def leads(root: Real, factor: list[Real]) -> bool:
            return all(c.rough > 0 for c in univariate.shift(factor, root))

        linear, others = ([f for f in factors if (len(f) == 2) == kind] for kind in (True, False))
        for own in linear:
            if all(leads(-own[0], factor) for factor in factors if factor is not own):
                return own
        is_real_pair = (
            len(others) == 1 and len(f := others[0]) == 3 and (f[1] ** 2 - 4 * f[0]).rough > 0
        )
        return f if is_real_pair else None

    def _at_sample(self, decide: Callable[[], Any], arguments: Sequence[Real]) -> Any:
        """The first answer that `decide` gives, as the precision rises."""
        clock = budget.Clock("telling roots apart")
        for bits in (128, 512, 2_048, 8_192, 32_768):
            clock.check()
            with balls.precision(bits):
                if (answer := decide()) is not None:
                    return answer
        wanted = "one real root of a polynomial lies to the right of all its others"
        if any(self._field.number(x) is None for x in arguments):
            raise OutsideDomain(wanted)
        raise Undecided(f"it is not seen that {wanted}")

    def _factor_with_root(
        self, factors: list[list[Real]], function: str, arguments: tuple[Real, ...]
    ) -> list[Real]:
        sample = self._field.sample

        def decide() -> list[Real] | None:
            root = sample.of_function(function, arguments)
            tables = ([sample.ball(c.formal) for c in factor] for factor in factors)
            values = (univariate.evaluate(table, root) for table in tables)
            left = [f for f, value in zip(factors, values, strict=True) if value.contains(0)]
            return left[0] if len(left) == 1 and root.is_finite() else None

        return self._at_sample(decide, arguments)

    def _is_above(self, function: str, arguments: tuple[Real, ...], middle: Real) -> bool:
        def decide() -> bool | None:
            gap = self._field.sample.of_function(function, arguments) - middle.ball()
            return None if gap.contains(0) else bool(gap > 0)

        return function != "real_root" or self._at_sample(decide, arguments)

    def _radical(self, u: Real, degree: int, formula: Postfix, is_simple: bool) -> Real:
        """The positive root of u, which is new. Positive factors are taken out from under it."""
        field = self._field
        number, factors = field.factor(u)
        primes = [(field(base), k) for base, k in prime_factors(number)]
        scale = field.one
        for base, k in (*primes, *factors):
            sign = next((s for s in (1, -1) if is_plainly_positive(field, base * s)), 0)
            if sign or k < 0:
                scale *= (base * (sign or 1)) ** -(k // degree)
        whole = u * scale**degree
        modulus = [-whole, *[field.zero] * (degree - 1), field.one]
        if is_plainly_positive(field, scale):
            formula = [*formula, *field.formula(scale), ("*", None)]
            root = field.adjoined("root", (whole, field(degree)), modulus, None, formula)
        else:
            root = field.adjoined("root", (u, field(degree)), modulus, scale, formula)
        # If several factors can change their signs, they may do so together.
        changing = [(base, k) for base, k in factors if not keeps_its_sign(field, base)]
        if is_simple and len(changing) == 1 and changing[0][1] == 1:
            field.never_zero.add(changing[0][0])
        if is_simple:
            field.never_zero.update(x for x, k in factors if k > 0 and keeps_its_sign(field, x))
        return root / scale


def _product(factors: Sequence[list[Real]]) -> list[Real]:
    first, *others = factors
    return univariate.times(first, _product(others)) if others else first
