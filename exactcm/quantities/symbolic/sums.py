"""The sums and integrals of eta that stand in formulas, and how plain `sympy.N` evaluates them.

sympy would extrapolate, which fails on slow series. Here the argument of eta is read back as a sum of
polynomials times exponentials, and summed as proved digits are.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sympy
from flint import acb, arb
from sympy.core.evalf import prec_to_dps
from sympy.core.function import AppliedUndef

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.expressions import rational
from exactcm.quantities.proved import block_sums
from exactcm.quantities.proved.moments import with_enough_precision
from exactcm.quantities.symbolic import derived_sums
from exactcm.quantities.symbolic.entropy_functions import ExactSubstitution, as_decimals, eta
from exactcm.quantities.symbolic.in_balls import NotExponential, enclosed, modes_in
from exactcm.quantities.symbolic.matrix_terms import MatrixTerm, in_poles

_HEAD = 2
_MOST_BITS = 3_000
_LONGEST_SIDE = 4_096


def _put_in_sum(whole: sympy.Sum, old: sympy.Expr, new: sympy.Expr) -> sympy.Expr | None:
    """For `subs`. sympy puts a formula in for f(n), but refuses one for f(n + 1)."""
    if isinstance(old, AppliedUndef):
        return whole.xreplace({old: new})
    return sympy.Sum._eval_subs(whole, old, as_decimals(new))


class Sum(ExactSubstitution, sympy.Sum):
    """sympy's Sum, with a way to evaluate series of eta that does not depend on extrapolation."""

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        return _evaluate(self, prec, continuous=False)

    def doit(self, **hints: Any) -> sympy.Expr:
        return self

    def _eval_subs(self, old: sympy.Expr, new: sympy.Expr) -> sympy.Expr | None:
        return _put_in_sum(self, old, new)


class Integral(ExactSubstitution, sympy.Integral):
    """sympy's Integral, with a way to evaluate integrals of eta on every time scale."""

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        return _evaluate(self, prec, continuous=True)

    def doit(self, **hints: Any) -> sympy.Expr:
        return self

    def _eval_subs(self, old: sympy.Expr, new: sympy.Expr) -> sympy.Expr | None:
        return sympy.Integral._eval_subs(self, old, as_decimals(new))


