"""Optima, zeros and inequalities over boxes, against the brute force at points of the box."""

from fractions import Fraction
from itertools import product

import exactcm as cm

from ..case import SIMPLE, check
from .measures import MAIN

SECONDS = 0.2
SLACK = 1e-8


def draw(case, most=2):
    """A measure, a box, and the brute force at its corners, at simple fractions and at random points."""
    name, ends = case.rng.choice(MAIN), [Fraction(0), Fraction(1, 5), Fraction(1, 2), Fraction(1)]
    box = {s: tuple(sorted(case.rng.sample(ends, 2))) for s in case.point}
    for s in list(box)[most:]:
        box[s] = (case.rng.choice(SIMPLE[3:]),) * 2
    inner = case.rng.choice([Fraction(k, 17) for k in range(1, 17)])
    axes = [{a, b, a + (b - a) * inner, *(x for x in SIMPLE if a < x < b)} for a, b in box.values()]
    grid = [dict(zip(box, x, strict=True)) for x in product(*map(sorted, axes))]
    points = [x for x in case.rng.sample(grid, min(len(grid), 7)) if case.truth_at(x)]
    return name, box, [(x, getattr(case.truth_at(x), name)()) for x in points]


@check(symbolic=0.5)
def optima_over_a_box(case):
    if case.machine is None or not case.point:
        return
    name, box, truths = draw(case)
    find, sign = case.rng.choice([(cm.maximise, 1), (cm.minimise, -1)])
    with (
        case.asking("maximise and minimise"),
        cm.limits(seconds=10 * SECONDS, search_seconds=SECONDS),
    ):
        if not truths:
            return
        best = find(getattr(case.subject, name)(), box)
        low, high = sorted(sign * float(x) for x in best.value.interval(1e-3))
        for point, truth in truths:
            case.expect((sign * truth).a <= high + SLACK, find, name, box, "is passed at", point)
        # The value is taken at `at`, or beside it in the box.
        at = {s: Fraction(float(x)).limit_denominator(10**6) for s, x in best.at.items()}
        case.expect(all(box[s][0] <= x <= box[s][1] for s, x in at.items()), at, "is outside", box)
        # Where the model falls apart, the limit depends on the direction, so equal steps are among them.
        sizes = (dict.fromkeys([0, k, -k, 1, -1]) for k, _ in enumerate(at, 1))
        steps = product(*([Fraction(k, 10**4) for k in own] for own in sizes))
        near = ({s: x + d for (s, x), d in zip(at.items(), step, strict=True)} for step in steps)
        inside = (x for x in near if all(box[s][0] <= x[s] <= box[s][1] for s in x))
        if any(not x.is_Number or 0 < abs(x) < 1e-4 for x in best.at.values()):
            # States may merge at that point alone, and near a corner the direction matters.
            # The brute force takes only simple fractions.
            there = float(getattr(case.subject.subs(best.at), name)())
            if abs(sign * there - low) < 0.02:
                return
        if abs(low) < 20:
            values = (getattr(case.truth_at(x), name)() for x in inside if case.truth_at(x))
            case.expect(
                any((sign * x).b > low - 0.02 for x in values), find, name, box, "is not met at", at
            )


@check(symbolic=0.5)
def inequalities_over_a_box(case):
    if case.machine is None or not case.point:
        return
    name, box, truths = draw(case)
    sign, margin = case.rng.choice([1, -1]), case.rng.choice([-0.001, 0.05, 0.5])
    with case.asking("prove_inequality"), cm.limits(seconds=10 * SECONDS, search_seconds=SECONDS):
        if not truths or not all(x.delta < 1e-4 for _, x in truths):
            return
        bound = round(max(sign * float(x.mid) for _, x in truths) + margin, 5)
        quantity = getattr(case.subject, name)()
        # A product stands in the certificate as a stated sum.
        if case.rng.random() < 0.3:
            quantity = ((quantity + 1) ** 2) ** "1/2" - 1
        proof = cm.prove_inequality(sign * quantity, bound, box)
        case.expect(
            cm.Proof.from_json(proof.to_json()).check(), name, box, bound, "is not verified"
        )
        case.expect(margin > 0 or not proof, name, box, "is said to be at most", bound)
        if not proof and all(x.is_Rational for x in proof.counterexample.values()):
            at = {s: Fraction(x.p, x.q) for s, x in proof.counterexample.items()}
            case.expect(
                all(box[s][0] <= x <= box[s][1] for s, x in at.items()), at, "is outside", box
            )
            case.expect((sign * getattr(case.truth_at(at), name)()).b > bound, name, "holds at", at)


@check(symbolic=0.3)
def zeros_in_a_range(case):
    if case.machine is None or not case.point:
        return
    name, box, truths = draw(case, most=1)
    with case.asking("roots"), cm.limits(seconds=10 * SECONDS, search_seconds=SECONDS):
        if not truths or not all(x.delta < 1e-6 for _, x in truths):
            return
        level = round(sum(float(x.mid) for _, x in truths) / len(truths) + 0.001, 4)
        symbol, quantity = next(iter(box)), getattr(case.subject, name)()
        zeros = cm.roots(quantity - level, box)
        for low, _ in zeros:
            at = {s: a for s, (a, _) in box.items()} | {
                symbol: Fraction(float(low)).limit_denominator(10**6)
            }
            case.agrees(
                level, getattr(case.truth_at(at), name)(), name, "at the zero", at, slack=1e-5
            )
        # Cμ and E may jump across the level, but hμ is continuous inside the range.
        inner = [(x[symbol], float(y.mid) > level) for x, y in truths if 0 < x[symbol] < 1]
        for (a, first), (b, second) in product(inner, inner) if name == "entropy_rate" else ():
            if a < b and first != second:
                case.expect(
                    any(a <= x <= b for x, _ in zeros), name, level, "is missed between", a, b
                )
