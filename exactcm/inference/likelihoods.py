"""Log-likelihoods of counts, in nats."""

from __future__ import annotations

import numpy as np

from exactcm.quantities.floats.rounding import Floats


def x_log_x(values: Floats) -> Floats:
    return values * np.log(np.maximum(values, 1e-300))


def best_likelihood(hits: Floats, trials: Floats) -> Floats:
    """The binomial log-likelihood at the observed frequency."""
    return x_log_x(hits) + x_log_x(trials - hits) - x_log_x(trials)


def binomial_evidence(hits: Floats, trials: Floats, p: Floats) -> Floats:
    """Minus the logarithm of Chernoff's bound on the chance of a count so far to that side."""
    p = np.clip(p, 1e-300, 1 - 1e-16)
    return best_likelihood(hits, trials) - (hits * np.log(p) + (trials - hits) * np.log1p(-p))
