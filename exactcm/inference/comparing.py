"""Whether two sets of histories have the same futures, by likelihood-ratio tests (G-tests).

Each probe, a short future word, is one test of two binomial proportions. `Tree.futures` gives the
counts.
"""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from exactcm.inference.likelihoods import best_likelihood
from exactcm.inference.tree import Tree
from exactcm.quantities.floats.rounding import Floats


def log_likelihood(futures: Floats) -> Floats:
    """The binomial log-likelihood of each probe, at its observed frequency."""
    return best_likelihood(futures[..., 0, :], futures[..., 1, :])


def g_statistics(one: Floats, others: Floats, theirs: Floats) -> Floats:
    """G between one set and each of the others, for each probe. `theirs` is their log-likelihood."""
    return 2 * (log_likelihood(one) + theirs - log_likelihood(one + others))


def critical_values(tree: Tree, pools: int, significance: float) -> Floats:
    """For each probe, the G above which two of that many sets differ.

    Bonferroni's correction shares the significance among pairs and probes, with more for common probes.
    """
    ranks = np.maximum(np.arange(1, len(tree.probes) + 1), len(tree.alphabet))
    levels = significance / max(1, pools * (pools - 1) // 2) / ranks / (1 / ranks).sum()
    return np.array([NormalDist().inv_cdf(level / 2) ** 2 for level in levels])
