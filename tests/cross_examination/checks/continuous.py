"""The limit of a model from rates, against the jump process itself."""

import numpy as np
import sympy

import exactcm as cm

from ..brute_force.formulas import value_of
from ..brute_force.information import about
from ..brute_force.jumps import Jumps, flow, quadrature
from ..case import check
from ..drawing import HIDDEN_RUN

DT, RATE, S = sympy.symbols("dt a s")
SLACK = 1e-7


def limit_of(matrix, emits):
    return cm.HMM.from_rates(matrix, emits, DT).continuous_limit(DT)


def remark(jumps):
    return "with runs that join late" if jumps.runs_join_late else ""


def laplace(function, s):
    ages, weights = quadrature()
    return weights @ (function(ages) * np.exp(-s * ages))


def measures(case, limit, jumps):
    for name in ("statistical_complexity", "entropy_rate"):
        finite, slope = (about(part, SLACK) for part in getattr(jumps, name)())
        with case.asking(f"ContinuousLimit.{name}"):
            answer = getattr(limit, name)()
            note = remark(jumps)
            case.encloses(answer.log_coefficient, slope, "log_coefficient", width=SLACK)
            case.encloses(answer.finite, finite, "finite", note, width=SLACK)
            case.agrees(value_of(answer.finite.expr), finite, "finite.expr", note)
    if case.rng.random() < 0.4:
        with case.asking("ContinuousLimit.excess_entropy"):
            truth = about(jumps.excess_entropy(), SLACK)
            case.encloses(limit.excess_entropy(), truth, width=1e-6)


def states(case, limit, jumps):
    with case.asking("ContinuousLimit.atoms"):
        atoms, truths = sorted(map(value_of, limit.atoms.values())), sorted(jumps.atoms())
        case.equal(len(atoms), len(truths), "the number of atoms")
        for atom, truth in zip(atoms, truths, strict=False):
            case.close(atom, truth)
    # Where runs join late, a state has no one time since its run began.
    if not jumps.runs_join_late:
        with case.asking("ContinuousLimit.density"):
            case.close(value_of(limit.density(cm.t), {cm.t: 0.75}), jumps.density(0.75)[0])
            case.close(value_of(limit.density_transform(S), {S: 2}), laplace(jumps.density, 2))


def intervals(case, limit, jumps):
    after = case.rng.choice([None, *jumps.entries])
    runs, which = (
        jumps.entries if after is None else [after],
        {"symbol": HIDDEN_RUN, "after": after},
    )
    rate = jumps.lasting(runs, 0).sum()

    def survival(ages):
        return jumps.lasting(runs, ages).sum(axis=1) / rate

    def interval(ages):
        return (jumps.lasting(runs, ages) @ jumps.exits).sum(axis=1) / rate

    at = {cm.t: 0.75, S: 2}
    for name, arguments, truth in [
        ("event_rate", (), rate),
        ("survival", (cm.t,), survival(0.75)[0]),
        ("interval_density", (cm.t,), interval(0.75)[0]),
        ("hazard", (cm.t,), interval(0.75)[0] / survival(0.75)[0]),
        ("survival_transform", (S,), laplace(survival, 2)),
        ("interval_transform", (S,), laplace(interval, 2)),
        ("hazard_transform", (S,), laplace(lambda t: interval(t) / (survival(t) + 1e-300), 2)),
    ]:
        with case.asking(f"ContinuousLimit.{name}"):
            case.close(value_of(getattr(limit, name)(*arguments, **which), at), truth, which)


@check(rates=1)
def continuous_limit(case):
    limit, jumps = limit_of(*case.drawn), Jumps(*case.drawn, HIDDEN_RUN)
    measures(case, limit, jumps)
    states(case, limit, jumps)
    intervals(case, limit, jumps)


@check(rates=0.3)
def continuous_limit_with_a_symbol(case):
    """One rate gets its value only after the limit is taken."""
    (first, *others), emits = case.drawn
    value, jumps = first[1], Jumps(*case.drawn, HIDDEN_RUN)
    limit = limit_of([[first[0] + value - RATE, RATE, *first[2:]], *others], emits)
    case.equal(limit.parameters, (RATE,))
    measures(case, limit.subs(a=value), jumps)
    with case.asking("ContinuousLimit, lambdify"):
        parts = [limit.statistical_complexity().finite, limit.entropy_rate().finite]
        complexity, rate = cm.lambdify([RATE], parts)(value)
        case.close(float(rate), jumps.entropy_rate()[0], "entropy_rate")
        case.close(float(complexity), jumps.statistical_complexity()[0], "Cμ", remark(jumps))


@check(rates=0.3)
def exponential_of_rates(case):
    matrix = case.drawn.matrix
    model = cm.HMM.from_rates(matrix, range(len(matrix)), 0.25, method="exp")
    gap = np.array(model.matrix(), dtype=float) - flow(np.array(matrix, dtype=float), 0.25)
    case.close(abs(gap).max(), 0, tolerance=1e-13)
    is_rational = all(p.is_Rational for *_, p in model.edges())
    case.equal(bool(model.rounding), is_rational, "saying that it is rounded")
