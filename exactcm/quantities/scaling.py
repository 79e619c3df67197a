"""What terms become when a time step dt tends to zero.

A sequence then has a slow part, dt^k phi(n dt), whose sum becomes an integral, and a layer of first
terms that decays within a few steps. Write L = log2(1/dt).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from exactcm.algebra import graphs, sparse
from exactcm.algebra.elimination import geometric_sums, stationary_vector
from exactcm.algebra.fields import Scalar
from exactcm.algebra.laurent import Expansion
from exactcm.algebra.sequences import CFinite
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.algebra.weighted import Weighted
from exactcm.errors import InvalidModel, NoExactForm
from exactcm.quantities.terms import Terms, total


class Scaled(NamedTuple):
    """dt^order times a sequence, or times a function of time."""

    order: int
    value: CFinite


class ScalingTerm(NamedTuple):
    """dt^power (finite + L * logarithmic)."""

    power: int
    finite: Terms
    logarithmic: Scalar


class Diverges(Exception):
    """A term has a lower power of dt than was asked for, and cannot cancel."""


def no_limit(reason: str) -> InvalidModel:
    return InvalidModel(f"the model has no continuous-time limit: {reason}")


def in_steps(body: Weighted) -> CFinite:
    """The sequence. For an integral, it is one with the same slow part, whose matrix is one plus the rates."""
    return body.sequence.with_diagonal(1) if body.continuous else body.sequence


class Scaling:
    """Expands terms in the time step of an `Expansion`. Results are in the field of the other parameters."""

    def __init__(self, expansion: Expansion) -> None:
        self.expansion = expansion
        self.field = expansion.rest

    def leading(self, vector: Vector) -> tuple[int, Vector]:
        """The lowest power of dt in a vector, and its vector of coefficients."""
        found = {i: self.expansion.series(value) for i, value in vector.items()}
        order = min((part.order for part in found.values()), default=0)
        return order, {i: part.coefficients[0] for i, part in found.items() if part.order == order}

    def _coefficients(self, matrix: Matrix, power: int) -> list[Vector]:
        return [
            sparse.mapped(row, lambda value: self.expansion.coefficient(value, power))
            for row in matrix
        ]

    def slow_classes(self, frozen: Matrix) -> list[list[int]]:
        """The classes that lose no mass at dt = 0."""
        return [
            c for c in graphs.closed_classes(frozen) if all(sum(frozen[i].values()) == 1 for i in c)
        ]

    def slow_part(self, f: CFinite, continuous: bool = False) -> Scaled | None:
        """The part dt^k phi(n dt) of a sequence, or None if it has none.

        States that are left within a few steps are summed out exactly, and take no time.
        """
        frozen = self._coefficients(f.matrix, 0)
        classes = self.slow_classes(frozen)
        place = {i: number for number, members in enumerate(classes) for i in members}
        inside = [{} if i in place else row for i, row in enumerate(f.matrix)]
        through = geometric_sums(f.field, inside, [f.row, *(f.matrix[i] for i in place)])
        fast_column = {i: value for i, value in f.column.items() if i not in place}

        def by_class(vector: Vector) -> Vector:
            return sparse.add({place[i]: value} for i, value in vector.items() if i in place)

        onward = dict(zip(place, through[1:], strict=True))
        exits = {
            i: f.column.get(i, 0) + sparse.dot(row, fast_column, f.field.zero)
            for i, row in onward.items()
        }
        (a, row) = self.leading(by_class(through[0]))
        (b, column) = self.leading(sparse.mapped(exits, lambda x: x))
        if not row or not column:
            return None
        generator, averaged = [], {}
        for number, members in enumerate(classes):
            mixing = sparse.restrict(frozen, sparse.positions(members))
            if not continuous and graphs.period(mixing) > 1:
                raise no_limit("its hidden states cycle from step to step, however short the step")
            shares = {
                members[k]: share for k, share in stationary_vector(self.field, mixing).items()
            }
            rates = self._coefficients([by_class(onward[i]) for i in shares], 1)
            generator.append(sparse.combine(zip(shares.values(), rates, strict=True)))
            averaged[number] = sparse.dot(shares, column, self.field.zero)
        if any(
            not any(sum(generator[i].values()) for i in c) for c in graphs.closed_classes(generator)
        ):
            raise no_limit(
                "some run lasts far longer than 1/dt steps, since the rates of leaving it vanish "
                "with dt"
            )
        return Scaled(
            a + b, CFinite.of(self.field, row, generator, sparse.mapped(averaged, lambda x: x))
        )

    def layer(self, f: CFinite) -> Scaled:
        """The first terms, at the lowest order that the row and the column allow."""
        frozen = self._coefficients(f.matrix, 0)
        slow = {i for members in self.slow_classes(frozen) for i in members}
        fast = sparse.positions(i for i in range(f.order) if i not in slow)
        (a, row), (b, column) = self.leading(f.row), self.leading(f.column)
        row, column = sparse.renumber(row, fast), sparse.renumber(column, fast)
        return Scaled(a + b, CFinite.of(self.field, row, sparse.restrict(frozen, fast), column))

    def expanded(self, terms: Terms, power: int) -> Iterator[ScalingTerm]:
        """The terms' expansion, up to that power of dt."""
        for atom, coefficient in terms.atoms.items():
            yield from atom.in_short_steps(self, coefficient, power)
        if terms.constant:
            order, coefficients = self.expansion.series(terms.constant, power)
            for k, c in zip(range(order, power + 1), coefficients, strict=False):
                yield ScalingTerm(k, Terms(self.field, constant=c), 0)

    def limit(self, terms: Terms, power: int, name: str) -> ScalingTerm:
        """The coefficient of dt^power. Refused unless all lower powers cancel."""
        try:
            parts = list(self.expanded(terms, power))
            for k in sorted({power, *(part.power for part in parts)}):
                finite = total(
                    self.field, (part.finite for part in parts if part.power == k)
                ).collected()
                logarithmic = sum(
                    (part.logarithmic for part in parts if part.power == k), self.field.zero
                )
                if k < power and (logarithmic or not finite.vanishes()):
                    raise Diverges
        except Diverges:
            raise no_limit(
                f"{name} grows faster than log(1/dt), as it does when something is random at every step, however short"
            ) from None
        except NoExactForm as error:
            raise type(error)(f"cannot take the limit of {name}: {error}") from None
        return ScalingTerm(power, finite, logarithmic)
