"""Recovery, coverage, scaling and memory of reconstruction.

python benchmarks/reconstruction.py [rates] [random] [scaling] [memory] [s12]
"""

from __future__ import annotations

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import exactcm as cm

HALF = "1/2"
PROCESSES = {
    "golden mean": lambda: cm.catalog.golden_mean(HALF),
    "even": lambda: cm.catalog.even(HALF),
    "random insertion": lambda: cm.catalog.rip(HALF, HALF),
    "RRXOR": lambda: cm.catalog.rrxor(HALF, HALF),
    "Nemo": lambda: cm.catalog.nemo(HALF, HALF),
    "fair coin": cm.catalog.fair_coin,
    "periodic 00101": lambda: cm.catalog.periodic("00101"),
}
# The child reads its own peak: a parent's figure for it can include the parent's memory.
_PEAK = """
import sys, exactcm as cm
result = cm.reconstruct(getattr(cm, sys.argv[1])(sys.argv[2]))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(len(result.model.states), int(peak.split()[1]) * 1024)
"""


def true_probabilities(found: cm.HMM, truth: cm.HMM) -> dict[Any, float] | None:
    """The true probability of each edge of `found`, if the two have the same labelled graph."""
    ours, theirs = ({(a, x): (b, p) for a, b, x, p in m.edges()} for m in (found, truth))
    if len(ours) != len(theirs) or len(found.states) != len(truth.states):
        return None
    for start in truth.states:
        image, queue, result = {found.states[0]: start}, [found.states[0]], {}
        for state in queue:
            for x in found.alphabet:
                if (state, x) in ours and (image[state], x) in theirs:
                    (target, _), (partner, p) = ours[state, x], theirs[image[state], x]
                    queue += [target] * (target not in image)
                    if image.setdefault(target, partner) == partner:
                        result[state, target, x] = float(p)
        if len(result) == len(ours) and len(set(image.values())) == len(image):
            return result
    return None


def rates(runs: int = 100, length: int = 100_000) -> None:
    """Coverage is over the runs with the right states, and over the edges that are not certain."""
    print("process | right states | fits | probabilities covered | Cμ covered | hμ covered")
    for name, build in PROCESSES.items():
        truth, covered = build(), []
        complexity, rate = float(truth.statistical_complexity()), float(truth.entropy_rate())
        right = fits = complexities = entropies = 0
        for seed in range(runs):
            result = cm.reconstruct(truth.sample(length, seed))
            fits += result.fits
            if (edges := true_probabilities(result.model, truth)) is None:
                continue
            found = result.intervals(0.95)
            covered += [found[e][0] <= p <= found[e][1] for e, p in edges.items() if p < 1]
            right += 1
            complexities += _inside(complexity, found.statistical_complexity)
            entropies += _inside(rate, found.entropy_rate)
        share = f"{100 * np.mean(covered):.1f}%" if covered else "all are 1"
        print(f"{name} | {right} | {fits} | {share} | {complexities} | {entropies}", flush=True)


def random_machines(count: int = 40, length: int = 100_000) -> None:
    """Harder cases: 2 or 3 symbols, edges to random states, and 3 to 14 causal states."""
    outcomes: Counter[str] = Counter()
    seeds = itertools.count(1000)
    while outcomes.total() < count:
        generator = np.random.default_rng(seed := next(seeds))
        size, edges = 5 + seed % 10, []
        for state in range(size):
            for symbol in [x for x in range(2 + seed % 2) if generator.random() < 0.8] or [0]:
                edges.append((state, generator.integers(size), symbol, generator.integers(1, 6)))
        truth = cm.HMM.from_edges(edges, normalize=True).components()[0].epsilon_machine().to_hmm()
        if len(truth.states) >= 3:
            result = cm.reconstruct(truth.sample(length, seed))
            if true_probabilities(result.model, truth) is not None:
                outcomes["right"] += 1
            elif result.fits:
                outcomes["wrong, with a caution" if result.cautions else "wrong, unflagged"] += 1
            else:
                outcomes["wrong, reported not to fit"] += 1
    print(f"{count} random machines: {dict(outcomes)}")


def _inside(value: float, interval: tuple[float, float]) -> bool:
    return interval[0] <= value <= interval[1]


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def _even_symbols(length: int, seed: int = 0) -> np.ndarray:
    """The even process is a random string of the words 0 and 11, which numpy draws quickly."""
    words = np.random.default_rng(seed).integers(2, size=length, dtype=np.uint8)
    return np.repeat(words, words + 1)[:length]


def scaling() -> None:
    chunks = [_even_symbols(10**7, seed) for seed in range(10)]
    for data in (chunks[0][: 10**5], chunks[0][: 10**6], chunks[0], chunks):
        seconds, result = _timed(lambda data=data: cm.reconstruct(data))
        print(f"{np.size(data):>11,} symbols: {seconds:.3f} s, {len(result.model.states)} states")


def memory() -> None:
    """On Linux."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "even.txt")
        with path.open("wb") as file:
            for seed in range(100):
                file.write(_whole_words(10**6, seed).tobytes())
        for reader in ("read_counts", "read_symbols"):
            command = [sys.executable, "-c", _PEAK, reader, str(path)]
            states, peak = map(int, subprocess.check_output(command).split())
            print(
                f"{reader}, {path.stat().st_size:,} symbols: {peak / 1e6:.0f} MB, {states} states"
            )


def _whole_words(length: int, seed: int) -> np.ndarray:
    """Characters of the even process that end between two words."""
    symbols = _even_symbols(length, seed)
    symbols[-1] &= symbols.sum() % 2 == 0
    return symbols + ord("0")


def s12() -> tuple[float, float, bool]:
    """Our seconds, sofic's, and whether both find the golden mean process's two states.

    Both get 10^6 symbols and histories of 10. sofic's test is set strictly, since at its default
    level it finds 29 states, and there would be no answers to compare.
    """
    from sofic.generators.epsilon_inference import cssr

    truth = PROCESSES["golden mean"]()
    data = truth.sample(10**6, seed=0)
    listed = data.tolist()
    ours, result = _timed(lambda: cm.reconstruct(data, max_history=10))
    theirs, machine = _timed(lambda: cssr(listed, Lmax=10, alpha=1e-6))
    agree = (
        true_probabilities(result.model, truth) is not None
        and len(list(machine.states())) == len(result.model.states)
        and abs(float(machine.entropy_rate()) - float(result.model.entropy_rate())) < 1e-3
    )
    return ours, theirs, bool(agree)


def _show_s12() -> None:
    ours, theirs, agree = s12()
    print(f"S12: {ours:.3f} s against {theirs:.1f} s, {theirs / ours:.0f}x; answers agree: {agree}")


if __name__ == "__main__":
    parts = {
        "rates": rates,
        "random": random_machines,
        "scaling": scaling,
        "memory": memory,
        "s12": _show_s12,
    }
    parser = argparse.ArgumentParser(description="Measure reconstruction.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    for part in parser.parse_args().parts or parts:
        parts.get(part, lambda part=part: parser.error(f"there is no part {part!r}"))()
