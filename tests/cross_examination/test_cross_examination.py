"""The quick part: each check on a few models of its own, and the brute force on known values."""

from fractions import Fraction
from math import ceil
from zlib import crc32

import pytest
from oracle import Oracle

from .brute_force.information import Information
from .brute_force.jumps import Jumps
from .brute_force.process import Process
from .case import CHECKS
from .runner import Record, examine

MODELS = {"numeric": 70, "symbolic": 18, "rates": 30, "groups": 15}
FEWEST_MODELS = 5


@pytest.mark.parametrize(
    ("kind", "name", "share"),
    [
        pytest.param(kind, function.__name__, share, id=f"{kind}-{function.__name__}")
        for kind, checks in CHECKS.items()
        for function, share in checks
    ],
)
def test_the_engine_agrees_with_brute_force(kind, name, share):
    first, record = crc32(name.encode()) % 900_000, Record()
    for seed in range(first, first + max(ceil(share * MODELS[kind]), FEWEST_MODELS)):
        record.add(examine(kind, seed, only=[name]))
    again = f"python tests/cross_examination --{kind} 1 --only {name} --seed SEED"
    assert not record.findings, "\n".join([*map(str, record.findings), again])
    assert record.total("made") > record.total("refused"), record.summary()


def test_the_brute_force_agrees_with_the_slower_oracle():
    half, third = Fraction(1, 2), Fraction(1, 3)
    edges = [(0, 0, 1, half), (0, 1, 1, half), (1, 1, 1, 1 - third), (1, 0, 0, third)]
    truth, oracle = Information(Process(edges)), Oracle(edges)
    measures = truth.statistical_complexity(), truth.entropy_rate(), truth.excess_entropy()
    expected = *oracle.complexity_and_rate(), oracle.excess_entropy()
    assert [float(measure.mid) for measure in measures] == pytest.approx(expected, abs=1e-8)
    assert max(measure.delta for measure in measures) < 1e-9


def test_the_brute_force_joins_runs_that_meet_after_a_finite_time():
    # The run after a 1 starts with the belief that the run after a 0 has at time 2.
    jumps = Jumps([[-2, 1, 1], [2, -2, 0], [1, 2, -3]], {0: 2, 1: 2, 2: 1, (1, 0): 0}, 2)
    assert jumps.starts == [{0: 0, 1: pytest.approx(2)}]
    assert jumps.statistical_complexity() == pytest.approx((1.92439, 11 / 13), abs=1e-5)
