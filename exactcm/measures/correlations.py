"""The autocorrelation function and the power spectrum, for symbols that stand for numbers.

The mean of X_0 X_n is a row times a power of the hidden chain times a column. Its generating function
is rational. The poles on the unit circle give the lines, and the rest gives the continuous part.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import sympy
from flint import fmpz_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import graphs, sparse, univariate
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.sequences import CFinite, GeneratingFunction
from exactcm.machines.process import Process
from exactcm.models.model import Model


class Spectrum(NamedTuple):
    """A ratio of polynomials in cos(omega), and one period of the part that never decays."""

    numerator: list[Scalar]
    denominator: list[Scalar]
    periodic: list[Scalar]


def autocorrelation(process: Process, values: tuple[mpq, ...], centred: bool) -> CFinite:
    """The mean of X_0 X_n, less the square of the mean if centred."""
    return correlation_of(process.core, values, centred)


def correlation_of(model: Model, values: tuple[mpq, ...], centred: bool) -> CFinite:
    """The same by linear algebra on a model, whose entries may be negative."""
    field = model.field
    masses = [model.probability((x,)) for x in range(len(values))]
    mean = sum((p * v for p, v in zip(masses, values, strict=True)), field.zero) * int(centred)
    levels = [field(value) - mean for value in values]
    row = sparse.combine(
        (v, sparse.times(model.stationary, m)) for v, m in zip(levels, model.matrices, strict=True)
    )
    column = sparse.combine(zip(levels, model.emitting, strict=True))
    square = sum((p * v * v for p, v in zip(masses, levels, strict=True)), field.zero)
    return CFinite(
        field,
        {model.size: field.one},
        [*model.chain, row],
        sparse.add([column, {model.size: square}]),
    )


def power_spectrum(process: Process, values: tuple[mpq, ...]) -> Spectrum:
    field, f = process.field, autocorrelation(process, values, centred=False)
    period, one = graphs.period(process.core.chain), field.one
    cycle = [one, *[field.zero] * (period - 1), -one]
    numerator, factors = f.generating_function
    lasting = [pair for pair in factors if not univariate.divide(cycle, pair[0])[1]]
    fading = GeneratingFunction([], [pair for pair in factors if pair not in lasting]).denominator(
        one
    )
    missing, _ = univariate.divide(cycle, GeneratingFunction([], lasting).denominator(one))
    whole = univariate.times(numerator, missing)
    _, periodic = univariate.divide(
        univariate.times(whole, univariate.inverse(fading, cycle)), cycle
    )
    top, _ = univariate.divide(
        univariate.add(whole, univariate.scale(univariate.times(periodic, fading), -1)), cycle
    )
    # G(z) + G(1/z) - G(0), over |denominator|^2, on the unit circle.
    halved = univariate.add(
        univariate.scale(top, 2), univariate.scale(fading, -(top[0] if top else 0))
    )
    padded = periodic + [field.zero] * (period - len(periodic))
    return Spectrum(_real_part(halved, fading, one), _real_part(fading, fading, one), padded)


def _real_part(a: list[Scalar], b: list[Scalar], one: Scalar) -> list[Scalar]:
    """Re(a(z) b(1/z)) on the unit circle, as a polynomial in cos(omega)."""
    chebyshev = [[one], [one * 0, one]]
    while len(chebyshev) < max(len(a), len(b)):
        doubled = univariate.times([one * 0, one * 2], chebyshev[-1])
        chebyshev.append(univariate.add(doubled, univariate.scale(chebyshev[-2], -1)))
    harmonics = sparse.add({abs(i - j): x * y} for i, x in enumerate(a) for j, y in enumerate(b))
    result: list[Scalar] = []
    for k, coefficient in harmonics.items():
        result = univariate.add(result, univariate.scale(chebyshev[k], coefficient))
    return result


def spectral_lines(field: Field, periodic: list[Scalar]) -> dict[sympy.Expr, sympy.Expr]:
    """The frequencies 2 pi k / period that have weight, from one period of the autocorrelation.

    A weight is a polynomial at a root of unity. Modulo that root's cyclotomic polynomial it is written in
    the fewest cosines, and is zero exactly when nothing remains.
    """
    period, clock, lines = len(periodic), budget.Clock("the lines of a spectrum"), {}
    cosine = cache(lambda k: sympy.cos(2 * sympy.pi * min(k, period - k) / period))

    @cache
    def remainder(order: int) -> list[sympy.Expr]:
        modulus = [field(int(c)) for c in fmpz_poly.cyclotomic(order).coeffs()]
        folded = [sum(periodic[j::order], field.zero) / period for j in range(order)]
        return [to_sympy(field, c) for c in univariate.divide(folded, modulus)[1]]

    @cache
    def weight(k: int) -> sympy.Expr:
        terms = enumerate(remainder(period // math.gcd(k, period)))
        return sympy.Add(*(c * cosine(j * k % period) for j, c in terms if c))

    for k in range(period):
        clock.check(k, period)
        if remainder(period // math.gcd(k, period)):
            lines[2 * sympy.pi * k / period] = weight(min(k, period - k))
    return lines
