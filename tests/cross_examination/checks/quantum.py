"""The quantum complexity, at a length and in the limit."""

import exactcm as cm

from ..brute_force.information import about, between
from ..brute_force.signals import limit_bounds, signal_entropy
from ..case import check


def truth_of(states, length):
    if length is not None:
        return about(signal_entropy(states, length), states.slack)
    low, high = limit_bounds(states, 6)
    return between(low - states.slack, high + states.slack)


@check(numeric=0.3, symbolic=0.15)
def quantum_complexity(case):
    if case.machine is None:
        return
    length = case.rng.choice([None, 1, 2, 3, 4])
    for point in [case.point, *(case.special_points(2) if case.point else ())]:
        if not (states := case.truth_at(point).forward):
            continue
        truth = truth_of(states, length)
        with case.asking("quantum_complexity", lambda truth=truth: truth):
            quantity = case.subject.quantum_complexity(length)
            width = 1e-10 if states.is_finite else 1e-4
            case.encloses(quantity.subs(point), truth, length, point, width=width)
            if point and states.is_finite and case.machine.is_finite:
                value = cm.lambdify(list(point), quantity)(*point.values())
                case.agrees(value, truth, length, point)
