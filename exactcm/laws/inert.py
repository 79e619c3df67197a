"""The sums and integrals that stand in the formulas of laws.

sympy evaluates every number that it prints or asks the sign of, and would take minutes over these. So they
do not count as numbers, and `sympy.N` evaluates only those that it can do quickly.
"""

from __future__ import annotations

import sympy
from sympy.core.evalf import prec_to_dps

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
        is_smooth = not self.function.has(
            sympy.Integral, sympy.Heaviside, sympy.Max, sympy.Piecewise
        )
        if self.free_symbols or len(self.limits) > 1 or not is_smooth:
            return None
        return sympy.Integral(*self.args).evalf(prec_to_dps(prec))
