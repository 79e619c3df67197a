"""The atom of a Rényi rate of finite order: the logarithm of a Perron root."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy
from flint import arb, fmpq_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, dense, perron, univariate
from exactcm.algebra.expressions import to_sympy
from exactcm.algebra.fields import QQ, Field, Scalar, from_fmpq, to_fmpq
from exactcm.algebra.functions import largest_root
from exactcm.algebra.partition import coarsest_lumping
from exactcm.algebra.reading import Substitution, read_together
from exactcm.algebra.slopes import depends_on
from exactcm.errors import NoExactForm, Undefined
from exactcm.quantities.atoms.least import cost_terms
from exactcm.quantities.floats.points import Points
from exactcm.quantities.floats.rounding import UNIT
from exactcm.quantities.floats.single_atoms import AtomByAtom
from exactcm.quantities.terms import FloatAtoms, Interval, Multiples, Terms, UncertifiedAtom

#: The most states for a formula: with rational numbers, and with parameters or fractional powers.
_MOST_EXACT, _MOST_WRITTEN = 64, 8
_LARGEST_EXACT_POWER = 64
_LARGEST_DENOMINATOR = 1_000
_ATTEMPTS = 4


@lru_cache(maxsize=64)
def _number(value: sympy.Expr) -> Scalar:
    return read_together([value])[1][0]


def order_ball(order: sympy.Expr) -> arb:
    """A finite order, or another real number, to the current precision."""
    return balls.ball(_number(order))


def _is_short(power: sympy.Expr) -> bool:
    """sympy works out the powers of numbers, and would never finish a long one."""
    parts = power.atoms(sympy.Rational)
    return bool(power <= _LARGEST_EXACT_POWER) and all(x.q <= _LARGEST_DENOMINATOR for x in parts)


def _table(arcs: perron.Arcs, zero: Any) -> list[list[Any]]:
    size = perron.order_of(arcs)
    rows = [[zero] * size for _ in range(size)]
    for i, j, w in arcs:
        rows[i][j] = rows[i][j] + w
    return rows


@dataclass(frozen=True, eq=False)
class PerronRate(UncertifiedAtom):
    """log2 of the Perron root of the summed powers of the weights, over 1 - order."""

    arcs: tuple[tuple[int, int, Scalar], ...]
    power: sympy.Expr
    order: sympy.Expr
    #: The root's minimal polynomial, if it is known. Then the graph does not matter to equality.
    polynomial: tuple[mpq, ...] = ()
    kind = "growth"
    unwritable = "a certificate cannot hold the logarithm of a Perron root; < and > compare it"

    @property
    def _key(self) -> tuple[Any, ...]:
        return self.order, self.polynomial or (self.arcs, self.power)

    def __eq__(self, other: object) -> bool:
        return type(other) is PerronRate and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def is_searched(self) -> bool:
        return True

    @property
    def is_dear(self) -> bool:
        return perron.order_of(self.arcs) > perron.MOST_SOLVED

    def substituted(self, move: Substitution) -> Terms:
        arcs = [(i, j, move(w)) for i, j, w in self.arcs]
        if not all(w and (move.target.number(w) or 0) >= 0 for *_, w in arcs):
            raise Undefined("a weight is not positive")
        return growth(move.target, arcs, self.power, self.order)

    def formula(self, field: Field, coefficient: Scalar) -> sympy.Expr:
        if self.polynomial:
            coefficients = [to_sympy(QQ, c) for c in self.polynomial]
        elif perron.order_of(self.arcs) <= _MOST_WRITTEN and _is_short(self.power):
            powers = [(i, j, to_sympy(field, w) ** self.power) for i, j, w in self.arcs]
            # Stand-ins keep sympy from multiplying the entries out.
            names = {w: sympy.Dummy() for *_, w in powers}
            rows = _table([(i, j, names[w]) for i, j, w in powers], sympy.S.Zero)
            falling = sympy.Matrix(rows).charpoly().all_coeffs()
            coefficients = [c.xreplace({x: w for w, x in names.items()}) for c in falling[::-1]]
            while coefficients[0] == 0:
                del coefficients[0]
        else:
            return to_sympy(field, coefficient, self._named(field))
        logarithm = sympy.log(largest_root(*coefficients), evaluate=False)
        return to_sympy(field, coefficient) * logarithm / ((1 - self.order) * sympy.log(2))

    def _named(self, field: Field) -> sympy.Expr:
        import hashlib  # it is slow to import

        text = repr([self.power, self.order, [(i, j, to_sympy(field, w)) for i, j, w in self.arcs]])
        name = f"h_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        own = [x for x in field.symbols if self.depends_on(field, x.name)]
        return sympy.Function(name)(*own) if own else sympy.Symbol(name)

    def _in_bits(self, logarithm: Any) -> Any:
        return logarithm / (order_ball(1 - self.order) * arb.const_log2())

    def bounds(self, width: mpq) -> Interval:
        bits = max(width.denominator.bit_length() - width.numerator.bit_length(), 16) + 40
        bits += int(self.order).bit_length() + int(1 / abs(1 - self.order)).bit_length()
        for attempt in range(_ATTEMPTS):
            budget.require("digits", bits * 0.29, "an enclosure this narrow")
            with balls.precision(bits << attempt):
                power = order_ball(self.power)
                logs = [(i, j, balls.ball(w).log() * power) for i, j, w in self.arcs]
                if not (value := self._in_bits(perron.log_radius(logs))).is_finite():
                    raise NoExactForm("cannot bound a Perron root whose weights lie so far apart")
                low, high = balls.endpoints(value)
            if high - low <= width or self.is_dear:
                return low, high
        raise NoExactForm(
            f"cannot narrow the Perron root of {perron.order_of(self.arcs):,} states so far; "
            f"its logarithm is known to a width of {float(high - low):.1g}"
        )

    def depends_on(self, field: Field, name: str) -> bool:
        return any(depends_on(field, w, name) for *_, w in self.arcs)

    def jet(self, box: Any) -> Any:
        """The root is simple, so each Taylor coefficient follows from those before it."""
        weights = [(i, j, box.of(w)) for i, j, w in self.arcs]
        if not all(w[0] > 0 for *_, w in weights):
            return box.unknown
        logs = [(i, j, w.log() * order_ball(self.power)) for i, j, w in weights]
        first = perron.log_radius([(i, j, w[0]) for i, j, w in logs])
        if not any(self.depends_on(box.field, name) for name in box.names):
            return box.series([self._in_bits(first)])
        if perron.order_of(logs) > _MOST_WRITTEN:
            raise NoExactForm(
                f"no derivative of a Perron root of more than {_MOST_WRITTEN} states is known"
            )
        rows = _table([(i, j, w.exp()) for i, j, w in logs], box.series([0]))
        falling, root = dense.characteristic(rows, box.series([1])), [first.exp()]
        rising = [(c + box.series([0]))[0] for c in reversed(falling)]
        slope = univariate.evaluate(univariate.taylor_coefficient(rising, 1), root[0])
        if not slope > 0:
            return box.unknown
        for k in range(1, box.length):
            known = box.series(root)
            root.append(-reduce(lambda x, c, at=known: x * at + c, falling)[k] / slope)  # type: ignore[misc]
        return self._in_bits(box.series(root).log())

    @classmethod
    def floats(cls, field: Field, outputs: Sequence[Multiples]) -> FloatAtoms:
        sizes = (perron.order_of(atom.arcs) for multiples in outputs for atom, _ in multiples)
        return AtomByAtom(outputs, 8 * min(max(sizes), _MOST_EXACT) ** 2)

    def in_floats(self, points: Points) -> tuple[Any, Any]:
        numbers = [(i, j, points.field.constant(w)) for i, j, w in self.arcs]
        if all(w is not None for *_, w in numbers):
            low, high = PerronRate(tuple(numbers), self.power, self.order).bounds(mpq(1, 10**12))
            return float((low + high) / 2), float(high - low) + 2 * UNIT * abs(float(high))
        if (size := perron.order_of(self.arcs)) > _MOST_EXACT:
            return np.nan, np.nan
        power, scale = float(self.power), 2 * float(1 - self.order)
        weights = points.array(w for *_, w in self.arcs) ** power
        is_normal = ((weights > 1e-100) & (weights < 1e100)).all(axis=0)
        matrix = np.zeros((points.count, size, size))
        for (i, j, _), w in zip(self.arcs, weights, strict=True):
            matrix[:, i, j] += np.where(is_normal, w, 1)
        values, vectors = np.linalg.eig(matrix)
        vector = np.abs(vectors[np.arange(points.count), :, values.real.argmax(axis=1)]) + 1e-100
        logs = np.log2(np.einsum("pij,pj->pi", matrix, vector) / vector)
        low, high = logs.min(axis=1), logs.max(axis=1)
        slack = power * points.error(w for *_, w in self.arcs)
        slack += UNIT * (len(self.arcs) + 8 + 4 * np.abs(np.log2(weights)).max(axis=0))
        error = (high - low + 4 * slack + 8 * UNIT * np.abs(logs).max(axis=1)) / abs(scale)
        return np.where(is_normal & (slack < 1e-3), (low + high) / scale, np.nan), error


def _minimal_polynomial(field: Field, arcs: perron.Arcs, power: sympy.Expr) -> list[mpq]:
    """That of the Perron root, monic and from the constant up, if the matrix is rational and small."""
    numbers = [(i, j, field.constant(w)) for i, j, w in arcs]
    is_small = perron.order_of(arcs) <= _MOST_EXACT and power <= _LARGEST_EXACT_POWER
    if not (power.is_Integer and is_small) or any(w is None for *_, w in numbers):
        return []
    numbers = [(i, j, QQ.power(w, int(power))) for i, j, w in numbers]
    falling = QQ.characteristic(_table(numbers, QQ.zero))
    factors = [f for f, _ in fmpq_poly(list(map(to_fmpq, falling[::-1]))).factor()[1]]
    options = [[from_fmpq(c / f.coeffs()[-1]) for c in f.coeffs()] for f in factors]
    for bits in (128, 1_024) if len(options) > 1 else ():
        with balls.precision(bits):
            root = perron.log_radius([(i, j, balls.ball(w).log()) for i, j, w in numbers]).exp()
            values = [univariate.evaluate(list(map(balls.ball, f)), root) for f in options]
        options = [f for f, value in zip(options, values, strict=True) if value.contains(0)]
        if len(options) == 1:
            break
    return options[0] if len(options) == 1 else []


def _lumped(arcs: perron.Arcs) -> list[tuple[int, int, Scalar]]:
    """With vertices merged whose arcs have the same weights. That keeps the Perron root."""
    size, counts = perron.order_of(arcs), Counter(arcs)
    weights = dict.fromkeys(w for *_, w in arcs)
    if size * len(weights) > budget.current().terms:
        return list(arcs)
    matrices: dict[Scalar, Any] = {w: [{} for _ in range(size)] for w in weights}
    for (i, j, w), count in counts.items():
        matrices[w][i][j] = mpq(count)
    classes = coarsest_lumping(list(matrices.values()))
    kept = set({number: i for i, number in enumerate(classes)}.values())
    return [(classes[i], classes[j], w) for i, j, w in arcs if i in kept]


def growth(
    field: Field, given: Iterable[tuple[int, int, Scalar]], power: sympy.Expr, order: sympy.Expr
) -> Terms:
    """`PerronRate` of a strong graph, or a plain logarithm where the root is seen to be a radical."""
    arcs = _lumped(list(given))
    if power == order and all(i == j == 0 and w * len(arcs) == 1 for i, j, w in arcs):
        return cost_terms(field, [(arcs[0][2], field.one)])
    polynomial = _minimal_polynomial(field, arcs, power)
    if polynomial and not any(polynomial[1:-1]):
        # The root is above one at order 0, and eta is written for probabilities.
        chance = -polynomial[0] if order else -1 / polynomial[0]
        share = mpq(1, (len(polynomial) - 1) * abs(int(order) - 1))
        return cost_terms(field, [(field(chance), field(share))])
    arcs.sort(key=lambda arc: (*arc[:2], hash(arc[2])))
    return Terms(field, {PerronRate(tuple(arcs), power, order, tuple(polynomial)): field.one})
