"""Timing with cold caches: every measurement runs in a process of its own, after the imports."""

import multiprocessing
import resource
import time
from typing import Any, NamedTuple


class Timed(NamedTuple):
    seconds: float
    answer: Any = None
    megabytes: float = 0.0
    #: The work was stopped at the time limit, so `seconds` is a lower bound.
    stopped: bool = False


def _measure(prepare, pipe):
    work = prepare()
    pipe.send("ready")
    start = time.perf_counter()
    answer = work()
    seconds = time.perf_counter() - start
    pipe.send(Timed(seconds, answer, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))


def timed(prepare, repeats=5, limit=30.0):
    """The median run of `prepare()()`. Work that takes over two seconds is run once."""
    context, runs = multiprocessing.get_context("fork"), []
    while len(runs) < repeats and not any(run.seconds > 2 for run in runs):
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_measure, args=(prepare, sender))
        process.start()
        sender.close()
        receiver.recv()
        runs.append(receiver.recv() if receiver.poll(limit) else Timed(limit, stopped=True))
        process.kill()
        process.join()
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
