"""The anatomy of a hidden Markov model in the limit of short steps.

All of it but rμ is a limit that the model already has. One unseen step is in doubt in two ways. Beside a
change of symbol, the change may have come before it or after it. Within a run, it may hide a point event.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import sympy
from flint import arb
from gmpy2 import mpq

from exactcm.algebra import balls, closed_forms, expressions, sparse
from exactcm.algebra.expressions import to_sympy, unused_symbol
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.caching import cached
from exactcm.errors import InvalidInput, NoExactForm
from exactcm.laws.atoms import LawAtom, proved_bounds
from exactcm.laws.constants import Enclosed
from exactcm.laws.inert import LawIntegral
from exactcm.laws.joined import joined_logarithm
from exactcm.laws.law import Law
from exactcm.measures import anatomy, continuous
from exactcm.measures.continuous import ContinuousProcess, Growing
from exactcm.quantities.atoms.logarithms import nats
from exactcm.quantities.proved.modes import modes_of
from exactcm.quantities.terms import Interval, Terms


def _in_time(f: CFinite, t: sympy.Expr) -> sympy.Expr:
    _, poles = closed_forms.partial_fractions(f.field, f.generating_function)
    return closed_forms.sum_over_poles(f.field, poles, t, continuous=True)


def _in_real_terms(formula: sympy.Expr, t: sympy.Symbol) -> sympy.Expr:
    """A real sum of exponentials, with its sums over roots written out, and with no complex number."""
    formula = formula.replace(
        lambda x: isinstance(x, sympy.RootSum),
        lambda x: sympy.Add(*map(x.fun, x.poly.all_roots(radicals=False))),
    )
    hidden = {root: sympy.Dummy() for root in formula.atoms(sympy.CRootOf)}
    back = {new: old for old, new in hidden.items()}

    def parts(value: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        if not any(not back[x].is_real for x in value.free_symbols) and not value.has(sympy.I):
            return value.xreplace(back), sympy.S.Zero
        value = value.xreplace(back)
        return sympy.re(value, evaluate=False), sympy.im(value, evaluate=False)

    result = sympy.S.Zero
    for term in sympy.Add.make_args(sympy.expand_mul(formula.xreplace(hidden))):
        factor, rest = term.as_independent(t, as_Add=False)
        exponent = sympy.Add(*(call.args[0] for call in rest.atoms(sympy.exp)))
        (a, b), (decay, turn) = parts(factor), parts(exponent.subs(t, 1))
        wave = (
            a * sympy.cos(turn * t, evaluate=False) - b * sympy.sin(turn * t, evaluate=False)
            if turn
            else a
        )
        result += rest.replace(sympy.exp, lambda _: sympy.S.One) * sympy.exp(decay * t) * wave
    return result


@dataclass(frozen=True)
class JoinedEntropy(LawAtom):
    """The mean of -log2 f(a + b), for independent a and b whose density f is that of hidden stages."""

    f: CFinite
    kind = "joined"

    def substituted(self, move: Substitution) -> Terms:
        return Terms(
            move.target, {JoinedEntropy(self.f.mapped(move, move.target)): move.target.one}
        )

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        a = unused_symbol(expressions.t, field.names)
        b = unused_symbol(a, [a.name, *field.names])
        f, g, both = (_in_time(self.f, x) for x in (a, b, a + b))
        whole = LawIntegral(f * g * sympy.log(both, 2), (a, 0, sympy.oo), (b, 0, sympy.oo))
        return to_sympy(field, -coefficient, whole)

    def sequences(self) -> Iterable[CFinite]:
        return [self.f]

    @cached
    def _law(self) -> Law:
        f, t = self.f, expressions.t
        order = f.first_nonzero() or 0
        column = f.column
        for _ in range(order + 1):
            column = sparse.apply(f.matrix, column)
        # The rows of exp(M t) sum to at most one, which bounds the next derivative everywhere.
        with balls.precision(64):
            sizes = (sum(abs(balls.ball(x)) for x in v.values()) for v in (f.row, column))
            rest = Enclosed.of(balls.within(arb(1) * next(sizes) * next(sizes)))
        near = t**order * (to_sympy(f.field, f[order]) + rest * t) / sympy.factorial(order)
        return Law(_in_real_terms(_in_time(f, t), t), t, near)

    def bounds(self, width: mpq) -> Interval:
        _, poles = closed_forms.partial_fractions(self.f.field, self.f.generating_function)

        def in_nats(bits: int) -> arb:
            # Rates that nearly meet make the modes cancel.
            with balls.precision(2 * bits + 64):
                return -joined_logarithm(self._law, bits, modes_of(poles, True))

        return proved_bounds(in_nats, width)


def _starts(process: ContinuousProcess, symbol: int) -> Scalar | None:
    """The rate at which runs of a symbol begin, if nearly all of them last a finite time."""
    model = process.discrete.core
    beginning = model.probability((symbol,)) - model.probability((symbol, symbol))
    rate = process.expansion.coefficient(beginning, 1)
    with suppress(InvalidInput):
        if process.runs_in_progress(symbol, None)[0] == rate:
            return rate
    return None


def _of_renewal(process: ContinuousProcess, run: int, rate: Scalar) -> Growing:
    """An event between intervals a and b is in doubt against one interval of length a + b."""
    field, entropy = process.field, process.limit(continuous.ENTROPY_RATE)
    f = continuous.derivative(process.runs_in_progress(run, None)).scaled(-1 / rate)
    if not any((continuous.derivative(f) + f.scaled(rate)).terms(f.order)):
        return entropy
    joined = Terms(field, {JoinedEntropy(f): rate})
    return Growing(
        (entropy.finite.scaled(2) + nats(field, rate) - joined).collected(), entropy.logarithmic
    )


def _ephemeral(process: ContinuousProcess) -> Growing:
    model, field, lasting = process.discrete.core, process.field, process.lasting_symbols
    events = [x for x, T in enumerate(model.matrices) if x not in lasting and any(T)]
    rates = [rate for x in lasting if (rate := _starts(process, x)) is not None]
    if len(rates) == len(lasting):
        if not events:
            guards = process.limit(continuous.ENTROPY_RATE).finite.guards
            return Growing(Terms(field, constant=2 * sum(rates)).guarded(*guards), Terms(field))
        is_renewal = len(events) == len(lasting) == 1 and sparse.has_rank_one(
            model.matrices[events[0]]
        )
        # In a burst, events would outnumber the runs that last.
        if (
            is_renewal
            and process.expansion.coefficient(model.probability(tuple(events)), 1) == rates[0]
        ):
            return _of_renewal(process, lasting[0], rates[0])
    terms = anatomy.r_mu(process.discrete) if not process.discrete.machine.runs else None
    if terms is None or terms.sequences() or not terms.narrows_freely:
        raise NoExactForm(
            "rμ and bμ in continuous time are known for a renewal process, where every symbol lasts, "
            "and for finitely many causal states; this model is none of these"
        )
    return process.limit(continuous.EPHEMERAL)


def limit_anatomy(process: ContinuousProcess, name: str, part: int) -> Terms:
    """The finite part of a measure of the anatomy, or its coefficient of log2(1/dt)."""

    def limit(measure: str) -> Growing:
        return _ephemeral(process) if measure == continuous.EPHEMERAL else process.limit(measure)

    return continuous.anatomy_part(limit, name, len(process.lasting_symbols) == 1)[part]
