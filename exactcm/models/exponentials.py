"""The exponential of a rate matrix: exactly, from its eigenvalues, or rounded so that no states split."""

from __future__ import annotations

from itertools import compress
from math import factorial

import sympy
from flint import arb_mat, fmpq, fmpq_mat
from gmpy2 import mpq

from exactcm.algebra import balls, sparse
from exactcm.algebra.closed_forms import Pole, partial_fractions
from exactcm.algebra.dense import Dense
from exactcm.algebra.expressions import looks_negative, rational, to_sympy
from exactcm.algebra.fields import Field, flint_matrix, from_fmpq, to_fmpq
from exactcm.algebra.functions import exp_coefficient
from exactcm.algebra.sequences import GeneratingFunction, characteristic_factors
from exactcm.errors import InvalidModel
from exactcm.models import powers

_RELATIVE_ERROR = 1e-15
#: Each eigenvalue but 0 brings an irrational number, and formulas grow quickly with their count.
MOST_EIGENVALUES = 4


def _part(field: Field, pole: Pole) -> sympy.Expr:
    """What one real eigenvalue adds to an entry, or a pair m + d and m - d."""
    a, b = (
        sum(
            (part[k] / factorial(j) for j, part in enumerate(pole.principal) if len(part) > k),
            field.zero,
        )
        for k in (0, 1)
    )
    if len(pole.polynomial) == 2:
        return to_sympy(field, a) * sympy.exp(to_sympy(field, -pole.polynomial[0]))
    middle = -pole.polynomial[1] / 2
    square = middle * middle - pole.polynomial[0]
    turns = looks_negative(field, square)
    gap = sympy.sqrt(to_sympy(field, -square if turns else square))
    even, odd = (sympy.cos(gap), -sympy.sin(gap)) if turns else (sympy.cosh(gap), sympy.sinh(gap))
    inner = to_sympy(field, a + b * middle) * even + to_sympy(field, b) * gap * odd
    return 2 * sympy.exp(to_sympy(field, middle)) * inner


def _in_powers(generator: Dense) -> list[list[sympy.Expr]] | None:
    """As a polynomial in G, whose coefficients are the irrational numbers. They need no roots."""
    matrix = flint_matrix(generator)
    minimal = [rational(from_fmpq(c)) for c in matrix.minpoly().coeffs()]
    if len(minimal) - 2 > MOST_EIGENVALUES:
        return None
    result, step = (
        sympy.eye(len(generator)),
        sympy.Matrix([list(map(rational, row)) for row in generator]),
    )
    for k in range(1, len(minimal) - 1):
        result += step**k * exp_coefficient(k, *minimal)
    return list(result.tolist())


def exact(field: Field, generator: Dense, may_round: bool) -> list[list[sympy.Expr]] | None:
    """exp(G) as formulas. None if the eigenvalues are too many or, with symbols, need more than square roots."""
    matrix = sparse.from_table(generator)
    degrees = [len(factor) - 1 for factor, _ in characteristic_factors(field, matrix)]
    if may_round and sum(degrees) > 2:
        return _in_powers(generator)
    if max(degrees, default=0) > 2 or sum(degrees) > MOST_EIGENVALUES:
        return None

    def entry(function: GeneratingFunction) -> sympy.Expr:
        first, poles = partial_fractions(field, function)
        at_zero = sum((c / factorial(k) for k, c in enumerate(first)), field.zero)
        return sympy.Add(to_sympy(field, at_zero), *(_part(field, pole) for pole in poles))

    return [list(map(entry, row)) for row in powers.generating_functions(field, matrix)]


def rounded(generator: list[list[mpq]]) -> list[list[mpq]]:
    """exp(G), rounded as a polynomial in G, so that every subspace that G keeps is kept exactly.

    Rounding the entries one by one would split states that are alike. The constant term is 1, so
    the rows sum to one, and an entry with no path stays zero.
    """
    norm = fmpq(2) ** int(2 * max(-row[i] for i, row in enumerate(generator)) + 1).bit_length()
    matrix = flint_matrix(generator) / norm
    minimal = matrix.minpoly().coeffs()[:-1]
    degree = len(minimal)
    shift = [[int(j == i + 1) for j in range(degree)] for i in range(degree - 1)]
    companion = fmpq_mat([*shift, [-c for c in minimal]])
    raised = [matrix**0]
    while len(raised) < degree:
        raised.append(raised[-1] * matrix)
    has_path = [
        any(entries) for entries in zip(*(power.entries() for power in raised), strict=True)
    ]
    for bits in (64, 128, 256, 512, 1024, 2048, 4096):
        with balls.precision(2 * bits + 16 * degree + 4 * degree * int(norm.p).bit_length()):
            exact, result = arb_mat(matrix * norm).exp(), raised[0]
            coefficients = arb_mat(companion * norm).exp().tolist()[0]
            for power, c in zip(raised[1:], coefficients[1:], strict=True):
                result += power * to_fmpq(round(balls.endpoints(c)[0] * 2**bits) / mpq(2**bits))
            pairs = compress(zip(result.entries(), exact.entries(), strict=True), has_path)
            if all(abs(true - x) < true * _RELATIVE_ERROR for x, true in pairs):
                return [[from_fmpq(x) for x in row] for row in result.tolist()]
    raise InvalidModel(
        "exp(Q dt) has an entry below 1e-1000, too small to round faithfully; take a shorter step"
    )