class DoubleSum(Sum):
    """A sum of eta over two indices. It is evaluated in floats, if a few thousand terms a side are enough."""

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        if self.free_symbols or prec > 64 or not isinstance(self.function, eta):
            return None
        (n, m), weight = self.variables, in_poles(as_decimals(self.function.args[0]))
        pairs = [term.as_independent(m, as_Add=False) for term in sympy.Add.make_args(weight)]
        try:
            for count in (64, 256, 1_024, _LONGEST_SIDE):
                rows, columns = (
                    np.array([_floats(pair[k], x, count) for pair in pairs])
                    for k, x in enumerate((n, m))
                )
                values = eta._imp_(np.abs((rows.T @ columns).real))
                edge = values[-count // 8 :].sum() + values[:, -count // 8 :].sum()
                if edge < 1e-16 * values.sum():
                    return sympy.Float(values.sum(), 15)
        except NotExponential:
            return None
        return None


class DerivedSum(ExactSubstitution, sympy.Sum):
    """A sum that sympy does not take for a number, so that it prints at once. `sympy.N` adds up its terms."""

    is_number = False

    def doit(self, **hints: Any) -> sympy.Expr:
        return self

    def _eval_subs(self, old: sympy.Expr, new: sympy.Expr) -> sympy.Expr | None:
        return _put_in_sum(self, old, new)

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        return _derived(self, prec, derived_sums.summed)


class DerivedIntegral(Integral):
    """An integral that sympy does not take for a number. `sympy.N` takes each time scale in turn."""

    is_number = False

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        return _derived(self, prec, derived_sums.integrated)


def _derived(whole: sympy.Expr, prec: int, total: Callable[..., arb]) -> sympy.Expr | None:
    if whole.free_symbols:
        return None
    if whole.has(MatrixTerm):
        return _by_poles(whole, prec)
    [(variable, start, _)], function = whole.limits, as_decimals(whole.function)
    return as_float(
        lambda bits: [total(function, variable, int(start), bits - 48)], prec, may_vanish=True
    )


def _after_deltas(f: sympy.Expr) -> tuple[int, sympy.Expr]:
    """The n from which no Kronecker delta corrects a closed form, and the form from there on."""
    deltas = f.atoms(sympy.KroneckerDelta)
    start = 1 + max((int(x) for delta in deltas for x in delta.args if x.is_Integer), default=0)
    return start, f.xreplace(dict.fromkeys(deltas, sympy.S.Zero))


def _by_poles(whole: Sum | Integral, prec: int) -> sympy.Expr:
    """The value of a sum or an integral over matrix terms, which have only numbers in them."""
    [(variable, start, end)] = whole.limits
    later, general = _after_deltas(in_poles(whole.function))
    is_sum = isinstance(whole, sympy.Sum) and start.is_Integer
    first = range(start, min(later, end + 1)) if is_sum else ()
    head = sympy.Add(*(whole.function.subs(variable, k).doit() for k in first))
    # Differentiating eta leaves logarithms.
    derived = DerivedSum if isinstance(whole, sympy.Sum) else DerivedIntegral
    kind = derived if end is sympy.oo and whole.function.has(sympy.log) else whole.func
    rest = kind(general, (variable, start + len(first), end)) if general != 0 else 0
    return (head + rest).evalf(prec_to_dps(prec) + 2)


def _floats(f: sympy.Expr, variable: sympy.Symbol, count: int) -> list[complex]:
    """The first terms of a closed form, each right to a float's precision."""
    start, general = _after_deltas(f)

    def attempt() -> list[Any]:
        modes = modes_in(general, variable, {})
        values = [
            sum((x.polynomial(k) * (x.rate * k).exp() for x in modes), acb(0))
            for k in range(start, count)
        ]
        if not all(value.rad() < 1e-40 for value in values):
            raise block_sums.NeedsPrecision
        return values

    first = [complex(f.subs(variable, k).evalf(17)) for k in range(start)]
    return first + [complex(value) for value in with_enough_precision(attempt, 64)]


def _evaluate(whole: Sum | Integral, prec: int, continuous: bool) -> sympy.Expr | None:
    variable, start, end = whole.limits[0]
    if whole.free_symbols:
        return None
    if whole.has(MatrixTerm):
        return _by_poles(whole, prec)
    function = as_decimals(whole.function)
    if not continuous and start.is_Integer and end.is_Integer and end >= start - 1:
        return _finite_sum(function, variable, range(start, end + 1), prec)
    calls = [call for call in function.atoms(eta) if call.has(variable)]
    weight = _weight_of(calls[0], function, variable) if len(calls) == 1 else None
    if weight is None or end is not sympy.oo or (continuous and start != 0):
        return (sympy.Integral if continuous else sympy.Sum)(*whole.args).evalf(prec_to_dps(prec))
    [f], degree = calls[0].args, weight.degree()

    def attempt(bits: int) -> list[arb]:
        modes = [mode for mode in modes_in(f, variable, {}) if mode.polynomial.length()]
        if any(mode.rate.real >= 0 for mode in modes) or (continuous and not modes):
            raise NotExponential
        if continuous:
            derivatives = (f.diff(variable, k).subs(variable, 0) for k in range(1000))
            order = next(k for k, x in enumerate(derivatives) if not enclosed(x, {}).contains(0))
            moments = block_sums.integral_moments(modes, order, degree, bits)
        else:
            moments = block_sums.sum_moments(
                modes, int(start) + _HEAD, len(modes) + 1, degree, bits
            )
        pairs = zip(reversed(weight.all_coeffs()), moments, strict=True)
        value = sum(enclosed(w, {}).real * moment for w, moment in pairs) / arb.const_log2()
        return [sum((enclosed(function.subs(variable, start + k), {}).real for k in head), value)]

    head = range(0 if continuous else _HEAD)
    return as_float(attempt, prec)


def _weight_of(call: sympy.Expr, function: sympy.Expr, variable: sympy.Symbol) -> sympy.Poly | None:
    """The polynomial w, if the function is w times that call of eta."""
    x = sympy.Dummy()
    plain = function.xreplace({call: x})
    weight = plain.diff(x)
    return None if weight.has(x) or plain.subs(x, 0) != 0 else weight.as_poly(variable)


def _finite_sum(
    function: sympy.Expr, variable: sympy.Symbol, indices: range, prec: int
) -> sympy.Expr | None:
    """Term by term. sympy stops at the first small term, and so gives 0 for a sum that starts with eta(0)."""
    clock = budget.Clock("adding up a sum")

    def attempt(_: int) -> list[arb]:
        whole = acb(0)
        for k in indices:
            clock.check()
            whole += enclosed(function, {variable: acb(k)})
        return [whole.real]

    return as_float(attempt, prec, may_vanish=True)


def as_float(
    attempt: Callable[[int], list[arb]], prec: int, may_vanish: bool = False
) -> sympy.Expr | None:
    """A ball that is found to so many binary places, as a float. A small one needs more places."""
    bits = prec + 64
    try:
        while (
            value := with_enough_precision(partial(attempt, bits), bits)[0]
        ).rel_accuracy_bits() < prec:
            if (bits := 2 * bits) > _MOST_BITS:
                return (
                    sympy.S.Zero
                    if may_vanish and abs(value) < arb(2) ** -(_MOST_BITS // 3)
                    else None
                )
    except NotExponential:
        return None
    return rational(balls.endpoints(value.mid())[0]).evalf(prec_to_dps(prec) + 2)
