"""Comparing two quantities: equal if their terms match, different if their enclosures part."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from gmpy2 import mpq

from exactcm.algebra.fields import common_field
from exactcm.algebra.reading import Substitution
from exactcm.errors import Flaw, InvalidInput, InvalidModel, NotErgodic, Undecided
from exactcm.proofs.checker.certificate import Json
from exactcm.proofs.checker.quantities import bounds_to_round
from exactcm.proofs.points import MOST_POINTS
from exactcm.proofs.ties import Summand, Ties, tied, untied
from exactcm.proofs.writing import Writer
from exactcm.quantities.amounts import Amount
from exactcm.quantities.atoms.logarithms import signs_conflict
from exactcm.quantities.calculus.cancelled import cancelled_from, power_guards
from exactcm.quantities.infinity import UNWRITABLE
from exactcm.quantities.sources import sizes
from exactcm.quantities.special.valid_points import valid_points
from exactcm.quantities.terms import Terms, opposed, total

_PLACES = (6, 7, 15, 16, 40, 41, 100)
_BOUNDED_PLACES = (1, 2, 3, 4, 5, 6, 7)
_CHEAPER_PLACES = (3,)
_POINTS_TRIED = 4


def prove_quantities(first: Amount, second: Amount) -> Json:
    """A certificate about the two sums, which is the quickest way to the verdict."""
    comparison = _Comparison(first, second)
    sums = untied(comparison.amounts)
    return comparison.proof(sums) or comparison.refutation([sums], ["engine"])


def prove_measures(first: Amount, second: Amount) -> Json:
    """A certificate that derives each measure from its model, as far as the checker can."""
    comparison = _Comparison(first, second)
    ties, sums = tied(comparison.amounts), untied(comparison.amounts)
    if certificate := comparison.proof(ties):
        return certificate
    if _cancel(sums):
        certificate = comparison.proof(ties.keeping(_matches_the_engine)) or comparison.proof(sums)
    return certificate or comparison.refutation([ties, sums], ["plain", "engine"])


def _cancel(ties: Ties) -> bool:
    left, right = ties.side_terms()
    parts = [kind.collected(ties.field, atoms) for kind, atoms in opposed(left, right).items()]
    constant = sum(x.constant for x in left) - sum(x.constant for x in right)
    return total(ties.field, [*parts, Terms(ties.field, constant=constant)]).vanishes()


def _matches_the_engine(summand: Summand) -> bool:
    return (summand.terms - summand.amount.terms).collected().vanishes()


class _Comparison:
    def __init__(self, first: Amount, second: Amount) -> None:
        if first.infinite or second.infinite:
            raise Undecided(UNWRITABLE)
        sources = first.sources + second.sources
        self.field = common_field(first.field, second.field)
        self.amounts = [side.scaled(self.field) for side in (first, second)]
        self._positive = list(
            dict.fromkeys(s.field.embed(x, self.field) for s in sources for x in s.constraints())
        )
        self._drawn: list[Substitution] = []
        points = valid_points(self.field, self._positive, sizes(sources, self.field))
        guards = power_guards(
            [x for side in self.amounts for x in cancelled_from(side)], self.field
        )
        self._draws = (
            x for x in islice(points, MOST_POINTS) if all(guard.holds_at(x) for guard in guards)
        )
        if next(self._valid_points(), None) is None:
            region = "all edges of the models and all arguments of logarithms are positive"
            region += ", and all powers have values" * bool(guards)
            if signs_conflict(self.field, self._positive):
                raise InvalidInput(f"there are no parameter values at which {region}")
            raise Undecided(f"no parameter values were found at which {region}")

    def _valid_points(self) -> Iterator[Substitution]:
        return _remembering(self._drawn, self._draws)

    def _points(self, ties: Ties) -> Iterator[Substitution]:
        """Those at which the given sums are defined, and the causal states all differ."""
        for at_point in self._valid_points():
            try:
                for summand in ties.summands:
                    at_point(summand.coefficient)
                    if not summand.measure:
                        summand.terms.check(at_point)
                for constant in ties.constants:
                    at_point(constant)
                for model in ties.models.values():
                    model.chain.check_at(at_point)
            except (Flaw, ZeroDivisionError):
                continue
            except Undecided:
                if not ties.models:
                    raise
                return
            yield at_point

    def _certificate(
        self, writer: Writer, ties: Ties, at_point: Substitution, holds: bool, argument: Json
    ) -> Json:
        numbers = {k: writer.witnessed(own.model, own.witness) for k, own in ties.models.items()}
        claim = {"kind": "quantities", **writer.sides(ties.claim_sides(), numbers)}
        claim["positive"] = writer.beside_edges(self._positive)
        return writer.certificate(claim, holds, argument, at_point)

    def proof(self, ties: Ties) -> Json | None:
        if not _cancel(ties) or (at_point := next(self._points(ties), None)) is None:
            return None
        writer, kinds = Writer(self.field), opposed(*ties.side_terms()).items()
        steps = {kind.kind: kind.rewriting(self.field, atoms, writer) for kind, atoms in kinds}
        argument = {"method": "matching", "steps": {kind: x for kind, x in steps.items() if x}}
        return self._certificate(writer, ties, at_point, True, argument)

    def refutation(self, choices: list[Ties], evaluators: list[str]) -> Json:
        """With the first of the choices that has points, and the first evaluator that parts the sides."""
        for ties in choices:
            sides = [total(self.field, parts) for parts in ties.side_terms()]
            points = (x for x in islice(self._points(ties), _POINTS_TRIED) if _is_generic(ties, x))
            if (first := next(points, None)) is None:
                continue
            tried = [first]
            for bounds in evaluators:
                for at_point in _remembering(tried, points):
                    if parted := _parted([x.substituted(at_point) for x in sides], bounds):
                        argument = {"method": "enclosures", "bounds": bounds, **parted}
                        return self._certificate(
                            Writer(self.field), ties, at_point, False, argument
                        )
            break
        raise Undecided(
            "the terms of the two quantities do not match, and their enclosures overlap wherever "
            "they were compared, which proves nothing; (a - b).interval(width) narrows the "
            "difference further"
        )


def _remembering(seen: list[Substitution], rest: Iterator[Substitution]) -> Iterator[Substitution]:
    yield from list(seen)
    for item in rest:
        seen.append(item)
        yield item


def _is_generic(ties: Ties, at_point: Substitution) -> bool:
    """Solving again at the point shows whether the engine's sums are still its measures there."""
    values = dict(
        zip(ties.field.names, map(at_point.target.constant, at_point.images), strict=True)
    )
    try:
        return not values or all(
            (s.terms.substituted(at_point) - s.amount.substituted(values).terms)
            .collected()
            .vanishes()
            for s in ties.summands
            if not s.measure
        )
    except (InvalidModel, NotErgodic, ZeroDivisionError):
        return False


def _parted(sides: list[Terms], bounds: str) -> Json | None:
    """A number of decimal places at which the two values provably round differently."""
    ladder = list(_PLACES if all(x.narrows_freely for x in sides) else _BOUNDED_PLACES)
    for places in ladder:
        unit, ends = mpq(10) ** -places, []
        for side in sides:
            if (found := bounds_to_round(side, places, bounds)) is None:
                break
            ends.append(found)
        else:
            values = [(low / unit + mpq(1, 2)) // 1 * unit for low, _ in ends]
            pairs = zip(values, ends, strict=True)
            if values[0] != values[1] and all(
                abs(x - v) < unit * 3 / 8 for v, e in pairs for x in e
            ):
                return {"places": places, "sides": list(map(str, values))}
            if all(high - low <= unit for low, high in ends):
                continue
        if places != _PLACES[0] or ladder[0] != places:
            break
        # The series are too slow for this many places, and fewer may do.
        ladder[1:] = _CHEAPER_PLACES
    return None
