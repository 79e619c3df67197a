"""How many random sparse models get each measure: `python benchmarks/census.py [count] [seconds] [measure ...]`.

Each call starts from an edge list, under the default limits unless `seconds` is given. Times are CPU times.
Models that miss a goal are listed on standard error.
"""

import statistics
import sys
import time

import models
from timing import duration

import exactcm as cm

GOALS = {
    "hμ to 1e-10": ("entropy_rate", 1e-10),
    "E to 1e-6": ("excess_entropy", 1e-6),
    "transient information to 1e-4": ("transient_information", 1e-4),
    "Cμ as infinite, or to 1e-3": ("statistical_complexity", 1e-3),
}


def attempt(seed, measure, width):
    """Whether the goal was reached, and the time until then, or until the refusal."""
    start = time.process_time()
    try:
        getattr(cm.HMM.from_edges(models.sparse(seed)), measure)().interval(width)
    except cm.Undecided as error:
        print(f"model {seed}, {measure}: {error}", file=sys.stderr)
        return False, time.process_time() - start
    return True, time.process_time() - start


def main(count=1000, seconds=60, *measures):
    print(f"| Goal | Share of {count:,} | Median time | 9 in 10 within |\n" + "|---" * 4 + "|")
    for name, goal in GOALS.items():
        if measures and goal[0] not in measures:
            continue
        with cm.limits(seconds=seconds):
            reached, times = zip(*(attempt(seed, *goal) for seed in range(count)), strict=True)
        median, most = statistics.median(times), sorted(times)[9 * (count - 1) // 10]
        print(
            f"| {name} | {sum(reached) / count:.1%} | {duration(median)} | {duration(most)} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
