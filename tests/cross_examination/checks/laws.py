"""Renewal processes with random laws, against plain sums and integrals in floats."""

import math

import numpy as np

import exactcm as cm

from ..case import check

_PLACES, _WEIGHTS = np.polynomial.legendre.leggauss(400)
_AGES = np.exp(10.5 * _PLACES - 5.5)
_WIDTHS = 10.5 * _WEIGHTS * _AGES


def _eta(x):
    return -x * np.log2(np.where(x > 0, x, 1))


def _compare(case, generic, values, truths):
    """Numbers after `subs`, and the numpy function before it."""

    def measures(model):
        found = model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()
        return [getattr(x, "finite", x) for x in (*found, model.anatomy().b_mu)]

    with case.asking("Renewal"):
        floats = cm.lambdify(list(values), measures(generic))(**values)
        for quantity, value, truth in zip(
            measures(generic.subs(values)), floats, truths, strict=True
        ):
            case.close(float(quantity.interval(1e-7)[0]), truth, values, tolerance=1e-6)
            case.close(float(value), truth, values, tolerance=1e-6)


@check(numeric=0.03)
def renewal_in_discrete_time(case):
    r, p = case.rng.uniform(0.2, 5), case.rng.uniform(0.05, 0.6)
    n = np.arange(240)
    F = np.cumprod([(1 - p) ** r, *(p * (n[:-1] + r) / n[1:])])
    rate = 1 / (F @ (n + 1))
    stored, entropy = _eta(rate * np.cumsum(F[::-1])).sum(), rate * _eta(F).sum()
    apart, joined = rate * np.outer(F[:120], F[:120]), rate * F[n[:120, None] + n[:120] + 1]
    doubt = np.sum(_eta(apart) + _eta(joined) - _eta(apart + joined))
    truths = stored, entropy, 2 * stored - (n + 1) @ _eta(rate * F), entropy - doubt
    _compare(case, cm.Renewal("binomial(n + r - 1, n)*p^n*(1 - p)^r"), {"r": r, "p": p}, truths)


@check(numeric=0.03)
def renewal_in_continuous_time(case):
    k, a = case.rng.uniform(1.3, 3), case.rng.uniform(0.5, 3)

    def logarithm(t):
        return math.log(k / a) + (k - 1) * np.log(t / a) - (t / a) ** k

    f, rate = np.exp(logarithm(_AGES)), 1 / (a * math.gamma(1 + 1 / k))
    stored, entropy = _WIDTHS @ _eta(rate * np.exp(-((_AGES / a) ** k))), rate * _WIDTHS @ _eta(f)
    stored += math.exp(-16) * _eta(rate)
    joined = (f * _WIDTHS) @ logarithm(_AGES[:, None] + _AGES) @ (f * _WIDTHS)
    excess = 2 * stored - (_WIDTHS * _AGES) @ _eta(rate * f)
    truths = stored, entropy, excess, -entropy - rate * (1 + joined) / math.log(2)
    _compare(case, cm.Renewal("k/a*(t/a)^(k - 1)*exp(-(t/a)^k)"), {"k": k, "a": a}, truths)
