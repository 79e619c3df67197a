"""Under a cap on memory and time, large requests end in a result or a refusal."""

import subprocess
import sys

import pytest

SCRIPT = """
import random, resource
from fractions import Fraction
import exactcm as cm

resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
generator = random.Random(0)

def dense(size, entry):
    rows = [[entry(i, j) for j in range(size)] for i in range(size)]
    return cm.HMM.from_partition(rows, [1] + [0] * (size - 1), normalize=True)

def ring(size):
    jumps = [(i, generator.randrange(size), 1, Fraction(2, 3)) for i in range(size)]
    return cm.HMM.from_edges([(i, (i + 1) % size, 0, Fraction(1, 3)) for i in range(size)] + jumps)

calls = [
    lambda: dense(7, lambda i, j: f"t{i}_{j}").statistical_complexity().expr,
    lambda: dense(4, lambda i, j: f"t{i}_{j}").epsilon_machine().conditions,
    lambda: dense(60, lambda i, j: generator.random()).power(0, cm.n),
    lambda: ring(20_000).stationary(),
    lambda: cm.HMM.from_edges(ring(3_000).edges()).mixed_states(),
    lambda: ring(200).excess_entropy().interval(1e-9),
    lambda: cm.catalog.mess3(0.1, 0.7).word_distribution(60),
    lambda: cm.catalog.sns().block_entropy(10**6).expr,
    lambda: cm.catalog.sns("1e-9", "1e-9").excess_entropy().evalf(50_000),
    lambda: cm.catalog.sns("1e-9", "2e-9").anatomy().r_mu.evalf(30),
    lambda: cm.catalog.sns().probability("0 1^100000"),
    lambda: cm.catalog.markov_chain(40),
]
with cm.limits(seconds=0.3, search_seconds=0.3):
    for call in calls:
        try:
            repr(call())
            print("done", flush=True)
        except cm.Undecided as error:
            print("refused" if "limits(" in str(error) else error, flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")
def test_nothing_kills_or_hangs_the_interpreter():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.split()) == 12 and set(done.stdout.split()) <= {"done", "refused"}
