"""Lyapunov exponents and the dimension of the beliefs, from a frame that is carried along simulated words."""

from itertools import pairwise

import numpy as np
from mpmath import iv

from .information import about

SEQUENCES, SETTLING, STEPS = 60, 60, 200


class Contraction:
    """Every matrix must be invertible on the predictions."""

    def __init__(self, process, seed):
        generator, matrices = np.random.default_rng(seed), np.array([*process.floats.values()])
        pasts, futures = (_orthonormal(rows) for rows in (process.pasts, process.futures))
        on_predictions = pasts @ matrices @ futures.T @ np.linalg.pinv(pasts @ futures.T, 1e-13)
        frames = generator.normal(size=(SEQUENCES, len(pasts), len(pasts)))
        beliefs = np.tile(process.pi.astype(float), (SEQUENCES, 1))
        growths, surprises, visited = [], [], []
        for _ in range(SETTLING + STEPS):
            images = np.einsum("ni,xij->nxj", beliefs, matrices)
            chances = images.sum(axis=2)
            symbols = (chances.cumsum(axis=1)[:, :-1] < generator.random((SEQUENCES, 1))).sum(
                axis=1
            )
            chosen = np.arange(SEQUENCES), symbols
            beliefs = images[chosen] / chances[chosen][:, None]
            frames, sides = np.linalg.qr(on_predictions[symbols].transpose(0, 2, 1) @ frames)
            growths.append(np.log2(abs(sides.diagonal(axis1=1, axis2=2))))
            surprises.append(-np.log2(chances[chosen]))
            visited.append((symbols, beliefs @ futures.T))
        growths = np.mean(growths[SETTLING:], axis=0)
        self.exponents = [_mean(column - growths[:, 0]) for column in growths.T[1:]]
        self.rate = _mean(np.mean(surprises[SETTLING:], axis=0))
        self._symbols, self._predictions = map(
            np.concatenate, zip(*visited[SETTLING:], strict=True)
        )

    def greatest_dimension(self):
        """The formula of Kaplan and Yorke, at the low and the high ends of its arguments."""
        ends = []
        for end in "ab":
            rates = [float(getattr(x, end)) for x in (self.rate, *self.exponents)]
            levels = np.cumsum([max(rates[0], 0), *np.minimum(rates[1:], -1e-9)])
            ends.append(np.interp(0, -levels, range(len(levels))))
        return iv.mpf(ends)

    def images_are_apart(self):
        """Whether the beliefs lie on a line, where the last symbol can be read from their place."""
        if len(self.exponents) > 1:
            return False
        places = self._predictions[:, np.ptp(self._predictions, axis=0).argmax()]
        images = sorted((places[self._symbols == x] for x in set(self._symbols)), key=min)
        return all(a.max() < b.min() for a, b in pairwise(images))


def _orthonormal(rows):
    """The same span. Rows that are nearly parallel would give matrices that floats cannot multiply."""
    return np.linalg.qr(np.array([[x / max(map(abs, row)) for x in row] for row in rows]).T)[0].T


def _mean(values):
    """Six standard errors, and some more for a frame that has not settled."""
    return about(values.mean(), 6 * values.std() / len(values) ** 0.5 + 4 / STEPS)
