"""Proving that one quantity is at most another on a box: by theorems, by a cover, or not at all."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import formula_text
from exactcm.algebra.fields import common_field
from exactcm.algebra.reading import read_together
from exactcm.errors import Flaw, InvalidModel, NotErgodic, Undecided
from exactcm.proofs.checker.certificate import Json
from exactcm.proofs.checker.inequalities import Inequality
from exactcm.proofs.checker.reader import decode
from exactcm.proofs.checker.theorems import Theorem
from exactcm.proofs.cover_search import find_cover
from exactcm.proofs.inequality_drafts import draft, find_theorems
from exactcm.proofs.stages import Stage
from exactcm.proofs.ties import named
from exactcm.proofs.writing import Writer
from exactcm.quantities.optima.cells import Cell
from exactcm.quantities.optima.scopes import lifted

_PLACES = (2, 4, 6, 9, 15, 40, 100)


class _Refuted(Exception):
    def __init__(self, certificate: Json) -> None:
        self.certificate = certificate


class _Prover:
    def __init__(self, top: Stage) -> None:
        self._top = top
        self._tried: set[Any] = set()

    def proof(self, stage: Stage, is_tied: bool) -> Json:
        if is_tied:
            data, claim = draft(stage, "named")
            if (theorems := find_theorems(claim)) is not None:
                with suppress(*[Undecided, Flaw] * bool(theorems)):
                    return self._covered(stage, data, claim, theorems, is_tied)
        if any(x.infinite for x in stage.amounts):
            raise Undecided("a side is infinite at some points of the box, and no theorem applies")
        return self._covered(stage, *draft(stage, "derived" if is_tied else "stated"), [], is_tied)

    def _covered(
        self, stage: Stage, data: Json, claim: Inequality, theorems: list[Theorem], is_tied: bool
    ) -> Json:
        land, functions = claim.reduced(theorems)

        def suspect(point: Cell) -> None:
            if theorems:
                raise Undecided("the theorems are too weak")
            self.try_point(lifted(claim.scope.values(point), stage.slices))

        slices = required = claim.scope.slices(functions)
        if not all(x.is_formula for x in claim.certificate.sums):
            special = (stage.scope.field.embed(x, claim.field) for x in stage.special([-1, 1]))
            slices = claim.scope.slices([*functions, *special])
        steps, cases, writer = find_cover(land, suspect), [], Writer(claim.field)
        for part in slices:
            # A stated sum has no model, from which the checker could see that a case is empty.
            if not (inner := stage.on(part, claim.scope)) and part not in required:
                continue
            certificate = inner and self.proof(inner, is_tied)
            self._require_fit(claim, {part.name: part.value}, certificate)
            cases.append(
                {
                    "surface": writer.number(part.surface),
                    "root": part.root,
                    "certificate": certificate,
                }
            )
        argument = {
            "method": "cover",
            "theorems": [
                x._asdict() | {"lengths": list(x.lengths), "times": str(x.times)} for x in theorems
            ],
            "cover": [[*step[:2], str(step[2])] if step[1:] else step[0] for step in steps],
            "cases": cases,
        }
        return data | {"argument": argument}

    @staticmethod
    def _require_fit(claim: Inequality, values: Mapping[str, Any], inner: Json | None) -> None:
        symbols = dict(zip(claim.field.names, claim.field.symbols, strict=True))
        claim.check_restriction(values, decode(inner, symbols) if inner else None)

    def try_point(self, values: Mapping[str, sympy.Expr]) -> None:
        """Solve the models again at a point, and raise _Refuted if the claim is seen to fail there."""
        if (key := frozenset(values.items())) in self._tried:
            return
        self._tried.add(key)
        try:
            stage = Stage.of([x.substituted(values) for x in self._top.amounts], {})
        except (InvalidModel, NotErgodic):
            return
        if any(x.infinite for x in stage.amounts):
            return
        for how, outer in (("derived", "named"), ("stated", "stated")):
            with suppress(Flaw):
                inner, claim = draft(stage, how)
                if not (parted := _parted(claim)):
                    return
                inner |= {"holds": False, "argument": {"method": "failure", "values": [], **parted}}
                if not values:
                    raise _Refuted(inner)
                try:
                    data, claim = draft(self._top, outer)
                    self._require_fit(claim, values, inner)
                except Flaw:
                    data, claim = draft(_pinned(self._top, stage, outer == "named"), outer)
                    self._require_fit(claim, values, inner)
                numbers = (read_together([values[name]]) for name in claim.field.names)
                texts = [formula_text(field, x, []) for field, [x] in numbers]
                argument = {"method": "failure", "values": texts, "certificate": inner}
                raise _Refuted(data | {"holds": False, "argument": argument})


def _pinned(top: Stage, point: Stage, keeps_measures: bool) -> Stage:
    """The claim with each stated sum as it is at the point, where the generic one may not hold."""
    field, amounts = common_field(top.scope.field, point.scope.field), []
    for whole, there, side in zip(top.amounts, point.amounts, named(top.amounts)[0], strict=True):
        is_kept = ((x.measure and keeps_measures) or x.is_formula for x in side)
        pairs = zip(whole.parts, there.parts, is_kept, strict=True)
        parts = tuple((c, own if kept else other) for (c, own), (_, other), kept in pairs)
        amounts.append(replace(whole, parts=parts).scaled(field))
    limits = tuple(top.scope.field.embed(x, field) for x in top.scope.constraints)
    return Stage.of(amounts, top.box, limits)


def _parted(claim: Inequality) -> Json | None:
    """Decimals that show the left side to be the larger."""
    sides = claim.side_terms()
    for places in _PLACES if all(x.narrows_freely for x in sides) else _PLACES[:3]:
        unit = mpq(10) ** -places
        ends = [x.enclosure(unit / 4) for x in sides]
        first, second = ((low / unit + mpq(5, 8)) // 1 * unit for low, _ in ends)
        if any(high - low > unit / 4 for low, high in ends) or second - first >= 2 * unit:
            break
        # One unit is spare, for comparing a stated sum with its form at the point.
        if first - second >= 3 * unit:
            return {"places": places, "sides": [str(first), str(second)]}
    return None


def prove_at_most(stage: Stage) -> Json:
    """A certificate for or against the claim that the first amount is at most the second."""
    prover = _Prover(stage)
    try:
        try:
            with suppress(Flaw):
                return prover.proof(stage, is_tied=True)
            return prover.proof(stage, is_tied=False)
        except (Undecided, Flaw) as error:
            # Terms that have no bounds over a box still have values at points.
            clock = budget.Clock("looking for a counterexample", "search_seconds")
            with suppress(Undecided), budget.lowered(search_seconds=0.5):
                for point in map(stage.scope.values, stage.scope.simple_points()):
                    clock.check()
                    prover.try_point(point)
            kind = type(error) if isinstance(error, Undecided) else Undecided
            raise kind(f"cannot prove or refute the inequality: {error}") from None
    except _Refuted as refuted:
        return refuted.certificate
