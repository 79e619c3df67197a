"""Runs that join after a finite time, and what that takes from Cμ in continuous time.

In discrete time two runs join only at a whole number of steps, which almost no dt allows. In the limit,
the start of one run may predict just as the other does at some time τ, and from there on they are the same
causal states. If the joined run has mass m, and the density that it meets is κ times its own, then Cμ
changes by m (eta(1 + κ) - eta(κ)).
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Any, NamedTuple

import sympy
from flint import acb, acb_poly, arb
from gmpy2 import mpq

from exactcm.algebra import balls, sparse
from exactcm.algebra.closed_forms import partial_fractions
from exactcm.algebra.expressions import rational, to_sympy
from exactcm.algebra.fields import QQ, Field, Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Span, Vector
from exactcm.algebra.weighted import Weighted
from exactcm.caching import cached
from exactcm.errors import NoExactForm, Undecided
from exactcm.measures.bounded import moved_values
from exactcm.models.words import Word
from exactcm.quantities.proved.block_sums import NeedsPrecision
from exactcm.quantities.proved.enclosure import from_nats
from exactcm.quantities.proved.modes import modes_of
from exactcm.quantities.proved.moments import with_enough_precision
from exactcm.quantities.special.guards import Everywhere
from exactcm.quantities.symbolic.entropy_functions import eta
from exactcm.quantities.symbolic.in_balls import LongPower, enclosed
from exactcm.quantities.terms import Atom, Interval, Terms, registered

_CHECKED_BITS = 512
_PROBES = 4


class Lasting(NamedTuple):
    """A family that lasts a finite time: its density, and the flow out of it by each way of leaving."""

    block: Word
    density: CFinite
    exits: dict[Hashable, CFinite]
    #: Whether its exits tell all of its future, since each leads to one state.
    is_plain: bool


def _probe(first: Lasting, second: Lasting) -> tuple[CFinite, CFinite] | None:
    """One function of time for each run that determines its future. None if the two can never predict alike.

    Runs that join span one space of futures, so a combination of exits that has its dimension will do.
    """
    field, is_plain = first.density.field, first.is_plain and second.is_plain
    keys = list(first.exits | second.exits) if is_plain else []
    zero = CFinite(field, {}, [], {})
    functions = [
        [run.density, *(run.exits.get(key, zero) for key in keys)] for run in (first, second)
    ]
    size = first.density.order + second.density.order

    def futures(own: list[CFinite]) -> list[Vector]:
        derivatives = [f.terms(2 * size) for f in own]
        return sparse.from_table(
            [[x for terms in derivatives for x in terms[k : k + size]] for k in range(size)]
        )

    a, b = map(futures, functions)
    dimension = len(Span(a))
    if first.block != second.block or not dimension == len(Span(b)) == len(Span(a + b)):
        return None
    generator = random.Random(0)
    for attempt in range(_PROBES):
        factors = [1, *(generator.randrange(100) * attempt for _ in keys)]
        f, g = (sum(map(CFinite.scaled, own, factors), zero) for own in functions)
        if len(Span(futures([f]))) == dimension:
            return f, g
    raise _undecided()


def _undecided() -> NoExactForm:
    return NoExactForm("cannot tell whether two runs of causal states join after a finite time")


def _sign(number: sympy.Expr) -> int:
    """The sign of a real algebraic number that is not zero."""

    def attempt() -> list[arb]:
        if (value := enclosed(number, {}).real).contains(0):
            raise NeedsPrecision
        return [value]

    return 1 if with_enough_precision(attempt, 16)[0] > 0 else -1


def _meeting(f: CFinite, g: CFinite, may_tie: bool) -> sympy.Expr:
    """The κ for which f(t + τ) = κ g(t) with τ > 0, or with τ = 0 if that may be, and otherwise zero."""
    if (start := g.first_nonzero()) is not None and (
        f - g.scaled(f[start] / g[start])
    ).first_nonzero() is None:
        return rational(f[start] / g[start]) * int(may_tie)
    denominator = f.generating_function.denominator(QQ.one)
    if len(denominator) != 3:
        if _may_be_shifted(f, g):
            raise _undecided()
        return sympy.S.Zero
    centre = rational(-denominator[1] / 2)
    spread = sympy.sqrt(centre**2 - rational(denominator[2]))
    # Each is exp(centre t) (a cosh(spread t) + b sinh(spread t) / spread).
    (a, b), (c, d) = ((rational(h[0]), rational(h[1]) - centre * rational(h[0])) for h in (f, g))
    if not spread:
        delay = c / d - a / b
        return b / d * sympy.exp(centre * delay) if delay > 0 else sympy.S.Zero
    slow = sympy.radsimp((a * spread + b) / (c * spread + d))
    growth = sympy.radsimp((a * spread - b) / (c * spread - d) / slow)
    return (
        slow * LongPower(growth, (centre + spread) / (2 * spread))
        if _sign(growth - 1) > 0
        else sympy.S.Zero
    )


def _may_be_shifted(f: CFinite, g: CFinite) -> bool:
    """False proves that f(t + τ) is no multiple of g(t). The leading terms of two modes leave one τ to try."""
    with balls.precision(_CHECKED_BITS):
        pairs = list(
            zip(
                *(
                    modes_of(sorted(partial_fractions(QQ, h.generating_function)[1]), True)
                    for h in (f, g)
                ),
                strict=True,
            )
        )
        pairs.sort(key=lambda pair: pair[0].rate.real.mid())
        ratios = [a.polynomial.coeffs()[-1] / b.polynomial.coeffs()[-1] for a, b in pairs]
        a, b = max(pairs, key=lambda pair: pair[0].polynomial.degree())
        if (degree := a.polynomial.degree()) > 0:
            own, other = (x.polynomial[degree - 1] / x.polynomial[degree] for x in (a, b))
            delay = (other - own) / degree
        else:
            delay = acb(
                abs(ratios[0] / ratios[-1]).log() / (pairs[-1][0].rate - pairs[0][0].rate).real
            )
        factor = ratios[-1] * (pairs[-1][0].rate * delay).exp()
        gaps = (
            a.polynomial(acb_poly([delay, 1])) * (a.rate * delay).exp() - b.polynomial * factor
            for a, b in pairs
        )
        return not delay.real < 0 and all(c.contains(0) for gap in gaps for c in gap.coeffs())


def _change(runs: list[Lasting]) -> sympy.Expr:
    """What joining adds to Cμ, for numeric rates."""
    met: dict[int, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    for (i, first), (j, second) in permutations(enumerate(runs), 2):
        if (probe := _probe(first, second)) and (factor := _meeting(*probe, i < j)):
            if not (first.is_plain and second.is_plain):
                raise _undecided()
            met[j] += factor
    masses = {j: rational(Weighted((QQ.one,), runs[j].density, True).total()) for j in met}
    return sympy.Add(*(masses[j] * (eta(1 + factor) - eta(factor)) for j, factor in met.items()))


@registered
@dataclass(frozen=True, eq=False)
class Joining(Atom):
    """What the joining of runs adds to Cμ. With parameters it is a function of them that has no one formula,
    since which run meets which depends on their values."""

    source: Any
    kind = "joining"

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, type(self)) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    @cached
    def _name(self) -> str:
        return f"{self.kind}_{self.source.digest}"

    @cached
    def value(self) -> sympy.Expr:
        return _change(self.source.lasting)

    def substituted(self, move: Substitution) -> Terms:
        values = moved_values(move, self.source.field)
        return joining(self.source.substituted(values) if values else self.source, move.target)

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        own = [field.symbols[field.names.index(name)] for name in self.source.field.names]
        return to_sympy(field, coefficient) * (
            sympy.Function(self._name)(*own) if own else self.value
        )

    def bounds(self, width: mpq) -> Interval:
        # Adding one drops the digits of a value that may be far below any width.
        return from_nats(
            lambda _: (enclosed(self.value, {}).real + 1 - 1) * arb.const_log2(), width
        )

    def written(self, writer: Any) -> dict[str, Any]:
        raise Undecided(
            "a certificate cannot hold runs that join after a finite time; compare with (a - b).interval(width)"
        )

    @classmethod
    def read(cls, node: Any, reader: Any) -> Joining:
        raise node.fail("another kind of number than a joining of runs")


def joining(source: Any, field: Field) -> Terms:
    """The correction to the limit of Cμ, in a field with at least the parameters of that continuous process."""
    atom, runs = Joining(source), source.lasting
    if not source.field.names:
        return Terms(field, {atom: field.one} if atom.value else {})
    # At special rates, runs of one symbol may join that generically cannot.
    guards = (Everywhere(),) * (len({run.block for run in runs}) < len(runs))
    may_join = any(_probe(a, b) for a, b in combinations(runs, 2))
    return Terms(field, {atom: field.one} if may_join else {}, guards=guards)
