"""The sums and integrals that stand in the formulas of laws.

sympy evaluates every number that it prints or asks the sign of, and would take minutes over these. So they
do not count as numbers. Its quadrature also misses narrow peaks, so `sympy.N` evaluates only short sums, and
the integrals that a sweep of a law gives.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import sympy
from flint import arb
from sympy.core.evalf import prec_to_dps

from exactcm.algebra.expressions import t
from exactcm.errors import InvalidInput, Undecided
from exactcm.laws.formulas import put
from exactcm.laws.law import Law
from exactcm.laws.sweeps import integrals
from exactcm.quantities.symbolic.entropy_functions import as_decimals, eta
from exactcm.quantities.symbolic.sums import as_float

_MOST_TERMS = 1_000


class LawSum(sympy.Sum):
    is_number = False

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        (x, low, high), *others = self.limits
        if others or self.free_symbols or not (high - low).is_Integer or high - low > _MOST_TERMS:
            return None
        terms = (self.function.subs(x, k) for k in range(low, high + 1))
        return sympy.Add(*terms).evalf(prec_to_dps(prec))


class LawIntegral(sympy.Integral):
    is_number = False

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        if self.free_symbols or len(self.limits) > 1 or self.function.has(sympy.Integral):
            return None
        x, low, high = self.limits[0]
        function, low, high = (put(as_decimals(y), {x: t}) for y in (self.function, low, high))
        factor, function = function.as_independent(t, as_Add=False)
        sides = [t - low] * (low != 0) + [high - t] * (high is not sympy.oo)
        window = sympy.Mul(*(sympy.Heaviside(y, 1) for y in sides))
        for formula, name in _as_sweeps(function, not sides):
            with suppress(InvalidInput, Undecided):
                value = as_float(partial(_swept, Law(formula * window, t), name), prec)
                return None if value is None else (factor * value).evalf(prec_to_dps(prec) + 2)
        return None


def _as_sweeps(function: sympy.Expr, is_whole: bool) -> Iterator[tuple[sympy.Expr, str]]:
    """Laws, each with the one of its `Integrals` that is the integral of the function."""
    if isinstance(function / t, eta):
        yield (function / t).args[0], "weighted_entropy"
    elif not isinstance(function, eta):
        yield from [(function, "mass"), (function / t, "moment")]
    elif is_whole and function.has(sympy.uppergamma):
        # Only a tail has one, and its slope gives the law back.
        yield -function.args[0].diff(t), "tail_entropy"
    else:
        yield function.args[0], "entropy"


def _swept(law: Law, name: str, bits: int) -> list[arb]:
    found = getattr(integrals(law, bits - 48), name)
    return [found / arb.const_log2() if name.endswith("entropy") else found]
