"""Verifying that no two states of a presentation predict alike, so that they are the causal states.

This is done at one point, in numbers. Two states that differ there differ as functions of the
parameters, and so everywhere but on a surface. Countably many surfaces have measure zero.

Single states differ on one of the stated words. With families the words must span all futures, and
infinitely many pairs are settled by one fact: of the beliefs after block^n, at most one n can predict as a
given belief does, and `_Run.shift` computes it.
"""

from __future__ import annotations

from itertools import combinations

from exactcm import budget
from exactcm.algebra import balls, sparse, univariate
from exactcm.algebra.fields import Scalar
from exactcm.algebra.reading import Substitution
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Direction, Span, Vector
from exactcm.caching import cached
from exactcm.errors import Flaw, need
from exactcm.models.words import Word
from exactcm.proofs.checker.linear_process import LinearProcess, Members
from exactcm.proofs.checker.presentations import CheckedPresentation
from exactcm.proofs.checker.vectors import step

_PRECISIONS = (128, 512, 4096)
_DISTINCT = "the states of the presentation all differ"


class _Tests:
    """The probabilities that a belief gives to the empty word and to the stated ones."""

    def __init__(self, process: LinearProcess, words: list[Word]) -> None:
        self.process, clock = process, budget.Clock("telling states apart")
        columns: dict[Word, Vector] = {(): process.end}
        for word in words:
            clock.check()
            known = columns.get(word[1:])
            columns[word] = (
                process.before(word, process.end)
                if known is None
                else process.before(word[:1], known)
            )
        self.columns = list(columns.values())
        self._projection = sparse.transpose(self.columns, process.size)
        # Any combination would be sound. An irregular one is unlikely to hide a difference.
        self.probe = sparse.combine(
            (process.field(pow(3, k + 20, 1_000_003)), column)
            for k, column in enumerate(self.columns)
        )

    def seen(self, row: Vector) -> Vector:
        return step(row, self._projection)

    def key(self, row: Vector) -> Direction:
        return sparse.direction(self.seen(row))

    def check_complete(self) -> None:
        """From here on, beliefs with one key predict alike."""
        rank = _rank(self.columns, self.process)
        if rank < len(self.process.end):
            symbols = range(self.process.symbols)
            images = [self.process.before((x,), column) for x in symbols for column in self.columns]
            need(_rank(self.columns + images, self.process) == rank, "the words span all futures")


def _rank(rows: list[Vector], process: LinearProcess) -> int:
    budget.require("hidden_states", process.size, "telling states apart")
    return len(process.field.echelon(sparse.to_table(rows, process.size, process.field.zero)))


class _Run:
    """The beliefs after block^n. Making one shows that they all differ.

    Past its first terms, f_n = row M^n probe is the sum of the residues of x^n a(x) / m(x), in lowest
    terms. A belief that predicts as member k does has the same m, and a numerator b = c x^k a modulo m.
    At a repeated root of m, x (b'/b - a'/a) is then k. At two roots r and s of different modulus,
    |b(r) a(s) / (a(r) b(s))| is |r / s|^k. Either fixes k, and shows that only k = 0 relates f to itself.
    """

    def __init__(self, members: Members, tests: _Tests) -> None:
        self.members, self.tests = members, tests
        self._top, self._factors = self._poles(members.row)
        need(self.shift(members.row) == 0, _DISTINCT)

    def _poles(self, row: Vector) -> tuple[list[Scalar], dict[tuple[Scalar, ...], int]]:
        matrix, field = self.members.matrix, self.members.process.field
        late = sparse.advance(field, row, matrix, len(matrix))
        top, factors = CFinite.of(field, late, matrix, self.tests.probe).generating_function
        degree = sum((len(factor) - 1) * k for factor, k in factors)
        padded = top + [field.zero] * (degree - len(top))
        return univariate.trim(padded[::-1]), {tuple(f[::-1]): k for f, k in factors}

    def shift(self, row: Vector) -> int | None:
        """The only k for which the row after block^n could ever predict as member n + k does."""
        a, (b, factors) = self._top, self._poles(row)
        if factors != self._factors or not factors:
            return None
        for factor, multiplicity in factors.items():
            if multiplicity > 1:
                # Each is x p' times the other, at one power of x modulo the factor.
                pairs = (([c * j for j, c in enumerate(p)], q) for p, q in ((b, a), (a, b)))
                *tops, bottom = (
                    univariate.divide(univariate.times(*x), factor)[1] for x in (*pairs, (a, b))
                )
                first, second = (sum(top[len(bottom) - 1 : len(bottom)]) for top in tops)
                whole = self.members.process.field.constant((first - second) / bottom[-1])
                return int(whole) if whole is not None and whole.denominator == 1 else None
        for bits in _PRECISIONS:
            with balls.precision(bits):
                roots = [root for factor in factors for root in univariate.complex_roots(factor)]
                r, s = (pick(roots, key=lambda root: abs(root).mid()) for pick in (max, min))
                f, g = map(univariate.to_balls, (a, b))
                k = abs(g(r) * f(s) / (f(r) * g(s))).log() / abs(r / s).log()
                if k.is_finite() and k.rad() < 1e-12:
                    nearest = k.unique_fmpz()
                    return None if nearest is None else int(nearest)
        raise Flaw("the members of a family cannot be told apart")

    def predicts_as(self, row: Vector, n: int) -> bool:
        budget.require("states", n, "telling states apart")
        return self.tests.key(self.members.member(n)) == self.tests.key(row)

    def locate(self, row: Vector) -> int | None:
        """The member that predicts as the row does, if any."""
        n = self.shift(row)
        return n if n is not None and n >= 0 and self.predicts_as(row, n) else None

    def joins(self, other: _Run) -> bool:
        """For runs of one block. If they ever join, they have once the zero roots have had their effect."""
        k = self.shift(other.members.row)
        if k is None:
            return False
        budget.require("states", abs(k), "telling states apart")
        n = self.members.process.size + max(0, -k)
        return self.predicts_as(other.members.member(n), n + k)


