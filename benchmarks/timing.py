"""Timing in a child process, which can be stopped. Each run builds its objects anew, with caches cleared."""

import gc
import multiprocessing
import resource
import signal
import sys
import time
from typing import Any, NamedTuple

from sympy.core.cache import clear_cache


class Timed(NamedTuple):
    seconds: float
    answer: Any = None
    megabytes: float = 0.0
    #: The work was stopped at the time limit, so `seconds` is a lower bound.
    stopped: bool = False


def _clear_caches():
    clear_cache()
    for module in list(sys.modules.values()):
        if getattr(module, "__name__", "").startswith("exactcm"):
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()


def _megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _measure(prepare, pipe):
    while True:
        _clear_caches()
        work = prepare()
        gc.collect()
        pipe.send("ready")
        start = time.perf_counter()
        answer = work()
        seconds = time.perf_counter() - start
        pipe.send(Timed(seconds, answer, _megabytes()))
        pipe.recv()


def timed(prepare, repeat=True, limit=60.0):
    """The median run of `prepare()()`.

    Runs are repeated for four seconds, so that a short burst of noise cannot take in all of them.
    """
    deadline = time.monotonic() + 4 * repeat
    context, runs = multiprocessing.get_context("fork"), []
    ours, theirs = context.Pipe()
    process = context.Process(target=_measure, args=(prepare, theirs))
    process.start()
    theirs.close()
    try:
        while True:
            ours.recv()
            runs.append(ours.recv() if ours.poll(limit) else Timed(limit, stopped=True))
            if time.monotonic() > deadline:
                return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
            ours.send("again")
    finally:
        process.kill()
        process.join()


def _cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _measure_capped(prepare, cap, pipe):
    # The kernel ends the process when the timer runs out, even inside a call to FLINT.
    signal.setitimer(signal.ITIMER_PROF, cap)
    work = prepare()
    signal.setitimer(signal.ITIMER_PROF, cap)
    start = _cpu_seconds()
    answer = work()
    pipe.send(Timed(_cpu_seconds() - start, answer, _megabytes()))


def capped(prepare, cap):
    """One run of `prepare()()` in CPU time, with that of the commands it starts, stopped after `cap` seconds."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_measure_capped, args=(prepare, cap, theirs))
    process.start()
    process.join()
    if process.exitcode == -signal.SIGPROF:
        return Timed(cap, stopped=True)
    return ours.recv() if process.exitcode == 0 else Timed(0.0, "failed in ")


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
