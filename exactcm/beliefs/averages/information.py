"""What all methods rest on: entropies as functions of a belief, and their values in floats.

Entropies are in nats here. A belief v is a row of weights on the hidden states, which need not sum to
one, and each function of it is scaled by its mass |v|. A symbol x takes v to v T^(x), and P is one step:
(P F)(v) is the sum over x of F(v T^(x)). A measure μ is a finite set of beliefs with weights of either
sign, μ(F) is the weighted sum of F, and m(μ) that of v. Blackwell's stationary law is written μ*.

With n states, and S the hidden state now, drawn from v:

- h(v) is the entropy of the next symbol, and H(v) that of S.
- An *information function* is F(v) = I[S : Z], for anything Z that is observed later.
- G is the one for which Z is the whole future. So E = G(π) - μ*(G).

Three facts hold for every model, whether or not its beliefs contract.

1. 0 <= F <= H <= |v| ln n, and F rises with each entry of v. So a relative error in v gives at most the
   same relative error in F. That holds for the entropy of any number of symbols, too.
2. Up to a linear function, F(v) is |v| ln |v| less the sum over outcomes z of (v.f) ln(v.f), where
   f_i = P(z | i). F and H - F are concave. For k >= 2 the k-th derivative of F in v_i is at most that of
   v_i ln v_i in size. It is (k - 2)! times the difference of 1/|v|^(k - 1) and the sum of
   f_i^k / (v.f)^(k - 1), and both lie between 0 and 1/v_i^(k - 1), since v.f >= v_i f_i.
3. By the chain rule, G(v) = h(v) + (P G)(v) - v.c, where c_i = h(e_i) + (P G)(e_i) lies between 0 and
   ln(n times the number of symbols). The mean under μ* shows that π.c = hμ.

See Blackwell, "The Entropy of Functions of Finite-State Markov Chains".
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls
from exactcm.algebra.fields import Scalar
from exactcm.beliefs.averages.arithmetic import (
    MARGIN,
    TOTAL_ROUNDINGS,
    Arithmetic,
    Numbers,
    doubles,
    logarithm_above,
    total,
)
from exactcm.beliefs.averages.equivalents import symmetries
from exactcm.caching import cached
from exactcm.models.model import Model
from exactcm.quantities.floats.rounding import Indices

_NUMBERS_AT_ONCE = 16_000


class OutOfReach(Exception):
    """A method can go no further with this model, in the memory that it may use."""


class RoundedModel:
    """An irreducible model in floats. Beliefs are the columns of an array."""

    def __init__(self, model: Model, arithmetic: Arithmetic) -> None:
        self._model, self.arithmetic = model, arithmetic
        self.size, self.symbols = model.size, len(model.alphabet)
        if self.symbols * self.size**2 * arithmetic.slowness > 5e7:
            raise OutOfReach
        sources, targets, symbols, probabilities = zip(*model.edges(), strict=True)

        def near(values: Iterable[Scalar]) -> list[mpq]:
            return [balls.enclosing(x, arithmetic.bits + 64)[0] for x in values]

        #: Transposed, so that they act on columns.
        self.matrices = np.zeros((self.symbols, self.size, self.size), dtype=arithmetic.dtype)
        self.matrices[symbols, targets, sources] = arithmetic.from_rationals(near(probabilities))
        self.emissions = self.matrices.sum(axis=1)
        self.chain = self.matrices.sum(axis=0)
        self.stationary = arithmetic.from_rationals(
            near(model.stationary[i] for i in range(self.size))
        )
        #: The relative error of a belief times any of these matrices, and of its mass.
        self.accuracy = (3 * self.size + self.symbols + 4) * arithmetic.epsilon * MARGIN
        self.log_size = logarithm_above(self.size)
        self.log_symbols = logarithm_above(self.symbols)

    @cached
    def symmetries(self) -> Indices:
        return symmetries(self._model)

    def images(self, beliefs: Numbers) -> Numbers:
        """All beliefs after the first symbol, then all after the second, and so on."""
        return np.hstack(list(self.matrices @ beliefs))

    def folded(self, beliefs: Numbers) -> tuple[Numbers, Indices]:
        """One representative of each belief under the symmetries, and the number of the symmetry that gives it.

        The representative is the image with the most weight on the first states.
        """
        if len(group := self.symmetries) == 1:
            return beliefs, np.zeros(beliefs.shape[1], dtype=np.intp)
        choices = (0.3 ** np.argsort(group, axis=1) @ beliefs).argmax(axis=0)
        return np.take_along_axis(beliefs, group[choices].T, axis=0), choices

    def entropies(self, beliefs: Numbers, clock: budget.Clock, of_symbols: bool) -> Numbers:
        """h, or else H, of each belief."""
        step, parts = _NUMBERS_AT_ONCE // (self.symbols if of_symbols else self.size) + 1, []
        for start in range(0, beliefs.shape[1], step):
            clock.check()
            part = beliefs[:, start : start + step]
            part = self.emissions @ part if of_symbols else part
            terms = self.arithmetic.logarithm(part / (part.sum(axis=0) + 1e-300))
            terms *= part
            parts.append(-terms.sum(axis=0))
        return np.concatenate(parts)

    def mean(self, entropies: Numbers, weights: Numbers | None, mass: float) -> tuple[mpq, float]:
        """The weighted sum of `entropies`, of states or of symbols, and a bound on its error.

        `mass` bounds the weighted sum of the beliefs' masses, with no signs.
        """
        roundings = 2 * max(self.size, self.symbols) + 20 + TOTAL_ROUNDINGS
        relative = self.accuracy + roundings * self.arithmetic.epsilon
        error = MARGIN * mass * relative * (1 + max(self.log_size, self.log_symbols))
        return total(entropies if weights is None else entropies * weights), error


def size_of(weights: Numbers, masses: Numbers) -> float:
    """An upper bound on the mass of a measure, with no signs."""
    return MARGIN * float(np.abs(doubles(weights)) @ doubles(masses))