class _Family:
    """A run and then a suffix, which must be one to one on the run's span. So its members all differ."""

    def __init__(self, members: Members, tests: _Tests) -> None:
        self.members, self.tests = members, tests
        self.run = _Run(Members(members.process, members.row, members.block), tests)
        if members.suffix:
            need(len(self._span) == len(self.sources), _DISTINCT)

    @cached
    def sources(self) -> list[Vector]:
        """Members of the run that span it, as far as predictions go."""
        span, rows = Span(), self.run.members.first(len(self.members.support))
        clock, kept = budget.Clock("telling states apart"), []
        for row in rows:
            clock.check()
            kept += [row] * span.add(self.tests.seen(row))
        return kept

    @cached
    def spanning(self) -> list[Vector]:
        return [self.members.process.after(row, self.members.suffix) for row in self.sources]

    @cached
    def _span(self) -> Span:
        return Span(map(self.tests.seen, self.spanning))

    def holds(self, row: Vector) -> bool:
        """Whether some member predicts as the row does."""
        if self.members.suffix:
            row = step(self._span.coordinates(self.tests.seen(row)) or {}, self.sources)
        return bool(row) and self.run.locate(row) is not None


def _check_against_run(run: _Run, other: _Family, depth: int) -> None:
    """Enough blocks take all of the other family to one belief. So only one member could be in it."""
    process, block = run.members.process, run.members.block
    repeats = (depth + len(other.members.block)) // len(block) + 2
    rows = other.members.first(len(other.members.support))
    images = [image for row in rows if (image := process.after(row, block * repeats))]
    need(sparse.has_rank_one(map(run.tests.seen, images)), _DISTINCT)
    n = run.locate(images[0]) if images else None
    need(n is None or n < repeats or not other.holds(run.members.member(n - repeats)), _DISTINCT)


def _check_suffixed(first: _Family, second: _Family) -> None:
    """They could meet only in what their spans share, unless their runs do."""
    tests, a, b = first.tests, first.members, second.members
    span, shared = Span(map(tests.seen, first.spanning)), []
    for image in map(tests.seen, second.spanning):
        if (place := span.coordinates(image)) is None:
            span.add(image)
        else:
            own = {k: c for k, c in place.items() if k < len(first.spanning)}
            shared.append(step(own, first.spanning))
    is_one_to_one = len(Span(map(tests.seen, first.sources + second.sources))) == len(span)
    if (a.block, a.suffix) != (b.block, b.suffix) or not is_one_to_one:
        need(len(shared) <= 1, _DISTINCT)
        need(not any(first.holds(row) and second.holds(row) for row in shared), _DISTINCT)


def check_distinct(presentation: CheckedPresentation, at_point: Substitution) -> None:
    words, clock = presentation.witness.separating, budget.Clock("telling states apart")
    need(words is not None, "words are given that tell the states apart")
    process = presentation.process.substituted(at_point)
    tests = _Tests(process, words or [])
    singles = [sparse.mapped(belief, at_point) for _, belief in presentation.singles]
    need(len(set(map(tests.key, singles))) == len(singles), _DISTINCT)
    if not presentation.families:
        return
    tests.check_complete()
    families = []
    for own in presentation.families.values():
        members = Members(process, sparse.mapped(own.row, at_point), own.block, own.suffix)
        families.append(_Family(members, tests))
        for single in singles:
            clock.check()
            need(not families[-1].holds(single), _DISTINCT)
    depth = max(len(word) for anchor in presentation.witness.anchors for word in anchor.exits)
    for pair in combinations(families, 2):
        clock.check()
        first, second = sorted(pair, key=lambda family: len(family.members.suffix))
        if first.members.suffix:
            _check_suffixed(first, second)
        elif not second.members.suffix and first.members.block == second.members.block:
            need(not first.run.joins(second.run), _DISTINCT)
        else:
            _check_against_run(first.run, second, depth)
